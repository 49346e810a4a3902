// SPDX-License-Identifier: MIT
/* What the advisor keeps in a long loop; and the hook on waits, which needs no advisor. */
#include "corpus.h"

#define PASSES 1000
/* malloc's own caches fill to about 18 KiB. A leak of one block in each pass is more than this. */
#define SLACK (64 << 10)
#define BYTES 65536

/* This runs before corpus.h starts the program again. */
__attribute__((constructor(101))) static void turn_advisor_on(void)
{
	setenv("VACCEL_CHECK_ADVISE", "1", 1);
}

/* Every wait here stays needless, and no access covers an earlier one. */
static void loop(vaccel_stream_t side, char *shared)
{
	static size_t next;

	for (int i = 0; i < PASSES; i++) {
		vaccel_stream_t brief = new_stream();
		vaccel_event_t event;
		void *temporary;

		OK(vaccel_malloc_on(side, 64, 0, &temporary));
		OK(vaccel_fill_async(side, temporary, 0, 1, 64));
		OK(vaccel_fill_async(side, shared + next++ % BYTES, 0, 1, 1));
		event = record(side);
		OK(vaccel_stream_wait_event(brief, event));
		OK(vaccel_stream_wait_stream(VACCEL_CURRENT, brief));
		OK(vaccel_event_destroy(event));
		OK(vaccel_free(temporary));
		OK(vaccel_stream_synchronize(brief, VACCEL_FOREVER));
		OK(vaccel_stream_destroy(brief));
		OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	}
}

TEST(memory_stays_bounded)
{
	vaccel_stream_t side = new_stream();
	char *shared = device_memory(BYTES);
	size_t before;

	loop(side, shared);
	before = heap_in_use();
	if (!before)
		SKIP(return, "a sanitizer's allocator gives no count");
	for (int i = 0; i < 4; i++)
		loop(side, shared);
	EXPECT_LE(heap_in_use(), before + SLACK);
}

static int waits;

static void count_wait(void)
{
	waits++;
}

TEST(the_hook_sees_the_programs_waits_only)
{
	vaccel_stream_t stream = new_stream();

	EXPECT_EQ(NULL, vaccel_check_set_wait_hook(count_wait));
	OK(vaccel_stream_query(stream));
	vaccel_set_internal_waits(true);
	finish(stream);
	vaccel_set_internal_waits(false);
	EXPECT_EQ(0, waits);
	finish(stream);
	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	EXPECT_EQ(VACCEL_WAIT_UNSTATED, vaccel_check_set_wait_reason(VACCEL_WAIT_FOR_SHAPE));
	EXPECT_EQ(VACCEL_WAIT_FOR_SHAPE, vaccel_check_set_wait_reason(VACCEL_WAIT_UNSTATED));
	EXPECT_EQ(3, waits);
	EXPECT_TRUE(vaccel_check_set_wait_hook(NULL) == count_wait);
	finish(stream);
	EXPECT_EQ(3, waits);
}

TEST_HARNESS_MAIN
