// SPDX-License-Identifier: MIT
/*
 * Quantised networks add and activate between a dequantisation and a quantisation. One QUANTIZE does
 * all of that, from integers to integers.
 */
#include "passes.h"

enum {
	OUTPUT,
	A,
	B
};

/* Have @op read, as its operand @place, the integers that @x was made from. */
static bool take_term(struct vaccel_op *op, const struct value **operands, unsigned int place,
		      const struct value *x)
{
	const struct step *step = producer(x, VACCEL_OP_QUANTIZE);

	if (!step || !ir_is_float(x->type))
		return false;
	op->quantize.terms[place - A] = step->op.quantize.terms[0];
	operands[place] = step->operands[A];
	return true;
}

void fuse_quantization(struct step *step)
{
	const struct value *operands[VACCEL_MAX_OPERANDS], *x = step->operands[A];
	const struct step *unary, *sum;
	struct vaccel_op op;

	if (step->op.code != VACCEL_OP_QUANTIZE || ir_is_float(step->operands[OUTPUT]->type))
		return;
	op = step->op;
	op.count = max_t(unsigned int, op.count, B + 1);
	memcpy(operands, step->operands, sizeof(operands));
	unary = producer(x, VACCEL_OP_UNARY);
	if (unary && x->type == VACCEL_TYPE_F32) {
		op.quantize.activation = unary->op.function;
		x = unary->operands[A];
	}
	sum = match_binary(x, VACCEL_BINARY_ADD);
	if (sum ? take_term(&op, operands, A, sum->operands[A]) &&
			    take_term(&op, operands, B, sum->operands[B]) :
		  take_term(&op, operands, A, x))
		ir_rewrite(step, &op, operands);
}
