// SPDX-License-Identifier: MIT
/*
 * A process may end with no warning, so it keeps the log of `vaccel check` up to date. A line's
 * first entry lists its choices, and has a count that grows in place. Later entries refute a
 * choice, or add a stream to it. tools/vaccel/check_advice.c reads them.
 */
#include <stdlib.h>

#include "advisor.h"
#include "observers/checker/check_log.h"
#include "observers/checker/front_end.h"
#include "observers/checker/report.h"
#include "observers/common/support.h"

/**
 * struct wait_words - how advice speaks of one kind of wait
 * @name: in the JSON.
 * @subject: in the text.
 * @property: has the front end's way to do without it; 0 for a call that only waits.
 * @otherwise: if the front end has none.
 */
static const struct wait_words {
	const char *name;
	const char *subject;
	enum vaccel_check_property property;
	const char *otherwise;
} waits[] = {
	[VAD_STREAM_WAIT] = { "stream-wait", "a stream's wait" },
	[VAD_SYNCHRONIZE] = { "synchronize", "the host's wait" },
	[VAD_DEVICE_SYNCHRONIZE] = { "device-synchronize", "a device-wide synchronize" },
	[VAD_VALUE] = { "value", "the host waits for a value", VACCEL_CHECK_AVOID_VALUE,
			"keep the value on the device, and read it less often" },
	[VAD_DOWNLOAD] = { "download", "the host waits for a copy from the device",
			   VACCEL_CHECK_AVOID_DOWNLOAD,
			   "queue a copy to pinned memory, and wait for it only before reading that" },
	[VAD_UPLOAD] = { "upload", "the host waits for a copy to the device",
			 VACCEL_CHECK_AVOID_UPLOAD, "queue the copy, and do not wait for it" },
	[VAD_SHAPE] = { "shape", "the host waits for a shape that depends on data",
			VACCEL_CHECK_AVOID_SHAPE, "use a mask and a fixed shape" },
};

static const struct {
	const char *name;
	const char *verdict;
} changes[] = {
	[VAD_REMOVE] = { "remove", "ordered nothing that was needed" },
	[VAD_STREAMS_WAIT] = { "streams-wait", "was needed only by other streams" },
	[VAD_ONE_STREAM] = { "one-stream", "was needed for one stream only" },
	[VAD_EARLIER_EVENT] = { "earlier-event", "waited for more work than was needed" },
};

bool vad_is_suppressed(const struct vad_line *line)
{
	const struct vck_reported_access wait = { "wait", line->label, .site = line->site };

	return vck_is_suppressed(&(struct vck_finding){ VCK_NEEDLESS_WAIT, .accesses = { wait } });
}

/* The calls for @property in the line's front end; NULL if it has none. */
static const char *calls_of(const struct vad_line *line, enum vaccel_check_property property)
{
	const char *front_end = vck_locate(line->site)->front_end;

	if (front_end)
		return vck_property_of(front_end, property);
	switch (property) {
	case VACCEL_CHECK_STREAM_WAIT:
		return "vaccel_stream_wait_stream() or vaccel_stream_wait_event()";
	case VACCEL_CHECK_HOST_WAIT:
		return "vaccel_stream_synchronize()";
	case VACCEL_CHECK_STREAM_WAIT_EVENT:
		return "vaccel_event_record() and vaccel_stream_wait_event()";
	case VACCEL_CHECK_HOST_WAIT_EVENT:
		return "vaccel_event_record() and vaccel_event_synchronize()";
	case VACCEL_CHECK_AVOID_DOWNLOAD:
		return "use vaccel_copy_async() to VACCEL_MEMORY_HOST memory, "
		       "and vaccel_event_synchronize() only before reading that";
	default:
		return NULL;
	}
}

/* Takes over @action. */
static char *with_calls(char *action, const char *calls)
{
	char *text = vob_format("%s%s%s", action, calls ? ", with " : "", calls ?: "");

	free(action);
	return text;
}

static char *weaker_wait(const struct vad_scenario *scenario)
{
	const struct vad_line *line = scenario->line;
	const bool on_stream = line->wait == VAD_STREAM_WAIT;

	switch (scenario->change) {
	case VAD_STREAMS_WAIT:
		return with_calls(vob_format("let those streams wait here in place of the host"),
				  calls_of(line, VACCEL_CHECK_STREAM_WAIT));
	case VAD_ONE_STREAM:
		return with_calls(vob_format("wait only for %s", scenario->track->name),
				  calls_of(line, VACCEL_CHECK_HOST_WAIT));
	case VAD_EARLIER_EVENT:
		return with_calls(
			vob_format("wait here only for an event that is recorded after %s",
				   scenario->mark->place->text),
			calls_of(line, on_stream ? VACCEL_CHECK_STREAM_WAIT_EVENT :
						   VACCEL_CHECK_HOST_WAIT_EVENT));
	default:
		return vob_format("remove it%s",
				  on_stream ? "" : ", unless the host's clock times the work");
	}
}

static char *fix_of(const struct vad_scenario *scenario)
{
	const struct wait_words *words = &waits[scenario->line->wait];
	char *wait = weaker_wait(scenario), *fix;
	const bool needs_wait = scenario->change != VAD_REMOVE;

	if (!words->property)
		return wait;
	fix = vob_format("%s%s%s", calls_of(scenario->line, words->property) ?: words->otherwise,
			 needs_wait ? "; it also orders other work, so " : "",
			 needs_wait ? wait : "");
	free(wait);
	return fix;
}

/* Takes over @text. */
static json_t *as_json(char *text)
{
	json_t *json = vob_json_text(text);

	free(text);
	return json;
}

/* A choice has the same name in every process. */
static json_t *name_of(const struct vad_scenario *scenario)
{
	const char *detail = scenario->mark ? scenario->mark->place->text : "";

	return as_json(vob_format("%s %s", changes[scenario->change].name,
				  scenario->track ? scenario->track->name : detail));
}

static json_t *describe(const struct vad_scenario *scenario)
{
	const struct wait_words *words = &waits[scenario->line->wait];
	const struct vck_place *after = scenario->mark ? scenario->mark->place : NULL;

	return json_pack("{ss so so s[] so so}", "change", changes[scenario->change].name,
			 "summary",
			 as_json(words->property ? vob_format("%s", words->subject) :
						   vob_format("%s %s", words->subject,
							      changes[scenario->change].verdict)),
			 "fix", as_json(fix_of(scenario)), "waiting", "awaited",
			 scenario->track ? json_pack("[s]", scenario->track->name) : json_array(),
			 "after", after ? vck_with_place(json_object(), after) : json_null());
}

void vad_log_line(struct vad_line *line, struct vad_scenario *const *scenarios, size_t count)
{
	json_t *choices = json_object(), *about;

	for (size_t i = 0; i < count; i++) {
		json_t *name = name_of(scenarios[i]);

		json_object_set_new(choices, json_string_value(name), describe(scenarios[i]));
		json_decref(name);
	}
	about = json_pack("{ss so}", "kind", waits[line->wait].name, "operator",
			  vob_json_text(line->label));
	line->count = vck_log_counter(json_pack("{so so so so}", "wait", vob_json_text(line->key),
						"about", vck_with_site(about, line->site), "where",
						as_json(vck_site_text(line->site)), "choices",
						choices));
}

void vad_log_refuted(const struct vad_scenario *scenario)
{
	vck_log_run_entry(json_pack("{so so}", "wait", vob_json_text(scenario->line->key),
				    "refuted", name_of(scenario)));
}

void vad_log_stream(const struct vad_scenario *scenario, const char *list, const char *name)
{
	vck_log_run_entry(json_pack("{so so ss ss}", "wait", vob_json_text(scenario->line->key),
				    "choice", name_of(scenario), "list", list, "stream", name));
}
