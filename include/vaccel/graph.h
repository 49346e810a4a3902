/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_GRAPH_H
#define VACCEL_GRAPH_H

#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Capture
 *
 * While a stream captures, the work that is queued on it does not run: it is checked, and becomes
 * the nodes of a graph. That goes for operations, recorded operators, model runs, copies, fills
 * and callbacks. A node keeps addresses, not contents. The one exception is a copy from ordinary
 * host memory, whose bytes are taken when it is captured. A callback runs in every replay.
 *
 * A stream of the same device joins the capture when it waits for a capturing stream, or for an
 * event that was recorded on one. Before the capture ends, the first stream must have waited for
 * all the work of the others. Such events and waits become the graph's edges, and take no time
 * stamps. An event made with VACCEL_EVENT_EXTERNAL is really recorded, or awaited, in each replay.
 *
 * A call that a capture does not allow gives ``EILSEQ``, with the reason in
 * vaccel_capture_last_error(). It also invalidates the capture: all later work on its streams
 * gives ``EILSEQ`` too, as does vaccel_capture_end(), which must still be called. Each of those
 * texts repeats the first refusal, with its source line. These are never allowed:
 *
 * - to synchronize or query a capturing stream, its context, its device, or a captured event;
 * - on a capturing stream, a copy or fill into ordinary host memory, a gate, a replay, or work on
 *   memory with VACCEL_MEMORY_IMPLICIT_SYNC;
 * - to make a capturing stream wait for work outside its capture;
 * - to capture a default stream, or to destroy a capturing one.
 *
 * The *unsafe calls* are refused or not as &enum vaccel_capture_mode says. They are
 * vaccel_malloc(), vaccel_register(), vaccel_copy(), vaccel_fill(), vaccel_memory_trim(), and a
 * synchronize or query of any other stream or event. No call is unsafe under
 * vaccel_set_internal_waits().
 */

typedef VACCEL_HANDLE vaccel_graph_t;
typedef VACCEL_HANDLE vaccel_mempool_t;

/**
 * enum vaccel_capture_mode - who may make unsafe calls; a capture has a mode, and so has a thread
 * @VACCEL_CAPTURE_GLOBAL: the capture forbids them to every thread. A thread in this mode, as each
 *	is at first, obeys its own captures and the global ones of other threads.
 * @VACCEL_CAPTURE_THREAD_LOCAL: the capture forbids them to the thread that began it. A thread in
 *	this mode obeys only its own captures.
 * @VACCEL_CAPTURE_RELAXED: the capture forbids none, and any thread may end it. A thread in this
 *	mode may always make them.
 */
enum vaccel_capture_mode {
	VACCEL_CAPTURE_GLOBAL,
	VACCEL_CAPTURE_THREAD_LOCAL,
	VACCEL_CAPTURE_RELAXED,
};

enum vaccel_capture_status {
	VACCEL_CAPTURE_NONE,
	VACCEL_CAPTURE_ACTIVE,
	VACCEL_CAPTURE_INVALIDATED,
};

/**
 * enum vaccel_capture_error - why a call gave ``EILSEQ``; the numbers are CUDA's
 * @VACCEL_CAPTURE_ERROR_NONE: no call of this thread has.
 * @VACCEL_CAPTURE_ERROR_STATE: a capture was begun on a capturing stream, or ended on another kind.
 *	This invalidates nothing.
 * @VACCEL_CAPTURE_ERROR_UNSUPPORTED: the call is not allowed during a capture.
 * @VACCEL_CAPTURE_ERROR_INVALIDATED: an earlier call was refused.
 * @VACCEL_CAPTURE_ERROR_MERGE: a wait would have merged two captures.
 * @VACCEL_CAPTURE_ERROR_UNMATCHED: the capture was ended on a stream that only joined it.
 * @VACCEL_CAPTURE_ERROR_UNJOINED: the first stream has not waited for another's work.
 * @VACCEL_CAPTURE_ERROR_ISOLATION: a capturing stream would have waited for work outside.
 * @VACCEL_CAPTURE_ERROR_IMPLICIT: a default stream would have joined the capture.
 * @VACCEL_CAPTURE_ERROR_CAPTURED_EVENT: the event was last recorded in a capture.
 * @VACCEL_CAPTURE_ERROR_WRONG_THREAD: a capture that is not relaxed was ended by another thread.
 */
enum vaccel_capture_error {
	VACCEL_CAPTURE_ERROR_NONE = 0,
	VACCEL_CAPTURE_ERROR_STATE = 401,
	VACCEL_CAPTURE_ERROR_UNSUPPORTED = 900,
	VACCEL_CAPTURE_ERROR_INVALIDATED = 901,
	VACCEL_CAPTURE_ERROR_MERGE = 902,
	VACCEL_CAPTURE_ERROR_UNMATCHED = 903,
	VACCEL_CAPTURE_ERROR_UNJOINED = 904,
	VACCEL_CAPTURE_ERROR_ISOLATION = 905,
	VACCEL_CAPTURE_ERROR_IMPLICIT = 906,
	VACCEL_CAPTURE_ERROR_CAPTURED_EVENT = 907,
	VACCEL_CAPTURE_ERROR_WRONG_THREAD = 908,
};

/**
 * struct vaccel_capture_options - how to capture
 * @size: of this structure.
 * @mode: an &enum vaccel_capture_mode.
 * @pool: where vaccel_malloc_on() takes memory for the capturing streams; by default a new pool.
 */
struct vaccel_capture_options {
	uint32_t size;
	uint32_t mode;
	vaccel_mempool_t pool;
};

/**
 * struct vaccel_capture_info - the capture that a stream is in; all zero if it is in none
 * @size: of this structure.
 * @status: an &enum vaccel_capture_status.
 * @id: a number that no other capture in the process has.
 * @origin: the stream on which it began.
 * @nodes: how many it has so far.
 * @mode: as it was begun.
 */
struct vaccel_capture_info {
	uint32_t size;
	uint32_t status;
	uint64_t id;
	vaccel_stream_t origin;
	uint64_t nodes;
	uint32_t mode;
};

/* @options may be NULL. Return: 0, -EBADF, -EINVAL for a bad mode, -E2BIG, or -EILSEQ. */
int vaccel_capture_begin(vaccel_stream_t stream, const struct vaccel_capture_options *options);

/*
 * End the capture on all its streams, even if that fails, unless the reason is
 * VACCEL_CAPTURE_ERROR_UNMATCHED. The graph is ready to launch.
 * Return: 0, -EBADF, or -EILSEQ.
 */
int vaccel_capture_end(vaccel_stream_t stream, vaccel_graph_t *graph);

/* Return: 0 or -EBADF. */
int vaccel_capture_get_info(vaccel_stream_t stream, struct vaccel_capture_info *info);

/* Return: how many captures are under way in the process. It takes no lock, and cannot fail. */
unsigned int vaccel_capture_count(void);

/* Return: the reason for this thread's last ``EILSEQ``. It cannot fail. */
enum vaccel_capture_error vaccel_capture_last_error(void);

/* Set this thread's mode. Return: the mode that it replaces. It cannot fail. */
enum vaccel_capture_mode vaccel_capture_exchange_mode(enum vaccel_capture_mode mode);

/*
 * For a front end's call that no capture allows. If @stream is capturing, refuse the call as
 * unsupported, with a text that begins with @what, such as "nonzero()".
 * Return: 0 if it is not capturing, -EBADF, or -EILSEQ.
 */
int vaccel_capture_forbid(vaccel_stream_t stream, const char *what);

/*
 * Give the graph that @stream is capturing something to own, such as its callbacks' data.
 * @release is called once, with no lock held, when the graph is destroyed and its last callback
 * has returned, or when the capture ends in failure. It is never called if this call fails, or if
 * the stream's context is destroyed during the capture.
 * Return: 0, -EBADF, or -EILSEQ if the stream is not capturing.
 */
typedef void (*vaccel_release_fn)(void *data);
int vaccel_capture_retain(vaccel_stream_t stream, vaccel_release_fn release, void *data);

/*
 * Inside a callback that later work waits for: fail its stream when the callback returns, as a
 * fault of the device would. Waits then give -ERANGE, with a copy of @text.
 * Return: 0, or -EPERM anywhere else.
 */
int vaccel_callback_fail(const char *text);

/**
 * DOC: Replay
 *
 * A launch replays a graph: after the stream's earlier work, and before its later work. The device
 * gets one command for it, unless callbacks or external events divide it, or it uses more than
 * 64 MiB. Branches run in any order that their edges allow, but callbacks run in the order of their
 * capture. Launches of one graph run in turn, on whichever streams.
 *
 * Memory that a graph uses must outlive it, unless it was allocated in a capture's pool, or is
 * pinned memory that was allocated during the capture. If any other is freed, its address is
 * *stale*. The runtime then keeps it from other allocations until the graph is destroyed, and the
 * next launch warns on standard error. Where it cannot, as for registered, imported or dedicated
 * memory, the launch is refused.
 */

/**
 * struct vaccel_graph_info - a graph
 * @size: of this structure.
 * @device: where it was captured, and can be launched.
 * @id: that of its capture.
 * @nodes: one for each call that queued work.
 * @edges: the dependencies between them.
 * @launches: so far.
 */
struct vaccel_graph_info {
	uint32_t size;
	int32_t device;
	uint64_t id;
	uint64_t nodes;
	uint64_t edges;
	uint64_t launches;
};

/*
 * Return: 0, -EBADF, -EINVAL for a stream of another device, -EFAULT if memory that the graph uses
 * is gone, -EILSEQ on a capturing stream, or a submission's errors.
 */
int vaccel_graph_launch(vaccel_graph_t graph, vaccel_stream_t stream);

/* Queued replays still run. Return: 0 or -EBADF. */
int vaccel_graph_destroy(vaccel_graph_t graph);

/* Return: 0 or -EBADF. */
int vaccel_graph_get_info(vaccel_graph_t graph, struct vaccel_graph_info *info);

/* Write the graph to a file, in Graphviz's language. Return: 0, -EBADF, or the file's errno. */
int vaccel_graph_dump(vaccel_graph_t graph, const char *path);

/**
 * DOC: Private pools
 *
 * A private pool's memory goes only to allocations from that pool, and as with vaccel_malloc_on(),
 * only to those on the same stream. So what is freed during a capture stays there for the replays.
 * Memory with a recorded stream that is capturing is not reused until that capture ends. A pool
 * keeps all its memory until its handle and all graphs that use it are destroyed, and then until
 * vaccel_memory_trim() or a full device takes it back.
 *
 * Graphs that share a pool share their temporary memory, and one's results may lie in that of an
 * earlier one. Replay them in the order of capture, and never at the same time.
 */

/* Each allocation has a buffer of the device to itself. */
#define VACCEL_MEMPOOL_NO_SPLIT (1U << 0)
/* When the device is full, a stream's other allocations may take what it has freed here. */
#define VACCEL_MEMPOOL_SPARE (1U << 1)

/* A pool serves any device. Return: 0, or -EINVAL for unknown flags. */
int vaccel_mempool_create(unsigned int flags, vaccel_mempool_t *pool);

/* Its allocations stay valid until they are freed. Return: 0 or -EBADF. */
int vaccel_mempool_destroy(vaccel_mempool_t pool);

/*
 * Give the device back the pool's unused memory, as vaccel_memory_trim() does once the pool is
 * destroyed. This does not wait, and does nothing while a graph or a capture uses the pool.
 * Return: 0, -EBADF, or -EILSEQ as an unsafe call.
 */
int vaccel_mempool_trim(vaccel_mempool_t pool);

/* Allocate device memory in stream order, capturing or not. Return: as vaccel_malloc_on(). */
int vaccel_mempool_malloc(vaccel_mempool_t pool, vaccel_stream_t stream, size_t size, void **ptr);

/**
 * DOC: Graphs and the checker
 *
 * The checker needs no help with the runtime's own pools. A front end with a caching allocator of
 * its own calls vaccel_check_pool_take() and vaccel_check_pool_return() for each piece, as always.
 * A piece that is taken while a stream of its device is capturing counts as memory of a capture's
 * pool: it may be returned while graphs use it, and what is reported is a read of bytes that were
 * since written for another piece. Any other piece is stale once it is returned.
 */

/**
 * vaccel_check_graph_output() - say that the program uses the result of one particular replay
 * @graph: the graph that wrote it.
 * @launch: the graph's count of launches, just after that replay was launched.
 * @ptr: the result's first byte.
 *
 * Every replay writes to the same addresses, so only a front end that hands out a new object for
 * each result can tell which one the program means. If a later launch has overwritten @ptr, the
 * checker reports it.
 *
 * Return: 0, -EBADF, or -EOPNOTSUPP if the checker is off.
 */
int vaccel_check_graph_output(vaccel_graph_t graph, uint64_t launch, const void *ptr);

VACCEL_END_DECLS

#endif
