/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Depthwise convolution of integers, a vector of channels at a time. No two products share a sum
 * in one lane, so floats are as fast as integers here, and with so few taps they are exact.
 */
#ifndef VDEV_PRODUCT_INTEGER_DEPTHWISE_H
#define VDEV_PRODUCT_INTEGER_DEPTHWISE_H

#include "integer_left.h"
#include "integer_output.h"

/* So many sums are made before they are written out, which keeps them in the first cache. */
#define DEPTHWISE_SUMS (2 * VDEV_INTEGER_COLUMNS)

struct depthwise_scratch {
	float weights[VDEV_INTEGER_SUMS]; /* by tap and then channel, less their zero points */
	float start[VDEV_INTEGER_COLUMNS]; /* what the input's zero point takes from each sum */
	s32 sums[DEPTHWISE_SUMS];
	u8 padding[VDEV_INTEGER_COLUMNS];
	const u8 *taps[VDEV_INTEGER_TAPS]; /* what each sees for the first pixel of a run */
	s64 steps[VDEV_INTEGER_TAPS]; /* and how that moves from pixel to pixel */
};

static void stage_taps(struct depthwise_scratch *room, const struct source *filter,
		       const struct integer_output *output, float zero, s64 width)
{
	const struct vdev_geometry *geometry = filter->geometry;
	s64 step = filter->matrix->batch[VDEV_GROUP];
	struct tap tap = {};

	memset(room->start, 0, width * sizeof(float));
	for (s64 t = 0; t < geometry->taps; t++, next_tap(geometry, &tap)) {
		float *weights = room->weights + t * width;

		vec_load_row(weights, VACCEL_TYPE_F32,
			     filter->data +
				     (output->columns.first * step + filter_offset(geometry, &tap)),
			     filter->matrix->type, step, output->columns.count);
		for (s64 c = 0; c < output->columns.count; c += VEC_LANES) {
			vec_f32 value = vec_load(weights + c) -
					vec_load(output->vectors->zeros + c);

			vec_store(weights + c, value);
			vec_store(room->start + c, vec_load(room->start + c) - value * zero);
		}
	}
}

/* Find the taps of @pixel, and return how many pixels from it on see padding with the same ones. */
static s64 find_taps(struct depthwise_scratch *room, const struct source *x,
		     const struct pixel *pixel, s64 channel)
{
	const struct vdev_geometry *geometry = x->geometry;
	const struct vdev_axis *across = &geometry->axes[2];
	s64 run = max(clear_outputs(across, pixel->at[2]), 1LL), offset;
	struct tap tap = {};

	for (s64 t = 0; t < geometry->taps; t++, next_tap(geometry, &tap)) {
		bool inside = locate(geometry, pixel, &tap, &offset);

		room->taps[t] = inside ? x->data + (offset + channel) : room->padding;
		room->steps[t] = inside && run > 1 ? across->stride * across->x_step : 0;
	}
	return run;
}

/* The sums of some @vectors of channels from @c on, for pixel @i of a run. */
static __always_inline void sum_taps(s32 *to, const struct depthwise_scratch *room, s64 taps,
				     s64 width, s64 i, s64 c, const int vectors, const bool sign)
{
	const float *weights = room->weights + c;
	vec_f32 sums[4];

	for_unrolled(v, vectors)
		sums[v] = vec_load(room->start + c + v * VEC_LANES);
	for (s64 t = 0; t < taps; t++, weights += width) {
		const void *x = room->taps[t] + i * room->steps[t] + c;

		for_unrolled(v, vectors)
			sums[v] = vec_fma(sign ? vec_load_i8(x + v * VEC_LANES) :
						 vec_load_u8(x + v * VEC_LANES),
					  vec_load(weights + v * VEC_LANES), sums[v]);
	}
	for_unrolled(v, vectors)
		vec_store_s32(to + c + v * VEC_LANES, __builtin_convertvector(sums[v], vec_s32));
}

static __always_inline void sum_pixel(s32 *to, const struct depthwise_scratch *room, s64 taps,
				      s64 width, s64 count, s64 i, const bool sign)
{
	s64 c = 0;

	for (; c + 4 * VEC_LANES <= count; c += 4 * VEC_LANES)
		sum_taps(to, room, taps, width, i, c, 4, sign);
	/* The last vector overlaps the one before. */
	for (; c < count && count >= VEC_LANES; c += VEC_LANES)
		sum_taps(to, room, taps, width, i, min(c, count - VEC_LANES), 1, sign);
	for (; c < count; c++) {
		float sum = room->start[c];

		for (s64 t = 0; t < taps; t++) {
			u8 x = room->taps[t][i * room->steps[t] + c];

			sum += (float)(sign ? (s8)x : x) * room->weights[t * width + c];
		}
		to[c] = (s32)sum;
	}
}

static noinline void convolve_channels(struct depthwise_scratch *room,
				       const struct integer_left *left, const struct source *filter,
				       const struct integer_output *output, struct vdev_span rows)
{
	const struct vdev_geometry *geometry = filter->geometry;
	struct pixel pixel = pixel_at(geometry, left->source.origin + rows.first);
	const s64 count = output->columns.count, width = round_up(count, VDEV_PANEL);
	const s64 taps = geometry->taps, most = DEPTHWISE_SUMS / width;
	struct vdev_span waiting = { rows.first, 0 };

	stage_taps(room, filter, output, (float)((left->zero ^ left->sign) - left->sign), width);
	fill_bytes(room->padding, left->zero, width);
	for (s64 done = 0, run; done < rows.count; done += run) {
		run = min(find_taps(room, &left->source, &pixel, output->columns.first),
			  rows.count - done);
		for (s64 i = 0; i < run; i++) {
			s32 *sums = room->sums + waiting.count++ * width;

			if (left->sign)
				sum_pixel(sums, room, taps, width, count, i, true);
			else
				sum_pixel(sums, room, taps, width, count, i, false);
			if (waiting.count == most) {
				finish_rows(output, room->sums, width, waiting);
				waiting = (struct vdev_span){ waiting.first + most, 0 };
			}
		}
		skip_pixels(geometry, &pixel, run);
	}
	finish_rows(output, room->sums, width, waiting);
}

#endif
