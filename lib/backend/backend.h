/* SPDX-License-Identifier: MIT */
/*
 * The back ends: the two ways in which the runtime reaches a device. The runtime chooses one at its
 * first call, and uses it only through &struct vrt_backend.
 *
 *   kernel.c      opens /dev/vaccelN, and makes each request an ioctl
 *   uring.c       carries its doorbells and waits by io_uring instead, when transport.c says so
 *   embedded*.c   run the same device, kmod/device, on threads of this process
 *   include/      gives that device the kernel's types and locks, in user space
 *
 * Both take the requests of <linux/vaccel.h>. Commands do not pass through here: the runtime writes
 * them into a ring that it has mapped, and makes a request only to wake the device or to sleep.
 *
 * Every call is thread-safe, and returns 0 or a negative errno.
 */
#ifndef VRT_BACKEND_H
#define VRT_BACKEND_H

#include <linux/vaccel.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VRT_BACKEND_WHY_SIZE 256

/* One context on a device. A back end embeds this in its own structure. */
struct vrt_link {
	/* For io_uring passthrough, or -1. */
	int fd;
};

struct vrt_backend {
	const char *name;

	/*
	 * Count the usable devices; with none, or with a bad setting in the
	 * environment, fail and say @why. Starts no thread and leaves nothing
	 * open, so a process may still fork and use the device in the child.
	 */
	int (*probe)(unsigned int *count, char why[VRT_BACKEND_WHY_SIZE]);
	/* "/dev/vaccel0" or "embedded device 0". */
	const char *(*describe)(unsigned int device);

	int (*open)(unsigned int device, struct vrt_link **link);
	/* The last call on a link. Mappings stay valid until they are unmapped. */
	void (*close)(struct vrt_link *link);
	/* In a forked child: let go of the link without touching the parent's work. */
	void (*abandon)(struct vrt_link *link);

	/* One VACCEL_IOCTL_*. Only WAIT sleeps without bound; it may give -EINTR. */
	int (*request)(struct vrt_link *link, unsigned long code, void *arg);

	/*
	 * Map the doorbell area, a ring, a timeline's state or a host buffer. A host
	 * buffer gets a mapping apart from the device's, so it can be protected, and
	 * replaces what the caller reserved at *@addr. For the rest, pass NULL there.
	 * On success *@addr is the mapping.
	 */
	int (*map)(struct vrt_link *link, uint64_t offset, size_t size, bool writable, void **addr);
	/* Undo a map(), but for a host buffer's, which munmap() undoes. Precedes close(). */
	void (*unmap)(struct vrt_link *link, void *addr, size_t size);

	/* Give another context of this process, on any device, a handle of its own. */
	int (*share_buffer)(struct vrt_link *from, uint32_t handle, struct vrt_link *to,
			    uint32_t *shared);
	int (*share_timeline)(struct vrt_link *from, uint32_t timeline, struct vrt_link *to,
			      struct vaccel_timeline *shared);

	/*
	 * Pass a point to other processes, as a descriptor that can be imported many
	 * times. The importer's timeline reaches @point when the exporter's does, and
	 * fails if that fails or its process dies first.
	 */
	int (*export_point)(struct vrt_link *link, uint32_t timeline, uint64_t point, int *fd);
	int (*import_point)(struct vrt_link *link, int fd, uint64_t point,
			    struct vaccel_timeline *imported);

	/*
	 * NULL unless the device is in this process. Run a copy or a binary operation on the calling
	 * thread, which holds the runtime's lock. Returns false, having done nothing, for any other
	 * command, and for one that a queue would fail.
	 */
	bool (*run_here)(struct vrt_link *link, const struct vaccel_cmd *cmd);
};

/*
 * The engines are threads of a process that has one CPU. They then run only when the caller gives
 * way, so a caller that waits or polls for them must do that at once. Set by probe().
 */
extern bool vrt_engines_share_cpu;

extern const struct vrt_backend vrt_kernel_backend;
extern const struct vrt_backend vrt_embedded_backend;

#endif
