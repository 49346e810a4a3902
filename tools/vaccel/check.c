// SPDX-License-Identifier: MIT
/* vaccel check: run a program under the checker, and gather what its processes found. */
#include <err.h>
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>
#include <vaccel/check.h>

#include "command.h"
#include "launch.h"

#define REPORT_VERSION 1

enum key {
	JSON = 0x200,
	SUPPRESS,
	SHUFFLE
};

/**
 * struct tally - what the log holds
 * @findings: by their cause, in the order of the log.
 * @errors: how many of them are errors.
 * @processes: how many opened a device.
 */
struct tally {
	json_t *findings;
	size_t errors;
	size_t processes;
};

/* The program may change its directory, and must not run for long before a typo is found. */
static void set_suppressions(const char *argument)
{
	char *path = realpath(argument, NULL);

	if (!path)
		err(EXIT_USAGE, "cannot read %s", argument);
	if (vaccel_check_suppress(path))
		errx(EXIT_USAGE, "%s", vaccel_last_error());
	launch_set("VACCEL_CHECK_SUPPRESS", path);
	free(path);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
	static bool has_suppressions;
	const char **json_path = state->input;
	char seed[32];

	switch (key) {
	case JSON:
		*json_path = argument;
		return 0;
	case SUPPRESS:
		if (has_suppressions)
			argp_error(state, "--suppress takes one file; join them");
		has_suppressions = true;
		set_suppressions(argument);
		return 0;
	case SHUFFLE:
		snprintf(seed, sizeof(seed), "%" PRIu64, launch_number(state, argument, 0));
		launch_set("VACCEL_SHUFFLE", seed);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static bool is_error(const json_t *finding)
{
	return !strcmp(json_string_value(json_object_get(finding, "severity")) ?: "", "error");
}

static struct tally read_log(FILE *log)
{
	struct tally tally = { .findings = json_object() };
	char *line = NULL;
	size_t size = 0;

	while (getline(&line, &size, log) > 0) {
		json_t *entry = json_loads(line, 0, NULL);
		const char *cause = json_string_value(json_object_get(entry, "cause"));

		if (!entry) {
			warnx("a finding was cut short in the log");
			tally.errors++;
		} else if (!cause) {
			tally.processes++;
		} else if (!json_object_get(tally.findings, cause)) {
			json_object_set(tally.findings, cause, entry);
			tally.errors += is_error(entry);
		}
		json_decref(entry);
	}
	free(line);
	return tally;
}

static void write_json(const char *path, const struct tally *tally, size_t warnings, int status)
{
	json_t *findings = json_array(), *finding, *report;
	FILE *file = output_open(path);
	const char *cause;

	json_object_foreach(tally->findings, cause, finding)
		json_array_append(findings, finding);
	report = json_pack("{si si sI sI sI so}", "version", REPORT_VERSION, "program_status",
			   status, "processes", (json_int_t)tally->processes, "errors",
			   (json_int_t)tally->errors, "warnings", (json_int_t)warnings, "findings",
			   findings);
	json_dumpf(report, file, JSON_INDENT(2));
	fputc('\n', file);
	output_close(file, path);
	json_decref(report);
}

static size_t count_warnings(const struct tally *tally)
{
	const char *cause;
	size_t count = 0;
	json_t *finding;

	json_object_foreach(tally->findings, cause, finding)
		count += !is_error(finding);
	return count;
}

static int check_main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "json", JSON, "FILE", 0, "write the findings to FILE", 0 },
		{ "suppress", SUPPRESS, "FILE", 0,
		  "leave out known findings: lines of KIND:PATTERN", 0 },
		{ "shuffle", SHUFFLE, "SEED", 0, "run a legal but hostile schedule", 0 },
		{},
	};
	static const struct argp_child children[] = {
		{ .argp = &cuda_option },
		{ &fault_options, 0, "Faults:", 0 },
		{},
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.children = children,
		.args_doc = "-- PROGRAM [ARGUMENT...]",
		.doc = "Run a program, and report its races whatever timing the run has."
		       "\vThe exit status is 1 if an error is found, and otherwise the program's.",
	};
	const char *json_path = NULL;
	struct launch launch;
	struct tally tally;
	size_t warnings;

	launch_parse(&launch, &argp, argc, argv, (void *)&json_path);
	if (json_path)
		output_try(json_path);
	launch_set("VACCEL_CHECK", "1");
	launch_run(&launch, "VACCEL_CHECK_LOG");
	tally = read_log(launch.log);
	fclose(launch.log);

	warnings = count_warnings(&tally);
	if (tally.processes)
		warnx("%zu error%s, %zu warning%s", tally.errors, tally.errors == 1 ? "" : "s",
		      warnings, warnings == 1 ? "" : "s");
	else
		launch_warn_unused(&launch);
	if (json_path)
		write_json(json_path, &tally, warnings, launch.status);
	json_decref(tally.findings);
	return tally.errors ? EXIT_FAILURE : launch.status;
}

COMMAND(check, check_main, "run a program and report its races");
