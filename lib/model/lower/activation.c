// SPDX-License-Identifier: MIT
/* Activations by name: as operators, and in recurrent layers and onnxruntime's fused operators. */
#include <math.h>
#include <strings.h>

#include "lower.h"

static const struct value *scaled_tanh(const struct activation *how, const struct value *x)
{
	return ir_affine(ir_unary(VACCEL_UNARY_TANH, ir_affine(x, how->beta, 0)), how->alpha, 0);
}

static const struct value *softsign(__attribute__((unused)) const struct activation *how,
				    const struct value *x)
{
	return ir_div(x, ir_affine(ir_unary(VACCEL_UNARY_ABS, x), 1, 1));
}

static const struct value *thresholded_relu(const struct activation *how, const struct value *x)
{
	return ir_select(ir_binary(VACCEL_BINARY_GT, x, ir_real(x, how->alpha)), x, ir_real(x, 0));
}

static const struct activation activations[] = {
	{ "Affine", 2, 1, 0, VACCEL_UNARY_AFFINE },
	{ "Clip", 2, -INFINITY, INFINITY, VACCEL_UNARY_CLIP },
	{ "Elu", 1, 1, 1, VACCEL_UNARY_ELU },
	{ "HardSigmoid", 2, 0.2, 0.5, VACCEL_UNARY_HARD_SIGMOID },
	{ "HardSwish", 0, 1.0 / 6, 0.5, VACCEL_UNARY_HARD_SWISH },
	{ "LeakyRelu", 1, 0.01, 0, VACCEL_UNARY_LEAKY_RELU },
	{ "Relu", .fn = VACCEL_UNARY_RELU },
	{ "ScaledTanh", 2, .composite = scaled_tanh },
	{ "Sigmoid", .fn = VACCEL_UNARY_SIGMOID },
	{ "Softplus", .fn = VACCEL_UNARY_SOFTPLUS },
	{ "Softsign", .composite = softsign },
	{ "Tanh", .fn = VACCEL_UNARY_TANH },
	{ "ThresholdedRelu", 1, 1, .composite = thresholded_relu },
};

struct activation activation_find(const struct node *node, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(activations); i++)
		if (!strcasecmp(name, activations[i].name))
			return activations[i];
	node_refuse(node, "activation \"%s\" is not supported", name);
}

const struct value *activation_apply(const struct activation *activation, const struct value *x)
{
	if (activation->composite)
		return activation->composite(activation, x);
	return ir_function(activation->fn, x, activation->alpha, activation->beta);
}

const struct value *activation_swish(const struct value *x, double alpha)
{
	return ir_mul(x, ir_unary(VACCEL_UNARY_SIGMOID, alpha == 1 ? x : ir_affine(x, alpha, 0)));
}

static void lower_activation(struct node *node)
{
	struct activation activation = activation_find(node, node->name);

	activation.alpha = node_real(node, "alpha", activation.alpha);
	activation.beta = node_real(node, "beta", activation.beta);
	node->out[0] = activation_apply(&activation, node_input(node, 0));
}

const struct lowering activation_lowerings[] = {
	{ "Elu", lower_activation, 1, "alpha" },
	{ "HardSigmoid", lower_activation, 1, "alpha beta" },
	{ "HardSwish", lower_activation, 1, "" },
	{ "LeakyRelu", lower_activation, 1, "alpha" },
	{ "Softsign", lower_activation, 1, "" },
	{ "ThresholdedRelu", lower_activation, 1, "alpha" },
	{},
};
