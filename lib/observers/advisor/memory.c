// SPDX-License-Identifier: MIT
/*
 * The order that memory needs. The checker forgets an access once the host has waited for it, but
 * in a scenario the host may not have. So the advisor keeps accesses of its own.
 */
#include <search.h>
#include <stdlib.h>

#include "advisor.h"
#include "device/compute/compute.h"
#include "observers/checker/shape.h"
#include "observers/common/support.h"
#include "runtime/segment.h"

/* With this many more accesses than there are streams, an allocation merges its older ones. */
#define SPARE_ACCESSES 64

struct access {
	struct vad_track *track;
	uint64_t point;
	bool writes;
	struct vck_shape shape;
};

/* A live block's accesses, oldest first. */
struct allocation {
	const struct vrt_block *block;
	struct access *accesses;
	size_t count;
	size_t room;
};

static void *allocations;

/*
 * Replays use a private pool's blocks whoever has them by then, and freed blocks too; and reserved
 * addresses may map the same memory twice. So all that counts as one byte, which each access writes.
 */
static struct allocation private_memory;

static int compare_allocations(const void *left, const void *right)
{
	uintptr_t a = (uintptr_t)((const struct allocation *)left)->block;
	uintptr_t b = (uintptr_t)((const struct allocation *)right)->block;

	return (a > b) - (a < b);
}

static bool is_private(const struct vrt_block *block)
{
	const struct vrt_segment *segment = block->segment;

	return segment->origin == VRT_RESERVED || (segment->pool && segment->pool->mempool);
}

static struct allocation *allocation_of(const struct vrt_block *block)
{
	struct allocation **found = tfind(&(struct allocation){ .block = block }, &allocations,
					  compare_allocations);

	return found ? *found : NULL;
}

static struct vck_shape bytes_between(uint64_t begin, uint64_t end)
{
	return (struct vck_shape){ .begin = begin, .end = end, .run = end - begin };
}

/* Leave one access for each stream, but for the newest few. It needs all the order that they did. */
static void merge_older(struct allocation *allocation)
{
	struct access *accesses = allocation->accesses;
	size_t kept = 0;

	for (size_t i = 0; i < allocation->count; i++) {
		const struct access *next = &accesses[i];
		struct access *into = accesses;

		while (into < accesses + kept && into->track != next->track)
			into++;
		if (into == accesses + kept || i + SPARE_ACCESSES / 2 >= allocation->count) {
			accesses[kept++] = *next;
			continue;
		}
		into->point = max(into->point, next->point);
		into->writes |= next->writes;
		into->shape = bytes_between(min(into->shape.begin, next->shape.begin),
					    max(into->shape.end, next->shape.end));
	}
	allocation->count = kept;
}

static void remember(struct allocation *allocation, const struct access *access)
{
	if (allocation->count >= vad_track_count + SPARE_ACCESSES)
		merge_older(allocation);
	if (allocation->count == allocation->room) {
		allocation->room = 2 * allocation->room + 2;
		allocation->accesses = vob_resize(allocation->accesses, allocation->room,
						  sizeof(*access));
	}
	allocation->accesses[allocation->count++] = *access;
}

/* Whether, in every scenario that is left, whatever needs to follow @old will follow @new. */
static bool replaces(const struct access *new, const struct access *old)
{
	if (!vck_shape_covers(&new->shape, &old->shape))
		return false;
	if (new->track == old->track)
		return new->writes || !old->writes;
	return new->writes &&vad_known(&new->track->now, VAD_REAL, old->track, VAD_WORK) >=
	       old->point;
}

bool vad_access(struct vad_track *track, uint64_t point, const struct vrt_access *access)
{
	struct access new = { .track = track, .point = point, .writes = access->mode & VDEV_WRITE };
	const struct vrt_block *block = vrt_block_find(access->addr);
	struct allocation *allocation = allocation_of(block);
	size_t kept = 0;

	if (allocation) {
		vck_shape_of(&new.shape, access);
	} else {
		allocation = &private_memory;
		new.shape = bytes_between(0, 1);
		new.writes = true;
	}
	for (size_t i = 0; i < allocation->count; i++) {
		const struct access *old = &allocation->accesses[i];

		if (old->track != track && (old->writes || new.writes) &&
		    vck_shapes_overlap(&old->shape, &new.shape))
			vad_require(track, old->track, old->point);
		if (!replaces(&new, old))
			allocation->accesses[kept++] = *old;
	}
	allocation->count = kept;
	remember(allocation, &new);
	return !block || block->segment->origin != VRT_ALLOCATED ||
	       block->segment->flags & (VACCEL_MEMORY_HOST | VACCEL_MEMORY_DEDICATED);
}

/* The stream that may be given the block again before its work is over, or NULL. */
static struct vad_track *pool_track_of(const struct vrt_block *block)
{
	const struct vrt_pool *pool = block->segment->pool;

	return pool && pool->stream && !block->segment->context->dead ?
		       vad_track_of(pool->stream->timeline) :
		       NULL;
}

/* Which block a request gets depends on timing, so it counts as any that its pool has had back. */
void vad_allocated(struct vrt_block *block)
{
	const struct vad_track *pool = pool_track_of(block);
	struct allocation *allocation;
	struct access earlier = {
		.writes = true,
		.shape = bytes_between(block->addr, block->addr + block->requested),
	};

	if (is_private(block))
		return;
	allocation = vob_zalloc(sizeof(*allocation));
	allocation->block = block;
	if (!tsearch(allocation, &allocations, compare_allocations))
		vob_fatal("out of host memory");
	for (size_t i = 0; pool && i < vad_track_count; i++) {
		earlier.track = vad_tracks[i];
		earlier.point = pool->freed[i];
		if (earlier.point)
			remember(allocation, &earlier);
	}
}

/* How much of @track's work is over before a freed block leaves the allocator's hands. */
static uint64_t outlasted(const struct vrt_block *block, const struct vad_scenario *scenario,
			  const struct vad_track *track, bool counts_host)
{
	uint64_t point = counts_host ? vad_known(NULL, scenario, track, VAD_WORK) : 0;
	const struct vrt_use *use;

	LIST_FOREACH(use, &block->uses, in_block) {
		const struct vad_track *recorded = vad_track_of(use->stream->timeline);

		if (recorded == track)
			return UINT64_MAX;
		if (recorded)
			point = max(point, vad_clock_point(recorded->now.after, scenario, track,
							   VAD_WORK));
	}
	return point;
}

static void free_access(const struct vrt_block *block, const struct access *access)
{
	struct vad_track *pool = pool_track_of(block), *track = access->track;
	uint64_t point = min(access->point, outlasted(block, VAD_REAL, track, !pool));
	struct vad_scenario *scenario;

	if (pool && (pool == track || point < access->point))
		pool->freed[track->index] = max(pool->freed[track->index], access->point);
	vad_for_each_scenario(scenario)
		if (outlasted(block, scenario, track, true) < point)
			vad_refute(scenario);
}

void vad_freed(struct vrt_block *block)
{
	struct allocation *allocation = allocation_of(block);

	for (size_t i = 0; is_private(block) && i < private_memory.count; i++)
		free_access(block, &private_memory.accesses[i]);
	if (!allocation)
		return;
	for (size_t i = 0; i < allocation->count; i++)
		free_access(block, &allocation->accesses[i]);
	tdelete(allocation, &allocations, compare_allocations);
	free(allocation->accesses);
	free(allocation);
}

void vad_pool_released(struct vrt_stream *stream)
{
	struct vad_track *pool = stream->pools ? vad_track_of(stream->timeline) : NULL;

	for (size_t i = 0; pool && i < vad_track_count; i++)
		if (vad_tracks[i] != pool)
			vad_require(NULL, vad_tracks[i], pool->freed[i]);
}

/* The segment has left its pool by now, so it counts as any pool's. */
void vad_segment_released(struct vrt_segment *segment)
{
	struct vrt_stream *stream;

	if (segment->context->dead || segment->flags & VACCEL_MEMORY_HOST)
		return;
	TAILQ_FOREACH(stream, &segment->context->streams, node)
		vad_pool_released(stream);
	for (size_t i = 0; i < private_memory.count; i++)
		vad_require(NULL, private_memory.accesses[i].track,
			    private_memory.accesses[i].point);
}
