// SPDX-License-Identifier: MIT
/*
 * The device as PyTorch's generic code finds it: the guard implementation and the hooks.
 *
 * Autograd starts a thread per device at the process's first backward pass, and from
 * then on refuses to run in a forked child. A program that keeps to the CPU must not
 * pay that, so we count no devices until one is used, and then start what is missing.
 */
#include <atomic>
#include <mutex>
#include <thread>

#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <torch/csrc/autograd/engine.h>

#include "backend.h"

namespace c10::vaccel {
namespace {

std::atomic<bool> initialized;
std::atomic<bool> used[VACCEL_MAX_DEVICES];

/* Never made: deriving is how C++ lets us name the engine's protected members. */
struct AutogradThreads : torch::autograd::Engine {
	static void grow(size_t count)
	{
		Engine &engine = get_default_engine();
		auto &queues = engine.*&AutogradThreads::device_ready_queues_;
		const bool started = bool(engine.*&AutogradThreads::thread_pool_shared_);

		while (started && queues.size() < count) {
			const int device = int(queues.size());

			queues.push_back(std::make_shared<torch::autograd::ReadyQueue>());
			std::thread(&Engine::thread_init, &engine, device, queues.back(), true)
				.detach();
		}
	}
};

void initialize()
{
	static std::once_flag once;

	std::call_once(once, [] {
		initialized = true;
		AutogradThreads::grow(device_count());
	});
}

struct RegisteredGuardImpl final : impl::VaccelGuardImpl {
	DeviceIndex deviceCount() const noexcept override
	{
		return initialized ? device_count() : 0;
	}

	/* Autograd calls this before each node. */
	Stream exchangeStream(Stream stream) const override
	{
		watch_backward_pass();
		return VaccelGuardImpl::exchangeStream(stream);
	}
};

struct Hooks final : at::PrivateUse1HooksInterface {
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
		return impl::VaccelGuardImpl().exchangeDevice({ kVaccel, device }).index();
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
		return { kVaccel, DeviceIndex(info.device) };
	}

	bool isPinnedPtr(const void *address) const override
	{
		return is_pinned(address);
	}

	Allocator *getPinnedMemoryAllocator() const override
	{
		return pinned_allocator();
	}

	void resizePrivateUse1Bytes(const Storage &storage, size_t bytes) const override
	{
		resize_storage(storage, bytes);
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

C10_REGISTER_GUARD_IMPL(PrivateUse1, RegisteredGuardImpl)

[[maybe_unused]] const bool hooks_registered = (at::RegisterPrivateUse1HooksInterface(new Hooks),
						true);

} // namespace

void start_using(DeviceIndex device)
{
	if (C10_LIKELY(in_use(device)))
		return;
	initialize();
	used[device] = true;
}

bool in_use(DeviceIndex device)
{
	return device >= 0 && device < VACCEL_MAX_DEVICES && used[device];
}

} // namespace c10::vaccel
