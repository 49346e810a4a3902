// SPDX-License-Identifier: MIT
/* Making and removing devices at run time. The module starts with none. */
#include <glob.h>
#include <sys/stat.h>

#include "exporters.h"
#include "fixture.h"

#define ROOT "/sys/kernel/config/vaccel/"

static const char *path_of(const char *directory, const char *file)
{
	static char path[128];

	snprintf(path, sizeof(path), ROOT "%s/%s", directory, file);
	return path;
}

static int set(const char *directory, const char *file, const char *value)
{
	return write_text(path_of(directory, file), value);
}

static int make_device(const char *directory)
{
	MUST(!mkdir(path_of(directory, ""), 0755));
	return set(directory, "power", "1");
}

FIXTURE(empty){};

FIXTURE_SETUP(empty)
{
	if (!strstr(read_text("/proc/mounts"), " /sys/kernel/config configfs "))
		SKIP(return, "configfs is not mounted");
	ASSERT_EQ(0, access(ROOT, F_OK));
	ASSERT_EQ(-1, access("/dev/vaccel0", F_OK));
}

FIXTURE_TEARDOWN_PARENT(empty)
{
	glob_t directories = {};

	glob(ROOT "*/", 0, NULL, &directories);
	for (size_t i = 0; i < directories.gl_pathc; i++)
		EXPECT_EQ(0, rmdir(directories.gl_pathv[i]));
	globfree(&directories);
	EXPECT_EQ(-1, access("/dev/vaccel0", F_OK));
	EXPECT_TRUE(EVENTUALLY(!read_number("/sys/module/vaccel/refcnt")));
}

TEST_F(empty, a_directory_makes_a_device_with_its_settings)
{
	struct context context;
	struct queue queue;

	ASSERT_EQ(0, mkdir(ROOT "card", 0755));
	EXPECT_EQ(-1, read_number(ROOT "card/index"));
	ASSERT_EQ(0, set("card", "engines", "3\n"));
	ASSERT_EQ(0, set("card", "memory_mb", "24\n"));
	ASSERT_EQ(0, set("card", "hang_ms", "123456\n"));
	ASSERT_EQ(0, set("card", "isa", "portable\n"));
	EXPECT_EQ(-1, access("/dev/vaccel0", F_OK));

	ASSERT_EQ(0, set("card", "power", "1\n"));
	ASSERT_EQ(0, set("card", "power", "1\n"));
	EXPECT_EQ(1, read_number(ROOT "card/power"));
	EXPECT_EQ(0, read_number(ROOT "card/index"));
	EXPECT_EQ(-1, access("/dev/vaccel1", F_OK));
	EXPECT_EQ(0, access("/sys/kernel/debug/vaccel/vaccel0/reset", F_OK));
	open_context(&context, 0);
	EXPECT_EQ(3, context.query.engines);
	EXPECT_EQ(24 * MIB, context.query.memory);
	EXPECT_EQ(123456, context.query.hang_ms);
	EXPECT_EQ(VACCEL_ISA_PORTABLE, context.query.isa);
	queue = new_queue(&context, DEPTH, 0);
	EXPECT_EQ(0, run(&queue, nop_cmd()));
}

TEST_F(empty, a_directory_starts_with_the_parameters_and_a_small_share_of_ram)
{
	long long ram = number_after(read_text("/proc/meminfo"), "MemTotal:") * KIB;

	ASSERT_EQ(0, mkdir(ROOT "card", 0755));
	EXPECT_EQ(3600000, read_number(ROOT "card/hang_ms"));
	EXPECT_EQ(ram / 32 / MIB, read_number(ROOT "card/memory_mb"));
}

TEST_F(empty, bad_settings_and_late_ones_are_refused)
{
	static const char *const cases[][2] = {
		{ "engines", "0" },    { "engines", "65" }, { "memory_mb", "0" },
		{ "memory_mb", "8M" }, { "hang_ms", "-1" }, { "isa", "mmx" },
		{ "power", "2" },
	};

	ASSERT_EQ(0, mkdir(ROOT "card", 0755));
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
		EXPECT_CASE(i, -EINVAL, set("card", cases[i][0], cases[i][1]));
	ASSERT_EQ(0, set("card", "power", "1"));
	EXPECT_EQ(-EBUSY, set("card", "engines", "1"));
	EXPECT_EQ(-EBUSY, set("card", "isa", "auto"));
	ASSERT_EQ(0, set("card", "power", "0"));
	EXPECT_EQ(0, set("card", "engines", "1"));
}

TEST_F(empty, a_device_takes_the_lowest_free_index_of_sixteen)
{
	char name[8];

	for (int i = 0; i <= 16; i++) {
		snprintf(name, sizeof(name), "%d", i);
		EXPECT_CASE(i, i < 16 ? 0 : -ENOSPC, make_device(name));
	}
	EXPECT_EQ(0, read_number(ROOT "16/power"));
	ASSERT_EQ(0, rmdir(ROOT "5"));
	EXPECT_EQ(-1, access("/dev/vaccel5", F_OK));
	ASSERT_EQ(0, set("16", "power", "1"));
	EXPECT_EQ(5, read_number(ROOT "16/index"));
}

TEST_F(empty, a_directory_holds_the_module)
{
	ASSERT_EQ(0, mkdir(ROOT "card", 0755));
	EXPECT_EQ(-EWOULDBLOCK, unload_module());
}

TEST_F(empty, removing_a_busy_device_fails_its_work_and_frees_its_slot)
{
	struct vaccel_buffer_fd exported = {};
	struct context old, context;
	struct buffer data;
	struct queue queue;
	int fence;

	ASSERT_EQ(0, make_device("first"));
	open_context(&old, 0);
	queue = new_queue(&old, DEPTH, 0);
	data = new_buffer(&old, DATA_SIZE, VACCEL_BUFFER_HOST);
	memset(data.host, 7, DATA_SIZE);
	exported.fd = export_buffer(&old, data.handle, 0);
	fence = export_fence(&queue.timeline, start_endless(&queue));

	ASSERT_EQ(0, rmdir(ROOT "first"));
	EXPECT_EQ(-ENODEV, fence_status(fence));
	EXPECT_EQ(-1, access("/sys/bus/platform/devices/vaccel.0", F_OK));
	EXPECT_EQ(-1, access("/sys/kernel/debug/vaccel/vaccel0", F_OK));
	EXPECT_EQ(-ENODEV, request(&old, VACCEL_IOCTL_BUFFER_IMPORT, &exported));
	EXPECT_TRUE(all_bytes_are(data.host, 7, DATA_SIZE));

	ASSERT_EQ(0, make_device("second"));
	EXPECT_EQ(-ENODEV, run(&queue, nop_cmd()));
	open_context(&context, 0);
	queue = new_queue(&context, DEPTH, 0);
	EXPECT_EQ(0, run(&queue, nop_cmd()));
}

/* The attachment names the platform device, which has gone by the time that it is undone. */
TEST_F(empty, an_imported_buffer_outlives_its_device)
{
	struct vaccel_buffer_fd foreign = { .fd = udmabuf_create(DATA_SIZE) };
	struct context context;

	if (foreign.fd < 0)
		SKIP(return, "this kernel has no udmabuf");
	ASSERT_EQ(0, make_device("card"));
	open_context(&context, 0);
	ASSERT_EQ(0, request(&context, VACCEL_IOCTL_BUFFER_IMPORT, &foreign));
	ASSERT_EQ(0, rmdir(ROOT "card"));
	close_context(&context);
}

TEST_MAIN_WITH(NO_HANGS " devices=0")
