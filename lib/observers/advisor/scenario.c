// SPDX-License-Identifier: MIT
/* What each scenario does in place of its line's waits, and what refutes it. */
#include <stdlib.h>

#include "advisor.h"
#include "observers/common/support.h"

/* An event is tried after each of this many lines before a wait, and then after ever fewer. */
#define NEAR_MARKS 16
#define MAX_OF_LINE 48

static struct vad_scenario real_run;
struct vad_scenario *vad_scenarios[VAD_MAX_SCENARIOS] = { &real_run };
size_t vad_scenario_rows = 1;
uint64_t vad_scenarios_begun;

/* For each VAD_STREAMS_WAIT scenario, what its streams would wait for. */
static struct vad_clock *left_to_streams;

/* The scenarios of a line that is being begun, weakest first. */
struct choices {
	struct vad_line *line;
	struct vad_scenario *scenarios[MAX_OF_LINE];
	size_t count;
};

static void add_choice(struct choices *choices, struct vad_scenario model)
{
	struct vad_scenario *scenario;
	size_t row = 1;

	while (row < VAD_MAX_SCENARIOS && vad_scenarios[row])
		row++;
	if (row == VAD_MAX_SCENARIOS || choices->count == MAX_OF_LINE)
		return;
	scenario = vob_zalloc(sizeof(*scenario));
	*scenario = model;
	scenario->row = row;
	scenario->serial = ++vad_scenarios_begun;
	scenario->line = choices->line;
	vad_scenarios[row] = choices->scenarios[choices->count++] = scenario;
	vad_scenario_rows = max(vad_scenario_rows, row + 1);
}

static void add_earlier_events(struct choices *choices, const struct vad_position *awaited)
{
	size_t count;
	const struct vad_mark **marks = vad_marks_before(awaited, &count);

	for (size_t i = count; i--;)
		if (i < NEAR_MARKS || is_power_of_2(i) || i == count - 1 ||
		    marks[i]->position.points[VAD_WORK] == awaited->points[VAD_VISIBLE])
			add_choice(choices, (struct vad_scenario){ .change = VAD_EARLIER_EVENT,
								   .mark = marks[i] });
	free(marks);
}

/* Whether the program can still name the stream in a wait. */
static bool is_open(const struct vad_track *track)
{
	const struct vrt_stream *stream = track->source ? track->source->stream : NULL;

	return stream && !stream->closed && stream->role != VRT_STREAM_INTERNAL;
}

static void add_single_streams(struct choices *choices, int device)
{
	for (size_t i = 0; i < vad_track_count; i++) {
		struct vad_track *track = vad_tracks[i];

		if (track->device == device && is_open(track) &&
		    vad_known(NULL, VAD_REAL, track, VAD_WORK) < track->now.points[VAD_WORK])
			add_choice(choices, (struct vad_scenario){ .change = VAD_ONE_STREAM,
								   .track = track });
	}
}

/* A wait may seem needless only because another thread happened to make its own first. */
static bool follows_other_thread(const struct vad_position *awaited, int device)
{
	for (size_t i = 0; i < vad_track_count; i++) {
		const struct vad_track *track = vad_tracks[i];

		if (!track->waiter || track->waiter == &vrt_thread)
			continue;
		if (track->device == device || (awaited && awaited->track == track) ||
		    (awaited && vad_clock_point(awaited->after, VAD_REAL, track, VAD_WORK)))
			return true;
	}
	return false;
}

void vad_begin_scenarios(struct vad_line *line, const struct vad_position *awaited, int device)
{
	struct choices choices = { .line = line };

	if (vad_has_tracks() && !follows_other_thread(awaited, device) &&
	    !vad_is_suppressed(line)) {
		add_choice(&choices, (struct vad_scenario){ .change = VAD_REMOVE });
		if (line->wait != VAD_STREAM_WAIT)
			add_choice(&choices, (struct vad_scenario){ .change = VAD_STREAMS_WAIT });
		if (awaited)
			add_earlier_events(&choices, awaited);
		else
			add_single_streams(&choices, device);
	}
	vad_log_line(line, choices.scenarios, choices.count);
}

void vad_refute(struct vad_scenario *scenario)
{
	vad_log_refuted(scenario);
	vad_scenarios[scenario->row] = NULL;
	free(scenario);
}

void vad_refute_line(const struct vad_line *line)
{
	struct vad_scenario *scenario;

	vad_for_each_scenario(scenario)
		if (!line || scenario->line == line)
			vad_refute(scenario);
}

/* Whether a scenario has less of some stream's work before @position than the real run has. */
static bool lags(const struct vad_scenario *scenario, const struct vad_position *position,
		 enum vad_level level)
{
	for (size_t i = 0; i < vad_track_count; i++)
		if (vad_known(position, scenario, vad_tracks[i], level) <
		    vad_known(position, VAD_REAL, vad_tracks[i], level))
			return true;
	return false;
}

/* Make the scenario's own call. Returns false if that is no weaker than the real one. */
static bool wait_instead(struct vad_scenario *scenario, struct vad_clock **clock,
			 const struct vad_position *awaited, bool is_new)
{
	const struct vad_position *event;

	switch (scenario->change) {
	case VAD_STREAMS_WAIT:
		vad_clock_join(&left_to_streams, scenario, awaited);
		return true;
	case VAD_ONE_STREAM:
		if (awaited->track == scenario->track)
			vad_clock_join(clock, scenario, awaited);
		return true;
	case VAD_EARLIER_EVENT:
		event = &scenario->mark->position;
		if (event->track != awaited->track ||
		    event->points[VAD_WORK] > awaited->points[VAD_WORK] ||
		    (is_new && event->points[VAD_BUSY] == awaited->points[VAD_BUSY]))
			return false;
		vad_clock_join(clock, scenario, event);
		return true;
	default:
		return true;
	}
}

/* Another thread's wait on the host counts for nothing, since only timing may have put it first. */
static bool takes_wait(const struct vad_scenario *scenario, const struct vad_track *waiter)
{
	return waiter || scenario->line->thread == &vrt_thread;
}

static void note_waiter(const struct vad_position *awaited)
{
	for (size_t i = 0; i < vad_track_count; i++)
		if (vad_known(awaited, VAD_REAL, vad_tracks[i], VAD_WORK) >
		    vad_known(NULL, VAD_REAL, vad_tracks[i], VAD_WORK))
			vad_tracks[i]->waiter = &vrt_thread;
}

void vad_apply_wait(const struct vad_line *line, struct vad_track *waiter,
		    const struct vad_position *awaited)
{
	const struct vad_position *position = waiter ? &waiter->now : NULL;
	struct vad_clock **clock = waiter ? &waiter->now.after : &vad_host;
	const bool is_new = vad_known(position, VAD_REAL, awaited->track, VAD_WORK) <
			    awaited->points[VAD_WORK];
	struct vad_scenario *scenario;

	if (!waiter)
		note_waiter(awaited);
	vad_clock_join(clock, VAD_REAL, awaited);
	vad_for_each_scenario(scenario) {
		if (scenario->line != line) {
			if (takes_wait(scenario, waiter))
				vad_clock_join(clock, scenario, awaited);
		} else if (!wait_instead(scenario, clock, awaited, is_new) ||
			   (waiter && lags(scenario, position, VAD_EXTERNAL))) {
			vad_refute(scenario);
		}
	}
}

/* The host may now use whatever it can see of the work, in ways that nothing shows. */
void vad_finish_host_wait(const struct vad_line *line, bool is_new)
{
	struct vad_scenario *scenario;

	vad_for_each_scenario(scenario)
		if (lags(scenario, NULL, VAD_VISIBLE) ||
		    (is_new && scenario->line == line && scenario->change == VAD_ONE_STREAM &&
		     !lags(scenario, NULL, VAD_BUSY)))
			vad_refute(scenario);
}

static bool add_name(struct vad_scenario *scenario, const char **names, const char *list,
		     const struct vad_track *track)
{
	const char *name = vob_intern(track->name);
	size_t i = 0;

	while (i < VAD_MAX_NAMED && names[i] && names[i] != name)
		i++;
	if (i == VAD_MAX_NAMED || !is_open(track))
		return false;
	if (!names[i])
		vad_log_stream(scenario, list, name);
	names[i] = name;
	return true;
}

/* Whether @user would have the order if it waited where the host did. If so, the advice names it. */
static bool stream_can_wait(struct vad_scenario *scenario, const struct vad_track *user,
			    const struct vad_track *track, uint64_t point)
{
	return scenario->change == VAD_STREAMS_WAIT &&
	       vad_clock_point(left_to_streams, scenario, track, VAD_WORK) >= point &&
	       add_name(scenario, scenario->waiting, "waiting", user) &&
	       (scenario->line->wait != VAD_DEVICE_SYNCHRONIZE ||
		add_name(scenario, scenario->awaited, "awaited", track));
}

void vad_require(struct vad_track *user, const struct vad_track *track, uint64_t point)
{
	const struct vad_position *position = user ? &user->now : NULL;
	struct vad_scenario *scenario;

	point = min(point, vad_known(position, VAD_REAL, track, VAD_WORK));
	if (user && (user == track || point <= user->checked[track->index]))
		return;
	vad_for_each_scenario(scenario)
		if (vad_known(position, scenario, track, VAD_WORK) < point &&
		    !(user && stream_can_wait(scenario, user, track, point)))
			vad_refute(scenario);
	if (user)
		user->checked[track->index] = point;
}

void vad_require_all(const struct vad_position *position)
{
	struct vad_scenario *scenario;

	vad_for_each_scenario(scenario)
		if (lags(scenario, position, VAD_WORK))
			vad_refute(scenario);
}

/* Whether the host has waited for all that comes before @position. */
static bool is_over(const struct vad_scenario *scenario, const struct vad_position *position)
{
	for (size_t i = 0; i < vad_track_count; i++)
		if (vad_known(position, scenario, vad_tracks[i], VAD_WORK) >
		    vad_known(NULL, scenario, vad_tracks[i], VAD_WORK))
			return false;
	return true;
}

/* Whether the end of @position shows less of other streams' work than it really does. */
static bool shows_less(const struct vad_scenario *scenario, const struct vad_position *position)
{
	for (size_t i = 0; i < vad_track_count; i++)
		if (vad_known(position, scenario, vad_tracks[i], VAD_WORK) <
		    vad_clock_point(position->after, VAD_REAL, vad_tracks[i], VAD_WORK))
			return true;
	return false;
}

/*
 * An answer that was certain must stay so. One that was luck gives no order to any scenario, but
 * the program may count on it, so it must tell as much as it really does.
 */
void vad_apply_query(const struct vad_position *position)
{
	const bool was_certain = is_over(VAD_REAL, position);
	struct vad_scenario *scenario;

	vad_for_each_scenario(scenario)
		if (was_certain ? !is_over(scenario, position) : shows_less(scenario, position))
			vad_refute(scenario);
}

void vad_require_synchronized(void)
{
	struct vad_scenario *scenario;

	vad_for_each_scenario(scenario)
		if ((scenario->line->wait == VAD_SYNCHRONIZE ||
		     scenario->line->wait == VAD_DEVICE_SYNCHRONIZE) &&
		    lags(scenario, NULL, VAD_WORK))
			vad_refute(scenario);
}
