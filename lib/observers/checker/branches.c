// SPDX-License-Identifier: MIT
/*
 * Races between the branches of one graph. A replay runs them one after another, but a card need
 * not, so only the edges count. These never change, so the check is made once.
 */
#include <search.h>
#include <stdlib.h>

#include "observers/common/support.h"
#include "replay.h"

/* A node's access in a history, which uses only the shape of @entry. */
struct seen {
	struct vck_access entry;
	const struct vrt_node *node;
	const struct vck_captured *access;
};

/* The accesses so far to one segment. The key is first. */
struct segment {
	uint64_t addr;
	struct vck_history history;
};

/**
 * struct search - one pass over a graph's nodes
 * @graph: that graph.
 * @segments: a search tree.
 * @mended: for each pair of branches, the later node of their last reported race. The search goes
 *	on as if that had waited, since one missing wait shows in every access that follows it.
 */
struct search {
	const struct vrt_graph *graph;
	void *segments;
	uint32_t *mended;
};

static int compare_segments(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

static struct vck_history *history_of(struct search *search, uint64_t addr)
{
	struct segment **found = tfind(&addr, &search->segments, compare_segments), *segment;

	if (found)
		return &(*found)->history;
	segment = vob_zalloc(sizeof(*segment));
	segment->addr = addr;
	TAILQ_INIT(&segment->history.accesses);
	if (!tsearch(segment, &search->segments, compare_segments))
		vob_fatal("out of host memory");
	return &segment->history;
}

static void forget(struct vck_access *entry)
{
	vck_history_remove(entry);
	free(entry);
}

static void free_segment(void *data)
{
	struct segment *segment = data;
	struct vck_access *entry, *next;

	for (entry = TAILQ_FIRST(&segment->history.accesses); entry; entry = next) {
		next = TAILQ_NEXT(entry, node);
		free(entry);
	}
	free(segment);
}

static struct vck_reported_access describe(const struct vrt_graph *graph, const struct seen *seen)
{
	return vck_describe_captured(graph, seen->node, seen->access,
				     graph->branches[seen->node->branch]->name);
}

static bool report(const struct vrt_graph *graph, const struct seen *old, const struct seen *new)
{
	const struct vck_tenant *earlier = old->access->tenant;
	struct vck_finding finding = { VCK_RACE, new->access->tenant->memory,
				       .accesses = { describe(graph, old), describe(graph, new) } };

	if (earlier != new->access->tenant && earlier->freed_at) {
		finding.kind = VCK_REUSED_IN_USE;
		finding.lacks_record = true;
		finding.accesses[2] = finding.accesses[1];
		finding.accesses[1] = (struct vck_reported_access){ "free",
								    .site = earlier->freed_at };
	}
	return vck_report(&finding);
}

static void compare(struct search *search, struct seen *old, const struct seen *new)
{
	const struct vck_captured *a = old->access, *b = new->access;
	uint32_t *mended = &search->mended[new->node->branch * search->graph->branch_count +
					   old->node->branch];

	if (old->node == new->node || vrt_node_before(old->node, new->node)) {
		/* Whatever would race with the old access races with the new one too. */
		if ((b->mode & VDEV_WRITE || !(a->mode & VDEV_WRITE)) &&
		    vck_shape_covers(&b->shape, &a->shape))
			forget(&old->entry);
	} else if ((a->mode | b->mode) & VDEV_WRITE && old->node->number > *mended &&
		   vck_shapes_overlap(&a->shape, &b->shape) && report(search->graph, old, new)) {
		*mended = new->node->number;
	}
}

static void check(struct search *search, const struct vrt_node *node,
		  const struct vck_captured *access)
{
	struct vck_history *history = history_of(search, access->segment);
	struct seen *new = vob_zalloc(sizeof(*new));
	static struct vck_found near;

	*new = (struct seen){ { .shape = access->shape }, node, access };
	vck_history_find(history, access->shape.begin, access->shape.end, &near);
	vck_sort_oldest_first(&near);
	while (near.count--)
		compare(search, (struct seen *)near.accesses[near.count], new);
	if (history->count == VCK_MAX_ACCESSES)
		forget(TAILQ_FIRST(&history->accesses));
	vck_history_add(history, &new->entry);
}

void vck_check_branches(const struct vrt_graph *graph)
{
	size_t pairs = (size_t)graph->branch_count * graph->branch_count;
	struct search search = { graph, .mended = vob_zalloc(pairs * sizeof(*search.mended)) };

	for (uint32_t i = 0; i < graph->node_count; i++) {
		const struct vck_node *node = vck_node_of(graph, graph->nodes[i]);

		for (size_t j = 0; j < node->count; j++)
			check(&search, graph->nodes[i], &node->accesses[j]);
	}
	tdestroy(search.segments, free_segment);
	free(search.mended);
}
