// SPDX-License-Identifier: MIT
#include "model.h"

#include <stdlib.h>

#include "weights.h"

static void release_model(struct vrt_object *object)
{
	struct model *model = container_of(object, struct model, object);

	for (size_t i = 0; model->overrides && i < model->info.weights; i++)
		free(model->overrides[i].array.data);
	weights_free(model);
	onnx_close(&model->onnx);
	pthread_mutex_destroy(&model->lock);
	free(model);
}

static int refuse_unsupported(const struct model *model)
{
	if (model->info.unsupported > 1)
		return vrt_fail(-EOPNOTSUPP, "%s (and %u more; \"vaccel inspect\" lists them)",
				model->unsupported[0], model->info.unsupported - 1);
	return model->info.unsupported ? vrt_fail(-EOPNOTSUPP, "%s", model->unsupported[0]) : 0;
}

/* From @path, or with none from @data. */
static int open_model(const char *path, const void *data, size_t size, unsigned int flags,
		      vaccel_model_t *handle)
{
	const char *name = path ?: "model in memory";
	struct model *model;
	int err;

	if (!handle)
		return fail_null(model);
	if (flags & ~VACCEL_MODEL_INSPECT)
		return vrt_fail(-EINVAL, "unknown flags %#x", flags);
	model = calloc(1, sizeof(*model));
	if (!model)
		return fail_no_memory();
	pthread_mutex_init(&model->lock, NULL);
	err = path ? onnx_open(&model->onnx, path) : onnx_open_memory(&model->onnx, data, size);
	model->info.name = model->onnx.path ?: name;
	err = err ?: model_describe(model);
	if (!err && !(flags & VACCEL_MODEL_INSPECT))
		err = refuse_unsupported(model);
	err = err ?: vrt_object_publish(&model->object, VRT_MODEL, release_model);
	if (err) {
		release_model(&model->object);
		return vrt_wrap(err, "%s", name);
	}
	*handle = model->object.handle;
	return 0;
}

int vaccel_model_open(const char *path, unsigned int flags, vaccel_model_t *model)
{
	return path ? open_model(path, NULL, 0, flags, model) : fail_null(path);
}

int vaccel_model_open_memory(const void *data, size_t size, unsigned int flags,
			     vaccel_model_t *model)
{
	return data ? open_model(NULL, data, size, flags, model) : fail_null(data);
}

int vaccel_model_close(vaccel_model_t model)
{
	return close_handle(model, VRT_MODEL);
}

int vaccel_model_get_info(vaccel_model_t model_handle, struct vaccel_model_info *info)
{
	HELD struct model *model = NULL;

	return get_held(model_handle, VRT_MODEL, &model) ?:
		       vrt_struct_out(info, &model->info, sizeof(model->info));
}

int vaccel_model_get_unsupported(vaccel_model_t model_handle, size_t index, const char **text)
{
	HELD struct model *model = NULL;
	int err = get_held(model_handle, VRT_MODEL, &model);

	if (err)
		return err;
	if (!text)
		return fail_null(text);
	if (index >= model->info.unsupported)
		return vrt_fail(-EINVAL, "there is no reason %zu: the model has %u", index,
				model->info.unsupported);
	*text = model->unsupported[index];
	return 0;
}

int vaccel_model_get_external_files(vaccel_model_t model_handle, const char **paths, size_t room,
				    size_t *count)
{
	HELD struct model *model = NULL;
	int err = get_held(model_handle, VRT_MODEL, &model);

	if (err)
		return err;
	if (!count || (room && !paths))
		return count ? fail_null(paths) : fail_null(count);
	*count = 0;
	pthread_mutex_lock(&model->lock);
	for (const struct onnx_file *file = model->onnx.file.next; file; file = file->next)
		if ((*count)++ < room)
			paths[*count - 1] = file->path;
	pthread_mutex_unlock(&model->lock);
	return 0;
}

int vaccel_model_get_port(vaccel_model_t model_handle, enum vaccel_port_kind kind, size_t index,
			  struct vaccel_port_info *info)
{
	const struct vaccel_port_info *port = NULL;
	HELD struct model *model = NULL;
	int err = get_held(model_handle, VRT_MODEL, &model) ?: port_find(model, kind, index, &port);

	return err ?: vrt_struct_out(info, port, sizeof(*port));
}

int vaccel_model_find_port(vaccel_model_t model_handle, enum vaccel_port_kind kind,
			   const char *name, size_t *index)
{
	const struct vaccel_port_info *port;
	HELD struct model *model = NULL;
	int err = get_held(model_handle, VRT_MODEL, &model);

	if (err)
		return err;
	if (!name || !index)
		return name ? fail_null(index) : fail_null(name);
	for (size_t i = 0; !port_find(model, kind, i, &port); i++) {
		if (!strcmp(port->name, name)) {
			*index = i;
			return 0;
		}
	}
	return vrt_fail(-ENOENT, "%s: no such port: \"%s\"", model->info.name, name);
}

int vaccel_model_set_weight(vaccel_model_t model_handle, size_t index,
			    const struct vaccel_array *given_array)
{
	const struct vaccel_port_info *port = NULL;
	HELD struct model *model = NULL;
	struct vaccel_array array = {};
	int err;

	err = get_held(model_handle, VRT_MODEL, &model) ?:
		      port_find(model, VACCEL_PORT_WEIGHT, index, &port);
	err = err ?: port_take(port, "weight", given_array, &array);
	if (err)
		return err;
	if (!given_array->data && array.bytes)
		return fail_null(data);
	array.data = malloc(array.bytes + 1);
	if (!array.data)
		return fail_no_memory();
	memcpy(array.data, given_array->data ?: "", array.bytes);

	pthread_mutex_lock(&model->lock);
	swap(model->overrides[index].array, array);
	model->overrides[index].serial++;
	pthread_mutex_unlock(&model->lock);
	free(array.data);
	return 0;
}
