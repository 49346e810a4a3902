/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Folding values into cells by an enum vaccel_reduce_fn, for reductions, scans and pooling. */
#ifndef VDEV_FOLD_H
#define VDEV_FOLD_H

#include "view.h"

/**
 * struct vdev_fold - how to fold
 * @fn: an &enum vaccel_reduce_fn.
 * @domain: of the values: F64, I64 or U64.
 * @type: the one that they came from. Its range gives the maximum and minimum of nothing.
 * @last: of equal values, the last is the maximum or the minimum.
 * @last_nan: the same, but only among NaNs.
 */
struct vdev_fold {
	u8 fn;
	u8 domain;
	u8 type;
	bool last;
	bool last_nan;
};

/**
 * struct vdev_cell - a fold in progress
 * @value: the bits of the result so far.
 * @place: where the maximum or minimum was; -1 before the first value.
 * @error: the bits of what a real sum has lost to rounding.
 */
struct vdev_cell {
	u64 value;
	union {
		s64 place;
		u64 error;
	};
};

/* As many cells as a lane can keep: one for each line of a group. */
typedef struct vdev_cell vdev_group_cells[VDEV_MAX_GROUP];

/* The cost of folding one value. */
#define VDEV_FOLD_COST 16U

/* A fold from operand 1 to operand 0. This alone is for plans; the rest is for slices. */
static inline struct vdev_fold vdev_fold_for(const struct vaccel_op *op, u32 fn)
{
	u32 type = op->operands[1].type, domain = vdev_domain_between(op->operands[0].type, type);

	return (struct vdev_fold){
		.fn = fn,
		.domain = vdev_is_float(domain) ? VACCEL_TYPE_F64 : domain,
		.type = type,
	};
}

static inline bool vdev_fold_finds_place(u32 fn)
{
	return fn == VACCEL_REDUCE_ARGMAX || fn == VACCEL_REDUCE_ARGMIN;
}

void vdev_fold_start(const struct vdev_fold *fold, struct vdev_cell *cells, size_t count);

/* Fold @count values, at places from @place on, into one cell. */
void vdev_fold_along(const struct vdev_fold *fold, struct vdev_cell *cell, const void *values,
		     size_t count, s64 place);

/* Fold @count values, all at @place, each into a cell of its own. */
void vdev_fold_across(const struct vdev_fold *fold, struct vdev_cell *cells, const void *values,
		      size_t count, s64 place);

/*
 * Fold @count values, into cells @step apart, and replace each by its cell's result: after it
 * went in, or with @exclusive before.
 */
void vdev_fold_running(const struct vdev_fold *fold, struct vdev_cell *cells, size_t step,
		       void *values, size_t count, bool exclusive);

/* The results of @count cells that took @length values each. Returns their domain. */
u32 vdev_fold_finish(const struct vdev_fold *fold, const struct vdev_cell *cells, void *results,
		     size_t count, u64 length);

#endif
