// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Waiting for points. A watch stands in its timeline's line until the point is over. A queue is
 * then kicked at once. A sleeping thread or a notice is the host's, and goes through the interrupt,
 * which is therefore raised only when someone waits. That also keeps a chain of fences from
 * becoming a chain of calls on one stack.
 */
#include "objects.h"

struct sleeper {
	struct vdev_watch watch;
	struct vdev_bell *bell;
	bool armed;
};

void vdev_watch_init(struct vdev_watch *watch, enum vdev_watch_kind kind,
		     struct vdev_timeline *timeline, u64 point)
{
	INIT_LIST_HEAD(&watch->node);
	watch->timeline = timeline;
	watch->point = point;
	watch->kind = kind;
}

/* Put @watch in line, if it is not there. False if its point is over. */
bool vdev_watch_arm(struct vdev_watch *watch)
{
	struct vdev_timeline *timeline = watch->timeline;
	bool pending;

	vdev_lock(&timeline->lock);
	pending = timeline->state.value < watch->point;
	if (pending && list_empty(&watch->node)) {
		struct list_head *after = timeline->watches.prev;

		while (after != &timeline->watches &&
		       list_entry(after, struct vdev_watch, node)->point > watch->point)
			after = after->prev;
		list_add(&watch->node, after);
	}
	vdev_unlock(&timeline->lock);
	return pending;
}

/* Take @watch out of line, or away from the interrupt. False if it was too late for that. */
bool vdev_watch_cancel(struct vdev_watch *watch)
{
	struct vdev_timeline *timeline = watch->timeline;
	bool listed;

	vdev_lock(&timeline->lock);
	if (watch->kind == VDEV_WATCH_QUEUE) {
		listed = !list_empty(&watch->node);
		list_del_init(&watch->node);
	} else {
		vdev_lock(&timeline->device->fired_lock);
		listed = !list_empty(&watch->node);
		list_del_init(&watch->node);
		vdev_unlock(&timeline->device->fired_lock);
	}
	vdev_unlock(&timeline->lock);
	return listed;
}

/* Let go of the watches whose points are over. Returns whether the interrupt must be raised. */
bool vdev_watches_release_locked(struct vdev_timeline *timeline)
{
	struct vdev_device *device = timeline->device;
	struct vdev_watch *watch, *next;
	bool fired = false;

	vdev_assert_held(&timeline->lock);
	list_for_each_entry_safe(watch, next, &timeline->watches, node) {
		if (watch->point > timeline->state.value)
			break;
		if (watch->kind == VDEV_WATCH_QUEUE) {
			struct vdev_queue *queue = container_of(watch, struct vdev_queue, watch);

			list_del_init(&watch->node);
			vdev_sched_kick(queue);
			/* Pairs with vdev_queue_unblock(). From here on the queue may be freed. */
			smp_store_release(&queue->released, true);
			continue;
		}
		vdev_lock(&device->fired_lock);
		list_move_tail(&watch->node, &device->fired);
		vdev_unlock(&device->fired_lock);
		fired = true;
	}
	return fired;
}

static void free_notice(struct vdev_deferred *work)
{
	struct vdev_notice *notice = container_of(work, struct vdev_notice, cleanup);

	vdev_timeline_put(notice->watch.timeline);
	vdev_context_put(notice->context);
	notice->release(notice);
}

static void uncount(struct vdev_notice *notice)
{
	vdev_lock(&notice->context->lock);
	list_del(&notice->node);
	notice->context->notice_count--;
	vdev_unlock(&notice->context->lock);
}

static void fire(struct vdev_notice *notice)
{
	int error = -ECANCELED;

	/* First, so that whoever hears of it has room for another. */
	uncount(notice);
	vdev_timeline_over(notice->watch.timeline, notice->watch.point, &error);
	notice->fire(notice, error);
	vdev_host_defer(&notice->cleanup);
}

unsigned int vdev_interrupt(struct vdev_device *device)
{
	unsigned int told = 0;

	vdev_lock(&device->fired_lock);
	for (; !list_empty(&device->fired); told++) {
		struct vdev_watch *watch = list_first_entry(&device->fired, struct vdev_watch,
							    node);

		list_del_init(&watch->node);
		if (watch->kind == VDEV_WATCH_SLEEPER) {
			/* Under the lock, which the sleeper takes before it leaves. */
			vdev_host_wake(container_of(watch, struct sleeper, watch)->bell);
			continue;
		}
		vdev_unlock(&device->fired_lock);
		fire(container_of(watch, struct vdev_notice, watch));
		vdev_lock(&device->fired_lock);
	}
	vdev_unlock(&device->fired_lock);

	vdev_host_trace_interrupt(device->config.host, told);
	return told;
}

int vdev_notify(struct vdev_context *context, struct vdev_notice *notice, u32 handle, u64 point)
{
	struct vdev_timeline *timeline = vdev_timeline_find(context, handle);
	int err = 0;

	if (!timeline)
		return -ENOENT;
	vdev_watch_init(&notice->watch, VDEV_WATCH_NOTICE, timeline, point);
	notice->context = context;
	notice->cleanup.run = free_notice;

	vdev_lock(&context->lock);
	if (context->notice_count < VDEV_MAX_WAITS) {
		context->notice_count++;
		list_add_tail(&notice->node, &context->notices);
	} else {
		err = -ENOSPC;
	}
	vdev_unlock(&context->lock);

	if (!err && (notice->flags & VDEV_NOTICE_PROMISE)) {
		err = vdev_promise(timeline, point);
		if (err)
			uncount(notice);
	}
	if (err) {
		vdev_timeline_put(timeline);
		return err;
	}

	refcount_inc(&context->refs);
	if (!vdev_watch_arm(&notice->watch))
		fire(notice);
	return 0;
}

void vdev_notice_withdraw(struct vdev_notice *notice)
{
	if (!vdev_watch_cancel(&notice->watch))
		return;
	uncount(notice);
	vdev_host_defer(&notice->cleanup);
}

/* The context is closing: fire those of its notices that do not outlast it. */
void vdev_notices_cancel(struct vdev_context *context)
{
	struct vdev_notice *notice, *next;
	LIST_HEAD(cancelled);

	vdev_lock(&context->lock);
	list_for_each_entry_safe(notice, next, &context->notices, node)
		if (!(notice->flags & VDEV_NOTICE_LASTING) && vdev_watch_cancel(&notice->watch))
			list_move_tail(&notice->node, &cancelled);
	vdev_unlock(&context->lock);

	list_for_each_entry_safe(notice, next, &cancelled, node)
		fire(notice);
}

/* The index of the first sleeper whose point is over, or is not; @count if there is none. */
static u32 first_that_is(const struct sleeper *sleepers, u32 count, bool over)
{
	u32 i = 0;

	while (i < count &&
	       vdev_timeline_reached(sleepers[i].watch.timeline, sleepers[i].watch.point) != over)
		i++;
	return i;
}

/* A wait for all of its points watches one at a time, so that the others raise no interrupt. */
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
			pending = vdev_watch_arm(&sleepers[i].watch);
		}
		if (pending)
			err = vdev_host_sleep(sleepers->bell, deadline);
	}
}

int vdev_wait(struct vdev_context *context, struct vaccel_wait *wait,
	      const struct vaccel_point *points)
{
	struct sleeper one = {}, *sleepers = &one;
	struct vdev_bell bell;
	u32 count;
	int err = 0;

	if (wait->count > 1) {
		sleepers = vdev_host_alloc(wait->count * sizeof(*sleepers));
		if (!sleepers)
			return -ENOMEM;
	}
	vdev_bell_init(&bell);

	for (count = 0; count < wait->count; count++) {
		const struct vaccel_point *point = &points[count];
		struct vdev_timeline *timeline;

		timeline = point->pad ? NULL : vdev_timeline_find(context, point->timeline);
		if (!timeline) {
			err = point->pad ? -EINVAL : -ENOENT;
			break;
		}
		sleepers[count] = (struct sleeper){ .bell = &bell };
		vdev_watch_init(&sleepers[count].watch, VDEV_WATCH_SLEEPER, timeline, point->point);
	}
	if (!err)
		err = sleep_on(sleepers, wait);

	while (count--) {
		if (sleepers[count].armed)
			vdev_watch_cancel(&sleepers[count].watch);
		vdev_timeline_put(sleepers[count].watch.timeline);
	}
	if (sleepers != &one)
		vdev_host_free(sleepers);
	return err;
}
