/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* What the slices of all products share: finding their part of the operands. */
#ifndef VDEV_PRODUCT_SOURCE_H
#define VDEV_PRODUCT_SOURCE_H

#include "../../row.h"
#include "../product.h"

/* Staged rows are an odd multiple of this apart, which spreads them over the cache. */
#define ROW_SKEW 64

#define for_each_sum(r, v, rows, vectors) \
	for_unrolled(r, rows)             \
		for_unrolled(v, vectors)

/* How many of the @remaining rows to take, up to @most, so that the last few are not alone. */
static __always_inline s64 next_rows(s64 remaining, s64 most)
{
	if (remaining <= most)
		return remaining;
	return remaining < most + most / 2 ? (remaining + 1) / 2 : most;
}

/* One matrix of an operand. @origin is in the units of its form. */
struct source {
	const struct vdev_matrix *matrix;
	const struct vdev_geometry *geometry;
	void *data;
	s64 origin;
};

static __always_inline struct source source_of(const struct vdev_work *work,
					       const struct vdev_matrix *matrix,
					       const struct vdev_batch *batch, s64 index)
{
	return (struct source){
		.matrix = matrix,
		.data = vdev_data(work, matrix->operand),
		.origin = vdev_origin(matrix, batch, index),
	};
}

/* An element of a strided matrix. */
static __always_inline void *element(const struct source *source, s64 row, s64 column)
{
	const struct vdev_matrix *matrix = source->matrix;

	return source->data + (source->origin + row * matrix->row + column * matrix->column);
}

/* Whether @scratch already holds what these numbers name. If not, the caller must put it there. */
static inline bool holds(struct vdev_scratch *scratch, s64 origin, struct vdev_span range,
			 s64 first)
{
	const u64 tag[] = { origin, range.first, range.count, first };
	bool same = true;

	for (size_t i = 0; i < ARRAY_SIZE(tag); i++) {
		same &= scratch->tag[i] == tag[i];
		scratch->tag[i] = tag[i];
	}
	return same;
}

/* Find the @rows and @columns of a tile, and return which matrix of the batch it is in. */
static inline s64 find_tile(const struct vdev_product *plan, s64 tile, struct vdev_span *rows,
			    struct vdev_span *columns)
{
	s64 row_parts = plan->rows.parts, column_parts = plan->columns.parts;
	s64 place = tile % (row_parts * column_parts);

	*rows = vdev_part(&plan->rows, plan->rows_first ? place % row_parts : place / column_parts);
	*columns = vdev_part(&plan->columns,
			     plan->rows_first ? place / row_parts : place % column_parts);
	return tile / (row_parts * column_parts);
}

#endif
