// SPDX-License-Identifier: MIT
/* Which line of the program a wait belongs to. */
#include <stdlib.h>
#include <string.h>

#include "advisor.h"
#include "observers/checker/check_log.h"
#include "observers/checker/frame.h"
#include "observers/checker/front_end.h"
#include "observers/checker/table.h"
#include "observers/common/support.h"

/*
 * Whether the line itself asks for the wait. One that a framework makes for its own ends, as in a
 * backward pass, is not the program's to change.
 */
static bool asks_for_wait(const struct vck_location *location)
{
	const char *callee;
	size_t depth = 0;

	if (vrt_thread.label)
		return false;
	while (location->stack[depth] != location->place)
		depth++;
	if (!depth)
		return !vck_property_of(location->front_end, VACCEL_CHECK_WRAPS_WAITS);
	callee = location->stack[depth - 1]->function;
	return callee && (strcasestr(callee, "synchronize") || strcasestr(callee, "wait"));
}

/* A framework's worker has no Python stack, and its site is that of some other thread. */
static bool is_own_site(struct vck_site *site)
{
	return vck_python_site() || site == vck_native_site();
}

/*
 * One call may both queue a wait and make the host wait, and each can seem needless because of the
 * other. So a line's calls that only wait are judged together, and if they differ, go or stay whole.
 */
static void keep_only_removal(const struct vad_line *line)
{
	struct vad_scenario *scenario;

	vad_for_each_scenario(scenario)
		if (scenario->line == line && scenario->change != VAD_REMOVE)
			vad_refute(scenario);
}

struct vad_line *vad_line_here(enum vad_wait wait, const struct vad_position *awaited, int device)
{
	static struct vck_table lines;
	struct vck_site *site = vck_site_here();
	const struct vck_location *location = vck_locate(site);
	const char *label = vrt_thread.label ? vob_intern(vrt_thread.label) : NULL;
	const int group = wait < VAD_VALUE ? 0 : (int)wait;
	struct vad_line *line;
	uint64_t key;

	if (!location->depth || location->place->owner == VCK_PLATFORM ||
	    (wait < VAD_VALUE && !(is_own_site(site) && asks_for_wait(location))))
		return NULL;
	key = vck_mix(vck_mix(vck_mix(0, group), (uintptr_t)location->place->text),
		      (uintptr_t)label);
	line = vck_table_get(&lines, key);
	if (!line) {
		line = vck_table_set(&lines, key, vob_zalloc(sizeof(*line)));
		*line = (struct vad_line){
			.wait = wait,
			.key = vob_format("%d %s %s", group, location->place->text, label ?: ""),
			.site = site,
			.label = label,
			.thread = &vrt_thread,
		};
		vad_begin_scenarios(line, awaited, device);
	}
	if (line->thread != &vrt_thread)
		vad_refute_line(line);
	if (line->wait != wait)
		keep_only_removal(line);
	else if (line->count)
		vck_log_increment(line->count);
	return line;
}
