// SPDX-License-Identifier: MIT
#include <glob.h>
#include <linux/sync_file.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#include "system.h"

#define NOBODY 65534

void give_up(const char *file, int line, const char *condition)
{
	fprintf(stderr, "# %s:%d: not so: %s (errno: %m)\n", file, line, condition);
	abort();
}

int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000 * NS_PER_MS + time.tv_nsec;
}

int64_t deadline_in(int64_t ms)
{
	return now() + ms * NS_PER_MS;
}

bool all_bytes_are(const void *bytes, int value, size_t size)
{
	const uint8_t *first = bytes;

	return *first == value && !memcmp(first, first + 1, size - 1);
}

bool is_readable(int fd, int timeout_ms)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, timeout_ms) == 1;
}

static void exit_crashed(int signal)
{
	_exit(1);
}

bool access_crashes(void *address, bool write)
{
	pid_t child = spawn();

	if (!child) {
		signal(SIGSEGV, exit_crashed);
		signal(SIGBUS, exit_crashed);
		if (write)
			__atomic_store_n((char *)address, 0, __ATOMIC_SEQ_CST);
		else
			__atomic_load_n((char *)address, __ATOMIC_SEQ_CST);
		_exit(0);
	}
	return reap(child);
}

const char *read_text(const char *path, ...)
{
	static __thread char text[64 * KIB];
	va_list arguments;
	FILE *file;

	va_start(arguments, path);
	vsnprintf(text, sizeof(text), path, arguments);
	va_end(arguments);
	file = fopen(text, "r");
	MUST(file);
	text[fread(text, 1, sizeof(text) - 1, file)] = '\0';
	fclose(file);
	return text;
}

long long read_number(const char *path)
{
	return number_after(read_text("%s", path), "");
}

long long number_after(const char *text, const char *key)
{
	const char *found = strstr(text, key);

	MUST(found);
	return strtoll(found + strlen(key), NULL, 10);
}

int write_text(const char *path, const char *text)
{
	int fd = open(path, O_WRONLY | O_TRUNC);
	int ret;

	if (fd < 0)
		return -errno;
	ret = write(fd, text, strlen(text)) < 0 ? -errno : 0;
	close(fd);
	return ret;
}

pid_t spawn(void)
{
	pid_t child = fork();

	MUST(child >= 0);
	if (!child)
		MUST(!prctl(PR_SET_PDEATHSIG, SIGKILL));
	return child;
}

int reap(pid_t child)
{
	int status;

	MUST(waitpid(child, &status, 0) == child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

bool is_asleep(pid_t process)
{
	return strstr(read_text("/proc/%d/stat", process), ") S ");
}

void become_user(size_t locked)
{
	MUST(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ locked, locked }));
	MUST(!setuid(NOBODY));
}

/* A message of one byte, with room for one descriptor. */
struct fd_message {
	struct msghdr header;
	struct iovec vector;
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	char byte;
};

static struct cmsghdr *init_message(struct fd_message *message)
{
	*message = (struct fd_message){
		.header.msg_iov = &message->vector,
		.header.msg_iovlen = 1,
		.header.msg_control = message->control,
		.header.msg_controllen = sizeof(message->control),
		.vector = { &message->byte, 1 },
	};
	return (struct cmsghdr *)message->control;
}

void send_fd(int socket, int fd)
{
	struct fd_message message;
	struct cmsghdr *rights = init_message(&message);

	rights->cmsg_len = CMSG_LEN(sizeof(fd));
	rights->cmsg_level = SOL_SOCKET;
	rights->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(rights), &fd, sizeof(fd));
	MUST(sendmsg(socket, &message.header, 0) == 1);
}

int receive_fd(int socket)
{
	struct fd_message message;
	struct cmsghdr *rights = init_message(&message);
	int fd;

	MUST(is_readable(socket, PATIENCE_MS));
	MUST(recvmsg(socket, &message.header, 0) == 1);
	memcpy(&fd, CMSG_DATA(rights), sizeof(fd));
	return fd;
}

int fence_status(int fd)
{
	struct sync_file_info info = {};

	MUST(!ioctl(fd, SYNC_IOC_FILE_INFO, &info));
	return info.status;
}

int wait_fence(int fd)
{
	return is_readable(fd, PATIENCE_MS) ? fence_status(fd) : -ETIMEDOUT;
}

int merge_fences(int first, int second)
{
	struct sync_merge_data merge = { .name = "merged", .fd2 = second };

	MUST(!ioctl(first, SYNC_IOC_MERGE, &merge));
	return merge.fence;
}

int open_log(void)
{
	int log = open("/dev/kmsg", O_RDONLY | O_NONBLOCK);

	MUST(!lseek(log, 0, SEEK_END));
	return log;
}

int count_log_lines(int log, const char *text)
{
	char line[1024];
	int count = 0;

	for (ssize_t size; (size = read(log, line, sizeof(line))) > 0;)
		count += !!memmem(line, size, text, strlen(text));
	return count;
}

int load_module(const char *parameters)
{
	const char *path = getenv("VACCEL_MODULE");
	int fd, ret;

	MUST(path);
	MUST(EVENTUALLY(unload_module() != -EWOULDBLOCK));
	fd = open(path, O_RDONLY);
	MUST(fd >= 0);
	ret = syscall(SYS_finit_module, fd, parameters, 0) ? -errno : 0;
	close(fd);
	return ret;
}

int unload_module(void)
{
	return syscall(SYS_delete_module, "vaccel", O_NONBLOCK) ? -errno : 0;
}

long long interrupt_count(void)
{
	const char *text = read_text("/proc/interrupts");
	const char *name = strstr(text, "vaccel0\n");
	long long total = 0;
	char *end;

	MUST(name);
	for (text = (char *)memrchr(text, ':', name - text) + 1;; text = end) {
		total += strtoll(text, &end, 10);
		if (end == text)
			return total;
	}
}

bool nothing_is_left(void)
{
	bool nothing = !read_number("/sys/module/vaccel/refcnt");
	glob_t counts;

	MUST(!glob("/sys/class/vaccel/*/{contexts,queues,buffers,memory_used}", GLOB_BRACE, NULL,
		   &counts));
	for (size_t i = 0; i < counts.gl_pathc; i++)
		nothing = nothing && !read_number(counts.gl_pathv[i]);
	globfree(&counts);
	return nothing;
}
