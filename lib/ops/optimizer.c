// SPDX-License-Identifier: MIT
/* The steps of optimizers. Each checks all its tensors first, since it writes them in place. */
#include "ops.h"

static struct vaccel_tensor check_float(struct vaccel_builder *b, struct vaccel_tensor x)
{
	if (x.type < VACCEL_TYPE_F16)
		vop_fail(b, -EINVAL, "an optimizer's tensors must be of floating types");
	return x;
}

/* A tensor that has an element for each of @weight. */
static struct vaccel_tensor like_weight(struct vaccel_builder *b, const struct vaccel_tensor *x,
					struct vaccel_tensor weight)
{
	struct vaccel_tensor checked = check_float(b, vop_input(b, x));

	if (!vop_same_shape(checked, weight))
		vop_fail(b, -EINVAL, "the gradient and the state need the weight's shape");
	return checked;
}

static struct vaccel_tensor optional_like_weight(struct vaccel_builder *b,
						 const struct vaccel_tensor *x,
						 struct vaccel_tensor weight)
{
	return vop_has(x) ? like_weight(b, x, weight) : vop_absent;
}

static struct vaccel_tensor scalar(struct vaccel_builder *b, const struct vaccel_tensor *x)
{
	return vop_view(b, check_float(b, vop_input(b, x)), vop_absent);
}

/* @weight = @from - @step, and its copy in 16 bits if there is one. */
static void descend(struct vaccel_builder *b, struct vaccel_tensor weight,
		    struct vaccel_tensor rounded, struct vaccel_tensor from,
		    struct vaccel_tensor step)
{
	vop_binary_to(b, &weight, VACCEL_BINARY_SUB, from, step);
	if (rounded.type)
		vop_cast_to(b, &rounded, weight);
}

int vaccel_build_sgd(struct vaccel_builder *b, struct vaccel_tensor *weight,
		     struct vaccel_tensor *rounded, const struct vaccel_tensor *gradient,
		     const struct vaccel_sgd *sgd)
{
	struct vaccel_tensor w = check_float(b, vop_input(b, weight));
	struct vaccel_tensor g = like_weight(b, gradient, w),
			     copy = optional_like_weight(b, rounded, w);
	struct vaccel_tensor step = vop_temporary(vop_wide(w.type)), rate, velocity;

	if (!vop_has_options(b, sgd))
		return b->error;
	if (sgd->flags & ~VACCEL_SGD_F_NESTEROV)
		vop_fail(b, -EINVAL, "unknown flags %#x", sgd->flags);
	rate = scalar(b, &sgd->rate);
	velocity = optional_like_weight(b, &sgd->velocity, w);

	if (sgd->gradient_scale != 1)
		g = vop_unary_to(b, &step, VACCEL_UNARY_AFFINE, g, sgd->gradient_scale, 0);
	if (sgd->decay)
		g = vop_add_scaled_to(b, &step, g, w, sgd->decay);
	if (velocity.type) {
		vop_add_scaled_to(b, &velocity, g, velocity, sgd->momentum);
		g = sgd->flags & VACCEL_SGD_F_NESTEROV ?
			    vop_add_scaled_to(b, &step, g, velocity, sgd->momentum) :
			    velocity;
	}
	descend(b, w, copy, w, vop_binary_to(b, &step, VACCEL_BINARY_MUL, g, rate));
	return b->error;
}

/*
 * With c1 = 1 - beta1^t and c2 = sqrt(1 - beta2^t), the step is
 * (rate c2 / c1) mean / (sqrt(square) + epsilon c2), which corrects the biases in the scalars.
 */
int vaccel_build_adam(struct vaccel_builder *b, struct vaccel_tensor *weight,
		      struct vaccel_tensor *rounded, const struct vaccel_tensor *gradient,
		      const struct vaccel_adam *adam)
{
	struct vaccel_tensor w = check_float(b, vop_input(b, weight)), from = w;
	struct vaccel_tensor g = like_weight(b, gradient, w),
			     copy = optional_like_weight(b, rounded, w);
	struct vaccel_tensor t = vop_temporary(vop_wide(w.type));
	struct vaccel_tensor mean, square, max_square, rate, c1, c2;

	if (!vop_has_options(b, adam))
		return b->error;
	mean = like_weight(b, &adam->mean, w);
	square = like_weight(b, &adam->square, w);
	max_square = optional_like_weight(b, &adam->max_square, w);
	rate = scalar(b, &adam->rate);
	c1 = vop_affine(b, scalar(b, &adam->beta1_power), -1, 1);
	c2 = vop_affine(b, scalar(b, &adam->beta2_power), -1, 1);
	vop_unary_to(b, &c2, VACCEL_UNARY_SQRT, c2, 0, 0);
	if (adam->rate_scale != 1)
		rate = vop_affine(b, rate, adam->rate_scale, 0);

	vop_unary_to(b, &t, VACCEL_UNARY_AFFINE, g, 1 - adam->beta1, 0);
	vop_add_scaled_to(b, &mean, t, mean, adam->beta1);
	vop_unary_to(b, &t, VACCEL_UNARY_AFFINE, g, 1 - adam->beta2, 0);
	vop_binary_to(b, &t, VACCEL_BINARY_MUL, t, g);
	vop_add_scaled_to(b, &square, t, square, adam->beta2);
	if (max_square.type)
		square = vop_binary_to(b, &max_square, VACCEL_BINARY_MAX, max_square, square);

	vop_unary_to(b, &t, VACCEL_UNARY_SQRT, square, 0, 0);
	vop_add_scaled_to(b, &t, t, c2, adam->epsilon);
	vop_binary_to(b, &t, VACCEL_BINARY_DIV, mean, t);
	vop_binary_to(b, &c1, VACCEL_BINARY_DIV, c2, c1);
	vop_binary_to(b, &c1, VACCEL_BINARY_MUL, c1, rate);
	vop_binary_to(b, &t, VACCEL_BINARY_MUL, t, c1);
	if (adam->decay)
		from = vop_mul(b, w, vop_affine(b, rate, -adam->decay, 1));
	descend(b, w, copy, from, t);
	return b->error;
}

int vaccel_build_unscale(struct vaccel_builder *b, struct vaccel_tensor *y,
			 struct vaccel_tensor *overflow, const struct vaccel_tensor *input,
			 const struct vaccel_tensor *scale)
{
	struct vaccel_tensor x = check_float(b, vop_input(b, input)), divisor = scalar(b, scale);
	struct vaccel_tensor flag = vop_view(b, vop_input(b, overflow), vop_absent), sum;

	/* x - x is 0 where x is finite, and NaN elsewhere. So the sum itself cannot overflow. */
	sum = vop_reduce(b, VACCEL_REDUCE_SUM, vop_sub(b, x, x), VOP_AXES_FROM(0, x.rank));
	sum = vop_view(b, sum, vop_absent);
	vop_binary_to(b, y, VACCEL_BINARY_DIV, x, divisor);
	vop_select_to(b, &flag, vop_binary(b, VACCEL_BINARY_NE, sum, sum),
		      vaccel_scalar_int(flag.type, 1), flag);
	return b->error;
}
