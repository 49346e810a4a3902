// SPDX-License-Identifier: MIT
/* Memory that is freed under another stream's work, whether or not the allocator reuses it. */
#include "corpus.h"

#define SIZE 1024

static vaccel_stream_t home, side;

static void *allocate(size_t size)
{
	void *memory;

	OK(vaccel_malloc_on(home, size, 0, &memory));
	return memory;
}

static void fill(vaccel_stream_t stream, void *memory)
{
	LAST, OK(vaccel_fill_async(stream, memory, 1, 1, SIZE));
}

/* The block has a live neighbour, so no larger request can get it. */
static void *used_on_the_side(void)
{
	void *memory;

	start_log();
	home = new_stream();
	side = new_stream();
	memory = allocate(SIZE);
	allocate(SIZE);
	OK(vaccel_fill_async(side, memory, 1, 1, SIZE));
	FIRST, OK(vaccel_fill_async(side, memory, 2, 1, SIZE / 2));
	return memory;
}

/* The severity of the one finding since the last call, or NULL for none. */
static void expect(const char *severity)
{
	json_t *findings = take_findings(), *finding = json_array_get(findings, 0);

	GIVES(!!severity, (int)json_array_size(findings));
	if (severity) {
		CHECK(!strcmp(text_at(finding, "kind"), "reused-in-use"));
		CHECK(!strcmp(text_at(finding, "severity"), severity));
		CHECK(strstr(text_at(finding, "fix"), "vaccel_record_stream()"));
	}
	if (severity && !strcmp(severity, "warning")) {
		expect_line(json_array_get(json_object_get(finding, "accesses"), 0), first_line);
		expect_line(json_array_get(json_object_get(finding, "accesses"), 2), last_line);
	}
	json_decref(findings);
}

TEST(is_a_warning_until_the_block_is_reused)
{
	void *x = used_on_the_side();

	OK(vaccel_free(x));
	fill(home, allocate(2 * SIZE));
	fill(home, allocate(2 * SIZE));
	expect("warning");
	CHECK(allocate(SIZE) == x);
	fill(home, x);
	expect("error");
}

TEST(a_warning_does_not_hide_the_error)
{
	void *x = used_on_the_side();
	unsigned int errors;

	OK(vaccel_free(x));
	fill(home, allocate(2 * SIZE));
	fill(home, allocate(SIZE));
	OK(vaccel_check_flush(&errors));
	EXPECT_EQ(1, errors);
}

TEST(an_error_needs_no_warning)
{
	OK(vaccel_free(used_on_the_side()));
	fill(home, allocate(SIZE));
	fill(home, allocate(2 * SIZE));
	expect("error");
}

TEST(a_recorded_stream_is_safe)
{
	void *x = used_on_the_side();

	OK(vaccel_record_stream(x, side));
	OK(vaccel_free(x));
	fill(home, allocate(2 * SIZE));
	expect(NULL);
}

TEST(the_wait_may_follow_the_free)
{
	OK(vaccel_free(used_on_the_side()));
	OK(vaccel_stream_wait_stream(home, side));
	fill(home, allocate(2 * SIZE));
	expect(NULL);
}

TEST(the_host_may_wait_after_the_allocation)
{
	void *y;

	OK(vaccel_free(used_on_the_side()));
	y = allocate(2 * SIZE);
	finish(side);
	fill(home, y);
	expect(NULL);
}

TEST(the_new_memory_may_go_to_the_same_side_stream)
{
	OK(vaccel_free(used_on_the_side()));
	fill(side, allocate(2 * SIZE));
	expect(NULL);
}

TEST(older_memory_cannot_be_the_freed_block)
{
	void *x = used_on_the_side(), *older = allocate(SIZE);

	OK(vaccel_free(x));
	fill(home, older);
	fill(home, device_memory(SIZE));
	expect(NULL);
}

RACE(a_partial_write_does_not_hide_the_last_owner, "reused-in-use", "wait for")
{
	char *x;

	home = new_stream();
	side = new_stream();
	x = allocate(SIZE);
	FIRST, OK(vaccel_fill_async(home, x, 1, 1, SIZE));
	OK(vaccel_free(x));
	CHECK(allocate(SIZE) == x);
	if (fixed)
		OK(vaccel_stream_wait_stream(side, home));
	OK(vaccel_fill_async(home, x, 2, 1, 8));
	LAST, OK(vaccel_fill_async(side, x + 8, 3, 1, 8));
}

TEST_HARNESS_MAIN
