/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The micro-kernel, and the loop that takes it along a strip. */
#ifndef VDEV_PRODUCT_KERNEL_H
#define VDEV_PRODUCT_KERNEL_H

#include "../../vector_math.h"
#include "source.h"

/* The columns of a register tile of two vectors, which every path has. */
#define TILE_COLUMNS (2 * VEC_LANES)

/*
 * Where the columns of a right factor are: @step bytes from one depth to the next, and
 * @panel_step from one panel to the next. They can be read up to a whole number of vectors, or in
 * a 64-bit domain of panels.
 */
struct panels {
	const void *start;
	s64 step;
	s64 panel_step;
};

/* Addresses that follow a walk through panels, with steps of their own. */
struct prefetch {
	unsigned long start, step, panel_step;
};

/* What is done to sums on their way out. Only float32 ones can have a bias, or be clipped. */
struct epilogue {
	u64 alpha;
	const float *column_bias;
	const float *row_bias;
	const void *addend;
	s64 addend_step;
	bool clips;
	float low, high;
};

/**
 * struct strip - out = clip(alpha * left * right + biases + addend)
 * @left: the rows, each contiguous.
 * @right: the other factor.
 * @rows: from 1 to VDEV_STRIP.
 * @columns: nothing past them is touched in @out or in the epilogue's operands.
 * @depth: may be 0.
 * @out: may be the addend.
 * @out_step: bytes from row to row.
 * @epilogue: the rest of the formula.
 * @ahead: what to prefetch meanwhile, a line for every other step of depth. It may be anywhere.
 */
struct strip {
	const void *left[VDEV_STRIP];
	struct panels right;
	size_t rows, columns, depth;
	void *out;
	s64 out_step;
	struct epilogue epilogue;
	struct prefetch ahead;
};

/* Multiply the register tiles that fit in a strip from @column on. Returns the next column. */
typedef size_t tile_fn(const struct strip *strip, size_t column);

static __always_inline s64 column_offset(size_t column, s64 panel_step)
{
	return (s64)(column / VDEV_PANEL) * panel_step + (s64)(column % VDEV_PANEL * sizeof(float));
}

/* The address need not be valid. */
static __always_inline void prefetch_far(unsigned long address)
{
	__builtin_prefetch((const void *)address, 0, 2);
}

/* The null address would cost a walk of the page tables each time. */
static __always_inline void prefetch_nothing(struct strip *strip)
{
	strip->ahead = (struct prefetch){ .start = (unsigned long)strip };
}

/* vec_fma(), in order and in place: left to itself, the compiler spills a tile that just fits. */
static __always_inline void add_product(vec_f32 *sum, vec_f32 a, vec_f32 b)
{
#ifdef VEC_AVX
	asm volatile("vfmadd231ps %2, %1, %0" : "+v"(*sum) : "v"(a), "v"(b));
#else
	*sum = vec_fma(a, b, *sum);
#endif
}

static __always_inline void accumulate(vec_f32 sums[][4], const float *const *left, size_t k,
				       const void *right, s64 panel_step, const int rows,
				       const int vectors)
{
	vec_f32 factors[4];

	for_unrolled(v, vectors)
		factors[v] = vec_load(right + column_offset(v * VEC_LANES, panel_step));
	for_unrolled(r, rows) {
		vec_f32 value = vec_splat(left[r][k]);

		for_unrolled(v, vectors)
			add_product(&sums[r][v], value, factors[v]);
	}
}

static __always_inline void finish_tile(vec_f32 sums[][4], const struct strip *strip, size_t column,
					const int rows, const int vectors)
{
	const struct epilogue *epilogue = &strip->epilogue;
	void *out = (float *)strip->out + column;
	s64 out_step = strip->out_step;

	if (epilogue->alpha != VDEV_ONE) {
		float alpha = (float)vdev_real(epilogue->alpha);

		for_each_sum(r, v, rows, vectors)
			sums[r][v] *= alpha;
	}
	if (epilogue->column_bias) {
		for_each_sum(r, v, rows, vectors)
			sums[r][v] += vec_load(epilogue->column_bias + column + v * VEC_LANES);
	}
	if (epilogue->row_bias) {
		for_each_sum(r, v, rows, vectors)
			sums[r][v] += epilogue->row_bias[r];
	}
	if (epilogue->addend) {
		const void *addend = (const float *)epilogue->addend + column;

		for_each_sum(r, v, rows, vectors)
			sums[r][v] +=
				vec_load(addend + r * epilogue->addend_step + v * sizeof(vec_f32));
	}
	if (epilogue->clips) {
		for_each_sum(r, v, rows, vectors)
			sums[r][v] = vec_clip(sums[r][v], epilogue->low, epilogue->high);
	}
	for_each_sum(r, v, rows, vectors)
		vec_store(out + r * out_step + v * sizeof(vec_f32), sums[r][v]);
}

static __always_inline void multiply_tile(const struct strip *strip, size_t column, const int rows,
					  const int vectors)
{
	const s64 step = strip->right.step, panel_step = strip->right.panel_step;
	const void *right = strip->right.start + column_offset(column, panel_step);
	const size_t depth = strip->depth;
	unsigned long ahead = strip->ahead.start + column / VDEV_PANEL * strip->ahead.panel_step;
	const void *out = (const float *)strip->out + column;
	const float *left[VDEV_STRIP];
	vec_f32 sums[VDEV_STRIP][4];
	size_t k = 0;

	for_unrolled(r, rows) {
		left[r] = strip->left[r];
		__builtin_prefetch(out + r * strip->out_step);
	}
	for_each_sum(r, v, rows, vectors)
		sums[r][v] = vec_splat(0);
	for (; k + 4 <= depth; k += 4) {
		for_unrolled(i, 4) {
			if (i % 2 == 0) {
				prefetch_far(ahead);
				ahead += strip->ahead.step;
			}
			accumulate(sums, left, k + i, right, panel_step, rows, vectors);
			right += step;
		}
	}
	for (; k < depth; k++, right += step)
		accumulate(sums, left, k, right, panel_step, rows, vectors);
	/* Or the compiler would keep the epilogue's addresses on the stack all the while. */
	barrier();
	finish_tile(sums, strip, column, rows, vectors);
}

static __always_inline size_t multiply_tiles(const struct strip *strip, size_t column,
					     const int rows, const int vectors)
{
	for (; column + vectors * VEC_LANES <= strip->columns; column += vectors * VEC_LANES)
		multiply_tile(strip, column, rows, vectors);
	return column;
}

#define DEFINE_TILE(rows, vectors)                                                      \
	static size_t tile_##rows##x##vectors(const struct strip *strip, size_t column) \
	{                                                                               \
		return multiply_tiles(strip, column, rows, vectors);                    \
	}

DEFINE_TILE(1, 1)
DEFINE_TILE(2, 1)
DEFINE_TILE(3, 1)
DEFINE_TILE(4, 1)
DEFINE_TILE(5, 1)
DEFINE_TILE(6, 1)
DEFINE_TILE(1, 2)
DEFINE_TILE(2, 2)
DEFINE_TILE(3, 2)
DEFINE_TILE(4, 2)
DEFINE_TILE(5, 2)
DEFINE_TILE(6, 2)
DEFINE_TILE(1, 4)
DEFINE_TILE(2, 4)

#if VEC_REGISTERS == 32
DEFINE_TILE(3, 4)
DEFINE_TILE(4, 4)
DEFINE_TILE(5, 4)
DEFINE_TILE(6, 4)
#endif

/*
 * By rows and then by vectors, both from 1. A path's own tile is the widest that its registers hold:
 * 6x8 floats in portable code, 6x16 in AVX2 and NEON, and 6x64 in AVX-512. One or two rows need four
 * vectors to hide the latency.
 */
static tile_fn *const tiles[VDEV_STRIP][4] = {
	{ tile_1x1, tile_1x2, NULL, tile_1x4 }, { tile_2x1, tile_2x2, NULL, tile_2x4 },
#if VEC_REGISTERS == 32
	{ tile_3x1, tile_3x2, NULL, tile_3x4 }, { tile_4x1, tile_4x2, NULL, tile_4x4 },
	{ tile_5x1, tile_5x2, NULL, tile_5x4 }, { tile_6x1, tile_6x2, NULL, tile_6x4 },
#else
	{ tile_3x1, tile_3x2 },
	{ tile_4x1, tile_4x2 },
	{ tile_5x1, tile_5x2 },
	{ tile_6x1, tile_6x2 },
#endif
};

/* The last tile of a strip that ends inside a vector: compute it aside, and copy what counts. */
static noinline void multiply_ragged_tile(const struct strip *strip, size_t column)
{
	const struct epilogue *epilogue = &strip->epilogue;
	float aside[VDEV_STRIP + 1][TILE_COLUMNS];
	size_t count = strip->columns - column;
	struct strip whole = *strip;

	for (size_t r = 0; r <= VDEV_STRIP; r++) {
		vec_store(aside[r], vec_splat(0));
		vec_store(aside[r] + VEC_LANES, vec_splat(0));
	}
	whole.right.start += column_offset(column, strip->right.panel_step);
	whole.columns = round_up(count, VEC_LANES);
	whole.out = aside;
	whole.out_step = sizeof(aside[0]);
	if (epilogue->column_bias) {
		vec_copy(aside[VDEV_STRIP], epilogue->column_bias + column, count);
		whole.epilogue.column_bias = aside[VDEV_STRIP];
	}
	if (epilogue->addend) {
		for (s64 r = 0; r < (s64)strip->rows; r++)
			vec_copy(aside[r],
				 (const float *)(epilogue->addend + r * epilogue->addend_step) +
					 column,
				 count);
		whole.epilogue.addend = aside;
		whole.epilogue.addend_step = sizeof(aside[0]);
	}
	tiles[strip->rows - 1][count > VEC_LANES](&whole, 0);
	for (s64 r = 0; r < (s64)strip->rows; r++)
		vec_copy((float *)(strip->out + r * strip->out_step) + column, aside[r], count);
}

static void multiply_floats(const struct strip *strip)
{
	tile_fn *const *by_vectors = tiles[strip->rows - 1];
	size_t column = 0;

	if (by_vectors[3])
		column = by_vectors[3](strip, column);
	column = by_vectors[1](strip, column);
	if (strip->columns % VEC_LANES)
		multiply_ragged_tile(strip, column);
	else if (column < strip->columns)
		by_vectors[0](strip, column);
}

typedef double vec_f64 __attribute__((vector_size(sizeof(vec_f32)), __aligned__(8)));

/* One row by one panel, in float64. */
static void multiply_doubles(union vdev_value *out, const double *left, const void *right, s64 step,
			     size_t depth)
{
	vec_f64 sums[VDEV_PANEL * sizeof(double) / sizeof(vec_f64)] = {};

	for (size_t k = 0; k < depth; k++, right += step)
		for_unrolled(v, ARRAY_SIZE(sums))
			sums[v] += left[k] * ((const vec_f64 *)right)[v];
	for_unrolled(v, ARRAY_SIZE(sums))
		((vec_f64 *)out)[v] = sums[v];
}

/* The same in integers, which wrap alike with or without a sign. */
static void multiply_integers(union vdev_value *out, const u64 *left, const void *right, s64 step,
			      size_t depth)
{
	for (size_t half = 0; half < VDEV_PANEL; half += 8) {
		u64 sums[8] = {};

		for (s64 k = 0; k < (s64)depth; k++)
			for_unrolled(i, 8)
				sums[i] += left[k] * ((const u64 *)(right + k * step))[half + i];
		for_unrolled(i, 8)
			out[half + i].bits = sums[i];
	}
}

/* One row of a strip in a 64-bit domain. */
static void multiply_wide(const struct strip *strip, s64 row, bool real)
{
	const struct epilogue *epilogue = &strip->epilogue;
	const union vdev_value *addend = epilogue->addend ?
						 epilogue->addend + row * epilogue->addend_step :
						 NULL;
	union vdev_value *out = strip->out + row * strip->out_step, sums[VDEV_PANEL];
	const struct panels *right = &strip->right;
	double alpha = vdev_real(epilogue->alpha);

	for (size_t column = 0; column < strip->columns; column++) {
		const void *panel = right->start + column_offset(column, right->panel_step);
		union vdev_value *sum = &sums[column % VDEV_PANEL];

		if (sum == sums && real)
			multiply_doubles(sums, strip->left[row], panel, right->step, strip->depth);
		else if (sum == sums)
			multiply_integers(sums, strip->left[row], panel, right->step, strip->depth);
		if (real)
			out[column].real = sum->real * alpha + (addend ? addend[column].real : 0);
		else
			out[column].bits = sum->bits * (s64)alpha +
					   (addend ? addend[column].bits : 0);
	}
}

static void multiply_strip(const struct strip *strip, u32 domain)
{
	if (domain == VACCEL_TYPE_F32) {
		multiply_floats(strip);
		return;
	}
	for (s64 row = 0; row < (s64)strip->rows; row++)
		multiply_wide(strip, row, domain == VACCEL_TYPE_F64);
}

#endif
