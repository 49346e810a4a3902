// SPDX-License-Identifier: MIT
/* Normalisations, softmax among them. */
#include "lower.h"

static const struct value *normalize(const struct value *x, unsigned int axis, double epsilon,
				     unsigned int flags, const struct value **operands)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_NORM, 6);
	op.flags = flags;
	op.norm.axis = axis;
	op.norm.epsilon = vaccel_real(epsilon);
	operands[0] = ir_new(x->ir, ir_wide(x->type), x->shape);
	operands[1] = x;
	ir_emit(x->ir, &op, operands);
	return operands[0];
}

static double epsilon(const struct node *node)
{
	return node_real(node, "epsilon", 1e-5);
}

static void lower_layer_norm(struct node *node)
{
	const struct value *x = node_input(node, 0);
	unsigned int axis = node_axis(node, -1, x->rank);
	struct shape reduced = x->shape;

	for (unsigned int i = axis; i < x->rank; i++)
		reduced.dims[i] = 1;
	for (unsigned int i = 1; i <= 2; i++)
		if (node_wants(node, i))
			node->out[i] = ir_new(node->ir, ir_wide(x->type), reduced);
	node->out[0] = normalize(x, axis, epsilon(node), node->variant,
				 OPERANDS(NULL, NULL, ir_widen(node_input(node, 1)),
					  ir_widen(node_optional(node, 2)), node->out[1],
					  node->out[2]));
}

static const struct value *channel_input(const struct node *node, size_t index)
{
	unsigned int rank = node_input(node, 0)->rank;

	return ir_along(ir_widen(node_input(node, index)), rank > 1, rank);
}

static void lower_instance_norm(struct node *node)
{
	node->out[0] =
		normalize(node_ranked(node, 0, 3, VACCEL_MAX_RANK), 2, epsilon(node), 0,
			  OPERANDS(NULL, NULL, channel_input(node, 1), channel_input(node, 2)));
}

static void lower_group_norm(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 2, VACCEL_MAX_RANK), *affine[2];
	int64_t groups = max(node_int(node, "num_groups", 1), 1L);

	/* Scale and bias were for each group, until opset 21 made them for each channel. */
	for (unsigned int i = 0; i < 2; i++)
		affine[i] = ir_reshape(ir_widen(node_input(node, 1 + i)),
				       SHAPE(groups, ir_elements(node->in[1 + i]) / groups, 1));
	x = ir_reshape(x, SHAPE(x->dims[0], groups, x->dims[1] / groups, ir_span(x, 2, x->rank)));
	x = normalize(x, 2, epsilon(node), 0, OPERANDS(NULL, NULL, affine[0], affine[1]));
	node->out[0] = ir_reshape(x, node->in[0]->shape);
}

static const struct value *variance_of(const struct value *x, const struct value *mean,
				       unsigned int axes)
{
	const struct value *deviation = ir_sub(x, mean);

	return ir_reduce(VACCEL_REDUCE_MEAN, ir_mul(deviation, deviation), axes);
}

static const struct value *running(const struct node *node, const struct value *old,
				   const struct value *now)
{
	double momentum = node_real(node, "momentum", 0.9);

	return ir_flatten(ir_add(ir_affine(old, momentum, 0), ir_affine(now, 1 - momentum, 0)));
}

static void check_batch_norm(const struct node *node)
{
	if (!node_int(node, "spatial", 1))
		node_refuse(node, "spatial 0 is not supported");
}

/* A product and a sum with constants, which a pass folds into the convolution before them. */
static void lower_batch_norm(struct node *node)
{
	const struct value *mean = channel_input(node, 3), *variance = channel_input(node, 4);
	const struct value *x = node_input(node, 0), *scale;

	if (node_int(node, "training_mode", 0)) {
		unsigned int axes = AXES_FROM(0, x->rank) & ~BIT(1);
		const struct value *old_mean = mean, *old_variance = variance;

		mean = ir_reduce(VACCEL_REDUCE_MEAN, x, axes);
		variance = variance_of(x, mean, axes);
		node->out[1] = running(node, old_mean, mean);
		node->out[2] = running(node, old_variance, variance);
	}
	scale = ir_div(channel_input(node, 1),
		       ir_unary(VACCEL_UNARY_SQRT, ir_affine(variance, 1, epsilon(node))));
	node->out[0] = ir_add(ir_mul(x, scale),
			      ir_sub(channel_input(node, 2), ir_mul(mean, scale)));
}

static void lower_mean_variance_norm(struct node *node)
{
	const struct value *x = node_input(node, 0), *mean, *deviation;
	unsigned int axes = node_axis_mask(node, node_ints(node, "axes"), x->rank) ?: 0xd;

	mean = ir_reduce(VACCEL_REDUCE_MEAN, x, axes);
	deviation = ir_unary(VACCEL_UNARY_SQRT, variance_of(x, mean, axes));
	node->out[0] = ir_div(ir_sub(x, mean),
			      ir_affine(deviation, 1, node_real(node, "epsilon", 1e-9)));
}

static void lower_lp_norm(struct node *node)
{
	const struct value *x = node_input(node, 0), *norm;
	unsigned int axes = BIT(node_axis(node, -1, x->rank));

	if (node_int(node, "p", 2) == 1)
		norm = ir_reduce(VACCEL_REDUCE_SUM_ABS, x, axes);
	else
		norm = ir_unary(VACCEL_UNARY_SQRT, ir_reduce(VACCEL_REDUCE_SUM_SQUARES, x, axes));
	node->out[0] = ir_select(ir_cast(norm, VACCEL_TYPE_BOOL), ir_div(x, norm), norm);
}

/* Before opset 13, these took all the axes from theirs on as one. */
static const struct value *softmax_input(const struct node *node, unsigned int *axis)
{
	const struct value *x = node_input(node, 0);

	*axis = node_axis(node, node->opset < 13 ? min(x->rank - 1, 1U) : -1L, x->rank);
	if (node->opset >= 13 || *axis == x->rank - 1)
		return x;
	x = ir_reshape(x, SHAPE(ir_span(x, 0, *axis), ir_span(x, *axis, x->rank)));
	*axis = 1;
	return x;
}

static void lower_softmax(struct node *node)
{
	unsigned int axis;
	const struct value *x = softmax_input(node, &axis);

	node->out[0] = ir_reshape(ir_softmax(x, axis, node->variant), node->in[0]->shape);
}

static void lower_hardmax(struct node *node)
{
	unsigned int axis;
	const struct value *x = softmax_input(node, &axis);
	const struct value *hot = ir_binary(VACCEL_BINARY_EQ,
					    ir_reduce(VACCEL_REDUCE_ARGMAX, x, BIT(axis)),
					    ir_along(ir_iota(x->ir, x->dims[axis]), axis, x->rank));

	node->out[0] = ir_reshape(ir_cast(hot, x->type), node->in[0]->shape);
}

const struct lowering normalize_lowerings[] = {
	{ "BatchNormalization", lower_batch_norm, 5,
	  "epsilon is_test momentum spatial training_mode", .check = check_batch_norm },
	{ "GroupNormalization", lower_group_norm, 3, "epsilon num_groups stash_type" },
	{ "Hardmax", lower_hardmax, 1, "axis" },
	{ "InstanceNormalization", lower_instance_norm, 3, "epsilon" },
	{ "LayerNormalization", lower_layer_norm, 3, "axis epsilon stash_type" },
	{ "LogSoftmax", lower_softmax, 1, "axis", VACCEL_SOFTMAX_F_LOG },
	{ "LpNormalization", lower_lp_norm, 1, "axis p" },
	{ "MeanVarianceNormalization", lower_mean_variance_norm, 1, "axes epsilon" },
	{ "RMSNormalization", lower_layer_norm, 2, "axis epsilon stash_type", VACCEL_NORM_F_RMS },
	{ "Softmax", lower_softmax, 1, "axis" },
	{},
};
