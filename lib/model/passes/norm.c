// SPDX-License-Identifier: MIT
/* Layer and RMS normalisation, as they were written before ONNX had operators for them. */
#include "passes.h"

/* If @mean is a mean over the last axes, return its input, and give the axes. */
static const struct value *match_mean(const struct value *mean, unsigned int *axes)
{
	const struct step *step = producer(mean, VACCEL_OP_REDUCE);

	if (!step || step->op.reduce.fn != VACCEL_REDUCE_MEAN || !step->op.reduce.axes)
		return NULL;
	*axes = step->op.reduce.axes;
	return *axes == AXES_FROM(__ffs(*axes), mean->rank) ? step->operands[1] : NULL;
}

/* If @step divides by a square root, or multiplies by its reciprocal, return the radicand. */
static const struct value *match_root(const struct step *step, const struct value **dividend)
{
	*dividend = step->operands[1];
	if (is_function(step, VACCEL_OP_BINARY, VACCEL_BINARY_DIV))
		return match_unary(step->operands[2], VACCEL_UNARY_SQRT);
	if (!is_function(step, VACCEL_OP_BINARY, VACCEL_BINARY_MUL))
		return NULL;
	for (unsigned int i = 1; i <= 2; i++) {
		const struct step *quotient = match_binary(step->operands[i], VACCEL_BINARY_DIV);
		const struct value *root = match_unary(step->operands[i], VACCEL_UNARY_RECIPROCAL);
		double one;

		if (quotient && ir_is_scalar(quotient->operands[1], &one) && one == 1)
			root = quotient->operands[2];
		*dividend = step->operands[3 - i];
		if (root)
			return match_unary(root, VACCEL_UNARY_SQRT);
	}
	return NULL;
}

void fuse_norm(struct step *step)
{
	const struct step *square, *difference;
	unsigned int axes = 0, mean_axes = 0;
	const struct value *x, *variance;
	struct vaccel_op op;
	double epsilon = 0;

	variance = match_offset(match_root(step, &x), &epsilon);
	square = match_binary(match_mean(variance, &axes), VACCEL_BINARY_MUL);
	if (!square || !match_same(square->operands[1], x) || !match_same(square->operands[2], x) ||
	    !ir_is_float(x->type))
		return;

	vaccel_op_init(&op, VACCEL_OP_NORM, 6);
	op.norm.axis = __ffs(axes);
	op.norm.epsilon = vaccel_real(epsilon);
	difference = match_binary(x, VACCEL_BINARY_SUB);
	if (difference &&
	    match_same(match_mean(difference->operands[2], &mean_axes), difference->operands[1]) &&
	    mean_axes == axes)
		x = difference->operands[1];
	else
		op.flags = VACCEL_NORM_F_RMS;
	ir_rewrite(step, &op, OPERANDS(step->operands[0], x));
}
