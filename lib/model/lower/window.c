// SPDX-License-Identifier: MIT
/* Convolution and pooling. Their results are channels-last, and later steps keep that. */
#include <inttypes.h>

#include "lower.h"

#define MAX_SETTING (1 << 20)

enum {
	PAD_EXPLICIT,
	PAD_VALID,
	PAD_SAME_UPPER,
	PAD_SAME_LOWER
};

static unsigned int auto_pad(const struct node *node)
{
	return node_choice(node, "auto_pad",
			   CHOICES("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"));
}

/* An attribute with @count numbers, none below @least, which is also their default. */
static void settings(const struct node *node, const char *name, size_t count, uint32_t least,
		     uint32_t *to)
{
	struct ints given = node_ints(node, name);

	if (given.count && given.count != count)
		node_invalid(node, "%s has %zu numbers, not %zu", name, given.count, count);
	for (size_t i = 0; i < count; i++) {
		if (given.count && (given.at[i] < least || given.at[i] > MAX_SETTING))
			node_invalid(node, "%" PRId64 " in %s is out of range", given.at[i], name);
		to[i] = given.count ? given.at[i] : least;
	}
}

static void read_window(const struct node *node, unsigned int spatial,
			struct vaccel_sliding *sliding)
{
	struct vaccel_window *window = &sliding->window;
	uint32_t pads[2 * VACCEL_MAX_SPATIAL];

	vaccel_sliding_init(sliding);
	settings(node, "strides", spatial, 1, window->stride);
	settings(node, "dilations", spatial, 1, window->dilation);
	settings(node, "pads", 2 * spatial, 0, pads);
	if (auto_pad(node) == PAD_EXPLICIT) {
		memcpy(window->pad_begin, pads, spatial * sizeof(*pads));
		memcpy(window->pad_end, pads + spatial, spatial * sizeof(*pads));
	}
}

static void share_padding(const struct node *node, struct vaccel_window *window, unsigned int axis,
			  int64_t total)
{
	if (total > MAX_SETTING)
		node_invalid(node, "a padding of %" PRId64 " is out of range", total);
	total = max(total, 0L);
	window->pad_begin[axis] = auto_pad(node) == PAD_SAME_UPPER ? total / 2 : total - total / 2;
	window->pad_end[axis] = total - window->pad_begin[axis];
}

static void pad_to_same(const struct node *node, struct vaccel_sliding *sliding, unsigned int axis,
			int64_t size, int64_t kernel)
{
	if (auto_pad(node) >= PAD_SAME_UPPER)
		ir_check(node->ir, vaccel_sliding_pad_same(sliding, axis, size, kernel,
							   auto_pad(node) == PAD_SAME_LOWER));
}

static const struct value *channels_last(const struct value *x)
{
	const struct value *y = ir_new_channels_last(x->ir, ir_wide(x->type), x->shape);

	if (x->type == y->type && (x->strides[1] == 1 || x->dims[1] == 1))
		return x;
	ir_assign(y, x);
	return y;
}

static void start_convolution(const struct node *node, const struct value *x,
			      const struct value *weights, struct vaccel_sliding *sliding)
{
	if (x->rank < 3 || weights->rank != x->rank)
		node_invalid(node, "cannot convolve %s with %s", shape_text(x->shape),
			     shape_text(weights->shape));
	if (x->rank > 2 + VACCEL_MAX_SPATIAL)
		node_refuse(node, "more than %d spatial axes are not supported",
			    VACCEL_MAX_SPATIAL);
	read_window(node, x->rank - 2, sliding);
	sliding->groups = clamp_t(int64_t, node_int(node, "group", 1), 0, UINT32_MAX);
}

static const struct value *convolve(const struct vaccel_sliding *sliding, const struct value *x,
				    const struct value *weights, const struct value *bias)
{
	struct vaccel_tensor y = vaccel_result(ir_wide(x->type), 0, 5, ORDER(0, 2, 3, 4, 1));
	struct vaccel_builder *b;

	x = channels_last(x);
	weights = ir_weights(weights);
	bias = ir_widen(bias);
	b = ir_build(x->ir);
	vaccel_build_conv(b, &y, OPERAND(x), OPERAND(weights), OPERAND(bias), sliding);
	return ir_built(x->ir, &y);
}

static struct vaccel_sliding forward_window(const struct node *node, const struct value *x,
					    const struct value *weights)
{
	struct vaccel_sliding sliding;

	start_convolution(node, x, weights, &sliding);
	for (unsigned int i = 0; i < x->rank - 2; i++)
		pad_to_same(node, &sliding, i, x->dims[2 + i], weights->dims[2 + i]);
	return sliding;
}

const struct value *lower_integer_convolution(const struct node *node, struct quantized x,
					      struct quantized weights, const struct value *bias)
{
	struct vaccel_sliding sliding = forward_window(node, x.integers, weights.integers);
	unsigned int last = weights.integers->rank - 1;
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_QCONV, VACCEL_MAX_OPERANDS);
	op.conv.window = sliding.window;
	op.conv.groups = sliding.groups;
	x.integers = channels_last(x.integers);
	/* A depthwise filter is not packed, and is read a vector of channels at a time. */
	if (sliding.groups > 1 && sliding.groups == weights.integers->dims[0])
		weights.integers = ir_move_axis(ir_copy(ir_move_axis(weights.integers, 0, last)),
						last, 0);
	return ir_integer_product(&op, &x, &weights, bias);
}

const struct value *lower_convolution(const struct node *node, const struct value *x,
				      const struct value *weights, const struct value *bias)
{
	struct vaccel_sliding sliding = forward_window(node, x, weights);
	struct quantized factors[2];

	if (lower_finds_integers(x, weights, 0, factors))
		return lower_integer_convolution(node, factors[0], factors[1], bias);
	return convolve(&sliding, x, weights, bias);
}

static void lower_conv(struct node *node)
{
	node->out[0] = lower_convolution(node, node_input(node, 0), node_input(node, 1),
					 node_optional(node, 2));
}

static void lower_conv_transpose(struct node *node)
{
	const struct value *x = node_input(node, 0), *weights = node_input(node, 1);
	struct ints sizes = node_ints(node, "output_shape");
	unsigned int spatial = x->rank - 2;
	struct vaccel_sliding sliding;

	start_convolution(node, x, weights, &sliding);
	sliding.flags = VACCEL_CONV_F_TRANSPOSED;
	settings(node, "output_padding", spatial, 0, sliding.output_pad);
	if (sizes.count && sizes.count < spatial)
		node_invalid(node, "output_shape has %zu numbers, not %u", sizes.count, spatial);
	for (unsigned int i = 0; i < spatial; i++) {
		int64_t stride = sliding.window.stride[i], wanted = x->dims[2 + i] * stride;
		int64_t full = wanted - stride + sliding.output_pad[i] +
			       (weights->dims[2 + i] - 1) * sliding.window.dilation[i] + 1;

		if (sizes.count)
			wanted = max(sizes.at[sizes.count - spatial + i], 0L);
		else if (auto_pad(node) < PAD_SAME_UPPER)
			continue;
		share_padding(node, &sliding.window, i, full - wanted);
		sliding.output_pad[i] += clamp_t(int64_t, wanted - full, 0, MAX_SETTING);
	}
	node->out[0] = convolve(&sliding, x, weights, node_optional(node, 2));
}

static bool rounds_up(const struct node *node)
{
	return node_int(node, "ceil_mode", 0) && auto_pad(node) == PAD_EXPLICIT;
}

static const struct value *start_pool(const struct node *node, struct vaccel_sliding *sliding)
{
	const struct value *x = node_ranked(node, 0, 3, 2 + VACCEL_MAX_SPATIAL);

	read_window(node, x->rank - 2, sliding);
	if (rounds_up(node))
		sliding->flags |= VACCEL_POOL_F_CEIL;
	if (node_int(node, "count_include_pad", 0))
		sliding->flags |= VACCEL_POOL_F_COUNT_PAD;
	settings(node, "kernel_shape", x->rank - 2, 1, sliding->kernel);
	for (unsigned int i = 0; i < x->rank - 2; i++)
		pad_to_same(node, sliding, i, x->dims[2 + i], sliding->kernel[i]);
	return x;
}

/* ONNX counts through the whole tensor, and with storage_order takes the first axis fastest. */
static const struct value *whole_indices(const struct node *node, const struct value *x,
					 const struct value *places)
{
	const struct value *planes = ir_iota(node->ir, ir_span(x, 0, 2));
	int64_t size = ir_span(x, 2, x->rank);

	if (node_int(node, "storage_order", 0)) {
		struct shape reversed = { x->rank - 2 };
		unsigned int order[VACCEL_MAX_RANK] = {};

		for (unsigned int i = 0; i < reversed.rank; i++) {
			order[i] = reversed.rank - 1 - i;
			reversed.dims[i] = x->dims[2 + order[i]];
		}
		places = ir_take(ir_flatten(ir_permute(
					 ir_reshape(ir_iota(node->ir, size), reversed), order)),
				 places, 0);
	}
	planes = ir_reshape(planes, (struct shape){ x->rank, { x->dims[0], x->dims[1], 1, 1, 1 } });
	return ir_add(places, ir_mul(planes, ir_int(node->ir, size)));
}

static void lower_pool(struct node *node)
{
	struct vaccel_sliding sliding;
	const struct value *given = start_pool(node, &sliding);
	/* The device has vector code only for floats. */
	const struct value *x = ir_is_byte(given->type) ? ir_cast(given, VACCEL_TYPE_F32) : given;
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_tensor y = ir_pending(x), places = vaccel_result(VACCEL_TYPE_I64, 0, 0, NULL);

	vaccel_build_pool(b, &y, node_wants(node, 1) ? &places : NULL, OPERAND(x), node->variant,
			  &sliding);
	node->out[0] = ir_cast(ir_built(node->ir, &y), ir_wide(given->type));
	if (node_wants(node, 1))
		node->out[1] = whole_indices(node, x, ir_built(node->ir, &places));
}

static void check_lp_pool(const struct node *node)
{
	if (rounds_up(node))
		node_refuse(node, "ceil_mode is not supported");
}

static void lower_lp_pool(struct node *node)
{
	struct vaccel_sliding sliding;
	const struct value *x = start_pool(node, &sliding);
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_tensor y = ir_pending(x);

	vaccel_build_lp_pool(b, &y, OPERAND(x), node_int(node, "p", 2), &sliding);
	node->out[0] = ir_built(node->ir, &y);
}

static void lower_global_lp_pool(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 2, VACCEL_MAX_RANK);
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_tensor y = ir_pending(x);

	vaccel_build_vector_norm(b, &y, OPERAND(x), node_int(node, "p", 2), AXES_FROM(2, x->rank));
	node->out[0] = ir_built(node->ir, &y);
}

static void lower_lrn(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 2, VACCEL_MAX_RANK);
	struct vaccel_builder *b = ir_build(node->ir);
	struct vaccel_tensor y = ir_pending(x);

	vaccel_build_lrn(b, &y, OPERAND(x),
			 clamp_t(int64_t, node_int(node, "size", 0), 0, MAX_SETTING),
			 node_real(node, "alpha", 1e-4), node_real(node, "beta", 0.75),
			 node_real(node, "bias", 1));
	node->out[0] = ir_built(node->ir, &y);
}

const struct lowering window_lowerings[] = {
	{ "AveragePool", lower_pool, 1, WINDOW_ATTRIBUTES "ceil_mode count_include_pad",
	  VACCEL_REDUCE_MEAN },
	{ "Conv", lower_conv, 3, WINDOW_ATTRIBUTES "group" },
	{ "ConvTranspose", lower_conv_transpose, 3,
	  WINDOW_ATTRIBUTES "group output_padding output_shape" },
	{ "GlobalLpPool", lower_global_lp_pool, 1, "p" },
	{ "LpPool", lower_lp_pool, 1, WINDOW_ATTRIBUTES "ceil_mode p", .check = check_lp_pool },
	{ "LRN", lower_lrn, 1, "alpha beta bias size" },
	{ "MaxPool", lower_pool, 1, WINDOW_ATTRIBUTES "ceil_mode storage_order",
	  VACCEL_REDUCE_MAX },
	{},
};
