/* SPDX-License-Identifier: MIT */
/* The models in models/, and arrays for them. */
#ifndef VACCEL_TEST_MODELS_H
#define VACCEL_TEST_MODELS_H

#include <libgen.h>
#include <limits.h>
#include <vaccel/inference.h>

#include <harness.h>

#define ASSERT_DONE(call) ASSERT_EQ(0, call) TH_LOG("%s", vaccel_last_error())

/* Expect a call to fail with an error whose text has @words in it. */
#define EXPECT_REFUSED(error, words, call)                           \
	do {                                                         \
		EXPECT_EQ(-(error), call);                           \
		EXPECT_NE(NULL, strstr(vaccel_last_error(), words))  \
		TH_LOG("the error was \"%s\"", vaccel_last_error()); \
	} while (0)

#define ROWS(count, values) (&(struct vaccel_array){ VACCEL_TYPE_F32, 2, { count, 2 }, values, 0 })
#define NUMBER(value) (&(struct vaccel_array){ VACCEL_TYPE_I64, 1, { 1 }, &(int64_t){ value }, 0 })

static inline const char *model_path(const char *name)
{
	static char path[2 * PATH_MAX];
	char self[PATH_MAX];

	snprintf(path, sizeof(path), "%s/models/%s.onnx",
		 realpath("/proc/self/exe", self) ? dirname(self) : ".", name);
	return path;
}

static inline int64_t device_allocations(void)
{
	struct vaccel_memory_stats stats = { .size = sizeof(stats) };

	return vaccel_memory_get_stats(0, &stats) ?: stats.allocations.current;
}

#endif
