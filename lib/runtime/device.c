// SPDX-License-Identifier: MIT
#include "context.h"
#include "device/compute/compute.h"
#include "wait_hook.h"

int vaccel_device_count(int *count)
{
	VRT_CALL();
	VRT_NEED(count);
	*count = vrt_device_count;
	return 0;
}

int vaccel_device_get_info(int device, struct vaccel_device_info *info)
{
	struct vaccel_usage usage = { .flags = VACCEL_USAGE_DEVICE };
	struct vrt_context *context;

	VRT_CALL();
	VRT_TRY(vrt_context_default(device, &context));
	VRT_TRY(vrt_request(context, VACCEL_IOCTL_USAGE, &usage, "ask for the usage"));

	const struct vaccel_device_info ours = {
		.engines = context->limits.engines,
		.backend = vrt_backend->name,
		.name = vrt_device_name(device),
		.isa_name = vdev_isa_name(context->limits.isa),
		.isa = context->limits.isa,
		.max_priority = (int)context->limits.priorities - 1,
		.memory_total = context->limits.memory,
		.memory_used = usage.memory,
		.commands = usage.commands,
		.busy_ns = usage.busy_ns,
	};
	return vrt_struct_out(info, &ours, sizeof(ours));
}

int vaccel_device_synchronize(int device, int64_t timeout_ns)
{
	VRT_CALL();
	VRT_TRY(vrt_check_device(device));
	vrt_announce_wait();
	return vrt_context_wait_idle(NULL, device, timeout_ns);
}

int vaccel_set_device(int device)
{
	struct vrt_context *context;

	VRT_CALL();
	VRT_TRY(vrt_context_default(device, &context));
	vrt_context_make_current(context);
	return 0;
}

int vaccel_get_device(int *device)
{
	VRT_CALL();
	VRT_NEED(device);
	*device = vrt_thread.device;
	return 0;
}
