// SPDX-License-Identifier: MIT
/* Loading, unloading, unbinding and suspending, with everything that can be open at the time. */
#include <sys/stat.h>

#include "fixture.h"

TEST(the_default_is_one_device_for_root)
{
	struct context context;
	struct queue queue;
	struct stat node;

	ASSERT_EQ(0, load_module(""));
	ASSERT_EQ(0, stat("/dev/vaccel0", &node));
	EXPECT_EQ(S_IFCHR | 0600, node.st_mode);
	EXPECT_EQ(-1, access("/dev/vaccel1", F_OK));
	open_context(&context, 0);
	queue = new_queue(&context, DEPTH, 0);
	EXPECT_EQ(0, run(&queue, nop_cmd()));
}

TEST(each_device_has_its_own_size_and_engines)
{
	const unsigned int engines[] = { 1, 3, 2, 2 }, megabytes[] = { 8, 16, 16, 16 };

	ASSERT_EQ(0, load_module("devices=4 engines=1,3,2 memory_mb=8,16 hang_ms=1234"));
	for (unsigned int i = 0; i < ARRAY_SIZE(engines); i++) {
		struct context context;

		open_context(&context, i);
		EXPECT_EQ(engines[i], context.query.engines);
		EXPECT_EQ(megabytes[i] * MIB, context.query.memory);
		EXPECT_EQ(1234, context.query.hang_ms);
	}
}

TEST(by_default_the_devices_share_half_of_ram)
{
	long long half = number_after(read_text("/proc/meminfo"), "MemTotal:") * KIB / 2;

	ASSERT_EQ(0, load_module("devices=3"));
	EXPECT_EQ(half / 3 / MIB * MIB, read_number(DEVICE_DIR "memory_total"));
	EXPECT_EQ(half / 3 / MIB * MIB, read_number("/sys/class/vaccel/vaccel2/memory_total"));
}

TEST(bad_parameters_are_refused)
{
	static const char *const cases[] = {
		"devices=0 engines=1", "devices=17", "engines=65", "engines=1,1",
		"memory_mb=0",	       "hang_ms=0",  "isa=mmx",
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		EXPECT_CASE(i, -EINVAL, load_module(cases[i]));
}

/* As the usual fixture, in a module of its own that the test may unload. */
FIXTURE(loaded)
{
	struct context context;
	struct queue queue;
	struct buffer data;
};

FIXTURE_SETUP(loaded)
{
	ASSERT_EQ(0, load_module(NO_HANGS " devices=2"));
	open_context(&self->context, 0);
	self->queue = new_queue(&self->context, DEPTH, 0);
	self->data = new_buffer(&self->context, DATA_SIZE, VACCEL_BUFFER_HOST);
}

FIXTURE_TEARDOWN_PARENT(loaded)
{
	EXPECT_TRUE(access("/sys/module/vaccel", F_OK) || EVENTUALLY(nothing_is_left()));
}

static void let_go(FIXTURE_DATA(loaded) * self)
{
	MUST(!munmap(self->data.host, DATA_SIZE));
	MUST(!munmap(self->queue.ring, PAGE));
	MUST(!munmap((void *)self->queue.timeline.state, PAGE));
	close_context(&self->context);
}

TEST_F(loaded, rmmod_waits_for_a_timeline)
{
	int fd = export_timeline(&self->queue.timeline);

	let_go(self);
	EXPECT_EQ(-EWOULDBLOCK, unload_module());
	ASSERT_EQ(0, close(fd));
	EXPECT_EQ(0, unload_module());
}

TEST_F(loaded, rmmod_waits_for_a_mapping)
{
	void *mapping = map(&self->context, self->data.map_offset, PAGE, PROT_READ);

	let_go(self);
	EXPECT_EQ(-EWOULDBLOCK, unload_module());
	ASSERT_EQ(0, munmap(mapping, PAGE));
	EXPECT_EQ(0, unload_module());
}

TEST_F(loaded, rmmod_waits_for_a_sync_file)
{
	int fd = export_fence(&self->queue.timeline, start_endless(&self->queue));

	let_go(self);
	EXPECT_EQ(-EWOULDBLOCK, unload_module());
	EXPECT_EQ(-ECANCELED, wait_fence(fd));
	ASSERT_EQ(0, close(fd));
	EXPECT_EQ(0, unload_module());
}

TEST_F(loaded, rmmod_waits_for_a_dma_buf)
{
	int fd = export_buffer(&self->context, self->data.handle, 0);

	let_go(self);
	EXPECT_EQ(-EWOULDBLOCK, unload_module());
	ASSERT_EQ(0, close(fd));
	EXPECT_EQ(0, unload_module());
}

TEST_F(loaded, unbinding_fails_all_that_is_pending)
{
	struct context *context = &self->context, peer;
	struct queue held = new_queue(context, DEPTH, 0), across;
	struct timeline gate = new_gate(context), shared;
	__u64 point = start_endless(&self->queue);
	int fence = export_fence(&self->queue.timeline, point);
	int armed = eventfd(0, 0);
	pid_t sleeper;

	submit(&held, wait_cmd(&gate, 1));
	ASSERT_EQ(0, arm(&held.timeline, 1, armed));
	open_context(&peer, 1);
	across = new_queue(&peer, DEPTH, 0);
	shared = import_timeline(&peer, VACCEL_IOCTL_TIMELINE_IMPORT,
				 export_timeline(&self->queue.timeline));
	submit(&across, wait_cmd(&shared, point));
	sleeper = spawn();
	if (!sleeper) {
		gate.state = map(context, gate.state_offset, PAGE, PROT_READ);
		_exit(-wait_point(&gate, 1));
	}
	ASSERT_TRUE(EVENTUALLY(is_asleep(sleeper)));

	ASSERT_EQ(0, write_text(DRIVER_DIR "unbind", "vaccel.0"));
	EXPECT_EQ(-1, access("/dev/vaccel0", F_OK));
	EXPECT_EQ(-ENODEV, fence_status(fence));
	EXPECT_TRUE(is_readable(armed, 0));
	EXPECT_EQ(ENODEV, reap(sleeper));
	EXPECT_EQ(-ENODEV, finish(&self->queue));
	EXPECT_EQ(-ENODEV, finish(&held));
	EXPECT_EQ(-ENODEV, finish(&across));
	EXPECT_EQ(-ENODEV, status_of(&held).error);
	EXPECT_EQ(-ENODEV, request(context, VACCEL_IOCTL_RING, &(struct vaccel_ring){}));
	EXPECT_EQ(-ENODEV, request(context, VACCEL_IOCTL_BUFFER_CREATE,
				   &(struct vaccel_buffer_create){ .size = 1 }));
	EXPECT_EQ(0, destroy(context, VACCEL_IOCTL_QUEUE_DESTROY, held.handle));
}

TEST_F(loaded, memory_survives_unbinding_and_rebinding_works)
{
	struct vaccel_buffer_fd exported = {
		.fd = export_buffer(&self->context, self->data.handle, 0),
	};

	for (int round = 1; round <= 3; round++) {
		struct context context;
		struct queue queue;

		ASSERT_EQ(0, write_text(DRIVER_DIR "unbind", "vaccel.0"));
		EXPECT_TRUE(all_bytes_are(self->data.host, round - 1, DATA_SIZE));
		ASSERT_EQ(0, write_text(DRIVER_DIR "bind", "vaccel.0"));
		/* An old context does not come back to life. */
		EXPECT_EQ(-ENODEV, run(&self->queue, nop_cmd()));

		open_context(&context, 0);
		queue = new_queue(&context, DEPTH, 0);
		ASSERT_EQ(0, request(&context, VACCEL_IOCTL_BUFFER_IMPORT, &exported));
		ASSERT_EQ(0, run(&queue, fill_cmd(bind_range(&context, exported.handle, 0,
							     DATA_SIZE, READ_WRITE),
						  round, DATA_SIZE)));
		start_endless(&queue);
	}
}

TEST_F(loaded, the_freezer_does_not_wait_for_an_operation)
{
	struct queue other = new_queue(&self->context, DEPTH, 0);
	__u64 point = start_endless(&self->queue);

	if (write_text("/sys/power/pm_test", "freezer"))
		SKIP(return, "this kernel cannot rehearse a suspend");
	ASSERT_EQ(0, write_text("/sys/module/suspend/parameters/pm_test_delay", "0"));
	EXPECT_EQ(0, write_text("/sys/power/state", "freeze"));
	EXPECT_EQ(0, write_text("/sys/power/pm_test", "none"));

	EXPECT_EQ(0, run(&other, nop_cmd()));
	EXPECT_FALSE(is_over(&self->queue.timeline, point));
}

TEST_MAIN_WITH("")
