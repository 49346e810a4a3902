// SPDX-License-Identifier: MIT
/* Which nodes can be lowered, and by what. */
#include <stdio.h>

#include "lower.h"

const struct lowering *const lowering_families[] = {
	shape_lowerings,       elementwise_lowerings, product_lowerings,     index_lowerings,
	window_lowerings,      normalize_lowerings,   reduce_lowerings,	     transformer_lowerings,
	control_lowerings,     quantize_lowerings,    resize_lowerings,	     sample_lowerings,
	recurrent_lowerings,   sequence_lowerings,    signal_lowerings,	     loss_lowerings,
	pad_lowerings,	       activation_lowerings,  fused_lowerings,	     attention_lowerings,
	qlinear_lowerings,     nbits_lowerings,	      random_lowerings,	     region_lowerings,
	suppression_lowerings, count_lowerings,	      determinant_lowerings, optimizer_lowerings,
};

static const struct lowering *find(const char *name)
{
	for (size_t i = 0; i < LOWERING_FAMILIES; i++)
		for (const struct lowering *row = lowering_families[i]; row->name; row++)
			if (!strcmp(row->name, name))
				return row;
	return NULL;
}

const struct lowering *lowering_find(const Onnx__NodeProto *proto)
{
	char name[80];

	if (onnx_is_own_domain(proto->domain))
		return find(onnx_text(proto->op_type));
	snprintf(name, sizeof(name), "%s.%s", proto->domain, onnx_text(proto->op_type));
	return find(name);
}

const struct value **lower_as(const struct node *node, const char *name, size_t count,
			      const struct value *const *inputs)
{
	const struct lowering *row = find(name);
	struct node other = *node;

	other.name = row->name;
	other.variant = row->variant;
	other.inputs = count;
	other.in = (const struct value **)inputs;
	other.outputs = min(node->outputs, 1UL);
	other.out = ir_alloc(node->ir, 8, sizeof(*other.out));
	row->lower(&other);
	return other.out;
}

static bool has_word(const char *words, const char *word)
{
	while (*words) {
		size_t length = strcspn(words, " ");

		if (!strncmp(words, word, length) && !word[length])
			return true;
		words += length + !!words[length];
	}
	return false;
}

static void run_check(struct ir *ir, void *data)
{
	struct node *node = data;

	node->ir = ir;
	lowering_find(node->proto)->check(node);
}

static int check_form(const struct lowering *row, int64_t opset, const Onnx__NodeProto *proto)
{
	const struct scope scope = {};
	struct node node = {
		.proto = proto,
		.scope = &scope,
		.opset = opset,
		.name = row->name,
		.variant = row->variant,
		.outputs = proto->n_output,
	};
	struct ir ir = {};
	int err = ir_try(&ir, run_check, &node);

	ir_free(&ir);
	return err;
}

int lowering_check(const struct onnx *onnx, int64_t opset, const Onnx__NodeProto *proto)
{
	const struct lowering *row = lowering_find(proto);

	if (onnx_find_function(onnx, proto))
		return 0;
	if (!row)
		return vrt_fail(-EOPNOTSUPP, "the operator is not supported");
	for (size_t i = row->inputs; i < proto->n_input; i++)
		if (*proto->input[i])
			return vrt_fail(-EOPNOTSUPP, "more than %u inputs are not supported",
					row->inputs);
	for (size_t i = 0; i < proto->n_attribute; i++) {
		const Onnx__AttributeProto *attribute = proto->attribute[i];
		const char *name = onnx_text(attribute->name);

		/* The first opsets had this hint for memory planners on many operators. */
		if (!has_word(row->attributes, name) && strcmp(name, "consumed_inputs"))
			return vrt_fail(-EOPNOTSUPP, "attribute \"%s\" is not supported", name);
		if (has_word("to dtype output_dtype", name) && attribute->i &&
		    !onnx_type(attribute->i))
			return vrt_fail(-EOPNOTSUPP, "type %s is not supported",
					onnx_type_name(attribute->i));
	}
	return row->check ? check_form(row, opset, proto) : 0;
}

const char *node_label(struct arena *arena, const Onnx__NodeProto *proto)
{
	bool own = onnx_is_own_domain(proto->domain);
	bool named = *onnx_text(proto->name) || !proto->n_output;

	return arena_printf(arena, "node %s\"%.200s\" (%.100s%s%.100s)", named ? "" : "that makes ",
			    named ? onnx_text(proto->name) : proto->output[0],
			    own ? "" : proto->domain, own ? "" : ".", onnx_text(proto->op_type));
}
