// SPDX-License-Identifier: MIT
/* Convolutions drawn at random, and their values by plain loops in double. */
#include "product.h"

/* Where @tap of the output at @at reads the input, along the spatial axes. False for padding. */
static bool find_input(const struct vaccel_op *op, const s64 *at, const s64 *tap, s64 *place)
{
	const struct vaccel_tensor *x = &op->operands[VDEV_LEFT];
	const struct vaccel_window *window = &op->conv.window;

	for (unsigned int axis = 2; axis < x->rank; axis++) {
		s64 stride = window->stride[axis - 2];
		s64 shift = tap[axis] * window->dilation[axis - 2] - window->pad_begin[axis - 2];

		place[axis] = at[axis] * stride + shift;
		if (op->flags & VACCEL_CONV_F_TRANSPOSED) {
			place[axis] = (at[axis] - shift) / stride;
			if (place[axis] * stride + shift != at[axis])
				return false;
		}
		if (place[axis] < 0 || place[axis] >= x->dims[axis])
			return false;
	}
	return true;
}

struct sum conv_at(const struct vaccel_op *op, const s64 *at)
{
	const struct vaccel_tensor *x = &op->operands[VDEV_LEFT], *w = &op->operands[VDEV_RIGHT];
	s64 inputs = x->dims[1] / op->conv.groups;
	s64 outputs = op->operands[VDEV_Y].dims[1] / op->conv.groups;
	bool backwards = op->flags & VACCEL_CONV_F_TRANSPOSED;
	s64 place[VACCEL_MAX_RANK] = { at[0] }, weight[VACCEL_MAX_RANK];
	struct vdev_shape kernel;
	struct sum sum = {};

	vdev_shape_of(w, &kernel);
	kernel.dims[0] = kernel.dims[1] = 1;
	for_each_place(tap, kernel) {
		if (!find_input(op, at, tap, place))
			continue;
		memcpy(weight, tap, sizeof(weight));
		for (s64 channel = 0; channel < inputs; channel++) {
			place[1] = at[1] / outputs * inputs + channel;
			weight[0] = backwards ? place[1] : at[1];
			weight[1] = backwards ? at[1] % outputs : channel;
			add_term(&sum, value_at(x, x->rank, place) * value_at(w, w->rank, weight));
		}
	}
	if (vdev_has(op, VDEV_BIAS))
		add_term(&sum, value_at(&op->operands[VDEV_BIAS], 2, at));
	return finish(op, &op->conv.activation, at, sum);
}

/* Returns the output's size, which is negative if there is none. */
static s64 draw_axis(struct vaccel_op *op, const struct conv_case *c, int axis, s64 *in,
		     s64 *kernel)
{
	struct vaccel_window *window = &op->conv.window;
	s64 stride, reach, pad;

	*in = between(c->size[0], c->size[1]);
	*kernel = between(c->kernel[0], c->kernel[1]);
	stride = window->stride[axis] = between(1, c->most_stride);
	window->dilation[axis] = between(1, c->most_dilation);
	window->pad_begin[axis] = between(0, c->most_pad);
	window->pad_end[axis] = between(0, c->most_pad);
	reach = (*kernel - 1) * window->dilation[axis] + 1;
	pad = window->pad_begin[axis] + window->pad_end[axis];
	if (!c->transposed)
		return *in + pad < reach ? -1 : (*in + pad - reach) / stride + 1;
	op->conv.output_pad[axis] = rig_random(stride);
	return (*in - 1) * stride + reach + op->conv.output_pad[axis] - pad;
}

struct vaccel_op draw_conv(struct conv_case c)
{
	s64 images = PICK(1, 1, 2), inputs = c.groups * c.inputs, outputs = c.groups * c.outputs;
	struct vdev_shape x = { 2 + c.axes, { images, inputs } };
	struct vdev_shape y = { 2 + c.axes, { images, outputs } };
	struct vdev_shape w = { 2 + c.axes, { outputs, c.inputs } };
	struct vaccel_op op = {};

	vaccel_op_init(&op, VACCEL_OP_CONV, VDEV_MATRICES);
	op.conv.groups = c.groups;
	op.conv.activation = any_activation(c.types.y);
	if (c.transposed) {
		op.flags = VACCEL_CONV_F_TRANSPOSED;
		w.dims[0] = inputs;
		w.dims[1] = c.outputs;
	}
	for (int axis = 2; axis < x.rank; axis++) {
		do
			y.dims[axis] = draw_axis(&op, &c, axis - 2, &x.dims[axis], &w.dims[axis]);
		while (y.dims[axis] < 0);
	}
	op.operands[VDEV_Y] = operand(c.types.y, y, c.images);
	op.operands[VDEV_LEFT] = operand(c.types.x, x, c.images);
	op.operands[VDEV_RIGHT] = operand(c.types.weights, w, rig_random(3));
	if (rig_random(3))
		op.operands[VDEV_BIAS] = any_matrix(c.types.weights, SHAPE(outputs));
	if (c.images == SCRAMBLED)
		op.operands[VDEV_RESIDUAL] = any_addend(c.types.y, y);
	else if (rig_random(2))
		op.operands[VDEV_RESIDUAL] = operand(c.types.y, y, c.images);
	return op;
}
