// SPDX-License-Identifier: MIT
/*
 * A runner serves many streams' callbacks on the program's own threads. They sleep on one eventfd,
 * which is armed for each stream's next callback, and written to when the streams change.
 */
#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "backend/transport.h"
#include "backend/uring.h"
#include "callback.h"
#include "doorbell.h"
#include "sleep.h"

static LIST_HEAD(, vrt_runner) runners;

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
		err = vrt_callbacks_set_runner(stream, NULL) ?: err;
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
	return vrt_callbacks_set_runner(stream, runner);
}

/* Run a callback that is due, if there is one. */
static bool run_next(struct vrt_runner *runner)
{
	struct vrt_stream *stream;
	struct vrt_point due;

	TAILQ_FOREACH(stream, &runner->streams, callbacks.by_runner) {
		if (vrt_callback_next(stream, &due) && vrt_point_over(&due)) {
			/* Streams take turns, and another thread may serve the rest. */
			TAILQ_REMOVE(&runner->streams, stream, callbacks.by_runner);
			TAILQ_INSERT_TAIL(&runner->streams, stream, callbacks.by_runner);
			eventfd_write(runner->eventfd, 1);
			vrt_callback_run(vrt_get(stream), &due);
			vrt_put(stream);
			return true;
		}
	}
	return false;
}

static struct vrt_callback *unarmed_callback(struct vrt_stream *stream, struct vrt_point *due)
{
	struct vrt_callback *callback = vrt_callback_next(stream, due);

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
