/* SPDX-License-Identifier: MIT */
/* What the tests need of the kernel around the driver. Only the C library is used. */
#ifndef KSELFTEST_SYSTEM_H
#define KSELFTEST_SYSTEM_H

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIB (1ULL << 10)
#define MIB (1ULL << 20)
#define PAGE ((size_t)getpagesize())
#define NS_PER_MS 1000000LL

/* How long anything that must happen may take, on a loaded and emulated machine. */
#define PATIENCE_MS 20000

#define DEVICE_DIR "/sys/class/vaccel/vaccel0/"
#define DRIVER_DIR "/sys/bus/platform/drivers/vaccel/"

/* For what prepares a test, and for its child processes. */
#define MUST(condition) ((condition) ? (void)0 : give_up(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void give_up(const char *file, int line, const char *condition);

/* For what the kernel does in its own time, and tells nobody of. */
#define EVENTUALLY(condition)                                      \
	({                                                         \
		int64_t deadline_ = deadline_in(PATIENCE_MS);      \
		bool met_;                                         \
                                                                   \
		while (!(met_ = (condition)) && now() < deadline_) \
			usleep(2000);                              \
		met_;                                              \
	})

int64_t now(void);
int64_t deadline_in(int64_t ms);
bool all_bytes_are(const void *bytes, int value, size_t size);
bool is_readable(int fd, int timeout_ms);
/* Reading @address, or writing it, kills a child process. */
bool access_crashes(void *address, bool write);

/* The text stays until the next call. */
__attribute__((format(printf, 1, 2))) const char *read_text(const char *path, ...);
long long read_number(const char *path);
/* The number after the first @key in @text. */
long long number_after(const char *text, const char *key);
int write_text(const char *path, const char *text);

/* The child gets 0, and does not outlive its parent. */
pid_t spawn(void);
/* A child's exit status, or its fatal signal negated. */
int reap(pid_t child);
bool is_asleep(pid_t process);
/* Leave root, and with it the right to lock more than @locked bytes. */
void become_user(size_t locked);
void send_fd(int socket, int fd);
int receive_fd(int socket);

/* A sync_file's status: 0 while pending, 1 once signalled, or the errno that it carries. */
int fence_status(int fd);
int wait_fence(int fd);
int merge_fences(int first, int second);

/* The kernel's log from now on, and how many of its unread lines hold @text. */
int open_log(void);
int count_log_lines(int log, const char *text);

/* Load $VACCEL_MODULE afresh. */
int load_module(const char *parameters);
int unload_module(void);
/* The count in /proc/interrupts for device 0, over all processors. */
long long interrupt_count(void);
/* No context, queue, buffer or byte is left on any device, and nothing holds the module. */
bool nothing_is_left(void);

#endif
