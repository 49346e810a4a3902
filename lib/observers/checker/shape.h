/* SPDX-License-Identifier: MIT */
/* The bytes that a strided view covers, whatever its type and the order of its axes. */
#ifndef VCK_SHAPE_H
#define VCK_SHAPE_H

#include "runtime/stream.h"

/**
 * struct vck_shape - runs of bytes, repeated along axes
 * @begin: the lowest address.
 * @end: one past the highest.
 * @run: the length of each run.
 * @rank: 0 if there is just one.
 * @axes: by rising stride, in bytes; the unused ones are zero.
 */
struct vck_shape {
	uint64_t begin;
	uint64_t end;
	uint64_t run;
	uint64_t rank;
	struct vck_axis {
		uint64_t stride;
		uint64_t count;
	} axes[VACCEL_MAX_RANK];
};

void vck_shape_of(struct vck_shape *shape, const struct vrt_access *access);

/* Exact, but for views so tangled that the search gives up and says no. */
bool vck_shapes_overlap(const struct vck_shape *a, const struct vck_shape *b);

/* True only if every byte of @inner is in @outer. */
bool vck_shape_covers(const struct vck_shape *outer, const struct vck_shape *inner);

/* Start it zeroed. Each call gives the address of another run, or false after the last. */
struct vck_runs {
	uint64_t index[VACCEL_MAX_RANK];
	uint64_t addr;
};

bool vck_next_run(const struct vck_shape *shape, struct vck_runs *runs);

#endif
