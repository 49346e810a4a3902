/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_COLLECTIVE_H
#define VACCEL_COLLECTIVE_H

#include <vaccel/tensor.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Communicators
 *
 * A communicator joins ranks: threads or processes, each with a handle of its own.
 * Ranks may share a device. One rank makes an id and passes it to the others by any
 * means, and then all call vaccel_comm_create().
 *
 * A communicator's failure is final. Its unfinished collectives fail their streams,
 * later calls return the failure, and its text names the rank at fault:
 *
 * - ``ECONNRESET``: a rank that was needed has died, aborted, failed or left.
 * - ``ETIME``: a collective that its stream had reached made no progress for the timeout.
 * - ``EPROTO``: the ranks' calls differ in kind, size, type, reduction or root.
 * - ``EDEADLK``: the ranks wait for each other in a cycle, over any communicators.
 * - ``ECANCELED``: this rank called vaccel_comm_abort().
 * - the failure of the stream before a collective, or of the device during one.
 */
typedef VACCEL_HANDLE vaccel_comm_t;

#define VACCEL_COMM_MAX_RANKS 256

/* Plain bytes, which need not end in zero. An id serves for one communicator. */
struct vaccel_comm_id {
	uint8_t bytes[64];
};

/* A new id. It holds no resource, and needs no device. Return: 0, or as vaccel_comm_machine(). */
int vaccel_comm_make_id(struct vaccel_comm_id *id);

/*
 * A number that is equal in two processes if they can share memory: they have the same running
 * kernel, network namespace and user. Ranks whose numbers differ need a transport.
 * Return: 0, or the errno of reading /proc.
 */
int vaccel_comm_machine(uint64_t *machine);

/**
 * struct vaccel_transport - the caller's way to carry bytes between ranks
 * @data: the first argument of each function.
 * @send: pass @size bytes of ordinary memory to @peer, and return 0 once they may be
 *	changed. It may wait for the peer's @receive.
 * @receive: wait, with no time limit, for the next bytes from @peer, and return 0. Each
 *	call pairs with one @send there, of the same size, which is never 0.
 * @release: may be NULL. It is called once, after the last other call has returned, also if
 *	creation fails. That may be on any thread, and after the communicator is gone.
 *
 * The library calls @send and @receive on threads of its own, one for each peer and
 * direction, all at once. A @receive from each peer is pending for as long as both ranks
 * have the communicator. If the peer is gone, they must return a negative errno.
 * They must not call the runtime.
 */
struct vaccel_transport {
	void *data;
	int (*send)(void *data, int peer, const void *bytes, size_t size);
	int (*receive)(void *data, int peer, void *bytes, size_t size);
	void (*release)(void *data);
};

/*
 * A failure of the communicator leaves its streams usable, and the results undefined. The caller
 * must then ask vaccel_comm_status() before it trusts a result.
 */
#define VACCEL_COMM_KEEP_STREAMS (1U << 0)

/**
 * struct vaccel_comm_options - how to make a communicator
 * @size: of this structure.
 * @flags: VACCEL_COMM_* bits.
 * @timeout_ns: for the other ranks to join, and to take part in each collective. It is ten
 *	minutes by default, and may be VACCEL_FOREVER.
 * @name: for errors, reports and traces. Up to 47 bytes of it are copied.
 * @transport: is copied, and carries all the communicator's bytes. All ranks give one, or
 *	none does. Without one they share memory, and must all have the same back end.
 */
struct vaccel_comm_options {
	uint32_t size;
	uint32_t flags;
	int64_t timeout_ns;
	const char *name;
	const struct vaccel_transport *transport;
};

/**
 * vaccel_comm_create() - join a communicator, and wait for all its ranks to do so
 * @context: the communicator works with any stream of this context's device.
 * @id: the same on every rank.
 * @rank: from 0.
 * @ranks: how many there are, up to VACCEL_COMM_MAX_RANKS.
 * @options: may be NULL.
 * @comm: out.
 *
 * Return: 0, -EBADF, -EINVAL for a bad id, rank, count or flag, -EEXIST if another caller has
 * this rank, -EXDEV if the id is from another machine and there is no transport, -EPROTO if the
 * ranks disagree on their count or back end, -ETIME or -ECONNRESET with a text that names the
 * missing ranks, -EINTR, or -EMFILE.
 */
int vaccel_comm_create(vaccel_context_t context, const struct vaccel_comm_id *id, int rank,
		       int ranks, const struct vaccel_comm_options *options, vaccel_comm_t *comm);

#define VACCEL_COMM_NO_COLOR (-1)

/**
 * vaccel_comm_split() - make a communicator for each color
 * @parent: all its ranks call this, as a collective, and wait for each other.
 * @color: not negative, or VACCEL_COMM_NO_COLOR to join none and get a @comm of 0.
 * @key: orders the new ranks. Ties keep the parent's order.
 * @options: NULL for the parent's flags and timeout. A transport is never inherited, and
 *	numbers its peers as the new communicator does.
 * @comm: out. It is independent of @parent.
 *
 * Return: as vaccel_comm_create(), -EINVAL inside a group, or the failure of @parent.
 */
int vaccel_comm_split(vaccel_comm_t parent, int color, int key,
		      const struct vaccel_comm_options *options, vaccel_comm_t *comm);

/*
 * Wait for this rank's queued collectives, and leave. It does not wait for the other ranks to
 * leave. The handle ends even if the communicator has failed.
 * Return: 0, -EBADF, or -EINTR, after which the communicator is aborted and the handle ended.
 */
int vaccel_comm_destroy(vaccel_comm_t comm);

/*
 * Give up this rank's unfinished collectives, from any thread. Their streams go on unharmed, with
 * undefined results, and the other ranks get -ECONNRESET. The handle must still be destroyed.
 * Return: 0 or -EBADF.
 */
int vaccel_comm_abort(vaccel_comm_t comm);

/* It does not wait. Return: 0, -EBADF, or the communicator's failure. */
int vaccel_comm_status(vaccel_comm_t comm);

/* Change the timeout, also of what is queued; 0 is the default. Return: 0 or -EBADF. */
int vaccel_comm_set_timeout(vaccel_comm_t comm, int64_t timeout_ns);

/**
 * struct vaccel_comm_info - a communicator
 * @size: of this structure.
 * @device: this rank's.
 * @rank: this one.
 * @ranks: how many there are.
 */
struct vaccel_comm_info {
	uint32_t size;
	int32_t device;
	int32_t rank;
	int32_t ranks;
};

/* Return: 0 or -EBADF. */
int vaccel_comm_get_info(vaccel_comm_t comm, struct vaccel_comm_info *info);

/**
 * DOC: Collectives
 *
 * A collective is queued on a stream, and the call returns without waiting for any rank.
 * It reads @src and writes @dst, in device or pinned memory, like any other work of that
 * stream. Every rank must queue the same collectives in the same order. None of them ends
 * before all ranks have reached it, so one of no elements is a barrier.
 *
 * A communicator runs its collectives, sends and receives in the order of the calls. One
 * that is queued on another stream than the last makes its stream wait for the last.
 * In a graph, each replay counts as a call.
 *
 * Counts are in elements, and a pointer to no elements may be NULL. @type is an
 * &enum vaccel_type, or one of the two below. @dst and @src must be apart, or else lie
 * exactly as each call says for working in place.
 *
 * *A collective's errors* are a submission's errors, the communicator's failure, and:
 *
 * - ``EBADF``: a bad communicator or stream.
 * - ``EINVAL``: a bad type, reduction, factor or rank, a stream of another device, or
 *   memory that is misaligned or overlaps.
 * - ``EFAULT``: a range that leaves its memory, or ordinary host memory.
 * - ``EOPNOTSUPP``: imported memory that has implicit fences.
 */

/* 8-bit floats, which only collectives know. A result that is too large saturates. */
#define VACCEL_COMM_TYPE_F8_E4M3 64
#define VACCEL_COMM_TYPE_F8_E5M2 65

/**
 * enum vaccel_comm_op - how a reduction combines the ranks' elements
 * @VACCEL_COMM_SUM: for booleans, or.
 * @VACCEL_COMM_PROD: for booleans, and.
 * @VACCEL_COMM_MAX: passes NaN on.
 * @VACCEL_COMM_MIN: passes NaN on.
 * @VACCEL_COMM_AVG: the sum, divided by the count of ranks. Integers truncate, and booleans
 *	are refused.
 *
 * Elements are combined in the order of the ranks, so every rank and every run gets the same
 * bits. Floats of fewer than 32 bits are combined in float32, and rounded once.
 *
 * A sum may have a @factor, which is otherwise NULL: each rank first multiplies its input by
 * its own. That is a scalar from vaccel_scalar_real() or vaccel_scalar_int(), or a tensor of
 * one element, which is read when the collective runs. 8-bit floats and booleans take none.
 */
enum vaccel_comm_op {
	VACCEL_COMM_SUM,
	VACCEL_COMM_PROD,
	VACCEL_COMM_MAX,
	VACCEL_COMM_MIN,
	VACCEL_COMM_AVG,
};

/* Every rank gets the reduction. In place, @dst is @src. Return: 0, or a collective's errors. */
int vaccel_all_reduce(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		      size_t count, unsigned int type, enum vaccel_comm_op op,
		      const struct vaccel_tensor *factor);

/* Only @root gets it, and the others' @dst is ignored. Return: as vaccel_all_reduce(). */
int vaccel_reduce(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		  size_t count, unsigned int type, enum vaccel_comm_op op,
		  const struct vaccel_tensor *factor, int root);

/*
 * @src has a part of @count elements for each rank, and each rank gets the reduction of its part.
 * In place, @dst is this rank's part of @src.
 * Return: as vaccel_all_reduce().
 */
int vaccel_reduce_scatter(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
			  size_t count, unsigned int type, enum vaccel_comm_op op,
			  const struct vaccel_tensor *factor);

/*
 * Every rank gets the @src of @root, and the others' @src is ignored. In place, @dst is @src.
 * Return: as vaccel_all_reduce().
 */
int vaccel_broadcast(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		     size_t count, unsigned int type, int root);

/*
 * @dst gets a part of @count elements from each rank. In place, @src is this rank's part of @dst.
 * Return: as vaccel_all_reduce().
 */
int vaccel_all_gather(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		      size_t count, unsigned int type);

/*
 * Part j of rank i's @src becomes part i of rank j's @dst. Each has @count elements. In place,
 * @dst is @src.
 * Return: as vaccel_all_reduce().
 */
int vaccel_all_to_all(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, const void *src,
		      size_t count, unsigned int type);

/*
 * The same with parts of any size. Each array has an entry for each rank, in elements, and is
 * copied. With NULL for the offsets, the parts follow each other. In place, each part of @dst is
 * the same part of @src.
 * Return: as vaccel_all_reduce().
 */
int vaccel_all_to_all_v(vaccel_comm_t comm, vaccel_stream_t stream, void *dst,
			const size_t *dst_counts, const size_t *dst_offsets, const void *src,
			const size_t *src_counts, const size_t *src_offsets, unsigned int type);

/*
 * Only the two ranks take part. Sends to a peer pair in order with its receives, and must have the
 * same count and type. A send may wait for its receive, so ranks that send to each other must
 * use a group. A rank can send to itself only in a group that also receives it.
 * Return: as vaccel_all_reduce().
 */
int vaccel_send(vaccel_comm_t comm, vaccel_stream_t stream, const void *src, size_t count,
		unsigned int type, int peer);
int vaccel_receive(vaccel_comm_t comm, vaccel_stream_t stream, void *dst, size_t count,
		   unsigned int type, int peer);

/**
 * DOC: Groups
 *
 * Between vaccel_group_begin() and vaccel_group_end(), a thread's collectives, sends and
 * receives are only checked and noted, on any communicators and streams. The end queues
 * them, so record events after it. For each communicator the collectives run first, in
 * order, and then all the sends and receives at once. Groups nest, and the outermost counts.
 * A call that is refused is left out of its group.
 */

/* Return: 0: it cannot fail. */
int vaccel_group_begin(void);

/* Return: 0, -EINVAL with no group or for an unpaired send to oneself, or a collective's errors. */
int vaccel_group_end(void);

VACCEL_END_DECLS

#endif
