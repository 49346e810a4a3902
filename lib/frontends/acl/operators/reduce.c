// SPDX-License-Identifier: MIT
/* Operators that work along axes. Those whose names end in D take the axes as an attribute. */
#include "lower.h"

static aclError axis_mask(const struct acl_shape *axes, unsigned int rank, uint32_t *mask)
{
	*mask = 0;
	for (unsigned int i = 0; i < axes->rank; i++) {
		int64_t axis = axes->dims[i];
		aclError code = wrap_axis(&axis, rank);

		if (code)
			return code;
		*mask |= 1U << axis;
	}
	return ACL_SUCCESS;
}

/* The output: input 0 reduced over @mask, with or without those axes. */
static aclError reduced_output(struct lowering *l, enum vaccel_type type, uint32_t mask, bool keep,
			       struct vaccel_tensor *y)
{
	struct acl_shape kept = shape_of(&l->views[0]), dropped = { 0 };

	for (unsigned int i = 0; i < kept.rank; i++) {
		if (mask >> i & 1)
			kept.dims[i] = 1;
		else
			dropped.dims[dropped.rank++] = kept.dims[i];
	}
	return set_output(l, 0, type, keep ? &kept : &dropped, y);
}

static aclError reduce_over(struct lowering *l, const struct acl_shape *axes, enum vaccel_type type)
{
	const struct vaccel_tensor *x = &l->views[0];
	int64_t keep = 0, empty_is_none = 0;
	struct vaccel_tensor y;
	uint32_t mask;
	aclError code = axis_mask(axes, x->rank, &mask) ?: attribute_int(l, "keep_dims", &keep);

	if (!code)
		code = attribute_int(l, "noop_with_empty_axes", &empty_is_none);
	if (!axes->rank && !empty_is_none)
		mask = (1U << x->rank) - 1;
	if (!code)
		code = reduced_output(l, type, mask, keep, &y);
	if (!code)
		vaccel_build_reduce(l->builder, &y, x, l->type->fn, mask);
	return code;
}

static aclError reduce(struct lowering *l)
{
	struct acl_shape axes;

	return parameter_ints(l, 1, "axes", &axes) ?: reduce_over(l, &axes, l->views[0].type);
}

/* With no dtype attribute, the output's descriptor chooses. */
static aclError arg_reduce(struct lowering *l)
{
	int64_t type = wanted_type(l) == VACCEL_TYPE_I32 ? ACL_INT32 : ACL_INT64;
	struct acl_shape axes;
	aclError code = attribute_int(l, "dtype", &type);

	if (!code && type != ACL_INT32 && type != ACL_INT64)
		return bad_attribute("dtype must be ACL_INT32 or ACL_INT64");
	if (!code)
		code = parameter_ints(l, 1, "dimension", &axes);
	if (!code && axes.rank != 1)
		return bad_input("%s takes one dimension, not %u", l->type->name, axes.rank);
	return code ?: reduce_over(l, &axes, acl_type_to_vaccel(type));
}

/* Neighbouring axes are merged into one. A second input makes it the gradient, of the first. */
static aclError softmax(struct lowering *l)
{
	struct acl_shape axes = { 1, { -1 } }, shape = shape_of(&l->views[0]);
	int64_t merged[3] = { 1, 1, 1 };
	struct vaccel_tensor x = l->views[0], dy = l->views[l->inputs - 1], y;
	uint32_t mask;
	aclError code = attribute_ints(l, "axes", &axes) ?: axis_mask(&axes, x.rank, &mask);

	if (code)
		return code;
	if (!mask || (mask + (mask & -mask)) & mask)
		return bad_attribute("vaccel takes only neighbouring axes, not %s",
				     acl_shape_text(&axes).text);
	for (unsigned int i = 0; i < x.rank; i++)
		merged[mask >> i & 1 ? 1 : mask >> i ? 0 : 2] *= x.dims[i];
	code = set_output(l, 0, x.type, &shape, &y);
	if (!code)
		code = view_status(vaccel_tensor_reshape(&x, 3, merged) ?:
					   vaccel_tensor_reshape(&y, 3, merged));
	if (code)
		return code;
	if (l->inputs == 1)
		return view_status(vaccel_build_softmax(l->builder, &y, &x, 1, l->type->fn));
	return view_status(vaccel_tensor_reshape(&dy, 3, merged) ?:
				   vaccel_build_softmax_backward(l->builder, &y, &dy, &x, 1, 0));
}

/* Inputs x, gamma and beta; outputs y, mean and variance. */
static aclError layer_norm(struct lowering *l)
{
	struct vaccel_norm norm = {
		.size = sizeof(norm),
		.kind = VACCEL_NORM_LAYER,
		.epsilon = 1e-7,
		.scale = l->views[1],
		.bias = l->views[2],
		.mean = pending_output(l, 1, l->views[1].type, NULL),
		.variance = pending_output(l, 2, l->views[1].type, NULL),
	};
	struct vaccel_tensor y = pending_output(l, 0, l->views[0].type, NULL);
	int64_t axis = 0;
	aclError code = attribute_int(l, "begin_norm_axis", &axis) ?:
				attribute_float(l, "epsilon", &norm.epsilon);

	code = code ?: wrap_axis(&axis, l->views[0].rank);
	if (code)
		return code;
	norm.axis = axis;
	vaccel_build_norm(l->builder, &y, &l->views[0], &norm);
	return built_output(l, 0, &y, NULL)		    ?:
		       built_output(l, 1, &norm.mean, NULL) ?:
		       built_output(l, 2, &norm.variance, NULL);
}

#define REDUCE(name, lower, inputs, types, fn)                            \
	{                                                                 \
		name, lower, inputs, inputs, types, VACCEL_REDUCE_##fn, 0 \
	}

const struct operator_type reducing_operators[] = {
	REDUCE("ReduceSum", reduce, 2, NUMBERS, SUM),
	REDUCE("ReduceSumD", reduce, 1, NUMBERS, SUM),
	REDUCE("ReduceMean", reduce, 2, NUMBERS, MEAN),
	REDUCE("ReduceMeanD", reduce, 1, NUMBERS, MEAN),
	REDUCE("ReduceProd", reduce, 2, NUMBERS, PROD),
	REDUCE("ReduceProdD", reduce, 1, NUMBERS, PROD),
	REDUCE("ReduceMax", reduce, 2, NUMBERS, MAX),
	REDUCE("ReduceMaxD", reduce, 1, NUMBERS, MAX),
	REDUCE("ReduceMin", reduce, 2, NUMBERS, MIN),
	REDUCE("ReduceMinD", reduce, 1, NUMBERS, MIN),
	REDUCE("ReduceAll", reduce, 2, BOOLS, ALL),
	REDUCE("ReduceAny", reduce, 2, BOOLS, ANY),
	REDUCE("ArgMaxV2", arg_reduce, 2, NUMBERS, ARGMAX),
	REDUCE("ArgMaxD", arg_reduce, 1, NUMBERS, ARGMAX),
	REDUCE("ArgMin", arg_reduce, 2, NUMBERS, ARGMIN),
	REDUCE("ArgMinD", arg_reduce, 1, NUMBERS, ARGMIN),
	{ "SoftmaxV2", softmax, 1, 1, FLOATS, 0, 0 },
	{ "LogSoftmaxV2", softmax, 1, 1, FLOATS, VACCEL_SOFTMAX_F_LOG, 0 },
	{ "SoftmaxGrad", softmax, 2, 2, FLOATS, 0, 0 },
	{ "LayerNorm", layer_norm, 3, 3, FLOATS, 0, 2 },
	{ 0 },
};
