// SPDX-License-Identifier: MIT
#include "event.h"

#include <stdlib.h>
#include <string.h>
#include <vaccel/event.h>

#include "observer.h"
#include "sleep.h"
#include "stream.h"

static void set_record(struct vrt_event *event, struct vrt_point record, struct vrt_pinned *stamp)
{
	if (event->record.timeline)
		VRT_NOTIFY(recorded, &event->record, false);
	if (record.timeline)
		VRT_NOTIFY(recorded, &record, true);
	vrt_point_set(&event->record, record);
	vrt_put(event->stamp);
	event->stamp = stamp ? vrt_get(stamp) : NULL;
	if (event->capture) {
		vrt_put(event->capture);
		free(event->position.last);
		event->capture = NULL;
		event->position = (struct vrt_position){ 0 };
	}
}

static void release_event(struct vrt_object *object)
{
	set_record((struct vrt_event *)object, (struct vrt_point){ 0 }, NULL);
	free(object);
}

int vrt_event_create(unsigned int flags, struct vrt_point record, vaccel_event_t *handle)
{
	VRT_AUTO struct vrt_event *event = vrt_new(sizeof(*event), release_event);

	if (!event)
		return -ENOMEM;
	event->flags = flags;
	set_record(event, record, NULL);
	VRT_TRY(vrt_handle_open(&event->object, VRT_EVENT));
	*handle = event->object.handle;
	return 0;
}

static int check_host_use(const struct vrt_event *event)
{
	if (event->capture)
		return vrt_capture_refuse(event->capture, VACCEL_CAPTURE_ERROR_CAPTURED_EVENT,
					  "a query or wait by the host");
	return event->record.timeline ?
		       vrt_forbid_unsafe("a query of an event, or a wait for one") :
		       0;
}

int vrt_event_get_record(vaccel_event_t handle, struct vrt_point *record)
{
	const struct vrt_event *event = vrt_handle_find(handle, VRT_EVENT);

	if (!event)
		return -EBADF;
	VRT_TRY(check_host_use(event));
	*record = event->record;
	return 0;
}

int vaccel_event_create(unsigned int flags, vaccel_event_t *event)
{
	VRT_CALL();
	VRT_NEED(event);
	VRT_TRY(vrt_check_flags(flags, VACCEL_EVENT_TIMING | VACCEL_EVENT_EXTERNAL));
	return vrt_event_create(flags, (struct vrt_point){ 0 }, event);
}

int vaccel_event_destroy(vaccel_event_t handle)
{
	VRT_CALL();
	struct vrt_event *event = vrt_handle_find(handle, VRT_EVENT);

	if (!event)
		return -EBADF;
	vrt_handle_close(&event->object);
	return 0;
}

/* Each record gets its own timestamp memory: an earlier one, on another stream, may run later. */
static int queue_stamp(struct vrt_stream *stream, struct vrt_pinned **stamp)
{
	struct vrt_command command = { .cmd.code = VACCEL_CMD_TIMESTAMP, .name = "timestamp" };

	VRT_TRY(vrt_pinned_create(stream->context, sizeof(uint64_t), stamp));
	command.cmd.timestamp.dst = (uintptr_t)(*stamp)->data;
	command.held = *stamp;
	return vrt_submit(stream, &command);
}

static int queue_record(void *object, struct vrt_stream *stream,
			const struct vrt_stretch *stretch __always_unused)
{
	VRT_AUTO struct vrt_pinned *stamp = NULL;
	struct vrt_event *event = object;

	if (event->flags & VACCEL_EVENT_TIMING)
		VRT_TRY(queue_stamp(stream, &stamp));
	set_record(event, vrt_stream_tail(stream), stamp);
	return 0;
}

static int capture_record(struct vrt_event *event, struct vrt_stream *stream)
{
	const struct vrt_branch *branch = stream->captured;
	struct vrt_position position = { 0 };

	if (event->flags & VACCEL_EVENT_EXTERNAL)
		return vrt_capture_action(stream, &(struct vrt_command){ .name = "event record" },
					  queue_record, event);
	VRT_TRY(vrt_capture_check_valid(branch->capture));
	VRT_TRY(vrt_position_join(&position, &branch->position));
	set_record(event, (struct vrt_point){ 0 }, NULL);
	event->capture = vrt_get(branch->capture);
	event->position = position;
	return 0;
}

int vaccel_event_record(vaccel_event_t handle, vaccel_stream_t stream_handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_event *event = vrt_handle_find(handle, VRT_EVENT);
	VRT_AUTO struct vrt_stream *stream = NULL;

	if (!event)
		return -EBADF;
	vrt_get(event);
	VRT_TRY(vrt_stream_get(stream_handle, &stream));
	return stream->captured ? capture_record(event, stream) : queue_record(event, stream, NULL);
}

int vaccel_event_reset(vaccel_event_t handle)
{
	VRT_CALL();
	struct vrt_event *event = vrt_handle_find(handle, VRT_EVENT);

	if (!event)
		return -EBADF;
	set_record(event, (struct vrt_point){ 0 }, NULL);
	return 0;
}

int vaccel_event_is_recorded(vaccel_event_t handle, bool *recorded)
{
	VRT_CALL();
	const struct vrt_event *event = vrt_handle_find(handle, VRT_EVENT);

	VRT_NEED(recorded);
	if (!event)
		return -EBADF;
	*recorded = event->record.timeline || event->capture;
	return 0;
}

int vaccel_event_query(vaccel_event_t event)
{
	struct vrt_point record;

	VRT_CALL();
	VRT_TRY(vrt_event_get_record(event, &record));
	return record.timeline ? vrt_query(record) : 0;
}

int vaccel_event_synchronize(vaccel_event_t event, int64_t timeout_ns)
{
	struct vrt_point record;

	VRT_CALL();
	VRT_TRY(vrt_event_get_record(event, &record));
	if (record.timeline)
		return vrt_synchronize(record, timeout_ns);
	VRT_NOTIFY(unrecorded_wait, NULL);
	return 0;
}

static int queue_wait(void *object, struct vrt_stream *stream,
		      const struct vrt_stretch *stretch __always_unused)
{
	const struct vrt_event *event = object;

	if (event->record.timeline)
		return vrt_submit_wait(stream, event->record);
	VRT_NOTIFY(unrecorded_wait, stream);
	return 0;
}

int vaccel_stream_wait_event(vaccel_stream_t handle, vaccel_event_t event_handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	struct vrt_event *event;

	VRT_TRY(vrt_stream_get(handle, &stream));
	event = vrt_handle_find(event_handle, VRT_EVENT);
	if (!event)
		return -EBADF;
	if (event->capture)
		return vrt_capture_wait(stream, event->capture, &event->position);
	if (stream->captured && event->flags & VACCEL_EVENT_EXTERNAL)
		return vrt_capture_action(stream, &(struct vrt_command){ .name = "event wait" },
					  queue_wait, event);
	return queue_wait(event, stream, NULL);
}

int vaccel_event_synchronize_any(const vaccel_event_t *events, size_t count, int64_t timeout_ns,
				 size_t *first)
{
	struct vrt_point records[VACCEL_MAX_WAIT_POINTS];
	int err = 0;

	VRT_CALL();
	VRT_NEED(events);
	VRT_NEED(first);
	*first = count;
	if (!count || count > VACCEL_MAX_WAIT_POINTS)
		return vrt_fail(-EINVAL, "%zu events, where a wait takes 1 to %d", count,
				VACCEL_MAX_WAIT_POINTS);
	for (size_t i = 0; i < count && !err; i++)
		err = vrt_event_get_record(events[i], &records[i]);
	if (err)
		return err;
	for (size_t i = 0; i < count; i++) {
		if (!records[i].timeline) {
			*first = i;
			return 0;
		}
	}

	for (size_t i = 0; i < count; i++)
		vrt_get(records[i].timeline);
	err = vrt_wait_any(records, count, vrt_deadline(timeout_ns), first);
	if (!err)
		err = vrt_observe(&records[*first]);
	for (size_t i = 0; i < count; i++)
		vrt_put(records[i].timeline);
	return err;
}

static int event_time(vaccel_event_t handle, int64_t *ns)
{
	const struct vrt_event *event = vrt_handle_find(handle, VRT_EVENT);

	if (!event)
		return -EBADF;
	if (!(event->flags & VACCEL_EVENT_TIMING))
		return vrt_fail(-EINVAL, "the event was not made for timing");
	VRT_TRY(check_host_use(event));
	if (!event->stamp)
		return vrt_fail(-EINVAL, "the event has not been recorded");
	VRT_TRY(vrt_query(event->record));
	memcpy(ns, event->stamp->data, sizeof(*ns));
	return 0;
}

int vaccel_event_get_time(vaccel_event_t event, int64_t *ns)
{
	VRT_CALL();
	VRT_NEED(ns);
	return event_time(event, ns);
}

int vaccel_event_elapsed(vaccel_event_t start, vaccel_event_t end, int64_t *ns)
{
	int64_t from = 0, to = 0;

	VRT_CALL();
	VRT_NEED(ns);
	VRT_TRY(event_time(start, &from));
	VRT_TRY(event_time(end, &to));
	*ns = to - from;
	return 0;
}
