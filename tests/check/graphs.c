// SPDX-License-Identifier: MIT
/* Mistakes with graphs, each beside its correct twin. */
#include "corpus.h"
#include "runtime/graph_support.h"

/* A macro, so that findings name the line that uses it. */
#define FILL(stream, ptr) OK(vaccel_fill_async(stream, ptr, 1, 4, 4))
#define COPY(stream, to, from) OK(vaccel_copy_async(stream, to, from, 4))

static void *written_on(vaccel_stream_t stream)
{
	void *ptr = memory_on(stream, 4);

	FILL(stream, ptr);
	finish(stream);
	return ptr;
}

RACE(a_branch_does_not_wait, "race", "make stream 2 of device 0 wait for stream 1")
{
	vaccel_stream_t stream = new_stream(), side = new_stream();
	void *x = written_on(stream), *y = written_on(stream);

	begin(stream);
	OK(vaccel_stream_wait_stream(side, stream));
	FIRST, FILL(stream, x);
	if (fixed)
		OK(vaccel_stream_wait_stream(side, stream));
	LAST, COPY(side, y, x);
	COPY(side, y, x);
	OK(vaccel_stream_wait_stream(stream, side));
	FILL(stream, y);
	replay(end(stream), VACCEL_CURRENT);
}

RACE(a_temporary_is_reused_under_a_branch, "reused-in-use", "vaccel_record_stream()")
{
	vaccel_stream_t stream = new_stream(), side = new_stream();
	void *temporary;

	begin(stream);
	temporary = memory_on(stream, 4);
	OK(vaccel_stream_wait_stream(side, stream));
	FIRST, FILL(side, temporary);
	if (fixed)
		OK(vaccel_record_stream(temporary, side));
	OK(vaccel_free(temporary));
	LAST, FILL(stream, memory_on(stream, 4));
	OK(vaccel_stream_wait_stream(stream, side));
	replay(end(stream), stream);
}

RACE(an_input_is_written_on_another_stream, "race", "make stream 1 of device 0 wait for stream 2")
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	void *x = written_on(stream);
	vaccel_graph_t graph;

	begin(stream);
	LAST, COPY(stream, memory_on(stream, 4), x);
	graph = end(stream);
	FIRST, FILL(other, x);
	if (fixed)
		OK(vaccel_stream_wait_stream(stream, other));
	replay(graph, stream);
}

RACE(an_input_is_freed, "stale-address", "keep the memory")
{
	vaccel_stream_t stream = new_stream();
	void *x = written_on(stream);
	vaccel_graph_t graph;

	begin(stream);
	LAST, COPY(stream, memory_on(stream, 4), x);
	COPY(stream, memory_on(stream, 4), x);
	graph = end(stream);
	replay(graph, stream);
	if (!fixed)
		FIRST, OK(vaccel_free(x));
	written_on(stream);
	replay(graph, stream);
}

RACE(an_input_goes_back_to_a_frameworks_pool, "stale-address", "keep the memory")
{
	vaccel_stream_t stream = new_stream();
	char *chunk = memory_on(stream, 1024), *x = chunk, *temporary = chunk + 512;
	vaccel_graph_t graph;

	OK(vaccel_check_pool_take(x, 4));
	FILL(stream, x);
	begin(stream);
	OK(vaccel_check_pool_take(temporary, 4));
	LAST, COPY(stream, temporary, x);
	OK(vaccel_check_pool_return(temporary));
	graph = end(stream);
	if (!fixed) {
		FIRST, OK(vaccel_check_pool_return(x));
		OK(vaccel_check_pool_take(x, 4));
	}
	replay(graph, stream);
}

RACE(a_pinned_source_dies, "stale-address", "keep the memory")
{
	vaccel_stream_t stream = new_stream();
	void *source = pinned_memory(4);
	vaccel_graph_t graph;

	begin(stream);
	LAST, COPY(stream, memory_on(stream, 4), source);
	graph = end(stream);
	if (!fixed)
		FIRST, OK(vaccel_free(source));
	replay(graph, stream);
	if (fixed)
		OK(vaccel_free(source));
}

RACE(a_pinned_source_is_reused_in_the_capture, "changed-source", "of its own")
{
	vaccel_stream_t stream = new_stream();
	int *staging = pinned_memory(8);
	vaccel_graph_t graph;

	begin(stream);
	for (int i = 0; i < 2; i++) {
		staging[fixed ? i : 0] = i + 1;
		FIRST, COPY(stream, memory_on(stream, 4), &staging[fixed ? i : 0]);
	}
	LAST, OK(vaccel_capture_end(stream, &graph));
	*staging = 3;
	replay(graph, stream);
	OK(vaccel_free(staging));
}

RACE(a_pinned_source_changes_under_a_replay, "host-race", "first wait")
{
	vaccel_stream_t stream = new_stream();
	volatile int *source = pinned_memory(4);
	vaccel_graph_t graph;

	begin(stream);
	FIRST, COPY(stream, memory_on(stream, 4), (void *)source);
	graph = end(stream);
	OK(vaccel_graph_launch(graph, stream));
	if (fixed)
		finish(stream);
	LAST, *source = 1;
	finish(stream);
	OK(vaccel_free((void *)source));
}

RACE(a_consumer_is_replayed_before_its_producer, "replay-order", "order of their capture")
{
	vaccel_stream_t stream = new_stream();
	vaccel_mempool_t pool = new_pool(0);
	vaccel_graph_t graphs[2];
	void *saved;

	begin_with(stream, 0, pool);
	saved = memory_on(stream, 4);
	FIRST, FILL(stream, saved);
	graphs[0] = end(stream);
	begin_with(stream, 0, pool);
	LAST, COPY(stream, memory_on(stream, 4), saved);
	OK(vaccel_free(saved));
	graphs[1] = end(stream);
	replay(graphs[!fixed], stream);
	replay(graphs[fixed], stream);
}

/* The second graph's result lies where the first has a temporary. */
static void *capture_two(vaccel_stream_t stream, vaccel_graph_t graphs[2])
{
	vaccel_mempool_t pool = new_pool(0);
	void *x;

	begin_with(stream, 0, pool);
	x = memory_on(stream, 4);
	FIRST, FILL(stream, x);
	OK(vaccel_free(x));
	graphs[0] = end(stream);
	begin_with(stream, 0, pool);
	CHECK(memory_on(stream, 4) == x);
	LAST, FILL(stream, x);
	graphs[1] = end(stream);
	return x;
}

RACE(a_result_is_read_after_another_graph, "overwritten-output", "copy the result")
{
	vaccel_stream_t stream = new_stream();
	vaccel_graph_t graphs[2];
	void *result = capture_two(stream, graphs);

	replay(graphs[!fixed], stream);
	replay(graphs[fixed], stream);
	LAST, COPY(stream, memory_on(stream, 4), result);
}

RACE(a_third_graph_reads_what_was_overwritten, "replay-order", "separate pools")
{
	vaccel_stream_t stream = new_stream();
	vaccel_graph_t graphs[3];
	void *result = capture_two(stream, graphs);

	begin(stream);
	LAST, COPY(stream, memory_on(stream, 4), result);
	graphs[2] = end(stream);
	replay(graphs[!fixed], stream);
	replay(graphs[fixed], stream);
	replay(graphs[2], stream);
}

RACE(graphs_of_one_pool_run_at_once, "race", "make stream 2 of device 0 wait for stream 1")
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	vaccel_graph_t graphs[2];

	capture_two(stream, graphs);
	OK(vaccel_graph_launch(graphs[0], stream));
	if (fixed)
		OK(vaccel_stream_wait_stream(other, stream));
	OK(vaccel_graph_launch(graphs[1], other));
}

RACE(an_earlier_replays_result_is_used, "overwritten-output", "copy the result")
{
	vaccel_stream_t stream = new_stream();
	vaccel_graph_t graph;
	void *result;

	begin(stream);
	result = memory_on(stream, 4);
	FIRST, FILL(stream, result);
	graph = end(stream);
	replay(graph, stream);
	replay(graph, stream);
	LAST, OK(vaccel_check_graph_output(graph, 1 + fixed, result));
}

RACE(a_temporary_is_never_written, "uninitialized", "fill the memory")
{
	vaccel_stream_t stream = new_stream();
	void *temporary;

	begin(stream);
	temporary = memory_on(stream, 4);
	if (fixed)
		FILL(stream, temporary);
	LAST, COPY(stream, memory_on(stream, 4), temporary);
	OK(vaccel_free(temporary));
	replay(end(stream), stream);
}

static void increment(void *staging, int status)
{
	++*(volatile float *)staging;
}

TEST(host_nodes_and_launches_on_many_streams_are_silent)
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	float *x = written_on(stream), *staging;
	vaccel_graph_t graph;

	start_log();
	begin_with(stream, VACCEL_CAPTURE_RELAXED, 0);
	staging = pinned_memory(4);
	COPY(stream, staging, x);
	OK(vaccel_stream_add_callback(stream, increment, staging, 0));
	COPY(stream, x, staging);
	graph = end(stream);
	for (int i = 0; i < 6; i++)
		OK(vaccel_graph_launch(graph, i % 3 ? stream : other));
	finish(stream);
	ASSERT_EQ(6, (int)*staging);
	OK(vaccel_free(staging));
	ASSERT_EQ(0, json_array_size(take_findings()));
}

TEST(a_finding_has_the_line_of_the_replay_too)
{
	vaccel_stream_t stream = new_stream();
	const json_t *accesses;
	vaccel_graph_t graph;
	json_t *findings;
	void *x = written_on(stream);

	start_log();
	begin(stream);
	FIRST, FILL(stream, x);
	graph = end(stream);
	OK(vaccel_free(x));
	LAST, OK(vaccel_graph_launch(graph, stream));
	findings = take_findings();
	accesses = json_object_get(json_array_get(findings, 0), "accesses");
	expect_line(json_array_get(accesses, 1), first_line);
	expect_line(json_object_get(json_array_get(accesses, 1), "replay"), last_line);
	CHECK(strstr(text_at(json_array_get(findings, 0), "text"), "replayed at"));
	json_decref(findings);
}

TEST_HARNESS_MAIN
