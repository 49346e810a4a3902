// SPDX-License-Identifier: MIT
/* Device times for PyTorch's profiler, which brackets each operator with two events. */
#include <c10/util/ApproximateClock.h>
#include <torch/csrc/profiler/stubs/base.h>
#include <vaccel/trace.h>

#include "mode.h"

namespace c10::vaccel {
namespace {

using torch::profiler::impl::ProfilerVoidEventStub;

struct ProfilerStubs final : torch::profiler::impl::ProfilerStubs {
	void record(DeviceIndex *device, ProfilerVoidEventStub *event,
		    int64_t *cpu_ns) const override
	{
		vaccel_event_t made;

		if (device)
			*device = current_device();
		if (cpu_ns)
			*cpu_ns = getTime();
		/* An operator that is being captured takes no time on the device. */
		if (is_capturing())
			return;
		check(vaccel_event_create(VACCEL_EVENT_TIMING, &made));
		event->reset((void *)made,
			     [](void *handle) { vaccel_event_destroy(vaccel_event_t(handle)); });
		check(vaccel_event_record(made, VACCEL_CURRENT));
	}

	/* In microseconds. */
	float elapsed(const ProfilerVoidEventStub *start,
		      const ProfilerVoidEventStub *end) const override
	{
		const impl::VaccelGuardImpl guard;

		if (!*start || !*end)
			return 0;
		guard.synchronizeEvent(start->get());
		guard.synchronizeEvent(end->get());
		return float(guard.elapsedTime(start->get(), end->get(), -1) * 1000);
	}

	void mark(const char *name) const override
	{
		vaccel_trace_mark(name);
	}

	void rangePush(const char *name) const override
	{
		vaccel_trace_range_push(name);
	}

	void rangePop() const override
	{
		vaccel_trace_range_pop();
	}

	bool enabled() const override
	{
		return true;
	}

	void onEachDevice(std::function<void(int)> action) const override
	{
		for (DeviceIndex device = 0; device < device_count(); device++) {
			const VaccelGuard guard(device);

			action(device);
		}
	}

	void synchronize() const override
	{
		device_synchronize();
	}
};

} // namespace

void register_profiler()
{
	torch::profiler::impl::registerCUDAMethods(new ProfilerStubs);
}

} // namespace c10::vaccel
