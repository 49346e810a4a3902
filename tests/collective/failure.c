// SPDX-License-Identifier: MIT
/* Ranks that die, never arrive, or disagree: each gives the others an error that names it. */
#include "ranks.h"

#define WORD VACCEL_TYPE_U32

static void expect_failure(struct rank *self, int err, const char *text)
{
	vaccel_stream_t behind = new_stream();

	/* A stream that only waits for the failed one gives the cause too. */
	OK(vaccel_stream_wait_stream(behind, self->stream));
	GIVES(err, vaccel_stream_synchronize(behind, VACCEL_FOREVER));
	ERROR_SAYS(text);
	GIVES(err, vaccel_stream_synchronize(self->stream, VACCEL_FOREVER));
	ERROR_SAYS(text);
}

FIXTURE(ranks){};

FIXTURE_VARIANT(ranks)
{
	enum way way;
};

FIXTURE_VARIANT_ADD(ranks, sharing_memory){ PROCESSES };
FIXTURE_VARIANT_ADD(ranks, over_a_transport){ SOCKETS };

FIXTURE_SETUP(ranks)
{
}

FIXTURE_TEARDOWN(ranks)
{
}

/* Processes that must outlast the ranks read this until the test closes the other end. */
static int lifeline[2];

static void linger(void)
{
	char byte;

	close(lifeline[1]);
	CHECK(read(lifeline[0], &byte, 1) == 0);
}

static void one_dies(struct rank *self)
{
	uint32_t *word = filled(1, 1);

	OK(sum_in_place(self->comm, self->stream, word, 1));
	finish(self->stream);
	if (self->rank == 1) {
		/* A child, such as a data loader's, must not keep the rank alive. */
		if (!self->options.transport && !fork()) {
			linger();
			_exit(0);
		}
		raise(SIGKILL);
	}
	OK(sum_in_place(self->comm, self->stream, word, 1));
	expect_failure(self, -ECONNRESET, "rank 1 has died");
	GIVES(-ECONNRESET, vaccel_comm_status(self->comm));
	ERROR_SAYS("communicator \"world\"");
}

TEST_F(ranks, name_one_that_dies)
{
	OK(pipe(lifeline));
	run_ranks(variant->way, 3, one_dies);
}

/* With its streams kept, rank 0 learns of the timeout from the communicator. */
static void never_calls(struct rank *self)
{
	char byte = 0;

	if (self->rank) {
		CHECK(read(lifeline[0], &byte, 1) == 1);
		return;
	}
	OK(sum_in_place(self->comm, self->stream, NULL, 0));
	OK(vaccel_comm_set_timeout(self->comm, 20 * MS));
	finish(self->stream);
	GIVES(-ETIME, vaccel_comm_status(self->comm));
	ERROR_SAYS("timed out after 0.02 s waiting for ranks 1-2, in all_reduce");
	CHECK(write(lifeline[1], "go", 2) == 2);
}

TEST_F(ranks, name_those_that_never_call)
{
	OK(pipe(lifeline));
	rank_options.flags = VACCEL_COMM_KEEP_STREAMS;
	run_ranks(variant->way, 3, never_calls);
}

static void one_leaves(struct rank *self)
{
	uint32_t *word = filled(1, 5 + self->rank);

	if (self->rank) {
		OK(vaccel_send(self->comm, self->stream, word, 1, WORD, 0));
		return;
	}
	OK(vaccel_receive(self->comm, self->stream, word, 1, WORD, 1));
	finish(self->stream);
	GIVES(6, load(word));
	OK(sum_in_place(self->comm, self->stream, word, 1));
	expect_failure(self, -ECONNRESET, "rank 1 has left without its part in all_reduce");
}

TEST_F(ranks, get_what_one_sent_before_it_left)
{
	run_ranks(variant->way, 2, one_leaves);
}

static const struct difference {
	size_t count;
	unsigned int type;
	enum vaccel_comm_op op;
	int root;
	bool broadcasts;
	const char *text;
} differences[] = {
	{ 2, WORD, VACCEL_COMM_SUM, 0, false, "reduce (sum) of 2 uint32 to rank 0 on rank 1" },
	{ 1, VACCEL_TYPE_F32, VACCEL_COMM_SUM, 0, false, "of 1 float32 to rank 0 on rank 1" },
	{ 1, WORD, VACCEL_COMM_MAX, 0, false, "reduce (maximum) of 1 uint32 to rank 0 on rank 1" },
	{ 1, WORD, VACCEL_COMM_SUM, 2, false, "to rank 2 on rank 1" },
	{ 1, WORD, VACCEL_COMM_SUM, 0, true, "broadcast of 1 uint32 from rank 0 on rank 1" },
}, *difference;

static void one_differs(struct rank *self)
{
	const struct difference usual = { .count = 1, .type = WORD };
	const struct difference *call = self->rank == 1 ? difference : &usual;
	uint32_t *words = filled(2, 9);

	start_together(self);
	if (call->broadcasts)
		OK(vaccel_broadcast(self->comm, self->stream, words, words, 1, WORD, 0));
	else
		OK(vaccel_reduce(self->comm, self->stream, words, words, call->count, call->type,
				 call->op, NULL, call->root));
	expect_failure(self, -EPROTO, difference->text);
	ERROR_SAYS("the ranks' calls differ: reduce (sum) of 1 uint32 to rank 0 on rank");
	GIVES(9, load(words));
}

TEST_F(ranks, all_learn_that_one_differs)
{
	for (size_t i = 0; i < sizeof(differences) / sizeof(*differences); i++) {
		difference = &differences[i];
		run_ranks(variant->way, 3, one_differs);
	}
}

static void receives_less(struct rank *self)
{
	uint32_t *words = filled(2, 9);

	if (self->rank) {
		OK(vaccel_send(self->comm, self->stream, words, 2, WORD, 0));
		return;
	}
	OK(vaccel_receive(self->comm, self->stream, words, 1, WORD, 1));
	expect_failure(self, -EPROTO,
		       "receive of 1 uint32 from rank 1 on rank 0; send of 2 uint32 to rank 0");
}

TEST_F(ranks, compare_a_receive_with_its_send)
{
	run_ranks(variant->way, 2, receives_less);
}

static void all_receive_first(struct rank *self)
{
	OK(vaccel_receive(self->comm, self->stream, filled(1, 0), 1, WORD, (self->rank + 1) % 3));
	expect_failure(self, -EDEADLK, "in a cycle: receive of 1 uint32 from rank 1 on rank 0");
	ERROR_SAYS("from rank 0 on rank 2");
}

TEST_F(ranks, find_a_cycle_of_receives)
{
	run_ranks(variant->way, 3, all_receive_first);
}

static void cross_two_communicators(struct rank *self)
{
	const vaccel_comm_t comms[] = { self->comm, duplicate(self->comm, "other") };
	int err;

	OK(sum_in_place(comms[self->rank], self->stream, NULL, 0));
	err = sum_in_place(comms[!self->rank], self->stream, NULL, 0);
	CHECK(!err || err == -EDEADLK);
	expect_failure(self, -EDEADLK, "on rank 0 of \"world\"");
	ERROR_SAYS("on rank 1 of \"other\"");
	OK(vaccel_comm_destroy(comms[1]));
}

TEST_F(ranks, find_a_cycle_across_communicators)
{
	run_ranks(variant->way, 2, cross_two_communicators);
}

/* Rank 0 waits for rank 1, which waits for rank 2, for longer than the first probes take. */
static void waits_in_a_chain(struct rank *self)
{
	uint32_t *word = filled(1, self->rank);

	if (self->rank == 2)
		usleep(600000);
	else
		OK(vaccel_receive(self->comm, self->stream, word, 1, WORD, self->rank + 1));
	if (self->rank)
		OK(vaccel_send(self->comm, self->stream, word, 1, WORD, self->rank - 1));
	OK(sum_in_place(self->comm, self->stream, word, 1));
	finish(self->stream);
	GIVES(6, load(word));
}

TEST_F(ranks, take_a_slow_rank_for_no_cycle)
{
	run_ranks(variant->way, 3, waits_in_a_chain);
}

TEST(joining_names_the_missing_ranks)
{
	struct vaccel_comm_id id = { 0 };
	vaccel_comm_t comm;

	GIVES(-EINVAL, vaccel_comm_create(VACCEL_CURRENT, &id, 0, 1, NULL, &comm));
	OK(vaccel_comm_make_id(&id));
	GIVES(-EINVAL, vaccel_comm_create(VACCEL_CURRENT, &id, 2, 2, NULL, &comm));
	GIVES(-EINVAL,
	      vaccel_comm_create(VACCEL_CURRENT, &id, 0, VACCEL_COMM_MAX_RANKS + 1, NULL, &comm));
	rank_options.timeout_ns = 20 * MS;
	GIVES(-ETIME, vaccel_comm_create(VACCEL_CURRENT, &id, 1, 5, &rank_options, &comm));
	ERROR_SAYS("communicator \"world\": ranks 0, 2-4 did not join within 0.02 s");
}

TEST(joining_compares_the_counts_of_ranks)
{
	struct vaccel_comm_id id;
	vaccel_comm_t comm;
	pid_t child;

	OK(vaccel_comm_make_id(&id));
	child = fork();
	GIVES(-EPROTO, vaccel_comm_create(VACCEL_CURRENT, &id, !child, 2 + !child, NULL, &comm));
	ERROR_SAYS("rank 1 counts 3");
	if (!child)
		_exit(0);
	expect_child_succeeds(child);
}

TEST(a_refused_creation_releases_the_transport)
{
	struct rank self = { .transport = { &self, socket_send, socket_receive, count_release } };

	rank_options.transport = &self.transport;
	GIVES(-EINVAL,
	      vaccel_comm_create(VACCEL_CURRENT, &self.id, 0, 1, &rank_options, &self.comm));
	GIVES(1, self.releases);
}

TEST(another_network_namespace_is_another_machine)
{
	struct vaccel_comm_id id;
	uint64_t before, after;
	vaccel_comm_t comm;

	OK(vaccel_comm_machine(&before));
	OK(vaccel_comm_make_id(&id));
	if (unshare(CLONE_NEWNET) && unshare(CLONE_NEWUSER | CLONE_NEWNET))
		SKIP(return, "this user cannot make a network namespace");
	OK(vaccel_comm_machine(&after));
	CHECK(before != after);
	GIVES(-EXDEV, vaccel_comm_create(VACCEL_CURRENT, &id, 1, 2, NULL, &comm));
	ERROR_SAYS("rank 1 shares no memory");
}

TEST_HARNESS_MAIN
