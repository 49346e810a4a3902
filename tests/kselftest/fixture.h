/* SPDX-License-Identifier: MIT */
/*
 * Each test starts with a context on device 0, a queue, and a mapped host buffer. It runs in a
 * process of its own, and once that has exited the driver must have released everything.
 */
#ifndef KSELFTEST_FIXTURE_H
#define KSELFTEST_FIXTURE_H

#include "client.h"

#include <harness.h>

#define DEPTH 64
#define DATA_SIZE (16 * KIB)

/* Emulation is slow, so only the tests of the hang budget have a short one. */
#define NO_HANGS "hang_ms=3600000"

FIXTURE(device)
{
	struct context context;
	struct queue queue;
	struct buffer data;
};

FIXTURE_SETUP(device)
{
	open_context(&self->context, 0);
	self->queue = new_queue(&self->context, DEPTH, 0);
	self->data = new_buffer(&self->context, DATA_SIZE, VACCEL_BUFFER_HOST);
}

FIXTURE_TEARDOWN_PARENT(device)
{
	EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
}

/* EXPECT_EQ() for the body of a loop over cases. */
#define EXPECT_CASE(index, expected, seen)          \
	do {                                        \
		EXPECT_EQ(expected, seen)           \
		TH_LOG("in case %d", (int)(index)); \
	} while (0)

/* Without root or the module, skip the whole program. Listing its tests, or help, needs neither. */
static inline void load_or_skip(int argc, char **argv, const char *parameters)
{
	const char *module = getenv("VACCEL_MODULE");

	for (int i = 1; i < argc; i++)
		if (!strcmp(argv[i], "-l") || !strcmp(argv[i], "-h"))
			return;
	if (geteuid())
		ksft_exit_skip("loading vaccel.ko takes root\n");
	if (!module || access(module, R_OK))
		ksft_exit_skip("VACCEL_MODULE does not name vaccel.ko\n");
	MUST(!load_module(parameters));
}

/* In place of TEST_HARNESS_MAIN: first load the module with the parameters that the tests need. */
#define TEST_MAIN_WITH(parameters)                    \
	int main(int argc, char **argv)               \
	{                                             \
		load_or_skip(argc, argv, parameters); \
		return test_harness_run(argc, argv);  \
	}

#endif
