// SPDX-License-Identifier: MIT
/* Handles that are stale or foreign, and calls after a shutdown or a fork. */
#include <malloc.h>
#include <pthread.h>
#include <sys/eventfd.h>

#include "support.h"

static void never_called(void *data, int status)
{
	abort();
}

/* Give one value to every call that takes a handle. */
static void expect_all_refuse(int status, uint64_t bad)
{
	struct vaccel_shared_event shared = { 0 };
	struct vaccel_context_info context_info = { .size = sizeof(context_info) };
	struct vaccel_stream_info stream_info = { .size = sizeof(stream_info) };
	struct vaccel_op op = { 0 };
	VACCEL_GUARD(guard);
	uint64_t handle;
	size_t size;
	int64_t ns;
	void *ptr;
	bool flag;
	int fd;

	GIVES(status, vaccel_context_destroy(bad));
	GIVES(status, vaccel_context_get_info(bad, &context_info));
	GIVES(status, vaccel_context_synchronize(bad, 0));
	GIVES(status, vaccel_context_inject(bad, VACCEL_FAULT_NONE, 0));
	GIVES(status, vaccel_stream_create(bad, NULL, &handle));
	GIVES(status, vaccel_stream_destroy(bad));
	GIVES(status, vaccel_stream_get_info(bad, &stream_info));
	GIVES(status, vaccel_stream_set_current(bad));
	GIVES(status, vaccel_stream_query(bad));
	GIVES(status, vaccel_stream_synchronize(bad, 0));
	GIVES(status, vaccel_stream_wait_event(VACCEL_CURRENT, bad));
	GIVES(status, vaccel_stream_wait_stream(VACCEL_CURRENT, bad));
	GIVES(status, vaccel_stream_hold(bad, &handle));
	GIVES(status, vaccel_stream_add_callback(bad, never_called, NULL, 0));
	GIVES(status, vaccel_stream_set_runner(bad, 0));
	GIVES(status, vaccel_guard_stream(&guard, bad));
	GIVES(status, vaccel_gate_release(bad));
	GIVES(status, vaccel_runner_run(bad, 0));
	GIVES(status, vaccel_runner_destroy(bad));
	GIVES(status, vaccel_event_destroy(bad));
	GIVES(status, vaccel_event_record(bad, VACCEL_CURRENT));
	GIVES(status, vaccel_event_reset(bad));
	GIVES(status, vaccel_event_is_recorded(bad, &flag));
	GIVES(status, vaccel_event_query(bad));
	GIVES(status, vaccel_event_synchronize(bad, 0));
	GIVES(status, vaccel_event_synchronize_any(&bad, 1, 0, &size));
	GIVES(status, vaccel_event_elapsed(bad, bad, &ns));
	GIVES(status, vaccel_event_export(bad, &shared));
	GIVES(status, vaccel_event_import(bad, &shared, &handle));
	GIVES(status, vaccel_event_export_sync_file(bad, &fd));
	GIVES(status, vaccel_event_import_sync_file(bad, 0, &handle));
	GIVES(status, vaccel_event_notify(bad, 0));
	GIVES(status, vaccel_malloc(bad, 1, 0, &ptr));
	GIVES(status, vaccel_malloc_on(bad, 1, 0, &ptr));
	GIVES(status, vaccel_record_stream(&ptr, bad));
	GIVES(status, vaccel_register(bad, &ptr, 1, 0));
	GIVES(status, vaccel_import(bad, 0, 0, 1, 0, &ptr));
	GIVES(status, vaccel_copy_async(bad, &ns, &handle, 1));
	GIVES(status, vaccel_fill_async(bad, &ns, 0, 1, 1));
	GIVES(status, vaccel_launch(bad, &op));
	GIVES(status, vaccel_operator_create(bad, &op, 1, &handle));
	GIVES(status, vaccel_operator_execute(bad, VACCEL_CURRENT, NULL, 0));
	GIVES(status, vaccel_operator_arg_size(bad, 0, &size));
	GIVES(status, vaccel_operator_destroy(bad));
}

TEST(stale_and_made_up_handles_are_refused)
{
	vaccel_stream_t stream = new_stream();
	vaccel_event_t event = record(stream);

	OK(vaccel_stream_destroy(stream));
	OK(vaccel_event_destroy(event));
	/* New objects take the old ones' slots. */
	record(new_stream());
	expect_all_refuse(-EBADF, stream);
	expect_all_refuse(-EBADF, event);
	expect_all_refuse(-EBADF, 0);
	expect_all_refuse(-EBADF, (uintptr_t)&stream);
}

TEST(handle_of_another_type_is_named)
{
	GIVES(-EBADF, vaccel_stream_query(record(VACCEL_CURRENT)));
	ERROR_SAYS("is no stream handle");
}

static void *fail_otherwise(void *unused)
{
	CHECK(!*vaccel_last_error());
	GIVES(-ENODEV, vaccel_set_device(99));
	return NULL;
}

TEST(each_thread_has_its_last_error)
{
	pthread_t thread;

	GIVES(-EINVAL, vaccel_device_count(NULL));
	OK(pthread_create(&thread, NULL, fail_otherwise, NULL));
	OK(pthread_join(thread, NULL));
	EXPECT_STREQ("count is NULL", vaccel_last_error());
}

static void *wait_until_shut_down(void *stream)
{
	int err = vaccel_stream_synchronize(*(vaccel_stream_t *)stream, VACCEL_FOREVER);

	CHECK(err == -ECANCELED || err == -ESHUTDOWN);
	return NULL;
}

TEST(shutdown_ends_waits_and_refuses_calls)
{
	vaccel_stream_t stream = new_stream();
	void *memory = device_memory(4);
	pthread_t thread;

	hold(stream);
	OK(pthread_create(&thread, NULL, wait_until_shut_down, &stream));
	expect_held(stream);
	OK(vaccel_shutdown());
	OK(pthread_join(thread, NULL));
	expect_all_refuse(-ESHUTDOWN, stream);
	GIVES(-ESHUTDOWN, vaccel_free(memory));
	GIVES(-ESHUTDOWN, vaccel_shutdown());
}

static void *run_until_shut_down(void *runner)
{
	GIVES(-ESHUTDOWN, vaccel_runner_run(*(vaccel_runner_t *)runner, VACCEL_FOREVER));
	return NULL;
}

TEST(shutdown_ends_an_idle_runner)
{
	vaccel_runner_t runner;
	pthread_t thread;

	OK(vaccel_runner_create(&runner));
	OK(pthread_create(&thread, NULL, run_until_shut_down, &runner));
	GIVES(-ETIMEDOUT, vaccel_runner_run(runner, GRACE));
	OK(vaccel_shutdown());
	OK(pthread_join(thread, NULL));
}

static void *notify_until_destroyed(void *event)
{
	int fd = eventfd(0, 0), err;

	do
		err = vaccel_event_notify(*(vaccel_event_t *)event, fd);
	while (!err);
	GIVES(-EBADF, err);
	return NULL;
}

TEST(fork_does_not_deadlock_with_another_threads_calls)
{
	vaccel_event_t event = record(VACCEL_CURRENT);
	int rounds = on_kernel() ? 5 : 100;
	pthread_t thread;

	OK(pthread_create(&thread, NULL, notify_until_destroyed, &event));
	for (int i = 0; i < rounds; i++) {
		pid_t child = fork();

		if (!child)
			_exit(0);
		expect_child_succeeds(child);
	}
	OK(vaccel_event_destroy(event));
	OK(pthread_join(thread, NULL));
}

TEST(forked_child_is_refused_and_harms_nothing)
{
	vaccel_stream_t stream = new_stream();
	uint32_t *word = pinned_memory(4);
	vaccel_gate_t gate = hold(stream);
	pid_t child;

	store(stream, word, 1);
	child = fork();
	if (!child) {
		expect_all_refuse(-ECHILD, gate);
		ERROR_SAYS("spawn");
		_exit(0);
	}
	expect_child_succeeds(child);
	expect_held(stream);
	OK(vaccel_gate_release(gate));
	finish(stream);
	EXPECT_EQ(1, *word);
}

TEST(child_may_use_devices_that_the_parent_only_counted)
{
	pid_t child;
	int count;

	OK(vaccel_device_count(&count));
	child = fork();
	if (!child)
		_exit(vaccel_fill(device_memory(4), 0, 4, 4));
	expect_child_succeeds(child);
}

/* A wait for several events lends their timelines to the context of the first. */
TEST(destroyed_context_lets_go_of_what_a_later_wait_lent_it)
{
	vaccel_stream_t stream = new_stream();
	vaccel_gate_t gate = hold(stream);
	vaccel_event_t events[2] = { 0, record(stream) };
	struct vaccel_shared_event shared;
	vaccel_context_t context;
	size_t first;

	mallopt(M_PERTURB, 0xa5);
	OK(vaccel_context_create(0, &context));
	OK(vaccel_event_export(events[1], &shared));
	OK(vaccel_event_import(context, &shared, &events[0]));
	OK(vaccel_context_destroy(context));
	GIVES(-ETIMEDOUT, vaccel_event_synchronize_any(events, 2, GRACE, &first));
	OK(vaccel_event_destroy(events[0]));

	OK(vaccel_gate_release(gate));
	finish(stream);
	OK(vaccel_stream_destroy(stream));
	OK(vaccel_event_destroy(events[1]));
}

static vaccel_context_t doomed;
static vaccel_gate_t last_gate;

/* The wait asks this between its naps. */
static bool destroy_and_later_release(void)
{
	static int naps;

	if (++naps == 1)
		OK(vaccel_context_destroy(doomed));
	if (naps == 2)
		OK(vaccel_gate_release(last_gate));
	return false;
}

TEST(wait_for_several_outlasts_the_context_of_the_first)
{
	vaccel_stream_t stream = new_stream(), held = new_stream();
	struct vaccel_shared_event shared;
	vaccel_event_t events[2];
	size_t first;

	hold(held);
	last_gate = hold(stream);
	events[1] = record(stream);
	OK(vaccel_context_create(0, &doomed));
	OK(vaccel_event_export(record(held), &shared));
	OK(vaccel_event_import(doomed, &shared, &events[0]));
	vaccel_set_interrupt_check(destroy_and_later_release);
	OK(vaccel_event_synchronize_any(events, 2, VACCEL_FOREVER, &first));
	EXPECT_EQ(1, first);
}

struct victim {
	vaccel_stream_t stream;
	void *memory;
};

static void *use_until_refused(void *arg)
{
	const struct victim *victim = arg;
	char bytes[2048] = "";
	int err = 0;

	while (!err) {
		err = vaccel_copy_async(victim->stream, victim->memory, bytes, sizeof(bytes));
		if (!err)
			err = vaccel_stream_synchronize(victim->stream, VACCEL_FOREVER);
	}
	CHECK(err == -EBADF || err == -ECANCELED);
	return NULL;
}

TEST(context_can_be_destroyed_under_its_users)
{
	for (int round = 0; round < (on_kernel() ? 10 : 100); round++) {
		vaccel_context_t context;
		struct victim victim;
		pthread_t threads[2];

		OK(vaccel_context_create(0, &context));
		OK(vaccel_malloc(context, 2048, 0, &victim.memory));
		victim.stream = stream_in(context);
		for (int i = 0; i < 2; i++)
			OK(pthread_create(&threads[i], NULL, use_until_refused, &victim));
		while (stream_info(victim.stream).submitted < round % 7)
			sched_yield();
		OK(vaccel_context_destroy(context));
		for (int i = 0; i < 2; i++)
			OK(pthread_join(threads[i], NULL));
	}
}

TEST_HARNESS_MAIN
