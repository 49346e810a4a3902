/* SPDX-License-Identifier: MIT */
/* A front end that is all headers, and that the checker knows only by what it registers. */
#ifndef TESTS_CHECK_FRONT_END_H
#define TESTS_CHECK_FRONT_END_H

#include "corpus.h"

static inline void toy_register(void)
{
	OK(vaccel_check_register("toy", VACCEL_CHECK_NATIVE_FILES, "*check/front_end.h"));
	OK(vaccel_check_register("toy", VACCEL_CHECK_HOST_WAIT, "toy_finish()"));
}

static inline void toy_fill(vaccel_stream_t stream, void *memory, size_t size)
{
	OK(vaccel_fill_async(stream, memory, 1, 1, size));
}

/* As a fallback to the CPU would fetch an operator's argument. */
static inline void toy_fetch(const char *label, const void *memory, size_t size)
{
	vaccel_set_label(label);
	vaccel_set_internal_waits(true);
	OK(vaccel_copy(pinned_memory(size), memory, size));
	vaccel_set_internal_waits(false);
	vaccel_set_label(NULL);
}

#endif
