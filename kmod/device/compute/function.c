// SPDX-License-Identifier: GPL-2.0-only OR MIT
#include "function.h"

/* Where a function is defined. Integers go through float64 for one that is only real. */
enum kind {
	ANY,
	REAL,
	INTEGER
};

/* The costs are for float32 on the portable path, and for the 64-bit domains. */
struct function {
	u8 parameters;
	u8 kind;
	u16 cost;
	u16 wide_cost;
};

static const struct function unary[] = {
	[VACCEL_UNARY_IDENTITY] = { 0, ANY, 1, 8 },
	[VACCEL_UNARY_RELU] = { 0, ANY, 1, 16 },
	[VACCEL_UNARY_CLIP] = { 2, ANY, 1, 32 },
	[VACCEL_UNARY_LEAKY_RELU] = { 1, REAL, 1, 32 },
	[VACCEL_UNARY_GELU] = { 0, REAL, 10, 240 },
	[VACCEL_UNARY_GELU_TANH] = { 0, REAL, 8, 100 },
	[VACCEL_UNARY_SIGMOID] = { 0, REAL, 6, 100 },
	[VACCEL_UNARY_SILU] = { 0, REAL, 6, 100 },
	[VACCEL_UNARY_TANH] = { 0, REAL, 6, 100 },
	[VACCEL_UNARY_HARD_SIGMOID] = { 2, REAL, 2, 32 },
	[VACCEL_UNARY_HARD_SWISH] = { 2, REAL, 2, 32 },
	[VACCEL_UNARY_ELU] = { 2, REAL, 6, 100 },
	[VACCEL_UNARY_SOFTPLUS] = { 0, REAL, 14, 200 },
	[VACCEL_UNARY_AFFINE] = { 2, ANY, 1, 32 },
	[VACCEL_UNARY_NEG] = { 0, ANY, 1, 8 },
	[VACCEL_UNARY_ABS] = { 0, ANY, 1, 8 },
	[VACCEL_UNARY_SIGN] = { 0, ANY, 2, 32 },
	[VACCEL_UNARY_FLOOR] = { 0, ANY, 2, 32 },
	[VACCEL_UNARY_CEIL] = { 0, ANY, 2, 32 },
	[VACCEL_UNARY_ROUND] = { 0, ANY, 2, 16 },
	[VACCEL_UNARY_TRUNC] = { 0, ANY, 2, 32 },
	[VACCEL_UNARY_RECIPROCAL] = { 0, REAL, 2, 12 },
	[VACCEL_UNARY_SQRT] = { 0, REAL, 6, 16 },
	[VACCEL_UNARY_RSQRT] = { 0, REAL, 6, 24 },
	[VACCEL_UNARY_EXP] = { 0, REAL, 6, 80 },
	[VACCEL_UNARY_EXPM1] = { 0, REAL, 100, 100 },
	[VACCEL_UNARY_LOG] = { 0, REAL, 8, 80 },
	[VACCEL_UNARY_LOG1P] = { 0, REAL, 100, 100 },
	[VACCEL_UNARY_ERF] = { 0, REAL, 12, 240 },
	[VACCEL_UNARY_SIN] = { 0, REAL, 40, 160 },
	[VACCEL_UNARY_COS] = { 0, REAL, 40, 160 },
	[VACCEL_UNARY_TAN] = { 0, REAL, 44, 200 },
	[VACCEL_UNARY_ASIN] = { 0, REAL, 16, 160 },
	[VACCEL_UNARY_ACOS] = { 0, REAL, 16, 160 },
	[VACCEL_UNARY_ATAN] = { 0, REAL, 10, 140 },
	[VACCEL_UNARY_SINH] = { 0, REAL, 120, 120 },
	[VACCEL_UNARY_COSH] = { 0, REAL, 120, 120 },
	[VACCEL_UNARY_ASINH] = { 0, REAL, 160, 160 },
	[VACCEL_UNARY_ACOSH] = { 0, REAL, 160, 160 },
	[VACCEL_UNARY_ATANH] = { 0, REAL, 140, 140 },
	[VACCEL_UNARY_IS_NAN] = { 0, ANY, 1, 8 },
	[VACCEL_UNARY_IS_INF] = { 0, ANY, 1, 8 },
	[VACCEL_UNARY_NOT] = { 0, ANY, 1, 8 },
	[VACCEL_UNARY_BIT_NOT] = { 0, INTEGER, 8, 8 },
};

static const struct function binary[] = {
	[VACCEL_BINARY_ADD] = { 0, ANY, 1, 8 },
	[VACCEL_BINARY_SUB] = { 0, ANY, 1, 8 },
	[VACCEL_BINARY_MUL] = { 0, ANY, 1, 8 },
	[VACCEL_BINARY_DIV] = { 0, ANY, 2, 32 },
	[VACCEL_BINARY_ADD_SCALED] = { 1, ANY, 1, 32 },
	[VACCEL_BINARY_FLOOR_DIV] = { 0, ANY, 400, 2400 },
	[VACCEL_BINARY_MOD] = { 0, ANY, 400, 2400 },
	[VACCEL_BINARY_FMOD] = { 0, ANY, 400, 2400 },
	[VACCEL_BINARY_POW] = { 0, ANY, 40, 400 },
	[VACCEL_BINARY_MAX] = { 0, ANY, 1, 24 },
	[VACCEL_BINARY_MIN] = { 0, ANY, 1, 24 },
	[VACCEL_BINARY_PRELU] = { 0, ANY, 1, 32 },
	[VACCEL_BINARY_THRESHOLD] = { 1, ANY, 1, 32 },
	[VACCEL_BINARY_EQ] = { 0, ANY, 1, 12 },
	[VACCEL_BINARY_NE] = { 0, ANY, 1, 12 },
	[VACCEL_BINARY_LT] = { 0, ANY, 1, 12 },
	[VACCEL_BINARY_LE] = { 0, ANY, 1, 12 },
	[VACCEL_BINARY_GT] = { 0, ANY, 1, 12 },
	[VACCEL_BINARY_GE] = { 0, ANY, 1, 12 },
	[VACCEL_BINARY_AND] = { 0, ANY, 2, 24 },
	[VACCEL_BINARY_OR] = { 0, ANY, 2, 24 },
	[VACCEL_BINARY_XOR] = { 0, ANY, 2, 24 },
	[VACCEL_BINARY_BIT_AND] = { 0, INTEGER, 8, 8 },
	[VACCEL_BINARY_BIT_OR] = { 0, INTEGER, 8, 8 },
	[VACCEL_BINARY_BIT_XOR] = { 0, INTEGER, 8, 8 },
	[VACCEL_BINARY_SHIFT_LEFT] = { 0, INTEGER, 12, 12 },
	[VACCEL_BINARY_SHIFT_RIGHT] = { 0, INTEGER, 12, 12 },
};

static const char *check(const struct vaccel_function *function, const struct function *table,
			 u32 count)
{
	unsigned int parameters;

	if (function->fn >= count)
		return "the function is unknown";
	parameters = table[array_index_nospec(function->fn, count)].parameters;
	if (function->pad || (function->alpha && parameters < 1) ||
	    (function->beta && parameters < 2))
		return "a parameter that the function does not use is not zero";
	return NULL;
}

const char *vdev_check_unary(const struct vaccel_function *function)
{
	return check(function, unary, ARRAY_SIZE(unary));
}

const char *vdev_check_binary(const struct vaccel_function *function)
{
	return check(function, binary, ARRAY_SIZE(binary));
}

static u32 domain_of(const struct function *function, u32 domain)
{
	if (vdev_is_float(domain))
		return function->kind == INTEGER ? VACCEL_TYPE_NONE : domain;
	return function->kind == REAL ? VACCEL_TYPE_F64 : domain;
}

u32 vdev_unary_domain(u32 fn, u32 domain)
{
	return domain_of(&unary[fn], domain);
}

u32 vdev_binary_domain(u32 fn, u32 domain)
{
	return domain_of(&binary[fn], domain);
}

u32 vdev_unary_cost(u32 fn, u32 domain)
{
	return domain == VACCEL_TYPE_F32 ? unary[fn].cost : unary[fn].wide_cost;
}

u32 vdev_binary_cost(u32 fn, u32 domain)
{
	return domain == VACCEL_TYPE_F32 ? binary[fn].cost : binary[fn].wide_cost;
}
