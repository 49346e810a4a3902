// SPDX-License-Identifier: MIT
/* Element-wise operators. */
#include <math.h>

#include "executor.h"

/* From here on, softplus(x) rounds to x in float32. */
#define SOFTPLUS_IS_LINEAR 17

/* As in PyTorch, an output may not silently drop fractions. */
static void require_float(struct executor *e, struct vaccel_tensor y, bool needed)
{
	if (needed && !is_float(y.type))
		refuse(e, "the result is floating-point, but the output is %s",
		       vaccel_type_name(y.type));
}

static void unary(struct executor *e, struct vaccel_tensor y, enum vaccel_unary_fn fn,
		  struct vaccel_tensor x, double alpha, double beta)
{
	require_shape(e, y, x);
	require_float(e, y, is_float(x.type) && fn != VACCEL_UNARY_NOT);
	emit_unary(e->builder, y, fn, x, alpha, beta);
}

#define UNARY(name, fn, alpha, beta)                                                        \
	OPERATOR(name, unary(e, TENSOR(out), VACCEL_UNARY_##fn, TENSOR(self), alpha, beta), \
		 const aclTensor *self, const aclTensor *out)
#define INPLACE_UNARY(name, fn)                                                                \
	OPERATOR(Inplace##name, unary(e, TENSOR(self), VACCEL_UNARY_##fn, TENSOR(self), 0, 0), \
		 const aclTensor *self)

UNARY(Abs, ABS, 0, 0)
UNARY(Cos, COS, 0, 0)
UNARY(Exp, EXP, 0, 0)
UNARY(Gelu, GELU_TANH, 0, 0)
UNARY(Hardsigmoid, HARD_SIGMOID, 1 / 6.0, 0.5)
UNARY(Hardswish, HARD_SWISH, 1 / 6.0, 0.5)
UNARY(Log, LOG, 0, 0)
UNARY(LogicalNot, NOT, 0, 0)
UNARY(Neg, NEG, 0, 0)
UNARY(Relu, RELU, 0, 0)
UNARY(Sigmoid, SIGMOID, 0, 0)
UNARY(Sign, SIGN, 0, 0)
UNARY(Silu, SILU, 0, 0)
UNARY(Sin, SIN, 0, 0)
UNARY(Sqrt, SQRT, 0, 0)
UNARY(Tanh, TANH, 0, 0)
INPLACE_UNARY(Cos, COS)
INPLACE_UNARY(Exp, EXP)
INPLACE_UNARY(Sin, SIN)

OPERATOR(LeakyRelu,
	 unary(e, TENSOR(out), VACCEL_UNARY_LEAKY_RELU, TENSOR(self), REAL(negativeSlope), 0),
	 const aclTensor *self, const aclScalar *negativeSlope, const aclTensor *out)

/* The two operators that can choose a form of GELU number them in opposite ways. */
static enum vaccel_unary_fn gelu_form(struct executor *e, int64_t approximate, int64_t with_tanh)
{
	if (approximate != 0 && approximate != 1)
		refuse(e, "approximate must be 0 or 1");
	return approximate == with_tanh ? VACCEL_UNARY_GELU_TANH : VACCEL_UNARY_GELU;
}

OPERATOR(GeluV2, unary(e, TENSOR(y), gelu_form(e, approximate, 1), TENSOR(x), 0, 0),
	 const aclTensor *x, int64_t approximate, const aclTensor *y)

static void elu(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x, double alpha,
		double scale, double input_scale)
{
	if (!(input_scale > 0))
		refuse(e, "vaccel takes only a positive inputScale");
	/* That scales only what is below 0. */
	if (input_scale != 1)
		x = emit_unary(e->builder, vaccel_temporary(x.type), VACCEL_UNARY_LEAKY_RELU, x,
			       input_scale, 0);
	unary(e, y, VACCEL_UNARY_ELU, x, alpha, scale);
}

OPERATOR(Elu, elu(e, TENSOR(out), TENSOR(self), REAL(alpha), REAL(scale), REAL(inputScale)),
	 const aclTensor *self, const aclScalar *alpha, const aclScalar *scale,
	 const aclScalar *inputScale, const aclTensor *out)

static struct vaccel_tensor compare(struct executor *e, enum vaccel_binary_fn fn,
				    struct vaccel_tensor x, struct scalar limit)
{
	return emit_binary(e->builder, vaccel_temporary(VACCEL_TYPE_BOOL), fn, x, beside(limit, x),
			   0);
}

static void softplus(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		     double beta, struct scalar threshold)
{
	struct vaccel_tensor t, is_linear;

	if (beta == 1 && threshold.real >= SOFTPLUS_IS_LINEAR && y.type != VACCEL_TYPE_F64) {
		unary(e, y, VACCEL_UNARY_SOFTPLUS, x, 0, 0);
		return;
	}
	require_float(e, y, true);
	t = emit_unary(e->builder, vaccel_temporary(y.type), VACCEL_UNARY_AFFINE, x, beta, 0);
	is_linear = compare(e, VACCEL_BINARY_GT, t, threshold);
	unary(e, t, VACCEL_UNARY_SOFTPLUS, t, 0, 0);
	unary(e, t, VACCEL_UNARY_AFFINE, t, 1 / beta, 0);
	emit_select(e->builder, y, is_linear, x, t);
}

OPERATOR(Softplus, softplus(e, TENSOR(out), TENSOR(self), REAL(beta), SCALAR(threshold)),
	 const aclTensor *self, const aclScalar *beta, const aclScalar *threshold,
	 const aclTensor *out)

static void cut_off(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		    struct scalar threshold, struct scalar value)
{
	emit_select(e->builder, y, compare(e, VACCEL_BINARY_LE, x, threshold), beside(value, x), x);
}

OPERATOR(Threshold, cut_off(e, TENSOR(out), TENSOR(self), SCALAR(threshold), SCALAR(value)),
	 const aclTensor *self, const aclScalar *threshold, const aclScalar *value,
	 const aclTensor *out)
OPERATOR(InplaceThreshold, cut_off(e, TENSOR(self), TENSOR(self), SCALAR(threshold), SCALAR(value)),
	 const aclTensor *self, const aclScalar *threshold, const aclScalar *value)

/* @alpha scales @right in a sum or a difference, and is otherwise 1. */
static void binary(struct executor *e, struct vaccel_tensor y, enum vaccel_binary_fn fn,
		   struct vaccel_tensor left, struct vaccel_tensor right, double alpha)
{
	bool has_float = is_float(left.type) || is_float(right.type) || alpha != trunc(alpha);

	require_float(e, y, fn < VACCEL_BINARY_EQ && (has_float || fn == VACCEL_BINARY_DIV));
	if (alpha == 1)
		emit_binary(e->builder, y, fn, left, right, 0);
	else
		emit_binary(e->builder, y, VACCEL_BINARY_ADD_SCALED, left, right,
			    fn == VACCEL_BINARY_SUB ? -alpha : alpha);
}

/* How the second operand is read, by its type. */
#define OTHER_aclTensor TENSOR(other)
#define OTHER_aclScalar beside(SCALAR(other), TENSOR(self))

#define BINARY_TO(y, fn, type, alpha) \
	binary(e, TENSOR(y), VACCEL_BINARY_##fn, TENSOR(self), OTHER_##type, alpha)
#define BINARY(name, fn, type)                                                                \
	OPERATOR(name, BINARY_TO(out, fn, type, 1), const aclTensor *self, const type *other, \
		 const aclTensor *out)
#define BINARY_AND_INPLACE(name, fn, type)                                           \
	BINARY(name, fn, type)                                                       \
	OPERATOR(Inplace##name, BINARY_TO(self, fn, type, 1), const aclTensor *self, \
		 const type *other)
#define SCALED_AND_INPLACE(name, fn, type)                                                     \
	OPERATOR(name, BINARY_TO(out, fn, type, REAL(alpha)), const aclTensor *self,           \
		 const type *other, const aclScalar *alpha, const aclTensor *out)              \
	OPERATOR(Inplace##name, BINARY_TO(self, fn, type, REAL(alpha)), const aclTensor *self, \
		 const type *other, const aclScalar *alpha)

SCALED_AND_INPLACE(Add, ADD, aclTensor)
SCALED_AND_INPLACE(Adds, ADD, aclScalar)
SCALED_AND_INPLACE(Sub, SUB, aclTensor)
SCALED_AND_INPLACE(Subs, SUB, aclScalar)
BINARY_AND_INPLACE(Mul, MUL, aclTensor)
BINARY_AND_INPLACE(Muls, MUL, aclScalar)
BINARY_AND_INPLACE(Div, DIV, aclTensor)
BINARY_AND_INPLACE(Divs, DIV, aclScalar)
BINARY_AND_INPLACE(PowTensorTensor, POW, aclTensor)
BINARY_AND_INPLACE(ClampMax, MIN, aclScalar)
BINARY(ClampMin, MAX, aclScalar)
BINARY(EqTensor, EQ, aclTensor)
BINARY(GtScalar, GT, aclScalar)

OPERATOR(PowScalarTensor,
	 binary(e, TENSOR(out), VACCEL_BINARY_POW, beside(SCALAR(self), TENSOR(exponent)),
		TENSOR(exponent), 1),
	 const aclScalar *self, const aclTensor *exponent, const aclTensor *out)

static void clamp(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x,
		  const aclScalar *min, const aclScalar *max)
{
	if (min && max && is_float(x.type)) {
		unary(e, y, VACCEL_UNARY_CLIP, x, REAL(min), REAL(max));
		return;
	}
	if (min || !max)
		binary(e, y, VACCEL_BINARY_MAX, x, beside(SCALAR(min), x), 1);
	if (max)
		binary(e, y, VACCEL_BINARY_MIN, min ? y : x, beside(SCALAR(max), x), 1);
}

OPERATOR(Clamp, clamp(e, TENSOR(out), TENSOR(self), min, max), const aclTensor *self,
	 const aclScalar *min, const aclScalar *max, const aclTensor *out)

/* @x has two halves along @dim. One is activated, into @activated, and multiplies the other. */
static void gate(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor activated,
		 enum vaccel_unary_fn fn, struct vaccel_tensor x, int64_t dim, bool activates_first)
{
	unsigned int axis = axis_of(e, x, dim);
	int64_t half = x.dims[axis] / 2;

	if (x.dims[axis] % 2)
		refuse(e, "axis %u has an odd size", axis);
	activated = emit_unary(e->builder, activated, fn,
			       slice(e, x, axis, activates_first ? 0 : half, half), 0, 0);
	require_shape(e, y, activated);
	binary(e, y, VACCEL_BINARY_MUL, activated,
	       slice(e, x, axis, activates_first ? half : 0, half), 1);
}

OPERATOR(SwiGlu,
	 gate(e, TENSOR(out), vaccel_temporary(TENSOR(x).type), VACCEL_UNARY_SILU, TENSOR(x), dim,
	      true),
	 const aclTensor *x, int64_t dim, const aclTensor *out)
OPERATOR(GeGluV3,
	 gate(e, TENSOR(out), TENSOR(outGelu), gelu_form(e, approximate, 0), TENSOR(self), dim,
	      activateLeft),
	 const aclTensor *self, int64_t dim, int64_t approximate, bool activateLeft,
	 const aclTensor *out, const aclTensor *outGelu)

static void arange(struct executor *e, struct vaccel_tensor y, struct scalar start, double end,
		   struct scalar step)
{
	double steps = (end - start.real) / step.real, count = (double)vaccel_tensor_elements(&y);
	struct vaccel_op op;

	/* Programs work the count out in either precision. */
	if (count != ceil(steps) && count != ceilf((float)(end - start.real) / (float)step.real))
		refuse(e, "the range has %.0f elements, but the output has %.0f", ceil(steps),
		       count);
	vaccel_op_init(&op, VACCEL_OP_IOTA, 3);
	emit_op(e->builder, &op, y, beside(start, y), beside(step, y));
}

OPERATOR(Arange, arange(e, TENSOR(out), SCALAR(start), REAL(end), SCALAR(step)),
	 const aclScalar *start, const aclScalar *end, const aclScalar *step, const aclTensor *out)
OPERATOR(Cast, copy(e, of_type(e, TENSOR(out), dtype), TENSOR(self)), const aclTensor *self,
	 aclDataType dtype, const aclTensor *out)
OPERATOR(InplaceCopy, emit_cast(e->builder, TENSOR(self), TENSOR(src)), const aclTensor *self,
	 const aclTensor *src)
OPERATOR(InplaceFillScalar,
	 emit_cast(e->builder, TENSOR(self), beside(SCALAR(value), TENSOR(self))),
	 const aclTensor *self, const aclScalar *value)
OPERATOR(InplaceMaskedFillScalar,
	 emit_select(e->builder, TENSOR(self), TENSOR(mask), beside(SCALAR(value), TENSOR(self)),
		     TENSOR(self)),
	 const aclTensor *self, const aclTensor *mask, const aclScalar *value)
OPERATOR(InplaceZero, emit_cast(e->builder, TENSOR(self), vaccel_scalar_int(VACCEL_TYPE_I32, 0)),
	 const aclTensor *self)
