// SPDX-License-Identifier: MIT
/*
 * For check.py: the calls that pass the most hooks, with nothing between them. This is linked
 * twice, to the library and to its build without hooks. The engine shares the caller's CPU, and has
 * just worked, so it seldom runs or needs waking while the calls are timed.
 */
#include "latency.h"

#define REPEATS 25
#define CALLS_PER_REPEAT 7

static vaccel_stream_t busy, idle;
static vaccel_event_t event;

static void make_calls(void)
{
	struct vaccel_op op;
	void *result;

	check(vaccel_malloc_on(busy, sizeof(float), 0, &result));
	vaccel_op_init(&op, VACCEL_OP_CAST, 2);
	vaccel_tensor_init(&op.operands[0], result, VACCEL_TYPE_F32, 0, NULL);
	op.operands[1] = vaccel_scalar_real(VACCEL_TYPE_F32, 1);
	check(vaccel_launch(busy, &op));
	check(vaccel_fill_async(busy, result, 0, 1, sizeof(float)));
	check(vaccel_event_record(event, busy));
	check(vaccel_stream_wait_event(busy, event));
	check(vaccel_free(result));
	check(vaccel_stream_synchronize(idle, VACCEL_FOREVER));
}

/* The mean time of a call, in nanoseconds. */
__attribute__((visibility("default"))) double time_calls(void);

double time_calls(void)
{
	double seconds;

	if (!busy) {
		check(vaccel_stream_create(VACCEL_CURRENT, NULL, &busy));
		check(vaccel_stream_create(VACCEL_CURRENT, NULL, &idle));
		check(vaccel_event_create(0, &event));
	}
	make_calls();
	check(vaccel_stream_synchronize(busy, VACCEL_FOREVER));
	seconds = bench_now();
	for (int i = 0; i < REPEATS; i++)
		make_calls();
	seconds = bench_now() - seconds;
	check(vaccel_stream_synchronize(busy, VACCEL_FOREVER));
	return seconds * 1e9 / (REPEATS * CALLS_PER_REPEAT);
}
