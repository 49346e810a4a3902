/* SPDX-License-Identifier: MIT */
/*
 * What ranks tell each other. These structures lie in shared memory, or are copied by a transport.
 *
 * Each rank writes one mailbox for each peer, and reads the one that the peer writes for it. A
 * message is a header in the mailbox, and a payload in a slot of the buffer that goes with that.
 * A writer fills those in, raises a counter with release order, and rings the reader's bell.
 */
#ifndef VCL_MAILBOX_H
#define VCL_MAILBOX_H

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "runtime/observer.h"

/* Ranks with different layouts of these structures refuse each other. */
#define VCL_PROTOCOL 1

/* As in NCCL, this many small sends to a peer end before it receives the first. */
#define VCL_SLOTS 8
#define VCL_MAX_HOPS VRT_MAX_RANK_CALLS
#define VCL_MAX_TALLIES 8
#define VCL_NAME_SIZE 48
#define VCL_WHY_SIZE 896

/* Sends do not share slots with collectives, so that a buffered one holds none of them up. */
enum vcl_lane {
	VCL_COLLECTIVES,
	VCL_SENDS,
	VCL_LANES
};

enum vcl_kind {
	VCL_ALL_REDUCE,
	VCL_REDUCE,
	VCL_REDUCE_SCATTER,
	VCL_BROADCAST,
	VCL_ALL_GATHER,
	VCL_ALL_TO_ALL,
	VCL_SPLIT,
	VCL_SEND,
	VCL_RECEIVE,
	VCL_KINDS
};

/**
 * struct vcl_signature - what two ranks' calls must agree on
 * @kind: an &enum vcl_kind.
 * @type: of the elements.
 * @op: an &enum vaccel_comm_op, or 0 where there is no reduction.
 * @root: the root, the peer of a send or a receive, or else 0.
 * @count: as the caller gave it; for an all-to-all, that of the part in question.
 */
struct vcl_signature {
	uint32_t kind;
	uint32_t type;
	uint32_t op;
	int32_t root;
	uint64_t count;
};

/* How many collectives a communicator has been given; see order.c. */
struct vcl_tally {
	uint64_t token;
	uint64_t collectives;
};

/**
 * struct vcl_header - one message
 * @signature: of the call that sends it.
 * @size: of the payload, which may be 0.
 * @has_site: the rest is set, as it is in a call's first message under the checker.
 * @site: where the call was made.
 * @tallies: of the caller's other communicators.
 */
struct vcl_header {
	struct vcl_signature signature;
	uint32_t size;
	uint32_t has_site;
	struct vrt_call_site site;
	struct vcl_tally tallies[VCL_MAX_TALLIES];
};

/**
 * struct vcl_hop - a call that a probe has found waiting
 * @token: of its communicator.
 * @job: its number there.
 * @rank: whose call it is.
 * @name: of its communicator.
 * @call: what it is, and where it was made.
 */
struct vcl_hop {
	uint64_t token;
	uint64_t job;
	int32_t rank;
	char name[VCL_NAME_SIZE];
	struct vcl_header call;
};

/**
 * struct vcl_probe - a search for a cycle of waits; see cycle.c
 * @seen: the sum of the reader's message counters, as its writer saw them.
 * @wants_message: its writer waits for a message.
 * @wants_slot: its writer waits for a free slot.
 * @lane: in which lane.
 * @count: of hops.
 * @hops: each waits for the next, and the last is its writer's.
 */
struct vcl_probe {
	uint64_t seen;
	uint8_t wants_message;
	uint8_t wants_slot;
	uint8_t lane;
	uint8_t count;
	struct vcl_hop hops[VCL_MAX_HOPS];
};

/**
 * struct vcl_counters - the part of a mailbox that is polled
 * @written: messages that the writer has sent, in each lane.
 * @read: messages of the reader's that it has finished with.
 * @probes_written: the same for probes, which have one slot.
 * @probes_read: likewise.
 * @farewell: once the writer sends no more, a negative errno: -ESHUTDOWN if it left in order.
 */
struct vcl_counters {
	uint64_t written[VCL_LANES];
	uint64_t read[VCL_LANES];
	uint64_t probes_written;
	uint64_t probes_read;
	int64_t farewell;
} __attribute__((aligned(128)));

/* Why a rank failed; or if it left in order, where. */
struct vcl_last_words {
	char why[VCL_WHY_SIZE];
	struct vrt_call_site site;
};

struct vcl_mailbox {
	struct vcl_counters counters;
	struct vcl_header headers[VCL_LANES][VCL_SLOTS];
	struct vcl_last_words last_words;
	struct vcl_probe probe;
};

/* A futex that any process may ring. */
struct vcl_bell {
	uint32_t rings;
	uint32_t sleepers;
} __attribute__((aligned(128)));

/**
 * struct vcl_board - the memory that a rank shows to its peers
 * @bell: wakes its worker.
 * @alive: a robust mutex that the worker holds, so the kernel marks it when the process dies.
 *	Unlike an open descriptor, that is not kept alive by a forked child.
 * @to: a mailbox for each peer.
 */
struct vcl_board {
	struct vcl_bell bell;
	pthread_mutex_t alive;
	struct vcl_mailbox to[];
};

/* What two ranks first say to each other. */
struct vcl_hello {
	uint64_t token;
	uint32_t protocol;
	uint32_t has_module;
	int32_t rank;
	int32_t ranks;
};

#define VCL_LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define VCL_STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

void vcl_bell_ring(struct vcl_bell *bell);

/* Ask @is_done for about as long as a sleep would cost, and return its last answer. */
bool vcl_poll(bool (*is_done)(const void *data), const void *data);

/* Wait until @bell->rings is no longer @seen, or until @deadline. Polls first if @polls. */
void vcl_bell_wait(struct vcl_bell *bell, uint32_t seen, int64_t deadline, bool polls);

#endif
