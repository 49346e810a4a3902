// SPDX-License-Identifier: MIT
/* A graph in Graphviz's language: a box for each node, grouped by the stream that captured it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "graph.h"

/* A label is the user's text. Graphviz gives a meaning to backslashes and to HTML's entities. */
static void put_escaped(FILE *out, const char *text)
{
	for (; *text; text++) {
		if (*text == '"' || *text == '\\')
			fprintf(out, "\\%c", *text);
		else if (*text == '&')
			fputs("&amp;", out);
		else
			fputc((unsigned char)*text < ' ' ? ' ' : *text, out);
	}
}

static void put_node(FILE *out, const struct vrt_graph *graph, const struct vrt_node *node)
{
	fprintf(out, "\tsubgraph cluster_%u { n%u [label=\"%u: ", node->branch, node->number,
		node->number);
	put_escaped(out, node->command.name);
	if (node->cmd_count > 1)
		fprintf(out, "\\n%u operations", node->cmd_count);
	if (node->bytes)
		fprintf(out, "\\n%" PRIu64 " bytes", node->bytes);
	fprintf(out, "\"%s]; }\n", node->action ? ", shape=ellipse" : "");
	for (uint32_t branch = 0; branch < node->after.count; branch++)
		if (vrt_node_has_edge_from(graph, node, branch))
			fprintf(out, "\tn%u -> n%u;\n", node->after.last[branch], node->number);
}

static void put_graph(FILE *out, const struct vrt_graph *graph)
{
	fprintf(out, "digraph graph_%" PRIu64 " {\n\tnode [shape=box];\n", graph->id);
	for (uint32_t i = 0; i < graph->branch_count; i++)
		fprintf(out, "\tsubgraph cluster_%u { label=\"%s\"; }\n", i,
			graph->branches[i]->name);
	for (uint32_t i = 0; i < graph->node_count; i++)
		put_node(out, graph, graph->nodes[i]);
	fputs("}\n", out);
}

/* A finished graph does not change, so the file is written without the lock. */
static int write_file(const struct vrt_graph *graph, const char *path)
{
	FILE *out = fopen(path, "we");
	bool failed = !out;

	if (out) {
		put_graph(out, graph);
		failed = ferror(out);
		failed |= !!fclose(out);
	}
	return failed ? vrt_fail(-errno, "cannot write %s: %m", path) : 0;
}

int vaccel_graph_dump(vaccel_graph_t handle, const char *path)
{
	VRT_CALL();
	VRT_AUTO struct vrt_graph *graph = vrt_handle_find(handle, VRT_GRAPH);
	int err;

	if (!graph)
		return -EBADF;
	vrt_get(graph);
	VRT_NEED(path);
	vrt_unlock();
	err = write_file(graph, path);
	vrt_lock();
	return err;
}
