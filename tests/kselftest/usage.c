// SPDX-License-Identifier: MIT
/* What sysfs, fdinfo and the tracepoints show, and what an idle device costs. */
#include <glob.h>

#include "fixture.h"

#define TRACING "/sys/kernel/tracing/"

static long long fdinfo(const struct context *context, const char *key)
{
	return number_after(read_text("/proc/self/fdinfo/%d", context->fd), key);
}

TEST_F(device, sysfs_describes_the_device)
{
	const char *const isas[] = { "portable\n", "avx2\n", "avx512\n", "neon\n" };

	EXPECT_EQ(2, read_number(DEVICE_DIR "engines"));
	EXPECT_EQ(64 * MIB, read_number(DEVICE_DIR "memory_total"));
	EXPECT_EQ(self->context.query.hang_ms, read_number(DEVICE_DIR "hang_ms"));
	EXPECT_STREQ(isas[self->context.query.isa], read_text(DEVICE_DIR "isa"));
}

TEST_F(device, fdinfo_is_for_one_context_and_sysfs_for_all)
{
	struct context *context = &self->context, other, peer;
	long long commands = read_number(DEVICE_DIR "commands");
	long long busy_ns = read_number(DEVICE_DIR "busy_ns");
	long long faults = read_number(DEVICE_DIR "faults");
	struct queue theirs;

	open_context(&peer, 1);
	open_context(&other, 0);
	theirs = new_queue(&other, DEPTH, 0);
	new_queue(&other, DEPTH, 0);
	ASSERT_EQ(0, run(&theirs, fill_cmd(new_buffer(&other, MIB + 1, 0).addr, 1, MIB)));
	ASSERT_EQ(-EFAULT, run(&theirs, fill_cmd(0, 1, 1)));
	for (int i = 0; i < 3; i++)
		ASSERT_EQ(0, run(&self->queue, nop_cmd()));

	EXPECT_EQ(0, fdinfo(context, "vaccel-device:"));
	EXPECT_EQ(1, fdinfo(&peer, "vaccel-device:"));
	EXPECT_NE(fdinfo(context, "vaccel-context:"), fdinfo(&other, "vaccel-context:"));
	EXPECT_EQ(DATA_SIZE, fdinfo(context, "vaccel-memory:"));
	EXPECT_EQ(MIB + PAGE, fdinfo(&other, "vaccel-memory:"));
	EXPECT_EQ(2, fdinfo(&other, "vaccel-queues:"));
	EXPECT_EQ(1, fdinfo(&other, "vaccel-buffers:"));
	EXPECT_EQ(3, fdinfo(context, "vaccel-commands:"));
	EXPECT_EQ(0, fdinfo(context, "vaccel-faults:"));
	EXPECT_EQ(1, fdinfo(&other, "vaccel-faults:"));
	EXPECT_GT(fdinfo(&other, "vaccel-busy-ns:"), 0);
	EXPECT_EQ(0, fdinfo(&peer, "vaccel-busy-ns:"));

	EXPECT_EQ(2, read_number(DEVICE_DIR "contexts"));
	EXPECT_EQ(3, read_number(DEVICE_DIR "queues"));
	EXPECT_EQ(2, read_number(DEVICE_DIR "buffers"));
	EXPECT_EQ(DATA_SIZE + MIB + PAGE, read_number(DEVICE_DIR "memory_used"));
	busy_ns += fdinfo(&other, "vaccel-busy-ns:");
	/* Counters keep what a closed context did. */
	close_context(&other);
	EXPECT_EQ(commands + 4, read_number(DEVICE_DIR "commands"));
	EXPECT_EQ(faults + 1, read_number(DEVICE_DIR "faults"));
	EXPECT_GE(read_number(DEVICE_DIR "busy_ns"), busy_ns);
}

/* Run a fill behind a gate, with an eventfd armed, so that there is sure to be one interrupt. */
static void fill_with_interrupt(FIXTURE_DATA(device) * self)
{
	struct timeline gate = new_gate(&self->context);
	int fd = eventfd(0, 0);

	submit(&self->queue, wait_cmd(&gate, 1));
	MUST(!arm(&self->queue.timeline, submit(&self->queue, fill_cmd(self->data.addr, 1, 1)),
		  fd));
	MUST(!signal_point(&gate, 1, 0));
	MUST(is_readable(fd, PATIENCE_MS));
}

TEST_F(device, interrupts_are_counted)
{
	long long line = interrupt_count(), device = read_number(DEVICE_DIR "interrupts");

	fill_with_interrupt(self);
	EXPECT_EQ(line + 1, interrupt_count());
	EXPECT_EQ(device + 1, read_number(DEVICE_DIR "interrupts"));
	EXPECT_EQ(1, fdinfo(&self->context, "vaccel-interrupts:"));
}

TEST_F(device, tracepoints_follow_a_command)
{
	static const char *const events[][2] = {
		{ "vaccel_submit", "tail=2" },
		{ "vaccel_start", "point=2 code=2" },
		{ "vaccel_end", "point=2 error=0" },
	};
	const char *last = "vaccel_interrupt: device=0 waiters=1\n";
	long long context = fdinfo(&self->context, "vaccel-context:");
	const char *trace;
	char line[128];

	ASSERT_EQ(0, write_text(TRACING "trace_clock", "mono"));
	ASSERT_EQ(0, write_text(TRACING "events/vaccel/enable", "1"));
	fill_with_interrupt(self);
	EXPECT_TRUE(EVENTUALLY(strstr(read_text(TRACING "trace"), last)));
	ASSERT_EQ(0, write_text(TRACING "events/vaccel/enable", "0"));

	trace = read_text(TRACING "trace");
	for (size_t i = 0; i < ARRAY_SIZE(events); i++) {
		snprintf(line, sizeof(line), "%s: device=0 context=%lld queue=%u %s\n",
			 events[i][0], context, self->queue.handle, events[i][1]);
		trace = strstr(trace, line);
		ASSERT_NE(NULL, trace);
	}
	EXPECT_NE(NULL, strstr(trace, last));
}

/* How often device 0's engines have left a processor, or -1 if one is not asleep. */
static long long engine_switches(void)
{
	long long switches = 0;
	bool asleep = true;
	int engines = 0;
	glob_t threads;

	MUST(!glob("/proc/[0-9]*/status", 0, NULL, &threads));
	for (size_t i = 0; i < threads.gl_pathc; i++) {
		char status[4096] = "";
		int fd = open(threads.gl_pathv[i], O_RDONLY);

		/* Other threads come and go. */
		if (read(fd, status, sizeof(status) - 1) > 0 && strstr(status, "Name:\tvaccel0/")) {
			engines++;
			asleep = asleep && strstr(status, "State:\tS");
			switches += number_after(status, "\nvoluntary_ctxt_switches:") +
				    number_after(status, "\nnonvoluntary_ctxt_switches:");
		}
		close(fd);
	}
	globfree(&threads);
	MUST(engines == 2);
	return asleep ? switches : -1;
}

TEST_F(device, idle_and_blocked_queues_cost_no_cpu)
{
	struct timeline gate = new_gate(&self->context);
	long long switches;

	for (int i = 0; i < 100; i++) {
		struct queue queue = new_queue(&self->context, DEPTH, 0);

		submit(&queue, i % 2 ? wait_cmd(&gate, 1) : nop_cmd());
	}
	ASSERT_EQ(0, run(&self->queue, nop_cmd()));
	ASSERT_TRUE(
		EVENTUALLY((switches = engine_switches()) >= 0 && switches == engine_switches()));

	/* Sleeping is the point: no timer may wake an engine meanwhile. */
	usleep(500000);
	EXPECT_EQ(switches, engine_switches());
}

TEST_MAIN_WITH(NO_HANGS " devices=2 engines=2 memory_mb=64")
