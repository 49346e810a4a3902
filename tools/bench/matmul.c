// SPDX-License-Identifier: MIT
/*
 * The float32 matrix product of plain row-major operands, through the runtime, beside OpenBLAS.
 *
 * usage: matmul [THREADS]
 */
#include <cblas.h>
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
#include <vaccel/runtime.h>

#include "bench.h"

#define SECONDS 0.5
/* Each side does this much between two waits, so that a small product is not timed with one. */
#define BATCH_FLOPS 4e8

#define CHECK(call) ((call) ? errx(EXIT_FAILURE, "%s: %s", #call, vaccel_last_error()) : (void)0)

static const struct shape {
	int m, n, k;
	double bar;
} shapes[] = {
	{ 64, 64, 64, 0 },     { 128, 128, 128, 0 },	  { 256, 256, 256, 0.8 },
	{ 512, 512, 512, 0 },  { 1024, 1024, 1024, 0.8 }, { 2048, 2048, 2048, 0.8 },
	{ 64, 2048, 2048, 0 }, { 2048, 64, 2048, 0 },	  { 2048, 2048, 64, 0 },
	{ 64, 64, 2048, 0 },   { 2048, 64, 64, 0 },	  { 64, 2048, 64, 0 },
};

struct product {
	const struct shape *shape;
	int repeats;
	float *host[3];
	void *device[3];
	struct vaccel_op op;
	vaccel_stream_t stream;
};

static void run_ours(void *argument)
{
	struct product *product = argument;

	for (int i = 0; i < product->repeats; i++)
		CHECK(vaccel_launch(product->stream, &product->op));
	CHECK(vaccel_stream_synchronize(product->stream, VACCEL_FOREVER));
}

static void run_openblas(void *argument)
{
	struct product *product = argument;
	const struct shape *shape = product->shape;

	for (int i = 0; i < product->repeats; i++)
		cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasNoTrans, shape->m, shape->n, shape->k,
			    1, product->host[1], shape->k, product->host[2], shape->n, 0,
			    product->host[0], shape->n);
}

static void add_operand(struct product *product, int index, int64_t rows, int64_t columns)
{
	size_t size = rows * columns * sizeof(float);
	float *values = aligned_alloc(64, size);

	if (!values)
		err(EXIT_FAILURE, "aligned_alloc");
	for (int64_t i = 0; i < rows * columns; i++)
		values[i] = (float)(drand48() - 0.5);
	product->host[index] = values;
	CHECK(vaccel_malloc_on(product->stream, size, 0, &product->device[index]));
	CHECK(vaccel_copy(product->device[index], values, size));
	CHECK(vaccel_tensor_init(&product->op.operands[index], product->device[index],
				 VACCEL_TYPE_F32, 2, (int64_t[]){ rows, columns }));
}

static void compare_results(const struct product *product)
{
	size_t count = (size_t)product->shape->m * product->shape->n;
	float *ours = malloc(count * sizeof(float));

	if (!ours)
		err(EXIT_FAILURE, "malloc");
	CHECK(vaccel_copy(ours, product->device[0], count * sizeof(float)));
	for (size_t i = 0; i < count; i++)
		if (!(fabsf(ours[i] - product->host[0][i]) < 1e-3f))
			errx(EXIT_FAILURE, "element %zu is %g, and OpenBLAS has %g", i, ours[i],
			     product->host[0][i]);
	free(ours);
}

/* Report one shape in @row, which gets its two rates. */
static void measure(const struct shape *shape, int threads, struct bench_row *row)
{
	double flops = 2.0 * shape->m * shape->n * shape->k;
	struct product product = { .shape = shape, .repeats = (int)ceil(BATCH_FLOPS / flops) };
	const struct bench_side sides[] = { { run_ours, &product }, { run_openblas, &product } };
	struct bench_time times[2];
	struct bench_row own = *row;
	char name[64], note[64];

	CHECK(vaccel_stream_get_default(0, &product.stream));
	vaccel_op_init(&product.op, VACCEL_OP_MATMUL, 3);
	add_operand(&product, 0, shape->m, shape->n);
	add_operand(&product, 1, shape->m, shape->k);
	add_operand(&product, 2, shape->k, shape->n);
	bench_compare(sides, SECONDS, times);
	compare_results(&product);

	snprintf(name, sizeof(name), "matmul %dx%dx%d, %d thread%s", shape->m, shape->n, shape->k,
		 threads, threads > 1 ? "s" : "");
	snprintf(note, sizeof(note), "CPUs busy: %.2f and %.2f", times[0].cpu / times[0].wall,
		 times[1].cpu / times[1].wall);
	own.name = name;
	own.note = note;
	own.at_least = threads == 1 ? shape->bar : 0;
	row->ours = own.ours = flops * product.repeats / times[0].wall * 1e-9;
	row->theirs = own.theirs = flops * product.repeats / times[1].wall * 1e-9;
	bench_report(&own);
	for (int i = 0; i < 3; i++) {
		CHECK(vaccel_free(product.device[i]));
		free(product.host[i]);
	}
}

static void measure_all(int threads)
{
	const size_t count = sizeof(shapes) / sizeof(shapes[0]);
	struct bench_row row = { .unit = "GFLOP/s", .peer = "OpenBLAS" };
	double ours = 0, theirs = 0;
	char name[64], note[64];

	for (size_t i = 0; i < count; i++) {
		measure(&shapes[i], threads, &row);
		ours += log(row.ours) / (double)count;
		theirs += log(row.theirs) / (double)count;
	}
	snprintf(name, sizeof(name), "matmul, geometric mean, %d thread%s", threads,
		 threads > 1 ? "s" : "");
	snprintf(note, sizeof(note), "OpenBLAS ran its %s kernel", openblas_get_corename());
	row.name = name;
	row.note = note;
	row.ours = exp(ours);
	row.theirs = exp(theirs);
	row.at_least = 1;
	bench_report(&row);
}

/* Both sides read their settings as they load, so each thread count needs a new process. */
static void run_with(char *program, char *threads)
{
	int status;
	pid_t child;

	setenv("VACCEL_BACKEND", "embedded", 1);
	setenv("VACCEL_ENGINES", threads, 1);
	setenv("OPENBLAS_NUM_THREADS", threads, 1);
	/* Its idle threads would spin for 2^26 cycles, well into our turn. */
	setenv("OPENBLAS_THREAD_TIMEOUT", "20", 1);
	unsetenv("OPENBLAS_CORETYPE");
	unsetenv("OPENBLAS_L2_SIZE");
	child = fork();
	if (!child) {
		bench_equal_terms((int)strtol(threads, NULL, 10));
		execv("/proc/self/exe", (char *[]){ program, "--measure", NULL });
		err(EXIT_FAILURE, "execv");
	}
	if (child < 0 || waitpid(child, &status, 0) < 0 || status)
		errx(EXIT_FAILURE, "the run with %s threads failed", threads);
}

int main(int argc, char **argv)
{
	if (argc == 1) {
		run_with(argv[0], "1");
		run_with(argv[0], "2");
	} else if (argv[1][0] != '-') {
		run_with(argv[0], argv[1]);
	} else {
		measure_all(openblas_get_num_threads());
	}
	return 0;
}
