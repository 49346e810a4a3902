/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Sums and maxima of rows of F32 or F64, of at most VDEV_BUFFER_ELEMENTS. */
#ifndef VDEV_STATISTICS_H
#define VDEV_STATISTICS_H

#include "row.h"

/* So few terms meet in float32 that a sum's error does not grow with the row. */
#define SUM_STRETCH (32 * VEC_LANES)

/* The sum of x - @centre, or with @squares of its squares. */
static __always_inline double row_sum(const void *row, u32 domain, size_t count, double centre,
				      bool squares)
{
	vec_f32 middle = vec_splat(centre);
	const float *x = row;
	double total = 0;
	size_t i = 0;

	while (domain == VACCEL_TYPE_F32 && count - i >= 2 * VEC_LANES) {
		size_t end = min_t(size_t, count, i + SUM_STRETCH);
		vec_f32 even = {}, odd = {};

		for (; i + 2 * VEC_LANES <= end; i += 2 * VEC_LANES) {
			vec_f32 a = vec_load(x + i) - middle,
				b = vec_load(x + i + VEC_LANES) - middle;

			even = squares ? vec_fma(a, a, even) : even + a;
			odd = squares ? vec_fma(b, b, odd) : odd + b;
		}
		total += vec_sum_lanes(even + odd);
	}
	/* What overflowed in float32 may fit in float64. */
	if (__builtin_isinf(total)) {
		total = 0;
		i = 0;
	}
	for (; i < count; i++) {
		double term = vdev_get(row, domain, i) - centre;

		total += squares ? term * term : term;
	}
	return total;
}

/* Half of a vector's lanes, as float64 and as they were. */
typedef double vec_doubles __attribute__((vector_size(sizeof(vec_f32)), __aligned__(8)));
typedef float vec_half __attribute__((vector_size(sizeof(vec_f32) / 2), __aligned__(4)));

/* Add the vector at @x, or its @squares, to two @sums of half as many lanes. */
static __always_inline void add_widened(vec_doubles sums[2], const float *x, bool squares)
{
	for_unrolled(half, 2) {
		const vec_half *part = (const vec_half *)x + half;
		vec_doubles terms;

#ifdef VEC_AVX
		asm("vcvtps2pd %1, %0" : "=v"(terms) : "m"(*part));
#else
		terms = __builtin_convertvector(*part, vec_doubles);
#endif
		sums[half] += squares ? terms * terms : terms;
	}
}

/* The sum of a row of F32, or of its @squares, in float64. */
static __always_inline double row_sum_wide(const float *x, size_t count, bool squares)
{
	vec_doubles sums[2] = {};
	double total = 0;
	size_t i;

	for_each_vector(i, count)
		add_widened(sums, x + i, squares);
	for (; i < count; i++)
		total += squares ? (double)x[i] * x[i] : x[i];
	for (int lane = 0; lane < VEC_LANES / 2; lane++)
		total += sums[0][lane] + sums[1][lane];
	return total;
}

/* The maximum of @sign * x, or NaN if there is one. */
static __always_inline double row_max(const void *row, u32 domain, size_t count, float sign)
{
	const float *x = row;
	double best = -VDEV_INFINITY;

	if (domain == VACCEL_TYPE_F32 && count >= VEC_LANES) {
		vec_f32 even = vec_load(x + count - VEC_LANES) * sign, odd = vec_load(x) * sign;
		vec_s32 nans = vec_is_nan(even) | vec_is_nan(odd);

		/* The NaNs are kept apart, so that each maximum waits only for the one before. */
		for (size_t i = VEC_LANES; i + VEC_LANES <= count; i += VEC_LANES) {
			vec_f32 value = vec_load(x + i) * sign, earlier = even;

			nans |= vec_is_nan(value);
			even = odd;
			odd = vec_max(value, earlier);
		}
		return vec_max_lanes((vec_f32)((vec_s32)vec_max(even, odd) | nans));
	}
	for (size_t i = 0; i < count; i++) {
		double value = vdev_get(row, domain, i) * sign;

		best = value > best || __builtin_isnan(value) ? value : best;
	}
	return best;
}

#endif
