/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * How operations walk strided tensors.
 *
 * A plan chooses an order for the axes of one shape, its frame. That numbers the elements, and
 * a view maps the numbers to bytes of one operand, merging the axes that follow on in memory.
 * So a slice asks for "elements 4096 to 5119 as float32", whatever the layout and the type.
 */
#ifndef VDEV_VIEW_H
#define VDEV_VIEW_H

#include "operation.h"

/* The most elements that one of a slice's buffers holds, and how many stay in the first cache. */
#define VDEV_BUFFER_ELEMENTS 8192U
#define VDEV_BLOCK 1024U

/* From this length, a run is worth a call or a block of its own. */
#define VDEV_LONG_RUN 128U

/**
 * struct vdev_order - some of a frame's axes, innermost first
 * @frame: the shape's dimensions.
 * @frame_rank: operands broadcast to this rank.
 * @count: of @axes, which leave out those of size 1.
 * @still: a bit for each axis along which the next views do not move.
 * @axes: their numbers.
 */
struct vdev_order {
	const s64 *frame;
	unsigned int frame_rank;
	unsigned int count;
	u32 still;
	u8 axes[VACCEL_MAX_RANK];
};

/**
 * struct vdev_view - an operand, in an order
 * @dims: innermost first. A stretch along the first is a run.
 * @strides: in bytes.
 * @rank: at least 1.
 * @operand: which.
 * @type: its type.
 * @size: of an element.
 * @cost: of reading or writing one.
 */
struct vdev_view {
	u64 dims[VACCEL_MAX_RANK];
	s64 strides[VACCEL_MAX_RANK];
	u8 rank;
	u8 operand;
	u8 type;
	u8 size;
	u32 cost;
};

/**
 * struct vdev_cursor - an element's place in a view
 * @offset: in bytes.
 * @run: elements from it to the end of its run.
 * @rows: runs after that one along the second axis.
 */
struct vdev_cursor {
	s64 offset;
	u64 run;
	u64 rows;
};

static inline struct vdev_order vdev_order(unsigned int rank, const s64 *frame)
{
	return (struct vdev_order){ .frame = frame, .frame_rank = rank };
}

/*
 * Add @axes, a mask, outside those already there: as they lie in @key's memory, or row-major if
 * that is NULL. Returns how many elements they span.
 */
u64 vdev_order_add(struct vdev_order *order, u32 axes, const struct vaccel_tensor *key);

void vdev_view_init(struct vdev_view *view, const struct vaccel_op *op, unsigned int operand,
		    const struct vdev_order *order);

static inline bool vdev_view_constant(const struct vdev_view *view)
{
	return view->rank == 1 && !view->strides[0];
}

static inline struct vdev_cursor vdev_seek(const struct vdev_view *view, u64 index)
{
	struct vdev_cursor cursor = {};

	for (unsigned int axis = 0; axis < view->rank; axis++) {
		u64 place = index;

		if (axis + 1 < view->rank) {
			place = index % view->dims[axis];
			index /= view->dims[axis];
		}
		cursor.offset += (s64)place * view->strides[axis];
		if (axis == 0)
			cursor.run = view->dims[0] - place;
		else if (axis == 1)
			cursor.rows = view->dims[1] - place - 1;
	}
	return cursor;
}

/* Move to the start of the next run, which is element @index. */
static inline void vdev_next_run(const struct vdev_view *view, struct vdev_cursor *cursor,
				 u64 index)
{
	if (!cursor->rows) {
		*cursor = vdev_seek(view, index);
		return;
	}
	cursor->offset += view->strides[1] - (s64)(view->dims[0] - cursor->run) * view->strides[0];
	cursor->run = view->dims[0];
	cursor->rows--;
}

/* The byte offsets of @count elements from @index on. */
void vdev_view_offsets(const struct vdev_view *view, u64 index, size_t count, s64 *offsets);

/* One of a slice's buffers. They are staggered, so as not to share cache sets. */
static inline void *vdev_buffer(const struct vdev_scratch *scratch, unsigned int which)
{
	return scratch->mem + which * (VDEV_BUFFER_ELEMENTS * sizeof(u64) + 832);
}

/**
 * struct vdev_lines - independent lines of elements, each to be visited in order
 * @count: how many lines.
 * @length: of each.
 * @width: lines in a tile.
 * @span: positions in a slice.
 * @group: lines that advance together, a position at a time, as suits lines that lie side by
 *	side in memory; else 1. A tile of more than one slice is one group.
 */
struct vdev_lines {
	u64 count;
	u64 length;
	u32 width;
	u32 span;
	u32 group;
};

#define VDEV_MAX_GROUP 64U

/* One slice's share of the lines: from @line to @line_end, at positions from @at to @end. */
struct vdev_chunk {
	u64 line;
	u64 line_end;
	u64 at;
	u64 end;
};

/* Make lines along @axes of the frame, one after another, and an order for vdev_line_index(). */
void vdev_lines_init_single(struct vdev_lines *lines, struct vdev_order *order, u32 axes,
			    const struct vaccel_tensor *key);

/* The same, but they advance in groups if that is how @key lies. */
void vdev_lines_init(struct vdev_lines *lines, struct vdev_order *order, u32 axes,
		     const struct vaccel_tensor *key);

/* Cut them into slices of at most @max_span positions, at @cost an element. Returns the tiles. */
u64 vdev_lines_cut(struct vdev_lines *lines, u32 cost, u32 max_span);

static inline u64 vdev_line_index(const struct vdev_lines *lines, u64 line, u64 position)
{
	return lines->group > 1 ? position * lines->count + line : line * lines->length + position;
}

static inline struct vdev_chunk vdev_chunk(const struct vdev_lines *lines, u64 tile, u64 step)
{
	return (struct vdev_chunk){
		.line = tile * lines->width,
		.line_end = min_t(u64, (tile + 1) * lines->width, lines->count),
		.at = step * lines->span,
		.end = min_t(u64, (step + 1) * lines->span, lines->length),
	};
}

/*
 * For operations that measure a whole line and then write it. Lines that fit in a slice get both
 * passes at once; a longer one takes its slices twice over.
 */
struct vdev_passes {
	struct vdev_chunk chunk;
	bool measure;
	bool write;
	bool more;
};

static inline struct vdev_passes vdev_passes(const struct vdev_lines *lines,
					     const struct vdev_lane *lane)
{
	u64 steps = DIV_ROUND_UP(lines->length, lines->span) ?: 1;

	return (struct vdev_passes){
		.chunk = vdev_chunk(lines, lane->tile, lane->step % steps),
		.measure = lane->step < steps,
		.write = steps == 1 || lane->step >= steps,
		.more = steps > 1 && lane->step + 1 < 2 * steps,
	};
}

#endif
