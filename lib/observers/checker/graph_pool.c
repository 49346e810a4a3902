// SPDX-License-Identifier: MIT
/*
 * Memory that graphs share. A capture's temporaries are freed when it ends, and later captures and
 * allocations get the same bytes, yet every replay uses them again. So a free means little here.
 * What counts is for whom each byte was last written: a read of bytes that were written for another
 * tenant gets the wrong data, whichever order of replays led to it.
 */
#include <stdlib.h>

#include "observers/common/support.h"
#include "replay.h"
#include "runtime/segment.h"

/**
 * struct graph_pool - a segment's memory that is in a graphs' pool
 * @accesses: of all its tenants, live or not, for races.
 * @contents: the writes whose bytes are still there, in whole or in part.
 */
struct graph_pool {
	struct vck_history accesses;
	struct vck_history contents;
};

/* A write among the contents, which use only the shape and timeline of @entry. */
struct content {
	struct vck_access entry;
	struct vck_reported_access write;
	struct vck_tenant *tenant;
};

bool vck_is_in_graph_pool(const struct vck_allocation *allocation,
			  const struct vck_suballocation *sub)
{
	const struct vrt_segment *segment = allocation->block->segment;

	if (segment->flags & VACCEL_MEMORY_HOST)
		return false;
	return sub ? allocation->serves_graphs : segment->pool && segment->pool->mempool;
}

static struct graph_pool *pool_of(struct vrt_segment *segment)
{
	struct graph_pool *pool = segment->checked_for_graphs;

	if (!pool) {
		pool = segment->checked_for_graphs = vob_zalloc(sizeof(*pool));
		TAILQ_INIT(&pool->accesses.accesses);
		TAILQ_INIT(&pool->contents.accesses);
	}
	return pool;
}

static void forget(struct vck_access *entry)
{
	struct content *content = (struct content *)entry;

	vck_history_remove(entry);
	vrt_put(entry->timeline);
	vrt_put(content->tenant);
	free(content);
}

void vck_graph_pool_released(struct vrt_segment *segment)
{
	struct graph_pool *pool = segment->checked_for_graphs;
	struct vck_access *entry, *next;

	if (!pool)
		return;
	while (pool->accesses.count)
		vck_access_drop(TAILQ_FIRST(&pool->accesses.accesses));
	for (entry = TAILQ_FIRST(&pool->contents.accesses); entry; entry = next) {
		next = TAILQ_NEXT(entry, node);
		forget(entry);
	}
	free(pool);
}

static const struct content *newest_under(const struct vck_found *near,
					  const struct vck_shape *shape)
{
	const struct vck_access *newest = NULL;

	for (size_t i = 0; i < near->count; i++) {
		const struct vck_access *entry = near->accesses[i];

		if ((!newest || entry->serial > newest->serial) &&
		    vck_shapes_overlap(&entry->shape, shape))
			newest = entry;
	}
	return (const struct content *)newest;
}

static bool check_read(const struct vck_found *near, const struct vck_access *new,
		       const struct vck_tenant *tenant, uint64_t graph_id)
{
	struct vck_finding finding = { graph_id ? VCK_REPLAY_ORDER : VCK_OVERWRITTEN_OUTPUT,
				       tenant->memory, .accesses[1] = vck_describe_access(new) };
	const struct content *newest = newest_under(near, &new->shape);

	finding.accesses[1].action = "read";
	if (tenant->was_written) {
		if (!newest || newest->tenant == tenant)
			return false;
		finding.accesses[0] = newest->write;
		finding.accesses[0].begin = max(newest->write.begin, tenant->memory.addr);
		finding.accesses[0].end = min(newest->write.end,
					      tenant->memory.addr + tenant->memory.size);
	} else if (tenant->first_writer && tenant->first_writer != graph_id) {
		finding.kind = VCK_REPLAY_ORDER;
		finding.accesses[0] = tenant->first_write;
	} else if (tenant->freed_at) {
		finding.kind = VCK_UNINITIALIZED;
		finding.accesses[0] = finding.accesses[1];
		finding.accesses[1].action = NULL;
	} else {
		/* A live allocation has its own record of which bytes were written. */
		return false;
	}
	return vck_report(&finding);
}

static void note_write(struct graph_pool *pool, const struct vck_found *near,
		       const struct vck_access *new, struct vck_tenant *tenant)
{
	struct content *content = vob_zalloc(sizeof(*content));

	*content = (struct content){ { .shape = new->shape },
				     vck_describe_access(new),
				     vrt_get(tenant) };
	/* The report may come after the stream has gone. */
	content->entry.timeline = vrt_get(new->timeline);
	for (size_t i = 0; i < near->count; i++)
		if (vck_shape_covers(&new->shape, &near->accesses[i]->shape))
			forget(near->accesses[i]);
	if (pool->contents.count == VCK_MAX_ACCESSES)
		forget(TAILQ_FIRST(&pool->contents.accesses));
	vck_history_add(&pool->contents, &content->entry);
	tenant->was_written = true;
}

bool vck_check_in_graph_pool(const struct vck_access *new, struct vck_tenant *tenant,
			     enum vck_use use, uint64_t graph_id)
{
	struct vrt_segment *segment = vrt_segment_find(new->shape.begin);
	static struct vck_found near;
	struct graph_pool *pool;
	bool reported;

	/* The segment's context may have been destroyed. */
	if (!segment)
		return false;
	pool = pool_of(segment);
	vck_check_in_history(&pool->accesses, new, &tenant->memory);
	vck_history_find(&pool->contents, new->shape.begin, new->shape.end, &near);
	/* A read of only some bytes may skip the foreign ones, unless it has none of its own. */
	reported = new->mode &VDEV_READ &&
		   (use == VCK_USES_ALL || (use == VCK_USES_SOME && !tenant->was_written)) &&
		   check_read(&near, new, tenant, graph_id);
	/* After a report the bytes count as the tenant's, so that one mistake is reported once. */
	if (reported || new->mode & VDEV_WRITE)
		note_write(pool, &near, new, tenant);
	return reported;
}
