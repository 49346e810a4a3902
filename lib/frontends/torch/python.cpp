// SPDX-License-Identifier: MIT
/* What torch.vaccel and torch.cuda need and PyTorch has no generic binding for, as torch.ops.vaccel. */
#include <thread>

#include <ATen/Context.h>
#include <c10/core/Event.h>

#include "backend.h"

namespace c10::vaccel {
namespace {

void lazy_init()
{
	at::globalContext().lazyInitDevice(device_type());
}

int64_t default_stream_id(int64_t device)
{
	return getDefaultVaccelStream(DeviceIndex(device)).id();
}

std::tuple<int64_t, int64_t> external_stream(int64_t handle)
{
	const VaccelStream stream = getStreamFromExternal(handle);

	return { stream.id(), stream.device_index() };
}

int64_t stream_handle(int64_t device, int64_t id)
{
	return int64_t(VaccelStream::unpack3(id, DeviceIndex(device), device_type()).stream());
}

int64_t stream_priority(int64_t handle)
{
	return getStreamFromExternal(handle).priority();
}

int64_t hold_stream(int64_t handle)
{
	vaccel_gate_t gate;

	check(vaccel_stream_hold(handle, &gate));
	return int64_t(gate);
}

void release_gate(int64_t gate)
{
	check(vaccel_gate_release(gate));
}

/* Keep the current stream busy. Unlike a callback, this tells the host nothing of its progress. */
void delay_stream(int64_t nanoseconds)
{
	if (is_capturing())
		return add_host_node("sleep", [nanoseconds] {
			std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
		});

	Event reached(device_type());
	const VaccelStream stream = getCurrentVaccelStream();

	reached.record(stream);
	std::thread([nanoseconds, reached = std::move(reached), gate = hold_stream(stream)] {
		const InternalWaits internal(true);

		vaccel_event_synchronize(vaccel_event_t(reached.eventId()), VACCEL_FOREVER);
		std::this_thread::sleep_for(std::chrono::nanoseconds(nanoseconds));
		vaccel_gate_release(gate);
	}).detach();
}

double elapsed_milliseconds(int64_t start, int64_t end)
{
	return impl::VaccelGuardImpl().elapsedTime((void *)start, (void *)end, -1);
}

at::Generator generator(int64_t device)
{
	return default_generator(DeviceIndex(device));
}

/* UntypedStorage() takes an allocator by its address. */
int64_t allocator_address()
{
	return int64_t(device_allocator());
}

/* @storage is the address of a StorageImpl, which Python knows as _cdata. */
void resize_storage_at(int64_t storage, int64_t bytes)
{
	TORCH_CHECK(bytes >= 0, "A storage cannot have ", bytes, " bytes");
	resize_storage(Storage(intrusive_ptr<StorageImpl>::reclaim_copy((StorageImpl *)storage)),
		       bytes);
}

int64_t raw_allocate(int64_t bytes, int64_t stream)
{
	const VaccelStreamGuard guard(getStreamFromExternal(stream));

	TORCH_CHECK(bytes >= 0, "Invalid memory size: ", bytes);
	return int64_t(device_allocator()->raw_allocate(bytes));
}

void raw_free(int64_t address)
{
	device_allocator()->raw_deallocate((void *)address);
}

Dict<std::string, std::vector<int64_t>> host_memory_stats()
{
	const at::HostStats stats = pinned_allocator()->get_stats();
	Dict<std::string, std::vector<int64_t>> all;
	const auto add = [&](const char *name, const CachingAllocator::Stat &stat) {
		all.insert(name,
			   std::vector{ stat.current, stat.peak, stat.allocated, stat.freed });
	};

	add("active_requests", stats.active_requests);
	add("active_bytes", stats.active_bytes);
	add("allocations", stats.allocations);
	add("allocated_bytes", stats.allocated_bytes);
	return all;
}

std::tuple<std::string, std::string, int64_t, int64_t, int64_t> device_properties(int64_t device)
{
	const vaccel_device_info info = device_info(DeviceIndex(device));

	return { info.name, info.isa_name, info.engines, info.memory_total, -info.max_priority };
}

} // namespace

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("init", lazy_init);
	library.def("default_stream_id", default_stream_id);
	library.def("external_stream", external_stream);
	library.def("stream_handle", stream_handle);
	library.def("stream_priority", stream_priority);
	library.def("hold_stream", hold_stream);
	library.def("release_gate", release_gate);
	library.def("delay_stream", delay_stream);
	library.def("elapsed_milliseconds", elapsed_milliseconds);
	library.def("default_generator", generator);
	library.def("allocator_address", allocator_address);
	library.def("resize_storage", resize_storage_at);
	library.def("raw_allocate", raw_allocate);
	library.def("raw_free", raw_free);
	library.def("host_memory_stats", host_memory_stats);
	library.def("reset_host_memory_peaks", [] { pinned_allocator()->reset_peak_stats(); });
	library.def("reset_host_memory_totals",
		    [] { pinned_allocator()->reset_accumulated_stats(); });
	library.def("device_in_use", [](int64_t device) { return in_use(DeviceIndex(device)); });
	library.def("device_properties", device_properties);
}

} // namespace c10::vaccel
