// SPDX-License-Identifier: MIT
/* Notifiers, and the guarantees that a dma_fence needs. */
#include "fixture.h"

#define FENCE (VDEV_NOTIFIER_PERSISTENT | VDEV_NOTIFIER_BOUNDED)

struct probe {
	struct vdev_notifier notifier;
	struct completion released;
	int fired;
	int error;
};

/* What an imported dma_fence is to the device. */
struct foreign {
	struct vdev_source source;
	struct vdev_timeline *timeline;
	u32 handle;
};

static void fire(struct vdev_notifier *notifier, int error)
{
	struct probe *probe = container_of(notifier, struct probe, notifier);

	probe->fired++;
	probe->error = error;
}

static void release(struct vdev_notifier *notifier)
{
	complete(&container_of(notifier, struct probe, notifier)->released);
}

static int notify(struct probe *probe, struct client *client, u32 timeline, u64 point, u32 flags)
{
	*probe = (struct probe){ .notifier = { .fire = fire, .release = release, .flags = flags } };
	init_completion(&probe->released);
	return vdev_notify(client->context, &probe->notifier, timeline, point);
}

static int guarantee(struct probe *probe, struct queue *queue, u64 point)
{
	return notify(probe, queue->client, queue->timeline, point, FENCE);
}

static int outcome(struct probe *probe)
{
	wait_for_completion(&probe->released);
	MUST(probe->fired == 1);
	return probe->error;
}

static void free_foreign(struct vdev_source *source)
{
	free(container_of(source, struct foreign, source));
}

static struct foreign *import_fence(struct client *client)
{
	struct foreign *foreign = calloc(1, sizeof(*foreign));
	struct vaccel_timeline added;

	MUST(foreign);
	foreign->source = (struct vdev_source){ .bounded = 1, .release = free_foreign };
	MUST(!vdev_timeline_new(client->context, &foreign->source, &foreign->timeline));
	MUST(!vdev_timeline_add(client->context, foreign->timeline, &added));
	vdev_timeline_put(foreign->timeline);
	foreign->handle = added.timeline;
	return foreign;
}

TEST_F(device, a_point_behind_a_gate_is_refused_and_unharmed)
{
	u32 gate = user_timeline(self->client);
	struct probe probe;

	place(&self->queue, nop_cmd());
	place(&self->queue, wait_cmd(gate, 1));
	submit(&self->queue, nop_cmd());
	EXPECT_EQ(-EDEADLK, notify(&probe, self->client, gate, 1, FENCE));
	EXPECT_EQ(-EDEADLK, guarantee(&probe, &self->queue, 3));
	ASSERT_EQ(0, guarantee(&probe, &self->queue, 1));
	EXPECT_EQ(0, outcome(&probe));

	ASSERT_EQ(0, signal_point(self->client, gate, 1, 0));
	EXPECT_EQ(-EDEADLK, guarantee(&probe, &self->queue, 4));
	ASSERT_EQ(0, guarantee(&probe, &self->queue, 3));
	EXPECT_EQ(0, outcome(&probe));
}

TEST_F(device, the_search_crosses_contexts_and_devices)
{
	struct rig *far_rig = rig_start(1, RIG_PATIENT_MS);
	struct client *near = client_open(self->rig), *far = client_open(far_rig);
	struct queue middle = queue_open(near, 0), source = queue_open(far, 0);
	struct foreign *fence = import_fence(far);
	u32 gate = user_timeline(far);
	struct probe probe;

	submit(&self->queue, wait_cmd(share_timeline(near, middle.timeline, self->client), 1));
	submit(&middle, wait_cmd(share_timeline(far, source.timeline, near), 2));
	submit(&source, wait_cmd(fence->handle, 1));
	EXPECT_EQ(-EDEADLK, guarantee(&probe, &self->queue, 1)); /* not submitted */
	submit(&source, wait_cmd(gate, 1));
	EXPECT_EQ(-EDEADLK, guarantee(&probe, &self->queue, 1));
	ASSERT_EQ(0, signal_point(far, gate, 1, 0));
	ASSERT_EQ(0, guarantee(&probe, &self->queue, 1));

	EXPECT_FALSE(is_finished(&self->queue));
	vdev_timeline_signal(fence->timeline, 1, 0);
	EXPECT_EQ(0, outcome(&probe));
	client_close(near);
	client_close(far);
	rig_free(far_rig);
}

TEST_F(device, a_cycle_is_refused_but_a_zigzag_is_not)
{
	struct queue *a = &self->queue, b = queue_open(self->client, 0);
	struct foreign *fence = import_fence(self->client);
	struct probe probe;

	submit(a, wait_cmd(fence->handle, 1));
	for (int i = 0; i < 100; i++) {
		submit(&b, wait_cmd(a->timeline, a->tail));
		submit(a, wait_cmd(b.timeline, b.tail));
	}
	submit(a, wait_cmd(b.timeline, b.tail + 1));
	submit(&b, wait_cmd(a->timeline, a->tail));
	EXPECT_EQ(-EDEADLK, guarantee(&probe, a, a->tail));
	EXPECT_EQ(-EDEADLK, guarantee(&probe, &b, b.tail));

	ASSERT_EQ(0, guarantee(&probe, a, a->tail - 1));
	vdev_timeline_signal(fence->timeline, 1, 0);
	EXPECT_EQ(0, outcome(&probe));
	EXPECT_EQ(0, status_of(a).error);
}

TEST_F(device, a_guarantee_needs_no_doorbell)
{
	struct probe probe;

	WRITE_ONCE(self->client->doorbell->tail[self->queue.index], place(&self->queue, nop_cmd()));
	ASSERT_EQ(0, guarantee(&probe, &self->queue, 1));
	EXPECT_EQ(0, outcome(&probe));
}

/* Guarantee a no-op that an imported fence holds back, so that its entry can be rewritten. */
static void guarantee_held_nop(struct probe *probe, struct queue *queue, struct foreign *fence)
{
	place(queue, wait_cmd(fence->handle, 1));
	submit(queue, nop_cmd());
	MUST(!guarantee(probe, queue, 2));
}

TEST_F(device, a_wait_scribbled_in_later_faults)
{
	struct queue idle = queue_open(self->client, 0);
	u32 targets[] = { user_timeline(self->client), idle.timeline,
			  import_fence(self->client)->handle };

	for (size_t i = 0; i < ARRAY_SIZE(targets); i++) {
		struct foreign *fence = import_fence(self->client);
		struct queue queue = queue_open(self->client, 0);
		struct probe probe;

		guarantee_held_nop(&probe, &queue, fence);
		queue.ring[1] = wait_cmd(targets[i], 2);
		vdev_timeline_signal(fence->timeline, 1, 0);
		EXPECT_EQ(-EDEADLK, outcome(&probe));
		EXPECT_EQ(2, status_of(&queue).point);
	}
}

TEST_F(device, a_cycle_scribbled_in_later_faults)
{
	for (u32 length = 1; length <= 4; length++) {
		struct foreign *fence = import_fence(self->client);
		struct queue queues[4];
		struct probe probes[4];

		for (u32 i = 0; i < length; i++) {
			queues[i] = queue_open(self->client, 0);
			guarantee_held_nop(&probes[i], &queues[i], fence);
		}
		for (u32 i = 0; i < length; i++)
			queues[i].ring[1] = wait_cmd(queues[(i + 1) % length].timeline, 2);
		vdev_timeline_signal(fence->timeline, 1, 0);
		for (u32 i = 0; i < length; i++)
			EXPECT_EQ(-EDEADLK, outcome(&probes[i]));
	}
}

/* A fence that is imported after a guarantee may be that very guarantee, come round. */
TEST_F(device, a_fence_scribbled_in_later_faults)
{
	struct foreign *fence = import_fence(self->client);
	struct probe probe;

	guarantee_held_nop(&probe, &self->queue, fence);
	self->queue.ring[1] = wait_cmd(import_fence(self->client)->handle, 1);
	vdev_timeline_signal(fence->timeline, 1, 0);
	EXPECT_EQ(-EDEADLK, outcome(&probe));
}

TEST_F(device, taking_guaranteed_work_back_ends_the_guarantee_too)
{
	struct foreign *fence = import_fence(self->client);
	struct probe probe;

	guarantee_held_nop(&probe, &self->queue, fence);
	publish(&self->queue, 1);
	EXPECT_EQ(-EINVAL, outcome(&probe));
}

TEST(a_blocked_wait_counts_after_its_handle_is_gone)
{
	struct rig *rig = rig_start(1, RIG_PATIENT_MS);
	struct client *client = client_open(rig);
	struct queue queue = queue_open(client, 1), after = queue_open(client, 0);
	u32 gate = user_timeline(client), alias = share_timeline(client, gate, client);
	struct probe probe;

	/* With one engine, the end of a less urgent queue shows that the wait has been read. */
	submit(&queue, wait_cmd(alias, 1));
	submit(&after, nop_cmd());
	ASSERT_EQ(0, finish(&after));
	ASSERT_EQ(0, destroy(client, VACCEL_IOCTL_TIMELINE_DESTROY, alias));
	EXPECT_EQ(-EDEADLK, guarantee(&probe, &queue, 1));
	ASSERT_EQ(0, signal_point(client, gate, 1, 0));
	EXPECT_EQ(0, finish(&queue));
	client_close(client);
	rig_free(rig);
}

TEST_F(device, only_a_persistent_notifier_outlives_its_context)
{
	struct client *other = client_open(self->rig);
	u32 gate = user_timeline(self->client), shared = share_timeline(self->client, gate, other);
	struct queue doomed = queue_open(other, 0);
	struct probe persistent, plain, own;

	submit(&doomed, endless_cmd(other, 1, NULL));
	ASSERT_EQ(0, guarantee(&own, &doomed, 1));
	ASSERT_EQ(0, notify(&persistent, other, shared, 1, VDEV_NOTIFIER_PERSISTENT));
	ASSERT_EQ(0, notify(&plain, other, shared, 1, 0));
	client_close(other);
	EXPECT_EQ(-ECANCELED, outcome(&own));
	EXPECT_EQ(-ECANCELED, outcome(&plain));
	EXPECT_EQ(0, persistent.fired);
	ASSERT_EQ(0, signal_point(self->client, gate, 1, 0));
	EXPECT_EQ(0, outcome(&persistent));
}

TEST_F(device, notifiers_have_a_limit_and_fire_by_point)
{
	static struct probe probes[VDEV_MAX_WAITS + 1];
	u32 gate = user_timeline(self->client);

	for (u32 i = 0; i < VDEV_MAX_WAITS; i++)
		ASSERT_EQ(0, notify(&probes[i], self->client, gate, 1 + i * 7 % 3, 0));
	EXPECT_EQ(-ENOSPC, notify(&probes[VDEV_MAX_WAITS], self->client, gate, 1, 0));

	ASSERT_EQ(0, signal_point(self->client, gate, 2, 0));
	EXPECT_EQ(0, notify(&probes[VDEV_MAX_WAITS], self->client, gate, 1, 0));
	ASSERT_EQ(0, signal_point(self->client, gate, 0, -EIO));
	for (u32 i = 0; i < VDEV_MAX_WAITS; i++)
		ASSERT_EQ(i * 7 % 3 == 2 ? -EIO : 0, outcome(&probes[i]));
}

TEST_HARNESS_MAIN
