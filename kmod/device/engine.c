// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* An engine's thread: it takes turns on queues, and accounts for the time that it works. */
#include "objects.h"

/* How long a helper spins for the queue's next shared job, and how often it offers its CPU. */
#define JOB_WAIT_NS NSEC_PER_MSEC
#define JOB_WAIT_YIELD_NS (25 * NSEC_PER_USEC)
/* A yield this long means that another busy thread shares the CPU. Polling then backs off. */
#define CONTENDED_NS (500 * NSEC_PER_USEC)
#define CONTENDED_BACKOFF_NS (20 * NSEC_PER_MSEC)

/* Read the clock, and count the time since the last reading as work. */
void vdev_engine_account(struct vdev_engine *engine)
{
	u64 now = vdev_host_now();
	/* A thread that was stopped or suspended for a while must not look like a hang. */
	u64 worked = min(now - engine->now, engine->device->hang_ns / 8);

	engine->now = now;
	engine->unbilled += worked;
	engine->uncharged += worked;
	engine->untimed = 0;
	engine->worked = true;
}

/*
 * Add the time worked to the command and the context. Engines share those counters, so this is not
 * done for every slice.
 */
void vdev_engine_bill(struct vdev_engine *engine)
{
	atomic64_add(engine->unbilled, &engine->queue->spent);
	atomic64_add(engine->unbilled, &engine->queue->context->counters.busy_ns);
	engine->unbilled = 0;
}

static void tick(struct vdev_engine *engine)
{
	if (engine->unbilled)
		vdev_engine_bill(engine);
	if (!vdev_sched_tick(engine) || vdev_queue_must_abort(engine->queue))
		engine->leaving = true;
	vdev_host_cond_resched();
	engine->now = vdev_host_now();
	engine->next_tick = engine->now + VDEV_TICK_NS;
}

/* Between slices and between commands: whether the turn goes on. */
bool vdev_engine_may_continue(struct vdev_engine *engine)
{
	if (READ_ONCE(engine->preempted))
		engine->leaving = true;
	else if (engine->now >= engine->next_tick)
		tick(engine);
	return !engine->leaving;
}

/*
 * Delay the next read of a tail. An engine that consumes each entry as soon as it is written takes
 * several cache lines from the submitter each time, which slows both. So one that last found
 * several entries, and has no other queue, lets more gather. A lone command is never delayed.
 */
void vdev_engine_coalesce(struct vdev_engine *engine)
{
	while (engine->now < engine->next_tail_read && !READ_ONCE(engine->device->sched.ready)) {
		cpu_relax();
		engine->now = vdev_host_now();
	}
}

/*
 * One iteration of a spin. The thread that the engine waits for may need this CPU, so the engine
 * yields every @period. But an unrelated busy thread would then keep the CPU for a whole time
 * slice, and Linux preempts it only for a thread that wakes from sleep. So after a long yield this
 * returns false, and the engine sleeps instead of polling for a while.
 */
bool vdev_engine_spin(struct vdev_engine *engine, u64 *next_yield, u64 period)
{
	u64 before = engine->now;
	bool yield = before >= *next_yield;

	if (yield)
		vdev_host_yield();
	else
		cpu_relax();
	engine->now = vdev_host_now();
	if (!yield)
		return true;

	*next_yield = engine->now + period;
	if (engine->now - before < CONTENDED_NS)
		return true;
	engine->contended_until = engine->now + CONTENDED_BACKOFF_NS;
	return false;
}

/*
 * A helper spins until the queue's leader opens another shared job; *@seen counts those so far.
 * Returns true after joining that job, and false if the turn is over.
 */
static bool wait_for_job(struct vdev_engine *engine, struct vdev_queue *queue, u64 *seen)
{
	u64 until = engine->now + (engine->device->config.poll_us ? JOB_WAIT_NS : 0);
	u64 next_yield = engine->now + JOB_WAIT_YIELD_NS;

	while (READ_ONCE(queue->sched.state) == VDEV_QUEUE_RUNNING) {
		/* Pairs with vdev_job_open(). */
		u64 offers = smp_load_acquire(&queue->job.offers);

		if (offers != *seen) {
			*seen = offers;
			if (vdev_job_join(queue))
				return true;
		}
		if (engine->now >= until || READ_ONCE(engine->device->sched.ready) ||
		    !vdev_engine_may_continue(engine))
			break;
		vdev_engine_spin(engine, &next_yield, JOB_WAIT_YIELD_NS);
	}
	return false;
}

static void take_turn(struct vdev_engine *engine, struct vdev_queue *queue)
{
	u64 seen = READ_ONCE(queue->job.offers) - 1;

	do {
		if (engine->is_leader) {
			enum vdev_step step = vdev_ring_step(engine, queue);

			engine->queue_idle = step == VDEV_STEP_IDLE;
			/* Keep the clock moving, or a series of empty turns would never tick. */
			if (engine->queue_idle && !engine->worked)
				engine->now = vdev_host_now();
			if (step != VDEV_STEP_JOB)
				continue;
			vdev_job_open(queue);
			seen = READ_ONCE(queue->job.offers);
		} else if (!wait_for_job(engine, queue, &seen)) {
			break;
		}
		engine->is_leader = vdev_job_work(engine, queue);
	} while (vdev_engine_may_continue(engine) && !engine->queue_idle);
}

void vdev_engine_run(struct vdev_device *device, unsigned int index)
{
	struct vdev_engine *engine = &device->engines[index];

	engine->now = vdev_host_now();
	while (vdev_sched_next_turn(engine)) {
		bool cookie = vdev_host_signalling_begin();

		take_turn(engine, engine->queue);
		vdev_host_signalling_end(cookie);
	}
}
