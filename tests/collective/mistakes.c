// SPDX-License-Identifier: MIT
/*
 * Programs for test_check.py: "mistakes NAME [sockets|namespaces]" runs one. A line that a finding
 * must give ends with a comment that names the program.
 */
#include <vaccel/graph.h>

#include "ranks.h"

#define WORD VACCEL_TYPE_U32

static void add_up(struct rank *self, uint32_t *words)
{
	OK(sum_in_place(self->comm, self->stream, words, 4));
}

/* The graph's temporary is freed, and every replay uses it all the same. */
static void add_up_in_a_graph(struct rank *self, uint32_t *words)
{
	vaccel_graph_t graph;
	void *temporary;

	OK(vaccel_capture_begin(self->stream, NULL));
	OK(vaccel_malloc_on(self->stream, 16, 0, &temporary));
	OK(vaccel_copy_async(self->stream, temporary, words, 16));
	add_up(self, temporary);
	OK(vaccel_copy_async(self->stream, words, temporary, 16));
	OK(vaccel_free(temporary));
	OK(vaccel_capture_end(self->stream, &graph));
	OK(vaccel_graph_launch(graph, self->stream));
	OK(vaccel_graph_destroy(graph));
}

static void correct(struct rank *self)
{
	vaccel_comm_t copy = duplicate(self->comm, "copy");
	uint32_t *words = filled(4, 1), *all = device_memory(4 * sizeof(*all));
	vaccel_stream_t other = new_stream();

	add_up_in_a_graph(self, words);
	add_up(self, words);
	/* The communicator's order is enough. */
	OK(sum_in_place(self->comm, other, words, 4));
	/* Padding may be gathered, and a root's own bytes are only read. */
	store(other, all + 2 * self->rank, 5);
	OK(vaccel_all_gather(copy, other, all, all + 2 * self->rank, 2, WORD));
	OK(vaccel_stream_wait_stream(self->stream, other));
	OK(vaccel_broadcast(copy, other, words, words, 4, WORD, 0));
	finish(self->stream);
	if (!self->rank)
		GIVES(8, load(words));
	finish(other);
	GIVES(8, load(words));
	GIVES(5, load(all + 2));
	OK(vaccel_comm_destroy(copy));
}

static void races(struct rank *self)
{
	const vaccel_stream_t own = self->stream, user = new_stream(), third = new_stream();
	uint32_t *in = filled(4, 1), *out = filled(4, 0), *copy = filled(4, 0), *temporary;

	OK(vaccel_all_gather(self->comm, own, out, in, 2, WORD)); /* unwaited */
	OK(vaccel_copy_async(user, copy, out, 16)); /* unwaited */
	OK(vaccel_context_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));

	OK(vaccel_broadcast(self->comm, own, out, in, 4, WORD, 0)); /* wrong_stream */
	OK(vaccel_stream_wait_stream(third, own));
	OK(vaccel_copy_async(user, copy, out, 16)); /* wrong_stream */
	OK(vaccel_context_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));

	OK(vaccel_all_to_all(self->comm, own, out, in, 2, WORD)); /* changed */
	OK(vaccel_fill_async(user, in + 3, 0, 4, 4)); /* changed */
	OK(vaccel_context_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));

	OK(vaccel_malloc_on(user, 16, 0, (void **)&temporary));
	OK(vaccel_copy_async(user, temporary, in, 16));
	OK(vaccel_stream_wait_stream(own, user));
	OK(vaccel_all_gather(self->comm, own, out, temporary, 2, WORD)); /* reused */
	OK(vaccel_free(temporary)); /* reused */
	OK(vaccel_malloc_on(user, 16, 0, (void **)&temporary));
	OK(vaccel_fill_async(user, temporary, 0, 4, 16)); /* reused */
}

static void wait_for(struct rank *self, int err)
{
	GIVES(err, vaccel_stream_synchronize(self->stream, VACCEL_FOREVER));
}

static void mismatch(struct rank *self)
{
	uint32_t *x = filled(4, 1);

	start_together(self);
	if (self->rank != 1)
		OK(vaccel_broadcast(self->comm, self->stream, x, x, 4, WORD, 0)); /* mismatch */
	else
		OK(vaccel_broadcast(self->comm, self->stream, x, x, 3, WORD, 0)); /* mismatch */
	wait_for(self, -EPROTO);
}

static void extra(struct rank *self)
{
	if (!self->rank) {
		OK(vaccel_all_gather(self->comm, self->stream, NULL, NULL, 0, WORD)); /* extra */
		wait_for(self, -ECONNRESET);
		return;
	}
	OK(vaccel_comm_destroy(self->comm)); /* extra */
	self->comm = 0;
}

/* Each rank waits on the host, so it never even queues the call that the other needs. */
static void cycle(struct rank *self)
{
	vaccel_comm_t copy = duplicate(self->comm, "copy");

	if (!self->rank)
		OK(vaccel_all_gather(self->comm, self->stream, NULL, NULL, 0, WORD)); /* cycle */
	else
		OK(vaccel_all_gather(copy, self->stream, NULL, NULL, 0, WORD)); /* cycle */
	wait_for(self, -EDEADLK);
	OK(vaccel_comm_destroy(copy));
}

static void order(struct rank *self)
{
	vaccel_comm_t world = self->comm, copy = duplicate(world, "copy");
	vaccel_stream_t other = new_stream();

	if (!self->rank)
		OK(vaccel_all_gather(world, self->stream, NULL, NULL, 0, WORD)); /* order */
	OK(vaccel_all_gather(copy, other, NULL, NULL, 0, WORD)); /* order */
	if (self->rank)
		OK(vaccel_all_gather(world, self->stream, NULL, NULL, 0, WORD)); /* order */
	OK(vaccel_comm_destroy(copy));
}

/* Longer than the checker takes to call a wait on a gate a deadlock. */
static void slow(struct rank *self)
{
	if (self->rank)
		sleep(5);
	add_up(self, filled(4, 1));
	finish(self->stream);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*body)(struct rank *self);
		int ranks;
	} programs[] = {
		{ "correct", correct, 2 }, { "races", races, 2 }, { "mismatch", mismatch, 3 },
		{ "extra", extra, 2 },	   { "cycle", cycle, 2 }, { "slow", slow, 2 },
		{ "order", order, 2 },
	};
	enum way way = PROCESSES;

	if (argc > 2)
		way = strcmp(argv[2], "namespaces") ? SOCKETS : NAMESPACES;
	for (size_t i = 0; i < sizeof(programs) / sizeof(*programs); i++) {
		if (argc > 1 && !strcmp(argv[1], programs[i].name)) {
			run_ranks(way, programs[i].ranks, programs[i].body);
			return 0;
		}
	}
	return test_harness_run(argc, argv) ?: 2;
}
