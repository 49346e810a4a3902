// SPDX-License-Identifier: MIT
/* Activations and softmax, with their gradients. */
#include <ATen/ops/_log_softmax_backward_data_meta.h>
#include <ATen/ops/_log_softmax_meta.h>
#include <ATen/ops/_softmax_backward_data_meta.h>
#include <ATen/ops/_softmax_meta.h>
#include <ATen/ops/elu_meta.h>
#include <ATen/ops/gelu_backward_meta.h>
#include <ATen/ops/gelu_meta.h>
#include <ATen/ops/hardsigmoid_meta.h>
#include <ATen/ops/leaky_relu_backward_meta.h>
#include <ATen/ops/leaky_relu_meta.h>
#include <ATen/ops/sigmoid_backward_meta.h>
#include <ATen/ops/silu_backward_meta.h>
#include <ATen/ops/softplus_meta.h>
#include <ATen/ops/tanh_backward_meta.h>
#include <ATen/ops/threshold_backward_meta.h>
#include <ATen/ops/threshold_meta.h>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

/* For activations that take numbers as well: the result is laid out like the one tensor. */
void like_input(Call &call)
{
	const Tensor &x = call.argument(0).toTensor();

	require(all_of_type(x.scalar_type(), { call.result() }));
	promote_arguments(call);
}

void relu(Call &call, const Tensor &x)
{
	unary(call.result(), VACCEL_UNARY_RELU, x);
}

void leaky_relu(Call &call, const Tensor &x, const Scalar &slope)
{
	unary(call.result(), VACCEL_UNARY_LEAKY_RELU, x, slope.toDouble());
}

void prelu(Call &call, const Tensor &x, const Tensor &slope)
{
	require(all_of_type(call.type, { x, slope }));
	/* Not the device's PRELU, which leaves a zero as it is, whatever the slope. */
	select(call.result(), x > 0, x, x * slope);
}

void hardtanh(Call &call, const Tensor &x, const Scalar &low, const Scalar &high)
{
	require(low.toDouble() <= high.toDouble());
	unary(call.result(), VACCEL_UNARY_CLIP, x, low.toDouble(), high.toDouble());
}

void hard_gate(Call &call, const Tensor &x)
{
	unary(call.result(), call.function, x, 1.0 / 6, 0.5);
}

void elu(Call &call, const Tensor &x, const Scalar &alpha, const Scalar &scale,
	 const Scalar &input_scale)
{
	require(input_scale.toDouble() == 1);
	unary(call.result(), VACCEL_UNARY_ELU, x, alpha.toDouble(), scale.toDouble());
}

void softplus(Call &call, const Tensor &x, const Scalar &beta, const Scalar &threshold)
{
	const Tensor scaled = widen(x) * beta;
	const Tensor smooth = at::empty_like(scaled);

	unary(smooth, VACCEL_UNARY_SOFTPLUS, scaled);
	select(call.result(), scaled > threshold, x, smooth.div_(beta));
}

vaccel_unary_fn gelu_of(std::string_view approximate)
{
	require(approximate == "none" || approximate == "tanh");
	return approximate == "tanh" ? VACCEL_UNARY_GELU_TANH : VACCEL_UNARY_GELU;
}

void gelu(Call &call, const Tensor &x, std::string_view approximate)
{
	unary(call.result(), gelu_of(approximate), x);
}

void threshold(Call &call, const Tensor &x, const Scalar &limit, const Scalar &value)
{
	select(call.result(), x <= limit, { value, call.type }, x);
}

/* The kernel's function is the activation. @saved is its input or its output. */
void backward_between(Call &call, const Tensor &grad, const Tensor &saved, const Scalar &alpha,
		      const Scalar &beta)
{
	build(vaccel_build_activation_backward, call.result(), grad, saved,
	      vaccel_unary_fn(call.function), alpha.toDouble(), beta.toDouble());
}

void backward_with(Call &call, const Tensor &grad, const Tensor &saved, const Scalar &alpha)
{
	backward_between(call, grad, saved, alpha, 0);
}

void backward(Call &call, const Tensor &grad, const Tensor &saved)
{
	backward_between(call, grad, saved, 0, 0);
}

void gelu_backward(Call &call, const Tensor &grad, const Tensor &x, std::string_view approximate)
{
	call.function = gelu_of(approximate);
	backward(call, grad, x);
}

void softmax(Call &call, const Tensor &x, int64_t dim)
{
	build(vaccel_build_softmax, call.result(), x, maybe_wrap_dim(dim, x.dim()), call.function);
}

void softmax_backward(Call &call, const Tensor &grad, const Tensor &y, int64_t dim)
{
	require(grad.sizes() == y.sizes());
	build(vaccel_build_softmax_backward, call.result(), grad, y, maybe_wrap_dim(dim, y.dim()),
	      call.function);
}

const Kernels activation_kernels = {
	{ "relu", NUMBERS, like_input, run<relu> },
	{ "leaky_relu", FLOATS, META(leaky_relu), run<leaky_relu> },
	{ "_prelu_kernel", FLOATS, promote_arguments, run<prelu> },
	{ "hardtanh", FLOATS, like_input, run<hardtanh> },
	{ "hardsigmoid", FLOATS, META(hardsigmoid), run<hard_gate>, VACCEL_UNARY_HARD_SIGMOID },
	{ "hardswish", FLOATS, like_input, run<hard_gate>, VACCEL_UNARY_HARD_SWISH },
	{ "elu", FLOATS, META(elu), run<elu> },
	{ "softplus", FLOATS, META(softplus), run<softplus> },
	{ "gelu", FLOATS, META(gelu), run<gelu> },
	{ "threshold", FLOATS, META(threshold), run<threshold> },
	{ "_softmax", FLOATS, META(_softmax), run<softmax> },
	{ "_log_softmax", FLOATS, META(_log_softmax), run<softmax>, VACCEL_SOFTMAX_F_LOG },

	{ "threshold_backward", FLOATS, META(threshold_backward), run<backward_with>,
	  VACCEL_UNARY_RELU },
	{ "leaky_relu_backward", FLOATS, META(leaky_relu_backward), run<backward_with>,
	  VACCEL_UNARY_LEAKY_RELU },
	{ "hardtanh_backward", FLOATS, promote_arguments, run<backward_between>,
	  VACCEL_UNARY_CLIP },
	{ "sigmoid_backward", FLOATS, META(sigmoid_backward), run<backward>, VACCEL_UNARY_SIGMOID },
	{ "tanh_backward", FLOATS, META(tanh_backward), run<backward>, VACCEL_UNARY_TANH },
	{ "silu_backward", FLOATS, META(silu_backward), run<backward>, VACCEL_UNARY_SILU },
	{ "gelu_backward", FLOATS, META(gelu_backward), run<gelu_backward> },
	{ "_softmax_backward_data", FLOATS, META(_softmax_backward_data), run<softmax_backward> },
	{ "_log_softmax_backward_data", FLOATS, META(_log_softmax_backward_data),
	  run<softmax_backward>, VACCEL_SOFTMAX_F_LOG },
};

} // namespace
} // namespace c10::vaccel
