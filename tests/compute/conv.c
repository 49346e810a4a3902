// SPDX-License-Identifier: MIT
/* Convolution, against plain loops in double. */
#include "product.h"

#include <harness.h>

/* Winograd's method spreads the rounding of a whole square over each of its outputs. */
static struct sum winograd_at(const struct vaccel_op *op, const s64 *at)
{
	return (struct sum){ conv_at(op, at).value, 6 * (double)op->operands[VDEV_LEFT].dims[1] };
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
