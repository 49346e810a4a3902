// SPDX-License-Identifier: MIT
#include "stream.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "capture.h"
#include "observer.h"

#define DEFAULT_DEPTH 1024

static size_t ring_size(const struct vrt_stream *stream)
{
	return stream->options.depth * sizeof(*stream->ring);
}

static void release_stream(struct vrt_object *object)
{
	struct vrt_stream *stream = (struct vrt_stream *)object;

	vrt_put(stream->callbacks.timeline);
	vrt_put(stream->timeline);
	vrt_put(stream->context);
	sem_destroy(&stream->callbacks.wake);
	free(stream->slots);
	free(stream);
}

static int check_options(const struct vrt_context *context,
			 const struct vaccel_stream_options *options)
{
	const struct vaccel_query *limits = &context->limits;

	if ((uint32_t)options->priority >= limits->priorities)
		return vrt_fail(-EINVAL, "priority %d is not between 0 and %u", options->priority,
				limits->priorities - 1);
	if (options->depth & (options->depth - 1) || options->depth > limits->max_depth)
		return vrt_fail(-EINVAL, "depth %u is not a power of two up to %u", options->depth,
				limits->max_depth);
	return vrt_check_flags(options->flags,
			       VACCEL_STREAM_NONBLOCKING | VACCEL_STREAM_ONE_THREAD);
}

static void name_stream(struct vrt_stream *stream)
{
	static unsigned int made[VACCEL_MAX_DEVICES];
	const struct vrt_context *context = stream->context;
	char *name = stream->timeline->name;
	size_t size = sizeof(stream->timeline->name);

	if (stream->role == VRT_STREAM_USER || stream->role == VRT_STREAM_POOL)
		snprintf(name, size, "stream %u of device %d", ++made[context->device],
			 context->device);
	else
		snprintf(name, size, "the %s stream of %sdevice %d",
			 stream->role == VRT_STREAM_DEFAULT ? "default" : "internal",
			 context->is_default ? "" : "a context on ", context->device);
}

static void destroy_queue(struct vrt_stream *stream)
{
	vrt_request_destroy(stream->context, VACCEL_IOCTL_QUEUE_DESTROY, stream->queue);
	if (stream->ring)
		vrt_backend->unmap(stream->context->link, stream->ring, ring_size(stream));
	stream->ring = NULL;
}

static int create_queue(struct vrt_stream *stream)
{
	struct vrt_context *context = stream->context;
	struct vaccel_queue_create args = {
		.depth = stream->options.depth,
		.priority = stream->options.priority,
	};
	void *ring = NULL;
	int err;

	VRT_TRY(vrt_request(context, VACCEL_IOCTL_QUEUE_CREATE, &args, "create a stream"));
	stream->queue = args.queue;
	err = vrt_timeline_adopt(context, VRT_TIMELINE_STREAM, args.timeline, args.state_offset,
				 &stream->timeline);
	if (err)
		goto err_destroy_queue;
	err = vrt_backend->map(context->link, args.ring_offset, ring_size(stream), true, &ring);
	if (err) {
		vrt_refused(context, err, "map a ring");
		goto err_destroy_queue;
	}
	stream->ring = ring;
	err = vrt_handle_open(&stream->object, VRT_STREAM);
	if (!err)
		return 0;

err_destroy_queue:
	destroy_queue(stream);
	return err;
}

int vrt_stream_create(struct vrt_context *context, const struct vaccel_stream_options *options,
		      enum vrt_stream_role role, struct vrt_stream **created)
{
	VRT_AUTO struct vrt_stream *stream = NULL;
	int err;

	VRT_TRY(check_options(context, options));
	vrt_stream_reap(context);
	stream = vrt_new(sizeof(*stream), release_stream);
	if (!stream)
		return -ENOMEM;
	stream->context = vrt_get(context);
	stream->role = role;
	stream->options = *options;
	stream->options.depth = options->depth ?: DEFAULT_DEPTH;
	TAILQ_INIT(&stream->chunks);
	TAILQ_INIT(&stream->uses);
	STAILQ_INIT(&stream->callbacks.pending);
	sem_init(&stream->callbacks.wake, 0, 0);
	stream->slots = calloc(stream->options.depth, sizeof(*stream->slots));
	err = stream->slots ? create_queue(stream) : vrt_no_memory();
	if (err)
		return err;

	stream->timeline->stream = stream;
	name_stream(stream);
	TAILQ_INSERT_TAIL(&context->streams, stream, node);
	*created = vrt_get(stream);
	return 0;
}

void vrt_stream_close(struct vrt_stream *stream)
{
	struct vrt_context *context = stream->context;
	vaccel_stream_t *current = &vrt_thread.streams[context->device];

	if (*current == stream->object.handle)
		*current = 0;
	if (stream->captured)
		vrt_capture_abandon(stream->captured->capture);
	stream->closed = true;
	TAILQ_REMOVE(&context->streams, stream, node);
	TAILQ_INSERT_TAIL(&context->draining, stream, node);
	vrt_handle_close(&stream->object);
}

void vrt_stream_kill(struct vrt_stream *stream)
{
	vrt_timeline_ask_why(stream->timeline);
	VRT_NOTIFY(stream_killed, stream);
	destroy_queue(stream);
	stream->timeline->stream = NULL;
	vrt_stream_retire(stream);
	vrt_stream_drop_chunks(stream);
	vrt_allocator_drop_stream(stream);
	vrt_callbacks_finish(stream);
	TAILQ_REMOVE(&stream->context->draining, stream, node);
	vrt_put(stream);
}

void vrt_stream_reap(struct vrt_context *context)
{
	struct vrt_stream *stream, *next;

	for (stream = TAILQ_FIRST(&context->draining); stream; stream = next) {
		struct vrt_point tail = vrt_stream_tail(stream);

		next = TAILQ_NEXT(stream, node);
		/* Keep the stream until its runner has run the non-blocking callbacks too. */
		if (vrt_point_over(&tail) &&
		    (!stream->callbacks.runner || STAILQ_EMPTY(&stream->callbacks.pending)))
			vrt_stream_kill(stream);
	}
}

/* The thread's current context, if it has one and that is on @device. */
static struct vrt_context *current_context_on(int device)
{
	struct vrt_context *context = vrt_handle_peek(vrt_thread.context, VRT_CONTEXT);

	return context && context->device == device ? context : NULL;
}

static int default_stream(int device, struct vrt_stream **stream)
{
	struct vrt_context *context = current_context_on(device);
	int err = context ? 0 : vrt_context_default(device, &context);

	if (!err)
		*stream = context->default_stream;
	return err;
}

static int find_stream(vaccel_stream_t handle, struct vrt_stream **stream)
{
	*stream = vrt_handle_find(handle, VRT_STREAM);
	return *stream ? 0 : -EBADF;
}

static int current_stream(int device, struct vrt_stream **stream)
{
	vaccel_stream_t handle = vrt_thread.streams[device];

	return handle ? find_stream(handle, stream) : default_stream(device, stream);
}

int vrt_stream_get(vaccel_stream_t handle, struct vrt_stream **stream)
{
	int err = handle == VACCEL_CURRENT ? current_stream(vrt_thread.device, stream) :
					     find_stream(handle, stream);

	if (err)
		return err;
	if (handle == VACCEL_CURRENT)
		vrt_thread.last_current = (*stream)->object.handle;
	vrt_get(*stream);
	return 0;
}

struct vrt_stream *vrt_stream_peek(vaccel_stream_t handle)
{
	const struct vrt_context *context;
	int device;

	if (handle != VACCEL_CURRENT)
		return vrt_handle_peek(handle, VRT_STREAM);
	device = vrt_thread.device;
	if (vrt_thread.streams[device])
		return vrt_handle_peek(vrt_thread.streams[device], VRT_STREAM);
	context = current_context_on(device) ?: vrt_context_peek_default(device);
	return context ? context->default_stream : NULL;
}

int vaccel_stream_create(vaccel_context_t handle, const struct vaccel_stream_options *options,
			 vaccel_stream_t *stream)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;
	struct vaccel_stream_options ours;
	struct vrt_stream *created;

	VRT_NEED(stream);
	VRT_TRY(vrt_struct_in(&ours, sizeof(ours), options));
	VRT_TRY(vrt_context_get(handle, &context));
	VRT_TRY(vrt_stream_create(context, &ours, VRT_STREAM_USER, &created));
	*stream = created->object.handle;
	return 0;
}

int vaccel_stream_destroy(vaccel_stream_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_TRY(vrt_stream_get(handle, &stream));
	if (stream->role != VRT_STREAM_USER)
		return vrt_fail(-EPERM, "%s belongs to its context", stream->timeline->name);
	VRT_TRY(vrt_forbid_in_capture(stream, "vaccel_stream_destroy()"));
	vrt_stream_close(stream);
	vrt_stream_reap(stream->context);
	return 0;
}

static int64_t stream_id(const struct vrt_stream *stream)
{
	if (stream->role == VRT_STREAM_DEFAULT && stream->context->is_default)
		return 0;
	return (int64_t)stream->object.handle;
}

int vaccel_stream_get_info(vaccel_stream_t handle, struct vaccel_stream_info *info)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	uint64_t value;

	VRT_TRY(vrt_stream_get(handle, &stream));
	value = vrt_timeline_value(stream->timeline);
	const struct vaccel_stream_info ours = {
		.device = stream->context->device,
		.context = stream->context->object.handle,
		.id = stream_id(stream),
		.priority = stream->options.priority,
		.depth = stream->options.depth,
		.submitted = stream->tail,
		.completed = value == UINT64_MAX ? stream->timeline->state->failed_point - 1 :
						   value,
	};
	return vrt_struct_out(info, &ours, sizeof(ours));
}

int vaccel_stream_from_id(int device, int64_t id, vaccel_stream_t *stream)
{
	struct vrt_context *context;
	struct vrt_stream *found;
	int err;

	VRT_CALL();
	VRT_NEED(stream);
	if (!id) {
		err = vrt_context_default(device, &context);
		if (!err)
			*stream = context->default_stream->object.handle;
		return err;
	}
	found = vrt_handle_peek(id, VRT_STREAM);
	if (!found || found->context->device != device)
		return vrt_fail(-EBADF, "device %d has no stream with the id %" PRId64, device, id);
	*stream = found->object.handle;
	return 0;
}

int vaccel_stream_from_pool(int device, int priority, vaccel_stream_t *stream)
{
	const struct vaccel_stream_options options = { .priority = priority };
	struct vrt_context *context;
	struct vrt_stream **place;
	int err;

	VRT_CALL();
	VRT_NEED(stream);
	VRT_TRY(vrt_context_default(device, &context));
	VRT_TRY(check_options(context, &options));
	place = &context->stream_pool[priority]
				     [context->stream_pool_next[priority] % VACCEL_POOL_STREAMS];
	err = *place ? 0 : vrt_stream_create(context, &options, VRT_STREAM_POOL, place);
	if (err)
		return err;
	context->stream_pool_next[priority]++;
	*stream = (*place)->object.handle;
	return 0;
}

int vaccel_stream_get_default(int device, vaccel_stream_t *stream)
{
	struct vrt_stream *found;

	VRT_CALL();
	VRT_NEED(stream);
	VRT_TRY(default_stream(device, &found));
	*stream = found->object.handle;
	return 0;
}

int vaccel_stream_get_current(int device, vaccel_stream_t *stream)
{
	struct vrt_stream *found;

	VRT_CALL();
	VRT_NEED(stream);
	VRT_TRY(vrt_check_device(device));
	VRT_TRY(current_stream(device, &found));
	*stream = found->object.handle;
	return 0;
}

/* The default stream is stored as 0, so that it changes with the current context. */
void vrt_stream_make_current(const struct vrt_stream *stream)
{
	const struct vrt_context *context = stream->context;
	bool implied = stream->role == VRT_STREAM_DEFAULT &&
		       (vrt_thread.context && vrt_thread.device == context->device ?
				vrt_thread.context == context->object.handle :
				context->is_default);

	vrt_thread.streams[context->device] = implied ? 0 : stream->object.handle;
}

int vaccel_stream_set_current(vaccel_stream_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_TRY(vrt_stream_get(handle, &stream));
	vrt_stream_make_current(stream);
	return 0;
}

int vaccel_stream_query(vaccel_stream_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_TRY(vrt_stream_get(handle, &stream));
	VRT_TRY(vrt_forbid_in_capture(stream, "a query") ?:
							   vrt_forbid_unsafe("a query of a stream"));
	return vrt_query(vrt_stream_tail(stream));
}

int vaccel_stream_synchronize(vaccel_stream_t handle, int64_t timeout_ns)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_TRY(vrt_stream_get(handle, &stream));
	VRT_TRY(vrt_forbid_in_capture(stream, "a synchronize") ?:
			vrt_forbid_unsafe("a wait for a stream"));
	return vrt_synchronize(vrt_stream_tail(stream), timeout_ns);
}

int vaccel_stream_wait_stream(vaccel_stream_t handle, vaccel_stream_t other_handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	VRT_AUTO struct vrt_stream *other = NULL;

	VRT_TRY(vrt_stream_get(handle, &stream));
	VRT_TRY(vrt_stream_get(other_handle, &other));
	if (other->captured)
		return vrt_capture_wait(stream, other->captured->capture,
					&other->captured->position);
	return vrt_submit_wait(stream, vrt_stream_tail(other));
}
