// SPDX-License-Identifier: MIT
/* Vector code inside the kernel, on each path that this processor has. */
#include "fixture.h"

#define M 13
#define N 37
#define K 29

FIXTURE(path)
{
	struct context context;
	struct queue queue;
	struct buffer data;
};

FIXTURE_VARIANT(path)
{
	const char *parameters;
	enum vaccel_isa isa;
};

/* clang-format off */
FIXTURE_VARIANT_ADD(path, portable) { NO_HANGS " isa=portable", VACCEL_ISA_PORTABLE };
FIXTURE_VARIANT_ADD(path, avx2) { NO_HANGS " isa=avx2", VACCEL_ISA_AVX2 };
FIXTURE_VARIANT_ADD(path, avx512) { NO_HANGS " isa=avx512", VACCEL_ISA_AVX512 };
FIXTURE_VARIANT_ADD(path, neon) { NO_HANGS " isa=neon", VACCEL_ISA_NEON };
/* clang-format on */

static bool processor_has(enum vaccel_isa isa)
{
#ifdef __x86_64__
	if (isa == VACCEL_ISA_AVX512)
		return __builtin_cpu_supports("avx512f");
	if (isa == VACCEL_ISA_AVX2)
		return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
	if (isa == VACCEL_ISA_NEON)
		return true;
#endif
	return isa == VACCEL_ISA_PORTABLE;
}

FIXTURE_SETUP(path)
{
	if (!processor_has(variant->isa))
		SKIP(return, "this processor lacks the instructions");
	ASSERT_EQ(0, load_module(variant->parameters));
	open_context(&self->context, 0);
	ASSERT_EQ(variant->isa, self->context.query.isa);
	self->queue = new_queue(&self->context, DEPTH, 0);
	self->data = new_buffer(&self->context, DATA_SIZE, VACCEL_BUFFER_HOST);
}

FIXTURE_TEARDOWN_PARENT(path)
{
	EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
}

static struct vaccel_tensor matrix(const struct buffer *data, const void *first, int rows,
				   int columns)
{
	return (struct vaccel_tensor){
		.addr = data->addr + ((const __u8 *)first - data->host),
		.type = VACCEL_TYPE_F32,
		.rank = 2,
		.dims = { rows, columns },
		.strides = { columns, 1 },
	};
}

TEST_F(path, a_matrix_product_is_right)
{
	struct {
		float y[M][N], a[M][K], b[K][N];
	} *data = (void *)self->data.host;
	struct vaccel_op op = {
		.code = VACCEL_OP_MATMUL,
		.count = 3,
		.operands = { matrix(&self->data, data->y, M, N),
			      matrix(&self->data, data->a, M, K),
			      matrix(&self->data, data->b, K, N) },
	};

	/* Small integers, so that any order of adding gives the exact result. */
	memcpy(&op.matmul.alpha, &(double){ 1 }, sizeof(double));
	for (int k = 0; k < K; k++) {
		for (int i = 0; i < M; i++)
			data->a[i][k] = (float)((i * 7 + k) % 11 - 5);
		for (int j = 0; j < N; j++)
			data->b[k][j] = (float)((j * 5 + k * 3) % 13 - 6);
	}
	ASSERT_EQ(0, run(&self->queue, op_cmd(&self->context, &op)));

	for (int i = 0; i < M; i++) {
		for (int j = 0; j < N; j++) {
			float sum = 0;

			for (int k = 0; k < K; k++)
				sum += data->a[i][k] * data->b[k][j];
			ASSERT_EQ(true, sum == data->y[i][j]);
		}
	}
}

TEST_F(path, the_device_rounds_to_nearest_and_flushes_denormals)
{
	const struct products {
		float y[4], a[4], b[4];
	} given = {
		/* A denormal result, a denormal input, and two halves that go to the even side. */
		.a = { 0x1p-100F, 0x1p-140F, 0x1.000002p0F, 0x1.000006p0F },
		.b = { 0x1p-30F, 0x1p100F, 1.5F, 1.5F },
		.y = { 0, 0, 0x1.800004p0F, 0x1.800008p0F },
	};
	struct products *data = memcpy(self->data.host, &given, sizeof(given));
	struct vaccel_op op = {
		.code = VACCEL_OP_BINARY,
		.count = 3,
		.function.fn = VACCEL_BINARY_MUL,
		.operands = { matrix(&self->data, data->y, 1, 4),
			      matrix(&self->data, data->a, 1, 4),
			      matrix(&self->data, data->b, 1, 4) },
	};

	memset(data->y, 0xff, sizeof(data->y));
	ASSERT_EQ(0, run(&self->queue, op_cmd(&self->context, &op)));
	for (int i = 0; i < 4; i++)
		EXPECT_CASE(i, true, given.y[i] == data->y[i]);
	/* The mode stayed on the engine: here the first product is still a denormal. */
	EXPECT_EQ(true, data->a[0] * data->b[0] > 0);
}

TEST_MAIN_WITH("")
