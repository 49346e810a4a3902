// SPDX-License-Identifier: MIT
/* Moving physical memory between buffers, so that mappings which touch lie in one. */
#include <stdlib.h>

#include "observer.h"
#include "sleep.h"
#include "stream.h"
#include "virtual.h"

/* A merged backing has this share of its size to spare, so that growing costs linear time. */
#define SPARE_SHARE 4

/* Other threads may keep their streams busy. After this many waits, they are locked out. */
#define PATIENT_WAITS 16

/* Addresses in a reservation. */
struct range {
	uint64_t begin, end;
};

static void release_backing(struct vrt_object *object)
{
	struct vrt_backing *backing = (struct vrt_backing *)object;

	/* A context takes its memory with it. */
	if (backing->block && !backing->binding.context->dead)
		vrt_free(backing->block);
	vrt_put(backing->binding.context);
	free(backing);
}

int vrt_backing_create(struct vrt_context *context, uint64_t size, struct vrt_backing **created)
{
	VRT_AUTO struct vrt_backing *backing = vrt_new(sizeof(*backing), release_backing);

	if (!backing)
		return -ENOMEM;
	backing->binding.context = vrt_get(context);
	VRT_TRY(vrt_allocate(context, NULL, NULL, size, VACCEL_MEMORY_DEDICATED, &backing->block));
	backing->binding.size = size;
	backing->binding.buffer = backing->block->segment->buffer;
	*created = vrt_get(backing);
	return 0;
}

static void set_units(struct vrt_segment *reservation, const struct vrt_segment *binding,
		      struct vrt_backing *backing)
{
	for (uint64_t offset = 0; offset < binding->size; offset += VACCEL_MAPPING_UNIT)
		vrt_unit_at(reservation, binding->addr + offset)->backing = backing;
}

static int bind_at(struct vrt_segment *reservation, struct vrt_backing *backing, uint64_t addr)
{
	int err;

	backing->binding.addr = addr;
	err = vrt_segment_bind(&backing->binding);
	if (err)
		backing->binding.addr = 0;
	else
		set_units(reservation, &backing->binding, backing);
	return err;
}

void vrt_backing_unbind(struct vrt_segment *reservation, struct vrt_backing *backing)
{
	struct vaccel_unbind unbind = { .addr = backing->binding.addr };

	if (!unbind.addr)
		return;
	vrt_attachments_drop(&backing->binding.attachments);
	vrt_backend->request(backing->binding.context->link, VACCEL_IOCTL_UNBIND, &unbind);
	set_units(reservation, &backing->binding, NULL);
	backing->binding.addr = 0;
}

/* Wait with the lock held, for a point that needs nothing of the host. */
static int wait_locked(struct vrt_point point)
{
	struct vaccel_point wanted = { .timeline = point.timeline->handle, .point = point.value };
	struct vaccel_wait wait = { .points = (uintptr_t)&wanted,
				    .count = 1,
				    .stride = sizeof(wanted),
				    .deadline_ns = -1 };
	int err = 0;

	VRT_NOTIFY(need, &point, false);
	while (!vrt_point_over(&point) && (!err || err == -EINTR))
		err = vrt_backend->request(point.timeline->context->link, VACCEL_IOCTL_WAIT, &wait);
	return vrt_point_over(&point) ? 0 : vrt_refused(point.timeline->context, err, "wait");
}

/* Copy a part's contents to an offset in another backing. The checker is told of no access. */
static int copy_part(const struct vrt_physical *part, const struct vrt_backing *to, uint64_t offset)
{
	struct vrt_stream *stream = to->binding.context->internal_stream;
	struct vrt_command command = { .cmd.code = VACCEL_CMD_COPY, .name = "move mapped memory" };
	struct vrt_point copied;

	if (!part->has_contents)
		return 0;
	command.cmd.copy.dst = to->block->addr + offset;
	command.cmd.copy.src = part->backing->block->addr + part->offset;
	command.cmd.copy.size = part->size;
	/* With its ring empty, the submission keeps the lock. */
	VRT_TRY(wait_locked(vrt_stream_tail(stream)));
	vrt_stream_retire(stream);
	VRT_TRY(vrt_submit(stream, &command));
	copied = vrt_stream_tail(stream);
	return wait_locked(copied) ?: vrt_point_status(&copied);
}

static void adopt_part(struct vrt_physical *part, struct vrt_backing *backing, uint64_t offset)
{
	vrt_put(part->backing);
	part->backing = vrt_get(backing);
	part->offset = offset;
	backing->used = max(backing->used, offset + part->size);
	backing->mapped += !!part->addr;
}

static bool can_reach(const struct vrt_context *context, const struct vrt_segment *reservation,
		      struct range range)
{
	for (uint64_t at = range.begin; context != reservation->context && at < range.end;
	     at += VACCEL_MAPPING_UNIT) {
		const struct vrt_backing *backing = vrt_unit_at(reservation, at)->backing;

		if (backing && vrt_attachment_find(&backing->binding.attachments, context))
			return true;
	}
	return context == reservation->context;
}

/* The end of some unfinished work that may use @range, or a point with no timeline. */
static struct vrt_point find_work(const struct vrt_segment *reservation, struct range range)
{
	const struct vrt_context *context;
	const struct vrt_stream *stream;

	LIST_FOREACH(context, &vrt_contexts, node) {
		const struct vrt_streams *lists[] = { &context->streams, &context->draining };

		for (size_t i = 0; i < ARRAY_SIZE(lists) && can_reach(context, reservation, range);
		     i++)
			TAILQ_FOREACH(stream, lists[i], node)
				if (vrt_timeline_value(stream->timeline) < stream->tail)
					return vrt_stream_tail(stream);
	}
	return (struct vrt_point){ 0 };
}

/* On success no work uses @range, and none can until the lock is dropped. */
static int wait_until_unused(const struct vrt_segment *reservation,
			     const struct vrt_context *context, struct range range)
{
	for (int waits = 0; !context->dead; waits++) {
		struct vrt_point work = find_work(reservation, range);
		VRT_AUTO struct vrt_timeline *held = work.timeline ? vrt_get(work.timeline) : NULL;

		if (!work.timeline)
			return 0;
		if (waits < PATIENT_WAITS || vrt_visit_holds(&work, NULL, NULL))
			VRT_TRY(vrt_wait(&work, VRT_NEVER));
		else
			VRT_TRY(wait_locked(work));
	}
	return vrt_fail(-EBADF, "the context has been destroyed");
}

/* The backing at @addr that is in the way of a mapping at @place, or has a part that touches it. */
static struct vrt_backing *involved(const struct vrt_segment *reservation, struct range place,
				    uint64_t addr)
{
	const struct vrt_unit *unit = vrt_unit_at(reservation, addr);

	return unit->physical || (addr >= place.begin && addr < place.end) ? unit->backing : NULL;
}

#define for_each_unit(at, begin, end) \
	for (uint64_t at = (begin); at < (end); at += VACCEL_MAPPING_UNIT)
#define for_each_unit_near(at, place) \
	for_each_unit(at, (place).begin - VACCEL_MAPPING_UNIT, (place).end + VACCEL_MAPPING_UNIT)

/* @place, with every mapping of the backings that it involves. */
static struct range merged_range(const struct vrt_segment *reservation, struct range place)
{
	const struct vrt_backing *last = NULL;
	struct range range = place;

	for_each_unit_near(near, place) {
		const struct vrt_backing *backing = involved(reservation, place, near);

		if (!backing || backing == last)
			continue;
		last = backing;
		for_each_unit(at, backing->binding.addr,
			      backing->binding.addr + backing->binding.size)
			if (vrt_unit_at(reservation, at)->physical)
				range = (struct range){ min(range.begin, at),
							max(range.end, at + VACCEL_MAPPING_UNIT) };
	}
	return range;
}

/* Vacant addresses after @range, which the last backing in it may already cover. */
static uint64_t spare_after(const struct vrt_segment *reservation, struct range range)
{
	const struct vrt_backing *own = vrt_unit_at(reservation, range.end - 1)->backing;
	uint64_t most = min((range.end - range.begin) / SPARE_SHARE,
			    reservation->addr + reservation->size - range.end),
		 spare = 0;

	for (; spare + VACCEL_MAPPING_UNIT <= most; spare += VACCEL_MAPPING_UNIT) {
		const struct vrt_backing *backing =
			vrt_unit_at(reservation, range.end + spare)->backing;

		if (backing && backing != own)
			break;
	}
	return spare;
}

/* The mapping that starts at @addr, or NULL. */
static struct vrt_physical *starting_at(const struct vrt_segment *reservation, uint64_t addr)
{
	struct vrt_physical *part = vrt_unit_at(reservation, addr)->physical;

	return part && part->addr == addr ? part : NULL;
}

/* Put @physical, and all that is mapped around @place, in a new backing. */
static int merge(struct vrt_segment *reservation, struct vrt_physical *physical, struct range place)
{
	struct vrt_context *context = physical->backing->binding.context;
	struct range range = merged_range(reservation, place);
	uint64_t size = range.end - range.begin, spare = spare_after(reservation, range);
	VRT_AUTO struct vrt_backing *merged = NULL;
	struct vrt_physical *part;
	int err;

	if (!spare || vrt_backing_create(context, size + spare, &merged))
		VRT_TRY(vrt_backing_create(context, size, &merged));
	VRT_TRY(wait_until_unused(reservation, context, range));
	VRT_TRY(copy_part(physical, merged, place.begin - range.begin));
	for_each_unit(at, range.begin, range.end)
		if (starting_at(reservation, at))
			VRT_TRY(copy_part(starting_at(reservation, at), merged, at - range.begin));

	for_each_unit(at, range.begin, range.end)
		if (vrt_unit_at(reservation, at)->backing)
			vrt_backing_unbind(reservation, vrt_unit_at(reservation, at)->backing);
	/* If this fails, no contents are lost, and work on them faults until they are mapped anew. */
	err = bind_at(reservation, merged, range.begin);
	for_each_unit(at, range.begin, range.end) {
		part = at == place.begin ? physical : starting_at(reservation, at);
		if (part && part->addr)
			part->backing->mapped--;
		if (part)
			adopt_part(part, merged, at - range.begin);
	}
	return err;
}

int vrt_backing_place(struct vrt_segment *reservation, struct vrt_physical *physical, uint64_t addr)
{
	struct vrt_backing *there = vrt_unit_at(reservation, addr)->backing,
			   *own = physical->backing;
	struct range place = { addr, addr + physical->size };
	uint64_t offset = there ? addr - there->binding.addr : 0;

	for_each_unit_near(near, place) {
		const struct vrt_backing *other = involved(reservation, place, near);

		if (other && other != there)
			return merge(reservation, physical, place);
	}
	if (!there && !own->binding.addr && own->binding.size == physical->size)
		return bind_at(reservation, own, addr);
	if (there == own && offset == physical->offset)
		return 0;
	if (!there || offset < there->used || physical->size > there->binding.size - offset)
		return merge(reservation, physical, place);
	VRT_TRY(copy_part(physical, there, offset));
	adopt_part(physical, there, offset);
	return 0;
}
