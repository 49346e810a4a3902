// SPDX-License-Identifier: MIT
/* Return codes, their texts, and the log. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <vaccel/graph.h>

#include "internal.h"

__thread struct acl_thread acl_thread;

static __thread char message[1024];
static __thread bool unread;

static bool log_is_shown(void)
{
	const char *value = getenv("ASCEND_SLOG_PRINT_TO_STDOUT");

	return value && !strcmp(value, "1");
}

void acl_explain(aclError code, const char *format, ...)
{
	int length = snprintf(message, sizeof(message), "%s: ", acl_thread.call);
	va_list args;

	va_start(args, format);
	vsnprintf(message + length, sizeof(message) - length, format, args);
	va_end(args);
	unread = true;
	if (log_is_shown())
		printf("[ERROR] ASCENDCL: %s (%d)\n", message, code);
}

static aclError capture_code(void)
{
	switch (vaccel_capture_last_error()) {
	case VACCEL_CAPTURE_ERROR_INVALIDATED:
		return ACL_ERROR_RT_STREAM_CAPTURE_INVALIDATED;
	case VACCEL_CAPTURE_ERROR_UNJOINED:
		return ACL_ERROR_RT_STREAM_UNJOINED;
	case VACCEL_CAPTURE_ERROR_ISOLATION:
	case VACCEL_CAPTURE_ERROR_MERGE:
		return ACL_ERROR_RT_CAPTURE_DEPENDENCY;
	case VACCEL_CAPTURE_ERROR_CAPTURED_EVENT:
		return ACL_ERROR_RT_EVENT_CAPTURED;
	default:
		return ACL_ERROR_RT_STREAM_CAPTURED;
	}
}

aclError acl_code_of(int err)
{
	switch (-err) {
	case EINVAL:
	case EFAULT:
	case ENOENT:
	case EPERM:
		return ACL_ERROR_INVALID_PARAM;
	case EBADF:
		return ACL_ERROR_RT_PARAM_INVALID;
	case ENXIO:
		return ACL_ERROR_RT_CONTEXT_NULL;
	case ENOMEM:
		return ACL_ERROR_RT_MEMORY_ALLOCATION;
	case ENOSPC:
		return ACL_ERROR_STORAGE_OVER_LIMIT;
	case EOPNOTSUPP:
		return ACL_ERROR_FEATURE_UNSUPPORTED;
	case ENODEV:
		return ACL_ERROR_RT_NO_DEVICE;
	case EAGAIN:
		return ACL_ERROR_RT_EVENT_NOT_COMPLETE;
	case ETIMEDOUT:
		return ACL_ERROR_RT_STREAM_SYNC_TIMEOUT;
	case ETIME:
		return ACL_ERROR_RT_AICORE_TIMEOUT;
	case ERANGE:
		return ACL_ERROR_RT_AICORE_EXCEPTION;
	case ECOMM:
		return ACL_ERROR_RT_LOST_HEARTBEAT;
	case EILSEQ:
		return capture_code();
	case ESHUTDOWN:
		return ACL_ERROR_UNINITIALIZE;
	default:
		return 0;
	}
}

const char *aclGetRecentErrMsg(void)
{
	const char *text = unread ? message : NULL;

	unread = false;
	return text;
}

void aclAppLog(aclLogLevel logLevel, const char *func, const char *file, uint32_t line,
	       const char *fmt, ...)
{
	static const char *const levels[] = { "DEBUG", "INFO", "WARNING", "ERROR" };
	va_list args;

	if (!log_is_shown() || logLevel >= ARRAY_SIZE(levels) || !func || !file || !fmt)
		return;
	flockfile(stdout);
	printf("[%s] APP: %s:%u %s: ", levels[logLevel], file, line, func);
	va_start(args, fmt);
	vprintf(fmt, args);
	va_end(args);
	putchar('\n');
	fflush(stdout);
	funlockfile(stdout);
}
