// SPDX-License-Identifier: MIT
#include "rig.h"

#include <stdlib.h>
#include <unistd.h>

#include "device/objects.h"

struct engine {
	pthread_t thread;
	struct rig *rig;
	unsigned int index;
};

struct rig {
	struct vdev_device *device;
	u32 running;
	struct engine engines[VDEV_MAX_ENGINES];
};

void rig_abort(const char *file, int line, const char *condition)
{
	fprintf(stderr, "# %s:%d: not so: %s\n", file, line, condition);
	abort();
}

static void *run_engine(void *argument)
{
	struct engine *engine = argument;

	vrt_embedded_set_float_mode();
	vdev_engine_run(engine->rig->device, engine->index);
	return NULL;
}

struct rig *rig_start_on(enum vaccel_isa isa, u32 engines, u32 hang_ms)
{
	struct rig *rig = calloc(1, sizeof(*rig));
	struct vdev_config config = {
		.memory = RIG_MEMORY,
		.page_size = getpagesize(),
		.engines = engines,
		.isa = isa,
		.hang_ms = hang_ms,
		.poll_us = 20,
	};

	MUST(rig);
	config.host = &rig->device;
	MUST(!vdev_device_create(&config, &rig->device));
	for (; rig->running < engines; rig->running++) {
		struct engine *engine = &rig->engines[rig->running];

		*engine = (struct engine){ .rig = rig, .index = rig->running };
		MUST(!vrt_thread_start(&engine->thread, "engine", VRT_USUAL_STACK, run_engine,
				       engine));
	}
	return rig;
}

struct rig *rig_start(u32 engines, u32 hang_ms)
{
	return rig_start_on(VACCEL_ISA_PORTABLE, engines, hang_ms);
}

void rig_unplug(struct rig *rig)
{
	if (rig->running)
		vdev_device_stop(rig->device);
	while (rig->running)
		MUST(!pthread_join(rig->engines[--rig->running].thread, NULL));
}

void rig_free(struct rig *rig)
{
	rig_unplug(rig);
	/* Every context, timeline and buffer held the device, so this finds any that leaked. */
	MUST(atomic64_read(&rig->device->refs) == 1);
	MUST(!atomic64_read(&rig->device->memory));
	vdev_device_put(rig->device);
	free(rig);
}

/* Valid for as long as the object that it shows. */
static void *map(struct client *client, u64 offset, size_t size)
{
	struct vdev_buffer *buffer;
	void *mem;

	MUST(!vdev_map(client->context, offset, size, true, &buffer));
	mem = buffer->mem;
	vdev_buffer_put(buffer);
	return mem;
}

struct client *client_open(struct rig *rig)
{
	struct client *client = calloc(1, sizeof(*client));

	MUST(client && !vdev_context_open(rig->device, &client->context));
	client->doorbell = map(client, VACCEL_DOORBELL_OFFSET, sizeof(*client->doorbell));
	client->next_addr = 1ULL << 32;
	return client;
}

void client_close(struct client *client)
{
	vdev_context_close(client->context);
	free(client);
}

int request(struct client *client, unsigned int code, void *arg)
{
	return vdev_request_check(client->context, code, arg) ?:
		       vdev_request(client->context, code, arg);
}

int destroy(struct client *client, unsigned int code, u32 handle)
{
	return request(client, code, &(struct vaccel_destroy){ .handle = handle });
}

struct vaccel_usage usage_of(struct client *client, u32 flags)
{
	struct vaccel_usage usage = { .flags = flags };

	MUST(!request(client, VACCEL_IOCTL_USAGE, &usage));
	return usage;
}

void await_work(struct client *client, u64 ns)
{
	u64 until = usage_of(client, 0).busy_ns + ns;

	while (usage_of(client, 0).busy_ns < until)
		usleep(500);
}

static void release_region(struct vdev_buffer *buffer)
{
	free(buffer->mem);
	free(buffer);
}

struct region bind_new(struct client *client, size_t size, u32 rights)
{
	struct region region = { client->next_addr, calloc(1, size) };
	struct vaccel_bind bind = { .addr = region.addr, .size = size, .flags = rights };
	struct vdev_buffer *buffer = malloc(sizeof(*buffer));

	MUST(buffer && region.mem);
	vdev_buffer_init(buffer, region.mem, size, 0, release_region);
	MUST(!vdev_buffer_add(client->context, buffer, &bind.handle));
	vdev_buffer_put(buffer);
	MUST(!request(client, VACCEL_IOCTL_BIND, &bind));
	MUST(!destroy(client, VACCEL_IOCTL_BUFFER_DESTROY, bind.handle));
	client->next_addr += 1ULL << 32;
	return region;
}

struct region bind_copy(struct client *client, const void *data, size_t size)
{
	struct region region = bind_new(client, size, VACCEL_BIND_READ);

	memcpy(region.mem, data, size);
	return region;
}

int unbind(struct client *client, u64 addr)
{
	return request(client, VACCEL_IOCTL_UNBIND, &(struct vaccel_unbind){ addr });
}

u32 user_timeline(struct client *client)
{
	struct vaccel_timeline create = {};

	MUST(!request(client, VACCEL_IOCTL_TIMELINE_CREATE, &create));
	return create.timeline;
}

int signal_point(struct client *client, u32 timeline, u64 point, int error)
{
	return request(client, VACCEL_IOCTL_SIGNAL,
		       &(struct vaccel_signal){ point, timeline, error });
}

u32 share_timeline(struct client *from, u32 handle, struct client *to)
{
	struct vdev_timeline *timeline = vdev_timeline_find(from->context, handle);
	struct vaccel_timeline shared;

	MUST(timeline && !vdev_timeline_add(to->context, timeline, &shared));
	vdev_timeline_put(timeline);
	return shared.timeline;
}

static int wait_until(struct client *client, u32 timeline, u64 point, s64 deadline)
{
	struct vaccel_wait wait = { .deadline_ns = deadline, .count = 1 };

	return vdev_wait(client->context, &wait, &(struct vaccel_point){ point, timeline, 0 });
}

bool is_over(struct client *client, u32 timeline, u64 point)
{
	int err = wait_until(client, timeline, point, 0);

	MUST(!err || err == -ETIMEDOUT);
	return !err;
}

int await_point(struct client *client, u32 handle, u64 point)
{
	struct vdev_timeline *timeline = vdev_timeline_find(client->context, handle);
	int err;

	do
		err = wait_until(client, handle, point, -1);
	while (err == -EINTR);
	MUST(!err && vdev_timeline_over(timeline, point, &err));
	vdev_timeline_put(timeline);
	return err;
}

struct queue queue_open(struct client *client, u32 priority)
{
	struct vaccel_queue_create create = { .depth = RIG_DEPTH, .priority = priority };

	MUST(!request(client, VACCEL_IOCTL_QUEUE_CREATE, &create));
	return (struct queue){
		.client = client,
		.index = create.queue,
		.timeline = create.timeline,
		.ring = map(client, create.ring_offset, RIG_DEPTH * sizeof(struct vaccel_cmd)),
	};
}

u64 place(struct queue *queue, struct vaccel_cmd cmd)
{
	if (queue->tail >= RIG_DEPTH)
		await_point(queue->client, queue->timeline, queue->tail - RIG_DEPTH + 1);
	queue->ring[queue->tail % RIG_DEPTH] = cmd;
	return ++queue->tail;
}

void publish(struct queue *queue, u64 tail)
{
	struct vaccel_doorbell *doorbell = queue->client->doorbell;

	__atomic_store_n(&doorbell->tail[queue->index], tail, __ATOMIC_RELEASE);
	__atomic_fetch_or(&doorbell->rung[queue->index / 64], BIT_ULL(queue->index % 64),
			  __ATOMIC_SEQ_CST);
	__atomic_fetch_or(&doorbell->summary, BIT_ULL(queue->index / 64), __ATOMIC_SEQ_CST);
	if (__atomic_load_n(&doorbell->need_wakeup, __ATOMIC_SEQ_CST))
		request(queue->client, VACCEL_IOCTL_RING, &(struct vaccel_ring){});
}

u64 submit(struct queue *queue, struct vaccel_cmd cmd)
{
	publish(queue, place(queue, cmd));
	return queue->tail;
}

int finish(struct queue *queue)
{
	return await_point(queue->client, queue->timeline, queue->tail);
}

bool is_finished(struct queue *queue)
{
	return is_over(queue->client, queue->timeline, queue->tail);
}

struct vaccel_queue_status status_of(struct queue *queue)
{
	struct vaccel_queue_status status = { .queue = queue->index };

	MUST(!request(queue->client, VACCEL_IOCTL_QUEUE_STATUS, &status));
	return status;
}

/* An initializer would leave the end of the union, and a member's padding, undefined. */
static struct vaccel_cmd command(u32 code, u64 first, u64 second, u64 third)
{
	return (struct vaccel_cmd){ .code = code, .words = { first, second, third } };
}

struct vaccel_cmd nop_cmd(void)
{
	return command(VACCEL_CMD_NOP, 0, 0, 0);
}

struct vaccel_cmd copy_cmd(u64 dst, u64 src, u64 size)
{
	return command(VACCEL_CMD_COPY, dst, src, size);
}

struct vaccel_cmd fill_cmd(u64 dst, u64 pattern, u64 size)
{
	return command(VACCEL_CMD_FILL, dst, pattern, size);
}

struct vaccel_cmd wait_cmd(u32 timeline, u64 point)
{
	return command(VACCEL_CMD_WAIT, point, timeline, 0);
}

struct vaccel_cmd signal_cmd(u32 timeline, u64 point)
{
	return command(VACCEL_CMD_SIGNAL, point, timeline, 0);
}

struct vaccel_cmd timestamp_cmd(u64 dst)
{
	return command(VACCEL_CMD_TIMESTAMP, dst, 0, 0);
}

struct vaccel_cmd op_cmd(struct client *client, const struct vaccel_op *op)
{
	size_t size = VDEV_OP_SIZE(min_t(u32, op->count, VACCEL_MAX_OPERANDS));

	return command(VACCEL_CMD_OP, bind_copy(client, op, size).addr, size, 0);
}

struct vaccel_cmd call_cmd(struct client *client, const struct vaccel_cmd *list, u32 count)
{
	return command(VACCEL_CMD_CALL, bind_copy(client, list, count * sizeof(*list)).addr, 0,
		       count);
}

struct vaccel_cmd endless_cmd(struct client *client, u32 rows, struct region *sums)
{
	struct region y = bind_new(client, rows * sizeof(float), RIG_RW);
	struct region x = bind_new(client, sizeof(float), VACCEL_BIND_READ);
	struct vaccel_op op = {
		.code = VACCEL_OP_REDUCE,
		.count = 2,
		.operands = {
			{ y.addr, VACCEL_TYPE_F32, 2, 0, { rows, 1 }, { 1, 1 } },
			{ x.addr, VACCEL_TYPE_F32, 2, 0, { rows, (1LL << 44) / rows }, { 0, 0 } },
		},
	};

	op.reduce.axes = BIT(1);
	if (sums)
		*sums = y;
	return op_cmd(client, &op);
}
