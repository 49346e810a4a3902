/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A long command, cut into tiles that several engines can share; job.c has the overview. */
#ifndef VDEV_JOB_H
#define VDEV_JOB_H

#include "compute/compute.h"
#include "sync.h"

struct vdev_engine;
struct vdev_queue;

/* A tile of a copy or fill. One that fits in a tile needs no job. */
#define VDEV_TRANSFER_TILE (128U << 10)

/* Reading the clock takes longer than a command on so few bytes, so they share a reading. */
#define VDEV_BRIEF_SIZE 1024

/**
 * struct vdev_transfer - a copy or a fill
 * @dst: where to.
 * @src: where from, or NULL for a fill.
 * @pattern: of a fill.
 * @size: in bytes.
 */
struct vdev_transfer {
	u8 *dst;
	const u8 *src;
	u64 pattern;
	u64 size;
};

/* A binding that a job points into. */
struct vdev_binding_ref {
	u64 addr;
	u64 id;
};

/**
 * struct vdev_job - the long command of a queue. Its leader writes all but the atomic parts
 * @active: it has begun and is not over.
 * @is_op: @work describes it, rather than @transfer.
 * @is_brief: it is an operation of one tile, on no more than VDEV_BRIEF_SIZE bytes of each operand.
 * @shared: it is worth several engines.
 * @id: unique on its device.
 * @ranges: how many shares have tiles.
 * @generation: of the address space, when @bindings were last checked.
 * @binding_count: of @bindings.
 * @bindings: what must stay bound.
 * @transfer: a copy or fill.
 * @work: an operation.
 * @workers: engines in it. It can be joined only while this is not 0.
 * @engines: a bit for each that ran a slice.
 * @paused: tiles that were left half done.
 * @drained: every tile has been taken.
 * @error: of a slice.
 * @offers: counts the times a shared job was opened, for helpers to spin on.
 */
struct vdev_job {
	bool active;
	bool is_op;
	bool is_brief;
	bool shared;
	u64 id;
	u32 ranges;
	u64 generation;
	u32 binding_count;
	struct vdev_binding_ref bindings[VACCEL_MAX_OPERANDS];
	struct vdev_transfer transfer;
	struct vdev_work work;

	atomic64_t workers ____cacheline_aligned;
	atomic64_t engines;
	atomic64_t paused;
	bool drained;
	int error;

	u64 offers ____cacheline_aligned;
};

/**
 * struct vdev_share - an engine's part of a job
 * @first: the first tile of its range.
 * @count: tiles in the range.
 * @taken: how many of them are taken, or more.
 * @front: how many by the engine whose range it is, from the front.
 * @back: how many by others, from the back.
 * @lane_state: whether @lane is free, in use, or holds a paused tile.
 * @lane: a tile in progress, of any range.
 */
struct vdev_share {
	u64 first ____cacheline_aligned;
	u64 count;
	atomic64_t taken;
	atomic64_t front;
	atomic64_t back;

	u32 lane_state ____cacheline_aligned;
	struct vdev_lane lane;
};

void vdev_transfer_run(const struct vdev_transfer *transfer, u64 tile);

/* For the queue's leader. */
bool vdev_job_start(struct vdev_engine *engine, struct vdev_queue *queue);
bool vdev_job_finished(struct vdev_job *job);
void vdev_job_open(struct vdev_queue *queue);

/* For helpers. */
bool vdev_job_wants_help(struct vdev_queue *queue);
bool vdev_job_join(struct vdev_queue *queue);

/* Run tiles, after opening or joining the job. Returns whether the engine is now the leader. */
bool vdev_job_work(struct vdev_engine *engine, struct vdev_queue *queue);

#endif
