// SPDX-License-Identifier: MIT
/*
 * Seeded random programs, judged by the checker and by an oracle that shares nothing
 * with it: every step is a node, order is the transitive closure of the edges, and an
 * access is a mask with a bit for each byte. A program ends at its first error, and
 * the two must agree on every step up to and including that one.
 *
 * A step may be a recorded operator of several operations. In half of the programs the buffers
 * start unwritten, and the oracle also keeps a mask of the bytes that have been written.
 *
 * PROGRAMS and SEED in the environment choose the run.
 */
#include "corpus.h"
#include "oracle.h"

#define STEPS 40
#define OPERATIONS 4

/* What the oracle finds in a step. */
enum {
	RACES = 1,
	READS_UNWRITTEN = 2,
	FREES_IN_USE = 4,
};

static vaccel_stream_t streams[STREAMS];
static vaccel_event_t events[EVENTS];

/* Most errors are left out, so that programs grow long and are full of near misses. */
static bool is_spared(struct program *program)
{
	return pick(program, 8);
}

/* One cast is launched, or several are recorded as an operator and executed. */
static int queue_casts(struct program *program, int stream, bool recorded)
{
	struct node node = { .after = program->streams[stream] | program->host };
	int count = recorded ? 1 + pick(program, OPERATIONS) : 1, errors = 0;
	struct vaccel_op ops[OPERATIONS];
	vaccel_operator_t operator;
	uint64_t bases[BUFFERS];

	for (int i = 0; i < BUFFERS; i++)
		bases[i] = recorded ? VACCEL_ARG(i, 0) : (uintptr_t)program->buffers[i];
	for (int i = 0; i < count; i++)
		if (pick_cast(program, bases, &node, &ops[i]))
			errors |= READS_UNWRITTEN;
	if (conflicts(program, &node))
		errors |= RACES;
	if (errors && is_spared(program))
		return 0;
	if (recorded) {
		OK(vaccel_operator_create(default_context(0), ops, count, &operator));
		OK(vaccel_operator_execute(operator, streams[stream], (void **)program->buffers,
					   BUFFERS));
		OK(vaccel_operator_destroy(operator));
	} else {
		OK(vaccel_launch(streams[stream], ops));
	}
	for (int i = 0; i < BUFFERS; i++)
		program->written[i] |= node.writes[i];
	program->streams[stream] = node.after | 1ULL << program->count;
	program->nodes[program->count++] = node;
	return errors;
}

/* Fill all of a new buffer, or all but a gap. The blocking fill is over when it returns. */
static void new_buffer(struct program *program, int buffer)
{
	int gap = program->starts_unwritten ? 1 + pick(program, 8) : 0;
	int start = pick(program, BYTES - gap), end = start + gap;

	program->buffers[buffer] = device_memory(BYTES);
	OK(vaccel_fill(program->buffers[buffer], 0, 1, start));
	OK(vaccel_fill(program->buffers[buffer] + end, 0, 1, BYTES - end));
	program->written[buffer] = ~(((1ULL << gap) - 1) << start);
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
	new_buffer(program, buffer);
	for (int i = 0; i < program->count; i++)
		program->nodes[i].reads[buffer] = program->nodes[i].writes[buffer] = 0;
	return races;
}

/* Returns the errors that the step makes. */
static int step(struct program *program)
{
	int stream = pick(program, STREAMS), other = pick(program, STREAMS);
	int event = pick(program, EVENTS), choice = pick(program, 32);

	if (choice < 12)
		return queue_casts(program, stream, choice < 5);
	if (choice < 13)
		return replace_buffer(program, pick(program, BUFFERS)) ? FREES_IN_USE : 0;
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
	return 0;
}

static int errors_in(json_t *findings)
{
	int errors = 0;
	json_t *finding;
	size_t i;

	json_array_foreach(findings, i, finding) {
		const char *kind = text_at(finding, "kind");

		if (!strcmp(kind, "race")) {
			errors |= RACES;
		} else if (!strcmp(kind, "uninitialized")) {
			errors |= READS_UNWRITTEN;
		} else {
			CHECK(!strcmp(kind, "freed-in-use"));
			errors |= FREES_IN_USE;
		}
	}
	json_decref(findings);
	return errors;
}

/* Returns the errors of the step at which it ended. */
static int run_program(unsigned int seed)
{
	struct program program = { .seed = seed, .starts_unwritten = seed % 2 };
	unsigned int errors;
	int expected = 0;

	for (int i = 0; i < BUFFERS; i++)
		new_buffer(&program, i);
	for (int i = 0; i < STEPS && !expected; i++) {
		expected = step(&program);
		OK(vaccel_check_flush(&errors));
		if (!errors != !expected)
			dprintf(STDOUT_FILENO, "# seed %u, step %d: the oracle finds %#x\n", seed,
				i, expected);
		CHECK(!errors == !expected);
	}
	OK(vaccel_device_synchronize(0, VACCEL_FOREVER));
	for (int i = 0; i < BUFFERS; i++)
		OK(vaccel_free(program.buffers[i]));
	GIVES(expected, errors_in(take_findings()));
	return expected;
}

FIXTURE(oracle){};

FIXTURE_SETUP(oracle)
{
	start_log();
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
	unsigned int seed = strtoul(getenv("SEED") ?: "1", NULL, 0), racy = 0, unwritten = 0;
	unsigned int count = strtoul(getenv("PROGRAMS") ?: "10000", NULL, 0);

	for (unsigned int i = 0; i < count; i++) {
		int errors = run_program(seed + i);

		racy += !!(errors & (RACES | FREES_IN_USE));
		unwritten += !!(errors & READS_UNWRITTEN);
	}
	dprintf(STDOUT_FILENO, "# %u programs: %u racy, %u read unwritten bytes\n", count, racy,
		unwritten);
	/* Each answer must be well tried. */
	EXPECT_GE(unwritten, count / 20);
	EXPECT_GE(racy, count / 10);
	EXPECT_LE(racy + unwritten, count - count / 10);
}

TEST_HARNESS_MAIN
