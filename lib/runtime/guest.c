// SPDX-License-Identifier: MIT
/* Requests to the back end, and what one context borrows from another through them. */
#include <stdlib.h>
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

struct vrt_guest *vrt_guest_find(const struct vrt_guests *guests, const struct vrt_context *host)
{
	struct vrt_guest *guest;

	LIST_FOREACH(guest, guests, by_object)
		if (guest->host == host)
			break;
	return guest;
}

static void evict(struct vrt_context *host, uint32_t timeline, uint64_t addr)
{
	struct vaccel_unbind unbind = { .addr = addr };

	if (timeline)
		vrt_request_destroy(host, VACCEL_IOCTL_TIMELINE_DESTROY, timeline);
	else
		vrt_backend->request(host->link, VACCEL_IOCTL_UNBIND, &unbind);
}

int vrt_guest_add(struct vrt_guests *guests, struct vrt_context *host, uint32_t timeline,
		  uint64_t addr)
{
	struct vrt_guest *guest = malloc(sizeof(*guest));

	if (!guest) {
		evict(host, timeline, addr);
		return vrt_no_memory();
	}
	*guest = (struct vrt_guest){ .host = host, .timeline = timeline, .addr = addr };
	LIST_INSERT_HEAD(guests, guest, by_object);
	LIST_INSERT_HEAD(&host->guests, guest, by_host);
	return 0;
}

/* @guests is either kind of list: dropping a guest takes it off both. */
void vrt_guests_drop(struct vrt_guests *guests)
{
	struct vrt_guest *guest;

	while ((guest = LIST_FIRST(guests))) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see the head move on */
		evict(guest->host, guest->timeline, guest->addr);
		LIST_REMOVE(guest, by_object);
		LIST_REMOVE(guest, by_host);
		free(guest);
	}
}
