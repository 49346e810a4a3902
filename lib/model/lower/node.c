// SPDX-License-Identifier: MIT
#include "lower.h"

const struct value *node_any(const struct node *node, size_t index)
{
	if (index >= node->inputs || !node->in[index])
		node_invalid(node, "input %zu is missing", index);
	return node->in[index];
}

const struct value *node_input(const struct node *node, size_t index)
{
	if (!node_any(node, index)->buffer)
		node_invalid(node, "input %zu is a sequence, not a tensor", index);
	return node->in[index];
}

const struct value *node_optional(const struct node *node, size_t index)
{
	return index < node->inputs && node->in[index] ? node_input(node, index) : NULL;
}

const struct value *node_ranked(const struct node *node, size_t index, unsigned int least,
				unsigned int most)
{
	const struct value *x = node_input(node, index);

	if (x->rank < least || x->rank > most)
		node_invalid(node, "input \"%s\" is %s, but must have at %s %u dimensions",
			     node->proto->input[index], shape_text(x->shape),
			     x->rank < least ? "least" : "most", x->rank < least ? least : most);
	return x;
}

bool node_wants(const struct node *node, size_t output)
{
	return output < node->outputs && *node->proto->output[output];
}

const Onnx__AttributeProto *node_attribute(const struct node *node, const char *name)
{
	const Onnx__AttributeProto *found = onnx_find_attribute(node->proto->attribute,
								node->proto->n_attribute, name);
	const Onnx__FunctionProto *function = node->scope->function;

	if (!found || !*onnx_text(found->ref_attr_name))
		return found;
	if (!function)
		return NULL;
	name = found->ref_attr_name;
	return node_attribute(node->scope->call, name) ?:
		       onnx_find_attribute(function->attribute_proto, function->n_attribute_proto,
					   name);
}

#define typed(node, name, kind) typed_as(node, name, ONNX__ATTRIBUTE_PROTO__ATTRIBUTE_TYPE__##kind)

static const Onnx__AttributeProto *typed_as(const struct node *node, const char *name,
					    Onnx__AttributeProto__AttributeType type)
{
	const Onnx__AttributeProto *attribute = node_attribute(node, name);

	if (attribute && attribute->type && attribute->type != type)
		node_invalid(node, "attribute \"%s\" has the wrong type", name);
	return attribute;
}

int64_t node_int(const struct node *node, const char *name, int64_t otherwise)
{
	const Onnx__AttributeProto *attribute = typed(node, name, INT);

	return attribute ? attribute->i : otherwise;
}

double node_real(const struct node *node, const char *name, double otherwise)
{
	const Onnx__AttributeProto *attribute = typed(node, name, FLOAT);

	return attribute ? attribute->f : otherwise;
}

const char *node_bytes_text(const struct node *node, ProtobufCBinaryData bytes)
{
	return bytes.len ? memcpy(ir_alloc(node->ir, 1, bytes.len + 1), bytes.data, bytes.len) : "";
}

const char *node_text(const struct node *node, const char *name, const char *otherwise)
{
	const Onnx__AttributeProto *attribute = typed(node, name, STRING);

	return attribute ? node_bytes_text(node, attribute->s) : otherwise;
}

unsigned int node_choice(const struct node *node, const char *name, const char *const *choices)
{
	const char *text = node_text(node, name, choices[0]);

	for (unsigned int i = 0; choices[i]; i++)
		if (!strcmp(text, choices[i]))
			return i;
	node_refuse(node, "%s \"%s\" is not supported", name, text);
}

enum vaccel_type node_type(const struct node *node, const char *name, enum vaccel_type otherwise)
{
	int64_t data_type = node_int(node, name, 0);
	enum vaccel_type type = data_type ? onnx_type(data_type) : otherwise;

	if (!type)
		node_refuse(node, "type %s is not supported", onnx_type_name(data_type));
	return type;
}

const Onnx__GraphProto *node_graph(const struct node *node, const char *name)
{
	const Onnx__AttributeProto *attribute = typed(node, name, GRAPH);

	if (!attribute || !attribute->g)
		node_invalid(node, "attribute \"%s\" is missing", name);
	return attribute->g;
}

const struct value *node_tensor(const struct node *node, const Onnx__TensorProto *proto)
{
	struct onnx_tensor tensor;

	if (!proto)
		node_invalid(node, "its value is no tensor");
	ir_check(node->ir, onnx_tensor_locate(node->scope->lowerer->onnx, proto, &tensor));
	return ir_stored(node->ir, &tensor);
}

unsigned int node_axis(const struct node *node, int64_t otherwise, unsigned int rank)
{
	return ir_axis(node->ir, node_int(node, "axis", otherwise), rank);
}

struct ints node_ints(const struct node *node, const char *name)
{
	const Onnx__AttributeProto *attribute = typed(node, name, INTS);

	return attribute ? (struct ints){ attribute->n_ints, attribute->ints } : (struct ints){};
}

struct ints node_ints_or_input(const struct node *node, const char *name, size_t index)
{
	const struct value *x = node_optional(node, index);

	return x ? ir_read_ints(x) : node_ints(node, name);
}

unsigned int node_axis_mask(const struct node *node, struct ints axes, unsigned int rank)
{
	unsigned int mask = 0;

	for (size_t i = 0; i < axes.count; i++) {
		unsigned int axis = ir_axis(node->ir, axes.at[i], rank);

		if (mask & BIT(axis))
			node_invalid(node, "axis %u is named twice", axis);
		mask |= BIT(axis);
	}
	return mask;
}
