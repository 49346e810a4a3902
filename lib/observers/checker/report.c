// SPDX-License-Identifier: MIT
#include "report.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <vaccel/check.h>

#include "check_log.h"
#include "observers/common/support.h"
#include "runtime/core.h"

static bool prints_stacks;
static void *causes;
static unsigned int errors;
/* The process's place in the first of its largest communicators. */
static int own_rank, most_ranks = 1;

void vck_report_start(void)
{
	const char *suppressions = vob_setting("VACCEL_CHECK_SUPPRESS");
	const char *stacks = vob_setting("VACCEL_CHECK_STACKS");

	prints_stacks = stacks && strcmp(stacks, "0") != 0;
	vck_find_logs();
	if (suppressions && vaccel_check_suppress(suppressions))
		vob_fatal("%s", vaccel_last_error());
}

void vck_note_rank(int rank, int ranks)
{
	if (ranks > most_ranks) {
		own_rank = rank;
		most_ranks = ranks;
	}
}

static bool is_error(const struct vck_finding *finding)
{
	return finding->kind < VCK_UNRECORDED_EVENT && !finding->is_potential;
}

static size_t access_count(const struct vck_finding *finding)
{
	size_t count = 0;

	while (count < VCK_MAX_REPORTED && finding->accesses[count].action)
		count++;
	return count;
}

/* The user's line, if that is not the one reported. */
static const struct vck_place *caller_of(const struct vck_location *location)
{
	return location->user != location->place ? location->user : NULL;
}

/* The lines that a report gives for a location, as one text. */
static char *lines_of(const struct vck_location *location)
{
	const struct vck_place *caller = caller_of(location);
	char *forward = location->forward ? lines_of(location->forward) : NULL;
	char *replay = location->replay ? lines_of(location->replay) : NULL;
	char *lines = vob_format("%s%s%s%s%s%s%s", location->place->text, caller ? " from " : "",
				 caller ? caller->text : "", forward ? " for " : "", forward ?: "",
				 replay ? " in " : "", replay ?: "");

	free(forward);
	free(replay);
	return lines;
}

/* Findings of one kind between the same lines have one cause, in either order. */
static char *cause_between(const struct vck_finding *finding, size_t other_access)
{
	char *a = lines_of(vck_locate(finding->accesses[0].site));
	char *b = lines_of(vck_locate(finding->accesses[other_access].site));
	bool in_order = strcmp(a, b) < 0;
	char *cause = vob_format("%s %s %s", vck_kind_name(finding->kind), in_order ? a : b,
				 in_order ? b : a);

	free(a);
	free(b);
	return cause;
}

/* The cause of a potential reuse is the access and the free, whichever write came next. */
static char *potential_cause_of(const struct vck_finding *finding)
{
	char *between = cause_between(finding, 1), *cause = vob_format("potential %s", between);

	free(between);
	return cause;
}

static char *cause_of(const struct vck_finding *finding)
{
	if (finding->is_potential)
		return potential_cause_of(finding);
	return cause_between(finding, access_count(finding) - 1);
}

static int compare_causes(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* Takes over the text. Returns false, having freed it, if the cause was known. */
static bool add_cause(char *cause)
{
	char **kept = tsearch(cause, &causes, compare_causes);

	if (!kept)
		vob_fatal("out of host memory");
	if (*kept == cause)
		return true;
	free(cause);
	return false;
}

unsigned int vck_report_reset(void)
{
	unsigned int count = errors;

	tdestroy(causes, free);
	causes = NULL;
	errors = 0;
	return count;
}

/* Memory that was handed out again may have been used from before its present start. */
static json_int_t offset_in(const struct vck_memory *memory, uint64_t addr)
{
	return (json_int_t)(addr - memory->addr);
}

static void print_place(FILE *out, const char *preposition, const struct vck_place *place)
{
	fprintf(out, "      %s %s", preposition, place->text);
	if (place->function)
		fprintf(out, " in %s", place->function);
	fputc('\n', out);
}

static void print_location(FILE *out, const char *preposition, const struct vck_location *location)
{
	print_place(out, location->replay ? "captured at" : preposition, location->place);
	if (caller_of(location))
		print_place(out, "called from", caller_of(location));
	for (size_t i = 0; prints_stacks && i < location->depth; i++) {
		char number[32];

		snprintf(number, sizeof(number), "  #%zu", i);
		print_place(out, number, location->stack[i]);
	}
	if (location->forward)
		print_location(out, "for the gradient of", location->forward);
	if (location->replay)
		print_location(out, "replayed at", location->replay);
}

static FILE *open_text(char **text, size_t *size)
{
	FILE *out = open_memstream(text, size);

	if (!out)
		vob_fatal("out of host memory");
	return out;
}

char *vck_site_text(struct vck_site *site)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_text(&text, &size);

	print_location(out, "at", vck_locate(site));
	fclose(out);
	return text;
}

static char *as_text(const struct vck_finding *finding, const char *advice)
{
	const struct vck_memory *memory = &finding->memory;
	char *text = NULL;
	size_t size;
	FILE *out = open_text(&text, &size);

	fprintf(out, "vaccel check: %s%s: %s\n",
		is_error(finding) ? "" : "warning: ", vck_kind_name(finding->kind),
		vck_summary(finding));
	for (size_t i = 0; i < access_count(finding); i++) {
		const struct vck_reported_access *reported = &finding->accesses[i];

		fprintf(out, "  %s", reported->action);
		if (reported->end)
			fprintf(out, " of byte%s %lld",
				reported->end - reported->begin > 1 ? "s" : "",
				offset_in(memory, reported->begin));
		if (reported->end - reported->begin > 1)
			fprintf(out, "-%lld", offset_in(memory, reported->end - 1));
		if (reported->what)
			fprintf(out, " by %s", reported->what);
		fprintf(out, " on %s\n", reported->stream ?: "the host");
		print_location(out, strcmp(reported->action, VCK_EARLIER_WRITE) ? "at" : "before",
			       vck_locate(reported->site));
	}
	if (memory->site) {
		fprintf(out, "  in %" PRIu64 " bytes of %s memory, allocated\n", memory->size,
			memory->kind);
		print_location(out, "at", vck_locate(memory->site));
	}
	if (most_ranks > 1)
		fprintf(out, "  found by rank %d of %d\n", own_rank, most_ranks);
	fprintf(out, "  fix: %s\n", advice);
	fclose(out);
	return text;
}

json_t *vck_with_place(json_t *object, const struct vck_place *place)
{
	json_object_set_new(object, "file", vob_json_text(place->file));
	json_object_set_new(object, "line", json_integer(place->line));
	json_object_set_new(object, "function", vob_json_text(place->function));
	return object;
}

static json_t *with_location(json_t *object, const struct vck_location *location)
{
	json_t *stack = json_array();

	vck_with_place(object, location->place);
	json_object_set_new(object, "user",
			    location->user ? vck_with_place(json_object(), location->user) :
					     json_null());
	for (size_t i = 0; i < location->depth; i++)
		json_array_append_new(stack, vck_with_place(json_object(), location->stack[i]));
	json_object_set_new(object, "stack", stack);
	return object;
}

json_t *vck_with_site(json_t *object, struct vck_site *site)
{
	static const struct vck_place no_place;
	static const struct vck_location nowhere = { .place = &no_place };
	const struct vck_location *location = site ? vck_locate(site) : &nowhere;

	with_location(object, location);
	json_object_set_new(object, "forward",
			    location->forward ? with_location(json_object(), location->forward) :
						json_null());
	if (location->replay)
		json_object_set_new(object, "replay",
				    with_location(json_object(), location->replay));
	return object;
}

static json_t *as_json(const struct vck_finding *finding, const char *cause, const char *advice,
		       const char *text)
{
	const struct vck_memory *memory = &finding->memory;
	json_t *accesses = json_array(), *allocation = json_null();

	for (size_t i = 0; i < access_count(finding); i++) {
		const struct vck_reported_access *reported = &finding->accesses[i];
		json_t *access = json_pack("{ss so ss sI sI}", "action", reported->action,
					   "operator", vob_json_text(reported->what), "stream",
					   reported->stream ?: "host", "offset",
					   reported->end ? offset_in(memory, reported->begin) : 0,
					   "bytes", (json_int_t)(reported->end - reported->begin));

		json_array_append_new(accesses, vck_with_site(access, reported->site));
	}
	if (memory->size)
		allocation = vck_with_site(json_pack("{ss sI}", "kind", memory->kind, "bytes",
						     (json_int_t)memory->size),
					   memory->site);
	return json_pack("{ss ss ss so so ss so si so}", "kind", vck_kind_name(finding->kind),
			 "severity", is_error(finding) ? "error" : "warning", "summary",
			 vck_summary(finding), "accesses", accesses, "memory", allocation, "fix",
			 advice, "cause", vob_json_text(cause), "pid", getpid(), "text",
			 vob_json_text(text));
}

bool vck_report(const struct vck_finding *finding)
{
	char *cause, *advice, *text;

	if (vck_is_suppressed(finding))
		return false;
	cause = cause_of(finding);
	if (!add_cause(cause))
		return true;
	/* After the error, a warning of the same free would say nothing new. */
	if (finding->kind == VCK_REUSED_IN_USE && !finding->is_potential)
		add_cause(potential_cause_of(finding));
	errors += is_error(finding);
	advice = vck_advice(finding);
	text = as_text(finding, advice);
	/* The log comes first, since a pipe that nobody empties blocks the process. */
	vck_log_entry(as_json(finding, cause, advice, text));
	vob_print("%s", text);
	free(text);
	free(advice);
	return true;
}
