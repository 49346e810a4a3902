// SPDX-License-Identifier: MIT
#include "clock.h"

#include <stdlib.h>
#include <string.h>

#include "observers/common/support.h"

/*
 * How many epochs a timeline keeps besides those that events name. Only a wait in progress can need
 * the others. A dropped epoch merges into the next, which can hide a race but not invent one.
 */
#define RECENT_EPOCHS 1024

struct vck_clock *vck_escaped;

static void release_timeline(struct vrt_object *object)
{
	free(object);
}

struct vck_timeline *vck_timeline_of(struct vrt_timeline *source)
{
	struct vck_timeline *timeline = source->checked;
	static uint64_t made;

	if (timeline)
		return timeline;
	timeline = vob_zalloc(sizeof(*timeline));
	timeline->object = (struct vrt_object){ .refs = 1, .release = release_timeline };
	timeline->source = source;
	timeline->id = made++;
	memcpy(timeline->name, source->name, sizeof(timeline->name));
	timeline->is_callbacks = source->kind == VRT_TIMELINE_CALLBACKS;
	timeline->epochs = vob_zalloc(sizeof(*timeline->epochs));
	timeline->epochs->last = UINT64_MAX;
	timeline->epoch_count = timeline->epoch_room = 1;
	TAILQ_INIT(&timeline->watched);
	TAILQ_INIT(&timeline->unordered_frees);
	source->checked = timeline;
	return timeline;
}

/* Dropping the epochs breaks the cycles between timelines that waited for each other. */
void vck_timeline_detach(struct vrt_timeline *source)
{
	struct vck_timeline *timeline = source->checked;

	if (!timeline)
		return;
	for (size_t i = 0; i < timeline->epoch_count; i++)
		vck_clock_put(timeline->epochs[i].clock);
	free(timeline->epochs);
	timeline->epochs = NULL;
	timeline->epoch_count = 0;
	timeline->source = NULL;
	vrt_put(timeline);
}

static struct vck_epoch *epoch_at(const struct vck_timeline *timeline, uint64_t point)
{
	size_t low = 0, high = timeline->epoch_count - 1;

	/* Nearly every question is about the present. */
	if (high && timeline->epochs[high - 1].last < point)
		low = high;
	while (low < high) {
		size_t middle = (low + high) / 2;

		if (timeline->epochs[middle].last < point)
			low = middle + 1;
		else
			high = middle;
	}
	return &timeline->epochs[low];
}

struct vck_clock *vck_clock_at(const struct vck_timeline *timeline, uint64_t point)
{
	return timeline->epoch_count ? epoch_at(timeline, point)->clock : NULL;
}

void vck_clock_add(struct vck_clock **clock, struct vck_timeline *timeline, uint64_t point)
{
	if (point <= timeline->observed)
		return;
	vck_clock_join(clock, vck_clock_at(timeline, point));
	vck_clock_raise(clock, timeline, point);
}

static void make_room_for_epoch(struct vck_timeline *timeline)
{
	size_t kept = 0;

	for (size_t i = 0; i < timeline->epoch_count; i++) {
		struct vck_epoch *epoch = &timeline->epochs[i];
		bool recent = i + RECENT_EPOCHS >= timeline->epoch_count;

		if (epoch->records || (recent && epoch->last > timeline->observed))
			timeline->epochs[kept++] = *epoch;
		else
			vck_clock_put(epoch->clock);
	}
	timeline->epoch_count = kept;
	timeline->epoch_room = 2 * kept + 1;
	timeline->epochs = vob_resize(timeline->epochs, timeline->epoch_room,
				      sizeof(*timeline->epochs));
}

/* The clock of the epoch that begins at @from, which is the stream's next point. */
static struct vck_clock **start_epoch(struct vck_timeline *stream, uint64_t from)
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

void vck_order_after(struct vck_timeline *stream, uint64_t from, struct vck_timeline *other,
		     uint64_t point)
{
	if (point > other->observed && point > vck_clock_point(vck_clock_at(stream, from), other))
		vck_clock_add(start_epoch(stream, from), other, point);
}

void vck_order_after_clock(struct vck_timeline *stream, uint64_t from, struct vck_clock *clock)
{
	if (clock)
		vck_clock_join(start_epoch(stream, from), clock);
}

void vck_keep_epoch(struct vck_timeline *timeline, uint64_t point, bool keep)
{
	epoch_at(timeline, point)->records += keep ? 1 : -1;
}

bool vck_before_host(const struct vck_timeline *timeline, uint64_t point)
{
	if (point <= timeline->observed)
		return true;
	return vck_escaped && point <= vck_clock_point(vck_escaped, timeline) &&
	       (!timeline->source || vrt_timeline_value(timeline->source) >= point);
}

bool vck_before(const struct vck_timeline *timeline, uint64_t point,
		const struct vck_timeline *stream)
{
	return timeline == stream || vck_before_host(timeline, point) ||
	       point <= vck_clock_point(vck_clock_at(stream, UINT64_MAX), timeline);
}
