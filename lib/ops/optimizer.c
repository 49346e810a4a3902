// SPDX-License-Identifier: MIT
/* The steps of optimizers. Each checks all its tensors first, since it writes them in place. */
#include <math.h>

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

/* A scalar in the type of the step's arithmetic. A wider one would slow every operation down. */
static struct vaccel_tensor narrowed(struct vaccel_builder *b, struct vaccel_tensor x,
				     struct vaccel_tensor weight)
{
	struct vaccel_tensor y = vop_temporary(vop_wide(weight.type));

	return x.type > y.type ? vop_cast_to(b, &y, x) : x;
}

static struct vaccel_tensor is_set(struct vaccel_builder *b, const struct vaccel_tensor *flag)
{
	struct vaccel_tensor value = vop_view(b, vop_input(b, flag), vop_absent);

	return vop_binary(b, VACCEL_BINARY_NE, value, vaccel_scalar_int(value.type, 0));
}

/**
 * struct step - what every optimizer works on
 * @weight: checked, as are the next four.
 * @rounded: optional.
 * @gradient: as it was given.
 * @scale: optional, of the loss.
 * @unscaled: optional.
 * @skip: optional: whether the step is to change nothing.
 * @slope: a temporary for the gradient as it is changed.
 */
struct step {
	struct vaccel_tensor weight, rounded, gradient, scale, unscaled, skip, slope;
};

static struct step check_step(struct vaccel_builder *b, const struct vaccel_tensor *weight,
			      const struct vaccel_tensor *rounded,
			      const struct vaccel_tensor *gradient,
			      const struct vaccel_loss_scaling *scaling)
{
	struct step step = { .weight = check_float(b, vop_input(b, weight)) };

	step.rounded = optional_like_weight(b, rounded, step.weight);
	step.gradient = like_weight(b, gradient, step.weight);
	step.unscaled = optional_like_weight(b, &scaling->unscaled, step.weight);
	step.slope = vop_temporary(vop_wide(step.weight.type));
	if (scaling->scale.type)
		step.scale = narrowed(b, scalar(b, &scaling->scale), step.weight);
	if (scaling->overflow.type)
		step.skip = is_set(b, &scaling->overflow);
	return step;
}

/* The gradient that the optimizer follows: unscaled, times @factor, plus @decay times the weight. */
static struct vaccel_tensor slope_of(struct vaccel_builder *b, struct step *step, double factor,
				     double decay)
{
	struct vaccel_tensor g = step->gradient, divisor = step->scale;

	if (divisor.type && step->skip.type)
		divisor = vop_select(b, step->skip, vop_real(divisor, 1), divisor);
	if (divisor.type)
		g = vop_binary_to(b, &step->slope, VACCEL_BINARY_DIV, g, divisor);
	if (step->unscaled.type)
		vop_cast_to(b, &step->unscaled, g);
	if (factor != 1)
		g = vop_unary_to(b, &step->slope, VACCEL_UNARY_AFFINE, g, factor, 0);
	return decay ? vop_add_scaled_to(b, &step->slope, g, step->weight, decay) : g;
}

/*
 * Where to compute the next value of @state: in place, unless the step may be skipped, or the rest
 * of the step needs that value before it is rounded to 16 bits. commit() then stores it.
 */
static struct vaccel_tensor draft(const struct step *step, struct vaccel_tensor state)
{
	bool is_apart = step->skip.type || vop_wide(state.type) != state.type;

	return is_apart ? vop_temporary(vop_wide(state.type)) : state;
}

static void commit(struct vaccel_builder *b, const struct step *step, struct vaccel_tensor state,
		   struct vaccel_tensor value)
{
	if (step->skip.type)
		vop_select_to(b, &state, step->skip, state, value);
	else if (value.type != state.type)
		vop_cast_to(b, &state, value);
}

/* The weight becomes @from - @change, a temporary; and so does its copy in 16 bits, if any. */
static void descend(struct vaccel_builder *b, struct step *step, struct vaccel_tensor from,
		    struct vaccel_tensor change)
{
	if (step->skip.type)
		commit(b, step, step->weight,
		       vop_binary_to(b, &change, VACCEL_BINARY_SUB, from, change));
	else
		vop_binary_to(b, &step->weight, VACCEL_BINARY_SUB, from, change);
	if (step->rounded.type)
		vop_cast_to(b, &step->rounded, step->weight);
}

/* Update the velocity, and return its new value. */
static struct vaccel_tensor accelerate(struct vaccel_builder *b, const struct step *step,
				       struct vaccel_tensor velocity, struct vaccel_tensor g,
				       const struct vaccel_sgd *sgd)
{
	struct vaccel_tensor next = draft(step, velocity);

	if (sgd->flags & VACCEL_SGD_F_FIRST) {
		if (step->skip.type)
			vop_select_to(b, &velocity, step->skip, vop_real(g, 0), g);
		else
			vop_cast_to(b, &velocity, g);
		return g;
	}
	if (sgd->dampening)
		g = vop_affine(b, g, 1 - sgd->dampening, 0);
	commit(b, step, velocity, vop_add_scaled_to(b, &next, g, velocity, sgd->momentum));
	return next;
}

int vaccel_build_sgd(struct vaccel_builder *b, struct vaccel_tensor *weight,
		     struct vaccel_tensor *rounded, const struct vaccel_tensor *gradient,
		     const struct vaccel_sgd *sgd)
{
	struct vaccel_tensor g, rate, velocity;
	struct step step;

	if (!vop_has_options(b, sgd))
		return b->error;
	if (sgd->flags & ~(VACCEL_SGD_F_NESTEROV | VACCEL_SGD_F_FIRST))
		vop_fail(b, -EINVAL, "unknown flags %#x", sgd->flags);
	step = check_step(b, weight, rounded, gradient, &sgd->scaling);
	rate = narrowed(b, scalar(b, &sgd->rate), step.weight);
	velocity = optional_like_weight(b, &sgd->velocity, step.weight);

	g = slope_of(b, &step, sgd->gradient_scale, sgd->decay);
	if (velocity.type) {
		velocity = accelerate(b, &step, velocity, g, sgd);
		g = sgd->flags & VACCEL_SGD_F_NESTEROV ?
			    vop_add_scaled_to(b, &step.slope, g, velocity, sgd->momentum) :
			    velocity;
	}
	descend(b, &step, step.weight, vop_binary_to(b, &step.slope, VACCEL_BINARY_MUL, g, rate));
	return b->error;
}

/* 1 - @beta^t. The power of a step's number is taken in float64, since the two nearly cancel. */
static struct vaccel_tensor unbiased_share(struct vaccel_builder *b, double beta,
					   const struct vaccel_tensor *power,
					   const struct vaccel_tensor *number,
					   struct vaccel_tensor weight)
{
	struct vaccel_tensor share = vop_temporary(vop_wide(weight.type));
	struct vaccel_tensor base = vaccel_scalar_real(VACCEL_TYPE_F64, beta);

	return vop_unary_to(b, &share, VACCEL_UNARY_AFFINE,
			    number->type ?
				    vop_binary(b, VACCEL_BINARY_POW, base, scalar(b, number)) :
				    scalar(b, power),
			    -1, 1);
}

/*
 * With c1 = 1 - beta1^t and c2 = sqrt(1 - beta2^t), the step is
 * (rate c2 / c1) mean / (sqrt(square) + epsilon c2), which corrects the biases in the scalars.
 */
int vaccel_build_adam(struct vaccel_builder *b, struct vaccel_tensor *weight,
		      struct vaccel_tensor *rounded, const struct vaccel_tensor *gradient,
		      const struct vaccel_adam *adam)
{
	struct vaccel_tensor w, g, t, mean, square, max_square, new_mean, new_square, rate, c1, c2;
	struct step step;

	if (!vop_has_options(b, adam))
		return b->error;
	if (adam->flags & ~VACCEL_ADAM_F_MAXIMIZE)
		vop_fail(b, -EINVAL, "unknown flags %#x", adam->flags);
	step = check_step(b, weight, rounded, gradient, &adam->scaling);
	w = step.weight;
	mean = like_weight(b, &adam->mean, w);
	square = like_weight(b, &adam->square, w);
	max_square = optional_like_weight(b, &adam->max_square, w);
	rate = narrowed(b, scalar(b, &adam->rate), w);
	c1 = unbiased_share(b, adam->beta1, &adam->beta1_power, &adam->number, w);
	c2 = unbiased_share(b, adam->beta2, &adam->beta2_power, &adam->number, w);
	vop_unary_to(b, &c2, VACCEL_UNARY_SQRT, c2, 0, 0);
	if (adam->rate_scale != 1)
		rate = vop_affine(b, rate, adam->rate_scale, 0);

	g = slope_of(b, &step, adam->flags & VACCEL_ADAM_F_MAXIMIZE ? -1 : 1, adam->gradient_decay);
	t = vop_temporary(vop_wide(w.type));
	new_mean = draft(&step, mean);
	new_square = draft(&step, square);
	vop_unary_to(b, &t, VACCEL_UNARY_AFFINE, g, 1 - adam->beta1, 0);
	commit(b, &step, mean, vop_add_scaled_to(b, &new_mean, t, mean, adam->beta1));
	vop_unary_to(b, &t, VACCEL_UNARY_AFFINE, g, 1 - adam->beta2, 0);
	vop_binary_to(b, &t, VACCEL_BINARY_MUL, t, g);
	commit(b, &step, square, vop_add_scaled_to(b, &new_square, t, square, adam->beta2));
	if (max_square.type) {
		struct vaccel_tensor largest = draft(&step, max_square);

		new_square = vop_binary_to(b, &largest, VACCEL_BINARY_MAX, max_square, new_square);
		commit(b, &step, max_square, largest);
	}

	vop_unary_to(b, &t, VACCEL_UNARY_SQRT, new_square, 0, 0);
	vop_add_scaled_to(b, &t, t, c2, adam->epsilon);
	vop_binary_to(b, &t, VACCEL_BINARY_DIV, new_mean, t);
	vop_binary_to(b, &c1, VACCEL_BINARY_DIV, c2, c1);
	vop_binary_to(b, &c1, VACCEL_BINARY_MUL, c1, rate);
	vop_binary_to(b, &t, VACCEL_BINARY_MUL, t, c1);
	if (adam->decay)
		w = vop_binary_to(b, &step.slope, VACCEL_BINARY_MUL, w,
				  vop_affine(b, rate, -adam->decay, 1));
	descend(b, &step, w, t);
	return b->error;
}

int vaccel_build_adagrad(struct vaccel_builder *b, struct vaccel_tensor *weight,
			 struct vaccel_tensor *rounded, const struct vaccel_tensor *gradient,
			 const struct vaccel_adagrad *adagrad)
{
	struct vaccel_tensor g, t, sum, new_sum, rate, slowing;
	struct step step;

	if (!vop_has_options(b, adagrad))
		return b->error;
	step = check_step(b, weight, rounded, gradient, &adagrad->scaling);
	sum = like_weight(b, &adagrad->sum, step.weight);
	slowing = t = vop_temporary(vop_wide(step.weight.type));
	vop_unary_to(b, &slowing, VACCEL_UNARY_AFFINE, scalar(b, &adagrad->number), 1, -1);
	vop_unary_to(b, &slowing, VACCEL_UNARY_AFFINE, slowing, adagrad->rate_decay, 1);
	rate = vop_binary_to(b, &slowing, VACCEL_BINARY_DIV, scalar(b, &adagrad->rate), slowing);

	g = slope_of(b, &step, adagrad->gradient_scale, adagrad->decay);
	new_sum = draft(&step, sum);
	vop_binary_to(b, &t, VACCEL_BINARY_MUL, g, g);
	commit(b, &step, sum, vop_binary_to(b, &new_sum, VACCEL_BINARY_ADD, sum, t));
	vop_unary_to(b, &t, VACCEL_UNARY_SQRT, new_sum, 0, 0);
	vop_unary_to(b, &t, VACCEL_UNARY_AFFINE, t, 1, adagrad->epsilon);
	vop_binary_to(b, &t, VACCEL_BINARY_DIV, g, t);
	descend(b, &step, step.weight, vop_binary_to(b, &t, VACCEL_BINARY_MUL, t, rate));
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

int vaccel_build_loss_scale_update(struct vaccel_builder *b, struct vaccel_tensor *scale,
				   struct vaccel_tensor *streak,
				   const struct vaccel_tensor *overflow, double growth,
				   double backoff, int64_t interval)
{
	struct vaccel_tensor old = scalar(b, scale), failed = is_set(b, overflow);
	struct vaccel_tensor count = vop_view(b, vop_input(b, streak), vop_absent);
	struct vaccel_tensor grown = vop_temporary(old.type), next, is_due, grows;

	next = vop_binary(b, VACCEL_BINARY_ADD, count, vaccel_scalar_int(count.type, 1));
	is_due = vop_binary(b, VACCEL_BINARY_EQ, next,
			    vaccel_scalar_int(VACCEL_TYPE_I64, interval));
	vop_binary_to(b, &grown, VACCEL_BINARY_MUL, old,
		      vaccel_scalar_real(VACCEL_TYPE_F64, growth));
	grows = vop_binary(b, VACCEL_BINARY_LT, grown, vop_real(grown, INFINITY));
	vop_binary_to(b, &grows, VACCEL_BINARY_AND, grows, is_due);
	vop_select_to(b, &old, failed,
		      vop_mul(b, old, vaccel_scalar_real(VACCEL_TYPE_F64, backoff)),
		      vop_select(b, grows, grown, old));
	vop_select_to(b, &count, vop_binary(b, VACCEL_BINARY_OR, failed, is_due),
		      vaccel_scalar_int(count.type, 0), next);
	return b->error;
}
