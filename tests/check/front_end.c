// SPDX-License-Identifier: MIT
/* vaccel_check_register(). Each case expects this file's lines, not those of front_end.h. */
#include "front_end.h"

#define SIZE 256

static void fill_on_two_streams(bool fixed)
{
	vaccel_stream_t a = new_stream(), b = new_stream();
	char *x = device_memory(SIZE);

	toy_register();
	FIRST, toy_fill(a, x, SIZE);
	if (fixed)
		finish(a);
	LAST, toy_fill(b, x, SIZE);
	finish(b);
}

RACE(advice_names_the_registered_call, "race", "with toy_wait()")
{
	OK(vaccel_check_register("toy", VACCEL_CHECK_STREAM_WAIT, "toy_wait()"));
	fill_on_two_streams(fixed);
}

RACE(with_no_stream_wait_the_host_must_wait, "race", "with toy_finish()")
{
	fill_on_two_streams(fixed);
}

RACE(a_call_around_the_front_end_gets_advice_for_c, "race", "vaccel_stream_wait_event()")
{
	vaccel_stream_t a = new_stream(), b = fixed ? a : new_stream();
	char *x = device_memory(SIZE);

	toy_register();
	FIRST, OK(vaccel_fill_async(a, x, 1, 1, SIZE));
	LAST, OK(vaccel_fill_async(b, x, 2, 1, SIZE));
}

RACE(a_suppression_names_the_programs_function, "race", "with toy_finish()")
{
	FILE *file = tmpfile();
	char path[32];

	CHECK(file);
	fprintf(file, "race:%s\n", fixed ? "fill_on_two_streams" : "toy_fill");
	CHECK(!fflush(file));
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(file));
	OK(vaccel_check_suppress(path));
	fclose(file);
	fill_on_two_streams(false);
}

static void fetch(const char *label, size_t written)
{
	char *x = device_memory(SIZE);

	toy_register();
	OK(vaccel_check_register("toy", VACCEL_CHECK_READS_NONE, "toy::shape*"));
	OK(vaccel_check_register("toy", VACCEL_CHECK_READS_SOME, "toy::pick*"));
	OK(vaccel_check_register("toy", VACCEL_CHECK_READS_ALL, "toy::*"));
	OK(vaccel_fill(x, 0, 1, written));
	LAST, toy_fetch(label, x, SIZE);
}

RACE(only_registered_labels_read_their_arguments, "uninitialized", "fill")
{
	fetch(fixed ? "other::add" : "toy::add", SIZE - 1);
}

RACE(a_label_may_read_some, "uninitialized", "fill")
{
	fetch("toy::pick", fixed);
}

RACE(a_label_may_read_none, "uninitialized", "fill")
{
	fetch(fixed ? "toy::shape" : "toy::add", 0);
}

TEST(bad_registrations_are_refused)
{
	GIVES(-EINVAL, vaccel_check_register("toy", 0, ""));
	GIVES(-EINVAL, vaccel_check_register("toy", 1000, ""));
	GIVES(-EINVAL, vaccel_check_register("toy", VACCEL_CHECK_HOST_WAIT, NULL));
	GIVES(-EINVAL, vaccel_check_register("toy", VACCEL_CHECK_PYTHON_PACKAGE, "toy"));
}

TEST_HARNESS_MAIN
