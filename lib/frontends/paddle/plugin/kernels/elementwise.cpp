// SPDX-License-Identifier: MIT
/* Element-wise arithmetic, activations and their gradients. */
#include <map>

#include "kernel.h"

namespace vaccel_paddle {
namespace {

template <vaccel_unary_fn fn> void unary(Call &call, const Tensor &x, Tensor *out)
{
	call.unary(call.output(out), fn, x);
}

template <vaccel_binary_fn fn>
void binary(Call &call, const Tensor &x, const Tensor &y, Tensor *out)
{
	require(x.dtype() == y.dtype());
	call.binary(call.output(out), fn, x, y);
}

/* In place, the result replaces an input of another type, which the CPU's kernel sees to. */
template <vaccel_unary_fn fn> void test(Call &call, const Tensor &x, Tensor *out)
{
	require(!out->IsSharedWith(x));
	unary<fn>(call, x, out);
}

template <vaccel_binary_fn fn>
void compare(Call &call, const Tensor &x, const Tensor &y, Tensor *out)
{
	require(!out->IsSharedWith(x));
	binary<fn>(call, x, y, out);
}

/* A static program adds up gradients with this. In place, @out is the first term. */
void add_n(Call &call, const std::vector<const phi::TensorBase *> &x, Tensor *out)
{
	std::vector<View> terms;

	for (const phi::TensorBase *term : x) {
		auto *dense = dynamic_cast<const Tensor *>(term);

		require(dense && dense->initialized() && dense->dims() == out->dims() &&
			(terms.empty() || !dense->IsSharedWith(*out)));
		terms.emplace_back(*dense);
	}
	require(terms.size() > 1);

	View y = call.output(out), sum = terms[0];
	View partial = is_half(out->dtype()) && terms.size() > 2 ?
			       call.temporary(y.shape(), DataType::FLOAT32) :
			       y;

	for (size_t i = 1; i < terms.size(); i++)
		sum = call.binary(i + 1 < terms.size() ? partial : y, VACCEL_BINARY_ADD, sum,
				  terms[i]);
}

void square(Call &call, const Tensor &x, Tensor *out)
{
	binary<VACCEL_BINARY_MUL>(call, x, x, out);
}

template <vaccel_binary_fn fn>
void with_number(Call &call, const Tensor &x, const Scalar &y, Tensor *out)
{
	call.binary(call.output(out), fn, x, number(y, x.dtype()));
}

void scale(Call &call, const Tensor &x, const Scalar &factor, const Scalar &bias, bool bias_last,
	   Tensor *out)
{
	DataType type = x.dtype();
	View y = call.output(out);

	require(type != DataType::BOOL);
	if (bias_last && is_float(type)) {
		call.unary(y, VACCEL_UNARY_AFFINE, x, factor.to<double>(), bias.to<double>());
	} else if (bias_last) {
		call.binary(y, VACCEL_BINARY_MUL, x, number(factor, type));
		call.binary(y, VACCEL_BINARY_ADD, y, number(bias, type));
	} else {
		call.binary(y, VACCEL_BINARY_ADD, x, number(bias, type));
		call.binary(y, VACCEL_BINARY_MUL, y, number(factor, type));
	}
}

void clip(Call &call, const Tensor &x, const Scalar &min, const Scalar &max, Tensor *out)
{
	require(min.to<double>() <= max.to<double>());
	call.unary(call.output(out), VACCEL_UNARY_CLIP, x, min.to<double>(), max.to<double>());
}

void where(Call &call, const Tensor &condition, const Tensor &x, const Tensor &y, Tensor *out)
{
	call.launch(Operation(VACCEL_OP_SELECT), { call.output(out), condition, x, y });
}

void gelu(Call &call, const Tensor &x, bool approximate, Tensor *out)
{
	call.unary(call.output(out), approximate ? VACCEL_UNARY_GELU_TANH : VACCEL_UNARY_GELU, x);
}

void leaky_relu(Call &call, const Tensor &x, double slope, Tensor *out)
{
	call.unary(call.output(out), VACCEL_UNARY_LEAKY_RELU, x, slope);
}

void relu6(Call &call, const Tensor &x, Tensor *out)
{
	call.unary(call.output(out), VACCEL_UNARY_CLIP, x, 0, 6);
}

void hardsigmoid(Call &call, const Tensor &x, float slope, float offset, Tensor *out)
{
	call.unary(call.output(out), VACCEL_UNARY_HARD_SIGMOID, x, slope, offset);
}

void hardswish(Call &call, const Tensor &x, Tensor *out)
{
	call.unary(call.output(out), VACCEL_UNARY_HARD_SWISH, x, 1.0 / 6, 0.5);
}

/* The device has this as one function, which like Paddle stops the gradient at a NaN. */
void relu_grad(Call &call, const Tensor &out, const Tensor &dout, Tensor *dx)
{
	call.binary(call.output(dx), VACCEL_BINARY_THRESHOLD, dout, out);
}

/* @saved is the forward output, or for a function that needs it, the input. */
template <vaccel_unary_fn fn>
void activation_grad(Call &call, const Tensor &saved, const Tensor &dout, Tensor *dx)
{
	call.build(vaccel_build_activation_backward, call.output(dx), dout, saved, fn, 0, 0);
}

void silu_grad(Call &call, const Tensor &x, const Tensor &, const Tensor &dout, Tensor *dx)
{
	activation_grad<VACCEL_UNARY_SILU>(call, x, dout, dx);
}

void gelu_grad(Call &call, const Tensor &x, const Tensor &dout, bool approximate, Tensor *dx)
{
	call.build(vaccel_build_activation_backward, call.output(dx), dout, x,
		   approximate ? VACCEL_UNARY_GELU_TANH : VACCEL_UNARY_GELU, 0, 0);
}

void leaky_relu_grad(Call &call, const Tensor &x, const Tensor &dout, double slope, Tensor *dx)
{
	call.build(vaccel_build_activation_backward, call.output(dx), dout, x,
		   VACCEL_UNARY_LEAKY_RELU, slope, 0);
}

template <vaccel_binary_fn fn>
void binary_grad(Call &call, const Tensor &x, const Tensor &y, const Tensor &dout, int axis,
		 Tensor *dx, Tensor *dy)
{
	/* Paddle may have put dx in the memory of dout. This keeps that, should dx give it up. */
	Tensor gradient = dout;
	/* For a sum, Paddle keeps only the shapes of the inputs. */
	auto factor = [](const Tensor &input) {
		return fn == VACCEL_BINARY_MUL || fn == VACCEL_BINARY_DIV ? View(input) : View();
	};

	require(axis == -1 && (!dx || dx->dtype() == dout.dtype()));
	if (dx && dx->dims() != dout.dims() && dx->IsSharedWith(dout))
		dx->clear();
	call.build(vaccel_build_binary_backward, call.output(dx), call.output(dy), gradient,
		   factor(x), factor(y), fn);
}

void divide_grad(Call &call, const Tensor &x, const Tensor &y, const Tensor &, const Tensor &dout,
		 int axis, Tensor *dx, Tensor *dy)
{
	require(x.initialized() && y.initialized());
	binary_grad<VACCEL_BINARY_DIV>(call, x, y, dout, axis, dx, dy);
}

} // namespace

C_Status axpby(C_Device, C_Stream stream, C_DataType type, size_t count, float alpha, void *x,
	       float beta, void *y)
{
	static const std::map<C_DataType, std::pair<DataType, int64_t>> reals = {
		{ FLOAT16, { DataType::FLOAT16, 1 } },	 { BFLOAT16, { DataType::BFLOAT16, 1 } },
		{ FLOAT32, { DataType::FLOAT32, 1 } },	 { FLOAT64, { DataType::FLOAT64, 1 } },
		{ COMPLEX64, { DataType::FLOAT32, 2 } }, { COMPLEX128, { DataType::FLOAT64, 2 } },
	};
	auto found = reals.find(type);

	if (found == reals.end())
		return C_ERROR;

	auto [real, parts] = found->second;
	Shape shape = { static_cast<int64_t>(count) * parts };
	View sum(y, real, shape), addend(x, real, shape);
	Label label("paddle::axpby");
	Interruptible interruptible;
	Queue queue(handle(stream));

	if (beta != 1)
		queue.unary(sum, VACCEL_UNARY_AFFINE, sum, beta);
	queue.binary(sum, VACCEL_BINARY_ADD_SCALED, sum, addend, alpha);
	return C_SUCCESS;
}

void add_elementwise_kernels()
{
	KERNEL(add, all, binary<VACCEL_BINARY_ADD>);
	KERNEL(add_n, floats, add_n);
	KERNEL(subtract, all, binary<VACCEL_BINARY_SUB>);
	KERNEL(multiply, all, binary<VACCEL_BINARY_MUL>);
	KERNEL(maximum, all, binary<VACCEL_BINARY_MAX>);
	KERNEL(minimum, all, binary<VACCEL_BINARY_MIN>);
	/* The CPU raises an error for an integer divided by zero. */
	KERNEL(divide, floats, binary<VACCEL_BINARY_DIV>);
	KERNEL(remainder, floats, binary<VACCEL_BINARY_MOD>);
	KERNEL(elementwise_pow, floats, binary<VACCEL_BINARY_POW>);
	KERNEL(pow, floats, with_number<VACCEL_BINARY_POW>);
	KERNEL(div_scale, floats, with_number<VACCEL_BINARY_DIV>);
	KERNEL(square, floats, square);
	KERNEL(scale, all, scale);
	KERNEL(clip, floats, clip);
	KERNEL(where, all, where);

	KERNEL(equal, all, compare<VACCEL_BINARY_EQ>);
	KERNEL(not_equal, all, compare<VACCEL_BINARY_NE>);
	KERNEL(less_than, all, compare<VACCEL_BINARY_LT>);
	KERNEL(less_equal, all, compare<VACCEL_BINARY_LE>);
	KERNEL(greater_than, all, compare<VACCEL_BINARY_GT>);
	KERNEL(greater_equal, all, compare<VACCEL_BINARY_GE>);
	KERNEL(logical_and, all, compare<VACCEL_BINARY_AND>);
	KERNEL(logical_or, all, compare<VACCEL_BINARY_OR>);
	KERNEL(logical_xor, all, compare<VACCEL_BINARY_XOR>);
	KERNEL(logical_not, all, test<VACCEL_UNARY_NOT>);
	KERNEL(isnan, floats, test<VACCEL_UNARY_IS_NAN>);
	KERNEL(isinf, floats, test<VACCEL_UNARY_IS_INF>);
	KERNEL(bitwise_and, all, binary<VACCEL_BINARY_BIT_AND>);
	KERNEL(bitwise_or, all, binary<VACCEL_BINARY_BIT_OR>);
	KERNEL(bitwise_xor, all, binary<VACCEL_BINARY_BIT_XOR>);

	KERNEL(abs, all, unary<VACCEL_UNARY_ABS>);
	KERNEL(floor, floats, unary<VACCEL_UNARY_FLOOR>);
	KERNEL(ceil, floats, unary<VACCEL_UNARY_CEIL>);
	KERNEL(reciprocal, floats, unary<VACCEL_UNARY_RECIPROCAL>);
	KERNEL(sqrt, floats, unary<VACCEL_UNARY_SQRT>);
	KERNEL(rsqrt, floats, unary<VACCEL_UNARY_RSQRT>);
	KERNEL(exp, floats, unary<VACCEL_UNARY_EXP>);
	KERNEL(expm1, floats, unary<VACCEL_UNARY_EXPM1>);
	KERNEL(log, floats, unary<VACCEL_UNARY_LOG>);
	KERNEL(log1p, floats, unary<VACCEL_UNARY_LOG1P>);
	KERNEL(erf, floats, unary<VACCEL_UNARY_ERF>);
	KERNEL(sin, floats, unary<VACCEL_UNARY_SIN>);
	KERNEL(cos, floats, unary<VACCEL_UNARY_COS>);
	KERNEL(tan, floats, unary<VACCEL_UNARY_TAN>);
	KERNEL(asin, floats, unary<VACCEL_UNARY_ASIN>);
	KERNEL(acos, floats, unary<VACCEL_UNARY_ACOS>);
	KERNEL(sinh, floats, unary<VACCEL_UNARY_SINH>);
	KERNEL(cosh, floats, unary<VACCEL_UNARY_COSH>);
	KERNEL(asinh, floats, unary<VACCEL_UNARY_ASINH>);
	KERNEL(acosh, floats, unary<VACCEL_UNARY_ACOSH>);
	KERNEL(atanh, floats, unary<VACCEL_UNARY_ATANH>);
	KERNEL(atan, floats, unary<VACCEL_UNARY_ATAN>);
	KERNEL(tanh, floats, unary<VACCEL_UNARY_TANH>);

	KERNEL(relu, floats, unary<VACCEL_UNARY_RELU>);
	KERNEL(sigmoid, floats, unary<VACCEL_UNARY_SIGMOID>);
	KERNEL(silu, floats, unary<VACCEL_UNARY_SILU>);
	KERNEL(swish, floats, unary<VACCEL_UNARY_SILU>);
	KERNEL(gelu, floats, gelu);
	KERNEL(leaky_relu, floats, leaky_relu);
	KERNEL(relu6, floats, relu6);
	KERNEL(hardsigmoid, floats, hardsigmoid);
	KERNEL(hardswish, floats, hardswish);

	KERNEL(relu_grad, floats, relu_grad);
	KERNEL(leaky_relu_grad, floats, leaky_relu_grad);
	KERNEL(sigmoid_grad, floats, activation_grad<VACCEL_UNARY_SIGMOID>);
	KERNEL(tanh_grad, floats, activation_grad<VACCEL_UNARY_TANH>);
	KERNEL(swish_grad, floats, activation_grad<VACCEL_UNARY_SILU>);
	KERNEL(silu_grad, floats, silu_grad);
	KERNEL(gelu_grad, floats, gelu_grad);
	KERNEL(add_grad, floats, binary_grad<VACCEL_BINARY_ADD>);
	KERNEL(subtract_grad, floats, binary_grad<VACCEL_BINARY_SUB>);
	KERNEL(multiply_grad, floats, binary_grad<VACCEL_BINARY_MUL>);
	KERNEL(divide_grad, floats, divide_grad);
}

} // namespace vaccel_paddle
