// SPDX-License-Identifier: MIT
/* Running a model on two datasets. */
#include <stdlib.h>
#include <string.h>

#include "models.h"

/* @count buffers are needed, and @most are taken. */
static aclError resolve_dataset(const aclmdlDataset *name, size_t count, size_t most,
				aclError mismatch, struct dataset **dataset)
{
	*dataset = acl_object(ACL_KIND_DATASET, name);
	if (!*dataset)
		return ACL_ERROR_INVALID_PARAM;
	if ((*dataset)->count != count && (*dataset)->count != most)
		return acl_fail(mismatch, "the model needs %zu buffers in the %s dataset, not %zu",
				count,
				mismatch == ACL_ERROR_MODEL_INPUT_NOT_MATCH ? "input" : "output",
				(*dataset)->count);
	return ACL_SUCCESS;
}

static bool is_described(const struct dataset *dataset)
{
	for (size_t i = 0; i < dataset->count; i++)
		if (dataset->entries[i].desc)
			return true;
	return false;
}

static bool has_gear(const struct dataset *dataset)
{
	return dataset->gears[GEAR_BATCH][0] || dataset->gears[GEAR_IMAGE][0] ||
	       dataset->gears[GEAR_DIMS][0];
}

static bool plan_fits(vaccel_plan_t plan, const struct vaccel_array *arrays, size_t count)
{
	struct vaccel_port_info port = { .size = sizeof(port) };

	for (size_t i = 0; i < count; i++)
		if (vaccel_plan_get_port(plan, VACCEL_PORT_INPUT, i, &port) ||
		    port.rank != (int)arrays[i].rank ||
		    memcmp(port.dims, arrays[i].dims, port.rank * sizeof(*port.dims)))
			return false;
	return true;
}

/* An input with no descriptor keeps the shape that it was loaded with. */
static aclError wanted_shape(const struct model *model, const aclTensorDesc *desc, size_t index,
			     struct vaccel_array *array)
{
	struct vaccel_port_info port = { .size = sizeof(port) };
	aclError code =
		acl_status(vaccel_plan_get_port(model->plan, VACCEL_PORT_INPUT, index, &port));
	const struct acl_tensor *tensor = desc ? acl_object(ACL_KIND_TENSOR, desc) : NULL;

	array->type = port.type;
	array->rank = tensor ? tensor->shape.rank : (unsigned int)port.rank;
	memcpy(array->dims, tensor ? tensor->shape.dims : port.dims, sizeof(array->dims));
	return code;
}

static aclError find_plan(struct model *model, const struct vaccel_array *arrays)
{
	vaccel_plan_t plan, *kept = model->reshaped;
	size_t place = 0;
	int err = 0;

	while (place < RESHAPED_PLANS && kept[place] &&
	       !plan_fits(kept[place], arrays, model->inputs))
		place++;
	plan = place < RESHAPED_PLANS ? kept[place] : 0;
	if (!plan)
		err = vaccel_plan_create(model->onnx, model->context, arrays, model->inputs, &plan);
	if (err == -EINVAL)
		return acl_fail(ACL_ERROR_MODEL_INPUT_NOT_MATCH, "%s", vaccel_last_error());
	if (err)
		return acl_status(err);
	if (place == RESHAPED_PLANS)
		vaccel_plan_destroy(kept[--place]);
	memmove(kept + 1, kept, place * sizeof(*kept));
	model->latest = kept[0] = plan;
	return ACL_SUCCESS;
}

aclError choose_plan(struct model *model, const struct dataset *input)
{
	struct vaccel_array *arrays;
	aclError code = ACL_SUCCESS;

	model->latest = model->plan;
	if (!is_described(input) && !has_gear(input))
		return ACL_SUCCESS;
	arrays = calloc(model->inputs ?: 1, sizeof(*arrays));
	if (!arrays)
		return acl_out_of_memory();
	for (size_t i = 0; !code && i < model->inputs; i++)
		code = wanted_shape(model, i < input->count ? input->entries[i].desc : NULL, i,
				    &arrays[i]);
	for (enum gear_kind kind = 0; kind < GEAR_KINDS; kind++)
		if (input->gears[kind][0])
			apply_gear(model, kind, input->gears[kind], arrays);
	if (!code && !plan_fits(model->plan, arrays, model->inputs))
		code = find_plan(model, arrays);
	free(arrays);
	return code;
}

/* With @dynamic shapes an output gets a descriptor, and memory too if its buffer is NULL. */
static aclError bind(const struct model *model, enum vaccel_port_kind kind, struct dataset *dataset,
		     bool dynamic, void **addresses)
{
	struct vaccel_port_info port = { .size = sizeof(port) };
	size_t count = kind == VACCEL_PORT_INPUT ? model->inputs : model->outputs;
	aclError code = ACL_SUCCESS;

	for (size_t i = 0; !code && i < count; i++) {
		struct acl_buffer *buffer = acl_object(ACL_KIND_BUFFER, dataset->entries[i].buffer);

		if (!buffer)
			return ACL_ERROR_INVALID_PARAM;
		code = acl_status(vaccel_plan_get_port(model->latest, kind, i, &port));
		if (!code && dynamic && !buffer->data) {
			code = acl_status(
				vaccel_malloc(model->context, port.bytes, 0, &buffer->data));
			buffer->size = buffer->device_size = code ? 0 : port.bytes;
		}
		if (!code)
			code = acl_buffer_check(buffer, port.bytes,
						kind == VACCEL_PORT_INPUT ? "input" : "output", i);
		if (!code && dynamic)
			code = dataset_describe(&dataset->entries[i],
						acl_type_from_vaccel(port.type), port.rank,
						port.dims);
		addresses[i] = buffer->data;
	}
	return code;
}

static aclError queue(struct model *model, const aclmdlDataset *input, const aclmdlDataset *output,
		      vaccel_stream_t stream)
{
	size_t count = model->inputs + model->outputs;
	struct dataset *inputs, *outputs;
	void **addresses;
	aclError code = resolve_dataset(input, model->inputs + !!model->gears.count,
					model->inputs + model->is_open,
					ACL_ERROR_MODEL_INPUT_NOT_MATCH, &inputs);

	if (!code)
		code = resolve_dataset(output, model->outputs, model->outputs,
				       ACL_ERROR_MODEL_OUTPUT_NOT_MATCH, &outputs);
	if (!code && model->gears.count && !inputs->gears[model->gears.kind][0])
		code = acl_fail(ACL_ERROR_INVALID_PARAM,
				"no gear has been chosen for the input dataset");
	code = code ?: choose_plan(model, inputs);
	if (code)
		return code;
	addresses = calloc(count, sizeof(*addresses));
	if (!addresses)
		return acl_out_of_memory();
	code = bind(model, VACCEL_PORT_INPUT, inputs, false, addresses) ?:
		       bind(model, VACCEL_PORT_OUTPUT, outputs, is_described(inputs),
			    addresses + model->inputs);
	if (!code)
		code = acl_status(
			vaccel_plan_execute(model->latest, stream, addresses, NULL, count));
	free(addresses);
	return code;
}

aclError aclmdlExecuteAsync(uint32_t modelId, const aclmdlDataset *input, aclmdlDataset *output,
			    aclrtStream stream)
{
	vaccel_context_t context;
	vaccel_stream_t handle;
	struct model *model;
	aclError code = acl_enter_context(__func__, &context) ?:
				acl_enter_stream(__func__, stream, &handle);

	code = code ?: model_lock_in(modelId, context, &model);
	if (code)
		return code;
	code = queue(model, input, output, handle);
	model_unlock(model);
	return code;
}

/* A failure is final for a stream, so one that has failed is not kept for the next execution. */
static void return_stream(uint32_t id, vaccel_stream_t stream, bool usable)
{
	struct model *model;

	if (usable && !model_lock(id, &model)) {
		vaccel_stream_t other = model->stream;

		model->stream = stream;
		stream = other;
		model_unlock(model);
	}
	if (stream)
		vaccel_stream_destroy(stream);
}

/* It borrows the model's own stream, so that it waits for no other work. */
aclError aclmdlExecute(uint32_t modelId, const aclmdlDataset *input, aclmdlDataset *output)
{
	vaccel_context_t context;
	vaccel_stream_t stream;
	struct model *model;
	aclError code = acl_enter_context(__func__, &context) ?:
				model_lock_in(modelId, context, &model);
	int err;

	if (code)
		return code;
	stream = model->stream;
	model->stream = 0;
	if (!stream)
		code = acl_status(vaccel_stream_create(context, NULL, &stream));
	code = code ?: queue(model, input, output, stream);
	model_unlock(model);

	err = code ? 0 : vaccel_stream_synchronize(stream, VACCEL_FOREVER);
	if (err == -EFAULT || err == -ERANGE)
		code = acl_fail(ACL_ERROR_RT_MODEL_EXECUTE, "%s", vaccel_last_error());
	code = code ?: acl_work_status(err);
	return_stream(modelId, stream, !code);
	return code;
}
