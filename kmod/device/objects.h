/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The device's objects, and the calls between its files.
 *
 * Locks, outermost first. The first two are mutexes, which no engine takes.
 *
 *	vdev_context.mutex
 *	the progress mutex		progress.c
 *	vdev_context.lock or vdev_device.timelines_lock
 *	vdev_timeline.lock
 *	vdev_scheduler.lock or vdev_device.fired_lock
 *
 * Engines hold no reference on queues, contexts or bindings. Whoever removes one first makes it
 * unreachable, and then preempts the engines that may still see it: vdev_sched_preempt().
 */
#ifndef VDEV_OBJECTS_H
#define VDEV_OBJECTS_H

#include "host.h"
#include "job.h"
#include "scheduler.h"
#include "space.h"
#include "table.h"

/**
 * struct vdev_counters - the part of &struct vaccel_usage that only grows
 * @commands: ring entries completed.
 * @busy_ns: engine time.
 * @interrupts: raised by those commands.
 * @faults: queues that failed.
 */
struct vdev_counters {
	atomic64_t commands;
	atomic64_t busy_ns;
	atomic64_t interrupts;
	atomic64_t faults;
};

/**
 * struct vdev_device - one device
 * @config: as it was given.
 * @refs: the creator, contexts and timelines.
 * @hang_ns: one command's budget.
 * @memory: bytes charged.
 * @interrupts: raised, by commands or by the host's signals.
 * @contexts: the open ones. Under the scheduler's lock, like the next three.
 * @context_count: how many.
 * @last_context_id: the newest one's.
 * @closed: the counters of the contexts that are closed.
 * @timelines_lock: guards @timelines.
 * @timelines: all that were made here, for an unplug to fail.
 * @fired_lock: guards @fired.
 * @fired: waiters whose points are over, on their way to the interrupt handler.
 * @sched: the scheduler.
 * @engines: one for each thread.
 */
struct vdev_device {
	struct vdev_config config;
	refcount_t refs;
	u64 hang_ns;
	atomic64_t memory;
	atomic64_t interrupts;

	struct list_head contexts;
	u32 context_count;
	u64 last_context_id;
	struct vaccel_usage closed;

	struct vdev_lock timelines_lock;
	struct list_head timelines;
	struct vdev_lock fired_lock;
	struct list_head fired;

	struct vdev_scheduler sched;
	struct vdev_engine engines[];
};

/* An injected fault, planned for a later command. */
struct vdev_injection {
	u64 countdown; /* 0 when none is planned */
	u32 delay_ms;
};

/**
 * struct vdev_context - an address space, and the objects that its user made
 * @device: with a reference.
 * @id: for traces, and to mark the timelines that it made.
 * @refs: its user, notifiers and charged buffers. Only @memory and @notifiers outlast a close.
 * @node: in the device's list.
 * @gone: the device is unplugged, at least for this context.
 * @doorbell: shared with the user.
 * @doorbell_buffer: holds it.
 * @mutex: held by whoever changes a table or the address space.
 * @lock: guards what follows, up to @injections, against engines and the interrupt.
 * @space: the bindings.
 * @buffers: handles.
 * @timelines: handles.
 * @notifiers: the pending ones.
 * @notifier_count: those, and the ones that are being made.
 * @injecting: one of @injections is planned.
 * @injections: by &enum vaccel_inject_kind.
 * @queues: under the scheduler's lock. Look a handle up with vdev_queue_find().
 * @sched: the scheduler's state for it.
 * @memory: bytes charged.
 * @counters: for usage.
 */
struct vdev_context {
	struct vdev_device *device;
	u64 id;
	refcount_t refs;
	struct list_head node;
	bool gone;
	struct vaccel_doorbell *doorbell;
	struct vdev_buffer *doorbell_buffer;
	struct mutex mutex;

	struct vdev_lock lock ____cacheline_aligned;
	struct vdev_space space;
	struct vdev_table buffers;
	struct vdev_table timelines;
	struct list_head notifiers;
	u32 notifier_count;
	bool injecting;
	struct vdev_injection injections[VACCEL_INJECT_UNPLUG + 1];

	struct vdev_table queues;
	struct vdev_sched_context sched;
	atomic64_t memory;
	struct vdev_counters counters ____cacheline_aligned;
};

/**
 * struct vdev_timeline - a value that only grows, and may fail
 * @lock: guards @state and @waiters. @state may also be read as its mapping is.
 * @state: the authoritative copy.
 * @shown: the copy that users map, which is never read back.
 * @waiters: in the order of their points.
 * @refs: handles, its queue, and those who wait on it.
 * @device: whose interrupt tells its waiters, with a reference.
 * @id: unique among the timelines of all devices, from 1.
 * @creator: the id of the context that made it.
 * @signaller: the one handle there that can signal it, if it is a user timeline; else 0.
 * @source: for a foreign timeline.
 * @buffer: holds @shown.
 * @node: in the device's list.
 * @cleanup: frees it.
 * @queue: that advances it, or NULL. Under the progress mutex.
 * @guaranteed: points up to this one must be over in bounded time. Changed under that mutex.
 */
struct vdev_timeline {
	struct vdev_lock lock ____cacheline_aligned;
	struct vaccel_timeline_state state;
	struct vaccel_timeline_state *shown;
	struct list_head waiters;
	refcount_t refs;
	struct vdev_device *device;
	u64 id;
	u64 creator;
	u32 signaller;
	struct vdev_source *source;
	struct vdev_buffer *buffer;
	struct list_head node;
	struct vdev_deferred cleanup;

	struct vdev_queue *queue;
	u64 guaranteed;
};

enum vdev_waiter_kind {
	VDEV_WAITER_QUEUE,
	VDEV_WAITER_SLEEPER,
	VDEV_WAITER_NOTIFIER,
};

/**
 * struct vdev_frame - a command in progress
 * @cmd: the private, checked copy.
 * @active: it has begun and not ended.
 * @start_ns: for its profile, like the next two.
 * @spent_before: the queue's engine time when it began.
 * @engines: that worked on it.
 */
struct vdev_frame {
	struct vaccel_cmd cmd;
	bool active;
	u64 start_ns;
	u64 spent_before;
	u64 engines;
};

/**
 * struct vdev_scan - a queue's state in progress.c's search; under the progress mutex
 * @node: among the queues that the search has met.
 * @cursor: the entries before this one depend on nothing indefinite.
 * @goal: where @cursor must get.
 * @caller: the queue whose wait led here.
 * @open: the search is inside this queue.
 * @approvals: one for each ring entry, from the first search on. Engines read the guaranteed ones.
 */
struct vdev_scan {
	struct list_head node;
	u64 cursor;
	u64 goal;
	struct vdev_queue *caller;
	bool open;
	struct vdev_approval *approvals;
};

/**
 * struct vdev_queue - a ring of commands
 * @context: its owner.
 * @index: its handle, and its place in the doorbell area.
 * @depth: of @ring.
 * @ring: shared with the user.
 * @ring_buffer: holds it.
 * @timeline: that it advances, with a reference.
 * @sched: the scheduler's state for it.
 * @scan: see progress.c.
 * @head: commands completed. From here to @status, all belongs to the queue's leader.
 * @tail: commands submitted, as last read and checked.
 * @entry: the ring entry in progress.
 * @listed: the command in progress of the list that @entry calls.
 * @list_index: how many commands of that list are over.
 * @waiter: the point of the latest wait, with a reference. Changed under the context's lock.
 * @waiter_head: the entry that the wait is.
 * @blocked: @waiter was added to its timeline for that wait.
 * @released: the timeline has let go of @waiter since. Set under that timeline's lock.
 * @injected: the &enum vaccel_inject_kind that was triggered on @entry.
 * @injected_ms: its delay.
 * @translations: recent bindings.
 * @status: why it failed. Final once the timeline shows the failure.
 * @spent: engine time that @entry has had.
 * @job: the tiles of the command in progress, if it is a long one.
 * @shares: @job's, one for each engine.
 */
struct vdev_queue {
	struct vdev_context *context;
	u32 index;
	u32 depth;
	struct vaccel_cmd *ring;
	struct vdev_buffer *ring_buffer;
	struct vdev_timeline *timeline;
	struct vdev_sched_queue sched;
	struct vdev_scan scan;

	u64 head ____cacheline_aligned;
	u64 tail;
	struct vdev_frame entry;
	struct vdev_frame listed;
	u32 list_index;
	struct vdev_waiter waiter;
	u64 waiter_head;
	bool blocked;
	bool released;
	u32 injected;
	u32 injected_ms;
	struct vdev_translations translations;
	struct vaccel_queue_status status;

	atomic64_t spent ____cacheline_aligned;
	struct vdev_job job;
	struct vdev_share shares[];
};

/* What a mapping shows: its offset is this, a handle, and zeros for the largest page. */
enum vdev_map_kind {
	VDEV_MAP_DOORBELL,
	VDEV_MAP_BUFFER,
	VDEV_MAP_RING,
	VDEV_MAP_STATE,
};

#define VDEV_MAP_HANDLE_SHIFT 16
#define VDEV_MAP_KIND_SHIFT 48

static inline u64 vdev_map_offset(enum vdev_map_kind kind, u32 handle)
{
	return (u64)kind << VDEV_MAP_KIND_SHIFT | (u64)handle << VDEV_MAP_HANDLE_SHIFT;
}

/* context.c */
void vdev_context_put(struct vdev_context *context);
void vdev_context_add_usage(struct vdev_context *context, struct vaccel_usage *usage);
void vdev_inject(struct vdev_context *context, const struct vaccel_inject *inject);
u32 vdev_inject_trigger(struct vdev_context *context, u32 *delay_ms);

/* buffer.c */
int vdev_buffer_create(struct vdev_context *context, struct vaccel_buffer_create *create);
int vdev_buffer_destroy(struct vdev_context *context, u32 handle);

/* timeline.c */
u64 vdev_timeline_publish_locked(struct vdev_context *context, struct vdev_timeline *timeline,
				 u32 handle);
int vdev_timeline_create(struct vdev_context *context, struct vaccel_timeline *create);
int vdev_timeline_destroy(struct vdev_context *context, u32 handle);
void vdev_timeline_advance(struct vdev_timeline *timeline, u64 point, int error,
			   struct vdev_context *by);
int vdev_timeline_signal_user(struct vdev_context *context, u32 handle, u64 point, int error);
bool vdev_timeline_reached(struct vdev_timeline *timeline, u64 point);
void vdev_timelines_stop(struct vdev_device *device);
void vdev_timelines_unplug(struct vdev_context *context);

/* Whether @point is over; if so, *@error says how it went. */
static inline bool vdev_timeline_over(struct vdev_timeline *timeline, u64 point, int *error)
{
	u64 failed_point;

	/* Pairs with the release in timeline.c's show(). */
	if (smp_load_acquire(&timeline->state.value) < point)
		return false;
	failed_point = READ_ONCE(timeline->state.failed_point);
	*error = failed_point && point >= failed_point ? READ_ONCE(timeline->state.error) : 0;
	return true;
}

/* waiter.c */
void vdev_waiter_init(struct vdev_waiter *waiter, enum vdev_waiter_kind kind,
		      struct vdev_timeline *timeline, u64 point);
bool vdev_waiter_add(struct vdev_waiter *waiter);
bool vdev_waiter_cancel(struct vdev_waiter *waiter);
bool vdev_waiters_release_locked(struct vdev_timeline *timeline);
void vdev_notifiers_cancel(struct vdev_context *context);

/* progress.c */
int vdev_progress_guarantee(struct vdev_timeline *timeline, u64 point);
bool vdev_progress_may_block(struct vdev_queue *queue);
void vdev_progress_forget(struct vdev_queue *queue);

/* queue.c */
#define VDEV_GONE_TEXT "the device is gone"

/* The queue that a program calls @index, or NULL. Locked as for vdev_table_find(). */
struct vdev_queue *vdev_queue_find(const struct vdev_context *context, u32 index);
int vdev_queue_create(struct vdev_context *context, struct vaccel_queue_create *create);
int vdev_queue_destroy(struct vdev_context *context, u32 handle);
void vdev_queue_unblock(struct vdev_queue *queue);
void vdev_queue_free_locked(struct vdev_queue *queue);
int vdev_queue_status(struct vdev_context *context, struct vaccel_queue_status *status);
__printf(4, 5) __cold
	int vdev_queue_fail(struct vdev_queue *queue, int error, u64 addr, const char *format, ...);
__printf(3, 4) __cold
	void vdev_queue_abandon(struct vdev_queue *queue, int error, const char *format, ...);

/* Whether the command in progress must be ended, and its queue failed. */
static inline bool vdev_queue_must_abort(struct vdev_queue *queue)
{
	return READ_ONCE(queue->context->gone) ||
	       (u64)atomic64_read(&queue->spent) > queue->context->device->hang_ns;
}

/* command.c */

enum vdev_command_state {
	VDEV_COMMAND_DONE,
	VDEV_COMMAND_JOB, /* the queue's job describes it */
	VDEV_COMMAND_LATER, /* a wait or a call, which the ring's steps carry on */
};

int vdev_command_begin(struct vdev_engine *engine, struct vdev_queue *queue,
		       const struct vaccel_cmd *cmd);
int vdev_command_fetch_listed(struct vdev_queue *queue, struct vaccel_cmd *cmd);
int vdev_command_check_bindings(struct vdev_queue *queue);
int vdev_command_write_profile(struct vdev_queue *queue, const struct vaccel_cmd *cmd,
			       const struct vaccel_profile *profile);
const char *vdev_command_name(const struct vdev_queue *queue);

/* ring.c */

enum vdev_step {
	VDEV_STEP_MADE, /* something was done; step again */
	VDEV_STEP_JOB, /* the queue's job needs work first */
	VDEV_STEP_IDLE, /* nothing can be done until the queue is kicked */
};

enum vdev_step vdev_ring_step(struct vdev_engine *engine, struct vdev_queue *queue);

/* engine.c */
void vdev_engine_account(struct vdev_engine *engine);
void vdev_engine_bill(struct vdev_engine *engine);
void vdev_engine_coalesce(struct vdev_engine *engine);
bool vdev_engine_spin(struct vdev_engine *engine, u64 *next_yield, u64 period);
bool vdev_engine_may_continue(struct vdev_engine *engine);

#endif
