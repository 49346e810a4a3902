/* SPDX-License-Identifier: MIT */
#ifndef VRT_MODEL_PLAN_H
#define VRT_MODEL_PLAN_H

#include "weights.h"

/**
 * struct plan - a recorded operator, whose arguments are the ports, the work memory and the slabs
 * @object: for a plan of the user's, which holds a reference to the model.
 * @model: what it was made from.
 * @context: where its constants are.
 * @recording: the operator.
 * @info: as the user gets it.
 * @port_count: inputs and outputs.
 * @ports: the inputs and then the outputs.
 * @specialized_inputs: for each input, the values that the plan is for, or NULL for any.
 * @draws: it holds random numbers, so a set uses it for one inference.
 * @weights: the slabs.
 * @ops: what was recorded.
 * @nodes: where each operation came from.
 * @arena: holds the arrays.
 */
struct plan {
	struct vrt_object object;
	struct model *model;
	vaccel_context_t context;
	vaccel_operator_t recording;
	struct vaccel_plan_info info;
	unsigned int port_count;
	struct vaccel_port_info *ports;
	const void **specialized_inputs;
	bool draws;
	struct slab_set weights;
	struct vaccel_op *ops;
	const char **nodes;
	struct arena arena;
};

#define PLAN_MAX_ARGS (MAX_PORTS + 1 + PLAN_MAX_SLABS)

/* The handle that @context stands for, which may be VACCEL_CURRENT. */
int plan_resolve_context(vaccel_context_t *context);

/* For inputs that have been checked. The model must outlive the plan. @round seeds its draws. */
int plan_new(struct model *model, vaccel_context_t context, const struct vaccel_array *inputs,
	     unsigned int round, struct plan **plan);
void plan_free(struct plan *plan);
bool plan_fits(const struct plan *plan, const struct vaccel_array *inputs);
int plan_get_port(const struct plan *plan, enum vaccel_port_kind kind, size_t index,
		  struct vaccel_port_info *info);

/* If the last error is a fault in one of the plan's operations, put its node before it. */
void plan_blame(const struct plan *plan, int err);

/* Add the rest of the arguments to the ports in @args, and return how many there are. */
size_t plan_add_args(const struct plan *plan, void **args, void *work);
/* Keep its constants for as long as @stream has work on them, should the plan go first. */
int plan_record_stream(const struct plan *plan, vaccel_stream_t stream);

#endif
