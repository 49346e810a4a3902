// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "../function.h"
#include "../table.h"
#include "../view.h"

struct softmax_plan {
	struct vdev_view y, x;
	struct vdev_lines lines;
	u32 domain;
};

VDEV_DECLARE_SLICES(vdev_softmax_slice);

#ifndef VEC_LANES

static const char *check_softmax(const struct vaccel_op *op)
{
	if (op->along.fn)
		return "a softmax takes no function";
	return op->along.axis < op->operands[1].rank ? NULL : "the axis is past the input's rank";
}

static void plan_softmax(struct vdev_work *work, unsigned int engines)
{
	struct softmax_plan *plan = VDEV_AS(struct softmax_plan, work->plan);
	const struct vaccel_op *op = &work->op;
	struct vdev_order order = vdev_order(op->operands[0].rank, op->operands[0].dims);
	u32 cost;

	if (!vdev_elements(&op->operands[0]))
		return;
	vdev_lines_init_single(&plan->lines, &order, BIT(op->along.axis), &op->operands[0]);
	vdev_view_init(&plan->y, op, 0, &order);
	vdev_view_init(&plan->x, op, 1, &order);
	plan->domain = vdev_unary_domain(VACCEL_UNARY_EXP, vdev_domain(op));
	cost = plan->y.cost + plan->x.cost + vdev_unary_cost(VACCEL_UNARY_EXP, plan->domain);
	work->tiles = vdev_lines_cut(&plan->lines, cost, VDEV_BUFFER_ELEMENTS);
}

const struct vdev_operation vdev_softmax = {
	.name = "softmax",
	.roles = { VDEV_WRITE, VDEV_READ },
	.flags = VACCEL_SOFTMAX_F_LOG,
	.parameters = VDEV_PARAMETERS(along),
	.shape = vdev_shape_as_input,
	.check = check_softmax,
	.plan = plan_softmax,
	.slice = VDEV_SLICES(vdev_softmax_slice),
};

#else

/* Of the line so far: its maximum, and the sum of exp(x - maximum). */
struct softmax_state {
	double maximum;
	double sum;
};

/* y = exp(x - maximum) */
static void softmax_exponentials(void *y, const void *x, u32 domain, size_t count, double maximum)
{
	float top = maximum;
	size_t i;

	if (domain == VACCEL_TYPE_F64) {
		for (i = 0; i < count; i++)
			((double *)y)[i] = vdev_exp(((const double *)x)[i] - maximum);
		return;
	}
	for_each_vector(i, count)
		vec_store((float *)y + i, vec_exp_negative(vec_load((const float *)x + i) - top));
	if (i < count) {
		vec_f32 end = vec_load_part((const float *)x + i, count - i, top);

		vec_store_part((float *)y + i, vec_exp_negative(end - top), count - i);
	}
}

/* y = (x - maximum) * scale + shift */
static void softmax_adjust(void *y, const void *x, u32 domain, size_t count, double maximum,
			   double scale, double shift)
{
	size_t i = 0;

	if (domain == VACCEL_TYPE_F32) {
		for_each_vector(i, count)
			vec_store((float *)y + i,
				  vec_fma(vec_load((const float *)x + i) - (float)maximum,
					  vec_splat(scale), vec_splat(shift)));
		/* Round as the vectors did, so that equal inputs give equal outputs. */
		for (; i < count; i++)
			((float *)y)[i] = (((const float *)x)[i] - (float)maximum) * (float)scale +
					  (float)shift;
	}
	for (; i < count; i++)
		((double *)y)[i] = (((const double *)x)[i] - maximum) * scale + shift;
}

static void softmax_measure(struct softmax_state *state, void *exponentials, const void *x,
			    u32 domain, size_t count)
{
	double maximum = row_max(x, domain, count, 1);

	if (maximum > state->maximum) {
		if (state->sum != 0)
			state->sum *= vdev_exp(state->maximum - maximum);
		state->maximum = maximum;
	}
	softmax_exponentials(exponentials, x, domain, count, state->maximum);
	state->sum += row_sum(exponentials, domain, count, 0, false);
}

int VEC_NAME(vdev_softmax_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				 struct vdev_scratch *scratch)
{
	const struct softmax_plan *plan = VDEV_AS(const struct softmax_plan, work->plan);
	struct softmax_state *state = VDEV_AS(struct softmax_state, lane->state);
	struct vdev_passes passes = vdev_passes(&plan->lines, lane);
	size_t count = passes.chunk.end - passes.chunk.at;
	void *exponentials = vdev_buffer(scratch, 2);
	u32 domain = plan->domain;

	for (u64 line = passes.chunk.line; line < passes.chunk.line_end; line++) {
		u64 index = vdev_line_index(&plan->lines, line, passes.chunk.at);
		const void *x = vec_fetch(&plan->x, vdev_data(work, 1), index, count, domain,
					  vdev_buffer(scratch, 1));
		void *y = vec_target(&plan->y, vdev_data(work, 0), index, count, domain,
				     vdev_buffer(scratch, 0));

		/* A finite start, so that a stretch of -infinity adds 0 and not NaN. */
		if (!lane->step)
			*state = (struct softmax_state){ .maximum = domain == VACCEL_TYPE_F32 ?
									    -__FLT_MAX__ :
									    -__DBL_MAX__ };
		if (passes.measure)
			softmax_measure(state, exponentials, x, domain, count);
		if (!passes.write)
			break;

		if (work->op.flags & VACCEL_SOFTMAX_F_LOG) {
			softmax_adjust(y, x, domain, count, state->maximum, 1,
				       -vdev_log(state->sum));
		} else {
			if (!passes.measure)
				softmax_exponentials(exponentials, x, domain, count,
						     state->maximum);
			softmax_adjust(y, exponentials, domain, count, 0, 1 / state->sum, 0);
		}
		vec_put(&plan->y, vdev_data(work, 0), index, count, domain, y);
	}
	return passes.more;
}

#endif
