// SPDX-License-Identifier: MIT
/* What the checker keeps for work that the host never waits for, and what it still finds then. */
#include "corpus.h"

#define STREAMS 4000
#define BYTES_PER_STREAM 2048
#define COPIES 50000
#define PAGE 4096

static void wait_unobserved(vaccel_stream_t stream)
{
	vaccel_set_internal_waits(true);
	finish(stream);
	vaccel_set_internal_waits(false);
}

static void fork_and_join(char *memory, int count)
{
	for (int i = 0; i < count; i++) {
		vaccel_stream_t stream = new_stream();

		OK(vaccel_stream_wait_stream(stream, VACCEL_CURRENT));
		OK(vaccel_fill_async(stream, memory, 1, 1, 8));
		OK(vaccel_stream_wait_stream(VACCEL_CURRENT, stream));
		wait_unobserved(stream);
		OK(vaccel_stream_destroy(stream));
	}
}

TEST(a_short_lived_stream_costs_the_same_after_thousands)
{
	char *memory = device_memory(8);
	unsigned int errors;
	size_t before;

	fork_and_join(memory, STREAMS);
	before = heap_in_use();
	if (!before)
		SKIP(return, "a sanitizer's allocator gives no count");
	fork_and_join(memory, STREAMS);
	EXPECT_LE(heap_in_use(), before + STREAMS * BYTES_PER_STREAM);
	OK(vaccel_check_flush(&errors));
	EXPECT_EQ(0, errors);
}

RACE(one_stream_of_thousands_is_not_joined, "race", "wait for")
{
	vaccel_stream_t forgotten = new_stream();
	char *x = device_memory(8);

	FIRST, OK(vaccel_fill_async(forgotten, x, 1, 1, 8));
	if (fixed)
		OK(vaccel_stream_wait_stream(VACCEL_CURRENT, forgotten));
	OK(vaccel_stream_destroy(forgotten));
	fork_and_join(device_memory(8), STREAMS / 2);
	LAST, OK(vaccel_fill_async(VACCEL_CURRENT, x, 2, 1, 8));
}

RACE(an_old_slice_outlasts_many_that_were_waited_for, "race", "wait for")
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *x = device_memory(PAGE);

	FIRST, OK(vaccel_fill_async(a, x + PAGE / 2, 1, 1, 1));
	for (int i = 0; i < PAGE; i++) {
		if (i != PAGE / 2)
			OK(vaccel_fill_async(b, x + i, 2, 1, 1));
		if (i % 500 == 0)
			finish(b);
	}
	if (fixed)
		finish(a);
	LAST, OK(vaccel_fill_async(b, x, 3, 1, PAGE));
}

/* The checker leaves a gap after each allocation, so no two protected ranges join. */
static void upload_many(void)
{
	char *device = device_memory(PAGE);

	for (int i = 0; i < COPIES; i++)
		OK(vaccel_copy_async(VACCEL_CURRENT, device, pinned_memory(PAGE), PAGE));
}

TEST(of_many_copies_the_oldest_is_compared_and_the_newest_protected)
{
	char *oldest, *newest, *device;
	unsigned int errors;

	setenv("VACCEL_MEMORY_MB", "1024", 1);
	oldest = pinned_memory(PAGE);
	newest = pinned_memory(PAGE);
	device = device_memory(PAGE);
	OK(vaccel_copy_async(VACCEL_CURRENT, device, oldest, PAGE));
	upload_many();
	wait_unobserved(VACCEL_CURRENT);
	OK(vaccel_copy_async(VACCEL_CURRENT, newest, device, PAGE));
	*oldest = 1;
	(void)*(volatile char *)newest;
	finish(VACCEL_CURRENT);
	OK(vaccel_check_flush(&errors));
	EXPECT_EQ(2, errors);
}

TEST_HARNESS_MAIN
