// SPDX-License-Identifier: MIT
/* Starting the program, and waiting for it and for the processes that it leaves behind. */
#include <dirent.h>
#include <err.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "launch.h"
#include "observers/common/launcher_protocol.h"
#include "observers/common/support.h"

/* As a shell has it. */
#define EXIT_SIGNALLED 128

#define WAIT_KEY 0x400
#define SECOND_MS 1000
#define MAX_WAIT_SECONDS 1000000

/**
 * struct watch - what we wait on
 * @launch: the run.
 * @signals: a signalfd.
 * @listener: the launcher's socket, or -1.
 * @program: the program's process; 0 once it has ended.
 * @wait_status: how it ended.
 * @was_interrupted: a signal has asked us to end.
 * @earlier: our children from before the program, such as that of a shell's >(...).
 */
struct watch {
	struct launch *launch;
	int signals;
	int listener;
	pid_t program;
	int wait_status;
	bool was_interrupted;
	json_t *earlier;
};

static int wait_seconds = 10;

static error_t parse(int key, char *argument, struct argp_state *state)
{
	uint64_t seconds;

	if (key != WAIT_KEY)
		return ARGP_ERR_UNKNOWN;
	seconds = launch_number(state, argument, 0);
	wait_seconds = seconds < MAX_WAIT_SECONDS ? (int)seconds : MAX_WAIT_SECONDS;
	return 0;
}

static const struct argp_option options[] = {
	{ "wait", WAIT_KEY, "SECONDS", 0,
	  "how long to wait for processes that outlive the program (default 10)", 0 },
	{},
};

const struct argp wait_option = { .options = options, .parser = parse };

void launch_note_missed(struct launch *launch, pid_t process, const char *reason)
{
	char *path = vob_format("/proc/%d/comm", process), name[32] = "";
	FILE *file = fopen(path, "re");

	if (file && fgets(name, sizeof(name), file))
		name[strcspn(name, "\n")] = '\0';
	if (file)
		fclose(file);
	free(path);
	json_array_append_new(launch->missed, json_pack("{si so ss}", "pid", process, "name",
							vob_json_text(name), "reason", reason));
}

/* Our children's ids as the keys of an object, but for those that @except has. */
static json_t *list_children(const json_t *except)
{
	json_t *children = json_object();
	const struct dirent *entry;
	siginfo_t info;
	DIR *all;

	if (waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT))
		return children;
	all = opendir("/proc");
	while (all && (entry = readdir(all))) {
		pid_t process = (pid_t)strtol(entry->d_name, NULL, 10);

		if (process && vob_parent_of(process) == getpid() &&
		    !json_object_get(except, entry->d_name))
			json_object_set_new(children, entry->d_name, json_integer(process));
	}
	if (all)
		closedir(all);
	return children;
}

/*
 * A signal that would end this process ends the program instead, so that what it has
 * logged is still collected. One from the terminal has reached the program already.
 */
static void take_signals(struct watch *watch)
{
	struct signalfd_siginfo info;
	pid_t ended;
	int status;

	while (read(watch->signals, &info, sizeof(info)) > 0) {
		if (info.ssi_signo == SIGCHLD)
			continue;
		watch->was_interrupted = true;
		if (watch->program && info.ssi_code != SI_KERNEL)
			kill(watch->program, (int)info.ssi_signo);
	}
	while ((ended = waitpid(-1, &status, WNOHANG)) > 0) {
		if (ended == watch->program) {
			watch->program = 0;
			watch->wait_status = status;
		}
	}
}

static void wait_for_event(struct watch *watch, int limit_ms)
{
	struct pollfd events[] = { { watch->signals, POLLIN, 0 }, { watch->listener, POLLIN, 0 } };

	if (poll(events, 2, limit_ms) > 0 && events[1].revents)
		launch_answer(watch->launch, watch->listener);
	take_signals(watch);
}

static int64_t now_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND_MS + time.tv_nsec / 1000000;
}

/* An orphan may still use a device, or be a daemon that never ends. A signal shortens the wait. */
static void wait_for_orphans(struct watch *watch)
{
	json_t *orphans = list_children(watch->earlier), *orphan;
	int64_t start = now_ms();
	bool has_said = false;
	const char *key;

	while (json_object_size(orphans)) {
		int64_t waited = now_ms() - start;

		if (waited >= (int64_t)wait_seconds * SECOND_MS ||
		    (waited >= SECOND_MS && watch->was_interrupted))
			break;
		if (waited >= SECOND_MS && !has_said) {
			warnx("waiting up to %d seconds for the processes that outlive %s",
			      wait_seconds, watch->launch->program[0]);
			has_said = true;
		}
		wait_for_event(watch, (int)(SECOND_MS - waited % SECOND_MS));
		json_decref(orphans);
		orphans = list_children(watch->earlier);
	}
	json_object_foreach(orphans, key, orphan)
		launch_note_missed(watch->launch, (pid_t)json_integer_value(orphan),
				   "it outlived the program and the --wait after it");
	json_decref(orphans);
}

/* Returns 0 or an errno. The program gets the signal mask that we were started with. */
static int spawn(struct watch *watch, const sigset_t *mask)
{
	char **program = watch->launch->program;
	posix_spawnattr_t attributes;
	int error;

	posix_spawnattr_init(&attributes);
	posix_spawnattr_setsigmask(&attributes, mask);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
	error = posix_spawnp(&watch->program, program[0], NULL, &attributes, program, environ);
	posix_spawnattr_destroy(&attributes);
	return error;
}

/* If standard error is closed, the log must not get its number, and our messages with it. */
static void fill_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	close(fd);
}

/* Returns a signalfd. A closed pipe or `ulimit -f` must not end us before the outputs are written. */
static int block_signals(sigset_t *before)
{
	static const int awaited[] = { SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM };
	sigset_t signals;
	int fd;

	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	for (size_t i = 0; i < sizeof(awaited) / sizeof(awaited[0]); i++)
		sigaddset(&signals, awaited[i]);
	fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
	if (fd < 0)
		err(EXIT_FAILURE, "cannot start");
	sigaddset(&signals, SIGPIPE);
	sigaddset(&signals, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &signals, before);
	return fd;
}

void launch_run(struct launch *launch, const char *const *log_variables)
{
	struct watch watch = { .launch = launch, .earlier = list_children(NULL) };
	sigset_t before;
	int error, status;

	fill_standard_descriptors();
	watch.signals = block_signals(&before);
	launch->missed = json_array();
	launch_create_log(launch);
	for (; *log_variables; log_variables++)
		launch_set(*log_variables, launch->log_path);
	watch.listener = launch_listen();
	prctl(PR_SET_CHILD_SUBREAPER, 1);

	error = spawn(&watch, &before);
	while (!error && watch.program)
		wait_for_event(&watch, -1);
	wait_for_orphans(&watch);
	close(watch.listener);
	close(watch.signals);
	json_decref(watch.earlier);
	launch_finish_log(launch);
	if (error)
		launch_cannot_run(launch->program[0], error);

	status = watch.wait_status;
	if (WIFSIGNALED(status))
		warnx("%s was ended by a signal: %s", launch->program[0],
		      strsignal(WTERMSIG(status)));
	launch->status = WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) :
					       WEXITSTATUS(status);
	/* Ctrl-C must work again, since an output may be a pipe that nobody reads. */
	sigaddset(&before, SIGPIPE);
	sigaddset(&before, SIGXFSZ);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

void launch_close(struct launch *launch)
{
	fclose(launch->log);
	free(launch->log_path);
	free(launch->log_folder);
	free(launch->log_failure);
	json_decref(launch->missed);
}
