// SPDX-License-Identifier: MIT
/* The normalisations that have no parameters to learn. */
#include "ops.h"

int vaccel_build_standardize(struct vaccel_builder *b, struct vaccel_tensor *y,
			     const struct vaccel_tensor *input, uint32_t axes, double epsilon)
{
	struct vaccel_tensor x = vop_input(b, input), mean = vop_temporary(vop_wide(x.type));
	struct vaccel_tensor deviation = mean;

	if (!vaccel_build_variance(b, &deviation, &mean, &x, axes, 0, true))
		vop_binary_to(b, y, VACCEL_BINARY_DIV, vop_sub(b, x, mean),
			      vop_affine(b, deviation, 1, epsilon));
	return b->error;
}

int vaccel_build_lp_normalize(struct vaccel_builder *b, struct vaccel_tensor *y,
			      const struct vaccel_tensor *input, double p, uint32_t axes)
{
	struct vaccel_tensor x = vop_input(b, input), norm = vop_temporary(vop_wide(x.type));
	struct vaccel_tensor is_zero;

	if (vaccel_build_vector_norm(b, &norm, &x, p, axes))
		return b->error;
	is_zero = vop_binary(b, VACCEL_BINARY_EQ, norm, vop_real(norm, 0));
	vop_select_to(b, y, is_zero, norm, vop_binary(b, VACCEL_BINARY_DIV, x, norm));
	return b->error;
}

/* The mean of the squares is a pooling along the channels. */
int vaccel_build_lrn(struct vaccel_builder *b, struct vaccel_tensor *y,
		     const struct vaccel_tensor *input, uint32_t size, double alpha, double beta,
		     double bias)
{
	struct vaccel_tensor x = vop_input(b, input), squares, mean;
	struct vaccel_sliding sliding;

	if (x.rank < 2)
		return vop_fail(b, -EINVAL, "a tensor of rank %u has no channels", x.rank);
	vaccel_sliding_init(&sliding);
	sliding.flags = VACCEL_POOL_F_COUNT_PAD;
	sliding.kernel[0] = size;
	sliding.window.pad_begin[0] = (size - 1) / 2;
	sliding.window.pad_end[0] = size / 2;
	squares = vop_reshape(b, vop_mul(b, x, x),
			      VOP_SHAPE(x.dims[0], x.dims[1],
					vop_count(x, VOP_AXES_FROM(2, x.rank))));
	squares = vop_swap_last(b, squares);
	mean = vop_temporary(squares.type);
	if (vaccel_build_pool(b, &mean, NULL, &squares, VACCEL_REDUCE_MEAN, &sliding))
		return b->error;
	mean = vop_affine(b, vop_reshape(b, vop_swap_last(b, mean), x), alpha, bias);
	vop_binary_to(b, y, VACCEL_BINARY_DIV, x,
		      vop_binary(b, VACCEL_BINARY_POW, mean, vop_real(mean, beta)));
	return b->error;
}
