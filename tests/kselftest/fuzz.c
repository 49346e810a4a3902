// SPDX-License-Identifier: MIT
/*
 * Threads that share two contexts make requests and write rings at random. Most are valid, so that
 * they get deep, and some are mutated. One device is unbound and bound again meanwhile.
 *
 * The kernel must report nothing, every exported fence must signal, a bystander must get right
 * results, and nothing may be left. FUZZ_SEED and FUZZ_ROUNDS choose the run. A seed fixes each
 * thread's dice, but not how the threads interleave.
 */
#include <pthread.h>
#include <stdatomic.h>

#include "fixture.h"

#define THREADS 4
#define STEPS 2000
#define CONTEXTS 2
#define POOL 8
#define REQUESTS (_IOC_NR(VACCEL_IOCTL_INJECT) + 1)

/* Each context binds its arena at SLOT(0), and other buffers come and go at the other slots. */
#define ARENA_SIZE (64 * KIB)
#define SLOT(n) (((n) + 1) * MIB)
#define DESCRIPTIONS (ARENA_SIZE / 2)

enum fd_kind {
	DMA_BUF,
	TIMELINE,
	FENCE,
	FD_KINDS
};

/* Descriptors and mappings are replaced in place, so threads can use them with no lock. */
struct target {
	struct context context;
	__u8 *arena;
	_Atomic __u32 buffers[POOL];
	_Atomic __u32 timelines[POOL];
	struct {
		_Atomic __u32 handle;
		_Atomic __u64 tail;
		struct vaccel_cmd *ring;
	} queues[POOL];
};

static struct target targets[CONTEXTS];
static int fds[FD_KINDS][POOL], armed;
static __u8 own_memory[4 * ARENA_SIZE];
static atomic_ulong requests, successes[REQUESTS], entries;
static __thread unsigned short dice[3];

static __u32 roll(__u32 sides)
{
	return (__u32)jrand48(dice) % sides;
}

static __u64 odd_value(void)
{
	__u64 edge = 1ULL << roll(64);

	return roll(4) ? (roll(2) ? edge : -edge) + roll(3) - 1 : roll(100);
}

static void maybe_mutate(void *structure, size_t size)
{
	size_t width = roll(2) ? sizeof(__u32) : sizeof(__u64);
	__u64 value = odd_value();

	if (!roll(12))
		memcpy((char *)structure + roll(size / width) * width, &value, width);
}

static bool call(struct target *target, unsigned long code, void *arg)
{
	int ret = request(&target->context, code, arg);

	requests++;
	successes[_IOC_NR(code)] += !ret;
	return !ret;
}

static bool try(struct target *target, unsigned long code, void *arg)
{
	maybe_mutate(arg, _IOC_SIZE(code));
	return call(target, code, arg);
}

static void *reserve(size_t size)
{
	void *place = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	MUST(place != MAP_FAILED);
	return place;
}

/* A failed MAP_FIXED could leave a hole under the other threads. */
static void map_over(struct target *target, __u64 offset, void *place, size_t size)
{
	void *mapping = map(&target->context, offset, size, PROT_READ | PROT_WRITE);

	if (mapping != MAP_FAILED)
		MUST(mremap(mapping, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
}

static void replace_fd(int old, int fd)
{
	MUST(dup2(fd, old) == old);
	close(fd);
}

/* Put a new handle in its pool, and destroy the one that was there. */
static void keep(struct target *target, _Atomic __u32 *place, __u32 handle, unsigned long code)
{
	try(target, code, &(struct vaccel_destroy){ .handle = atomic_exchange(place, handle) });
}

static void keep_buffer(struct target *target, __u32 handle, __u64 size)
{
	struct vaccel_bind bind = { SLOT(1 + roll(POOL)), 0, size, handle, 1 + roll(3) };

	keep(target, &target->buffers[roll(POOL)], handle, VACCEL_IOCTL_BUFFER_DESTROY);
	try(target, VACCEL_IOCTL_UNBIND, &(struct vaccel_unbind){ bind.addr });
	try(target, VACCEL_IOCTL_BIND, &bind);
}

static void keep_timeline(struct target *target, __u32 handle)
{
	keep(target, &target->timelines[roll(POOL)], handle, VACCEL_IOCTL_TIMELINE_DESTROY);
}

static void reopen(struct target *target)
{
	struct vaccel_buffer_create arena = { .size = ARENA_SIZE, .flags = VACCEL_BUFFER_HOST };
	int fd = open(target == targets ? "/dev/vaccel0" : "/dev/vaccel1", O_RDWR);

	if (fd < 0)
		return;
	replace_fd(target->context.fd, fd);
	map_over(target, VACCEL_DOORBELL_OFFSET, target->context.doorbell,
		 sizeof(struct vaccel_doorbell));
	if (!call(target, VACCEL_IOCTL_BUFFER_CREATE, &arena))
		return;
	map_over(target, arena.map_offset, target->arena, ARENA_SIZE);
	call(target, VACCEL_IOCTL_BIND,
	     &(struct vaccel_bind){ SLOT(0), 0, ARENA_SIZE, arena.handle, READ_WRITE });
}

static void rebind(struct target *target)
{
	write_text(DRIVER_DIR "unbind", "vaccel.1");
	write_text(DRIVER_DIR "bind", "vaccel.1");
	reopen(&targets[1]);
}

static void create_buffer(struct target *target)
{
	struct vaccel_buffer_create create = { .size = 1 + roll(ARENA_SIZE), .flags = roll(2) };

	if (try(target, VACCEL_IOCTL_BUFFER_CREATE, &create))
		keep_buffer(target, create.handle, create.size);
}

static void register_buffer(struct target *target)
{
	struct vaccel_buffer_register own = {
		.addr = (uintptr_t)(roll(4) ? own_memory + roll(ARENA_SIZE) : target->arena),
		.size = roll(ARENA_SIZE),
		/* Only these are mutated: the device must not get the fuzzer's other memory. */
		.flags = roll(8) ? roll(2) * VACCEL_BUFFER_READ_ONLY : odd_value(),
	};

	if (call(target, VACCEL_IOCTL_BUFFER_REGISTER, &own))
		keep_buffer(target, own.handle, own.size);
}

static void share_buffer(struct target *target)
{
	struct vaccel_buffer_fd out = { .handle = target->buffers[roll(POOL)] };
	struct vaccel_buffer_fd in = { .fd = fds[DMA_BUF][roll(POOL)] };

	out.flags = roll(2) * VACCEL_BUFFER_READ_ONLY;
	if (try(target, VACCEL_IOCTL_BUFFER_EXPORT, &out))
		replace_fd(fds[DMA_BUF][roll(POOL)], out.fd);
	if (try(target, VACCEL_IOCTL_BUFFER_IMPORT, &in))
		keep_buffer(target, in.handle, in.size);
}

static void create_queue(struct target *target)
{
	struct vaccel_queue_create create = { .depth = DEPTH, .priority = roll(3) };
	__u32 slot = roll(POOL);

	if (!try(target, VACCEL_IOCTL_QUEUE_CREATE, &create))
		return;
	map_over(target, create.ring_offset, target->queues[slot].ring, PAGE);
	target->queues[slot].tail = 0;
	keep(target, &target->queues[slot].handle, create.queue, VACCEL_IOCTL_QUEUE_DESTROY);
	keep(target, &target->timelines[slot], create.timeline, VACCEL_IOCTL_TIMELINE_DESTROY);
}

static void create_gate(struct target *target)
{
	struct vaccel_timeline gate = {};

	if (try(target, VACCEL_IOCTL_TIMELINE_CREATE, &gate))
		keep_timeline(target, gate.timeline);
}

/* Often the last that was submitted to the queue whose timeline this is, or was. */
static struct vaccel_point some_point(struct target *target)
{
	__u32 slot = roll(POOL);

	return (struct vaccel_point){ roll(2) ? target->queues[slot].tail : roll(4),
				      target->timelines[slot] };
}

static void share_timeline(struct target *target)
{
	struct vaccel_timeline out = { .timeline = some_point(target).timeline };
	struct vaccel_timeline in = { .fd = fds[TIMELINE][roll(POOL)] };

	if (try(target, VACCEL_IOCTL_TIMELINE_EXPORT, &out))
		replace_fd(fds[TIMELINE][roll(POOL)], out.fd);
	if (try(target, VACCEL_IOCTL_TIMELINE_IMPORT, &in))
		keep_timeline(target, in.timeline);
}

static void share_fence(struct target *target)
{
	struct vaccel_point point = some_point(target);
	struct vaccel_timeline out = { .timeline = point.timeline, .point = point.point };
	struct vaccel_timeline in = { .fd = fds[FENCE][roll(POOL)] };

	if (try(target, VACCEL_IOCTL_SYNC_FILE_EXPORT, &out))
		replace_fd(fds[FENCE][roll(POOL)], out.fd);
	if (!roll(3) && try(target, VACCEL_IOCTL_SYNC_FILE_IMPORT, &in))
		keep_timeline(target, in.timeline);
}

static void signal_or_arm(struct target *target)
{
	struct vaccel_point point = some_point(target);

	if (roll(2))
		try(target, VACCEL_IOCTL_SIGNAL,
		    &(struct vaccel_signal){ point.point, point.timeline, roll(10) ? 0 : -EIO });
	else
		try(target, VACCEL_IOCTL_ARM,
		    &(struct vaccel_arm){ point.point, point.timeline, armed });
}

static void wait_briefly(struct target *target)
{
	struct vaccel_point points[POOL];
	struct vaccel_wait wait = { (uintptr_t)points, 0, 1 + roll(POOL), sizeof(points[0]),
				    roll(2) };

	for (int i = 0; i < POOL; i++)
		points[i] = some_point(target);
	maybe_mutate(points, sizeof(points));
	maybe_mutate(&wait, sizeof(wait));
	wait.deadline_ns = now() + roll(NS_PER_MS);
	call(target, VACCEL_IOCTL_WAIT, &wait);
}

static void look(struct target *target)
{
	try(target, VACCEL_IOCTL_QUERY, &(struct vaccel_query){});
	try(target, VACCEL_IOCTL_USAGE, &(struct vaccel_usage){ .flags = roll(2) });
	try(target, VACCEL_IOCTL_QUEUE_STATUS,
	    &(struct vaccel_queue_status){ .queue = target->queues[roll(POOL)].handle });
}

static void inject(struct target *target)
{
	struct vaccel_inject inject = { roll(VACCEL_INJECT_UNPLUG + 1), roll(5), roll(20) };

	try(target, VACCEL_IOCTL_INJECT, &inject);
	if (inject.kind == VACCEL_INJECT_UNPLUG && roll(2))
		reopen(target);
}

static __u64 some_address(void)
{
	return SLOT(roll(16) ? 0 : roll(POOL + 1)) + roll(DESCRIPTIONS / 16) * 8ULL;
}

/* Put a description where the fuzzer's other threads, and the device, may write over it. */
static __u64 describe(struct target *target, void *description, size_t size)
{
	size_t offset = DESCRIPTIONS + roll(16) * 2 * KIB;

	maybe_mutate(description, size);
	memcpy(target->arena + offset, description, size);
	return SLOT(0) + offset;
}

static struct vaccel_cmd some_op(struct target *target)
{
	static const __u16 operands[] = {
		[VACCEL_OP_CAST] = 2,	[VACCEL_OP_UNARY] = 2,	 [VACCEL_OP_BINARY] = 3,
		[VACCEL_OP_SELECT] = 4, [VACCEL_OP_REDUCE] = 2,	 [VACCEL_OP_SCAN] = 2,
		[VACCEL_OP_GATHER] = 3, [VACCEL_OP_SCATTER] = 3, [VACCEL_OP_MATMUL] = 3,
		[VACCEL_OP_NORM] = 2,	[VACCEL_OP_SOFTMAX] = 2, [VACCEL_OP_ATTENTION] = 4,
		[VACCEL_OP_SORT] = 2,
	};
	struct vaccel_op op = { .code = roll(ARRAY_SIZE(operands)) };
	__s64 side = 1 + roll(20);
	__u32 size;

	op.count = operands[op.code] ?: 3;
	if (op.code == VACCEL_OP_UNARY || op.code == VACCEL_OP_BINARY)
		op.function.fn = roll(VACCEL_BINARY_SHIFT_RIGHT);
	for (int i = 0; i < op.count; i++)
		op.operands[i] = (struct vaccel_tensor){
			.addr = some_address(),
			.type = roll(3) ? VACCEL_TYPE_F32 : 1 + roll(VACCEL_TYPE_F64),
			.rank = 2,
			.dims = { side, side },
			.strides = { side, 1 },
		};
	size = offsetof(struct vaccel_op, operands) + op.count * sizeof(op.operands[0]);
	return (struct vaccel_cmd){ VACCEL_CMD_OP, .op = { describe(target, &op, size), size } };
}

static struct vaccel_cmd some_work(struct target *target)
{
	switch (roll(5)) {
	case 0:
		return some_op(target);
	case 1:
		return (struct vaccel_cmd){ VACCEL_CMD_TIMESTAMP, .timestamp = { some_address() } };
	case 2:
		return copy_cmd(some_address(), some_address(), roll(DESCRIPTIONS));
	default:
		return fill_cmd(some_address(), roll(256), roll(DESCRIPTIONS / 2));
	}
}

static struct vaccel_cmd some_command(struct target *target)
{
	struct vaccel_point point = some_point(target);
	struct timeline timeline = { .handle = point.timeline };
	struct vaccel_cmd list[3];

	switch (roll(24)) {
	case 0:
		return signal_cmd(&timeline, point.point);
	case 1 ... 3:
		return wait_cmd(&timeline, point.point);
	case 4 ... 5:
		for (size_t i = 0; i < ARRAY_SIZE(list); i++)
			list[i] = some_work(target);
		return (struct vaccel_cmd){
			VACCEL_CMD_CALL,
			.call = { describe(target, list, sizeof(list)), SLOT(0), ARRAY_SIZE(list),
				  1 },
		};
	default:
		return some_work(target);
	}
}

static void write_ring(struct target *target)
{
	__u32 slot = roll(POOL);
	struct queue queue = { target->queues[slot].handle, .timeline.context = &target->context };

	for (int count = 1 + roll(4); count--; entries++) {
		struct vaccel_cmd cmd = some_command(target);

		cmd.profile = roll(8) ? 0 : some_address();
		maybe_mutate(&cmd, sizeof(cmd));
		target->queues[slot].ring[target->queues[slot].tail++ % DEPTH] = cmd;
	}
	if (publish(&queue, target->queues[slot].tail))
		try(target, VACCEL_IOCTL_RING, &(struct vaccel_ring){});
}

static void scribble(struct target *target)
{
	struct vaccel_doorbell *doorbell = target->context.doorbell;

	maybe_mutate(doorbell, offsetof(struct vaccel_doorbell, tail));
	maybe_mutate(&doorbell->tail[target->queues[roll(POOL)].handle % VACCEL_MAX_QUEUES],
		     sizeof(*doorbell->tail));
	maybe_mutate(target->queues[roll(POOL)].ring, DEPTH * sizeof(struct vaccel_cmd));
	maybe_mutate(target->arena + DESCRIPTIONS + roll(16) * 2 * KIB, sizeof(struct vaccel_op));
}

static void *fuzz(void *seed)
{
	static const struct {
		void (*act)(struct target *target);
		__u32 weight;
	} actions[] = {
		{ write_ring, 700 },   { create_queue, 300 },  { scribble, 200 },
		{ share_fence, 150 },  { signal_or_arm, 150 }, { wait_briefly, 100 },
		{ create_buffer, 80 }, { share_buffer, 80 },   { register_buffer, 60 },
		{ create_gate, 60 },   { share_timeline, 50 }, { look, 50 },
		{ inject, 10 },	       { reopen, 9 },	       { rebind, 1 },
	};

	memcpy(dice, &seed, sizeof(dice));
	for (int step = 0; step < STEPS; step++) {
		__u32 choice = roll(2000), i = 0;

		while (choice >= actions[i].weight)
			choice -= actions[i++].weight;
		actions[i].act(&targets[roll(CONTEXTS)]);
	}
	return NULL;
}

static void prepare(void)
{
	armed = eventfd(0, 0);
	/* Until it is replaced, a descriptor is of the wrong kind, and always readable. */
	for (int i = 0; i < FD_KINDS * POOL; i++)
		fds[i / POOL][i % POOL] = eventfd(1, 0);
	for (struct target *target = targets; target < targets + CONTEXTS; target++) {
		target->context.fd = dup(armed);
		target->context.doorbell = reserve(sizeof(struct vaccel_doorbell));
		target->arena = reserve(ARENA_SIZE);
		for (int i = 0; i < POOL; i++)
			target->queues[i].ring = reserve(PAGE);
		reopen(target);
	}
}

static unsigned long setting(const char *name)
{
	return strtoul(getenv(name) ?: "", NULL, 0) ?: 1;
}

TEST_F_TIMEOUT(device, random_requests_and_rings, 3000)
{
	const unsigned long seed = setting("FUZZ_SEED"), rounds = setting("FUZZ_ROUNDS");
	const size_t half = DATA_SIZE / 2;
	pthread_t threads[THREADS];

	prepare();
	for (unsigned long round = 0, checks = 0; round < rounds; round++) {
		for (uintptr_t i = 0; i < THREADS; i++)
			ASSERT_EQ(0, pthread_create(&threads[i], NULL, fuzz,
						    (void *)(seed << 16 ^ (round * THREADS + i))));

		for (int i = 0; i < THREADS; usleep(10000)) {
			submit(&self->queue, fill_cmd(self->data.addr, ++checks, half));
			ASSERT_EQ(0, run(&self->queue,
					 copy_cmd(self->data.addr + half, self->data.addr, half)));
			ASSERT_TRUE(all_bytes_are(self->data.host, (__u8)checks, DATA_SIZE));
			i += !pthread_tryjoin_np(threads[i], NULL);
		}
		for (int i = 0; i < POOL; i++)
			ASSERT_TRUE(is_readable(fds[FENCE][i], PATIENCE_MS));
	}

	for (int i = 0; i < REQUESTS; i++)
		EXPECT_CASE(i, true, successes[i] > 0);
	TH_LOG("seed %lu: %lu requests, %lu ring entries, %lu fences", seed, requests, entries,
	       successes[_IOC_NR(VACCEL_IOCTL_SYNC_FILE_EXPORT)]);
	TH_LOG("on device 0, %lld commands ran and %lld queues faulted",
	       read_number(DEVICE_DIR "commands"), read_number(DEVICE_DIR "faults"));
}

TEST_MAIN_WITH("devices=2 engines=2 memory_mb=32 hang_ms=200")
