// SPDX-License-Identifier: MIT
/* vaccel dump: the devcoredumps that faults have left, which are text. */
#include <argp.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "command.h"

#define DUMPS "/sys/bus/platform/devices/vaccel.*/devcoredump/data"

static error_t parse(int key, char *argument, struct argp_state *state)
{
	(void)argument;
	if (key != 'c')
		return ARGP_ERR_UNKNOWN;
	*(bool *)state->input = true;
	return 0;
}

static void print_dump(const char *path, bool clear)
{
	int fd = open(path, clear ? O_RDWR : O_RDONLY);
	char text[4096];
	ssize_t size;

	if (fd < 0)
		err(EXIT_FAILURE, "cannot open %s%s", path,
		    errno == EACCES ? ", which takes root" : "");
	while ((size = read(fd, text, sizeof(text))) > 0)
		fwrite(text, 1, size, stdout);
	if (size < 0)
		err(EXIT_FAILURE, "cannot read %s", path);
	/* A dump that could not be shown is kept. */
	if (fflush(stdout))
		err(EXIT_FAILURE, "cannot write the output");
	if (clear && write(fd, "1", 1) < 0)
		err(EXIT_FAILURE, "cannot clear %s", path);
	close(fd);
}

static int dump_main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "clear", 'c', NULL, 0, "then remove each, to make room for the next fault's", 0 },
		{},
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.doc = "Print the devcoredump that a fault has left on each of the module's devices."
		       "\vTakes root. The status is 1 if there is none.",
	};
	bool clear = false;
	glob_t dumps;

	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&argp, argc, argv, 0, NULL, &clear);
	if (glob(DUMPS, 0, NULL, &dumps))
		errx(EXIT_FAILURE, "no device of vaccel.ko has a dump");
	for (size_t i = 0; i < dumps.gl_pathc; i++) {
		if (i)
			putchar('\n');
		print_dump(dumps.gl_pathv[i], clear);
	}
	globfree(&dumps);
	return EXIT_SUCCESS;
}

COMMAND(dump, dump_main, "print what the driver recorded of a fault");
