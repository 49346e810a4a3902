// SPDX-License-Identifier: MIT
/* vaccel env: the settings under which a project's own build takes vaccel for a vendor's toolkit. */
#include <argp.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

#define TOOLKIT "lib/vaccel/ascend"
#define SAFE_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/._:+-"

/**
 * struct setting - one variable
 * @front_end: the only one that needs it, or NULL.
 * @name: of the variable.
 * @separator: between the items of a list, or NULL if it is none.
 * @folder: its value, under the prefix; or NULL.
 * @text: its value otherwise.
 */
static const struct setting {
	const char *front_end;
	const char *name;
	const char *separator;
	const char *folder;
	const char *text;
} settings[] = {
	{ "acl", "ASCEND_TOOLKIT_HOME", .folder = TOOLKIT },
	{ "acl", "ASCEND_HOME_PATH", .folder = TOOLKIT },
	{ "acl", "DDK_PATH", .folder = TOOLKIT },
	{ "acl", "NPU_HOST_LIB", .folder = TOOLKIT "/lib64" },
	/* Qualcomm's samples link no library. CMake puts these flags before their objects. */
	{ "qaic", "LDFLAGS", " ",
	  .text = "-Wl,--push-state,--no-as-needed -lvaccelrt -Wl,--pop-state" },
	/* The rest serve a project that names the vendor's own folders. */
	{ NULL, "CPATH", ":", .folder = "include" },
	{ NULL, "LIBRARY_PATH", ":", .folder = "lib" },
	{ NULL, "LD_LIBRARY_PATH", ":", .folder = "lib" },
	{ NULL, "CMAKE_INCLUDE_PATH", ":", .folder = "include" },
	{ NULL, "CMAKE_LIBRARY_PATH", ":", .folder = "lib" },
	{ NULL, "PKG_CONFIG_PATH", ":", .folder = "lib/pkgconfig" },
};

static void print_for_shell(const char *text)
{
	if (!text[strspn(text, SAFE_IN_SHELL)]) {
		fputs(text, stdout);
		return;
	}
	putchar('\'');
	for (; *text; text++)
		*text == '\'' ? fputs("'\\''", stdout) : putchar(*text);
	putchar('\'');
}

/* A list keeps what it had, and does not grow when this is done again. */
static void print_setting(const struct setting *setting)
{
	char *folder = setting->folder ? installed_path(setting->folder) : NULL, *value;
	const char *before = setting->separator ? getenv(setting->name) ?: "" : "";
	const char *ours = folder ?: setting->text, *separator = *before ? setting->separator : "";
	size_t length = strlen(ours);

	if (!strncmp(before, ours, length) && (!before[length] || before[length] == *separator))
		ours = separator = "";
	if (asprintf(&value, "%s%s%s", ours, separator, before) < 0)
		err(EXIT_FAILURE, "cannot set %s", setting->name);
	printf("export %s=", setting->name);
	print_for_shell(value);
	putchar('\n');
	free(value);
	free(folder);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
	if (key == ARGP_KEY_NO_ARGS)
		errx(EXIT_USAGE, "name a front end: acl or qaic");
	if (key != ARGP_KEY_ARG)
		return ARGP_ERR_UNKNOWN;
	if (state->arg_num)
		errx(EXIT_USAGE, "name only one front end");
	if (strcmp(argument, "acl") != 0 && strcmp(argument, "qaic") != 0)
		errx(EXIT_USAGE, "'%s' is neither acl nor qaic", argument);
	*(const char **)state->input = argument;
	return 0;
}

static int env_main(int argc, char **argv)
{
	static const struct argp argp = {
		.parser = parse,
		.args_doc = "acl|qaic",
		.doc = "Print the settings under which a project's own build finds vaccel as the toolkit of "
		       "Ascend's ACL or of Qualcomm's Cloud AI runtime."
		       "\vUse them in a shell with: eval \"$(vaccel env acl)\"",
	};
	char *prefix = installed_path("");
	const char *front_end = "";

	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&argp, argc, argv, 0, NULL, (void *)&front_end);
	if (strchr(prefix, ':'))
		errx(EXIT_FAILURE, "%s has a colon, so no search path can name it", prefix);
	free(prefix);
	for (size_t i = 0; i < sizeof(settings) / sizeof(*settings); i++)
		if (!settings[i].front_end || !strcmp(settings[i].front_end, front_end))
			print_setting(&settings[i]);
	return EXIT_SUCCESS;
}

COMMAND(env, env_main, "print the settings for building a vendor's program");
