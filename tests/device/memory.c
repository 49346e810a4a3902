// SPDX-License-Identifier: MIT
/* Buffers, bindings, handles and their limits. */
#include "fixture.h"

static int create(struct client *client, u64 size, u32 *handle)
{
	struct vaccel_buffer_create args = { .size = size };
	int err = request(client, VACCEL_IOCTL_BUFFER_CREATE, &args);

	*handle = args.handle;
	return err;
}

static int bind(struct client *client, u32 handle, u64 addr, u64 offset, u64 size)
{
	return request(client, VACCEL_IOCTL_BIND,
		       &(struct vaccel_bind){ addr, offset, size, handle, RIG_RW });
}

TEST_F(device, memory_is_charged_until_its_last_use)
{
	struct client *client = self->client, *other = client_open(self->rig);
	u32 handle, more;

	ASSERT_EQ(0, create(client, RIG_MEMORY - 1, &handle));
	EXPECT_EQ(RIG_MEMORY, usage_of(client, 0).memory);
	EXPECT_EQ(0, usage_of(other, 0).memory);
	EXPECT_EQ(-ENOMEM, create(other, 1, &more));
	EXPECT_EQ(-ENOMEM, create(other, U64_MAX, &more));

	ASSERT_EQ(0, bind(client, handle, 4096, 0, 1));
	ASSERT_EQ(0, destroy(client, VACCEL_IOCTL_BUFFER_DESTROY, handle));
	EXPECT_EQ(RIG_MEMORY, usage_of(other, VACCEL_USAGE_DEVICE).memory);
	ASSERT_EQ(0, unbind(client, 4096));
	EXPECT_EQ(0, create(other, 1, &more));
	client_close(other);
}

TEST_F(device, bad_bindings)
{
	struct client *client = self->client;
	u32 handle;

	ASSERT_EQ(0, create(client, 100, &handle));
	EXPECT_EQ(-ENOENT, bind(client, handle + 1, 1000, 0, 1));
	EXPECT_EQ(-EINVAL, bind(client, handle, 0, 0, 1));
	EXPECT_EQ(-EINVAL, bind(client, handle, 1000, 0, 0));
	EXPECT_EQ(-EINVAL, bind(client, handle, 1000, 1, 100));
	EXPECT_EQ(-EINVAL, bind(client, handle, 1000, U64_MAX, 2));
	EXPECT_EQ(-EINVAL, bind(client, handle, VACCEL_ADDR_MASK, 0, 2));
	EXPECT_EQ(0, bind(client, handle, VACCEL_ADDR_MASK, 0, 1));

	ASSERT_EQ(0, bind(client, handle, 1000, 0, 10));
	EXPECT_EQ(-EEXIST, bind(client, handle, 991, 0, 10));
	EXPECT_EQ(-EEXIST, bind(client, handle, 1009, 0, 10));
	EXPECT_EQ(-EEXIST, bind(client, handle, 990, 0, 100));
	EXPECT_EQ(-ENOENT, unbind(client, 1001));

	/* An access must lie within one binding, even where the next goes on. */
	ASSERT_EQ(0, bind(client, handle, 1010, 10, 10));
	submit(&self->queue, fill_cmd(1005, 1, 10));
	EXPECT_EQ(-EFAULT, finish(&self->queue));
	EXPECT_EQ(1005, status_of(&self->queue).addr);
}

TEST_F(device, random_bindings_agree_with_a_bitmap)
{
	enum {
		PLACES = 2048
	};
	bool bound[PLACES] = {};
	unsigned int seed = 1;
	u32 handle;

	ASSERT_EQ(0, create(self->client, 16, &handle));
	for (int i = 0; i < 50000; i++) {
		u32 at = rand_r(&seed) % PLACES;
		bool binding = rand_r(&seed) % 2;
		u64 addr = 16 * (at + 1);

		if (binding) {
			ASSERT_EQ(bound[at] ? -EEXIST : 0, bind(self->client, handle, addr, 0, 16));
		} else {
			ASSERT_EQ(bound[at] ? 0 : -ENOENT, unbind(self->client, addr));
		}
		bound[at] = binding;
	}
}

TEST_F(device, limits)
{
	struct vaccel_queue_create queue = { .depth = 1 };
	struct vaccel_timeline timeline = {};
	struct client *client = self->client;
	u32 handle, count;

	ASSERT_EQ(0, create(client, 1, &handle));
	for (count = 0; !bind(client, handle, VDEV_MAX_BINDINGS + 9 - count, 0, 1);)
		count++;
	EXPECT_EQ(VDEV_MAX_BINDINGS, count);
	EXPECT_EQ(-ENOSPC, bind(client, handle, 1, 0, 1));

	for (count = 1; !request(client, VACCEL_IOCTL_QUEUE_CREATE, &queue);)
		count++;
	EXPECT_EQ(VDEV_MAX_QUEUES, count);
	EXPECT_EQ(-ENOSPC, request(client, VACCEL_IOCTL_QUEUE_CREATE, &queue));
	while (!request(client, VACCEL_IOCTL_TIMELINE_CREATE, &timeline))
		count++;
	EXPECT_EQ(VDEV_MAX_TIMELINES, count);
}

TEST_F(device, neighbouring_queues_share_no_line_of_the_doorbell)
{
	const u32 bits_in_line = 512;
	u32 previous = self->queue.index;

	for (int i = 0; i < 20; i++) {
		struct vaccel_queue_create create = { .depth = 1 };

		ASSERT_EQ(0, request(self->client, VACCEL_IOCTL_QUEUE_CREATE, &create));
		EXPECT_NE(previous / bits_in_line, create.queue / bits_in_line);
		previous = create.queue;
	}
	EXPECT_EQ(-ENOENT, destroy(self->client, VACCEL_IOCTL_QUEUE_DESTROY,
				   self->queue.index + VACCEL_MAX_QUEUES));
}

TEST_F(device, a_stale_handle_stays_stale)
{
	u32 stale = user_timeline(self->client);

	ASSERT_EQ(0, destroy(self->client, VACCEL_IOCTL_TIMELINE_DESTROY, stale));
	for (int i = 0; i < 1000; i++) {
		u32 fresh = user_timeline(self->client);

		ASSERT_EQ(-ENOENT, signal_point(self->client, stale, 1, 0));
		ASSERT_EQ(0, destroy(self->client, VACCEL_IOCTL_TIMELINE_DESTROY, fresh));
	}
}

TEST_F(device, an_address_that_was_in_use_is_forgotten)
{
	struct region region = bind_new(self->client, 8, RIG_RW);

	submit(&self->queue, fill_cmd(region.addr, 1, 8));
	ASSERT_EQ(0, finish(&self->queue));
	ASSERT_EQ(0, unbind(self->client, region.addr));
	submit(&self->queue, fill_cmd(region.addr, 1, 8));
	EXPECT_EQ(-EFAULT, finish(&self->queue));
}

TEST_F(device, unbinding_under_an_operation_faults_only_if_it_is_an_operand)
{
	struct region sums, spare = bind_new(self->client, 8, RIG_RW);

	submit(&self->queue, endless_cmd(self->client, 64, &sums));
	await_work(self->client, NSEC_PER_MSEC);
	ASSERT_EQ(0, unbind(self->client, spare.addr));
	await_work(self->client, 5 * NSEC_PER_MSEC);
	EXPECT_FALSE(is_finished(&self->queue));

	/* Another buffer at the same address is not the one that the operation began with. */
	ASSERT_EQ(0, unbind(self->client, sums.addr));
	self->client->next_addr = sums.addr;
	bind_new(self->client, 64 * sizeof(float), RIG_RW);
	EXPECT_EQ(-EFAULT, finish(&self->queue));
	EXPECT_NE(NULL, strstr(status_of(&self->queue).why, "unbound while in use"));
}

/* Unbinding frees the memory at once, so an engine that wrote on would crash. */
TEST_F(device, unbind_and_destroy_race_with_slices)
{
	for (int i = 0; i < 60; i++) {
		struct queue queue = queue_open(self->client, 0);
		struct vaccel_cmd fill = fill_cmd(4096, i, 4 << 20);
		u32 handle;

		ASSERT_EQ(0, create(self->client, 4 << 20, &handle));
		ASSERT_EQ(0, bind(self->client, handle, 4096, 0, 4 << 20));
		ASSERT_EQ(0, destroy(self->client, VACCEL_IOCTL_BUFFER_DESTROY, handle));
		while (queue.tail < RIG_DEPTH - 1)
			place(&queue, fill);
		submit(&queue, wait_cmd(queue.timeline, U64_MAX));
		ASSERT_EQ(0, await_point(self->client, queue.timeline, 1));

		if (i % 2)
			ASSERT_EQ(0,
				  destroy(self->client, VACCEL_IOCTL_QUEUE_DESTROY, queue.index));
		ASSERT_EQ(0, unbind(self->client, 4096));
		if (!(i % 2))
			ASSERT_EQ(0,
				  destroy(self->client, VACCEL_IOCTL_QUEUE_DESTROY, queue.index));
		ASSERT_TRUE(finish(&queue) == -ECANCELED ||
			    (!(i % 2) && finish(&queue) == -EFAULT));
	}
}

TEST_HARNESS_MAIN
