// SPDX-License-Identifier: MIT
/* Weight normalisation, which learns a weight's direction and its length apart. */
#include "ops.h"

int vaccel_build_weight_norm(struct vaccel_builder *b, struct vaccel_tensor *y,
			     struct vaccel_tensor *norms, const struct vaccel_tensor *direction,
			     const struct vaccel_tensor *length, uint32_t axes)
{
	struct vaccel_tensor v = vop_input(b, direction), shape = vop_reduced(v, axes);
	struct vaccel_tensor g = vop_reshape(b, vop_input(b, length), shape);
	struct vaccel_tensor norm = vop_temporary(vop_wide(v.type)), saved;

	if (b->error || vaccel_build_vector_norm(b, &norm, &v, 2, axes))
		return b->error;
	saved = vop_output_view(b, norms, shape, vop_absent);
	vop_binary_to(b, y, VACCEL_BINARY_MUL, v, vop_binary(b, VACCEL_BINARY_DIV, g, norm));
	vop_cast_to(b, &saved, norm);
	return b->error;
}

/* With u = v / norm, dg = sum(dy u) and dv = (dy - dg u) g / norm. */
int vaccel_build_weight_norm_backward(struct vaccel_builder *b, struct vaccel_tensor *dv,
				      struct vaccel_tensor *dg,
				      const struct vaccel_tensor *gradient,
				      const struct vaccel_tensor *direction,
				      const struct vaccel_tensor *length,
				      const struct vaccel_tensor *norms, uint32_t axes)
{
	struct vaccel_tensor dy = vop_input(b, gradient), v = vop_input(b, direction);
	struct vaccel_tensor shape = vop_reduced(v, axes), given = vop_input(b, length);
	struct vaccel_tensor norm = vop_reshape(b, vop_input(b, norms), shape), along, t, view;

	if (!vop_same_shape(dy, v))
		vop_fail(b, -EINVAL, "the gradient needs the weight's shape");
	view = vop_view(b, vop_output_view(b, dg, given, vop_absent), shape);
	t = vop_mul(b, dy, v);
	along = vop_binary(b, VACCEL_BINARY_DIV, vop_reduce(b, VACCEL_REDUCE_SUM, t, axes), norm);
	vop_binary_to(b, &t, VACCEL_BINARY_MUL, v, vop_binary(b, VACCEL_BINARY_DIV, along, norm));
	vop_binary_to(b, &t, VACCEL_BINARY_SUB, dy, t);
	vop_binary_to(b, dv, VACCEL_BINARY_MUL, t,
		      vop_binary(b, VACCEL_BINARY_DIV, vop_reshape(b, given, shape), norm));
	vop_cast_to(b, &view, along);
	return b->error;
}
