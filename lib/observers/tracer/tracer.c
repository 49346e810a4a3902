// SPDX-License-Identifier: MIT
/*
 * The tracer: an observer that records what ran when, for a trace viewer.
 *
 * It gives each command a place for the device's timestamps, in a ring beside the stream's own. The
 * timestamps become events when the program waits, or when their place is needed again. Each
 * stream, engine and thread has a track, and arrows join waits to what they waited for. ranges.c
 * adds the program's own annotations, events.c writes the log, and `vaccel trace` merges all
 * processes' events.
 */
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vaccel/trace.h>

#include "events.h"
#include "observers/common/support.h"
#include "replay.h"
#include "runtime/observer.h"
#include "runtime/sleep.h"
#include "runtime/stream.h"

#define MAX_NESTED_CALLS 16
#define MAX_ENGINES 64

enum rank {
	STREAM_RANK = 1,
	ENGINE_RANK
};

/**
 * struct queued - a command in a stream's ring
 * @name: quoted; NULL once the command is drawn.
 * @is_wait: it uses no engine.
 * @middle: once it is drawn, a time inside its slice; 0 if it never ran.
 * @head: the arrow that ends at it, or 0.
 * @tails: the arrows that leave it, until it is drawn.
 * @tail_count: how many.
 * @collective: if it is one, more arguments for its slice, each after a comma.
 * @replay: its nodes, if it replays a graph.
 */
struct queued {
	char *name;
	bool is_wait;
	uint64_t middle;
	uint64_t head;
	uint64_t *tails;
	size_t tail_count;
	char *collective;
	struct vtr_replay *replay;
};

/**
 * struct track - a stream that was given work
 * @timeline: the key; first for that reason.
 * @node: among the busy tracks, while @drawn is less than @queued.
 * @profiles: where the device stamps; NULL once the stream is killed.
 * @id: in the events.
 * @depth: of both rings.
 * @queued: the last point with an entry.
 * @drawn: the last that has become an event.
 * @drawn_until: when its slice ends.
 * @entries: the ring.
 */
struct track {
	const struct vrt_timeline *timeline;
	LIST_ENTRY(track) node;
	struct vrt_pinned *profiles;
	int id;
	uint64_t depth;
	uint64_t queued;
	uint64_t drawn;
	uint64_t drawn_until;
	struct queued entries[];
};

static struct engine {
	int id;
	uint64_t drawn_until;
} engines[VACCEL_MAX_DEVICES][MAX_ENGINES];

static bool enabled, draws_all_calls;
static void *tracks;
static LIST_HEAD(, track) busy;

static __thread struct {
	int64_t starts[MAX_NESTED_CALLS];
	unsigned int depth;
	bool has_waited;
} calls;

static int compare_tracks(const void *left, const void *right)
{
	uintptr_t a = *(const uintptr_t *)left, b = *(const uintptr_t *)right;

	return (a > b) - (a < b);
}

static struct track *find_track(const struct vrt_timeline *timeline)
{
	struct track **found = tfind((const void *)&timeline, &tracks, compare_tracks);

	return found ? *found : NULL;
}

static struct track *track_of(struct vrt_stream *stream)
{
	struct track *track = find_track(stream->timeline);

	if (track)
		return track;
	track = vob_zalloc(sizeof(*track) + stream->options.depth * sizeof(struct queued));
	track->timeline = stream->timeline;
	track->depth = stream->options.depth;
	track->id = vtr_new_track(stream->timeline->name, STREAM_RANK);
	if (vrt_pinned_create(stream->context, track->depth * sizeof(struct vaccel_profile),
			      &track->profiles) ||
	    !tsearch(track, &tracks, compare_tracks))
		vob_fatal("cannot trace %s: %s", stream->timeline->name, vaccel_last_error());
	return track;
}

static struct queued *entry_at(struct track *track, uint64_t point)
{
	return &track->entries[(point - 1) % track->depth];
}

static struct vaccel_profile *profile_at(const struct track *track, uint64_t point)
{
	return (struct vaccel_profile *)track->profiles->data + (point - 1) % track->depth;
}

/*
 * Slices on a track cannot overlap, but an engine may put a long command aside for
 * another. Its track then shows the last stretch; the stream's shows the whole.
 */
static void draw_on_engines(const struct track *track, const char *name,
			    const struct vaccel_profile *profile)
{
	int device = track->timeline->context->device;
	char text[128];

	for (uint64_t left = profile->engines; left; left &= left - 1) {
		struct engine *engine = &engines[device][__ffs64(left)];
		uint64_t start = max(engine->drawn_until, (uint64_t)profile->start_ns);

		if (!engine->id) {
			snprintf(text, sizeof(text), "engine %d of device %d", (int)__ffs64(left),
				 device);
			engine->id = vtr_new_track(text, ENGINE_RANK);
		}
		if (start >= profile->end_ns)
			continue;
		snprintf(text, sizeof(text), "\"stream\":\"%s\"", track->timeline->name);
		vtr_emit_slice(engine->id, "engine", name, start, profile->end_ns, text);
		engine->drawn_until = profile->end_ns;
	}
}

/* A replay's nodes are drawn inside its slice, which begins at @start. */
static void draw_nodes(struct track *track, const struct vtr_replay *replay, uint64_t start)
{
	char args[32];

	for (uint32_t i = 0; i < replay->node_count; i++) {
		struct vaccel_profile profile = vtr_replay_profile(replay, i);

		start = max(start, (uint64_t)profile.start_ns);
		if (start >= profile.end_ns)
			continue;
		snprintf(args, sizeof(args), "\"busy_ns\":%llu", profile.busy_ns);
		vtr_emit_slice(track->id, "node", replay->nodes[i].name, start, profile.end_ns,
			       args);
		draw_on_engines(track, replay->nodes[i].name, &profile);
		start = profile.end_ns;
	}
}

/* A command that was cancelled, or is behind one that failed, has no stamps. */
static void draw_next(struct track *track)
{
	const struct vaccel_profile *profile = profile_at(track, ++track->drawn);
	struct queued *entry = entry_at(track, track->drawn);
	uint64_t start = max(track->drawn_until, (uint64_t)profile->start_ns), middle = 0;
	char args[512];

	if (profile->end_ns) {
		track->drawn_until = max(start + 2, (uint64_t)profile->end_ns);
		middle = (start + track->drawn_until) / 2;
		snprintf(args, sizeof(args), "\"point\":%" PRIu64 ",\"busy_ns\":%llu%s",
			 track->drawn, profile->busy_ns, entry->collective ?: "");
		vtr_emit_slice(track->id, entry->is_wait ? "wait" : "stream", entry->name, start,
			       track->drawn_until, args);
		for (size_t i = 0; i < entry->tail_count; i++)
			vtr_emit_arrow_tail(track->id, entry->tails[i], middle);
		if (entry->head)
			vtr_emit_arrow_head(track->id, entry->head, track->drawn_until);
		if (entry->replay)
			draw_nodes(track, entry->replay, start);
		else if (!entry->is_wait && !entry->collective)
			draw_on_engines(track, entry->name, profile);
	}
	vtr_replay_free(entry->replay);
	free(entry->name);
	free(entry->tails);
	free(entry->collective);
	*entry = (struct queued){ .middle = middle };
	if (track->drawn == track->queued)
		LIST_REMOVE(track, node);
}

/* In the order in which they ended, for the engines' tracks. */
static void draw_completed(void)
{
	for (;;) {
		struct track *track, *first = NULL;

		LIST_FOREACH(track, &busy, node)
			if (vrt_timeline_value(track->timeline) > track->drawn &&
			    (!first || profile_at(track, track->drawn + 1)->end_ns <
					       profile_at(first, first->drawn + 1)->end_ns))
				first = track;
		if (!first)
			return;
		draw_next(first);
	}
}

/* There is no arrow from a gate, from another process, or from work a whole ring ago. */
static uint64_t arrow_from(const struct vrt_point *awaited)
{
	struct track *track = find_track(awaited->timeline);
	struct queued *entry;
	uint64_t arrow;

	if (!track || awaited->value > track->queued ||
	    awaited->value + track->depth <= track->queued)
		return 0;
	entry = entry_at(track, awaited->value);
	arrow = vtr_new_arrow();
	if (entry->name) {
		entry->tails = vob_resize(entry->tails, entry->tail_count + 1, sizeof(arrow));
		entry->tails[entry->tail_count++] = arrow;
	} else if (entry->middle) {
		vtr_emit_arrow_tail(track->id, arrow, entry->middle);
	} else {
		return 0;
	}
	return arrow;
}

/* The stream's track, or NULL while events go nowhere and it has nothing left to draw. */
static struct track *track_to_extend(struct vrt_stream *stream)
{
	struct track *track = vtr_events_on() ? track_of(stream) : find_track(stream->timeline);

	if (!track || (!vtr_events_on() && track->drawn == track->queued))
		return NULL;
	/* Skip the commands that were queued meanwhile. */
	if (track->queued != stream->tail) {
		memset(track->entries, 0, track->depth * sizeof(*track->entries));
		track->queued = track->drawn = stream->tail;
	}
	return track;
}

/* A collective's communicator, and its number among this rank's calls there. */
static char *describe_collective(const struct vrt_point *job)
{
	char *on = vtr_quote(job->timeline->name);
	char *args = vob_format(",\"on\":%s,\"number\":%" PRIu64, on, job->value);

	free(on);
	return args;
}

static void on_submit(struct vrt_stream *stream, struct vrt_command *command)
{
	const struct vrt_timeline *awaited = command->awaited.timeline;
	struct track *track = track_to_extend(stream);
	struct vaccel_profile *profile;
	struct queued *entry;
	char name[128];

	if (!track)
		return;
	if (track->queued - track->drawn == track->depth)
		draw_completed();
	if (track->queued++ == track->drawn)
		LIST_INSERT_HEAD(&busy, track, node);
	entry = entry_at(track, track->queued);
	if (vrt_is_only_wait(command)) {
		snprintf(name, sizeof(name), "wait for %s", awaited->name);
		*entry = (struct queued){ vtr_quote(name), true,
					  .head = arrow_from(&command->awaited) };
	} else {
		*entry = (struct queued){ .name = vtr_quote(vrt_thread.label ?: command->name) };
		if (awaited)
			entry->collective = describe_collective(&command->awaited);
	}
	if (command->stretch && command->cmd.code == VACCEL_CMD_CALL)
		entry->replay = vtr_replay_create(stream, command);
	profile = profile_at(track, track->queued);
	*profile = (struct vaccel_profile){ 0 };
	command->cmd.profile = (uintptr_t)profile;
}

static void on_observe(const struct vrt_point *point __always_unused)
{
	draw_completed();
	calls.has_waited = true;
}

static void on_stream_killed(struct vrt_stream *stream)
{
	struct track *track = find_track(stream->timeline);

	if (!track)
		return;
	draw_completed();
	while (track->drawn < track->queued)
		draw_next(track);
	vrt_put(track->profiles);
	track->profiles = NULL;
}

static void on_timeline_released(struct vrt_timeline *timeline)
{
	struct track *track = find_track(timeline);

	if (track)
		tdelete(track, &tracks, compare_tracks);
	free(track);
}

static void on_enter(const char *call __always_unused)
{
	if (calls.depth < MAX_NESTED_CALLS)
		calls.starts[calls.depth] = vrt_now();
	calls.depth++;
}

/* A framework reads and sets its thread's device and stream around every operator, as guards do. */
static bool is_get_or_set(const char *call)
{
	static const char *const parts[] = { "_get_",  "vaccel_set_", "_set_current",
					     "guard_", "_from_id",    "_count" };

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (strstr(call, parts[i]))
			return true;
	return false;
}

/* Writing after each wait leaves little to lose if the program crashes. */
static void on_leave(const char *call)
{
	int saved_errno = errno;
	char name[64];

	/* The tracer may have been started during the call. */
	if (!calls.depth || --calls.depth >= MAX_NESTED_CALLS || !vtr_events_on())
		return;
	if (draws_all_calls || !is_get_or_set(call)) {
		snprintf(name, sizeof(name), "\"%s\"", call);
		vtr_emit_slice(vtr_thread_track(), "host", name, calls.starts[calls.depth],
			       vrt_now(), "");
	}
	if (calls.has_waited)
		vtr_events_flush();
	calls.has_waited = false;
	errno = saved_errno;
}

static void on_fork(void)
{
	enabled = false;
}

static void enable(void)
{
	static const struct vrt_observer tracer = {
		.enter = on_enter,
		.leave = on_leave,
		.forked = on_fork,
		.timeline_released = on_timeline_released,
		.stream_killed = on_stream_killed,
		.submit = on_submit,
		.observe = on_observe,
		.joined = vtr_name_rank,
	};
	const char *all_calls = vob_setting("VACCEL_TRACE_ALL_CALLS");

	if (enabled)
		return;
	enabled = true;
	draws_all_calls = all_calls && strcmp(all_calls, "0") != 0;
	vrt_observer_add(&tracer);
}

__attribute__((constructor)) static void start_tracer(void)
{
	const char *path = vob_setting("VACCEL_TRACE");

	if (path) {
		vtr_events_start(path);
		enable();
	}
}

int vaccel_trace_start(const char *path)
{
	int err;

	VRT_CALL();
	VRT_NEED(path);
	draw_completed();
	err = vtr_timeline_open(path);
	if (err == -EBUSY)
		return vrt_fail(err, "this process is writing a timeline already");
	if (err)
		return vrt_fail(err, "cannot write %s: %s", path, strerror(-err));
	enable();
	return 0;
}

int vaccel_trace_stop(void)
{
	int err;

	VRT_CALL();
	draw_completed();
	err = vtr_timeline_close();
	if (err == -EINVAL)
		return vrt_fail(err, "this process is writing no timeline");
	return err ? vrt_fail(err, "cannot write the timeline: %s", strerror(-err)) : 0;
}

__attribute__((destructor)) static void finish_tracer(void)
{
	if (!enabled)
		return;
	vrt_lock();
	draw_completed();
	vrt_unlock();
	vtr_events_flush();
	vtr_timeline_close();
}
