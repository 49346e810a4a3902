// SPDX-License-Identifier: MIT
/* An aclmdlDesc is a copy of a model's ports, and outlives the model. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "models.h"

#define INPUT VACCEL_PORT_INPUT
#define OUTPUT VACCEL_PORT_OUTPUT

/**
 * struct description - an aclmdlDesc. Its arrays are indexed by the kind of port.
 * @id: of the model.
 * @counts: of the file's ports.
 * @ports: their names are their own. An input has -1 for each dimension that gears set.
 * @is_open: as in the model.
 * @gears: a copy.
 */
struct description {
	uint32_t id;
	size_t counts[2];
	struct vaccel_port_info *ports[2];
	bool is_open;
	struct gears gears;
};

/* It follows the inputs of any model with an open dimension, but is counted only with gears. */
static const struct vaccel_port_info gear_input = {
	.type = VACCEL_TYPE_I64,
	.name = ACL_DYNAMIC_TENSOR_NAME,
	.rank = 1,
	.dims = { 2 },
	.bytes = 2 * sizeof(int64_t),
};

static void clear(struct description *description)
{
	for (int kind = INPUT; kind <= OUTPUT; kind++) {
		for (size_t i = 0; i < description->counts[kind]; i++)
			free((char *)description->ports[kind][i].name);
		free(description->ports[kind]);
	}
	free(description->gears.values);
	*description = (struct description){ 0 };
}

static aclError copy_gears(struct description *description, const struct model *model)
{
	size_t size = model->gears.count * model->gears.width * sizeof(int64_t);
	int64_t *values;

	description->is_open = model->is_open;
	if (!size)
		return ACL_SUCCESS;
	values = malloc(size);
	if (!values)
		return acl_out_of_memory();
	description->gears = model->gears;
	description->gears.values = memcpy(values, model->gears.values, size);
	for (size_t i = 0; i < model->inputs; i++) {
		struct vaccel_port_info *port = &description->ports[INPUT][i];
		uint32_t axes = geared_axes(model, i, model->gears.kind);

		for (int axis = 0; axis < port->rank; axis++)
			if (axes >> axis & 1)
				port->dims[axis] = -1;
	}
	return ACL_SUCCESS;
}

static aclError copy_ports(struct description *description, vaccel_plan_t plan, int kind,
			   size_t count)
{
	description->ports[kind] = calloc(count + 1, sizeof(struct vaccel_port_info));
	if (!description->ports[kind])
		return acl_out_of_memory();
	for (size_t i = 0; i < count; i++) {
		struct vaccel_port_info *port = &description->ports[kind][i];
		aclError code;

		port->size = sizeof(*port);
		code = acl_status(vaccel_plan_get_port(plan, kind, i, port));
		if (code)
			return code;
		port->name = strdup(port->name);
		if (!port->name)
			return acl_out_of_memory();
		description->counts[kind]++;
	}
	return ACL_SUCCESS;
}

static struct description *description_of(const char *call, const aclmdlDesc *name)
{
	acl_call(call);
	return acl_object(ACL_KIND_MODEL_DESC, name);
}

aclmdlDesc *aclmdlCreateDesc(void)
{
	aclmdlDesc *name = NULL;

	acl_call(__func__);
	acl_object_new(ACL_KIND_MODEL_DESC, sizeof(struct description), &name);
	return name;
}

aclError aclmdlDestroyDesc(aclmdlDesc *modelDesc)
{
	struct description *description;

	acl_call(__func__);
	description = acl_object_take(ACL_KIND_MODEL_DESC, modelDesc);
	if (!description)
		return ACL_ERROR_INVALID_PARAM;
	clear(description);
	free(description);
	return ACL_SUCCESS;
}

aclError aclmdlGetDesc(aclmdlDesc *modelDesc, uint32_t modelId)
{
	struct description *description = description_of(__func__, modelDesc);
	struct model *model;
	aclError code = description ? model_lock(modelId, &model) : ACL_ERROR_INVALID_PARAM;

	if (code)
		return code;
	clear(description);
	description->id = modelId;
	code = copy_ports(description, model->plan, INPUT, model->inputs) ?:
		       copy_ports(description, model->plan, OUTPUT, model->outputs);
	code = code ?: copy_gears(description, model);
	model_unlock(model);
	return code;
}

static size_t count_of(const char *call, const aclmdlDesc *name, int kind)
{
	const struct description *description = description_of(call, name);

	return description ?
		       description->counts[kind] + (kind == INPUT && description->gears.count) :
		       0;
}

/* For a bad descriptor or index, a port with no name, type or size. */
static const struct vaccel_port_info *port_of(const char *call, const aclmdlDesc *name, int kind,
					      size_t index)
{
	static const struct vaccel_port_info none = { .name = "" };
	const struct description *description = description_of(call, name);

	if (description && index < description->counts[kind])
		return &description->ports[kind][index];
	if (description && description->is_open && kind == INPUT &&
	    index == description->counts[INPUT])
		return &gear_input;
	if (description)
		acl_explain(ACL_ERROR_INVALID_PARAM, "there is no %s %zu, of %zu",
			    kind == INPUT ? "input" : "output", index, description->counts[kind]);
	return &none;
}

static aclError index_of(const char *call, const aclmdlDesc *desc, int kind, const char *name,
			 size_t *index)
{
	const struct description *description = description_of(call, desc);

	if (!description || acl_require(name && index))
		return ACL_ERROR_INVALID_PARAM;
	for (size_t i = 0; i < description->counts[kind]; i++) {
		if (!strcmp(description->ports[kind][i].name, name)) {
			*index = i;
			return ACL_SUCCESS;
		}
	}
	if (description->is_open && kind == INPUT && !strcmp(name, gear_input.name)) {
		*index = description->counts[INPUT];
		return ACL_SUCCESS;
	}
	return acl_fail(ACL_ERROR_INVALID_PARAM, "no %s is called %s",
			kind == INPUT ? "input" : "output", name);
}

/* ONNX's images are NCHW. */
static aclFormat format_of(const struct vaccel_port_info *port)
{
	if (!port->type)
		return ACL_FORMAT_UNDEFINED;
	return port->rank == 4 ? ACL_FORMAT_NCHW : ACL_FORMAT_ND;
}

static aclError dims_of(const struct vaccel_port_info *port, aclmdlIODims *dims)
{
	if (!port->type || acl_not_null(dims))
		return ACL_ERROR_INVALID_PARAM;
	*dims = (aclmdlIODims){ .dimCount = port->rank };
	snprintf(dims->name, sizeof(dims->name), "%s", port->name);
	memcpy(dims->dims, port->dims, port->rank * sizeof(*port->dims));
	return ACL_SUCCESS;
}

size_t aclmdlGetNumInputs(aclmdlDesc *modelDesc)
{
	return count_of(__func__, modelDesc, INPUT);
}

size_t aclmdlGetNumOutputs(aclmdlDesc *modelDesc)
{
	return count_of(__func__, modelDesc, OUTPUT);
}

size_t aclmdlGetInputSizeByIndex(aclmdlDesc *modelDesc, size_t index)
{
	return port_of(__func__, modelDesc, INPUT, index)->bytes;
}

size_t aclmdlGetOutputSizeByIndex(aclmdlDesc *modelDesc, size_t index)
{
	return port_of(__func__, modelDesc, OUTPUT, index)->bytes;
}

const char *aclmdlGetInputNameByIndex(const aclmdlDesc *modelDesc, size_t index)
{
	return port_of(__func__, modelDesc, INPUT, index)->name;
}

const char *aclmdlGetOutputNameByIndex(const aclmdlDesc *modelDesc, size_t index)
{
	return port_of(__func__, modelDesc, OUTPUT, index)->name;
}

aclError aclmdlGetInputIndexByName(const aclmdlDesc *modelDesc, const char *name, size_t *index)
{
	return index_of(__func__, modelDesc, INPUT, name, index);
}

aclError aclmdlGetOutputIndexByName(const aclmdlDesc *modelDesc, const char *name, size_t *index)
{
	return index_of(__func__, modelDesc, OUTPUT, name, index);
}

aclDataType aclmdlGetInputDataType(const aclmdlDesc *modelDesc, size_t index)
{
	return acl_type_from_vaccel(port_of(__func__, modelDesc, INPUT, index)->type);
}

aclDataType aclmdlGetOutputDataType(const aclmdlDesc *modelDesc, size_t index)
{
	return acl_type_from_vaccel(port_of(__func__, modelDesc, OUTPUT, index)->type);
}

aclFormat aclmdlGetInputFormat(const aclmdlDesc *modelDesc, size_t index)
{
	return format_of(port_of(__func__, modelDesc, INPUT, index));
}

aclFormat aclmdlGetOutputFormat(const aclmdlDesc *modelDesc, size_t index)
{
	return format_of(port_of(__func__, modelDesc, OUTPUT, index));
}

aclError aclmdlGetInputDims(const aclmdlDesc *modelDesc, size_t index, aclmdlIODims *dims)
{
	return dims_of(port_of(__func__, modelDesc, INPUT, index), dims);
}

aclError aclmdlGetInputDimsV2(const aclmdlDesc *modelDesc, size_t index, aclmdlIODims *dims)
{
	return dims_of(port_of(__func__, modelDesc, INPUT, index), dims);
}

aclError aclmdlGetOutputDims(const aclmdlDesc *modelDesc, size_t index, aclmdlIODims *dims)
{
	return dims_of(port_of(__func__, modelDesc, OUTPUT, index), dims);
}

aclError aclmdlGetCurOutputDims(const aclmdlDesc *modelDesc, size_t index, aclmdlIODims *dims)
{
	const struct description *description = description_of(__func__, modelDesc);
	struct vaccel_port_info port = { .size = sizeof(port) };
	struct model *model;
	aclError code = description ? model_lock(description->id, &model) : ACL_ERROR_INVALID_PARAM;

	if (code)
		return code;
	code = acl_status(vaccel_plan_get_port(model->latest, OUTPUT, index, &port)) ?:
		       dims_of(&port, dims);
	model_unlock(model);
	return code;
}

/* The description, and how many gears of @kind it has; or NULL. */
static const struct description *count_gears(const char *call, const aclmdlDesc *desc,
					     enum gear_kind kind, size_t *count)
{
	const struct description *description = description_of(call, desc);

	if (!description || acl_not_null(count))
		return NULL;
	*count = description->gears.kind == kind ? description->gears.count : 0;
	return description;
}

/* Batch sizes and pairs of image sizes are both rows of 64-bit numbers. */
static aclError list_gears(const char *call, const aclmdlDesc *desc, enum gear_kind kind,
			   size_t *count, void *rows)
{
	const struct description *description = count_gears(call, desc, kind, count);

	if (description && *count)
		memcpy(rows, description->gears.values,
		       *count * description->gears.width * sizeof(int64_t));
	return description ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

aclError aclmdlGetDynamicBatch(const aclmdlDesc *modelDesc, aclmdlBatch *batch)
{
	return acl_call(__func__)	   ?:
		       acl_not_null(batch) ?:
		       list_gears(__func__, modelDesc, GEAR_BATCH, &batch->batchCount,
				  batch->batch);
}

aclError aclmdlGetDynamicHW(const aclmdlDesc *modelDesc, __attribute__((unused)) size_t index,
			    aclmdlHW *hw)
{
	return acl_call(__func__)	?:
		       acl_not_null(hw) ?:
		       list_gears(__func__, modelDesc, GEAR_IMAGE, &hw->hwCount, hw->hw);
}

aclError aclmdlGetInputDynamicGearCount(const aclmdlDesc *modelDesc,
					__attribute__((unused)) size_t index, size_t *gearCount)
{
	return count_gears(__func__, modelDesc, GEAR_DIMS, gearCount) ? ACL_SUCCESS :
									ACL_ERROR_INVALID_PARAM;
}

/* Each gear lists every dimension of every input. */
aclError aclmdlGetInputDynamicDims(const aclmdlDesc *modelDesc,
				   __attribute__((unused)) size_t index, aclmdlIODims *dims,
				   size_t gearCount)
{
	size_t count;
	const struct description *description = count_gears(__func__, modelDesc, GEAR_DIMS, &count);

	if (!description || acl_require(gearCount >= count && (dims || !count)))
		return ACL_ERROR_INVALID_PARAM;
	for (size_t gear = 0; gear < count; gear++) {
		const int64_t *next = description->gears.values + gear * description->gears.width;
		aclmdlIODims *all = &dims[gear];

		*all = (aclmdlIODims){ 0 };
		for (size_t i = 0; i < description->counts[INPUT]; i++) {
			const struct vaccel_port_info *port = &description->ports[INPUT][i];

			if (acl_require(all->dimCount + port->rank <= ACL_MAX_DIM_CNT))
				return ACL_ERROR_INVALID_PARAM;
			for (int axis = 0; axis < port->rank; axis++)
				all->dims[all->dimCount++] = port->dims[axis] < 0 ?
								     *next++ :
								     port->dims[axis];
		}
	}
	return ACL_SUCCESS;
}
