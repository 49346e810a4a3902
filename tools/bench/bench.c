// SPDX-License-Identifier: MIT
#include "bench.h"

#include <err.h>
#include <jansson.h>
#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>

#define MIN_TURNS 3
#define MAX_TURNS 15

static double read_clock(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

double bench_now(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

void bench_equal_terms(int cpus)
{
	cpu_set_t set;

	if (sched_getaffinity(0, sizeof(set), &set))
		err(EXIT_FAILURE, "sched_getaffinity");
	if (CPU_COUNT(&set) < cpus)
		errx(EXIT_FAILURE, "this benchmark needs %d CPUs", cpus);
	for (int cpu = 0; CPU_COUNT(&set) > cpus; cpu++)
		CPU_CLR(cpu, &set);
	if (sched_setaffinity(0, sizeof(set), &set))
		err(EXIT_FAILURE, "sched_setaffinity");
	if (prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0))
		err(EXIT_FAILURE, "PR_SET_THP_DISABLE");
}

static int ascending(const void *left, const void *right)
{
	double a = *(const double *)left, b = *(const double *)right;

	return (a > b) - (a < b);
}

double bench_quantile(double *values, size_t count, double fraction)
{
	qsort(values, count, sizeof(*values), ascending);
	return values[(size_t)(fraction * (double)(count - 1))];
}

/* The time of one call, over a turn of @calls. */
static struct bench_time take_turn(const struct bench_side *side, long calls)
{
	double cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID);
	double wall = bench_now();

	for (long i = 0; i < calls; i++)
		side->run(side->argument);
	wall = bench_now() - wall;
	cpu = read_clock(CLOCK_PROCESS_CPUTIME_ID) - cpu;
	return (struct bench_time){ wall / (double)calls, cpu / (double)calls };
}

/* Warm @side, and find how many calls make a turn of about @seconds. */
static long calls_per_turn(const struct bench_side *side, double seconds)
{
	long calls = 1;

	side->run(side->argument);
	while (take_turn(side, calls).wall * (double)calls < seconds / 2)
		calls *= 2;
	return calls;
}

void bench_compare(const struct bench_side sides[2], double seconds, struct bench_time times[2])
{
	double wall[2][MAX_TURNS], cpu[2][MAX_TURNS], end;
	size_t turns;
	long calls[2];

	for (int i = 0; i < 2; i++)
		calls[i] = calls_per_turn(&sides[i], seconds / (2 * MAX_TURNS));

	end = bench_now() + seconds;
	for (turns = 0; turns < MIN_TURNS || (turns < MAX_TURNS && bench_now() < end); turns++) {
		for (int i = 0; i < 2; i++) {
			struct bench_time time = take_turn(&sides[i], calls[i]);

			wall[i][turns] = time.wall;
			cpu[i][turns] = time.cpu;
		}
	}
	for (int i = 0; i < 2; i++) {
		times[i].wall = bench_quantile(wall[i], turns, 0.5);
		times[i].cpu = bench_quantile(cpu[i], turns, 0.5);
	}
}

static void record(const struct bench_row *row, bool met)
{
	const char *build = getenv("VACCEL_BUILD");
	char path[PATH_MAX];
	json_t *json;
	FILE *file;

	if (!build)
		return;
	snprintf(path, sizeof(path), "%s/bench.jsonl", build);
	json = json_pack("{ss ss ss? sf sf sf sf sb ss?}", "name", row->name, "unit", row->unit,
			 "peer", row->peer, "ours", row->ours, "theirs", row->theirs, "at_least",
			 row->at_least, "at_most", row->at_most, "met", met, "note", row->note);
	if (!json)
		errx(EXIT_FAILURE, "%s: a figure is not finite", row->name);
	file = fopen(path, "a");
	if (!file || json_dumpf(json, file, 0) || fputc('\n', file) == EOF || fclose(file))
		err(EXIT_FAILURE, "%s", path);
	json_decref(json);
}

void bench_report(const struct bench_row *row)
{
	double figure = row->peer ? row->ours / row->theirs : row->ours;
	bool met = figure >= row->at_least && (row->at_most == 0 || figure <= row->at_most);

	printf("%-44s %9.4g %-8s", row->name, row->ours, row->unit);
	if (row->peer)
		printf(" %12s %9.4g  ratio %6.3g", row->peer, row->theirs, figure);
	if (row->at_least > 0)
		printf("  bar >= %.3g", row->at_least);
	if (row->at_most > 0)
		printf("  bar <= %.3g", row->at_most);
	if (row->at_least > 0 || row->at_most > 0)
		printf(" %s", met ? "met" : "MISSED");
	if (row->note)
		printf("  (%s)", row->note);
	putchar('\n');
	fflush(stdout);
	record(row, met);
}
