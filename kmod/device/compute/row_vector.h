/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The vector side of row.h. */
#include "row.h"
#include "vector_circular.h"
#include "vector_integer.h"

/* Returns how many of @count contiguous elements it widened. */
static size_t widen_vectors(float *row, const void *from, u32 type, size_t count)
{
	size_t i = 0;

	if (type == VACCEL_TYPE_BF16) {
		for_each_vector(i, count)
			vec_store(row + i, vec_load_bf16((const u16 *)from + i));
	} else if (type == VACCEL_TYPE_U8) {
		for_each_vector(i, count)
			vec_store(row + i, vec_load_u8(from + i));
	} else if (type == VACCEL_TYPE_BOOL) {
		for_each_vector(i, count)
			vec_store(row + i, vec_truth(vec_load_u8(from + i) != 0.0f));
	} else if (type == VACCEL_TYPE_I8) {
		for_each_vector(i, count)
			vec_store(row + i, vec_load_i8(from + i));
	} else if (type == VACCEL_TYPE_I32) {
		for_each_vector(i, count)
			vec_store(row + i, vec_to_f32(vec_load_s32((const s32 *)from + i)));
	}
#ifdef VEC_HAS_F16
	if (type == VACCEL_TYPE_F16) {
		for_each_vector(i, count)
			vec_store(row + i, vec_load_f16((const u16 *)from + i));
	}
#endif
	return i;
}

static size_t narrow_vectors(const float *row, void *to, u32 type, size_t count)
{
	size_t i = 0;

	if (type == VACCEL_TYPE_BF16) {
		for_each_vector(i, count)
			vec_store_bf16((u16 *)to + i, vec_load(row + i));
	} else if (type == VACCEL_TYPE_BOOL) {
		for_each_vector(i, count)
			vec_store_bytes(to + i, (vec_load(row + i) != 0.0f) & 1);
	} else if (vdev_is_byte(type)) {
		float low = vec_lowest_byte(type);

		for_each_vector(i, count)
			vec_store_bytes(to + i, vec_truncate_to_byte(vec_load(row + i), low));
	}
#ifdef VEC_HAS_F16
	if (type == VACCEL_TYPE_F16) {
		for_each_vector(i, count)
			vec_store_f16((u16 *)to + i, vec_load(row + i));
	}
#endif
	return i;
}

void vec_load_row(void *row, u32 domain, const void *from, u32 type, s64 stride, size_t count)
{
	size_t done = 0;

	if (!stride && vdev_size_of(domain) == sizeof(u32) && count >= VEC_LANES) {
		u32 bits;

		vdev_load_row(&bits, domain, from, type, 0, 1);
		vec_fill(row, bits, count);
		return;
	}
	if (domain == VACCEL_TYPE_F32 && stride == vdev_size_of(type))
		done = widen_vectors(row, from, type, count);
	if (done < count)
		vdev_load_row((float *)row + done, domain, from + done * stride, type, stride,
			      count - done);
}

void vec_store_row(const void *row, u32 domain, void *to, u32 type, s64 stride, size_t count)
{
	size_t done = 0;

	if (domain == VACCEL_TYPE_F32 && stride == vdev_size_of(type))
		done = narrow_vectors(row, to, type, count);
	if (done < count)
		vdev_store_row((const float *)row + done, domain, to + done * stride, type, stride,
			       count - done);
}

static __always_inline vec_f32 vec_floor(vec_f32 x)
{
	vec_f32 nearest = vec_round(x);

	return nearest - vec_truth(nearest > x);
}

/* A case of the switches below: y = @result, with x, or a and b, a vector at a time. */
#define UNARY(FN, result)                         \
	case VACCEL_UNARY_##FN:                   \
		for_each_vector(i, count) {       \
			x = vec_load(in + i);     \
			vec_store(y + i, result); \
		}                                 \
		break
#define BINARY(FN, result)                        \
	case VACCEL_BINARY_##FN:                  \
		for_each_vector(i, count) {       \
			a = vec_load(left + i);   \
			b = vec_load(right + i);  \
			vec_store(y + i, result); \
		}                                 \
		break

/* These are apart from the rest, whose stack frames they would swell. */
static noinline bool circular_vectors(u32 fn, float *y, const float *in, size_t count)
{
	vec_f32 x;
	size_t i;

	switch (fn) {
		UNARY(SIN, vec_sin(x));
		UNARY(COS, vec_cos(x));
		UNARY(TAN, vec_tan(x));
		UNARY(ASIN, vec_asin(x));
		UNARY(ACOS, vec_acos(x));
		UNARY(ATAN, vec_atan(x));
	default:
		return false;
	}
	return true;
}

static noinline void power_vectors(float *y, const float *left, const float *right, size_t count)
{
	size_t i;

	for_each_vector(i, count)
		vec_store(y + i, vec_pow(vec_load(left + i), vec_load(right + i)));
}

/* This and binary_vectors() do the whole vectors of a row, or return false if they cannot. */
static noinline bool unary_vectors(const struct vaccel_function *function, float *y,
				   const float *in, size_t count)
{
	vec_f32 alpha = vec_splat(vdev_real(function->alpha));
	vec_f32 beta = vec_splat(vdev_real(function->beta)), x;
	size_t i;

	switch (function->fn) {
		UNARY(IDENTITY, x);
		UNARY(RELU, vec_max(vec_splat(0.0f), x));
		UNARY(CLIP, vec_min(beta, vec_max(alpha, x)));
		UNARY(LEAKY_RELU, vec_select(x < 0.0f, alpha * x, x));
		UNARY(GELU, vec_gelu(x));
		UNARY(GELU_TANH, vec_gelu_tanh(x));
		UNARY(SIGMOID, vec_sigmoid(x));
		UNARY(SILU, vec_silu(x));
		UNARY(TANH, vec_tanh(x));
		UNARY(HARD_SIGMOID, vec_clip(vec_fma(alpha, x, beta), 0.0f, 1.0f));
		UNARY(HARD_SWISH, (x * vec_clip(vec_fma(alpha, x, beta), 0.0f, 1.0f)));
		UNARY(ELU, vec_select(x < 0.0f, alpha * vec_expm1_negative(x), x) * beta);
		UNARY(SOFTPLUS, vec_softplus(x));
		UNARY(AFFINE, vec_fma(alpha, x, beta));
		UNARY(NEG, -x);
		UNARY(ABS, vec_abs(x));
		UNARY(SIGN,
		      vec_select(vec_is_nan(x), x, vec_truth(x > 0.0f) - vec_truth(x < 0.0f)));
		UNARY(FLOOR, vec_floor(x));
		UNARY(CEIL, -vec_floor(-x));
		UNARY(ROUND, vec_round(x));
		UNARY(TRUNC, vec_copysign(vec_floor(vec_abs(x)), x));
		UNARY(RECIPROCAL, 1.0f / x);
		UNARY(SQRT, vec_sqrt(x));
		UNARY(RSQRT, 1.0f / vec_sqrt(x));
		UNARY(EXP, vec_exp(x));
		UNARY(LOG, vec_log(x));
		UNARY(ERF, vec_erf(x));
		UNARY(IS_NAN, vec_truth(vec_is_nan(x)));
		UNARY(IS_INF, vec_truth(vec_abs(x) == VEC_INFINITY));
		UNARY(NOT, vec_truth(x == 0.0f));
	default:
		return circular_vectors(function->fn, y, in, count);
	}
	return true;
}

static noinline bool binary_vectors(const struct vaccel_function *function, float *y,
				    const float *left, const float *right, size_t count)
{
	vec_f32 alpha = vec_splat(vdev_real(function->alpha)), a, b;
	size_t i;

	switch (function->fn) {
		BINARY(ADD, a + b);
		BINARY(SUB, a - b);
		BINARY(MUL, (a * b));
		BINARY(DIV, a / b);
		BINARY(ADD_SCALED, vec_fma(alpha, b, a));
		BINARY(MAX, vec_max_nan(a, b));
		BINARY(MIN, vec_min_nan(a, b));
		BINARY(PRELU, vec_select(a < 0.0f, a * b, a));
		BINARY(THRESHOLD, vec_select(b > alpha, a, vec_splat(0.0f)));
		BINARY(EQ, vec_truth(a == b));
		BINARY(NE, vec_truth(a != b));
		BINARY(LT, vec_truth(a < b));
		BINARY(LE, vec_truth(a <= b));
		BINARY(GT, vec_truth(a > b));
		BINARY(GE, vec_truth(a >= b));
		BINARY(AND, vec_truth((a != 0.0f) & (b != 0.0f)));
		BINARY(OR, vec_truth((a != 0.0f) | (b != 0.0f)));
		BINARY(XOR, vec_truth((a != 0.0f) ^ (b != 0.0f)));
	case VACCEL_BINARY_POW:
		power_vectors(y, left, right, count);
		break;
	default:
		return false;
	}
	return true;
}

/* The end of a row takes the same code, padded, so that no result depends on its place. */
void vec_unary_row(const struct vaccel_function *function, u32 domain, void *y, const void *x,
		   size_t count)
{
	size_t rest = count % VEC_LANES, done = count - rest;

	if (domain != VACCEL_TYPE_F32 || !unary_vectors(function, y, x, done)) {
		vdev_unary_row(function, domain, y, x, count);
	} else if (rest) {
		vec_f32 end = vec_load_part((const float *)x + done, rest, 1.0f);

		unary_vectors(function, (float *)&end, (float *)&end, VEC_LANES);
		vec_store_part((float *)y + done, end, rest);
	}
}

void vec_binary_row(const struct vaccel_function *function, u32 domain, void *y, const void *a,
		    const void *b, size_t count)
{
	size_t rest = count % VEC_LANES, done = count - rest;

	if (domain != VACCEL_TYPE_F32 || !binary_vectors(function, y, a, b, done)) {
		vdev_binary_row(function, domain, y, a, b, count);
	} else if (rest) {
		vec_f32 end = vec_load_part((const float *)a + done, rest, 1.0f);
		vec_f32 other = vec_load_part((const float *)b + done, rest, 1.0f);

		binary_vectors(function, (float *)&end, (float *)&end, (float *)&other, VEC_LANES);
		vec_store_part((float *)y + done, end, rest);
	}
}
