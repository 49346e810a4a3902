// SPDX-License-Identifier: MIT
/* Convolution, and the windows that it shares with pooling. */
#include "ops.h"

/* Past this many, launching an operation for each phase of a transposed convolution takes too long. */
#define MAX_PHASES 4096
/* An output of fewer elements is not worth the operations that rearrange it. */
#define STAGE_FROM 2048

void vaccel_sliding_init(struct vaccel_sliding *sliding)
{
	*sliding = (struct vaccel_sliding){
		.size = sizeof(*sliding),
		.window = { .stride = { 1, 1, 1 }, .dilation = { 1, 1, 1 } },
		.kernel = { 1, 1, 1 },
		.groups = 1,
	};
}

int vaccel_sliding_pad_same(struct vaccel_sliding *sliding, unsigned int axis, int64_t size,
			    int64_t kernel, bool odd_first)
{
	struct vaccel_window *window = &sliding->window;
	__int128 stride, total;

	if (axis >= VACCEL_MAX_SPATIAL || !window->stride[axis])
		return vrt_fail(-EINVAL, "spatial axis %u has no stride", axis);
	stride = window->stride[axis];
	/* Where the last window starts, plus its reach, less the input. */
	total = ((size + stride - 1) / stride - 1) * stride +
		((__int128)kernel - 1) * window->dilation[axis] + 1 - size;
	if (total > INT32_MAX)
		return vrt_fail(-EINVAL, "the window needs too much padding");
	total = total > 0 ? total : 0;
	window->pad_begin[axis] = (total + odd_first) / 2;
	window->pad_end[axis] = total - window->pad_begin[axis];
	return 0;
}

static void start(struct vaccel_op *op, const struct vaccel_sliding *sliding,
		  struct vaccel_tensor x, struct vaccel_tensor weights)
{
	vaccel_op_init(op, VACCEL_OP_CONV, 4);
	op->flags = sliding->flags;
	op->conv.window = sliding->window;
	op->conv.groups = sliding->groups;
	memcpy(op->conv.output_pad, sliding->output_pad, sizeof(op->conv.output_pad));
	op->operands[1] = x;
	op->operands[2] = weights;
}

/*
 * Change the end of each spatial axis, so that @op gives exactly the shape of @y. A stride can
 * leave elements of the larger image that no window reaches, and a window that was rounded up
 * can reach beyond it.
 */
static void fit(struct vaccel_builder *b, struct vaccel_op *op, struct vaccel_tensor y)
{
	bool transposed = op->flags & VACCEL_CONV_F_TRANSPOSED;
	struct vaccel_tensor *x = &op->operands[1], *weights = &op->operands[2];
	struct vaccel_window *window = &op->conv.window;

	if (y.rank != x->rank || y.rank != weights->rank || y.rank > 2 + VACCEL_MAX_SPATIAL)
		vop_fail(b, -EINVAL, "images and weights need one rank, of at most %d",
			 2 + VACCEL_MAX_SPATIAL);
	for (unsigned int i = 0; !b->error && i + 2 < y.rank; i++) {
		int64_t large = (transposed ? y : *x).dims[2 + i];
		int64_t small = (transposed ? *x : y).dims[2 + i];
		/* How far the last window reaches beyond the large image; negative if short. */
		__int128 beyond = ((__int128)small - 1) * window->stride[i] +
				  ((__int128)weights->dims[2 + i] - 1) * window->dilation[i] + 1 -
				  window->pad_begin[i] - large;
		int64_t unreached = beyond < 0 ? -beyond : 0;

		if (beyond > INT32_MAX || beyond < -INT32_MAX)
			vop_fail(b, -EINVAL, "the images do not suit the window");
		window->pad_end[i] = beyond > 0 ? beyond : 0;
		op->conv.output_pad[i] = transposed ? unreached : 0;
		if (transposed)
			continue;
		x->dims[2 + i] -= min(unreached, large);
		window->pad_begin[i] -= unreached - min(unreached, large);
	}
}

void vop_check_images(struct vaccel_builder *b, const struct vaccel_sliding *sliding,
		      struct vaccel_tensor large, struct vaccel_tensor small,
		      struct vaccel_tensor weights)
{
	const struct vaccel_window *window = &sliding->window;

	for (unsigned int i = 0; i < VACCEL_MAX_SPATIAL && i + 2 < large.rank; i++) {
		__int128 rest = (__int128)large.dims[2 + i] + window->pad_begin[i] +
				window->pad_end[i] -
				((__int128)small.dims[2 + i] - 1) * window->stride[i] -
				((__int128)weights.dims[2 + i] - 1) * window->dilation[i] - 1;
		/* A transposed one may be given more padding of its output than a stride. */
		bool is_padded = sliding->flags & VACCEL_CONV_F_TRANSPOSED;

		if (!window->stride[i] || !window->dilation[i] || rest < 0 ||
		    (rest >= window->stride[i] && !is_padded))
			vop_fail(b, -EINVAL, "the images do not suit the window on spatial axis %u",
				 i);
	}
}

void vop_conv_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x,
		 struct vaccel_tensor weights, struct vaccel_tensor bias,
		 const struct vaccel_sliding *sliding)
{
	struct vaccel_op op;

	start(&op, sliding, x, weights);
	op.operands[3] = bias;
	fit(b, &op, y);
	vop_emit(b, &op, &y);
}

/* A layout for vop_output(): only the order of its strides counts. */
static struct vaccel_tensor channels_last(struct vaccel_tensor image)
{
	for (unsigned int axis = 0; axis < image.rank; axis++)
		image.strides[axis] = axis == 1 ? 1 : image.rank + 1 - axis;
	return image;
}

bool vop_conv_stage(struct vaccel_builder *b, struct vaccel_tensor *y, struct vaccel_tensor *x,
		    struct vaccel_tensor *weights, int64_t groups)
{
	int64_t taps = vop_count(*weights, VOP_AXES_FROM(2, weights->rank));
	bool is_depthwise = groups > 1 && x->dims[1] == groups && y->dims[1] == groups;
	/* Vectors run across the channels of a depthwise one. */
	bool turns = is_depthwise && y->strides[1] != 1;
	bool widens = vop_wide(y->type) != y->type &&
		      (taps > 1 || x->dims[1] / groups > VOP_DEEP_PRODUCT);
	struct vaccel_tensor staged = vop_temporary(VACCEL_TYPE_F32);

	if (b->error || !(turns || widens) || vop_wide(y->type) != VACCEL_TYPE_F32 ||
	    vaccel_tensor_elements(y) < STAGE_FROM || weights->flags)
		return false;
	*x = vop_widened(b, *x, turns ? channels_last(*x) : *x);
	if (vop_wide(weights->type) != weights->type)
		*weights = vop_widened(b, *weights, *weights);
	*y = vop_output(b, &staged, *y, turns ? channels_last(*y) : *y);
	return true;
}

/* Give @op its output @y, and check it. */
static void place(struct vaccel_builder *b, struct vaccel_op *op, struct vaccel_tensor *y)
{
	struct vaccel_tensor shape = {};
	unsigned int rank = 0;

	vop_try(b, vaccel_op_shape(op, &rank, (int64_t *)shape.dims));
	if (b->error)
		return;
	shape.rank = rank;
	op->operands[0] = vop_output(b, y, shape, op->operands[1]);
	vop_try(b, vaccel_op_check(op));
}

/* Whether a transposed convolution is better computed by phases. */
static bool suits_phases(const struct vaccel_op *op)
{
	const struct vaccel_tensor *y = &op->operands[0], *x = &op->operands[1];
	int64_t phases = 1;

	for (unsigned int i = 2; i < y->rank && phases <= MAX_PHASES; i++)
		phases *= op->conv.window.stride[i - 2];
	return phases <= MAX_PHASES && vaccel_tensor_elements(x) && vaccel_tensor_elements(y) &&
	       y->addr != x->addr;
}

int vaccel_build_conv(struct vaccel_builder *b, struct vaccel_tensor *y,
		      const struct vaccel_tensor *x, const struct vaccel_tensor *weights,
		      const struct vaccel_tensor *bias, const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor staged;
	struct vaccel_op op;

	if (!vop_has_options(b, sliding))
		return b->error;
	start(&op, sliding, vop_input(b, x), vop_input(b, weights));
	op.operands[3] = vop_optional(b, bias);
	if (sliding->flags & VACCEL_CONV_F_TRANSPOSED && !vop_is_pending(y)) {
		vop_check_images(b, sliding, vop_input(b, y), op.operands[1], op.operands[2]);
		fit(b, &op, vop_input(b, y));
	}
	place(b, &op, y);
	if (b->error)
		return b->error;
	staged = *y;
	if (sliding->flags & VACCEL_CONV_F_TRANSPOSED && suits_phases(&op))
		vop_conv_transposed_to(b, *y, op.operands[1], op.operands[2], op.operands[3],
				       sliding);
	else if (vop_conv_stage(b, &staged, &op.operands[1], &op.operands[2], sliding->groups))
		vop_cast_to(b, y, vop_emit(b, &op, &staged));
	else
		vop_emit(b, &op, y);
	return b->error;
}
