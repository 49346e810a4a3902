// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>
#include <vaccel/operator.h>

#include "device/compute/compute.h"
#include "footprint.h"
#include "segment.h"
#include "shard.h"
#include "stream.h"

/**
 * struct vrt_operator - a recorded list
 * @object: queued executions hold references.
 * @list: the commands, and then their descriptions.
 * @count: of commands.
 * @name: of the one operation, or "operator".
 * @footprint: the memory that it uses.
 */
struct vrt_operator {
	struct vrt_object object;
	struct vrt_pinned *list;
	uint32_t count;
	const char *name;
	struct vrt_footprint footprint;
};

static int check_op(const struct vaccel_op *op, struct vdev_extent extents[VACCEL_MAX_OPERANDS])
{
	/* vaccel_op_check() repeats the failed check, and sets the text that says what is wrong. */
	return vdev_op_check(op, extents) ? vaccel_op_check(op) : 0;
}

/*
 * Whether only part of an operand is used: indices choose elements, and packed weights have gaps.
 */
static bool is_partial(const struct vaccel_op *op, unsigned int operand)
{
	return (op->code == VACCEL_OP_GATHER && operand == 1) ||
	       (op->code == VACCEL_OP_SCATTER && operand == 0) ||
	       op->operands[operand].flags & VACCEL_TENSOR_PACKED;
}

/* Check @op, and make its command. That points to @op and to @accesses. */
static int describe_launch(const struct vaccel_op *op, struct vrt_command *command,
			   struct vrt_access accesses[VACCEL_MAX_OPERANDS])
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];

	VRT_TRY(check_op(op, extents));
	*command = (struct vrt_command){
		.cmd.code = VACCEL_CMD_OP,
		.name = vdev_op_name(op->code),
		.accesses = accesses,
		.payload = op,
		.payload_size = VDEV_OP_SIZE(op->count),
		.payload_addr = &command->cmd.op.addr,
	};
	command->cmd.op.size = command->payload_size;
	for (unsigned int i = 0; i < op->count; i++) {
		if (!extents[i].size)
			continue;
		accesses[command->access_count++] = (struct vrt_access){
			.addr = op->operands[i].addr + extents[i].offset,
			.size = extents[i].size,
			.view = op->operands[i].flags ? NULL : &op->operands[i],
			.mode = extents[i].access,
			.partial = is_partial(op, i),
		};
	}
	return 0;
}

static bool launch_in_shard(vaccel_stream_t handle, const struct vaccel_op *op)
{
	VRT_IN_SHARD struct vrt_stream *stream = vrt_shard_enter(handle);
	struct vrt_access accesses[VACCEL_MAX_OPERANDS];
	struct vrt_command command;

	return stream && op && !describe_launch(op, &command, accesses) &&
	       vrt_submit_in_shard(stream, &command);
}

int vaccel_launch(vaccel_stream_t handle, const struct vaccel_op *op)
{
	if (launch_in_shard(handle, op))
		return 0;

	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	struct vrt_access accesses[VACCEL_MAX_OPERANDS];
	struct vrt_command command;

	VRT_NEED(op);
	VRT_TRY(vrt_stream_get(handle, &stream));
	VRT_TRY(describe_launch(op, &command, accesses));
	return vrt_submit(stream, &command);
}

static void release_operator(struct vrt_object *object)
{
	struct vrt_operator *recorded = (struct vrt_operator *)object;

	vrt_put(recorded->list);
	vrt_footprint_free(&recorded->footprint);
	free(recorded);
}

static int add_operand(struct vrt_operator *recorded, const struct vaccel_op *op,
		       unsigned int number, const struct vdev_extent *extent)
{
	const struct vaccel_tensor *operand = &op->operands[number];
	uint64_t base = operand->addr >> VACCEL_ADDR_BITS;
	struct vrt_span span = {
		.arg = base - 1,
		.begin = (operand->addr & VACCEL_ADDR_MASK) + extent->offset,
		.mode = extent->access,
		.partial = is_partial(op, number),
	};

	if (!extent->size)
		return 0;
	span.end = span.begin + extent->size;
	if (!base || base > VACCEL_MAX_BASES)
		return vrt_fail(-EINVAL, "an address does not come from VACCEL_ARG()");
	if (span.begin > VACCEL_ADDR_MASK || span.end > VACCEL_ADDR_MASK)
		return vrt_fail(-EINVAL, "an operand reaches outside argument %u", span.arg);
	if (!operand->flags)
		span.view = *operand;
	return vrt_footprint_add(&recorded->footprint, &span);
}

/* Inputs come first, since an operation's own output does not count as written for them. */
static int add_op(struct vrt_operator *recorded, const struct vaccel_op *op)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];

	VRT_TRY(check_op(op, extents));
	for (unsigned int i = 0; i < op->count; i++)
		if (!(extents[i].access & VDEV_WRITE))
			VRT_TRY(add_operand(recorded, op, i, &extents[i]));
	for (unsigned int i = 0; i < op->count; i++)
		if (extents[i].access & VDEV_WRITE)
			VRT_TRY(add_operand(recorded, op, i, &extents[i]));
	return 0;
}

static int record_list(struct vrt_operator *recorded, struct vrt_context *context,
		       const struct vaccel_op *ops)
{
	size_t size = recorded->count * sizeof(struct vaccel_cmd), place = size;
	struct vaccel_cmd *cmds;

	for (size_t i = 0; i < recorded->count; i++)
		size += VDEV_OP_SIZE(ops[i].count);
	VRT_TRY(vrt_pinned_create(context, size ?: 1, &recorded->list));
	cmds = (struct vaccel_cmd *)recorded->list->data;
	memset(cmds, 0, place);
	for (size_t i = 0; i < recorded->count; i++) {
		cmds[i].code = VACCEL_CMD_OP;
		cmds[i].op.addr = (uintptr_t)recorded->list->data + place;
		cmds[i].op.size = VDEV_OP_SIZE(ops[i].count);
		memcpy(recorded->list->data + place, &ops[i], cmds[i].op.size);
		place += cmds[i].op.size;
	}
	return 0;
}

int vaccel_operator_create(vaccel_context_t context_handle, const struct vaccel_op *ops,
			   size_t count, vaccel_operator_t *handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;
	VRT_AUTO struct vrt_operator *recorded = NULL;
	int err;

	VRT_TRY(vrt_context_get(context_handle, &context));
	VRT_NEED(handle);
	if (count)
		VRT_NEED(ops);
	if (count > context->limits.max_list)
		return vrt_fail(-ENOSPC, "%zu operations, where an operator holds %u", count,
				context->limits.max_list);
	recorded = vrt_new(sizeof(*recorded), release_operator);
	if (!recorded)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		err = add_op(recorded, &ops[i]);
		if (err)
			return count == 1 ? err : vrt_wrap(err, "operation %zu", i);
	}
	recorded->count = count;
	recorded->name = count == 1 ? vdev_op_name(ops->code) : "operator";
	VRT_TRY(vrt_footprint_finish(&recorded->footprint));
	VRT_TRY(record_list(recorded, context, ops));
	VRT_TRY(vrt_handle_open(&recorded->object, VRT_OPERATOR));
	*handle = recorded->object.handle;
	return 0;
}

int vaccel_operator_destroy(vaccel_operator_t handle)
{
	VRT_CALL();
	struct vrt_operator *recorded = vrt_handle_find(handle, VRT_OPERATOR);

	if (!recorded)
		return -EBADF;
	vrt_handle_close(&recorded->object);
	return 0;
}

static int check_args(const struct vrt_operator *recorded, void *const *args, size_t count)
{
	const struct vrt_footprint *footprint = &recorded->footprint;

	if (count < footprint->arg_count)
		return vrt_fail(-EINVAL, "%s takes %u arguments, not %zu", recorded->name,
				footprint->arg_count, count);
	for (size_t i = 0; i < footprint->bounds.count; i++) {
		uint32_t arg = footprint->bounds.items[i].arg;

		if (!args || !args[arg])
			return vrt_fail(-EINVAL, "argument %u of %s is NULL", arg, recorded->name);
	}
	return 0;
}

/* The list lies in pinned memory of the context that recorded it. Bind it into any other. */
static int admit_list(const struct vrt_operator *recorded, struct vrt_context *context)
{
	const struct vrt_access access = vrt_bytes(recorded->list->data, 1, VDEV_READ);

	if (recorded->list->block->segment->context == context)
		return 0;
	return vrt_segment_admit(context, &access, true);
}

int vaccel_operator_execute(vaccel_operator_t handle, vaccel_stream_t stream_handle,
			    void *const *args, size_t count)
{
	VRT_CALL();
	VRT_AUTO struct vrt_operator *recorded = vrt_handle_find(handle, VRT_OPERATOR);
	VRT_AUTO struct vrt_stream *stream = NULL;

	if (!recorded)
		return -EBADF;
	vrt_get(recorded);
	VRT_TRY(vrt_stream_get(stream_handle, &stream));
	VRT_TRY(vrt_stream_make_room(stream, false));
	VRT_TRY(check_args(recorded, args, count));
	VRT_TRY(admit_list(recorded, stream->context));
	if (!recorded->count)
		return 0;

	struct vrt_command command = {
		.cmd.code = VACCEL_CMD_CALL,
		.name = recorded->name,
		.payload = args,
		.payload_size = recorded->footprint.arg_count * sizeof(*args),
		.payload_addr = &command.cmd.call.bases,
		.held = recorded,
	};

	command.cmd.call.list = (uintptr_t)recorded->list->data;
	command.cmd.call.count = recorded->count;
	command.cmd.call.base_count = recorded->footprint.arg_count;
	vrt_footprint_place(&recorded->footprint, args, &command);
	return vrt_submit(stream, &command);
}

int vaccel_operator_arg_size(vaccel_operator_t handle, size_t index, size_t *size)
{
	VRT_CALL();
	const struct vrt_operator *recorded = vrt_handle_find(handle, VRT_OPERATOR);

	if (!recorded)
		return -EBADF;
	VRT_NEED(size);
	*size = 0;
	for (size_t i = 0; i < recorded->footprint.bounds.count; i++) {
		const struct vrt_span *bound = &recorded->footprint.bounds.items[i];

		if (bound->arg == index)
			*size = max(*size, bound->end);
	}
	return 0;
}

int vaccel_pack_layout(int device, const struct vaccel_op *op, struct vaccel_tensor *packed,
		       size_t *size)
{
	struct vrt_context *context;

	VRT_CALL();
	VRT_NEED(op);
	VRT_NEED(packed);
	VRT_NEED(size);
	VRT_TRY(vaccel_op_check(op));
	VRT_TRY(vrt_context_default(device, &context));
	*size = vdev_pack_layout(op, context->limits.isa, packed);
	return *size ? 0 : vrt_fail(-EOPNOTSUPP, "these weights are best left plain");
}
