// SPDX-License-Identifier: MIT
/* Initialisation, devices and contexts. */
#include <pthread.h>
#include <stdlib.h>

#include "internal.h"

struct created_context {
	struct created_context *next;
	vaccel_context_t handle;
};

static _Atomic enum {
	NEVER_INITIALIZED,
	INITIALIZED,
	FINALIZED
} state;

/* The lock guards the three below it, and changes of state. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int device_users[VACCEL_MAX_DEVICES];
static struct created_context *created;
static bool peers[VACCEL_MAX_DEVICES][VACCEL_MAX_DEVICES];

_Atomic uint64_t acl_era = 1;

aclError acl_enter(const char *name)
{
	acl_call(name);
	if (state == INITIALIZED)
		return ACL_SUCCESS;
	return acl_fail(ACL_ERROR_UNINITIALIZE,
			state == FINALIZED ? "aclFinalize was called" : "aclInit was not called");
}

aclError acl_enter_context(const char *name, vaccel_context_t *context)
{
	aclError code = acl_enter(name);
	vaccel_context_t unwanted;
	int err;

	if (code)
		return code;
	err = vaccel_context_get_current(context ?: &unwanted);
	if (err == -ENXIO)
		return acl_fail(
			ACL_ERROR_RT_CONTEXT_NULL,
			"this thread has no context: call aclrtSetDevice or aclrtSetCurrentContext on it");
	return acl_status(err);
}

static aclError resolve_stream(vaccel_context_t context, aclrtStream stream,
			       vaccel_stream_t *resolved)
{
	struct vaccel_context_info owner = { .size = sizeof(owner) };
	struct vaccel_stream_info info = { .size = sizeof(info) };
	int err;

	if (!stream) {
		err = vaccel_context_get_info(context, &owner);
		*resolved = owner.default_stream;
		return acl_status(err);
	}
	*resolved = acl_handle(stream);
	err = vaccel_stream_get_info(*resolved, &info);
	if (!err && info.context != context)
		return acl_fail(ACL_ERROR_RT_STREAM_CONTEXT,
				"stream %p is not in this thread's current context", stream);
	return acl_status(err);
}

aclError acl_check_stream(const char *name, aclrtStream stream, vaccel_stream_t *resolved)
{
	uint64_t era = acl_era;
	vaccel_context_t context;
	aclError code = acl_enter_context(name, &context);

	code = code ?: resolve_stream(context, stream, resolved);
	if (!code)
		acl_thread = (struct acl_thread){ name, era, stream, *resolved };
	return code;
}

static aclError make_current(vaccel_context_t context)
{
	acl_thread.era = 0;
	return acl_status(vaccel_context_set_current(context));
}

/* Cancels the context's work. A default context is made anew at its next use. */
static int end_context(vaccel_context_t context)
{
	struct vaccel_context_info info = { .size = sizeof(info) };
	int err = vaccel_context_get_info(context, &info);
	vaccel_context_t current;

	if (!vaccel_context_get_current(&current) && current == context)
		make_current(0);
	acl_unload_context(context);
	if (!err)
		err = info.is_default ? vaccel_device_reset(info.device) :
					vaccel_context_destroy(context);
	acl_unsubscribe_context(context);
	acl_era++;
	return err;
}

/* A card finishes a context's work first. Work that failed is over too. */
static aclError drain_context(vaccel_context_t context)
{
	int err = vaccel_context_synchronize(context, VACCEL_FOREVER);

	return err == -EINTR || err == -EDEADLK ? acl_status(err) : ACL_SUCCESS;
}

aclError aclInit(const char *configPath)
{
	aclError code = acl_call(__func__);

	pthread_mutex_lock(&lock);
	if (state == INITIALIZED)
		code = acl_fail(ACL_ERROR_REPEAT_INITIALIZE, "ACL is already initialized");
	else if (configPath && *configPath)
		code = acl_read_configuration(configPath);
	if (!code) {
		acl_read_visible_devices();
		state = INITIALIZED;
	}
	pthread_mutex_unlock(&lock);
	return code;
}

static void end_everything_locked(void)
{
	vaccel_context_t context;

	while (created) {
		struct created_context *first = created;

		created = first->next;
		end_context(first->handle);
		free(first);
	}
	for (int device = 0; device < VACCEL_MAX_DEVICES; device++) {
		if (device_users[device] && !vaccel_context_get_default(device, &context))
			end_context(context);
		device_users[device] = 0;
		for (int peer = 0; peer < VACCEL_MAX_DEVICES; peer++)
			peers[device][peer] = false;
	}
}

/* The runtime stays up, since other front ends may share the process. */
aclError aclFinalize(void)
{
	aclError code;

	pthread_mutex_lock(&lock);
	code = acl_enter(__func__);
	if (state == FINALIZED)
		code = acl_fail(ACL_ERROR_REPEAT_FINALIZE, "ACL is already finalized");
	if (!code) {
		state = FINALIZED;
		acl_era++;
		end_everything_locked();
	}
	pthread_mutex_unlock(&lock);
	return code;
}

aclError aclrtGetVersion(int32_t *majorVersion, int32_t *minorVersion, int32_t *patchVersion)
{
	aclError code = acl_call(__func__) ?:
				acl_require(majorVersion && minorVersion && patchVersion);

	if (!code) {
		*majorVersion = ACL_MAJOR_VERSION;
		*minorVersion = ACL_MINOR_VERSION;
		*patchVersion = ACL_PATCH_VERSION;
	}
	return code;
}

const char *aclrtGetSocName(void)
{
	return "vaccel";
}

/* On ACL_DEVICE, programs would dereference device memory. */
aclError aclrtGetRunMode(aclrtRunMode *runMode)
{
	aclError code = acl_call(__func__) ?: acl_not_null(runMode);

	if (!code)
		*runMode = ACL_HOST;
	return code;
}

aclError aclrtGetDeviceCount(uint32_t *count)
{
	acl_call(__func__);
	if (state != INITIALIZED)
		acl_read_visible_devices();
	return acl_not_null(count) ?: acl_count_visible_devices(count);
}

aclError aclrtSetDevice(int32_t deviceId)
{
	vaccel_context_t context;
	aclError code;
	int device;

	pthread_mutex_lock(&lock);
	code = acl_enter(__func__) ?: acl_device_from_id(deviceId, &device);
	if (!code)
		code = acl_status(vaccel_context_get_default(device, &context));
	if (!code) {
		device_users[device]++;
		code = make_current(context);
	}
	pthread_mutex_unlock(&lock);
	return code;
}

aclError aclrtGetDevice(int32_t *deviceId)
{
	aclError code = acl_enter_context(__func__, NULL) ?: acl_not_null(deviceId);
	int device;

	code = code ?: acl_status(vaccel_get_device(&device));
	return code ?: acl_id_of_device(device, deviceId);
}

/*
 * The last user of a device resets it. The wait for its work is outside the lock, which that
 * work's callbacks may need, so the count is read again afterwards.
 */
static aclError reset_device(int32_t id, bool force)
{
	vaccel_context_t context = 0;
	int device;
	aclError code = acl_device_from_id(id, &device);

	if (code)
		return code;
	pthread_mutex_lock(&lock);
	if (device_users[device] > 1 && !force)
		device_users[device]--;
	else if (device_users[device])
		code = acl_status(vaccel_context_get_default(device, &context));
	pthread_mutex_unlock(&lock);
	if (!context)
		return code;

	code = drain_context(context);
	pthread_mutex_lock(&lock);
	if (!code && device_users[device]) {
		device_users[device] = force ? 0 : device_users[device] - 1;
		if (!device_users[device])
			code = acl_status(end_context(context));
	}
	pthread_mutex_unlock(&lock);
	return code;
}

aclError aclrtResetDevice(int32_t deviceId)
{
	return acl_enter(__func__) ?: reset_device(deviceId, false);
}

aclError aclrtResetDeviceForce(int32_t deviceId)
{
	return acl_enter(__func__) ?: reset_device(deviceId, true);
}

static aclError synchronize_device(const char *name, int32_t timeout)
{
	aclError code = acl_enter_context(name, NULL) ?: acl_require(timeout >= -1);
	int device;

	code = code ?: acl_status(vaccel_get_device(&device));
	return code ?: acl_work_status(vaccel_device_synchronize(device, acl_timeout_ns(timeout)));
}

aclError aclrtSynchronizeDevice(void)
{
	return synchronize_device(__func__, -1);
}

aclError aclrtSynchronizeDeviceWithTimeout(int32_t timeout)
{
	return synchronize_device(__func__, timeout);
}

aclError aclrtDeviceCanAccessPeer(int32_t *canAccessPeer, int32_t deviceId, int32_t peerDeviceId)
{
	int device, peer;
	aclError code = acl_enter(__func__) ?: acl_device_from_id(deviceId, &device);

	code = code ?: acl_device_from_id(peerDeviceId, &peer);
	if (!code)
		code = acl_not_null(canAccessPeer) ?: acl_require(deviceId != peerDeviceId);
	if (!code)
		*canAccessPeer = 1;
	return code;
}

static aclError set_peer(int32_t id, bool enabled)
{
	int device, peer;
	aclError code = acl_device_from_id(id, &peer) ?: acl_status(vaccel_get_device(&device));

	/* Programs enable both ends of a copy from one device, so enabling itself is no error. */
	if (!code && !enabled)
		code = acl_require(peer != device);
	if (code)
		return code;
	pthread_mutex_lock(&lock);
	peers[device][peer] = enabled;
	pthread_mutex_unlock(&lock);
	return ACL_SUCCESS;
}

aclError aclrtDeviceEnablePeerAccess(int32_t peerDeviceId, uint32_t flags)
{
	aclError code = acl_enter_context(__func__, NULL) ?: acl_require(flags == 0);

	return code ?: set_peer(peerDeviceId, true);
}

aclError aclrtDeviceDisablePeerAccess(int32_t peerDeviceId)
{
	return acl_enter_context(__func__, NULL) ?: set_peer(peerDeviceId, false);
}

bool acl_peers(int device, int other)
{
	bool enabled;

	pthread_mutex_lock(&lock);
	enabled = peers[device][other] || peers[other][device];
	pthread_mutex_unlock(&lock);
	return enabled;
}

aclError aclrtCreateContext(aclrtContext *context, int32_t deviceId)
{
	aclError code = acl_enter(__func__) ?: acl_not_null(context);
	struct created_context *entry;
	vaccel_context_t handle;
	int device;

	code = code ?: acl_device_from_id(deviceId, &device);
	if (code)
		return code;
	entry = malloc(sizeof(*entry));
	code = entry ? acl_status(vaccel_context_create(device, &handle)) : acl_out_of_memory();
	if (!entry || code) {
		free(entry);
		return code;
	}
	pthread_mutex_lock(&lock);
	*entry = (struct created_context){ created, handle };
	created = entry;
	pthread_mutex_unlock(&lock);
	*context = acl_pointer(handle);
	return make_current(handle);
}

static void forget_context(vaccel_context_t context)
{
	pthread_mutex_lock(&lock);
	for (struct created_context **link = &created; *link; link = &(*link)->next) {
		struct created_context *entry = *link;

		if (entry->handle == context) {
			*link = entry->next;
			free(entry);
			break;
		}
	}
	pthread_mutex_unlock(&lock);
}

aclError aclrtDestroyContext(aclrtContext context)
{
	struct vaccel_context_info info = { .size = sizeof(info) };
	vaccel_context_t handle = acl_handle(context);
	aclError code = acl_enter(__func__) ?: acl_not_null(context);

	if (!code)
		code = acl_status(vaccel_context_get_info(handle, &info));
	if (!code && info.is_default)
		code = acl_fail(ACL_ERROR_RT_PARAM_INVALID,
				"only aclrtResetDevice can end a default context");
	if (!code)
		code = drain_context(handle);
	if (code)
		return code;
	forget_context(handle);
	return acl_status(end_context(handle));
}

aclError aclrtSetCurrentContext(aclrtContext context)
{
	return acl_enter(__func__) ?: acl_not_null(context) ?: make_current(acl_handle(context));
}

aclError aclrtGetCurrentContext(aclrtContext *context)
{
	vaccel_context_t handle;
	aclError code = acl_enter_context(__func__, &handle) ?: acl_not_null(context);

	if (!code)
		*context = acl_pointer(handle);
	return code;
}
