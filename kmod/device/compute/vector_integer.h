/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Vectors of small integers: to and from float32, and their exact products. */
#ifndef VDEV_VECTOR_INTEGER_H
#define VDEV_VECTOR_INTEGER_H

#include <linux/vaccel_ops.h>

#include "vector_math.h"

/* A byte for each lane; and two 16-bit numbers for each lane. */
typedef s8 vec_s8 __attribute__((vector_size(VEC_LANES), __aligned__(1), __may_alias__));
typedef u8 vec_u8 __attribute__((vector_size(VEC_LANES), __aligned__(1), __may_alias__));
typedef s16 vec_pairs __attribute__((vector_size(4 * VEC_LANES)));
typedef u16 vec_unsigned_pairs __attribute__((vector_size(4 * VEC_LANES)));
typedef char vec_quads __attribute__((vector_size(4 * VEC_LANES)));
typedef u8 vec_unsigned_quads __attribute__((vector_size(4 * VEC_LANES)));
typedef vec_s32 vec_s32_unaligned __attribute__((__aligned__(1), __may_alias__));

static __always_inline vec_s32 vec_load_s32(const void *from)
{
	return *(const vec_s32_unaligned *)from;
}

static __always_inline void vec_store_s32(void *to, vec_s32 value)
{
	*(vec_s32_unaligned *)to = value;
}

/* Four bytes in every lane. As a float's, the broadcast takes no arithmetic unit. */
static __always_inline vec_s32 vec_load_splat(const void *from)
{
	vec_s32 value = {};
#ifdef VEC_AVX
	asm("vbroadcastss %1, %0" : "=v"(value) : "m"(*(const u8(*)[4])from));
#else
	s32 word;

	__builtin_memcpy(&word, from, sizeof(word));
	value += word;
#endif
	return value;
}

static __always_inline vec_f32 vec_to_f32(vec_s32 x)
{
	return __builtin_convertvector(x, vec_f32);
}

static __always_inline vec_f32 vec_load_i8(const s8 *from)
{
	vec_s32 whole;

#ifdef VEC_AVX
	asm("vpmovsxbd %1, %0" : "=v"(whole) : "m"(*(const vec_s8 *)from));
#elif defined(VEC_NEON)
	asm("sxtl %0.8h, %1.8b; sxtl %0.4s, %0.4h" : "=w"(whole) : "w"(vec_load_splat(from)));
#else
	whole = __builtin_convertvector(*(const vec_s8 *)from, vec_s32);
#endif
	return vec_to_f32(whole);
}

static __always_inline vec_f32 vec_load_u8(const u8 *from)
{
	vec_s32 whole;

#ifdef VEC_AVX
	asm("vpmovzxbd %1, %0" : "=v"(whole) : "m"(*(const vec_u8 *)from));
#elif defined(VEC_NEON)
	asm("uxtl %0.8h, %1.8b; uxtl %0.4s, %0.4h" : "=w"(whole) : "w"(vec_load_splat(from)));
#else
	whole = __builtin_convertvector(*(const vec_u8 *)from, vec_s32);
#endif
	return vec_to_f32(whole);
}

/* Signed 4-bit numbers, two to a byte, with the first in its low half. */
static __always_inline vec_f32 vec_load_i4(const s8 *from)
{
	static const s32 places[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
	const vec_u32 place = (vec_u32)vec_load_s32(places), zero = {};
	u32 words[2] = {};
	vec_u32 bits;

	__builtin_memcpy(words, from, VEC_LANES / 2);
	bits = words[0] + zero;
	if (VEC_LANES > 8)
		bits = (vec_u32)vec_select(place < 8, (vec_f32)bits, (vec_f32)(words[1] + zero));
	return vec_to_f32((vec_s32)(bits << (28 - place % 8 * 4)) >> 28);
}

/* The low byte of each lane. */
static __always_inline void vec_store_bytes(void *to, vec_s32 x)
{
#if defined(VEC_AVX) && VEC_LANES == 8
	vec_s32 high;

	x = (vec_s32)__builtin_ia32_pshufb256((vec_quads)x, (vec_quads)((vec_s32){} + 0x0c080400));
	asm("vextracti128 $1, %2, %x1; vpunpckldq %x1, %x2, %x1; vmovq %x1, %0"
	    : "=m"(*(vec_u8 *)to), "=&x"(high)
	    : "x"(x));
#elif defined(VEC_NEON)
	asm("xtn %0.4h, %0.4s; xtn %0.8b, %0.8h" : "+w"(x));
	__builtin_memcpy(to, &x, VEC_LANES);
#else
	*(vec_u8 *)to = __builtin_convertvector(x, vec_u8);
#endif
}

static __always_inline int vec_lowest_byte(u32 type)
{
	return type == VACCEL_TYPE_I8 ? -128 : 0;
}

/* As a cast to the type of 8 bits whose lowest value is @low: it saturates, and NaN becomes 0. */
static __always_inline vec_s32 vec_truncate_to_byte(vec_f32 x, float low)
{
	x = (vec_f32)((vec_s32)x & ~vec_is_nan(x));
	return __builtin_convertvector(vec_clip(x, low, low + 255), vec_s32);
}

/*
 * In the low byte of each lane: @x held between @low and @high, rounded with halves to even, plus
 * @zero. NaN counts as @low.
 */
static __always_inline vec_s32 vec_quantize(vec_f32 x, vec_f32 low, vec_f32 high, s32 zero)
{
	return (vec_s32)((vec_u32)(vec_min(vec_max(x, low), high) + VEC_ROUNDER) + (u32)zero);
}

/* Store what vec_quantize() makes of 1, 2 or 4 @vectors. Several narrow faster together. */
static __always_inline void vec_store_quantized(void *to, const vec_f32 *x, const int vectors,
						vec_f32 low, vec_f32 high, s32 zero)
{
#if defined(VEC_AVX) && VEC_LANES == 8
	if (vectors > 1) {
		vec_s32 whole[4], bytes;
		vec_pairs halves[2];

		for_unrolled(v, vectors)
			whole[v] = __builtin_ia32_cvtps2dq256(vec_min(vec_max(x[v], low), high));
		for_unrolled(v, vectors / 2)
			halves[v] = __builtin_ia32_packssdw256(whole[2 * v], whole[2 * v + 1]) &
				    255;
		/* Packing works within each half of a register, which the permutation undoes. */
		bytes = (vec_s32)__builtin_ia32_packuswb256(halves[0], halves[vectors / 2 - 1]);
		bytes = __builtin_ia32_permvarsi256(bytes, (vec_s32){ 0, 4, 1, 5, 2, 6, 3, 7 });
		bytes = (vec_s32)((vec_unsigned_quads)bytes + (u8)zero);
		if (vectors == 4)
			vec_store_s32(to, bytes);
		else
			asm("vmovdqu %x1, %0" : "=m"(*(u8(*)[16])to) : "x"(bytes));
		return;
	}
#endif
	for_unrolled(v, vectors)
		vec_store_bytes(to + v * VEC_LANES, vec_quantize(x[v], low, high, zero));
}

/* To each lane of @sum, add the products of its two signed 16-bit numbers in @a and in @b. */
static __always_inline void vec_add_pair_products(vec_s32 *sum, vec_s32 a, vec_s32 b)
{
	vec_s32 products;

	/* In order and in place: left to itself, the compiler spills a tile that just fits. */
#if defined(VEC_AVX)
	asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
		     : "+v"(*sum), "=&v"(products)
		     : "v"(a), "v"(b));
#elif defined(VEC_NEON)
	vec_s32 high;

	asm("smull %0.4s, %2.4h, %3.4h; smull2 %1.4s, %2.8h, %3.8h; addp %0.4s, %0.4s, %1.4s"
	    : "=&w"(products), "=&w"(high)
	    : "w"(a), "w"(b));
	*sum = (vec_s32)((vec_u32)*sum + (vec_u32)products);
#elif defined(__x86_64__) && VEC_LANES == 4
	products = __builtin_ia32_pmaddwd128((vec_pairs)a, (vec_pairs)b);
	*sum = (vec_s32)((vec_u32)*sum + (vec_u32)products);
#else
	products = ((vec_s32)((vec_u32)a << 16) >> 16) * ((vec_s32)((vec_u32)b << 16) >> 16);
	*sum = (vec_s32)((vec_u32)*sum + (vec_u32)products + (vec_u32)((a >> 16) * (b >> 16)));
#endif
}

/* The same of four unsigned bytes in @a and four signed ones in @b. With AVX, this needs VNNI. */
static __always_inline void vec_add_quad_products(vec_s32 *sum, vec_s32 a, vec_s32 b)
{
#if defined(VEC_AVX) && VEC_LANES == 8
	asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(*sum) : "x"(a), "x"(b));
#elif defined(VEC_AVX)
	asm volatile("vpdpbusd %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
#else
	for (int shift = 0; shift < 32; shift += 8)
		*sum = (vec_s32)((vec_u32)*sum +
				 (vec_u32)((a >> shift & 255) *
					   ((vec_s32)((vec_u32)b << (24 - shift)) >> 24)));
#endif
}

#if defined(VEC_AVX) && VEC_LANES == 8
#define VEC_HAS_SMALL_QUADS

/*
 * The same without VNNI, for two vectors of sums and of @b. The products of neighbouring bytes are
 * added in 16 bits, which saturate. So this is exact only where vec_pair_magnitudes() of @b is at
 * most VEC_SMALL_PAIR.
 */
static __always_inline void vec_add_small_quad_products(vec_s32 *sums, vec_s32 a, const vec_s32 *b)
{
	static const vec_pairs ones = { 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1 };
	vec_s32 products;

	asm volatile("vpmaddubsw %4, %3, %2; vpmaddubsw %5, %3, %3;"
		     "vpmaddwd %6, %2, %2; vpmaddwd %6, %3, %3;"
		     "vpaddd %2, %0, %0; vpaddd %3, %1, %1"
		     : "+x"(sums[0]), "+x"(sums[1]), "=&x"(products), "+&x"(a)
		     : "x"(b[0]), "x"(b[1]), "m"(ones));
}

/*
 * 255 times this fits in 16 bits. Two bytes of opposite signs always pass, and rightly: their
 * products cannot add up to more than the larger of them.
 */
#define VEC_SMALL_PAIR 128

/* The greater of @most and the magnitude of the sum of each two neighbouring signed bytes. */
static __always_inline vec_pairs vec_pair_magnitudes(vec_pairs most, vec_s32 bytes)
{
	const vec_quads none = {};
	vec_pairs sums = __builtin_ia32_pmaddubsw256(none + 1, (vec_quads)bytes);

	asm("vpabsw %1, %1; vpmaxsw %1, %0, %0" : "+x"(most), "+x"(sums));
	return most;
}
#endif

#endif
