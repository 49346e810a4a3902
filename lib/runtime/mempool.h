/* SPDX-License-Identifier: MIT */
/* Private pools: memory that is kept apart for graphs, or for whatever the program chooses. */
#ifndef VRT_MEMPOOL_H
#define VRT_MEMPOOL_H

#include <vaccel/graph.h>

#include "core.h"
#include "pool.h"

/**
 * struct vrt_mempool - a private pool
 * @object: each user and each segment holds a reference.
 * @node: among the spare pools, if it is one.
 * @flags: VACCEL_MEMPOOL_* bits.
 * @parts: one for each stream that has allocated from it.
 * @users: its handle, its captures, and each of its allocations that a graph uses. Without any,
 *	its idle segments go when the cache is emptied.
 */
struct vrt_mempool {
	struct vrt_object object;
	LIST_ENTRY(vrt_mempool) node;
	unsigned int flags;
	SLIST_HEAD(, vrt_mempool_part) parts;
	size_t users;
};

/* Both give a reference. */
int vrt_mempool_create(struct vrt_mempool **pool);
int vrt_mempool_get(vaccel_mempool_t handle, struct vrt_mempool **pool);

/* The free blocks that @stream may be given; NULL if the host is out of memory. */
struct vrt_pool *vrt_mempool_part(struct vrt_mempool *pool, struct vrt_stream *stream, bool small);

/* A block from any pool with VACCEL_MEMPOOL_SPARE, or NULL. */
struct vrt_block *vrt_mempool_take_spare(const struct vrt_stream *stream, size_t size);

static inline struct vrt_mempool *vrt_mempool_add_user(struct vrt_mempool *pool)
{
	pool->users++;
	return vrt_get(pool);
}

static inline void vrt_mempool_drop_user(struct vrt_mempool *pool)
{
	pool->users--;
	vrt_put(pool);
}

/*
 * graph_memory.c, for a block that graphs use: the program has freed it, or its context has gone.
 * If it still has @in_graphs afterwards, it must not be reused.
 */
void vrt_graph_memory_freed(struct vrt_block *block);
void vrt_graph_memory_lost(struct vrt_block *block);

#endif
