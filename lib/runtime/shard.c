// SPDX-License-Identifier: MIT
#include "shard.h"

#include "backend/mutex.h"
#include "observer.h"

/* As many as vrt_open_shards has bits. Streams whose handles fall in one shard take turns. */
#define SHARDS 64

/*
 * Opening a shard and closing it again cost about as much as a submission, which a program that
 * alternates submissions with other calls should not pay each time. So once shards have been
 * closed, this many submissions take the lock before any is opened.
 */
#define LOCKED_SUBMISSIONS 64

/**
 * struct shard - aligned to two cache lines, since CPUs fetch them in pairs
 * @mutex: held for a submission.
 * @open: written under the runtime's lock. To rely on it, read it under @mutex.
 */
struct shard {
	struct vrt_mutex mutex;
	bool open;
} __aligned(128);

uint64_t vrt_open_shards;

static struct shard shards[SHARDS];
/* Counted with no lock: a lost update only changes when a shard is opened. */
static unsigned int locked_submissions;

static struct shard *shard_of(vaccel_stream_t handle)
{
	return &shards[handle % SHARDS];
}

void vrt_shard_open(vaccel_stream_t handle)
{
	vrt_open_shards |= 1ULL << handle % SHARDS;
	/* Pairs with vrt_shard_enter(), which then sees all that was done under the lock. */
	__atomic_store_n(&shard_of(handle)->open, true, __ATOMIC_RELEASE);
}

void vrt_shards_close(void)
{
	WRITE_ONCE(locked_submissions, 0);
	for (; vrt_open_shards; vrt_open_shards &= vrt_open_shards - 1) {
		struct shard *shard = &shards[__ffs64(vrt_open_shards)];

		/* Whoever has the mutex before us is waited for. Whoever has it after sees this. */
		WRITE_ONCE(shard->open, false);
		vrt_mutex_lock(&shard->mutex);
		vrt_mutex_unlock(&shard->mutex);
	}
}

/* A submission has found its shard closed. Returns whether it may be open now. */
static bool ask_to_open(vaccel_stream_t handle)
{
	unsigned int count = READ_ONCE(locked_submissions);

	if (count >= LOCKED_SUBMISSIONS)
		return vrt_share_lock(handle);
	WRITE_ONCE(locked_submissions, count + 1);
	return false;
}

struct vrt_stream *vrt_shard_enter(vaccel_stream_t handle)
{
	/* Only the shard's holder may look up the current stream, so guess it, and check below. */
	vaccel_stream_t expected = handle == VACCEL_CURRENT ? vrt_thread.last_current : handle;
	struct shard *shard = shard_of(expected);

	if (!READ_ONCE(shard->open) && (VRT_OBSERVED || !ask_to_open(expected)))
		return NULL;
	vrt_mutex_lock(&shard->mutex);
	if (__atomic_load_n(&shard->open, __ATOMIC_ACQUIRE)) {
		struct vrt_stream *stream = vrt_stream_peek(handle);

		if (stream && stream->object.handle == expected)
			return stream;
	}
	vrt_mutex_unlock(&shard->mutex);
	return NULL;
}

void vrt_shard_leave(struct vrt_stream *stream)
{
	vrt_mutex_unlock(&shard_of(stream->object.handle)->mutex);
}
