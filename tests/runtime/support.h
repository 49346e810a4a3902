/* SPDX-License-Identifier: MIT */
/* What the runtime's tests share. Each test runs in a process of its own. */
#ifndef TESTS_RUNTIME_SUPPORT_H
#define TESTS_RUNTIME_SUPPORT_H

#include <harness.h>
#include <vaccel/runtime.h>

#define MS 1000000LL
#define MIB ((size_t)1 << 20)

/* Long enough for work that was wrongly let through to be seen. */
#define GRACE (20 * MS)

static inline void expect_status(const char *file, int line, const char *call, int got, int want)
{
	if (got == want)
		return;
	fprintf(stderr, "# %s:%d: %s gave %d, not %d: %s\n", file, line, call, got, want,
		vaccel_last_error());
	abort();
}

/* Unlike the harness's own, these work in helpers, threads and callbacks. */
#define GIVES(status, call) expect_status(__FILE__, __LINE__, #call, call, status)
#define OK(call) GIVES(0, call)
#define CHECK(condition) GIVES(true, !!(condition))
#define ERROR_SAYS(text) CHECK(strstr(vaccel_last_error(), text))

/* The kernel's devices are set when the module is loaded. */
__attribute__((constructor)) static void want_two_devices(void)
{
	setenv("VACCEL_DEVICES", "2", 1);
	setenv("VACCEL_MEMORY_MB", "256", 1);
}

static inline struct vaccel_device_info device_info(int device)
{
	struct vaccel_device_info info = { .size = sizeof(info) };

	OK(vaccel_device_get_info(device, &info));
	return info;
}

static inline bool on_kernel(void)
{
	return !strcmp(device_info(0).backend, "kernel");
}

static inline struct vaccel_stream_info stream_info(vaccel_stream_t stream)
{
	struct vaccel_stream_info info = { .size = sizeof(info) };

	OK(vaccel_stream_get_info(stream, &info));
	return info;
}

static inline vaccel_context_t default_context(int device)
{
	vaccel_context_t context;

	OK(vaccel_context_get_default(device, &context));
	return context;
}

static inline vaccel_stream_t stream_in(vaccel_context_t context)
{
	vaccel_stream_t stream;

	OK(vaccel_stream_create(context, NULL, &stream));
	return stream;
}

static inline vaccel_stream_t new_stream(void)
{
	return stream_in(VACCEL_CURRENT);
}

static inline vaccel_gate_t hold(vaccel_stream_t stream)
{
	vaccel_gate_t gate;

	OK(vaccel_stream_hold(stream, &gate));
	return gate;
}

static inline vaccel_event_t record(vaccel_stream_t stream)
{
	vaccel_event_t event;

	OK(vaccel_event_create(0, &event));
	OK(vaccel_event_record(event, stream));
	return event;
}

static inline void finish(vaccel_stream_t stream)
{
	OK(vaccel_stream_synchronize(stream, VACCEL_FOREVER));
}

static inline void expect_held(vaccel_stream_t stream)
{
	GIVES(-ETIMEDOUT, vaccel_stream_synchronize(stream, GRACE));
}

static inline void *device_memory(size_t size)
{
	void *ptr;

	OK(vaccel_malloc(VACCEL_CURRENT, size, 0, &ptr));
	return ptr;
}

static inline void *pinned_memory(size_t size)
{
	void *ptr;

	OK(vaccel_malloc(VACCEL_CURRENT, size, VACCEL_MEMORY_HOST, &ptr));
	explicit_bzero(ptr, size);
	return ptr;
}

/* Queue a store of one word; and read one back, behind no stream's work. */
static inline void store(vaccel_stream_t stream, void *ptr, uint32_t value)
{
	OK(vaccel_fill_async(stream, ptr, value, sizeof(value), sizeof(value)));
}

static inline uint32_t load(const void *ptr)
{
	uint32_t value;

	OK(vaccel_copy(&value, ptr, sizeof(value)));
	return value;
}

static inline void expect_child_succeeds(pid_t child)
{
	int status;

	CHECK(waitpid(child, &status, 0) == child);
	GIVES(0, status);
}

#endif
