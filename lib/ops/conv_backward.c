// SPDX-License-Identifier: MIT
/*
 * The gradients of convolution. "Large" and "small" are the input and the output of a plain
 * convolution; a transposed one has them the other way round.
 */
#include "ops.h"

/* From this many pixels in the small image, the weights' gradient is faster as a matrix product. */
#define UNFOLD_FROM 256
/* The batch is unfolded in up to this many parts, which bounds the memory that it takes. */
#define UNFOLD_PARTS 8

/*
 * Convolve the large image with the small one, with batch and channels exchanged, and stride and
 * dilation. Each group's batch becomes one group of channels.
 */
static void correlate(struct vaccel_builder *b, struct vaccel_tensor dweights,
		      struct vaccel_tensor large, struct vaccel_tensor small,
		      struct vaccel_sliding sliding)
{
	struct vaccel_tensor x = vop_transpose(b, vop_split(b, large, 1, sliding.groups), 0, 2);
	struct vaccel_tensor shape = vop_squeeze(x, 1);

	shape.dims[1] *= sliding.groups;
	for (unsigned int i = 0; i < VACCEL_MAX_SPATIAL; i++)
		swap(sliding.window.stride[i], sliding.window.dilation[i]);
	vop_conv_to(b, vop_transpose(b, dweights, 0, 1), vop_reshape(b, x, shape),
		    vop_transpose(b, small, 0, 1), vop_absent, &sliding);
}

/* @x with the window's padding of zeros around it. */
static struct vaccel_tensor padded(struct vaccel_builder *b, struct vaccel_tensor x,
				   const struct vaccel_window *window)
{
	struct vaccel_tensor shape = x, whole = vop_temporary(x.type), inside;

	for (unsigned int i = 0; i + 2 < x.rank; i++)
		shape.dims[2 + i] += (int64_t)window->pad_begin[i] + window->pad_end[i];
	if (vop_same_shape(shape, x))
		return x;
	inside = vop_output(b, &whole, shape, vop_absent);
	for (unsigned int i = 0; i + 2 < x.rank; i++)
		vop_try(b, vaccel_tensor_slice(&inside, 2 + i, window->pad_begin[i], x.dims[2 + i],
					       1));
	vop_cast_to(b, &whole, vaccel_scalar_int(x.type, 0));
	vop_cast_to(b, &inside, x);
	return whole;
}

/* A view of what each tap reads for each pixel of @small: batch, channels, taps, pixels. */
static struct vaccel_tensor unfolded(struct vaccel_builder *b, struct vaccel_tensor large,
				     struct vaccel_tensor small, struct vaccel_tensor weights,
				     const struct vaccel_window *window)
{
	struct vaccel_tensor x = padded(b, large, window);
	unsigned int spatial = large.rank - 2;

	x.rank += spatial;
	for (unsigned int i = 0, taps = 2, pixels = 2 + spatial; i < spatial; i++) {
		x.dims[pixels + i] = small.dims[2 + i];
		x.strides[pixels + i] = small.dims[2 + i] > 1 ?
						x.strides[taps + i] * window->stride[i] :
						0;
		x.dims[taps + i] = weights.dims[2 + i];
		x.strides[taps + i] *= weights.dims[2 + i] > 1 ? window->dilation[i] : 0;
	}
	return x;
}

/* Part @index of the batch, of @count samples. */
static struct vaccel_tensor part_of(struct vaccel_builder *b, struct vaccel_tensor x, int64_t index,
				    int64_t count)
{
	vop_try(b, vaccel_tensor_slice(&x, 0, index * count, count, 1));
	return x;
}

/* For each sample and group, the small image times the unfolded large one; and then their sum. */
static void multiply_unfolded(struct vaccel_builder *b, struct vaccel_tensor dweights,
			      struct vaccel_tensor large, struct vaccel_tensor small,
			      const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor x = unfolded(b, large, small, dweights, &sliding->window);
	int64_t batch = x.dims[0], groups = sliding->groups, parts = UNFOLD_PARTS;
	int64_t pixels = vop_count(small, VOP_AXES_FROM(2, small.rank));
	int64_t outputs = dweights.dims[0] / groups;
	int64_t taps = vop_count(dweights, VOP_AXES_FROM(1, dweights.rank));
	struct vaccel_tensor dy = vop_reshape(b, small, VOP_SHAPE(batch, groups, outputs, pixels));
	struct vaccel_tensor columns = vop_temporary(x.type),
			     sums = vop_temporary(vop_wide(x.type));
	struct vaccel_tensor each = vop_output(b, &sums, VOP_SHAPE(batch, groups, outputs, taps),
					       vop_absent);

	while (batch % parts)
		parts--;
	batch /= parts;
	vop_output(b, &columns, part_of(b, x, 0, batch), vop_absent);
	for (int64_t i = 0; i < parts; i++) {
		struct vaccel_tensor matrices = vop_view(b, columns,
							 VOP_SHAPE(batch, groups, taps, pixels));

		vop_cast_to(b, &columns, part_of(b, x, i, batch));
		vop_matmul_sum_to(b, part_of(b, each, i, batch), part_of(b, dy, i, batch),
				  vop_swap_last(b, matrices), 1);
	}
	each = vop_reduce(b, VACCEL_REDUCE_SUM, sums, BIT(0));
	vop_cast_to(b, &dweights, vop_view(b, each, dweights));
}

static void weights_gradient(struct vaccel_builder *b, struct vaccel_tensor dweights,
			     struct vaccel_tensor large, struct vaccel_tensor small,
			     const struct vaccel_sliding *sliding)
{
	if (!sliding->groups || dweights.dims[1] * sliding->groups != large.dims[1] ||
	    dweights.dims[0] != small.dims[1] || small.dims[1] % sliding->groups)
		vop_fail(b, -EINVAL, "the weights do not have the channels of the images");
	if (b->error)
		return;
	if (vop_count(small, VOP_AXES_FROM(2, small.rank)) >= UNFOLD_FROM)
		multiply_unfolded(b, dweights, large, small, sliding);
	else
		correlate(b, dweights, large, small, *sliding);
}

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
		weights_gradient(b, vop_output(b, dweights, weights, weights), large, small,
				 &forward);
	if (vop_has(dbias)) {
		sums = vop_output(b, dbias, VOP_SHAPE(dy.dims[1]), vop_absent);
		vop_reduce_to(b, &sums, VACCEL_REDUCE_SUM, dy, VOP_AXES_FROM(0, dy.rank) & ~BIT(1));
	}
	return b->error;
}
