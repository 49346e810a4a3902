// SPDX-License-Identifier: MIT
/* The operator's controls: a reset, faults in another's context, and late interrupts. */
#include "fixture.h"

#define CONTROLS "/sys/kernel/debug/vaccel/vaccel0/"
#define DELAY_MS 300
/* A timer may be a tick early. */
#define TICK_MS 10

#define NEED_CONTROLS()                                         \
	do {                                                    \
		if (access("/sys/kernel/debug/dma_buf", F_OK))  \
			SKIP(return, "debugfs is not mounted"); \
	} while (0)

static int inject(long long context, const char *fault)
{
	char line[128];

	snprintf(line, sizeof(line), "%lld %s\n", context, fault);
	return write_text(CONTROLS "inject", line);
}

TEST_F(device, a_reset_ends_every_context_of_one_device)
{
	struct timeline gate = new_gate(&self->context);
	struct context busy, bystander, later;
	struct queue endless, queue;
	int fence;

	NEED_CONTROLS();
	open_context(&busy, 0);
	open_context(&bystander, 1);
	submit(&self->queue, wait_cmd(&gate, 1));
	endless = new_queue(&busy, DEPTH, 0);
	fence = export_fence(&endless.timeline, start_endless(&endless));

	EXPECT_EQ(-EINVAL, write_text(CONTROLS "reset", "0"));
	ASSERT_EQ(0, write_text(CONTROLS "reset", "1\n"));
	EXPECT_EQ(-ENODEV, finish(&self->queue));
	EXPECT_EQ(-ENODEV, wait_fence(fence));

	queue = new_queue(&bystander, DEPTH, 0);
	EXPECT_EQ(0, run(&queue, nop_cmd()));
	open_context(&later, 0);
	queue = new_queue(&later, DEPTH, 0);
	EXPECT_EQ(0, run(&queue, nop_cmd()));
}

TEST_F(device, a_fault_strikes_the_context_that_is_named)
{
	const struct {
		const char *fault;
		int error;
	} cases[] = { { "fail-command 2", -EFAULT },
		      { "hang 2", -ETIME },
		      { "lose-interrupt 2", -ECOMM },
		      { "unplug 2", -ENODEV } };

	NEED_CONTROLS();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct context victim;
		struct vaccel_cmd fill;
		struct queue queue;

		open_context(&victim, 0);
		queue = new_queue(&victim, DEPTH, 0);
		fill = fill_cmd(new_buffer(&victim, PAGE, 0).addr, 1, 1);
		ASSERT_EQ(0, inject(context_id(&victim), cases[i].fault));
		EXPECT_CASE(i, 0, run(&queue, fill));
		EXPECT_CASE(i, 0, run(&self->queue, fill_cmd(self->data.addr, 1, 1)));
		EXPECT_CASE(i, cases[i].error, run(&queue, fill));
	}
}

TEST_F(device, a_fault_strikes_next_unless_it_is_withdrawn)
{
	long long id = context_id(&self->context);

	NEED_CONTROLS();
	ASSERT_EQ(0, inject(id, "fail-command"));
	ASSERT_EQ(0, inject(id, "none"));
	EXPECT_EQ(0, run(&self->queue, fill_cmd(self->data.addr, 1, 1)));
	ASSERT_EQ(0, inject(id, "fail-command"));
	EXPECT_EQ(-EFAULT, run(&self->queue, fill_cmd(self->data.addr, 1, 1)));
}

TEST_F(device, bad_lines_are_refused)
{
	static const char *const cases[] = {
		"", "melt", "hang 0", "hang -1", "hang x", "hang 1 1"
	};
	long long id = context_id(&self->context), closed;
	char long_line[100] = {};
	struct context other;

	NEED_CONTROLS();
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		EXPECT_CASE(i, -EINVAL, inject(id, cases[i]));
	EXPECT_EQ(-EINVAL, inject(id, memset(long_line, ' ', sizeof(long_line) - 1)));
	EXPECT_EQ(-EINVAL, write_text(CONTROLS "irq_delay_ms", "10001"));

	open_context(&other, 0);
	closed = context_id(&other);
	close_context(&other);
	EXPECT_EQ(-ENOENT, inject(closed, "hang"));
	EXPECT_EQ(0, run(&self->queue, fill_cmd(self->data.addr, 1, 1)));
}

TEST_F(device, an_unbound_device_has_no_contexts)
{
	long long id = context_id(&self->context);

	NEED_CONTROLS();
	ASSERT_EQ(0, write_text(DRIVER_DIR "unbind", "vaccel.0"));
	EXPECT_EQ(-ENODEV, write_text(CONTROLS "reset", "1"));
	ASSERT_EQ(0, write_text(DRIVER_DIR "bind", "vaccel.0"));
	EXPECT_EQ(-ENOENT, inject(id, "hang"));
}

TEST_F(device, a_delayed_interrupt_comes_late)
{
	struct timeline gate = new_gate(&self->context);
	int event = eventfd(0, 0);
	int64_t start;

	NEED_CONTROLS();
	ASSERT_EQ(0, write_text(CONTROLS "irq_delay_ms", "300"));
	EXPECT_EQ(DELAY_MS, read_number(CONTROLS "irq_delay_ms"));
	ASSERT_EQ(0, arm(&gate, 1, event));
	start = now();
	ASSERT_EQ(0, signal_point(&gate, 1, 0));
	EXPECT_TRUE(is_over(&gate, 1));
	EXPECT_TRUE(is_readable(event, PATIENCE_MS));
	EXPECT_GE(now() - start, (DELAY_MS - TICK_MS) * NS_PER_MS);
	EXPECT_EQ(0, write_text(CONTROLS "irq_delay_ms", "0"));
}

TEST_F(device, unbinding_does_not_wait_for_a_delayed_interrupt)
{
	struct timeline gate = new_gate(&self->context);
	int event = eventfd(0, 0);

	NEED_CONTROLS();
	ASSERT_EQ(0, write_text(CONTROLS "irq_delay_ms", "10000"));
	ASSERT_EQ(0, arm(&gate, 1, event));
	ASSERT_EQ(0, signal_point(&gate, 1, 0));
	ASSERT_EQ(0, write_text(DRIVER_DIR "unbind", "vaccel.0"));
	EXPECT_TRUE(is_readable(event, 0));
	EXPECT_EQ(0, write_text(CONTROLS "irq_delay_ms", "0"));
	ASSERT_EQ(0, write_text(DRIVER_DIR "bind", "vaccel.0"));
}

TEST_MAIN_WITH("devices=2 hang_ms=2000")
