// SPDX-License-Identifier: MIT
/* Each stated limit can be reached, refuses one more, and has room again when one is given back. */
#include <sys/resource.h>

#include "fixture.h"

/* Repeat a request until it is refused for want of room, and count the successes. */
static __u32 exhaust(const struct context *context, unsigned long code, void *arg)
{
	for (__u32 count = 0;; count++) {
		int ret = request(context, code, arg);

		MUST(!ret || ret == -ENOSPC);
		if (ret)
			return count;
	}
}

TEST_F(device, contexts)
{
	const __u32 most = self->context.query.max_contexts;
	int fd = -1;

	ASSERT_EQ(0, setrlimit(RLIMIT_NOFILE, &(struct rlimit){ 2UL * most, 2UL * most }));
	for (__u32 i = 1; i < most; i++) {
		fd = open("/dev/vaccel0", O_RDWR);
		ASSERT_GE(fd, 0);
	}
	EXPECT_EQ(-1, open("/dev/vaccel0", O_RDWR));
	EXPECT_EQ(ENOSPC, errno);
	close(fd);
	EXPECT_GE(open("/dev/vaccel0", O_RDWR), 0);
}

TEST_F(device, queues)
{
	struct vaccel_queue_create create = { .depth = 1 };
	struct context *context = &self->context;
	struct queue last;

	EXPECT_EQ(context->query.max_queues - 1,
		  exhaust(context, VACCEL_IOCTL_QUEUE_CREATE, &create));
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_QUEUE_DESTROY, create.queue));
	last = new_queue(context, context->query.max_depth, 0);
	EXPECT_EQ(0, run(&last, nop_cmd()));
}

TEST_F(device, buffers)
{
	struct context *context = &self->context;
	struct vaccel_buffer_fd import = { .fd = export_buffer(context, self->data.handle, 0) };
	struct vaccel_buffer_create create = { .size = 1 };

	EXPECT_EQ(context->query.max_buffers - 1,
		  exhaust(context, VACCEL_IOCTL_BUFFER_IMPORT, &import));
	EXPECT_EQ(0, exhaust(context, VACCEL_IOCTL_BUFFER_CREATE, &create));
	EXPECT_EQ(DATA_SIZE, usage_of(context, 0).memory);
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, import.handle));
	EXPECT_EQ(1, exhaust(context, VACCEL_IOCTL_BUFFER_CREATE, &create));
}

TEST_F(device, bindings)
{
	struct vaccel_bind bind = { 1ULL << 40, 0, 1, self->data.handle, READ_WRITE };
	struct context *context = &self->context;

	for (__u32 i = 1; i < context->query.max_bindings; i++, bind.addr++)
		ASSERT_EQ(0, request(context, VACCEL_IOCTL_BIND, &bind));
	EXPECT_EQ(-ENOSPC, request(context, VACCEL_IOCTL_BIND, &bind));
	ASSERT_EQ(0,
		  request(context, VACCEL_IOCTL_UNBIND, &(struct vaccel_unbind){ bind.addr - 1 }));
	EXPECT_EQ(0, request(context, VACCEL_IOCTL_BIND, &bind));
	EXPECT_EQ(0, run(&self->queue, fill_cmd(bind.addr, 1, 1)));
}

TEST_F(device, timelines)
{
	struct vaccel_timeline import = { .fd = export_timeline(&self->queue.timeline) };
	struct vaccel_timeline create = {};
	struct context *context = &self->context;

	EXPECT_EQ(context->query.max_timelines - 1,
		  exhaust(context, VACCEL_IOCTL_TIMELINE_IMPORT, &import));
	EXPECT_EQ(0, exhaust(context, VACCEL_IOCTL_TIMELINE_CREATE, &create));
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_TIMELINE_DESTROY, import.timeline));
	EXPECT_EQ(1, exhaust(context, VACCEL_IOCTL_TIMELINE_CREATE, &create));
}

TEST_F(device, pending_waits)
{
	struct context *context = &self->context;
	struct timeline gate = new_gate(context);
	struct vaccel_arm later = { 2, gate.handle, eventfd(0, 0) };
	eventfd_t count;

	ASSERT_EQ(0, arm(&gate, 1, later.eventfd));
	EXPECT_EQ(context->query.max_waits - 1, exhaust(context, VACCEL_IOCTL_ARM, &later));
	EXPECT_EQ(-ENOSPC, export_fence(&self->queue.timeline, submit(&self->queue, nop_cmd())));

	ASSERT_EQ(0, signal_point(&gate, 1, 0));
	ASSERT_EQ(0, eventfd_read(later.eventfd, &count));
	EXPECT_EQ(1, exhaust(context, VACCEL_IOCTL_ARM, &later));
}

TEST_MAIN_WITH(NO_HANGS)
