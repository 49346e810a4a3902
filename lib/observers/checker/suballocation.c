// SPDX-License-Identifier: MIT
/*
 * Allocations that the program uses as pools. A suballocation, which <vaccel/check.h> calls a
 * piece, has its own bounds and unwritten bytes. Its accesses stay in the history of the whole
 * allocation, where those of the next owner of its bytes are compared with them.
 */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "observers/common/support.h"
#include "runtime/capture.h"
#include "runtime/segment.h"
#include "shadow.h"

/* Suballocations that overlap are equal. */
static int compare_suballocations(const void *left, const void *right)
{
	const struct vck_memory *a = &((const struct vck_suballocation *)left)->memory;
	const struct vck_memory *b = &((const struct vck_suballocation *)right)->memory;

	return (a->addr >= b->addr + b->size) - (b->addr >= a->addr + a->size);
}

static struct vck_suballocation *find_suballocation(const struct vck_allocation *allocation,
						    uint64_t addr, uint64_t size)
{
	const struct vck_suballocation key = { .memory = { addr, size } };
	struct vck_suballocation **found = tfind(&key, &allocation->suballocations,
						 compare_suballocations);

	return found ? *found : NULL;
}

struct vck_suballocation *vck_suballocation_at(const struct vck_allocation *allocation,
					       uint64_t addr)
{
	return allocation->suballocations ? find_suballocation(allocation, addr, 1) : NULL;
}

static bool is_capturing(int device)
{
	const struct vrt_capture *capture;

	LIST_FOREACH(capture, &vrt_captures, node)
		if (capture->graph->context->device == device)
			return true;
	return false;
}

int vck_suballocation_take(uint64_t addr, uint64_t size)
{
	const struct vrt_block *block = vrt_block_find(addr);
	struct vck_allocation *pool = block ? block->checked : NULL;
	struct vck_suballocation *sub;

	if (!pool || size > pool->memory.size ||
	    addr - pool->memory.addr > pool->memory.size - size)
		return vrt_fail(-EINVAL, "%" PRIu64 " bytes at %#" PRIx64 " are in no allocation",
				size, addr);
	if (find_suballocation(pool, addr, size))
		return vrt_fail(-EINVAL, "%" PRIu64 " bytes at %#" PRIx64 " overlap another piece",
				size, addr);
	sub = vob_zalloc(sizeof(*sub));
	sub->memory = (struct vck_memory){ addr, size, pool->memory.kind, vck_site_here() };
	if (!(block->segment->flags & VACCEL_MEMORY_HOST))
		sub->written.left = size;
	sub->from_capture = is_capturing(block->segment->context->device);
	pool->serves_graphs |= sub->from_capture;
	if (!tsearch(sub, &pool->suballocations, compare_suballocations))
		vob_fatal("out of host memory");
	/* Bytes outside any suballocation count as written. */
	pool->written.left = 0;
	return 0;
}

static void free_suballocation(void *sub)
{
	vck_tenant_freed(((struct vck_suballocation *)sub)->tenant);
	free(((struct vck_suballocation *)sub)->written.bits);
	free(sub);
}

int vck_suballocation_return(uint64_t addr)
{
	const struct vrt_block *block = vrt_block_find(addr);
	struct vck_allocation *pool = block ? block->checked : NULL;
	struct vck_suballocation *sub = pool ? vck_suballocation_at(pool, addr) : NULL;
	struct vck_site *here = vck_site_here();
	struct vck_access *access;

	if (!sub || sub->memory.addr != addr)
		return vrt_fail(-EINVAL, "no piece of a pool starts at %#" PRIx64, addr);
	TAILQ_FOREACH(access, &pool->history.accesses, node)
		if (!access->freed_at && access->shape.begin - addr < sub->memory.size)
			access->freed_at = here;
	tdelete(sub, &pool->suballocations, compare_suballocations);
	free_suballocation(sub);
	return 0;
}

void vck_suballocations_drop(struct vck_allocation *allocation)
{
	tdestroy(allocation->suballocations, free_suballocation);
}
