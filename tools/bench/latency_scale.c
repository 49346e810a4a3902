// SPDX-License-Identifier: MIT
/* What many streams and many buffers do to the cost of a command, and to an idle process. */
#include <time.h>
#include <unistd.h>

#include "latency.h"

#define SECONDS 0.5
#define FLAT 1.5
#define STREAMS 1000
#define BURST 16
#define FEW_BUFFERS 100
#define MANY_BUFFERS 100000
#define IDLE_US 500000

/* A prime, so that steps of this many visit every buffer, and no two neighbours in a row. */
#define BUFFER_STEP 7919

static struct lane lanes[STREAMS];
static void *buffers[MANY_BUFFERS];
static int buffer_count;

/* Each command names another buffer, so that no memory of the last lookup can hide their number. */
static void batch_over_buffers(void *unused)
{
	static int next;

	for (int i = 0; i < BATCH; i++) {
		next = (next + BUFFER_STEP) % buffer_count;
		lane_fill(&(struct lane){ lanes[0].stream, buffers[next] });
	}
	lane_finish(&lanes[0]);
}

/* Every stream in turn gets a few commands, as when each serves a request. */
static void batch_over_streams(void *unused)
{
	for (int i = 0; i < STREAMS; i++)
		for (int n = 0; n < BURST; n++)
			lane_fill(&lanes[i]);
	for (int i = 0; i < STREAMS; i++)
		lane_finish(&lanes[i]);
}

/* In nanoseconds. */
static double cost(void (*run)(void *), int commands)
{
	struct bench_side side = { run, lanes };
	struct bench_time times[2];

	bench_compare((struct bench_side[]){ side, side }, SECONDS, times);
	return (times[0].wall + times[1].wall) / 2 / commands * 1e9;
}

static void report(const char *name, double many, const char *peer, double few)
{
	bench_report(&(struct bench_row){ .name = name,
					  .unit = "ns",
					  .peer = peer,
					  .ours = many,
					  .theirs = few,
					  .at_most = FLAT });
}

static void allocate_up_to(vaccel_context_t context, int count)
{
	while (buffer_count < count)
		check(vaccel_malloc(context, FILL_SIZE, 0, &buffers[buffer_count++]));
}

static void report_idle(void)
{
	clock_t before;

	usleep(IDLE_US / 10);
	before = clock();
	usleep(IDLE_US);
	bench_report(&(struct bench_row){
		.name = "CPU use, idle with 1,000 streams",
		.unit = "%",
		.ours = 100.0 * (double)(clock() - before) / CLOCKS_PER_SEC / (IDLE_US * 1e-6),
		.at_most = 0.1,
	});
}

int main(void)
{
	vaccel_context_t context;
	double few;

	bench_equal_terms(2);
	use_embedded("1");
	check(vaccel_context_get_default(0, &context));
	lanes[0] = lane_create(context);
	allocate_up_to(context, FEW_BUFFERS);
	few = cost(batch_over_buffers, BATCH);
	allocate_up_to(context, MANY_BUFFERS);
	report("command, over 100,000 buffers", cost(batch_over_buffers, BATCH), "100 buffers",
	       few);

	few = cost(lane_batch, BATCH);
	for (int i = 1; i < STREAMS; i++)
		lanes[i] = lane_create(context);
	report("command, on one of 1,000 streams", cost(lane_batch, BATCH), "1 stream", few);
	report("command, 16 on each of 1,000 streams", cost(batch_over_streams, BURST * STREAMS),
	       "1 stream", few);
	report_idle();
	return 0;
}
