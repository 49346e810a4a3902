// SPDX-License-Identifier: MIT
#include "mutex.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "device/base.h"

/* A running holder unlocks within this many spins. A preempted one needs the CPU, so we sleep. */
#define SPINS 100

/* Locks are taken before a failure's errno is read, and in a signal handler, so it is preserved. */
static void futex_keeping_errno(struct vrt_mutex *mutex, int operation, uint32_t value)
{
	int saved = errno;

	syscall(SYS_futex, &mutex->state, operation, value, NULL);
	errno = saved;
}

void vrt_mutex_wait(struct vrt_mutex *mutex)
{
	for (int i = 0; i < SPINS; i++) {
		cpu_relax();
		if (READ_ONCE(mutex->state) == VRT_MUTEX_FREE && vrt_mutex_try(mutex))
			return;
	}
	while (__atomic_exchange_n(&mutex->state, VRT_MUTEX_AWAITED, __ATOMIC_ACQUIRE))
		futex_keeping_errno(mutex, FUTEX_WAIT_PRIVATE, VRT_MUTEX_AWAITED);
}

void vrt_mutex_wake(struct vrt_mutex *mutex)
{
	futex_keeping_errno(mutex, FUTEX_WAKE_PRIVATE, 1);
}
