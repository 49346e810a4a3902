// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Jobs: the operations, copies and fills that are cut into tiles.
 *
 * One engine at a time is a queue's leader, and decodes its commands. At a job the leader becomes a
 * worker, and other engines may join it as helpers. The last worker to leave becomes the leader. So
 * no engine waits at a barrier, and the next command starts on the engine that finished last.
 *
 * Each engine has a contiguous range of the tiles, the same part of one job as of the next, so what
 * it wrote is still in its cache when it reads it. Having finished, it steals from the far end of
 * the others' ranges. An engine whose turn ends in the middle of a tile leaves the tile's state in
 * a lane, for any engine to resume.
 */
#include "objects.h"

/* Below this many tiles, a copy or fill is over before a second engine is awake. */
#define SHARED_TRANSFER_TILES 16
/* From this size on, a copy would only push everything else out of the caches. */
#define UNCACHED_COPY_SIZE (16U << 20)

enum {
	LANE_FREE,
	LANE_BUSY,
	LANE_PAUSED
};

static void fill(u8 *dst, u64 pattern, size_t size)
{
	const u64 line[] = { pattern, pattern, pattern, pattern };

	if (pattern == (u8)pattern * 0x0101010101010101ULL) {
		memset(dst, (u8)pattern, size);
		return;
	}
	for (; size >= sizeof(line); dst += sizeof(line), size -= sizeof(line))
		memcpy(dst, line, sizeof(line));
	for (; size >= sizeof(pattern); dst += sizeof(pattern), size -= sizeof(pattern))
		memcpy(dst, &pattern, sizeof(pattern));
	if (size)
		memcpy(dst, &pattern, size);
}

static bool overlaps(const struct vdev_transfer *transfer)
{
	unsigned long dst = (unsigned long)transfer->dst, src = (unsigned long)transfer->src;

	return dst - src < transfer->size || src - dst < transfer->size;
}

void vdev_transfer_run(const struct vdev_transfer *transfer, u64 tile)
{
	u64 offset = tile * VDEV_TRANSFER_TILE;
	size_t size = min_t(u64, transfer->size - offset, VDEV_TRANSFER_TILE);

	if (!transfer->src)
		fill(transfer->dst + offset, transfer->pattern, size);
	else if (transfer->size >= UNCACHED_COPY_SIZE && !overlaps(transfer))
		vdev_copy_uncached(transfer->dst + offset, transfer->src + offset, size);
	else
		memmove(transfer->dst + offset, transfer->src + offset, size);
}

/* Divide the tiles of the decoded operation or transfer into a range for each engine. */
static void divide(struct vdev_engine *engine, struct vdev_queue *queue)
{
	struct vdev_job *job = &queue->job;
	u64 tiles = job->is_op ? job->work.tiles :
				 DIV_ROUND_UP(job->transfer.size, VDEV_TRANSFER_TILE);
	u64 first = 0;

	job->ranges = 1;
	if (job->is_op || tiles >= SHARED_TRANSFER_TILES)
		job->ranges = min_t(u64, tiles, engine->device->config.engines);

	for (u32 i = 0; i < job->ranges; i++) {
		struct vdev_share *share = &queue->shares[i];

		share->first = first;
		share->count = DIV_ROUND_UP(tiles - first, job->ranges - i);
		first += share->count;
		atomic64_set(&share->taken, 0);
		atomic64_set(&share->front, 0);
		atomic64_set(&share->back, 0);
	}

	job->active = true;
	WRITE_ONCE(job->shared, job->ranges > 1);
	WRITE_ONCE(job->generation, queue->translations.generation);
	WRITE_ONCE(job->drained, false);
	atomic64_set(&job->engines, 0);
}

bool vdev_job_finished(struct vdev_job *job)
{
	return READ_ONCE(job->drained) && !atomic64_read(&job->paused);
}

void vdev_job_open(struct vdev_queue *queue)
{
	struct vdev_job *job = &queue->job;

	/* Pairs with vdev_job_join(). */
	atomic64_set_release(&job->workers, 1);
	if (job->shared) {
		/* Pairs with the helpers' spin in engine.c: they must find the job open. */
		smp_store_release(&job->offers, job->offers + 1);
		vdev_sched_call_helpers(queue, job->ranges);
	}
}

/* False after an error, an abort or an unbind. Workers then leave, for the leader to handle it. */
static bool may_go_on(struct vdev_queue *queue)
{
	return !READ_ONCE(queue->job.error) && !vdev_queue_must_abort(queue) &&
	       READ_ONCE(queue->job.generation) == READ_ONCE(queue->context->space.generation);
}

bool vdev_job_wants_help(struct vdev_queue *queue)
{
	struct vdev_job *job = &queue->job;

	return atomic64_read(&job->workers) && READ_ONCE(job->shared) && !vdev_job_finished(job) &&
	       may_go_on(queue);
}

bool vdev_job_join(struct vdev_queue *queue)
{
	return atomic64_inc_not_zero(&queue->job.workers);
}

static bool take_tile(struct vdev_engine *engine, struct vdev_queue *queue, u64 *tile)
{
	struct vdev_job *job = &queue->job;
	u32 range = engine->index % job->ranges;

	for (u32 tried = 0; tried < job->ranges; tried++) {
		struct vdev_share *share = &queue->shares[range];

		if ((u64)atomic64_read(&share->taken) < share->count &&
		    (u64)atomic64_inc_return(&share->taken) <= share->count) {
			if (tried)
				*tile = share->first + share->count -
					atomic64_inc_return(&share->back);
			else
				*tile = share->first + atomic64_inc_return(&share->front) - 1;
			return true;
		}
		if (++range == job->ranges)
			range = 0;
	}
	WRITE_ONCE(job->drained, true);
	return false;
}

/* Claim a lane that is in @state, trying this engine's own first. NULL if there is none. */
static struct vdev_share *claim_lane(struct vdev_engine *engine, struct vdev_queue *queue,
				     u32 state)
{
	u32 engines = engine->device->config.engines;

	for (u32 tried = 0, i = engine->index; tried < engines; tried++) {
		struct vdev_share *share = &queue->shares[i];

		if (READ_ONCE(share->lane_state) == state &&
		    cmpxchg(&share->lane_state, state, LANE_BUSY) == state)
			return share;
		if (++i == engines)
			i = 0;
	}
	return NULL;
}

/* A lane with a tile to run: a paused one if there is any, else a new one. NULL if none is left. */
static struct vdev_share *next_lane(struct vdev_engine *engine, struct vdev_queue *queue)
{
	struct vdev_share *share = NULL;

	/* There are as many lanes as engines, so one of them is not in use. */
	while (!share) {
		if (atomic64_read(&queue->job.paused) > 0) {
			share = claim_lane(engine, queue, LANE_PAUSED);
			if (share) {
				atomic64_dec(&queue->job.paused);
				return share;
			}
		}
		share = claim_lane(engine, queue, LANE_FREE);
	}

	share->lane.step = 0;
	if (take_tile(engine, queue, &share->lane.tile))
		return share;
	/* Pairs with the exchange in claim_lane(). */
	smp_store_release(&share->lane_state, LANE_FREE);
	return NULL;
}

/* As vdev_op_slice(). */
static int run_slice(struct vdev_engine *engine, struct vdev_job *job, struct vdev_lane *lane)
{
	int more;

	if (!job->is_op) {
		vdev_transfer_run(&job->transfer, lane->tile);
		return 0;
	}

	if (engine->scratch_job != job->id) {
		engine->scratch_job = job->id;
		memset(engine->scratch.tag, 0, sizeof(engine->scratch.tag));
	}
	vdev_host_vector_begin();
	more = vdev_op_slice(&job->work, lane, &engine->scratch);
	vdev_host_vector_end();
	lane->step++;
	return more;
}

/*
 * Begin the decoded operation or transfer. Returns false if it is over already.
 *
 * For a tiny operation, sharing out the tiles would take longer than the arithmetic. So the leader
 * runs the first slice of a lone tile at once. No other engine is in the job, so every lane is free.
 */
bool vdev_job_start(struct vdev_engine *engine, struct vdev_queue *queue)
{
	struct vdev_share *share = &queue->shares[0];
	struct vdev_job *job = &queue->job;
	int more;

	job->id = ++engine->jobs * VDEV_MAX_ENGINES + engine->index;
	if (!job->is_brief) {
		divide(engine, queue);
		return true;
	}
	share->lane.tile = 0;
	share->lane.step = 0;
	more = run_slice(engine, job, &share->lane);
	if (!more)
		return false;

	vdev_engine_account(engine);
	divide(engine, queue);
	atomic64_set(&share->taken, 1);
	if (more < 0) {
		WRITE_ONCE(job->error, more);
	} else {
		WRITE_ONCE(share->lane_state, LANE_PAUSED);
		atomic64_inc(&job->paused);
	}
	return true;
}

/* Run the tile until it is done, or the engine must stop. Returns whether it may take another. */
static bool run_tile(struct vdev_engine *engine, struct vdev_queue *queue, struct vdev_share *share)
{
	struct vdev_job *job = &queue->job;
	bool go_on;
	int more;

	do {
		more = run_slice(engine, job, &share->lane);
		if (more < 0)
			WRITE_ONCE(job->error, more);
		vdev_engine_account(engine);
		go_on = vdev_engine_may_continue(engine) && !READ_ONCE(job->error);
	} while (more > 0 && go_on);

	if (more > 0)
		atomic64_inc(&job->paused);
	/* Pairs with the exchange in claim_lane(). */
	smp_store_release(&share->lane_state, more > 0 ? LANE_PAUSED : LANE_FREE);
	return go_on;
}

bool vdev_job_work(struct vdev_engine *engine, struct vdev_queue *queue)
{
	struct vdev_share *share = may_go_on(queue) ? next_lane(engine, queue) : NULL;

	if (share) {
		atomic64_or(BIT_ULL(engine->index), &queue->job.engines);
		while (share && run_tile(engine, queue, share))
			share = next_lane(engine, queue);
		vdev_engine_bill(engine);
	}
	return atomic64_dec_and_test(&queue->job.workers);
}
