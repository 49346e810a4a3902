/* SPDX-License-Identifier: MIT */
/* Every file that the command writes: whole or not at all, and never over an input. */
#ifndef VACCEL_TOOL_OUTPUT_H
#define VACCEL_TOOL_OUTPUT_H

#include <stdbool.h>
#include <stdio.h>

/**
 * struct output - one file
 * @path: as the user gave it. It may be a link, a pipe, a device or /dev/stdout.
 * @write: makes the content. Returns false, with errno set, if it cannot.
 * @content: for @write.
 * @refusal: after a failure, why.
 */
struct output {
	const char *path;
	bool (*write)(FILE *file, const void *content);
	const void *content;
	const char *refusal;
};

/* No output may replace the file at @path, by any name. @role is such as "the model". */
void output_protect(const char *path, const char *role);

/*
 * Both of these return the output that failed, or NULL.
 *
 * The first changes nothing, and is called before the work, so that no run is wasted. It refuses
 * what cannot be written, an input, and two outputs that are one file.
 *
 * The second checks again, and replaces no file until each has its new content ready. What is not
 * a regular file cannot be taken back, and is written last.
 */
struct output *outputs_check(struct output *outputs, size_t count);
struct output *outputs_write(struct output *outputs, size_t count);

#endif
