/* SPDX-License-Identifier: MIT */
/* What the files of the back end need from each other. */
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/vaccel/VaccelGuard.h>
#include <torch/library.h>

namespace c10::vaccel {

using at::Tensor;
using torch::jit::Stack;

/* The dispatch key of our tensors. In CUDA mode it leads on to PrivateUse1's kernels. */
inline DispatchKey tensor_key()
{
	return device_type() == kCUDA ? DispatchKey::CUDA : DispatchKey::PrivateUse1;
}

/* device.cpp */
void initialize();
bool is_initialized();
/* Called before any tensor exists on @device. */
void start_using(DeviceIndex device);
bool in_use(DeviceIndex device);

/* allocator.cpp */
Allocator *device_allocator();
at::HostAllocator *pinned_allocator();
bool is_pinned(const void *address);
void resize_storage(const Storage &storage, size_t bytes);
/*
 * As on CUDA, giving memory back waits for the devices, so that how much goes does not depend on
 * timing. A capture allows no such wait, so this is then false, and nothing may be given back.
 */
bool wait_before_trimming();

/* memory_history.cpp: tell whoever watches device memory. */
void note_allocation(void *address, size_t bytes, DeviceIndex device);
void note_free(void *address);

/* forward_sites.cpp: under the checker, give each gradient the line of its forward operator. */
void track_forward_sites();

/* generator.cpp */
const at::Generator &default_generator(DeviceIndex device);
at::Generator new_generator(DeviceIndex device);

/* Whether the current stream is capturing a graph. */
inline bool is_capturing()
{
	return C10_UNLIKELY(vaccel_capture_count()) && getCurrentVaccelStream().is_capturing();
}

/* If it is, refuse @what, as a card would. That invalidates the capture. */
inline void forbid_in_capture(const std::string &what)
{
	if (C10_UNLIKELY(vaccel_capture_count()))
		check(vaccel_capture_forbid(VACCEL_CURRENT, what.c_str()));
}

/* graph/graph.cpp: give torch.accelerator our graphs, for the device of this upper-case name. */
void register_graphs(const char *device_name);

/* graph/host_node.cpp: make each replay of the current stream's capture do @work on the host. */
void add_host_node(std::string name, std::function<void()> work);

/* graph/pools.cpp: the private pool that use_mem_pool() has chosen for an allocation, or 0. */
vaccel_mempool_t routed_pool();

/* interrupt.cpp: if this thread is in a backward pass, let Ctrl-C end its waits. */
void watch_backward_pass();

/* tensor.cpp: uninitialised, on the current device. With no @strides, row-major. */
Tensor allocate(IntArrayRef sizes, ScalarType type, IntArrayRef strides = {});

/* Register the kernels that make and view tensors, which are called too often to be forwarded. */
void register_layout_kernels(torch::Library &library);

/* copy.cpp: Tensor.copy_() where either side is ours. */
void copy_tensor(const Tensor &to, const Tensor &from, bool non_blocking = true);

/* Strides with no gaps, in the order of @tensor's own. */
DimVector dense_strides(const Tensor &tensor);

/* Sets one of the runtime's thread properties for a scope. */
template <typename Value, Value (*set)(Value)> class Scoped {
public:
	explicit Scoped(Value value) : old_(set(value))
	{
	}

	Scoped(const Scoped &) = delete;

	~Scoped()
	{
		set(old_);
	}

private:
	Value old_;
};

using InternalWaits = Scoped<bool, vaccel_set_internal_waits>;

/* For a scope in which we replace PyTorch's kernels on purpose. */
class NoWarnings final : WarningHandler {
	void process(const Warning &) override
	{
	}

	const WarningUtils::WarningHandlerGuard guard_{ this };
};

} // namespace c10::vaccel
