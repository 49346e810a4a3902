/* SPDX-License-Identifier: MIT */
/* The device's buffers, each at an address that is unique in the process. */
#ifndef VRT_SEGMENT_H
#define VRT_SEGMENT_H

#include <vaccel/memory.h>

#include "context.h"

/* Segments start at multiples of this, so that an address finds its own at once. */
#define VRT_SEGMENT_ALIGN ((size_t)2 << 20)

struct vrt_access;

enum vrt_origin {
	VRT_ALLOCATED,
	VRT_REGISTERED,
	VRT_IMPORTED,
	VRT_RESERVED,
};

/**
 * struct vrt_segment - one buffer, bound in its context
 * @node: among that context's.
 * @context: a reference.
 * @addr: its first byte, for the device and, if it is mapped, for the host.
 * @size: in bytes.
 * @offset: where it starts in the buffer.
 * @buffer: the device's handle, or 0 before there is one.
 * @flags: VACCEL_MEMORY_* bits.
 * @origin: where the memory came from.
 * @fd: of an import that the host has mapped, else -1.
 * @units: of a reservation, which has no buffer of its own: see virtual.h.
 * @attachments: its bindings in other contexts.
 * @pool: where its free blocks are, or NULL if it is one block. This and the next
 *	three are the allocator's.
 * @blocks: in order of address.
 * @starts: for a segment of small blocks, the block that starts at each granule.
 * @busy_until: the pool's stream may use its free blocks up to this point.
 * @checked: the checker's, like the next.
 * @checked_for_graphs: see there.
 */
struct vrt_segment {
	LIST_ENTRY(vrt_segment) node;
	struct vrt_context *context;
	uint64_t addr;
	uint64_t size;
	uint64_t offset;
	uint32_t buffer;
	unsigned int flags;
	enum vrt_origin origin;
	int fd;
	struct vrt_unit *units;
	struct vrt_attachments attachments;
	struct vrt_pool *pool;
	TAILQ_HEAD(vrt_blocks, vrt_block) blocks;
	struct vrt_block **starts;
	uint64_t busy_until;
	void *checked;
	void *checked_for_graphs;
};

int vrt_segment_allocate(struct vrt_context *context, size_t size, unsigned int flags,
			 struct vrt_segment **segment);
int vrt_segment_register(struct vrt_context *context, void *ptr, size_t size, unsigned int flags,
			 struct vrt_segment **segment);
int vrt_segment_import(struct vrt_context *context, int fd, uint64_t offset, size_t size,
		       unsigned int flags, struct vrt_segment **segment);
int vrt_segment_reserve(struct vrt_context *context, size_t size, struct vrt_segment **segment);
void vrt_segment_release(struct vrt_segment *segment);

/* Bind its buffer at its address, in its own context. */
int vrt_segment_bind(const struct vrt_segment *segment);

/* The PROT_* bits of the host's mapping. */
int vrt_segment_rights(const struct vrt_segment *segment);

/* Check that a command of @context may make the access, and bind the memory there. */
int vrt_segment_admit(struct vrt_context *context, const struct vrt_access *access,
		      bool any_device);
/* Whether that would succeed with nothing to bind. If it would fail, this sets the last error. */
bool vrt_segment_is_admitted(const struct vrt_context *context, const struct vrt_access *access,
			     bool any_device);

/* The address space. */

/* Give the segment an address, @skew bytes into a page; or note the one that it has. */
int vrt_space_place(struct vrt_segment *segment, size_t skew);
int vrt_space_insert(struct vrt_segment *segment);
void vrt_space_remove(struct vrt_segment *segment);

/* Under a limit on address space, give the addresses of freed segments back to the process. */
void vrt_space_trim(void);
/*
 * Under such a limit, have threads share malloc's arenas. Otherwise each engine and each thread for
 * callbacks would reserve 64 MiB the first time that it frees something.
 */
void vrt_space_limit_malloc(void);

struct vrt_segment *vrt_segment_find(uint64_t addr);

/* Whether a range is the program's own memory, which the device cannot reach. */
bool vrt_is_pageable(const void *ptr, size_t size);

#endif
