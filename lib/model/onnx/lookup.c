// SPDX-License-Identifier: MIT
/* Functions and attributes by name. A model may have thousands, so they are sorted at load. */
#include <stdlib.h>
#include <string.h>

#include "onnx.h"

static int compare_texts(const char *a, const char *b)
{
	return strcmp(onnx_text(a), onnx_text(b));
}

static int compare_functions(const void *left, const void *right)
{
	const Onnx__FunctionProto *a = *(void *const *)left, *b = *(void *const *)right;
	int order = compare_texts(a->name, b->name) ?: compare_texts(a->domain, b->domain);

	return order ?: compare_texts(a->overload, b->overload);
}

static int compare_attributes(const void *left, const void *right)
{
	const Onnx__AttributeProto *a = *(void *const *)left, *b = *(void *const *)right;

	return compare_texts(a->name, b->name);
}

static void index_nodes(Onnx__NodeProto *const *nodes, size_t count);

static void index_attributes(Onnx__AttributeProto **attributes, size_t count)
{
	if (count)
		qsort(attributes, count, sizeof(void *), compare_attributes);
	for (size_t i = 0; i < count; i++)
		if (attributes[i]->g)
			index_nodes(attributes[i]->g->node, attributes[i]->g->n_node);
}

static void index_nodes(Onnx__NodeProto *const *nodes, size_t count)
{
	for (size_t i = 0; i < count; i++)
		index_attributes(nodes[i]->attribute, nodes[i]->n_attribute);
}

void onnx_index(Onnx__ModelProto *model)
{
	if (model->n_functions)
		qsort(model->functions, model->n_functions, sizeof(void *), compare_functions);
	index_nodes(model->graph->node, model->graph->n_node);
	for (size_t i = 0; i < model->n_functions; i++) {
		Onnx__FunctionProto *function = model->functions[i];

		index_nodes(function->node, function->n_node);
		index_attributes(function->attribute_proto, function->n_attribute_proto);
	}
}

static const void *find(const void *key, const void *messages, size_t count,
			int (*compare)(const void *, const void *))
{
	void *const *found = count ? bsearch(&key, messages, count, sizeof(void *), compare) : NULL;

	return found ? *found : NULL;
}

const Onnx__FunctionProto *onnx_find_function(const struct onnx *onnx, const Onnx__NodeProto *call)
{
	const Onnx__FunctionProto key = { .name = call->op_type,
					  .domain = call->domain,
					  .overload = call->overload };

	return find(&key, onnx->proto->functions, onnx->proto->n_functions, compare_functions);
}

const Onnx__AttributeProto *onnx_find_attribute(Onnx__AttributeProto *const *attributes,
						size_t count, const char *name)
{
	const Onnx__AttributeProto key = { .name = (char *)name };

	return find(&key, attributes, count, compare_attributes);
}
