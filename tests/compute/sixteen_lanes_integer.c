// SPDX-License-Identifier: MIT
/* The same as sixteen_lanes.c, for the products of integers, as they run with VNNI. */
#include "device/compute/product/integer_avx512.c" /* NOLINT(bugprone-suspicious-include) */
