// SPDX-License-Identifier: MIT
/*
 * Finding the host's plain loads and stores.
 *
 * A page is protected while one queued access covers all of it that is the
 * allocation's: from everything if that writes, from stores if it reads. So only a
 * touch that is a race can fault, which matters since a system call would fail with
 * EFAULT instead. The other bytes that work reads are digested when it is queued and
 * again when the host observes it.
 *
 * Registered memory is never protected: it shares pages with the program's other
 * data, and the embedded device reaches it through the same mapping.
 */
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "observers/common/support.h"
#include "runtime/segment.h"
#include "shadow.h"

/*
 * Each protected range can cost the process two mappings, of the 65,530 that Linux allows by
 * default. Past this many, the oldest access gives up its pages and is only compared.
 */
#define MAX_PROTECTED 16384

/* How many guarded accesses cover a page. */
struct vck_page {
	uint32_t readers;
	uint32_t writers;
};

/* Whole pages, from @begin up to @end; none if they are equal. */
struct pages {
	uint64_t begin;
	uint64_t end;
};

static LIST_HEAD(, vck_access) deferred;
static struct vck_accesses protected = TAILQ_HEAD_INITIALIZER(protected);
static size_t protected_count;

static uint64_t page_size(void)
{
	return getpagesize();
}

static struct pages pages_of(const struct vck_access *access)
{
	const struct vck_memory *memory = &access->allocation->memory;
	uint64_t begin = max(access->shape.begin, memory->addr);
	uint64_t end = min(access->shape.end, memory->addr + memory->size);

	if (access->shape.rank || access->gave_up_pages ||
	    access->allocation->block->segment->origin == VRT_REGISTERED)
		return (struct pages){ 0 };
	begin = begin == memory->addr ? round_down(begin, page_size()) :
					round_up(begin, page_size());
	end = end == memory->addr + memory->size ? round_up(end, page_size()) :
						   round_down(end, page_size());
	return begin < end ? (struct pages){ begin, end } : (struct pages){ 0 };
}

static int rights_of(const struct vck_allocation *allocation, const struct vck_page *page)
{
	if (page->writers)
		return PROT_NONE;
	return page->readers ? PROT_READ : vrt_segment_rights(allocation->block->segment);
}

static void protect(uint64_t begin, uint64_t end, int rights)
{
	if (mprotect((void *)begin, end - begin, rights))
		vob_fatal("cannot protect pinned memory: %m");
}

static void count_pages(struct vck_access *access, int change)
{
	struct vck_allocation *allocation = access->allocation;
	uint64_t first = round_down(allocation->memory.addr, page_size());
	struct pages pages = pages_of(access);
	uint64_t run = pages.begin;
	bool changed = false;
	int rights = 0;

	if (!pages.end)
		return;
	protected_count += change;
	if (change > 0) {
		TAILQ_INSERT_TAIL(&protected, access, in_protected);
		vck_take_faults();
	} else {
		TAILQ_REMOVE(&protected, access, in_protected);
	}
	if (!allocation->pages)
		allocation->pages = vob_zalloc((allocation->memory.size / page_size() + 2) *
					       sizeof(*allocation->pages));
	for (uint64_t addr = pages.begin; addr < pages.end; addr += page_size()) {
		struct vck_page *page = &allocation->pages[(addr - first) / page_size()];
		int old = rights_of(allocation, page);

		*(access->mode & VDEV_WRITE ? &page->writers : &page->readers) += change;
		if (rights_of(allocation, page) != rights) {
			if (changed)
				protect(run, addr, rights);
			run = addr;
			rights = rights_of(allocation, page);
			changed = false;
		}
		changed |= old != rights;
	}
	if (changed)
		protect(run, pages.end, rights);
}

static uint64_t digest_range(uint64_t digest, uint64_t begin, uint64_t end)
{
	return begin < end ? vob_digest(digest, (void *)begin, end - begin) : digest;
}

static uint64_t digest_of(const struct vck_access *access)
{
	const struct vck_shape *shape = &access->shape;
	struct pages pages = pages_of(access);
	struct vck_runs runs = { 0 };
	uint64_t digest = 1;

	if (pages.end)
		return digest_range(digest_range(digest, shape->begin, pages.begin), pages.end,
				    shape->end);
	while (vck_next_run(shape, &runs))
		digest = digest_range(digest, runs.addr, runs.addr + shape->run);
	return digest;
}

static void report_touch(const struct vck_access *access, struct vck_reported_access touch)
{
	struct vck_finding finding = { VCK_HOST_RACE, access->allocation->memory,
				       .accesses = { vck_describe_access(access), touch } };

	finding.accesses[1].site = vck_site_here();
	if (access->freed_at) {
		finding.accesses[2] = finding.accesses[1];
		finding.accesses[1] = (struct vck_reported_access){ .action = "free",
								    .site = access->freed_at };
	}
	vck_report(&finding);
}

static void compare(struct vck_access *access)
{
	if (access->has_digest && access->digest != digest_of(access))
		report_touch(access, (struct vck_reported_access){ .action = VCK_EARLIER_WRITE });
	access->has_digest = false;
}

/* Bytes that queued work writes change by themselves, so they cannot be compared. */
static bool meets_write(const struct vck_access *access)
{
	const struct vck_access *other;

	TAILQ_FOREACH(other, &access->allocation->history.accesses, node)
		if (other->mode & VDEV_WRITE && !vck_before_host(other->timeline, other->point) &&
		    vck_shapes_overlap(&other->shape, &access->shape))
			return true;
	return false;
}

static void give_up_pages(struct vck_access *access)
{
	bool had_digest = access->has_digest;

	compare(access);
	count_pages(access, -1);
	access->gave_up_pages = true;
	access->has_digest = had_digest;
	if (had_digest)
		access->digest = digest_of(access);
}

static void guard(struct vck_access *access)
{
	access->guard = VCK_GUARDED;
	access->has_digest = !(access->mode & VDEV_WRITE) && !access->freed_at &&
			     !meets_write(access);
	if (access->has_digest)
		access->digest = digest_of(access);
	count_pages(access, 1);
	if (protected_count > MAX_PROTECTED)
		give_up_pages(TAILQ_FIRST(&protected));
}

void vck_watch(struct vck_access *access)
{
	struct vck_clock *clock = vck_clock_at(access->timeline, access->point);
	struct vck_access *other;

	if (!(access->allocation->block->segment->flags & VACCEL_MEMORY_HOST) ||
	    access->point <= vck_clock_point(vck_escaped, access->timeline))
		return;
	if (access->mode & VDEV_WRITE)
		TAILQ_FOREACH(other, &access->allocation->history.accesses, node)
			if (other->has_digest && vck_shapes_overlap(&other->shape, &access->shape))
				compare(other);

	other = TAILQ_LAST(&access->timeline->watched, vck_accesses);
	while (other && other->point > access->point)
		other = TAILQ_PREV(other, vck_accesses, in_timeline);
	if (other)
		TAILQ_INSERT_AFTER(&access->timeline->watched, other, access, in_timeline);
	else
		TAILQ_INSERT_HEAD(&access->timeline->watched, access, in_timeline);

	if (!vck_clock_awaits_callback(clock)) {
		guard(access);
		return;
	}
	access->guard = VCK_DEFERRED;
	access->clock = vck_clock_get(clock);
	LIST_INSERT_HEAD(&deferred, access, in_deferred);
}

static void end_deferral(struct vck_access *access)
{
	LIST_REMOVE(access, in_deferred);
	vck_clock_put(access->clock);
	access->clock = NULL;
}

void vck_watch_after_callback(void)
{
	struct vck_access *access, *next;

	for (access = LIST_FIRST(&deferred); access; access = next) {
		next = LIST_NEXT(access, in_deferred);
		if (!vck_clock_awaits_callback(access->clock)) {
			end_deferral(access);
			guard(access);
		}
	}
}

void vck_unwatch(struct vck_access *access)
{
	if (access->guard == VCK_UNGUARDED)
		return;
	if (access->guard == VCK_DEFERRED) {
		end_deferral(access);
	} else {
		compare(access);
		count_pages(access, -1);
	}
	TAILQ_REMOVE(&access->timeline->watched, access, in_timeline);
	access->guard = VCK_UNGUARDED;
}

void vck_unwatch_until(struct vck_timeline *timeline, uint64_t point)
{
	struct vck_access *access;

	while ((access = TAILQ_FIRST(&timeline->watched)) && access->point <= point)
		vck_unwatch(access);
}

void vck_watch_compare_all(void)
{
	struct vck_allocation *allocation;
	struct vck_access *access;

	LIST_FOREACH(allocation, &vck_allocations, node)
		TAILQ_FOREACH(access, &allocation->history.accesses, node)
			compare(access);
}

void vck_watch_abandon(void)
{
	struct vck_allocation *allocation;
	struct vck_access *access;

	/* Errors are ignored: a child may not have inherited the mapping. */
	LIST_FOREACH(allocation, &vck_allocations, node) {
		TAILQ_FOREACH(access, &allocation->history.accesses, node) {
			struct pages pages = pages_of(access);

			if (access->guard == VCK_GUARDED)
				mprotect((void *)pages.begin, pages.end - pages.begin,
					 vrt_segment_rights(allocation->block->segment));
			access->guard = VCK_UNGUARDED;
		}
	}
}

static bool guards_page(const struct vck_access *access, uint64_t addr)
{
	struct pages pages = pages_of(access);

	return access->guard == VCK_GUARDED && addr >= pages.begin && addr < pages.end;
}

bool vck_catch_touch(uint64_t addr, bool store)
{
	const struct vrt_block *block = vrt_block_find(addr);
	struct vck_allocation *allocation = block ? block->checked : NULL;
	struct vck_access *access, *writer = NULL;
	bool caught = false;

	if (!allocation)
		return false;
	TAILQ_FOREACH(access, &allocation->history.accesses, node)
		if (access->mode & VDEV_WRITE && guards_page(access, addr))
			writer = access;
	/* If the CPU did not say, a load is assumed: a store then faults once more. */
	store |= !writer;
	TAILQ_FOREACH_REVERSE(access, &allocation->history.accesses, vck_accesses, node) {
		if (!guards_page(access, addr) || !(store || access->mode & VDEV_WRITE))
			continue;
		if (!caught)
			report_touch(access, (struct vck_reported_access){ store ? "write" : "read",
									   .begin = addr,
									   .end = addr + 1 });
		caught = true;
		vck_unwatch(access);
	}
	return caught;
}
