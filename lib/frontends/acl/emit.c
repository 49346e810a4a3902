// SPDX-License-Identifier: MIT
#include "emit.h"

struct vaccel_tensor emit_op(struct vaccel_builder *b, struct vaccel_op *op, struct vaccel_tensor y,
			     struct vaccel_tensor first, struct vaccel_tensor second)
{
	op->operands[0] = y;
	op->operands[1] = first;
	op->operands[2] = second;
	vaccel_build_op(b, op);
	return op->operands[0];
}

struct vaccel_tensor emit_cast(struct vaccel_builder *b, struct vaccel_tensor y,
			       struct vaccel_tensor x)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_CAST, 2);
	return emit_op(b, &op, y, x, (struct vaccel_tensor){ 0 });
}

struct vaccel_tensor emit_unary(struct vaccel_builder *b, struct vaccel_tensor y,
				enum vaccel_unary_fn fn, struct vaccel_tensor x, double alpha,
				double beta)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_UNARY, 2);
	op.function = (struct vaccel_function){ fn, 0, vaccel_real(alpha), vaccel_real(beta) };
	return emit_op(b, &op, y, x, (struct vaccel_tensor){ 0 });
}

struct vaccel_tensor emit_binary(struct vaccel_builder *b, struct vaccel_tensor y,
				 enum vaccel_binary_fn fn, struct vaccel_tensor left,
				 struct vaccel_tensor right, double alpha)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_BINARY, 3);
	op.function = (struct vaccel_function){ .fn = fn, .alpha = vaccel_real(alpha) };
	return emit_op(b, &op, y, left, right);
}

struct vaccel_tensor emit_select(struct vaccel_builder *b, struct vaccel_tensor y,
				 struct vaccel_tensor condition, struct vaccel_tensor if_true,
				 struct vaccel_tensor if_false)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_SELECT, 4);
	op.operands[3] = if_false;
	return emit_op(b, &op, y, condition, if_true);
}
