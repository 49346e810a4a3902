/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The device's arithmetic. Only pointers and integers cross this interface, so callers need no
 * floating point.
 *
 * An operation is checked, planned into independent tiles, and run in slices. Tiles may run in any
 * order and on several engines at once. The slices of one tile run one after another, on any
 * engine, with other work in between. A slice is a bounded amount of work, about 100 microseconds
 * at most, whatever the shapes and values. Results depend on neither the engine count nor the
 * order.
 */
#ifndef VDEV_COMPUTE_H
#define VDEV_COMPUTE_H

#include <linux/vaccel_ops.h>

#include "../base.h"

#define VDEV_SCRATCH_SIZE (2 << 20)
#define VDEV_LANE_STATE_SIZE 1024
#define VDEV_PLAN_SIZE 1024

/* The bytes of an operation's description that hold @count operands. */
#define VDEV_OP_SIZE(count) \
	(offsetof(struct vaccel_op, operands) + (count) * sizeof(struct vaccel_tensor))

#define VDEV_READ (1U << 0)
#define VDEV_WRITE (1U << 1)

/**
 * struct vdev_extent - the smallest range of bytes that holds an operand
 * @offset: from the operand's address; negative with negative strides.
 * @size: 0 for an operand that is absent, immediate or empty.
 * @access: VDEV_READ, VDEV_WRITE or both.
 */
struct vdev_extent {
	s64 offset;
	u64 size;
	u32 access;
};

/**
 * struct vdev_work - one operation in progress
 * @op: the private, checked copy; operands from op.count on are zeroed.
 * @data: where the engine reaches each operand's element 0; unset without extent.
 * @tiles: set by vdev_op_plan(); 0 when there is nothing to do.
 * @isa: the code path.
 * @plan: the operation's own, written by vdev_op_plan() and then only read.
 */
struct vdev_work {
	struct vaccel_op op;
	void *data[VACCEL_MAX_OPERANDS];
	u64 tiles;
	enum vaccel_isa isa;
	u64 plan[VDEV_PLAN_SIZE / sizeof(u64)];
};

/**
 * struct vdev_lane - one tile in progress
 * @tile: which.
 * @step: how many of its slices have run. The caller counts.
 * @state: what must last from one of its slices to the next; undefined at first.
 */
struct vdev_lane {
	u64 tile;
	u64 step;
	u64 state[VDEV_LANE_STATE_SIZE / sizeof(u64)];
};

/**
 * struct vdev_scratch - an engine's working memory
 * @mem: VDEV_SCRATCH_SIZE bytes, page aligned. It may hold another context's data.
 * @tag: says what @mem holds, in the operation's own terms. The caller zeroes it
 *	unless this engine's previous slice belonged to the same work, so @mem is
 *	a cache: a tile must progress even if it is lost before every slice.
 */
struct vdev_scratch {
	void *mem;
	u64 tag[4];
};

/* These use no floating point, so they may be called from anywhere. */

const char *vdev_op_name(u32 code); /* NULL if there is no such operation */
u64 vdev_op_mask(void);
u64 vdev_type_mask(void);
unsigned int vdev_type_size(u32 type); /* 0 if there is no such type */
const char *vdev_isa_name(enum vaccel_isa isa);

/*
 * Check all but the addresses' mapping, and give the extent of each of the
 * op->count operands. Returns NULL, or a constant string that says what is wrong.
 */
const char *vdev_op_check(const struct vaccel_op *op,
			  struct vdev_extent extents[VACCEL_MAX_OPERANDS]);

struct vdev_shape;

/* As vaccel_op_shape(). Returns as vdev_op_check() does. */
const char *vdev_op_shape(const struct vaccel_op *op, struct vdev_shape *shape);

/* As vaccel_pack_layout(), for a checked operation. Returns the size, or 0 to stay plain. */
u64 vdev_pack_layout(const struct vaccel_op *op, enum vaccel_isa isa, struct vaccel_tensor *packed);

/*
 * Plan a checked operation. Reads work->op and work->isa, but not work->data. Neither this nor the
 * check may depend on an operand's address beyond its alignment to 64: memo.c reuses their results.
 */
void vdev_op_plan(struct vdev_work *work, unsigned int engines);

/*
 * Run one slice, inside the host's vector section, which rounds to nearest and
 * flushes denormals. Returns 0 when the tile is done, 1 when it has more slices,
 * or -ERANGE for a bad index.
 */
int vdev_op_slice(const struct vdev_work *work, struct vdev_lane *lane,
		  struct vdev_scratch *scratch);

/* Plan a checked operation and run all of it, for a caller that need not yield. 0 or -ERANGE. */
static inline int vdev_op_run(struct vdev_work *work, struct vdev_scratch *scratch)
{
	struct vdev_lane lane;
	int more = 0;

	*scratch = (struct vdev_scratch){ .mem = scratch->mem };
	vdev_op_plan(work, 1);
	for (lane.tile = 0; !more && lane.tile < work->tiles; lane.tile++)
		for (lane.step = 0; (more = vdev_op_slice(work, &lane, scratch)) > 0; lane.step++)
			;
	return more;
}

#endif
