/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The float32 functions that networks spend their time in. Each is good to a few units in the
 * last place, and passes NaN on. The polynomials are minimax fits on the stated ranges.
 */
#ifndef VDEV_VECTOR_MATH_H
#define VDEV_VECTOR_MATH_H

#include "vector.h"

/* Adding this rounds a small number to an integer, which the low bits of the sum then hold. */
#define VEC_ROUNDER (0x1.8p23f)

/* One step of Horner's rule. */
static __always_inline vec_f32 vec_horner(vec_f32 sum, vec_f32 x, float coefficient)
{
	return vec_fma(sum, x, vec_splat(coefficient));
}

static __always_inline vec_f32 vec_clip(vec_f32 x, float low, float high)
{
	return vec_min(vec_splat(high), vec_max(vec_splat(low), x));
}

static __always_inline vec_f32 vec_truth(vec_s32 mask)
{
	return (vec_f32)(mask & (vec_s32)vec_splat(1.0f));
}

static __always_inline vec_f32 vec_round(vec_f32 x)
{
	vec_f32 size = vec_abs(x);

	return vec_select(size < 0x1p23f, vec_copysign(size + 0x1p23f - 0x1p23f, x), x);
}

/* 2^n for n from -126 to 127, and 0 for -127. Only n's low bits count. */
static __always_inline vec_f32 vec_exp2_int(vec_s32 n)
{
	return (vec_f32)(((vec_u32)n + 127) << 23);
}

/* The nearest integer n to x / ln 2, in the low bits. */
static __always_inline vec_s32 vec_exp_exponent(vec_f32 x)
{
	return (vec_s32)vec_horner(x, vec_splat(1.44269504f), VEC_ROUNDER);
}

/* For that n, the p where exp(x) = 2^n (1 + p). */
static __always_inline vec_f32 vec_exp_fraction(vec_f32 x, vec_s32 n)
{
	vec_f32 whole = (vec_f32)n - VEC_ROUNDER;
	vec_f32 r = vec_fma(whole, vec_splat(-0.693359375f), x);
	vec_f32 p;

	/* ln 2 is in two parts, and the first multiplies exactly. Then |r| <= ln 2 / 2. */
	r = vec_fma(whole, vec_splat(2.12194440e-4f), r);
	p = vec_horner(vec_splat(0.00139464787f), r, 0.00836660154f);
	p = vec_horner(p, r, 0.0416662805f);
	p = vec_horner(p, r, 0.166665435f);
	p = vec_horner(p, r, 0.5f);
	return vec_fma(p, r * r, r);
}

/* exp(x) for x <= 0, as softmax needs; cheaper than vec_exp(). */
static __always_inline vec_f32 vec_exp_negative(vec_f32 x)
{
	vec_f32 bounded = vec_max(vec_splat(-88.0f), x);
	vec_s32 n = vec_exp_exponent(bounded);
	vec_f32 p = vec_exp_fraction(bounded, n);

	return (p + 1.0f) * vec_exp2_int(n);
}

static __always_inline vec_f32 vec_exp(vec_f32 x)
{
	vec_f32 bounded = vec_clip(x, -88.0f, 89.0f);
	vec_s32 n = vec_exp_exponent(bounded);
	vec_f32 p = vec_exp_fraction(bounded, n);

	/* 2^128 is no float, so scale in two steps. */
	return (p + 1.0f) * vec_exp2_int(n >> 1) * vec_exp2_int(n - (n >> 1));
}

/* exp(x) - 1 for x <= 0. */
static __always_inline vec_f32 vec_expm1_negative(vec_f32 x)
{
	vec_f32 bounded = vec_max(vec_splat(-20.0f), x);
	vec_s32 n = vec_exp_exponent(bounded);
	vec_f32 p = vec_exp_fraction(bounded, n);
	vec_f32 scale = vec_exp2_int(n);

	return vec_fma(p, scale, scale - 1.0f);
}

static __always_inline vec_f32 vec_tanh(vec_f32 x)
{
	vec_f32 e = vec_expm1_negative(vec_abs(x) * -2.0f);

	return vec_copysign(e / (e + 2.0f), x);
}

static __always_inline vec_f32 vec_sigmoid(vec_f32 x)
{
	vec_f32 e = vec_exp_negative(-vec_abs(x));

	return vec_select(x < 0.0f, e, vec_splat(1.0f)) / (e + 1.0f);
}

static __always_inline vec_f32 vec_silu(vec_f32 x)
{
	return x * vec_sigmoid(x);
}

static __always_inline vec_f32 vec_gelu_tanh(vec_f32 x)
{
	vec_f32 factor = vec_horner(vec_splat(0.0713548163f), x * x, 1.59576912f);

	return x * vec_sigmoid(x * factor);
}

/* What rounding took from @square, which is x * x. */
static __always_inline vec_f32 vec_square_error(vec_f32 x, vec_f32 square)
{
#if defined(VEC_AVX) || defined(VEC_NEON)
	return vec_fma(x, x, -square);
#else
	vec_f32 high = (vec_f32)((vec_u32)x & 0xfffff000);

	return (high * high - square) + (x - high) * (x + high);
#endif
}

/* The normal distribution's mass above x >= 0: exp(-x^2 / 2) t p(t), for t = 1 / (1 + x / 4). */
static __always_inline vec_f32 vec_normal_tail(vec_f32 x)
{
	vec_f32 a = vec_min(vec_splat(13.5f), x), square = a * a;
	vec_f32 t = 1.0f / vec_horner(a, vec_splat(0.25f), 1.0f);
	vec_f32 p = vec_horner(vec_splat(0.0262956712f), t, -0.155637473f);

	p = vec_horner(p, t, 0.302078277f);
	p = vec_horner(p, t, -0.212750539f);
	p = vec_horner(p, t, 0.206698358f);
	p = vec_horner(p, t, 0.0307582691f);
	p = vec_horner(p, t, 0.104321986f);
	p = vec_horner(p, t, 0.0984327719f);
	p = vec_horner(p, t, 0.099802658f);
	t *= vec_horner(vec_square_error(a, square), vec_splat(-0.5f), 1.0f);
	return p * t * vec_exp_negative(square * -0.5f);
}

static __always_inline vec_f32 vec_gelu(vec_f32 x)
{
	vec_f32 tail = vec_normal_tail(vec_abs(x));

	return x * vec_select(x < 0.0f, tail, 1.0f - tail);
}

static __always_inline vec_f32 vec_erf(vec_f32 x)
{
	vec_f32 a = vec_abs(x), square = x * x;
	vec_f32 far = vec_horner(vec_normal_tail(a * 1.41421356f), vec_splat(-2.0f), 1.0f);
	vec_f32 p = vec_horner(vec_splat(7.85385782e-05f), square, -0.000801019254f);

	p = vec_horner(p, square, 0.00518832775f);
	p = vec_horner(p, square, -0.026853811f);
	p = vec_horner(p, square, 0.112835854f);
	p = vec_horner(p, square, -0.37612626f);
	p = vec_horner(p, square, 1.12837911f);
	return vec_select(a < 1.0f, p * x, vec_copysign(far, x));
}

/* With x = 2^n m and m near 1, log m = 2 atanh((m - 1) / (m + 1)), by its series. */
static __always_inline vec_f32 vec_log(vec_f32 x)
{
	vec_s32 n = (vec_s32)((vec_u32)x - 0x3f3504f3) >> 23;
	vec_f32 f = (vec_f32)((vec_u32)x - ((vec_u32)n << 23)) - 1.0f;
	vec_f32 whole = __builtin_convertvector(n, vec_f32);
	vec_f32 s = f / (f + 2.0f), square = s * s;
	vec_f32 p = vec_horner(vec_splat(2.0f / 9), square, 2.0f / 7);

	p = vec_horner(p, square, 2.0f / 5);
	p = vec_horner(p, square, 2.0f / 3);
	p = vec_fma(s, p * square - f, whole * -2.12194440e-4f) + f;
	p = vec_fma(whole, vec_splat(0.693359375f), p);
	p = vec_select(x < VEC_INFINITY, p, x);
	p = vec_select(x == 0.0f, vec_splat(-VEC_INFINITY), p);
	return vec_select(x < 0.0f, vec_splat(__builtin_nanf("")), p);
}

static __always_inline vec_f32 vec_softplus(vec_f32 x)
{
	vec_f32 e = vec_exp_negative(-vec_abs(x)), sum = e + 1.0f;

	/* The last term makes up for the rounding of the sum. */
	return vec_max(vec_splat(0.0f), x) + (vec_log(sum) + (e - (sum - 1.0f)) / sum);
}

#endif
