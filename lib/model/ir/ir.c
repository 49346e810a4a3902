// SPDX-License-Identifier: MIT
#include "ir.h"

#include "device/compute/compute.h"

int ir_try(struct ir *ir, void (*fn)(struct ir *ir, void *data), void *data)
{
	int err = setjmp(ir->failure);

	if (!err)
		fn(ir, data);
	return err;
}

void ir_free(struct ir *ir)
{
	ir_evaluator_free(ir);
	arena_free(&ir->arena);
}

void ir_throw(struct ir *ir, int err)
{
	if (ir->node)
		vrt_wrap(err, "%s", ir->node);
	longjmp(ir->failure, err);
}

void ir_check(struct ir *ir, int err)
{
	if (err)
		ir_throw(ir, err);
}

void *ir_alloc(struct ir *ir, size_t count, size_t size)
{
	void *data = arena_alloc(&ir->arena, count, size);

	if (!data)
		ir_throw(ir, arena_refusal(&ir->arena));
	return data;
}

const struct value *ir_new_ordered(struct ir *ir, enum vaccel_type type, struct shape shape,
				   const unsigned int *order)
{
	struct value *x = ir_alloc(ir, 1, sizeof(*x));
	int64_t elements = ir_count(ir, shape), stride = 1;

	*x = (struct value){ .ir = ir, .shape = shape, .type = type };
	for (unsigned int i = shape.rank; i--;) {
		x->strides[order[i]] = stride;
		stride *= shape.dims[order[i]] ?: 1;
	}
	x->buffer = ir_alloc(ir, 1, sizeof(*x->buffer));
	x->buffer->size = elements * vaccel_type_size(type);
	x->buffer->constant = true;
	return x;
}

const struct value *ir_new(struct ir *ir, enum vaccel_type type, struct shape shape)
{
	return ir_new_ordered(ir, type, shape, ORDER(0, 1, 2, 3, 4, 5, 6, 7));
}

const struct value *ir_new_like(const struct value *like, enum vaccel_type type, struct shape shape)
{
	unsigned int order[VACCEL_MAX_RANK];

	if (like->rank != shape.rank)
		return ir_new(like->ir, type, shape);
	ir_memory_order(like, order);
	return ir_new_ordered(like->ir, type, shape, order);
}

const struct value *ir_new_channels_last(struct ir *ir, enum vaccel_type type, struct shape shape)
{
	unsigned int order[VACCEL_MAX_RANK] = { 0, 2, 3, 4, 5, 6, 7 };

	order[shape.rank - 1] = 1;
	return ir_new_ordered(ir, type, shape, order);
}

const struct value *ir_stored(struct ir *ir, const struct onnx_tensor *tensor)
{
	const struct value *x = ir_new(ir, tensor->type, tensor->shape);

	x->buffer->place = IR_STORED;
	x->buffer->tensor = memcpy(ir_alloc(ir, 1, sizeof(*tensor)), tensor, sizeof(*tensor));
	x->buffer->key = hash_word(IR_STORED, (uintptr_t)tensor->proto);
	return x;
}

const struct value *ir_literal(struct ir *ir, enum vaccel_type type, struct shape shape,
			       const void *data)
{
	const struct value *x = ir_new(ir, type, shape);

	x->buffer->place = IR_STORED;
	x->buffer->data = data ?: "";
	x->buffer->key = hash_bytes(0, data, x->buffer->size);
	return x;
}

const struct value *ir_scalar(struct ir *ir, struct vaccel_tensor immediate)
{
	uint64_t *bits = ir_alloc(ir, 1, sizeof(*bits));

	*bits = immediate.addr;
	return ir_literal(ir, immediate.type, SCALAR_SHAPE, bits);
}

const struct value *ir_int(struct ir *ir, int64_t value)
{
	return ir_scalar(ir, vaccel_scalar_int(VACCEL_TYPE_I64, value));
}

const struct value *ir_real(const struct value *partner, double value)
{
	bool wide = partner->type == VACCEL_TYPE_F64;

	return ir_scalar(partner->ir,
			 vaccel_scalar_real(wide ? VACCEL_TYPE_F64 : VACCEL_TYPE_F32, value));
}

static void set_operands(struct vaccel_op *op, const struct value *const *operands)
{
	for (unsigned int i = 0; i < op->count; i++)
		op->operands[i] = operands[i] ? ir_tensor(operands[i]) : (struct vaccel_tensor){};
}

const struct vaccel_op *ir_describe(struct step *step)
{
	set_operands(&step->op, step->operands);
	return &step->op;
}

struct shape ir_result_shape(struct ir *ir, const struct vaccel_op *op,
			     const struct value *const *operands)
{
	struct vaccel_op copy = *op;
	struct shape shape = {};

	set_operands(&copy, operands);
	ir_check(ir, vaccel_op_shape(&copy, &shape.rank, shape.dims));
	return shape;
}

unsigned int ir_written_operands(const struct vaccel_op *op)
{
	switch (op->code) {
	case VACCEL_OP_POOL:
	case VACCEL_OP_SORT:
		return BIT(0) | BIT(2);
	case VACCEL_OP_NORM:
		return BIT(0) | BIT(4) | BIT(5);
	default:
		return BIT(0);
	}
}

/* Tell the step's outputs who writes them, and what they are made of. */
static void note_writes(struct ir *ir, struct step *step)
{
	uint64_t key = hash_bytes(0, &step->op, VDEV_OP_SIZE(0));
	bool constant = true;

	for_each_operand(i, step)
	{
		const struct value *x = step->operands[i];

		key = hash_word(hash_word(key, i << 8 | x->type), x->offset);
		key = hash_bytes(key, x->dims, x->rank * sizeof(*x->dims));
		key = hash_bytes(key, x->strides, x->rank * sizeof(*x->strides));
		key = hash_word(key, x->buffer->key);
		constant &= x->buffer->constant;
	}
	for_each_operand(i, step)
	{
		struct buffer *buffer = step->operands[i]->buffer;
		struct ir_writer *writer;

		if (!(step->writes & BIT(i)))
			continue;
		writer = ir_alloc(ir, 1, sizeof(*writer));
		*writer = (struct ir_writer){ buffer->writers, step };
		buffer->writers = writer;
		buffer->key = hash_word(key, i);
		buffer->constant = constant;
	}
}

static void set_step(struct step *step, const struct vaccel_op *op,
		     const struct value *const *operands)
{
	memmove(&step->op, op, VDEV_OP_SIZE(0));
	step->writes = ir_written_operands(op);
	for (unsigned int i = 0; i < VACCEL_MAX_OPERANDS; i++)
		step->operands[i] = i < op->count ? operands[i] : NULL;
	/* The device would copy and check the absent operands at the end too. */
	while (!step->operands[step->op.count - 1])
		step->op.count--;
}

void ir_emit(struct ir *ir, const struct vaccel_op *op, const struct value *const *operands)
{
	struct step *step = ir_alloc(ir, 1, sizeof(*step));

	if (ir->steps == IR_MAX_STEPS && !ir->lowered)
		ir_fail(ir, -ENOSPC, "the model needs more than %d operations", IR_MAX_STEPS);
	step->id = ir->steps++;
	step->node = ir->node;
	set_step(step, op, operands);
	ir_check(ir, vaccel_op_check(ir_describe(step)));
	note_writes(ir, step);

	step->next = ir->before;
	step->prev = ir->before ? ir->before->prev : ir->last;
	*(step->prev ? &step->prev->next : &ir->first) = step;
	*(step->next ? &step->next->prev : &ir->last) = step;
}

bool ir_rewrite(struct step *step, const struct vaccel_op *op, const struct value *const *operands)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	struct vaccel_op trial = *op;

	set_operands(&trial, operands);
	if (vdev_op_check(&trial, extents))
		return false;
	set_step(step, op, operands);
	return true;
}

static bool is_needed(const struct step *step)
{
	for_each_operand(i, step)
	{
		const struct buffer *buffer = step->operands[i]->buffer;

		if (step->writes & BIT(i) && !buffer->constant && ir_elements(step->operands[i]) &&
		    (buffer->readers || buffer->place == IR_OUTPUT))
			return true;
	}
	return false;
}

void ir_sweep(struct ir *ir)
{
	for_each_step(step, ir) for_each_operand(i, step) step->operands[i]->buffer->readers = 0;
	for (struct step *step = ir->last; step; step = step->prev) {
		if (is_needed(step)) {
			for_each_operand(i, step) step->operands[i]->buffer->readers +=
				!(step->writes & BIT(i));
		} else {
			*(step->prev ? &step->prev->next : &ir->first) = step->next;
			*(step->next ? &step->next->prev : &ir->last) = step->prev;
		}
	}
}
