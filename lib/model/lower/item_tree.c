// SPDX-License-Identifier: MIT
#include "item_tree.h"

/* One side of a tree may weigh this many times the other. */
#define MAX_IMBALANCE 3
/* One rotation restores that if the inner grandchild weighs less than this many times the outer. */
#define SINGLE_ROTATION 2

struct item_tree {
	const struct item_tree *left;
	const struct value *item;
	const struct item_tree *right;
	size_t count;
};

size_t items_count(const struct item_tree *tree)
{
	return tree ? tree->count : 0;
}

static size_t weight(const struct item_tree *tree)
{
	return items_count(tree) + 1;
}

static const struct item_tree *make(const struct item_tree *left, const struct value *item,
				    const struct item_tree *right)
{
	struct item_tree *tree = ir_alloc(item->ir, 1, sizeof(*tree));

	*tree = (struct item_tree){ left, item, right, items_count(left) + 1 + items_count(right) };
	return tree;
}

/* As make(), for sides that were in balance until one gained or lost an item. */
static const struct item_tree *balance(const struct item_tree *left, const struct value *item,
				       const struct item_tree *right)
{
	const struct item_tree *inner;

	if (right && weight(right) > MAX_IMBALANCE * weight(left)) {
		inner = right->left;
		if (!inner || weight(inner) < SINGLE_ROTATION * weight(right->right))
			return make(make(left, item, inner), right->item, right->right);
		return make(make(left, item, inner->left), inner->item,
			    make(inner->right, right->item, right->right));
	}
	if (left && weight(left) > MAX_IMBALANCE * weight(right)) {
		inner = left->right;
		if (!inner || weight(inner) < SINGLE_ROTATION * weight(left->left))
			return make(left->left, left->item, make(inner, item, right));
		return make(make(left->left, left->item, inner->left), inner->item,
			    make(inner->right, item, right));
	}
	return make(left, item, right);
}

const struct item_tree *items_from(const struct value *const *items, size_t count)
{
	size_t half = count / 2;

	if (!count)
		return NULL;
	return make(items_from(items, half), items[half],
		    items_from(items + half + 1, count - half - 1));
}

const struct value *items_at(const struct item_tree *tree, size_t position)
{
	size_t before = items_count(tree->left);

	if (position < before)
		return items_at(tree->left, position);
	return position == before ? tree->item : items_at(tree->right, position - before - 1);
}

const struct item_tree *items_insert(const struct item_tree *tree, size_t position,
				     const struct value *item)
{
	size_t before;

	if (!tree)
		return make(NULL, item, NULL);
	before = items_count(tree->left);
	if (position <= before)
		return balance(items_insert(tree->left, position, item), tree->item, tree->right);
	return balance(tree->left, tree->item,
		       items_insert(tree->right, position - before - 1, item));
}

const struct item_tree *items_erase(const struct item_tree *tree, size_t position)
{
	size_t before = items_count(tree->left);

	if (position < before)
		return balance(items_erase(tree->left, position), tree->item, tree->right);
	if (position > before)
		return balance(tree->left, tree->item,
			       items_erase(tree->right, position - before - 1));
	if (!tree->right)
		return tree->left;
	return balance(tree->left, items_at(tree->right, 0), items_erase(tree->right, 0));
}
