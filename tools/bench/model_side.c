// SPDX-License-Identifier: MIT
/*
 * One side of a comparison in model.py, in a process of its own: its memory is then its own, and the
 * other side's idle threads cannot spin in its way.
 *
 *   model_side MODEL SECONDS vaccel ACTIVATIONS DEPTH CPUS
 *   model_side MODEL SECONDS libonnxruntime.so THREADS 1 CPUS
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <vaccel/inference.h>

#include "bench.h"
#include "model_peer.h"

#define SEQUENCE_LENGTH 128
#define MAX_SAMPLES 4096
#define LEAST_SAMPLE_SECONDS 0.002

static struct job job;
static vaccel_inference_set_t set;
static const float *result;

static void must(int err)
{
	if (err)
		errx(EXIT_FAILURE, "%s", vaccel_last_error());
}

/* A batch of 1. Integer inputs other than tokens are masks or segments, for which 1 will do. */
static void make_input(const struct vaccel_port_info *port, struct vaccel_array *array)
{
	size_t count = 1;

	*array = (struct vaccel_array){ .type = port->type, .rank = port->rank };
	for (int i = 0; i < port->rank; i++) {
		array->dims[i] = port->dims[i] >= 0 ? port->dims[i] : i ? SEQUENCE_LENGTH : 1;
		count *= array->dims[i];
	}
	array->bytes = count * vaccel_type_size(port->type);
	array->data = malloc(array->bytes);
	for (size_t i = 0; array->data && i < count; i++) {
		if (port->type == VACCEL_TYPE_F32)
			((float *)array->data)[i] = 2 * drand48() - 1;
		else
			((int64_t *)array->data)[i] = strcmp(port->name, "input_ids") ?
							      1 :
							      lrand48() % 10000;
	}
}

static void describe(const char *path)
{
	struct vaccel_port_info port = { .size = sizeof(port) };
	vaccel_model_t model;

	job.path = path;
	must(vaccel_model_open(path, 0, &model));
	while (job.count < MAX_INPUTS &&
	       !vaccel_model_get_port(model, VACCEL_PORT_INPUT, job.count, &port)) {
		job.names[job.count] = strdup(port.name);
		make_input(&port, &job.inputs[job.count++]);
	}
	must(vaccel_model_get_port(model, VACCEL_PORT_OUTPUT, 0, &port));
	job.output = strdup(port.name);
	must(vaccel_model_close(model));
}

static void load(unsigned int activations, unsigned int depth)
{
	struct vaccel_inference_set_options options = {
		.size = sizeof(options),
		.activations = activations,
		.depth = depth,
		.inputs = job.inputs,
		.input_count = job.count,
	};
	vaccel_model_t model;

	must(vaccel_model_open(job.path, 0, &model));
	must(vaccel_inference_set_create(model, VACCEL_CURRENT, &options, &set));
}

static void submit(void)
{
	vaccel_inference_t inference;

	must(vaccel_inference_acquire(set, 0, &inference));
	for (size_t i = 0; i < job.count; i++)
		must(vaccel_inference_write(inference, i, &job.inputs[i]));
	must(vaccel_inference_submit(inference, 0));
}

static void collect(void)
{
	vaccel_inference_t inference;
	struct vaccel_array output;

	must(vaccel_inference_collect(set, NULL, VACCEL_FOREVER, &inference));
	must(vaccel_inference_get_array(inference, VACCEL_PORT_OUTPUT, 0, &output));
	result = output.data;
	must(vaccel_inference_release(inference));
}

/* The seconds for each of @count inferences, with up to @window in flight; 0 means the peer. */
static double time_each(long count, long window)
{
	double start = bench_now();

	for (long i = 0; !window && i < count; i++)
		peer_run(&job);
	for (long i = 0; window && i < count + window; i++) {
		if (i >= window)
			collect();
		if (i < count)
			submit();
	}
	return (bench_now() - start) / count;
}

static long peak_kib(void)
{
	FILE *status = fopen("/proc/self/status", "r");
	char line[256];

	while (status && fgets(line, sizeof(line), status))
		if (!strncmp(line, "VmHWM:", 6))
			return strtol(line + 6, NULL, 10);
	errx(EXIT_FAILURE, "cannot read the peak memory");
}

int main(int argc, char **argv)
{
	static double samples[MAX_SAMPLES];
	long width, depth, window, count, taken = 0;
	double start, first, seconds;
	clock_t cpu;

	if (argc != 7)
		errx(EXIT_FAILURE, "model.py runs this");
	bench_equal_terms((int)strtol(argv[6], NULL, 10));
	seconds = strtod(argv[2], NULL);
	width = strtol(argv[4], NULL, 10);
	depth = strtol(argv[5], NULL, 10);
	window = strcmp(argv[3], "vaccel") ? 0 : width * depth;
	describe(argv[1]);
	if (!window)
		peer_start(argv[3]);

	start = bench_now();
	if (window)
		load(width, depth);
	else
		peer_load(&job, width);
	time_each(1, window);
	first = bench_now() - start;

	for (count = window > 1 ? 2 * window : 1;
	     time_each(count, window) * count < LEAST_SAMPLE_SECONDS;)
		count *= 4;
	cpu = clock();
	for (start = bench_now();
	     taken < MAX_SAMPLES && (taken < 3 || bench_now() - start < seconds);)
		samples[taken++] = time_each(count, window);
	printf("{\"first\": %g, \"each\": %g, \"cpu\": %g, \"peak\": %ld, \"value\": %g}\n", first,
	       bench_quantile(samples, taken, 0.5),
	       (double)(clock() - cpu) / CLOCKS_PER_SEC / (taken * count), peak_kib() << 10,
	       window ? *result : *peer_output());
	return EXIT_SUCCESS;
}
