// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "../table.h"
#include "../view.h"

enum {
	NORM_Y,
	NORM_X,
	NORM_SCALE,
	NORM_BIAS,
	NORM_MEAN,
	NORM_RSTD,
	NORM_OPERANDS
};

struct norm_plan {
	struct vdev_view views[NORM_OPERANDS];
	struct vdev_lines lines;
	u32 domain;
};

VDEV_DECLARE_SLICES(vdev_norm_slice);

#ifndef VEC_LANES

static const char *check_norm(const struct vaccel_op *op)
{
	const struct vaccel_tensor *x = &op->operands[NORM_X];
	struct vdev_shape reduced;

	if (op->norm.axis >= x->rank)
		return "the axis is past the input's rank";
	for (unsigned int i = NORM_SCALE; i <= NORM_BIAS; i++)
		if (vdev_has(op, i) && !vdev_broadcasts_to(&op->operands[i], x))
			return "the scale or the bias does not broadcast to the input";
	vdev_shape_of(x, &reduced);
	for (unsigned int axis = op->norm.axis; axis < x->rank; axis++)
		reduced.dims[axis] = 1;
	for (unsigned int i = NORM_MEAN; i <= NORM_RSTD; i++)
		if (vdev_has(op, i) && !vdev_has_shape(&op->operands[i], &reduced))
			return "the mean or the rstd is not shaped as the reduced input";
	return NULL;
}

static void plan_norm(struct vdev_work *work, unsigned int engines)
{
	struct norm_plan *plan = VDEV_AS(struct norm_plan, work->plan);
	const struct vaccel_op *op = &work->op;
	const struct vaccel_tensor *y = &op->operands[NORM_Y];
	struct vdev_order order = vdev_order(y->rank, y->dims), outer = order;
	u32 axes = ~0U << op->norm.axis, cost;

	vdev_lines_init_single(&plan->lines, &order, axes, NULL);
	vdev_order_add(&outer, ~axes, NULL);
	plan->domain = vdev_domain(op) == VACCEL_TYPE_F32 ? VACCEL_TYPE_F32 : VACCEL_TYPE_F64;
	cost = plan->domain == VACCEL_TYPE_F32 ? 2 : 16;
	for (unsigned int i = 0; i < NORM_OPERANDS; i++) {
		if (!vdev_has(op, i))
			continue;
		vdev_view_init(&plan->views[i], op, i, i < NORM_MEAN ? &order : &outer);
		cost += i < NORM_MEAN ? plan->views[i].cost : 0;
	}
	if (plan->lines.length || vdev_has(op, NORM_MEAN) || vdev_has(op, NORM_RSTD))
		work->tiles = vdev_lines_cut(&plan->lines, cost, VDEV_BUFFER_ELEMENTS);
}

const struct vdev_operation vdev_norm = {
	.name = "norm",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ | VDEV_OPTIONAL, VDEV_READ | VDEV_OPTIONAL,
		   VDEV_WRITE | VDEV_OPTIONAL, VDEV_WRITE | VDEV_OPTIONAL },
	.flags = VACCEL_NORM_F_RMS,
	.parameters = VDEV_PARAMETERS(norm.axis),
	.shape = vdev_shape_as_input,
	.check = check_norm,
	.plan = plan_norm,
	.slice = VDEV_SLICES(vdev_norm_slice),
};

#else

/* Of the line so far: its mean, and the sum of the squared distances from that. */
struct norm_state {
	double mean;
	double squares;
};

/* Take in @count elements after @before others. Centring first keeps a large mean harmless. */
static void norm_measure(struct norm_state *state, const void *x, u32 domain, s64 before, s64 count,
			 bool rms)
{
	double mean = rms ? 0 : row_sum(x, domain, count, 0, false) / count;
	double squares = row_sum(x, domain, count, mean, true), shift;

	if (!before) {
		*state = (struct norm_state){ mean, squares };
		return;
	}
	shift = mean - state->mean;
	state->mean += shift * count / (before + count);
	state->squares += squares + shift * shift * before * count / (before + count);
}

/* @scale and @bias may be at NULL. */
static void norm_write(void *y, const void *x, struct vec_parameter scale,
		       struct vec_parameter bias, u32 domain, size_t count, double mean,
		       double rstd)
{
	size_t i = 0;

	/* With a huge spread, x - mean could overflow float32, and @rstd be flushed to zero. */
	if (domain == VACCEL_TYPE_F32 && !(rstd < 0x1p-100)) {
		mean = (float)mean;
		for_each_vector(i, count) {
			vec_f32 value = (vec_load((const float *)x + i) - (float)mean) *
					(float)rstd;

			if (scale.at)
				value *= vec_load((const float *)scale.at + (i & scale.mask));
			if (bias.at)
				value += vec_load((const float *)bias.at + (i & bias.mask));
			vec_store((float *)y + i, value);
		}
	}
	for (; i < count; i++)
		vdev_set(y, domain, i,
			 (vdev_get(x, domain, i) - mean) * rstd *
					 (scale.at ? vdev_get(scale.at, domain, i & scale.mask) :
						     1) +
				 (bias.at ? vdev_get(bias.at, domain, i & bias.mask) : 0));
}

static struct vec_parameter norm_fetch(const struct vdev_work *work, const struct norm_plan *plan,
				       unsigned int operand, u64 index, size_t count,
				       struct vdev_scratch *scratch)
{
	if (!vdev_has(&work->op, operand))
		return (struct vec_parameter){};
	return vec_fetch_parameter(&plan->views[operand], vdev_data(work, operand), index, count,
				   plan->domain, vdev_buffer(scratch, operand));
}

static void norm_report(const struct vdev_work *work, const struct norm_plan *plan,
			unsigned int operand, u64 line, double value)
{
	if (vdev_has(&work->op, operand))
		vec_put(&plan->views[operand], vdev_data(work, operand), line, 1, VACCEL_TYPE_F64,
			&value);
}

int VEC_NAME(vdev_norm_slice)(const struct vdev_work *work, struct vdev_lane *lane,
			      struct vdev_scratch *scratch)
{
	const struct norm_plan *plan = VDEV_AS(const struct norm_plan, work->plan);
	struct norm_state *state = VDEV_AS(struct norm_state, lane->state);
	struct vdev_passes passes = vdev_passes(&plan->lines, lane);
	size_t count = passes.chunk.end - passes.chunk.at;

	for (u64 line = passes.chunk.line; line < passes.chunk.line_end; line++) {
		u64 index = vdev_line_index(&plan->lines, line, passes.chunk.at);
		const void *x = vec_fetch(&plan->views[NORM_X], vdev_data(work, NORM_X), index,
					  count, plan->domain, vdev_buffer(scratch, NORM_X));
		void *y = vec_target(&plan->views[NORM_Y], vdev_data(work, NORM_Y), index, count,
				     plan->domain, vdev_buffer(scratch, NORM_Y));
		double rstd;

		if (passes.measure)
			norm_measure(state, x, plan->domain, passes.chunk.at, count,
				     work->op.flags & VACCEL_NORM_F_RMS);
		if (!passes.write)
			break;

		rstd = 1 / __builtin_sqrt(state->squares / (s64)plan->lines.length +
					  vdev_real(work->op.norm.epsilon));
		norm_write(y, x, norm_fetch(work, plan, NORM_SCALE, index, count, scratch),
			   norm_fetch(work, plan, NORM_BIAS, index, count, scratch), plan->domain,
			   count, state->mean, rstd);
		vec_put(&plan->views[NORM_Y], vdev_data(work, NORM_Y), index, count, plan->domain,
			y);
		norm_report(work, plan, NORM_MEAN, line, state->mean);
		norm_report(work, plan, NORM_RSTD, line, rstd);
	}
	return passes.more;
}

#endif
