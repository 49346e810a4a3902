/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Winograd's F(4x4, 3x3) in integers, which is exact. Where there is no VNNI the factors are widened
 * to 16 bits anyway, and their transforms still fit: an input grows 100 times at most, and a weight
 * 49 times once its fractions are left to the output's transform.
 *
 * With those fractions cleared, the result is 576 times the true sum, modulo 2^32. Dividing by 9 is
 * exact there, and dividing by 64 leaves 26 bits. The plan keeps a block of channels so short that
 * its sum fits in those.
 */
#ifndef VDEV_PRODUCT_INTEGER_WINOGRAD_H
#define VDEV_PRODUCT_INTEGER_WINOGRAD_H

#include "integer_left.h"
#include "integer_output.h"

#define SIDE VDEV_WINOGRAD_SIDE
#define SPAN (SIDE + 2)
#define POINTS (SPAN * SPAN)
#define INVERSE_OF_9 0x38e38e39U

/* Each point's part of these is padded, to keep the points out of each other's cache sets. */
struct winograd_scratch {
	vec_pairs weights[POINTS][VDEV_INTEGER_WINOGRAD_DEPTH + 2];
	vec_u32 products[POINTS][VDEV_INTEGER_SQUARES + 1][2];
	/* A transform that has been done along one axis. */
	union {
		chunk_s16 inputs[SPAN][SPAN];
		vec_pairs taps[SPAN][3];
		vec_u32 sums[SIDE][SPAN];
	};
	const u8 *pixels[SPAN][SPAN];
	u8 padding[VDEV_INTEGER_WINOGRAD_CHANNELS];
};

/* The top left output of a square. */
static struct pixel square_at(const struct vdev_geometry *geometry, s64 index)
{
	s64 across = DIV_ROUND_UP(geometry->axes[2].out, SIDE);
	s64 down = DIV_ROUND_UP(geometry->axes[1].out, SIDE);
	struct pixel pixel = { .at = { 0, index / across % down * SIDE, index % across * SIDE } };

	enter_image(geometry, &pixel, index / across / down);
	return pixel;
}

/* Bytes from one square's inputs to the next one's, at one point. */
static __always_inline s64 square_step(const struct vdev_geometry *geometry)
{
	return geometry->channels * sizeof(s16);
}

static __always_inline s64 point_step(const struct vdev_geometry *geometry, s64 squares)
{
	return round_up(squares * square_step(geometry), ROW_SKEW) | ROW_SKEW;
}

static __always_inline void transform_input(void *to, s64 step, const chunk_s16 *d)
{
	chunk_s16 a = d[4] - 4 * d[2], b = d[3] - 4 * d[1], c = d[4] - d[2], e = d[3] - d[1];

	*(chunk_s16 *)to = 4 * (d[0] - d[2]) + c;
	*(chunk_s16 *)(to + step) = a + b;
	*(chunk_s16 *)(to + 2 * step) = a - b;
	*(chunk_s16 *)(to + 3 * step) = c + 2 * e;
	*(chunk_s16 *)(to + 4 * step) = c - 2 * e;
	*(chunk_s16 *)(to + 5 * step) = d[5] - d[3] - 4 * e;
}

/* Make, for each point, a row of every channel for each of @squares. */
static noinline void transform_inputs(void *to, struct winograd_scratch *room,
				      const struct integer_left *left, struct vdev_span squares)
{
	const struct vdev_geometry *geometry = left->source.geometry;
	const s64 step = point_step(geometry, squares.count), channels = geometry->channels;
	const u8 sign = left->sign, zero = left->zero;

	fill_bytes(room->padding, zero, channels);
	for (s64 square = 0; square < squares.count; square++, to += square_step(geometry)) {
		struct pixel pixel = square_at(geometry, squares.first + square);
		s64 offset;

		for (int i = 0; i < POINTS; i++)
			room->pixels[i / SPAN][i % SPAN] =
				locate(geometry, &pixel, &(struct tap){ { 0, i / SPAN, i % SPAN } },
				       &offset) ?
					left->source.data + offset :
					room->padding;
		for (s64 k = 0; k < channels; k += CHUNK) {
			for (int j = 0; j < SPAN; j++) {
				chunk_s16 column[SPAN];

				for_unrolled(i, SPAN)
					convert_chunk(&column[i], room->pixels[i][j] + k, 0, sign,
						      zero, false);
				transform_input(&room->inputs[0][j], sizeof(room->inputs[0]),
						column);
			}
			for (s64 i = 0; i < SPAN; i++)
				transform_input(to + i * SPAN * step + k * sizeof(s16), step,
						room->inputs[i]);
		}
	}
}

static __always_inline void transform_taps(vec_pairs *to, s64 step, const vec_pairs *g)
{
	vec_pairs ends = g[0] + g[2], far = g[0] + 4 * g[2], twice = g[1] + g[1];

	to[0] = g[0];
	to[step] = ends + g[1];
	to[2 * step] = ends - g[1];
	to[3 * step] = far + twice;
	to[4 * step] = far - twice;
	to[5 * step] = g[2];
}

/*
 * For each point, widen the packed weights of @tile, whose taps are @tap_step bytes apart. @zeros
 * has the zero point of each column.
 */
static noinline void transform_weights(struct winograd_scratch *room,
				       const struct integer_tile *tile, s64 tap_step,
				       const vec_s32 *zeros)
{
	const s64 step = ARRAY_SIZE(room->weights[0]);

	for (s64 at = 0; at < 4 * tile->quads; at++) {
		const void *from = tile->right + at / 4 * VDEV_QUAD_STEP + at % 2 * tile->second;
		vec_u32 zero = (vec_u32)zeros[at % 2];
		int shift = at % 4 < 2 ? 8 : 0;

		zero = zero << 16 | (zero & 0xffff);
		for_unrolled(j, 3) {
			vec_pairs column[3];

			for_unrolled(i, 3) {
				vec_s32 quads = vec_load_s32(from + (3 * i + j) * tap_step);

				column[i] = ((vec_pairs)((vec_unsigned_pairs)quads << shift) >> 8) -
					    (vec_pairs)zero;
			}
			transform_taps(&room->taps[0][j], 3, column);
		}
		for_unrolled(i, SPAN)
			transform_taps((vec_pairs *)room->weights + i * SPAN * step + at, step,
				       room->taps[i]);
	}
}

/* 24 times the output's transform, with the fractions that the weights' has left out. */
static __always_inline void transform_sums(vec_u32 *to, s64 to_step, const vec_u32 *m, s64 step)
{
	vec_u32 p = 4 * (m[step] + m[2 * step]), q = 4 * (m[step] - m[2 * step]);
	vec_u32 r = m[3 * step] + m[4 * step], s = m[3 * step] - m[4 * step];

	to[0] = 6 * m[0] + r - p;
	to[to_step] = 2 * s - q;
	to[2 * to_step] = 4 * r - p;
	to[3 * to_step] = 8 * (s + 3 * m[5 * step]) - q;
}

/* Add a register tile's columns to @sums, which has a row for each output of each square. */
static noinline void transform_products(s32 *sums, s64 sums_step, struct winograd_scratch *room,
					s64 squares, bool first)
{
	const s64 step = sizeof(room->products[0]) / sizeof(vec_u32);

	for (s64 at = 0; at < 2 * squares; at++) {
		s32 *to = sums + at / 2 * SIDE * SIDE * sums_step + at % 2 * VEC_LANES;

		for_unrolled(j, SPAN)
			transform_sums(&room->sums[0][j], SPAN,
				       (const vec_u32 *)room->products + j * step + at,
				       SPAN * step);
		for (int i = 0; i < SIDE; i++) {
			vec_u32 line[SIDE];

			transform_sums(line, 1, room->sums[i], 1);
			for_unrolled(j, SIDE) {
				vec_u32 sum = (vec_u32)((vec_s32)(line[j] * INVERSE_OF_9) >> 6);

				if (!first)
					sum += (vec_u32)vec_load_s32(to);
				vec_store_s32(to, (vec_s32)sum);
				to += sums_step;
			}
		}
	}
}

/* Write the outputs of @squares that are inside the image. */
static void finish_squares(const struct integer_output *output, s32 *sums, s64 step,
			   struct vdev_span squares)
{
	const struct vdev_geometry *geometry = &output->plan->geometry;
	s64 height = geometry->axes[1].out, width = geometry->axes[2].out;

	for (s64 square = 0; square < squares.count; square++) {
		struct pixel pixel = square_at(geometry, squares.first + square);
		struct vdev_span rows = { (pixel.image * height + pixel.at[1]) * width +
						  pixel.at[2],
					  min_t(s64, width - pixel.at[2], SIDE) };

		for (s64 i = 0; i < SIDE && pixel.at[1] + i < height; i++, rows.first += width)
			finish_rows(output, sums + (square * SIDE + i) * SIDE * step, step, rows);
	}
}

#endif
