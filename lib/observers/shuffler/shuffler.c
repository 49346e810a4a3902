// SPDX-License-Identifier: MIT
/*
 * The shuffler: an observer that runs a program under legal but hostile schedules.
 *
 * It holds back the doorbell, so the device is told of no command until someone depends on it. Then
 * it publishes commands one at a time, and waits for each, until the needed point is reached. The
 * seed alone decides the order, which favours what was queued last: a consumer overtakes a producer
 * that it forgot to wait for.
 */
#include <stdlib.h>

#include "observers/common/support.h"
#include "runtime/observer.h"
#include "runtime/stream.h"

/* Past these limits held work is run, so that freed memory and destroyed streams are reclaimed. */
#define MAX_HELD_COMMANDS 512
#define MAX_HELD_STREAMS 64
/* One poll in this many finds its point done. */
#define POLLS_PER_ANSWER 4

/* Which stream runs next. NEWEST is listed twice, so that it is chosen half of the time. */
enum policy {
	NEWEST,
	NEWEST_AGAIN,
	STICKY,
	UNIFORM,
	POLICIES
};

/* Streams with commands that the device has not been told of; the last used is last. */
static struct vrt_stream **held;
static size_t held_count;
static uint64_t state;

static uint64_t choose(uint64_t choices)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 33) % choices;
}

static void forget(struct vrt_stream *stream)
{
	size_t kept = 0;

	for (size_t i = 0; i < held_count; i++)
		if (held[i] != stream)
			held[kept++] = held[i];
	held_count = kept;
}

static void publish(struct vrt_stream *stream, uint64_t tail)
{
	vrt_stream_publish(stream, tail);
	if (tail == stream->tail)
		forget(stream);
}

/* A stream that waits for a callback is never chosen, since that ends in its own time. */
static bool can_step(const struct vrt_stream *stream)
{
	const struct vrt_point *awaited = &vrt_stream_slot(stream, stream->published + 1)->awaited;

	if (vrt_timeline_value(stream->timeline) < stream->published)
		return false;
	return !awaited->timeline ||
	       (awaited->timeline->kind != VRT_TIMELINE_CALLBACKS && vrt_point_over(awaited));
}

/* The command needs nothing of the host, so the lock can be kept while it runs. */
static void step(struct vrt_stream *stream)
{
	struct vaccel_point point = { stream->published + 1, stream->timeline->handle, 0 };
	struct vaccel_wait wait = {
		.points = (uintptr_t)&point,
		.deadline_ns = -1,
		.count = 1,
		.stride = sizeof(point),
	};

	publish(stream, point.point);
	while (vrt_backend->request(stream->context->link, VACCEL_IOCTL_WAIT, &wait) == -EINTR)
		;
}

/* Run one command, if any can run. @preferred is where a sticky choice starts to look. */
static bool step_any(enum policy policy, uint64_t preferred)
{
	size_t start = policy == UNIFORM ? choose(UINT32_MAX) : policy == STICKY ? preferred : 0;

	for (size_t i = 0; i < held_count; i++) {
		struct vrt_stream *stream = held[held_count - 1 - (start + i) % held_count];

		if (can_step(stream)) {
			step(stream);
			return true;
		}
	}
	return false;
}

/* Publish a point and all that it waits for, without waiting: a gate or callback blocks it. */
static void publish_through(const struct vrt_point *point)
{
	struct vrt_stream *stream = point->timeline->stream;
	uint64_t from;

	if (!stream || stream->published >= point->value)
		return;
	from = stream->published + 1;
	publish(stream, point->value);
	for (uint64_t n = from; n <= point->value; n++)
		if (vrt_stream_slot(stream, n)->awaited.timeline)
			publish_through(&vrt_stream_slot(stream, n)->awaited);
}

static void on_need(const struct vrt_point *point, bool polling)
{
	const struct vrt_stream *stream = point->timeline->stream;
	uint64_t preferred;
	enum policy policy;

	if (!stream || stream->published >= point->value || (polling && choose(POLLS_PER_ANSWER)))
		return;
	policy = choose(POLICIES);
	preferred = choose(UINT32_MAX);
	while (stream->published < point->value && step_any(policy, preferred))
		;
	publish_through(point);
}

static bool holds_too_much(void)
{
	uint64_t commands = 0;

	for (size_t i = 0; i < held_count; i++)
		commands += held[i]->tail - held[i]->published;
	return commands > MAX_HELD_COMMANDS || held_count > MAX_HELD_STREAMS;
}

static void on_queued(struct vrt_stream *stream)
{
	forget(stream);
	held = vob_resize(held, held_count + 1, sizeof(struct vrt_stream *));
	held[held_count++] = stream;
	while (holds_too_much() && step_any(UNIFORM, 0))
		;
}

__attribute__((constructor)) static void start_shuffler(void)
{
	static const struct vrt_observer shuffler = {
		.stream_killed = forget,
		.queued = on_queued,
		.need = on_need,
	};
	const char *seed = vob_setting("VACCEL_SHUFFLE");
	char *end;

	if (!seed)
		return;
	state = strtoull(seed, &end, 0);
	if (*end)
		vob_fatal("VACCEL_SHUFFLE is \"%s\", which is no whole number", seed);
	/* Seeds that are close must not start alike. */
	state = (state ^ state >> 31) * 0x9e3779b97f4a7c15;
	state ^= state >> 29;
	vrt_hold_doorbells = true;
	vrt_observer_add(&shuffler);
}
