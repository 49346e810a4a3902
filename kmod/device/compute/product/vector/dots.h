/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Dot products, for a few rows by a right factor that is contiguous in depth. That is read once,
 * where it lies, and widened in registers: a language model's next token costs little more than
 * streaming its weights from memory.
 */
#ifndef VDEV_PRODUCT_DOTS_H
#define VDEV_PRODUCT_DOTS_H

#include "quantized.h"

#if defined(VEC_AVX) && VEC_LANES == 8
#define HAS_ROUNDED_DOTS
#include "rounded_dots.h"
#endif

#define DOT_ROWS 3
#define DOT_COLUMNS 4

/* How many columns ahead the right factor is fetched. */
#define DOT_LOOKAHEAD (2 * DOT_COLUMNS)

/**
 * struct dot_tile - some rows by DOT_COLUMNS columns
 * @out: its rows are VDEV_MAX_COLUMNS apart.
 * @left: the rows.
 * @right: the columns.
 * @scales: of each column, if the weights are quantized.
 * @ahead: bytes from a column to the one that is fetched meanwhile.
 * @depth: may be 0.
 */
struct dot_tile {
	float *out;
	const float *const *left;
	const void *right[DOT_COLUMNS];
	const float *scales[DOT_COLUMNS];
	unsigned long ahead;
	size_t depth;
};

static __always_inline void fetch_ahead(const struct dot_tile *tile, int column, size_t offset)
{
	__builtin_prefetch(
		(const void *)((unsigned long)tile->right[column] + tile->ahead + offset));
}

static __always_inline void dot_floats(const struct dot_tile *tile, const int rows, const u32 type)
{
	const size_t size = type == VACCEL_TYPE_F32 ? sizeof(float) : sizeof(u16);
	vec_f32 sums[DOT_ROWS][DOT_COLUMNS], values[DOT_ROWS];
	size_t k, depth = tile->depth;

	for_each_sum(r, c, rows, DOT_COLUMNS)
		sums[r][c] = vec_splat(0);
	for_each_vector(k, depth) {
		for_unrolled(r, rows)
			values[r] = vec_load(tile->left[r] + k);
		for_unrolled(c, DOT_COLUMNS) {
			vec_f32 weights = load_floats(tile->right[c], k, type);

			if (rows == 1)
				fetch_ahead(tile, c, k * size);
			for_unrolled(r, rows)
				add_product(&sums[r][c], values[r], weights);
		}
	}
	for_each_sum(r, c, rows, DOT_COLUMNS)
		tile->out[r * VDEV_MAX_COLUMNS + c] = vec_sum_lanes(sums[r][c]);
	for (int c = 0; c < DOT_COLUMNS && k < depth; c++) {
		float rest[VEC_LANES];

		vec_load_row(rest, VACCEL_TYPE_F32, tile->right[c] + k * size, type, size,
			     depth - k);
		for (size_t i = k; i < depth; i++)
			for_unrolled(r, rows)
				tile->out[r * VDEV_MAX_COLUMNS + c] += tile->left[r][i] *
								       rest[i - k];
	}
}

/* The products of each VDEV_QUANTUM weights are summed first, so that one multiply scales them. */
static __always_inline void dot_quantized(const struct dot_tile *tile, const int rows,
					  const bool int4)
{
	vec_f32 sums[DOT_ROWS][DOT_COLUMNS], part[DOT_ROWS];

	for_each_sum(r, c, rows, DOT_COLUMNS)
		sums[r][c] = vec_splat(0);
	for (size_t k = 0; k < tile->depth; k += VDEV_QUANTUM) {
		for_unrolled(c, DOT_COLUMNS) {
			fetch_ahead(tile, c, int4 ? k / 2 : k);
			for_unrolled(v, VDEV_QUANTUM / VEC_LANES) {
				size_t at = k + v * VEC_LANES;
				vec_f32 weights = load_quantized(tile->right[c], at, int4);

				for_unrolled(r, rows) {
					vec_f32 values = vec_load(tile->left[r] + at);

					part[r] = v ? vec_fma(values, weights, part[r]) :
						      values * weights;
				}
			}
			for_unrolled(r, rows)
				add_product(&sums[r][c], part[r],
					    vec_splat(tile->scales[c][k / VDEV_QUANTUM]));
		}
	}
	for_each_sum(r, c, rows, DOT_COLUMNS)
		tile->out[r * VDEV_MAX_COLUMNS + c] = vec_sum_lanes(sums[r][c]);
}

/**
 * struct dot_weights - what multiply_by_dots() must know of the right factor, beside its place
 * @type: a floating-point one, or VACCEL_TYPE_I8 if it is quantized.
 * @int4: as in &struct vdev_quantization.
 * @scales: if it is quantized: as stage_scales() leaves them.
 * @room: if the left factor may be rounded: for one row of that.
 */
struct dot_weights {
	u32 type;
	bool int4;
	const float *scales;
	void *room;
};

static __always_inline void dot_rows(const struct dot_tile *tile, const struct dot_weights *weights,
				     const int rows)
{
	if (weights->type == VACCEL_TYPE_F32)
		dot_floats(tile, rows, VACCEL_TYPE_F32);
	else if (weights->type == VACCEL_TYPE_F16)
		dot_floats(tile, rows, VACCEL_TYPE_F16);
	else if (weights->type == VACCEL_TYPE_BF16)
		dot_floats(tile, rows, VACCEL_TYPE_BF16);
	else if (weights->int4)
		dot_quantized(tile, rows, true);
	else
		dot_quantized(tile, rows, false);
}

/* Put one row of finished @sums through @strip's epilogue, as their product with 1. */
static void finish_row(const struct strip *strip, s64 row, const float *sums)
{
	static const float one = 1;
	struct strip single = {
		.left = { &one },
		.right = { .start = sums, .panel_step = VDEV_PANEL * sizeof(float) },
		.rows = 1,
		.columns = strip->columns,
		.depth = 1,
		.out = strip->out + row * strip->out_step,
		.epilogue = strip->epilogue,
	};

	if (single.epilogue.row_bias)
		single.epilogue.row_bias += row;
	if (single.epilogue.addend)
		single.epilogue.addend += row * single.epilogue.addend_step;
	multiply_floats(&single);
}

#ifdef HAS_ROUNDED_DOTS
static void multiply_rounded(const struct strip *strip, const struct dot_weights *weights,
			     float *sums)
{
	const s64 step = strip->right.step, quanta = strip->depth / VDEV_QUANTUM;

	for (size_t row = 0; row < strip->rows; row++) {
		round_row(weights->room, strip->left[row], strip->depth);
		for (s64 c = 0; c < (s64)strip->columns; c++) {
			const float *scales = weights->scales + c * quanta;

			for (s64 i = 0; i < quanta; i += 16)
				__builtin_prefetch(scales + DOT_LOOKAHEAD * quanta + i);
			sums[c] = dot_rounded(weights->room, strip->right.start + c * step, scales,
					      strip->depth, DOT_LOOKAHEAD * (unsigned long)step);
		}
		finish_row(strip, row, sums);
	}
}
#endif

/* As multiply_floats(), but strip->right.step leads from one column to the next. */
static noinline void multiply_by_dots(const struct strip *strip, const struct dot_weights *weights,
				      float (*sums)[VDEV_MAX_COLUMNS])
{
	struct dot_tile tile = { .ahead = DOT_LOOKAHEAD * (unsigned long)strip->right.step };
	s64 columns = strip->columns;

#ifdef HAS_ROUNDED_DOTS
	if (weights->room) {
		multiply_rounded(strip, weights, sums[0]);
		return;
	}
#endif
	for (s64 column = 0; column < round_up(columns, VEC_LANES); column += DOT_COLUMNS) {
		for_unrolled(c, DOT_COLUMNS) {
			s64 place = min(column + c, columns - 1);

			tile.right[c] = strip->right.start + place * strip->right.step;
			if (weights->scales)
				tile.scales[c] = weights->scales +
						 place * (strip->depth / VDEV_QUANTUM);
		}
		tile.depth = column < columns ? strip->depth : 0;
		for (size_t row = 0; row < strip->rows; row += DOT_ROWS) {
			tile.out = &sums[row][column];
			tile.left = (const float *const *)strip->left + row;
			if (strip->rows - row == 1)
				dot_rows(&tile, weights, 1);
			else if (strip->rows - row == 2)
				dot_rows(&tile, weights, 2);
			else
				dot_rows(&tile, weights, 3);
		}
	}
	for (size_t row = 0; row < strip->rows; row++)
		finish_row(strip, row, sums[row]);
}

#endif
