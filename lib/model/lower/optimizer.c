// SPDX-License-Identifier: MIT
/*
 * Adagrad and Momentum, of ONNX's training domain. After the rate and the number of the update, the inputs
 * are all the parameters, all their gradients, and then all their states.
 */
#include "lower.h"

enum {
	PARAMETER,
	GRADIENT,
	STATE,
	KINDS
};

/**
 * struct update - that of one parameter
 * @node: the optimizer.
 * @rate: of learning.
 * @time: how many updates came before.
 * @values: indexed by the names above. The new ones replace the old.
 */
struct update {
	const struct node *node;
	const struct value *rate;
	const struct value *time;
	const struct value *values[KINDS];
};

static const struct value *times(const struct update *update, const struct value *x,
				 const char *name, double otherwise)
{
	return ir_affine(x, node_real(update->node, name, otherwise), 0);
}

static const struct value *after_the_first(const struct update *update, const struct value *x)
{
	return ir_select(ir_binary(VACCEL_BINARY_GT, update->time, ir_real(x, 0)), x,
			 ir_real(x, 1));
}

static const struct value *over_root(const struct update *update, const struct value *x,
				     const struct value *squares)
{
	return ir_div(x, ir_affine(ir_unary(VACCEL_UNARY_SQRT, squares), 1,
				   node_real(update->node, "epsilon", 1e-6)));
}

/* Each of these renews the state, and returns what the rate multiplies. */

static const struct value *momentum(struct update *update, const struct value *gradient)
{
	const struct value *share = ir_real(gradient, node_real(update->node, "beta", 1));
	const struct value **velocity = &update->values[STATE];

	*velocity = ir_add(times(update, *velocity, "alpha", 0),
			   ir_mul(gradient, after_the_first(update, share)));
	if (node_choice(update->node, "mode", CHOICES("standard", "nesterov")))
		return ir_add(gradient, times(update, *velocity, "alpha", 0));
	return *velocity;
}

static const struct value *adagrad(struct update *update, const struct value *gradient)
{
	update->values[STATE] = ir_add(update->values[STATE], ir_mul(gradient, gradient));
	return ir_div(over_root(update, gradient, update->values[STATE]),
		      ir_affine(update->time, node_real(update->node, "decay_factor", 0), 1));
}

enum {
	ADAGRAD,
	MOMENTUM
};

static void lower_optimizer(struct node *node)
{
	struct update update = { node, node_input(node, 0) };
	const struct value **values = update.values;
	size_t count = node->outputs / 2;

	if (node->inputs != 2 + KINDS * count || node->outputs % 2)
		node_invalid(node, "%zu inputs do not go with %zu outputs", node->inputs,
			     node->outputs);
	for (size_t i = 0; i < count; i++) {
		const struct value *x;

		for (size_t kind = 0; kind < KINDS; kind++)
			values[kind] = node_input(node, 2 + kind * count + i);
		update.time = ir_cast(node_input(node, 1), ir_wide(values[PARAMETER]->type));
		x = ir_add(values[GRADIENT],
			   times(&update, values[PARAMETER], "norm_coefficient", 0));
		x = node->variant == ADAGRAD ? adagrad(&update, x) : momentum(&update, x);
		node->out[i] = ir_sub(values[PARAMETER], ir_mul(x, update.rate));
		node->out[count + i] = values[STATE];
	}
}

const struct lowering optimizer_lowerings[] = {
	{ TRAINING "Adagrad", lower_optimizer, ANY, "decay_factor epsilon norm_coefficient",
	  ADAGRAD },
	{ TRAINING "Momentum", lower_optimizer, ANY, "alpha beta mode norm_coefficient", MOMENTUM },
	{},
};
