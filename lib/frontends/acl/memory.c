// SPDX-License-Identifier: MIT
/* Allocating, copying and filling. */
#include <vaccel/graph.h>

#include "internal.h"

#define BANDWIDTH_HINTS (ACL_MEM_TYPE_LOW_BAND_WIDTH | ACL_MEM_TYPE_HIGH_BAND_WIDTH)

/* @height rows of @width bytes, whose starts are a pitch apart. */
struct copy {
	char *dst;
	size_t dst_pitch;
	const char *src;
	size_t src_pitch;
	size_t width;
	size_t height;
	aclrtMemcpyKind kind;
};

int acl_device_of(const void *address)
{
	struct vaccel_pointer_info info = { .size = sizeof(info) };

	if (!address || vaccel_pointer_get_info(address, &info) || info.flags & VACCEL_MEMORY_HOST)
		return -1;
	return info.device;
}

static aclError allocate(const char *name, void **pointer, size_t size, unsigned int flags,
			 aclrtMemMallocPolicy policy)
{
	enum vaccel_capture_mode mode;
	vaccel_context_t context;
	aclError code = acl_enter_context(name, &context) ?: acl_not_null(pointer);

	if (!code && (policy & ~BANDWIDTH_HINTS) > ACL_MEM_MALLOC_NORMAL_ONLY_P2P)
		code = acl_fail(ACL_ERROR_INVALID_PARAM, "unknown policy %d", policy);
	code = code ?: acl_require(size > 0);
	if (code)
		return code;
	/* A card allocates during a capture in any mode. */
	mode = vaccel_capture_exchange_mode(VACCEL_CAPTURE_RELAXED);
	code = acl_status(vaccel_malloc(context, size, flags, pointer));
	vaccel_capture_exchange_mode(mode);
	return code;
}

aclError aclrtMalloc(void **devPtr, size_t size, aclrtMemMallocPolicy policy)
{
	return allocate(__func__, devPtr, size, 0, policy);
}

aclError aclrtMallocAlign32(void **devPtr, size_t size, aclrtMemMallocPolicy policy)
{
	return allocate(__func__, devPtr, size, 0, policy);
}

aclError aclrtMallocCached(void **devPtr, size_t size, aclrtMemMallocPolicy policy)
{
	return allocate(__func__, devPtr, size, 0, policy);
}

aclError aclrtMallocHost(void **hostPtr, size_t size)
{
	return allocate(__func__, hostPtr, size, VACCEL_MEMORY_HOST, ACL_MEM_MALLOC_HUGE_FIRST);
}

static aclError release(const char *name, void *pointer, bool host)
{
	struct vaccel_pointer_info info = { .size = sizeof(info) };
	aclError code = acl_enter(name) ?: acl_not_null(pointer);

	if (!code && !vaccel_pointer_get_info(pointer, &info) &&
	    host != !!(info.flags & VACCEL_MEMORY_HOST))
		code = acl_fail(ACL_ERROR_RT_INVALID_MEMORY_TYPE, "%p must go to %s", pointer,
				host ? "aclrtFree" : "aclrtFreeHost");
	return code ?: acl_status(vaccel_free(pointer));
}

aclError aclrtFree(void *devPtr)
{
	return release(__func__, devPtr, false);
}

aclError aclrtFreeHost(void *hostPtr)
{
	return release(__func__, hostPtr, true);
}

/* What the runtime has cached is free to the program, and is given back before counting. */
aclError aclrtGetMemInfo(aclrtMemAttr attr, size_t *free, size_t *total)
{
	struct vaccel_memory_stats stats = { .size = sizeof(stats) };
	struct vaccel_device_info info = { .size = sizeof(info) };
	aclError code = acl_enter_context(__func__, NULL) ?: acl_require(free && total);
	int device, err;

	if (!code)
		code = acl_require(attr <= ACL_HBM_MEM_P2P_NORMAL);
	if (code)
		return code;
	err = vaccel_get_device(&device);
	if (!err && !vaccel_capture_count())
		err = vaccel_memory_trim(device);
	if (!err)
		err = vaccel_device_get_info(device, &info) ?:
							      vaccel_memory_get_stats(device, &stats);
	if (err)
		return acl_status(err);
	*total = info.memory_total;
	*free = info.memory_total - info.memory_used + stats.reserved_bytes.current -
		stats.active_bytes.current;
	return ACL_SUCCESS;
}

static aclError check_room(size_t count, size_t room)
{
	if (count <= room)
		return ACL_SUCCESS;
	return acl_fail(ACL_ERROR_INVALID_PARAM, "%zu bytes do not fit in %zu", count, room);
}

static aclError refuse_peer_copy(int from, int to)
{
	int32_t from_id, to_id;
	aclError code = acl_id_of_device(from, &from_id) ?: acl_id_of_device(to, &to_id);

	if (code)
		return code;
	return acl_fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
			"a copy from device %d to %d needs aclrtDeviceEnablePeerAccess", from_id,
			to_id);
}

/* A blocking copy goes by the addresses alone, but a queued one must be of the right kind. */
static aclError check_direction(const struct copy *copy, bool queued)
{
	static const char *const kinds[] = { "HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST",
					     "DEVICE_TO_DEVICE" };
	int from = acl_device_of(copy->src), to = acl_device_of(copy->dst);
	aclrtMemcpyKind actual = (from >= 0) << 1 | (to >= 0);

	if (actual == ACL_MEMCPY_DEVICE_TO_DEVICE && from != to && !acl_peers(from, to))
		return refuse_peer_copy(from, to);
	if (queued && copy->kind != ACL_MEMCPY_DEFAULT && copy->kind != actual)
		return acl_fail(ACL_ERROR_RT_PARAM_INVALID,
				"the kind is ACL_MEMCPY_%s, but the addresses are %s",
				kinds[copy->kind], kinds[actual]);
	if (queued && actual == ACL_MEMCPY_HOST_TO_HOST)
		return acl_fail(ACL_ERROR_RT_FEATURE_NOT_SUPPORT,
				"a stream cannot copy from host to host");
	return ACL_SUCCESS;
}

/* Only a capture's mode can forbid a blocking call, and a card has a code for that. */
static aclError blocking_status(int err)
{
	if (err == -EILSEQ)
		return acl_fail(ACL_ERROR_RT_CAPTURE_MODE_NOT_SUPPORT, "%s", vaccel_last_error());
	return acl_status(err);
}

/* A @stream of 0 makes the copy blocking. */
static aclError copy_rows(struct copy copy, vaccel_stream_t stream)
{
	aclError code = check_room(copy.width, copy.dst_pitch) ?:
				check_room(copy.width, copy.src_pitch);

	if (!code && copy.kind > ACL_MEMCPY_DEFAULT)
		code = acl_fail(ACL_ERROR_INVALID_PARAM, "unknown kind %d", copy.kind);
	if (code || !copy.width)
		return code;
	if (!copy.dst || !copy.src)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "%s is NULL", copy.dst ? "src" : "dst");
	code = check_direction(&copy, stream);
	for (size_t row = 0; !code && row < copy.height; row++) {
		const char *src = copy.src + row * copy.src_pitch;
		char *dst = copy.dst + row * copy.dst_pitch;

		code = stream ? acl_status(vaccel_copy_async(stream, dst, src, copy.width)) :
				blocking_status(vaccel_copy(dst, src, copy.width));
	}
	return code;
}

aclError aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, aclrtMemcpyKind kind)
{
	struct copy copy = { dst, destMax, src, count, count, 1, kind };

	return acl_enter_context(__func__, NULL) ?: copy_rows(copy, 0);
}

aclError aclrtMemcpyAsync(void *dst, size_t destMax, const void *src, size_t count,
			  aclrtMemcpyKind kind, aclrtStream stream)
{
	struct copy copy = { dst, destMax, src, count, count, 1, kind };
	vaccel_stream_t handle;

	return acl_enter_stream(__func__, stream, &handle) ?: copy_rows(copy, handle);
}

aclError aclrtMemcpy2d(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
		       size_t height, aclrtMemcpyKind kind)
{
	struct copy copy = { dst, dpitch, src, spitch, width, height, kind };

	return acl_enter_context(__func__, NULL) ?: copy_rows(copy, 0);
}

aclError aclrtMemcpy2dAsync(void *dst, size_t dpitch, const void *src, size_t spitch, size_t width,
			    size_t height, aclrtMemcpyKind kind, aclrtStream stream)
{
	struct copy copy = { dst, dpitch, src, spitch, width, height, kind };
	vaccel_stream_t handle;

	return acl_enter_stream(__func__, stream, &handle) ?: copy_rows(copy, handle);
}

aclError aclrtMemset(void *devPtr, size_t maxCount, int32_t value, size_t count)
{
	aclError code = acl_enter_context(__func__, NULL) ?: acl_not_null(devPtr);

	if (!code)
		code = check_room(count, maxCount);
	return code ?: blocking_status(vaccel_fill(devPtr, (uint8_t)value, 1, count));
}

aclError aclrtMemsetAsync(void *devPtr, size_t maxCount, int32_t value, size_t count,
			  aclrtStream stream)
{
	vaccel_stream_t handle;
	aclError code = acl_enter_stream(__func__, stream, &handle) ?: acl_not_null(devPtr);

	if (!code)
		code = check_room(count, maxCount);
	return code ?: acl_status(vaccel_fill_async(handle, devPtr, (uint8_t)value, 1, count));
}
