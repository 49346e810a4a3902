// SPDX-License-Identifier: MIT
/* Matrix products. */
#include "lower.h"

enum vaccel_type product_type(const struct lowering *l)
{
	enum vaccel_type type = l->views[0].type, wanted = wanted_type(l);

	if (type == VACCEL_TYPE_I8)
		return VACCEL_TYPE_I32;
	return wanted == VACCEL_TYPE_F32 && TYPE_BIT(type) & FLOATS ? wanted : type;
}

/* Quantisation offsets are the last optional input, and an attribute. */
aclError no_offsets(const struct lowering *l)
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
	struct vaccel_tensor a, b, y = pending_output(l, 0, product_type(l), NULL);
	aclError code = same_types(l, 0, 1) ?: no_offsets(l);

	if (!code)
		code = factor(l, 0, transpose_a, most, &a) ?: factor(l, 1, transpose_b, most, &b);
	if (code)
		return code;
	vaccel_build_matmul(l->builder, &y, &a, &b, has_input(l, 2) ? &l->views[2] : NULL, 1, 1,
			    VACCEL_UNARY_IDENTITY);
	return built_output(l, 0, &y, NULL);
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
	product = vaccel_temporary(c->type);
	vaccel_build_matmul(l->builder, &product, &a, &b, NULL, 1, 0, VACCEL_UNARY_IDENTITY);
	if (!l->builder->error && (product.dims[0] != shape.dims[0] ||
				   product.dims[1] != shape.dims[1] || shape.rank != 2))
		return bad_input("c does not have the shape of a b");
	emit_binary(l->builder, product, VACCEL_BINARY_MUL, product, l->views[3], 0);
	emit_binary(l->builder, y, VACCEL_BINARY_MUL, *c, l->views[4], 0);
	emit_binary(l->builder, y, VACCEL_BINARY_ADD, y, product, 0);
	return ACL_SUCCESS;
}

const struct operator_type product_operators[] = {
	{ "MatMul", matmul, 2, 3, NUMBERS, 0, 0 },
	{ "MatMulV2", matmul, 2, 4, NUMBERS, 0, 0 },
	{ "BatchMatMul", batch_matmul, 2, 2, NUMBERS, 0, 0 },
	{ "BatchMatMulV2", batch_matmul, 2, 4, NUMBERS, 0, 0 },
	{ "GEMM", gemm, 5, 5, NUMBERS, 0, 0 },
	{ 0 },
};
