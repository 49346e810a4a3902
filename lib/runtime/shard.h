/* SPDX-License-Identifier: MIT */
/*
 * Shards of the runtime's lock, which let threads submit to different streams at once.
 *
 * Each stream belongs to one shard, by its handle. A shard is opened under the lock, and taking
 * the lock closes all the open ones and waits for their holders. So code under the lock still has
 * the runtime to itself, and the holder of an open shard may:
 *
 *   - read whatever the lock guards, except other streams;
 *   - write its own stream's ring, slots, chunks and counts.
 *
 * It may not take or drop a reference, wait for work, or take the lock. A call that needs any of
 * that, or that fails, leaves the shard with nothing queued and starts again under the lock.
 *
 * No shard is open while there is an observer, which must see all calls in one order.
 */
#ifndef VRT_SHARD_H
#define VRT_SHARD_H

#include "stream.h"

/* The stream that @handle names, with its shard held; or NULL if the call must take the lock. */
struct vrt_stream *vrt_shard_enter(vaccel_stream_t handle);
void vrt_shard_leave(struct vrt_stream *stream);

static inline void vrt_shard_leave_variable(struct vrt_stream **stream)
{
	if (*stream)
		vrt_shard_leave(*stream);
}

/* A variable for the result of vrt_shard_enter(). The shard is left at the end of its block. */
#define VRT_IN_SHARD __attribute__((cleanup(vrt_shard_leave_variable)))

/* For the lock itself, in core.c: a bit for each open shard, and the two ways to change that. */
extern uint64_t vrt_open_shards;
void vrt_shard_open(vaccel_stream_t handle);
void vrt_shards_close(void);

#endif
