// SPDX-License-Identifier: MIT
/* The library's own two builders: one queues on a stream, and one records an operator. */
#include <linux/vaccel.h>
#include <stdlib.h>
#include <vaccel/memory.h>

#include "ops.h"

#define WORKSPACE_ALIGNMENT 64

/**
 * struct sink - a builder from vaccel_builder_create()
 * @builder: what the caller has.
 * @stream: where operations go, or 0 to record them.
 * @workspace_arg: the argument of the recording that holds what is allocated.
 * @workspace_size: how much of that is taken.
 * @items: the temporaries to free, or the operations that were recorded.
 * @count: of @items.
 * @room: for @items.
 */
struct sink {
	struct vaccel_builder builder;
	vaccel_stream_t stream;
	unsigned int workspace_arg;
	uint64_t workspace_size;
	void *items;
	size_t count;
	size_t room;
};

static struct sink *sink_of(struct vaccel_builder *builder)
{
	return container_of(builder, struct sink, builder);
}

static int make_room(struct sink *sink, size_t item_size)
{
	size_t room = 2 * sink->room + 8;
	void *items;

	if (sink->count < sink->room)
		return 0;
	items = reallocarray(sink->items, room, item_size);
	if (!items)
		return vrt_no_memory();
	sink->items = items;
	sink->room = room;
	return 0;
}

static int allocate_on_stream(struct vaccel_builder *builder, struct vaccel_tensor *tensor,
			      size_t bytes, bool is_result)
{
	struct sink *sink = sink_of(builder);
	void *memory = NULL;
	int err = is_result ? 0 : make_room(sink, sizeof(memory));

	err = err ?: vaccel_malloc_on(sink->stream, bytes, 0, &memory);
	if (!err && !is_result)
		((void **)sink->items)[sink->count++] = memory;
	tensor->addr = (uintptr_t)memory;
	return err;
}

static int launch(struct vaccel_builder *builder, const struct vaccel_op *op)
{
	return vaccel_launch(sink_of(builder)->stream, op);
}

static int allocate_in_workspace(struct vaccel_builder *builder, struct vaccel_tensor *tensor,
				 size_t bytes, __attribute__((unused)) bool is_result)
{
	struct sink *sink = sink_of(builder);

	if (sink->workspace_arg >= VACCEL_MAX_BASES)
		return vrt_fail(-ENOSPC, "an operator has no argument %u for its workspace",
				sink->workspace_arg);
	if (bytes >= VACCEL_ADDR_MASK - sink->workspace_size - WORKSPACE_ALIGNMENT)
		return vrt_fail(-ENOSPC, "the workspace would be larger than an argument can be");
	tensor->addr = VACCEL_ARG(sink->workspace_arg, sink->workspace_size);
	sink->workspace_size += ALIGN(bytes, WORKSPACE_ALIGNMENT);
	return 0;
}

static int append(struct vaccel_builder *builder, const struct vaccel_op *op)
{
	struct sink *sink = sink_of(builder);
	int err = vaccel_op_check(op) ?: make_room(sink, sizeof(*op));

	if (!err)
		((struct vaccel_op *)sink->items)[sink->count++] = *op;
	return err;
}

int vaccel_builder_create(vaccel_stream_t stream, unsigned int workspace_arg,
			  struct vaccel_builder **builder)
{
	struct sink *sink;

	if (!builder)
		return vrt_fail(-EINVAL, "builder is NULL");
	sink = malloc(sizeof(*sink));
	if (!sink)
		return vrt_no_memory();
	*sink = (struct sink){
		.builder.allocate = stream ? allocate_on_stream : allocate_in_workspace,
		.builder.emit = stream ? launch : append,
		.stream = stream,
		.workspace_arg = workspace_arg,
	};
	*builder = &sink->builder;
	return 0;
}

static int check_recording(const struct vaccel_builder *builder)
{
	if (!builder || builder->emit != append)
		return vrt_fail(-EINVAL, "this builder does not record");
	return builder->error;
}

int vaccel_builder_record(struct vaccel_builder *builder, vaccel_context_t context,
			  vaccel_operator_t *handle)
{
	return check_recording(builder) ?:
					  vaccel_operator_create(context, sink_of(builder)->items,
								 sink_of(builder)->count, handle);
}

int vaccel_builder_get_ops(struct vaccel_builder *builder, const struct vaccel_op **ops,
			   size_t *count, size_t *workspace_size)
{
	int err = check_recording(builder);

	if (err)
		return err;
	if (!ops || !count || !workspace_size)
		return vrt_fail(-EINVAL, "ops, count or workspace_size is NULL");
	*ops = sink_of(builder)->items;
	*count = sink_of(builder)->count;
	*workspace_size = sink_of(builder)->workspace_size;
	return 0;
}

/* Make an address from VACCEL_ARG() absolute. */
static int relocate(struct vaccel_tensor *operand, void *const *args, size_t count)
{
	uint64_t base = operand->addr >> VACCEL_ADDR_BITS;

	if (!base || operand->flags & VACCEL_TENSOR_IMMEDIATE || !vaccel_tensor_elements(operand))
		return 0;
	if (base > count || !args || !args[base - 1])
		return vrt_fail(-EINVAL, "argument %llu is missing or NULL", (u64)base - 1);
	operand->addr = (uintptr_t)args[base - 1] + (operand->addr & VACCEL_ADDR_MASK);
	return 0;
}

int vaccel_builder_launch(struct vaccel_builder *builder, vaccel_stream_t stream, void *const *args,
			  size_t count)
{
	int err = check_recording(builder);

	for (size_t i = 0; !err && i < sink_of(builder)->count; i++) {
		struct vaccel_op op = ((const struct vaccel_op *)sink_of(builder)->items)[i];

		for (unsigned int j = 0; !err && j < op.count; j++)
			err = relocate(&op.operands[j], args, count);
		err = err ?: vaccel_launch(stream, &op);
	}
	return err;
}

void vaccel_builder_destroy(struct vaccel_builder *builder)
{
	struct sink *sink;

	if (!builder)
		return;
	sink = sink_of(builder);
	for (size_t i = 0; sink->stream && i < sink->count; i++)
		vaccel_free(((void **)sink->items)[i]);
	free(sink->items);
	free(sink);
}
