// SPDX-License-Identifier: MIT
/* Streams, and the places in them that a wait may name: their tails, events' records, and marks. */
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "advisor.h"
#include "observers/checker/table.h"
#include "observers/common/support.h"

/* A point that @events events have as their record. */
struct record {
	struct vrt_point point;
	size_t events;
	struct vad_position position;
};

struct vad_track *vad_tracks[VAD_MAX_TRACKS];
size_t vad_track_count;

static bool has_run_out;
static void *records;
static SLIST_HEAD(, vad_mark) marks;

static void set_position(struct vad_position *position, const struct vad_position *to)
{
	vad_clock_get(to->after);
	vad_clock_put(position->after);
	*position = *to;
}

/* The track of an ended stream that the host has waited for; if possible, in every scenario. */
static struct vad_track *find_spare_track(void)
{
	struct vad_track *spare = NULL;
	struct vad_scenario *scenario;

	for (size_t i = 0; i < vad_track_count; i++) {
		struct vad_track *track = vad_tracks[i];
		const uint64_t end = track->now.points[VAD_WORK];
		uint64_t known = end;

		if (track->source || vad_known(NULL, VAD_REAL, track, VAD_WORK) < end)
			continue;
		vad_for_each_scenario(scenario)
			known = min(known, vad_known(NULL, scenario, track, VAD_WORK));
		spare = track;
		if (known == end)
			break;
	}
	return spare;
}

/* The next stream's points will seem to come after this one's, so that must be true. */
static void clear_track(struct vad_track *track)
{
	struct vad_scenario *scenario;
	struct vad_mark *mark;

	vad_require(NULL, track, UINT64_MAX);
	vad_for_each_scenario(scenario)
		if (scenario->track == track)
			vad_refute(scenario);
	SLIST_FOREACH(mark, &marks, node)
		if (mark->position.track == track)
			set_position(&mark->position, &(struct vad_position){ 0 });
	vad_clock_put(track->now.after);
	*track = (struct vad_track){ .index = track->index, .offset = track->now.points[VAD_WORK] };
}

static struct vad_track *new_track(void)
{
	struct vad_track *track;

	if (vad_track_count < VAD_MAX_TRACKS) {
		track = vad_tracks[vad_track_count] = vob_zalloc(sizeof(*track));
		track->index = vad_track_count++;
		return track;
	}
	track = find_spare_track();
	if (track) {
		clear_track(track);
		return track;
	}
	has_run_out = true;
	vad_refute_line(NULL);
	vob_print(
		"vaccel check: warning: no advice on waits, since more than %d streams are in use\n",
		VAD_MAX_TRACKS);
	return NULL;
}

bool vad_has_tracks(void)
{
	return !has_run_out;
}

static struct vad_track *find_track(const struct vrt_timeline *timeline)
{
	for (size_t i = 0; i < vad_track_count; i++)
		if (vad_tracks[i]->source == timeline)
			return vad_tracks[i];
	return NULL;
}

struct vad_track *vad_track_of(struct vrt_timeline *timeline)
{
	struct vad_track *track;

	if (has_run_out || timeline->kind != VRT_TIMELINE_STREAM)
		return NULL;
	track = find_track(timeline);
	if (track)
		return track;
	track = new_track();
	if (track) {
		track->source = timeline;
		memcpy(track->name, timeline->name, sizeof(track->name));
		track->device = timeline->context->device;
		track->now.track = track;
	}
	return track;
}

void vad_track_release(struct vrt_timeline *timeline)
{
	struct vad_track *track = find_track(timeline);

	if (track)
		track->source = NULL;
}

static struct vad_mark *mark_here(void)
{
	static struct vck_table by_line;
	const struct vck_place *place = vck_locate(vck_site_here())->place;
	const uint64_t key = vck_mix(0, (uintptr_t)place->text);
	struct vad_mark *mark = vck_table_get(&by_line, key);

	if (mark)
		return mark;
	mark = vck_table_set(&by_line, key, vob_zalloc(sizeof(*mark)));
	mark->place = place;
	SLIST_INSERT_HEAD(&marks, mark, node);
	return mark;
}

void vad_track_advance(struct vad_track *track, uint64_t point, enum vad_level level)
{
	for (size_t i = 0; i <= level; i++)
		track->now.points[i] = point;
	set_position(&mark_here()->position, &track->now);
}

static int latest_first(const void *left, const void *right)
{
	uint64_t a = (*(const struct vad_mark *const *)left)->position.points[VAD_WORK];
	uint64_t b = (*(const struct vad_mark *const *)right)->position.points[VAD_WORK];

	return (a < b) - (a > b);
}

const struct vad_mark **vad_marks_before(const struct vad_position *end, size_t *count)
{
	const uint64_t known = vad_known(NULL, VAD_REAL, end->track, VAD_WORK);
	const struct vad_mark **found = NULL, *mark;

	*count = 0;
	SLIST_FOREACH(mark, &marks, node) {
		const uint64_t point = mark->position.points[VAD_WORK];

		if (mark->position.track != end->track || point <= known ||
		    point >= end->points[VAD_BUSY] || mark->place->owner == VCK_PLATFORM)
			continue;
		found = vob_resize(found, *count + 1, sizeof(struct vad_mark *));
		found[(*count)++] = mark;
	}
	if (found)
		qsort(found, *count, sizeof(struct vad_mark *), latest_first);
	return found;
}

static int compare_records(const void *left, const void *right)
{
	const struct vrt_point *a = left, *b = right;

	if (a->timeline != b->timeline)
		return (uintptr_t)a->timeline < (uintptr_t)b->timeline ? -1 : 1;
	return (a->value > b->value) - (a->value < b->value);
}

static struct record *find_record(const struct vrt_point *point)
{
	struct record **found = tfind(point, &records, compare_records);

	return found ? *found : NULL;
}

void vad_keep_position(const struct vrt_point *point, bool keep)
{
	struct record *record = find_record(point);
	struct vad_position position;

	if (record && keep) {
		record->events++;
	} else if (record && !--record->events) {
		tdelete(record, &records, compare_records);
		vad_clock_put(record->position.after);
		free(record);
	} else if (keep && vad_position_at(point, &position)) {
		record = vob_zalloc(sizeof(*record));
		record->point = *point;
		record->events = 1;
		set_position(&record->position, &position);
		if (!tsearch(record, &records, compare_records))
			vob_fatal("out of host memory");
	}
}

bool vad_position_at(const struct vrt_point *point, struct vad_position *position)
{
	struct vad_track *track = vad_track_of(point->timeline);
	const struct record *record = find_record(point);
	uint64_t value;

	if (!track)
		return false;
	if (record) {
		*position = record->position;
		return true;
	}
	value = track->offset + point->value;
	if (value < track->last_wait) {
		vad_refute_line(NULL);
		return false;
	}
	/* Short of the tail, the point itself is taken to be of each level that the tail has passed. */
	*position = track->now;
	for (size_t i = 0; i < VAD_LEVELS; i++)
		position->points[i] = min(position->points[i], value);
	return true;
}
