// SPDX-License-Identifier: MIT
/*
 * ONNX wants each node after those that make its inputs, but converters often append theirs, and
 * other runtimes accept that. So each graph is sorted when it is loaded; one that is in order stays
 * as it is. A node also depends on what its subgraphs capture from the graph that it is in.
 *
 * The same walk interns the names of values: equal names become one pointer, so that an unrolled
 * loop never reads their text again.
 */
#include <stdio.h>
#include <string.h>

#include "device/base.h"
#include "onnx.h"
#include "runtime/error.h"

/* How many values of a cycle its message names. */
#define NAMED_VALUES 8

enum mark {
	UNVISITED,
	ON_PATH,
	SORTED,
};

/**
 * struct vertex - a node of the graph being sorted
 * @proto: its message.
 * @edges: the values that it needs and the search has not followed, in the order of its inputs.
 * @last_edge: the end of that list while it is built.
 * @mark: how far the search is with it.
 * @parent: the node before it on the search's path.
 * @needs: the value that leads to the node after it on that path.
 */
struct vertex {
	Onnx__NodeProto *proto;
	struct edge *edges;
	struct edge *last_edge;
	enum mark mark;
	struct vertex *parent;
	const char *needs;
};

struct edge {
	struct edge *next;
	const char *name;
	struct vertex *producer;
};

/**
 * struct definition - a name in one graph
 * @producer: the last node so far that makes it, or else the first; NULL for an input or a weight.
 * @passed: the walk has passed that node.
 */
struct definition {
	struct vertex *producer;
	bool passed;
};

/**
 * struct level - a graph or a function, while it is walked in the order of the file
 * @arena: holds all that is needed only for sorting.
 * @interned: the one pointer for each name in the model.
 * @outer: the graph around this one.
 * @definitions: by interned name.
 * @current: the node being walked, or NULL after the last.
 * @ambiguous: a name that has two meanings here, which only the file's order tells apart.
 */
struct level {
	struct arena *arena;
	struct names *interned;
	struct level *outer;
	struct names definitions;
	struct vertex *current;
	const char *ambiguous;
};

static int intern(struct level *level, char **name)
{
	const char *known = names_get(level->interned, *name);

	if (!known)
		return names_put(level->interned, level->arena, *name, *name) ?
			       arena_refusal(level->arena) :
			       0;
	*name = (char *)known;
	return 0;
}

static struct definition *definition_of(const struct level *level, const char *name)
{
	return (struct definition *)names_get(&level->definitions, name);
}

static int define(struct level *level, char **name, struct vertex *producer)
{
	struct definition *definition;
	int err;

	if (!*onnx_text(*name))
		return 0;
	err = intern(level, name);
	if (err)
		return err;
	if (definition_of(level, *name)) {
		level->ambiguous = producer ? *name : level->ambiguous;
		return 0;
	}
	definition = arena_alloc(level->arena, 1, sizeof(*definition));
	if (!definition || names_put(&level->definitions, level->arena, *name, definition))
		return arena_refusal(level->arena);
	*definition = (struct definition){ producer, !producer };
	return 0;
}

/* The nearest graph that has made @name so far, or else the nearest that makes it later. */
static struct level *owner_of(struct level *level, const char *name)
{
	struct level *later = NULL;

	for (; level; level = level->outer) {
		const struct definition *definition = definition_of(level, name);

		if (definition && definition->passed) {
			if (later)
				later->ambiguous = name;
			return level;
		}
		if (definition && !later)
			later = level;
	}
	return later;
}

/* A name that nothing defines is left for lowering to refuse, if it gets there. */
static int use(struct level *level, char **name)
{
	struct vertex *user, *producer;
	struct edge *edge;
	int err;

	if (!*onnx_text(*name))
		return 0;
	err = intern(level, name);
	level = err ? NULL : owner_of(level, *name);
	if (!level)
		return err;
	user = level->current;
	producer = definition_of(level, *name)->producer;
	if (!user || !producer)
		return 0;
	edge = arena_alloc(level->arena, 1, sizeof(*edge));
	if (!edge)
		return arena_refusal(level->arena);
	*edge = (struct edge){ NULL, *name, producer };
	*(user->edges ? &user->last_edge->next : &user->edges) = edge;
	user->last_edge = edge;
	return 0;
}

/* @last needs a value of @first, which is before it on the search's path. */
static int refuse_cycle(const struct vertex *first, const struct vertex *last)
{
	char text[NAMED_VALUES * 112], *end = text;
	unsigned int count = 0;

	for (const struct vertex *at = last; at != first->parent; at = at->parent)
		if (count++ < NAMED_VALUES)
			end += sprintf(end, "\"%.100s\" -> ", at->needs);
	return vrt_fail(-ENOEXEC, "its nodes form a cycle: %s%s\"%.100s\"", text,
			count > NAMED_VALUES ? "... -> " : "", last->needs);
}

/* Append to @sorted all that @root needs, and then @root. A path can be too long to recurse. */
static int search(struct vertex *root, Onnx__NodeProto ***sorted)
{
	for (struct vertex *at = root; at;) {
		const struct edge *edge = at->edges;

		if (!edge) {
			at->mark = SORTED;
			*(*sorted)++ = at->proto;
			at = at->parent;
			continue;
		}
		at->mark = ON_PATH;
		at->edges = edge->next;
		at->needs = edge->name;
		if (edge->producer->mark == ON_PATH)
			return refuse_cycle(edge->producer, at);
		if (edge->producer->mark == UNVISITED) {
			edge->producer->parent = at;
			at = edge->producer;
		}
	}
	return 0;
}

static int sort_graph(struct level *outer, Onnx__GraphProto *graph);

static int sort_subgraphs(struct level *level, Onnx__AttributeProto *const *attributes,
			  size_t count)
{
	int err = 0;

	for (size_t i = 0; i < count && !err; i++)
		err = attributes[i]->g ? sort_graph(level, attributes[i]->g) : 0;
	return err;
}

static int walk_node(struct level *level, struct vertex *vertex)
{
	Onnx__NodeProto *proto = vertex->proto;
	int err = 0;

	level->current = vertex;
	for (size_t i = 0; i < proto->n_input && !err; i++)
		err = use(level, &proto->input[i]);
	err = err ?: sort_subgraphs(level, proto->attribute, proto->n_attribute);
	for (size_t i = 0; i < proto->n_output; i++)
		if (*proto->output[i])
			*definition_of(level, proto->output[i]) = (struct definition){ vertex,
										       true };
	level->current = NULL;
	return err;
}

static int sort_nodes(struct level *level, Onnx__NodeProto **nodes, size_t count)
{
	struct vertex *vertices = arena_alloc(level->arena, count, sizeof(*vertices));
	Onnx__NodeProto **sorted = nodes;
	int err = 0;

	if (!vertices)
		return arena_refusal(level->arena);
	for (size_t i = 0; i < count && !err; i++) {
		vertices[i].proto = nodes[i];
		for (size_t j = 0; j < nodes[i]->n_output && !err; j++)
			err = define(level, &nodes[i]->output[j], &vertices[i]);
	}
	for (size_t i = 0; i < count && !err; i++)
		err = walk_node(level, &vertices[i]);
	for (size_t i = 0; i < count && !err; i++)
		err = vertices[i].mark == SORTED ? 0 : search(&vertices[i], &sorted);
	for (size_t i = 0; i < count && !err && level->ambiguous; i++)
		if (nodes[i] != vertices[i].proto)
			err = vrt_fail(
				-ENOEXEC,
				"its nodes are out of order, and two values are named \"%s\"",
				level->ambiguous);
	return err;
}

static struct level inner_level(struct level *outer)
{
	return (struct level){ outer->arena, outer->interned, outer, { .by_address = true } };
}

static int sort_graph(struct level *outer, Onnx__GraphProto *graph)
{
	struct level level = inner_level(outer);
	int err = 0;

	for (size_t i = 0; i < graph->n_input && !err; i++)
		err = define(&level, &graph->input[i]->name, NULL);
	for (size_t i = 0; i < graph->n_initializer && !err; i++)
		err = define(&level, &graph->initializer[i]->name, NULL);
	err = err ?: sort_nodes(&level, graph->node, graph->n_node);
	for (size_t i = 0; i < graph->n_output && !err; i++)
		err = use(&level, &graph->output[i]->name);
	return err;
}

static int sort_function(struct level *outer, Onnx__FunctionProto *function)
{
	struct level level = inner_level(outer);
	int err = 0;

	for (size_t i = 0; i < function->n_input && !err; i++)
		err = define(&level, &function->input[i], NULL);
	err = err ?: sort_nodes(&level, function->node, function->n_node);
	err = err ?: sort_subgraphs(&level, function->attribute_proto, function->n_attribute_proto);
	for (size_t i = 0; i < function->n_output && !err; i++)
		err = use(&level, &function->output[i]);
	return err ? vrt_wrap(err, "function \"%.100s\"", onnx_text(function->name)) : 0;
}

int onnx_sort_nodes(Onnx__ModelProto *model)
{
	struct arena arena = {};
	struct names interned = {};
	struct level top = { &arena, &interned };
	int err = sort_graph(&top, model->graph);

	for (size_t i = 0; i < model->n_functions && !err; i++)
		err = sort_function(&top, model->functions[i]);
	arena_free(&arena);
	return err;
}
