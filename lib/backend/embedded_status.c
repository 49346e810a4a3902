// SPDX-License-Identifier: MIT
/*
 * An embedded device has no sysfs. It keeps its figures in a named memfd, in the
 * words of the module's fdinfo, where `vaccel status` finds them through /proc.
 * They change only by requests, so commands cost nothing more.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "device/compute/compute.h"
#include "embedded.h"

int vrt_embedded_status_create(void)
{
	return memfd_create("vaccel-status", MFD_CLOEXEC);
}

void vrt_embedded_status_write(int fd, unsigned int number, struct vdev_device *device)
{
	struct vaccel_query query = { 0 };
	struct vaccel_usage usage;
	/* Write the whole buffer, so that a shorter text leaves nothing of a longer one. */
	char text[512] = "";

	vdev_device_query(device, &query);
	vdev_device_usage(device, &usage);
	snprintf(text, sizeof(text),
		 "vaccel-device:\t%u\nvaccel-isa:\t%s\nvaccel-engines:\t%u\n"
		 "vaccel-memory-total:\t%llu\nvaccel-memory:\t%llu\nvaccel-contexts:\t%u\n"
		 "vaccel-queues:\t%u\nvaccel-buffers:\t%u\n",
		 number, vdev_isa_name(query.isa), query.engines, query.memory, usage.memory,
		 usage.contexts, usage.queues, usage.buffers);
	while (pwrite(fd, text, sizeof(text), 0) < 0 && errno == EINTR)
		;
}
