/* SPDX-License-Identifier: MIT */
/*
 * Files of JSON lines, which many processes append to. A log that cannot be written never ends
 * the program: the cause goes to the log's launcher, or else to standard error.
 */
#ifndef VCK_LOG_H
#define VCK_LOG_H

#include <stdbool.h>
#include <stddef.h>

/**
 * struct vck_log - one log; the caller makes sure that one thread uses it at a time
 * @path: opened for each write, since the program may close any descriptor.
 * @header: the first line, mapped; NULL if no launcher made the file.
 * @has_failed: a write has failed, and that was said.
 */
struct vck_log {
	const char *path;
	char *header;
	bool has_failed;
};

/* @path must last. */
struct vck_log vck_log_open(const char *path);

/* Whole lines, in one write. */
void vck_log_append(struct vck_log *log, const char *lines, size_t size);

/*
 * Append a line to a log that has a header, and map it, so that what is stored there reaches the
 * launcher however the process ends. Returns the line's place, or NULL after a failure.
 */
char *vck_log_append_mapped(struct vck_log *log, const char *line);

#endif
