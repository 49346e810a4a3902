// SPDX-License-Identifier: MIT
#include "pool.h"

#include <stdlib.h>

#include "segment.h"

#define TRIES_IN_BIN 8

static unsigned int bin_of(uint64_t size)
{
	unsigned int log = 63 - __builtin_clzll(size);

	return 4 * log + (size >> (log - 2) & 3);
}

static void bin_insert(struct vrt_pool *pool, struct vrt_block *block)
{
	unsigned int bin = bin_of(block->size);

	LIST_INSERT_HEAD(&pool->bins[bin], block, in_bin);
	pool->occupied[bin / 64] |= 1ULL << bin % 64;
	if (block->size == block->segment->size)
		pool->idle_bytes += block->size;
}

static void bin_remove(struct vrt_pool *pool, struct vrt_block *block)
{
	unsigned int bin = bin_of(block->size);

	LIST_REMOVE(block, in_bin);
	if (LIST_EMPTY(&pool->bins[bin]))
		pool->occupied[bin / 64] &= ~(1ULL << bin % 64);
	if (block->size == block->segment->size)
		pool->idle_bytes -= block->size;
}

static void set_start(struct vrt_segment *segment, uint64_t addr, struct vrt_block *block)
{
	if (segment->starts)
		segment->starts[(addr - segment->addr) / VRT_GRANULE] = block;
}

static struct vrt_block *new_block(struct vrt_segment *segment, uint64_t addr, uint64_t size)
{
	struct vrt_block *block = malloc(sizeof(*block));

	if (block) {
		*block = (struct vrt_block){ .segment = segment, .addr = addr, .size = size };
		set_start(segment, addr, block);
	}
	return block;
}

int vrt_pool_add(struct vrt_pool *pool, struct vrt_segment *segment)
{
	struct vrt_block *block;

	if (pool && pool->small) {
		segment->starts = calloc(segment->size / VRT_GRANULE, sizeof(struct vrt_block *));
		if (!segment->starts)
			return vrt_no_memory();
	}
	block = new_block(segment, segment->addr, segment->size);
	if (!block)
		return vrt_no_memory();
	TAILQ_INSERT_HEAD(&segment->blocks, block, in_segment);
	segment->pool = pool;
	if (pool)
		bin_insert(pool, block);
	else
		block->state = VRT_BLOCK_LIVE;
	return 0;
}

/* The size's own bin may hold smaller blocks; any block of a later bin will do. */
static struct vrt_block *find_fit(struct vrt_pool *pool, uint64_t size)
{
	unsigned int bin = bin_of(size);
	struct vrt_block *block = LIST_FIRST(&pool->bins[bin]);

	for (int tries = 0; block && tries < TRIES_IN_BIN; tries++) {
		if (block->size >= size)
			return block;
		block = LIST_NEXT(block, in_bin);
	}
	for (bin++; bin < VRT_POOL_BINS; bin = bin / 64 * 64 + 64) {
		uint64_t later = pool->occupied[bin / 64] >> bin % 64;

		if (later)
			return LIST_FIRST(&pool->bins[bin + __builtin_ctzll(later)]);
	}
	return NULL;
}

struct vrt_block *vrt_pool_take(struct vrt_pool *pool, uint64_t size)
{
	struct vrt_block *block = find_fit(pool, size), *rest = NULL;

	if (!block)
		return NULL;
	bin_remove(pool, block);
	block->state = VRT_BLOCK_LIVE;
	if (!pool->no_split && block->size - size > (pool->small ? 0 : VRT_SMALL_BLOCK))
		rest = new_block(block->segment, block->addr + size, block->size - size);
	if (rest) {
		block->size = size;
		TAILQ_INSERT_AFTER(&block->segment->blocks, block, rest, in_segment);
		bin_insert(pool, rest);
	}
	return block;
}

static void absorb(struct vrt_block *block, struct vrt_block *next)
{
	block->size += next->size;
	set_start(block->segment, next->addr, NULL);
	TAILQ_REMOVE(&block->segment->blocks, next, in_segment);
	free(next);
}

void vrt_pool_return(struct vrt_block *block)
{
	struct vrt_block *previous = TAILQ_PREV(block, vrt_blocks, in_segment);
	struct vrt_block *next = TAILQ_NEXT(block, in_segment);
	struct vrt_pool *pool = block->segment->pool;

	block->state = VRT_BLOCK_FREE;
	if (next && next->state == VRT_BLOCK_FREE) {
		bin_remove(pool, next);
		absorb(block, next);
	}
	if (previous && previous->state == VRT_BLOCK_FREE) {
		bin_remove(pool, previous);
		absorb(previous, block);
		block = previous;
	}
	if (pool)
		bin_insert(pool, block);
}

void vrt_pool_move(struct vrt_segment *segment, struct vrt_pool *pool)
{
	struct vrt_block *block;

	TAILQ_FOREACH(block, &segment->blocks, in_segment) {
		if (block->state != VRT_BLOCK_FREE)
			continue;
		if (segment->pool)
			bin_remove(segment->pool, block);
		if (pool)
			bin_insert(pool, block);
	}
	segment->pool = pool;
}

bool vrt_segment_is_idle(const struct vrt_segment *segment)
{
	const struct vrt_block *first = TAILQ_FIRST(&segment->blocks);

	return first->state == VRT_BLOCK_FREE && first->size == segment->size;
}

struct vrt_block *vrt_block_find(uint64_t addr)
{
	struct vrt_segment *segment = vrt_segment_find(addr);
	struct vrt_block *block;

	if (!segment)
		return NULL;
	if (segment->starts) {
		size_t granule = (addr - segment->addr) / VRT_GRANULE;

		while (!segment->starts[granule])
			granule--;
		return segment->starts[granule];
	}
	TAILQ_FOREACH(block, &segment->blocks, in_segment)
		if (addr - block->addr < block->size)
			break;
	return block;
}
