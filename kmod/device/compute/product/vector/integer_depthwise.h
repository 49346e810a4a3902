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
#define DEPTHWISE_SUMS (4 * VDEV_INTEGER_COLUMNS)

/* The most pixels that a 3x3 window slides over at a time. */
#define SLIDE_PIXELS 64

struct depthwise_scratch {
	float weights[VDEV_INTEGER_SUMS]; /* by tap and then channel, less their zero points */
	float start[VDEV_INTEGER_COLUMNS]; /* what the input's zero point takes from each sum */
	s32 sums[DEPTHWISE_SUMS];
	u8 padding[VDEV_INTEGER_COLUMNS];
	const u8 *taps[VDEV_INTEGER_TAPS]; /* what each sees for the first pixel of a run */
	s64 steps[VDEV_INTEGER_TAPS]; /* and how that moves from pixel to pixel */
	const u8 *columns[2 * SLIDE_PIXELS + 1][3]; /* what a sliding window passes over */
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

static __always_inline vec_f32 load_input(const void *x, const bool sign)
{
	return sign ? vec_load_i8(x) : vec_load_u8(x);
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
			sums[v] = vec_fma(load_input(x + v * VEC_LANES, sign),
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

/*
 * Neighbouring pixels see some of the same inputs. A window of three lines by three columns has few
 * enough weights to keep them in registers, so it can slide along a row and convert each input once.
 */
static bool can_slide(const struct vdev_geometry *geometry, s64 channels)
{
	const struct vdev_axis *across = &geometry->axes[2];

	return geometry->taps == 9 && across->kernel == 3 && across->dilation == 1 &&
	       across->stride <= 2 && channels >= VEC_LANES;
}

/* Find the columns of input that @count pixels of one row see, from @pixel on. */
static void find_columns(struct depthwise_scratch *room, const struct source *x,
			 const struct pixel *pixel, s64 channel, s64 count)
{
	const struct vdev_geometry *geometry = x->geometry;
	const struct vdev_axis across = geometry->axes[2];
	const s64 first = seen_place(&across, false, pixel->at[2], 0);
	struct tap tap = {};

	for (int line = 0; line < 3; line++) {
		s64 offset, length;

		/* This tap, which may be outside the kernel, sees the start of the line. */
		tap.at[2] = -first;
		length = locate(geometry, pixel, &tap, &offset) ? across.in : 0;
		for (s64 i = 0; i < (count - 1) * across.stride + 3; i++)
			room->columns[i][line] =
				(u64)(first + i) < (u64)length ?
					x->data + (offset + channel + (first + i) * across.x_step) :
					room->padding;
		tap.at[2] = 2;
		next_tap(geometry, &tap);
	}
}

/* Add a @column of inputs to the @sums of the pixels that see it: by taps @first to @last. */
static __always_inline void add_column(vec_f32 *sums, const u8 *const *column, s64 c,
				       const vec_f32 *weights, const int first, const int last,
				       const int step, const bool sign)
{
	for_unrolled(line, 3) {
		vec_f32 x = load_input(column[line] + c, sign);

		for_unrolled(tap, 3)
			if (tap >= first && tap <= last && (tap - first) % step == 0)
				sums[tap] = vec_fma(x, weights[3 * line + tap], sums[tap]);
	}
}

/* The sums of @count pixels, for one vector of channels from @c on. */
static __always_inline void slide_vector(s32 *to, const struct depthwise_scratch *room, s64 width,
					 s64 count, s64 c, const int stride, const bool sign)
{
	const u8 *const(*column)[3] = room->columns;
	const vec_f32 start = vec_load(room->start + c);
	/* By the tap with which a pixel sees the next column. */
	vec_f32 weights[9], sums[3] = { start };

	for_unrolled(t, 9)
		weights[t] = vec_load(room->weights + t * width + c);
	add_column(sums, *column++, c, weights, 0, 0, 1, sign);
	if (stride == 1) {
		sums[1] = sums[0];
		sums[0] = start;
		add_column(sums, *column++, c, weights, 0, 1, 1, sign);
	}
	for (to += c; count--; to += width) {
		if (stride == 2) {
			sums[1] = sums[0];
			add_column(sums, *column++, c, weights, 1, 1, 1, sign);
		}
		sums[2] = sums[1];
		sums[1] = sums[0];
		sums[0] = start;
		add_column(sums, *column++, c, weights, 0, 2, stride, sign);
		vec_store_s32(to, __builtin_convertvector(sums[2], vec_s32));
	}
}

static noinline void slide_window(s32 *to, const struct depthwise_scratch *room, s64 width,
				  s64 channels, s64 count, s64 stride, bool sign)
{
	for (s64 next = 0; next < channels; next += VEC_LANES) {
		/* The last vector overlaps the one before. */
		s64 c = min(next, channels - VEC_LANES);

		if (stride == 1 && sign)
			slide_vector(to, room, width, count, c, 1, true);
		else if (stride == 1)
			slide_vector(to, room, width, count, c, 1, false);
		else if (sign)
			slide_vector(to, room, width, count, c, 2, true);
		else
			slide_vector(to, room, width, count, c, 2, false);
	}
}

static void slide_rows(struct depthwise_scratch *room, const struct integer_left *left,
		       const struct integer_output *output, struct vdev_span rows, s64 width)
{
	const struct vdev_geometry *geometry = left->source.geometry;
	const s64 most = min_t(s64, DEPTHWISE_SUMS / width, SLIDE_PIXELS);
	struct pixel pixel = pixel_at(geometry, left->source.origin + rows.first);

	for (s64 done = 0, run; done < rows.count; done += run) {
		run = min(geometry->axes[2].out - pixel.at[2], min(rows.count - done, most));
		find_columns(room, &left->source, &pixel, output->columns.first, run);
		slide_window(room->sums, room, width, output->columns.count, run,
			     geometry->axes[2].stride, left->sign);
		finish_rows(output, room->sums, width,
			    (struct vdev_span){ rows.first + done, run });
		skip_pixels(geometry, &pixel, run);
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
	if (can_slide(geometry, count)) {
		slide_rows(room, left, output, rows, width);
		return;
	}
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
