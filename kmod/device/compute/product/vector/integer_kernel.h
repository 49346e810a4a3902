/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The micro-kernel of the products of integers. */
#ifndef VDEV_PRODUCT_INTEGER_KERNEL_H
#define VDEV_PRODUCT_INTEGER_KERNEL_H

#include "../../vector_integer.h"
#include "../integer.h"
#include "source.h"

/* The register tile is VDEV_STRIP rows of two vectors, which may be half a panel or two panels. */
#define INTEGER_COLUMNS (2 * VEC_LANES)

/**
 * enum factors - what the micro-kernel reads
 * @WIDE: rows of 16-bit numbers, and weights as widen_weights() leaves them.
 * @NARROW: the same rows, and packed weights. For one strip, that is faster than widening first.
 * @QUADS: rows of unsigned bytes in the order of packed weights, and those. This is for VNNI.
 * @SMALL_QUADS: the same without VNNI, for weights that are_small().
 */
enum factors {
	WIDE,
	NARROW,
	QUADS,
	SMALL_QUADS
};

/**
 * struct integer_tile - sums += left * right
 * @left: the first row.
 * @left_step: bytes from row to row.
 * @right: the first vector of weights.
 * @second: bytes from there to the second vector, in packed weights.
 * @ahead: what to prefetch meanwhile, a line for each quad. It may be anywhere.
 * @quads: the depth.
 * @sums: of the first row.
 * @sums_step: elements from row to row.
 * @first: the sums start from zero.
 */
struct integer_tile {
	const void *left;
	s64 left_step;
	const void *right;
	s64 second;
	unsigned long ahead;
	s64 quads;
	s32 *sums;
	s64 sums_step;
	bool first;
};

/* The first or second pair of each quad of weights. */
static __always_inline vec_s32 pair_of(vec_s32 quads, const int pair)
{
	vec_unsigned_pairs halves = (vec_unsigned_pairs)quads;

	return (vec_s32)((vec_pairs)(pair ? halves : halves << 8) >> 8);
}

static __always_inline void widen_weights(vec_s32 *to, const void *from, s64 second, s64 quads)
{
	for (; quads--; from += VDEV_QUAD_STEP, to += 4) {
		for_unrolled(v, 2) {
			vec_s32 packed = vec_load_s32(from + v * second);

			to[v] = pair_of(packed, 0);
			to[2 + v] = pair_of(packed, 1);
		}
	}
}

#ifdef VEC_HAS_SMALL_QUADS
/* Whether the packed weights of @tile are too small to saturate any sum of two products. */
static bool are_small(const struct integer_tile *tile)
{
	const s64 between_tests = 16;
	const void *right = tile->right;

	for (s64 rest = tile->quads; rest > 0; rest -= between_tests) {
		vec_pairs most[2] = {};

		for (s64 i = min(rest, between_tests); i--; right += VDEV_QUAD_STEP)
			for_unrolled(v, 2)
				most[v] = vec_pair_magnitudes(
					most[v], vec_load_s32(right + v * sizeof(vec_s32)));
		if (__builtin_ia32_pmovmskb256(
			    (vec_quads)((most[0] > VEC_SMALL_PAIR) | (most[1] > VEC_SMALL_PAIR))))
			return false;
	}
	return true;
}
#endif

static __always_inline void add_quad(vec_s32 sums[][2], const void *const *left, s64 quad,
				     const void *right, s64 second, const int rows,
				     const enum factors factors)
{
	const int pairs = factors == QUADS ? 1 : 2;
	vec_s32 weights[2];

#ifdef VEC_HAS_SMALL_QUADS
	if (factors == SMALL_QUADS) {
		for_unrolled(v, 2)
			weights[v] = vec_load_s32(right + v * sizeof(vec_s32));
		for_unrolled(r, rows)
			vec_add_small_quad_products(sums[r], vec_load_splat(left[r] + 4 * quad),
						    weights);
		return;
	}
#endif
	for_unrolled(pair, pairs) {
		for_unrolled(v, 2) {
			if (factors == WIDE)
				weights[v] = ((const vec_s32 *)right)[2 * pair + v];
			else
				weights[v] = vec_load_s32(right + v * second);
			if (factors == NARROW)
				weights[v] = pair_of(weights[v], pair);
		}
		for_unrolled(r, rows) {
			vec_s32 value = vec_load_splat(
				left[r] + (factors == QUADS ? 4 * quad : 8 * quad + 4 * pair));

			for_unrolled(v, 2) {
				if (factors == QUADS)
					vec_add_quad_products(&sums[r][v], value, weights[v]);
				else
					vec_add_pair_products(&sums[r][v], value, weights[v]);
			}
		}
		/* Or the compiler would hold on to the packed weights, and has no register for them. */
		barrier();
	}
}

static __always_inline void multiply_quads(const struct integer_tile *tile, const int rows,
					   const enum factors factors)
{
	const s64 second = tile->second, quads = tile->quads;
	const void *left[VDEV_STRIP], *right = tile->right;
	unsigned long ahead = tile->ahead;
	vec_s32 sums[VDEV_STRIP][2];

	for_unrolled(r, rows)
		left[r] = tile->left + r * tile->left_step;
	for_each_sum(r, v, rows, 2)
		sums[r][v] = tile->first ?
				     (vec_s32){} :
				     vec_load_s32(tile->sums + r * tile->sums_step + v * VEC_LANES);
	for (s64 quad = 0; quad < quads; quad++, ahead += VDEV_QUAD_STEP) {
		__builtin_prefetch((const void *)ahead, 0, 2);
		add_quad(sums, left, quad, right, second, rows, factors);
		right += factors == WIDE ? 4 * sizeof(vec_s32) : VDEV_QUAD_STEP;
	}
	for_each_sum(r, v, rows, 2)
		vec_store_s32(tile->sums + r * tile->sums_step + v * VEC_LANES, sums[r][v]);
}

static __always_inline void multiply_rows(const struct integer_tile *tile, s64 rows,
					  const enum factors factors)
{
	if (rows == 6)
		multiply_quads(tile, 6, factors);
	else if (rows == 5)
		multiply_quads(tile, 5, factors);
	else if (rows == 4)
		multiply_quads(tile, 4, factors);
	else if (rows == 3)
		multiply_quads(tile, 3, factors);
	else if (rows == 2)
		multiply_quads(tile, 2, factors);
	else
		multiply_quads(tile, 1, factors);
}

/*
 * Whether a path multiplies by QUADS. AVX-512 leaves the work to AVX2 where it has no VNNI, and the
 * tests' builds of these paths in plain C stand in for processors that have it.
 */
static __always_inline bool uses_quads(bool vnni)
{
#if defined(VEC_AVX) && VEC_LANES == 8
	return vnni;
#else
	return VEC_LANES > 4;
#endif
}

/* Take @rows rows, any number, through the weights of @tile. */
static noinline void multiply_integer_rows(struct integer_tile tile, s64 rows, enum factors factors)
{
	for (s64 count; rows; rows -= count) {
		count = next_rows(rows, VDEV_STRIP);
		if (uses_quads(true) && factors == QUADS)
			multiply_rows(&tile, count, QUADS);
#ifdef VEC_HAS_SMALL_QUADS
		else if (factors == SMALL_QUADS)
			multiply_rows(&tile, count, SMALL_QUADS);
#endif
		else if (!uses_quads(false) && factors == NARROW)
			multiply_rows(&tile, count, NARROW);
		else
			multiply_rows(&tile, count, WIDE);
		tile.left += count * tile.left_step;
		tile.sums += count * tile.sums_step;
	}
}

#endif
