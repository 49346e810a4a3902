// SPDX-License-Identifier: MIT
/* Submissions that hold only their stream's shard of the lock: see lib/runtime/shard.h. */
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

#include "graph_support.h"

/* More submissions in a row than it takes to open a shard. */
#define RUN 100

static void open_shard(vaccel_stream_t stream, void *scratch)
{
	for (int i = 0; i < RUN; i++)
		store(stream, scratch, 0);
}

static vaccel_stream_t stream_with(uint32_t depth, uint32_t flags)
{
	const struct vaccel_stream_options options = { .size = sizeof(options),
						       .depth = depth,
						       .flags = flags };
	vaccel_stream_t stream;

	OK(vaccel_stream_create(VACCEL_CURRENT, &options, &stream));
	return stream;
}

/* An upload that stops in the middle of its call, since its source cannot be read yet. */
static struct {
	vaccel_stream_t stream;
	uint32_t *dst;
	uint32_t *src;
	pthread_t thread;
	int stopped;
	int resumed;
} upload;

static void stop_at_fault(int signal)
{
	eventfd_t count = 1;

	if (write(upload.stopped, &count, sizeof(count)) < 0 ||
	    read(upload.resumed, &count, sizeof(count)) < 0)
		abort();
}

static void *run_upload(void *unused)
{
	OK(vaccel_copy_async(upload.stream, upload.dst, upload.src, sizeof(*upload.src)));
	return NULL;
}

/* Returns when the upload has stopped, with its shard and that of @other open. */
static void start_upload(vaccel_stream_t other, void *scratch)
{
	eventfd_t count;

	upload.stream = new_stream();
	upload.dst = pinned_memory(4);
	upload.src = mmap(NULL, 4, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	upload.stopped = eventfd(0, 0);
	upload.resumed = eventfd(0, 0);
	/* A stream's first upload allocates, under the lock. */
	run_upload(NULL);
	*upload.src = 7;
	OK(mprotect(upload.src, 4, PROT_NONE));
	OK(sigaction(SIGSEGV, &(struct sigaction){ .sa_handler = stop_at_fault }, NULL));
	open_shard(other, scratch);
	open_shard(upload.stream, upload.dst);
	OK(pthread_create(&upload.thread, NULL, run_upload, NULL));
	OK(eventfd_read(upload.stopped, &count));
}

static void resume_upload(void)
{
	OK(mprotect(upload.src, 4, PROT_READ));
	OK(eventfd_write(upload.resumed, 1));
	OK(pthread_join(upload.thread, NULL));
}

TEST(a_submission_does_not_wait_for_one_to_another_stream)
{
	float *x = pinned_memory(8);

	add(VACCEL_CURRENT, x, x, 0);
	start_upload(VACCEL_CURRENT, x);
	store(VACCEL_CURRENT, x, 0);
	add(VACCEL_CURRENT, x, x, 3);
	OK(vaccel_copy_async(VACCEL_CURRENT, &x[1], x, sizeof(*x)));
	resume_upload();
	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	EXPECT_EQ(3, (int)x[1]);
	EXPECT_EQ(7, *upload.dst);
}

static void *destroy_upload_stream(void *unused)
{
	OK(vaccel_stream_destroy(upload.stream));
	return NULL;
}

TEST(any_other_call_waits_for_a_submission)
{
	pthread_t thread;

	start_upload(VACCEL_CURRENT, device_memory(4));
	OK(pthread_create(&thread, NULL, destroy_upload_stream, NULL));
	usleep(GRACE / 1000);
	GIVES(EBUSY, pthread_tryjoin_np(thread, NULL));
	resume_upload();
	OK(pthread_join(thread, NULL));
	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	EXPECT_EQ(7, *upload.dst);
}

TEST(a_run_of_submissions_is_checked_to_its_end)
{
	vaccel_stream_t stream = new_stream(), gone = new_stream();
	void *word = device_memory(4), *freed, *elsewhere;
	struct vaccel_op op;

	OK(vaccel_malloc(VACCEL_CURRENT, 4, VACCEL_MEMORY_DEDICATED, &freed));
	OK(vaccel_malloc(default_context(1), 4, 0, &elsewhere));
	add(stream, word, word, 0);
	OK(vaccel_free(freed));
	OK(vaccel_stream_destroy(gone));

	open_shard(stream, word);
	GIVES(-EFAULT, vaccel_fill_async(stream, freed, 0, 4, 4));
	open_shard(stream, word);
	GIVES(-EFAULT, vaccel_copy_async(stream, word, freed, 4));
	open_shard(stream, word);
	GIVES(-EINVAL, vaccel_copy_async(stream, word, NULL, 4));
	open_shard(stream, word);
	GIVES(-EINVAL, vaccel_fill_async(stream, word, 0, 3, 3));
	open_shard(stream, word);
	GIVES(-EINVAL, vaccel_launch(stream, NULL));
	open_shard(stream, word);
	GIVES(-EBADF, vaccel_fill_async(gone, word, 0, 4, 4));

	/* A fill binds another device's memory, which an operation still may not use. */
	open_shard(stream, word);
	store(stream, elsewhere, 5);
	open_shard(stream, word);
	op = add_op((uintptr_t)elsewhere, (uintptr_t)word, 1);
	GIVES(-EINVAL, vaccel_launch(stream, &op));
	finish(stream);
	EXPECT_EQ(5, load(elsewhere));

	open_shard(stream, word);
	OK(vaccel_shutdown());
	for (int i = 0; i < RUN; i++)
		GIVES(-ESHUTDOWN, vaccel_fill_async(stream, word, 0, 4, 4));
}

TEST(a_run_of_submissions_stops_at_a_full_or_failed_stream)
{
	vaccel_stream_t stream = stream_with(128, VACCEL_STREAM_NONBLOCKING);
	void *word = device_memory(4), *doomed = device_memory(4 * MIB);
	vaccel_gate_t gate = hold(stream);

	for (int i = 1; i < 128; i++)
		store(stream, doomed, 0);
	GIVES(-EAGAIN, vaccel_fill_async(stream, word, 0, 4, 4));
	OK(vaccel_free(doomed));
	OK(vaccel_gate_release(gate));
	GIVES(-EFAULT, vaccel_stream_synchronize(stream, VACCEL_FOREVER));
	for (int i = 0; i < RUN; i++)
		GIVES(-EFAULT, vaccel_fill_async(stream, word, 0, 4, 4));
}

TEST(a_run_of_submissions_is_captured)
{
	vaccel_stream_t stream = new_stream();
	float *x = pinned_memory(4);
	vaccel_graph_t graph;

	add(stream, x, x, 0);
	begin(stream);
	for (int i = 0; i < RUN; i++)
		add(stream, x, x, 1);
	graph = end(stream);
	finish(stream);
	EXPECT_EQ(0, (int)*x);
	replay(graph, stream);
	EXPECT_EQ(RUN, (int)*x);
}

TEST(a_run_of_submissions_follows_the_current_stream)
{
	vaccel_stream_t first = new_stream(), second = new_stream();
	void *word = device_memory(4), *other_word = device_memory(4);

	OK(vaccel_stream_set_current(first));
	open_shard(VACCEL_CURRENT, word);
	OK(vaccel_stream_set_current(second));
	open_shard(first, word);
	store(VACCEL_CURRENT, other_word, 0);
	EXPECT_EQ(2 * RUN, stream_info(first).submitted);
	EXPECT_EQ(1, stream_info(second).submitted);
}

/* With no call of the runtime, which might ring; so ThreadSanitizer sees no order. */
__attribute__((no_sanitize("thread"))) static void await_word(const uint32_t *word, uint32_t value)
{
	while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != value)
		usleep(1000);
}

TEST(the_last_of_a_run_wakes_the_device)
{
	uint32_t *word = pinned_memory(4);

	open_shard(VACCEL_CURRENT, word);
	usleep(GRACE / 1000);
	store(VACCEL_CURRENT, word, 1);
	await_word(word, 1);
}

#define WORKERS 4

struct worker {
	pthread_t thread;
	vaccel_stream_t own;
	vaccel_stream_t shared;
	/* The step's number, that plus one, a copy of the sum, and the sum. */
	float *cells;
	float *shared_sum;
	int steps;
};

static int workers_done;

static void *work(void *data)
{
	const struct worker *worker = data;
	float *cells = worker->cells;

	OK(vaccel_stream_set_current(worker->own));
	for (int step = 0; step < worker->steps; step++) {
		vaccel_stream_t own = step % 3 ? worker->own : VACCEL_CURRENT;
		float number = (float)step;

		store(own, &cells[0], 0);
		OK(vaccel_copy_async(own, &cells[0], &number, sizeof(number)));
		add(own, &cells[1], &cells[0], 1);
		add(own, &cells[3], &cells[3], 1);
		OK(vaccel_copy_async(own, &cells[2], &cells[3], sizeof(*cells)));
		add(worker->shared, worker->shared_sum, worker->shared_sum, 1);
		if (step % 250 == 249) {
			finish(own);
			GIVES(step + 1, (int)cells[1]);
			GIVES(step + 1, (int)cells[2]);
		}
	}
	__atomic_fetch_add(&workers_done, 1, __ATOMIC_RELAXED);
	return NULL;
}

/* Change what the workers read: the tables of handles and of memory, and their streams. */
static void disturb(const struct worker *worker, int round)
{
	vaccel_stream_t stream = new_stream();
	vaccel_event_t event = record(worker->own);
	void *memory;

	OK(vaccel_malloc(VACCEL_CURRENT, 4, VACCEL_MEMORY_DEDICATED, &memory));
	OK(vaccel_stream_wait_event(stream, event));
	store(stream, memory, round);
	OK(vaccel_stream_wait_stream(worker->shared, stream));
	finish(stream);
	GIVES(round, (int)load(memory));
	OK(vaccel_free(memory));
	OK(vaccel_stream_destroy(stream));
	if (round % 16 == 1) {
		pid_t child = fork();

		for (int i = 0; !child && i < RUN; i++)
			GIVES(-ECHILD, vaccel_fill_async(worker->own, worker->cells, 0, 4, 4));
		if (!child)
			_exit(0);
		expect_child_succeeds(child);
	}
}

TEST(threads_lose_no_command_while_another_changes_everything)
{
	vaccel_stream_t shared = new_stream();
	int steps = on_kernel() ? 500 : 5000;
	float *shared_sum = pinned_memory(4);
	struct worker workers[WORKERS];

	for (int i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker){
			.own = stream_with(32 << 2 * i, 0),
			.shared = shared,
			.cells = pinned_memory(16),
			.shared_sum = shared_sum,
			.steps = steps,
		};
		OK(pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (int round = 0; __atomic_load_n(&workers_done, __ATOMIC_RELAXED) < WORKERS; round++) {
		disturb(&workers[round % WORKERS], round);
		usleep(200);
	}
	for (int i = 0; i < WORKERS; i++) {
		OK(pthread_join(workers[i].thread, NULL));
		finish(workers[i].own);
		EXPECT_EQ(steps, (int)workers[i].cells[3]);
	}
	finish(shared);
	EXPECT_EQ(WORKERS * steps, (int)*shared_sum);
}

static void *store_until_destroyed(void *stream)
{
	void *word = device_memory(4);
	int err;

	do
		err = vaccel_fill_async(*(vaccel_stream_t *)stream, word, 0, 4, 4);
	while (!err);
	GIVES(-EBADF, err);
	return NULL;
}

TEST(a_stream_may_be_destroyed_under_its_submitters)
{
	for (int round = 0; round < 20; round++) {
		vaccel_stream_t stream = new_stream();
		pthread_t threads[2];

		for (int i = 0; i < 2; i++)
			OK(pthread_create(&threads[i], NULL, store_until_destroyed, &stream));
		usleep(1000);
		OK(vaccel_stream_destroy(stream));
		for (int i = 0; i < 2; i++)
			OK(pthread_join(threads[i], NULL));
	}
	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
}

TEST_HARNESS_MAIN
