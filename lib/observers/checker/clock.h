/* SPDX-License-Identifier: MIT */
/*
 * Happens-before, by vector clocks.
 *
 * A clock has an entry for each timeline: that of a stream, or of a stream's callbacks. The host's
 * threads order each other in ways that the runtime cannot see, so they share one clock: what any
 * of them has observed comes before all that is queued later. That clock is spread over the
 * timelines, as their field @observed. So the other clocks need name only what the host has not
 * observed yet, which keeps them short, and they change only at waits.
 */
#ifndef VCK_CLOCK_H
#define VCK_CLOCK_H

#include <sys/types.h>

#include "runtime/timeline.h"

/*
 * The latest point of each timeline that something comes after. It is counted, and never gains a
 * point once it is shared. NULL is the empty clock.
 */
struct vck_clock;

/**
 * struct vck_epoch - a stretch of a stream's commands with no wait inside
 * @last: its last point; UINT64_MAX for the present one.
 * @clock: what those commands come after.
 * @records: events that name one of its points.
 */
struct vck_epoch {
	uint64_t last;
	struct vck_clock *clock;
	size_t records;
};

/**
 * struct vck_timeline - the checker's view of a timeline; it lasts while a clock or access names it
 * @object: counts references.
 * @source: the runtime's timeline; NULL once it is released, when all its work is over.
 * @id: a number that no other timeline has had.
 * @name: a copy of @source's.
 * @is_callbacks: its points are callbacks that have returned.
 * @observed: the last point that the host has seen end.
 * @epochs: in order.
 * @epoch_count: how many.
 * @epoch_room: and room for how many.
 * @watched: its accesses that are guarded from the host, in order.
 * @thread: the last to queue work on it.
 * @unordered_frees: of its pool's memory, oldest first; see reuse.c.
 */
struct vck_timeline {
	struct vrt_object object;
	struct vrt_timeline *source;
	uint64_t id;
	char name[sizeof_field(struct vrt_timeline, name)];
	bool is_callbacks;
	uint64_t observed;
	struct vck_epoch *epochs;
	size_t epoch_count;
	size_t epoch_room;
	TAILQ_HEAD(vck_accesses, vck_access) watched;
	const void *thread;
	TAILQ_HEAD(, vck_unordered_free) unordered_frees;
};

/* Borrowed from the timeline, and made at first use. */
struct vck_timeline *vck_timeline_of(struct vrt_timeline *source);
void vck_timeline_detach(struct vrt_timeline *source);

/* clock_trie.c */
struct vck_clock *vck_clock_get(struct vck_clock *clock);
void vck_clock_put(struct vck_clock *clock);
uint64_t vck_clock_point(const struct vck_clock *clock, const struct vck_timeline *timeline);

/* Replace a clock that the caller holds by its union with another, or with one point. */
void vck_clock_join(struct vck_clock **clock, struct vck_clock *other);
void vck_clock_raise(struct vck_clock **clock, struct vck_timeline *timeline, uint64_t point);

/* Call @visit for each point that the host has not observed. */
void vck_clock_visit(struct vck_clock *clock,
		     void (*visit)(struct vck_timeline *timeline, uint64_t point));

/* Whether it names a callback that has not returned. */
bool vck_clock_awaits_callback(const struct vck_clock *clock);

/* Add a point, and all that comes before it, to a clock that the caller holds. */
void vck_clock_add(struct vck_clock **clock, struct vck_timeline *timeline, uint64_t point);

/* What a stream's command comes after, its own stream aside; borrowed. */
struct vck_clock *vck_clock_at(const struct vck_timeline *timeline, uint64_t point);

/* A stream's commands from @from on come after a point. */
void vck_order_after(struct vck_timeline *stream, uint64_t from, struct vck_timeline *other,
		     uint64_t point);

/* The same for every point of a clock. */
void vck_order_after_clock(struct vck_timeline *stream, uint64_t from, struct vck_clock *clock);

/* An event names the point, or no longer does. */
void vck_keep_epoch(struct vck_timeline *timeline, uint64_t point, bool keep);

/*
 * The points that left the process, or went to a descriptor. They count as observed
 * once they are over, and whatever comes back in may depend on them.
 */
extern struct vck_clock *vck_escaped;

/* Whether a point comes before all that the host does from now on, or all that @stream does. */
bool vck_before_host(const struct vck_timeline *timeline, uint64_t point);
bool vck_before(const struct vck_timeline *timeline, uint64_t point,
		const struct vck_timeline *stream);

#endif
