// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * The decoder: one command, from a private copy. It checks the fields, translates the addresses,
 * and then runs the command or leaves it in the queue's job. Each function here that returns an
 * error has failed the queue, with the reason.
 */
#include "objects.h"

static const struct {
	const char *name;
	struct vaccel_cmd used; /* all ones in its own fields; the other words must be zero */
	bool ring_only;
} commands[] = {
	[VACCEL_CMD_NOP] = { "nop", {}, false },
	[VACCEL_CMD_COPY] = { "copy", { .copy = { U64_MAX, U64_MAX, U64_MAX } }, false },
	[VACCEL_CMD_FILL] = { "fill", { .fill = { U64_MAX, U64_MAX, U64_MAX } }, false },
	[VACCEL_CMD_SIGNAL] = { "signal", { .sync = { U64_MAX, U32_MAX } }, true },
	[VACCEL_CMD_WAIT] = { "wait", { .sync = { U64_MAX, U32_MAX } }, true },
	[VACCEL_CMD_TIMESTAMP] = { "timestamp", { .timestamp = { U64_MAX } }, false },
	[VACCEL_CMD_OP] = { "operation", { .op = { U64_MAX, U32_MAX } }, false },
	[VACCEL_CMD_CALL] = { "call", { .call = { U64_MAX, U64_MAX, U32_MAX, U32_MAX } }, true },
};

/* For messages: what the queue is running. */
const char *vdev_command_name(const struct vdev_queue *queue)
{
	u32 code = queue->listed.active ? queue->listed.cmd.code : queue->entry.cmd.code;

	if (code == VACCEL_CMD_OP && queue->job.active)
		return vdev_op_name(queue->job.work.op.code);
	return code < ARRAY_SIZE(commands) ? commands[code].name : "command";
}

/* Translate @size bytes at the absolute address @addr, or give NULL. Fills in any @binding. */
static u8 *reach(struct vdev_queue *queue, u64 addr, u64 size, u32 rights, const char *what,
		 struct vdev_binding_ref *binding)
{
	const struct vdev_range *range = vdev_translate(queue->context, &queue->translations, addr);
	u64 offset, room;

	if (!range) {
		vdev_queue_fail(queue, -EFAULT, addr, "%s at %#llx is not bound", what, addr);
		return NULL;
	}
	offset = addr - range->addr;
	room = range->size - offset;
	if (size > room) {
		vdev_queue_fail(queue, -EFAULT, addr,
				"%s at %#llx is %llu bytes, but %llu are bound", what, addr, size,
				room);
		return NULL;
	}
	if (rights & ~range->rights) {
		vdev_queue_fail(queue, -EFAULT, addr, "%s at %#llx may not be %s", what, addr,
				rights & ~range->rights & VACCEL_BIND_WRITE ? "written" : "read");
		return NULL;
	}
	if (binding)
		*binding = (struct vdev_binding_ref){ addr, range->id };
	return range->mem + array_index_nospec(offset, range->size - size + 1);
}

/* If *@addr is relative to one of the calling command's bases, make it absolute. */
static int resolve(struct vdev_queue *queue, u64 *addr, const char *what)
{
	const struct vaccel_cmd *call = &queue->entry.cmd;
	u64 number = *addr >> VACCEL_ADDR_BITS, base;
	const u8 *entry;

	if (!number)
		return 0;
	if (!queue->listed.active)
		return vdev_queue_fail(queue, -EFAULT, *addr,
				       "%s at %#llx names a base outside a list", what, *addr);
	if (number > call->call.base_count)
		return vdev_queue_fail(queue, -EFAULT, *addr, "%s names base %llu of %u", what,
				       number, call->call.base_count);

	entry = reach(queue, call->call.bases + (number - 1) * sizeof(base), sizeof(base),
		      VACCEL_BIND_READ, "the table of bases", NULL);
	if (!entry)
		return -EFAULT;
	memcpy(&base, entry, sizeof(base));
	barrier();
	if (base > VACCEL_ADDR_MASK)
		return vdev_queue_fail(queue, -EFAULT, base,
				       "base %llu is %#llx, which is no address", number, base);
	*addr = base + (*addr & VACCEL_ADDR_MASK);
	return 0;
}

/* As reach(), for an address that may name a base. */
static u8 *locate(struct vdev_queue *queue, u64 addr, u64 size, u32 rights, const char *what,
		  struct vdev_binding_ref *binding)
{
	return resolve(queue, &addr, what) ? NULL : reach(queue, addr, size, rights, what, binding);
}

static int begin_transfer(struct vdev_queue *queue, const struct vaccel_cmd *cmd)
{
	struct vdev_job *job = &queue->job;
	struct vdev_transfer *transfer = &job->transfer;
	bool copy = cmd->code == VACCEL_CMD_COPY;

	transfer->size = copy ? cmd->copy.size : cmd->fill.size;
	if (!transfer->size)
		return VDEV_COMMAND_DONE;

	transfer->dst = locate(queue, copy ? cmd->copy.dst : cmd->fill.dst, transfer->size,
			       VACCEL_BIND_WRITE, "the destination", &job->bindings[0]);
	if (!transfer->dst)
		return -EFAULT;
	if (copy) {
		transfer->src = locate(queue, cmd->copy.src, transfer->size, VACCEL_BIND_READ,
				       "the source", &job->bindings[1]);
		if (!transfer->src)
			return -EFAULT;
	} else {
		transfer->src = NULL;
		transfer->pattern = cmd->fill.pattern;
	}

	if (transfer->size <= VDEV_TRANSFER_TILE) {
		vdev_transfer_run(transfer, 0);
		return VDEV_COMMAND_DONE;
	}
	job->is_op = false;
	job->is_brief = false;
	job->binding_count = 1 + copy;
	return VDEV_COMMAND_JOB;
}

static int fetch_op(struct vdev_queue *queue, const struct vaccel_cmd *cmd, struct vaccel_op *op)
{
	const u8 *shared;

	if (cmd->op.size < VDEV_OP_SIZE(0) || cmd->op.size > sizeof(*op))
		return vdev_queue_fail(queue, -EINVAL, 0, "a description cannot be %u bytes",
				       cmd->op.size);
	shared = locate(queue, cmd->op.addr, cmd->op.size, VACCEL_BIND_READ, "the description",
			NULL);
	if (!shared)
		return -EFAULT;
	memcpy(op, shared, cmd->op.size);
	barrier();

	if (cmd->op.size < VDEV_OP_SIZE(op->count))
		return vdev_queue_fail(queue, -EINVAL, 0, "%u operands do not fit in %u bytes",
				       op->count, cmd->op.size);
	memset((u8 *)op + VDEV_OP_SIZE(op->count), 0, sizeof(*op) - VDEV_OP_SIZE(op->count));
	return 0;
}

static int reach_operand(struct vdev_queue *queue, u32 index, const struct vdev_extent *extent)
{
	static const char *const names[VACCEL_MAX_OPERANDS] = {
		"operand 0", "operand 1", "operand 2", "operand 3",
		"operand 4", "operand 5", "operand 6", "operand 7",
	};
	u32 rights = (extent->access & VDEV_READ ? VACCEL_BIND_READ : 0) |
		     (extent->access & VDEV_WRITE ? VACCEL_BIND_WRITE : 0);
	struct vdev_job *job = &queue->job;
	u64 addr = job->work.op.operands[index].addr;
	u8 *first;

	if (resolve(queue, &addr, names[index]))
		return -EFAULT;
	/* An offset that takes it below 0 wraps to an address that cannot be bound. */
	first = reach(queue, addr + extent->offset, extent->size, rights, names[index],
		      &job->bindings[job->binding_count++]);
	if (!first)
		return -EFAULT;
	job->work.data[index] = first - extent->offset;
	return 0;
}

static noinline int begin_op(struct vdev_engine *engine, struct vdev_queue *queue,
			     const struct vaccel_cmd *cmd)
{
	const struct vdev_config *config = &engine->device->config;
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	struct vdev_job *job = &queue->job;
	struct vdev_work *work = &job->work;
	const char *why;
	int err;

	err = fetch_op(queue, cmd, &work->op);
	if (err)
		return err;
	work->isa = config->isa;
	why = vdev_check_and_plan(queue->listed.active ? &engine->memos : NULL, work,
				  config->engines, extents);
	if (why)
		return vdev_queue_fail(queue, -EINVAL, 0, "%s", why);

	job->binding_count = 0;
	memset(work->data, 0, sizeof(work->data));
	job->is_brief = work->tiles == 1;
	for (u32 i = 0; i < work->op.count; i++) {
		if (extents[i].size && reach_operand(queue, i, &extents[i]))
			return -EFAULT;
		job->is_brief &= extents[i].size <= VDEV_BRIEF_SIZE;
	}

	job->is_op = true;
	return work->tiles ? VDEV_COMMAND_JOB : VDEV_COMMAND_DONE;
}

static int run_timestamp(struct vdev_queue *queue, const struct vaccel_cmd *cmd)
{
	u64 now = vdev_host_now();
	u8 *dst = locate(queue, cmd->timestamp.dst, sizeof(now), VACCEL_BIND_WRITE,
			 "the destination", NULL);

	if (!dst)
		return -EFAULT;
	memcpy(dst, &now, sizeof(now));
	return VDEV_COMMAND_DONE;
}

static int run_signal(struct vdev_queue *queue, const struct vaccel_cmd *cmd)
{
	if (vdev_timeline_signal_user(queue->context, cmd->sync.timeline, cmd->sync.point, 0))
		return vdev_queue_fail(queue, -EINVAL, 0,
				       "handle %u is no user timeline that this context made",
				       cmd->sync.timeline);
	return VDEV_COMMAND_DONE;
}

static int begin_wait(struct vdev_queue *queue, const struct vaccel_cmd *cmd)
{
	struct vdev_timeline *timeline, *previous = queue->waiter.timeline;
	struct vdev_context *context = queue->context;

	/* Under the lock, since progress.c's search reads the waiter. */
	vdev_lock(&context->lock);
	timeline = vdev_table_find(&context->timelines, cmd->sync.timeline);
	if (timeline) {
		if (timeline != previous)
			vdev_timeline_get(timeline);
		vdev_waiter_init(&queue->waiter, VDEV_WAITER_QUEUE, timeline, cmd->sync.point);
		queue->waiter_head = queue->head;
	}
	vdev_unlock(&context->lock);

	if (!timeline)
		return vdev_queue_fail(queue, -EINVAL, 0, "handle %u is no timeline",
				       cmd->sync.timeline);
	if (previous && previous != timeline)
		vdev_timeline_put(previous);
	return VDEV_COMMAND_LATER;
}

static int begin_call(struct vdev_queue *queue, const struct vaccel_cmd *cmd)
{
	if (cmd->call.count > VDEV_MAX_LIST)
		return vdev_queue_fail(queue, -EINVAL, 0, "a list of %u is past the limit of %u",
				       cmd->call.count, VDEV_MAX_LIST);
	if (cmd->call.base_count > VACCEL_MAX_BASES)
		return vdev_queue_fail(queue, -EINVAL, 0, "%u bases are past the limit of %u",
				       cmd->call.base_count, VACCEL_MAX_BASES);
	if (cmd->call.count && !locate(queue, cmd->call.list, cmd->call.count * sizeof(*cmd),
				       VACCEL_BIND_READ, "the list", NULL))
		return -EFAULT;
	if (cmd->call.base_count &&
	    !locate(queue, cmd->call.bases, cmd->call.base_count * sizeof(u64), VACCEL_BIND_READ,
		    "the table of bases", NULL))
		return -EFAULT;
	queue->list_index = 0;
	return VDEV_COMMAND_LATER;
}

static bool padding_is_clean(const struct vaccel_cmd *cmd, const struct vaccel_cmd *used)
{
	u64 dirt = cmd->flags;

#pragma GCC unroll 8
	for (size_t i = 0; i < ARRAY_SIZE(cmd->words); i++)
		dirt |= cmd->words[i] & ~used->words[i];
	return !dirt;
}

static u8 *locate_profile(struct vdev_queue *queue, const struct vaccel_cmd *cmd)
{
	return locate(queue, cmd->profile, sizeof(struct vaccel_profile), VACCEL_BIND_WRITE,
		      "the profile", NULL);
}

/* Returns an &enum vdev_command_state, or an error. */
int vdev_command_begin(struct vdev_engine *engine, struct vdev_queue *queue,
		       const struct vaccel_cmd *cmd)
{
	u32 code = cmd->code;

	if (code >= ARRAY_SIZE(commands))
		return vdev_queue_fail(queue, -EINVAL, 0, "unknown opcode %u", code);
	code = array_index_nospec(code, ARRAY_SIZE(commands));
	if (!padding_is_clean(cmd, &commands[code].used))
		return vdev_queue_fail(queue, -EINVAL, 0, "flags or padding are not zero");
	if (commands[code].ring_only && queue->listed.active)
		return vdev_queue_fail(queue, -EINVAL, 0, "not allowed in a list");
	if (cmd->profile && !locate_profile(queue, cmd))
		return -EFAULT;

	switch (code) {
	case VACCEL_CMD_COPY:
	case VACCEL_CMD_FILL:
		return begin_transfer(queue, cmd);
	case VACCEL_CMD_SIGNAL:
		return run_signal(queue, cmd);
	case VACCEL_CMD_WAIT:
		return begin_wait(queue, cmd);
	case VACCEL_CMD_TIMESTAMP:
		return run_timestamp(queue, cmd);
	case VACCEL_CMD_OP:
		return begin_op(engine, queue, cmd);
	case VACCEL_CMD_CALL:
		return begin_call(queue, cmd);
	default:
		return VDEV_COMMAND_DONE;
	}
}

/* Copy out the next command of the list that the queue is in. */
int vdev_command_fetch_listed(struct vdev_queue *queue, struct vaccel_cmd *cmd)
{
	const u8 *shared = reach(queue,
				 queue->entry.cmd.call.list + queue->list_index * sizeof(*cmd),
				 sizeof(*cmd), VACCEL_BIND_READ, "the list", NULL);

	if (!shared)
		return -EFAULT;
	memcpy(cmd, shared, sizeof(*cmd));
	barrier();
	return 0;
}

/* Memory was unbound since the job last ran. Fail the queue if the job was using it. */
int vdev_command_check_bindings(struct vdev_queue *queue)
{
	struct vdev_job *job = &queue->job;

	for (u32 i = 0; i < job->binding_count; i++) {
		u64 addr = job->bindings[i].addr;
		const struct vdev_range *range = vdev_translate(queue->context,
								&queue->translations, addr);

		if (!range || range->id != job->bindings[i].id)
			return vdev_queue_fail(queue, -EFAULT, addr,
					       "%#llx was unbound while in use", addr);
	}
	WRITE_ONCE(job->generation, queue->translations.generation);
	return 0;
}

int vdev_command_write_profile(struct vdev_queue *queue, const struct vaccel_cmd *cmd,
			       const struct vaccel_profile *profile)
{
	u8 *dst = locate_profile(queue, cmd);

	if (!dst)
		return -EFAULT;
	memcpy(dst, profile, sizeof(*profile));
	return 0;
}
