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
 * A call returns 0, or a negative errno and a text for vaccel_last_error(). Each
 * call's comment gives its own errors. These can come from any call that can fail,
 * and are not repeated:
 *
 * - ``EINVAL``: a NULL pointer, or a structure whose size is not set.
 * - ``ENOMEM``, ``ENOSPC``: the host is out of memory; the process is out of handles.
 * - ``ENODEV``: the device is gone.
 * - ``ESHUTDOWN``, ``ECHILD``: after vaccel_shutdown(); in a forked child.
 *
 * Unless a comment says otherwise, ``EBADF`` means a handle that is destroyed or of
 * another type, and ``ENODEV`` a number that names no device.
 *
 * Queued work fails later, with an error of &struct vaccel_timeline_state. That
 * is final for its stream: every wait for later work, and every submission once
 * the host has seen the failure, returns it.
 *
 * *A wait's errors* are such a failure, and:
 *
 * - ``ETIMEDOUT``: not done in time.
 * - ``EINTR``: ended by the thread's interrupt check.
 * - ``EDEADLK``: the wait could never end.
 *
 * *A submission's errors* are such a failure, and those of a full stream: ``EAGAIN``
 * if it is non-blocking, else the ``EINTR`` and ``EDEADLK`` of waiting for room.
 *
 * When a query, or a call for an event's time, gives ``EAGAIN``, it answers "not yet".
 * It has not failed, and leaves the last error's text alone.
 */

#define VACCEL_FOREVER ((int64_t)-1)

/**
 * DOC: Typed handles
 *
 * Every handle is a uint64_t, so a stream that is passed for an event compiles, and
 * gives ``EBADF``. Define VACCEL_TYPED_HANDLES before including any of these headers
 * to have the compiler refuse it. Each handle type is then a structure of its own,
 * whose one member, ``value``, is the number. It is stored and passed as the number
 * is, so the library is the same. The front ends' C++ headers need plain handles.
 */
#ifdef VACCEL_TYPED_HANDLES
#define VACCEL_HANDLE           \
	struct {                \
		uint64_t value; \
	}
#else
#define VACCEL_HANDLE uint64_t
#endif

typedef VACCEL_HANDLE vaccel_context_t;
typedef VACCEL_HANDLE vaccel_stream_t;
typedef VACCEL_HANDLE vaccel_event_t;

/* In place of a context or a stream: this thread's current one. */
#define VACCEL_CURRENT UINT64_MAX

/* The same with a type, for programs with or without VACCEL_TYPED_HANDLES. */
#define VACCEL_CURRENT_CONTEXT (__extension__(vaccel_context_t){ VACCEL_CURRENT })
#define VACCEL_CURRENT_STREAM (__extension__(vaccel_stream_t){ VACCEL_CURRENT })

/* The library's version, such as "1.0.0". Return: a text that lasts. It cannot fail. */
const char *vaccel_version(void);

/*
 * One line on this thread's last failure; valid until its next one.
 * Return: the line, which is empty before the first failure. It cannot fail.
 */
const char *vaccel_last_error(void);

/*
 * Cancel all work and destroy every context. Later calls give -ESHUTDOWN.
 * Return: 0, or -ESHUTDOWN the second time.
 */
int vaccel_shutdown(void);

/**
 * DOC: For front ends
 *
 * Each of these sets a property of the calling thread, and returns the value
 * that it replaces.
 */

/*
 * A blocked call asks this every 50 ms, with no lock held; true ends it with -EINTR.
 * Return: the last check. It cannot fail.
 */
typedef bool (*vaccel_interrupt_fn)(void);
vaccel_interrupt_fn vaccel_set_interrupt_check(vaccel_interrupt_fn check);

/*
 * What reports and traces call the work that the thread queues; NULL for our own names.
 * Return: the last label. It cannot fail.
 */
const char *vaccel_set_label(const char *label);

/*
 * Waits that the user's program did not ask for, from which the checker takes no order.
 * Return: the last setting. It cannot fail.
 */
bool vaccel_set_internal_waits(bool internal);

VACCEL_END_DECLS

#endif
