// SPDX-License-Identifier: MIT
/*
 * For the checker: ranks that use two communicators in opposite orders. On streams that do not wait
 * for each other both collectives end here, but on a card each can keep the other from starting.
 *
 * A collective carries, for its thread's other communicators, how many collectives each has been
 * given. Two ranks that share one of those must have the same count.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "comm.h"

/* The latest collective of another communicator, at the time of a call. */
struct vcl_precedent {
	struct vcl_tally tally;
	char name[VCL_NAME_SIZE];
	int rank;
	struct vcl_header call;
};

/* If one thread drives several ranks of a communicator, there is no telling which is this one. */
static bool is_used_once_by_thread(const struct vcl_comm *comm)
{
	const struct vcl_comm *other;
	int count = 0;

	if (comm->thread != &vrt_thread || comm->stage != VCL_WORKING)
		return false;
	LIST_FOREACH(other, &vcl_comms, node)
		count += other->token == comm->token && other->thread == &vrt_thread;
	return count == 1;
}

void vcl_order_note(struct vcl_comm *comm, struct vcl_job *job)
{
	const struct vcl_comm *other;
	size_t count = 0;

	if (vcl_is_point_to_point(job->call) || !job->call->header.has_site)
		return;
	comm->collectives++;
	comm->last_collective = job->call->header;
	LIST_REMOVE(comm, node);
	LIST_INSERT_HEAD(&vcl_comms, comm, node);
	job->precedents = calloc(VCL_MAX_TALLIES, sizeof(*job->precedents));
	LIST_FOREACH(other, &vcl_comms, node) {
		struct vcl_precedent *precedent;

		if (!job->precedents || count == VCL_MAX_TALLIES)
			break;
		if (other->token == comm->token || !is_used_once_by_thread(other))
			continue;
		precedent = &job->precedents[count++];
		precedent->tally = (struct vcl_tally){ other->token, other->collectives };
		memcpy(precedent->name, other->name, sizeof(precedent->name));
		precedent->rank = other->rank;
		precedent->call = other->last_collective;
	}
}

void vcl_order_attach(const struct vcl_job *job, struct vcl_header *header)
{
	for (size_t i = 0; i < VCL_MAX_TALLIES; i++)
		header->tallies[i] = job->precedents ? job->precedents[i].tally :
						       (struct vcl_tally){ 0 };
}

static struct vrt_rank_call describe(const char *when, const struct vcl_header *header, int rank,
				     const char *comm)
{
	struct vrt_rank_call call = { .comm = comm, .site = &header->site };
	const size_t used = snprintf(call.call, sizeof(call.call), "%s, ", when);

	vcl_describe(call.call + used, sizeof(call.call) - used, &header->signature);
	snprintf(call.ranks, sizeof(call.ranks), "rank %d", rank);
	return call;
}

static bool comes_earlier_here(const struct vcl_tally *ours, const struct vcl_header *theirs)
{
	for (size_t i = 0; i < VCL_MAX_TALLIES; i++)
		if (theirs->tallies[i].token == ours->token)
			return theirs->tallies[i].collectives < ours->collectives;
	return false;
}

/* The rank that made the other call first reports, since it has that call's line. */
void vcl_order_compare(const struct vcl_comm *comm)
{
	const struct vcl_job *job = comm->run.job;

	for (size_t i = 0; job->precedents && i < VCL_MAX_TALLIES; i++) {
		const struct vcl_precedent *first = &job->precedents[i];

		VCL_FOR_EACH_PEER(peer, comm) {
			const struct vcl_header *theirs = vcl_next_header(&comm->links[peer],
									  VCL_COLLECTIVES);

			if (!theirs->has_site || !comes_earlier_here(&first->tally, theirs))
				continue;
			const struct vrt_rank_call calls[] = {
				describe("first", &first->call, first->rank, first->name),
				describe("second", &job->call->header, comm->rank, comm->name),
				describe("first", theirs, peer, comm->name),
			};

			VRT_NOTIFY(ranks_disagree, calls, ARRAY_SIZE(calls), true);
			break;
		}
	}
}
