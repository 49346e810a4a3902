// SPDX-License-Identifier: MIT
/* The advisor's hooks into the runtime: which call each wait is part of, and what it protects. */
#include <string.h>

#include "advisor.h"
#include "device/compute/compute.h"
#include "observers/checker/front_end.h"
#include "observers/common/support.h"
#include "runtime/graph.h"
#include "runtime/observer.h"
#include "runtime/segment.h"
#include "runtime/wait_hook.h"

/* What a public call has to do with waiting. */
enum role {
	/* Between calls, or in one that runs callbacks. */
	NO_CALL,
	/* Whatever it learns of a stream, it may learn only by luck, as a query does. */
	POLLS,
	WAITS_ON_STREAM,
	SYNCHRONIZES,
	SYNCHRONIZES_DEVICE,
	COPIES,
};

/**
 * struct call - this thread's public call
 * @role: see there.
 * @is_unfinished: it has asked for a point, and not got it.
 * @has_waited: it has got a point, or has had none to wait for.
 * @is_new: the host had not waited for that before.
 * @downloads: it has queued a copy to pageable memory.
 * @line: of its waits, once @has_waited; or NULL.
 */
static __thread struct call {
	enum role role;
	bool is_unfinished;
	bool has_waited;
	bool is_new;
	bool downloads;
	struct vad_line *line;
} call;

/* See vaccel_check_set_wait_reason(). Its waits count as one, on @line once that is known. */
static __thread struct stated_wait {
	enum vaccel_wait_reason reason;
	bool is_counted;
	struct vad_line *line;
} stated;

static bool enabled;

static enum role role_of(const char *name)
{
	static const struct {
		const char *name;
		enum role role;
	} roles[] = {
		{ "vaccel_stream_wait_stream", WAITS_ON_STREAM },
		{ "vaccel_stream_wait_event", WAITS_ON_STREAM },
		{ "vaccel_stream_synchronize", SYNCHRONIZES },
		{ "vaccel_event_synchronize", SYNCHRONIZES },
		{ "vaccel_device_synchronize", SYNCHRONIZES_DEVICE },
		{ "vaccel_context_synchronize", SYNCHRONIZES_DEVICE },
		{ "vaccel_copy", COPIES },
		{ "vaccel_copy_async", COPIES },
		{ "vaccel_fill", COPIES },
		{ "vaccel_fill_async", COPIES },
		{ "vaccel_runner_run", NO_CALL },
	};

	for (size_t i = 0; i < ARRAY_SIZE(roles); i++)
		if (!strcmp(name, roles[i].name))
			return roles[i].role;
	return POLLS;
}

static struct vad_line *stated_line(const struct vad_position *awaited)
{
	static const enum vad_wait waits[] = {
		[VACCEL_WAIT_FOR_VALUE] = VAD_VALUE,
		[VACCEL_WAIT_FOR_DOWNLOAD] = VAD_DOWNLOAD,
		[VACCEL_WAIT_FOR_UPLOAD] = VAD_UPLOAD,
		[VACCEL_WAIT_FOR_SHAPE] = VAD_SHAPE,
	};

	if (!stated.is_counted && stated.reason != VACCEL_WAIT_FOR_LIBRARY)
		stated.line = vad_line_here(waits[stated.reason], awaited, -1);
	stated.is_counted = true;
	return stated.line;
}

/* The line of the call's waits, the first of which is for @awaited; NULL is for nothing. */
static struct vad_line *line_of_call(const struct vad_position *awaited)
{
	if (vrt_thread.internal_waits || (stated.reason && call.role == WAITS_ON_STREAM))
		return NULL;
	if (stated.reason)
		return stated_line(awaited);
	switch (call.role) {
	case WAITS_ON_STREAM:
		return vad_line_here(VAD_STREAM_WAIT, awaited, -1);
	case SYNCHRONIZES:
		return vad_line_here(VAD_SYNCHRONIZE, awaited, -1);
	case SYNCHRONIZES_DEVICE:
		return vad_line_here(VAD_DEVICE_SYNCHRONIZE, NULL,
				     awaited ? awaited->track->device : -1);
	default:
		return call.downloads ? vad_line_here(VAD_DOWNLOAD, awaited, -1) : NULL;
	}
}

static void wait_for(const struct vrt_point *point, struct vad_track *waiter)
{
	struct vad_position awaited;
	const bool is_known = vad_position_at(point, &awaited);

	if (!call.has_waited)
		call.line = line_of_call(is_known ? &awaited : NULL);
	call.has_waited = true;
	if (!is_known) {
		if (call.line)
			vad_refute_line(call.line);
		return;
	}
	call.is_new |= vad_known(NULL, VAD_REAL, awaited.track, VAD_WORK) <
		       awaited.points[VAD_WORK];
	vad_apply_wait(call.line, waiter, &awaited);
}

static void on_empty_wait(struct vrt_stream *stream __always_unused)
{
	if (!call.has_waited)
		call.line = line_of_call(NULL);
	call.has_waited = true;
}

static void on_enter(const char *name)
{
	call = (struct call){ .role = role_of(name) };
}

static void on_leave(const char *name __always_unused)
{
	const bool is_wait = call.role >= WAITS_ON_STREAM && call.role <= SYNCHRONIZES_DEVICE;

	if (is_wait || call.has_waited) {
		vrt_lock();
		if (!call.has_waited)
			call.line = line_of_call(NULL);
		/* It failed, or ran out of time, or was captured: what it stands for is unknown. */
		if (call.line && (!call.has_waited || call.is_unfinished))
			vad_refute_line(call.line);
		if (call.role != WAITS_ON_STREAM)
			vad_finish_host_wait(call.line, call.is_new);
		vrt_unlock();
	}
	call.role = NO_CALL;
}

/* Someone that the advisor cannot follow will learn that the point is over. */
static void on_escape(const struct vrt_point *point)
{
	struct vad_position position;

	if (vad_position_at(point, &position))
		vad_require_all(&position);
}

static void on_need(const struct vrt_point *point, bool polling)
{
	const struct vrt_stream *stream = point->timeline->stream;
	struct vad_track *track = vad_track_of(point->timeline);

	if (call.role == SYNCHRONIZES || call.role == SYNCHRONIZES_DEVICE)
		call.is_unfinished = true;
	/* A callback may do anything with what came before it, and the host with its results. */
	if (call.role == POLLS && !polling && track && stream &&
	    !STAILQ_EMPTY(&stream->callbacks.pending)) {
		vad_require_all(&track->now);
		vad_track_advance(track, track->offset + stream->tail, VAD_VISIBLE);
	}
}

static void on_observe(const struct vrt_point *point)
{
	struct vad_position position;

	call.is_unfinished = false;
	if (call.role == POLLS && vad_position_at(point, &position))
		vad_apply_query(&position);
	else if (call.role != POLLS && call.role != NO_CALL)
		wait_for(point, NULL);
}

/* A wait for a device is also one for its destroyed streams. */
static void on_synchronized(int device)
{
	for (size_t i = 0; i < vad_track_count; i++) {
		const struct vad_track *track = vad_tracks[i];

		if (track->device == device && !(track->source && track->source->stream) &&
		    vad_known(NULL, VAD_REAL, track, VAD_WORK) < track->now.points[VAD_WORK])
			vad_apply_wait(call.line, NULL, &track->now);
	}
}

/* Returns whether the host could use the command's memory unseen. */
static bool use_memory(struct vad_track *track, uint64_t point, const struct vrt_command *command)
{
	const bool is_recorded = command->sequence_count;
	const struct vrt_access *accesses = is_recorded ? command->sequence : command->accesses;
	const size_t count = is_recorded ? command->sequence_count : command->access_count;
	bool is_visible = false;

	for (size_t i = 0; i < count; i++)
		is_visible |= vad_access(track, point, &accesses[i]);
	for (size_t i = 0; command->stretch && i < command->stretch->count; i++)
		is_visible |= use_memory(track, point, &command->stretch->nodes[i]->command);
	return is_visible;
}

/* A collective is queued as a wait for its communicator, with accesses. */
static void submit_wait(struct vad_track *track, uint64_t point, const struct vrt_command *command)
{
	const enum vrt_timeline_kind kind = command->awaited.timeline->kind;

	if (kind == VRT_TIMELINE_GATE || kind == VRT_TIMELINE_CALLBACKS)
		return;
	wait_for(&command->awaited, track);
	track->last_wait = point;
	if (kind == VRT_TIMELINE_STREAM)
		return;
	use_memory(track, point, command);
	vad_track_advance(track, point, VAD_EXTERNAL);
}

static void submit_work(struct vad_track *track, uint64_t point, const struct vrt_command *command)
{
	/* A time measures whatever the waits before it have put there, or have got out of the way. */
	if (command->cmd.code == VACCEL_CMD_TIMESTAMP) {
		vad_require_all(&track->now);
		vad_require_synchronized();
		vad_track_advance(track, point, VAD_WORK);
		return;
	}
	if (command->cmd.code == VACCEL_CMD_COPY && command->access_count == 1 &&
	    command->accesses->mode == VDEV_READ)
		call.downloads = true;
	vad_track_advance(track, point, use_memory(track, point, command) ? VAD_VISIBLE : VAD_BUSY);
}

static void on_submit(struct vrt_stream *stream, struct vrt_command *command)
{
	struct vad_track *track = vad_track_of(stream->timeline);

	if (!track)
		return;
	/* A stream that was drained may pass to another thread. */
	if (track->queuer && track->queuer != &vrt_thread && vck_allows_one_thread(stream))
		vad_require(NULL, track, UINT64_MAX);
	track->queuer = &vrt_thread;
	if (command->awaited.timeline)
		submit_wait(track, track->offset + stream->tail + 1, command);
	else
		submit_work(track, track->offset + stream->tail + 1, command);
}

static void on_fork(void)
{
	enabled = false;
}

static bool is_set(const char *variable)
{
	const char *setting = vob_setting(variable);

	return setting && strcmp(setting, "0") != 0;
}

__attribute__((constructor)) static void start_advisor(void)
{
	static const struct vrt_observer advisor = {
		.enter = on_enter,
		.leave = on_leave,
		.forked = on_fork,
		.timeline_released = vad_track_release,
		.stream_killed = vad_pool_released,
		.submit = on_submit,
		.empty_wait = on_empty_wait,
		.unrecorded_wait = on_empty_wait,
		.need = on_need,
		.recorded = vad_keep_position,
		.synchronized = on_synchronized,
		.observe = on_observe,
		.escape = on_escape,
		.allocated = vad_allocated,
		.freed = vad_freed,
		.segment_released = vad_segment_released,
	};

	enabled = is_set("VACCEL_CHECK") && is_set("VACCEL_CHECK_ADVISE");
	if (enabled)
		vrt_observer_add(&advisor);
}

enum vaccel_wait_reason vaccel_check_set_wait_reason(enum vaccel_wait_reason reason)
{
	const enum vaccel_wait_reason old = stated.reason;

	if (reason == old || (unsigned int)reason > VACCEL_WAIT_FOR_SHAPE)
		return old;
	/* A front end may state a wait that a card would make, and make only an internal one. */
	if (enabled && old && !vrt_thread.internal_waits) {
		vrt_lock();
		stated_line(NULL);
		vrt_unlock();
	}
	stated = (struct stated_wait){ .reason = reason };
	if (reason > VACCEL_WAIT_FOR_LIBRARY)
		vrt_call_wait_hook();
	return old;
}
