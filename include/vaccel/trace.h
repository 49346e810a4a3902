/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_TRACE_H
#define VACCEL_TRACE_H

#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Annotations
 *
 * A program may name its own phases in the timeline of `vaccel trace`, as NVTX lets it
 * on a card. Names are copied. These calls open no device.
 */

/* Open a range inside this thread's open ones. Return: its depth, from 0. It cannot fail. */
int vaccel_trace_range_push(const char *name);

/* Close this thread's innermost range. Return: its depth, or -1 if none is open. It cannot fail. */
int vaccel_trace_range_pop(void);

/*
 * Open a range that any thread may close, in any order.
 * Return: its number, never 0. It cannot fail.
 */
uint64_t vaccel_trace_range_start(const char *name);
void vaccel_trace_range_end(uint64_t range);

/* Name this instant. */
void vaccel_trace_mark(const char *name);

/*
 * Have this process write its own timeline to a file, as `vaccel trace` would, until it stops or
 * exits. Work that has not finished by then is left out.
 * Return: 0, -EBUSY if that has been started already, or the errno of a file that cannot be written.
 */
int vaccel_trace_start(const char *path);

/* Return: 0, -EINVAL if nothing was started, or the errno of a write that failed. */
int vaccel_trace_stop(void);

VACCEL_END_DECLS

#endif
