// SPDX-License-Identifier: MIT
/*
 * Whether the streams that wait for an event have got past their waits. After each wait, an event
 * of our own marks that place in the stream.
 */
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <vaccel/graph.h>

#include "internal.h"

/* A stream's latest wait for one event. */
struct wait {
	struct wait *next;
	vaccel_stream_t stream;
	vaccel_event_t passed;
};

/* The event is the key, and first for that reason. */
struct awaited {
	vaccel_event_t event;
	struct wait *waits;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *awaited_events;

static int compare_events(const void *left, const void *right)
{
	vaccel_event_t a = *(const vaccel_event_t *)left, b = *(const vaccel_event_t *)right;

	return (a > b) - (a < b);
}

static struct awaited *find_locked(vaccel_event_t event)
{
	struct awaited **found = tfind(&event, &awaited_events, compare_events);

	return found ? *found : NULL;
}

static struct awaited *add_locked(vaccel_event_t event)
{
	struct awaited *awaited = calloc(1, sizeof(*awaited));

	if (awaited)
		awaited->event = event;
	if (awaited && tsearch(awaited, &awaited_events, compare_events))
		return awaited;
	free(awaited);
	return NULL;
}

/* Whether its stream is destroyed and past it. The program learns nothing from this. */
static bool is_spare(const struct wait *wait)
{
	struct vaccel_stream_info info = { .size = sizeof(info) };
	bool outer = vaccel_set_internal_waits(true);
	bool spare = vaccel_stream_get_info(wait->stream, &info) &&
		     vaccel_event_query(wait->passed) != -EAGAIN;

	vaccel_set_internal_waits(outer);
	return spare;
}

static aclError note_locked(vaccel_event_t event, vaccel_stream_t stream)
{
	struct awaited *awaited = find_locked(event) ?: add_locked(event);
	struct wait *wait;

	if (!awaited)
		return acl_out_of_memory();
	for (wait = awaited->waits; wait && wait->stream != stream;)
		wait = wait->next;
	for (struct wait *other = awaited->waits; other && !wait; other = other->next)
		if (is_spare(other))
			wait = other;
	if (!wait) {
		wait = malloc(sizeof(*wait));
		if (!wait || vaccel_event_create(0, &wait->passed)) {
			free(wait);
			return acl_out_of_memory();
		}
		wait->next = awaited->waits;
		awaited->waits = wait;
	}
	wait->stream = stream;
	return acl_status(vaccel_event_record(wait->passed, stream));
}

aclError acl_note_wait(vaccel_event_t event, vaccel_stream_t stream)
{
	struct vaccel_capture_info capture = { .size = sizeof(capture) };
	aclError code;

	/* A captured wait is an edge of a graph, and is never queued. */
	if (vaccel_capture_count() && !vaccel_capture_get_info(stream, &capture) && capture.status)
		return ACL_SUCCESS;
	pthread_mutex_lock(&lock);
	code = note_locked(event, stream);
	pthread_mutex_unlock(&lock);
	return code;
}

void acl_forget_waits(vaccel_event_t event)
{
	struct awaited *awaited;

	pthread_mutex_lock(&lock);
	awaited = find_locked(event);
	tdelete(&event, &awaited_events, compare_events);
	pthread_mutex_unlock(&lock);
	while (awaited && awaited->waits) {
		struct wait *first = awaited->waits;

		awaited->waits = first->next;
		vaccel_event_destroy(first->passed);
		free(first);
	}
	free(awaited);
}

aclError aclrtQueryEventWaitStatus(aclrtEvent event, aclrtEventWaitStatus *status)
{
	aclError code = acl_enter(__func__) ?: acl_require(event && status);
	const struct awaited *awaited;
	bool recorded;
	int err = 0;

	code = code ?: acl_status(vaccel_event_is_recorded(acl_handle(event), &recorded));
	if (code)
		return code;
	pthread_mutex_lock(&lock);
	awaited = find_locked(acl_handle(event));
	for (const struct wait *wait = awaited ? awaited->waits : NULL; wait && !err;
	     wait = wait->next)
		err = vaccel_event_query(wait->passed);
	pthread_mutex_unlock(&lock);
	*status = err == -EAGAIN ? ACL_EVENT_WAIT_STATUS_NOT_READY : ACL_EVENT_WAIT_STATUS_COMPLETE;
	return err == -EAGAIN ? ACL_SUCCESS : acl_work_status(err);
}
