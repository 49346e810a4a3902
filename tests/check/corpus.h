/* SPDX-License-Identifier: MIT */
/*
 * Racy programs in C and C++. RACE() makes two tests of one body: as it stands it must
 * give exactly the finding that is named, and with `fixed` set it must give none.
 */
#ifndef TESTS_CHECK_CORPUS_H
#define TESTS_CHECK_CORPUS_H

#include <fcntl.h>
#include <jansson.h>
#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <vaccel/check.h>

#include "runtime/support.h"

/* The library reads its settings when it is loaded, which is before any code of ours. */
__attribute__((constructor)) static void turn_checker_on(int argc, char **argv)
{
	if (getenv("VACCEL_CHECK"))
		return;
	setenv("VACCEL_CHECK", "1", 1);
	execv("/proc/self/exe", argv);
	abort();
}

/* The lines that the finding must name first and last; 0 for none. */
static int first_line, last_line;
#define FIRST (first_line = __LINE__)
#define LAST (last_line = __LINE__)

static FILE *findings_log;

static inline void start_log(void)
{
	char path[64];

	findings_log = tmpfile();
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fileno(findings_log));
	setenv("VACCEL_CHECK_LOG", path, 1);
}

/* Those since the last call. */
static inline json_t *take_findings(void)
{
	json_t *findings = json_array(), *entry;
	unsigned int errors;

	OK(vaccel_check_flush(&errors));
	while ((entry = json_loadf(findings_log, JSON_DISABLE_EOF_CHECK, NULL)))
		if (json_object_get(entry, "kind"))
			json_array_append_new(findings, entry);
		else
			json_decref(entry);
	CHECK(!ftruncate(fileno(findings_log), 0));
	rewind(findings_log);
	return findings;
}

static inline size_t heap_in_use(void)
{
	const struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

static inline const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

static inline void expect_line(const json_t *access, int line)
{
	CHECK(strstr(text_at(access, "file"), __BASE_FILE__));
	GIVES(line, (int)json_integer_value(json_object_get(access, "line")));
}

static inline void run_case(void (*body)(bool), bool fixed, const char *kind, const char *advice)
{
	json_t *findings, *finding, *accesses;

	start_log();
	body(fixed);
	findings = take_findings();
	GIVES(!fixed, (int)json_array_size(findings));
	finding = json_array_get(findings, 0);
	if (finding) {
		accesses = json_object_get(finding, "accesses");
		CHECK(!strcmp(text_at(finding, "kind"), kind));
		CHECK(strstr(text_at(finding, "fix"), advice));
		expect_line(json_array_get(accesses, 0), first_line ?: last_line);
		expect_line(json_array_get(accesses, json_array_size(accesses) - 1), last_line);
	}
	json_decref(findings);
}

#define RACE(name, kind, advice)                            \
	static void name##_body(bool fixed);                \
	TEST(name)                                          \
	{                                                   \
		run_case(name##_body, false, kind, advice); \
	}                                                   \
	TEST(name##_fixed)                                  \
	{                                                   \
		run_case(name##_body, true, kind, advice);  \
	}                                                   \
	static void name##_body(bool fixed)

#endif
