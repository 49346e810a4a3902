// SPDX-License-Identifier: MIT
/* What the checker notes during a capture. Nothing runs yet, so there is no order to check. */
#include <stdlib.h>

#include "observers/common/support.h"
#include "replay.h"
#include "runtime/segment.h"

static void release_tenant(struct vrt_object *object)
{
	vrt_put(((struct vck_tenant *)object)->whole);
	free(object);
}

struct vck_tenant *vck_tenant_of(struct vck_allocation *allocation, struct vck_suballocation *sub)
{
	struct vck_tenant **place = sub ? &sub->tenant : &allocation->tenant;

	if (*place)
		return *place;
	*place = vob_zalloc(sizeof(**place));
	**place = (struct vck_tenant){
		.object = { .refs = 1, .release = release_tenant },
		.memory = sub ? sub->memory : allocation->memory,
		.whole = sub ? vrt_get(vck_tenant_of(allocation, NULL)) : NULL,
		.from_capture = sub ? sub->from_capture : allocation->block->from_capture,
		.in_graph_pool = vck_is_in_graph_pool(allocation, sub),
		.was_written = sub ? sub->written.left < sub->memory.size :
				     allocation->written.left < allocation->memory.size,
	};
	return *place;
}

void vck_tenant_freed(struct vck_tenant *tenant)
{
	if (tenant)
		tenant->freed_at = vck_site_here();
	vrt_put(tenant);
}

static uint64_t digest_of(const struct vck_shape *shape)
{
	struct vck_runs runs = { 0 };
	uint64_t digest = 1;

	while (vck_next_run(shape, &runs))
		digest = vob_digest(digest, (void *)runs.addr, shape->run);
	return digest;
}

/* Pinned memory that queued work writes changes by itself, and may be protected. */
static bool can_digest(const struct vck_allocation *allocation)
{
	const struct vck_access *access;

	if (!(allocation->block->segment->flags & VACCEL_MEMORY_HOST))
		return false;
	TAILQ_FOREACH(access, &allocation->history.accesses, node)
		if (access->mode & VDEV_WRITE && !vck_before_host(access->timeline, access->point))
			return false;
	return true;
}

/* A graph may read what another left in their pool, though the program has freed it since. */
static bool is_left_in_pool(uint64_t addr)
{
	const struct vrt_block *block = vrt_block_find(addr);

	return block && !block->checked && block->segment->pool && block->segment->pool->mempool;
}

struct capturing {
	const struct vrt_graph *graph;
	struct vck_node *node;
};

static void note_access(struct vck_access *new, enum vck_use use, void *data)
{
	const struct capturing *capturing = data;
	struct vck_node *node = capturing->node;
	struct vck_allocation *allocation;
	struct vck_suballocation *sub;
	struct vck_captured *access;
	struct vck_tenant *tenant;

	allocation = is_left_in_pool(new->shape.begin) ? NULL : vck_allocation_for(new, &sub);
	if (!allocation)
		return;
	tenant = vck_tenant_of(allocation, sub);
	if (new->mode & VDEV_WRITE && !tenant->first_writer) {
		tenant->first_writer = capturing->graph->id;
		tenant->first_write = vck_describe_access(new);
		tenant->first_write.action = "write that has not been replayed";
		tenant->first_write.stream = vob_intern(tenant->first_write.stream);
		tenant->first_write.begin = tenant->first_write.end = 0;
	}
	node->accesses = vob_resize(node->accesses, node->count + 1, sizeof(*access));
	access = &node->accesses[node->count++];
	*access = (struct vck_captured){ new->shape, new->mode, use, vrt_get(tenant),
					 .segment = allocation->block->segment->addr };
	access->has_digest = new->mode == VDEV_READ &&
			     !vrt_thread.internal_waits &&can_digest(allocation);
	if (access->has_digest)
		access->digest = digest_of(&access->shape);
}

void vck_node_captured(struct vrt_graph *graph, struct vrt_node *node)
{
	struct vck_graph *checked = graph->checked ?: vob_zalloc(sizeof(*checked));
	struct vck_access new = {
		.timeline = vck_timeline_of(graph->branches[node->branch]),
		.what = vob_intern(node->command.name),
		.site = vck_site_here(),
	};

	graph->checked = checked;
	if (vrt_array_grow(&checked->nodes, node->number - 1, sizeof(*checked->nodes)))
		vob_fatal("out of host memory");
	*vck_node_of(graph, node) = (struct vck_node){ .site = new.site, .what = new.what };
	vck_visit_accesses(&new, &node->command, true, note_access,
			   &(struct capturing){ graph, vck_node_of(graph, node) });
}

struct vck_reported_access vck_describe_captured(const struct vrt_graph *graph,
						 const struct vrt_node *node,
						 const struct vck_captured *access,
						 const char *stream)
{
	const struct vck_graph *checked = graph->checked;
	const struct vck_node *noted = vck_node_of(graph, node);

	return (struct vck_reported_access){
		.action = access->mode & VDEV_WRITE ? "write" : "read",
		.what = noted->what,
		.stream = stream,
		.site = vck_site_replayed(noted->site, checked->launched_at),
		.begin = access->shape.begin,
		.end = access->shape.end,
	};
}

/* A capture's own pinned memory stays as it was when it was freed. */
static bool has_changed(const struct vck_captured *access)
{
	const struct vrt_block *block = vrt_block_find(access->shape.begin);

	if (!access->has_digest || !block)
		return false;
	if (access->tenant->freed_at && !access->tenant->whole ?
		    !access->tenant->from_capture || !block->in_graphs :
		    !block->checked || !can_digest(block->checked))
		return false;
	return access->digest != digest_of(&access->shape);
}

/* Between replays, changing a pinned source is how a program gives a graph new input. */
void vck_graph_captured(struct vrt_graph *graph)
{
	for (uint32_t i = 0; i < graph->node_count; i++) {
		const struct vrt_node *node = graph->nodes[i];
		const struct vck_node *noted = vck_node_of(graph, node);

		for (size_t j = 0; j < noted->count; j++) {
			const struct vck_captured *access = &noted->accesses[j];

			if (!has_changed(access))
				continue;
			vck_report(&(struct vck_finding){
				VCK_CHANGED_SOURCE, access->tenant->memory,
				.accesses = {
					vck_describe_captured(graph, node, access,
							      graph->branches[node->branch]->name),
					{ VCK_EARLIER_WRITE, .site = vck_site_here() } } });
		}
	}
}

void vck_graph_released(struct vrt_graph *graph)
{
	struct vck_graph *checked = graph->checked;

	for (uint32_t i = 0; i < graph->node_count; i++) {
		for (size_t j = 0; j < checked->nodes[i].count; j++)
			vrt_put(checked->nodes[i].accesses[j].tenant);
		free(checked->nodes[i].accesses);
	}
	if (checked)
		free(checked->nodes);
	free(checked);
}
