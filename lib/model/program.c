// SPDX-License-Identifier: MIT
/* From a model and the shapes of its inputs to the steps that run it. Needs no device. */
#include <stdlib.h>

#include "lower/lower.h"
#include "model.h"
#include "passes/passes.h"
#include "weights.h"

static const struct value *add_port(struct program *program, unsigned int port, enum ir_place place,
				    enum vaccel_type type, struct shape shape)
{
	const struct value *x = ir_new(&program->ir, type, shape);

	x->buffer->place = place;
	x->buffer->port = port;
	x->buffer->constant = false;
	program->ports[port] = x;
	return x;
}

static void bind_inputs(struct program *program, struct scope *scope)
{
	const struct model *model = program->model;

	for (unsigned int i = 0; i < model->info.inputs; i++) {
		const struct vaccel_array *array = &program->inputs[i];
		const struct value *x = add_port(program, i, IR_INPUT, array->type,
						 shape_of(array->rank, array->dims));

		x->buffer->name = model->ports[VACCEL_PORT_INPUT][i].name;
		x->buffer->data = array->data;
		scope_bind(scope, x->buffer->name, x);
	}
	for (unsigned int i = 0; i < model->info.weights; i++) {
		const struct override *override = &model->overrides[i];
		const struct vaccel_array *array = &override->array;
		const struct value *x;

		if (!override->serial)
			continue;
		x = ir_new(&program->ir, array->type, shape_of(array->rank, array->dims));
		x->buffer->place = IR_STORED;
		x->buffer->data = array->data;
		x->buffer->key = hash_word((uintptr_t) override, override->serial);
		scope_bind(scope, model->ports[VACCEL_PORT_WEIGHT][i].name, x);
	}
}

static void build(struct ir *ir, void *data)
{
	struct program *program = data;
	struct model *model = program->model;
	struct lowerer lowerer = {
		ir,
		&model->onnx,
		model->info.opset,
		.weights.by_address = true,
		.round = program->round,
		.twisters.by_address = true,
	};
	struct scope scope = { &lowerer, .values.by_address = true };
	const struct value **results;

	program->ports = ir_alloc(ir, model->info.inputs + model->info.outputs,
				  sizeof(*program->ports));
	bind_inputs(program, &scope);
	results = lower_graph(&scope, model->onnx.proto->graph);
	for (unsigned int i = 0; i < model->info.outputs; i++) {
		const struct vaccel_port_info *port = &model->ports[VACCEL_PORT_OUTPUT][i];

		ir->node = arena_printf(&ir->arena, "output \"%.200s\"", port->name);
		if (!results[i]->buffer)
			ir_fail(ir, -ENOEXEC, "it is a sequence, not a tensor");
		ir_assign(add_port(program, model->info.inputs + i, IR_OUTPUT, port->type,
				   results[i]->shape),
			  results[i]);
	}
	ir->lowered = true;
	program->draws = lowerer.twisters.count;
	ir_adopt_decisions(ir);
	ir_optimize(ir);
	program->work_bytes = ir_plan_memory(ir);
	for_each_step(step, ir) program->step_count++;
}

int program_build(struct program *program, struct model *model, const struct vaccel_array *inputs,
		  unsigned int round, uint64_t device_ops)
{
	int err;

	*program = (struct program){ .model = model, .inputs = inputs, .round = round };
	program->ir.multiplies_integers = device_ops & BIT_ULL(VACCEL_OP_QCONV);
	err = ir_try(&program->ir, build, program);
	/*
	 * Exporters reuse symbols for sizes that may differ, so a mismatch matters only on failure.
	 */
	return err == -EINVAL ? port_check_symbols(model, inputs) ?: err : err;
}

int vaccel_model_measure(vaccel_model_t model_handle, const struct vaccel_array *given_inputs,
			 size_t count, struct vaccel_plan_info *info_out)
{
	struct vaccel_plan_info info = { sizeof(info) };
	struct program program = {};
	HELD struct model *model = NULL;
	struct vaccel_array *inputs;
	int err = get_held(model_handle, VRT_MODEL, &model);

	if (err)
		return err;
	pthread_mutex_lock(&model->lock);
	err = port_take_inputs(model, given_inputs, count, &inputs) ?:
		      program_build(&program, model, inputs, 0, UINT64_MAX);
	if (!err) {
		info.operations = program.step_count;
		info.weight_bytes = weights_measure(&program.ir);
		info.work_bytes = program.work_bytes;
	}
	pthread_mutex_unlock(&model->lock);
	ir_free(&program.ir);
	free(inputs);
	return err ? vrt_wrap(err, "%s", model->info.name) :
		     vrt_struct_out(info_out, &info, sizeof(info));
}
