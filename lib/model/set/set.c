// SPDX-License-Identifier: MIT
/* Making and destroying a set. */
#include "set.h"

#include <stdlib.h>

static void free_set(struct set *set)
{
	set_stop_activations(set);
	for (unsigned int i = 0; i < set->count; i++) {
		struct inference *inference = &set->inferences[i];

		inference_free_buffers(inference);
		for (unsigned int j = 0; j < 2 && inference->stamps[j]; j++)
			vaccel_event_destroy(inference->stamps[j]);
		if (inference->end)
			vaccel_event_destroy(inference->end);
		pthread_mutex_destroy(&inference->lock);
		free(inference->error);
	}
	set_free_states(set);
	set_free_plans(set);
	vrt_object_put(&set->model->object);
	pthread_mutex_destroy(&set->plans_lock);
	pthread_mutex_destroy(&set->lock);
	pthread_cond_destroy(&set->changed);
	free(set->inferences);
	free(set);
}

static void put_set(struct set *set)
{
	if (!__atomic_sub_fetch(&set->objects, 1, __ATOMIC_ACQ_REL))
		free_set(set);
}

static void release_set(struct vrt_object *object)
{
	put_set(container_of(object, struct set, object));
}

static void release_inference(struct vrt_object *object)
{
	put_set(container_of(object, struct inference, object)->set);
}

static void close_inferences(struct set *set)
{
	for (unsigned int i = 0; i < set->count; i++)
		if (set->inferences[i].object.handle)
			close_handle(set->inferences[i].object.handle, VRT_INFERENCE);
}

static int read_options(struct vaccel_inference_set_options *options, const void *given,
			const struct model *model)
{
	int err = vrt_struct_in(options, sizeof(*options), given);
	size_t buffers;

	if (err)
		return err;
	if (options->flags & ~(VACCEL_INFERENCE_TIMING | VACCEL_INFERENCE_BORROWS))
		return vrt_fail(-EINVAL, "unknown flags %#x", options->flags);
	options->activations = options->activations ?: 1;
	options->depth = options->depth ?: 1;
	if (options->activations > SET_MAX_ACTIVATIONS || options->depth > SET_MAX_DEPTH)
		return vrt_fail(-ENOSPC,
				"%u activations of depth %u, where the limits are %d and %d",
				options->activations, options->depth, SET_MAX_ACTIVATIONS,
				SET_MAX_DEPTH);
	buffers = options->activations * options->depth *
		  (model->info.inputs + model->info.outputs);
	if (options->dmabuf_count != (options->dmabufs ? buffers : 0))
		return vrt_fail(-EINVAL, "%u inferences need %zu dma-bufs, not %zu",
				options->activations * options->depth, buffers,
				options->dmabufs ? options->dmabuf_count : 0);
	return 0;
}

/* A plan that fails for want of shapes or values is left to the first inference. */
static int plan_first(struct set *set, const struct vaccel_array *inputs)
{
	int err = set_choose_plan(set, inputs, false, &set->first_plan);
	bool guessed = false;

	for (unsigned int i = 0; !set->options.inputs && i < set->model->info.inputs; i++)
		guessed |= !set->model->ports[VACCEL_PORT_INPUT][i].bytes;
	return err == -ENODATA || (guessed && (err == -EINVAL || err == -ERANGE)) ? 0 : err;
}

static int add_inference(struct set *set, const struct vaccel_array *inputs)
{
	bool timing = set->options.flags & VACCEL_INFERENCE_TIMING;
	const struct vaccel_dmabuf *dmabufs = set->options.dmabufs;
	unsigned int index = set->count++;
	struct inference *inference = &set->inferences[index];
	int err;

	inference->set = set;
	inference->state = INFERENCE_HELD;
	inference->info = (struct vaccel_inference_info){ sizeof(inference->info), index };
	pthread_mutex_init(&inference->lock, NULL);
	err = inference_init_buffers(inference, inputs,
				     dmabufs ? dmabufs + index * set->port_count : NULL);
	for (unsigned int i = 0; timing && i < 2 && !err; i++)
		err = vaccel_event_create(VACCEL_EVENT_TIMING, &inference->stamps[i]);
	err = err ?: vaccel_event_create(0, &inference->end);
	err = err ?: vrt_object_publish(&inference->object, VRT_INFERENCE, release_inference);
	if (err)
		return err;
	set->objects++;
	inference_move(inference, INFERENCE_AVAILABLE);
	return 0;
}

static int populate(struct set *set)
{
	unsigned int count = set->options.activations * set->options.depth;
	struct vaccel_array *inputs;
	int err;

	set->inferences = calloc(count, sizeof(*set->inferences));
	if (!set->inferences)
		return fail_no_memory();
	err = port_take_inputs(set->model, set->options.inputs, set->options.input_count, &inputs);
	err = err ?: plan_resolve_context(&set->context);
	err = err ?: set_init_states(set, inputs);
	err = err ?: plan_first(set, inputs);
	while (!err && set->count < count)
		err = add_inference(set, inputs);
	free(inputs);
	return err ?: set_start_activations(set);
}

int vaccel_inference_set_create(vaccel_model_t model_handle, vaccel_context_t context,
				const struct vaccel_inference_set_options *given_options,
				vaccel_inference_set_t *set_out)
{
	struct vaccel_inference_set_options options;
	HELD struct model *model = NULL;
	int err = set_out ? get_held(model_handle, VRT_MODEL, &model) : fail_null(set);
	struct set *set;

	err = err ?: read_options(&options, given_options, model);
	if (err)
		return err;
	set = malloc(sizeof(*set));
	if (!set)
		return fail_no_memory();
	*set = (struct set){
		.objects = 1,
		.model = model,
		.context = context,
		.options = options,
		.port_count = model->info.inputs + model->info.outputs,
		.plans_lock = PTHREAD_MUTEX_INITIALIZER,
		.plans = TAILQ_HEAD_INITIALIZER(set->plans),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
		.available = TAILQ_HEAD_INITIALIZER(set->available),
		.finished = TAILQ_HEAD_INITIALIZER(set->finished),
	};
	model = NULL; /* the set has the reference now */
	for (unsigned int i = 0; i < options.activations; i++)
		TAILQ_INIT(&set->activations[i].running);

	err = populate(set) ?: vrt_object_publish(&set->object, VRT_SET, release_set);
	if (err) {
		close_inferences(set);
		put_set(set);
		return err;
	}
	for (unsigned int i = 0; i < set->count; i++)
		set->inferences[i].info.set = set->object.handle;
	*set_out = set->object.handle;
	return 0;
}

int vaccel_inference_set_destroy(vaccel_inference_set_t set_handle)
{
	struct vrt_object *object;
	int err = vrt_object_retire(set_handle, VRT_SET, &object);
	struct set *set;

	if (err)
		return err;
	set = container_of(object, struct set, object);
	pthread_mutex_lock(&set->lock);
	set->destroyed = true;
	for (unsigned int i = 0; i < set->count; i++)
		inference_release_buffers(&set->inferences[i], false);
	pthread_cond_broadcast(&set->changed);
	pthread_mutex_unlock(&set->lock);
	close_inferences(set);
	vrt_object_put(object);
	return 0;
}

int vaccel_inference_set_get_port(vaccel_inference_set_t set_handle, enum vaccel_port_kind kind,
				  size_t index, struct vaccel_port_info *info)
{
	const struct vaccel_port_info *port = NULL;
	HELD struct set *set = NULL;
	int err = get_held(set_handle, VRT_SET, &set);

	if (err)
		return err;
	if (set->first_plan)
		return plan_get_port(set->first_plan->plan, kind, index, info);
	return port_find(set->model, kind, index, &port) ?:
							   vrt_struct_out(info, port, sizeof(*port));
}
