// SPDX-License-Identifier: MIT
/* Arrays, checked against what a model says that it takes. */
#include <inttypes.h>
#include <stdlib.h>

#include "model.h"

int port_find(const struct model *model, enum vaccel_port_kind kind, size_t index,
	      const struct vaccel_port_info **port)
{
	static const char *const names[] = { "input", "output", "weight" };
	const uint32_t counts[] = { model->info.inputs, model->info.outputs, model->info.weights };

	if (kind >= PORT_KINDS)
		return vrt_fail(-EINVAL, "%d is no kind of port", kind);
	if (index >= counts[kind])
		return vrt_fail(-EINVAL, "there is no %s %zu: the model has %u", names[kind], index,
				counts[kind]);
	*port = &model->ports[kind][index];
	return 0;
}

void port_set_shape(struct vaccel_port_info *port, struct shape shape)
{
	port->rank = shape.rank;
	memcpy(port->dims, shape.dims, shape.rank * sizeof(*shape.dims));
	port->bytes = max(shape_elements(shape), 0L) * vaccel_type_size(port->type);
}

/* The port's shape, with @size for each open dimension; and how many of those it has. */
static struct shape closed_shape(const struct vaccel_port_info *port, int64_t size,
				 unsigned int *open)
{
	struct shape shape = port->rank < 0 ? SHAPE(-1) : shape_of(port->rank, port->dims);

	*open = 0;
	for (unsigned int i = 0; i < shape.rank; i++) {
		if (shape.dims[i] < 0) {
			shape.dims[i] = size;
			++*open;
		}
	}
	return shape;
}

static void set_array(struct vaccel_array *array, enum vaccel_type type, struct shape shape)
{
	array->type = type;
	array->rank = shape.rank;
	memcpy(array->dims, shape.dims, sizeof(array->dims));
	array->bytes = shape_elements(shape) * vaccel_type_size(type);
}

static int shape_from_bytes(const struct vaccel_port_info *port, uint64_t bytes,
			    struct shape *shape)
{
	unsigned int open;
	int64_t unit = shape_elements(closed_shape(port, 1, &open)) * vaccel_type_size(port->type);

	if (open > 1)
		return vrt_fail(-EINVAL, "%" PRIu64 " bytes do not tell the shape of %s", bytes,
				shape_text(closed_shape(port, -1, &open)));
	if (open && unit > 0 ? bytes % unit : bytes != (uint64_t)unit)
		return vrt_fail(-EINVAL, "got %" PRIu64 " bytes, but %s %s takes %s%" PRId64, bytes,
				vaccel_type_name(port->type),
				shape_text(closed_shape(port, -1, &open)),
				port->bytes ? "" : "a multiple of ", unit);
	*shape = closed_shape(port, unit > 0 ? bytes / unit : 0, &open);
	return 0;
}

static int check_shape(const struct vaccel_port_info *port, struct shape shape)
{
	bool fits = port->rank < 0 || (unsigned int)port->rank == shape.rank;

	for (int i = 0; fits && i < port->rank; i++)
		fits = port->dims[i] < 0 || port->dims[i] == shape.dims[i];
	if (!fits)
		return vrt_fail(-EINVAL, "the shape is %s, but the model takes %s",
				shape_text(shape), shape_text(shape_of(port->rank, port->dims)));
	if (shape_elements(shape) < 0)
		return vrt_fail(-EINVAL, "no tensor can have the shape %s", shape_text(shape));
	return 0;
}

static int take(const struct vaccel_port_info *port, const struct vaccel_array *given,
		struct vaccel_array *array)
{
	struct shape shape = shape_of(array->rank, array->dims);
	int err = 0;

	if (given->type && given->type != port->type)
		return vrt_fail(-EINVAL, "the type is %s, but the model takes %s",
				vaccel_type_name(given->type), vaccel_type_name(port->type));
	if (given->type && given->rank > VACCEL_MAX_RANK)
		return vrt_fail(-EINVAL, "%u dimensions are too many", given->rank);
	if (given->type)
		shape = shape_of(given->rank, given->dims);
	else if (!array->type || given->bytes != array->bytes)
		err = shape_from_bytes(port, given->bytes, &shape);
	err = err ?: check_shape(port, shape);
	if (err)
		return err;
	set_array(array, port->type, shape);
	if (given->bytes && given->bytes != array->bytes)
		return vrt_fail(-EINVAL, "got %" PRIu64 " bytes, but %s %s takes %" PRIu64,
				given->bytes, vaccel_type_name(port->type), shape_text(shape),
				array->bytes);
	array->data = given->data;
	return 0;
}

int port_take(const struct vaccel_port_info *port, const char *kind,
	      const struct vaccel_array *given, struct vaccel_array *array)
{
	int err = given ? take(port, given, array) : fail_null(array);

	return err ? vrt_wrap(err, "%s \"%s\"", kind, port->name) : 0;
}

int port_take_inputs(const struct model *model, const struct vaccel_array *given, size_t count,
		     struct vaccel_array **arrays)
{
	int err = 0;

	*arrays = NULL;
	if (model->info.unsupported)
		return vrt_fail(-EOPNOTSUPP, "%s", model->unsupported[0]);
	if (given && count != model->info.inputs)
		return vrt_fail(-EINVAL, "the model takes %u inputs, not %zu", model->info.inputs,
				count);
	*arrays = calloc(model->info.inputs + 1, sizeof(**arrays));
	if (!*arrays)
		return fail_no_memory();
	for (size_t i = 0; i < model->info.inputs && !err; i++) {
		const struct vaccel_port_info *port = &model->ports[VACCEL_PORT_INPUT][i];
		struct vaccel_array smallest = {};
		unsigned int open;

		set_array(&smallest, port->type, closed_shape(port, 1, &open));
		err = port_take(port, "input", given ? &given[i] : &smallest, &(*arrays)[i]);
	}
	return err;
}

/* The first dimension of the inputs that has a symbol. */
struct symbol_use {
	const char *input;
	int64_t size;
};

/* With no memory, a symbol is left unchecked. */
static int check_symbol(struct names *uses, struct arena *arena, const char *symbol,
			struct symbol_use use)
{
	const struct symbol_use *first = names_get(uses, symbol);
	struct symbol_use *kept = first ? NULL : arena_alloc(arena, 1, sizeof(*kept));

	if (kept) {
		*kept = use;
		names_put(uses, arena, symbol, kept);
	}
	if (!first || first->size == use.size)
		return 0;
	return vrt_fail(-EINVAL,
			"input \"%s\": %s is %" PRId64 ", but in input \"%s\" it is %" PRId64,
			use.input, symbol, use.size, first->input, first->size);
}

int port_check_symbols(const struct model *model, const struct vaccel_array *inputs)
{
	struct arena arena = {};
	struct names uses = {};
	int err = 0;

	for (size_t i = 0; inputs && i < model->info.inputs; i++) {
		const struct vaccel_port_info *port = &model->ports[VACCEL_PORT_INPUT][i];

		for (size_t axis = 0; axis < VACCEL_MAX_RANK && !err; axis++)
			if (port->symbols[axis])
				err = check_symbol(&uses, &arena, port->symbols[axis],
						   (struct symbol_use){ port->name,
									inputs[i].dims[axis] });
	}
	arena_free(&arena);
	return err;
}
