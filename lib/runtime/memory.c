// SPDX-License-Identifier: MIT
#include <linux/dma-buf.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "implicit_sync.h"
#include "capture.h"
#include "mempool.h"
#include "segment.h"

/* The program's live allocation around an address, or NULL with the error set. */
static struct vrt_block *find_allocation(const void *ptr)
{
	struct vrt_block *block = vrt_block_find((uintptr_t)ptr);

	if (block && block->state == VRT_BLOCK_LIVE &&
	    (!block->segment->pool || block->segment->pool->kind != VRT_OWN_MEMORY))
		return block;
	vrt_fail(-ENOENT, "%p was not allocated by the runtime, or has been freed", ptr);
	return NULL;
}

static int allocate(struct vrt_context *context, struct vrt_stream *stream,
		    struct vrt_mempool *mempool, size_t size, unsigned int flags, void **ptr)
{
	struct vrt_block *block = NULL;
	int err;

	VRT_NEED(ptr);
	err = size ? vrt_allocate(context, stream, mempool, size, flags, &block) : 0;
	if (block && flags & VACCEL_MEMORY_IMPLICIT_SYNC) {
		err = vrt_implicit_sync_enable(block->segment);
		if (err)
			vrt_free(block);
	}
	*ptr = block && !err ? (void *)block->addr : NULL;
	return err;
}

int vaccel_malloc(vaccel_context_t handle, size_t size, unsigned int flags, void **ptr)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;

	VRT_TRY(vrt_check_flags(flags, VACCEL_MEMORY_HOST | VACCEL_MEMORY_DEDICATED |
					       VACCEL_MEMORY_IMPLICIT_SYNC));
	if (flags & VACCEL_MEMORY_IMPLICIT_SYNC && !(flags & VACCEL_MEMORY_DEDICATED))
		return vrt_fail(-EINVAL, "implicit synchronisation needs a dedicated allocation");
	VRT_TRY(vrt_context_get(handle, &context));
	VRT_TRY(vrt_forbid_unsafe("vaccel_malloc()"));
	return allocate(context, NULL, NULL, size, flags, ptr);
}

int vaccel_malloc_on(vaccel_stream_t handle, size_t size, unsigned int flags, void **ptr)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_TRY(vrt_check_flags(flags, VACCEL_MEMORY_HOST));
	VRT_TRY(vrt_stream_get(handle, &stream));
	return allocate(stream->context, stream, NULL, size, flags, ptr);
}

int vaccel_mempool_malloc(vaccel_mempool_t pool_handle, vaccel_stream_t handle, size_t size,
			  void **ptr)
{
	VRT_CALL();
	VRT_AUTO struct vrt_mempool *pool = NULL;
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_TRY(vrt_mempool_get(pool_handle, &pool));
	VRT_TRY(vrt_stream_get(handle, &stream));
	return allocate(stream->context, stream, pool, size, 0, ptr);
}

int vaccel_free(void *ptr)
{
	VRT_CALL();
	struct vrt_block *block;

	if (!ptr)
		return 0;
	block = find_allocation(ptr);
	if (!block)
		return -EINVAL;
	if (block->addr != (uintptr_t)ptr)
		return vrt_fail(-EINVAL, "%p is inside the allocation at %p", ptr,
				(void *)block->addr);
	if (block->segment->units)
		return vrt_fail(-EINVAL, "%p is a reserved address, which must be released instead",
				ptr);
	vrt_free(block);
	return 0;
}

int vaccel_record_stream(const void *ptr, vaccel_stream_t handle)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	int err = vrt_stream_get(handle, &stream);
	struct vrt_block *block;

	if (err || !ptr)
		return err;
	block = find_allocation(ptr);
	return block ? vrt_record_use(block, stream) : -ENOENT;
}

static int check_size(size_t size)
{
	if (!size || size > VACCEL_ADDR_MASK)
		return vrt_fail(-EINVAL, "%zu bytes is not a size that can be bound", size);
	return 0;
}

int vaccel_register(vaccel_context_t handle, void *ptr, size_t size, unsigned int flags)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;
	struct vrt_segment *segment;

	VRT_NEED(ptr);
	VRT_TRY(vrt_check_flags(flags, VACCEL_MEMORY_READ_ONLY));
	VRT_TRY(check_size(size));
	VRT_TRY(vrt_context_get(handle, &context));
	VRT_TRY(vrt_forbid_unsafe("vaccel_register()"));
	VRT_TRY(vrt_segment_register(context, ptr, size, flags, &segment));
	return vrt_allocator_adopt(segment);
}

int vaccel_import(vaccel_context_t handle, int fd, uint64_t offset, size_t size, unsigned int flags,
		  void **ptr)
{
	VRT_CALL();
	VRT_AUTO struct vrt_context *context = NULL;
	struct vrt_segment *segment;
	int err;

	VRT_NEED(ptr);
	VRT_TRY(vrt_check_flags(flags, VACCEL_MEMORY_READ_ONLY | VACCEL_MEMORY_HOST |
					       VACCEL_MEMORY_IMPLICIT_SYNC));
	VRT_TRY(check_size(size));
	VRT_TRY(vrt_context_get(handle, &context));
	VRT_TRY(vrt_segment_import(context, fd, offset, size, flags, &segment));
	err = flags & VACCEL_MEMORY_IMPLICIT_SYNC ? vrt_implicit_sync_enable(segment) : 0;
	if (err) {
		vrt_segment_release(segment);
		return err;
	}
	VRT_TRY(vrt_allocator_adopt(segment));
	*ptr = (void *)segment->addr;
	return 0;
}

/* The exporter may wait for its own fences, so the lock is dropped around the request. */
static int sync_cpu_access(const void *ptr, uint64_t edge)
{
	const struct vrt_block *block = find_allocation(ptr);
	struct dma_buf_sync sync = { .flags = edge | DMA_BUF_SYNC_RW };
	int fd, err;

	if (!block)
		return -ENOENT;
	if (!(block->segment->flags & VACCEL_MEMORY_HOST))
		return vrt_fail(-EINVAL, "%p is not mapped for the host", ptr);
	if (block->segment->flags & VACCEL_MEMORY_READ_ONLY)
		sync.flags = edge | DMA_BUF_SYNC_READ;
	fd = block->segment->fd;
	if (fd < 0)
		return 0;
	vrt_unlock();
	err = TEMP_FAILURE_RETRY(ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync)) ? -errno : 0;
	vrt_lock();
	/* A memfd has no such ioctl, and needs none. */
	if (!err || err == -ENOTTY)
		return 0;
	return vrt_fail(err, "the exporter refused the host's access: %s", strerror(-err));
}

int vaccel_begin_cpu_access(const void *ptr)
{
	VRT_CALL();
	return sync_cpu_access(ptr, DMA_BUF_SYNC_START);
}

int vaccel_end_cpu_access(const void *ptr)
{
	VRT_CALL();
	return sync_cpu_access(ptr, DMA_BUF_SYNC_END);
}

int vaccel_export(const void *ptr, int *fd)
{
	VRT_CALL();
	const struct vrt_block *block = find_allocation(ptr);
	struct vaccel_buffer_fd args = { 0 };

	VRT_NEED(fd);
	if (!block)
		return -EINVAL;
	if (!(block->segment->flags & VACCEL_MEMORY_DEDICATED) || block->addr != (uintptr_t)ptr)
		return vrt_fail(-EINVAL, "%p is not the start of a dedicated allocation", ptr);
	args.handle = block->segment->buffer;
	VRT_TRY(vrt_request(block->segment->context, VACCEL_IOCTL_BUFFER_EXPORT, &args,
			    "export a dma-buf"));
	*fd = args.fd;
	return 0;
}

int vaccel_pointer_get_info(const void *ptr, struct vaccel_pointer_info *info)
{
	VRT_CALL();
	const struct vrt_block *block = find_allocation(ptr);

	if (!block)
		return -ENOENT;
	const struct vaccel_pointer_info ours = {
		.flags = block->segment->flags,
		.base = (void *)block->addr,
		.bytes = block->requested,
		.context = block->segment->context->object.handle,
		.device = block->segment->context->device,
	};
	return vrt_struct_out(info, &ours, sizeof(ours));
}

int vaccel_memory_get_stats(int device, struct vaccel_memory_stats *stats)
{
	struct vaccel_memory_stats ours;
	unsigned int flags;

	VRT_CALL();
	VRT_NEED(stats);
	flags = stats->flags;
	VRT_TRY(vrt_check_device(device));
	VRT_TRY(vrt_check_flags(flags, VACCEL_MEMORY_HOST));
	ours = *vrt_memory_stats(device, flags ? VRT_HOST_MEMORY : VRT_DEVICE_MEMORY);
	ours.flags = flags;
	return vrt_struct_out(stats, &ours, sizeof(ours));
}

static void walk_segment(const struct vrt_segment *segment, vaccel_block_fn visit, void *data)
{
	static const enum vaccel_block_state states[] = {
		[VRT_BLOCK_FREE] = VACCEL_BLOCK_FREE,
		[VRT_BLOCK_LIVE] = VACCEL_BLOCK_ALLOCATED,
		[VRT_BLOCK_DEFERRED] = VACCEL_BLOCK_AWAITING_FREE,
	};
	const struct vrt_stream *stream = segment->pool ? segment->pool->stream : NULL;
	const struct vrt_mempool *mempool = segment->pool ? segment->pool->mempool : NULL;
	const struct vrt_block *block;

	TAILQ_FOREACH(block, &segment->blocks, in_segment) {
		const struct vaccel_block_info info = {
			.size = sizeof(info),
			.state = states[block->state],
			.segment = (void *)segment->addr,
			.base = (void *)block->addr,
			.bytes = block->size,
			.requested_bytes = block->state == VRT_BLOCK_FREE ? 0 : block->requested,
			.stream = stream ? stream->object.handle : 0,
			.pool = mempool ? mempool->object.handle : 0,
		};

		visit(&info, data);
	}
}

int vaccel_memory_walk(int device, vaccel_block_fn visit, void *data)
{
	const struct vrt_context *context;
	const struct vrt_segment *segment;

	VRT_CALL();
	VRT_NEED(visit);
	VRT_TRY(vrt_check_device(device));
	/* As a side effect, this frees the blocks whose streams have finished with them. */
	vrt_memory_stats(device, VRT_DEVICE_MEMORY);
	LIST_FOREACH(context, &vrt_contexts, node)
		LIST_FOREACH(segment, &context->segments, node)
			if (context->device == device && segment->origin == VRT_ALLOCATED &&
			    !(segment->flags & VACCEL_MEMORY_HOST))
				walk_segment(segment, visit, data);
	return 0;
}

static void reset_stats(struct vaccel_memory_stats *stats, bool peaks)
{
	struct vaccel_counter *counters[] = {
		&stats->allocations,  &stats->requested_bytes, &stats->allocated_bytes,
		&stats->active_bytes, &stats->segments,	       &stats->reserved_bytes,
	};

	for (size_t i = 0; i < ARRAY_SIZE(counters); i++) {
		if (peaks)
			counters[i]->peak = counters[i]->current;
		else
			counters[i]->added = counters[i]->removed = 0;
	}
	if (!peaks)
		stats->retries = stats->failures = 0;
}

static int reset_device_stats(int device, bool peaks)
{
	VRT_TRY(vrt_check_device(device));
	reset_stats(vrt_memory_stats(device, VRT_DEVICE_MEMORY), peaks);
	reset_stats(vrt_memory_stats(device, VRT_HOST_MEMORY), peaks);
	return 0;
}

int vaccel_memory_reset_peaks(int device)
{
	VRT_CALL();
	return reset_device_stats(device, true);
}

int vaccel_memory_reset_totals(int device)
{
	VRT_CALL();
	return reset_device_stats(device, false);
}

int vaccel_memory_trim(int device)
{
	VRT_CALL();

	VRT_TRY(vrt_check_device(device));
	VRT_TRY(vrt_forbid_unsafe("emptying the cache"));
	vrt_allocator_trim(device);
	return 0;
}
