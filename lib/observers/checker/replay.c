// SPDX-License-Identifier: MIT
/* Each launch of a graph: its stale addresses, and then its accesses. */
#include "replay.h"

#include "observers/common/support.h"

/* The memory whose free has made the tenant's address stale, or NULL. */
static struct vck_tenant *stale_part_of(struct vck_tenant *tenant)
{
	if (tenant->freed_at && !tenant->from_capture)
		return tenant;
	return tenant->whole ? stale_part_of(tenant->whole) : NULL;
}

static void report_stale(const struct vrt_graph *graph, const struct vrt_node *node,
			 const struct vck_captured *access, const struct vck_tenant *freed)
{
	const struct vck_graph *checked = graph->checked;

	vck_report(&(struct vck_finding){
		VCK_STALE_ADDRESS, freed->memory,
		.accesses = { { .action = "free", .site = freed->freed_at },
			      vck_describe_captured(graph, node, access, checked->launched_on) } });
}

void vck_graph_launching(struct vrt_graph *graph, struct vrt_stream *stream)
{
	struct vck_graph *checked = graph->checked;
	static uint64_t launches;

	if (!checked)
		return;
	launches++;
	checked->launched_at = vck_site_here();
	checked->launched_on = vob_intern(stream->timeline->name);
	if (!graph->launches && graph->branch_count > 1)
		vck_check_branches(graph);
	for (uint32_t i = 0; i < graph->node_count; i++) {
		for (size_t j = 0; j < checked->nodes[i].count; j++) {
			const struct vck_captured *access = &checked->nodes[i].accesses[j];
			struct vck_tenant *freed = stale_part_of(access->tenant);

			if (!freed || freed->reported_in == launches)
				continue;
			freed->reported_in = launches;
			report_stale(graph, graph->nodes[i], access, freed);
		}
	}
}

static void check_captured(struct vck_access *new, const struct vck_captured *access,
			   uint64_t graph_id)
{
	struct vck_tenant *tenant = access->tenant;

	new->shape = access->shape;
	new->mode = access->mode;
	if (stale_part_of(tenant))
		return;
	if (!tenant->freed_at)
		vck_check_access(new, access->use, graph_id);
	else if (tenant->in_graph_pool)
		vck_check_in_graph_pool(new, tenant, access->use, graph_id);
}

void vck_check_stretch(struct vrt_stream *stream, const struct vrt_stretch *stretch)
{
	const struct vrt_graph *graph = stretch->graph;
	const struct vck_graph *checked = graph->checked;
	struct vck_access new = { .timeline = vck_timeline_of(stream->timeline),
				  .point = stream->tail + 1 };

	for (uint32_t i = 0; i < stretch->count; i++) {
		const struct vck_node *node = vck_node_of(graph, stretch->nodes[i]);

		new.what = node->what;
		new.site = vck_site_replayed(node->site, checked->launched_at);
		for (size_t j = 0; j < node->count; j++)
			check_captured(&new, &node->accesses[j], graph->id);
	}
}

static const struct vck_captured *write_at(const struct vck_node *node, uint64_t addr)
{
	for (size_t i = 0; i < node->count; i++) {
		const struct vck_captured *access = &node->accesses[i];

		if (access->mode & VDEV_WRITE && access->shape.begin <= addr &&
		    addr < access->shape.end)
			return access;
	}
	return NULL;
}

void vck_check_graph_output(const struct vrt_graph *graph, uint64_t launch, uint64_t addr)
{
	const struct vck_graph *checked = graph->checked;

	for (uint32_t i = graph->node_count; launch < graph->launches && i--;) {
		const struct vck_captured *write = write_at(&checked->nodes[i], addr);

		if (!write)
			continue;
		vck_report(&(struct vck_finding){
			VCK_OVERWRITTEN_OUTPUT, write->tenant->memory,
			.accesses = { vck_describe_captured(graph, graph->nodes[i], write,
							    checked->launched_on),
				      { "use of an earlier replay's result",
					.site = vck_site_here() } } });
		return;
	}
}
