// SPDX-License-Identifier: MIT
/*
 * The gradient of a convolution's weights, as matrix products. Each weight's is a sum over the
 * pixels of the small image, of that pixel times the one of the large image that the weight met.
 */
#include "ops.h"

/* The batch is taken in parts of at least this many pixels, which stay in the cache, */
#define PART_PIXELS 512
/* but in no more parts than this. */
#define MAX_PARTS 64
/* A depthwise convolution is correlated on the large image's grid, unless that is this much finer. */
#define MAX_SPREAD 4

/* The shape of @x with the window's padding. */
static struct vaccel_tensor padded_shape(struct vaccel_tensor x, const struct vaccel_window *window)
{
	for (unsigned int i = 0; i + 2 < x.rank; i++)
		x.dims[2 + i] += (int64_t)window->pad_begin[i] + window->pad_end[i];
	return x;
}

/* Copy @x into @whole, from the places @begins on and @steps apart; either may be NULL. */
static void embed(struct vaccel_builder *b, struct vaccel_tensor whole, struct vaccel_tensor x,
		  const uint32_t *begins, const uint32_t *steps)
{
	for (unsigned int i = 0; i + 2 < x.rank; i++)
		whole = vop_slice(b, whole, 2 + i, begins ? begins[i] : 0, x.dims[2 + i],
				  steps ? steps[i] : 1);
	vop_cast_to(b, &whole, x);
}

static struct vaccel_tensor zeros(struct vaccel_builder *b, enum vaccel_type type,
				  struct vaccel_tensor shape, struct vaccel_tensor like)
{
	struct vaccel_tensor y = vop_temporary(vop_wide(type));

	vop_output(b, &y, shape, like);
	return vop_cast_to(b, &y, vaccel_scalar_int(y.type, 0));
}

/* A view of what each tap reads for each pixel of @small: channels, taps, batch, pixels. */
static struct vaccel_tensor unfolded(struct vaccel_builder *b, struct vaccel_tensor large,
				     struct vaccel_tensor small, struct vaccel_tensor weights,
				     const struct vaccel_window *window)
{
	struct vaccel_tensor x = padded_shape(large, window), view;
	unsigned int spatial = large.rank - 2;

	if (!vop_same_shape(x, large)) {
		x = zeros(b, large.type, x, large);
		embed(b, x, large, window->pad_begin, NULL);
	}
	view = vop_transpose(b, x, 0, 1);
	view.rank += spatial;
	view.dims[1 + spatial] = x.dims[0];
	view.strides[1 + spatial] = x.strides[0];
	for (unsigned int i = 0, taps = 1, pixels = 2 + spatial; i < spatial; i++) {
		int64_t stride = x.strides[2 + i];

		view.dims[taps + i] = weights.dims[2 + i];
		view.strides[taps + i] = weights.dims[2 + i] > 1 ? stride * window->dilation[i] : 0;
		view.dims[pixels + i] = small.dims[2 + i];
		view.strides[pixels + i] = small.dims[2 + i] > 1 ? stride * window->stride[i] : 0;
	}
	return view;
}

/* @x with its axis @from moved to the later place @to. */
static struct vaccel_tensor move_axis(struct vaccel_builder *b, struct vaccel_tensor x,
				      unsigned int from, unsigned int to)
{
	for (; from < to; from++)
		x = vop_transpose(b, x, from, from + 1);
	return x;
}

/*
 * @x as matrices of @shape: where it lies if it can be, and else copied into @room. With
 * @by_columns, the copy has the axes from @depth on outermost, and there is one matrix.
 */
static struct vaccel_tensor as_matrices(struct vaccel_builder *b, struct vaccel_tensor x,
					struct vaccel_tensor shape, struct vaccel_tensor *room,
					unsigned int depth, bool by_columns)
{
	struct vaccel_tensor view = x, flat;

	if (b->error || !vaccel_tensor_reshape(&view, shape.rank, (const int64_t *)shape.dims))
		return view;
	for (unsigned int i = 0; by_columns && i < depth; i++)
		x = move_axis(b, x, 0, x.rank - 1);
	/* The first part is the largest. */
	if (vop_is_pending(room))
		vop_output(b, room, VOP_SHAPE(vaccel_tensor_elements(&x)), vop_absent);
	flat = vop_slice(b, *room, 0, 0, vaccel_tensor_elements(&x), 1);
	view = vop_view(b, flat, x);
	vop_cast_to(b, &view, x);
	if (by_columns)
		return vop_swap_last(b,
				     vop_view(b, flat, VOP_SHAPE(1, shape.dims[2], shape.dims[1])));
	return vop_view(b, flat, shape);
}

/* For each group, the small image times the unfolded large one, a part of the batch at a time. */
static void multiply_unfolded(struct vaccel_builder *b, struct vaccel_tensor dweights,
			      struct vaccel_tensor large, struct vaccel_tensor small,
			      const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor x = unfolded(b, large, small, dweights, &sliding->window);
	struct vaccel_tensor dy = vop_transpose(b, small, 0, 1), sums = dweights;
	struct vaccel_tensor x_room = vop_temporary(vop_wide(large.type));
	struct vaccel_tensor dy_room = vop_temporary(vop_wide(small.type)), own = x_room;
	int64_t batch = small.dims[0], groups = sliding->groups, outputs = small.dims[1] / groups;
	int64_t pixels = vop_count(small, VOP_AXES_FROM(2, small.rank));
	int64_t taps = vop_count(dweights, VOP_AXES_FROM(1, dweights.rank));
	int64_t part = max(DIV_ROUND_UP(PART_PIXELS, pixels), DIV_ROUND_UP(batch, MAX_PARTS));
	struct vaccel_tensor shape = VOP_SHAPE(groups, outputs, taps);
	unsigned int batch_axis = large.rank - 1;
	bool is_channels_last = groups == 1 && large.dims[1] > 1 && large.strides[1] == 1;
	/* The device copies the right factor, so that should be the smaller one. */
	bool transposes = outputs < taps && batch * pixels > 8 * outputs;
	struct vaccel_op op;

	if (is_channels_last) {
		x = move_axis(b, x, 0, batch_axis - 1);
		dweights = move_axis(b, dweights, 1, dweights.rank - 1);
		sums = dweights;
	}
	if (transposes)
		sums = vop_swap_last(b, vop_output(b, &own, vop_swap_last(b, shape), vop_absent));
	else if (sums.type != own.type ||
		 vaccel_tensor_reshape(&sums, shape.rank, (const int64_t *)shape.dims))
		sums = vop_output(b, &own, shape, vop_absent);

	for (int64_t first = 0; !b->error && first < batch; first += part) {
		int64_t count = min(part, batch - first), depth = count * pixels;
		struct vaccel_tensor columns = vop_slice(b, x, batch_axis, first, count, 1);

		vaccel_op_init(&op, VACCEL_OP_MATMUL, 5);
		op.operands[1] = as_matrices(b, vop_slice(b, dy, 1, first, count, 1),
					     VOP_SHAPE(groups, outputs, depth), &dy_room, 1, false);
		op.operands[2] =
			vop_swap_last(b, as_matrices(b, columns, VOP_SHAPE(groups, taps, depth),
						     &x_room, batch_axis, is_channels_last));
		op.operands[4] = first ? sums : vop_absent;
		vop_emit(b, &op, &sums);
	}
	if (!vop_is_pending(&own))
		vop_cast_to(b, &dweights, vop_reshape(b, sums, dweights));
}

/*
 * With one channel in each group, unfolding would cost more than the products. Instead both images
 * go on the padded grid, where a channel's planes are one line and a tap is a shift along that.
 */
static void correlate_planes(struct vaccel_builder *b, struct vaccel_tensor dweights,
			     struct vaccel_tensor large, struct vaccel_tensor small,
			     const struct vaccel_window *window)
{
	struct vaccel_tensor grid = vop_transpose(b, padded_shape(large, window), 0, 1);
	struct vaccel_tensor x = zeros(b, large.type, grid, vop_absent);
	struct vaccel_tensor dy = zeros(b, small.type, grid, vop_absent);
	struct vaccel_tensor shifts = x, line = dy, sums = vop_temporary(max(x.type, dy.type));
	int64_t length = vop_count(grid, VOP_AXES_FROM(1, grid.rank));
	unsigned int last = large.rank - 1;

	embed(b, vop_transpose(b, x, 0, 1), large, window->pad_begin, NULL);
	embed(b, vop_transpose(b, dy, 0, 1), small, NULL, window->stride);
	/* Channels, the taps, and the line, which ends where the last tap's would leave the grid. */
	for (unsigned int i = 0; i + 2 < large.rank; i++) {
		int64_t taps = dweights.dims[2 + i];

		shifts.dims[1 + i] = taps;
		shifts.strides[1 + i] = taps > 1 ? x.strides[2 + i] * window->dilation[i] : 0;
		line.dims[1 + i] = 1;
		length -= (taps - 1) * shifts.strides[1 + i];
	}
	shifts.dims[last] = length;
	shifts.strides[last] = 1;
	line.dims[last] = length;
	line.strides[last] = 1;
	vaccel_build_matmul(b, &sums, &line, (struct vaccel_tensor[]){ vop_swap_last(b, shifts) },
			    NULL, 1, 0, VACCEL_UNARY_IDENTITY);
	vop_cast_to(b, &dweights, vop_view(b, sums, dweights));
}

static bool suits_planes(struct vaccel_tensor large, struct vaccel_tensor small,
			 const struct vaccel_sliding *sliding)
{
	int64_t spread = 1;

	for (unsigned int i = 0; i + 2 < large.rank && spread <= MAX_SPREAD; i++)
		spread *= sliding->window.stride[i];
	return sliding->groups > 1 && large.dims[1] == sliding->groups &&
	       small.dims[1] == sliding->groups && spread <= MAX_SPREAD;
}

void vop_conv_weights_gradient(struct vaccel_builder *b, struct vaccel_tensor dweights,
			       struct vaccel_tensor large, struct vaccel_tensor small,
			       const struct vaccel_sliding *sliding)
{
	if (!sliding->groups || dweights.dims[1] * sliding->groups != large.dims[1] ||
	    dweights.dims[0] != small.dims[1] || small.dims[1] % sliding->groups)
		vop_fail(b, -EINVAL, "the weights do not have the channels of the images");
	if (b->error)
		return;
	if (!vaccel_tensor_elements(&small) || !vaccel_tensor_elements(&large) ||
	    !vaccel_tensor_elements(&dweights))
		vop_cast_to(b, &dweights, vaccel_scalar_int(dweights.type, 0));
	else if (suits_planes(large, small, sliding))
		correlate_planes(b, dweights, large, small, &sliding->window);
	else
		multiply_unfolded(b, dweights, large, small, sliding);
}
