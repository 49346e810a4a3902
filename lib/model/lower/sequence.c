// SPDX-License-Identifier: MIT
/* Sequences inside a model. They are lists of values, and leave no trace in a plan. */
#include <inttypes.h>

#include "item_tree.h"
#include "lower.h"

static void give_sequence(struct node *node, const struct item_tree *items)
{
	struct value *sequence = ir_alloc(node->ir, 1, sizeof(*sequence));

	*sequence = (struct value){ .ir = node->ir,
				    .shape = SHAPE(items_count(items)),
				    .items = items };
	node->out[0] = sequence;
}

static const struct value *sequence_input(const struct node *node)
{
	if (node_any(node, 0)->buffer)
		node_invalid(node, "input 0 is a tensor, not a sequence");
	return node->in[0];
}

/* The position in input @index, which is at most @last, and is that by default. */
static int64_t position(const struct node *node, size_t index, int64_t last)
{
	int64_t count = sequence_input(node)->dims[0];
	int64_t at = node_optional(node, index) ? ir_read_int(node->in[index]) : last;

	if (at < -count || at > last)
		node_invalid(node, "position %" PRId64 " is not in a sequence of %" PRId64, at,
			     count);
	return at < 0 ? at + count : at;
}

static void lower_construct(struct node *node)
{
	for (size_t i = 0; i < node->inputs; i++)
		node_input(node, i);
	give_sequence(node, items_from(node->in, node->inputs));
}

static void lower_insert(struct node *node)
{
	const struct value *old = sequence_input(node);
	int64_t at = position(node, 2, old->dims[0]);

	give_sequence(node, items_insert(old->items, at, node_input(node, 1)));
}

static void lower_erase(struct node *node)
{
	const struct value *old = sequence_input(node);

	give_sequence(node, items_erase(old->items, position(node, 1, old->dims[0] - 1)));
}

static void lower_at(struct node *node)
{
	const struct value *sequence = sequence_input(node);

	node->out[0] = items_at(sequence->items, position(node, 1, sequence->dims[0] - 1));
}

static void lower_length(struct node *node)
{
	node->out[0] = ir_int(node->ir, sequence_input(node)->dims[0]);
}

static void lower_split_to_sequence(struct node *node)
{
	const struct value *x = node_input(node, 0), *split = node_optional(node, 1), **items;
	unsigned int axis = node_axis(node, 0, x->rank);
	int64_t size = x->dims[axis], each;

	if (split && split->rank) {
		items = ir_alloc(node->ir, ir_elements(split), sizeof(*items));
		lower_split_parts(x, axis, ir_read_ints(split), items);
		give_sequence(node, items_from(items, ir_elements(split)));
		return;
	}
	each = split ? min(ir_read_int(split), size + 1) : 1;
	if (each < 1)
		node_invalid(node, "cannot split into parts of %" PRId64, each);
	items = ir_alloc(node->ir, DIV_ROUND_UP(size, each), sizeof(*items));
	for (int64_t at = 0; at < size; at += each)
		items[at / each] = split || node_int(node, "keepdims", 1) ?
					   ir_slice(x, axis, at, min(each, size - at), 1) :
					   ir_pick(x, axis, at);
	give_sequence(node, items_from(items, DIV_ROUND_UP(size, each)));
}

const struct value *lower_stack(const struct value *const *parts, size_t count, int64_t axis)
{
	const struct value **slices = ir_alloc(parts[0]->ir, count, sizeof(*slices));

	axis = ir_axis(parts[0]->ir, axis, parts[0]->rank + 1);
	for (size_t i = 0; i < count; i++)
		slices[i] = ir_unsqueeze(parts[i], axis);
	return ir_concat(slices, count, axis);
}

static void lower_concat_from_sequence(struct node *node)
{
	size_t count = sequence_input(node)->dims[0];
	const struct value **items = ir_alloc(node->ir, count, sizeof(*items));

	if (!count)
		node_invalid(node, "the sequence is empty");
	for (size_t i = 0; i < count; i++)
		items[i] = items_at(node->in[0]->items, i);
	if (node_int(node, "new_axis", 0))
		node->out[0] = lower_stack(items, count, node_int(node, "axis", 0));
	else
		node->out[0] = ir_concat(items, count, node_axis(node, 0, items[0]->rank));
}

const struct lowering sequence_lowerings[] = {
	{ "ConcatFromSequence", lower_concat_from_sequence, 1, "axis new_axis" },
	{ "SequenceAt", lower_at, 2, "" },
	{ "SequenceConstruct", lower_construct, ANY, "" },
	{ "SequenceEmpty", lower_construct, 0, "dtype" },
	{ "SequenceErase", lower_erase, 2, "" },
	{ "SequenceInsert", lower_insert, 3, "" },
	{ "SequenceLength", lower_length, 1, "" },
	{ "SplitToSequence", lower_split_to_sequence, 2, "axis keepdims" },
	{},
};
