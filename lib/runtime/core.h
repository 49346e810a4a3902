/* SPDX-License-Identifier: MIT */
/*
 * The runtime: it implements the contexts, streams, events, memory and operators of
 * include/vaccel/, over a back end (lib/backend). This header has what every call passes through.
 *
 * A public function starts with VRT_CALL(), which takes the runtime's one lock, and turns its
 * handles into counted objects (object.h). To queue work it fills in a &struct vrt_command and
 * calls vrt_submit() (stream.h). That checks and binds the memory, tells the observers
 * (observer.h), writes the ring entry and rings the doorbell. The device counts completed commands
 * on the stream's timeline, and every event and wait is a point on one (timeline.h). Launches, fills
 * and copies first try to do with their stream's shard of the lock (shard.h).
 *
 * Memory has three layers. A segment is one buffer of the device, at an address that is unique in
 * the process (segment.h). A pool cuts segments into blocks (pool.h). The caching allocator chooses
 * the pool, and decides when a freed block may be reused (allocator.h).
 *
 * Documentation/glossary.rst explains the terms.
 */
#ifndef VRT_CORE_H
#define VRT_CORE_H

#include <pthread.h>
#include <sys/queue.h>
#include <vaccel/device.h>

#include "backend/backend.h"
#include "device/base.h"
#include "error.h"
#include "object.h"

struct vrt_stream;

/**
 * struct vrt_thread - what the runtime knows of a thread
 * @context: its current context, or 0.
 * @streams: its current stream on each device, or 0 for the default one.
 * @last_current: the stream that VACCEL_CURRENT last stood for, which may be out of date.
 * @device: its current device.
 * @default_context: @context is a default one, so a reset does not leave it stale.
 * @serves_callbacks: it is a stream's own, not the program's.
 * @locked: it holds the lock; kept only for an observer's signal handler.
 * @internal_waits: see vaccel_set_internal_waits().
 * @interrupted: see vaccel_set_interrupt_check().
 * @label: see vaccel_set_label().
 * @callback_of: the stream whose callback it is running.
 */
struct vrt_thread {
	vaccel_context_t context;
	vaccel_stream_t streams[VACCEL_MAX_DEVICES];
	vaccel_stream_t last_current;
	int device;
	bool default_context;
	bool serves_callbacks;
	bool locked;
	bool internal_waits;
	vaccel_interrupt_fn interrupted;
	const char *label;
	struct vrt_stream *callback_of;
};

extern __thread struct vrt_thread vrt_thread;

/* Set by the first call. The devices cannot change once one has been opened. */
extern const struct vrt_backend *vrt_backend;
extern int vrt_device_count;
/* A bit for each operation that they all have, once one has been opened. Read it atomically. */
extern uint64_t vrt_device_ops;
/* The back end's number for each of the process's devices. */
extern unsigned int vrt_device_numbers[VACCEL_MAX_DEVICES];

/* "/dev/vaccel0" or "embedded device 0". */
const char *vrt_device_name(int device);

void vrt_lock(void);
void vrt_unlock(void);

/* With nothing held: open @stream's shard and leave the others open, if shards may be used now. */
bool vrt_share_lock(vaccel_stream_t stream);

/* 0, or -ESHUTDOWN or -ECHILD. */
int vrt_usable(void);

/* From now on a forked child cannot use the runtime. */
void vrt_mark_opened(void);

int vrt_enter(const char *call);
void vrt_leave(const char *const *call);

/* Return a step's failure. What the function holds must be in VRT_AUTO variables. */
#define VRT_TRY(step)                    \
	do {                             \
		int failure_ = (step);   \
		if (failure_)            \
			return failure_; \
	} while (0)

/* Begin a public function: hold the lock until it returns, or return why it cannot run. */
#define VRT_CALL()                                                              \
	const char *const call_ __attribute__((cleanup(vrt_leave))) = __func__; \
	VRT_TRY(vrt_enter(call_))

#define VRT_NEED(pointer)                                              \
	do {                                                           \
		if (!(pointer))                                        \
			return vrt_fail(-EINVAL, #pointer " is NULL"); \
	} while (0)

static inline int vrt_check_flags(unsigned int flags, unsigned int known)
{
	return flags & ~known ? vrt_fail(-EINVAL, "unknown flags %#x", flags & ~known) : 0;
}

/* References and handles, under the lock. Each structure starts with its vrt_object. */

static inline void *vrt_get(void *object)
{
	((struct vrt_object *)object)->refs++;
	return object;
}

static inline void vrt_put(void *pointer)
{
	struct vrt_object *object = pointer;

	if (object && !--object->refs)
		object->release(object);
}

static inline void vrt_put_variable(void *variable)
{
	vrt_put(*(void **)variable);
}

/* A variable whose reference, if it has one, is dropped at the end of its block. */
#define VRT_AUTO __attribute__((cleanup(vrt_put_variable)))

/* A zeroed object with one reference, or NULL with the error set. */
void *vrt_new(size_t size, void (*release)(struct vrt_object *object));

/* The handle takes a reference of its own, and closing it drops that. */
int vrt_handle_open(struct vrt_object *object, enum vrt_type type);
void vrt_handle_close(struct vrt_object *object);

/* What a handle names, borrowed; or NULL. The second also sets the error for -EBADF. */
void *vrt_handle_peek(uint64_t handle, enum vrt_type type);
void *vrt_handle_find(uint64_t handle, enum vrt_type type);

#endif
