// SPDX-License-Identifier: MIT
/*
 * Transposed convolution, which is also the gradient of a plain one's input. The device's own
 * multiplies by the zeros between its inputs. But the outputs that are at one place within each
 * stride, a phase, are a plain convolution with some of the taps.
 */
#include "ops.h"

/**
 * struct phase - the elements of the output that are at one place within each stride
 * @y: those elements.
 * @x: the input, from the first element that reaches them.
 * @taps: the weights that reach them, reversed.
 * @bias: may be absent.
 * @sliding: the window, of stride 1, by which @x and @taps give @y.
 * @taps_room: a vector with room for the taps of any phase.
 * @y_room: the same for its output; absent if that is written where it belongs.
 */
struct phase {
	struct vaccel_tensor y, x, taps, bias;
	struct vaccel_sliding sliding;
	struct vaccel_tensor taps_room, y_room;
};

/* Narrow spatial axis @i of @phase to the elements at @place. Returns false if no tap reaches. */
static bool narrow_phase(struct vaccel_builder *b, struct phase *phase, unsigned int i,
			 int64_t place)
{
	struct vaccel_window *window = &phase->sliding.window;
	int64_t stride = window->stride[i], dilation = window->dilation[i];
	int64_t kernel = phase->taps.dims[2 + i], shifted = place + window->pad_begin[i];
	int64_t last = kernel - 1, step = 1, first_read, skipped;

	vop_try(b, vaccel_tensor_slice(&phase->y, 2 + i, place,
				       DIV_ROUND_UP(phase->y.dims[2 + i] - place, stride), stride));
	/* Tap t reaches this phase from element (shifted - t * dilation) / stride, if that is whole. */
	while (last >= 0 && (shifted - last * dilation) % stride)
		last--;
	if (last < 0)
		return false;
	while (step <= last && step * dilation % stride)
		step++;
	vop_try(b, vaccel_tensor_slice(&phase->taps, 2 + i, last, last / step + 1, -step));
	first_read = (shifted - last * dilation) / stride;
	skipped = max(first_read, 0L);
	if (skipped >= phase->x.dims[2 + i])
		return false;
	vop_try(b,
		vaccel_tensor_slice(&phase->x, 2 + i, skipped, phase->x.dims[2 + i] - skipped, 1));
	window->pad_begin[i] = skipped - first_read;
	window->dilation[i] = max(step * dilation / stride, 1L);
	window->stride[i] = 1;
	return true;
}

static struct vaccel_tensor new_room(struct vaccel_builder *b, enum vaccel_type type, int64_t count)
{
	struct vaccel_tensor room = vop_temporary(type);

	return vop_output(b, &room, VOP_SHAPE(count), vop_absent);
}

/* The start of @room, as a row-major tensor of @shape. */
static struct vaccel_tensor in_room(struct vaccel_builder *b, struct vaccel_tensor room,
				    struct vaccel_tensor shape)
{
	return vop_view(b, vop_slice(b, room, 0, 0, vaccel_tensor_elements(&shape), 1), shape);
}

/* The device's fast paths want contiguous weights, and contiguous channels or else pixels. */
static void compute_phase(struct vaccel_builder *b, struct phase phase)
{
	struct vaccel_tensor taps = in_room(b, phase.taps_room, phase.taps);
	struct vaccel_tensor y = phase.y_room.type ? in_room(b, phase.y_room, phase.y) : phase.y;

	vop_cast_to(b, &taps, phase.taps);
	vop_conv_to(b, y, phase.x, taps, phase.bias, &phase.sliding);
	if (phase.y_room.type)
		vop_cast_to(b, &phase.y, y);
}

/* Compute every phase of the spatial axes from @i on. */
static void compute_phases(struct vaccel_builder *b, const struct phase *whole, unsigned int i)
{
	int64_t places;

	if (i + 2 == whole->y.rank)
		return compute_phase(b, *whole);
	places = min_t(int64_t, whole->sliding.window.stride[i], whole->y.dims[2 + i]);
	for (int64_t place = 0; !b->error && place < places; place++) {
		struct phase phase = *whole;

		if (narrow_phase(b, &phase, i, place))
			compute_phases(b, &phase, i + 1);
		else if (phase.bias.type)
			vop_cast_to(b, &phase.y, vop_along(b, phase.bias, 1, phase.y.rank));
		else
			vop_cast_to(b, &phase.y, vaccel_scalar_int(phase.y.type, 0));
	}
}

static void convolve(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor x,
		     struct vaccel_tensor weights, struct vaccel_tensor bias,
		     const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor taps = vop_transpose(b, vop_split(b, weights, 0, sliding->groups), 1,
						  2);
	struct vaccel_tensor shape = vop_squeeze(taps, 0), largest = y;
	struct phase whole = { .y = y, .x = x, .bias = bias, .sliding = *sliding };

	shape.dims[0] *= sliding->groups;
	whole.taps = vop_reshape(b, taps, shape);
	if (b->error)
		return;
	whole.sliding.flags = 0;
	whole.taps_room = new_room(b, weights.type, vaccel_tensor_elements(&weights));
	for (unsigned int i = 2; i < y.rank; i++)
		largest.dims[i] = DIV_ROUND_UP(y.dims[i], sliding->window.stride[i - 2]);
	if (y.strides[y.rank - 1] == 1 && !vop_same_shape(largest, y))
		whole.y_room = new_room(b, y.type, vaccel_tensor_elements(&largest));
	compute_phases(b, &whole, 0);
}

void vop_conv_transposed_to(struct vaccel_builder *b, struct vaccel_tensor y,
			    struct vaccel_tensor x, struct vaccel_tensor weights,
			    struct vaccel_tensor bias, const struct vaccel_sliding *sliding)
{
	struct vaccel_tensor staged = y;
	bool is_staged = sliding->groups &&
			 vop_conv_stage(b, &staged, &x, &weights, sliding->groups);

	convolve(b, staged, x, weights, bias, sliding);
	if (is_staged)
		vop_cast_to(b, &y, staged);
}
