// SPDX-License-Identifier: MIT
/*
 * The kernel back end's two transports, with 64 streams: the time and the system calls of each use.
 * One process switches between them. lib/backend/transport.c takes its defaults from these rows.
 */
#include <err.h>
#include <linux/perf_event.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "backend/transport.h"
#include "latency.h"
#include "runtime/context.h"

#define STREAMS 64
#define TIMED_ROUNDS 41
#define COUNTED_ROUNDS 5
/* A fill that outlasts a waiter's spinning, in the VM. */
#define LONG_SIZE (256 << 10)
/* Longer than a thread for callbacks stays idle. */
#define THREADS_END_US 500000

/* In one context; the same, served by a runner; and each in a context of its own. */
static struct lane lanes[STREAMS], served[STREAMS], apart[STREAMS];
static vaccel_event_t events[STREAMS];
static vaccel_runner_t runner;
static void *large;
static sem_t called;
/* The timed part of the last round. */
static double started, ended;

static void long_fill(const struct lane *lane)
{
	check(vaccel_fill_async(lane->stream, large, 1, sizeof(uint32_t), LONG_SIZE));
}

/*
 * Only the ringing is timed. The round then polls, so that it makes no other system call, until the
 * engines sleep again.
 */
static void ring_all(const struct lane *all)
{
	const struct vrt_context *context;

	check(vaccel_batch_begin());
	for (int i = 0; i < STREAMS; i++)
		lane_fill(&all[i]);
	started = bench_now();
	check(vaccel_batch_end());
	ended = bench_now();
	for (int i = 0; i < STREAMS; i++)
		while (vaccel_stream_query(all[i].stream) == -EAGAIN)
			;
	LIST_FOREACH(context, &vrt_contexts, node)
		while (!READ_ONCE(context->doorbell->need_wakeup))
			;
}

static void ring_one_context(void)
{
	ring_all(lanes);
}

static void ring_many_contexts(void)
{
	ring_all(apart);
}

static void wait_for_each(void)
{
	for (int i = 0; i < STREAMS; i++) {
		long_fill(&lanes[i]);
		lane_finish(&lanes[i]);
	}
}

/* Each stream's work follows the last one's, so that they finish one at a time. */
static void queue_chain(const struct lane *all, vaccel_callback_fn callback)
{
	vaccel_gate_t gate;

	check(vaccel_stream_hold(all[0].stream, &gate));
	for (int i = 0; i < STREAMS; i++) {
		if (i)
			check(vaccel_stream_wait_event(all[i].stream, events[i - 1]));
		long_fill(&all[i]);
		check(vaccel_event_record(events[i], all[i].stream));
		if (callback)
			check(vaccel_stream_add_callback(all[i].stream, callback, NULL,
							 VACCEL_CALLBACK_NONBLOCKING));
	}
	check(vaccel_gate_release(gate));
}

static void wait_for_any(void)
{
	size_t first;

	queue_chain(lanes, NULL);
	for (int i = 0; i < STREAMS; i++)
		check(vaccel_event_synchronize_any(events + i, STREAMS - i, VACCEL_FOREVER,
						   &first));
}

static void note_call(void *unused __always_unused, int status)
{
	check(status);
	sem_post(&called);
}

static void collect_calls(void)
{
	for (int i = 0; i < STREAMS; i++)
		sem_wait(&called);
}

static void call_on_threads(void)
{
	queue_chain(lanes, note_call);
	collect_calls();
}

static void call_on_runner(void)
{
	queue_chain(served, note_call);
	for (int i = 0; i < STREAMS; i++)
		check(vaccel_runner_run(runner, VACCEL_FOREVER));
	collect_calls();
}

struct side {
	void (*round)(void);
	enum vrt_transport transport;
};

/* One round, and its time in milliseconds. */
static double run_side(const struct side *side)
{
	vrt_lock();
	vrt_transport = side->transport;
	vrt_unlock();
	started = bench_now();
	ended = 0;
	side->round();
	return ((ended > 0 ? ended : bench_now()) - started) * 1e3;
}

/* The sides take turns at each round, since an emulated machine's speed wanders. */
static void time_sides(const struct side sides[2], double medians[2])
{
	double times[2][TIMED_ROUNDS];

	for (int round = 0; round < TIMED_ROUNDS; round++)
		for (int i = 0; i < 2; i++)
			times[i][round] = run_side(&sides[i]);
	for (int i = 0; i < 2; i++)
		medians[i] = bench_quantile(times[i], TIMED_ROUNDS, 0.5);
}

/* Counts the system calls of this thread, and of those that it starts from now on. */
static int open_counter(void)
{
	static const char path[] = "/sys/kernel/tracing/events/raw_syscalls/sys_enter/id";
	struct perf_event_attr event = { PERF_TYPE_TRACEPOINT, sizeof(event), .inherit = 1 };
	FILE *file = fopen(path, "r");
	char id[32];
	int fd;

	if (!file || !fgets(id, sizeof(id), file))
		err(EXIT_FAILURE, "%s", path);
	fclose(file);
	event.config = strtoull(id, NULL, 10);
	fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
	if (fd < 0)
		err(EXIT_FAILURE, "perf_event_open");
	return fd;
}

static uint64_t read_counter(int fd)
{
	uint64_t count;

	if (read(fd, &count, sizeof(count)) != sizeof(count))
		err(EXIT_FAILURE, "reading the count of system calls");
	return count;
}

static double calls_per_round(int counter, const struct side *side)
{
	uint64_t before;

	run_side(side);
	before = read_counter(counter);
	for (int i = 0; i < COUNTED_ROUNDS; i++)
		run_side(side);
	/* The second reading counts itself. */
	return (double)(read_counter(counter) - before - 1) / COUNTED_ROUNDS;
}

static void report(const char *use, const char *measure, const char *unit, double uring,
		   double ioctl)
{
	char name[96];

	snprintf(name, sizeof(name), "io_uring, %s: %s", use, measure);
	bench_report(&(struct bench_row){
		.name = name, .unit = unit, .peer = "ioctl", .ours = uring, .theirs = ioctl });
}

static void set_up(void)
{
	check(vaccel_runner_create(&runner));
	check(vaccel_malloc(VACCEL_CURRENT, LONG_SIZE, 0, &large));
	sem_init(&called, 0, 0);
	for (int i = 0; i < STREAMS; i++) {
		vaccel_context_t context;

		check(vaccel_context_create(0, &context));
		apart[i] = lane_create(context);
		lanes[i] = lane_create(VACCEL_CURRENT);
		served[i] = lane_create(VACCEL_CURRENT);
		check(vaccel_stream_set_runner(served[i].stream, runner));
		check(vaccel_event_create(0, &events[i]));
	}
}

int main(void)
{
	static const struct {
		const char *name;
		void (*round)(void);
	} uses[] = {
		{ "doorbells of 1 context", ring_one_context },
		{ "doorbells of 64 contexts", ring_many_contexts },
		{ "wait for each stream", wait_for_each },
		{ "wait for any event", wait_for_any },
		{ "callbacks on a runner", call_on_runner },
		{ "callbacks on threads", call_on_threads },
	};
	struct side sides[ARRAY_SIZE(uses)][2];
	int counter;

	/* So that the program fails if io_uring is forbidden, rather than measure ioctls twice. */
	setenv("VACCEL_TRANSPORT", "io_uring", 1);
	setenv("VACCEL_BACKEND", "kernel", 1);
	set_up();
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		double times[2];

		sides[i][0] = (struct side){ uses[i].round, VRT_TRANSPORT_IO_URING };
		sides[i][1] = (struct side){ uses[i].round, VRT_TRANSPORT_IOCTL };
		time_sides(sides[i], times);
		report(uses[i].name, "time", "ms", times[0], times[1]);
	}

	/* Counting slows every system call, so it comes last. It needs new threads. */
	usleep(THREADS_END_US);
	counter = open_counter();
	for (size_t i = 0; i < ARRAY_SIZE(uses); i++) {
		double uring = calls_per_round(counter, &sides[i][0]);

		report(uses[i].name, "system calls", "calls", uring,
		       calls_per_round(counter, &sides[i][1]));
	}
	return 0;
}
