// SPDX-License-Identifier: GPL-2.0-only OR MIT
#define VEC_LANES 4
#define VEC_NEON
#include "vector/slices.h"
