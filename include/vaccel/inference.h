/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_INFERENCE_H
#define VACCEL_INFERENCE_H

#include <vaccel/model.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Inference sets
 *
 * A set runs a model on several activations side by side, so inferences may
 * finish out of order. It owns a fixed number of inferences, each with buffers
 * for the model's inputs and outputs, which go round: acquire one, write its
 * inputs, submit it, collect it, read its outputs, and release it.
 *
 * Each inference may have input shapes of its own. One that fails harms no other.
 */
typedef VACCEL_HANDLE vaccel_inference_set_t;
typedef VACCEL_HANDLE vaccel_inference_t;

/* Take the device's time before and after each inference. */
#define VACCEL_INFERENCE_TIMING (1U << 0)
/*
 * The card that is imitated uses the caller's buffers from submission until collection.
 * They are copied all the same, but the checker reports a touch in between.
 */
#define VACCEL_INFERENCE_BORROWS (1U << 1)

/**
 * struct vaccel_dmabuf - part of a dma-buf, as vaccel_import() takes it
 * @fd: may be closed after the call.
 * @offset: the first byte.
 * @bytes: how many.
 */
struct vaccel_dmabuf {
	int32_t fd;
	uint64_t offset;
	uint64_t bytes;
};

/**
 * struct vaccel_retained - an output that stays on the device, as an input of the next inference
 * @input: its index among the inputs.
 * @output: its index among the outputs.
 *
 * The state starts as zeros, in the input's first shape. Each inference that succeeds replaces it,
 * in the order of submission.
 */
struct vaccel_retained {
	uint32_t input;
	uint32_t output;
};

/**
 * struct vaccel_inference_set_options - how to make a set
 * @size: of this structure.
 * @flags: VACCEL_INFERENCE_* bits.
 * @activations: how many inferences can run at once; 1 by default, at most 64.
 * @depth: inferences for each activation; 1 by default, at most 1024.
 * @inputs: the first shapes, as for vaccel_plan_create(). Without them, open
 *	dimensions start at 1.
 * @input_count: how many.
 * @dmabufs: for a set that copies nothing: the inputs and then the outputs of the
 *	first inference, then those of the second, and so on.
 * @dmabuf_count: how many: @activations * @depth * (inputs + outputs).
 * @retained: the state of a set that has one activation and no dma-bufs.
 * @retained_count: how many.
 */
struct vaccel_inference_set_options {
	uint32_t size;
	uint32_t flags;
	uint32_t activations;
	uint32_t depth;
	const struct vaccel_array *inputs;
	size_t input_count;
	const struct vaccel_dmabuf *dmabufs;
	size_t dmabuf_count;
	const struct vaccel_retained *retained;
	size_t retained_count;
};

/*
 * Loads the weights. @options may be NULL.
 * Return: as vaccel_plan_create() and vaccel_import(), -EINVAL for bad options, -E2BIG for one that
 * this library does not know, or -ENOSPC for too many activations or too great a depth.
 */
int vaccel_inference_set_create(vaccel_model_t model, vaccel_context_t context,
				const struct vaccel_inference_set_options *options,
				vaccel_inference_set_t *set);

/*
 * Does not wait for work in flight. Blocked calls, and its inferences, give -EBADF.
 * Return: 0 or -EBADF.
 */
int vaccel_inference_set_destroy(vaccel_inference_set_t set);

/* A port, as it is with the set's first shapes. Return: as vaccel_model_get_port(). */
int vaccel_inference_set_get_port(vaccel_inference_set_t set, enum vaccel_port_kind kind,
				  size_t index, struct vaccel_port_info *info);

/*
 * Take the inference that has been available longest, waiting for one to be released.
 * Return: 0, -EBADF, -ETIMEDOUT or -EINTR.
 */
int vaccel_inference_acquire(vaccel_inference_set_t set, int64_t timeout_ns,
			     vaccel_inference_t *inference);

/*
 * Acquire this very one, unless it is acquired or collected already.
 * Return: 0, -EBADF, or -EBUSY if it is submitted.
 */
int vaccel_inference_claim(vaccel_inference_t inference);

/*
 * The inference that was given the byte at @offset of this dma-buf, through any of its descriptors.
 * If it is available, it is also acquired.
 * Return: 0, -EBADF, -EINVAL if @fd is no descriptor, or -ENOENT if none was given that byte.
 */
int vaccel_inference_find(vaccel_inference_set_t set, int fd, uint64_t offset,
			  vaccel_inference_t *inference);

/*
 * Copy in an input, and give it @array's shape. With NULL data, only the shape changes. After a
 * failure, submitting is refused until this input is written.
 * Return: as vaccel_inference_release(), or -EINVAL for a bad @index, type, shape or size, or for
 * data in a dma-buf set.
 */
int vaccel_inference_write(vaccel_inference_t inference, size_t index,
			   const struct vaccel_array *array);

/*
 * Take an input from the set's retained state, until it is next written. Its array has no data.
 * Return: as vaccel_inference_release(), or -EINVAL if the set retains nothing for @index.
 */
int vaccel_inference_use_retained(vaccel_inference_t inference, size_t index);

/*
 * An input or an output, in place: for filling or reading with no copy. It lasts until the input is
 * next written or the inference next submitted, or the set is destroyed. In a dma-buf set the data
 * is NULL.
 * Return: as vaccel_inference_release(), or -EINVAL for a bad @kind or @index.
 */
int vaccel_inference_get_array(vaccel_inference_t inference, enum vaccel_port_kind kind,
			       size_t index, struct vaccel_array *array);

/*
 * From now on, have an output copied to @data when the inference is collected or discarded; NULL
 * ends that. Submitting is refused if @bytes is too few.
 * Return: as vaccel_inference_release(), or -EINVAL for a bad @index, or in a dma-buf set.
 */
int vaccel_inference_set_output(vaccel_inference_t inference, size_t index, void *data,
				size_t bytes);

/*
 * Queue an acquired or collected inference on the least busy activation. Ids may repeat. If its
 * inputs are refused, or it cannot be queued, it is released.
 * Return: as vaccel_inference_release(), vaccel_plan_create() and vaccel_plan_execute(), or -EINVAL
 * after a failed write or for an output that does not fit.
 */
int vaccel_inference_submit(vaccel_inference_t inference, uint64_t id);

/**
 * vaccel_inference_collect() - take a finished inference, waiting for one
 * @set: the set.
 * @id: the id that it must have, or NULL for any. It need not be submitted yet.
 * @timeout_ns: how long to wait.
 * @inference: out; 0 if none was taken.
 *
 * Return: 0, -EBADF, -ETIMEDOUT or -EINTR. With an inference, the error is the failure of that
 * inference's work, and it must still be released.
 */
int vaccel_inference_collect(vaccel_inference_set_t set, const uint64_t *id, int64_t timeout_ns,
			     vaccel_inference_t *inference);

/*
 * Collect this very inference, whatever its id, waiting for it to finish.
 * Return: 0, -EBADF, -ETIMEDOUT, -EINTR, -EINVAL if it is not submitted or has been collected, or
 * the failure of its work. After that failure it is collected, and must still be released.
 */
int vaccel_inference_wait(vaccel_inference_t inference, int64_t timeout_ns);

/*
 * Add 1 to @eventfd, once, when a submitted inference may have finished. If it is then still in
 * progress, it was queued again after another one's fault: ask again.
 * Return: as vaccel_event_notify().
 */
int vaccel_inference_notify(vaccel_inference_t inference, int eventfd);

/*
 * Make an acquired or collected inference available again.
 * Return: 0, -EBADF, -EBUSY if it is submitted and not collected, or -EINVAL if it is not acquired.
 */
int vaccel_inference_release(vaccel_inference_t inference);

/*
 * Wait for all that has been submitted so far. With @discard, release those that nobody has
 * collected.
 * Return: 0, -EBADF, -ETIMEDOUT, -EINTR, or the last failure among those that it released.
 */
int vaccel_inference_set_wait(vaccel_inference_set_t set, bool discard, int64_t timeout_ns);

/**
 * struct vaccel_inference_info - an inference's last run
 * @size: of this structure.
 * @index: its place in the set, from 0.
 * @set: its set.
 * @id: as submitted.
 * @activation: where it ran.
 * @status: 0, a negative errno, or -EINPROGRESS.
 * @submit_ns: with VACCEL_INFERENCE_TIMING, when it was submitted, on CLOCK_MONOTONIC.
 * @start_ns: when the device began it.
 * @end_ns: when the device finished it.
 */
struct vaccel_inference_info {
	uint32_t size;
	uint32_t index;
	vaccel_inference_set_t set;
	uint64_t id;
	uint32_t activation;
	int32_t status;
	int64_t submit_ns;
	int64_t start_ns;
	int64_t end_ns;
};

/* Return: 0 or -EBADF. */
int vaccel_inference_get_info(vaccel_inference_t inference, struct vaccel_inference_info *info);

VACCEL_END_DECLS

#endif
