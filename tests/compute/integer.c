// SPDX-License-Identifier: MIT
/* Products of 8-bit integers, and quantization, against plain loops in double. */
#include "product.h"

#include <harness.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/compute/product/integer.h"

static u32 any_byte(void)
{
	return PICK(T(U8), T(I8));
}

static s64 lowest(u32 type)
{
	return type == T(I8) ? -128 : 0;
}

/* Every value, and often the extremes, which would saturate a sum of 16 bits. */
static struct vaccel_tensor filled(struct vaccel_tensor tensor)
{
	struct vdev_shape shape;

	vdev_shape_of(&tensor, &shape);
	for_each_place(at, shape)
		rig_set(&tensor, at, lowest(tensor.type) + PICK(0, 255, 255, between(0, 255)));
	return tensor;
}

static struct vaccel_tensor any_vector(u32 type, s64 outputs)
{
	return any_matrix(type, rig_random(3) ? SHAPE(outputs) : (struct vdev_shape){});
}

static unsigned int channel_axis(const struct vaccel_op *op)
{
	return op->code == VACCEL_OP_QCONV ? 1 : op->operands[VDEV_Y].rank - 1;
}

static double of_channel(const struct vaccel_op *op, unsigned int operand, s64 channel,
			 double otherwise)
{
	return vdev_has(op, operand) ? (double)rig_get(&op->operands[operand], &channel) :
				       otherwise;
}

/* Give a product that has its factors and its output any zero points, and any epilogue. */
static void complete(struct vaccel_op *op, s64 depth)
{
	struct vaccel_quantization *output = (void *)vdev_output_quantization(op);
	struct vaccel_tensor *t = op->operands;
	s64 outputs = t[VDEV_Y].dims[channel_axis(op)];
	struct vdev_shape shape;

	op->count = VACCEL_MAX_OPERANDS;
	memset(&t[VDEV_BIAS], 0, sizeof(*op) - VDEV_OP_SIZE(VDEV_BIAS));
	op->function = (struct vaccel_function){};
	filled(t[VDEV_LEFT]);
	filled(t[VDEV_RIGHT]);
	if (rig_random(4))
		t[VDEV_LEFT_ZERO] = filled(any_vector(t[VDEV_LEFT].type, 1));
	if (rig_random(2))
		t[VDEV_RIGHT_ZERO] = filled(any_vector(t[VDEV_RIGHT].type, outputs));
	if (rig_random(2))
		t[VDEV_BIAS] = any_vector(T(I32), outputs);
	if (t[VDEV_Y].type == T(I32))
		return;

	if (rig_random(2))
		t[VDEV_BIAS] = any_vector(PICK(T(F32), T(F16)), outputs);
	vdev_shape_of(&t[VDEV_Y], &shape);
	if (!rig_random(3))
		t[VDEV_RESIDUAL] = any_addend(T(F32), shape);
	op->function = any_activation(T(F32));
	t[VDEV_SCALES] = any_vector(T(F32), outputs);
	vdev_shape_of(&t[VDEV_SCALES], &shape);
	for_each_place(at, shape)
		rig_set(&t[VDEV_SCALES], at, (drand48() - 0.3) / 2000 / (double)(depth + 1));
	if (vdev_is_byte(t[VDEV_Y].type))
		*output = (struct vaccel_quantization){ .scale = vaccel_real(0.05),
							.zero = (s32)(lowest(t[VDEV_Y].type) +
								      between(0, 255)) };
}

/* A copy of a factor less its zero point, which runs along @axis. */
static struct vaccel_tensor centred(const struct vaccel_op *op, unsigned int factor,
				    unsigned int zero, unsigned int axis)
{
	struct vaccel_tensor copy;
	struct vdev_shape shape;

	vdev_shape_of(&op->operands[factor], &shape);
	copy = rig_tensor(T(F32), shape, DENSE);
	for_each_place(at, shape)
		rig_set(&copy, at,
			rig_get(&op->operands[factor], at) - of_channel(op, zero, at[axis], 0));
	return copy;
}

static struct sum matmul_at(const struct vaccel_op *op, const s64 *at)
{
	const struct vaccel_tensor *a = &op->operands[VDEV_LEFT], *b = &op->operands[VDEV_RIGHT];
	unsigned int rank = op->operands[VDEV_Y].rank;
	s64 left[VACCEL_MAX_RANK], right[VACCEL_MAX_RANK];
	struct sum sum = {};

	memcpy(left, at, sizeof(left));
	memcpy(right, at, sizeof(right));
	for (s64 k = 0; k < a->dims[a->rank - 1]; k++) {
		left[rank - 1] = right[rank - 2] = k;
		add_term(&sum, value_at(a, rank, left) * value_at(b, rank, right));
	}
	return sum;
}

/* Is the element @value rounded and saturated, give or take @slack before the rounding? */
static bool holds_rounded(const struct vaccel_tensor *y, const s64 *at, double value, double zero,
			  double slack)
{
	double got = (double)rig_get(y, at), low = (double)lowest(y->type);
	double least = fmin(fmax(rint(value - slack) + zero, low), low + 255);
	double most = fmin(fmax(rint(value + slack) + zero, low), low + 255);

	if (got < least || got > most)
		printf("# %g on %s, not %g\n", got, vdev_isa_name(rig_isa), value + zero);
	return got >= least && got <= most;
}

static bool holds_output(const struct vaccel_op *op, const s64 *at, double products)
{
	const struct vaccel_quantization *output = vdev_output_quantization(op);
	const struct vaccel_tensor *y = &op->operands[VDEV_Y];
	s64 channel = at[channel_axis(op)];
	double bias = of_channel(op, VDEV_BIAS, channel, 0);
	bool whole = op->operands[VDEV_BIAS].type == T(I32);
	struct sum sum = {};

	if (y->type == T(I32))
		return rig_holds(y, at, products + bias, 0);
	add_term(&sum, (products + (whole ? bias : 0)) * of_channel(op, VDEV_SCALES, channel, 1));
	add_term(&sum, whole ? 0 : bias);
	sum = finish(op, &op->function, at, sum);
	if (vdev_is_float(y->type))
		return rig_holds(y, at, sum.value, 1e-6 * sum.scale);
	return holds_rounded(y, at, sum.value / 0.05, output->zero, 1e-6 * sum.scale / 0.05);
}

static bool multiplies(const struct vaccel_op *op, bool pack)
{
	struct vaccel_op run = pack ? with_packed_weights(op) : *op, plain = *op;
	bool conv = op->code == VACCEL_OP_QCONV;
	struct vdev_shape shape;

	if (rig_run(&run))
		return describe_failure(&run);
	plain.count = VDEV_BIAS;
	plain.function.fn = VACCEL_UNARY_IDENTITY;
	plain.operands[VDEV_LEFT] = centred(op, VDEV_LEFT, VDEV_LEFT_ZERO, 0);
	plain.operands[VDEV_RIGHT] = centred(op, VDEV_RIGHT, VDEV_RIGHT_ZERO,
					     conv ? 0 : op->operands[VDEV_RIGHT].rank - 1);
	vdev_shape_of(&op->operands[VDEV_Y], &shape);
	for_each_place(at, shape)
		if (!holds_output(op, at, (conv ? conv_at : matmul_at)(&plain, at).value))
			return describe_failure(&run);
	return true;
}

static u32 any_output(void)
{
	return PICK(T(I32), T(I32), T(U8), T(I8), T(F32), T(F16));
}

static struct vaccel_op draw_product(u32 type, struct vdev_shape batch, s64 m, s64 n, s64 k)
{
	struct vdev_shape y = {};
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_QMATMUL, VACCEL_MAX_OPERANDS);
	op.operands[VDEV_LEFT] = any_batched(any_byte(), batch, &y, m, k);
	op.operands[VDEV_RIGHT] = any_batched(any_byte(), batch, &y, k, n);
	y.dims[y.rank++] = m;
	y.dims[y.rank++] = n;
	op.operands[VDEV_Y] = any_matrix(type, y);
	complete(&op, k);
	return op;
}

static struct vaccel_op draw_integer_conv(struct conv_case c)
{
	struct vaccel_op op;

	c.types = (struct types){ any_output(), any_byte(), any_byte() };
	op = draw_conv(c);
	op.code = VACCEL_OP_QCONV;
	complete(&op, vdev_elements(&op.operands[VDEV_RIGHT]) / c.groups / c.outputs);
	return op;
}

TEST(small_products_of_any_kind)
{
	for_each_round(250) {
		struct vdev_shape batch = { PICK(0, 0, 1, 2), { 2, 3 } };
		struct vaccel_op op = draw_product(any_output(), batch, between(round > 2, 14),
						   PICK(1, 7, 16, 32, 41),
						   PICK(0, 1, 3, 16, 20, 35, 64));

		ASSERT_TRUE(multiplies(&op, round % 2));
	}
}

TEST(products_of_several_tiles_slices_and_blocks)
{
	static const s64 sizes[][3] = {
		{ 150, 17, 12 }, { 2, 1100, 9 }, { 13, 35, 1030 }, { 7, 17, 16500 }
	};

	for_each_round(2 * ARRAY_SIZE(sizes)) {
		const s64 *size = sizes[round / 2];
		struct vaccel_op op = draw_product(round % 2 ? T(I32) : any_output(),
						   (struct vdev_shape){}, size[0], size[1],
						   size[2]);

		ASSERT_TRUE(multiplies(&op, round % 2));
	}
}

TEST(sums_beyond_float32_are_exact_and_wrap)
{
	for_each_round(2) {
		s64 depth = round ? 70001 : 4097;
		struct vaccel_op op;

		vaccel_op_init(&op, VACCEL_OP_QMATMUL, 3);
		op.operands[VDEV_Y] = operand(T(I32), SHAPE(1, 1), DENSE);
		op.operands[VDEV_LEFT] = operand(T(U8), SHAPE(1, depth), DENSE);
		op.operands[VDEV_RIGHT] = operand(T(I8), SHAPE(depth, 1), DENSE);
		memset((void *)op.operands[VDEV_LEFT].addr, 255, depth);
		memset((void *)op.operands[VDEV_RIGHT].addr, 127, depth);
		ASSERT_EQ(0, rig_run(&op));
		EXPECT_EQ((u32)(depth * 255 * 127), *(u32 *)op.operands[VDEV_Y].addr);
	}
}

TEST(small_convolutions_of_any_kind)
{
	for_each_round(200) {
		unsigned int axes = PICK(1, 2, 2, 3);
		struct vaccel_op op = draw_integer_conv((struct conv_case){
			.images = PICK(DENSE, CHANNELS_LAST, CHANNELS_LAST, SCRAMBLED),
			.axes = axes,
			.groups = PICK(1, 1, 2, 3),
			.inputs = PICK(0, 1, 1, 3, 3, 9, 16),
			.outputs = PICK(1, 2, 7, 16, 19),
			.size = { round % 20 != 1, axes == 1 ? 40 : 18 / axes - 2 },
			.kernel = { 1, PICK(1, 3, 4) },
			.most_stride = PICK(1, 3),
			.most_dilation = PICK(1, 1, 2),
			.most_pad = PICK(0, 2),
		});

		ASSERT_TRUE(multiplies(&op, round % 2));
	}
}

TEST(convolutions_of_several_blocks)
{
	for_each_round(4) {
		struct vaccel_op op = draw_integer_conv((struct conv_case){
			.images = round % 2 ? CHANNELS_LAST : DENSE,
			.axes = 2,
			.groups = 1,
			.inputs = 1901,
			.outputs = 3,
			.size = { 3, 4 },
			.kernel = { 3, 3 },
			.most_stride = 2,
			.most_dilation = 1,
			.most_pad = 1,
		});

		EXPECT_LT(1, plan_of(&op)->depth.parts);
		ASSERT_TRUE(multiplies(&op, round / 2));
	}
}

static struct vaccel_op draw_3x3(s64 inputs, s64 outputs, s64 size)
{
	return draw_integer_conv((struct conv_case){
		.images = CHANNELS_LAST,
		.axes = 2,
		.groups = 1,
		.inputs = inputs,
		.outputs = outputs,
		.size = { size, size + 2 },
		.kernel = { 3, 3 },
		.most_stride = 1,
		.most_dilation = 1,
		.most_pad = 1,
	});
}

TEST(winograd)
{
	static const s64 sizes[][3] = {
		{ 16, 16, 25 }, { 128, 16, 7 }, { 16, 112, 7 }, { 32, 48, 8 }
	};

	for_each_round(ARRAY_SIZE(sizes)) {
		struct vaccel_op op = draw_3x3(sizes[round][0], sizes[round][1], sizes[round][2]),
				 packed;

		op.operands[VDEV_RESIDUAL] = (struct vaccel_tensor){};
		packed = with_packed_weights(&op);
		EXPECT_TRUE(plan_of(&packed)->vnni || plan_of(&packed)->method == VDEV_BY_WINOGRAD);
		ASSERT_TRUE(multiplies(&op, true));
	}
}

static void set_all(const struct vaccel_tensor *tensor, s64 value)
{
	struct vdev_shape shape;

	vdev_shape_of(tensor, &shape);
	for_each_place(at, shape)
		rig_set(tensor, at, value);
}

/* Give a product weights of 7 bits as they are packed, but for a few @outliers. */
static void shrink_weights(struct vaccel_op *op, int outliers)
{
	const struct vaccel_tensor *weights = &op->operands[VDEV_RIGHT];
	s64 middle = lowest(weights->type) + 128, count = vdev_elements(weights);
	struct vdev_shape shape;

	vdev_shape_of(weights, &shape);
	for_each_place(at, shape)
		if (between(0, count) >= outliers)
			rig_set(weights, at, middle + PICK(-64, 64, 64, between(-64, 64)));
}

/* AVX2 multiplies these in another way, which it chooses anew for each part of the weights. */
TEST(small_weights_among_large_ones)
{
	for_each_round(60) {
		struct vaccel_op op = draw_product(any_output(), (struct vdev_shape){},
						   between(7, 14), PICK(7, 24, 56),
						   PICK(3, 16, 70, round % 4 ? 35 : 1100));

		shrink_weights(&op, PICK(0, 2, 5));
		ASSERT_TRUE(multiplies(&op, round % 3));
	}
}

TEST(one_pair_of_weights_that_would_saturate_is_found_anywhere)
{
	const s64 rows = 7, columns = 16, depth = 72;
	struct vaccel_op op;
	struct vaccel_tensor *t = op.operands;

	vaccel_op_init(&op, VACCEL_OP_QMATMUL, 3);
	t[VDEV_Y] = operand(T(I32), SHAPE(rows, columns), DENSE);
	t[VDEV_LEFT] = operand(T(U8), SHAPE(rows, depth), DENSE);
	t[VDEV_RIGHT] = operand(T(I8), SHAPE(depth, columns), DENSE);
	set_all(&t[VDEV_LEFT], 255);
	for (s64 k = 0; k < depth; k++) {
		const s64 sign = k % 8 < 4 ? 1 : -1, column = between(0, columns - 1);

		set_all(&t[VDEV_RIGHT], 64 * sign);
		rig_set(&t[VDEV_RIGHT], (s64[]){ k, column }, 65 * sign);
		ASSERT_EQ(0, rig_run(&op));
		ASSERT_EQ(sign * 255 * (64 * depth + 1), ((s32 *)t[VDEV_Y].addr)[column]);
	}
}

TEST(winograd_is_exact_with_the_largest_sums)
{
	for_each_round(2) {
		struct vaccel_op op = draw_3x3(round ? 96 : 224, 16, 7);
		struct vaccel_tensor *t = op.operands;
		struct vdev_shape shape;

		vdev_shape_of(&t[VDEV_Y], &shape);
		memset(&t[VDEV_BIAS], 0, sizeof(op) - VDEV_OP_SIZE(VDEV_BIAS));
		op.function = (struct vaccel_function){};
		op.conv.output = (struct vaccel_quantization){};
		t[VDEV_Y] = operand(T(I32), shape, CHANNELS_LAST);
		t[VDEV_LEFT].type = T(U8);
		t[VDEV_RIGHT].type = T(I8);
		if (round)
			t[VDEV_RIGHT_ZERO] = vaccel_scalar_int(T(I8), 127);
		set_all(&t[VDEV_LEFT], 255);
		set_all(&t[VDEV_RIGHT], -128);
		ASSERT_TRUE(multiplies(&op, true));
	}
}

TEST(depthwise)
{
	for_each_round(40) {
		unsigned int axes = PICK(1, 2, 2, 2);
		struct vaccel_op op = draw_integer_conv((struct conv_case){
			.images = CHANNELS_LAST,
			.axes = axes,
			.groups = axes == 1 ? PICK(5, 1100) : PICK(2, 8, 24, 37, 72),
			.inputs = 1,
			.outputs = 1,
			.size = { 2, 12 },
			.kernel = { 2, 5 },
			.most_stride = 2,
			.most_dilation = PICK(1, 2),
			.most_pad = 2,
		});

		EXPECT_EQ(VDEV_BY_DEPTHWISE, plan_of(&op)->method);
		ASSERT_TRUE(multiplies(&op, round % 2));
	}
}

TEST(depthwise_windows_of_3_by_3)
{
	for_each_round(30) {
		bool wide = !round;
		struct vaccel_op op = draw_integer_conv((struct conv_case){
			.images = CHANNELS_LAST,
			.axes = 2,
			.groups = wide ? 16 : PICK(16, 19, 56, round % 10 == 1 ? 270 : 32),
			.inputs = 1,
			.outputs = 1,
			.size = { wide ? 66 : 3, wide ? 70 : 9 },
			.kernel = { 3, 3 },
			.most_stride = wide ? 1 : 2,
			.most_dilation = 1,
			.most_pad = 3,
		});

		ASSERT_TRUE(multiplies(&op, false));
	}
}

TEST(bad_products_are_refused)
{
	struct vaccel_op sound;

	vaccel_op_init(&sound, VACCEL_OP_QMATMUL, VACCEL_MAX_OPERANDS);
	sound.qmatmul.output.scale = vaccel_real(1);
	sound.operands[VDEV_Y] = operand(T(U8), SHAPE(2, 3), DENSE);
	sound.operands[VDEV_LEFT] = operand(T(U8), SHAPE(2, 4), DENSE);
	sound.operands[VDEV_RIGHT] = operand(T(I8), SHAPE(4, 3), DENSE);
	sound.operands[VDEV_SCALES] = operand(T(F32), SHAPE(3), DENSE);
	sound.operands[VDEV_LEFT_ZERO] = operand(T(U8), SHAPE(1), DENSE);

	EXPECT_REFUSED(sound, t[2].type = T(BOOL), "int8 or uint8");
	EXPECT_REFUSED(sound, t[5].dims[0] = 2, "one for each output");
	EXPECT_REFUSED(sound, t[6] = t[1], "one zero point");
	EXPECT_REFUSED(sound, t[7] = t[6], "its factor's type");
	EXPECT_REFUSED(sound, t[3] = t[6], "the bias must be");
	EXPECT_REFUSED(sound, t[4] = t[1], "residual");
	EXPECT_REFUSED(sound, op.qmatmul.output.zero = -1, "outside its type");
	EXPECT_REFUSED(sound, op.qmatmul.output.scale = vaccel_real(-1), "positive");
	EXPECT_REFUSED(sound, op.qmatmul.output.scale = 0, "positive");
	EXPECT_REFUSED(sound, t[0] = operand(T(F32), SHAPE(2, 3), DENSE),
		       "only an output of 8 bits");
	EXPECT_REFUSED(sound,
		       (t[0] = operand(T(I32), SHAPE(2, 3), DENSE), op.qmatmul.output.scale = 0),
		       "the sum itself");

	sound = with_packed_weights(&sound);
	EXPECT_REFUSED(sound, (op.code = VACCEL_OP_MATMUL, op.count = 3), "another kind");
}

/* All the numbers are multiples of a small power of two, so ties are common and nothing rounds. */
TEST(quantization_rounds_halves_to_even_and_saturates)
{
	for_each_round(100) {
		struct vdev_shape shape = rig_shape(0);
		u32 type = PICK(T(U8), T(I8), T(I16), T(F32));
		struct vaccel_tensor *t;
		struct vaccel_op op;

		vaccel_op_init(&op, VACCEL_OP_QUANTIZE, 5);
		t = op.operands;
		op.quantize.activation.fn = PICK(VACCEL_UNARY_IDENTITY, VACCEL_UNARY_RELU);
		op.quantize.terms[0] = (struct vaccel_quantization){ .scale = vaccel_real(0.5),
								     .zero = 3 };
		t[0] = rig_any_layout(type, shape);
		t[1] = rig_any_layout(PICK(T(U8), T(I8), T(F32)), shape);
		t[2] = any_addend(any_byte(), shape);
		t[3] = vaccel_scalar_real(T(F32), PICK(1, 16) / 16.0);
		if (t[2].type)
			op.quantize.terms[1] =
				(struct vaccel_quantization){ .scale = vaccel_real(2), .zero = 9 };
		if (type != T(F32))
			t[4] = any_addend(type, shape);
		ASSERT_EQ(0, rig_run(&op));
		for_each_place(at, shape) {
			double value = (value_at(&t[1], shape.rank, at) - 3) / 2;
			double zero = t[4].type ? value_at(&t[4], shape.rank, at) : 0;

			value += t[2].type ? (value_at(&t[2], shape.rank, at) - 9) * 2 : 0;
			value = op.quantize.activation.fn ? fmax(value, 0) : value;
			value /= value_at(&t[3], 0, at);
			ASSERT_TRUE(vdev_is_byte(type) ?
					    holds_rounded(t, at, value, zero, 0) :
					    rig_holds(t, at,
						      type == T(F32) ? value : rint(value) + zero,
						      0));
		}
	}
}

/* A scale for each element takes the general way, and one for all the direct one. */
TEST(quantization_of_dense_operands_agrees_with_the_general_way)
{
	for_each_round(40) {
		struct vdev_shape shape = SHAPE(between(64, 300));
		u32 type = any_byte();
		struct vaccel_op op, general;
		struct vaccel_tensor *t = op.operands;
		double scale = PICK(1, 3, -8) / 16.0;

		vaccel_op_init(&op, VACCEL_OP_QUANTIZE, 5);
		op.quantize.activation.fn = PICK(VACCEL_UNARY_IDENTITY, VACCEL_UNARY_RELU);
		op.quantize.terms[0] = (struct vaccel_quantization){ .scale = vaccel_real(0.25),
								     .zero = 3 };
		t[0] = operand(type, shape, DENSE);
		t[1] = operand(round % 2 ? type : T(F32), shape, DENSE);
		for_each_place(at, shape)
			rig_set(&t[1], at, lowest(type) + between(0, 255));
		if (round % 2) {
			t[2] = filled(operand(type, shape, DENSE));
			op.quantize.terms[1] = (struct vaccel_quantization){
				.scale = vaccel_real(0.1), .zero = 99
			};
		} else {
			memcpy((void *)t[1].addr, (float[]){ NAN, INFINITY, -INFINITY, 1e20F },
			       4 * sizeof(float));
		}
		t[3] = vaccel_scalar_real(T(F32), scale);
		if (rig_random(4))
			t[4] = vaccel_scalar_int(type, lowest(type) + between(0, 255));
		general = op;
		general.operands[0] = operand(type, shape, DENSE);
		general.operands[3] = operand(T(F32), shape, DENSE);
		for_each_place(at, shape)
			rig_set(&general.operands[3], at, scale);
		ASSERT_EQ(0, rig_run(&op));
		ASSERT_EQ(0, rig_run(&general));
		ASSERT_EQ(0, memcmp((void *)t[0].addr, (void *)general.operands[0].addr,
				    shape.dims[0]));
	}
}

TEST_HARNESS_MAIN
