// SPDX-License-Identifier: MIT
/* Sharing with a GPU's driver, which mock/ plays: moving memory, CPU access, and suspend. */
#include <linux/dma-buf.h>

#include "fixture.h"
#include "mock/vaccel_mock.h"

FIXTURE(gpu)
{
	int mock;
	struct context context;
	struct queue queue;
	struct buffer data;
};

FIXTURE_SETUP(gpu)
{
	self->mock = open(MOCK_NODE, O_RDWR);
	if (self->mock < 0)
		SKIP(return, "vaccel_mock.ko is not loaded");
	open_context(&self->context, 0);
	self->queue = new_queue(&self->context, DEPTH, 0);
	self->data = new_buffer(&self->context, PAGE, VACCEL_BUFFER_HOST);
}

FIXTURE_TEARDOWN_PARENT(gpu)
{
	EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
}

static int sync_access(int fd, __u64 edge)
{
	return ioctl(fd, DMA_BUF_IOCTL_SYNC, &(struct dma_buf_sync){ edge | DMA_BUF_SYNC_RW });
}

TEST_F(gpu, an_import_waits_until_the_memory_is_cleared)
{
	struct vaccel_buffer_fd buffer = { .fd = ioctl(self->mock, MOCK_EXPORT) };
	pid_t importer = spawn();

	if (!importer) {
		struct context context;
		struct queue queue;
		struct buffer copy;
		__u64 addr;

		open_context(&context, 0);
		MUST(!request(&context, VACCEL_IOCTL_BUFFER_IMPORT, &buffer));
		addr = bind_range(&context, buffer.handle, 0, PAGE, READ_WRITE);
		queue = new_queue(&context, DEPTH, 0);
		copy = new_buffer(&context, PAGE, VACCEL_BUFFER_HOST);
		MUST(!run(&queue, copy_cmd(copy.addr, addr, PAGE)));
		_exit(copy.host[PAGE - 1]);
	}
	ASSERT_TRUE(EVENTUALLY(read_number(MOCK_DIR "pins") && is_asleep(importer)));
	EXPECT_EQ(0, read_number(MOCK_DIR "cpu_accesses"));
	ASSERT_EQ(0, ioctl(self->mock, MOCK_CLEAR));
	EXPECT_EQ(0, reap(importer));
}

TEST_F(gpu, an_import_that_waits_can_be_killed)
{
	struct vaccel_buffer_fd buffer = { .fd = ioctl(self->mock, MOCK_EXPORT) };
	pid_t importer = spawn();

	if (!importer)
		_exit(request(&self->context, VACCEL_IOCTL_BUFFER_IMPORT, &buffer));
	ASSERT_TRUE(EVENTUALLY(read_number(MOCK_DIR "pins") && is_asleep(importer)));
	ASSERT_EQ(0, kill(importer, SIGKILL));
	EXPECT_EQ(-SIGKILL, reap(importer));
	EXPECT_EQ(0, read_number(MOCK_DIR "pins"));
	EXPECT_EQ(0, read_number(MOCK_DIR "cpu_accesses"));
}

TEST_F(gpu, pinning_and_cpu_access_last_until_the_last_binding)
{
	struct vaccel_buffer_fd buffer = { .fd = ioctl(self->mock, MOCK_EXPORT) };
	struct context *context = &self->context;
	struct vaccel_unbind unbind;

	ASSERT_EQ(0, ioctl(self->mock, MOCK_CLEAR));
	ASSERT_EQ(0, request(context, VACCEL_IOCTL_BUFFER_IMPORT, &buffer));
	unbind = (struct vaccel_unbind){ bind_range(context, buffer.handle, 0, PAGE, READ_WRITE) };
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, buffer.handle));
	EXPECT_EQ(1, read_number(MOCK_DIR "pins"));
	EXPECT_EQ(1, read_number(MOCK_DIR "cpu_accesses"));

	ASSERT_EQ(0, request(context, VACCEL_IOCTL_UNBIND, &unbind));
	EXPECT_EQ(0, read_number(MOCK_DIR "pins"));
	EXPECT_EQ(0, read_number(MOCK_DIR "cpu_accesses"));
}

TEST_F(gpu, a_read_only_export_is_not_mapped_for_writing)
{
	int fd = export_buffer(&self->context, self->data.handle, VACCEL_BUFFER_READ_ONLY);

	EXPECT_EQ(-1, ioctl(self->mock, MOCK_MAP, fd));
	EXPECT_EQ(EACCES, errno);
}

TEST_F(gpu, cpu_access_to_an_export_syncs_other_devices_mappings)
{
	int writable = export_buffer(&self->context, self->data.handle, 0);
	int read_only = export_buffer(&self->context, self->data.handle, VACCEL_BUFFER_READ_ONLY);
	long long for_cpu = read_number(MOCK_DIR "syncs_for_cpu");
	long long for_device = read_number(MOCK_DIR "syncs_for_device");
	const int fds[] = { writable, read_only };

	ASSERT_EQ(0, ioctl(self->mock, MOCK_MAP, writable));
	if (!read_number(MOCK_DIR "dma_maps"))
		SKIP(return, "this kernel gives no device DMA operations of its own");

	for (size_t i = 0; i < ARRAY_SIZE(fds); i++) {
		ASSERT_EQ(0, sync_access(fds[i], DMA_BUF_SYNC_START));
		EXPECT_CASE(i, for_cpu + i + 1, read_number(MOCK_DIR "syncs_for_cpu"));
		EXPECT_CASE(i, for_device + i, read_number(MOCK_DIR "syncs_for_device"));
		ASSERT_EQ(0, sync_access(fds[i], DMA_BUF_SYNC_END));
		EXPECT_CASE(i, for_device + i + 1, read_number(MOCK_DIR "syncs_for_device"));
	}

	ASSERT_EQ(0, close(self->mock));
	ASSERT_EQ(0, sync_access(writable, DMA_BUF_SYNC_START));
	EXPECT_EQ(for_cpu + ARRAY_SIZE(fds), read_number(MOCK_DIR "syncs_for_cpu"));
}

/* Export a fence behind work that only the suspend lets start. The mock then fails the suspend. */
static int suspend_with_a_fence(FIXTURE_DATA(gpu) * self, const char *wait_in_prepare)
{
	struct dma_buf_export_sync_file clearing = { .flags = DMA_BUF_SYNC_RW };
	struct context *context = &self->context;
	struct timeline gate;
	int fence;

	MUST(!ioctl(ioctl(self->mock, MOCK_EXPORT), DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &clearing));
	gate = import_timeline(context, VACCEL_IOCTL_SYNC_FILE_IMPORT, clearing.fd);
	submit(&self->queue, wait_cmd(&gate, 1));
	fence = export_fence(&self->queue.timeline,
			     submit(&self->queue, count_cmd(context, self->data.addr, 1 << 23)));
	MUST(!fence_status(fence));

	MUST(!ioctl(self->mock, MOCK_WATCH, fence));
	MUST(!write_text(MOCK_DIR "wait_in_prepare", wait_in_prepare));
	MUST(!write_text("/sys/power/pm_async", "0"));
	MUST(write_text("/sys/power/state", "freeze") == -EBUSY);
	MUST(!write_text("/sys/power/pm_async", "1"));
	return fence;
}

TEST_F(gpu, a_driver_that_suspends_first_can_wait_for_our_fence)
{
	if (access("/sys/power/pm_async", W_OK))
		SKIP(return, "this kernel cannot suspend");
	EXPECT_EQ(1, fence_status(suspend_with_a_fence(self, "1")));
	EXPECT_EQ(1, read_number(MOCK_DIR "signalled"));
}

TEST_F(gpu, fences_signal_before_the_engines_stop_in_mid_operation)
{
	struct queue endless = new_queue(&self->context, DEPTH, 0);
	__u64 point = start_endless(&endless), busy_ns;

	if (access("/sys/power/pm_async", W_OK))
		SKIP(return, "this kernel cannot suspend");
	EXPECT_EQ(1, fence_status(suspend_with_a_fence(self, "0")));
	EXPECT_EQ(1, read_number(MOCK_DIR "signalled"));
	/* Those of the idle device too. */
	EXPECT_EQ(4, read_number(MOCK_DIR "parked_engines"));

	busy_ns = usage_of(&self->context, 0).busy_ns;
	EXPECT_TRUE(EVENTUALLY(usage_of(&self->context, 0).busy_ns > busy_ns));
	EXPECT_FALSE(is_over(&endless.timeline, point));
	EXPECT_EQ(0, run(&self->queue, nop_cmd()));
}

TEST_MAIN_WITH(NO_HANGS " devices=2 engines=2")
