// SPDX-License-Identifier: MIT
/* CAST, UNARY, BINARY, SELECT and IOTA, against the C library in long double. */
#include <float.h>
#include <stdlib.h>

#include "rig.h"

#include <harness.h>

#define ALPHA 0.25L
#define BETA 0.5L
#define U(name) VACCEL_UNARY_##name
#define B(name) VACCEL_BINARY_##name

static number gated(number x, number gate)
{
	return gate == 0 && !isinf(x) ? 0 : x * gate;
}

static number clip(number x, number low, number high)
{
	return isnan(x) ? x : fminl(fmaxl(x, low), high);
}

static number unary(u32 fn, number x)
{
	static number (*const library[U(BIT_NOT)])(number) = {
		[U(TANH)] = tanhl,   [U(ABS)] = fabsl,	  [U(FLOOR)] = floorl, [U(CEIL)] = ceill,
		[U(ROUND)] = rintl,  [U(TRUNC)] = truncl, [U(SQRT)] = sqrtl,   [U(EXP)] = expl,
		[U(EXPM1)] = expm1l, [U(LOG)] = logl,	  [U(LOG1P)] = log1pl, [U(ERF)] = erfl,
		[U(SIN)] = sinl,     [U(COS)] = cosl,	  [U(TAN)] = tanl,     [U(ASIN)] = asinl,
		[U(ACOS)] = acosl,   [U(ATAN)] = atanl,	  [U(SINH)] = sinhl,   [U(COSH)] = coshl,
		[U(ASINH)] = asinhl, [U(ACOSH)] = acoshl, [U(ATANH)] = atanhl,
	};
	const number plain[U(BIT_NOT)] = {
		[U(IDENTITY)] = x,
		[U(RELU)] = x < 0 ? 0 : x,
		[U(LEAKY_RELU)] = x < 0 ? ALPHA * x : x,
		[U(AFFINE)] = ALPHA * x + BETA,
		[U(NEG)] = -x,
		[U(SIGN)] = isnan(x) ? x : (x > 0) - (x < 0),
		[U(RECIPROCAL)] = 1 / x,
		[U(IS_NAN)] = !!isnan(x),
		[U(IS_INF)] = !!isinf(x),
		[U(NOT)] = x == 0,
	};

	switch (fn) {
	case U(CLIP):
		return clip(x, ALPHA, BETA);
	case U(GELU):
		return gated(x, erfcl(-x / sqrtl(2)) / 2);
	case U(GELU_TANH):
		return gated(x, 1 / (1 + expl(-sqrtl(8 / M_PIl) * (x + 0.044715L * x * x * x))));
	case U(SIGMOID):
		return 1 / (1 + expl(-x));
	case U(SILU):
		return gated(x, 1 / (1 + expl(-x)));
	case U(HARD_SIGMOID):
		return clip(ALPHA * x + BETA, 0, 1);
	case U(HARD_SWISH):
		return gated(x, clip(ALPHA * x + BETA, 0, 1));
	case U(ELU):
		return BETA * (x < 0 ? ALPHA * expm1l(x) : x);
	case U(SOFTPLUS):
		return x > 100 ? x : log1pl(expl(x));
	case U(RSQRT):
		return 1 / sqrtl(x);
	default:
		return library[fn] ? library[fn](x) : plain[fn];
	}
}

static number binary(u32 fn, number a, number b)
{
	number rest = fn >= B(FLOOR_DIV) && fn <= B(FMOD) ? fmodl(a, b) : 0;
	bool opposed = rest != 0 && (rest < 0) != (b < 0);
	const number results[] = {
		[B(ADD)] = a + b,
		[B(SUB)] = a - b,
		[B(MUL)] = a * b,
		[B(DIV)] = a / b,
		[B(ADD_SCALED)] = a + 2 * b,
		[B(FLOOR_DIV)] = b == 0 ? a / b : rintl((a - rest) / b) - opposed,
		[B(MOD)] = opposed ? rest + b : rest,
		[B(FMOD)] = rest,
		[B(POW)] = fn == B(POW) ? powl(a, b) : 0,
		[B(MAX)] = isunordered(a, b) ? NAN : fmaxl(a, b),
		[B(MIN)] = isunordered(a, b) ? NAN : fminl(a, b),
		[B(PRELU)] = a < 0 ? a * b : a,
		[B(THRESHOLD)] = b > 2 ? a : 0,
		[B(EQ)] = a == b,
		[B(NE)] = a != b,
		[B(LT)] = (a < b),
		[B(LE)] = a <= b,
		[B(GT)] = (a > b),
		[B(GE)] = a >= b,
		[B(AND)] = a != 0 && b != 0,
		[B(OR)] = a != 0 || b != 0,
		[B(XOR)] = (a != 0) != (b != 0),
	};

	return results[fn];
}

static struct vaccel_op function(u32 code, u32 fn)
{
	struct vaccel_op op = { .code = code, .count = code == VACCEL_OP_UNARY ? 2 : 3 };
	bool both = fn == U(CLIP) || fn == U(HARD_SIGMOID) || fn == U(HARD_SWISH) || fn == U(ELU) ||
		    fn == U(AFFINE);

	op.function.fn = fn;
	if (code == VACCEL_OP_BINARY && (fn == B(ADD_SCALED) || fn == B(THRESHOLD)))
		op.function.alpha = vaccel_real(2);
	if (code == VACCEL_OP_UNARY && (both || fn == U(LEAKY_RELU)))
		op.function.alpha = vaccel_real(ALPHA);
	if (code == VACCEL_OP_UNARY && both)
		op.function.beta = vaccel_real(BETA);
	return op;
}

/* Special values, values of every magnitude, and many of the magnitudes that matter most. */
static struct vaccel_tensor hard_values(u32 type, struct vdev_shape shape)
{
	static const double special[] = { 0, 1, 2, 3, 0.5, 2.5, INFINITY, NAN, 88.7, M_PI, M_PI_2 };
	struct vaccel_tensor tensor = rig_tensor(type, shape, DENSE);
	int range = type == VACCEL_TYPE_F32 ? FLT_MAX_EXP - 2 : DBL_MAX_EXP - 2;

	for_each_place(at, shape) {
		double value = ldexp(1 + drand48(), rig_random(4) ?
							    rig_random(16) - 6 :
							    rig_random(2 * range) - range + 2);

		if (!rig_random(5))
			value = special[rig_random(ARRAY_SIZE(special))];
		rig_set(&tensor, at, rig_random(2) ? value : -value);
	}
	return tensor;
}

/* Units in the last place, plus what flushing a denormal on the way can lose. */
static number slack(u32 type, number expected, number ulps, number flushed)
{
	if (type == VACCEL_TYPE_F32)
		return fabsl(expected) * ulps * FLT_EPSILON + flushed * FLT_MIN;
	return fabsl(expected) * ulps * DBL_EPSILON + flushed * DBL_MIN;
}

TEST(unary_functions_are_accurate_over_the_whole_range)
{
	struct vdev_shape shape = SHAPE(3001);

	for_each_round(2 * U(BIT_NOT)) {
		u32 fn = round / 2, type = VACCEL_TYPE_F32 + round % 2;
		struct vaccel_op op = function(VACCEL_OP_UNARY, fn);
		bool gate = fn == U(GELU) || fn == U(GELU_TANH) || fn == U(SILU);

		op.operands[0] = rig_tensor(type, shape, DENSE);
		op.operands[1] = hard_values(type, shape);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape) {
			number x = rig_get(&op.operands[1], at), y = unary(fn, x);
			/* This one's exponent is rounded, which tells in the far tail. */
			number ulps = fn == U(GELU_TANH) && x < 0 && x > -30 ? 4 - x * x * x / 2 :
									       4;

			ASSERT_TRUE(rig_holds(&op.operands[0], at, y,
					      slack(type, y, ulps, gate ? 1000 : 1)))
			TH_LOG("function %u of %.17Lg", fn, x);
		}
	}
}

TEST(binary_functions_are_accurate_over_the_whole_range)
{
	struct vdev_shape shape = SHAPE(3001);

	for_each_round(2 * B(BIT_AND)) {
		u32 fn = round / 2, type = VACCEL_TYPE_F32 + round % 2;
		struct vaccel_op op = function(VACCEL_OP_BINARY, fn);

		op.operands[0] = rig_tensor(type, shape, DENSE);
		op.operands[1] = hard_values(type, shape);
		op.operands[2] = hard_values(type, shape);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape) {
			number a = rig_get(&op.operands[1], at), b = rig_get(&op.operands[2], at);
			number y = binary(fn, a, b);

			ASSERT_TRUE(rig_holds(&op.operands[0], at, y, slack(type, y, 1, 1)))
			TH_LOG("function %u of %.17Lg and %.17Lg", fn, a, b);
		}
	}
}

/* Floats of several sizes that lie very near a multiple of pi / 2, and so lose much to cancellation. */
TEST(sines_are_accurate_near_their_zeros)
{
	static const float hard[] = { 0x1.921fb6p+0f,  0x1.2d97c8p+2f,	0x1.f9cbe2p+7f,
				      0x1.9a48dep+15f, 0x1.47d0fep+34f, 0x1.f37c8ap+95f };
	struct vdev_shape shape = SHAPE(ARRAY_SIZE(hard));

	for_each_round(3) {
		struct vaccel_op op = function(VACCEL_OP_UNARY, U(SIN) + round);

		op.operands[0] = rig_tensor(VACCEL_TYPE_F32, shape, DENSE);
		op.operands[1] = rig_tensor(VACCEL_TYPE_F32, shape, DENSE);
		memcpy((void *)op.operands[1].addr, hard, sizeof(hard));
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape) {
			number y = unary(op.function.fn, hard[*at]);

			EXPECT_GT(1e-7, (double)fabsl(sinl(hard[*at]) * cosl(hard[*at])));
			EXPECT_TRUE(rig_holds(&op.operands[0], at, y, fabsl(y) * 0x1p-21));
		}
	}
}

TEST(powers_that_are_floats_are_exact)
{
	struct vdev_shape shape = SHAPE(31, 6);

	for_each_round(1) {
		struct vaccel_op op = function(VACCEL_OP_BINARY, B(POW));

		for (int i = 0; i < 3; i++)
			op.operands[i] = rig_tensor(VACCEL_TYPE_F32, shape, DENSE);
		for_each_place(at, shape) {
			rig_set(&op.operands[1], at, at[0] - 15);
			rig_set(&op.operands[2], at, at[1]);
		}
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape)
			EXPECT_TRUE(rig_get(&op.operands[0], at) == powl(at[0] - 15, at[1]));
	}
}

static struct vaccel_tensor broadcast_input(u32 type, struct vdev_shape shape)
{
	if (!rig_random(8))
		return vaccel_scalar_int(type, 2 + rig_random(2));
	for (unsigned int axis = 0; axis < shape.rank; axis++)
		shape.dims[axis] = rig_random(4) ? shape.dims[axis] : 1;
	return rig_any_layout(type, shape);
}

TEST(binary_broadcasts_in_any_layout_and_type)
{
	for_each_round(250) {
		struct vdev_shape shape = rig_shape(0);
		u32 fn = round % B(BIT_AND), type = rig_type();
		struct vaccel_op op = function(VACCEL_OP_BINARY, fn);

		op.operands[0] = rig_any_layout(type, shape);
		op.operands[1] = broadcast_input(type, shape);
		op.operands[2] = broadcast_input(vdev_is_float(type) ? rig_type() : type, shape);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape) {
			number b = rig_get(&op.operands[2], at);
			number y = binary(fn, rig_get(&op.operands[1], at), b);

			if (!vdev_is_float(type) && fn == B(POW) && fabsl(y) > 0x1p62)
				continue;
			if (!vdev_is_float(type))
				y = isfinite(y) ? truncl(y) : 0;
			ASSERT_TRUE(rig_holds(&op.operands[0], at, y, slack(type, y, 2, 1)))
			TH_LOG("function %u", fn);
		}
	}
}

static number saturate(number value, u32 type)
{
	number top = ldexpl(1, 8 * vaccel_type_size(type) - vdev_is_signed(type));

	return isnan(value) ? 0 : clip(truncl(value), vdev_is_signed(type) ? -top : 0, top - 1);
}

TEST(cast_converts_between_all_types)
{
	for_each_round(13 * 13 + 60) {
		struct vaccel_op op = { .code = VACCEL_OP_CAST, .count = 2 };
		struct vdev_shape shape = rig_shape(0);
		u32 to = round < 169 ? 1 + round / 13 : rig_type();
		u32 from = round < 169 ? 1 + round % 13 : to;

		if (round >= 169)
			shape = SHAPE(2, 1 + rig_random(90), 1 + rig_random(15),
				      1 + rig_random(15));
		op.operands[0] = rig_any_layout(to, shape);
		op.operands[1] = from >= VACCEL_TYPE_F32 && from != to ?
					 hard_values(from, shape) :
					 rig_any_layout(from, shape);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape) {
			number x = rig_get(&op.operands[1], at);

			if (vdev_is_float(from) && !vdev_is_float(to) && to != VACCEL_TYPE_BOOL)
				x = saturate(x, to);
			ASSERT_TRUE(rig_holds(&op.operands[0], at, x,
					      to == VACCEL_TYPE_F64 ? 0 : FLT_MIN));
		}
	}
}

TEST(short_floats_round_to_even)
{
	for_each_round(2) {
		u32 type = VACCEL_TYPE_F16 + round;
		struct vdev_shape shape = SHAPE(round ? 0x7f00 - 0x100 : 0x7bff);
		struct vaccel_op op = { .code = VACCEL_OP_CAST, .count = 2 };
		struct vaccel_tensor *y = &op.operands[0], *x = &op.operands[1];
		u16 first = round ? 0x100 : 0;

		*y = rig_tensor(type, shape, DENSE);
		*x = rig_tensor(VACCEL_TYPE_F32, shape, DENSE);
		for_each_place(at, shape) {
			u16 *bits = rig_address(y, at);
			number below;

			*bits = first + at[0];
			below = rig_get(y, at);
			++*bits;
			rig_set(x, at, (below + rig_get(y, at)) / 2);
		}
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape)
			ASSERT_EQ((first + at[0] + 1) & ~1, *(u16 *)rig_address(y, at));
	}
}

TEST(select_and_cast_move_bits_exactly)
{
	for_each_round(80) {
		struct vaccel_op select = { .code = VACCEL_OP_SELECT, .count = 4 };
		struct vaccel_op copy = { .code = VACCEL_OP_CAST, .count = 2 };
		struct vdev_shape shape = rig_shape(0);
		struct vaccel_tensor *in = select.operands;
		u32 type = rig_type();

		in[0] = rig_any_layout(type, shape);
		in[1] = broadcast_input(VACCEL_TYPE_BOOL, shape);
		in[2] = rig_any_layout(type, shape);
		in[3] = broadcast_input(type, shape);
		for_each_place(at, shape) {
			/* Denormals and signalling NaNs are what arithmetic would change. */
			u64 bits = rig_random(2) ? 1 + rig_random(9) : 0x7ff000007f807c01;

			memcpy(rig_address(&in[2], at), &bits, vaccel_type_size(type));
		}
		copy.operands[0] = rig_any_layout(type, shape);
		copy.operands[1] = in[0];
		ASSERT_EQ(0, rig_run(&select));
		ASSERT_EQ(0, rig_run(&copy));
		for_each_place(at, shape)
			ASSERT_EQ(0, memcmp(rig_address(&copy.operands[0], at),
					    rig_address(&in[rig_get(&in[1], at) != 0 ? 2 : 3], at),
					    vaccel_type_size(type)));
	}
}

TEST(an_output_may_be_an_input)
{
	for_each_round(20) {
		struct vaccel_op op = function(VACCEL_OP_BINARY, B(SUB));
		struct vdev_shape shape = rig_shape(1);

		op.operands[0] = op.operands[1] = op.operands[2] = rig_any_layout(rig_type(),
										  shape);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape)
			ASSERT_TRUE(rig_holds(&op.operands[0], at, 0, 0));
	}
}

TEST(integers_have_the_stated_results)
{
	enum {
		I8 = VACCEL_TYPE_I8,
		I64 = VACCEL_TYPE_I64,
		U64 = VACCEL_TYPE_U64
	};
	enum {
		ONE = VACCEL_OP_UNARY,
		TWO = VACCEL_OP_BINARY
	};
	static const struct {
		u32 code, fn, type;
		s64 a, b, y;
	} cases[] = {
		{ TWO, B(DIV), I64, 7, 0, 0 },
		{ TWO, B(DIV), I64, S64_MIN, -1, S64_MIN },
		{ TWO, B(DIV), U64, -2, 2, S64_MAX },
		{ TWO, B(MOD), I64, S64_MIN, -1, 0 },
		{ TWO, B(ADD), I8, 127, 1, -128 },
		{ TWO, B(ADD), I64, S64_MAX - 1, 1, S64_MAX },
		{ TWO, B(LT), U64, 1, -1, 1 },
		{ TWO, B(POW), I64, 3, 39, 4052555153018976267 },
		{ TWO, B(POW), I64, -1, -3, -1 },
		{ TWO, B(SHIFT_LEFT), I8, 1, 8, 0 },
		{ TWO, B(SHIFT_LEFT), I64, 1, 64, 0 },
		{ TWO, B(SHIFT_LEFT), I64, 3, 4, 48 },
		{ TWO, B(SHIFT_RIGHT), I8, -4, 100, -1 },
		{ TWO, B(SHIFT_RIGHT), U64, -1, 63, 1 },
		{ TWO, B(BIT_AND), I8, 12, 10, 8 },
		{ TWO, B(BIT_OR), I8, 12, 10, 14 },
		{ TWO, B(BIT_XOR), I8, 12, 10, 6 },
		{ ONE, U(BIT_NOT), I8, 5, 0, -6 },
		{ ONE, U(BIT_NOT), VACCEL_TYPE_BOOL, 1, 0, 0 },
		{ ONE, U(ABS), I64, -S64_MAX, 0, S64_MAX },
		{ ONE, U(NEG), I64, S64_MIN, 0, S64_MIN },
		{ ONE, U(SIGN), I8, -9, 0, -1 },
		{ ONE, U(RELU), I8, -9, 0, 0 },
		{ ONE, U(CLIP), I8, 9, 0, 0 },
		{ ONE, U(AFFINE), I8, 10, 0, 3 },
		{ ONE, U(EXP), I8, 9, 0, 127 },
	};

	for_each_round(ARRAY_SIZE(cases)) {
		struct vaccel_op op = function(cases[round].code, cases[round].fn);

		op.operands[0] = rig_tensor(cases[round].type, SHAPE(1), DENSE);
		op.operands[1] = vaccel_scalar_int(cases[round].type, cases[round].a);
		op.operands[2] = vaccel_scalar_int(cases[round].type, cases[round].b);
		ASSERT_EQ(0, rig_run(&op));
		EXPECT_TRUE(rig_holds(&op.operands[0], (s64[1]){}, cases[round].y, 0))
		TH_LOG("case %d", round);
	}
}

TEST(iota_counts_in_row_major_order)
{
	for_each_round(40) {
		struct vaccel_op op = { .code = VACCEL_OP_IOTA, .count = 3 };
		struct vdev_shape shape = rig_shape(0);
		s64 value = 5;

		op.operands[0] = rig_any_layout(rig_type(), shape);
		op.operands[1] = vaccel_scalar_int(VACCEL_TYPE_I8, value);
		op.operands[2] = vaccel_scalar_int(VACCEL_TYPE_I32, -3);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape) {
			ASSERT_TRUE(rig_holds(&op.operands[0], at, value, 0));
			value -= 3;
		}
	}
}

TEST_HARNESS_MAIN
