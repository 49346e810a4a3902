// SPDX-License-Identifier: MIT
/* <vaccel/tensor.h>: views, shape rules, and what the checks refuse. */
#include "rig.h"

#include <harness.h>

#define DIMS(...) sizeof((int64_t[]){ __VA_ARGS__ }) / 8, ((int64_t[]){ __VA_ARGS__ })

/* A sound operation whose operands are all float32[2, 3, 4]. */
static struct vaccel_op sound(u32 code, unsigned int count)
{
	struct vaccel_op op = {};

	vaccel_op_init(&op, code, count);
	for (unsigned int i = 0; i < count; i++)
		vaccel_tensor_init(&op.operands[i], (void *)4096, VACCEL_TYPE_F32, DIMS(2, 3, 4));
	return op;
}

#define REFUSED(code, count, change, text)                            \
	do {                                                          \
		struct vaccel_op op = sound(VACCEL_OP_##code, count); \
		struct vaccel_tensor *t __maybe_unused = op.operands; \
                                                                      \
		(void)(change);                                       \
		EXPECT_EQ(-EINVAL, vaccel_op_check(&op));             \
		EXPECT_NE(NULL, strstr(vaccel_last_error(), text))    \
		TH_LOG("%s", vaccel_last_error());                    \
	} while (0)

TEST(bad_descriptions_are_refused_with_their_cause)
{
	REFUSED(CAST, 2, op.code = 999, "999 is not an operation");
	REFUSED(CAST, 2, op.count = 9, "too many operands");
	REFUSED(CAST, 3, 0, "too many operands");
	REFUSED(CAST, 1, 0, "absent");
	REFUSED(CAST, 2, op.flags = 1, "unknown flags");
	REFUSED(CAST, 2, op.words[14] = 1, "not zero");
	REFUSED(NORM, 2, op.words[1] = 1ULL << 32, "not zero");
	REFUSED(NORM, 3, t[2].type = 0, "not all zero");
	REFUSED(UNARY, 2, op.function.pad = 1, "not zero");
	REFUSED(UNARY, 2, op.function.alpha = 1, "not zero");
	REFUSED(UNARY, 2, op.function.fn = 999, "function is unknown");
	REFUSED(BINARY, 3, op.function.fn = VACCEL_BINARY_BIT_OR, "only integers");
	REFUSED(BINARY, 3, t[2].dims[2] = 5, "float32[2, 3, 5]): an input's shape");
	REFUSED(CAST, 2, t[1].type = 99, "unknown type");
	REFUSED(CAST, 2, t[1].rank = 9, "rank");
	REFUSED(CAST, 2, t[1].flags = 4, "unknown flags");
	REFUSED(CAST, 2, t[1].flags = VACCEL_TENSOR_PACKED, "packed");
	REFUSED(CAST, 2, t[0] = vaccel_scalar_int(VACCEL_TYPE_F32, 1), "immediate");
	REFUSED(CAST, 2, t[1].addr += 2, "multiple");
	REFUSED(CAST, 2, t[1].dims[0] = -1, "negative");
	REFUSED(CAST, 2, t[1].dims[0] = S64_MAX, "too many elements");
	REFUSED(CAST, 2, t[1].strides[1] = S64_MIN, "too far");
	REFUSED(CAST, 2, t[0].strides[2] = 0, "overlap");
	REFUSED(CAST, 2, t[0].strides[0] = -11, "overlap");
	REFUSED(SELECT, 4, 0, "condition");
	REFUSED(IOTA, 3, 0, "one element");
	REFUSED(REDUCE, 2, op.reduce.axes = 8, "rank");
	REFUSED(REDUCE, 2, op.reduce.axes = 1, "output's shape");
	REFUSED(REDUCE, 2, op.reduce.fn = VACCEL_REDUCE_ARGMAX, "integers");
	REFUSED(SCAN, 2, op.along.axis = 3, "rank");
	REFUSED(SOFTMAX, 2, op.along.axis = 3, "rank");
	REFUSED(GATHER, 3, 0, "integers");
	REFUSED(GATHER, 3, t[1].dims[2] = 3, "smaller");
	REFUSED(SCATTER, 3, t[0].dims[2] = 1, "smaller");
	REFUSED(POOL, 2, 0, "is 0");
	REFUSED(POOL, 2, op.pool.kernel[0] = 5, "larger");
	REFUSED(SORT, 2, t[1].dims[0] = 1, "shorter");
}

TEST(extents_cover_negative_strides)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	struct vaccel_op op = sound(VACCEL_OP_CAST, 2);

	ASSERT_EQ(0, vaccel_tensor_slice(&op.operands[1], 1, 2, 3, -1));
	ASSERT_EQ(NULL, vdev_op_check(&op, extents));
	EXPECT_EQ(4096 + 32, op.operands[1].addr);
	EXPECT_EQ(-32, extents[1].offset);
	EXPECT_EQ(96, extents[1].size);
	EXPECT_EQ(VDEV_READ, extents[1].access);
	EXPECT_EQ(VDEV_WRITE, extents[0].access);
}

TEST(shapes_come_from_the_inputs)
{
	struct vaccel_op op = sound(VACCEL_OP_BINARY, 3);
	int64_t dims[VACCEL_MAX_RANK];
	unsigned int rank;

	op.operands[0] = (struct vaccel_tensor){};
	vaccel_tensor_init(&op.operands[2], NULL, VACCEL_TYPE_I8, DIMS(5, 1, 3, 1));
	ASSERT_EQ(0, vaccel_op_shape(&op, &rank, dims));
	ASSERT_EQ(4, rank);
	EXPECT_EQ(0, memcmp(dims, (int64_t[]){ 5, 2, 3, 4 }, 4 * sizeof(*dims)));
	op.operands[2].dims[3] = 2;
	EXPECT_EQ(-EINVAL, vaccel_op_shape(&op, &rank, dims));
}

TEST(bad_views_are_refused_and_change_nothing)
{
	struct vaccel_tensor before = sound(VACCEL_OP_CAST, 1).operands[0], t;

	ASSERT_EQ(0, vaccel_tensor_permute(&before, (unsigned int[]){ 0, 2, 1 }));
	t = before;
	EXPECT_EQ(-EXDEV, vaccel_tensor_reshape(&t, DIMS(2, 12)));
	EXPECT_EQ(-EINVAL, vaccel_tensor_reshape(&t, DIMS(25)));
	EXPECT_EQ(-EINVAL, vaccel_tensor_broadcast(&t, DIMS(2, 4, 6)));
	EXPECT_EQ(-EINVAL, vaccel_tensor_permute(&t, (unsigned int[]){ 0, 1, 1 }));
	EXPECT_EQ(-EINVAL, vaccel_tensor_transpose(&t, 0, 3));
	EXPECT_EQ(-EINVAL, vaccel_tensor_slice(&t, 1, 1, 3, 2));
	EXPECT_EQ(-EINVAL, vaccel_tensor_slice(&t, 1, 0, 3, S64_MIN));
	EXPECT_EQ(-EINVAL,
		  vaccel_tensor_init(&t, NULL, VACCEL_TYPE_F32, DIMS(1LL << 40, 1LL << 40)));
	EXPECT_EQ(0, memcmp(&t, &before, sizeof(t)));
}

TEST(a_reshape_keeps_the_order_of_the_elements)
{
	static const int64_t shapes[][4] = { { 2, 3, 4, 6 },   { 6, 1, 4, 6 }, { 2, 12, 2, 3 },
					     { 1, 144, 1, 1 }, { 4, 9, 2, 2 }, { 2, 3, 24, 1 } };
	int views = 0;

	for_each_round(200) {
		struct vaccel_tensor from = rig_any_layout(VACCEL_TYPE_U8, SHAPE(2, 3, 4, 6));
		struct vaccel_tensor to = from;
		struct vdev_shape old = SHAPE(2, 3, 4, 6), new;
		s64 place[VACCEL_MAX_RANK] = {};
		int err = vaccel_tensor_reshape(&to, 4, shapes[round % ARRAY_SIZE(shapes)]);

		if (err == -EXDEV && round % ARRAY_SIZE(shapes))
			continue;
		ASSERT_EQ(0, err);
		views++;
		vdev_shape_of(&to, &new);
		for_each_place(at, old) {
			ASSERT_EQ(rig_address(&from, at), rig_address(&to, place));
			rig_next(&new, place);
		}
	}
	EXPECT_GT(views, 60);
}

TEST_HARNESS_MAIN
