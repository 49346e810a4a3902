// SPDX-License-Identifier: MIT
#include "site.h"

#include <string.h>

#include "frame.h"
#include "observers/common/support.h"
#include "runtime/core.h"
#include "table.h"

/* A recursion can make a new stack at every call. Past this many frames in all, stacks are cut. */
#define MAX_KEPT_FRAMES (1 << 21)
#define CUT_DEPTH 8

/**
 * struct vck_site - a stack
 * @frames: innermost first.
 * @depth: how many.
 * @front_end: as far as the native frames show it.
 * @forward: the forward call that was being differentiated, or NULL.
 * @replay: the launch that replayed the work, or NULL.
 * @location: made for the first report.
 */
struct vck_site {
	struct vck_frame **frames;
	size_t depth;
	const char *front_end;
	struct vck_site *forward;
	struct vck_site *replay;
	struct vck_location *location;
};

__thread struct vck_site *vck_forward_site;

static struct vck_table sites;

struct vck_site *vck_site_intern(struct vck_frame *const *frames, size_t depth,
				 const char *(*front_end)(void))
{
	static size_t kept_frames;
	size_t size = depth * sizeof(struct vck_frame *);
	uint64_t key = vob_digest(1, frames, size);
	struct vck_site *site = vck_table_get(&sites, key);

	if (site)
		return site;
	if (kept_frames > MAX_KEPT_FRAMES && depth > CUT_DEPTH)
		return vck_site_intern(frames, CUT_DEPTH, front_end);
	kept_frames += depth;
	site = vob_zalloc(sizeof(*site) + size);
	site->frames = memcpy(site + 1, frames, size);
	site->depth = depth;
	site->front_end = front_end();
	return vck_table_set(&sites, key, site);
}

/* The stack of @plain, with other related sites. */
static struct vck_site *related(struct vck_site *plain, struct vck_site *forward,
				struct vck_site *replay)
{
	uint64_t key = vck_mix(vck_mix(vck_mix(2, (uintptr_t)plain), (uintptr_t)forward),
			       (uintptr_t)replay);
	struct vck_site *site = vck_table_get(&sites, key);

	if (site)
		return site;
	site = vob_zalloc(sizeof(*site));
	*site = (struct vck_site){ plain->frames, plain->depth, plain->front_end,
				   forward,	  replay,	NULL };
	return vck_table_set(&sites, key, site);
}

struct vck_site *vck_site_replayed(struct vck_site *captured, struct vck_site *launch)
{
	return launch ? related(captured, captured->forward, launch) : captured;
}

/*
 * In a Python program, a thread with no Python frames is a framework's worker, such as autograd's.
 * It gets the last stack of the program's own threads, which is the one that set it to work. The
 * Python hooks that a worker runs are not that stack.
 */
static struct vck_site *stack_here(struct vck_site *python)
{
	static struct vck_site *last_in_python;
	static __thread enum {
		UNSEEN,
		PROGRAM,
		WORKER
	} role;

	if (!python && !last_in_python)
		return vck_native_site();
	if (role == UNSEEN)
		role = python && !vck_forward_site ? PROGRAM : WORKER;
	if (python && role == PROGRAM && !vck_forward_site)
		last_in_python = python;
	return python ?: last_in_python;
}

struct vck_site *vck_site_here(void)
{
	struct vck_site *site = stack_here(vck_python_site());

	return vck_forward_site ? related(site, vck_forward_site, NULL) : site;
}

/* A gradient that is differentiated again has no line of its own, unless Python computes it. */
struct vck_site *vck_site_for_gradient(void)
{
	struct vck_site *python = vck_python_site();

	return !python && vck_forward_site ? vck_forward_site : stack_here(python);
}

struct vck_site *vck_site_at(struct vck_location *location)
{
	struct vck_site *site = vob_zalloc(sizeof(*site));

	site->location = location;
	return site;
}

const char *vck_site_front_end(const struct vck_site *site)
{
	return site->front_end;
}

static void list_places(const struct vck_site *site, struct vck_location *location)
{
	for (size_t i = 0; i < site->depth; i++) {
		struct vck_frame *frame = site->frames[i];

		if (!frame->place_count)
			(frame->module ? vck_describe_native : vck_describe_python)(frame);
		location->stack = vob_resize(location->stack, location->depth + frame->place_count,
					     sizeof(struct vck_place *));
		for (size_t j = 0; j < frame->place_count; j++)
			location->stack[location->depth++] = &frame->places[j];
	}
}

const struct vck_location *vck_locate(struct vck_site *site)
{
	static const struct vck_place unknown = { .file = "", .text = "an unknown place" };
	struct vck_location *location = site->location;

	if (location)
		return location;
	location = site->location = vob_zalloc(sizeof(*location));
	list_places(site, location);
	for (size_t i = 0; i < location->depth && !location->user; i++) {
		const struct vck_place *place = location->stack[i];

		if (!location->place && !location->front_end)
			location->front_end = place->front_end;
		if (!location->place && place->owner != VCK_PLATFORM)
			location->place = place;
		if (place->owner == VCK_USER)
			location->user = place;
	}
	if (!location->place)
		location->place = location->depth ? location->stack[0] : &unknown;
	if (!location->front_end)
		location->front_end = site->front_end;
	if (site->forward)
		location->forward = vck_locate(site->forward);
	if (site->replay)
		location->replay = vck_locate(site->replay);
	return location;
}
