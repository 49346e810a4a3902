/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * A slice's access to views. @base is where the operand's element 0 is, and @index numbers
 * elements in the view's order. Memory that already is a row of the domain is used in place.
 */
#ifndef VDEV_TRANSFER_H
#define VDEV_TRANSFER_H

#include "row.h"
#include "view.h"

static inline void *vec_in_place(const struct vdev_view *view, void *base,
				 const struct vdev_cursor *cursor, size_t count, u32 domain)
{
	if (view->type == domain && view->strides[0] == view->size && count <= cursor->run)
		return base + cursor->offset;
	return NULL;
}

/* A run of 32-bit elements that is too short to be worth a call. Strides are in bytes. */
static __always_inline void move_words(void *to, s64 to_stride, const void *from, s64 from_stride,
				       size_t count)
{
	bool fills_vectors = count >= VEC_LANES && to_stride == sizeof(u32);

	if (fills_vectors && !from_stride)
		vec_fill(to, *(const u32 *)from, count);
	else if (fills_vectors && from_stride == sizeof(u32))
		vec_copy(to, from, count);
	else
		for (; count--; to += to_stride, from += from_stride)
			*(u32 *)to = *(const u32 *)from;
}

static inline bool has_short_words(const struct vdev_view *view, u32 domain)
{
	return view->type == domain && view->size == sizeof(u32) && view->dims[0] < VDEV_LONG_RUN;
}

/* Copy between a view for which has_short_words() holds and a @row: into the row if @loads. */
static __always_inline void move_short_runs(const struct vdev_view *view, void *base, u64 index,
					    size_t count, u32 *row, bool loads)
{
	const s64 stride = view->strides[0], pitch = view->rank > 1 ? view->strides[1] : 0;
	const size_t length = view->dims[0];

	for (size_t done = 0; done < count;) {
		struct vdev_cursor cursor = vdev_seek(view, index + done);
		size_t end = min_t(u64, count, done + cursor.run + cursor.rows * length);
		s64 next = cursor.offset + pitch - (s64)(length - cursor.run) * stride;

		for (size_t run = cursor.run; done < end; run = length, next += pitch) {
			run = min(run, end - done);
			if (loads)
				move_words(row + done, sizeof(u32), base + cursor.offset, stride,
					   run);
			else
				move_words(base + cursor.offset, stride, row + done, sizeof(u32),
					   run);
			done += run;
			cursor.offset = next;
		}
	}
}

/* Copy @count elements into @buffer. */
static inline void vec_stage(const struct vdev_view *view, const void *base, u64 index,
			     size_t count, u32 domain, void *buffer)
{
	struct vdev_cursor cursor = vdev_seek(view, index);
	size_t size = vdev_size_of(domain);

	if (has_short_words(view, domain)) {
		move_short_runs(view, (void *)base, index, count, buffer, true);
		return;
	}
	for (size_t done = 0; done < count; vdev_next_run(view, &cursor, index + done)) {
		size_t run = min_t(u64, cursor.run, count - done);

		vec_load_row(buffer + done * size, domain, base + cursor.offset, view->type,
			     view->strides[0], run);
		done += run;
	}
}

/* Returns a row of @count elements: in the operand, or else copied into @buffer. */
static inline const void *vec_fetch(const struct vdev_view *view, void *base, u64 index,
				    size_t count, u32 domain, void *buffer)
{
	struct vdev_cursor cursor = vdev_seek(view, index);
	const void *row = vec_in_place(view, base, &cursor, count, domain);

	if (row)
		return row;
	vec_stage(view, base, index, count, domain, buffer);
	return buffer;
}

/* A row of a parameter. Element i is at[i & mask], and one that is constant has a mask of 0. */
struct vec_parameter {
	const void *at;
	size_t mask;
};

/* As vec_fetch(), but a row that is one value over and over is only one vector long. */
static inline struct vec_parameter vec_fetch_parameter(const struct vdev_view *view, void *base,
						       u64 index, size_t count, u32 domain,
						       void *buffer)
{
	struct vdev_cursor cursor = vdev_seek(view, index);

	if (view->strides[0] || count > cursor.run || !count)
		return (struct vec_parameter){ vec_fetch(view, base, index, count, domain, buffer),
					       ~0UL };
	vec_load_row(buffer, domain, base + cursor.offset, view->type, 0, VEC_LANES);
	return (struct vec_parameter){ buffer, 0 };
}

/* Where best to compute a row that vec_put() will be given. */
static inline void *vec_target(const struct vdev_view *view, void *base, u64 index, size_t count,
			       u32 domain, void *buffer)
{
	struct vdev_cursor cursor = vdev_seek(view, index);

	return vec_in_place(view, base, &cursor, count, domain) ?: buffer;
}

static inline void vec_put(const struct vdev_view *view, void *base, u64 index, size_t count,
			   u32 domain, const void *row)
{
	struct vdev_cursor cursor = vdev_seek(view, index);
	size_t size = vdev_size_of(domain);

	if (row == vec_in_place(view, base, &cursor, count, domain))
		return;
	if (has_short_words(view, domain)) {
		move_short_runs(view, base, index, count, (void *)row, false);
		return;
	}
	for (size_t done = 0; done < count; vdev_next_run(view, &cursor, index + done)) {
		size_t run = min_t(u64, cursor.run, count - done);

		vec_store_row(row + done * size, domain, base + cursor.offset, view->type,
			      view->strides[0], run);
		done += run;
	}
}

#endif
