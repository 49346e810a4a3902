// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * GATHER and SCATTER. The table is the operand that is indexed, and the stream is the other one.
 * Indices are copied, then checked, then used. Where one index holds for a whole run, as with
 * the rows of an embedding, the run moves at once.
 */
#include "../table.h"
#include "../view.h"

/**
 * struct index_plan - how to run one
 * @stream: every element.
 * @index: each one's index.
 * @table: where its index 0 would be.
 * @lines: a scatter's cut. A line runs along the axis, so two tiles never write one element.
 * @elements: of a gather.
 * @per_tile: of those.
 * @limit: the table's size along the axis.
 * @pitch: its stride there, in bytes.
 * @domain: in which elements move.
 * @wrap: a negative index counts from the end.
 * @by_runs: the index is the same along each run.
 */
struct index_plan {
	struct vdev_view stream, index, table;
	struct vdev_lines lines;
	u64 elements;
	u32 per_tile;
	u64 limit;
	s64 pitch;
	u8 domain;
	bool wrap;
	bool by_runs;
};

VDEV_DECLARE_SLICES(vdev_gather_slice);
VDEV_DECLARE_SLICES(vdev_scatter_slice);

#ifndef VEC_LANES

/* Both @frame and @table have been found to have one rank. */
static const char *check_table(const struct vaccel_op *op, const s64 *frame,
			       const struct vaccel_tensor *table, bool may_broadcast)
{
	if (op->along.axis >= table->rank)
		return "the axis is past the indexed operand's rank";
	for (unsigned int axis = 0; axis < table->rank; axis++)
		if (axis != op->along.axis && table->dims[axis] < frame[axis] &&
		    !(may_broadcast && table->dims[axis] == 1))
			return "off the axis, the indexed operand is smaller than the indices";
	return vdev_check_indices(&op->operands[2], 0);
}

static const char *gather_shape(const struct vaccel_op *op, struct vdev_shape *shape)
{
	const struct vaccel_tensor *x = &op->operands[1], *index = &op->operands[2];

	if (index->rank > x->rank)
		return "the indices have a higher rank than the input";
	shape->rank = x->rank;
	for (int axis = 0; axis < x->rank; axis++) {
		int own = axis - (x->rank - index->rank);
		s64 dim = own < 0 ? 1 : index->dims[own];

		shape->dims[axis] = dim == 1 && (u32)axis != op->along.axis ? x->dims[axis] : dim;
	}
	return NULL;
}

static const char *check_gather(const struct vaccel_op *op)
{
	const struct vaccel_tensor *y = &op->operands[0], *x = &op->operands[1];

	if (op->along.fn)
		return "a gather takes no function";
	if (x->rank != y->rank)
		return "the input's rank is not the output's";
	if (!vdev_broadcasts_to(&op->operands[2], y))
		return "the indices' shape does not broadcast to the output's";
	return check_table(op, y->dims, x, true);
}

/* The input and the indices broadcast together, at the output's rank. */
static bool scatter_frame(const struct vaccel_op *op, struct vdev_shape *frame)
{
	frame->rank = op->operands[0].rank;
	for (unsigned int axis = 0; axis < frame->rank; axis++)
		frame->dims[axis] = 1;
	return vdev_broadcast(frame, op->operands[1].rank, op->operands[1].dims) &&
	       vdev_broadcast(frame, op->operands[2].rank, op->operands[2].dims) &&
	       frame->rank == op->operands[0].rank;
}

static const char *check_scatter(const struct vaccel_op *op)
{
	struct vdev_shape frame;
	s64 product = 1;

	if (op->along.fn > (op->flags & VACCEL_INDEX_F_COMBINE ? VACCEL_REDUCE_MIN : 0))
		return "a scatter combines, if asked to, by a sum, product, maximum or minimum";
	if (!scatter_frame(op, &frame))
		return "the input and the indices do not broadcast together at the output's rank";
	for (unsigned int axis = 0; axis < frame.rank; axis++)
		if (check_mul_overflow(product, frame.dims[axis] ?: 1, &product) ||
		    product > VDEV_MAX_SIZE)
			return "the input and the indices broadcast to too many elements";
	return check_table(op, frame.dims, &op->operands[0], false);
}

/* Returns the cost of an element. */
static u32 plan_views(struct index_plan *plan, const struct vaccel_op *op, struct vdev_order *order,
		      unsigned int table)
{
	const struct vaccel_tensor *tensor = &op->operands[table];
	u32 to = op->operands[0].type, from = op->operands[1].type, axis = op->along.axis;
	u64 run;

	vdev_view_init(&plan->stream, op, 1 - table, order);
	vdev_view_init(&plan->index, op, 2, order);
	order->still = BIT(axis);
	vdev_view_init(&plan->table, op, table, order);
	plan->limit = tensor->dims[axis];
	plan->pitch = plan->limit > 1 && vdev_elements(tensor) ?
			      tensor->strides[axis] * plan->table.size :
			      0;
	plan->wrap = !(op->flags & VACCEL_INDEX_F_NO_WRAP) && vdev_is_signed(plan->index.type);
	plan->domain = vdev_domain_between(to, from);
	if (to == from && !(op->flags & VACCEL_INDEX_F_COMBINE))
		plan->domain = to;

	run = min(plan->index.dims[0], plan->table.dims[0]);
	/* A run along the axis itself would scatter all its elements to one place. */
	plan->by_runs = !plan->index.strides[0] && plan->table.strides[0] && run >= 4;
	if (plan->by_runs)
		return plan->stream.cost + plan->table.cost + 400 / run;
	return plan->stream.cost + plan->index.cost + plan->table.cost + 80;
}

static void plan_gather(struct vdev_work *work, unsigned int engines)
{
	struct index_plan *plan = VDEV_AS(struct index_plan, work->plan);
	const struct vaccel_tensor *y = &work->op.operands[0];
	struct vdev_order order = vdev_order(y->rank, y->dims);

	plan->elements = vdev_order_add(&order, ~0U, y);
	if (!plan->elements)
		return;
	plan->per_tile = VDEV_SLICE_COST / plan_views(plan, &work->op, &order, 1);
	work->tiles = DIV_ROUND_UP(plan->elements, plan->per_tile);
}

static void plan_scatter(struct vdev_work *work, unsigned int engines)
{
	struct index_plan *plan = VDEV_AS(struct index_plan, work->plan);
	const struct vaccel_op *op = &work->op;
	struct vdev_order order;
	struct vdev_shape frame;
	u32 cost;

	scatter_frame(op, &frame);
	order = vdev_order(frame.rank, frame.dims);
	vdev_lines_init(&plan->lines, &order, BIT(op->along.axis), &op->operands[0]);
	if (!plan->lines.count || !plan->lines.length)
		return;
	cost = plan_views(plan, op, &order, 0);
	if (op->flags & VACCEL_INDEX_F_COMBINE)
		cost += plan->by_runs ? 24 : 100;
	work->tiles = vdev_lines_cut(&plan->lines, cost, VDEV_BLOCK);
}

const struct vdev_operation vdev_gather = {
	.name = "gather",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ },
	.flags = VACCEL_INDEX_F_NO_WRAP,
	.parameters = VDEV_PARAMETERS(along),
	.free_shape = true,
	.shape = gather_shape,
	.check = check_gather,
	.plan = plan_gather,
	.slice = VDEV_SLICES(vdev_gather_slice),
};

const struct vdev_operation vdev_scatter = {
	.name = "scatter",
	.roles = { VDEV_READ | VDEV_WRITE, VDEV_READ, VDEV_READ },
	.flags = VACCEL_INDEX_F_COMBINE | VACCEL_INDEX_F_NO_WRAP,
	.parameters = VDEV_PARAMETERS(along),
	.free_shape = true,
	.shape = vdev_shape_as_output,
	.check = check_scatter,
	.plan = plan_scatter,
	.slice = VDEV_SLICES(vdev_scatter_slice),
};

#else

/* Where in the table @count elements from @at on belong. False if an index is out of range. */
static bool locate(const struct vdev_work *work, const struct index_plan *plan, u64 at,
		   size_t count, s64 *offsets, struct vdev_scratch *scratch)
{
	u64 *indices = vdev_buffer(scratch, 3);

	vec_stage(&plan->index, vdev_data(work, 2), at, count, VACCEL_TYPE_I64, indices);
	vdev_view_offsets(&plan->table, at, count, offsets);
	for (size_t i = 0; i < count; i++) {
		u64 index = indices[i] + (plan->wrap && (s64)indices[i] < 0 ? plan->limit : 0);

		if (index >= plan->limit)
			return false;
		offsets[i] += (s64)array_index_nospec(index, plan->limit) * plan->pitch;
	}
	return true;
}

/* How many of @count elements from @at on share an index and a run of the table. */
static size_t shared_run(const struct index_plan *plan, u64 at, size_t count)
{
	return min3((u64)count, vdev_seek(&plan->index, at).run, vdev_seek(&plan->table, at).run);
}

int VEC_NAME(vdev_gather_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				struct vdev_scratch *scratch)
{
	const struct index_plan *plan = VDEV_AS(const struct index_plan, work->plan);
	u64 at = lane->tile * plan->per_tile, end = min(at + plan->per_tile, plan->elements);
	void *y = vdev_data(work, 0), *x = vdev_data(work, 1);
	size_t size = vdev_size_of(plan->domain), count;
	s64 *offsets = vdev_buffer(scratch, 1);

	for (; at < end; at += count) {
		size_t runs;
		void *row;

		count = min_t(u64, end - at, VDEV_BLOCK);
		count = plan->by_runs ? shared_run(plan, at, count) : count;
		runs = plan->by_runs ? 1 : count;
		if (!locate(work, plan, at, runs, offsets, scratch))
			return -ERANGE;
		row = vec_target(&plan->stream, y, at, count, plan->domain,
				 vdev_buffer(scratch, 0));
		for (size_t i = 0; i < runs; i++)
			vec_load_row(row + i * size, plan->domain, x + offsets[i], plan->table.type,
				     plan->table.strides[0], plan->by_runs ? count : 1);
		vec_put(&plan->stream, y, at, count, plan->domain, row);
	}
	return 0;
}

/* Store or combine a row of @count elements into one run of the table. */
static void scatter_run(const struct vaccel_op *op, const struct index_plan *plan, void *to,
			const void *row, size_t count, void *buffer)
{
	static const struct vaccel_function combiners[] = {
		[VACCEL_REDUCE_SUM] = { .fn = VACCEL_BINARY_ADD },
		[VACCEL_REDUCE_PROD] = { .fn = VACCEL_BINARY_MUL },
		[VACCEL_REDUCE_MAX] = { .fn = VACCEL_BINARY_MAX },
		[VACCEL_REDUCE_MIN] = { .fn = VACCEL_BINARY_MIN },
	};
	const struct vdev_view *table = &plan->table;

	if (op->flags & VACCEL_INDEX_F_COMBINE) {
		vec_load_row(buffer, plan->domain, to, table->type, table->strides[0], count);
		vec_binary_row(&combiners[op->along.fn], plan->domain, buffer, buffer, row, count);
		row = buffer;
	}
	vec_store_row(row, plan->domain, to, table->type, table->strides[0], count);
}

/* As the gradients of gathering and of pooling do. */
static bool adds_floats(const struct vaccel_op *op, const struct index_plan *plan)
{
	return op->flags & VACCEL_INDEX_F_COMBINE && op->along.fn == VACCEL_REDUCE_SUM &&
	       plan->table.type == VACCEL_TYPE_F32 && plan->domain == VACCEL_TYPE_F32;
}

static bool scatter_stretch(const struct vdev_work *work, const struct index_plan *plan, u64 at,
			    u64 end, struct vdev_scratch *scratch)
{
	size_t size = vdev_size_of(plan->domain), count;
	s64 *offsets = vdev_buffer(scratch, 1);
	bool by_runs = plan->by_runs;

	for (; at < end; at += count) {
		const void *row;
		size_t runs;

		count = by_runs ? shared_run(plan, at, end - at) : end - at;
		runs = by_runs ? 1 : count;
		if (!locate(work, plan, at, runs, offsets, scratch))
			return false;
		row = vec_fetch(&plan->stream, vdev_data(work, 1), at, count, plan->domain,
				vdev_buffer(scratch, 0));
		if (!by_runs && adds_floats(&work->op, plan)) {
			for (size_t i = 0; i < count; i++)
				*(float *)(vdev_data(work, 0) + offsets[i]) +=
					((const float *)row)[i];
			continue;
		}
		for (size_t i = 0; i < runs; i++)
			scatter_run(&work->op, plan, vdev_data(work, 0) + offsets[i],
				    row + i * size, by_runs ? count : 1, vdev_buffer(scratch, 2));
	}
	return true;
}

int VEC_NAME(vdev_scatter_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				 struct vdev_scratch *scratch)
{
	const struct index_plan *plan = VDEV_AS(const struct index_plan, work->plan);
	const struct vdev_lines *lines = &plan->lines;
	struct vdev_chunk chunk = vdev_chunk(lines, lane->tile, lane->step);
	bool across = lines->group > 1;

	for (u64 line = chunk.line; line < chunk.line_end; line += lines->group) {
		u64 count = across ? min_t(u64, chunk.line_end - line, lines->group) :
				     chunk.end - chunk.at;

		for (u64 at = chunk.at; at < chunk.end; at += across ? 1 : count) {
			u64 index = vdev_line_index(lines, line, at);

			if (!scatter_stretch(work, plan, index, index + count, scratch))
				return -ERANGE;
		}
	}
	return chunk.end < lines->length;
}

#endif
