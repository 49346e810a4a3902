// SPDX-License-Identifier: MIT
/* The entry point, and the devices. Nothing here opens one, so CPU programs can still fork. */
#include <numeric>

#include <paddle/common/enforce.h>

#include "plugin.h"

namespace vaccel_paddle {

C_Status check(int status)
{
	if (status == -ENOMEM)
		PADDLE_THROW(common::errors::ResourceExhausted("vaccel: %s", vaccel_last_error()));
	if (status)
		PADDLE_THROW(common::errors::External("vaccel: %s", vaccel_last_error()));
	return C_SUCCESS;
}

C_Status check_wait(int status)
{
	return status == -EINTR ? C_SUCCESS : check(status);
}

vaccel_interrupt_fn vaccel_paddle_interrupted;

namespace {

/* Only for Paddle to read back: every other hook is told its device. */
thread_local int current_device;

C_Status set_device(C_Device device)
{
	current_device = device->id;
	return C_SUCCESS;
}

C_Status get_device(C_Device device)
{
	device->id = current_device;
	return C_SUCCESS;
}

C_Status get_device_count(size_t *count)
{
	int devices = 0;
	int status = vaccel_device_count(&devices);

	*count = devices;
	return status ? C_FAILED : C_SUCCESS;
}

C_Status get_device_list(size_t *devices)
{
	size_t count;
	C_Status status = get_device_count(&count);

	std::iota(devices, devices + count, 0);
	return status;
}

C_Status synchronize_device(C_Device device)
{
	Interruptible interruptible;

	return check_wait(vaccel_device_synchronize(device->id, VACCEL_FOREVER));
}

C_Status is_supported(C_Device, bool *supported)
{
	*supported = true;
	return C_SUCCESS;
}

/*
 * Paddle's profiler traces every plug-in, even in a CPU program, and raises if a hook is missing.
 * Ours add no events to its trace: `vaccel trace` shows the device.
 */
template <typename... Arguments> C_Status trace_nothing(C_Profiler, Arguments...)
{
	return C_SUCCESS;
}

void add_profiler_hooks(C_DeviceInterface &hooks)
{
	hooks.profiler_initialize = trace_nothing;
	hooks.profiler_finalize = trace_nothing;
	hooks.profiler_prepare_tracing = trace_nothing;
	hooks.profiler_start_tracing = trace_nothing;
	hooks.profiler_stop_tracing = trace_nothing;
	hooks.profiler_collect_trace_data = trace_nothing;
}

} // namespace
} // namespace vaccel_paddle

__attribute__((visibility("default"))) void InitPlugin(CustomRuntimeParams *parameters)
{
	using namespace vaccel_paddle;

	PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(parameters);
	parameters->device_type = const_cast<char *>(device_type);
	parameters->sub_device_type = const_cast<char *>(vaccel_version());

	C_DeviceInterface &hooks = *parameters->interface;

	hooks.set_device = set_device;
	hooks.get_device = get_device;
	hooks.get_device_count = get_device_count;
	hooks.get_device_list = get_device_list;
	hooks.synchronize_device = synchronize_device;
	hooks.is_float16_supported = is_supported;
	hooks.is_bfloat16_supported = is_supported;
	hooks.blas_axpby = axpby;
	add_stream_hooks(hooks);
	add_memory_hooks(hooks);
	add_profiler_hooks(hooks);
	add_kernels();
}
