// SPDX-License-Identifier: MIT
/* MatMulNBits: weights of 2, 4 or 8 bits, with a scale and a zero point for each block of a column. */
#include <inttypes.h>

#include "microsoft.h"

enum {
	A,
	WEIGHTS,
	SCALES,
	ZEROS,
	GROUPS,
	BIAS
};

static int64_t bits_of(const struct node *node)
{
	int64_t bits = node_int(node, "bits", 4);

	if (bits != 2 && bits != 4 && bits != 8)
		node_refuse(node, "weights of %" PRId64 " bits are not supported", bits);
	return bits;
}

static void check_nbits(const struct node *node)
{
	bits_of(node);
	if (node_int(node, "weight_prepacked", 0))
		node_refuse(node, "weights that are packed for a GPU are not supported");
}

/* Input @index as a matrix with a row for each output. */
static const struct value *by_outputs(const struct node *node, size_t index)
{
	const struct value *x = node_input(node, index);
	int64_t outputs = max(node_int(node, "N", 0), 1L);

	return ir_reshape(x, SHAPE(outputs, ir_elements(x) / outputs));
}

/* The first @count numbers of each row of bytes, as float32. The lowest bits come first. */
static const struct value *unpack(const struct value *bytes, int64_t bits, int64_t count)
{
	struct ir *ir = bytes->ir;
	const struct value *shifts = ir_mul(ir_iota(ir, 8 / bits), ir_int(ir, bits)), *x;

	x = ir_binary(VACCEL_BINARY_SHIFT_RIGHT, ir_unsqueeze(bytes, 2), shifts);
	x = ir_binary(VACCEL_BINARY_BIT_AND, x, ir_int(ir, BIT(bits) - 1));
	x = ir_reshape(x, SHAPE(x->dims[0], ir_span(x, 1, 3)));
	return ir_cast(ir_slice(x, 1, 0, count, 1), VACCEL_TYPE_F32);
}

static void lower_nbits(struct node *node)
{
	const struct value *scales = by_outputs(node, SCALES), *zeros, *blocks, *weights;
	int64_t bits = bits_of(node), inputs = node_int(node, "K", 0);

	blocks = node_optional(node, GROUPS) ?:
					       ir_div(ir_iota(node->ir, inputs),
						      ir_int(node->ir, node_int(node, "block_size", 1)));
	blocks = ir_slice(ir_flatten(blocks), 0, 0, inputs, 1);
	if (node_optional(node, ZEROS)) {
		zeros = by_outputs(node, ZEROS);
		if (!ir_is_float(zeros->type))
			zeros = unpack(zeros, bits, scales->dims[1]);
		zeros = ir_take(zeros, blocks, 1);
	} else {
		zeros = ir_int(node->ir, BIT(bits - 1));
	}
	weights = ir_mul(ir_sub(unpack(by_outputs(node, WEIGHTS), bits, inputs), zeros),
			 ir_take(scales, blocks, 1));
	node->out[0] = plus_optional(
		node, lower_matrix_product(node_input(node, A), ir_swap_last(weights)), BIAS);
}

const struct lowering nbits_lowerings[] = {
	{ MICROSOFT "MatMulNBits", lower_nbits, 6,
	  "K N accuracy_level bits block_size weight_prepacked", .check = check_nbits },
	{},
};
