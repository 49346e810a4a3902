// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Timelines and their handles. */
#include "objects.h"

static void free_timeline(struct vdev_deferred *work)
{
	struct vdev_timeline *timeline = container_of(work, struct vdev_timeline, cleanup);
	struct vdev_device *device = timeline->device;

	if (timeline->source)
		timeline->source->release(timeline->source);
	vdev_lock(&device->timelines_lock);
	list_del(&timeline->node);
	vdev_unlock(&device->timelines_lock);

	vdev_buffer_put(timeline->buffer);
	vdev_host_free(timeline);
	vdev_device_put(device);
}

void vdev_timeline_get(struct vdev_timeline *timeline)
{
	refcount_inc(&timeline->refs);
}

void vdev_timeline_put(struct vdev_timeline *timeline)
{
	if (refcount_dec_and_test(&timeline->refs))
		vdev_host_defer(&timeline->cleanup);
}

int vdev_timeline_new(struct vdev_context *context, struct vdev_source *source,
		      struct vdev_timeline **out)
{
	static atomic64_t last_id;
	struct vdev_timeline *timeline = vdev_host_alloc(sizeof(*timeline));
	struct vdev_device *device = context->device;
	bool gone;

	if (!timeline)
		return -ENOMEM;
	timeline->buffer = vdev_host_buffer_create(sizeof(*timeline->shown), VDEV_MEMORY_CONTROL);
	if (!timeline->buffer) {
		vdev_host_free(timeline);
		return -ENOMEM;
	}
	vdev_lock_init(&timeline->lock);
	INIT_LIST_HEAD(&timeline->waiters);
	refcount_set(&timeline->refs, 1);
	refcount_inc(&device->refs);
	timeline->shown = timeline->buffer->mem;
	timeline->device = device;
	timeline->id = atomic64_inc_return(&last_id);
	timeline->creator = context->id;
	timeline->cleanup.run = free_timeline;

	/* An unplug marks the context before it walks this list. */
	vdev_lock(&device->timelines_lock);
	list_add_tail(&timeline->node, &device->timelines);
	gone = READ_ONCE(context->gone);
	timeline->source = gone ? NULL : source;
	vdev_unlock(&device->timelines_lock);

	if (gone) {
		free_timeline(&timeline->cleanup);
		return -ENODEV;
	}
	*out = timeline;
	return 0;
}

/* Give a reserved handle its timeline, and a reference. Returns where to map the state. */
u64 vdev_timeline_publish_locked(struct vdev_context *context, struct vdev_timeline *timeline,
				 u32 handle)
{
	vdev_timeline_get(timeline);
	vdev_table_set(&context->timelines, handle, timeline);
	return vdev_map_offset(VDEV_MAP_STATE, handle);
}

static int add(struct vdev_context *context, struct vdev_timeline *timeline, bool signals,
	       struct vaccel_timeline *out)
{
	int err;

	mutex_lock(&context->mutex);
	err = vdev_table_reserve(&context->timelines, &out->timeline);
	if (!err) {
		if (signals)
			timeline->signaller = out->timeline;
		out->state_offset = vdev_timeline_publish_locked(context, timeline, out->timeline);
	}
	mutex_unlock(&context->mutex);
	return err;
}

int vdev_timeline_add(struct vdev_context *context, struct vdev_timeline *timeline,
		      struct vaccel_timeline *out)
{
	return READ_ONCE(context->gone) ? -ENODEV : add(context, timeline, false, out);
}

int vdev_timeline_create(struct vdev_context *context, struct vaccel_timeline *create)
{
	struct vdev_timeline *timeline;
	int err = vdev_timeline_new(context, NULL, &timeline);

	if (err)
		return err;
	err = add(context, timeline, true, create);
	vdev_timeline_put(timeline);
	/* An unplug may have walked the table before this timeline was in it. */
	if (!err && READ_ONCE(context->gone))
		vdev_timeline_signal_user(context, create->timeline, 0, -ENODEV);
	return err;
}

struct vdev_timeline *vdev_timeline_find(struct vdev_context *context, u32 handle)
{
	struct vdev_timeline *timeline;

	vdev_lock(&context->lock);
	timeline = vdev_table_find(&context->timelines, handle);
	if (timeline)
		vdev_timeline_get(timeline);
	vdev_unlock(&context->lock);
	return timeline;
}

static bool may_signal(const struct vdev_context *context, const struct vdev_timeline *timeline,
		       u32 handle)
{
	return timeline->device == context->device && timeline->creator == context->id &&
	       timeline->signaller == handle;
}

int vdev_timeline_destroy(struct vdev_context *context, u32 handle)
{
	struct vdev_timeline *timeline;

	mutex_lock(&context->mutex);
	timeline = vdev_table_remove(&context->timelines, handle);
	mutex_unlock(&context->mutex);
	if (!timeline)
		return -ENOENT;

	if (may_signal(context, timeline, handle))
		vdev_timeline_advance(timeline, 0, -ECANCELED, NULL);
	vdev_timeline_put(timeline);
	return 0;
}

static void show(struct vaccel_timeline_state *state, u64 value, u64 failed_point, int error)
{
	if (error) {
		WRITE_ONCE(state->error, error);
		WRITE_ONCE(state->failed_point, failed_point);
	}
	/* Pairs with each reader's acquire: it then sees the failure, and what the commands wrote. */
	smp_store_release(&state->value, value);
}

/* Store a new value or error. Returns whether a waiter needs the interrupt to be raised. */
static inline bool update(struct vdev_timeline *timeline, u64 point, int error)
{
	u64 value = error ? U64_MAX : point;
	bool fired = false;

	vdev_lock(&timeline->lock);
	if (value > timeline->state.value) {
		u64 next = timeline->state.value + 1;
		struct vdev_waiter *first;

		/* The user's copy first, so that no waiter wakes and reads an old value. */
		show(timeline->shown, value, next, error);
		show(&timeline->state, value, next, error);
		first = list_first_entry_or_null(&timeline->waiters, struct vdev_waiter, node);
		if (first && first->point <= value)
			fired = vdev_waiters_release_locked(timeline);
	}
	vdev_unlock(&timeline->lock);
	return fired;
}

/* Whether @point is over. Unlike vdev_timeline_over(), this never lags behind the mapping. */
bool vdev_timeline_reached(struct vdev_timeline *timeline, u64 point)
{
	bool reached;

	vdev_lock(&timeline->lock);
	reached = timeline->state.value >= point;
	vdev_unlock(&timeline->lock);
	return reached;
}

static void raise_interrupt(struct vdev_device *device, struct vdev_context *by)
{
	atomic64_inc(&device->interrupts);
	if (by)
		atomic64_inc(&by->counters.interrupts);
	vdev_host_raise(device->config.host);
}

/* Reach @point, or fail every point not yet reached. The interrupt, if any, counts for @by. */
void vdev_timeline_advance(struct vdev_timeline *timeline, u64 point, int error,
			   struct vdev_context *by)
{
	if (update(timeline, point, error))
		raise_interrupt(timeline->device, by);
}

void vdev_timeline_signal(struct vdev_timeline *timeline, u64 point, int error)
{
	vdev_timeline_advance(timeline, point, error, NULL);
}

int vdev_timeline_signal_user(struct vdev_context *context, u32 handle, u64 point, int error)
{
	struct vdev_timeline *timeline = vdev_timeline_find(context, handle);
	int err = 0;

	if (!timeline)
		return -ENOENT;
	if (may_signal(context, timeline, handle))
		vdev_timeline_advance(timeline, point, error, context);
	else
		err = -EPERM;
	vdev_timeline_put(timeline);
	return err;
}

/* Fail every timeline of a device whose engines have stopped, and tell the waiters. */
void vdev_timelines_stop(struct vdev_device *device)
{
	struct vdev_timeline *timeline;

	vdev_lock(&device->timelines_lock);
	list_for_each_entry(timeline, &device->timelines, node)
		update(timeline, 0, -ENODEV);
	vdev_unlock(&device->timelines_lock);
	vdev_interrupt(device);
}

/* Fail the user and foreign timelines that @context made. Its queues fail their own. */
void vdev_timelines_unplug(struct vdev_context *context)
{
	struct vdev_slot *slot;
	bool fired = false;

	vdev_lock(&context->lock);
	vdev_table_for_each(slot, &context->timelines) {
		struct vdev_timeline *timeline = slot->object;

		if (timeline->device == context->device && timeline->creator == context->id &&
		    (timeline->signaller || timeline->source))
			fired |= update(timeline, 0, -ENODEV);
	}
	vdev_unlock(&context->lock);
	if (fired)
		raise_interrupt(context->device, context);
}
