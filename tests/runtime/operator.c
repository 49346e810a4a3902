// SPDX-License-Identifier: MIT
#include "support.h"

static struct vaccel_tensor matrix(uint64_t addr, int64_t rows, int64_t columns)
{
	struct vaccel_tensor tensor;

	OK(vaccel_tensor_init(&tensor, (void *)addr, VACCEL_TYPE_F32, 2,
			      (int64_t[]){ rows, columns }));
	return tensor;
}

static struct vaccel_op add_one(uint64_t y, uint64_t x, int64_t length)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_BINARY, 3);
	op.function.fn = VACCEL_BINARY_ADD;
	op.operands[0] = matrix(y, 1, length);
	op.operands[1] = matrix(x, 1, length);
	op.operands[2] = vaccel_scalar_real(VACCEL_TYPE_F32, 1);
	return op;
}

static vaccel_operator_t create(const struct vaccel_op *ops, size_t count)
{
	vaccel_operator_t handle;

	OK(vaccel_operator_create(VACCEL_CURRENT, ops, count, &handle));
	return handle;
}

TEST(launches_copy_their_descriptions)
{
	float *x = pinned_memory(4 * 300);
	vaccel_gate_t gate = hold(VACCEL_CURRENT);

	for (int length = 1; length <= 300; length++) {
		struct vaccel_op op = add_one((uintptr_t)x, (uintptr_t)x, length);

		OK(vaccel_launch(VACCEL_CURRENT, &op));
	}
	OK(vaccel_gate_release(gate));
	finish(VACCEL_CURRENT);
	for (int i = 0; i < 300; i++)
		ASSERT_EQ(300 - i, (int)x[i]);
}

TEST(bad_launch_is_refused_and_harms_no_stream)
{
	uint64_t x = (uintptr_t)device_memory(16);
	struct vaccel_op op = add_one(x, x, 4);
	float pageable[4];

	op.operands[1].dims[1] = 3;
	GIVES(-EINVAL, vaccel_launch(VACCEL_CURRENT, &op));
	op = add_one(x, (uintptr_t)pageable, 4);
	GIVES(-EFAULT, vaccel_launch(VACCEL_CURRENT, &op));
	ERROR_SAYS("neither device memory nor pinned");
	op = add_one(x, x, 4);
	GIVES(-EINVAL, vaccel_launch(stream_in(default_context(1)), &op));
	ERROR_SAYS("is on device 0, but the stream is on device 1");
	OK(vaccel_launch(VACCEL_CURRENT, &op));
	finish(VACCEL_CURRENT);
}

TEST(inputs_give_the_shape_of_the_output)
{
	struct vaccel_op op;
	int64_t dims[VACCEL_MAX_RANK];
	unsigned int rank;

	vaccel_op_init(&op, VACCEL_OP_MATMUL, 3);
	OK(vaccel_tensor_init(&op.operands[1], NULL, VACCEL_TYPE_F32, 3, (int64_t[]){ 5, 2, 3 }));
	OK(vaccel_tensor_init(&op.operands[2], NULL, VACCEL_TYPE_F32, 2, (int64_t[]){ 3, 4 }));
	OK(vaccel_op_shape(&op, &rank, dims));
	EXPECT_TRUE(rank == 3 && dims[0] == 5 && dims[1] == 2 && dims[2] == 4);
	op.operands[2].dims[0] = 2;
	GIVES(-EINVAL, vaccel_op_shape(&op, &rank, dims));
}

TEST(optional_input_may_be_absent)
{
	const float values[] = { 1, 2, 3, 4, 5, 6, 100, 200 };
	float *in = device_memory(sizeof(values)), *out = pinned_memory(16);
	struct vaccel_op op;

	OK(vaccel_copy(in, values, sizeof(values)));

	vaccel_op_init(&op, VACCEL_OP_MATMUL, 4);
	op.operands[0] = matrix(VACCEL_ARG(0, 0), 1, 2);
	op.operands[1] = matrix(VACCEL_ARG(1, 0), 1, 2);
	op.operands[2] = matrix(VACCEL_ARG(1, 8), 2, 2);
	OK(vaccel_operator_execute(create(&op, 1), VACCEL_CURRENT, (void *[]){ out, in, NULL }, 3));
	op.operands[3] = matrix(VACCEL_ARG(2, 0), 1, 2);
	OK(vaccel_operator_execute(create(&op, 1), VACCEL_CURRENT,
				   (void *[]){ out + 2, in, in + 6 }, 3));
	finish(VACCEL_CURRENT);
	EXPECT_TRUE(out[0] == 13 && out[1] == 16 && out[2] == 113 && out[3] == 216);
}

TEST(list_runs_in_order_on_any_stream_even_once_destroyed)
{
	const struct vaccel_op ops[] = { add_one(VACCEL_ARG(1, 4), VACCEL_ARG(0, 0), 1),
					 add_one(VACCEL_ARG(0, 0), VACCEL_ARG(1, 4), 1) };
	vaccel_stream_t stream = stream_in(default_context(1));
	void *args[] = { pinned_memory(4), pinned_memory(8) };
	vaccel_operator_t handle = create(ops, 2);
	vaccel_gate_t gate = hold(stream);
	size_t size;

	OK(vaccel_operator_arg_size(handle, 1, &size));
	EXPECT_EQ(8, size);
	OK(vaccel_operator_execute(handle, stream, args, 2));
	OK(vaccel_operator_destroy(handle));
	create(ops, 1);
	OK(vaccel_gate_release(gate));
	finish(stream);
	EXPECT_EQ(2, (int)*(float *)args[0]);
	GIVES(-EBADF, vaccel_operator_execute(handle, stream, args, 2));
}

TEST(lists_that_take_turns_keep_their_own_shapes)
{
	const struct vaccel_op ops[] = { add_one(VACCEL_ARG(0, 0), VACCEL_ARG(0, 0), 1),
					 add_one(VACCEL_ARG(0, 0), VACCEL_ARG(0, 0), 2) };
	vaccel_operator_t handles[] = { create(&ops[0], 1), create(&ops[1], 1) };
	void *x = pinned_memory(8);

	for (int i = 0; i < 8; i++)
		OK(vaccel_operator_execute(handles[i / 2 % 2], VACCEL_CURRENT, &x, 1));
	finish(VACCEL_CURRENT);
	EXPECT_TRUE(((float *)x)[0] == 8 && ((float *)x)[1] == 4);
}

TEST(handle_checks_its_operations_and_arguments)
{
	struct vaccel_op ops[] = { add_one(VACCEL_ARG(0, 0), VACCEL_ARG(1, 0), 1),
				   add_one(VACCEL_ARG(0, 0), 4096, 1) };
	void *args[] = { device_memory(4), NULL };
	vaccel_operator_t handle;

	GIVES(-EINVAL, vaccel_operator_create(VACCEL_CURRENT, ops, 2, &handle));
	ERROR_SAYS("operation 1");
	ops[1] = ops[0];
	ops[1].operands[1].dims[1] = -1;
	GIVES(-EINVAL, vaccel_operator_create(VACCEL_CURRENT, ops, 2, &handle));
	handle = create(ops, 1);
	GIVES(-EINVAL, vaccel_operator_execute(handle, VACCEL_CURRENT, args, 1));
	GIVES(-EINVAL, vaccel_operator_execute(handle, VACCEL_CURRENT, args, 2));
	ERROR_SAYS("argument 1");
}

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#include <malloc.h>

TEST(executing_allocates_nothing)
{
	const struct vaccel_op op = add_one(VACCEL_ARG(0, 0), VACCEL_ARG(0, 0), 1);
	vaccel_operator_t handle = create(&op, 1);
	void *x = pinned_memory(4);
	uint64_t device = 0;
	size_t heap = 0;

	for (int round = 0; round < 40; round++) {
		for (int i = 0; i < 100; i++)
			OK(vaccel_operator_execute(handle, VACCEL_CURRENT, &x, 1));
		finish(VACCEL_CURRENT);
		if (round == 10) {
			device = device_info(0).memory_used;
			heap = mallinfo2().uordblks;
		}
	}
	EXPECT_EQ(heap, mallinfo2().uordblks);
	EXPECT_EQ(device, device_info(0).memory_used);
	EXPECT_EQ(4000, (int)*(float *)x);
}
#endif

TEST_HARNESS_MAIN
