// SPDX-License-Identifier: MIT
/* Element-wise arithmetic, comparison and logic. Inputs are converted to call.type first. */
#include <ATen/ops/acos_meta.h>
#include <ATen/ops/acosh_meta.h>
#include <ATen/ops/add_meta.h>
#include <ATen/ops/addcdiv_meta.h>
#include <ATen/ops/addcmul_meta.h>
#include <ATen/ops/asin_meta.h>
#include <ATen/ops/asinh_meta.h>
#include <ATen/ops/atan_meta.h>
#include <ATen/ops/atanh_meta.h>
#include <ATen/ops/bitwise_and_meta.h>
#include <ATen/ops/bitwise_left_shift_meta.h>
#include <ATen/ops/bitwise_not_meta.h>
#include <ATen/ops/bitwise_or_meta.h>
#include <ATen/ops/bitwise_right_shift_meta.h>
#include <ATen/ops/bitwise_xor_meta.h>
#include <ATen/ops/ceil_meta.h>
#include <ATen/ops/clamp_max_meta.h>
#include <ATen/ops/clamp_meta.h>
#include <ATen/ops/clamp_min_meta.h>
#include <ATen/ops/cos_meta.h>
#include <ATen/ops/cosh_meta.h>
#include <ATen/ops/div_meta.h>
#include <ATen/ops/eq_meta.h>
#include <ATen/ops/erf_meta.h>
#include <ATen/ops/exp_meta.h>
#include <ATen/ops/expm1_meta.h>
#include <ATen/ops/floor_meta.h>
#include <ATen/ops/fmod_meta.h>
#include <ATen/ops/ge_meta.h>
#include <ATen/ops/gt_meta.h>
#include <ATen/ops/isneginf_meta.h>
#include <ATen/ops/isposinf_meta.h>
#include <ATen/ops/le_meta.h>
#include <ATen/ops/lerp_meta.h>
#include <ATen/ops/log10_meta.h>
#include <ATen/ops/log1p_meta.h>
#include <ATen/ops/log2_meta.h>
#include <ATen/ops/log_meta.h>
#include <ATen/ops/lt_meta.h>
#include <ATen/ops/maximum_meta.h>
#include <ATen/ops/minimum_meta.h>
#include <ATen/ops/mul_meta.h>
#include <ATen/ops/ne_meta.h>
#include <ATen/ops/neg_meta.h>
#include <ATen/ops/pow_meta.h>
#include <ATen/ops/reciprocal_meta.h>
#include <ATen/ops/remainder_meta.h>
#include <ATen/ops/round_meta.h>
#include <ATen/ops/rsqrt_meta.h>
#include <ATen/ops/sgn_meta.h>
#include <ATen/ops/sigmoid_meta.h>
#include <ATen/ops/sign_meta.h>
#include <ATen/ops/silu_meta.h>
#include <ATen/ops/sin_meta.h>
#include <ATen/ops/sinh_meta.h>
#include <ATen/ops/sqrt_meta.h>
#include <ATen/ops/sub_meta.h>
#include <ATen/ops/tan_meta.h>
#include <ATen/ops/tanh_meta.h>
#include <ATen/ops/trunc_meta.h>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

/* The device's integers are 64 bits wide, so they wrap only as the result is stored. */
const Tensor &wrapping_result(Call &call)
{
	const ScalarType stored = call.result().scalar_type();

	require(isFloatingType(call.type) || promoteTypes(stored, call.type) == call.type);
	return call.result();
}

void map(Call &call, const Input &x)
{
	unary(wrapping_result(call), call.function, x.as(call.type));
}

/* The same for a function that leaves integers as they are. */
void round_floats(Call &call, const Input &x)
{
	if (isFloatingType(call.type))
		map(call, x);
	else
		cast(call.result(), x.as(call.type));
}

void absolute(Call &call, const Input &x)
{
	require(call.result().scalar_type() == call.type);
	map(call, x);
}

/* PyTorch's sign of NaN is 0, and the device's is NaN. */
void sign(Call &call, const Tensor &x)
{
	if (x.is_floating_point())
		binary(call.result(), VACCEL_BINARY_SUB, x > 0, x < 0);
	else
		map(call, x);
}

void test(Call &call, const Input &x)
{
	unary(call.result(), call.function, x.as(call.type));
}

void is_infinity(Call &call, const Tensor &x)
{
	if (x.is_floating_point())
		binary(call.result(), VACCEL_BINARY_EQ, x, { call.function * INFINITY, kFloat });
	else
		fill_tensor(call.result(), false);
}

void invert(Call &call, const Input &x)
{
	require(!isFloatingType(call.type));
	unary(call.result(), call.type == kBool ? VACCEL_UNARY_NOT : VACCEL_UNARY_BIT_NOT,
	      x.as(call.type));
}

void logarithm_in_base(Call &call, const Tensor &x)
{
	at::div_out(call.result(), widen(x.to(call.type)).log(),
		    at::scalar_tensor(std::log(call.function), at::toOpMathType(call.type)));
}

void combine(Call &call, const Input &a, const Input &b)
{
	binary(wrapping_result(call), call.function, a.as(call.type), b.as(call.type));
}

/* Of 0 and -0, PyTorch's maximum and minimum are the first, and the device's the second. */
void extreme(Call &call, const Input &a, const Input &b)
{
	combine(call, b, a);
}

/* In PyTorch a remainder of zero has the sign of the dividend. */
void modulo(Call &call, const Input &a, const Input &b)
{
	if (!isFloatingType(call.type))
		return combine(call, a, b);

	const Tensor rest = allocate(call.result().sizes(), call.type);
	const Tensor zero = allocate(rest.sizes(), call.type);

	binary(rest, VACCEL_BINARY_MOD, a.as(call.type), b.as(call.type));
	binary(zero, VACCEL_BINARY_MUL, a.as(call.type), { 0, call.type });
	select(call.result(), rest == 0, zero, rest);
}

/* As combine(), with a number not first rounded to a 16-bit float. */
void scale(Call &call, const Input &a, const Input &b)
{
	binary(wrapping_result(call), call.function, a.precisely_as(call.type),
	       b.precisely_as(call.type));
}

void combine_bits(Call &call, const Input &a, const Input &b)
{
	require(!isFloatingType(call.type));
	combine(call, a, b);
}

void compare(Call &call, const Input &a, const Input &b)
{
	binary(call.result(), call.function, a.as(call.type), b.as(call.type));
}

void add(Call &call, const Input &a, const Input &b, const Scalar &alpha)
{
	const double factor = alpha.toDouble();

	if (factor == 1)
		return scale(call, a, b);
	/* Small integers are exact as the real parameter, and fit every integer type. */
	require(isFloatingType(call.type) ? std::abs(factor) <= 65504 :
					    call.type != kBool && std::abs(factor) < 128);
	binary(wrapping_result(call), VACCEL_BINARY_ADD_SCALED, a.precisely_as(call.type),
	       b.precisely_as(call.type), call.function == VACCEL_BINARY_ADD ? factor : -factor);
}

/* 1 - x and the like. */
void subtract_from(Call &call, const Tensor &b, const Tensor &a, const Scalar &alpha)
{
	call.set_result(0, at::sub(a, b, alpha));
}

void divide(Call &call, const Input &a, const Input &b, const std::optional<std::string_view> &mode)
{
	call.function = mode == "floor" ? VACCEL_BINARY_FLOOR_DIV : VACCEL_BINARY_DIV;
	scale(call, a, b);
	if (mode == "trunc" && isFloatingType(call.type))
		unary(call.result(), VACCEL_UNARY_TRUNC, call.result());
}

void power_of_number(Call &call, const Tensor &base, const Scalar &exponent)
{
	const double power = exponent.toDouble();
	const Operand x = Input(base).as(call.type);
	const Tensor &y = wrapping_result(call);

	if (power == 2)
		binary(y, VACCEL_BINARY_MUL, x, x);
	else if (power == 3)
		binary(y, VACCEL_BINARY_MUL, widen(*x.source).square(), x);
	else if (power == 0.5)
		unary(y, VACCEL_UNARY_SQRT, x);
	else if (power == -0.5)
		unary(y, VACCEL_UNARY_RSQRT, x);
	else if (power == -1)
		unary(y, VACCEL_UNARY_RECIPROCAL, x);
	else
		binary(y, VACCEL_BINARY_POW, x, Input(exponent).as(call.type));
}

void number_to_power(Call &call, const Scalar &base, const Tensor &exponent)
{
	call.type = call.result().scalar_type();
	require(call.type == at::result_type(base, exponent) && call.type != kBool);
	combine(call, base, exponent);
}

void clamp(Call &call, const Input &x, const std::optional<Input> &low,
	   const std::optional<Input> &high)
{
	const Tensor &y = wrapping_result(call);

	if (!low || !high)
		return binary(y, low ? VACCEL_BINARY_MAX : VACCEL_BINARY_MIN,
			      (low ? low : high)->as(call.type), x.as(call.type));

	const Tensor raised = allocate(y.sizes(), call.type, dense_strides(y));

	binary(raised, VACCEL_BINARY_MAX, low->as(call.type), x.as(call.type));
	binary(y, VACCEL_BINARY_MIN, high->as(call.type), raised);
}

/* x + (value a) b, or the same with a quotient. The order decides what overflows. */
void add_product(Call &call, const Input &x, const Input &a, const Input &b, const Scalar &value)
{
	const Tensor &y = call.result();
	const Tensor term = allocate(y.sizes(), at::toOpMathType(call.type), dense_strides(y));

	if (value.toDouble() == 1) {
		binary(term, call.function, a.as(call.type), b.as(call.type));
	} else {
		binary(term, VACCEL_BINARY_MUL, a.as(call.type), { value, term.scalar_type() });
		binary(term, call.function, term, b.as(call.type));
	}
	binary(y, VACCEL_BINARY_ADD, x.as(call.type), term);
}

/* From the nearer end, so that a weight of 1 gives @end exactly. */
void interpolate(Call &call, const Tensor &start, const Tensor &end, const Scalar &weight)
{
	const double w = weight.toDouble();
	const bool near_start = std::abs(w) < 0.5;

	binary(call.result(), VACCEL_BINARY_ADD_SCALED, near_start ? start : end,
	       widen(end) - widen(start), near_start ? w : w - 1);
}

void interpolate_each(Call &call, const Tensor &start, const Tensor &end, const Tensor &weight)
{
	require(!start.is_cpu() && !end.is_cpu());

	const Tensor w = widen(weight), near_start = w.abs() < 0.5;

	/* In float64 the product is exact, as it is in the CPU's fused multiply-add. */
	binary(call.result(), VACCEL_BINARY_ADD, at::where(near_start, start, end),
	       (widen(end) - widen(start)).to(kDouble) * at::where(near_start, w, w - 1));
}

void where(Call &call, const Tensor &condition, const Tensor &a, const Tensor &b)
{
	const ScalarType type = at::result_type(a, b);

	require(condition.scalar_type() == kBool && all_of_type(type, { call.result() }));
	call.result() = at::TensorIteratorConfig()
				.check_all_same_dtype(false)
				.allow_cpu_scalars(true)
				.declare_static_dtype(type)
				.add_output(call.result())
				.add_const_input(condition)
				.add_const_input(a)
				.add_const_input(b)
				.build()
				.output();
	select(call.result(), Input(condition).as(kBool), Input(a).as(type), Input(b).as(type));
}

void masked_fill(Call &call, const Tensor &x, const Tensor &mask, const Input &value)
{
	require(mask.scalar_type() == kBool && at::is_expandable_to(mask.sizes(), x.sizes()));
	require(!call.argument(2).isTensor() || !call.argument(2).toTensor().dim());
	select(call.shape_result(0, x.sizes(), call.type), mask, value.as(call.type), x);
}

const Kernels arithmetic_kernels = {
	{ "abs", NUMBERS, promote_arguments, run<absolute>, VACCEL_UNARY_ABS },
	{ "neg", NUMBERS, META(neg), run<map>, VACCEL_UNARY_NEG },
	{ "sign", NUMBERS, META(sign), run<sign>, VACCEL_UNARY_SIGN },
	{ "sgn", NUMBERS, META(sgn), run<sign>, VACCEL_UNARY_SIGN },
	{ "floor", NUMBERS, META(floor), run<round_floats>, VACCEL_UNARY_FLOOR },
	{ "ceil", NUMBERS, META(ceil), run<round_floats>, VACCEL_UNARY_CEIL },
	{ "round", NUMBERS, META(round), run<round_floats>, VACCEL_UNARY_ROUND },
	{ "trunc", NUMBERS, META(trunc), run<round_floats>, VACCEL_UNARY_TRUNC },
	{ "reciprocal", FLOATS, META(reciprocal), run<map>, VACCEL_UNARY_RECIPROCAL },
	{ "sqrt", FLOATS, META(sqrt), run<map>, VACCEL_UNARY_SQRT },
	{ "rsqrt", FLOATS, META(rsqrt), run<map>, VACCEL_UNARY_RSQRT },
	{ "exp", FLOATS, META(exp), run<map>, VACCEL_UNARY_EXP },
	{ "expm1", FLOATS, META(expm1), run<map>, VACCEL_UNARY_EXPM1 },
	{ "log", FLOATS, META(log), run<map>, VACCEL_UNARY_LOG },
	{ "log1p", FLOATS, META(log1p), run<map>, VACCEL_UNARY_LOG1P },
	{ "log2", FLOATS, META(log2), run<logarithm_in_base>, 2 },
	{ "log10", FLOATS, META(log10), run<logarithm_in_base>, 10 },
	{ "erf", FLOATS, META(erf), run<map>, VACCEL_UNARY_ERF },
	{ "sin", FLOATS, META(sin), run<map>, VACCEL_UNARY_SIN },
	{ "cos", FLOATS, META(cos), run<map>, VACCEL_UNARY_COS },
	{ "tan", FLOATS, META(tan), run<map>, VACCEL_UNARY_TAN },
	{ "asin", FLOATS, META(asin), run<map>, VACCEL_UNARY_ASIN },
	{ "acos", FLOATS, META(acos), run<map>, VACCEL_UNARY_ACOS },
	{ "atan", FLOATS, META(atan), run<map>, VACCEL_UNARY_ATAN },
	{ "sinh", FLOATS, META(sinh), run<map>, VACCEL_UNARY_SINH },
	{ "cosh", FLOATS, META(cosh), run<map>, VACCEL_UNARY_COSH },
	{ "tanh", FLOATS, META(tanh), run<map>, VACCEL_UNARY_TANH },
	{ "asinh", FLOATS, META(asinh), run<map>, VACCEL_UNARY_ASINH },
	{ "acosh", FLOATS, META(acosh), run<map>, VACCEL_UNARY_ACOSH },
	{ "atanh", FLOATS, META(atanh), run<map>, VACCEL_UNARY_ATANH },
	{ "sigmoid", FLOATS, META(sigmoid), run<map>, VACCEL_UNARY_SIGMOID },
	{ "silu", FLOATS, META(silu), run<map>, VACCEL_UNARY_SILU },

	{ "add.Tensor", ALL, META(add_Tensor), run<add>, VACCEL_BINARY_ADD },
	{ "sub.Tensor", NUMBERS, META(sub_Tensor), run<add>, VACCEL_BINARY_SUB },
	{ "rsub.Tensor", ALL, nullptr, run<subtract_from> },
	{ "mul.Tensor", ALL, META(mul_Tensor), run<scale>, VACCEL_BINARY_MUL },
	{ "div.Tensor", FLOATS, META(div_Tensor), run<scale>, VACCEL_BINARY_DIV },
	{ "div.Tensor_mode", NUMBERS, META(div_Tensor_mode), run<divide> },
	{ "floor_divide", NUMBERS, promote_arguments, run<scale>, VACCEL_BINARY_FLOOR_DIV },
	{ "remainder.Tensor", NUMBERS, META(remainder_Tensor), run<modulo>, VACCEL_BINARY_MOD },
	{ "fmod.Tensor", NUMBERS, META(fmod_Tensor), run<combine>, VACCEL_BINARY_FMOD },
	{ "maximum", ALL, META(maximum), run<extreme>, VACCEL_BINARY_MAX },
	{ "minimum", ALL, META(minimum), run<extreme>, VACCEL_BINARY_MIN },
	{ "pow.Tensor_Tensor", NUMBERS, META(pow_Tensor_Tensor), run<combine>, VACCEL_BINARY_POW },
	{ "pow.Tensor_Scalar", NUMBERS, META(pow_Tensor_Scalar), run<power_of_number> },
	{ "pow.Scalar", ALL, META(pow_Scalar), run<number_to_power>, VACCEL_BINARY_POW },
	{ "addcmul", FLOATS, META(addcmul), run<add_product>, VACCEL_BINARY_MUL },
	{ "addcdiv", FLOATS, META(addcdiv), run<add_product>, VACCEL_BINARY_DIV },
	{ "lerp.Scalar", FLOATS, META(lerp_Scalar), run<interpolate> },
	{ "lerp.Tensor", FLOATS, META(lerp_Tensor), run<interpolate_each> },

	{ "clamp", NUMBERS, META(clamp), run<clamp> },
	{ "clamp.Tensor", NUMBERS, META(clamp_Tensor), run<clamp> },
	{ "clamp_min", NUMBERS, META(clamp_min), run<extreme>, VACCEL_BINARY_MAX },
	{ "clamp_max", NUMBERS, META(clamp_max), run<extreme>, VACCEL_BINARY_MIN },
	{ "clamp_min.Tensor", ALL, META(clamp_min_Tensor), run<extreme>, VACCEL_BINARY_MAX },
	{ "clamp_max.Tensor", ALL, META(clamp_max_Tensor), run<extreme>, VACCEL_BINARY_MIN },
	{ "where.self", ALL, nullptr, run<where> },
	{ "masked_fill_.Scalar", ALL, nullptr, run<masked_fill> },
	{ "masked_fill_.Tensor", ALL, nullptr, run<masked_fill> },

	{ "eq.Tensor", ALL, META(eq_Tensor), run<compare>, VACCEL_BINARY_EQ },
	{ "eq.Scalar", ALL, META(eq_Scalar), run<compare>, VACCEL_BINARY_EQ },
	{ "ne.Tensor", ALL, META(ne_Tensor), run<compare>, VACCEL_BINARY_NE },
	{ "ne.Scalar", ALL, META(ne_Scalar), run<compare>, VACCEL_BINARY_NE },
	{ "lt.Tensor", ALL, META(lt_Tensor), run<compare>, VACCEL_BINARY_LT },
	{ "lt.Scalar", ALL, META(lt_Scalar), run<compare>, VACCEL_BINARY_LT },
	{ "le.Tensor", ALL, META(le_Tensor), run<compare>, VACCEL_BINARY_LE },
	{ "le.Scalar", ALL, META(le_Scalar), run<compare>, VACCEL_BINARY_LE },
	{ "gt.Tensor", ALL, META(gt_Tensor), run<compare>, VACCEL_BINARY_GT },
	{ "gt.Scalar", ALL, META(gt_Scalar), run<compare>, VACCEL_BINARY_GT },
	{ "ge.Tensor", ALL, META(ge_Tensor), run<compare>, VACCEL_BINARY_GE },
	{ "ge.Scalar", ALL, META(ge_Scalar), run<compare>, VACCEL_BINARY_GE },
	{ "isnan", ALL, compare_arguments, run<test>, VACCEL_UNARY_IS_NAN },
	{ "isposinf", ALL, META(isposinf), run<is_infinity>, 1 },
	{ "isneginf", ALL, META(isneginf), run<is_infinity>, -1 },

	{ "logical_not", ALL, compare_arguments, run<test>, VACCEL_UNARY_NOT },
	{ "logical_and", ALL, compare_arguments, run<compare>, VACCEL_BINARY_AND },
	{ "logical_or", ALL, compare_arguments, run<compare>, VACCEL_BINARY_OR },
	{ "logical_xor", ALL, compare_arguments, run<compare>, VACCEL_BINARY_XOR },
	{ "bitwise_not", ALL, META(bitwise_not), run<invert> },
	{ "bitwise_and.Tensor", ALL, META(bitwise_and_Tensor), run<combine_bits>,
	  VACCEL_BINARY_BIT_AND },
	{ "bitwise_or.Tensor", ALL, META(bitwise_or_Tensor), run<combine_bits>,
	  VACCEL_BINARY_BIT_OR },
	{ "bitwise_xor.Tensor", ALL, META(bitwise_xor_Tensor), run<combine_bits>,
	  VACCEL_BINARY_BIT_XOR },
	{ "bitwise_left_shift.Tensor", NUMBERS, META(bitwise_left_shift_Tensor), run<combine_bits>,
	  VACCEL_BINARY_SHIFT_LEFT },
	{ "bitwise_right_shift.Tensor", NUMBERS, META(bitwise_right_shift_Tensor),
	  run<combine_bits>, VACCEL_BINARY_SHIFT_RIGHT },
};

} // namespace
} // namespace c10::vaccel
