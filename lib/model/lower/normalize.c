// SPDX-License-Identifier: MIT
/* Normalisations, softmax among them. */
#include "lower.h"

/* Inputs 1 and 2 are the scale and the bias. The caller has begun with ir_build(). */
static struct vaccel_norm read_norm(const struct node *node, enum vaccel_norm_kind kind)
{
	return (struct vaccel_norm){
		.size = sizeof(struct vaccel_norm),
		.kind = kind,
		.epsilon = node_real(node, "epsilon", 1e-5),
		.scale = ir_operand(ir_widen(node_input(node, 1))),
		.bias = ir_operand(ir_widen(node_optional(node, 2))),
	};
}

static void normalize(struct node *node, struct vaccel_builder *b, const struct value *x,
		      struct vaccel_norm *norm)
{
	struct vaccel_tensor y = ir_pending(x);

	vaccel_build_norm(b, &y, OPERAND(x), norm);
	node->out[0] = ir_built(node->ir, &y);
}

static void lower_layer_norm(struct node *node)
{
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_norm norm = read_norm(node, node->variant);
	const struct value *x = node_input(node, 0);

	norm.axis = node_axis(node, -1, x->rank);
	if (node_wants(node, 1))
		norm.mean = ir_pending(x);
	if (node_wants(node, 2))
		norm.rstd = ir_pending(x);
	normalize(node, b, x, &norm);
	node->out[1] = ir_built(node->ir, &norm.mean);
	node->out[2] = ir_built(node->ir, &norm.rstd);
}

static void check_simplified_norm(const struct node *node)
{
	if (node_wants(node, 1))
		node_refuse(node, "its statistics as an output are not supported");
}

static void lower_instance_norm(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 3, VACCEL_MAX_RANK);
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_norm norm = read_norm(node, VACCEL_NORM_GROUP);

	norm.groups = min_t(int64_t, x->dims[1], UINT32_MAX);
	normalize(node, b, x, &norm);
}

static void lower_group_norm(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 2, VACCEL_MAX_RANK);
	struct vaccel_builder *b;
	struct vaccel_norm norm;

	/* The groups need an axis of their own. */
	if (x->rank == VACCEL_MAX_RANK)
		x = ir_reshape(x, SHAPE(x->dims[0], x->dims[1], ir_span(x, 2, x->rank)));
	b = ir_build(node->ir);
	norm = read_norm(node, VACCEL_NORM_GROUP);
	norm.groups = clamp_t(int64_t, node_int(node, "num_groups", 1), 1, UINT32_MAX);
	normalize(node, b, x, &norm);
	node->out[0] = ir_reshape(node->out[0], node->in[0]->shape);
}

static void check_batch_norm(const struct node *node)
{
	if (!node_int(node, "spatial", 1))
		node_refuse(node, "spatial 0 is not supported");
}

static void lower_batch_norm(struct node *node)
{
	bool training = node_int(node, "training_mode", 0);
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_norm norm = read_norm(node,
					    training ? VACCEL_NORM_BATCH : VACCEL_NORM_RUNNING);

	norm.running_mean = ir_operand(node_input(node, 3));
	norm.running_variance = ir_operand(node_input(node, 4));
	if (training) {
		/* ONNX's momentum is the share of the old statistics. */
		norm.momentum = 1 - node_real(node, "momentum", 0.9);
		norm.new_mean = ir_pending(node->in[3]);
		norm.new_variance = ir_pending(node->in[4]);
	}
	normalize(node, b, node_input(node, 0), &norm);
	node->out[1] = ir_built(node->ir, &norm.new_mean);
	node->out[2] = ir_built(node->ir, &norm.new_variance);
}

static void lower_mean_variance_norm(struct node *node)
{
	const struct value *x = node_input(node, 0);
	unsigned int axes = node_axis_mask(node, node_ints(node, "axes"), x->rank);
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_tensor y = ir_pending(x);

	vaccel_build_standardize(b, &y, OPERAND(x), axes ?: BIT(0) | BIT(2) | BIT(3),
				 node_real(node, "epsilon", 1e-9));
	node->out[0] = ir_built(node->ir, &y);
}

static void lower_lp_norm(struct node *node)
{
	const struct value *x = node_input(node, 0);
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_tensor y = ir_pending(x);

	vaccel_build_lp_normalize(b, &y, OPERAND(x), node_int(node, "p", 2),
				  BIT(node_axis(node, -1, x->rank)));
	node->out[0] = ir_built(node->ir, &y);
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
	{ "LayerNormalization", lower_layer_norm, 3, "axis epsilon stash_type", VACCEL_NORM_LAYER },
	{ "LogSoftmax", lower_softmax, 1, "axis", VACCEL_SOFTMAX_F_LOG },
	{ "LpNormalization", lower_lp_norm, 1, "axis p" },
	{ "MeanVarianceNormalization", lower_mean_variance_norm, 1, "axes epsilon" },
	{ "RMSNormalization", lower_layer_norm, 2, "axis epsilon stash_type", VACCEL_NORM_RMS },
	/* onnxruntime writes this one into ONNX's domain. */
	{ "SimplifiedLayerNormalization", lower_layer_norm, 2, "axis epsilon stash_type",
	  VACCEL_NORM_RMS, check_simplified_norm },
	{ "Softmax", lower_softmax, 1, "axis" },
	{},
};
