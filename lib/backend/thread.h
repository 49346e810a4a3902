/* SPDX-License-Identifier: MIT */
/* The library's own threads, and its clock. */
#ifndef VRT_THREAD_H
#define VRT_THREAD_H

#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define VRT_USEC 1000LL
#define VRT_MSEC 1000000LL
#define VRT_SEC 1000000000LL

/* As a stack size: the process's usual one. */
#define VRT_USUAL_STACK 0

/*
 * Start a named thread that takes no signal meant for the program, and has @stack_size bytes for
 * its calls. Gives -ENOMEM if there is no room for them.
 */
int vrt_thread_start(pthread_t *thread, const char *name, size_t stack_size, void *(*run)(void *),
		     void *argument);

/* CLOCK_MONOTONIC, in nanoseconds. */
static inline int64_t vrt_now(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * VRT_SEC + now.tv_nsec;
}

static inline struct timespec vrt_timespec(int64_t ns)
{
	return (struct timespec){ .tv_sec = ns / VRT_SEC, .tv_nsec = ns % VRT_SEC };
}

#endif
