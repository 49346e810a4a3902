// SPDX-License-Identifier: MIT
/* A model uses only the operations that its device says it has. */
#include "model/plan.h"
#include "runtime/context.h"

#include "models.h"

/* The operations of the first release. */
#define OLDER_OPS (BIT_ULL(VACCEL_OP_SORT + 1) - 1)

/* Run the quantised model on a device that has only @ops. Returns the operations that it used. */
static uint64_t run_with(struct __test_metadata *_metadata, uint64_t ops)
{
	struct vrt_context *context;
	vaccel_stream_t stream;
	vaccel_model_t model;
	vaccel_plan_t handle;
	struct plan *plan;
	uint64_t used = 0;
	float *x;

	ASSERT_DONE(vaccel_stream_create(VACCEL_CURRENT, NULL, &stream));
	ASSERT_DONE(vaccel_malloc(VACCEL_CURRENT, 256, VACCEL_MEMORY_HOST, (void **)&x));
	vrt_lock();
	ASSERT_DONE(vrt_context_default(0, &context));
	context->limits.ops &= ops;
	vrt_unlock();

	ASSERT_DONE(vaccel_model_open(model_path("quantized"), 0, &model));
	ASSERT_DONE(vaccel_plan_create(model, VACCEL_CURRENT, NULL, 0, &handle));
	x[0] = 1.4f;
	x[1] = -2.1f;
	ASSERT_DONE(vaccel_plan_execute(handle, stream, (void *[]){ x, x + 16 }, NULL, 2));
	ASSERT_DONE(vaccel_stream_synchronize(stream, VACCEL_FOREVER));
	EXPECT_TRUE(x[16] == 1 && x[17] == -4);

	ASSERT_DONE(get_held(handle, VRT_PLAN, &plan));
	for (unsigned int i = 0; i < plan->info.operations; i++)
		used |= BIT_ULL(plan->ops[i].code);
	return used;
}

TEST(a_quantised_model_multiplies_integers)
{
	EXPECT_EQ(BIT_ULL(VACCEL_OP_QUANTIZE) | BIT_ULL(VACCEL_OP_QMATMUL),
		  run_with(_metadata, UINT64_MAX));
}

TEST(on_an_older_module_it_multiplies_floats)
{
	EXPECT_EQ(0, run_with(_metadata, OLDER_OPS) & ~OLDER_OPS);
}

TEST_HARNESS_MAIN
