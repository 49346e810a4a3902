/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * vaccel.ko is one of the two hosts of the device in device/. The device has the queues, the
 * timelines, the address spaces and the scheduler, and checks every request. The driver adds what
 * only a kernel can: files, pages, threads, an interrupt line, dma-bufs and dma_fences.
 *
 *   module.c, configfs.c            say which devices there are to be
 *   slot.c, driver.c                make the platform devices, and bind the driver to them
 *   context.c, uring.c, wait.c      carry requests in from ioctl() and io_uring
 *   buffer.c, mmap.c                allocate, pin and map memory
 *   dma_buf.c, export.c, import.c   share it with other drivers
 *   fence.c, timeline.c, eventfd.c  turn points into descriptors
 *   engine.c, irq.c, host.c         supply the hooks of device/host.h
 *   sysfs.c, debugfs.c, report.c    serve the operator
 *
 * Lifetimes. A &struct vaccel_device plays the slot that a card sits in, and lasts as long as the
 * module. Binding puts a new &struct vdev_device in it and unbinding stops that one, which its
 * contexts, buffers and timelines keep alive. Each file, mapping and fence holds the module. A
 * mapping holds only its buffer, so closing the descriptor ends a context at once.
 *
 * Lock order, outermost first:
 *
 *   vaccel_item.lock, then slots_mutex, then the driver core's lock of the platform device
 *     vaccel_device.lock, vaccel_context.lock or eventfds_mutex
 *       the device's mutexes
 *         mmap_lock
 *           a dma_fence's lock, ours or another driver's; or an eventfd's, then vaccel_eventfd.lock
 *             the device's spinlocks
 *               a wakeup's wait queue, deferred_lock
 *
 * Engines and the interrupt are in dma_fence signalling sections. They take spinlocks only, and
 * leave whatever frees, unmaps or takes a reservation lock to vdev_host_defer().
 */
#ifndef VACCEL_DRIVER_H
#define VACCEL_DRIVER_H

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/fs.h>
#include <linux/irq_work.h>
#include <linux/kfifo.h>
#include <linux/module.h>
#include <linux/platform_device.h>
#include <linux/ratelimit.h>
#include <linux/slab.h>
#include <linux/xarray.h>

#include "compat.h"
#include "device/host.h"

#define VACCEL_MAX_DEVICES 16
#define VACCEL_MAX_MEMORY_MB (1U << 20)

/* What an operator chooses of a device, under the names of the module's parameters. */
struct vaccel_settings {
	unsigned int engines, memory_mb, hang_ms;
	unsigned int isa; /* an enum vaccel_isa */
};

/* What user space asks for is charged to its cgroup, and failing to get it is no kernel event. */
#define VACCEL_GFP (GFP_KERNEL_ACCOUNT | __GFP_NOWARN)

/**
 * struct vaccel_reports - a device's faults, on their way to the operator
 * @lock: guards @limit and @faults.
 * @limit: on how often one is reported.
 * @faults: logged, and not yet sent. It holds more than @limit lets through at once.
 * @work: sends them.
 */
struct vaccel_reports {
	spinlock_t lock; /* see above */
	struct ratelimit_state limit;
	DECLARE_KFIFO(faults, struct vdev_fault, 16);
	struct work_struct work;
};

/**
 * struct vaccel_device - one /dev/vaccelN
 * @id: N.
 * @name: of the node and the interrupt.
 * @config: from its &struct vaccel_settings.
 * @irq: its interrupt line.
 * @pulse: raises the line.
 * @irq_delay_ms: how late the operator wants that.
 * @late_pulse: queues @pulse after that delay.
 * @pdev: what the driver binds to; NULL while the slot is empty.
 * @debugfs: its directory there.
 * @reports: of its faults.
 * @lock: guards what follows, which is set only while the driver is bound.
 * @vdev: the running device.
 * @node: the character device, with the attributes.
 * @engines: their threads.
 * @contexts: those that are open on @vdev.
 */
struct vaccel_device {
	unsigned int id;
	char name[16];
	struct vdev_config config;
	int irq;
	struct irq_work pulse;
	unsigned int irq_delay_ms;
	struct delayed_work late_pulse;
	struct platform_device *pdev;
	struct dentry *debugfs;
	struct vaccel_reports reports;
	struct mutex lock; /* see above */
	struct vdev_device *vdev;
	struct device *node;
	struct vaccel_engine *engines;
	struct list_head contexts;
};

/**
 * struct vaccel_context - one open of the node
 * @device: the node's.
 * @dev: the platform device that was in that slot, with a reference.
 * @vdev: the device's side of it.
 * @node: in the device's list, until it closes or the driver is unbound.
 * @lock: keeps @dma_bufs in step with the buffer handles.
 * @dma_bufs: those that each handle was imported from or exported as, with a reference.
 */
struct vaccel_context {
	struct vaccel_device *device;
	struct device *dev;
	struct vdev_context *vdev;
	struct list_head node;
	struct mutex lock; /* see above */
	struct xarray dma_bufs;
};

/* module.c: both log what they refuse. */
int vaccel_choose_isa(const char *name);
bool vaccel_in_range(const char *name, unsigned int value, unsigned int most);

/* configfs.c */
int vaccel_configfs_register(const struct vaccel_settings *defaults);
void vaccel_configfs_unregister(void);

/* slot.c */
void vaccel_slots_init(void);
void vaccel_slots_exit(void);
struct vaccel_device *vaccel_device_find(unsigned int id);
struct vaccel_device *vaccel_device_add(const struct vaccel_settings *settings);
void vaccel_device_remove(struct vaccel_device *device);

/* driver.c */
int vaccel_driver_register(void);
void vaccel_driver_unregister(void);

/* engine.c */
bool vaccel_cpu_has_isa(enum vaccel_isa isa);
int vaccel_engines_start(struct vaccel_device *device);
void vaccel_engines_join(struct vaccel_device *device);
void vaccel_engines_park(struct vaccel_device *device);
void vaccel_engines_unpark(struct vaccel_device *device);
bool vaccel_engine_should_park(void);

/* debugfs.c */
void vaccel_debugfs_init(void);
void vaccel_debugfs_exit(void);
void vaccel_debugfs_add(struct vaccel_device *device);

/* report.c */
void vaccel_reports_init(struct vaccel_reports *reports);
void vaccel_reports_flush(struct vaccel_reports *reports);

/* irq.c */
int vaccel_irq_create(struct vaccel_device *device);
void vaccel_irq_destroy(struct vaccel_device *device);
int vaccel_irq_request(struct vaccel_device *device);
void vaccel_irq_free(struct vaccel_device *device);

/* host.c */
void vaccel_flush_deferred(void);

/* sysfs.c */
extern const struct attribute_group *vaccel_groups[];
void vaccel_show_fdinfo(struct seq_file *seq, struct file *file);

/* context.c */
extern const struct file_operations vaccel_fops;

#define VACCEL_REQUEST_SIZE 128

/* The kernel's copy of a request. Only those that the driver itself reads are named. */
union vaccel_request {
	struct vaccel_buffer_register buffer_register;
	struct vaccel_buffer_fd buffer_fd;
	struct vaccel_destroy destroy;
	struct vaccel_timeline timeline;
	struct vaccel_wait wait;
	struct vaccel_arm arm;
	u64 words[VACCEL_REQUEST_SIZE / sizeof(u64)];
};

int vaccel_call(struct vaccel_context *context, unsigned int code, union vaccel_request *request);

/* uring.c */
int vaccel_uring_cmd(struct io_uring_cmd *command, unsigned int issue_flags);

/* buffer.c */
int vaccel_buffer_register(struct vaccel_context *context, struct vaccel_buffer_register *args);
bool vaccel_buffer_is_allocated(const struct vdev_buffer *buffer);
bool vaccel_buffer_is_control(const struct vdev_buffer *buffer);

/* mmap.c */
void vaccel_buffer_mmap(struct vdev_buffer *buffer, struct vm_area_struct *vma);
int vaccel_mmap(struct file *file, struct vm_area_struct *vma);

/* dma_buf.c */
int vaccel_buffer_import(struct vaccel_context *context, struct vaccel_buffer_fd *args);
struct file *vaccel_buffer_export(struct vaccel_context *context, struct vaccel_buffer_fd *args);
int vaccel_buffer_destroy(struct vaccel_context *context, struct vaccel_destroy *args);
void vaccel_dma_bufs_release(struct vaccel_context *context);

/* The rights that a dma-buf's file gives: VACCEL_BUFFER_READ_ONLY or 0. */
static inline u32 vaccel_dma_buf_flags(const struct dma_buf *dma_buf)
{
	return dma_buf->file->f_mode & FMODE_WRITE ? 0 : VACCEL_BUFFER_READ_ONLY;
}

/* export.c */
struct dma_buf *vaccel_export_create(struct vdev_buffer *buffer, u32 flags, struct dma_buf *twin);
struct vdev_buffer *vaccel_exported_buffer(struct dma_buf *dma_buf);

/* import.c */
struct vdev_buffer *vaccel_import_create(struct device *dev, struct dma_buf *dma_buf, u32 flags);

/* timeline.c */
int vaccel_timeline_import(struct vaccel_context *context, struct vaccel_timeline *args);
struct file *vaccel_timeline_export(struct vaccel_context *context, struct vaccel_timeline *args);

/* fence.c */
int vaccel_fence_import(struct vaccel_context *context, struct vaccel_timeline *args);
struct file *vaccel_fence_export(struct vaccel_context *context, struct vaccel_timeline *args);
bool vaccel_fences_drain(long timeout);

/* wait.c */
int vaccel_wait(struct vaccel_context *context, struct vaccel_wait *args);

/* eventfd.c */
int vaccel_arm(struct vaccel_context *context, const struct vaccel_arm *args);

#endif
