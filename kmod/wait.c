// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* Waiting for points asleep in the driver. */
#include <linux/uaccess.h>

#include "driver.h"

/* The usual wait allocates nothing here. */
#define INLINE_POINTS 4

static int vaccel_copy_points(struct vaccel_point *points, const struct vaccel_wait *args)
{
	const char __user *user = u64_to_user_ptr(args->points);

	for (u32 i = 0; i < args->count; i++, user += args->stride) {
		int ret = copy_struct_from_user(&points[i], sizeof(*points), user, args->stride);

		if (ret)
			return ret;
	}
	return 0;
}

int vaccel_wait(struct vaccel_context *context, struct vaccel_wait *args)
{
	struct vaccel_point few[INLINE_POINTS], *points = few;
	int ret;

	if (args->count > INLINE_POINTS) {
		points = kvmalloc_array(args->count, sizeof(*points), VACCEL_GFP);
		if (!points)
			return -ENOMEM;
	}

	ret = vaccel_copy_points(points, args) ?: vdev_wait(context->vdev, args, points);
	if (points != few)
		kvfree(points);
	return ret;
}
