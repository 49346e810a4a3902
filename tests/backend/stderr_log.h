/* SPDX-License-Identifier: MIT */
/* Collect what the library prints. */
#ifndef TESTS_BACKEND_STDERR_LOG_H
#define TESTS_BACKEND_STDERR_LOG_H

#include <sys/mman.h>

#include "runtime/support.h"

#define FALLBACK_NOTE(cause)                                                 \
	"vaccel: VACCEL_TRANSPORT=io_uring, but io_uring has failed: " cause \
	". An ioctl replaces each request that fails; this is said only once.\n"

struct stderr_log {
	int file;
	int original;
};

static inline struct stderr_log stderr_log_begin(void)
{
	struct stderr_log log = { memfd_create("stderr", 0), dup(STDERR_FILENO) };

	GIVES(STDERR_FILENO, dup2(log.file, STDERR_FILENO));
	return log;
}

/* The text lasts until the next call. */
static inline const char *stderr_log_end(struct stderr_log log)
{
	static char text[1024];
	ssize_t length = pread(log.file, text, sizeof(text) - 1, 0);

	GIVES(STDERR_FILENO, dup2(log.original, STDERR_FILENO));
	CHECK(length >= 0);
	text[length] = '\0';
	close(log.file);
	close(log.original);
	return text;
}

#endif
