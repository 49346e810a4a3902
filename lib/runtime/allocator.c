// SPDX-License-Identifier: MIT
#include "allocator.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture.h"
#include "mempool.h"
#include "observer.h"
#include "segment.h"
#include "sleep.h"
#include "stream.h"

/*
 * A stream's pools keep all that they are given, until memory runs short. The
 * others keep only this much in idle segments, so that freeing shows on the device.
 */
static const uint64_t idle_limit[VRT_MEMORY_KINDS][2] = {
	[VRT_DEVICE_MEMORY] = { 0, VRT_SEGMENT_ALIGN },
	[VRT_HOST_MEMORY] = { 64 << 20, VRT_SEGMENT_ALIGN },
	[VRT_OWN_MEMORY] = { 16 << 20, 2 * VRT_SEGMENT_ALIGN },
};

/* How long emptying the cache waits for the work that may still use it. */
#define TRIM_WAIT_NS (10 * VRT_SEC)

/* The point of a use by a capturing stream, until the capture ends. */
#define END_OF_CAPTURE (UINT64_MAX - 1)

bool vrt_spaced_allocations;

static struct vaccel_memory_stats all_stats[VACCEL_MAX_DEVICES][VRT_MEMORY_KINDS];
static LIST_HEAD(, vrt_stream) streams_with_uses;

static enum vrt_memory_kind kind_of(unsigned int flags)
{
	return flags & VACCEL_MEMORY_HOST ? VRT_HOST_MEMORY : VRT_DEVICE_MEMORY;
}

/* Registered and imported memory is counted as the runtime's own, which no call reports. */
static struct vaccel_memory_stats *stats_of(const struct vrt_segment *segment)
{
	enum vrt_memory_kind kind = segment->pool ? segment->pool->kind : kind_of(segment->flags);

	return &all_stats[segment->context->device]
			 [segment->origin == VRT_ALLOCATED ? kind : VRT_OWN_MEMORY];
}

static void count(struct vaccel_counter *counter, int sign, uint64_t amount)
{
	counter->current += sign * (int64_t)amount;
	counter->peak = max(counter->peak, counter->current);
	*(sign > 0 ? &counter->added : &counter->removed) += (int64_t)amount;
}

static void count_segment(const struct vrt_segment *segment, int sign)
{
	count(&stats_of(segment)->segments, sign, 1);
	count(&stats_of(segment)->reserved_bytes, sign, segment->size);
}

static void count_allocated(const struct vrt_block *block, int sign)
{
	struct vaccel_memory_stats *stats = stats_of(block->segment);

	count(&stats->allocations, sign, 1);
	count(&stats->requested_bytes, sign, block->requested);
	count(&stats->allocated_bytes, sign, roundup(block->requested, VRT_GRANULE));
}

static void count_active(const struct vrt_block *block, int sign)
{
	count(&stats_of(block->segment)->active_bytes, sign,
	      roundup(block->requested, VRT_GRANULE));
}

static void release_idle(struct vrt_segment *segment)
{
	VRT_AUTO struct vrt_mempool *mempool = segment->pool ? segment->pool->mempool : NULL;

	count_segment(segment, -1);
	vrt_pool_move(segment, NULL);
	free(TAILQ_FIRST(&segment->blocks));
	vrt_segment_release(segment);
}

static void release_if_spare(struct vrt_segment *segment)
{
	const struct vrt_pool *pool = segment->pool;

	if (vrt_segment_is_idle(segment) &&
	    (!pool || segment->context->dead ||
	     (!pool->stream && pool->idle_bytes > idle_limit[pool->kind][pool->small])))
		release_idle(segment);
}

static void drop_use(struct vrt_use *use)
{
	struct vrt_stream *stream = use->stream;

	LIST_REMOVE(use, in_block);
	if (use->block->state == VRT_BLOCK_DEFERRED) {
		TAILQ_REMOVE(&stream->uses, use, in_stream);
		if (TAILQ_EMPTY(&stream->uses))
			LIST_REMOVE(stream, with_uses);
	}
	vrt_put(stream);
	free(use);
}

static void recycle(struct vrt_block *block)
{
	count_active(block, -1);
	vrt_pool_return(block);
}

void vrt_allocator_settle(struct vrt_block *block)
{
	struct vrt_segment *segment = block->segment;

	if (block->state != VRT_BLOCK_DEFERRED || !LIST_EMPTY(&block->uses) || block->in_graphs)
		return;
	recycle(block);
	release_if_spare(segment);
}

/*
 * Drop the stream's recorded uses up to @reached, and recycle the blocks that have no more. The
 * stream still has its queue, so dropping these references cannot release it.
 */
static void end_uses(struct vrt_stream *stream, uint64_t reached)
{
	struct vrt_use *use, *next;

	for (use = TAILQ_FIRST(&stream->uses); use && use->point <= reached; use = next) {
		struct vrt_block *block = use->block;

		next = TAILQ_NEXT(use, in_stream);
		drop_use(use);
		vrt_allocator_settle(block);
	}
}

void vrt_allocator_end_capture(struct vrt_stream *stream)
{
	struct vrt_use *use;

	TAILQ_FOREACH(use, &stream->uses, in_stream)
		use->point = min(use->point, stream->tail);
}

static void poll_uses(void)
{
	struct vrt_stream *stream, *next;

	for (stream = LIST_FIRST(&streams_with_uses); stream; stream = next) {
		next = LIST_NEXT(stream, with_uses);
		end_uses(stream, vrt_timeline_value(stream->timeline));
	}
}

int vrt_record_use(struct vrt_block *block, struct vrt_stream *stream)
{
	struct vrt_use *use;

	if (block->segment->pool && block->segment->pool->stream == stream)
		return 0;
	LIST_FOREACH(use, &block->uses, in_block)
		if (use->stream == stream)
			return 0;
	use = malloc(sizeof(*use));
	if (!use)
		return vrt_no_memory();
	*use = (struct vrt_use){ .block = block, .stream = vrt_get(stream) };
	LIST_INSERT_HEAD(&block->uses, use, in_block);
	return 0;
}

void vrt_free(struct vrt_block *block)
{
	struct vrt_segment *segment = block->segment;
	const struct vrt_pool *pool = segment->pool;
	struct vrt_use *use, *next;

	if (!pool || pool->kind != VRT_OWN_MEMORY)
		VRT_NOTIFY(freed, block);
	count_allocated(block, -1);
	if (pool && pool->stream)
		segment->busy_until = pool->stream->tail;

	for (use = LIST_FIRST(&block->uses); use; use = next) {
		struct vrt_stream *stream = use->stream;

		next = LIST_NEXT(use, in_block);
		use->point = stream->captured ? END_OF_CAPTURE : stream->tail;
		if (vrt_timeline_value(stream->timeline) >= use->point) {
			drop_use(use);
			continue;
		}
		if (TAILQ_EMPTY(&stream->uses))
			LIST_INSERT_HEAD(&streams_with_uses, stream, with_uses);
		TAILQ_INSERT_TAIL(&stream->uses, use, in_stream);
	}
	if (block->in_graphs)
		vrt_graph_memory_freed(block);
	block->state = VRT_BLOCK_DEFERRED;
	vrt_allocator_settle(block);
}

/* Whether an idle segment's own stream may still use it, and up to which point. */
static bool is_busy(const struct vrt_segment *segment, struct vrt_point *until)
{
	if (!segment->pool->stream)
		return false;
	*until = (struct vrt_point){ segment->pool->stream->timeline, segment->busy_until };
	return !vrt_point_over(until);
}

/*
 * Release the device's idle segments. Return whether waiting for @worth would let
 * more go: work that a gate or a callback holds is not worth waiting for.
 */
static bool release_all_idle(int device, struct vrt_point *worth)
{
	struct vrt_segment *segment, *next;
	struct vrt_context *context;
	struct vrt_stream *stream;
	struct vrt_point until;

	*worth = (struct vrt_point){ 0 };
	poll_uses();
	LIST_FOREACH(context, &vrt_contexts, node) {
		if (context->device != device || context->dead)
			continue;
		for (segment = LIST_FIRST(&context->segments); segment; segment = next) {
			next = LIST_NEXT(segment, node);
			if (!vrt_segment_is_idle(segment) ||
			    (segment->pool->mempool && segment->pool->mempool->users))
				continue;
			if (!is_busy(segment, &until))
				release_idle(segment);
			else if (!worth->timeline && !vrt_visit_holds(&until, NULL, NULL))
				*worth = until;
		}
	}
	LIST_FOREACH(stream, &streams_with_uses, with_uses) {
		until = (struct vrt_point){ stream->timeline, TAILQ_FIRST(&stream->uses)->point };
		if (!worth->timeline && until.value != END_OF_CAPTURE &&
		    !vrt_visit_holds(&until, NULL, NULL))
			*worth = until;
	}
	vrt_space_trim();
	return worth->timeline;
}

void vrt_allocator_trim(int device)
{
	int64_t deadline = vrt_deadline(TRIM_WAIT_NS);
	struct vrt_point worth;
	int err = 0;

	while (!err && release_all_idle(device, &worth)) {
		vrt_get(worth.timeline);
		err = vrt_wait(&worth, deadline);
		vrt_put(worth.timeline);
	}
}

void vrt_allocator_trim_mempool(const struct vrt_mempool *mempool)
{
	struct vrt_segment *segment, *next;
	struct vrt_context *context;
	struct vrt_point until;

	poll_uses();
	LIST_FOREACH(context, &vrt_contexts, node) {
		for (segment = LIST_FIRST(&context->segments); segment; segment = next) {
			next = LIST_NEXT(segment, node);
			if (!context->dead && segment->pool && segment->pool->mempool == mempool &&
			    vrt_segment_is_idle(segment) && !is_busy(segment, &until))
				release_idle(segment);
		}
	}
}

static int add_segment(struct vrt_pool *pool, struct vrt_segment *segment)
{
	int err = vrt_pool_add(pool, segment);

	if (err) {
		vrt_segment_release(segment);
		return err;
	}
	if (pool && pool->mempool)
		vrt_get(pool->mempool);
	count_segment(segment, 1);
	return 0;
}

static struct vrt_pool *pool_for(struct vrt_pools *pools, struct vrt_stream *stream,
				 enum vrt_memory_kind kind, bool small)
{
	struct vrt_pool *pool = &pools->of[kind][small];

	pool->stream = stream;
	pool->kind = kind;
	pool->small = small;
	return pool;
}

static void hand_out(struct vrt_block *block, size_t requested)
{
	block->requested = requested;
	count_allocated(block, 1);
	count_active(block, 1);
}

/* Take a block from @pool, or if that is NULL, make a segment for this block alone. */
static int take(struct vrt_context *context, struct vrt_pool *pool, size_t size, unsigned int flags,
		struct vrt_block **block)
{
	struct vrt_segment *segment;

	*block = pool ? vrt_pool_take(pool, size) : NULL;
	if (*block)
		return 0;
	VRT_TRY(vrt_segment_allocate(context, pool ? roundup(size, VRT_SEGMENT_ALIGN) : size, flags,
				     &segment));
	VRT_TRY(add_segment(pool, segment));
	*block = pool ? vrt_pool_take(pool, size) : TAILQ_FIRST(&segment->blocks);
	return 0;
}

static size_t block_size(size_t size, unsigned int flags)
{
	if (!vrt_spaced_allocations)
		return roundup(size, VRT_GRANULE);
	return roundup(size + VRT_GRANULE,
		       flags & VACCEL_MEMORY_HOST ? getpagesize() : VRT_GRANULE);
}

/* Say whether the device or the host had no room for @size bytes. */
static int out_of_memory(struct vrt_context *context, size_t size)
{
	struct vaccel_usage usage = { .flags = VACCEL_USAGE_DEVICE };
	const char *device = vrt_device_name(context->device);
	uint64_t total = context->limits.memory, available;

	vrt_backend->request(context->link, VACCEL_IOCTL_USAGE, &usage);
	available = total - min(total, (uint64_t)usage.memory);
	if (size <= available && roundup(block_size(size, 0), VRT_SEGMENT_ALIGN) <= available)
		return vrt_wrap(vrt_no_memory(), "cannot allocate %zu bytes on %s", size, device);
	return vrt_fail(-ENOMEM,
			"out of memory on %s: %zu bytes wanted, %" PRIu64 " of %" PRIu64
			" are free",
			device, size, available, total);
}

static int try_allocate(struct vrt_context *context, struct vrt_stream *stream,
			struct vrt_mempool *mempool, size_t size, unsigned int flags,
			struct vrt_block **block)
{
	struct vrt_pool *pool = NULL;

	if (context->dead || (stream && stream->closed)) {
		vrt_fail(-EBADF, "the %s has been destroyed", stream ? "stream" : "context");
		return -EBADF;
	}
	if (size > context->limits.memory)
		return -ENOMEM;
	if (stream && !stream->pools)
		stream->pools = calloc(1, sizeof(*stream->pools));
	if (stream && !stream->pools)
		return -ENOMEM;
	if (!mempool && stream && stream->captured && !(flags & VACCEL_MEMORY_HOST))
		mempool = stream->captured->capture->pool;
	if (mempool) {
		size = block_size(size, flags);
		pool = vrt_mempool_part(mempool, stream, size <= VRT_SMALL_BLOCK);
		if (!pool)
			return -ENOMEM;
	} else if (!(flags & VACCEL_MEMORY_DEDICATED)) {
		size = block_size(size, flags);
		pool = pool_for(stream ? stream->pools : &context->pools, stream, kind_of(flags),
				size <= VRT_SMALL_BLOCK);
	}
	poll_uses();
	return take(context, pool, size, flags, block);
}

int vrt_allocate(struct vrt_context *context, struct vrt_stream *stream,
		 struct vrt_mempool *mempool, size_t size, unsigned int flags,
		 struct vrt_block **block)
{
	struct vaccel_memory_stats *stats = &all_stats[context->device][kind_of(flags)];
	int err;

	if (context->allocs_until_fault && !--context->allocs_until_fault) {
		stats->failures++;
		return vrt_fail(-ENOMEM,
				"out of memory on %s: %zu bytes wanted (an injected fault)",
				vrt_device_name(context->device), size);
	}
	err = try_allocate(context, stream, mempool, size, flags, block);
	if (err == -ENOMEM && size <= context->limits.memory && stream && !stream->captured &&
	    !mempool && !flags) {
		*block = vrt_mempool_take_spare(stream, block_size(size, flags));
		err = *block ? 0 : err;
	}
	if (err == -ENOMEM && size <= context->limits.memory) {
		stats->retries++;
		vrt_allocator_trim(context->device);
		err = try_allocate(context, stream, mempool, size, flags, block);
	}
	if (err == -ENOMEM) {
		stats->failures++;
		return out_of_memory(context, size);
	}
	if (err)
		return err;
	hand_out(*block, size);
	(*block)->from_capture = flags & VACCEL_MEMORY_HOST ? !LIST_EMPTY(&vrt_captures) :
							      stream && stream->captured;
	VRT_NOTIFY(allocated, *block);
	return 0;
}

int vrt_allocator_adopt(struct vrt_segment *segment)
{
	VRT_TRY(add_segment(NULL, segment));
	hand_out(TAILQ_FIRST(&segment->blocks), segment->size);
	VRT_NOTIFY(allocated, TAILQ_FIRST(&segment->blocks));
	return 0;
}

static void release_pinned(struct vrt_object *object)
{
	struct vrt_pinned *pinned = (struct vrt_pinned *)object;

	if (pinned->block)
		vrt_free(pinned->block);
	free(pinned);
}

/* This never waits, since a submission must not drop the lock half way. */
int vrt_pinned_create(struct vrt_context *context, size_t size, struct vrt_pinned **created)
{
	VRT_AUTO struct vrt_pinned *pinned = NULL;
	size_t rounded = roundup(size, VRT_GRANULE);
	struct vrt_point worth;
	struct vrt_pool *pool;
	int err;

	if (size > context->limits.memory)
		return out_of_memory(context, size);
	pinned = vrt_new(sizeof(*pinned), release_pinned);
	if (!pinned)
		return -ENOMEM;
	pool = pool_for(&context->pools, NULL, VRT_OWN_MEMORY, rounded <= VRT_SMALL_BLOCK);
	err = take(context, pool, rounded, VACCEL_MEMORY_HOST, &pinned->block);
	if (err == -ENOMEM) {
		release_all_idle(context->device, &worth);
		err = take(context, pool, rounded, VACCEL_MEMORY_HOST, &pinned->block);
	}
	if (err)
		return err == -ENOMEM ? out_of_memory(context, size) : err;
	hand_out(pinned->block, size);
	pinned->data = (char *)pinned->block->addr;
	*created = vrt_get(pinned);
	return 0;
}

void vrt_allocator_drop_stream(struct vrt_stream *stream)
{
	struct vrt_context *context = stream->context;
	struct vrt_segment *segment, *next;

	end_uses(stream, UINT64_MAX);
	if (!stream->pools)
		return;
	for (segment = LIST_FIRST(&context->segments); segment; segment = next) {
		const struct vrt_pool *pool = segment->pool;

		next = LIST_NEXT(segment, node);
		if (pool && pool->stream == stream && !pool->mempool) {
			vrt_pool_move(segment,
				      pool_for(&context->pools, NULL, pool->kind, pool->small));
			release_if_spare(segment);
		}
	}
	free(stream->pools);
	stream->pools = NULL;
}

/* Free every block at once, whatever may still use it. */
static void clear_segment(struct vrt_segment *segment)
{
	while (!vrt_segment_is_idle(segment)) {
		struct vrt_block *block = TAILQ_FIRST(&segment->blocks);

		if (block->state == VRT_BLOCK_FREE)
			block = TAILQ_NEXT(block, in_segment);
		if (block->state == VRT_BLOCK_LIVE) {
			VRT_NOTIFY(freed, block);
			count_allocated(block, -1);
		}
		for (struct vrt_use *use = LIST_FIRST(&block->uses), *next; use; use = next) {
			next = LIST_NEXT(use, in_block);
			drop_use(use);
		}
		if (block->in_graphs)
			vrt_graph_memory_lost(block);
		recycle(block);
	}
}

void vrt_allocator_drop_context(struct vrt_context *context)
{
	struct vrt_segment *segment, *next;

	for (segment = LIST_FIRST(&context->segments); segment; segment = next) {
		next = LIST_NEXT(segment, node);
		if (!(segment->flags & VACCEL_MEMORY_HOST))
			clear_segment(segment);
		release_if_spare(segment);
	}
}

struct vaccel_memory_stats *vrt_memory_stats(int device, enum vrt_memory_kind kind)
{
	poll_uses();
	return &all_stats[device][kind];
}
