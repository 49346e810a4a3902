// SPDX-License-Identifier: MIT
/*
 * The device knows only explicit synchronisation. As in a Vulkan driver, the bridge is the pair of
 * dma-buf ioctls that take a buffer's fences out as a sync_file, and put one in.
 */
#include "implicit_sync.h"

#include <linux/dma-buf.h>
#include <poll.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "device/compute/compute.h"
#include "observer.h"

/* The argument of both ioctls, which headers before Linux 6.0 lack. */
struct buffer_fences {
	uint32_t flags;
	int32_t fd;
};

#define EXPORT_FENCES _IOWR(DMA_BUF_BASE, 2, struct buffer_fences)
#define IMPORT_FENCE _IOW(DMA_BUF_BASE, 3, struct buffer_fences)

bool vrt_implicit_sync_used;

int vrt_implicit_sync_enable(struct vrt_segment *segment)
{
	struct vaccel_buffer_fd exported = { .handle = segment->buffer };
	struct vrt_context *context = segment->context;

	if (!(context->limits.features & VACCEL_FEATURE_SYNC_FILE))
		return vrt_refused(context, -EOPNOTSUPP, "synchronise implicitly");
	/* An export of an imported buffer has the fences of the dma-buf that it came from. */
	if (segment->fd < 0) {
		VRT_TRY(vrt_request(context, VACCEL_IOCTL_BUFFER_EXPORT, &exported,
				    "export a dma-buf"));
		segment->fd = exported.fd;
	}
	segment->flags |= VACCEL_MEMORY_IMPLICIT_SYNC;
	vrt_implicit_sync_used = true;
	return 0;
}

/* The dma-buf whose fences an access must heed, or -1. */
static int dma_buf_of(const struct vrt_access *access)
{
	const struct vrt_segment *segment = vrt_segment_find(access->addr);

	return segment && segment->flags & VACCEL_MEMORY_IMPLICIT_SYNC ? segment->fd : -1;
}

static uint32_t usage_of(const struct vrt_access *access)
{
	return access->mode & VDEV_WRITE ? DMA_BUF_SYNC_WRITE : DMA_BUF_SYNC_READ;
}

bool vrt_needs_fences(const struct vrt_command *command)
{
	for (size_t i = 0; i < command->access_count; i++)
		if (dma_buf_of(&command->accesses[i]) >= 0)
			return true;
	return false;
}

/* A sync_file for all that is queued on the stream. */
static int fence_tail(struct vrt_stream *stream, int *fd)
{
	struct vrt_point tail = vrt_stream_tail(stream);
	struct vaccel_timeline args = { .timeline = tail.timeline->handle, .point = tail.value };
	int err;

	VRT_NOTIFY(need, &tail, false);
	err = vrt_request(stream->context, VACCEL_IOCTL_SYNC_FILE_EXPORT, &args, "make a fence");
	if (err == -EDEADLK)
		return vrt_fail(err,
				"implicit synchronisation gives out a fence, which must signal in "
				"bounded time, but %s is still held by a gate or a callback",
				tail.timeline->name);
	if (err)
		return err;
	tail.timeline->fenced = tail.value;
	*fd = args.fd;
	return 0;
}

/* Find out, before a command is queued, whether it can be given a fence. */
static int check_bounded(struct vrt_stream *stream)
{
	struct vrt_point tail = vrt_stream_tail(stream);
	int fd = -1;

	if (tail.timeline->fenced == tail.value || vrt_point_over(&tail))
		return 0;
	VRT_TRY(fence_tail(stream, &fd));
	close(fd);
	return 0;
}

static int submit_wait_for(struct vrt_stream *stream, int sync_file, bool continues)
{
	VRT_AUTO struct vrt_timeline *timeline = NULL;
	struct vaccel_timeline args = { .fd = sync_file };

	vrt_stream_retire(stream);
	VRT_TRY(vrt_request(stream->context, VACCEL_IOCTL_SYNC_FILE_IMPORT, &args,
			    "wait for a dma-buf's fences"));
	VRT_TRY(vrt_timeline_adopt(stream->context, VRT_TIMELINE_IMPORTED, args.timeline,
				   args.state_offset, &timeline));
	snprintf(timeline->name, sizeof(timeline->name), "the work on a shared dma-buf");
	VRT_TRY(vrt_stream_make_room(stream, continues));
	return vrt_submit_wait(stream, (struct vrt_point){ timeline, 1 });
}

/* A read waits for the buffer's writers, and a write for its readers too. */
static int wait_for_fences(struct vrt_stream *stream, struct vrt_command *command,
			   const struct vrt_access *access)
{
	struct buffer_fences fences = { .flags = usage_of(access) };
	int dma_buf = dma_buf_of(access), err = 0;

	if (dma_buf < 0)
		return 0;
	if (TEMP_FAILURE_RETRY(ioctl(dma_buf, EXPORT_FENCES, &fences)))
		return vrt_fail(-errno, "cannot read a dma-buf's fences: %m");
	/* The checker learns the order from the wait, so it gets one even for finished work. */
	if (VRT_OBSERVED || poll(&(struct pollfd){ fences.fd, POLLIN, 0 }, 1, 0) != 1) {
		err = submit_wait_for(stream, fences.fd, command->continues);
		command->continues = true;
	}
	close(fences.fd);
	return err;
}

static int publish_fence(struct vrt_stream *stream, const struct vrt_command *command)
{
	struct vrt_point tail = vrt_stream_tail(stream);
	int fd = -1, err = 0;

	VRT_TRY(fence_tail(stream, &fd));
	VRT_NOTIFY(escape, &tail);
	for (size_t i = 0; i < command->access_count && !err; i++) {
		struct buffer_fences fence = { usage_of(&command->accesses[i]), fd };
		int dma_buf = dma_buf_of(&command->accesses[i]);

		if (dma_buf >= 0 && TEMP_FAILURE_RETRY(ioctl(dma_buf, IMPORT_FENCE, &fence)))
			err = vrt_fail(-errno, "cannot add a fence to a dma-buf: %m");
	}
	close(fd);
	return err;
}

int vrt_submit_fenced(struct vrt_stream *stream, struct vrt_command *command)
{
	int err;

	VRT_TRY(vrt_stream_make_room(stream, command->continues));
	VRT_TRY(vrt_admit(stream, command));
	VRT_TRY(check_bounded(stream));
	for (size_t i = 0; i < command->access_count; i++)
		VRT_TRY(wait_for_fences(stream, command, &command->accesses[i]));

	command->fenced = true;
	err = vrt_submit(stream, command);
	command->fenced = false;
	if (err)
		return err;
	err = publish_fence(stream, command);
	return err ? vrt_wrap(err, "%s was queued, but has no fence", command->name) : 0;
}
