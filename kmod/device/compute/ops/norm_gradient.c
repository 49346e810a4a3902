// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * NORM_GRADIENT. With n = (x - mean) rstd and g = dy scale, along each line
 * dx = (g - mean(g) - n mean(g n)) rstd. One pass over the line sums, and another writes.
 */
#include "../table.h"
#include "../view.h"

enum {
	GRADIENT_DX,
	GRADIENT_DY,
	GRADIENT_X,
	GRADIENT_SCALE,
	GRADIENT_MEAN,
	GRADIENT_RSTD,
	GRADIENT_DSCALE,
	GRADIENT_DBIAS,
	GRADIENT_OPERANDS
};

/**
 * struct norm_gradient_plan - how to run one
 * @views: of the operands up to the scale.
 * @lines: the cut.
 * @scale_varies: along a line. If not, it is applied last, and the sums are those of dy.
 */
struct norm_gradient_plan {
	struct vdev_view views[GRADIENT_MEAN];
	struct vdev_lines lines;
	bool scale_varies;
};

VDEV_DECLARE_SLICES(vdev_norm_gradient_slice);

#ifndef VEC_LANES

static bool scale_varies(const struct vaccel_op *op)
{
	const struct vaccel_tensor *scale = &op->operands[GRADIENT_SCALE];
	unsigned int axes = op->operands[GRADIENT_X].rank - op->norm.axis;

	for (unsigned int back = 1; back <= min_t(unsigned int, axes, scale->rank); back++)
		if (scale->dims[scale->rank - back] != 1)
			return true;
	return false;
}

static const char *check_norm_gradient(const struct vaccel_op *op)
{
	const struct vaccel_tensor *x = &op->operands[GRADIENT_X];
	struct vdev_shape shape;

	if (op->norm.axis >= x->rank)
		return "the axis is past the input's rank";
	vdev_shape_of(x, &shape);
	if (!vdev_has_shape(&op->operands[GRADIENT_DY], &shape))
		return "the gradient and the input differ in shape";
	if (!vdev_broadcasts_to(&op->operands[GRADIENT_SCALE], x))
		return "the scale does not broadcast to the input";
	for (unsigned int axis = op->norm.axis; axis < x->rank; axis++)
		shape.dims[axis] = 1;
	for (unsigned int i = GRADIENT_MEAN; i < GRADIENT_OPERANDS; i++)
		if (vdev_has(op, i) && !vdev_has_shape(&op->operands[i], &shape))
			return "a statistic or a sum is not shaped as the reduced input";
	if ((vdev_has(op, GRADIENT_DSCALE) || vdev_has(op, GRADIENT_DBIAS)) && scale_varies(op))
		return "the sums need a scale that is constant over the normalised axes";
	return vdev_check_float32(op);
}

static void plan_norm_gradient(struct vdev_work *work, unsigned int engines)
{
	struct norm_gradient_plan *plan = VDEV_AS(struct norm_gradient_plan, work->plan);
	const struct vaccel_op *op = &work->op;
	const struct vaccel_tensor *x = &op->operands[GRADIENT_X];
	struct vdev_order order = vdev_order(x->rank, x->dims);
	u32 cost = 4;

	vdev_lines_init_single(&plan->lines, &order, ~0U << op->norm.axis, NULL);
	plan->scale_varies = scale_varies(op);
	for (unsigned int i = 0; i < GRADIENT_MEAN; i++) {
		if (!vdev_has(op, i))
			continue;
		vdev_view_init(&plan->views[i], op, i, &order);
		cost += plan->views[i].cost;
	}
	if (plan->lines.length || vdev_has(op, GRADIENT_DSCALE) || vdev_has(op, GRADIENT_DBIAS))
		work->tiles = vdev_lines_cut(&plan->lines, cost, VDEV_BUFFER_ELEMENTS);
}

const struct vdev_operation vdev_norm_gradient = {
	.name = "norm_gradient",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ, VDEV_READ | VDEV_OPTIONAL,
		   VDEV_READ | VDEV_OPTIONAL, VDEV_READ, VDEV_WRITE | VDEV_OPTIONAL,
		   VDEV_WRITE | VDEV_OPTIONAL },
	.parameters = VDEV_PARAMETERS(norm.axis),
	.shape = vdev_shape_as_input,
	.check = check_norm_gradient,
	.plan = plan_norm_gradient,
	.slice = VDEV_SLICES(vdev_norm_gradient_slice),
};

#else

/* Over the line so far, of g and of g n. */
struct gradient_sums {
	double plain;
	double weighted;
};

/* One slice's part of a line. */
struct gradient_rows {
	const float *dy, *x;
	struct vec_parameter scale;
	float mean, rstd;
	size_t count;
};

/* g and n, from element @i on. Lanes past the end hold 0 in @g. */
static __always_inline void load_terms(const struct gradient_rows *rows, size_t i, vec_f32 *g,
				       vec_f32 *n)
{
	const float *scale = (const float *)rows->scale.at + (i & rows->scale.mask);
	size_t rest = rows->count - i;

	if (likely(rest >= VEC_LANES)) {
		*g = vec_load(rows->dy + i) * vec_load(scale);
		*n = vec_load(rows->x + i);
	} else {
		*g = vec_load_part(rows->dy + i, rest, 0.0f) * vec_load_part(scale, rest, 0.0f);
		*n = vec_load_part(rows->x + i, rest, rows->mean);
	}
	*n = (*n - rows->mean) * rows->rstd;
}

static void gradient_measure(struct gradient_sums *sums, struct gradient_rows rows)
{
	for (size_t i = 0; i < rows.count;) {
		size_t end = min_t(size_t, rows.count, i + SUM_STRETCH);
		vec_f32 plain = {}, weighted = {}, g, n;

		for (; i < end; i += VEC_LANES) {
			load_terms(&rows, i, &g, &n);
			plain += g;
			weighted += g * n;
		}
		sums->plain += vec_sum_lanes(plain);
		sums->weighted += vec_sum_lanes(weighted);
	}
}

static void gradient_write(float *dx, struct gradient_rows rows, float plain, float weighted,
			   float factor)
{
	vec_f32 g, n;

	for (size_t i = 0; i < rows.count; i += VEC_LANES) {
		load_terms(&rows, i, &g, &n);
		g = (g - plain - n * weighted) * factor;
		if (likely(rows.count - i >= VEC_LANES))
			vec_store(dx + i, g);
		else
			vec_store_part(dx + i, g, rows.count - i);
	}
}

/* Where an operand that has one element for each line, or broadcasts so, has that of @line. */
static void *line_element(const struct vdev_work *work, unsigned int operand, u64 line)
{
	const struct vaccel_tensor *tensor = &work->op.operands[operand];
	const struct vaccel_tensor *x = &work->op.operands[GRADIENT_X];
	s64 offset = 0;

	for (int axis = work->op.norm.axis; axis-- && line; line /= x->dims[axis]) {
		int own = axis - (x->rank - tensor->rank);

		if (own >= 0 && tensor->dims[own] > 1)
			offset += (s64)(line % x->dims[axis]) * tensor->strides[own];
	}
	return vdev_data(work, operand) + offset * vdev_size_of(tensor->type);
}

static float line_value(const struct vdev_work *work, unsigned int operand, u64 line, float absent)
{
	if (vdev_has(&work->op, operand))
		vdev_load_row(&absent, VACCEL_TYPE_F32, line_element(work, operand, line),
			      work->op.operands[operand].type, 0, 1);
	return absent;
}

static void line_report(const struct vdev_work *work, unsigned int operand, u64 line, double value)
{
	if (vdev_has(&work->op, operand))
		vdev_store_row(&value, VACCEL_TYPE_F64, line_element(work, operand, line),
			       work->op.operands[operand].type, 0, 1);
}

static const float *gradient_fetch(const struct vdev_work *work,
				   const struct norm_gradient_plan *plan, unsigned int operand,
				   u64 index, size_t count, struct vdev_scratch *scratch)
{
	return vec_fetch(&plan->views[operand], vdev_data(work, operand), index, count,
			 VACCEL_TYPE_F32, vdev_buffer(scratch, operand));
}

int VEC_NAME(vdev_norm_gradient_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				       struct vdev_scratch *scratch)
{
	const struct norm_gradient_plan *plan = VDEV_AS(const struct norm_gradient_plan,
							work->plan);
	const struct vdev_view *view = &plan->views[GRADIENT_DX];
	struct gradient_sums *sums = VDEV_AS(struct gradient_sums, lane->state);
	struct vdev_passes passes = vdev_passes(&plan->lines, lane);
	size_t count = passes.chunk.end - passes.chunk.at;
	double length = (s64)plan->lines.length;
	vec_f32 ones = vec_splat(1.0f);

	for (u64 line = passes.chunk.line; line < passes.chunk.line_end; line++) {
		u64 index = vdev_line_index(&plan->lines, line, passes.chunk.at);
		struct gradient_rows rows = {
			.dy = gradient_fetch(work, plan, GRADIENT_DY, index, count, scratch),
			.x = gradient_fetch(work, plan, GRADIENT_X, index, count, scratch),
			.scale = { &ones, 0 },
			.mean = line_value(work, GRADIENT_MEAN, line, 0),
			.rstd = line_value(work, GRADIENT_RSTD, line, 0),
			.count = count,
		};
		float factor = rows.rstd, *dx;

		if (plan->scale_varies)
			rows.scale = vec_fetch_parameter(&plan->views[GRADIENT_SCALE],
							 vdev_data(work, GRADIENT_SCALE), index,
							 count, VACCEL_TYPE_F32,
							 vdev_buffer(scratch, GRADIENT_SCALE));
		else
			factor *= line_value(work, GRADIENT_SCALE, line, 1);
		if (!lane->step)
			*sums = (struct gradient_sums){};
		if (passes.measure)
			gradient_measure(sums, rows);
		if (!passes.write)
			break;

		dx = vec_target(view, vdev_data(work, GRADIENT_DX), index, count, VACCEL_TYPE_F32,
				vdev_buffer(scratch, GRADIENT_DX));
		gradient_write(dx, rows,
			       vdev_has(&work->op, GRADIENT_MEAN) ? sums->plain / length : 0,
			       sums->weighted / length, factor);
		vec_put(view, vdev_data(work, GRADIENT_DX), index, count, VACCEL_TYPE_F32, dx);
		line_report(work, GRADIENT_DSCALE, line, sums->weighted);
		line_report(work, GRADIENT_DBIAS, line, sums->plain);
	}
	return passes.more;
}

#endif
