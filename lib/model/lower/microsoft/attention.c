// SPDX-License-Identifier: MIT
/* The forms of attention. They differ in how they take their projections, masks and past. */
#include <math.h>

#include "microsoft.h"

enum {
	QUERIES,
	KEYS,
	VALUES
};

static void refuse_if_set(const struct node *node, const char *name)
{
	if (node_int(node, name, 0) > 0)
		node_refuse(node, "%s is not supported", name);
}

static void check_attention(const struct node *node)
{
	refuse_if_set(node, "do_rotary");
	refuse_if_set(node, "past_present_share_buffer");
}

static int64_t heads_of(const struct node *node, const char *name)
{
	return clamp_t(int64_t, node_int(node, name, 1), 1, INT32_MAX);
}

/* A scale of 0 asks for the usual one. */
static double scale_of(const struct node *node, const struct value *queries)
{
	return node_real(node, "scale", 0) ?: 1 / sqrt(queries->dims[3]);
}

/* Cut the last axis of @x into queries, keys and values, in proportion to @shares. */
static void split_three(const struct node *node, const struct value *x, const int64_t *shares,
			const struct value **parts)
{
	unsigned int axis = ir_axis(node->ir, -1, x->rank);
	int64_t whole = 0, lengths[3];

	for (int i = 0; i < 3; i++)
		whole += lengths[i] = clamp_t(int64_t, shares[i], 1, INT32_MAX);
	for (int i = 0; i < 3; i++)
		lengths[i] *= x->dims[axis] / whole;
	lower_split_parts(x, axis, (struct ints){ 3, lengths }, parts);
}

/*
 * Which of so many keys count, to broadcast over [batch, head, query, key]. @mask has the length of
 * each sequence, or its end and then its start, or a flag for each key.
 */
static const struct value *unpadded(const struct value *mask, int64_t batch, int64_t keys)
{
	const struct value *at = ir_iota(mask->ir, keys), *kept;

	if (mask->rank != 1) {
		kept = ir_binary(VACCEL_BINARY_GT, mask, ir_int(mask->ir, 0));
		while (kept->rank < 4)
			kept = ir_unsqueeze(kept, 1);
		return kept;
	}
	mask = ir_reshape(mask, SHAPE(mask->dims[0] == batch ? 1 : 2, batch, 1, 1, 1));
	kept = ir_binary(VACCEL_BINARY_LT, at, ir_pick(mask, 0, 0));
	if (mask->dims[0] == 1)
		return kept;
	return ir_binary(VACCEL_BINARY_AND, kept,
			 ir_binary(VACCEL_BINARY_GE, at, ir_pick(mask, 0, 1)));
}

/* Put any @past before the keys and the values in @parts, and attend. */
static const struct value *attend(const struct node *node, const struct value **parts,
				  const struct value *const *past, const struct value *padding,
				  const struct value *bias)
{
	const struct value *queries = parts[QUERIES];
	struct vaccel_attention attention = {
		.flags = node_int(node, "unidirectional", 0) ? VACCEL_ATTENTION_F_CAUSAL : 0,
		.scale = scale_of(node, queries),
	};

	for (int i = KEYS; past[0] && i <= VALUES; i++)
		parts[i] = ir_concat(OPERANDS(past[i - KEYS], parts[i]), 2, 2);
	attention.causal_offset = max(parts[KEYS]->dims[2] - queries->dims[2], 0L);
	if (padding) {
		padding = ir_select(unpadded(padding, queries->dims[0], parts[KEYS]->dims[2]),
				    ir_real(queries, 0),
				    ir_real(queries, node_real(node, "mask_filter_value", -10000)));
		bias = bias ? ir_add(bias, padding) : padding;
	}
	return lower_join_heads(lower_attend(parts, ir_widen(bias), attention));
}

/* From projections that lie side by side. The past and the present hold keys and then values. */
static void attend_to_itself(struct node *node, const struct value *projected, size_t padding,
			     size_t past_index, const struct value *bias)
{
	struct ints sizes = node_ints(node, "qkv_hidden_sizes");
	const struct value *parts[3], *past[2] = {};

	split_three(node, projected, sizes.count == 3 ? sizes.at : SHAPE(1, 1, 1).dims, parts);
	for (int i = 0; i < 3; i++)
		parts[i] = lower_split_heads(parts[i], heads_of(node, "num_heads"));
	for (int i = 0; i < 2 && node_optional(node, past_index); i++)
		past[i] = ir_pick(node_ranked(node, past_index, 5, 5), 0, i);
	node->out[0] = attend(node, parts, past, node_optional(node, padding), bias);
	if (node_wants(node, 1))
		node->out[1] = lower_stack(parts + KEYS, 2, 0);
}

static void lower_attention(struct node *node)
{
	const struct value *x = ir_matmul(node_ranked(node, 0, 3, 3), node_ranked(node, 1, 2, 2));

	attend_to_itself(node, plus_optional(node, x, 2), 3, 4, node_optional(node, 5));
}

static void lower_quantized_attention(struct node *node)
{
	const struct value *x =
		scaled_product(node,
			       OPERANDS(node_ranked(node, 0, 3, 3), node_ranked(node, 1, 2, 2),
					node_optional(node, 6), node_optional(node, 7)),
			       node_input(node, 3), node_input(node, 4));

	attend_to_itself(node, plus_optional(node, x, 2), 5, 8, NULL);
}

/* One of MultiHeadAttention's three. Rank 5 is several in one: [batch, length, head, which, size]. */
static const struct value *projection(const struct node *node, size_t which)
{
	size_t index = which;

	while (index && !node_optional(node, index))
		index--;
	if (node_ranked(node, index, index == which ? 3 : 5, 5)->rank == 5)
		return ir_move_axis(ir_pick(node->in[index], 3, which - index), 2, 1);
	return lower_split_heads(node->in[index], heads_of(node, "num_heads"));
}

static void lower_multi_head(struct node *node)
{
	const struct value *bias = node_optional(node, 3), *parts[3], *past[2] = {};

	for (int64_t i = 0, at = 0; i < 3; i++) {
		const struct value *x = projection(node, i);
		int64_t size = x->dims[1] * x->dims[3];

		/* Keys and values that come as heads are from a cache, and have had their bias. */
		if (bias && !(node_optional(node, i) && node->in[i]->rank == 4))
			x = ir_add(x, ir_reshape(ir_slice(ir_flatten(bias), 0, at, size, 1),
						 SHAPE(x->dims[1], 1, x->dims[3])));
		parts[i] = x;
		at += size;
	}
	for (int i = 0; i < 2 && node_optional(node, 6); i++)
		past[i] = node_ranked(node, 6 + i, 4, 4);
	node->out[0] = attend(node, parts, past, node_optional(node, 4), node_optional(node, 5));
	node->out[1] = parts[KEYS];
	node->out[2] = parts[VALUES];
}

/* By the tables in input @cosines and the next, at @positions, which are [batch, length]. */
static const struct value *rotate(const struct node *node, const struct value *x, size_t cosines,
				  const struct value *positions, const char *interleaved)
{
	int64_t pairs = node_int(node, "rotary_embedding_dim", 0) / 2;
	const struct value *tables[2];

	for (int i = 0; i < 2; i++) {
		const struct value *table = node_ranked(node, cosines + i, 2, 2);

		table = ir_slice(table, 1, 0, pairs ?: table->dims[1], 1);
		tables[i] = ir_unsqueeze(ir_take(table, positions, 0), 1);
	}
	return lower_rotate(x, tables[0], tables[1], node_int(node, interleaved, 0));
}

static void check_rotary(const struct node *node)
{
	refuse_if_set(node, "is_packed_batching");
	if (node_real(node, "scale", 1) != 1)
		node_refuse(node, "a scale is not supported");
}

static void lower_rotary(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 3, 4), *positions = node_ranked(node, 1, 0, 2);
	int64_t size = max(2 * node_ranked(node, 2, 2, 2)->dims[1], 1L);

	x = lower_split_heads(x, node_int(node, "num_heads", 0) ?: x->dims[2] / size);
	/* A single number is the first position. */
	if (positions->rank < 2)
		positions = ir_unsqueeze(ir_add(ir_iota(node->ir, x->dims[2]), positions), 0);
	x = rotate(node, x, 2, positions, "interleaved");
	node->out[0] = node->in[0]->rank == 4 ? x : lower_join_heads(x);
}

/* GroupQueryAttention's other inputs. */
enum {
	PAST = 3,
	LAST_POSITIONS = 5,
	LONGEST,
	COSINES,
	POSITIONS = 9,
	SCORE_BIAS
};

static void check_grouped(const struct node *node)
{
	refuse_if_set(node, "smooth_softmax");
	refuse_if_set(node, "qk_output");
	refuse_if_set(node, "sliding_window_cache");
	if (node_real(node, "softcap", 0) != 0)
		node_refuse(node, "softcap is not supported");
	if (!node_int(node, "causal", 1))
		node_refuse(node, "causal 0 is not supported");
	node_choice(node, "k_quant_type", CHOICES("NONE"));
	node_choice(node, "v_quant_type", CHOICES("NONE"));
}

/* A cache of @length: each sequence's past, then @fresh at @positions, and zeros after that. */
static const struct value *extend_cache(const struct value *past, const struct value *fresh,
					const struct value *positions, int64_t length)
{
	const struct value *y, *zero = ir_real(fresh, 0);
	int64_t old = past ? past->dims[2] : 0;
	struct shape shape = fresh->shape;
	struct vaccel_op op;

	shape.dims[2] = max(length, old);
	y = ir_new(fresh->ir, ir_wide(fresh->type), shape);
	if (old) {
		const struct value *before = ir_binary(VACCEL_BINARY_LT,
						       ir_along(ir_iota(y->ir, old), 2, 4),
						       ir_slice(positions, 2, 0, 1, 1));

		ir_assign(ir_slice(y, 2, 0, old, 1), ir_select(before, past, zero));
	}
	ir_assign(ir_slice(y, 2, old, shape.dims[2] - old, 1), zero);
	vaccel_op_init(&op, VACCEL_OP_SCATTER, 3);
	op.flags = VACCEL_INDEX_F_NO_WRAP;
	op.along.axis = 2;
	ir_emit(y->ir, &op, OPERANDS(y, fresh, ir_broadcast(positions, fresh->shape)));
	return y;
}

/* Which keys each query sees: up to its own, within any window, and none of the padding. */
static const struct value *visible(const struct node *node, const struct value *positions,
				   const struct value *last, int64_t keys)
{
	const struct value *at = ir_iota(node->ir, keys);
	const struct value *seen = ir_binary(VACCEL_BINARY_LE, at,
					     ir_binary(VACCEL_BINARY_MIN, positions, last));
	int64_t window = node_int(node, "local_window_size", -1);

	if (window <= 0)
		return seen;
	return ir_binary(VACCEL_BINARY_AND, seen,
			 ir_binary(VACCEL_BINARY_LT, ir_sub(positions, at),
				   ir_int(node->ir, window)));
}

static void lower_grouped(struct node *node)
{
	int64_t shared = heads_of(node, "kv_num_heads");
	int64_t heads[] = { heads_of(node, "num_heads"), shared, shared };
	const struct value *x = node_ranked(node, QUERIES, 3, 3), *parts[3], *positions, *mask;
	const struct value *last = ir_along(node_input(node, LAST_POSITIONS), 0, 4);
	int64_t longest = ir_read_int(node_input(node, LONGEST)), length = x->dims[1];

	if (node_optional(node, KEYS))
		for (int i = 0; i < 3; i++)
			parts[i] = node_ranked(node, i, 3, 3);
	else
		split_three(node, x, heads, parts);
	for (int i = 0; i < 3; i++)
		parts[i] = lower_split_heads(parts[i], heads[i]);

	/* A first prompt starts at 0, and may be padded at its end. Anything else ends at the last. */
	positions = ir_along(ir_iota(node->ir, length), 2, 4);
	if (length != longest)
		positions = ir_add(positions, ir_sub(last, ir_int(node->ir, length - 1)));
	for (int i = QUERIES; i <= KEYS && node_int(node, "do_rotary", 0); i++)
		parts[i] = rotate(node, parts[i], COSINES,
				  node_optional(node, POSITIONS) ?
					  node_ranked(node, POSITIONS, 2, 2) :
					  ir_reshape(positions, SHAPE(positions->dims[0], length)),
				  "rotary_interleaved");
	for (int i = KEYS; i <= VALUES; i++) {
		size_t past = PAST + i - KEYS;

		node->out[i] = extend_cache(
			node_optional(node, past) ? node_ranked(node, past, 4, 4) : NULL, parts[i],
			positions, longest);
		parts[i] = ir_slice(node->out[i], 2, 0, longest, 1);
	}
	mask = visible(node, positions, last, longest);
	if (node_optional(node, SCORE_BIAS))
		mask = ir_select(mask,
				 ir_slice(node_ranked(node, SCORE_BIAS, 4, 4), 3, 0, longest, 1),
				 ir_real(x, -INFINITY));
	node->out[0] = lower_join_heads(lower_attend(
		parts, mask, (struct vaccel_attention){ .scale = scale_of(node, parts[QUERIES]) }));
}

#define COMMON "mask_filter_value num_heads scale unidirectional "
#define SELF COMMON "do_rotary past_present_share_buffer "

const struct lowering attention_lowerings[] = {
	{ MICROSOFT "Attention", lower_attention, 6, SELF "qkv_hidden_sizes rotary_embedding_dim",
	  .check = check_attention },
	{ MICROSOFT "GroupQueryAttention", lower_grouped, 11,
	  "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
	  "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output rotary_interleaved "
	  "scale sliding_window_cache smooth_softmax softcap v_quant_type",
	  .check = check_grouped },
	{ MICROSOFT "MultiHeadAttention", lower_multi_head, 8, COMMON },
	{ MICROSOFT "QAttention", lower_quantized_attention, 9, SELF, .check = check_attention },
	{ MICROSOFT "RotaryEmbedding", lower_rotary, 4,
	  "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
	  .check = check_rotary },
	{},
};
