// SPDX-License-Identifier: MIT
#include <sys/socket.h>

#include "client.h"

#define ADDRESS_GAP (1 << 20)

int request(const struct context *context, unsigned long code, void *arg)
{
	return ioctl(context->fd, code, arg) ? -errno : 0;
}

int destroy(const struct context *context, unsigned long code, __u32 handle)
{
	return request(context, code, &(struct vaccel_destroy){ .handle = handle });
}

void *map(const struct context *context, __u64 offset, size_t size, int protection)
{
	return mmap(NULL, size, protection, MAP_SHARED, context->fd, (off_t)offset);
}

static void *must_map(const struct context *context, __u64 offset, size_t size, int protection)
{
	void *mapping = map(context, offset, size, protection);

	MUST(mapping != MAP_FAILED);
	return mapping;
}

void open_context(struct context *context, unsigned int device)
{
	char path[32];

	snprintf(path, sizeof(path), "/dev/vaccel%u", device);
	*context = (struct context){ .fd = open(path, O_RDWR), .next_addr = ADDRESS_GAP };
	MUST(context->fd >= 0);
	MUST(!request(context, VACCEL_IOCTL_QUERY, &context->query));
	context->doorbell = must_map(context, VACCEL_DOORBELL_OFFSET, sizeof(*context->doorbell),
				     PROT_READ | PROT_WRITE);
}

void close_context(struct context *context)
{
	MUST(!munmap(context->doorbell, sizeof(*context->doorbell)));
	MUST(!close(context->fd));
}

long long context_id(const struct context *context)
{
	return number_after(read_text("/proc/self/fdinfo/%d", context->fd), "vaccel-context:");
}

struct vaccel_usage usage_of(const struct context *context, __u32 flags)
{
	struct vaccel_usage usage = { .flags = flags };

	MUST(!request(context, VACCEL_IOCTL_USAGE, &usage));
	return usage;
}

struct buffer new_buffer(struct context *context, __u64 size, __u32 flags)
{
	struct vaccel_buffer_create create = { .size = size, .flags = flags };
	struct buffer buffer = {};

	MUST(!request(context, VACCEL_IOCTL_BUFFER_CREATE, &create));
	buffer.handle = create.handle;
	buffer.map_offset = create.map_offset;
	buffer.addr = bind_range(context, create.handle, 0, size, READ_WRITE);
	if (flags & VACCEL_BUFFER_HOST)
		buffer.host = must_map(context, create.map_offset, size, PROT_READ | PROT_WRITE);
	return buffer;
}

__u64 bind_range(struct context *context, __u32 handle, __u64 offset, __u64 size, __u32 rights)
{
	struct vaccel_bind bind = { context->next_addr, offset, size, handle, rights };

	MUST(!request(context, VACCEL_IOCTL_BIND, &bind));
	context->next_addr += (size / ADDRESS_GAP + 2) * ADDRESS_GAP;
	return bind.addr;
}

int export_buffer(const struct context *context, __u32 handle, __u32 flags)
{
	struct vaccel_buffer_fd exported = { .handle = handle, .flags = flags };

	return request(context, VACCEL_IOCTL_BUFFER_EXPORT, &exported) ?: exported.fd;
}

static struct timeline map_timeline(struct context *context, __u32 handle, __u64 offset)
{
	return (struct timeline){
		.context = context,
		.handle = handle,
		.state_offset = offset,
		.state = must_map(context, offset, sizeof(struct vaccel_timeline_state), PROT_READ),
	};
}

struct timeline import_timeline(struct context *context, unsigned long code, int fd)
{
	struct vaccel_timeline timeline = { .fd = fd };

	MUST(!request(context, code, &timeline));
	return map_timeline(context, timeline.timeline, timeline.state_offset);
}

struct timeline new_gate(struct context *context)
{
	return import_timeline(context, VACCEL_IOCTL_TIMELINE_CREATE, 0);
}

int signal_point(const struct timeline *timeline, __u64 point, int error)
{
	struct vaccel_signal signal = { point, timeline->handle, error };

	return request(timeline->context, VACCEL_IOCTL_SIGNAL, &signal);
}

int export_timeline(const struct timeline *timeline)
{
	struct vaccel_timeline exported = { .timeline = timeline->handle };

	return request(timeline->context, VACCEL_IOCTL_TIMELINE_EXPORT, &exported) ?: exported.fd;
}

int export_fence(const struct timeline *timeline, __u64 point)
{
	struct vaccel_timeline exported = { .timeline = timeline->handle, .point = point };

	return request(timeline->context, VACCEL_IOCTL_SYNC_FILE_EXPORT, &exported) ?: exported.fd;
}

int arm(const struct timeline *timeline, __u64 point, int eventfd)
{
	struct vaccel_arm arm = { point, timeline->handle, eventfd };

	return request(timeline->context, VACCEL_IOCTL_ARM, &arm);
}

bool is_over(const struct timeline *timeline, __u64 point)
{
	return __atomic_load_n(&timeline->state->value, __ATOMIC_ACQUIRE) >= point;
}

int wait_point(const struct timeline *timeline, __u64 point)
{
	struct vaccel_point points[] = { { .point = point, .timeline = timeline->handle } };
	struct vaccel_wait wait = {
		.points = (uintptr_t)points,
		.deadline_ns = deadline_in(PATIENCE_MS),
		.count = 1,
		.stride = sizeof(points[0]),
	};
	const struct vaccel_timeline_state *state = timeline->state;
	int ret;

	do
		ret = request(timeline->context, VACCEL_IOCTL_WAIT, &wait);
	while (ret == -EINTR);
	if (ret)
		return ret;
	MUST(is_over(timeline, point));
	return state->failed_point && state->failed_point <= point ? state->error : 0;
}

struct queue new_queue(struct context *context, __u32 depth, __u32 priority)
{
	struct vaccel_queue_create create = { .depth = depth, .priority = priority };

	MUST(!request(context, VACCEL_IOCTL_QUEUE_CREATE, &create));
	return (struct queue){
		.handle = create.queue,
		.depth = depth,
		.ring_offset = create.ring_offset,
		.ring = must_map(context, create.ring_offset, depth * sizeof(struct vaccel_cmd),
				 PROT_READ | PROT_WRITE),
		.timeline = map_timeline(context, create.timeline, create.state_offset),
	};
}

bool publish(const struct queue *queue, __u64 tail)
{
	struct vaccel_doorbell *doorbell = queue->timeline.context->doorbell;
	__u32 word = queue->handle / 64;

	__atomic_store_n(&doorbell->tail[queue->handle], tail, __ATOMIC_RELEASE);
	__atomic_fetch_or(&doorbell->rung[word], 1ULL << queue->handle % 64, __ATOMIC_SEQ_CST);
	__atomic_fetch_or(&doorbell->summary, 1ULL << word, __ATOMIC_SEQ_CST);
	/* Pairs with the engine's barrier between setting need_wakeup and its last look. */
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
	return __atomic_load_n(&doorbell->need_wakeup, __ATOMIC_RELAXED);
}

__u64 submit(struct queue *queue, struct vaccel_cmd cmd)
{
	struct context *context = queue->timeline.context;
	__u64 point = queue->tail + 1;

	if (point > queue->depth && !is_over(&queue->timeline, point - queue->depth))
		MUST(wait_point(&queue->timeline, point - queue->depth) != -ETIMEDOUT);
	queue->ring[queue->tail++ % queue->depth] = cmd;
	if (publish(queue, point)) {
		int ret = request(context, VACCEL_IOCTL_RING, &(struct vaccel_ring){});

		MUST(!ret || ret == -ENODEV);
		context->rings++;
	}
	return point;
}

int finish(const struct queue *queue)
{
	return wait_point(&queue->timeline, queue->tail);
}

int run(struct queue *queue, struct vaccel_cmd cmd)
{
	return wait_point(&queue->timeline, submit(queue, cmd));
}

struct vaccel_queue_status status_of(const struct queue *queue)
{
	struct vaccel_queue_status status = { .queue = queue->handle };

	MUST(!request(queue->timeline.context, VACCEL_IOCTL_QUEUE_STATUS, &status));
	return status;
}

__u64 start_endless(struct queue *queue)
{
	struct context *context = queue->timeline.context;
	struct buffer sum = new_buffer(context, sizeof(__s64), 0);
	struct vaccel_cmd endless = count_cmd(context, sum.addr, 1LL << 46);
	__u64 busy_ns, point;

	MUST(!finish(queue));
	busy_ns = usage_of(context, 0).busy_ns;
	point = submit(queue, endless);
	MUST(EVENTUALLY(usage_of(context, 0).busy_ns > busy_ns + NS_PER_MS));
	return point;
}

int fence_of_owner(void (*mischief)(struct queue *queue))
{
	int sockets[2];

	MUST(!socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	if (!spawn()) {
		struct context context;
		struct queue queue;

		open_context(&context, 0);
		queue = new_queue(&context, 2, 0);
		start_endless(&queue);
		send_fd(sockets[1], export_fence(&queue.timeline, submit(&queue, nop_cmd())));
		mischief(&queue);
		pause();
	}
	return receive_fd(sockets[0]);
}

struct vaccel_cmd nop_cmd(void)
{
	return (struct vaccel_cmd){ .words = {} };
}

struct vaccel_cmd copy_cmd(__u64 dst, __u64 src, __u64 size)
{
	return (struct vaccel_cmd){ .code = VACCEL_CMD_COPY, .copy = { dst, src, size } };
}

struct vaccel_cmd fill_cmd(__u64 dst, __u8 byte, __u64 size)
{
	__u64 pattern = byte * 0x0101010101010101ULL;

	return (struct vaccel_cmd){ .code = VACCEL_CMD_FILL, .fill = { dst, pattern, size } };
}

struct vaccel_cmd wait_cmd(const struct timeline *timeline, __u64 point)
{
	return (struct vaccel_cmd){ .code = VACCEL_CMD_WAIT, .sync = { point, timeline->handle } };
}

struct vaccel_cmd signal_cmd(const struct timeline *timeline, __u64 point)
{
	struct vaccel_cmd cmd = wait_cmd(timeline, point);

	cmd.code = VACCEL_CMD_SIGNAL;
	return cmd;
}

struct vaccel_cmd op_cmd(struct context *context, const struct vaccel_op *op)
{
	__u32 size = offsetof(struct vaccel_op, operands) + op->count * sizeof(op->operands[0]);
	struct buffer description = new_buffer(context, size, VACCEL_BUFFER_HOST);

	memcpy(description.host, op, size);
	MUST(!munmap(description.host, size));
	return (struct vaccel_cmd){ .code = VACCEL_CMD_OP, .op = { description.addr, size } };
}

struct vaccel_cmd count_cmd(struct context *context, __u64 dst, __s64 count)
{
	struct buffer one = new_buffer(context, sizeof(__s64), VACCEL_BUFFER_HOST);
	struct vaccel_op op = {
		.code = VACCEL_OP_REDUCE,
		.count = 2,
		.reduce = { .fn = VACCEL_REDUCE_SUM, .axes = 1 },
		.operands[0] = { dst, VACCEL_TYPE_I64, .rank = 1, .dims = { 1 }, .strides = { 1 } },
		.operands[1] = { one.addr, VACCEL_TYPE_I64, .rank = 1, .dims = { count } },
	};

	*(__s64 *)one.host = 1;
	MUST(!munmap(one.host, sizeof(__s64)));
	return op_cmd(context, &op);
}
