// SPDX-License-Identifier: MIT
/* Collectives as work on streams, and the calls that are refused. */
#include <dirent.h>
#include <vaccel/graph.h>

#include "ranks.h"

#define WORD VACCEL_TYPE_U32

struct joiner {
	const struct vaccel_comm_id *id;
	vaccel_comm_t comm;
};

static void *join_as_rank_1(void *argument)
{
	struct joiner *joiner = argument;

	OK(vaccel_comm_create(default_context(1), joiner->id, 1, 2, NULL, &joiner->comm));
	return NULL;
}

/* One thread drives both ranks, each on a device of its own. */
FIXTURE(pair)
{
	vaccel_comm_t comms[2];
	vaccel_stream_t streams[2];
	uint32_t *words[2];
};

FIXTURE_SETUP(pair)
{
	struct vaccel_comm_id id;
	struct joiner joiner = { .id = &id };
	pthread_t thread;

	OK(vaccel_comm_make_id(&id));
	OK(pthread_create(&thread, NULL, join_as_rank_1, &joiner));
	OK(vaccel_comm_create(default_context(0), &id, 0, 2, NULL, &self->comms[0]));
	OK(pthread_join(thread, NULL));
	self->comms[1] = joiner.comm;
	for (int rank = 1; rank >= 0; rank--) {
		OK(vaccel_set_device(rank));
		self->streams[rank] = new_stream();
		self->words[rank] = filled(16, rank + 1);
	}
}

FIXTURE_TEARDOWN(pair)
{
}

#define SUM(rank) sum_in_place(self->comms[rank], self->streams[rank], self->words[rank], 1)

TEST_F(pair, waits_for_each_ranks_earlier_work)
{
	vaccel_gate_t gate = hold(self->streams[1]);

	store(self->streams[1], self->words[1], 40);
	OK(SUM(0));
	OK(SUM(1));
	expect_held(self->streams[0]);
	OK(vaccel_gate_release(gate));
	finish(self->streams[0]);
	GIVES(41, load(self->words[0]));
}

TEST_F(pair, runs_in_call_order_across_streams)
{
	vaccel_gate_t gate = hold(self->streams[0]);
	vaccel_stream_t other = new_stream();

	OK(SUM(0));
	OK(sum_in_place(self->comms[0], other, self->words[0], 1));
	OK(SUM(1));
	OK(SUM(1));
	expect_held(other);
	OK(vaccel_gate_release(gate));
	finish(other);
	GIVES(6, load(self->words[0]));
}

TEST_F(pair, works_on_a_stream_of_another_context)
{
	vaccel_context_t context;
	uint32_t *word;

	OK(vaccel_context_create(0, &context));
	OK(vaccel_malloc(context, sizeof(*word), 0, (void **)&word));
	self->streams[0] = stream_in(context);
	self->words[0] = word;
	store(self->streams[0], word, 7);
	OK(SUM(0));
	OK(SUM(1));
	finish(self->streams[0]);
	GIVES(9, load(word));
}

TEST_F(pair, a_small_send_holds_up_no_collective)
{
	OK(vaccel_send(self->comms[0], self->streams[0], self->words[0] + 1, 1, WORD, 1));
	OK(SUM(0));
	OK(SUM(1));
	OK(vaccel_receive(self->comms[1], self->streams[1], self->words[1] + 1, 1, WORD, 0));
	finish(self->streams[1]);
	GIVES(3, load(self->words[1]));
	GIVES(1, load(self->words[1] + 1));
}

TEST_F(pair, a_group_joins_its_streams)
{
	vaccel_stream_t other = new_stream();
	vaccel_gate_t gate = hold(other);

	store(other, self->words[0] + 1, 50);
	OK(vaccel_group_begin());
	for (int rank = 0; rank < 2; rank++) {
		OK(vaccel_receive(self->comms[rank], self->streams[rank], self->words[rank], 1,
				  WORD, !rank));
		OK(vaccel_send(self->comms[rank], rank ? self->streams[1] : other,
			       self->words[rank] + 1, 1, WORD, !rank));
	}
	GIVES(0, stream_info(self->streams[0]).submitted);
	OK(vaccel_group_end());
	expect_held(self->streams[1]);
	OK(vaccel_gate_release(gate));
	finish(other);
	finish(self->streams[1]);
	GIVES(2, load(self->words[0]));
	GIVES(50, load(self->words[1]));
}

TEST_F(pair, each_replay_of_a_graph_is_a_call)
{
	vaccel_graph_t graph;

	OK(vaccel_capture_begin(self->streams[0], NULL));
	OK(SUM(0));
	OK(vaccel_copy_async(self->streams[0], self->words[0] + 1, self->words[0], 4));
	OK(vaccel_capture_end(self->streams[0], &graph));
	for (uint32_t sum = 3; sum < 20; sum *= 2) {
		OK(vaccel_graph_launch(graph, self->streams[0]));
		OK(SUM(1));
		finish(self->streams[0]);
		GIVES(sum, load(self->words[0] + 1));
	}
	OK(vaccel_comm_destroy(self->comms[0]));
	GIVES(-EBADF, vaccel_graph_launch(graph, self->streams[0]));
	ERROR_SAYS("has been destroyed");
	OK(vaccel_graph_destroy(graph));
}

TEST_F(pair, abort_frees_its_own_stream_and_fails_the_peer)
{
	OK(SUM(0));
	expect_held(self->streams[0]);
	OK(vaccel_comm_abort(self->comms[0]));
	finish(self->streams[0]);
	GIVES(-ECANCELED, vaccel_comm_status(self->comms[0]));
	GIVES(-ECANCELED, SUM(0));
	OK(vaccel_comm_destroy(self->comms[0]));
	GIVES(-EBADF, SUM(0));

	OK(vaccel_receive(self->comms[1], self->streams[1], self->words[1], 1, WORD, 0));
	GIVES(-ECONNRESET, vaccel_stream_synchronize(self->streams[1], VACCEL_FOREVER));
	ERROR_SAYS("rank 0 aborted it, during receive of 1 uint32 from rank 0");
}

TEST_F(pair, a_failed_stream_fails_the_peer)
{
	OK(vaccel_context_inject(default_context(0), VACCEL_FAULT_COMMAND, 1));
	store(self->streams[0], self->words[0], 1);
	OK(SUM(0));
	OK(SUM(1));
	GIVES(-ECONNRESET, vaccel_stream_synchronize(self->streams[1], VACCEL_FOREVER));
	ERROR_SAYS("rank 0 failed");
	ERROR_SAYS("faulted (injected)");
}

TEST_F(pair, a_device_reset_fails_the_peer)
{
	OK(vaccel_device_reset(0));
	OK(SUM(1));
	GIVES(-ECONNRESET, vaccel_stream_synchronize(self->streams[1], VACCEL_FOREVER));
	ERROR_SAYS("the context of rank 0 is gone");
	OK(vaccel_comm_destroy(self->comms[0]));
}

TEST_F(pair, refuses_bad_calls_and_goes_on)
{
	const struct vaccel_tensor two = vaccel_scalar_int(WORD, 2);
	const vaccel_stream_t stream = self->streams[0];
	const vaccel_comm_t comm = self->comms[0];
	uint32_t *words = self->words[0], ordinary;
	const size_t ones[] = { 1, 1 }, zeros[] = { 0, 0 };

	GIVES(-EBADF, sum_in_place(stream, stream, words, 1));
	GIVES(-EINVAL, sum_in_place(comm, self->streams[1], words, 1));
	ERROR_SAYS("the stream is on device 1");
	GIVES(-EINVAL, sum_in_place(comm, stream, self->words[1], 1));
	GIVES(-EINVAL, sum_in_place(comm, stream, NULL, 1));
	GIVES(-EINVAL, sum_in_place(comm, stream, (char *)words + 1, 1));
	GIVES(-EFAULT, sum_in_place(comm, stream, &ordinary, 1));
	GIVES(-EFAULT, sum_in_place(comm, stream, words, SIZE_MAX / 4 + 2));
	GIVES(-EINVAL, vaccel_broadcast(comm, stream, words, words, 1, WORD, 2));
	ERROR_SAYS("no rank 2");
	GIVES(-EINVAL, vaccel_broadcast(comm, stream, words, words, 1, 99, 0));
	GIVES(-EINVAL, vaccel_all_gather(comm, stream, words, words + 1, 1, WORD));
	ERROR_SAYS("overlap");
	GIVES(-EINVAL,
	      vaccel_all_to_all_v(comm, stream, words, ones, zeros, words + 2, ones, NULL, WORD));
	GIVES(-EINVAL, vaccel_all_reduce(comm, stream, words, words, 1, VACCEL_TYPE_BOOL,
					 VACCEL_COMM_AVG, NULL));
	GIVES(-EINVAL,
	      vaccel_all_reduce(comm, stream, words, words, 1, WORD, VACCEL_COMM_MAX, &two));
	GIVES(-EINVAL, vaccel_send(comm, stream, words, 1, WORD, 0));
	ERROR_SAYS("to itself");
	GIVES(-EINVAL, vaccel_group_end());

	OK(SUM(0));
	OK(SUM(1));
	finish(stream);
	GIVES(3, load(words));
}

/* Without those of the io_uring transport, which each thread makes when it first waits. */
static int count_descriptors(void)
{
	DIR *dir = opendir("/proc/self/fd");
	int count = 0;

	for (const struct dirent *entry; (entry = readdir(dir));) {
		char target[64] = "";

		if (readlinkat(dirfd(dir), entry->d_name, target, sizeof(target) - 1) > 0)
			count += !strstr(target, "[io_uring]") && !strstr(target, "[eventfd]");
	}
	closedir(dir);
	return count;
}

static int count_shared_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512];
	int count = 0;

	while (fgets(line, sizeof(line), maps))
		count += strstr(line, "vaccel-board") || strstr(line, "vaccel-slots");
	fclose(maps);
	return count;
}

static void holds_nothing_afterwards(struct rank *self)
{
	const int descriptors = count_descriptors(), mappings = count_shared_mappings();
	vaccel_comm_t copy = duplicate(self->comm, "copy");

	GIVES(descriptors, count_descriptors());
	GIVES(2 * mappings, count_shared_mappings());
	OK(vaccel_comm_destroy(copy));
	OK(vaccel_comm_destroy(self->comm));
	self->comm = 0;
	GIVES(0, count_shared_mappings());
}

TEST(keeps_no_descriptor_and_leaves_no_memory)
{
	run_ranks(PROCESSES, 2, holds_nothing_afterwards);
}

TEST_HARNESS_MAIN
