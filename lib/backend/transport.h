/* SPDX-License-Identifier: MIT */
/*
 * Which system call carries the frequent requests to /dev/vaccelN: ioctl(), or io_uring. The rest
 * are always ioctls. The caller serializes these functions.
 */
#ifndef VRT_TRANSPORT_H
#define VRT_TRANSPORT_H

#include "backend.h"

enum vrt_transport {
	VRT_TRANSPORT_FASTEST,
	VRT_TRANSPORT_IOCTL,
	VRT_TRANSPORT_IO_URING,
};

enum vrt_transport_use {
	VRT_USE_DOORBELLS, /* wake the device for @count contexts */
	VRT_USE_WAIT, /* sleep until one of @count points is over */
	VRT_USE_ARMS, /* have a runner told of @count points */
};

/* What VACCEL_TRANSPORT insists on. */
extern enum vrt_transport vrt_transport;

/* Read VACCEL_TRANSPORT. Gives -EINVAL, and says @why, if it names no transport. */
int vrt_transport_read_setting(char why[VRT_BACKEND_WHY_SIZE]);

/* If the setting insists on io_uring, try a request on @node. On failure, say @why. */
int vrt_transport_probe(const char *node, char why[VRT_BACKEND_WHY_SIZE]);

/* Whether to send @count requests by io_uring. */
bool vrt_transport_is_uring(const struct vrt_link *link, enum vrt_transport_use use, size_t count);

/*
 * io_uring has failed with @err, unless that is 0, and an ioctl will take its place. If it is
 * forbidden, it stops being the default. If the setting insists on it, the user is told, once.
 */
void vrt_transport_failed(int err);

#endif
