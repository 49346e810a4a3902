// SPDX-License-Identifier: MIT
/* ACL from C. The Python tests beside this one cover the operators' arithmetic. */
#include <pthread.h>
#include <stdatomic.h>

#include <acl/acl.h>
#include <acl/acl_op_compiler.h>

#include <harness.h>

#define OK(call) ASSERT_EQ(ACL_SUCCESS, call) TH_LOG("%s", aclGetRecentErrMsg())

static const float counting[8] = { 0, 1, 2, 3, 4, 5, 6, 7 };

FIXTURE(acl)
{
	aclrtStream stream;
	void *x, *y;
};

FIXTURE_SETUP(acl)
{
	OK(aclInit(NULL));
	OK(aclrtSetDevice(0));
	OK(aclrtCreateStream(&self->stream));
	OK(aclrtMalloc(&self->x, sizeof(counting), ACL_MEM_MALLOC_HUGE_FIRST));
	OK(aclrtMalloc(&self->y, sizeof(counting), ACL_MEM_MALLOC_NORMAL_ONLY));
	OK(aclrtMemcpy(self->x, sizeof(counting), counting, sizeof(counting),
		       ACL_MEMCPY_HOST_TO_DEVICE));
}

FIXTURE_TEARDOWN(acl)
{
	aclFinalize();
}

/* Whether device memory holds @scale * counting + @offset. */
static bool holds(const void *memory, float scale, float offset)
{
	float values[8];

	if (aclrtMemcpy(values, sizeof(values), memory, sizeof(values), ACL_MEMCPY_DEVICE_TO_HOST))
		return false;
	for (int i = 0; i < 8; i++)
		if (values[i] != scale * counting[i] + offset)
			return false;
	return true;
}

TEST_F(acl, only_created_contexts_are_destroyed_and_only_once)
{
	aclrtContext implicit, created, current;

	OK(aclrtGetCurrentContext(&implicit));
	OK(aclrtCreateContext(&created, 0));
	OK(aclrtGetCurrentContext(&current));
	EXPECT_EQ(created, current);
	EXPECT_EQ(ACL_ERROR_RT_STREAM_CONTEXT, aclrtSynchronizeStream(self->stream));

	OK(aclrtDestroyContext(created));
	EXPECT_NE(ACL_SUCCESS, aclrtDestroyContext(created));
	EXPECT_NE(ACL_SUCCESS, aclrtSetCurrentContext(created));
	EXPECT_NE(ACL_SUCCESS, aclrtDestroyContext(implicit));
	EXPECT_EQ(ACL_ERROR_RT_CONTEXT_NULL, aclrtGetCurrentContext(&current));

	OK(aclrtSetCurrentContext(implicit));
	OK(aclrtSynchronizeStream(self->stream));
	EXPECT_TRUE(holds(self->x, 1, 0));
}

TEST_F(acl, the_last_user_resets_a_device)
{
	OK(aclrtSetDevice(0));
	OK(aclrtResetDevice(0));
	OK(aclrtSynchronizeStream(self->stream));
	OK(aclrtResetDevice(0));
	EXPECT_EQ(ACL_ERROR_RT_CONTEXT_NULL, aclrtSynchronizeStream(self->stream));
	OK(aclrtSetDevice(0));
	EXPECT_NE(ACL_SUCCESS, aclrtSynchronizeStream(self->stream));
	EXPECT_EQ(ACL_ERROR_RT_INVALID_DEVICEID, aclrtSetDevice(99));
}

TEST_F(acl, a_handle_runs_many_times_and_checks_its_buffers)
{
	const aclTensorDesc *desc = aclCreateTensorDesc(ACL_FLOAT, 1, (int64_t[]){ 8 },
							ACL_FORMAT_ND);
	const aclTensorDesc *open = aclCreateTensorDesc(ACL_FLOAT, 1, (int64_t[]){ -1 },
							ACL_FORMAT_ND);
	aclDataBuffer *x = aclCreateDataBuffer(self->x, 32), *y = aclCreateDataBuffer(self->y, 32);
	aclDataBuffer *small = aclCreateDataBuffer(self->y, 31);
	const aclDataBuffer *inputs[] = { x, y };
	aclopHandle *handle;

	EXPECT_EQ(ACL_ERROR_OP_UNSUPPORTED_DYNAMIC,
		  aclopCreateHandle("Relu", 1, &open, 1, &open, NULL, &handle));
	OK(aclopCreateHandle("Add", 2, (const aclTensorDesc *[]){ desc, desc }, 1, &desc, NULL,
			     &handle));
	aclDestroyTensorDesc(desc);
	aclDestroyTensorDesc(open);

	OK(aclrtMemsetAsync(self->y, 32, 0, 32, self->stream));
	for (int i = 0; i < 100; i++)
		OK(aclopExecWithHandle(handle, 2, inputs, 1, &y, self->stream));
	EXPECT_EQ(ACL_ERROR_INVALID_PARAM, aclopExecWithHandle(handle, 2, inputs, 1, &small, NULL));
	EXPECT_STREQ("aclopExecWithHandle: output 0 needs 32 bytes, but its buffer has 31",
		     aclGetRecentErrMsg());
	EXPECT_EQ(NULL, aclGetRecentErrMsg());

	aclopDestroyHandle(handle);
	EXPECT_EQ(ACL_ERROR_INVALID_PARAM, aclopExecWithHandle(handle, 2, inputs, 1, &y, NULL));
	OK(aclrtSynchronizeStream(self->stream));
	EXPECT_TRUE(holds(self->y, 100, 0));
	OK(aclDestroyDataBuffer(x) ?: aclDestroyDataBuffer(y) ?: aclDestroyDataBuffer(small));
	EXPECT_EQ(ACL_ERROR_INVALID_PARAM, aclDestroyDataBuffer(x));
}

TEST_F(acl, descriptors_may_die_once_an_operator_is_queued)
{
	const aclTensorDesc *desc = aclCreateTensorDesc(ACL_FLOAT, 1, (int64_t[]){ 8 },
							ACL_FORMAT_ND);
	const aclDataBuffer *x = aclCreateDataBuffer(self->x, 32);
	aclDataBuffer *y = aclCreateDataBuffer(self->y, 32);
	aclopAttr *attr = aclopCreateAttr();

	OK(aclopSetAttrFloat(attr, "value", 3) ?: aclopSetAttrString(attr, "unknown", "ignored"));
	OK(aclopCompileAndExecute("Muls", 1, &desc, &x, 1, &desc, &y, attr, ACL_ENGINE_SYS,
				  ACL_COMPILE_SYS, NULL, self->stream));
	aclopDestroyAttr(attr);
	aclDestroyTensorDesc(desc);
	OK(aclDestroyDataBuffer(x) ?: aclDestroyDataBuffer(y));
	OK(aclrtSynchronizeDevice());
	EXPECT_TRUE(holds(self->y, 3, 0));
}

/* Python has one function for each of these pairs. */
TEST_F(acl, calls_with_a_twin_do_what_it_does)
{
	aclTensorDesc *desc = aclCreateTensorDesc(ACL_FLOAT, 0, NULL, ACL_FORMAT_ND);
	aclmdlDesc *description = aclmdlCreateDesc();
	void *aligned, *cached;
	aclmdlIODims dims;
	uint32_t model;

	OK(aclrtMallocAlign32(&aligned, 32, ACL_MEM_MALLOC_HUGE_FIRST));
	OK(aclrtMallocCached(&cached, 32, ACL_MEM_MALLOC_HUGE_FIRST));
	OK(aclrtMemcpy(aligned, 32, self->x, 32, ACL_MEMCPY_DEVICE_TO_DEVICE));
	OK(aclrtMemcpy(cached, 32, aligned, 32, ACL_MEMCPY_DEVICE_TO_DEVICE));
	EXPECT_TRUE((uintptr_t)aligned % 32 == 0 && holds(cached, 1, 0));

	OK(aclSetTensorStorageFormat(desc, ACL_FORMAT_NCHW));
	OK(aclSetTensorStorageShape(desc, 4, (int64_t[]){ 1, 2, 3, 4 }));
	EXPECT_EQ(ACL_FORMAT_NCHW, aclGetTensorDescFormat(desc));
	EXPECT_EQ(96, aclGetTensorDescSize(desc));
	aclDestroyTensorDesc(desc);

	OK(aclmdlLoadFromFile(MODELS "/affine/affine.onnx", &model));
	OK(aclmdlGetDesc(description, model) ?: aclmdlGetInputDimsV2(description, 0, &dims));
	EXPECT_TRUE(dims.dimCount == 2 && dims.dims[0] == 2 && dims.dims[1] == 4);
	OK(aclmdlDestroyDesc(description));
}

TEST_F(acl, compiling_checks_an_operator_and_v2_gives_the_output_its_shape)
{
	aclTensorDesc *in = aclCreateTensorDesc(ACL_FLOAT, 1, (int64_t[]){ 8 }, ACL_FORMAT_ND);
	aclTensorDesc *out = aclCreateTensorDesc(ACL_FLOAT, 1, (int64_t[]){ -1 }, ACL_FORMAT_ND);
	aclDataBuffer *x = aclCreateDataBuffer(self->x, 32), *y = aclCreateDataBuffer(self->y, 32);
	const aclTensorDesc *descs[] = { in };

	OK(aclSetCompileopt(ACL_OP_JIT_COMPILE, "enable"));
	EXPECT_EQ(ACL_ERROR_INVALID_PARAM, aclSetCompileopt(ACL_OP_JIT_COMPILE, NULL));
	OK(aclopCompile("Neg", 1, descs, 1, descs, NULL, ACL_ENGINE_SYS, ACL_COMPILE_SYS, NULL));
	EXPECT_EQ(ACL_ERROR_OP_NOT_FOUND, aclopCompile("Unknown", 1, descs, 1, descs, NULL,
						       ACL_ENGINE_SYS, ACL_COMPILE_SYS, NULL));
	OK(aclopCompileAndExecuteV2("Neg", 1, &in, &x, 1, &out, &y, NULL, ACL_ENGINE_SYS,
				    ACL_COMPILE_SYS, NULL, self->stream));
	OK(aclrtSynchronizeStream(self->stream));
	EXPECT_TRUE(aclGetTensorDescDim(out, 0) == 8 && holds(self->y, -1, 0));
	aclDestroyTensorDesc(in);
	aclDestroyTensorDesc(out);
	OK(aclDestroyDataBuffer(x) ?: aclDestroyDataBuffer(y));
}

#define EXPECT_REFUSED(function, ...)                                                              \
	do {                                                                                       \
		EXPECT_EQ(ACL_ERROR_API_NOT_SUPPORT, function(__VA_ARGS__));                       \
		EXPECT_STREQ(#function ": vaccel does not offer this call", aclGetRecentErrMsg()); \
	} while (0)

TEST_F(acl, what_is_not_offered_fails_by_name)
{
	EXPECT_REFUSED(aclrtSetOpWaitTimeout, 1);
	EXPECT_REFUSED(aclrtSetOpExecuteTimeOut, 1);
	EXPECT_REFUSED(aclmdlInitDump);
	EXPECT_REFUSED(aclmdlSetDump, "dump.json");
	EXPECT_REFUSED(aclmdlFinalizeDump);
}

static void count_call(void *counter)
{
	++*(int *)counter;
}

/* A callback that nobody has processed yet is the gate. */
TEST_F(acl, a_callback_holds_its_stream_and_those_that_wait_for_it)
{
	aclrtEventRecordedStatus status;
	aclrtEvent start, end;
	aclrtStream other;
	int calls = 0;
	float ms;

	EXPECT_EQ(ACL_ERROR_RT_STREAM_NO_CB_REG,
		  aclrtLaunchCallback(count_call, &calls, ACL_CALLBACK_BLOCK, self->stream));
	OK(aclrtSubscribeReport(pthread_self(), self->stream));
	EXPECT_EQ(ACL_ERROR_RT_STREAM_SUBSCRIBE, aclrtSubscribeReport(1, self->stream));
	OK(aclrtCreateEvent(&start) ?: aclrtCreateEvent(&end) ?: aclrtCreateStream(&other));
	OK(aclrtQueryEventStatus(end, &status));
	EXPECT_EQ(ACL_EVENT_RECORDED_STATUS_NOT_READY, status);

	OK(aclrtMemset(self->y, 32, 0, 32) ?: aclrtRecordEvent(start, self->stream));
	OK(aclrtLaunchCallback(count_call, &calls, ACL_CALLBACK_BLOCK, self->stream));
	OK(aclrtRecordEvent(end, self->stream) ?: aclrtStreamWaitEvent(other, end));
	OK(aclrtMemcpyAsync(self->y, 32, self->x, 32, ACL_MEMCPY_DEVICE_TO_DEVICE, other));
	EXPECT_EQ(ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, aclrtSynchronizeStreamWithTimeout(other, 20));
	EXPECT_EQ(ACL_ERROR_RT_EVENT_SYNC_TIMEOUT, aclrtSynchronizeEventWithTimeout(end, 0));
	EXPECT_TRUE(holds(self->y, 0, 0));
	EXPECT_EQ(0, calls);

	OK(aclrtProcessReport(-1) ?: aclrtSynchronizeStream(other));
	EXPECT_EQ(1, calls);
	EXPECT_TRUE(holds(self->y, 1, 0));
	OK(aclrtQueryEventStatus(end, &status) ?: aclrtEventElapsedTime(&ms, start, end));
	EXPECT_EQ(ACL_EVENT_RECORDED_STATUS_COMPLETE, status);
	EXPECT_GT(ms * 1e6, 0);
	EXPECT_EQ(ACL_ERROR_RT_REPORT_TIMEOUT, aclrtProcessReport(1));
	OK(aclrtUnSubscribeReport(pthread_self(), self->stream));
	EXPECT_EQ(ACL_ERROR_RT_THREAD_SUBSCRIBE, aclrtProcessReport(1));
}

struct worker {
	aclrtContext context;
	uint32_t model;
	aclmdlDataset *input, *output;
	aclError without[2], with;
};

static void *work(void *argument)
{
	struct worker *worker = argument;
	aclrtContext context;
	void *memory;

	worker->without[0] = aclrtGetCurrentContext(&context);
	worker->without[1] = aclrtMalloc(&memory, 32, ACL_MEM_MALLOC_HUGE_FIRST);
	worker->with = aclrtSetCurrentContext(worker->context) ?:
			       aclmdlExecute(worker->model, worker->input, worker->output);
	return NULL;
}

static void destroy_dataset(aclmdlDataset *dataset)
{
	aclDestroyDataBuffer(aclmdlGetDatasetBuffer(dataset, 0));
	aclmdlDestroyDataset(dataset);
}

TEST_F(acl, a_worker_thread_has_no_context_until_it_sets_one)
{
	struct worker worker = { .input = aclmdlCreateDataset(), .output = aclmdlCreateDataset() };
	pthread_t thread;

	OK(aclmdlLoadFromFile(MODELS "/affine/affine.om", &worker.model));
	OK(aclmdlAddDatasetBuffer(worker.input, aclCreateDataBuffer(self->x, 32)));
	OK(aclmdlAddDatasetBuffer(worker.output, aclCreateDataBuffer(self->y, 32)));
	OK(aclrtGetCurrentContext(&worker.context));
	ASSERT_EQ(0, pthread_create(&thread, NULL, work, &worker) ?: pthread_join(thread, NULL));
	EXPECT_EQ(107002, worker.without[0]);
	EXPECT_EQ(107002, worker.without[1]);
	EXPECT_EQ(ACL_SUCCESS, worker.with);
	EXPECT_TRUE(holds(self->y, 2, 1));

	OK(aclmdlExecuteAsync(worker.model, worker.output, worker.input, self->stream));
	OK(aclmdlUnload(worker.model) ?: aclrtSynchronizeStream(self->stream));
	EXPECT_TRUE(holds(self->x, 4, 3));
	EXPECT_EQ(ACL_ERROR_INVALID_MODEL_ID, aclmdlUnload(worker.model));
	destroy_dataset(worker.input);
	destroy_dataset(worker.output);
}

static struct {
	void *memory;
	aclrtStream stream;
} late;

static void late_destructor(void)
{
	if (aclrtFree(late.memory) != ACL_ERROR_UNINITIALIZE ||
	    aclrtDestroyStream(late.stream) != ACL_ERROR_UNINITIALIZE ||
	    aclFinalize() != ACL_ERROR_REPEAT_FINALIZE)
		_exit(2);
}

/* The destructor is registered first, so it runs after any of the library's own. */
static void run_with_two_owners(void)
{
	if (atexit(late_destructor) || aclInit(NULL) || aclrtSetDevice(0) || aclInit("") != 100002)
		_exit(3);
	if (aclrtCreateStream(&late.stream) || aclrtMalloc(&late.memory, 64, 0) ||
	    aclrtMemsetAsync(late.memory, 64, 1, 64, late.stream) || aclFinalize())
		_exit(4);
	exit(0);
}

TEST(a_second_init_and_late_destructors_get_codes)
{
	pid_t child;
	int status;

	fflush(NULL);
	child = fork();
	if (!child)
		run_with_two_owners();
	ASSERT_EQ(child, waitpid(child, &status, 0));
	EXPECT_EQ(0, status);
}

TEST_HARNESS_MAIN
