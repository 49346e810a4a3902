/* SPDX-License-Identifier: MIT */
/* Runs operations with no device, as unkindly as a device may, on tensors in odd layouts. */
#ifndef TESTS_RIG_H
#define TESTS_RIG_H

#include <math.h>
#include <vaccel/tensor.h>

#include "device/compute/operation.h"

/* It holds every value of every type exactly. */
typedef long double number;

enum layout {
	DENSE,
	CHANNELS_LAST,
	SCRAMBLED
};

/* The code path of rig_run(). */
extern enum vaccel_isa rig_isa;
enum vaccel_isa rig_first_isa(void);
enum vaccel_isa rig_next_isa(enum vaccel_isa isa);

#define for_each_isa() \
	for (rig_isa = rig_first_isa(); rig_isa < VDEV_ISA_COUNT; rig_isa = rig_next_isa(rig_isa))

/* Repeats @rounds times on each path, and frees the tensors in between. */
#define for_each_round(rounds) \
	for_each_isa()         \
		for (int round = 0; rig_free(), round < (rounds); round++)

#define SHAPE(...) \
	((struct vdev_shape){ sizeof((s64[]){ __VA_ARGS__ }) / sizeof(s64), { __VA_ARGS__ } })

s64 rig_random(s64 limit);
u32 rig_type(void);

/* Of @min_rank or more, usually with one long axis. */
struct vdev_shape rig_shape(unsigned int min_rank);

/* Poisoned memory that starts or ends at a page which cannot be touched. */
void *rig_memory(size_t size);

/* Holds small random values, in such memory. */
struct vaccel_tensor rig_tensor(u32 type, struct vdev_shape shape, enum layout layout);
struct vaccel_tensor rig_any_layout(u32 type, struct vdev_shape shape);
void rig_free(void);

/* Steps @at through a shape in row-major order; false after the last place. */
bool rig_next(const struct vdev_shape *shape, s64 *at);
bool rig_empty(const struct vdev_shape *shape);

#define for_each_place(at, shape)                                               \
	for (s64 at[VACCEL_MAX_RANK] = {}, more_ = !rig_empty(&(shape)); more_; \
	     more_ = rig_next(&(shape), at))

/* An axis of size 1 ignores its part of @at. */
void *rig_address(const struct vaccel_tensor *tensor, const s64 *at);
number rig_get(const struct vaccel_tensor *tensor, const s64 *at);
void rig_set(const struct vaccel_tensor *tensor, const s64 *at, number value);

/* Is the element @expected, as its type would hold it, to within rounding and @slack? */
bool rig_holds(const struct vaccel_tensor *tensor, const s64 *at, number expected, number slack);

/*
 * Checks, plans and runs twice: in order for one engine, and then for several, with tiles shuffled
 * and interleaved and scratch poisoned. Any difference in the bits, or a write outside the outputs,
 * aborts. Returns 0, -EINVAL or -ERANGE.
 */
int rig_run(const struct vaccel_op *op);

/* How many slices the last run took. */
extern u64 rig_slices;

#endif
