// SPDX-License-Identifier: MIT
/*
 * The hooks of kmod/device/host.h, for a process. An interrupt is a function call. Deferred work
 * runs at once, since no thread here is in a dma_fence signalling section.
 */
#include <linux/futex.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "embedded.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define CACHE_LINE 64

enum {
	WAKEUP_IDLE,
	WAKEUP_PENDING,
	WAKEUP_AWAITED
};

void vrt_embedded_set_float_mode(void)
{
#if defined(__x86_64__)
	_mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#elif defined(__aarch64__)
	__asm__ volatile("msr fpcr, %0" : : "r"(BIT(24))); /* flush to zero */
#endif
}

void vdev_copy_uncached(void *dst, const void *src, size_t size)
{
	size_t done = 0;

#ifdef __x86_64__
	done = min(size, -(uintptr_t)dst % CACHE_LINE);
	memcpy(dst, src, done);
	for (; size - done >= CACHE_LINE; done += CACHE_LINE) {
		const __m128i *from = (const void *)((const char *)src + done);
		__m128i *to = (void *)((char *)dst + done);
		__m128i a = _mm_loadu_si128(from), b = _mm_loadu_si128(from + 1);
		__m128i c = _mm_loadu_si128(from + 2), d = _mm_loadu_si128(from + 3);

		_mm_stream_si128(to, a);
		_mm_stream_si128(to + 1, b);
		_mm_stream_si128(to + 2, c);
		_mm_stream_si128(to + 3, d);
	}
	/* These stores are not ordered before the one that completes the command. */
	_mm_sfence();
#endif
	memcpy((char *)dst + done, (const char *)src + done, size - done);
}

void *vdev_host_alloc(size_t size)
{
	void *memory;

	if (size % CACHE_LINE)
		return calloc(1, size);
	memory = aligned_alloc(CACHE_LINE, size);
	return memory ? memset(memory, 0, size) : NULL;
}

void vdev_host_free(void *memory)
{
	free(memory);
}

void vdev_host_defer(struct vdev_deferred *work)
{
	work->run(work);
}

u64 vdev_host_now(void)
{
	return vrt_now();
}

int vdev_host_sleep(struct vdev_wakeup *wakeup, u64 deadline)
{
	struct timespec until = vrt_timespec((int64_t)deadline);
	int err = 0;

	while (!err && cmpxchg(&wakeup->pending, WAKEUP_IDLE, WAKEUP_AWAITED) != WAKEUP_PENDING)
		if (syscall(SYS_futex, &wakeup->pending, FUTEX_WAIT_BITSET_PRIVATE, WAKEUP_AWAITED,
			    deadline == VDEV_FOREVER ? NULL : &until, NULL,
			    FUTEX_BITSET_MATCH_ANY) &&
		    errno != EAGAIN)
			err = -errno;
	return xchg(&wakeup->pending, WAKEUP_IDLE) == WAKEUP_PENDING ? 0 : err;
}

void vdev_host_wake(struct vdev_wakeup *wakeup)
{
	if (xchg(&wakeup->pending, WAKEUP_PENDING) == WAKEUP_AWAITED)
		syscall(SYS_futex, &wakeup->pending, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void vdev_host_yield(void)
{
	sched_yield();
}

/* @host is where the device's pointer is kept. */
void vdev_host_raise(void *host)
{
	vdev_interrupt(*(struct vdev_device **)host);
}

/* Threads are preempted anyway, and an engine keeps its floating-point mode for life. */

void vdev_host_cond_resched(void)
{
}

void vdev_host_vector_begin(void)
{
}

void vdev_host_vector_end(void)
{
}
