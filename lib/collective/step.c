// SPDX-License-Identifier: MIT
/*
 * Running a job, in batches: give the device the copies and reductions of all the messages that can
 * move, and once it has done them, tell the peers. Nothing here waits, so any thread can step.
 */
#include "comm.h"

static size_t next_size(const struct vcl_comm *comm, const struct vcl_transfer *transfer)
{
	return min(transfer->range.size - transfer->done, comm->slot_size);
}

static char *next_byte(const struct vcl_transfer *transfer)
{
	return transfer->done ? transfer->range.addr + transfer->done : transfer->range.addr;
}

static bool try_send(struct vcl_comm *comm, int peer)
{
	const enum vcl_lane lane = comm->run.lane;
	struct vcl_link *link = &comm->links[peer];
	const struct vcl_call *call = link->send.call;
	struct vcl_header *header;
	char *slot;

	if (!call || !vcl_has_slot(link, lane))
		return false;
	slot = link->out_slots + vcl_slot_offset(comm, lane, link->written[lane]);
	header = &link->out->headers[lane][link->written[lane]++ % VCL_SLOTS];
	header->signature = vcl_signature_for(call, peer, true);
	header->size = next_size(comm, &link->send);
	header->has_site = call->header.has_site && !link->send.done;
	if (header->has_site) {
		header->site = call->header.site;
		vcl_order_attach(comm->run.job, header);
	}
	if (comm->run.reduces)
		vcl_scale(comm, call, slot, next_byte(&link->send), header->size);
	else
		vcl_device_copy(comm, slot, next_byte(&link->send), header->size);
	vcl_transfer_advance(&link->send, header->size);
	return true;
}

/* A collective may work in place, so it overwrites bytes only after it has sent them. */
static bool can_receive(const struct vcl_comm *comm, int peer)
{
	const struct vcl_link *link = &comm->links[peer];

	if (!link->receive.call || !vcl_has_message(link, comm->run.lane))
		return false;
	if (comm->run.lane == VCL_SENDS)
		return !vcl_differs(comm, peer);
	return !link->send.call || link->send.done > link->receive.done;
}

static void consume(struct vcl_comm *comm, struct vcl_link *link)
{
	link->read[comm->run.lane]++;
	vcl_transfer_advance(&link->receive, next_size(comm, &link->receive));
}

static bool try_receive(struct vcl_comm *comm, int peer)
{
	struct vcl_link *link = &comm->links[peer];
	const enum vcl_lane lane = comm->run.lane;

	if (!can_receive(comm, peer))
		return false;
	vcl_device_copy(comm, next_byte(&link->receive),
			link->in_slots + vcl_slot_offset(comm, lane, link->read[lane]),
			next_size(comm, &link->receive));
	consume(comm, link);
	return true;
}

/* A rank alone has no slots, so it takes all its bytes at once. */
static bool try_own(struct vcl_comm *comm)
{
	struct vcl_link *own = &comm->links[comm->rank];
	size_t size = own->receive.range.size - own->receive.done;

	if (!own->receive.call)
		return false;
	if (comm->ranks > 1)
		size = next_size(comm, &own->receive);
	if (comm->run.reduces) {
		VCL_FOR_EACH_PEER(peer, comm)
			if (!can_receive(comm, peer))
				return false;
		vcl_reduce(comm, own->receive.call, next_byte(&own->receive), next_byte(&own->send),
			   size);
		VCL_FOR_EACH_PEER(peer, comm)
			consume(comm, &comm->links[peer]);
	} else {
		vcl_device_copy(comm, next_byte(&own->receive), next_byte(&own->send), size);
	}
	vcl_transfer_advance(&own->send, size);
	vcl_transfer_advance(&own->receive, size);
	return true;
}

static bool all_agree(struct vcl_comm *comm)
{
	if (comm->run.agreed || comm->run.lane == VCL_SENDS)
		return true;
	VCL_FOR_EACH_PEER(peer, comm)
		if (!vcl_has_message(&comm->links[peer], VCL_COLLECTIVES) ||
		    vcl_differs(comm, peer))
			return false;
	comm->run.agreed = true;
	vcl_order_compare(comm);
	return true;
}

/* Move at most one message to and from each rank. */
static bool run_round(struct vcl_comm *comm)
{
	bool moved = false;

	VCL_FOR_EACH_PEER(peer, comm)
		moved |= try_send(comm, peer);
	if (!all_agree(comm))
		return moved;
	if (!comm->run.reduces)
		VCL_FOR_EACH_PEER(peer, comm)
			moved |= try_receive(comm, peer);
	return try_own(comm) || moved;
}

/* The device has done all that it was given: tell the peers. */
static void publish(struct vcl_comm *comm)
{
	const enum vcl_lane lane = comm->run.lane;

	VCL_FOR_EACH_PEER(peer, comm) {
		struct vcl_link *link = &comm->links[peer];
		struct vcl_counters *counters = &link->out->counters;

		if (counters->written[lane] == link->written[lane] &&
		    counters->read[lane] == link->read[lane])
			continue;
		VCL_STORE(counters->written[lane], link->written[lane]);
		VCL_STORE(counters->read[lane], link->read[lane]);
		vcl_bell_ring(link->bell);
	}
}

/*
 * Whether the device has been given all the phase's work, and the peers all its messages. Those
 * must have left, since the program may exit as soon as the job ends.
 */
static bool is_phase_over(const struct vcl_comm *comm)
{
	for (int peer = 0; peer < comm->ranks; peer++) {
		const struct vcl_link *link = &comm->links[peer];

		if (link->send.call || link->receive.call ||
		    !vcl_is_carried(link, comm->run.lane) ||
		    link->out->counters.written[comm->run.lane] != link->written[comm->run.lane])
			return false;
	}
	return true;
}

bool vcl_awaits(const struct vcl_comm *comm, int peer)
{
	const struct vcl_link *link = &comm->links[peer];

	return (link->send.call && !vcl_has_slot(link, comm->run.lane)) ||
	       (link->receive.call && !vcl_has_message(link, comm->run.lane)) ||
	       !vcl_is_carried(link, comm->run.lane);
}

static enum vcl_need start_job(struct vcl_comm *comm)
{
	struct vcl_job *job = STAILQ_FIRST(&comm->jobs);
	int err;

	if (!job)
		return VCL_NEEDS_JOB;
	if (!vrt_point_over(&job->due))
		return VCL_NEEDS_STREAM;
	err = vrt_point_status(&job->due);
	if (err) {
		vcl_fail(comm, vrt_wrap(err, "on rank %d", comm->rank));
	} else {
		comm->run = (struct vcl_run){ .job = job };
		vcl_phase_start(comm, 0);
	}
	return VCL_NEEDS_NOTHING;
}

/* The device has raised the timeline itself, unless its last batch was empty or sent messages. */
static enum vcl_need end_job(struct vcl_comm *comm)
{
	if (vrt_timeline_value(comm->timeline) < comm->run.job->number)
		vrt_timeline_signal(comm->timeline, comm->run.job->number);
	vcl_job_drop_first(comm);
	return VCL_NEEDS_NOTHING;
}

enum vcl_need vcl_step(struct vcl_comm *comm)
{
	const struct vrt_point batch = vrt_stream_tail(comm->stream);
	int rounds = 0, err;

	if (!comm->run.job)
		return start_job(comm);
	if (vcl_device_is_busy(comm))
		return VCL_NEEDS_DEVICE;
	err = vrt_point_status(&batch);
	if (err) {
		vcl_fail(comm, vrt_wrap(err, "in %s on rank %d",
					vcl_kind_name(comm->run.job->call->header.signature.kind),
					comm->rank));
		return VCL_NEEDS_NOTHING;
	}
	publish(comm);
	if (is_phase_over(comm)) {
		if (comm->run.is_last_phase)
			return end_job(comm);
		vcl_phase_start(comm, 1);
	}
	while (rounds < VCL_BATCH && vcl_device_has_room(comm) && run_round(comm))
		rounds++;
	if (!rounds)
		return VCL_NEEDS_PEERS;
	comm->run.stalled_since = 0;
	if (comm->run.is_last_phase && is_phase_over(comm))
		vcl_device_signal(comm, comm->run.job->number);
	vcl_device_flush(comm);
	return VCL_NEEDS_NOTHING;
}
