// SPDX-License-Identifier: MIT
/* Losses, and their gradients. */
#include "ops.h"

static bool is_reduction(struct vaccel_builder *b, unsigned int reduction)
{
	if (reduction > VACCEL_LOSS_SUM)
		vop_fail(b, -EINVAL, "%u is not a reduction of a loss", reduction);
	return !b->error;
}

/* A view of a scalar output, with the rank of @terms. */
static struct vaccel_tensor scalar_output(struct vaccel_builder *b, struct vaccel_tensor *y,
					  struct vaccel_tensor terms)
{
	return vop_view(b, vop_output_view(b, y, vop_absent, vop_absent),
			vop_reduced(terms, UINT32_MAX));
}

int vaccel_build_mse_loss(struct vaccel_builder *b, struct vaccel_tensor *loss,
			  const struct vaccel_tensor *x, const struct vaccel_tensor *target,
			  enum vaccel_loss_reduction reduction)
{
	struct vaccel_tensor error = vop_sub(b, vop_input(b, x), vop_input(b, target)), total;

	if (!is_reduction(b, reduction))
		return b->error;
	vop_binary_to(b, reduction ? &error : loss, VACCEL_BINARY_MUL, error, error);
	if (reduction) {
		total = scalar_output(b, loss, error);
		vop_reduce_to(b, &total,
			      reduction == VACCEL_LOSS_MEAN ? VACCEL_REDUCE_MEAN :
							      VACCEL_REDUCE_SUM,
			      error, VOP_AXES_FROM(0, error.rank));
	}
	return b->error;
}

int vaccel_build_mse_loss_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
				   const struct vaccel_tensor *dloss, const struct vaccel_tensor *x,
				   const struct vaccel_tensor *target,
				   enum vaccel_loss_reduction reduction)
{
	struct vaccel_tensor error = vop_sub(b, vop_input(b, x), vop_input(b, target));
	double count = reduction == VACCEL_LOSS_MEAN ? vaccel_tensor_elements(&error) : 1;

	if (!is_reduction(b, reduction))
		return b->error;
	vop_binary_to(b, &error, VACCEL_BINARY_MUL, error, vop_real(error, 2 / count));
	vop_binary_to(b, dx, VACCEL_BINARY_MUL, error, vop_input(b, dloss));
	return b->error;
}

/**
 * struct samples - labels, shaped as the input with one element for its classes
 * @axis: of the classes.
 * @classes: each sample's, or 0 if it is ignored.
 * @skipped: whether it is ignored; absent if none can be.
 * @weights: each sample's, which is 0 if it is ignored.
 */
struct samples {
	unsigned int axis;
	struct vaccel_tensor classes, skipped, weights;
};

/* Zero the temporary @x for ignored samples, even if it is NaN there. */
static void clear_skipped(struct vaccel_builder *b, const struct samples *samples,
			  struct vaccel_tensor *x)
{
	if (samples->skipped.type)
		vop_select_to(b, x, samples->skipped, vop_real(*x, 0), *x);
}

static bool read_labels(struct vaccel_builder *b, struct samples *samples, struct vaccel_tensor x,
			const struct vaccel_labels *labels)
{
	unsigned int axis = x.rank > 1;
	struct vaccel_tensor shape = vop_reduced(x, BIT(axis)), target, weights;

	if (!vop_has_options(b, labels) || !is_reduction(b, labels->reduction))
		return false;
	target = vop_input(b, &labels->target);
	weights = vop_optional(b, &labels->weights);
	if (!x.rank ||
	    !(vop_same_shape(target, shape) || vop_same_shape(target, vop_squeeze(shape, axis))))
		vop_fail(b, -EINVAL, "the target needs the input's shape, without the classes");
	if (weights.type && vaccel_tensor_elements(&weights) != x.dims[axis])
		vop_fail(b, -EINVAL, "the weights need an element for each class");
	*samples = (struct samples){ .axis = axis, .classes = vop_view(b, target, shape) };
	if (labels->ignored.type) {
		samples->skipped = vop_binary(b, VACCEL_BINARY_EQ, samples->classes,
					      vop_input(b, &labels->ignored));
		samples->classes = vop_select(b, samples->skipped,
					      vaccel_scalar_int(target.type, 0), samples->classes);
	}
	if (weights.type) {
		samples->weights = vop_gather(b, vop_along(b, weights, axis, x.rank),
					      samples->classes, axis);
	} else {
		samples->weights = vop_temporary(vop_real(x, 0).type);
		vop_output(b, &samples->weights, shape, vop_absent);
		vop_cast_to(b, &samples->weights, vop_real(x, 1));
	}
	clear_skipped(b, samples, &samples->weights);
	return !b->error;
}

int vaccel_build_nll_loss(struct vaccel_builder *b, struct vaccel_tensor *loss,
			  const struct vaccel_tensor *logs, struct vaccel_labels *labels)
{
	struct vaccel_tensor x = vop_input(b, logs), terms, weight = vop_real(x, 0), view;
	uint32_t all = VOP_AXES_FROM(0, x.rank);
	struct samples samples;

	if (!read_labels(b, &samples, x, labels))
		return b->error;
	terms = vop_mul(b, vop_gather(b, x, samples.classes, samples.axis), samples.weights);
	vop_unary_to(b, &terms, VACCEL_UNARY_NEG, terms, 0, 0);
	clear_skipped(b, &samples, &terms);
	if (labels->reduction == VACCEL_LOSS_NONE) {
		view = vop_output_view(b, loss, labels->target, vop_absent);
		vop_cast_to(b, &view, vop_reshape(b, terms, view));
	} else {
		view = scalar_output(b, loss, terms);
		weight = vop_reduce(b, VACCEL_REDUCE_SUM, samples.weights, all);
		if (labels->reduction == VACCEL_LOSS_SUM)
			vop_reduce_to(b, &view, VACCEL_REDUCE_SUM, terms, all);
		else
			vop_binary_to(b, &view, VACCEL_BINARY_DIV,
				      vop_reduce(b, VACCEL_REDUCE_SUM, terms, all), weight);
	}
	if (labels->total_weight.type) {
		view = scalar_output(b, &labels->total_weight, terms);
		vop_cast_to(b, &view, weight);
	}
	return b->error;
}

/* The gradient of each sample's log probability, in the memory of its weight. */
static struct vaccel_tensor slopes(struct vaccel_builder *b, const struct samples *samples,
				   const struct vaccel_tensor *dloss,
				   const struct vaccel_labels *labels)
{
	struct vaccel_tensor t = samples->weights;

	vop_binary_to(b, &t, VACCEL_BINARY_MUL, t,
		      vop_reshape(b, vop_input(b, dloss), labels->reduction ? vop_absent : t));
	vop_unary_to(b, &t, VACCEL_UNARY_NEG, t, 0, 0);
	if (labels->reduction == VACCEL_LOSS_MEAN)
		vop_binary_to(b, &t, VACCEL_BINARY_DIV, t,
			      vop_view(b, vop_input(b, &labels->total_weight), vop_absent));
	clear_skipped(b, samples, &t);
	return t;
}

int vaccel_build_nll_loss_backward(struct vaccel_builder *b, struct vaccel_tensor *dlogs,
				   const struct vaccel_tensor *dloss,
				   const struct vaccel_labels *labels)
{
	struct vaccel_tensor dx = vop_input(b, dlogs);
	struct samples samples;

	if (read_labels(b, &samples, dx, labels))
		vop_scatter_to(b, dx, slopes(b, &samples, dloss, labels), samples.classes,
			       samples.axis);
	return b->error;
}

int vaccel_build_cross_entropy(struct vaccel_builder *b, struct vaccel_tensor *loss,
			       struct vaccel_tensor *logs, struct vaccel_tensor *probabilities,
			       const struct vaccel_tensor *logits, struct vaccel_labels *labels)
{
	struct vaccel_tensor x = vop_input(b, logits), wide = vop_temporary(vop_wide(x.type));

	vaccel_build_softmax(b, &wide, &x, x.rank > 1, VACCEL_SOFTMAX_F_LOG);
	if (b->error || vaccel_build_nll_loss(b, loss, &wide, labels))
		return b->error;
	if (vop_has(logs))
		vop_cast_to(b, logs, wide);
	if (vop_has(probabilities))
		vop_unary_to(b, probabilities, VACCEL_UNARY_EXP, wide, 0, 0);
	return b->error;
}

/* With s a sample's slope, dx = s (1 for its class, else 0) - s p. */
int vaccel_build_cross_entropy_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
					const struct vaccel_tensor *dloss,
					const struct vaccel_tensor *probabilities,
					const struct vaccel_labels *labels)
{
	struct vaccel_tensor p = vop_input(b, probabilities), slope, spread;
	struct vaccel_tensor chosen = vop_temporary(vop_wide(p.type));
	struct samples samples;

	if (!read_labels(b, &samples, p, labels))
		return b->error;
	slope = slopes(b, &samples, dloss, labels);
	vop_scatter_to(b, vop_output(b, &chosen, p, p), slope, samples.classes, samples.axis);
	spread = vop_mul(b, p, slope);
	clear_skipped(b, &samples, &spread);
	vop_binary_to(b, dx, VACCEL_BINARY_SUB, chosen, spread);
	return b->error;
}

/* The axis of the classes. */
static unsigned int check_shares(struct vaccel_builder *b, struct vaccel_tensor x,
				 struct vaccel_tensor shares)
{
	if (!x.rank || !vop_same_shape(x, shares))
		vop_fail(b, -EINVAL, "the target needs the input's shape, with the classes");
	return x.rank > 1;
}

int vaccel_build_soft_cross_entropy(struct vaccel_builder *b, struct vaccel_tensor *loss,
				    struct vaccel_tensor *probabilities,
				    const struct vaccel_tensor *logits,
				    const struct vaccel_tensor *target)
{
	struct vaccel_tensor x = vop_input(b, logits), shares = vop_input(b, target);
	struct vaccel_tensor logs = vop_temporary(vop_wide(x.type)), terms, view;
	unsigned int axis = check_shares(b, x, shares);

	if (b->error || vaccel_build_softmax(b, &logs, &x, axis, VACCEL_SOFTMAX_F_LOG))
		return b->error;
	/* A class with no share adds nothing, even if its logit is masked with -inf. */
	terms = vop_select(b, vop_binary(b, VACCEL_BINARY_EQ, shares, vop_real(shares, 0)),
			   vop_real(logs, 0), logs);
	vop_binary_to(b, &terms, VACCEL_BINARY_MUL, terms, shares);
	view = vop_output_view(b, loss, vop_reduced(x, BIT(axis)), vop_absent);
	vop_unary_to(b, &view, VACCEL_UNARY_NEG, vop_reduce(b, VACCEL_REDUCE_SUM, terms, BIT(axis)),
		     0, 0);
	if (vop_has(probabilities))
		vop_unary_to(b, probabilities, VACCEL_UNARY_EXP, logs, 0, 0);
	return b->error;
}

int vaccel_build_soft_cross_entropy_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
					     const struct vaccel_tensor *dloss,
					     const struct vaccel_tensor *probabilities,
					     const struct vaccel_tensor *target)
{
	struct vaccel_tensor p = vop_input(b, probabilities), shares = vop_input(b, target);
	unsigned int axis = check_shares(b, p, shares);
	struct vaccel_tensor slope = vop_reshape(b, vop_input(b, dloss), vop_reduced(p, BIT(axis)));

	vop_binary_to(b, dx, VACCEL_BINARY_MUL, vop_sub(b, p, shares), slope);
	return b->error;
}
