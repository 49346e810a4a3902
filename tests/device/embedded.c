// SPDX-License-Identifier: MIT
/* What the embedded back end adds to the device: settings, threads, mappings and descriptors. */
#include "backend/embedded.h"

#include <fcntl.h>
#include <glob.h>
#include <harness.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>

static const struct vrt_backend *const backend = &vrt_embedded_backend;

static size_t count_paths(const char *pattern)
{
	size_t count = 0;
	glob_t found;

	if (!glob(pattern, GLOB_NOSORT, NULL, &found))
		count = found.gl_pathc;
	globfree(&found);
	return count;
}

static size_t count_engines(void)
{
	size_t count = 0;
	glob_t found;

	glob("/proc/self/task/*/comm", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		int fd = open(found.gl_pathv[i], O_RDONLY);
		char name[16] = "";

		count += read(fd, name, sizeof(name)) > 0 && !strncmp(name, "vaccel1/", 8);
		close(fd);
	}
	globfree(&found);
	return count;
}

TEST(bad_settings_are_named)
{
	static const char *const cases[][3] = {
		{ "VACCEL_DEVICES", "0", "VACCEL_DEVICES=0: expected a number from 1 to 16" },
		{ "VACCEL_DEVICES", "1,1",
		  "VACCEL_DEVICES=1,1: 2 values, where there should be 1" },
		{ "VACCEL_ENGINES", "65", "VACCEL_ENGINES=65: expected a number from 1 to 64" },
		{ "VACCEL_ENGINES", "-1", "VACCEL_ENGINES=-1: expected" },
		{ "VACCEL_ENGINES", "2,", "VACCEL_ENGINES=2,: expected" },
		{ "VACCEL_ENGINES", "1,2", "2 values, where there should be 1 or 3" },
		{ "VACCEL_MEMORY_MB", "4G", "VACCEL_MEMORY_MB=4G: expected" },
		{ "VACCEL_HANG_MS", "99999999999999999999", "VACCEL_HANG_MS=9999" },
		{ "VACCEL_ISA", "sse", "VACCEL_ISA=sse: expected portable, avx2, avx512 or neon" },
	};
	char why[VRT_BACKEND_WHY_SIZE];
	unsigned int count;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		clearenv();
		setenv("VACCEL_DEVICES", "3", 1);
		setenv(cases[i][0], cases[i][1], 1);
		ASSERT_EQ(-EINVAL, backend->probe(&count, why));
		EXPECT_NE(NULL, strstr(why, cases[i][2]))
		TH_LOG("%s", why);
	}
}

TEST(each_device_has_its_settings_and_threads_only_while_open)
{
	char why[VRT_BACKEND_WHY_SIZE];
	struct vaccel_query query;
	struct vrt_link *link;
	unsigned int count;

	setenv("VACCEL_DEVICES", "2", 1);
	setenv("VACCEL_ENGINES", "1,3", 1);
	setenv("VACCEL_MEMORY_MB", "64", 1);
	setenv("VACCEL_ISA", "portable", 1);
	ASSERT_EQ(0, backend->probe(&count, why));
	EXPECT_EQ(2, count);
	EXPECT_STREQ("embedded device 1", backend->describe(1));
	EXPECT_EQ(0, count_engines());

	EXPECT_EQ(-ENODEV, backend->open(2, &link));
	ASSERT_EQ(0, backend->open(1, &link));
	ASSERT_EQ(0, backend->request(link, VACCEL_IOCTL_QUERY, &query));
	EXPECT_EQ(3, query.engines);
	EXPECT_EQ(64 << 20, query.memory);
	EXPECT_EQ(VACCEL_ISA_PORTABLE, query.isa);
	EXPECT_EQ(3, count_engines());
	backend->close(link);
	/* A thread that has been joined may linger in /proc. */
	while (count_engines())
		usleep(100);
}

static struct vrt_link *open_link(void)
{
	char why[VRT_BACKEND_WHY_SIZE];
	struct vrt_link *link;
	unsigned int count;

	if (backend->probe(&count, why) || backend->open(0, &link))
		abort();
	return link;
}

static u32 new_gate(struct vrt_link *link)
{
	struct vaccel_timeline create = {};

	return backend->request(link, VACCEL_IOCTL_TIMELINE_CREATE, &create) ? 0 : create.timeline;
}

static int signal_gate(struct vrt_link *link, u32 gate, u64 point, int error)
{
	return backend->request(link, VACCEL_IOCTL_SIGNAL,
				&(struct vaccel_signal){ point, gate, error });
}

/* Waits, and returns the point's error. */
static int await(struct vrt_link *link, const struct vaccel_timeline *timeline, u64 value,
		 s64 deadline)
{
	struct vaccel_point point = { .point = value, .timeline = timeline->timeline };
	struct vaccel_wait wait = { (uintptr_t)&point, deadline, 1, sizeof(point), 0, 0 };
	struct vaccel_timeline_state *state = NULL;
	int err;

	err = backend->request(link, VACCEL_IOCTL_WAIT, &wait) ?:
		      backend->map(link, timeline->state_offset, sizeof(*state), false,
				   (void **)&state);
	if (!state)
		return err;
	err = state->error;
	backend->unmap(link, state, sizeof(*state));
	return err;
}

FIXTURE(embedded)
{
	struct vrt_link *link;
};

FIXTURE_SETUP(embedded)
{
	self->link = open_link();
}

FIXTURE_TEARDOWN(embedded)
{
	backend->close(self->link);
}

TEST_F(embedded, host_buffers_have_a_second_mapping_and_no_descriptor)
{
	struct vaccel_buffer_create create = { .size = 8192, .flags = VACCEL_BUFFER_HOST };
	char *reserved = mmap(NULL, 8192, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t descriptors = count_paths("/proc/self/fd/*");
	void *first = reserved, *second = NULL;

	ASSERT_EQ(0, backend->request(self->link, VACCEL_IOCTL_BUFFER_CREATE, &create));
	EXPECT_EQ(-EINVAL, backend->map(self->link, create.map_offset, 1 << 20, true, &first));
	ASSERT_EQ(0, backend->map(self->link, create.map_offset, 8192, true, &first));
	ASSERT_EQ(0, backend->map(self->link, create.map_offset, 8192, true, &second));
	EXPECT_EQ(reserved, first);
	EXPECT_EQ(descriptors, count_paths("/proc/self/fd/*"));

	reserved[8191] = 7;
	ASSERT_EQ(0, mprotect(first, 8192, PROT_NONE));
	EXPECT_EQ(7, ((char *)second)[8191]);
}

TEST_F(embedded, only_a_sealed_memfd_is_imported)
{
	struct vaccel_buffer_fd import = { .fd = memfd_create("test", MFD_ALLOW_SEALING) };

	ASSERT_EQ(0, ftruncate(import.fd, 5000));
	EXPECT_EQ(-EINVAL, backend->request(self->link, VACCEL_IOCTL_BUFFER_IMPORT, &import));
	ASSERT_EQ(0, fcntl(import.fd, F_ADD_SEALS, F_SEAL_SHRINK));
	ASSERT_EQ(0, backend->request(self->link, VACCEL_IOCTL_BUFFER_IMPORT, &import));
	EXPECT_EQ(5000, import.size);
	EXPECT_EQ(0, import.flags);

	ASSERT_EQ(0, fcntl(import.fd, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
	ASSERT_EQ(0, backend->request(self->link, VACCEL_IOCTL_BUFFER_IMPORT, &import));
	EXPECT_EQ(VACCEL_BUFFER_READ_ONLY, import.flags);
	EXPECT_EQ(-EACCES, backend->request(self->link, VACCEL_IOCTL_BIND,
					    &(struct vaccel_bind){ 1, 0, 1, import.handle,
								   VACCEL_BIND_WRITE }));
	EXPECT_EQ(-EOPNOTSUPP, backend->request(self->link, VACCEL_IOCTL_BUFFER_EXPORT, &import));
	close(import.fd);
	EXPECT_EQ(-EBADF, backend->request(self->link, VACCEL_IOCTL_BUFFER_IMPORT, &import));
}

TEST_F(embedded, registering_checks_the_pages)
{
	char *page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct vaccel_buffer_register args = { .addr = (uintptr_t)page + 5, .size = 10 };

	EXPECT_EQ(-EFAULT, backend->request(self->link, VACCEL_IOCTL_BUFFER_REGISTER, &args));
	args.flags = VACCEL_BUFFER_READ_ONLY;
	EXPECT_EQ(0, backend->request(self->link, VACCEL_IOCTL_BUFFER_REGISTER, &args));
	args.addr = 8;
	EXPECT_EQ(-EFAULT, backend->request(self->link, VACCEL_IOCTL_BUFFER_REGISTER, &args));
}

TEST_F(embedded, an_armed_eventfd_may_be_closed)
{
	int fd = eventfd(0, EFD_NONBLOCK);
	struct vaccel_arm arm = { 1, new_gate(self->link), dup(fd) };
	eventfd_t count;

	ASSERT_EQ(0, backend->request(self->link, VACCEL_IOCTL_ARM, &arm));
	close(arm.eventfd);
	EXPECT_EQ(-1, eventfd_read(fd, &count));
	ASSERT_EQ(0, signal_gate(self->link, arm.timeline, 1, 0));
	ASSERT_EQ(0, eventfd_read(fd, &count));
	EXPECT_EQ(1, count);

	arm.eventfd = memfd_create("no eventfd", 0);
	EXPECT_EQ(-EINVAL, backend->request(self->link, VACCEL_IOCTL_ARM, &arm));
}

TEST_F(embedded, a_point_is_imported_before_and_after_it_is_over)
{
	static const int errors[] = { 0, -EIO };

	for (size_t i = 0; i < ARRAY_SIZE(errors); i++) {
		struct vaccel_timeline early[2], late;
		u32 gate = new_gate(self->link);
		int fd;

		ASSERT_EQ(0, backend->export_point(self->link, gate, 5, &fd));
		ASSERT_EQ(0, backend->import_point(self->link, fd, 5, &early[0]));
		ASSERT_EQ(0, backend->import_point(self->link, fd, 5, &early[1]));
		EXPECT_EQ(-ETIMEDOUT, await(self->link, &early[0], 5, 0));
		ASSERT_EQ(0, signal_gate(self->link, gate, 5, errors[i]));
		ASSERT_EQ(0, backend->import_point(self->link, fd, 5, &late));
		close(fd);
		EXPECT_EQ(errors[i], await(self->link, &late, 5, 0));
		EXPECT_EQ(errors[i], await(self->link, &early[0], 5, -1));
		EXPECT_EQ(errors[i], await(self->link, &early[1], 5, -1));
	}
}

union descriptor_message {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

/* Send @fd, or with -1 receive one. */
static int pass_descriptor(int channel, int fd)
{
	union descriptor_message control = { { CMSG_LEN(sizeof(fd)), SOL_SOCKET, SCM_RIGHTS } };
	struct msghdr message = { .msg_control = &control, .msg_controllen = sizeof(control) };

	memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
	if ((fd < 0 ? recvmsg(channel, &message, 0) : sendmsg(channel, &message, 0)) < 0)
		return -1;
	memcpy(&fd, CMSG_DATA(&control.header), sizeof(fd));
	return fd;
}

TEST(a_point_fails_when_its_process_dies)
{
	struct vaccel_timeline imported;
	struct vrt_link *link;
	int channel[2], fd;
	pid_t exporter;

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_DGRAM, 0, channel));
	exporter = fork();
	link = open_link();
	if (!exporter) {
		if (!backend->export_point(link, new_gate(link), 1, &fd))
			pass_descriptor(channel[1], fd);
		alarm(30);
		pause();
	}

	ASSERT_EQ(0, backend->import_point(link, pass_descriptor(channel[0], -1), 1, &imported));
	EXPECT_EQ(-ETIMEDOUT, await(link, &imported, 1, 0));
	kill(exporter, SIGKILL);
	EXPECT_EQ(-ECANCELED, await(link, &imported, 1, -1));
	EXPECT_EQ(exporter, waitpid(exporter, NULL, 0));
	EXPECT_EQ(-EINVAL, backend->import_point(link, channel[0], 1, &imported));
	backend->close(link);
}

TEST_HARNESS_MAIN
