// SPDX-License-Identifier: MIT
/*
 * The accesses that some memory remembers, in order of time and in an interval tree. The tree is
 * a treap: sorted by first byte, and kept shallow by being a heap of pseudo-random priorities.
 */
#include <stdlib.h>

#include "shadow.h"
#include "table.h"

uint64_t vck_next_serial(void)
{
	static uint64_t last;

	return ++last;
}

static uint64_t priority(const struct vck_access *access)
{
	return vck_mix(vck_mix(0, access->serial), 0);
}

/* Which child of @parent the access belongs under. */
static bool side_of(const struct vck_access *access, const struct vck_access *parent)
{
	if (access->shape.begin != parent->shape.begin)
		return access->shape.begin > parent->shape.begin;
	return access->serial > parent->serial;
}

static struct vck_access *with_reach(struct vck_access *tree)
{
	tree->reach = tree->shape.end;
	for (size_t side = 0; side < 2; side++)
		if (tree->children[side])
			tree->reach = max(tree->reach, tree->children[side]->reach);
	return tree;
}

/* Divide a tree into what comes before an access, and what comes after. */
static void split(struct vck_access *tree, const struct vck_access *access,
		  struct vck_access **before, struct vck_access **after)
{
	if (!tree) {
		*before = *after = NULL;
		return;
	}
	if (side_of(access, tree)) {
		*before = tree;
		split(tree->children[1], access, &tree->children[1], after);
	} else {
		*after = tree;
		split(tree->children[0], access, before, &tree->children[0]);
	}
	with_reach(tree);
}

static struct vck_access *merge(struct vck_access *before, struct vck_access *after)
{
	if (!before || !after)
		return before ?: after;
	if (priority(before) > priority(after)) {
		before->children[1] = merge(before->children[1], after);
		return with_reach(before);
	}
	after->children[0] = merge(before, after->children[0]);
	return with_reach(after);
}

static struct vck_access *without(struct vck_access *tree, const struct vck_access *access)
{
	bool side = side_of(access, tree);

	if (tree == access)
		return merge(tree->children[0], tree->children[1]);
	tree->children[side] = without(tree->children[side], access);
	return tree->reach == access->shape.end ? with_reach(tree) : tree;
}

void vck_history_add(struct vck_history *history, struct vck_access *access)
{
	struct vck_access **link = &history->root;

	access->history = history;
	access->serial = vck_next_serial();
	TAILQ_INSERT_TAIL(&history->accesses, access, node);
	history->count++;
	history->lacking_record += access->lacks_record;
	while (*link && priority(*link) > priority(access)) {
		(*link)->reach = max((*link)->reach, access->shape.end);
		link = &(*link)->children[side_of(access, *link)];
	}
	split(*link, access, &access->children[0], &access->children[1]);
	*link = with_reach(access);
}

void vck_history_remove(struct vck_access *access)
{
	struct vck_history *history = access->history;

	TAILQ_REMOVE(&history->accesses, access, node);
	history->root = without(history->root, access);
	history->count--;
	history->lacking_record -= access->lacks_record;
}

void vck_access_drop(struct vck_access *access)
{
	vck_unwatch(access);
	vck_forget_unordered_free(access);
	vck_history_remove(access);
	vrt_put(access->timeline);
	free(access);
}

/* A full history is swept whole, which frees many places. Otherwise only its oldest are tried. */
void vck_history_make_room(struct vck_history *history)
{
	bool is_full = history->count == VCK_MAX_ACCESSES;
	struct vck_access *access, *next;

	for (access = TAILQ_FIRST(&history->accesses); access; access = next) {
		next = TAILQ_NEXT(access, node);
		if (vck_before_host(access->timeline, access->point))
			vck_access_drop(access);
		else if (!is_full)
			return;
	}
	for (access = TAILQ_FIRST(&history->accesses); history->count > VCK_KEPT_ACCESSES;
	     access = next) {
		next = TAILQ_NEXT(access, node);
		vck_access_drop(access);
	}
}

static void find(struct vck_access *tree, uint64_t begin, uint64_t end, struct vck_found *found)
{
	for (; tree && tree->reach > begin; tree = tree->children[1]) {
		if (tree->children[0])
			find(tree->children[0], begin, end, found);
		if (tree->shape.begin >= end)
			return;
		if (tree->shape.end > begin)
			found->accesses[found->count++] = tree;
	}
}

void vck_history_find(const struct vck_history *history, uint64_t begin, uint64_t end,
		      struct vck_found *found)
{
	found->count = 0;
	find(history->root, begin, end, found);
}

static int compare_serials(const void *left, const void *right)
{
	uint64_t a = (*(struct vck_access *const *)left)->serial;
	uint64_t b = (*(struct vck_access *const *)right)->serial;

	return (a > b) - (a < b);
}

void vck_sort_oldest_first(struct vck_found *found)
{
	if (found->count > 1)
		qsort(found->accesses, found->count, sizeof(struct vck_access *), compare_serials);
}
