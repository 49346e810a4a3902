// SPDX-License-Identifier: MIT
/*
 * How submission scales: two threads each submit to a stream of their own, beside one
 * thread that submits the same commands to both. Gates hold the streams meanwhile, so the engine
 * sleeps and each thread has a CPU. With no shared state the ratio would be 0.5.
 *
 * But a submission wakes the engine, which finds nothing to run and sleeps again. It does that
 * much more often with a CPU to itself, and the one thread pays for each wake-up. So for the second
 * row, the other thread spins meanwhile, and both sides leave the engine no CPU.
 */
#include <err.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "latency.h"

#define DEPTH 16384
#define COMMANDS (DEPTH - 1)
#define ROUNDS 101
#define SETTLE_US 2000

enum side {
	TWO_THREADS,
	ONE_THREAD,
	ONE_BESIDE_A_SPINNER,
	SIDES
};

static struct lane lanes[2];
static pthread_barrier_t barrier;
static bool spinning;

static void submit(const struct lane *lane)
{
	for (int i = 0; i < COMMANDS; i++)
		lane_fill(lane);
}

static void *second_thread(void *unused)
{
	for (int round = 0; round < ROUNDS; round++) {
		pthread_barrier_wait(&barrier);
		submit(&lanes[1]);
		pthread_barrier_wait(&barrier);

		pthread_barrier_wait(&barrier);
		while (__atomic_load_n(&spinning, __ATOMIC_RELAXED))
			;
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

/* The time until both streams have all their commands, in nanoseconds for each. */
static double measure(enum side side)
{
	vaccel_gate_t gates[2];
	double seconds;

	for (int i = 0; i < 2; i++)
		check(vaccel_stream_hold(lanes[i].stream, &gates[i]));
	usleep(SETTLE_US);

	seconds = -bench_now();
	__atomic_store_n(&spinning, true, __ATOMIC_RELAXED);
	if (side != ONE_THREAD)
		pthread_barrier_wait(&barrier);
	submit(&lanes[0]);
	if (side != TWO_THREADS)
		submit(&lanes[1]);
	__atomic_store_n(&spinning, false, __ATOMIC_RELAXED);
	if (side != ONE_THREAD)
		pthread_barrier_wait(&barrier);
	seconds += bench_now();

	for (int i = 0; i < 2; i++) {
		check(vaccel_gate_release(gates[i]));
		lane_finish(&lanes[i]);
	}
	return seconds * 1e9 / (2 * COMMANDS);
}

static void report(const char *name, double *two, double *one)
{
	bench_report(&(struct bench_row){ .name = name,
					  .unit = "ns",
					  .peer = "one thread",
					  .ours = bench_quantile(two, ROUNDS, 0.5),
					  .theirs = bench_quantile(one, ROUNDS, 0.5),
					  .at_most = 1 / 1.5 });
}

int main(void)
{
	const struct vaccel_stream_options options = { .size = sizeof(options), .depth = DEPTH };
	double times[SIDES][ROUNDS];
	pthread_t thread;

	bench_equal_terms(2);
	use_embedded("1");
	for (int i = 0; i < 2; i++) {
		check(vaccel_stream_create(VACCEL_CURRENT, &options, &lanes[i].stream));
		check(vaccel_malloc(VACCEL_CURRENT, FILL_SIZE, 0, &lanes[i].buffer));
	}
	if (pthread_barrier_init(&barrier, NULL, 2) ||
	    pthread_create(&thread, NULL, second_thread, NULL))
		errx(EXIT_FAILURE, "cannot start a thread");

	for (int round = 0; round < ROUNDS; round++)
		for (enum side side = 0; side < SIDES; side++)
			times[side][round] = measure(side);
	pthread_join(thread, NULL);
	report("two threads, the call alone", times[TWO_THREADS], times[ONE_THREAD]);
	report("two threads, both CPUs busy", times[TWO_THREADS], times[ONE_BESIDE_A_SPINNER]);
	return 0;
}
