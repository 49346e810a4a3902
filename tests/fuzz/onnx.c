// SPDX-License-Identifier: MIT
/* Any bytes as a model: parsed, described, lowered, fused and, if it is small, run. */
#include <stdio.h>
#include <stdlib.h>
#include <vaccel/inference.h>

#define MAX_INPUTS 16
#define SMALL 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Inputs are small numbers, so that models whose shapes depend on them are lowered too. */
static bool make_input(vaccel_model_t model, size_t index, size_t salt, struct vaccel_array *array)
{
	static int64_t integers[SMALL + 8] = { 1,	  1, 2, 0,	   -1, 3, 1,
					       INT64_MAX, 2, 2, INT64_MIN, 1,  4 };
	static float reals[2 * SMALL + 8] = { 1, 1, 2, 0.5f, 1, 3, 0, -1, 1e30f, 2 };
	struct vaccel_port_info port = { .size = sizeof(port) };
	int64_t elements = 1;

	if (vaccel_model_get_port(model, VACCEL_PORT_INPUT, index, &port))
		abort();
	*array = (struct vaccel_array){ .type = port.type, .data = integers + salt % 8 };
	if (port.type == VACCEL_TYPE_F32)
		array->data = reals + salt % 8;
	for (; (int)array->rank < port.rank; array->rank++) {
		int64_t size = port.dims[array->rank] < 0 ? 2 : port.dims[array->rank];

		if (size > SMALL / elements)
			return false;
		array->dims[array->rank] = size;
		elements *= size ?: 1;
	}
	return true;
}

static void run(vaccel_model_t model, const struct vaccel_array *inputs, size_t count)
{
	struct vaccel_inference_set_options options = {
		.size = sizeof(options),
		.inputs = inputs,
		.input_count = count,
	};
	vaccel_inference_set_t set;
	vaccel_inference_t inference;
	int err;

	if (vaccel_inference_set_create(model, VACCEL_CURRENT, &options, &set))
		return;
	err = vaccel_inference_acquire(set, 0, &inference);
	for (size_t i = 0; i < count; i++)
		err = err ?: vaccel_inference_write(inference, i, &inputs[i]);
	err = err ?: vaccel_inference_submit(inference, 0);
	err = err ?: vaccel_inference_set_wait(set, true, VACCEL_FOREVER);

	/* Only an index can be wrong in a plan that was made. */
	if ((err && err != -ERANGE) || vaccel_inference_set_destroy(set)) {
		fprintf(stderr, "%s\n", vaccel_last_error());
		abort();
	}
}

static bool has_small_outputs(vaccel_model_t model, const struct vaccel_array *inputs, size_t count)
{
	struct vaccel_port_info port = { .size = sizeof(port) };
	vaccel_plan_t plan;
	bool small = true;

	if (vaccel_plan_create(model, VACCEL_CURRENT, inputs, count, &plan))
		return false;
	for (size_t i = 0; !vaccel_plan_get_port(plan, VACCEL_PORT_OUTPUT, i, &port); i++)
		small &= port.bytes <= 8 * SMALL;
	return !vaccel_plan_destroy(plan) && small;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct vaccel_model_info info = { .size = sizeof(info) };
	struct vaccel_plan_info needs = { .size = sizeof(needs) };
	struct vaccel_array inputs[MAX_INPUTS];
	vaccel_model_t model;
	bool small;

	if (vaccel_model_open_memory(data, size, VACCEL_MODEL_INSPECT, &model))
		return 0;
	small = !vaccel_model_get_info(model, &info) && info.inputs <= MAX_INPUTS;
	for (size_t i = 0; small && i < info.inputs; i++)
		small = make_input(model, i, size + 3 * i, &inputs[i]);
	if (!vaccel_model_measure(model, small ? inputs : NULL, info.inputs, &needs) && small &&
	    needs.weight_bytes + needs.work_bytes <= 64 * SMALL &&
	    has_small_outputs(model, inputs, info.inputs))
		run(model, inputs, info.inputs);
	if (vaccel_model_close(model))
		abort();
	return 0;
}
