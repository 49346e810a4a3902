// SPDX-License-Identifier: MIT
/* How the kernel back end finds devices. The runtime's tests cover what it does with them. */
#include <sys/stat.h>
#include <vaccel/device.h>

#include "backend/backend.h"
#include "kselftest/system.h"

#include <harness.h>

TEST(a_missing_module_is_named)
{
	char why[VRT_BACKEND_WHY_SIZE];
	unsigned int count;

	ASSERT_TRUE(EVENTUALLY(unload_module() == -ENOENT));
	EXPECT_EQ(-ENODEV, vrt_kernel_backend.probe(&count, why));
	EXPECT_NE(NULL, strstr(why, "vaccel.ko is not loaded"));
}

TEST(a_missing_permission_is_named)
{
	char why[VRT_BACKEND_WHY_SIZE];
	unsigned int count;

	ASSERT_EQ(0, load_module(""));
	become_user(0);
	EXPECT_EQ(-EACCES, vrt_kernel_backend.probe(&count, why));
	EXPECT_NE(NULL, strstr(why, "/dev/vaccel0: Permission denied; join the group"));
}

/* What a new process prints as it starts the runtime and makes two calls. */
static const char *printed_at_start(const char *backend)
{
	int output = memfd_create("stderr", 0);
	pid_t child = spawn();
	int count;

	if (!child) {
		MUST(!setenv("VACCEL_BACKEND", backend, 1) && dup2(output, STDERR_FILENO) >= 0);
		become_user(0);
		MUST(!vaccel_device_count(&count));
		MUST(!vaccel_device_count(&count));
		_exit(0);
	}
	MUST(!reap(child));
	return read_text("/proc/self/fd/%d", output);
}

TEST(falling_back_past_a_closed_node_is_said_once)
{
	ASSERT_TRUE(EVENTUALLY(unload_module() == -ENOENT));
	EXPECT_STREQ("", printed_at_start(""));

	ASSERT_EQ(0, load_module(""));
	EXPECT_STREQ("", printed_at_start("embedded"));
	EXPECT_STREQ(
		"vaccel: cannot open /dev/vaccel0: Permission denied; join the group that owns "
		"it, usually render. Using the embedded device instead; "
		"VACCEL_BACKEND=embedded chooses it without this note.\n",
		printed_at_start(""));
}

TEST(the_devices_are_those_that_can_be_opened)
{
	char why[VRT_BACKEND_WHY_SIZE];
	struct vaccel_query query;
	struct vrt_link *link;
	unsigned int count;

	ASSERT_EQ(0, load_module("devices=4 engines=1,1,2,1"));
	ASSERT_EQ(0, write_text(DRIVER_DIR "unbind", "vaccel.0"));
	ASSERT_EQ(0, chmod("/dev/vaccel2", 0666));
	ASSERT_EQ(0, chmod("/dev/vaccel3", 0666));
	become_user(0);

	ASSERT_EQ(0, vrt_kernel_backend.probe(&count, why));
	EXPECT_EQ(2, count);
	EXPECT_EQ(0, read_number("/sys/module/vaccel/refcnt"));
	EXPECT_STREQ("/dev/vaccel3", vrt_kernel_backend.describe(1));
	ASSERT_EQ(0, vrt_kernel_backend.open(0, &link));
	ASSERT_EQ(0, vrt_kernel_backend.request(link, VACCEL_IOCTL_QUERY, &query));
	EXPECT_EQ(2, query.engines);
	vrt_kernel_backend.close(link);
}

TEST_HARNESS_MAIN
