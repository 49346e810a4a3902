/* SPDX-License-Identifier: MIT */
/*
 * Graphs: work that was captured once, to be replayed many times.
 *
 *   capture.c        which streams capture, and how their waits become edges
 *   capture_rules.c  what a capture refuses
 *   graph_node.c     turns commands into nodes, and at the end into one list for the device
 *   graph_memory.c   the allocations that graphs use, and what happens when one is freed
 *   graph.c          launches; graph_dump.c draws
 *
 * A replay runs all branches on the launching stream, in one order that the edges allow. One
 * operation already uses every engine, so running branches side by side would gain nothing, and
 * this way the device needs only its call command.
 */
#ifndef VRT_GRAPH_H
#define VRT_GRAPH_H

#include <vaccel/graph.h>

#include "stream.h"

/**
 * struct vrt_position - a place in a capture, as a vector clock
 * @last: for each branch, the number of its last node that comes before this place, or 0.
 * @count: of branches; any later ones have 0.
 */
struct vrt_position {
	uint32_t *last;
	uint32_t count;
};

static inline uint32_t vrt_position_at(const struct vrt_position *position, uint32_t branch)
{
	return branch < position->count ? position->last[branch] : 0;
}

/* Move @position on, to after @other too. Returns 0 or -ENOMEM. */
int vrt_position_join(struct vrt_position *position, const struct vrt_position *other);

struct vrt_stretch;

/*
 * Queue what a node stands for, in one launch. The stream has room for one command. A command that
 * makes the node's accesses gives @stretch to the observers in their place.
 */
typedef int (*vrt_action_fn)(void *object, struct vrt_stream *stream,
			     const struct vrt_stretch *stretch);

/**
 * struct vrt_node - one captured call
 * @number: from 1, in the order of capture.
 * @branch: which of the capture's streams it was queued on.
 * @after: the nodes that come before it.
 * @command: its name, which the node owns, and only if an observer is on, its accesses.
 * @bytes: that it reads and writes.
 * @action: for what a list cannot hold, such as a callback; else NULL.
 * @object: the action's, by a reference.
 * @cmds: for the list, until that is written. They give offsets into @payload for addresses in it.
 * @cmd_count: how many.
 * @payload: descriptions, or the bytes to upload.
 * @payload_size: how many bytes.
 */
struct vrt_node {
	uint32_t number;
	uint32_t branch;
	struct vrt_position after;
	struct vrt_command command;
	uint64_t bytes;
	vrt_action_fn action;
	void *object;
	struct vaccel_cmd *cmds;
	uint32_t cmd_count;
	char *payload;
	size_t payload_size;
};

static inline bool vrt_node_before(const struct vrt_node *node, const struct vrt_node *other)
{
	return node->number <= vrt_position_at(&other->after, node->branch);
}

/**
 * struct vrt_stretch - nodes that a launch queues as one command, or one node with an action
 * @graph: the whole.
 * @nodes: part of its order.
 * @count: how many.
 * @cmds: their commands, in its list.
 * @cmd_count: how many.
 */
struct vrt_stretch {
	struct vrt_graph *graph;
	struct vrt_node **nodes;
	uint32_t count;
	const struct vaccel_cmd *cmds;
	uint32_t cmd_count;
};

/**
 * struct vrt_graph - a graph, from the start of its capture
 * @object: queued replays hold references.
 * @context: that of the capture's first stream, which holds @list.
 * @id: of the capture.
 * @nodes: by number.
 * @node_count: how many.
 * @edge_count: of direct dependencies between them.
 * @branches: the timeline of each stream that captured, for its name.
 * @branch_count: how many.
 * @order: the nodes as they run. This and the next three are made when the capture ends.
 * @stretches: @order, in parts.
 * @stretch_count: how many.
 * @list: the commands, and then their payloads.
 * @memory: the allocations that it uses.
 * @memory_count: how many.
 * @bound_in: the handle of the context in which all that was last bound.
 * @frees_seen: how many frees of any graph's memory there had been, at the last launch.
 * @has_warned: of a stale address.
 * @retained: from vaccel_capture_retain().
 * @keepers: what keeps those: the capture and then the handle, and each queued callback.
 * @launches: so far.
 * @last_launch: where that one ends.
 * @checked: the checker's.
 */
struct vrt_graph {
	struct vrt_object object;
	struct vrt_context *context;
	uint64_t id;
	struct vrt_node **nodes;
	uint32_t node_count;
	uint64_t edge_count;
	struct vrt_timeline **branches;
	uint32_t branch_count;
	struct vrt_node **order;
	struct vrt_stretch *stretches;
	uint32_t stretch_count;
	struct vrt_pinned *list;
	struct vrt_graph_memory **memory;
	uint32_t memory_count;
	vaccel_context_t bound_in;
	uint64_t frees_seen;
	bool has_warned;
	SLIST_HEAD(, vrt_retained) retained;
	unsigned int keepers;
	uint64_t launches;
	struct vrt_point last_launch;
	void *checked;
};

/* graph.c. The result has one reference and one keeper; NULL with the error set. */
struct vrt_graph *vrt_graph_create(struct vrt_context *context);
int vrt_graph_retain(struct vrt_graph *graph, vaccel_release_fn release, void *data);
/* The last keeper to leave drops the lock, and releases what was retained. */
void vrt_graph_drop_keeper(struct vrt_graph *graph);

/* Make room for one more in the array at @array, which has @count items and grows by doubling. */
int vrt_array_grow(void *array, size_t count, size_t item_size);

/* graph_node.c. A new node has no place in a graph yet. */
int vrt_node_create(const struct vrt_command *command, struct vrt_node **node);
void vrt_node_free(struct vrt_node *node);
/* Whether the last node of @branch before @node precedes it directly, and not through another. */
bool vrt_node_has_edge_from(const struct vrt_graph *graph, const struct vrt_node *node,
			    uint32_t branch);
int vrt_graph_write_list(struct vrt_graph *graph);

/* graph_memory.c: note the allocation around an address that was admitted. */
int vrt_graph_use_memory(struct vrt_graph *graph, uint64_t addr);
/* Before a launch: deal with stale addresses, and bind the memory in @context. */
int vrt_graph_admit(struct vrt_graph *graph, struct vrt_context *context);

/* Set by the checker, whose report says more than the warning. */
extern bool vrt_quiet_about_stale_addresses;

#endif
