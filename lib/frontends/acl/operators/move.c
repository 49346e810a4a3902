// SPDX-License-Identifier: MIT
/* Operators that only move elements. Those whose names end in D take attributes for inputs. */
#include "lower.h"

static aclError copy_view(struct lowering *l, const struct vaccel_tensor *view)
{
	struct acl_shape shape = shape_of(view);
	struct vaccel_tensor y;
	aclError code = set_output(l, 0, view->type, &shape, &y);

	if (!code)
		emit_cast(l->builder, y, *view);
	return code;
}

static aclError transpose(struct lowering *l)
{
	unsigned int order[VACCEL_MAX_RANK];
	struct vaccel_tensor x = l->views[0];
	struct acl_shape perm;
	aclError code = parameter_ints(l, 1, "perm", &perm);

	if (!code && perm.rank != x.rank)
		return bad_input("perm has %u values for %u axes", perm.rank, x.rank);
	for (unsigned int i = 0; !code && i < perm.rank; i++) {
		code = wrap_axis(&perm.dims[i], x.rank);
		order[i] = perm.dims[i];
	}
	return code ?: view_status(vaccel_tensor_permute(&x, order)) ?: copy_view(l, &x);
}

/* One dimension may be -1, and takes what the others leave. */
static aclError reshape(struct lowering *l)
{
	struct vaccel_tensor x = l->views[0];
	int64_t rest = vaccel_tensor_elements(&x), *open = NULL;
	struct acl_shape shape;
	aclError code = parameter_ints(l, 1, "shape", &shape);

	if (code)
		return code;
	for (unsigned int i = 0; i < shape.rank; i++) {
		if (shape.dims[i] == -1)
			open = &shape.dims[i];
		else if (shape.dims[i] > 0)
			rest /= shape.dims[i];
	}
	if (open)
		*open = rest;
	return view_status(vaccel_tensor_reshape(&x, shape.rank, shape.dims)) ?: copy_view(l, &x);
}

/* The row's function says which input is the value; the shape is the other. */
static aclError broadcast(struct lowering *l)
{
	struct vaccel_tensor x = l->views[l->type->fn];
	struct acl_shape shape;
	aclError code = parameter_ints(l, !l->type->fn, "shape", &shape);

	if (!code)
		code = view_status(vaccel_tensor_broadcast(&x, shape.rank, shape.dims));
	return code ?: copy_view(l, &x);
}

/* A size of -1 runs to the end. */
static aclError slice(struct lowering *l)
{
	struct vaccel_tensor x = l->views[0];
	struct acl_shape offsets, sizes;
	aclError code = parameter_ints(l, 1, "offsets", &offsets) ?:
				parameter_ints(l, 2, "size", &sizes);

	if (!code && (offsets.rank != x.rank || sizes.rank != x.rank))
		return bad_input("offsets and size need a value for each of %u axes", x.rank);
	for (unsigned int i = 0; !code && i < x.rank; i++) {
		if (sizes.dims[i] == -1 && offsets.dims[i] >= 0)
			sizes.dims[i] = x.dims[i] - offsets.dims[i];
		code = view_status(vaccel_tensor_slice(&x, i, offsets.dims[i], sizes.dims[i], 1));
	}
	return code ?: copy_view(l, &x);
}

static aclError concat(struct lowering *l)
{
	struct acl_shape shape = shape_of(&l->views[0]);
	int64_t axis, start = 0;
	struct vaccel_tensor y;
	aclError code = attribute_required(l, "concat_dim") ?:
							      attribute_int(l, "concat_dim", &axis);

	if (!code)
		code = wrap_axis(&axis, shape.rank) ?: same_types(l, 0, l->inputs - 1);
	for (int i = 1; !code && i < l->inputs; i++) {
		struct acl_shape other = shape_of(&l->views[i]);

		for (unsigned int j = 0; !code && j < VACCEL_MAX_RANK; j++)
			if (other.rank != shape.rank ||
			    (j != axis && other.dims[j] != shape.dims[j]))
				code = bad_input("input %d, %s, does not join the others", i,
						 acl_shape_text(&other).text);
		if (__builtin_add_overflow(shape.dims[axis], other.dims[axis], &shape.dims[axis]))
			code = bad_input("the result is too large");
	}
	if (!code)
		code = set_output(l, 0, l->views[0].type, &shape, &y);
	for (int i = 0; !code && i < l->inputs; i++) {
		int64_t size = l->views[i].dims[axis];
		struct vaccel_tensor part = y;

		code = view_status(vaccel_tensor_slice(&part, axis, start, size, 1));
		emit_cast(l->builder, part, l->views[i]);
		start += size;
	}
	return code;
}

static aclError gather(struct lowering *l)
{
	struct vaccel_tensor y = pending_output(l, 0, l->views[0].type, NULL);
	struct acl_shape axes;
	int64_t batch = 0;
	aclError code = parameter_ints(l, 2, "axis", &axes) ?:
							      attribute_int(l, "batch_dims", &batch);

	if (!code && (axes.rank != 1 || batch))
		return bad_input("vaccel gathers along one axis, with no batch_dims");
	code = code ?: wrap_axis(axes.dims, l->views[0].rank);
	if (code)
		return code;
	vaccel_build_take(l->builder, &y, &l->views[0], &l->views[1], axes.dims[0]);
	return built_result(l, y);
}

const struct operator_type moving_operators[] = {
	{ "Transpose", transpose, 2, 2, ANY_TYPE, 0, 0 },
	{ "TransposeD", transpose, 1, 1, ANY_TYPE, 0, 0 },
	{ "Reshape", reshape, 2, 2, ANY_TYPE, 0, 0 },
	{ "BroadcastTo", broadcast, 2, 2, ANY_TYPE, 0, 0 },
	{ "BroadcastToD", broadcast, 1, 1, ANY_TYPE, 0, 0 },
	{ "Fill", broadcast, 2, 2, INTEGERS, 1, 0 },
	{ "Slice", slice, 3, 3, ANY_TYPE, 0, 0 },
	{ "SliceD", slice, 1, 1, ANY_TYPE, 0, 0 },
	{ "ConcatD", concat, 1, ANY_NUMBER, ANY_TYPE, 0, 0 },
	{ "GatherV2", gather, 3, 3, ANY_TYPE, 0, 0 },
	{ "GatherV2D", gather, 2, 2, ANY_TYPE, 0, 0 },
	{ 0 },
};
