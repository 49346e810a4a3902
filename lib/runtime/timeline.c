// SPDX-License-Identifier: MIT
#include "timeline.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "observer.h"
#include "stream.h"

static void release_timeline(struct vrt_object *object)
{
	struct vrt_timeline *timeline = (struct vrt_timeline *)object;
	struct vrt_context *context = timeline->context;

	VRT_NOTIFY(timeline_released, timeline);
	vrt_attachments_drop(&timeline->attachments);
	if (timeline->state)
		vrt_backend->unmap(context->link, (void *)timeline->state,
				   sizeof(*timeline->state));
	vrt_request_destroy(context, VACCEL_IOCTL_TIMELINE_DESTROY, timeline->handle);
	vrt_put(context);
	free(timeline->failure);
	free(timeline);
}

int vrt_timeline_adopt(struct vrt_context *context, enum vrt_timeline_kind kind, uint32_t handle,
		       uint64_t state_offset, struct vrt_timeline **adopted)
{
	VRT_AUTO struct vrt_timeline *timeline = vrt_new(sizeof(*timeline), release_timeline);
	void *state = NULL;
	int err;

	if (!timeline) {
		vrt_request_destroy(context, VACCEL_IOCTL_TIMELINE_DESTROY, handle);
		return -ENOMEM;
	}
	timeline->context = vrt_get(context);
	timeline->handle = handle;
	timeline->kind = kind;
	err = vrt_backend->map(context->link, state_offset, sizeof(*timeline->state), false,
			       &state);
	if (err)
		return vrt_refused(context, err, "map a timeline");
	timeline->state = state;
	*adopted = vrt_get(timeline);
	return 0;
}

int vrt_timeline_create(struct vrt_stream *stream, enum vrt_timeline_kind kind,
			struct vrt_timeline **timeline)
{
	struct vrt_context *context = stream->context;
	struct vaccel_timeline args = { 0 };

	VRT_TRY(vrt_request(context, VACCEL_IOCTL_TIMELINE_CREATE, &args, "create a timeline"));
	VRT_TRY(vrt_timeline_adopt(context, kind, args.timeline, args.state_offset, timeline));
	snprintf((*timeline)->name, sizeof((*timeline)->name), "a %s on %.48s",
		 kind == VRT_TIMELINE_GATE ? "gate" : "callback", stream->timeline->name);
	return 0;
}

/* This fails only once the device is gone, and then nothing waits. */
void vrt_timeline_signal(struct vrt_timeline *timeline, uint64_t value)
{
	struct vaccel_signal signal = { .point = value, .timeline = timeline->handle };

	vrt_backend->request(timeline->context->link, VACCEL_IOCTL_SIGNAL, &signal);
}

void vrt_timeline_fail(struct vrt_timeline *timeline, int err)
{
	struct vaccel_signal signal = { .timeline = timeline->handle, .error = err };

	timeline->failure = strdup(vaccel_last_error());
	vrt_backend->request(timeline->context->link, VACCEL_IOCTL_SIGNAL, &signal);
}

int vrt_timeline_handle_in(struct vrt_timeline *timeline, struct vrt_context *context,
			   uint32_t *handle)
{
	struct vaccel_timeline shared = { 0 };
	struct vrt_attachment *attachment;
	int err;

	if (context == timeline->context) {
		*handle = timeline->handle;
		return 0;
	}
	attachment = vrt_attachment_find(&timeline->attachments, context);
	if (attachment) {
		*handle = attachment->timeline;
		return 0;
	}
	err = vrt_backend->share_timeline(timeline->context->link, timeline->handle, context->link,
					  &shared);
	if (err)
		return vrt_refused(context, err, "wait for another context");
	*handle = shared.timeline;
	return vrt_attachment_add(&timeline->attachments, context, shared.timeline, 0);
}

static const char *plain_cause(int err)
{
	switch (err) {
	case -ECANCELED:
		return "it was cancelled before the work was done";
	case -ENODEV:
		return "the device is gone";
	default:
		return strerror(-err);
	}
}

/* If the stream failed because a point that it waited for did, take over the cause of that. */
static bool inherit_failure(struct vrt_stream *stream, uint64_t point)
{
	const struct vrt_point *awaited = &vrt_stream_slot(stream, point)->awaited;

	if (point <= stream->retired || !awaited->timeline ||
	    vrt_timeline_value(awaited->timeline) != UINT64_MAX ||
	    awaited->value < awaited->timeline->state->failed_point)
		return false;
	if (awaited->timeline->stream)
		vrt_timeline_ask_why(awaited->timeline);
	if (!awaited->timeline->failure)
		return false;
	if (awaited->timeline->kind != VRT_TIMELINE_STREAM)
		stream->timeline->failure = strdup(awaited->timeline->failure);
	else if (asprintf(&stream->timeline->failure, "it waited for %s, which failed: %s",
			  awaited->timeline->name, awaited->timeline->failure) < 0)
		stream->timeline->failure = NULL;
	return true;
}

void vrt_timeline_ask_why(struct vrt_timeline *timeline)
{
	struct vaccel_queue_status status = { .queue = timeline->stream->queue };
	char step[32] = "", addr[32] = "";

	if (timeline->failure ||
	    vrt_backend->request(timeline->context->link, VACCEL_IOCTL_QUEUE_STATUS, &status) ||
	    !status.why[0] || inherit_failure(timeline->stream, status.point))
		return;
	if (status.list_index)
		snprintf(step, sizeof(step), ", step %u", status.list_index);
	if (status.addr)
		snprintf(addr, sizeof(addr), " (address %#" PRIx64 ")", (uint64_t)status.addr);
	if (asprintf(&timeline->failure, "command %" PRIu64 "%s: %s%s", (uint64_t)status.point,
		     step, status.why, addr) < 0)
		timeline->failure = NULL;
}

int vrt_point_status(const struct vrt_point *point)
{
	struct vrt_timeline *timeline = point->timeline;
	const struct vaccel_timeline_state *state = timeline->state;

	if (vrt_timeline_value(timeline) != UINT64_MAX || point->value < state->failed_point)
		return 0;
	if (timeline->stream)
		vrt_timeline_ask_why(timeline);
	return vrt_fail(state->error, "%s failed: %s", timeline->name,
			timeline->failure ?: plain_cause(state->error));
}

int vrt_arm(const struct vrt_point *point, int eventfd)
{
	struct vaccel_arm arm = {
		.point = point->value,
		.timeline = point->timeline->handle,
		.eventfd = eventfd,
	};

	return vrt_request(point->timeline->context, VACCEL_IOCTL_ARM, &arm, "arm an eventfd");
}
