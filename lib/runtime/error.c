// SPDX-License-Identifier: MIT
#include "error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <vaccel/base.h>

#define ERROR_SIZE 1024

static __thread char last_error[ERROR_SIZE];

/* An argument may be the old text itself, so the new one is built apart. */
static void set_error(const char *format, va_list args, const char *cause)
{
	char text[ERROR_SIZE];
	size_t used;

	vsnprintf(text, sizeof(text), format, args);
	used = strlen(text);
	if (cause)
		snprintf(text + used, sizeof(text) - used, ": %.*s", ERROR_SIZE - 3, cause);
	memcpy(last_error, text, strlen(text) + 1);
}

int vrt_fail(int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_error(format, args, NULL);
	va_end(args);
	return err;
}

int vrt_wrap(int err, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_error(format, args, last_error);
	va_end(args);
	return err;
}

uint64_t vrt_address_limit(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_AS, &limit) ? VRT_NO_LIMIT : limit.rlim_cur;
}

int vrt_no_memory(void)
{
	uint64_t limit = vrt_address_limit();

	if (limit == VRT_NO_LIMIT)
		return vrt_fail(-ENOMEM, "out of host memory");
	return vrt_fail(-ENOMEM,
			"out of address space: the process is limited to %" PRIu64
			" MiB (ulimit -v)",
			limit >> 20);
}

const char *vaccel_last_error(void)
{
	return last_error;
}
