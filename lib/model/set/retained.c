// SPDX-License-Identifier: MIT
/*
 * Retained state: outputs that stay in device memory, to be inputs of the next inference. The set
 * has one stream, and each inference is followed there by copies into that memory. A fault stops
 * the stream before those, so a failed inference leaves the state as it was.
 */
#include <stdlib.h>

#include "set.h"

static int check_pair(const struct set *set, struct vaccel_retained pair)
{
	const struct vaccel_port_info *input, *output;
	int err = port_find(set->model, VACCEL_PORT_INPUT, pair.input, &input) ?:
			  port_find(set->model, VACCEL_PORT_OUTPUT, pair.output, &output);

	if (err)
		return err;
	if (input->type != output->type)
		return vrt_fail(-EINVAL, "output \"%s\" does not have the type of input \"%s\"",
				output->name, input->name);
	if (set->states[pair.input].output)
		return vrt_fail(-EINVAL, "input \"%s\" is retained twice", input->name);
	return 0;
}

int set_init_states(struct set *set, const struct vaccel_array *inputs)
{
	if (!set->options.retained_count)
		return 0;
	if (!set->options.retained)
		return fail_null(retained);
	if (set->options.activations > 1 || set->options.dmabuf_count)
		return vrt_fail(-EINVAL, "retained state needs one activation, and no dma-bufs");
	set->states = calloc(set->port_count, sizeof(*set->states));
	if (!set->states)
		return fail_no_memory();
	for (size_t i = 0; i < set->options.retained_count; i++) {
		struct vaccel_retained pair = set->options.retained[i];
		int err = check_pair(set, pair);

		if (err)
			return err;
		set->states[pair.input].output = set->model->info.inputs + pair.output;
		set->states[pair.input].array = inputs[pair.input];
	}
	return 0;
}

void set_free_states(struct set *set)
{
	for (unsigned int i = 0; set->states && i < set->model->info.inputs; i++)
		memory_free(set->context, set->states[i].memory);
	free(set->states);
}

void inference_take_state_shapes(struct inference *inference)
{
	struct set *set = inference->set;

	if (!set->states)
		return;
	pthread_mutex_lock(&set->lock);
	for (unsigned int i = 0; i < set->model->info.inputs; i++) {
		if (inference->slots[i].retained) {
			inference->arrays[i] = set->states[i].array;
			inference->arrays[i].data = NULL;
		}
	}
	pthread_mutex_unlock(&set->lock);
}

bool inference_leave_state(struct inference *inference, size_t input)
{
	if (!inference->slots[input].retained)
		return false;
	inference->slots[input].retained = false;
	inference->args[input] = NULL;
	return true;
}

/* Growing waits for the stream, so that no fault can come between the old memory and the new. */
static int reserve(struct set *set, struct state *state, size_t bytes, vaccel_stream_t stream)
{
	size_t capacity = max(bytes, 2 * state->capacity);
	void *memory;
	int err;

	if (bytes <= state->capacity)
		return 0;
	err = memory_alloc(set->context, capacity, 0, &memory);
	if (err)
		return vrt_wrap(err, "no room for %zu bytes of retained state", capacity);
	err = vaccel_record_stream(memory, stream) ?:
		      vaccel_fill_async(stream, memory, 0, 1, capacity);
	if (!err && state->memory)
		err = vaccel_copy_async(stream, memory, state->memory, state->capacity) ?:
			      vaccel_stream_synchronize(stream, VACCEL_FOREVER);
	memory_free(set->context, err ? memory : state->memory);
	if (!err) {
		state->memory = memory;
		state->capacity = capacity;
	}
	return err;
}

static int bind_state(struct inference *inference, unsigned int input, vaccel_stream_t stream)
{
	struct set *set = inference->set;
	struct state *state = &set->states[input];
	struct slot *slot = &inference->slots[input];
	int err = reserve(set, state,
			  max(state->array.bytes, inference->arrays[state->output].bytes), stream);

	slot->state_before = state->array;
	if (err || !slot->retained)
		return err;
	if (!array_is_shaped_as(&inference->arrays[input], &state->array))
		return vrt_fail(-EINVAL, "another inference changed the retained shape of \"%s\"",
				set->model->ports[VACCEL_PORT_INPUT][input].name);
	inference->args[input] = state->memory;
	return 0;
}

int inference_bind_states(struct inference *inference, vaccel_stream_t stream)
{
	const struct set *set = inference->set;
	int err = 0;

	for (unsigned int i = 0; set->states && i < set->model->info.inputs && !err; i++)
		if (set->states[i].output)
			err = bind_state(inference, i, stream);
	return err;
}

/* A copy is refused only if the inference has failed, which is reported when it is collected. */
void inference_retain_outputs(struct inference *inference, vaccel_stream_t stream)
{
	const struct set *set = inference->set;

	for (unsigned int i = 0; set->states && i < set->model->info.inputs; i++) {
		struct state *state = &set->states[i];

		if (!state->output)
			continue;
		state->array = inference->arrays[state->output];
		if (state->array.bytes)
			vaccel_copy_async(stream, state->memory, state->array.data,
					  state->array.bytes);
	}
}

void inference_restore_states(const struct inference *inference)
{
	const struct set *set = inference->set;

	for (unsigned int i = 0; set->states && i < set->model->info.inputs; i++)
		set->states[i].array = inference->slots[i].state_before;
}

int vaccel_inference_use_retained(vaccel_inference_t inference_handle, size_t index)
{
	HELD struct inference *inference = NULL;
	const struct vaccel_port_info *port;
	int err = get_held(inference_handle, VRT_INFERENCE, &inference) ?:
			  port_find(inference->set->model, VACCEL_PORT_INPUT, index, &port);
	struct slot *slot;

	if (err)
		return err;
	if (!inference->set->states || !inference->set->states[index].output)
		return vrt_fail(-EINVAL, "the set retains nothing for input \"%s\"", port->name);
	slot = &inference->slots[index];
	pthread_mutex_lock(&inference->lock);
	err = inference_check_held(inference);
	if (!err && !slot->retained) {
		memory_free(inference->set->context, inference->args[index]);
		inference->args[index] = NULL;
		inference->arrays[index].data = NULL;
		*slot = (struct slot){ .retained = true };
	}
	pthread_mutex_unlock(&inference->lock);
	return err;
}
