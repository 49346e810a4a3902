// SPDX-License-Identifier: MIT
/* The words of the reports, and the calls that they recommend in each front end. */
#include <string.h>

#include "front_end.h"
#include "observers/common/support.h"
#include "report.h"

static const struct {
	const char *name;
	const char *summary;
} kinds[VCK_KINDS] = {
	[VCK_RACE] = { "race", "two streams use the same bytes with no order between them" },
	[VCK_HOST_RACE] = { "host-race", "the host touches memory that queued work still uses" },
	[VCK_FREED_IN_USE] = { "freed-in-use", "memory is freed while queued work still uses it" },
	[VCK_REUSED_IN_USE] = { "reused-in-use",
				"memory is handed out again while another stream still uses it" },
	[VCK_USE_AFTER_FREE] = { "use-after-free",
				 "work is queued on memory that is not allocated" },
	[VCK_OUT_OF_BOUNDS] = { "out-of-bounds", "an access runs past the end of its allocation" },
	[VCK_UNINITIALIZED] = { "uninitialized", "memory is read that was never written" },
	[VCK_DEADLOCK] = { "deadlock", "a cycle of waits can never end" },
	[VCK_STALE_ADDRESS] = { "stale-address",
				"a graph is replayed over memory that was freed after its capture" },
	[VCK_CHANGED_SOURCE] = { "changed-source",
				 "pinned memory changes during a capture, after work that reads it was captured" },
	[VCK_REPLAY_ORDER] = { "replay-order",
			       "memory is read that a graph has not written yet, or that another in its pool has overwritten" },
	[VCK_OVERWRITTEN_OUTPUT] = { "overwritten-output",
				     "a result is read after a later replay has overwritten it" },
	[VCK_COLLECTIVE_MISMATCH] = { "collective-mismatch",
				      "ranks make different calls where they must make the same" },
	[VCK_COLLECTIVE_CYCLE] = { "collective-cycle",
				   "ranks make calls in orders that can leave each waiting for the next" },
	[VCK_UNRECORDED_EVENT] = { "unrecorded-event",
				   "a wait for an event that was never recorded orders nothing" },
	[VCK_LEAK] = { "leak", "memory is never freed" },
	[VCK_SHARED_STREAM] = { "shared-stream",
				"two threads use one stream, which a card does not allow" },
	[VCK_NEEDLESS_WAIT] = { "needless-wait", "a weaker call could replace a wait" },
};

/* The calls that advice names. A front end may have no way to do the first or the last. */
struct calls {
	const char *stream_wait;
	const char *host_wait;
	const char *inference_wait;
	const char *record_stream;
};

static struct calls calls_of(const char *front_end)
{
	static const struct calls in_c = {
		"vaccel_stream_wait_stream() or vaccel_stream_wait_event()",
		"vaccel_stream_synchronize() or vaccel_event_synchronize()",
		"vaccel_inference_collect()",
		"vaccel_record_stream()",
	};

	if (!front_end)
		return in_c;
	return (struct calls){
		vck_property_of(front_end, VACCEL_CHECK_STREAM_WAIT),
		vck_property_of(front_end, VACCEL_CHECK_HOST_WAIT) ?: in_c.host_wait,
		vck_property_of(front_end, VACCEL_CHECK_INFERENCE_WAIT) ?: in_c.inference_wait,
		vck_property_of(front_end, VACCEL_CHECK_RECORD_STREAM),
	};
}

const char *vck_kind_name(enum vck_kind kind)
{
	return kinds[kind].name;
}

const char *vck_summary(const struct vck_finding *finding)
{
	if (finding->is_potential)
		return "memory could be handed out again while another stream still uses it";
	return kinds[finding->kind].summary;
}

static char *advise_order(const struct vck_finding *finding)
{
	const enum vck_kind kind = finding->kind;
	const struct vck_reported_access *first = finding->accesses;
	const struct vck_reported_access *second =
		&finding->accesses[kind == VCK_REUSED_IN_USE ? 2 : 1];
	const struct calls call = calls_of(vck_locate(first->site)->front_end);
	const bool is_inference = first->what && !strcmp(first->what, "inference");
	const char *host_wait = is_inference ? call.inference_wait : call.host_wait;

	if (first->what && vck_property_matching(VACCEL_CHECK_WORK_OBJECTS, first->what))
		return vob_format("first call wait() on the work object of %s, on %s", first->what,
				  kind == VCK_RACE ? second->stream :
						     "the stream that allocated the memory");
	if (finding->lacks_record && call.record_stream)
		return vob_format("before the memory is freed, name %s to %s", first->stream,
				  call.record_stream);
	if (kind == VCK_FREED_IN_USE && call.record_stream)
		return vob_format("first wait for %s, with %s; or name it to %s", first->stream,
				  host_wait, call.record_stream);
	if ((kind == VCK_RACE || kind == VCK_REUSED_IN_USE) && call.stream_wait &&
	    !strstr(second->stream, "internal stream"))
		return vob_format("make %s wait for %s, with %s", second->stream, first->stream,
				  call.stream_wait);
	return vob_format("first wait for %s, with %s", first->stream, host_wait);
}

char *vck_advice(const struct vck_finding *finding)
{
	switch (finding->kind) {
	case VCK_USE_AFTER_FREE:
		return vob_format("free the memory only after its last use is queued");
	case VCK_OUT_OF_BOUNDS:
		return vob_format("allocate more, or correct the size, shape or offset");
	case VCK_UNINITIALIZED:
		return vob_format("fill the memory, or copy to it, first");
	case VCK_DEADLOCK:
		return vob_format("release the gate, or let the callback run and return, first");
	case VCK_STALE_ADDRESS:
		return vob_format(
			"keep the memory for as long as the graph, and copy new values into it");
	case VCK_CHANGED_SOURCE:
		return vob_format(
			"give each captured copy pinned memory of its own, since a replay reads only the last contents");
	case VCK_REPLAY_ORDER:
		return vob_format(
			"replay the graphs in the order of their capture, or give them separate pools");
	case VCK_OVERWRITTEN_OUTPUT:
		return vob_format(
			"copy the result before the next replay of any graph in its pool");
	case VCK_COLLECTIVE_MISMATCH:
		return vob_format(
			"make the same calls on every rank, in the same order, with the same sizes, types, reductions and roots");
	case VCK_COLLECTIVE_CYCLE:
		return vob_format(
			"use the communicators in the same order on every rank, and group the sends and receives that depend on each other");
	case VCK_UNRECORDED_EVENT:
		return vob_format("record the event before the wait is made");
	case VCK_LEAK:
		return vob_format("free it before its context ends");
	case VCK_SHARED_STREAM:
		return vob_format("give each thread a stream of its own");
	default:
		return advise_order(finding);
	}
}
