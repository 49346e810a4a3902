// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The table of operations, and the calls that go through it. */
#include "table.h"

static const struct vdev_operation *const table[] = {
	[VACCEL_OP_CAST] = &vdev_cast,
	[VACCEL_OP_UNARY] = &vdev_unary,
	[VACCEL_OP_BINARY] = &vdev_binary,
	[VACCEL_OP_SELECT] = &vdev_select,
	[VACCEL_OP_IOTA] = &vdev_iota,
	[VACCEL_OP_REDUCE] = &vdev_reduce,
	[VACCEL_OP_SCAN] = &vdev_scan,
	[VACCEL_OP_GATHER] = &vdev_gather,
	[VACCEL_OP_SCATTER] = &vdev_scatter,
	[VACCEL_OP_MATMUL] = &vdev_matmul,
	[VACCEL_OP_CONV] = &vdev_conv,
	[VACCEL_OP_POOL] = &vdev_pool,
	[VACCEL_OP_SOFTMAX] = &vdev_softmax,
	[VACCEL_OP_NORM] = &vdev_norm,
	[VACCEL_OP_ATTENTION] = &vdev_attention,
	[VACCEL_OP_PACK] = &vdev_pack,
	[VACCEL_OP_SORT] = &vdev_sort,
	[VACCEL_OP_QUANTIZE] = &vdev_quantize,
	[VACCEL_OP_QMATMUL] = &vdev_qmatmul,
	[VACCEL_OP_QCONV] = &vdev_qconv,
	[VACCEL_OP_UNARY_GRADIENT] = &vdev_unary_gradient,
	[VACCEL_OP_NORM_GRADIENT] = &vdev_norm_gradient,
};

const struct vdev_operation *vdev_operation(u32 code)
{
	if (code >= ARRAY_SIZE(table))
		return NULL;
	return table[array_index_nospec(code, ARRAY_SIZE(table))];
}

const char *vdev_op_name(u32 code)
{
	const struct vdev_operation *row = vdev_operation(code);

	return row ? row->name : NULL;
}

u64 vdev_op_mask(void)
{
	u64 mask = 0;

	for (u32 code = 0; code < ARRAY_SIZE(table); code++)
		if (table[code])
			mask |= BIT_ULL(code);
	return mask;
}

u64 vdev_type_mask(void)
{
	return BIT_ULL(VDEV_TYPE_COUNT) - 1 - BIT_ULL(VACCEL_TYPE_NONE);
}

unsigned int vdev_type_size(u32 type)
{
	if (type >= VDEV_TYPE_COUNT)
		return 0;
	return vdev_size_of(array_index_nospec(type, VDEV_TYPE_COUNT));
}

const char *vdev_isa_name(enum vaccel_isa isa)
{
	static const char *const names[VDEV_ISA_COUNT] = { "portable", "avx2", "avx512", "neon" };

	return (unsigned int)isa < VDEV_ISA_COUNT ? names[isa] : NULL;
}

void vdev_op_plan(struct vdev_work *work, unsigned int engines)
{
	work->tiles = 0;
	table[work->op.code]->plan(work, engines);
}

int vdev_op_slice(const struct vdev_work *work, struct vdev_lane *lane,
		  struct vdev_scratch *scratch)
{
	return table[work->op.code]->slice[work->isa](work, lane, scratch);
}
