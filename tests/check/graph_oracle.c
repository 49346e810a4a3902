// SPDX-License-Identifier: MIT
/*
 * Random graphs against a search of all pairs of nodes. The checker must report exactly those that
 * race, and the others must give the results of running their nodes in the order of capture.
 */
#include "corpus.h"
#include "runtime/graph_support.h"

#define STREAMS 4
#define CELLS 8
#define MAX_NODES 10
#define PROGRAMS 1500

/* A set of nodes has a bit for each. */
struct program {
	uint32_t before[STREAMS];
	uint32_t readers[CELLS];
	uint32_t writers[CELLS];
	float expected[CELLS];
	bool races;
};

static vaccel_stream_t streams[STREAMS];

static void add_wait(struct program *program, int waiter, int other)
{
	OK(vaccel_stream_wait_stream(streams[waiter], streams[other]));
	program->before[waiter] |= program->before[other];
}

static void add_node(struct program *program, float *cells, int node)
{
	int stream = random() % STREAMS, to = random() % CELLS, from = random() % CELLS;
	uint32_t conflicts = program->writers[from] | program->writers[to] | program->readers[to];

	add(streams[stream], cells + to, cells + from, (float)(1 << node));
	program->expected[to] = program->expected[from] + (float)(1 << node);
	program->races |= !!(conflicts & ~program->before[stream]);
	program->readers[from] |= 1U << node;
	program->writers[to] |= 1U << node;
	program->before[stream] |= 1U << node;
}

static vaccel_graph_t capture_random(struct program *program, float *cells)
{
	int nodes = 1 + random() % MAX_NODES;

	begin(streams[0]);
	for (int i = 1; i < STREAMS; i++)
		add_wait(program, i, 0);
	for (int node = 0; node < nodes; node++) {
		for (int waits = random() % 6; waits; waits--)
			add_wait(program, random() % STREAMS, random() % STREAMS);
		add_node(program, cells, node);
	}
	for (int i = 1; i < STREAMS; i++)
		add_wait(program, 0, i);
	return end(streams[0]);
}

TEST(races_between_branches_are_found_exactly)
{
	float *cells = pinned_memory(CELLS * sizeof(float));
	int racy = 0, saved = dup(STDERR_FILENO), sink = memfd_create("reports", 0);
	unsigned int errors;

	for (int i = 0; i < STREAMS; i++)
		streams[i] = new_stream();
	for (int seed = 1; seed <= PROGRAMS; seed++) {
		struct program program = { 0 };
		vaccel_graph_t graph;

		srandom(seed);
		memset(cells, 0, sizeof(program.expected));
		graph = capture_random(&program, cells);
		dup2(sink, STDERR_FILENO);
		replay(graph, streams[seed % STREAMS]);
		dup2(saved, STDERR_FILENO);
		OK(vaccel_graph_destroy(graph));
		OK(vaccel_check_flush(&errors));
		ASSERT_EQ(program.races, !!errors)
		TH_LOG("seed %d", seed);
		for (int i = 0; i < CELLS && !program.races; i++)
			ASSERT_EQ((int)program.expected[i], (int)cells[i]);
		racy += program.races;
	}
	ASSERT_GT(racy, PROGRAMS / 4);
	ASSERT_LT(racy, PROGRAMS * 3 / 4);
	OK(vaccel_free(cells));
}

TEST_HARNESS_MAIN
