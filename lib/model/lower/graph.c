// SPDX-License-Identifier: MIT
/* Graphs and functions: names, and nodes in their order. */
#include "lower.h"

#define MAX_DEPTH 32
#define MAX_NODES 1000000

/* What a function's input is bound to when its caller leaves it blank. */
static const struct value blank;

void lower_remember(struct ir *ir, struct names *names, const void *key, const void *item)
{
	if (names_put(names, &ir->arena, key, item))
		ir_throw(ir, arena_refusal(&ir->arena));
}

void scope_bind(struct scope *scope, const char *name, const struct value *value)
{
	lower_remember(scope->lowerer->ir, &scope->values, onnx_text(name), value ?: &blank);
}

static const struct value *look_up(const struct scope *scope, const char *name)
{
	for (const struct scope *at = scope; at; at = at->outer) {
		const struct value *value = names_get(&at->values, name);

		if (!value && at->weights)
			value = names_get(at->weights, name);
		if (value)
			return value == &blank ? NULL : value;
	}
	ir_fail(scope->lowerer->ir, -ENOEXEC, "nothing makes \"%s\"", name);
}

static struct scope inner_scope(const struct node *node)
{
	if (node->scope->depth == MAX_DEPTH)
		node_refuse(node, "graphs and functions nest more than %d deep", MAX_DEPTH);
	return (struct scope){
		.lowerer = node->scope->lowerer,
		.depth = node->scope->depth + 1,
		.values.by_address = true,
	};
}

static void lower_nodes(struct scope *scope, Onnx__NodeProto *const *protos, size_t count);

static void call(struct node *node, const Onnx__FunctionProto *function)
{
	struct scope scope = inner_scope(node);

	scope.call = node;
	scope.function = function;
	for (size_t i = 0; i < function->n_input; i++)
		scope_bind(&scope, function->input[i], i < node->inputs ? node->in[i] : NULL);
	lower_nodes(&scope, function->node, function->n_node);
	for (size_t i = 0; i < min(function->n_output, node->outputs); i++)
		node->out[i] = look_up(&scope, function->output[i]);
}

static void lower_node(struct scope *scope, const Onnx__NodeProto *proto)
{
	struct lowerer *lowerer = scope->lowerer;
	const Onnx__FunctionProto *function = onnx_find_function(lowerer->onnx, proto);
	const struct lowering *row = lowering_find(proto);
	struct node node = {
		.ir = lowerer->ir,
		.proto = proto,
		.scope = scope,
		.opset = lowerer->opset,
		.name = row ? row->name : NULL,
		.variant = row ? row->variant : 0,
		.inputs = proto->n_input,
		.in = ir_alloc(lowerer->ir, proto->n_input, sizeof(*node.in)),
		.outputs = proto->n_output,
		.out = ir_alloc(lowerer->ir, proto->n_output + 8, sizeof(*node.out)),
	};

	for (size_t i = 0; i < node.inputs; i++)
		node.in[i] = *proto->input[i] ? look_up(scope, proto->input[i]) : NULL;
	if (function) {
		call(&node, function);
	} else if (row) {
		/* Only now are the attributes known that a function's caller gives. */
		if (row->check)
			row->check(&node);
		row->lower(&node);
	}
	for (size_t i = 0; i < node.outputs; i++) {
		if (!node_wants(&node, i))
			continue;
		if (!node.out[i])
			node_refuse(&node, "output %zu, \"%s\", is not supported", i,
				    proto->output[i]);
		scope_bind(scope, proto->output[i], node.out[i]);
	}
}

static void count_node(struct lowerer *lowerer)
{
	if (++lowerer->nodes > MAX_NODES)
		ir_fail(lowerer->ir, -ENOSPC, "the model unrolls to more than %d nodes", MAX_NODES);
}

static void lower_nodes(struct scope *scope, Onnx__NodeProto *const *protos, size_t count)
{
	struct ir *ir = scope->lowerer->ir;
	const char *outer = ir->node;

	count_node(scope->lowerer);
	for (size_t i = 0; i < count; i++) {
		ir->node = node_label(&ir->arena, protos[i]);
		count_node(scope->lowerer);
		lower_node(scope, protos[i]);
	}
	ir->node = outer;
}

/* A graph's initializers, which all the turns of a loop share. */
static const struct names *weights_of(struct lowerer *lowerer, const Onnx__GraphProto *graph)
{
	const struct names *known = names_get(&lowerer->weights, graph);
	struct ir *ir = lowerer->ir;
	struct names *weights;

	if (known)
		return known;
	weights = ir_alloc(ir, 1, sizeof(*weights));
	weights->by_address = true;
	for (size_t i = 0; i < graph->n_initializer; i++) {
		const Onnx__TensorProto *proto = graph->initializer[i];
		struct onnx_tensor tensor;

		if (names_get(weights, onnx_text(proto->name)))
			continue;
		ir_check(ir, onnx_tensor_locate(lowerer->onnx, proto, &tensor));
		lower_remember(ir, weights, onnx_text(proto->name), ir_stored(ir, &tensor));
	}
	lower_remember(ir, &lowerer->weights, graph, weights);
	return weights;
}

const struct value **lower_graph(struct scope *scope, const Onnx__GraphProto *graph)
{
	struct ir *ir = scope->lowerer->ir;
	const struct value **outputs = ir_alloc(ir, graph->n_output, sizeof(*outputs));

	scope->weights = weights_of(scope->lowerer, graph);
	lower_nodes(scope, graph->node, graph->n_node);
	for (size_t i = 0; i < graph->n_output; i++) {
		const char *name = onnx_text(graph->output[i]->name);

		outputs[i] = look_up(scope, name);
		if (!outputs[i])
			ir_fail(ir, -ENOEXEC, "output \"%s\" is blank", name);
	}
	return outputs;
}

const struct value **lower_subgraph(const struct node *node, const Onnx__GraphProto *graph,
				    const struct value *const *inputs, size_t count)
{
	struct scope scope = inner_scope(node);

	if (count > graph->n_input)
		node_invalid(node, "its graph takes %zu inputs, not %zu", graph->n_input, count);
	scope.outer = node->scope;
	scope.call = node->scope->call;
	scope.function = node->scope->function;
	for (size_t i = 0; i < count; i++)
		scope_bind(&scope, graph->input[i]->name, inputs[i]);
	return lower_graph(&scope, graph);
}
