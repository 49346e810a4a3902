// SPDX-License-Identifier: MIT
/* Requests to the back end, and the texts for their failures. */
#include <string.h>

#include "context.h"

int vrt_refused(const struct vrt_context *context, int err, const char *action)
{
	const char *cause = strerror(-err);

	if (err == -ENOMEM && vrt_no_memory())
		cause = vaccel_last_error();
	else if (err == -ENODEV)
		cause = "the device is gone";
	else if (err == -ENOSPC)
		cause = "the context is at the device's limit";
	else if (err == -EOPNOTSUPP && vrt_backend == &vrt_embedded_backend)
		cause = "that takes the kernel module";
	return vrt_fail(err, "cannot %s on %s: %s", action, vrt_device_name(context->device),
			cause);
}

int vrt_request(struct vrt_context *context, unsigned long code, void *arg, const char *action)
{
	int err = vrt_backend->request(context->link, code, arg);

	return err ? vrt_refused(context, err, action) : 0;
}

void vrt_request_destroy(struct vrt_context *context, unsigned long code, uint32_t handle)
{
	struct vaccel_destroy destroy = { .handle = handle };

	vrt_backend->request(context->link, code, &destroy);
}
