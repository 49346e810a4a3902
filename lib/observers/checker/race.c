// SPDX-License-Identifier: MIT
/* Each new access is compared with those that its allocation remembers. */
#include <string.h>

#include "front_end.h"
#include "observers/common/support.h"
#include "shadow.h"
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

void vck_access_add(struct vck_allocation *allocation, const struct vck_access *model)
{
	struct vck_access *access = vob_resize(NULL, 1, sizeof(*access));

	*access = *model;
	access->allocation = allocation;
	access->unordered_free = NULL;
	vrt_get(access->timeline);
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

/* How much of what an access reads must have been written. */
enum use {
	MAY_USE_NONE,
	USES_SOME,
	USES_ALL,
};

/* A front end's own copy may include bytes that nothing uses, unless it has said otherwise. */
static enum use use_of_internal_read(const char *label)
{
	if (!label || vck_property_matching(VACCEL_CHECK_READS_NONE, label))
		return MAY_USE_NONE;
	if (vck_property_matching(VACCEL_CHECK_READS_SOME, label))
		return USES_SOME;
	return vck_property_matching(VACCEL_CHECK_READS_ALL, label) ? USES_ALL : MAY_USE_NONE;
}

static enum use use_of(const struct vrt_access *access)
{
	if (vrt_thread.internal_waits)
		return use_of_internal_read(vrt_thread.label);
	if (!access->partial)
		return USES_ALL;
	return access->mode & VDEV_WRITE ? MAY_USE_NONE : USES_SOME;
}

/* A read of only some bytes may skip what is unwritten, unless all of it is. */
static void check_written(struct vck_written *written, const struct vck_memory *memory,
			  const struct vck_access *new, enum use use)
{
	struct vck_finding finding = { VCK_UNINITIALIZED, *memory,
				       .accesses = { vck_describe_access(new) } };

	if (use == MAY_USE_NONE || (use == USES_SOME && written->bits))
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

static void remember(struct vck_allocation *allocation, const struct vck_access *new,
		     const struct vck_found *near)
{
	vck_access_add(allocation, new);
	for (size_t i = 0; i < near->count; i++) {
		struct vck_access *old = near->accesses[i];

		if (vck_before_host(old->timeline, old->point) || vck_stands_in_for(new, old))
			vck_access_drop(old);
	}
}

static void check_access(struct vck_access *new, const struct vrt_access *access, bool queued)
{
	static struct vck_found near;
	struct vck_allocation *allocation;
	const struct vck_memory *memory;
	struct vck_written *written;
	struct vck_suballocation *sub;

	new->mode = access->mode;
	vck_shape_of(&new->shape, access);
	allocation = vck_allocation_for(new, &sub);
	if (!allocation || !queued)
		return;
	memory = sub ? &sub->memory : &allocation->memory;
	written = sub ? &sub->written : &allocation->written;
	if (allocation->may_inherit)
		vck_inherit(allocation, new);
	vck_history_make_room(&allocation->history);
	vck_history_find(&allocation->history, new->shape.begin, new->shape.end, &near);
	check_order(&near, new, memory);
	if (new->mode & VDEV_READ && written->left)
		check_written(written, memory, new, use_of(access));
	if (new->mode & VDEV_WRITE) {
		vck_mark_written(written, memory, &new->shape);
		vck_check_unordered_frees(allocation, new);
	}
	remember(allocation, new, &near);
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

void vck_check_command(struct vrt_stream *stream, const struct vrt_command *command, bool queued)
{
	struct vck_access new = {
		.timeline = vck_timeline_of(stream->timeline),
		.point = stream->tail + 1,
		.what = intern_label(vrt_thread.label ?: command->name),
		.site = vck_site_here(),
	};

	if (queued && command->sequence_count && check_bounds(&new, command)) {
		for (size_t i = 0; i < command->sequence_count; i++)
			check_access(&new, &command->sequence[i], true);
		return;
	}
	/* A command's own output does not count as written for its inputs. */
	for (size_t i = 0; i < command->access_count; i++)
		if (!(command->accesses[i].mode & VDEV_WRITE))
			check_access(&new, &command->accesses[i], queued);
	for (size_t i = 0; i < command->access_count; i++)
		if (command->accesses[i].mode & VDEV_WRITE)
			check_access(&new, &command->accesses[i], queued);
}
