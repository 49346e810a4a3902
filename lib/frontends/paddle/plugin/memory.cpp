// SPDX-License-Identifier: MIT
/* Memory, which Paddle caches for each stream, and copies. */
#include <cerrno>
#include <cstring>
#include <optional>
#include <vaccel/check.h>

#include "plugin.h"

/* Python's headers need not be installed where the plug-in is compiled. */
extern "C" __attribute__((visibility("default"))) int PyGILState_Check();

namespace vaccel_paddle {
namespace {

constexpr size_t alignment = 256;

/* NULL makes Paddle empty its caches, try again, and then raise MemoryError. */
template <unsigned int flags> C_Status allocate(C_Device device, void **address, size_t size)
{
	Internal internal(true);
	int status = vaccel_malloc(context_of(device->id), size, flags, address);

	/* The second try would hide a failure that the user asked to see. */
	if (status != -ENOMEM || flags & VACCEL_MEMORY_HOST ||
	    strstr(vaccel_last_error(), "injected"))
		return check(status);
	*address = nullptr;
	return C_SUCCESS;
}

/* Paddle gives back memory that queued work still uses: it counts on a free that waits. */
C_Status deallocate(C_Device device, void *address, size_t)
{
	std::optional<Interruptible> interruptible;

	/* Paddle holds its allocator's lock, which a thread that has the GIL may be waiting for. */
	if (PyGILState_Check())
		interruptible.emplace();

	int status = vaccel_device_synchronize(device->id, VACCEL_FOREVER);

	/* After Ctrl-C, or during a capture, the memory is still in use, so it stays allocated. */
	if (status == -EINTR || status == -EILSEQ)
		return C_SUCCESS;
	vaccel_free(address);
	vaccel_memory_trim(device->id);
	return C_SUCCESS;
}

C_Status memory_stats(C_Device device, size_t *total, size_t *free)
{
	vaccel_device_info info = device_info(device);

	*total = info.memory_total;
	*free = info.memory_total - info.memory_used;
	return C_SUCCESS;
}

C_Status min_chunk_size(C_Device, size_t *size)
{
	*size = alignment;
	return C_SUCCESS;
}

using Downloading = Setting<vaccel_wait_reason, vaccel_check_set_wait_reason>;

C_Status finish(C_Stream stream)
{
	Interruptible interruptible;

	return check(vaccel_stream_synchronize(handle(stream), VACCEL_FOREVER));
}

/* Paddle fetches a view's whole tensor, and gives CPU kernels inputs that they only overwrite. */
C_Status copy_async(C_Device, C_Stream stream, void *to, const void *from, size_t size)
{
	Label label("paddle::memcpy");
	Internal internal(true);
	Interruptible interruptible;
	Timed timed(handle(stream), Timed::Kind::copy, size);

	return check(vaccel_copy_async(handle(stream), to, from, size));
}

/* A blocking copy names no stream, but must follow the work on the current one. */
C_Status copy(C_Device device, void *to, const void *from, size_t size)
{
	C_Stream stream = current_stream(device->id);

	copy_async(device, stream, to, from, size);
	return finish(stream);
}

C_Status download(C_Device device, void *to, const void *from, size_t size)
{
	Downloading downloading(VACCEL_WAIT_FOR_DOWNLOAD);

	return copy(device, to, from, size);
}

/* A copy to pageable memory is over when it returns, so the program has waited for it. */
C_Status download_async(C_Device device, C_Stream stream, void *to, const void *from, size_t size)
{
	vaccel_pointer_info info = { sizeof(info) };

	copy_async(device, stream, to, from, size);
	if (!size || !vaccel_pointer_get_info(to, &info))
		return C_SUCCESS;

	Downloading downloading(VACCEL_WAIT_FOR_DOWNLOAD);

	return finish(stream);
}

/* Paddle orders nothing round a copy between devices, so it joins both current streams. */
C_Status copy_peer_async(C_Device to_device, C_Device from_device, C_Stream stream, void *to,
			 const void *from, size_t size)
{
	const C_Stream ends[] = { current_stream(to_device->id), current_stream(from_device->id) };
	Interruptible interruptible;

	for (C_Stream end : ends)
		check(vaccel_stream_wait_stream(handle(stream), handle(end)));
	copy_async(to_device, stream, to, from, size);
	for (C_Stream end : ends)
		check(vaccel_stream_wait_stream(handle(end), handle(stream)));
	return C_SUCCESS;
}

C_Status copy_peer(C_Device to_device, C_Device from_device, void *to, const void *from,
		   size_t size)
{
	C_Stream stream = current_stream(to_device->id);

	copy_peer_async(to_device, from_device, stream, to, from, size);
	return finish(stream);
}

C_Status memory_set(C_Device device, void *address, unsigned char value, size_t size)
{
	Label label("paddle::memset");
	Interruptible interruptible;
	C_Stream stream = current_stream(device->id);

	{
		Timed timed(handle(stream), Timed::Kind::fill, size);

		check(vaccel_fill_async(handle(stream), address, value, 1, size));
	}
	return finish(stream);
}

} // namespace

void add_memory_hooks(C_DeviceInterface &hooks)
{
	hooks.device_memory_allocate = allocate<0>;
	hooks.host_memory_allocate = allocate<VACCEL_MEMORY_HOST>;
	hooks.unified_memory_allocate = allocate<VACCEL_MEMORY_HOST>;
	hooks.device_memory_deallocate = deallocate;
	hooks.host_memory_deallocate = deallocate;
	hooks.unified_memory_deallocate = deallocate;
	hooks.device_memory_stats = memory_stats;
	hooks.device_min_chunk_size = min_chunk_size;
	hooks.device_memory_set = memory_set;
	hooks.memory_copy_h2d = copy;
	hooks.memory_copy_d2h = download;
	hooks.memory_copy_d2d = copy;
	hooks.memory_copy_p2p = copy_peer;
	hooks.async_memory_copy_h2d = copy_async;
	hooks.async_memory_copy_d2h = download_async;
	hooks.async_memory_copy_d2d = copy_async;
	hooks.async_memory_copy_p2p = copy_peer_async;
}

} // namespace vaccel_paddle
