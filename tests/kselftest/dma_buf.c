// SPDX-License-Identifier: MIT
/* Buffers that come from other drivers, and buffers that go to them. */
#include <linux/dma-buf.h>
#include <sys/stat.h>

#include "exporters.h"
#include "fixture.h"

static struct vaccel_buffer_fd import(const struct context *context, int fd, __u32 flags)
{
	struct vaccel_buffer_fd imported = { .fd = fd, .flags = flags };

	MUST(!request(context, VACCEL_IOCTL_BUFFER_IMPORT, &imported));
	return imported;
}

static int try_bind(const struct context *context, __u32 handle, __u64 offset, __u64 size)
{
	struct vaccel_bind bind = { 1ULL << 40, offset, size, handle, READ_WRITE };

	return request(context, VACCEL_IOCTL_BIND, &bind);
}

static __u8 *map_dma_buf(int fd, int protection)
{
	return mmap(NULL, DATA_SIZE, protection, MAP_SHARED, fd, 0);
}

/* Another device's memory, whose context is closed at once. */
static int peer_create(size_t size)
{
	struct context peer;
	int fd;

	open_context(&peer, 1);
	fd = export_buffer(&peer, new_buffer(&peer, size, 0).handle, 0);
	MUST(fd >= 0);
	close_context(&peer);
	return fd;
}

FIXTURE(imported)
{
	struct context context;
	struct queue queue;
	int fd;
	__u8 *bytes;
};

FIXTURE_VARIANT(imported)
{
	int (*create)(size_t size);
};

/* clang-format off */
FIXTURE_VARIANT_ADD(imported, udmabuf) { udmabuf_create };
FIXTURE_VARIANT_ADD(imported, system_heap) { heap_create };
FIXTURE_VARIANT_ADD(imported, vgem) { vgem_create };
FIXTURE_VARIANT_ADD(imported, vaccel) { peer_create };
/* clang-format on */

FIXTURE_SETUP(imported)
{
	self->fd = variant->create(DATA_SIZE);
	if (self->fd < 0)
		SKIP(return, "this kernel lacks the exporter");
	self->bytes = map_dma_buf(self->fd, PROT_READ | PROT_WRITE);
	ASSERT_NE(MAP_FAILED, self->bytes);
	open_context(&self->context, 0);
	self->queue = new_queue(&self->context, DEPTH, 0);
}

FIXTURE_TEARDOWN_PARENT(imported)
{
	EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
}

TEST_F(imported, the_device_reads_and_writes_it)
{
	struct vaccel_buffer_fd buffer = import(&self->context, self->fd, 0);
	__u64 addr = bind_range(&self->context, buffer.handle, 0, DATA_SIZE, READ_WRITE);

	EXPECT_EQ(DATA_SIZE, buffer.size);
	EXPECT_EQ(0, buffer.flags);
	EXPECT_EQ(0, read_number(DEVICE_DIR "memory_used"));

	memset(self->bytes, 4, DATA_SIZE / 2);
	ASSERT_EQ(0, run(&self->queue, copy_cmd(addr + DATA_SIZE / 2, addr, DATA_SIZE / 2)));
	EXPECT_TRUE(all_bytes_are(self->bytes, 4, DATA_SIZE));
}

TEST_F(imported, a_part_outlives_the_descriptor)
{
	const size_t offset = 4100, size = 100;
	struct context *context = &self->context;
	__u32 first = import(context, self->fd, 0).handle, second;
	__u64 addr = bind_range(context, first, offset, size, READ_WRITE);
	__u8 *other_bytes;

	EXPECT_EQ(-EINVAL, try_bind(context, first, offset, DATA_SIZE - offset + 1));
	ASSERT_EQ(self->fd, dup2(variant->create(DATA_SIZE), self->fd));
	other_bytes = map_dma_buf(self->fd, PROT_READ);
	second = import(context, self->fd, 0).handle;

	submit(&self->queue,
	       fill_cmd(bind_range(context, second, 0, DATA_SIZE, READ_WRITE), 2, DATA_SIZE));
	ASSERT_EQ(0, run(&self->queue, fill_cmd(addr, 1, size)));
	EXPECT_EQ(-EFAULT, run(&self->queue, fill_cmd(addr, 3, size + 1)));

	EXPECT_TRUE(all_bytes_are(self->bytes, 0, offset));
	EXPECT_TRUE(all_bytes_are(self->bytes + offset, 1, size));
	EXPECT_TRUE(all_bytes_are(self->bytes + offset + size, 0, DATA_SIZE - offset - size));
	EXPECT_TRUE(all_bytes_are(other_bytes, 2, DATA_SIZE));
}

static long long references_to(int fd)
{
	return number_after(read_text("/proc/self/fdinfo/%d", fd), "\ncount:");
}

TEST_F(imported, it_is_given_back)
{
	long long before = references_to(self->fd);
	__u32 handle = import(&self->context, self->fd, 0).handle;

	ASSERT_EQ(0, destroy(&self->context, VACCEL_IOCTL_BUFFER_DESTROY, handle));
	EXPECT_EQ(before, references_to(self->fd));
	import(&self->context, self->fd, 0);
	close_context(&self->context);
	EXPECT_EQ(before, references_to(self->fd));
}

TEST_F(imported, it_can_be_exported_again)
{
	__u32 handle = import(&self->context, self->fd, 0).handle;
	__u8 *again = map_dma_buf(export_buffer(&self->context, handle, 0), PROT_READ);

	ASSERT_NE(MAP_FAILED, again);
	memset(self->bytes, 6, DATA_SIZE);
	EXPECT_TRUE(all_bytes_are(again, 6, DATA_SIZE));
}

TEST_F(imported, read_only_cannot_be_undone)
{
	struct context *context = &self->context;
	__u32 handle = import(context, self->fd, VACCEL_BUFFER_READ_ONLY).handle;
	int exported = export_buffer(context, handle, 0);
	struct vaccel_buffer_fd again = import(context, exported, 0);

	EXPECT_EQ(-EACCES, try_bind(context, handle, 0, DATA_SIZE));
	EXPECT_EQ(VACCEL_BUFFER_READ_ONLY, again.flags);
	EXPECT_EQ(-EACCES, try_bind(context, again.handle, 0, DATA_SIZE));
	EXPECT_EQ(MAP_FAILED, map_dma_buf(exported, PROT_WRITE));
}

TEST_F(device, exported_memory_can_be_mapped)
{
	struct buffer buffer = new_buffer(&self->context, DATA_SIZE, 0);
	int fd = export_buffer(&self->context, buffer.handle, 0);
	struct dma_buf_sync sync = { DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ };
	__u8 *last = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, DATA_SIZE - PAGE);

	ASSERT_NE(MAP_FAILED, last);
	EXPECT_EQ(DATA_SIZE, lseek(fd, 0, SEEK_END));
	ASSERT_EQ(0, run(&self->queue, fill_cmd(buffer.addr + DATA_SIZE - PAGE, 8, PAGE)));
	close_context(&self->context);
	EXPECT_EQ(0, ioctl(fd, DMA_BUF_IOCTL_SYNC, &sync));
	EXPECT_TRUE(all_bytes_are(last, 8, PAGE));
}

TEST_F(device, a_read_only_export_cannot_be_written)
{
	int fd = export_buffer(&self->context, self->data.handle, VACCEL_BUFFER_READ_ONLY);
	struct vaccel_buffer_fd imported = import(&self->context, fd, 0);
	__u8 *bytes = map_dma_buf(fd, PROT_READ);

	EXPECT_EQ(VACCEL_BUFFER_READ_ONLY, imported.flags);
	EXPECT_EQ(-EACCES, try_bind(&self->context, imported.handle, 0, DATA_SIZE));
	EXPECT_EQ(MAP_FAILED, map_dma_buf(fd, PROT_WRITE));
	ASSERT_NE(MAP_FAILED, bytes);
	EXPECT_EQ(-1, mprotect(bytes, DATA_SIZE, PROT_WRITE));
}

TEST_F(device, another_driver_can_import)
{
	struct context *context = &self->context;
	int ret = vgem_import(export_buffer(context, self->data.handle, 0));

	if (ret == -ENOENT)
		SKIP(return, "this kernel lacks vgem");
	EXPECT_GT(ret, 0);
}

/* A pending write fence on @fd, which the end of the test signals. */
static void add_write_fence(struct context *context, int fd)
{
	struct queue queue = new_queue(context, DEPTH, 0);
	struct dma_buf_import_sync_file fence = {
		.flags = DMA_BUF_SYNC_WRITE,
		.fd = export_fence(&queue.timeline, start_endless(&queue)),
	};

	MUST(!ioctl(fd, DMA_BUF_IOCTL_IMPORT_SYNC_FILE, &fence));
}

static ino_t inode_of(int fd)
{
	struct stat status;

	MUST(!fstat(fd, &status));
	return status.st_ino;
}

TEST_F(imported, its_fences_are_shared_and_not_awaited)
{
	struct context *context = &self->context;
	__u32 handle;

	add_write_fence(context, self->fd);
	handle = import(context, self->fd, 0).handle;
	EXPECT_EQ(0,
		  run(&self->queue, fill_cmd(bind_range(context, handle, 0, 1, READ_WRITE), 1, 1)));
	EXPECT_EQ(inode_of(self->fd), inode_of(export_buffer(context, handle, 0)));
	EXPECT_FALSE(is_readable(export_buffer(context, handle, VACCEL_BUFFER_READ_ONLY), 0));
}

TEST_F(device, every_export_of_a_buffer_has_the_same_fences)
{
	const __u32 rights[] = { 0, VACCEL_BUFFER_READ_ONLY };
	struct context *context = &self->context;

	for (size_t i = 0; i < ARRAY_SIZE(rights); i++) {
		__u32 handle = new_buffer(context, PAGE, 0).handle;
		int first = export_buffer(context, handle, rights[i]), again;
		ino_t inode = inode_of(first);

		EXPECT_TRUE(is_readable(first, 0));
		add_write_fence(context, first);
		ASSERT_EQ(0, close(first));
		again = export_buffer(context, handle, rights[i]);
		EXPECT_CASE(i, inode, inode_of(again));
		EXPECT_CASE(i, false, is_readable(again, 0));
		EXPECT_CASE(i, false, is_readable(export_buffer(context, handle, rights[!i]), 0));
	}
}

TEST_F(device, a_destroyed_handle_forgets_its_dma_buf)
{
	struct context *context = &self->context;
	struct vaccel_buffer_create create = { .size = PAGE };
	int old;

	ASSERT_EQ(0, request(context, VACCEL_IOCTL_BUFFER_CREATE, &create));
	old = export_buffer(context, create.handle, 0);
	ASSERT_EQ(0, close(export_buffer(context, create.handle, VACCEL_BUFFER_READ_ONLY)));
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, create.handle));
	EXPECT_EQ(DATA_SIZE + PAGE, usage_of(context, 0).memory);
	ASSERT_EQ(0, close(old));
	EXPECT_EQ(DATA_SIZE, usage_of(context, 0).memory);
}

TEST_F(device, a_udmabuf_of_huge_pages_has_the_right_bytes)
{
	const struct {
		size_t offset, size;
	} cases[] = {
		{ 0, 2 * MIB }, { 0, PAGE }, { 3 * PAGE, PAGE }, { 2 * MIB - PAGE, 2 * PAGE }
	};
	struct context *context = &self->context;
	struct buffer copy = new_buffer(context, 2 * MIB, VACCEL_BUFFER_HOST);
	__u8 *bytes;
	int memfd;

	if (access("/dev/udmabuf", F_OK) || write_text("/proc/sys/vm/nr_overcommit_hugepages", "2"))
		SKIP(return, "this kernel lacks udmabuf or huge pages");
	memfd = memfd_create("huge", MFD_ALLOW_SEALING | MFD_HUGETLB);
	ASSERT_EQ(0, ftruncate(memfd, 4 * MIB));
	bytes = mmap(NULL, 4 * MIB, PROT_READ | PROT_WRITE, MAP_SHARED, memfd, 0);
	ASSERT_NE(MAP_FAILED, bytes);

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		size_t offset = cases[i].offset, size = cases[i].size;
		__u64 addr;

		for (__u32 word = 0; word < MIB; word++)
			((__u32 *)bytes)[word] = word;
		addr = bind_range(context,
				  import(context, udmabuf_of(memfd, offset, size), 0).handle, 0,
				  size, READ_WRITE);
		ASSERT_EQ(0, run(&self->queue, copy_cmd(copy.addr, addr, size)));
		EXPECT_CASE(i, 0, memcmp(copy.host, bytes + offset, size));
		ASSERT_EQ(0, run(&self->queue, fill_cmd(addr, 7, size)));
		EXPECT_CASE(i, true, all_bytes_are(bytes + offset, 7, size));
	}
}

TEST_F(device, registered_memory_passes_only_to_vaccel)
{
	static __u8 memory[100];
	struct vaccel_buffer_register own = { (uintptr_t)memory, sizeof(memory) };
	struct vaccel_buffer_fd shared;
	struct context peer;
	struct queue queue;
	int fd;

	ASSERT_EQ(0, request(&self->context, VACCEL_IOCTL_BUFFER_REGISTER, &own));
	fd = export_buffer(&self->context, own.handle, 0);
	EXPECT_EQ(MAP_FAILED, mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0));
	EXPECT_EQ(EOPNOTSUPP, errno);

	open_context(&peer, 1);
	queue = new_queue(&peer, DEPTH, 0);
	shared = import(&peer, fd, 0);
	ASSERT_EQ(sizeof(memory), shared.size);
	ASSERT_EQ(0,
		  run(&queue, fill_cmd(bind_range(&peer, shared.handle, 0, shared.size, READ_WRITE),
				       5, shared.size)));
	EXPECT_TRUE(all_bytes_are(memory, 5, sizeof(memory)));
}

TEST_MAIN_WITH(NO_HANGS " devices=2")
