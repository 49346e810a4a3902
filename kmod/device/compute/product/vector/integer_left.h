/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Staging the left factor of a product of integers, as the rows that the micro-kernel reads. */
#ifndef VDEV_PRODUCT_INTEGER_LEFT_H
#define VDEV_PRODUCT_INTEGER_LEFT_H

#include "integer_kernel.h"
#include "window.h"

/* Rows are converted this many bytes at a time. */
#define CHUNK 16

/* Short patches are gathered several at a time: reading one back at once would stall. */
#define GATHERED_BYTES 2048

typedef u8 chunk_u8 __attribute__((vector_size(CHUNK), __aligned__(1), __may_alias__));
typedef s16 chunk_s16 __attribute__((vector_size(2 * CHUNK), __aligned__(1), __may_alias__));

/**
 * struct integer_left - the left factor, at one block of depth
 * @source: its matrix.
 * @depth: the block.
 * @zero: the bits of its zero point.
 * @sign: what makes its bytes unsigned, by exclusive or.
 * @quads: rows are staged for QUADS, with the zero point still in them.
 * @line: room for the bytes of one row or of GATHERED_BYTES, and a CHUNK more.
 */
struct integer_left {
	struct source source;
	struct vdev_span depth;
	u8 zero, sign;
	bool quads;
	u8 *line;
};

/* This may write up to a CHUNK too much, so a line is filled from its start to its end. */
static __always_inline void fill_bytes(u8 *to, u8 value, s64 count)
{
	for (s64 i = 0; i < count; i += CHUNK)
		*(chunk_u8 *)(to + i) = (chunk_u8){} + value;
}

static __always_inline void copy_bytes(u8 *to, const u8 *from, s64 step, s64 count)
{
	if (step != 1 || count < CHUNK / 2) {
		for (s64 i = 0; i < count; i++)
			to[i] = from[i * step];
	} else if (count < CHUNK) {
		__builtin_memcpy(to, from, CHUNK / 2);
		__builtin_memcpy(to + count - CHUNK / 2, from + count - CHUNK / 2, CHUNK / 2);
	} else {
		for (s64 i = 0; i < count - CHUNK; i += CHUNK) {
			*(chunk_u8 *)(to + i) = *(const chunk_u8 *)(from + i);
			barrier(); /* or the loop becomes a call */
		}
		*(chunk_u8 *)(to + count - CHUNK) = *(const chunk_u8 *)(from + count - CHUNK);
	}
}

/* Put into @line what @pixel sees, from @channel of @tap on. */
static __always_inline void gather_patch(u8 *line, const struct integer_left *left,
					 const struct pixel *pixel, struct tap tap, s64 channel,
					 bool adjoin)
{
	const struct vdev_geometry *geometry = left->source.geometry;
	const struct vdev_axis *across = &geometry->axes[2];
	s64 step = adjoin ? 1 : geometry->channel_step, offset;

	for (s64 k = 0, count; k < left->depth.count; k += count, channel = 0) {
		bool inside = locate(geometry, pixel, &tap, &offset);
		s64 taps = 1;

		if (inside && adjoin)
			taps = min(across->kernel - tap.at[2],
				   across->in - seen_place(across, false, pixel->at[2], tap.at[2]));
		count = min(left->depth.count - k, taps * geometry->channels - channel);
		if (inside)
			copy_bytes(line + k, left->source.data + (offset + channel * step), step,
				   count);
		else
			fill_bytes(line + k, left->zero, count);
		tap.at[2] += taps - 1;
		next_tap(geometry, &tap);
	}
}

/*
 * The same of @count pixels of one row, whose lines are @step apart. They see no padding, and their
 * taps adjoin.
 */
static __always_inline void gather_clear_patches(u8 *lines, s64 step, const struct source *x,
						 const struct pixel *pixel, s64 count)
{
	const struct vdev_geometry *geometry = x->geometry;
	const struct vdev_axis *across = &geometry->axes[2];
	const s64 run = across->kernel * geometry->channels,
		  shift = across->stride * across->x_step;
	struct tap tap = {};
	s64 offset;

	for (s64 t = 0; t < geometry->taps; t += across->kernel, lines += run) {
		locate(geometry, pixel, &tap, &offset);
		for (s64 i = 0; i < count; i++)
			copy_bytes(lines + i * step, x->data + (offset + i * shift), 1, run);
		tap.at[2] = across->kernel - 1;
		next_tap(geometry, &tap);
	}
}

static __always_inline void convert_chunk(void *row, const u8 *bytes, s64 k, u8 sign, u8 zero,
					  const bool quads)
{
	chunk_u8 chunk = *(const chunk_u8 *)(bytes + k) ^ sign;
	chunk_s16 wide;

	if (quads) {
		*(chunk_u8 *)(row + k) = __builtin_shufflevector(chunk, chunk, 0, 2, 1, 3, 4, 6, 5,
								 7, 8, 10, 9, 11, 12, 14, 13, 15);
		return;
	}
#ifdef VEC_AVX
	asm("vpmovzxbw %1, %0" : "=x"(wide) : "x"(chunk));
#else
	wide = __builtin_convertvector(chunk, chunk_s16);
#endif
	*(chunk_s16 *)(row + 2 * k) = wide - (s16)(zero ^ sign);
}

/* Make a staged row of @count bytes: whole quads, and at least a CHUNK. */
static __always_inline void convert_row(void *row, const u8 *bytes, s64 count,
					const struct integer_left *left)
{
	const u8 sign = left->sign, zero = left->zero;
	const bool quads = left->quads;

	for (s64 k = 0; quads && k < count - CHUNK; k += CHUNK)
		convert_chunk(row, bytes, k, sign, zero, true);
	for (s64 k = 0; !quads && k < count - CHUNK; k += CHUNK)
		convert_chunk(row, bytes, k, sign, zero, false);
	convert_chunk(row, bytes, count - CHUNK, sign, zero, quads);
}

/* The same of the line, whose first @count bytes have been gathered. The rest are zero points. */
static __always_inline void convert_line(void *row, s64 count, const struct integer_left *left)
{
	s64 whole = round_up(left->depth.count, CHUNK);

	fill_bytes(left->line + count, left->zero, whole - count);
	convert_row(row, left->line, whole, left);
}

static noinline void stage_patches(void *to, s64 step, const struct integer_left *left,
				   struct vdev_span rows)
{
	const struct vdev_geometry *geometry = left->source.geometry;
	struct pixel pixel = pixel_at(geometry, left->source.origin + rows.first);
	struct tap tap = tap_at(geometry, left->depth.first / geometry->channels);
	s64 channel = left->depth.first % geometry->channels;
	const s64 depth = left->depth.count, line_step = round_up(depth, CHUNK);
	bool adjoin = vdev_taps_adjoin(geometry),
	     whole = depth == geometry->taps * geometry->channels;

	for (s64 r = 0, count; r < rows.count; r += count, skip_pixels(geometry, &pixel, count)) {
		count = 0;
		if (adjoin && whole && is_clear(&geometry->axes[0], pixel.at[0]) &&
		    is_clear(&geometry->axes[1], pixel.at[1]))
			count = min(clear_outputs(&geometry->axes[2], pixel.at[2]),
				    min(rows.count - r, GATHERED_BYTES / line_step));
		if (!count) {
			gather_patch(left->line, left, &pixel, tap, channel, adjoin);
			convert_line(to + r * step, depth, left);
			count = 1;
			continue;
		}
		fill_bytes(left->line, left->zero, line_step > depth ? count * line_step : 0);
		gather_clear_patches(left->line, line_step, &left->source, &pixel, count);
		for (s64 i = 0; i < count; i++)
			convert_row(to + (r + i) * step, left->line + i * line_step, line_step,
				    left);
	}
}

static noinline void stage_matrix(void *to, s64 step, const struct integer_left *left,
				  struct vdev_span rows)
{
	/* The compiler can tell that storing a row does not change a copy. */
	const struct integer_left copy = *left;
	const s64 count = left->depth.count, column = left->source.matrix->column;
	const s64 row_step = left->source.matrix->row;
	const u8 *first = element(&left->source, rows.first, left->depth.first);

	for (s64 r = 0; r < rows.count; r++) {
		const u8 *bytes = first + r * row_step;

		if (column == 1 && count >= CHUNK && count % VDEV_QUAD == 0) {
			convert_row(to + r * step, bytes, count, &copy);
		} else {
			copy_bytes(left->line, bytes, column, count);
			convert_line(to + r * step, count, left);
		}
	}
}

/* The sum of a staged row, less its zero points. */
static s32 sum_row(const void *row, const struct integer_left *left)
{
	s64 count = round_up(left->depth.count, VDEV_QUAD), size = left->quads ? 1 : 2, k = 0;
	vec_s32 sums = {}, ones = sums + 0x00010001;
	s32 sum = left->quads ? -(left->zero ^ left->sign) * (s32)count : 0;

	for (; (count - k) * size >= (s64)sizeof(sums); k += sizeof(sums) / size) {
		vec_u32 values = (vec_u32)vec_load_s32(row + k * size);

		if (left->quads)
			values = (values & 0x00ff00ff) + (values >> 8 & 0x00ff00ff);
		vec_add_pair_products(&sums, (vec_s32)values, ones);
	}
	for (; k < count; k++)
		sum += left->quads ? ((const u8 *)row)[k] : ((const s16 *)row)[k];
	for (int i = 0; i < VEC_LANES; i++)
		sum += sums[i];
	return sum;
}

/* Stage @rows, @step bytes apart. For QUADS, a row of nothing but zero points follows them. */
static void stage_integer_rows(void *to, s64 step, const struct integer_left *left,
			       struct vdev_span rows)
{
	if (!left->depth.count)
		return;
	if (left->source.matrix->form == VDEV_PATCHES)
		stage_patches(to, step, left, rows);
	else
		stage_matrix(to, step, left, rows);
	if (left->quads)
		convert_line(to + rows.count * step, 0, left);
}

#endif
