/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Dot products with 4-bit weights in integers, for VACCEL_MATMUL_F_ROUND_A on AVX2. A vector of
 * weights is two quanta. Their products with bytes are far too small to saturate 16 bits.
 */
#ifndef VDEV_PRODUCT_ROUNDED_DOTS_H
#define VDEV_PRODUCT_ROUNDED_DOTS_H

#include "quantized.h"

#define ROUNDED_DEPTH (2 * VDEV_QUANTUM)

/**
 * struct rounded - ROUNDED_DEPTH elements of a row, with a quantum in each half of every vector
 * @even: the bytes that go with the low halves of the weights' bytes.
 * @odd: and with the high halves.
 * @excess: the weights are multiplied with 8 added, and this is what that adds to each lane.
 * @scales: what a byte of 1 stands for.
 */
struct rounded {
	vec_quads even, odd;
	vec_s32 excess;
	vec_f32 scales;
};

static __always_inline vec_s32 sum_products(vec_quads low, vec_quads high,
					    const struct rounded *row)
{
	vec_pairs sums = __builtin_ia32_pmaddubsw256(low, row->even) +
			 __builtin_ia32_pmaddubsw256(high, row->odd);

	return __builtin_ia32_pmaddwd256(sums, (vec_pairs){} + 1);
}

/* Round one quantum to @bytes, and return its scale. */
static __always_inline float round_quantum(s8 *bytes, const float *x)
{
	vec_f32 most = {};
	float largest, inverse;

	for_unrolled(v, VDEV_QUANTUM / VEC_LANES)
		most = vec_max_nan(most, vec_abs(vec_load(x + v * VEC_LANES)));
	largest = vec_max_lanes(most);
	inverse = largest > 0x1p-118f ? 127 / largest : 0;
	for_unrolled(v, VDEV_QUANTUM / VEC_LANES)
		vec_store_bytes(bytes + v * VEC_LANES,
				(vec_s32)(vec_load(x + v * VEC_LANES) * inverse + VEC_ROUNDER));
	return largest / 127;
}

static noinline void round_row(struct rounded *to, const float *x, size_t depth)
{
	const vec_quads parted = { 0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15,
				   0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15 };
	const vec_quads eights = (vec_quads){} + 8;

	for (size_t k = 0; k < depth; k += ROUNDED_DEPTH, to++) {
		vec_quads bytes[2] = {};
		float first = round_quantum((s8 *)&bytes[0], x + k), second = 0;
		vec_s32 a, b;

		if (k + VDEV_QUANTUM < depth)
			second = round_quantum((s8 *)&bytes[1], x + k + VDEV_QUANTUM);
		a = (vec_s32)__builtin_ia32_pshufb256(bytes[0], parted);
		b = (vec_s32)__builtin_ia32_pshufb256(bytes[1], parted);
		to->even = (vec_quads)__builtin_shufflevector(a, b, 0, 1, 4, 5, 8, 9, 12, 13);
		to->odd = (vec_quads)__builtin_shufflevector(a, b, 2, 3, 6, 7, 10, 11, 14, 15);
		to->excess = sum_products(eights, eights, to);
		to->scales =
			(vec_f32){ first, first, first, first, second, second, second, second };
	}
}

/* @sum, with a vector of weights by @row. Their quanta have the scales @first and @second. */
static __always_inline vec_f32 add_rounded(vec_f32 sum, const struct rounded *row, vec_s32 weights,
					   float first, float second)
{
	vec_u32 nibbles = (vec_u32)weights ^ 0x88888888;
	vec_s32 products = sum_products((vec_quads)(nibbles & 0x0f0f0f0f),
					(vec_quads)(nibbles >> 4 & 0x0f0f0f0f), row);
	vec_f32 scales = __builtin_ia32_blendps256(vec_splat(first), vec_splat(second), 0xf0);

	return vec_fma(vec_to_f32(products - row->excess), scales * row->scales, sum);
}

/* One row by one column, which has a scale for each quantum. Memory is fetched @ahead of it. */
static __always_inline float dot_rounded(const struct rounded *row, const void *column,
					 const float *scales, size_t depth, unsigned long ahead)
{
	vec_f32 sums[2] = {};

	for (; depth >= 2 * ROUNDED_DEPTH; depth -= 2 * ROUNDED_DEPTH) {
		__builtin_prefetch((const void *)((unsigned long)column + ahead));
		for_unrolled(i, 2) {
			sums[i] = add_rounded(sums[i], row++, vec_load_s32(column), scales[0],
					      scales[1]);
			column += sizeof(vec_s32);
			scales += 2;
		}
	}
	if (depth >= ROUNDED_DEPTH) {
		sums[0] = add_rounded(sums[0], row++, vec_load_s32(column), scales[0], scales[1]);
		column += sizeof(vec_s32);
		scales += 2;
	}
	if (depth % ROUNDED_DEPTH)
		sums[1] = add_rounded(sums[1], row,
				      (vec_s32)vec_load_part(column, VEC_LANES / 2, 0), scales[0],
				      0);
	return vec_sum_lanes(sums[0] + sums[1]);
}

#endif
