/* SPDX-License-Identifier: MIT */
#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/vaccel/VaccelStream.h>

namespace c10::vaccel::impl {

/* Devices, streams and events for PyTorch's generic code. An event pointer holds a handle. */
struct VaccelGuardImpl : c10::impl::DeviceGuardImplInterface {
	static constexpr const DeviceType &static_type = detail::device_type;

	VaccelGuardImpl() = default;

	explicit VaccelGuardImpl(DeviceType type)
	{
		TORCH_CHECK(type == device_type() || type == kVaccel,
			    "Expected a vaccel device, but got ", type);
	}

	DeviceType type() const override
	{
		return device_type();
	}

	DeviceIndex deviceCount() const noexcept override
	{
		return device_count();
	}

	Device getDevice() const override
	{
		return { device_type(), current_device() };
	}

	void setDevice(Device device) const override
	{
		if (device.has_index())
			set_device(device.index());
	}

	void uncheckedSetDevice(Device device) const noexcept override
	{
		vaccel_set_device(device.index());
	}

	Device exchangeDevice(Device device) const override
	{
		const Device old = getDevice();

		if (device != old)
			setDevice(device);
		return old;
	}

	/* The types that a tensor can have. Some are computed with on the CPU only. */
	DeviceCapability getDeviceCapability(Device) const override
	{
		DeviceCapability capability;

		capability.capability_data.capability_bits = 0;
		for (int number = 0; number < int(ScalarType::Undefined); number++) {
			const auto type = ScalarType(number);

			if (isIntegralType(type, true) || isComplexType(type) ||
			    (isFloatingType(type) && type != kFloat4_e2m1fn_x2))
				capability.capability_data.capability_bits |= 1ULL << number;
		}
		return capability;
	}

	void synchronizeDevice(DeviceIndex device) const override
	{
		device_synchronize(device);
	}

	Stream getStream(Device device) const override
	{
		return getCurrentVaccelStream(device.index());
	}

	Stream getDefaultStream(Device device) const override
	{
		return getDefaultVaccelStream(device.index());
	}

	Stream getNewStream(Device device, int priority) const override
	{
		return getStreamFromPool(priority, device.index());
	}

	Stream getStreamFromGlobalPool(Device device, bool isHighPriority) const override
	{
		return getStreamFromPool(isHighPriority, device.index());
	}

	Stream exchangeStream(Stream stream) const override
	{
		const Stream old = getStream(stream.device());

		setCurrentVaccelStream(VaccelStream(stream));
		return old;
	}

	void *getStreamNativeHandle(Stream stream) const override
	{
		return reinterpret_cast<void *>(VaccelStream(stream).stream());
	}

	bool queryStream(const Stream &stream) const override
	{
		return VaccelStream(stream).query();
	}

	void synchronizeStream(const Stream &stream) const override
	{
		VaccelStream(stream).synchronize();
	}

	bool isStreamCapturing(const Stream &stream) const override
	{
		return VaccelStream(stream).is_capturing();
	}

	/* This overrides from torch 2.16 on. */
	uint64_t getStreamCaptureId(const Stream &stream) const
	{
		return VaccelStream(stream).capture_info().id;
	}

	/* This overrides from torch 2.16 on. Older ones record an event, and wait for that. */
	void waitStream(const Stream &waiter, const Stream &source) const
	{
		check(vaccel_stream_wait_stream(VaccelStream(waiter), VaccelStream(source)));
	}

	void recordDataPtrOnStream(const DataPtr &data, const Stream &stream) const override
	{
		if (data.get())
			check(vaccel_record_stream(data.get(), VaccelStream(stream)));
	}

	void record(void **event, const Stream &stream, DeviceIndex device,
		    EventFlag flags) const override
	{
		TORCH_CHECK(device == -1 || device == stream.device_index(), "Event device index ",
			    +device, " does not match recording stream's device index ",
			    +stream.device_index(), ".");
		if (!*event)
			*event = new_event(flags, 0);
		check(vaccel_event_record(handle(*event), VaccelStream(stream)));
	}

	void block(void *event, const Stream &stream) const override
	{
		if (event)
			check(vaccel_stream_wait_event(VaccelStream(stream), handle(event)));
	}

	bool queryEvent(void *event) const override
	{
		return !event || check_done(vaccel_event_query(handle(event)));
	}

	void synchronizeEvent(void *event) const override
	{
		if (event)
			check(vaccel_event_synchronize(handle(event), VACCEL_FOREVER));
	}

	double elapsedTime(void *start, void *end, DeviceIndex) const override
	{
		int64_t ns;

		TORCH_CHECK(check_done(vaccel_event_elapsed(handle(start), handle(end), &ns)),
			    "Both events must be completed before calculating elapsed time.");
		return double(ns) / 1e6;
	}

	void destroyEvent(void *event, DeviceIndex) const noexcept override
	{
		if (event)
			vaccel_event_destroy(handle(event));
	}

protected:
	static void *new_event(EventFlag flags, unsigned int our_flags)
	{
		/* The lowest bit is TIMING, which was BACKEND_DEFAULT before torch 2.16. */
		const bool is_timed = int(flags) & 1;
		vaccel_event_t made;

		check(vaccel_event_create(our_flags | (is_timed ? VACCEL_EVENT_TIMING : 0), &made));
		return reinterpret_cast<void *>(made);
	}

private:
	static vaccel_event_t handle(void *event)
	{
		return reinterpret_cast<vaccel_event_t>(event);
	}
};

} // namespace c10::vaccel::impl
