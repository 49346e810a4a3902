// SPDX-License-Identifier: MIT
/* Quantised operators: products of integers, and others as ONNX's between two conversions. */
#include "microsoft.h"

/* Input @x, less input @zero, times input @scale. */
static const struct value *dequantized(const struct node *node, size_t x, size_t scale, size_t zero)
{
	return lower_as(node, "DequantizeLinear", 3,
			OPERANDS(node_input(node, x), node_input(node, scale),
				 node_optional(node, zero)))[0];
}

/* By the scale in input @index and the zero point after it. Without that, to the type of @like. */
static const struct value *quantized(const struct node *node, const struct value *x, size_t index,
				     const struct value *like)
{
	const struct value *zero = node_optional(node, index + 1) ?:
					   ir_cast(ir_int(node->ir, 0), like->type);

	return lower_as(node, "QuantizeLinear", 3, OPERANDS(x, node_input(node, index), zero))[0];
}

static const struct value *rescale(const struct value *sums, const struct value *a_scale,
				   const struct value *b_scale)
{
	return ir_mul(ir_cast(sums, VACCEL_TYPE_F32), ir_mul(a_scale, b_scale));
}

const struct value *scaled_product(const struct node *node, const struct value *const operands[4],
				   const struct value *a_scale, const struct value *b_scale)
{
	return rescale(lower_as(node, "MatMulInteger", 4, operands)[0], a_scale, b_scale);
}

static void lower_matmul_to_float(struct node *node)
{
	const struct value *y = scaled_product(node,
					       OPERANDS(node_input(node, 0), node_input(node, 1),
							node_optional(node, 4),
							node_optional(node, 5)),
					       node_input(node, 2), node_input(node, 3));

	node->out[0] = plus_optional(node, y, 6);
}

static void lower_dynamic_matmul(struct node *node)
{
	const struct value **a = lower_as(node, "DynamicQuantizeLinear", 1, node->in);
	const struct value *y = scaled_product(
		node, OPERANDS(a[0], node_input(node, 1), a[2], node_optional(node, 3)), a[1],
		node_input(node, 2));

	node->out[0] = plus_optional(node, y, 4);
}

static void lower_gemm(struct node *node)
{
	const struct value *a = node_ranked(node, 0, 2, 2), *b = node_ranked(node, 3, 2, 2), *y;

	y = lower_as(node, "MatMulInteger", 4,
		     OPERANDS(node_int(node, "transA", 0) ? ir_swap_last(a) : a,
			      node_int(node, "transB", 0) ? ir_swap_last(b) : b,
			      node_optional(node, 2), node_optional(node, 5)))[0];
	y = rescale(plus_optional(node, y, 6),
		    ir_affine(node_input(node, 1), node_real(node, "alpha", 1), 0),
		    node_input(node, 4));
	node->out[0] = node_optional(node, 7) ? quantized(node, y, 7, a) : y;
}

/* ONNX's name for the operator that this node is the quantised form of. */
static const char *plain_name(const struct node *node)
{
	return node->name + strlen(MICROSOFT "QLinear");
}

static void lower_unary(struct node *node)
{
	const struct value *x = dequantized(node, 0, 1, 2);
	bool channels_last = node_int(node, "channels_last", 0);
	struct node plain = *node;

	plain.opset = node_int(node, "opset", node->opset);
	if (channels_last)
		x = ir_move_axis(x, ir_axis(node->ir, -1, x->rank), 1);
	x = lower_as(&plain, plain_name(node), 1, &x)[0];
	if (channels_last)
		x = ir_move_axis(x, 1, x->rank - 1);
	node->out[0] = quantized(node, x, 3, node->in[0]);
}

static void lower_binary(struct node *node)
{
	const struct value *a = dequantized(node, 0, 1, 2), *b = dequantized(node, 3, 4, 5);

	node->out[0] = quantized(node, ir_binary(node->variant, a, b), 6, node->in[0]);
}

static void lower_where(struct node *node)
{
	const struct value *a = dequantized(node, 1, 2, 3), *b = dequantized(node, 4, 5, 6);

	node->out[0] = quantized(node, ir_select(node_input(node, 0), a, b), 7, node->in[1]);
}

static void lower_concat(struct node *node)
{
	const struct value *first = node_input(node, 2);
	size_t count = node->inputs / 3;
	const struct value **parts = ir_alloc(node->ir, count, sizeof(*parts));

	for (size_t i = 0, at = 2; i < count; i++, at += 3)
		parts[i] = quantized(node, dequantized(node, at, at + 1, at + 2), 0, first);
	node->out[0] = lower_as(node, "Concat", count, parts)[0];
}

/* The same as ONNX's own, with more types than its older opsets allowed. */
static void lower_conversion(struct node *node)
{
	node->out[0] = lower_as(node, node->name + strlen(MICROSOFT), node->inputs, node->in)[0];
}

const struct lowering qlinear_lowerings[] = {
	{ MICROSOFT "DequantizeLinear", lower_conversion, 3, "axis" },
	{ MICROSOFT "DynamicQuantizeMatMul", lower_dynamic_matmul, 5, "" },
	{ MICROSOFT "MatMulIntegerToFloat", lower_matmul_to_float, 7, "" },
	{ MICROSOFT "QGemm", lower_gemm, 9, "alpha transA transB" },
	{ MICROSOFT "QLinearAdd", lower_binary, 8, "", VACCEL_BINARY_ADD },
	{ MICROSOFT "QLinearAveragePool", lower_unary, 5,
	  WINDOW_ATTRIBUTES "ceil_mode channels_last count_include_pad" },
	{ MICROSOFT "QLinearConcat", lower_concat, ANY, "axis" },
	{ MICROSOFT "QLinearGlobalAveragePool", lower_unary, 5, "channels_last" },
	{ MICROSOFT "QLinearLeakyRelu", lower_unary, 5, "alpha" },
	{ MICROSOFT "QLinearMul", lower_binary, 8, "", VACCEL_BINARY_MUL },
	{ MICROSOFT "QLinearSigmoid", lower_unary, 5, "" },
	{ MICROSOFT "QLinearSoftmax", lower_unary, 5, "axis opset" },
	{ MICROSOFT "QLinearWhere", lower_where, 9, "" },
	{ MICROSOFT "QuantizeLinear", lower_conversion, 3, "axis" },
	{},
};
