// SPDX-License-Identifier: MIT
/*
 * The builder's operators that rearrange, and those on triangles and rotary pairs, against values
 * that were worked out on paper. Each is recorded, and then launched with no operator.
 */
#include <vaccel/builder.h>

#include "runtime/support.h"

#define F32 VACCEL_TYPE_F32
#define LIST(type, ...)                                          \
	sizeof((type[]){ __VA_ARGS__ }) / sizeof(type), (type[]) \
	{                                                        \
		__VA_ARGS__                                      \
	}
#define DIMS(...) LIST(int64_t, __VA_ARGS__)
#define VALUES(...) LIST(float, __VA_ARGS__)

/* Inputs have absolute addresses here. Argument 0 is the workspace, and argument 1 the output. */
static float *memory;
static size_t used;

static struct vaccel_builder *start(struct vaccel_tensor *y)
{
	struct vaccel_builder *b = NULL;

	if (!memory)
		OK(vaccel_malloc(VACCEL_CURRENT, 1 << 16, VACCEL_MEMORY_HOST, (void **)&memory));
	used = 0;
	*y = vaccel_result(F32, VACCEL_ARG(1, 0), 0, NULL);
	OK(vaccel_builder_create(0, 0, &b));
	return b;
}

static struct vaccel_tensor input(size_t rank, const int64_t *dims, size_t count,
				  const float *values)
{
	struct vaccel_tensor x;

	OK(vaccel_tensor_init(&x, memcpy(memory + used, values, count * sizeof(float)), F32, rank,
			      dims));
	used += count;
	return x;
}

/* It destroys the builder. */
static bool gives(struct vaccel_builder *b, const struct vaccel_tensor *y, size_t count,
		  const float *values)
{
	void *args[] = { memory + 2048, memory + 1024 };
	bool same = vaccel_tensor_elements(y) == (int64_t)count;

	OK(vaccel_builder_launch(b, VACCEL_CURRENT, args, 2));
	OK(vaccel_stream_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));
	vaccel_builder_destroy(b);
	for (size_t i = 0; same && i < count; i++)
		same = memory[1024 + i] == values[i];
	return same;
}

TEST(a_recording_shows_its_operations_and_needs_its_arguments)
{
	struct vaccel_tensor y, x, half = vaccel_temporary(VACCEL_TYPE_F16);
	struct vaccel_builder *b = start(&y), *eager;
	const struct vaccel_op *ops;
	size_t count, size;

	x = input(DIMS(3), VALUES(1, 2, 3));
	OK(vaccel_build_softmax(b, &half, &x, 0, 0));
	OK(vaccel_builder_get_ops(b, &ops, &count, &size));
	EXPECT_EQ(1, count);
	EXPECT_EQ(VACCEL_OP_SOFTMAX, ops->code);
	EXPECT_EQ(F32, half.type);
	EXPECT_EQ(64, size);
	EXPECT_EQ(-EINVAL, vaccel_builder_launch(b, VACCEL_CURRENT, (void *[]){ NULL }, 1));
	EXPECT_EQ(-EINVAL, vaccel_builder_launch(b, VACCEL_CURRENT, NULL, 0));
	vaccel_builder_destroy(b);
	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &eager));
	EXPECT_EQ(-EINVAL, vaccel_builder_get_ops(eager, &ops, &count, &size));
	vaccel_builder_destroy(eager);
}

TEST(take_puts_the_indices_axes_in_place_of_one)
{
	struct vaccel_tensor y, x, index;
	struct vaccel_builder *b = start(&y);

	x = input(DIMS(2, 3), VALUES(1, 2, 3, 4, 5, 6));
	OK(vaccel_tensor_init(&index, memcpy(memory + 6, (int32_t[]){ 2, 0, -1, 1 }, 16),
			      VACCEL_TYPE_I32, DIMS(2, 2)));
	OK(vaccel_build_take(b, &y, &x, &index, 1));
	EXPECT_EQ(3, y.rank);
	EXPECT_TRUE(gives(b, &y, VALUES(3, 1, 3, 2, 6, 4, 6, 5)));

	b = start(&y);
	index.rank = 0;
	OK(vaccel_build_take(b, &y, &x, &index, 1));
	EXPECT_EQ(1, y.rank);
	EXPECT_TRUE(gives(b, &y, VALUES(3, 6)));
}

TEST(padding_adds_crops_and_mirrors)
{
	struct vaccel_tensor y, x, nine = vaccel_scalar_real(F32, 9);
	struct vaccel_builder *b = start(&y);

	x = input(DIMS(2, 3), VALUES(1, 2, 3, 4, 5, 6));
	OK(vaccel_build_pad(b, &y, &x, (int64_t[]){ 1, -1 }, (int64_t[]){ 0, 1 }, &nine));
	EXPECT_TRUE(gives(b, &y, VALUES(9, 9, 9, 2, 3, 9, 5, 6, 9)));
	b = start(&y);
	OK(vaccel_build_pad(b, &y, &x, (int64_t[]){ 1, 2 }, (int64_t[]){ 0, 1 }, NULL));
	EXPECT_TRUE(gives(b, &y, VALUES(6, 5, 4, 5, 6, 5, 3, 2, 1, 2, 3, 2, 6, 5, 4, 5, 6, 5)));
	b = start(&y);
	EXPECT_EQ(-EINVAL,
		  vaccel_build_pad(b, &y, &x, (int64_t[]){ 2, 0 }, (int64_t[]){ 0, 0 }, NULL));
	vaccel_builder_destroy(b);
}

TEST(resizing_repeats_and_skips)
{
	struct vaccel_tensor y, x;
	struct vaccel_builder *b = start(&y);

	x = input(DIMS(2, 3), VALUES(1, 2, 3, 4, 5, 6));
	OK(vaccel_tensor_init(&y, (void *)VACCEL_ARG(1, 0), F32, DIMS(3, 2)));
	OK(vaccel_build_resize_nearest(b, &y, &x));
	EXPECT_TRUE(gives(b, &y, VALUES(1, 2, 1, 2, 4, 5)));
}

TEST(unfolding_lists_the_windows)
{
	struct vaccel_tensor y, x;
	struct vaccel_builder *b = start(&y);
	struct vaccel_sliding sliding;

	vaccel_sliding_init(&sliding);
	sliding.kernel[0] = sliding.window.stride[0] = 2;
	sliding.window.pad_begin[0] = 1;
	x = input(DIMS(1, 2, 3), VALUES(1, 2, 3, 4, 5, 6));
	OK(vaccel_build_unfold(b, &y, &x, &sliding));
	EXPECT_TRUE(gives(b, &y, VALUES(0, 2, 1, 3, 0, 5, 4, 6)));
}

TEST(triangles_are_cut_and_solved)
{
	struct vaccel_tensor y, a, right;
	struct vaccel_builder *b = start(&y);

	a = input(DIMS(3, 3), VALUES(2, 1, 3, 4, 1, 5, 6, 7, 4));
	right = input(DIMS(3, 1), VALUES(2, 6, 8));
	OK(vaccel_build_triangle(b, &y, &a, 1, true));
	EXPECT_TRUE(gives(b, &y, VALUES(0, 1, 3, 0, 0, 5, 0, 0, 0)));
	b = start(&y);
	OK(vaccel_build_triangular_solve(b, &y, &a, &right, false, false));
	EXPECT_TRUE(gives(b, &y, VALUES(1, 2, -3)));
	b = start(&y);
	OK(vaccel_build_triangular_solve(b, &y, &a, &right, true, true));
	EXPECT_TRUE(gives(b, &y, VALUES(12, -34, 8)));
}

TEST(rotary_pairs_are_halves_or_neighbours)
{
	struct vaccel_tensor y, x, cos = vaccel_scalar_real(F32, 10), sin;
	struct vaccel_builder *b = start(&y);

	x = input(DIMS(4), VALUES(1, 2, 3, 4));
	sin = input(DIMS(4), VALUES(1, 1, 2, 2));
	OK(vaccel_build_rotary(b, &y, &x, &cos, &sin, false));
	EXPECT_TRUE(gives(b, &y, VALUES(7, 16, 32, 44)));
	b = start(&y);
	OK(vaccel_build_rotary(b, &y, &x, &cos, &sin, true));
	EXPECT_TRUE(gives(b, &y, VALUES(8, 21, 22, 46)));
}

TEST_HARNESS_MAIN
