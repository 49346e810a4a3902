// SPDX-License-Identifier: MIT
#include "launch.h"

#include <ctype.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "command.h"

/* As a shell has them. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

void launch_parse(struct launch *launch, const struct argp *argp, int argc, char **argv,
		  void *input)
{
	int first;

	argp_err_exit_status = EXIT_USAGE;
	argp_parse(argp, argc, argv, ARGP_IN_ORDER, &first, input);
	if (first >= argc)
		errx(EXIT_USAGE, "no program is named; see '%s --help'", argv[0]);
	launch->program = argv + first;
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

/* The path is absolute, since the program may change its directory. */
static char *create_log(FILE **log)
{
	char *directory = realpath(getenv("TMPDIR") ?: P_tmpdir, NULL), *path;

	if (asprintf(&path, "%s/vaccel-XXXXXX", directory ?: P_tmpdir) < 0)
		err(EXIT_FAILURE, "cannot start");
	free(directory);
	*log = fdopen(mkostemp(path, O_CLOEXEC), "r");
	if (!*log)
		err(EXIT_FAILURE, "cannot create %s", path);
	return path;
}

/*
 * A signal that would end this process ends the program instead, so that what it has
 * logged is still collected. One from the terminal has reached the program already.
 */
static int wait_for(pid_t child, const sigset_t *signals)
{
	siginfo_t info;
	int status;

	while (waitpid(child, &status, WNOHANG) != child)
		if (sigwaitinfo(signals, &info) > 0 && info.si_signo != SIGCHLD &&
		    info.si_code != SI_KERNEL)
			kill(child, info.si_signo);
	return status;
}

void launch_cannot_run(const char *name, int error)
{
	errx(error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN, "cannot run %s: %s", name,
	     strerror(error));
}

void launch_run(struct launch *launch, const char *log_variable)
{
	static const int awaited[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	const char *name = launch->program[0];
	char *path = create_log(&launch->log);
	posix_spawnattr_t attributes;
	sigset_t signals, before;
	int error, status = 0;
	pid_t child;

	launch_set(log_variable, path);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof(awaited) / sizeof(awaited[0]); i++)
		sigaddset(&signals, awaited[i]);
	sigprocmask(SIG_BLOCK, &signals, &before);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, &before);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	error = posix_spawnp(&child, name, NULL, &attributes, launch->program, environ);
	posix_spawnattr_destroy(&attributes);
	if (!error)
		status = wait_for(child, &signals);
	unlink(path);
	free(path);

	if (error)
		launch_cannot_run(name, error);
	if (WIFSIGNALED(status))
		warnx("%s was ended by a signal: %s", name, strsignal(WTERMSIG(status)));
	launch->status = WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) :
					       WEXITSTATUS(status);
}

void launch_warn_unused(const struct launch *launch)
{
	warnx("%s never used a vaccel device", launch->program[0]);
}

void output_try(const char *path)
{
	int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);

	if (fd >= 0) {
		close(fd);
		unlink(path);
	} else if (errno != EEXIST || access(path, W_OK)) {
		err(EXIT_USAGE, "cannot write %s", path);
	}
	fd = open(path, O_DIRECTORY | O_CLOEXEC);
	if (fd >= 0)
		errx(EXIT_USAGE, "cannot write %s: %s", path, strerror(EISDIR));
}

FILE *output_open(const char *path)
{
	FILE *file = fopen(path, "we");

	if (!file)
		err(EXIT_FAILURE, "cannot write %s", path);
	return file;
}

void output_close(FILE *file, const char *path)
{
	if (ferror(file) || fclose(file))
		err(EXIT_FAILURE, "cannot write %s", path);
}
