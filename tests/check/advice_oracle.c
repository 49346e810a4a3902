// SPDX-License-Identifier: MIT
/*
 * Seeded random loops with no race, each run under `vaccel check --advise`. Every piece of advice
 * is applied, at every pass through its line, and the oracle must still find no race. Where the
 * advisor can see all, it must also name every wait that the oracle can do without.
 *
 * PROGRAMS and SEED in the environment choose the run.
 */
#include <jansson.h>
#include <sched.h>
#include <spawn.h>
#include <sys/wait.h>

#include "oracle.h"

#define LINES 20
#define PASSES 3

enum action {
	NOTHING,
	CAST,
	REPLACE,
	TOUCH,
	POLL,
	DOWNLOAD,
	RECORD,
	WAIT_EVENT,
	WAIT_STREAM,
	SYNCHRONIZE_EVENT,
	SYNCHRONIZE_STREAM,
	SYNCHRONIZE_DEVICE,
};

/* What is special about the first buffer. */
enum memory {
	PLAIN,
	PINNED,
	/* It is from the first stream's pool, which may hand the same bytes out again at once. */
	POOLED,
};

/* @passes and @recorded are sets. A cast's operands are relative to the arguments of an operator. */
struct line {
	enum action action;
	int stream;
	int other;
	int event;
	int buffer;
	int passes;
	int recorded;
	struct node accesses;
	struct vaccel_op op;
};

struct loop {
	enum memory memory;
	int streams;
	struct line lines[LINES];
};

enum change {
	REMOVE,
	STREAMS_WAIT,
	ONE_STREAM,
	EARLIER_EVENT,
	CHANGES,
};

/* @waiting and @awaited are sets of streams, and @after is a line. */
struct advice {
	int line;
	enum change change;
	int waiting;
	int awaited;
	int after;
};

static bool add_node(struct program *program, struct node node, int stream)
{
	bool races;

	node.after = program->host | program->streams[stream];
	races = conflicts(program, &node);
	program->streams[stream] = node.after | 1ULL << program->count;
	program->nodes[program->count++] = node;
	return races;
}

static set_t work_of(const struct program *program, int streams)
{
	set_t work = 0;

	for (int i = 0; i < STREAMS; i++)
		if (streams >> i & 1)
			work |= program->streams[i];
	return work;
}

static bool judge_replace(struct program *program, const struct line *line, bool is_pooled)
{
	struct node node = { .after = program->host | work_of(program, line->recorded) };
	bool races;

	node.writes[line->buffer] = UINT64_MAX;
	races = is_pooled ? false : conflicts(program, &node);
	for (int i = 0; i < program->count; i++)
		if (node.after >> i & 1)
			program->nodes[i].reads[line->buffer] =
				program->nodes[i].writes[line->buffer] = 0;
	return is_pooled ? add_node(program, node, 0) : races;
}

/* @waiter is the host's set or a stream's. @ends has, for each line, its stream's set after it. */
static void judge_wait(struct program *program, set_t *waiter, set_t awaited,
		       const struct advice *advice, const set_t *ends)
{
	if (!advice)
		*waiter |= awaited;
	else if (advice->change == ONE_STREAM)
		*waiter |= work_of(program, advice->awaited);
	else if (advice->change == EARLIER_EVENT)
		*waiter |= ends[advice->after];
	if (advice && advice->awaited)
		awaited = work_of(program, advice->awaited);
	for (int i = 0; advice && i < STREAMS; i++)
		if (advice->waiting >> i & 1)
			program->streams[i] |= awaited;
}

/* Returns whether the line races. */
static bool judge_line(struct program *program, const struct loop *loop, const struct line *line,
		       const struct advice *advice, const set_t *ends)
{
	set_t *stream = &program->streams[line->stream], *event = &program->events[line->event];
	struct node node = { .after = program->host };
	bool races = false;

	switch (line->action) {
	case CAST:
		return add_node(program, line->accesses, line->stream);
	case REPLACE:
		return judge_replace(program, line, loop->memory == POOLED && !line->buffer);
	case TOUCH:
		node.writes[0] = UINT64_MAX;
		return conflicts(program, &node);
	case POLL:
		program->host |= *stream;
		break;
	case RECORD:
		*event = *stream;
		break;
	case WAIT_EVENT:
		judge_wait(program, stream, *event, advice, ends);
		break;
	case WAIT_STREAM:
		judge_wait(program, stream, program->streams[line->other], advice, ends);
		break;
	case SYNCHRONIZE_EVENT:
		judge_wait(program, &program->host, *event, advice, ends);
		break;
	case DOWNLOAD:
		node.reads[line->buffer] = UINT64_MAX;
		races = add_node(program, node, line->stream);
		judge_wait(program, &program->host, *stream, advice, ends);
		break;
	case SYNCHRONIZE_STREAM:
		judge_wait(program, &program->host, *stream, advice, ends);
		break;
	case SYNCHRONIZE_DEVICE:
		judge_wait(program, &program->host, work_of(program, -1), advice, ends);
		break;
	default:
		break;
	}
	return races;
}

/* The first line that races once @advice, if any, is followed; or -1. */
static int find_race(const struct loop *loop, const struct advice *advice)
{
	struct program program = { 0 };
	set_t ends[LINES] = { 0 };

	for (int step = 0; step < PASSES * LINES; step++) {
		const int i = step % LINES;
		const struct line *line = &loop->lines[i];

		if (!(line->passes >> step / LINES & 1))
			continue;
		if (judge_line(&program, loop, line, advice && advice->line == i ? advice : NULL,
			       ends))
			return i;
		ends[i] = program.streams[line->stream];
	}
	return -1;
}

static enum action pick_action(struct program *program)
{
	static const int weights[] = {
		[CAST] = 12,
		[REPLACE] = 1,
		[TOUCH] = 1,
		[POLL] = 1,
		[DOWNLOAD] = 1,
		[RECORD] = 2,
		[WAIT_EVENT] = 2,
		[WAIT_STREAM] = 5,
		[SYNCHRONIZE_EVENT] = 1,
		[SYNCHRONIZE_STREAM] = 1,
		[SYNCHRONIZE_DEVICE] = 1,
	};
	enum action action;

	do
		action = pick(program, ARRAY_SIZE(weights));
	while (pick(program, weights[CAST]) >= weights[action]);
	return action;
}

static void pick_line(struct program *program, struct line *line, const struct loop *loop)
{
	const enum memory memory = loop->memory;
	const uint64_t bases[] = { VACCEL_ARG(0, 0), VACCEL_ARG(1, 0), VACCEL_ARG(2, 0) };

	*line = (struct line){ .action = pick_action(program) };
	line->stream = pick(program, loop->streams);
	line->other = pick(program, loop->streams);
	line->event = pick(program, EVENTS);
	line->buffer = pick(program, BUFFERS);
	line->passes = pick(program, 4) ? -1 : 1 + pick(program, (1 << PASSES) - 1);
	line->recorded = pick(program, 1 << STREAMS);
	pick_cast(program, bases, &line->accesses, &line->op);
	/* The advisor takes no order from a query, so it may then miss a needless wait. */
	if (line->action == POLL && memory == PLAIN)
		line->action = CAST;
	if (line->action == TOUCH && memory != PINNED)
		line->action = memory == POOLED ? REPLACE : NOTHING;
	if (line->action == REPLACE && memory == POOLED) {
		/* A pool's own stream cannot be recorded, and it fills the new buffer. */
		line->buffer = line->stream = 0;
		line->recorded &= ~1;
	}
}

/*
 * A loop starts as mostly work. While a line races, it or one before it is drawn again, so that
 * the result is full of waits that are only just enough.
 */
static void pick_loop(struct loop *loop, unsigned int seed)
{
	struct program program = { .seed = seed };
	int racy;

	loop->memory = seed % 2 ? PLAIN : seed % 4 ? PINNED : POOLED;
	loop->streams = 2 + pick(&program, STREAMS - 1);
	for (int i = 0; i < LINES; i++)
		for (int tries = 0; !tries || (tries < 3 && loop->lines[i].action != CAST); tries++)
			pick_line(&program, &loop->lines[i], loop);
	while ((racy = find_race(loop, NULL)) >= 0) {
		struct line *line = &loop->lines[(racy + LINES - pick(&program, 4)) % LINES];
		const struct line old = *line;

		pick_line(&program, line, loop);
		if (find_race(loop, NULL) == racy && pick(&program, 64))
			*line = old;
	}
}

static vaccel_stream_t streams[STREAMS];
static vaccel_event_t events[EVENTS];
static void *buffers[BUFFERS];

/* Each call that advice may name must be on the line that uses the macro. */
#define NEW_BUFFER(memory, i)                                                                     \
	do {                                                                                      \
		if ((memory) == POOLED && !(i)) {                                                 \
			OK(vaccel_malloc_on(streams[0], BYTES, 0, &buffers[0]));                  \
			OK(vaccel_fill_async(streams[0], buffers[0], 0, 1, BYTES));               \
			break;                                                                    \
		}                                                                                 \
		buffers[i] = ((memory) == PINNED && !(i) ? pinned_memory : device_memory)(BYTES); \
		OK(vaccel_fill(buffers[i], 0, 1, BYTES));                                         \
	} while (0)

static void free_buffer(const struct line *line)
{
	for (int i = 0; i < STREAMS; i++)
		if (line->recorded >> i & 1)
			OK(vaccel_record_stream(buffers[line->buffer], streams[i]));
	OK(vaccel_free(buffers[line->buffer]));
}

static struct vaccel_op bind_cast(struct vaccel_op op)
{
	for (int i = 0; i < 2; i++) {
		int buffer = BUFFERS - 1;

		while (op.operands[i].addr < VACCEL_ARG(buffer, 0))
			buffer--;
		op.operands[i].addr += (uintptr_t)buffers[buffer] - VACCEL_ARG(buffer, 0);
	}
	return op;
}

#define RUN(n)                                                                             \
	static void run_##n(const struct line *line, enum memory memory)                   \
	{                                                                                  \
		const vaccel_stream_t stream = streams[line->stream];                      \
		const vaccel_event_t event = events[line->event];                          \
		const struct vaccel_op op = bind_cast(line->op);                           \
		char host[BYTES];                                                          \
                                                                                           \
		if (line->action == CAST)                                                  \
			OK(vaccel_launch(stream, &op));                                    \
		if (line->action == REPLACE) {                                             \
			free_buffer(line);                                                 \
			NEW_BUFFER(memory, line->buffer);                                  \
		}                                                                          \
		if (line->action == TOUCH)                                                 \
			memset(buffers[0], 0, BYTES);                                      \
		while (line->action == POLL && vaccel_stream_query(stream))                \
			sched_yield();                                                     \
		if (line->action == DOWNLOAD)                                              \
			OK(vaccel_copy_async(stream, host, buffers[line->buffer], BYTES)); \
		if (line->action == RECORD)                                                \
			OK(vaccel_event_record(event, stream));                            \
		if (line->action == WAIT_EVENT)                                            \
			OK(vaccel_stream_wait_event(stream, event));                       \
		if (line->action == WAIT_STREAM)                                           \
			OK(vaccel_stream_wait_stream(stream, streams[line->other]));       \
		if (line->action == SYNCHRONIZE_EVENT)                                     \
			OK(vaccel_event_synchronize(event, VACCEL_FOREVER));               \
		if (line->action == SYNCHRONIZE_STREAM)                                    \
			OK(vaccel_stream_synchronize(stream, VACCEL_FOREVER));             \
		if (line->action == SYNCHRONIZE_DEVICE)                                    \
			OK(vaccel_device_synchronize(0, VACCEL_FOREVER));                  \
	}

static const int first_line = __LINE__ + 1;
RUN(0)
RUN(1)
RUN(2)
RUN(3)
RUN(4)
RUN(5)
RUN(6)
RUN(7)
RUN(8)
RUN(9)
RUN(10)
RUN(11)
RUN(12)
RUN(13)
RUN(14)
RUN(15)
RUN(16)
RUN(17)
RUN(18)
RUN(19)

static void run_loop(unsigned int seed)
{
	static void (*const runs[LINES])(const struct line *line, enum memory memory) = {
		run_0,	run_1,	run_2,	run_3,	run_4,	run_5,	run_6,	run_7,	run_8,	run_9,
		run_10, run_11, run_12, run_13, run_14, run_15, run_16, run_17, run_18, run_19,
	};
	struct loop loop;

	pick_loop(&loop, seed);
	for (int i = 0; i < STREAMS; i++)
		streams[i] = new_stream();
	for (int i = 0; i < EVENTS; i++)
		events[i] = record(streams[0]);
	for (int i = 0; i < BUFFERS; i++)
		NEW_BUFFER(loop.memory, i);
	finish(streams[0]);
	for (int step = 0; step < PASSES * LINES; step++)
		if (loop.lines[step % LINES].passes >> step / LINES & 1)
			runs[step % LINES](&loop.lines[step % LINES], loop.memory);
	/* Advice must not depend on how a process ends. */
	_exit(0);
}

static json_t *advise(unsigned int seed)
{
	char path[] = P_tmpdir "/vaccel-advice-XXXXXX", number[16];
	char *self = realpath("/proc/self/exe", NULL);
	char *command[] = {
		"vaccel", "check", "--advise", "--json", path, self, "run", number, NULL
	};
	json_t *report;
	int status;
	pid_t child;

	close(mkstemp(path));
	snprintf(number, sizeof(number), "%u", seed);
	CHECK(!posix_spawnp(&child, command[0], NULL, NULL, command, environ));
	CHECK(waitpid(child, &status, 0) == child);
	report = json_load_file(path, 0, NULL);
	unlink(path);
	free(self);
	CHECK(report && !status);
	return report;
}

static int line_of(const json_t *place)
{
	if (!place || json_is_null(place) ||
	    !strstr(json_string_value(json_object_get(place, "file")), __FILE__))
		return -1;
	return (int)json_integer_value(json_object_get(place, "line")) - first_line;
}

static int streams_in(const json_t *names)
{
	const json_t *name;
	int set = 0;
	size_t i;

	json_array_foreach(names, i, name)
		set |= 1 << (strtol(json_string_value(name) + strlen("stream"), NULL, 10) - 1);
	return set;
}

static struct advice parse_advice(const json_t *json)
{
	static const char *const names[] = { "remove", "streams-wait", "one-stream",
					     "earlier-event" };
	struct advice advice = {
		.line = line_of(json),
		.waiting = streams_in(json_object_get(json, "waiting")),
		.awaited = streams_in(json_object_get(json, "awaited")),
		.after = line_of(json_object_get(json, "after")),
	};

	while (strcmp(names[advice.change], json_string_value(json_object_get(json, "change"))) !=
	       0)
		CHECK(++advice.change < CHANGES);
	return advice;
}

static void expect(bool holds, unsigned int seed, int line, const char *otherwise)
{
	if (!holds)
		dprintf(STDOUT_FILENO, "# seed %u, line %d: %s\n", seed, line, otherwise);
	CHECK(holds);
}

/* Count the advice of each kind in @followed, and the waits that got none in @needed. */
static void try_loop(unsigned int seed, unsigned int *followed, unsigned int *needed)
{
	json_t *report = advise(seed), *json;
	bool is_removed[LINES] = { 0 };
	struct loop loop;
	size_t n;

	pick_loop(&loop, seed);
	json_array_foreach(json_object_get(report, "advice"), n, json) {
		const struct advice advice = parse_advice(json);

		if (advice.line < 0 || advice.line >= LINES)
			continue;
		expect(find_race(&loop, &advice) < 0, seed, advice.line, "the advice makes a race");
		expect(json_integer_value(json_object_get(json, "count")) ==
			       __builtin_popcount(loop.lines[advice.line].passes % (1U << PASSES)),
		       seed, advice.line, "the count is wrong");
		is_removed[advice.line] = advice.change == REMOVE;
		followed[advice.change]++;
	}
	for (int i = 0; i < LINES; i++) {
		if (loop.lines[i].action < DOWNLOAD || loop.lines[i].action == RECORD)
			continue;
		if (find_race(&loop, &(struct advice){ .line = i }) >= 0)
			++*needed;
		else if (loop.memory == PLAIN)
			expect(is_removed[i], seed, i, "a needless wait is missed");
	}
	json_decref(report);
}

TEST(advice_makes_no_race_and_misses_no_needless_wait)
{
	unsigned int seed = strtoul(getenv("SEED") ?: "1", NULL, 0), followed[CHANGES] = { 0 };
	unsigned int count = strtoul(getenv("PROGRAMS") ?: "120", NULL, 0), needed = 0;

	CHECK(freopen("/dev/null", "w", stderr));
	for (unsigned int i = 0; i < count; i++)
		try_loop(seed + i, followed, &needed);
	dprintf(STDOUT_FILENO,
		"# %u programs, %u needed waits; advice: %u remove, %u streams-wait, %u one-stream, %u earlier-event\n",
		count, needed, followed[REMOVE], followed[STREAMS_WAIT], followed[ONE_STREAM],
		followed[EARLIER_EVENT]);
	/* Each answer must be well tried. */
	EXPECT_GE(needed, count);
	for (int i = 0; i < CHANGES; i++)
		EXPECT_GE(followed[i], count / 100);
}

int main(int argc, char **argv)
{
	if (argc == 3 && !strcmp(argv[1], "run"))
		run_loop(strtoul(argv[2], NULL, 0));
	return test_harness_run(argc, argv);
}
