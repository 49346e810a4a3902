// SPDX-License-Identifier: MIT
/* Loading models, and their ids. */
#include <pthread.h>
#include <stdlib.h>
#include <time.h>

#include <vaccel/compiled.h>

#include "models.h"

/* Programs pass what aclmdlQuerySize() says to aclrtMalloc(), which refuses 0. */
#define LEAST_SIZE 32

struct entry {
	struct model model;
	struct entry *next;
	pthread_mutex_t lock;
	unsigned int references;
	bool unloaded;
};

/* A file or, with no @path, memory. */
struct source {
	const char *path;
	const void *data;
	size_t size;
};

/* Guards the list, the last id and the references. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct entry *entries;
static uint32_t last_id;

static void put(struct entry *entry)
{
	bool last;

	pthread_mutex_lock(&list_lock);
	last = !--entry->references;
	pthread_mutex_unlock(&list_lock);
	if (last)
		free(entry);
}

/* The holder may be waiting for room in a stream, so this answers Ctrl-C as the runtime does. */
static bool lock_unless_interrupted(struct entry *entry)
{
	vaccel_interrupt_fn interrupted;
	struct timespec until;

	if (!pthread_mutex_trylock(&entry->lock))
		return true;
	interrupted = vaccel_set_interrupt_check(NULL);
	vaccel_set_interrupt_check(interrupted);
	do {
		clock_gettime(CLOCK_REALTIME, &until);
		until.tv_sec++;
		if (!pthread_mutex_timedlock(&entry->lock, &until))
			return true;
	} while (!interrupted || !interrupted());
	return false;
}

aclError model_lock(uint32_t id, struct model **model)
{
	struct entry *entry;

	pthread_mutex_lock(&list_lock);
	for (entry = entries; entry && entry->model.id != id; entry = entry->next)
		;
	if (entry)
		entry->references++;
	pthread_mutex_unlock(&list_lock);
	if (entry && !lock_unless_interrupted(entry)) {
		put(entry);
		return acl_fail(ACL_ERROR_RT_INTERNAL_ERROR, "the wait was interrupted");
	}
	if (entry) {
		*model = &entry->model;
		if (!entry->unloaded)
			return ACL_SUCCESS;
		model_unlock(*model);
	}
	return acl_fail(ACL_ERROR_INVALID_MODEL_ID, "model %u is not loaded", id);
}

aclError model_lock_in(uint32_t id, vaccel_context_t context, struct model **model)
{
	aclError code = model_lock(id, model);

	if (code || (*model)->context == context)
		return code;
	model_unlock(*model);
	return acl_fail(ACL_ERROR_RT_MODEL_CONTEXT,
			"model %u is not in this thread's current context", id);
}

void model_unlock(struct model *model)
{
	struct entry *entry = (struct entry *)model;

	pthread_mutex_unlock(&entry->lock);
	put(entry);
}

static aclError load_status(int err)
{
	switch (-err) {
	case ENOENT:
	case ENOTDIR:
	case EISDIR:
	case EACCES:
	case ELOOP:
	case ENAMETOOLONG:
		return acl_fail(ACL_ERROR_INVALID_FILE, "%s", vaccel_last_error());
	case ENOEXEC:
		return acl_fail(ACL_ERROR_PARSE_MODEL, "%s", vaccel_last_error());
	case ENODATA:
		return acl_fail(ACL_ERROR_FEATURE_UNSUPPORTED, "%s", vaccel_last_error());
	default:
		return acl_status(err);
	}
}

static aclError open_source(const struct source *source, vaccel_model_t *onnx)
{
	if (source->path)
		return load_status(vaccel_model_open_compiled(source->path, onnx));
	if (!source->data || acl_device_of(source->data) >= 0)
		return acl_fail(ACL_ERROR_INVALID_PARAM,
				"the model is NULL, or not in host memory");
	return load_status(vaccel_model_open_memory(source->data, source->size, 0, onnx));
}

static void close_model(struct model *model)
{
	vaccel_model_close(model->onnx);
	free(model->gears.values);
}

/* Fill in what needs no device. *@shapes is as from largest_shapes(). */
static aclError open_model(const struct source *source, struct model *model,
			   struct vaccel_array **shapes)
{
	struct vaccel_model_info info = { .size = sizeof(info) };
	aclError code = open_source(source, &model->onnx);

	if (code)
		return code;
	code = acl_status(vaccel_model_get_info(model->onnx, &info));
	model->inputs = info.inputs;
	model->outputs = info.outputs;
	model->is_open = gear_width(model, GEAR_BATCH) || gear_width(model, GEAR_IMAGE) ||
			 gear_width(model, GEAR_DIMS);
	code = code ?: read_gears(model) ?: largest_shapes(model, shapes);
	if (code)
		close_model(model);
	return code;
}

static aclError measure(const struct model *model, const struct vaccel_array *shapes, size_t *work,
			size_t *weights)
{
	struct vaccel_plan_info info = { .size = sizeof(info) };
	aclError code = load_status(
		vaccel_model_measure(model->onnx, shapes, shapes ? model->inputs : 0, &info));

	*work = info.work_bytes ?: LEAST_SIZE;
	*weights = info.weight_bytes ?: LEAST_SIZE;
	return code;
}

static aclError query_size(const char *call, struct source source, size_t *work, size_t *weights)
{
	struct model model = { 0 };
	struct vaccel_array *shapes;
	aclError code = acl_call(call) ?: acl_require(work && weights);

	code = code ?: open_model(&source, &model, &shapes);
	if (code)
		return code;
	code = measure(&model, shapes, work, weights);
	free(shapes);
	close_model(&model);
	return code;
}

aclError aclmdlQuerySize(const char *fileName, size_t *workSize, size_t *weightSize)
{
	return query_size(__func__, (struct source){ .path = fileName }, workSize, weightSize);
}

aclError aclmdlQuerySizeFromMem(const void *model, size_t modelSize, size_t *workSize,
				size_t *weightSize)
{
	return query_size(__func__, (struct source){ NULL, model, modelSize }, workSize,
			  weightSize);
}

/* The runtime allocates for itself, but the program's memory must be fit for a card. */
static aclError check_memory(const struct model *model, const struct vaccel_array *shapes,
			     void *const memory[2], const size_t sizes[2])
{
	size_t needed[2];
	aclError code = memory[0] || memory[1] ? measure(model, shapes, &needed[0], &needed[1]) :
						 ACL_SUCCESS;

	for (int i = 0; !code && i < 2; i++)
		if (memory[i] && (sizes[i] < needed[i] || acl_device_of(memory[i]) < 0))
			code = acl_fail(ACL_ERROR_INVALID_PARAM,
					"the %s memory must be %zu bytes on the device; %p has %zu",
					i ? "weight" : "work", needed[i], memory[i], sizes[i]);
	return code;
}

static aclError load(const char *call, struct source source, uint32_t *id, void *work,
		     size_t work_size, void *weights, size_t weight_size)
{
	struct model model = { 0 };
	struct vaccel_array *shapes;
	struct entry *entry;
	aclError code = acl_enter_context(call, &model.context) ?: acl_not_null(id);

	code = code ?: open_model(&source, &model, &shapes);
	if (code)
		return code;
	entry = malloc(sizeof(*entry));
	code = entry ? check_memory(&model, shapes, (void *[]){ work, weights },
				    (size_t[]){ work_size, weight_size }) :
		       acl_out_of_memory();
	if (!code)
		code = load_status(vaccel_plan_create(model.onnx, model.context, shapes,
						      shapes ? model.inputs : 0, &model.plan));
	free(shapes);
	if (code || !entry) {
		free(entry);
		close_model(&model);
		return code;
	}
	model.latest = model.plan;

	pthread_mutex_lock(&list_lock);
	*id = model.id = ++last_id;
	*entry = (struct entry){ model, entries, PTHREAD_MUTEX_INITIALIZER, 1, false };
	entries = entry;
	pthread_mutex_unlock(&list_lock);
	return ACL_SUCCESS;
}

aclError aclmdlLoadFromFile(const char *modelPath, uint32_t *modelId)
{
	return load(__func__, (struct source){ .path = modelPath }, modelId, NULL, 0, NULL, 0);
}

aclError aclmdlLoadFromMem(const void *model, size_t modelSize, uint32_t *modelId)
{
	return load(__func__, (struct source){ NULL, model, modelSize }, modelId, NULL, 0, NULL, 0);
}

aclError aclmdlLoadFromFileWithMem(const char *modelPath, uint32_t *modelId, void *workPtr,
				   size_t workSize, void *weightPtr, size_t weightSize)
{
	return load(__func__, (struct source){ .path = modelPath }, modelId, workPtr, workSize,
		    weightPtr, weightSize);
}

aclError aclmdlLoadFromMemWithMem(const void *model, size_t modelSize, uint32_t *modelId,
				  void *workPtr, size_t workSize, void *weightPtr,
				  size_t weightSize)
{
	return load(__func__, (struct source){ NULL, model, modelSize }, modelId, workPtr, workSize,
		    weightPtr, weightSize);
}

/* Drops the model's lock. */
static void unload(struct model *model)
{
	struct entry *entry = (struct entry *)model, **link = &entries;

	if (model->stream)
		vaccel_stream_destroy(model->stream);
	for (size_t i = 0; i < RESHAPED_PLANS && model->reshaped[i]; i++)
		vaccel_plan_destroy(model->reshaped[i]);
	vaccel_plan_destroy(model->plan);
	close_model(model);
	entry->unloaded = true;

	pthread_mutex_lock(&list_lock);
	while (*link != entry)
		link = &(*link)->next;
	*link = entry->next;
	entry->references--;
	pthread_mutex_unlock(&list_lock);
	model_unlock(model);
}

aclError aclmdlUnload(uint32_t modelId)
{
	struct model *model;
	aclError code = acl_enter(__func__) ?: model_lock(modelId, &model);

	if (!code)
		unload(model);
	return code;
}

static uint32_t first_model_of(vaccel_context_t context)
{
	uint32_t id = 0;

	pthread_mutex_lock(&list_lock);
	for (struct entry *entry = entries; entry && !id; entry = entry->next)
		if (entry->model.context == context)
			id = entry->model.id;
	pthread_mutex_unlock(&list_lock);
	return id;
}

void acl_unload_context(vaccel_context_t context)
{
	struct model *model;

	for (uint32_t id = first_model_of(context); id; id = first_model_of(context)) {
		aclError code = model_lock(id, &model);

		if (!code)
			unload(model);
		else if (code != ACL_ERROR_INVALID_MODEL_ID)
			return;
	}
}
