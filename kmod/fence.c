// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* dma_fences, given out and taken in as sync_files. The device sees to it that ours signal. */
#include <linux/dma-fence.h>
#include <linux/file.h>
#include <linux/sync_file.h>

#include "driver.h"

/**
 * struct vaccel_fence - an exported point
 * @base: first, for dma_fence_free().
 * @lock: @base's. A fence outlives its queue, its context and its device, so it has its own.
 * @notifier: holds a reference until the point is over.
 * @device: where it came from, for its name.
 */
struct vaccel_fence {
	struct dma_fence base;
	spinlock_t lock; /* see above */
	struct vdev_notifier notifier;
	const struct vaccel_device *device;
};

/* Exported and not yet signalled, on all devices: a fence may wait for another device's work. */
static atomic_t pending;
static DECLARE_WAIT_QUEUE_HEAD(drained);

static void vaccel_fence_uncount(void)
{
	if (atomic_dec_and_test(&pending))
		wake_up(&drained);
}

/* Wait until every exported fence has signalled. False if that takes more than @timeout jiffies. */
bool vaccel_fences_drain(long timeout)
{
	return wait_event_timeout(drained, !atomic_read(&pending), timeout);
}

static const char *vaccel_fence_driver_name(struct dma_fence *fence)
{
	return KBUILD_MODNAME;
}

static const char *vaccel_fence_timeline_name(struct dma_fence *fence)
{
	return container_of(fence, struct vaccel_fence, base)->device->name;
}

static void vaccel_fence_release(struct dma_fence *fence)
{
	dma_fence_free(fence);
	module_put(THIS_MODULE);
}

static const struct dma_fence_ops vaccel_fence_ops = {
	.get_driver_name = vaccel_fence_driver_name,
	.get_timeline_name = vaccel_fence_timeline_name,
	.release = vaccel_fence_release,
};

static void vaccel_fence_fire(struct vdev_notifier *notifier, int error)
{
	struct vaccel_fence *fence = container_of(notifier, struct vaccel_fence, notifier);

	if (error)
		dma_fence_set_error(&fence->base, error);
	dma_fence_signal(&fence->base);
	vaccel_fence_uncount();
}

static void vaccel_fence_put(struct vdev_notifier *notifier)
{
	dma_fence_put(&container_of(notifier, struct vaccel_fence, notifier)->base);
}

struct file *vaccel_fence_export(struct vaccel_context *context, struct vaccel_timeline *args)
{
	struct vaccel_fence *fence = kzalloc(sizeof(*fence), VACCEL_GFP);
	/* Alone in its context, so that no merge drops it, and its error, for a later one. */
	u64 fence_context = dma_fence_context_alloc(1);
	struct sync_file *sync_file;
	int ret = -ENOMEM;

	if (!fence)
		return ERR_PTR(ret);

	fence->device = context->device;
	fence->notifier.fire = vaccel_fence_fire;
	fence->notifier.release = vaccel_fence_put;
	fence->notifier.flags = VDEV_NOTIFIER_PERSISTENT | VDEV_NOTIFIER_BOUNDED;
	spin_lock_init(&fence->lock);
	dma_fence_init(&fence->base, &vaccel_fence_ops, &fence->lock, fence_context, 1);
	/* A sync_file does not hold the module whose functions it calls. */
	__module_get(THIS_MODULE);

	sync_file = sync_file_create(&fence->base);
	if (!sync_file)
		goto put_fence;

	atomic_inc(&pending);
	/* From here on the first reference is the notifier's. */
	ret = vdev_notify(context->vdev, &fence->notifier, args->timeline, args->point);
	if (ret)
		goto put_file;
	return sync_file->file;

put_file:
	vaccel_fence_uncount();
	fput(sync_file->file);
put_fence:
	dma_fence_put(&fence->base);
	return ERR_PTR(ret);
}

/* An imported fence, which advances a timeline that owns it. */
struct vaccel_fence_source {
	struct vdev_source base;
	struct vdev_timeline *timeline;
	struct dma_fence *fence;
	struct dma_fence_cb callback;
};

static void vaccel_source_signal(struct dma_fence *fence, struct dma_fence_cb *callback)
{
	struct vaccel_fence_source *source = container_of(callback, typeof(*source), callback);

	vdev_timeline_signal(source->timeline, 1, min(fence->error, 0));
}

static void vaccel_source_release(struct vdev_source *base)
{
	struct vaccel_fence_source *source = container_of(base, typeof(*source), base);

	/* This takes the lock that the callback runs under. */
	dma_fence_remove_callback(source->fence, &source->callback);
	dma_fence_put(source->fence);
	kfree(source);
}

int vaccel_fence_import(struct vaccel_context *context, struct vaccel_timeline *args)
{
	struct dma_fence *fence = sync_file_get_fence(args->fd);
	struct vaccel_fence_source *source;
	struct vdev_timeline *timeline;
	int ret;

	if (!fence)
		return -EINVAL;

	source = kzalloc(sizeof(*source), VACCEL_GFP);
	if (!source) {
		dma_fence_put(fence);
		return -ENOMEM;
	}
	source->base.bounded = 1;
	source->base.release = vaccel_source_release;
	source->fence = fence;
	INIT_LIST_HEAD(&source->callback.node);

	ret = vdev_timeline_new(context->vdev, &source->base, &timeline);
	if (ret) {
		vaccel_source_release(&source->base);
		return ret;
	}

	source->timeline = timeline;
	if (dma_fence_add_callback(fence, &source->callback, vaccel_source_signal))
		vaccel_source_signal(fence, &source->callback);

	ret = vdev_timeline_add(context->vdev, timeline, args);
	vdev_timeline_put(timeline);
	return ret;
}
