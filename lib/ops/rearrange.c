// SPDX-License-Identifier: MIT
/* Operators that move elements and compute nothing. */
#include "ops.h"

/* No count of padding or windows may be larger, so that sums and products of them fit. */
#define MAX_COUNT INT32_MAX

/* @x with @count more axes of one element, from @axis on. */
static struct vaccel_tensor widen(struct vaccel_tensor x, unsigned int axis, unsigned int count)
{
	memmove(x.dims + axis + count, x.dims + axis, (x.rank - axis) * sizeof(*x.dims));
	memmove(x.strides + axis + count, x.strides + axis, (x.rank - axis) * sizeof(*x.strides));
	for (unsigned int i = 0; i < count; i++)
		x.dims[axis + i] = 1;
	x.rank += count;
	return x;
}

int vaccel_build_take(struct vaccel_builder *b, struct vaccel_tensor *y,
		      const struct vaccel_tensor *input, const struct vaccel_tensor *indices,
		      unsigned int axis)
{
	struct vaccel_tensor x = vop_input(b, input), index = vop_input(b, indices), shape, view;
	unsigned int rank = index.rank;
	struct vaccel_op op;

	if (axis >= x.rank)
		vop_fail(b, -EINVAL, "a tensor of rank %u has no axis %u", x.rank, axis);
	if (x.rank + rank > VACCEL_MAX_RANK + 1)
		vop_fail(b, -EOPNOTSUPP, "the result would have a rank above %d", VACCEL_MAX_RANK);
	if (b->error)
		return b->error;
	index = widen(index, 0, !rank);
	shape = widen(x, axis, index.rank - 1);
	vaccel_op_init(&op, VACCEL_OP_GATHER, 3);
	op.along.axis = axis + index.rank - 1;
	op.operands[1] = shape;
	op.operands[2] = widen(index, index.rank, x.rank - axis - 1);
	memcpy(shape.dims + axis, index.dims, index.rank * sizeof(*index.dims));
	view = vop_output(b, y, rank ? shape : vop_squeeze(shape, axis), vop_absent);
	view = vop_view(b, view, shape);
	vop_emit(b, &op, &view);
	return b->error;
}

/* Fill the ends of @axis from the @size elements between them. */
static void mirror(struct vaccel_builder *b, struct vaccel_tensor y, unsigned int axis,
		   int64_t before, int64_t size)
{
	int64_t after = y.dims[axis] - before - size;
	struct vaccel_tensor end;

	if (max(before, after) >= max_t(int64_t, size, 1))
		vop_fail(b, -EINVAL, "mirrored padding must be shorter than its axis");
	if (before) {
		end = vop_slice(b, y, axis, 0, before, 1);
		vop_cast_to(b, &end, vop_slice(b, y, axis, 2 * before, before, -1));
	}
	if (after) {
		end = vop_slice(b, y, axis, before + size, after, 1);
		vop_cast_to(b, &end, vop_slice(b, y, axis, before + size - 2, after, -1));
	}
}

int vaccel_build_pad(struct vaccel_builder *b, struct vaccel_tensor *y,
		     const struct vaccel_tensor *input, const int64_t *before, const int64_t *after,
		     const struct vaccel_tensor *value)
{
	struct vaccel_tensor x = vop_input(b, input), shape = x, whole, middle;
	int64_t start[VACCEL_MAX_RANK] = {};

	if (!before || !after)
		return vop_fail(b, -EINVAL, "the counts of padding are NULL");
	for (unsigned int axis = 0; axis < x.rank; axis++) {
		int64_t cut = min_t(int64_t, before[axis], 0), size = x.dims[axis];

		if (min(before[axis], after[axis]) < -size ||
		    max(before[axis], after[axis]) > MAX_COUNT)
			return vop_fail(b, -EINVAL, "axis %u has too much padding, or too little",
					axis);
		shape.dims[axis] += before[axis] + after[axis];
		start[axis] = before[axis] - cut;
		x = vop_slice(b, x, axis, -cut, size + cut + min_t(int64_t, after[axis], 0), 1);
	}
	whole = middle = vop_output(b, y, shape, x);
	for (unsigned int axis = 0; axis < x.rank; axis++)
		middle = vop_slice(b, middle, axis, start[axis], x.dims[axis], 1);
	if (vop_has(value) && !vop_same_shape(whole, middle))
		vop_cast_to(b, &whole, vop_input(b, value));
	vop_cast_to(b, &middle, x);
	/* Each axis mirrors the padding of those before it too, which fills the corners. */
	for (unsigned int axis = 0; !vop_has(value) && !b->error && axis < x.rank; axis++) {
		middle.addr -= start[axis] * middle.strides[axis] * vaccel_type_size(middle.type);
		middle.dims[axis] = whole.dims[axis];
		mirror(b, middle, axis, start[axis], x.dims[axis]);
	}
	return b->error;
}

int vaccel_build_resize_nearest(struct vaccel_builder *b, struct vaccel_tensor *y,
				const struct vaccel_tensor *input)
{
	struct vaccel_tensor x = vop_input(b, input), shape = vop_input(b, y);

	if (x.rank != shape.rank)
		vop_fail(b, -EINVAL, "resizing cannot change the rank");
	if (!b->error && vop_same_shape(x, shape))
		vop_cast_to(b, y, x);
	for (unsigned int axis = x.rank; !b->error && axis--;) {
		struct vaccel_tensor next = x, index;

		if (x.dims[axis] == shape.dims[axis])
			continue;
		if (!x.dims[axis])
			return vop_fail(b, -EINVAL, "axis %u has no element to repeat", axis);
		index = vop_iota(b, shape.dims[axis], 0, x.dims[axis]);
		vop_binary_to(b, &index, VACCEL_BINARY_DIV, index,
			      vaccel_scalar_int(VACCEL_TYPE_I64, shape.dims[axis]));
		next.dims[axis] = shape.dims[axis];
		next = vop_same_shape(next, shape) ? shape : vop_temporary(x.type);
		vaccel_build_take(b, &next, &x, &index, axis);
		x = next;
	}
	return b->error;
}

int vaccel_build_unfold(struct vaccel_builder *b, struct vaccel_tensor *y,
			const struct vaccel_tensor *input, const struct vaccel_sliding *sliding)
{
	int64_t before[VACCEL_MAX_RANK] = {}, after[VACCEL_MAX_RANK] = {}, padding = 0;
	struct vaccel_tensor x = vop_input(b, input), padded = vop_temporary(x.type), windows, view;
	struct vaccel_tensor zero = vaccel_scalar_int(x.type, 0);
	unsigned int spatial = x.rank - 2;

	if (x.rank < 3 || spatial > VACCEL_MAX_SPATIAL)
		vop_fail(b, -EINVAL, "images need a rank from 3 to %d", 2 + VACCEL_MAX_SPATIAL);
	if (!vop_has_options(b, sliding))
		return b->error;
	for (unsigned int i = 0; i < spatial; i++) {
		before[2 + i] = sliding->window.pad_begin[i];
		after[2 + i] = sliding->window.pad_end[i];
		padding |= before[2 + i] | after[2 + i];
	}
	if (!padding)
		padded = x;
	else if (vaccel_build_pad(b, &padded, &x, before, after, &zero))
		return b->error;

	/* The axes are N, C, the kernel's, and those along which it moves. */
	windows = widen(padded, 2, spatial);
	for (unsigned int i = 0; i < spatial; i++) {
		uint64_t kernel = sliding->kernel[i], dilation = sliding->window.dilation[i];
		uint64_t stride = sliding->window.stride[i], size = padded.dims[2 + i];

		if (!kernel || !dilation || !stride || (kernel - 1) * dilation >= size)
			return vop_fail(b, -EINVAL, "no window fits along spatial axis %u", i);
		windows.dims[2 + i] = kernel;
		windows.strides[2 + i] = padded.strides[2 + i] * dilation;
		windows.dims[2 + spatial + i] = (size - (kernel - 1) * dilation - 1) / stride + 1;
		windows.strides[2 + spatial + i] = padded.strides[2 + i] * stride;
	}
	windows = vop_input(b, &windows);
	view = VOP_SHAPE(x.dims[0], vop_count(windows, VOP_AXES_FROM(1, x.rank)),
			 vop_count(windows, VOP_AXES_FROM(x.rank, x.rank + spatial)));
	view = vop_view(b, vop_output(b, y, view, vop_absent), windows);
	vop_cast_to(b, &view, windows);
	return b->error;
}
