// SPDX-License-Identifier: MIT
/* Small commands on the embedded device, with one engine, beside PoCL with one thread. */
#include "latency.h"

#define CL_TARGET_OPENCL_VERSION 120
#include <CL/cl.h>
#include <err.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define SECONDS 0.8
/* Enough batches on a thread to hide what starting it costs. */
#define THREAD_BATCHES 10
#define NAPS 200
#define NAP_US 1000

static struct lane lanes[2];
static vaccel_event_t event;
static cl_command_queue queues[2];
static cl_mem buffers[2];

static void check_cl(cl_int status)
{
	if (status != CL_SUCCESS)
		errx(EXIT_FAILURE, "OpenCL error %d", status);
}

static cl_platform_id find_pocl(void)
{
	cl_platform_id platforms[16];
	cl_uint count = 0;

	clGetPlatformIDs(16, platforms, &count);
	for (cl_uint i = 0; i < count && i < 16; i++) {
		char name[128] = "";

		clGetPlatformInfo(platforms[i], CL_PLATFORM_NAME, sizeof(name), name, NULL);
		if (!strcmp(name, "Portable Computing Language"))
			return platforms[i];
	}
	errx(EXIT_FAILURE, "PoCL is not installed");
}

static void set_up(void)
{
	vaccel_context_t ours;
	cl_device_id device;
	cl_context theirs;
	cl_int status;

	use_embedded("1");
	setenv("POCL_MAX_PTHREAD_COUNT", "1", 1);
	check(vaccel_context_get_default(0, &ours));
	check(vaccel_event_create(0, &event));
	check_cl(clGetDeviceIDs(find_pocl(), CL_DEVICE_TYPE_CPU, 1, &device, NULL));
	theirs = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
	check_cl(status);

	for (int i = 0; i < 2; i++) {
		lanes[i] = lane_create(ours);
		queues[i] = clCreateCommandQueue(theirs, device, 0, &status);
		check_cl(status);
		buffers[i] = clCreateBuffer(theirs, CL_MEM_READ_WRITE, FILL_SIZE, NULL, &status);
		check_cl(status);
	}
}

static void pocl_fill(int lane, cl_event after, cl_event *done)
{
	static const cl_uint pattern = 1;

	check_cl(clEnqueueFillBuffer(queues[lane], buffers[lane], &pattern, sizeof(pattern), 0,
				     FILL_SIZE, !!after, after ? &after : NULL, done));
}

static void our_round_trip(void *unused)
{
	lane_fill(&lanes[0]);
	lane_finish(&lanes[0]);
}

static void pocl_round_trip(void *unused)
{
	pocl_fill(0, NULL, NULL);
	check_cl(clFinish(queues[0]));
}

/* On the queue that stands beside one of our lanes. */
static void pocl_batch(void *lane)
{
	int index = lane == &lanes[1];

	for (int i = 0; i < BATCH; i++)
		pocl_fill(index, NULL, NULL);
	check_cl(clFinish(queues[index]));
}

/* The two streams take turns, and each fill waits for the one before it on the other. */
static void our_hops(void *unused)
{
	for (int i = 0; i < BATCH; i++) {
		const struct lane *lane = &lanes[i % 2];

		if (i)
			check(vaccel_stream_wait_event(lane->stream, event));
		lane_fill(lane);
		check(vaccel_event_record(event, lane->stream));
	}
	check(vaccel_event_synchronize(event, VACCEL_FOREVER));
}

static void pocl_hops(void *unused)
{
	cl_event last = NULL, next;

	for (int i = 0; i < BATCH; i++) {
		pocl_fill(i % 2, last, &next);
		if (last)
			clReleaseEvent(last);
		last = next;
	}
	check_cl(clWaitForEvents(1, &last));
	clReleaseEvent(last);
}

static void *our_thread(void *lane)
{
	for (int i = 0; i < THREAD_BATCHES; i++)
		lane_batch(lane);
	return NULL;
}

static void *pocl_thread(void *lane)
{
	for (int i = 0; i < THREAD_BATCHES; i++)
		pocl_batch(lane);
	return NULL;
}

static void on_two_threads(void *(*run)(void *lane))
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, run, &lanes[1]))
		errx(EXIT_FAILURE, "cannot start a thread");
	run(&lanes[0]);
	pthread_join(thread, NULL);
}

static void our_threads(void *unused)
{
	on_two_threads(our_thread);
}

static void pocl_threads(void *unused)
{
	on_two_threads(pocl_thread);
}

static void report(const char *name, double ours, double theirs, double at_most)
{
	bench_report(&(struct bench_row){ .name = name,
					  .unit = "us",
					  .peer = "PoCL",
					  .ours = ours * 1e6,
					  .theirs = theirs * 1e6,
					  .at_most = at_most });
}

static void compare(const char *name, void (*ours)(void *), void (*theirs)(void *), int commands,
		    double at_most)
{
	struct bench_time times[2];

	bench_compare((struct bench_side[]){ { ours, lanes }, { theirs, lanes } }, SECONDS, times);
	report(name, times[0].wall / commands, times[1].wall / commands, at_most);
}

static void compare_from_sleep(void)
{
	void (*const sides[2])(void *) = { our_round_trip, pocl_round_trip };
	double times[2][NAPS];

	for (int nap = 0; nap < NAPS; nap++) {
		for (int side = 0; side < 2; side++) {
			usleep(NAP_US);
			times[side][nap] = -bench_now();
			sides[side](NULL);
			times[side][nap] += bench_now();
		}
	}
	report("round trip, from sleep", bench_quantile(times[0], NAPS, 0.5),
	       bench_quantile(times[1], NAPS, 0.5), 0);
}

static void on_two_cpus(void)
{
	bench_equal_terms(2);
	set_up();
	compare("round trip", our_round_trip, pocl_round_trip, 1, 1.0 / 15);
	compare("command, back to back", lane_batch, pocl_batch, BATCH, 1.0 / 20);
	compare("event hop", our_hops, pocl_hops, BATCH, 1.0 / 10);
	compare("two threads, to completion", our_threads, pocl_threads, 2 * THREAD_BATCHES * BATCH,
		0);
	compare_from_sleep();
}

static void on_one_cpu(void)
{
	bench_equal_terms(1);
	set_up();
	compare("round trip, one CPU", our_round_trip, pocl_round_trip, 1, 0);
	compare("command, back to back, one CPU", lane_batch, pocl_batch, BATCH, 0);
	compare("event hop, one CPU", our_hops, pocl_hops, BATCH, 0);
}

/* Both libraries count the CPUs once, so each setting gets a process. */
int main(void)
{
	int status;

	if (!fork()) {
		on_two_cpus();
		return EXIT_SUCCESS;
	}
	if (wait(&status) < 0 || status)
		return EXIT_FAILURE;
	on_one_cpu();
	return EXIT_SUCCESS;
}
