// SPDX-License-Identifier: MIT
/* Operators that work on each element by itself. */
#include <math.h>

#include "lower.h"

static void lower_unary(struct node *node)
{
	node->out[0] = ir_unary(node->variant, node_input(node, 0));
}

static void apply(struct node *node, enum vaccel_unary_fn fn, double alpha, double beta)
{
	node->out[0] = ir_function(fn, node_input(node, 0), alpha, beta);
}

static void lower_selu(struct node *node)
{
	apply(node, VACCEL_UNARY_ELU, node_real(node, "alpha", 1.6732632423543772),
	      node_real(node, "gamma", 1.0507009873554805));
}

static void lower_celu(struct node *node)
{
	double alpha = node_real(node, "alpha", 1);

	node->out[0] = ir_function(VACCEL_UNARY_ELU, ir_affine(node_input(node, 0), 1 / alpha, 0),
				   1, alpha);
}

static void lower_gelu(struct node *node)
{
	bool approximate = node_choice(node, "approximate", CHOICES("none", "tanh"));

	apply(node, approximate ? VACCEL_UNARY_GELU_TANH : VACCEL_UNARY_GELU, 0, 0);
}

static void lower_swish(struct node *node)
{
	node->out[0] = activation_swish(node_input(node, 0), node_real(node, "alpha", 1));
}

static void lower_swiglu(struct node *node)
{
	lower_swish(node);
	node->out[0] = ir_mul(node->out[0], node_input(node, 1));
}

static void lower_mish(struct node *node)
{
	const struct value *x = node_input(node, 0);

	node->out[0] = ir_mul(x, ir_unary(VACCEL_UNARY_TANH, ir_unary(VACCEL_UNARY_SOFTPLUS, x)));
}

static const struct value *above(const struct value *x, double limit)
{
	return ir_binary(VACCEL_BINARY_GT, x, ir_real(x, limit));
}

static const struct value *below(const struct value *x, double limit)
{
	return ir_binary(VACCEL_BINARY_LT, x, ir_real(x, limit));
}

static void lower_shrink(struct node *node)
{
	double lambda = node_real(node, "lambd", 0.5), bias = node_real(node, "bias", 0);
	const struct value *x = node_input(node, 0);

	node->out[0] =
		ir_select(below(x, -lambda), ir_add(x, ir_real(x, bias)),
			  ir_select(above(x, lambda), ir_sub(x, ir_real(x, bias)), ir_real(x, 0)));
}

static void lower_is_inf(struct node *node)
{
	const struct value *x = node_input(node, 0), *y = ir_unary(VACCEL_UNARY_IS_INF, x);

	if (!node_int(node, "detect_negative", 1))
		y = ir_binary(VACCEL_BINARY_AND, y, above(x, 0));
	if (!node_int(node, "detect_positive", 1))
		y = ir_binary(VACCEL_BINARY_AND, y, below(x, 0));
	node->out[0] = y;
}

static void lower_clip(struct node *node)
{
	const struct value *low = node_optional(node, 1), *high = node_optional(node, 2);
	double least = node_real(node, "min", -INFINITY), most = node_real(node, "max", INFINITY);
	const struct value *x = node_input(node, 0);

	if (ir_is_float(x->type) && (!low || ir_is_scalar(low, &least)) &&
	    (!high || ir_is_scalar(high, &most))) {
		node->out[0] = ir_clip(x, least, most);
		return;
	}
	x = low ? ir_binary(VACCEL_BINARY_MAX, x, low) : x;
	node->out[0] = high ? ir_binary(VACCEL_BINARY_MIN, x, high) : x;
}

/* Before opset 7, the second input could line up with the first at any axis. */
static const struct value *aligned(const struct value *a, const struct value *b, unsigned int axis)
{
	while (axis + b->rank < a->rank)
		b = ir_unsqueeze(b, b->rank);
	return b;
}

static void check_types(const struct node *node, const struct value *a, const struct value *b)
{
	if (ir_wide(a->type) != ir_wide(b->type))
		node_invalid(node, "its inputs are %s and %s", vaccel_type_name(a->type),
			     vaccel_type_name(b->type));
}

static void lower_binary(struct node *node)
{
	const struct value *a = node_input(node, 0), *b = node_input(node, 1);

	check_types(node, a, b);
	if (node_attribute(node, "axis") && node_int(node, "broadcast", 0))
		b = aligned(a, b, node_axis(node, 0, a->rank));
	node->out[0] = ir_binary(node->variant, a, b);
}

static void lower_prelu(struct node *node)
{
	const struct value *x = node_input(node, 0), *slope = node_input(node, 1);

	node->out[0] = ir_binary(VACCEL_BINARY_PRELU, x,
				 node->opset < 7 ? aligned(x, slope, 1) : slope);
}

static void lower_mod(struct node *node)
{
	node->variant = node_int(node, "fmod", 0) ? VACCEL_BINARY_FMOD : VACCEL_BINARY_MOD;
	lower_binary(node);
}

static void lower_bit_shift(struct node *node)
{
	bool right = node_choice(node, "direction", CHOICES("LEFT", "RIGHT"));

	node->variant = right ? VACCEL_BINARY_SHIFT_RIGHT : VACCEL_BINARY_SHIFT_LEFT;
	lower_binary(node);
}

static void lower_pow(struct node *node)
{
	const struct value *x = node_input(node, 0), *exponent = node_input(node, 1);
	struct shape shape = ir_broadcast_shapes(node->ir, x->shape, exponent->shape);
	double power = 0;

	if (ir_is_scalar(exponent, &power) && (power == 2 || power == 3))
		node->out[0] = ir_broadcast(ir_mul(power == 2 ? x : ir_mul(x, x), x), shape);
	else
		node->out[0] = ir_binary(VACCEL_BINARY_POW, x, exponent);
}

static void lower_variadic(struct node *node)
{
	const struct value *y = node_input(node, 0);

	for (size_t i = 1; i < node->inputs; i++) {
		check_types(node, y, node_input(node, i));
		y = ir_binary(node->variant, y, node->in[i]);
	}
	node->out[0] = y;
}

static void lower_mean(struct node *node)
{
	lower_variadic(node);
	node->out[0] = ir_div(node->out[0], ir_real(node->out[0], node->inputs));
}

static void lower_where(struct node *node)
{
	check_types(node, node_input(node, 1), node_input(node, 2));
	node->out[0] = ir_select(node_input(node, 0), node->in[1], node->in[2]);
}

static void lower_cast(struct node *node)
{
	node->out[0] = ir_cast(node_input(node, 0), node_type(node, "to", VACCEL_TYPE_NONE));
}

static void lower_cast_like(struct node *node)
{
	node->out[0] = ir_cast(node_input(node, 0), node_input(node, 1)->type);
}

#define UNARY(name, fn)                                     \
	{                                                   \
		name, lower_unary, 1, "", VACCEL_UNARY_##fn \
	}
#define BINARY(name, fn)                                                    \
	{                                                                   \
		name, lower_binary, 2, "axis broadcast", VACCEL_BINARY_##fn \
	}

const struct lowering elementwise_lowerings[] = {
	BINARY("Add", ADD),
	BINARY("Sub", SUB),
	BINARY("Mul", MUL),
	BINARY("Div", DIV),
	BINARY("Equal", EQ),
	BINARY("Less", LT),
	BINARY("LessOrEqual", LE),
	BINARY("Greater", GT),
	BINARY("GreaterOrEqual", GE),
	BINARY("And", AND),
	BINARY("Or", OR),
	BINARY("Xor", XOR),
	BINARY("BitwiseAnd", BIT_AND),
	BINARY("BitwiseOr", BIT_OR),
	BINARY("BitwiseXor", BIT_XOR),
	UNARY("Abs", ABS),
	UNARY("Acos", ACOS),
	UNARY("Acosh", ACOSH),
	UNARY("Asin", ASIN),
	UNARY("Asinh", ASINH),
	UNARY("Atan", ATAN),
	UNARY("Atanh", ATANH),
	UNARY("BitwiseNot", BIT_NOT),
	UNARY("Ceil", CEIL),
	UNARY("Cos", COS),
	UNARY("Cosh", COSH),
	UNARY("Erf", ERF),
	UNARY("Exp", EXP),
	UNARY("Expm1", EXPM1),
	UNARY("Floor", FLOOR),
	UNARY("IsNaN", IS_NAN),
	UNARY("Log", LOG),
	UNARY("Log1p", LOG1P),
	UNARY("Neg", NEG),
	UNARY("Not", NOT),
	UNARY("Reciprocal", RECIPROCAL),
	UNARY("Relu", RELU),
	UNARY("Round", ROUND),
	UNARY("Sigmoid", SIGMOID),
	UNARY("Sign", SIGN),
	UNARY("Sin", SIN),
	UNARY("Sinh", SINH),
	UNARY("Softplus", SOFTPLUS),
	UNARY("Sqrt", SQRT),
	UNARY("Tan", TAN),
	UNARY("Tanh", TANH),
	{ "BitShift", lower_bit_shift, 2, "direction" },
	{ "Cast", lower_cast, 1, "to saturate round_mode" },
	{ "CastLike", lower_cast_like, 2, "saturate round_mode" },
	{ "Celu", lower_celu, 1, "alpha" },
	{ "Clip", lower_clip, 3, "min max" },
	{ "Gelu", lower_gelu, 1, "approximate" },
	{ "IsInf", lower_is_inf, 1, "detect_negative detect_positive" },
	{ "Max", lower_variadic, ANY, "", VACCEL_BINARY_MAX },
	{ "Mean", lower_mean, ANY, "", VACCEL_BINARY_ADD },
	{ "Min", lower_variadic, ANY, "", VACCEL_BINARY_MIN },
	{ "Mish", lower_mish, 1, "" },
	{ "Mod", lower_mod, 2, "fmod" },
	{ "Pow", lower_pow, 2, "" },
	{ "PRelu", lower_prelu, 2, "" },
	{ "Selu", lower_selu, 1, "alpha gamma" },
	{ "Shrink", lower_shrink, 1, "bias lambd" },
	{ "Sum", lower_variadic, ANY, "", VACCEL_BINARY_ADD },
	{ "SwiGLU", lower_swiglu, 2, "alpha" },
	{ "Swish", lower_swish, 1, "alpha" },
	{ "Where", lower_where, 3, "" },
	{},
};
