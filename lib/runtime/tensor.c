// SPDX-License-Identifier: MIT
/* Describing operations. The rules are the device's own, so the two cannot disagree. */
#include <stdio.h>
#include <vaccel/tensor.h>

#include "device/compute/scalar.h"
#include "error.h"

struct text {
	char chars[24 * (VACCEL_MAX_RANK + 1)];
};

static struct text shape_text(unsigned int rank, const void *dims)
{
	struct text text = { "[" };
	size_t used = 1;

	for (unsigned int axis = 0; axis < rank && axis < VACCEL_MAX_RANK; axis++)
		used += sprintf(text.chars + used, "%s%lld", axis ? ", " : "",
				((const long long *)dims)[axis]);
	text.chars[used] = ']';
	return text;
}

size_t vaccel_type_size(enum vaccel_type type)
{
	return vdev_type_size(type);
}

const char *vaccel_type_name(enum vaccel_type type)
{
	static const char *const names[VDEV_TYPE_COUNT] = {
		"none",	 "bool",   "uint8", "int8",    "uint16",   "int16",   "uint32",
		"int32", "uint64", "int64", "float16", "bfloat16", "float32", "float64",
	};

	return (unsigned int)type < VDEV_TYPE_COUNT ? names[type] : "unknown";
}

uint64_t vaccel_real(double value)
{
	return vdev_bits(value);
}

/* Give @tensor a shape, with row-major strides. */
static int set_shape(struct vaccel_tensor *tensor, unsigned int rank, const int64_t *dims)
{
	s64 stride = 1;

	if (rank > VACCEL_MAX_RANK)
		return vrt_fail(-EINVAL, "rank %u is above the limit of %d", rank, VACCEL_MAX_RANK);
	if (rank && !dims)
		return vrt_fail(-EINVAL, "a tensor of rank %u needs its dimensions", rank);
	tensor->rank = rank;
	for (unsigned int axis = rank; axis--;) {
		if (dims[axis] < 0)
			return vrt_fail(-EINVAL, "shape %s has a negative dimension",
					shape_text(rank, dims).chars);
		tensor->dims[axis] = dims[axis];
		tensor->strides[axis] = stride;
		if (check_mul_overflow(stride, dims[axis] ?: 1, &stride) ||
		    stride > VDEV_MAX_SIZE / (s64)sizeof(u64))
			return vrt_fail(-EINVAL, "shape %s has too many elements",
					shape_text(rank, dims).chars);
	}
	return 0;
}

int vaccel_tensor_init(struct vaccel_tensor *tensor, const void *addr, enum vaccel_type type,
		       unsigned int rank, const int64_t *dims)
{
	struct vaccel_tensor made = { .addr = (uintptr_t)addr, .type = type };
	int err;

	if (!vdev_type_size(type))
		return vrt_fail(-EINVAL, "%d is not an element type", type);
	err = set_shape(&made, rank, dims);
	if (!err)
		*tensor = made;
	return err;
}

static struct vaccel_tensor scalar(enum vaccel_type type, u32 domain, const void *value)
{
	struct vaccel_tensor tensor = { .type = type, .flags = VACCEL_TENSOR_IMMEDIATE };

	if (vdev_type_size(type))
		vdev_store_row(value, domain, &tensor.addr, type, 0, 1);
	return tensor;
}

struct vaccel_tensor vaccel_scalar_real(enum vaccel_type type, double value)
{
	return scalar(type, VACCEL_TYPE_F64, &value);
}

struct vaccel_tensor vaccel_scalar_int(enum vaccel_type type, int64_t value)
{
	if (vdev_is_float(type))
		return vaccel_scalar_real(type,
					  type == VACCEL_TYPE_F32 ? (float)value : (double)value);
	return scalar(type, VACCEL_TYPE_I64, &value);
}

int64_t vaccel_tensor_elements(const struct vaccel_tensor *tensor)
{
	return vdev_elements(tensor);
}

static int check_view(const struct vaccel_tensor *tensor)
{
	if (tensor->rank > VACCEL_MAX_RANK)
		return vrt_fail(-EINVAL, "rank %u is above the limit of %d", tensor->rank,
				VACCEL_MAX_RANK);
	if (tensor->flags & VACCEL_TENSOR_PACKED)
		return vrt_fail(-EINVAL, "packed weights have no other views");
	return 0;
}

static int check_axis(const struct vaccel_tensor *tensor, unsigned int axis)
{
	if (axis >= tensor->rank)
		return vrt_fail(-EINVAL, "a tensor of rank %u has no axis %u", tensor->rank, axis);
	return check_view(tensor);
}

int vaccel_tensor_permute(struct vaccel_tensor *tensor, const unsigned int *order)
{
	struct vaccel_tensor view = *tensor;
	unsigned int seen = 0;

	for (unsigned int axis = 0; axis < tensor->rank; axis++) {
		int err = check_axis(tensor, order[axis]);

		if (err)
			return err;
		if (seen & BIT(order[axis]))
			return vrt_fail(-EINVAL, "the order names axis %u twice", order[axis]);
		seen |= BIT(order[axis]);
		view.dims[axis] = tensor->dims[order[axis]];
		view.strides[axis] = tensor->strides[order[axis]];
	}
	*tensor = view;
	return 0;
}

int vaccel_tensor_transpose(struct vaccel_tensor *tensor, unsigned int a, unsigned int b)
{
	int err = check_axis(tensor, max(a, b));

	if (err)
		return err;
	swap(tensor->dims[a], tensor->dims[b]);
	swap(tensor->strides[a], tensor->strides[b]);
	return 0;
}

/* Start @view as @tensor in another shape. */
static int start_view(struct vaccel_tensor *view, const struct vaccel_tensor *tensor,
		      unsigned int rank, const int64_t *dims)
{
	*view = (struct vaccel_tensor){ .addr = tensor->addr, .type = tensor->type };
	return check_view(tensor) ?: set_shape(view, rank, dims);
}

/* An immediate keeps rank 0, at which it broadcasts to anything. */
static int finish_view(struct vaccel_tensor *tensor, const struct vaccel_tensor *view)
{
	if (!(tensor->flags & VACCEL_TENSOR_IMMEDIATE))
		*tensor = *view;
	return 0;
}

int vaccel_tensor_broadcast(struct vaccel_tensor *tensor, unsigned int rank, const int64_t *dims)
{
	struct vaccel_tensor view;
	int err = start_view(&view, tensor, rank, dims);

	if (err)
		return err;
	if (!vdev_broadcasts_to(tensor, &view))
		return vrt_fail(-EINVAL, "shape %s does not broadcast to %s",
				shape_text(tensor->rank, tensor->dims).chars,
				shape_text(rank, dims).chars);
	for (int axis = 0, own = tensor->rank - (int)rank; axis < view.rank; axis++, own++)
		view.strides[axis] = own >= 0 && tensor->dims[own] == dims[axis] ?
					     tensor->strides[own] :
					     0;
	return finish_view(tensor, &view);
}

/*
 * Find strides for a reshape, innermost first. Each new axis must divide a run of old axes that are
 * contiguous with each other.
 */
static bool restride(struct vaccel_tensor *view, const struct vaccel_tensor *tensor)
{
	unsigned int old = tensor->rank;
	s64 left = 1, stride = 1;

	for (unsigned int axis = view->rank; axis--;) {
		while (left % view->dims[axis]) {
			if (tensor->dims[--old] == 1)
				continue;
			if (left == 1)
				stride = tensor->strides[old];
			else if (tensor->strides[old] != stride * left)
				return false;
			left *= tensor->dims[old];
		}
		view->strides[axis] = stride;
		stride *= view->dims[axis];
		left /= view->dims[axis];
	}
	return true;
}

int vaccel_tensor_reshape(struct vaccel_tensor *tensor, unsigned int rank, const int64_t *dims)
{
	struct vaccel_tensor view;
	int err = start_view(&view, tensor, rank, dims);

	if (err)
		return err;
	if (vdev_elements(&view) != vdev_elements(tensor))
		return vrt_fail(-EINVAL, "shapes %s and %s differ in size",
				shape_text(tensor->rank, tensor->dims).chars,
				shape_text(rank, dims).chars);
	if (vdev_elements(&view) && !restride(&view, tensor))
		return vrt_fail(-EXDEV, "shape %s with strides %s needs a copy to become %s",
				shape_text(tensor->rank, tensor->dims).chars,
				shape_text(tensor->rank, tensor->strides).chars,
				shape_text(rank, dims).chars);
	return finish_view(tensor, &view);
}

int vaccel_tensor_slice(struct vaccel_tensor *tensor, unsigned int axis, int64_t start,
			int64_t count, int64_t step)
{
	int err = check_axis(tensor, axis);
	__int128 last = start + ((__int128)count - 1) * step;

	if (err)
		return err;
	if (count < 0 ||
	    (count && (min(start, last) < 0 || max(start, last) >= tensor->dims[axis])))
		return vrt_fail(-EINVAL,
				"%lld elements from %lld in steps of %lld leave an axis of %lld",
				(s64)count, (s64)start, (s64)step, tensor->dims[axis]);
	if (count)
		tensor->addr += (u64)start * tensor->strides[axis] * vdev_type_size(tensor->type);
	if (count > 1)
		tensor->strides[axis] = (u64)tensor->strides[axis] * step;
	tensor->dims[axis] = count;
	return 0;
}

static void init_window(struct vaccel_window *window)
{
	for (unsigned int axis = 0; axis < VACCEL_MAX_SPATIAL; axis++)
		window->stride[axis] = window->dilation[axis] = 1;
}

void vaccel_op_init(struct vaccel_op *op, enum vaccel_op_code code, unsigned int count)
{
	memset(op, 0, VDEV_OP_SIZE(min_t(unsigned int, count, VACCEL_MAX_OPERANDS)));
	op->code = min_t(unsigned int, code, U16_MAX);
	op->count = min_t(unsigned int, count, U16_MAX);
	if (code == VACCEL_OP_MATMUL) {
		op->matmul.alpha = op->matmul.beta = vaccel_real(1);
	} else if (code == VACCEL_OP_CONV || code == VACCEL_OP_QCONV) {
		init_window(&op->conv.window);
		op->conv.groups = 1;
	} else if (code == VACCEL_OP_QUANTIZE) {
		op->quantize.terms[0].scale = vaccel_real(1);
	} else if (code == VACCEL_OP_POOL) {
		init_window(&op->pool.window);
	} else if (code == VACCEL_OP_ATTENTION) {
		op->attention.scale = vaccel_real(1);
	}
}

/* As "binary(float32[2, 3], float32[2, 3], float32[4]): why", from operand @first on. */
static int refuse(const struct vaccel_op *op, unsigned int first, const char *why)
{
	char operands[VACCEL_MAX_OPERANDS * (sizeof(struct text) + 16)] = "";
	size_t used = 0;

	if (!vdev_op_name(op->code))
		return vrt_fail(-EINVAL, "%u is not an operation", op->code);
	for (unsigned int i = first; i < op->count && i < VACCEL_MAX_OPERANDS; i++) {
		const struct vaccel_tensor *tensor = &op->operands[i];

		used += sprintf(operands + used, "%s%s%s", used ? ", " : "",
				vaccel_type_name(tensor->type),
				tensor->type ? shape_text(tensor->rank, tensor->dims).chars : "");
	}
	return vrt_fail(-EINVAL, "%s(%s): %s", vdev_op_name(op->code), operands, why);
}

int vaccel_op_shape(const struct vaccel_op *op, unsigned int *rank, int64_t dims[VACCEL_MAX_RANK])
{
	struct vdev_shape shape;
	const char *why = vdev_op_shape(op, &shape);

	if (why)
		return refuse(op, 1, why);
	*rank = shape.rank;
	memcpy(dims, shape.dims, shape.rank * sizeof(*dims));
	return 0;
}

int vaccel_op_check(const struct vaccel_op *op)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	const char *why = vdev_op_check(op, extents);

	return why ? refuse(op, 0, why) : 0;
}
