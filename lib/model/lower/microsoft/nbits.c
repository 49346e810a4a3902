// SPDX-License-Identifier: MIT
/* MatMulNBits: weights of 2, 4 or 8 bits, with a scale and a zero point for each block of a column. */
#include <inttypes.h>

#include "microsoft.h"

/* The device reads packed weights fast only in blocks that are multiples of this. */
#define LEAST_BLOCK 32
/* The accuracy_level that allows the input to be rounded to 8 bits. */
#define LEVEL_INT8 4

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

/* The zero point of each block, as floats with a row for each output. */
static const struct value *block_zeros(const struct node *node)
{
	const struct value *zeros = by_outputs(node, ZEROS);

	return ir_is_float(zeros->type) ?
		       zeros :
		       unpack(zeros, bits_of(node), by_outputs(node, SCALES)->dims[1]);
}

static const struct value *multiply_widened(const struct node *node)
{
	int64_t bits = bits_of(node), inputs = node_int(node, "K", 0);
	const struct value *zeros = ir_int(node->ir, BIT(bits - 1)), *blocks, *weights;

	blocks = node_optional(node, GROUPS) ?:
					       ir_div(ir_iota(node->ir, inputs),
						      ir_int(node->ir, node_int(node, "block_size", 1)));
	blocks = ir_slice(ir_flatten(blocks), 0, 0, inputs, 1);
	if (node_optional(node, ZEROS))
		zeros = ir_take(block_zeros(node), blocks, 1);
	weights = ir_mul(ir_sub(unpack(by_outputs(node, WEIGHTS), bits, inputs), zeros),
			 ir_take(by_outputs(node, SCALES), blocks, 1));
	return lower_matrix_product(node_input(node, A), ir_swap_last(weights));
}

/* The elements of a contiguous vector, as another type. */
static const struct value *reinterpret(const struct value *x, enum vaccel_type type)
{
	struct value *view = ir_view(x);

	view->type = type;
	view->dims[0] = x->dims[0] * vaccel_type_size(x->type) / vaccel_type_size(type);
	view->strides[0] = 1;
	return view;
}

/* Rows of whole words, with each weight less the middle of its range: its top bit is flipped. */
static const struct value *signed_weights(const struct value *bytes, int64_t bits)
{
	uint64_t tops = bits == 4 ? 0x8888888888888888 : 0x8080808080808080;
	const struct value *x = ir_flatten(bytes);

	if (x->strides[0] != 1 || x->offset % sizeof(tops) || !x->buffer->constant)
		x = ir_copy(x);
	x = ir_binary(VACCEL_BINARY_BIT_XOR, reinterpret(x, VACCEL_TYPE_U64),
		      ir_int(x->ir, (int64_t)tops));
	return ir_reshape(reinterpret(x, VACCEL_TYPE_I8), bytes->shape);
}

static bool stays_packed(const struct node *node)
{
	const struct value *a = node_input(node, A), *weights = by_outputs(node, WEIGHTS);
	const struct value *scales = by_outputs(node, SCALES);
	int64_t bits = bits_of(node), block = node_int(node, "block_size", 1);
	int64_t blocks = scales->dims[1], inputs = a->rank ? a->dims[a->rank - 1] : 0;

	return node->ir->multiplies_integers && bits != 2 && !node_optional(node, GROUPS) &&
	       ir_wide(a->type) == VACCEL_TYPE_F32 && ir_wide(scales->type) == VACCEL_TYPE_F32 &&
	       weights->type == VACCEL_TYPE_U8 && inputs == node_int(node, "K", 0) && inputs > 0 &&
	       block > 0 && block % LEAST_BLOCK == 0 && blocks == (inputs - 1) / block + 1 &&
	       weights->dims[1] % blocks == 0 && weights->dims[1] / blocks == block / 8 * bits;
}

static const struct value *multiply_packed(const struct node *node)
{
	const struct value *a = ir_widen(node_input(node, A)), *scales = by_outputs(node, SCALES);
	int64_t bits = bits_of(node), block = node_int(node, "block_size", 1);
	int64_t rows = ir_span(a, 0, a->rank - 1), inputs = a->dims[a->rank - 1];
	int64_t outputs = scales->dims[0], blocks = scales->dims[1];
	const struct value *y = ir_new(node->ir, VACCEL_TYPE_F32, SHAPE(rows, outputs));
	const struct value *weights = signed_weights(by_outputs(node, WEIGHTS), bits), *sums;
	struct shape shape = a->shape;
	struct vaccel_op op;

	/* The last block of weights is filled up, so the rows must be too. */
	a = ir_reshape(a, SHAPE(rows, inputs));
	a = ir_concat(OPERANDS(a,
			       ir_broadcast(ir_real(a, 0), SHAPE(rows, blocks * block - inputs))),
		      2, 1);
	vaccel_op_init(&op, VACCEL_OP_MATMUL, 6);
	if (bits == 4)
		op.flags = VACCEL_MATMUL_F_INT4;
	if (bits == 4 && node_int(node, "accuracy_level", 0) == LEVEL_INT8)
		op.flags |= VACCEL_MATMUL_F_ROUND_A;
	ir_emit(node->ir, &op,
		OPERANDS(y, a, ir_swap_last(weights), NULL, NULL, ir_swap_last(scales)));

	/* A zero point off the middle adds to the result in proportion to its block's inputs. */
	if (node_optional(node, ZEROS)) {
		sums = ir_reduce(VACCEL_REDUCE_SUM, ir_reshape(a, SHAPE(rows, blocks, block)),
				 BIT(2));
		weights = ir_mul(ir_affine(block_zeros(node), -1, BIT(bits - 1)), scales);
		y = ir_add(y, ir_matmul(ir_pick(sums, 2, 0), ir_swap_last(weights)));
	}
	shape.dims[shape.rank - 1] = outputs;
	return ir_reshape(y, shape);
}

static void lower_nbits(struct node *node)
{
	node->out[0] = plus_optional(
		node, stays_packed(node) ? multiply_packed(node) : multiply_widened(node), BIAS);
}

const struct lowering nbits_lowerings[] = {
	{ MICROSOFT "MatMulNBits", lower_nbits, 6,
	  "K N accuracy_level bits block_size weight_prepacked", .check = check_nbits },
	{},
};
