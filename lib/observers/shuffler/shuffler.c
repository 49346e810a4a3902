// SPDX-License-Identifier: MIT
/*
 * The shuffler: an observer that runs a program under legal but hostile schedules.
 *
 * It holds back the doorbell, so the device is told of no command until someone depends on it. Then
 * it publishes commands one at a time, and waits for each, until the needed point is reached. The
 * seed alone decides the order, which favours what was queued last: a consumer overtakes a producer
 * that it forgot to wait for. The branches of a graph get such an order too, once, when its capture
 * ends.
 */
#include <stdlib.h>

#include "observers/common/support.h"
#include "runtime/graph.h"
#include "runtime/observer.h"

/* Past these limits held work is run, so that freed memory and destroyed streams are reclaimed. */
#define MAX_HELD_COMMANDS 512
#define MAX_HELD_STREAMS 64
/* One poll in this many finds its point done. */
#define POLLS_PER_ANSWER 4

/* Which stream runs next. NEWEST is listed twice, so that it is chosen half of the time. */
enum policy {
	NEWEST,
	NEWEST_AGAIN,
	STICKY,
	UNIFORM,
	POLICIES
};

/* Streams with commands that the device has not been told of; the last used is last. */
static struct vrt_stream **held;
static size_t held_count;
static uint64_t state;

static uint64_t choose(uint64_t choices)
{
	state = state * 6364136223846793005 + 1442695040888963407;
	return (state >> 33) % choices;
}

static void forget(struct vrt_stream *stream)
{
	size_t kept = 0;

	for (size_t i = 0; i < held_count; i++)
		if (held[i] != stream)
			held[kept++] = held[i];
	held_count = kept;
}

static void publish(struct vrt_stream *stream, uint64_t tail)
{
	vrt_stream_publish(stream, tail);
	if (tail == stream->tail)
		forget(stream);
}

/* A stream that waits for a callback is never chosen, since that ends in its own time. */
static bool can_step(const struct vrt_stream *stream)
{
	const struct vrt_point *awaited = &vrt_stream_slot(stream, stream->published + 1)->awaited;

	if (vrt_timeline_value(stream->timeline) < stream->published)
		return false;
	return !awaited->timeline ||
	       (awaited->timeline->kind != VRT_TIMELINE_CALLBACKS && vrt_point_over(awaited));
}

/* The command needs nothing of the host, so the lock can be kept while it runs. */
static void step(struct vrt_stream *stream)
{
	struct vaccel_point point = { stream->published + 1, stream->timeline->handle, 0 };
	struct vaccel_wait wait = {
		.points = (uintptr_t)&point,
		.deadline_ns = -1,
		.count = 1,
		.stride = sizeof(point),
	};

	publish(stream, point.point);
	while (vrt_backend->request(stream->context->link, VACCEL_IOCTL_WAIT, &wait) == -EINTR)
		;
}

/* Run one command, if any can run. @preferred is where a sticky choice starts to look. */
static bool step_any(enum policy policy, uint64_t preferred)
{
	size_t start = policy == UNIFORM ? choose(UINT32_MAX) : policy == STICKY ? preferred : 0;

	for (size_t i = 0; i < held_count; i++) {
		struct vrt_stream *stream = held[held_count - 1 - (start + i) % held_count];

		if (can_step(stream)) {
			step(stream);
			return true;
		}
	}
	return false;
}

/* Publish a point and all that it waits for, without waiting: a gate or callback blocks it. */
static void publish_through(const struct vrt_point *point)
{
	struct vrt_stream *stream = point->timeline->stream;
	uint64_t from;

	if (!stream || stream->published >= point->value)
		return;
	from = stream->published + 1;
	publish(stream, point->value);
	for (uint64_t n = from; n <= point->value; n++)
		if (vrt_stream_slot(stream, n)->awaited.timeline)
			publish_through(&vrt_stream_slot(stream, n)->awaited);
}

static void on_need(const struct vrt_point *point, bool polling)
{
	const struct vrt_stream *stream = point->timeline->stream;
	uint64_t preferred;
	enum policy policy;

	if (!stream || stream->published >= point->value || (polling && choose(POLLS_PER_ANSWER)))
		return;
	policy = choose(POLICIES);
	preferred = choose(UINT32_MAX);
	while (stream->published < point->value && step_any(policy, preferred))
		;
	publish_through(point);
}

static bool holds_too_much(void)
{
	uint64_t commands = 0;

	for (size_t i = 0; i < held_count; i++)
		commands += held[i]->tail - held[i]->published;
	return commands > MAX_HELD_COMMANDS || held_count > MAX_HELD_STREAMS;
}

static void on_queued(struct vrt_stream *stream)
{
	forget(stream);
	held = vob_resize(held, held_count + 1, sizeof(struct vrt_stream *));
	held[held_count++] = stream;
	while (holds_too_much() && step_any(UNIFORM, 0))
		;
}

/**
 * struct sorting - a graph's nodes, on their way into a hostile order
 * @graph: that graph.
 * @next: for each branch, the number of its first node that has no place yet; past the last if none.
 * @next_action: the same among the nodes with actions, which keep their order.
 */
struct sorting {
	const struct vrt_graph *graph;
	uint32_t *next;
	uint32_t next_action;
};

static void advance_branch(struct sorting *sorting, uint32_t branch)
{
	uint32_t *next = &sorting->next[branch];

	while (++*next <= sorting->graph->node_count &&
	       sorting->graph->nodes[*next - 1]->branch != branch)
		;
}

static void advance_action(struct sorting *sorting)
{
	while (++sorting->next_action <= sorting->graph->node_count &&
	       !sorting->graph->nodes[sorting->next_action - 1]->action)
		;
}

/* The branch's next node, if all that it depends on has a place. */
static struct vrt_node *ready_node(const struct sorting *sorting, uint32_t branch)
{
	uint32_t number = sorting->next[branch];
	struct vrt_node *node;

	if (number > sorting->graph->node_count)
		return NULL;
	node = sorting->graph->nodes[number - 1];
	for (uint32_t i = 0; i < node->after.count; i++)
		if (node->after.last[i] >= sorting->next[i])
			return NULL;
	return !node->action || number == sorting->next_action ? node : NULL;
}

/* NULL once every node has a place. */
static struct vrt_node *choose_node(const struct sorting *sorting, bool newest_first)
{
	struct vrt_node *chosen = NULL;

	for (uint32_t branch = 0, ready = 0; branch < sorting->graph->branch_count; branch++) {
		struct vrt_node *node = ready_node(sorting, branch);

		if (!node)
			continue;
		ready++;
		if (!chosen || (newest_first ? node->number > chosen->number : !choose(ready)))
			chosen = node;
	}
	return chosen;
}

static void on_graph_captured(struct vrt_graph *graph)
{
	struct sorting sorting = { graph, vob_zalloc(graph->branch_count * sizeof(uint32_t)), 0 };
	bool newest_first = choose(POLICIES) <= NEWEST_AGAIN;
	struct vrt_node *chosen;

	for (uint32_t branch = 0; branch < graph->branch_count; branch++)
		advance_branch(&sorting, branch);
	advance_action(&sorting);
	for (uint32_t place = 0; (chosen = choose_node(&sorting, newest_first)); place++) {
		graph->order[place] = chosen;
		advance_branch(&sorting, chosen->branch);
		if (chosen->action)
			advance_action(&sorting);
	}
	free(sorting.next);
}

__attribute__((constructor)) static void start_shuffler(void)
{
	static const struct vrt_observer shuffler = {
		.stream_killed = forget,
		.queued = on_queued,
		.need = on_need,
		.graph_captured = on_graph_captured,
	};
	const char *seed = vob_setting("VACCEL_SHUFFLE");
	char *end;

	if (!seed)
		return;
	state = strtoull(seed, &end, 0);
	if (*end)
		vob_fatal("VACCEL_SHUFFLE is \"%s\", which is no whole number", seed);
	/* Seeds that are close must not start alike. */
	state = (state ^ state >> 31) * 0x9e3779b97f4a7c15;
	state ^= state >> 29;
	vrt_hold_doorbells = true;
	vrt_observer_add(&shuffler);
}
