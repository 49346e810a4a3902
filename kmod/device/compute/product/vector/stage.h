/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Copying blocks of any type and strides into the rows and panels that the micro-kernel reads. */
#ifndef VDEV_PRODUCT_STAGE_H
#define VDEV_PRODUCT_STAGE_H

#include "kernel.h"
#include "window.h"

typedef float quad_f32 __attribute__((vector_size(16), __aligned__(4), __may_alias__));
typedef float octet_f32 __attribute__((vector_size(32), __aligned__(4), __may_alias__));

/* Elements in memory, with strides in bytes. */
struct block {
	const void *start;
	u32 type;
	s64 row, column;
};

/* Panels being written, in @type. */
struct destination {
	void *start;
	u32 type;
	s64 panel_step;
};

static __always_inline struct block block_at(const struct source *source, s64 row, s64 column)
{
	const struct vdev_matrix *matrix = source->matrix;

	return (struct block){ element(source, row, column), matrix->type, matrix->row,
			       matrix->column };
}

/* The elements of a line from @k on, which are floats of @type. */
static __always_inline vec_f32 load_floats(const void *line, size_t k, const u32 type)
{
	if (type == VACCEL_TYPE_F32)
		return vec_load((const float *)line + k);
	if (type == VACCEL_TYPE_BF16)
		return vec_load_bf16((const u16 *)line + k);
#ifdef VEC_HAS_F16
	return vec_load_f16((const u16 *)line + k);
#else
	float lanes[VEC_LANES];

	vec_load_row(lanes, VACCEL_TYPE_F32, (const u16 *)line + k, type, sizeof(u16), VEC_LANES);
	return vec_load(lanes);
#endif
}

/* Make four rows of eight from eight rows of four. */
static __always_inline void transpose_8x4(void *to, s64 to_step, const void *from, s64 from_step)
{
	octet_f32 rows[4], pairs[4];

	for_unrolled(i, 4)
		rows[i] = __builtin_shufflevector(*(const quad_f32 *)(from + i * from_step),
						  *(const quad_f32 *)(from + (i + 4) * from_step),
						  0, 1, 2, 3, 4, 5, 6, 7);
	for_unrolled(i, 2) {
		octet_f32 a = rows[2 * i], b = rows[2 * i + 1];

		pairs[2 * i] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 4, 12, 5, 13);
		pairs[2 * i + 1] = __builtin_shufflevector(a, b, 2, 10, 3, 11, 6, 14, 7, 15);
	}
	for_unrolled(i, 2) {
		*(octet_f32 *)(to + 2 * i * to_step) =
			__builtin_shufflevector(pairs[i], pairs[i + 2], 0, 1, 8, 9, 4, 5, 12, 13);
		*(octet_f32 *)(to + (2 * i + 1) * to_step) =
			__builtin_shufflevector(pairs[i], pairs[i + 2], 2, 3, 10, 11, 6, 7, 14, 15);
	}
}

/* Make @rows by @columns floats at @to from their transpose. */
static void transpose_floats(void *to, s64 to_step, const void *from, s64 from_step, s64 rows,
			     s64 columns)
{
	for (s64 c = 0; c < columns; c += 8) {
		s64 width = min_t(s64, columns - c, 8), r = 0;
		const void *lines = from + c * from_step;

		for (; width == 8 && r + 4 <= rows; r += 4)
			transpose_8x4(to + r * to_step + c * sizeof(float), to_step,
				      (const float *)lines + r, from_step);
		for (; r < rows; r++)
			for (s64 i = 0; i < width; i++)
				((u32 *)(to + r * to_step))[c + i] =
					((const u32 *)(lines + i * from_step))[r];
	}
}

static __always_inline void widen_rows_as(void *to, s64 to_step, const void *from, s64 from_step,
					  s64 rows, s64 columns, const u32 type)
{
	for (; rows--; to += to_step, from += from_step)
		for (s64 i = 0; i < columns; i += VEC_LANES)
			vec_store((float *)to + i, load_floats(from, i, type));
}

/* Make rows of float32 from any type. Short ones of 16-bit floats are not worth a call each. */
static void widen_rows(void *to, s64 to_step, const struct block *from, s64 rows, s64 columns)
{
	bool has_vectors = from->column == sizeof(u16) && columns % VEC_LANES == 0;

	if (has_vectors && from->type == VACCEL_TYPE_BF16) {
		widen_rows_as(to, to_step, from->start, from->row, rows, columns, VACCEL_TYPE_BF16);
	} else if (has_vectors && from->type == VACCEL_TYPE_F16) {
		widen_rows_as(to, to_step, from->start, from->row, rows, columns, VACCEL_TYPE_F16);
	} else {
		for (s64 r = 0; r < rows; r++)
			vec_load_row(to + r * to_step, VACCEL_TYPE_F32, from->start + r * from->row,
				     from->type, from->column, columns);
	}
}

/* As transpose_floats(), from another type, which converts fastest along its contiguous axis. */
static noinline void transpose_to_floats(void *to, s64 to_step, const struct block *from, s64 rows,
					 s64 columns)
{
	float lines[8][32];

	for (s64 c = 0; c < columns; c += 8) {
		for (s64 r = 0; r < rows; r += 32) {
			s64 width = min_t(s64, columns - c, 8), height = min_t(s64, rows - r, 32);
			struct block part = { from->start + r * from->row + c * from->column,
					      from->type, from->column, from->row };

			widen_rows(lines, sizeof(lines[0]), &part, width, height);
			transpose_floats(to + r * to_step + c * sizeof(float), to_step, lines,
					 sizeof(lines[0]), height, width);
		}
	}
}

static void copy_rows(void *to, s64 to_step, const void *from, s64 from_step, s64 rows, s64 columns)
{
	s64 last = columns - VEC_LANES;

	if (last < 0 || last > VEC_LANES) {
		for (; rows--; to += to_step, from += from_step)
			vec_copy(to, from, columns);
		return;
	}
	for (; rows--; to += to_step, from += from_step) {
		vec_store(to, vec_load(from));
		vec_store((float *)to + last, vec_load((const float *)from + last));
	}
}

static __always_inline void load_run(void *to, u32 domain, const void *from, u32 type, s64 step,
				     s64 count)
{
	if (domain == VACCEL_TYPE_F32 && type == domain && step == sizeof(float))
		vec_copy(to, from, count);
	else
		vec_load_row(to, domain, from, type, step, count);
}

/* Make contiguous rows of @domain, @to_step bytes apart. */
static __always_inline void load_block(void *to, s64 to_step, u32 domain, const struct block *from,
				       s64 rows, s64 columns)
{
	bool floats = domain == VACCEL_TYPE_F32;
	s64 size = vdev_size_of(from->type);

	if (floats && from->type == domain && from->column == size) {
		copy_rows(to, to_step, from->start, from->row, rows, columns);
	} else if (!floats) {
		for (s64 r = 0; r < rows; r++)
			vec_load_row(to + r * to_step, domain, from->start + r * from->row,
				     from->type, from->column, columns);
	} else if (from->row != size || from->column == size) {
		widen_rows(to, to_step, from, rows, columns);
	} else if (from->type == domain) {
		transpose_floats(to, to_step, from->start, from->column, rows, columns);
	} else {
		transpose_to_floats(to, to_step, from, rows, columns);
	}
}

/* Make @from's rows the columns of panels. */
static void load_panels(struct destination to, struct block from, s64 columns, s64 depth)
{
	s64 line = VDEV_PANEL * vdev_size_of(to.type);
	/* Along contiguous rows, cross all the panels before going much deeper. */
	s64 band = from.row == vdev_size_of(from.type) ? 8 : depth;

	for (s64 k = 0; k < depth; k += band) {
		for (s64 column = 0; column < columns; column += VDEV_PANEL) {
			struct block part = { from.start + column * from.row + k * from.column,
					      from.type, from.column, from.row };

			load_block(to.start + column / VDEV_PANEL * to.panel_step + k * line, line,
				   to.type, &part, min(band, depth - k),
				   min_t(s64, columns - column, VDEV_PANEL));
		}
	}
}

static void stage_filter(struct destination to, const struct source *source,
			 struct vdev_span columns, struct vdev_span depth)
{
	const struct vdev_geometry *geometry = source->geometry;
	struct tap tap = tap_at(geometry, depth.first / geometry->channels);
	s64 channel = depth.first % geometry->channels;

	while (depth.count) {
		struct block from = block_at(source, columns.first, channel);
		s64 count = min(depth.count, geometry->channels - channel);

		from.start += filter_offset(geometry, &tap);
		load_panels(to, from, columns.count, count);
		to.start += count * VDEV_PANEL * vdev_size_of(to.type);
		depth.count -= count;
		channel = 0;
		next_tap(geometry, &tap);
	}
}

/* One column at one depth of packed weights, which are @total deep. */
static __always_inline void *packed_element(const struct source *source, s64 total, s64 column,
					    s64 k)
{
	column += source->origin;
	return source->data +
	       ((column / VDEV_PANEL * total + k) * VDEV_PANEL + column % VDEV_PANEL) *
		       vdev_size_of(source->matrix->type);
}

/* For packed weights of another type, or whose group starts inside a panel. */
static void stage_packed(struct destination to, const struct source *source, s64 total,
			 struct vdev_span columns, struct vdev_span depth)
{
	s64 size = vdev_size_of(source->matrix->type), to_size = vdev_size_of(to.type);

	for (s64 column = 0, count; column < columns.count; column += count) {
		s64 lane = column % VDEV_PANEL;
		s64 from_lane = (source->origin + columns.first + column) % VDEV_PANEL;
		void *panel = to.start + column / VDEV_PANEL * to.panel_step;
		struct block from = { packed_element(source, total, columns.first + column,
						     depth.first),
				      source->matrix->type, VDEV_PANEL * size, size };

		count = min(VDEV_PANEL - max(lane, from_lane), columns.count - column);
		if (count == VDEV_PANEL)
			load_run(panel, to.type, from.start, from.type, size, depth.count * count);
		else
			load_block(panel + lane * to_size, VDEV_PANEL * to_size, to.type, &from,
				   depth.count, count);
	}
}

/* Zero a last panel that @columns will not fill. */
static void pad_panels(struct destination to, s64 columns, s64 depth)
{
	if (columns % VDEV_PANEL)
		memset(to.start + columns / VDEV_PANEL * to.panel_step, 0,
		       depth * VDEV_PANEL * vdev_size_of(to.type));
}

/* Make panels of a matrix or a plain filter. */
static void stage_plain(struct destination to, const struct source *source,
			struct vdev_span columns, struct vdev_span depth)
{
	pad_panels(to, columns.count, depth.count);
	if (source->matrix->form == VDEV_FILTER)
		stage_filter(to, source, columns, depth);
	else if (depth.count)
		load_panels(to, block_at(source, columns.first, depth.first), columns.count,
			    depth.count);
}

/* The same of weights in any form. */
static void stage_weights(struct destination to, const struct source *source, s64 total,
			  struct vdev_span columns, struct vdev_span depth)
{
	if (source->matrix->form != VDEV_PACKED) {
		stage_plain(to, source, columns, depth);
		return;
	}
	pad_panels(to, columns.count, depth.count);
	stage_packed(to, source, total, columns, depth);
}

/* Room for panels of @depth at @memory. The odd line keeps them out of each other's cache sets. */
static __always_inline struct destination panel_room(void *memory, u32 domain, s64 depth)
{
	return (struct destination){ memory, domain,
				     (depth | 1) * VDEV_PANEL * vdev_size_of(domain) };
}

static __always_inline struct panels panels_of(struct destination room)
{
	return (struct panels){ room.start, VDEV_PANEL * vdev_size_of(room.type), room.panel_step };
}

/* A float32 right factor whose columns adjoin, where it lies. */
static __always_inline struct panels panels_in_place(const struct source *source, s64 column, s64 k)
{
	return (struct panels){ element(source, column, k), source->matrix->column,
				VDEV_PANEL * sizeof(float) };
}

/* One that is contiguous in depth, as multiply_by_dots() takes it. */
static __always_inline struct panels rows_in_place(const struct source *source, s64 column, s64 k)
{
	return (struct panels){ element(source, column, k), source->matrix->row, 0 };
}

/* Packed weights of @total depth, where they lie; or false if they must be staged. */
static bool find_packed(struct panels *panels, const struct source *source, u32 domain, s64 total,
			s64 column, s64 k)
{
	if (source->matrix->form != VDEV_PACKED || source->matrix->type != domain ||
	    source->origin % VDEV_PANEL)
		return false;
	panels->start = packed_element(source, total, column, k);
	panels->step = VDEV_PANEL * sizeof(float);
	panels->panel_step = total * panels->step;
	return true;
}

#endif
