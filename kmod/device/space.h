/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* A context's address space. */
#ifndef VDEV_SPACE_H
#define VDEV_SPACE_H

#include "device.h"

/**
 * struct vdev_range - what an engine knows of a binding
 * @addr: its first device address.
 * @size: in bytes.
 * @mem: where that address is.
 * @id: tells it from a later binding at the same address.
 * @rights: VACCEL_BIND_* bits.
 */
struct vdev_range {
	u64 addr;
	u64 size;
	u8 *mem;
	u64 id;
	u32 rights;
};

/**
 * struct vdev_space - the bindings of a context; under its lock
 * @root: of a balanced tree, by address.
 * @count: of bindings.
 * @last_id: the newest one's.
 * @generation: counts removals. What was translated in an earlier one is stale.
 */
struct vdev_space {
	struct vdev_binding *root;
	u32 count;
	u64 last_id;
	u64 generation;
};

#define VDEV_TRANSLATIONS 8

/* A queue's most recent ranges, which it uses without a lock. */
struct vdev_translations {
	u64 generation;
	u32 victim;
	struct vdev_range ranges[VDEV_TRANSLATIONS];
};

int vdev_bind(struct vdev_context *context, const struct vaccel_bind *bind);
int vdev_unbind(struct vdev_context *context, u64 addr);
void vdev_space_free(struct vdev_space *space);

/* Drop what is stale. An engine does so when it takes up a queue, or a preemption would miss it. */
void vdev_translations_refresh(struct vdev_context *context, struct vdev_translations *cache);

/* The range that holds @addr, or NULL. Valid until the next call. */
const struct vdev_range *vdev_translate(struct vdev_context *context,
					struct vdev_translations *cache, u64 addr);

#endif
