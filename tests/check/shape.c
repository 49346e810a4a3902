// SPDX-License-Identifier: MIT
/* Overlap of strided views, against a map of their bytes. */
#include "observers/checker/shape.h"

#include <harness.h>
#include <vaccel/tensor.h>

#define BASE 0x10000
#define SPACE 2048
#define PAIRS 200000

struct view {
	struct vck_shape shape;
	char bytes[SPACE];
};

static unsigned int seed = 1;

static int pick(int choices)
{
	return rand_r(&seed) % choices;
}

static void mark(struct view *view, const struct vaccel_tensor *tensor, unsigned int axis,
		 int64_t offset)
{
	int64_t size = (int64_t)vaccel_type_size(tensor->type);

	if (axis == tensor->rank)
		memset(view->bytes + offset, 1, size);
	for (int64_t i = 0; axis < tensor->rank && i < tensor->dims[axis]; i++)
		mark(view, tensor, axis + 1, offset + i * tensor->strides[axis] * size);
}

/* Strides may be negative, zero, equal or interleaved. */
static void pick_view(struct view *view)
{
	static const enum vaccel_type types[] = { VACCEL_TYPE_U8, VACCEL_TYPE_I16,
						  VACCEL_TYPE_F32 };
	struct vaccel_tensor tensor = { .type = types[pick(3)], .rank = pick(5) };
	int64_t size = (int64_t)vaccel_type_size(tensor.type), first = pick(64), origin = first;
	struct vrt_access access = { .addr = BASE + first, .size = size, .view = &tensor };

	for (unsigned int i = 0; i < tensor.rank; i++) {
		int64_t reach;

		tensor.dims[i] = 1 + pick(4);
		tensor.strides[i] = pick(61) - 30;
		reach = (tensor.dims[i] - 1) * tensor.strides[i] * size;
		access.size += llabs(reach);
		origin -= reach < 0 ? reach : 0;
	}
	memset(view->bytes, 0, SPACE);
	mark(view, &tensor, 0, origin);
	vck_shape_of(&view->shape, &access);
}

TEST(overlap_is_exact_and_cover_is_safe)
{
	int overlaps = 0, interleaved = 0, covered = 0;
	struct view a, b;

	for (int pair = 0; pair < PAIRS; pair++) {
		char common = 0, outside = 0;

		pick_view(&a);
		pick_view(&b);
		for (uint64_t i = b.shape.begin - BASE; i < b.shape.end - BASE; i++) {
			common |= a.bytes[i] & b.bytes[i];
			outside |= ~a.bytes[i] & b.bytes[i];
		}
		ASSERT_EQ(common, vck_shapes_overlap(&a.shape, &b.shape));
		ASSERT_FALSE(outside && vck_shape_covers(&a.shape, &b.shape));
		overlaps += common;
		interleaved += !common && a.shape.begin < b.shape.end &&
			       b.shape.begin < a.shape.end;
		covered += vck_shape_covers(&a.shape, &b.shape);
	}
	EXPECT_GT(overlaps, PAIRS / 10);
	EXPECT_GT(interleaved, PAIRS / 10);
	EXPECT_GT(covered, 100);
}

TEST(runs_are_the_bytes)
{
	for (int i = 0; i < PAIRS / 10; i++) {
		struct vck_runs runs = { 0 };
		char bytes[SPACE] = { 0 };
		struct view view;

		pick_view(&view);
		while (vck_next_run(&view.shape, &runs))
			memset(bytes + runs.addr - BASE, 1, view.shape.run);
		ASSERT_EQ(0, memcmp(bytes, view.bytes, SPACE));
	}
}

TEST_HARNESS_MAIN
