// SPDX-License-Identifier: MIT
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "mailbox.h"
#include "runtime/sleep.h"

/* About what a sleep and a wake-up cost. */
#define POLL_NS (50 * VRT_USEC)
/* A yield this long gave the CPU to a busy thread, which only a wake-up from sleep preempts. */
#define CONTENDED_NS (500 * VRT_USEC)
#define CONTENDED_BACKOFF_NS (20 * VRT_MSEC)

/* The two sides' accesses are sequentially consistent, so one of them sees the other's store. */
void vcl_bell_ring(struct vcl_bell *bell)
{
	__atomic_add_fetch(&bell->rings, 1, __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&bell->sleepers, __ATOMIC_SEQ_CST))
		syscall(SYS_futex, &bell->rings, FUTEX_WAKE, INT32_MAX, NULL, NULL, 0);
}

/* Every look yields, since the thread that is awaited may itself be waiting for this CPU. */
bool vcl_poll(bool (*is_done)(const void *data), const void *data)
{
	static __thread int64_t contended_until;
	int64_t start = vrt_now(), now = start;

	while (!is_done(data)) {
		int64_t before = now;

		if (now < contended_until || now - start > POLL_NS)
			return false;
		sched_yield();
		now = vrt_now();
		if (now - before > CONTENDED_NS)
			contended_until = now + CONTENDED_BACKOFF_NS;
	}
	return true;
}

struct listener {
	const struct vcl_bell *bell;
	uint32_t seen;
};

static bool has_rung(const void *data)
{
	const struct listener *listener = data;

	return VCL_LOAD(listener->bell->rings) != listener->seen;
}

void vcl_bell_wait(struct vcl_bell *bell, uint32_t seen, int64_t deadline, bool polls)
{
	const struct timespec until = vrt_timespec(deadline);

	if (polls && vcl_poll(has_rung, &(struct listener){ bell, seen }))
		return;
	__atomic_add_fetch(&bell->sleepers, 1, __ATOMIC_SEQ_CST);
	syscall(SYS_futex, &bell->rings, FUTEX_WAIT_BITSET, seen,
		deadline == VRT_NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
	__atomic_sub_fetch(&bell->sleepers, 1, __ATOMIC_SEQ_CST);
}
