/* SPDX-License-Identifier: MIT */
/*
 * The device's element-wise operations, for both of ACL's families of operators. Each returns its
 * output, which is how one from vaccel_temporary() is learned. Failures stay in the builder.
 */
#ifndef VACCEL_ACL_EMIT_H
#define VACCEL_ACL_EMIT_H

#include <vaccel/builder.h>

struct vaccel_tensor emit_cast(struct vaccel_builder *b, struct vaccel_tensor y,
			       struct vaccel_tensor x);
struct vaccel_tensor emit_unary(struct vaccel_builder *b, struct vaccel_tensor y,
				enum vaccel_unary_fn fn, struct vaccel_tensor x, double alpha,
				double beta);
struct vaccel_tensor emit_binary(struct vaccel_builder *b, struct vaccel_tensor y,
				 enum vaccel_binary_fn fn, struct vaccel_tensor left,
				 struct vaccel_tensor right, double alpha);
struct vaccel_tensor emit_select(struct vaccel_builder *b, struct vaccel_tensor y,
				 struct vaccel_tensor condition, struct vaccel_tensor if_true,
				 struct vaccel_tensor if_false);

/* Any operation whose parameters are set, with its first three operands. */
struct vaccel_tensor emit_op(struct vaccel_builder *b, struct vaccel_op *op, struct vaccel_tensor y,
			     struct vaccel_tensor first, struct vaccel_tensor second);

#endif
