// SPDX-License-Identifier: MIT
/* vaccel check: run a program under the checker, and gather what its processes found. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <vaccel/check.h>

#include "check_report.h"
#include "command.h"

enum key {
	JSON = 0x200,
	SARIF,
	SUPPRESS,
	SHUFFLE,
	STACKS,
	ADVISE
};

/* Where each form of the report goes, or NULL. */
struct report_paths {
	const char *json;
	const char *sarif;
};

/* Make the path absolute and load it now, so that a typo is found before the program runs. */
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
	struct report_paths *paths = state->input;
	char seed[32];

	switch (key) {
	case JSON:
		paths->json = argument;
		return 0;
	case SARIF:
		paths->sarif = argument;
		return 0;
	case STACKS:
		launch_set("VACCEL_CHECK_STACKS", "1");
		return 0;
	case ADVISE:
		launch_set("VACCEL_CHECK_ADVISE", "1");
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

static bool write_json(FILE *file, const void *json)
{
	return !json_dumpf(json, file, JSON_INDENT(2)) && fputc('\n', file) != EOF;
}

/* Returns how many of the two @outputs are wanted. Their content may be NULL until the run is over. */
static size_t list_outputs(struct output *outputs, const struct report_paths *paths,
			   const json_t *report, const json_t *sarif)
{
	size_t count = 0;

	if (paths->json)
		outputs[count++] = (struct output){ paths->json, write_json, report, NULL };
	if (paths->sarif)
		outputs[count++] = (struct output){ paths->sarif, write_json, sarif, NULL };
	return count;
}

/* The arguments for "%lld word%s". */
#define COUNTED(report, key, ending) \
	number_at(report, key), number_at(report, key) == 1 ? "" : (ending)

static void print_advice(const json_t *report)
{
	const json_t *list = json_object_get(report, "advice"), *advice;
	size_t i;

	json_array_foreach(list, i, advice)
		fputs(text_at(advice, "text"), stderr);
	if (json_is_array(list) && number_at(report, "commands"))
		warnx("%zu piece%s of advice on waits", i, i == 1 ? "" : "s");
}

static void print_summary(const struct launch *launch, const json_t *report,
			  const char *suppressions)
{
	bool has_work = number_at(report, "commands");
	const json_t *unused;
	size_t i;

	json_array_foreach(json_object_get(report, "unused_suppressions"), i, unused)
		warnx("%s:%lld: this suppression matched nothing: %s", suppressions,
		      number_at(unused, "line"), text_at(unused, "text"));
	launch_warn_missed(launch, "unchecked");
	warnx("saw %lld process%s, %lld stream%s and %lld command%s",
	      COUNTED(report, "processes", "es"), COUNTED(report, "streams", "s"),
	      COUNTED(report, "commands", "s"));
	if (*text_at(report, "incomplete")) {
		warnx("findings may be missing, since %s", text_at(report, "incomplete"));
	} else if (!has_work) {
		warnx("warning: there was no device work to check: %s %s", launch->program[0],
		      number_at(report, "processes") ? "queued no command" :
						       "never used a vaccel device");
		launch_hint_unused();
	}
	if (has_work || json_array_size(json_object_get(report, "findings")))
		warnx("%lld error%s, %lld warning%s", COUNTED(report, "errors", "s"),
		      COUNTED(report, "warnings", "s"));
}

static int check_program(struct launch *launch, const struct report_paths *paths)
{
	const char *suppressions = getenv("VACCEL_CHECK_SUPPRESS");
	const char *advise = getenv("VACCEL_CHECK_ADVISE") ?: "";
	struct output outputs[2];
	json_t *report, *sarif;
	bool has_failed;

	if (suppressions)
		output_protect(suppressions, "the suppression file");
	launch_check_outputs(launch, outputs, list_outputs(outputs, paths, NULL, NULL));
	launch_set("VACCEL_CHECK", "1");
	launch_run(launch, (const char *[]){ "VACCEL_CHECK_RUN_LOG", "VACCEL_CHECK_LOG", NULL });
	report = report_gather(launch, suppressions, *advise && strcmp(advise, "0") != 0);
	sarif = paths->sarif ? report_as_sarif(report) : NULL;
	has_failed = !launch_write_outputs(outputs, list_outputs(outputs, paths, report, sarif)) ||
		     number_at(report, "errors") || *text_at(report, "incomplete");
	print_advice(report);
	print_summary(launch, report, suppressions);
	json_decref(sarif);
	json_decref(report);
	launch_close(launch);
	return has_failed ? EXIT_FAILURE : launch->status;
}

static int check_main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "advise", ADVISE, NULL, 0, "also list the waits that a weaker call could replace",
		  0 },
		{ "json", JSON, "FILE", 0, "write the findings to FILE", 0 },
		{ "sarif", SARIF, "FILE", 0, "the same in SARIF, for GitHub code scanning", 0 },
		{ "stacks", STACKS, NULL, 0, "print the whole stack of each access", 0 },
		{ "suppress", SUPPRESS, "FILE", 0,
		  "leave out known findings: lines of KIND:PATTERN", 0 },
		{ "shuffle", SHUFFLE, "SEED", 0, "run a legal but hostile schedule", 0 },
		{},
	};
	static const struct argp_child children[] = {
		{ .argp = &cuda_option },
		{ .argp = &wait_option },
		{ &fault_options, 0, "Faults:", 0 },
		{},
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.children = children,
		.args_doc = "-- PROGRAM [ARGUMENT...]",
		.doc = "Run a program, and report its races whatever timing the run has."
		       "\vThe exit status is 1 if an error is found, and otherwise the program's. "
		       "Advice does not change it. Each piece of advice is safe by itself: "
		       "run again after following one.",
	};
	struct report_paths paths = { 0 };
	struct launch launch;

	launch_parse(&launch, &argp, argc, argv, &paths);
	return check_program(&launch, &paths);
}

COMMAND(check, check_main, "run a program and report its races");
