// SPDX-License-Identifier: MIT
/*
 * How long a slice runs: in the module, that is how long preemption is off. Slices of real layers
 * and of awkward operations are run as an engine runs them, with operands that are out of cache,
 * once on ordinary values and once on denormals.
 *
 * usage: slice [WORD]   with a word: a row for each operation whose name has it
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>
#include <vaccel/runtime.h>

#include "../../kmod/device/compute/compute.h"
#include "../../kmod/device/host.h"
#include "bench.h"

#define POOL_SIZE ((size_t)256 << 20)
#define MAX_SLICES (1 << 20)
#define SECONDS 0.05

#define DIMS(...) ARRAY_SIZE(((int64_t[]){ __VA_ARGS__ })), ((int64_t[]){ __VA_ARGS__ })

enum {
	F16 = VACCEL_TYPE_F16,
	F32 = VACCEL_TYPE_F32,
	F64 = VACCEL_TYPE_F64,
	I32 = VACCEL_TYPE_I32
};
enum layout {
	PLAIN,
	TRANSPOSED,
	PACKED
};

static struct {
	const char *word;
	enum vaccel_isa isa;
	struct vdev_scratch scratch;
	char *inputs, *outputs;
	size_t used;
	double times[MAX_SLICES];
	size_t count;
} bench;

static struct vaccel_tensor tensor(int type, unsigned int rank, const int64_t *dims)
{
	struct vaccel_tensor result;

	vaccel_tensor_init(&result, NULL, type, rank, dims);
	return result;
}

static struct vaccel_tensor image(enum layout layout, int64_t channels, int64_t side)
{
	struct vaccel_tensor result = tensor(F32, DIMS(1, side, side, channels));

	if (layout == PLAIN)
		return tensor(F32, DIMS(1, channels, side, side));
	vaccel_tensor_permute(&result, (unsigned int[]){ 0, 3, 1, 2 });
	return result;
}

/* Weights get memory that has not been used for long. The rest stay put, as in a network. */
static void place_operands(struct vdev_work *work, const struct vdev_extent *extents)
{
	size_t used = 0;

	for (unsigned int i = 0; i < work->op.count; i++) {
		size_t size = round_up(extents[i].size, 4096) + 320;

		if (extents[i].access & VDEV_WRITE) {
			work->data[i] = bench.outputs + i * (POOL_SIZE / 16);
		} else if (i != 2 && work->op.code != VACCEL_OP_PACK) {
			used += size;
			work->data[i] = bench.inputs + POOL_SIZE - used;
		} else {
			if (bench.used + size > POOL_SIZE * 3 / 4)
				bench.used = 0;
			work->data[i] = bench.inputs + bench.used;
			bench.used += size;
		}
	}
}

/* Other programs' turns on the processor do not count. */
static double thread_time(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static double run_once(const struct vdev_work *work)
{
	static struct vdev_lane lane;
	double start = thread_time(), last = start;

	memset(bench.scratch.tag, 0, sizeof(bench.scratch.tag));
	for (lane.tile = 0; lane.tile < work->tiles; lane.tile++) {
		int more = 1;

		for (lane.step = 0; more > 0; lane.step++) {
			double now;

			vdev_host_vector_begin();
			more = vdev_op_slice(work, &lane, &bench.scratch);
			vdev_host_vector_end();
			now = thread_time();
			if (bench.count < MAX_SLICES)
				bench.times[bench.count++] = (now - last) * 1e6;
			last = now;
		}
	}
	return last - start;
}

static void measure(const char *name, const struct vaccel_op *op, double multiplies)
{
	static struct vdev_work work;
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	const char *fault = vdev_op_check(op, extents);
	size_t first = bench.count, runs = 0;
	double total = 0, seconds[256];

	if (fault)
		errx(EXIT_FAILURE, "%s: %s", name, fault);
	if (bench.word && !strstr(name, bench.word))
		return;
	work.op = *op;
	work.isa = bench.isa;
	vdev_op_plan(&work, 1);
	for (; total < (bench.word ? 4 : 1) * SECONDS && runs < ARRAY_SIZE(seconds); runs++) {
		place_operands(&work, extents);
		seconds[runs] = run_once(&work);
		total += seconds[runs];
	}
	if (!bench.word || bench.count == first)
		return;
	total = bench_quantile(seconds, runs, 0.5);
	printf("%-38s %8.1f us %6.1f GFLOP/s   slices: median %5.1f us, 99th percentile %5.1f\n",
	       name, total * 1e6, 2e-9 * multiplies / total,
	       bench_quantile(bench.times + first, bench.count - first, 0.5),
	       bench_quantile(bench.times + first, bench.count - first, 0.99));
}

static void pack_weights(struct vaccel_op *op)
{
	struct vaccel_tensor packed;

	if (vdev_pack_layout(op, bench.isa, &packed))
		op->operands[2] = packed;
}

static void matmul(const char *name, int type, enum layout layout, int64_t m, int64_t n, int64_t k)
{
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_MATMUL, 4);
	op.operands[0] = tensor(type, DIMS(m, n));
	op.operands[1] = tensor(type, DIMS(m, k));
	op.operands[2] = tensor(type, DIMS(k, n));
	op.operands[3] = tensor(type, DIMS(n));
	if (layout == TRANSPOSED) {
		op.operands[2] = tensor(type, DIMS(n, k));
		vaccel_tensor_transpose(&op.operands[2], 0, 1);
	} else if (layout == PACKED) {
		pack_weights(&op);
	}
	measure(name, &op, (double)(m * n * k));
}

/* @side is the output's. With no @inputs it is depthwise. Packed goes with channels-last. */
static void conv(const char *name, enum layout layout, int64_t side, int64_t inputs,
		 int64_t outputs, int kernel, int stride)
{
	int pad = kernel % 2 ? kernel / 2 : 0;
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_CONV, 4);
	op.conv.activation.fn = VACCEL_UNARY_RELU;
	op.conv.groups = inputs ? 1 : outputs;
	op.conv.window =
		(struct vaccel_window){ { stride, stride }, { 1, 1 }, { pad, pad }, { pad, pad } };
	op.operands[0] = image(layout, outputs, side);
	op.operands[1] = image(layout, inputs ?: outputs, side * stride);
	op.operands[2] = tensor(F32, DIMS(outputs, inputs ?: 1, kernel, kernel));
	op.operands[3] = tensor(F32, DIMS(outputs));
	if (layout == PACKED)
		pack_weights(&op);
	measure(name, &op, (double)(vaccel_tensor_elements(&op.operands[2]) * side * side));
}

/* A convolution of bytes, as conv() has it, which is quantized again. */
static void qconv(const char *name, enum layout layout, int64_t side, int64_t inputs,
		  int64_t outputs, int kernel, int stride)
{
	int pad = kernel / 2;
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_QCONV, 6);
	op.conv.groups = inputs ? 1 : outputs;
	op.conv.window =
		(struct vaccel_window){ { stride, stride }, { 1, 1 }, { pad, pad }, { pad, pad } };
	op.conv.output.scale = vaccel_real(1);
	op.operands[0] = image(layout, outputs, side);
	op.operands[1] = image(layout, inputs ?: outputs, side * stride);
	op.operands[0].type = op.operands[1].type = VACCEL_TYPE_U8;
	op.operands[2] = tensor(VACCEL_TYPE_I8, DIMS(outputs, inputs ?: 1, kernel, kernel));
	op.operands[5] = tensor(F32, DIMS(outputs));
	if (layout == PACKED)
		pack_weights(&op);
	measure(name, &op, (double)(vaccel_tensor_elements(&op.operands[2]) * side * side));
}

static void four_bits(const char *name, unsigned int flags, int64_t m, int64_t n, int64_t k)
{
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_MATMUL, 6);
	op.flags = VACCEL_MATMUL_F_INT4 | flags;
	op.operands[0] = tensor(F32, DIMS(m, n));
	op.operands[1] = tensor(F32, DIMS(m, k));
	op.operands[2] = tensor(VACCEL_TYPE_I8, DIMS(n, k / 2));
	op.operands[5] = tensor(F32, DIMS(n, k / 32));
	vaccel_tensor_transpose(&op.operands[2], 0, 1);
	vaccel_tensor_transpose(&op.operands[5], 0, 1);
	measure(name, &op, (double)(m * n * k));
}

static void run_quantized(void)
{
	qconv("int8 stem", PACKED, 112, 3, 64, 7, 2);
	qconv("int8 3x3 at 56", PACKED, 56, 64, 64, 3, 1);
	qconv("int8 3x3 at 14", PACKED, 14, 256, 256, 3, 1);
	qconv("int8 3x3 at 7", PACKED, 7, 512, 512, 3, 1);
	qconv("int8 3x3 down to 7", PACKED, 7, 256, 512, 3, 2);
	qconv("int8 1x1 at 112", PACKED, 112, 16, 96, 1, 1);
	qconv("int8 1x1 at 14", PACKED, 14, 1024, 256, 1, 1);
	qconv("int8 one row", PACKED, 1, 2048, 2048, 1, 1);
	qconv("int8 depthwise at 56", PACKED, 56, 0, 144, 3, 1);
	qconv("int8 3x3, plain", PLAIN, 14, 256, 256, 3, 1);
	four_bits("int4, 1 token", 0, 1, 3072, 768);
	four_bits("int4, 1 token, rounded", VACCEL_MATMUL_F_ROUND_A, 1, 3072, 768);
	four_bits("int4, 64 tokens", 0, 64, 3072, 768);
}

static void attention(const char *name, int type, int64_t queries, int64_t keys, int64_t size)
{
	const int64_t heads = 12;
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_ATTENTION, 4);
	op.attention.scale = vaccel_real(0.125);
	for (int i = 0; i < 4; i++) {
		op.operands[i] = tensor(type, DIMS(i < 2 ? queries : keys, heads, size));
		vaccel_tensor_transpose(&op.operands[i], 0, 1);
	}
	/* A single query meets a cache of keys and values, which is kept by head. */
	if (queries == 1)
		op.operands[2] = op.operands[3] = tensor(type, DIMS(heads, keys, size));
	measure(name, &op, (double)(2 * heads * queries * keys * size));
}

static void pack(const char *name, struct vaccel_tensor weights)
{
	struct vaccel_tensor packed;
	struct vaccel_op op = {};

	vaccel_op_init(&op, weights.rank == 2 ? VACCEL_OP_MATMUL : VACCEL_OP_CONV, 3);
	op.operands[0] = op.operands[1] = op.operands[2] = weights;
	pack_weights(&op);
	packed = op.operands[2];
	vaccel_op_init(&op, VACCEL_OP_PACK, 2);
	op.operands[0] = packed;
	op.operands[1] = weights;
	measure(name, &op, 0);
}

static void run_products(void)
{
	matmul("matmul 64", F32, PLAIN, 64, 64, 64);
	matmul("matmul 256", F32, PLAIN, 256, 256, 256);
	matmul("matmul 1024", F32, PLAIN, 1024, 1024, 1024);
	matmul("matmul 2048x64x2048", F32, PLAIN, 2048, 64, 2048);
	matmul("matmul 2048x2048x64", F32, PLAIN, 2048, 2048, 64);
	matmul("matmul 64x2048x2048", F32, PLAIN, 64, 2048, 2048);
	matmul("matmul one row", F32, PLAIN, 1, 2048, 2048);
	matmul("matmul one column", F32, PLAIN, 2048, 1, 2048);
	matmul("matmul one row, transposed", F32, TRANSPOSED, 1, 2048, 2048);
	matmul("matmul 8 rows, transposed", F32, TRANSPOSED, 8, 2048, 2048);
	matmul("matmul 512, transposed", F32, TRANSPOSED, 512, 512, 512);
	matmul("matmul 512, float16", F16, TRANSPOSED, 512, 512, 512);
	matmul("matmul deep, float16", F16, PLAIN, 128, 128, 16384);
	matmul("matmul 256, float64", F64, PLAIN, 256, 256, 256);
	matmul("matmul 256, int32", I32, PLAIN, 256, 256, 256);
	matmul("ViT projection", F32, PACKED, 197, 768, 768);
	matmul("ViT expansion", F32, PACKED, 197, 3072, 768);
	matmul("ViT contraction", F32, PACKED, 197, 768, 3072);
	matmul("MiniLM expansion", F32, PACKED, 32, 1536, 384);
	matmul("GPT-2 expansion, 1 token", F32, PACKED, 1, 3072, 768);
	matmul("GPT-2 expansion, 8 tokens", F32, PACKED, 8, 3072, 768);
	matmul("GPT-2 expansion, 16 tokens", F32, PACKED, 16, 3072, 768);
	matmul("GPT-2 expansion, 64 tokens", F32, PACKED, 64, 3072, 768);
	attention("ViT attention", F32, 197, 197, 64);
	attention("MiniLM attention", F32, 128, 128, 32);
	attention("GPT-2 attention, 1 token", F32, 1, 1024, 64);
	attention("GPT-2 attention, 1024 tokens", F32, 1024, 1024, 64);
	attention("attention, float16", F16, 256, 1024, 64);
	attention("attention, float64", F64, 128, 128, 64);
	pack("pack a matrix", tensor(F32, DIMS(768, 3072)));
	pack("pack 1x1 filters", tensor(F32, DIMS(2048, 1024, 1, 1)));
	pack("pack 3x3 filters", tensor(F32, DIMS(512, 512, 3, 3)));
	pack("pack a matrix, float16", tensor(F16, DIMS(768, 3072)));
}

static void run_convolutions(void)
{
	conv("ViT patches", PACKED, 14, 3, 768, 16, 16);
	conv("ResNet stem", PACKED, 112, 3, 64, 7, 2);
	conv("ResNet 3x3 at 56", PACKED, 56, 64, 64, 3, 1);
	conv("ResNet 3x3 at 28", PACKED, 28, 128, 128, 3, 1);
	conv("ResNet 3x3 at 14", PACKED, 14, 256, 256, 3, 1);
	conv("ResNet 3x3 at 7", PACKED, 7, 512, 512, 3, 1);
	conv("ResNet 3x3 down to 28", PACKED, 28, 64, 128, 3, 2);
	conv("ResNet 3x3 down to 7", PACKED, 7, 256, 512, 3, 2);
	conv("ResNet 1x1 at 56", PACKED, 56, 64, 256, 1, 1);
	conv("ResNet 1x1 at 14", PACKED, 14, 1024, 256, 1, 1);
	conv("ResNet 1x1 at 7", PACKED, 7, 512, 2048, 1, 1);
	conv("ResNet 1x1 down to 14", PACKED, 14, 512, 1024, 1, 2);
	conv("MobileNet stem", PACKED, 112, 3, 32, 3, 2);
	conv("MobileNet expansion", PACKED, 112, 16, 96, 1, 1);
	conv("MobileNet projection", PACKED, 56, 144, 24, 1, 1);
	conv("MobileNet depthwise at 112", PACKED, 112, 0, 32, 3, 1);
	conv("MobileNet depthwise down to 56", PACKED, 56, 0, 96, 3, 2);
	conv("MobileNet depthwise at 14", PACKED, 14, 0, 576, 3, 1);
	conv("MobileNet depthwise 5x5 at 7", PACKED, 7, 0, 576, 5, 1);
	conv("channels first: stem", PLAIN, 112, 3, 64, 7, 2);
	conv("channels first: 3x3 at 56", PLAIN, 56, 64, 64, 3, 1);
	conv("channels first: 3x3 at 14", PLAIN, 14, 256, 256, 3, 1);
	conv("channels first: 3x3 at 7", PLAIN, 7, 512, 512, 3, 1);
	conv("channels first: 3x3 down to 28", PLAIN, 28, 64, 128, 3, 2);
	conv("channels first: depthwise", PLAIN, 56, 0, 144, 3, 1);
	conv("channels last, plain weights", TRANSPOSED, 14, 256, 256, 3, 1);
}

#define OTHER(name, operation, operands, ...)                                            \
	measure(name,                                                                    \
		&(struct vaccel_op){                                                     \
			.code = VACCEL_OP_##operation, .count = operands, __VA_ARGS__ }, \
		0)

static void run_others(void)
{
	const struct vaccel_tensor hidden = tensor(F32, DIMS(197, 3072)),
				   row = tensor(F32, DIMS(3072));
	const struct vaccel_tensor wide = tensor(F64, DIMS(64, 1024));
	const struct vaccel_tensor logits = tensor(F32, DIMS(50257));
	const struct vaccel_tensor zero = vaccel_scalar_int(VACCEL_TYPE_I64, 0);
	const struct vaccel_window halving = { { 2, 2 }, { 1, 1 }, { 1, 1 }, { 1, 1 } };

	OTHER("cast to float16", CAST, 2, .operands = { tensor(F16, DIMS(197, 3072)), hidden });
	OTHER("cast to channels last", CAST, 2,
	      .operands = { image(PACKED, 64, 112), image(PLAIN, 64, 112) });
	OTHER("add a row", BINARY, 3, .operands = { hidden, hidden, row });
	OTHER("power", BINARY, 3, .function.fn = VACCEL_BINARY_POW,
	      .operands = { hidden, hidden, row });
	OTHER("GELU", UNARY, 2, .function.fn = VACCEL_UNARY_GELU, .operands = { hidden, hidden });
	OTHER("sine, float64", UNARY, 2, .function.fn = VACCEL_UNARY_SIN,
	      .operands = { wide, wide });
	OTHER("softmax", SOFTMAX, 2, .along.axis = 1, .operands = { hidden, hidden });
	OTHER("layer norm", NORM, 4, .norm = { vaccel_real(1e-5), 1 },
	      .operands = { hidden, hidden, row, row });
	OTHER("GELU's gradient", UNARY_GRADIENT, 3, .function.fn = VACCEL_UNARY_GELU,
	      .operands = { hidden, hidden, hidden });
	OTHER("norm's gradient", NORM_GRADIENT, 6, .norm.axis = 2,
	      .operands = { image(PLAIN, 256, 56), image(PLAIN, 256, 56),
			    image(PLAIN, 256, 56), [5] = image(PLAIN, 256, 1) });
	OTHER("mean of each channel", REDUCE, 2, .reduce = { VACCEL_REDUCE_MEAN, 0xc },
	      .operands = { image(PACKED, 256, 1), image(PACKED, 256, 56) });
	OTHER("max pool", POOL, 2, .pool = { halving, { 3, 3 }, VACCEL_REDUCE_MAX },
	      .operands = { image(PACKED, 64, 56), image(PACKED, 64, 112) });
	OTHER("max pool, channels first", POOL, 2, .pool = { halving, { 3, 3 }, VACCEL_REDUCE_MAX },
	      .operands = { image(PLAIN, 64, 56), image(PLAIN, 64, 112) });
	OTHER("gather", GATHER, 3, .operands = { hidden, hidden, zero });
	OTHER("running sum", SCAN, 2, .operands = { logits, logits });
	OTHER("sort", SORT, 3,
	      .operands = { logits, logits, tensor(VACCEL_TYPE_I64, DIMS(50257)) });
}

/* Random words under @mask, with the bits of @set. */
static void run_all(const char *values, u32 mask, u32 set)
{
	char name[64], note[64];
	u32 state = 1;

	for (size_t i = 0; i < POOL_SIZE / sizeof(u32); i++) {
		state = state * 1664525 + 1013904223;
		((u32 *)bench.inputs)[i] = (state & mask) | set;
	}
	bench.count = 0;
	run_products();
	run_convolutions();
	run_quantized();
	run_others();
	if (!bench.count)
		errx(EXIT_FAILURE, "no operation has %s in its name", bench.word);
	snprintf(name, sizeof(name), "slice, 99.9th percentile, %s", values);
	snprintf(note, sizeof(note), "median %.0f us, of %zu slices",
		 bench_quantile(bench.times, bench.count, 0.5), bench.count);
	bench_report(&(struct bench_row){ .name = name,
					  .unit = "us",
					  .ours = bench_quantile(bench.times, bench.count, 0.999),
					  .at_most = 100,
					  .note = note });
}

static char *memory(size_t size)
{
	char *start = aligned_alloc(2 << 20, size);

	if (!start)
		err(EXIT_FAILURE, "aligned_alloc");
	madvise(start, size, MADV_HUGEPAGE);
	return memset(start, 0, size);
}

int main(int argc, char **argv)
{
	struct vaccel_device_info info = { .size = sizeof(info) };

	setenv("VACCEL_BACKEND", "embedded", 1);
	if (vaccel_device_get_info(0, &info))
		errx(EXIT_FAILURE, "%s", vaccel_last_error());
	bench.isa = info.isa;
	bench.word = argc > 1 ? argv[1] : NULL;
	bench.scratch.mem = memory(VDEV_SCRATCH_SIZE);
	bench.inputs = memory(POOL_SIZE);
	bench.outputs = memory(POOL_SIZE / 4);
	run_all("ordinary", 0x80ff83ff, 0x3e003800);
	if (!bench.word)
		run_all("denormals", 0x800083ff, 0);
	return 0;
}
