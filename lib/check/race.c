// SPDX-License-Identifier: MIT
/* Each new access is compared with those that its allocation remembers. */
#include <stdlib.h>

#include "shadow.h"
#include "support.h"

/* Past this the oldest is forgotten, so that time and memory stay flat. */
#define MAX_ACCESSES 1024

struct vck_party vck_party_of(const struct vck_access *access)
{
	return (struct vck_party){
		.action = access->mode & VDEV_WRITE ? "write" : "read",
		.what = access->what,
		.stream = access->actor->name,
		.site = access->site,
		.begin = access->shape.begin,
		.end = access->shape.end,
	};
}

void vck_access_add(struct vck_allocation *allocation, const struct vck_access *model)
{
	struct vck_access *access = vck_zalloc(sizeof(*access));

	*access = *model;
	access->allocation = allocation;
	vrt_get(access->actor);
	TAILQ_INSERT_TAIL(&allocation->accesses, access, node);
	allocation->access_count++;
	vck_watch(access);
}

void vck_access_drop(struct vck_access *access)
{
	vck_unwatch(access);
	TAILQ_REMOVE(&access->allocation->accesses, access, node);
	access->allocation->access_count--;
	vrt_put(access->actor);
	free(access);
}

/*
 * One missing wait shows in every access that follows it. So after a report the
 * check goes on as if the wait that it recommends had been made.
 */
static void report_race(const struct vck_access *old, const struct vck_access *new,
			const struct vck_memory *memory)
{
	const struct vrt_timeline *timeline = old->actor->timeline;
	struct vck_finding finding = {
		.kind = VCK_RACE,
		.memory = *memory,
		.parties = { vck_party_of(old), vck_party_of(new) },
	};

	if (old->freed_at) {
		finding.kind = VCK_REUSED_IN_USE;
		finding.lacks_record = old->lacks_record;
		finding.parties[2] = finding.parties[1];
		finding.parties[1] = (struct vck_party){ .action = "free", .site = old->freed_at };
	}
	if (vck_report(&finding))
		vck_order_after(new->actor, new->point, old->actor,
				timeline && timeline->stream ? timeline->stream->tail : old->point);
}

static void check_order(struct vck_allocation *allocation, const struct vck_access *new,
			const struct vck_memory *memory)
{
	struct vck_access *old;

	TAILQ_FOREACH_REVERSE(old, &allocation->accesses, vck_accesses, node)
		if (old->actor != new->actor && (old->mode | new->mode) & VDEV_WRITE &&
		    !vck_before(old->actor, old->point, new->actor) &&
		    vck_shapes_overlap(&old->shape, &new->shape))
			report_race(old, new, memory);
}

/* A partial access may skip what is unwritten, unless all of it is. */
static void check_written(struct vck_written *written, const struct vck_memory *memory,
			  const struct vck_access *new, bool partial)
{
	struct vck_finding finding = { VCK_UNINITIALIZED, *memory,
				       .parties = { vck_party_of(new) } };

	if (partial && (written->bits || new->mode &VDEV_WRITE))
		return;
	finding.parties[0].begin = vck_find_unwritten(written, memory, &new->shape);
	finding.parties[0].action = "read";
	if (finding.parties[0].begin && vck_report(&finding))
		vck_mark_written(written, memory, &new->shape);
}

bool vck_stands_in_for(const struct vck_access *new, const struct vck_access *old)
{
	return (!(old->mode & VDEV_WRITE) || new->mode &VDEV_WRITE) &&
	       vck_shape_covers(&new->shape, &old->shape) &&
	       vck_before(old->actor, old->point, new->actor);
}

static void remember(struct vck_allocation *allocation, const struct vck_access *new)
{
	struct vck_access *old, *next;

	vck_access_add(allocation, new);
	for (old = TAILQ_FIRST(&allocation->accesses); (next = TAILQ_NEXT(old, node)); old = next)
		if (allocation->access_count > MAX_ACCESSES ||
		    vck_before_host(old->actor, old->point) || vck_stands_in_for(new, old))
			vck_access_drop(old);
}

static void check_access(struct vck_access *new, const struct vrt_access *access, bool queued)
{
	struct vck_allocation *allocation;
	const struct vck_memory *memory;
	struct vck_written *written;
	struct vck_piece *piece;

	new->mode = access->mode;
	vck_shape_of(&new->shape, access);
	allocation = vck_allocation_for(new, &piece);
	if (!allocation || !queued)
		return;
	memory = piece ? &piece->memory : &allocation->memory;
	written = piece ? &piece->written : &allocation->written;
	check_order(allocation, new, memory);
	/* A front end may move whole buffers of which the program uses only a part. */
	if (new->mode & VDEV_READ && written->left && !vrt_thread.internal_waits)
		check_written(written, memory, new, access->partial);
	if (new->mode & VDEV_WRITE)
		vck_mark_written(written, memory, &new->shape);
	remember(allocation, new);
}

void vck_check_command(struct vrt_stream *stream, const struct vrt_command *command, bool queued)
{
	struct vck_access new = {
		.actor = vck_actor_of(stream->timeline),
		.point = stream->tail + 1,
		.what = vck_intern(vrt_thread.label ?: command->name),
		.site = vck_site_here(),
	};

	/* A command's own output does not count as written for its inputs. */
	for (size_t i = 0; i < command->access_count; i++)
		if (!(command->accesses[i].mode & VDEV_WRITE))
			check_access(&new, &command->accesses[i], queued);
	for (size_t i = 0; i < command->access_count; i++)
		if (command->accesses[i].mode & VDEV_WRITE)
			check_access(&new, &command->accesses[i], queued);
}
