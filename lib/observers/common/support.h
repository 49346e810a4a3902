/* SPDX-License-Identifier: MIT */
/* What the observers share, with each other and with the command. */
#ifndef VOB_SUPPORT_H
#define VOB_SUPPORT_H

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

#include "settings.h"

/* A tool that has lost track would report wrongly, so these end the process when they fail. */
void *vob_zalloc(size_t size);
void *vob_resize(void *array, size_t count, size_t size);
char *vob_format(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* The one lasting copy of a text, so that equal texts have equal addresses. Takes no lock. */
const char *vob_intern(const char *text);

/* Mix bytes into a hash. */
uint64_t vob_digest(uint64_t digest, const void *bytes, size_t size);

/* A JSON string. JSON is UTF-8, and a name that is not loses its bytes above ASCII. */
json_t *vob_json_text(const char *text);

/* Print to standard error. If nobody reads that any more, as after `| head`, the program runs on. */
void vob_print(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Say what is wrong with a tool's setting or state, and end the process with status 2. */
void vob_fatal(const char *format, ...) __attribute__((format(printf, 1, 2), noreturn));

#endif
