/* SPDX-License-Identifier: MIT */
/* The kernel's harness. Its 30 s for a test are too few under a sanitizer, or in a busy emulator. */
#ifndef TESTS_HARNESS_H
#define TESTS_HARNESS_H

#include <kselftest_harness.h>

#undef TEST_TIMEOUT_DEFAULT
#define TEST_TIMEOUT_DEFAULT 300

#endif
