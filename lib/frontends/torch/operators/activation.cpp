// SPDX-License-Identifier: MIT
/* Activations and softmax, with their gradients. */
#include <ATen/ops/_log_softmax_backward_data_meta.h>
#include <ATen/ops/_log_softmax_meta.h>
#include <ATen/ops/_softmax_backward_data_meta.h>
#include <ATen/ops/_softmax_meta.h>
#include <ATen/ops/elu_backward_meta.h>
#include <ATen/ops/elu_meta.h>
#include <ATen/ops/gelu_backward_meta.h>
#include <ATen/ops/gelu_meta.h>
#include <ATen/ops/glu_meta.h>
#include <ATen/ops/hardshrink_backward_meta.h>
#include <ATen/ops/hardshrink_meta.h>
#include <ATen/ops/hardsigmoid_backward_meta.h>
#include <ATen/ops/hardsigmoid_meta.h>
#include <ATen/ops/leaky_relu_backward_meta.h>
#include <ATen/ops/leaky_relu_meta.h>
#include <ATen/ops/logit_backward_meta.h>
#include <ATen/ops/mish_meta.h>
#include <ATen/ops/sigmoid_backward_meta.h>
#include <ATen/ops/silu_backward_meta.h>
#include <ATen/ops/softplus_backward_meta.h>
#include <ATen/ops/softplus_meta.h>
#include <ATen/ops/softshrink_backward_meta.h>
#include <ATen/ops/softshrink_meta.h>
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

/* For gradients that have no meta function. Any tensor after the first two plays no part. */
void like_gradient(Call &call)
{
	call.result() = at::TensorIteratorConfig()
				.add_output(call.result())
				.add_const_input(call.argument(0).toTensor())
				.add_const_input(call.argument(1).toTensor())
				.build()
				.output();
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

void prelu_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &slope)
{
	require(all_of_type(call.type, { x, slope }) && grad.sizes() == x.sizes() &&
		at::is_expandable_to(slope.sizes(), x.sizes()) && !grad.is_cpu() && !x.is_cpu());
	/* Autograd sums the slope's gradient. */
	build(vaccel_build_prelu_backward, call.result_like(0, x), call.result_like(1, x), grad, x,
	      slope);
}

/* In training its slopes are random. */
void rrelu(Call &call, const Tensor &x, const Tensor &noise, const Scalar &lower,
	   const Scalar &upper, bool training)
{
	require(!training && noise.sizes() == x.sizes());
	require(all_of_type(call.type, { call.result() }));
	call.result() = at::TensorIterator::unary_op(call.result(), x).output();
	leaky_relu(call, x, (lower.toDouble() + upper.toDouble()) / 2);
}

void hardtanh(Call &call, const Tensor &x, const Scalar &low, const Scalar &high)
{
	require(low.toDouble() <= high.toDouble());
	unary(call.result(), VACCEL_UNARY_CLIP, x, low.toDouble(), high.toDouble());
}

/* The kernel's function is the kind. Its parameters are the numbers from argument @first on. */
vaccel_nonlinearity nonlinearity_of(const Call &call, size_t first)
{
	/* A logit with no margin keeps this negative one. */
	std::array<double, 3> numbers = { -1, 0, 0 };

	for (size_t i = 0; i < numbers.size() && first + i < call.inputs(); i++)
		if (call.argument(first + i).isScalar())
			numbers[i] = call.argument(first + i).toScalar().toDouble();
	require(call.function != VACCEL_NONLINEARITY_LOGIT || numbers[0] <= 0.5);
	return {
		.size = sizeof(vaccel_nonlinearity),
		.kind = uint32_t(call.function),
		.alpha = numbers[0],
		.beta = numbers[1],
		.gamma = numbers[2],
	};
}

void nonlinearity(Call &call)
{
	const vaccel_nonlinearity function = nonlinearity_of(call, 1);

	build(vaccel_build_nonlinearity, call.result(), call.argument(0).toTensor(), &function);
}

void nonlinearity_backward(Call &call)
{
	const vaccel_nonlinearity function = nonlinearity_of(call, 2);

	build(vaccel_build_nonlinearity_backward, call.result(), call.argument(0).toTensor(),
	      call.argument(1).toTensor(), &function);
}

void elu_backward(Call &call, const Tensor &grad, const Scalar &, const Scalar &, const Scalar &,
		  bool is_result, const Tensor &saved)
{
	vaccel_nonlinearity function = nonlinearity_of(call, 1);

	function.flags = is_result ? VACCEL_NONLINEARITY_F_FROM_OUTPUT : 0;
	build(vaccel_build_nonlinearity_backward, call.result(), grad, saved, &function);
}

/* As on CUDA the second result, a buffer for the gradient, is empty. */
void log_sigmoid(Call &call)
{
	call.shape_result(1, { 0 }, call.type);
	nonlinearity(call);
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

void glu(Call &call, const Tensor &x, int64_t dim)
{
	build(vaccel_build_glu, call.result(), x, maybe_wrap_dim(dim, x.dim()));
}

void glu_backward(Call &call, const Tensor &grad, const Tensor &x, int64_t dim)
{
	require(x.dim() && x.numel() && x.scalar_type() == call.type);

	const int64_t axis = maybe_wrap_dim(dim, x.dim());

	require(x.size(axis) % 2 == 0 &&
		grad.sizes() == x.narrow(axis, 0, x.size(axis) / 2).sizes());
	build(vaccel_build_glu_backward, call.shape_result(0, x.sizes(), call.type), grad, x, axis);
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
	{ "rrelu_with_noise", FLOATS, nullptr, run<rrelu> },
	{ "glu", FLOATS, META(glu), run<glu> },
	{ "elu", FLOATS, META(elu), nonlinearity, VACCEL_NONLINEARITY_ELU },
	{ "softplus", FLOATS, META(softplus), nonlinearity, VACCEL_NONLINEARITY_SOFTPLUS },
	{ "mish", FLOATS, META(mish), nonlinearity, VACCEL_NONLINEARITY_MISH },
	{ "log_sigmoid_forward", FLOATS, like_input, log_sigmoid, VACCEL_NONLINEARITY_LOG_SIGMOID },
	{ "hardsigmoid", FLOATS, META(hardsigmoid), nonlinearity,
	  VACCEL_NONLINEARITY_HARD_SIGMOID },
	{ "hardswish", FLOATS, like_input, nonlinearity, VACCEL_NONLINEARITY_HARD_SWISH },
	{ "hardshrink", FLOATS, META(hardshrink), nonlinearity, VACCEL_NONLINEARITY_HARD_SHRINK },
	{ "softshrink", FLOATS, META(softshrink), nonlinearity, VACCEL_NONLINEARITY_SOFT_SHRINK },
	{ "logit", FLOATS, like_input, nonlinearity, VACCEL_NONLINEARITY_LOGIT },
	{ "gelu", FLOATS, META(gelu), run<gelu> },
	{ "threshold", FLOATS, META(threshold), run<threshold> },
	{ "_softmax", FLOATS, META(_softmax), run<softmax> },
	{ "_log_softmax", FLOATS, META(_log_softmax), run<softmax>, VACCEL_SOFTMAX_F_LOG },

	{ "_prelu_kernel_backward", FLOATS, nullptr, run<prelu_backward> },
	{ "glu_backward", FLOATS, nullptr, run<glu_backward> },
	{ "elu_backward", FLOATS, META(elu_backward), run<elu_backward>, VACCEL_NONLINEARITY_ELU },
	{ "softplus_backward", FLOATS, META(softplus_backward), nonlinearity_backward,
	  VACCEL_NONLINEARITY_SOFTPLUS },
	{ "mish_backward", FLOATS, like_gradient, nonlinearity_backward, VACCEL_NONLINEARITY_MISH },
	{ "log_sigmoid_backward", FLOATS, like_gradient, nonlinearity_backward,
	  VACCEL_NONLINEARITY_LOG_SIGMOID },
	{ "hardsigmoid_backward", FLOATS, META(hardsigmoid_backward), nonlinearity_backward,
	  VACCEL_NONLINEARITY_HARD_SIGMOID },
	{ "hardswish_backward", FLOATS, like_gradient, nonlinearity_backward,
	  VACCEL_NONLINEARITY_HARD_SWISH },
	{ "hardshrink_backward", FLOATS, META(hardshrink_backward), nonlinearity_backward,
	  VACCEL_NONLINEARITY_HARD_SHRINK },
	{ "softshrink_backward", FLOATS, META(softshrink_backward), nonlinearity_backward,
	  VACCEL_NONLINEARITY_SOFT_SHRINK },
	{ "logit_backward", FLOATS, META(logit_backward), nonlinearity_backward,
	  VACCEL_NONLINEARITY_LOGIT },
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
