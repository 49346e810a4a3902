// SPDX-License-Identifier: MIT
#include <math.h>
#include <string.h>

#include "lower.h"

/* Further inputs would broadcast, so the output's shape is the first input's. */
static aclError output_like_input(struct lowering *l, enum vaccel_type type,
				  struct vaccel_tensor *y)
{
	struct acl_shape shape = shape_of(&l->views[0]);

	return set_output(l, 0, type, &shape, y);
}

static aclError unary_with(struct lowering *l, double alpha, double beta)
{
	enum vaccel_type type = l->type->fn == VACCEL_UNARY_IS_NAN ? VACCEL_TYPE_BOOL :
								     l->views[0].type;

	return built_result(l, emit_unary(l->builder, pending_output(l, 0, type, NULL), l->type->fn,
					  l->views[0], alpha, beta));
}

static aclError unary(struct lowering *l)
{
	return unary_with(l, 0, 0);
}

static aclError at_default(const struct lowering *l, const char *name, double usual)
{
	double value = usual;
	aclError code = attribute_float(l, name, &value);

	if (!code && value != usual)
		return bad_attribute("vaccel offers %s only with %s = %g", l->type->name, name,
				     usual);
	return code;
}

static aclError exp_or_log(struct lowering *l)
{
	aclError code = at_default(l, "base", -1) ?: at_default(l, "shift", 0);

	return code ?: at_default(l, "scale", 1) ?: unary(l);
}

static aclError swish(struct lowering *l)
{
	return at_default(l, "scale", 1) ?: unary(l);
}

static aclError relu6(struct lowering *l)
{
	return unary_with(l, 0, 6);
}

static aclError leaky_relu(struct lowering *l)
{
	double slope = 0;

	return attribute_float(l, "negative_slope", &slope) ?: unary_with(l, slope, 0);
}

static aclError elu(struct lowering *l)
{
	double alpha = 1, scale = 1;
	aclError code = attribute_float(l, "alpha", &alpha) ?: attribute_float(l, "scale", &scale);

	return code ?: at_default(l, "input_scale", 1) ?: unary_with(l, alpha, scale);
}

static aclError hard_sigmoid(struct lowering *l)
{
	double alpha = 1 / 6.0, beta = 0.5;
	aclError code = attribute_float(l, "alpha", &alpha) ?: attribute_float(l, "beta", &beta);

	return code ?: unary_with(l, alpha, beta);
}

/* ReluGrad takes the gradient and then the input; the others the output, and then that. */
static aclError activation_grad(struct lowering *l)
{
	struct vaccel_tensor dx = pending_output(l, 0, l->views[0].type, NULL);
	bool saved_last = l->type->fn == VACCEL_UNARY_RELU;

	vaccel_build_activation_backward(l->builder, &dx, &l->views[!saved_last],
					 &l->views[saved_last], l->type->fn, 0, 0);
	return same_types(l, 0, 1) ?: built_output(l, 0, &dx, NULL);
}

static aclError combine(struct lowering *l, const struct vaccel_tensor *b, enum vaccel_type type,
			double alpha)
{
	return built_result(l, emit_binary(l->builder, pending_output(l, 0, type, NULL),
					   l->type->fn, l->views[0], *b, alpha));
}

static aclError binary(struct lowering *l)
{
	return same_types(l, 0, 1) ?: combine(l, &l->views[1], l->views[0].type, 0);
}

static aclError compare(struct lowering *l)
{
	return same_types(l, 0, 1) ?: combine(l, &l->views[1], VACCEL_TYPE_BOOL, 0);
}

static aclError square(struct lowering *l)
{
	return combine(l, &l->views[0], l->views[0].type, 0);
}

static aclError axpy(struct lowering *l)
{
	double alpha;
	aclError code = attribute_required(l, "alpha") ?: attribute_float(l, "alpha", &alpha);

	return code ?: same_types(l, 0, 1) ?: combine(l, &l->views[1], l->views[0].type, alpha);
}

/* The scalar's type takes part in choosing the arithmetic's, and float32 would round integers. */
static enum vaccel_type scalar_type(enum vaccel_type other, double value)
{
	if (TYPE_BIT(other) & FLOATS)
		return VACCEL_TYPE_F32;
	return value == trunc(value) ? VACCEL_TYPE_I64 : VACCEL_TYPE_F64;
}

static aclError with_value(struct lowering *l)
{
	struct vaccel_tensor scalar;
	double value;
	aclError code = attribute_required(l, "value") ?: attribute_float(l, "value", &value);

	if (code)
		return code;
	scalar = vaccel_scalar_real(scalar_type(l->views[0].type, value), value);
	return combine(l, &scalar, l->views[0].type, 0);
}

/* Make a vector broadcast along the first of @rank axes, and not along the last. */
static aclError stand_up(struct vaccel_tensor *vector, unsigned int rank)
{
	int64_t dims[VACCEL_MAX_RANK] = { vector->dims[0], 1, 1, 1, 1, 1, 1, 1 };

	return view_status(vaccel_tensor_reshape(vector, rank, dims));
}

static aclError bias_add(struct lowering *l)
{
	struct vaccel_tensor bias = l->views[1];
	unsigned int rank = l->views[0].rank;
	const char *layout = "NHWC";
	aclError code = same_types(l, 0, 1) ?: attribute_string(l, "data_format", &layout);

	if (!code && (bias.rank != 1 || rank < 2))
		code = bad_input("BiasAdd takes a tensor of rank 2 or more, and a bias of rank 1");
	if (!code && !strncmp(layout, "NC", 2))
		code = stand_up(&bias, rank - 1);
	return code ?: combine(l, &bias, l->views[0].type, 0);
}

/*
 * Input 0 is combined with each of the others in turn, by @first and then by @rest. The output may
 * be any of them, so only the last step writes it.
 */
static aclError fold(struct lowering *l, unsigned int first, unsigned int rest)
{
	struct vaccel_tensor x = l->views[0], y, partial = vaccel_temporary(x.type);
	int last = l->inputs - 1;
	aclError code = same_types(l, 0, last) ?: output_like_input(l, x.type, &y);

	if (code)
		return code;
	if (!last)
		emit_cast(l->builder, y, x);
	for (int i = 1; i <= last; i++)
		x = partial = emit_binary(l->builder, i == last ? y : partial,
					  i == 1 ? first : rest, x, l->views[i], 0);
	return ACL_SUCCESS;
}

static aclError add_n(struct lowering *l)
{
	return fold(l, VACCEL_BINARY_ADD, VACCEL_BINARY_ADD);
}

static aclError clip(struct lowering *l)
{
	return fold(l, VACCEL_BINARY_MAX, VACCEL_BINARY_MIN);
}

static aclError choose(struct lowering *l)
{
	struct vaccel_tensor y = pending_output(l, 0, l->views[1].type, NULL);

	return same_types(l, 1, 2) ?:
		       built_result(l, emit_select(l->builder, y, l->views[0], l->views[1],
						   l->views[2]));
}

/* As in TensorFlow, a vector of conditions chooses whole rows. */
static aclError choose_rows(struct lowering *l)
{
	unsigned int rank = l->views[1].rank;
	bool rows = l->views[0].rank == 1 && rank > 1;

	return (rows ? stand_up(&l->views[0], rank) : ACL_SUCCESS) ?: choose(l);
}

static aclError cast(struct lowering *l)
{
	int64_t type = l->tensors[l->inputs]->type;
	struct vaccel_tensor y;
	aclError code = attribute_int(l, "dst_type", &type) ?:
				output_like_input(l, acl_type_to_vaccel(type), &y);

	if (!code)
		emit_cast(l->builder, y, l->views[0]);
	return code;
}

/* The row's function is the value, unless an attribute gives one. */
static aclError fill_like(struct lowering *l)
{
	struct vaccel_tensor y;
	double value = l->type->fn;
	aclError code = attribute_float(l, "value", &value) ?:
				output_like_input(l, l->views[0].type, &y);

	if (code)
		return code;
	emit_cast(l->builder, y, vaccel_scalar_real(y.type, value));
	return ACL_SUCCESS;
}

#define UNARY(name, lower, types, fn)                          \
	{                                                      \
		name, lower, 1, 1, types, VACCEL_UNARY_##fn, 0 \
	}
#define BINARY(name, lower, types, fn)                          \
	{                                                       \
		name, lower, 2, 2, types, VACCEL_BINARY_##fn, 0 \
	}

const struct operator_type elementwise_operators[] = {
	BINARY("Add", binary, NUMBERS, ADD),
	BINARY("AddV2", binary, NUMBERS, ADD),
	BINARY("Sub", binary, NUMBERS, SUB),
	BINARY("Mul", binary, NUMBERS, MUL),
	BINARY("RealDiv", binary, NUMBERS, DIV),
	BINARY("Div", binary, NUMBERS, DIV),
	BINARY("FloorDiv", binary, NUMBERS, FLOOR_DIV),
	BINARY("FloorMod", binary, NUMBERS, MOD),
	BINARY("Mod", binary, NUMBERS, FMOD),
	BINARY("Pow", binary, NUMBERS, POW),
	BINARY("Maximum", binary, NUMBERS, MAX),
	BINARY("Minimum", binary, NUMBERS, MIN),
	BINARY("Axpy", axpy, NUMBERS, ADD_SCALED),
	BINARY("BiasAdd", bias_add, NUMBERS, ADD),
	BINARY("Equal", compare, ANY_TYPE, EQ),
	BINARY("NotEqual", compare, ANY_TYPE, NE),
	BINARY("Less", compare, NUMBERS, LT),
	BINARY("LessEqual", compare, NUMBERS, LE),
	BINARY("Greater", compare, NUMBERS, GT),
	BINARY("GreaterEqual", compare, NUMBERS, GE),
	BINARY("LogicalAnd", binary, BOOLS, AND),
	BINARY("LogicalOr", binary, BOOLS, OR),
	BINARY("BitwiseAnd", binary, INTEGERS, BIT_AND),
	BINARY("BitwiseOr", binary, INTEGERS, BIT_OR),
	BINARY("BitwiseXor", binary, INTEGERS, BIT_XOR),
	UNARY("Relu", unary, NUMBERS, RELU),
	UNARY("Relu6", relu6, NUMBERS, CLIP),
	UNARY("LeakyRelu", leaky_relu, FLOATS, LEAKY_RELU),
	UNARY("Elu", elu, FLOATS, ELU),
	UNARY("Gelu", unary, FLOATS, GELU_TANH),
	UNARY("Sigmoid", unary, FLOATS, SIGMOID),
	UNARY("HardSigmoid", hard_sigmoid, FLOATS, HARD_SIGMOID),
	UNARY("HardSwish", hard_sigmoid, FLOATS, HARD_SWISH),
	UNARY("Swish", swish, FLOATS, SILU),
	UNARY("Softplus", unary, FLOATS, SOFTPLUS),
	UNARY("Tanh", unary, FLOATS, TANH),
	UNARY("Neg", unary, NUMBERS, NEG),
	UNARY("Abs", unary, NUMBERS, ABS),
	UNARY("Sign", unary, NUMBERS, SIGN),
	UNARY("Floor", unary, FLOATS, FLOOR),
	UNARY("Ceil", unary, FLOATS, CEIL),
	UNARY("Round", unary, NUMBERS, ROUND),
	UNARY("Reciprocal", unary, FLOATS, RECIPROCAL),
	UNARY("Sqrt", unary, FLOATS, SQRT),
	UNARY("Rsqrt", unary, FLOATS, RSQRT),
	UNARY("Exp", exp_or_log, FLOATS, EXP),
	UNARY("Expm1", unary, FLOATS, EXPM1),
	UNARY("Log", exp_or_log, FLOATS, LOG),
	UNARY("Log1p", unary, FLOATS, LOG1P),
	UNARY("Erf", unary, FLOATS, ERF),
	UNARY("Sin", unary, FLOATS, SIN),
	UNARY("Cos", unary, FLOATS, COS),
	UNARY("Tan", unary, FLOATS, TAN),
	UNARY("Atan", unary, FLOATS, ATAN),
	UNARY("IsNan", unary, FLOATS, IS_NAN),
	UNARY("LogicalNot", unary, BOOLS, NOT),
	{ "ReluGrad", activation_grad, 2, 2, FLOATS, VACCEL_UNARY_RELU, 0 },
	{ "SigmoidGrad", activation_grad, 2, 2, FLOATS, VACCEL_UNARY_SIGMOID, 0 },
	{ "TanhGrad", activation_grad, 2, 2, FLOATS, VACCEL_UNARY_TANH, 0 },
	{ "Square", square, 1, 1, NUMBERS, VACCEL_BINARY_MUL, 0 },
	{ "Adds", with_value, 1, 1, NUMBERS, VACCEL_BINARY_ADD, 0 },
	{ "Muls", with_value, 1, 1, NUMBERS, VACCEL_BINARY_MUL, 0 },
	{ "AddN", add_n, 1, ANY_NUMBER, NUMBERS, 0, 0 },
	{ "Identity", add_n, 1, 1, ANY_TYPE, 0, 0 },
	{ "TensorMove", add_n, 1, 1, ANY_TYPE, 0, 0 },
	{ "ClipByValue", clip, 3, 3, NUMBERS, 0, 0 },
	{ "Select", choose_rows, 3, 3, BOOLS, 0, 0 },
	{ "SelectV2", choose, 3, 3, BOOLS, 0, 0 },
	{ "Cast", cast, 1, 1, ANY_TYPE, 0, 0 },
	{ "ZerosLike", fill_like, 1, 1, ANY_TYPE, 0, 0 },
	{ "OnesLike", fill_like, 1, 1, ANY_TYPE, 1, 0 },
	{ "Fills", fill_like, 1, 1, ANY_TYPE, 0, 0 },
	{ 0 },
};
