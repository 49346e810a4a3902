// SPDX-License-Identifier: MIT
/* Which system calls carry doorbells and waits. The runtime's tests run on both transports too. */
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/vaccel.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "kselftest/system.h"
#undef MIB
#include "runtime/support.h"
#include "stderr_log.h"

#define SYSCTL "/proc/sys/kernel/io_uring_disabled"
/* More than one submission holds. */
#define STREAMS 130
#define MAX_WAITS 4096

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define IF_EQUAL(value, yes, no) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, yes, no)
#define GIVE(action) BPF_STMT(BPF_RET | BPF_K, action)

static void install(struct sock_filter *filter, unsigned short length)
{
	OK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ length, filter }));
}

static void forbid_io_uring(uint32_t action)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		IF_EQUAL(SYS_io_uring_setup, 1, 0),
		IF_EQUAL(SYS_io_uring_enter, 0, 1),
		GIVE(action),
		GIVE(SECCOMP_RET_ALLOW),
	};

	install(filter, ARRAY_SIZE(filter));
}

static void forbid_ioctl(uint32_t code)
{
	struct sock_filter filter[] = {
		LOAD(nr),
		IF_EQUAL(SYS_ioctl, 0, 3),
		LOAD(args[1]),
		IF_EQUAL(code, 0, 1),
		GIVE(SECCOMP_RET_KILL_PROCESS),
		GIVE(SECCOMP_RET_ALLOW),
	};

	install(filter, ARRAY_SIZE(filter));
}

static int count_rings(void)
{
	char target[64];
	int rings = 0;
	glob_t fds;

	OK(glob("/proc/self/fd/*", 0, NULL, &fds));
	for (size_t i = 0; i < fds.gl_pathc; i++) {
		ssize_t length = readlink(fds.gl_pathv[i], target, sizeof(target));

		rings += length > 0 && memmem(target, length, "[io_uring]", strlen("[io_uring]"));
	}
	globfree(&fds);
	return rings;
}

static void *release_soon(void *gate)
{
	usleep(3 * GRACE / 1000);
	OK(vaccel_gate_release(*(vaccel_gate_t *)gate));
	return NULL;
}

static void count_call(void *calls, int status)
{
	OK(status);
	__atomic_fetch_add((int *)calls, 1, __ATOMIC_RELAXED);
}

FIXTURE(transport)
{
	vaccel_stream_t streams[STREAMS];
	vaccel_gate_t gates[STREAMS];
	vaccel_event_t events[STREAMS];
};

FIXTURE_SETUP(transport)
{
	if (access("/dev/vaccel0", F_OK))
		ASSERT_EQ(0, load_module(""));
	OK(unsetenv("VACCEL_TRANSPORT"));
}

FIXTURE_TEARDOWN_PARENT(transport)
{
	if (!access(SYSCTL, F_OK))
		EXPECT_EQ(0, write_text(SYSCTL, "0"));
	EXPECT_TRUE(EVENTUALLY(nothing_is_left()));
}

static void hold_streams(FIXTURE_DATA(transport) * self, int count)
{
	for (int i = 0; i < count; i++) {
		self->streams[i] = new_stream();
		self->gates[i] = hold(self->streams[i]);
		self->events[i] = record(self->streams[i]);
	}
}

/* Sleep until another thread releases stream @last, which is the last of those awaited. */
static void sleep_until_released(FIXTURE_DATA(transport) * self, int last)
{
	pthread_t thread;
	size_t first;

	OK(pthread_create(&thread, NULL, release_soon, &self->gates[last]));
	OK(vaccel_event_synchronize_any(self->events, last + 1, VACCEL_FOREVER, &first));
	GIVES(last, (int)first);
	OK(pthread_join(thread, NULL));
}

/* Doorbells alone and in a batch, waits for one event and for many, and both kinds of callback. */
static void use_everything(FIXTURE_DATA(transport) * self)
{
	enum {
		FEW = 16
	};
	uint32_t *words = pinned_memory(FEW * sizeof(*words));
	vaccel_stream_t apart[FEW];
	vaccel_runner_t runner;
	int calls = 0;

	for (int i = 0; i < FEW; i++) {
		vaccel_context_t context;

		OK(vaccel_context_create(0, &context));
		apart[i] = stream_in(context);
	}
	/* For the engines to fall asleep. */
	usleep(5 * GRACE / 1000);
	OK(vaccel_batch_begin());
	for (int i = 0; i < FEW; i++)
		store(apart[i], &words[i], 1);
	OK(vaccel_batch_end());
	for (int i = 0; i < FEW; i++)
		CHECK(EVENTUALLY(__atomic_load_n(&words[i], __ATOMIC_RELAXED)));

	hold_streams(self, FEW);
	sleep_until_released(self, FEW - 1);
	OK(vaccel_runner_create(&runner));
	for (int i = 0; i < FEW - 1; i++) {
		OK(vaccel_stream_set_runner(self->streams[i], i ? runner : 0));
		OK(vaccel_stream_add_callback(self->streams[i], count_call, &calls, 0));
	}
	GIVES(-ETIMEDOUT, vaccel_runner_run(runner, GRACE));
	sleep_until_released(self, 0);
	for (int i = 1; i < FEW - 1; i++) {
		pthread_t thread;

		OK(pthread_create(&thread, NULL, release_soon, &self->gates[i]));
		OK(vaccel_runner_run(runner, VACCEL_FOREVER));
		OK(pthread_join(thread, NULL));
	}
	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	GIVES(FEW - 1, calls);
}

static int start_with(const char *transport)
{
	int count;

	OK(setenv("VACCEL_TRANSPORT", transport, 1));
	return vaccel_device_count(&count);
}

TEST(an_unknown_transport_is_named_on_any_back_end)
{
	OK(setenv("VACCEL_BACKEND", "embedded", 1));
	GIVES(-EINVAL, start_with("uring"));
	ERROR_SAYS("VACCEL_TRANSPORT is \"uring\", but must be \"io_uring\" or \"ioctl\"");
}

TEST(a_transport_insists_on_the_module)
{
	ASSERT_TRUE(EVENTUALLY(unload_module() == -ENOENT));
	OK(unsetenv("VACCEL_BACKEND"));
	GIVES(-ENODEV, start_with("io_uring"));
	ERROR_SAYS("VACCEL_TRANSPORT=io_uring cannot be met: there is no /dev/vaccel0");
}

TEST_F(transport, io_uring_rings_and_waits_with_no_ioctl)
{
	forbid_ioctl(VACCEL_IOCTL_RING);
	forbid_ioctl(VACCEL_IOCTL_WAIT);
	forbid_ioctl(VACCEL_IOCTL_ARM);
	OK(start_with("io_uring"));
	EXPECT_EQ(0, count_rings());
	use_everything(self);
}

TEST_F(transport, ioctl_makes_no_ring)
{
	OK(start_with("ioctl"));
	use_everything(self);
	EXPECT_EQ(0, count_rings());
}

TEST_F(transport, the_default_makes_a_ring_only_where_that_is_faster)
{
	hold_streams(self, 1);
	sleep_until_released(self, 0);
	EXPECT_EQ(0, count_rings());
	use_everything(self);
	EXPECT_EQ(1, count_rings());
}

TEST_F(transport, the_default_survives_a_filter_that_kills)
{
	forbid_io_uring(SECCOMP_RET_KILL_PROCESS);
	use_everything(self);
}

TEST_F(transport, the_default_works_where_io_uring_is_disabled)
{
	if (access(SYSCTL, F_OK))
		SKIP(return, "this kernel has no io_uring_disabled");
	ASSERT_EQ(0, write_text(SYSCTL, "2"));
	use_everything(self);
	EXPECT_EQ(0, count_rings());
}

TEST_F(transport, insisting_fails_where_io_uring_is_disabled)
{
	if (access(SYSCTL, F_OK))
		SKIP(return, "this kernel has no io_uring_disabled");
	ASSERT_EQ(0, write_text(SYSCTL, "2"));
	GIVES(-EPERM, start_with("io_uring"));
	ERROR_SAYS("kernel.io_uring_disabled");
}

TEST_F(transport, insisting_fails_under_a_filter_and_takes_no_other_device)
{
	forbid_io_uring(SECCOMP_RET_ERRNO | ENOSYS);
	OK(unsetenv("VACCEL_BACKEND"));
	GIVES(-ENOSYS, start_with("io_uring"));
	ERROR_SAYS("VACCEL_TRANSPORT=io_uring cannot be met: io_uring cannot reach /dev/vaccel0");
}

TEST_F(transport, a_filter_that_comes_later_loses_no_work_and_is_told_once)
{
	struct stderr_log log;

	OK(start_with("io_uring"));
	hold_streams(self, 1);
	sleep_until_released(self, 0);
	ASSERT_EQ(1, count_rings());
	forbid_io_uring(SECCOMP_RET_ERRNO | EPERM);
	log = stderr_log_begin();
	use_everything(self);
	EXPECT_STREQ(FALLBACK_NOTE("Operation not permitted"), stderr_log_end(log));
}

static bool always(void)
{
	return true;
}

static void ignore(int signal)
{
}

TEST_F(transport, a_wait_that_gives_up_keeps_no_arm)
{
	const struct itimerval often = { { 0, 5000 }, { 0, 5000 } };
	int told = eventfd(0, 0);
	size_t first;

	OK(start_with("io_uring"));
	hold_streams(self, STREAMS);
	sleep_until_released(self, STREAMS - 1);
	GIVES(-ETIMEDOUT, vaccel_event_synchronize_any(self->events, 100, GRACE, &first));

	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL));
	OK(setitimer(ITIMER_REAL, &often, NULL));
	GIVES(-ETIMEDOUT, vaccel_event_synchronize(self->events[0], 5 * GRACE));
	vaccel_set_interrupt_check(always);
	GIVES(-EINTR, vaccel_event_synchronize(self->events[0], VACCEL_FOREVER));
	vaccel_set_interrupt_check(NULL);
	OK(setitimer(ITIMER_REAL, &(struct itimerval){}, NULL));

	for (int i = 0; i < MAX_WAITS; i++)
		OK(vaccel_event_notify(self->events[0], told));
	GIVES(-ENOSPC, vaccel_event_notify(self->events[0], told));
	/* With no arm to be had, a wait still works. */
	sleep_until_released(self, 1);
}

TEST_F(transport, an_arm_that_was_kept_wakes_the_next_wait)
{
	OK(start_with("io_uring"));
	hold_streams(self, 4);
	for (int last = 3; last >= 0; last--)
		sleep_until_released(self, last);
}

TEST_F(transport, a_forked_child_keeps_no_ring_and_harms_none)
{
	pid_t child;

	OK(start_with("io_uring"));
	hold_streams(self, 2);
	sleep_until_released(self, 1);
	ASSERT_EQ(1, count_rings());
	child = spawn();
	if (!child) {
		GIVES(-ECHILD, vaccel_stream_synchronize(self->streams[0], VACCEL_FOREVER));
		_exit(count_rings());
	}
	EXPECT_EQ(0, reap(child));
	sleep_until_released(self, 0);
}

TEST_HARNESS_MAIN
