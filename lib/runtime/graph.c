// SPDX-License-Identifier: MIT
#include <stdlib.h>

#include "capture.h"
#include "observer.h"

/* Something of the program's that a graph owns. */
struct vrt_retained {
	SLIST_ENTRY(vrt_retained) node;
	vaccel_release_fn release;
	void *data;
};

/* A captured callback. The graph owns it, through its node. */
struct host_node {
	struct vrt_object object;
	struct vrt_graph *graph;
	vaccel_callback_fn fn;
	void *data;
	unsigned int flags;
};

int vrt_array_grow(void *array, size_t count, size_t item_size)
{
	void **items = array, *grown;

	if (count & (count - 1))
		return 0;
	grown = reallocarray(*items, 2 * count ?: 1, item_size);
	if (!grown)
		return vrt_no_memory();
	*items = grown;
	return 0;
}

static bool take_retained(struct vrt_graph *graph, struct vrt_retained *taken)
{
	struct vrt_retained *first = SLIST_FIRST(&graph->retained);

	if (!first)
		return false;
	*taken = *first;
	SLIST_REMOVE_HEAD(&graph->retained, node);
	free(first);
	return true;
}

static void release_graph(struct vrt_object *object)
{
	struct vrt_graph *graph = (struct vrt_graph *)object;
	struct vrt_retained abandoned;

	VRT_NOTIFY(graph_released, graph);
	while (take_retained(graph, &abandoned))
		;
	for (uint32_t i = 0; i < graph->node_count; i++)
		vrt_node_free(graph->nodes[i]);
	for (uint32_t i = 0; i < graph->branch_count; i++)
		vrt_put(graph->branches[i]);
	for (uint32_t i = 0; i < graph->memory_count; i++)
		vrt_put(graph->memory[i]);
	vrt_put(graph->list);
	vrt_put(graph->last_launch.timeline);
	vrt_put(graph->context);
	free(graph->nodes);
	free(graph->branches);
	free(graph->memory);
	free(graph->order);
	free(graph->stretches);
	free(graph);
}

struct vrt_graph *vrt_graph_create(struct vrt_context *context)
{
	struct vrt_graph *graph = vrt_new(sizeof(*graph), release_graph);
	static uint64_t made;

	if (graph) {
		graph->context = vrt_get(context);
		graph->id = ++made;
		graph->keepers = 1;
	}
	return graph;
}

int vrt_graph_retain(struct vrt_graph *graph, vaccel_release_fn release, void *data)
{
	struct vrt_retained *retained = malloc(sizeof(*retained));

	if (!retained)
		return vrt_no_memory();
	*retained = (struct vrt_retained){ .release = release, .data = data };
	SLIST_INSERT_HEAD(&graph->retained, retained, node);
	return 0;
}

void vrt_graph_drop_keeper(struct vrt_graph *graph)
{
	struct vrt_retained retained;

	if (--graph->keepers)
		return;
	while (take_retained(graph, &retained)) {
		vrt_unlock();
		retained.release(retained.data);
		vrt_lock();
	}
}

static void run_host_node(void *data, int status)
{
	const struct host_node *node = data;
	struct vrt_graph *graph = node->graph;

	node->fn(node->data, status);
	vrt_lock();
	vrt_graph_drop_keeper(graph);
	vrt_put(graph);
	vrt_unlock();
}

static int queue_host_node(void *object, struct vrt_stream *stream,
			   const struct vrt_stretch *stretch __always_unused)
{
	struct host_node *node = object;

	VRT_TRY(vrt_stream_add_callback(stream, run_host_node, node, node->flags));
	vrt_get(node->graph);
	node->graph->keepers++;
	return 0;
}

static void release_host_node(struct vrt_object *object)
{
	free(object);
}

int vrt_capture_callback(struct vrt_stream *stream, vaccel_callback_fn fn, void *data,
			 unsigned int flags)
{
	VRT_AUTO struct host_node *node = vrt_new(sizeof(*node), release_host_node);

	if (!node)
		return -ENOMEM;
	*node = (struct host_node){ node->object, stream->captured->capture->graph, fn, data,
				    flags };
	return vrt_capture_action(stream, &(struct vrt_command){ .name = "callback" },
				  queue_host_node, node);
}

static int queue_stretch(const struct vrt_stretch *stretch, struct vrt_stream *stream)
{
	const struct vrt_node *first = stretch->nodes[0];
	struct vrt_command command = {
		.cmd.code = VACCEL_CMD_CALL,
		.name = "graph",
		.stretch = stretch,
		.held = stretch->graph,
	};

	/* Another thread may have begun a capture while this one waited for room. */
	VRT_TRY(vrt_forbid_in_capture(stream, "a replay"));
	if (first->action)
		return first->action(first->object, stream, stretch);
	command.cmd.call.list = (uintptr_t)stretch->cmds;
	command.cmd.call.count = stretch->cmd_count;
	return vrt_submit(stream, &command);
}

/* A launch that failed has failed its own stream, and must not fail another. */
static int wait_for_last_launch(const struct vrt_graph *graph, struct vrt_stream *stream)
{
	const struct vrt_timeline *timeline = graph->last_launch.timeline;
	bool was_internal;
	int err;

	if (!timeline || timeline == stream->timeline || vrt_timeline_value(timeline) == UINT64_MAX)
		return 0;
	was_internal = vaccel_set_internal_waits(true);
	err = vrt_submit_wait(stream, graph->last_launch);
	vaccel_set_internal_waits(was_internal);
	return err;
}

static int launch(struct vrt_graph *graph, struct vrt_stream *stream)
{
	int err = 0;

	VRT_TRY(vrt_stream_make_room(stream, false));
	VRT_NOTIFY(graph_launching, graph, stream);
	VRT_TRY(vrt_graph_admit(graph, stream->context));
	VRT_TRY(wait_for_last_launch(graph, stream));
	graph->launches++;
	for (uint32_t i = 0; i < graph->stretch_count && !err; i++)
		err = vrt_stream_make_room(stream, true) ?:
			      queue_stretch(&graph->stretches[i], stream);
	vrt_point_set(&graph->last_launch, vrt_stream_tail(stream));
	return err;
}

int vaccel_graph_launch(vaccel_graph_t handle, vaccel_stream_t stream_handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_graph *graph = vrt_handle_find(handle, VRT_GRAPH);
	VRT_AUTO struct vrt_stream *stream = NULL;
	int err;

	if (!graph)
		return -EBADF;
	vrt_get(graph);
	VRT_TRY(vrt_stream_get(stream_handle, &stream));
	VRT_TRY(vrt_forbid_in_capture(stream, "a replay"));
	if (stream->context->device != graph->context->device)
		return vrt_fail(-EINVAL,
				"the graph is on device %d, but the stream is on device %d",
				graph->context->device, stream->context->device);
	graph->keepers++;
	err = launch(graph, stream);
	vrt_graph_drop_keeper(graph);
	return err;
}

int vaccel_graph_destroy(vaccel_graph_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_graph *graph = vrt_handle_find(handle, VRT_GRAPH);

	if (!graph)
		return -EBADF;
	vrt_handle_close(vrt_get(graph));
	vrt_graph_drop_keeper(graph);
	return 0;
}

int vaccel_graph_get_info(vaccel_graph_t handle, struct vaccel_graph_info *info)
{
	VRT_CALL();
	const struct vrt_graph *graph = vrt_handle_find(handle, VRT_GRAPH);

	if (!graph)
		return -EBADF;
	const struct vaccel_graph_info ours = {
		.device = graph->context->device,
		.id = graph->id,
		.nodes = graph->node_count,
		.edges = graph->edge_count,
		.launches = graph->launches,
	};
	return vrt_struct_out(info, &ours, sizeof(ours));
}
