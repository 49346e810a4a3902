/* SPDX-License-Identifier: MIT */
#pragma once

#include "backend.h"

namespace c10::vaccel {

/*
 * mask.bernoulli_(p, generator), for a CPU generator and a CPU tensor of booleans with no gaps.
 * The values and the generator's state afterwards are PyTorch's own.
 */
void draw_bernoulli(const Tensor &mask, double p, const at::Generator &generator);

} // namespace c10::vaccel
