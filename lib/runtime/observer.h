/* SPDX-License-Identifier: MIT */
/*
 * Observers: the tools that follow what a program does with the runtime. Each has a folder in
 * lib/observers, and adds its table of hooks from a constructor if its setting is in the
 * environment. With none added, a hook costs one load and one branch.
 *
 *   checker    finds races and memory errors    VACCEL_CHECK
 *   advisor    finds needless waits             VACCEL_CHECK_ADVISE
 *   shuffler   chooses hostile schedules        VACCEL_SHUFFLE
 *   tracer     records a timeline               VACCEL_TRACE
 *   injector   plans faults                     VACCEL_INJECT
 *
 * Every hook is optional, and runs under the runtime's lock unless it says otherwise.
 */
#ifndef VRT_OBSERVER_H
#define VRT_OBSERVER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VRT_MAX_OBSERVERS 5

struct vrt_block;
struct vrt_command;
struct vrt_context;
struct vrt_graph;
struct vrt_node;
struct vrt_point;
struct vrt_segment;
struct vrt_stream;
struct vrt_thread;
struct vrt_timeline;

/**
 * struct vrt_user_buffer - the program's own memory, given to an inference
 * @inference: identifies that. vaccel only copies the memory, but a card would use it all along.
 * @id: what the program calls the inference.
 * @addr: the first byte.
 * @size: never 0.
 * @is_output: the card would write it.
 */
struct vrt_user_buffer {
	const void *inference;
	uint64_t id;
	uint64_t addr;
	uint64_t size;
	bool is_output;
};

/* A line of source, in a form that can go to another process. With no file there is none. */
struct vrt_source_line {
	char file[256];
	char function[60];
	int32_t line;
};

/* Where a call was made, and the user's own line if that is another. */
struct vrt_call_site {
	struct vrt_source_line place;
	struct vrt_source_line user;
};

#define VRT_MAX_RANK_CALLS 8

/**
 * struct vrt_rank_call - a collective call that some ranks made
 * @call: such as "broadcast of 4 float32 from rank 0".
 * @ranks: such as "ranks 0, 2-5".
 * @comm: the name of the communicator.
 * @site: NULL if the checker is off in those ranks.
 */
struct vrt_rank_call {
	char call[96];
	char ranks[64];
	const char *comm;
	const struct vrt_call_site *site;
};

struct vrt_observer {
	/* Around each public call, by its name, with no lock held. */
	void (*enter)(const char *call);
	void (*leave)(const char *call);
	/* In a child that cannot use the device; no hook runs there afterwards. */
	void (*forked)(void);

	void (*context_created)(struct vrt_context *context);
	/* Nothing names the timeline any more. */
	void (*timeline_released)(struct vrt_timeline *timeline);
	/* The stream's work is over or cancelled, and its ring is about to be freed. */
	void (*stream_killed)(struct vrt_stream *stream);

	/* The command will be queued, as point stream->tail + 1. The hook may set its profile. */
	void (*submit)(struct vrt_stream *stream, struct vrt_command *command);
	/*
	 * The command was refused, since it names memory that it may not use. The last error says
	 * why.
	 */
	void (*refused)(struct vrt_stream *stream, const struct vrt_command *command);
	/*
	 * A command is in the ring. With vrt_hold_doorbells set, the hook decides when to publish
	 * it.
	 */
	void (*queued)(struct vrt_stream *stream);
	/* A wait, by the host or @stream, for an event with no record. */
	void (*unrecorded_wait)(struct vrt_stream *stream);
	/* A stream's wait for itself, or for a stream that has had no work. Nothing is queued. */
	void (*empty_wait)(struct vrt_stream *stream);

	/* Someone depends on the point: the host is about to poll, wait or pass it on. */
	void (*need)(const struct vrt_point *point, bool polling);
	/*
	 * Before each sleep, of a second at most, in a wait with no time limit for any of the
	 * points. Setting *@err, and the last error, ends the wait.
	 */
	void (*sleep)(const struct vrt_point *points, size_t count, int *err);
	void (*wake)(void);
	/* A wait was refused, since it was for the callback that made it. */
	void (*deadlock)(const struct vrt_point *point);
	/* An event has taken the point as its record, or has let it go. */
	void (*recorded)(const struct vrt_point *point, bool held);
	/* The program has waited for a whole context or device, destroyed streams included. */
	void (*synchronized)(int device);
	/* The program has learned that the point is over. */
	void (*observe)(const struct vrt_point *point);
	/* Another process, or a descriptor, can now tell when the point is over. */
	void (*escape)(const struct vrt_point *point);
	/* A blocking callback has returned, and the work behind it is about to be released. */
	void (*callback_returned)(const struct vrt_point *released);

	/* Work on a capturing stream has become a node. It is never submitted as it is. */
	void (*node_captured)(struct vrt_graph *graph, struct vrt_node *node);
	/* The capture has succeeded. The hook may change graph->order, within the edges. */
	void (*graph_captured)(struct vrt_graph *graph);
	/* Before a launch's commands, each of which names its stretch. It may still be refused. */
	void (*graph_launching)(struct vrt_graph *graph, struct vrt_stream *stream);
	void (*graph_released)(struct vrt_graph *graph);

	/* The user's allocations, registrations and imports. */
	void (*allocated)(struct vrt_block *block);
	/* The allocation is a model's cache, which may outlive its context without a leak. */
	void (*cached)(const void *allocation);
	void (*freed)(struct vrt_block *block);
	void (*segment_released)(struct vrt_segment *segment);

	/*
	 * Buffers are in use from the submission until the inference is collected (@used), or until
	 * its set is destroyed (not @used).
	 */
	void (*user_buffer_submitted)(const struct vrt_user_buffer *buffer);
	void (*user_buffers_released)(const void *inference, bool used);

	/* The process has become a rank of a communicator. */
	void (*joined)(int rank, int ranks);
	/* Say where this thread is in the program, for another rank's report. */
	void (*locate)(struct vrt_call_site *site);
	/* Calls that should be the same differ, or each waits for the next in a cycle. */
	void (*ranks_disagree)(const struct vrt_rank_call *calls, size_t count, bool is_cycle);
	/* If a thread has long been waiting for one point, with no time limit, set *@point. */
	void (*stuck_on)(const struct vrt_thread *thread, struct vrt_point *point);
};

/* Ends with NULL. */
extern const struct vrt_observer *vrt_observers[VRT_MAX_OBSERVERS + 1];
extern bool vrt_hold_doorbells;

/* From a constructor; or under the lock, if the observer can begin in the middle of a call. */
void vrt_observer_add(const struct vrt_observer *observer);

/* A benchmark sets this to 0, to measure what the hooks cost. */
#ifndef VRT_HOOKS
#define VRT_HOOKS 1
#endif

#define VRT_OBSERVED (VRT_HOOKS && __builtin_expect(!!vrt_observers[0], 0))

#define VRT_NOTIFY(hook, ...)                                                           \
	do {                                                                            \
		if (VRT_OBSERVED)                                                       \
			for (const struct vrt_observer **o_ = vrt_observers; *o_; o_++) \
				if ((*o_)->hook)                                        \
					(*o_)->hook(__VA_ARGS__);                       \
	} while (0)

#endif
