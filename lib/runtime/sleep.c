// SPDX-License-Identifier: MIT
#include "sleep.h"

#include "core.h"

#define INTERRUPT_CHECK_NS (50 * VRT_MSEC)

int64_t vrt_deadline(int64_t timeout_ns)
{
	int64_t deadline;

	if (!timeout_ns)
		return 0;
	if (timeout_ns < 0 || __builtin_add_overflow(vrt_now(), timeout_ns, &deadline))
		return VRT_NEVER;
	return deadline;
}

int64_t vrt_sleep_deadline(int64_t deadline)
{
	int64_t check = vrt_thread.interrupted ? vrt_now() + INTERRUPT_CHECK_NS : VRT_NEVER;

	return check < deadline ? check : deadline;
}

int vrt_keep_waiting(int64_t deadline)
{
	if (vrt_now() >= deadline)
		return vrt_fail(-ETIMEDOUT, "the wait timed out");
	if (vrt_thread.interrupted && vrt_thread.interrupted())
		return vrt_fail(-EINTR, "the wait was interrupted");
	return 0;
}

int vrt_cond_wait(pthread_cond_t *cond, pthread_mutex_t *mutex, int64_t deadline)
{
	struct timespec until = vrt_timespec(vrt_sleep_deadline(deadline));
	int err;

	if (!pthread_cond_clockwait(cond, mutex, CLOCK_MONOTONIC, &until))
		return 0;
	pthread_mutex_unlock(mutex);
	err = vrt_keep_waiting(deadline);
	pthread_mutex_lock(mutex);
	return err;
}
