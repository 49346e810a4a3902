// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* REDUCE. Each output is a line of the input, folded into a cell that the lane keeps. */
#include "../fold.h"
#include "../table.h"
#include "../view.h"

/**
 * struct reduce_plan - how to run one
 * @y: the output, by line.
 * @starts: where each line starts in the input.
 * @line: the input along one line, from there.
 * @lines: the cut.
 * @fold: the function.
 * @vector: vector code does the bulk of the folding, on the input as float32.
 * @wide: it sums in float64, which the output is.
 */
struct reduce_plan {
	struct vdev_view y, starts, line;
	struct vdev_lines lines;
	struct vdev_fold fold;
	bool vector;
	bool wide;
};

VDEV_DECLARE_SLICES(vdev_reduce_slice);

#ifndef VEC_LANES

static const char *reduce_shape(const struct vaccel_op *op, struct vdev_shape *shape)
{
	vdev_shape_of(&op->operands[1], shape);
	if (op->reduce.axes >> shape->rank)
		return "an axis to reduce is past the input's rank";
	for (unsigned int axis = 0; axis < shape->rank; axis++)
		if (op->reduce.axes & BIT(axis))
			shape->dims[axis] = 1;
	return NULL;
}

static const char *check_reduce(const struct vaccel_op *op)
{
	const struct vaccel_tensor *x = &op->operands[1];
	struct vdev_order order = vdev_order(x->rank, x->dims);
	u64 length = vdev_order_add(&order, op->reduce.axes, NULL);

	if (op->reduce.fn > VACCEL_REDUCE_ARGMIN)
		return "the function is unknown";
	if (!vdev_fold_finds_place(op->reduce.fn))
		return op->flags ? "only argmax and argmin have ties to break" : NULL;
	if (!length)
		return "an empty axis has no argmax or argmin";
	return vdev_check_indices(&op->operands[0], length);
}

static bool suits_vectors(const struct reduce_plan *plan)
{
	u32 fn = plan->fold.fn, type = plan->line.type;
	bool sum = fn == VACCEL_REDUCE_SUM || fn == VACCEL_REDUCE_MEAN ||
		   fn == VACCEL_REDUCE_SUM_SQUARES;

	if (!vdev_is_float(type) || type == VACCEL_TYPE_F64)
		return false;
	if (plan->lines.group > 1)
		return sum && plan->starts.strides[0] == plan->starts.size &&
		       plan->starts.dims[0] >= 8;
	return sum || fn == VACCEL_REDUCE_MAX || fn == VACCEL_REDUCE_MIN ||
	       vdev_fold_finds_place(fn);
}

static void plan_reduce(struct vdev_work *work, unsigned int engines)
{
	struct reduce_plan *plan = VDEV_AS(struct reduce_plan, work->plan);
	const struct vaccel_op *op = &work->op;
	const struct vaccel_tensor *x = &op->operands[1];
	struct vdev_order order = vdev_order(x->rank, x->dims);
	bool places = vdev_fold_finds_place(op->reduce.fn);
	u32 cost;

	vdev_lines_init(&plan->lines, &order, op->reduce.axes, x);
	order.count = 0;
	vdev_order_add(&order, ~op->reduce.axes, x);
	vdev_view_init(&plan->y, op, 0, &order);
	vdev_view_init(&plan->starts, op, 1, &order);
	order.count = 0;
	vdev_order_add(&order, op->reduce.axes, places ? NULL : x);
	vdev_view_init(&plan->line, op, 1, &order);

	plan->fold = vdev_fold_for(op, op->reduce.fn);
	plan->fold.last = op->flags & VACCEL_REDUCE_F_LAST;
	plan->vector = suits_vectors(plan);
	plan->wide = vdev_domain(op) == VACCEL_TYPE_F64;
	cost = plan->lines.group > 1 ? plan->starts.cost : plan->line.cost;
	cost += !plan->vector ? VDEV_FOLD_COST : places || plan->wide ? 6 : 1;
	work->tiles = vdev_lines_cut(&plan->lines, cost, U32_MAX);
}

const struct vdev_operation vdev_reduce = {
	.name = "reduce",
	.roles = { VDEV_WRITE, VDEV_READ },
	.flags = VACCEL_REDUCE_F_LAST,
	.parameters = VDEV_PARAMETERS(reduce),
	.shape = reduce_shape,
	.check = check_reduce,
	.plan = plan_reduce,
	.slice = VDEV_SLICES(vdev_reduce_slice),
};

#else

/* Reduce a row of float32 to the one value that stands for it, and fold that. */
static void fold_summary(const struct reduce_plan *plan, struct vdev_cell *cell, const float *x,
			 size_t count, s64 place)
{
	struct vdev_fold fold = plan->fold;
	bool squares = fold.fn == VACCEL_REDUCE_SUM_SQUARES;
	double value;
	size_t i = 0;

	if (fold.fn == VACCEL_REDUCE_MAX || fold.fn == VACCEL_REDUCE_ARGMAX) {
		value = row_max(x, VACCEL_TYPE_F32, count, 1);
	} else if (fold.fn == VACCEL_REDUCE_MIN || fold.fn == VACCEL_REDUCE_ARGMIN) {
		value = -row_max(x, VACCEL_TYPE_F32, count, -1);
	} else {
		value = plan->wide ? row_sum_wide(x, count, squares) :
				     row_sum(x, VACCEL_TYPE_F32, count, 0, squares);
		fold.fn = VACCEL_REDUCE_SUM;
	}
	vdev_fold_along(&fold, cell, &value, 1, place);
	if (!vdev_fold_finds_place(fold.fn) || cell->place != place)
		return;

	/* This row holds the best so far. Only now is it worth finding where. */
	for (; i + 1 < count; i++) {
		float found = x[fold.last ? count - 1 - i : i];

		if (found == (float)value || __builtin_isnan(found))
			break;
	}
	cell->place += fold.last ? count - 1 - i : i;
}

static void reduce_along(const struct reduce_plan *plan, void *start, struct vdev_cell *cell,
			 const struct vdev_chunk *chunk, void *buffer)
{
	u32 domain = plan->vector ? VACCEL_TYPE_F32 : plan->fold.domain;

	for (u64 at = chunk->at; at < chunk->end; at += VDEV_BLOCK) {
		size_t count = min_t(u64, chunk->end - at, VDEV_BLOCK);
		const void *row = vec_fetch(&plan->line, start, at, count, domain, buffer);

		if (plan->vector)
			fold_summary(plan, cell, row, count, at);
		else
			vdev_fold_along(&plan->fold, cell, row, count, at);
	}
}

/* Sum @columns neighbouring floats over @rows rows, which are @offsets from @x. */
static void sum_columns(float *sums, const void *x, size_t columns, const s64 *offsets, size_t rows)
{
	size_t column = 0;

	for (; columns >= VEC_LANES && column < columns; column += VEC_LANES) {
		vec_f32 even = {}, odd = {};
		const void *top;

		/* The last vector overlaps the one before. */
		column = min_t(size_t, column, columns - VEC_LANES);
		top = x + column * sizeof(float);
		for (size_t row = 1; row < rows; row += 2) {
			even += vec_load(top + offsets[row - 1]);
			odd += vec_load(top + offsets[row]);
		}
		if (rows % 2)
			even += vec_load(top + offsets[rows - 1]);
		vec_store(sums + column, even + odd);
	}
	for (; column < columns; column++) {
		sums[column] = 0;
		for (size_t row = 0; row < rows; row++)
			sums[column] += ((const float *)(x + offsets[row]))[column];
	}
}

/* The same in float64, of the elements or of their @squares. */
static void sum_columns_wide(double *sums, const void *x, size_t columns, const s64 *offsets,
			     size_t rows, bool squares)
{
	size_t column;

	for_each_vector(column, columns) {
		vec_doubles halves[2] = {};

		for (size_t row = 0; row < rows; row++)
			add_widened(halves, (const float *)(x + offsets[row]) + column, squares);
		*(vec_doubles *)(sums + column) = halves[0];
		*(vec_doubles *)(sums + column + VEC_LANES / 2) = halves[1];
	}
	for (; column < columns; column++) {
		sums[column] = 0;
		for (size_t row = 0; row < rows; row++) {
			double term = ((const float *)(x + offsets[row]))[column];

			sums[column] += squares ? term * term : term;
		}
	}
}

/* For each of @count neighbouring lines from @line on, its sum at @rows positions. */
static void sum_rows(const struct reduce_plan *plan, double *sums, void *x, u64 line, size_t count,
		     const s64 *offsets, size_t rows, struct vdev_scratch *scratch)
{
	bool squares = plan->fold.fn == VACCEL_REDUCE_SUM_SQUARES;
	float *narrow = vdev_buffer(scratch, 2), *widened = vdev_buffer(scratch, 3);
	s64 *widened_offsets = vdev_buffer(scratch, 4);

	for (size_t done = 0, run; done < count; done += run) {
		struct vdev_cursor cursor = vdev_seek(&plan->starts, line + done);
		const void *top = x + cursor.offset;
		const s64 *places = offsets;

		run = min_t(u64, cursor.run, count - done);
		if (plan->starts.type != VACCEL_TYPE_F32) {
			for (size_t row = 0; row < rows; row++) {
				vec_load_row(widened + row * run, VACCEL_TYPE_F32,
					     top + offsets[row], plan->starts.type,
					     plan->starts.size, run);
				widened_offsets[row] = row * run * sizeof(float);
			}
			top = widened;
			places = widened_offsets;
		}
		if (squares || plan->wide) {
			sum_columns_wide(sums + done, top, run, places, rows, squares);
			continue;
		}
		sum_columns(narrow, top, run, places, rows);
		vdev_load_row(sums + done, VACCEL_TYPE_F64, narrow, VACCEL_TYPE_F32, sizeof(float),
			      run);
	}
}

static void reduce_across(const struct reduce_plan *plan, void *x, struct vdev_cell *cells,
			  u64 line, size_t count, const struct vdev_chunk *chunk,
			  struct vdev_scratch *scratch)
{
	const struct vdev_fold sum = { .fn = VACCEL_REDUCE_SUM, .domain = VACCEL_TYPE_F64 };
	s64 *offsets = vdev_buffer(scratch, 1);
	void *values = vdev_buffer(scratch, 0);
	size_t rows;

	for (u64 at = chunk->at; at < chunk->end; at += rows) {
		rows = min_t(u64, chunk->end - at, 64);
		vdev_view_offsets(&plan->line, at, rows, offsets);
		if (plan->vector) {
			sum_rows(plan, values, x, line, count, offsets, rows, scratch);
			vdev_fold_across(&sum, cells, values, count, at);
			continue;
		}
		for (size_t row = 0; row < rows; row++)
			vdev_fold_across(&plan->fold, cells,
					 vec_fetch(&plan->starts, x + offsets[row], line, count,
						   plan->fold.domain, values),
					 count, at + row);
	}
}

int VEC_NAME(vdev_reduce_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				struct vdev_scratch *scratch)
{
	const struct reduce_plan *plan = VDEV_AS(const struct reduce_plan, work->plan);
	struct vdev_chunk chunk = vdev_chunk(&plan->lines, lane->tile, lane->step);
	struct vdev_cell *cells = *VDEV_AS(vdev_group_cells, lane->state);
	void *x = vdev_data(work, 1), *buffer = vdev_buffer(scratch, 0);

	for (u64 line = chunk.line; line < chunk.line_end; line += VDEV_MAX_GROUP) {
		size_t count = min_t(u64, chunk.line_end - line, VDEV_MAX_GROUP);
		u32 domain;

		if (!chunk.at)
			vdev_fold_start(&plan->fold, cells, count);
		if (plan->lines.group > 1)
			reduce_across(plan, x, cells, line, count, &chunk, scratch);
		for (size_t i = 0; plan->lines.group == 1 && i < count; i++)
			reduce_along(plan, x + vdev_seek(&plan->starts, line + i).offset, &cells[i],
				     &chunk, buffer);
		if (chunk.end < plan->lines.length)
			return 1;
		domain = vdev_fold_finish(&plan->fold, cells, buffer, count, plan->lines.length);
		vec_put(&plan->y, vdev_data(work, 0), line, count, domain, buffer);
	}
	return 0;
}

#endif
