// SPDX-License-Identifier: MIT
/* The operators that opset 23 added for transformers. */
#include <math.h>

#include "lower.h"

enum {
	QUERIES,
	KEYS,
	VALUES,
	MASK,
	PAST_KEYS,
	PAST_VALUES
};

/* An input as [batch, heads, length, size], which it is already or has the heads side by side. */
static const struct value *by_heads(const struct node *node, size_t index, const char *heads)
{
	const struct value *x = node_ranked(node, index, 3, 4);
	int64_t count = max(node_int(node, heads, 1), 1L);

	if (x->rank == 4)
		return x;
	return ir_move_axis(ir_reshape(x, SHAPE(x->dims[0], x->dims[1], count, x->dims[2] / count)),
			    2, 1);
}

static const struct value *like_first_input(const struct node *node, const struct value *y)
{
	if (node->in[0]->rank == 4)
		return y;
	return ir_reshape(ir_move_axis(y, 1, 2),
			  SHAPE(y->dims[0], y->dims[2], y->dims[1] * y->dims[3]));
}

static const struct value *after_past(const struct node *node, size_t index, size_t past)
{
	const struct value *x = by_heads(node, index, "kv_num_heads");

	return node_optional(node, past) ?
		       ir_concat(OPERANDS(node_ranked(node, past, 4, 4), x), 2, 2) :
		       x;
}

/* Booleans, or what is added to the scores; or NULL. */
static const struct value *read_mask(const struct node *node, int64_t keys)
{
	const struct value *mask = node_optional(node, MASK);

	if (mask && mask->rank && mask->dims[mask->rank - 1] != keys)
		node_refuse(node, "a mask that is shorter than the keys is not supported");
	if (mask && mask->type != VACCEL_TYPE_BOOL && !ir_is_float(mask->type))
		return ir_cast(mask, VACCEL_TYPE_F32);
	return ir_widen(mask);
}

static void check_attention(const struct node *node)
{
	if (node_real(node, "softcap", 0) != 0)
		node_refuse(node, "softcap is not supported");
	if (node_int(node, "left_window_size", -1) >= 0 ||
	    node_int(node, "right_window_size", -1) >= 0)
		node_refuse(node, "a window is not supported");
	if (node_wants(node, 3))
		node_refuse(node, "the scores as an output are not supported");
}

static void lower_attention(struct node *node)
{
	const struct value *queries = ir_widen(by_heads(node, QUERIES, "q_num_heads"));
	const struct value *keys = after_past(node, KEYS, PAST_KEYS);
	const struct value *values = after_past(node, VALUES, PAST_VALUES);
	const struct value *mask = read_mask(node, keys->dims[2]);
	const struct value *wide_keys = ir_widen(keys), *wide_values = ir_widen(values);
	struct vaccel_tensor y = vaccel_result(queries->type, 0, 4, ORDER(0, 2, 1, 3));
	struct vaccel_builder *b = ir_build(node->ir);
	const struct vaccel_attention attention = {
		.size = sizeof(attention),
		.flags = node_int(node, "is_causal", 0) ? VACCEL_ATTENTION_F_CAUSAL : 0,
		.scale = node_real(node, "scale", 1 / sqrt(queries->dims[3])),
		.causal_offset = node_optional(node, PAST_KEYS) ? node->in[PAST_KEYS]->dims[2] : 0,
		.mask = ir_operand(mask),
	};

	vaccel_build_attention(b, &y, OPERAND(queries), OPERAND(wide_keys), OPERAND(wide_values),
			       &attention);
	node->out[0] = like_first_input(node, ir_built(node->ir, &y));
	node->out[1] = keys;
	node->out[2] = values;
}

/* The cosines or the sines, as [batch, 1, length, pairs]. */
static const struct value *rotations(const struct node *node, size_t index, int64_t pairs)
{
	const struct value *positions = node_optional(node, 3);
	const struct value *table = node_ranked(node, index, 3 - !!positions, 3 - !!positions);

	table = ir_slice(table, table->rank - 1, 0, pairs, 1);
	return ir_unsqueeze(positions ? ir_take(table, positions, 0) : table, 1);
}

static void lower_rotary_embedding(struct node *node)
{
	const struct value *x = by_heads(node, 0, "num_heads"), *cosine, *sine, *first, *second, *y;
	int64_t pairs = (node_int(node, "rotary_embedding_dim", 0) ?: x->dims[3]) / 2;
	int64_t step = node_int(node, "interleaved", 0) ? 2 : 1, other = step == 2 ? 1 : pairs;

	cosine = rotations(node, 1, pairs);
	sine = rotations(node, 2, pairs);
	first = ir_slice(x, 3, 0, pairs, step);
	second = ir_slice(x, 3, other, pairs, step);
	y = ir_new_like(x, ir_wide(x->type), x->shape);
	ir_assign(ir_slice(y, 3, 0, pairs, step),
		  ir_sub(ir_mul(first, cosine), ir_mul(second, sine)));
	ir_assign(ir_slice(y, 3, other, pairs, step),
		  ir_add(ir_mul(first, sine), ir_mul(second, cosine)));
	ir_assign(ir_slice(y, 3, 2 * pairs, x->dims[3] - 2 * pairs, 1),
		  ir_slice(x, 3, 2 * pairs, x->dims[3] - 2 * pairs, 1));
	node->out[0] = like_first_input(node, y);
}

const struct lowering transformer_lowerings[] = {
	{ "Attention", lower_attention, 6,
	  "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap "
	  "softmax_precision left_window_size right_window_size",
	  .check = check_attention },
	{ "RotaryEmbedding", lower_rotary_embedding, 4,
	  "interleaved num_heads rotary_embedding_dim" },
	{},
};
