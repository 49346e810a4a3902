// SPDX-License-Identifier: MIT
#include <acl/acl.h>
#include <pthread.h>

#include "corpus.h"

#define SIZE 16384
#define UP ACL_MEMCPY_HOST_TO_DEVICE
#define DOWN ACL_MEMCPY_DEVICE_TO_HOST
#define STREAM_WAIT "aclrtStreamWaitEvent()"
#define HOST_WAIT "aclrtSynchronizeStream()"

static aclrtContext context;
static aclrtStream a, b;
static void *device, *host;

static void start(void)
{
	OK(aclInit(NULL));
	OK(aclrtCreateContext(&context, 0));
	OK(aclrtCreateStream(&a));
	OK(aclrtCreateStream(&b));
	OK(aclrtMalloc(&device, SIZE, ACL_MEM_MALLOC_HUGE_FIRST));
	OK(aclrtMemset(device, SIZE, 0, SIZE));
	OK(aclrtMallocHost(&host, SIZE));
}

static void order(aclrtStream first, aclrtStream then)
{
	aclrtEvent event;

	OK(aclrtCreateEvent(&event));
	OK(aclrtRecordEvent(event, first));
	OK(aclrtStreamWaitEvent(then, event));
}

static aclmdlDataset *dataset_of(void *memory)
{
	aclmdlDataset *dataset = aclmdlCreateDataset();

	OK(aclmdlAddDatasetBuffer(dataset, aclCreateDataBuffer(memory, 32)));
	return dataset;
}

RACE(model_overtakes_its_upload, "race", STREAM_WAIT)
{
	static aclmdlDataset *in, *out;
	uint32_t model;

	start();
	in = dataset_of(device);
	out = dataset_of((char *)device + 1024);
	OK(aclmdlLoadFromFile(MODELS "/affine/affine.onnx", &model));
	FIRST, OK(aclrtMemcpyAsync(device, SIZE, host, 32, UP, a));
	if (fixed)
		order(a, b);
	LAST, OK(aclmdlExecuteAsync(model, in, out, b));
}

RACE(blocking_copy_overtakes_a_stream, "race", HOST_WAIT)
{
	start();
	FIRST, OK(aclrtMemsetAsync(device, SIZE, 1, SIZE, a));
	if (fixed)
		OK(aclrtSynchronizeStream(a));
	LAST, OK(aclrtMemcpy(host, SIZE, device, SIZE, DOWN));
}

RACE(default_stream_orders_nothing, "race", STREAM_WAIT)
{
	start();
	FIRST, OK(aclrtMemsetAsync(device, SIZE, 1, SIZE, NULL));
	if (fixed)
		order(NULL, a);
	LAST, OK(aclrtMemcpyAsync(host, SIZE, device, SIZE, DOWN, a));
}

RACE(staging_buffer_refilled, "host-race", HOST_WAIT)
{
	start();
	FIRST, OK(aclrtMemcpyAsync(device, SIZE, host, SIZE, UP, a));
	OK(aclrtSynchronizeStream(fixed ? a : b));
	LAST, explicit_bzero(host, SIZE);
	OK(aclrtSynchronizeStream(a));
}

RACE(free_under_a_download, "freed-in-use", HOST_WAIT)
{
	start();
	FIRST, OK(aclrtMemcpyAsync(host, SIZE, device, SIZE, DOWN, a));
	if (fixed)
		OK(aclrtSynchronizeDevice());
	LAST, OK(aclrtFree(device));
}

RACE(free_host_under_an_upload, "freed-in-use", HOST_WAIT)
{
	start();
	FIRST, OK(aclrtMemcpyAsync(device, SIZE, host, SIZE, UP, a));
	if (fixed)
		OK(aclrtSynchronizeStream(a));
	LAST, OK(aclrtFreeHost(host));
}

static void *submit(void *stream)
{
	OK(aclrtSetCurrentContext(context));
	LAST, OK(aclrtMemsetAsync(device, 4, 2, 4, stream));
	return NULL;
}

RACE(two_threads_on_one_stream, "shared-stream", "a stream of its own")
{
	pthread_t thread;

	start();
	OK(aclrtMemsetAsync((char *)device + 4, 4, 1, 4, a));
	OK(pthread_create(&thread, NULL, submit, fixed ? b : a));
	OK(pthread_join(thread, NULL));
}

RACE(two_threads_on_the_default_stream, "shared-stream", "a stream of its own")
{
	pthread_t thread;

	start();
	OK(aclrtMemsetAsync((char *)device + 4, 4, 1, 4, NULL));
	if (fixed)
		OK(aclrtSynchronizeStream(NULL));
	OK(pthread_create(&thread, NULL, submit, NULL));
	OK(pthread_join(thread, NULL));
}

TEST_HARNESS_MAIN
