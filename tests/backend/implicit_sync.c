// SPDX-License-Identifier: MIT
/* VACCEL_MEMORY_IMPLICIT_SYNC, with vgem as the other driver. */
#include <poll.h>
#include <vaccel/check.h>

#include "kselftest/exporters.h"
#undef MIB
#include "runtime/support.h"

FIXTURE(shared)
{
	int fd;
	uint32_t *mapped;
	void *device;
	vaccel_stream_t stream;
};

/* Whose dma-buf it is. */
FIXTURE_VARIANT(shared)
{
	bool ours;
};

FIXTURE_VARIANT_ADD(shared, imported){ false };
FIXTURE_VARIANT_ADD(shared, exported){ true };

FIXTURE_SETUP(shared)
{
	if (access("/dev/vaccel0", F_OK))
		ASSERT_EQ(0, load_module(""));
	self->fd = vgem_create(PAGE);
	if (self->fd < 0)
		SKIP(return, "vgem is not loaded");
	if (variant->ours) {
		OK(vaccel_malloc(VACCEL_CURRENT, PAGE,
				 VACCEL_MEMORY_DEDICATED | VACCEL_MEMORY_IMPLICIT_SYNC,
				 &self->device));
		OK(vaccel_export(self->device, &self->fd));
	} else {
		OK(vaccel_import(VACCEL_CURRENT, self->fd, 0, PAGE, VACCEL_MEMORY_IMPLICIT_SYNC,
				 &self->device));
	}
	self->mapped = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, self->fd, 0);
	ASSERT_NE(MAP_FAILED, self->mapped);
	self->stream = new_stream();
}

FIXTURE_TEARDOWN_PARENT(shared)
{
	EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
}

/* Whether another driver could now read the buffer, with POLLIN, or write it, with POLLOUT. */
static bool is_ready(int dma_buf, short access, int timeout_ms)
{
	return poll(&(struct pollfd){ dma_buf, access, 0 }, 1, timeout_ms) == 1;
}

/* Hold a stream in a way that a fence may depend on. Returns the trigger that lets it go. */
static uint32_t hold_by_fence(vaccel_stream_t stream)
{
	vaccel_event_t event;
	uint32_t trigger;

	OK(vaccel_event_import_sync_file(VACCEL_CURRENT, vgem_fence_create(&trigger), &event));
	OK(vaccel_stream_wait_event(stream, event));
	return trigger;
}

TEST_F(shared, a_read_waits_for_a_writer)
{
	int writer = vgem_fence_attach(self->fd, true);
	uint32_t *copy = pinned_memory(4);

	ASSERT_GT(writer, 0);
	OK(vaccel_copy_async(self->stream, copy, self->device, 4));
	expect_held(self->stream);
	*self->mapped = 7;
	vgem_fence_signal(writer);
	finish(self->stream);
	EXPECT_EQ(7, *copy);
}

TEST_F(shared, a_reader_holds_back_a_write_and_no_read)
{
	int reader = vgem_fence_attach(self->fd, false);

	ASSERT_GT(reader, 0);
	EXPECT_EQ(0, load(self->device));
	store(self->stream, self->device, 7);
	expect_held(self->stream);
	EXPECT_EQ(0, *self->mapped);
	vgem_fence_signal(reader);
	finish(self->stream);
	EXPECT_EQ(7, *self->mapped);
}

TEST_F(shared, a_write_holds_back_the_other_driver)
{
	uint32_t trigger = hold_by_fence(self->stream);

	store(self->stream, self->device, 7);
	EXPECT_EQ(-EBUSY, vgem_fence_attach(self->fd, false));
	EXPECT_FALSE(is_ready(self->fd, POLLIN, 0));
	vgem_fence_signal(trigger);
	ASSERT_TRUE(is_ready(self->fd, POLLIN, PATIENCE_MS));
	EXPECT_EQ(7, *self->mapped);
}

TEST_F(shared, a_read_holds_back_only_its_writes)
{
	uint32_t trigger = hold_by_fence(self->stream);

	OK(vaccel_copy_async(self->stream, pinned_memory(4), self->device, 4));
	EXPECT_TRUE(is_ready(self->fd, POLLIN, 0));
	EXPECT_EQ(-EBUSY, vgem_fence_attach(self->fd, true));
	vgem_fence_signal(trigger);
	ASSERT_TRUE(is_ready(self->fd, POLLOUT, PATIENCE_MS));
	EXPECT_GT(vgem_fence_attach(self->fd, true), 0);
}

TEST_F(shared, two_streams_take_turns_with_no_event)
{
	const struct vaccel_stream_options tiny = { .size = sizeof(tiny), .depth = 2 };
	uint32_t trigger = hold_by_fence(self->stream), *copy = pinned_memory(4);
	vaccel_stream_t other;

	OK(vaccel_stream_create(VACCEL_CURRENT, &tiny, &other));
	store(self->stream, self->device, 7);
	OK(vaccel_copy_async(other, copy, self->device, 4));
	expect_held(other);
	vgem_fence_signal(trigger);
	for (uint32_t i = 0; i < 20; i++)
		store(i % 2 ? other : self->stream, self->device, i);
	EXPECT_EQ(19, load(self->device));
	finish(other);
	EXPECT_EQ(7, *copy);
}

TEST_F(shared, work_behind_a_gate_is_refused_and_not_queued)
{
	vaccel_gate_t gate = hold(self->stream);

	GIVES(-EDEADLK, vaccel_fill_async(self->stream, self->device, 7, 4, 4));
	ERROR_SAYS("held by a gate or a callback");
	EXPECT_EQ(1, stream_info(self->stream).submitted);
	EXPECT_TRUE(is_ready(self->fd, POLLOUT, 0));
	OK(vaccel_gate_release(gate));
	store(self->stream, self->device, 8);
	EXPECT_EQ(8, load(self->device));
}

TEST_F(shared, an_import_without_the_flag_ignores_fences)
{
	uint32_t trigger = hold_by_fence(self->stream);
	void *plain;

	OK(vaccel_import(VACCEL_CURRENT, self->fd, 0, PAGE, 0, &plain));
	store(self->stream, plain, 7);
	ASSERT_GT(vgem_fence_attach(self->fd, true), 0);
	vgem_fence_signal(trigger);
	finish(self->stream);
	EXPECT_EQ(7, load(plain));
	EXPECT_FALSE(is_ready(self->fd, POLLIN, 0));
}

TEST_F(shared, a_read_only_import_waits_too)
{
	int writer = vgem_fence_attach(self->fd, true);
	uint32_t *copy = pinned_memory(4);
	void *view;

	OK(vaccel_import(VACCEL_CURRENT, self->fd, 0, PAGE,
			 VACCEL_MEMORY_READ_ONLY | VACCEL_MEMORY_IMPLICIT_SYNC, &view));
	OK(vaccel_copy_async(self->stream, copy, view, 4));
	expect_held(self->stream);
	*self->mapped = 7;
	vgem_fence_signal(writer);
	finish(self->stream);
	EXPECT_EQ(7, *copy);
}

/* What the checker finds when two streams write one buffer in turn, with no event between them. */
static unsigned int races_with(unsigned int flags)
{
	vaccel_stream_t streams[] = { new_stream(), new_stream() };
	unsigned int findings;
	void *shared;

	OK(vaccel_malloc(VACCEL_CURRENT, PAGE, VACCEL_MEMORY_DEDICATED | flags, &shared));
	for (uint32_t i = 0; i < 4; i++)
		store(streams[i % 2], shared, i);
	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	CHECK(!flags || load(shared) == 3);
	OK(vaccel_free(shared));
	OK(vaccel_check_flush(&findings));
	return findings;
}

TEST(the_checker_and_the_shuffler_follow_the_fences)
{
	pid_t child;

	if (getenv("VACCEL_CHECK")) {
		EXPECT_EQ(0, races_with(VACCEL_MEMORY_IMPLICIT_SYNC));
		EXPECT_LT(0, races_with(0));
		return;
	}
	/* Their settings are read when the library is loaded. */
	ASSERT_EQ(0, load_module(""));
	child = spawn();
	if (!child) {
		MUST(!setenv("VACCEL_CHECK", "1", 1) && !setenv("VACCEL_SHUFFLE", "1", 1));
		MUST(freopen("/dev/null", "w", stdout));
		execl("/proc/self/exe", "implicit_sync", "-t", _metadata->name, NULL);
		_exit(EXIT_FAILURE);
	}
	EXPECT_EQ(0, reap(child));
}

TEST(the_flag_needs_a_dma_buf_and_the_module)
{
	void *ptr;

	OK(setenv("VACCEL_BACKEND", "embedded", 1));
	GIVES(-EINVAL, vaccel_malloc(VACCEL_CURRENT, 1, VACCEL_MEMORY_IMPLICIT_SYNC, &ptr));
	ERROR_SAYS("dedicated");
	GIVES(-EOPNOTSUPP,
	      vaccel_malloc(VACCEL_CURRENT, 1,
			    VACCEL_MEMORY_DEDICATED | VACCEL_MEMORY_IMPLICIT_SYNC, &ptr));
	ERROR_SAYS("kernel module");
}

TEST_HARNESS_MAIN
