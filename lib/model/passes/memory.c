// SPDX-License-Identifier: MIT
/*
 * Work memory. A buffer lives from its first step to its last, at the lowest offset where it fits,
 * so that what was just freed, and is still in the cache, is used again first.
 */
#include <linux/vaccel.h>

#include "passes.h"

#define ALIGNMENT 64
#define UNPLACED SIZE_MAX

/**
 * struct gap - free work memory, in a treap: a search tree by address, and a heap by priority
 * @left: the gaps below it.
 * @right: those above it.
 * @priority: random, which keeps the tree shallow.
 * @start: its first byte.
 * @size: in bytes.
 * @largest: the size of the largest gap in this tree.
 */
struct gap {
	struct gap *left;
	struct gap *right;
	uint64_t priority;
	size_t start;
	size_t size;
	size_t largest;
};

static size_t largest(const struct gap *tree)
{
	return tree ? tree->largest : 0;
}

static struct gap *update(struct gap *tree)
{
	size_t below = max(largest(tree->left), largest(tree->right));

	tree->largest = max(tree->size, below);
	return tree;
}

/* All of @low lies below all of @high. */
static struct gap *join(struct gap *low, struct gap *high)
{
	if (!low || !high)
		return low ?: high;
	if (low->priority > high->priority) {
		low->right = join(low->right, high);
		return update(low);
	}
	high->left = join(low, high->left);
	return update(high);
}

/* Divide @tree into the gaps below @freed and those above it. @freed absorbs those that it touches. */
static void split(struct gap *tree, struct gap *freed, struct gap **low, struct gap **high)
{
	if (!tree) {
		*low = *high = NULL;
	} else if (tree->start + tree->size < freed->start) {
		split(tree->right, freed, &tree->right, high);
		*low = update(tree);
	} else if (tree->start > freed->start + freed->size) {
		split(tree->left, freed, low, &tree->left);
		*high = update(tree);
	} else {
		freed->start = min(freed->start, tree->start);
		freed->size += tree->size;
		split(join(tree->left, tree->right), freed, low, high);
	}
}

static void give_back(struct ir *ir, struct gap **tree, size_t start, size_t size)
{
	struct gap *freed = ir_alloc(ir, 1, sizeof(*freed)), *low, *high;

	*freed = (struct gap){ .priority = hash_word(0, (uintptr_t)freed), start, size };
	split(*tree, freed, &low, &high);
	*tree = join(join(low, update(freed)), high);
}

/* Take @size bytes from the lowest gap that has them, and return their offset, or UNPLACED. */
static size_t take(struct gap **tree, size_t size)
{
	struct gap *gap = *tree;
	size_t offset;

	if (!gap)
		return UNPLACED;
	if (largest(gap->left) >= size) {
		offset = take(&gap->left, size);
	} else if (gap->size < size) {
		offset = take(&gap->right, size);
	} else {
		offset = gap->start;
		gap->start += size;
		gap->size -= size;
	}
	*tree = gap->size ? update(gap) : join(gap->left, gap->right);
	return offset;
}

/* The work memory that a buffer takes. */
static size_t room_for(const struct buffer *buffer)
{
	return buffer->place == IR_WORK && !buffer->constant ? ALIGN(buffer->size, ALIGNMENT) : 0;
}

size_t ir_plan_memory(struct ir *ir)
{
	struct gap *gaps = NULL;
	size_t size = 0;

	for_each_step(step, ir)
	{
		for_each_operand(i, step)
		{
			struct buffer *buffer = step->operands[i]->buffer;

			buffer->last = step;
			buffer->offset = room_for(buffer) ? UNPLACED : 0;
		}
	}
	give_back(ir, &gaps, 0, SIZE_MAX);
	for_each_step(step, ir)
	{
		for_each_operand(i, step)
		{
			struct buffer *buffer = step->operands[i]->buffer;

			if (buffer->offset == UNPLACED)
				buffer->offset = take(&gaps, room_for(buffer));
			size = max(size, buffer->offset + room_for(buffer));
			if (size > VACCEL_ADDR_MASK)
				ir_fail(ir, -ENOMEM,
					"its tensors take more memory than any device has");
		}
		for_each_operand(i, step)
		{
			struct buffer *buffer = step->operands[i]->buffer;

			if (room_for(buffer) && buffer->last == step) {
				give_back(ir, &gaps, buffer->offset, room_for(buffer));
				buffer->last = NULL;
			}
		}
	}
	return size;
}
