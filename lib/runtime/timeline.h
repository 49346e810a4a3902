/* SPDX-License-Identifier: MIT */
/* Timelines, and how the host waits for their points and learns of them. */
#ifndef VRT_TIMELINE_H
#define VRT_TIMELINE_H

#include "context.h"

enum vrt_timeline_kind {
	VRT_TIMELINE_STREAM,
	VRT_TIMELINE_GATE,
	VRT_TIMELINE_CALLBACKS,
	VRT_TIMELINE_IMPORTED,
	VRT_TIMELINE_COLLECTIVES,
};

/**
 * struct vrt_timeline - a timeline of the device
 * @object: events and queued waits hold references, so it outlives its stream.
 * @context: where @handle is valid.
 * @state: mapped.
 * @stream: the stream that advances it, for as long as that has its queue.
 * @attachments: its handles in other contexts.
 * @failure: why the stream failed, once that was asked.
 * @checked: the checker's.
 * @armed_for: the vrt_uring_wakeup_id() of the last wait by io_uring that armed it.
 * @armed_at: the point that was armed.
 * @fenced: the last point that implicit synchronisation made a fence of.
 * @handle: the device's.
 * @kind: what advances it.
 * @name: for messages, such as "stream 3 of device 0".
 */
struct vrt_timeline {
	struct vrt_object object;
	struct vrt_context *context;
	const struct vaccel_timeline_state *state;
	struct vrt_stream *stream;
	struct vrt_attachments attachments;
	char *failure;
	void *checked;
	uint64_t armed_for;
	uint64_t armed_at;
	uint64_t fenced;
	uint32_t handle;
	enum vrt_timeline_kind kind;
	char name[64];
};

struct vrt_point {
	struct vrt_timeline *timeline;
	uint64_t value;
};

/* Take over a new handle, even on failure. */
int vrt_timeline_adopt(struct vrt_context *context, enum vrt_timeline_kind kind, uint32_t handle,
		       uint64_t state_offset, struct vrt_timeline **timeline);

/* A timeline that the host signals, to hold @stream back. */
int vrt_timeline_create(struct vrt_stream *stream, enum vrt_timeline_kind kind,
			struct vrt_timeline **timeline);
void vrt_timeline_signal(struct vrt_timeline *timeline, uint64_t value);
/* Fail its points that are not over. Streams that wait for them give the last error as the cause. */
void vrt_timeline_fail(struct vrt_timeline *timeline, int err);

/* Fetch and keep the text of a stream's failure. Call it before the queue is destroyed. */
void vrt_timeline_ask_why(struct vrt_timeline *timeline);

/* Its handle in @context, which is made at first use. */
int vrt_timeline_handle_in(struct vrt_timeline *timeline, struct vrt_context *context,
			   uint32_t *handle);

/* Replace a point that holds a reference, or none if its timeline is NULL. */
static inline void vrt_point_set(struct vrt_point *point, struct vrt_point to)
{
	if (to.timeline)
		vrt_get(to.timeline);
	vrt_put(point->timeline);
	*point = to;
}

static inline uint64_t vrt_timeline_value(const struct vrt_timeline *timeline)
{
	/* Pairs with the device's release of the value, after the work and any error. */
	return __atomic_load_n(&timeline->state->value, __ATOMIC_ACQUIRE);
}

static inline bool vrt_point_over(const struct vrt_point *point)
{
	return vrt_timeline_value(point->timeline) >= point->value;
}

/* Of a point that is over: 0, or its failure with the last error set. */
int vrt_point_status(const struct vrt_point *point);

/*
 * Wait, without the lock, until a point has succeeded or failed. The caller holds references to the
 * timelines. The checker takes no order from this, until vrt_observe() is called.
 */
int vrt_wait(const struct vrt_point *point, int64_t deadline);
int vrt_wait_any(const struct vrt_point *points, size_t count, int64_t deadline, size_t *first);

/* Tell the program that a point is over, and return its status. */
int vrt_observe(const struct vrt_point *point);

/* The program's two ways to learn of a point. */
int vrt_query(struct vrt_point point);
int vrt_synchronize(struct vrt_point point, int64_t timeout_ns);

/* Add 1 to @eventfd when the point is over. */
int vrt_arm(const struct vrt_point *point, int eventfd);

/*
 * Call @visit for the gates and callbacks that @point still waits for, until it
 * returns true. With no @visit, say whether there are any.
 */
bool vrt_visit_holds(const struct vrt_point *point,
		     bool (*visit)(const struct vrt_point *hold, void *data), void *data);

/* Whether @point still waits for a given gate, or for a given stream's callbacks. */
bool vrt_is_held_by(const struct vrt_point *point, const struct vrt_timeline *hold);

#endif
