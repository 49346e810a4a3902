// SPDX-License-Identifier: MIT
#include "check_report.h"

#include <stdlib.h>
#include <string.h>

#include "observers/common/support.h"

#define REPORT_VERSION 1
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/**
 * struct tally - what the log holds
 * @findings: by their cause, in the order of the log.
 * @errors: how many of them are errors.
 * @processes: how many opened a device.
 * @streams: how many they used.
 * @commands: how many they queued.
 * @suppressions: the path of that file, as the log spells it.
 * @unused: its lines that have matched nothing, by their number.
 * @waits: the lines that wait, for check_advice.c.
 * @is_damaged: a line was no JSON.
 */
struct tally {
	json_t *findings;
	json_int_t errors;
	json_int_t processes;
	json_int_t streams;
	json_int_t commands;
	json_t *suppressions;
	json_t *unused;
	json_t *waits;
	bool is_damaged;
};

/* The library has read the file without complaint, so each line with content is a suppression. */
static json_t *list_suppressions(const char *path)
{
	FILE *file = path ? fopen(path, "re") : NULL;
	json_t *lines = json_object();
	char *line = NULL, key[16];
	size_t size = 0;

	for (int number = 1; file && getline(&line, &size, file) > 0; number++) {
		char *text = line;

		if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
			text += strlen(BYTE_ORDER_MARK);
		text += strspn(text, " \t");
		text[strcspn(text, "\r\n")] = '\0';
		snprintf(key, sizeof(key), "%d", number);
		if (*text != '#' && strchr(text, ':'))
			json_object_set_new(lines, key,
					    json_pack("{si so}", "line", number, "text",
						      vob_json_text(text)));
	}
	if (file)
		fclose(file);
	free(line);
	return lines;
}

static void add_entry(struct tally *tally, json_t *entry)
{
	const char *cause = text_at(entry, "cause");
	char key[32];

	if (*cause && !json_object_get(tally->findings, cause)) {
		json_object_set(tally->findings, cause, entry);
		tally->errors += !strcmp(text_at(entry, "severity"), "error");
	} else if (json_object_get(entry, "wait")) {
		advice_add_entry(tally->waits, entry);
	} else if (json_object_get(entry, "commands")) {
		tally->processes++;
		tally->streams += number_at(entry, "streams");
		tally->commands += number_at(entry, "commands");
	} else if (json_equal(json_object_get(entry, "suppressions"), tally->suppressions)) {
		snprintf(key, sizeof(key), "%" JSON_INTEGER_FORMAT, number_at(entry, "line"));
		json_object_del(tally->unused, key);
	}
}

static void read_log(struct tally *tally, FILE *log)
{
	char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, log) > 0) {
		json_t *entry = json_loads(line, 0, NULL);

		if (entry)
			add_entry(tally, entry);
		else
			tally->is_damaged = true;
		json_decref(entry);
	}
	free(line);
}

/* This takes the reference to @object. */
static json_t *values_of(json_t *object)
{
	json_t *values = json_array(), *value;
	const char *key;

	json_object_foreach(object, key, value)
		json_array_append(values, value);
	json_decref(object);
	return values;
}

json_t *report_gather(const struct launch *launch, const char *suppressions, bool advises)
{
	struct tally tally = {
		.findings = json_object(),
		.suppressions = vob_json_text(suppressions),
		.unused = list_suppressions(suppressions),
		.waits = json_object(),
	};
	const char *failure = launch->log_failure;
	json_int_t warnings;
	json_t *advice;

	read_log(&tally, launch->log);
	json_decref(tally.suppressions);
	if (!failure && tally.is_damaged)
		failure = "a line of the log was cut short";
	warnings = (json_int_t)json_object_size(tally.findings) - tally.errors;
	/* What is missing may have shown that a wait is needed. */
	if (failure)
		json_object_clear(tally.waits);
	advice = advises ? advice_list(tally.waits) : NULL;
	json_decref(tally.waits);
	return json_pack("{si si sI sI sI sI sI sO so so so so*}", "version", REPORT_VERSION,
			 "program_status", launch->status, "processes", tally.processes, "streams",
			 tally.streams, "commands", tally.commands, "errors", tally.errors,
			 "warnings", warnings, "unchecked", launch->missed, "incomplete",
			 vob_json_text(failure), "unused_suppressions", values_of(tally.unused),
			 "findings", values_of(tally.findings), "advice", advice);
}
