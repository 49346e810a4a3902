// SPDX-License-Identifier: MIT
/* What a capture refuses, and in which words. The rules and their numbers are CUDA's. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "capture.h"

struct vrt_locator vrt_locator;

static __thread enum vaccel_capture_error last_reason;
static __thread enum vaccel_capture_mode thread_mode;

static const char *rule_of(enum vaccel_capture_error reason)
{
	switch (reason) {
	case VACCEL_CAPTURE_ERROR_UNSUPPORTED:
		return "not permitted while a stream is capturing";
	case VACCEL_CAPTURE_ERROR_MERGE:
		return "two captures cannot be merged";
	case VACCEL_CAPTURE_ERROR_UNMATCHED:
		return "a capture must end on the stream where it began";
	case VACCEL_CAPTURE_ERROR_UNJOINED:
		return "the capture has unjoined work";
	case VACCEL_CAPTURE_ERROR_ISOLATION:
		return "a capture cannot depend on uncaptured work";
	case VACCEL_CAPTURE_ERROR_IMPLICIT:
		return "a default stream cannot depend on a capture";
	case VACCEL_CAPTURE_ERROR_CAPTURED_EVENT:
		return "not permitted on an event that was last recorded in a capture";
	case VACCEL_CAPTURE_ERROR_WRONG_THREAD:
		return "only a relaxed capture may be ended by another thread";
	default:
		return "not permitted in the stream's state of capture";
	}
}

static void invalidate(struct vrt_capture *capture)
{
	if (capture->invalidated)
		return;
	capture->invalidated = true;
	capture->refusal = strdup(vaccel_last_error());
}

int vrt_capture_refuse(struct vrt_capture *capture, enum vaccel_capture_error reason,
		       const char *format, ...)
{
	char *line = vrt_locator.here ? vrt_locator.describe(vrt_locator.here()) : NULL;
	const char *label = vrt_thread.label;
	char what[512];
	va_list args;

	va_start(args, format);
	vsnprintf(what, sizeof(what), format, args);
	va_end(args);
	vrt_fail(-EILSEQ, "%s: %s%s%s%s%s", rule_of(reason), what, label ? " for " : "",
		 label ?: "", line ? ", at " : "", line ?: "");
	free(line);
	last_reason = reason;
	if (capture)
		invalidate(capture);
	return -EILSEQ;
}

int vrt_capture_check_valid(struct vrt_capture *capture)
{
	if (!capture->invalidated)
		return 0;
	last_reason = VACCEL_CAPTURE_ERROR_INVALIDATED;
	return vrt_fail(-EILSEQ, "the capture was invalidated by a previous error: %s",
			capture->refusal ?: "out of host memory");
}

int vrt_forbid_in_capture(const struct vrt_stream *stream, const char *what)
{
	if (!stream->captured)
		return 0;
	return vrt_capture_refuse(stream->captured->capture, VACCEL_CAPTURE_ERROR_UNSUPPORTED,
				  "%s on %s", what, stream->timeline->name);
}

int vrt_forbid_idle_wait(const struct vrt_context *only, int device)
{
	const struct vrt_branch *branch;
	struct vrt_capture *capture;
	int err = 0;

	LIST_FOREACH(capture, &vrt_captures, node) {
		STAILQ_FOREACH(branch, &capture->branches, node) {
			const struct vrt_context *context = branch->stream->context;

			if (only ? context == only : context->device == device)
				err = vrt_capture_refuse(capture, VACCEL_CAPTURE_ERROR_UNSUPPORTED,
							 "a wait for all streams of device %d",
							 context->device);
		}
	}
	return err;
}

static bool forbids_unsafe_calls(const struct vrt_capture *capture)
{
	if (capture->thread == &vrt_thread)
		return capture->mode != VACCEL_CAPTURE_RELAXED;
	return capture->mode == VACCEL_CAPTURE_GLOBAL && thread_mode == VACCEL_CAPTURE_GLOBAL;
}

int vrt_forbid_unsafe(const char *what)
{
	struct vrt_capture *capture;
	int err = 0;

	LIST_FOREACH(capture, &vrt_captures, node)
		if (forbids_unsafe_calls(capture) && thread_mode != VACCEL_CAPTURE_RELAXED &&
		    !vrt_thread.internal_waits)
			err = vrt_capture_refuse(capture, VACCEL_CAPTURE_ERROR_UNSUPPORTED,
						 "%s, which is unsafe during %s capture", what,
						 capture->thread == &vrt_thread ?
							 "this thread's" :
							 "another thread's global");
	return err;
}

int vaccel_capture_forbid(vaccel_stream_t handle, const char *what)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	VRT_NEED(what);
	VRT_TRY(vrt_stream_get(handle, &stream));
	return vrt_forbid_in_capture(stream, what);
}

enum vaccel_capture_error vaccel_capture_last_error(void)
{
	return last_reason;
}

enum vaccel_capture_mode vaccel_capture_exchange_mode(enum vaccel_capture_mode mode)
{
	enum vaccel_capture_mode old = thread_mode;

	thread_mode = mode;
	return old;
}
