// SPDX-License-Identifier: MIT
/*
 * Resizing, an axis at a time. Each place of the result is a weighted sum of a few places of the
 * input, its taps; which and how much is worked out here, as tables.
 */
#include <math.h>

#include "lower.h"

enum {
	NEAREST,
	LINEAR,
	CUBIC
};
enum {
	HALF_PIXEL,
	SYMMETRIC,
	PYTORCH,
	ALIGN_CORNERS,
	ASYMMETRIC,
	TF_NEAREST,
	TF_CROP
};
enum {
	PREFER_FLOOR,
	PREFER_CEIL,
	FLOOR,
	CEIL
};

/**
 * struct axis - how one axis changes
 * @from: its size.
 * @to: its new size.
 * @scale: about @to / @from.
 * @start: of the region of interest, from 0 to 1.
 * @end: of that.
 */
struct axis {
	int64_t from;
	int64_t to;
	double scale;
	double start;
	double end;
};

struct method {
	unsigned int mode;
	unsigned int transform;
	unsigned int rounding;
	bool antialias;
	bool exclude_outside;
	double cubic;
};

static double source_of(const struct method *method, const struct axis *axis, int64_t at)
{
	double centred = (at + 0.5) / axis->scale - 0.5, last = axis->from - 1;
	double part = axis->to > 1 ? (double)at / (axis->to - 1) : 0.5;

	switch (method->transform) {
	case SYMMETRIC:
		return centred + axis->from / 2.0 * (1 - axis->to / (axis->scale * axis->from));
	case PYTORCH:
		return axis->to > 1 ? centred : 0;
	case ALIGN_CORNERS:
		/* By the whole size, as in PyTorch and onnxruntime. ONNX's tests keep its fraction. */
		return axis->to > 1 ? at * last / (axis->to - 1) : 0;
	case ASYMMETRIC:
		return at / axis->scale;
	case TF_NEAREST:
		return centred + 0.5;
	case TF_CROP:
		return (axis->start + part * (axis->end - axis->start)) * last;
	default:
		return centred;
	}
}

/* In float32, so that a place which other runtimes see as a tie is one here too. */
static double nearest(const struct method *method, float source)
{
	switch (method->rounding) {
	case PREFER_FLOOR:
		return ceil(source - 0.5);
	case PREFER_CEIL:
		return floor(source + 0.5);
	default:
		return method->rounding == FLOOR ? floorf(source) : ceilf(source);
	}
}

static double filter(const struct method *method, double distance)
{
	double a = method->cubic;

	if (method->mode == LINEAR)
		return fmax(1 - distance, 0);
	if (distance <= 1)
		return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
	return distance < 2 ? ((distance - 5) * distance + 8) * distance * a - 4 * a : 0;
}

static int64_t inside(const struct axis *axis, double place)
{
	return fmin(fmax(place, 0), axis->from - 1);
}

static const struct value *take_nearest(const struct value *x, unsigned int index,
					const struct method *method, const struct axis *axis)
{
	int64_t *places = ir_alloc(x->ir, axis->to, sizeof(*places));

	for (int64_t at = 0; at < axis->to; at++)
		places[at] = inside(axis, nearest(method, source_of(method, axis, at)));
	return ir_take(x, ir_literal(x->ir, VACCEL_TYPE_I64, SHAPE(axis->to), places), index);
}

static const struct value *interpolate(const struct value *x, unsigned int index,
				       const struct method *method, const struct axis *axis)
{
	double squeeze = method->antialias ? fmin(axis->scale, 1) : 1;
	int64_t reach = fmin(ceil((method->mode == LINEAR ? 1 : 2) / squeeze), IR_MAX_STEPS);
	int64_t *places = ir_alloc(x->ir, axis->to, 2 * reach * sizeof(*places));
	float *weights = ir_alloc(x->ir, axis->to, 2 * reach * sizeof(*weights));
	const struct value *y = NULL;

	for (int64_t at = 0; at < axis->to; at++) {
		double source = source_of(method, axis, at), sum = 0;

		for (int64_t tap = 0, i = at; tap < 2 * reach; tap++, i += axis->to) {
			double place = floor(source) - reach + 1 + tap;

			places[i] = inside(axis, place);
			if (!method->exclude_outside || places[i] == place)
				weights[i] = filter(method, fabs(place - source) * squeeze);
			sum += weights[i];
		}
		for (int64_t tap = 0; tap < 2 * reach && sum != 0; tap++)
			weights[tap * axis->to + at] /= sum;
	}
	for (int64_t tap = 0; tap < 2 * reach; tap++, places += axis->to, weights += axis->to) {
		const struct value *term = ir_mul(
			ir_take(x, ir_literal(x->ir, VACCEL_TYPE_I64, SHAPE(axis->to), places),
				index),
			ir_along(ir_literal(x->ir, VACCEL_TYPE_F32, SHAPE(axis->to), weights),
				 index, x->rank));

		y = y ? ir_add(y, term) : term;
	}
	return y;
}

static const struct value *extrapolate(const struct node *node, const struct value *x,
				       unsigned int index, const struct method *method,
				       const struct axis *axis)
{
	bool *within = ir_alloc(x->ir, axis->to, sizeof(*within));

	for (int64_t at = 0; at < axis->to; at++) {
		float source = source_of(method, axis, at);

		within[at] = source >= 0 && source <= axis->from - 1;
	}
	return ir_select(ir_along(ir_literal(x->ir, VACCEL_TYPE_BOOL, SHAPE(axis->to), within),
				  index, x->rank),
			 x, ir_real(x, node_real(node, "extrapolation_value", 0)));
}

static const struct value *filled_input(const struct node *node, size_t index)
{
	const struct value *x = node_optional(node, index);

	return x && ir_elements(x) ? x : NULL;
}

static const struct value *scales_of(const struct node *node)
{
	const Onnx__AttributeProto *scales = node_attribute(node, "scales");

	if (scales)
		return ir_literal(node->ir, VACCEL_TYPE_F32, SHAPE(scales->n_floats),
				  scales->floats);
	return filled_input(node, node->opset < 11 ? 1 : 2);
}

static void set_size(const struct node *node, struct axis *axis, double scale, double size)
{
	if (!(size >= 0 && size <= SHAPE_MAX_ELEMENTS))
		node_invalid(node, "a size of %g is out of range", size);
	axis->scale = scale;
	axis->to = size;
}

static void read_axes(const struct node *node, const struct method *method, struct axis *axes)
{
	unsigned int policy = node_choice(node, "keep_aspect_ratio_policy",
					  CHOICES("stretch", "not_larger", "not_smaller"));
	const struct value *x = node_input(node, 0), *sizes = filled_input(node, 3);
	const struct value *given = sizes ?: scales_of(node), *roi = filled_input(node, 1);
	struct ints named = node_ints(node, "axes");
	int64_t count = named.count ?: x->rank;
	const double *numbers, *region = NULL;
	struct axis *chosen[VACCEL_MAX_RANK];
	double common = NAN;

	node_axis_mask(node, named, x->rank);
	if (!given || ir_elements(given) != count)
		node_invalid(node, "it needs a scale or a size for each axis");
	numbers = ir_read_reals(given);
	if (method->transform == TF_CROP && roi)
		region = ir_read_reals(ir_reshape(roi, SHAPE(2 * count)));
	for (unsigned int i = 0; i < x->rank; i++)
		axes[i] = (struct axis){ x->dims[i], x->dims[i], 1, 0, 1 };
	for (int64_t i = 0; i < count; i++) {
		struct axis *axis = &axes[named.count ? ir_axis(x->ir, named.at[i], x->rank) : i];

		chosen[i] = axis;
		if (region) {
			axis->start = region[i];
			axis->end = region[count + i];
		}
		if (sizes)
			set_size(node, axis, numbers[i] / axis->from, numbers[i]);
		else
			set_size(node, axis, numbers[i], floorf(axis->from * (float)numbers[i]));
		common = policy == 1 ? fmin(common, axis->scale) : fmax(common, axis->scale);
	}
	for (int64_t i = 0; sizes && policy && i < count; i++)
		set_size(node, chosen[i], common, floor(common * chosen[i]->from + 0.5));
}

static void lower_resize(struct node *node)
{
	struct method method = {
		node_choice(node, "mode", CHOICES("nearest", "linear", "cubic")),
		node_choice(node, "coordinate_transformation_mode",
			    CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
				    "align_corners", "asymmetric", "tf_half_pixel_for_nn",
				    "tf_crop_and_resize")),
		node_choice(node, "nearest_mode",
			    CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")),
		node_int(node, "antialias", 0),
		node_int(node, "exclude_outside", 0),
		node_real(node, "cubic_coeff_a", -0.75),
	};
	const struct value *x = node_input(node, 0);
	struct axis axes[VACCEL_MAX_RANK];

	if (method.mode != NEAREST && !ir_is_float(x->type))
		node_refuse(node, "interpolating %s is not supported", vaccel_type_name(x->type));
	if (node->opset < 11)
		method.transform = ASYMMETRIC;
	read_axes(node, &method, axes);
	for (unsigned int i = x->rank; i--;) {
		if (node->opset < 11)
			method.rounding = axes[i].scale < 1 ? CEIL : FLOOR;
		if (axes[i].scale != 1 || axes[i].start != 0 || axes[i].end != 1)
			x = (method.mode == NEAREST ? take_nearest : interpolate)(x, i, &method,
										  &axes[i]);
	}
	for (unsigned int i = 0; method.transform == TF_CROP && i < x->rank; i++)
		x = extrapolate(node, x, i, &method, &axes[i]);
	node->out[0] = x;
}

const struct lowering resize_lowerings[] = {
	{ "Resize", lower_resize, 4,
	  "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
	  "extrapolation_value keep_aspect_ratio_policy mode nearest_mode" },
	{ "Upsample", lower_resize, 2, "mode scales" },
	{},
};
