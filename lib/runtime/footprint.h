/* SPDX-License-Identifier: MIT */
/*
 * The memory that a recorded operator uses, as offsets into its arguments.
 *
 * It is kept in two forms. The bounds merge everything into one read and one write for each
 * argument, which is all that vrt_submit() needs to check and bind the memory. The sequence keeps
 * the operations' own accesses in program order, so that the checker sees the gaps between them.
 * It is made only when an observer is on.
 */
#ifndef VRT_FOOTPRINT_H
#define VRT_FOOTPRINT_H

#include "stream.h"

/*
 * The most accesses that the sequence keeps for one argument. An argument with more, such as a
 * model's work memory, is represented by its bounds. This caps the cost of checking an execution,
 * and the number of accesses that each new one is compared with while the operator is recorded.
 */
#define VRT_MAX_SPANS_PER_ARG 32

/**
 * struct vrt_span - an access to one argument
 * @arg: which argument.
 * @begin: the offset of the first byte.
 * @end: one past the last.
 * @mode: VDEV_READ, VDEV_WRITE or both.
 * @partial: it may use only some of the bytes.
 * @view: the elements within the range; its type is none if they are all of it, or are unknown.
 * @previous: in the sequence, the argument's span before this one, counted from 1; or 0.
 */
struct vrt_span {
	uint32_t arg;
	uint64_t begin;
	uint64_t end;
	uint32_t mode;
	bool partial;
	struct vaccel_tensor view;
	uint32_t previous;
};

/**
 * struct vrt_spans - a growing array of spans
 * @items: the array.
 * @count: how many are in use.
 * @capacity: how many fit.
 * @accesses: the same at the addresses of one execution; valid while the runtime's lock is held.
 */
struct vrt_spans {
	struct vrt_span *items;
	size_t count;
	size_t capacity;
	struct vrt_access *accesses;
};

/**
 * struct vrt_footprint - see above; start it zeroed
 * @bounds: at most one read and one write for each argument.
 * @sequence: empty unless an observer is on.
 * @arg_count: one more than the highest argument used.
 * @args: working state for each argument, until vrt_footprint_finish().
 */
struct vrt_footprint {
	struct vrt_spans bounds;
	struct vrt_spans sequence;
	uint32_t arg_count;
	struct vrt_arg_state *args;
};

/* Add the next access in program order. Returns 0 or -ENOMEM, as does finishing. */
int vrt_footprint_add(struct vrt_footprint *footprint, const struct vrt_span *span);
int vrt_footprint_finish(struct vrt_footprint *footprint);
void vrt_footprint_free(struct vrt_footprint *footprint);

/* Give @command the accesses of an execution with @args, none of the used ones being NULL. */
void vrt_footprint_place(struct vrt_footprint *footprint, void *const *args,
			 struct vrt_command *command);

#endif
