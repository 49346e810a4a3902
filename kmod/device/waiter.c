// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Waiting for points. A waiter stays in its timeline's list, sorted by point, until the point is
 * over. If it is a queue, that is then kicked at once. A sleeping thread or a notifier belongs to
 * the host, and is reached through the interrupt, which is therefore raised only when one waits.
 * That also keeps a chain of fences from becoming a chain of calls on one stack.
 */
#include "objects.h"

struct sleeper {
	struct vdev_waiter waiter;
	struct vdev_wakeup *wakeup;
	bool armed;
};

void vdev_waiter_init(struct vdev_waiter *waiter, enum vdev_waiter_kind kind,
		      struct vdev_timeline *timeline, u64 point)
{
	INIT_LIST_HEAD(&waiter->node);
	waiter->timeline = timeline;
	waiter->point = point;
	waiter->kind = kind;
}

/* Add @waiter to its timeline's list, if it is not there. False if its point is over. */
bool vdev_waiter_add(struct vdev_waiter *waiter)
{
	struct vdev_timeline *timeline = waiter->timeline;
	bool pending;

	vdev_lock(&timeline->lock);
	pending = timeline->state.value < waiter->point;
	if (pending && list_empty(&waiter->node)) {
		struct list_head *after = timeline->waiters.prev;

		while (after != &timeline->waiters &&
		       list_entry(after, struct vdev_waiter, node)->point > waiter->point)
			after = after->prev;
		list_add(&waiter->node, after);
	}
	vdev_unlock(&timeline->lock);
	return pending;
}

/* Remove @waiter from its timeline's or the interrupt's list. False if it was in neither. */
bool vdev_waiter_cancel(struct vdev_waiter *waiter)
{
	struct vdev_timeline *timeline = waiter->timeline;
	bool listed;

	vdev_lock(&timeline->lock);
	if (waiter->kind == VDEV_WAITER_QUEUE) {
		listed = !list_empty(&waiter->node);
		list_del_init(&waiter->node);
	} else {
		vdev_lock(&timeline->device->fired_lock);
		listed = !list_empty(&waiter->node);
		list_del_init(&waiter->node);
		vdev_unlock(&timeline->device->fired_lock);
	}
	vdev_unlock(&timeline->lock);
	return listed;
}

/* Wake the waiters whose points are over. Returns whether the interrupt must be raised. */
bool vdev_waiters_release_locked(struct vdev_timeline *timeline)
{
	struct vdev_device *device = timeline->device;
	struct vdev_waiter *waiter, *next;
	bool fired = false;

	vdev_assert_held(&timeline->lock);
	list_for_each_entry_safe(waiter, next, &timeline->waiters, node) {
		if (waiter->point > timeline->state.value)
			break;
		if (waiter->kind == VDEV_WAITER_QUEUE) {
			struct vdev_queue *queue = container_of(waiter, struct vdev_queue, waiter);

			list_del_init(&waiter->node);
			vdev_sched_kick(queue);
			/* Pairs with vdev_queue_unblock(). From here on the queue may be freed. */
			smp_store_release(&queue->released, true);
			continue;
		}
		vdev_lock(&device->fired_lock);
		list_move_tail(&waiter->node, &device->fired);
		vdev_unlock(&device->fired_lock);
		fired = true;
	}
	return fired;
}

static void free_notifier(struct vdev_deferred *work)
{
	struct vdev_notifier *notifier = container_of(work, struct vdev_notifier, cleanup);

	vdev_timeline_put(notifier->waiter.timeline);
	vdev_context_put(notifier->context);
	notifier->release(notifier);
}

static void uncount(struct vdev_notifier *notifier)
{
	vdev_lock(&notifier->context->lock);
	list_del(&notifier->node);
	notifier->context->notifier_count--;
	vdev_unlock(&notifier->context->lock);
}

static void fire(struct vdev_notifier *notifier)
{
	int error = -ECANCELED;

	/* Before the call, so that a user who is told can add another within the limit. */
	uncount(notifier);
	vdev_timeline_over(notifier->waiter.timeline, notifier->waiter.point, &error);
	notifier->fire(notifier, error);
	vdev_host_defer(&notifier->cleanup);
}

unsigned int vdev_interrupt(struct vdev_device *device)
{
	unsigned int told = 0;

	vdev_lock(&device->fired_lock);
	for (; !list_empty(&device->fired); told++) {
		struct vdev_waiter *waiter = list_first_entry(&device->fired, struct vdev_waiter,
							      node);

		list_del_init(&waiter->node);
		if (waiter->kind == VDEV_WAITER_SLEEPER) {
			/* Under the lock, which the sleeper takes before it leaves. */
			vdev_host_wake(container_of(waiter, struct sleeper, waiter)->wakeup);
			continue;
		}
		vdev_unlock(&device->fired_lock);
		fire(container_of(waiter, struct vdev_notifier, waiter));
		vdev_lock(&device->fired_lock);
	}
	vdev_unlock(&device->fired_lock);

	vdev_host_trace_interrupt(device->config.host, told);
	return told;
}

int vdev_notify(struct vdev_context *context, struct vdev_notifier *notifier, u32 handle, u64 point)
{
	struct vdev_timeline *timeline = vdev_timeline_find(context, handle);
	int err = 0;

	if (!timeline)
		return -ENOENT;
	vdev_waiter_init(&notifier->waiter, VDEV_WAITER_NOTIFIER, timeline, point);
	notifier->context = context;
	notifier->cleanup.run = free_notifier;

	vdev_lock(&context->lock);
	if (context->notifier_count < VDEV_MAX_WAITS) {
		context->notifier_count++;
		list_add_tail(&notifier->node, &context->notifiers);
	} else {
		err = -ENOSPC;
	}
	vdev_unlock(&context->lock);

	if (!err && (notifier->flags & VDEV_NOTIFIER_BOUNDED)) {
		err = vdev_progress_guarantee(timeline, point);
		if (err)
			uncount(notifier);
	}
	if (err) {
		vdev_timeline_put(timeline);
		return err;
	}

	refcount_inc(&context->refs);
	if (!vdev_waiter_add(&notifier->waiter))
		fire(notifier);
	return 0;
}

void vdev_notifier_withdraw(struct vdev_notifier *notifier)
{
	if (!vdev_waiter_cancel(&notifier->waiter))
		return;
	uncount(notifier);
	vdev_host_defer(&notifier->cleanup);
}

/* The context is closing: fire those of its notifiers that do not outlast it. */
void vdev_notifiers_cancel(struct vdev_context *context)
{
	struct vdev_notifier *notifier, *next;
	LIST_HEAD(cancelled);

	vdev_lock(&context->lock);
	list_for_each_entry_safe(notifier, next, &context->notifiers, node)
		if (!(notifier->flags & VDEV_NOTIFIER_PERSISTENT) &&
		    vdev_waiter_cancel(&notifier->waiter))
			list_move_tail(&notifier->node, &cancelled);
	vdev_unlock(&context->lock);

	list_for_each_entry_safe(notifier, next, &cancelled, node)
		fire(notifier);
}

/* The index of the first sleeper whose point is over, or is not; @count if there is none. */
static u32 first_that_is(const struct sleeper *sleepers, u32 count, bool over)
{
	u32 i = 0;

	while (i < count &&
	       vdev_timeline_reached(sleepers[i].waiter.timeline, sleepers[i].waiter.point) != over)
		i++;
	return i;
}

/* A wait for all points adds one waiter at a time, so that the others raise no interrupt. */
static int sleep_on(struct sleeper *sleepers, struct vaccel_wait *wait)
{
	u64 deadline = wait->deadline_ns < 0 ? VDEV_FOREVER : (u64)wait->deadline_ns;
	bool any = wait->flags & VACCEL_WAIT_ANY;
	int err = deadline <= vdev_host_now() ? -ETIMEDOUT : 0;

	for (;;) {
		u32 found = first_that_is(sleepers, wait->count, any);
		u32 from = any ? 0 : found, to = any ? wait->count : found + 1;
		bool pending = true;

		if (any == (found < wait->count)) {
			wait->first = any ? found : 0;
			return 0;
		}
		if (err)
			return err;

		for (u32 i = from; i < to && pending; i++) {
			sleepers[i].armed = true;
			pending = vdev_waiter_add(&sleepers[i].waiter);
		}
		if (pending)
			err = vdev_host_sleep(sleepers->wakeup, deadline);
	}
}

int vdev_wait(struct vdev_context *context, struct vaccel_wait *wait,
	      const struct vaccel_point *points)
{
	struct sleeper one = {}, *sleepers = &one;
	struct vdev_wakeup wakeup;
	u32 count;
	int err = 0;

	if (wait->count > 1) {
		sleepers = vdev_host_alloc(wait->count * sizeof(*sleepers));
		if (!sleepers)
			return -ENOMEM;
	}
	vdev_wakeup_init(&wakeup);

	for (count = 0; count < wait->count; count++) {
		const struct vaccel_point *point = &points[count];
		struct vdev_timeline *timeline;

		timeline = point->pad ? NULL : vdev_timeline_find(context, point->timeline);
		if (!timeline) {
			err = point->pad ? -EINVAL : -ENOENT;
			break;
		}
		sleepers[count] = (struct sleeper){ .wakeup = &wakeup };
		vdev_waiter_init(&sleepers[count].waiter, VDEV_WAITER_SLEEPER, timeline,
				 point->point);
	}
	if (!err)
		err = sleep_on(sleepers, wait);

	while (count--) {
		if (sleepers[count].armed)
			vdev_waiter_cancel(&sleepers[count].waiter);
		vdev_timeline_put(sleepers[count].waiter.timeline);
	}
	if (sleepers != &one)
		vdev_host_free(sleepers);
	return err;
}
