// SPDX-License-Identifier: MIT
/* Padding, and cropping, which is padding by less than nothing. */
#include <inttypes.h>

#include "lower.h"

enum {
	CONSTANT,
	EDGE,
	REFLECT,
	WRAP
};

/* For each place of the padded axis, the place that it is copied from. */
static const struct value *sources(struct ir *ir, unsigned int mode, int64_t size, int64_t before,
				   int64_t after)
{
	const struct value *at = ir_sub(ir_iota(ir, before + size + after), ir_int(ir, before));
	const struct value *last = ir_int(ir, size - 1);

	if (mode == WRAP)
		return ir_binary(VACCEL_BINARY_MOD, at, ir_int(ir, size));
	if (mode == EDGE)
		return ir_binary(VACCEL_BINARY_MIN, ir_binary(VACCEL_BINARY_MAX, at, ir_int(ir, 0)),
				 last);
	at = ir_binary(VACCEL_BINARY_MOD, at, ir_int(ir, 2 * (size - 1)));
	return ir_sub(last, ir_unary(VACCEL_UNARY_ABS, ir_sub(at, last)));
}

/* Each border is filled, and the rest copied, so that no element is written twice. */
static const struct value *pad_with(const struct value *x, const int64_t *before,
				    const int64_t *after, const struct value *value)
{
	struct shape shape = x->shape;
	const struct value *y, *inside;

	for (unsigned int i = 0; i < x->rank; i++)
		shape.dims[i] += before[i] + after[i];
	if (shape_equal(shape, x->shape))
		return x;
	y = ir_new_like(x, x->type, shape);
	inside = y;
	for (unsigned int i = 0; i < x->rank; i++) {
		ir_assign(ir_slice(inside, i, 0, before[i], 1), value);
		ir_assign(ir_slice(inside, i, before[i] + x->dims[i], after[i], 1), value);
		inside = ir_slice(inside, i, before[i], x->dims[i], 1);
	}
	ir_assign(inside, x);
	return y;
}

static const struct value *pad(const struct value *x, unsigned int mode, int64_t *before,
			       int64_t *after, const struct value *value)
{
	for (unsigned int i = 0; i < x->rank; i++) {
		int64_t start = max(-before[i], 0L), size = x->dims[i] + before[i] + after[i];

		if (size < 0)
			ir_fail(x->ir, -EINVAL, "it crops axis %u by more than its size", i);
		/* A crop may reach through the input, into the padding at the other end. */
		x = ir_slice(x, i, start, max(x->dims[i] - start + min(after[i], 0L), 0L), 1);
		before[i] = clamp(before[i], 0L, size);
		after[i] = size - before[i] - x->dims[i];
		if (mode != CONSTANT && before[i] + after[i])
			x = ir_take(x, sources(x->ir, mode, x->dims[i], before[i], after[i]), i);
	}
	return mode == CONSTANT ? pad_with(x, before, after, value) : x;
}

static int64_t amount(const struct node *node, int64_t value)
{
	if (value < -SHAPE_MAX_ELEMENTS || value > SHAPE_MAX_ELEMENTS)
		node_invalid(node, "%" PRId64 " is out of range", value);
	return value;
}

static void lower_pad(struct node *node)
{
	unsigned int mode = node_choice(node, "mode",
					CHOICES("constant", "edge", "reflect", "wrap"));
	struct ints pads = node_ints_or_input(node, "pads", 1);
	struct ints axes = node_ints_or_input(node, "axes", 3);
	const struct value *x = node_input(node, 0), *value = node_optional(node, 2);
	int64_t before[VACCEL_MAX_RANK] = {}, after[VACCEL_MAX_RANK] = {};
	size_t count = axes.at ? axes.count : x->rank;

	if (pads.count != 2 * count)
		node_invalid(node, "it has %zu pads for %zu axes", pads.count, count);
	for (size_t i = 0; i < count; i++) {
		unsigned int axis = axes.at ? ir_axis(node->ir, axes.at[i], x->rank) : i;

		before[axis] = amount(node, pads.at[i]);
		after[axis] = amount(node, pads.at[count + i]);
	}
	value = value && ir_elements(value) ? ir_reshape(value, SCALAR_SHAPE) :
					      ir_real(x, node_real(node, "value", 0));
	node->out[0] = pad(x, mode, before, after, value);
}

static void lower_center_crop_pad(struct node *node)
{
	struct ints sizes = ir_read_ints(node_input(node, 1)), axes = node_ints(node, "axes");
	int64_t before[VACCEL_MAX_RANK] = {}, after[VACCEL_MAX_RANK] = {};
	const struct value *x = node_input(node, 0);

	if (sizes.count != (axes.count ?: x->rank))
		node_invalid(node, "it does not have a size for each axis");
	for (size_t i = 0; i < sizes.count; i++) {
		unsigned int axis = axes.count ? ir_axis(node->ir, axes.at[i], x->rank) : i;
		int64_t change = amount(node, sizes.at[i]) - x->dims[axis];

		before[axis] = change / 2;
		after[axis] = change - before[axis];
	}
	node->out[0] = pad(x, CONSTANT, before, after, ir_int(node->ir, 0));
}

const struct lowering pad_lowerings[] = {
	{ "CenterCropPad", lower_center_crop_pad, 2, "axes" },
	{ "Pad", lower_pad, 4, "mode pads value" },
	{},
};
