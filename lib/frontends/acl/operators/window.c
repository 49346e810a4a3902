// SPDX-License-Identifier: MIT
/* The operators that take images: convolution, pooling and batch norm. */
#include <string.h>

#include "lower.h"

/* Where N, C, H and W are in each layout; for filters, N is the output channel. */
static const unsigned int nchw[] = { 0, 1, 2, 3 }, nhwc[] = { 0, 3, 1, 2 }, hwcn[] = { 3, 2, 0, 1 };

static const unsigned int *order_of(aclFormat format, const unsigned int *otherwise)
{
	if (format == ACL_FORMAT_NCHW)
		return nchw;
	if (format == ACL_FORMAT_NHWC)
		return nhwc;
	return format == ACL_FORMAT_HWCN ? hwcn : otherwise;
}

/* Input @index, with its axes in the device's order. */
static aclError image(const struct lowering *l, int index, const unsigned int *order,
		      struct vaccel_tensor *view)
{
	*view = l->views[index];
	if (view->rank != 4)
		return bad_input("input %d of %s must have rank 4, not %u", index, l->type->name,
				 view->rank);
	return view_status(vaccel_tensor_permute(view, order));
}

/* The format of input @index decides the layout, or if that is ND, the attribute. */
static aclError image_order(const struct lowering *l, int index, const unsigned int **order)
{
	const char *layout = "NCHW";
	aclError code = attribute_string(l, "data_format", &layout);

	if (!code && strcmp(layout, "NCHW") && strcmp(layout, "NHWC"))
		return bad_attribute("data_format is %s, not NCHW or NHWC", layout);
	*order = order_of(l->tensors[index]->format, strcmp(layout, "NHWC") ? nchw : nhwc);
	return code;
}

static aclError four_values(const struct lowering *l, const char *name, int64_t least,
			    struct acl_shape *values)
{
	aclError code;

	*values = (struct acl_shape){ 4, { least, least, least, least } };
	code = attribute_ints(l, name, values);
	if (!code && values->rank != 4)
		return bad_attribute("%s must have 4 values, not %u", name, values->rank);
	for (int i = 0; !code && i < 4; i++)
		if (values->dims[i] < least || values->dims[i] > INT32_MAX)
			code = bad_attribute("%s cannot be %s", name, acl_shape_text(values).text);
	return code;
}

/* The height and width of an attribute that has a value for each axis of the image. */
static aclError spatial(const struct lowering *l, const char *name, const unsigned int *order,
			uint32_t *result)
{
	struct acl_shape values;
	aclError code = four_values(l, name, 1, &values);

	if (!code && (values.dims[order[0]] != 1 || values.dims[order[1]] != 1))
		return bad_attribute("%s must be 1 for N and C, not %s", name,
				     acl_shape_text(&values).text);
	result[0] = values.dims[order[2]];
	result[1] = values.dims[order[3]];
	return code;
}

/* Attribute @mode says SAME or VALID, or leaves it to pads: top, bottom, left and right. */
static aclError pad(const struct lowering *l, const char *mode, const struct vaccel_tensor *x,
		    const uint32_t *kernel, struct vaccel_sliding *sliding)
{
	struct vaccel_window *window = &sliding->window;
	const char *padding = "";
	struct acl_shape pads;
	aclError code = attribute_string(l, mode, &padding);

	if (code || !strcmp(padding, "VALID"))
		return code;
	if (!strcmp(padding, "SAME")) {
		for (int i = 0; !code && i < 2; i++)
			code = view_status(vaccel_sliding_pad_same(sliding, i, x->dims[2 + i],
								   kernel[i], false));
		return code;
	}
	code = four_values(l, "pads", 0, &pads);
	for (int i = 0; !code && i < 2; i++) {
		window->pad_begin[i] = pads.dims[2 * i];
		window->pad_end[i] = pads.dims[2 * i + 1];
	}
	return code;
}

/* The reverse of an order: for each axis in memory, which of N, C, H and W it is. */
static void invert(const unsigned int *order, unsigned int *stored)
{
	for (unsigned int i = 0; i < 4; i++)
		stored[order[i]] = i;
}

static aclError read_convolution(const struct lowering *l, const unsigned int *order,
				 const struct vaccel_tensor *x, const struct vaccel_tensor *filter,
				 struct vaccel_sliding *sliding)
{
	int64_t groups = 1;
	aclError code = attribute_required(l, "strides") ?: attribute_int(l, "groups", &groups);

	if (!code && (groups < 1 || groups > INT32_MAX))
		code = bad_attribute("groups must be positive");
	vaccel_sliding_init(sliding);
	sliding->groups = groups;
	if (!code)
		code = spatial(l, "strides", order, sliding->window.stride) ?:
			       spatial(l, "dilations", order, sliding->window.dilation);
	return code  ?:
		       pad(l, "padding", x, (uint32_t[]){ filter->dims[2], filter->dims[3] },
			   sliding);
}

static aclError conv2d(struct lowering *l)
{
	struct vaccel_tensor x, filter, y;
	struct vaccel_sliding sliding;
	const unsigned int *order;
	unsigned int stored[4];
	aclError code = same_types(l, 0, 1) ?: no_offsets(l) ?: image_order(l, 0, &order);

	if (!code)
		code = image(l, 0, order, &x) ?:
			       image(l, 1, order_of(l->tensors[1]->format, order), &filter);
	code = code ?: read_convolution(l, order, &x, &filter, &sliding);
	if (code)
		return code;
	invert(order, stored);
	y = pending_output(l, 0, product_type(l), stored);
	vaccel_build_conv(l->builder, &y, &x, &filter, has_input(l, 2) ? &l->views[2] : NULL,
			  &sliding);
	return built_output(l, 0, &y, stored);
}

/* Output 0, whose shape is in attribute @name, with its axes in the device's order. */
static aclError sized_output(struct lowering *l, const char *name, const unsigned int *order,
			     struct vaccel_tensor *view)
{
	struct acl_shape shape;
	aclError code = attribute_required(l, name) ?: four_values(l, name, 0, &shape);

	code = code ?: set_output(l, 0, product_type(l), &shape, view);
	return code ?: view_status(vaccel_tensor_permute(view, order));
}

/* Input 1 is the output's gradient. Input 0 is the filter, or with the row's function the image. */
static aclError conv2d_backprop(struct lowering *l)
{
	bool of_filter = l->type->fn;
	const unsigned int *order, *filter_order;
	struct vaccel_tensor x, filter, dy;
	struct vaccel_sliding sliding;
	aclError code = same_types(l, 0, 1) ?: image_order(l, 1, &order) ?: image(l, 1, order, &dy);

	if (code)
		return code;
	filter_order = order_of(l->tensors[of_filter ? l->inputs : 0]->format, order);
	if (of_filter)
		code = image(l, 0, order, &x) ?:
						sized_output(l, "filter_size", filter_order, &filter);
	else
		code = image(l, 0, filter_order, &filter) ?:
							    sized_output(l, "input_size", order, &x);
	code = code ?: read_convolution(l, order, &x, &filter, &sliding);
	if (!code)
		vaccel_build_conv_backward(l->builder, of_filter ? NULL : &x,
					   of_filter ? &filter : NULL, NULL, &dy, &x, &filter,
					   &sliding);
	return code;
}

/* Inputs x, scale, offset, mean and variance. */
static aclError batch_norm(struct lowering *l)
{
	struct vaccel_norm norm = {
		.size = sizeof(norm),
		.kind = VACCEL_NORM_RUNNING,
		.scale = l->views[1],
		.bias = l->views[2],
		.running_mean = l->views[3],
		.running_variance = l->views[4],
	};
	struct vaccel_tensor x, y;
	const unsigned int *order;
	unsigned int stored[4];
	aclError code = attribute_required(l, "epsilon") ?:
				attribute_float(l, "epsilon", &norm.epsilon);

	code = code ?: image_order(l, 0, &order) ?: image(l, 0, order, &x);
	if (code)
		return code;
	invert(order, stored);
	y = pending_output(l, 0, x.type, stored);
	vaccel_build_norm(l->builder, &y, &x, &norm);
	return built_output(l, 0, &y, stored);
}

static aclError pool_with(struct lowering *l, const char *padding_attribute)
{
	int64_t global = 0, round_up = 0, exclusive = 1;
	struct vaccel_sliding sliding;
	struct vaccel_tensor x, y;
	const unsigned int *order;
	unsigned int stored[4];
	aclError code = image_order(l, 0, &order) ?: image(l, 0, order, &x);

	vaccel_sliding_init(&sliding);
	if (!code)
		code = attribute_int(l, "ceil_mode", &round_up) ?:
			       attribute_int(l, "exclusive", &exclusive);
	if (!code)
		code = attribute_int(l, "global_pooling", &global);
	if (!code && global) {
		sliding.kernel[0] = x.dims[2];
		sliding.kernel[1] = x.dims[3];
	} else if (!code) {
		code = attribute_required(l, "ksize") ?: spatial(l, "ksize", order, sliding.kernel);
		if (!code)
			code = spatial(l, "strides", order, sliding.window.stride) ?:
				       pad(l, padding_attribute, &x, sliding.kernel, &sliding);
	}
	if (code)
		return code;
	sliding.flags = (round_up ? VACCEL_POOL_F_CEIL : 0) |
			(exclusive ? 0 : VACCEL_POOL_F_COUNT_PAD);
	invert(order, stored);
	y = pending_output(l, 0, x.type, stored);
	vaccel_build_pool(l->builder, &y, NULL, &x, l->type->fn, &sliding);
	return built_output(l, 0, &y, stored);
}

static aclError pool(struct lowering *l)
{
	return pool_with(l, "padding");
}

static aclError padded_pool(struct lowering *l)
{
	return pool_with(l, "padding_mode");
}

const struct operator_type window_operators[] = {
	{ "Conv2D", conv2d, 2, 4, NUMBERS, 0, 0 },
	{ "Conv2DBackpropInputD", conv2d_backprop, 2, 2, FLOATS, false, 0 },
	{ "Conv2DBackpropFilterD", conv2d_backprop, 2, 2, FLOATS, true, 0 },
	{ "BNInfer", batch_norm, 5, 5, FLOATS, 0, 0 },
	{ "MaxPool", pool, 1, 1, NUMBERS, VACCEL_REDUCE_MAX, 0 },
	{ "MaxPoolV3", padded_pool, 1, 1, NUMBERS, VACCEL_REDUCE_MAX, 0 },
	{ "AvgPool", pool, 1, 1, FLOATS, VACCEL_REDUCE_MEAN, 0 },
	{ "AvgPoolV2", padded_pool, 1, 1, FLOATS, VACCEL_REDUCE_MEAN, 0 },
	{ 0 },
};
