// SPDX-License-Identifier: MIT
/* Activations that exporters spell out as x times a gate. */
#include <math.h>

#include "passes.h"

/* Whether @value is @scale times x to the power of @power. */
static bool is_monomial(const struct value *value, double scale, const struct value *x,
			unsigned int power)
{
	struct product product;

	if (!match_product(value, &product) || product.count != power)
		return false;
	for (unsigned int i = 0; i < power; i++)
		if (!match_same(product.factors[i], x))
			return false;
	return is_near(product.scale, scale);
}

/* sqrt(2 / pi) * (x + 0.044715 * x^3) */
static bool is_gelu_polynomial(const struct value *value, const struct value *x)
{
	double scale = 1;
	const struct step *sum = match_binary(strip_scale(value, &scale), VACCEL_BINARY_ADD);

	for (unsigned int i = 1; sum && i <= 2; i++)
		if (match_same(sum->operands[i], x) &&
		    is_monomial(sum->operands[3 - i], 0.044715, x, 3))
			return is_near(scale, sqrt(M_2_PI));
	return false;
}

/* The activation that equals @scale * @x * @gate, or the identity if none does. */
static struct vaccel_function gated(double scale, const struct value *x, const struct value *gate)
{
	const struct step *step = producer(gate, VACCEL_OP_UNARY);
	const struct value *inner;
	double offset = 0;

	inner = match_offset(gate, &offset);
	if (scale == 0.5 && offset == 1) {
		if (is_monomial(match_unary(inner, VACCEL_UNARY_ERF), M_SQRT1_2, x, 1))
			return (struct vaccel_function){ VACCEL_UNARY_GELU };
		if (is_gelu_polynomial(match_unary(inner, VACCEL_UNARY_TANH), x))
			return (struct vaccel_function){ VACCEL_UNARY_GELU_TANH };
	}
	if (scale == 1 && match_same(match_unary(gate, VACCEL_UNARY_SIGMOID), x))
		return (struct vaccel_function){ VACCEL_UNARY_SILU };
	if (scale == 1 && match_same(match_unary(gate, VACCEL_UNARY_HARD_SIGMOID), x))
		return (struct vaccel_function){ VACCEL_UNARY_HARD_SWISH, 0,
						 step->op.function.alpha, step->op.function.beta };
	if (is_near(scale, 1.0 / 6) &&
	    match_same(match_offset(match_unary(gate, VACCEL_UNARY_CLIP), &offset), x) &&
	    offset == 3 && !step->op.function.alpha && real_of(step->op.function.beta) == 6)
		return (struct vaccel_function){ VACCEL_UNARY_HARD_SWISH, 0, vaccel_real(1.0 / 6),
						 vaccel_real(0.5) };
	return (struct vaccel_function){};
}

void fuse_activation(struct step *step)
{
	const struct value *y = step->operands[0];
	struct product product;
	struct vaccel_op op;

	if (step->op.code != VACCEL_OP_BINARY || y->type != VACCEL_TYPE_F32 ||
	    !match_product(y, &product) || product.count != 2)
		return;
	vaccel_op_init(&op, VACCEL_OP_UNARY, 2);
	for (unsigned int i = 0; i < 2; i++) {
		op.function = gated(product.scale, product.factors[i], product.factors[!i]);
		if (op.function.fn && ir_rewrite(step, &op, OPERANDS(y, product.factors[i])))
			return;
	}
}
