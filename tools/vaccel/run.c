// SPDX-License-Identifier: MIT
/* vaccel run: .npy files through a model, by way of an inference set. */
#include "run.h"

#include <argp.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "command.h"

#define SECOND 1000000000LL
#define MAX_COUNT 100000000
#define MAX_ACTIVATIONS 64

enum {
	OPTION_PAD = 256,
	OPTION_PROFILE
};

/**
 * struct progress - the inferences of a run
 * @set: runs them.
 * @window: how many it can hold.
 * @total: how many there are.
 * @done: how many have been collected.
 * @latencies: of each, in nanoseconds of the device's time.
 * @start: when the first was submitted.
 * @next_report: when to say how far they are.
 * @on_screen: a line that says so is unfinished on the terminal.
 */
struct progress {
	vaccel_inference_set_t set;
	int64_t window;
	int64_t total;
	int64_t done;
	int64_t *latencies;
	int64_t start;
	int64_t next_report;
	bool on_screen;
};

static int64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

static int64_t parse_number(struct argp_state *state, const char *text, int64_t least, int64_t most)
{
	char *end;
	int64_t number = strtoll(text, &end, 10);

	if (end == text || *end || number < least || number > most)
		argp_error(state, "'%s' is no number from %" PRId64 " to %" PRId64, text, least,
			   most);
	return number;
}

static error_t parse(int key, char *argument, struct argp_state *state)
{
	struct run *run = state->input;

	switch (key) {
	case ARGP_KEY_ARG:
	case 'i':
		if (key == 'i' || run->path)
			run->arguments[run->argument_count++] = argument;
		else
			run->path = argument;
		break;
	case 'o':
		run->folder = argument;
		break;
	case 'b':
		run->batch = parse_number(state, argument, 1, MAX_COUNT);
		break;
	case 'r':
		run->repeat = parse_number(state, argument, 1, MAX_COUNT);
		break;
	case 'a':
		run->activations = parse_number(state, argument, 1, MAX_ACTIVATIONS);
		break;
	case 'd':
		run->device = parse_number(state, argument, 0, VACCEL_MAX_DEVICES - 1);
		break;
	case OPTION_PAD:
		run->pad = true;
		break;
	case OPTION_PROFILE:
		run->profile = true;
		break;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "no model was given");
		break;
	default:
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static void report_progress(struct progress *progress)
{
	bool terminal = isatty(STDERR_FILENO);

	fprintf(stderr, "%s%" PRId64 " of %" PRId64 " inferences after %.0f s%s",
		terminal ? "\r" : "", progress->done, progress->total,
		(double)(now() - progress->start) / SECOND, terminal ? "" : "\n");
	progress->on_screen = terminal;
	progress->next_report = now() + (terminal ? SECOND / 4 : 2 * SECOND);
}

static void clear_progress(struct progress *progress)
{
	if (progress->on_screen)
		fputs("\r\033[K", stderr);
	progress->on_screen = false;
}

static void submit(const struct run *run, const struct progress *progress, int64_t number)
{
	vaccel_inference_t inference;

	must(vaccel_inference_acquire(progress->set, 0, &inference));
	for (size_t i = 0; i < run->info.inputs; i++) {
		struct vaccel_array part = run_batch_of(&run->inputs[i], number % run->batches);

		if (vaccel_inference_write(inference, i, &part))
			die("%s: %s", run->inputs[i].path, vaccel_last_error());
	}
	must(vaccel_inference_submit(inference, number));
}

/* The outputs of the last round are kept. The very last can stay where they are. */
static void collect(struct run *run, struct progress *progress)
{
	struct vaccel_inference_info info = { .size = sizeof(info) };
	int64_t batch = progress->done - (progress->total - run->batches);
	uint64_t id = progress->done;
	vaccel_inference_t inference;
	int err;

	do {
		if (now() >= progress->next_report)
			report_progress(progress);
		err = vaccel_inference_collect(progress->set, &id, SECOND / 4, &inference);
	} while (err == -ETIMEDOUT && !inference);
	if (err)
		clear_progress(progress);
	must(err);
	must(vaccel_inference_get_info(inference, &info));
	progress->latencies[progress->done++] = info.end_ns - info.start_ns;
	for (size_t i = 0; batch >= 0 && i < run->info.outputs; i++) {
		struct vaccel_array output;

		must(vaccel_inference_get_array(inference, VACCEL_PORT_OUTPUT, i, &output));
		run_keep_output(run, i, batch, &output);
	}
	must(vaccel_inference_release(inference));
}

static int compare_times(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static void print_batches(const struct run *run)
{
	print_line("the inputs were cut into %" PRId64 " batches, and the outputs joined",
		   run->batches);
	for (size_t i = 0; i < run->info.inputs; i++)
		if (!run->inputs[i].rows)
			print_line("input \"%s\" was not cut: every batch got all of it",
				   run->inputs[i].port.name);
}

static void print_speed(const struct progress *progress, int64_t ns)
{
	int64_t count = progress->total, median, tail;

	qsort(progress->latencies, count, sizeof(*progress->latencies), compare_times);
	median = progress->latencies[count / 2];
	tail = progress->latencies[count * 99 / 100];
	print_line("throughput: %.2f inferences/s (%" PRId64 " in %.3f s); "
		   "latency: median %.3f ms, 99th percentile %.3f ms",
		   (double)count * SECOND / ns, count, (double)ns / SECOND, (double)median / 1e6,
		   (double)tail / 1e6);
}

/* The library names the input that it refuses. Here it gets its file too. */
static void refuse_inputs(const struct run *run)
{
	const char *error = vaccel_last_error();

	for (size_t i = 0; i < run->info.inputs; i++) {
		char *start;

		if (asprintf(&start, "input \"%s\":", run->inputs[i].port.name) < 0)
			break;
		if (strstr(error, start))
			die("%s: %s", run->inputs[i].path, error);
		free(start);
	}
	if (strncmp(error, run->path, strlen(run->path)))
		die("%s: %s", run->path, error);
	die("%s", error);
}

static void make_set(const struct run *run, const struct vaccel_array *first, uint32_t engines,
		     struct progress *progress)
{
	struct vaccel_inference_set_options options = {
		.size = sizeof(options),
		.flags = VACCEL_INFERENCE_TIMING,
		.activations = run->activations,
		.depth = progress->total > 1 ? 2 : 1,
		.inputs = first,
		.input_count = run->info.inputs,
	};

	/* With batches to spare, engines do better side by side than sharing each operation. */
	if (!options.activations)
		options.activations = run->batches >= 2 * engines && engines <= 8 ? engines : 1;
	if (vaccel_inference_set_create(run->model, VACCEL_CURRENT, &options, &progress->set))
		refuse_inputs(run);
	progress->window = options.activations * options.depth;
}

static void run_all(struct run *run, const struct vaccel_array *first)
{
	struct vaccel_device_info device = { .size = sizeof(device) };
	struct progress progress = { .total = run->batches * run->repeat };
	/* A reader of the progress or the profile may go away, which must not cost the outputs. */
	sighandler_t on_closed_pipe = signal(SIGPIPE, SIG_IGN);
	int64_t ns;

	must(vaccel_set_device(run->device));
	must(vaccel_device_get_info(run->device, &device));
	make_set(run, first, device.engines, &progress);
	run_check_outputs(run);
	progress.latencies = must_allocate(progress.total, sizeof(*progress.latencies));
	progress.start = now();
	progress.next_report = progress.start + SECOND;
	for (int64_t next = 0; progress.done < progress.total; collect(run, &progress))
		while (next < progress.total && next - progress.done < progress.window)
			submit(run, &progress, next++);
	ns = now() - progress.start;
	clear_progress(&progress);

	if (run->profile)
		run_profile(run, first);
	run_write_outputs(run);
	signal(SIGPIPE, on_closed_pipe);
	if (run->batches > 1)
		print_batches(run);
	print_line("ran on %s (%s back end, %s, %u engine%s)", device.name, device.backend,
		   device.isa_name, device.engines, device.engines == 1 ? "" : "s");
	print_speed(&progress, ns);
	must(vaccel_inference_set_destroy(progress.set));
	free(progress.latencies);
}

static int run_main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "input", 'i', "[NAME=]FILE.npy", 0,
		  "an input, or a weight to override; those without a name go in order", 0 },
		{ "output-dir", 'o', "DIR", 0, "where NAME.npy goes for each output (default .)",
		  0 },
		{ "batch", 'b', "ROWS", 0, "rows for each inference, if the model leaves that open",
		  0 },
		{ "pad", OPTION_PAD, NULL, 0, "fill a last batch that is short of the model's", 0 },
		{ "repeat", 'r', "COUNT", 0, "run everything this many times", 0 },
		{ "activations", 'a', "COUNT", 0, "inferences that run side by side", 0 },
		{ "device", 'd', "NUMBER", 0, "which device (default 0)", 0 },
		{ "profile", OPTION_PROFILE, NULL, 0, "show the time of each operation", 0 },
		{},
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.args_doc = "MODEL.onnx [[NAME=]FILE.npy...]",
		.doc = "Run an ONNX model on .npy files.\vAn input with more rows than the model takes "
		       "is run in batches. VACCEL_BACKEND=kernel or embedded insists on a back end, and "
		       "VACCEL_ENGINES sets the embedded device's threads.",
	};
	/* What this holds lasts until the process ends. */
	static struct run run = { .folder = ".", .repeat = 1, .info.size = sizeof(run.info) };
	struct vaccel_array *first;

	run.arguments = must_allocate(argc, sizeof(*run.arguments));
	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&argp, argc, argv, ARGP_IN_ORDER, NULL, &run);
	must(vaccel_model_open(run.path, 0, &run.model));
	must(vaccel_model_get_info(run.model, &run.info));
	run_check_folder(&run);
	run_read_inputs(&run);
	run.outputs = must_allocate(run.info.outputs, sizeof(*run.outputs));
	first = must_allocate(run.info.inputs, sizeof(*first));
	for (size_t i = 0; i < run.info.inputs; i++)
		first[i] = run_batch_of(&run.inputs[i], 0);
	run_all(&run, first);
	must(vaccel_model_close(run.model));
	free(first);
	return EXIT_SUCCESS;
}

COMMAND(run, run_main, "run an ONNX model on .npy files");
