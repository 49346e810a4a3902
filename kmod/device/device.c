// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The life of a device, and what it says of itself. */
#include "objects.h"

void vdev_device_put(struct vdev_device *device)
{
	if (!refcount_dec_and_test(&device->refs))
		return;
	for (u32 i = 0; i < device->config.engines; i++)
		if (device->engines[i].scratch_buffer)
			vdev_buffer_put(device->engines[i].scratch_buffer);
	vdev_host_free(device);
}

int vdev_device_create(const struct vdev_config *config, struct vdev_device **out)
{
	struct vdev_device *device;

	if (!config->engines || config->engines > VDEV_MAX_ENGINES || !config->hang_ms ||
	    config->memory > VACCEL_ADDR_MASK)
		return -EINVAL;
	device = vdev_host_alloc(sizeof(*device) + config->engines * sizeof(device->engines[0]));
	if (!device)
		return -ENOMEM;

	device->config = *config;
	device->hang_ns = (u64)config->hang_ms * NSEC_PER_MSEC;
	refcount_set(&device->refs, 1);
	INIT_LIST_HEAD(&device->contexts);
	vdev_lock_init(&device->timelines_lock);
	INIT_LIST_HEAD(&device->timelines);
	vdev_lock_init(&device->fired_lock);
	INIT_LIST_HEAD(&device->fired);
	vdev_sched_init(device);

	for (u32 i = 0; i < config->engines; i++) {
		struct vdev_engine *engine = &device->engines[i];

		engine->device = device;
		engine->index = i;
		vdev_wakeup_init(&engine->wakeup);
		engine->scratch_buffer = vdev_host_buffer_create(VDEV_SCRATCH_SIZE,
								 VDEV_MEMORY_DEVICE);
		if (!engine->scratch_buffer) {
			vdev_device_put(device);
			return -ENOMEM;
		}
		engine->scratch.mem = engine->scratch_buffer->mem;
	}
	*out = device;
	return 0;
}

void vdev_device_stop(struct vdev_device *device)
{
	vdev_sched_stop(device);
	vdev_timelines_stop(device);
}

void vdev_device_query(struct vdev_device *device, struct vaccel_query *query)
{
	const struct vdev_config *config = &device->config;

	*query = (struct vaccel_query){
		.version = VACCEL_UAPI_VERSION,
		.features = config->features,
		.memory = config->memory,
		.commands = BIT_ULL(VACCEL_CMD_CALL + 1) - 1,
		.ops = vdev_op_mask(),
		.types = vdev_type_mask(),
		.engines = config->engines,
		.isa = config->isa,
		.priorities = VDEV_PRIORITIES,
		.hang_ms = config->hang_ms,
		.max_contexts = VDEV_MAX_CONTEXTS,
		.max_queues = VDEV_MAX_QUEUES,
		.max_buffers = VDEV_MAX_BUFFERS,
		.max_bindings = VDEV_MAX_BINDINGS,
		.max_timelines = VDEV_MAX_TIMELINES,
		.max_waits = VDEV_MAX_WAITS,
		.max_depth = VDEV_MAX_DEPTH,
		.max_list = VDEV_MAX_LIST,
	};
}

void vdev_device_usage(struct vdev_device *device, struct vaccel_usage *usage)
{
	struct vdev_context *context;

	vdev_lock(&device->sched.lock);
	*usage = device->closed;
	usage->contexts = device->context_count;
	list_for_each_entry(context, &device->contexts, node)
		vdev_context_add_usage(context, usage);
	vdev_unlock(&device->sched.lock);

	usage->flags = VACCEL_USAGE_DEVICE;
	usage->memory = atomic64_read(&device->memory);
	usage->interrupts = atomic64_read(&device->interrupts);
}
