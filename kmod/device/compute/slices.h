/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * All the slices of one code path. A file in ops/ has two halves: built by itself it gives its
 * rules, and included here, with VEC_LANES defined, its slices.
 */
#include "row_vector.h"
#include "statistics.h"
#include "transfer.h"

#include "ops/elementwise.c"
#include "ops/index.c"
#include "ops/iota.c"
#include "ops/norm.c"
#include "ops/norm_gradient.c"
#include "ops/pool.c"
#include "ops/quantize.c"
#include "ops/reduce.c"
#include "ops/scan.c"
#include "ops/softmax.c"
