// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The device's side of the doorbell protocol. A context is polled from the time it rings, or one
 * of its queues runs, until the last engine goes to sleep.
 */
#include "objects.h"

/* Kick the queue at @index, if there is one and its tail has moved. */
void vdev_doorbell_check_locked(struct vdev_context *context, u32 index)
{
	struct vdev_queue *queue = vdev_queue_find(context, index);

	if (queue && READ_ONCE(context->doorbell->tail[index]) != READ_ONCE(queue->tail))
		vdev_sched_kick_locked(queue);
}

/* Each bit is cleared, with a full barrier, before what it stands for is read. */
static void collect(struct vdev_context *context)
{
	struct vaccel_doorbell *doorbell = context->doorbell;

	for (u64 words = xchg(&doorbell->summary, 0); words; words &= words - 1) {
		u32 word = __ffs64(words);

		for (u64 bits = xchg(&doorbell->rung[word], 0); bits; bits &= bits - 1)
			vdev_doorbell_check_locked(context, word * 64 + __ffs64(bits));
	}
}

void vdev_doorbells_collect_locked(struct vdev_scheduler *sched)
{
	vdev_assert_held(&sched->lock);
	for (u32 i = 0; i < sched->polled_count; i++)
		if (READ_ONCE(sched->polled[i]->doorbell->summary))
			collect(sched->polled[i]);
}

/*
 * Whether any polled context has rung. It takes no lock, so only an engine that is marked active
 * may call it: a context that closes preempts those before it is freed.
 */
bool vdev_doorbells_rung(struct vdev_scheduler *sched)
{
	/* Both loads pair with the releases below. */
	u32 count = smp_load_acquire(&sched->polled_count);

	for (u32 i = 0; i < count; i++) {
		/* As above. */
		struct vdev_context *context = smp_load_acquire(&sched->polled[i]);

		if (READ_ONCE(context->doorbell->summary))
			return true;
	}
	return false;
}

void vdev_doorbell_start_polling_locked(struct vdev_context *context)
{
	struct vdev_scheduler *sched = &context->device->sched;

	vdev_assert_held(&sched->lock);
	/* Where the device is gone, a submitter must ring to learn so. */
	if (context->sched.polled || READ_ONCE(context->gone))
		return;
	context->sched.polled = true;
	/* For vdev_doorbells_rung(): the context is whole before it is listed, */
	smp_store_release(&sched->polled[sched->polled_count], context);
	/* and listed before it is counted. */
	smp_store_release(&sched->polled_count, sched->polled_count + 1);
	WRITE_ONCE(context->doorbell->need_wakeup, 0);
}

void vdev_doorbell_stop_polling_locked(struct vdev_context *context)
{
	struct vdev_scheduler *sched = &context->device->sched;
	u32 last = sched->polled_count - 1;
	u32 i = last;

	vdev_assert_held(&sched->lock);
	if (!context->sched.polled)
		return;
	context->sched.polled = false;
	while (sched->polled[i] != context)
		i--;
	/* As in vdev_doorbell_start_polling_locked(). */
	smp_store_release(&sched->polled[i], sched->polled[last]);
	WRITE_ONCE(sched->polled_count, last);

	/*
	 * The exchange pairs with the submitter's barrier between setting its bits and reading the
	 * flag: either it sees the flag and rings, or its bits are collected here.
	 */
	xchg(&context->doorbell->need_wakeup, 1);
	collect(context);
}
