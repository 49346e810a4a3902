// SPDX-License-Identifier: MIT
/* Copies and fills. The device cannot reach ordinary host memory, so that is staged. */
#include <string.h>

#include "capture.h"
#include "device/compute/compute.h"
#include "segment.h"
#include "shard.h"
#include "sleep.h"
#include "stream.h"

/* Copies are staged in chunks: the host copies one while the device copies another, in cache. */
#define CHUNK_SIZE VRT_SMALL_BLOCK
#define SMALL_UPLOAD 1024

/* A NULL @dst or @src stands for the staging buffer in @command->held, or else for the payload. */
static void describe_copy(struct vrt_command *command, struct vrt_access accesses[2], void *dst,
			  const void *src, size_t size)
{
	const struct vrt_pinned *staging = command->held;
	uint64_t own = staging ? (uintptr_t)staging->data : 0;

	if (src)
		accesses[command->access_count++] = vrt_bytes(src, size, VDEV_READ);
	if (dst)
		accesses[command->access_count++] = vrt_bytes(dst, size, VDEV_WRITE);
	command->cmd.code = VACCEL_CMD_COPY;
	command->cmd.copy.dst = (uintptr_t)dst ?: own;
	command->cmd.copy.src = (uintptr_t)src ?: own;
	command->cmd.copy.size = size;
	command->name = "copy";
	command->accesses = accesses;
}

static int submit_copy(struct vrt_stream *stream, struct vrt_command *command, void *dst,
		       const void *src, size_t size)
{
	struct vrt_access accesses[2];

	describe_copy(command, accesses, dst, src, size);
	return vrt_submit(stream, command);
}

/* Have a copy carry its source as the payload. */
static void carry_source(struct vrt_command *command, const void *src, size_t size)
{
	command->payload = src;
	command->payload_size = size;
	command->payload_addr = &command->cmd.copy.src;
}

static void copy_unlocked(void *dst, const void *src, size_t size)
{
	vrt_unlock();
	memmove(dst, src, size);
	vrt_lock();
}

static int upload_chunk(struct vrt_stream *stream, char *dst, const char *src, size_t size,
			bool continues)
{
	struct vrt_command command = { .continues = continues };
	VRT_AUTO struct vrt_pinned *staging = NULL;

	vrt_stream_retire(stream);
	VRT_TRY(vrt_pinned_create(stream->context, size, &staging));
	copy_unlocked(staging->data, src, size);
	command.held = staging;
	return submit_copy(stream, &command, dst, NULL, size);
}

static int upload_in_chunks(struct vrt_stream *stream, char *dst, const char *src, size_t size)
{
	struct vrt_point before_last = { stream->timeline, 0 };
	int err = 0;

	for (size_t done = 0; done < size && !err; done += CHUNK_SIZE) {
		err = vrt_wait(&before_last, VRT_NEVER);
		before_last = vrt_stream_tail(stream);
		if (!err)
			err = upload_chunk(stream, dst + done, src + done,
					   min(CHUNK_SIZE, size - done), done);
	}
	return err;
}

/*
 * Staging in chunks needs little memory, but waits for the stream. Earlier work there may be
 * blocked for any time, so behind it the whole copy is staged at once, if there is room.
 */
static int upload(struct vrt_stream *stream, void *dst, const void *src, size_t size)
{
	struct vrt_point tail = vrt_stream_tail(stream);

	if (size <= SMALL_UPLOAD || stream->captured) {
		struct vrt_command command = { 0 };

		carry_source(&command, src, size);
		return submit_copy(stream, &command, dst, NULL, size);
	}
	if (!vrt_point_over(&tail)) {
		int err = upload_chunk(stream, dst, src, size, false);

		if (err != -ENOMEM)
			return err;
	}
	return upload_in_chunks(stream, dst, src, size);
}

struct chunk {
	struct vrt_pinned *staging;
	struct vrt_point done;
	size_t offset;
	size_t size;
};

static int request_chunk(struct vrt_stream *stream, const char *src, struct chunk *chunk)
{
	struct vrt_command command = { .continues = chunk->offset };
	int err;

	VRT_TRY(vrt_pinned_create(stream->context, chunk->size, &chunk->staging));
	command.held = chunk->staging;
	err = submit_copy(stream, &command, NULL, src + chunk->offset, chunk->size);
	chunk->done = vrt_stream_tail(stream);
	return err;
}

static int collect_chunk(char *dst, const struct chunk *chunk)
{
	VRT_TRY(vrt_synchronize(chunk->done, VACCEL_FOREVER));
	copy_unlocked(dst + chunk->offset, chunk->staging->data, chunk->size);
	return 0;
}

static int download(struct vrt_stream *stream, char *dst, const char *src, size_t size)
{
	struct chunk last = { 0 };
	int err = 0;

	for (size_t offset = 0; !err && (offset < size || last.staging); offset += CHUNK_SIZE) {
		struct chunk next = { .offset = offset, .size = min(CHUNK_SIZE, size - offset) };

		if (offset < size)
			err = request_chunk(stream, src, &next);
		if (!err && last.staging)
			err = collect_chunk(dst, &last);
		vrt_put(last.staging);
		last = next;
	}
	vrt_put(last.staging);
	return err;
}

/* A copy that is refused writes nothing, so one in chunks is checked whole first. */
static int check_whole(struct vrt_stream *stream, const void *ptr, size_t size, uint32_t mode)
{
	const struct vrt_access access = vrt_bytes(ptr, size, mode);
	const struct vrt_command command = {
		.cmd.code = VACCEL_CMD_COPY,
		.name = "copy",
		.accesses = &access,
		.access_count = 1,
	};

	return vrt_admit(stream, &command);
}

static int copy_on(struct vrt_stream *stream, void *dst, const void *src, size_t size)
{
	bool to_pageable = vrt_is_pageable(dst, size), from_pageable = vrt_is_pageable(src, size);

	if (!to_pageable && !from_pageable)
		return submit_copy(stream, &(struct vrt_command){ 0 }, dst, src, size);
	if (!to_pageable) {
		VRT_TRY(check_whole(stream, dst, size, VDEV_WRITE));
		return upload(stream, dst, src, size);
	}
	VRT_TRY(vrt_forbid_in_capture(stream, "a copy to pageable memory"));
	if (!from_pageable) {
		VRT_TRY(check_whole(stream, src, size, VDEV_READ));
		return download(stream, dst, src, size);
	}
	VRT_TRY(vrt_synchronize(vrt_stream_tail(stream), VACCEL_FOREVER));
	copy_unlocked(dst, src, size);
	return 0;
}

/* The copies that need no staging buffer. */
static bool copy_in_shard(vaccel_stream_t handle, void *dst, const void *src, size_t size)
{
	VRT_IN_SHARD struct vrt_stream *stream = vrt_shard_enter(handle);
	struct vrt_access accesses[2];

	if (!stream || !size || !src || vrt_is_pageable(dst, size))
		return false;

	struct vrt_command command = { 0 };

	if (vrt_is_pageable(src, size)) {
		if (size > SMALL_UPLOAD)
			return false;
		carry_source(&command, src, size);
		src = NULL;
	}
	describe_copy(&command, accesses, dst, src, size);
	return vrt_submit_in_shard(stream, &command);
}

int vaccel_copy_async(vaccel_stream_t handle, void *dst, const void *src, size_t size)
{
	if (copy_in_shard(handle, dst, src, size))
		return 0;

	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	int err = vrt_stream_get(handle, &stream);

	if (err || !size)
		return err;
	VRT_NEED(dst);
	VRT_NEED(src);
	return copy_on(stream, dst, src, size);
}

/* A blocking call runs in the context that owns the memory, or else in the current one. */
static int get_internal_stream(const void *first, const void *second, struct vrt_stream **stream)
{
	const struct vrt_segment *a = vrt_segment_find((uintptr_t)first);
	const struct vrt_segment *b = vrt_segment_find((uintptr_t)second);
	const struct vrt_segment *owned = !a || (b && a->flags & VACCEL_MEMORY_HOST) ? b : a;
	VRT_AUTO struct vrt_context *context = NULL;
	int err = 0;

	if (owned && !owned->context->dead)
		context = vrt_get(owned->context);
	else
		err = vrt_context_get(VACCEL_CURRENT, &context);
	if (!err)
		*stream = vrt_get(context->internal_stream);
	return err;
}

int vaccel_copy(void *dst, const void *src, size_t size)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;

	if (!size)
		return 0;
	VRT_NEED(dst);
	VRT_NEED(src);
	if (vrt_is_pageable(dst, size) && vrt_is_pageable(src, size)) {
		copy_unlocked(dst, src, size);
		return 0;
	}
	VRT_TRY(vrt_forbid_unsafe("a blocking copy"));
	VRT_TRY(get_internal_stream(dst, src, &stream));
	VRT_TRY(copy_on(stream, dst, src, size));
	return vrt_synchronize(vrt_stream_tail(stream), VACCEL_FOREVER);
}

static int make_pattern(uint64_t value, unsigned int width, size_t size, uint64_t *pattern)
{
	if (width > sizeof(value) || !is_power_of_2(width))
		return vrt_fail(-EINVAL, "a fill's width is 1, 2, 4 or 8, not %u", width);
	if (size & (width - 1))
		return vrt_fail(-EINVAL, "%zu bytes is no multiple of the width, %u", size, width);
	*pattern = value & (UINT64_MAX >> (64 - 8 * width));
	for (; width < sizeof(*pattern); width *= 2)
		*pattern |= *pattern << 8 * width;
	return 0;
}

static void describe_fill(struct vrt_command *command, const struct vrt_access *access,
			  uint64_t pattern)
{
	*command = (struct vrt_command){
		.cmd.code = VACCEL_CMD_FILL,
		.name = "fill",
		.accesses = access,
		.access_count = 1,
	};
	command->cmd.fill.dst = access->addr;
	command->cmd.fill.pattern = pattern;
	command->cmd.fill.size = access->size;
}

/* @stream may be NULL for pageable memory. */
static int fill_on(struct vrt_stream *stream, char *dst, uint64_t pattern, size_t size)
{
	const struct vrt_access access = vrt_bytes(dst, size, VDEV_WRITE);
	struct vrt_command command;

	VRT_NEED(dst);
	describe_fill(&command, &access, pattern);
	if (stream && !vrt_is_pageable(dst, size))
		return vrt_submit(stream, &command);
	if (stream) {
		VRT_TRY(vrt_forbid_in_capture(stream, "a fill of pageable memory"));
		VRT_TRY(vrt_synchronize(vrt_stream_tail(stream), VACCEL_FOREVER));
	}
	vrt_unlock();
	memcpy(dst, &pattern, min(size, sizeof(pattern)));
	for (size_t done = sizeof(pattern); done < size; done *= 2)
		memcpy(dst + done, dst, min(done, size - done));
	vrt_lock();
	return 0;
}

static bool fill_in_shard(vaccel_stream_t handle, void *dst, uint64_t value, unsigned int width,
			  size_t size)
{
	VRT_IN_SHARD struct vrt_stream *stream = vrt_shard_enter(handle);
	const struct vrt_access access = vrt_bytes(dst, size, VDEV_WRITE);
	struct vrt_command command;
	uint64_t pattern = 0;

	if (!stream || !size || vrt_is_pageable(dst, size) ||
	    make_pattern(value, width, size, &pattern))
		return false;
	describe_fill(&command, &access, pattern);
	return vrt_submit_in_shard(stream, &command);
}

int vaccel_fill_async(vaccel_stream_t handle, void *dst, uint64_t value, unsigned int width,
		      size_t size)
{
	if (fill_in_shard(handle, dst, value, width, size))
		return 0;

	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	uint64_t pattern = 0;

	VRT_TRY(vrt_stream_get(handle, &stream));
	VRT_TRY(make_pattern(value, width, size, &pattern));
	return size ? fill_on(stream, dst, pattern, size) : 0;
}

int vaccel_fill(void *dst, uint64_t value, unsigned int width, size_t size)
{
	VRT_CALL();
	VRT_AUTO struct vrt_stream *stream = NULL;
	uint64_t pattern = 0;
	int err = make_pattern(value, width, size, &pattern);

	if (err || !size)
		return err;
	if (vrt_is_pageable(dst, size))
		return fill_on(NULL, dst, pattern, size);
	VRT_TRY(vrt_forbid_unsafe("a blocking fill"));
	VRT_TRY(get_internal_stream(dst, NULL, &stream));
	VRT_TRY(fill_on(stream, dst, pattern, size));
	return vrt_synchronize(vrt_stream_tail(stream), VACCEL_FOREVER);
}
