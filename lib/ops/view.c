// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "ops.h"

const struct vaccel_tensor vop_absent;

int64_t vop_count(struct vaccel_tensor x, uint32_t axes)
{
	int64_t count = 1;

	for (unsigned int axis = 0; axis < x.rank; axis++)
		if (axes & BIT(axis))
			count *= x.dims[axis];
	return count;
}

struct vaccel_tensor vop_reduced(struct vaccel_tensor x, uint32_t axes)
{
	for (unsigned int axis = 0; axis < x.rank; axis++)
		if (axes & BIT(axis))
			x.dims[axis] = 1;
	return x;
}

void vop_memory_order(const struct vaccel_tensor *x, unsigned int order[VACCEL_MAX_RANK])
{
	for (unsigned int i = 0; i < VACCEL_MAX_RANK; i++)
		order[i] = i;
	for (unsigned int i = 0; i < x->rank; i++) {
		for (unsigned int j = i + 1; j < x->rank; j++) {
			unsigned int a = order[i], b = order[j];

			if (x->dims[a] > 1 && x->dims[b] > 1 && x->strides[a] &&
			    llabs(x->strides[a]) < llabs(x->strides[b]))
				swap(order[i], order[j]);
		}
	}
}

/* Returns false, with the builder unharmed, if only a copy could have that shape. */
static bool try_reshape(struct vaccel_builder *b, struct vaccel_tensor *x,
			const struct vaccel_tensor *shape)
{
	int err = 0;

	if (!b->error && !vop_same_shape(*x, *shape))
		err = vaccel_tensor_reshape(x, shape->rank, (const int64_t *)shape->dims);
	if (err != -EXDEV)
		vop_try(b, err);
	return err != -EXDEV;
}

struct vaccel_tensor vop_reshape(struct vaccel_builder *b, struct vaccel_tensor x,
				 struct vaccel_tensor shape)
{
	struct vaccel_tensor copy = vop_temporary(x.type);

	if (try_reshape(b, &x, &shape))
		return x;
	vop_output(b, &copy, x, vop_absent);
	return vop_view(b, vop_cast_to(b, &copy, x), shape);
}

struct vaccel_tensor vop_view(struct vaccel_builder *b, struct vaccel_tensor x,
			      struct vaccel_tensor shape)
{
	if (!try_reshape(b, &x, &shape))
		vop_fail(b, -EOPNOTSUPP, "the operator cannot write an output with these strides");
	return x;
}

struct vaccel_tensor vop_broadcast(struct vaccel_builder *b, struct vaccel_tensor x,
				   struct vaccel_tensor shape)
{
	vop_try(b, vaccel_tensor_broadcast(&x, shape.rank, (const int64_t *)shape.dims));
	return x;
}

struct vaccel_tensor vop_transpose(struct vaccel_builder *b, struct vaccel_tensor x,
				   unsigned int first, unsigned int second)
{
	vop_try(b, vaccel_tensor_transpose(&x, first, second));
	return x;
}

struct vaccel_tensor vop_slice(struct vaccel_builder *b, struct vaccel_tensor x, unsigned int axis,
			       int64_t start, int64_t count, int64_t step)
{
	vop_try(b, vaccel_tensor_slice(&x, axis, start, count, step));
	return x;
}

struct vaccel_tensor vop_swap_last(struct vaccel_builder *b, struct vaccel_tensor x)
{
	if (x.rank < 2)
		vop_fail(b, -EINVAL, "a tensor of rank %u holds no matrices", x.rank);
	return vop_transpose(b, x, x.rank - 2, x.rank - 1);
}

struct vaccel_tensor vop_split(struct vaccel_builder *b, struct vaccel_tensor x, unsigned int axis,
			       int64_t parts)
{
	if (x.rank == VACCEL_MAX_RANK)
		vop_fail(b, -EOPNOTSUPP, "the operator needs a rank below %d", VACCEL_MAX_RANK);
	if (axis >= x.rank || parts < 1 || x.dims[axis] % parts)
		vop_fail(b, -EINVAL, "axis %u does not divide into %lld groups", axis, (s64)parts);
	if (b->error)
		return x;
	for (unsigned int i = x.rank++; i > axis; i--) {
		x.dims[i] = x.dims[i - 1];
		x.strides[i] = x.strides[i - 1];
	}
	x.dims[axis] = parts;
	x.dims[axis + 1] /= parts;
	x.strides[axis] *= x.dims[axis + 1];
	return x;
}

struct vaccel_tensor vop_squeeze(struct vaccel_tensor x, unsigned int axis)
{
	if (axis >= x.rank)
		return x;
	for (x.rank--; axis < x.rank; axis++) {
		x.dims[axis] = x.dims[axis + 1];
		x.strides[axis] = x.strides[axis + 1];
	}
	return x;
}

struct vaccel_tensor vop_along(struct vaccel_builder *b, struct vaccel_tensor x, unsigned int axis,
			       unsigned int rank)
{
	struct vaccel_tensor shape = { .rank = rank, .dims = { 1, 1, 1, 1, 1, 1, 1, 1 } };

	shape.dims[axis] = vaccel_tensor_elements(&x);
	return x.type ? vop_reshape(b, x, shape) : x;
}
