/* SPDX-License-Identifier: MIT */
#ifndef VRT_EVENT_H
#define VRT_EVENT_H

#include "capture.h"

/**
 * struct vrt_event - a movable name for a point
 * @object: the head.
 * @record: its timeline is NULL while there is none.
 * @stamp: where the device writes this record's time, for a timing event.
 * @capture: a reference, if the last record was made in one. Then there is no @record.
 * @position: the place in that capture.
 * @flags: VACCEL_EVENT_* bits.
 */
struct vrt_event {
	struct vrt_object object;
	struct vrt_point record;
	struct vrt_pinned *stamp;
	struct vrt_capture *capture;
	struct vrt_position position;
	unsigned int flags;
};

int vrt_event_create(unsigned int flags, struct vrt_point record, vaccel_event_t *handle);

/* The event's present record, borrowed, for the host. A capture may refuse that. */
int vrt_event_get_record(vaccel_event_t handle, struct vrt_point *record);

#endif
