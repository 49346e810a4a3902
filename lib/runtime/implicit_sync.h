/* SPDX-License-Identifier: MIT */
/* Memory with VACCEL_MEMORY_IMPLICIT_SYNC: commands wait for its dma-buf's fences, and add theirs. */
#ifndef VRT_IMPLICIT_SYNC_H
#define VRT_IMPLICIT_SYNC_H

#include "segment.h"
#include "stream.h"

/* Some memory has had the flag, so submissions must look for it. */
extern bool vrt_implicit_sync_used;

/* For an import or a dedicated allocation. */
int vrt_implicit_sync_enable(struct vrt_segment *segment);

/* Whether the command uses such memory. */
bool vrt_needs_fences(const struct vrt_command *command);

/* vrt_submit() for such a command. */
int vrt_submit_fenced(struct vrt_stream *stream, struct vrt_command *command);

#endif
