/* SPDX-License-Identifier: MIT */
/*
 * Files of JSON lines, which many processes append to. A log that cannot be written never ends
 * the program: the cause goes to the log's launcher, or else to standard error.
 */
#ifndef VOB_LOG_H
#define VOB_LOG_H

#include <stdbool.h>
#include <stddef.h>

/**
 * struct vob_log - one log; the caller makes sure that one thread uses it at a time
 * @path: opened for each write, since the program may close any descriptor.
 * @header: the first line, mapped; NULL if no launcher made the file.
 * @has_failed: a write has failed, and that was said.
 */
struct vob_log {
	const char *path;
	char *header;
	bool has_failed;
};

/* @path must last. */
struct vob_log vob_log_open(const char *path);

/* Whole lines, in one write. */
void vob_log_append(struct vob_log *log, const char *lines, size_t size);

/*
 * Append a line to a log that has a header, and map it, so that what is stored there reaches the
 * launcher however the process ends. Returns the line's place, or NULL after a failure.
 */
char *vob_log_append_mapped(struct vob_log *log, const char *line);

#endif
