// SPDX-License-Identifier: MIT
/*
 * A vector clock is a binary trie on the bits of the timelines' numbers, lowest first.
 *
 * A program may go through thousands of streams before the host waits for any, and then every
 * clock names them all. But each differs in only a few points from the ones that it was joined
 * from, so clocks share their subtries, and a join takes time and memory for the difference only.
 * A point that the host has observed says nothing more, and is dropped wherever it is met.
 */
#include <stdlib.h>

#include "clock.h"
#include "observers/common/support.h"

/**
 * struct vck_clock - a leaf, which is one timeline's point, or a branch
 * @refs: the count.
 * @has_callbacks: some leaf's timeline is a stream's callbacks.
 * @serial: a number that no other node has had.
 * @includes: the serial of the last node that was joined into this one.
 * @timeline: a reference, or NULL in a branch.
 * @point: of a leaf.
 * @halves: of a branch, by the next bit of the number; references, or NULL.
 */
struct vck_clock {
	unsigned int refs;
	bool has_callbacks;
	uint64_t serial;
	uint64_t includes;
	struct vck_timeline *timeline;
	uint64_t point;
	struct vck_clock *halves[2];
};

static struct vck_clock *new_node(void)
{
	struct vck_clock *node = vob_resize(NULL, 1, sizeof(*node));
	static uint64_t made;

	*node = (struct vck_clock){ .refs = 1, .serial = ++made };
	return node;
}

struct vck_clock *vck_clock_get(struct vck_clock *clock)
{
	if (clock)
		clock->refs++;
	return clock;
}

void vck_clock_put(struct vck_clock *clock)
{
	if (!clock || --clock->refs)
		return;
	vrt_put(clock->timeline);
	vck_clock_put(clock->halves[0]);
	vck_clock_put(clock->halves[1]);
	free(clock);
}

uint64_t vck_clock_point(const struct vck_clock *clock, const struct vck_timeline *timeline)
{
	for (unsigned int bit = 0; clock && !clock->timeline; bit++)
		clock = clock->halves[timeline->id >> bit & 1];
	return clock && clock->timeline == timeline ? clock->point : 0;
}

static bool is_empty(const struct vck_clock *clock)
{
	if (clock && clock->timeline)
		return clock->point <= clock->timeline->observed;
	return !clock || (!clock->halves[0] && !clock->halves[1]);
}

/* A leaf stands for a branch that holds only that leaf. */
static struct vck_clock *half_of(struct vck_clock *clock, unsigned int bit, unsigned int side)
{
	if (!clock->timeline)
		return clock->halves[side];
	return (clock->timeline->id >> bit & 1) == side ? clock : NULL;
}

/* Takes over the references to the halves. An equal node that exists is shared. */
static struct vck_clock *branch_of(struct vck_clock *low, struct vck_clock *high,
				   struct vck_clock *const existing[2])
{
	struct vck_clock *branch, *either = low ?: high;

	if (!either || (!(low && high) && either->timeline))
		return either;
	for (size_t i = 0; i < 2; i++) {
		if (existing[i]->halves[0] == low && existing[i]->halves[1] == high) {
			/* That node has references of its own to the halves. */
			if (low)
				low->refs--;
			if (high)
				high->refs--;
			return vck_clock_get(existing[i]);
		}
	}
	branch = new_node();
	branch->halves[0] = low;
	branch->halves[1] = high;
	branch->has_callbacks = (low && low->has_callbacks) || (high && high->has_callbacks);
	return branch;
}

/*
 * The union of two clocks, as a new reference. Equal parts use @b's nodes, so that they are shared.
 */
static struct vck_clock *join(struct vck_clock *a, struct vck_clock *b, unsigned int bit)
{
	struct vck_clock *low, *high, *joined;

	if (is_empty(b))
		return is_empty(a) ? NULL : vck_clock_get(a);
	if (is_empty(a) || a == b)
		return vck_clock_get(b);
	if (a->timeline && a->timeline == b->timeline)
		return vck_clock_get(a->point > b->point ? a : b);
	if (a->includes == b->serial)
		return vck_clock_get(a);
	low = join(half_of(a, bit, 0), half_of(b, bit, 0), bit + 1);
	high = join(half_of(a, bit, 1), half_of(b, bit, 1), bit + 1);
	joined = branch_of(low, high, (struct vck_clock *[]){ b, a });
	if (joined && joined != b && !b->timeline)
		joined->includes = b->serial;
	return joined;
}

void vck_clock_join(struct vck_clock **clock, struct vck_clock *other)
{
	struct vck_clock *old = *clock;

	*clock = join(old, other, 0);
	vck_clock_put(old);
}

void vck_clock_raise(struct vck_clock **clock, struct vck_timeline *timeline, uint64_t point)
{
	struct vck_clock *leaf = new_node();

	leaf->timeline = vrt_get(timeline);
	leaf->point = point;
	leaf->has_callbacks = timeline->is_callbacks;
	vck_clock_join(clock, leaf);
	vck_clock_put(leaf);
}

void vck_clock_visit(struct vck_clock *clock,
		     void (*visit)(struct vck_timeline *timeline, uint64_t point))
{
	if (is_empty(clock))
		return;
	if (clock->timeline) {
		visit(clock->timeline, clock->point);
		return;
	}
	for (size_t side = 0; side < 2; side++) {
		vck_clock_visit(clock->halves[side], visit);
		if (is_empty(clock->halves[side])) {
			vck_clock_put(clock->halves[side]);
			clock->halves[side] = NULL;
		}
	}
}

bool vck_clock_awaits_callback(const struct vck_clock *clock)
{
	if (is_empty(clock) || !clock->has_callbacks)
		return false;
	return clock->timeline || vck_clock_awaits_callback(clock->halves[0]) ||
	       vck_clock_awaits_callback(clock->halves[1]);
}
