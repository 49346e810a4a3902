// SPDX-License-Identifier: MIT
/* Convolution, against plain loops in double. */
#include "product.h"

#include <harness.h>

/* Where @tap of the output at @at reads the input, along the spatial axes. False for padding. */
static bool find_input(const struct vaccel_op *op, const s64 *at, const s64 *tap, s64 *place)
{
	const struct vaccel_tensor *x = &op->operands[VDEV_LEFT];
	const struct vaccel_window *window = &op->conv.window;

	for (unsigned int axis = 2; axis < x->rank; axis++) {
		s64 stride = window->stride[axis - 2];
		s64 shift = tap[axis] * window->dilation[axis - 2] - window->pad_begin[axis - 2];

		place[axis] = at[axis] * stride + shift;
		if (op->flags & VACCEL_CONV_F_TRANSPOSED) {
			place[axis] = (at[axis] - shift) / stride;
			if (place[axis] * stride + shift != at[axis])
				return false;
		}
		if (place[axis] < 0 || place[axis] >= x->dims[axis])
			return false;
	}
	return true;
}

static struct sum conv_at(const struct vaccel_op *op, const s64 *at)
{
	const struct vaccel_tensor *x = &op->operands[VDEV_LEFT], *w = &op->operands[VDEV_RIGHT];
	s64 inputs = x->dims[1] / op->conv.groups;
	s64 outputs = op->operands[VDEV_Y].dims[1] / op->conv.groups;
	bool backwards = op->flags & VACCEL_CONV_F_TRANSPOSED;
	s64 place[VACCEL_MAX_RANK] = { at[0] }, weight[VACCEL_MAX_RANK];
	struct vdev_shape kernel;
	struct sum sum = {};

	vdev_shape_of(w, &kernel);
	kernel.dims[0] = kernel.dims[1] = 1;
	for_each_place(tap, kernel) {
		if (!find_input(op, at, tap, place))
			continue;
		memcpy(weight, tap, sizeof(weight));
		for (s64 channel = 0; channel < inputs; channel++) {
			place[1] = at[1] / outputs * inputs + channel;
			weight[0] = backwards ? place[1] : at[1];
			weight[1] = backwards ? at[1] % outputs : channel;
			add_term(&sum, value_at(x, x->rank, place) * value_at(w, w->rank, weight));
		}
	}
	if (vdev_has(op, VDEV_BIAS))
		add_term(&sum, value_at(&op->operands[VDEV_BIAS], 2, at));
	return finish(op, &op->conv.activation, at, sum);
}

/* Winograd's method spreads the rounding of a whole square over each of its outputs. */
static struct sum winograd_at(const struct vaccel_op *op, const s64 *at)
{
	return (struct sum){ conv_at(op, at).value, 6 * (double)op->operands[VDEV_LEFT].dims[1] };
}

/* @inputs and @outputs are those of one group. Each axis draws its own from the ranges. */
struct conv_case {
	struct types types;
	enum layout images;
	bool transposed;
	unsigned int axes;
	s64 groups, inputs, outputs;
	s64 size[2], kernel[2];
	s64 most_stride, most_dilation, most_pad;
};

/* Returns the output's size, which is negative if there is none. */
static s64 draw_axis(struct vaccel_op *op, const struct conv_case *c, int axis, s64 *in,
		     s64 *kernel)
{
	struct vaccel_window *window = &op->conv.window;
	s64 stride, reach, pad;

	*in = between(c->size[0], c->size[1]);
	*kernel = between(c->kernel[0], c->kernel[1]);
	stride = window->stride[axis] = between(1, c->most_stride);
	window->dilation[axis] = between(1, c->most_dilation);
	window->pad_begin[axis] = between(0, c->most_pad);
	window->pad_end[axis] = between(0, c->most_pad);
	reach = (*kernel - 1) * window->dilation[axis] + 1;
	pad = window->pad_begin[axis] + window->pad_end[axis];
	if (!c->transposed)
		return *in + pad < reach ? -1 : (*in + pad - reach) / stride + 1;
	op->conv.output_pad[axis] = rig_random(stride);
	return (*in - 1) * stride + reach + op->conv.output_pad[axis] - pad;
}

static struct vaccel_op draw_conv(struct conv_case c)
{
	s64 images = PICK(1, 1, 2), inputs = c.groups * c.inputs, outputs = c.groups * c.outputs;
	struct vdev_shape x = { 2 + c.axes, { images, inputs } };
	struct vdev_shape y = { 2 + c.axes, { images, outputs } };
	struct vdev_shape w = { 2 + c.axes, { outputs, c.inputs } };
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_CONV, VDEV_MATRICES);
	op.conv.groups = c.groups;
	op.conv.activation = any_activation(c.types.y);
	if (c.transposed) {
		op.flags = VACCEL_CONV_F_TRANSPOSED;
		w.dims[0] = inputs;
		w.dims[1] = c.outputs;
	}
	for (int axis = 2; axis < x.rank; axis++) {
		do
			y.dims[axis] = draw_axis(&op, &c, axis - 2, &x.dims[axis], &w.dims[axis]);
		while (y.dims[axis] < 0);
	}
	op.operands[VDEV_Y] = operand(c.types.y, y, c.images);
	op.operands[VDEV_LEFT] = operand(c.types.x, x, c.images);
	op.operands[VDEV_RIGHT] = operand(c.types.weights, w, rig_random(3));
	if (rig_random(3))
		op.operands[VDEV_BIAS] = any_matrix(c.types.weights, SHAPE(outputs));
	if (c.images == SCRAMBLED)
		op.operands[VDEV_RESIDUAL] = any_addend(c.types.y, y);
	else if (rig_random(2))
		op.operands[VDEV_RESIDUAL] = operand(c.types.y, y, c.images);
	return op;
}

TEST(small_convolutions_of_any_kind)
{
	for_each_round(600) {
		unsigned int axes = PICK(1, 2, 2, 3);
		struct vaccel_op op = draw_conv((struct conv_case){
			.types = any_types(),
			.images = rig_random(3),
			.transposed = round % 5 == 0,
			.axes = axes,
			.groups = PICK(1, 1, 2, 3),
			.inputs = PICK(0, 1, 1, 2, 3, 3, 9, 9),
			.outputs = PICK(1, 2, 7, 16, 19),
			.size = { round % 20 != 1, axes == 1 ? 40 : 24 / axes - 4 },
			.kernel = { 1, PICK(1, 3, 3) },
			.most_stride = PICK(1, 3),
			.most_dilation = PICK(1, 2),
			.most_pad = PICK(0, 2),
		});

		ASSERT_TRUE(computes(&op, round % 2, conv_at));
	}
}

TEST(convolutions_of_several_blocks)
{
	static const s64 sizes[][2] = { { 3, 50 }, { 101, 7 }, { 601, 4 } };

	for_each_round(33) {
		struct vaccel_op op = draw_conv((struct conv_case){
			.types = any_types(),
			.images = round / 3 % 3,
			.transposed = round >= 27 && round % 3,
			.axes = 2,
			.groups = 1,
			.inputs = sizes[round % 3][0],
			.outputs = 19,
			.size = { 3, sizes[round % 3][1] },
			.kernel = { 3, 3 },
			.most_stride = 2,
			.most_dilation = 1,
			.most_pad = 1,
		});

		ASSERT_TRUE(computes(&op, round % 2, conv_at));
	}
}

static struct vaccel_op draw_3x3(s64 inputs, s64 outputs, s64 largest)
{
	return draw_conv((struct conv_case){
		.types = { T(F32), T(F32), PICK(T(F32), T(F32), T(F16)) },
		.images = CHANNELS_LAST,
		.axes = 2,
		.groups = 1,
		.inputs = inputs,
		.outputs = outputs,
		.size = { max(largest - 4, 7LL), largest },
		.kernel = { 3, 3 },
		.most_stride = 1,
		.most_dilation = 1,
		.most_pad = 2,
	});
}

TEST(winograd)
{
	static const s64 sizes[][3] = {
		{ 16, 16, 27 }, { 80, 16, 8 }, { 16, 112, 8 }, { 32, 48, 8 }
	};

	for_each_round(2 * ARRAY_SIZE(sizes)) {
		const s64 *size = sizes[round % ARRAY_SIZE(sizes)];
		struct vaccel_op op = draw_3x3(size[0], size[1], size[2]);
		struct vaccel_op packed = with_packed_weights(&op);

		EXPECT_NE(VDEV_BY_WINOGRAD, plan_of(&op)->method);
		EXPECT_EQ(VDEV_BY_WINOGRAD, plan_of(&packed)->method);
		ASSERT_TRUE(computes(&op, true, winograd_at));
	}
}

TEST(a_convolution_may_add_to_its_output)
{
	for_each_round(2) {
		struct vaccel_op op = draw_3x3(96, 32, 9);
		struct vdev_shape y;

		vdev_shape_of(&op.operands[VDEV_Y], &y);
		op.operands[VDEV_RESIDUAL] = operand(T(F32), y, CHANNELS_LAST);
		if (round)
			op = with_packed_weights(&op);
		EXPECT_TRUE(computes_in_place(&op));
	}
}

TEST(depthwise)
{
	for_each_round(90) {
		unsigned int axes = PICK(1, 2, 2, 2, 3);
		u32 type = PICK(T(F32), T(F32), T(F16), T(BF16));
		struct vaccel_op op = draw_conv((struct conv_case){
			.types = { type, type, PICK(T(F32), T(F32), T(F16)) },
			.images = round % 3 ? CHANNELS_LAST : PICK(DENSE, SCRAMBLED),
			.axes = axes,
			.groups = axes == 1 ? PICK(5, 2100) : PICK(2, 8, 24, 37, 72),
			.inputs = 1,
			.outputs = 1,
			.size = { 2, axes == 3 ? 5 : 16 },
			.kernel = { 1, 5 },
			.most_stride = 2,
			.most_dilation = PICK(1, 2),
			.most_pad = 2,
		});

		EXPECT_TRUE(round % 3 == 0 || plan_of(&op)->method == VDEV_BY_DEPTHWISE);
		ASSERT_TRUE(computes(&op, round % 2, conv_at));
	}
}

TEST(bad_convolutions_are_refused)
{
	struct vaccel_op sound = draw_3x3(16, 16, 8);

	EXPECT_REFUSED(sound, op.conv.groups = 0, "groups");
	EXPECT_REFUSED(sound, op.conv.groups = 3, "groups");
	EXPECT_REFUSED(sound, op.conv.groups = 2, "channels of one group");
	EXPECT_REFUSED(sound, op.conv.window.stride[1] = 0, "stride");
	EXPECT_REFUSED(sound, op.conv.window.dilation[0] = U32_MAX, "larger than the padded input");
	EXPECT_REFUSED(sound, op.conv.output_pad[0] = 1, "only a transposed");
	EXPECT_REFUSED(sound, t[2].dims[2] = 0, "empty");
	EXPECT_REFUSED(sound, t[2].rank = 3, "rank");
	EXPECT_REFUSED(sound, t[3] = t[2], "bias");
}

TEST_HARNESS_MAIN
