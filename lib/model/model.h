/* SPDX-License-Identifier: MIT */
/*
 * Models: from an ONNX file to a recorded operator, which one command runs.
 *
 * A model is only the file, checked. Shapes are not known until inputs are, so it is compiled once
 * for each set of input shapes, into a plan:
 *
 *   onnx/       reads the file, and leaves the weights in it
 *   lower/      turns its nodes into the steps of ir/
 *   passes/     fuses steps, and lays out the work memory
 *   weights.c   puts the constants on the device, where plans share them
 *   plan.c      records the steps as one operator, which execute.c queues
 *
 * set/ keeps several inferences in flight, and caches their plans. This layer queues work through
 * the runtime's public calls, and has locks of its own.
 */
#ifndef VRT_MODEL_H
#define VRT_MODEL_H

#include <pthread.h>
#include <vaccel/model.h>

#include "ir/ir.h"
#include "runtime/object.h"

#define PORT_KINDS (VACCEL_PORT_WEIGHT + 1)
#define MAX_PORTS 1000

/* What the user put in the place of a weight. */
struct override {
	struct vaccel_array array;
	uint64_t serial;
};

/**
 * struct model - an open model
 * @object: plans and sets hold references.
 * @onnx: its file, in whose arena the arrays here are.
 * @info: as the user gets it.
 * @ports: of each kind.
 * @unsupported: the reasons not to run it.
 * @lock: held while a plan is made or freed; guards the rest.
 * @overrides: one for each weight port.
 * @slabs: its constants on devices.
 */
struct model {
	struct vrt_object object;
	struct onnx onnx;
	struct vaccel_model_info info;
	struct vaccel_port_info *ports[PORT_KINDS];
	const char **unsupported;
	pthread_mutex_t lock;
	struct override *overrides;
	struct slab *slabs;
};

/**
 * struct program - a model's steps for one set of inputs
 * @ir: the steps.
 * @model: the model.
 * @inputs: checked against its ports.
 * @round: see &struct lowerer.
 * @draws: it holds random numbers.
 * @ports: the values of the inputs, and then of the outputs.
 * @work_bytes: the size of the work memory.
 * @step_count: after the passes.
 */
struct program {
	struct ir ir;
	struct model *model;
	const struct vaccel_array *inputs;
	unsigned int round;
	bool draws;
	const struct value **ports;
	size_t work_bytes;
	unsigned int step_count;
};

/* For a variable that holds a reference to the end of its block. */
#define HELD __attribute__((cleanup(put_held)))

static inline void put_held(void *variable)
{
	struct vrt_object *object = *(void **)variable;

	if (object)
		vrt_object_put(object);
}

static inline int get_held(uint64_t handle, enum vrt_type type, void *variable)
{
	struct vrt_object *object = NULL;
	int err = vrt_object_get(handle, type, &object);

	*(void **)variable = object;
	return err;
}

/* End a handle, and drop its reference. */
static inline int close_handle(uint64_t handle, enum vrt_type type)
{
	struct vrt_object *object;
	int err = vrt_object_retire(handle, type, &object);

	if (!err)
		vrt_object_put(object);
	return err;
}

/* The errors are spelled twice so that analysers see that these are never 0. */
#define fail_null(argument) (vrt_fail(-EINVAL, "%s is NULL", #argument), -EINVAL)
#define fail_no_memory() (vrt_no_memory(), -ENOMEM)

/* describe.c: fill in a model from its file, and check all that can be without shapes. */
int model_describe(struct model *model);

/* port.c */

int port_find(const struct model *model, enum vaccel_port_kind kind, size_t index,
	      const struct vaccel_port_info **port);
/* Make @port's shape this one. */
void port_set_shape(struct vaccel_port_info *port, struct shape shape);
/*
 * Check @given against a port, and give it in full. Plain bytes keep the shape that @array has, if
 * they are as many.
 */
int port_take(const struct vaccel_port_info *port, const char *kind,
	      const struct vaccel_array *given, struct vaccel_array *array);
/* The same for all the inputs, into a new array. With none @given, open dimensions are 1. */
int port_take_inputs(const struct model *model, const struct vaccel_array *given, size_t count,
		     struct vaccel_array **arrays);
/* -EINVAL if the inputs give one symbol two sizes. */
int port_check_symbols(const struct model *model, const struct vaccel_array *inputs);

/*
 * program.c: with the model's lock held, for a device with a bit in @device_ops for each operation
 * that it has. The program must be freed by ir_free() in any case.
 */
int program_build(struct program *program, struct model *model, const struct vaccel_array *inputs,
		  unsigned int round, uint64_t device_ops);

#endif
