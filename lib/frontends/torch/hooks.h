/* SPDX-License-Identifier: MIT */
/* The guard implementation and the hooks, which the "vaccel" device and CUDA mode both register. */
#pragma once

#include "card_waits.h"

namespace c10::vaccel {

/* It counts no devices until one is used: see device.cpp. */
struct RegisteredGuardImpl : impl::VaccelGuardImpl {
	DeviceIndex deviceCount() const noexcept override
	{
		return is_initialized() ? device_count() : 0;
	}

	/* Autograd calls this before each node. */
	Stream exchangeStream(Stream stream) const override
	{
		watch_backward_pass();
		return VaccelGuardImpl::exchangeStream(stream);
	}

	/* As on a card, the debug mode does not see a wait for an event or for a device. */
	void synchronizeStream(const Stream &stream) const override
	{
		debug_synchronization();
		VaccelGuardImpl::synchronizeStream(stream);
	}
};

/* The hooks that every accelerator has. @Interface is that of one device type. */
template <typename Interface> struct CommonHooks : Interface {
	bool isBuilt() const override
	{
		return true;
	}

	bool isAvailable() const override
	{
		return device_count() > 0;
	}

	void init() const override
	{
		initialize();
	}

	bool hasPrimaryContext(DeviceIndex device) const override
	{
		return in_use(device);
	}

	DeviceIndex deviceCount() const override
	{
		return device_count();
	}

	DeviceIndex getCurrentDevice() const override
	{
		return current_device();
	}

	void setCurrentDevice(DeviceIndex device) const override
	{
		set_device(device);
	}

	DeviceIndex exchangeDevice(DeviceIndex device) const override
	{
		return impl::VaccelGuardImpl().exchangeDevice({ device_type(), device }).index();
	}

	DeviceIndex maybeExchangeDevice(DeviceIndex device) const override
	{
		return exchangeDevice(device);
	}

	Device getDeviceFromPtr(void *address) const override
	{
		vaccel_pointer_info info = {};

		info.size = sizeof(info);
		check(vaccel_pointer_get_info(address, &info));
		return { device_type(), DeviceIndex(info.device) };
	}

	bool isPinnedPtr(const void *address) const override
	{
		return is_pinned(address);
	}

	Allocator *getPinnedMemoryAllocator() const override
	{
		return pinned_allocator();
	}

	const at::Generator &getDefaultGenerator(DeviceIndex device) const override
	{
		return default_generator(device);
	}

	at::Generator getNewGenerator(DeviceIndex device) const override
	{
		return new_generator(device);
	}
};

} // namespace c10::vaccel
