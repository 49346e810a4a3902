// SPDX-License-Identifier: MIT
/* Rotary position embedding. */
#include "ops.h"

/* The first or the second element of every pair. */
static struct vaccel_tensor half(struct vaccel_builder *b, struct vaccel_tensor x, bool interleaved,
				 int which)
{
	int64_t pairs = x.rank ? x.dims[x.rank - 1] / 2 : 0;

	return vop_slice(b, x, x.rank - 1, interleaved ? which : which * pairs, pairs,
			 interleaved ? 2 : 1);
}

/* Both products are complete before @y is written, since that may be @x. */
int vaccel_build_rotary(struct vaccel_builder *b, struct vaccel_tensor *y,
			const struct vaccel_tensor *input, const struct vaccel_tensor *cos,
			const struct vaccel_tensor *sin, bool interleaved)
{
	struct vaccel_tensor x = vop_input(b, input), straight = vaccel_temporary(x.type);
	struct vaccel_tensor sines = vop_broadcast(b, vop_input(b, sin), x), crossed[2], whole;

	if (!x.rank || x.dims[x.rank - 1] % 2)
		return vop_fail(b, -EINVAL, "the last axis must hold whole pairs");
	vop_output(b, &straight, x, vop_absent);
	vop_binary_to(b, &straight, VACCEL_BINARY_MUL, x, vop_input(b, cos));
	for (int i = 0; i < 2; i++)
		crossed[i] = vop_mul(b, half(b, x, interleaved, !i),
				     half(b, sines, interleaved, i));
	whole = vop_output(b, y, x, x);
	for (int i = 0; i < 2; i++) {
		struct vaccel_tensor part = half(b, whole, interleaved, i);

		vop_binary_to(b, &part, i ? VACCEL_BINARY_ADD : VACCEL_BINARY_SUB,
			      half(b, straight, interleaved, i), crossed[i]);
	}
	return b->error;
}
