/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Which engine works on which queue; scheduler.c has the overview. */
#ifndef VDEV_SCHEDULER_H
#define VDEV_SCHEDULER_H

#include "compute/compute.h"
#include "memo.h"
#include "device.h"

/* A working engine consults the scheduler after the first slice that ends this much later. */
#define VDEV_TICK_NS (10 * NSEC_PER_USEC)

enum vdev_queue_state {
	VDEV_QUEUE_IDLE, /* empty, blocked, stalled or failed */
	VDEV_QUEUE_READY,
	VDEV_QUEUE_RUNNING,
	VDEV_QUEUE_RETIRED,
};

/**
 * struct vdev_sched_queue - a queue, to the scheduler
 * @state: also read without the lock.
 * @priority: its level in its context.
 * @node: in that level, while it is ready.
 * @kicked: it was kicked while it ran, so it must not go idle when the turn ends.
 * @engine_count: engines that have a turn on it.
 * @timer: when to kick it, or 0. Set by its leader.
 * @timer_node: among the queues with a timer.
 */
struct vdev_sched_queue {
	enum vdev_queue_state state;
	u32 priority;
	struct list_head node;
	bool kicked;
	u32 engine_count;
	u64 timer;
	struct list_head timer_node;
};

/**
 * struct vdev_sched_context - a context, to the scheduler
 * @node: among the contexts with ready queues.
 * @ready: how many it has.
 * @levels: those queues, by priority, in the order of their arrival.
 * @passed: engine time that went to higher levels while each one waited.
 * @time: engine time that it had while others wanted some. The least goes first.
 * @polled: engines poll its doorbell area.
 */
struct vdev_sched_context {
	struct list_head node;
	u32 ready;
	struct list_head levels[VDEV_PRIORITIES];
	u64 passed[VDEV_PRIORITIES];
	u64 time;
	bool polled;
};

/**
 * struct vdev_scheduler - a device's scheduler
 * @lock: guards all that this header defines, unless it says otherwise.
 * @contexts: those with ready queues.
 * @time: at least that of every context when it was chosen.
 * @poll_until: when the last engine awake may sleep.
 * @idle: engines with no queue.
 * @active: a bit for each engine that is on a queue or polls.
 * @to_wake: a bit for each engine to wake once @lock is dropped.
 * @timers: queues that have one.
 * @preemptions: calls of vdev_sched_preempt() in progress.
 * @stopped: engines must return.
 * @ready: queues. From here on, engines also read without the lock.
 * @asleep: a bit for each engine that sleeps and has not been woken.
 * @timer: the earliest of @timers, or VDEV_FOREVER.
 * @polled_count: of @polled.
 * @polled: contexts whose doorbell areas engines poll, so that they need no RING request.
 */
struct vdev_scheduler {
	struct vdev_lock lock ____cacheline_aligned;
	struct list_head contexts;
	u64 time;
	u64 poll_until;
	u32 idle;
	u64 active;
	u64 to_wake;
	struct list_head timers;
	struct list_head preemptions;
	bool stopped;

	u32 ready ____cacheline_aligned;
	u64 asleep;
	u64 timer;
	u32 polled_count;
	struct vdev_context *polled[VDEV_MAX_CONTEXTS];
};

/**
 * struct vdev_engine - a thread of the device
 * @device: its own.
 * @index: there.
 * @queue: that it is on, or NULL.
 * @preempted: it must end its turn. It reads this without the lock.
 * @wakeup: that it sleeps on.
 * @is_leader: it alone may decode @queue. From here on, all is the thread's own.
 * @queue_idle: @queue has nothing to do.
 * @leaving: it has learnt that its turn is over.
 * @boosted: this turn was given to a level that starved, and is not cut short.
 * @worked: a command has begun or gone on in this turn.
 * @now: the clock's last reading.
 * @next_tick: when to consult the scheduler.
 * @contended_until: when to try polling again, after it cost the engine its CPU.
 * @next_tail_read: when to read a tail again; see vdev_engine_coalesce().
 * @turn_ends: when a queue of equal priority may have the engine.
 * @untimed: commands finished since @now was read.
 * @unbilled: time worked that the queue and the context's counter do not have yet.
 * @uncharged: time worked that the scheduler does not know of yet.
 * @jobs: that it has started.
 * @scratch_job: the id of the job that @scratch was last used for.
 * @scratch: its working memory.
 * @scratch_buffer: holds that.
 * @memos: operations of lists that it has checked and planned.
 */
struct vdev_engine {
	struct vdev_device *device ____cacheline_aligned;
	unsigned int index;
	struct vdev_queue *queue;
	bool preempted;
	struct vdev_wakeup wakeup;

	bool is_leader ____cacheline_aligned;
	bool queue_idle;
	bool leaving;
	bool boosted;
	bool worked;
	u64 now;
	u64 next_tick;
	u64 contended_until;
	u64 next_tail_read;
	u64 turn_ends;
	u32 untimed;
	u64 unbilled;
	u64 uncharged;
	u64 jobs;
	u64 scratch_job;
	struct vdev_scratch scratch;
	struct vdev_buffer *scratch_buffer;
	struct vdev_memos memos;
};

void vdev_sched_init(struct vdev_device *device);
void vdev_sched_stop(struct vdev_device *device);
void vdev_sched_context_init(struct vdev_context *context);
void vdev_sched_context_retire(struct vdev_context *context);
void vdev_sched_queue_init(struct vdev_queue *queue, u32 priority);
void vdev_sched_queue_retire(struct vdev_queue *queue);
void vdev_sched_preempt(struct vdev_device *device, struct vdev_context *context);

/* These never sleep. */
void vdev_sched_ring(struct vdev_context *context);
void vdev_sched_kick(struct vdev_queue *queue);
void vdev_sched_kick_all(struct vdev_context *context);
void vdev_sched_call_helpers(struct vdev_queue *queue, int count);

/* For an engine's own thread. */
bool vdev_sched_next_turn(struct vdev_engine *engine);
bool vdev_sched_tick(struct vdev_engine *engine);

/* Between scheduler.c and doorbell.c. */
void vdev_sched_kick_locked(struct vdev_queue *queue);
void vdev_doorbell_start_polling_locked(struct vdev_context *context);
void vdev_doorbell_stop_polling_locked(struct vdev_context *context);
void vdev_doorbell_check_locked(struct vdev_context *context, u32 index);
void vdev_doorbells_collect_locked(struct vdev_scheduler *sched);
bool vdev_doorbells_rung(struct vdev_scheduler *sched);

#endif
