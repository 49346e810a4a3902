// SPDX-License-Identifier: MIT
/* What each command does, and what the decoder refuses. */
#include "fixture.h"

#define PATTERN 0x0807060504030201ULL
#define BASE(number) ((u64)(number) << VACCEL_ADDR_BITS)

/* Run @cmd on a new queue, between two that are fine. True if it alone fails, and says @why. */
static bool refused(struct client *client, struct vaccel_cmd cmd, int error, const char *why)
{
	struct queue queue = queue_open(client, 0);
	struct vaccel_queue_status status;

	place(&queue, nop_cmd());
	place(&queue, cmd);
	submit(&queue, nop_cmd());
	finish(&queue);
	status = status_of(&queue);
	if (status.error == error && status.point == 2 && strstr(status.why, why) &&
	    !await_point(client, queue.timeline, 1) && finish(&queue) == error)
		return true;
	printf("# error %d at point %llu: %s\n", status.error, status.point, status.why);
	return false;
}

static struct vaccel_op negation(u64 y, u64 x, s64 count)
{
	struct vaccel_op op = {
		.code = VACCEL_OP_UNARY,
		.count = 2,
		.operands = { { y, VACCEL_TYPE_I32, 1, 0, { count }, { 1 } },
			      { x, VACCEL_TYPE_I32, 1, 0, { count }, { 1 } } },
	};

	op.function.fn = VACCEL_UNARY_NEG;
	return op;
}

TEST_F(device, fills_and_copies_every_size_at_odd_places)
{
	static const size_t sizes[] = { 1, 7, 64, 131072, 131073, 3000001, (17 << 20) + 5 };

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		size_t size = sizes[i], right = 0;
		struct region a = bind_new(self->client, size + 3, RIG_RW);
		struct region b = bind_new(self->client, size + 2, RIG_RW);

		place(&self->queue, fill_cmd(a.addr + 3, PATTERN, size));
		submit(&self->queue, copy_cmd(b.addr + 1, a.addr + 3, size));
		ASSERT_EQ(0, finish(&self->queue));
		while (right < size && b.mem[1 + right] == right % 8 + 1)
			right++;
		EXPECT_EQ(size, right);
		EXPECT_EQ(0, a.mem[2] | b.mem[0] | b.mem[size + 1]);
	}
}

TEST_F(device, empty_commands_need_no_address)
{
	place(&self->queue, copy_cmd(0, 0, 0));
	place(&self->queue, fill_cmd(0, PATTERN, 0));
	submit(&self->queue, (struct vaccel_cmd){ .code = VACCEL_CMD_CALL });
	EXPECT_EQ(0, finish(&self->queue));
}

TEST_F(device, a_ring_wraps_in_order)
{
	struct region chain = bind_new(self->client, 5 * RIG_DEPTH + 1, RIG_RW);

	chain.mem[0] = 42;
	for (u32 i = 0; i < 5 * RIG_DEPTH; i++)
		submit(&self->queue, copy_cmd(chain.addr + i + 1, chain.addr + i, 1));
	ASSERT_EQ(0, finish(&self->queue));
	EXPECT_EQ(42, chain.mem[5 * RIG_DEPTH]);
	EXPECT_EQ(5 * RIG_DEPTH, usage_of(self->client, 0).commands);
}

TEST_F(device, bad_opcodes_flags_and_padding)
{
	struct region memory = bind_new(self->client, 64, RIG_RW);
	struct vaccel_op op = negation(memory.addr, memory.addr, 1);
	u32 gate = user_timeline(self->client);
	struct {
		struct vaccel_cmd cmd;
		size_t used;
	} good[] = {
		{ nop_cmd(), 0 },
		{ copy_cmd(memory.addr, memory.addr + 8, 8), 24 },
		{ fill_cmd(memory.addr, PATTERN, 8), 24 },
		{ signal_cmd(gate, 1), 12 },
		{ wait_cmd(gate, 1), 12 },
		{ timestamp_cmd(memory.addr), 8 },
		{ op_cmd(self->client, &op), 12 },
		{ call_cmd(self->client, &(struct vaccel_cmd){}, 1), 24 },
	};

	EXPECT_TRUE(refused(self->client, (struct vaccel_cmd){ .code = 8 }, -EINVAL, "opcode 8"));
	EXPECT_TRUE(refused(self->client, (struct vaccel_cmd){ .code = ~0U }, -EINVAL, "opcode"));
	for (size_t i = 0; i < ARRAY_SIZE(good); i++) {
		struct vaccel_cmd cmd = good[i].cmd;

		submit(&self->queue, cmd);
		ASSERT_EQ(0, finish(&self->queue));
		cmd.flags = BIT(31);
		EXPECT_TRUE(refused(self->client, cmd, -EINVAL, "not zero"));
		for (size_t at = good[i].used; at < sizeof(cmd.words); at += 5) {
			cmd = good[i].cmd;
			((u8 *)cmd.words)[at] = 1;
			EXPECT_TRUE(refused(self->client, cmd, -EINVAL, "not zero"));
		}
	}
}

TEST_F(device, bad_addresses_lengths_and_rights)
{
	struct client *client = self->client, *other = client_open(self->rig);
	struct region a = bind_new(client, 100, RIG_RW);
	struct region sealed = bind_new(client, 100, VACCEL_BIND_READ);
	struct region blind = bind_new(client, 100, VACCEL_BIND_WRITE);
	struct vaccel_cmd profiled = fill_cmd(a.addr, PATTERN, 8);

	EXPECT_TRUE(refused(client, fill_cmd(0, PATTERN, 1), -EFAULT, "not bound"));
	EXPECT_TRUE(refused(client, fill_cmd(a.addr - 1, PATTERN, 2), -EFAULT, "not bound"));
	EXPECT_TRUE(refused(client, fill_cmd(a.addr + 100, PATTERN, 1), -EFAULT, "not bound"));
	EXPECT_TRUE(refused(client, fill_cmd(a.addr + 1, PATTERN, 100), -EFAULT, "but 99 are"));
	EXPECT_TRUE(refused(client, fill_cmd(a.addr + 1, PATTERN, U64_MAX), -EFAULT, "but 99 are"));
	EXPECT_TRUE(refused(client, fill_cmd(BASE(1), PATTERN, 1), -EFAULT, "outside a list"));
	EXPECT_TRUE(refused(client, fill_cmd(sealed.addr, PATTERN, 1), -EFAULT, "not be written"));
	EXPECT_TRUE(refused(client, copy_cmd(a.addr, blind.addr, 1), -EFAULT, "not be read"));
	EXPECT_TRUE(refused(client, timestamp_cmd(a.addr + 93), -EFAULT, "but 7 are"));
	EXPECT_TRUE(refused(other, fill_cmd(a.addr, PATTERN, 1), -EFAULT, "not bound"));
	profiled.profile = sealed.addr;
	EXPECT_TRUE(refused(client, profiled, -EFAULT, "the profile"));

	EXPECT_EQ(NULL, memchr_inv(a.mem, 0, 100));
	EXPECT_EQ(NULL, memchr_inv(sealed.mem, 0, 100));
	client_close(other);
}

TEST_F(device, bad_operations)
{
	struct client *client = self->client;
	struct region y = bind_new(client, 16, RIG_RW), x = bind_new(client, 16, VACCEL_BIND_READ);
	struct vaccel_op op = negation(y.addr, x.addr, 4);
	struct vaccel_cmd cmd = op_cmd(client, &op);

	cmd.op.size--;
	EXPECT_TRUE(refused(client, cmd, -EINVAL, "2 operands do not fit"));
	cmd.op.size = 8;
	EXPECT_TRUE(refused(client, cmd, -EINVAL, "cannot be 8 bytes"));
	cmd.op.size = sizeof(op) + 1;
	EXPECT_TRUE(refused(client, cmd, -EINVAL, "cannot be"));
	cmd.op.size = sizeof(op);
	EXPECT_TRUE(refused(client, cmd, -EFAULT, "the description"));

	op.count = VACCEL_MAX_OPERANDS + 1;
	EXPECT_TRUE(refused(client, op_cmd(client, &op), -EINVAL, "9 operands"));
	op = negation(y.addr, x.addr, 4);
	op.code = 999;
	EXPECT_TRUE(refused(client, op_cmd(client, &op), -EINVAL, "operation"));
	op = negation(x.addr, y.addr, 4);
	EXPECT_TRUE(refused(client, op_cmd(client, &op), -EFAULT, "not be written"));
	op = negation(y.addr, x.addr + 4, 4);
	EXPECT_TRUE(refused(client, op_cmd(client, &op), -EFAULT, "operand 1"));
	op.operands[1].strides[0] = -1;
	EXPECT_TRUE(refused(client, op_cmd(client, &op), -EFAULT, "operand 1"));
}

TEST_F(device, a_bad_index_faults)
{
	struct client *client = self->client;
	struct region data = bind_new(client, 32, RIG_RW);
	struct region index = bind_copy(client, (s64[]){ 0, 4 }, 16);
	struct vaccel_op op = {
		.code = VACCEL_OP_GATHER,
		.count = 3,
		.operands = { { data.addr, VACCEL_TYPE_F32, 1, 0, { 2 }, { 1 } },
			      { data.addr + 16, VACCEL_TYPE_F32, 1, 0, { 4 }, { 1 } },
			      { index.addr, VACCEL_TYPE_I64, 1, 0, { 2 }, { 1 } } },
	};

	EXPECT_TRUE(refused(client, op_cmd(client, &op), -ERANGE, "gather: an index"));
}

TEST_F(device, scribbled_tails)
{
	struct queue ahead = queue_open(self->client, 0), blocked = queue_open(self->client, 0);
	u32 gate = user_timeline(self->client);

	publish(&ahead, RIG_DEPTH + 1);
	EXPECT_EQ(-EINVAL, await_point(self->client, ahead.timeline, 1));
	EXPECT_NE(NULL, strstr(status_of(&ahead).why, "257 ahead"));

	place(&self->queue, nop_cmd());
	submit(&self->queue, nop_cmd());
	ASSERT_EQ(0, finish(&self->queue));
	publish(&self->queue, 1);
	EXPECT_EQ(-EINVAL, await_point(self->client, self->queue.timeline, 3));
	EXPECT_NE(NULL, strstr(status_of(&self->queue).why, "back from 2 to 1"));

	submit(&blocked, wait_cmd(gate, 1));
	publish(&blocked, U64_MAX);
	while (!is_finished(&blocked))
		publish(&blocked, U64_MAX);
	EXPECT_EQ(-EINVAL, finish(&blocked));
}

TEST_F(device, bits_of_no_queue_are_ignored)
{
	for (u32 index = 0; index < VACCEL_MAX_QUEUES; index++)
		if (index != self->queue.index)
			publish(&(struct queue){ .client = self->client, .index = index }, U64_MAX);
	submit(&self->queue, nop_cmd());
	EXPECT_EQ(0, finish(&self->queue));

	/* And a queue that takes one of those places starts afresh. */
	self->queue = queue_open(self->client, 0);
	submit(&self->queue, nop_cmd());
	EXPECT_EQ(0, finish(&self->queue));
}

TEST_F(device, one_list_runs_on_other_bases)
{
	struct vaccel_op op = negation(BASE(2) + 4, BASE(1), 2);
	struct vaccel_cmd list[] = { fill_cmd(BASE(1), 5ULL << 32 | 3, 8),
				     op_cmd(self->client, &op) };
	struct vaccel_cmd call = call_cmd(self->client, list, ARRAY_SIZE(list));

	for (int i = 0; i < 2; i++) {
		struct region x = bind_new(self->client, 8, RIG_RW);
		struct region y = bind_new(self->client, 12, RIG_RW);

		call.call.bases = bind_copy(self->client, (u64[]){ x.addr, y.addr }, 16).addr;
		call.call.base_count = 2;
		submit(&self->queue, call);
		ASSERT_EQ(0, finish(&self->queue));
		EXPECT_EQ(0, memcmp(y.mem, (s32[]){ 0, -3, -5 }, 12));
	}
}

/* The engine remembers an operation that a list repeats. Here that is followed by a near twin. */
TEST_F(device, a_list_checks_what_differs_from_a_repeated_operation)
{
	struct client *client = self->client;
	struct region x = bind_copy(client, (s32[32]){ 1, 2, 3, [16] = 4, 5 }, 128);
	struct region y = bind_new(client, 128, RIG_RW);
	struct vaccel_op op = negation(y.addr, x.addr, 2);
	struct vaccel_cmd list[64];

	for (size_t i = 0; i < ARRAY_SIZE(list); i++)
		list[i] = op_cmd(client, &op);
	op = negation(y.addr + 64, x.addr + 64, 2);
	list[62] = op_cmd(client, &op);
	op = negation(y.addr, x.addr, 3);
	list[63] = op_cmd(client, &op);
	submit(&self->queue, call_cmd(client, list, ARRAY_SIZE(list)));
	ASSERT_EQ(0, finish(&self->queue));
	EXPECT_EQ(0, memcmp(y.mem, (s32[32]){ -1, -2, -3, [16] = -4, -5 }, 128));

	op = negation(y.addr + 2, x.addr, 2);
	list[63] = op_cmd(client, &op);
	EXPECT_TRUE(refused(client, call_cmd(client, list, ARRAY_SIZE(list)), -EINVAL, "multiple"));
}

TEST_F(device, bad_lists)
{
	struct client *client = self->client;
	struct vaccel_cmd inner = call_cmd(client, &(struct vaccel_cmd){}, 1), cmd;
	struct vaccel_cmd list[] = { nop_cmd(), fill_cmd(BASE(2), PATTERN, 1) };
	u32 gate = user_timeline(client);
	struct vaccel_cmd forbidden[] = { inner, wait_cmd(gate, 0), signal_cmd(gate, 1) };

	for (size_t i = 0; i < ARRAY_SIZE(forbidden); i++)
		EXPECT_TRUE(
			refused(client, call_cmd(client, &forbidden[i], 1), -EINVAL, "in a list"));

	cmd = inner;
	cmd.call.count = 2;
	EXPECT_TRUE(refused(client, cmd, -EFAULT, "the list"));
	cmd.call.count = VDEV_MAX_LIST + 1;
	EXPECT_TRUE(refused(client, cmd, -EINVAL, "past the limit"));

	cmd = call_cmd(client, list, 2);
	cmd.call.base_count = VACCEL_MAX_BASES + 1;
	EXPECT_TRUE(refused(client, cmd, -EINVAL, "past the limit"));
	cmd.call.base_count = 2;
	EXPECT_TRUE(refused(client, cmd, -EFAULT, "table of bases"));
	cmd.call.bases = bind_copy(client, (u64[]){ 0, U64_MAX }, 16).addr;
	EXPECT_TRUE(refused(client, cmd, -EFAULT, "no address"));
	cmd.call.base_count = 1;
	submit(&self->queue, cmd);
	EXPECT_EQ(-EFAULT, finish(&self->queue));
	EXPECT_STREQ("fill: the destination names base 2 of 1", status_of(&self->queue).why);
	EXPECT_EQ(2, status_of(&self->queue).list_index);
	EXPECT_EQ(VACCEL_CMD_FILL, status_of(&self->queue).code);
}

TEST_F(device, only_its_maker_signals_a_timeline)
{
	struct client *client = self->client, *other = client_open(self->rig);
	u32 gate = user_timeline(client), theirs = share_timeline(client, gate, other);

	EXPECT_TRUE(refused(other, signal_cmd(theirs, 1), -EINVAL, "no user timeline"));
	EXPECT_TRUE(refused(client, signal_cmd(self->queue.timeline, 1), -EINVAL, "no user"));
	EXPECT_TRUE(refused(client, wait_cmd(0, 1), -EINVAL, "no timeline"));
	EXPECT_EQ(-EPERM, signal_point(other, theirs, 1, 0));
	EXPECT_FALSE(is_over(client, gate, 1));

	submit(&self->queue, signal_cmd(gate, 7));
	EXPECT_EQ(0, await_point(other, theirs, 7));
	ASSERT_EQ(0, destroy(client, VACCEL_IOCTL_TIMELINE_DESTROY, gate));
	EXPECT_EQ(0, await_point(other, theirs, 7));
	EXPECT_TRUE(refused(other, wait_cmd(theirs, 8), -ECANCELED, "point 8"));
	client_close(other);
}

TEST_F(device, profiles_nest_in_time)
{
	struct region out = bind_new(self->client, 2 * sizeof(struct vaccel_profile) + 8, RIG_RW);
	struct vaccel_cmd fill = fill_cmd(bind_new(self->client, 8 << 20, RIG_RW).addr, 1, 8 << 20);
	struct vaccel_profile *outer = (void *)out.mem, *inner = outer + 1;
	u64 before = vdev_host_now(), *stamp = (void *)(inner + 1);
	struct vaccel_cmd call;

	fill.profile = out.addr + sizeof(*outer);
	call = call_cmd(self->client, &fill, 1);
	call.profile = out.addr;
	place(&self->queue, call);
	submit(&self->queue, timestamp_cmd(out.addr + 2 * sizeof(*outer)));
	ASSERT_EQ(0, finish(&self->queue));

	EXPECT_LE(before, outer->start_ns);
	EXPECT_LE(outer->start_ns, inner->start_ns);
	EXPECT_LT(inner->start_ns, inner->end_ns);
	EXPECT_LE(inner->end_ns, outer->end_ns);
	EXPECT_LE(outer->end_ns, *stamp);
	EXPECT_LE(*stamp, vdev_host_now());
	EXPECT_LT(0, inner->busy_ns);
	EXPECT_LE(inner->busy_ns, outer->busy_ns);
	EXPECT_LE(outer->busy_ns, usage_of(self->client, 0).busy_ns);
	EXPECT_NE(0, inner->engines);
	EXPECT_EQ(inner->engines, inner->engines & outer->engines);
	EXPECT_EQ(0, outer->engines >> variant->engines);
}

TEST_HARNESS_MAIN
