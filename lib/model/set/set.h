/* SPDX-License-Identifier: MIT */
/*
 * An inference set: a fixed number of inferences, each with its buffers, that run on one or more
 * streams, called activations. It has no thread. A caller that wants a result polls the oldest
 * inference of each activation, and moves those that are over to the finished list.
 *
 * Locks are taken in this order: an inference's, then the set's or its plans'.
 */
#ifndef VRT_MODEL_SET_H
#define VRT_MODEL_SET_H

#include <sys/queue.h>
#include <vaccel/inference.h>

#include "model/plan.h"

#define SET_MAX_ACTIVATIONS 64
#define SET_MAX_DEPTH 1024

enum inference_state {
	INFERENCE_AVAILABLE, /* in the set's list of those */
	INFERENCE_HELD, /* the user's: acquired or collected */
	INFERENCE_RUNNING, /* in its activation's list */
	INFERENCE_FINISHED, /* in the set's list of those */
};

/**
 * struct slot - the memory of one input or output
 * @capacity: in bytes.
 * @refused: the last write to this input failed.
 * @source: where the user last had this input copied from, or NULL.
 * @copy: where the user wants this output copied to, or NULL.
 * @copy_size: the room there.
 * @dmabuf: in a dma-buf set, the part that it is.
 * @dmabuf_device: with the inode, which dma-buf that is.
 * @dmabuf_inode: see above.
 * @retained: this input is the set's state, and has no memory of its own.
 * @state_before: the shape of this input's state when the inference was queued.
 */
struct slot {
	size_t capacity;
	bool refused;
	const void *source;
	void *copy;
	size_t copy_size;
	struct vaccel_dmabuf dmabuf;
	dev_t dmabuf_device;
	ino_t dmabuf_inode;
	bool retained;
	struct vaccel_array state_before;
};

/**
 * struct state - what a set retains for one input
 * @output: the port that replaces it, or 0 if nothing is retained.
 * @array: its shape, once all that is queued has run.
 * @memory: on the device; NULL until it is needed.
 * @capacity: in bytes.
 */
struct state {
	unsigned int output;
	struct vaccel_array array;
	void *memory;
	size_t capacity;
};

struct cached_plan {
	TAILQ_ENTRY(cached_plan) link;
	struct plan *plan;
	unsigned int users;
	bool spent; /* an inference has had its random numbers */
};

/**
 * struct inference - buffers, and their state in the life cycle
 * @object: its handle.
 * @set: its set.
 * @lock: guards the next five, which do not change while it is running or finished.
 * @plan: for the shapes that it last had.
 * @fitted: its outputs have room for that plan.
 * @arrays: the inputs and then the outputs, as the user sees them.
 * @slots: one for each of those.
 * @args: of the plan's operator, beginning with the memory of each slot.
 * @end: recorded after it, which cannot fail on a stream that has.
 * @stamps: timing events before and after it, if the set takes times.
 * @state: the set's lock guards this and the rest.
 * @link: in the list that its state says.
 * @serial: counts the set's submissions.
 * @info: as the user gets it.
 * @error: the text for info.status.
 */
struct inference {
	struct vrt_object object;
	struct set *set;
	pthread_mutex_t lock;
	struct cached_plan *plan;
	bool fitted;
	struct vaccel_array *arrays;
	struct slot *slots;
	void **args;
	vaccel_event_t end;
	vaccel_event_t stamps[2];
	enum inference_state state;
	TAILQ_ENTRY(inference) link;
	uint64_t serial;
	struct vaccel_inference_info info;
	char *error;
};

TAILQ_HEAD(inference_list, inference);

/**
 * struct activation - one stream of a set
 * @stream: 0 from a failure until it is needed again.
 * @work: its work memory.
 * @work_size: in bytes.
 * @running: in the order in which they were queued.
 * @load: how many those are.
 */
struct activation {
	vaccel_stream_t stream;
	void *work;
	size_t work_size;
	struct inference_list running;
	unsigned int load;
};

/**
 * struct set - an inference set
 * @object: its handle.
 * @objects: its own and its inferences' that are not released yet. The last frees all.
 * @model: holds a reference.
 * @context: where it runs.
 * @options: as given, with the defaults filled in. Its arrays are gone once the set is made.
 * @port_count: inputs and outputs.
 * @count: of inferences.
 * @inferences: all of them.
 * @rounds: how many plans have been spent.
 * @first_plan: for the first shapes, if those alone make one.
 * @plans_lock: guards @plans.
 * @plans: the most recently used first.
 * @lock: guards the rest.
 * @changed: an inference has changed its state, or the set has been destroyed.
 * @destroyed: its handle has gone.
 * @serial: of the last submission.
 * @available: the longest there first.
 * @finished: likewise.
 * @states: one for each input, or NULL if the set retains nothing.
 * @activations: options.activations of them.
 */
struct set {
	struct vrt_object object;
	unsigned int objects;
	struct model *model;
	vaccel_context_t context;
	struct vaccel_inference_set_options options;
	unsigned int port_count;
	unsigned int count;
	struct inference *inferences;
	unsigned int rounds;
	struct cached_plan *first_plan;
	pthread_mutex_t plans_lock;
	TAILQ_HEAD(plan_list, cached_plan) plans;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	bool destroyed;
	uint64_t serial;
	struct inference_list available;
	struct inference_list finished;
	struct state *states;
	struct activation activations[SET_MAX_ACTIVATIONS];
};

/* plans.c */

/* Make *@plan, which may be NULL, one that fits @inputs. If it @will_run, that spends its draws. */
int set_choose_plan(struct set *set, const struct vaccel_array *inputs, bool will_run,
		    struct cached_plan **plan);
void set_free_plans(struct set *set);

/* buffers.c: with the inference's lock held, or before it has a handle */

/* @dmabufs is NULL in a set that copies. */
int inference_init_buffers(struct inference *inference, const struct vaccel_array *inputs,
			   const struct vaccel_dmabuf *dmabufs);
void inference_free_buffers(struct inference *inference);
/* Choose a plan for the inputs, and make room for its outputs. */
int inference_prepare(struct inference *inference);
void inference_copy_outputs(struct inference *inference);
bool array_is_shaped_as(const struct vaccel_array *given, const struct vaccel_array *array);

/* retained.c */

int set_init_states(struct set *set, const struct vaccel_array *inputs);
void set_free_states(struct set *set);
/* With the inference's lock held. */
void inference_take_state_shapes(struct inference *inference);
/* Likewise. If an input was the set's state, it now has no memory, and this returns true. */
bool inference_leave_state(struct inference *inference, size_t input);
/* With the set's lock held: before queueing the inference, after that, and after its fault. */
int inference_bind_states(struct inference *inference, vaccel_stream_t stream);
void inference_retain_outputs(struct inference *inference, vaccel_stream_t stream);
void inference_restore_states(const struct inference *inference);

/* user_buffers.c: with the set's lock held */

void inference_announce_buffers(const struct inference *inference);
void inference_release_buffers(const struct inference *inference, bool used);

/* activation.c: with the set's lock held */

void inference_move(struct inference *inference, enum inference_state state);
/* 0 if the user holds it. */
int inference_check_held(const struct inference *inference);
int set_start(struct set *set, struct inference *inference);
/* Move on the inferences that are over. */
void set_reap(struct set *set);
int set_start_activations(struct set *set);
void set_stop_activations(struct set *set);

#endif
