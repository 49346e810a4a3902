// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "../fold.h"
#include "../table.h"
#include "../view.h"

struct scan_plan {
	struct vdev_view y, x;
	struct vdev_lines lines;
	struct vdev_fold fold;
};

VDEV_DECLARE_SLICES(vdev_scan_slice);

#ifndef VEC_LANES

static const char *check_scan(const struct vaccel_op *op)
{
	if (op->along.fn > VACCEL_REDUCE_MIN)
		return "a scan takes a sum, product, maximum or minimum";
	return op->along.axis < op->operands[1].rank ? NULL : "the axis is past the input's rank";
}

static void plan_scan(struct vdev_work *work, unsigned int engines)
{
	struct scan_plan *plan = VDEV_AS(struct scan_plan, work->plan);
	const struct vaccel_op *op = &work->op;
	struct vdev_order order = vdev_order(op->operands[0].rank, op->operands[0].dims);

	if (!vdev_elements(&op->operands[0]))
		return;
	vdev_lines_init(&plan->lines, &order, BIT(op->along.axis), &op->operands[0]);
	vdev_view_init(&plan->y, op, 0, &order);
	vdev_view_init(&plan->x, op, 1, &order);
	plan->fold = vdev_fold_for(op, op->along.fn);
	work->tiles = vdev_lines_cut(&plan->lines, plan->y.cost + plan->x.cost + 2 * VDEV_FOLD_COST,
				     VDEV_BUFFER_ELEMENTS);
}

const struct vdev_operation vdev_scan = {
	.name = "scan",
	.roles = { VDEV_WRITE, VDEV_READ },
	.flags = VACCEL_SCAN_F_EXCLUSIVE,
	.parameters = VDEV_PARAMETERS(along),
	.shape = vdev_shape_as_input,
	.check = check_scan,
	.plan = plan_scan,
	.slice = VDEV_SLICES(vdev_scan_slice),
};

#else

int VEC_NAME(vdev_scan_slice)(const struct vdev_work *work, struct vdev_lane *lane,
			      struct vdev_scratch *scratch)
{
	const struct scan_plan *plan = VDEV_AS(const struct scan_plan, work->plan);
	const struct vdev_lines *lines = &plan->lines;
	struct vdev_chunk chunk = vdev_chunk(lines, lane->tile, lane->step);
	struct vdev_cell *cells = *VDEV_AS(vdev_group_cells, lane->state);
	void *values = vdev_buffer(scratch, 0);
	bool across = lines->group > 1;

	for (u64 line = chunk.line; line < chunk.line_end; line += lines->group) {
		size_t group = min_t(u64, chunk.line_end - line, lines->group);
		size_t count = across ? group : chunk.end - chunk.at;

		if (!chunk.at)
			vdev_fold_start(&plan->fold, cells, group);
		for (u64 at = chunk.at; at < chunk.end; at += across ? 1 : count) {
			u64 index = vdev_line_index(lines, line, at);

			vec_stage(&plan->x, vdev_data(work, 1), index, count, plan->fold.domain,
				  values);
			vdev_fold_running(&plan->fold, cells, across, values, count,
					  work->op.flags & VACCEL_SCAN_F_EXCLUSIVE);
			vec_put(&plan->y, vdev_data(work, 0), index, count, plan->fold.domain,
				values);
		}
	}
	return chunk.end < lines->length;
}

#endif
