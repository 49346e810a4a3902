// SPDX-License-Identifier: MIT
/* vaccel inspect: what a model takes, gives and needs, and every reason not to run it. */
#include <argp.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "print.h"

#define MIB (1024.0 * 1024)

/* The size that the user gave an open dimension. */
struct dimension {
	const char *symbol;
	int64_t size;
	bool used;
};

struct request {
	const char *path;
	struct dimension *dimensions;
	size_t count;
};

static error_t parse(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	char *equals, *end = NULL;
	int64_t size;

	switch (key) {
	case 'd':
		equals = strrchr(argument, '=');
		size = equals ? strtoll(equals + 1, &end, 10) : -1;
		if (size < 0 || *end || end == equals + 1) {
			argp_error(state, "--dim takes NAME=SIZE, not '%s'", argument);
			return EINVAL;
		}
		*equals = 0;
		request->dimensions[request->count++] = (struct dimension){ argument, size, false };
		return 0;
	case ARGP_KEY_ARG:
		if (request->path)
			return ARGP_ERR_UNKNOWN;
		request->path = argument;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "no model was given");
		return EINVAL;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static void print_ports(vaccel_model_t model, enum vaccel_port_kind kind, size_t count,
			const char *title)
{
	if (count)
		print_line("%s:", title);
	for (size_t i = 0; i < count; i++) {
		struct vaccel_port_info port = { .size = sizeof(port) };

		must(vaccel_model_get_port(model, kind, i, &port));
		print_line("  %s: %s", port.name, port_text(&port));
	}
}

/* The size that the user last gave @symbol, or -1. */
static int64_t size_of(const struct request *request, const char *symbol)
{
	int64_t size = -1;

	for (size_t i = 0; symbol && i < request->count; i++) {
		if (!strcmp(symbol, request->dimensions[i].symbol)) {
			request->dimensions[i].used = true;
			size = request->dimensions[i].size;
		}
	}
	return size;
}

/* Shapes for the inputs. Returns whether any rank or dimension had to be guessed. */
static bool choose_shapes(vaccel_model_t model, const struct request *request,
			  struct vaccel_array *inputs, size_t count)
{
	bool guessed = false;

	for (size_t i = 0; i < count; i++) {
		struct vaccel_port_info port = { .size = sizeof(port) };

		must(vaccel_model_get_port(model, VACCEL_PORT_INPUT, i, &port));
		guessed |= port.rank < 0;
		inputs[i].type = port.type;
		inputs[i].rank = port.rank < 0 ? 0 : port.rank;
		for (int axis = 0; axis < port.rank; axis++) {
			int64_t size = port.dims[axis];

			if (size < 0)
				size = size_of(request, port.symbols[axis]);
			guessed |= size < 0;
			inputs[i].dims[axis] = size < 0 ? 1 : size;
		}
	}
	for (size_t i = 0; i < request->count; i++)
		if (!request->dimensions[i].used)
			die("%s: no input has a dimension \"%s\"", request->path,
			    request->dimensions[i].symbol);
	return guessed;
}

/* Returns whether the model can run, as far as can be told. */
static bool print_memory(vaccel_model_t model, const struct vaccel_model_info *info,
			 const struct request *request)
{
	struct vaccel_array *inputs = must_allocate(info->inputs, sizeof(*inputs));
	bool guessed = choose_shapes(model, request, inputs, info->inputs);
	struct vaccel_plan_info plan = { .size = sizeof(plan) };
	int err;

	print_line("memory:");
	print_line("  weights in the file: %.2f MiB (%" PRIu64 " bytes)", info->weight_bytes / MIB,
		   info->weight_bytes);
	err = info->unsupported ? 0 : vaccel_model_measure(model, inputs, info->inputs, &plan);
	free(inputs);
	if (err) {
		print_line("  no plan can be made: %s", vaccel_last_error());
	} else if (!info->unsupported) {
		print_line("  weights on the device: %.2f MiB", plan.weight_bytes / MIB);
		print_line("  work memory for each activation: %.2f MiB, in %u operations",
			   plan.work_bytes / MIB, plan.operations);
	}
	if (guessed && !info->unsupported)
		print_line("  (open dimensions are 1 unless --dim gives them)");
	return !err || err == -ENODATA || (guessed && (err == -EINVAL || err == -ERANGE));
}

static int inspect_main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "dim", 'd', "NAME=SIZE", 0, "measure memory with this size for an open dimension",
		  0 },
		{},
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.args_doc = "MODEL.onnx",
		.doc = "Show a model's inputs, outputs and memory, and all of it that is not supported."
		       "\vNeeds no device. The exit status is 1 if the model cannot run.",
	};
	struct request request = { .dimensions = must_allocate(argc, sizeof(*request.dimensions)) };
	struct vaccel_model_info info = { .size = sizeof(info) };
	vaccel_model_t model;
	bool runs;

	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&argp, argc, argv, 0, NULL, &request);
	must(vaccel_model_open(request.path, VACCEL_MODEL_INSPECT, &model));
	must(vaccel_model_get_info(model, &info));
	print_line("%s: opset %" PRId64 ", %u nodes%s%s", info.name, info.opset, info.nodes,
		   *info.producer ? ", written by " : "", info.producer);
	print_ports(model, VACCEL_PORT_INPUT, info.inputs, "inputs");
	print_ports(model, VACCEL_PORT_WEIGHT, info.weights, "weights that an input can override");
	print_ports(model, VACCEL_PORT_OUTPUT, info.outputs, "outputs");
	runs = print_memory(model, &info, &request);
	if (info.unsupported)
		print_line("unsupported:");
	for (size_t i = 0; i < info.unsupported; i++) {
		const char *reason;

		must(vaccel_model_get_unsupported(model, i, &reason));
		print_line("  %s", reason);
	}
	free(request.dimensions);
	must(vaccel_model_close(model));
	return runs && !info.unsupported ? EXIT_SUCCESS : EXIT_FAILURE;
}

COMMAND(inspect, inspect_main, "show a model's inputs, outputs, memory and unsupported nodes");
