// SPDX-License-Identifier: MIT
/* vaccel trace: run a program, and make one timeline of the events that its processes log. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "launch.h"

#define ALL_CALLS 0x200

/**
 * struct timeline - the content of the output
 * @log: has an event on each line.
 * @count: out: how many there were.
 */
struct timeline {
	FILE *log;
	size_t *count;
};

static error_t parse(int key, char *argument, struct argp_state *state)
{
	if (key == 'o')
		*(const char **)state->input = argument;
	else if (key == ALL_CALLS)
		launch_set("VACCEL_TRACE_ALL_CALLS", "1");
	else
		return ARGP_ERR_UNKNOWN;
	return 0;
}

/* A process that was killed may have left half an event, with another's whole one after it. */
static const char *last_event_in(const char *line)
{
	const char *next;

	while ((next = strstr(line + 1, "{\"ph\":")))
		line = next;
	return line;
}

static bool write_timeline(FILE *out, const void *content)
{
	const struct timeline *timeline = content;
	char *line = NULL;
	size_t size = 0;
	ssize_t length;

	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
	while (!ferror(out) && (length = getline(&line, &size, timeline->log)) > 0 &&
	       line[length - 1] == '\n') {
		line[length - 1] = '\0';
		fputs((*timeline->count)++ ? ",\n" : "\n", out);
		fputs(last_event_in(line), out);
	}
	fputs("\n]}\n", out);
	free(line);
	return !ferror(timeline->log);
}

static bool save(const struct launch *launch, const char *path)
{
	size_t events = 0;
	const struct timeline timeline = { launch->log, &events };
	struct output output = { .path = path, .write = write_timeline, .content = &timeline };

	if (launch->log_failure) {
		warnx("%s was not written, since %s", path, launch->log_failure);
		return false;
	}
	if (!launch_write_outputs(&output, 1))
		return false;
	launch_warn_missed(launch, "untraced");
	if (events) {
		warnx("%zu events in %s", events, path);
	} else {
		warnx("%s never used a vaccel device", launch->program[0]);
		launch_hint_unused();
	}
	return true;
}

static int trace_main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "output", 'o', "FILE", 0, "where the timeline goes", 0 },
		{ "all-calls", ALL_CALLS, NULL, 0, "show get and set calls too", 0 },
		{},
	};
	static const struct argp_child children[] = {
		{ .argp = &cuda_option },
		{ .argp = &wait_option },
		{},
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.children = children,
		.args_doc = "-o FILE -- PROGRAM [ARGUMENT...]",
		.doc = "Run a program, and write a timeline of its calls, streams and engines."
		       "\vOpen FILE in Perfetto. The exit status is 1 if FILE cannot be written, "
		       "and otherwise the program's.",
	};
	const char *path = NULL;
	struct launch launch;
	bool is_saved;

	launch_parse(&launch, &argp, argc, argv, (void *)&path);
	if (!path)
		errx(EXIT_USAGE, "name the output with -o FILE");
	launch_check_outputs(&launch, &(struct output){ .path = path }, 1);
	launch_run(&launch, (const char *[]){ "VACCEL_TRACE", NULL });
	is_saved = save(&launch, path);
	launch_close(&launch);
	return is_saved ? launch.status : EXIT_FAILURE;
}

COMMAND(trace, trace_main, "run a program and write a timeline for Perfetto");
