// SPDX-License-Identifier: MIT
/* Attention and rotary embeddings. */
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

const struct value *lower_split_heads(const struct value *x, int64_t heads)
{
	heads = max(heads, 1L);
	if (x->rank == 4)
		return x;
	return ir_move_axis(ir_reshape(x, SHAPE(x->dims[0], x->dims[1], heads, x->dims[2] / heads)),
			    2, 1);
}

const struct value *lower_join_heads(const struct value *x)
{
	return ir_reshape(ir_move_axis(x, 1, 2),
			  SHAPE(x->dims[0], x->dims[2], x->dims[1] * x->dims[3]));
}

/* An input as heads, which it is already or has side by side. */
static const struct value *by_heads(const struct node *node, size_t index, const char *heads)
{
	return lower_split_heads(node_ranked(node, index, 3, 4), node_int(node, heads, 1));
}

static const struct value *like_first_input(const struct node *node, const struct value *y)
{
	return node->in[0]->rank == 4 ? y : lower_join_heads(y);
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

const struct value *lower_attend(const struct value *const *parts, const struct value *mask,
				 struct vaccel_attention attention)
{
	const struct value *queries = ir_widen(parts[QUERIES]), *keys = ir_widen(parts[KEYS]);
	const struct value *values = ir_widen(parts[VALUES]);
	struct vaccel_tensor y = vaccel_result(queries->type, 0, 4, ORDER(0, 2, 1, 3));
	struct vaccel_builder *b = ir_build(queries->ir);

	attention.size = sizeof(attention);
	attention.mask = ir_operand(mask);
	vaccel_build_attention(b, &y, OPERAND(queries), OPERAND(keys), OPERAND(values), &attention);
	return ir_built(queries->ir, &y);
}

static void lower_attention(struct node *node)
{
	const struct value *queries = by_heads(node, QUERIES, "q_num_heads");
	const struct value *keys = after_past(node, KEYS, PAST_KEYS);
	const struct value *values = after_past(node, VALUES, PAST_VALUES);
	const struct vaccel_attention attention = {
		.flags = node_int(node, "is_causal", 0) ? VACCEL_ATTENTION_F_CAUSAL : 0,
		.scale = node_real(node, "scale", 1 / sqrt(queries->dims[3])),
		.causal_offset = node_optional(node, PAST_KEYS) ? node->in[PAST_KEYS]->dims[2] : 0,
	};

	node->out[0] = like_first_input(node,
					lower_attend(OPERANDS(queries, keys, values),
						     read_mask(node, keys->dims[2]), attention));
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

const struct value *lower_rotate(const struct value *x, const struct value *cosine,
				 const struct value *sine, bool interleaved)
{
	int64_t pairs = cosine->dims[3], step = interleaved ? 2 : 1,
		other = interleaved ? 1 : pairs;
	const struct value *first = ir_slice(x, 3, 0, pairs, step);
	const struct value *second = ir_slice(x, 3, other, pairs, step), *y;

	y = ir_new_like(x, ir_wide(x->type), x->shape);
	ir_assign(ir_slice(y, 3, 0, pairs, step),
		  ir_sub(ir_mul(first, cosine), ir_mul(second, sine)));
	ir_assign(ir_slice(y, 3, other, pairs, step),
		  ir_add(ir_mul(first, sine), ir_mul(second, cosine)));
	ir_assign(ir_slice(y, 3, 2 * pairs, x->dims[3] - 2 * pairs, 1),
		  ir_slice(x, 3, 2 * pairs, x->dims[3] - 2 * pairs, 1));
	return y;
}

static void lower_rotary_embedding(struct node *node)
{
	const struct value *x = by_heads(node, 0, "num_heads");
	int64_t pairs = (node_int(node, "rotary_embedding_dim", 0) ?: x->dims[3]) / 2;

	x = lower_rotate(x, rotations(node, 1, pairs), rotations(node, 2, pairs),
			 node_int(node, "interleaved", 0));
	node->out[0] = like_first_input(node, x);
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
