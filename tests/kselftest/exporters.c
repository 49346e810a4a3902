// SPDX-License-Identifier: MIT
#include <glob.h>
#include <linux/dma-buf.h>
#include <linux/dma-heap.h>
#include <linux/udmabuf.h>

#include "exporters.h"

/* The few DRM requests that are needed. A cross compiler's C library comes without their header. */
struct dumb_buffer {
	__u32 height, width, bpp, flags, handle, pitch;
	__u64 size;
};

struct prime_handle {
	__u32 handle, flags;
	__s32 fd;
};

struct vgem_attach {
	__u32 handle, flags, fence, pad;
};

struct vgem_signal {
	__u32 fence, flags;
};

#define DRM_PRIME_HANDLE_TO_FD _IOWR('d', 0x2d, struct prime_handle)
#define DRM_PRIME_FD_TO_HANDLE _IOWR('d', 0x2e, struct prime_handle)
#define DRM_CREATE_DUMB _IOWR('d', 0xb2, struct dumb_buffer)
#define VGEM_FENCE_ATTACH _IOWR('d', 0x41, struct vgem_attach)
#define VGEM_FENCE_WRITE 1
#define VGEM_FENCE_SIGNAL _IOW('d', 0x42, struct vgem_signal)

int udmabuf_of(int memfd, size_t offset, size_t size)
{
	struct udmabuf_create create = { .memfd = memfd, .offset = offset, .size = size };
	int device = open("/dev/udmabuf", O_RDWR);
	int fd;

	if (device < 0)
		return -errno;
	MUST(!fcntl(memfd, F_ADD_SEALS, F_SEAL_SHRINK));
	fd = ioctl(device, UDMABUF_CREATE, &create);
	MUST(fd >= 0);
	return fd;
}

int udmabuf_create(size_t size)
{
	int memfd = memfd_create("udmabuf", MFD_ALLOW_SEALING);

	MUST(!ftruncate(memfd, size));
	return udmabuf_of(memfd, 0, size);
}

int heap_create(size_t size)
{
	struct dma_heap_allocation_data allocation = { .len = size, .fd_flags = O_RDWR };
	int device = open("/dev/dma_heap/system", O_RDONLY);

	if (device < 0)
		return -errno;
	MUST(!ioctl(device, DMA_HEAP_IOCTL_ALLOC, &allocation));
	return (int)allocation.fd;
}

/* One descriptor for the whole process, since handles and fences belong to it. */
static int vgem_device(void)
{
	static int device = -ENOENT;
	char path[64];
	glob_t cards;

	if (device >= 0 || glob("/sys/devices/*/vgem/drm/card*", 0, NULL, &cards))
		return device;
	snprintf(path, sizeof(path), "/dev/dri%s", strrchr(cards.gl_pathv[0], '/'));
	globfree(&cards);
	device = open(path, O_RDWR);
	MUST(device >= 0);
	return device;
}

int vgem_create(size_t size)
{
	struct dumb_buffer dumb = { .height = 1, .width = size, .bpp = 8 };
	struct prime_handle prime = { .flags = O_RDWR };
	int device = vgem_device();

	if (device < 0)
		return device;
	MUST(!ioctl(device, DRM_CREATE_DUMB, &dumb));
	prime.handle = dumb.handle;
	MUST(!ioctl(device, DRM_PRIME_HANDLE_TO_FD, &prime));
	return prime.fd;
}

int vgem_import(int dma_buf)
{
	struct prime_handle prime = { .fd = dma_buf };
	int device = vgem_device();

	if (device < 0)
		return device;
	return ioctl(device, DRM_PRIME_FD_TO_HANDLE, &prime) ? -errno : (int)prime.handle;
}

int vgem_fence_attach(int dma_buf, bool write)
{
	struct vgem_attach attach = { vgem_import(dma_buf), write ? VGEM_FENCE_WRITE : 0 };

	return ioctl(vgem_device(), VGEM_FENCE_ATTACH, &attach) ? -errno : (int)attach.fence;
}

int vgem_fence_create(uint32_t *trigger)
{
	struct dma_buf_export_sync_file sync_file = { .flags = DMA_BUF_SYNC_RW };
	int dma_buf = vgem_create(PAGE);

	if (dma_buf < 0)
		return dma_buf;
	*trigger = vgem_fence_attach(dma_buf, false);
	MUST((int)*trigger > 0);
	MUST(!ioctl(dma_buf, DMA_BUF_IOCTL_EXPORT_SYNC_FILE, &sync_file));
	return sync_file.fd;
}

void vgem_fence_signal(uint32_t trigger)
{
	MUST(!ioctl(vgem_device(), VGEM_FENCE_SIGNAL, &(struct vgem_signal){ .fence = trigger }));
}
