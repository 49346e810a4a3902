// SPDX-License-Identifier: MIT
/* Streams and events. */
#include "internal.h"

#define LAST_PRIORITY 7

static aclError create_stream(const char *name, aclrtStream *stream)
{
	const struct vaccel_stream_options options = {
		.size = sizeof(options),
		.flags = VACCEL_STREAM_ONE_THREAD,
	};
	vaccel_context_t context;
	vaccel_stream_t handle;
	aclError code = acl_enter_context(name, &context) ?: acl_not_null(stream);

	if (!code)
		code = acl_status(vaccel_stream_create(context, &options, &handle));
	if (!code)
		*stream = acl_pointer(handle);
	return code;
}

aclError aclrtCreateStream(aclrtStream *stream)
{
	return create_stream(__func__, stream);
}

/* The flags are hints, and most cards reserve the priority. */
aclError aclrtCreateStreamWithConfig(aclrtStream *stream, uint32_t priority, uint32_t flag)
{
	aclError code = acl_call(__func__) ?: acl_require(priority <= LAST_PRIORITY);

	if (!code)
		code = acl_require(flag <= (ACL_STREAM_FAST_LAUNCH | ACL_STREAM_FAST_SYNC));
	return code ?: create_stream(__func__, stream);
}

static aclError destroy_stream(const char *name, aclrtStream stream, bool wait)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(name, stream, &handle) ?: acl_not_null(stream);
	int err;

	if (code)
		return code;
	err = wait ? vaccel_stream_synchronize(handle, VACCEL_FOREVER) : 0;
	if (err != -EINTR && err != -EDEADLK)
		err = vaccel_stream_destroy(handle);
	if (!err)
		acl_unsubscribe_stream(handle);
	return acl_status(err);
}

aclError aclrtDestroyStream(aclrtStream stream)
{
	return destroy_stream(__func__, stream, true);
}

aclError aclrtDestroyStreamForce(aclrtStream stream)
{
	return destroy_stream(__func__, stream, false);
}

aclError aclrtCtxGetCurrentDefaultStream(aclrtStream *stream)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, NULL, &handle) ?: acl_not_null(stream);

	if (!code)
		*stream = acl_pointer(handle);
	return code;
}

static aclError synchronize_stream(const char *name, aclrtStream stream, int32_t timeout)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(name, stream, &handle) ?: acl_require(timeout >= -1);

	return code ?: acl_work_status(vaccel_stream_synchronize(handle, acl_timeout_ns(timeout)));
}

aclError aclrtSynchronizeStream(aclrtStream stream)
{
	return synchronize_stream(__func__, stream, -1);
}

aclError aclrtSynchronizeStreamWithTimeout(aclrtStream stream, int32_t timeout)
{
	return synchronize_stream(__func__, stream, timeout);
}

aclError aclrtStreamQuery(aclrtStream stream, aclrtStreamStatus *status)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?: acl_not_null(status);
	int err;

	if (code)
		return code;
	err = vaccel_stream_query(handle);
	*status = err == -EAGAIN ? ACL_STREAM_STATUS_NOT_READY : ACL_STREAM_STATUS_COMPLETE;
	return err == -EAGAIN ? ACL_SUCCESS : acl_work_status(err);
}

aclError aclrtStreamWaitEvent(aclrtStream stream, aclrtEvent event)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?: acl_not_null(event);

	code = code ?: acl_work_status(vaccel_stream_wait_event(handle, acl_handle(event)));
	return code ?: acl_note_wait(acl_handle(event), handle);
}

static aclError create_event(const char *name, aclrtEvent *event, uint32_t flag)
{
	const uint32_t known = ACL_EVENT_SYNC | ACL_EVENT_CAPTURE_STREAM_PROGRESS |
			       ACL_EVENT_TIME_LINE;
	unsigned int flags = flag & ACL_EVENT_TIME_LINE ? VACCEL_EVENT_TIMING : 0;
	aclError code = acl_enter_context(name, NULL) ?: acl_not_null(event);
	vaccel_event_t handle;

	if (!code && (flag & ~known))
		code = acl_fail(ACL_ERROR_INVALID_PARAM, "unknown flags %#x", flag & ~known);
	if (!code)
		code = acl_status(vaccel_event_create(flags, &handle));
	if (!code)
		*event = acl_pointer(handle);
	return code;
}

aclError aclrtCreateEvent(aclrtEvent *event)
{
	return create_event(__func__, event, ACL_EVENT_TIME_LINE);
}

aclError aclrtCreateEventWithFlag(aclrtEvent *event, uint32_t flag)
{
	return create_event(__func__, event, flag);
}

aclError aclrtCreateEventExWithFlag(aclrtEvent *event, uint32_t flag)
{
	return create_event(__func__, event, flag);
}

static aclError enter_event(const char *name, aclrtEvent event)
{
	return acl_enter(name) ?: acl_not_null(event);
}

aclError aclrtDestroyEvent(aclrtEvent event)
{
	aclError code = enter_event(__func__, event) ?:
				acl_status(vaccel_event_destroy(acl_handle(event)));

	if (!code)
		acl_forget_waits(acl_handle(event));
	return code;
}

aclError aclrtRecordEvent(aclrtEvent event, aclrtStream stream)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?: acl_not_null(event);

	return code ?: acl_work_status(vaccel_event_record(acl_handle(event), handle));
}

/* Waits that are already queued keep their record, so this need not go through the stream. */
aclError aclrtResetEvent(aclrtEvent event, aclrtStream stream)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?: acl_not_null(event);

	return code ?: acl_status(vaccel_event_reset(acl_handle(event)));
}

/* To ACL, an event that was never recorded is not complete. */
static aclError query_event(const char *name, aclrtEvent event, void *status, bool *complete)
{
	aclError code = enter_event(name, event) ?: acl_not_null(status);
	int err;

	if (!code)
		code = acl_status(vaccel_event_is_recorded(acl_handle(event), complete));
	if (code || !*complete)
		return code;
	err = vaccel_event_query(acl_handle(event));
	*complete = err != -EAGAIN;
	return *complete ? acl_work_status(err) : ACL_SUCCESS;
}

aclError aclrtQueryEvent(aclrtEvent event, aclrtEventStatus *status)
{
	bool complete;
	aclError code = query_event(__func__, event, status, &complete);

	if (!code)
		*status = complete ? ACL_EVENT_STATUS_COMPLETE : ACL_EVENT_STATUS_NOT_READY;
	return code;
}

aclError aclrtQueryEventStatus(aclrtEvent event, aclrtEventRecordedStatus *status)
{
	bool complete;
	aclError code = query_event(__func__, event, status, &complete);

	if (!code)
		*status = complete ? ACL_EVENT_RECORDED_STATUS_COMPLETE :
				     ACL_EVENT_RECORDED_STATUS_NOT_READY;
	return code;
}

static aclError synchronize_event(const char *name, aclrtEvent event, int32_t timeout)
{
	aclError code = enter_event(name, event) ?: acl_require(timeout >= -1);
	int err;

	if (code)
		return code;
	err = vaccel_event_synchronize(acl_handle(event), acl_timeout_ns(timeout));
	if (err == -ETIMEDOUT)
		return acl_fail(ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, "%s", vaccel_last_error());
	return acl_work_status(err);
}

aclError aclrtSynchronizeEvent(aclrtEvent event)
{
	return synchronize_event(__func__, event, -1);
}

aclError aclrtSynchronizeEventWithTimeout(aclrtEvent event, int32_t timeout)
{
	return synchronize_event(__func__, event, timeout);
}

aclError aclrtEventElapsedTime(float *ms, aclrtEvent startEvent, aclrtEvent endEvent)
{
	aclError code = acl_enter(__func__) ?: acl_require(ms && startEvent && endEvent);
	int64_t ns;
	int err;

	if (code)
		return code;
	err = vaccel_event_elapsed(acl_handle(startEvent), acl_handle(endEvent), &ns);
	if (err == -EAGAIN)
		return acl_code_of(err);
	if (!err)
		*ms = ns / 1e6;
	return acl_status(err);
}
