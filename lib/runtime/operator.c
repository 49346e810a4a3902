// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>
#include <vaccel/operator.h>

#include "device/compute/compute.h"
#include "segment.h"
#include "stream.h"

/**
 * struct span - what an operator's operations do to one argument, in one way
 * @arg: which argument.
 * @begin: the first byte that they reach.
 * @end: one past the last.
 * @mode: VDEV_READ or VDEV_WRITE.
 * @partial: they may reach only some of the bytes.
 * @view: the elements, if one operand accounts for them all; else its type is none.
 */
struct span {
	uint32_t arg;
	uint64_t begin;
	uint64_t end;
	uint32_t mode;
	bool partial;
	struct vaccel_tensor view;
};

/**
 * struct vrt_operator - a recorded list
 * @object: queued executions hold references.
 * @list: the commands, and then their descriptions.
 * @count: of commands.
 * @name: of the one operation, or "operator".
 * @arg_count: one more than the highest argument used.
 * @spans: at most one read and one write of each argument.
 * @span_count: how many.
 * @accesses: room for the spans of one execution, and used under the lock only.
 */
struct vrt_operator {
	struct vrt_object object;
	struct vrt_pinned *list;
	uint32_t count;
	const char *name;
	uint32_t arg_count;
	struct span *spans;
	size_t span_count;
	struct vrt_access *accesses;
};

static int check_op(const struct vaccel_op *op, struct vdev_extent extents[VACCEL_MAX_OPERANDS])
{
	/* The public check is the same one, with the words for what is wrong. */
	return vdev_op_check(op, extents) ? vaccel_op_check(op) : 0;
}

/* Indices choose which elements of these are used, and packed weights have gaps. */
static bool is_partial(const struct vaccel_op *op, unsigned int operand)
{
	return (op->code == VACCEL_OP_GATHER && operand == 1) ||
	       (op->code == VACCEL_OP_SCATTER && operand == 0) ||
	       op->operands[operand].flags & VACCEL_TENSOR_PACKED;
}

int vaccel_launch(vaccel_stream_t handle, const struct vaccel_op *op)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	struct vrt_access accesses[VACCEL_MAX_OPERANDS];
	struct vrt_command command = {
		.cmd.code = VACCEL_CMD_OP,
		.accesses = accesses,
		.payload = op,
		.payload_addr = &command.cmd.op.addr,
	};

	VRT_NEED(op);
	VRT_TRY(vrt_stream_get(handle, &stream));
	VRT_TRY(check_op(op, extents));
	for (unsigned int i = 0; i < op->count; i++) {
		if (!extents[i].size)
			continue;
		accesses[command.access_count++] = (struct vrt_access){
			.addr = op->operands[i].addr + extents[i].offset,
			.size = extents[i].size,
			.view = op->operands[i].flags ? NULL : &op->operands[i],
			.mode = extents[i].access,
			.partial = is_partial(op, i),
		};
	}
	command.name = vdev_op_name(op->code);
	command.payload_size = VDEV_OP_SIZE(op->count);
	command.cmd.op.size = command.payload_size;
	return vrt_submit(stream, &command);
}

static void release_operator(struct vrt_object *object)
{
	struct vrt_operator *recorded = (struct vrt_operator *)object;

	vrt_put(recorded->list);
	free(recorded->spans);
	free(recorded->accesses);
	free(recorded);
}

/* While a list is recorded: where each argument's read and write are among the spans, from 1. */
struct span_index {
	uint16_t of[VACCEL_MAX_BASES][2];
};

static struct span *find_span(const struct vrt_operator *recorded, const struct span_index *index,
			      uint32_t arg, uint32_t mode)
{
	unsigned int number = index->of[arg][mode == VDEV_WRITE];

	return number ? &recorded->spans[number - 1] : NULL;
}

static int add_span(struct vrt_operator *recorded, struct span_index *index, const struct span *new)
{
	struct span *span = find_span(recorded, index, new->arg, new->mode);

	if (span) {
		span->begin = min(span->begin, new->begin);
		span->end = max(span->end, new->end);
		span->partial |= new->partial;
		if (memcmp(&span->view, &new->view, sizeof(span->view)) != 0) {
			span->view.type = VACCEL_TYPE_NONE;
			span->partial = true;
		}
		return 0;
	}
	span = reallocarray(recorded->spans, recorded->span_count + 1, sizeof(*span));
	if (!span)
		return vrt_no_memory();
	span[recorded->span_count++] = *new;
	index->of[new->arg][new->mode == VDEV_WRITE] = recorded->span_count;
	recorded->spans = span;
	recorded->arg_count = max(recorded->arg_count, new->arg + 1);
	return 0;
}

/* Reading what an earlier operation wrote is the list's own affair, and adds no span. */
static int add_operand(struct vrt_operator *recorded, struct span_index *index,
		       const struct vaccel_op *op, unsigned int number,
		       const struct vdev_extent *extent, uint32_t mode)
{
	const struct vaccel_tensor *operand = &op->operands[number];
	uint64_t base = operand->addr >> VACCEL_ADDR_BITS;
	struct span span = {
		.arg = base - 1,
		.begin = (operand->addr & VACCEL_ADDR_MASK) + extent->offset,
		.mode = mode,
		.partial = is_partial(op, number),
	};
	const struct span *written;

	if (!extent->size || !(extent->access & mode))
		return 0;
	span.end = span.begin + extent->size;
	if (!base || base > VACCEL_MAX_BASES)
		return vrt_fail(-EINVAL, "an address does not come from VACCEL_ARG()");
	if (span.begin > VACCEL_ADDR_MASK || span.end > VACCEL_ADDR_MASK)
		return vrt_fail(-EINVAL, "an operand reaches outside argument %u", span.arg);
	written = find_span(recorded, index, span.arg, VDEV_WRITE);
	if (mode == VDEV_READ && written && span.begin >= written->begin &&
	    span.end <= written->end)
		return 0;
	if (!operand->flags)
		span.view = *operand;
	return add_span(recorded, index, &span);
}

static int add_op(struct vrt_operator *recorded, struct span_index *index,
		  const struct vaccel_op *op)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	int err = check_op(op, extents);

	for (unsigned int i = 0; i < op->count && !err; i++)
		err = add_operand(recorded, index, op, i, &extents[i], VDEV_READ);
	for (unsigned int i = 0; i < op->count && !err; i++)
		err = add_operand(recorded, index, op, i, &extents[i], VDEV_WRITE);
	return err;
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
	struct span_index index = {};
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
		err = add_op(recorded, &index, &ops[i]);
		if (err)
			return count == 1 ? err : vrt_wrap(err, "operation %zu", i);
	}
	recorded->count = count;
	recorded->name = count == 1 ? vdev_op_name(ops->code) : "operator";
	recorded->accesses = calloc(recorded->span_count + 1, sizeof(*recorded->accesses));
	if (!recorded->accesses)
		return vrt_no_memory();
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

static int place_spans(struct vrt_operator *recorded, void *const *args, size_t count)
{
	if (count < recorded->arg_count)
		return vrt_fail(-EINVAL, "%s takes %u arguments, not %zu", recorded->name,
				recorded->arg_count, count);
	for (size_t i = 0; i < recorded->span_count; i++) {
		const struct span *span = &recorded->spans[i];
		uint64_t base = args ? (uintptr_t)args[span->arg] : 0;

		if (!base)
			return vrt_fail(-EINVAL, "argument %u of %s is NULL", span->arg,
					recorded->name);
		recorded->accesses[i] = (struct vrt_access){
			.addr = base + span->begin,
			.size = span->end - span->begin,
			.view = span->view.type ? &span->view : NULL,
			.mode = span->mode,
			.partial = span->partial,
		};
	}
	return 0;
}

/* Another context must first be given the list itself. */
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
	VRT_TRY(place_spans(recorded, args, count));
	VRT_TRY(admit_list(recorded, stream->context));
	if (!recorded->count)
		return 0;

	struct vrt_command command = {
		.cmd.code = VACCEL_CMD_CALL,
		.name = recorded->name,
		.accesses = recorded->accesses,
		.access_count = recorded->span_count,
		.payload = args,
		.payload_size = recorded->arg_count * sizeof(*args),
		.payload_addr = &command.cmd.call.bases,
		.held = recorded,
	};

	command.cmd.call.list = (uintptr_t)recorded->list->data;
	command.cmd.call.count = recorded->count;
	command.cmd.call.base_count = recorded->arg_count;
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
	for (size_t i = 0; i < recorded->span_count; i++)
		if (recorded->spans[i].arg == index)
			*size = max(*size, recorded->spans[i].end);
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
