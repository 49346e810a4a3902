// SPDX-License-Identifier: MIT
/*
 * The gradients of convolution. "Large" and "small" are the input and the output of a plain
 * convolution; a transposed one has them the other way round.
 */
#include "ops.h"

int vaccel_build_conv_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
			       struct vaccel_tensor *dweights, struct vaccel_tensor *dbias,
			       const struct vaccel_tensor *gradient,
			       const struct vaccel_tensor *input,
			       const struct vaccel_tensor *kernel,
			       const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor dy = vop_input(b, gradient), x = vop_input(b, input);
	struct vaccel_tensor weights = vop_input(b, kernel), large = x, small = dy, sums;
	struct vaccel_sliding forward;

	if (!vop_has_options(b, sliding))
		return b->error;
	if (sliding->flags & VACCEL_CONV_F_TRANSPOSED)
		swap(large, small);
	vop_check_images(b, sliding, large, small, weights);
	if (x.rank != dy.rank || x.rank != weights.rank || x.rank < 3 ||
	    x.rank > 2 + VACCEL_MAX_SPATIAL || x.dims[0] != dy.dims[0])
		vop_fail(b, -EINVAL, "the gradient, the image and the weights do not agree");
	if (b->error)
		return b->error;
	forward = *sliding;
	forward.flags = 0;
	if (vop_has(dx) && sliding->flags & VACCEL_CONV_F_TRANSPOSED)
		vop_conv_to(b, vop_output(b, dx, x, x), dy, weights, vop_absent, &forward);
	else if (vop_has(dx))
		vop_conv_transposed_to(b, vop_output(b, dx, x, x), dy, weights, vop_absent,
				       &forward);
	if (vop_has(dweights))
		vop_conv_weights_gradient(b, vop_output(b, dweights, weights, weights), large,
					  small, &forward);
	if (vop_has(dbias)) {
		sums = vop_output(b, dbias, VOP_SHAPE(dy.dims[1]), vop_absent);
		vop_reduce_to(b, &sums, VACCEL_REDUCE_SUM, dy, VOP_AXES_FROM(0, dy.rank) & ~BIT(1));
	}
	return b->error;
}
