// SPDX-License-Identifier: MIT
/*
 * A callback is due when its stream reaches a point. A blocking one is followed in
 * the ring by a wait on the stream's callback timeline, which rises as it returns.
 *
 * Each stream gets a thread of its own, so that a callback that blocks delays no
 * other stream's. The thread ends when it has had nothing to do for a while.
 */
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "backend/transport.h"
#include "backend/uring.h"
#include "doorbell.h"
#include "capture.h"
#include "observer.h"
#include "sleep.h"

#define THREAD_LINGER_NS (200 * VRT_MSEC)

/**
 * struct vrt_callback - one call to make
 * @node: among its stream's.
 * @fn: what to call.
 * @data: its argument.
 * @due: the stream's point at which.
 * @release: what the callback timeline then rises to; 0 if it holds nothing back.
 * @armed: the runner's eventfd will be told when it is due.
 * @has_failed: it has called vaccel_callback_fail().
 */
struct vrt_callback {
	STAILQ_ENTRY(vrt_callback) node;
	vaccel_callback_fn fn;
	void *data;
	uint64_t due;
	uint64_t release;
	bool armed;
	bool has_failed;
};

/* A runner. Its streams hold references to it, until they or it are destroyed. */
struct vrt_runner {
	struct vrt_object object;
	LIST_ENTRY(vrt_runner) node;
	TAILQ_HEAD(, vrt_stream) streams;
	int eventfd;
};

static LIST_HEAD(, vrt_runner) runners;

/* The stream's first callback and its point, unless there is none or it is running. */
static struct vrt_callback *next_callback(struct vrt_stream *stream, struct vrt_point *due)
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

static void run_callback(struct vrt_stream *stream, const struct vrt_point *due)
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
		if (next_callback(stream, &due)) {
			if (vrt_point_over(&due))
				run_callback(stream, &due);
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

static int set_runner(struct vrt_stream *stream, struct vrt_runner *runner)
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
	set_runner(stream, NULL);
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

void vrt_runners_wake(void)
{
	struct vrt_runner *runner;

	LIST_FOREACH(runner, &runners, node)
		eventfd_write(runner->eventfd, 1);
}

static void release_runner(struct vrt_object *object)
{
	struct vrt_runner *runner = (struct vrt_runner *)object;

	LIST_REMOVE(runner, node);
	if (runner->eventfd >= 0)
		close(runner->eventfd);
	free(runner);
}

int vaccel_runner_create(vaccel_runner_t *handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_runner *runner = NULL;

	VRT_NEED(handle);
	runner = vrt_new(sizeof(*runner), release_runner);
	if (!runner)
		return -ENOMEM;
	LIST_INSERT_HEAD(&runners, runner, node);
	TAILQ_INIT(&runner->streams);
	runner->eventfd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (runner->eventfd < 0)
		return vrt_fail(-errno, "cannot make an eventfd: %m");
	VRT_TRY(vrt_handle_open(&runner->object, VRT_RUNNER));
	*handle = runner->object.handle;
	return 0;
}

int vaccel_runner_destroy(vaccel_runner_t handle)
{
	VRT_CALL();
	struct vrt_runner *runner = vrt_handle_find(handle, VRT_RUNNER);
	struct vrt_stream *stream;
	int err = 0;

	if (!runner)
		return -EBADF;
	while ((stream = TAILQ_FIRST(&runner->streams)))
		err = set_runner(stream, NULL) ?: err;
	eventfd_write(runner->eventfd, 1);
	vrt_handle_close(&runner->object);
	return err;
}

int vaccel_stream_set_runner(vaccel_stream_t stream_handle, vaccel_runner_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	struct vrt_runner *runner = handle ? vrt_handle_find(handle, VRT_RUNNER) : NULL;

	if (handle && !runner)
		return -EBADF;
	VRT_TRY(vrt_stream_get(stream_handle, &stream));
	return set_runner(stream, runner);
}

/* Run a callback that is due, if there is one. */
static bool run_next(struct vrt_runner *runner)
{
	struct vrt_stream *stream;
	struct vrt_point due;

	TAILQ_FOREACH(stream, &runner->streams, callbacks.by_runner) {
		if (next_callback(stream, &due) && vrt_point_over(&due)) {
			/* Streams take turns, and another thread may serve the rest. */
			TAILQ_REMOVE(&runner->streams, stream, callbacks.by_runner);
			TAILQ_INSERT_TAIL(&runner->streams, stream, callbacks.by_runner);
			eventfd_write(runner->eventfd, 1);
			run_callback(vrt_get(stream), &due);
			vrt_put(stream);
			return true;
		}
	}
	return false;
}

static struct vrt_callback *unarmed_callback(struct vrt_stream *stream, struct vrt_point *due)
{
	struct vrt_callback *callback = next_callback(stream, due);

	return callback && !callback->armed ? callback : NULL;
}

static int arm_by_uring(struct vrt_runner *runner)
{
	struct vrt_stream *stream;
	struct vrt_uring *uring;
	struct vrt_point due;
	int err;

	VRT_TRY(vrt_uring_get(&uring));
	TAILQ_FOREACH(stream, &runner->streams, callbacks.by_runner)
		if (unarmed_callback(stream, &due))
			vrt_uring_add_arm(uring, stream->context->link->fd,
					  &(struct vaccel_arm){ due.value, due.timeline->handle,
								runner->eventfd });
	err = vrt_uring_submit(uring);
	vrt_uring_put(uring);
	return err;
}

/* Have the runner's eventfd told when each stream's next callback is due. */
static int arm_runner(struct vrt_runner *runner)
{
	struct vrt_stream *stream = TAILQ_FIRST(&runner->streams);
	const struct vrt_link *link = stream ? stream->context->link : NULL;
	struct vrt_point due;
	size_t count = 0;
	bool armed = false;

	TAILQ_FOREACH(stream, &runner->streams, callbacks.by_runner)
		count += !!unarmed_callback(stream, &due);
	if (count && vrt_transport_is_uring(link, VRT_USE_ARMS, count)) {
		int err = arm_by_uring(runner);

		/* After a failure, the ioctls find the callback at fault. A second arm is harmless. */
		vrt_transport_failed(err);
		armed = !err;
	}
	TAILQ_FOREACH(stream, &runner->streams, callbacks.by_runner) {
		struct vrt_callback *callback = unarmed_callback(stream, &due);

		if (callback && !armed)
			VRT_TRY(vrt_arm(&due, runner->eventfd));
		if (callback)
			callback->armed = true;
	}
	return 0;
}

static int sleep_on_runner(const struct vrt_runner *runner, int64_t deadline)
{
	struct pollfd wanted = { .fd = runner->eventfd, .events = POLLIN };
	int64_t left = vrt_sleep_deadline(deadline) - vrt_now();
	struct timespec timeout = vrt_timespec(max(left, 0));
	int err;

	vrt_unlock();
	err = ppoll(&wanted, 1, &timeout, NULL) > 0 ? 0 : vrt_keep_waiting(deadline);
	vrt_lock();
	return err;
}

int vaccel_runner_run(vaccel_runner_t handle, int64_t timeout_ns)
{
	VRT_CALL();
	int64_t deadline = vrt_deadline(timeout_ns);
	int err = 0;

	while (!err) {
		VRT_AUTO struct vrt_runner *runner = vrt_handle_find(handle, VRT_RUNNER);
		eventfd_t told;

		if (!runner)
			return -EBADF;
		vrt_get(runner);
		eventfd_read(runner->eventfd, &told);
		vrt_doorbells_flush();
		if (run_next(runner))
			return 0;
		err = arm_runner(runner) ?: sleep_on_runner(runner, deadline) ?: vrt_usable();
	}
	return err;
}
