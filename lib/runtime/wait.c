// SPDX-License-Identifier: MIT
#include <sched.h>
#include <stdlib.h>

#include "observer.h"
#include "sleep.h"
#include "stream.h"

/*
 * Sleeping and being woken cost some tens of microseconds, so a waiter looks for
 * that long first, and for longer at a stream of small commands that is about to
 * end. After a round trip's time it yields between looks: each takes a cache line
 * from the engine, which may also need this very CPU.
 */
#define SPIN_NS (3 * VRT_USEC)
#define YIELD_NS (40 * VRT_USEC)
#define STREAMING_NS (300 * VRT_USEC)
#define LOOKS_PER_CLOCK_READ 16

#define FEW_POINTS 8

static bool any_over(const struct vrt_point *points, size_t count, size_t *first)
{
	for (size_t i = 0; i < count; i++) {
		if (vrt_point_over(&points[i])) {
			*first = i;
			return true;
		}
	}
	return false;
}

/* Whether, at the pace kept since it was at @from, the timeline reaches the point in time. */
static bool ends_soon(const struct vrt_point *point, uint64_t from, int64_t elapsed)
{
	uint64_t done = min(vrt_timeline_value(point->timeline), point->value) - from;

	return elapsed < STREAMING_NS && (point->value - from) * elapsed < done * STREAMING_NS;
}

static bool spin(const struct vrt_point *points, size_t count, int64_t deadline, size_t *first)
{
	uint64_t from = vrt_timeline_value(points->timeline);
	int64_t start = vrt_now(), now = start;

	while (now < deadline && (now - start < YIELD_NS || ends_soon(points, from, now - start))) {
		bool eager = now - start < SPIN_NS;

		for (int i = eager ? LOOKS_PER_CLOCK_READ : 1; i; i--) {
			if (any_over(points, count, first))
				return true;
			cpu_relax();
		}
		if (!eager)
			sched_yield();
		now = vrt_now();
	}
	return false;
}

static int sleep_once(struct vrt_context *context, struct vaccel_wait *wait, int64_t deadline)
{
	int64_t until = vrt_sleep_deadline(deadline);
	int err;

	if (VRT_OBSERVED)
		until = min(until, vrt_deadline(VRT_SEC));
	wait->deadline_ns = until == VRT_NEVER ? -1 : until;
	vrt_unlock();
	err = vrt_backend->request(context->link, VACCEL_IOCTL_WAIT, wait);
	if (err == -ETIMEDOUT || err == -EINTR)
		err = vrt_keep_waiting(deadline);
	else if (err)
		vrt_refused(context, err, "wait");
	vrt_lock();
	return err;
}

/* The device's wait takes the handles of one context. */
static int name_points(struct vrt_context *context, const struct vrt_point *points,
		       struct vaccel_point *wanted, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		wanted[i] = (struct vaccel_point){ .point = points[i].value };
		VRT_TRY(vrt_timeline_handle_in(points[i].timeline, context, &wanted[i].timeline));
	}
	return 0;
}

static int sleep_on(const struct vrt_point *points, struct vaccel_point *wanted, size_t count,
		    int64_t deadline, size_t *first)
{
	VRT_AUTO struct vrt_context *context = vrt_get(points[0].timeline->context);
	struct vaccel_wait wait = {
		.points = (uintptr_t)wanted,
		.count = count,
		.stride = sizeof(*wanted),
		.flags = VACCEL_WAIT_ANY,
	};
	int err = 0;

	while (!err && !any_over(points, count, first)) {
		bool was_dead = context->dead;

		err = name_points(context, points, wanted, count);
		if (!err && deadline == VRT_NEVER)
			VRT_NOTIFY(sleep, points, count, &err);
		if (!err)
			err = sleep_once(context, &wait, deadline);
		/* A context that is destroyed meanwhile drops its attached timelines. */
		if (err == -ENOENT && context->dead != was_dead)
			err = 0;
	}
	VRT_NOTIFY(wake);
	return err != -EINTR && any_over(points, count, first) ? 0 : err;
}

static bool is_timeline(const struct vrt_point *hold, void *timeline)
{
	return hold->timeline == timeline;
}

bool vrt_is_held_by(const struct vrt_point *point, const struct vrt_timeline *hold)
{
	return vrt_visit_holds(point, is_timeline, (void *)hold);
}

static bool all_wait_for_this_callback(const struct vrt_point *points, size_t count)
{
	struct vrt_stream *stream = vrt_thread.callback_of;

	if (!stream)
		return false;
	for (size_t i = 0; i < count; i++)
		if (!vrt_is_held_by(&points[i], stream->callbacks.timeline))
			return false;
	return true;
}

int vrt_wait_any(const struct vrt_point *points, size_t count, int64_t deadline, size_t *first)
{
	struct vaccel_point few[FEW_POINTS], *wanted = few;
	bool over;
	int err;

	for (size_t i = 0; i < count; i++)
		VRT_NOTIFY(need, &points[i], !deadline);
	if (any_over(points, count, first))
		return 0;
	if (!deadline)
		return vrt_keep_waiting(deadline);
	if (all_wait_for_this_callback(points, count)) {
		VRT_NOTIFY(deadlock, points);
		return vrt_fail(-EDEADLK, "a callback cannot wait for %s, which waits for it",
				points->timeline->name);
	}

	vrt_unlock();
	over = spin(points, count, deadline, first);
	vrt_lock();
	if (over || any_over(points, count, first))
		return 0;

	if (count > FEW_POINTS)
		wanted = calloc(count, sizeof(*wanted));
	if (!wanted)
		return vrt_no_memory();
	err = sleep_on(points, wanted, count, deadline, first);
	if (wanted != few)
		free(wanted);
	return err;
}

int vrt_wait(const struct vrt_point *point, int64_t deadline)
{
	size_t first;

	return vrt_wait_any(point, 1, deadline, &first);
}

int vrt_observe(const struct vrt_point *point)
{
	if (!vrt_thread.internal_waits)
		VRT_NOTIFY(observe, point);
	if (point->timeline->stream)
		vrt_stream_retire(point->timeline->stream);
	return vrt_point_status(point);
}

int vrt_query(struct vrt_point point)
{
	VRT_NOTIFY(need, &point, true);
	/* "Not yet" is an answer and no failure, so it leaves the last error's text alone. */
	return vrt_point_over(&point) ? vrt_observe(&point) : -EAGAIN;
}

int vrt_synchronize(struct vrt_point point, int64_t timeout_ns)
{
	int err;

	vrt_get(point.timeline);
	err = vrt_wait(&point, vrt_deadline(timeout_ns)) ?: vrt_observe(&point);
	vrt_put(point.timeline);
	return err;
}

/* Each stream is read once in a search, however many waits lead to it. */
static bool visit_holds(const struct vrt_point *point, uint64_t search,
			bool (*visit)(const struct vrt_point *hold, void *data), void *data)
{
	struct vrt_stream *stream = point->timeline->stream;

	if (vrt_point_over(point))
		return false;
	if (!stream)
		return point->timeline->kind != VRT_TIMELINE_IMPORTED &&
		       (!visit || visit(point, data));
	if (stream->search != search) {
		stream->search = search;
		stream->searched = vrt_timeline_value(point->timeline);
	}
	while (stream->searched < point->value) {
		const struct vrt_point *awaited =
			&vrt_stream_slot(stream, ++stream->searched)->awaited;

		if (awaited->timeline && visit_holds(awaited, search, visit, data))
			return true;
	}
	return false;
}

bool vrt_visit_holds(const struct vrt_point *point,
		     bool (*visit)(const struct vrt_point *hold, void *data), void *data)
{
	static uint64_t searches;

	return visit_holds(point, ++searches, visit, data);
}
