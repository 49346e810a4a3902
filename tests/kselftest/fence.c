// SPDX-License-Identifier: MIT
/* dma_fences, in and out. Those that only the hang budget ends are in hang.c. */
#include <linux/sync_file.h>

#include "exporters.h"
#include "fixture.h"

TEST_F(device, a_fence_signals_with_its_point)
{
	__u64 point = submit(&self->queue, fill_cmd(self->data.addr, 1, DATA_SIZE));
	int fd = export_fence(&self->queue.timeline, point);

	ASSERT_GE(fd, 0);
	EXPECT_EQ(1, wait_fence(fd));
	EXPECT_TRUE(all_bytes_are(self->data.host, 1, DATA_SIZE));
	EXPECT_EQ(1, fence_status(export_fence(&self->queue.timeline, point)));
}

TEST_F(device, a_fence_names_its_device)
{
	struct sync_fence_info fence;
	struct sync_file_info info = { .num_fences = 1, .sync_fence_info = (uintptr_t)&fence };
	int fd = export_fence(&self->queue.timeline, start_endless(&self->queue));

	ASSERT_EQ(0, ioctl(fd, SYNC_IOC_FILE_INFO, &info));
	EXPECT_STREQ("vaccel", fence.driver_name);
	EXPECT_STREQ("vaccel0", fence.obj_name);

	/* Once it has signalled, newer kernels give names of their own. */
	close_context(&self->context);
	ASSERT_EQ(0, ioctl(fd, SYNC_IOC_FILE_INFO, &info));
	EXPECT_EQ(-ECANCELED, fence.status);
}

TEST_F(device, a_fence_carries_a_fault)
{
	__u64 point = submit(&self->queue, fill_cmd(0, 1, 1));

	EXPECT_EQ(-EFAULT, wait_fence(export_fence(&self->queue.timeline, point)));
}

TEST_F(device, what_depends_on_the_host_is_not_exported)
{
	struct timeline gate = new_gate(&self->context);
	struct queue second = new_queue(&self->context, DEPTH, 0);
	__u64 point;

	EXPECT_EQ(-EDEADLK, export_fence(&gate, 1));
	EXPECT_EQ(-EDEADLK, export_fence(&self->queue.timeline, 1));

	submit(&self->queue, wait_cmd(&gate, 1));
	point = submit(&self->queue, fill_cmd(self->data.addr, 1, 1));
	EXPECT_EQ(-EDEADLK, export_fence(&self->queue.timeline, point));
	submit(&second, wait_cmd(&self->queue.timeline, point));
	EXPECT_EQ(-EDEADLK, export_fence(&second.timeline, 1));

	ASSERT_EQ(0, signal_point(&gate, 1, 0));
	EXPECT_EQ(1, wait_fence(export_fence(&second.timeline, 1)));
	EXPECT_EQ(1, self->data.host[0]);
}

TEST_F(device, a_cycle_of_waits_gives_no_endless_fence)
{
	struct queue second = new_queue(&self->context, DEPTH, 0);

	submit(&self->queue, wait_cmd(&second.timeline, 1));
	submit(&second, wait_cmd(&self->queue.timeline, 1));
	EXPECT_EQ(-EDEADLK, export_fence(&second.timeline, 1));
}

/* The queue is held by a fence of ours, which is bounded, until @blocker is destroyed. */
static void hold_by_fence(struct queue *queue, struct queue *blocker)
{
	struct context *context = queue->timeline.context;
	struct timeline fence;

	*blocker = new_queue(context, DEPTH, 0);
	fence = import_timeline(context, VACCEL_IOCTL_SYNC_FILE_IMPORT,
				export_fence(&blocker->timeline, start_endless(blocker)));
	submit(queue, wait_cmd(&fence, 1));
}

TEST_F(device, an_imported_fence_holds_a_queue_and_passes_its_error_on)
{
	struct queue blocker;
	int fd;

	hold_by_fence(&self->queue, &blocker);
	fd = export_fence(&self->queue.timeline, submit(&self->queue, nop_cmd()));
	ASSERT_GE(fd, 0);
	EXPECT_EQ(0, fence_status(fd));
	ASSERT_EQ(0, destroy(&self->context, VACCEL_IOCTL_QUEUE_DESTROY, blocker.handle));
	EXPECT_EQ(-ECANCELED, wait_fence(fd));
}

TEST_F(device, merged_and_signalled_fences_are_imported)
{
	struct context *context = &self->context;
	struct queue slow = new_queue(context, DEPTH, 0), slower = new_queue(context, DEPTH, 0);
	int merged = merge_fences(export_fence(&slow.timeline, start_endless(&slow)),
				  export_fence(&slower.timeline, start_endless(&slower)));
	struct timeline both = import_timeline(context, VACCEL_IOCTL_SYNC_FILE_IMPORT, merged);
	struct timeline over;

	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_QUEUE_DESTROY, slow.handle));
	EXPECT_NE(0, wait_point(&slow.timeline, 1));
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_QUEUE_DESTROY, slower.handle));
	EXPECT_EQ(wait_fence(merged), wait_point(&both, 1));

	ASSERT_EQ(0, run(&self->queue, nop_cmd()));
	over = import_timeline(context, VACCEL_IOCTL_SYNC_FILE_IMPORT,
			       export_fence(&self->queue.timeline, 1));
	EXPECT_TRUE(is_over(&over, 1));
	EXPECT_EQ(0, wait_point(&over, 1));
}

TEST_F(device, another_drivers_fence_holds_a_queue)
{
	__u32 trigger;
	int foreign = vgem_fence_create(&trigger), ours;
	struct timeline fence;

	if (foreign < 0)
		SKIP(return, "this kernel lacks vgem");
	fence = import_timeline(&self->context, VACCEL_IOCTL_SYNC_FILE_IMPORT, foreign);
	submit(&self->queue, wait_cmd(&fence, 1));
	ours = export_fence(&self->queue.timeline,
			    submit(&self->queue, fill_cmd(self->data.addr, 1, 1)));
	EXPECT_FALSE(is_readable(ours, 20));
	EXPECT_EQ(0, self->data.host[0]);

	vgem_fence_signal(trigger);
	EXPECT_EQ(1, wait_fence(ours));
	EXPECT_EQ(1, self->data.host[0]);
}

TEST_F(device, an_import_can_be_dropped_before_it_signals)
{
	int fd = export_fence(&self->queue.timeline, start_endless(&self->queue));
	struct context other;

	open_context(&other, 0);
	import_timeline(&other, VACCEL_IOCTL_SYNC_FILE_IMPORT, fd);
	close_context(&other);
	close_context(&self->context);
	EXPECT_LT(wait_fence(fd), 0);
	EXPECT_TRUE(is_readable(fd, 0));
}

static void get_killed(struct queue *queue)
{
	raise(SIGKILL);
}

TEST_F(device, a_killed_owners_fence_signals)
{
	EXPECT_EQ(-ECANCELED, wait_fence(fence_of_owner(get_killed)));
}

TEST_F(device, a_wait_on_the_host_cannot_be_slipped_in_ahead_of_a_fence)
{
	struct timeline gate = new_gate(&self->context);
	bool in_time = false;
	int fd;

	/* An entry is read once the one before is over: find work that outlasts the rewrite. */
	for (__s64 work = 1 << 18; !in_time; work *= 2) {
		struct queue queue = new_queue(&self->context, DEPTH, 0);

		submit(&queue, count_cmd(&self->context, self->data.addr, work));
		fd = export_fence(&queue.timeline, submit(&queue, nop_cmd()));
		ASSERT_GE(fd, 0);
		queue.ring[1] = wait_cmd(&gate, 1);
		__atomic_thread_fence(__ATOMIC_SEQ_CST);
		in_time = !is_over(&queue.timeline, 1);
	}
	EXPECT_EQ(-EDEADLK, wait_fence(fd));
}

TEST_MAIN_WITH(NO_HANGS)
