/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Each host's <vdev_host/sync.h> supplies the kernel's list_head, atomic64_t, refcount_t, mutex,
 * completion and memory barriers, and these of the device's own:
 *
 * - struct vdev_lock, which any context may take, with vdev_lock_init(), vdev_lock(), vdev_unlock()
 *   and vdev_assert_held();
 * - struct vdev_wakeup, which one thread sleeps on in vdev_host_sleep(), with vdev_wakeup_init();
 * - vdev_copy_uncached(), a memcpy() for data that is too large for the caches.
 *
 * It may also define any of host.h's hooks inline.
 */
#ifndef VDEV_SYNC_H
#define VDEV_SYNC_H

#include "base.h"

#include <vdev_host/sync.h>

#endif
