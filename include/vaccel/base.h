/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_BASE_H
#define VACCEL_BASE_H

#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define VACCEL_BEGIN_DECLS \
	extern "C" {       \
	_Pragma("GCC visibility push(default)")
#define VACCEL_END_DECLS              \
	_Pragma("GCC visibility pop") \
	}
#else
#define VACCEL_BEGIN_DECLS _Pragma("GCC visibility push(default)")
#define VACCEL_END_DECLS _Pragma("GCC visibility pop")
#endif

VACCEL_BEGIN_DECLS

/**
 * DOC: Conventions
 *
 * Any thread may make any call, on any object. The runtime starts at first use.
 *
 * A handle is a number with a type and a generation, never 0. Structures begin
 * with their size, which the caller sets, and zero in a field is its default.
 * A timeout is in nanoseconds: 0 polls, and VACCEL_FOREVER has no limit.
 *
 * A call returns 0, or a negative errno and a text for vaccel_last_error():
 *
 * - ``EINVAL``, ``EFAULT``: a bad argument; a bad address.
 * - ``EBADF``: a stale, destroyed or foreign handle.
 * - ``ENOMEM``, ``ENOSPC``: out of memory; past a stated limit.
 * - ``ETIMEDOUT``, ``EAGAIN``, ``EINTR``: not done in time; not done yet, or a
 *   full non-blocking stream; ended by the thread's interrupt check.
 * - ``EDEADLK``: the wait could never end.
 * - ``EOPNOTSUPP``: this back end cannot do it.
 * - ``ENODEV``: no such device, or it is gone.
 * - ``ESHUTDOWN``, ``ECHILD``: after vaccel_shutdown(); in a forked child.
 *
 * A query of a stream or an event that answers ``EAGAIN`` has not failed, and
 * leaves the last error alone.
 *
 * Queued work fails later, with an error of &struct vaccel_timeline_state. That
 * is final for its stream: every wait for later work, and every submission once
 * the host has seen the failure, returns it.
 */

#define VACCEL_FOREVER ((int64_t)-1)

typedef uint64_t vaccel_context_t;
typedef uint64_t vaccel_stream_t;
typedef uint64_t vaccel_event_t;

/* In place of a context or a stream: this thread's current one. */
#define VACCEL_CURRENT UINT64_MAX

/* The library's version, such as "1.0.0". */
const char *vaccel_version(void);

/* One line on this thread's last failure; valid until its next one. */
const char *vaccel_last_error(void);

/* Cancel all work and destroy every context. Later calls give -ESHUTDOWN. */
int vaccel_shutdown(void);

/**
 * DOC: For front ends
 *
 * Each of these sets a property of the calling thread, and returns the value
 * that it replaces.
 */

/* A blocked call asks this every 50 ms, with no lock held; true ends it with -EINTR. */
typedef bool (*vaccel_interrupt_fn)(void);
vaccel_interrupt_fn vaccel_set_interrupt_check(vaccel_interrupt_fn check);

/* What reports and traces call the work that the thread queues; NULL for our own names. */
const char *vaccel_set_label(const char *label);

/* Waits that the user's program did not ask for, from which the checker takes no order. */
bool vaccel_set_internal_waits(bool internal);

VACCEL_END_DECLS

#endif
