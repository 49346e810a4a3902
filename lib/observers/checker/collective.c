// SPDX-License-Identifier: MIT
/*
 * Ranks whose collectives disagree. The library finds that with or without the checker, which adds
 * the source lines: each call takes its own to the other ranks, so any rank can make the report.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "observers/common/support.h"
#include "runtime/observer.h"
#include "shadow.h"
#include "table.h"

/* A path that is too long keeps its end. */
static void export_place(struct vrt_source_line *line, const struct vck_place *place)
{
	const char *file = *place->file ? place->file : place->text;
	const size_t length = strlen(file), most = sizeof(line->file) - 1;

	snprintf(line->file, sizeof(line->file), "%s", file + (length > most ? length - most : 0));
	snprintf(line->function, sizeof(line->function), "%s", place->function ?: "");
	line->line = place->line;
}

void vck_locate_for_ranks(struct vrt_call_site *site)
{
	const struct vck_location *location = vck_locate(vck_site_here());

	export_place(&site->place, location->place);
	if (location->user)
		export_place(&site->user, location->user);
}

static const struct vck_place *import_place(const struct vrt_source_line *line)
{
	struct vck_place *place = vob_zalloc(sizeof(*place));

	place->file = vob_format("%.*s", (int)sizeof(line->file), line->file);
	if (*line->function)
		place->function = vob_format("%.*s", (int)sizeof(line->function), line->function);
	place->line = line->line;
	place->text = line->line ? vob_format("%s:%d", place->file, line->line) : place->file;
	return place;
}

/* Another rank's stack has only the lines that came with its call. */
static struct vck_site *import_site(const struct vrt_call_site *site)
{
	static const struct vrt_call_site unchecked = { .place.file = "an unchecked process" };
	static struct vck_table imported;
	struct vck_location *location;
	struct vck_site *known;
	uint64_t key;

	site = site ?: &unchecked;
	key = vob_digest(1, site, sizeof(*site));
	known = vck_table_get(&imported, key);
	if (known)
		return known;
	location = vob_zalloc(sizeof(*location));
	location->stack = vob_resize(NULL, 2, sizeof(struct vck_place *));
	location->place = location->stack[location->depth++] = import_place(&site->place);
	if (!memcmp(&site->user, &site->place, sizeof(site->user)))
		location->user = location->place;
	else if (*site->user.file)
		location->user = location->stack[location->depth++] = import_place(&site->user);
	return vck_table_set(&imported, key, vck_site_at(location));
}

void vck_ranks_disagree(const struct vrt_rank_call *calls, size_t count, bool is_cycle)
{
	struct vck_finding finding = { .kind = is_cycle ? VCK_COLLECTIVE_CYCLE :
							  VCK_COLLECTIVE_MISMATCH };
	char *owners[VRT_MAX_RANK_CALLS];

	static_assert(VRT_MAX_RANK_CALLS <= VCK_MAX_REPORTED, "a finding holds every call");
	for (size_t i = 0; i < count; i++) {
		owners[i] = vob_format("%s of communicator \"%s\"", calls[i].ranks, calls[i].comm);
		finding.accesses[i] = (struct vck_reported_access){
			.action = calls[i].call,
			.stream = owners[i],
			.site = import_site(calls[i].site),
		};
	}
	vck_report(&finding);
	for (size_t i = 0; i < count; i++)
		free(owners[i]);
}
