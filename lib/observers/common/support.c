// SPDX-License-Identifier: MIT
#include "support.h"

#include <errno.h>
#include <search.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void vob_print(const char *format, ...)
{
	sigset_t broken_pipe, before;
	va_list args;

	sigemptyset(&broken_pipe);
	sigaddset(&broken_pipe, SIGPIPE);
	pthread_sigmask(SIG_BLOCK, &broken_pipe, &before);
	va_start(args, format);
	/* The signal is now pending, and would end the program as soon as it was unblocked. */
	if (vdprintf(STDERR_FILENO, format, args) < 0 && errno == EPIPE)
		sigtimedwait(&broken_pipe, NULL, &(struct timespec){ 0 });
	va_end(args);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void vob_fatal(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	fputs("vaccel: ", stderr);
	vfprintf(stderr, format, args);
	fputc('\n', stderr);
	va_end(args);
	_exit(2);
}

static void *must(void *memory)
{
	if (!memory)
		vob_fatal("out of host memory");
	return memory;
}

void *vob_zalloc(size_t size)
{
	return must(calloc(1, size));
}

void *vob_resize(void *array, size_t count, size_t size)
{
	return must(reallocarray(array, count, size));
}

char *vob_format(const char *format, ...)
{
	va_list args;
	char *text;
	int length;

	va_start(args, format);
	length = vasprintf(&text, format, args);
	va_end(args);
	return must(length < 0 ? NULL : text);
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *vob_intern(const char *text)
{
	static void *texts;
	const char **found = tfind(text, &texts, compare_texts);

	if (!found)
		found = must(tsearch(must(strdup(text)), &texts, compare_texts));
	return *found;
}

static uint64_t mix(uint64_t digest, const void *bytes, size_t size)
{
	uint64_t word = 0;

	memcpy(&word, bytes, size);
	digest = (digest ^ word) * 0x9e3779b97f4a7c15;
	return digest ^ digest >> 32;
}

uint64_t vob_digest(uint64_t digest, const void *bytes, size_t size)
{
	const char *next = bytes;

	for (; size > sizeof(digest); size -= sizeof(digest), next += sizeof(digest))
		digest = mix(digest, next, sizeof(digest));
	return mix(digest, next, size);
}

json_t *vob_json_text(const char *text)
{
	json_t *string = json_string(text);
	char *ascii;

	if (string || !text)
		return string ?: json_null();
	ascii = must(strdup(text));
	for (char *c = ascii; *c; c++)
		if (*c & 0x80)
			*c = '?';
	string = json_string(ascii);
	free(ascii);
	return string;
}
