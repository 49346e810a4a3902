// SPDX-License-Identifier: MIT
/* Activations and softmax, with their gradients. */
#include <numbers>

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

bool uses_tanh(std::string_view approximate)
{
	require(approximate == "none" || approximate == "tanh");
	return approximate == "tanh";
}

void gelu(Call &call, const Tensor &x, std::string_view approximate)
{
	unary(call.result(), uses_tanh(approximate) ? VACCEL_UNARY_GELU_TANH : VACCEL_UNARY_GELU,
	      x);
}

void threshold(Call &call, const Tensor &x, const Scalar &limit, const Scalar &value)
{
	select(call.result(), x <= limit, { value, call.type }, x);
}

void threshold_backward(Call &call, const Tensor &grad, const Tensor &x, const Scalar &limit)
{
	/* Not the device's THRESHOLD, which would stop the gradient where x is NaN. */
	select(call.result(), x <= limit, { 0, call.type }, grad);
}

void leaky_relu_backward(Call &call, const Tensor &grad, const Tensor &x, const Scalar &slope)
{
	select(call.result(), x > 0, grad, grad * slope);
}

void hardtanh_backward(Call &call, const Tensor &grad, const Tensor &x, const Scalar &low,
		       const Scalar &high)
{
	select(call.result(), (x <= low).logical_or_(x >= high), { 0, call.type }, grad);
}

void chain(Call &call, const Tensor &grad, const Tensor &slope)
{
	binary(call.result(), VACCEL_BINARY_MUL, grad, slope);
}

void sigmoid_backward(Call &call, const Tensor &grad, const Tensor &output)
{
	const Tensor y = widen(output);

	chain(call, y.neg().add_(1).mul_(grad), y);
}

void tanh_backward(Call &call, const Tensor &grad, const Tensor &y)
{
	chain(call, grad, widen(y).square().neg_().add_(1));
}

void silu_backward(Call &call, const Tensor &grad, const Tensor &input)
{
	const Tensor x = widen(input);
	const Tensor gate = x.sigmoid();

	chain(call, grad, gate.neg().add_(1).mul_(x).add_(1).mul_(gate));
}

void gelu_backward(Call &call, const Tensor &grad, const Tensor &input,
		   std::string_view approximate)
{
	using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
	constexpr double cubic = 0.044715;
	const Tensor x = widen(input);
	const Tensor square = x.square();
	/* gelu(x) = x (1 + s(x)) / 2, for a step s from -1 to 1. */
	Tensor step, step_slope;

	if (uses_tanh(approximate)) {
		step = (square * cubic).add_(1).mul_(x).mul_(sqrt2 * inv_sqrtpi).tanh_();
		step_slope = (square * (3 * cubic)).add_(1).mul_(step.square().neg_().add_(1));
	} else {
		step = (x / sqrt2).erf_();
		step_slope = square.mul_(-0.5).exp_();
	}
	chain(call, grad, step.add_(1).addcmul_(x, step_slope, sqrt2 * inv_sqrtpi).mul_(0.5));
}

void softmax(Call &call, const Tensor &x, int64_t dim)
{
	Operation op(VACCEL_OP_SOFTMAX);

	op.flags = call.function;
	op.along.axis = maybe_wrap_dim(dim, x.dim());
	op.launch({ with_an_axis(call.result()), with_an_axis(x) });
}

void softmax_backward(Call &call, const Tensor &grad, const Tensor &y, int64_t dim)
{
	require(grad.sizes() == y.sizes());

	const Tensor wide = widen(grad);

	chain(call, y, wide - (wide * y).sum(dim, true));
}

void log_softmax_backward(Call &call, const Tensor &grad, const Tensor &y, int64_t dim)
{
	require(grad.sizes() == y.sizes());
	binary(call.result(), VACCEL_BINARY_SUB, grad,
	       widen(y).exp().mul_(widen(grad).sum(dim, true)));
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

	{ "threshold_backward", FLOATS, META(threshold_backward), run<threshold_backward> },
	{ "leaky_relu_backward", FLOATS, META(leaky_relu_backward), run<leaky_relu_backward> },
	{ "hardtanh_backward", FLOATS, promote_arguments, run<hardtanh_backward> },
	{ "sigmoid_backward", FLOATS, META(sigmoid_backward), run<sigmoid_backward> },
	{ "tanh_backward", FLOATS, META(tanh_backward), run<tanh_backward> },
	{ "silu_backward", FLOATS, META(silu_backward), run<silu_backward> },
	{ "gelu_backward", FLOATS, META(gelu_backward), run<gelu_backward> },
	{ "_softmax_backward_data", FLOATS, META(_softmax_backward_data), run<softmax_backward> },
	{ "_log_softmax_backward_data", FLOATS, META(_log_softmax_backward_data),
	  run<log_softmax_backward> },
};

} // namespace
} // namespace c10::vaccel
