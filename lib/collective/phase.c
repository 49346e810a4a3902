// SPDX-License-Identifier: MIT
/*
 * What each job sends and receives.
 *
 * In a phase of a collective, a rank has one transfer to and one from every rank. They may be
 * empty, but are never left out, so that every rank sees every other's signature. Its transfers to
 * and from itself are a copy, or its own input and the result of a reduction.
 *
 * A large all-reduce among more than two ranks has two phases: each rank reduces one part, and then
 * all gather the parts. Every other job has one.
 */
#include "comm.h"

/* Up to this size, a second round of messages costs more than reducing all on every rank. */
#define ONE_PHASE_SIZE (16 << 10)

static const struct vcl_range nothing;

/* Part @index of @parts. They hold whole elements, so the last ones may be short or empty. */
static struct vcl_range part_of(const struct vcl_call *call, struct vcl_range whole, int index)
{
	const size_t element = vcl_type_size(call->header.signature.type);
	const size_t size = DIV_ROUND_UP(whole.size / element, call->comm->ranks) * element;
	const size_t offset = min(index * size, whole.size);

	if (!whole.size)
		return nothing;
	return (struct vcl_range){ whole.addr + offset, min(size, whole.size - offset) };
}

static bool has_two_phases(const struct vcl_call *call)
{
	return call->header.signature.kind == VCL_ALL_REDUCE && call->comm->ranks > 2 &&
	       call->src.size > ONE_PHASE_SIZE;
}

static struct vcl_range sent_to(const struct vcl_call *call, int peer, unsigned int phase)
{
	const struct vcl_signature *signature = &call->header.signature;
	const struct vcl_comm *comm = call->comm;

	switch (signature->kind) {
	case VCL_ALL_REDUCE:
		if (!has_two_phases(call))
			return call->src;
		return phase ? part_of(call, call->dst, comm->rank) :
			       part_of(call, call->src, peer);
	case VCL_REDUCE:
		return peer == signature->root ? call->src : nothing;
	case VCL_REDUCE_SCATTER:
		return part_of(call, call->src, peer);
	case VCL_ALL_TO_ALL:
		return call->parts[comm->ranks + peer];
	default:
		return call->src;
	}
}

static struct vcl_range received_from(const struct vcl_call *call, int peer, unsigned int phase)
{
	const struct vcl_signature *signature = &call->header.signature;

	switch (signature->kind) {
	case VCL_ALL_REDUCE:
		if (!has_two_phases(call))
			return call->dst;
		return part_of(call, call->dst, phase ? peer : call->comm->rank);
	case VCL_BROADCAST:
		return peer == signature->root ? call->dst : nothing;
	case VCL_ALL_GATHER:
	case VCL_SPLIT:
		return part_of(call, call->dst, peer);
	case VCL_ALL_TO_ALL:
		return call->parts[peer];
	default:
		return call->dst;
	}
}

/* The first call, from @call on, that is of this kind and has this peer. */
static struct vcl_transfer find_transfer(const struct vcl_call *call, unsigned int kind, int peer)
{
	while (call && (call->header.signature.kind != kind || call->header.signature.root != peer))
		call = call->next;
	if (!call)
		return (struct vcl_transfer){ 0 };
	return (struct vcl_transfer){ .call = call,
				      .range = kind == VCL_SEND ? call->src : call->dst };
}

void vcl_phase_start(struct vcl_comm *comm, unsigned int phase)
{
	const struct vcl_call *call = comm->run.job->call;

	comm->run.is_last_phase = phase || !has_two_phases(call);
	comm->run.lane = vcl_is_point_to_point(call) ? VCL_SENDS : VCL_COLLECTIVES;
	comm->run.reduces = !phase && vcl_is_reduction(call->header.signature.kind);
	for (int peer = 0; peer < comm->ranks; peer++) {
		struct vcl_link *link = &comm->links[peer];

		if (comm->run.lane == VCL_SENDS) {
			link->send = find_transfer(call, VCL_SEND, peer);
			link->receive = find_transfer(call, VCL_RECEIVE, peer);
		} else {
			link->send = (struct vcl_transfer){ call, sent_to(call, peer, phase), 0 };
			link->receive =
				(struct vcl_transfer){ call, received_from(call, peer, phase), 0 };
		}
	}
}

void vcl_transfer_advance(struct vcl_transfer *transfer, size_t size)
{
	const struct vcl_call *call = transfer->call;

	transfer->done += size;
	if (transfer->done == transfer->range.size)
		*transfer = find_transfer(call->next, call->header.signature.kind,
					  call->header.signature.root);
}

struct vcl_signature vcl_signature_for(const struct vcl_call *call, int peer, bool sent)
{
	struct vcl_signature signature = call->header.signature;

	if (signature.kind == VCL_ALL_TO_ALL)
		signature.count = call->parts[sent * call->comm->ranks + peer].size /
				  vcl_type_size(signature.type);
	return signature;
}
