// SPDX-License-Identifier: MIT
/*
 * Gears: the batch sizes, image sizes or dimensions that a model may run with. The vendor's compiler
 * is given their list, and adds an input through which a program chooses one. An ONNX file only has
 * open dimensions, so the list comes from the environment.
 */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "models.h"

static const struct {
	const char *setting, *form, *subject;
} kinds[GEAR_KINDS] = {
	[GEAR_BATCH] = { "VACCEL_ACL_DYNAMIC_BATCH_SIZE", "1,2,4", "batch size" },
	[GEAR_IMAGE] = { "VACCEL_ACL_DYNAMIC_IMAGE_SIZE", "224,224;448,448", "image size" },
	[GEAR_DIMS] = { "VACCEL_ACL_DYNAMIC_DIMS", "1,16;2,32", "dimension" },
};

/* The file is open and the index its own, so this cannot fail. */
static struct vaccel_port_info declared_input(const struct model *model, size_t index)
{
	struct vaccel_port_info port = { .size = sizeof(port) };

	vaccel_model_get_port(model->onnx, VACCEL_PORT_INPUT, index, &port);
	return port;
}

uint32_t geared_axes(const struct model *model, size_t index, enum gear_kind kind)
{
	struct vaccel_port_info port = declared_input(model, index);
	uint32_t open = 0;

	for (int axis = 0; axis < port.rank; axis++)
		open |= (uint32_t)(port.dims[axis] < 0) << axis;
	if (kind == GEAR_IMAGE)
		return __builtin_popcount(open & ~1U) == 2 ? open & ~1U : 0;
	return kind == GEAR_BATCH ? open & 1 : open;
}

size_t gear_width(const struct model *model, enum gear_kind kind)
{
	size_t count = 0;

	for (size_t i = 0; i < model->inputs; i++)
		count += __builtin_popcount(geared_axes(model, i, kind));
	if (!count || kind == GEAR_DIMS)
		return count <= ACL_MAX_DIM_CNT ? count : 0;
	return kind == GEAR_BATCH ? 1 : 2;
}

void apply_gear(const struct model *model, enum gear_kind kind, const int64_t *gear,
		struct vaccel_array *arrays)
{
	size_t next = 0, width = gear_width(model, kind);

	for (size_t i = 0; width && i < model->inputs; i++) {
		uint32_t axes = geared_axes(model, i, kind);

		for (int axis = 0; axis < VACCEL_MAX_RANK; axis++)
			if (axes >> axis & 1)
				arrays[i].dims[axis] = gear[next++ % width];
	}
}

/* Gears of several values end with a semicolon, and batch sizes with a comma. */
static bool parse(struct gears *gears, const char *text)
{
	for (size_t i = 0; i < MAX_GEARS * gears->width; i++) {
		bool ends_gear = (i + 1) % gears->width == 0;
		char *end;

		gears->values[i] = strtoll(text, &end, 10);
		if (gears->values[i] < 1 || gears->values[i] > INT32_MAX)
			return false;
		gears->count += ends_gear;
		text = end + strspn(end, " ");
		if (ends_gear && (!*text || !strcmp(text, ";")))
			return true;
		if (*text++ != (ends_gear && gears->kind != GEAR_BATCH ? ';' : ','))
			return false;
	}
	return false;
}

aclError read_gears(struct model *model)
{
	struct gears *gears = &model->gears;

	for (enum gear_kind kind = 0; kind < GEAR_KINDS; kind++) {
		const char *text = getenv(kinds[kind].setting);
		size_t width = gear_width(model, kind);

		if (!text || !*text || !width)
			continue;
		if (gears->count)
			return acl_fail(ACL_ERROR_INVALID_PARAM,
					"both %s and %s apply to the model",
					kinds[gears->kind].setting, kinds[kind].setting);
		*gears = (struct gears){ kind, 0, width,
					 calloc(MAX_GEARS * width, sizeof(int64_t)) };
		if (!gears->values)
			return acl_out_of_memory();
		if (!parse(gears, text))
			return acl_fail(
				ACL_ERROR_INVALID_PARAM,
				"%s is \"%s\", but must be like \"%s\": up to %d gears, each of %zu positive numbers",
				kinds[kind].setting, text, kinds[kind].form, MAX_GEARS, width);
	}
	return ACL_SUCCESS;
}

static const int64_t *largest_gear(const struct gears *gears)
{
	const int64_t *largest = NULL;
	double most = 0;

	for (size_t i = 0; i < gears->count; i++) {
		const int64_t *gear = gears->values + i * gears->width;
		double size = 1;

		for (size_t j = 0; j < gears->width; j++)
			size *= (double)gear[j];
		if (size > most) {
			most = size;
			largest = gear;
		}
	}
	return largest;
}

aclError largest_shapes(const struct model *model, struct vaccel_array **shapes)
{
	*shapes = NULL;
	if (!model->gears.count)
		return ACL_SUCCESS;
	*shapes = calloc(model->inputs, sizeof(**shapes));
	if (!*shapes)
		return acl_out_of_memory();
	for (size_t i = 0; i < model->inputs; i++) {
		struct vaccel_port_info port = declared_input(model, i);

		(*shapes)[i] = (struct vaccel_array){ .type = port.type,
						      .rank = port.rank < 0 ? 0 : port.rank };
		for (int axis = 0; axis < port.rank; axis++)
			(*shapes)[i].dims[axis] = port.dims[axis] < 0 ? 1 : port.dims[axis];
	}
	apply_gear(model, model->gears.kind, largest_gear(&model->gears), *shapes);
	return ACL_SUCCESS;
}

static aclError check_gear(const struct model *model, enum gear_kind kind, const int64_t *gear)
{
	const struct gears *gears = &model->gears;
	size_t width = gear_width(model, kind);

	if (!width || (gears->count && gears->kind != kind))
		return acl_fail(ACL_ERROR_MODEL_NOT_DYNAMIC, "the model has no dynamic %s",
				kinds[kind].subject);
	for (size_t i = 0; i < width; i++)
		if (gear[i] < 1)
			return acl_fail(ACL_ERROR_INVALID_PARAM, "%" PRId64 " is no %s", gear[i],
					kinds[kind].subject);
	for (size_t i = 0; i < gears->count; i++)
		if (!memcmp(gears->values + i * width, gear, width * sizeof(*gear)))
			return ACL_SUCCESS;
	if (!gears->count)
		return ACL_SUCCESS;
	return acl_fail(ACL_ERROR_INVALID_PARAM, "that %s is not among the gears that %s gave",
			kinds[kind].subject, kinds[kind].setting);
}

/* @dims lists every dimension of every input. Keep those that are open. */
static aclError open_dims(const struct model *model, const aclmdlIODims *dims, int64_t *gear)
{
	size_t next = 0,
	       count = dims->dimCount < ACL_MAX_DIM_CNT ? dims->dimCount : ACL_MAX_DIM_CNT;

	for (size_t i = 0; i < model->inputs; i++) {
		struct vaccel_port_info port = declared_input(model, i);

		for (int axis = 0; axis < port.rank; axis++, next++) {
			if (next < count && port.dims[axis] < 0)
				*gear++ = dims->dims[next];
			else if (next < count && port.dims[axis] != dims->dims[next])
				return acl_fail(ACL_ERROR_INVALID_PARAM,
						"axis %d of input %zu is fixed at %" PRId64, axis,
						i, port.dims[axis]);
		}
	}
	if (next != count)
		return acl_fail(ACL_ERROR_INVALID_PARAM,
				"the inputs have %zu dimensions in all, not %zu", next,
				dims->dimCount);
	return ACL_SUCCESS;
}

/* The plan is made now, so that aclmdlGetCurOutputDims() can tell of it. */
static aclError choose(const char *call, uint32_t id, const aclmdlDataset *name, size_t index,
		       enum gear_kind kind, const aclmdlIODims *given)
{
	int64_t gear[ACL_MAX_DIM_CNT] = { 0 };
	struct dataset *dataset;
	struct model *model;
	aclError code = acl_enter(call) ?: acl_not_null(given);

	dataset = code ? NULL : acl_object(ACL_KIND_DATASET, name);
	code = code ?: dataset ? model_lock(id, &model) : ACL_ERROR_INVALID_PARAM;
	if (code)
		return code;
	if (kind == GEAR_DIMS)
		code = open_dims(model, given, gear);
	else
		memcpy(gear, given->dims, sizeof(gear));
	code = code ?: check_gear(model, kind, gear);
	if (!code && index != model->inputs)
		code = acl_fail(ACL_ERROR_INVALID_PARAM, "the index of %s is %zu, not %zu",
				ACL_DYNAMIC_TENSOR_NAME, model->inputs, index);
	if (!code) {
		memcpy(dataset->gears[kind], gear, sizeof(gear));
		code = choose_plan(model, dataset);
	}
	model_unlock(model);
	return code;
}

aclError aclmdlSetDynamicBatchSize(uint32_t modelId, aclmdlDataset *dataset, size_t index,
				   uint64_t batchSize)
{
	return choose(__func__, modelId, dataset, index, GEAR_BATCH,
		      &(aclmdlIODims){ .dims = { (int64_t)batchSize } });
}

aclError aclmdlSetDynamicHWSize(uint32_t modelId, aclmdlDataset *dataset, size_t index,
				uint64_t height, uint64_t width)
{
	return choose(__func__, modelId, dataset, index, GEAR_IMAGE,
		      &(aclmdlIODims){ .dims = { (int64_t)height, (int64_t)width } });
}

aclError aclmdlSetInputDynamicDims(uint32_t modelId, aclmdlDataset *dataset, size_t index,
				   const aclmdlIODims *dims)
{
	return choose(__func__, modelId, dataset, index, GEAR_DIMS, dims);
}
