// SPDX-License-Identifier: MIT
/* Models, and plans on the caller's streams. */
#include <fcntl.h>

#include "models.h"

FIXTURE(plan)
{
	vaccel_model_t model;
	vaccel_stream_t stream;
	float *x;
	float *y;
};

FIXTURE_SETUP(plan)
{
	ASSERT_DONE(vaccel_model_open(model_path("affine"), 0, &self->model));
	ASSERT_DONE(vaccel_stream_create(VACCEL_CURRENT, NULL, &self->stream));
	ASSERT_DONE(vaccel_malloc(VACCEL_CURRENT, 256, VACCEL_MEMORY_HOST, (void **)&self->x));
	ASSERT_DONE(vaccel_malloc(VACCEL_CURRENT, 256, VACCEL_MEMORY_HOST, (void **)&self->y));
	for (int i = 0; i < 64; i++) {
		self->x[i] = i;
		self->y[i] = -1;
	}
}

FIXTURE_TEARDOWN(plan)
{
}

static int execute(vaccel_plan_t plan, vaccel_stream_t stream, float *x, float *y)
{
	return vaccel_plan_execute(plan, stream, (void *[]){ x, y }, NULL, 2);
}

TEST(a_set_describes_its_first_shapes_and_retains_only_what_it_is_told)
{
	const struct vaccel_inference_set_options options = {
		.size = sizeof(options),
		.inputs = ROWS(3, NULL),
		.input_count = 1,
	};
	struct vaccel_port_info port = { .size = sizeof(port) };
	vaccel_inference_t inference;
	vaccel_inference_set_t set;
	vaccel_model_t model;

	ASSERT_DONE(vaccel_model_open(model_path("affine"), 0, &model));
	ASSERT_DONE(vaccel_inference_set_create(model, VACCEL_CURRENT, &options, &set));
	ASSERT_DONE(vaccel_inference_set_get_port(set, VACCEL_PORT_OUTPUT, 0, &port));
	EXPECT_EQ(3, port.dims[0]);
	ASSERT_DONE(vaccel_inference_acquire(set, 0, &inference));
	EXPECT_EQ(-EINVAL, vaccel_inference_use_retained(inference, 0));
}

TEST(describing_needs_no_device)
{
	struct vaccel_model_info info = { .size = sizeof(info) };
	struct vaccel_port_info port = { .size = sizeof(port) };
	struct vaccel_plan_info needs = { .size = sizeof(needs) };
	vaccel_model_t model;
	vaccel_plan_t plan;
	size_t index;

	/* With this, no device can be opened. */
	setenv("VACCEL_BACKEND", "embedded", 1);
	setenv("VACCEL_ENGINES", "none", 1);
	ASSERT_DONE(vaccel_model_open(model_path("affine"), 0, &model));
	ASSERT_DONE(vaccel_model_get_info(model, &info));
	EXPECT_EQ(1, info.inputs);
	EXPECT_EQ(1, info.weights);
	EXPECT_EQ(20, info.weight_bytes);
	ASSERT_DONE(vaccel_model_get_port(model, VACCEL_PORT_INPUT, 0, &port));
	EXPECT_STREQ("x", port.name);
	EXPECT_STREQ("batch", port.symbols[0]);
	EXPECT_EQ(-1, port.dims[0]);
	EXPECT_EQ(0, port.bytes);
	EXPECT_EQ(-ENOENT, vaccel_model_find_port(model, VACCEL_PORT_INPUT, "W", &index));
	EXPECT_EQ(0, vaccel_model_find_port(model, VACCEL_PORT_WEIGHT, "W", &index));
	ASSERT_DONE(vaccel_model_measure(model, ROWS(1000, NULL), 1, &needs));
	EXPECT_EQ(2 * 8000, needs.work_bytes);
	EXPECT_NE(0, vaccel_plan_create(model, VACCEL_CURRENT, NULL, 0, &plan));
}

TEST(every_truncation_is_refused)
{
	char data[1024];
	ssize_t size = read(open(model_path("affine"), O_RDONLY), data, sizeof(data));
	vaccel_model_t model;

	ASSERT_DONE(vaccel_model_open_memory(data, size, 0, &model));
	while (size--)
		EXPECT_REFUSED(ENOEXEC, "not an ONNX model",
			       vaccel_model_open_memory(data, size, 0, &model));
}

TEST_F(plan, plans_share_weights)
{
	struct vaccel_port_info port = { .size = sizeof(port) };
	vaccel_plan_t first, second;
	int64_t allocations;

	ASSERT_DONE(vaccel_plan_create(self->model, VACCEL_CURRENT, NULL, 0, &first));
	ASSERT_DONE(vaccel_plan_destroy(first));
	allocations = device_allocations();
	ASSERT_DONE(vaccel_context_inject(VACCEL_CURRENT, VACCEL_FAULT_COMMAND, 1));
	ASSERT_DONE(vaccel_plan_create(self->model, VACCEL_CURRENT, ROWS(3, NULL), 1, &second));
	ASSERT_DONE(vaccel_context_inject(VACCEL_CURRENT, VACCEL_FAULT_NONE, 1));
	EXPECT_EQ(allocations, device_allocations());

	ASSERT_DONE(vaccel_plan_get_port(second, VACCEL_PORT_OUTPUT, 0, &port));
	EXPECT_EQ(24, port.bytes);
	ASSERT_DONE(execute(second, self->stream, self->x, self->y));
	ASSERT_DONE(vaccel_stream_synchronize(self->stream, VACCEL_FOREVER));
	EXPECT_EQ(11, self->y[5]);
	EXPECT_EQ(-1, self->y[6]);
}

TEST_F(plan, one_plan_runs_on_two_streams)
{
	vaccel_stream_t other;
	vaccel_plan_t plan;
	vaccel_gate_t gate;

	ASSERT_DONE(vaccel_plan_create(self->model, VACCEL_CURRENT, NULL, 0, &plan));
	ASSERT_DONE(vaccel_stream_create(VACCEL_CURRENT, NULL, &other));
	ASSERT_DONE(vaccel_stream_hold(self->stream, &gate));
	ASSERT_DONE(execute(plan, self->stream, self->x, self->y));
	ASSERT_DONE(execute(plan, other, self->x + 2, self->y + 2));
	ASSERT_DONE(vaccel_stream_synchronize(other, VACCEL_FOREVER));
	EXPECT_EQ(-1, self->y[1]);
	EXPECT_EQ(7, self->y[3]);
	ASSERT_DONE(vaccel_gate_release(gate));
	ASSERT_DONE(vaccel_stream_synchronize(self->stream, VACCEL_FOREVER));
	EXPECT_EQ(3, self->y[1]);
}

TEST_F(plan, queued_work_outlives_its_plan_and_model)
{
	vaccel_plan_t plan;
	vaccel_gate_t gate;

	ASSERT_DONE(vaccel_plan_create(self->model, VACCEL_CURRENT, NULL, 0, &plan));
	ASSERT_DONE(vaccel_model_close(self->model));
	ASSERT_DONE(vaccel_stream_hold(self->stream, &gate));
	ASSERT_DONE(execute(plan, self->stream, self->x, self->y));
	ASSERT_DONE(vaccel_plan_destroy(plan));
	for (int i = 0; i < 8; i++) {
		void *memory;

		ASSERT_DONE(vaccel_malloc(VACCEL_CURRENT, 512, 0, &memory));
		ASSERT_DONE(vaccel_fill(memory, 0, 1, 512));
	}
	ASSERT_DONE(vaccel_gate_release(gate));
	ASSERT_DONE(vaccel_stream_synchronize(self->stream, VACCEL_FOREVER));
	EXPECT_EQ(3, self->y[1]);
	EXPECT_EQ(-EBADF, execute(plan, self->stream, self->x, self->y));
}

TEST_F(plan, an_override_is_for_later_plans)
{
	vaccel_plan_t before, after;

	ASSERT_DONE(vaccel_plan_create(self->model, VACCEL_CURRENT, NULL, 0, &before));
	ASSERT_DONE(vaccel_model_set_weight(self->model, 0, ROWS(2, ((float[]){ 5, 0, 0, 5 }))));
	ASSERT_DONE(vaccel_plan_create(self->model, VACCEL_CURRENT, NULL, 0, &after));
	ASSERT_DONE(execute(before, self->stream, self->x, self->y));
	ASSERT_DONE(execute(after, self->stream, self->x, self->y + 2));
	ASSERT_DONE(vaccel_stream_synchronize(self->stream, VACCEL_FOREVER));
	EXPECT_EQ(3, self->y[1]);
	EXPECT_EQ(6, self->y[3]);
	EXPECT_REFUSED(EINVAL, "weight \"W\": the shape is [3, 2]",
		       vaccel_model_set_weight(self->model, 0, ROWS(3, self->x)));
}

TEST_F(plan, bad_buffers_are_refused_by_name)
{
	void *buffers[] = { self->x, self->y };
	vaccel_plan_t plan;

	EXPECT_REFUSED(EINVAL, "input \"x\": the type is int64",
		       vaccel_plan_create(self->model, VACCEL_CURRENT, NUMBER(1), 1, &plan));
	ASSERT_DONE(vaccel_plan_create(self->model, VACCEL_CURRENT, NULL, 0, &plan));
	EXPECT_REFUSED(EINVAL, "output \"y\": the buffer has 7 bytes",
		       vaccel_plan_execute(plan, self->stream, buffers, (size_t[]){ 8, 7 }, 2));
	EXPECT_REFUSED(EINVAL, "input \"x\"", execute(plan, self->stream, NULL, self->y));
	EXPECT_EQ(-EINVAL, vaccel_plan_execute(plan, self->stream, buffers, NULL, 1));
}

TEST_F(plan, a_failed_allocation_loses_nothing)
{
	int64_t allocations = device_allocations();
	vaccel_plan_t plan;
	int nth = 0, err;

	do {
		ASSERT_DONE(vaccel_context_inject(VACCEL_CURRENT, VACCEL_FAULT_ALLOC, ++nth));
		err = vaccel_plan_create(self->model, VACCEL_CURRENT, NULL, 0, &plan);
	} while (err == -ENOMEM);
	ASSERT_DONE(err);
	EXPECT_GT(nth, 2);
	ASSERT_DONE(vaccel_context_inject(VACCEL_CURRENT, VACCEL_FAULT_NONE, 1));
	ASSERT_DONE(execute(plan, self->stream, self->x, self->y));
	ASSERT_DONE(vaccel_stream_synchronize(self->stream, VACCEL_FOREVER));
	EXPECT_EQ(3, self->y[1]);
	ASSERT_DONE(vaccel_plan_destroy(plan));
	ASSERT_DONE(vaccel_model_close(self->model));
	EXPECT_EQ(allocations, device_allocations());
}

TEST(a_shape_may_need_an_inputs_value)
{
	struct vaccel_port_info port = { .size = sizeof(port) };
	vaccel_model_t model;
	vaccel_plan_t plan;

	ASSERT_DONE(vaccel_model_open(model_path("ones"), 0, &model));
	EXPECT_REFUSED(ENODATA, "input \"count\"",
		       vaccel_plan_create(model, VACCEL_CURRENT, NULL, 0, &plan));
	ASSERT_DONE(vaccel_plan_create(model, VACCEL_CURRENT, NUMBER(5), 1, &plan));
	ASSERT_DONE(vaccel_plan_get_port(plan, VACCEL_PORT_OUTPUT, 0, &port));
	EXPECT_EQ(5, port.dims[0]);
}

TEST_HARNESS_MAIN
