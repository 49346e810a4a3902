/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The circular functions and powers in float32, for arguments of any size. What float32 would
 * lose, the reduction of an angle and the logarithm of a base, is computed in float64.
 */
#ifndef VDEV_VECTOR_CIRCULAR_H
#define VDEV_VECTOR_CIRCULAR_H

#include "vector_math.h"

#define VEC_HALF_PI 1.57079632679489662

/* As VEC_ROUNDER, in float64. */
#define VEC_WIDE_ROUNDER 0x1.8p52

/* Two registers. They cannot be compared without scalar code, so all choices are made in float32. */
typedef double vec_wide __attribute__((vector_size(8 * VEC_LANES)));
typedef u64 vec_wide_bits __attribute__((vector_size(8 * VEC_LANES)));

#define vec_widen(x) __builtin_convertvector(x, vec_wide)
#define vec_narrow(x) __builtin_convertvector(x, vec_f32)

/* An angle: @rest, within about pi / 4 of 0, plus the low bits of @quarters times pi / 2. */
struct vec_angle {
	vec_f32 rest;
	vec_u32 quarters;
};

/* Move the nearest whole number from @turns, which are quarter turns below 2^51, to @quarters. */
static __always_inline void vec_take_quarters(vec_wide *turns, vec_u32 *quarters)
{
	vec_wide rounded = *turns + VEC_WIDE_ROUNDER;

	*quarters += __builtin_convertvector((vec_wide_bits)rounded, vec_u32);
	*turns -= rounded - VEC_WIDE_ROUNDER;
}

/*
 * After Payne and Hanek. 2 / pi is cut into pieces of 24 bits, whose products with @size are exact.
 * A piece is left out where its product would be whole turns.
 */
static noinline void vec_reduce_large(struct vec_angle *angle, const vec_f32 *size)
{
	static const double pieces[] = {
		0xa2f983p-24,  0x6e4e44p-48,  0x1529fcp-72,  0x2757d1p-96,
		0xf534ddp-120, 0xc0db62p-144, 0x95993cp-168, 0x439041p-192
	};
	static const float limits[] = { 0x1p49f, 0x1p73f, 0x1p97f, 0x1p121f };
	vec_wide sum = {};

	angle->quarters = (vec_u32){};
	for (size_t i = 0; i < ARRAY_SIZE(pieces); i++) {
		vec_f32 x = *size;
		vec_wide turns;

		if (i < ARRAY_SIZE(limits))
			x = vec_select(x < limits[i], x, vec_splat(0));
		turns = vec_widen(x) * pieces[i];
		vec_take_quarters(&turns, &angle->quarters);
		sum += turns;
		vec_take_quarters(&sum, &angle->quarters);
	}
	angle->rest = vec_narrow(sum * VEC_HALF_PI);
}

/* For @size >= 0. Below 2^16, two pieces of 2 / pi are enough. */
static __always_inline struct vec_angle vec_reduce(vec_f32 size)
{
	vec_s32 is_large = size >= 0x1p16f;
	vec_wide x = vec_widen(size), turns = x * 0xa2f983p-24;
	struct vec_angle angle = {}, large;

	vec_take_quarters(&turns, &angle.quarters);
	angle.rest = vec_narrow((turns + x * 0x6e4e441529fc28p-80) * VEC_HALF_PI);
	if (vec_sum_lanes(vec_truth(is_large)) == 0)
		return angle;
	vec_reduce_large(&large, &size);
	angle.rest = vec_select(is_large, large.rest, angle.rest);
	angle.quarters = (vec_u32)vec_select(is_large, (vec_f32)large.quarters,
					     (vec_f32)angle.quarters);
	return angle;
}

/* The sine of @angle and @more quarter turns, by the series of the sine or of the cosine. */
static __always_inline vec_f32 vec_sine_of(struct vec_angle angle, u32 more)
{
	vec_u32 quarters = angle.quarters + more;
	vec_f32 r = angle.rest, square = r * r;
	vec_f32 odd = vec_horner(vec_splat(1.0f / 362880), square, -1.0f / 5040);
	vec_f32 even = vec_horner(vec_splat(-1.0f / 3628800), square, 1.0f / 40320);

	odd = vec_horner(vec_horner(odd, square, 1.0f / 120), square, -1.0f / 6);
	even = vec_horner(vec_horner(even, square, -1.0f / 720), square, 1.0f / 24);
	even = vec_horner(vec_horner(even, square, -0.5f), square, 1.0f);
	r = vec_select((quarters & 1) != 0, even, vec_fma(odd * square, r, r));
	return (vec_f32)((vec_u32)r ^ (quarters >> 1 << 31));
}

/* @y, negated where @x has its sign set. */
static __always_inline vec_f32 vec_times_sign(vec_f32 y, vec_f32 x)
{
	return (vec_f32)((vec_u32)y ^ ((vec_u32)x & 0x80000000));
}

static __always_inline vec_f32 vec_sin(vec_f32 x)
{
	return vec_times_sign(vec_sine_of(vec_reduce(vec_abs(x)), 0), x);
}

static __always_inline vec_f32 vec_cos(vec_f32 x)
{
	return vec_sine_of(vec_reduce(vec_abs(x)), 1);
}

static __always_inline vec_f32 vec_tan(vec_f32 x)
{
	struct vec_angle angle = vec_reduce(vec_abs(x));

	return vec_times_sign(vec_sine_of(angle, 0) / vec_sine_of(angle, 1), x);
}

/* The nearest of 0, pi / 4 and pi / 2, plus a series for what is left. */
static __always_inline vec_f32 vec_atan(vec_f32 x)
{
	vec_f32 size = vec_abs(x), one = vec_splat(1.0f), p = vec_splat(-1.0f / 19), r, square,
		base;
	vec_s32 middle = size > 0.41421356f, far = size > 2.41421356f;

	r = vec_select(far, -one, size - vec_truth(middle)) /
	    vec_select(far, size, vec_select(middle, size + one, one));
	base = (vec_truth(middle) + vec_truth(far)) * (float)(VEC_HALF_PI / 2);
	square = r * r;
	for_unrolled(i, 8)
		p = vec_horner(p, square, (i % 2 ? -1.0f : 1.0f) / (float)(17 - 2 * i));
	return vec_copysign(base + vec_fma(p * square, r, r), x);
}

static __always_inline vec_f32 vec_asin(vec_f32 x)
{
	return vec_atan(x / vec_sqrt((1.0f - x) * (1.0f + x)));
}

static __always_inline vec_f32 vec_acos(vec_f32 x)
{
	return 2.0f * vec_atan(vec_sqrt((1.0f - x) / (1.0f + x)));
}

/* For @size >= 0. It errs by far less than its last rounding, so a power that is a float is exact. */
static __always_inline vec_f32 vec_pow_positive(vec_f32 size, vec_f32 y)
{
	static const double inverse_factorials[] = { 1.0 / 40320, 1.0 / 5040, 1.0 / 720,
						     1.0 / 120,	  1.0 / 24,   1.0 / 6,
						     1.0 / 2,	  1,	      1 };
	vec_s32 n = (vec_s32)((vec_u32)size - 0x3f3504f3) >> 23;
	vec_wide m = vec_widen((vec_f32)((vec_u32)size - ((vec_u32)n << 23)));
	vec_f32 whole = __builtin_convertvector(n, vec_f32), rough, result;
	vec_wide s = (m - 1) / (m + 1), square = s * s, p = square * (1.0 / 13) + 1.0 / 11, t;

	/* As in vec_log(). Then t is the binary logarithm of the result. */
	for_unrolled(i, 5)
		p = p * square + 1.0 / (9 - 2 * i);
	whole = vec_select(size == 0.0f, vec_splat(-VEC_INFINITY), whole);
	whole = vec_select(size < VEC_INFINITY, whole, size);
	t = (p * s * 2.88539008177792681 + vec_widen(whole)) * vec_widen(y);

	rough = vec_narrow(t);
	n = (vec_s32)(rough + VEC_ROUNDER);
	t = (t - vec_widen((vec_f32)n - VEC_ROUNDER)) * 0.693147180559945309;
	p = (vec_wide){} + 1.0 / 362880;
	for_unrolled(i, ARRAY_SIZE(inverse_factorials))
		p = p * t + inverse_factorials[i];
	result = vec_narrow(p) * vec_exp2_int(n >> 1) * vec_exp2_int(n - (n >> 1));
	result = vec_select(rough > 129.0f, vec_splat(VEC_INFINITY), result);
	return vec_select(rough < -127.0f, vec_splat(0), result);
}

static __always_inline vec_f32 vec_pow(vec_f32 x, vec_f32 y)
{
	vec_f32 size = vec_abs(x), one = vec_splat(1.0f), half = y * 0.5f;
	vec_f32 result = vec_select(size == 1.0f, one, vec_pow_positive(size, y));
	vec_s32 whole = vec_round(y) == y, odd = whole & (vec_round(half) != half);

	result = vec_select(odd, vec_copysign(result, x), result);
	result = vec_select((x < 0.0f) & (size < VEC_INFINITY) & ~whole,
			    vec_splat(__builtin_nanf("")), result);
	return vec_select(y == 0.0f, one, result);
}

#endif
