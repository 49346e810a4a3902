// SPDX-License-Identifier: MIT
#include <sched.h>
#include <stdlib.h>

#include "backend/transport.h"
#include "backend/uring.h"
#include "doorbell.h"
#include "observer.h"
#include "sleep.h"
#include "stream.h"
#include "wait_hook.h"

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

/*
 * After a wait for many points by io_uring, this many of the others may stay armed for the next
 * one. They count against their contexts' limits.
 */
#define KEPT_WAKEUPS 128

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

/* For a caller that has been told "not yet", and may well ask again. */
static void let_engines_run(void)
{
	if (vrt_engines_share_cpu)
		sched_yield();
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
		bool eager = now - start < SPIN_NS && !vrt_engines_share_cpu;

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

/* When one step of a sleep ends, or -1 for never. */
static int64_t step_deadline(int64_t deadline)
{
	int64_t until = vrt_sleep_deadline(deadline);

	if (VRT_OBSERVED)
		until = min(until, vrt_deadline(VRT_SEC));
	return until == VRT_NEVER ? -1 : until;
}

static int sleep_once(struct vrt_context *context, struct vaccel_wait *wait, int64_t deadline)
{
	int err;

	wait->deadline_ns = step_deadline(deadline);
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
	return err;
}

static int sleep_by_request(const struct vrt_point *points, size_t count, int64_t deadline,
			    size_t *first)
{
	struct vaccel_point few[FEW_POINTS];
	struct vaccel_point *wanted = count > FEW_POINTS ? calloc(count, sizeof(*wanted)) : few;
	int err = wanted ? sleep_on(points, wanted, count, deadline, first) : vrt_no_memory();

	if (wanted != few)
		free(wanted);
	return err;
}

/* A pending arm at or before the point will do, so a loop of waits arms only what has changed. */
static void arm_wakeup(struct vrt_uring *uring, const struct vrt_point *point)
{
	struct vrt_timeline *timeline = point->timeline;

	if (timeline->armed_for == vrt_uring_wakeup_id(uring) &&
	    timeline->armed_at <= point->value && vrt_timeline_value(timeline) < timeline->armed_at)
		return;
	timeline->armed_for = vrt_uring_wakeup_id(uring);
	timeline->armed_at = point->value;
	vrt_uring_add_wakeup(uring, timeline->context->link->fd, timeline->handle, point->value);
}

/* Returns as vrt_wait_any(), unless it sets *@refusal to an error of io_uring's. */
static int sleep_by_uring(const struct vrt_point *points, size_t count, int64_t deadline,
			  size_t *first, int *refusal)
{
	struct vrt_uring *uring;
	int err = 0;

	*refusal = vrt_uring_get(&uring);
	if (*refusal)
		return 0;
	while (!err && !*refusal && !any_over(points, count, first)) {
		int result;

		if (deadline == VRT_NEVER)
			VRT_NOTIFY(sleep, points, count, &err);
		if (err)
			break;
		for (size_t i = 0; i < count; i++)
			arm_wakeup(uring, &points[i]);
		vrt_unlock();
		result = vrt_uring_sleep(uring, step_deadline(deadline));
		if (result == -ETIMEDOUT || result == -EINTR)
			err = vrt_keep_waiting(deadline);
		else
			*refusal = result;
		vrt_lock();
	}
	/* A wait that gives up keeps no arm. */
	vrt_uring_withdraw(uring, err || *refusal ? 0 : KEPT_WAKEUPS);
	vrt_uring_put(uring);
	return err;
}

static int sleep_until_any(const struct vrt_point *points, size_t count, int64_t deadline,
			   size_t *first)
{
	if (vrt_transport_is_uring(points->timeline->context->link, VRT_USE_WAIT, count)) {
		int refusal, err = sleep_by_uring(points, count, deadline, first, &refusal);

		if (!refusal)
			return err;
		/* The ioctl needs no descriptor and no arm, so it serves when those have run out. */
		vrt_transport_failed(refusal);
	}
	return sleep_by_request(points, count, deadline, first);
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
	bool over;
	int err;

	for (size_t i = 0; i < count; i++)
		VRT_NOTIFY(need, &points[i], !deadline);
	vrt_doorbells_flush();
	if (any_over(points, count, first))
		return 0;
	if (!deadline) {
		let_engines_run();
		return vrt_keep_waiting(deadline);
	}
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

	err = sleep_until_any(points, count, deadline, first);
	VRT_NOTIFY(wake);
	return err != -EINTR && any_over(points, count, first) ? 0 : err;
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
	vrt_doorbells_flush();
	if (vrt_point_over(&point))
		return vrt_observe(&point);
	let_engines_run();
	/* "Not yet" is an answer and no failure, so it leaves the last error's text alone. */
	return -EAGAIN;
}

int vrt_synchronize(struct vrt_point point, int64_t timeout_ns)
{
	int err;

	vrt_get(point.timeline);
	vrt_announce_wait();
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
