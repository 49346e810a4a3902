// SPDX-License-Identifier: MIT
#include "shape.h"

#include <stdlib.h>
#include <string.h>
#include <vaccel/tensor.h>

#define MAX_TERMS (2 * VACCEL_MAX_RANK + 1)
#define MAX_SEARCH_STEPS 100000

/* Keep the axes sorted, and make one of two with the same stride. */
static void insert_axis(struct vck_axis *axes, uint64_t *rank, struct vck_axis axis)
{
	size_t i = 0;

	while (i < *rank && axes[i].stride < axis.stride)
		i++;
	if (i < *rank && axes[i].stride == axis.stride) {
		axes[i].count += axis.count - 1;
		return;
	}
	memmove(&axes[i + 1], &axes[i], ((*rank)++ - i) * sizeof(*axes));
	axes[i] = axis;
}

void vck_shape_of(struct vck_shape *shape, const struct vrt_access *access)
{
	const struct vaccel_tensor *view = access->view;
	struct vck_axis axes[VACCEL_MAX_RANK];
	uint64_t rank = 0;

	*shape = (struct vck_shape){
		.begin = access->addr,
		.end = access->addr + access->size,
		.run = view ? vaccel_type_size(view->type) : access->size,
	};
	for (unsigned int i = 0; view && i < view->rank; i++)
		if (view->dims[i] > 1 && view->strides[i])
			insert_axis(axes, &rank,
				    (struct vck_axis){ llabs(view->strides[i]) * shape->run,
						       view->dims[i] });
	/* Runs that touch are one longer run. */
	for (size_t i = 0; i < rank; i++) {
		if (!shape->rank && axes[i].stride <= shape->run)
			shape->run += axes[i].stride * (axes[i].count - 1);
		else
			shape->axes[shape->rank++] = axes[i];
	}
}

/**
 * struct search - is a number a sum of multiples of the strides, each below its count?
 * @terms: by rising stride.
 * @reach: the most that the terms below each can add up to.
 * @divisor: the greatest common divisor of the strides up to each.
 * @steps: left.
 */
struct search {
	struct vck_axis terms[MAX_TERMS];
	uint64_t reach[MAX_TERMS];
	uint64_t divisor[MAX_TERMS];
	long steps;
};

static uint64_t gcd(uint64_t a, uint64_t b)
{
	return b ? gcd(b, a % b) : a;
}

static bool solve(struct search *search, size_t top, uint64_t sum)
{
	const struct vck_axis *term = &search->terms[top];
	uint64_t excess = sum - min(sum, search->reach[top]);
	uint64_t most = min(sum / term->stride, term->count - 1);

	if (sum % search->divisor[top])
		return false;
	for (uint64_t n = DIV_ROUND_UP(excess, term->stride); n <= most && search->steps-- > 0; n++)
		if (!top || solve(search, top - 1, sum - n * term->stride))
			return true;
	return false;
}

/*
 * Count a's bytes up from its first, and b's down from its last. They meet if the
 * two offsets can add up to the distance between those.
 */
bool vck_shapes_overlap(const struct vck_shape *a, const struct vck_shape *b)
{
	struct search search = { .steps = MAX_SEARCH_STEPS };
	uint64_t count = 0;

	if (a->begin >= b->end || b->begin >= a->end)
		return false;
	if (!a->rank && !b->rank)
		return true;
	if (a->run + b->run > 2)
		search.terms[count++] = (struct vck_axis){ 1, a->run + b->run - 1 };
	for (size_t i = 0; i < a->rank; i++)
		insert_axis(search.terms, &count, a->axes[i]);
	for (size_t i = 0; i < b->rank; i++)
		insert_axis(search.terms, &count, b->axes[i]);

	search.divisor[0] = search.terms[0].stride;
	for (size_t i = 1; i < count; i++) {
		const struct vck_axis *below = &search.terms[i - 1];

		search.reach[i] = search.reach[i - 1] + below->stride * (below->count - 1);
		search.divisor[i] = gcd(search.terms[i].stride, search.divisor[i - 1]);
	}
	return solve(&search, count - 1, b->end - 1 - a->begin);
}

bool vck_shape_covers(const struct vck_shape *outer, const struct vck_shape *inner)
{
	if (outer->begin > inner->begin || outer->end < inner->end)
		return false;
	return !outer->rank || !memcmp(outer, inner, sizeof(*outer));
}

bool vck_next_run(const struct vck_shape *shape, struct vck_runs *runs)
{
	if (!runs->addr) {
		runs->addr = shape->begin;
		return true;
	}
	for (size_t i = 0; i < shape->rank; i++) {
		const struct vck_axis *axis = &shape->axes[i];

		if (++runs->index[i] < axis->count) {
			runs->addr += axis->stride;
			return true;
		}
		runs->index[i] = 0;
		runs->addr -= axis->stride * (axis->count - 1);
	}
	return false;
}
