// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The matrix product's rules and plan. */
#include "../table.h"
#include "product.h"

/* The rows of b, which has at least two axes. */
static s64 depth_of(const struct vaccel_op *op)
{
	const struct vaccel_tensor *b = &op->operands[VDEV_RIGHT];

	return b->dims[b->rank - 2] * (op->flags & VACCEL_MATMUL_F_INT4 ? 2 : 1);
}

const char *vdev_matmul_shape(const struct vaccel_op *op, struct vdev_shape *shape)
{
	const struct vaccel_tensor *a = &op->operands[VDEV_LEFT], *b = &op->operands[VDEV_RIGHT];
	const char *fault = vdev_broadcast_batch(op, 2, shape);

	if (fault)
		return fault;
	if (a->dims[a->rank - 1] != depth_of(op))
		return "the columns of a and the rows of b differ in number";
	shape->dims[shape->rank++] = a->dims[a->rank - 2];
	shape->dims[shape->rank++] = b->dims[b->rank - 1];
	return NULL;
}

static bool is_zero(u64 real)
{
	return !(real << 1);
}

static bool is_whole(u64 real)
{
	int exponent = (int)(real >> 52 & 0x7ff) - 1023;

	if (exponent < 0 || exponent > 62)
		return is_zero(real);
	return exponent >= 52 || !(real << (12 + exponent));
}

static const char *check_scales(const struct vaccel_op *op)
{
	const struct vaccel_tensor *b = &op->operands[VDEV_RIGHT];
	const struct vaccel_tensor *scales = &op->operands[VDEV_SCALES];

	if (op->flags == VACCEL_MATMUL_F_ROUND_A)
		return "a is rounded only for 4-bit weights";
	if (!vdev_has(op, VDEV_SCALES))
		return op->flags & VACCEL_MATMUL_F_INT4 ? "4-bit weights need scales" : NULL;
	if (b->type != VACCEL_TYPE_I8 || b->rank != 2 || b->flags)
		return "with scales, b must be one plain matrix of int8";
	if (!vdev_is_float(scales->type) || vdev_domain(op) != VACCEL_TYPE_F32)
		return "scales must be floating-point, and no operand beside them float64";
	if (scales->rank != 2 || scales->dims[1] != b->dims[1] || !scales->dims[0] ||
	    depth_of(op) % scales->dims[0])
		return "the scales need b's columns, and a row for each equal group of its rows";
	return NULL;
}

static const char *matmul_check(const struct vaccel_op *op)
{
	const struct vaccel_tensor *y = &op->operands[VDEV_Y];

	if (vdev_has(op, VDEV_BIAS) && !vdev_broadcasts_to(&op->operands[VDEV_BIAS], y))
		return "the bias does not broadcast to the output";
	if (!vdev_is_float(vdev_domain(op)) &&
	    !(is_whole(op->matmul.alpha) && is_whole(op->matmul.beta)))
		return "a product of integers needs a whole alpha and beta";
	return vdev_check_product(op, &op->matmul.activation) ?: check_scales(op);
}

/* Vectors run along the output's rows, so those should be contiguous, and long. */
static bool is_better_transposed(const struct vdev_product *product)
{
	const struct vdev_matrix *y = &product->matrices[VDEV_Y];
	s64 size = vdev_size_of(y->type);

	return product->matrices[VDEV_RIGHT].form == VDEV_STRIDED && y->row == size &&
	       y->column != size && !product->quantization.group;
}

static struct vdev_quantization quantization_of(const struct vaccel_op *op)
{
	const struct vaccel_tensor *scales = &op->operands[VDEV_SCALES];

	return (struct vdev_quantization){
		.scales = { .operand = VDEV_SCALES,
			    .type = scales->type,
			    .row = vdev_step(scales, 1),
			    .column = vdev_step(scales, 0) },
		.group = depth_of(op) / scales->dims[0],
		.int4 = op->flags & VACCEL_MATMUL_F_INT4,
		.rounds = op->flags & VACCEL_MATMUL_F_ROUND_A,
	};
}

/* Fill in the matrices, the batch and the totals of the splits. */
void vdev_view_matmul(const struct vaccel_op *op, struct vdev_product *product)
{
	const struct vaccel_tensor *y = &op->operands[VDEV_Y];
	struct vdev_matrix *right = &product->matrices[VDEV_RIGHT];

	vdev_view_matrices(op, product->matrices, &product->batch);
	swap(right->row, right->column);
	if (op->operands[VDEV_RIGHT].flags & VACCEL_TENSOR_PACKED)
		right->form = VDEV_PACKED;
	product->rows.total = y->dims[y->rank - 2];
	product->columns.total = y->dims[y->rank - 1];
	product->depth.total = depth_of(op);
}

static void matmul_plan(struct vdev_work *work, unsigned int engines)
{
	const struct vaccel_op *op = &work->op;
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	struct vdev_matrix *matrices = product->matrices;

	if (!vdev_elements(&op->operands[VDEV_Y]))
		return;
	*product = (struct vdev_product){
		.activation = op->matmul.activation,
		.alpha = op->matmul.alpha,
		.beta = op->matmul.beta,
		.domain = vdev_domain(op),
	};
	vdev_view_matmul(op, product);
	if (vdev_has(op, VDEV_SCALES))
		product->quantization = quantization_of(op);
	/* As in BLAS, not even its NaNs count then. */
	if (is_zero(product->beta))
		matrices[VDEV_BIAS] = (struct vdev_matrix){};
	product->rows.total = vdev_merge_rows(matrices, &product->batch, product->rows.total);
	if (is_better_transposed(product))
		vdev_transpose_product(product);
	vdev_plan_product(work, engines);
}

const struct vdev_operation vdev_matmul = {
	.name = "matmul",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ | VDEV_PACKABLE, VDEV_READ | VDEV_OPTIONAL,
		   VDEV_READ | VDEV_OPTIONAL, VDEV_READ | VDEV_OPTIONAL },
	.flags = VACCEL_MATMUL_F_INT4 | VACCEL_MATMUL_F_ROUND_A,
	.parameters = VDEV_PARAMETERS(matmul),
	.shape = vdev_matmul_shape,
	.check = matmul_check,
	.packed_size = vdev_packed_size,
	.plan = matmul_plan,
	.slice = VDEV_SLICES(vdev_product_slice),
};
