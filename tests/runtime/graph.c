// SPDX-License-Identifier: MIT
/* Replay. What a capture refuses is in capture.c, and what it does to memory in mempool.c. */
#include "graph_support.h"

TEST(captured_work_runs_only_in_replays)
{
	vaccel_stream_t stream = new_stream();
	float *x = pinned_memory(4), *y = pinned_memory(4), *on_device = device_memory(4);
	vaccel_graph_t graph;

	begin(stream);
	OK(vaccel_copy_async(stream, on_device, x, 4));
	for (int i = 0; i < 2000; i++)
		add(stream, on_device, on_device, 1);
	OK(vaccel_copy_async(stream, y, on_device, 4));
	graph = end(stream);
	ASSERT_EQ(0, stream_info(stream).submitted);

	for (int i = 1; i <= 3; i++) {
		*x = 10000.0f * i;
		replay(graph, stream);
		ASSERT_EQ(10000 * i + 2000, (int)*y);
		ASSERT_EQ(i, stream_info(stream).submitted);
	}
	ASSERT_EQ(2002, graph_info(graph).nodes);
	ASSERT_EQ(2001, graph_info(graph).edges);
	ASSERT_EQ(3, graph_info(graph).launches);
}

TEST(an_empty_graph_replays)
{
	vaccel_stream_t stream = new_stream();

	begin(stream);
	replay(end(stream), stream);
}

TEST(operators_fills_and_uploads_are_captured)
{
	const struct vaccel_op ops[] = { add_op(VACCEL_ARG(1, 0), VACCEL_ARG(0, 8), 1),
					 add_op(VACCEL_ARG(1, 4), VACCEL_ARG(1, 0), 2) };
	static float pageable[1 << 19] = { [2] = 5, [(1 << 19) - 1] = 6 };
	float *x = pinned_memory(sizeof(pageable)), *y = pinned_memory(12);
	vaccel_stream_t stream = new_stream();
	vaccel_operator_t recorded;
	vaccel_graph_t graph;

	OK(vaccel_operator_create(VACCEL_CURRENT, ops, 2, &recorded));
	begin(stream);
	OK(vaccel_copy_async(stream, x, pageable, sizeof(pageable)));
	OK(vaccel_operator_execute(recorded, stream, (void *[]){ x, y }, 2));
	store(stream, y + 2, 7);
	graph = end(stream);
	OK(vaccel_operator_destroy(recorded));
	pageable[2] = 0;

	replay(graph, stream);
	CHECK(y[0] == 6 && y[1] == 8 && load(y + 2) == 7 && x[(1 << 19) - 1] == 6);
}

TEST(an_operators_constant_may_look_like_an_argument)
{
	vaccel_stream_t stream = new_stream();
	uint64_t *x = pinned_memory(8);
	vaccel_operator_t recorded;
	struct vaccel_op fill;

	vaccel_op_init(&fill, VACCEL_OP_CAST, 2);
	OK(vaccel_tensor_init(&fill.operands[0], (void *)VACCEL_ARG(0, 0), VACCEL_TYPE_I64, 1,
			      (int64_t[]){ 1 }));
	fill.operands[1] = vaccel_scalar_int(VACCEL_TYPE_I64, VACCEL_ARG(0, 8));
	OK(vaccel_operator_create(VACCEL_CURRENT, &fill, 1, &recorded));
	begin(stream);
	OK(vaccel_operator_execute(recorded, stream, (void *[]){ x }, 1));
	replay(end(stream), stream);
	ASSERT_EQ(VACCEL_ARG(0, 8), *x);
}

/* y = (x + 1) on one branch, and then + 2 on another, beside a third that is independent. */
static vaccel_graph_t diamond(vaccel_stream_t stream, float *x)
{
	vaccel_stream_t left = new_stream(), right = new_stream();
	vaccel_graph_t graph;

	begin(stream);
	add(stream, x + 1, x, 1);
	OK(vaccel_stream_wait_event(left, record(stream)));
	OK(vaccel_stream_wait_stream(right, stream));
	add(left, x + 2, x + 1, 2);
	vaccel_set_label("a \"label\" \\ &");
	add(right, x + 3, x + 1, 4);
	vaccel_set_label(NULL);
	OK(vaccel_stream_wait_event(stream, record(left)));
	OK(vaccel_stream_wait_stream(stream, right));
	add(stream, x + 4, x + 2, 8);
	CHECK(capture_info(left).id == capture_info(stream).id);
	CHECK(capture_info(right).origin == stream && capture_info(right).nodes == 4);
	graph = end(stream);
	GIVES(VACCEL_CAPTURE_NONE, capture_info(left).status);
	OK(vaccel_stream_destroy(left));
	OK(vaccel_stream_destroy(right));
	return graph;
}

TEST(streams_fork_and_join)
{
	vaccel_stream_t stream = new_stream();
	float *x = pinned_memory(20);
	vaccel_graph_t graph = diamond(stream, x);

	replay(graph, VACCEL_CURRENT);
	CHECK(x[3] == 5 && x[4] == 11);
	ASSERT_EQ(4, graph_info(graph).edges);
}

TEST(the_dump_has_the_direct_edges_and_escapes_labels)
{
	vaccel_graph_t graph = diamond(new_stream(), pinned_memory(20));
	int fd = memfd_create("dump", 0);
	char path[32], text[2048] = "";

	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	OK(vaccel_graph_dump(graph, path));
	CHECK(read(fd, text, sizeof(text) - 1) > 0);
	CHECK(strstr(text, "n1 -> n2;") && strstr(text, "n1 -> n3;"));
	CHECK(strstr(text, "n2 -> n4;") && strstr(text, "n3 -> n4;") && !strstr(text, "n1 -> n4"));
	CHECK(strstr(text, "3: a \\\"label\\\" \\\\ &amp;\\n"));
	GIVES(-ENOENT, vaccel_graph_dump(graph, "/no/such/file"));
	GIVES(-ENOSPC, vaccel_graph_dump(graph, "/dev/full"));
}

TEST(a_replay_is_in_stream_order_and_outlives_its_graph)
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	float *x = pinned_memory(4);
	vaccel_graph_t graph;
	vaccel_gate_t gate;

	begin(stream);
	add(stream, x, x, 1);
	graph = end(stream);
	gate = hold(stream);
	OK(vaccel_graph_launch(graph, stream));
	OK(vaccel_graph_launch(graph, other));
	OK(vaccel_graph_destroy(graph));
	GIVES(-EBADF, vaccel_graph_launch(graph, stream));
	expect_held(other);
	OK(vaccel_gate_release(gate));
	finish(other);
	ASSERT_EQ(2, (int)*x);
}

TEST(any_context_of_the_device_may_launch)
{
	vaccel_stream_t stream = new_stream();
	float *x = pinned_memory(4);
	vaccel_context_t context;
	vaccel_graph_t graph;

	OK(vaccel_context_create(0, &context));
	begin(stream);
	add(stream, x, x, 1);
	graph = end(stream);
	replay(graph, stream_in(context));
	OK(vaccel_context_destroy(context));
	replay(graph, stream);
	ASSERT_EQ(2, (int)*x);
	GIVES(-EINVAL, vaccel_graph_launch(graph, stream_in(default_context(1))));
}

TEST(heavy_work_is_divided_so_that_it_is_no_hang)
{
	vaccel_stream_t stream = new_stream();
	char *x = device_memory(20 * MIB);

	begin(stream);
	for (int i = 1; i <= 4; i++)
		OK(vaccel_fill_async(stream, x, i, 4, 20 * MIB));
	replay(end(stream), stream);
	ASSERT_EQ(2, stream_info(stream).submitted);
	ASSERT_EQ(4, load(x));
}

TEST(an_operation_on_few_bytes_may_take_many_slices)
{
	vaccel_stream_t stream = new_stream();
	float *x = pinned_memory(8);
	struct vaccel_op sum;

	vaccel_op_init(&sum, VACCEL_OP_REDUCE, 2);
	sum.reduce.fn = VACCEL_REDUCE_SUM;
	sum.reduce.axes = 1;
	OK(vaccel_tensor_init(&sum.operands[0], x + 1, VACCEL_TYPE_F32, 1, (int64_t[]){ 1 }));
	OK(vaccel_tensor_init(&sum.operands[1], x, VACCEL_TYPE_F32, 1, (int64_t[]){ 1 << 22 }));
	sum.operands[1].strides[0] = 0;
	begin(stream);
	add(stream, x, x, 1);
	OK(vaccel_launch(stream, &sum));
	add(stream, x + 1, x + 1, 1);
	replay(end(stream), stream);
	ASSERT_EQ((1 << 22) + 1, (int)x[1]);
}

static void twice(void *data, int status)
{
	OK(status);
	*(float *)data *= 2;
}

static void count_release(void *count)
{
	__atomic_fetch_add((int *)count, 1, __ATOMIC_SEQ_CST);
}

static void nothing(void *data, int status)
{
}

TEST(callbacks_run_in_each_replay_and_keep_what_was_retained)
{
	vaccel_stream_t stream = new_stream();
	float *x = pinned_memory(4);
	vaccel_graph_t graph;
	vaccel_gate_t gate;
	int released = 0;

	GIVES(-EILSEQ, vaccel_capture_retain(stream, count_release, &released));
	begin(stream);
	add(stream, x, x, 1);
	OK(vaccel_stream_add_callback(stream, twice, x, 0));
	OK(vaccel_capture_retain(stream, count_release, &released));
	add(stream, x, x, 3);
	graph = end(stream);

	gate = hold(stream);
	OK(vaccel_graph_launch(graph, stream));
	OK(vaccel_graph_launch(graph, stream));
	OK(vaccel_graph_destroy(graph));
	OK(vaccel_stream_add_callback(stream, nothing, NULL, 0));
	ASSERT_EQ(0, released);
	OK(vaccel_gate_release(gate));
	finish(stream);
	ASSERT_EQ(15, (int)*x);
	ASSERT_EQ(1, released);

	begin(stream);
	OK(vaccel_capture_retain(stream, count_release, &released));
	GIVES(-EILSEQ, vaccel_stream_query(stream));
	GIVES(-EILSEQ, vaccel_capture_end(stream, &graph));
	ASSERT_EQ(2, released);
}

static void fail(void *text, int status)
{
	OK(vaccel_callback_fail(text));
}

TEST(a_callback_can_fail_its_replay)
{
	vaccel_stream_t stream = new_stream();
	float *x = pinned_memory(4);
	vaccel_graph_t graph;
	vaccel_gate_t gate;

	GIVES(-EPERM, vaccel_callback_fail("outside"));
	begin(stream);
	OK(vaccel_stream_add_callback(stream, fail, "a bad index", 0));
	add(stream, x, x, 1);
	graph = end(stream);
	gate = hold(stream);
	OK(vaccel_graph_launch(graph, stream));
	OK(vaccel_gate_release(gate));
	GIVES(-ERANGE, vaccel_stream_synchronize(stream, VACCEL_FOREVER));
	ERROR_SAYS("a bad index");
	ASSERT_EQ(0, (int)*x);
}

TEST(external_events_are_recorded_and_awaited_in_each_replay)
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	vaccel_event_t ready, start, stop;
	vaccel_graph_t graph;
	vaccel_gate_t gate;
	int64_t ns = -1;

	OK(vaccel_event_create(VACCEL_EVENT_EXTERNAL, &ready));
	OK(vaccel_event_create(VACCEL_EVENT_EXTERNAL | VACCEL_EVENT_TIMING, &start));
	OK(vaccel_event_create(VACCEL_EVENT_EXTERNAL | VACCEL_EVENT_TIMING, &stop));
	begin(stream);
	OK(vaccel_event_record(start, stream));
	OK(vaccel_stream_wait_event(stream, ready));
	OK(vaccel_event_record(stop, stream));
	graph = end(stream);

	gate = hold(other);
	OK(vaccel_event_record(ready, other));
	OK(vaccel_graph_launch(graph, stream));
	OK(vaccel_event_synchronize(start, VACCEL_FOREVER));
	expect_held(stream);
	OK(vaccel_gate_release(gate));
	OK(vaccel_event_synchronize(stop, VACCEL_FOREVER));
	OK(vaccel_event_elapsed(start, stop, &ns));
	ASSERT_GE(ns, GRACE);
}

TEST_HARNESS_MAIN
