// SPDX-License-Identifier: MIT
/* The source that AVX2 runs where it has VNNI, in plain C. Linked first, it takes that path's place. */
#include "device/compute/product/integer_avx2.c" /* NOLINT(bugprone-suspicious-include) */
