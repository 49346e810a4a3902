// SPDX-License-Identifier: MIT
/* The device's lock, when it is contended. */
#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sync.h"

/* A holder that is running has let go by then. */
#define SPINS 100

void shim_lock_wait(struct vdev_lock *lock)
{
	for (int i = 0; i < SPINS; i++) {
		cpu_relax();
		if (READ_ONCE(lock->state) == SHIM_LOCK_FREE && shim_lock_try(lock))
			return;
	}
	while (xchg(&lock->state, SHIM_LOCK_AWAITED) != SHIM_LOCK_FREE)
		syscall(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, SHIM_LOCK_AWAITED, NULL);
}

void shim_lock_wake(struct vdev_lock *lock)
{
	syscall(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}
