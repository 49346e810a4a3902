// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Engines are few and queues many. An engine takes a turn on one queue: it runs that queue's
 * commands until the scheduler ends the turn. It asks at each tick, between slices. A queue that is
 * empty or blocked holds no engine.
 *
 * Of the contexts with ready queues, the one that has had the least engine time goes first. Within
 * it the highest priority does, except that a level which has been passed over for STARVE_NS gets a
 * turn. Equals alternate every TURN_NS. An engine helps with another's job only while no queue is
 * ready, since independent work needs no hand-offs.
 *
 * Waking a thread costs more than a short command does. So a queue that becomes ready wakes an
 * engine only if all are asleep; otherwise one that is awake takes it, or wakes another at its next
 * tick. Only the last engine awake polls, which leaves a CPU to the submitter.
 */
#include "objects.h"

#define TURN_NS NSEC_PER_MSEC
#define STARVE_NS (16 * TURN_NS)
/* A context that was idle starts at most this far behind the others, and so goes first. */
#define CREDIT_NS (2 * TURN_NS)
/* A polling engine yields this often. A submitter on another CPU would have submitted by then. */
#define POLL_YIELD_NS (3 * NSEC_PER_USEC)

/* A caller of vdev_sched_preempt(), and the engines that it waits for. */
struct preemption {
	struct list_head node;
	u64 engines; /* that have not ended their turns yet */
	struct completion done;
};

/* The queue that an engine has just emptied, which is the likeliest to get more. */
struct hint {
	struct vdev_context *context; /* or NULL */
	u32 index;
	u64 tail;
	const struct vaccel_cmd *entry; /* only ever prefetched */
};

static u64 all_engines(const struct vdev_device *device)
{
	return U64_MAX >> (64 - device->config.engines);
}

static void sched_unlock(struct vdev_device *device) __releases(&device->sched.lock.lock)
{
	u64 engines = device->sched.to_wake;

	device->sched.to_wake = 0;
	vdev_unlock(&device->sched.lock);
	for (; engines; engines &= engines - 1)
		vdev_host_wake(&device->engines[__ffs64(engines)].wakeup);
}

static void wake_locked(struct vdev_scheduler *sched, int count)
{
	for (; count > 0 && sched->asleep; count--) {
		u64 engine = BIT_ULL(__ffs64(sched->asleep));

		WRITE_ONCE(sched->asleep, sched->asleep & ~engine);
		sched->to_wake |= engine;
	}
}

static void keep_one_awake_locked(struct vdev_device *device)
{
	if (device->sched.asleep == all_engines(device))
		wake_locked(&device->sched, 1);
}

static void enqueue(struct vdev_scheduler *sched, struct vdev_queue *queue)
{
	struct vdev_sched_context *context = &queue->context->sched;

	WRITE_ONCE(queue->sched.state, VDEV_QUEUE_READY);
	list_add_tail(&queue->sched.node, &context->levels[queue->sched.priority]);
	if (!context->ready++) {
		if (context->time + CREDIT_NS < sched->time)
			context->time = sched->time - CREDIT_NS;
		list_add_tail(&context->node, &sched->contexts);
	}
	WRITE_ONCE(sched->ready, sched->ready + 1);
}

static void dequeue(struct vdev_scheduler *sched, struct vdev_queue *queue)
{
	struct vdev_sched_context *context = &queue->context->sched;

	list_del(&queue->sched.node);
	if (!--context->ready)
		list_del(&context->node);
	WRITE_ONCE(sched->ready, sched->ready - 1);
}

void vdev_sched_kick_locked(struct vdev_queue *queue)
{
	struct vdev_device *device = queue->context->device;

	vdev_assert_held(&device->sched.lock);
	if (queue->sched.state == VDEV_QUEUE_RUNNING) {
		queue->sched.kicked = true;
	} else if (queue->sched.state == VDEV_QUEUE_IDLE) {
		enqueue(&device->sched, queue);
		keep_one_awake_locked(device);
	}
}

/* Have an engine step @queue, from now on. It is harmless if there is nothing to do. */
void vdev_sched_kick(struct vdev_queue *queue)
{
	struct vdev_device *device = queue->context->device;

	vdev_lock(&device->sched.lock);
	vdev_sched_kick_locked(queue);
	sched_unlock(device);
}

/* Kick every queue of an unplugged context, and stop polling its doorbell. */
void vdev_sched_kick_all(struct vdev_context *context)
{
	struct vdev_slot *slot;

	vdev_lock(&context->device->sched.lock);
	vdev_doorbell_stop_polling_locked(context);
	vdev_table_for_each(slot, &context->queues)
		vdev_sched_kick_locked(slot->object);
	sched_unlock(context->device);
}

void vdev_sched_ring(struct vdev_context *context)
{
	vdev_lock(&context->device->sched.lock);
	vdev_doorbell_start_polling_locked(context);
	keep_one_awake_locked(context->device);
	sched_unlock(context->device);
}

/* The queue's job has tiles for @count engines in all: wake those that it lacks. */
void vdev_sched_call_helpers(struct vdev_queue *queue, int count)
{
	struct vdev_device *device = queue->context->device;
	struct vdev_scheduler *sched = &device->sched;

	if (!READ_ONCE(sched->asleep))
		return;
	vdev_lock(&sched->lock);
	wake_locked(sched, count - (int)queue->sched.engine_count);
	sched_unlock(device);
}

static void expire_timers(struct vdev_scheduler *sched, u64 now)
{
	struct vdev_queue *queue, *next;
	u64 earliest = VDEV_FOREVER;

	if (now < sched->timer)
		return;
	list_for_each_entry_safe(queue, next, &sched->timers, sched.timer_node) {
		if (queue->sched.timer <= now) {
			list_del_init(&queue->sched.timer_node);
			vdev_sched_kick_locked(queue);
		} else {
			earliest = min(earliest, queue->sched.timer);
		}
	}
	WRITE_ONCE(sched->timer, earliest);
}

/* Time counts against a context, and for the levels that it passed over, only under contention. */
static void charge(struct vdev_scheduler *sched, struct vdev_engine *engine)
{
	struct vdev_sched_context *context = &engine->queue->context->sched;

	if (sched->ready) {
		context->time += engine->uncharged;
		/* Advance the base too, or a series of new contexts could starve an old one. */
		sched->time += engine->uncharged / 16;
		for (u32 level = 0; level < engine->queue->sched.priority; level++)
			if (!list_empty(&context->levels[level]))
				context->passed[level] += engine->uncharged;
	}
	engine->uncharged = 0;
}

static struct vdev_sched_context *least_served(struct vdev_scheduler *sched)
{
	struct vdev_sched_context *context, *best = NULL;

	list_for_each_entry(context, &sched->contexts, node)
		if (!best || context->time < best->time)
			best = context;
	return best;
}

static bool starved(const struct vdev_sched_context *context, u32 level)
{
	return context->passed[level] >= STARVE_NS && !list_empty(&context->levels[level]);
}

/* Of a context with ready queues: the lowest level that starves, else the highest with a queue. */
static u32 next_level(const struct vdev_sched_context *context)
{
	u32 best = 0;

	for (u32 level = 0; level < VDEV_PRIORITIES; level++) {
		if (starved(context, level))
			return level;
		if (!list_empty(&context->levels[level]))
			best = level;
	}
	return best;
}

static void begin_turn(struct vdev_engine *engine, struct vdev_queue *queue, bool is_leader)
{
	struct vdev_scheduler *sched = &engine->device->sched;

	queue->sched.engine_count++;
	sched->idle--;
	sched->active |= BIT_ULL(engine->index);
	engine->queue = queue;
	engine->is_leader = is_leader;
	engine->queue_idle = false;
	engine->leaving = false;
	engine->worked = false;
	engine->turn_ends = engine->now + TURN_NS;
}

static bool take_ready_queue(struct vdev_engine *engine)
{
	struct vdev_scheduler *sched = &engine->device->sched;
	struct vdev_sched_context *context = least_served(sched);
	struct vdev_queue *queue;
	u32 level;

	if (!context)
		return false;
	level = next_level(context);
	engine->boosted = starved(context, level);
	context->passed[level] = 0;
	sched->time = max(sched->time, context->time);

	queue = list_first_entry(&context->levels[level], struct vdev_queue, sched.node);
	dequeue(sched, queue);
	list_del_init(&queue->sched.timer_node);
	WRITE_ONCE(queue->sched.state, VDEV_QUEUE_RUNNING);
	queue->sched.kicked = false;
	vdev_doorbell_start_polling_locked(queue->context);
	begin_turn(engine, queue, true);
	return true;
}

/* Help the job that has the fewest engines, among those with tiles to spare. */
static bool join_job(struct vdev_engine *engine)
{
	struct vdev_device *device = engine->device;
	struct vdev_queue *best = NULL;

	for (u64 active = device->sched.active; active; active &= active - 1) {
		struct vdev_queue *queue = device->engines[__ffs64(active)].queue;

		if (queue && queue->sched.state == VDEV_QUEUE_RUNNING &&
		    vdev_job_wants_help(queue) &&
		    (!best || queue->sched.engine_count < best->sched.engine_count))
			best = queue;
	}
	if (!best)
		return false;
	engine->boosted = false;
	begin_turn(engine, best, false);
	return true;
}

static void end_turn(struct vdev_engine *engine, struct hint *hint)
{
	struct vdev_device *device = engine->device;
	struct vdev_scheduler *sched = &device->sched;
	struct vdev_queue *queue = engine->queue;

	charge(sched, engine);
	if (engine->worked)
		sched->poll_until = engine->now + device->config.poll_us * NSEC_PER_USEC;
	engine->queue = NULL;
	queue->sched.engine_count--;
	sched->idle++;
	if (!engine->is_leader || queue->sched.state == VDEV_QUEUE_RETIRED)
		return;

	if (!engine->queue_idle || queue->sched.kicked) {
		enqueue(sched, queue);
		return;
	}
	WRITE_ONCE(queue->sched.state, VDEV_QUEUE_IDLE);
	if (queue->sched.timer) {
		list_add_tail(&queue->sched.timer_node, &sched->timers);
		WRITE_ONCE(sched->timer, min(sched->timer, queue->sched.timer));
	} else if (queue->head == queue->tail && !queue->status.error) {
		*hint = (struct hint){ queue->context, queue->index, queue->tail,
				       &queue->ring[queue->tail & (queue->depth - 1)] };
	}
}

/* The engine no longer refers to any queue or context: tell callers of vdev_sched_preempt(). */
static void acknowledge_preemption(struct vdev_engine *engine, struct hint *hint)
{
	struct vdev_scheduler *sched = &engine->device->sched;
	struct preemption *preemption, *next;

	sched->active &= ~BIT_ULL(engine->index);
	if (!engine->preempted)
		return;
	WRITE_ONCE(engine->preempted, false);
	hint->context = NULL;
	list_for_each_entry_safe(preemption, next, &sched->preemptions, node) {
		preemption->engines &= ~BIT_ULL(engine->index);
		if (!preemption->engines) {
			list_del(&preemption->node);
			complete(&preemption->done);
		}
	}
}

static void poll_for_work(struct vdev_engine *engine, const struct hint *hint, u64 until)
{
	struct vdev_scheduler *sched = &engine->device->sched;
	u64 next_yield = engine->now + POLL_YIELD_NS;

	vdev_host_cond_resched();
	engine->now = vdev_host_now();
	do {
		if (hint->context) {
			/*
			 * A submitter stores the tail before the doorbell bits, so this shows
			 * first.
			 */
			prefetch(hint->entry);
			if (READ_ONCE(hint->context->doorbell->tail[hint->index]) != hint->tail)
				return;
		}
		if (vdev_doorbells_rung(sched) || READ_ONCE(sched->ready) ||
		    READ_ONCE(engine->preempted))
			return;
	} while (vdev_engine_spin(engine, &next_yield, POLL_YIELD_NS) && engine->now < until);
}

/* Poll or sleep. Drops the lock meanwhile. */
static void wait_for_work(struct vdev_engine *engine, struct hint *hint)
{
	struct vdev_device *device = engine->device;
	struct vdev_scheduler *sched = &device->sched;
	u64 self = BIT_ULL(engine->index);
	bool last = (sched->asleep | self) == all_engines(device);
	u64 until = min(sched->poll_until, sched->timer);

	if (last && engine->now < until && engine->now >= engine->contended_until) {
		sched->active |= self;
		sched_unlock(device);
		poll_for_work(engine, hint, until);
		vdev_lock(&sched->lock);
		return;
	}

	while (last && sched->polled_count)
		vdev_doorbell_stop_polling_locked(sched->polled[sched->polled_count - 1]);
	if (sched->ready)
		return;

	hint->context = NULL;
	until = sched->timer;
	WRITE_ONCE(sched->asleep, sched->asleep | self);
	sched_unlock(device);
	vdev_host_sleep(&engine->wakeup, until);
	engine->now = vdev_host_now();
	vdev_lock(&sched->lock);
	WRITE_ONCE(sched->asleep, sched->asleep & ~self);
}

/* End the engine's turn, if it has one, and wait for the next. False once the device is stopped. */
bool vdev_sched_next_turn(struct vdev_engine *engine)
{
	struct vdev_scheduler *sched = &engine->device->sched;
	struct hint hint = {};

	vdev_lock(&sched->lock);
	if (engine->queue)
		end_turn(engine, &hint);
	else
		WRITE_ONCE(sched->asleep, sched->asleep & ~BIT_ULL(engine->index));

	for (;;) {
		acknowledge_preemption(engine, &hint);
		if (sched->stopped)
			break;
		if (!sched->ready)
			vdev_doorbells_collect_locked(sched);
		expire_timers(sched, engine->now);
		if (take_ready_queue(engine) || join_job(engine))
			break;

		wait_for_work(engine, &hint);
		engine->next_tick = max(engine->next_tick, engine->now + VDEV_TICK_NS / 2);
		if (hint.context && !engine->preempted)
			vdev_doorbell_check_locked(hint.context, hint.index);
	}
	sched_unlock(engine->device);
	return engine->queue;
}

/* Called when more queues are ready than engines are idle: whether this engine should switch. */
static bool must_end_turn(struct vdev_scheduler *sched, struct vdev_engine *engine)
{
	struct vdev_queue *queue = engine->queue;
	struct vdev_sched_context *context = &queue->context->sched;

	if (queue->sched.engine_count > 1 || engine->now >= engine->turn_ends)
		return true;
	if (least_served(sched)->time + TURN_NS < context->time)
		return true;
	for (u32 level = queue->sched.priority + 1; level < VDEV_PRIORITIES; level++)
		if (!list_empty(&context->levels[level]))
			return !engine->boosted;
	return false;
}

/* A working engine's tick: collect new submissions. Returns whether its turn may go on. */
bool vdev_sched_tick(struct vdev_engine *engine)
{
	struct vdev_device *device = engine->device;
	struct vdev_scheduler *sched = &device->sched;
	bool go_on;

	if (!READ_ONCE(sched->ready) && engine->now < READ_ONCE(sched->timer) &&
	    !vdev_doorbells_rung(sched)) {
		engine->uncharged = 0;
		return true;
	}

	vdev_lock(&sched->lock);
	vdev_doorbells_collect_locked(sched);
	expire_timers(sched, engine->now);
	charge(sched, engine);
	/* Idle engines that are awake are on their way already. */
	wake_locked(sched, (int)sched->ready - (int)(sched->idle - hweight64(sched->asleep)));
	go_on = sched->ready <= sched->idle || !must_end_turn(sched, engine);
	sched_unlock(device);
	return go_on;
}

/*
 * Wait until each engine that is now on a queue of @context has ended its turn; with no context,
 * each that is on any queue or polls. That takes one slice.
 */
void vdev_sched_preempt(struct vdev_device *device, struct vdev_context *context)
{
	struct vdev_scheduler *sched = &device->sched;
	struct preemption preemption = {};

	vdev_lock(&sched->lock);
	for (u64 active = sched->active; active; active &= active - 1) {
		struct vdev_engine *engine = &device->engines[__ffs64(active)];

		if (!context || (engine->queue && engine->queue->context == context)) {
			WRITE_ONCE(engine->preempted, true);
			preemption.engines |= BIT_ULL(engine->index);
		}
	}
	if (!preemption.engines) {
		vdev_unlock(&sched->lock);
		return;
	}
	init_completion(&preemption.done);
	list_add_tail(&preemption.node, &sched->preemptions);
	vdev_unlock(&sched->lock);
	wait_for_completion(&preemption.done);
}

void vdev_sched_queue_init(struct vdev_queue *queue, u32 priority)
{
	queue->sched.priority = priority;
	INIT_LIST_HEAD(&queue->sched.timer_node);
}

static void retire_locked(struct vdev_scheduler *sched, struct vdev_queue *queue)
{
	if (queue->sched.state == VDEV_QUEUE_READY)
		dequeue(sched, queue);
	list_del_init(&queue->sched.timer_node);
	WRITE_ONCE(queue->sched.state, VDEV_QUEUE_RETIRED);
}

/* Once this returns, no engine has @queue or will take it. */
void vdev_sched_queue_retire(struct vdev_queue *queue)
{
	struct vdev_device *device = queue->context->device;
	bool in_use;

	vdev_lock(&device->sched.lock);
	retire_locked(&device->sched, queue);
	in_use = queue->sched.engine_count;
	vdev_unlock(&device->sched.lock);
	if (in_use)
		vdev_sched_preempt(device, queue->context);
}

void vdev_sched_context_init(struct vdev_context *context)
{
	for (u32 level = 0; level < VDEV_PRIORITIES; level++)
		INIT_LIST_HEAD(&context->sched.levels[level]);
	context->doorbell->need_wakeup = 1;
}

/* Once this returns, no engine uses @context, its queues or its doorbell area. */
void vdev_sched_context_retire(struct vdev_context *context)
{
	struct vdev_device *device = context->device;
	struct vdev_slot *slot;

	vdev_lock(&device->sched.lock);
	vdev_table_for_each(slot, &context->queues)
		retire_locked(&device->sched, slot->object);
	vdev_doorbell_stop_polling_locked(context);
	vdev_unlock(&device->sched.lock);
	vdev_sched_preempt(device, NULL);
}

void vdev_sched_init(struct vdev_device *device)
{
	struct vdev_scheduler *sched = &device->sched;

	vdev_lock_init(&sched->lock);
	INIT_LIST_HEAD(&sched->contexts);
	INIT_LIST_HEAD(&sched->timers);
	INIT_LIST_HEAD(&sched->preemptions);
	sched->timer = VDEV_FOREVER;
	sched->idle = device->config.engines;
	sched->asleep = all_engines(device);
}

/* Once this returns, every context is gone and no engine will run anything. */
void vdev_sched_stop(struct vdev_device *device)
{
	struct vdev_context *context;

	vdev_lock(&device->sched.lock);
	device->sched.stopped = true;
	list_for_each_entry(context, &device->contexts, node) {
		WRITE_ONCE(context->gone, true);
		vdev_doorbell_stop_polling_locked(context);
	}
	wake_locked(&device->sched, VDEV_MAX_ENGINES);
	sched_unlock(device);
	vdev_sched_preempt(device, NULL);
}
