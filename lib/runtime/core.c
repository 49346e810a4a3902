// SPDX-License-Identifier: MIT
#include "core.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/mutex.h"
#include "backend/transport.h"
#include "backend/uring.h"
#include "context.h"
#include "observer.h"
#include "shard.h"
#include "stream.h"

enum state {
	UNSTARTED,
	RUNNING,
	NO_DEVICE,
	SHUT_DOWN,
	FORKED
};

__thread struct vrt_thread vrt_thread;
const struct vrt_backend *vrt_backend;
int vrt_device_count;
uint64_t vrt_device_ops;
unsigned int vrt_device_numbers[VACCEL_MAX_DEVICES];

const struct vrt_observer *vrt_observers[VRT_MAX_OBSERVERS + 1];

static struct vrt_mutex lock;
static enum state state;
static bool opened;
static int devices_present;
static int start_error;
static char start_why[VRT_BACKEND_WHY_SIZE];

static void exclude_shards(void)
{
	if (unlikely(vrt_open_shards))
		vrt_shards_close();
}

void vrt_lock(void)
{
	vrt_mutex_lock(&lock);
	exclude_shards();
	if (VRT_OBSERVED)
		vrt_thread.locked = true;
}

void vrt_unlock(void)
{
	if (VRT_OBSERVED)
		vrt_thread.locked = false;
	vrt_mutex_unlock(&lock);
}

/* A forked child may inherit a shard's mutex held. It never opens one, since @opened was set. */
bool vrt_share_lock(vaccel_stream_t stream)
{
	bool allowed;

	vrt_mutex_lock(&lock);
	allowed = state == RUNNING && opened && !VRT_OBSERVED;
	if (allowed)
		vrt_shard_open(stream);
	vrt_mutex_unlock(&lock);
	return allowed;
}

void vrt_observer_add(const struct vrt_observer *observer)
{
	const struct vrt_observer **slot = vrt_observers;

	while (*slot)
		slot++;
	*slot = observer;
}

static void after_fork_in_child(void)
{
	if (opened && state != FORKED) {
		state = FORKED;
		VRT_NOTIFY(forked);
		vrt_observers[0] = NULL;
		vrt_context_abandon_all();
		vrt_uring_close_all();
	}
	vrt_unlock();
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(vrt_lock, vrt_unlock, after_fork_in_child);
}

void vrt_mark_opened(void)
{
	opened = true;
}

static int probe(const struct vrt_backend *backend)
{
	unsigned int count = 0;
	int err = backend->probe(&count, start_why);

	vrt_backend = backend;
	devices_present = count < VACCEL_MAX_DEVICES ? (int)count : VACCEL_MAX_DEVICES;
	for (vrt_device_count = 0; vrt_device_count < devices_present; vrt_device_count++)
		vrt_device_numbers[vrt_device_count] = vrt_device_count;
	return err;
}

/*
 * Prefer the module. Say so if its node cannot be opened, or the user may think that it was used.
 */
static int probe_either(void)
{
	int err = probe(&vrt_kernel_backend);

	if (err && err != -ENODEV)
		fprintf(stderr,
			"vaccel: %s. Using the embedded device instead; "
			"VACCEL_BACKEND=embedded chooses it without this note.\n",
			start_why);
	return err ? probe(&vrt_embedded_backend) : 0;
}

/* Only the module has transports, so to insist on one is to insist on the module. */
static int probe_kernel(void)
{
	char cause[sizeof(start_why)];
	int err = probe(&vrt_kernel_backend);

	if (err && vrt_transport != VRT_TRANSPORT_FASTEST) {
		memcpy(cause, start_why, sizeof(cause));
		snprintf(start_why, sizeof(start_why), "VACCEL_TRANSPORT=%s cannot be met: %.200s",
			 vrt_transport == VRT_TRANSPORT_IOCTL ? "ioctl" : "io_uring", cause);
	}
	return err;
}

static int choose_backend(void)
{
	const char *wanted = getenv("VACCEL_BACKEND");

	VRT_TRY(vrt_transport_read_setting(start_why));
	if (!wanted || !*wanted)
		return vrt_transport == VRT_TRANSPORT_FASTEST ? probe_either() : probe_kernel();
	if (!strcmp(wanted, vrt_kernel_backend.name))
		return probe_kernel();
	if (!strcmp(wanted, vrt_embedded_backend.name))
		return probe(&vrt_embedded_backend);
	snprintf(start_why, sizeof(start_why),
		 "VACCEL_BACKEND is \"%s\", but must be \"kernel\" or \"embedded\"", wanted);
	return -EINVAL;
}

int vrt_usable(void)
{
	if (state == SHUT_DOWN)
		return vrt_fail(-ESHUTDOWN, "the runtime has been shut down");
	if (state == FORKED)
		return vrt_fail(-ECHILD, "the device was opened before this process was forked; "
					 "start it with spawn instead");
	return 0;
}

static noinline int enter_slowly(const char *call)
{
	VRT_NOTIFY(enter, call);
	vrt_lock();
	if (state == UNSTARTED) {
		start_error = choose_backend();
		state = start_error ? NO_DEVICE : RUNNING;
	}
	return state == NO_DEVICE ? vrt_fail(start_error, "%s", start_why) : vrt_usable();
}

int vrt_enter(const char *call)
{
	if (!VRT_OBSERVED && vrt_mutex_try(&lock)) {
		exclude_shards();
		if (likely(state == RUNNING))
			return 0;
		vrt_mutex_unlock(&lock);
	}
	return enter_slowly(call);
}

void vrt_leave(const char *const *call)
{
	vrt_unlock();
	VRT_NOTIFY(leave, *call);
}

const char *vrt_device_name(int device)
{
	return vrt_backend->describe(vrt_device_numbers[device]);
}

int vaccel_select_devices(const int *devices, size_t count)
{
	unsigned int named = 0;
	size_t valid;

	VRT_CALL();
	if (count)
		VRT_NEED(devices);
	if (opened)
		return vrt_fail(-EBUSY, "devices must be selected before any is opened");
	for (valid = 0; valid < count; valid++) {
		if (devices[valid] < 0 || devices[valid] >= devices_present)
			break;
		if (named & 1U << devices[valid])
			return vrt_fail(-EINVAL, "device %d is selected twice", devices[valid]);
		named |= 1U << devices[valid];
	}
	for (vrt_device_count = 0; (size_t)vrt_device_count < valid; vrt_device_count++)
		vrt_device_numbers[vrt_device_count] = devices[vrt_device_count];
	return 0;
}

int vaccel_shutdown(void)
{
	VRT_CALL();
	state = SHUT_DOWN;
	vrt_context_kill_all();
	vrt_runners_wake();
	return 0;
}

const char *vaccel_version(void)
{
	return VACCEL_VERSION;
}

vaccel_interrupt_fn vaccel_set_interrupt_check(vaccel_interrupt_fn check)
{
	vaccel_interrupt_fn old = vrt_thread.interrupted;

	vrt_thread.interrupted = check;
	return old;
}

const char *vaccel_set_label(const char *label)
{
	const char *old = vrt_thread.label;

	vrt_thread.label = label;
	return old;
}

bool vaccel_set_internal_waits(bool internal)
{
	bool old = vrt_thread.internal_waits;

	vrt_thread.internal_waits = internal;
	return old;
}
