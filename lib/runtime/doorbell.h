/* SPDX-License-Identifier: MIT */
/* Waking a sleeping device: at once, or for all the contexts of a batch together. */
#ifndef VRT_DOORBELL_H
#define VRT_DOORBELL_H

#include "context.h"

/* The contexts whose wake-up a batch has put off. */
extern size_t vrt_doorbells_due;

/* The context has new work, and no engine is watching its doorbell area. */
void vrt_doorbell_ring(struct vrt_context *context);

/* The same for the holder of a shard. It cannot put the wake-up off, even within a batch. */
void vrt_doorbell_ring_in_shard(struct vrt_context *context);

/* Whether this thread has begun a batch. */
bool vrt_in_batch(void);

void vrt_doorbells_ring_due(void);

/* Before the host depends on any work: that may be part of a batch, on any thread. */
static inline void vrt_doorbells_flush(void)
{
	if (unlikely(vrt_doorbells_due))
		vrt_doorbells_ring_due();
}

#endif
