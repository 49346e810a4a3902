/* SPDX-License-Identifier: MIT */
/* What kmod/device/sync.h asks of a host, in a process. */
#ifndef VDEV_HOST_SYNC_H
#define VDEV_HOST_SYNC_H

#include <pthread.h>
#include <semaphore.h>
#include <stdarg.h>
#include <stdio.h>

#include "backend/mutex.h"
#include "base.h"
#include "debug.h"
#include "list.h"

#define NSEC_PER_USEC 1000L
#define NSEC_PER_MSEC 1000000L

#define MAX_ERRNO 4095

#define prefetch(address) __builtin_prefetch(address)

#define __acquires(lock)
#define __releases(lock)

#define smp_load_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)
#define smp_store_release(pointer, value) __atomic_store_n(pointer, value, __ATOMIC_RELEASE)
#define xchg(pointer, value) __atomic_exchange_n(pointer, value, __ATOMIC_SEQ_CST)
#define cmpxchg(pointer, old, value) __sync_val_compare_and_swap(pointer, old, value)

typedef struct {
	s64 counter;
} atomic64_t;

#define atomic64_read(v) READ_ONCE((v)->counter)
#define atomic64_set(v, value) WRITE_ONCE((v)->counter, value)
#define atomic64_set_release(v, value) smp_store_release(&(v)->counter, value)
#define atomic64_add_return(n, v) __atomic_add_fetch(&(v)->counter, n, __ATOMIC_SEQ_CST)
#define atomic64_inc_return(v) atomic64_add_return(1, v)
#define atomic64_dec_and_test(v) (atomic64_add_return(-1, v) == 0)
#define atomic64_add(n, v) ((void)atomic64_add_return(n, v))
#define atomic64_or(bits, v) ((void)__atomic_or_fetch(&(v)->counter, bits, __ATOMIC_SEQ_CST))
#define atomic64_sub(n, v) atomic64_add(-(s64)(n), v)
#define atomic64_inc(v) atomic64_add(1, v)
#define atomic64_dec(v) atomic64_add(-1, v)
#define atomic64_try_cmpxchg(v, old, value)                                             \
	__atomic_compare_exchange_n(&(v)->counter, old, value, false, __ATOMIC_SEQ_CST, \
				    __ATOMIC_RELAXED)

static inline bool atomic64_inc_not_zero(atomic64_t *v)
{
	s64 old = atomic64_read(v);

	while (old && !atomic64_try_cmpxchg(v, &old, old + 1))
		;
	return old;
}

typedef atomic64_t refcount_t;

#define refcount_set(refs, n) atomic64_set(refs, n)
#define refcount_inc(refs) atomic64_inc(refs)
#define refcount_dec_and_test(refs) atomic64_dec_and_test(refs)

/* A thread can be preempted while it holds any lock here, so none of them only spins. */
struct mutex {
	pthread_mutex_t mutex;
};

#define DEFINE_MUTEX(name) struct mutex name = { PTHREAD_MUTEX_INITIALIZER }
#define mutex_init(m) pthread_mutex_init(&(m)->mutex, NULL)
#define mutex_lock(m) pthread_mutex_lock(&(m)->mutex)
#define mutex_unlock(m) pthread_mutex_unlock(&(m)->mutex)

struct vdev_lock {
	struct vrt_mutex mutex;
};

#define vdev_lock_init(l) (*(l) = (struct vdev_lock){})
#define vdev_lock(l) vrt_mutex_lock(&(l)->mutex)
#define vdev_unlock(l) vrt_mutex_unlock(&(l)->mutex)
#define vdev_assert_held(l) ((void)(l))

struct completion {
	sem_t done;
};

#define init_completion(c) sem_init(&(c)->done, 0, 0)
#define complete(c) sem_post(&(c)->done)

static inline void wait_for_completion(struct completion *completion)
{
	while (sem_wait(&completion->done))
		;
}

struct vdev_wakeup {
	u32 pending; /* a futex */
};

static inline void vdev_wakeup_init(struct vdev_wakeup *wakeup)
{
	wakeup->pending = 0;
}

void vdev_copy_uncached(void *dst, const void *src, size_t size);

#endif
