// SPDX-License-Identifier: MIT
/* Softmax, and the gradients of it and of element-wise functions. */
#include <math.h>

#include "ops.h"

/* The coefficient of x^3 in the tanh form of GELU, and the square root of 2 / pi. */
#define GELU_CUBIC 0.044715
#define GELU_SCALE (M_2_SQRTPI * M_SQRT1_2)

int vaccel_build_softmax(struct vaccel_builder *b, struct vaccel_tensor *y,
			 const struct vaccel_tensor *input, unsigned int axis, uint32_t flags)
{
	struct vaccel_tensor x = vop_input(b, input), line = x.rank ? x : VOP_SHAPE(1);
	struct vaccel_tensor view = vop_view(b, vop_output(b, y, x, x), line);
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_SOFTMAX, 2);
	op.flags = flags;
	op.along.axis = axis;
	op.operands[1] = vop_view(b, x, line);
	vop_emit(b, &op, &view);
	return b->error;
}

int vaccel_build_softmax_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
				  const struct vaccel_tensor *gradient,
				  const struct vaccel_tensor *output, unsigned int axis,
				  uint32_t flags)
{
	struct vaccel_tensor dy = vop_input(b, gradient), y = vop_input(b, output), term;
	uint32_t axes = axis < y.rank ? BIT(axis) : 0;

	if (!vop_same_shape(dy, y) || (axis && !axes))
		vop_fail(b, -EINVAL, "a softmax and its gradient need one shape, with axis %u",
			 axis);
	if (flags & VACCEL_SOFTMAX_F_LOG) {
		/* dy - exp(y) sum(dy) */
		term = vop_unary(b, VACCEL_UNARY_EXP, y);
		vop_binary_to(b, &term, VACCEL_BINARY_MUL, term,
			      vop_reduce(b, VACCEL_REDUCE_SUM, dy, axes));
		vop_binary_to(b, dx, VACCEL_BINARY_SUB, dy, term);
	} else {
		/* y (dy - sum(dy y)) */
		term = vop_mul(b, dy, y);
		vop_binary_to(b, &term, VACCEL_BINARY_SUB, dy,
			      vop_reduce(b, VACCEL_REDUCE_SUM, term, axes));
		vop_binary_to(b, dx, VACCEL_BINARY_MUL, y, term);
	}
	return b->error;
}

/* These two change the temporary @t in place. */
static void shift(struct vaccel_builder *b, struct vaccel_tensor *t, double scale, double offset)
{
	vop_unary_to(b, t, VACCEL_UNARY_AFFINE, *t, scale, offset);
}

static void multiply(struct vaccel_builder *b, struct vaccel_tensor *t, struct vaccel_tensor factor)
{
	vop_binary_to(b, t, VACCEL_BINARY_MUL, *t, factor);
}

/* gelu(x) = x (1 + s(x)) / 2, for a step s from -1 to 1. So its slope is (1 + s + x s') / 2. */
static struct vaccel_tensor gelu_slope(struct vaccel_builder *b, struct vaccel_tensor x,
				       bool uses_tanh)
{
	struct vaccel_tensor rise = vop_mul(b, x, x), step, flatness;

	if (uses_tanh) {
		step = vop_affine(b, rise, GELU_SCALE * GELU_CUBIC, GELU_SCALE);
		multiply(b, &step, x);
		vop_unary_to(b, &step, VACCEL_UNARY_TANH, step, 0, 0);
		flatness = vop_mul(b, step, step);
		shift(b, &flatness, -1, 1);
		shift(b, &rise, 3 * GELU_CUBIC, 1);
		multiply(b, &rise, flatness);
	} else {
		step = vop_affine(b, x, M_SQRT1_2, 0);
		vop_unary_to(b, &step, VACCEL_UNARY_ERF, step, 0, 0);
		shift(b, &rise, -0.5, 0);
		vop_unary_to(b, &rise, VACCEL_UNARY_EXP, rise, 0, 0);
	}
	multiply(b, &rise, x);
	shift(b, &step, 0.5, 0.5);
	return vop_add_scaled_to(b, &step, step, rise, GELU_SCALE / 2);
}

/* The slope is g (1 + x (1 - g)), where g is the sigmoid of x. */
static struct vaccel_tensor silu_slope(struct vaccel_builder *b, struct vaccel_tensor x)
{
	struct vaccel_tensor gate = vop_unary(b, VACCEL_UNARY_SIGMOID, x);
	struct vaccel_tensor slope = vop_affine(b, gate, -1, 1);

	multiply(b, &slope, x);
	shift(b, &slope, 1, 1);
	multiply(b, &slope, gate);
	return slope;
}

/* A limit is rounded to the type of @x, as it was in the forward pass. */
static struct vaccel_tensor compare(struct vaccel_builder *b, enum vaccel_binary_fn fn,
				    struct vaccel_tensor x, double limit)
{
	return vop_binary(b, fn, x, vaccel_scalar_real(x.type, limit));
}

/* The device's own operation takes the common functions in float32. Returns false for others. */
static bool differentiate_in_one_pass(struct vaccel_builder *b, struct vaccel_tensor *dx,
				      struct vaccel_tensor dy, struct vaccel_tensor x,
				      enum vaccel_unary_fn fn, double alpha, double beta)
{
	struct vaccel_op op;

	if (b->error || !vop_has(dx) || !vop_same_shape(dy, x))
		return false;
	vaccel_op_init(&op, VACCEL_OP_UNARY_GRADIENT, 3);
	op.function = (struct vaccel_function){ fn, 0, vaccel_real(alpha), vaccel_real(beta) };
	op.operands[0] = vop_is_pending(dx) ? vop_output(b, dx, x, x) : *dx;
	op.operands[1] = dy;
	op.operands[2] = x;
	if (!vop_device_takes(&op))
		return false;
	vaccel_build_op(b, &op);
	return true;
}

int vaccel_build_activation_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
				     const struct vaccel_tensor *gradient,
				     const struct vaccel_tensor *saved, enum vaccel_unary_fn fn,
				     double alpha, double beta)
{
	struct vaccel_tensor dy = vop_input(b, gradient), x = vop_input(b, saved), t;

	if (differentiate_in_one_pass(b, dx, dy, x, fn, alpha, beta))
		return b->error;
	switch (fn) {
	case VACCEL_UNARY_RELU:
	case VACCEL_UNARY_CLIP:
		/* The test is for where the gradient stops, so that a NaN lets it through. */
		t = compare(b, VACCEL_BINARY_LE, x, alpha);
		if (fn == VACCEL_UNARY_CLIP)
			vop_binary_to(b, &t, VACCEL_BINARY_OR, t,
				      compare(b, VACCEL_BINARY_GE, x, beta));
		vop_select_to(b, dx, t, vaccel_scalar_int(dy.type, 0), dy);
		break;
	case VACCEL_UNARY_LEAKY_RELU:
		t = vop_mul(b, dy, vop_real(dy, alpha));
		vop_select_to(b, dx, compare(b, VACCEL_BINARY_GT, x, 0), dy, t);
		break;
	case VACCEL_UNARY_SIGMOID:
		vop_binary_to(b, dx, VACCEL_BINARY_MUL, vop_mul(b, vop_affine(b, x, -1, 1), dy), x);
		break;
	case VACCEL_UNARY_TANH:
		t = vop_mul(b, x, x);
		shift(b, &t, -1, 1);
		vop_binary_to(b, dx, VACCEL_BINARY_MUL, dy, t);
		break;
	case VACCEL_UNARY_SILU:
		vop_binary_to(b, dx, VACCEL_BINARY_MUL, dy, silu_slope(b, x));
		break;
	case VACCEL_UNARY_GELU:
	case VACCEL_UNARY_GELU_TANH:
		t = gelu_slope(b, x, fn == VACCEL_UNARY_GELU_TANH);
		vop_binary_to(b, dx, VACCEL_BINARY_MUL, dy, t);
		break;
	default:
		vop_fail(b, -EOPNOTSUPP, "unary function %d has no gradient here", fn);
	}
	return b->error;
}

int vaccel_build_binary_backward(struct vaccel_builder *b, struct vaccel_tensor *dleft,
				 struct vaccel_tensor *dright, const struct vaccel_tensor *gradient,
				 const struct vaccel_tensor *left,
				 const struct vaccel_tensor *right, enum vaccel_binary_fn fn)
{
	struct vaccel_tensor dy = vop_input(b, gradient);
	bool is_product = fn == VACCEL_BINARY_MUL;

	if (fn > VACCEL_BINARY_DIV)
		return vop_fail(b, -EOPNOTSUPP, "binary function %d has no gradient here", fn);
	if (fn == VACCEL_BINARY_DIV)
		dy = vop_binary(b, fn, dy, vop_input(b, right));
	if (vop_has(dright)) {
		struct vaccel_tensor terms = dy;

		if (is_product)
			terms = vop_mul(b, dy, vop_input(b, left));
		else if (fn == VACCEL_BINARY_DIV)
			terms = vop_mul(b, dy,
					vop_binary(b, fn, vop_input(b, left), vop_input(b, right)));
		vop_sum_to(b, vop_input(b, dright), terms);
		if (fn == VACCEL_BINARY_SUB || fn == VACCEL_BINARY_DIV)
			vop_unary_to(b, dright, VACCEL_UNARY_NEG, *dright, 0, 0);
	}
	if (vop_has(dleft))
		vop_sum_to(b, vop_input(b, dleft),
			   is_product ? vop_mul(b, dy, vop_input(b, right)) : dy);
	return b->error;
}
