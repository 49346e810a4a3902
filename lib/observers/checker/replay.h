/* SPDX-License-Identifier: MIT */
/*
 * Checking graphs.
 *
 *   capture.c     notes each node's accesses, with their lines and the memory that they were for
 *   replay.c      checks those in each launch, as if the launching stream had queued them there
 *   branches.c    finds races between a graph's own branches, from its edges
 *   graph_pool.c  follows the memory that graphs share, which is used after it is freed by design
 */
#ifndef VCK_REPLAY_H
#define VCK_REPLAY_H

#include "runtime/graph.h"
#include "shadow.h"

/**
 * struct vck_tenant - an allocation or suballocation, as graphs remember it after its free
 * @object: it has a reference while it is live, and each access in a graph or a pool has one.
 * @memory: what a report says of it.
 * @whole: for a suballocation, the allocation around it, by a reference.
 * @freed_at: NULL while it is live.
 * @from_capture: it may be freed while graphs use it.
 * @in_graph_pool: other memory may have the same bytes, in turn.
 * @was_written: by work that was really queued.
 * @first_write: the first node that was captured writing it; or all zero.
 * @first_writer: the id of that node's graph.
 * @reported_in: the last launch, counted over all graphs, that reported it as stale.
 */
struct vck_tenant {
	struct vrt_object object;
	struct vck_memory memory;
	struct vck_tenant *whole;
	struct vck_site *freed_at;
	bool from_capture;
	bool in_graph_pool;
	bool was_written;
	struct vck_reported_access first_write;
	uint64_t first_writer;
	uint64_t reported_in;
};

/**
 * struct vck_captured - one access of a node
 * @shape: its bytes.
 * @mode: VDEV_READ, VDEV_WRITE or both.
 * @use: how much of what it reads must have been written.
 * @tenant: whose memory that was at the time, by a reference.
 * @segment: the address of the buffer around it.
 * @has_digest: it reads pinned memory, which had @digest then.
 * @digest: see there.
 */
struct vck_captured {
	struct vck_shape shape;
	uint32_t mode;
	enum vck_use use;
	struct vck_tenant *tenant;
	uint64_t segment;
	bool has_digest;
	uint64_t digest;
};

/* A node: where it was captured, its interned name, and its accesses in program order. */
struct vck_node {
	struct vck_site *site;
	const char *what;
	struct vck_captured *accesses;
	size_t count;
};

/**
 * struct vck_graph - the checker's view of a graph
 * @nodes: by number.
 * @launched_at: the last launch's site.
 * @launched_on: its stream's name, interned.
 */
struct vck_graph {
	struct vck_node *nodes;
	struct vck_site *launched_at;
	const char *launched_on;
};

static inline struct vck_node *vck_node_of(const struct vrt_graph *graph,
					   const struct vrt_node *node)
{
	return &((struct vck_graph *)graph->checked)->nodes[node->number - 1];
}

/* capture.c. The tenant is borrowed, and made at first use; @sub may be NULL. */
struct vck_tenant *vck_tenant_of(struct vck_allocation *allocation, struct vck_suballocation *sub);
void vck_node_captured(struct vrt_graph *graph, struct vrt_node *node);
void vck_graph_captured(struct vrt_graph *graph);
void vck_graph_released(struct vrt_graph *graph);

/* A node's access as a report shows it: in the last launch on @stream, if there has been one. */
struct vck_reported_access vck_describe_captured(const struct vrt_graph *graph,
						 const struct vrt_node *node,
						 const struct vck_captured *access,
						 const char *stream);

/* replay.c */
void vck_graph_launching(struct vrt_graph *graph, struct vrt_stream *stream);
void vck_check_stretch(struct vrt_stream *stream, const struct vrt_stretch *stretch);
void vck_check_graph_output(const struct vrt_graph *graph, uint64_t launch, uint64_t addr);

/* branches.c */
void vck_check_branches(const struct vrt_graph *graph);

/*
 * graph_pool.c: check and remember an access for @tenant, which is in a graphs' pool. Returns
 * whether it was reported for reading bytes that are not its tenant's. @graph_id is 0 outside a
 * replay.
 */
bool vck_check_in_graph_pool(const struct vck_access *new, struct vck_tenant *tenant,
			     enum vck_use use, uint64_t graph_id);

#endif
