// SPDX-License-Identifier: MIT
/* What a model takes and gives, and every reason not to run it. */
#include <inttypes.h>

#include "lower/lower.h"
#include "model.h"

/* Keep an -EOPNOTSUPP about @subject as one more reason. Any other error stands. */
static int note(struct model *model, int err, const char *subject)
{
	struct arena *arena = &model->onnx.arena;
	size_t count = model->info.unsupported;

	if (err && subject)
		vrt_wrap(err, "%s", subject);
	if (err != -EOPNOTSUPP)
		return err;
	if (!count || is_power_of_2(count)) {
		const char **grown = arena_alloc(arena, 2 * count + 1, sizeof(*grown));

		if (!grown)
			return fail_no_memory();
		for (size_t i = 0; i < count; i++)
			grown[i] = model->unsupported[i];
		model->unsupported = grown;
	}
	model->unsupported[count] = arena_printf(arena, "%s", vaccel_last_error());
	return model->unsupported[model->info.unsupported++] ? 0 : fail_no_memory();
}

static int check_tensor(struct model *model, const Onnx__TensorProto *proto)
{
	struct onnx_tensor tensor;
	int err = onnx_tensor_locate(&model->onnx, proto, &tensor);

	if (!err)
		model->info.weight_bytes += tensor.range.size;
	return err;
}

static int check_graph(struct model *model, const Onnx__GraphProto *graph);

static int check_attributes(struct model *model, Onnx__AttributeProto *const *attributes,
			    size_t count)
{
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		if (attributes[i]->t)
			err = check_tensor(model, attributes[i]->t);
		if (attributes[i]->g && !err)
			err = check_graph(model, attributes[i]->g);
	}
	return err;
}

static int check_nodes(struct model *model, Onnx__NodeProto *const *nodes, size_t count)
{
	int err = 0;

	for (size_t i = 0; i < count && !err; i++) {
		err = lowering_check(&model->onnx, model->info.opset, nodes[i]) ?:
			      check_attributes(model, nodes[i]->attribute, nodes[i]->n_attribute);
		if (err)
			err = note(model, err, node_label(&model->onnx.arena, nodes[i]));
	}
	return err;
}

static int check_graph(struct model *model, const Onnx__GraphProto *graph)
{
	int err = check_nodes(model, graph->node, graph->n_node);

	for (size_t i = 0; i < graph->n_initializer && !err; i++)
		err = note(model, check_tensor(model, graph->initializer[i]), NULL);
	if (graph->n_sparse_initializer && !err)
		err = note(model, vrt_fail(-EOPNOTSUPP, "sparse weights are not supported"), NULL);
	return err;
}

static int read_type(const Onnx__TypeProto *type, struct vaccel_port_info *port)
{
	static const char *const kinds[] = {
		[ONNX__TYPE_PROTO__VALUE_SEQUENCE_TYPE] = "a sequence",
		[ONNX__TYPE_PROTO__VALUE_MAP_TYPE] = "a map",
		[ONNX__TYPE_PROTO__VALUE_OPTIONAL_TYPE] = "an optional",
		[ONNX__TYPE_PROTO__VALUE_SPARSE_TENSOR_TYPE] = "a sparse tensor",
	};
	const Onnx__TensorShapeProto *declared;
	struct shape shape = {};

	if (!type || !type->value_case)
		return vrt_fail(-EOPNOTSUPP, "a value with no type is not supported");
	if (type->value_case != ONNX__TYPE_PROTO__VALUE_TENSOR_TYPE)
		return vrt_fail(-EOPNOTSUPP, "%s is not supported", kinds[type->value_case]);
	port->type = onnx_type(type->tensor_type->elem_type);
	if (!port->type)
		return vrt_fail(-EOPNOTSUPP, "type %s is not supported",
				onnx_type_name(type->tensor_type->elem_type));
	declared = type->tensor_type->shape;
	if (!declared)
		return 0;
	if (declared->n_dim > VACCEL_MAX_RANK)
		return vrt_fail(-EOPNOTSUPP, "%zu dimensions are not supported; the limit is %d",
				declared->n_dim, VACCEL_MAX_RANK);
	for (; shape.rank < declared->n_dim; shape.rank++) {
		const Onnx__TensorShapeProto__Dimension *dim = declared->dim[shape.rank];

		shape.dims[shape.rank] = -1;
		if (dim->value_case == ONNX__TENSOR_SHAPE_PROTO__DIMENSION__VALUE_DIM_VALUE)
			shape.dims[shape.rank] = max(dim->dim_value, -1L);
		else if (dim->value_case && *dim->dim_param)
			port->symbols[shape.rank] = dim->dim_param;
	}
	port_set_shape(port, shape);
	return 0;
}

static int add_port(struct model *model, enum vaccel_port_kind kind, uint32_t *count,
		    const Onnx__ValueInfoProto *value)
{
	struct vaccel_port_info *port = &model->ports[kind][(*count)++];
	int err;

	*port = (struct vaccel_port_info){ sizeof(*port), .name = onnx_text(value->name), -1 };
	err = read_type(value->type, port);
	if (err)
		vrt_wrap(err, "%s \"%s\"", kind == VACCEL_PORT_OUTPUT ? "output" : "input",
			 port->name);
	return note(model, err, NULL);
}

static int read_ports(struct model *model, const Onnx__GraphProto *graph)
{
	struct vaccel_model_info *info = &model->info;
	struct arena *arena = &model->onnx.arena;
	struct names weights = {};
	int err = 0;

	for (unsigned int kind = 0; kind < PORT_KINDS; kind++) {
		model->ports[kind] = arena_alloc(
			arena, kind == VACCEL_PORT_OUTPUT ? graph->n_output : graph->n_input,
			sizeof(**model->ports));
		if (!model->ports[kind])
			return fail_no_memory();
	}
	for (size_t i = 0; i < graph->n_initializer; i++)
		if (names_put(&weights, arena, onnx_text(graph->initializer[i]->name), graph))
			return fail_no_memory();
	for (size_t i = 0; i < graph->n_input && !err; i++) {
		if (names_get(&weights, onnx_text(graph->input[i]->name)))
			err = add_port(model, VACCEL_PORT_WEIGHT, &info->weights, graph->input[i]);
		else
			err = add_port(model, VACCEL_PORT_INPUT, &info->inputs, graph->input[i]);
	}
	for (size_t i = 0; i < graph->n_output && !err; i++)
		err = add_port(model, VACCEL_PORT_OUTPUT, &info->outputs, graph->output[i]);
	if (err)
		return err;
	if (!info->outputs)
		return vrt_fail(-ENOEXEC, "the model has no outputs");
	if (info->inputs + info->outputs > MAX_PORTS)
		return vrt_fail(-ENOSPC, "the model has %u inputs and outputs; the limit is %d",
				info->inputs + info->outputs, MAX_PORTS);
	model->overrides = arena_alloc(arena, info->weights, sizeof(*model->overrides));
	return model->overrides ? 0 : fail_no_memory();
}

static int read_opset(struct model *model, Onnx__OperatorSetIdProto *const *imports, size_t count)
{
	for (size_t i = 0; i < count && !model->info.opset; i++) {
		if (!onnx_is_own_domain(imports[i]->domain))
			continue;
		model->info.opset = imports[i]->version;
		if (model->info.opset > LOWER_NEWEST_OPSET)
			return vrt_fail(-EOPNOTSUPP,
					"opset %" PRId64 " is not supported; the newest is %d",
					model->info.opset, LOWER_NEWEST_OPSET);
	}
	return 0;
}

int model_describe(struct model *model)
{
	const Onnx__ModelProto *proto = model->onnx.proto;
	int err;

	/* Exporters write this field last, so a file that is truncated there parses without it. */
	if (!proto->n_opset_import)
		return vrt_fail(-ENOEXEC, "not an ONNX model, or a truncated one: it has no opset");
	model->info.size = sizeof(model->info);
	model->info.nodes = proto->graph->n_node;
	model->info.producer = onnx_text(proto->producer_name);
	err = note(model, read_opset(model, proto->opset_import, proto->n_opset_import), NULL) ?:
		      check_graph(model, proto->graph);
	for (size_t i = 0; i < proto->n_functions && !err; i++) {
		const Onnx__FunctionProto *function = proto->functions[i];

		err = read_opset(model, function->opset_import, function->n_opset_import) ?:
			      check_attributes(model, function->attribute_proto,
					       function->n_attribute_proto);
		err = note(model, err, NULL) ?:
					       check_nodes(model, function->node, function->n_node);
	}
	return err ?: read_ports(model, proto->graph);
}
