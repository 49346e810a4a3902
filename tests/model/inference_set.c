// SPDX-License-Identifier: MIT
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include "models.h"

#define THREADS 8
#define MILLISECOND 1000000

struct rig {
	vaccel_context_t context;
	vaccel_inference_set_t set;
};

static int make_set_with(struct rig *rig, const char *name,
			 struct vaccel_inference_set_options options)
{
	vaccel_model_t model;
	int err = vaccel_context_create(0, &rig->context) ?:
			  vaccel_model_open(model_path(name), 0, &model);

	options.size = sizeof(options);
	if (err)
		return err;
	err = vaccel_inference_set_create(model, rig->context, &options, &rig->set);
	return vaccel_model_close(model) ?: err;
}

#define make_set(rig, name, ...) \
	make_set_with(rig, name, (struct vaccel_inference_set_options){ __VA_ARGS__ })

/* A set's streams are its own, so the linker sends their making through here. */
int real_stream_create(vaccel_context_t context, const struct vaccel_stream_options *options,
		       vaccel_stream_t *stream) __asm__("__real_vaccel_stream_create");
int noting_stream_create(vaccel_context_t context, const struct vaccel_stream_options *options,
			 vaccel_stream_t *stream) __asm__("__wrap_vaccel_stream_create");

static vaccel_stream_t last_stream;

int noting_stream_create(vaccel_context_t context, const struct vaccel_stream_options *options,
			 vaccel_stream_t *stream)
{
	int err = real_stream_create(context, options, stream);

	last_stream = *stream;
	return err;
}

/* Put a gate on the last activation of the set that was just made. */
static vaccel_gate_t hold(void)
{
	vaccel_gate_t gate = 0;

	vaccel_stream_hold(last_stream, &gate);
	return gate;
}

static int submit(const struct rig *rig, const struct vaccel_array *input, uint64_t id)
{
	vaccel_inference_t inference;

	return vaccel_inference_acquire(rig->set, VACCEL_FOREVER, &inference) ?:
		       vaccel_inference_write(inference, 0, input)	      ?:
		       vaccel_inference_submit(inference, id);
}

/* Collect and release. Returns the one number of the output, or the error. */
static int64_t result(const struct rig *rig, const uint64_t *id)
{
	vaccel_inference_t inference;
	struct vaccel_array output;
	int64_t value = vaccel_inference_collect(rig->set, id, VACCEL_FOREVER, &inference) ?:
				vaccel_inference_get_array(inference, VACCEL_PORT_OUTPUT, 0,
							   &output);

	if (!value && output.type == VACCEL_TYPE_F32)
		value = ((float *)output.data)[output.bytes / sizeof(float) - 1];
	else if (!value)
		value = *(int64_t *)output.data * output.dims[0];
	return (inference ? vaccel_inference_release(inference) : 0) ?: value;
}

#define ID(id) (&(uint64_t){ id })

TEST(activations_finish_out_of_order)
{
	vaccel_inference_t inference;
	vaccel_gate_t gate;
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "lookup", .activations = 2));
	gate = hold();
	/* Idle activations take turns. */
	ASSERT_DONE(submit(&rig, NUMBER(0), 0));
	EXPECT_EQ(0, result(&rig, NULL));
	ASSERT_DONE(submit(&rig, NUMBER(1), 1));
	for (int i = 0; i < 3; i++) {
		ASSERT_DONE(submit(&rig, NUMBER(2), 2));
		EXPECT_EQ(20, result(&rig, NULL));
	}
	EXPECT_EQ(-ETIMEDOUT, vaccel_inference_collect(rig.set, NULL, MILLISECOND, &inference));
	EXPECT_EQ(0, inference);
	EXPECT_EQ(-ETIMEDOUT, vaccel_inference_set_wait(rig.set, false, MILLISECOND));
	ASSERT_DONE(vaccel_gate_release(gate));
	EXPECT_EQ(10, result(&rig, ID(1)));
}

TEST(ids_choose_and_may_repeat)
{
	vaccel_inference_t inference;
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "lookup", .depth = 3));
	ASSERT_DONE(submit(&rig, NUMBER(1), 7));
	ASSERT_DONE(submit(&rig, NUMBER(2), 7));
	ASSERT_DONE(submit(&rig, NUMBER(3), 8));
	EXPECT_EQ(-ETIMEDOUT, vaccel_inference_acquire(rig.set, MILLISECOND, &inference));
	EXPECT_EQ(30, result(&rig, ID(8)));
	EXPECT_EQ(10, result(&rig, ID(7)));
	EXPECT_EQ(20, result(&rig, ID(7)));
	EXPECT_EQ(-ETIMEDOUT, vaccel_inference_collect(rig.set, ID(7), 0, &inference));
}

TEST(an_output_is_retained_as_the_next_input)
{
	const struct vaccel_retained twice[2] = {}, absent = { .output = 1 };
	vaccel_inference_t inference;
	struct rig rig;

	EXPECT_EQ(-EINVAL, make_set(&rig, "affine", .retained = twice, .retained_count = 2));
	EXPECT_EQ(-EINVAL, make_set(&rig, "affine", .retained = &absent, .retained_count = 1));
	EXPECT_EQ(-EINVAL, make_set(&rig, "affine", .activations = 2, .retained = twice,
				    .retained_count = 1));
	ASSERT_DONE(make_set(&rig, "affine", .depth = 3, .retained = twice, .retained_count = 1));
	for (int i = 0; i < 3; i++) {
		ASSERT_DONE(vaccel_inference_acquire(rig.set, 0, &inference));
		ASSERT_DONE(vaccel_inference_use_retained(inference, 0));
		ASSERT_DONE(vaccel_inference_submit(inference, i));
	}
	/* The model gives 2x + 1. */
	EXPECT_EQ(7, result(&rig, ID(2)));
	EXPECT_EQ(1, result(&rig, ID(0)));

	ASSERT_DONE(make_set(&rig, "affine", .depth = 1));
	ASSERT_DONE(vaccel_inference_acquire(rig.set, 0, &inference));
	EXPECT_EQ(-EINVAL, vaccel_inference_use_retained(inference, 0));
}

TEST(an_inference_keeps_to_its_round)
{
	vaccel_inference_t inference;
	struct vaccel_array output;
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "lookup", .depth = 1));
	ASSERT_DONE(vaccel_inference_acquire(rig.set, 0, &inference));
	ASSERT_DONE(vaccel_inference_submit(inference, 0));
	EXPECT_EQ(-EBUSY, vaccel_inference_submit(inference, 0));
	EXPECT_EQ(-EBUSY, vaccel_inference_write(inference, 0, NUMBER(1)));
	EXPECT_EQ(-EBUSY, vaccel_inference_get_array(inference, VACCEL_PORT_OUTPUT, 0, &output));
	EXPECT_EQ(-EBUSY, vaccel_inference_release(inference));
	EXPECT_EQ(-EBUSY, vaccel_inference_claim(inference));
	EXPECT_EQ(0, result(&rig, NULL));
	EXPECT_EQ(-EINVAL, vaccel_inference_release(inference));
	EXPECT_EQ(-EINVAL, vaccel_inference_submit(inference, 0));
	ASSERT_DONE(vaccel_inference_claim(inference));
	EXPECT_EQ(0, vaccel_inference_submit(inference, 0));
}

TEST(failures_do_not_drain_a_set)
{
	vaccel_inference_t inference;
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "lookup", .depth = 2, .flags = VACCEL_INFERENCE_TIMING));
	for (int i = 0; i < 5; i++) {
		ASSERT_DONE(submit(&rig, NUMBER(99), 0));
		EXPECT_EQ(-ERANGE, result(&rig, NULL));
		ASSERT_DONE(vaccel_inference_acquire(rig.set, 0, &inference));
		EXPECT_EQ(-EINVAL, vaccel_inference_write(inference, 0, ROWS(1, NULL)));
		EXPECT_REFUSED(EINVAL, "input \"index\"", vaccel_inference_submit(inference, 0));
	}
	ASSERT_DONE(submit(&rig, NUMBER(1), 1));
	ASSERT_DONE(submit(&rig, NUMBER(2), 2));
	EXPECT_EQ(20, result(&rig, ID(2)));
	EXPECT_EQ(10, result(&rig, ID(1)));
}

TEST(a_fault_spares_those_behind_it)
{
	const int64_t indices[] = { 1, 99, 2, 99, 3 }, results[] = { 10, -ERANGE, 20, -ERANGE, 30 };
	vaccel_gate_t gate;
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "lookup", .depth = 5));
	gate = hold();
	for (int i = 0; i < 5; i++)
		ASSERT_DONE(submit(&rig, NUMBER(indices[i]), i));
	ASSERT_DONE(vaccel_gate_release(gate));
	for (int i = 5; i--;)
		EXPECT_EQ(results[i], result(&rig, ID(i)));
}

TEST(shapes_change_from_one_inference_to_the_next)
{
	struct vaccel_array bytes = { .bytes = 12 };
	vaccel_inference_t inference;
	float values[200];
	struct rig rig;

	for (int i = 0; i < 200; i++)
		values[i] = i;
	ASSERT_DONE(make_set(&rig, "affine", .depth = 2));
	for (int rows = 1; rows <= 50; rows++) {
		ASSERT_DONE(submit(&rig, ROWS(rows, values), 0));
		ASSERT_DONE(submit(&rig, ROWS(2 * rows, values), 1));
		EXPECT_EQ(4 * rows - 1, result(&rig, ID(0)));
		EXPECT_EQ(8 * rows - 1, result(&rig, ID(1)));
	}
	ASSERT_DONE(vaccel_inference_acquire(rig.set, 0, &inference));
	bytes.data = values;
	EXPECT_REFUSED(EINVAL, "a multiple of 8", vaccel_inference_write(inference, 0, &bytes));
	bytes.bytes = 24;
	ASSERT_DONE(submit(&rig, &bytes, 0));
	EXPECT_EQ(11, result(&rig, NULL));
}

TEST(specialized_inputs_get_plans_of_their_own)
{
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "ones", .depth = 1));
	for (int i = 0; i < 6; i++) {
		ASSERT_DONE(submit(&rig, NUMBER(1 + i % 3), 0));
		EXPECT_EQ(1 + i % 3, result(&rig, NULL));
	}
	EXPECT_REFUSED(EINVAL, "ConstantOfShape", submit(&rig, NUMBER(-5), 0));
}

TEST(discarding_fills_the_users_buffers)
{
	struct vaccel_inference_info info = { .size = sizeof(info) };
	vaccel_inference_t inference;
	int64_t output = 0;
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "lookup", .flags = VACCEL_INFERENCE_TIMING));
	ASSERT_DONE(vaccel_inference_acquire(rig.set, 0, &inference));
	ASSERT_DONE(vaccel_inference_set_output(inference, 0, &output, 7));
	EXPECT_REFUSED(EINVAL, "output \"y\"", vaccel_inference_submit(inference, 0));
	ASSERT_DONE(vaccel_inference_set_output(inference, 0, &output, 8));
	ASSERT_DONE(submit(&rig, NUMBER(3), 42));
	ASSERT_DONE(vaccel_inference_set_wait(rig.set, true, VACCEL_FOREVER));
	EXPECT_EQ(30, output);
	ASSERT_DONE(vaccel_inference_acquire(rig.set, 0, &inference));
	ASSERT_DONE(vaccel_inference_get_info(inference, &info));
	EXPECT_EQ(42, info.id);
	EXPECT_GT(info.submit_ns, 0);
	EXPECT_GE(info.start_ns, info.submit_ns);
	EXPECT_GE(info.end_ns, info.start_ns);
}

/* A dma-buf; or a sealed memfd for the embedded device, which exports none. */
static int shared_page(int64_t **page)
{
	int fd = -1;

	if (!vaccel_malloc(VACCEL_CURRENT, 4096, VACCEL_MEMORY_HOST | VACCEL_MEMORY_DEDICATED,
			   (void **)page) &&
	    vaccel_export(*page, &fd) != -EOPNOTSUPP)
		return fd;
	fd = memfd_create("page", MFD_ALLOW_SEALING);
	if (ftruncate(fd, 4096) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK))
		return -1;
	*page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return fd;
}

TEST(dma_bufs_are_used_in_place)
{
	int64_t *pages[3];
	int fds[] = { shared_page(&pages[0]), shared_page(&pages[1]), shared_page(&pages[2]) };
	struct vaccel_dmabuf parts[] = {
		{ fds[0], 0, 8 }, { fds[0], 64, 8 }, { fds[1], 8, 8 }, { fds[0], 128, 8 }
	};
	vaccel_inference_t second, again;
	int copy = dup(fds[1]);
	struct rig rig;

	EXPECT_REFUSED(EINVAL, "need 2 dma-bufs, not 4",
		       make_set(&rig, "lookup", .dmabufs = parts, .dmabuf_count = 4));
	ASSERT_DONE(make_set(&rig, "lookup", .depth = 2, .dmabufs = parts, .dmabuf_count = 4));
	close(fds[1]);
	EXPECT_EQ(-ENOENT, vaccel_inference_find(rig.set, fds[2], 0, &second));
	ASSERT_DONE(vaccel_inference_find(rig.set, copy, 8, &second));
	ASSERT_DONE(vaccel_inference_find(rig.set, fds[0], 128, &again));
	EXPECT_EQ(second, again);
	pages[1][1] = 3;
	ASSERT_DONE(vaccel_inference_submit(second, 0));
	ASSERT_DONE(vaccel_inference_collect(rig.set, NULL, VACCEL_FOREVER, &again));
	EXPECT_EQ(30, pages[0][16]);
	EXPECT_EQ(0, pages[0][8]);
	parts[1].bytes = 4;
	EXPECT_REFUSED(EINVAL, "output \"y\": its dma-buf has 4 bytes",
		       make_set(&rig, "lookup", .dmabufs = parts, .dmabuf_count = 2));
}

static bool interrupt(void)
{
	return true;
}

TEST(waits_can_be_interrupted)
{
	vaccel_inference_t inference;
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "lookup", .depth = 1));
	ASSERT_NE(0, hold());
	ASSERT_DONE(submit(&rig, NUMBER(1), 1));
	vaccel_set_interrupt_check(interrupt);
	EXPECT_EQ(-EINTR, vaccel_inference_acquire(rig.set, VACCEL_FOREVER, &inference));
	EXPECT_EQ(-EINTR, result(&rig, ID(1)));
	EXPECT_EQ(-EINTR, result(&rig, ID(2)));
	EXPECT_EQ(-EINTR, vaccel_inference_set_wait(rig.set, true, VACCEL_FOREVER));
}

static void *collect_any(void *rig)
{
	return (void *)result(rig, NULL);
}

TEST(destroying_waits_for_no_work_and_wakes_waiters)
{
	pthread_t waiter;
	vaccel_gate_t gate;
	struct rig rig;
	void *status;

	ASSERT_DONE(make_set(&rig, "affine", .depth = 2));
	gate = hold();
	ASSERT_DONE(submit(&rig, ROWS(1, ((float[]){ 1, 2 })), 0));
	ASSERT_EQ(0, pthread_create(&waiter, NULL, collect_any, &rig));
	ASSERT_DONE(vaccel_inference_set_destroy(rig.set));
	ASSERT_EQ(0, pthread_join(waiter, &status));
	EXPECT_EQ(-EBADF, (intptr_t)status);
	ASSERT_DONE(vaccel_gate_release(gate));
	ASSERT_DONE(vaccel_context_synchronize(rig.context, VACCEL_FOREVER));
	EXPECT_EQ(0, device_allocations());
}

TEST(a_set_may_outlive_its_context)
{
	struct rig rig;

	ASSERT_DONE(make_set(&rig, "lookup", .depth = 2));
	ASSERT_NE(0, hold());
	ASSERT_DONE(submit(&rig, NUMBER(1), 1));
	ASSERT_DONE(vaccel_context_destroy(rig.context));
	EXPECT_GT(0, result(&rig, NULL));
	EXPECT_GT(0, submit(&rig, NUMBER(1), 1));
	EXPECT_EQ(0, vaccel_inference_set_destroy(rig.set));
}

struct crowd {
	struct rig rig;
	int total;
	int next;
	int mistakes;
	unsigned char *seen;
};

/* Each thread collects whichever is done, which is often another's. */
static void *push(void *data)
{
	struct vaccel_inference_info info = { .size = sizeof(info) };
	struct crowd *crowd = data;
	int id;

	while ((id = __atomic_fetch_add(&crowd->next, 1, __ATOMIC_RELAXED)) < crowd->total) {
		vaccel_inference_t inference;
		struct vaccel_array y;

		if (submit(&crowd->rig, ROWS(1, ((float[]){ id, 0 })), id) ||
		    vaccel_inference_collect(crowd->rig.set, NULL, VACCEL_FOREVER, &inference) ||
		    vaccel_inference_get_info(inference, &info) ||
		    vaccel_inference_get_array(inference, VACCEL_PORT_OUTPUT, 0, &y) ||
		    *(float *)y.data != 2 * info.id + 1 || vaccel_inference_release(inference))
			__atomic_fetch_add(&crowd->mistakes, 1, __ATOMIC_RELAXED);
		else
			__atomic_fetch_add(&crowd->seen[info.id], 1, __ATOMIC_RELAXED);
	}
	return NULL;
}

FIXTURE(crowd){};
FIXTURE_SETUP(crowd)
{
}
FIXTURE_TEARDOWN(crowd)
{
}

TEST_F(crowd, none_is_lost_doubled_or_mixed_up)
{
	struct vaccel_device_info device = { .size = sizeof(device) };
	pthread_t threads[THREADS];
	struct crowd crowd = {};

	/* The kernel back end is tested in an emulator, which is far slower. */
	ASSERT_DONE(vaccel_device_get_info(0, &device));
	crowd.total = strcmp(device.backend, "embedded") ? 5000 : 100000;
	crowd.seen = calloc(crowd.total, 1);
	ASSERT_DONE(make_set(&crowd.rig, "affine", .activations = 2, .depth = 3));
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, push, &crowd));
	for (int i = 0; i < THREADS; i++)
		ASSERT_EQ(0, pthread_join(threads[i], NULL));
	EXPECT_EQ(0, crowd.mistakes);
	for (int i = 0; i < crowd.total; i++)
		ASSERT_EQ(1, crowd.seen[i]);
	free(crowd.seen);
}

TEST_HARNESS_MAIN
