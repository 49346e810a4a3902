// SPDX-License-Identifier: MIT
/* Products, activations, normalisations and embeddings, each with what comes before or after it. */
#include "microsoft.h"

/* With the parameters as a list for a convolution, and one by one for a product. */
static struct activation read_activation(const struct node *node)
{
	const Onnx__AttributeProto *list = node_attribute(node, "activation_params");
	struct activation activation = activation_find(node,
						       node_text(node, "activation", "Affine"));

	if (activation.parameters > 0)
		activation.alpha = list && list->n_floats > 0 ?
					   list->floats[0] :
					   node_real(node, "activation_alpha", activation.alpha);
	if (activation.parameters > 1)
		activation.beta = list && list->n_floats > 1 ?
					  list->floats[1] :
					  node_real(node, "activation_beta", activation.beta);
	return activation;
}

static void check_activation(const struct node *node)
{
	read_activation(node);
}

static void lower_fused_conv(struct node *node)
{
	const struct activation activation = read_activation(node);
	const struct value *y = lower_as(node, "Conv", min(node->inputs, 3UL), node->in)[0];

	node->out[0] = activation_apply(&activation, plus_optional(node, y, 3));
}

static void lower_fused_gemm(struct node *node)
{
	const struct activation activation = read_activation(node);

	node->out[0] = activation_apply(&activation,
					lower_as(node, "Gemm", node->inputs, node->in)[0]);
}

static const struct value *factor(const struct node *node, size_t index, const char *batch,
				  const char *matrix)
{
	const struct value *x = node_input(node, index);

	if (node_int(node, batch, 0) && x->rank > 2)
		x = ir_move_axis(x, 0, x->rank - 2);
	return node_int(node, matrix, 0) && x->rank > 1 ? ir_swap_last(x) : x;
}

static void lower_fused_matmul(struct node *node)
{
	const struct value *y = lower_matrix_product(factor(node, 0, "transBatchA", "transA"),
						     factor(node, 1, "transBatchB", "transB"));

	node->out[0] = lower_scaled(y, node_real(node, "alpha", 1));
}

static void lower_gelu(struct node *node)
{
	node->out[0] = ir_unary(node->variant, plus_optional(node, node_input(node, 0), 1));
}

static void lower_quick_gelu(struct node *node)
{
	node->out[0] = activation_swish(node_input(node, 0), node_real(node, "alpha", 1.702));
}

/* Over the last axis. */
static const struct value *normalize(const struct node *node, enum vaccel_norm_kind kind,
				     const struct value *x, const struct value *scale,
				     const struct value *bias)
{
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_norm norm = {
		.size = sizeof(norm),
		.kind = kind,
		.axis = ir_axis(node->ir, -1, x->rank),
		.epsilon = node_real(node, "epsilon", 1e-12),
		.scale = ir_operand(ir_widen(scale)),
		.bias = ir_operand(ir_widen(bias)),
	};
	struct vaccel_tensor y = ir_pending(x);

	vaccel_build_norm(b, &y, OPERAND(x), &norm);
	return ir_built(node->ir, &y);
}

static void lower_skip_norm(struct node *node)
{
	bool has_beta = node->variant == VACCEL_NORM_LAYER;
	const struct value *sum = plus_optional(node, node_input(node, 0), 3 + has_beta);

	sum = ir_add(sum, node_input(node, 1));
	node->out[0] = normalize(node, node->variant, sum, node_input(node, 2),
				 has_beta ? node_optional(node, 3) : NULL);
	node->out[3] = sum;
}

enum {
	TOKENS,
	SEGMENTS,
	TOKEN_TABLE,
	POSITION_TABLE,
	SEGMENT_TABLE,
	GAMMA,
	BETA,
	MASK,
	POSITIONS
};

/* The quantised form has scales, and then zero points, for its five weights after the mask. */
#define QUANTIZED 1

/* One of those weights, or the rows of it that @rows names. */
static const struct value *weight(const struct node *node, size_t index, const struct value *rows)
{
	const struct value *x = rows ? ir_take(node_ranked(node, index, 2, 2), rows, 0) :
				       node_input(node, index);

	if (node->variant != QUANTIZED)
		return x;
	return lower_as(node, "DequantizeLinear", 3,
			OPERANDS(x, node_input(node, index + 6), node_input(node, index + 11)))[0];
}

static void lower_embedding(struct node *node)
{
	const struct value *tokens = node_ranked(node, TOKENS, 2, 2), *sum, *mask;
	const struct value *positions = node->variant ? NULL : node_optional(node, POSITIONS);

	sum = ir_add(weight(node, TOKEN_TABLE, tokens),
		     weight(node, POSITION_TABLE, positions ?: ir_iota(node->ir, tokens->dims[1])));
	if (node_optional(node, SEGMENTS))
		sum = ir_add(sum, weight(node, SEGMENT_TABLE, node->in[SEGMENTS]));
	node->out[0] = normalize(node, VACCEL_NORM_LAYER, sum, weight(node, GAMMA, NULL),
				 weight(node, BETA, NULL));
	mask = ir_broadcast(node_optional(node, MASK) ?: ir_int(node->ir, 0), tokens->shape);
	mask = ir_cast(ir_binary(VACCEL_BINARY_EQ, mask, ir_int(node->ir, 1)), VACCEL_TYPE_I32);
	node->out[1] = ir_flatten(ir_reduce(VACCEL_REDUCE_SUM, mask, BIT(1)));
	node->out[2] = sum;
}

const struct lowering fused_lowerings[] = {
	{ MICROSOFT "BiasGelu", lower_gelu, 2, "", VACCEL_UNARY_GELU },
	{ MICROSOFT "EmbedLayerNormalization", lower_embedding, 9, "epsilon mask_index_type" },
	{ MICROSOFT "FastGelu", lower_gelu, 2, "", VACCEL_UNARY_GELU_TANH },
	{ MICROSOFT "FusedConv", lower_fused_conv, 4,
	  WINDOW_ATTRIBUTES "group activation activation_params", .check = check_activation },
	{ MICROSOFT "FusedGemm", lower_fused_gemm, 3,
	  "alpha beta transA transB activation activation_alpha activation_beta",
	  .check = check_activation },
	{ MICROSOFT "FusedMatMul", lower_fused_matmul, 2,
	  "alpha transA transB transBatchA transBatchB" },
	{ MICROSOFT "Gelu", lower_gelu, 1, "", VACCEL_UNARY_GELU },
	{ MICROSOFT "QEmbedLayerNormalization", lower_embedding, 18, "epsilon", QUANTIZED },
	{ MICROSOFT "QuickGelu", lower_quick_gelu, 1, "alpha" },
	{ MICROSOFT "SkipLayerNormalization", lower_skip_norm, 5, "epsilon", VACCEL_NORM_LAYER },
	{ MICROSOFT "SkipSimplifiedLayerNormalization", lower_skip_norm, 4, "epsilon",
	  VACCEL_NORM_RMS },
	{},
};
