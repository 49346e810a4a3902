/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Products of 8-bit integers: what their plans hand to their slices.
 *
 * Packed weights are panels of VDEV_PANEL columns, as for floats, but a step of a panel holds a quad
 * of each column: four signed bytes, of the depths 0, 2, 1 and 3. VNNI multiplies a quad at once.
 * Without it, the even bytes widen to the 16-bit pair of depths 0 and 1, and the odd ones to that of
 * 2 and 3. Unsigned weights are stored less 128, which their zero point makes up for. The depth is
 * filled up to whole quads with zeros.
 *
 * AVX2 can also multiply bytes without widening them, which is a third faster, but saturates the sum
 * of each two products. Slices use that for the parts of the weights that are too small to saturate
 * with any left factor, as those of 7 bits all are. The sums are the same either way.
 *
 * The loops nest the other way round than for floats, since here the left factor is the one that
 * must be converted. A tile stages all its rows once, and its slices then take the panels in turn.
 */
#ifndef VDEV_PRODUCT_INTEGER_H
#define VDEV_PRODUCT_INTEGER_H

#include "product.h"

#define VDEV_QUAD 4
#define VDEV_QUAD_STEP (VDEV_QUAD * VDEV_PANEL)

/* What one slice takes on at most. These size its scratch memory. */
#define VDEV_INTEGER_ROWS 144
#define VDEV_INTEGER_COLUMNS 1024
#define VDEV_INTEGER_DEPTH 16384
#define VDEV_INTEGER_LEFT (256 << 10) /* rows times depth */
#define VDEV_INTEGER_SUMS (16 << 10) /* rows times columns */

/* So few taps that a depthwise sum of them is exact in float32. */
#define VDEV_INTEGER_TAPS 128

/* Winograd's method: the most squares in a tile, channels in a block, and channels in all. */
#define VDEV_INTEGER_SQUARES 30
#define VDEV_INTEGER_WINOGRAD_DEPTH 112
#define VDEV_INTEGER_WINOGRAD_CHANNELS 1024

/* Whether the weights, as they are packed, have a zero point. */
static inline bool vdev_has_right_zero(const struct vaccel_op *op)
{
	return vdev_has(op, VDEV_RIGHT_ZERO) || op->operands[VDEV_RIGHT].type == VACCEL_TYPE_U8;
}

/* Where a panel's quad is in packed weights of @total depth. */
static inline s64 vdev_quad_offset(s64 total, s64 column, s64 k)
{
	return column * round_up(total, VDEV_QUAD) + k * VDEV_PANEL;
}

/* Whether the bytes that the taps of one line of the kernel see follow on in memory. */
static inline bool vdev_taps_adjoin(const struct vdev_geometry *geometry)
{
	const struct vdev_axis *across = &geometry->axes[2];

	return across->dilation == 1 && across->x_step == geometry->channels &&
	       (geometry->channel_step == 1 || geometry->channels == 1);
}

/* That of an operation's output. */
static inline const struct vaccel_quantization *vdev_output_quantization(const struct vaccel_op *op)
{
	return op->code == VACCEL_OP_QCONV ? &op->conv.output : &op->qmatmul.output;
}

/* integer_pack.c: make panels, @panel_step bytes apart, of part of the plain weights at @from. */
void vdev_pack_bytes(void *to, s64 panel_step, const void *from, const struct vdev_matrix *weights,
		     const struct vdev_geometry *geometry, struct vdev_span columns,
		     struct vdev_span depth);

VDEV_DECLARE_SLICES(vdev_integer_slice);

#endif
