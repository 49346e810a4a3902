// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "view.h"

/* What starting on a line, or on one position of a group, costs. */
#define VISIT_COST 300U

/* In elements, along an axis of a frame that @tensor broadcasts to. */
static s64 stride_along(const struct vaccel_tensor *tensor, unsigned int frame_rank,
			unsigned int axis)
{
	unsigned int missing = frame_rank - tensor->rank;

	if (axis < missing || tensor->dims[axis - missing] == 1)
		return 0;
	return tensor->strides[axis - missing];
}

/* How far apart neighbours along an axis are. An axis that is broadcast counts as the widest. */
static u64 spacing(const struct vaccel_tensor *tensor, unsigned int frame_rank, unsigned int axis)
{
	s64 stride = stride_along(tensor, frame_rank, axis);

	return (stride < 0 ? -(u64)stride : (u64)stride) - 1;
}

u64 vdev_order_add(struct vdev_order *order, u32 axes, const struct vaccel_tensor *key)
{
	unsigned int rank = order->frame_rank, first = order->count;
	u64 elements = 1;

	for (unsigned int axis = rank; axis--;) {
		unsigned int place = order->count;

		if (!(axes & BIT(axis)) || order->frame[axis] == 1)
			continue;
		for (; key && place > first; place--) {
			if (spacing(key, rank, order->axes[place - 1]) <= spacing(key, rank, axis))
				break;
			order->axes[place] = order->axes[place - 1];
		}
		order->axes[place] = axis;
		order->count++;
		elements *= order->frame[axis];
	}
	return elements;
}

static u32 element_cost(const struct vdev_view *view)
{
	s64 stride = view->strides[0];
	u32 cost = view->type == VACCEL_TYPE_F32 ? 2 : view->size == 2 ? 12 : 6;

	if (stride <= -64 || stride >= 64)
		cost += 64;
	else if (stride && stride != view->size)
		cost += 6;
	if (view->rank > 1 && view->dims[0] < VDEV_LONG_RUN)
		cost += VDEV_LONG_RUN / (u32)view->dims[0];
	return cost;
}

void vdev_view_init(struct vdev_view *view, const struct vaccel_op *op, unsigned int operand,
		    const struct vdev_order *order)
{
	const struct vaccel_tensor *tensor = &op->operands[operand];
	/* Nothing has checked an empty tensor's strides. */
	u32 still = vdev_elements(tensor) ? order->still : ~0U;
	unsigned int rank = 0;

	view->operand = operand;
	view->type = tensor->type;
	view->size = vdev_size_of(tensor->type);
	view->dims[0] = 1;
	view->strides[0] = view->size;
	for (unsigned int i = 0; i < order->count; i++) {
		unsigned int axis = order->axes[i];
		u64 dim = order->frame[axis] ?: 1;
		s64 stride = 0;

		if (!(still & BIT(axis)))
			stride = stride_along(tensor, order->frame_rank, axis) * view->size;
		if (rank && stride == view->strides[rank - 1] * (s64)view->dims[rank - 1]) {
			view->dims[rank - 1] *= dim;
		} else {
			view->dims[rank] = dim;
			view->strides[rank++] = stride;
		}
	}
	view->rank = rank ?: 1;
	view->cost = element_cost(view);
}

void vdev_view_offsets(const struct vdev_view *view, u64 index, size_t count, s64 *offsets)
{
	struct vdev_cursor cursor = vdev_seek(view, index);

	for (size_t done = 0; done < count; vdev_next_run(view, &cursor, index + done)) {
		s64 run = min_t(u64, cursor.run, count - done);

		for (s64 i = 0; i < run; i++)
			offsets[done++] = cursor.offset + i * view->strides[0];
	}
}

void vdev_lines_init_single(struct vdev_lines *lines, struct vdev_order *order, u32 axes,
			    const struct vaccel_tensor *key)
{
	lines->group = 1;
	lines->length = vdev_order_add(order, axes, NULL);
	lines->count = vdev_order_add(order, ~axes, key);
}

void vdev_lines_init(struct vdev_lines *lines, struct vdev_order *order, u32 axes,
		     const struct vaccel_tensor *key)
{
	struct vdev_order all = *order;

	vdev_order_add(&all, ~0U, key);
	vdev_lines_init_single(lines, order, axes, key);
	if (lines->count < 4 || (axes & BIT(all.axes[0])))
		return;
	lines->group = min_t(u64, lines->count, VDEV_MAX_GROUP);
	order->count = 0;
	vdev_order_add(order, ~axes, key);
	vdev_order_add(order, axes, NULL);
}

u64 vdev_lines_cut(struct vdev_lines *lines, u32 cost, u32 max_span)
{
	u32 step = lines->group > 1 ? lines->group * cost + VISIT_COST : cost, groups = 1;

	lines->span = clamp_t(u32, VDEV_SLICE_COST / step, 1, max_span);
	if (lines->length <= lines->span)
		groups = VDEV_SLICE_COST / (lines->length * step + lines->group * VISIT_COST) ?: 1;
	lines->width = groups * lines->group;
	return DIV_ROUND_UP(lines->count, lines->width);
}
