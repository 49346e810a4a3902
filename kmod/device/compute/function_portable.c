// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Every element-wise function, in float64 and in integers. Float32 goes through float64. */
#include "scalar.h"

static double clip(double x, double low, double high)
{
	x = low > x ? low : x;
	return high < x ? high : x;
}

static double sigmoid(double x)
{
	double e = vdev_exp(-__builtin_fabs(x));

	return (x < 0 ? e : 1) / (1 + e);
}

static __always_inline double real_unary(u32 fn, double x, double alpha, double beta)
{
	switch (fn) {
	case VACCEL_UNARY_RELU:
		return x < 0 ? 0 : x;
	case VACCEL_UNARY_CLIP:
		return clip(x, alpha, beta);
	case VACCEL_UNARY_LEAKY_RELU:
		return x < 0 ? alpha * x : x;
	case VACCEL_UNARY_GELU:
		return x * vdev_normal_cdf(x);
	case VACCEL_UNARY_GELU_TANH:
		return x * sigmoid(1.59576912160573071176 * x * (1 + 0.044715 * x * x));
	case VACCEL_UNARY_SIGMOID:
		return sigmoid(x);
	case VACCEL_UNARY_SILU:
		return x * sigmoid(x);
	case VACCEL_UNARY_TANH:
		return vdev_tanh(x);
	case VACCEL_UNARY_HARD_SIGMOID:
		return clip(alpha * x + beta, 0, 1);
	case VACCEL_UNARY_HARD_SWISH:
		return x * clip(alpha * x + beta, 0, 1);
	case VACCEL_UNARY_ELU:
		return beta * (x < 0 ? alpha * vdev_expm1(x) : x);
	case VACCEL_UNARY_SOFTPLUS:
		return (x < 0 ? 0 : x) + vdev_log1p(vdev_exp(-__builtin_fabs(x)));
	case VACCEL_UNARY_AFFINE:
		return alpha * x + beta;
	case VACCEL_UNARY_NEG:
		return -x;
	case VACCEL_UNARY_ABS:
		return __builtin_fabs(x);
	case VACCEL_UNARY_SIGN:
		return __builtin_isnan(x) ? x : (x > 0) - (x < 0);
	case VACCEL_UNARY_FLOOR:
		return vdev_floor(x);
	case VACCEL_UNARY_CEIL:
		return -vdev_floor(-x);
	case VACCEL_UNARY_ROUND:
		return vdev_round(x);
	case VACCEL_UNARY_TRUNC:
		return vdev_trunc(x);
	case VACCEL_UNARY_RECIPROCAL:
		return 1 / x;
	case VACCEL_UNARY_SQRT:
		return __builtin_sqrt(x);
	case VACCEL_UNARY_RSQRT:
		return 1 / __builtin_sqrt(x);
	case VACCEL_UNARY_EXP:
		return vdev_exp(x);
	case VACCEL_UNARY_EXPM1:
		return vdev_expm1(x);
	case VACCEL_UNARY_LOG:
		return vdev_log(x);
	case VACCEL_UNARY_LOG1P:
		return vdev_log1p(x);
	case VACCEL_UNARY_ERF:
		return vdev_erf(x);
	case VACCEL_UNARY_SIN:
		return vdev_sin(x);
	case VACCEL_UNARY_COS:
		return vdev_cos(x);
	case VACCEL_UNARY_TAN:
		return vdev_tan(x);
	case VACCEL_UNARY_ASIN:
		return vdev_asin(x);
	case VACCEL_UNARY_ACOS:
		return vdev_acos(x);
	case VACCEL_UNARY_ATAN:
		return vdev_atan(x);
	case VACCEL_UNARY_SINH:
		return vdev_sinh(x);
	case VACCEL_UNARY_COSH:
		return vdev_cosh(x);
	case VACCEL_UNARY_ASINH:
		return vdev_asinh(x);
	case VACCEL_UNARY_ACOSH:
		return vdev_acosh(x);
	case VACCEL_UNARY_ATANH:
		return vdev_atanh(x);
	case VACCEL_UNARY_IS_NAN:
		return __builtin_isnan(x) != 0;
	case VACCEL_UNARY_IS_INF:
		return __builtin_isinf(x) != 0;
	case VACCEL_UNARY_NOT:
		return x == 0;
	default:
		return x;
	}
}

/* The remainder with the sign of @b. */
static double modulo(double a, double b)
{
	double rest = vdev_fmod(a, b);

	if (rest == 0)
		return __builtin_copysign(0, b);
	return (rest < 0) != (b < 0) ? rest + b : rest;
}

/* Python's: it agrees with modulo(), where floor(a / b) can be one more. */
static double floor_divide(double a, double b)
{
	double rest = vdev_fmod(a, b), quotient;

	if (b == 0)
		return a / b;
	quotient = vdev_round((a - rest) / b) - (rest != 0 && (rest < 0) != (b < 0));
	return quotient == 0 ? __builtin_copysign(0, a / b) : quotient;
}

static __always_inline double real_binary(u32 fn, double a, double b, double alpha)
{
	switch (fn) {
	case VACCEL_BINARY_ADD:
		return a + b;
	case VACCEL_BINARY_SUB:
		return a - b;
	case VACCEL_BINARY_MUL:
		return a * b;
	case VACCEL_BINARY_DIV:
		return a / b;
	case VACCEL_BINARY_ADD_SCALED:
		return a + alpha * b;
	case VACCEL_BINARY_FLOOR_DIV:
		return floor_divide(a, b);
	case VACCEL_BINARY_MOD:
		return modulo(a, b);
	case VACCEL_BINARY_FMOD:
		return vdev_fmod(a, b);
	case VACCEL_BINARY_POW:
		return vdev_pow(a, b);
	case VACCEL_BINARY_MAX:
		return a > b || __builtin_isnan(a) ? a : b;
	case VACCEL_BINARY_MIN:
		return a < b || __builtin_isnan(a) ? a : b;
	case VACCEL_BINARY_PRELU:
		return a < 0 ? a * b : a;
	case VACCEL_BINARY_THRESHOLD:
		return b > alpha ? a : 0;
	case VACCEL_BINARY_EQ:
		return a == b;
	case VACCEL_BINARY_NE:
		return a != b;
	case VACCEL_BINARY_LT:
		return a < b;
	case VACCEL_BINARY_LE:
		return a <= b;
	case VACCEL_BINARY_GT:
		return a > b;
	case VACCEL_BINARY_GE:
		return a >= b;
	case VACCEL_BINARY_AND:
		return a != 0 && b != 0;
	case VACCEL_BINARY_OR:
		return a != 0 || b != 0;
	default:
		return (a != 0) != (b != 0);
	}
}

/* Integers are computed as u64, which wraps. The domain, I64 or U64, says how to read them. */
static bool less(u64 a, u64 b, u32 domain)
{
	return domain == VACCEL_TYPE_U64 ? a < b : (s64)a < (s64)b;
}

static bool negative(u64 x, u32 domain)
{
	return less(x, 0, domain);
}

static u64 magnitude(u64 x, u32 domain)
{
	return negative(x, domain) ? -x : x;
}

static double to_real(u64 x, u32 domain)
{
	return domain == VACCEL_TYPE_U64 ? (double)x : (double)(s64)x;
}

static bool is_whole(double x)
{
	return __builtin_fabs(x) < 0x1p63 && x == (double)(s64)x;
}

static __always_inline u64 integer_unary(u32 fn, u64 x, double alpha, double beta, u32 domain)
{
	switch (fn) {
	case VACCEL_UNARY_RELU:
		return negative(x, domain) ? 0 : x;
	case VACCEL_UNARY_CLIP:
		x = less(x, vdev_saturate(alpha, domain), domain) ? vdev_saturate(alpha, domain) :
								    x;
		return less(vdev_saturate(beta, domain), x, domain) ? vdev_saturate(beta, domain) :
								      x;
	case VACCEL_UNARY_AFFINE:
		if (is_whole(alpha) && is_whole(beta))
			return (s64)alpha * x + (s64)beta;
		return vdev_saturate(alpha * to_real(x, domain) + beta, domain);
	case VACCEL_UNARY_NEG:
		return -x;
	case VACCEL_UNARY_ABS:
		return magnitude(x, domain);
	case VACCEL_UNARY_SIGN:
		return negative(x, domain) ? U64_MAX : x != 0;
	case VACCEL_UNARY_IS_NAN:
	case VACCEL_UNARY_IS_INF:
		return 0;
	case VACCEL_UNARY_NOT:
		return !x;
	case VACCEL_UNARY_BIT_NOT:
		return ~x;
	default:
		return x;
	}
}

/* Dividing magnitudes cannot trap, not even the lowest integer by -1. */
static u64 integer_divide(u32 fn, u64 a, u64 b, u32 domain)
{
	bool opposed = negative(a, domain) != negative(b, domain);
	u64 quotient, rest;

	if (!b)
		return 0;
	quotient = magnitude(a, domain) / magnitude(b, domain);
	quotient = opposed ? -quotient : quotient;
	rest = a - quotient * b;
	switch (fn) {
	case VACCEL_BINARY_DIV:
		return quotient;
	case VACCEL_BINARY_FLOOR_DIV:
		return quotient - (opposed && rest);
	case VACCEL_BINARY_MOD:
		return opposed && rest ? rest + b : rest;
	default:
		return rest;
	}
}

static u64 integer_power(u64 base, u64 exponent, u32 domain)
{
	u64 result = 1;

	if (negative(exponent, domain) && magnitude(base, domain) != 1)
		return 0;
	for (; exponent; exponent >>= 1, base *= base)
		result *= exponent & 1 ? base : 1;
	return result;
}

static __always_inline u64 integer_binary(u32 fn, u64 a, u64 b, double alpha, u32 domain)
{
	switch (fn) {
	case VACCEL_BINARY_ADD:
		return a + b;
	case VACCEL_BINARY_SUB:
		return a - b;
	case VACCEL_BINARY_MUL:
		return a * b;
	case VACCEL_BINARY_ADD_SCALED:
		if (is_whole(alpha))
			return a + (s64)alpha * b;
		return vdev_saturate(to_real(a, domain) + alpha * to_real(b, domain), domain);
	case VACCEL_BINARY_POW:
		return integer_power(a, b, domain);
	case VACCEL_BINARY_MAX:
		return less(a, b, domain) ? b : a;
	case VACCEL_BINARY_MIN:
		return less(a, b, domain) ? a : b;
	case VACCEL_BINARY_PRELU:
		return negative(a, domain) ? a * b : a;
	case VACCEL_BINARY_THRESHOLD:
		return to_real(b, domain) > alpha ? a : 0;
	case VACCEL_BINARY_EQ:
		return a == b;
	case VACCEL_BINARY_NE:
		return a != b;
	case VACCEL_BINARY_LT:
		return less(a, b, domain);
	case VACCEL_BINARY_LE:
		return !less(b, a, domain);
	case VACCEL_BINARY_GT:
		return less(b, a, domain);
	case VACCEL_BINARY_GE:
		return !less(a, b, domain);
	case VACCEL_BINARY_AND:
		return a && b;
	case VACCEL_BINARY_OR:
		return a || b;
	case VACCEL_BINARY_XOR:
		return !a != !b;
	case VACCEL_BINARY_BIT_AND:
		return a & b;
	case VACCEL_BINARY_BIT_OR:
		return a | b;
	case VACCEL_BINARY_BIT_XOR:
		return a ^ b;
	case VACCEL_BINARY_SHIFT_LEFT:
		return b < 64 ? a << b : 0;
	case VACCEL_BINARY_SHIFT_RIGHT:
		if (negative(a, domain))
			return (s64)a >> min_t(u64, b, 63);
		return b < 64 ? a >> b : 0;
	default:
		return integer_divide(fn, a, b, domain);
	}
}

void vdev_unary_row(const struct vaccel_function *function, u32 domain, void *y, const void *x,
		    size_t count)
{
	double alpha = vdev_real(function->alpha), beta = vdev_real(function->beta);
	u32 fn = function->fn;

	if (vdev_is_float(domain)) {
		for (size_t i = 0; i < count; i++)
			vdev_set(y, domain, i, real_unary(fn, vdev_get(x, domain, i), alpha, beta));
	} else {
		for (size_t i = 0; i < count; i++)
			((u64 *)y)[i] = integer_unary(fn, ((const u64 *)x)[i], alpha, beta, domain);
	}
}

void vdev_binary_row(const struct vaccel_function *function, u32 domain, void *y, const void *a,
		     const void *b, size_t count)
{
	double alpha = vdev_real(function->alpha);
	u32 fn = function->fn;

	if (vdev_is_float(domain)) {
		for (size_t i = 0; i < count; i++)
			vdev_set(y, domain, i,
				 real_binary(fn, vdev_get(a, domain, i), vdev_get(b, domain, i),
					     alpha));
	} else {
		/* Read each once: a divisor must not become 0 after it has been tested. */
		for (size_t i = 0; i < count; i++)
			((u64 *)y)[i] = integer_binary(fn, READ_ONCE(((const u64 *)a)[i]),
						       READ_ONCE(((const u64 *)b)[i]), alpha,
						       domain);
	}
}
