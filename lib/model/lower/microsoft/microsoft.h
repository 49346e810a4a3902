/* SPDX-License-Identifier: MIT */
/*
 * The operators of the domain com.microsoft, which onnxruntime's optimisers and quantisers write.
 * Most are several of ONNX's in one, and are taken apart again: the passes fuse what the device can.
 */
#ifndef VRT_MODEL_MICROSOFT_H
#define VRT_MODEL_MICROSOFT_H

#include "model/lower/lower.h"

/* @x plus input @index, if there is one. */
static inline const struct value *plus_optional(const struct node *node, const struct value *x,
						size_t index)
{
	return node_optional(node, index) ? ir_add(x, node->in[index]) : x;
}

/* quantized.c: MatMulInteger of @operands, times both scales. */
const struct value *scaled_product(const struct node *node, const struct value *const operands[4],
				   const struct value *a_scale, const struct value *b_scale);

#endif
