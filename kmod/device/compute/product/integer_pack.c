// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Packing 8-bit weights, in the layout that integer.h describes. */
#include "integer.h"

/* Where a row of plain weights has its element @k. */
static s64 weight_offset(const struct vdev_matrix *weights, const struct vdev_geometry *geometry,
			 s64 k)
{
	s64 offset;

	if (weights->form != VDEV_FILTER)
		return k * weights->column;
	offset = k % geometry->channels * weights->column;
	k /= geometry->channels;
	for (int i = VACCEL_MAX_SPATIAL - 1; i >= 0 && k; i--) {
		offset += k % geometry->axes[i].kernel * geometry->axes[i].filter_step;
		k /= geometry->axes[i].kernel;
	}
	return offset;
}

void vdev_pack_bytes(void *to, s64 panel_step, const void *from, const struct vdev_matrix *weights,
		     const struct vdev_geometry *geometry, struct vdev_span columns,
		     struct vdev_span depth)
{
	static const u8 shifts[VDEV_QUAD] = { 0, 16, 8, 24 };
	const u32 sign = weights->type == VACCEL_TYPE_U8 ? 0x80808080 : 0;
	const s64 step = weights->row;

	for (s64 k = 0; k < depth.count; k += VDEV_QUAD, to += VDEV_QUAD_STEP) {
		const u8 *lines[VDEV_QUAD];
		u32 present = 0;

		for (int i = 0; i < VDEV_QUAD; i++) {
			s64 place = depth.first + min(k + i, depth.count - 1);

			lines[i] = from +
				   (columns.first * step + weight_offset(weights, geometry, place));
			present |= (k + i < depth.count ? 255U : 0) << shifts[i];
		}
		for (s64 first = 0; first < columns.count; first += VDEV_PANEL) {
			u32 *quads = to + first / VDEV_PANEL * panel_step;
			s64 width = min_t(s64, columns.count - first, VDEV_PANEL), c = 0;

			for (s64 at = first * step; c < width; c++, at += step) {
				u32 quad = lines[0][at] | lines[2][at] << 8 | lines[1][at] << 16 |
					   (u32)lines[3][at] << 24;

				quads[c] = (quad ^ sign) & present;
			}
			for (; c < VDEV_PANEL; c++)
				quads[c] = 0;
		}
	}
}
