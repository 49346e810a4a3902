/* SPDX-License-Identifier: MIT */
/*
 * Collectives: <vaccel/collective.h>, over the runtime.
 *
 * A call becomes a job in its communicator's queue, and one command in the caller's stream: a wait
 * for the communicator's timeline, which carries the call's accesses for the observers. When the
 * stream gets there, the communicator's worker thread runs the job, and then raises the timeline.
 * So a call never blocks, takes one ring entry whatever its size, and is compared with the other
 * ranks' calls before any of their bytes are used.
 *
 * A job moves its bytes in messages, through a ring of slots for each pair of ranks (mailbox.h).
 * The device does the copies and the arithmetic, on a stream that the observers do not see.
 *
 *   comm.c       creates, splits and ends communicators; identity.c makes their ids
 *   shared.c     finds the ranks of one machine, and maps their mailboxes and slots
 *   carrier.c    or keeps copies of those in step, over the caller's transport
 *   call.c       checks the calls; queue.c makes jobs and groups of them
 *   phase.c      says what a job sends and receives; step.c does it, on worker.c's thread
 *   device.c     writes the device's commands; reduce.c and float8.c, those of a reduction
 *   failure.c    finds and words failures; cycle.c, cycles of waits; order.c, risks of them
 *
 * All of it is under the runtime's lock, except the mailboxes.
 */
#ifndef VCL_COMM_H
#define VCL_COMM_H

#include <vaccel/collective.h>

#include "mailbox.h"
#include "runtime/segment.h"
#include "runtime/sleep.h"
#include "runtime/stream.h"

/* How often a worker that waits looks for dead ranks, probes and an abort. */
#define VCL_TICK_NS (50 * VRT_MSEC)
/* How many messages to one peer the device is given before the peer is told of them. */
#define VCL_BATCH (VCL_SLOTS / 2)

/* What a &struct vaccel_comm_id holds: a random token, and the machine that made it. */
struct vcl_id {
	char magic[8];
	uint64_t token;
	uint64_t machine;
};

struct vcl_range {
	char *addr;
	size_t size;
};

/**
 * struct vcl_call - one checked call, which never changes once it is queued
 * @object: counts references.
 * @next: the next call of the same group or job, which this one owns.
 * @comm: a reference.
 * @stream: a reference.
 * @header: its signature and site.
 * @dst: all that it may write, but for an all-to-all.
 * @src: all that it may read, likewise.
 * @factor: of a sum; of no type if there is none.
 * @parts: of an all-to-all: each rank's part of the destination, and then of the source.
 */
struct vcl_call {
	struct vrt_object object;
	struct vcl_call *next;
	struct vcl_comm *comm;
	struct vrt_stream *stream;
	struct vcl_header header;
	struct vcl_range dst;
	struct vcl_range src;
	struct vaccel_tensor factor;
	struct vcl_range parts[];
};

/**
 * struct vcl_job - one collective, or sends and receives that run at once
 * @node: in the communicator's queue.
 * @call: the first, by a reference.
 * @due: where its stream must be before it starts, by a reference.
 * @number: what the communicator's timeline rises to when it ends.
 * @precedents: for order.c, or NULL.
 */
struct vcl_job {
	STAILQ_ENTRY(vcl_job) node;
	struct vcl_call *call;
	struct vrt_point due;
	uint64_t number;
	struct vcl_precedent *precedents;
};

/**
 * struct vcl_transfer - bytes on their way to or from one peer, in one message or more
 * @call: whose they are; NULL once the last message has been given to the device.
 * @range: all of them.
 * @done: how many the device has been given.
 */
struct vcl_transfer {
	const struct vcl_call *call;
	struct vcl_range range;
	size_t done;
};

/**
 * struct vcl_link - this rank's side of a pair. Its link to itself has only the transfers.
 * @out: the mailbox that it writes.
 * @in: and the one that it reads.
 * @bell: to ring after writing.
 * @out_slots: the payloads for @out, as the device addresses them.
 * @in_slots: likewise.
 * @board: the peer's, if they share memory.
 * @carrier: if they do not.
 * @written: messages that the device was told to write; @out has them once it has.
 * @read: likewise.
 * @send: the present transfer to the peer.
 * @receive: and from it.
 */
struct vcl_link {
	struct vcl_mailbox *out;
	struct vcl_mailbox *in;
	struct vcl_bell *bell;
	char *out_slots;
	char *in_slots;
	struct vcl_board *board;
	struct vcl_carrier *carrier;
	uint64_t written[VCL_LANES];
	uint64_t read[VCL_LANES];
	struct vcl_transfer send;
	struct vcl_transfer receive;
};

/**
 * struct vcl_run - the state of the job that has started
 * @job: the first of the queue, or NULL if that has not started.
 * @lane: that it uses.
 * @is_last_phase: see phase.c.
 * @reduces: the phase combines what it receives.
 * @agreed: every rank's first message has come, and has the right signature.
 * @stalled_since: when it last found nothing to do, or 0 after progress.
 * @next_look: when to look again for dead ranks.
 * @next_probe: and for a cycle.
 */
struct vcl_run {
	struct vcl_job *job;
	enum vcl_lane lane;
	bool is_last_phase;
	bool reduces;
	bool agreed;
	int64_t stalled_since;
	int64_t next_look;
	int64_t next_probe;
};

/**
 * struct vcl_comm - one rank of a communicator
 * @object: the handle, calls, the worker and each carrier's threads hold references.
 * @node: among all in the process.
 * @context: a reference.
 * @token: random, and the same on every rank.
 * @name: for messages.
 * @rank: this one.
 * @ranks: how many.
 * @flags: VACCEL_COMM_* bits.
 * @timeout_ns: for joining, and for a job that makes no progress.
 * @slot_size: the most that one message holds.
 * @board: this rank's.
 * @segments: the slots that it shares with peers. The allocator must not see them.
 * @transport: all zero if the ranks share memory.
 * @owns_transport: a thread was started to use it, and the last of those releases it.
 * @carrying: how many threads still use @transport.
 * @timeline: counts the jobs that have ended.
 * @queued: counts those that were queued.
 * @last: the command of the latest in its stream, by a reference.
 * @thread: the one that queued that.
 * @collectives: how many of the jobs were collectives. This and the next are for order.c.
 * @last_collective: the latest of those.
 * @jobs: those that have not ended.
 * @run: see there.
 * @stream: the worker's own, by a reference.
 * @descriptions: of operations: one for each entry of @stream's ring.
 * @scratch: for reductions, made for the first.
 * @float8: the same for those of 8-bit floats, with their tables.
 * @has_worker: its thread has not ended.
 * @stage: of the communicator's life.
 * @holds_probe: cycle.c has yet to pass a probe on from here.
 * @error: the failure, or 0.
 * @last_words: the text of that, and where the communicator was destroyed.
 * @links: one for each rank.
 */
struct vcl_comm {
	struct vrt_object object;
	LIST_ENTRY(vcl_comm) node;
	struct vrt_context *context;
	uint64_t token;
	char name[VCL_NAME_SIZE];
	int rank;
	int ranks;
	unsigned int flags;
	int64_t timeout_ns;
	size_t slot_size;
	struct vcl_board *board;
	LIST_HEAD(, vrt_segment) segments;
	struct vaccel_transport transport;
	bool owns_transport;
	unsigned int carrying;
	struct vrt_timeline *timeline;
	uint64_t queued;
	struct vrt_point last;
	const struct vrt_thread *thread;
	uint64_t collectives;
	struct vcl_header last_collective;
	STAILQ_HEAD(, vcl_job) jobs;
	struct vcl_run run;
	struct vrt_stream *stream;
	struct vrt_pinned *descriptions;
	struct vrt_pinned *scratch;
	struct vrt_pinned *float8;
	bool has_worker;
	enum {
		VCL_JOINING,
		VCL_WORKING,
		VCL_LEAVING,
	} stage;
	bool holds_probe;
	int error;
	struct vcl_last_words last_words;
	struct vcl_link links[];
};

extern LIST_HEAD(vcl_comms, vcl_comm) vcl_comms;

#define VCL_FOR_EACH_PEER(peer, comm)                    \
	for (int peer = 0; peer < (comm)->ranks; peer++) \
		if (peer != (comm)->rank)

static inline size_t vcl_board_size(const struct vcl_comm *comm)
{
	return sizeof(struct vcl_board) + comm->ranks * sizeof(struct vcl_mailbox);
}

/* The bytes of one direction of a link, and where a message's payload lies in them. */
static inline size_t vcl_slots_size(const struct vcl_comm *comm)
{
	return comm->slot_size * VCL_LANES * VCL_SLOTS;
}

static inline size_t vcl_slot_offset(const struct vcl_comm *comm, unsigned int lane,
				     uint64_t message)
{
	return ((size_t)lane * VCL_SLOTS + message % VCL_SLOTS) * comm->slot_size;
}

static inline bool vcl_has_message(const struct vcl_link *link, enum vcl_lane lane)
{
	return VCL_LOAD(link->in->counters.written[lane]) > link->read[lane];
}

static inline bool vcl_has_slot(const struct vcl_link *link, enum vcl_lane lane)
{
	return link->written[lane] - VCL_LOAD(link->in->counters.read[lane]) < VCL_SLOTS;
}

static inline const struct vcl_header *vcl_next_header(const struct vcl_link *link,
						       enum vcl_lane lane)
{
	return &link->in->headers[lane][link->read[lane] % VCL_SLOTS];
}

static inline bool vcl_is_reduction(unsigned int kind)
{
	return kind <= VCL_REDUCE_SCATTER;
}

static inline bool vcl_is_point_to_point(const struct vcl_call *call)
{
	return call->header.signature.kind >= VCL_SEND;
}

/* comm.c: take a reference. */
int vcl_comm_get(vaccel_comm_t handle, struct vcl_comm **comm);

/* identity.c */
int vcl_make_id(struct vcl_id *id);
int vcl_check_id(const struct vcl_id *id);
struct vcl_hello vcl_hello_of(const struct vcl_comm *comm);
int vcl_check_hello(const struct vcl_comm *comm, const struct vcl_hello *hello);

/* shared.c and carrier.c: make the links. They drop the lock while they wait. */
int vcl_join_shared(struct vcl_comm *comm, int board_fd, int64_t deadline);
bool vcl_is_alive(struct vcl_board *board);
int vcl_join_carried(struct vcl_comm *comm, int64_t deadline);
/* Whether the transport has taken every message that was written, or never will. */
bool vcl_is_carried(const struct vcl_link *link, enum vcl_lane lane);
/* Give the transport a moment to carry the farewells. */
void vcl_carriers_drain(struct vcl_comm *comm);
void vcl_carrier_free(struct vcl_carrier *carrier);

/* call.c */
size_t vcl_type_size(unsigned int type);
const char *vcl_type_name(unsigned int type);
const char *vcl_kind_name(unsigned int kind);
int vcl_gather_for_split(struct vcl_comm *comm, struct vrt_stream *stream, char *parts,
			 size_t size);

/* queue.c: queue a call, or add it to the thread's group. */
int vcl_submit(struct vcl_call *call);
bool vcl_in_group(void);
void vcl_job_drop_first(struct vcl_comm *comm);

/* phase.c: set the links' transfers for a phase of the running job. */
void vcl_phase_start(struct vcl_comm *comm, unsigned int phase);
/* Count @size more bytes of a transfer. At its end, take the next of a group's. */
void vcl_transfer_advance(struct vcl_transfer *transfer, size_t size);
/* The signature that @call sends to @peer, or expects from it. */
struct vcl_signature vcl_signature_for(const struct vcl_call *call, int peer, bool sent);

/* step.c */

/* What a communicator must wait for before its next step. */
enum vcl_need {
	VCL_NEEDS_NOTHING,
	VCL_NEEDS_JOB,
	VCL_NEEDS_STREAM,
	VCL_NEEDS_DEVICE,
	VCL_NEEDS_PEERS,
};

enum vcl_need vcl_step(struct vcl_comm *comm);
/* Whether the running job cannot end until @peer acts. */
bool vcl_awaits(const struct vcl_comm *comm, int peer);

/* worker.c */
int vcl_worker_start(struct vcl_comm *comm);
/* Have it say farewell to the peers, and wait for it to end. */
void vcl_worker_stop(struct vcl_comm *comm);
/* Sleep without the lock, until the communicator's bell has rung since it was @seen. */
void vcl_sleep(struct vcl_comm *comm, uint32_t seen, int64_t deadline);
/* A job was queued. Start it from this thread if it is due, which saves a change of threads. */
void vcl_worker_kick(struct vcl_comm *comm);

/* device.c: commands for the worker's stream, which start at vcl_device_flush(). */
int vcl_device_open(struct vcl_comm *comm);
void vcl_device_close(struct vcl_comm *comm);
/* Whether there is room for one message to and from each peer, and their reduction. */
bool vcl_device_has_room(const struct vcl_comm *comm);
bool vcl_device_is_busy(const struct vcl_comm *comm);
void vcl_device_flush(struct vcl_comm *comm);
/* Wait for any stream's point, without the lock, for one tick at most. */
void vcl_device_wait(struct vrt_point point);
void vcl_device_signal(struct vcl_comm *comm, uint64_t job);
void vcl_device_copy(struct vcl_comm *comm, void *dst, const void *src, size_t size);
void vcl_device_op(struct vcl_comm *comm, enum vaccel_op_code code, unsigned int fn,
		   const struct vaccel_tensor *y, const struct vaccel_tensor *a,
		   const struct vaccel_tensor *b);
struct vaccel_tensor vcl_vector(const void *addr, unsigned int type, size_t count);

/* reduce.c */
int vcl_reduce_prepare(struct vcl_comm *comm, const struct vcl_call *call);
/* Copy a part of this rank's input, multiplied by the call's factor if it has one. */
void vcl_scale(struct vcl_comm *comm, const struct vcl_call *call, void *dst, const void *src,
	       size_t size);
/* Combine @size bytes of @own with the next message of each peer. */
void vcl_reduce(struct vcl_comm *comm, const struct vcl_call *call, void *dst, const void *own,
		size_t size);

/* float8.c: convert to float32 in one of two temporaries, and back. */
int vcl_float8_prepare(struct vcl_comm *comm);
struct vaccel_tensor vcl_float8_temporary(struct vcl_comm *comm, unsigned int which, size_t count);
void vcl_float8_widen(struct vcl_comm *comm, unsigned int type, const struct vaccel_tensor *y,
		      const void *src);
void vcl_float8_narrow(struct vcl_comm *comm, unsigned int type, void *dst,
		       const struct vaccel_tensor *x);

/* failure.c: make the thread's last error the communicator's failure, unless it has one. */
void vcl_fail(struct vcl_comm *comm, int err);
/* Some communicator of the process has failed. */
extern bool vcl_any_failed;
/* 0, or that failure with the last error set. */
int vcl_status(const struct vcl_comm *comm);
/* Whether the next message from @peer belongs to a call that differs from this rank's. */
bool vcl_differs(const struct vcl_comm *comm, int peer);
/* The running job can do nothing: fail the communicator if it never will. */
void vcl_diagnose_stall(struct vcl_comm *comm);
/* The running job's call that needs @peer, as a report shows it. */
struct vcl_header vcl_header_awaiting(const struct vcl_comm *comm, int peer);
void vcl_describe(char *text, size_t size, const struct vcl_signature *signature);
/* Tell the observers of calls that cannot all end, and fail with a text that lists them. */
void vcl_report(struct vcl_comm *comm, int err, const struct vrt_rank_call *calls, size_t count);
/* Set the last error for ranks that did not join in time. */
int vcl_fail_to_join(const struct vcl_comm *comm, const bool *missing);

/* order.c: as a job is queued, as it sends its first messages, and once it has all its peers'. */
void vcl_order_note(struct vcl_comm *comm, struct vcl_job *job);
void vcl_order_attach(const struct vcl_job *job, struct vcl_header *header);
void vcl_order_compare(const struct vcl_comm *comm);

/* cycle.c */
void vcl_probe_start(struct vcl_comm *comm);
void vcl_probes_receive(struct vcl_comm *comm);

#endif
