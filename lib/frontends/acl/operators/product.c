// SPDX-License-Identifier: MIT
/* Matrix products, and the operators that move a window: convolution and pooling. */
#include <string.h>

#include "lower.h"

/* A product may be wider than its factors. */
static enum vaccel_type product_type(const struct lowering *l)
{
	enum vaccel_type type = l->views[0].type, wanted = wanted_type(l);

	if (type == VACCEL_TYPE_I8)
		return VACCEL_TYPE_I32;
	return wanted == VACCEL_TYPE_F32 && TYPE_BIT(type) & FLOATS ? wanted : type;
}

/* Quantisation offsets are the last optional input, and an attribute. */
static aclError no_offsets(const struct lowering *l)
{
	int64_t offset = 0;
	aclError code = attribute_int(l, "offset_x", &offset);

	if (!code && (offset || has_input(l, 3)))
		return bad_input("vaccel does not offer offset_x or offset_w");
	return code;
}

static aclError factor(const struct lowering *l, int index, const char *transpose,
		       unsigned int most, struct vaccel_tensor *view)
{
	int64_t transposed = 0;
	aclError code = attribute_int(l, transpose, &transposed);

	*view = l->views[index];
	if (!code && (view->rank < 2 || view->rank > most))
		return bad_input("input %d of %s cannot have rank %u", index, l->type->name,
				 view->rank);
	if (!code && transposed)
		code = view_status(vaccel_tensor_transpose(view, view->rank - 2, view->rank - 1));
	return code;
}

static aclError multiply(struct lowering *l, const char *transpose_a, const char *transpose_b,
			 unsigned int most)
{
	struct vaccel_tensor a, b;
	aclError code = same_types(l, 0, 1) ?: no_offsets(l);

	if (!code)
		code = factor(l, 0, transpose_a, most, &a) ?: factor(l, 1, transpose_b, most, &b);
	if (code)
		return code;
	return output_of(
		l, emit(l, VACCEL_OP_MATMUL, NULL, &a, &b, has_input(l, 2) ? &l->views[2] : NULL),
		product_type(l));
}

static aclError matmul(struct lowering *l)
{
	return multiply(l, "transpose_x1", "transpose_x2", 2);
}

static aclError batch_matmul(struct lowering *l)
{
	return multiply(l, "adj_x1", "adj_x2", VACCEL_MAX_RANK);
}

/* Inputs a, b, c, alpha and beta. The output may be c itself, so a b goes through scratch. */
static aclError gemm(struct lowering *l)
{
	struct acl_shape shape = shape_of(&l->views[2]);
	struct vaccel_tensor a, b, y, product;
	const struct vaccel_tensor *c = &l->views[2];
	aclError code = same_types(l, 0, 1) ?: same_types(l, 2, 4);

	if (!code)
		code = factor(l, 0, "transpose_a", 2, &a) ?: factor(l, 1, "transpose_b", 2, &b);
	if (!code)
		code = set_output(l, 0, c->type, &shape, &y);
	if (code)
		return code;
	product = scratch(l, c);
	emit(l, VACCEL_OP_MATMUL, &product, &a, &b);
	emit(l, VACCEL_OP_BINARY, &product, &product, &l->views[3])->function.fn =
		VACCEL_BINARY_MUL;
	emit(l, VACCEL_OP_BINARY, &y, c, &l->views[4])->function.fn = VACCEL_BINARY_MUL;
	emit(l, VACCEL_OP_BINARY, &y, &y, &product)->function.fn = VACCEL_BINARY_ADD;
	return ACL_SUCCESS;
}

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

/* The descriptor's format decides the layout, or if that is ND, the attribute. */
static aclError image_order(const struct lowering *l, const unsigned int **order)
{
	const char *layout = "NCHW";
	aclError code = attribute_string(l, "data_format", &layout);

	if (!code && strcmp(layout, "NCHW") && strcmp(layout, "NHWC"))
		return bad_attribute("data_format is %s, not NCHW or NHWC", layout);
	*order = order_of(l->tensors[0]->format, strcmp(layout, "NHWC") ? nchw : nhwc);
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
		    const uint32_t *kernel, struct vaccel_window *window)
{
	const char *padding = "";
	struct acl_shape pads;
	aclError code = attribute_string(l, mode, &padding);

	if (code || !strcmp(padding, "VALID"))
		return code;
	if (!strcmp(padding, "SAME")) {
		for (int i = 0; i < 2; i++) {
			int64_t size = x->dims[2 + i], stride = window->stride[i];
			int64_t reach = (kernel[i] - 1LL) * window->dilation[i] + 1;
			int64_t total = (size - 1) / stride * stride + reach - size;

			window->pad_begin[i] = total > 0 ? total / 2 : 0;
			window->pad_end[i] = total > 0 ? total - total / 2 : 0;
		}
		return ACL_SUCCESS;
	}
	code = four_values(l, "pads", 0, &pads);
	for (int i = 0; !code && i < 2; i++) {
		window->pad_begin[i] = pads.dims[2 * i];
		window->pad_end[i] = pads.dims[2 * i + 1];
	}
	return code;
}

/* As output_of(), for an output whose axes are in the image's @order. */
static aclError image_output(struct lowering *l, struct vaccel_op *op, enum vaccel_type type,
			     const unsigned int *order)
{
	struct acl_shape shape = { .rank = 4 }, ours;
	aclError code = view_status(vaccel_op_shape(op, &ours.rank, ours.dims));

	if (code)
		return code;
	for (int i = 0; i < 4; i++)
		shape.dims[order[i]] = ours.dims[i];
	return set_output(l, 0, type, &shape, &op->operands[0]) ?:
		       view_status(vaccel_tensor_permute(&op->operands[0], order));
}

static aclError conv2d(struct lowering *l)
{
	struct vaccel_op *op = emit(l, VACCEL_OP_CONV, NULL, NULL, NULL,
				    has_input(l, 2) ? &l->views[2] : NULL);
	struct vaccel_tensor *x = &op->operands[1], *filter = &op->operands[2];
	struct vaccel_window *window = &op->conv.window;
	const unsigned int *order;
	int64_t groups = 1;
	aclError code = same_types(l, 0, 1) ?: no_offsets(l) ?: image_order(l, &order);

	if (!code)
		code = image(l, 0, order, x) ?:
			       image(l, 1, order_of(l->tensors[1]->format, order), filter);
	if (!code)
		code = attribute_required(l, "strides") ?: attribute_int(l, "groups", &groups);
	if (!code && (groups < 1 || groups > INT32_MAX))
		code = bad_attribute("groups must be positive");
	if (!code)
		code = spatial(l, "strides", order, window->stride) ?:
			       spatial(l, "dilations", order, window->dilation);
	if (!code)
		code = pad(l, "padding", x, (uint32_t[]){ filter->dims[2], filter->dims[3] },
			   window);
	op->conv.groups = groups;
	return code ?: image_output(l, op, product_type(l), order);
}

static aclError pool_with(struct lowering *l, const char *padding_attribute)
{
	struct vaccel_op *op = emit(l, VACCEL_OP_POOL, NULL, NULL);
	struct vaccel_tensor *x = &op->operands[1];
	int64_t global = 0, round_up = 0, exclusive = 1;
	const unsigned int *order;
	aclError code = image_order(l, &order) ?: image(l, 0, order, x);

	if (!code)
		code = attribute_int(l, "ceil_mode", &round_up) ?:
			       attribute_int(l, "exclusive", &exclusive);
	if (!code)
		code = attribute_int(l, "global_pooling", &global);
	if (!code && global) {
		op->pool.kernel[0] = x->dims[2];
		op->pool.kernel[1] = x->dims[3];
	} else if (!code) {
		code = attribute_required(l, "ksize") ?:
							spatial(l, "ksize", order, op->pool.kernel);
		if (!code)
			code = spatial(l, "strides", order, op->pool.window.stride) ?:
				       pad(l, padding_attribute, x, op->pool.kernel,
					   &op->pool.window);
	}
	op->pool.fn = l->type->fn;
	op->flags = (round_up ? VACCEL_POOL_F_CEIL : 0) | (exclusive ? 0 : VACCEL_POOL_F_COUNT_PAD);
	return code ?: image_output(l, op, x->type, order);
}

static aclError pool(struct lowering *l)
{
	return pool_with(l, "padding");
}

static aclError padded_pool(struct lowering *l)
{
	return pool_with(l, "padding_mode");
}

const struct operator_type product_operators[] = {
	{ "MatMul", matmul, 2, 3, NUMBERS, 0, 0 },
	{ "MatMulV2", matmul, 2, 4, NUMBERS, 0, 0 },
	{ "BatchMatMul", batch_matmul, 2, 2, NUMBERS, 0, 0 },
	{ "BatchMatMulV2", batch_matmul, 2, 4, NUMBERS, 0, 0 },
	{ "GEMM", gemm, 5, 5, NUMBERS, 0, 0 },
	{ "Conv2D", conv2d, 2, 4, NUMBERS, 0, 0 },
	{ "MaxPool", pool, 1, 1, NUMBERS, VACCEL_REDUCE_MAX, 0 },
	{ "MaxPoolV3", padded_pool, 1, 1, NUMBERS, VACCEL_REDUCE_MAX, 0 },
	{ "AvgPool", pool, 1, 1, FLOATS, VACCEL_REDUCE_MEAN, 0 },
	{ "AvgPoolV2", padded_pool, 1, 1, FLOATS, VACCEL_REDUCE_MEAN, 0 },
	{ 0 },
};
