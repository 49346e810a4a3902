/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_EVENT_H
#define VACCEL_EVENT_H

#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Events
 *
 * An event names a place in a stream, on any device. Recording it again moves it,
 * and leaves the waits that were already queued as they were. An event with no
 * record is done. It may be destroyed at any time, and may outlive its stream.
 */

/* Each record also takes the device's time. */
#define VACCEL_EVENT_TIMING (1U << 0)
/* In a capture, a record of it or a wait for it is a node of the graph, and no edge. */
#define VACCEL_EVENT_EXTERNAL (1U << 1)

/* Return: 0, or -EINVAL for unknown flags. */
int vaccel_event_create(unsigned int flags, vaccel_event_t *event);

/* Return: 0 or -EBADF. */
int vaccel_event_destroy(vaccel_event_t event);

/*
 * Move the event to the end of the stream. Only a timing event queues a command for that.
 * Return: 0, -EBADF, or for a timing event a submission's errors.
 */
int vaccel_event_record(vaccel_event_t event, vaccel_stream_t stream);

/*
 * A new event, not for timing, with the present record. Recording either leaves the other alone.
 * Return: 0 or -EBADF.
 */
int vaccel_event_duplicate(vaccel_event_t event, vaccel_event_t *copy);

/* Forget the record. Return: 0 or -EBADF. */
int vaccel_event_reset(vaccel_event_t event);

/* Return: 0 or -EBADF. */
int vaccel_event_is_recorded(vaccel_event_t event, bool *recorded);

/* Return: 0 if done, -EAGAIN if not, -EBADF, or the failure of the work before it. */
int vaccel_event_query(vaccel_event_t event);

/* Return: 0, -EBADF, or a wait's errors. */
int vaccel_event_synchronize(vaccel_event_t event, int64_t timeout_ns);

/*
 * Wait for one of 1 to 1024 events. *@first is its index, or @count if none is over.
 * Return: 0, -EBADF, -EINVAL for another @count, or a wait's errors.
 */
int vaccel_event_synchronize_any(const vaccel_event_t *events, size_t count, int64_t timeout_ns,
				 size_t *first);

/*
 * When the device reached a timing event, on CLOCK_MONOTONIC; and the time between two.
 * Return: as vaccel_event_query(), or -EINVAL if an event is not for timing or has no record.
 */
int vaccel_event_get_time(vaccel_event_t event, int64_t *ns);
int vaccel_event_elapsed(vaccel_event_t start, vaccel_event_t end, int64_t *ns);

/**
 * struct vaccel_shared_event - a record on its way to another process
 * @point: send this as it is.
 * @fd: send this by SCM_RIGHTS or inheritance. Both sides close their own.
 */
struct vaccel_shared_event {
	uint64_t point;
	int fd;
};

/*
 * Pass on the present record. It fails if the process dies before the work is done.
 * Return: 0, -EBADF, -EINVAL with no record, or -EMFILE.
 */
int vaccel_event_export(vaccel_event_t event, struct vaccel_shared_event *shared);

/*
 * An event for a record that was passed on.
 * Return: 0, -EBADF, or -EINVAL if @shared is not from an export.
 */
int vaccel_event_import(vaccel_context_t context, const struct vaccel_shared_event *shared,
			vaccel_event_t *event);

/*
 * The present record as a sync_file.
 * Return: 0, -EBADF, -EINVAL with no record, -EDEADLK if the record still depends on a gate or a
 * callback, -EMFILE, or -EOPNOTSUPP on the embedded device.
 */
int vaccel_event_export_sync_file(vaccel_event_t event, int *fd);

/* Return: 0, -EBADF, -EINVAL if @fd is no sync_file, or -EOPNOTSUPP on the embedded device. */
int vaccel_event_import_sync_file(vaccel_context_t context, int fd, vaccel_event_t *event);

/*
 * Add 1 to @eventfd, once, when the present record is over. Then query the event.
 * Return: 0, -EBADF for a bad event or descriptor, -EINVAL if it is no eventfd, or -ENOSPC if too
 * many are pending.
 */
int vaccel_event_notify(vaccel_event_t event, int eventfd);

struct io_uring;

/**
 * vaccel_event_prep_wait() - wait for an event as a request on the caller's io_uring
 * @event: its present record is awaited. Keep that record until the request is submitted.
 * @ring: needs two free entries. The caller submits.
 * @eventfd: the caller's, used by no other pending wait.
 * @count: where the request reads the eventfd to.
 * @user_data: of the one completion, whose result is 8. Then query the event.
 *
 * The last entry queued is an ordinary read, which can be cancelled, or linked to
 * a timeout. After that, close the eventfd: it would still get its 1. With the module, closing
 * it also ends the wait's count against the context's limit.
 *
 * Return: as vaccel_event_notify(), or -EAGAIN if the ring has no room.
 */
int vaccel_event_prep_wait(vaccel_event_t event, struct io_uring *ring, int eventfd,
			   uint64_t *count, uint64_t user_data);

VACCEL_END_DECLS

#endif
