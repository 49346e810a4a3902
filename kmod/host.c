// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The device's small needs: memory, the time, sleep, and a worker for what an engine may not do. */
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>
#include <linux/workqueue.h>

#include "driver.h"

void *vdev_host_alloc(size_t size)
{
	return kvzalloc(size, VACCEL_GFP);
}

void vdev_host_free(void *memory)
{
	kvfree(memory);
}

u64 vdev_host_now(void)
{
	return ktime_get_ns();
}

int vdev_host_sleep(struct vdev_wakeup *wakeup, u64 deadline)
{
	ktime_t expires = min_t(u64, deadline, KTIME_MAX);
	DEFINE_WAIT(wait);
	int ret = 0;

	while (!ret) {
		prepare_to_wait(&wakeup->waiters, &wait, TASK_INTERRUPTIBLE | TASK_FREEZABLE);
		if (xchg(&wakeup->pending, 0))
			break;
		if (vaccel_engine_should_park()) {
			finish_wait(&wakeup->waiters, &wait);
			vdev_host_cond_resched();
			continue;
		}
		/* A deadline is absolute, so the request can be restarted as it is. */
		if (signal_pending(current))
			ret = -ERESTARTSYS;
		else if (!schedule_hrtimeout_range(expires == KTIME_MAX ? NULL : &expires,
						   current->timer_slack_ns, HRTIMER_MODE_ABS))
			ret = -ETIMEDOUT;
	}
	finish_wait(&wakeup->waiters, &wait);
	return ret;
}

void vdev_host_wake(struct vdev_wakeup *wakeup)
{
	WRITE_ONCE(wakeup->pending, 1);
	wake_up(&wakeup->waiters);
}

static DEFINE_SPINLOCK(deferred_lock);
static LIST_HEAD(deferred);

static void vaccel_run_deferred(struct work_struct *unused)
{
	struct vdev_deferred *work, *next;
	LIST_HEAD(batch);

	spin_lock_irq(&deferred_lock);
	list_splice_init(&deferred, &batch);
	spin_unlock_irq(&deferred_lock);

	list_for_each_entry_safe(work, next, &batch, node) {
		list_del(&work->node);
		work->run(work);
		cond_resched();
	}
}

static DECLARE_WORK(deferred_work, vaccel_run_deferred);

void vdev_host_defer(struct vdev_deferred *work)
{
	unsigned long flags;

	spin_lock_irqsave(&deferred_lock, flags);
	list_add_tail(&work->node, &deferred);
	queue_work(system_dfl_wq, &deferred_work);
	spin_unlock_irqrestore(&deferred_lock, flags);
}

/* Flush twice: releasing a notifier may defer the release of its timeline, but that is the end. */
void vaccel_flush_deferred(void)
{
	flush_work(&deferred_work);
	flush_work(&deferred_work);
}
