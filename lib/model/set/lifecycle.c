// SPDX-License-Identifier: MIT
/* The life cycle of an inference: acquired, submitted, collected and released. */
#include "runtime/sleep.h"
#include "set.h"

/*
 * A thread that waits for events does not hear of other threads' submissions, so it looks again
 * after this long: soon, if one of those could finish first.
 */
#define SHORT_POLL_NS VRT_MSEC
#define LONG_POLL_NS (50 * VRT_MSEC)

/* Which inferences a caller waits for. */
struct wanted {
	const uint64_t *id;
	uint64_t last_serial;
	const struct inference *only;
};

static int check_alive(const struct set *set)
{
	return set->destroyed ? vrt_fail(-EBADF, "the inference set has been destroyed") : 0;
}

int vaccel_inference_acquire(vaccel_inference_set_t set_handle, int64_t timeout_ns,
			     vaccel_inference_t *inference_out)
{
	HELD struct set *set = NULL;
	int err = inference_out ? get_held(set_handle, VRT_SET, &set) : fail_null(inference);
	int64_t deadline;

	if (err)
		return err;
	*inference_out = 0;
	deadline = vrt_deadline(timeout_ns);
	pthread_mutex_lock(&set->lock);
	while (!err && TAILQ_EMPTY(&set->available))
		err = check_alive(set) ?: vrt_cond_wait(&set->changed, &set->lock, deadline);
	if (!err) {
		*inference_out = TAILQ_FIRST(&set->available)->object.handle;
		inference_move(TAILQ_FIRST(&set->available), INFERENCE_HELD);
	}
	pthread_mutex_unlock(&set->lock);
	return err;
}

static int claim(struct inference *inference)
{
	int err;

	pthread_mutex_lock(&inference->set->lock);
	if (inference->state == INFERENCE_AVAILABLE)
		inference_move(inference, INFERENCE_HELD);
	err = inference_check_held(inference);
	pthread_mutex_unlock(&inference->set->lock);
	return err;
}

int vaccel_inference_claim(vaccel_inference_t inference_handle)
{
	HELD struct inference *inference = NULL;

	return get_held(inference_handle, VRT_INFERENCE, &inference) ?: claim(inference);
}

int vaccel_inference_find(vaccel_inference_set_t set_handle, int fd, uint64_t offset,
			  vaccel_inference_t *inference_out)
{
	HELD struct set *set = NULL;
	int err = inference_out ? get_held(set_handle, VRT_SET, &set) : fail_null(inference);
	struct stat stat;

	if (err)
		return err;
	*inference_out = 0;
	if (fstat(fd, &stat))
		return vrt_fail(-EINVAL, "%d is no descriptor", fd);
	for (size_t i = 0; i < set->options.dmabuf_count; i++) {
		struct inference *inference = &set->inferences[i / set->port_count];
		const struct slot *slot = &inference->slots[i % set->port_count];

		if (slot->dmabuf_device == stat.st_dev && slot->dmabuf_inode == stat.st_ino &&
		    offset - slot->dmabuf.offset < slot->dmabuf.bytes) {
			claim(inference);
			*inference_out = inference->object.handle;
			return 0;
		}
	}
	return vrt_fail(-ENOENT, "no inference of the set was given this dma-buf");
}

static int submit_locked(struct inference *inference, uint64_t id)
{
	int64_t now = inference->stamps[0] ? vrt_now() : 0;
	struct set *set = inference->set;
	int refusal = inference_prepare(inference), err;

	pthread_mutex_lock(&set->lock);
	err = inference_check_held(inference);
	if (!err) {
		err = refusal ?: set_start(set, inference);
		inference->info.id = id;
		inference->info.status = err ?: -EINPROGRESS;
		inference->info.submit_ns = now;
		inference->info.start_ns = 0;
		inference->info.end_ns = 0;
		if (err)
			inference_move(inference, INFERENCE_AVAILABLE);
		else
			inference_announce_buffers(inference);
	}
	pthread_mutex_unlock(&set->lock);
	return err;
}

int vaccel_inference_submit(vaccel_inference_t inference_handle, uint64_t id)
{
	HELD struct inference *inference = NULL;
	int err = get_held(inference_handle, VRT_INFERENCE, &inference);

	if (err)
		return err;
	pthread_mutex_lock(&inference->lock);
	err = inference_check_held(inference) ?: submit_locked(inference, id);
	pthread_mutex_unlock(&inference->lock);
	return err;
}

static struct inference *first_wanted(const struct inference_list *list, struct wanted wanted)
{
	struct inference *inference;

	TAILQ_FOREACH(inference, list, link)
		if (inference->serial <= wanted.last_serial &&
		    (!wanted.only || inference == wanted.only) &&
		    (!wanted.id || inference->info.id == *wanted.id))
			break;
	return inference;
}

/* The event of the first wanted inference on each activation that has one. */
static size_t wanted_events(const struct set *set, struct wanted wanted, vaccel_event_t *events)
{
	size_t count = 0;

	for (unsigned int i = 0; i < set->options.activations; i++) {
		const struct inference *inference = first_wanted(&set->activations[i].running,
								 wanted);

		if (inference)
			events[count++] = inference->end;
	}
	return count;
}

/* Wait, with the set's lock dropped, until a wanted inference may have finished. */
static int sleep_once(struct set *set, struct wanted wanted, int64_t deadline)
{
	vaccel_event_t events[SET_MAX_ACTIVATIONS];
	size_t count = wanted_events(set, wanted, events), first = count;
	int64_t length = count < set->options.activations ? SHORT_POLL_NS : LONG_POLL_NS;
	int err = check_alive(set);

	if (err || !count)
		return err ?: vrt_cond_wait(&set->changed, &set->lock, deadline);
	pthread_mutex_unlock(&set->lock);
	if (deadline != VRT_NEVER)
		length = clamp_t(int64_t, deadline - vrt_now(), 0, length);
	err = vaccel_event_synchronize_any(events, count, length, &first);
	if (first < count)
		err = 0;
	else if (err == -ETIMEDOUT)
		err = vrt_keep_waiting(deadline);
	pthread_mutex_lock(&set->lock);
	return err;
}

/* Hand over a finished inference, and return its status. Drops the set's lock. */
static int deliver(struct set *set, struct inference *inference)
{
	int status = inference->info.status;

	inference_release_buffers(inference, true);
	if (status)
		vrt_fail(status, "%s: %s", set->model->info.name, onnx_text(inference->error));
	inference_move(inference, INFERENCE_HELD);
	pthread_mutex_unlock(&set->lock);
	if (!status) {
		pthread_mutex_lock(&inference->lock);
		inference_copy_outputs(inference);
		pthread_mutex_unlock(&inference->lock);
	}
	return status;
}

int vaccel_inference_collect(vaccel_inference_set_t set_handle, const uint64_t *id,
			     int64_t timeout_ns, vaccel_inference_t *inference_out)
{
	struct wanted wanted = { id, UINT64_MAX, NULL };
	struct inference *inference;
	HELD struct set *set = NULL;
	int64_t deadline;
	int err;

	if (!inference_out)
		return fail_null(inference);
	*inference_out = 0;
	err = get_held(set_handle, VRT_SET, &set);
	if (err)
		return err;
	deadline = vrt_deadline(timeout_ns);
	pthread_mutex_lock(&set->lock);
	inference = first_wanted(&set->finished, wanted);
	while (!inference && !err) {
		set_reap(set);
		inference = first_wanted(&set->finished, wanted);
		if (!inference)
			err = sleep_once(set, wanted, deadline);
	}
	if (!inference) {
		pthread_mutex_unlock(&set->lock);
		return err;
	}
	*inference_out = inference->object.handle;
	return deliver(set, inference);
}

int vaccel_inference_wait(vaccel_inference_t inference_handle, int64_t timeout_ns)
{
	int64_t deadline = vrt_deadline(timeout_ns);
	HELD struct inference *inference = NULL;
	int err = get_held(inference_handle, VRT_INFERENCE, &inference);
	struct set *set;

	if (err)
		return err;
	set = inference->set;
	pthread_mutex_lock(&set->lock);
	for (set_reap(set); !err && inference->state == INFERENCE_RUNNING; set_reap(set))
		err = sleep_once(set, (struct wanted){ NULL, UINT64_MAX, inference }, deadline);
	if (inference->state == INFERENCE_FINISHED)
		return deliver(set, inference);
	pthread_mutex_unlock(&set->lock);
	return err ?: vrt_fail(-EINVAL, "the inference is not submitted, or has been collected");
}

int vaccel_inference_notify(vaccel_inference_t inference_handle, int eventfd)
{
	HELD struct inference *inference = NULL;

	return get_held(inference_handle, VRT_INFERENCE, &inference) ?:
		       vaccel_event_notify(inference->end, eventfd);
}

static int release(struct inference *inference)
{
	int err;

	pthread_mutex_lock(&inference->set->lock);
	err = inference_check_held(inference);
	if (!err)
		inference_move(inference, INFERENCE_AVAILABLE);
	pthread_mutex_unlock(&inference->set->lock);
	return err;
}

int vaccel_inference_release(vaccel_inference_t inference_handle)
{
	HELD struct inference *inference = NULL;

	return get_held(inference_handle, VRT_INFERENCE, &inference) ?: release(inference);
}

static int discard_finished(struct set *set, struct wanted wanted)
{
	int err = 0;

	for (;;) {
		struct inference *inference;

		pthread_mutex_lock(&set->lock);
		inference = first_wanted(&set->finished, wanted);
		if (!inference)
			break;
		err = deliver(set, inference) ?: err;
		release(inference);
	}
	pthread_mutex_unlock(&set->lock);
	return err;
}

int vaccel_inference_set_wait(vaccel_inference_set_t set_handle, bool discard, int64_t timeout_ns)
{
	vaccel_event_t events[SET_MAX_ACTIVATIONS];
	int64_t deadline = vrt_deadline(timeout_ns);
	struct wanted wanted = {};
	HELD struct set *set = NULL;
	int err = get_held(set_handle, VRT_SET, &set);

	if (err)
		return err;
	pthread_mutex_lock(&set->lock);
	wanted.last_serial = set->serial;
	for (set_reap(set); !err && wanted_events(set, wanted, events);) {
		err = sleep_once(set, wanted, deadline);
		if (!err)
			set_reap(set);
	}
	pthread_mutex_unlock(&set->lock);
	return err || !discard ? err : discard_finished(set, wanted);
}

int vaccel_inference_get_info(vaccel_inference_t inference_handle,
			      struct vaccel_inference_info *info)
{
	HELD struct inference *inference = NULL;
	int err = get_held(inference_handle, VRT_INFERENCE, &inference);

	if (err)
		return err;
	pthread_mutex_lock(&inference->set->lock);
	if (inference->state == INFERENCE_RUNNING)
		set_reap(inference->set);
	err = vrt_struct_out(info, &inference->info, sizeof(inference->info));
	pthread_mutex_unlock(&inference->set->lock);
	return err;
}
