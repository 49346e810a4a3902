// SPDX-License-Identifier: MIT
#include <inttypes.h>

#include "ir.h"
#include "ops/ops.h"

struct vaccel_tensor ir_tensor(const struct value *x)
{
	struct vaccel_tensor tensor = { .addr = x->offset, .type = x->type, .rank = x->rank };

	memcpy(tensor.dims, x->dims, x->rank * sizeof(*x->dims));
	memcpy(tensor.strides, x->strides, x->rank * sizeof(*x->strides));
	return tensor;
}

struct value *ir_view(const struct value *x)
{
	return memcpy(ir_alloc(x->ir, 1, sizeof(*x)), x, sizeof(*x));
}

static const struct value *view_as(const struct value *x, const struct vaccel_tensor *tensor)
{
	struct value *y = ir_view(x);

	y->shape = shape_of(tensor->rank, tensor->dims);
	memcpy(y->strides, tensor->strides, sizeof(y->strides));
	y->offset = tensor->addr;
	return y;
}

int64_t ir_elements(const struct value *x)
{
	return ir_span(x, 0, x->rank);
}

int64_t ir_span(const struct value *x, unsigned int from, unsigned int to)
{
	int64_t elements = 1;

	for (unsigned int i = from; i < to; i++)
		elements *= x->dims[i];
	return elements;
}

bool ir_same_view(const struct value *a, const struct value *b)
{
	if (a->buffer != b->buffer || a->offset != b->offset || !shape_equal(a->shape, b->shape))
		return false;
	for (unsigned int i = 0; i < a->rank; i++)
		if (a->dims[i] > 1 && a->strides[i] != b->strides[i])
			return false;
	return true;
}

void ir_memory_order(const struct value *x, unsigned int order[VACCEL_MAX_RANK])
{
	struct vaccel_tensor tensor = ir_tensor(x);

	vop_memory_order(&tensor, order);
}

unsigned int ir_axis(struct ir *ir, int64_t axis, unsigned int rank)
{
	if (axis < -(int64_t)rank || axis >= rank)
		ir_fail(ir, -EINVAL, "axis %" PRId64 " is out of range for %u dimensions", axis,
			rank);
	return axis < 0 ? axis + rank : axis;
}

static void check_rank(struct ir *ir, size_t rank)
{
	if (rank > VACCEL_MAX_RANK)
		ir_fail(ir, -EOPNOTSUPP, "%zu dimensions are not supported; the limit is %d", rank,
			VACCEL_MAX_RANK);
}

int64_t ir_count(struct ir *ir, struct shape shape)
{
	int64_t elements = shape_elements(shape);

	if (elements < 0)
		ir_fail(ir, -EINVAL, "no tensor can have the shape %s", shape_text(shape));
	return elements;
}

struct shape ir_shape(struct ir *ir, struct ints dims)
{
	check_rank(ir, dims.count);
	return shape_of(dims.count, dims.at);
}

struct shape ir_broadcast_shapes(struct ir *ir, struct shape a, struct shape b)
{
	struct shape shape = a.rank > b.rank ? a : b;

	for (unsigned int i = 1; i <= min(a.rank, b.rank); i++) {
		int64_t left = a.dims[a.rank - i], right = b.dims[b.rank - i];

		if (left != right && left != 1 && right != 1)
			ir_fail(ir, -EINVAL, "shapes %s and %s do not broadcast", shape_text(a),
				shape_text(b));
		shape.dims[shape.rank - i] = left == 1 ? right : left;
	}
	return shape;
}

void ir_extend(struct ir *ir, struct shape *shape, struct shape other, unsigned int from,
	       unsigned int to)
{
	for (unsigned int i = from; i < to; i++) {
		check_rank(ir, shape->rank + 1);
		shape->dims[shape->rank++] = other.dims[i];
	}
}

const struct value *ir_try_reshape(const struct value *x, struct shape shape)
{
	struct vaccel_tensor tensor = ir_tensor(x);

	if (shape_elements(shape) != ir_elements(x))
		ir_fail(x->ir, -EINVAL, "cannot reshape %s to %s", shape_text(x->shape),
			shape_text(shape));
	if (shape_equal(x->shape, shape))
		return x;
	if (!ir_elements(x))
		return ir_new(x->ir, x->type, shape);
	return vaccel_tensor_reshape(&tensor, shape.rank, shape.dims) ? NULL : view_as(x, &tensor);
}

const struct value *ir_reshape(const struct value *x, struct shape shape)
{
	return ir_try_reshape(x, shape) ?: ir_try_reshape(ir_copy(x), shape);
}

const struct value *ir_flatten(const struct value *x)
{
	return ir_reshape(x, SHAPE(ir_elements(x)));
}

const struct value *ir_permute(const struct value *x, const unsigned int *order)
{
	struct vaccel_tensor tensor = ir_tensor(x);

	ir_check(x->ir, vaccel_tensor_permute(&tensor, order));
	return view_as(x, &tensor);
}

const struct value *ir_move_axis(const struct value *x, unsigned int from, unsigned int to)
{
	unsigned int order[VACCEL_MAX_RANK] = {};

	ir_axis(x->ir, max(from, to), x->rank);
	for (unsigned int i = 0, next = 0; i < x->rank; i++) {
		next += next == from;
		order[i] = i == to ? from : next++;
	}
	return ir_permute(x, order);
}

const struct value *ir_swap_last(const struct value *x)
{
	return ir_move_axis(x, ir_axis(x->ir, -2, x->rank), x->rank - 1);
}

const struct value *ir_broadcast(const struct value *x, struct shape shape)
{
	struct vaccel_tensor tensor = ir_tensor(x);

	ir_count(x->ir, shape);
	ir_check(x->ir, vaccel_tensor_broadcast(&tensor, shape.rank, shape.dims));
	return view_as(x, &tensor);
}

const struct value *ir_unbroadcast(const struct value *x)
{
	struct value *y = ir_view(x);

	for (unsigned int i = 0; i < y->rank; i++)
		if (!y->strides[i] && y->dims[i])
			y->dims[i] = 1;
	return y;
}

bool ir_repeats_one(const struct value *x)
{
	for (unsigned int i = 0; i < x->rank; i++)
		if (!x->dims[i] || (x->dims[i] > 1 && x->strides[i]))
			return false;
	return true;
}

const struct value *ir_slice(const struct value *x, unsigned int axis, int64_t start, int64_t count,
			     int64_t step)
{
	struct vaccel_tensor tensor = ir_tensor(x);

	ir_check(x->ir, vaccel_tensor_slice(&tensor, axis, count ? start : 0, count,
					    count > 1 ? step : 1));
	return view_as(x, &tensor);
}

const struct value *ir_reverse(const struct value *x, unsigned int axis)
{
	return ir_slice(x, axis, x->dims[axis] - 1, x->dims[axis], -1);
}

const struct value *ir_unsqueeze(const struct value *x, unsigned int axis)
{
	struct shape shape = {};

	ir_axis(x->ir, axis, x->rank + 1);
	ir_extend(x->ir, &shape, x->shape, 0, axis);
	ir_extend(x->ir, &shape, SHAPE(1), 0, 1);
	ir_extend(x->ir, &shape, x->shape, axis, x->rank);
	return ir_reshape(x, shape);
}

const struct value *ir_pick(const struct value *x, unsigned int axis, int64_t index)
{
	struct shape shape = {};

	x = ir_slice(x, axis, index, 1, 1);
	ir_extend(x->ir, &shape, x->shape, 0, axis);
	ir_extend(x->ir, &shape, x->shape, axis + 1, x->rank);
	return ir_reshape(x, shape);
}

const struct value *ir_along(const struct value *x, unsigned int axis, unsigned int rank)
{
	struct shape shape = { rank, { 1, 1, 1, 1, 1, 1, 1, 1 } };

	check_rank(x->ir, rank);
	shape.dims[ir_axis(x->ir, axis, rank)] = ir_elements(x);
	return ir_reshape(x, shape);
}
