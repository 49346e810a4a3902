// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Stepping a queue through its ring, and through the lists that it calls, one bounded step at a
 * time. Only the queue's leader runs this code. All that a step leaves unfinished is stored in the
 * queue, so the next step may come from any engine, at any time.
 */
#include "objects.h"

/* The delay before the next read of a tail, for each entry found: see vdev_engine_coalesce(). */
#define COALESCE_NS 400
#define MAX_COALESCE_NS (4 * NSEC_PER_USEC)

/* How many brief commands may share a reading of the clock. */
#define MAX_UNTIMED 8

#define PREFETCH_AHEAD 6

static void *host_of(const struct vdev_queue *queue)
{
	return queue->context->device->config.host;
}

static int read_tail(struct vdev_queue *queue)
{
	/* Pairs with the release in progress.c: a point was submitted before it was guaranteed. */
	u64 least = max(queue->tail, smp_load_acquire(&queue->timeline->guaranteed));
	/* Pairs with the submitter's release, after it wrote the entries. */
	u64 tail = smp_load_acquire(&queue->context->doorbell->tail[queue->index]);

	if (tail < least)
		return vdev_queue_fail(queue, -EINVAL, 0, "the tail moved back from %llu to %llu",
				       least, tail);
	if (tail - queue->head > queue->depth)
		return vdev_queue_fail(queue, -EINVAL, 0, "the tail is %llu ahead in a ring of %u",
				       tail - queue->head, queue->depth);
	if (tail != queue->tail) {
		WRITE_ONCE(queue->tail, tail);
		vdev_host_trace_submit(host_of(queue), queue->context->id, queue->index, tail);
	}
	return 0;
}

static bool find_entries(struct vdev_engine *engine, struct vdev_queue *queue)
{
	u64 found;

	vdev_engine_coalesce(engine);
	if (read_tail(queue))
		return false;
	found = queue->tail - queue->head;
	if (found > 1 && engine->device->config.poll_us)
		engine->next_tail_read = engine->now +
					 min_t(u64, found * COALESCE_NS, MAX_COALESCE_NS);
	return found;
}

/* Keep the queue idle until the injected fault's delay is over, and then fail it. */
static enum vdev_step stall(struct vdev_queue *queue)
{
	u64 now = vdev_host_now();

	if (!queue->sched.timer)
		queue->sched.timer = now + (u64)queue->injected_ms * NSEC_PER_MSEC;
	if (now < queue->sched.timer)
		return VDEV_STEP_IDLE;

	if (queue->injected == VACCEL_INJECT_HANG)
		vdev_queue_fail(queue, -ETIME, 0, "hung, and reset after %u ms (injected)",
				queue->injected_ms);
	else
		vdev_queue_fail(queue, -ECOMM, 0, "its interrupt was lost (injected)");
	return VDEV_STEP_IDLE;
}

static bool may_go_untimed(const struct vdev_queue *queue, const struct vaccel_cmd *cmd)
{
	if (cmd->profile)
		return false;
	/* The clock was read after its last slice. */
	if (cmd->code == VACCEL_CMD_OP && queue->job.work.tiles && !queue->job.is_brief)
		return true;
	if (cmd->code == VACCEL_CMD_OP && queue->job.is_brief)
		return queue->listed.active || queue->head + 1 != queue->tail;
	if (queue->head + 1 == queue->tail)
		return false;
	return cmd->code == VACCEL_CMD_WAIT || cmd->code == VACCEL_CMD_CALL ||
	       (cmd->code == VACCEL_CMD_COPY && cmd->copy.size <= VDEV_BRIEF_SIZE) ||
	       (cmd->code == VACCEL_CMD_FILL && cmd->fill.size <= VDEV_BRIEF_SIZE);
}

static enum vdev_step finish(struct vdev_engine *engine, struct vdev_queue *queue,
			     struct vdev_frame *frame)
{
	if (!may_go_untimed(queue, &frame->cmd) || ++engine->untimed > MAX_UNTIMED) {
		vdev_engine_account(engine);
		vdev_engine_bill(engine);
	}
	engine->worked = true;
	if (frame->cmd.profile) {
		struct vaccel_profile profile = {
			.start_ns = frame->start_ns,
			.end_ns = engine->now,
			.engines = frame->engines,
			.busy_ns = atomic64_read(&queue->spent) - frame->spent_before,
		};

		if (vdev_command_write_profile(queue, &frame->cmd, &profile))
			return VDEV_STEP_IDLE;
	}

	if (frame == &queue->listed) {
		frame->active = false;
		queue->entry.engines |= frame->engines;
		queue->list_index++;
		return VDEV_STEP_MADE;
	}
	if (queue->injected == VACCEL_INJECT_LOST_INTERRUPT)
		return stall(queue);

	frame->active = false;
	queue->head++;
	atomic64_set(&queue->spent, 0);
	atomic64_inc(&queue->context->counters.commands);
	vdev_host_trace_end(host_of(queue), queue->context->id, queue->index, queue->head, 0);
	vdev_timeline_advance(queue->timeline, queue->head, 0, queue->context);
	return VDEV_STEP_MADE;
}

static enum vdev_step step_wait(struct vdev_engine *engine, struct vdev_queue *queue)
{
	struct vdev_waiter *waiter = &queue->waiter;
	int error;

	if (!vdev_timeline_over(waiter->timeline, waiter->point, &error)) {
		/* A kick while blocked may mean a new tail, which must be validated even so. */
		if (queue->blocked && read_tail(queue))
			return VDEV_STEP_IDLE;
		if (!vdev_progress_may_block(queue)) {
			vdev_queue_fail(queue, -EDEADLK, 0,
					"an exported fence is behind it, and it may never end");
			return VDEV_STEP_IDLE;
		}
		queue->blocked = true;
		return vdev_waiter_add(waiter) ? VDEV_STEP_IDLE : VDEV_STEP_MADE;
	}

	vdev_queue_unblock(queue);
	if (error) {
		vdev_queue_abandon(queue, error, "point %llu of timeline %u failed", waiter->point,
				   queue->entry.cmd.sync.timeline);
		return VDEV_STEP_IDLE;
	}
	return finish(engine, queue, &queue->entry);
}

static enum vdev_step begin(struct vdev_engine *engine, struct vdev_queue *queue,
			    struct vdev_frame *frame)
{
	frame->engines = BIT_ULL(engine->index);
	if (frame->cmd.profile) {
		frame->start_ns = vdev_host_now();
		frame->spent_before = atomic64_read(&queue->spent);
		/* The engine's time until now is no part of this command. */
		engine->now = frame->start_ns;
	}

	switch (vdev_command_begin(engine, queue, &frame->cmd)) {
	case VDEV_COMMAND_DONE:
		return finish(engine, queue, frame);
	case VDEV_COMMAND_JOB:
		return vdev_job_start(engine, queue) ? VDEV_STEP_JOB : finish(engine, queue, frame);
	case VDEV_COMMAND_LATER:
		return frame->cmd.code == VACCEL_CMD_WAIT ? step_wait(engine, queue) :
							    VDEV_STEP_MADE;
	default:
		return VDEV_STEP_IDLE;
	}
}

static bool does_work(u32 code)
{
	return code == VACCEL_CMD_COPY || code == VACCEL_CMD_FILL || code == VACCEL_CMD_OP ||
	       code == VACCEL_CMD_CALL;
}

static enum vdev_step next_entry(struct vdev_engine *engine, struct vdev_queue *queue)
{
	struct vdev_context *context = queue->context;
	struct vaccel_cmd *cmd = &queue->entry.cmd;

	if (queue->head == queue->tail && !find_entries(engine, queue))
		return VDEV_STEP_IDLE;

	memcpy(cmd, &queue->ring[queue->head & (queue->depth - 1)], sizeof(*cmd));
	barrier();
	if (queue->tail - queue->head > PREFETCH_AHEAD)
		prefetch(&queue->ring[(queue->head + PREFETCH_AHEAD) & (queue->depth - 1)]);
	queue->entry.active = true;
	vdev_host_trace_start(host_of(queue), context->id, queue->index, queue->head + 1,
			      cmd->code);

	if (unlikely(READ_ONCE(context->injecting)) && does_work(cmd->code)) {
		queue->injected = vdev_inject_trigger(context, &queue->injected_ms);
		switch (queue->injected) {
		case VACCEL_INJECT_FAULT:
			vdev_queue_fail(queue, -EFAULT, 0, "faulted (injected)");
			return VDEV_STEP_IDLE;
		case VACCEL_INJECT_HANG:
			return stall(queue);
		case VACCEL_INJECT_UNPLUG:
			vdev_context_unplug(context);
			return VDEV_STEP_MADE;
		}
	}
	return begin(engine, queue, &queue->entry);
}

static enum vdev_step step_list(struct vdev_engine *engine, struct vdev_queue *queue)
{
	if (queue->list_index == queue->entry.cmd.call.count)
		return finish(engine, queue, &queue->entry);
	if (vdev_command_fetch_listed(queue, &queue->listed.cmd))
		return VDEV_STEP_IDLE;
	queue->listed.active = true;
	return begin(engine, queue, &queue->listed);
}

static enum vdev_step step_job(struct vdev_engine *engine, struct vdev_queue *queue)
{
	struct vdev_frame *frame = queue->listed.active ? &queue->listed : &queue->entry;
	struct vdev_job *job = &queue->job;

	if (job->error) {
		vdev_queue_fail(queue, job->error, 0, "an index is out of range");
		return VDEV_STEP_IDLE;
	}
	if (vdev_job_finished(job)) {
		job->active = false;
		frame->engines |= atomic64_read(&job->engines);
		return finish(engine, queue, frame);
	}
	if (job->generation != queue->translations.generation && vdev_command_check_bindings(queue))
		return VDEV_STEP_IDLE;
	return VDEV_STEP_JOB;
}

enum vdev_step vdev_ring_step(struct vdev_engine *engine, struct vdev_queue *queue)
{
	if (unlikely(queue->status.error))
		return VDEV_STEP_IDLE;
	if (unlikely(vdev_queue_must_abort(queue))) {
		if (READ_ONCE(queue->context->gone))
			vdev_queue_abandon(queue, -ENODEV, VDEV_GONE_TEXT);
		else
			vdev_queue_fail(queue, -ETIME, 0, "hung: past its budget of %u ms",
					engine->device->config.hang_ms);
		return VDEV_STEP_IDLE;
	}
	if (unlikely(queue->sched.timer))
		return stall(queue);

	vdev_translations_refresh(queue->context, &queue->translations);
	if (!queue->entry.active)
		return next_entry(engine, queue);
	if (queue->job.active)
		return step_job(engine, queue);
	if (queue->entry.cmd.code == VACCEL_CMD_WAIT)
		return step_wait(engine, queue);
	return step_list(engine, queue);
}
