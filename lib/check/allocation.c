// SPDX-License-Identifier: MIT
/*
 * The life of an allocation. Stream-ordered memory may be freed with work still
 * queued. That work then stays with the segment, and passes to whichever allocation
 * gets those bytes next: its owner may use it on any stream.
 */
#include <stdlib.h>

#include "runtime/segment.h"
#include "shadow.h"
#include "support.h"

#define REMEMBERED_FREES 1024
#define MAX_LEFTOVERS 1024

/* A segment's accesses from freed allocations. */
struct leftovers {
	struct vck_accesses accesses;
	size_t count;
};

struct vck_allocations vck_allocations;

static struct {
	struct vck_memory memory;
	struct vck_site *site;
} frees[REMEMBERED_FREES];
static size_t free_count;

static void drop_leftover(struct leftovers *leftovers, struct vck_access *access)
{
	TAILQ_REMOVE(&leftovers->accesses, access, node);
	leftovers->count--;
	vrt_put(access->actor);
	free(access);
}

/* The stream that all the block's later owners allocate on, if there is one. */
static struct vck_actor *home_of(const struct vrt_block *block)
{
	const struct vrt_pool *pool = block->segment->pool;

	return pool && pool->stream ? vck_actor_of(pool->stream->timeline) : NULL;
}

static void keep_leftover(const struct vrt_block *block, const struct vck_access *access,
			  struct vck_site *freed_at)
{
	struct vck_access *copy = vck_zalloc(sizeof(*copy)), *old, *next;
	struct vrt_segment *segment = block->segment;
	struct leftovers *leftovers = segment->checked;

	if (!leftovers) {
		leftovers = segment->checked = vck_zalloc(sizeof(*leftovers));
		TAILQ_INIT(&leftovers->accesses);
	}
	*copy = *access;
	copy->allocation = NULL;
	copy->freed_at = access->freed_at ?: freed_at;
	copy->inherited = true;
	/* No stream's order keeps the host from pinned memory. */
	copy->lacks_record = segment->flags & VACCEL_MEMORY_HOST ||
			     !vck_before(access->actor, access->point, home_of(block));
	vrt_get(copy->actor);
	TAILQ_INSERT_TAIL(&leftovers->accesses, copy, node);
	leftovers->count++;
	for (old = TAILQ_FIRST(&leftovers->accesses); old != copy; old = next) {
		next = TAILQ_NEXT(old, node);
		if (leftovers->count > MAX_LEFTOVERS ||
		    (old->actor == copy->actor && old->point <= copy->point &&
		     vck_stands_in_for(copy, old)))
			drop_leftover(leftovers, old);
	}
}

/* A stream's memory passes to its context only when the stream's work is over. */
static bool is_settled(const struct vck_access *leftover, const struct vrt_block *block)
{
	return vck_before_host(leftover->actor, leftover->point) ||
	       (!leftover->lacks_record && !home_of(block));
}

static void inherit_leftovers(struct vck_allocation *allocation, struct leftovers *leftovers)
{
	const struct vck_memory *memory = &allocation->memory;
	struct vck_access *access, *next;

	for (access = TAILQ_FIRST(&leftovers->accesses); access; access = next) {
		next = TAILQ_NEXT(access, node);
		if (is_settled(access, allocation->block))
			drop_leftover(leftovers, access);
		else if (access->shape.begin < memory->addr + memory->size &&
			 access->shape.end > memory->addr)
			vck_access_add(allocation, access);
	}
}

static const char *kind_of(const struct vrt_segment *segment)
{
	if (segment->origin != VRT_ALLOCATED)
		return segment->origin == VRT_IMPORTED ? "imported" : "registered";
	return segment->flags & VACCEL_MEMORY_HOST ? "pinned" : "device";
}

void vck_allocated(struct vrt_block *block)
{
	struct vck_allocation *allocation = vck_zalloc(sizeof(*allocation));
	const struct vrt_segment *segment = block->segment;

	allocation->block = block;
	allocation->memory = (struct vck_memory){ block->addr, block->requested, kind_of(segment),
						  vck_site_here() };
	allocation->may_leak = !home_of(block) && !vrt_thread.internal_waits;
	/*
	 * The host may write its memory unseen, what has no pool starts with a value, and a
	 * framework's own cache copies the padding in its blocks.
	 */
	if (segment->pool && !(segment->flags & VACCEL_MEMORY_HOST) && !vrt_thread.internal_waits)
		allocation->written.left = block->requested;
	TAILQ_INIT(&allocation->accesses);
	LIST_INSERT_HEAD(&vck_allocations, allocation, node);
	block->checked = allocation;
	if (segment->checked)
		inherit_leftovers(allocation, segment->checked);
}

static bool is_recorded(const struct vrt_block *block, const struct vck_access *access)
{
	struct vrt_use *use;

	LIST_FOREACH(use, &block->uses, in_block)
		if (vck_before(access->actor, access->point, vck_actor_of(use->stream->timeline)))
			return true;
	return false;
}

static void report_leak(const struct vck_allocation *allocation)
{
	const struct vck_party party = { .action = "allocation", .site = allocation->memory.site };

	if (allocation->may_leak)
		vck_report(&(struct vck_finding){ VCK_LEAK, allocation->memory,
						  .parties = { party } });
}

void vck_report_leaks(void)
{
	struct vck_allocation *allocation;

	LIST_FOREACH(allocation, &vck_allocations, node)
		report_leak(allocation);
}

void vck_freed(struct vrt_block *block)
{
	const struct vck_party freeing = { .action = "free", .site = vck_site_here() };
	struct vck_allocation *allocation = block->checked;
	bool reported = block->segment->context->dead;
	struct vck_access *access;

	if (block->segment->context->dead && !(block->segment->flags & VACCEL_MEMORY_HOST))
		report_leak(allocation);
	while ((access = TAILQ_LAST(&allocation->accesses, vck_accesses))) {
		bool loose = !access->inherited && !vck_before_host(access->actor, access->point) &&
			     !is_recorded(block, access);

		vck_unwatch(access);
		if (loose && home_of(block))
			keep_leftover(block, access, freeing.site);
		else if (loose && !reported)
			reported = vck_report(&(struct vck_finding){
				VCK_FREED_IN_USE, allocation->memory,
				.parties = { vck_party_of(access), freeing } });
		vck_access_drop(access);
	}
	frees[free_count % REMEMBERED_FREES].memory = allocation->memory;
	frees[free_count++ % REMEMBERED_FREES].site = freeing.site;

	LIST_REMOVE(allocation, node);
	vck_pieces_drop(allocation);
	free(allocation->written.bits);
	free(allocation->pages);
	free(allocation);
	block->checked = NULL;
}

void vck_segment_released(struct vrt_segment *segment)
{
	struct leftovers *leftovers = segment->checked;

	while (leftovers && leftovers->count)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see the head move on */
		drop_leftover(leftovers, TAILQ_FIRST(&leftovers->accesses));
	free(leftovers);
}

static void report_not_allocated(const struct vck_access *access)
{
	struct vck_finding finding = { VCK_USE_AFTER_FREE, .parties = { vck_party_of(access) } };

	for (size_t age = 1; age <= min(free_count, (size_t)REMEMBERED_FREES); age++) {
		size_t i = (free_count - age) % REMEMBERED_FREES;

		if (access->shape.begin - frees[i].memory.addr < frees[i].memory.size) {
			finding.memory = frees[i].memory;
			finding.parties[1] = finding.parties[0];
			finding.parties[0] = (struct vck_party){ "free", .site = frees[i].site };
			break;
		}
	}
	vck_report(&finding);
}

struct vck_allocation *vck_allocation_for(const struct vck_access *access, struct vck_piece **piece)
{
	const struct vrt_block *block = vrt_block_find(access->shape.begin);
	struct vck_allocation *allocation = block ? block->checked : NULL;
	const struct vck_memory *memory;

	if (!allocation) {
		if (!vrt_is_pageable((void *)access->shape.begin, 1))
			report_not_allocated(access);
		return NULL;
	}
	*piece = vck_piece_at(allocation, access->shape.begin);
	memory = *piece ? &(*piece)->memory : &allocation->memory;
	if (access->shape.end - memory->addr <= memory->size &&
	    access->shape.end > access->shape.begin)
		return allocation;
	vck_report(&(struct vck_finding){ VCK_OUT_OF_BOUNDS, *memory,
					  .parties = { vck_party_of(access) } });
	return NULL;
}
