// SPDX-License-Identifier: MIT
#include <liburing.h>
#include <poll.h>
#include <sys/eventfd.h>

#include "support.h"

TEST(wait_binds_to_the_record_that_was_current)
{
	vaccel_stream_t a = new_stream(), b = new_stream(), c = new_stream(), d = new_stream();
	vaccel_gate_t gate = hold(a);
	vaccel_event_t event = record(a);

	OK(vaccel_stream_wait_event(b, event));
	OK(vaccel_event_record(event, c));
	OK(vaccel_event_query(event));
	OK(vaccel_stream_wait_event(d, event));
	finish(d);
	expect_held(b);
	OK(vaccel_gate_release(gate));
	finish(b);
}

TEST(event_with_no_record_is_done)
{
	vaccel_stream_t stream = new_stream();
	vaccel_event_t event;
	bool recorded;

	hold(stream);
	event = record(stream);
	OK(vaccel_event_is_recorded(event, &recorded));
	EXPECT_TRUE(recorded);
	GIVES(-EAGAIN, vaccel_event_query(event));

	OK(vaccel_event_reset(event));
	OK(vaccel_event_is_recorded(event, &recorded));
	EXPECT_FALSE(recorded);
	OK(vaccel_event_synchronize(event, VACCEL_FOREVER));
	OK(vaccel_stream_wait_event(VACCEL_CURRENT, event));
	finish(VACCEL_CURRENT);
}

TEST(wait_outlives_its_event_and_that_stream)
{
	vaccel_stream_t producer = new_stream(), consumer = new_stream();
	vaccel_gate_t ahead = hold(consumer);
	uint32_t *words = pinned_memory(8);
	vaccel_event_t event;

	store(producer, &words[0], 3);
	event = record(producer);
	OK(vaccel_stream_wait_event(consumer, event));
	OK(vaccel_copy_async(consumer, &words[1], &words[0], 4));
	finish(producer);
	OK(vaccel_event_destroy(event));
	OK(vaccel_stream_destroy(producer));
	OK(vaccel_gate_release(ahead));
	finish(consumer);
	EXPECT_EQ(3, words[1]);
}

TEST(streams_wait_and_copy_across_devices)
{
	vaccel_stream_t first = new_stream(), second = stream_in(default_context(1));
	void *here = device_memory(4), *there;
	vaccel_gate_t gate = hold(first);

	OK(vaccel_malloc(default_context(1), 4, 0, &there));
	store(first, here, 11);
	OK(vaccel_stream_wait_event(second, record(first)));
	OK(vaccel_copy_async(second, there, here, 4));
	expect_held(second);
	OK(vaccel_gate_release(gate));
	finish(second);
	EXPECT_EQ(11, load(there));
}

TEST(any_of_several_events_ends_a_wait)
{
	vaccel_stream_t streams[] = { new_stream(), stream_in(default_context(1)) };
	vaccel_gate_t gates[] = { hold(streams[0]), hold(streams[1]) };
	vaccel_event_t events[] = { record(streams[0]), record(streams[1]) };
	size_t first;

	GIVES(-ETIMEDOUT, vaccel_event_synchronize_any(events, 2, GRACE, &first));
	EXPECT_EQ(2, first);
	OK(vaccel_gate_release(gates[1]));
	OK(vaccel_event_synchronize_any(events, 2, VACCEL_FOREVER, &first));
	EXPECT_EQ(1, first);
}

TEST(elapsed_time_is_the_devices)
{
	vaccel_stream_t stream = new_stream();
	vaccel_event_t start, end;
	vaccel_gate_t gate;
	int64_t ns;

	OK(vaccel_event_create(VACCEL_EVENT_TIMING, &start));
	OK(vaccel_event_create(VACCEL_EVENT_TIMING, &end));
	GIVES(-EINVAL, vaccel_event_elapsed(start, end, &ns));
	OK(vaccel_event_record(start, stream));
	finish(stream);
	gate = hold(stream);
	OK(vaccel_event_record(end, stream));
	GIVES(-EAGAIN, vaccel_event_elapsed(start, end, &ns));
	expect_held(stream);
	OK(vaccel_gate_release(gate));
	finish(stream);
	OK(vaccel_event_elapsed(start, end, &ns));
	EXPECT_GE(ns, GRACE);
	GIVES(-EINVAL, vaccel_event_elapsed(start, record(stream), &ns));
}

TEST(overtaken_record_does_not_change_the_time)
{
	vaccel_stream_t slow = new_stream(), quick = new_stream();
	vaccel_gate_t gate = hold(slow);
	int64_t before, after;
	vaccel_event_t event;

	OK(vaccel_event_create(VACCEL_EVENT_TIMING, &event));
	OK(vaccel_event_record(event, slow));
	OK(vaccel_event_record(event, quick));
	finish(quick);
	OK(vaccel_event_get_time(event, &before));
	OK(vaccel_gate_release(gate));
	finish(slow);
	OK(vaccel_event_get_time(event, &after));
	EXPECT_EQ(before, after);
}

TEST(eventfd_is_told_once)
{
	struct pollfd told = { .fd = eventfd(0, 0), .events = POLLIN };
	vaccel_stream_t stream = new_stream();
	vaccel_gate_t gate = hold(stream);
	eventfd_t count;

	OK(vaccel_event_notify(record(stream), told.fd));
	EXPECT_EQ(0, poll(&told, 1, GRACE / MS));
	OK(vaccel_gate_release(gate));
	OK(eventfd_read(told.fd, &count));
	EXPECT_EQ(1, count);
}

#define LOOP_STREAMS 8

FIXTURE(uring)
{
	struct io_uring ring;
	vaccel_gate_t gates[LOOP_STREAMS];
	vaccel_event_t events[LOOP_STREAMS];
	uint64_t counts[LOOP_STREAMS];
};

/* Every stream is held, with a wait for it in the ring. */
FIXTURE_SETUP(uring)
{
	if (io_uring_queue_init(4 * LOOP_STREAMS, &self->ring, 0))
		SKIP(return, "io_uring is forbidden here");
	for (int i = 0; i < LOOP_STREAMS; i++) {
		vaccel_stream_t stream = new_stream();

		self->gates[i] = hold(stream);
		self->events[i] = record(stream);
		OK(vaccel_event_prep_wait(self->events[i], &self->ring, eventfd(0, 0),
					  &self->counts[i], i));
	}
	ASSERT_GT(io_uring_submit(&self->ring), 0);
}

FIXTURE_TEARDOWN(uring)
{
	io_uring_queue_exit(&self->ring);
}

struct completion {
	uint64_t user_data;
	int res;
};

static struct completion next_completion(struct io_uring *ring)
{
	struct io_uring_cqe *cqe;
	struct completion copy;

	OK(io_uring_wait_cqe(ring, &cqe));
	copy = (struct completion){ cqe->user_data, cqe->res };
	io_uring_cqe_seen(ring, cqe);
	return copy;
}

TEST_F(uring, one_thread_serves_many_streams)
{
	for (int i = LOOP_STREAMS - 1; i >= 0; i--) {
		struct completion cqe;

		EXPECT_EQ(0, io_uring_cq_ready(&self->ring));
		OK(vaccel_gate_release(self->gates[i]));
		cqe = next_completion(&self->ring);
		EXPECT_EQ(i, cqe.user_data);
		EXPECT_EQ(8, cqe.res);
		OK(vaccel_event_query(self->events[i]));
	}
}

TEST_F(uring, wait_can_be_cancelled)
{
	struct io_uring_sqe *sqe = io_uring_get_sqe(&self->ring);
	struct completion cqe;

	io_uring_prep_rw(IORING_OP_ASYNC_CANCEL, sqe, -1, NULL, 0, 0);
	sqe->addr = 3;
	sqe->user_data = LOOP_STREAMS;
	ASSERT_EQ(1, io_uring_submit(&self->ring));
	do
		cqe = next_completion(&self->ring);
	while (cqe.user_data == LOOP_STREAMS);
	EXPECT_EQ(3, cqe.user_data);
	EXPECT_EQ(-ECANCELED, cqe.res);
}

TEST(not_yet_leaves_the_last_error_alone)
{
	vaccel_stream_t stream = new_stream();
	vaccel_gate_t gate = hold(stream);
	vaccel_event_t event = record(stream), timed;
	int64_t ns;

	OK(vaccel_event_create(VACCEL_EVENT_TIMING, &timed));
	OK(vaccel_event_record(timed, stream));
	GIVES(-ENODEV, vaccel_device_reset(99));
	GIVES(-EAGAIN, vaccel_event_get_time(timed, &ns));
	GIVES(-EAGAIN, vaccel_event_elapsed(timed, timed, &ns));
	GIVES(-EAGAIN, vaccel_event_query(event));
	GIVES(-EAGAIN, vaccel_stream_query(stream));
	ERROR_SAYS("there is no device 99");
	OK(vaccel_gate_release(gate));
}

TEST_HARNESS_MAIN
