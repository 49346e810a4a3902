// SPDX-License-Identifier: MIT
/* What a fault tells the operator: a line in the log, a uevent and a devcoredump. */
#include <linux/netlink.h>
#include <sys/socket.h>

#include "fixture.h"

#define DUMP DEVICE_DIR "device/devcoredump/data"
#define UNBOUND 0x7654000
#define BURST 10
#define BURST_MS 5000

FIXTURE(watcher)
{
	struct context context;
	long long id;
	int log, uevents;
};

/* Loading the module anew gives a device with no dump, whose rate limit is unspent. */
FIXTURE_SETUP(watcher)
{
	struct sockaddr_nl kernel = { .nl_family = AF_NETLINK, .nl_groups = 1 };

	ASSERT_EQ(0, load_module("engines=1"));
	open_context(&self->context, 0);
	self->id = context_id(&self->context);
	self->log = open_log();
	self->uevents = socket(AF_NETLINK, SOCK_DGRAM, NETLINK_KOBJECT_UEVENT);
	ASSERT_EQ(0, bind(self->uevents, (struct sockaddr *)&kernel, sizeof(kernel)));
}

FIXTURE_TEARDOWN_PARENT(watcher)
{
	EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
}

/* A new queue, whose second command writes where nothing is bound. */
static struct queue fault(struct context *context)
{
	struct queue queue = new_queue(context, DEPTH, 0);

	submit(&queue, nop_cmd());
	MUST(run(&queue, fill_cmd(UNBOUND, 1, 1)) == -EFAULT);
	return queue;
}

/* The variables of the next uevent that is a change of vaccel0, with a space after each. */
static const char *next_change(int uevents)
{
	static char text[2048];

	do {
		ssize_t size;

		MUST(is_readable(uevents, PATIENCE_MS));
		size = read(uevents, text, sizeof(text) - 1);
		MUST(size > 0);
		for (ssize_t i = 0; i < size; i++)
			text[i] = text[i] ?: ' ';
		text[size] = 0;
	} while (!strstr(text, "ACTION=change ") || !strstr(text, "DEVNAME=vaccel0 "));
	return text;
}

TEST_F(watcher, a_fault_is_reported_but_not_those_who_waited_for_it)
{
	struct queue first = fault(&self->context), behind = new_queue(&self->context, DEPTH, 0);
	struct queue queues[] = { first, {} };
	char text[256];

	ASSERT_EQ(-EFAULT, run(&behind, wait_cmd(&first.timeline, 2)));
	snprintf(text, sizeof(text), "vaccel0: context %lld, queue ", self->id);
	EXPECT_EQ(1, count_log_lines(self->log, text));

	queues[1] = fault(&self->context);
	snprintf(text, sizeof(text), "vaccel0: context %lld, queue %u: %s", self->id,
		 queues[1].handle, status_of(&queues[1]).why);
	EXPECT_EQ(1, count_log_lines(self->log, text));

	for (size_t i = 0; i < ARRAY_SIZE(queues); i++) {
		snprintf(text, sizeof(text),
			 "VACCEL_EVENT=fault VACCEL_CONTEXT=%lld VACCEL_QUEUE=%u VACCEL_ERRNO=%d ",
			 self->id, queues[i].handle, EFAULT);
		EXPECT_CASE(i, true, !!strstr(next_change(self->uevents), text));
	}
}

TEST_F(watcher, the_first_dump_stays_until_it_is_cleared)
{
	struct queue queue;
	char text[512];

	if (access("/sys/class/devcoredump", F_OK))
		SKIP(return, "this kernel lacks devcoredump");
	queue = fault(&self->context);
	next_change(self->uevents);
	fault(&self->context);
	next_change(self->uevents);

	snprintf(text, sizeof(text),
		 "device: vaccel0\ncontext: %lld\nqueue: %u\nerror: %d\nwhy: %s\naddress: %#x\n"
		 "point: 2\nsubmitted: 2\nlist index: 0\ncommand: %02x 00 00 00 ",
		 self->id, queue.handle, -EFAULT, status_of(&queue).why, UNBOUND, VACCEL_CMD_FILL);
	EXPECT_EQ(0, strncmp(text, read_text(DUMP), strlen(text)))
	TH_LOG("the dump is %s", read_text(DUMP));

	ASSERT_EQ(0, write_text(DUMP, "1"));
	ASSERT_TRUE(EVENTUALLY(
		faccessat(AT_FDCWD, DEVICE_DIR "device/devcoredump", F_OK, AT_SYMLINK_NOFOLLOW)));
	queue = fault(&self->context);
	next_change(self->uevents);
	EXPECT_EQ(queue.handle, number_after(read_text(DUMP), "queue:"));
}

TEST_F(watcher, a_flood_of_faults_is_counted_but_not_logged)
{
	int64_t start = now();
	int lines;

	for (int i = 0; i < 10 * BURST; i++)
		fault(&self->context);
	lines = count_log_lines(self->log, "vaccel0: context ");
	EXPECT_GE(lines, BURST);
	EXPECT_LE(lines, BURST * (1 + (now() - start) / (BURST_MS * NS_PER_MS)));
	EXPECT_EQ(10 * BURST, read_number(DEVICE_DIR "faults"));
}

TEST_MAIN_WITH("")
