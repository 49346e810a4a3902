// SPDX-License-Identifier: MIT
/* The embedded device's buffers. None of them keeps a descriptor. */
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "embedded.h"

#define HUGE_PAGE (2UL << 20)
/* CPUs fetch cache lines in pairs, and no other data should share one that is polled. */
#define CONTROL_ALIGN 128

/* A doorbell area, a ring or a timeline's state. Its user is given the memory itself. */
struct control {
	struct vdev_buffer buffer;
	void *allocation;
	char mem[] __aligned(CONTROL_ALIGN);
};

static void release_control(struct vdev_buffer *buffer)
{
	free(container_of(buffer, struct control, buffer)->allocation);
}

static struct vdev_buffer *create_control(u64 size)
{
	/* calloc() leaves a deep ring's pages untouched. */
	char *allocation = calloc(1, sizeof(struct control) + size + 2 * CONTROL_ALIGN);
	struct control *control;

	if (!allocation)
		return NULL;
	control = (void *)(allocation + -(uintptr_t)allocation % CONTROL_ALIGN);
	control->allocation = allocation;
	vdev_buffer_init(&control->buffer, control->mem, size, 0, release_control);
	return &control->buffer;
}

static void release_mapping(struct vdev_buffer *buffer)
{
	munmap(buffer->mem, buffer->size);
	free(buffer);
}

/* Takes over the mapping at @mem, even on failure. */
static struct vdev_buffer *wrap_mapping(void *mem, u64 size, u32 flags)
{
	struct vdev_buffer *buffer;

	if (mem == MAP_FAILED)
		return NULL;
	buffer = malloc(sizeof(*buffer));
	if (buffer)
		vdev_buffer_init(buffer, mem, size, flags, release_mapping);
	else
		munmap(mem, size);
	return buffer;
}

static void *map_anonymous(size_t size, int sharing)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_NORESERVE, -1,
		    0);
}

static void *map_device_memory(size_t size)
{
	size_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0, before;
	char *mem;

	size = round_up(size, (size_t)getpagesize());
	mem = map_anonymous(size + slack, MAP_PRIVATE);
	if (mem == MAP_FAILED)
		return mem;
	if (slack) {
		before = -(uintptr_t)mem % HUGE_PAGE;
		if (before)
			munmap(mem, before);
		mem += before;
		munmap(mem + size, slack - before);
		madvise(mem, size, MADV_HUGEPAGE);
	}
	/* A child cannot use it, and would make the parent's writes copy it. */
	madvise(mem, size, MADV_DONTFORK);
	return mem;
}

struct vdev_buffer *vdev_host_buffer_create(u64 size, enum vdev_memory kind)
{
	switch (kind) {
	case VDEV_MEMORY_DEVICE:
		return wrap_mapping(map_device_memory(size), size, 0);
	case VDEV_MEMORY_HOST:
		return wrap_mapping(map_anonymous(size, MAP_SHARED), size, 0);
	default:
		return create_control(size);
	}
}

/* Make a handle for a new buffer, or for NULL give -ENOMEM. */
static int publish(struct vdev_context *context, struct vdev_buffer *buffer, u32 *handle)
{
	int err;

	if (!buffer)
		return -ENOMEM;
	err = vdev_buffer_add(context, buffer, handle);
	vdev_buffer_put(buffer);
	return err;
}

static void release_registered(struct vdev_buffer *buffer)
{
	free(buffer);
}

/* A process cannot pin its pages, so they must stay mapped for as long as they are bound. */
int vrt_embedded_register(struct vdev_context *context, struct vaccel_buffer_register *request)
{
	int advice = request->flags & VACCEL_BUFFER_READ_ONLY ? MADV_POPULATE_READ :
								MADV_POPULATE_WRITE;
	u64 first = round_down(request->addr, (u64)getpagesize());
	struct vdev_buffer *buffer;

	/* This refuses what pinning would: a hole, or too few rights. Linux 5.14 brought it. */
	if (madvise((void *)first, request->addr + request->size - first, advice) &&
	    !madvise(NULL, 0, advice))
		return -EFAULT;
	buffer = malloc(sizeof(*buffer));
	if (buffer)
		vdev_buffer_init(buffer, (void *)request->addr, request->size, request->flags,
				 release_registered);
	return publish(context, buffer, &request->handle);
}

/* Only memory that cannot shrink is safe to map: an engine would die of SIGBUS past its end. */
static int inspect(int fd, u64 *size, bool *read_only)
{
	struct statfs filesystem;
	struct stat status;

	if (fstatfs(fd, &filesystem) || fstat(fd, &status))
		return -errno;
	*size = status.st_size;
	*read_only = (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY;

	if (filesystem.f_type != DMA_BUF_MAGIC) {
		int seals = fcntl(fd, F_GET_SEALS);

		if (seals < 0 || !(seals & F_SEAL_SHRINK))
			return -EINVAL;
		*read_only |= !!(seals & (F_SEAL_WRITE | F_SEAL_FUTURE_WRITE));
	}
	return *size ? 0 : -EINVAL;
}

int vrt_embedded_import(struct vdev_context *context, struct vaccel_buffer_fd *request)
{
	bool read_only = false;
	void *mem;
	int err;

	err = inspect(request->fd, &request->size, &read_only);
	if (err)
		return err;
	if (read_only)
		request->flags |= VACCEL_BUFFER_READ_ONLY;

	mem = mmap(NULL, request->size,
		   request->flags & VACCEL_BUFFER_READ_ONLY ? PROT_READ : PROT_READ | PROT_WRITE,
		   MAP_SHARED, request->fd, 0);
	if (mem == MAP_FAILED)
		return -errno;
	madvise(mem, request->size, MADV_DONTFORK);
	return publish(context, wrap_mapping(mem, request->size, request->flags), &request->handle);
}

int vrt_embedded_map(struct vdev_context *context, uint64_t offset, size_t size, bool writable,
		     void **addr)
{
	struct vdev_buffer *buffer;
	void *mem;
	int err;

	err = vdev_map(context, offset, size, writable, &buffer);
	if (err)
		return err;
	if (!(buffer->flags & VACCEL_BUFFER_HOST)) {
		/* The reference lasts until vrt_embedded_unmap(). */
		*addr = buffer->mem;
		return 0;
	}

	/* mremap() with an old size of 0 makes a second mapping of the same shared pages. */
	mem = mremap(buffer->mem, 0, size, MREMAP_MAYMOVE | (*addr ? MREMAP_FIXED : 0), *addr);
	if (mem == MAP_FAILED || (!writable && mprotect(mem, size, PROT_READ)))
		err = -errno;
	else
		*addr = mem;
	vdev_buffer_put(buffer);
	return err;
}

void vrt_embedded_unmap(void *addr)
{
	vdev_buffer_put(&container_of(addr, struct control, mem)->buffer);
}
