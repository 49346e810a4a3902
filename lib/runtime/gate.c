// SPDX-License-Identifier: MIT
/* A gate is a timeline of its own, which the stream waits for and the host raises to 1. */
#include "capture.h"

int vaccel_stream_hold(vaccel_stream_t handle, vaccel_gate_t *gate)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	VRT_AUTO struct vrt_timeline *timeline = NULL;
	int err;

	VRT_NEED(gate);
	VRT_TRY(vrt_stream_get(handle, &stream));
	VRT_TRY(vrt_forbid_in_capture(stream, "a gate"));
	VRT_TRY(vrt_stream_make_room(stream, false));
	vrt_stream_retire(stream);
	VRT_TRY(vrt_timeline_create(stream, VRT_TIMELINE_GATE, &timeline));
	VRT_TRY(vrt_handle_open(&timeline->object, VRT_GATE));
	err = vrt_submit_wait(stream, (struct vrt_point){ timeline, 1 });
	if (err)
		vrt_handle_close(&timeline->object);
	else
		*gate = timeline->object.handle;
	return err;
}

int vaccel_gate_release(vaccel_gate_t gate)
{
	VRT_CALL();
	struct vrt_timeline *timeline = vrt_handle_find(gate, VRT_GATE);

	if (!timeline)
		return -EBADF;
	vrt_timeline_signal(timeline, 1);
	vrt_handle_close(&timeline->object);
	return 0;
}
