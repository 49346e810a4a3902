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

/*
 * Descriptions are packed into chunks, which a stream reuses in turn. Each submission writes this
 * record, so it shares no cache line with another stream's.
 */
struct vrt_chunk {
	TAILQ_ENTRY(vrt_chunk) node;
	struct vrt_pinned *memory;
	size_t used;
	uint64_t last_point;
} __aligned(CACHE_LINE);

bool vrt_hold_doorbells;

static bool holds_nothing(const struct vrt_slot *slot)
{
	return !slot->awaited.timeline && !slot->held;
}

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

		if (holds_nothing(&done))
			continue;
		*slot = (struct vrt_slot){ 0 };
		vrt_put(done.awaited.timeline);
		vrt_put(done.held);
	}
}

/* Retire what the holder of a shard may: it stops at a failure, and at a reference to drop. */
static void retire_in_shard(struct vrt_stream *stream)
{
	uint64_t value = vrt_timeline_value(stream->timeline);

	if (value == UINT64_MAX)
		return;
	value = min(value, stream->tail);
	while (stream->retired < value &&
	       holds_nothing(vrt_stream_slot(stream, stream->retired + 1)))
		stream->retired++;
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
		chunk = aligned_alloc(CACHE_LINE, sizeof(*chunk));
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

static bool fits(const struct vrt_chunk *chunk, size_t size)
{
	return chunk && size <= CHUNK_SIZE - chunk->used;
}

/* Whether place_payload() can do without allocating, and without vrt_stream_retire(). */
static bool has_chunk_in_shard(struct vrt_stream *stream, size_t size)
{
	const struct vrt_chunk *oldest = TAILQ_FIRST(&stream->chunks);

	if (!oldest)
		return false;
	if (fits(TAILQ_LAST(&stream->chunks, vrt_chunks), size))
		return true;
	if (oldest->last_point > stream->retired)
		retire_in_shard(stream);
	return oldest->last_point <= stream->retired;
}

static int place_payload(struct vrt_stream *stream, struct vrt_command *command)
{
	struct vrt_chunk *chunk = TAILQ_LAST(&stream->chunks, vrt_chunks);
	char *place;

	if (!fits(chunk, command->payload_size)) {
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
 * The timeline is read only when the ring seems full, since each read takes its cache line from
 * the engine. For the same reason the submitter pauses first.
 */
static void pause_at_full_ring(void)
{
	for (int i = 0; i < FULL_RING_PAUSES; i++)
		cpu_relax();
}

static bool has_room_in_shard(struct vrt_stream *stream)
{
	if (likely(!is_full(stream)))
		return true;
	pause_at_full_ring();
	retire_in_shard(stream);
	return !is_full(stream);
}

/* Wait until the ring has a free entry. */
int vrt_stream_make_room(struct vrt_stream *stream, bool continues)
{
	while (!stream->closed && !stream->failed && !stream->captured && is_full(stream)) {
		struct vrt_point oldest = { stream->timeline, stream->retired + 1 };
		bool refuse = stream->options.flags & VACCEL_STREAM_NONBLOCKING && !continues;
		int err;

		pause_at_full_ring();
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

/* Returns whether the device must be woken. */
static inline bool write_doorbell(struct vrt_stream *stream, uint64_t tail)
{
	struct vaccel_doorbell *doorbell = stream->context->doorbell;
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
	return __atomic_load_n(&doorbell->need_wakeup, __ATOMIC_SEQ_CST);
}

void vrt_stream_publish(struct vrt_stream *stream, uint64_t tail)
{
	if (write_doorbell(stream, tail))
		vrt_doorbell_ring(stream->context);
}

static bool reaches_any_device(const struct vrt_command *command)
{
	return command->cmd.code == VACCEL_CMD_COPY || command->cmd.code == VACCEL_CMD_FILL;
}

int vrt_admit(struct vrt_stream *stream, const struct vrt_command *command)
{
	bool any_device = reaches_any_device(command);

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

static void write_entry(struct vrt_stream *stream, const struct vaccel_cmd *cmd)
{
	*ring_entry(stream, stream->tail) = *cmd;
	prefetch_for_write(ring_entry(stream, stream->tail + PREFETCH_ENTRIES));
	stream->tail++;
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

	write_entry(stream, &command->cmd);
	slot = vrt_stream_slot(stream, stream->tail);
	vrt_point_set(&slot->awaited, command->awaited);
	slot->held = command->held ? vrt_get(command->held) : NULL;

	if (!VRT_HOOKS || !vrt_hold_doorbells)
		vrt_stream_publish(stream, stream->tail);
	VRT_NOTIFY(queued, stream);
	return 0;
}

bool vrt_submit_in_shard(struct vrt_stream *stream, struct vrt_command *command)
{
	struct vrt_context *context = stream->context;

	if (unlikely(stream->failed || stream->captured) ||
	    (unlikely(vrt_implicit_sync_used) && vrt_needs_fences(command)))
		return false;
	/* Putting a wake-up off needs the lock. */
	if (unlikely(READ_ONCE(context->doorbell->need_wakeup)) && vrt_in_batch())
		return false;
	if (!has_room_in_shard(stream))
		return false;
	for (size_t i = 0; i < command->access_count; i++)
		if (!vrt_segment_is_admitted(context, &command->accesses[i],
					     reaches_any_device(command)))
			return false;
	if (command->payload_size &&
	    (!has_chunk_in_shard(stream, command->payload_size) || place_payload(stream, command)))
		return false;

	/* The entry's slot was emptied when it was retired, and this command needs it so. */
	write_entry(stream, &command->cmd);
	if (write_doorbell(stream, stream->tail))
		vrt_doorbell_ring_in_shard(context);
	return true;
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
