/* SPDX-License-Identifier: MIT */
/* The caching allocator: which pool serves a request, and when freed memory may be reused. */
#ifndef VRT_ALLOCATOR_H
#define VRT_ALLOCATOR_H

#include <vaccel/memory.h>

#include "object.h"
#include "pool.h"

struct vrt_context;

/**
 * struct vrt_use - a stream that was recorded on a block
 * @in_block: among the block's.
 * @in_stream: once the block is freed, among the stream's.
 * @block: the block.
 * @stream: a reference.
 * @point: once the block is freed, what the stream must reach.
 */
struct vrt_use {
	LIST_ENTRY(vrt_use) in_block;
	TAILQ_ENTRY(vrt_use) in_stream;
	struct vrt_block *block;
	struct vrt_stream *stream;
	uint64_t point;
};

/* Pinned memory for the runtime's own use, which goes with its last reference. */
struct vrt_pinned {
	struct vrt_object object;
	struct vrt_block *block;
	char *data;
};

/*
 * Set by the checker before the first call. Allocations then have a gap after
 * them, and pinned ones have pages of their own.
 */
extern bool vrt_spaced_allocations;

/*
 * For the program. @mempool may be NULL, and then so may @stream. These drop the lock if they must
 * wait for memory.
 */
int vrt_allocate(struct vrt_context *context, struct vrt_stream *stream,
		 struct vrt_mempool *mempool, size_t size, unsigned int flags,
		 struct vrt_block **block);
void vrt_allocator_trim(int device);

/* Release those of a private pool's idle segments that no queued work can use. */
void vrt_allocator_trim_mempool(const struct vrt_mempool *mempool);

/* Make a registered or imported segment a block of the program's; on failure, release it. */
int vrt_allocator_adopt(struct vrt_segment *segment);

int vrt_record_use(struct vrt_block *block, struct vrt_stream *stream);
void vrt_free(struct vrt_block *block);

/* Make a block free for reuse, if it was freed and no stream or graph keeps it. */
void vrt_allocator_settle(struct vrt_block *block);
/* Blocks that were freed while the stream captured now wait only for its real work. */
void vrt_allocator_end_capture(struct vrt_stream *stream);

int vrt_pinned_create(struct vrt_context *context, size_t size, struct vrt_pinned **pinned);

/* The stream's work is over; so is the context's, whose device memory goes. */
void vrt_allocator_drop_stream(struct vrt_stream *stream);
void vrt_allocator_drop_context(struct vrt_context *context);

/* For VRT_DEVICE_MEMORY and VRT_HOST_MEMORY, after freeing what has become free. */
struct vaccel_memory_stats *vrt_memory_stats(int device, enum vrt_memory_kind kind);

#endif
