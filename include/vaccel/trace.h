/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_TRACE_H
#define VACCEL_TRACE_H

#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Annotations
 *
 * A program may name its own phases in the timeline of `vaccel trace`, as NVTX lets it
 * on a card. Names are copied. These calls open no device, and cannot fail.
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

VACCEL_END_DECLS

#endif
