// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Packed weights: their layout, and the rules and plan of packing.
 *
 * The layout follows from the type and the shape alone: a panel for every VDEV_PANEL outputs, the
 * last filled up with zeros. A matrix has its outputs along its second axis, and a filter along
 * its first, with the channels of one tap after another as its depth. The strides hold only a
 * mark, by which a later layout can be told from this one. For 8-bit weights, see integer.h.
 */
#include "../table.h"
#include "integer.h"

#define LAYOUT_PANELS 0x50414e454c3136 /* "PANEL16" */

static s64 outputs_of(const struct vaccel_tensor *weights)
{
	return weights->dims[weights->rank == 2];
}

static bool is_packable(const struct vaccel_tensor *weights)
{
	return (vdev_is_float(weights->type) || vdev_is_byte(weights->type)) &&
	       weights->type != VACCEL_TYPE_F64 && weights->rank >= 2 &&
	       weights->rank <= 2 + VACCEL_MAX_SPATIAL && vdev_elements(weights) &&
	       vdev_elements(weights) <= VDEV_MAX_SIZE / 64;
}

const char *vdev_packed_size(const struct vaccel_tensor *tensor, u64 *size)
{
	s64 outputs = outputs_of(tensor), depth;

	if (tensor->strides[0] != LAYOUT_PANELS || !is_packable(tensor))
		return "the packed weights do not have a layout that this device states";
	depth = vdev_elements(tensor) / outputs;
	if (vdev_is_byte(tensor->type))
		depth = round_up(depth, VDEV_QUAD);
	*size = depth * round_up(outputs, VDEV_PANEL) * vdev_size_of(tensor->type);
	return NULL;
}

/* Whether a product or a convolution can read its weights as panels. */
static bool takes_panels(const struct vaccel_op *op)
{
	const struct vaccel_tensor *weights = &op->operands[VDEV_RIGHT];

	switch (op->code) {
	case VACCEL_OP_MATMUL:
		return weights->rank == 2 && vdev_is_float(weights->type);
	case VACCEL_OP_CONV:
		return !(op->flags & VACCEL_CONV_F_TRANSPOSED) && vdev_is_float(weights->type);
	case VACCEL_OP_QMATMUL:
		return weights->rank == 2;
	case VACCEL_OP_QCONV:
		return op->conv.groups == 1 || weights->dims[0] / op->conv.groups % VDEV_PANEL == 0;
	default:
		return false;
	}
}

const char *vdev_check_packed(const struct vaccel_op *op)
{
	if (op->operands[VDEV_RIGHT].flags & VACCEL_TENSOR_PACKED && !takes_panels(op))
		return "the weights were packed for another kind of operation";
	return NULL;
}

u64 vdev_pack_layout(const struct vaccel_op *op, enum vaccel_isa isa, struct vaccel_tensor *packed)
{
	const struct vaccel_tensor *weights = &op->operands[VDEV_RIGHT];
	u64 size = 0;

	if (!takes_panels(op) || !is_packable(weights))
		return 0;
	/* With few outputs, much of a panel would be padding. */
	if (vdev_is_float(weights->type) &&
	    (vdev_domain(op) != VACCEL_TYPE_F32 || outputs_of(weights) < VDEV_PANEL / 2))
		return 0;
	*packed = (struct vaccel_tensor){
		.type = weights->type,
		.rank = weights->rank,
		.flags = VACCEL_TENSOR_PACKED,
		.strides = { LAYOUT_PANELS },
	};
	for (unsigned int axis = 0; axis < weights->rank; axis++)
		packed->dims[axis] = weights->dims[axis];
	vdev_packed_size(packed, &size);
	return size;
}

static const char *pack_check(const struct vaccel_op *op)
{
	if (!(op->operands[0].flags & VACCEL_TENSOR_PACKED))
		return "the output must have a packed layout";
	if (op->operands[0].type != op->operands[1].type)
		return "packing does not change the type";
	return NULL;
}

static void pack_plan(struct vdev_work *work, unsigned int engines)
{
	const struct vaccel_tensor *weights = &work->op.operands[1];
	struct vdev_packing *packing = VDEV_AS(struct vdev_packing, work->plan);
	struct vdev_matrix *matrix = &packing->weights;
	s64 outputs = outputs_of(weights), depth = vdev_elements(weights) / outputs;
	s64 block = VDEV_BUDGET / VDEV_SCALAR_COST, deepest = block / VDEV_PANEL;

	*packing = (struct vdev_packing){ .weights = { .operand = 1, .type = weights->type } };
	if (weights->rank == 2) {
		matrix->row = vdev_step(weights, 1);
		matrix->column = vdev_step(weights, 0);
	} else {
		vdev_view_filter(weights, false, matrix, &packing->geometry);
		packing->geometry.channels = weights->dims[1];
	}
	/* Read along whichever axis is contiguous. */
	if (matrix->row == vdev_size_of(weights->type))
		deepest = block / min_t(s64, round_up(outputs, VDEV_PANEL), 256);
	packing->depth = vdev_split(depth, 8, deepest);
	packing->outputs = vdev_split(outputs, VDEV_PANEL, block / vdev_largest(&packing->depth));
	work->tiles = packing->outputs.parts * packing->depth.parts;
}

const struct vdev_operation vdev_pack = {
	.name = "pack",
	.roles = { VDEV_WRITE | VDEV_PACKABLE, VDEV_READ },
	.shape = vdev_shape_as_input,
	.check = pack_check,
	.packed_size = vdev_packed_size,
	.plan = pack_plan,
	.slice = VDEV_SLICES(vdev_pack_slice),
};
