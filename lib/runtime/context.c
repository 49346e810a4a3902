// SPDX-License-Identifier: MIT
#include "context.h"

#include <stdlib.h>

#include "capture.h"
#include "observer.h"
#include "segment.h"
#include "sleep.h"
#include "stream.h"
#include "wait_hook.h"

#define INTERNAL_STREAM_DEPTH 64
/* Long enough to be seen as a stall, short enough for a test to sit through. */
#define INJECTED_DELAY_MS 200U

struct vrt_contexts vrt_contexts;

static void release_context(struct vrt_object *object)
{
	struct vrt_context *context = (struct vrt_context *)object;

	/* A wait may have attached timelines to it since it was killed. */
	vrt_attachments_drop(&context->attachments);
	if (context->doorbell)
		vrt_backend->unmap(context->link, context->doorbell, sizeof(*context->doorbell));
	if (context->link) {
		LIST_REMOVE(context, node);
		vrt_backend->close(context->link);
	}
	free(context);
}

static int connect_context(struct vrt_context *context)
{
	struct vrt_link *link;
	void *doorbell = NULL;
	int err;

	if (LIST_EMPTY(&vrt_contexts))
		vrt_space_limit_malloc();
	err = vrt_backend->open(vrt_device_numbers[context->device], &link);
	if (err)
		return vrt_refused(context, err, "open a context");
	vrt_mark_opened();
	context->link = link;
	LIST_INSERT_HEAD(&vrt_contexts, context, node);

	VRT_TRY(vrt_request(context, VACCEL_IOCTL_QUERY, &context->limits, "ask for the limits"));
	__atomic_store_n(&vrt_device_ops, context->limits.ops, __ATOMIC_RELAXED);
	if (context->limits.priorities > VRT_MAX_PRIORITIES)
		context->limits.priorities = VRT_MAX_PRIORITIES;

	err = vrt_backend->map(link, VACCEL_DOORBELL_OFFSET, sizeof(*context->doorbell), true,
			       &doorbell);
	if (err)
		return vrt_refused(context, err, "map the doorbell");
	context->doorbell = doorbell;
	return 0;
}

static int create_own_streams(struct vrt_context *context)
{
	const struct vaccel_stream_options ordinary = { 0 };
	const struct vaccel_stream_options urgent = {
		.priority = (int)context->limits.priorities - 1,
		.depth = INTERNAL_STREAM_DEPTH,
	};

	VRT_TRY(vrt_stream_create(context, &ordinary, VRT_STREAM_DEFAULT,
				  &context->default_stream));
	return vrt_stream_create(context, &urgent, VRT_STREAM_INTERNAL, &context->internal_stream);
}

/* The result is borrowed from its handle. */
static int create_context(int device, bool is_default, struct vrt_context **created)
{
	VRT_AUTO struct vrt_context *context = vrt_new(sizeof(*context), release_context);
	int err;

	if (!context)
		return -ENOMEM;
	context->device = device;
	context->is_default = is_default;
	TAILQ_INIT(&context->streams);
	TAILQ_INIT(&context->draining);

	VRT_TRY(connect_context(context));
	VRT_TRY(vrt_handle_open(&context->object, VRT_CONTEXT));
	err = create_own_streams(context);
	if (err) {
		vrt_context_kill(context);
		return err;
	}
	VRT_NOTIFY(context_created, context);
	*created = context;
	return 0;
}

static struct vrt_context *default_contexts[VACCEL_MAX_DEVICES];

void vrt_context_kill(struct vrt_context *context)
{
	struct vrt_stream *stream;

	context->dead = true;
	if (default_contexts[context->device] == context)
		default_contexts[context->device] = NULL;
	if (vrt_thread.context == context->object.handle)
		vrt_thread.context = 0;

	while ((stream = TAILQ_FIRST(&context->streams)))
		vrt_stream_close(stream);
	while ((stream = TAILQ_FIRST(&context->draining)))
		vrt_stream_kill(stream);
	vrt_allocator_drop_context(context);
	vrt_attachments_drop(&context->attachments);
	vrt_handle_close(&context->object);
}

void vrt_context_kill_all(void)
{
	struct vrt_context *context = LIST_FIRST(&vrt_contexts);

	/* Killing a context may release others, so restart from the head each time. */
	while (context) {
		if (context->dead) {
			context = LIST_NEXT(context, node);
		} else {
			vrt_context_kill(context);
			context = LIST_FIRST(&vrt_contexts);
		}
	}
}

void vrt_context_abandon_all(void)
{
	struct vrt_context *context;

	LIST_FOREACH(context, &vrt_contexts, node)
		vrt_backend->abandon(context->link);
}

int vrt_check_device(int device)
{
	if (device >= 0 && device < vrt_device_count)
		return 0;
	return vrt_fail(-ENODEV, "there is no device %d: the %s back end has %d", device,
			vrt_backend->name, vrt_device_count);
}

int vrt_context_default(int device, struct vrt_context **context)
{
	int err = vrt_check_device(device);

	if (!err && !default_contexts[device])
		err = create_context(device, true, &default_contexts[device]);
	if (!err)
		*context = default_contexts[device];
	return err;
}

struct vrt_context *vrt_context_peek_default(int device)
{
	return default_contexts[device];
}

int vrt_context_get(vaccel_context_t handle, struct vrt_context **context)
{
	struct vrt_context *found = NULL;

	if (handle != VACCEL_CURRENT)
		found = vrt_handle_find(handle, VRT_CONTEXT);
	else if (vrt_thread.context && !vrt_thread.default_context)
		found = vrt_handle_find(vrt_thread.context, VRT_CONTEXT);
	else
		VRT_TRY(vrt_context_default(vrt_thread.device, &found));
	if (!found)
		return -EBADF;
	*context = vrt_get(found);
	return 0;
}

void vrt_context_make_current(const struct vrt_context *context)
{
	vrt_thread.context = context->object.handle;
	vrt_thread.device = context->device;
	vrt_thread.default_context = context->is_default;
}

/* With no array to fill, only count. */
static size_t collect_tails(const struct vrt_context *only, int device, struct vrt_point *tails)
{
	struct vrt_context *context;
	struct vrt_stream *stream;
	size_t count = 0;

	LIST_FOREACH(context, &vrt_contexts, node) {
		const struct vrt_streams *lists[] = { &context->streams, &context->draining };

		if (only ? context != only : context->device != device)
			continue;
		for (size_t i = 0; i < 2; i++) {
			TAILQ_FOREACH(stream, lists[i], node) {
				if (tails)
					vrt_point_set(&tails[count], vrt_stream_tail(stream));
				count++;
			}
		}
	}
	return count;
}

int vrt_context_wait_idle(const struct vrt_context *only, int device, int64_t timeout_ns)
{
	int64_t deadline = vrt_deadline(timeout_ns);
	size_t count = collect_tails(only, device, NULL);
	struct vrt_point *tails;
	const struct vrt_point *failed = NULL;
	struct vrt_context *context;
	int err = 0;

	VRT_TRY(vrt_forbid_idle_wait(only, device));
	tails = calloc(count + 1, sizeof(*tails));
	if (!tails)
		return vrt_no_memory();
	collect_tails(only, device, tails);

	/* One stream's failure is reported only once the others are idle too. */
	for (size_t i = 0; i < count && !err; i++) {
		err = vrt_wait(&tails[i], deadline);
		if (!err && vrt_observe(&tails[i]) && !failed)
			failed = &tails[i];
	}
	if (!err && !vrt_thread.internal_waits)
		VRT_NOTIFY(synchronized, device);
	if (!err && failed)
		err = vrt_point_status(failed);

	for (size_t i = 0; i < count; i++)
		vrt_put(tails[i].timeline);
	free(tails);
	LIST_FOREACH(context, &vrt_contexts, node)
		vrt_stream_reap(context);
	return err;
}

int vaccel_context_create(int device, vaccel_context_t *context)
{
	struct vrt_context *created;

	VRT_CALL();
	VRT_NEED(context);
	VRT_TRY(vrt_check_device(device));
	VRT_TRY(create_context(device, false, &created));
	*context = created->object.handle;
	return 0;
}

int vaccel_context_get_default(int device, vaccel_context_t *context)
{
	struct vrt_context *found;

	VRT_CALL();
	VRT_NEED(context);
	VRT_TRY(vrt_context_default(device, &found));
	*context = found->object.handle;
	return 0;
}

int vaccel_context_destroy(vaccel_context_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;

	VRT_TRY(vrt_context_get(handle, &context));
	if (context->is_default)
		return vrt_fail(-EPERM, "a default context cannot be destroyed; reset its device");
	vrt_context_kill(context);
	return 0;
}

int vaccel_device_reset(int device)
{
	int err;

	VRT_CALL();
	err = vrt_check_device(device);
	if (!err && default_contexts[device])
		vrt_context_kill(default_contexts[device]);
	return err;
}

int vaccel_context_get_info(vaccel_context_t handle, struct vaccel_context_info *info)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;

	VRT_TRY(vrt_context_get(handle, &context));
	const struct vaccel_context_info ours = {
		.device = context->device,
		.default_stream = context->default_stream->object.handle,
		.internal_stream = context->internal_stream->object.handle,
		.is_default = context->is_default,
	};
	return vrt_struct_out(info, &ours, sizeof(ours));
}

int vaccel_context_synchronize(vaccel_context_t handle, int64_t timeout_ns)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;

	VRT_TRY(vrt_context_get(handle, &context));
	vrt_announce_wait();
	return vrt_context_wait_idle(context, context->device, timeout_ns);
}

int vaccel_context_set_current(vaccel_context_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;

	if (!handle) {
		vrt_thread.context = 0;
		vrt_thread.device = 0;
		return 0;
	}
	VRT_TRY(vrt_context_get(handle, &context));
	vrt_context_make_current(context);
	return 0;
}

int vaccel_context_get_current(vaccel_context_t *context)
{
	VRT_CALL();
	VRT_NEED(context);
	if (!vrt_handle_peek(vrt_thread.context, VRT_CONTEXT))
		return vrt_fail(-ENXIO, "this thread has no current context");
	*context = vrt_thread.context;
	return 0;
}

int vrt_context_inject(struct vrt_context *context, enum vaccel_fault fault, uint64_t nth)
{
	static const enum vaccel_inject_kind kinds[] = {
		[VACCEL_FAULT_NONE] = VACCEL_INJECT_NONE,
		[VACCEL_FAULT_COMMAND] = VACCEL_INJECT_FAULT,
		[VACCEL_FAULT_HANG] = VACCEL_INJECT_HANG,
		[VACCEL_FAULT_LOST_INTERRUPT] = VACCEL_INJECT_LOST_INTERRUPT,
		[VACCEL_FAULT_UNPLUG] = VACCEL_INJECT_UNPLUG,
	};
	struct vaccel_inject inject = { 0 };

	if ((unsigned int)fault > VACCEL_FAULT_UNPLUG)
		return vrt_fail(-EINVAL, "there is no fault %d", fault);
	if (fault == VACCEL_FAULT_NONE)
		nth = 0;
	else if (!nth)
		return vrt_fail(-EINVAL, "nth counts from 1");
	if (fault == VACCEL_FAULT_NONE || fault == VACCEL_FAULT_ALLOC)
		context->allocs_until_fault = nth;
	if (fault == VACCEL_FAULT_ALLOC)
		return 0;

	inject.kind = kinds[fault];
	inject.nth = nth;
	if (fault == VACCEL_FAULT_HANG || fault == VACCEL_FAULT_LOST_INTERRUPT)
		inject.delay_ms = min(INJECTED_DELAY_MS, context->limits.hang_ms);
	return vrt_request(context, VACCEL_IOCTL_INJECT, &inject, "inject a fault");
}

int vaccel_context_inject(vaccel_context_t handle, enum vaccel_fault fault, uint64_t nth)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;

	VRT_TRY(vrt_context_get(handle, &context));
	return vrt_context_inject(context, fault, nth);
}
