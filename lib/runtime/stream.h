/* SPDX-License-Identifier: MIT */
#ifndef VRT_STREAM_H
#define VRT_STREAM_H

#include <linux/vaccel_ops.h>
#include <semaphore.h>

#include "timeline.h"

#define VRT_MAX_PAYLOAD (VACCEL_MAX_BASES * sizeof(uint64_t))

enum vrt_stream_role {
	VRT_STREAM_USER,
	VRT_STREAM_DEFAULT,
	VRT_STREAM_INTERNAL,
	VRT_STREAM_POOL,
};

/* What a ring entry keeps alive until it has run: the point it waits for, and any object. */
struct vrt_slot {
	struct vrt_point awaited;
	void *held;
};

/**
 * struct vrt_callbacks - a stream's callbacks
 * @pending: in order; the first may be running.
 * @timeline: counts the blocking callbacks that have returned.
 * @blocking: counts those that were queued.
 * @runner: the user's, or NULL for a thread of the stream's own.
 * @by_runner: among that runner's streams.
 * @wake: tells the stream's own thread of more to do.
 * @has_thread: that thread exists.
 * @running: some thread is inside the first callback.
 */
struct vrt_callbacks {
	STAILQ_HEAD(, vrt_callback) pending;
	struct vrt_timeline *timeline;
	uint64_t blocking;
	struct vrt_runner *runner;
	TAILQ_ENTRY(vrt_stream) by_runner;
	sem_t wake;
	bool has_thread;
	bool running;
};

/**
 * struct vrt_stream - a hardware queue, and what feeds it
 * @object: the context's list holds a reference for as long as the queue exists.
 * @node: in the context's streams, and once @closed, in its draining ones.
 * @context: the owner.
 * @timeline: counts completed commands. Command n, from 1, is point n.
 * @ring: mapped; NULL once the stream is killed.
 * @slots: one for each ring entry.
 * @tail: commands in the ring so far.
 * @published: those of them that the device was told of.
 * @retired: commands known to be over, whose slots are empty.
 * @chunks: pinned memory for descriptions, oldest first.
 * @pools: free memory that only this stream may be given.
 * @uses: freed memory that waits for this stream, in order.
 * @with_uses: among the streams whose @uses is not empty.
 * @callbacks: see there.
 * @captured: its part in a capture, or NULL; see capture.h.
 * @search: the last vrt_visit_holds() that came here.
 * @searched: how far it has read.
 * @options: as made, with the defaults filled in.
 * @role: who made it.
 * @queue: the device's handle.
 * @closed: it has no handle, and takes no more work.
 * @failed: the host has seen it fail.
 */
struct vrt_stream {
	struct vrt_object object;
	TAILQ_ENTRY(vrt_stream) node;
	struct vrt_context *context;
	struct vrt_timeline *timeline;
	struct vaccel_cmd *ring;
	struct vrt_slot *slots;
	uint64_t tail;
	uint64_t published;
	uint64_t retired;
	TAILQ_HEAD(vrt_chunks, vrt_chunk) chunks;
	struct vrt_pools *pools;
	TAILQ_HEAD(, vrt_use) uses;
	LIST_ENTRY(vrt_stream) with_uses;
	struct vrt_callbacks callbacks;
	struct vrt_branch *captured;
	uint64_t search;
	uint64_t searched;
	struct vaccel_stream_options options;
	enum vrt_stream_role role;
	uint32_t queue;
	bool closed;
	bool failed;
};

/**
 * struct vrt_access - memory that a command uses
 * @addr: its first byte.
 * @size: up to its last; never 0.
 * @view: the elements within that, or NULL for every byte.
 * @mode: VDEV_READ, VDEV_WRITE or both.
 * @partial: it may use only some of those bytes.
 */
struct vrt_access {
	uint64_t addr;
	uint64_t size;
	const struct vaccel_tensor *view;
	uint32_t mode;
	bool partial;
};

static inline struct vrt_access vrt_bytes(const void *ptr, size_t size, uint32_t mode)
{
	return (struct vrt_access){ .addr = (uintptr_t)ptr, .size = size, .mode = mode };
}

/**
 * struct vrt_command - a command on its way into a ring
 * @cmd: the entry, less the fields that vrt_submit() fills. Assign its union's members: an
 *       initializer that names one need not zero the rest, and the device refuses that.
 * @name: for reports and traces.
 * @accesses: the program's memory that it uses, which vrt_submit() checks and binds.
 * @access_count: how many.
 * @sequence: for observers, if @accesses are only the bounds of a recorded operator: what its
 *	operations use within those, in program order.
 * @sequence_count: how many; 0 for any other command.
 * @stretch: for observers, if it replays part of a graph: the nodes there, each with its own
 *	accesses. The command then has none.
 * @payload: bytes that are copied to where the device can read them.
 * @payload_size: up to VRT_MAX_PAYLOAD.
 * @payload_addr: the field of @cmd that gets that address.
 * @awaited: for a wait.
 * @held: an object to keep until the command has run.
 * @fenced: it is on its way through vrt_submit_fenced().
 * @continues: it is not the first of its call, so even a non-blocking stream waits for room.
 */
struct vrt_command {
	struct vaccel_cmd cmd;
	const char *name;
	const struct vrt_access *accesses;
	size_t access_count;
	const struct vrt_access *sequence;
	size_t sequence_count;
	const struct vrt_stretch *stretch;
	const void *payload;
	size_t payload_size;
	__u64 *payload_addr;
	struct vrt_point awaited;
	void *held;
	bool fenced;
	bool continues;
};

/* A collective is a wait for its communicator, but it stands for work on memory. */
static inline bool vrt_is_only_wait(const struct vrt_command *command)
{
	const struct vrt_timeline *awaited = command->awaited.timeline;

	return awaited && awaited->kind != VRT_TIMELINE_COLLECTIVES;
}

/* The result is borrowed from the context. */
int vrt_stream_create(struct vrt_context *context, const struct vaccel_stream_options *options,
		      enum vrt_stream_role role, struct vrt_stream **stream);

/* Take a reference; accepts VACCEL_CURRENT. */
int vrt_stream_get(vaccel_stream_t handle, struct vrt_stream **stream);
/* The same stream, borrowed, or NULL. This makes no context and sets no error. */
struct vrt_stream *vrt_stream_peek(vaccel_stream_t handle);

void vrt_stream_make_current(const struct vrt_stream *stream);

/*
 * Closing ends the handle, and killing destroys a closed stream's queue. Reaping kills those of a
 * context's closed streams that have drained.
 */
void vrt_stream_close(struct vrt_stream *stream);
void vrt_stream_kill(struct vrt_stream *stream);
void vrt_stream_reap(struct vrt_context *context);

/* The point at which all that is now queued is over; borrowed. */
static inline struct vrt_point vrt_stream_tail(const struct vrt_stream *stream)
{
	return (struct vrt_point){ stream->timeline, stream->tail };
}

static inline struct vrt_slot *vrt_stream_slot(const struct vrt_stream *stream, uint64_t point)
{
	return &stream->slots[(point - 1) & (stream->options.depth - 1)];
}

/*
 * The way into a ring. It drops the lock while the ring is full; after
 * vrt_stream_make_room() has succeeded, the next submission does not.
 */
int vrt_submit(struct vrt_stream *stream, struct vrt_command *command);
int vrt_submit_wait(struct vrt_stream *stream, struct vrt_point point);
int vrt_stream_make_room(struct vrt_stream *stream, bool continues);

/*
 * vrt_submit() for the holder of the stream's shard, and a command that awaits and holds nothing.
 * If it returns false, nothing was queued, and the call must start again under the lock.
 */
bool vrt_submit_in_shard(struct vrt_stream *stream, struct vrt_command *command);

/* Check and bind the memory that a command uses, as vrt_submit() does. */
int vrt_admit(struct vrt_stream *stream, const struct vrt_command *command);

/* Let the device run the commands up to @tail. */
void vrt_stream_publish(struct vrt_stream *stream, uint64_t tail);

/* Drop the references that completed commands held; and free the memory for descriptions. */
void vrt_stream_retire(struct vrt_stream *stream);
void vrt_stream_drop_chunks(struct vrt_stream *stream);

/* The stream is killed: it leaves its runner, and its own thread runs what is left. */
void vrt_callbacks_finish(struct vrt_stream *stream);

/* Have every thread that sleeps in vaccel_runner_run() look again. */
void vrt_runners_wake(void);

#endif
