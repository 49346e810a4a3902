/* SPDX-License-Identifier: MIT */
/* The names that the vendor has outside its namespace. */
#ifndef VACCEL_QAIC_TYPES_HPP
#define VACCEL_QAIC_TYPES_HPP

#include <cstddef>
#include <cstdint>

using QID = int32_t;
using QAicContextID = uint32_t;
using QAicContextProperties_t = uint32_t;
using QAicContextProperties = uint32_t;

enum QAicContextPropertiesBitfields {
	QAIC_CONTEXT_DEFAULT = 0,
};

enum QStatus {
	QS_SUCCESS = 0,
	QS_PERM = 1,
	QS_AGAIN = 2,
	QS_NOMEM = 3,
	QS_BUSY = 4,
	QS_NODEV = 5,
	QS_INVAL = 6,
	QS_NOSPC = 7,
	QS_BADFD = 8,
	QS_TIMEDOUT = 9,
	QS_PROTOCOL = 10,
	QS_UNSUPPORTED = 11,
	QS_DATA_CRC_ERROR = 12,
	QS_DEV_ERROR = 300,
	QS_ERROR = 500,
};

enum QLogLevel {
	QL_DEBUG,
	QL_INFO,
	QL_WARN,
	QL_ERROR,
	QL_OFF,
};

enum QBufferType {
	QBUFFER_TYPE_HEAP,
	QBUFFER_TYPE_DMABUF,
};

/* Memory at @buf, which the program owns; or part of the dma-buf whose descriptor is @handle. */
struct QBuffer {
	size_t size = 0;
	uint8_t *buf = nullptr;
	uint64_t handle = 0;
	uint32_t offset = 0;
	QBufferType type = QBUFFER_TYPE_HEAP;
};

struct QData {
	size_t size = 0;
	uint8_t *data = nullptr;
};

/*
 * Programs switch over these two with -Werror and no default, so they can have no further values.
 * Only newer programs have a case for UINT8. Its attribute excuses the older ones, except with
 * GCC before 13, where the missing case has to be made a mere warning.
 */
#if !defined(__clang__) && __GNUC__ < 13
#pragma GCC diagnostic warning "-Wswitch"
#endif

enum QAicBufferIoTypeEnum {
	BUFFER_IO_TYPE_INVALID,
	BUFFER_IO_TYPE_INPUT,
	BUFFER_IO_TYPE_OUTPUT,
	BUFFER_IO_TYPE_INVAL,
};

enum QAicBufferDataTypeEnum {
	BUFFER_DATA_TYPE_FLOAT,
	BUFFER_DATA_TYPE_FLOAT16,
	BUFFER_DATA_TYPE_INT8Q,
	BUFFER_DATA_TYPE_UINT8Q,
	BUFFER_DATA_TYPE_INT16Q,
	BUFFER_DATA_TYPE_INT32Q,
	BUFFER_DATA_TYPE_INT32I,
	BUFFER_DATA_TYPE_INT64I,
	BUFFER_DATA_TYPE_INT8,
	BUFFER_DATA_TYPE_INVAL,
	BUFFER_DATA_TYPE_UINT8 [[maybe_unused]],
};

enum QDevStatus {
	QDS_INITIALIZING,
	QDS_READY,
	QDS_ERROR,
};

/* Memory is in MB, and an engine is an NSP. */
struct QResourceInfo {
	uint64_t dramTotal;
	uint64_t dramFree;
	uint8_t nspTotal;
	uint8_t nspFree;
};

struct QDevInfo {
	QDevStatus devStatus;
	QID qid;
	struct {
		QResourceInfo resourceInfo;
	} devData;
	char name[64];
};

/* But for devMapping, these two tune the vendor's host threads and retries, which vaccel does not have. */
struct QAicProgramProperties {
	uint32_t selectMask = 0;
	uint32_t SubmitNumRetries = 5;
	uint32_t SubmitRetryTimeoutMs = 0;
	const char *devMapping = nullptr;
	uint32_t dataPathTimeoutMs = 0;
};

struct QAicQueueProperties {
	uint32_t flags = 1;
	uint32_t numThreadsPerQueue = 4;
};

using QAicProgramProperties_t = QAicProgramProperties;
using QAicQueueProperties_t = QAicQueueProperties;

#endif
