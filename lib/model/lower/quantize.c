// SPDX-License-Identifier: MIT
/*
 * Quantised operators. The device multiplies 8-bit integers if the left factor has one scale and
 * zero point, and the right one has one for all or for each output. Anything else is multiplied as
 * floats, as on a device that cannot multiply integers: that is exact while a sum stays below 2^24.
 */
#include "lower.h"

/* So many products of bytes less their zero points cannot overflow 32 bits. */
#define SAFE_DEPTH (INT32_MAX / (255 * 255))

/* For an operator that has no scales. */
#define NO_INPUT SIZE_MAX

/* A scale or a zero point: for all of @x, for each place along @axis, or for each block there. */
static const struct value *parameter(const struct node *node, size_t index, const struct value *x,
				     int64_t axis)
{
	const struct value *value = node_optional(node, index), *blocks;
	int64_t block = node_int(node, "block_size", 0);

	if (!value)
		return ir_int(node->ir, 0);
	if (ir_elements(value) == 1)
		return ir_reshape(value, SCALAR_SHAPE);
	axis = ir_axis(node->ir, axis, x->rank);
	if (!block || value->rank != x->rank)
		return value->rank == 1 ? ir_along(value, axis, x->rank) : value;
	blocks = ir_div(ir_iota(node->ir, x->dims[axis]), ir_int(node->ir, block));
	return ir_take(value, blocks, axis);
}

/* Input @index less the zero point in input @zero, as @type. */
static const struct value *centred(const struct node *node, size_t index, size_t zero, int64_t axis,
				   enum vaccel_type type)
{
	const struct value *x = ir_cast(node_input(node, index), type);

	return node_optional(node, zero) ? ir_sub(x, parameter(node, zero, x, axis)) : x;
}

/* Whether an optional input is one number, or a vector along @axis of @x. If so, it goes to @to. */
static bool take_parameter(const struct node *node, size_t index, const struct value *x,
			   unsigned int axis, const struct value **to)
{
	const struct value *value = node_optional(node, index);

	*to = value && ir_elements(value) == 1 ? ir_reshape(value, SCALAR_SHAPE) : value;
	return !value || !(*to)->rank ||
	       (value->rank == 1 && axis < x->rank && value->dims[0] == x->dims[axis]);
}

/* Whether these inputs are as the device's products take them, with @axis for the outputs. */
static bool take_quantized(const struct node *node, size_t index, size_t scale, size_t zero,
			   unsigned int axis, struct quantized *x)
{
	*x = (struct quantized){ .integers = node_input(node, index), .axis = axis };
	return node->ir->multiplies_integers && ir_is_byte(x->integers->type) &&
	       take_parameter(node, scale, x->integers, axis, &x->scale) &&
	       take_parameter(node, zero, x->integers, axis, &x->zero) &&
	       (!x->scale || ir_is_float(x->scale->type)) &&
	       (!x->zero || x->zero->type == x->integers->type);
}

bool lower_finds_integers(const struct value *x, const struct value *weights, unsigned int axis,
			  struct quantized factors[2])
{
	return weights->buffer->constant && ir_find_quantized(x, IR_NO_AXIS, &factors[0]) &&
	       ir_find_quantized(weights, axis, &factors[1]) &&
	       ir_elements(weights) / weights->dims[axis] <= SAFE_DEPTH;
}

static void lower_quantize(struct node *node)
{
	const struct value *x = node_input(node, 0), *zero = node_optional(node, 2);
	int64_t axis = node_int(node, "axis", 1);

	node_input(node, 1);
	node->out[0] =
		ir_quantize(x, parameter(node, 1, x, axis), parameter(node, 2, x, axis),
			    node_type(node, "output_dtype", zero ? zero->type : VACCEL_TYPE_U8));
}

static void lower_dequantize(struct node *node)
{
	const struct value *x = node_input(node, 0), *y;
	int64_t axis = node_int(node, "axis", 1);
	struct quantized integers;
	bool simple;

	node_input(node, 1);
	simple = !node_int(node, "block_size", 0) &&
		 take_quantized(node, 0, 1, 2,
				clamp_t(int64_t, axis < 0 ? axis + x->rank : axis, -1, IR_NO_AXIS),
				&integers);
	y = simple ? ir_try_dequantize(&integers) : NULL;
	if (!y)
		y = ir_mul(centred(node, 0, 2, axis, VACCEL_TYPE_F32), parameter(node, 1, x, axis));
	if (simple)
		ir_note_quantized(y, &integers);
	node->out[0] = y;
}

static void lower_dynamic_quantize(struct node *node)
{
	const struct value *x = node_input(node, 0), *zero = ir_real(x, 0), *low, *high, *scale;
	unsigned int all = AXES_FROM(0, x->rank);

	low = ir_binary(VACCEL_BINARY_MIN, ir_reduce(VACCEL_REDUCE_MIN, x, all), zero);
	high = ir_binary(VACCEL_BINARY_MAX, ir_reduce(VACCEL_REDUCE_MAX, x, all), zero);
	scale = ir_select(ir_binary(VACCEL_BINARY_EQ, high, low), ir_real(x, 1),
			  ir_div(ir_sub(high, low), ir_real(x, 255)));
	zero = ir_quantize(ir_unary(VACCEL_UNARY_NEG, low), scale, NULL, VACCEL_TYPE_U8);
	node->out[0] = ir_quantize(x, scale, zero, VACCEL_TYPE_U8);
	node->out[1] = ir_reshape(scale, SCALAR_SHAPE);
	node->out[2] = ir_reshape(zero, SCALAR_SHAPE);
}

/* The axis of input @index, a right factor, that runs along the outputs. */
static unsigned int columns_axis(const struct node *node, size_t index)
{
	unsigned int rank = node_input(node, index)->rank;

	return rank > 1 ? rank - 1 : IR_NO_AXIS;
}

/* With a zero point for each row, the factors are widened, but the sums must still be exact. */
static void lower_matmul_integer(struct node *node)
{
	struct quantized a, b;
	enum vaccel_type type = node->ir->multiplies_integers ? VACCEL_TYPE_I32 : VACCEL_TYPE_F32;

	if (take_quantized(node, 0, NO_INPUT, 2, IR_NO_AXIS, &a) &&
	    take_quantized(node, 1, NO_INPUT, 3, columns_axis(node, 1), &b))
		node->out[0] = lower_integer_product(a, b);
	else
		node->out[0] = ir_cast(lower_matrix_product(centred(node, 0, 2, -2, type),
							    centred(node, 1, 3, -1, type)),
				       VACCEL_TYPE_I32);
}

static void lower_conv_integer(struct node *node)
{
	struct quantized x, weights;

	if (take_quantized(node, 0, NO_INPUT, 2, IR_NO_AXIS, &x) &&
	    take_quantized(node, 1, NO_INPUT, 3, 0, &weights))
		node->out[0] = lower_integer_convolution(node, x, weights, NULL);
	else
		node->out[0] =
			ir_cast(lower_convolution(node, centred(node, 0, 2, 1, VACCEL_TYPE_F32),
						  centred(node, 1, 3, 0, VACCEL_TYPE_F32), NULL),
				VACCEL_TYPE_I32);
}

/* A sum of products, from the scales of its two factors to that of the result. */
static void requantize(struct node *node, const struct value *sum, int64_t rows, int64_t columns)
{
	const struct value *scale;

	node_input(node, 1);
	node_input(node, 4);
	node_input(node, 6);
	scale = ir_div(ir_mul(parameter(node, 1, sum, rows), parameter(node, 4, sum, columns)),
		       parameter(node, 6, sum, rows));
	node->out[0] = ir_quantize(ir_mul(ir_cast(sum, VACCEL_TYPE_F32), scale), NULL,
				   parameter(node, 7, sum, rows), node_input(node, 7)->type);
}

static void lower_qlinear_matmul(struct node *node)
{
	const struct value **in = OPERANDS(node_input(node, 0), node_input(node, 3),
					   node_optional(node, 2), node_optional(node, 5));

	requantize(node, lower_as(node, "MatMulInteger", 4, in)[0], -2, -1);
}

static void lower_qlinear_conv(struct node *node)
{
	const struct value **in = OPERANDS(node_input(node, 0), node_input(node, 3),
					   node_optional(node, 2), node_optional(node, 5));
	const struct value *sum = lower_as(node, "ConvInteger", 4, in)[0];

	if (node_optional(node, 8))
		sum = ir_add(sum, ir_along(node_input(node, 8), 1, sum->rank));
	requantize(node, sum, 1, 1);
}

const struct lowering quantize_lowerings[] = {
	{ "ConvInteger", lower_conv_integer, 4, WINDOW_ATTRIBUTES "group" },
	{ "DequantizeLinear", lower_dequantize, 3, "axis block_size output_dtype" },
	{ "DynamicQuantizeLinear", lower_dynamic_quantize, 1, "" },
	{ "MatMulInteger", lower_matmul_integer, 4, "" },
	{ "QLinearConv", lower_qlinear_conv, 9, WINDOW_ATTRIBUTES "group" },
	{ "QLinearMatMul", lower_qlinear_matmul, 8, "" },
	{ "QuantizeLinear", lower_quantize, 3, "axis block_size output_dtype saturate" },
	{},
};
