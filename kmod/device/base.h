/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * The device is written in the kernel's vocabulary. Each host puts a <vdev_host/base.h> on the
 * include path that supplies these, with the kernel's names and meanings:
 *
 * - bool, size_t, u8 to s64 and their limits, and the errno values;
 * - compiler attributes, likely(), READ_ONCE(), container_of() and the like;
 * - bit, alignment, rounding and min/max helpers, and check_mul_overflow();
 * - array_index_nospec(), and the mem*() functions.
 *
 * It must be light enough for the files that are built with vector flags.
 */
#ifndef VDEV_BASE_H
#define VDEV_BASE_H

#include <vdev_host/base.h>

#endif
