// SPDX-License-Identifier: MIT
/* vaccel trace: run a program, and make one timeline of the events that its processes log. */
#include <err.h>
#include <stdlib.h>

#include "command.h"
#include "launch.h"

static error_t parse(int key, char *argument, struct argp_state *state)
{
	if (key != 'o')
		return ARGP_ERR_UNKNOWN;
	*(const char **)state->input = argument;
	return 0;
}

/* The log has an event on each line. A process that was killed may have left half of one. */
static size_t write_timeline(FILE *log, FILE *out)
{
	size_t size = 0, count = 0;
	char *line = NULL;
	ssize_t length;

	fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[", out);
	while ((length = getline(&line, &size, log)) > 0 && line[length - 1] == '\n') {
		fputs(count++ ? ",\n" : "\n", out);
		fwrite(line, 1, length - 1, out);
	}
	fputs("\n]}\n", out);
	free(line);
	return count;
}

static int trace_main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "output", 'o', "FILE", 0, "where the timeline goes", 0 },
		{},
	};
	static const struct argp_child children[] = { { .argp = &cuda_option }, {} };
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.children = children,
		.args_doc = "-o FILE -- PROGRAM [ARGUMENT...]",
		.doc = "Run a program, and write a timeline of its calls, streams and engines."
		       "\vOpen FILE in Perfetto. The exit status is the program's.",
	};
	const char *path = NULL;
	struct launch launch;
	size_t events;
	FILE *out;

	launch_parse(&launch, &argp, argc, argv, (void *)&path);
	if (!path)
		errx(EXIT_USAGE, "name the output with -o FILE");
	output_try(path);
	launch_run(&launch, "VACCEL_TRACE");
	out = output_open(path);
	events = write_timeline(launch.log, out);
	output_close(out, path);
	fclose(launch.log);
	if (events)
		warnx("%zu events in %s", events, path);
	else
		launch_warn_unused(&launch);
	return launch.status;
}

COMMAND(trace, trace_main, "run a program and write a timeline for Perfetto");
