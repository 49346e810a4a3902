// SPDX-License-Identifier: MIT
/* From calls to jobs, and to the commands that stand for them in the callers' streams. */
#include <stdlib.h>
#include <string.h>

#include "comm.h"
#include "device/compute/compute.h"
#include "runtime/capture.h"
#include "runtime/implicit_sync.h"

/* The thread's open group: its calls in order, each held by the one before. */
static __thread struct {
	unsigned int depth;
	struct vcl_call *first;
	struct vcl_call *last;
} group;

static void add_access(struct vrt_command *command, struct vrt_access *accesses,
		       struct vcl_range range, uint32_t mode, bool partial)
{
	if (!range.size)
		return;
	accesses[command->access_count] = vrt_bytes(range.addr, range.size, mode);
	accesses[command->access_count++].partial = partial;
}

/*
 * Bytes that stay where they are are only read. Bytes that are only moved may be padding that was
 * never written, so such a read is partial.
 */
static void add_accesses(struct vrt_command *command, struct vrt_access *accesses,
			 const struct vcl_call *call)
{
	const unsigned int kind = call->header.signature.kind;
	const struct vcl_range dst = call->dst, src = call->src;
	const bool reduces = vcl_is_reduction(kind);
	const int ranks = call->comm->ranks;

	if (kind == VCL_ALL_TO_ALL) {
		for (int i = 0; i < 2 * ranks; i++)
			add_access(command, accesses, call->parts[i],
				   i < ranks ? VDEV_WRITE : VDEV_READ, i >= ranks);
		return;
	}
	add_access(command, accesses, src, VDEV_READ, !reduces);
	if (!reduces && src.size && src.addr >= dst.addr && src.addr < dst.addr + dst.size) {
		const size_t before = src.addr - dst.addr, after = dst.size - before - src.size;

		add_access(command, accesses, (struct vcl_range){ dst.addr, before }, VDEV_WRITE,
			   false);
		add_access(command, accesses, (struct vcl_range){ src.addr + src.size, after },
			   VDEV_WRITE, false);
	} else {
		add_access(command, accesses, dst, VDEV_WRITE, false);
	}
	if (call->factor.type && !call->factor.flags)
		add_access(command, accesses,
			   (struct vcl_range){ (char *)(uintptr_t)call->factor.addr,
					       vaccel_type_size(call->factor.type) },
			   VDEV_READ, false);
}

/* The command of a job. Its accesses last until the next call. */
static int describe_job(const struct vcl_call *first, struct vrt_command *command)
{
	static struct vrt_access *accesses;
	static size_t room;
	size_t most = 2 * (size_t)first->comm->ranks;

	*command = (struct vrt_command){
		.cmd.code = VACCEL_CMD_WAIT,
		.name = first->next ? "send_receive" : vcl_kind_name(first->header.signature.kind),
		.continues = true,
	};
	for (const struct vcl_call *call = first; call; call = call->next)
		most += 3;
	if (most > room) {
		struct vrt_access *grown = reallocarray(accesses, most, sizeof(*accesses));

		if (!grown)
			return vrt_no_memory();
		accesses = grown;
		room = most;
	}
	command->accesses = accesses;
	for (const struct vcl_call *call = first; call; call = call->next)
		add_accesses(command, accesses, call);
	/* The kernel lets no fence depend on another process. */
	if (vrt_implicit_sync_used && vrt_needs_fences(command))
		return vrt_fail(-EOPNOTSUPP, "%s cannot use memory with implicit fences",
				command->name);
	return 0;
}

/* The worker's stream does the work, so the memory must be bound in its context too. */
static int admit(const struct vcl_call *call, struct vrt_stream *stream,
		 const struct vrt_command *command)
{
	VRT_TRY(vrt_admit(stream, command));
	if (stream->context != call->comm->context)
		for (size_t i = 0; i < command->access_count; i++)
			VRT_TRY(vrt_segment_admit(call->comm->context, &command->accesses[i],
						  false));
	return 0;
}

/* The program did not ask for this wait, so it must get no advice about it. */
static int follow_last_job(const struct vcl_comm *comm, struct vrt_stream *stream)
{
	const bool was_internal = vaccel_set_internal_waits(true);
	const int err = comm->last.timeline ? vrt_submit_wait(stream, comm->last) : 0;

	vaccel_set_internal_waits(was_internal);
	return err;
}

/*
 * Make the stream follow the communicator's last job, and have room. Both may drop the lock, and
 * another thread may queue a job meanwhile.
 */
static int take_turn(struct vcl_comm *comm, struct vrt_stream *stream)
{
	uint64_t queued;

	do {
		queued = comm->queued;
		VRT_TRY(vcl_status(comm));
		VRT_TRY(follow_last_job(comm, stream));
		VRT_TRY(vrt_stream_make_room(stream, false));
	} while (queued != comm->queued);
	if (comm->stage == VCL_LEAVING)
		return vrt_fail(-EBADF, "%s has been destroyed", comm->timeline->name);
	return vcl_status(comm);
}

static int queue_job(void *object, struct vrt_stream *stream, const struct vrt_stretch *replayed)
{
	struct vcl_call *call = object;
	struct vcl_comm *comm = call->comm;
	struct vrt_command command;
	struct vcl_job *job;
	int err;

	VRT_TRY(take_turn(comm, stream));
	VRT_TRY(vrt_forbid_in_capture(stream, "a collective that began before the capture"));
	VRT_TRY(describe_job(call, &command));
	if (replayed || stream->context != comm->context)
		VRT_TRY(admit(call, stream, &command));
	if (replayed) {
		command.access_count = 0;
		command.stretch = replayed;
		command.held = replayed->graph;
	}
	job = malloc(sizeof(*job));
	if (!job)
		return vrt_no_memory();
	*job = (struct vcl_job){
		.call = call,
		.due = vrt_stream_tail(stream),
		.number = comm->queued + 1,
	};
	command.awaited = (struct vrt_point){ comm->timeline, job->number };
	err = vrt_submit(stream, &command);
	if (err) {
		free(job);
		return err;
	}
	vrt_get(job->call);
	vrt_get(job->due.timeline);
	STAILQ_INSERT_TAIL(&comm->jobs, job, node);
	comm->queued++;
	vcl_order_note(comm, job);
	comm->thread = &vrt_thread;
	vrt_point_set(&comm->last, vrt_stream_tail(stream));
	/* The other ranks depend on the job, even if this one never waits for it. */
	VRT_NOTIFY(need, &job->due, false);
	vcl_worker_kick(comm);
	return 0;
}

void vcl_job_drop_first(struct vcl_comm *comm)
{
	struct vcl_job *job = STAILQ_FIRST(&comm->jobs);

	STAILQ_REMOVE_HEAD(&comm->jobs, node);
	comm->run.job = NULL;
	vrt_put(job->due.timeline);
	vrt_put(job->call);
	free(job->precedents);
	free(job);
}

static const struct vcl_call *next_to_self(const struct vcl_call *call, unsigned int kind)
{
	while (call && (call->header.signature.kind != kind ||
			call->header.signature.root != call->comm->rank))
		call = call->next;
	return call;
}

static int check_sends_to_self(const struct vcl_call *first)
{
	const struct vcl_call *send = next_to_self(first, VCL_SEND);
	const struct vcl_call *receive = next_to_self(first, VCL_RECEIVE);

	while (send && receive && send->header.signature.type == receive->header.signature.type &&
	       send->src.size == receive->dst.size) {
		send = next_to_self(send->next, VCL_SEND);
		receive = next_to_self(receive->next, VCL_RECEIVE);
	}
	if (send || receive)
		return vrt_fail(-EINVAL,
				"rank %d's sends to itself and its receives from itself must pair "
				"up in one group, with the same counts and types",
				first->comm->rank);
	return 0;
}

/* In a capture, the job becomes a node that queues it anew in each replay. */
static int queue_or_capture(struct vcl_call *call, struct vrt_stream *stream)
{
	struct vrt_command command;

	if (!stream->captured)
		return queue_job(call, stream, NULL);
	VRT_TRY(describe_job(call, &command));
	return vrt_capture_action(stream, &command, queue_job, call);
}

static int follow(struct vrt_stream *stream, struct vrt_stream *other)
{
	const struct vrt_branch *branch = other->captured;

	if (stream == other)
		return 0;
	return branch ? vrt_capture_wait(stream, branch->capture, &branch->position) :
			vrt_submit_wait(stream, vrt_stream_tail(other));
}

/* As in NCCL, the job runs on the first call's stream, and the other calls' streams join it. */
static int queue_calls(struct vcl_call *first)
{
	struct vrt_stream *stream = first->stream;

	VRT_TRY(check_sends_to_self(first));
	for (const struct vcl_call *call = first->next; call; call = call->next)
		VRT_TRY(follow(stream, call->stream));
	VRT_TRY(queue_or_capture(first, stream));
	for (const struct vcl_call *call = first->next; call; call = call->next)
		VRT_TRY(follow(call->stream, stream));
	return 0;
}

int vcl_submit(struct vcl_call *call)
{
	struct vrt_command command;

	if (!group.depth)
		return queue_calls(call);
	VRT_TRY(describe_job(call, &command));
	VRT_TRY(admit(call, call->stream, &command));
	*(group.last ? &group.last->next : &group.first) = vrt_get(call);
	group.last = call;
	return 0;
}

bool vcl_in_group(void)
{
	return group.depth;
}

int vaccel_group_begin(void)
{
	group.depth++;
	return 0;
}

/* Take the next job off a list: the first collective, or else one communicator's other calls. */
static struct vcl_call *take_job(struct vcl_call **list)
{
	const struct vcl_comm *comm = (*list)->comm;
	struct vcl_call *job = NULL, **end = &job, **place = list;

	while (*place && vcl_is_point_to_point(*place))
		place = &(*place)->next;
	if (*place) {
		job = *place;
		*place = job->next;
		job->next = NULL;
		return job;
	}
	for (place = list; *place;) {
		if ((*place)->comm == comm) {
			*end = *place;
			*place = (*end)->next;
			end = &(*end)->next;
		} else {
			place = &(*place)->next;
		}
	}
	*end = NULL;
	return job;
}

int vaccel_group_end(void)
{
	if (!group.depth)
		return vrt_fail(-EINVAL, "this thread has begun no group");
	if (--group.depth || !group.first)
		return 0;
	VRT_CALL();
	VRT_AUTO struct vcl_call *list = group.first;

	group.first = group.last = NULL;
	while (list) {
		VRT_AUTO struct vcl_call *job = take_job(&list);

		VRT_TRY(queue_calls(job));
	}
	return 0;
}
