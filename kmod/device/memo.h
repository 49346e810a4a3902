/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Checking and planning a tiny operation takes longer than its arithmetic. Lists run again and
 * again, and their layers repeat each other's shapes, so an engine remembers some of the results.
 */
#ifndef VDEV_MEMO_H
#define VDEV_MEMO_H

#include "compute/compute.h"

#define VDEV_MEMOS 32

/**
 * struct vdev_memo - an operation of a list, as it was checked and planned
 * @of: the work that it was planned in, which the plan may point into; or NULL.
 * @work: a copy of that.
 * @extents: of its operands.
 */
struct vdev_memo {
	const struct vdev_work *of;
	struct vdev_work work;
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
};

/**
 * struct vdev_memos - an engine's; start it zeroed
 * @keys: a hash of each entry.
 * @misses: counts them, which decides what is replaced.
 * @entries: see there.
 */
struct vdev_memos {
	u32 keys[VDEV_MEMOS];
	u32 misses;
	struct vdev_memo entries[VDEV_MEMOS];
};

/* As vdev_op_check() and then vdev_op_plan(). With NULL for @memos, nothing is remembered. */
const char *vdev_check_and_plan(struct vdev_memos *memos, struct vdev_work *work,
				unsigned int engines,
				struct vdev_extent extents[VACCEL_MAX_OPERANDS]);

#endif
