/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The device: an accelerator in freestanding C, compiled into both vaccel.ko and the library.
 * Either is its host. This header is what a host calls; host.h is what the device calls in return.
 *
 * A user opens a context, binds buffers into its address space, and creates queues. A queue is a
 * ring of commands in shared memory, with a timeline that counts the completed ones. The host runs
 * one thread for each engine. A command takes this path:
 *
 *   doorbell.c    finds the queues whose tails have moved
 *   scheduler.c   gives an engine a turn on one of them
 *   ring.c        copies out the next entry, and blocks the queue if it must wait
 *   command.c     checks the copy, and translates its addresses through space.c
 *   job.c         shares a long command among engines; compute/ does the arithmetic
 *   timeline.c    publishes its completion, and waiter.c tells those who wait
 *
 * Everything in shared memory is untrusted, and is copied before it is checked. objects.h has the
 * structures and the lock order. Documentation/glossary.rst explains the terms.
 *
 * Calls are thread-safe, may sleep unless they say otherwise, and return 0 or a negative errno. A
 * bad handle gives -ENOENT, a count past its limit -ENOSPC, and a size past the device's memory
 * -ENOMEM.
 */
#ifndef VDEV_DEVICE_H
#define VDEV_DEVICE_H

#include <linux/vaccel.h>
#include <linux/vaccel_ops.h>

#include "sync.h"

#define VDEV_MAX_ENGINES 64
#define VDEV_MAX_CONTEXTS 1024
#define VDEV_MAX_QUEUES (VACCEL_MAX_QUEUES - 1) /* 0 is no handle */
#define VDEV_MAX_BUFFERS 32768
#define VDEV_MAX_BINDINGS 65536
#define VDEV_MAX_TIMELINES 16384
#define VDEV_MAX_WAITS 4096
#define VDEV_MAX_DEPTH 65536
#define VDEV_MAX_LIST (1 << 20)
#define VDEV_PRIORITIES 3

struct vdev_context;
struct vdev_device;
struct vdev_timeline;

/* Work for vdev_host_defer(), which may use @node until it calls @run. */
struct vdev_deferred {
	struct list_head node;
	void (*run)(struct vdev_deferred *work);
};

/* Devices */

/**
 * struct vdev_config - what a device is made of
 * @host: passed to the hooks. Unused once vdev_device_stop() has returned and the requests and
 *	calls of vdev_timeline_signal() then in progress have ended.
 * @memory: its size in bytes.
 * @page_size: the unit in which memory is charged and mapped.
 * @engines: from 1 to VDEV_MAX_ENGINES.
 * @isa: a code path that the CPU has.
 * @features: VACCEL_FEATURE_* bits.
 * @hang_ms: one command's budget of engine time; not 0.
 * @poll_us: how long an engine looks for more work before it sleeps; 0 suits a single CPU.
 */
struct vdev_config {
	void *host;
	u64 memory;
	u32 page_size;
	u32 engines;
	enum vaccel_isa isa;
	u32 features;
	u32 hang_ms;
	u32 poll_us;
};

int vdev_device_create(const struct vdev_config *config, struct vdev_device **out);

/* The body of each engine's thread. It returns once the device is stopped. */
void vdev_engine_run(struct vdev_device *device, unsigned int index);

/* The interrupt handler: tells the waiters whose points are over. Any context. Returns how many. */
unsigned int vdev_interrupt(struct vdev_device *device);

/*
 * Unplug: end all work, fail every pending point with -ENODEV and tell its waiters, without the
 * interrupt. Contexts, buffers and mappings stay valid. The host then joins the engines' threads.
 */
void vdev_device_stop(struct vdev_device *device);

/* Drop the creator's reference, after vdev_device_stop(). Other objects hold their own. */
void vdev_device_put(struct vdev_device *device);

/* For sysfs. */
void vdev_device_query(struct vdev_device *device, struct vaccel_query *query);
void vdev_device_usage(struct vdev_device *device, struct vaccel_usage *usage);

/* Contexts and their requests */

int vdev_context_open(struct vdev_device *device, struct vdev_context **out);
/* The last call on a context; no other may be in progress. */
void vdev_context_close(struct vdev_context *context);
/* Make the device gone for this context alone. Never sleeps. */
void vdev_context_unplug(struct vdev_context *context);
/* Unique on its device, from 1. */
u64 vdev_context_id(const struct vdev_context *context);
void vdev_context_usage(struct vdev_context *context, struct vaccel_usage *usage);

/*
 * The first step of every request, the host's own too. @code is a VACCEL_IOCTL_* exactly as this
 * build defines it, and @arg a private copy. Refuses unknown requests (-ENOTTY), bad flags, padding
 * and sizes (-EINVAL), and what would start something on a device that is gone (-ENODEV).
 * Never sleeps.
 */
int vdev_request_check(struct vdev_context *context, unsigned int code, const void *arg);

/*
 * Carry out a checked request. RING never sleeps. Those that involve a descriptor or a user pointer
 * give -ENOTTY, and are the host's to build from the calls below: BUFFER_REGISTER, WAIT, ARM, and
 * the imports and exports.
 */
int vdev_request(struct vdev_context *context, unsigned int code, void *arg);

/* A checked WAIT, with a private, dense copy of its points. Checks their padding. */
int vdev_wait(struct vdev_context *context, struct vaccel_wait *wait,
	      const struct vaccel_point *points);

/* Buffers */

/**
 * struct vdev_buffer - memory that engines can reach; the host embeds this in its own structure
 * @mem: byte 0, in one contiguous mapping.
 * @size: in bytes.
 * @flags: VACCEL_BUFFER_HOST if its user may map it, and VACCEL_BUFFER_READ_ONLY.
 * @refs: handles, bindings, and whatever the host adds.
 * @release: frees it, where it may sleep.
 * @charged: private: the context that it is charged to, or NULL.
 */
struct vdev_buffer {
	void *mem;
	u64 size;
	u32 flags;
	refcount_t refs;
	void (*release)(struct vdev_buffer *buffer);
	struct vdev_context *charged;
};

/* The caller has the one reference. */
void vdev_buffer_init(struct vdev_buffer *buffer, void *mem, u64 size, u32 flags,
		      void (*release)(struct vdev_buffer *buffer));
void vdev_buffer_get(struct vdev_buffer *buffer);
void vdev_buffer_put(struct vdev_buffer *buffer);

/* Make a handle, which takes a reference of its own. */
int vdev_buffer_add(struct vdev_context *context, struct vdev_buffer *buffer, u32 *handle);
/* With a reference, or NULL. */
struct vdev_buffer *vdev_buffer_find(struct vdev_context *context, u32 handle);

/*
 * What a mapping of @size bytes at @offset shows, from its first byte, with a reference. Gives
 * -EINVAL for a bad offset or size, and -EPERM for a @writable mapping of a timeline's state; ask
 * twice to learn whether a read-only mapping may become writable. Never sleeps.
 */
int vdev_map(struct vdev_context *context, u64 offset, u64 size, bool writable,
	     struct vdev_buffer **out);

/* Timelines */

/* With a reference, or NULL. Any context. */
struct vdev_timeline *vdev_timeline_find(struct vdev_context *context, u32 handle);
void vdev_timeline_get(struct vdev_timeline *timeline);
/* From an engine or the interrupt too: the last reference goes through vdev_host_defer(). */
void vdev_timeline_put(struct vdev_timeline *timeline);

/* Make a handle to wait by, with its own reference. Sets @out's timeline and state_offset. */
int vdev_timeline_add(struct vdev_context *context, struct vdev_timeline *timeline,
		      struct vaccel_timeline *out);

/**
 * struct vdev_source - something outside that advances a timeline; the host embeds this
 * @bounded: points up to this one are reached in bounded time: 1 for a dma_fence.
 * @release: the timeline's last reference is gone. Stop calling vdev_timeline_signal(), wait for
 *	a call in progress, and free the source. May sleep.
 */
struct vdev_source {
	u64 bounded;
	void (*release)(struct vdev_source *source);
};

/*
 * A timeline with one reference and no handle. Only a foreign one has a @source, which is not
 * released on failure.
 */
int vdev_timeline_new(struct vdev_context *context, struct vdev_source *source,
		      struct vdev_timeline **timeline);

/* Raise a foreign timeline to @point, or fail it with @error. Any context; needs no reference. */
void vdev_timeline_signal(struct vdev_timeline *timeline, u64 point, int error);

/* Notifiers: eventfds and fences */

/* Private: an entry in the list of those who wait for points of a timeline. */
struct vdev_waiter {
	struct list_head node;
	struct vdev_timeline *timeline;
	u64 point;
	u32 kind;
};

/* The notifier outlives its context. One without this flag then fires with -ECANCELED. */
#define VDEV_NOTIFIER_PERSISTENT (1U << 0)
/* The point must be reached in bounded time, else -EDEADLK. A dma_fence needs both flags. */
#define VDEV_NOTIFIER_BOUNDED (1U << 1)

/**
 * struct vdev_notifier - a call to the host when a point is over; the host embeds this
 * @fire: called once, with 0 or the point's error, and with none of the device's locks: by
 *	vdev_interrupt(), or by vdev_notify() itself for a point that is over. Must not sleep.
 * @release: called after that, where it may sleep. The device is then done with the notifier.
 * @flags: VDEV_NOTIFIER_* bits.
 * @waiter: private, like all that follows.
 * @context: whose limit it counts against.
 * @node: in that context's list.
 * @cleanup: leads to @release.
 */
struct vdev_notifier {
	void (*fire)(struct vdev_notifier *notifier, int error);
	void (*release)(struct vdev_notifier *notifier);
	u32 flags;
	struct vdev_waiter waiter;
	struct vdev_context *context;
	struct list_head node;
	struct vdev_deferred cleanup;
};

/*
 * Call @notifier when @point of the timeline @handle is over. On failure nothing has changed, and
 * neither of its functions is called. Sleeps only with VDEV_NOTIFIER_BOUNDED.
 */
int vdev_notify(struct vdev_context *context, struct vdev_notifier *notifier, u32 handle,
		u64 point);

/*
 * Withdraw a notifier whose @fire has not returned: it is released without firing, unless it is too
 * late for that. Any context.
 */
void vdev_notifier_withdraw(struct vdev_notifier *notifier);

#endif
