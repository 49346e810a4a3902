// SPDX-License-Identifier: MIT
/* The builder uses the device's own gradients only if it has them, and gets the same without. */
#include <math.h>
#include <vaccel/builder.h>

#include "runtime/core.h"
#include "runtime/support.h"

#define GRADIENTS (BIT_ULL(VACCEL_OP_UNARY_GRADIENT) | BIT_ULL(VACCEL_OP_NORM_GRADIENT))
#define ELEMENTS 4096

static uint64_t used;
static int (*launch)(struct vaccel_builder *builder, const struct vaccel_op *op);

static int note_and_launch(struct vaccel_builder *builder, const struct vaccel_op *op)
{
	used |= BIT_ULL(op->code);
	return launch(builder, op);
}

/* The same values each time, from 0.5 to 1.5. */
static struct vaccel_tensor tensor_of(unsigned int rank, const int64_t *dims, long seed)
{
	struct vaccel_tensor x;
	float *values;

	OK(vaccel_malloc(VACCEL_CURRENT, ELEMENTS * sizeof(float), VACCEL_MEMORY_HOST,
			 (void **)&values));
	srand48(seed);
	for (int i = 0; i < ELEMENTS; i++)
		values[i] = (float)drand48() + 0.5f;
	OK(vaccel_tensor_init(&x, values, VACCEL_TYPE_F32, rank, dims));
	return x;
}

/* The gradient of a batch norm of a GELU. */
static const float *differentiate(void)
{
	const int64_t dims[] = { 4, 16, 64 };
	struct vaccel_tensor x = tensor_of(3, dims, 1), dy = tensor_of(3, dims, 2);
	struct vaccel_tensor dx = tensor_of(3, dims, 3);
	struct vaccel_norm norm = {
		.size = sizeof(norm),
		.kind = VACCEL_NORM_BATCH,
		.scale = tensor_of(1, dims + 1, 4),
		.mean = tensor_of(1, dims + 1, 5),
		.rstd = tensor_of(1, dims + 1, 6),
	};
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	launch = b->emit;
	b->emit = note_and_launch;
	used = 0;
	OK(vaccel_build_norm_backward(b, &dx, NULL, NULL, &dy, &x, &norm));
	OK(vaccel_build_activation_backward(b, &dx, &dx, &x, VACCEL_UNARY_GELU, 0, 0));
	vaccel_builder_destroy(b);
	OK(vaccel_stream_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));
	return (const float *)(uintptr_t)dx.addr;
}

TEST(gradients_agree_with_and_without_their_operations)
{
	const float *fused = differentiate(), *composed;

	EXPECT_EQ(GRADIENTS, used & GRADIENTS);
	vrt_device_ops &= ~GRADIENTS;
	composed = differentiate();
	EXPECT_EQ(0, used & GRADIENTS);
	for (int i = 0; i < ELEMENTS; i++)
		ASSERT_TRUE(fabsf(fused[i] - composed[i]) < 1e-5f);
}

TEST_HARNESS_MAIN
