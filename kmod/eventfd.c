// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * VACCEL_IOCTL_ARM: signal an eventfd when a point is over. Each request adds a notifier. Closing
 * the eventfd withdraws its notifiers, since nobody could read it any more. Otherwise each
 * abandoned wait for a distant point would go on counting against the context's limit.
 */
#include <linux/file.h>
#include <linux/hashtable.h>
#include <linux/poll.h>

#include "driver.h"

/**
 * struct vaccel_eventfd - an eventfd that has notifiers
 * @ctx: with a reference, which does not keep its file open.
 * @node: in the table of them, under eventfds_mutex like @users.
 * @users: notifiers that have not been released.
 * @poll: finds @queue.
 * @queue: the eventfd's wait queue, which is woken with EPOLLHUP when its file is closed.
 * @entry: in @queue. One serves all the notifiers, since each signal visits every entry.
 * @lock: guards @pending.
 * @pending: notifiers that have not fired.
 */
struct vaccel_eventfd {
	struct eventfd_ctx *ctx;
	struct hlist_node node;
	unsigned int users;
	poll_table poll;
	wait_queue_head_t *queue;
	wait_queue_entry_t entry;
	spinlock_t lock; /* see above */
	struct list_head pending;
};

struct vaccel_eventfd_notifier {
	struct vdev_notifier notifier;
	struct vaccel_eventfd *eventfd;
	struct list_head node;
};

static DEFINE_MUTEX(eventfds_mutex);
static DEFINE_HASHTABLE(eventfds, 10);

static int vaccel_eventfd_woken(wait_queue_entry_t *entry, unsigned int mode, int sync, void *key)
{
	struct vaccel_eventfd *eventfd = container_of(entry, struct vaccel_eventfd, entry);
	struct vaccel_eventfd_notifier *armed, *next;

	if (!(key_to_poll(key) & EPOLLHUP))
		return 0;

	spin_lock(&eventfd->lock);
	list_for_each_entry_safe(armed, next, &eventfd->pending, node) {
		list_del_init(&armed->node);
		vdev_notifier_withdraw(&armed->notifier);
	}
	spin_unlock(&eventfd->lock);
	return 0;
}

static void vaccel_eventfd_listen(struct file *file, wait_queue_head_t *queue, poll_table *poll)
{
	struct vaccel_eventfd *eventfd = container_of(poll, struct vaccel_eventfd, poll);

	eventfd->queue = queue;
	add_wait_queue(queue, &eventfd->entry);
}

static struct vaccel_eventfd *vaccel_eventfd_find_locked(struct file *file, struct eventfd_ctx *ctx)
{
	struct vaccel_eventfd *eventfd;

	hash_for_each_possible(eventfds, eventfd, node, (unsigned long)ctx)
		if (eventfd->ctx == ctx)
			return eventfd;

	eventfd = kzalloc(sizeof(*eventfd), VACCEL_GFP);
	if (!eventfd)
		return NULL;
	eventfd->ctx = ctx;
	spin_lock_init(&eventfd->lock);
	INIT_LIST_HEAD(&eventfd->pending);
	init_waitqueue_func_entry(&eventfd->entry, vaccel_eventfd_woken);
	init_poll_funcptr(&eventfd->poll, vaccel_eventfd_listen);
	vfs_poll(file, &eventfd->poll);
	hash_add(eventfds, &eventfd->node, (unsigned long)ctx);
	return eventfd;
}

/* @file is an eventfd. Each user holds a reference to its context. NULL without memory. */
static struct vaccel_eventfd *vaccel_eventfd_get(struct file *file)
{
	struct eventfd_ctx *ctx = eventfd_ctx_fileget(file);
	struct vaccel_eventfd *eventfd;

	mutex_lock(&eventfds_mutex);
	eventfd = vaccel_eventfd_find_locked(file, ctx);
	if (eventfd)
		eventfd->users++;
	else
		eventfd_ctx_put(ctx);
	mutex_unlock(&eventfds_mutex);
	return eventfd;
}

static void vaccel_eventfd_put(struct vaccel_eventfd *eventfd)
{
	struct eventfd_ctx *ctx = eventfd->ctx;

	mutex_lock(&eventfds_mutex);
	if (!--eventfd->users) {
		/* This takes the lock that vaccel_eventfd_woken() runs under. */
		remove_wait_queue(eventfd->queue, &eventfd->entry);
		hash_del(&eventfd->node);
		kfree(eventfd);
	}
	mutex_unlock(&eventfds_mutex);
	eventfd_ctx_put(ctx);
}

/* Once this returns, closing the eventfd does not touch the notifier. */
static void vaccel_eventfd_notifier_unlist(struct vaccel_eventfd_notifier *armed)
{
	unsigned long flags;

	spin_lock_irqsave(&armed->eventfd->lock, flags);
	list_del_init(&armed->node);
	spin_unlock_irqrestore(&armed->eventfd->lock, flags);
}

static void vaccel_eventfd_notifier_fire(struct vdev_notifier *notifier, int error)
{
	struct vaccel_eventfd_notifier *armed =
		container_of(notifier, struct vaccel_eventfd_notifier, notifier);

	vaccel_eventfd_notifier_unlist(armed);
	eventfd_signal(armed->eventfd->ctx);
}

static void vaccel_eventfd_notifier_release(struct vdev_notifier *notifier)
{
	struct vaccel_eventfd_notifier *armed =
		container_of(notifier, struct vaccel_eventfd_notifier, notifier);

	vaccel_eventfd_put(armed->eventfd);
	kfree(armed);
}

/* The caller holds @file open, so the notifier cannot be withdrawn before it is made. */
static int vaccel_eventfd_notifier_create(struct vaccel_context *context,
					  const struct vaccel_arm *args, struct file *file)
{
	struct vaccel_eventfd_notifier *armed = kzalloc(sizeof(*armed), VACCEL_GFP);
	int ret;

	if (!armed)
		return -ENOMEM;
	armed->eventfd = vaccel_eventfd_get(file);
	if (!armed->eventfd) {
		kfree(armed);
		return -ENOMEM;
	}
	armed->notifier.fire = vaccel_eventfd_notifier_fire;
	armed->notifier.release = vaccel_eventfd_notifier_release;

	spin_lock_irq(&armed->eventfd->lock);
	list_add(&armed->node, &armed->eventfd->pending);
	spin_unlock_irq(&armed->eventfd->lock);

	ret = vdev_notify(context->vdev, &armed->notifier, args->timeline, args->point);
	if (ret) {
		vaccel_eventfd_notifier_unlist(armed);
		vaccel_eventfd_notifier_release(&armed->notifier);
	}
	return ret;
}

int vaccel_arm(struct vaccel_context *context, const struct vaccel_arm *args)
{
	struct file *file = eventfd_fget(args->eventfd);
	int ret;

	if (IS_ERR(file))
		return PTR_ERR(file);
	ret = vaccel_eventfd_notifier_create(context, args, file);
	fput(file);
	return ret;
}
