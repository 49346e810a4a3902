// SPDX-License-Identifier: MIT
/* Ringing and waiting by io_uring passthrough. */
#include <linux/io_uring.h>
#include <sys/syscall.h>

#include "fixture.h"

#define ENTRIES 256

struct uring {
	int fd;
	struct io_uring_params params;
	char *rings;
	struct io_uring_sqe *sqes;
	unsigned int queued;
};

static struct uring new_uring(void)
{
	struct uring uring = {};
	const struct io_uring_params *params = &uring.params;

	uring.fd = (int)syscall(SYS_io_uring_setup, ENTRIES, &uring.params);
	MUST(uring.fd >= 0);
	/* The completions come before the array of submissions, in one mapping. */
	uring.rings = mmap(NULL, params->sq_off.array + ENTRIES * sizeof(__u32),
			   PROT_READ | PROT_WRITE, MAP_SHARED, uring.fd, IORING_OFF_SQ_RING);
	uring.sqes = mmap(NULL, ENTRIES * sizeof(*uring.sqes), PROT_READ | PROT_WRITE, MAP_SHARED,
			  uring.fd, IORING_OFF_SQES);
	MUST(uring.rings != MAP_FAILED && uring.sqes != MAP_FAILED);
	return uring;
}

static __u32 *ring_word(const struct uring *uring, __u32 offset)
{
	return (__u32 *)(uring->rings + offset);
}

/* The kernel reads nothing before enter(), so the caller may still change the entry. */
static struct io_uring_sqe *push(struct uring *uring, __u8 opcode, int fd, __u64 tag)
{
	__u32 index = (*ring_word(uring, uring->params.sq_off.tail))++ % ENTRIES;

	ring_word(uring, uring->params.sq_off.array)[index] = index;
	uring->sqes[index] = (struct io_uring_sqe){ .opcode = opcode, .fd = fd, .user_data = tag };
	uring->queued++;
	return &uring->sqes[index];
}

static struct io_uring_sqe *push_request(struct uring *uring, const struct context *context,
					 __u32 code, const void *arg, size_t size)
{
	struct io_uring_sqe *sqe = push(uring, IORING_OP_URING_CMD, context->fd, code);

	sqe->cmd_op = code;
	memcpy((char *)sqe + offsetof(struct io_uring_sqe, cmd), arg, size);
	return sqe;
}

/* An arm, linked to a read of its eventfd. Only the read completes, with @tag. */
static struct io_uring_sqe *push_wait(struct uring *uring, const struct timeline *timeline,
				      __u64 point, __u64 tag)
{
	static eventfd_t count;
	struct vaccel_arm arm = { point, timeline->handle, eventfd(0, 0) };
	struct io_uring_sqe *sqe;

	sqe = push_request(uring, timeline->context, VACCEL_IOCTL_ARM, &arm, sizeof(arm));
	sqe->flags = IOSQE_IO_LINK | IOSQE_CQE_SKIP_SUCCESS;
	sqe = push(uring, IORING_OP_READ, arm.eventfd, tag);
	sqe->addr = (uintptr_t)&count;
	sqe->len = sizeof(count);
	return sqe;
}

static void enter(struct uring *uring, unsigned int completions)
{
	MUST(syscall(SYS_io_uring_enter, uring->fd, uring->queued, completions,
		     IORING_ENTER_GETEVENTS, NULL, 0) == uring->queued);
	uring->queued = 0;
}

static struct io_uring_cqe next_completion(struct uring *uring)
{
	const struct io_uring_cqe *cqes = (void *)ring_word(uring, uring->params.cq_off.cqes);

	enter(uring, 1);
	return cqes[(*ring_word(uring, uring->params.cq_off.head))++ % uring->params.cq_entries];
}

TEST_F(device, a_passthrough_rings_the_doorbell)
{
	struct uring uring = new_uring();

	self->queue.ring[0] = fill_cmd(self->data.addr, 1, DATA_SIZE);
	ASSERT_TRUE(publish(&self->queue, 1));
	push_request(&uring, &self->context, VACCEL_IOCTL_RING, &(struct vaccel_ring){},
		     sizeof(struct vaccel_ring));
	push_wait(&uring, &self->queue.timeline, 1, 1);
	EXPECT_EQ(0, next_completion(&uring).res);
	EXPECT_EQ(sizeof(eventfd_t), next_completion(&uring).res);
	EXPECT_TRUE(all_bytes_are(self->data.host, 1, DATA_SIZE));
}

TEST_F(device, one_thread_serves_many_queues)
{
	struct uring uring = new_uring();
	struct timeline gates[16];

	for (size_t i = 0; i < ARRAY_SIZE(gates); i++) {
		struct queue queue = new_queue(&self->context, DEPTH, 0);

		gates[i] = new_gate(&self->context);
		submit(&queue, wait_cmd(&gates[i], 1));
		push_wait(&uring, &queue.timeline,
			  submit(&queue, fill_cmd(self->data.addr + i, 1, 1)), i);
	}
	enter(&uring, 0);

	for (size_t i = ARRAY_SIZE(gates); i--;) {
		ASSERT_EQ(0, signal_point(&gates[i], 1, 0));
		EXPECT_EQ(i, next_completion(&uring).user_data);
		EXPECT_EQ(1, self->data.host[i]);
	}
}

/* The result of the request with @tag, among the next two completions. */
static int result_of(struct uring *uring, __u64 tag)
{
	struct io_uring_cqe first = next_completion(uring), second = next_completion(uring);

	return first.user_data == tag ? first.res : second.res;
}

TEST_F(device, a_cancelled_wait_gives_its_arm_back_with_its_eventfd)
{
	struct timeline gate = new_gate(&self->context);
	struct uring uring = new_uring();
	int others = eventfd(0, 0), cancelled;
	eventfd_t count;

	for (__u32 i = 1; i < self->context.query.max_waits; i++)
		ASSERT_EQ(0, arm(&gate, 1, others));
	cancelled = push_wait(&uring, &gate, 1, 1)->fd;
	enter(&uring, 0);
	ASSERT_EQ(-ENOSPC, arm(&gate, 1, others));

	push(&uring, IORING_OP_ASYNC_CANCEL, -1, 2)->addr = 1;
	ASSERT_GT(0, result_of(&uring, 1));
	ASSERT_EQ(0, close(cancelled));
	EXPECT_TRUE(EVENTUALLY(!arm(&gate, 1, others)));

	ASSERT_EQ(0, signal_point(&gate, 1, 0));
	for (__u64 heard = 0; heard < self->context.query.max_waits; heard += count) {
		ASSERT_TRUE(is_readable(others, PATIENCE_MS));
		ASSERT_EQ(0, eventfd_read(others, &count));
	}
}

TEST_F(device, a_wait_can_time_out_or_be_cancelled)
{
	struct __kernel_timespec soon = { .tv_nsec = NS_PER_MS };
	struct uring uring = new_uring();
	struct io_uring_sqe *sqe;

	push_wait(&uring, &self->queue.timeline, 1, 1)->flags = IOSQE_IO_LINK;
	sqe = push(&uring, IORING_OP_LINK_TIMEOUT, -1, 2);
	sqe->addr = (uintptr_t)&soon;
	sqe->len = 1;
	EXPECT_EQ(-ECANCELED, result_of(&uring, 1));

	push_wait(&uring, &self->queue.timeline, 1, 3);
	enter(&uring, 0);
	push(&uring, IORING_OP_ASYNC_CANCEL, -1, 4)->addr = 3;
	EXPECT_EQ(-ECANCELED, result_of(&uring, 3));
	EXPECT_EQ(0, run(&self->queue, nop_cmd()));
}

TEST_F(device, bad_passthroughs_are_refused)
{
	const struct {
		int error;
		__u32 code;
		__u32 words[4];
	} cases[] = {
		{ -ENOTTY, VACCEL_IOCTL_WAIT, {} },
		{ -ENOTTY, VACCEL_IOCTL_BUFFER_DESTROY, { self->data.handle } },
		{ -EINVAL, VACCEL_IOCTL_RING, { 1 } },
		{ -E2BIG, VACCEL_IOCTL_RING, { 0, 0, 0, 1 } },
		{ -EBADF, VACCEL_IOCTL_ARM, { 1, 0, self->queue.timeline.handle, ~0U } },
		{ -ENOENT, VACCEL_IOCTL_ARM, { 1, 0, 0, eventfd(0, 0) } },
	};
	struct uring uring = new_uring();

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		push_request(&uring, &self->context, cases[i].code, cases[i].words, 16);
		EXPECT_CASE(i, cases[i].error, next_completion(&uring).res);
	}
}

/* Fill an io_uring with waits on a held queue, and end by @signal, or by closing the ring. */
static void die_with_waits_pending(int signal)
{
	struct uring uring = new_uring();
	struct context context;
	struct timeline gate;
	struct queue queue;

	open_context(&context, 0);
	gate = new_gate(&context);
	queue = new_queue(&context, DEPTH, 0);
	submit(&queue, wait_cmd(&gate, 1));
	for (int i = 0; i < ENTRIES / 2; i++)
		push_wait(&uring, &queue.timeline, 1, i);
	enter(&uring, 0);

	if (signal)
		raise(signal);
	close(uring.fd);
	_exit(0);
}

TEST(a_process_dies_promptly_with_waits_pending)
{
	const int signals[] = { 0, SIGABRT, SIGKILL };

	for (size_t i = 0; i < ARRAY_SIZE(signals); i++) {
		int64_t deadline = deadline_in(PATIENCE_MS);
		pid_t child = spawn();

		if (!child)
			die_with_waits_pending(signals[i]);
		EXPECT_EQ(-signals[i], reap(child));
		EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
		EXPECT_LT(now(), deadline);
	}
	EXPECT_EQ(0, unload_module());
	EXPECT_EQ(0, load_module(NO_HANGS));
}

TEST_MAIN_WITH(NO_HANGS)
