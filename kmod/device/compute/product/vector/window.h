/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Finding what an output pixel of a convolution sees. */
#ifndef VDEV_PRODUCT_WINDOW_H
#define VDEV_PRODUCT_WINDOW_H

#include "source.h"

/* A place in the kernel. */
struct tap {
	s64 at[VACCEL_MAX_SPATIAL];
};

/* A place in the output. Its @image is counted through the groups. */
struct pixel {
	s64 at[VACCEL_MAX_SPATIAL];
	s64 image;
	s64 origin; /* of that image and group in the input, in bytes */
};

static struct tap tap_at(const struct vdev_geometry *geometry, s64 index)
{
	struct tap tap = {};

	for (int i = VACCEL_MAX_SPATIAL - 1; i >= 0 && index; i--) {
		tap.at[i] = index % geometry->axes[i].kernel;
		index /= geometry->axes[i].kernel;
	}
	return tap;
}

static __always_inline void next_tap(const struct vdev_geometry *geometry, struct tap *tap)
{
	for_unrolled(back, VACCEL_MAX_SPATIAL) {
		int i = VACCEL_MAX_SPATIAL - 1 - back;

		if (++tap->at[i] < geometry->axes[i].kernel)
			return;
		tap->at[i] = 0;
	}
}

/* Where a tap's weights are in a plain filter. */
static s64 filter_offset(const struct vdev_geometry *geometry, const struct tap *tap)
{
	s64 offset = 0;

	for (int i = 0; i < VACCEL_MAX_SPATIAL; i++)
		offset += tap->at[i] * geometry->axes[i].filter_step;
	return offset;
}

static void enter_image(const struct vdev_geometry *geometry, struct pixel *pixel, s64 image)
{
	pixel->image = image;
	pixel->origin = image % geometry->images * geometry->image_step +
			image / geometry->images * geometry->channels * geometry->channel_step;
}

static struct pixel pixel_at(const struct vdev_geometry *geometry, s64 index)
{
	struct pixel pixel;

	for (int i = VACCEL_MAX_SPATIAL - 1; i >= 0; i--) {
		pixel.at[i] = index % geometry->axes[i].out;
		index /= geometry->axes[i].out;
	}
	enter_image(geometry, &pixel, index);
	return pixel;
}

/* Move on by @count pixels, which lie in one row. */
static __always_inline void skip_pixels(const struct vdev_geometry *geometry, struct pixel *pixel,
					s64 count)
{
	pixel->at[2] += count - 1;
	for_unrolled(back, VACCEL_MAX_SPATIAL) {
		int i = VACCEL_MAX_SPATIAL - 1 - back;

		if (++pixel->at[i] < geometry->axes[i].out)
			return;
		pixel->at[i] = 0;
	}
	enter_image(geometry, pixel, pixel->image + 1);
}

/* The place in the input that @tap of output @out sees along @axis. It may be outside. */
static __always_inline s64 seen_place(const struct vdev_axis *axis, bool transposed, s64 out,
				      s64 tap)
{
	s64 place;

	if (!transposed)
		return out * axis->stride + tap * axis->dilation - axis->pad;
	place = out + axis->pad - tap * axis->dilation;
	return place % axis->stride ? -1 : place / axis->stride;
}

static __always_inline bool is_inside(const struct vdev_axis *axis, s64 place)
{
	return (u64)place < (u64)axis->in;
}

/* Where @tap of @pixel is in the input, in bytes. False if it sees padding. */
static __always_inline bool locate(const struct vdev_geometry *geometry, const struct pixel *pixel,
				   const struct tap *tap, s64 *offset)
{
	*offset = pixel->origin;
	for_unrolled(i, VACCEL_MAX_SPATIAL) {
		const struct vdev_axis *axis = &geometry->axes[i];
		s64 place = seen_place(axis, geometry->transposed, pixel->at[i], tap->at[i]);

		if (!is_inside(axis, place))
			return false;
		*offset += place * axis->x_step;
	}
	return true;
}

/* Whether output @out sees no padding along @axis. Not for a transposed convolution. */
static __always_inline bool is_clear(const struct vdev_axis *axis, s64 out)
{
	return seen_place(axis, false, out, 0) >= 0 &&
	       seen_place(axis, false, out, axis->kernel - 1) < axis->in;
}

/* How many are, from @out on. */
static __always_inline s64 clear_outputs(const struct vdev_axis *axis, s64 out)
{
	s64 room = axis->in - 1 - seen_place(axis, false, out, axis->kernel - 1);

	return is_clear(axis, out) ? min(room / axis->stride + 1, axis->out - out) : 0;
}

#endif
