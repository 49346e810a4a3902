// SPDX-License-Identifier: MIT
/* Outputs get their shapes and memory here, and operations go to the builder. */
#include "ops.h"

#include "device/compute/compute.h"
#include "runtime/core.h"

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

struct vaccel_tensor vaccel_temporary(enum vaccel_type type)
{
	return vop_temporary(vop_wide(type));
}

bool vop_is_pending(const struct vaccel_tensor *y)
{
	return y && y->flags & PENDING;
}

/* A tensor that passes is small enough that no count of its elements can overflow. */
static bool is_sound(const struct vaccel_tensor *x)
{
	uint64_t count = 1;

	if (x->rank > VACCEL_MAX_RANK || x->type > VACCEL_TYPE_F64)
		return false;
	for (unsigned int i = 0; i < x->rank; i++)
		if (check_mul_overflow(count, (uint64_t)x->dims[i] ?: 1, &count))
			return false;
	return count <= INT64_MAX / 64;
}

static bool check_input(struct vaccel_builder *b, const struct vaccel_tensor *x)
{
	if (!vop_has(x))
		vop_fail(b, -EINVAL, "a tensor that the operator needs is absent");
	else if (vop_is_pending(x))
		vop_fail(b, -EINVAL, "this tensor needs its shape, so it cannot be a result");
	else if (!is_sound(x))
		vop_fail(b, -EINVAL, "a tensor's type, rank or size is out of range");
	return !b->error;
}

struct vaccel_tensor vop_input(struct vaccel_builder *b, const struct vaccel_tensor *tensor)
{
	return check_input(b, tensor) ? *tensor : vop_absent;
}

struct vaccel_tensor vop_optional(struct vaccel_builder *b, const struct vaccel_tensor *tensor)
{
	return vop_has(tensor) ? vop_input(b, tensor) : vop_absent;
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
		vop_memory_order(!y->addr && like->rank == rank ? like : &vop_absent, order);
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
	else if (check_input(b, y) && !vop_same_shape(*y, shape))
		vop_fail(b, -EINVAL, "an output does not have the shape that the inputs give it");
	return b->error ? vop_absent : *y;
}

struct vaccel_tensor vop_output_view(struct vaccel_builder *b, struct vaccel_tensor *y,
				     struct vaccel_tensor shape, struct vaccel_tensor like)
{
	return vop_is_pending(y) ? vop_output(b, y, shape, like) :
				   vop_view(b, vop_input(b, y), shape);
}

static bool is_elementwise(const struct vaccel_op *op)
{
	return op->code <= VACCEL_OP_SELECT || op->code == VACCEL_OP_UNARY_GRADIENT;
}

/* The input whose layout a pending output copies, which keeps images channels-last. */
static struct vaccel_tensor layout_of(const struct vaccel_op *op)
{
	const struct vaccel_tensor *largest = &op->operands[1];

	if (op->code == VACCEL_OP_MATMUL || op->code == VACCEL_OP_ATTENTION ||
	    op->code == VACCEL_OP_NORM)
		return vop_absent;
	for (unsigned int i = 2; is_elementwise(op) && i < op->count; i++)
		if (vaccel_tensor_elements(&op->operands[i]) > vaccel_tensor_elements(largest))
			largest = &op->operands[i];
	return *largest;
}

static void place_outputs(struct vaccel_builder *b, struct vaccel_op *op)
{
	struct vaccel_tensor *y = &op->operands[0];

	if (vop_is_pending(y)) {
		struct vaccel_tensor shape = op->operands[1];
		unsigned int rank = shape.rank;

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
	uint64_t size;

	if (!x->type || x->flags)
		return false;
	size = vaccel_type_size(x->type);
	*begin = x->addr;
	*end = x->addr + size;
	for (unsigned int i = 0; i < min_t(unsigned int, x->rank, VACCEL_MAX_RANK); i++) {
		if (!x->dims[i])
			return false;
		*(x->strides[i] < 0 ? begin : end) += (x->dims[i] - 1) * size * x->strides[i];
	}
	return true;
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

bool vop_device_takes(const struct vaccel_op *op)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];

	return __atomic_load_n(&vrt_device_ops, __ATOMIC_RELAXED) & BIT_ULL(op->code) &&
	       !vdev_op_check(op, extents);
}

struct vaccel_tensor vop_emit(struct vaccel_builder *b, struct vaccel_op *op,
			      struct vaccel_tensor *y)
{
	if (!vop_is_pending(y) && !check_input(b, y))
		return vop_absent;
	op->operands[0] = *y;
	/* The device would copy and check the absent operands at the end too. */
	while (op->count > 2 && !op->operands[op->count - 1].type)
		op->count--;
	if (vaccel_build_op(b, op))
		return vop_absent;
	*y = op->operands[0];
	return *y;
}
