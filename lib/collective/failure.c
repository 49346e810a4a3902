// SPDX-License-Identifier: MIT
/* Why a job cannot end, in words that name the ranks at fault. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "comm.h"

/* Once two ranks differ, the rest have this long to arrive and be named in the report too. */
#define STRAGGLERS_NS VRT_SEC
#define PROBE_NS (250 * VRT_MSEC)
#define RANKS_TEXT_SIZE 64

bool vcl_any_failed;

void vcl_fail(struct vcl_comm *comm, int err)
{
	if (comm->error)
		return;
	comm->error = err;
	vcl_any_failed = true;
	snprintf(comm->last_words.why, sizeof(comm->last_words.why), "%s", vaccel_last_error());
	vcl_bell_ring(&comm->board->bell);
}

int vcl_status(const struct vcl_comm *comm)
{
	if (!comm->error)
		return 0;
	return vrt_fail(comm->error, "%s: %s", comm->timeline->name, comm->last_words.why);
}

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size,
							 const char *format, ...)
{
	size_t used = strlen(text);
	va_list args;

	va_start(args, format);
	vsnprintf(text + used, size - used, format, args);
	va_end(args);
}

/* Write "rank 3" or "ranks 0, 2-5". */
static void name_ranks(char *text, size_t size, const bool *chosen, int ranks)
{
	const char *separator = " ";
	int count = 0;

	for (int rank = 0; rank < ranks; rank++)
		count += chosen[rank];
	snprintf(text, size, count > 1 ? "ranks" : "rank");
	for (int first = 0; first < ranks; first++) {
		int last = first;

		if (!chosen[first])
			continue;
		while (last + 1 < ranks && chosen[last + 1])
			last++;
		append(text, size, "%s%d", separator, first);
		if (last > first)
			append(text, size, "-%d", last);
		separator = ", ";
		first = last;
	}
}

static double seconds(int64_t ns)
{
	return (double)ns / VRT_SEC;
}

int vcl_fail_to_join(const struct vcl_comm *comm, const bool *missing)
{
	char who[RANKS_TEXT_SIZE];

	name_ranks(who, sizeof(who), missing, comm->ranks);
	return vrt_fail(-ETIME, "%s did not join within %g s", who, seconds(comm->timeout_ns));
}

void vcl_describe(char *text, size_t size, const struct vcl_signature *signature)
{
	static const char *const ops[] = { "sum", "product", "maximum", "minimum", "average" };
	static const char *const roots[VCL_KINDS] = {
		[VCL_REDUCE] = "to",
		[VCL_BROADCAST] = "from",
		[VCL_SEND] = "to",
		[VCL_RECEIVE] = "from",
	};

	snprintf(text, size, "%s", vcl_kind_name(signature->kind));
	if (signature->kind == VCL_SPLIT)
		return;
	if (vcl_is_reduction(signature->kind))
		append(text, size, " (%s)", ops[signature->op % ARRAY_SIZE(ops)]);
	append(text, size, " of %" PRIu64 " %s", signature->count, vcl_type_name(signature->type));
	if (roots[signature->kind % VCL_KINDS])
		append(text, size, " %s rank %d", roots[signature->kind % VCL_KINDS],
		       signature->root);
}

void vcl_report(struct vcl_comm *comm, int err, const struct vrt_rank_call *calls, size_t count)
{
	char text[VCL_WHY_SIZE] = "";

	VRT_NOTIFY(ranks_disagree, calls, count, err == -EDEADLK);
	for (size_t i = 0; i < count; i++) {
		const struct vrt_call_site *site = calls[i].site;

		append(text, sizeof(text), "%s%s on %s", i ? "; " : "", calls[i].call,
		       calls[i].ranks);
		if (err == -EDEADLK)
			append(text, sizeof(text), " of \"%s\"", calls[i].comm);
		if (site && site->place.line)
			append(text, sizeof(text), " at %.*s:%d", (int)sizeof(site->place.file),
			       site->place.file, site->place.line);
	}
	vcl_fail(comm, vrt_fail(err, "%s: %s",
				err == -EDEADLK ? "the ranks wait for each other in a cycle" :
						  "the ranks' calls differ",
				text));
}

bool vcl_differs(const struct vcl_comm *comm, int peer)
{
	const struct vcl_link *link = &comm->links[peer];
	struct vcl_signature expected;

	if (!link->receive.call || !vcl_has_message(link, comm->run.lane))
		return false;
	expected = vcl_signature_for(link->receive.call, peer, false);
	if (expected.kind == VCL_RECEIVE) {
		expected.kind = VCL_SEND;
		expected.root = comm->rank;
	}
	return memcmp(&expected, &vcl_next_header(link, comm->run.lane)->signature,
		      sizeof(expected)) != 0;
}

static const struct vrt_call_site *site_of(const struct vcl_header *header)
{
	return header->has_site ? &header->site : NULL;
}

static bool are_alike(const struct vcl_header *a, const struct vcl_header *b)
{
	return !memcmp(&a->signature, &b->signature, sizeof(a->signature)) &&
	       a->has_site == b->has_site &&
	       (!a->has_site || !memcmp(&a->site, &b->site, sizeof(a->site)));
}

/* Ranks that made the same call on the same line are named together. */
static void report_headers(struct vcl_comm *comm, const struct vcl_header **headers)
{
	struct vrt_rank_call calls[VRT_MAX_RANK_CALLS];
	size_t count = 0;

	for (int first = 0; first < comm->ranks && count < ARRAY_SIZE(calls); first++) {
		const struct vcl_header *header = headers[first];
		bool alike[VACCEL_COMM_MAX_RANKS] = { 0 };

		if (!header)
			continue;
		for (int rank = first; rank < comm->ranks; rank++) {
			alike[rank] = headers[rank] && are_alike(header, headers[rank]);
			if (alike[rank])
				headers[rank] = NULL;
		}
		vcl_describe(calls[count].call, sizeof(calls[count].call), &header->signature);
		name_ranks(calls[count].ranks, sizeof(calls[count].ranks), alike, comm->ranks);
		calls[count].comm = comm->name;
		calls[count++].site = site_of(header);
	}
	vcl_report(comm, -EPROTO, calls, count);
}

/* An all-to-all's counts, like a send's, concern only the two ranks. */
static void report_mismatch(struct vcl_comm *comm, int odd_peer)
{
	const struct vcl_header *headers[VACCEL_COMM_MAX_RANKS] = { 0 };
	const struct vcl_call *call = comm->links[odd_peer].receive.call;
	const bool is_pairwise = comm->run.lane == VCL_SENDS ||
				 call->header.signature.kind == VCL_ALL_TO_ALL;
	struct vcl_header own = call->header;

	own.signature = vcl_signature_for(call, odd_peer, false);
	headers[comm->rank] = &own;
	VCL_FOR_EACH_PEER(peer, comm)
		if (is_pairwise ? peer == odd_peer :
				  vcl_has_message(&comm->links[peer], comm->run.lane))
			headers[peer] = vcl_next_header(&comm->links[peer], comm->run.lane);
	report_headers(comm, headers);
}

/* The call of the running job that needs @peer. */
static const struct vcl_call *call_awaiting(const struct vcl_comm *comm, int peer)
{
	const struct vcl_link *link = &comm->links[peer];

	return link->receive.call ?: link->send.call ?: comm->run.job->call;
}

struct vcl_header vcl_header_awaiting(const struct vcl_comm *comm, int peer)
{
	const struct vcl_call *call = call_awaiting(comm, peer);
	struct vcl_header header = call->header;

	header.signature = vcl_signature_for(call, peer, false);
	return header;
}

/*
 * A rank that left in order, without this call, has made fewer calls than this one. It gives no site
 * if it was only cleaning up after another failure.
 */
static void report_early_leaver(const struct vcl_comm *comm, int peer, const struct vcl_header *own)
{
	const struct vrt_call_site *site = &comm->links[peer].in->last_words.site;
	struct vrt_rank_call calls[] = {
		{ .comm = comm->name, .site = site_of(own) },
		{ .call = "destroy", .comm = comm->name, .site = site },
	};

	if (!site->place.file[0])
		return;
	vcl_describe(calls[0].call, sizeof(calls[0].call), &own->signature);
	snprintf(calls[0].ranks, sizeof(calls[0].ranks), "rank %d", comm->rank);
	snprintf(calls[1].ranks, sizeof(calls[1].ranks), "rank %d", peer);
	VRT_NOTIFY(ranks_disagree, calls, ARRAY_SIZE(calls), false);
}

static int explain_loss(const struct vcl_comm *comm, int peer, int farewell)
{
	const struct vcl_header own = vcl_header_awaiting(comm, peer);
	const char *why = comm->links[peer].in->last_words.why;
	char call[sizeof_field(struct vrt_rank_call, call)];

	vcl_describe(call, sizeof(call), &own.signature);
	switch (farewell) {
	case 0:
		return vrt_fail(-ECONNRESET, "rank %d has died or exited, during %s", peer, call);
	case -ESHUTDOWN:
		report_early_leaver(comm, peer, &own);
		return vrt_fail(-ECONNRESET, "rank %d has left without its part in %s", peer, call);
	case -ECANCELED:
	case -ENOLINK:
		return vrt_fail(-ECONNRESET, "%.*s, during %s", VCL_WHY_SIZE, why, call);
	case -EPROTO:
	case -EDEADLK:
		return vrt_fail(farewell, "%.*s", VCL_WHY_SIZE, why);
	default:
		return vrt_fail(-ECONNRESET, "rank %d failed: %.*s", peer, VCL_WHY_SIZE, why);
	}
}

/* A peer is gone for good before it is asked whether its last messages would still do. */
static void look_for_lost_ranks(struct vcl_comm *comm, bool tests_life)
{
	VCL_FOR_EACH_PEER(peer, comm) {
		const struct vcl_link *link = &comm->links[peer];
		const bool is_dead = tests_life && link->board && !vcl_is_alive(link->board);
		const int farewell = (int)VCL_LOAD(link->in->counters.farewell);

		if ((is_dead || farewell) && vcl_awaits(comm, peer)) {
			vcl_fail(comm, explain_loss(comm, peer, farewell));
			return;
		}
	}
}

static void time_out(struct vcl_comm *comm)
{
	char who[RANKS_TEXT_SIZE], call[sizeof_field(struct vrt_rank_call, call)];
	bool awaited[VACCEL_COMM_MAX_RANKS] = { 0 };
	const bool *first;
	struct vcl_header own;

	VCL_FOR_EACH_PEER(peer, comm)
		awaited[peer] = vcl_awaits(comm, peer);
	first = memchr(awaited, true, comm->ranks);
	if (!first)
		return;
	own = vcl_header_awaiting(comm, (int)(first - awaited));
	vcl_describe(call, sizeof(call), &own.signature);
	name_ranks(who, sizeof(who), awaited, comm->ranks);
	vcl_fail(comm, vrt_fail(-ETIME, "timed out after %g s waiting for %s, in %s",
				seconds(comm->timeout_ns), who, call));
}

/* Returns whether a peer differs, even if the report is put off. */
static bool look_for_mismatch(struct vcl_comm *comm, bool is_late)
{
	bool has_all = true;
	int odd_peer = -1;

	VCL_FOR_EACH_PEER(peer, comm) {
		if (odd_peer < 0 && vcl_differs(comm, peer))
			odd_peer = peer;
		has_all &= vcl_has_message(&comm->links[peer], comm->run.lane);
	}
	if (odd_peer >= 0 && (has_all || is_late || comm->run.lane == VCL_SENDS))
		report_mismatch(comm, odd_peer);
	return odd_peer >= 0;
}

void vcl_diagnose_stall(struct vcl_comm *comm)
{
	struct vcl_run *run = &comm->run;
	const int64_t now = vrt_now(), timeout = comm->timeout_ns;
	bool is_overdue;

	if (!run->stalled_since) {
		run->stalled_since = now;
		run->next_look = now + VCL_TICK_NS;
		run->next_probe = now + PROBE_NS;
	}
	is_overdue = timeout >= 0 && now - run->stalled_since >= timeout;
	if (look_for_mismatch(comm, is_overdue || now - run->stalled_since >= STRAGGLERS_NS))
		return;
	look_for_lost_ranks(comm, is_overdue || now >= run->next_look);
	if (now >= run->next_look)
		run->next_look = now + VCL_TICK_NS;
	if (comm->error)
		return;
	if (is_overdue) {
		time_out(comm);
	} else if (now >= run->next_probe) {
		run->next_probe = now + PROBE_NS;
		vcl_probe_start(comm);
	}
}
