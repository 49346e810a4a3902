// SPDX-License-Identifier: MIT
#include "transport.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "uring.h"

/* From how many requests at once io_uring is the faster, if ever: see tools/bench/transport.c. */
static const size_t uring_from[] = {
	[VRT_USE_DOORBELLS] = 8,
	[VRT_USE_WAIT] = SIZE_MAX,
	[VRT_USE_ARMS] = SIZE_MAX,
};

enum vrt_transport vrt_transport;

static bool forbidden;

int vrt_transport_read_setting(char why[VRT_BACKEND_WHY_SIZE])
{
	const char *wanted = getenv("VACCEL_TRANSPORT");

	if (!wanted || !*wanted) {
		vrt_transport = VRT_TRANSPORT_FASTEST;
	} else if (!strcmp(wanted, "ioctl")) {
		vrt_transport = VRT_TRANSPORT_IOCTL;
	} else if (!strcmp(wanted, "io_uring")) {
		vrt_transport = VRT_TRANSPORT_IO_URING;
	} else {
		snprintf(why, VRT_BACKEND_WHY_SIZE,
			 "VACCEL_TRANSPORT is \"%.64s\", but must be \"io_uring\" or \"ioctl\"",
			 wanted);
		return -EINVAL;
	}
	return 0;
}

/* A security module may allow a ring and still refuse passthrough, so this rings a doorbell. */
static int try_doorbell(int fd)
{
	struct vrt_uring *uring;
	int err = vrt_uring_get(&uring);

	if (err)
		return err;
	vrt_uring_add_doorbell(uring, fd);
	err = vrt_uring_submit(uring);
	vrt_uring_close_all();
	return err;
}

int vrt_transport_probe(const char *node, char why[VRT_BACKEND_WHY_SIZE])
{
	int fd, err;

	if (vrt_transport != VRT_TRANSPORT_IO_URING)
		return 0;
	fd = open(node, O_RDWR | O_CLOEXEC);
	err = fd < 0 ? -errno : try_doorbell(fd);
	if (fd >= 0)
		close(fd);
	if (err)
		snprintf(why, VRT_BACKEND_WHY_SIZE, "io_uring cannot reach %s: %s%s", node,
			 strerror(-err),
			 err == -EPERM || err == -ENOSYS ?
				 "; a seccomp filter or kernel.io_uring_disabled may forbid it" :
				 "");
	return err;
}

bool vrt_transport_is_uring(const struct vrt_link *link, enum vrt_transport_use use, size_t count)
{
	static bool asked;

	if (link->fd < 0)
		return false;
	if (vrt_transport != VRT_TRANSPORT_FASTEST)
		return vrt_transport == VRT_TRANSPORT_IO_URING;
	if (forbidden || count < uring_from[use])
		return false;
	/* A filter may answer io_uring by killing the process, so under one it is not even tried. */
	forbidden = !asked && prctl(PR_GET_SECCOMP);
	asked = true;
	return !forbidden;
}

void vrt_transport_failed(int err)
{
	static bool told;

	forbidden |= err == -EPERM || err == -EACCES || err == -ENOSYS;
	if (!err || told || vrt_transport != VRT_TRANSPORT_IO_URING)
		return;
	told = true;
	fprintf(stderr,
		"vaccel: VACCEL_TRANSPORT=io_uring, but io_uring has failed: %s. "
		"An ioctl replaces each request that fails; this is said only once.\n",
		strerror(-err));
}
