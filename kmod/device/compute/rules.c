// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Rules of shape and type that operations share. */
#include "operation.h"

u32 vdev_domain_between(u32 to, u32 from)
{
	if (to == VACCEL_TYPE_F64 || from == VACCEL_TYPE_F64)
		return VACCEL_TYPE_F64;
	if (vdev_is_float(to) || vdev_is_float(from))
		return VACCEL_TYPE_F32;
	return from == VACCEL_TYPE_U64 ? VACCEL_TYPE_U64 : VACCEL_TYPE_I64;
}

u32 vdev_domain(const struct vaccel_op *op)
{
	u32 widest = VACCEL_TYPE_I64;

	for (unsigned int i = 1; i < op->count; i++) {
		u32 type = op->operands[i].type;

		if (vdev_is_float(type))
			widest = max(widest, type);
		else if (type == VACCEL_TYPE_U64 && !vdev_is_float(widest))
			widest = type;
	}
	return vdev_domain_between(op->operands[0].type, widest);
}

void vdev_shape_of(const struct vaccel_tensor *tensor, struct vdev_shape *shape)
{
	shape->rank = tensor->rank;
	memcpy(shape->dims, tensor->dims, sizeof(shape->dims));
}

bool vdev_has_shape(const struct vaccel_tensor *tensor, const struct vdev_shape *shape)
{
	if (tensor->rank != shape->rank)
		return false;
	for (unsigned int axis = 0; axis < shape->rank; axis++)
		if (tensor->dims[axis] != shape->dims[axis])
			return false;
	return true;
}

bool vdev_broadcast(struct vdev_shape *shape, unsigned int rank, const s64 *dims)
{
	unsigned int old_rank = shape->rank;

	shape->rank = max(old_rank, rank);
	for (unsigned int back = 1; back <= shape->rank; back++) {
		s64 a = back <= old_rank ? shape->dims[old_rank - back] : 1;
		s64 b = back <= rank ? dims[rank - back] : 1;

		if (a != b && a != 1 && b != 1)
			return false;
		shape->dims[shape->rank - back] = a == 1 ? b : a;
	}
	return true;
}

bool vdev_broadcasts_to(const struct vaccel_tensor *tensor, const struct vaccel_tensor *to)
{
	if (tensor->rank > to->rank)
		return false;
	for (unsigned int axis = 0; axis < tensor->rank; axis++)
		if (tensor->dims[axis] != 1 &&
		    tensor->dims[axis] != to->dims[to->rank - tensor->rank + axis])
			return false;
	return true;
}

const char *vdev_shape_as_input(const struct vaccel_op *op, struct vdev_shape *shape)
{
	vdev_shape_of(&op->operands[1], shape);
	return NULL;
}

const char *vdev_shape_as_output(const struct vaccel_op *op, struct vdev_shape *shape)
{
	if (op->operands[0].rank > VACCEL_MAX_RANK)
		return "an operand's rank is above 8";
	vdev_shape_of(&op->operands[0], shape);
	return NULL;
}

const char *vdev_shape_broadcast(const struct vaccel_op *op, struct vdev_shape *shape)
{
	shape->rank = 0;
	for (unsigned int i = 1; i < op->count; i++)
		if (!vdev_broadcast(shape, op->operands[i].rank, op->operands[i].dims))
			return "the inputs' shapes do not broadcast together";
	return NULL;
}

const char *vdev_check_broadcast(const struct vaccel_op *op)
{
	for (unsigned int i = 1; i < op->count; i++)
		if (!vdev_broadcasts_to(&op->operands[i], &op->operands[0]))
			return "an input's shape does not broadcast to the output's";
	return NULL;
}

const char *vdev_check_float32(const struct vaccel_op *op)
{
	for (unsigned int i = 0; i < op->count; i++)
		if (vdev_has(op, i) && (!vdev_is_float(op->operands[i].type) ||
					op->operands[i].type == VACCEL_TYPE_F64))
			return "the operands must be floats of 16 or 32 bits";
	return NULL;
}

const char *vdev_check_indices(const struct vaccel_tensor *tensor, s64 count)
{
	unsigned int bits = 8 * vdev_size_of(tensor->type) - vdev_is_signed(tensor->type);

	if (vdev_is_float(tensor->type) || tensor->type == VACCEL_TYPE_BOOL)
		return "indices must be integers";
	if (bits < 63 && count > 1LL << bits)
		return "the indices' type is too narrow to hold them";
	return NULL;
}
