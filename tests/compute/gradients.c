// SPDX-License-Identifier: MIT
/* The gradients of activations and of norms, against their formulas in long double. */
#include "rig.h"

#include <harness.h>

static u32 narrow_float(void)
{
	return VACCEL_TYPE_F16 + rig_random(3);
}

static number slope(u32 fn, number x, number alpha, number beta)
{
	number scale = sqrtl(2 / M_PI), step = tanhl(scale * (x + 0.044715L * x * x * x));
	number gate = 1 / (1 + expl(-x));

	switch (fn) {
	case VACCEL_UNARY_RELU:
		return x > alpha;
	case VACCEL_UNARY_CLIP:
		return x > alpha && x < beta;
	case VACCEL_UNARY_LEAKY_RELU:
		return x > 0 ? 1 : alpha;
	case VACCEL_UNARY_GELU:
		return erfcl(-x / sqrtl(2)) / 2 + x * expl(-x * x / 2) * scale / 2;
	case VACCEL_UNARY_GELU_TANH:
		return (1 + step + x * (1 - step * step) * scale * (1 + 3 * 0.044715L * x * x)) / 2;
	case VACCEL_UNARY_SIGMOID:
		return x * (1 - x);
	case VACCEL_UNARY_SILU:
		return gate * (1 + x * (1 - gate));
	default:
		return 1 - x * x;
	}
}

TEST(activations)
{
	for_each_round(80) {
		struct vaccel_op op = { .code = VACCEL_OP_UNARY_GRADIENT, .count = 3 };
		u32 fn = VACCEL_UNARY_RELU + round % 8;
		double alpha = fn <= VACCEL_UNARY_LEAKY_RELU ? -0.5 : 0;
		double beta = fn == VACCEL_UNARY_CLIP ? 1 : 0;
		struct vaccel_tensor *t = op.operands;
		struct vdev_shape shape = rig_shape(0);

		op.function = (struct vaccel_function){ fn, 0, vaccel_real(alpha),
							vaccel_real(beta) };
		for (int i = 0; i < 3; i++)
			t[i] = rig_any_layout(narrow_float(), shape);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape) {
			number dx = rig_get(&t[1], at) * slope(fn, rig_get(&t[2], at), alpha, beta);

			ASSERT_TRUE(rig_holds(&t[0], at, dx, 2e-5));
		}
	}
}

TEST(a_limit_is_rounded_as_the_input_was)
{
	for_each_round(1) {
		struct vaccel_op op = { .code = VACCEL_OP_UNARY_GRADIENT, .count = 3 };
		struct vaccel_tensor *t = op.operands;
		const s64 first[1] = {};

		op.function = (struct vaccel_function){ VACCEL_UNARY_RELU, 0, vaccel_real(0.1), 0 };
		t[0] = rig_tensor(VACCEL_TYPE_F32, SHAPE(1), DENSE);
		t[1] = vaccel_scalar_real(VACCEL_TYPE_F32, 1);
		/* This is a little above 0.1. */
		t[2] = vaccel_scalar_real(VACCEL_TYPE_BF16, 0.1);
		ASSERT_EQ(0, rig_run(&op));
		EXPECT_TRUE(rig_get(&t[0], first) == 0);
	}
}

enum {
	DX,
	DY,
	X,
	SCALE,
	MEAN,
	RSTD,
	DSCALE,
	DBIAS
};

static number get_or(const struct vaccel_tensor *tensor, const s64 *at, number absent)
{
	return tensor->type ? rig_get(tensor, at) : absent;
}

static number normalized(const struct vaccel_tensor *t, const s64 *at)
{
	return (rig_get(&t[X], at) - get_or(&t[MEAN], at, 0)) * rig_get(&t[RSTD], at);
}

/* The tensors have three axes, and a line is the last two. */
static bool line_is_right(const struct vaccel_tensor *t, s64 line)
{
	const struct vdev_shape places = SHAPE(1, t[X].dims[1], t[X].dims[2]);
	number length = places.dims[1] * places.dims[2], size = 0;
	number plain = 0, weighted = 0, dbias = 0, dscale = 0;
	s64 at[VACCEL_MAX_RANK] = { line };
	bool is_right = true;

	for_each_place(in, places) {
		number dy, g;

		memcpy(at + 1, in + 1, 2 * sizeof(*at));
		dy = rig_get(&t[DY], at);
		g = dy * get_or(&t[SCALE], at, 1);
		plain += t[MEAN].type ? g / length : 0;
		weighted += g * normalized(t, at) / length;
		dbias += dy;
		dscale += dy * normalized(t, at);
		size += (fabsl(g) + fabsl(dy)) * (1 + fabsl(normalized(t, at)));
	}
	for_each_place(in, places) {
		number g, n, rstd;

		memcpy(at + 1, in + 1, 2 * sizeof(*at));
		g = rig_get(&t[DY], at) * get_or(&t[SCALE], at, 1);
		n = normalized(t, at);
		rstd = rig_get(&t[RSTD], at);
		is_right &=
			rig_holds(&t[DX], at, (g - plain - n * weighted) * rstd,
				  1e-6 * fabsl(rstd) * (fabsl(g) + (1 + fabsl(n)) * size / length));
	}
	return is_right && (!t[DSCALE].type || rig_holds(&t[DSCALE], at, dscale, 1e-6 * size)) &&
	       (!t[DBIAS].type || rig_holds(&t[DBIAS], at, dbias, 1e-6 * size));
}

TEST(norms)
{
	for_each_round(60) {
		struct vaccel_op op = { .code = VACCEL_OP_NORM_GRADIENT,
					.count = 8,
					.norm.axis = 1 };
		s64 lines = 1 + rig_random(4), runs = 1 + rig_random(3);
		struct vdev_shape shape = SHAPE(lines, runs, rig_random(round % 10 ? 70 : 7000));
		struct vaccel_tensor *t = op.operands;
		bool has_sums = rig_random(2);

		for (int i = DX; i <= X; i++)
			t[i] = rig_any_layout(i == DX ? VACCEL_TYPE_F32 : narrow_float(), shape);
		for (int i = SCALE; i <= (has_sums ? DBIAS : RSTD); i++)
			if (i == RSTD || rig_random(3))
				t[i] = rig_any_layout(VACCEL_TYPE_F32, SHAPE(lines, 1, 1));
		if (!has_sums && rig_random(3))
			t[SCALE] = rig_any_layout(
				narrow_float(), SHAPE(1, runs, rig_random(2) ? 1 : shape.dims[2]));
		ASSERT_EQ(0, rig_run(&op));
		for (s64 line = 0; line < lines; line++)
			ASSERT_TRUE(line_is_right(t, line));
	}
}

TEST(what_they_cannot_do_is_refused)
{
	for_each_round(1) {
		struct vaccel_tensor x = rig_tensor(VACCEL_TYPE_F32, SHAPE(2, 3), DENSE);
		struct vaccel_tensor y = rig_tensor(VACCEL_TYPE_F32, SHAPE(2, 3), DENSE);
		struct vaccel_tensor each = rig_tensor(VACCEL_TYPE_F32, SHAPE(2, 1), DENSE);
		struct vaccel_op unary = { .code = VACCEL_OP_UNARY_GRADIENT,
					   .count = 3,
					   .function.fn = VACCEL_UNARY_EXP,
					   .operands = { y, x, x } };
		struct vaccel_op norm = { .code = VACCEL_OP_NORM_GRADIENT,
					  .count = 7,
					  .norm.axis = 1,
					  .operands = { y, x, x, x, each, each, each } };

		EXPECT_EQ(-EINVAL, rig_run(&unary));
		unary.function.fn = VACCEL_UNARY_RELU;
		unary.operands[2] = rig_tensor(VACCEL_TYPE_F64, SHAPE(2, 3), DENSE);
		EXPECT_EQ(-EINVAL, rig_run(&unary));
		/* The scale varies along a line, so the line's sum is not its gradient. */
		EXPECT_EQ(-EINVAL, rig_run(&norm));
	}
}

TEST_HARNESS_MAIN
