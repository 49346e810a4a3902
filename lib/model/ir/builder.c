// SPDX-License-Identifier: MIT
/*
 * The builder that adds an operator of lib/ops to a model, as steps. The address of a tensor names
 * one of the builder's buffers and an offset in it, as VACCEL_ARG() does.
 */
#include <linux/vaccel.h>

#include "ir.h"

static struct ir_builder *builder_of(struct vaccel_builder *builder)
{
	return container_of(builder, struct ir_builder, builder);
}

static unsigned int slot_of(const struct vaccel_tensor *tensor)
{
	return (tensor->addr >> VACCEL_ADDR_BITS) - 1;
}

static uint64_t address_of(struct ir_builder *b, const struct value *x)
{
	if (b->count == ARRAY_SIZE(b->buffers))
		ir_fail(b->ir, -ENOSPC, "one operator uses more than %u tensors", b->count);
	b->buffers[b->count] = x->buffer;
	return VACCEL_ARG(b->count++, x->offset);
}

static const struct value *value_of(struct ir_builder *b, const struct vaccel_tensor *tensor)
{
	struct value *x;

	if (!tensor->type)
		return NULL;
	if (tensor->flags & VACCEL_TENSOR_IMMEDIATE)
		return ir_scalar(b->ir, *tensor);
	x = ir_alloc(b->ir, 1, sizeof(*x));
	*x = (struct value){
		.ir = b->ir,
		.shape = shape_of(tensor->rank, tensor->dims),
		.type = tensor->type,
		.offset = tensor->addr & VACCEL_ADDR_MASK,
		.buffer = b->buffers[slot_of(tensor)],
	};
	memcpy(x->strides, tensor->strides, sizeof(x->strides));
	return x;
}

static int allocate(struct vaccel_builder *builder, struct vaccel_tensor *tensor,
		    __attribute__((unused)) size_t bytes, __attribute__((unused)) bool is_result)
{
	struct ir_builder *b = builder_of(builder);

	tensor->addr =
		address_of(b, ir_new(b->ir, tensor->type, shape_of(tensor->rank, tensor->dims)));
	return 0;
}

/*
 * An operator may write all of a temporary again, but a buffer of a model is never written once
 * it has been read. So such a write goes to a new buffer, which takes over the address.
 */
static void rename_if_read(struct ir_builder *b, const struct vaccel_tensor *y)
{
	if (!(b->read & BIT_ULL(slot_of(y))))
		return;
	b->buffers[slot_of(y)] = ir_new(b->ir, y->type, shape_of(y->rank, y->dims))->buffer;
	b->read &= ~BIT_ULL(slot_of(y));
}

static int emit(struct vaccel_builder *builder, const struct vaccel_op *op)
{
	const struct value *operands[VACCEL_MAX_OPERANDS] = {};
	unsigned int writes = ir_written_operands(op);
	struct ir_builder *b = builder_of(builder);

	for (unsigned int i = 0; i < op->count; i++) {
		const struct vaccel_tensor *x = &op->operands[i];

		if (writes & BIT(i) || !x->type)
			continue;
		operands[i] = value_of(b, x);
		if (!(x->flags & VACCEL_TENSOR_IMMEDIATE))
			b->read |= BIT_ULL(slot_of(x));
	}
	for (unsigned int i = 0; i < op->count; i++) {
		if (!(writes & BIT(i)) || !op->operands[i].type)
			continue;
		rename_if_read(b, &op->operands[i]);
		operands[i] = value_of(b, &op->operands[i]);
	}
	ir_emit(b->ir, op, operands);
	return 0;
}

struct vaccel_builder *ir_build(struct ir *ir)
{
	ir->builder = (struct ir_builder){ .builder = { allocate, emit, 0 }, .ir = ir };
	return &ir->builder.builder;
}

struct vaccel_tensor ir_operand(const struct value *x)
{
	struct vaccel_tensor tensor = {};

	if (x) {
		tensor = ir_tensor(x);
		tensor.addr = address_of(&x->ir->builder, x);
	}
	return tensor;
}

struct vaccel_tensor ir_pending(const struct value *like)
{
	return vaccel_result(ir_wide(like->type), 0, 0, NULL);
}

const struct value *ir_built(struct ir *ir, const struct vaccel_tensor *y)
{
	ir_check(ir, ir->builder.builder.error);
	return value_of(&ir->builder, y);
}
