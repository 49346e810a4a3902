/* SPDX-License-Identifier: MIT */
/*
 * CUDA mode gives this back end PyTorch's real device type cuda, in place of NVIDIA's.
 *
 * mode.cpp takes over the guard, the allocators and the other registries. dispatch.cpp sends
 * each CUDA kernel on to PrivateUse1, where ours stay registered. What PyTorch offers no way to
 * replace is forced in overwrite.cpp. Python's half is the package vaccelrt.torch.cuda.
 */
#pragma once

#include <ATen/detail/CUDAHooksInterface.h>

#include "../hooks.h"

namespace c10::vaccel {

/* No cuDNN, cuSOLVER, MAGMA or NVRTC is here, so PyTorch's generic code chooses none of them. */
struct CudaHooks final : CommonHooks<at::CUDAHooksInterface> {
	bool hasCUDA() const override
	{
		return true;
	}

	DeviceIndex current_device() const override
	{
		return vaccel::current_device();
	}

	int getNumGPUs() const override
	{
		return device_count();
	}

	Allocator *getCUDADeviceAllocator() const override
	{
		return device_allocator();
	}

	void deviceSynchronize(DeviceIndex device) const override
	{
		device_synchronize(device);
	}

	std::string showConfig() const override
	{
		return str("  - vaccel ", vaccel_version(), " in place of CUDA\n");
	}
};

/* dispatch.cpp */
void take_over_kernels();

/* overwrite.cpp: throws if this build of PyTorch does not allow it. */
void overwrite_pytorch();

/* profiler.cpp */
void register_profiler();

} // namespace c10::vaccel
