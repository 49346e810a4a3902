// SPDX-License-Identifier: MIT
#include "launch.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "observers/common/support.h"

/* As a shell has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127

void launch_parse(struct launch *launch, const struct argp *argp, int argc, char **argv,
		  void *input)
{
	int first;

	argp_err_exit_status = EXIT_USAGE;
	argp_parse(argp, argc, argv, ARGP_IN_ORDER, &first, input);
	if (first >= argc)
		errx(EXIT_USAGE, "no program is named; see '%s --help'", argv[0]);
	*launch = (struct launch){ .program = argv + first };
}

uint64_t launch_number(const struct argp_state *state, const char *text, uint64_t least)
{
	uint64_t number;
	char *end;

	errno = 0;
	number = strtoull(text, &end, 10);
	if (!isdigit((unsigned char)*text) || *end || errno || number < least)
		argp_error(state, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64, text,
			   least, UINT64_MAX);
	return number;
}

void launch_set(const char *variable, const char *value)
{
	if (setenv(variable, value, 1))
		err(EXIT_FAILURE, "cannot set %s", variable);
}

void launch_cannot_run(const char *name, int error)
{
	errx(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", name,
	     strerror(error));
}

void launch_warn_missed(const struct launch *launch, const char *how)
{
	const char *name, *reason;
	json_t *process;
	size_t i;
	int pid;

	json_array_foreach(launch->missed, i, process)
		if (!json_unpack(process, "{si ss ss}", "pid", &pid, "name", &name, "reason",
				 &reason))
			warnx("warning: process %d (%s) went %s: %s", pid, name, how, reason);
}

void launch_hint_unused(void)
{
	if (!strcmp(getenv("VACCEL_AS_CUDA") ?: "", "1"))
		warnx("CUDA mode needs vaccelrt in the program's Python; it may not be installed there");
}

/* The file that posix_spawnp() will run. */
static void protect_program(const char *name)
{
	char *folders = vob_format("%s", strchr(name, '/') ? "" :
					 getenv("PATH")	   ?:
							     "/bin:/usr/bin");
	char *rest = folders;
	bool found = false;

	while (rest && !found) {
		const char *folder = strsep(&rest, ":");
		char *path = vob_format("%s%s%s", folder, *folder ? "/" : "", name);

		found = !access(path, X_OK);
		if (found)
			output_protect(path, "the program");
		free(path);
	}
	free(folders);
}

/* An argument may name a script or data alone, in --OPTION=FILE, or in pytest's FILE::TEST. */
static void protect_argument(const char *argument)
{
	static const char role[] = "a file on the program's command line";
	const char *equals = strchr(argument, '='), *colons = strstr(argument, "::");

	output_protect(argument, role);
	if (equals)
		output_protect(equals + 1, role);
	if (colons) {
		char *file = vob_format("%.*s", (int)(colons - argument), argument);

		output_protect(file, role);
		free(file);
	}
}

void launch_check_outputs(const struct launch *launch, struct output *outputs, size_t count)
{
	const struct output *failed;

	protect_program(launch->program[0]);
	for (char **argument = launch->program + 1; *argument; argument++)
		protect_argument(*argument);
	output_protect("/dev/stdin", "the program's input");
	failed = outputs_check(outputs, count);
	if (failed)
		errx(EXIT_USAGE, "cannot write %s: %s", failed->path, failed->refusal);
}

bool launch_write_outputs(struct output *outputs, size_t count)
{
	const struct output *failed = outputs_write(outputs, count);

	if (failed)
		warnx("cannot write %s: %s", failed->path, failed->refusal);
	return !failed;
}
