// SPDX-License-Identifier: MIT
/* Fail each allocation and each user copy in turn. Nothing may leak, and no failure may last. */
#include <sys/syscall.h>

#include "exporters.h"
#include "fixture.h"

#define DEBUGFS "/sys/kernel/debug/"
#define SWEEP_SECONDS 1200

FIXTURE(sweep)
{
	int fail_nth;
};

FIXTURE_SETUP(sweep)
{
	static const char *const settings[] = {
		DEBUGFS "failslab/ignore-gfp-wait",
		DEBUGFS "failslab/verbose",
		DEBUGFS "fail_page_alloc/ignore-gfp-wait",
		DEBUGFS "fail_page_alloc/ignore-gfp-highmem",
		DEBUGFS "fail_page_alloc/min-order",
		DEBUGFS "fail_page_alloc/verbose",
		DEBUGFS "fail_usercopy/verbose",
	};

	self->fail_nth = open("/proc/self/fail-nth", O_RDWR);
	if (self->fail_nth < 0)
		SKIP(return, "this kernel has no fault injection");
	for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
		EXPECT_CASE(i, 0, write_text(settings[i], "0"));
}

FIXTURE_TEARDOWN_PARENT(sweep)
{
	EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
}

static void plan_failure(int fail_nth, int nth)
{
	char text[16];

	MUST(pwrite(fail_nth, text, snprintf(text, sizeof(text), "%d", nth), 0) > 0);
}

/* Withdraw the planned failure, and say whether it struck, which it may do in these very calls. */
static bool failure_struck(int fail_nth)
{
	char left[16] = "";

	if (pread(fail_nth, left, sizeof(left) - 1, 0) < 0 || pwrite(fail_nth, "0", 1, 0) < 0)
		return true;
	return !strcmp(left, "0\n");
}

/* The first error of a series of requests. Those after it are not made. */
struct attempt {
	struct context context;
	int error;
};

static void step(struct attempt *attempt, unsigned long code, void *arg)
{
	if (!attempt->error)
		attempt->error = request(&attempt->context, code, arg);
}

static void step_map(struct attempt *attempt, int fd, __u64 offset)
{
	void *mapping;

	if (attempt->error)
		return;
	mapping = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, (off_t)offset);
	attempt->error = mapping == MAP_FAILED ? -errno : 0;
	if (mapping != MAP_FAILED)
		munmap(mapping, PAGE);
}

static void use_buffers(struct attempt *attempt, int dma_buf)
{
	static char memory[100];
	struct vaccel_buffer_create create = { .size = 2 * PAGE, .flags = VACCEL_BUFFER_HOST };
	struct vaccel_buffer_register own = { (uintptr_t)memory, sizeof(memory) };
	struct vaccel_buffer_fd foreign = { .fd = dma_buf }, shared = {};

	step(attempt, VACCEL_IOCTL_BUFFER_CREATE, &create);
	step(attempt, VACCEL_IOCTL_BIND,
	     &(struct vaccel_bind){ PAGE, 0, PAGE, create.handle, READ_WRITE });
	step_map(attempt, attempt->context.fd, create.map_offset);
	step(attempt, VACCEL_IOCTL_BUFFER_REGISTER, &own);
	step(attempt, VACCEL_IOCTL_BUFFER_IMPORT, &foreign);

	shared.handle = create.handle;
	step(attempt, VACCEL_IOCTL_BUFFER_EXPORT, &shared);
	step_map(attempt, shared.fd, 0);
	shared.flags = VACCEL_BUFFER_READ_ONLY;
	step(attempt, VACCEL_IOCTL_BUFFER_IMPORT, &shared);
	step(attempt, VACCEL_IOCTL_UNBIND, &(struct vaccel_unbind){ PAGE });
}

static void use_timelines(struct attempt *attempt, int eventfd)
{
	struct vaccel_queue_create queue = { .depth = DEPTH };
	struct vaccel_timeline gate = {}, shared, fence = {};
	struct vaccel_point points[8];
	struct vaccel_wait wait = { (uintptr_t)points, 0, ARRAY_SIZE(points), sizeof(points[0]) };

	step(attempt, VACCEL_IOCTL_QUEUE_CREATE, &queue);
	step_map(attempt, attempt->context.fd, queue.ring_offset);
	step(attempt, VACCEL_IOCTL_TIMELINE_CREATE, &gate);
	shared = gate;
	step(attempt, VACCEL_IOCTL_TIMELINE_EXPORT, &shared);
	step(attempt, VACCEL_IOCTL_TIMELINE_IMPORT, &shared);
	fence.timeline = queue.timeline;
	step(attempt, VACCEL_IOCTL_SYNC_FILE_EXPORT, &fence);
	step(attempt, VACCEL_IOCTL_SYNC_FILE_IMPORT, &fence);
	step(attempt, VACCEL_IOCTL_ARM, &(struct vaccel_arm){ 1, gate.timeline, eventfd });
	for (size_t i = 0; i < ARRAY_SIZE(points); i++)
		points[i] = (struct vaccel_point){ .timeline = gate.timeline };
	step(attempt, VACCEL_IOCTL_WAIT, &wait);
}

/*
 * Run @use in a new context, once for each point at which it can fail; without it, do so for
 * open(). What leaks is found at teardown. Returns how many of the failures reached the caller.
 */
static int fail_each(int fail_nth, void (*use)(struct attempt *attempt, int fd), int fd)
{
	int nth = 0, failures = 0;
	bool struck = true;

	while (struck) {
		struct attempt attempt = {};

		plan_failure(fail_nth, use ? 0 : ++nth);
		attempt.context.fd = open("/dev/vaccel0", O_RDWR);
		attempt.error = attempt.context.fd < 0 ? -errno : 0;
		if (use) {
			plan_failure(fail_nth, ++nth);
			use(&attempt, fd);
		}
		struck = failure_struck(fail_nth);

		errno = -attempt.error;
		MUST(!errno || (struck && (errno == ENOMEM || errno == EFAULT)));
		failures += !!attempt.error;
		if (attempt.context.fd >= 0)
			MUST(!syscall(SYS_close_range, attempt.context.fd, ~0U, 0));
	}
	printf("# %d points, of which %d failed a request\n", nth - 1, failures);
	fflush(stdout);
	return failures;
}

TEST_F_TIMEOUT(sweep, opening, SWEEP_SECONDS)
{
	EXPECT_GT(fail_each(self->fail_nth, NULL, -1), 5);
}

TEST_F_TIMEOUT(sweep, buffers, SWEEP_SECONDS)
{
	struct vaccel_buffer_fd foreign = { .fd = heap_create(PAGE) };
	struct context holder = { .fd = open("/dev/vaccel0", O_RDWR) };

	/* The dma-buf core warns if an exporter's vmap fails. Importers share one, so make it now. */
	ASSERT_EQ(0, request(&holder, VACCEL_IOCTL_BUFFER_IMPORT, &foreign));
	EXPECT_GT(fail_each(self->fail_nth, use_buffers, foreign.fd), 20);
}

TEST_F_TIMEOUT(sweep, timelines, SWEEP_SECONDS)
{
	EXPECT_GT(fail_each(self->fail_nth, use_timelines, eventfd(0, 0)), 20);
}

TEST_F_TIMEOUT(sweep, binding, SWEEP_SECONDS)
{
	int bind = open(DRIVER_DIR "bind", O_WRONLY), nth = 0, failures = 0;
	bool struck = true, bound = true;

	/* Each page of the engines' scratch would be a point, and all fail alike. */
	ASSERT_EQ(0, write_text(DEBUGFS "fail_page_alloc/min-order", "1"));
	while (struck) {
		if (bound)
			ASSERT_EQ(0, write_text(DRIVER_DIR "unbind", "vaccel.0"));
		plan_failure(self->fail_nth, ++nth);
		bound = pwrite(bind, "vaccel.0", 8, 0) == 8;
		struck = failure_struck(self->fail_nth);
		failures += !bound;
	}
	EXPECT_TRUE(bound);
	EXPECT_GT(failures, 10);
	TH_LOG("%d points, of which %d failed the probe", nth - 1, failures);
}

TEST_MAIN_WITH(NO_HANGS " engines=1")
