// SPDX-License-Identifier: MIT
/*
 * Cycles of waits among ranks, over any communicators, found by chasing edges as Chandy, Misra and
 * Haas do. A job that has stalled sends a probe to each peer that it awaits. The peer passes it on
 * from each of its own running jobs that must end before it can act. A probe that comes back to
 * the job that started it has found a cycle. No rank needs a view of the whole, so this also works
 * across machines.
 */
#include <stdio.h>
#include <string.h>

#include "comm.h"

static uint64_t sum_of(const struct vcl_counters *counters)
{
	uint64_t sum = 0;

	for (unsigned int lane = 0; lane < VCL_LANES; lane++)
		sum += VCL_LOAD(counters->written[lane]) + VCL_LOAD(counters->read[lane]);
	return sum;
}

/* A probe that finds the peer's one slot taken is dropped. Its job soon sends another. */
static void send_to_awaited(struct vcl_comm *comm, const struct vcl_probe *path)
{
	const enum vcl_lane lane = comm->run.lane;

	VCL_FOR_EACH_PEER(peer, comm) {
		struct vcl_link *link = &comm->links[peer];
		struct vcl_counters *counters = &link->out->counters;
		/* This is read first: if the peer acts after that, it drops the probe. */
		const uint64_t seen = sum_of(&link->in->counters);
		const bool wants_message = link->receive.call && !vcl_has_message(link, lane);
		const bool wants_slot = link->send.call && !vcl_has_slot(link, lane);
		struct vcl_probe *probe = &link->out->probe;
		struct vcl_hop *hop;

		if (!(wants_message || wants_slot) ||
		    VCL_LOAD(link->in->counters.probes_read) != counters->probes_written)
			continue;
		*probe = *path;
		probe->seen = seen;
		probe->wants_message = wants_message;
		probe->wants_slot = wants_slot;
		probe->lane = lane;
		hop = &probe->hops[probe->count++];
		*hop = (struct vcl_hop){ .token = comm->token,
					 .job = comm->run.job->number,
					 .rank = comm->rank,
					 .call = vcl_header_awaiting(comm, peer) };
		memcpy(hop->name, comm->name, sizeof(hop->name));
		VCL_STORE(counters->probes_written, counters->probes_written + 1);
		vcl_bell_ring(link->bell);
	}
}

void vcl_probe_start(struct vcl_comm *comm)
{
	static const struct vcl_probe empty;

	send_to_awaited(comm, &empty);
}

/* Every rank of a cycle may find it. Each lists it from the same hop, so the reports are one. */
static void report_cycle(struct vcl_comm *comm, const struct vcl_probe *probe)
{
	struct vrt_rank_call calls[VCL_MAX_HOPS];
	size_t first = 0;

	for (size_t i = 1; i < probe->count; i++) {
		const struct vcl_hop *hop = &probe->hops[i], *best = &probe->hops[first];

		if (hop->rank < best->rank || (hop->rank == best->rank && hop->token < best->token))
			first = i;
	}
	for (size_t i = 0; i < probe->count; i++) {
		const struct vcl_hop *hop = &probe->hops[(first + i) % probe->count];

		vcl_describe(calls[i].call, sizeof(calls[i].call), &hop->call.signature);
		snprintf(calls[i].ranks, sizeof(calls[i].ranks), "rank %d", hop->rank);
		calls[i].comm = hop->name;
		calls[i].site = hop->call.has_site ? &hop->call.site : NULL;
	}
	vcl_report(comm, -EDEADLK, calls, probe->count);
}

static bool chase(struct vcl_comm *comm, const struct vcl_probe *probe);

static bool mark_holder(const struct vrt_point *hold, void *data __always_unused)
{
	struct vcl_comm *comm;

	LIST_FOREACH(comm, &vcl_comms, node)
		if (comm->timeline == hold->timeline)
			comm->holds_probe = true;
	return false;
}

/* vrt_visit_holds() cannot nest, so it only marks the communicators. */
static bool chase_point(const struct vrt_point *point, const struct vcl_probe *probe)
{
	struct vcl_comm *comm;
	bool found = false;

	vrt_visit_holds(point, mark_holder, NULL);
	LIST_FOREACH(comm, &vcl_comms, node) {
		if (comm->holds_probe) {
			comm->holds_probe = false;
			found = found || chase(comm, probe);
		}
	}
	return found;
}

/*
 * The probe's last job cannot end before this communicator's first job has. Returns true, with the
 * last error set, if that closes the cycle.
 */
static bool chase(struct vcl_comm *comm, const struct vcl_probe *probe)
{
	const struct vcl_job *job = STAILQ_FIRST(&comm->jobs);

	if (!job || comm->error)
		return false;
	if (!comm->run.job)
		return chase_point(&job->due, probe);
	if (!comm->run.stalled_since)
		return false;
	for (size_t i = 0; i < probe->count; i++) {
		const struct vcl_hop *hop = &probe->hops[i];

		if (hop->token != comm->token || hop->rank != comm->rank)
			continue;
		if (i || hop->job != job->number)
			return false;
		report_cycle(comm, probe);
		return true;
	}
	if (probe->count < VCL_MAX_HOPS)
		send_to_awaited(comm, probe);
	return false;
}

/* Whether the running job itself is the one that will give the prober what it wants. */
static bool will_answer(const struct vcl_comm *comm, const struct vcl_link *link,
			const struct vcl_probe *probe)
{
	if (!comm->run.job || comm->run.lane != probe->lane)
		return false;
	return (probe->wants_message && link->send.call) ||
	       (probe->wants_slot && link->receive.call);
}

static void receive_probe(struct vcl_comm *comm, const struct vcl_link *link)
{
	const struct vcl_probe *probe = &link->in->probe;
	struct vrt_point blocked = { 0 };

	if (probe->seen != sum_of(&link->out->counters) || probe->count > VCL_MAX_HOPS ||
	    will_answer(comm, link, probe))
		return;
	/* If the call has not been made, the checker knows whether its thread is stuck. */
	if (STAILQ_EMPTY(&comm->jobs))
		VRT_NOTIFY(stuck_on, comm->thread, &blocked);
	/* Failing this communicator too tells the rank that sent the probe. */
	if (blocked.timeline ? chase_point(&blocked, probe) : chase(comm, probe))
		vcl_fail(comm, -EDEADLK);
}

void vcl_probes_receive(struct vcl_comm *comm)
{
	VCL_FOR_EACH_PEER(peer, comm) {
		struct vcl_link *link = &comm->links[peer];
		const uint64_t written = VCL_LOAD(link->in->counters.probes_written);

		if (written == link->out->counters.probes_read)
			continue;
		receive_probe(comm, link);
		VCL_STORE(link->out->counters.probes_read, written);
		vcl_bell_ring(link->bell);
	}
}
