// SPDX-License-Identifier: MIT
/* The budget of engine time, and the faults that a context can bring on itself. */
#include <sys/stat.h>

#include "fixture.h"

#define HANG_NS (500 * NS_PER_MS)

TEST_F(device, a_hung_queue_is_reset_alone)
{
	struct queue hung = new_queue(&self->context, DEPTH, 0), theirs;
	__u64 point = start_endless(&hung);
	int fence = export_fence(&hung.timeline, submit(&hung, nop_cmd()));
	struct context other;
	struct buffer sum;

	open_context(&other, 0);
	theirs = new_queue(&other, DEPTH, 0);
	sum = new_buffer(&other, sizeof(__s64), VACCEL_BUFFER_HOST);
	for (__s64 count = 1000; !is_over(&hung.timeline, point); count++) {
		ASSERT_EQ(0, run(&theirs, count_cmd(&other, sum.addr, count)));
		ASSERT_EQ(count, *(__s64 *)sum.host);
	}

	EXPECT_EQ(-ETIME, wait_fence(fence));
	EXPECT_EQ(-ETIME, status_of(&hung).error);
	EXPECT_EQ(point, status_of(&hung).point);
	EXPECT_GE(usage_of(&self->context, 0).busy_ns, HANG_NS);
	EXPECT_EQ(0, run(&self->queue, fill_cmd(self->data.addr, 1, 1)));
	EXPECT_EQ(1, usage_of(&self->context, 0).faults);
}

TEST_F(device, a_hang_is_logged_once)
{
	struct queue behind = new_queue(&self->context, DEPTH, 0);
	int log = open_log();
	char line[128];

	snprintf(line, sizeof(line),
		 "vaccel0: context %lld, queue %u: ", context_id(&self->context),
		 self->queue.handle);
	submit(&behind, wait_cmd(&self->queue.timeline, start_endless(&self->queue)));
	ASSERT_EQ(-ETIME, finish(&behind));
	strncat(line, status_of(&self->queue).why, sizeof(line) - strlen(line) - 1);
	EXPECT_NE(NULL, strstr(line, "hung: past its budget of 500 ms"));
	EXPECT_EQ(1, count_log_lines(log, line));
}

TEST_F(device, starved_or_held_is_not_hung)
{
	struct context *context = &self->context;
	struct vaccel_profile *profile = (void *)(self->data.host + PAGE);
	struct vaccel_cmd endless = count_cmd(context, self->data.addr + 16, 1LL << 46);
	struct queue held = new_queue(context, DEPTH, 0);
	struct timeline gate = new_gate(context);

	submit(&held, wait_cmd(&gate, 1));
	submit(&held, fill_cmd(self->data.addr + 8, 1, 8));
	for (int i = 0; i < 32; i++) {
		struct queue urgent = new_queue(context, DEPTH, context->query.priorities - 1);

		submit(&urgent, endless);
	}

	/* Longer and longer sums, until one has been kept waiting for more than the budget. */
	for (__s64 count = 1 << 14; profile->end_ns - profile->start_ns <= HANG_NS; count *= 2) {
		struct vaccel_cmd sum = count_cmd(context, self->data.addr, count);

		sum.profile = self->data.addr + PAGE;
		ASSERT_EQ(0, run(&self->queue, sum));
		ASSERT_EQ(count, *(__s64 *)self->data.host);
	}

	ASSERT_EQ(0, signal_point(&gate, 1, 0));
	EXPECT_EQ(0, finish(&held));
	EXPECT_TRUE(all_bytes_are(self->data.host + 8, 1, 8));
}

static void get_stopped(struct queue *queue)
{
	raise(SIGSTOP);
}

static void scribble(struct queue *queue)
{
	struct context *context = queue->timeline.context;

	memset(queue->ring, 0xa5, queue->depth * sizeof(*queue->ring));
	memset(context->doorbell, 0xa5, sizeof(*context->doorbell));
	request(context, VACCEL_IOCTL_RING, &(struct vaccel_ring){});
}

TEST_F(device, a_stopped_owners_fence_signals)
{
	EXPECT_EQ(-ETIME, wait_fence(fence_of_owner(get_stopped)));
}

TEST_F(device, a_scribbling_owners_fence_signals)
{
	int status = wait_fence(fence_of_owner(scribble));

	/* The scribbled bits need not include this queue's. */
	EXPECT_TRUE(status == -EINVAL || status == -ETIME);
	EXPECT_EQ(0, run(&self->queue, nop_cmd()));
}

TEST(an_injected_fault_strikes_one_context)
{
	const int errors[] = {
		[VACCEL_INJECT_FAULT] = -EFAULT,
		[VACCEL_INJECT_HANG] = -ETIME,
		[VACCEL_INJECT_LOST_INTERRUPT] = -ECOMM,
		[VACCEL_INJECT_UNPLUG] = -ENODEV,
	};
	struct context bystander;
	struct queue theirs;

	open_context(&bystander, 0);
	theirs = new_queue(&bystander, DEPTH, 0);
	ASSERT_EQ(0, chmod("/dev/vaccel0", 0666));
	become_user(0);
	for (__u32 kind = VACCEL_INJECT_FAULT; kind < ARRAY_SIZE(errors); kind++) {
		struct vaccel_inject inject = { .kind = kind, .delay_ms = 10, .nth = 2 };
		struct vaccel_cmd fill;
		struct context context;
		struct queue queue;

		open_context(&context, 0);
		queue = new_queue(&context, DEPTH, 0);
		fill = fill_cmd(new_buffer(&context, 1, 0).addr, 1, 1);
		ASSERT_EQ(0, request(&context, VACCEL_IOCTL_INJECT, &inject));
		EXPECT_EQ(0, run(&queue, fill));
		EXPECT_EQ(errors[kind], run(&queue, fill));
		EXPECT_EQ(0, run(&theirs, nop_cmd()));
	}
}

TEST_MAIN_WITH("engines=1 hang_ms=500")
