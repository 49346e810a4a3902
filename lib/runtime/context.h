/* SPDX-License-Identifier: MIT */
#ifndef VRT_CONTEXT_H
#define VRT_CONTEXT_H

#include <vaccel/stream.h>

#include "allocator.h"
#include "core.h"

#define VRT_MAX_PRIORITIES 8

/**
 * struct vrt_attachment - a timeline or a segment of one context, made usable in another
 * @by_object: among the attachments of that timeline or segment.
 * @by_context: among the attachments of @context.
 * @context: the other context. No reference is held: the attachment goes when it dies.
 * @timeline: the handle there, or 0 for a segment.
 * @addr: where the segment is bound there.
 */
struct vrt_attachment {
	LIST_ENTRY(vrt_attachment) by_object;
	LIST_ENTRY(vrt_attachment) by_context;
	struct vrt_context *context;
	uint32_t timeline;
	uint64_t addr;
};

LIST_HEAD(vrt_attachments, vrt_attachment);

/**
 * struct vrt_context - one context of a device
 * @object: streams, timelines and segments hold references, which keep @link open.
 * @node: among all contexts whose link is open.
 * @link: to the back end.
 * @doorbell: mapped.
 * @limits: what the device said of itself.
 * @device: its index.
 * @is_default: it is, or was, the device's default context.
 * @dead: destroyed; only memory and completed points are left.
 * @streams: those that have a handle.
 * @draining: those that were destroyed with work still queued.
 * @default_stream: borrowed from @streams, like the next two.
 * @internal_stream: for blocking copies and fills.
 * @stream_pool: made one by one, as they are asked for.
 * @stream_pool_next: counts the requests for each priority.
 * @segments: all its memory.
 * @pools: its free memory that belongs to no stream.
 * @attachments: what it uses of other contexts.
 * @allocs_until_fault: counts down to an injected failure; 0 for none.
 */
struct vrt_context {
	struct vrt_object object;
	LIST_ENTRY(vrt_context) node;
	struct vrt_link *link;
	struct vaccel_doorbell *doorbell;
	struct vaccel_query limits;
	int device;
	bool is_default;
	bool dead;
	TAILQ_HEAD(vrt_streams, vrt_stream) streams;
	struct vrt_streams draining;
	struct vrt_stream *default_stream;
	struct vrt_stream *internal_stream;
	struct vrt_stream *stream_pool[VRT_MAX_PRIORITIES][VACCEL_POOL_STREAMS];
	unsigned int stream_pool_next[VRT_MAX_PRIORITIES];
	LIST_HEAD(, vrt_segment) segments;
	struct vrt_pools pools;
	struct vrt_attachments attachments;
	uint64_t allocs_until_fault;
};

extern LIST_HEAD(vrt_contexts, vrt_context) vrt_contexts;

int vrt_check_device(int device);

/* vrt_context_get() takes a reference, and accepts VACCEL_CURRENT. The other takes none. */
int vrt_context_get(vaccel_context_t handle, struct vrt_context **context);
int vrt_context_default(int device, struct vrt_context **context);
/* The default context of a valid device, or NULL if it has not been made. */
struct vrt_context *vrt_context_peek_default(int device);

void vrt_context_make_current(const struct vrt_context *context);
int vrt_context_inject(struct vrt_context *context, enum vaccel_fault fault, uint64_t nth);
void vrt_context_kill(struct vrt_context *context);
void vrt_context_kill_all(void);
void vrt_context_abandon_all(void);

/* Wait for the streams of @only, or if it is NULL, of every context on @device. */
int vrt_context_wait_idle(const struct vrt_context *only, int device, int64_t timeout_ns);

/* One request, whose failure is told as "cannot @action on DEVICE: cause". */
int vrt_request(struct vrt_context *context, unsigned long code, void *arg, const char *action);
int vrt_refused(const struct vrt_context *context, int err, const char *action);

/* Drop a handle, by one of the VACCEL_IOCTL_*_DESTROY requests. */
void vrt_request_destroy(struct vrt_context *context, unsigned long code, uint32_t handle);

struct vrt_attachment *vrt_attachment_find(const struct vrt_attachments *attachments,
					   const struct vrt_context *context);
/* On failure the timeline or the binding is undone. */
int vrt_attachment_add(struct vrt_attachments *attachments, struct vrt_context *context,
		       uint32_t timeline, uint64_t addr);
void vrt_attachments_drop(struct vrt_attachments *attachments);

#endif
