/* SPDX-License-Identifier: MIT */
/*
 * The lock of the paths that every command takes. An event hop takes ten, and the C library's
 * mutex was a fifth of its instructions, so the usual case is inline. Zeros are a free one.
 */
#ifndef VRT_MUTEX_H
#define VRT_MUTEX_H

#include <stdbool.h>
#include <stdint.h>

struct vrt_mutex {
	uint32_t state; /* a futex */
};

enum {
	VRT_MUTEX_FREE,
	VRT_MUTEX_HELD,
	VRT_MUTEX_AWAITED
};

void vrt_mutex_wait(struct vrt_mutex *mutex);
void vrt_mutex_wake(struct vrt_mutex *mutex);

static inline bool vrt_mutex_try(struct vrt_mutex *mutex)
{
	return __sync_bool_compare_and_swap(&mutex->state, VRT_MUTEX_FREE, VRT_MUTEX_HELD);
}

static inline void vrt_mutex_lock(struct vrt_mutex *mutex)
{
	if (__builtin_expect(!vrt_mutex_try(mutex), 0))
		vrt_mutex_wait(mutex);
}

static inline void vrt_mutex_unlock(struct vrt_mutex *mutex)
{
	uint32_t was = __atomic_exchange_n(&mutex->state, VRT_MUTEX_FREE, __ATOMIC_RELEASE);

	if (__builtin_expect(was == VRT_MUTEX_AWAITED, 0))
		vrt_mutex_wake(mutex);
}

#endif
