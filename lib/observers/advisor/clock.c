// SPDX-License-Identifier: MIT
/* A clock is a matrix, with a row for each scenario. It is copied when a sharer changes it. */
#include <stdlib.h>
#include <string.h>

#include "advisor.h"
#include "observers/common/support.h"

/**
 * struct vad_clock - see advisor.h
 * @refs: the count.
 * @scenarios_begun: when it was made. A later scenario has the real run's row.
 * @columns: VAD_LEVELS for each track that there was then.
 * @points: the rows.
 */
struct vad_clock {
	size_t refs;
	uint64_t scenarios_begun;
	size_t columns;
	uint64_t points[];
};

struct vad_clock *vad_host;

struct vad_clock *vad_clock_get(struct vad_clock *clock)
{
	if (clock)
		clock->refs++;
	return clock;
}

void vad_clock_put(struct vad_clock *clock)
{
	if (clock && !--clock->refs)
		free(clock);
}

static const uint64_t *row_of(const struct vad_clock *clock, const struct vad_scenario *scenario)
{
	size_t row = scenario->serial <= clock->scenarios_begun ? scenario->row : 0;

	return &clock->points[row * clock->columns];
}

uint64_t vad_clock_point(const struct vad_clock *clock, const struct vad_scenario *scenario,
			 const struct vad_track *track, enum vad_level level)
{
	size_t column = track->index * VAD_LEVELS + level;

	return clock && column < clock->columns ? row_of(clock, scenario)[column] : 0;
}

/* Give the caller a clock of its own, with every present scenario and track. */
static void unshare_clock(struct vad_clock **clock)
{
	const size_t columns = vad_track_count * VAD_LEVELS;
	struct vad_clock *old = *clock, *new;

	if (old && old->refs == 1 && old->scenarios_begun == vad_scenarios_begun &&
	    old->columns == columns)
		return;
	new = vob_zalloc(sizeof(*new) + vad_scenario_rows * columns * sizeof(uint64_t));
	new->refs = 1;
	new->scenarios_begun = vad_scenarios_begun;
	new->columns = columns;
	for (size_t row = 0; old && row < vad_scenario_rows; row++)
		if (vad_scenarios[row])
			memcpy(&new->points[row * columns], row_of(old, vad_scenarios[row]),
			       old->columns * sizeof(uint64_t));
	vad_clock_put(old);
	*clock = new;
}

static void raise_points(uint64_t *points, const uint64_t *others, size_t count)
{
	for (size_t i = 0; i < count; i++)
		points[i] = max(points[i], others[i]);
}

void vad_clock_join(struct vad_clock **clock, const struct vad_scenario *scenario,
		    const struct vad_position *position)
{
	uint64_t *row;

	unshare_clock(clock);
	row = &(*clock)->points[scenario->row * (*clock)->columns];
	if (position->after)
		raise_points(row, row_of(position->after, scenario), position->after->columns);
	raise_points(row + position->track->index * VAD_LEVELS, position->points, VAD_LEVELS);
}

uint64_t vad_known(const struct vad_position *position, const struct vad_scenario *scenario,
		   const struct vad_track *track, enum vad_level level)
{
	uint64_t by_host = vad_clock_point(vad_host, scenario, track, level), by_stream;

	if (!position)
		return by_host;
	by_stream = position->track == track ?
			    position->points[level] :
			    vad_clock_point(position->after, scenario, track, level);
	return max(by_host, by_stream);
}
