// SPDX-License-Identifier: MIT
/* Events as descriptors: for other processes, other drivers, and event loops. */
#include <liburing.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <vaccel/event.h>

#include "backend/uring.h"
#include "doorbell.h"
#include "event.h"
#include "observer.h"

static int record_to_export(vaccel_event_t event, struct vrt_point *record)
{
	VRT_TRY(vrt_event_get_record(event, record));
	if (!record->timeline)
		return vrt_fail(-EINVAL, "the event has not been recorded");
	VRT_NOTIFY(need, record, false);
	vrt_doorbells_flush();
	return 0;
}

static int wrap_import(struct vrt_context *context, const struct vaccel_timeline *imported,
		       uint64_t point, vaccel_event_t *event)
{
	VRT_AUTO struct vrt_timeline *timeline = NULL;

	VRT_TRY(vrt_timeline_adopt(context, VRT_TIMELINE_IMPORTED, imported->timeline,
				   imported->state_offset, &timeline));
	snprintf(timeline->name, sizeof(timeline->name), "the work behind an imported event");
	return vrt_event_create(0, (struct vrt_point){ timeline, point }, event);
}

int vaccel_event_export(vaccel_event_t event, struct vaccel_shared_event *shared)
{
	struct vrt_context *context;
	struct vrt_point record;
	int err;

	VRT_CALL();
	VRT_NEED(shared);
	VRT_TRY(record_to_export(event, &record));
	context = record.timeline->context;
	shared->point = record.value;
	err = vrt_backend->export_point(context->link, record.timeline->handle, record.value,
					&shared->fd);
	if (err)
		return vrt_refused(context, err, "export an event");
	VRT_NOTIFY(escape, &record);
	return 0;
}

int vaccel_event_import(vaccel_context_t handle, const struct vaccel_shared_event *shared,
			vaccel_event_t *event)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;
	struct vaccel_timeline imported = { 0 };
	int err;

	VRT_NEED(shared);
	VRT_NEED(event);
	VRT_TRY(vrt_context_get(handle, &context));
	err = vrt_backend->import_point(context->link, shared->fd, shared->point, &imported);
	if (err)
		return vrt_refused(context, err, "import an event");
	return wrap_import(context, &imported, shared->point, event);
}

int vaccel_event_export_sync_file(vaccel_event_t event, int *fd)
{
	struct vaccel_timeline args = { 0 };
	struct vrt_point record;
	int err;

	VRT_CALL();
	VRT_NEED(fd);
	VRT_TRY(record_to_export(event, &record));
	args.timeline = record.timeline->handle;
	args.point = record.value;
	err = vrt_request(record.timeline->context, VACCEL_IOCTL_SYNC_FILE_EXPORT, &args,
			  "export a sync_file");
	if (err == -EDEADLK)
		return vrt_fail(err,
				"a sync_file must signal in bounded time, but %s is still "
				"held by a gate or a callback",
				record.timeline->name);
	if (err)
		return err;
	VRT_NOTIFY(escape, &record);
	*fd = args.fd;
	return 0;
}

int vaccel_event_import_sync_file(vaccel_context_t handle, int fd, vaccel_event_t *event)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;
	struct vaccel_timeline args = { .fd = fd };

	VRT_NEED(event);
	VRT_TRY(vrt_context_get(handle, &context));
	VRT_TRY(vrt_request(context, VACCEL_IOCTL_SYNC_FILE_IMPORT, &args, "import a sync_file"));
	return wrap_import(context, &args, 1, event);
}

static int notify(const struct vrt_point *record, int eventfd)
{
	if (!record->timeline)
		return eventfd_write(eventfd, 1) ? vrt_fail(-errno, "eventfd %d: %m", eventfd) : 0;
	VRT_NOTIFY(need, record, false);
	/* A front end that waits for itself tells the program only after a query. */
	if (!vrt_thread.internal_waits)
		VRT_NOTIFY(escape, record);
	vrt_doorbells_flush();
	return vrt_arm(record, eventfd);
}

int vaccel_event_duplicate(vaccel_event_t event, vaccel_event_t *copy)
{
	struct vrt_point record;

	VRT_CALL();
	VRT_NEED(copy);
	VRT_TRY(vrt_event_get_record(event, &record));
	return vrt_event_create(0, record, copy);
}

int vaccel_event_notify(vaccel_event_t event, int eventfd)
{
	struct vrt_point record;

	VRT_CALL();
	VRT_TRY(vrt_event_get_record(event, &record));
	return notify(&record, eventfd);
}

/* If the ARM request fails, its completion is the only one: the flags drop the linked read's. */
static void prep_arm(struct io_uring_sqe *sqe, const struct vrt_point *record, int eventfd,
		     uint64_t user_data)
{
	const struct vaccel_arm arm = {
		.point = record->value,
		.timeline = record->timeline->handle,
		.eventfd = eventfd,
	};

	VRT_NOTIFY(need, record, false);
	VRT_NOTIFY(escape, record);
	vrt_doorbells_flush();
	vrt_uring_prep_arm(sqe, record->timeline->context->link->fd, &arm);
	sqe->flags |= IOSQE_IO_LINK;
	sqe->user_data = user_data;
}

int vaccel_event_prep_wait(vaccel_event_t event, struct io_uring *ring, int eventfd,
			   uint64_t *count, uint64_t user_data)
{
	struct io_uring_sqe *sqe;
	struct vrt_point record;

	VRT_CALL();
	VRT_NEED(ring);
	VRT_NEED(count);
	VRT_TRY(vrt_event_get_record(event, &record));
	if (io_uring_sq_space_left(ring) < 2)
		return vrt_fail(-EAGAIN, "the io_uring has no room for two entries");

	if (record.timeline && record.timeline->context->link->fd >= 0)
		prep_arm(io_uring_get_sqe(ring), &record, eventfd, user_data);
	else
		VRT_TRY(notify(&record, eventfd));
	sqe = io_uring_get_sqe(ring);
	io_uring_prep_read(sqe, eventfd, count, sizeof(*count), 0);
	sqe->user_data = user_data;
	return 0;
}
