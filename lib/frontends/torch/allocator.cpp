// SPDX-License-Identifier: MIT
/* PyTorch's allocators for device and pinned memory. The cache is the runtime's. */
#include "allocator.h"

#include <cstring>

#include <c10/core/CachingDeviceAllocator.h>

namespace c10::vaccel {
namespace {

/* This fails only in a forked child or after shutdown, when the memory is gone anyway. */
void release(void *address)
{
	vaccel_free(address);
}

void release_device_memory(void *address)
{
	if (address)
		note_free(address);
	release(address);
}

vaccel_memory_stats memory_stats(DeviceIndex device, unsigned int flags)
{
	vaccel_memory_stats stats = {};

	stats.size = sizeof(stats);
	stats.flags = flags;
	check(vaccel_memory_get_stats(device, &stats));
	return stats;
}

void add_counter(CachingAllocator::Stat &stat, const vaccel_counter &counter)
{
	stat.current += counter.current;
	stat.peak += counter.peak;
	stat.allocated += counter.added;
	stat.freed += counter.removed;
}

void trim_all()
{
	const InternalWaits internal(true);

	if (wait_before_trimming())
		for (DeviceIndex device = 0; device < device_count(); device++)
			check(vaccel_memory_trim(device));
}

/* The bytes of each device that the process may allocate, if it has set itself a limit. */
std::optional<size_t> memory_limits[VACCEL_MAX_DEVICES];

void set_memory_limit(int64_t device, std::optional<int64_t> bytes)
{
	TORCH_CHECK(device >= 0 && device < device_count(), "There is no device ", device);
	memory_limits[device] = bytes;
}

void check_limit(DeviceIndex device, size_t bytes)
{
	const size_t limit = *memory_limits[device];
	const size_t allocated = memory_stats(device, 0).allocated_bytes.current;

	TORCH_CHECK_WITH(OutOfMemoryError, bytes <= limit - std::min(allocated, limit),
			 out_of_memory(), "Tried to allocate ", bytes, " bytes with ", allocated,
			 " allocated, but set_per_process_memory_fraction() allows ", limit);
}

struct DeviceMemory final : DeviceAllocator {
	DataPtr allocate(size_t bytes) override
	{
		return allocate_bytes(bytes, current_device());
	}

	DeleterFnPtr raw_deleter() const override
	{
		return release_device_memory;
	}

	void copy_data(void *to, const void *from, size_t bytes) const override
	{
		check(vaccel_copy_async(VACCEL_CURRENT, to, from, bytes));
	}

	bool initialized() override
	{
		return device_count() > 0;
	}

	void emptyCache(MempoolId_t) override
	{
		trim_all();
	}

	void recordStream(const DataPtr &data, Stream stream) override
	{
		impl::VaccelGuardImpl().recordDataPtrOnStream(data, stream);
	}

	CachingDeviceAllocator::DeviceStats getDeviceStats(DeviceIndex device) override
	{
		constexpr auto all = size_t(CachingAllocator::StatType::AGGREGATE);
		const vaccel_memory_stats ours = memory_stats(device, 0);
		CachingDeviceAllocator::DeviceStats stats;

		add_counter(stats.allocation[all], ours.allocations);
		add_counter(stats.active[all], ours.allocations);
		add_counter(stats.segment[all], ours.segments);
		add_counter(stats.requested_bytes[all], ours.requested_bytes);
		add_counter(stats.allocated_bytes[all], ours.allocated_bytes);
		add_counter(stats.active_bytes[all], ours.active_bytes);
		add_counter(stats.reserved_bytes[all], ours.reserved_bytes);
		stats.num_alloc_retries = ours.retries;
		stats.num_ooms = ours.failures;
		stats.num_device_alloc = ours.segments.added;
		stats.num_device_free = ours.segments.removed;
		stats.max_split_size = -1;
		return stats;
	}

	void resetAccumulatedStats(DeviceIndex device) override
	{
		check(vaccel_memory_reset_totals(device));
	}

	void resetPeakStats(DeviceIndex device) override
	{
		check(vaccel_memory_reset_peaks(device));
	}

	std::pair<size_t, size_t> getMemoryInfo(DeviceIndex device) override
	{
		const vaccel_device_info info = device_info(device);

		return { info.memory_total - info.memory_used, info.memory_total };
	}
};

struct PinnedMemory final : at::HostAllocator {
	DataPtr allocate(size_t bytes) override
	{
		/* The framework owns the memory, so the checker expects no free before exit. */
		const InternalWaits internal(true);
		void *address;

		check(vaccel_malloc(VACCEL_CURRENT, bytes, VACCEL_MEMORY_HOST, &address));
		return { address, address, release, Device(kCPU) };
	}

	DeleterFnPtr raw_deleter() const override
	{
		return release;
	}

	void copy_data(void *to, const void *from, size_t bytes) const override
	{
		std::memcpy(to, from, bytes);
	}

	bool record_event(void *address, void *, Stream stream) override
	{
		return !vaccel_record_stream(address, VaccelStream(stream));
	}

	void empty_cache() override
	{
		trim_all();
	}

	at::HostStats get_stats() override
	{
		at::HostStats stats;

		for (DeviceIndex device = 0; device < device_count(); device++) {
			const vaccel_memory_stats ours = memory_stats(device, VACCEL_MEMORY_HOST);

			add_counter(stats.active_requests, ours.allocations);
			add_counter(stats.active_bytes, ours.active_bytes);
			add_counter(stats.allocations, ours.segments);
			add_counter(stats.allocated_bytes, ours.reserved_bytes);
		}
		return stats;
	}

	void reset_accumulated_stats() override
	{
		for (DeviceIndex device = 0; device < device_count(); device++)
			check(vaccel_memory_reset_totals(device));
	}

	void reset_peak_stats() override
	{
		for (DeviceIndex device = 0; device < device_count(); device++)
			check(vaccel_memory_reset_peaks(device));
	}
};

/* Never destroyed, since tensors outlive static destructors. */
auto *const device_memory = new DeviceMemory;
auto *const pinned_memory = new PinnedMemory;

const AllocatorRegisterer<kVaccel> device_registration(device_memory);
const at::HostAllocatorRegistry<kVaccel> pinned_registration(pinned_memory);

} // namespace

DataPtr allocate_bytes(size_t bytes, DeviceIndex current)
{
	void *address;

	if (C10_UNLIKELY(memory_limits[current]))
		check_limit(current, bytes);
	if (const vaccel_mempool_t pool = routed_pool())
		check(vaccel_mempool_malloc(pool, VACCEL_CURRENT, bytes, &address));
	else
		check(vaccel_malloc_on(VACCEL_CURRENT, bytes, 0, &address));
	start_using(current);
	if (address)
		note_allocation(address, bytes, current);
	return { address, address, release_device_memory, Device(device_type(), current) };
}

bool wait_before_trimming()
{
	const InternalWaits internal(true);

	if (vaccel_capture_count())
		return false;
	for (DeviceIndex device = 0; device < device_count(); device++)
		/* A stream that has failed uses no memory, and is for its own waits to report. */
		if (in_use(device) && vaccel_device_synchronize(device, VACCEL_FOREVER) == -EINTR)
			throw_error(-EINTR);
	return true;
}

Allocator *device_allocator()
{
	return device_memory;
}

at::HostAllocator *pinned_allocator()
{
	return pinned_memory;
}

bool is_pinned(const void *address)
{
	vaccel_pointer_info info = {};

	info.size = sizeof(info);
	return !vaccel_pointer_get_info(address, &info) && info.flags & VACCEL_MEMORY_HOST;
}

void resize_storage(const Storage &storage, size_t bytes)
{
	TORCH_CHECK(storage.resizable(), "Trying to resize storage that is not resizable");

	const VaccelGuard guard(storage.device());
	DataPtr data = device_memory->allocate(bytes);

	if (const size_t kept = std::min(bytes, storage.nbytes()))
		device_memory->copy_data(data.get(), storage.data(), kept);
	storage.set_data_ptr_noswap(std::move(data));
	storage.set_nbytes(bytes);
}

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("set_memory_limit", set_memory_limit);
}

} // namespace c10::vaccel
