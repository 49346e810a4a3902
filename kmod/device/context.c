// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Contexts, and the faults that can be injected into one. */
#include "objects.h"

void vdev_context_put(struct vdev_context *context)
{
	if (!refcount_dec_and_test(&context->refs))
		return;
	vdev_device_put(context->device);
	vdev_host_free(context);
}

static int enlist(struct vdev_device *device, struct vdev_context *context)
{
	int err = 0;

	vdev_lock(&device->sched.lock);
	if (device->sched.stopped) {
		err = -ENODEV;
	} else if (device->context_count == VDEV_MAX_CONTEXTS) {
		err = -ENOSPC;
	} else {
		device->context_count++;
		context->id = ++device->last_context_id;
		list_add_tail(&context->node, &device->contexts);
	}
	vdev_unlock(&device->sched.lock);
	return err;
}

static void delist(struct vdev_device *device, struct vdev_context *context)
{
	vdev_lock(&device->sched.lock);
	vdev_context_add_usage(context, &device->closed);
	device->context_count--;
	list_del(&context->node);
	vdev_unlock(&device->sched.lock);
}

int vdev_context_open(struct vdev_device *device, struct vdev_context **out)
{
	struct vdev_context *context = vdev_host_alloc(sizeof(*context));
	int err = -ENOMEM;

	if (!context)
		return err;
	context->device = device;
	refcount_inc(&device->refs);
	refcount_set(&context->refs, 1);
	mutex_init(&context->mutex);
	vdev_lock_init(&context->lock);
	INIT_LIST_HEAD(&context->notifiers);
	vdev_table_init(&context->buffers, &context->lock, VDEV_MAX_BUFFERS, true);
	vdev_table_init(&context->timelines, &context->lock, VDEV_MAX_TIMELINES, true);
	vdev_table_init(&context->queues, &device->sched.lock, VDEV_MAX_QUEUES, false);

	context->doorbell_buffer = vdev_host_buffer_create(sizeof(*context->doorbell),
							   VDEV_MEMORY_CONTROL);
	if (!context->doorbell_buffer)
		goto put_context;
	context->doorbell = context->doorbell_buffer->mem;
	vdev_sched_context_init(context);

	err = enlist(device, context);
	if (err)
		goto put_doorbell;
	*out = context;
	return 0;

put_doorbell:
	vdev_buffer_put(context->doorbell_buffer);
put_context:
	vdev_context_put(context);
	return err;
}

void vdev_context_close(struct vdev_context *context)
{
	struct vdev_slot *slot;

	vdev_sched_context_retire(context);
	mutex_lock(&context->mutex);
	vdev_table_for_each(slot, &context->queues)
		vdev_queue_free_locked(slot->object);
	mutex_unlock(&context->mutex);

	vdev_table_for_each(slot, &context->timelines)
		vdev_timeline_destroy(context, slot->handle);
	vdev_notifiers_cancel(context);
	vdev_space_free(&context->space);
	vdev_table_for_each(slot, &context->buffers) {
		vdev_buffer_destroy(context, slot->handle);
		vdev_host_cond_resched();
	}

	delist(context->device, context);
	vdev_table_free(&context->queues);
	vdev_table_free(&context->timelines);
	vdev_table_free(&context->buffers);
	vdev_buffer_put(context->doorbell_buffer);
	vdev_context_put(context);
}

u64 vdev_context_id(const struct vdev_context *context)
{
	return context->id;
}

/* Add a context's counters to @usage, as part of its device's total. */
void vdev_context_add_usage(struct vdev_context *context, struct vaccel_usage *usage)
{
	usage->queues += READ_ONCE(context->queues.used);
	usage->buffers += READ_ONCE(context->buffers.used);
	usage->commands += atomic64_read(&context->counters.commands);
	usage->busy_ns += atomic64_read(&context->counters.busy_ns);
	usage->faults += atomic64_read(&context->counters.faults);
}

void vdev_context_usage(struct vdev_context *context, struct vaccel_usage *usage)
{
	*usage = (struct vaccel_usage){
		.contexts = 1,
		.memory = atomic64_read(&context->memory),
		.interrupts = atomic64_read(&context->counters.interrupts),
	};
	vdev_context_add_usage(context, usage);
}

void vdev_context_unplug(struct vdev_context *context)
{
	WRITE_ONCE(context->gone, true);
	vdev_sched_kick_all(context);
	vdev_timelines_unplug(context);
}

/* One fault of each kind can be planned. */
void vdev_inject(struct vdev_context *context, const struct vaccel_inject *inject)
{
	vdev_lock(&context->lock);
	if (inject->kind == VACCEL_INJECT_NONE)
		memset(context->injections, 0, sizeof(context->injections));
	else
		context->injections[array_index_nospec(
			inject->kind, ARRAY_SIZE(context->injections))] = (struct vdev_injection){
			.countdown = inject->nth,
			.delay_ms = min(inject->delay_ms, context->device->config.hang_ms),
		};
	WRITE_ONCE(context->injecting, inject->kind != VACCEL_INJECT_NONE);
	vdev_unlock(&context->lock);
}

/* Count a command, and return the fault due on it, if any. Of several, the last in the enum. */
u32 vdev_inject_trigger(struct vdev_context *context, u32 *delay_ms)
{
	u32 strikes = VACCEL_INJECT_NONE;
	bool planned = false;

	vdev_lock(&context->lock);
	for (u32 kind = 0; kind < ARRAY_SIZE(context->injections); kind++) {
		struct vdev_injection *injection = &context->injections[kind];

		if (injection->countdown && !--injection->countdown) {
			strikes = kind;
			*delay_ms = injection->delay_ms;
		}
		planned |= injection->countdown != 0;
	}
	WRITE_ONCE(context->injecting, planned);
	vdev_unlock(&context->lock);
	return strikes;
}
