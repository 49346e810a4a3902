// SPDX-License-Identifier: MIT
/* Device, host and registered memory: its contents, its bindings, its mappings and its cost. */
#include <sys/stat.h>

#include "fixture.h"

#define DEVICE_SIZE (64 * MIB)
#define CGROUP "/sys/fs/cgroup/vaccel-test/"

static int create(const struct context *context, __u64 size, __u32 flags)
{
	struct vaccel_buffer_create create = { .size = size, .flags = flags };

	return request(context, VACCEL_IOCTL_BUFFER_CREATE, &create) ?: (int)create.handle;
}

static int register_memory(const struct context *context, void *start, __u64 size, __u32 flags)
{
	struct vaccel_buffer_register memory = { (uintptr_t)start, size, flags };

	return request(context, VACCEL_IOCTL_BUFFER_REGISTER, &memory) ?: (int)memory.handle;
}

static __u8 *own_memory(size_t size, int byte)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(memory != MAP_FAILED);
	return memset(memory, byte, size);
}

static void free_buffer(const struct context *context, const struct buffer *buffer)
{
	MUST(!request(context, VACCEL_IOCTL_UNBIND, &(struct vaccel_unbind){ buffer->addr }));
	MUST(!destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, buffer->handle));
}

TEST_F(device, new_memory_reads_as_zeros)
{
	for (int round = 0; round < 8; round++) {
		struct buffer buffer = new_buffer(&self->context, DATA_SIZE, 0);

		ASSERT_EQ(0, run(&self->queue, copy_cmd(self->data.addr, buffer.addr, DATA_SIZE)));
		EXPECT_TRUE(all_bytes_are(self->data.host, 0, DATA_SIZE));
		ASSERT_EQ(0, run(&self->queue, fill_cmd(buffer.addr, 0xee, DATA_SIZE)));
		free_buffer(&self->context, &buffer);
	}
	EXPECT_TRUE(all_bytes_are(new_buffer(&self->context, 1, VACCEL_BUFFER_HOST).host, 0, PAGE));
}

TEST_F(device, the_device_has_a_size)
{
	struct context *context = &self->context, other;
	int rest;

	open_context(&other, 0);
	EXPECT_EQ(DEVICE_SIZE, context->query.memory);
	EXPECT_EQ(-EINVAL, create(context, 0, 0));
	EXPECT_EQ(-ENOMEM, create(context, DEVICE_SIZE, 0));
	EXPECT_EQ(-ENOMEM, create(context, ~0ULL, 0));

	rest = create(context, DEVICE_SIZE - usage_of(context, VACCEL_USAGE_DEVICE).memory, 0);
	ASSERT_GT(rest, 0);
	EXPECT_EQ(-ENOMEM, create(&other, 1, 0));
	EXPECT_EQ(-ENOMEM, create(&other, 1, VACCEL_BUFFER_HOST));
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, rest));
	EXPECT_GT(create(&other, 1, 0), 0);
}

TEST_F(device, a_buffer_lasts_while_it_is_bound_or_mapped)
{
	struct context *context = &self->context;

	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, self->data.handle));
	EXPECT_EQ(-ENOENT, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, self->data.handle));
	ASSERT_EQ(0, run(&self->queue, fill_cmd(self->data.addr, 7, DATA_SIZE)));

	close_context(context);
	EXPECT_EQ(0, read_number(DEVICE_DIR "contexts"));
	EXPECT_EQ(DATA_SIZE, read_number(DEVICE_DIR "memory_used"));
	EXPECT_TRUE(all_bytes_are(self->data.host, 7, DATA_SIZE));
	ASSERT_EQ(0, munmap(self->data.host, DATA_SIZE));
	EXPECT_EQ(0, read_number(DEVICE_DIR "memory_used"));
}

TEST_F(device, bad_bindings_are_refused)
{
	const __u64 vacant = 1ULL << 40;
	const __u32 handle = self->data.handle;
	struct {
		int error;
		struct vaccel_bind bind;
	} cases[] = {
		{ -EINVAL, { 0, 0, 1, handle, READ_WRITE } },
		{ -EINVAL, { vacant, 0, 0, handle, READ_WRITE } },
		{ -EINVAL, { vacant, 1, DATA_SIZE, handle, READ_WRITE } },
		{ -EINVAL, { vacant, ~0ULL, 2, handle, READ_WRITE } },
		{ -EINVAL, { VACCEL_ADDR_MASK, 0, 2, handle, READ_WRITE } },
		{ -EEXIST, { self->data.addr - 1, 0, 2, handle, READ_WRITE } },
		{ -EEXIST, { self->data.addr + DATA_SIZE - 1, 0, 2, handle, READ_WRITE } },
		{ -ENOENT, { vacant, 0, 1, 0, READ_WRITE } },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		EXPECT_CASE(i, cases[i].error,
			    request(&self->context, VACCEL_IOCTL_BIND, &cases[i].bind));
	EXPECT_EQ(-ENOENT, request(&self->context, VACCEL_IOCTL_UNBIND,
				   &(struct vaccel_unbind){ self->data.addr + 1 }));
}

TEST_F(device, contexts_do_not_share_addresses)
{
	struct queue queue;
	struct context other;
	struct buffer twin;

	memset(self->data.host, 1, DATA_SIZE);
	open_context(&other, 0);
	queue = new_queue(&other, DEPTH, 0);
	EXPECT_EQ(-EFAULT, run(&queue, fill_cmd(self->data.addr, 2, DATA_SIZE)));

	twin = new_buffer(&other, DATA_SIZE, VACCEL_BUFFER_HOST);
	ASSERT_EQ(self->data.addr, twin.addr);
	queue = new_queue(&other, DEPTH, 0);
	ASSERT_EQ(0, run(&queue, copy_cmd(twin.addr, twin.addr + DATA_SIZE / 2, DATA_SIZE / 2)));
	EXPECT_TRUE(all_bytes_are(twin.host, 0, DATA_SIZE));
	ASSERT_EQ(0, run(&queue, fill_cmd(twin.addr, 2, DATA_SIZE)));
	EXPECT_TRUE(all_bytes_are(self->data.host, 1, DATA_SIZE));
}

TEST_F(device, bad_mappings_are_refused)
{
	struct context *context = &self->context;
	const __u64 offset = self->data.map_offset;
	void *state = (void *)self->queue.timeline.state;

	EXPECT_EQ(0, new_buffer(context, PAGE, 0).map_offset);
	EXPECT_EQ(MAP_FAILED, map(context, offset, DATA_SIZE + PAGE, PROT_READ));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(MAP_FAILED, mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, context->fd, offset));
	EXPECT_EQ(EINVAL, errno);
	EXPECT_EQ(MAP_FAILED, mremap(self->data.host, DATA_SIZE, 2 * DATA_SIZE, MREMAP_MAYMOVE));
	EXPECT_EQ(EFAULT, errno);

	EXPECT_EQ(MAP_FAILED, map(context, self->queue.timeline.state_offset, PAGE, PROT_WRITE));
	EXPECT_EQ(EPERM, errno);
	EXPECT_EQ(-1, mprotect(state, PAGE, PROT_READ | PROT_WRITE));
	EXPECT_EQ(EACCES, errno);
}

TEST_F(device, a_mapping_can_be_split_and_protected)
{
	__u8 *second = self->data.host + PAGE;

	ASSERT_EQ(0, munmap(self->data.host, PAGE));
	ASSERT_EQ(0, mprotect(second, PAGE, PROT_NONE));
	ASSERT_EQ(0, run(&self->queue, fill_cmd(self->data.addr + PAGE, 5, PAGE)));
	EXPECT_TRUE(access_crashes(second, false));
	ASSERT_EQ(0, mprotect(second, PAGE, PROT_READ));
	EXPECT_TRUE(all_bytes_are(second, 5, PAGE));
	EXPECT_TRUE(all_bytes_are(second + PAGE, 0, PAGE));
}

TEST_F(device, a_child_inherits_buffers_but_not_queues)
{
	EXPECT_FALSE(access_crashes(self->data.host, true));
	EXPECT_TRUE(access_crashes(self->queue.ring, false));
	EXPECT_TRUE(access_crashes(self->context.doorbell, false));
}

TEST_F(device, registered_memory_is_used_in_place)
{
	const size_t start = 123, size = 2 * PAGE;
	__u8 *memory = own_memory(3 * PAGE, 1);
	int handle = register_memory(&self->context, memory + start, size, 0);
	__u64 addr;

	ASSERT_GT(handle, 0);
	addr = bind_range(&self->context, handle, 0, size, READ_WRITE);
	/* Copy-on-write must not take the pinned pages from the parent. */
	ASSERT_FALSE(access_crashes(memory, true));
	memory[0] = 1;

	ASSERT_EQ(0, run(&self->queue, fill_cmd(addr, 9, size)));
	EXPECT_TRUE(all_bytes_are(memory, 1, start));
	EXPECT_TRUE(all_bytes_are(memory + start, 9, size));
	EXPECT_TRUE(all_bytes_are(memory + start + size, 1, PAGE - start));

	ASSERT_EQ(0, munmap(memory, 3 * PAGE));
	ASSERT_EQ(0, run(&self->queue, copy_cmd(self->data.addr, addr, size)));
	EXPECT_TRUE(all_bytes_are(self->data.host, 9, size));
}

TEST_F(device, registering_respects_the_callers_rights)
{
	struct context *context = &self->context;
	struct vaccel_bind bind = { .addr = 1ULL << 40, .size = PAGE, .flags = READ_WRITE };
	__u8 *memory = own_memory(2 * PAGE, 3);
	__u64 addr;

	ASSERT_EQ(0, munmap(memory + PAGE, PAGE));
	EXPECT_EQ(-EFAULT, register_memory(context, memory, PAGE + 1, 0));
	EXPECT_EQ(-EFAULT, register_memory(context, (void *)-PAGE, 1, 0));
	EXPECT_EQ(-EFAULT, register_memory(context, memory, 1ULL << 62, 0));
	EXPECT_EQ(-EINVAL, register_memory(context, memory, 0, 0));
	EXPECT_EQ(-EFAULT, register_memory(context, (void *)self->queue.timeline.state, 1, 0));

	ASSERT_EQ(0, mprotect(memory, PAGE, PROT_READ));
	EXPECT_EQ(-EFAULT, register_memory(context, memory, PAGE, 0));
	bind.handle = register_memory(context, memory, PAGE, VACCEL_BUFFER_READ_ONLY);
	EXPECT_EQ(-EACCES, request(context, VACCEL_IOCTL_BIND, &bind));
	addr = bind_range(context, bind.handle, 0, PAGE, VACCEL_BIND_READ);
	ASSERT_EQ(0, run(&self->queue, copy_cmd(self->data.addr, addr, PAGE)));
	EXPECT_TRUE(all_bytes_are(self->data.host, 3, PAGE));
}

TEST_F(device, a_read_only_registration_sees_later_writes)
{
	/* Untouched, so it has no pages of its own yet. */
	__u8 *memory = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int handle = register_memory(&self->context, memory, PAGE, VACCEL_BUFFER_READ_ONLY);
	__u64 addr = bind_range(&self->context, handle, 0, PAGE, VACCEL_BIND_READ);

	memset(memory, 6, PAGE);
	ASSERT_EQ(0, run(&self->queue, copy_cmd(self->data.addr, addr, PAGE)));
	EXPECT_TRUE(all_bytes_are(self->data.host, 6, PAGE));
}

static long long pinned_bytes(void)
{
	return number_after(read_text("/proc/self/status"), "VmPin:") * KIB;
}

TEST_F(device, only_registered_pages_are_locked_memory)
{
	struct context *context = &self->context;
	__u8 *memory = own_memory(2 * MIB, 0);
	int handle;

	become_user(MIB);
	EXPECT_GT(create(context, 4 * MIB, VACCEL_BUFFER_HOST), 0);
	EXPECT_EQ(-ENOMEM, register_memory(context, memory, MIB + 1, 0));
	EXPECT_EQ(0, pinned_bytes());

	handle = register_memory(context, memory, MIB, 0);
	ASSERT_GT(handle, 0);
	EXPECT_EQ(MIB, pinned_bytes());
	EXPECT_EQ(-ENOMEM, register_memory(context, memory + MIB, 1, 0));
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, handle));
	EXPECT_EQ(0, pinned_bytes());
}

TEST_F(device, pinned_pages_stay_charged_when_their_process_has_gone)
{
	struct context *context = &self->context;
	int handle;
	pid_t worker;

	become_user(MIB);
	worker = spawn();
	if (!worker)
		_exit(register_memory(context, own_memory(MIB, 0), MIB, 0));
	handle = reap(worker);
	EXPECT_EQ(-ENOMEM, register_memory(context, own_memory(PAGE, 0), PAGE, 0));
	ASSERT_EQ(0, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, handle));
	EXPECT_GT(register_memory(context, own_memory(MIB, 0), MIB, 0), 0);
}

TEST_F(device, memory_is_charged_to_the_cgroup)
{
	struct context *context = &self->context;
	int handle;

	ASSERT_EQ(0, mkdir(CGROUP, 0755));
	ASSERT_EQ(0, write_text(CGROUP "memory.max", "24M"));
	ASSERT_EQ(0, write_text(CGROUP "cgroup.procs", "0"));

	handle = create(context, 8 * MIB, 0);
	EXPECT_GE(read_number(CGROUP "memory.current"), 8 * MIB);
	EXPECT_GT(create(context, 8 * MIB, VACCEL_BUFFER_HOST), 0);
	EXPECT_GE(read_number(CGROUP "memory.current"), 16 * MIB);
	/* The device has room, the cgroup has none, and nobody is killed for it. */
	EXPECT_EQ(-ENOMEM, create(context, 12 * MIB, 0));
	EXPECT_EQ(0, destroy(context, VACCEL_IOCTL_BUFFER_DESTROY, handle));
	EXPECT_GT(create(context, 12 * MIB, 0), 0);

	EXPECT_EQ(0, write_text(CGROUP "../cgroup.procs", "0"));
	EXPECT_EQ(0, rmdir(CGROUP));
}

TEST_MAIN_WITH(NO_HANGS " memory_mb=64")
