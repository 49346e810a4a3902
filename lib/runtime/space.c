// SPDX-License-Identifier: MIT
/*
 * Addresses come from PROT_NONE reservations, so they collide with nothing in the
 * process, and dereferencing device memory crashes, as with a card. They are reserved
 * as they are needed, in slots of VRT_SEGMENT_ALIGN bytes, and a table of two levels
 * leads from an address to the segment in its slot.
 *
 * Freed addresses stay reserved for a while, in quarantine, so that using one gives an
 * error and does not reach a newer allocation.
 *
 * Registered memory keeps the host's address, and is found in a tree.
 */
#include <malloc.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "segment.h"

#define SLOT_SIZE VRT_SEGMENT_ALIGN
#define LEAF_SLOTS ((size_t)1 << 14)
#define LEAVES ((VACCEL_ADDR_MASK + 1) / SLOT_SIZE / LEAF_SLOTS)
#define MIN_RESERVATION (16 * SLOT_SIZE)
#define RESERVE_FLAGS (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)
#define MAX_QUARANTINE ((uint64_t)16 << 30)
/* Of a limit on address space, the quarantine and malloc's arenas may each take one in this many. */
#define LIMIT_SHARE 16
/* What glibc reserves for the heap of a thread, and how many of those it makes for each CPU. */
#define MALLOC_ARENA_SIZE ((uint64_t)64 << 20)
#define MALLOC_ARENAS_PER_CPU 8

/* Whole slots. */
struct range {
	uint64_t addr;
	uint64_t size;
};

struct quarantined {
	STAILQ_ENTRY(quarantined) node;
	struct range range;
};

/* Stands in the slots that are reserved and have no segment. It contains no address. */
static struct vrt_segment vacant;
static struct vrt_segment **leaves[LEAVES];
/* What is left of the last reservation. */
static struct range spare;
/* The oldest first. */
static STAILQ_HEAD(, quarantined) quarantine = STAILQ_HEAD_INITIALIZER(quarantine);
static uint64_t quarantine_size;
static void *registered;

/* What is in the slot of @addr; NULL if the address is not the runtime's. */
static struct vrt_segment *occupant(uint64_t addr)
{
	size_t slot = addr / SLOT_SIZE;
	struct vrt_segment **leaf = slot / LEAF_SLOTS < LEAVES ? leaves[slot / LEAF_SLOTS] : NULL;

	return leaf ? leaf[slot % LEAF_SLOTS] : NULL;
}

static void fill_slots(struct range range, struct vrt_segment *segment)
{
	for (size_t slot = range.addr / SLOT_SIZE; range.size; range.size -= SLOT_SIZE, slot++)
		leaves[slot / LEAF_SLOTS][slot % LEAF_SLOTS] = segment;
}

static bool add_leaves(struct range range)
{
	size_t last = (range.addr + range.size - 1) / SLOT_SIZE / LEAF_SLOTS;

	for (size_t i = range.addr / SLOT_SIZE / LEAF_SLOTS; i <= last; i++) {
		if (!leaves[i])
			leaves[i] = calloc(LEAF_SLOTS, sizeof(struct vrt_segment *));
		if (!leaves[i])
			return false;
	}
	return true;
}

static void unreserve(struct range range)
{
	fill_slots(range, NULL);
	munmap((void *)range.addr, range.size);
}

static void shrink_quarantine(uint64_t size)
{
	while (quarantine_size > size) {
		struct quarantined *oldest = STAILQ_FIRST(&quarantine);

		STAILQ_REMOVE_HEAD(&quarantine, node);
		quarantine_size -= oldest->range.size;
		unreserve(oldest->range);
		free(oldest);
	}
}

static void put_in_quarantine(struct range range)
{
	uint64_t most = min(max(MAX_QUARANTINE, range.size), vrt_address_limit() / LIMIT_SHARE);
	struct quarantined *entry = range.size <= most ? malloc(sizeof(*entry)) : NULL;

	if (!entry) {
		unreserve(range);
		return;
	}
	shrink_quarantine(most - range.size);
	fill_slots(range, &vacant);
	entry->range = range;
	STAILQ_INSERT_TAIL(&quarantine, entry, node);
	quarantine_size += range.size;
}

/* Make @spare a new reservation of @size bytes. */
static bool reserve(uint64_t size)
{
	char *mapping = mmap(NULL, size + SLOT_SIZE, PROT_NONE, RESERVE_FLAGS, -1, 0);
	size_t before = -(uintptr_t)mapping % SLOT_SIZE;
	struct range range = { (uintptr_t)mapping + before, size };

	if (mapping == MAP_FAILED)
		return false;
	if (!add_leaves(range)) {
		munmap(mapping, size + SLOT_SIZE);
		return false;
	}
	if (before)
		munmap(mapping, before);
	munmap(mapping + before + size, SLOT_SIZE - before);
	fill_slots(range, &vacant);
	if (spare.size)
		put_in_quarantine(spare);
	spare = range;
	return true;
}

static struct range slots_of(const struct vrt_segment *segment)
{
	size_t skew = segment->addr % SLOT_SIZE;

	return (struct range){ segment->addr - skew, roundup(skew + segment->size, SLOT_SIZE) };
}

int vrt_space_place(struct vrt_segment *segment, size_t skew)
{
	uint64_t size = roundup(skew + segment->size, SLOT_SIZE);

	/* The last slot of a reservation stays vacant, to catch what runs past the end. */
	if (size >= spare.size && !reserve(max(size + SLOT_SIZE, MIN_RESERVATION)) &&
	    !reserve(size + SLOT_SIZE))
		return vrt_no_memory();
	segment->addr = spare.addr + skew;
	spare.addr += size;
	spare.size -= size;
	fill_slots(slots_of(segment), segment);
	return 0;
}

void vrt_space_trim(void)
{
	if (vrt_address_limit() != VRT_NO_LIMIT)
		shrink_quarantine(0);
}

void vrt_space_limit_malloc(void)
{
	uint64_t arenas = 1 + vrt_address_limit() / LIMIT_SHARE / MALLOC_ARENA_SIZE;

	if (arenas < (uint64_t)MALLOC_ARENAS_PER_CPU * get_nprocs() && !getenv("MALLOC_ARENA_MAX"))
		mallopt(M_ARENA_MAX, (int)arenas);
}

/* Ranges that overlap are equal. */
static int compare_ranges(const void *left, const void *right)
{
	const struct vrt_segment *a = left, *b = right;

	return (a->addr >= b->addr + b->size) - (b->addr >= a->addr + a->size);
}

int vrt_space_insert(struct vrt_segment *segment)
{
	struct vrt_segment **found;

	if (occupant(segment->addr) || occupant(segment->addr + segment->size - 1))
		return vrt_fail(-EEXIST, "%p is the runtime's own memory", (void *)segment->addr);
	found = tsearch(segment, &registered, compare_ranges);
	if (!found)
		return vrt_no_memory();
	if (*found != segment)
		return vrt_fail(-EEXIST, "%p overlaps the memory registered at %p",
				(void *)segment->addr, (void *)(*found)->addr);
	return 0;
}

void vrt_space_remove(struct vrt_segment *segment)
{
	struct range range = slots_of(segment);

	if (segment->origin == VRT_REGISTERED) {
		tdelete(segment, &registered, compare_ranges);
		return;
	}
	/* One call drops the host's mapping and keeps the addresses ours. */
	if (segment->flags & VACCEL_MEMORY_HOST)
		(void)mmap((void *)range.addr, range.size, PROT_NONE, RESERVE_FLAGS | MAP_FIXED, -1,
			   0);
	put_in_quarantine(range);
}

static struct vrt_segment *find_registered(uint64_t addr)
{
	const struct vrt_segment key = { .addr = addr, .size = 1 };
	struct vrt_segment **found = tfind(&key, &registered, compare_ranges);

	return found ? *found : NULL;
}

struct vrt_segment *vrt_segment_find(uint64_t addr)
{
	struct vrt_segment *segment = occupant(addr);

	if (!segment)
		return find_registered(addr);
	return addr - segment->addr < segment->size ? segment : NULL;
}

bool vrt_is_pageable(const void *ptr, size_t size)
{
	uint64_t addr = (uintptr_t)ptr;
	const struct vrt_segment *segment;

	if (occupant(addr))
		return false;
	segment = find_registered(addr);
	return !segment || size > segment->addr + segment->size - addr;
}
