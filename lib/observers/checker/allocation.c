// SPDX-License-Identifier: MIT
/*
 * The life of an allocation. Stream-ordered memory may be freed with work still
 * queued. That work then stays with the segment, and passes to whichever allocation
 * gets those bytes next: its owner may use it on any stream.
 */
#include <stdlib.h>

#include "observers/common/support.h"
#include "runtime/segment.h"
#include "shadow.h"

#define REMEMBERED_FREES 1024

struct vck_allocations vck_allocations;

static struct {
	struct vck_memory memory;
	struct vck_site *site;
} frees[REMEMBERED_FREES];
static size_t free_count;

struct vck_timeline *vck_pool_stream_of(const struct vrt_block *block)
{
	const struct vrt_pool *pool = block->segment->pool;

	return pool && pool->stream ? vck_timeline_of(pool->stream->timeline) : NULL;
}

/*
 * Whether @newer makes @older needless, among the accesses to freed memory. The next owner of
 * device memory must write first, and that races with a read as it does with a write.
 */
static bool hides(const struct vck_access *newer, const struct vck_access *older,
		  const struct vrt_segment *segment)
{
	if (newer->timeline != older->timeline || newer->point < older->point)
		return false;
	if (segment->flags & VACCEL_MEMORY_HOST)
		return vck_stands_in_for(newer, older);
	return vck_shape_covers(&newer->shape, &older->shape);
}

/* Move an access from its allocation to the segment. */
static void keep_freed_access(const struct vrt_block *block, struct vck_access *access,
			      struct vck_site *freed_at)
{
	struct vrt_segment *segment = block->segment;
	struct vck_history *freed_accesses = segment->checked;
	static struct vck_found near;

	if (!freed_accesses) {
		freed_accesses = segment->checked = vob_zalloc(sizeof(*freed_accesses));
		TAILQ_INIT(&freed_accesses->accesses);
	}
	vck_history_remove(access);
	access->allocation = NULL;
	access->freed_at = access->freed_at ?: freed_at;
	access->inherited = true;
	/* No stream's order keeps the host from pinned memory. */
	access->lacks_record = segment->flags & VACCEL_MEMORY_HOST ||
			       !vck_before(access->timeline, access->point,
					   vck_pool_stream_of(block));
	vck_history_make_room(freed_accesses);
	vck_history_find(freed_accesses, access->shape.begin, access->shape.end, &near);
	for (size_t i = 0; i < near.count; i++)
		if (hides(access, near.accesses[i], segment))
			vck_access_drop(near.accesses[i]);
	vck_history_add(freed_accesses, access);
}

/*
 * Whether an access to freed memory can be forgotten. Memory moves from a stream's pool to its
 * context's only when that stream's work is over.
 */
static bool is_settled(const struct vck_access *freed_access, bool has_pool_stream)
{
	return vck_before_host(freed_access->timeline, freed_access->point) ||
	       (!freed_access->lacks_record && !has_pool_stream);
}

static void inherit_freed_accesses(struct vck_allocation *allocation, bool has_pool_stream)
{
	const struct vck_history *freed_accesses = allocation->block->segment->checked;
	const struct vck_memory *memory = &allocation->memory;
	static struct vck_found near;

	vck_history_find(freed_accesses, memory->addr, memory->addr + memory->size, &near);
	vck_sort_oldest_first(&near);
	for (size_t i = 0; i < near.count; i++) {
		if (is_settled(near.accesses[i], has_pool_stream))
			vck_access_drop(near.accesses[i]);
		else
			vck_access_add(allocation, near.accesses[i]);
	}
}

/*
 * Give a new allocation the pending accesses of its bytes' earlier owners. That is skipped in the
 * usual case: @first writes all of it, on the pool's stream, which comes after all those accesses.
 */
void vck_inherit(struct vck_allocation *allocation, const struct vck_access *first)
{
	const struct vck_history *freed_accesses = allocation->block->segment->checked;

	allocation->may_inherit = false;
	if (freed_accesses->lacking_record ||
	    first->timeline != vck_pool_stream_of(allocation->block) ||
	    !(first->mode & VDEV_WRITE) || first->shape.run != allocation->memory.size)
		inherit_freed_accesses(allocation, true);
}

static const char *kind_of(const struct vrt_segment *segment)
{
	if (segment->origin == VRT_RESERVED)
		return "mapped";
	if (segment->origin != VRT_ALLOCATED)
		return segment->origin == VRT_IMPORTED ? "imported" : "registered";
	return segment->flags & VACCEL_MEMORY_HOST ? "pinned" : "device";
}

void vck_allocated(struct vrt_block *block)
{
	struct vck_allocation *allocation = vob_zalloc(sizeof(*allocation));
	const struct vrt_segment *segment = block->segment;

	allocation->block = block;
	allocation->memory = (struct vck_memory){ block->addr, block->requested, kind_of(segment),
						  vck_site_here() };
	allocation->may_leak = !vck_pool_stream_of(block) && !vrt_thread.internal_waits;
	/*
	 * Only pooled device memory starts unwritten. The host may write pinned memory unseen,
	 * memory outside a pool starts with a value, and a framework's own cache copies the padding
	 * in its blocks.
	 */
	if (segment->pool && !(segment->flags & VACCEL_MEMORY_HOST) && !vrt_thread.internal_waits)
		allocation->written.left = block->requested;
	allocation->serial = vck_next_serial();
	TAILQ_INIT(&allocation->history.accesses);
	LIST_INSERT_HEAD(&vck_allocations, allocation, node);
	block->checked = allocation;
	/* The host may touch pinned memory before any command does. */
	if (segment->checked && vck_pool_stream_of(block) && !(segment->flags & VACCEL_MEMORY_HOST))
		allocation->may_inherit = true;
	else if (segment->checked)
		inherit_freed_accesses(allocation, vck_pool_stream_of(block));
}

void vck_cached(const void *address)
{
	const struct vrt_block *block = vrt_block_find((uintptr_t)address);
	struct vck_allocation *allocation = block ? block->checked : NULL;

	if (allocation)
		allocation->is_cache = true;
}

static bool is_recorded(const struct vrt_block *block, const struct vck_access *access)
{
	struct vrt_use *use;

	LIST_FOREACH(use, &block->uses, in_block)
		if (vck_before(access->timeline, access->point,
			       vck_timeline_of(use->stream->timeline)))
			return true;
	return false;
}

static void report_leak(const struct vck_allocation *allocation)
{
	const struct vck_reported_access reported = { .action = "allocation",
						      .site = allocation->memory.site };

	if (allocation->may_leak)
		vck_report(&(struct vck_finding){ VCK_LEAK, allocation->memory,
						  .accesses = { reported } });
}

void vck_report_leaks(void)
{
	struct vck_allocation *allocation;

	LIST_FOREACH(allocation, &vck_allocations, node)
		report_leak(allocation);
}

/* Whether queued work may still make the access when the memory is handed out again. */
static bool outlives(const struct vck_access *access, const struct vrt_block *block)
{
	return !access->inherited && !vck_before_host(access->timeline, access->point) &&
	       !is_recorded(block, access);
}

/* A stream's memory may be freed with work pending. A race is found when it is next used. */
static void free_in_stream_order(struct vck_allocation *allocation, struct vck_site *site)
{
	const struct vrt_block *block = allocation->block;
	const struct vck_access *kept = NULL;
	struct vck_access *access;
	bool is_last;

	while ((access = TAILQ_LAST(&allocation->history.accesses, vck_accesses))) {
		if (!outlives(access, block) || (kept && hides(kept, access, block->segment))) {
			vck_access_drop(access);
			continue;
		}
		/* A wait for a stream's last command is a wait for its earlier ones. */
		is_last = !kept || kept->timeline != access->timeline ||
			  kept->point == access->point;
		vck_unwatch(access);
		keep_freed_access(block, access, site);
		kept = access;
		/* A private pool reuses its memory only in a capture, or when asked to. */
		if (is_last && access->lacks_record && !block->segment->pool->mempool)
			vck_note_unordered_free(vck_pool_stream_of(block), access,
						&allocation->memory);
	}
}

static void free_at_once(struct vck_allocation *allocation, struct vck_site *site)
{
	const struct vck_reported_access freeing = { .action = "free", .site = site };
	const struct vrt_block *block = allocation->block;
	/* Graphs keep the pinned memory of their captures. */
	bool reported = block->segment->context->dead || (block->from_capture && block->in_graphs);
	struct vck_access *access;

	while ((access = TAILQ_LAST(&allocation->history.accesses, vck_accesses))) {
		vck_unwatch(access);
		if (!reported && outlives(access, block))
			reported = vck_report(&(struct vck_finding){
				VCK_FREED_IN_USE, allocation->memory,
				.accesses = { vck_describe_access(access), freeing } });
		vck_access_drop(access);
	}
}

void vck_freed(struct vrt_block *block)
{
	struct vck_allocation *allocation = block->checked;
	struct vck_site *site = vck_site_here();

	if (block->segment->context->dead && !(block->segment->flags & VACCEL_MEMORY_HOST) &&
	    !allocation->is_cache)
		report_leak(allocation);
	if (vck_pool_stream_of(block))
		free_in_stream_order(allocation, site);
	else
		free_at_once(allocation, site);
	frees[free_count % REMEMBERED_FREES].memory = allocation->memory;
	frees[free_count++ % REMEMBERED_FREES].site = site;

	LIST_REMOVE(allocation, node);
	vck_suballocations_drop(allocation);
	vck_tenant_freed(allocation->tenant);
	free(allocation->written.bits);
	free(allocation->pages);
	free(allocation);
	block->checked = NULL;
}

void vck_segment_released(struct vrt_segment *segment)
{
	struct vck_history *freed_accesses = segment->checked;

	while (freed_accesses && freed_accesses->count)
		vck_access_drop(TAILQ_FIRST(&freed_accesses->accesses));
	free(freed_accesses);
	vck_graph_pool_released(segment);
}

static void report_not_allocated(const struct vck_access *access)
{
	struct vck_finding finding = { VCK_USE_AFTER_FREE,
				       .accesses = { vck_describe_access(access) } };

	for (size_t age = 1; age <= min(free_count, (size_t)REMEMBERED_FREES); age++) {
		size_t i = (free_count - age) % REMEMBERED_FREES;

		if (access->shape.begin - frees[i].memory.addr < frees[i].memory.size) {
			finding.memory = frees[i].memory;
			finding.accesses[1] = finding.accesses[0];
			finding.accesses[0] = (struct vck_reported_access){ "free",
									    .site = frees[i].site };
			break;
		}
	}
	vck_report(&finding);
}

struct vck_allocation *vck_allocation_for(const struct vck_access *access,
					  struct vck_suballocation **sub)
{
	const struct vrt_block *block = vrt_block_find(access->shape.begin);
	struct vck_allocation *allocation = block ? block->checked : NULL;
	const struct vck_memory *memory;

	if (!allocation) {
		if (!vrt_is_pageable((void *)access->shape.begin, 1))
			report_not_allocated(access);
		return NULL;
	}
	*sub = vck_suballocation_at(allocation, access->shape.begin);
	memory = *sub ? &(*sub)->memory : &allocation->memory;
	if (access->shape.end - memory->addr <= memory->size &&
	    access->shape.end > access->shape.begin)
		return allocation;
	vck_report(&(struct vck_finding){ VCK_OUT_OF_BOUNDS, *memory,
					  .accesses = { vck_describe_access(access) } });
	return NULL;
}
