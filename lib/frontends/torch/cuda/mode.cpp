// SPDX-License-Identifier: MIT
/* Enters CUDA mode, through the registries that PyTorch has for each device type. */
#include "mode.h"

#include <c10/core/impl/GPUTrace.h>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

namespace c10::vaccel {
namespace {

/* Tell torch.cuda._gpu_trace, and so PyTorch's stream sanitizer, if it listens. */
#define TRACE(what, ...)                                             \
	if (const auto *listener = c10::impl::GPUTrace::get_trace()) \
	(*listener)->trace_gpu_##what(kCUDA __VA_OPT__(, ) __VA_ARGS__)

/* torch.Event has no flag for this, so Python sets it around an event's first record. */
thread_local bool makes_external_events;

/* What Python calls cuda_stream: the handle, but 0 for a default stream. */
uintptr_t cuda_stream(const Stream &stream)
{
	return stream.id() ? VaccelStream(stream).stream() : 0;
}

struct CudaGuardImpl final : RegisteredGuardImpl {
	void *getStreamNativeHandle(Stream stream) const override
	{
		return reinterpret_cast<void *>(cuda_stream(stream));
	}

	Stream getNewStream(Device device, int priority) const override
	{
		const Stream stream = RegisteredGuardImpl::getNewStream(device, priority);

		TRACE(stream_creation, cuda_stream(stream));
		return stream;
	}

	void record(void **event, const Stream &stream, DeviceIndex device,
		    EventFlag flags) const override
	{
		const bool is_new = !*event;

		if (is_new && makes_external_events)
			*event = new_event(flags, VACCEL_EVENT_EXTERNAL);
		RegisteredGuardImpl::record(event, stream, device, flags);
		if (is_new)
			TRACE(event_creation, uintptr_t(*event));
		TRACE(event_record, uintptr_t(*event), cuda_stream(stream));
	}

	void block(void *event, const Stream &stream) const override
	{
		RegisteredGuardImpl::block(event, stream);
		if (event)
			TRACE(event_wait, uintptr_t(event), cuda_stream(stream));
	}

	/* Through an event, so that a listener hears of the wait. */
	void waitStream(const Stream &waiter, const Stream &source) const
	{
		void *event = nullptr;

		record(&event, source, -1, EventFlag::PYTORCH_DEFAULT);
		block(event, waiter);
		destroyEvent(event, -1);
	}

	void destroyEvent(void *event, DeviceIndex device) const noexcept override
	{
		if (event)
			TRACE(event_deletion, uintptr_t(event));
		RegisteredGuardImpl::destroyEvent(event, device);
	}

	void synchronizeEvent(void *event) const override
	{
		if (event)
			TRACE(event_synchronization, uintptr_t(event));
		RegisteredGuardImpl::synchronizeEvent(event);
	}

	void synchronizeStream(const Stream &stream) const override
	{
		TRACE(stream_synchronization, cuda_stream(stream));
		RegisteredGuardImpl::synchronizeStream(stream);
	}

	void synchronizeDevice(DeviceIndex device) const override
	{
		TRACE(device_synchronization);
		RegisteredGuardImpl::synchronizeDevice(device);
	}
};

/* DDP's statistics, by the host's clock: waiting for an event would order the program's work. */
struct HostTimer final : c10d::Timer {
	std::optional<int64_t> measureDifference(Event start, Event end) override
	{
		const std::optional<int64_t> from = getTimestamp(start), to = getTimestamp(end);

		return from && to && to >= from ? std::optional(*to - *from) : std::nullopt;
	}
};

void enter_cuda_mode()
{
	constexpr uint8_t above_nvidias = 255;

	TORCH_CHECK(!is_initialized(), "CUDA mode cannot start once the vaccel device is in use");
	detail::device_type = kCUDA;
	overwrite_pytorch();
	c10::impl::DeviceGuardImplRegistrar(kCUDA, new CudaGuardImpl);
	SetAllocator(kCUDA, device_allocator(), above_nvidias);
	at::setHostAllocator(kCUDA, pinned_allocator(), above_nvidias);
	c10d::TimerRegistry()->Register(
		kCUDA, [](Device) { return std::make_unique<HostTimer>(); }, REGISTRY_PREFERRED);
	register_graphs("CUDA");
	register_profiler();
	take_over_kernels();
}

} // namespace

TORCH_LIBRARY_FRAGMENT(vaccel, library)
{
	library.def("enter_cuda_mode", enter_cuda_mode);
	library.def("make_external_events", [](bool on) { makes_external_events = on; });
}

} // namespace c10::vaccel
