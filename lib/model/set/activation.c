// SPDX-License-Identifier: MIT
/*
 * Inferences on streams. A fault is final for a stream, so the stream is replaced, and the
 * inferences that were queued behind the one at fault are queued again.
 */
#include <stdio.h>
#include <stdlib.h>

#include "set.h"

/* The list that an inference is in, by its state. One that the user holds is in none. */
static struct inference_list *list_of(struct inference *inference)
{
	struct set *set = inference->set;

	if (inference->state == INFERENCE_RUNNING)
		return &set->activations[inference->info.activation].running;
	return inference->state == INFERENCE_FINISHED ? &set->finished : &set->available;
}

void inference_move(struct inference *inference, enum inference_state state)
{
	unsigned int *load = &inference->set->activations[inference->info.activation].load;

	if (inference->state != INFERENCE_HELD)
		TAILQ_REMOVE(list_of(inference), inference, link);
	*load += (state == INFERENCE_RUNNING) - (inference->state == INFERENCE_RUNNING);
	WRITE_ONCE(inference->state, state);
	if (state != INFERENCE_HELD) {
		TAILQ_INSERT_TAIL(list_of(inference), inference, link);
		pthread_cond_broadcast(&inference->set->changed);
	}
}

int inference_check_held(const struct inference *inference)
{
	switch (READ_ONCE(inference->state)) {
	case INFERENCE_HELD:
		return 0;
	case INFERENCE_AVAILABLE:
		return vrt_fail(-EINVAL, "the inference has been released, and not acquired again");
	default:
		return vrt_fail(-EBUSY, "the inference has been submitted, and not collected");
	}
}

static void stop(struct set *set, struct activation *activation)
{
	memory_free(set->context, activation->work);
	activation->work = NULL;
	activation->work_size = 0;
	if (activation->stream)
		vaccel_stream_destroy(activation->stream);
	activation->stream = 0;
}

static int make_ready(struct set *set, struct activation *activation, size_t work_size)
{
	int err = 0;

	if (!activation->stream) {
		/* Room for every inference and its events, so that queueing never blocks. */
		struct vaccel_stream_options options = {
			.size = sizeof(options),
			.depth = max(roundup_pow_of_two(4 * set->options.depth), 64UL),
		};

		err = vaccel_stream_create(set->context, &options, &activation->stream);
	}
	if (err || work_size <= activation->work_size)
		return err;
	memory_free(set->context, activation->work);
	activation->work = NULL;
	activation->work_size = 0;
	err = memory_alloc(set->context, work_size, 0, &activation->work);
	if (err)
		return vrt_wrap(err, "no room for %zu bytes of work memory", work_size);
	activation->work_size = work_size;
	return vaccel_record_stream(activation->work, activation->stream);
}

static int enqueue(struct set *set, struct activation *activation, struct inference *inference)
{
	const struct plan *plan = inference->plan->plan;
	int err = make_ready(set, activation, plan->info.work_bytes);

	err = err ?: inference_bind_states(inference, activation->stream);
	if (!err && inference->stamps[0])
		err = vaccel_event_record(inference->stamps[0], activation->stream);
	if (!err)
		err = vaccel_operator_execute(plan->recording, activation->stream, inference->args,
					      plan_add_args(plan, inference->args,
							    activation->work));
	if (!err)
		inference_retain_outputs(inference, activation->stream);
	/*
	 * This fails only if the inference has failed, which is then reported when it is collected.
	 */
	if (!err && inference->stamps[1])
		vaccel_event_record(inference->stamps[1], activation->stream);
	return err ?: vaccel_event_record(inference->end, activation->stream);
}

static void finish(struct inference *inference, int status)
{
	inference->info.status = status;
	if (status) {
		plan_blame(inference->plan->plan, status);
		free(inference->error);
		inference->error = strdup(vaccel_last_error());
	} else if (inference->stamps[0]) {
		vaccel_event_get_time(inference->stamps[0], &inference->info.start_ns);
		vaccel_event_get_time(inference->stamps[1], &inference->info.end_ns);
	}
	inference_move(inference, INFERENCE_FINISHED);
}

/*
 * Queue the inferences again on a new stream. A gate holds that until all are queued, since a
 * second fault would make it refuse the rest.
 */
static void requeue(struct set *set, struct activation *activation)
{
	struct inference *inference = TAILQ_FIRST(&activation->running), *next;
	vaccel_gate_t gate = 0;
	int broken;

	stop(set, activation);
	if (!inference)
		return;
	broken = make_ready(set, activation, 0) ?: vaccel_stream_hold(activation->stream, &gate);
	for (; inference; inference = next) {
		int err = broken ?: enqueue(set, activation, inference);

		next = TAILQ_NEXT(inference, link);
		if (err)
			finish(inference, err);
	}
	if (gate)
		vaccel_gate_release(gate);
}

static void reap(struct set *set, struct activation *activation)
{
	while (activation->load) {
		struct inference *oldest = TAILQ_FIRST(&activation->running);
		int status = vaccel_event_query(oldest->end);

		if (status == -EAGAIN)
			break;
		finish(oldest, status);
		if (status) {
			inference_restore_states(oldest);
			requeue(set, activation);
		}
	}
}

void set_reap(struct set *set)
{
	for (unsigned int i = 0; i < set->options.activations; i++)
		reap(set, &set->activations[i]);
}

static struct activation *least_busy(struct set *set)
{
	unsigned int count = set->options.activations;
	struct activation *best = &set->activations[set->serial % count];

	if (count > 1)
		set_reap(set);
	for (unsigned int i = 0; i < count; i++)
		if (set->activations[i].load < best->load)
			best = &set->activations[i];
	return best;
}

/* A refusal may be the failure of an earlier inference, which nobody has seen yet. */
static int retry(struct set *set, struct activation *activation, struct inference *inference,
		 int err)
{
	for (unsigned int left = activation->load + 1; err && left && activation->stream; left--) {
		int status = vaccel_stream_query(activation->stream);

		if (!status || status == -EAGAIN)
			return err;
		reap(set, activation);
		if (!activation->load)
			stop(set, activation);
		err = enqueue(set, activation, inference);
	}
	return err;
}

int set_start(struct set *set, struct inference *inference)
{
	struct activation *activation = least_busy(set);
	int err = enqueue(set, activation, inference);

	if (err)
		err = retry(set, activation, inference, err);
	if (err)
		return err;
	inference->serial = ++set->serial;
	inference->info.activation = activation - set->activations;
	inference_move(inference, INFERENCE_RUNNING);
	return 0;
}

int set_start_activations(struct set *set)
{
	size_t work_size = set->first_plan ? set->first_plan->plan->info.work_bytes : 0;
	int err = 0;

	for (unsigned int i = 0; i < set->options.activations && !err; i++)
		err = make_ready(set, &set->activations[i], work_size);
	return err;
}

void set_stop_activations(struct set *set)
{
	for (unsigned int i = 0; i < set->options.activations; i++) {
		struct activation *activation = &set->activations[i];
		struct inference *inference;

		TAILQ_FOREACH(inference, &activation->running, link) {
			plan_record_stream(inference->plan->plan, activation->stream);
			for (unsigned int port = 0; port < set->port_count; port++)
				if (inference->args[port] && !inference->slots[port].retained)
					vaccel_record_stream(inference->args[port],
							     activation->stream);
		}
		for (unsigned int j = 0; set->states && j < set->model->info.inputs; j++)
			if (activation->load && set->states[j].memory)
				vaccel_record_stream(set->states[j].memory, activation->stream);
		stop(set, activation);
	}
}
