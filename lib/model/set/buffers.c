// SPDX-License-Identifier: MIT
/* The inputs and outputs of an inference: pinned memory that grows, or the user's dma-bufs. */
#include <inttypes.h>
#include <stdlib.h>

#include "set.h"

static int fail_at(const struct inference *inference, unsigned int port, int err)
{
	const struct model *model = inference->set->model;

	if (port < model->info.inputs)
		return vrt_wrap(err, "input \"%s\"", model->ports[VACCEL_PORT_INPUT][port].name);
	return vrt_wrap(err, "output \"%s\"",
			model->ports[VACCEL_PORT_OUTPUT][port - model->info.inputs].name);
}

/* Give a port the shape of @array, and memory for it. What it held is lost if it has to grow. */
static int resize(struct inference *inference, unsigned int port, struct vaccel_array array)
{
	const struct set *set = inference->set;
	struct slot *slot = &inference->slots[port];
	void *memory = NULL;
	int err;

	if (array.bytes > slot->capacity) {
		if (set->options.dmabuf_count)
			err = vrt_fail(-EINVAL, "its dma-buf has %zu bytes, but needs %" PRIu64,
				       slot->capacity, array.bytes);
		else
			err = memory_alloc(set->context, array.bytes, VACCEL_MEMORY_HOST, &memory);
		if (err)
			return fail_at(inference, port, err);
		memory_free(set->context, inference->args[port]);
		inference->args[port] = memory;
		slot->capacity = array.bytes;
	}
	array.data = set->options.dmabuf_count ? NULL : inference->args[port];
	inference->arrays[port] = array;
	return 0;
}

static int resize_outputs(struct inference *inference, const struct plan *plan)
{
	int err = 0;

	for (unsigned int i = plan->model->info.inputs; i < plan->port_count && !err; i++) {
		const struct vaccel_port_info *port = &plan->ports[i];
		struct vaccel_array array = { port->type, port->rank, .bytes = port->bytes };

		memcpy(array.dims, port->dims, sizeof(array.dims));
		err = resize(inference, i, array);
	}
	return err;
}

static int import(struct inference *inference, unsigned int port, const struct vaccel_dmabuf *part)
{
	const struct model *model = inference->set->model;
	bool input = port < model->info.inputs;
	enum vaccel_type type =
		input ? model->ports[VACCEL_PORT_INPUT][port].type :
			model->ports[VACCEL_PORT_OUTPUT][port - model->info.inputs].type;
	struct slot *slot = &inference->slots[port];
	struct stat stat;
	int err;

	if (fstat(part->fd, &stat))
		err = vrt_fail(-EBADF, "%d is no descriptor", part->fd);
	else if (part->offset % vaccel_type_size(type))
		err = vrt_fail(-EINVAL, "offset %" PRIu64 " is not aligned for %s", part->offset,
			       vaccel_type_name(type));
	else
		err = vaccel_import(inference->set->context, part->fd, part->offset, part->bytes,
				    input ? VACCEL_MEMORY_READ_ONLY : 0, &inference->args[port]);
	if (err)
		return fail_at(inference, port, err);
	*slot = (struct slot){ part->bytes, .dmabuf = *part, stat.st_dev, stat.st_ino };
	return 0;
}

int inference_init_buffers(struct inference *inference, const struct vaccel_array *inputs,
			   const struct vaccel_dmabuf *dmabufs)
{
	const struct set *set = inference->set;
	int err = 0;

	inference->arrays = calloc(set->port_count, sizeof(*inference->arrays));
	inference->slots = calloc(set->port_count, sizeof(*inference->slots));
	inference->args = calloc(set->port_count + 1 + PLAN_MAX_SLABS, sizeof(*inference->args));
	if (!inference->arrays || !inference->slots || !inference->args)
		return fail_no_memory();
	for (unsigned int i = 0; dmabufs && i < set->port_count && !err; i++)
		err = import(inference, i, &dmabufs[i]);
	for (unsigned int i = 0; i < set->model->info.inputs && !err; i++) {
		err = resize(inference, i, inputs[i]);
		if (!err && inference->arrays[i].data)
			memset(inference->arrays[i].data, 0, inputs[i].bytes);
	}
	return err || !set->first_plan ? err : resize_outputs(inference, set->first_plan->plan);
}

void inference_free_buffers(struct inference *inference)
{
	for (unsigned int i = 0; inference->args && i < inference->set->port_count; i++)
		if (!inference->slots || !inference->slots[i].retained)
			memory_free(inference->set->context, inference->args[i]);
	free(inference->arrays);
	free(inference->slots);
	free(inference->args);
}

int inference_prepare(struct inference *inference)
{
	struct set *set = inference->set;
	unsigned int inputs = set->model->info.inputs;
	int err = 0;

	for (unsigned int i = 0; i < inputs; i++)
		if (inference->slots[i].refused)
			return fail_at(inference, i, vrt_fail(-EINVAL, "writing it failed"));
	inference_take_state_shapes(inference);
	if (!inference->fitted || inference->plan->plan->draws ||
	    !plan_fits(inference->plan->plan, inference->arrays)) {
		err = set_choose_plan(set, inference->arrays, true, &inference->plan);
		err = err ?: resize_outputs(inference, inference->plan->plan);
		inference->fitted = !err;
	}
	for (unsigned int i = inputs; i < set->port_count && !err; i++) {
		const struct slot *slot = &inference->slots[i];

		if (slot->copy && slot->copy_size < inference->arrays[i].bytes)
			err = fail_at(inference, i,
				      vrt_fail(-EINVAL,
					       "the buffer has %zu bytes, but needs %" PRIu64,
					       slot->copy_size, inference->arrays[i].bytes));
	}
	return err;
}

void inference_copy_outputs(struct inference *inference)
{
	for (unsigned int i = inference->set->model->info.inputs; i < inference->set->port_count;
	     i++)
		if (inference->slots[i].copy && inference->arrays[i].bytes)
			memmove(inference->slots[i].copy, inference->arrays[i].data,
				min(inference->arrays[i].bytes, inference->slots[i].copy_size));
}

bool array_is_shaped_as(const struct vaccel_array *given, const struct vaccel_array *array)
{
	return given && given->type == array->type && given->rank == array->rank &&
	       (!given->bytes || given->bytes == array->bytes) &&
	       !memcmp(given->dims, array->dims, array->rank * sizeof(*array->dims));
}

static int write_input(struct inference *inference, size_t index, const struct vaccel_array *given)
{
	const struct vaccel_port_info *ports = inference->set->model->ports[VACCEL_PORT_INPUT];
	struct vaccel_array array = inference->arrays[index];
	int err = 0;

	if (inference_leave_state(inference, index) || !array_is_shaped_as(given, &array))
		err = port_take(&ports[index], "input", given, &array) ?:
			      resize(inference, index, array);
	if (err || !given->data || !array.bytes)
		return err;
	if (inference->set->options.dmabuf_count)
		return fail_at(inference, index, vrt_fail(-EINVAL, "a dma-buf set copies nothing"));
	memmove(inference->args[index], given->data, array.bytes);
	return 0;
}

int vaccel_inference_write(vaccel_inference_t inference_handle, size_t index,
			   const struct vaccel_array *array)
{
	HELD struct inference *inference = NULL;
	const struct vaccel_port_info *port;
	int err = get_held(inference_handle, VRT_INFERENCE, &inference) ?:
			  port_find(inference->set->model, VACCEL_PORT_INPUT, index, &port);

	if (err)
		return err;
	pthread_mutex_lock(&inference->lock);
	err = inference_check_held(inference);
	if (!err) {
		err = write_input(inference, index, array);
		inference->slots[index].refused = err;
		inference->slots[index].source = err ? NULL : array->data;
	}
	pthread_mutex_unlock(&inference->lock);
	return err;
}

int vaccel_inference_set_output(vaccel_inference_t inference_handle, size_t index, void *data,
				size_t bytes)
{
	HELD struct inference *inference = NULL;
	const struct vaccel_port_info *port;
	int err = get_held(inference_handle, VRT_INFERENCE, &inference) ?:
			  port_find(inference->set->model, VACCEL_PORT_OUTPUT, index, &port);

	if (err)
		return err;
	index += inference->set->model->info.inputs;
	if (data && inference->set->options.dmabuf_count)
		return fail_at(inference, index, vrt_fail(-EINVAL, "a dma-buf set copies nothing"));
	pthread_mutex_lock(&inference->lock);
	inference->slots[index].copy = data;
	inference->slots[index].copy_size = bytes;
	pthread_mutex_unlock(&inference->lock);
	return 0;
}

int vaccel_inference_get_array(vaccel_inference_t inference_handle, enum vaccel_port_kind kind,
			       size_t index, struct vaccel_array *array)
{
	HELD struct inference *inference = NULL;
	const struct vaccel_port_info *port;
	int err = get_held(inference_handle, VRT_INFERENCE, &inference) ?:
			  port_find(inference->set->model, kind, index, &port);

	if (err)
		return err;
	if (!array)
		return fail_null(array);
	if (kind == VACCEL_PORT_WEIGHT)
		return vrt_fail(-EINVAL, "an inference has no weights of its own");
	if (kind == VACCEL_PORT_OUTPUT)
		index += inference->set->model->info.inputs;
	pthread_mutex_lock(&inference->lock);
	if (READ_ONCE(inference->state) >= INFERENCE_RUNNING)
		err = inference_check_held(inference);
	if (!err)
		*array = inference->arrays[index];
	pthread_mutex_unlock(&inference->lock);
	return err;
}
