/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* Every slice of the products, for the code path that VEC_LANES names. */
#ifndef VDEV_PRODUCT_SLICES_H
#define VDEV_PRODUCT_SLICES_H

#include "../integer.h"
#include "attention.h"
#include "depthwise.h"
#include "winograd.h"

int VEC_NAME(vdev_product_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				 struct vdev_scratch *scratch)
{
	struct product_slice slice;

	start_tile(&slice, work, lane->tile);
#if defined(VEC_AVX) && VEC_LANES == 16
	if (slice.plan->quantization.rounds && slice.plan->method == VDEV_BY_DOTS)
		return vdev_product_slice_avx2(work, lane, scratch);
#endif
	if (slice.plan->method == VDEV_BY_WINOGRAD)
		return winograd_slice(&slice, lane, scratch);
	if (slice.plan->method == VDEV_BY_DEPTHWISE)
		return depthwise_slice(&slice, scratch);
	return blocked_slice(&slice, lane, scratch);
}

int VEC_NAME(vdev_pack_slice)(const struct vdev_work *work, struct vdev_lane *lane,
			      struct vdev_scratch *scratch)
{
	const struct vdev_packing *plan = VDEV_AS(const struct vdev_packing, work->plan);
	struct vdev_span outputs = vdev_part(&plan->outputs, lane->tile / plan->depth.parts);
	struct vdev_span depth = vdev_part(&plan->depth, lane->tile % plan->depth.parts);
	struct source plain = { &plan->weights, &plan->geometry, work->data[1], 0 };
	struct source packed = { &plan->weights, &plan->geometry, work->data[0], 0 };
	struct destination to = {
		.start = packed_element(&packed, plan->depth.total, outputs.first, depth.first),
		.type = plan->weights.type,
		.panel_step = plan->depth.total * VDEV_PANEL * vdev_size_of(plan->weights.type),
	};

	if (vdev_is_byte(to.type))
		vdev_pack_bytes(work->data[0] + vdev_quad_offset(plan->depth.total, outputs.first,
								 depth.first),
				vdev_quad_offset(plan->depth.total, VDEV_PANEL, 0), work->data[1],
				&plan->weights, &plan->geometry, outputs, depth);
	else
		stage_plain(to, &plain, outputs, depth);
	return 0;
}

#endif
