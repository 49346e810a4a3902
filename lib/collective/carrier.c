// SPDX-License-Identifier: MIT
/*
 * Links over the caller's transport.
 *
 * A carrier stands in for shared memory. One of its threads sends each change of this rank's
 * mailbox, with the messages that it announces, and the other applies the peer's changes to a copy
 * of the peer's mailbox. So flow control, checks and failures work as they do on one machine.
 * Each side answers a farewell with its own, which ends all four threads.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "comm.h"

#define THREAD_STACK (1 << 20)
#define DRAIN_NS VRT_SEC

/**
 * struct vcl_carrier - the link to one peer
 * @bell: wakes the sending thread.
 * @in: the copy of the peer's mailbox.
 * @sent: this rank's counters, as far as the transport has taken them.
 * @comm: each thread holds a reference.
 * @peer: its rank.
 * @slots: the link's two directions.
 * @hello: the peer's, once @has_hello.
 * @has_hello: see there.
 */
struct vcl_carrier {
	struct vcl_bell bell;
	struct vcl_mailbox in;
	struct vcl_counters sent;
	struct vcl_comm *comm;
	int peer;
	struct vrt_pinned *slots;
	struct vcl_hello hello;
	bool has_hello;
};

static int carry(const struct vcl_carrier *carrier, bool sends, void *bytes, size_t size)
{
	const struct vaccel_transport *transport = &carrier->comm->transport;

	if (!size)
		return 0;
	return sends ? transport->send(transport->data, carrier->peer, bytes, size) :
		       transport->receive(transport->data, carrier->peer, bytes, size);
}

/* Send or receive all that a mailbox gained between two states of its counters. */
static int carry_changes(const struct vcl_carrier *carrier, bool sends,
			 const struct vcl_counters *from, const struct vcl_counters *to)
{
	const struct vcl_comm *comm = carrier->comm;
	const struct vcl_link *link = &comm->links[carrier->peer];
	struct vcl_mailbox *mailbox = sends ? link->out : link->in;
	char *slots = sends ? link->out_slots : link->in_slots;

	for (unsigned int lane = 0; lane < VCL_LANES; lane++) {
		if (to->written[lane] - from->written[lane] > VCL_SLOTS)
			return -EBADMSG;
		for (uint64_t n = from->written[lane]; n < to->written[lane]; n++) {
			struct vcl_header *header = &mailbox->headers[lane][n % VCL_SLOTS];

			VRT_TRY(carry(carrier, sends, header, sizeof(*header)));
			if (header->size > comm->slot_size)
				return -EBADMSG;
			VRT_TRY(carry(carrier, sends, slots + vcl_slot_offset(comm, lane, n),
				      header->size));
		}
	}
	if (to->probes_written != from->probes_written)
		VRT_TRY(carry(carrier, sends, &mailbox->probe, sizeof(mailbox->probe)));
	return 0;
}

/* A farewell is loaded first and stored last, since it says that the rest is final. */
static void copy_counters(struct vcl_counters *to, const struct vcl_counters *from)
{
	int64_t farewell = VCL_LOAD(from->farewell);

	for (unsigned int lane = 0; lane < VCL_LANES; lane++) {
		VCL_STORE(to->written[lane], VCL_LOAD(from->written[lane]));
		VCL_STORE(to->read[lane], VCL_LOAD(from->read[lane]));
	}
	VCL_STORE(to->probes_written, VCL_LOAD(from->probes_written));
	VCL_STORE(to->probes_read, VCL_LOAD(from->probes_read));
	VCL_STORE(to->farewell, farewell);
}

static int send_all(struct vcl_carrier *carrier)
{
	struct vcl_comm *comm = carrier->comm;
	struct vcl_mailbox *out = comm->links[carrier->peer].out;
	struct vcl_hello hello = vcl_hello_of(comm);
	struct vcl_last_words none = { 0 };

	VRT_TRY(carry(carrier, true, &hello, sizeof(hello)));
	while (!carrier->sent.farewell) {
		uint32_t seen = VCL_LOAD(carrier->bell.rings);
		struct vcl_counters now = { 0 };
		bool has_words;

		copy_counters(&now, &out->counters);
		has_words = now.farewell;
		if (!has_words && VCL_LOAD(carrier->in.counters.farewell))
			now.farewell = -ESHUTDOWN;
		if (!now.farewell &&
		    !memcmp(&now, &carrier->sent, offsetof(struct vcl_counters, farewell))) {
			vcl_bell_wait(&carrier->bell, seen, VRT_NEVER, false);
			continue;
		}
		VRT_TRY(carry(carrier, true, &now, sizeof(now)));
		VRT_TRY(carry_changes(carrier, true, &carrier->sent, &now));
		if (now.farewell)
			VRT_TRY(carry(carrier, true, has_words ? &out->last_words : &none,
				      sizeof(none)));
		copy_counters(&carrier->sent, &now);
		vcl_bell_ring(&comm->board->bell);
	}
	return 0;
}

static int receive_all(struct vcl_carrier *carrier)
{
	struct vcl_mailbox *in = &carrier->in;
	struct vcl_counters now = { 0 };

	VRT_TRY(carry(carrier, false, &carrier->hello, sizeof(carrier->hello)));
	VCL_STORE(carrier->has_hello, true);
	if (vcl_check_hello(carrier->comm, &carrier->hello))
		return -EPROTO;
	while (!now.farewell) {
		vcl_bell_ring(&carrier->comm->board->bell);
		VRT_TRY(carry(carrier, false, &now, sizeof(now)));
		VRT_TRY(carry_changes(carrier, false, &in->counters, &now));
		if (now.farewell)
			VRT_TRY(carry(carrier, false, &in->last_words, sizeof(in->last_words)));
		copy_counters(&in->counters, &now);
	}
	return 0;
}

/* The last user of the transport releases it. */
static void *end_thread(struct vcl_comm *comm)
{
	vrt_lock();
	if (comm->carrying == 1 && comm->transport.release) {
		vrt_unlock();
		comm->transport.release(comm->transport.data);
		vrt_lock();
	}
	comm->carrying--;
	vcl_bell_ring(&comm->board->bell);
	vrt_put(comm);
	vrt_unlock();
	return NULL;
}

/* If sending fails, so does receiving, which gives the error. */
static void *sender(void *argument)
{
	struct vcl_carrier *carrier = argument;

	send_all(carrier);
	return end_thread(carrier->comm);
}

static void *receiver(void *argument)
{
	struct vcl_carrier *carrier = argument;
	int err = receive_all(carrier);

	if (err) {
		snprintf(carrier->in.last_words.why, sizeof(carrier->in.last_words.why),
			 "rank %d has died, or cannot be reached (%s)", carrier->peer,
			 strerror(abs(err)));
		VCL_STORE(carrier->in.counters.farewell, -ENOLINK);
	}
	vcl_bell_ring(&carrier->bell);
	return end_thread(carrier->comm);
}

static int start_thread(struct vcl_carrier *carrier, const char *name, void *(*run)(void *))
{
	pthread_t thread;
	int err = vrt_thread_start(&thread, name, THREAD_STACK, run, carrier);

	if (err)
		return vrt_fail(-ENOMEM, "cannot start a thread: %s", strerror(-err));
	pthread_detach(thread);
	vrt_get(carrier->comm);
	carrier->comm->carrying++;
	carrier->comm->owns_transport = true;
	return 0;
}

static int start_carrier(struct vcl_comm *comm, int peer)
{
	struct vcl_carrier *carrier = aligned_alloc(__alignof__(*carrier), sizeof(*carrier));
	struct vcl_link *link = &comm->links[peer];

	if (!carrier)
		return vrt_no_memory();
	*carrier = (struct vcl_carrier){ .comm = comm, .peer = peer };
	link->carrier = carrier;
	link->bell = &carrier->bell;
	link->in = &carrier->in;
	VRT_TRY(vrt_pinned_create(comm->context, 2 * vcl_slots_size(comm), &carrier->slots));
	link->out_slots = carrier->slots->data;
	link->in_slots = link->out_slots + vcl_slots_size(comm);
	VRT_TRY(start_thread(carrier, "vaccel-send", sender));
	return start_thread(carrier, "vaccel-receive", receiver);
}

static int check_arrivals(const struct vcl_comm *comm, bool *missing)
{
	VCL_FOR_EACH_PEER(peer, comm) {
		const struct vcl_carrier *carrier = comm->links[peer].carrier;
		bool gone = VCL_LOAD(carrier->in.counters.farewell);

		missing[peer] = !VCL_LOAD(carrier->has_hello);
		if (missing[peer] && gone)
			return vrt_fail(-ECONNRESET, "%s", carrier->in.last_words.why);
		if (missing[peer])
			continue;
		VRT_TRY(vcl_check_hello(comm, &carrier->hello));
		if (carrier->hello.rank != peer)
			return vrt_fail(-EPROTO, "the transport's peer %d says that it is rank %d",
					peer, carrier->hello.rank);
	}
	return 0;
}

static int sleep_on_bell(struct vcl_comm *comm, uint32_t seen, int64_t deadline)
{
	int err;

	vrt_unlock();
	vcl_bell_wait(&comm->board->bell, seen, vrt_sleep_deadline(deadline), false);
	err = vrt_keep_waiting(deadline);
	vrt_lock();
	return err;
}

int vcl_join_carried(struct vcl_comm *comm, int64_t deadline)
{
	bool missing[VACCEL_COMM_MAX_RANKS] = { 0 };
	int err = 0;

	VCL_FOR_EACH_PEER(peer, comm)
		VRT_TRY(start_carrier(comm, peer));
	for (;;) {
		uint32_t seen = VCL_LOAD(comm->board->bell.rings);

		VRT_TRY(check_arrivals(comm, missing));
		if (!memchr(missing, true, comm->ranks))
			return 0;
		if (err)
			return err == -ETIMEDOUT ? vcl_fail_to_join(comm, missing) : err;
		err = sleep_on_bell(comm, seen, deadline);
	}
}

/* A peer may get a message, finish and leave, all before the sending thread notes that it went. */
bool vcl_is_carried(const struct vcl_link *link, enum vcl_lane lane)
{
	return !link->carrier || VCL_LOAD(link->in->counters.farewell) ||
	       VCL_LOAD(link->carrier->sent.written[lane]) == link->written[lane];
}

/* A program may exit next, and take the transport apart under any thread that is still in it. */
void vcl_carriers_drain(struct vcl_comm *comm)
{
	const int64_t deadline = vrt_deadline(DRAIN_NS);

	while (comm->carrying && vrt_now() < deadline)
		vcl_sleep(comm, VCL_LOAD(comm->board->bell.rings), deadline);
}

void vcl_carrier_free(struct vcl_carrier *carrier)
{
	if (carrier)
		vrt_put(carrier->slots);
	free(carrier);
}
