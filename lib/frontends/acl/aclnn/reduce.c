// SPDX-License-Identifier: MIT
/* Operators that work along axes: reductions, scans, sorting and norms. */
#include "executor.h"

/* An empty list, or none, stands for every axis. */
static uint32_t axes_of(struct executor *e, struct vaccel_tensor x, const aclIntArray *dims)
{
	const struct int_array *list = dims ? INTS(dims) : NULL;
	uint32_t axes = 0, all = (1U << x.rank) - 1;

	for (size_t i = 0; list && i < list->count; i++)
		axes |= 1U << axis_of(e, x, list->values[i]);
	return axes ? axes & all : all;
}

/* The builder would take any output with the right number of elements. Programs write a scalar as [1]. */
static void check_reduced(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
			  uint32_t axes, bool keep)
{
	struct vaccel_tensor shape = { 0 };

	for (unsigned int axis = 0; axis < x.rank; axis++)
		if (keep || !(axes >> axis & 1))
			shape.dims[shape.rank++] = axes >> axis & 1 ? 1 : x.dims[axis];
	if (shape.rank)
		require_shape(e, y, shape);
}

static void reduce(struct executor *e, struct vaccel_tensor y, enum vaccel_reduce_fn fn,
		   struct vaccel_tensor x, uint32_t axes, bool keep)
{
	check_reduced(e, y, x, axes, keep);
	vaccel_build_reduce(e->builder, &y, &x, fn, axes);
}

#define REDUCE(name, fn)                                                                          \
	OPERATOR(name,                                                                            \
		 reduce(e, of_type(e, TENSOR(out), dtype), VACCEL_REDUCE_##fn, TENSOR(self),      \
			axes_of(e, TENSOR(self), dims), keepDim),                                 \
		 const aclTensor *self, const aclIntArray *dims, bool keepDim, aclDataType dtype, \
		 const aclTensor *out)

REDUCE(ReduceSum, SUM)
REDUCE(Mean, MEAN)
OPERATOR(ArgMax,
	 reduce(e, TENSOR(out), VACCEL_REDUCE_ARGMAX, TENSOR(self),
		1U << axis_of(e, TENSOR(self), dim), keepDim),
	 const aclTensor *self, int64_t dim, bool keepDim, const aclTensor *out)

static void vector_norm(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
			double p, const aclIntArray *dims, bool keep)
{
	uint32_t axes = axes_of(e, x, dims);

	check_reduced(e, y, x, axes, keep);
	vaccel_build_vector_norm(e->builder, &y, &x, p, axes);
}

OPERATOR(Norm, vector_norm(e, TENSOR(out), TENSOR(self), REAL(p), dims, keepDim),
	 const aclTensor *self, const aclScalar *p, const aclIntArray *dims, bool keepDim,
	 const aclTensor *out)

static void cumsum(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x, int64_t dim)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_SCAN, 2);
	op.along.fn = VACCEL_REDUCE_SUM;
	op.along.axis = axis_of(e, x, dim);
	emit_op(e->builder, &op, y, x, (struct vaccel_tensor){ 0 });
}

OPERATOR(Cumsum, cumsum(e, of_type(e, TENSOR(out), dtype), TENSOR(self), dim),
	 const aclTensor *self, int64_t dim, aclDataType dtype, const aclTensor *out)

static void argsort(struct executor *e, struct vaccel_tensor indices, struct vaccel_tensor x,
		    int64_t dim, bool descending)
{
	struct vaccel_op op;

	require_shape(e, indices, x);
	vaccel_op_init(&op, VACCEL_OP_SORT, 3);
	op.flags = descending ? VACCEL_SORT_F_DESCENDING : 0;
	op.along.axis = axis_of(e, x, dim);
	emit_op(e->builder, &op, (struct vaccel_tensor){ 0 }, x, indices);
}

OPERATOR(Argsort, argsort(e, TENSOR(out), TENSOR(self), dim, descending), const aclTensor *self,
	 int64_t dim, bool descending, const aclTensor *out)

static void softmax(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x, int64_t dim,
		    uint32_t flags)
{
	vaccel_build_softmax(e->builder, &y, &x, axis_of(e, x, dim), flags);
}

OPERATOR(Softmax, softmax(e, TENSOR(out), TENSOR(self), dim, 0), const aclTensor *self, int64_t dim,
	 const aclTensor *out)
OPERATOR(LogSoftmax, softmax(e, TENSOR(out), TENSOR(self), dim, VACCEL_SOFTMAX_F_LOG),
	 const aclTensor *self, int64_t dim, const aclTensor *out)

static void cross_entropy(struct executor *e, struct vaccel_tensor loss,
			  struct vaccel_tensor gradient, struct vaccel_tensor x,
			  struct vaccel_tensor shares)
{
	struct vaccel_tensor probabilities = vaccel_temporary(x.type);

	vaccel_build_soft_cross_entropy(e->builder, &loss, &probabilities, &x, &shares);
	emit_binary(e->builder, gradient, VACCEL_BINARY_SUB, probabilities, shares, 0);
}

OPERATOR(SoftmaxCrossEntropyWithLogits,
	 cross_entropy(e, TENSOR(loss), TENSOR(backprop), TENSOR(features), TENSOR(labels)),
	 const aclTensor *features, const aclTensor *labels, const aclTensor *loss,
	 const aclTensor *backprop)

#define NORM(type, ...)         \
	(&(struct vaccel_norm){ \
		.size = sizeof(struct vaccel_norm), .kind = VACCEL_NORM_##type, __VA_ARGS__ })

/* Over the last @count axes, which must have @dims. */
static void normalize_last(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
			   size_t count, const int64_t *dims, struct vaccel_norm *norm)
{
	if (!count || count > x.rank)
		refuse(e, "a tensor of rank %u cannot be normalised over %zu axes", x.rank, count);
	norm->axis = x.rank - count;
	for (size_t i = 0; !failed(e) && i < count; i++)
		if (dims[i] != x.dims[norm->axis + i])
			refuse(e, "the normalised shape is not that of the input's last %zu axes",
			       count);
	vaccel_build_norm(e->builder, &y, &x, norm);
}

OPERATOR(LayerNorm,
	 normalize_last(e, TENSOR(out), TENSOR(input), INTS(normalizedShape)->count,
			INTS(normalizedShape)->values,
			NORM(LAYER, .epsilon = eps, .scale = OPTIONAL(weight),
			     .bias = OPTIONAL(bias), .mean = OPTIONAL(meanOut),
			     .rstd = OPTIONAL(rstdOut))),
	 const aclTensor *input, const aclIntArray *normalizedShape, const aclTensor *weight,
	 const aclTensor *bias, double eps, const aclTensor *out, const aclTensor *meanOut,
	 const aclTensor *rstdOut)

static void rms_norm(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor rstd,
		     struct vaccel_tensor x, struct vaccel_tensor gamma, double epsilon)
{
	struct acl_shape shape = shape_of(&gamma);

	normalize_last(e, y, x, shape.rank, shape.dims,
		       NORM(RMS, .epsilon = epsilon, .scale = gamma, .rstd = rstd));
}

OPERATOR(RmsNorm, rms_norm(e, TENSOR(yOut), OPTIONAL(rstdOut), TENSOR(x), TENSOR(gamma), epsilon),
	 const aclTensor *x, const aclTensor *gamma, double epsilon, const aclTensor *yOut,
	 const aclTensor *rstdOut)
OPERATOR(AddRmsNorm,
	 rms_norm(e, TENSOR(yOut), OPTIONAL(rstdOut),
		  emit_binary(e->builder, TENSOR(xOut), VACCEL_BINARY_ADD, TENSOR(x1), TENSOR(x2),
			      0),
		  TENSOR(gamma), epsilon),
	 const aclTensor *x1, const aclTensor *x2, const aclTensor *gamma, double epsilon,
	 const aclTensor *yOut, const aclTensor *rstdOut, const aclTensor *xOut)

/* @sizes has the samples, the channels, the elements of a channel, and the groups. */
static void group_norm(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		       const int64_t sizes[4], struct vaccel_norm *norm)
{
	int64_t plane = 1;

	for (unsigned int axis = 2; axis < x.rank; axis++)
		plane *= x.dims[axis];
	if (x.rank < 2 || x.dims[0] != sizes[0] || x.dims[1] != sizes[1] || plane != sizes[2])
		refuse(e, "N, C and HxW are not those of the input");
	if (sizes[3] < 1 || sizes[3] > UINT32_MAX)
		refuse(e, "group is out of range");
	norm->groups = sizes[3];
	vaccel_build_norm(e->builder, &y, &x, norm);
}

OPERATOR(GroupNorm,
	 group_norm(e, TENSOR(out), TENSOR(self), (int64_t[]){ N, C, HxW, group },
		    NORM(GROUP, .epsilon = eps, .scale = OPTIONAL(gamma), .bias = OPTIONAL(beta),
			 .mean = OPTIONAL(meanOut), .rstd = OPTIONAL(rstdOut))),
	 const aclTensor *self, const aclTensor *gamma, const aclTensor *beta, int64_t N, int64_t C,
	 int64_t HxW, int64_t group, double eps, const aclTensor *out, const aclTensor *meanOut,
	 const aclTensor *rstdOut)
