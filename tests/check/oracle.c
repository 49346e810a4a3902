// SPDX-License-Identifier: MIT
/*
 * Seeded random programs, judged by the checker and by an oracle that shares nothing
 * with it: every step is a node, order is the transitive closure of the edges, and an
 * access is a mask with a bit for each byte. A program ends at its first error, and
 * the two must agree on every step up to and including that one.
 *
 * PROGRAMS and SEED in the environment choose the run.
 */
#include "corpus.h"

#define STREAMS 4
#define EVENTS 3
#define BUFFERS 3
#define BYTES 64
#define STEPS 40

/* A set of nodes, or of bytes. */
typedef uint64_t set_t;

struct node {
	set_t after;
	set_t reads[BUFFERS];
	set_t writes[BUFFERS];
};

/* Each set of nodes holds all that a next step there would come after. */
struct program {
	unsigned int seed;
	struct node nodes[STEPS];
	int count;
	set_t host;
	set_t streams[STREAMS];
	set_t events[EVENTS];
	char *buffers[BUFFERS];
};

static vaccel_stream_t streams[STREAMS];
static vaccel_event_t events[EVENTS];

static int pick(struct program *program, int choices)
{
	return rand_r(&program->seed) % choices;
}

/* Rows that do not overlap each other, of any element size, running either way. */
static set_t pick_view(struct program *program, char *buffer, const int64_t dims[2],
		       struct vaccel_tensor *view)
{
	static const enum vaccel_type types[] = { VACCEL_TYPE_U8, VACCEL_TYPE_I16,
						  VACCEL_TYPE_I32 };
	int kind, size, inner, outer, span, first;
	set_t bytes = 0;

	do {
		kind = pick(program, 3);
		size = 1 << kind;
		inner = 1 + pick(program, 4);
		outer = (int)dims[1] * inner + pick(program, 6);
		span = (int)((dims[0] - 1) * outer + (dims[1] - 1) * inner + 1);
	} while (span * size > BYTES);
	first = pick(program, BYTES / size - span + 1);
	if (pick(program, 2)) {
		first += (int)(dims[0] - 1) * outer;
		outer = -outer;
	}
	OK(vaccel_tensor_init(view, buffer + (size_t)first * size, types[kind], 2, dims));
	view->strides[0] = outer;
	view->strides[1] = inner;
	for (int i = 0; i < dims[0]; i++)
		for (int j = 0; j < dims[1]; j++)
			bytes |= ((1ULL << size) - 1) << (first + i * outer + j * inner) * size;
	return bytes;
}

static bool conflicts(const struct program *program, const struct node *node)
{
	for (int i = 0; i < program->count; i++) {
		const struct node *old = &program->nodes[i];

		for (int b = 0; b < BUFFERS && !(node->after >> i & 1); b++)
			if (node->writes[b] & (old->reads[b] | old->writes[b]) ||
			    node->reads[b] & old->writes[b])
				return true;
	}
	return false;
}

/* Most errors are left out, so that programs grow long and are full of near misses. */
static bool is_spared(struct program *program)
{
	return pick(program, 8);
}

static bool queue_cast(struct program *program, int stream)
{
	const int64_t dims[] = { 1 + pick(program, 3), 1 + pick(program, 3) };
	int to = pick(program, BUFFERS), from = (to + 1 + pick(program, BUFFERS - 1)) % BUFFERS;
	struct node node = { .after = program->streams[stream] | program->host };
	struct vaccel_op op;
	bool races;

	vaccel_op_init(&op, VACCEL_OP_CAST, 2);
	node.writes[to] = pick_view(program, program->buffers[to], dims, &op.operands[0]);
	node.reads[from] = pick_view(program, program->buffers[from], dims, &op.operands[1]);
	races = conflicts(program, &node);
	if (races && is_spared(program))
		return false;
	OK(vaccel_launch(streams[stream], &op));
	program->streams[stream] = node.after | 1ULL << program->count;
	program->nodes[program->count++] = node;
	return races;
}

/* A free is a write of every byte by the host, but after the streams that were recorded. */
static bool replace_buffer(struct program *program, int buffer)
{
	struct node node = { .after = program->host };
	int recorded = pick(program, 1 << STREAMS);
	bool races;

	node.writes[buffer] = UINT64_MAX;
	for (int i = 0; i < STREAMS; i++)
		if (recorded >> i & 1)
			node.after |= program->streams[i];
	races = conflicts(program, &node);
	if (races && is_spared(program))
		return false;
	for (int i = 0; i < STREAMS; i++)
		if (recorded >> i & 1)
			OK(vaccel_record_stream(program->buffers[buffer], streams[i]));
	OK(vaccel_free(program->buffers[buffer]));
	program->buffers[buffer] = device_memory(BYTES);
	for (int i = 0; i < program->count; i++)
		program->nodes[i].reads[buffer] = program->nodes[i].writes[buffer] = 0;
	return races;
}

/* The kind of the error that the step makes, or NULL. */
static const char *step(struct program *program)
{
	int stream = pick(program, STREAMS), other = pick(program, STREAMS);
	int event = pick(program, EVENTS), choice = pick(program, 32);

	if (choice < 12)
		return queue_cast(program, stream) ? "race" : NULL;
	if (choice < 13)
		return replace_buffer(program, pick(program, BUFFERS)) ? "freed-in-use" : NULL;
	if (choice < 18) {
		OK(vaccel_event_record(events[event], streams[stream]));
		program->events[event] = program->streams[stream];
	} else if (choice < 23) {
		OK(vaccel_stream_wait_event(streams[stream], events[event]));
		program->streams[stream] |= program->events[event];
	} else if (choice < 29) {
		OK(vaccel_stream_wait_stream(streams[stream], streams[other]));
		program->streams[stream] |= program->streams[other];
	} else if (choice < 31) {
		OK(vaccel_event_synchronize(events[event], VACCEL_FOREVER));
		program->host |= program->events[event];
	} else {
		finish(streams[stream]);
		program->host |= program->streams[stream];
	}
	return NULL;
}

/* Returns whether it had an error. */
static bool run_program(unsigned int seed)
{
	struct program program = { .seed = seed };
	const char *expected = NULL;
	unsigned int errors;
	json_t *findings;

	for (int i = 0; i < BUFFERS; i++)
		program.buffers[i] = device_memory(BYTES);
	for (int i = 0; i < STEPS && !expected; i++) {
		expected = step(&program);
		OK(vaccel_check_flush(&errors));
		if (!errors != !expected)
			dprintf(STDOUT_FILENO, "# seed %u, step %d: the oracle finds %s\n", seed, i,
				expected ?: "nothing");
		CHECK(!errors == !expected);
	}
	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	for (int i = 0; i < BUFFERS; i++)
		OK(vaccel_free(program.buffers[i]));
	findings = take_findings();
	CHECK(!json_array_size(findings) == !expected);
	CHECK(!expected || !strcmp(text_at(json_array_get(findings, 0), "kind"), expected));
	json_decref(findings);
	return expected;
}

FIXTURE(oracle){};

FIXTURE_SETUP(oracle)
{
	start_log();
	OK(vaccel_check_suppress("tests/check/oracle.supp"));
	/* Thousands of reports are expected. */
	CHECK(freopen("/dev/null", "w", stderr));
	for (int i = 0; i < STREAMS; i++)
		streams[i] = new_stream();
	for (int i = 0; i < EVENTS; i++)
		events[i] = record(streams[0]);
}

FIXTURE_TEARDOWN(oracle)
{
	OK(vaccel_shutdown());
}

TEST_F(oracle, agrees_with_the_checker)
{
	unsigned int seed = strtoul(getenv("SEED") ?: "1", NULL, 0), racy = 0;
	unsigned int count = strtoul(getenv("PROGRAMS") ?: "10000", NULL, 0);

	for (unsigned int i = 0; i < count; i++)
		racy += run_program(seed + i);
	dprintf(STDOUT_FILENO, "# %u programs, %u of them racy\n", count, racy);
	/* Both answers must be well tried. */
	EXPECT_GE(racy, count / 10);
	EXPECT_LE(racy, count - count / 10);
}

TEST_HARNESS_MAIN
