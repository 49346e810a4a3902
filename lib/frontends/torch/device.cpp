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

#include "hooks.h"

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

struct Hooks final : CommonHooks<at::PrivateUse1HooksInterface> {
	void resizePrivateUse1Bytes(const Storage &storage, size_t bytes) const override
	{
		resize_storage(storage, bytes);
	}
};

C10_REGISTER_GUARD_IMPL(PrivateUse1, RegisteredGuardImpl)

[[maybe_unused]] const bool hooks_registered = (at::RegisterPrivateUse1HooksInterface(new Hooks),
						true);

} // namespace

void initialize()
{
	static std::once_flag once;

	std::call_once(once, [] {
		initialized = true;
		track_forward_sites();
		AutogradThreads::grow(device_count());
	});
}

bool is_initialized()
{
	return initialized;
}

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
