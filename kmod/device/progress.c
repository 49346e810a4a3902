// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Forward progress: the guarantee that a point will be over in bounded time, as a dma_fence needs.
 *
 * Every command but a wait is bounded by the hang budget, and no queue starves. So a point can be
 * guaranteed if it is submitted, and each wait ahead of it is on a point that can be guaranteed
 * too, with no cycle. A search through the rings decides that, across contexts and devices, and on
 * success records up to which point each queue that it visited is guaranteed.
 *
 * A ring can be rewritten after the search, and an imported fence does not say what it depends on.
 * So the search records each wait that it approved, and ahead of a guaranteed point a queue may
 * block on no other: see vdev_progress_may_block().
 */
#include "objects.h"

/* Held for a search. It keeps queues from being freed, and guards their scan state. */
static DEFINE_MUTEX(progress_mutex);

/* The wait that the search found in a ring entry. */
struct vdev_approval {
	u64 timeline; /* its id, or 0 for none */
	u64 point;
};

struct search {
	struct list_head met;
	struct vdev_queue *current_queue;
};

/*
 * The record for ring entry @n. It is written only while that entry is not guaranteed, and the
 * previous entry in the same slot is over.
 */
static struct vdev_approval *approval_of(struct vdev_queue *queue, u64 n)
{
	return &queue->scan.approvals[n & (queue->depth - 1)];
}

/*
 * The search needs @point. Returns 0 if it is known to be bounded, -EDEADLK if it is not, and 1
 * having entered the queue whose ring will tell; or -ENOMEM.
 */
static int require(struct search *search, struct vdev_timeline *timeline, u64 point)
{
	struct vdev_queue *queue = timeline->queue;
	struct vdev_scan *scan;
	u64 tail;

	if (vdev_timeline_reached(timeline, point) ||
	    (timeline->source && point <= timeline->source->bounded))
		return 0;
	if (!queue)
		return -EDEADLK;

	scan = &queue->scan;
	if (list_empty(&scan->node)) {
		list_add(&scan->node, &search->met);
		scan->cursor = max(READ_ONCE(timeline->state.value), timeline->guaranteed);
		scan->open = false;
	}
	if (point <= scan->cursor)
		return 0;

	/* Pairs with the submitter's release, after it wrote the entries. */
	tail = smp_load_acquire(&queue->context->doorbell->tail[queue->index]);
	if (scan->open || point > tail)
		return -EDEADLK;
	/* A tail more than a ring ahead submits nothing, and would make the search long. */
	if (point > queue->depth && !vdev_timeline_reached(timeline, point - queue->depth))
		return -EDEADLK;

	if (!scan->approvals)
		scan->approvals = vdev_host_alloc(queue->depth * sizeof(*scan->approvals));
	if (!scan->approvals)
		return -ENOMEM;

	if (point - scan->cursor > queue->depth)
		scan->cursor = point - queue->depth;
	scan->goal = point;
	scan->caller = search->current_queue;
	scan->open = true;
	search->current_queue = queue;
	return 1;
}

/* What entry @n of the ring waits on, with a reference. NULL if it cannot block. */
static struct vdev_timeline *awaited(struct vdev_queue *queue, u64 n, u64 *point)
{
	struct vaccel_cmd *cmd = &queue->ring[n & (queue->depth - 1)];
	struct vdev_context *context = queue->context;
	struct vdev_timeline *timeline = NULL;

	vdev_lock(&context->lock);
	if (queue->waiter.timeline && queue->waiter_head == n) {
		/* The engine has read it, and the handle may be gone since. */
		timeline = queue->waiter.timeline;
		*point = queue->waiter.point;
	} else if (READ_ONCE(cmd->code) == VACCEL_CMD_WAIT) {
		timeline = vdev_table_find(&context->timelines, READ_ONCE(cmd->sync.timeline));
		*point = READ_ONCE(cmd->sync.point);
	}
	if (timeline)
		vdev_timeline_get(timeline);
	vdev_unlock(&context->lock);
	return timeline;
}

/* Depth first, with the stack threaded through the queues, since chains can be long. */
static int search_from(struct search *search, struct vdev_timeline *timeline, u64 point)
{
	int result = require(search, timeline, point);

	while (result >= 0 && search->current_queue) {
		struct vdev_queue *queue = search->current_queue;
		struct vdev_scan *scan = &queue->scan;

		if (scan->cursor == scan->goal) {
			scan->open = false;
			search->current_queue = scan->caller;
			if (scan->caller)
				scan->caller->scan.cursor++;
			continue;
		}

		result = 0;
		timeline = awaited(queue, scan->cursor, &point);
		*approval_of(queue, scan->cursor) =
			(struct vdev_approval){ timeline ? timeline->id : 0, point };
		if (timeline) {
			/* An entry that is over may have been reused for a later command. */
			if (!vdev_timeline_reached(queue->timeline, scan->cursor + 1))
				result = require(search, timeline, point);
			vdev_timeline_put(timeline);
		}
		if (!result)
			scan->cursor++;
		vdev_host_cond_resched();
	}
	return min(result, 0);
}

/* Guarantee @point, or change nothing and return -EDEADLK or -ENOMEM. */
int vdev_progress_guarantee(struct vdev_timeline *timeline, u64 point)
{
	struct vdev_queue *queue, *next;
	struct search search = {};
	int err;

	INIT_LIST_HEAD(&search.met);
	mutex_lock(&progress_mutex);
	err = search_from(&search, timeline, point);

	list_for_each_entry_safe(queue, next, &search.met, scan.node) {
		list_del_init(&queue->scan.node);
		if (err)
			continue;
		/* Pairs with the acquires in ring.c's read_tail() and vdev_progress_may_block(). */
		smp_store_release(&queue->timeline->guaranteed, queue->scan.cursor);
		/*
		 * The user may never ring the doorbell, and a wait in progress must be rechecked.
		 */
		vdev_sched_kick(queue);
	}
	mutex_unlock(&progress_mutex);
	return err;
}

/* The queue is about to block on its waiter. False if that could break a guarantee. */
bool vdev_progress_may_block(struct vdev_queue *queue)
{
	const struct vdev_approval *approved;

	/* A guarantee made after this load kicks the queue, which then checks again. */
	if (likely(queue->head >= smp_load_acquire(&queue->timeline->guaranteed)))
		return true;
	approved = approval_of(queue, queue->head);
	return approved->timeline == queue->waiter.timeline->id &&
	       approved->point == queue->waiter.point;
}

/* The queue has failed, and is about to be freed. */
void vdev_progress_forget(struct vdev_queue *queue)
{
	mutex_lock(&progress_mutex);
	queue->timeline->queue = NULL;
	mutex_unlock(&progress_mutex);
}
