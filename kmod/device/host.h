/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What the device needs of its host: vaccel.ko, or the library's embedded back end. Each defines
 * all of these. @host is &vdev_config.host. No hook is called with a spinlock held unless it is
 * marked "any context". base.h and sync.h say which types and macros a host must supply.
 */
#ifndef VDEV_HOST_H
#define VDEV_HOST_H

#include "device.h"

/* Memory. Never called by an engine or an interrupt. */

/* Zeroed, aligned to a cache line if @size is a multiple of one, and charged to the caller. */
void *vdev_host_alloc(size_t size);
void vdev_host_free(void *memory); /* takes NULL */

/**
 * enum vdev_memory - what a new buffer is for
 * @VDEV_MEMORY_DEVICE: device memory, or an engine's scratch. Page aligned.
 * @VDEV_MEMORY_HOST: pinned host memory, which its user maps. Page aligned.
 * @VDEV_MEMORY_CONTROL: a doorbell area, a ring or a timeline's state, which its user maps.
 */
enum vdev_memory {
	VDEV_MEMORY_DEVICE,
	VDEV_MEMORY_HOST,
	VDEV_MEMORY_CONTROL,
};

/* @size zeroed bytes, passed through vdev_buffer_init() with no flags; NULL without memory. */
struct vdev_buffer *vdev_host_buffer_create(u64 size, enum vdev_memory kind);

/* Have @work->run() called where it may sleep and free. From an engine or the interrupt too. */
void vdev_host_defer(struct vdev_deferred *work);

/* Time and threads. */

#define VDEV_FOREVER U64_MAX

/* CLOCK_MONOTONIC, in nanoseconds. Any context. */
u64 vdev_host_now(void);

/*
 * Sleep until vdev_host_wake() is called on @wakeup; a call that came first counts, once. Returns
 * 0, -ETIMEDOUT at @deadline, or the error that a signal gives. Engines and waiting users both
 * sleep here, so the sleep must be freezable and add nothing to the load average.
 */
int vdev_host_sleep(struct vdev_wakeup *wakeup, u64 deadline);

/* End the present or the next vdev_host_sleep() on @wakeup. Any context. */
void vdev_host_wake(struct vdev_wakeup *wakeup);

/* A place in long work, on an engine or in a request, where the thread may be preempted. */
void vdev_host_cond_resched(void);

/* An engine is spinning: let another thread have the CPU, if one wants it. */
void vdev_host_yield(void);

/* Around each slice of an operation: allow vector code, round to nearest, flush denormals. */
void vdev_host_vector_begin(void);
void vdev_host_vector_end(void);

/*
 * Have vdev_interrupt() called after this call began. From engines, requests, and wherever the
 * host calls vdev_timeline_signal(). One that races with vdev_device_stop() may be dropped.
 */
void vdev_host_raise(void *host);

/**
 * struct vdev_fault - what is known of a queue as it fails
 * @context: its vdev_context_id().
 * @submitted: how many commands the device had seen submitted.
 * @status: as VACCEL_IOCTL_QUEUE_STATUS will give it.
 * @cmd: the command at fault, or zeros if the ring itself was wrong.
 */
struct vdev_fault {
	u64 context;
	u64 submitted;
	struct vaccel_queue_status status;
	struct vaccel_cmd cmd;
};

/* Diagnostics, which a host may leave empty. */

/* Around each turn of an engine: a dma_fence signalling section, for lockdep. */
bool vdev_host_signalling_begin(void);
void vdev_host_signalling_end(bool cookie);

/* A queue has faulted or hung, and its waiters are about to be told. From an engine. */
void vdev_host_report_fault(void *host, const struct vdev_fault *fault);

/* Tracepoints. Any context. @context is vdev_context_id(). */

/* The device saw the queue's tail move to @tail. */
void vdev_host_trace_submit(void *host, u64 context, u32 queue, u64 tail);
/* The command that completes @point was reached, or is over. */
void vdev_host_trace_start(void *host, u64 context, u32 queue, u64 point, u32 code);
void vdev_host_trace_end(void *host, u64 context, u32 queue, u64 point, int error);
/* vdev_interrupt() told this many waiters. */
void vdev_host_trace_interrupt(void *host, unsigned int waiters);

#endif
