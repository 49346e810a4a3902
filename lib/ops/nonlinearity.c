// SPDX-License-Identifier: MIT
/* Activations that take several of the device's operations, forward or backward. */
#include <math.h>

#include "ops.h"

static struct vaccel_tensor test(struct vaccel_builder *b, struct vaccel_tensor x,
				 enum vaccel_binary_fn fn, double limit)
{
	return vop_binary(b, fn, x, vop_real(x, limit));
}

/* Whether @x is from @low to @high. A NaN is not. */
static struct vaccel_tensor within(struct vaccel_builder *b, struct vaccel_tensor x, double low,
				   double high)
{
	return vop_binary(b, VACCEL_BINARY_AND, test(b, x, VACCEL_BINARY_GE, low),
			  test(b, x, VACCEL_BINARY_LE, high));
}

/* The same for the shrinking functions, whose limit is first rounded to the type of @x. */
static struct vaccel_tensor is_small(struct vaccel_builder *b, struct vaccel_tensor x, double limit)
{
	return vop_binary(b, VACCEL_BINARY_LE, vop_unary(b, VACCEL_UNARY_ABS, x),
			  vaccel_scalar_real(x.type, limit));
}

static struct vaccel_tensor times(struct vaccel_builder *b, struct vaccel_tensor x, double factor)
{
	return factor == 1 ? x : vop_mul(b, x, vop_real(x, factor));
}

static struct vaccel_tensor clip(struct vaccel_builder *b, struct vaccel_tensor x, double low,
				 double high)
{
	struct vaccel_tensor y = vop_temporary(vop_wide(x.type));

	return vop_unary_to(b, &y, VACCEL_UNARY_CLIP, x, low, high);
}

static struct vaccel_tensor mish_gate(struct vaccel_builder *b, struct vaccel_tensor x)
{
	struct vaccel_tensor gate = vop_unary(b, VACCEL_UNARY_SOFTPLUS, x);

	return vop_unary_to(b, &gate, VACCEL_UNARY_TANH, gate, 0, 0);
}

static void elu(struct vaccel_builder *b, struct vaccel_tensor *y, struct vaccel_tensor x,
		const struct vaccel_nonlinearity *f)
{
	struct vaccel_tensor below;

	if (f->gamma == 1) {
		vop_unary_to(b, y, VACCEL_UNARY_ELU, x, f->alpha, f->beta);
		return;
	}
	below = times(b, vop_unary(b, VACCEL_UNARY_EXPM1, times(b, x, f->gamma)),
		      f->alpha * f->beta);
	vop_select_to(b, y, test(b, x, VACCEL_BINARY_LT, 0), below, times(b, x, f->beta));
}

int vaccel_build_nonlinearity(struct vaccel_builder *b, struct vaccel_tensor *y,
			      const struct vaccel_tensor *input,
			      const struct vaccel_nonlinearity *f)
{
	struct vaccel_tensor x = vop_input(b, input), t;

	if (!vop_has_options(b, f))
		return b->error;
	switch (f->kind) {
	case VACCEL_NONLINEARITY_ELU:
		elu(b, y, x, f);
		break;
	case VACCEL_NONLINEARITY_SOFTPLUS:
		t = times(b, x, f->alpha);
		vop_select_to(b, y, test(b, t, VACCEL_BINARY_GT, f->beta), x,
			      times(b, vop_unary(b, VACCEL_UNARY_SOFTPLUS, t), 1 / f->alpha));
		break;
	case VACCEL_NONLINEARITY_MISH:
		vop_binary_to(b, y, VACCEL_BINARY_MUL, x, mish_gate(b, x));
		break;
	case VACCEL_NONLINEARITY_LOG_SIGMOID:
		t = vop_unary(b, VACCEL_UNARY_SOFTPLUS, times(b, x, -1));
		vop_binary_to(b, y, VACCEL_BINARY_SUB, vop_real(t, 0), t);
		break;
	case VACCEL_NONLINEARITY_HARD_SIGMOID:
		vop_unary_to(b, y, VACCEL_UNARY_HARD_SIGMOID, x, 1.0 / 6, 0.5);
		break;
	case VACCEL_NONLINEARITY_HARD_SWISH:
		vop_unary_to(b, y, VACCEL_UNARY_HARD_SWISH, x, 1.0 / 6, 0.5);
		break;
	case VACCEL_NONLINEARITY_HARD_SHRINK:
		vop_select_to(b, y, is_small(b, x, f->alpha), vop_real(x, 0), x);
		break;
	case VACCEL_NONLINEARITY_SOFT_SHRINK:
		vop_binary_to(b, y, VACCEL_BINARY_SUB, x, clip(b, x, -f->alpha, f->alpha));
		break;
	case VACCEL_NONLINEARITY_LOGIT:
		t = f->alpha < 0 ? x : clip(b, x, f->alpha, 1 - f->alpha);
		t = vop_binary(b, VACCEL_BINARY_DIV, t, vop_affine(b, t, -1, 1));
		vop_unary_to(b, y, VACCEL_UNARY_LOG, t, 0, 0);
		break;
	default:
		vop_fail(b, -EINVAL, "%u is not a kind of nonlinearity", f->kind);
	}
	return b->error;
}

static void elu_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
			 struct vaccel_tensor dy, struct vaccel_tensor saved,
			 const struct vaccel_nonlinearity *f)
{
	double depth = f->alpha * f->beta;
	struct vaccel_tensor below = times(b, dy, f->gamma);

	if (f->flags & VACCEL_NONLINEARITY_F_FROM_OUTPUT)
		below = vop_mul(b, below, vop_affine(b, saved, 1, depth));
	else
		below = vop_mul(b, times(b, below, depth),
				vop_unary(b, VACCEL_UNARY_EXP, times(b, saved, f->gamma)));
	vop_select_to(b, dx, test(b, saved, VACCEL_BINARY_GT, 0), times(b, dy, f->beta), below);
}

/* With g the gate, the slope is g + x sigmoid(x) (1 - g^2). */
static struct vaccel_tensor mish_slope(struct vaccel_builder *b, struct vaccel_tensor x)
{
	struct vaccel_tensor gate = mish_gate(b, x), slope = vop_mul(b, gate, gate);

	vop_unary_to(b, &slope, VACCEL_UNARY_AFFINE, slope, -1, 1);
	vop_binary_to(b, &slope, VACCEL_BINARY_MUL, slope, vop_unary(b, VACCEL_UNARY_SILU, x));
	return vop_binary_to(b, &slope, VACCEL_BINARY_ADD, slope, gate);
}

static void hard_swish_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
				struct vaccel_tensor dy, struct vaccel_tensor x)
{
	struct vaccel_tensor t = vop_affine(b, x, 1.0 / 3, 0.5);

	vop_binary_to(b, &t, VACCEL_BINARY_MUL, t, dy);
	vop_select_to(b, &t, test(b, x, VACCEL_BINARY_LT, 3), t, dy);
	vop_select_to(b, dx, test(b, x, VACCEL_BINARY_LE, -3), vop_real(t, 0), t);
}

/* Where the input was clipped there is no gradient, and outside the domain it is NaN. */
static void logit_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
			   struct vaccel_tensor dy, struct vaccel_tensor x, double margin)
{
	double low = fmax(margin, 0);

	vop_select_to(b, dx, within(b, x, low, 1 - low),
		      vop_binary(b, VACCEL_BINARY_DIV, dy, vop_mul(b, x, vop_affine(b, x, -1, 1))),
		      vop_real(dy, margin < 0 ? NAN : 0));
}

int vaccel_build_nonlinearity_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
				       const struct vaccel_tensor *gradient,
				       const struct vaccel_tensor *saved,
				       const struct vaccel_nonlinearity *f)
{
	struct vaccel_tensor dy = vop_input(b, gradient), x = vop_input(b, saved), t;

	if (!vop_has_options(b, f))
		return b->error;
	if (f->flags &
	    ~(f->kind == VACCEL_NONLINEARITY_ELU ? VACCEL_NONLINEARITY_F_FROM_OUTPUT : 0))
		return vop_fail(b, -EINVAL, "flags %#x do not suit this nonlinearity", f->flags);
	switch (f->kind) {
	case VACCEL_NONLINEARITY_ELU:
		elu_backward(b, dx, dy, x, f);
		break;
	case VACCEL_NONLINEARITY_SOFTPLUS:
		t = times(b, x, f->alpha);
		vop_select_to(b, dx, test(b, t, VACCEL_BINARY_GT, f->beta), dy,
			      vop_mul(b, dy, vop_unary(b, VACCEL_UNARY_SIGMOID, t)));
		break;
	case VACCEL_NONLINEARITY_MISH:
		vop_binary_to(b, dx, VACCEL_BINARY_MUL, dy, mish_slope(b, x));
		break;
	case VACCEL_NONLINEARITY_LOG_SIGMOID:
		t = vop_unary(b, VACCEL_UNARY_SIGMOID, times(b, x, -1));
		vop_binary_to(b, dx, VACCEL_BINARY_MUL, dy, t);
		break;
	case VACCEL_NONLINEARITY_HARD_SIGMOID:
		t = test(b, vop_unary(b, VACCEL_UNARY_ABS, x), VACCEL_BINARY_LT, 3);
		vop_select_to(b, dx, t, times(b, dy, 1.0 / 6), vop_real(dy, 0));
		break;
	case VACCEL_NONLINEARITY_HARD_SWISH:
		hard_swish_backward(b, dx, dy, x);
		break;
	case VACCEL_NONLINEARITY_HARD_SHRINK:
	case VACCEL_NONLINEARITY_SOFT_SHRINK:
		vop_select_to(b, dx, is_small(b, x, f->alpha), vop_real(dy, 0), dy);
		break;
	case VACCEL_NONLINEARITY_LOGIT:
		logit_backward(b, dx, dy, x, f->alpha);
		break;
	default:
		vop_fail(b, -EINVAL, "%u is not a kind of nonlinearity", f->kind);
	}
	return b->error;
}

int vaccel_build_prelu_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
				struct vaccel_tensor *dslope, const struct vaccel_tensor *gradient,
				const struct vaccel_tensor *input,
				const struct vaccel_tensor *slope)
{
	struct vaccel_tensor dy = vop_input(b, gradient), x = vop_input(b, input);
	struct vaccel_tensor is_above = test(b, x, VACCEL_BINARY_GT, 0);
	struct vaccel_tensor below = vop_mul(b, dy, vop_input(b, slope)), terms = vop_mul(b, dy, x);

	vop_select_to(b, &terms, is_above, vop_real(terms, 0), terms);
	vop_select_to(b, dx, is_above, dy, below);
	vop_sum_to(b, vop_input(b, dslope), terms);
	return b->error;
}

/* The first or the second half of @x along @axis. */
static struct vaccel_tensor half(struct vaccel_builder *b, struct vaccel_tensor x,
				 unsigned int axis, bool second)
{
	if (axis >= x.rank || x.dims[axis] % 2)
		vop_fail(b, -EINVAL, "a gated unit needs an even size along axis %u", axis);
	if (b->error)
		return x;
	return vop_slice(b, x, axis, second ? x.dims[axis] / 2 : 0, x.dims[axis] / 2, 1);
}

int vaccel_build_glu(struct vaccel_builder *b, struct vaccel_tensor *y,
		     const struct vaccel_tensor *input, unsigned int axis)
{
	struct vaccel_tensor x = vop_input(b, input);
	struct vaccel_tensor gate = vop_unary(b, VACCEL_UNARY_SIGMOID, half(b, x, axis, true));

	vop_binary_to(b, y, VACCEL_BINARY_MUL, half(b, x, axis, false), gate);
	return b->error;
}

int vaccel_build_glu_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
			      const struct vaccel_tensor *gradient,
			      const struct vaccel_tensor *input, unsigned int axis)
{
	struct vaccel_tensor dy = vop_input(b, gradient), x = vop_input(b, input);
	struct vaccel_tensor gate = vop_unary(b, VACCEL_UNARY_SIGMOID, half(b, x, axis, true));
	struct vaccel_tensor both = vop_output(b, dx, x, x), of_gate;
	struct vaccel_tensor dvalue = half(b, both, axis, false), dgate = half(b, both, axis, true);

	if (!vop_same_shape(dy, dvalue))
		vop_fail(b, -EINVAL, "the gradient needs the shape of half of the input");
	of_gate = vop_mul(b, dy, half(b, x, axis, false));
	vaccel_build_activation_backward(b, &dgate, &of_gate, &gate, VACCEL_UNARY_SIGMOID, 0, 0);
	vop_binary_to(b, &dvalue, VACCEL_BINARY_MUL, gate, dy);
	return b->error;
}
