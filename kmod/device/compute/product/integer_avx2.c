// SPDX-License-Identifier: GPL-2.0-only OR MIT
#define VEC_LANES 8
#include "vector/integer_slices.h"
