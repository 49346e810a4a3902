// SPDX-License-Identifier: MIT
#include "product.h"

#include <stdio.h>
#include <stdlib.h>

s64 between(s64 low, s64 high)
{
	return low + rig_random(high - low + 1);
}

struct types any_types(void)
{
	static const struct types others[] = {
		{ T(F16), T(F16), T(F16) }, { T(BF16), T(BF16), T(BF16) },
		{ T(F32), T(F32), T(F16) }, { T(F32), T(F32), T(BF16) },
		{ T(F64), T(F64), T(F64) }, { T(F32), T(F64), T(F16) },
		{ T(F32), T(I8), T(F32) },  { T(I32), T(I8), T(I8) },
		{ T(I64), T(I32), T(U8) },
	};

	return rig_random(2) ? FLOATS : others[rig_random(ARRAY_SIZE(others))];
}

struct vaccel_function any_activation(u32 type)
{
	switch (rig_random(vdev_is_float(type) ? 5 : 4)) {
	case 2:
		return (struct vaccel_function){ .fn = VACCEL_UNARY_RELU };
	case 3:
		return (struct vaccel_function){ VACCEL_UNARY_CLIP, 0, vaccel_real(-1),
						 vaccel_real(6) };
	case 4:
		return (struct vaccel_function){ .fn = VACCEL_UNARY_GELU };
	default:
		return (struct vaccel_function){};
	}
}

struct vaccel_tensor operand(u32 type, struct vdev_shape shape, enum layout layout)
{
	struct vaccel_tensor tensor = rig_tensor(type, shape, layout);

	if (vdev_is_float(type)) {
		for_each_place(at, shape)
			rig_set(&tensor, at,
				type >= T(F32) ? 2 * drand48() - 1 :
						 (double)between(-128, 128) / 128);
	}
	for (unsigned int axis = 0; axis < shape.rank; axis++)
		if (shape.dims[axis] == 1 || rig_empty(&shape))
			tensor.strides[axis] = S64_MAX;
	return tensor;
}

struct vaccel_tensor transposed(u32 type, struct vdev_shape shape)
{
	struct vaccel_tensor tensor;

	swap(shape.dims[shape.rank - 1], shape.dims[shape.rank - 2]);
	tensor = operand(type, shape, DENSE);
	vaccel_tensor_transpose(&tensor, shape.rank - 1, shape.rank - 2);
	return tensor;
}

struct vaccel_tensor any_matrix(u32 type, struct vdev_shape shape)
{
	if (shape.rank >= 2 && !rig_random(4))
		return transposed(type, shape);
	return operand(type, shape, PICK(DENSE, DENSE, SCRAMBLED));
}

/* An input may repeat itself along an axis. */
static struct vaccel_tensor any_input(u32 type, struct vdev_shape shape)
{
	struct vaccel_tensor tensor = any_matrix(type, shape);

	if (shape.rank && !rig_random(10))
		tensor.strides[rig_random(shape.rank)] = 0;
	return tensor;
}

/* The last @rank axes of @shape, each reduced to 1 with a chance of one in @odds. */
static struct vdev_shape narrowed(struct vdev_shape shape, unsigned int rank, int odds)
{
	struct vdev_shape result = { .rank = rank };

	for (unsigned int axis = 0; axis < rank; axis++)
		result.dims[axis] = rig_random(odds) ? shape.dims[shape.rank - rank + axis] : 1;
	return result;
}

struct vaccel_tensor any_batched(u32 type, struct vdev_shape batch, struct vdev_shape *result,
				 s64 rows, s64 columns)
{
	struct vdev_shape shape = narrowed(batch, between(0, batch.rank), 3);

	vdev_broadcast(result, shape.rank, shape.dims);
	shape.dims[shape.rank++] = rows;
	shape.dims[shape.rank++] = columns;
	return any_input(type, shape);
}

struct vaccel_tensor any_addend(u32 type, struct vdev_shape shape)
{
	if (!rig_random(3))
		return (struct vaccel_tensor){};
	return any_input(type, rig_random(2) ? shape : narrowed(shape, between(0, shape.rank), 2));
}

double value_at(const struct vaccel_tensor *tensor, unsigned int rank, const s64 *at)
{
	return (double)rig_get(tensor, at + rank - tensor->rank);
}

void add_term(struct sum *sum, double term)
{
	sum->value += term;
	sum->scale += fabs(term);
}

struct sum finish(const struct vaccel_op *op, const struct vaccel_function *activation,
		  const s64 *at, struct sum sum)
{
	if (vdev_has(op, VDEV_RESIDUAL))
		add_term(&sum,
			 value_at(&op->operands[VDEV_RESIDUAL], op->operands[VDEV_Y].rank, at));
	if (activation->fn == VACCEL_UNARY_RELU)
		sum.value = fmax(sum.value, 0);
	else if (activation->fn == VACCEL_UNARY_CLIP)
		sum.value = fmin(fmax(sum.value, -1), 6);
	else if (activation->fn == VACCEL_UNARY_GELU)
		sum.value *= erfc(-sum.value / sqrt(2)) / 2;
	return sum;
}

struct vaccel_op with_packed_weights(const struct vaccel_op *op)
{
	struct vaccel_op result = *op, pack = { .code = VACCEL_OP_PACK, .count = 2 };
	u64 size = vdev_pack_layout(op, rig_isa, &pack.operands[0]);

	if (!size)
		return result;
	pack.operands[0].addr = (uintptr_t)rig_memory(round_up(size, 64));
	pack.operands[1] = op->operands[VDEV_RIGHT];
	if (rig_run(&pack))
		abort();
	result.operands[VDEV_RIGHT] = pack.operands[0];
	return result;
}

const struct vdev_product *plan_of(const struct vaccel_op *op)
{
	static struct vdev_work work;

	work = (struct vdev_work){ .op = *op, .isa = rig_isa };
	vdev_op_plan(&work, 1);
	return VDEV_AS(const struct vdev_product, work.plan);
}

bool describe_failure(const struct vaccel_op *op)
{
	for (unsigned int i = 0; i < op->count; i++) {
		const struct vaccel_tensor *tensor = &op->operands[i];

		printf("# operand %u, type %u:", i, tensor->type);
		for (unsigned int axis = 0; axis < tensor->rank; axis++)
			printf(" %lld by %lld", tensor->dims[axis], tensor->strides[axis]);
		printf("\n");
	}
	return false;
}

bool computes(const struct vaccel_op *op, bool pack, reference_fn *reference)
{
	struct vaccel_op run = pack ? with_packed_weights(op) : *op;
	double error = vdev_domain(op) == T(F32) ? 4e-6 : 1e-14;
	struct vdev_shape shape;

	if (rig_run(&run))
		return describe_failure(&run);
	vdev_shape_of(&op->operands[VDEV_Y], &shape);
	for_each_place(at, shape) {
		struct sum sum = reference(op, at);

		if (!rig_holds(&op->operands[VDEV_Y], at, sum.value, error * sum.scale))
			return describe_failure(&run);
	}
	return true;
}

bool computes_in_place(const struct vaccel_op *op)
{
	const struct vaccel_tensor *y = &op->operands[VDEV_Y];
	struct vaccel_op in_place = *op;
	struct vdev_shape shape;

	in_place.operands[VDEV_Y] = op->operands[VDEV_RESIDUAL];
	if (rig_run(op) || rig_run(&in_place))
		return false;
	vdev_shape_of(y, &shape);
	for_each_place(at, shape)
		if (rig_get(y, at) != rig_get(&in_place.operands[VDEV_Y], at))
			return false;
	return true;
}

bool is_refused(const struct vaccel_op *op, const char *words)
{
	const char *reason = vaccel_op_check(op) ? vaccel_last_error() : "it is accepted";

	if (!strstr(reason, words))
		printf("# %s\n", reason);
	return strstr(reason, words);
}
