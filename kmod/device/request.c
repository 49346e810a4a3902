// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The requests of <linux/vaccel.h>: what a valid one is, and who carries it out. */
#include "objects.h"

/* The stride lets struct vaccel_point grow. This limit keeps the array quick to read. */
#define MAX_POINT_STRIDE 4096

union request {
	struct vaccel_query query;
	struct vaccel_usage usage;
	struct vaccel_buffer_create buffer_create;
	struct vaccel_buffer_register buffer_register;
	struct vaccel_buffer_fd buffer_fd;
	struct vaccel_destroy destroy;
	struct vaccel_bind bind;
	struct vaccel_unbind unbind;
	struct vaccel_queue_create queue_create;
	struct vaccel_queue_status queue_status;
	struct vaccel_ring ring;
	struct vaccel_timeline timeline;
	struct vaccel_signal signal;
	struct vaccel_wait wait;
	struct vaccel_inject inject;
};

static bool valid_register(const struct vaccel_buffer_register *r)
{
	return r->size && r->addr + r->size > r->addr && !(r->flags & ~VACCEL_BUFFER_READ_ONLY);
}

static bool valid_bind(const struct vaccel_bind *r)
{
	return r->addr && r->addr <= VACCEL_ADDR_MASK && r->size &&
	       r->size - 1 <= VACCEL_ADDR_MASK - r->addr && r->flags &&
	       !(r->flags & ~(VACCEL_BIND_READ | VACCEL_BIND_WRITE));
}

static bool valid_queue(const struct vaccel_queue_create *r)
{
	return is_power_of_2(r->depth) && r->depth <= VDEV_MAX_DEPTH &&
	       r->priority < VDEV_PRIORITIES && !r->flags && !r->pad;
}

static bool valid_wait(const struct vaccel_wait *r)
{
	return r->count && r->count <= VACCEL_MAX_WAIT_POINTS &&
	       r->stride >= sizeof(struct vaccel_point) && r->stride <= MAX_POINT_STRIDE &&
	       r->deadline_ns >= -1 && !(r->flags & ~VACCEL_WAIT_ANY);
}

static bool valid_inject(const struct vaccel_inject *r)
{
	return r->kind == VACCEL_INJECT_NONE || (r->kind <= VACCEL_INJECT_UNPLUG && r->nth);
}

/* For a request that only looks, waits or lets go, which is served when the device is gone too. */
static int ends(bool valid)
{
	return valid ? 0 : -EINVAL;
}

static int starts(struct vdev_context *context, bool valid)
{
	return valid && READ_ONCE(context->gone) ? -ENODEV : ends(valid);
}

int vdev_request_check(struct vdev_context *context, unsigned int code, const void *arg)
{
	const union request *r = arg;

	switch (code) {
	case VACCEL_IOCTL_QUERY:
	case VACCEL_IOCTL_UNBIND:
	case VACCEL_IOCTL_QUEUE_STATUS:
	case VACCEL_IOCTL_ARM:
		return 0;
	case VACCEL_IOCTL_USAGE:
		return ends(!(r->usage.flags & ~VACCEL_USAGE_DEVICE));
	case VACCEL_IOCTL_BUFFER_DESTROY:
	case VACCEL_IOCTL_QUEUE_DESTROY:
	case VACCEL_IOCTL_TIMELINE_DESTROY:
		return ends(!r->destroy.pad);
	case VACCEL_IOCTL_SIGNAL:
		return ends(r->signal.error <= 0 && r->signal.error >= -MAX_ERRNO);
	case VACCEL_IOCTL_WAIT:
		return ends(valid_wait(arg));
	case VACCEL_IOCTL_BUFFER_CREATE:
		return starts(context, r->buffer_create.size &&
					       !(r->buffer_create.flags & ~VACCEL_BUFFER_HOST));
	case VACCEL_IOCTL_BUFFER_REGISTER:
		return starts(context, valid_register(arg));
	case VACCEL_IOCTL_BUFFER_IMPORT:
	case VACCEL_IOCTL_BUFFER_EXPORT:
		return starts(context, !(r->buffer_fd.flags & ~VACCEL_BUFFER_READ_ONLY) &&
					       !r->buffer_fd.pad);
	case VACCEL_IOCTL_BIND:
		return starts(context, valid_bind(arg));
	case VACCEL_IOCTL_QUEUE_CREATE:
		return starts(context, valid_queue(arg));
	case VACCEL_IOCTL_RING:
		return starts(context, !r->ring.flags && !r->ring.pad);
	case VACCEL_IOCTL_TIMELINE_CREATE:
	case VACCEL_IOCTL_TIMELINE_EXPORT:
	case VACCEL_IOCTL_TIMELINE_IMPORT:
	case VACCEL_IOCTL_SYNC_FILE_IMPORT:
		return starts(context,
			      !r->timeline.flags && !r->timeline.pad && !r->timeline.point);
	case VACCEL_IOCTL_SYNC_FILE_EXPORT:
		return starts(context, !r->timeline.flags && !r->timeline.pad);
	case VACCEL_IOCTL_INJECT:
		return starts(context, valid_inject(arg));
	default:
		return -ENOTTY;
	}
}

int vdev_request(struct vdev_context *context, unsigned int code, void *arg)
{
	union request *r = arg;

	switch (code) {
	case VACCEL_IOCTL_QUERY:
		vdev_device_query(context->device, arg);
		return 0;
	case VACCEL_IOCTL_USAGE:
		if (r->usage.flags & VACCEL_USAGE_DEVICE)
			vdev_device_usage(context->device, arg);
		else
			vdev_context_usage(context, arg);
		return 0;
	case VACCEL_IOCTL_BUFFER_CREATE:
		return vdev_buffer_create(context, arg);
	case VACCEL_IOCTL_BUFFER_DESTROY:
		return vdev_buffer_destroy(context, r->destroy.handle);
	case VACCEL_IOCTL_BIND:
		return vdev_bind(context, arg);
	case VACCEL_IOCTL_UNBIND:
		return vdev_unbind(context, r->unbind.addr);
	case VACCEL_IOCTL_QUEUE_CREATE:
		return vdev_queue_create(context, arg);
	case VACCEL_IOCTL_QUEUE_STATUS:
		return vdev_queue_status(context, arg);
	case VACCEL_IOCTL_QUEUE_DESTROY:
		return vdev_queue_destroy(context, r->destroy.handle);
	case VACCEL_IOCTL_RING:
		vdev_sched_ring(context);
		return 0;
	case VACCEL_IOCTL_TIMELINE_CREATE:
		return vdev_timeline_create(context, arg);
	case VACCEL_IOCTL_TIMELINE_DESTROY:
		return vdev_timeline_destroy(context, r->destroy.handle);
	case VACCEL_IOCTL_SIGNAL:
		return vdev_timeline_signal_user(context, r->signal.timeline, r->signal.point,
						 r->signal.error);
	case VACCEL_IOCTL_INJECT:
		vdev_inject(context, arg);
		return 0;
	default:
		return -ENOTTY;
	}
}

/* The buffer behind a mapping, if it is one that users may map. */
static struct vdev_buffer *mappable_locked(struct vdev_context *context, u64 kind, u32 handle)
{
	struct vdev_timeline *timeline;
	struct vdev_buffer *buffer;
	struct vdev_queue *queue;

	switch (kind) {
	case VDEV_MAP_DOORBELL:
		return handle ? NULL : context->doorbell_buffer;
	case VDEV_MAP_BUFFER:
		buffer = vdev_table_find(&context->buffers, handle);
		return buffer && (buffer->flags & VACCEL_BUFFER_HOST) ? buffer : NULL;
	case VDEV_MAP_RING:
		queue = vdev_queue_find(context, handle);
		return queue ? queue->ring_buffer : NULL;
	case VDEV_MAP_STATE:
		timeline = vdev_table_find(&context->timelines, handle);
		return timeline ? timeline->buffer : NULL;
	default:
		return NULL;
	}
}

int vdev_map(struct vdev_context *context, u64 offset, u64 size, bool writable,
	     struct vdev_buffer **out)
{
	u64 kind = offset >> VDEV_MAP_KIND_SHIFT;
	u32 handle = offset >> VDEV_MAP_HANDLE_SHIFT;
	struct vdev_lock *lock = kind == VDEV_MAP_RING ? context->queues.lock : &context->lock;
	struct vdev_buffer *buffer;
	int err = 0;

	vdev_lock(lock);
	buffer = mappable_locked(context, kind, handle);
	if (!buffer || offset != vdev_map_offset(kind, handle) || !size ||
	    size > round_up(buffer->size, (u64)context->device->config.page_size)) {
		err = -EINVAL;
	} else if (writable &&
		   (kind == VDEV_MAP_STATE || (buffer->flags & VACCEL_BUFFER_READ_ONLY))) {
		err = -EPERM;
	} else {
		vdev_buffer_get(buffer);
		*out = buffer;
	}
	vdev_unlock(lock);
	return err;
}
