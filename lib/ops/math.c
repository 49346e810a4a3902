// SPDX-License-Identifier: MIT
#include "ops.h"

enum vaccel_type vop_wide(enum vaccel_type type)
{
	return type == VACCEL_TYPE_F16 || type == VACCEL_TYPE_BF16 ? VACCEL_TYPE_F32 : type;
}

struct vaccel_tensor vop_real(struct vaccel_tensor partner, double value)
{
	return vaccel_scalar_real(max_t(int, partner.type, VACCEL_TYPE_F32), value);
}

/* A temporary for a result of two values. The types are numbered from narrow to wide. */
static struct vaccel_tensor promoted(struct vaccel_tensor left, struct vaccel_tensor right)
{
	return vop_temporary(vop_wide(max(left.type, right.type)));
}

struct vaccel_tensor vop_cast_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				 struct vaccel_tensor x)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_CAST, 2);
	op.operands[1] = x;
	return vop_emit(b, &op, y);
}

struct vaccel_tensor vop_unary_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				  enum vaccel_unary_fn fn, struct vaccel_tensor x, double alpha,
				  double beta)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_UNARY, 2);
	op.function = (struct vaccel_function){ fn, 0, vaccel_real(alpha), vaccel_real(beta) };
	op.operands[1] = x;
	return vop_emit(b, &op, y);
}

static struct vaccel_tensor combine(struct vaccel_builder *b, struct vaccel_tensor *y,
				    struct vaccel_function function,
				    const struct vaccel_tensor *left,
				    const struct vaccel_tensor *right)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_BINARY, 3);
	op.function = function;
	op.operands[1] = *left;
	op.operands[2] = *right;
	return vop_emit(b, &op, y);
}

struct vaccel_tensor vop_binary_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				   enum vaccel_binary_fn fn, struct vaccel_tensor left,
				   struct vaccel_tensor right)
{
	return combine(b, y, (struct vaccel_function){ .fn = fn }, &left, &right);
}

struct vaccel_tensor vop_add_scaled_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				       struct vaccel_tensor left, struct vaccel_tensor right,
				       double factor)
{
	struct vaccel_function function = { .fn = VACCEL_BINARY_ADD_SCALED,
					    .alpha = vaccel_real(factor) };

	return combine(b, y, function, &left, &right);
}

struct vaccel_tensor vop_select_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				   struct vaccel_tensor condition, struct vaccel_tensor if_true,
				   struct vaccel_tensor if_false)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_SELECT, 4);
	op.operands[1] = condition;
	op.operands[2] = if_true;
	op.operands[3] = if_false;
	return vop_emit(b, &op, y);
}

struct vaccel_tensor vop_reduce_to(struct vaccel_builder *b, struct vaccel_tensor *y,
				   enum vaccel_reduce_fn fn, struct vaccel_tensor x, uint32_t axes)
{
	struct vaccel_tensor kept = vop_output_view(b, y, vop_reduced(x, axes), x);
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_REDUCE, 2);
	op.reduce.fn = fn;
	op.reduce.axes = axes;
	op.operands[1] = x;
	return vop_emit(b, &op, &kept);
}

void vop_sum_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x)
{
	int missing = x.rank - y.rank;
	uint32_t axes = 0;

	vop_broadcast(b, y, x);
	for (int axis = 0; !b->error && axis < x.rank; axis++)
		if (x.dims[axis] != 1 && (axis < missing || y.dims[axis - missing] == 1))
			axes |= BIT(axis);
	if (axes)
		vop_reduce_to(b, &y, VACCEL_REDUCE_SUM, x, axes);
	else
		vop_cast_to(b, &y, vop_view(b, x, y));
}

void vop_scatter_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x,
		    struct vaccel_tensor index, unsigned int axis)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_SCATTER, 3);
	op.flags = VACCEL_INDEX_F_NO_WRAP | VACCEL_INDEX_F_COMBINE;
	op.along.fn = VACCEL_REDUCE_SUM;
	op.along.axis = axis;
	op.operands[1] = x;
	op.operands[2] = index;
	vop_cast_to(b, &y, vaccel_scalar_int(y.type, 0));
	vop_emit(b, &op, &y);
}

struct vaccel_tensor vop_widened(struct vaccel_builder *b, struct vaccel_tensor x,
				 struct vaccel_tensor like)
{
	struct vaccel_tensor y = promoted(x, x);

	vop_output(b, &y, x, like);
	return vop_cast_to(b, &y, x);
}

struct vaccel_tensor vop_unary(struct vaccel_builder *b, enum vaccel_unary_fn fn,
			       struct vaccel_tensor x)
{
	struct vaccel_tensor y = promoted(x, x);

	return vop_unary_to(b, &y, fn, x, 0, 0);
}

struct vaccel_tensor vop_affine(struct vaccel_builder *b, struct vaccel_tensor x, double scale,
				double shift)
{
	struct vaccel_tensor y = promoted(x, vop_real(x, 0));

	return vop_unary_to(b, &y, VACCEL_UNARY_AFFINE, x, scale, shift);
}

struct vaccel_tensor vop_binary(struct vaccel_builder *b, enum vaccel_binary_fn fn,
				struct vaccel_tensor left, struct vaccel_tensor right)
{
	bool is_test = fn >= VACCEL_BINARY_EQ && fn <= VACCEL_BINARY_XOR;
	struct vaccel_tensor y = is_test ? vop_temporary(VACCEL_TYPE_BOOL) : promoted(left, right);

	return vop_binary_to(b, &y, fn, left, right);
}

struct vaccel_tensor vop_select(struct vaccel_builder *b, struct vaccel_tensor condition,
				struct vaccel_tensor if_true, struct vaccel_tensor if_false)
{
	struct vaccel_tensor y = promoted(if_true, if_false);

	return vop_select_to(b, &y, condition, if_true, if_false);
}

struct vaccel_tensor vop_reduce(struct vaccel_builder *b, enum vaccel_reduce_fn fn,
				struct vaccel_tensor x, uint32_t axes)
{
	struct vaccel_tensor y = promoted(x, x);

	return vop_reduce_to(b, &y, fn, x, axes);
}

struct vaccel_tensor vop_gather(struct vaccel_builder *b, struct vaccel_tensor x,
				struct vaccel_tensor index, unsigned int axis)
{
	struct vaccel_tensor y = promoted(x, x);
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_GATHER, 3);
	op.flags = VACCEL_INDEX_F_NO_WRAP;
	op.along.axis = axis;
	op.operands[1] = x;
	op.operands[2] = index;
	vop_output(b, &y, index, vop_absent);
	return vop_emit(b, &op, &y);
}

struct vaccel_tensor vop_iota(struct vaccel_builder *b, int64_t count, int64_t start, int64_t step)
{
	struct vaccel_tensor y = vop_temporary(VACCEL_TYPE_I64);
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_IOTA, 3);
	op.operands[1] = vaccel_scalar_int(VACCEL_TYPE_I64, start);
	op.operands[2] = vaccel_scalar_int(VACCEL_TYPE_I64, step);
	vop_output(b, &y, VOP_SHAPE(count), vop_absent);
	return vop_emit(b, &op, &y);
}
