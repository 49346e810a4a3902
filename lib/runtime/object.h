/* SPDX-License-Identifier: MIT */
/*
 * Handles, and the runtime's one lock.
 *
 * The lock guards every structure under lib/runtime/ and lib/observers/. A call drops it to wait
 * for queued work, to copy in bulk, or to run the user's code, and holds references to what it
 * needs afterwards. It is held over other requests to the back end, even those that may sleep, such
 * as allocating and unbinding: Documentation/concepts.rst lists them. The commonest submissions
 * hold only a shard of it: see shard.h.
 */
#ifndef VRT_OBJECT_H
#define VRT_OBJECT_H

#include <vaccel/base.h>

enum vrt_type {
	VRT_CONTEXT = 1,
	VRT_STREAM,
	VRT_EVENT,
	VRT_GATE,
	VRT_RUNNER,
	VRT_OPERATOR,
	VRT_MODEL,
	VRT_SET,
	VRT_INFERENCE,
	VRT_PLAN,
	VRT_COMM,
	VRT_GRAPH,
	VRT_MEMPOOL,
	VRT_PHYSICAL,
};

/**
 * struct vrt_object - the head of whatever has a handle
 * @handle: set when it is published, and kept for messages after it is retired.
 * @refs: the handle holds one.
 * @release: frees it.
 */
struct vrt_object {
	uint64_t handle;
	unsigned int refs;
	void (*release)(struct vrt_object *object);
};

/*
 * For the layers above the runtime, which have locks of their own. These take the
 * runtime's lock, and set the last error. @release runs with no lock held.
 */

/* Give a complete object its handle and its first reference. */
int vrt_object_publish(struct vrt_object *object, enum vrt_type type,
		       void (*release)(struct vrt_object *object));
/* Take a reference; fails for a bad handle, after shutdown, and in a forked child. */
int vrt_object_get(uint64_t handle, enum vrt_type type, struct vrt_object **object);
void vrt_object_put(struct vrt_object *object);
/* End the handle, and give its reference to the caller. Of two racing calls, one fails. */
int vrt_object_retire(uint64_t handle, enum vrt_type type, struct vrt_object **object);

/* Copy in options that begin with their size, or defaults for NULL; and copy out results. */
int vrt_struct_in(void *ours, size_t size, const void *theirs);
int vrt_struct_out(void *theirs, const void *ours, size_t size);

#endif
