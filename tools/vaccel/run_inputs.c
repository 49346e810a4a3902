// SPDX-License-Identifier: MIT
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "npy.h"
#include "output.h"
#include "run.h"

static struct vaccel_array read_file(const char *path, const struct vaccel_port_info *port)
{
	FILE *file = fopen(path, "rb");
	struct vaccel_array array;
	char why[NPY_WHY_SIZE];

	if (!file || !npy_read(file, &array, why))
		die("%s: input \"%s\": %s", path, port->name, file ? why : strerror(errno));
	fclose(file);
	output_protect(path, "an input");
	if (port->type == VACCEL_TYPE_BF16 && array.type == VACCEL_TYPE_U16)
		array.type = VACCEL_TYPE_BF16;
	return array;
}

static void override_weight(const struct run *run, size_t index, const char *path)
{
	struct vaccel_port_info port = { .size = sizeof(port) };
	struct vaccel_array array;

	must(vaccel_model_get_port(run->model, VACCEL_PORT_WEIGHT, index, &port));
	array = read_file(path, &port);
	if (vaccel_model_set_weight(run->model, index, &array))
		die("%s: %s", path, vaccel_last_error());
	free(array.data);
}

/* Names and paths may both have '=' in them, so the name is whatever the model knows. */
static bool bind_by_name(struct run *run, char *argument)
{
	for (char *equals = strchr(argument, '='); equals; equals = strchr(equals + 1, '=')) {
		size_t index;

		*equals = 0;
		if (!vaccel_model_find_port(run->model, VACCEL_PORT_WEIGHT, argument, &index)) {
			override_weight(run, index, equals + 1);
			return true;
		}
		if (!vaccel_model_find_port(run->model, VACCEL_PORT_INPUT, argument, &index)) {
			if (run->inputs[index].path)
				die("%s: input \"%s\" is given twice", run->path, argument);
			run->inputs[index].path = equals + 1;
			return true;
		}
		*equals = '=';
	}
	if (strchr(argument, '=') && access(argument, F_OK))
		die("%s: the model has no input \"%.*s\"; \"vaccel inspect\" lists them", run->path,
		    (int)strcspn(argument, "="), argument);
	return false;
}

static void bind_arguments(struct run *run)
{
	size_t unnamed = 0, next = 0;

	for (size_t i = 0; i < run->argument_count; i++)
		if (!bind_by_name(run, run->arguments[i]))
			run->arguments[unnamed++] = run->arguments[i];
	for (size_t i = 0; i < run->info.inputs; i++) {
		struct input *input = &run->inputs[i];

		input->port.size = sizeof(input->port);
		must(vaccel_model_get_port(run->model, VACCEL_PORT_INPUT, i, &input->port));
		if (!input->path && next == unnamed)
			die("%s: input \"%s\" is missing: it takes %s", run->path, input->port.name,
			    port_text(&input->port));
		if (!input->path)
			input->path = run->arguments[next++];
	}
	if (next < unnamed)
		die("%s: no input is left for it: %s takes %u", run->arguments[next], run->path,
		    run->info.inputs);
}

static bool has_open_rows(const struct input *input)
{
	return input->port.rank < 0 || input->port.dims[0] < 0;
}

/* Only the first axis may differ from the model's, and only if there are others. */
static int64_t rows_for_each(const struct run *run, const struct input *input)
{
	const struct vaccel_port_info *port = &input->port;
	const struct vaccel_array *array = &input->array;
	bool open = has_open_rows(input);
	int64_t rows = open ? run->batch : port->dims[0];

	if (!array->rank || !rows || !array->dims[0] || array->dims[0] == rows)
		return 0;
	if (array->dims[0] < rows && (open || !run->pad))
		return 0;
	if (!open && (array->rank < 2 || array->rank != (uint32_t)port->rank))
		return 0;
	for (int i = 1; i < port->rank; i++)
		if (port->dims[i] >= 0 && port->dims[i] != array->dims[i])
			return 0;
	if (!open && array->dims[0] % rows && !run->pad)
		die("%s: input \"%s\": the shape has %" PRId64 " rows, no multiple of the model's "
		    "%s; --pad fills the last batch",
		    input->path, port->name, array->dims[0], port_text(port));
	return rows;
}

/* Fill the last of @batches with copies of the last row. */
static void pad(struct input *input, int64_t batches)
{
	struct vaccel_array *array = &input->array;
	size_t row_size = array->bytes / array->dims[0];
	int64_t rows = batches * input->rows;
	char *data;

	if (rows == array->dims[0] || !row_size)
		return;
	data = reallocarray(array->data, rows, row_size);
	if (!data)
		die("%s: input \"%s\": no memory to pad it", input->path, input->port.name);
	for (int64_t row = array->dims[0]; row < rows; row++)
		memcpy(data + row * row_size, data + array->bytes - row_size, row_size);
	array->data = data;
}

void run_read_inputs(struct run *run)
{
	const struct input *first = NULL;

	run->inputs = must_allocate(run->info.inputs, sizeof(*run->inputs));
	run->batches = 1;
	bind_arguments(run);
	for (struct input *input = run->inputs; input < run->inputs + run->info.inputs; input++) {
		input->array = read_file(input->path, &input->port);
		input->rows = rows_for_each(run, input);
		if (!input->rows)
			continue;
		first = first ?: input;
		if (input->rows != first->rows || input->array.dims[0] != first->array.dims[0])
			die("%s: input \"%s\": its rows do not make the same batches as those of \"%s\"",
			    input->path, input->port.name, first->port.name);
		run->batches = (input->array.dims[0] + input->rows - 1) / input->rows;
		if (!has_open_rows(input))
			pad(input, run->batches);
	}
}

struct vaccel_array run_batch_of(const struct input *input, int64_t batch)
{
	struct vaccel_array part = input->array;
	int64_t left = part.dims[0] - batch * input->rows;
	uint64_t row_size;

	if (!input->rows)
		return part;
	row_size = part.bytes / part.dims[0];
	part.dims[0] = has_open_rows(input) && left < input->rows ? left : input->rows;
	part.data = (char *)part.data + batch * input->rows * row_size;
	part.bytes = part.dims[0] * row_size;
	return part;
}
