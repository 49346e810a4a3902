// SPDX-License-Identifier: MIT
/*
 * What the runtime's one lock costs: two threads each submit to a stream of their own, beside one
 * thread that submits the same commands to both. Gates hold the streams meanwhile, so the engine
 * sleeps and each thread has a CPU. With no shared state the ratio would be 0.5.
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

static struct lane lanes[2];
static pthread_barrier_t barrier;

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
	}
	return NULL;
}

/* The time until both streams have all their commands, in nanoseconds for each. */
static double measure(bool two_threads)
{
	vaccel_gate_t gates[2];
	double seconds;

	for (int i = 0; i < 2; i++)
		check(vaccel_stream_hold(lanes[i].stream, &gates[i]));
	usleep(SETTLE_US);

	seconds = -bench_now();
	if (two_threads) {
		pthread_barrier_wait(&barrier);
		submit(&lanes[0]);
		pthread_barrier_wait(&barrier);
	} else {
		submit(&lanes[0]);
		submit(&lanes[1]);
	}
	seconds += bench_now();

	for (int i = 0; i < 2; i++) {
		check(vaccel_gate_release(gates[i]));
		lane_finish(&lanes[i]);
	}
	return seconds * 1e9 / (2 * COMMANDS);
}

int main(void)
{
	const struct vaccel_stream_options options = { .size = sizeof(options), .depth = DEPTH };
	double two[ROUNDS], one[ROUNDS];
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

	for (int round = 0; round < ROUNDS; round++) {
		two[round] = measure(true);
		one[round] = measure(false);
	}
	pthread_join(thread, NULL);
	bench_report(&(struct bench_row){ .name = "two threads, the call alone",
					  .unit = "ns",
					  .peer = "one thread",
					  .ours = bench_quantile(two, ROUNDS, 0.5),
					  .theirs = bench_quantile(one, ROUNDS, 0.5) });
	return 0;
}
