/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_STREAM_H
#define VACCEL_STREAM_H

#include <vaccel/device.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Streams
 *
 * Work on one stream runs in order. Streams are not ordered with each other, the
 * default stream included, except by events. A full stream blocks the submitter.
 */

/* A full stream refuses work with -EAGAIN. */
#define VACCEL_STREAM_NONBLOCKING (1U << 0)
/* The card that is imitated allows a stream one thread; the checker warns of a second. */
#define VACCEL_STREAM_ONE_THREAD (1U << 1)

/**
 * struct vaccel_stream_options - how to make a stream
 * @size: of this structure.
 * @flags: VACCEL_STREAM_* bits.
 * @priority: from 0 to the device's max_priority, the most urgent.
 * @depth: commands that it holds, a power of two; 1024 by default.
 */
struct vaccel_stream_options {
	uint32_t size;
	uint32_t flags;
	int32_t priority;
	uint32_t depth;
};

/**
 * struct vaccel_stream_info - a stream
 * @size: of this structure.
 * @device: where it is.
 * @context: what owns it.
 * @id: lasts as long as the stream, and is never negative. The default stream of
 *	a default context has 0.
 * @priority: as it was made.
 * @depth: as it was made.
 * @submitted: commands so far.
 * @completed: commands so far.
 */
struct vaccel_stream_info {
	uint32_t size;
	int32_t device;
	vaccel_context_t context;
	int64_t id;
	int32_t priority;
	uint32_t depth;
	uint64_t submitted;
	uint64_t completed;
};

/*
 * @options may be NULL.
 * Return: 0, -EBADF, -EINVAL for a bad priority, depth or flag, -E2BIG for an option that this
 * library does not know, or -ENOSPC past the context's limit of streams.
 */
int vaccel_stream_create(vaccel_context_t context, const struct vaccel_stream_options *options,
			 vaccel_stream_t *stream);

/*
 * Does not wait; queued work still runs.
 * Return: 0, -EBADF, or -EPERM for a stream that the runtime made.
 */
int vaccel_stream_destroy(vaccel_stream_t stream);

/* Return: 0 or -EBADF. */
int vaccel_stream_get_info(vaccel_stream_t stream, struct vaccel_stream_info *info);

/* Return: 0, -ENODEV, or -EBADF if the device has no stream with this id. */
int vaccel_stream_from_id(int device, int64_t id, vaccel_stream_t *stream);

/*
 * The next of VACCEL_POOL_STREAMS streams that the default context keeps for a priority.
 * Return: 0, -ENODEV, -EINVAL for a bad priority, or -ENOSPC.
 */
#define VACCEL_POOL_STREAMS 32
int vaccel_stream_from_pool(int device, int priority, vaccel_stream_t *stream);

/*
 * A thread has a current stream on each device. Until one is set it is the default stream: the
 * current context's, if that is on the device, else the default context's. Setting a stream does
 * not change the current device.
 * Return: 0, -ENODEV, or -EBADF if the stream, or the current one, has been destroyed.
 */
int vaccel_stream_get_default(int device, vaccel_stream_t *stream);
int vaccel_stream_get_current(int device, vaccel_stream_t *stream);
int vaccel_stream_set_current(vaccel_stream_t stream);

/* Return: 0 if all queued work is done, -EAGAIN if not, -EBADF, or the stream's failure. */
int vaccel_stream_query(vaccel_stream_t stream);

/* Wait for the work queued so far, callbacks included. Return: 0, -EBADF, or a wait's errors. */
int vaccel_stream_synchronize(vaccel_stream_t stream, int64_t timeout_ns);

/*
 * Hold later work until the event's present record is done. With no record, do nothing.
 * Return: 0, -EBADF, or a submission's errors.
 */
int vaccel_stream_wait_event(vaccel_stream_t stream, vaccel_event_t event);

/*
 * Hold later work until all that is now queued on @other is done.
 * Return: 0, -EBADF, or a submission's errors.
 */
int vaccel_stream_wait_stream(vaccel_stream_t stream, vaccel_stream_t other);

/**
 * DOC: Batches
 *
 * Work for a busy device takes no system call, but an idle one must be woken. Between
 * vaccel_batch_begin() and vaccel_batch_end(), this thread's submissions leave that to the end,
 * where the doorbells of all their streams, contexts and devices are rung together.
 *
 * A batch orders nothing, and its work may start early: any thread's wait, query or export of an
 * event rings what is due. Batches nest, and the outermost one's end counts.
 */

/* Return: 0, or -EINVAL for an end with no beginning. */
int vaccel_batch_begin(void);
int vaccel_batch_end(void);

/**
 * DOC: Guards
 *
 * A guard changes the thread's current device or streams until it is restored.
 * One that could not be set restores nothing. VACCEL_GUARD(name) declares one
 * that is restored at the end of its block.
 */
struct vaccel_guard {
	/* private: */
	uint64_t saved[VACCEL_MAX_DEVICES + 2];
};

#define VACCEL_GUARD(name) \
	struct vaccel_guard name __attribute__((cleanup(vaccel_guard_restore))) = { { 0 } }

/*
 * The device alone; a stream and its device; streams on their devices, but not the device.
 * Return: 0, -ENODEV for a bad device, or -EBADF for a bad stream.
 */
int vaccel_guard_device(struct vaccel_guard *guard, int device);
int vaccel_guard_stream(struct vaccel_guard *guard, vaccel_stream_t stream);
int vaccel_guard_streams(struct vaccel_guard *guard, const vaccel_stream_t *streams, size_t count);
void vaccel_guard_restore(struct vaccel_guard *guard);

/**
 * DOC: Gates
 *
 * A gate holds the work queued after it until the host releases it, so that a
 * test of ordering needs no sleep. Releasing a gate destroys it.
 */
typedef VACCEL_HANDLE vaccel_gate_t;

/* Return: 0, -EBADF, -ENOSPC past the context's limit of timelines, or a submission's errors. */
int vaccel_stream_hold(vaccel_stream_t stream, vaccel_gate_t *gate);

/* Return: 0, or -EBADF, as for a gate that was released before. */
int vaccel_gate_release(vaccel_gate_t gate);

/**
 * DOC: Callbacks
 *
 * A callback runs exactly once, on the host, after the work queued before it, and
 * is given that work's status. Later work waits until it returns. It may make any
 * call; one that would wait for the callback itself gives -EDEADLK.
 *
 * A stream's callbacks run in order on a thread of its own, unless the stream
 * was given a runner: then they run inside vaccel_runner_run().
 */
typedef void (*vaccel_callback_fn)(void *data, int status);
typedef VACCEL_HANDLE vaccel_runner_t;

/* Later work does not wait for the callback, and neither does a synchronize. */
#define VACCEL_CALLBACK_NONBLOCKING (1U << 0)

/*
 * Return: 0, -EBADF, -EINVAL for unknown flags, -ENOMEM if no thread can start, or a submission's
 * errors.
 */
int vaccel_stream_add_callback(vaccel_stream_t stream, vaccel_callback_fn fn, void *data,
			       unsigned int flags);

/* Return: 0, or the errno of eventfd(), such as -EMFILE. */
int vaccel_runner_create(vaccel_runner_t *runner);

/*
 * Its streams, with any callbacks not yet run, go back to threads of their own.
 * Return: 0, -EBADF, or -ENOMEM if such a thread cannot start.
 */
int vaccel_runner_destroy(vaccel_runner_t runner);

/* A @runner of 0 gives the stream back its own thread. Return: as vaccel_runner_destroy(). */
int vaccel_stream_set_runner(vaccel_stream_t stream, vaccel_runner_t runner);

/*
 * Run one callback on this thread, waiting for one to be due.
 * Return: 0, -ETIMEDOUT, -EINTR, or -EBADF, also if the runner is destroyed meanwhile.
 */
int vaccel_runner_run(vaccel_runner_t runner, int64_t timeout_ns);

VACCEL_END_DECLS

#endif
