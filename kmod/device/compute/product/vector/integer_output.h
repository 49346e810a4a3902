/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The epilogue of the products of integers: from 32-bit sums to the output. */
#ifndef VDEV_PRODUCT_INTEGER_OUTPUT_H
#define VDEV_PRODUCT_INTEGER_OUTPUT_H

#include "integer_kernel.h"

/* What the epilogue knows of each column of a slice, and room for one row. */
struct column_vectors {
	s32 offsets[VDEV_INTEGER_COLUMNS]; /* added to the sums */
	float scales[VDEV_INTEGER_COLUMNS];
	float bias[VDEV_INTEGER_COLUMNS];
	float zeros[VDEV_INTEGER_COLUMNS]; /* of the weights */
	float row[VDEV_INTEGER_COLUMNS];
};

/**
 * struct integer_output - the epilogue of a slice
 * @plan: the product's.
 * @y: the output.
 * @residual: its matrix has no type if there is none.
 * @columns: of the slice.
 * @vectors: for those columns.
 * @at_once: the output has 8 bits, and the activation at most clips. So @inverse is in the scales
 *	and the bias, and the activation in @low and @high.
 * @inverse: of the output's scale.
 * @low: the least value to be rounded.
 * @high: the greatest.
 * @zero: the output's zero point.
 */
struct integer_output {
	const struct vdev_product *plan;
	struct source y, residual;
	struct vdev_span columns;
	struct column_vectors *vectors;
	bool at_once;
	float inverse, low, high;
	s32 zero;
};

/* Load an operand's values for some output @channels, in @domain. If it is absent, @otherwise. */
static void load_channels(void *to, u32 domain, const struct vdev_work *work, unsigned int operand,
			  struct vdev_span channels, float otherwise)
{
	const struct vaccel_tensor *vector = &work->op.operands[operand];
	s64 step = vdev_step(vector, vector->rank - 1);

	if (vector->type)
		vec_load_row(to, domain, vdev_data(work, operand) + channels.first * step,
			     vector->type, step, channels.count);
	else
		vec_load_row(to, domain, &otherwise, domain, 0, channels.count);
}

static void fold_output_scale(struct integer_output *output)
{
	const struct vaccel_function *activation = &output->plan->activation;
	float low = -VEC_INFINITY, high = VEC_INFINITY;
	struct column_vectors *vectors = output->vectors;

	if (activation->fn == VACCEL_UNARY_RELU) {
		low = 0;
	} else if (activation->fn == VACCEL_UNARY_CLIP) {
		low = (float)vdev_real(activation->alpha) * output->inverse;
		high = (float)vdev_real(activation->beta) * output->inverse;
	} else if (activation->fn != VACCEL_UNARY_IDENTITY) {
		return;
	}
	output->at_once = true;
	low = vec_clip(vec_splat(low), output->low, output->high)[0];
	output->high = vec_clip(vec_splat(high), output->low, output->high)[0];
	output->low = low;
	for (s64 c = 0; c < output->columns.count; c += VEC_LANES) {
		vec_store(vectors->scales + c, vec_load(vectors->scales + c) * output->inverse);
		vec_store(vectors->bias + c, vec_load(vectors->bias + c) * output->inverse);
	}
}

/* Fill in the rest of @output, whose columns are the operands' output @channels. */
static void start_output(struct integer_output *output, const struct vdev_work *work,
			 struct vdev_span channels)
{
	const struct vaccel_quantization *quantization = vdev_output_quantization(&work->op);
	bool whole_bias = work->op.operands[VDEV_BIAS].type == VACCEL_TYPE_I32;
	struct column_vectors *vectors = output->vectors;
	u32 type = output->y.matrix->type;

	memset(whole_bias ? (void *)vectors->bias : vectors->offsets, 0,
	       channels.count * sizeof(float));
	load_channels(whole_bias ? (void *)vectors->offsets : vectors->bias,
		      whole_bias ? VACCEL_TYPE_I32 : VACCEL_TYPE_F32, work, VDEV_BIAS, channels, 0);
	load_channels(vectors->scales, VACCEL_TYPE_F32, work, VDEV_SCALES, channels, 1);
	load_channels(vectors->zeros, VACCEL_TYPE_F32, work, VDEV_RIGHT_ZERO, channels, 0);
	output->at_once = false;
	if (!vdev_is_byte(type))
		return;
	output->inverse = 1 / (float)vdev_real(quantization->scale);
	output->zero = quantization->zero;
	output->low = (float)(vec_lowest_byte(type) - output->zero);
	output->high = output->low + 255;
	if (!output->residual.matrix->type)
		fold_output_scale(output);
}

static __always_inline vec_s32 offset_sums(const struct column_vectors *vectors, const s32 *sums,
					   s64 c)
{
	return (vec_s32)((vec_u32)vec_load_s32(sums + c) +
			 (vec_u32)vec_load_s32(vectors->offsets + c));
}

static __always_inline vec_f32 scale_sums(const struct column_vectors *vectors, const s32 *sums,
					  s64 c)
{
	return vec_fma(vec_to_f32(offset_sums(vectors, sums, c)), vec_load(vectors->scales + c),
		       vec_load(vectors->bias + c));
}

/* Make activated floats of one row of sums, at @to. */
static __always_inline void real_row(const struct integer_output *output, float *to,
				     const s32 *sums, s64 row)
{
	const struct column_vectors *vectors = output->vectors;
	const struct vdev_matrix *residual = output->residual.matrix;
	const float *addend = NULL;
	s64 count = output->columns.count;

	if (residual->type) {
		addend = element(&output->residual, row, output->columns.first);
		if (residual->type != VACCEL_TYPE_F32 || residual->column != sizeof(float) ||
		    count % VEC_LANES) {
			vec_load_row(output->vectors->row, VACCEL_TYPE_F32, addend, residual->type,
				     residual->column, count);
			addend = vectors->row;
		}
	}
	for (s64 c = 0; c < count; c += VEC_LANES) {
		vec_f32 value = scale_sums(vectors, sums, c);

		vec_store(to + c, addend ? value + vec_load(addend + c) : value);
	}
	if (output->plan->activation.fn != VACCEL_UNARY_IDENTITY)
		vec_unary_row(&output->plan->activation, VACCEL_TYPE_F32, to, to, count);
}

static __always_inline void quantize_sums(void *to, const struct column_vectors *columns,
					  const s32 *sums, s64 c, const int vectors, vec_f32 low,
					  vec_f32 high, s32 zero)
{
	vec_f32 values[4];

	for_unrolled(v, vectors)
		values[v] = scale_sums(columns, sums, c + v * VEC_LANES);
	vec_store_quantized(to + c, values, vectors, low, high, zero);
}

/* For an output that is made @at_once: write whole vectors of some @rows, @to_step bytes apart. */
static void quantize_rows(const struct integer_output *output, void *to, s64 to_step,
			  const s32 *sums, s64 step, s64 rows)
{
	const struct column_vectors *vectors = output->vectors;
	const vec_f32 low = vec_splat(output->low), high = vec_splat(output->high);
	const s64 count = round_up(output->columns.count, VEC_LANES);
	const s32 zero = output->zero;

	for (s64 r = 0; r < rows; r++, sums += step) {
		void *row = to + r * to_step;
		s64 c = 0;

		for (; c + 4 * VEC_LANES <= count; c += 4 * VEC_LANES)
			quantize_sums(row, vectors, sums, c, 4, low, high, zero);
		if (count & 2 * VEC_LANES)
			quantize_sums(row, vectors, sums, c, 2, low, high, zero);
		if (count & VEC_LANES)
			quantize_sums(row, vectors, sums, count - VEC_LANES, 1, low, high, zero);
	}
}

/* Write @rows of the output from their @sums, which are @step apart and are spoilt. */
static noinline void finish_rows(const struct integer_output *output, s32 *sums, s64 step,
				 struct vdev_span rows)
{
	const struct column_vectors *vectors = output->vectors;
	const struct vdev_matrix *y = output->y.matrix;
	const u32 domain = vdev_is_float(y->type) ? VACCEL_TYPE_F32 : y->type;
	const vec_f32 low = vec_splat(output->low), high = vec_splat(output->high);
	const s64 count = output->columns.count;
	const s32 zero = output->zero;
	const bool in_place = y->type == domain && y->column == vdev_size_of(domain) &&
			      count % VEC_LANES == 0;

	if (output->at_once && in_place) {
		quantize_rows(output, element(&output->y, rows.first, output->columns.first),
			      y->row, sums, step, rows.count);
		return;
	}
	for (s64 row = rows.first; row < rows.first + rows.count; row++, sums += step) {
		void *place = element(&output->y, row, output->columns.first);
		void *to = in_place ? place : sums;

		if (output->at_once) {
			quantize_rows(output, to, 0, sums, 0, 1);
		} else if (domain == VACCEL_TYPE_I32) {
			for (s64 c = 0; c < count; c += VEC_LANES)
				vec_store_s32((s32 *)to + c, offset_sums(vectors, sums, c));
		} else if (domain == VACCEL_TYPE_F32) {
			real_row(output, to, sums, row);
		} else {
			real_row(output, (float *)sums, sums, row);
			for (s64 c = 0; c < count; c += VEC_LANES)
				vec_store_bytes(to + c, vec_quantize(vec_load((float *)sums + c) *
									     output->inverse,
								     low, high, zero));
		}
		if (!in_place)
			vec_store_row(sums, domain, place, y->type, y->column, count);
	}
}

#endif
