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

/* Output @index, of @x reduced over @mask. To the device, the reduced axes are still there. */
static aclError reduced_output(struct lowering *l, int index, enum vaccel_type type, uint32_t mask,
			       bool keep, struct vaccel_tensor *y)
{
	struct acl_shape kept = shape_of(&l->views[0]), dropped = { 0 };

	for (unsigned int i = 0; i < kept.rank; i++) {
		if (mask >> i & 1)
			kept.dims[i] = 1;
		else
			dropped.dims[dropped.rank++] = kept.dims[i];
	}
	return set_output(l, index, type, keep ? &kept : &dropped, y) ?:
		       view_status(vaccel_tensor_reshape(y, kept.rank, kept.dims));
}

static void emit_reduce(struct lowering *l, const struct vaccel_tensor *y,
			const struct vaccel_tensor *x, unsigned int fn, uint32_t mask)
{
	struct vaccel_op *op = emit(l, VACCEL_OP_REDUCE, y, x);

	op->reduce.fn = fn;
	op->reduce.axes = mask;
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
		code = reduced_output(l, 0, type, mask, keep, &y);
	if (!code)
		emit_reduce(l, &y, x, l->type->fn, mask);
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

/* The device takes one axis, so neighbouring axes are merged into one. */
static aclError softmax(struct lowering *l)
{
	struct acl_shape axes = { 1, { -1 } }, shape = shape_of(&l->views[0]);
	int64_t merged[3] = { 1, 1, 1 };
	struct vaccel_tensor x = l->views[0], y;
	struct vaccel_op *op;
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
	op = emit(l, VACCEL_OP_SOFTMAX, &y, &x);
	op->along.axis = 1;
	op->flags = l->type->fn;
	return ACL_SUCCESS;
}

/* Inputs x, gamma and beta; outputs y, mean and variance. The device gives no variance. */
static aclError layer_norm(struct lowering *l)
{
	const struct vaccel_tensor *x = &l->views[0];
	struct vaccel_tensor y, mean, variance, squares;
	struct acl_shape shape = shape_of(x);
	double epsilon = 1e-7;
	struct vaccel_op *op;
	int64_t axis = 0;
	uint32_t mask;
	aclError code = attribute_int(l, "begin_norm_axis", &axis) ?: wrap_axis(&axis, x->rank);

	if (code)
		return code;
	mask = (1U << x->rank) - (1U << axis);
	code = attribute_float(l, "epsilon", &epsilon) ?: set_output(l, 0, x->type, &shape, &y);
	if (!code)
		code = reduced_output(l, 1, l->views[1].type, mask, true, &mean) ?:
			       reduced_output(l, 2, l->views[1].type, mask, true, &variance);
	if (code)
		return code;
	squares = scratch(l, x);
	emit_reduce(l, &mean, x, VACCEL_REDUCE_MEAN, mask);
	emit(l, VACCEL_OP_BINARY, &squares, x, &mean)->function.fn = VACCEL_BINARY_SUB;
	emit(l, VACCEL_OP_BINARY, &squares, &squares, &squares)->function.fn = VACCEL_BINARY_MUL;
	emit_reduce(l, &variance, &squares, VACCEL_REDUCE_MEAN, mask);
	op = emit(l, VACCEL_OP_NORM, &y, x, &l->views[1], &l->views[2]);
	op->norm.axis = axis;
	op->norm.epsilon = vaccel_real(epsilon);
	return ACL_SUCCESS;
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
	{ "LayerNorm", layer_norm, 3, 3, FLOATS, 0, 2 },
	{ 0 },
};
