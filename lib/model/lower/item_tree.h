/* SPDX-License-Identifier: MIT */
/*
 * The items of a sequence, as a weight-balanced tree that never changes; NULL is the empty one.
 * Inserting or erasing makes a new tree that shares all but one path with the old, so a loop that
 * builds a list does not copy it at every turn. Positions must be in range.
 */
#ifndef VRT_MODEL_ITEM_TREE_H
#define VRT_MODEL_ITEM_TREE_H

#include "model/ir/ir.h"

const struct item_tree *items_from(const struct value *const *items, size_t count);
size_t items_count(const struct item_tree *tree);
const struct value *items_at(const struct item_tree *tree, size_t position);
const struct item_tree *items_insert(const struct item_tree *tree, size_t position,
				     const struct value *item);
const struct item_tree *items_erase(const struct item_tree *tree, size_t position);

#endif
