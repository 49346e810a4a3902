/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Vectors of float32, as wide as the code path's registers. Vector code is written once, as
 * ordinary functions on these, and a file for each path defines VEC_LANES and includes it.
 *
 * The compiler never fuses a multiply with an add: ask for that with vec_fma().
 */
#ifndef VDEV_VECTOR_H
#define VDEV_VECTOR_H

#include "../base.h"

#if defined(VEC_NEON)
#define VEC_NAME(name) name##_neon
#elif VEC_LANES == 4
#define VEC_NAME(name) name##_portable
#elif VEC_LANES == 8
#define VEC_NAME(name) name##_avx2
#elif VEC_LANES == 16
#define VEC_NAME(name) name##_avx512
#else
#error "Define VEC_LANES as 4, 8 or 16"
#endif

/* Without the instructions for its width, the same code runs as plain C. */
#if (VEC_LANES == 8 && defined(__AVX2__)) || (VEC_LANES == 16 && defined(__AVX512F__))
#define VEC_AVX
#endif

#if VEC_LANES == 16 || defined(VEC_NEON)
#define VEC_REGISTERS 32
#else
#define VEC_REGISTERS 16
#endif

#define VEC_INFINITY __builtin_inff()

/* A loop over a few registers. */
#define for_unrolled(i, count) _Pragma("GCC unroll 16") for (int i = 0; i < (int)(count); i++)

/* Steps @i over the whole vectors of @count elements, and leaves it at the first of the rest. */
#define for_each_vector(i, count) for ((i) = 0; (i) + VEC_LANES <= (count); (i) += VEC_LANES)

typedef float vec_f32 __attribute__((vector_size(4 * VEC_LANES)));
typedef s32 vec_s32 __attribute__((vector_size(4 * VEC_LANES)));
typedef u32 vec_u32 __attribute__((vector_size(4 * VEC_LANES)));
typedef u16 vec_u16 __attribute__((vector_size(2 * VEC_LANES)));
typedef vec_f32 vec_f32_unaligned __attribute__((__aligned__(4), __may_alias__));
typedef vec_u16 vec_u16_unaligned __attribute__((__aligned__(2), __may_alias__));

static __always_inline vec_f32 vec_splat(float value)
{
	const vec_f32 zero = {};

	/* Subtracting zero changes no value, not even -0, so the compiler drops it. */
	return value - zero;
}

static __always_inline vec_f32 vec_load(const float *from)
{
	return *(const vec_f32_unaligned *)from;
}

static __always_inline void vec_store(float *to, vec_f32 value)
{
	*(vec_f32_unaligned *)to = value;
}

/* The lanes where @mask is -1, touching no memory for the others, which hold 0. */
static __always_inline vec_f32 vec_load_masked(const float *from, vec_s32 mask)
{
#if defined(VEC_AVX) && VEC_LANES == 8
	return __builtin_ia32_maskloadps256((const vec_f32 *)from, mask);
#else
	float lanes[VEC_LANES];

	for (int i = 0; i < VEC_LANES; i++)
		lanes[i] = mask[i] ? from[i] : 0;
	return vec_load(lanes);
#endif
}

/* The first @count lanes, touching no memory past them. The others hold @fill. */
static __always_inline vec_f32 vec_load_part(const float *from, size_t count, float fill)
{
	static const s32 places[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
	vec_s32 mask = (vec_s32)vec_load((const float *)places) < (s32)count;

	return (vec_f32)((vec_s32)vec_load_masked(from, mask) | ((vec_s32)vec_splat(fill) & ~mask));
}

static __always_inline void vec_store_part(float *to, vec_f32 value, size_t count)
{
	for (size_t i = 0; i < VEC_LANES; i++)
		if (i < count)
			to[i] = value[i];
}

/* Copy @count floats inline. The last vector overlaps the one before, to stay within them. */
static __always_inline void vec_copy(float *to, const float *from, size_t count)
{
	if (count < VEC_LANES) {
		for_unrolled(i, VEC_LANES - 1)
			if ((size_t)i < count)
				to[i] = from[i];
		return;
	}
	for (size_t i = 0; i < count - VEC_LANES; i += VEC_LANES)
		vec_store(to + i, vec_load(from + i));
	vec_store(to + count - VEC_LANES, vec_load(from + count - VEC_LANES));
}

/* Fill a row of at least one vector with @bits, in the same way. */
static __always_inline void vec_fill(float *row, u32 bits, size_t count)
{
	const vec_u32 zero = {};
	vec_f32 value = (vec_f32)(bits + zero);
	size_t i;

	for_each_vector(i, count)
		vec_store(row + i, value);
	vec_store(row + count - VEC_LANES, value);
}

/* @a in the lanes where @mask, a comparison's result, is true; else @b. */
static __always_inline vec_f32 vec_select(vec_s32 mask, vec_f32 a, vec_f32 b)
{
#if defined(VEC_AVX) && VEC_LANES == 8
	return __builtin_ia32_blendvps256(b, a, (vec_f32)mask);
#elif defined(VEC_NEON)
	asm("bsl %0.16b, %1.16b, %2.16b" : "+w"(mask) : "w"(a), "w"(b));
	return (vec_f32)mask;
#else
	return (vec_f32)((mask & (vec_s32)a) | (~mask & (vec_s32)b));
#endif
}

/* a * b + c, rounded once where the path can. */
static __always_inline vec_f32 vec_fma(vec_f32 a, vec_f32 b, vec_f32 c)
{
#if defined(VEC_AVX) && VEC_LANES == 8
	return __builtin_ia32_vfmaddps256(a, b, c);
#elif defined(VEC_AVX)
	return __builtin_ia32_vfmaddps512_mask(a, b, c, -1, 4);
#elif defined(VEC_NEON)
	asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(c) : "w"(a), "w"(b));
	return c;
#else
	return a * b + c;
#endif
}

/* This and vec_min() give @b if either is NaN, so vec_max(limit, x) passes on x's. */
static __always_inline vec_f32 vec_max(vec_f32 a, vec_f32 b)
{
#ifdef VEC_AVX
	vec_f32 result;

	asm("vmaxps %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
	return result;
#else
	return vec_select(a > b, a, b);
#endif
}

static __always_inline vec_f32 vec_min(vec_f32 a, vec_f32 b)
{
#ifdef VEC_AVX
	vec_f32 result;

	asm("vminps %2, %1, %0" : "=v"(result) : "v"(a), "v"(b));
	return result;
#else
	return vec_select(a < b, a, b);
#endif
}

static __always_inline vec_f32 vec_sqrt(vec_f32 x)
{
#ifdef VEC_AVX
	asm("vsqrtps %0, %0" : "+v"(x));
#elif defined(VEC_NEON)
	asm("fsqrt %0.4s, %0.4s" : "+w"(x));
#else
	for (int i = 0; i < VEC_LANES; i++)
		x[i] = __builtin_sqrtf(x[i]);
#endif
	return x;
}

static __always_inline vec_s32 vec_is_nan(vec_f32 x)
{
	return x != x; /* NOLINT(misc-redundant-expression) */
}

/* This and vec_min_nan() give NaN if either is. */
static __always_inline vec_f32 vec_max_nan(vec_f32 a, vec_f32 b)
{
	return (vec_f32)((vec_s32)vec_max(a, b) | vec_is_nan(a));
}

static __always_inline vec_f32 vec_min_nan(vec_f32 a, vec_f32 b)
{
	return (vec_f32)((vec_s32)vec_min(a, b) | vec_is_nan(a));
}

static __always_inline vec_f32 vec_abs(vec_f32 x)
{
	return (vec_f32)((vec_u32)x & 0x7fffffff);
}

static __always_inline vec_f32 vec_copysign(vec_f32 magnitude, vec_f32 sign)
{
	return (vec_f32)((vec_u32)vec_abs(magnitude) | ((vec_u32)sign & 0x80000000));
}

/* The lanes, each moved down by @by places, with the lowest going round to the top. */
#if VEC_LANES == 4
#define VEC_ROTATE(x, by) __builtin_shufflevector(x, x, by, (by) + 1, (by) + 2, (by) + 3)
#elif VEC_LANES == 8
#define VEC_ROTATE(x, by)                                                                   \
	__builtin_shufflevector(x, x, by, (by) + 1, (by) + 2, (by) + 3, (by) + 4, (by) + 5, \
				(by) + 6, (by) + 7)
#else
#define VEC_ROTATE(x, by)                                                                     \
	__builtin_shufflevector(x, x, by, (by) + 1, (by) + 2, (by) + 3, (by) + 4, (by) + 5,   \
				(by) + 6, (by) + 7, (by) + 8, (by) + 9, (by) + 10, (by) + 11, \
				(by) + 12, (by) + 13, (by) + 14, (by) + 15)
#endif

static __always_inline float vec_sum_lanes(vec_f32 x)
{
	if (VEC_LANES > 8)
		x += VEC_ROTATE(x, VEC_LANES / 2);
	if (VEC_LANES > 4)
		x += VEC_ROTATE(x, 4);
	x += VEC_ROTATE(x, 2);
	return x[0] + x[1];
}

/* NaN if any lane is. */
static __always_inline float vec_max_lanes(vec_f32 x)
{
	if (VEC_LANES > 8)
		x = vec_max_nan(x, VEC_ROTATE(x, VEC_LANES / 2));
	if (VEC_LANES > 4)
		x = vec_max_nan(x, VEC_ROTATE(x, 4));
	x = vec_max_nan(x, VEC_ROTATE(x, 2));
	return vec_max_nan(x, VEC_ROTATE(x, 1))[0];
}

/* The compiler would do this and vec_store_halves() in two parts. */
static __always_inline vec_u32 vec_load_halves(const u16 *from)
{
	vec_u32 bits;

#ifdef VEC_AVX
	asm("vpmovzxwd %1, %0" : "=v"(bits) : "m"(*(const vec_u16_unaligned *)from));
#else
	bits = __builtin_convertvector(*(const vec_u16_unaligned *)from, vec_u32);
#endif
	return bits;
}

/* Each lane must fit in 16 bits. */
static __always_inline void vec_store_halves(u16 *to, vec_u32 bits)
{
	vec_u16_unaligned *halves = (vec_u16_unaligned *)to;

#if defined(VEC_AVX) && VEC_LANES == 8
	asm("vpackusdw %1, %1, %1; vpermq $8, %1, %1; vmovdqu %x1, %0" : "=m"(*halves), "+x"(bits));
#else
	*halves = __builtin_convertvector(bits, vec_u16);
#endif
}

static __always_inline vec_f32 vec_load_bf16(const u16 *from)
{
	return (vec_f32)(vec_load_halves(from) << 16);
}

static __always_inline void vec_store_bf16(u16 *to, vec_f32 value)
{
	vec_u32 bits = (vec_u32)value;
	vec_u32 rounded = bits + 0x7fff + ((bits >> 16) & 1);

	bits = (vec_u32)vec_select(vec_is_nan(value), (vec_f32)(bits | 0x400000), (vec_f32)rounded);
	vec_store_halves(to, bits >> 16);
}

#ifdef VEC_AVX
#define VEC_HAS_F16

static __always_inline vec_f32 vec_load_f16(const u16 *from)
{
	vec_f32 value;

	asm("vcvtph2ps %1, %0" : "=v"(value) : "m"(*(const vec_u16_unaligned *)from));
	return value;
}

static __always_inline void vec_store_f16(u16 *to, vec_f32 value)
{
	vec_u16_unaligned *halves = (vec_u16_unaligned *)to;

	asm("vcvtps2ph $0, %1, %0" : "=m"(*halves) : "v"(value));
}
#elif defined(VEC_NEON)
#define VEC_HAS_F16

static __always_inline vec_f32 vec_load_f16(const u16 *from)
{
	vec_f32 value;

	asm("fcvtl %0.4s, %1.4h" : "=w"(value) : "w"(*(const vec_u16_unaligned *)from));
	return value;
}

static __always_inline void vec_store_f16(u16 *to, vec_f32 value)
{
	vec_u16 halves;

	asm("fcvtn %0.4h, %1.4s" : "=w"(halves) : "w"(value));
	*(vec_u16_unaligned *)to = halves;
}
#endif

#endif
