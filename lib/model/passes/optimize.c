// SPDX-License-Identifier: MIT
#include "passes.h"

/* Pattern passes run first: epilogue fusion would absorb the steps that they look for. */
static void (*const passes[])(struct step *step) = {
	fuse_activation, fuse_norm, fuse_attention, fuse_quantization, fuse_epilogue,
};

void ir_optimize(struct ir *ir)
{
	for (size_t i = 0; i < ARRAY_SIZE(passes); i++) {
		ir_sweep(ir);
		for_each_step(step, ir)
		{
			ir->before = step;
			ir->node = step->node;
			passes[i](step);
		}
		ir->before = NULL;
		ir->node = NULL;
	}
	ir_sweep(ir);
}
