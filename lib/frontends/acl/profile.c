// SPDX-License-Identifier: MIT
/* aclprof: the runtime's tracer, started and stopped by the program. */
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <vaccel/trace.h>

#include "internal.h"

_Static_assert(VACCEL_MAX_DEVICES <= 64, "a set of devices is a word");

/* An aclprofConfig. */
struct config {
	uint64_t devices;
};

/* What stands behind a stamp, and behind an aclprofStepInfo. */
struct stamp {
	char *message;
	uint64_t step;
};

/* The lock guards the rest. There is a folder from aclprofInit() to aclprofFinalize(). */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char *folder;
static uint64_t started_devices;
static unsigned int runs;

/* As `mkdir -p`. What cannot be made shows when the path is used. */
static void make_folders(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0777);
		*slash = '/';
	}
	mkdir(path, 0777);
}

static aclError init_locked(char *path)
{
	struct stat status;

	if (folder)
		return acl_fail(ACL_ERROR_REPEAT_INITIALIZE, "profiling is already initialized");
	make_folders(path);
	if (stat(path, &status) || !S_ISDIR(status.st_mode) || access(path, W_OK))
		return acl_fail(ACL_ERROR_INVALID_FILE, "%s is not a folder that can be written",
				path);
	folder = realpath(path, NULL);
	return folder ? ACL_SUCCESS : acl_fail(ACL_ERROR_INVALID_FILE, "cannot find %s: %m", path);
}

aclError aclprofInit(const char *profilerResultPath, size_t length)
{
	aclError code = acl_call(__func__) ?:
				acl_require(profilerResultPath && length && *profilerResultPath);
	char *path = code ? NULL : strndup(profilerResultPath, length);

	if (!path)
		return code ?: acl_out_of_memory();
	pthread_mutex_lock(&lock);
	code = init_locked(path);
	pthread_mutex_unlock(&lock);
	free(path);
	return code;
}

static aclError trace_status(int err)
{
	return err ? acl_fail(ACL_ERROR_PROFILING_FAILURE, "%s", vaccel_last_error()) : ACL_SUCCESS;
}

static aclError check_initialized_locked(void)
{
	return folder ? ACL_SUCCESS :
			acl_fail(ACL_ERROR_PROF_NOT_RUN, "aclprofInit was not called");
}

aclError aclprofFinalize(void)
{
	aclError code;

	acl_call(__func__);
	pthread_mutex_lock(&lock);
	code = started_devices ? trace_status(vaccel_trace_stop()) : check_initialized_locked();
	started_devices = 0;
	free(folder);
	folder = NULL;
	pthread_mutex_unlock(&lock);
	return code;
}

aclprofConfig *aclprofCreateConfig(uint32_t *deviceIdList, uint32_t deviceNums,
				   __attribute__((unused)) aclprofAicoreMetrics aicoreMetrics,
				   __attribute__((unused)) const aclprofAicoreEvents *aicoreEvents,
				   __attribute__((unused)) uint64_t dataTypeConfig)
{
	aclError code = acl_enter(__func__) ?: acl_require(deviceIdList && deviceNums);
	struct config wanted = { 0 }, *config = NULL;
	aclprofConfig *name = NULL;
	int device;

	for (uint32_t i = 0; !code && i < deviceNums; i++) {
		code = acl_device_from_id((int32_t)deviceIdList[i], &device);
		wanted.devices |= code ? 0 : 1ULL << device;
	}
	if (!code)
		config = acl_object_new(ACL_KIND_PROFILE, sizeof(*config), &name);
	if (config)
		*config = wanted;
	return name;
}

aclError aclprofDestroyConfig(const aclprofConfig *profilerConfig)
{
	struct config *config;

	acl_call(__func__);
	config = acl_object_take(ACL_KIND_PROFILE, profilerConfig);
	if (!config)
		return ACL_ERROR_INVALID_PARAM;
	free(config);
	return ACL_SUCCESS;
}

/* Each run has a new folder, so that none replaces an earlier one's. */
static aclError start_trace_locked(void)
{
	char path[PATH_MAX + 64];
	int length;

	do {
		length = snprintf(path, sizeof(path), "%s/PROF_%06u_%d", folder, ++runs, getpid());
	} while (mkdir(path, 0777) && errno == EEXIST);
	snprintf(path + length, sizeof(path) - length, "/trace.json");
	return trace_status(vaccel_trace_start(path));
}

static aclError switch_devices(const char *call, const aclprofConfig *name, bool on)
{
	const struct config *config;
	aclError code;

	acl_call(call);
	config = acl_object(ACL_KIND_PROFILE, name);
	if (!config)
		return ACL_ERROR_INVALID_PARAM;
	pthread_mutex_lock(&lock);
	code = check_initialized_locked();
	if (!code && on && config->devices & started_devices)
		code = acl_fail(ACL_ERROR_PROF_ALREADY_RUN, "a device is being profiled already");
	if (!code && !on && config->devices & ~started_devices)
		code = acl_fail(ACL_ERROR_PROF_NOT_RUN, "a device is not being profiled");
	if (!code && !started_devices)
		code = start_trace_locked();
	if (!code)
		started_devices ^= config->devices;
	if (!code && !started_devices)
		code = trace_status(vaccel_trace_stop());
	pthread_mutex_unlock(&lock);
	return code;
}

aclError aclprofStart(const aclprofConfig *profilerConfig)
{
	return switch_devices(__func__, profilerConfig, true);
}

aclError aclprofStop(const aclprofConfig *profilerConfig)
{
	return switch_devices(__func__, profilerConfig, false);
}

static void *create_stamp(const char *call, enum acl_kind kind)
{
	void *name = NULL;

	acl_call(call);
	acl_object_new(kind, sizeof(struct stamp), (void *)&name);
	return name;
}

static void destroy_stamp(const char *call, enum acl_kind kind, const void *name)
{
	struct stamp *stamp;

	acl_call(call);
	stamp = name ? acl_object_take(kind, name) : NULL;
	if (stamp && stamp->step)
		vaccel_trace_range_end(stamp->step);
	if (stamp)
		free(stamp->message);
	free(stamp);
}

aclprofStepInfo *aclprofCreateStepInfo(void)
{
	return create_stamp(__func__, ACL_KIND_STEP);
}

void aclprofDestroyStepInfo(aclprofStepInfo *stepInfo)
{
	destroy_stamp(__func__, ACL_KIND_STEP, stepInfo);
}

aclError aclprofGetStepTimestamp(aclprofStepInfo *stepInfo, aclprofStepTag tag, aclrtStream stream)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?:
				acl_require(tag <= ACL_STEP_END);
	struct stamp *stamp = code ? NULL : acl_object(ACL_KIND_STEP, stepInfo);

	if (!stamp)
		return code ?: ACL_ERROR_INVALID_PARAM;
	if (stamp->step)
		vaccel_trace_range_end(stamp->step);
	stamp->step = tag == ACL_STEP_START ? vaccel_trace_range_start("step") : 0;
	return ACL_SUCCESS;
}

void *aclprofCreateStamp(void)
{
	return create_stamp(__func__, ACL_KIND_STAMP);
}

void aclprofDestroyStamp(void *stamp)
{
	destroy_stamp(__func__, ACL_KIND_STAMP, stamp);
}

static struct stamp *stamp_of(const char *call, const void *name)
{
	acl_call(call);
	return acl_object(ACL_KIND_STAMP, name);
}

aclError aclprofSetStampTraceMessage(void *stamp, const char *msg, uint32_t msgLen)
{
	struct stamp *object = stamp_of(__func__, stamp);

	if (!object || acl_not_null(msg))
		return ACL_ERROR_INVALID_PARAM;
	free(object->message);
	object->message = strndup(msg, msgLen);
	return object->message ? ACL_SUCCESS : acl_out_of_memory();
}

aclError aclprofMark(void *stamp)
{
	const struct stamp *object = stamp_of(__func__, stamp);

	if (object)
		vaccel_trace_mark(object->message);
	return object ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

aclError aclprofPush(void *stamp)
{
	const struct stamp *object = stamp_of(__func__, stamp);

	if (object)
		vaccel_trace_range_push(object->message);
	return object ? ACL_SUCCESS : ACL_ERROR_INVALID_PARAM;
}

aclError aclprofPop(void)
{
	acl_call(__func__);
	if (vaccel_trace_range_pop() < 0)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "this thread has pushed no range");
	return ACL_SUCCESS;
}

aclError aclprofRangeStart(void *stamp, uint32_t *rangeId)
{
	const struct stamp *object = stamp_of(__func__, stamp);

	if (!object || acl_not_null(rangeId))
		return ACL_ERROR_INVALID_PARAM;
	*rangeId = vaccel_trace_range_start(object->message);
	return ACL_SUCCESS;
}

aclError aclprofRangeStop(uint32_t rangeId)
{
	vaccel_trace_range_end(rangeId);
	return acl_call(__func__);
}
