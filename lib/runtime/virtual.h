/* SPDX-License-Identifier: MIT */
/*
 * Virtual memory: reserved addresses, and the physical memory that is mapped at them.
 *
 * The device takes an operand only from within one binding, and binds only one buffer at a time. So
 * physical memory is a part of a *backing*, which is a buffer, and mappings that touch are always
 * parts of the same one. A backing is bound whole, at the address that puts its parts in place.
 * When a new mapping breaks that rule, backing.c moves the memory.
 *
 * To the rest of the runtime and to the checker, a reservation is one segment with one block.
 */
#ifndef VRT_VIRTUAL_H
#define VRT_VIRTUAL_H

#include <vaccel/virtual.h>

#include "segment.h"

/**
 * struct vrt_backing - a buffer that holds physical memory
 * @object: each part holds a reference.
 * @block: the buffer, as a dedicated allocation. Its own address serves to move the parts.
 * @binding: describes it at a reservation's address, or has the address 0. It is in no list.
 * @used: from this offset on, it has never had a part.
 * @mapped: how many of its parts are. It is bound for as long as any is.
 */
struct vrt_backing {
	struct vrt_object object;
	struct vrt_block *block;
	struct vrt_segment binding;
	uint64_t used;
	size_t mapped;
};

/**
 * struct vrt_physical - physical memory
 * @object: its mapping holds a reference.
 * @backing: where it is.
 * @offset: in that.
 * @size: in bytes.
 * @addr: where it is mapped, or 0.
 * @has_contents: it has been mapped.
 */
struct vrt_physical {
	struct vrt_object object;
	struct vrt_backing *backing;
	uint64_t offset;
	uint64_t size;
	uint64_t addr;
	bool has_contents;
};

/* What is mapped, and what is bound, at VACCEL_MAPPING_UNIT bytes of a reservation. */
struct vrt_unit {
	struct vrt_physical *physical;
	struct vrt_backing *backing;
};

/* Outside the reservation, a unit with neither. */
static inline struct vrt_unit *vrt_unit_at(const struct vrt_segment *reservation, uint64_t addr)
{
	uint64_t offset = min(addr - reservation->addr, reservation->size);

	return &reservation->units[offset / VACCEL_MAPPING_UNIT];
}

/* virtual.c: the binding that holds an access to @reservation, or NULL with the error set. */
struct vrt_segment *vrt_reservation_resolve(const struct vrt_segment *reservation,
					    const struct vrt_access *access);
void vrt_reservation_clear(struct vrt_segment *reservation);

/* backing.c. The first two may drop the lock. */
int vrt_backing_create(struct vrt_context *context, uint64_t size, struct vrt_backing **backing);

/* Make @physical a part of a backing that is bound so that it lies at @addr. */
int vrt_backing_place(struct vrt_segment *reservation, struct vrt_physical *physical,
		      uint64_t addr);
void vrt_backing_unbind(struct vrt_segment *reservation, struct vrt_backing *backing);

#endif
