// SPDX-License-Identifier: MIT
/*
 * Adaptive pooling whose windows differ in size, or overlap. The device's windows are all of one
 * size, so each window is first gathered into a row that is as long as the longest.
 */
#include "ops.h"

/**
 * struct windows - those along one axis, each of whose tensors broadcasts along it
 * @axis: of the image.
 * @count: of windows.
 * @longest: the most elements that one has.
 * @sizes: of each.
 * @places: @longest for each window, in a row. A short window repeats its last place.
 * @is_repeat: marks those repeats.
 */
struct windows {
	unsigned int axis;
	int64_t count, longest;
	struct vaccel_tensor sizes, places, is_repeat;
};

static struct vaccel_tensor integer(int64_t value)
{
	return vaccel_scalar_int(VACCEL_TYPE_I64, value);
}

/* Window i reaches from floor(i in / out) up to ceil((i + 1) in / out). */
static struct windows windows_of(struct vaccel_builder *b, struct vaccel_tensor x,
				 unsigned int axis, int64_t out)
{
	struct windows windows = { .axis = axis, .count = out };
	struct vaccel_tensor first, last, places;
	int64_t in = x.dims[axis];

	if (b->error)
		return windows;
	for (int64_t i = 0; i < out; i++)
		windows.longest = max(windows.longest, ((i + 1) * in - 1) / out - i * in / out + 1);
	first = vop_binary(b, VACCEL_BINARY_DIV, vop_iota(b, out, 0, in), integer(out));
	last = vop_binary(b, VACCEL_BINARY_DIV, vop_iota(b, out, in - 1, in), integer(out));
	windows.sizes = vop_along(b, vop_affine(b, vop_sub(b, last, first), 1, 1), axis, x.rank);
	first = vop_along(b, first, 0, 2);
	last = vop_along(b, last, 0, 2);
	places = vop_binary(b, VACCEL_BINARY_ADD, first, vop_iota(b, windows.longest, 0, 1));
	windows.is_repeat = vop_along(b, vop_binary(b, VACCEL_BINARY_GT, places, last), axis,
				      x.rank);
	windows.places = vop_along(b, vop_binary(b, VACCEL_BINARY_MIN, places, last), axis, x.rank);
	return windows;
}

static struct vaccel_tensor resized(struct vaccel_tensor shape, unsigned int axis, int64_t size)
{
	shape.dims[axis] = size;
	return shape;
}

static struct vaccel_tensor gather_rows(struct vaccel_builder *b, struct vaccel_tensor x,
					const struct windows *windows)
{
	struct vaccel_tensor shape = resized(x, windows->axis, windows->count * windows->longest);

	return vop_gather(b, x, vop_broadcast(b, windows->places, shape), windows->axis);
}

void vop_uneven_mean_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x)
{
	for (unsigned int axis = 2; axis < y.rank; axis++) {
		struct windows windows = windows_of(b, x, axis, y.dims[axis]);
		struct vaccel_tensor rows = gather_rows(b, x, &windows);

		vop_select_to(b, &rows, windows.is_repeat, vop_real(rows, 0), rows);
		x = vop_reduce(b, VACCEL_REDUCE_SUM, vop_split(b, rows, axis, windows.count),
			       BIT(axis + 1));
		x = vop_binary(b, VACCEL_BINARY_DIV, vop_squeeze(x, axis + 1), windows.sizes);
	}
	vop_cast_to(b, &y, x);
}

void vop_uneven_mean_backward_to(struct vaccel_builder *b, struct vaccel_tensor dx,
				 struct vaccel_tensor dy)
{
	for (unsigned int axis = 2; axis < dx.rank; axis++) {
		struct windows windows = windows_of(b, dx, axis, dy.dims[axis]);
		struct vaccel_tensor shares = vop_binary(b, VACCEL_BINARY_DIV, dy, windows.sizes);
		struct vaccel_tensor sums = vop_temporary(shares.type), rows;

		rows = vop_select(b, vop_split(b, windows.is_repeat, axis, windows.count),
				  vop_real(shares, 0), vop_split(b, shares, axis, windows.count));
		rows = vop_reshape(b, rows, resized(dy, axis, windows.count * windows.longest));
		dy = vop_output(b, &sums, resized(dy, axis, dx.dims[axis]), vop_absent);
		vop_scatter_to(b, sums, rows, windows.places, axis);
	}
	vop_cast_to(b, &dx, dy);
}

/* A repeat changes no maximum. A plane of places, gathered in the same way, says where each was. */
void vop_uneven_max_to(struct vaccel_builder *b, struct vaccel_tensor y,
		       struct vaccel_tensor *indices, struct vaccel_tensor x)
{
	struct vaccel_tensor plane = vop_reduced(x, BIT(0) | BIT(1));
	struct vaccel_tensor found = vop_temporary(VACCEL_TYPE_I64), origins;

	origins = vop_view(b, vop_iota(b, vaccel_tensor_elements(&plane), 0, 1), plane);
	for (unsigned int axis = 2; axis < y.rank; axis++) {
		struct windows windows = windows_of(b, x, axis, y.dims[axis]);

		x = gather_rows(b, x, &windows);
		origins = gather_rows(b, origins, &windows);
	}
	if (b->error ||
	    vaccel_build_pool(b, &y, vop_has(indices) ? &found : NULL, &x, VACCEL_REDUCE_MAX, NULL))
		return;
	if (vop_has(indices)) {
		origins = vop_gather(b, vop_along(b, origins, 2, y.rank), found, 2);
		vop_output(b, indices, y, y);
		vop_cast_to(b, indices, origins);
	}
}
