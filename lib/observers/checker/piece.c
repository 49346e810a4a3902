// SPDX-License-Identifier: MIT
/*
 * Allocations that the program uses as pools. A piece has bounds and unwritten bytes of
 * its own. Its accesses stay with the allocation, where the next owner's will meet them.
 */
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

#include "runtime/segment.h"
#include "shadow.h"
#include "observers/common/support.h"

/* Pieces that overlap are equal. */
static int compare_pieces(const void *left, const void *right)
{
	const struct vck_memory *a = &((const struct vck_piece *)left)->memory;
	const struct vck_memory *b = &((const struct vck_piece *)right)->memory;

	return (a->addr >= b->addr + b->size) - (b->addr >= a->addr + a->size);
}

static struct vck_piece *find_piece(const struct vck_allocation *allocation, uint64_t addr,
				    uint64_t size)
{
	const struct vck_piece key = { .memory = { addr, size } };
	struct vck_piece **found = tfind(&key, &allocation->pieces, compare_pieces);

	return found ? *found : NULL;
}

struct vck_piece *vck_piece_at(const struct vck_allocation *allocation, uint64_t addr)
{
	return allocation->pieces ? find_piece(allocation, addr, 1) : NULL;
}

int vck_piece_take(uint64_t addr, uint64_t size)
{
	const struct vrt_block *block = vrt_block_find(addr);
	struct vck_allocation *pool = block ? block->checked : NULL;
	struct vck_piece *piece;

	if (!pool || size > pool->memory.size ||
	    addr - pool->memory.addr > pool->memory.size - size)
		return vrt_fail(-EINVAL, "%" PRIu64 " bytes at %#" PRIx64 " are in no allocation",
				size, addr);
	if (find_piece(pool, addr, size))
		return vrt_fail(-EINVAL, "%" PRIu64 " bytes at %#" PRIx64 " overlap another piece",
				size, addr);
	piece = vob_zalloc(sizeof(*piece));
	piece->memory = (struct vck_memory){ addr, size, pool->memory.kind, vck_site_here() };
	if (!(block->segment->flags & VACCEL_MEMORY_HOST))
		piece->written.left = size;
	if (!tsearch(piece, &pool->pieces, compare_pieces))
		vob_fatal("out of host memory");
	/* What lies between the pieces is not followed. */
	pool->written.left = 0;
	return 0;
}

static void free_piece(void *piece)
{
	free(((struct vck_piece *)piece)->written.bits);
	free(piece);
}

int vck_piece_return(uint64_t addr)
{
	const struct vrt_block *block = vrt_block_find(addr);
	struct vck_allocation *pool = block ? block->checked : NULL;
	struct vck_piece *piece = pool ? vck_piece_at(pool, addr) : NULL;
	struct vck_site *here = vck_site_here();
	struct vck_access *access;

	if (!piece || piece->memory.addr != addr)
		return vrt_fail(-EINVAL, "no piece of a pool starts at %#" PRIx64, addr);
	TAILQ_FOREACH(access, &pool->history.accesses, node)
		if (!access->freed_at && access->shape.begin - addr < piece->memory.size)
			access->freed_at = here;
	tdelete(piece, &pool->pieces, compare_pieces);
	free_piece(piece);
	return 0;
}

void vck_pieces_drop(struct vck_allocation *allocation)
{
	tdestroy(allocation->pieces, free_piece);
}
