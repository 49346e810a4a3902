/* SPDX-License-Identifier: MIT */
/*
 * The vaccel command. Each subcommand registers itself, from its own file, with COMMAND().
 *
 * check, trace, inject and cuda start another program with settings in its environment; launch.h
 * has what they share. run and inspect load a model through the public interface. status and dump
 * read /sys and /proc, and vm hands over to tools/vm.
 */
#ifndef VACCEL_TOOL_COMMAND_H
#define VACCEL_TOOL_COMMAND_H

/* The exit status for a command line that makes no sense. */
#define EXIT_USAGE 2

/**
 * struct command - one subcommand
 * @name: the word after "vaccel"
 * @summary: its line in "vaccel --help"
 * @run: its main(), which handles its own --help. argv[0] is "vaccel NAME", and so is the prefix of
 *	messages from getopt_long(), argp, error() and warnx().
 */
struct command {
	const char *name;
	const char *summary;
	int (*run)(int argc, char **argv);
};

/* For example: COMMAND(status, status_main, "show the devices and what they are doing"); */
#define COMMAND(name, run, summary)                                           \
	static const struct command command_##name = { #name, summary, run }; \
	static const struct command *command_entry_##name                     \
		__attribute__((used, section("vaccel_commands"))) = &command_##name

/* The path of @relative under the prefix that holds bin/vaccel, to be freed; exits on failure. */
char *installed_path(const char *relative);

#endif
