/* SPDX-License-Identifier: MIT */
/* What the C benchmarks share: measuring beside a peer, and the row that reports it. */
#ifndef VACCEL_BENCH_H
#define VACCEL_BENCH_H

#include <stddef.h>

/* One side of a comparison. @run does the work once, and returns when it is complete. */
struct bench_side {
	void (*run)(void *argument);
	void *argument;
};

/* The median wall and process CPU time of one call, in seconds. */
struct bench_time {
	double wall;
	double cpu;
};

/**
 * struct bench_row - one result; its ratio is @ours / @theirs
 * @name: the work
 * @unit: of @ours and @theirs
 * @peer: who @theirs is, or NULL for a figure that stands alone, to which the bar then applies
 * @ours: our figure
 * @theirs: the peer's
 * @at_least: the bar for a rate, or 0
 * @at_most: the bar for a cost, or 0
 * @note: anything else, such as CPU time, or NULL
 */
struct bench_row {
	const char *name;
	const char *unit;
	const char *peer;
	double ours;
	double theirs;
	double at_least;
	double at_most;
	const char *note;
};

/* Monotonic time, in seconds. */
double bench_now(void);

/*
 * Keep this thread, and the threads and processes that it starts from now on, to the last @cpus
 * of its CPUs, and deny them huge pages: vaccel asks for those, and its peers do not.
 */
void bench_equal_terms(int cpus);

/* The value that @fraction of @values lie below: 0.5 for the median. Sorts them. */
double bench_quantile(double *values, size_t count, double fraction);

/* Warm both @sides, then let them take turns for about @seconds in all, and fill in @times. */
void bench_compare(const struct bench_side sides[2], double seconds, struct bench_time times[2]);

/* Print @row, and append it to $VACCEL_BUILD/bench.jsonl if that variable is set. */
void bench_report(const struct bench_row *row);

#endif
