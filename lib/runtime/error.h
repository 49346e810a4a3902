/* SPDX-License-Identifier: MIT */
#ifndef VRT_ERROR_H
#define VRT_ERROR_H

#include <stdint.h>

#define VRT_NO_LIMIT UINT64_MAX

/* Set the text of this thread's last error, and return @err, a negative errno. */
int vrt_fail(int err, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* Put "CONTEXT: " before that text as the error rises, and return @err. */
int vrt_wrap(int err, const char *format, ...) __attribute__((format(printf, 2, 3), cold));

/* Fail with -ENOMEM after the host refused memory. The text names a limit on address space. */
int vrt_no_memory(void) __attribute__((cold));

/* The process's limit on address space, in bytes, or VRT_NO_LIMIT. */
uint64_t vrt_address_limit(void);

#endif
