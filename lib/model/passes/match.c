// SPDX-License-Identifier: MIT
/* Questions about how a value was made. */
#include <math.h>

#include "passes.h"

struct step *writer_of(const struct value *x)
{
	const struct ir_writer *writer = x ? x->buffer->writers : NULL;

	if (!writer || writer->next || x->buffer->constant ||
	    writer->step->operands[0]->buffer != x->buffer)
		return NULL;
	return writer->step;
}

struct step *producer(const struct value *x, enum vaccel_op_code code)
{
	struct step *step = writer_of(x);

	return step && step->op.code == code && ir_same_view(step->operands[0], x) ? step : NULL;
}

bool is_function(const struct step *step, enum vaccel_op_code code, unsigned int fn)
{
	return step && step->op.code == code && step->op.function.fn == fn;
}

const struct value *match_unary(const struct value *x, enum vaccel_unary_fn fn)
{
	const struct step *step = producer(x, VACCEL_OP_UNARY);

	return is_function(step, VACCEL_OP_UNARY, fn) ? step->operands[1] : NULL;
}

struct step *match_binary(const struct value *x, enum vaccel_binary_fn fn)
{
	struct step *step = producer(x, VACCEL_OP_BINARY);

	return is_function(step, VACCEL_OP_BINARY, fn) ? step : NULL;
}

/* If a commutative step has a constant number as one operand, return the other. */
static const struct value *beside_number(const struct step *step, double *number)
{
	for (unsigned int i = 1; step && i <= 2; i++)
		if (ir_is_scalar(step->operands[i], number))
			return step->operands[3 - i];
	return NULL;
}

const struct value *match_offset(const struct value *x, double *offset)
{
	return beside_number(match_binary(x, VACCEL_BINARY_ADD), offset);
}

const struct value *strip_scale(const struct value *x, double *scale)
{
	for (unsigned int i = 0; i < MAX_RUN && x && ir_is_float(x->type); i++) {
		const struct step *quotient = match_binary(x, VACCEL_BINARY_DIV);
		const struct value *rest;
		double number = 1;

		rest = beside_number(match_binary(x, VACCEL_BINARY_MUL), &number);
		if (quotient && ir_is_scalar(quotient->operands[2], &number)) {
			rest = quotient->operands[1];
			number = 1 / number;
		}
		if (!rest || !shape_equal(rest->shape, x->shape))
			break;
		*scale *= number;
		x = rest;
	}
	return x;
}

static bool add_factors(const struct value *x, struct product *product, unsigned int depth)
{
	const struct step *step;

	x = strip_scale(x, &product->scale);
	step = depth < MAX_FACTORS ? match_binary(x, VACCEL_BINARY_MUL) : NULL;
	if (step)
		return add_factors(step->operands[1], product, depth + 1) &&
		       add_factors(step->operands[2], product, depth + 1);
	if (product->count == MAX_FACTORS)
		return false;
	product->factors[product->count++] = x;
	return true;
}

bool match_product(const struct value *x, struct product *product)
{
	*product = (struct product){ .scale = 1 };
	return x && add_factors(x, product, 0);
}

bool match_same(const struct value *a, const struct value *b)
{
	return a && b && ir_same_view(a, b);
}

bool is_near(double value, double wanted)
{
	return fabs(value - wanted) <= 5e-4 * fabs(wanted);
}

double real_of(uint64_t bits)
{
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}
