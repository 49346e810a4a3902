// SPDX-License-Identifier: MIT
#include "clock.h"

#include <stdlib.h>
#include <string.h>

#include "observers/common/support.h"

/*
 * Besides events, only waits in progress name old points. An epoch that is dropped
 * joins the next one, which can hide a race but cannot invent one.
 */
#define RECENT_EPOCHS 1024

struct vck_clock *vck_escaped;

static void release_actor(struct vrt_object *object)
{
	free(object);
}

struct vck_actor *vck_actor_of(struct vrt_timeline *timeline)
{
	struct vck_actor *actor = timeline->checked;
	static uint64_t made;

	if (actor)
		return actor;
	actor = vob_zalloc(sizeof(*actor));
	actor->object = (struct vrt_object){ .refs = 1, .release = release_actor };
	actor->timeline = timeline;
	actor->id = made++;
	memcpy(actor->name, timeline->name, sizeof(actor->name));
	actor->is_callbacks = timeline->kind == VRT_TIMELINE_CALLBACKS;
	actor->epochs = vob_zalloc(sizeof(*actor->epochs));
	actor->epochs->last = UINT64_MAX;
	actor->epoch_count = actor->epoch_room = 1;
	TAILQ_INIT(&actor->watched);
	TAILQ_INIT(&actor->unordered_frees);
	timeline->checked = actor;
	return actor;
}

/* Dropping the epochs breaks the cycles between actors that waited for each other. */
void vck_actor_detach(struct vrt_timeline *timeline)
{
	struct vck_actor *actor = timeline->checked;

	if (!actor)
		return;
	for (size_t i = 0; i < actor->epoch_count; i++)
		vck_clock_put(actor->epochs[i].clock);
	free(actor->epochs);
	actor->epochs = NULL;
	actor->epoch_count = 0;
	actor->timeline = NULL;
	vrt_put(actor);
}

static struct vck_epoch *epoch_at(const struct vck_actor *actor, uint64_t point)
{
	size_t low = 0, high = actor->epoch_count - 1;

	/* Nearly every question is about the present. */
	if (high && actor->epochs[high - 1].last < point)
		low = high;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (actor->epochs[middle].last < point)
			low = middle + 1;
		else
			high = middle;
	}
	return &actor->epochs[low];
}

struct vck_clock *vck_clock_at(const struct vck_actor *actor, uint64_t point)
{
	return actor->epoch_count ? epoch_at(actor, point)->clock : NULL;
}

void vck_clock_add(struct vck_clock **clock, struct vck_actor *actor, uint64_t point)
{
	if (point <= actor->observed)
		return;
	vck_clock_join(clock, vck_clock_at(actor, point));
	vck_clock_raise(clock, actor, point);
}

static void make_room_for_epoch(struct vck_actor *actor)
{
	size_t kept = 0;

	for (size_t i = 0; i < actor->epoch_count; i++) {
		struct vck_epoch *epoch = &actor->epochs[i];
		bool recent = i + RECENT_EPOCHS >= actor->epoch_count;

		if (epoch->records || (recent && epoch->last > actor->observed))
			actor->epochs[kept++] = *epoch;
		else
			vck_clock_put(epoch->clock);
	}
	actor->epoch_count = kept;
	actor->epoch_room = 2 * kept + 1;
	actor->epochs = vob_resize(actor->epochs, actor->epoch_room, sizeof(*actor->epochs));
}

/* The clock of the epoch that begins at @from, which is the stream's next point. */
static struct vck_clock **start_epoch(struct vck_actor *stream, uint64_t from)
{
	struct vck_epoch *present;

	if (stream->epoch_count == stream->epoch_room)
		make_room_for_epoch(stream);
	present = &stream->epochs[stream->epoch_count - 1];
	if (stream->epoch_count == 1 || present[-1].last != from - 1) {
		present[1] = (struct vck_epoch){ UINT64_MAX, vck_clock_get(present->clock), 0 };
		present++->last = from - 1;
		stream->epoch_count++;
	}
	return &present->clock;
}

void vck_order_after(struct vck_actor *stream, uint64_t from, struct vck_actor *other,
		     uint64_t point)
{
	if (point > other->observed && point > vck_clock_point(vck_clock_at(stream, from), other))
		vck_clock_add(start_epoch(stream, from), other, point);
}

void vck_order_after_clock(struct vck_actor *stream, uint64_t from, struct vck_clock *clock)
{
	if (clock)
		vck_clock_join(start_epoch(stream, from), clock);
}

void vck_keep_epoch(struct vck_actor *actor, uint64_t point, bool keep)
{
	epoch_at(actor, point)->records += keep ? 1 : -1;
}

bool vck_before_host(const struct vck_actor *actor, uint64_t point)
{
	if (point <= actor->observed)
		return true;
	return vck_escaped && point <= vck_clock_point(vck_escaped, actor) &&
	       (!actor->timeline || vrt_timeline_value(actor->timeline) >= point);
}

bool vck_before(const struct vck_actor *actor, uint64_t point, const struct vck_actor *stream)
{
	return actor == stream || vck_before_host(actor, point) ||
	       point <= vck_clock_point(vck_clock_at(stream, UINT64_MAX), actor);
}
