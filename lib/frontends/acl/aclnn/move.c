// SPDX-License-Identifier: MIT
/* Operators that only move elements. Most are a copy between two views. */
#include "executor.h"

static void permute(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		    const struct int_array *dims)
{
	unsigned int order[VACCEL_MAX_RANK] = { 0 };

	if (dims->count != x.rank)
		refuse(e, "dims must name each of %u axes", x.rank);
	for (unsigned int i = 0; !failed(e) && i < x.rank; i++)
		order[i] = axis_of(e, x, dims->values[i]);
	attempt(e, vaccel_tensor_permute(&x, order));
	copy(e, y, x);
}

OPERATOR(Permute, permute(e, TENSOR(out), TENSOR(self), INTS(dims)), const aclTensor *self,
	 const aclIntArray *dims, const aclTensor *out)

/* As in a slice of Python's. */
static int64_t bound(int64_t index, int64_t size)
{
	if (index < 0)
		index += size;
	return index < 0 ? 0 : index > size ? size : index;
}

static void copy_slice(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		       int64_t dim, int64_t start, int64_t end, int64_t step)
{
	unsigned int axis = axis_of(e, x, dim);

	start = bound(start, x.dims[axis]);
	end = bound(end, x.dims[axis]);
	if (step < 1)
		refuse(e, "step must be positive");
	attempt(e, vaccel_tensor_slice(&x, axis, start,
				       end > start ? (end - start - 1) / step + 1 : 0, step));
	copy(e, y, x);
}

OPERATOR(Slice, copy_slice(e, TENSOR(out), TENSOR(self), dim, start, end, step),
	 const aclTensor *self, int64_t dim, int64_t start, int64_t end, int64_t step,
	 const aclTensor *out)

static void cat(struct executor *e, struct vaccel_tensor y, const struct tensor_list *list,
		int64_t dim)
{
	unsigned int axis = axis_of(e, y, dim);
	int64_t start = 0;

	for (size_t i = 0; i < list->count && !failed(e); i++) {
		struct vaccel_tensor x = read_tensor(e, list->tensors[i], "a tensor of the list");

		if (!vaccel_tensor_elements(&x))
			continue;
		copy(e, slice(e, y, axis, start, x.dims[axis]), x);
		start += x.dims[axis];
	}
	if (start != y.dims[axis] && vaccel_tensor_elements(&y))
		refuse(e, "the tensors do not fill the output");
}

OPERATOR(Cat, cat(e, TENSOR(out), LIST(tensors), dim), const aclTensorList *tensors, int64_t dim,
	 const aclTensor *out)

/* Give both views of a copy one more axis, unless it has one element. */
static void add_axis(struct executor *e, struct vaccel_tensor *to, struct vaccel_tensor *from,
		     int64_t size, int64_t to_stride, int64_t from_stride)
{
	if (size != 1 && to->rank == VACCEL_MAX_RANK)
		refuse(e, "vaccel repeats at most %d axes and their copies in all",
		       VACCEL_MAX_RANK);
	if (size == 1 || failed(e))
		return;
	to->dims[to->rank] = from->dims[from->rank] = size;
	to->strides[to->rank++] = to_stride;
	from->strides[from->rank++] = from_stride;
}

/* Each axis of @x comes @counts times: as a whole, or if @interleaved each element in turn. */
static void repeat(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		   const int64_t *counts, bool interleaved)
{
	struct vaccel_tensor shape = x, to = y, from = x;

	for (unsigned int i = 0; i < x.rank; i++)
		if (counts[i] < 0 || __builtin_mul_overflow(x.dims[i], counts[i], &shape.dims[i]))
			refuse(e, "a count of repeats is negative, or too large");
	require_shape(e, y, shape);
	to.rank = from.rank = 0;
	for (unsigned int i = 0; i < x.rank && !failed(e); i++) {
		uint64_t stride = y.strides[i];

		add_axis(e, &to, &from, counts[i],
			 (int64_t)(interleaved ? stride : stride * x.dims[i]), 0);
		add_axis(e, &to, &from, x.dims[i],
			 (int64_t)(interleaved ? stride * counts[i] : stride), x.strides[i]);
	}
	emit_cast(e->builder, to, from);
}

static void tile(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		 const struct int_array *repeats)
{
	int64_t dims[VACCEL_MAX_RANK] = { 1, 1, 1, 1, 1, 1, 1, 1 };

	if (repeats->count < x.rank || repeats->count > VACCEL_MAX_RANK) {
		refuse(e, "repeats must have from %u to %d values", x.rank, VACCEL_MAX_RANK);
		return;
	}
	for (unsigned int i = 0; i < x.rank; i++)
		dims[repeats->count - x.rank + i] = x.dims[i];
	attempt(e, vaccel_tensor_broadcast(&x, repeats->count, dims));
	repeat(e, y, x, repeats->values, false);
}

OPERATOR(Repeat, tile(e, TENSOR(out), TENSOR(self), INTS(repeats)), const aclTensor *self,
	 const aclIntArray *repeats, const aclTensor *out)

static void interleave(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		       int64_t repeats, int64_t dim, int64_t size)
{
	int64_t counts[VACCEL_MAX_RANK] = { 1, 1, 1, 1, 1, 1, 1, 1 };
	unsigned int axis = axis_of(e, x, dim);

	counts[axis] = repeats;
	if (y.dims[axis] != size)
		refuse(e, "outputSize is not the output's size along dim");
	repeat(e, y, x, counts, true);
}

OPERATOR(RepeatInterleaveIntWithDim,
	 interleave(e, TENSOR(out), TENSOR(self), repeats, dim, outputSize), const aclTensor *self,
	 int64_t repeats, int64_t dim, int64_t outputSize, const aclTensor *out)

/* Each shifted axis, from @axis on, cuts the copy in two. */
static void copy_shifted(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
			 const int64_t *shifts, unsigned int axis)
{
	int64_t shift, rest;

	while (axis < x.rank && !shifts[axis])
		axis++;
	if (axis == x.rank) {
		copy(e, y, x);
		return;
	}
	shift = shifts[axis];
	rest = x.dims[axis] - shift;
	copy_shifted(e, slice(e, y, axis, shift, rest), slice(e, x, axis, 0, rest), shifts,
		     axis + 1);
	copy_shifted(e, slice(e, y, axis, 0, shift), slice(e, x, axis, rest, shift), shifts,
		     axis + 1);
}

static void roll(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		 const struct int_array *shifts, const struct int_array *dims)
{
	int64_t total[VACCEL_MAX_RANK] = { 0 };

	require_shape(e, y, x);
	if (shifts->count != dims->count)
		refuse(e, "vaccel needs one of dims for each of shifts");
	for (size_t i = 0; i < shifts->count && !failed(e); i++) {
		unsigned int axis = axis_of(e, x, dims->values[i]);
		int64_t size = x.dims[axis] ?: 1;

		total[axis] = (total[axis] + shifts->values[i] % size + size) % size;
	}
	if (y.addr == x.addr)
		x = emit_cast(e->builder, vaccel_temporary(x.type), x);
	copy_shifted(e, y, x, total, 0);
}

OPERATOR(Roll, roll(e, TENSOR(out), TENSOR(x), INTS(shifts), INTS(dims)), const aclTensor *x,
	 const aclIntArray *shifts, const aclIntArray *dims, const aclTensor *out)

/* @counts has a pair for each of the last @most axes at most, from the last one backwards. */
static void pad_last(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		     const struct int_array *counts, unsigned int most, struct vaccel_tensor value)
{
	int64_t sides[2][VACCEL_MAX_RANK] = { 0 };

	if (counts->count % 2 || counts->count / 2 > most || most > x.rank)
		refuse(e, "the padding must be pairs, for at most %u axes", most);
	for (size_t i = 0; i < counts->count && !failed(e); i++)
		sides[i % 2][x.rank - 1 - i / 2] = counts->values[i];
	vaccel_build_pad(e->builder, &y, &x, sides[0], sides[1], &value);
}

OPERATOR(ConstantPadNd,
	 pad_last(e, TENSOR(out), TENSOR(self), INTS(pad), TENSOR(self).rank,
		  beside(SCALAR(value), TENSOR(self))),
	 const aclTensor *self, const aclIntArray *pad, const aclScalar *value,
	 const aclTensor *out)
OPERATOR(ReflectionPad1d,
	 pad_last(e, TENSOR(out), TENSOR(self), INTS(padding), 1, (struct vaccel_tensor){ 0 }),
	 const aclTensor *self, const aclIntArray *padding, const aclTensor *out)

static void triangle(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		     int64_t diagonal, bool upper)
{
	vaccel_build_triangle(e->builder, &y, &x, diagonal, upper);
}

#define TRIANGLE(name, upper)                                                             \
	OPERATOR(name, triangle(e, TENSOR(out), TENSOR(self), diagonal, upper),           \
		 const aclTensor *self, int64_t diagonal, const aclTensor *out)           \
	OPERATOR(Inplace##name, triangle(e, TENSOR(self), TENSOR(self), diagonal, upper), \
		 const aclTensor *self, int64_t diagonal)

TRIANGLE(Tril, false)
TRIANGLE(Triu, true)

static void take(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x, int64_t dim,
		 struct vaccel_tensor index)
{
	vaccel_build_take(e->builder, &y, &x, &index, axis_of(e, x, dim));
}

/* A vector along @axis of a tensor of @rank. */
static struct vaccel_tensor along(struct executor *e, struct vaccel_tensor index, unsigned int axis,
				  unsigned int rank)
{
	int64_t dims[VACCEL_MAX_RANK] = { 1, 1, 1, 1, 1, 1, 1, 1 };

	if (index.rank > 1)
		refuse(e, "index must be a vector or a scalar");
	dims[axis] = vaccel_tensor_elements(&index);
	attempt(e, vaccel_tensor_reshape(&index, rank, dims));
	return index;
}

OPERATOR(GatherV2, take(e, TENSOR(out), TENSOR(self), dim, TENSOR(index)), const aclTensor *self,
	 int64_t dim, const aclTensor *index, const aclTensor *out)
OPERATOR(IndexSelect, take(e, TENSOR(out), TENSOR(self), dim, along(e, TENSOR(index), 0, 1)),
	 const aclTensor *self, int64_t dim, const aclTensor *index, const aclTensor *out)
OPERATOR(Embedding, take(e, TENSOR(out), TENSOR(weight), 0, TENSOR(indices)),
	 const aclTensor *weight, const aclTensor *indices, const aclTensor *out)

/* The same memory with an axis for each element's bytes, which need no alignment. */
static struct vaccel_tensor as_bytes(struct vaccel_tensor x)
{
	uint64_t size = vaccel_type_size(x.type);

	for (unsigned int axis = 0; axis < x.rank; axis++)
		x.strides[axis] = (int64_t)(x.strides[axis] * size);
	x.dims[x.rank] = (int64_t)size;
	x.strides[x.rank++] = 1;
	x.type = VACCEL_TYPE_U8;
	return x;
}

static void index_copy(struct executor *e, struct vaccel_tensor y, int64_t dim,
		       struct vaccel_tensor index, struct vaccel_tensor x)
{
	struct vaccel_tensor shape = y;
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_SCATTER, 3);
	op.along.axis = axis_of(e, y, dim);
	shape.dims[op.along.axis] = vaccel_tensor_elements(&index);
	require_shape(e, x, shape);
	if (!failed(e) && x.type == y.type && x.rank < VACCEL_MAX_RANK &&
	    (x.addr | y.addr) % vaccel_type_size(x.type)) {
		x = as_bytes(x);
		y = as_bytes(y);
	}
	emit_op(e->builder, &op, y, x, along(e, index, op.along.axis, y.rank));
}

OPERATOR(InplaceIndexCopy, index_copy(e, TENSOR(self), dim, TENSOR(index), TENSOR(source)),
	 const aclTensor *self, int64_t dim, const aclTensor *index, const aclTensor *source)

static void index_fill(struct executor *e, struct vaccel_tensor y, int64_t dim,
		       const struct int_array *index, struct scalar value)
{
	unsigned int axis = axis_of(e, y, dim);

	for (size_t i = 0; i < index->count && !failed(e); i++) {
		int64_t place = index->values[i];

		emit_cast(e->builder,
			  slice(e, y, axis, place < 0 ? place + y.dims[axis] : place, 1),
			  beside(value, y));
	}
}

OPERATOR(InplaceIndexFillTensor, index_fill(e, TENSOR(self), dim, INTS(index), SCALAR(value)),
	 const aclTensor *self, int64_t dim, const aclIntArray *index, const aclScalar *value)
