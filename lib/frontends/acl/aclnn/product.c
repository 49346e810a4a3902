// SPDX-License-Identifier: MIT
/* Matrix products. */
#include "executor.h"

#define RANKED(parameter, rank) of_rank(e, TENSOR(parameter), rank, #parameter)

static struct vaccel_tensor of_rank(struct executor *e, struct vaccel_tensor x, unsigned int rank,
				    const char *role)
{
	if (x.rank != rank)
		refuse(e, "%s must have rank %u, not %u", role, rank, x.rank);
	return x;
}

static void multiply(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor a,
		     struct vaccel_tensor b)
{
	vaccel_build_matmul(e->builder, &y, &a, &b, NULL, 1, 0, VACCEL_UNARY_IDENTITY);
}

#define PRODUCT(name, left, right)                                                   \
	OPERATOR(name, multiply(e, TENSOR(out), left, right), const aclTensor *self, \
		 const aclTensor *other, const aclTensor *out, CUBE_MATH_TYPE)

PRODUCT(Matmul, TENSOR(self), TENSOR(other))
PRODUCT(Mm, RANKED(self, 2), RANKED(other, 2))
PRODUCT(Mv, RANKED(self, 2), RANKED(other, 1))
PRODUCT(BatchMatMul, RANKED(self, 3), RANKED(other, 3))

/*
 * A card rewrites the weights in a layout that only its products read. The device reads them best
 * as they are, so the rewrite changes no byte. It still takes place, so that the checker sees it.
 */
OPERATOR(TransMatmulWeight, copy(e, TENSOR(weight), TENSOR(weight)), const aclTensor *weight)

aclnnStatus aclnnCalculateMatmulWeightSizeV2(const aclIntArray *tensorShape, aclDataType dataType,
					     uint64_t *weightTensorSize)
{
	const struct int_array *shape;
	struct vaccel_tensor weights;

	acl_call(__func__);
	if (!tensorShape || !weightTensorSize)
		return acl_fail(ACLNN_ERR_PARAM_NULLPTR, "tensorShape or weightTensorSize is NULL");
	shape = acl_object(ACL_KIND_INT_ARRAY, tensorShape);
	if (!shape || acl_status(vaccel_tensor_init(&weights, NULL, acl_type_to_vaccel(dataType),
						    shape->count, shape->values)))
		return ACLNN_ERR_PARAM_INVALID;
	*weightTensorSize = vaccel_tensor_elements(&weights);
	return ACLNN_SUCCESS;
}

/* Set operand 2 of a product to a matrix of int8, or to the bytes of one of int4. */
static void set_weights(struct executor *e, struct vaccel_op *op, const aclTensor *weight)
{
	const struct strided *tensor = read_object(e, ACL_KIND_STRIDED, weight, "weight");
	struct vaccel_tensor *bytes = &op->operands[2];

	if (!tensor || tensor->type != ACL_INT4 || tensor->is_blocked) {
		*bytes = RANKED(weight, 2);
		return;
	}
	*bytes = of_rank(e, tensor->view, 2, "weight");
	if (bytes->strides[0] != 1 || bytes->dims[0] % 2 || bytes->strides[1] % 2)
		refuse(e,
		       "vaccel takes int4 weights only if each column is contiguous, in whole bytes");
	bytes->type = VACCEL_TYPE_I8;
	bytes->dims[0] /= 2;
	bytes->strides[1] /= 2;
	op->flags = VACCEL_MATMUL_F_INT4;
}

/* With a @group of 0, there is one scale for each column, or one for all. */
static void multiply_quantized(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
			       const aclTensor *weight, struct vaccel_tensor scales,
			       struct vaccel_tensor bias, int64_t group)
{
	int64_t depth = x.dims[x.rank ? x.rank - 1 : 0], dims[2] = { 1 };
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_MATMUL, 6);
	set_weights(e, &op, weight);
	if (group < 0 || (group && depth % group))
		refuse(e, "vaccel takes only an antiquantGroupSize that divides the weight's rows");
	else if (group)
		dims[0] = depth / group;
	dims[1] = op.operands[2].dims[1];
	if (!group && scales.rank == 2 && scales.dims[1] == 1)
		attempt(e, vaccel_tensor_transpose(&scales, 0, 1));
	attempt(e, vaccel_tensor_broadcast(&scales, 2, dims));
	op.operands[3] = bias;
	op.operands[5] = scales;
	emit_op(e->builder, &op, y, x, op.operands[2]);
}

OPERATOR(WeightQuantBatchMatmulV2,
	 (NOT_OFFERED(antiquantOffset, quantScale, quantOffset),
	  multiply_quantized(e, TENSOR(y), TENSOR(x), weight, TENSOR(antiquantScale),
			     OPTIONAL(bias), antiquantGroupSize)),
	 const aclTensor *x, const aclTensor *weight, const aclTensor *antiquantScale,
	 const aclTensor *antiquantOffset, const aclTensor *quantScale,
	 const aclTensor *quantOffset, const aclTensor *bias, int antiquantGroupSize,
	 const aclTensor *y)

/* The second output is the matrix itself, as in PyTorch. */
static void solve(struct executor *e, struct vaccel_tensor x, struct vaccel_tensor matrix,
		  struct vaccel_tensor a, struct vaccel_tensor b, bool upper, bool transpose,
		  bool unit)
{
	emit_cast(e->builder, matrix, a);
	if (transpose)
		attempt(e, vaccel_tensor_transpose(&a, a.rank - 2, a.rank - 1));
	vaccel_build_triangular_solve(e->builder, &x, &a, &b, upper != transpose, unit);
}

OPERATOR(TriangularSolve,
	 solve(e, TENSOR(xOut), TENSOR(mOut), TENSOR(A), TENSOR(self), upper, transpose,
	       unitriangular),
	 const aclTensor *self, const aclTensor *A, bool upper, bool transpose, bool unitriangular,
	 const aclTensor *xOut, const aclTensor *mOut)
