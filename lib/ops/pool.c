// SPDX-License-Identifier: MIT
/* Pooling, and its gradients. */
#include "ops.h"

static uint32_t spatial_axes(struct vaccel_tensor image)
{
	return VOP_AXES_FROM(0, image.rank) & ~(BIT(0) | BIT(1));
}

/* Make the window of adaptive pooling from @x to @y. Returns false if no one window serves. */
static bool adapt(struct vaccel_builder *b, struct vaccel_sliding *sliding, struct vaccel_tensor x,
		  struct vaccel_tensor y)
{
	bool is_even = true;

	vaccel_sliding_init(sliding);
	if (x.rank != y.rank || x.rank < 3 || x.rank > 2 + VACCEL_MAX_SPATIAL)
		vop_fail(b, -EINVAL, "images need one rank, from 3 to %d", 2 + VACCEL_MAX_SPATIAL);
	if (x.dims[0] != y.dims[0] || x.dims[1] != y.dims[1])
		vop_fail(b, -EINVAL, "pooling keeps the samples and the channels");
	for (unsigned int i = 0; !b->error && i + 2 < x.rank; i++) {
		int64_t in = x.dims[2 + i], out = y.dims[2 + i];

		if (!in || !out || max(in, out) > INT32_MAX) {
			vop_fail(b, -EOPNOTSUPP, "%lld elements cannot make %lld windows", (s64)in,
				 (s64)out);
		} else {
			is_even &= in % out == 0;
			sliding->kernel[i] = sliding->window.stride[i] = in / out;
		}
	}
	return is_even || b->error;
}

/* What the mean of each window was divided by along spatial axis @i: a scalar if all are equal. */
static struct vaccel_tensor divisors(struct vaccel_builder *b, struct vaccel_tensor x,
				     struct vaccel_tensor dy, const struct vaccel_sliding *sliding,
				     unsigned int i)
{
	const struct vaccel_window *window = &sliding->window;
	bool counts_padding = sliding->flags & VACCEL_POOL_F_COUNT_PAD;
	int64_t start = -(int64_t)window->pad_begin[i], low = counts_padding ? start : 0;
	int64_t high = x.dims[2 + i] + (counts_padding ? window->pad_end[i] : 0);
	int64_t count = dy.dims[2 + i], stride = window->stride[i], kernel = sliding->kernel[i];
	struct vaccel_tensor begins, ends;

	if (start >= low && start + (count - 1) * stride + kernel <= high)
		return vop_real(dy, kernel);
	begins = vop_binary(b, VACCEL_BINARY_MAX, vop_iota(b, count, start, stride),
			    vaccel_scalar_int(VACCEL_TYPE_I64, low));
	ends = vop_binary(b, VACCEL_BINARY_MIN, vop_iota(b, count, start + kernel, stride),
			  vaccel_scalar_int(VACCEL_TYPE_I64, high));
	return vop_along(b, vop_sub(b, ends, begins), 2 + i, dy.rank);
}

static void check_not_dilated(struct vaccel_builder *b, struct vaccel_tensor x,
			      const struct vaccel_sliding *sliding)
{
	for (unsigned int i = 0; i < VACCEL_MAX_SPATIAL && i + 2 < x.rank; i++)
		if (sliding->window.dilation[i] != 1)
			vop_fail(b, -EOPNOTSUPP, "a dilated mean has no sum and no gradient here");
}

static void slide(struct vaccel_builder *b, struct vaccel_tensor *y, struct vaccel_tensor *indices,
		  struct vaccel_tensor x, enum vaccel_reduce_fn fn,
		  const struct vaccel_sliding *sliding)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_POOL, 3);
	op.flags = sliding->flags;
	op.pool.fn = fn;
	op.pool.window = sliding->window;
	memcpy(op.pool.kernel, sliding->kernel, sizeof(op.pool.kernel));
	op.operands[1] = x;
	if (vop_has(indices))
		op.operands[2] = *indices;
	vop_emit(b, &op, y);
	if (vop_has(indices))
		*indices = op.operands[2];
}

/* The device has only the mean, so this undoes its division. */
static void sum_windows(struct vaccel_builder *b, struct vaccel_tensor *y, struct vaccel_tensor x,
			const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor sums = vop_temporary(vop_wide(x.type));

	check_not_dilated(b, x, sliding);
	slide(b, &sums, NULL, x, VACCEL_REDUCE_MEAN, sliding);
	for (unsigned int i = 0; !b->error && i + 2 < x.rank; i++)
		vop_binary_to(b, &sums, VACCEL_BINARY_MUL, sums, divisors(b, x, sums, sliding, i));
	vop_output(b, y, sums, sums);
	vop_cast_to(b, y, sums);
}

int vaccel_build_pool(struct vaccel_builder *b, struct vaccel_tensor *y,
		      struct vaccel_tensor *indices, const struct vaccel_tensor *input,
		      enum vaccel_reduce_fn fn, const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor x = vop_input(b, input);
	struct vaccel_sliding adaptive;

	if (fn != VACCEL_REDUCE_MAX && vop_has(indices))
		return vop_fail(b, -EINVAL, "only a maximum has indices");
	if (!sliding && adapt(b, &adaptive, x, vop_input(b, y)))
		sliding = &adaptive;
	if (b->error || (sliding && !vop_has_options(b, sliding)))
		return b->error;
	if (sliding && fn == VACCEL_REDUCE_SUM)
		sum_windows(b, y, x, sliding);
	else if (sliding)
		slide(b, y, indices, x, fn, sliding);
	else if (fn == VACCEL_REDUCE_MAX)
		vop_uneven_max_to(b, *y, indices, x);
	else if (fn == VACCEL_REDUCE_MEAN)
		vop_uneven_mean_to(b, *y, x);
	else
		vop_fail(b, -EINVAL, "adaptive pooling takes a maximum or a mean");
	return b->error;
}

/* Whether the spatial axes of @x can be seen as one. */
static bool has_flat_planes(struct vaccel_tensor x)
{
	for (unsigned int axis = 3; axis < x.rank; axis++)
		if (x.strides[axis - 1] != x.strides[axis] * x.dims[axis])
			return false;
	return true;
}

static struct vaccel_tensor flat_planes(struct vaccel_builder *b, struct vaccel_tensor x)
{
	return vop_reshape(b, x, VOP_SHAPE(x.dims[0], x.dims[1], vop_count(x, spatial_axes(x))));
}

static void max_backward(struct vaccel_builder *b, struct vaccel_tensor dx, struct vaccel_tensor dy,
			 struct vaccel_tensor indices)
{
	bool is_direct = has_flat_planes(dx) && vop_wide(dx.type) == dx.type;
	struct vaccel_tensor sums = is_direct ? dx : vop_temporary(vop_wide(dx.type));

	if (!vop_same_shape(dy, indices))
		vop_fail(b, -EINVAL, "the gradient and the indices differ in shape");
	vop_output(b, &sums, dx, vop_absent);
	vop_scatter_to(b, flat_planes(b, sums), flat_planes(b, dy), flat_planes(b, indices), 2);
	if (!is_direct)
		vop_cast_to(b, &dx, sums);
}

/* Whether the windows cover each element exactly once. */
static bool tiles(struct vaccel_tensor x, struct vaccel_tensor dy,
		  const struct vaccel_sliding *sliding)
{
	for (unsigned int i = 0; i + 2 < x.rank; i++)
		if (sliding->window.pad_begin[i] ||
		    dy.dims[2 + i] * sliding->kernel[i] != x.dims[2 + i] ||
		    (dy.dims[2 + i] > 1 && sliding->window.stride[i] != sliding->kernel[i]))
			return false;
	return true;
}

/* Add each of @shares to all of its window: a transposed convolution of each plane with ones. */
static void spread(struct vaccel_builder *b, struct vaccel_tensor dx, struct vaccel_tensor shares,
		   struct vaccel_sliding sliding)
{
	struct vaccel_tensor ones = vop_temporary(shares.type), sums = ones;
	struct vaccel_tensor kernel = vop_reduced(dx, UINT32_MAX), large = dx, small = shares;

	for (unsigned int i = 0; i + 2 < dx.rank; i++)
		kernel.dims[2 + i] = sliding.kernel[i];
	vop_output(b, &ones, kernel, vop_absent);
	vop_cast_to(b, &ones, vop_real(shares, 1));
	large.dims[0] *= large.dims[1];
	small.dims[0] *= small.dims[1];
	large.dims[1] = 1;
	small.dims[1] = 1;
	sliding.flags = VACCEL_CONV_F_TRANSPOSED;
	sliding.groups = 1;
	vop_conv_to(b, vop_output(b, &sums, large, vop_absent), vop_reshape(b, shares, small), ones,
		    vop_absent, &sliding);
	vop_cast_to(b, &dx, vop_view(b, sums, dx));
}

/* Of a mean or a sum. */
static void sum_backward(struct vaccel_builder *b, struct vaccel_tensor dx, struct vaccel_tensor dy,
			 enum vaccel_reduce_fn fn, const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor shares = dy;

	check_not_dilated(b, dx, sliding);
	for (unsigned int i = 0; fn == VACCEL_REDUCE_MEAN && i + 2 < dx.rank; i++)
		shares = vop_binary(b, VACCEL_BINARY_DIV, shares, divisors(b, dx, dy, sliding, i));
	if (!tiles(dx, dy, sliding))
		return spread(b, dx, shares, *sliding);
	for (unsigned int axis = dy.rank; axis-- > 2;) {
		dx = vop_split(b, dx, axis, dy.dims[axis]);
		shares = vop_split(b, shares, axis, dy.dims[axis]);
	}
	vop_cast_to(b, &dx, shares);
}

int vaccel_build_pool_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
			       const struct vaccel_tensor *gradient,
			       const struct vaccel_tensor *input,
			       const struct vaccel_tensor *indices, enum vaccel_reduce_fn fn,
			       const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor dy = vop_input(b, gradient), x = vop_input(b, input);
	struct vaccel_tensor places = vop_optional(b, indices), y = vop_temporary(x.type);
	struct vaccel_sliding adaptive;

	if (x.rank != dy.rank || x.rank < 3 || x.rank > 2 + VACCEL_MAX_SPATIAL ||
	    x.dims[0] != dy.dims[0] || x.dims[1] != dy.dims[1])
		vop_fail(b, -EINVAL, "the gradient does not suit the image");
	if (fn == VACCEL_REDUCE_MAX && !places.type) {
		places = vop_temporary(VACCEL_TYPE_I64);
		vop_output(b, &y, dy, x);
		vaccel_build_pool(b, &y, &places, &x, fn, sliding);
	}
	if (fn != VACCEL_REDUCE_MAX && !sliding && adapt(b, &adaptive, x, dy))
		sliding = &adaptive;
	if (b->error)
		return b->error;
	if (fn == VACCEL_REDUCE_MAX)
		max_backward(b, vop_output(b, dx, x, x), dy, places);
	else if (fn == VACCEL_REDUCE_MEAN && !sliding)
		vop_uneven_mean_backward_to(b, vop_output(b, dx, x, x), dy);
	else if (!sliding || (fn != VACCEL_REDUCE_MEAN && fn != VACCEL_REDUCE_SUM))
		vop_fail(b, -EINVAL,
			 "pooling takes a maximum, a mean, or over equal windows a sum");
	else if (vop_has_options(b, sliding))
		sum_backward(b, vop_output(b, dx, x, x), dy, fn, sliding);
	return b->error;
}

int vaccel_build_lp_pool(struct vaccel_builder *b, struct vaccel_tensor *y,
			 const struct vaccel_tensor *x, double p,
			 const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor terms = vop_unary(b, VACCEL_UNARY_ABS, vop_input(b, x));
	struct vaccel_tensor means = vop_temporary(terms.type);
	struct vaccel_sliding padded;
	double size = 1;

	if (!vop_has_options(b, sliding))
		return b->error;
	if (sliding->flags & VACCEL_POOL_F_CEIL)
		return vop_fail(b, -EOPNOTSUPP, "the size of an Lp pool cannot be rounded up");
	/* With the padding counted, every window's sum is its mean times one size. */
	padded = *sliding;
	padded.flags |= VACCEL_POOL_F_COUNT_PAD;
	for (unsigned int i = 0; i < VACCEL_MAX_SPATIAL; i++)
		size *= sliding->kernel[i] ?: 1;
	vop_binary_to(b, &terms, VACCEL_BINARY_POW, terms, vop_real(terms, p));
	if (!vaccel_build_pool(b, &means, NULL, &terms, VACCEL_REDUCE_MEAN, &padded))
		vop_binary_to(b, y, VACCEL_BINARY_POW, vop_affine(b, means, size, 0),
			      vop_real(means, 1 / p));
	return b->error;
}
