// SPDX-License-Identifier: MIT
/*
 * Fuzz command execution. An input is either a ring and a list of arbitrary commands, or one
 * operation: a valid one, in any layout and types and on any values, which is then damaged.
 * Each operand gets an allocation of exactly its extent, so a kernel that strays is caught.
 */
#include <stdlib.h>

#include "device/rig.h"
#include "operation.h"

#define HANG_MS 20
#define MAX_OPERAND_SIZE (1 << 20)
#define REGIONS 4
#define REGION_SIZE 2048

int LLVMFuzzerTestOneInput(const u8 *data, size_t size);

static struct rig *rig_for(u8 choice)
{
	static struct vdev_config configs[VACCEL_MAX_DEVICES];
	static struct rig *rigs[VACCEL_ISA_NEON + 1][2];
	static unsigned int count;
	char why[VRT_BACKEND_WHY_SIZE];
	u32 isa, several = choice % 2;

	MUST(count || !vrt_embedded_settings(configs, &count, why));
	isa = choice / 2 % (configs[0].isa + 1);
	if (isa && configs[0].isa == VACCEL_ISA_NEON)
		isa = VACCEL_ISA_NEON;
	if (!rigs[isa][several])
		rigs[isa][several] = rig_start_on(isa, several ? 3 : 1, HANG_MS);
	return rigs[isa][several];
}

/* The rest of the input over and over, so that a few bytes choose the values of a whole tensor. */
static void fill_with_values(struct input *input, u8 *mem, size_t size)
{
	size_t period = 1 << take(input, 7), done = min(period, size);

	for (size_t i = 0; i < done; i++)
		mem[i] = take(input, 256);
	for (; done < size; done *= 2)
		memcpy(mem + done, mem, min(done, size - done));
}

static void submit_operation(struct input *input, struct queue *queue, enum vaccel_isa isa)
{
	struct vdev_extent extents[VACCEL_MAX_OPERANDS];
	struct vaccel_op op;

	invent_operation(input, isa, &op);
	if (op.count <= VACCEL_MAX_OPERANDS && !vdev_op_check(&op, extents)) {
		for (u32 i = 0; i < op.count; i++) {
			const struct vdev_extent *extent = &extents[i];
			struct region region;

			if (!extent->size || extent->size > MAX_OPERAND_SIZE)
				continue;
			region = bind_new(queue->client, extent->size, RIG_RW);
			fill_with_values(input, region.mem, extent->size);
			op.operands[i].addr = region.addr - extent->offset;
		}
	}
	submit(queue, op_cmd(queue->client, &op));
}

/* A word of a command: often an address near a region, or a small number. */
static u64 invent_word(struct input *input, const struct region *regions)
{
	switch (take(input, 5)) {
	case 0:
		return 0;
	case 1:
		return take(input, 256);
	case 2:
		return regions[take(input, REGIONS)].addr + take(input, 2 * REGION_SIZE) - 8;
	case 3:
		return (u64)take(input, 4) << VACCEL_ADDR_BITS | take(input, 256);
	default:
		return take_word(input);
	}
}

static struct vaccel_cmd invent_command(struct input *input, const struct region *regions)
{
	struct vaccel_cmd cmd = { .code = take(input, VACCEL_CMD_CALL + 2) };
	u32 words = take(input, ARRAY_SIZE(cmd.words) + 1);

	for (u32 i = 0; i < words; i++)
		cmd.words[i] = invent_word(input, regions);
	if (cmd.code == VACCEL_CMD_CALL && take(input, 2))
		cmd.call.base_count = take(input, 4);
	cmd.profile = invent_word(input, regions);
	cmd.flags = take(input, 256) == 255;
	return cmd;
}

static void submit_commands(struct input *input, struct queue *queue)
{
	struct client *client = queue->client;
	struct region regions[REGIONS];
	u32 gate = user_timeline(client);

	for (u32 i = 0; i < REGIONS; i++)
		regions[i] = bind_new(client, REGION_SIZE,
				      i < REGIONS - 1 ? RIG_RW : VACCEL_BIND_READ);
	/* A list and a table of bases, which the commands may overwrite as they run. */
	for (u32 i = 0, count = take(input, 8); i < count; i++)
		((struct vaccel_cmd *)regions[0].mem)[i] = invent_command(input, regions);
	for (u32 i = 0; i < 3; i++)
		((u64 *)regions[1].mem)[i] = invent_word(input, regions);

	for (u32 count = 1 + take(input, 16); count; count--) {
		struct vaccel_cmd cmd = invent_command(input, regions);

		/* Nothing would end a wait on the queue's own future. */
		if (cmd.code == VACCEL_CMD_WAIT && cmd.sync.timeline == queue->timeline)
			cmd.sync.point = min(cmd.sync.point, queue->tail);
		place(queue, cmd);
	}
	if (take(input, 8) == 7)
		MUST(!request(client, VACCEL_IOCTL_INJECT,
			      &(struct vaccel_inject){ take(input, 5), 0, 1 + take(input, 4) }));
	publish(queue, take(input, 16) == 15 ? queue->tail + RIG_DEPTH : queue->tail);
	MUST(!signal_point(client, gate, U64_MAX, -(int)take(input, 2)));
}

int LLVMFuzzerTestOneInput(const u8 *data, size_t size)
{
	struct input input = { data, size };
	struct client *client = client_open(rig_for(take(&input, 256)));
	struct queue queue = queue_open(client, 0);
	struct vaccel_queue_status status;
	struct vaccel_query query;

	MUST(!request(client, VACCEL_IOCTL_QUERY, &query));
	if (take(&input, 8) == 7)
		submit_commands(&input, &queue);
	else
		submit_operation(&input, &queue, query.isa);

	/* Whatever it was, it ends, and a failure has its reason. */
	if (finish(&queue)) {
		status = status_of(&queue);
		MUST(status.error < 0 && status.point && status.why[0]);
	}
	client_close(client);
	return 0;
}
