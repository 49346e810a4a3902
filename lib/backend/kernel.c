// SPDX-License-Identifier: MIT
/* The back end on /dev/vaccelN. A link is an open descriptor, and a request is its ioctl. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <vaccel/device.h>

#include "transport.h"

static const char *const nodes[VACCEL_MAX_DEVICES] = {
	"/dev/vaccel0",	 "/dev/vaccel1",  "/dev/vaccel2",  "/dev/vaccel3",
	"/dev/vaccel4",	 "/dev/vaccel5",  "/dev/vaccel6",  "/dev/vaccel7",
	"/dev/vaccel8",	 "/dev/vaccel9",  "/dev/vaccel10", "/dev/vaccel11",
	"/dev/vaccel12", "/dev/vaccel13", "/dev/vaccel14", "/dev/vaccel15",
};

/* The nodes that probe() could open, in order: a container may be given any of them. */
static const char *_Atomic usable[VACCEL_MAX_DEVICES];

static int kernel_probe(unsigned int *count, char why[VRT_BACKEND_WHY_SIZE])
{
	int error = ENODEV;

	snprintf(why, VRT_BACKEND_WHY_SIZE, "there is no /dev/vaccel0: vaccel.ko is not loaded");
	*count = 0;
	for (unsigned int i = 0; i < VACCEL_MAX_DEVICES; i++) {
		int fd = open(nodes[i], O_RDWR | O_CLOEXEC);

		if (fd >= 0) {
			close(fd);
			usable[(*count)++] = nodes[i];
		} else if (errno != ENOENT && error == ENODEV) {
			error = errno;
			snprintf(why, VRT_BACKEND_WHY_SIZE, "cannot open %s: %s%s", nodes[i],
				 strerror(error),
				 error == EACCES ? "; join the group that owns it, usually render" :
						   "");
		}
	}
	return *count ? vrt_transport_probe(usable[0], why) : -error;
}

static const char *kernel_describe(unsigned int device)
{
	return usable[device];
}

static int kernel_open(unsigned int device, struct vrt_link **link)
{
	int fd = open(usable[device], O_RDWR | O_CLOEXEC);

	if (fd < 0)
		return errno == ENOENT ? -ENODEV : -errno;
	*link = malloc(sizeof(**link));
	if (!*link) {
		close(fd);
		return -ENOMEM;
	}
	**link = (struct vrt_link){ .fd = fd };
	return 0;
}

/* In a forked child too: the context lasts while the parent has it open. */
static void kernel_close(struct vrt_link *link)
{
	close(link->fd);
	free(link);
}

static int kernel_request(struct vrt_link *link, unsigned long code, void *arg)
{
	return ioctl(link->fd, code, arg) ? -errno : 0;
}

static int kernel_map(struct vrt_link *link, uint64_t offset, size_t size, bool writable,
		      void **addr)
{
	void *mapping = mmap(*addr, size, PROT_READ | (writable ? PROT_WRITE : 0),
			     MAP_SHARED | (*addr ? MAP_FIXED : 0), link->fd, (off_t)offset);

	if (mapping == MAP_FAILED)
		return -errno;
	*addr = mapping;
	return 0;
}

static void kernel_unmap(struct vrt_link *link, void *addr, size_t size)
{
	(void)link;
	munmap(addr, size);
}

static int kernel_share_buffer(struct vrt_link *from, uint32_t handle, struct vrt_link *to,
			       uint32_t *shared)
{
	struct vaccel_buffer_fd exported = { .handle = handle };
	struct vaccel_buffer_fd imported = {};
	int ret;

	ret = kernel_request(from, VACCEL_IOCTL_BUFFER_EXPORT, &exported);
	if (ret)
		return ret;
	imported.fd = exported.fd;
	ret = kernel_request(to, VACCEL_IOCTL_BUFFER_IMPORT, &imported);
	close(exported.fd);
	*shared = imported.handle;
	return ret;
}

/* The descriptor stands for the whole timeline, so for every point of it. */
static int kernel_export_point(struct vrt_link *link, uint32_t timeline, uint64_t point, int *fd)
{
	struct vaccel_timeline exported = { .timeline = timeline };
	int ret = kernel_request(link, VACCEL_IOCTL_TIMELINE_EXPORT, &exported);

	(void)point;
	*fd = ret ? -1 : exported.fd;
	return ret;
}

static int kernel_import_point(struct vrt_link *link, int fd, uint64_t point,
			       struct vaccel_timeline *imported)
{
	(void)point;
	*imported = (struct vaccel_timeline){ .fd = fd };
	return kernel_request(link, VACCEL_IOCTL_TIMELINE_IMPORT, imported);
}

static int kernel_share_timeline(struct vrt_link *from, uint32_t timeline, struct vrt_link *to,
				 struct vaccel_timeline *shared)
{
	int fd, ret;

	ret = kernel_export_point(from, timeline, 0, &fd);
	if (ret)
		return ret;
	ret = kernel_import_point(to, fd, 0, shared);
	close(fd);
	return ret;
}

const struct vrt_backend vrt_kernel_backend = {
	.name = "kernel",
	.probe = kernel_probe,
	.describe = kernel_describe,
	.open = kernel_open,
	.close = kernel_close,
	.abandon = kernel_close,
	.request = kernel_request,
	.map = kernel_map,
	.unmap = kernel_unmap,
	.share_buffer = kernel_share_buffer,
	.export_point = kernel_export_point,
	.import_point = kernel_import_point,
	.share_timeline = kernel_share_timeline,
};
