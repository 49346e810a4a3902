// SPDX-License-Identifier: MIT
#include "capture.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "mempool.h"
#include "observer.h"

struct vrt_captures vrt_captures;

/* Of those under way. It is read without the lock. */
static unsigned int capture_count;

static int widen(struct vrt_position *position, uint32_t count)
{
	uint32_t *last;

	if (count <= position->count)
		return 0;
	last = reallocarray(position->last, count, sizeof(*last));
	if (!last) {
		vrt_no_memory();
		return -ENOMEM;
	}
	memset(last + position->count, 0, (count - position->count) * sizeof(*last));
	*position = (struct vrt_position){ last, count };
	return 0;
}

int vrt_position_join(struct vrt_position *position, const struct vrt_position *other)
{
	VRT_TRY(widen(position, other->count));
	for (uint32_t i = 0; i < other->count; i++)
		position->last[i] = max(position->last[i], other->last[i]);
	return 0;
}

static int add_branch(struct vrt_capture *capture, struct vrt_stream *stream)
{
	struct vrt_graph *graph = capture->graph;
	struct vrt_branch *branch;

	VRT_TRY(vrt_array_grow(&graph->branches, graph->branch_count, sizeof(void *)));
	branch = calloc(1, sizeof(*branch));
	if (!branch || widen(&branch->position, graph->branch_count + 1)) {
		free(branch);
		vrt_no_memory();
		return -ENOMEM;
	}
	branch->capture = capture;
	branch->stream = vrt_get(stream);
	branch->index = graph->branch_count++;
	if (branch->index && vrt_locator.here)
		branch->joined_at = vrt_locator.here();
	graph->branches[branch->index] = vrt_get(stream->timeline);
	STAILQ_INSERT_TAIL(&capture->branches, branch, node);
	stream->captured = branch;
	return 0;
}

/* End the capture. The caller gets the graph's reference and its keeper. */
static struct vrt_graph *stop(struct vrt_capture *capture)
{
	struct vrt_graph *graph = capture->graph;
	struct vrt_branch *branch;

	while ((branch = STAILQ_FIRST(&capture->branches))) {
		STAILQ_REMOVE_HEAD(&capture->branches, node);
		branch->stream->captured = NULL;
		vrt_allocator_end_capture(branch->stream);
		vrt_put(branch->stream);
		free(branch->position.last);
		free(branch);
	}
	vrt_mempool_drop_user(capture->pool);
	capture->graph = NULL;
	LIST_REMOVE(capture, node);
	__atomic_fetch_sub(&capture_count, 1, __ATOMIC_RELAXED);
	vrt_put(capture);
	return graph;
}

void vrt_capture_abandon(struct vrt_capture *capture)
{
	vrt_put(stop(capture));
}

static void release_capture(struct vrt_object *object)
{
	free(((struct vrt_capture *)object)->refusal);
	free(object);
}

static int start(struct vrt_stream *stream, enum vaccel_capture_mode mode, struct vrt_mempool *pool)
{
	VRT_AUTO struct vrt_capture *capture = vrt_new(sizeof(*capture), release_capture);
	int err;

	if (!capture)
		return -ENOMEM;
	capture->graph = vrt_graph_create(stream->context);
	if (!capture->graph)
		return -ENOMEM;
	capture->pool = vrt_mempool_add_user(pool);
	capture->thread = &vrt_thread;
	capture->mode = mode;
	STAILQ_INIT(&capture->branches);
	LIST_INSERT_HEAD(&vrt_captures, capture, node);
	__atomic_fetch_add(&capture_count, 1, __ATOMIC_RELAXED);
	err = add_branch(vrt_get(capture), stream);
	if (err)
		vrt_capture_abandon(capture);
	return err;
}

int vaccel_capture_begin(vaccel_stream_t handle, const struct vaccel_capture_options *options)
{
	if (vrt_locator.prepare)
		vrt_locator.prepare();

	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	VRT_AUTO struct vrt_mempool *pool = NULL;
	struct vaccel_capture_options ours;

	VRT_TRY(vrt_struct_in(&ours, sizeof(ours), options));
	if (ours.mode > VACCEL_CAPTURE_RELAXED)
		return vrt_fail(-EINVAL, "unknown mode of capture %u", ours.mode);
	VRT_TRY(vrt_stream_get(handle, &stream));
	if (stream->captured)
		return vrt_capture_refuse(NULL, VACCEL_CAPTURE_ERROR_STATE,
					  "%s is capturing already", stream->timeline->name);
	if (stream->role == VRT_STREAM_DEFAULT)
		return vrt_capture_refuse(NULL, VACCEL_CAPTURE_ERROR_UNSUPPORTED,
					  "a capture of %s, which needs another stream",
					  stream->timeline->name);
	VRT_TRY(ours.pool ? vrt_mempool_get(ours.pool, &pool) : vrt_mempool_create(&pool));
	return start(stream, ours.mode, pool);
}

static int refuse_unjoined(const struct vrt_branch *origin, const struct vrt_branch *branch)
{
	char *line = branch->joined_at ? vrt_locator.describe(branch->joined_at) : NULL;
	const struct vrt_node *last =
		origin->capture->graph->nodes[branch->position.last[branch->index] - 1];
	int err = vrt_capture_refuse(origin->capture, VACCEL_CAPTURE_ERROR_UNJOINED,
				     "%s has not waited for %s on %s (forked at %s) by the end",
				     origin->stream->timeline->name, last->command.name,
				     branch->stream->timeline->name, line ?: "an unknown place");

	free(line);
	return err;
}

static int check_end(const struct vrt_branch *origin)
{
	struct vrt_capture *capture = origin->capture;
	const struct vrt_branch *branch;

	if (capture->mode != VACCEL_CAPTURE_RELAXED && capture->thread != &vrt_thread)
		return vrt_capture_refuse(capture, VACCEL_CAPTURE_ERROR_WRONG_THREAD,
					  "the end of the capture on %s",
					  origin->stream->timeline->name);
	VRT_TRY(vrt_capture_check_valid(capture));
	STAILQ_FOREACH(branch, &capture->branches, node)
		if (branch->position.last[branch->index] >
		    vrt_position_at(&origin->position, branch->index))
			return refuse_unjoined(origin, branch);
	return 0;
}

int vaccel_capture_end(vaccel_stream_t handle, vaccel_graph_t *result)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	VRT_AUTO struct vrt_graph *graph = NULL;
	int err;

	VRT_NEED(result);
	VRT_TRY(vrt_stream_get(handle, &stream));
	if (!stream->captured)
		return vrt_capture_refuse(NULL, VACCEL_CAPTURE_ERROR_STATE, "%s is not capturing",
					  stream->timeline->name);
	if (stream->captured->index)
		return vrt_capture_refuse(stream->captured->capture, VACCEL_CAPTURE_ERROR_UNMATCHED,
					  "%s only joined it", stream->timeline->name);
	err = check_end(stream->captured);
	graph = stop(stream->captured->capture);
	err = err ?: vrt_graph_write_list(graph) ?: vrt_handle_open(&graph->object, VRT_GRAPH);
	if (err)
		vrt_graph_drop_keeper(graph);
	else
		*result = graph->object.handle;
	return err;
}

static int place_node(struct vrt_branch *branch, struct vrt_node *node,
		      const struct vrt_command *command)
{
	struct vrt_graph *graph = branch->capture->graph;

	for (size_t i = 0; i < command->access_count; i++)
		VRT_TRY(vrt_graph_use_memory(graph, command->accesses[i].addr));
	VRT_TRY(vrt_position_join(&node->after, &branch->position));
	VRT_TRY(vrt_array_grow(&graph->nodes, graph->node_count, sizeof(void *)));
	graph->nodes[graph->node_count++] = node;
	node->number = graph->node_count;
	node->branch = branch->index;
	branch->position.last[branch->index] = node->number;
	for (uint32_t i = 0; i < node->after.count; i++)
		graph->edge_count += vrt_node_has_edge_from(graph, node, i);
	return 0;
}

int vrt_capture_action(struct vrt_stream *stream, const struct vrt_command *command,
		       vrt_action_fn action, void *object)
{
	struct vrt_capture *capture = stream->captured->capture;
	struct vrt_node *node;
	int err;

	VRT_TRY(vrt_capture_check_valid(capture));
	VRT_TRY(vrt_admit(stream, command));
	VRT_TRY(vrt_node_create(command, &node));
	node->action = action;
	node->object = object ? vrt_get(object) : NULL;
	err = place_node(stream->captured, node, command);
	if (err)
		vrt_node_free(node);
	else
		VRT_NOTIFY(node_captured, capture->graph, node);
	return err;
}

int vrt_capture_command(struct vrt_stream *stream, const struct vrt_command *command)
{
	switch (command->cmd.code) {
	case VACCEL_CMD_COPY:
	case VACCEL_CMD_FILL:
	case VACCEL_CMD_OP:
	case VACCEL_CMD_CALL:
		return vrt_capture_action(stream, command, NULL, NULL);
	case VACCEL_CMD_WAIT:
		return vrt_capture_refuse(stream->captured->capture, VACCEL_CAPTURE_ERROR_ISOLATION,
					  "a wait by %s for %s", stream->timeline->name,
					  command->awaited.timeline->name);
	default:
		return vrt_forbid_in_capture(stream, command->name);
	}
}

static int join(struct vrt_capture *capture, struct vrt_stream *stream)
{
	const char *name = stream->timeline->name;

	if (stream->captured) {
		vrt_capture_refuse(capture, VACCEL_CAPTURE_ERROR_MERGE, "a wait by %s", name);
		return vrt_capture_refuse(stream->captured->capture, VACCEL_CAPTURE_ERROR_MERGE,
					  "a wait by %s", name);
	}
	if (stream->role == VRT_STREAM_DEFAULT)
		return vrt_capture_refuse(capture, VACCEL_CAPTURE_ERROR_IMPLICIT, "a wait by %s",
					  name);
	if (stream->context->device != capture->graph->context->device)
		return vrt_capture_refuse(capture, VACCEL_CAPTURE_ERROR_UNSUPPORTED,
					  "a wait by %s, since a graph has one device", name);
	return add_branch(capture, stream);
}

int vrt_capture_wait(struct vrt_stream *stream, struct vrt_capture *capture,
		     const struct vrt_position *position)
{
	if (!capture->graph)
		return vrt_capture_refuse(stream->captured ? stream->captured->capture : NULL,
					  VACCEL_CAPTURE_ERROR_CAPTURED_EVENT,
					  "a wait by %s after that capture has ended",
					  stream->timeline->name);
	VRT_TRY(vrt_capture_check_valid(capture));
	if (!stream->captured || stream->captured->capture != capture)
		VRT_TRY(join(capture, stream));
	assert(stream->captured);
	return vrt_position_join(&stream->captured->position, position);
}

int vaccel_capture_get_info(vaccel_stream_t handle, struct vaccel_capture_info *info)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	struct vaccel_capture_info ours = { 0 };

	VRT_TRY(vrt_stream_get(handle, &stream));
	if (stream->captured) {
		const struct vrt_capture *capture = stream->captured->capture;

		ours.status = capture->invalidated ? VACCEL_CAPTURE_INVALIDATED :
						     VACCEL_CAPTURE_ACTIVE;
		ours.id = capture->graph->id;
		ours.origin = STAILQ_FIRST(&capture->branches)->stream->object.handle;
		ours.nodes = capture->graph->node_count;
		ours.mode = capture->mode;
	}
	return vrt_struct_out(info, &ours, sizeof(ours));
}

unsigned int vaccel_capture_count(void)
{
	return __atomic_load_n(&capture_count, __ATOMIC_RELAXED);
}

int vaccel_capture_retain(vaccel_stream_t handle, vaccel_release_fn release, void *data)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_NEED(release);
	VRT_TRY(vrt_stream_get(handle, &stream));
	if (!stream->captured)
		return vrt_capture_refuse(NULL, VACCEL_CAPTURE_ERROR_STATE, "%s is not capturing",
					  stream->timeline->name);
	return vrt_graph_retain(stream->captured->capture->graph, release, data);
}
