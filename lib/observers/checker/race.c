// SPDX-License-Identifier: MIT
/* Each new access is compared with those that its allocation remembers. */
#include <string.h>

#include "front_end.h"
#include "observers/common/support.h"
#include "replay.h"
#include "table.h"

struct vck_reported_access vck_describe_access(const struct vck_access *access)
{
	return (struct vck_reported_access){
		.action = access->mode & VDEV_WRITE ? "write" : "read",
		.what = access->what,
		.stream = access->timeline->name,
		.site = access->site,
		.begin = access->shape.begin,
		.end = access->shape.end,
	};
}

static struct vck_access *copy_of(const struct vck_access *model)
{
	struct vck_access *access = vob_resize(NULL, 1, sizeof(*access));

	*access = *model;
	access->unordered_free = NULL;
	vrt_get(access->timeline);
	return access;
}

void vck_access_add(struct vck_allocation *allocation, const struct vck_access *model)
{
	struct vck_access *access = copy_of(model);

	access->allocation = allocation;
	vck_history_add(&allocation->history, access);
	vck_watch(access);
}

/*
 * One missing wait shows in every access that follows it. So after a report the
 * check goes on as if the wait that it recommends had been made.
 */
static void report_race(const struct vck_access *old, const struct vck_access *new,
			const struct vck_memory *memory)
{
	const struct vrt_timeline *source = old->timeline->source;
	struct vck_finding finding = {
		.kind = VCK_RACE,
		.memory = *memory,
		.accesses = { vck_describe_access(old), vck_describe_access(new) },
	};

	if (old->freed_at) {
		finding.kind = VCK_REUSED_IN_USE;
		finding.lacks_record = old->lacks_record;
		finding.accesses[2] = finding.accesses[1];
		finding.accesses[1] = (struct vck_reported_access){ .action = "free",
								    .site = old->freed_at };
	}
	if (vck_report(&finding))
		vck_order_after(new->timeline, new->point, old->timeline,
				source && source->stream ? source->stream->tail : old->point);
}

static bool races(const struct vck_access *old, const struct vck_access *new)
{
	return old->timeline != new->timeline && (old->mode | new->mode) & VDEV_WRITE &&
	       !vck_before(old->timeline, old->point, new->timeline) &&
	       vck_shapes_overlap(&old->shape, &new->shape);
}

/* The newest access that races is reported first, and the wait for it may mend the others. */
static void check_order(struct vck_found *near, const struct vck_access *new,
			const struct vck_memory *memory)
{
	size_t i = 0;

	while (i < near->count && !races(near->accesses[i], new))
		i++;
	if (i == near->count)
		return;
	vck_sort_oldest_first(near);
	for (i = near->count; i--;)
		if (races(near->accesses[i], new))
			report_race(near->accesses[i], new, memory);
}

/* A front end's own copy may include bytes that nothing uses, unless it has said otherwise. */
static enum vck_use use_of_internal_read(const char *label)
{
	if (!label || vck_property_matching(VACCEL_CHECK_READS_NONE, label))
		return VCK_MAY_USE_NONE;
	if (vck_property_matching(VACCEL_CHECK_READS_SOME, label))
		return VCK_USES_SOME;
	return vck_property_matching(VACCEL_CHECK_READS_ALL, label) ? VCK_USES_ALL :
								      VCK_MAY_USE_NONE;
}

static enum vck_use use_of(const struct vrt_access *access)
{
	if (vrt_thread.internal_waits)
		return use_of_internal_read(vrt_thread.label);
	if (!access->partial)
		return VCK_USES_ALL;
	return access->mode & VDEV_WRITE ? VCK_MAY_USE_NONE : VCK_USES_SOME;
}

/* A read of only some bytes may skip what is unwritten, unless all of it is. */
static void check_written(struct vck_written *written, const struct vck_memory *memory,
			  const struct vck_access *new, enum vck_use use)
{
	struct vck_finding finding = { VCK_UNINITIALIZED, *memory,
				       .accesses = { vck_describe_access(new) } };

	if (use == VCK_MAY_USE_NONE || (use == VCK_USES_SOME && written->bits))
		return;
	finding.accesses[0].begin = vck_find_unwritten(written, memory, &new->shape);
	finding.accesses[0].action = "read";
	if (finding.accesses[0].begin && vck_report(&finding))
		vck_mark_written(written, memory, &new->shape);
}

bool vck_stands_in_for(const struct vck_access *new, const struct vck_access *old)
{
	return (!(old->mode & VDEV_WRITE) || new->mode &VDEV_WRITE) &&
	       vck_shape_covers(&new->shape, &old->shape) &&
	       vck_before(old->timeline, old->point, new->timeline);
}

static void find_races(struct vck_history *history, const struct vck_access *new,
		       const struct vck_memory *memory, struct vck_found *near)
{
	vck_history_make_room(history);
	vck_history_find(history, new->shape.begin, new->shape.end, near);
	check_order(near, new, memory);
}

static void drop_needless(const struct vck_found *near, const struct vck_access *new)
{
	for (size_t i = 0; i < near->count; i++) {
		struct vck_access *old = near->accesses[i];

		if (vck_before_host(old->timeline, old->point) || vck_stands_in_for(new, old))
			vck_access_drop(old);
	}
}

void vck_check_in_history(struct vck_history *history, const struct vck_access *new,
			  const struct vck_memory *memory)
{
	static struct vck_found near;

	find_races(history, new, memory, &near);
	vck_history_add(history, copy_of(new));
	drop_needless(&near, new);
}

void vck_check_access(struct vck_access *new, enum vck_use use, uint64_t graph_id)
{
	static struct vck_found near;
	struct vck_allocation *allocation;
	const struct vck_memory *memory;
	struct vck_written *written;
	struct vck_suballocation *sub;

	allocation = vck_allocation_for(new, &sub);
	if (!allocation)
		return;
	memory = sub ? &sub->memory : &allocation->memory;
	written = sub ? &sub->written : &allocation->written;
	if (allocation->may_inherit)
		vck_inherit(allocation, new);
	find_races(&allocation->history, new, memory, &near);
	if (vck_is_in_graph_pool(allocation, sub) &&
	    vck_check_in_graph_pool(new, vck_tenant_of(allocation, sub), use, graph_id))
		vck_mark_written(written, memory, &new->shape);
	if (new->mode & VDEV_READ && written->left)
		check_written(written, memory, new, use);
	if (new->mode & VDEV_WRITE) {
		vck_mark_written(written, memory, &new->shape);
		vck_check_unordered_frees(allocation, new);
	}
	vck_access_add(allocation, new);
	drop_needless(&near, new);
}

/* A label's address nearly always holds the same text as the last time. */
static const char *intern_label(const char *label)
{
	static struct vck_table known;
	uint64_t key = vck_mix(0, (uintptr_t)label);
	const char *text = vck_table_get(&known, key);

	if (text && !strcmp(text, label))
		return text;
	return vck_cache_set(&known, key, (char *)vob_intern(label));
}

/*
 * Report each of a command's accesses that is not inside one allocation. For a recorded operator
 * only these bounds can show an overrun: a single operation may lie wholly in the next allocation.
 */
static bool check_bounds(struct vck_access *new, const struct vrt_command *command)
{
	struct vck_suballocation *sub;
	bool inside = true;

	for (size_t i = 0; i < command->access_count; i++) {
		new->mode = command->accesses[i].mode;
		vck_shape_of(&new->shape, &command->accesses[i]);
		if (!vck_allocation_for(new, &sub))
			inside = false;
	}
	return inside;
}

void vck_visit_accesses(struct vck_access *new, const struct vrt_command *command, bool queued,
			void (*visit)(struct vck_access *new, enum vck_use use, void *data),
			void *data)
{
	bool in_sequence = queued && command->sequence_count && check_bounds(new, command);
	const struct vrt_access *accesses = in_sequence ? command->sequence : command->accesses;
	size_t count = in_sequence ? command->sequence_count : command->access_count;

	/* Writes come second: a command's own output does not count as written for its inputs. */
	for (int pass = 0; pass < (in_sequence ? 1 : 2); pass++) {
		for (size_t i = 0; i < count; i++) {
			if (!in_sequence && !!(accesses[i].mode & VDEV_WRITE) != pass)
				continue;
			new->mode = accesses[i].mode;
			vck_shape_of(&new->shape, &accesses[i]);
			visit(new, use_of(&accesses[i]), data);
		}
	}
}

static void check_queued(struct vck_access *new, enum vck_use use, void *data __always_unused)
{
	vck_check_access(new, use, 0);
}

static void check_refused(struct vck_access *new, enum vck_use use __always_unused,
			  void *data __always_unused)
{
	struct vck_suballocation *sub;

	vck_allocation_for(new, &sub);
}

void vck_check_command(struct vrt_stream *stream, const struct vrt_command *command, bool queued)
{
	struct vck_access new = {
		.timeline = vck_timeline_of(stream->timeline),
		.point = stream->tail + 1,
		.what = intern_label(vrt_thread.label ?: command->name),
		.site = vck_site_here(),
	};

	vck_visit_accesses(&new, command, queued, queued ? check_queued : check_refused, NULL);
}
