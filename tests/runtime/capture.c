// SPDX-License-Identifier: MIT
/* What a capture refuses. */
#include <pthread.h>

#include "graph_support.h"

#define REFUSED(reason, call)                                                      \
	do {                                                                       \
		GIVES(-EILSEQ, call);                                              \
		GIVES(VACCEL_CAPTURE_ERROR_##reason, vaccel_capture_last_error()); \
	} while (0)

/* The capture takes no more work, and ends in failure. Then the stream is as good as new. */
static void expect_invalidated(vaccel_stream_t stream)
{
	vaccel_graph_t graph;

	GIVES(VACCEL_CAPTURE_INVALIDATED, capture_info(stream).status);
	REFUSED(INVALIDATED, vaccel_fill_async(stream, memory_on(stream, 4), 0, 4, 4));
	REFUSED(INVALIDATED, vaccel_capture_end(stream, &graph));
	GIVES(VACCEL_CAPTURE_NONE, capture_info(stream).status);
}

#define INVALIDATES(mode, reason, call)                       \
	do {                                                  \
		begin_with(stream, VACCEL_CAPTURE_##mode, 0); \
		REFUSED(reason, call);                        \
		expect_invalidated(stream);                   \
		finish(stream);                               \
	} while (0)

TEST(no_mode_allows_what_needs_the_work_done)
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	vaccel_event_t outside = record(other);
	void *x = device_memory(4);
	vaccel_graph_t graph;
	vaccel_gate_t gate;
	int pageable;

	begin(stream);
	graph = end(stream);
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_stream_synchronize(stream, VACCEL_FOREVER));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_stream_query(stream));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_device_synchronize(0, VACCEL_FOREVER));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_context_synchronize(VACCEL_CURRENT, 0));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_copy_async(stream, &pageable, x, 4));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_fill_async(stream, &pageable, 0, 4, 4));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_stream_hold(stream, &gate));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_graph_launch(graph, stream));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_stream_destroy(stream));
	INVALIDATES(RELAXED, UNSUPPORTED, vaccel_capture_forbid(stream, "nonzero()"));
	INVALIDATES(RELAXED, CAPTURED_EVENT, vaccel_event_query(record(stream)));
	INVALIDATES(RELAXED, CAPTURED_EVENT, vaccel_event_synchronize(record(stream), 0));
	INVALIDATES(RELAXED, ISOLATION, vaccel_stream_wait_event(stream, outside));
	INVALIDATES(RELAXED, ISOLATION, vaccel_stream_wait_stream(stream, other));
	INVALIDATES(RELAXED, IMPLICIT, vaccel_stream_wait_stream(VACCEL_CURRENT, stream));
	INVALIDATES(RELAXED, UNSUPPORTED,
		    vaccel_stream_wait_stream(stream_in(default_context(1)), stream));
	OK(vaccel_capture_forbid(stream, "nonzero()"));
}

TEST(a_refusal_gives_its_line_then_and_at_the_end)
{
	vaccel_stream_t stream = new_stream();
	vaccel_graph_t graph;
	char line[32];

	begin(stream);
	snprintf(line, sizeof(line), "capture.c:%d", __LINE__ + 1);
	GIVES(-EILSEQ, vaccel_stream_query(stream));
	ERROR_SAYS(line);
	GIVES(-EILSEQ, vaccel_stream_synchronize(stream, 0));
	GIVES(-EILSEQ, vaccel_capture_end(stream, &graph));
	ERROR_SAYS(line);
}

TEST(mistakes_of_state_and_bad_work_invalidate_nothing)
{
	const struct vaccel_capture_options bad = { sizeof(bad), .mode = 3 };
	vaccel_stream_t stream = new_stream();
	float *x = pinned_memory(4), *freed = memory_on(stream, 4), pageable;
	struct vaccel_op op = add_op((uintptr_t)x, (uintptr_t)&pageable, 1);
	vaccel_graph_t graph;

	OK(vaccel_free(freed));
	GIVES(-EINVAL, vaccel_capture_begin(stream, &bad));
	REFUSED(UNSUPPORTED, vaccel_capture_begin(VACCEL_CURRENT, NULL));
	REFUSED(STATE, vaccel_capture_end(stream, &graph));
	ASSERT_EQ(0, vaccel_capture_count());
	begin(stream);
	ASSERT_EQ(1, vaccel_capture_count());
	REFUSED(STATE, vaccel_capture_begin(stream, NULL));
	GIVES(-EFAULT, vaccel_launch(stream, &op));
	GIVES(-EFAULT, vaccel_fill_async(stream, freed, 0, 4, 4));
	add(stream, x, x, 1);
	replay(end(stream), stream);
	ASSERT_EQ(1, (int)*x);
	ASSERT_EQ(0, vaccel_capture_count());
}

TEST(a_fork_must_be_joined_and_cannot_end_the_capture)
{
	vaccel_stream_t stream = new_stream(), side = new_stream();
	void *x = device_memory(4);
	vaccel_graph_t graph;
	char line[32];

	begin(stream);
	snprintf(line, sizeof(line), "capture.c:%d", __LINE__ + 1);
	OK(vaccel_stream_wait_stream(side, stream));
	store(side, x, 1);
	OK(vaccel_stream_wait_stream(stream, side));
	store(side, x, 2);
	REFUSED(UNJOINED, vaccel_capture_end(stream, &graph));
	ERROR_SAYS(line);
	finish(side);

	begin(stream);
	OK(vaccel_stream_wait_stream(side, stream));
	REFUSED(UNMATCHED, vaccel_capture_end(side, &graph));
	expect_invalidated(stream);
}

TEST(captures_do_not_merge_and_their_events_end_with_them)
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	vaccel_event_t event;

	begin(stream);
	begin(other);
	ASSERT_NE(capture_info(stream).id, capture_info(other).id);
	event = record(other);
	REFUSED(MERGE, vaccel_stream_wait_event(stream, event));
	expect_invalidated(stream);
	expect_invalidated(other);

	REFUSED(CAPTURED_EVENT, vaccel_stream_wait_event(stream, event));
	REFUSED(CAPTURED_EVENT, vaccel_event_query(event));
	OK(vaccel_event_record(event, stream));
	OK(vaccel_event_synchronize(event, VACCEL_FOREVER));
}

struct call {
	enum vaccel_capture_mode mode;
	int status;
};

static void *make_unsafe_call(void *data)
{
	struct call *call = data;
	enum vaccel_capture_mode old = vaccel_capture_exchange_mode(call->mode);

	call->status = vaccel_stream_query(VACCEL_CURRENT);
	CHECK(vaccel_capture_exchange_mode(old) == call->mode);
	return NULL;
}

static void on_another_thread(void *(*fn)(void *), void *data)
{
	pthread_t thread;

	OK(pthread_create(&thread, NULL, fn, data));
	OK(pthread_join(thread, NULL));
}

TEST(modes_decide_who_may_make_unsafe_calls)
{
	/* By the capture's mode, and then the thread's. */
	static const bool own[3][3] = { { 1, 1, 0 }, { 1, 1, 0 } }, foreign[3][3] = { { 1, 0, 0 } };
	vaccel_stream_t stream = new_stream();
	vaccel_graph_t graph;

	for (int i = 0; i < 2 * 3 * 3; i++) {
		struct call call = { .mode = i % 3 };
		int mode = i / 3 % 3;
		bool refused = (i < 9 ? own : foreign)[mode][call.mode];

		begin_with(stream, mode, 0);
		if (i < 9)
			make_unsafe_call(&call);
		else
			on_another_thread(make_unsafe_call, &call);
		ASSERT_EQ(refused ? -EILSEQ : 0, call.status);
		GIVES(call.status, vaccel_capture_end(stream, &graph));
	}
}

TEST(the_unsafe_calls)
{
	vaccel_stream_t stream = new_stream(), other = new_stream();
	vaccel_event_t event = record(other);
	void *x = device_memory(4), *y;
	int pageable = 0;

	INVALIDATES(GLOBAL, UNSUPPORTED, vaccel_malloc(VACCEL_CURRENT, 4, 0, &y));
	INVALIDATES(GLOBAL, UNSUPPORTED, vaccel_register(VACCEL_CURRENT, &pageable, 4, 0));
	INVALIDATES(GLOBAL, UNSUPPORTED, vaccel_copy(x, &pageable, 4));
	INVALIDATES(GLOBAL, UNSUPPORTED, vaccel_fill(x, 0, 4, 4));
	INVALIDATES(GLOBAL, UNSUPPORTED, vaccel_memory_trim(0));
	INVALIDATES(GLOBAL, UNSUPPORTED, vaccel_stream_synchronize(other, 0));
	INVALIDATES(GLOBAL, UNSUPPORTED, vaccel_event_query(event));

	begin(stream);
	store(other, x, 5);
	vaccel_set_internal_waits(true);
	finish(other);
	ASSERT_EQ(5, load(x));
	end(stream);
}

static void *end_and_expect_wrong_thread(void *stream)
{
	vaccel_graph_t graph;

	REFUSED(WRONG_THREAD, vaccel_capture_end(*(vaccel_stream_t *)stream, &graph));
	return NULL;
}

static void *end_well(void *stream)
{
	end(*(vaccel_stream_t *)stream);
	return NULL;
}

TEST(only_a_relaxed_capture_ends_on_another_thread)
{
	vaccel_stream_t stream = new_stream();

	begin(stream);
	on_another_thread(end_and_expect_wrong_thread, &stream);
	begin_with(stream, VACCEL_CAPTURE_RELAXED, 0);
	on_another_thread(end_well, &stream);
}

TEST(a_capture_ends_with_its_context)
{
	vaccel_stream_t stream, side = new_stream();
	vaccel_context_t context;

	OK(vaccel_context_create(0, &context));
	stream = stream_in(context);
	begin(stream);
	store(stream, memory_on(stream, 4), 1);
	OK(vaccel_stream_wait_stream(side, stream));
	OK(vaccel_context_destroy(context));
	ASSERT_EQ(0, vaccel_capture_count());
	finish(side);
}

TEST_HARNESS_MAIN
