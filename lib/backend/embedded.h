/* SPDX-License-Identifier: MIT */
/* The embedded back end: the device of kmod/device, hosted by threads of this process. */
#ifndef VRT_EMBEDDED_H
#define VRT_EMBEDDED_H

#include <vaccel/device.h>

#include "backend.h"
#include "device/host.h"
#include "thread.h"

/* embedded_settings.c: fill in a configuration for each device, from the environment. */
int vrt_embedded_settings(struct vdev_config configs[VACCEL_MAX_DEVICES], unsigned int *count,
			  char why[VRT_BACKEND_WHY_SIZE]);
/* The best code path that this CPU has. */
enum vaccel_isa vrt_best_isa(void);

/* embedded_host.c: give the calling thread an engine's floating-point mode. */
void vrt_embedded_set_float_mode(void);

/* embedded_status.c: what `vaccel status` reads. Without a descriptor the device goes unlisted. */
int vrt_embedded_status_create(void);
void vrt_embedded_status_write(int fd, unsigned int number, struct vdev_device *device);

/* embedded_memory.c */
int vrt_embedded_register(struct vdev_context *context, struct vaccel_buffer_register *request);
int vrt_embedded_import(struct vdev_context *context, struct vaccel_buffer_fd *request);
int vrt_embedded_map(struct vdev_context *context, uint64_t offset, size_t size, bool writable,
		     void **addr);
void vrt_embedded_unmap(void *addr);

/* embedded_inline.c */
bool vrt_embedded_run_here(struct vdev_context *context, const struct vaccel_cmd *cmd,
			   enum vaccel_isa isa);

/* embedded_points.c */
int vrt_embedded_arm(struct vdev_context *context, const struct vaccel_arm *request);
int vrt_embedded_export_point(struct vdev_context *context, uint32_t timeline, uint64_t point,
			      int *fd);
int vrt_embedded_import_point(struct vdev_context *context, int fd, uint64_t point,
			      struct vaccel_timeline *imported);
/* Wait until an imported point that is being signalled has been. */
void vrt_embedded_quiesce_points(void);

#endif
