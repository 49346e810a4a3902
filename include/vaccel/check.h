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
 * - VACCEL_CHECK_ADVISE=1 adds advice on needless waits to the command's own log.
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

/**
 * enum vaccel_check_property - what a front end can tell the checker about itself
 * @VACCEL_CHECK_NATIVE_FILES: a shell wildcard for the path of a shared object or source file.
 *	Reports skip its frames, and a call that comes through one is this front end's.
 * @VACCEL_CHECK_PYTHON_PACKAGE: the same for a Python package. It is named by a file that it
 *	holds, as in "torch/torch_version.py", so that a user's folder of that name is not skipped.
 * @VACCEL_CHECK_IN_PYTHON: the front end whose advice to give instead, if the caller is Python.
 * @VACCEL_CHECK_STREAM_WAIT: for advice, the calls that make a stream wait for another. Without
 *	them, the advice is to wait on the host.
 * @VACCEL_CHECK_HOST_WAIT: the calls that make the host wait for a stream; by default, C's.
 * @VACCEL_CHECK_INFERENCE_WAIT: those that make it wait for an inference; by default, C's.
 * @VACCEL_CHECK_RECORD_STREAM: the call that tells its allocator that a stream uses some memory.
 * @VACCEL_CHECK_ONE_THREAD: its calls treat a default stream as VACCEL_STREAM_ONE_THREAD.
 *	The value is ignored.
 * @VACCEL_CHECK_READS_ALL: a shell wildcard for labels. A read under internal waits, such as a copy
 *	for an operator that runs on the CPU, is not checked for unwritten bytes unless it has one.
 * @VACCEL_CHECK_READS_SOME: labels that are reported only if none of the memory was written.
 *	This overrides VACCEL_CHECK_READS_ALL.
 * @VACCEL_CHECK_READS_NONE: labels that are never reported. This overrides both.
 * @VACCEL_CHECK_STREAM_WAIT_EVENT: for advice on needless waits, the calls that record an event
 *	and make a stream wait for it.
 * @VACCEL_CHECK_HOST_WAIT_EVENT: those that record one and make the host wait for it.
 * @VACCEL_CHECK_AVOID_VALUE: how to do without a wait for VACCEL_WAIT_FOR_VALUE, as a command.
 * @VACCEL_CHECK_AVOID_DOWNLOAD: the same for VACCEL_WAIT_FOR_DOWNLOAD.
 * @VACCEL_CHECK_AVOID_UPLOAD: the same for VACCEL_WAIT_FOR_UPLOAD.
 * @VACCEL_CHECK_AVOID_SHAPE: the same for VACCEL_WAIT_FOR_SHAPE.
 * @VACCEL_CHECK_WRAPS_WAITS: each of its calls that only waits has a frame of its own, so a wait
 *	that seems to come straight from the user's line gets no advice. The value is ignored.
 * @VACCEL_CHECK_WORK_OBJECTS: a shell wildcard for the labels of work on a stream that the program
 *	cannot name. The advice is then to call wait() on the object that stands for the work.
 */
enum vaccel_check_property {
	VACCEL_CHECK_NATIVE_FILES = 1,
	VACCEL_CHECK_PYTHON_PACKAGE = 2,
	VACCEL_CHECK_IN_PYTHON = 3,
	VACCEL_CHECK_STREAM_WAIT = 4,
	VACCEL_CHECK_HOST_WAIT = 5,
	VACCEL_CHECK_INFERENCE_WAIT = 6,
	VACCEL_CHECK_RECORD_STREAM = 7,
	VACCEL_CHECK_ONE_THREAD = 8,
	VACCEL_CHECK_READS_ALL = 9,
	VACCEL_CHECK_READS_SOME = 10,
	VACCEL_CHECK_READS_NONE = 11,
	VACCEL_CHECK_STREAM_WAIT_EVENT = 12,
	VACCEL_CHECK_HOST_WAIT_EVENT = 13,
	VACCEL_CHECK_AVOID_VALUE = 14,
	VACCEL_CHECK_AVOID_DOWNLOAD = 15,
	VACCEL_CHECK_AVOID_UPLOAD = 16,
	VACCEL_CHECK_AVOID_SHAPE = 17,
	VACCEL_CHECK_WRAPS_WAITS = 18,
	VACCEL_CHECK_WORK_OBJECTS = 19,
};

/**
 * vaccel_check_register() - describe a front end, so that reports speak its users' language
 * @front_end: a name of the caller's choice. NULL is the C interface: files and packages that are
 *	registered for it are skipped, and leave the advice to the other frames.
 * @property: what @value says. Files, packages and labels add up; for the rest, give one value.
 * @value: is copied.
 *
 * Call it before the front end's first other call. It takes no lock and does not start the runtime,
 * so a constructor may call it. A refusal during a capture uses it too, to find the user's line.
 *
 * Return: 0, or -EINVAL for an unknown property or a package with no file.
 */
int vaccel_check_register(const char *front_end, enum vaccel_check_property property,
			  const char *value);

/**
 * enum vaccel_wait_reason - why a call that is not itself a wait makes the host wait
 * @VACCEL_WAIT_UNSTATED: the default. A wait is judged by the call that makes it.
 * @VACCEL_WAIT_FOR_LIBRARY: for the caller's own ends, so it gets no advice.
 * @VACCEL_WAIT_FOR_VALUE: the host needs a number from the device.
 * @VACCEL_WAIT_FOR_DOWNLOAD: a blocking copy from the device.
 * @VACCEL_WAIT_FOR_UPLOAD: a blocking copy to it.
 * @VACCEL_WAIT_FOR_SHAPE: the size of a result depends on data.
 */
enum vaccel_wait_reason {
	VACCEL_WAIT_UNSTATED = 0,
	VACCEL_WAIT_FOR_LIBRARY = 1,
	VACCEL_WAIT_FOR_VALUE = 2,
	VACCEL_WAIT_FOR_DOWNLOAD = 3,
	VACCEL_WAIT_FOR_UPLOAD = 4,
	VACCEL_WAIT_FOR_SHAPE = 5,
};

/**
 * vaccel_check_set_wait_reason() - say why this thread is about to wait, for advice on waits
 * @reason: holds until the next call. An unknown one changes nothing.
 *
 * All the host's waits in that time count as one of the program's. So does a time with none, or
 * with only internal ones: a front end can state a wait that a card would have made.
 *
 * Return: the reason that it replaces. It cannot fail.
 */
enum vaccel_wait_reason vaccel_check_set_wait_reason(enum vaccel_wait_reason reason);

typedef void (*vaccel_wait_hook_fn)(void);

/**
 * vaccel_check_set_wait_hook() - have a function called whenever the program makes the host wait
 * @hook: or NULL. It runs first, on the thread that waits and with no lock held, once or more for
 *	each synchronize, blocking copy and stated wait. Internal waits and queries do not count.
 *
 * It is for test runners, and works with the checker off.
 *
 * Return: the hook that it replaces. It cannot fail.
 */
vaccel_wait_hook_fn vaccel_check_set_wait_hook(vaccel_wait_hook_fn hook);

VACCEL_END_DECLS

#endif
