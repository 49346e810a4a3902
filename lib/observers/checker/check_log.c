// SPDX-License-Identifier: MIT
/*
 * A process that uses a device has one line of counts in a launcher's log. The line is mapped and
 * its digits are changed in place, so it is right even if the process is killed.
 */
#include "check_log.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "observers/common/log.h"
#include "observers/common/support.h"
#include "runtime/stream.h"

/* A count is padded with spaces, which JSON allows, so that it can grow in place. */
#define ZERO "                   0"
#define AFTER_STREAMS ",\"commands\":" ZERO "}\n"
#define AFTER_COMMANDS "}\n"

/**
 * struct destination - a log that gets every entry
 * @variable: the setting that names it.
 * @log: with no path, if there is none.
 * @has_counts: this process has its line there.
 * @counts_end: the end of that line, if it is mapped.
 */
static struct destination {
	const char *variable;
	struct vob_log log;
	bool has_counts;
	char *counts_end;
} destinations[] = {
	/* The command's own log, which stays when a test runner replaces the other. */
	{ .variable = "VACCEL_CHECK_RUN_LOG" },
	{ .variable = "VACCEL_CHECK_LOG" },
};

static bool uses_device;

static void add_counts(struct destination *to)
{
	char *line = vob_format(to->log.header ? "{\"pid\":%d,\"streams\":" ZERO AFTER_STREAMS :
						 "{\"pid\":%d}\n",
				getpid());
	char *place = NULL;

	if (to->log.header)
		place = vob_log_append_mapped(&to->log, line);
	else
		vob_log_append(&to->log, line, strlen(line));
	to->counts_end = place ? place + strlen(line) : NULL;
	to->has_counts = true;
	free(line);
}

void vck_find_logs(void)
{
	const char *previous = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(destinations); i++) {
		struct destination *to = &destinations[i];
		const char *setting = vob_setting(to->variable);
		const char *path = setting ? vob_intern(setting) : to->log.path;

		if (path == previous)
			*to = (struct destination){ .variable = to->variable };
		else if (path != to->log.path)
			*to = (struct destination){ .variable = to->variable,
						    .log = vob_log_open(path) };
		if (uses_device && to->log.path && !to->has_counts)
			add_counts(to);
		previous = path;
	}
}

static void log_to_first(size_t count, json_t *entry)
{
	char *json = json_dumps(entry, JSON_COMPACT), *line = vob_format("%s\n", json);

	vck_find_logs();
	for (size_t i = 0; i < count; i++)
		if (destinations[i].log.path)
			vob_log_append(&destinations[i].log, line, strlen(line));
	free(line);
	free(json);
	json_decref(entry);
}

void vck_log_entry(json_t *entry)
{
	log_to_first(ARRAY_SIZE(destinations), entry);
}

void vck_log_run_entry(json_t *entry)
{
	log_to_first(1, entry);
}

char *vck_log_counter(json_t *entry)
{
	char *fields = json_dumps(entry, JSON_COMPACT | JSON_EMBED), *end = NULL;
	char *line = vob_format("{%s,\"count\":" ZERO AFTER_COMMANDS, fields);

	vck_find_logs();
	if (destinations->log.header)
		end = vob_log_append_mapped(&destinations->log, line);
	if (end)
		end += strlen(line) - strlen(AFTER_COMMANDS);
	free(line);
	free(fields);
	json_decref(entry);
	return end;
}

void vck_count_process(struct vrt_context *context __always_unused)
{
	uses_device = true;
	vck_find_logs();
}

/* Add one to the decimal number that ends just before @end. */
void vck_log_increment(char *end)
{
	char *digit = end - 1;

	while (*digit == '9')
		digit--;
	*digit = (char)(*digit == ' ' ? '1' : *digit + 1);
	while (++digit < end)
		*digit = '0';
}

/* A stream counts from its first entry. A wait for another stream is no work. */
void vck_count_command(const struct vrt_stream *stream, const struct vrt_command *command)
{
	for (size_t i = 0; i < ARRAY_SIZE(destinations); i++) {
		struct destination *to = &destinations[i];

		if (to->counts_end && !stream->tail)
			vck_log_increment(to->counts_end - strlen(AFTER_STREAMS));
		if (to->counts_end && !vrt_is_only_wait(command))
			vck_log_increment(to->counts_end - strlen(AFTER_COMMANDS));
	}
}
