/* SPDX-License-Identifier: MIT */
/* Free blocks, binned by size, that split when they are taken and merge when they return. */
#ifndef VRT_POOL_H
#define VRT_POOL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#define VRT_GRANULE 512
/* Blocks up to this size share segments, and never pin down a large one. */
#define VRT_SMALL_BLOCK ((size_t)1 << 20)
/* Four to each doubling of the size. */
#define VRT_POOL_BINS 192

enum vrt_block_state {
	VRT_BLOCK_FREE,
	VRT_BLOCK_LIVE,
	/* Freed, but a recorded stream or a graph may still use it. */
	VRT_BLOCK_DEFERRED,
};

/**
 * struct vrt_block - part of a segment
 * @in_segment: its neighbours.
 * @in_bin: while it is free.
 * @segment: the whole.
 * @addr: its first byte.
 * @size: a multiple of VRT_GRANULE, in a pool.
 * @requested: the size that was asked for.
 * @uses: the streams that were recorded on it.
 * @in_graphs: while graphs use it; see graph_memory.c.
 * @checked: the checker's.
 * @state: see there.
 * @from_capture: it was allocated for a capture, so it may be freed while graphs use it.
 */
struct vrt_block {
	TAILQ_ENTRY(vrt_block) in_segment;
	LIST_ENTRY(vrt_block) in_bin;
	struct vrt_segment *segment;
	uint64_t addr;
	uint64_t size;
	uint64_t requested;
	LIST_HEAD(, vrt_use) uses;
	struct vrt_graph_memory *in_graphs;
	void *checked;
	enum vrt_block_state state;
	bool from_capture;
};

enum vrt_memory_kind {
	VRT_DEVICE_MEMORY,
	VRT_HOST_MEMORY,
	/* Pinned, and never shown to the program. */
	VRT_OWN_MEMORY,
	VRT_MEMORY_KINDS,
};

/**
 * struct vrt_pool - the free blocks of some segments
 * @bins: by size.
 * @occupied: a bit for each bin that is not empty.
 * @idle_bytes: in segments that are wholly free.
 * @stream: the only one that may be given this memory, or NULL.
 * @mempool: the private pool that this is part of, or NULL.
 * @kind: of the memory.
 * @small: whether its blocks are.
 * @no_split: each of its segments stays one block.
 */
struct vrt_pool {
	LIST_HEAD(, vrt_block) bins[VRT_POOL_BINS];
	uint64_t occupied[VRT_POOL_BINS / 64];
	uint64_t idle_bytes;
	struct vrt_stream *stream;
	struct vrt_mempool *mempool;
	enum vrt_memory_kind kind;
	bool small;
	bool no_split;
};

struct vrt_pools {
	struct vrt_pool of[VRT_MEMORY_KINDS][2];
};

/* Make a new segment one block: a free one in @pool, or with no pool a live one. */
int vrt_pool_add(struct vrt_pool *pool, struct vrt_segment *segment);

/* A live block of at least @size bytes, or NULL. */
struct vrt_block *vrt_pool_take(struct vrt_pool *pool, uint64_t size);
void vrt_pool_return(struct vrt_block *block);

/* Move a segment's free blocks to another pool; to NULL, before it is released. */
void vrt_pool_move(struct vrt_segment *segment, struct vrt_pool *pool);

bool vrt_segment_is_idle(const struct vrt_segment *segment);

/* The block around an address, in whatever state; or NULL. */
struct vrt_block *vrt_block_find(uint64_t addr);

#endif
