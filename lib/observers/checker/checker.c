// SPDX-License-Identifier: MIT
/* The checker's hooks into the runtime: where order comes from. */
#include <string.h>
#include <vaccel/check.h>

#include "check_log.h"
#include "front_end.h"
#include "observers/common/support.h"
#include "runtime/observer.h"
#include "replay.h"

static bool enabled;

/* The work of each device's destroyed streams, which only a wait for the device observes. */
static struct vck_clock *orphans[VACCEL_MAX_DEVICES];

static void observe_tick(struct vck_timeline *timeline, uint64_t point)
{
	timeline->observed = max(timeline->observed, point);
	vck_unwatch_until(timeline, point);
}

static void on_observe(const struct vrt_point *point)
{
	struct vck_timeline *timeline = vck_timeline_of(point->timeline);

	if (point->value <= timeline->observed)
		return;
	vck_clock_visit(vck_clock_at(timeline, point->value), observe_tick);
	observe_tick(timeline, point->value);
}

static void on_synchronized(int device)
{
	vck_clock_visit(orphans[device], observe_tick);
	vck_clock_put(orphans[device]);
	orphans[device] = NULL;
}

static void on_stream_killed(struct vrt_stream *stream)
{
	struct vrt_point tail = vrt_stream_tail(stream);

	if (stream->context->dead)
		on_observe(&tail);
	else
		vck_clock_add(&orphans[stream->context->device], vck_timeline_of(tail.timeline),
			      tail.value);
}

/*
 * The host may learn of the point through its descriptor, and then pass the memory to a system
 * call, which protected pages would fail. So stop guarding all work before the point.
 */
static void on_escape(const struct vrt_point *point)
{
	vck_clock_add(&vck_escaped, vck_timeline_of(point->timeline), point->value);
	vck_clock_visit(vck_escaped, vck_unwatch_until);
}

/* A gate only decides the timing, so it orders nothing. Nor does a wait for other ranks. */
static void order_wait(struct vck_timeline *stream, uint64_t from, const struct vrt_point *awaited)
{
	if (awaited->timeline->kind == VRT_TIMELINE_IMPORTED)
		vck_order_after_clock(stream, from, vck_escaped);
	else if (awaited->timeline->kind != VRT_TIMELINE_GATE &&
		 awaited->timeline->kind != VRT_TIMELINE_COLLECTIVES)
		vck_order_after(stream, from, vck_timeline_of(awaited->timeline), awaited->value);
}

static void warn(enum vck_kind kind, const char *action, const struct vrt_stream *stream)
{
	const struct vck_reported_access reported = {
		.action = action,
		.stream = stream ? stream->timeline->name : NULL,
		.site = vck_site_here(),
	};

	vck_report(&(struct vck_finding){ kind, .accesses = { reported } });
}

/* All front ends share a default stream, so the caller's front end decides for that one. */
bool vck_allows_one_thread(const struct vrt_stream *stream)
{
	return stream->options.flags & VACCEL_STREAM_ONE_THREAD ||
	       (stream->role == VRT_STREAM_DEFAULT &&
		vck_property_of(vck_site_front_end(vck_site_here()), VACCEL_CHECK_ONE_THREAD));
}

static void on_submit(struct vrt_stream *stream, struct vrt_command *command)
{
	struct vck_timeline *timeline = vck_timeline_of(stream->timeline);

	vck_note_activity();
	vck_count_command(stream, command);
	/* A stream that was drained first has been handed over, not shared. */
	if (timeline->thread != &vrt_thread && timeline->observed < stream->tail &&
	    vck_allows_one_thread(stream))
		warn(VCK_SHARED_STREAM, "work from a second thread", stream);
	timeline->thread = &vrt_thread;

	if (command->awaited.timeline)
		order_wait(timeline, stream->tail + 1, &command->awaited);
	if (command->access_count)
		vck_check_command(stream, command, true);
	if (command->stretch)
		vck_check_stretch(stream, command->stretch);
}

static void on_refused(struct vrt_stream *stream, const struct vrt_command *command)
{
	vck_check_command(stream, command, false);
}

static void on_unrecorded_wait(struct vrt_stream *stream)
{
	if (!vrt_thread.internal_waits)
		warn(VCK_UNRECORDED_EVENT, "wait", stream);
}

static void on_recorded(const struct vrt_point *point, bool held)
{
	vck_keep_epoch(vck_timeline_of(point->timeline), point->value, held);
}

static void on_callback_returned(const struct vrt_point *released)
{
	vck_note_activity();
	vck_timeline_of(released->timeline)->observed = released->value;
	vck_watch_after_callback();
}

static void on_fork(void)
{
	vck_watch_abandon();
	vck_user_buffers_abandon();
	enabled = false;
}

__attribute__((constructor)) static void start_checker(void)
{
	static const struct vrt_observer checker = {
		.forked = on_fork,
		.context_created = vck_count_process,
		.timeline_released = vck_timeline_detach,
		.stream_killed = on_stream_killed,
		.submit = on_submit,
		.refused = on_refused,
		.unrecorded_wait = on_unrecorded_wait,
		.sleep = vck_sleep,
		.wake = vck_wake,
		.deadlock = vck_refused_wait,
		.recorded = on_recorded,
		.synchronized = on_synchronized,
		.observe = on_observe,
		.escape = on_escape,
		.callback_returned = on_callback_returned,
		.node_captured = vck_node_captured,
		.graph_captured = vck_graph_captured,
		.graph_launching = vck_graph_launching,
		.graph_released = vck_graph_released,
		.joined = vck_note_rank,
		.locate = vck_locate_for_ranks,
		.ranks_disagree = vck_ranks_disagree,
		.stuck_on = vck_stuck_on,
		.allocated = vck_allocated,
		.cached = vck_cached,
		.freed = vck_freed,
		.segment_released = vck_segment_released,
		.user_buffer_submitted = vck_user_buffer_submitted,
		.user_buffers_released = vck_user_buffers_released,
	};
	const char *setting = vob_setting("VACCEL_CHECK");

	enabled = setting && strcmp(setting, "0") != 0;
	if (!enabled)
		return;
	vck_report_start();
	vck_prepare_sites();
	vrt_spaced_allocations = true;
	vrt_quiet_about_stale_addresses = true;
	vrt_observer_add(&checker);
}

__attribute__((destructor)) static void finish_checker(void)
{
	if (!enabled)
		return;
	vrt_lock();
	vck_watch_compare_all();
	vck_report_leaks();
	vrt_unlock();
}

static int need_checker(void)
{
	if (enabled)
		return 0;
	return vrt_fail(-EOPNOTSUPP, "the checker is off: run the program under vaccel check");
}

int vaccel_check_flush(unsigned int *findings)
{
	VRT_CALL();
	VRT_NEED(findings);
	VRT_TRY(need_checker());
	vck_find_logs();
	vck_watch_compare_all();
	*findings = vck_report_reset();
	return 0;
}

int vaccel_check_pool_take(const void *ptr, size_t size)
{
	VRT_CALL();
	VRT_TRY(need_checker());
	return size ? vck_suballocation_take((uintptr_t)ptr, size) : 0;
}

int vaccel_check_pool_return(const void *ptr)
{
	VRT_CALL();
	VRT_TRY(need_checker());
	return vck_suballocation_return((uintptr_t)ptr);
}

int vaccel_check_graph_output(vaccel_graph_t handle, uint64_t launch, const void *ptr)
{
	VRT_CALL();
	const struct vrt_graph *graph = vrt_handle_find(handle, VRT_GRAPH);

	VRT_TRY(need_checker());
	if (!graph)
		return -EBADF;
	vck_check_graph_output(graph, launch, (uintptr_t)ptr);
	return 0;
}

vaccel_site_t vaccel_check_site(void)
{
	struct vck_site *site;

	if (!enabled)
		return 0;
	vrt_lock();
	site = vck_site_for_gradient();
	vrt_unlock();
	return (uintptr_t)site;
}

vaccel_site_t vaccel_check_set_forward_site(vaccel_site_t site)
{
	struct vck_site *old = vck_forward_site;

	vck_forward_site = (struct vck_site *)(uintptr_t)site;
	return (uintptr_t)old;
}

int vaccel_check_register(const char *front_end, enum vaccel_check_property property,
			  const char *value)
{
	VRT_NEED(value);
	if (property < VACCEL_CHECK_NATIVE_FILES || property > VACCEL_CHECK_WORK_OBJECTS)
		return vrt_fail(-EINVAL, "unknown property %d", property);
	if (property == VACCEL_CHECK_PYTHON_PACKAGE && !strchr(value, '/'))
		return vrt_fail(-EINVAL, "\"%s\" is not PACKAGE/FILE", value);
	return vck_property_add(front_end, property, value);
}
