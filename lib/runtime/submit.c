// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "doorbell.h"
#include "implicit_sync.h"
#include "capture.h"
#include "observer.h"
#include "segment.h"
#include "sleep.h"
#include "stream.h"

#define CHUNK_SIZE (2 * VRT_MAX_PAYLOAD)
#define CACHE_LINE 64
#define FULL_RING_PAUSES 64
#define PREFETCH_ENTRIES 8

/* Descriptions are packed into chunks, which a stream reuses in turn. */
struct vrt_chunk {
	TAILQ_ENTRY(vrt_chunk) node;
	struct vrt_pinned *memory;
	size_t used;
	uint64_t last_point;
};

bool vrt_hold_doorbells;

void vrt_stream_retire(struct vrt_stream *stream)
{
	uint64_t value = vrt_timeline_value(stream->timeline);

	stream->failed = value == UINT64_MAX;
	/* The cause may lie in a slot that is about to be cleared. */
	if (unlikely(stream->failed) && stream->ring)
		vrt_timeline_ask_why(stream->timeline);
	value = min(value, stream->tail);
	while (stream->retired < value) {
		struct vrt_slot *slot = vrt_stream_slot(stream, ++stream->retired);
		struct vrt_slot done = *slot;

		if (!done.awaited.timeline && !done.held)
			continue;
		*slot = (struct vrt_slot){ 0 };
		vrt_put(done.awaited.timeline);
		vrt_put(done.held);
	}
}

void vrt_stream_drop_chunks(struct vrt_stream *stream)
{
	struct vrt_chunk *chunk;

	while ((chunk = TAILQ_FIRST(&stream->chunks))) {
		TAILQ_REMOVE(&stream->chunks, chunk, node);
		vrt_put(chunk->memory);
		free(chunk);
	}
}

static int next_chunk(struct vrt_stream *stream, struct vrt_chunk **next)
{
	struct vrt_chunk *chunk = TAILQ_FIRST(&stream->chunks);

	if (chunk && chunk->last_point > stream->retired)
		vrt_stream_retire(stream);
	if (chunk && chunk->last_point <= stream->retired) {
		TAILQ_REMOVE(&stream->chunks, chunk, node);
	} else {
		struct vrt_pinned *memory;
		int err = vrt_pinned_create(stream->context, CHUNK_SIZE, &memory);

		if (err)
			return err;
		chunk = calloc(1, sizeof(*chunk));
		if (!chunk) {
			vrt_put(memory);
			return vrt_no_memory();
		}
		chunk->memory = memory;
	}
	chunk->used = 0;
	TAILQ_INSERT_TAIL(&stream->chunks, chunk, node);
	*next = chunk;
	return 0;
}

static int place_payload(struct vrt_stream *stream, struct vrt_command *command)
{
	struct vrt_chunk *chunk = TAILQ_LAST(&stream->chunks, vrt_chunks);
	char *place;

	if (!chunk || command->payload_size > CHUNK_SIZE - chunk->used) {
		int err = next_chunk(stream, &chunk);

		if (err)
			return err;
	}
	place = chunk->memory->data + chunk->used;
	memcpy(place, command->payload, command->payload_size);
	*command->payload_addr = (uintptr_t)place;
	chunk->used += roundup(command->payload_size, CACHE_LINE);
	chunk->last_point = stream->tail + 1;
	return 0;
}

static bool is_full(const struct vrt_stream *stream)
{
	return stream->tail - stream->retired == stream->options.depth;
}

/*
 * Wait until the ring has a free entry. The timeline is read only when the ring seems full, since
 * each read takes its cache line from the engine. For the same reason the submitter pauses first.
 */
int vrt_stream_make_room(struct vrt_stream *stream, bool continues)
{
	while (!stream->closed && !stream->failed && !stream->captured && is_full(stream)) {
		struct vrt_point oldest = { stream->timeline, stream->retired + 1 };
		bool refuse = stream->options.flags & VACCEL_STREAM_NONBLOCKING && !continues;
		int err;

		for (int i = 0; i < FULL_RING_PAUSES; i++)
			cpu_relax();
		err = vrt_wait(&oldest, refuse ? 0 : VRT_NEVER);
		if (err == -ETIMEDOUT)
			return vrt_fail(-EAGAIN, "%s is full: it holds %u commands",
					stream->timeline->name, stream->options.depth);
		if (err)
			return err;
		vrt_stream_retire(stream);
	}
	if (stream->closed)
		return vrt_fail(-EBADF, "%s has been destroyed", stream->timeline->name);
	if (stream->failed)
		return vrt_point_status(&(struct vrt_point){ stream->timeline, UINT64_MAX });
	return 0;
}

void vrt_stream_publish(struct vrt_stream *stream, uint64_t tail)
{
	struct vrt_context *context = stream->context;
	struct vaccel_doorbell *doorbell = context->doorbell;
	uint32_t queue = stream->queue;
	uint64_t bit = 1ULL << queue % 64;

	stream->published = tail;
	/* Pairs with the engine's acquire of the tail: the entries come first. */
	__atomic_store_n(&doorbell->tail[queue], tail, __ATOMIC_RELEASE);
	/* If the bit was set, so is its summary bit, or an engine is about to collect it. */
	if (!(__atomic_fetch_or(&doorbell->rung[queue / 64], bit, __ATOMIC_SEQ_CST) & bit))
		__atomic_fetch_or(&doorbell->summary, 1ULL << queue / 64, __ATOMIC_SEQ_CST);
	/*
	 * Pairs with the barrier of an engine on its way to sleep, between setting
	 * the flag and its last look at the bits: one side sees the other's store.
	 */
	if (__atomic_load_n(&doorbell->need_wakeup, __ATOMIC_SEQ_CST))
		vrt_doorbell_ring(context);
}

int vrt_admit(struct vrt_stream *stream, const struct vrt_command *command)
{
	bool any_device = command->cmd.code == VACCEL_CMD_COPY ||
			  command->cmd.code == VACCEL_CMD_FILL;

	for (size_t i = 0; i < command->access_count; i++) {
		int err = vrt_segment_admit(stream->context, &command->accesses[i], any_device);

		if (err) {
			VRT_NOTIFY(refused, stream, command);
			return vrt_wrap(err, "%s", command->name);
		}
	}
	return 0;
}

static int fill_in(struct vrt_stream *stream, struct vrt_command *command)
{
	struct vaccel_cmd *cmd = &command->cmd;

	if (command->awaited.timeline) {
		cmd->sync.point = command->awaited.value;
		return vrt_timeline_handle_in(command->awaited.timeline, stream->context,
					      &cmd->sync.timeline);
	}
	return command->payload_size ? place_payload(stream, command) : 0;
}

static struct vaccel_cmd *ring_entry(const struct vrt_stream *stream, uint64_t index)
{
	return &stream->ring[index & (stream->options.depth - 1)];
}

/*
 * Fetch a later entry's cache line from the engine now, or the doorbell's barrier would wait for
 * it.
 */
static void prefetch_for_write(const struct vaccel_cmd *entry)
{
#ifdef __x86_64__
	__asm__ volatile("prefetchw %0" : : "m"(*entry));
#else
	__builtin_prefetch(entry, 1);
#endif
}

int vrt_submit(struct vrt_stream *stream, struct vrt_command *command)
{
	struct vrt_slot *slot;

	if (unlikely(vrt_implicit_sync_used) && !command->fenced && vrt_needs_fences(command))
		return vrt_forbid_in_capture(stream, "work on memory with implicit fences") ?:
			       vrt_submit_fenced(stream, command);
	if (unlikely(stream->closed || stream->failed || is_full(stream)))
		VRT_TRY(vrt_stream_make_room(stream, command->continues));
	if (unlikely(stream->captured))
		return vrt_capture_command(stream, command);
	if (command->access_count)
		VRT_TRY(vrt_admit(stream, command));
	VRT_TRY(fill_in(stream, command));
	VRT_NOTIFY(submit, stream, command);

	*ring_entry(stream, stream->tail) = command->cmd;
	prefetch_for_write(ring_entry(stream, stream->tail + PREFETCH_ENTRIES));
	slot = vrt_stream_slot(stream, ++stream->tail);
	vrt_point_set(&slot->awaited, command->awaited);
	slot->held = command->held ? vrt_get(command->held) : NULL;

	if (!VRT_HOOKS || !vrt_hold_doorbells)
		vrt_stream_publish(stream, stream->tail);
	VRT_NOTIFY(queued, stream);
	return 0;
}

int vrt_submit_wait(struct vrt_stream *stream, struct vrt_point point)
{
	struct vrt_command command = {
		.cmd.code = VACCEL_CMD_WAIT,
		.name = "wait",
		.awaited = point,
	};
	int err;

	if (!stream->captured && (point.timeline == stream->timeline || !point.value)) {
		VRT_NOTIFY(empty_wait, stream);
		return 0;
	}
	vrt_get(point.timeline);
	err = vrt_submit(stream, &command);
	vrt_put(point.timeline);
	return err;
}
