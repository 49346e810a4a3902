// SPDX-License-Identifier: MIT
/* vaccel status: the devices, and the processes that use them. */
#include "status.h"

#include <argp.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "command.h"

#define STATUS_VERSION 1
#define FIRST_INTERVAL 0.2
#define MIN_INTERVAL 0.01
#define MAX_INTERVAL 86400
#define MIB (1 << 20)
#define CLEAR_SCREEN "\033[H\033[2J"

struct request {
	bool json;
	double watch;
};

static error_t parse(int key, char *argument, struct argp_state *state)
{
	struct request *request = state->input;
	char *end = "";

	if (key == 'j') {
		request->json = true;
	} else if (key == 'w') {
		/* Argp takes an optional argument only if it is joined to the option. */
		if (!argument && state->next < state->argc && *state->argv[state->next] != '-')
			argument = state->argv[state->next++];
		request->watch = argument ? strtod(argument, &end) : 1;
		if (*end || !(request->watch >= MIN_INTERVAL && request->watch <= MAX_INTERVAL))
			argp_error(state, "--watch takes %g to %d seconds", MIN_INTERVAL,
				   MAX_INTERVAL);
	} else {
		return ARGP_ERR_UNKNOWN;
	}
	return 0;
}

static double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static const char *text_in(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* The process that an embedded device lives in; 0 for one of the module's. */
static json_int_t host_of(const json_t *device)
{
	if (strcmp(text_in(device, "backend"), "embedded") != 0)
		return 0;
	return number_in(json_array_get(json_object_get(device, "processes"), 0), "pid");
}

static json_t *find_device(json_t *devices, const json_t *like)
{
	json_t *device;
	size_t i;

	json_array_foreach(devices, i, device)
		if (number_in(device, "index") == number_in(like, "index") &&
		    host_of(device) == host_of(like))
			return device;
	return NULL;
}

static json_t *find_process(const json_t *device, const json_t *like)
{
	json_t *process;
	size_t i;

	json_array_foreach(json_object_get(device, "processes"), i, process)
		if (number_in(process, "pid") == number_in(like, "pid"))
			return process;
	return NULL;
}

/* Compute the load between two samples. A user that is absent from @before started from zero. */
static void set_load(json_t *user, const json_t *before, double available_ns)
{
	double busy = (double)(number_in(user, "busy_ns") - number_in(before, "busy_ns"));

	json_object_set_new(user, "load_percent",
			    json_integer(lround(100 * fmax(0, fmin(1, busy / available_ns)))));
}

static void set_loads(json_t *devices, json_t *before, double seconds)
{
	json_t *device, *process;
	size_t i, j;

	json_array_foreach(devices, i, device) {
		double available_ns = seconds * 1e9 * (double)number_in(device, "engines");
		const json_t *old = find_device(before, device);

		set_load(device, old, available_ns);
		json_array_foreach(json_object_get(device, "processes"), j, process)
			set_load(process, find_process(old, process), available_ns);
	}
}

static void print_name(const json_t *device)
{
	char name[64];

	if (host_of(device))
		snprintf(name, sizeof(name), "embedded %lld in %lld", number_in(device, "index"),
			 host_of(device));
	else
		snprintf(name, sizeof(name), "/dev/vaccel%lld", number_in(device, "index"));
	printf("%-22s", name);
}

static void print_usage(const json_t *user)
{
	printf(" %3lld%% %8lld %6lld %8lld", number_in(user, "load_percent"),
	       number_in(user, "contexts"), number_in(user, "queues"),
	       (number_in(user, "memory_used") + MIB - 1) / MIB);
}

static void print_tables(json_t *devices)
{
	json_t *device, *process;
	size_t i, j;

	if (!json_array_size(devices)) {
		puts("No device: vaccel.ko is not loaded, and no process of yours runs an embedded one.");
		return;
	}
	puts("DEVICE                 LOAD CONTEXTS QUEUES USED MiB TOTAL MiB ENGINES ISA");
	json_array_foreach(devices, i, device) {
		print_name(device);
		print_usage(device);
		printf(" %9lld %7lld %s\n", number_in(device, "memory_total") / MIB,
		       number_in(device, "engines"), text_in(device, "isa"));
	}
	puts("\nDEVICE                 LOAD CONTEXTS QUEUES USED MiB       PID PROCESS");
	json_array_foreach(devices, i, device) {
		json_array_foreach(json_object_get(device, "processes"), j, process) {
			print_name(device);
			print_usage(process);
			printf(" %9lld %s\n", number_in(process, "pid"), text_in(process, "name"));
		}
	}
}

static void print_status(const struct request *request, json_t *devices)
{
	json_t *status = json_pack("{si sO}", "version", STATUS_VERSION, "devices", devices);

	if (request->json) {
		json_dumpf(status, stdout, JSON_SORT_KEYS | (request->watch ? 0 : JSON_INDENT(2)));
		putchar('\n');
	} else {
		if (request->watch)
			fputs(isatty(STDOUT_FILENO) ? CLEAR_SCREEN : "\n", stdout);
		print_tables(devices);
	}
	json_decref(status);
}

static int status_main(int argc, char **argv)
{
	static const struct argp_option options[] = {
		{ "json", 'j', NULL, 0, "print JSON; with --watch, a line each time", 0 },
		{ "watch", 'w', "SECONDS", OPTION_ARG_OPTIONAL, "repeat, every second by default",
		  0 },
		{},
	};
	static const struct argp argp = {
		.options = options,
		.parser = parse,
		.doc = "Show the devices, their memory, load and queues, and who uses them."
		       "\vOnly root sees other users' processes.",
	};
	double interval = FIRST_INTERVAL, then;
	struct request request = { 0 };
	json_t *before;

	argp_err_exit_status = EXIT_USAGE;
	argp_parse(&argp, argc, argv, 0, NULL, &request);
	then = now();
	before = status_sample();
	do {
		json_t *devices;
		double time;

		nanosleep(&(struct timespec){ (time_t)interval, (long)(fmod(interval, 1) * 1e9) },
			  NULL);
		time = now();
		devices = status_sample();
		set_loads(devices, before, time - then);
		print_status(&request, devices);
		json_decref(before);
		before = devices;
		then = time;
		interval = request.watch;
	} while (request.watch && !fflush(stdout));
	json_decref(before);
	return EXIT_SUCCESS;
}

COMMAND(status, status_main, "show the devices, their load and their processes");
