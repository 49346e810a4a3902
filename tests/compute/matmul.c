// SPDX-License-Identifier: MIT
/* The matrix product and packing, against plain loops in double. */
#include "product.h"

#include <harness.h>

/* An element of b, as the product counts it. */
static double weight_at(const struct vaccel_op *op, unsigned int rank, const s64 *at)
{
	const struct vaccel_tensor *b = &op->operands[VDEV_RIGHT];
	const struct vaccel_tensor *scales = &op->operands[VDEV_SCALES];
	s64 k = at[rank - 2], column = at[rank - 1];
	int per_byte = op->flags & VACCEL_MATMUL_F_INT4 ? 2 : 1, weight;

	if (!vdev_has(op, VDEV_SCALES))
		return value_at(b, rank, at);
	weight = (int)value_at(b, 2, (s64[]){ k / per_byte, column });
	if (per_byte == 2)
		weight = ((weight >> k % 2 * 4 & 15) ^ 8) - 8;
	return weight * value_at(scales, 2,
				 (s64[]){ k / (b->dims[0] * per_byte / scales->dims[0]), column });
}

static struct sum product_at(const struct vaccel_op *op, const s64 *at)
{
	const struct vaccel_tensor *a = &op->operands[VDEV_LEFT];
	unsigned int rank = op->operands[VDEV_Y].rank;
	s64 left[VACCEL_MAX_RANK], right[VACCEL_MAX_RANK];
	struct sum sum = {};
	double alpha, beta;

	memcpy(&alpha, &op->matmul.alpha, sizeof(alpha));
	memcpy(&beta, &op->matmul.beta, sizeof(beta));
	memcpy(left, at, sizeof(left));
	memcpy(right, at, sizeof(right));
	for (s64 k = 0; k < a->dims[a->rank - 1]; k++) {
		left[rank - 1] = right[rank - 2] = k;
		add_term(&sum, alpha * value_at(a, rank, left) * weight_at(op, rank, right));
	}
	if (vdev_has(op, VDEV_BIAS) && beta)
		add_term(&sum, beta * value_at(&op->operands[VDEV_BIAS], rank, at));
	return finish(op, &op->matmul.activation, at, sum);
}

/* Plain matrices, with a bias for each column. */
static struct vaccel_op plain_product(struct types types, s64 m, s64 n, s64 k)
{
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_MATMUL, VDEV_MATRICES);
	op.operands[VDEV_Y] = operand(types.y, SHAPE(m, n), DENSE);
	op.operands[VDEV_LEFT] = operand(types.x, SHAPE(m, k), DENSE);
	op.operands[VDEV_RIGHT] = operand(types.weights, SHAPE(k, n), DENSE);
	op.operands[VDEV_BIAS] = operand(types.y, SHAPE(n), DENSE);
	return op;
}

static struct vaccel_op any_product(struct vdev_shape batch, s64 m, s64 n, s64 k)
{
	struct types types = any_types();
	struct vdev_shape y = {};
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_MATMUL, VDEV_MATRICES);
	op.matmul.alpha = vaccel_real((double)PICK(1, 1, -2));
	op.matmul.beta = vaccel_real((double)PICK(1, 1, 0, 3));
	op.matmul.activation = any_activation(types.y);
	op.operands[VDEV_LEFT] = any_batched(types.x, batch, &y, m, k);
	op.operands[VDEV_RIGHT] = any_batched(types.weights, batch, &y, k, n);
	y.dims[y.rank++] = m;
	y.dims[y.rank++] = n;
	op.operands[VDEV_Y] = any_matrix(types.y, y);
	op.operands[VDEV_BIAS] = any_addend(types.weights, y);
	op.operands[VDEV_RESIDUAL] = any_addend(types.y, y);
	return op;
}

TEST(small_matrices_of_any_type_and_layout)
{
	for_each_round(400) {
		struct vdev_shape batch = SHAPE(PICK(1, 1, 2, 2, 0), PICK(1, 1, 2), PICK(1, 3));
		struct vaccel_op op = any_product(batch, between(0, 15), between(0, 70),
						  PICK(0, 1, 3, 4, 9, 33, 40));

		ASSERT_TRUE(computes(&op, round % 2, product_at));
	}
}

TEST(matrices_of_several_blocks)
{
	static const s64 sizes[][3] = {
		{ 14, 40, 900 }, { 1, 300, 700 }, { 300, 1, 700 }, { 7, 19, 5000 },
		{ 1600, 9, 7 },	 { 3, 2100, 40 }, { 50, 70, 130 },
	};

	for_each_round(6 * ARRAY_SIZE(sizes)) {
		const s64 *size = sizes[round % ARRAY_SIZE(sizes)];
		struct vaccel_op op = any_product((struct vdev_shape){}, size[0], size[1], size[2]);

		ASSERT_TRUE(computes(&op, round % 2, product_at));
	}
}

TEST(each_method_and_place_for_sums)
{
	static const struct {
		u32 y;
		bool transposed;
		s64 m, n, k;
		enum vdev_method method;
		enum vdev_sums sums;
	} cases[] = {
		{ T(F32), false, 70, 150, 400, VDEV_BY_PANELS, VDEV_SUMS_IN_Y },
		{ T(F32), false, 2, 515, 100, VDEV_BY_ROWS, VDEV_SUMS_IN_Y },
		{ T(F32), true, 11, 21, 3500, VDEV_BY_DOTS, VDEV_SUMS_IN_Y },
		{ T(F16), true, 5, 21, 5000, VDEV_BY_DOTS, VDEV_SUMS_IN_LANE },
		{ T(F16), false, 20, 40, 1000, VDEV_BY_PANELS, VDEV_SUMS_IN_SCRATCH },
		{ T(F16), false, 7, 40, 5000, VDEV_BY_PANELS, VDEV_SUMS_IN_LANE },
	};

	for_each_round(ARRAY_SIZE(cases)) {
		__auto_type c = cases[round];
		struct vaccel_op op = plain_product((struct types){ c.y, T(F32), T(F32) }, c.m, c.n,
						    c.k);

		if (c.transposed)
			op.operands[VDEV_RIGHT] = transposed(T(F32), SHAPE(c.k, c.n));
		EXPECT_EQ(c.method, plan_of(&op)->method);
		EXPECT_EQ(c.sums, plan_of(&op)->sums);
		ASSERT_TRUE(computes(&op, false, product_at));
	}
}

TEST(few_rows_read_narrow_weights_where_they_lie)
{
	for_each_round(12) {
		u32 type = round % 2 ? T(F16) : T(BF16);
		s64 n = between(1, 40), k = PICK(32, 77, 5003);
		struct vaccel_op op = plain_product((struct types){ T(F32), T(F32), type },
						    1 + round / 2, n, k);

		op.operands[VDEV_RIGHT] = transposed(type, SHAPE(k, n));
		EXPECT_EQ(VDEV_BY_DOTS, plan_of(&op)->method);
		ASSERT_TRUE(computes(&op, false, product_at));
	}
}

/* Weights of every value, which are contiguous in depth if @dense, as their scales then are. */
static struct vaccel_op quantized_product(s64 m, s64 n, s64 groups, s64 group, bool int4,
					  bool dense)
{
	u32 type = PICK(T(F16), T(F32)), scale = PICK(T(F16), T(BF16), T(F32));
	struct vdev_shape bytes = SHAPE(groups * group >> int4, n);
	struct vaccel_op op = plain_product((struct types){ type, type, T(I8) }, m, n,
					    groups * group);
	struct vaccel_tensor *weights = &op.operands[VDEV_RIGHT];

	op.count = VDEV_SCALES + 1;
	op.flags = int4 ? VACCEL_MATMUL_F_INT4 : 0;
	op.matmul.alpha = vaccel_real(1.0 / 64);
	*weights = dense ? transposed(T(I8), bytes) : any_matrix(T(I8), bytes);
	for_each_place(at, bytes)
		rig_set(weights, at, between(-128, 127));
	op.operands[VDEV_SCALES] = (dense ? transposed : any_matrix)(scale, SHAPE(groups, n));
	return op;
}

TEST(quantized_weights_of_any_group_and_layout)
{
	for_each_round(80) {
		struct vaccel_op op = quantized_product(PICK(1, 2, 3, 7, 14), between(1, 40),
							PICK(2, 4, 6), PICK(1, 5, 24, 32, 32, 96),
							round % 2, round % 4 < 2);

		ASSERT_TRUE(computes(&op, false, product_at));
	}
}

TEST(quantized_weights_of_several_blocks)
{
	static const struct {
		s64 m, n, groups, group;
		enum vdev_method method;
	} cases[] = {
		{ 1, 300, 18, 32, VDEV_BY_DOTS },   { 2, 19, 170, 32, VDEV_BY_DOTS },
		{ 1, 19, 1, 5120, VDEV_BY_DOTS },   { 13, 18, 30, 32, VDEV_BY_PANELS },
		{ 2, 18, 50, 100, VDEV_BY_PANELS },
	};

	for_each_round(2 * ARRAY_SIZE(cases)) {
		__auto_type c = cases[round / 2];
		struct vaccel_op op = quantized_product(c.m, c.n, c.groups, c.group, round % 2,
							true);

		EXPECT_EQ(c.method, plan_of(&op)->method);
		ASSERT_TRUE(computes(&op, false, product_at));
	}
}

/* With whole numbers that reach 127 in each run of 32, rounding to bytes loses nothing. */
TEST(four_bit_weights_by_rows_that_are_rounded)
{
	for_each_round(24) {
		struct vaccel_op op = quantized_product(PICK(1, 1, 2, 7), between(1, 40),
							PICK(1, 2, 3, 7, 170), PICK(32, 32, 128),
							true, true);
		struct vaccel_tensor *a = &op.operands[VDEV_LEFT];
		struct vdev_shape shape;

		op.flags |= VACCEL_MATMUL_F_ROUND_A;
		vdev_shape_of(a, &shape);
		for_each_place(at, shape)
			rig_set(a, at,
				ldexp(at[1] % 32 == 5 ? PICK(-127, 127) : between(-127, 127),
				      -7 - (int)(at[1] / 32 % 3)));
		ASSERT_TRUE(computes(&op, false, product_at));
	}
}

TEST(bad_scales_are_refused)
{
	struct vaccel_op sound = quantized_product(2, 5, 4, 6, true, true);

	EXPECT_REFUSED(sound, op.count = VDEV_SCALES, "need scales");
	EXPECT_REFUSED(sound, op.flags = 0, "columns of a");
	EXPECT_REFUSED(sound, t[2].type = T(U8), "int8");
	EXPECT_REFUSED(sound, t[5].type = T(I8), "floating-point");
	EXPECT_REFUSED(sound, t[5].dims[0] = 5, "equal group");
	EXPECT_REFUSED(sound, t[5].dims[0] = 0, "equal group");
	EXPECT_REFUSED(sound, t[5].dims[1] = 4, "b's columns");
}

TEST(a_product_may_add_to_its_output)
{
	for_each_round(1) {
		struct vaccel_op op = plain_product(FLOATS, 20, 45, 900);

		op.operands[VDEV_RESIDUAL] = operand(T(F32), SHAPE(20, 45), DENSE);
		EXPECT_TRUE(computes_in_place(&op));
	}
}

TEST(a_beta_of_zero_ignores_the_bias)
{
	for_each_round(1) {
		struct vaccel_op op = plain_product(FLOATS, 3, 20, 5);

		op.operands[VDEV_BIAS] = vaccel_scalar_real(T(F32), NAN);
		op.matmul.beta = 0;
		EXPECT_TRUE(computes(&op, false, product_at));
	}
}

TEST(a_nan_spoils_only_its_own_row_and_column)
{
	for_each_round(4) {
		struct vaccel_op op = plain_product(FLOATS, 3 + 10 * (round / 2), 21, 40);

		rig_set(&op.operands[VDEV_LEFT], (s64[]){ 2, 39 }, NAN);
		rig_set(&op.operands[VDEV_RIGHT], (s64[]){ 0, 20 }, NAN);
		EXPECT_TRUE(computes(&op, round % 2, product_at));
	}
}

TEST(integers_wrap)
{
	for_each_round(1) {
		struct vaccel_op op = plain_product((struct types){ T(I64), T(I64), T(I64) }, 1, 1,
						    2);

		memcpy((void *)op.operands[VDEV_LEFT].addr, (s64[]){ S64_MAX, (1LL << 60) + 1 },
		       16);
		memcpy((void *)op.operands[VDEV_RIGHT].addr, (s64[]){ 2, 1 }, 16);
		op.matmul.beta = 0;
		ASSERT_EQ(0, rig_run(&op));
		EXPECT_EQ((1LL << 60) - 1, *(s64 *)op.operands[VDEV_Y].addr);
	}
}

TEST(weights_can_be_packed_in_pieces)
{
	for_each_round(1) {
		struct vaccel_op op = plain_product(FLOATS, 1, 150, 37),
				 whole = with_packed_weights(&op);
		const char *expected = (const char *)whole.operands[VDEV_RIGHT].addr;
		struct vaccel_tensor layout;

		for (s64 first = 0; first < 150; first += 64) {
			struct vaccel_op piece = op;
			size_t size;

			ASSERT_EQ(0, vaccel_tensor_slice(&piece.operands[VDEV_RIGHT], 1, first,
							 min(150 - first, 64LL), 1));
			size = vdev_pack_layout(&piece, rig_isa, &layout);
			piece = with_packed_weights(&piece);
			EXPECT_EQ(0,
				  memcmp(expected, (void *)piece.operands[VDEV_RIGHT].addr, size));
			expected += size;
		}
		EXPECT_EQ(vdev_pack_layout(&op, rig_isa, &layout),
			  (u64)expected - whole.operands[VDEV_RIGHT].addr);
	}
}

TEST(bad_products_are_refused)
{
	struct vaccel_op sound = plain_product((struct types){ T(I32), T(I8), T(I8) }, 4, 20, 6);

	EXPECT_REFUSED(sound, t[1].dims[1] = 5, "columns of a");
	EXPECT_REFUSED(sound, t[1].rank = 1, "two axes");
	EXPECT_REFUSED(sound, t[0].dims[0] = 3, "output's shape");
	EXPECT_REFUSED(sound, t[3].dims[0] = 4, "bias");
	EXPECT_REFUSED(sound, t[4] = t[1], "residual");
	EXPECT_REFUSED(sound, op.matmul.alpha = vaccel_real(1.5), "whole");
	EXPECT_REFUSED(sound, op.matmul.beta = vaccel_real(NAN), "whole");
	EXPECT_REFUSED(sound, op.matmul.activation.fn = VACCEL_UNARY_GELU, "activation");
}

TEST(forged_packed_layouts_are_refused)
{
	struct vaccel_op plain = plain_product(FLOATS, 4, 20, 6),
			 sound = with_packed_weights(&plain);

	EXPECT_REFUSED(sound, t[2].strides[0]++, "layout");
	EXPECT_REFUSED(sound, t[2].type = T(I16), "layout");
	EXPECT_REFUSED(sound, t[2].rank = 0, "layout");
	EXPECT_REFUSED(sound, t[2].dims[0] = 0, "layout");
	EXPECT_REFUSED(sound, t[2].dims[0] = 1LL << 55, "layout");
	EXPECT_REFUSED(sound, t[2].addr += 4, "multiple of 64");
	EXPECT_REFUSED(sound, t[1] = t[2], "cannot be");
}

TEST_HARNESS_MAIN
