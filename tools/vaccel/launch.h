/* SPDX-License-Identifier: MIT */
/* What check, inject and trace share: running the user's program with a tool turned on. */
#ifndef VACCEL_TOOL_LAUNCH_H
#define VACCEL_TOOL_LAUNCH_H

#include <argp.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/**
 * struct launch - one run of a program
 * @program: its name and arguments.
 * @status: its exit status, as a shell would give it.
 * @log: what its processes wrote for the tool, to be read and closed.
 */
struct launch {
	char **program;
	int status;
	FILE *log;
};

/* The options that plan a fault, as a child parser; they set VACCEL_INJECT. */
extern const struct argp fault_options;

/* --cuda, as a child parser. */
extern const struct argp cuda_option;

/* Parse a tool's own options, and find the program after them. Exits if there is none. */
void launch_parse(struct launch *launch, const struct argp *argp, int argc, char **argv,
		  void *input);

/* An option's whole number, of at least @least. Exits if it is not one. */
uint64_t launch_number(const struct argp_state *state, const char *text, uint64_t least);

void launch_set(const char *variable, const char *value);

/* Run the program to its end, with @log_variable naming a new file. Exits if it cannot start. */
void launch_run(struct launch *launch, const char *log_variable);

/* Exit as a shell would when starting @name fails with the errno @error. */
void launch_cannot_run(const char *name, int error) __attribute__((noreturn));

/* Say that no process of the program opened a device. */
void launch_warn_unused(const struct launch *launch);

/*
 * An output file is tried before the run, so that no run is wasted, and written
 * after it, so that a program that cannot start costs no earlier result.
 */
void output_try(const char *path);
FILE *output_open(const char *path);
void output_close(FILE *file, const char *path);

#endif
