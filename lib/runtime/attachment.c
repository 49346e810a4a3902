// SPDX-License-Identifier: MIT
/* Timelines and segments of one context that are attached to another. */
#include <stdlib.h>

#include "context.h"

struct vrt_attachment *vrt_attachment_find(const struct vrt_attachments *attachments,
					   const struct vrt_context *context)
{
	struct vrt_attachment *attachment;

	LIST_FOREACH(attachment, attachments, by_object)
		if (attachment->context == context)
			break;
	return attachment;
}

static void detach(struct vrt_context *context, uint32_t timeline, uint64_t addr)
{
	struct vaccel_unbind unbind = { .addr = addr };

	if (timeline)
		vrt_request_destroy(context, VACCEL_IOCTL_TIMELINE_DESTROY, timeline);
	else
		vrt_backend->request(context->link, VACCEL_IOCTL_UNBIND, &unbind);
}

int vrt_attachment_add(struct vrt_attachments *attachments, struct vrt_context *context,
		       uint32_t timeline, uint64_t addr)
{
	struct vrt_attachment *attachment = malloc(sizeof(*attachment));

	if (!attachment) {
		detach(context, timeline, addr);
		return vrt_no_memory();
	}
	*attachment =
		(struct vrt_attachment){ .context = context, .timeline = timeline, .addr = addr };
	LIST_INSERT_HEAD(attachments, attachment, by_object);
	LIST_INSERT_HEAD(&context->attachments, attachment, by_context);
	return 0;
}

/* @attachments is an object's list or a context's. Each attachment is removed from both. */
void vrt_attachments_drop(struct vrt_attachments *attachments)
{
	struct vrt_attachment *attachment;

	while ((attachment = LIST_FIRST(attachments))) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot see the head move on */
		detach(attachment->context, attachment->timeline, attachment->addr);
		LIST_REMOVE(attachment, by_object);
		LIST_REMOVE(attachment, by_context);
		free(attachment);
	}
}
