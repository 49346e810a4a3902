// SPDX-License-Identifier: MIT
/* A device in the terms of a GPU: each engine is a multiprocessor that runs one thread. */
#include <cstdlib>

#include <linux/vaccel.h>
#include <paddle/phi/backends/device_base.h>

#include "plugin.h"

namespace vaccel_paddle {
namespace {

/* The compute capability is the version of the device's interface, as in 1.0. */
constexpr size_t capability = 10 * VACCEL_UAPI_VERSION;

C_Status get_properties(C_Device device, void *properties)
{
	vaccel_device_info info = device_info(device);

	*static_cast<phi::DeviceProp *>(properties) = phi::DeviceProp(
		std::string("vaccel (") + info.name + ")", capability / 10, capability % 10,
		info.memory_total, static_cast<int>(info.engines), false, false);
	return C_SUCCESS;
}

C_Status get_engines(C_Device device, size_t *count)
{
	*count = device_info(device).engines;
	return C_SUCCESS;
}

/* The device cuts an operation into parts for its engines by itself. */
C_Status get_max_grid(C_Device, std::array<unsigned int, 3> *grid)
{
	*grid = { 1, 1, 1 };
	return C_SUCCESS;
}

/* As Paddle numbers its own: 10203 is 1.2.3. */
C_Status get_runtime_version(C_Device, size_t *version)
{
	*version = 0;
	for (const char *part = vaccel_version(); *part; part += *part == '.') {
		char *end;

		*version = *version * 100 + strtoul(part, &end, 10);
		part = end + strcspn(end, ".");
	}
	return C_SUCCESS;
}

template <auto value> C_Status constant(C_Device, decltype(value) *result)
{
	*result = value;
	return C_SUCCESS;
}

} // namespace

vaccel_device_info device_info(C_Device device)
{
	vaccel_device_info info = { sizeof(info) };

	check(vaccel_device_get_info(device->id, &info));
	return info;
}

void add_property_hooks(C_DeviceInterface &hooks)
{
	hooks.get_device_properties = get_properties;
	hooks.get_compute_capability = constant<capability>;
	hooks.get_runtime_version = get_runtime_version;
	hooks.get_driver_version = constant<size_t{ VACCEL_UAPI_VERSION }>;
	hooks.get_multi_process = get_engines;
	hooks.get_max_threads_per_mp = constant<size_t{ 1 }>;
	hooks.get_max_threads_per_block = constant<size_t{ 1 }>;
	hooks.get_max_grid_dim_size = get_max_grid;
	hooks.is_float16_supported = constant<true>;
	hooks.is_bfloat16_supported = constant<true>;
	/* It would promise cuDNN's kernels and handles. */
	hooks.is_dnn_supported = constant<false>;
}

} // namespace vaccel_paddle
