// SPDX-License-Identifier: MIT
/* Capturing a stream's work as a graph, which ACL calls a model running instance. */
#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>
#include <vaccel/graph.h>

#include "internal.h"

/**
 * struct instance - an aclmdlRI. A program can learn its name while it is still being captured.
 * @node: among those that are.
 * @name: what the program has.
 * @capture: the runtime's id.
 * @graph: 0 until the capture has ended.
 */
struct instance {
	LIST_ENTRY(instance) node;
	aclmdlRI name;
	uint64_t capture;
	vaccel_graph_t graph;
};

/* Guards the list, and is held across the runtime's calls that change what belongs in it. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, instance) capturing;

_Static_assert((int)ACL_MODEL_RI_CAPTURE_MODE_RELAXED == VACCEL_CAPTURE_RELAXED &&
		       (int)ACL_MODEL_RI_CAPTURE_STATUS_INVALIDATED == VACCEL_CAPTURE_INVALIDATED,
	       "ACL numbers the modes and the states as the runtime does");

static aclError find_locked(vaccel_stream_t stream, struct vaccel_capture_info *info,
			    struct instance **instance)
{
	aclError code;

	*info = (struct vaccel_capture_info){ .size = sizeof(*info) };
	code = acl_status(vaccel_capture_get_info(stream, info));
	LIST_FOREACH(*instance, &capturing, node)
		if (info->status && (*instance)->capture == info->id)
			break;
	return code;
}

aclError aclmdlRICaptureBegin(aclrtStream stream, aclmdlRICaptureMode mode)
{
	const struct vaccel_capture_options options = { .size = sizeof(options), .mode = mode };
	struct vaccel_capture_info info = { .size = sizeof(info) };
	struct instance *instance;
	vaccel_stream_t handle;
	aclmdlRI name;
	aclError code = acl_enter_stream(__func__, stream, &handle);

	if (code)
		return code;
	instance = acl_object_new(ACL_KIND_INSTANCE, sizeof(*instance), (void *)&name);
	if (!instance)
		return ACL_ERROR_BAD_ALLOC;
	pthread_mutex_lock(&lock);
	code = acl_status(vaccel_capture_begin(handle, &options) ?:
				  vaccel_capture_get_info(handle, &info));
	*instance = (struct instance){ .name = name, .capture = info.id };
	if (code)
		free(acl_object_take(ACL_KIND_INSTANCE, name));
	else
		LIST_INSERT_HEAD(&capturing, instance, node);
	pthread_mutex_unlock(&lock);
	return code;
}

static aclError end_locked(vaccel_stream_t stream, aclmdlRI *name)
{
	struct vaccel_capture_info info;
	struct instance *instance;
	aclError code = find_locked(stream, &info, &instance);
	int err;

	if (code || !instance)
		return code  ?:
			       acl_fail(ACL_ERROR_RT_STREAM_NOT_CAPTURED,
					"the stream is in no capture of ACL's");
	err = vaccel_capture_end(stream, &instance->graph);
	code = acl_status(err);
	if (err == -EILSEQ && vaccel_capture_last_error() == VACCEL_CAPTURE_ERROR_UNMATCHED)
		return code;
	LIST_REMOVE(instance, node);
	if (code)
		free(acl_object_take(ACL_KIND_INSTANCE, instance->name));
	else
		*name = instance->name;
	return code;
}

aclError aclmdlRICaptureEnd(aclrtStream stream, aclmdlRI *modelRI)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?: acl_not_null(modelRI);

	if (code)
		return code;
	pthread_mutex_lock(&lock);
	code = end_locked(handle, modelRI);
	pthread_mutex_unlock(&lock);
	return code;
}

aclError aclmdlRICaptureGetInfo(aclrtStream stream, aclmdlRICaptureStatus *status,
				aclmdlRI *modelRI)
{
	struct vaccel_capture_info info;
	struct instance *instance;
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?:
								      acl_require(status || modelRI);

	if (code)
		return code;
	pthread_mutex_lock(&lock);
	code = find_locked(handle, &info, &instance);
	if (status)
		*status = info.status;
	if (modelRI)
		*modelRI = instance ? instance->name : NULL;
	pthread_mutex_unlock(&lock);
	return code;
}

aclError aclmdlRICaptureThreadExchangeMode(aclmdlRICaptureMode *mode)
{
	aclError code = acl_call(__func__) ?:
				acl_require(mode && *mode <= ACL_MODEL_RI_CAPTURE_MODE_RELAXED);

	if (!code)
		*mode = (aclmdlRICaptureMode)vaccel_capture_exchange_mode(
			(enum vaccel_capture_mode) * mode);
	return code;
}

static aclError graph_of(aclmdlRI name, vaccel_graph_t *graph)
{
	const struct instance *instance = acl_object(ACL_KIND_INSTANCE, name);

	if (!instance)
		return ACL_ERROR_INVALID_PARAM;
	*graph = instance->graph;
	return *graph ? ACL_SUCCESS :
			acl_fail(ACL_ERROR_RT_MODEL_CAPTURED, "its capture has not ended");
}

aclError aclmdlRIExecuteAsync(aclmdlRI modelRI, aclrtStream stream)
{
	vaccel_stream_t handle;
	vaccel_graph_t graph;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?: graph_of(modelRI, &graph);

	return code ?: acl_status(vaccel_graph_launch(graph, handle));
}

aclError aclmdlRIDestroy(aclmdlRI modelRI)
{
	vaccel_graph_t graph;
	aclError code = acl_call(__func__) ?: graph_of(modelRI, &graph);

	if (code)
		return code;
	free(acl_object_take(ACL_KIND_INSTANCE, modelRI));
	return acl_status(vaccel_graph_destroy(graph));
}
