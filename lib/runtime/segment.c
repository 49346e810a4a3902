// SPDX-License-Identifier: MIT
#include "segment.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/compute/compute.h"
#include "observer.h"
#include "stream.h"
#include "virtual.h"

static int bind_in(struct vrt_context *context, const struct vrt_segment *segment, uint32_t buffer)
{
	struct vaccel_bind bind = {
		.addr = segment->addr,
		.offset = segment->offset,
		.size = segment->size,
		.handle = buffer,
		.flags = VACCEL_BIND_READ,
	};

	if (!(segment->flags & VACCEL_MEMORY_READ_ONLY))
		bind.flags |= VACCEL_BIND_WRITE;
	return vrt_request(context, VACCEL_IOCTL_BIND, &bind, "bind memory");
}

int vrt_segment_bind(const struct vrt_segment *segment)
{
	return bind_in(segment->context, segment, segment->buffer);
}

static struct vrt_segment *new_segment(struct vrt_context *context, enum vrt_origin origin,
				       size_t size, unsigned int flags)
{
	struct vrt_segment *segment = malloc(sizeof(*segment));

	if (!segment)
		return NULL;
	*segment = (struct vrt_segment){
		.context = vrt_get(context),
		.size = size,
		.flags = flags,
		.origin = origin,
		.fd = -1,
	};
	TAILQ_INIT(&segment->blocks);
	LIST_INSERT_HEAD(&context->segments, segment, node);
	return segment;
}

/* This also undoes a segment that was only partly made. */
void vrt_segment_release(struct vrt_segment *segment)
{
	struct vaccel_unbind unbind = { .addr = segment->addr };
	struct vrt_context *context = segment->context;

	VRT_NOTIFY(segment_released, segment);
	if (segment->units)
		vrt_reservation_clear(segment);
	vrt_attachments_drop(&segment->attachments);
	if (segment->addr) {
		vrt_backend->request(context->link, VACCEL_IOCTL_UNBIND, &unbind);
		vrt_space_remove(segment);
	}
	if (segment->buffer)
		vrt_request_destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, segment->buffer);
	if (segment->fd >= 0)
		close(segment->fd);
	LIST_REMOVE(segment, node);
	free(segment->starts);
	free(segment);
	vrt_put(context);
}

static int finish(struct vrt_segment *segment, int err, struct vrt_segment **made)
{
	if (!err && segment->buffer)
		err = vrt_segment_bind(segment);
	if (err)
		vrt_segment_release(segment);
	else
		*made = segment;
	return err;
}

static int create_buffer(struct vrt_segment *segment)
{
	struct vrt_context *context = segment->context;
	struct vaccel_buffer_create create = {
		.size = segment->size,
		.flags = segment->flags & VACCEL_MEMORY_HOST ? VACCEL_BUFFER_HOST : 0,
	};
	void *host;
	int err;

	VRT_TRY(vrt_request(context, VACCEL_IOCTL_BUFFER_CREATE, &create, "allocate memory"));
	segment->buffer = create.handle;
	err = vrt_space_place(segment, 0);
	if (err || !create.flags)
		return err;
	host = (void *)segment->addr;
	err = vrt_backend->map(context->link, create.map_offset, segment->size, true, &host);
	return err ? vrt_refused(context, err, "map pinned memory") : 0;
}

int vrt_segment_allocate(struct vrt_context *context, size_t size, unsigned int flags,
			 struct vrt_segment **made)
{
	struct vrt_segment *segment = new_segment(context, VRT_ALLOCATED, size, flags);

	return segment ? finish(segment, create_buffer(segment), made) : vrt_no_memory();
}

int vrt_segment_reserve(struct vrt_context *context, size_t size, struct vrt_segment **made)
{
	struct vrt_segment *segment = new_segment(context, VRT_RESERVED, size, 0);

	return segment ? finish(segment, vrt_space_place(segment, 0), made) : vrt_no_memory();
}

static int register_buffer(struct vrt_segment *segment, void *ptr)
{
	struct vaccel_buffer_register args = {
		.addr = (uintptr_t)ptr,
		.size = segment->size,
		.flags = segment->flags & VACCEL_MEMORY_READ_ONLY ? VACCEL_BUFFER_READ_ONLY : 0,
	};
	int err;

	err = vrt_request(segment->context, VACCEL_IOCTL_BUFFER_REGISTER, &args, "register memory");
	if (err == -ENOMEM)
		return vrt_fail(err, "cannot pin %" PRIu64 " bytes: see the locked-memory limit",
				segment->size);
	if (err)
		return err;
	segment->buffer = args.handle;
	segment->addr = args.addr;
	err = vrt_space_insert(segment);
	if (err)
		segment->addr = 0;
	return err;
}

int vrt_segment_register(struct vrt_context *context, void *ptr, size_t size, unsigned int flags,
			 struct vrt_segment **made)
{
	struct vrt_segment *segment = new_segment(context, VRT_REGISTERED, size,
						  flags | VACCEL_MEMORY_HOST);

	return segment ? finish(segment, register_buffer(segment, ptr), made) : vrt_no_memory();
}

static int import_buffer(struct vrt_segment *segment, int fd)
{
	bool read_only = segment->flags & VACCEL_MEMORY_READ_ONLY;
	struct vaccel_buffer_fd args = { .fd = fd,
					 .flags = read_only ? VACCEL_BUFFER_READ_ONLY : 0 };
	size_t skew = segment->offset % getpagesize();
	int err;

	err = vrt_request(segment->context, VACCEL_IOCTL_BUFFER_IMPORT, &args, "import it");
	if (err == -EINVAL)
		err = vrt_fail(err, "it is no dma-buf%s",
			       vrt_backend == &vrt_embedded_backend ?
				       ", nor a memfd that is sealed against shrinking" :
				       "");
	if (err)
		return vrt_wrap(err, "descriptor %d", fd);
	segment->buffer = args.handle;
	if (segment->offset > args.size || segment->size > args.size - segment->offset)
		return vrt_fail(-EINVAL,
				"%" PRIu64 " bytes at offset %" PRIu64 " do not fit in the %" PRIu64
				" bytes of descriptor %d",
				segment->size, segment->offset, (uint64_t)args.size, fd);
	if (args.flags & VACCEL_BUFFER_READ_ONLY)
		segment->flags |= VACCEL_MEMORY_READ_ONLY;

	err = vrt_space_place(segment, skew);
	if (err || !(segment->flags & VACCEL_MEMORY_HOST))
		return err;
	segment->fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	if (segment->fd < 0 ||
	    mmap((void *)(segment->addr - skew), segment->size + skew, vrt_segment_rights(segment),
		 MAP_SHARED | MAP_FIXED, fd, (off_t)(segment->offset - skew)) == MAP_FAILED)
		return vrt_fail(-errno, "cannot map descriptor %d: %m", fd);
	return 0;
}

int vrt_segment_import(struct vrt_context *context, int fd, uint64_t offset, size_t size,
		       unsigned int flags, struct vrt_segment **made)
{
	struct vrt_segment *segment = new_segment(context, VRT_IMPORTED, size, flags);

	if (!segment)
		return vrt_no_memory();
	segment->offset = offset;
	return finish(segment, import_buffer(segment, fd), made);
}

int vrt_segment_rights(const struct vrt_segment *segment)
{
	return segment->flags & VACCEL_MEMORY_READ_ONLY ? PROT_READ : PROT_READ | PROT_WRITE;
}

static int attach(struct vrt_context *context, struct vrt_segment *segment)
{
	uint32_t buffer;
	int err;

	err = vrt_backend->share_buffer(segment->context->link, segment->buffer, context->link,
					&buffer);
	if (err)
		return vrt_refused(context, err, "use another context's memory");
	err = bind_in(context, segment, buffer);
	vrt_request_destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, buffer);
	return err ?: vrt_attachment_add(&segment->attachments, context, 0, segment->addr);
}

/* Set *@unbound if the access is allowed, but its segment must first be bound in @context. */
static inline int check_access(const struct vrt_context *context, const struct vrt_access *access,
			       bool any_device, struct vrt_segment **unbound)
{
	struct vrt_segment *segment = vrt_segment_find(access->addr);
	void *ptr = (void *)access->addr;

	if (!segment)
		return vrt_fail(-EFAULT, "%p is %s", ptr,
				vrt_is_pageable(ptr, 1) ? "neither device memory nor pinned" :
							  "not allocated, or has been freed");
	if (access->size > segment->addr + segment->size - access->addr)
		return vrt_fail(-EFAULT, "%" PRIu64 " bytes at %p run past the end of the memory",
				access->size, ptr);
	if (access->mode & VDEV_WRITE && segment->flags & VACCEL_MEMORY_READ_ONLY)
		return vrt_fail(-EFAULT, "%p is read-only", ptr);
	if (unlikely(segment->units)) {
		segment = vrt_reservation_resolve(segment, access);
		if (!segment)
			return -EFAULT;
	}
	if (segment->context == context)
		return 0;
	if (segment->context->device != context->device && !any_device &&
	    !(segment->flags & VACCEL_MEMORY_HOST))
		return vrt_fail(-EINVAL, "%p is on device %d, but the stream is on device %d", ptr,
				segment->context->device, context->device);
	if (!vrt_attachment_find(&segment->attachments, context))
		*unbound = segment;
	return 0;
}

int vrt_segment_admit(struct vrt_context *context, const struct vrt_access *access, bool any_device)
{
	struct vrt_segment *unbound = NULL;

	VRT_TRY(check_access(context, access, any_device, &unbound));
	return unbound ? attach(context, unbound) : 0;
}

bool vrt_segment_is_admitted(const struct vrt_context *context, const struct vrt_access *access,
			     bool any_device)
{
	struct vrt_segment *unbound = NULL;

	return !check_access(context, access, any_device, &unbound) && !unbound;
}
