/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/* The gradients of activations, for rows of float32. */
#ifndef VDEV_VECTOR_GRADIENT_H
#define VDEV_VECTOR_GRADIENT_H

#include "row.h"
#include "vector_math.h"

/* The normal distribution's mass below x, plus x times its density. */
static __always_inline vec_f32 vec_gelu_slope(vec_f32 x)
{
	vec_f32 tail = vec_normal_tail(vec_abs(x));
	vec_f32 density = vec_exp_negative(x * x * -0.5f) * 0.398942280f;

	return vec_fma(x, density, vec_select(x < 0.0f, tail, 1.0f - tail));
}

/* That function is x (1 + s) / 2, where s is the tanh of a cubic. */
static __always_inline vec_f32 vec_gelu_tanh_slope(vec_f32 x)
{
	vec_f32 s = vec_tanh(x * vec_horner(vec_splat(0.0356774081f), x * x, 0.797884561f));
	vec_f32 rise = vec_horner(vec_splat(0.107032224f), x * x, 0.797884561f);

	return vec_fma(x * 0.5f, (1.0f - s * s) * rise, vec_horner(s, vec_splat(0.5f), 0.5f));
}

static __always_inline vec_f32 vec_silu_slope(vec_f32 x)
{
	vec_f32 gate = vec_sigmoid(x);

	return gate * vec_horner(x, 1.0f - gate, 1.0f);
}

/* A case of the switch below. */
#define GRADIENT(FN, result)                         \
	case VACCEL_UNARY_##FN:                      \
		for_each_vector(i, count) {          \
			dy = vec_load(gradient + i); \
			x = vec_load(saved + i);     \
			vec_store(dx + i, result);   \
		}                                    \
		break

/* The tests are for where the gradient stops, so that a NaN lets it through. */
static noinline void gradient_vectors(u32 fn, float alpha, float beta, float *dx,
				      const float *gradient, const float *saved, size_t count)
{
	const vec_f32 zero = {};
	vec_f32 dy, x;
	size_t i;

	switch (fn) {
		GRADIENT(RELU, vec_select(x <= alpha, zero, dy));
		GRADIENT(CLIP, vec_select((x <= alpha) | (x >= beta), zero, dy));
		GRADIENT(LEAKY_RELU, vec_select(x > 0.0f, dy, dy * alpha));
		GRADIENT(GELU, (dy * vec_gelu_slope(x)));
		GRADIENT(GELU_TANH, (dy * vec_gelu_tanh_slope(x)));
		GRADIENT(SIGMOID, (dy * (1.0f - x) * x));
		GRADIENT(SILU, (dy * vec_silu_slope(x)));
		GRADIENT(TANH, (dy * (1.0f - x * x)));
	}
}

static float rounded_to(u32 type, u64 real)
{
	float value;

	vdev_store_row(&real, VACCEL_TYPE_F64, &real, type, 0, 1);
	vdev_load_row(&value, VACCEL_TYPE_F32, &real, type, 0, 1);
	return value;
}

/* As VACCEL_OP_UNARY_GRADIENT, where @saved came from @type. @dx may be an input. */
static void vec_gradient_row(const struct vaccel_function *function, u32 type, float *dx,
			     const float *gradient, const float *saved, size_t count)
{
	size_t rest = count % VEC_LANES, done = count - rest;
	u32 fn = function->fn;
	float alpha = rounded_to(fn == VACCEL_UNARY_LEAKY_RELU ? VACCEL_TYPE_F32 : type,
				 function->alpha);
	float beta = rounded_to(type, function->beta);

	gradient_vectors(fn, alpha, beta, dx, gradient, saved, done);
	if (rest) {
		vec_f32 end = vec_load_part(gradient + done, rest, 0.0f);
		vec_f32 x = vec_load_part(saved + done, rest, 0.0f);

		gradient_vectors(fn, alpha, beta, (float *)&end, (float *)&end, (float *)&x,
				 VEC_LANES);
		vec_store_part(dx + done, end, rest);
	}
}

#endif
