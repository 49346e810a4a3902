// SPDX-License-Identifier: MIT
/* What the user is told when io_uring fails. transport.c makes it fail for real, in the VM. */
#include "backend/transport.h"
#include "stderr_log.h"

/* What is printed if, with VACCEL_TRANSPORT set to @setting, two requests give these results. */
static const char *printed(const char *setting, int first, int second)
{
	char why[VRT_BACKEND_WHY_SIZE];
	struct stderr_log log;

	OK(setenv("VACCEL_TRANSPORT", setting, 1));
	OK(vrt_transport_read_setting(why));
	log = stderr_log_begin();
	vrt_transport_failed(first);
	vrt_transport_failed(second);
	return stderr_log_end(log);
}

TEST(the_first_failure_of_an_insisted_io_uring_is_told)
{
	EXPECT_STREQ("", printed("", -EMFILE, -EPERM));
	EXPECT_STREQ("", printed("io_uring", 0, 0));
	EXPECT_STREQ(FALLBACK_NOTE("Too many open files"), printed("io_uring", -EMFILE, -EPERM));
}

TEST_HARNESS_MAIN
