// SPDX-License-Identifier: MIT
#include "plan.h"

#include <stdlib.h>

#include "runtime/context.h"

int plan_resolve_context(vaccel_context_t *context)
{
	if (*context != VACCEL_CURRENT || !vaccel_context_get_current(context))
		return 0;
	return vaccel_context_get_default(0, context);
}

static void *keep(struct plan *plan, struct ir *ir, const void *data, size_t count, size_t size)
{
	void *copy = arena_alloc(&plan->arena, count, size);

	if (!copy)
		ir_throw(ir, arena_refusal(&plan->arena));
	return data ? memcpy(copy, data, count * size) : copy;
}

static void describe_ports(struct plan *plan, struct program *program)
{
	const struct model *model = plan->model;
	struct ir *ir = &program->ir;

	plan->ports = keep(plan, ir, NULL, plan->port_count, sizeof(*plan->ports));
	plan->specialized_inputs = keep(plan, ir, NULL, model->info.inputs,
					sizeof(*plan->specialized_inputs));
	for (unsigned int i = 0; i < plan->port_count; i++) {
		const struct buffer *buffer = program->ports[i]->buffer;

		plan->ports[i] = i < model->info.inputs ?
					 model->ports[VACCEL_PORT_INPUT][i] :
					 model->ports[VACCEL_PORT_OUTPUT][i - model->info.inputs];
		port_set_shape(&plan->ports[i], program->ports[i]->shape);
		if (buffer->specialized)
			plan->specialized_inputs[i] = keep(plan, ir, buffer->data, 1, buffer->size);
	}
}

struct recorder {
	struct plan *plan;
	struct program *program;
};

/* Constants get their addresses later. */
static void describe_steps(struct ir *ir, void *data)
{
	const struct recorder *recorder = data;
	struct plan *plan = recorder->plan;
	unsigned int at = 0;

	describe_ports(plan, recorder->program);
	plan->ops = keep(plan, ir, NULL, plan->info.operations, sizeof(*plan->ops));
	plan->nodes = keep(plan, ir, NULL, plan->info.operations, sizeof(*plan->nodes));
	for_each_step(step, ir)
	{
		const char *node = onnx_text(step->node);

		plan->ops[at] = *ir_describe(step);
		for_each_operand(i, step)
		{
			const struct buffer *buffer = step->operands[i]->buffer;
			__u64 *addr = &plan->ops[at].operands[i].addr;

			if (buffer->place == IR_INPUT || buffer->place == IR_OUTPUT)
				*addr += VACCEL_ARG(buffer->port, 0);
			else if (!buffer->constant)
				*addr += VACCEL_ARG(plan->port_count, buffer->offset);
		}
		plan->nodes[at++] = keep(plan, ir, node, 1, strlen(node) + 1);
	}
}

static int record(struct plan *plan, struct program *program)
{
	struct recorder recorder = { plan, program };
	int err;

	plan->info = (struct vaccel_plan_info){ sizeof(plan->info), program->step_count, 0,
						program->work_bytes };
	err = ir_try(&program->ir, describe_steps, &recorder) ?:
		      weights_bind(plan->model, plan->context, &program->ir, plan->ops,
				   plan->port_count + 1, &plan->weights);
	for (unsigned int i = 0; i < plan->weights.count; i++)
		plan->info.weight_bytes += plan->weights.slabs[i]->size;
	return err   ?:
		       vaccel_operator_create(plan->context, plan->ops, plan->info.operations,
					      &plan->recording);
}

/* A module may be older than the library, and lack some operations. */
static int find_device_ops(vaccel_context_t handle, uint64_t *ops)
{
	struct vrt_context *context;

	VRT_CALL();
	VRT_TRY(vrt_context_get(handle, &context));
	*ops = context->limits.ops;
	vrt_put(context);
	return 0;
}

int plan_new(struct model *model, vaccel_context_t context, const struct vaccel_array *inputs,
	     unsigned int round, struct plan **plan_out)
{
	struct plan *plan = calloc(1, sizeof(*plan));
	struct program program = {};
	uint64_t ops = 0;
	int err;

	if (!plan)
		return fail_no_memory();
	plan->model = model;
	plan->context = context;
	plan->port_count = model->info.inputs + model->info.outputs;
	err = find_device_ops(context, &ops);
	pthread_mutex_lock(&model->lock);
	err = err ?: program_build(&program, model, inputs, round, ops) ?: record(plan, &program);
	plan->draws = program.draws;
	pthread_mutex_unlock(&model->lock);
	ir_free(&program.ir);
	if (err) {
		plan_free(plan);
		vrt_wrap(err, "%s", model->info.name);
		return err;
	}
	*plan_out = plan;
	return 0;
}

void plan_free(struct plan *plan)
{
	if (plan->recording)
		vaccel_operator_destroy(plan->recording);
	pthread_mutex_lock(&plan->model->lock);
	weights_put(&plan->weights);
	pthread_mutex_unlock(&plan->model->lock);
	arena_free(&plan->arena);
	free(plan);
}

bool plan_fits(const struct plan *plan, const struct vaccel_array *inputs)
{
	for (unsigned int i = 0; i < plan->model->info.inputs; i++) {
		const struct vaccel_port_info *port = &plan->ports[i];

		if (inputs[i].rank != (uint32_t)port->rank ||
		    memcmp(inputs[i].dims, port->dims, port->rank * sizeof(*port->dims)))
			return false;
		if (plan->specialized_inputs[i] &&
		    (!inputs[i].data ||
		     memcmp(inputs[i].data, plan->specialized_inputs[i], port->bytes)))
			return false;
	}
	return true;
}

int plan_get_port(const struct plan *plan, enum vaccel_port_kind kind, size_t index,
		  struct vaccel_port_info *info)
{
	const struct vaccel_port_info *port;
	int err = port_find(plan->model, kind, index, &port);

	if (err)
		return err;
	if (kind != VACCEL_PORT_WEIGHT)
		port = &plan->ports[(kind == VACCEL_PORT_INPUT ? 0 : plan->model->info.inputs) +
				    index];
	return vrt_struct_out(info, port, sizeof(*port));
}

void plan_blame(const struct plan *plan, int err)
{
	static const char mark[] = ", step ";
	const char *found = strstr(vaccel_last_error(), mark);
	unsigned long step = found ? strtoul(found + strlen(mark), NULL, 10) : 0;

	if (step && step <= plan->info.operations)
		vrt_wrap(err, "%s", plan->nodes[step - 1]);
}

size_t plan_add_args(const struct plan *plan, void **args, void *work)
{
	size_t count = plan->port_count;

	args[count++] = work;
	for (unsigned int i = 0; i < plan->weights.count; i++)
		args[count++] = plan->weights.slabs[i]->memory;
	return count;
}

int plan_record_stream(const struct plan *plan, vaccel_stream_t stream)
{
	int err = 0;

	for (unsigned int i = 0; i < plan->weights.count && !err; i++)
		err = vaccel_record_stream(plan->weights.slabs[i]->memory, stream);
	return err;
}

static void release_plan(struct vrt_object *object)
{
	struct plan *plan = container_of(object, struct plan, object);
	struct model *model = plan->model;

	plan_free(plan);
	vrt_object_put(&model->object);
}

int vaccel_plan_create(vaccel_model_t model_handle, vaccel_context_t context,
		       const struct vaccel_array *given_inputs, size_t count,
		       vaccel_plan_t *plan_out)
{
	struct vaccel_array *inputs = NULL;
	HELD struct model *model = NULL;
	struct plan *plan = NULL;
	int err = plan_out ? get_held(model_handle, VRT_MODEL, &model) : fail_null(plan);

	err = err ?: port_take_inputs(model, given_inputs, count, &inputs);
	err = err ?: plan_resolve_context(&context);
	err = err ?: plan_new(model, context, inputs, 0, &plan);
	free(inputs);
	if (err)
		return err;
	err = vrt_object_publish(&plan->object, VRT_PLAN, release_plan);
	if (err) {
		plan_free(plan);
		return err;
	}
	model = NULL; /* the plan has the reference now */
	*plan_out = plan->object.handle;
	return 0;
}

int vaccel_plan_destroy(vaccel_plan_t plan)
{
	return close_handle(plan, VRT_PLAN);
}

int vaccel_plan_get_info(vaccel_plan_t plan_handle, struct vaccel_plan_info *info)
{
	HELD struct plan *plan = NULL;

	return get_held(plan_handle, VRT_PLAN, &plan) ?:
		       vrt_struct_out(info, &plan->info, sizeof(plan->info));
}

int vaccel_plan_get_port(vaccel_plan_t plan_handle, enum vaccel_port_kind kind, size_t index,
			 struct vaccel_port_info *info)
{
	HELD struct plan *plan = NULL;

	return get_held(plan_handle, VRT_PLAN, &plan) ?: plan_get_port(plan, kind, index, info);
}
