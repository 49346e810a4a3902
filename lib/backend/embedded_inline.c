// SPDX-License-Identifier: MIT
/* Small commands on the caller's own thread, with the device's address space and arithmetic. */
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "device/compute/compute.h"
#include "device/space.h"
#include "embedded.h"

/* Where this thread reaches @size bytes of the context's memory, or NULL if it may not. */
static char *reach(struct vdev_context *context, u64 addr, u64 size, bool writes)
{
	struct vdev_translations cache = { 0 };
	const struct vdev_range *range = vdev_translate(context, &cache, addr);

	if (!range || size > range->addr + range->size - addr ||
	    !(range->rights & (writes ? VACCEL_BIND_WRITE : VACCEL_BIND_READ)))
		return NULL;
	return (char *)range->mem + (addr - range->addr);
}

static bool copy(struct vdev_context *context, const struct vaccel_cmd *cmd)
{
	char *dst = reach(context, cmd->copy.dst, cmd->copy.size, true);
	const char *src = reach(context, cmd->copy.src, cmd->copy.size, false);

	if (dst && src)
		memmove(dst, src, cmd->copy.size);
	return dst && src;
}

static bool find_operands(struct vdev_context *context, struct vdev_work *work)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];

	if (vdev_op_check(&work->op, extents))
		return false;
	for (unsigned int i = 0; i < work->op.count; i++) {
		const struct vdev_extent *extent = &extents[i];
		char *first;

		if (!extent->size)
			continue;
		first = reach(context, work->op.operands[i].addr + extent->offset, extent->size,
			      extent->access & VDEV_WRITE);
		if (!first)
			return false;
		work->data[i] = first - extent->offset;
	}
	return true;
}

/* No element-wise operation can fail once it has begun. */
static bool operate(struct vdev_context *context, const struct vaccel_cmd *cmd, enum vaccel_isa isa)
{
	static struct vdev_scratch scratch;
	const char *description = reach(context, cmd->op.addr, cmd->op.size, false);
	struct vdev_work work = { .isa = isa };
	fenv_t callers;

	scratch.mem = scratch.mem ?: aligned_alloc(4096, VDEV_SCRATCH_SIZE);
	if (!scratch.mem || !description || cmd->op.size > sizeof(work.op))
		return false;
	memcpy(&work.op, description, cmd->op.size);
	if (work.op.code != VACCEL_OP_BINARY || !find_operands(context, &work))
		return false;
	fegetenv(&callers);
	vrt_embedded_set_float_mode();
	vdev_op_run(&work, &scratch);
	fesetenv(&callers);
	return true;
}

bool vrt_embedded_run_here(struct vdev_context *context, const struct vaccel_cmd *cmd,
			   enum vaccel_isa isa)
{
	if (cmd->code == VACCEL_CMD_COPY)
		return copy(context, cmd);
	return cmd->code == VACCEL_CMD_OP && operate(context, cmd, isa);
}
