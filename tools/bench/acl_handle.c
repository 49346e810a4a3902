// SPDX-License-Identifier: MIT
/* The cost of executing an ACL operator handle, beside the runtime's own call for the same work. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include <acl/acl.h>
#include <vaccel/runtime.h>

#include "bench.h"

/* Fewer than a stream holds, so that a held one takes them all. */
#define BATCH 512
#define ROUNDS 801
#define ELEMENTS 16
#define BYTES (ELEMENTS * sizeof(float))

static void *memory[3];
static aclDataBuffer *buffers[3];
static aclrtStream stream;
static aclopHandle *acl_add;
static vaccel_operator_t native_add;

static void check(int status)
{
	if (status)
		errx(EXIT_FAILURE, "%s", aclGetRecentErrMsg() ?: vaccel_last_error());
}

static void queue_acl(void)
{
	for (int i = 0; i < BATCH; i++)
		check(aclopExecWithHandle(acl_add, 2, (const aclDataBuffer **)buffers, 1,
					  buffers + 2, stream));
}

static void queue_native(void)
{
	for (int i = 0; i < BATCH; i++)
		check(vaccel_operator_execute(native_add, (uintptr_t)stream, memory, 3));
}

/* Nanoseconds for one execution: the call alone on a @held stream, else until it is done. */
static double measure(void (*queue)(void), bool held)
{
	vaccel_gate_t gate = 0;
	double start, queued;

	if (held)
		check(vaccel_stream_hold((uintptr_t)stream, &gate));
	start = bench_now();
	queue();
	queued = bench_now();
	if (held)
		check(vaccel_gate_release(gate));
	check(aclrtSynchronizeStream(stream));
	return ((held ? queued : bench_now()) - start) * 1e9 / BATCH;
}

static void compare(const char *name, bool held)
{
	double acl[ROUNDS], native[ROUNDS];

	/* In strict turns, one side would always get the same half of the ring. */
	for (int i = 0; i < ROUNDS; i++) {
		bool acl_first = random() & 1;

		if (acl_first)
			acl[i] = measure(queue_acl, held);
		native[i] = measure(queue_native, held);
		if (!acl_first)
			acl[i] = measure(queue_acl, held);
	}
	bench_report(&(struct bench_row){
		.name = name,
		.unit = "ns",
		.peer = "native",
		.ours = bench_quantile(acl, ROUNDS, 0.5),
		.theirs = bench_quantile(native, ROUNDS, 0.5),
		.at_most = 1.2,
	});
}

static void set_up(void)
{
	const int64_t dims[] = { ELEMENTS };
	const aclTensorDesc *desc = aclCreateTensorDesc(ACL_FLOAT, 1, dims, ACL_FORMAT_ND);
	struct vaccel_op op;

	check(aclInit(NULL) ?: aclrtSetDevice(0) ?: aclrtCreateStream(&stream));
	vaccel_op_init(&op, VACCEL_OP_BINARY, 3);
	op.function.fn = VACCEL_BINARY_ADD;
	for (int i = 0; i < 3; i++) {
		check(aclrtMalloc(&memory[i], BYTES, ACL_MEM_MALLOC_HUGE_FIRST));
		check(aclrtMemset(memory[i], BYTES, 0, BYTES));
		buffers[i] = aclCreateDataBuffer(memory[i], BYTES);
		check(vaccel_tensor_init(&op.operands[(i + 1) % 3], (void *)VACCEL_ARG(i, 0),
					 VACCEL_TYPE_F32, 1, dims));
	}
	check(vaccel_operator_create(VACCEL_CURRENT, &op, 1, &native_add));
	check(aclopCreateHandle("Add", 2, (const aclTensorDesc *[]){ desc, desc }, 1, &desc, NULL,
				&acl_add));
}

/*
 * An engine that is awake takes cache lines from the caller, at a cost that varies by more than the
 * bar. Engines inherit these settings, and then run only while the caller waits.
 */
static void keep_engines_aside(void)
{
	bench_equal_terms(1);
	if (sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 }))
		err(EXIT_FAILURE, "sched_setscheduler");
}

int main(void)
{
	bool alone = fork();
	int status;

	if (alone && (wait(&status) < 0 || status))
		return EXIT_FAILURE;
	if (alone)
		keep_engines_aside();
	set_up();
	compare(alone ? "ACL handle execution, the call alone" :
			"ACL handle execution, to completion",
		alone);
	return aclFinalize();
}
