// SPDX-License-Identifier: MIT
/* vaccel cuda, and --cuda: run a program whose PyTorch takes vaccel for its CUDA device. */
#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "launch.h"

#define CUDA_KEY 0x300

/* Put one of our folders, if it exists, at the front or the back of a search path. */
static void add_to_path(const char *variable, const char *relative, bool first)
{
	char *folder = installed_path(relative), *path;
	const char *before = getenv(variable) ?: "";

	if (!access(folder, F_OK)) {
		if (asprintf(&path, "%s%s%s", first ? folder : before, *before ? ":" : "",
			     first ? before : folder) < 0)
			err(EXIT_FAILURE, "cannot set %s", variable);
		launch_set(variable, path);
		free(path);
	}
	free(folder);
}

/* `import torch` finds vaccelrt through an entry point, and vaccelrt reads the variable. */
static void turn_on_cuda_mode(void)
{
	const char *autoload = getenv("TORCH_DEVICE_BACKEND_AUTOLOAD");

	if (autoload && strcmp(autoload, "1") != 0)
		errx(EXIT_USAGE, "TORCH_DEVICE_BACKEND_AUTOLOAD=%s keeps vaccel out of PyTorch",
		     autoload);
	launch_set("VACCEL_AS_CUDA", "1");
	/* A build tree's Python packages are installed nowhere, so the program is shown the way. */
	add_to_path("PYTHONPATH", "python", false);
	/* cuBLAS looks for NVIDIA's driver as it is loaded, which is before vaccelrt runs. */
	add_to_path("LD_LIBRARY_PATH", "lib/vaccel/no-driver", true);
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
	(void)argument;
	(void)state;
	if (key != CUDA_KEY)
		return ARGP_ERR_UNKNOWN;
	turn_on_cuda_mode();
	return 0;
}

static const struct argp_option options[] = {
	{ "cuda", CUDA_KEY, NULL, 0, "make vaccel PyTorch's CUDA device", 0 },
	{},
};

const struct argp cuda_option = { .options = options, .parser = parse };

static int cuda_main(int argc, char **argv)
{
	static const struct argp argp = {
		.args_doc = "-- PROGRAM [ARGUMENT...]",
		.doc = "Run a program, and those that it starts, with vaccel as PyTorch's CUDA device."
		       "\vThe exit status is the program's.",
	};
	struct launch launch;

	launch_parse(&launch, &argp, argc, argv, NULL);
	turn_on_cuda_mode();
	execvp(launch.program[0], launch.program);
	launch_cannot_run(launch.program[0], errno);
}

COMMAND(cuda, cuda_main, "run a PyTorch program that is written for CUDA");
