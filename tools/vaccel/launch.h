/* SPDX-License-Identifier: MIT */
/* What check, inject and trace share: running the user's program with a tool turned on. */
#ifndef VACCEL_TOOL_LAUNCH_H
#define VACCEL_TOOL_LAUNCH_H

#include <argp.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "output.h"

/**
 * struct launch - one run of a program
 * @program: its name and arguments.
 * @status: its exit status, as a shell would give it.
 * @log: the lines that its processes wrote for the tool.
 * @log_path: where they find that file.
 * @log_folder: made for it; NULL if the log is in memory.
 * @log_failure: why some lines are missing from the log, or NULL.
 * @missed: the processes that the tool could not follow, each with "pid", "name" and "reason".
 */
struct launch {
	char **program;
	int status;
	FILE *log;
	char *log_path;
	char *log_folder;
	char *log_failure;
	json_t *missed;
};

/* The options that plan a fault, as a child parser; they set VACCEL_INJECT. */
extern const struct argp fault_options;

/* --cuda and --wait, as child parsers. */
extern const struct argp cuda_option, wait_option;

/* Parse a tool's own options, and find the program after them. Exits if there is none. */
void launch_parse(struct launch *launch, const struct argp *argp, int argc, char **argv,
		  void *input);

/* An option's whole number, of at least @least. Exits if it is not one. */
uint64_t launch_number(const struct argp_state *state, const char *text, uint64_t least);

void launch_set(const char *variable, const char *value);

/* Exits if an output cannot be written, or is the program or a file on its command line. */
void launch_check_outputs(const struct launch *launch, struct output *outputs, size_t count);

/* Says why, and returns false, if the outputs cannot be written. */
bool launch_write_outputs(struct output *outputs, size_t count);

/*
 * Run the program to its end, with each of @log_variables, which end with NULL, naming the log.
 * Exits if it cannot start. launch_close() frees what this leaves in @launch.
 */
void launch_run(struct launch *launch, const char *const *log_variables);
void launch_close(struct launch *launch);

/* Exit as a shell would when starting @name fails with the errno @error. */
void launch_cannot_run(const char *name, int error) __attribute__((noreturn));

/* Say that each missed process went @how, such as "unchecked". */
void launch_warn_missed(const struct launch *launch, const char *how);

/* After a run with no device work, name the likely cause if there is one. */
void launch_hint_unused(void);

/* launch_log.c: make the log, or exit; then remove its name, and skip to its first entry. */
void launch_create_log(struct launch *launch);
void launch_finish_log(struct launch *launch);

/* launch_socket.c: see launcher_protocol.h. Listening returns a descriptor, or -1. */
int launch_listen(void);
void launch_answer(struct launch *launch, int listener);

/* Add to @launch->missed. */
void launch_note_missed(struct launch *launch, pid_t process, const char *reason);

#endif
