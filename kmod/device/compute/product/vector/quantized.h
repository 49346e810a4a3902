/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Reading the quantized weights of a matrix product, and their scales, a block at a time. */
#ifndef VDEV_PRODUCT_QUANTIZED_H
#define VDEV_PRODUCT_QUANTIZED_H

#include "../../vector_integer.h"
#include "stage.h"

/* A right factor that is quantized. The rows of both sources are the output's columns. */
struct quantized {
	const struct vdev_quantization *plan;
	const struct source *weights;
	struct source scales;
};

/* The weights of a contiguous column from @k on, which is a multiple of a vector's lanes. */
static __always_inline vec_f32 load_quantized(const s8 *column, size_t k, const bool int4)
{
	return int4 ? vec_load_i4(column + k / 2) : vec_load_i8(column + k);
}

/*
 * Give each of @columns in turn one float for each VDEV_QUANTUM weights of @depth. The groups must
 * be multiples of that. Returns where they are: at @to, unless they lie like that already.
 */
static const float *stage_scales(float *to, const struct quantized *from, struct vdev_span columns,
				 struct vdev_span depth)
{
	const struct vdev_matrix *scales = from->scales.matrix;
	s64 count = depth.count / VDEV_QUANTUM, group = from->plan->group;
	struct block block = block_at(&from->scales, columns.first, depth.first / group);

	if (group == VDEV_QUANTUM && scales->row == count * scales->column) {
		if (block.type == VACCEL_TYPE_F32 && block.column == sizeof(float))
			return block.start;
		vec_load_row(to, VACCEL_TYPE_F32, block.start, block.type, block.column,
			     columns.count * count);
	} else if (group == VDEV_QUANTUM) {
		load_block(to, count * sizeof(float), VACCEL_TYPE_F32, &block, columns.count,
			   count);
	} else {
		s64 quanta = group / VDEV_QUANTUM, before = depth.first / VDEV_QUANTUM % quanta;
		s64 groups = count ? DIV_ROUND_UP(before + count, quanta) : 0;

		/* A column's scales are loaded to the end of its floats, and spread out from there. */
		for (s64 c = 0; c < columns.count; c++, block.start += block.row) {
			float *column = to + c * count, *scale = column + count - groups;

			vec_load_row(scale, VACCEL_TYPE_F32, block.start, block.type, block.column,
				     groups);
			for (s64 i = 0, end = quanta - before; i < count; end += quanta) {
				float value = *scale++;

				for (; i < min(end, count); i++)
					column[i] = value;
			}
		}
	}
	return to;
}

/* Make floats of @count weights of one column, from a multiple of VDEV_QUANTUM on. */
static void dequantize(float *to, const struct quantized *from, s64 column, s64 first, s64 count)
{
	s64 group = from->plan->group, step = from->weights->matrix->column;
	const s8 *weights = element(from->weights, column, 0);
	bool int4 = from->plan->int4;

	for (s64 k = first, end; k < first + count;) {
		float scale;

		end = min(first + count, k - k % group + group);
		vec_load_row(&scale, VACCEL_TYPE_F32, element(&from->scales, column, k / group),
			     from->scales.matrix->type, 0, 1);
		for (; step == 1 && k % VEC_LANES == 0 && k + VEC_LANES <= end; k += VEC_LANES)
			vec_store(to + k - first, load_quantized(weights, k, int4) * scale);
		for (; k < end; k++) {
			s8 byte = weights[(int4 ? k / 2 : k) * step];
			s8 weight = int4 ? (s8)((u8)byte << (k % 2 ? 0 : 4)) >> 4 : byte;

			to[k - first] = weight * scale;
		}
	}
}

/* Make panels of floats. @lines has room for VDEV_PANEL columns of @depth. */
static void stage_quantized(struct destination to, const struct quantized *from,
			    struct vdev_span columns, struct vdev_span depth, float *lines)
{
	pad_panels(to, columns.count, depth.count);
	for (s64 column = 0; column < columns.count; column += VDEV_PANEL) {
		s64 width = min_t(s64, columns.count - column, VDEV_PANEL);

		for (s64 c = 0; c < width; c++)
			dequantize(lines + c * depth.count, from, columns.first + column + c,
				   depth.first, depth.count);
		transpose_floats(to.start + column / VDEV_PANEL * to.panel_step,
				 VDEV_PANEL * sizeof(float), lines, depth.count * sizeof(float),
				 depth.count, width);
	}
}

#endif
