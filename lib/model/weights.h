/* SPDX-License-Identifier: MIT */
/*
 * A model's constants on a device. Each is known by the key of its buffer, so a plan finds what
 * earlier plans have loaded. What it does not find goes into one new allocation, a slab: every slab
 * is an argument of the plan's operator, and few arguments make submitting cheap.
 *
 * All of this needs the model's lock.
 */
#ifndef VRT_MODEL_WEIGHTS_H
#define VRT_MODEL_WEIGHTS_H

#include "model.h"

/* With the ports and the work memory, they must fit an operator's arguments. */
#define PLAN_MAX_SLABS 23

struct weight {
	uint64_t key;
	size_t offset;
	size_t size;
};

/**
 * struct slab - constants in one allocation
 * @next: the model's other slabs.
 * @context: owns the memory.
 * @memory: on the device.
 * @size: of that.
 * @plans: how many use it. With none, it lasts until a new plan turns out not to need it.
 * @weights: what it holds, as a hash table by key. An entry of no size is empty.
 * @capacity: of that table.
 * @count: of weights.
 */
struct slab {
	struct slab *next;
	vaccel_context_t context;
	char *memory;
	size_t size;
	unsigned int plans;
	struct weight *weights;
	size_t capacity;
	size_t count;
};

/* The slabs of one plan. */
struct slab_set {
	struct slab *slabs[PLAN_MAX_SLABS];
	unsigned int count;
};

/**
 * struct upload - one constant to put on the device
 * @value: all of its buffer is copied, unless there is a @step.
 * @step: the product or convolution for which just this view is packed.
 * @offset: in the new slab.
 */
struct upload {
	const struct value *value;
	struct step *step;
	size_t offset;
};

/*
 * Give the constant operands of @ops, which describe the steps of @ir, their addresses. Slab i of
 * @set is argument @first_arg + i.
 */
int weights_bind(struct model *model, vaccel_context_t context, struct ir *ir,
		 struct vaccel_op *ops, unsigned int first_arg, struct slab_set *set);
void weights_put(struct slab_set *set);
void weights_free(struct model *model);
size_t weights_measure(struct ir *ir);

/* Large allocations go back to the device when they are freed. */
int memory_alloc(vaccel_context_t context, size_t size, unsigned int flags, void *pointer);
/* Unless it went with its context, and the address is another's by now. */
void memory_free(vaccel_context_t context, void *memory);

/* upload.c: done on return. */
int upload_all(struct ir *ir, const struct slab *slab, int device, struct upload *uploads);

#endif
