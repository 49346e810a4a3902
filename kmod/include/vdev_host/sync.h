/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What device/sync.h asks of a host, in the kernel. */
#ifndef VDEV_HOST_SYNC_H
#define VDEV_HOST_SYNC_H

#include <linux/atomic.h>
#include <linux/completion.h>
#include <linux/err.h>
#include <linux/list.h>
#include <linux/mutex.h>
#include <linux/prefetch.h>
#include <linux/refcount.h>
#include <linux/spinlock.h>
#include <linux/time64.h>
#include <linux/wait.h>

/* A lock for any context: an imported fence may signal from another driver's interrupt. */
struct vdev_lock {
	spinlock_t lock; /* taken with interrupts off */
	unsigned long flags;
};

#define vdev_lock_init(l) spin_lock_init(&(l)->lock)
#define vdev_assert_held(l) lockdep_assert_held(&(l)->lock)

static inline void vdev_lock(struct vdev_lock *l) __acquires(&l->lock)
{
	unsigned long flags;

	spin_lock_irqsave(&l->lock, flags);
	l->flags = flags;
}

static inline void vdev_unlock(struct vdev_lock *l) __releases(&l->lock)
{
	spin_unlock_irqrestore(&l->lock, l->flags);
}

/* What one thread sleeps on: see vdev_host_sleep(). */
struct vdev_wakeup {
	wait_queue_head_t waiters;
	u32 pending;
};

static inline void vdev_wakeup_init(struct vdev_wakeup *wakeup)
{
	init_waitqueue_head(&wakeup->waiters);
	wakeup->pending = 0;
}

/* Copy a part of something that is too large for the caches. */
static inline void vdev_copy_uncached(void *dst, const void *src, size_t size)
{
	memcpy(dst, src, size);
}

#endif
