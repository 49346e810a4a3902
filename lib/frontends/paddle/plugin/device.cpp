// SPDX-License-Identifier: MIT
/*
 * The entry point, and the life cycle of the plug-in and its devices. Loading opens no device, so
 * CPU programs can still fork.
 */
#include <atomic>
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
thread_local int current_device;

namespace {

/* A bit for each device that Paddle has used. */
std::atomic<uint32_t> open_devices;

C_Status init_device(C_Device device)
{
	context_of(device->id);
	return C_SUCCESS;
}

/* The context stays, for Paddle frees its pools later and other front ends may share it. */
C_Status deinit_device(C_Device device)
{
	uint32_t bit = 1U << device->id;

	if (open_devices.fetch_and(~bit) & bit)
		vaccel_memory_trim(device->id);
	return C_SUCCESS;
}

C_Status initialize()
{
	add_kernels();
	return C_SUCCESS;
}

/* Paddle 3.3.1 calls neither init_device() nor deinit_device() by itself. */
C_Status finalize()
{
	for (C_Device_st device = { 0 }; device.id < VACCEL_MAX_DEVICES; device.id++)
		deinit_device(&device);
	return C_SUCCESS;
}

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

} // namespace

vaccel_context_t context_of(int device)
{
	vaccel_context_t context;

	check(vaccel_context_get_default(device, &context));
	open_devices |= 1U << device;
	return context;
}

} // namespace vaccel_paddle

__attribute__((visibility("default"))) void InitPlugin(CustomRuntimeParams *parameters)
{
	using namespace vaccel_paddle;

	PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(parameters);
	parameters->device_type = const_cast<char *>(device_type);
	parameters->sub_device_type = const_cast<char *>(vaccel_version());

	C_DeviceInterface &hooks = *parameters->interface;

	hooks.initialize = initialize;
	hooks.finalize = finalize;
	hooks.init_device = init_device;
	hooks.deinit_device = deinit_device;
	hooks.set_device = set_device;
	hooks.get_device = get_device;
	hooks.get_device_count = get_device_count;
	hooks.get_device_list = get_device_list;
	hooks.synchronize_device = synchronize_device;
	hooks.blas_axpby = axpby;
	add_stream_hooks(hooks);
	add_event_hooks(hooks);
	add_collective_hooks(hooks);
	add_graph_hooks(hooks);
	add_memory_hooks(hooks);
	add_property_hooks(hooks);
	add_profiler_hooks(hooks);
}
