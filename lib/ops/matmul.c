// SPDX-License-Identifier: MIT
/* Matrix products. */
#include "ops.h"

/* With fewer rows, a product's time goes on reading its right factor. */
#define MANY_ROWS 16

static void start(struct vaccel_op *op, struct vaccel_tensor left, struct vaccel_tensor right,
		  struct vaccel_tensor bias, double alpha)
{
	vaccel_op_init(op, VACCEL_OP_MATMUL, 4);
	op->matmul.alpha = vaccel_real(alpha);
	op->operands[1] = left;
	op->operands[2] = right;
	op->operands[3] = bias;
}

static struct vaccel_tensor shape_of_product(struct vaccel_builder *b, struct vaccel_tensor left,
					     struct vaccel_tensor right)
{
	struct vaccel_tensor shape = {};
	unsigned int rank = 0;
	struct vaccel_op op;

	start(&op, left, right, vop_absent, 1);
	op.count = 3;
	vop_try(b, vaccel_op_shape(&op, &rank, (int64_t *)shape.dims));
	shape.rank = rank;
	return shape;
}

static void emit_product(struct vaccel_builder *b, struct vaccel_op *op, struct vaccel_tensor *y)
{
	const struct vaccel_tensor *left = &op->operands[1];
	struct vaccel_tensor sums;

	if (b->error || !y || vop_wide(y->type) == y->type || left->rank < 2 ||
	    left->dims[left->rank - 1] <= VOP_DEEP_PRODUCT ||
	    left->dims[left->rank - 2] < MANY_ROWS) {
		vop_emit(b, op, y);
		return;
	}
	sums = vop_temporary(vop_wide(y->type));
	vop_emit(b, op, &sums);
	vop_output(b, y, sums, vop_absent);
	vop_cast_to(b, y, sums);
}

struct vaccel_tensor vop_matmul(struct vaccel_builder *b, struct vaccel_tensor left,
				struct vaccel_tensor right, struct vaccel_tensor bias, double alpha)
{
	struct vaccel_tensor y = vop_temporary(vop_wide(max(left.type, right.type)));
	struct vaccel_op op;

	start(&op, left, right, bias, alpha);
	return vop_emit(b, &op, &y);
}

void vop_matmul_sum_to(struct vaccel_builder *b, struct vaccel_tensor y, struct vaccel_tensor left,
		       struct vaccel_tensor right, double alpha)
{
	struct vaccel_op op;

	start(&op, left, right, vop_absent, alpha);
	if (vop_same_shape(y, shape_of_product(b, left, right)))
		emit_product(b, &op, &y);
	else
		vop_sum_to(b, y, vop_matmul(b, left, right, vop_absent, alpha));
}

static struct vaccel_tensor as_left(struct vaccel_builder *b, struct vaccel_tensor x)
{
	return x.rank == 1 ? vop_along(b, x, 1, 2) : x;
}

static struct vaccel_tensor as_right(struct vaccel_builder *b, struct vaccel_tensor x)
{
	return x.rank == 1 ? vop_along(b, x, 0, 2) : x;
}

int vaccel_build_matmul(struct vaccel_builder *b, struct vaccel_tensor *y,
			const struct vaccel_tensor *first, const struct vaccel_tensor *second,
			const struct vaccel_tensor *bias, double alpha, double beta,
			enum vaccel_unary_fn activation)
{
	struct vaccel_tensor left = vop_input(b, first), right = vop_input(b, second);
	struct vaccel_tensor added = beta != 0 ? vop_optional(b, bias) : vop_absent;
	struct vaccel_tensor matrices, shape, view, *output = y;
	struct vaccel_op op;

	if (left.rank == 1 || right.rank == 1) {
		matrices = shape_of_product(b, as_left(b, left), as_right(b, right));
		shape = left.rank == 1 ? vop_squeeze(matrices, matrices.rank - 2) : matrices;
		shape = right.rank == 1 ? vop_squeeze(shape, shape.rank - 1) : shape;
		view = vop_view(b, vop_output(b, y, shape, vop_absent), matrices);
		if (added.type)
			added = vop_view(b, vop_broadcast(b, added, shape), matrices);
		output = &view;
	}
	start(&op, as_left(b, left), as_right(b, right), added, alpha);
	op.matmul.beta = vaccel_real(beta);
	op.matmul.activation.fn = activation;
	emit_product(b, &op, output);
	return b->error;
}

int vaccel_build_matmul_backward(struct vaccel_builder *b, struct vaccel_tensor *dfirst,
				 struct vaccel_tensor *dsecond,
				 const struct vaccel_tensor *gradient,
				 const struct vaccel_tensor *first,
				 const struct vaccel_tensor *second)
{
	struct vaccel_tensor left = as_left(b, vop_input(b, first));
	struct vaccel_tensor right = as_right(b, vop_input(b, second));
	struct vaccel_tensor dy = vop_reshape(b, vop_input(b, gradient),
					      shape_of_product(b, left, right));

	if (!b->error && vop_has(dfirst))
		vop_matmul_sum_to(b, as_left(b, vop_output(b, dfirst, *first, *first)), dy,
				  vop_swap_last(b, right), 1);
	if (b->error || !vop_has(dsecond))
		return b->error;
	/* A linear layer's batches are more rows, which saves a product for each. */
	if (right.rank == 2) {
		int64_t rows = vop_count(left, VOP_AXES_FROM(0, left.rank - 1));

		left = vop_reshape(b, left, VOP_SHAPE(rows, right.dims[0]));
		dy = vop_reshape(b, dy, VOP_SHAPE(rows, right.dims[1]));
	}
	vop_matmul_sum_to(b, as_right(b, vop_output(b, dsecond, *second, *second)),
			  vop_swap_last(b, left), dy, 1);
	return b->error;
}
