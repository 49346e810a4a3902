// SPDX-License-Identifier: MIT
/*
 * A callback is due when its stream reaches a point. A blocking one is followed in
 * the ring by a wait on the stream's callback timeline, which rises as it returns.
 *
 * Each stream gets a thread of its own, so that a callback that blocks delays no
 * other stream's. The thread ends when it has had nothing to do for a while.
 */
#include "callback.h"

#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#include "capture.h"
#include "observer.h"
#include "sleep.h"

#define THREAD_LINGER_NS (200 * VRT_MSEC)

struct vrt_callback *vrt_callback_next(struct vrt_stream *stream, struct vrt_point *due)
{
	struct vrt_callback *callback = STAILQ_FIRST(&stream->callbacks.pending);

	if (!callback || stream->callbacks.running)
		return NULL;
	*due = (struct vrt_point){ stream->timeline, callback->due };
	return callback;
}

static void kick(struct vrt_stream *stream)
{
	if (stream->callbacks.runner)
		eventfd_write(stream->callbacks.runner->eventfd, 1);
	if (stream->callbacks.has_thread)
		sem_post(&stream->callbacks.wake);
}

/* The stream waits for its callbacks' timeline, and so fails with it. */
static void fail_timeline(const struct vrt_timeline *timeline)
{
	struct vaccel_signal signal = { .timeline = timeline->handle, .error = -ERANGE };

	vrt_backend->request(timeline->context->link, VACCEL_IOCTL_SIGNAL, &signal);
}

void vrt_callback_run(struct vrt_stream *stream, const struct vrt_point *due)
{
	struct vrt_callbacks *callbacks = &stream->callbacks;
	struct vrt_callback *callback = STAILQ_FIRST(&callbacks->pending);
	struct vrt_stream *outer = vrt_thread.callback_of;
	int status = vrt_observe(due);

	callbacks->running = true;
	vrt_thread.callback_of = stream;
	vrt_unlock();
	callback->fn(callback->data, status);
	vrt_lock();
	vrt_thread.callback_of = outer;
	callbacks->running = false;

	if (callback->release) {
		VRT_NOTIFY(callback_returned,
			   &(struct vrt_point){ callbacks->timeline, callback->release });
		if (callback->has_failed)
			fail_timeline(callbacks->timeline);
		else
			vrt_timeline_signal(callbacks->timeline, callback->release);
	}
	STAILQ_REMOVE_HEAD(&callbacks->pending, node);
	free(callback);
	if (!STAILQ_EMPTY(&callbacks->pending))
		kick(stream);
}

/* Sleep until the thread is woken, or for a while. Earlier wake-ups are discarded. */
static void linger(struct vrt_callbacks *callbacks)
{
	struct timespec until = vrt_timespec(vrt_deadline(THREAD_LINGER_NS));

	while (!sem_trywait(&callbacks->wake))
		;
	vrt_unlock();
	sem_clockwait(&callbacks->wake, CLOCK_MONOTONIC, &until);
	vrt_lock();
}

static void *callback_thread(void *arg)
{
	struct vrt_stream *stream = arg;
	struct vrt_callbacks *callbacks = &stream->callbacks;
	bool lingered = false;
	struct vrt_point due;

	vrt_lock();
	vrt_thread.serves_callbacks = true;
	vrt_context_make_current(stream->context);
	while (!callbacks->runner) {
		if (vrt_callback_next(stream, &due)) {
			if (vrt_point_over(&due))
				vrt_callback_run(stream, &due);
			else
				vrt_wait(&due, VRT_NEVER);
			lingered = false;
		} else if (STAILQ_EMPTY(&callbacks->pending) && (lingered || stream->closed)) {
			break;
		} else {
			linger(callbacks);
			lingered = true;
		}
	}
	callbacks->has_thread = false;
	vrt_put(stream);
	vrt_unlock();
	return NULL;
}

static int start_thread(struct vrt_stream *stream)
{
	pthread_t thread;
	int err;

	if (stream->callbacks.has_thread)
		return 0;
	err = vrt_thread_start(&thread, "vaccel-callback", VRT_USUAL_STACK, callback_thread,
			       stream);
	if (err == -ENOMEM)
		return vrt_wrap(vrt_no_memory(), "cannot start a thread for callbacks");
	if (err)
		return vrt_fail(-ENOMEM, "cannot start a thread for callbacks: %s", strerror(-err));
	pthread_detach(thread);
	stream->callbacks.has_thread = true;
	vrt_get(stream);
	return 0;
}

int vrt_callbacks_set_runner(struct vrt_stream *stream, struct vrt_runner *runner)
{
	struct vrt_callbacks *callbacks = &stream->callbacks;
	struct vrt_callback *first = STAILQ_FIRST(&callbacks->pending);

	if (callbacks->runner) {
		TAILQ_REMOVE(&callbacks->runner->streams, stream, callbacks.by_runner);
		vrt_put(callbacks->runner);
	}
	callbacks->runner = runner ? vrt_get(runner) : NULL;
	if (runner)
		TAILQ_INSERT_TAIL(&runner->streams, stream, callbacks.by_runner);
	if (first)
		first->armed = false;
	kick(stream);
	return first && !runner ? start_thread(stream) : 0;
}

void vrt_callbacks_finish(struct vrt_stream *stream)
{
	vrt_callbacks_set_runner(stream, NULL);
}

static int hold_stream(struct vrt_stream *stream, struct vrt_callback *callback)
{
	struct vrt_callbacks *callbacks = &stream->callbacks;
	int err = 0;

	if (!callbacks->timeline)
		err = vrt_timeline_create(stream, VRT_TIMELINE_CALLBACKS, &callbacks->timeline);
	if (!err)
		err = vrt_submit_wait(stream, (struct vrt_point){ callbacks->timeline,
								  callbacks->blocking + 1 });
	if (!err)
		callback->release = ++callbacks->blocking;
	return err;
}

int vrt_stream_add_callback(struct vrt_stream *stream, vaccel_callback_fn fn, void *data,
			    unsigned int flags)
{
	struct vrt_callback *callback;
	struct vrt_point due;
	int err;

	VRT_TRY(vrt_stream_make_room(stream, false));
	if (!stream->callbacks.runner)
		VRT_TRY(start_thread(stream));

	due = vrt_stream_tail(stream);
	callback = malloc(sizeof(*callback));
	if (!callback)
		return vrt_no_memory();
	*callback = (struct vrt_callback){ .fn = fn, .data = data, .due = due.value };
	err = flags & VACCEL_CALLBACK_NONBLOCKING ? 0 : hold_stream(stream, callback);
	if (err) {
		free(callback);
		return err;
	}
	STAILQ_INSERT_TAIL(&stream->callbacks.pending, callback, node);
	VRT_NOTIFY(need, &due, false);
	kick(stream);
	return 0;
}

int vaccel_stream_add_callback(vaccel_stream_t handle, vaccel_callback_fn fn, void *data,
			       unsigned int flags)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_NEED(fn);
	VRT_TRY(vrt_check_flags(flags, VACCEL_CALLBACK_NONBLOCKING));
	VRT_TRY(vrt_stream_get(handle, &stream));
	return (stream->captured ? vrt_capture_callback : vrt_stream_add_callback)(stream, fn, data,
										   flags);
}

int vaccel_callback_fail(const char *text)
{
	VRT_CALL();
	struct vrt_stream *stream = vrt_thread.callback_of;
	struct vrt_callback *callback = stream ? STAILQ_FIRST(&stream->callbacks.pending) : NULL;

	VRT_NEED(text);
	if (!callback || !callback->release)
		return vrt_fail(-EPERM, "this thread is in no callback that a stream waits for");
	callback->has_failed = true;
	/* An earlier failure of the stream stands. */
	if (!stream->timeline->failure && vrt_timeline_value(stream->timeline) != UINT64_MAX)
		stream->timeline->failure = strdup(text);
	return 0;
}
