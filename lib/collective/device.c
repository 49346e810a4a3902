// SPDX-License-Identifier: MIT
/*
 * The worker's stream. Its commands are the inside of a collective, which the observers have seen
 * whole on the caller's stream, so they are written here and not by vrt_submit(). The worker adds
 * commands only to an idle ring, and only while a round of them fits.
 */
#include <stdio.h>
#include <string.h>

#include "comm.h"
#include "device/compute/compute.h"

#define OPERANDS 3
#define DESCRIPTION_SIZE VDEV_OP_SIZE(OPERANDS)
/* Up to this many bytes, a command takes less time than passing it to an engine. */
#define INLINE_SIZE (32 << 10)
/* For each rank a send, a conversion and an operation; and the few that end a sum and a job. */
#define COMMANDS_IN_ROUND(ranks) (3 * (unsigned int)(ranks) + 8)

int vcl_device_open(struct vcl_comm *comm)
{
	struct vaccel_stream_options options = {
		.priority = (int)comm->context->limits.priorities - 1,
		.depth = 64,
	};
	struct vrt_stream *stream;

	while (options.depth < 2 * COMMANDS_IN_ROUND(comm->ranks))
		options.depth *= 2;
	VRT_TRY(vrt_stream_create(comm->context, &options, VRT_STREAM_INTERNAL, &stream));
	comm->stream = vrt_get(stream);
	VRT_TRY(vrt_timeline_create(stream, VRT_TIMELINE_COLLECTIVES, &comm->timeline));
	snprintf(comm->timeline->name, sizeof(comm->timeline->name), "communicator \"%s\"",
		 comm->name);
	return vrt_pinned_create(comm->context, options.depth * DESCRIPTION_SIZE,
				 &comm->descriptions);
}

void vcl_device_close(struct vcl_comm *comm)
{
	if (comm->stream && !comm->stream->closed) {
		vrt_stream_close(comm->stream);
		vrt_stream_kill(comm->stream);
	}
	vrt_put(comm->stream);
	vrt_put(comm->descriptions);
	vrt_put(comm->scratch);
	vrt_put(comm->float8);
}

bool vcl_device_has_room(const struct vcl_comm *comm)
{
	const struct vrt_stream *stream = comm->stream;

	return stream->tail - stream->published + COMMANDS_IN_ROUND(comm->ranks) <=
	       stream->options.depth;
}

bool vcl_device_is_busy(const struct vcl_comm *comm)
{
	return vrt_timeline_value(comm->stream->timeline) < comm->stream->tail;
}

void vcl_device_flush(struct vcl_comm *comm)
{
	if (comm->stream->published < comm->stream->tail)
		vrt_stream_publish(comm->stream, comm->stream->tail);
}

static bool is_over(const void *point)
{
	return vrt_point_over(point);
}

/* Unlike vrt_wait(), this yields from its first look on, and is no wait of the program's. */
void vcl_device_wait(struct vrt_point point)
{
	struct vaccel_point wanted = { .point = point.value, .timeline = point.timeline->handle };
	struct vaccel_wait wait = {
		.points = (uintptr_t)&wanted,
		.deadline_ns = vrt_deadline(VCL_TICK_NS),
		.count = 1,
		.stride = sizeof(wanted),
	};

	vrt_get(point.timeline);
	vrt_unlock();
	if (!vcl_poll(is_over, &point))
		vrt_backend->request(point.timeline->context->link, VACCEL_IOCTL_WAIT, &wait);
	vrt_lock();
	vrt_put(point.timeline);
}

static size_t next_index(const struct vrt_stream *stream)
{
	return stream->tail & (stream->options.depth - 1);
}

static struct vaccel_cmd *add_command(struct vrt_stream *stream, enum vaccel_cmd_code code)
{
	struct vaccel_cmd *cmd = &stream->ring[next_index(stream)];

	stream->tail++;
	memset(cmd, 0, sizeof(*cmd));
	cmd->code = code;
	return cmd;
}

/* Take the last command back and run it now, if it is small and no other is waiting before it. */
static void try_inline(struct vcl_comm *comm, const struct vaccel_cmd *cmd, size_t size)
{
	struct vrt_stream *stream = comm->stream;

	if (size < INLINE_SIZE && stream->tail == stream->published + 1 && vrt_backend->run_here &&
	    vrt_backend->run_here(comm->context->link, cmd))
		stream->tail--;
}

/* With nothing in the ring, the next step ends the job sooner than an engine would. */
void vcl_device_signal(struct vcl_comm *comm, uint64_t job)
{
	struct vaccel_cmd *cmd;

	if (comm->stream->tail == comm->stream->published)
		return;
	cmd = add_command(comm->stream, VACCEL_CMD_SIGNAL);
	cmd->sync.point = job;
	cmd->sync.timeline = comm->timeline->handle;
}

void vcl_device_copy(struct vcl_comm *comm, void *dst, const void *src, size_t size)
{
	struct vaccel_cmd *cmd;

	if (!size || dst == src)
		return;
	cmd = add_command(comm->stream, VACCEL_CMD_COPY);
	cmd->copy.dst = (uintptr_t)dst;
	cmd->copy.src = (uintptr_t)src;
	cmd->copy.size = size;
	try_inline(comm, cmd, size);
}

void vcl_device_op(struct vcl_comm *comm, enum vaccel_op_code code, unsigned int fn,
		   const struct vaccel_tensor *y, const struct vaccel_tensor *a,
		   const struct vaccel_tensor *b)
{
	char *place = comm->descriptions->data + next_index(comm->stream) * DESCRIPTION_SIZE;
	struct vaccel_cmd *cmd = add_command(comm->stream, VACCEL_CMD_OP);
	struct vaccel_op op;

	memset(&op, 0, VDEV_OP_SIZE(0));
	op.code = code;
	op.count = OPERANDS;
	op.function.fn = fn;
	op.operands[0] = *y;
	op.operands[1] = *a;
	op.operands[2] = *b;
	memcpy(place, &op, DESCRIPTION_SIZE);
	cmd->op.addr = (uintptr_t)place;
	cmd->op.size = DESCRIPTION_SIZE;
	try_inline(comm, cmd, y->dims[0] * vaccel_type_size(y->type));
}

struct vaccel_tensor vcl_vector(const void *addr, unsigned int type, size_t count)
{
	return (struct vaccel_tensor){
		.addr = (uintptr_t)addr,
		.type = type,
		.rank = 1,
		.dims = { (int64_t)count },
		.strides = { 1 },
	};
}
