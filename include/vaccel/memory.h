/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_MEMORY_H
#define VACCEL_MEMORY_H

#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Memory
 *
 * Addresses are unique in the process, so a pointer says where its memory is. The
 * host cannot dereference device memory. Pinned host memory has one address for
 * both sides. Copies and fills reach all memory; operators reach their own device's
 * and pinned memory. Allocations are aligned to 256 bytes, and are not cleared.
 *
 * Freeing waits for nothing, as on a card. The memory can be handed out again at
 * once, unless vaccel_record_stream() said that a stream uses it.
 */

/* Pinned host memory; without this, device memory. */
#define VACCEL_MEMORY_HOST (1U << 0)
/* A zeroed buffer of its own, which can be exported, and is given back when freed. */
#define VACCEL_MEMORY_DEDICATED (1U << 1)
/* For registering and importing: the device may only read it. */
#define VACCEL_MEMORY_READ_ONLY (1U << 2)
/*
 * For an import or a dedicated allocation: each command that uses it waits for the fences of its
 * dma-buf, and adds its own. A fence must signal in bounded time, so such a command is refused with
 * -EDEADLK behind a gate or a blocking callback. The embedded device gives -EOPNOTSUPP for the flag.
 */
#define VACCEL_MEMORY_IMPLICIT_SYNC (1U << 3)

/*
 * A @size of 0 gives NULL, which may be freed.
 * Return: 0, -EBADF, -ENOMEM if the device is full, or -EINVAL for unknown flags.
 */
int vaccel_malloc(vaccel_context_t context, size_t size, unsigned int flags, void **ptr);

/**
 * vaccel_malloc_on() - allocate in stream order
 * @stream: the memory may be used by work queued on it from now on.
 * @size: in bytes.
 * @flags: VACCEL_MEMORY_HOST or 0.
 * @ptr: out.
 *
 * Once freed, the memory goes only to later allocations on @stream, so it may be
 * freed while that stream's work on it is still queued.
 *
 * Return: as vaccel_malloc().
 */
int vaccel_malloc_on(vaccel_stream_t stream, size_t size, unsigned int flags, void **ptr);

/*
 * Free an allocation, or end a registration or an import.
 * Return: 0, or -EINVAL if @ptr is not the start of a live allocation.
 */
int vaccel_free(void *ptr);

/*
 * When the allocation around @ptr is freed, keep it until @stream has done what it then holds.
 * Return: 0, -EBADF, or -ENOENT if @ptr is in no live allocation.
 */
int vaccel_record_stream(const void *ptr, vaccel_stream_t stream);

/*
 * Pin the caller's own memory; this alone counts against RLIMIT_MEMLOCK.
 * Return: 0, -EBADF, -EINVAL for a @size of 0 or unknown flags, -EFAULT if it is not mapped,
 * -EEXIST if it overlaps memory that the runtime knows, or -ENOMEM past that limit.
 */
int vaccel_register(vaccel_context_t context, void *ptr, size_t size, unsigned int flags);

/**
 * vaccel_import() - use part of a dma-buf, with no copy
 * @context: the owner.
 * @fd: may be closed afterwards. The embedded device takes any descriptor that can
 *	be mapped and cannot shrink, such as a memfd with F_SEAL_SHRINK.
 * @offset: the first byte.
 * @size: in bytes. The device can reach no others.
 * @flags: VACCEL_MEMORY_READ_ONLY; VACCEL_MEMORY_IMPLICIT_SYNC; VACCEL_MEMORY_HOST to map it for
 *	the host too.
 * @ptr: out: the address of that first byte.
 *
 * Return: 0, -EBADF for a bad context or descriptor, the errno of mmap(), or -EINVAL for unknown
 * flags, a descriptor of another kind, or a range that is empty or does not fit.
 */
int vaccel_import(vaccel_context_t context, int fd, uint64_t offset, size_t size,
		  unsigned int flags, void **ptr);

/*
 * Bracket the host's use of an import that is mapped for it.
 * Return: 0, -ENOENT if @ptr is in no live allocation, -EINVAL if that is not mapped for the host,
 * or the exporter's errno.
 */
int vaccel_begin_cpu_access(const void *ptr);
int vaccel_end_cpu_access(const void *ptr);

/*
 * A dedicated allocation as a dma-buf.
 * Return: 0, -EINVAL if @ptr is not the start of one, -EMFILE, or -EOPNOTSUPP on the embedded
 * device.
 */
int vaccel_export(const void *ptr, int *fd);

/**
 * struct vaccel_pointer_info - the allocation around an address
 * @size: of this structure.
 * @flags: VACCEL_MEMORY_* bits.
 * @base: its first byte.
 * @bytes: its size, as asked for.
 * @context: its owner.
 * @device: its owner's device.
 */
struct vaccel_pointer_info {
	uint32_t size;
	uint32_t flags;
	void *base;
	uint64_t bytes;
	vaccel_context_t context;
	int32_t device;
};

/* Return: 0, or -ENOENT for memory that is not the runtime's, or is free. */
int vaccel_pointer_get_info(const void *ptr, struct vaccel_pointer_info *info);

/**
 * struct vaccel_counter - one statistic
 * @current: now.
 * @peak: the most since the peaks were reset.
 * @added: the sum of the increases since the totals were reset.
 * @removed: and of the decreases.
 */
struct vaccel_counter {
	int64_t current;
	int64_t peak;
	int64_t added;
	int64_t removed;
};

/**
 * struct vaccel_memory_stats - this process's allocations on one device
 * @size: of this structure.
 * @flags: in: VACCEL_MEMORY_HOST for pinned memory, 0 for device memory.
 * @allocations: how many are live.
 * @requested_bytes: their sizes as asked for.
 * @allocated_bytes: and rounded up to 512.
 * @active_bytes: with freed memory that a recorded stream may still use.
 * @segments: buffers taken from the device.
 * @reserved_bytes: their size.
 * @retries: allocations that had to empty the cache.
 * @failures: allocations that failed even then.
 */
struct vaccel_memory_stats {
	uint32_t size;
	uint32_t flags;
	struct vaccel_counter allocations;
	struct vaccel_counter requested_bytes;
	struct vaccel_counter allocated_bytes;
	struct vaccel_counter active_bytes;
	struct vaccel_counter segments;
	struct vaccel_counter reserved_bytes;
	int64_t retries;
	int64_t failures;
};

/* Return: 0, -ENODEV, or -EINVAL for unknown flags. */
int vaccel_memory_get_stats(int device, struct vaccel_memory_stats *stats);

/* Return: 0 or -ENODEV. */
int vaccel_memory_reset_peaks(int device);
int vaccel_memory_reset_totals(int device);

enum vaccel_block_state {
	VACCEL_BLOCK_FREE,
	VACCEL_BLOCK_ALLOCATED,
	/* Freed, but a recorded stream may still use it. */
	VACCEL_BLOCK_AWAITING_FREE,
};

/**
 * struct vaccel_block_info - one part of a buffer that was taken from the device
 * @size: of this structure.
 * @state: an &enum vaccel_block_state.
 * @segment: the first byte of that buffer.
 * @base: the block's own first byte.
 * @bytes: its size.
 * @requested_bytes: the size that was asked for, or 0 if it is free.
 * @stream: the only stream that can be given the buffer's memory, or 0.
 * @pool: the handle that its private pool has or had, or 0; see <vaccel/graph.h>.
 */
struct vaccel_block_info {
	uint32_t size;
	uint32_t state;
	void *segment;
	void *base;
	uint64_t bytes;
	uint64_t requested_bytes;
	vaccel_stream_t stream;
	uint64_t pool;
};

typedef void (*vaccel_block_fn)(const struct vaccel_block_info *block, void *data);

/**
 * vaccel_memory_walk() - visit each block of this process's device memory, cached ones included
 * @device: the device.
 * @visit: gets each buffer's blocks in order of address. It must not call the runtime.
 * @data: for @visit.
 *
 * Return: 0, -ENODEV if there is no such device, or -EINVAL if @visit is NULL.
 */
int vaccel_memory_walk(int device, vaccel_block_fn visit, void *data);

/* Give the device back the cached memory that no queued work can use. Return: 0 or -ENODEV. */
int vaccel_memory_trim(int device);

/**
 * vaccel_copy_async() - queue a copy between any two kinds of memory
 * @stream: the stream.
 * @dst: if this is ordinary host memory, the call returns when the copy is done.
 * @src: if this is ordinary host memory, it is read before the call returns.
 * @size: in bytes.
 *
 * Return: 0, -EBADF, -EFAULT for a range that leaves its memory or a read-only @dst, a submission's
 * errors, or with ordinary host memory a wait's errors.
 */
int vaccel_copy_async(vaccel_stream_t stream, void *dst, const void *src, size_t size);

/*
 * Queue a fill with a @width-byte @value: 1, 2, 4 or 8, of which @size is a multiple.
 * Return: as vaccel_copy_async(), or -EINVAL for a bad @width or @size.
 */
int vaccel_fill_async(vaccel_stream_t stream, void *dst, uint64_t value, unsigned int width,
		      size_t size);

/*
 * The same, done on return, and ordered after no stream's work.
 * Return: as vaccel_copy_async() and vaccel_fill_async().
 */
int vaccel_copy(void *dst, const void *src, size_t size);
int vaccel_fill(void *dst, uint64_t value, unsigned int width, size_t size);

VACCEL_END_DECLS

#endif
