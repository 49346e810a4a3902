// SPDX-License-Identifier: MIT
/*
 * The allocations that graphs use. A graph holds addresses, so on a card a replay after a free
 * reads and writes whatever has that memory by then. Here the allocator keeps such a block until
 * no graph uses it, so that a replay can harm nothing else.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "device/compute/compute.h"
#include "graph.h"
#include "mempool.h"
#include "segment.h"

enum fate {
	/* Allocated, or freed as a capture's own memory may be. */
	USABLE,
	/* Freed, and kept from reuse. */
	STALE,
	/* The device can no longer reach it. */
	GONE,
};

/**
 * struct vrt_graph_memory - an allocation that graphs use
 * @object: each of them holds a reference.
 * @block: the allocator's, which points back; NULL once it has gone back there.
 * @pool: its private pool, of which this is a user; or NULL.
 * @addr: its first byte.
 * @size: as asked for.
 * @last_graph: the id of the last one to take a reference.
 * @fate: see there.
 */
struct vrt_graph_memory {
	struct vrt_object object;
	struct vrt_block *block;
	struct vrt_mempool *pool;
	uint64_t addr;
	uint64_t size;
	uint64_t last_graph;
	enum fate fate;
};

bool vrt_quiet_about_stale_addresses;

/* How often memory has become stale or gone. A launch looks at its own only when this has risen. */
static uint64_t frees;

static void release_memory(struct vrt_object *object)
{
	struct vrt_graph_memory *memory = (struct vrt_graph_memory *)object;

	if (memory->block) {
		memory->block->in_graphs = NULL;
		vrt_allocator_settle(memory->block);
	}
	if (memory->pool)
		vrt_mempool_drop_user(memory->pool);
	free(memory);
}

static struct vrt_graph_memory *create_memory(struct vrt_block *block)
{
	struct vrt_graph_memory *memory = vrt_new(sizeof(*memory), release_memory);
	const struct vrt_pool *pool = block->segment->pool;

	if (!memory)
		return NULL;
	memory->block = block;
	memory->pool = pool && pool->mempool ? vrt_mempool_add_user(pool->mempool) : NULL;
	memory->addr = block->addr;
	memory->size = block->requested;
	block->in_graphs = memory;
	return memory;
}

int vrt_graph_use_memory(struct vrt_graph *graph, uint64_t addr)
{
	struct vrt_block *block = vrt_block_find(addr);
	struct vrt_graph_memory *memory = block->in_graphs;

	if (block->state != VRT_BLOCK_LIVE) {
		/* A graph may be given a result of another in its pool that was freed since. */
		if (block->segment->pool->mempool)
			return 0;
		return vrt_fail(-EFAULT, "%p has been freed, and cannot be captured", (void *)addr);
	}
	if (memory && memory->last_graph == graph->id)
		return 0;
	VRT_TRY(vrt_array_grow(&graph->memory, graph->memory_count, sizeof(void *)));
	memory = memory ? vrt_get(memory) : create_memory(block);
	if (!memory)
		return -ENOMEM;
	memory->last_graph = graph->id;
	graph->memory[graph->memory_count++] = memory;
	return 0;
}

static void set_fate(struct vrt_graph_memory *memory, enum fate fate)
{
	memory->fate = fate;
	frees++;
}

static void detach(struct vrt_block *block)
{
	block->in_graphs->block = NULL;
	block->in_graphs = NULL;
}

void vrt_graph_memory_lost(struct vrt_block *block)
{
	set_fate(block->in_graphs, GONE);
	detach(block);
}

void vrt_graph_memory_freed(struct vrt_block *block)
{
	if (!block->segment->pool)
		vrt_graph_memory_lost(block);
	else if (!block->from_capture)
		set_fate(block->in_graphs, STALE);
	else if (block->segment->pool->mempool)
		detach(block);
}

static int check_fates(struct vrt_graph *graph)
{
	for (uint32_t i = 0; i < graph->memory_count; i++) {
		const struct vrt_graph_memory *memory = graph->memory[i];

		if (memory->fate == GONE)
			return vrt_fail(-EFAULT,
					"the graph uses %" PRIu64 " bytes at %p, which were freed",
					memory->size, (void *)memory->addr);
		if (memory->fate != STALE || graph->has_warned || vrt_quiet_about_stale_addresses)
			continue;
		graph->has_warned = true;
		fprintf(stderr,
			"vaccel: warning: a graph is replayed over %" PRIu64
			" bytes at %p that were freed after their capture. On a card they would "
			"belong to something else by now. `vaccel check` gives the lines.\n",
			memory->size, (void *)memory->addr);
	}
	graph->frees_seen = frees;
	return 0;
}

static int bind(struct vrt_context *context, uint64_t addr)
{
	const struct vrt_access access = vrt_bytes((void *)addr, 1, VDEV_READ);

	return vrt_segment_admit(context, &access, true);
}

int vrt_graph_admit(struct vrt_graph *graph, struct vrt_context *context)
{
	if (graph->context->dead)
		return vrt_fail(-EFAULT, "the graph's context has been destroyed");
	if (graph->frees_seen != frees)
		VRT_TRY(check_fates(graph));
	if (graph->bound_in == context->object.handle)
		return 0;
	VRT_TRY(bind(context, graph->list->block->addr));
	for (uint32_t i = 0; i < graph->memory_count; i++)
		VRT_TRY(bind(context, graph->memory[i]->addr));
	graph->bound_in = context->object.handle;
	return 0;
}
