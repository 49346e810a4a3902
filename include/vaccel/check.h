/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_CHECK_H
#define VACCEL_CHECK_H

#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: The checker
 *
 * `vaccel check`, `inject` and `trace` set these variables, which are read when the library is loaded:
 *
 * - VACCEL_CHECK=1 turns the checker on. Findings are written to standard error.
 * - VACCEL_CHECK_LOG names a file that gets each of them as a line of JSON.
 * - VACCEL_CHECK_RUN_LOG is the command's own log, which gets them even if a test runner
 *   changes VACCEL_CHECK_LOG.
 * - VACCEL_CHECK_SUPPRESS names a file of findings to leave out.
 * - VACCEL_SHUFFLE is the seed of a hostile schedule.
 * - VACCEL_INJECT plans faults, as in "fail-alloc=3,hang=10,context=2".
 * - VACCEL_TRACE names a file that gets each event of a timeline as a line of JSON.
 * - VACCEL_TRACE_ALL_CALLS=1 puts get and set calls in the timeline too.
 *
 * A process under one of those commands asks the command for each variable that it lacks.
 */

/**
 * vaccel_check_flush() - end one test case, in a program that runs many
 * @findings: out: how many errors, warnings aside, there were since the last flush.
 *
 * Looks now for the host's stores that would be found only at the next wait, and
 * lets a cause that was reported be reported again.
 *
 * Return: 0, or -EOPNOTSUPP if the checker is off.
 */
int vaccel_check_flush(unsigned int *findings);

/*
 * Leave out the findings that a file's lines of KIND:PATTERN name. On failure it adds none.
 * Return: 0, -EINVAL for a bad line, or the file's errno.
 */
int vaccel_check_suppress(const char *path);

/**
 * vaccel_check_pool_take() - tell the checker that the caller's own allocator hands out a piece
 * @ptr: inside one allocation, and in no other piece.
 * @size: in bytes. With 0 the call only asks whether the checker is on.
 *
 * Until vaccel_check_pool_return(), the piece is checked like an allocation: for overruns,
 * for reads of what was never written, and for work that still uses its last owner's bytes.
 *
 * Return: 0, -EOPNOTSUPP if the checker is off, or -EINVAL.
 */
int vaccel_check_pool_take(const void *ptr, size_t size);

/* The piece at @ptr goes back to its pool. Return: as vaccel_check_pool_take(). */
int vaccel_check_pool_return(const void *ptr);

/* A thread's stack at one moment. It stays valid until the process ends, and 0 is none. */
typedef uint64_t vaccel_site_t;

/* Return: where the calling thread is in the program, or 0 if the checker is off. It cannot fail. */
vaccel_site_t vaccel_check_site(void);

/**
 * vaccel_check_set_forward_site() - say which forward call this thread is differentiating
 * @site: from vaccel_check_site() during the forward pass, or 0 when the gradient is done.
 *
 * Reports name @site beside whatever the thread queues, allocates or frees until the next call.
 *
 * Return: the site that it replaces. It cannot fail.
 */
vaccel_site_t vaccel_check_set_forward_site(vaccel_site_t site);

VACCEL_END_DECLS

#endif
