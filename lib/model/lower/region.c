// SPDX-License-Identifier: MIT
/*
 * RoiAlign. A region is cut into bins, a bin has a grid of samples, and a sample is a weighted sum
 * of four pixels, its taps. So a bin is a row of weights times the pixels that a gather has fetched.
 */
#include <inttypes.h>

#include "lower.h"

/* Regions go in groups whose fetched pixels have about this many elements. */
#define GROUP_ELEMENTS (1 << 21)
#define MAX_SIDE (1 << 16)

/* Along one axis. Both are [region, bin, sample, tap]. */
struct taps {
	const struct value *places;
	const struct value *weights;
};

static bool takes_maximum(const struct node *node)
{
	return node_choice(node, "mode", CHOICES("avg", "max"));
}

static bool shifts_by_half(const struct node *node)
{
	static const char name[] = "coordinate_transformation_mode";

	if (!node_attribute(node, name))
		return node->opset >= 16;
	return !node_choice(node, name, CHOICES("half_pixel", "output_half_pixel"));
}

static int64_t side(const struct node *node, const char *name, int64_t least)
{
	int64_t value = node_int(node, name, least);

	if (value < least || value > MAX_SIDE)
		node_invalid(node, "%s %" PRId64 " is out of range", name, value);
	return value;
}

static const struct value *counting(const struct value *like, int64_t count, unsigned int axis)
{
	return ir_along(ir_cast(ir_iota(like->ir, count), like->type), axis, 4);
}

/* Without a ratio a bin has a sample for each pixel, and the grid is that of the largest bin. */
static int64_t largest_count(const struct node *node, const struct value *count)
{
	double most = ir_elements(count) ? ir_read_real(ir_reduce(VACCEL_REDUCE_MAX, count, 1)) : 1;

	if (!(most <= MAX_SIDE))
		node_invalid(node, "a bin of %g pixels is out of range", most);
	return max(most, 1.0);
}

/* @corner is 0 for columns, and 1 for rows. */
static struct taps find_taps(const struct node *node, unsigned int corner, int64_t bins,
			     int64_t pixels)
{
	const struct value *corners = ir_affine(node_ranked(node, 1, 2, 2),
						node_real(node, "spatial_scale", 1),
						shifts_by_half(node) ? -0.5 : 0);
	const struct value *start = ir_along(ir_pick(corners, 1, corner), 0, 4);
	const struct value *bin = ir_sub(ir_along(ir_pick(corners, 1, corner + 2), 0, 4), start);
	const struct value *one = ir_real(bin, 1), *zero = ir_real(bin, 0);
	const struct value *count, *sample, *at, *counts, *low, *part, *weights;
	int64_t samples = side(node, "sampling_ratio", 0);

	if (!shifts_by_half(node))
		bin = ir_binary(VACCEL_BINARY_MAX, bin, one);
	bin = ir_div(bin, ir_real(bin, bins));
	count = samples ? ir_real(bin, samples) : ir_unary(VACCEL_UNARY_CEIL, bin);
	sample = counting(bin, samples ?: largest_count(node, count), 2);
	/* Samples beyond a bin's own repeat its last, which changes no maximum. */
	counts = ir_binary(VACCEL_BINARY_GT, count, takes_maximum(node) ? zero : sample);
	count = ir_binary(VACCEL_BINARY_MAX, count, one);
	at = ir_affine(ir_binary(VACCEL_BINARY_MIN, sample, ir_sub(count, one)), 1, 0.5);
	at = ir_add(ir_add(start, ir_mul(counting(bin, bins, 1), bin)),
		    ir_div(ir_mul(at, bin), count));
	counts = ir_binary(VACCEL_BINARY_AND, counts,
			   ir_binary(VACCEL_BINARY_EQ, ir_clip(at, -1, pixels), at));

	at = ir_clip(at, 0, pixels - 1);
	low = ir_unary(VACCEL_UNARY_FLOOR, at);
	part = ir_sub(at, low);
	weights = ir_select(counts, ir_concat(OPERANDS(ir_sub(one, part), part), 2, 3), zero);
	at = ir_clip(ir_add(low, counting(bin, 2, 3)), 0, pixels - 1);
	return (struct taps){ ir_cast(at, VACCEL_TYPE_I64),
			      takes_maximum(node) ? weights : ir_div(weights, count) };
}

/* Each tap of a row with each of a column, as [region, bin, tap]. */
static const struct value *cross(enum vaccel_binary_fn fn, const struct value *rows,
				 const struct value *columns, int64_t first, int64_t count)
{
	const struct value *y;

	rows = ir_reshape(ir_slice(rows, 0, first, count, 1),
			  SHAPE(count, rows->dims[1], 1, ir_span(rows, 2, 4), 1));
	columns = ir_reshape(ir_slice(columns, 0, first, count, 1),
			     SHAPE(count, 1, columns->dims[1], 1, ir_span(columns, 2, 4)));
	y = ir_binary(fn, rows, columns);
	return ir_reshape(y, SHAPE(count, ir_span(y, 1, 3), ir_span(y, 3, 5)));
}

/* @pixels is [pixel, channel], and the result [region, bin, 1, channel]. */
static const struct value *pool(const struct node *node, const struct value *pixels,
				struct taps rows, struct taps columns, int64_t first, int64_t count)
{
	const struct value *weights = cross(VACCEL_BINARY_MUL, rows.weights, columns.weights, first,
					    count);

	pixels = ir_take(pixels,
			 cross(VACCEL_BINARY_ADD, rows.places, columns.places, first, count), 0);
	if (takes_maximum(node))
		return ir_reduce(VACCEL_REDUCE_MAX, ir_mul(pixels, ir_unsqueeze(weights, 3)),
				 BIT(2));
	return ir_matmul(ir_unsqueeze(weights, 2), pixels);
}

static void lower_roi_align(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 4, 4), *images = node_ranked(node, 2, 1, 1);
	int64_t height = side(node, "output_height", 1), width = side(node, "output_width", 1);
	int64_t regions = images->dims[0], channels = x->dims[1], group, count = 0;
	const struct value *pixels, **parts;
	struct taps rows, columns;

	if (!shape_equal(node_input(node, 1)->shape, SHAPE(regions, 4)) || !ir_span(x, 1, 4))
		node_invalid(node, "regions of %s do not fit %s", shape_text(node->in[1]->shape),
			     shape_text(x->shape));
	rows = find_taps(node, 1, height, x->dims[2]);
	columns = find_taps(node, 0, width, x->dims[3]);
	/* Looking an image up among those that exist faults if it does not. */
	images = ir_along(ir_take(ir_iota(node->ir, x->dims[0]), images, 0), 0, 4);
	rows.places = ir_mul(ir_add(rows.places, ir_mul(images, ir_int(node->ir, x->dims[2]))),
			     ir_int(node->ir, x->dims[3]));

	pixels = ir_reshape(ir_move_axis(x, 1, 3), SHAPE(ir_elements(x) / channels, channels));
	if (pixels->strides[1] != 1)
		pixels = ir_copy(pixels);
	group = GROUP_ELEMENTS / channels / ir_span(rows.places, 1, 4) /
			ir_span(columns.places, 1, 4) +
		1;
	parts = ir_alloc(node->ir, regions / group + 1, sizeof(*parts));
	for (int64_t first = 0; first < regions || !count; first += group)
		parts[count++] = pool(node, pixels, rows, columns, first,
				      min(group, regions - first));
	x = ir_reshape(ir_concat(parts, count, 0), SHAPE(regions, height, width, channels));
	node->out[0] = ir_move_axis(x, 3, 1);
}

const struct lowering region_lowerings[] = {
	{ "RoiAlign", lower_roi_align, 3,
	  "coordinate_transformation_mode mode output_height output_width sampling_ratio "
	  "spatial_scale" },
	{},
};
