// SPDX-License-Identifier: MIT
#include "weights.h"

#include <stdlib.h>

#include "runtime/core.h"
#include "runtime/observer.h"

#define ALIGNMENT 64
#define DEDICATED_SIZE (1 << 20)
#define PACKED_OPERAND 2

/**
 * struct binder - the constants of one plan, while they are given places
 * @model: has the slabs of earlier plans.
 * @context: where.
 * @device: likewise.
 * @ops: to give addresses.
 * @first_arg: the argument that the first slab of @set is.
 * @set: the slabs used so far.
 * @fresh: the new slab, which is first in the model's list.
 * @uploads: one for each of its weights.
 */
struct binder {
	struct model *model;
	vaccel_context_t context;
	int device;
	struct vaccel_op *ops;
	unsigned int first_arg;
	struct slab_set *set;
	struct slab *fresh;
	struct upload *uploads;
};

int memory_alloc(vaccel_context_t context, size_t size, unsigned int flags, void *pointer)
{
	return vaccel_malloc(context, size,
			     flags | (size >= DEDICATED_SIZE ? VACCEL_MEMORY_DEDICATED : 0),
			     pointer);
}

void memory_free(vaccel_context_t context, void *memory)
{
	struct vaccel_pointer_info info = { sizeof(info) };

	if (memory && !vaccel_pointer_get_info(memory, &info) && info.context == context)
		vaccel_free(memory);
}

static bool is_weight(const struct step *step, unsigned int operand)
{
	return step->operands[operand]->buffer->constant && ir_elements(step->operands[operand]) &&
	       !(step->writes & BIT(operand));
}

/* The number of a slab in the set, which it joins if there is room; else -1. */
static int join(struct binder *binder, struct slab *slab)
{
	struct slab_set *set = binder->set;

	for (unsigned int i = 0; i < set->count; i++)
		if (set->slabs[i] == slab)
			return i;
	if (slab != binder->fresh && set->count >= PLAN_MAX_SLABS - !binder->fresh->plans)
		return -1;
	slab->plans++;
	set->slabs[set->count] = slab;
	return set->count++;
}

/* The slab's entry for a constant, or the empty one where that would go. */
static struct weight *entry_for(const struct slab *slab, uint64_t key, size_t size)
{
	for (size_t at = key % slab->capacity;; at = (at + 1) % slab->capacity) {
		struct weight *weight = &slab->weights[at];

		if (!weight->size || (weight->key == key && weight->size == size))
			return weight;
	}
}

/* The address of a constant, which is added to the new slab if no slab has it. */
static uint64_t place(struct binder *binder, uint64_t key, size_t size, struct upload upload)
{
	struct slab *fresh = binder->fresh;

	for (struct slab *slab = fresh; slab; slab = slab->next) {
		const struct weight *weight = entry_for(slab, key, size);
		int number = weight->size && slab->context == binder->context ? join(binder, slab) :
										-1;

		if (number >= 0)
			return VACCEL_ARG(binder->first_arg + number, weight->offset);
	}
	upload.offset = fresh->size;
	binder->uploads[fresh->count++] = upload;
	*entry_for(fresh, key, size) = (struct weight){ key, upload.offset, size };
	fresh->size += ALIGN(size, ALIGNMENT);
	return VACCEL_ARG(binder->first_arg + join(binder, fresh), upload.offset);
}

static bool bind_packed(struct binder *binder, struct step *step, struct vaccel_tensor *operand)
{
	const struct value *x = step->operands[PACKED_OPERAND];
	struct vaccel_tensor packed = {};
	uint64_t key;
	size_t size;

	if ((step->op.code != VACCEL_OP_MATMUL && step->op.code != VACCEL_OP_CONV &&
	     !ir_is_integer_product(&step->op)) ||
	    vaccel_pack_layout(binder->device, ir_describe(step), &packed, &size))
		return false;
	key = hash_bytes(x->buffer->key, operand, sizeof(*operand));
	key = hash_bytes(key, packed.strides, sizeof(packed.strides));
	packed.addr = place(binder, key, size, (struct upload){ x, step });
	*operand = packed;
	return true;
}

static bool bind_immediate(const struct step *step, const struct value *x,
			   struct vaccel_tensor *operand)
{
	struct vaccel_tensor immediate = { .type = x->type, .flags = VACCEL_TENSOR_IMMEDIATE };

	if (step->op.code > VACCEL_OP_IOTA || !ir_repeats_one(x))
		return false;
	ir_read(ir_unbroadcast(x), x->type, &immediate.addr);
	*operand = immediate;
	return true;
}

static void bind_all(struct ir *ir, void *data)
{
	struct binder *binder = data;
	struct vaccel_op *op = binder->ops;
	size_t most = 1;

	for_each_step(step, ir) for_each_operand(i, step) most += is_weight(step, i);
	binder->uploads = ir_alloc(ir, most, sizeof(*binder->uploads));
	binder->fresh->capacity = 2 * most;
	binder->fresh->weights = calloc(2 * most, sizeof(*binder->fresh->weights));
	if (!binder->fresh->weights)
		ir_throw(ir, fail_no_memory());
	for_each_step(step, ir)
	{
		ir->before = step;
		ir->node = step->node;
		for_each_operand(i, step)
		{
			const struct value *x = step->operands[i];
			struct vaccel_tensor *operand = &op->operands[i];

			if (!is_weight(step, i) || bind_immediate(step, x, operand) ||
			    (i == PACKED_OPERAND && bind_packed(binder, step, operand)))
				continue;
			operand->addr = x->offset + place(binder, x->buffer->key, x->buffer->size,
							  (struct upload){ x });
		}
		op++;
	}
	ir->node = NULL;
}

static void free_slab(struct slab **link)
{
	struct slab *slab = *link;

	*link = slab->next;
	memory_free(slab->context, slab->memory);
	free(slab->weights);
	free(slab);
}

/* Free what no plan uses, in this context and in those that are gone. */
static void sweep(struct model *model, vaccel_context_t context)
{
	for (struct slab **link = &model->slabs; *link;) {
		struct vaccel_context_info info = { sizeof(info) };

		if (!(*link)->plans && ((*link)->context == context ||
					vaccel_context_get_info((*link)->context, &info)))
			free_slab(link);
		else
			link = &(*link)->next;
	}
}

static int fill(struct binder *binder, struct ir *ir)
{
	struct slab *slab = binder->fresh;
	int err = memory_alloc(slab->context, slab->size, 0, &slab->memory);

	if (err)
		return vrt_wrap(err, "no room for %zu bytes of weights", slab->size);
	vrt_lock();
	VRT_NOTIFY(cached, slab->memory);
	vrt_unlock();
	return upload_all(ir, slab, binder->device, binder->uploads);
}

int weights_bind(struct model *model, vaccel_context_t context, struct ir *ir,
		 struct vaccel_op *ops, unsigned int first_arg, struct slab_set *set)
{
	struct binder binder = { model, context, 0, ops, first_arg, set };
	struct vaccel_context_info info = { sizeof(info) };
	int err = vaccel_context_get_info(context, &info);

	if (err)
		return err;
	binder.device = info.device;
	binder.fresh = calloc(1, sizeof(*binder.fresh));
	if (!binder.fresh)
		return fail_no_memory();
	*binder.fresh = (struct slab){ model->slabs, context };
	model->slabs = binder.fresh;

	err = ir_try(ir, bind_all, &binder);
	if (!err && binder.fresh->count)
		err = fill(&binder, ir);
	if (err) {
		weights_put(set);
		free_slab(&model->slabs);
	} else {
		sweep(model, context);
	}
	return err;
}

void weights_put(struct slab_set *set)
{
	while (set->count)
		set->slabs[--set->count]->plans--;
}

void weights_free(struct model *model)
{
	while (model->slabs)
		free_slab(&model->slabs);
}

size_t weights_measure(struct ir *ir)
{
	size_t size = 0;

	/* Memory has been planned, so the last use of each buffer is known. */
	for_each_step(step, ir)
	{
		for_each_operand(i, step)
		{
			struct buffer *buffer = step->operands[i]->buffer;

			if (is_weight(step, i) && buffer->last == step) {
				size += ALIGN(buffer->size, ALIGNMENT);
				buffer->last = NULL;
			}
		}
	}
	return size;
}
