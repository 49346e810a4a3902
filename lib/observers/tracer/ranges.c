// SPDX-License-Identifier: MIT
/* The ranges and marks with which a program names its own phases in the timeline. */
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <vaccel/trace.h>

#include "events.h"
#include "observers/common/support.h"
#include "runtime/sleep.h"

/**
 * struct started - a range that any thread may close
 * @number: the key; first for that reason.
 * @name: quoted. A viewer needs it again to match the end with the start.
 */
struct started {
	uint64_t number;
	char *name;
};

/* How many ranges this thread has pushed, and how many of those before a fork. */
static __thread int depth, inherited_depth;

static pthread_mutex_t started_lock = PTHREAD_MUTEX_INITIALIZER;
static void *started_ranges;

static int compare_numbers(const void *left, const void *right)
{
	uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* A process that only annotates, such as a forked worker, has no wait at which to write. */
static void flush_outside_ranges(void)
{
	if (depth == inherited_depth)
		vtr_events_flush();
}

static void annotate(enum vtr_annotation phase, const char *name)
{
	char *quoted = vtr_quote(name ?: "");

	vtr_emit_annotation(phase, quoted, vrt_now(), 0);
	free(quoted);
	flush_outside_ranges();
}

int vaccel_trace_range_push(const char *name)
{
	depth++;
	if (vtr_events_on())
		annotate(VTR_PUSH, name);
	return depth - 1;
}

int vaccel_trace_range_pop(void)
{
	if (!depth)
		return -1;
	if (--depth < inherited_depth)
		inherited_depth = depth;
	else if (vtr_events_on())
		annotate(VTR_POP, NULL);
	return depth;
}

void vaccel_trace_mark(const char *name)
{
	if (vtr_events_on())
		annotate(VTR_MARK, name);
}

uint64_t vaccel_trace_range_start(const char *name)
{
	static uint64_t count;
	uint64_t number = __atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
	struct started *range;

	if (!vtr_events_on())
		return number;
	range = vob_zalloc(sizeof(*range));
	*range = (struct started){ number, vtr_quote(name ?: "") };
	vtr_emit_annotation(VTR_START, range->name, vrt_now(), number);
	pthread_mutex_lock(&started_lock);
	if (!tsearch(range, &started_ranges, compare_numbers))
		vob_fatal("out of host memory");
	pthread_mutex_unlock(&started_lock);
	flush_outside_ranges();
	return number;
}

void vaccel_trace_range_end(uint64_t number)
{
	struct started **found, *range;

	if (!vtr_events_on())
		return;
	pthread_mutex_lock(&started_lock);
	found = tfind(&number, &started_ranges, compare_numbers);
	range = found ? *found : NULL;
	tdelete(&number, &started_ranges, compare_numbers);
	pthread_mutex_unlock(&started_lock);
	if (!range)
		return;
	vtr_emit_annotation(VTR_END, range->name, vrt_now(), number);
	free(range->name);
	free(range);
	flush_outside_ranges();
}

/* The ranges that were open at the fork are drawn in the parent, which also ends them. */
static void start_child(void)
{
	inherited_depth = depth;
	started_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
	started_ranges = NULL;
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, start_child);
}
