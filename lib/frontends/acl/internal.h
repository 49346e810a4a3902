/* SPDX-License-Identifier: MIT */
/*
 * libascendcl translates ACL onto the runtime, and refuses what a card refuses.
 *
 * ACL's contexts, streams and events are the runtime's own handles. Its other opaque
 * pointers are numbers from objects.h, so that a stale one is an error and no crash.
 */
#ifndef VACCEL_ACL_INTERNAL_H
#define VACCEL_ACL_INTERNAL_H

#pragma GCC visibility push(default)
#include <acl/acl.h>
#include <acl/acl_op_compiler.h>
#include <acl/acl_prof.h>
#include <acl/ops/acl_cblas.h>
#include <aclnn/aclnn_ops.h>
#pragma GCC visibility pop

#include <vaccel/runtime.h>

#include "objects.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))

/* What a thread's calls share. It is one variable, since each costs a call to find. */
extern __thread struct acl_thread {
	/* The call that errors belong to. */
	const char *call;
	/* The last stream that was shown to be the current context's, and when. */
	uint64_t era;
	aclrtStream stream;
	vaccel_stream_t resolved;
} acl_thread;

/* Returns 0, to start a ?: chain. */
static inline aclError acl_call(const char *name)
{
	acl_thread.call = name;
	return ACL_SUCCESS;
}

/* error.c: leave a text for aclGetRecentErrMsg(). */
void acl_explain(aclError code, const char *format, ...)
	__attribute__((format(printf, 2, 3), cold));
/* The code for one of the runtime's errors; 0 for one that ACL has none for. */
aclError acl_code_of(int err);

#define acl_fail(code, ...) (acl_explain(code, __VA_ARGS__), (code))
#define acl_out_of_memory() acl_fail(ACL_ERROR_BAD_ALLOC, "out of host memory")

/* Translate the result of a runtime call. */
static inline aclError acl_status(int err)
{
	if (!err)
		return ACL_SUCCESS;
	return acl_fail(acl_code_of(err) ?: ACL_ERROR_RT_INTERNAL_ERROR, "%s", vaccel_last_error());
}

/* The same for one that reports on queued work. */
static inline aclError acl_work_status(int err)
{
	if (err == -EFAULT || err == -EINVAL)
		return acl_fail(ACL_ERROR_RT_AICORE_EXCEPTION, "%s", vaccel_last_error());
	return acl_status(err);
}

#define acl_require(condition) \
	((condition) ? ACL_SUCCESS : acl_fail(ACL_ERROR_INVALID_PARAM, "requires %s", #condition))
#define acl_not_null(pointer) \
	((pointer) ? ACL_SUCCESS : acl_fail(ACL_ERROR_INVALID_PARAM, "%s is NULL", #pointer))

/* configuration.c: ACL_ERROR_INVALID_FILE if it cannot be read, or ACL_ERROR_PARSE_FILE. */
aclError acl_read_configuration(const char *path);

/*
 * visible.c: between a program's device ids and the runtime's numbers. A device that is not
 * visible gives ACL_ERROR_RT_INVALID_DEVICEID, and a malformed list ACL_ERROR_RT_NO_DEVICE.
 */
void acl_read_visible_devices(void);
aclError acl_count_visible_devices(uint32_t *count);
aclError acl_device_from_id(int32_t id, int *device);
aclError acl_id_of_device(int device, int32_t *id);

/* context.c: how calls begin. Each includes the one before it, and the first acl_call(). */

aclError acl_enter(const char *name);
aclError acl_enter_context(const char *name, vaccel_context_t *context);
/* @stream must be the current context's; NULL stands for its default stream. */
aclError acl_check_stream(const char *name, aclrtStream stream, vaccel_stream_t *resolved);

/* Advances whenever a context ends. */
extern _Atomic uint64_t acl_era __attribute__((visibility("hidden")));

/*
 * That check takes the runtime's lock twice, so a thread remembers its last result, until it
 * changes its context or the era ends.
 */
static inline aclError acl_enter_stream(const char *name, aclrtStream stream,
					vaccel_stream_t *resolved)
{
	uint64_t era = acl_era;

	if (acl_thread.era != era || acl_thread.stream != stream)
		return acl_check_stream(name, stream, resolved);
	*resolved = acl_thread.resolved;
	return acl_call(name);
}

bool acl_peers(int device, int other);

static inline uint64_t acl_handle(const void *pointer)
{
	return (uintptr_t)pointer;
}

static inline void *acl_pointer(uint64_t handle)
{
	return (void *)(uintptr_t)handle;
}

static inline int64_t acl_timeout_ns(int32_t ms)
{
	return ms < 0 ? VACCEL_FOREVER : ms * 1000000LL;
}

/* What a context leaves behind in other files when it goes. */
void acl_unsubscribe_context(vaccel_context_t context);
void acl_unsubscribe_stream(vaccel_stream_t stream);
void acl_unload_context(vaccel_context_t context);

/* waits.c: @stream has just been made to wait for @event; and the event is destroyed. */
aclError acl_note_wait(vaccel_event_t event, vaccel_stream_t stream);
void acl_forget_waits(vaccel_event_t event);

/* tensor.c */

/* A shape with this as its one dimension has any rank. */
#define UNKNOWN_RANK_DIM (-2)

struct acl_shape {
	unsigned int rank;
	int64_t dims[VACCEL_MAX_RANK];
};

/**
 * struct acl_tensor - an aclTensorDesc
 * @type: of an element.
 * @format: the order of the axes.
 * @shape: negative where it is dynamic.
 * @ranges: the least and the most of each dimension, if @has_ranges.
 * @has_ranges: whether the program gave them.
 * @on_host: the operator's input is in host memory.
 * @constant: a copy of the input's value, or NULL.
 * @constant_size: in bytes.
 * @name: or NULL.
 */
struct acl_tensor {
	aclDataType type;
	aclFormat format;
	struct acl_shape shape;
	int64_t ranges[VACCEL_MAX_RANK][ACL_TENSOR_SHAPE_RANGE_NUM];
	bool has_ranges;
	bool on_host;
	void *constant;
	size_t constant_size;
	char *name;
};

/* An aclDataBuffer. @device_size is @size for device memory, else 0: it is looked up once. */
struct acl_buffer {
	void *data;
	size_t size;
	size_t device_size;
};

/* Room for "[" and VACCEL_MAX_RANK numbers. */
struct acl_shape_text {
	char text[VACCEL_MAX_RANK * 22 + 3];
};

struct acl_shape shape_of(const struct vaccel_tensor *view);
struct acl_shape_text acl_shape_text(const struct acl_shape *shape);
bool acl_shape_is_dynamic(const struct acl_shape *shape);
size_t acl_tensor_size(const struct acl_tensor *tensor);
aclError acl_tensor_copy(struct acl_tensor *copy, const struct acl_tensor *tensor);
void acl_tensor_release(struct acl_tensor *tensor);
bool acl_format_is_plain(aclFormat format);
enum vaccel_type acl_type_to_vaccel(aclDataType type);
aclDataType acl_type_from_vaccel(enum vaccel_type type);

/* Refuse a buffer that the device cannot use for @size bytes, calling it "@role @index". */
aclError acl_buffer_check(const struct acl_buffer *buffer, size_t size, const char *role,
			  size_t index);

/* memory.c: the device that holds @address, or -1 for the host. */
int acl_device_of(const void *address);

#endif
