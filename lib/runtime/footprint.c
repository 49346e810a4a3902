// SPDX-License-Identifier: MIT
#include "footprint.h"

#include <stdlib.h>
#include <string.h>
#include <vaccel/tensor.h>

#include "device/compute/compute.h"
#include "observer.h"

/**
 * struct vrt_arg_state - where one argument's spans are; positions count from 1, and 0 is none
 * @read: its read among the bounds.
 * @write: its write there.
 * @last: its newest span in the sequence.
 * @count: of its spans there; above VRT_MAX_SPANS_PER_ARG once one did not fit.
 */
struct vrt_arg_state {
	uint16_t read;
	uint16_t write;
	uint16_t last;
	uint16_t count;
};

static_assert(VACCEL_MAX_BASES * VRT_MAX_SPANS_PER_ARG <= UINT16_MAX, "positions are 16 bits");

static int append(struct vrt_spans *spans, const struct vrt_span *span)
{
	if (spans->count == spans->capacity) {
		size_t capacity = 2 * spans->capacity ?: 4;
		struct vrt_span *items = reallocarray(spans->items, capacity, sizeof(*items));

		if (!items)
			return vrt_no_memory();
		spans->items = items;
		spans->capacity = capacity;
	}
	spans->items[spans->count++] = *span;
	return 0;
}

static bool contains(const struct vrt_span *outer, const struct vrt_span *inner)
{
	return outer->begin <= inner->begin && inner->end <= outer->end;
}

static bool same_view(const struct vrt_span *a, const struct vrt_span *b)
{
	return !memcmp(&a->view, &b->view, sizeof(a->view));
}

static void widen(struct vrt_span *span, const struct vrt_span *other)
{
	span->begin = min(span->begin, other->begin);
	span->end = max(span->end, other->end);
}

/* Merge @new into its argument's read or write, as @mode says. */
static int add_to_bounds(struct vrt_spans *bounds, struct vrt_arg_state *arg,
			 const struct vrt_span *new, uint32_t mode)
{
	uint16_t *position = mode == VDEV_WRITE ? &arg->write : &arg->read;
	struct vrt_span *bound;

	/* Memory that may be written may be read too. */
	if (mode == VDEV_READ && arg->write && contains(&bounds->items[arg->write - 1], new))
		return 0;
	if (!*position) {
		VRT_TRY(append(bounds, new));
		*position = bounds->count;
		bounds->items[*position - 1].mode = mode;
		return 0;
	}
	bound = &bounds->items[*position - 1];
	widen(bound, new);
	bound->partial |= new->partial;
	if (!same_view(bound, new)) {
		bound->view.type = VACCEL_TYPE_NONE;
		bound->partial = true;
	}
	return 0;
}

/* Whether the elements leave no gap: each axis must start within what the finer ones cover. */
static bool is_dense(const struct vaccel_tensor *view)
{
	for (unsigned int i = 0; i < view->rank; i++) {
		int64_t stride = llabs(view->strides[i]), covered = 1;

		for (unsigned int j = 0; j < view->rank; j++)
			if (llabs(view->strides[j]) < stride)
				covered += llabs(view->strides[j]) * (view->dims[j] - 1);
		if (view->dims[i] > 1 && stride > covered)
			return false;
	}
	return true;
}

/* Whether checking @new after @old could find nothing that checking @old does not. */
static bool is_redundant(const struct vrt_span *old, const struct vrt_span *new)
{
	if (!contains(old, new) || (old->view.type && !same_view(old, new)))
		return false;
	return old->mode & VDEV_WRITE ||
	       (new->mode == VDEV_READ && (new->partial || !old->partial));
}

static bool can_join(const struct vrt_span *old, const struct vrt_span *new)
{
	return old->mode == new->mode && old->partial == new->partial && !old->view.type &&
	       !new->view.type && old->begin <= new->end &&new->begin <= old->end;
}

static int add_to_sequence(struct vrt_spans *sequence, struct vrt_arg_state *arg,
			   struct vrt_span new)
{
	/* Joining moves @new back in time, but a read must not pass a write of its bytes. */
	bool may_join = true;

	if (arg->count > VRT_MAX_SPANS_PER_ARG)
		return 0;
	if (is_dense(&new.view))
		new.view.type = VACCEL_TYPE_NONE;
	for (uint32_t at = arg->last; at; at = sequence->items[at - 1].previous) {
		struct vrt_span *old = &sequence->items[at - 1];

		if (is_redundant(old, &new))
			return 0;
		if (may_join && can_join(old, &new)) {
			widen(old, &new);
			return 0;
		}
		/* Nor may a write pass a read. */
		if (old->mode != new.mode && old->begin < new.end &&new.begin < old->end)
			may_join = false;
	}
	if (++arg->count > VRT_MAX_SPANS_PER_ARG)
		return 0;
	new.previous = arg->last;
	VRT_TRY(append(sequence, &new));
	arg->last = sequence->count;
	return 0;
}

int vrt_footprint_add(struct vrt_footprint *footprint, const struct vrt_span *span)
{
	struct vrt_arg_state *arg;

	if (!footprint->args)
		footprint->args = calloc(VACCEL_MAX_BASES, sizeof(*footprint->args));
	if (!footprint->args)
		return vrt_no_memory();
	arg = &footprint->args[span->arg];
	footprint->arg_count = max(footprint->arg_count, span->arg + 1);
	if (span->mode & VDEV_READ)
		VRT_TRY(add_to_bounds(&footprint->bounds, arg, span, VDEV_READ));
	if (span->mode & VDEV_WRITE)
		VRT_TRY(add_to_bounds(&footprint->bounds, arg, span, VDEV_WRITE));
	return VRT_OBSERVED ? add_to_sequence(&footprint->sequence, arg, *span) : 0;
}

/* Append those of @from that have a mode in @modes, and whose argument did or did not overflow. */
static int append_some(struct vrt_footprint *footprint, const struct vrt_spans *from,
		       uint32_t modes, bool overflowed)
{
	for (size_t i = 0; i < from->count; i++) {
		const struct vrt_span *span = &from->items[i];

		if (span->mode & modes &&
		    (footprint->args[span->arg].count > VRT_MAX_SPANS_PER_ARG) == overflowed)
			VRT_TRY(append(&footprint->sequence, span));
	}
	return 0;
}

/* In the sequence, replace the spans of each argument that had too many by its bounds. */
static int replace_overflowed(struct vrt_footprint *footprint)
{
	struct vrt_spans exact = footprint->sequence;
	int err;

	footprint->sequence = (struct vrt_spans){ 0 };
	err = append_some(footprint, &footprint->bounds, VDEV_READ, true);
	err = err ?: append_some(footprint, &footprint->bounds, VDEV_WRITE, true);
	err = err ?: append_some(footprint, &exact, VDEV_READ | VDEV_WRITE, false);
	free(exact.items);
	return err;
}

static int allocate_accesses(struct vrt_spans *spans)
{
	if (!spans->count)
		return 0;
	spans->accesses = calloc(spans->count, sizeof(*spans->accesses));
	return spans->accesses ? 0 : vrt_no_memory();
}

int vrt_footprint_finish(struct vrt_footprint *footprint)
{
	VRT_TRY(replace_overflowed(footprint));
	free(footprint->args);
	footprint->args = NULL;
	return allocate_accesses(&footprint->bounds) ?: allocate_accesses(&footprint->sequence);
}

void vrt_footprint_free(struct vrt_footprint *footprint)
{
	free(footprint->bounds.items);
	free(footprint->bounds.accesses);
	free(footprint->sequence.items);
	free(footprint->sequence.accesses);
	free(footprint->args);
}

static const struct vrt_access *place(struct vrt_spans *spans, void *const *args)
{
	for (size_t i = 0; i < spans->count; i++) {
		const struct vrt_span *span = &spans->items[i];

		spans->accesses[i] = (struct vrt_access){
			.addr = (uintptr_t)args[span->arg] + span->begin,
			.size = span->end - span->begin,
			.view = span->view.type ? &span->view : NULL,
			.mode = span->mode,
			.partial = span->partial,
		};
	}
	return spans->accesses;
}

void vrt_footprint_place(struct vrt_footprint *footprint, void *const *args,
			 struct vrt_command *command)
{
	command->accesses = place(&footprint->bounds, args);
	command->access_count = footprint->bounds.count;
	command->sequence = place(&footprint->sequence, args);
	command->sequence_count = footprint->sequence.count;
}
