// SPDX-License-Identifier: MIT
/* Outputs get their shapes and memory here, and operations go to the builder. */
#include <stdlib.h>

#include "ops.h"

/*
 * Flags of an output that has no shape yet; the device never sees them. Until it has one, its
 * rank and dimensions hold the order that vaccel_result() was given.
 */
#define PENDING (1U << 31)
#define TEMPORARY (1U << 30)

struct vaccel_tensor vaccel_result(enum vaccel_type type, uint64_t addr, unsigned int count,
				   const unsigned int *order)
{
	struct vaccel_tensor y = { .addr = addr, .type = type, .flags = PENDING };

	for (; order && y.rank < min_t(unsigned int, count, VACCEL_MAX_RANK); y.rank++)
		y.dims[y.rank] = order[y.rank];
	return y;
}

struct vaccel_tensor vop_temporary(enum vaccel_type type)
{
	return (struct vaccel_tensor){ .type = type, .flags = PENDING | TEMPORARY };
}

bool vop_is_pending(const struct vaccel_tensor *y)
{
	return y && y->flags & PENDING;
}

struct vaccel_tensor vop_optional(struct vaccel_builder *b, const struct vaccel_tensor *tensor)
{
	struct vaccel_tensor checked;

	if (!vop_has(tensor))
		return VOP_ABSENT;
	if (vop_is_pending(tensor))
		vop_fail(b, -EINVAL,
			 "this tensor needs its shape, and cannot be a vaccel_result()");
	vop_try(b, vaccel_tensor_init(&checked, NULL, tensor->type, tensor->rank,
				      (const int64_t *)tensor->dims));
	return b->error ? VOP_ABSENT : *tensor;
}

struct vaccel_tensor vop_input(struct vaccel_builder *b, const struct vaccel_tensor *tensor)
{
	if (!vop_has(tensor))
		vop_fail(b, -EINVAL, "a tensor that the operator needs is absent");
	return vop_optional(b, tensor);
}

bool vop_check_size(struct vaccel_builder *b, const void *options, size_t size)
{
	if (!options || *(const uint32_t *)options != size)
		vop_fail(b, -EINVAL, "the operator's options are NULL, or their size is not %zu",
			 size);
	return !b->error;
}

/* The order of a pending output's axes in memory. Returns false if it names them badly. */
static bool choose_order(const struct vaccel_tensor *y, unsigned int rank,
			 const struct vaccel_tensor *like, unsigned int *order)
{
	unsigned int count = 0, seen = 0;

	if (!y->rank) {
		const struct vaccel_tensor row_major = {};

		vop_memory_order(!y->addr && like->rank == rank ? like : &row_major, order);
		return true;
	}
	for (unsigned int i = 0; i < min_t(unsigned int, y->rank, VACCEL_MAX_RANK); i++) {
		if ((uint64_t)y->dims[i] >= rank)
			continue;
		order[count++] = y->dims[i];
		seen |= BIT(y->dims[i]);
	}
	return count == rank && seen == VOP_AXES_FROM(0, rank);
}

static void place(struct vaccel_builder *b, struct vaccel_tensor *y,
		  const struct vaccel_tensor *shape, const struct vaccel_tensor *like)
{
	unsigned int order[VACCEL_MAX_RANK];
	struct vaccel_tensor placed;
	int64_t stride = 1;

	vop_try(b, vaccel_tensor_init(&placed, NULL, y->type, shape->rank,
				      (const int64_t *)shape->dims));
	if (!b->error && !choose_order(y, shape->rank, like, order))
		vop_fail(b, -EINVAL, "a result's order does not name each of its %u axes once",
			 shape->rank);
	if (b->error)
		return;
	for (unsigned int i = placed.rank; i--;) {
		placed.strides[order[i]] = stride;
		stride *= placed.dims[order[i]] ?: 1;
	}
	placed.addr = y->addr;
	if (!placed.addr)
		b->error = b->allocate(b, &placed,
				       vaccel_tensor_elements(&placed) * vaccel_type_size(y->type),
				       !(y->flags & TEMPORARY));
	if (!b->error)
		*y = placed;
}

struct vaccel_tensor vop_output(struct vaccel_builder *b, struct vaccel_tensor *y,
				struct vaccel_tensor shape, struct vaccel_tensor like)
{
	if (vop_is_pending(y))
		place(b, y, &shape, &like);
	else if (!vop_same_shape(vop_input(b, y), shape))
		vop_fail(b, -EINVAL, "an output does not have the shape that the inputs give it");
	return b->error ? VOP_ABSENT : *y;
}

struct vaccel_tensor vop_output_view(struct vaccel_builder *b, struct vaccel_tensor *y,
				     struct vaccel_tensor shape, struct vaccel_tensor like)
{
	return vop_is_pending(y) ? vop_output(b, y, shape, like) :
				   vop_view(b, vop_input(b, y), shape);
}

static bool is_elementwise(const struct vaccel_op *op)
{
	return op->code <= VACCEL_OP_SELECT;
}

/* The input whose layout a pending output copies, which keeps images channels-last. */
static struct vaccel_tensor layout_of(const struct vaccel_op *op)
{
	const struct vaccel_tensor *largest = &op->operands[1];

	if (op->code == VACCEL_OP_MATMUL || op->code == VACCEL_OP_ATTENTION ||
	    op->code == VACCEL_OP_NORM)
		return VOP_ABSENT;
	for (unsigned int i = 2; is_elementwise(op) && i < op->count; i++)
		if (vaccel_tensor_elements(&op->operands[i]) > vaccel_tensor_elements(largest))
			largest = &op->operands[i];
	return *largest;
}

static void place_outputs(struct vaccel_builder *b, struct vaccel_op *op)
{
	struct vaccel_tensor shape = op->operands[1], *y = &op->operands[0];
	unsigned int rank = shape.rank;

	if (vop_is_pending(y)) {
		if (op->code != VACCEL_OP_CAST)
			vop_try(b, vaccel_op_shape(op, &rank, (int64_t *)shape.dims));
		shape.rank = rank;
		if (!b->error)
			vop_output(b, y, shape, layout_of(op));
	}
	/* The indices of pooling and of sorting. */
	if (op->count > 2 && vop_is_pending(&op->operands[2]))
		vop_output(b, &op->operands[2], *y, *y);
}

/* The addresses from a view's lowest byte up to one past its highest. Returns false for none. */
static bool span_of(const struct vaccel_tensor *x, uint64_t *begin, uint64_t *end)
{
	uint64_t size = vaccel_type_size(x->type);

	*begin = x->addr;
	*end = x->addr + size;
	for (unsigned int i = 0; i < min_t(unsigned int, x->rank, VACCEL_MAX_RANK); i++) {
		if (!x->dims[i])
			return false;
		*(x->strides[i] < 0 ? begin : end) += (x->dims[i] - 1) * size * x->strides[i];
	}
	return size && !x->flags;
}

/* Only an element-wise operation, or a product's residual, may be read where it is written. */
static bool overwrites_input(const struct vaccel_op *op)
{
	bool has_residual = op->code == VACCEL_OP_MATMUL || op->code == VACCEL_OP_CONV;
	uint64_t begin, end, from, to;

	if (is_elementwise(op) || !span_of(&op->operands[0], &begin, &end))
		return false;
	for (unsigned int i = 1; i < op->count && !(has_residual && i == 4); i++)
		if (span_of(&op->operands[i], &from, &to) && from < end && begin < to)
			return true;
	return false;
}

static void emit_through_temporary(struct vaccel_builder *b, const struct vaccel_op *op)
{
	struct vaccel_tensor y = op->operands[0];
	struct vaccel_op staged = *op;

	staged.operands[0] = vop_temporary(y.type);
	vop_output(b, &staged.operands[0], y, y);
	if (op->code == VACCEL_OP_SCATTER)
		vop_cast_to(b, &staged.operands[0], y);
	vop_try(b, b->emit(b, &staged));
	vop_cast_to(b, &y, staged.operands[0]);
}

int vaccel_build_op(struct vaccel_builder *b, struct vaccel_op *op)
{
	if (!op || op->count > VACCEL_MAX_OPERANDS || op->count < 2)
		vop_fail(b, -EINVAL, "an operation has 2 to %d operands", VACCEL_MAX_OPERANDS);
	if (b->error)
		return b->error;
	place_outputs(b, op);
	if (overwrites_input(op))
		emit_through_temporary(b, op);
	else
		vop_try(b, b->emit(b, op));
	return b->error;
}

struct vaccel_tensor vop_emit(struct vaccel_builder *b, struct vaccel_op *op,
			      struct vaccel_tensor *y)
{
	op->operands[0] = vop_is_pending(y) ? *y : vop_input(b, y);
	/* The device would copy and check the absent operands at the end too. */
	while (op->count > 2 && !op->operands[op->count - 1].type)
		op->count--;
	if (vaccel_build_op(b, op))
		return VOP_ABSENT;
	*y = op->operands[0];
	return *y;
}
