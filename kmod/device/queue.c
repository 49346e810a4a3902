// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The life of a queue: making it, failing it, saying why, and destroying it. */
#include "objects.h"

/*
 * A queue's handle is its index in the doorbell area, where every submission writes a tail and a
 * bit. So that threads with a queue each do not share those cache lines, consecutive slots of the
 * table get indices in different groups, each of which has one line of bits: 512, 1024, and so on.
 */
#define GROUP_SIZE 512
#define GROUPS (VACCEL_MAX_QUEUES / GROUP_SIZE)

static u32 index_of_slot(u32 slot)
{
	return slot % GROUPS * GROUP_SIZE + slot / GROUPS;
}

static u32 slot_of_index(u32 index)
{
	return index % GROUP_SIZE * GROUPS + index / GROUP_SIZE;
}

struct vdev_queue *vdev_queue_find(const struct vdev_context *context, u32 index)
{
	if (index >= VACCEL_MAX_QUEUES)
		return NULL;
	return vdev_table_find(&context->queues, slot_of_index(index));
}

static void release(struct vdev_queue *queue)
{
	if (queue->waiter.timeline)
		vdev_timeline_put(queue->waiter.timeline);
	if (queue->timeline)
		vdev_timeline_put(queue->timeline);
	if (queue->ring_buffer)
		vdev_buffer_put(queue->ring_buffer);
	vdev_host_free(queue->scan.approvals);
	vdev_host_free(queue);
}

static int create_locked(struct vdev_context *context, struct vaccel_queue_create *create)
{
	u32 engines = context->device->config.engines;
	struct vdev_queue *queue;
	u32 slot;
	int err;

	err = vdev_table_reserve(&context->queues, &slot);
	if (!err)
		err = vdev_table_reserve(&context->timelines, &create->timeline);
	if (err)
		return err;

	queue = vdev_host_alloc(sizeof(*queue) + engines * sizeof(queue->shares[0]));
	if (!queue)
		return -ENOMEM;
	queue->ring_buffer = vdev_host_buffer_create(create->depth * sizeof(*queue->ring),
						     VDEV_MEMORY_CONTROL);
	err = queue->ring_buffer ? vdev_timeline_new(context, NULL, &queue->timeline) : -ENOMEM;
	if (err) {
		release(queue);
		return err;
	}

	queue->context = context;
	queue->index = index_of_slot(slot);
	queue->depth = create->depth;
	queue->ring = queue->ring_buffer->mem;
	queue->timeline->queue = queue;
	INIT_LIST_HEAD(&queue->scan.node);
	vdev_sched_queue_init(queue, create->priority);
	WRITE_ONCE(context->doorbell->tail[queue->index], 0);

	create->queue = queue->index;
	create->ring_offset = vdev_map_offset(VDEV_MAP_RING, queue->index);
	create->state_offset = vdev_timeline_publish_locked(context, queue->timeline,
							    create->timeline);
	vdev_table_set(&context->queues, slot, queue);
	/* An unplug may have passed just before the queue was in the table. */
	if (READ_ONCE(context->gone))
		vdev_sched_kick(queue);
	return 0;
}

int vdev_queue_create(struct vdev_context *context, struct vaccel_queue_create *create)
{
	int err;

	mutex_lock(&context->mutex);
	err = create_locked(context, create);
	mutex_unlock(&context->mutex);
	return err;
}

/* The queue waits no longer. */
void vdev_queue_unblock(struct vdev_queue *queue)
{
	if (!queue->blocked)
		return;
	queue->blocked = false;
	/* Pairs with vdev_waiters_release_locked(), and spares the timeline's lock. */
	if (!smp_load_acquire(&queue->released))
		vdev_waiter_cancel(&queue->waiter);
	WRITE_ONCE(queue->released, false);
}

static __printf(4, 0) void describe(struct vdev_queue *queue, int error, u64 addr,
				    const char *format, va_list args)
{
	struct vaccel_queue_status *status = &queue->status;
	struct vdev_context *context = queue->context;
	int length = 0;

	status->error = error;
	status->addr = addr;
	if (queue->entry.active) {
		status->code = queue->listed.active ? queue->listed.cmd.code :
						      queue->entry.cmd.code;
		status->list_index = queue->listed.active ? queue->list_index + 1 : 0;
		length = snprintf(status->why, sizeof(status->why),
				  "%s: ", vdev_command_name(queue));
		vdev_host_trace_end(context->device->config.host, context->id, queue->index,
				    queue->head + 1, error);
	}
	vsnprintf(status->why + length, sizeof(status->why) - length, format, args);
}

static void report(const struct vdev_queue *queue)
{
	struct vdev_fault fault = {
		.context = queue->context->id,
		.submitted = queue->tail,
		.status = queue->status,
	};

	fault.status.queue = queue->index;
	fault.status.point = queue->head + 1;
	if (queue->entry.active)
		fault.cmd = queue->listed.active ? queue->listed.cmd : queue->entry.cmd;
	vdev_host_report_fault(queue->context->device->config.host, &fault);
}

static void stop(struct vdev_queue *queue)
{
	queue->sched.timer = 0;
	vdev_queue_unblock(queue);
	atomic64_inc(&queue->context->counters.faults);
	vdev_timeline_advance(queue->timeline, 0, queue->status.error, queue->context);
}

/* Fail the queue for good, from the command in progress on. For its leader. Returns @error. */
int vdev_queue_fail(struct vdev_queue *queue, int error, u64 addr, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	describe(queue, error, addr, format, args);
	va_end(args);
	report(queue);
	stop(queue);
	return error;
}

/* As vdev_queue_fail(), but the cause lies outside the queue, so no fault is reported. */
void vdev_queue_abandon(struct vdev_queue *queue, int error, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	describe(queue, error, 0, format, args);
	va_end(args);
	stop(queue);
}

int vdev_queue_status(struct vdev_context *context, struct vaccel_queue_status *status)
{
	struct vdev_queue *queue;

	mutex_lock(&context->mutex);
	queue = vdev_queue_find(context, status->queue);
	if (!queue) {
		mutex_unlock(&context->mutex);
		return -ENOENT;
	}

	*status = (struct vaccel_queue_status){};
	if (vdev_timeline_reached(queue->timeline, U64_MAX)) {
		/*
		 * vdev_device_stop() fails timelines directly, and leaves the status of their
		 * queues unset.
		 */
		if (queue->status.error)
			*status = queue->status;
		else
			memcpy(status->why, VDEV_GONE_TEXT, sizeof(VDEV_GONE_TEXT));
		status->error = queue->timeline->state.error;
		status->point = queue->timeline->state.failed_point;
	}
	status->queue = queue->index;
	mutex_unlock(&context->mutex);
	return 0;
}

/* Free a queue that the scheduler has retired. */
void vdev_queue_free_locked(struct vdev_queue *queue)
{
	vdev_table_remove(&queue->context->queues, slot_of_index(queue->index));
	vdev_queue_unblock(queue);
	vdev_timeline_advance(queue->timeline, 0,
			      READ_ONCE(queue->context->gone) ? -ENODEV : -ECANCELED, NULL);
	vdev_progress_forget(queue);
	release(queue);
}

int vdev_queue_destroy(struct vdev_context *context, u32 handle)
{
	struct vdev_queue *queue;

	mutex_lock(&context->mutex);
	queue = vdev_queue_find(context, handle);
	if (queue) {
		vdev_sched_queue_retire(queue);
		vdev_queue_free_locked(queue);
	}
	mutex_unlock(&context->mutex);
	return queue ? 0 : -ENOENT;
}
