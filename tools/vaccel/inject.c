// SPDX-License-Identifier: MIT
/* vaccel inject: run a program with a fault planned in one of its contexts. */
#include <err.h>
#include <inttypes.h>
#include <stdlib.h>

#include "command.h"
#include "launch.h"

enum key {
	FAIL_ALLOC = 0x100,
	FAIL_COMMAND,
	HANG,
	LOSE_INTERRUPT,
	UNPLUG,
	CONTEXT
};

/* In the order of the keys. VACCEL_INJECT has the same words. */
static const struct argp_option options[] = {
	{ "fail-alloc", FAIL_ALLOC, "N", 0, "the Nth allocation fails", 0 },
	{ "fail-command", FAIL_COMMAND, "N", 0, "the Nth copy, fill or operator faults", 0 },
	{ "hang", HANG, "N", 0, "it hangs, and its stream is reset", 0 },
	{ "lose-interrupt", LOSE_INTERRUPT, "N", 0, "it runs, but its interrupt is lost", 0 },
	{ "unplug", UNPLUG, "N", 0, "the device disappears at it", 0 },
	{ "context", CONTEXT, "N", 0, "count in the Nth context that a process makes (default 1)",
	  0 },
	{},
};

static void set_plan(const struct argp_state *state, const uint64_t *counts)
{
	unsigned int command_faults = 0;
	char plan[256] = "", *end = plan;

	for (int key = FAIL_ALLOC; key <= CONTEXT; key++) {
		if (!counts[key - FAIL_ALLOC])
			continue;
		command_faults += key != FAIL_ALLOC && key != CONTEXT;
		if (key == CONTEXT && end == plan)
			argp_error(state, "--context needs a fault");
		end += snprintf(end, plan + sizeof(plan) - end, "%s%s=%" PRIu64,
				end == plan ? "" : ",", options[key - FAIL_ALLOC].name,
				counts[key - FAIL_ALLOC]);
	}
	if (command_faults > 1)
		argp_error(state, "a context takes only one of --fail-command, --hang, "
				  "--lose-interrupt and --unplug");
	if (*plan)
		launch_set("VACCEL_INJECT", plan);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
	static uint64_t counts[CONTEXT - FAIL_ALLOC + 1];

	if (key >= FAIL_ALLOC && key <= CONTEXT)
		counts[key - FAIL_ALLOC] = launch_number(state, argument, 1);
	else if (key == ARGP_KEY_SUCCESS)
		set_plan(state, counts);
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

const struct argp fault_options = { .options = options, .parser = parse };

static int inject_main(int argc, char **argv)
{
	static const struct argp_child children[] = {
		{ .argp = &fault_options },
		{ .argp = &cuda_option },
		{ .argp = &wait_option },
		{},
	};
	static const struct argp argp = {
		.children = children,
		.args_doc = "-- PROGRAM [ARGUMENT...]",
		.doc = "Run a program with a fault planned in one of its contexts."
		       "\vNeeds no privilege, and harms no other context. The exit status is the "
		       "program's.",
	};
	struct launch launch;

	launch_parse(&launch, &argp, argc, argv, NULL);
	if (!getenv("VACCEL_INJECT"))
		errx(EXIT_USAGE, "no fault is named; see '%s --help'", argv[0]);
	launch_run(&launch, (const char *[]){ "VACCEL_INJECT_LOG", NULL });
	if (launch.log_failure)
		warnx("%s", launch.log_failure);
	else if (fgetc(launch.log) == EOF)
		warnx("no fault was planned: %s never made that context", launch.program[0]);
	launch_warn_missed(&launch, "unwatched");
	launch_close(&launch);
	return launch.status;
}

COMMAND(inject, inject_main, "run a program with an allocation, a command or the device failing");
