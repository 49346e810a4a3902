// SPDX-License-Identifier: MIT
/* The builder's optimizers, against the formulas of their papers. */
#include <math.h>
#include <vaccel/builder.h>

#include "runtime/support.h"

static double *values_of(const struct vaccel_tensor *tensor)
{
	OK(vaccel_stream_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));
	return (double *)(uintptr_t)tensor->addr;
}

static struct vaccel_tensor vector(int64_t count, double value)
{
	struct vaccel_tensor x;
	double *values;

	OK(vaccel_malloc(VACCEL_CURRENT, count * sizeof(*values), VACCEL_MEMORY_HOST,
			 (void **)&values));
	for (int64_t i = 0; i < count; i++)
		values[i] = value;
	OK(vaccel_tensor_init(&x, values, VACCEL_TYPE_F64, 1, &count));
	return x;
}

static struct vaccel_tensor real(double value)
{
	return vaccel_scalar_real(VACCEL_TYPE_F64, value);
}

static bool is_near(const struct vaccel_tensor *x, double expected)
{
	return fabs(values_of(x)[x->dims[0] - 1] - expected) < 1e-12;
}

TEST(sgd_follows_its_velocity_or_looks_ahead)
{
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	for (uint32_t flags = 0; flags <= VACCEL_SGD_F_NESTEROV; flags++) {
		struct vaccel_tensor w = vector(3, 2), copy = vector(3, 0), g = vector(3, 8);
		struct vaccel_sgd sgd = {
			.size = sizeof(sgd),
			.flags = flags,
			.gradient_scale = 0.5,
			.decay = 0.25,
			.momentum = 0.9,
			.rate = vector(1, 0.1),
			.velocity = vector(3, -1),
		};
		double slope = 0.5 * 8 + 0.25 * 2, velocity = slope - 0.9;
		double expected = 2 - 0.1 * (flags ? slope + 0.9 * velocity : velocity);

		OK(vaccel_build_sgd(b, &w, &copy, &g, &sgd));
		EXPECT_TRUE(is_near(&sgd.velocity, velocity));
		EXPECT_TRUE(is_near(&w, expected) && is_near(&copy, expected) && is_near(&g, 8));
	}
	vaccel_builder_destroy(b);
}

static struct vaccel_adam second_step(void)
{
	return (struct vaccel_adam){
		.size = sizeof(struct vaccel_adam),
		.beta1 = 0.9,
		.beta2 = 0.8,
		.epsilon = 0.01,
		.decay = 0.3,
		.rate_scale = 2,
		.rate = real(0.05),
		.beta1_power = real(0.81),
		.beta2_power = vector(1, 0.64),
		.mean = vector(3, 1),
		.square = vector(3, 4),
	};
}

TEST(adam_corrects_its_biases_and_amsgrad_keeps_the_largest_square)
{
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	for (int amsgrad = 0; amsgrad < 2; amsgrad++) {
		struct vaccel_tensor w = vector(3, 2), g = vector(3, -3);
		struct vaccel_adam adam = second_step();
		double mean = 0.9 - 0.1 * 3, square = 0.8 * 4 + 0.2 * 9;
		double step = mean / 0.19 / (sqrt((amsgrad ? 7 : square) / 0.36) + 0.01);

		if (amsgrad)
			adam.max_square = vector(3, 7);
		OK(vaccel_build_adam(b, &w, NULL, &g, &adam));
		EXPECT_TRUE(is_near(&adam.mean, mean) && is_near(&adam.square, square));
		EXPECT_TRUE(is_near(&w, 2 - 0.1 * 0.3 * 2 - 0.1 * step));
	}
	vaccel_builder_destroy(b);
}

TEST(adagrad_unscales_its_gradient_and_after_an_overflow_changes_nothing)
{
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	for (int overflow = 0; overflow < 2; overflow++) {
		struct vaccel_tensor w = vector(3, 2), g = vector(3, 12);
		struct vaccel_adagrad adagrad = {
			.size = sizeof(adagrad),
			.gradient_scale = 1,
			.decay = 0.5,
			.epsilon = 1,
			.rate_decay = 0.5,
			.rate = real(0.3),
			.number = vector(1, 3),
			.sum = vector(3, 9),
			.scaling = { real(4), vector(1, overflow), g },
		};

		OK(vaccel_build_adagrad(b, &w, NULL, &g, &adagrad));
		EXPECT_TRUE(is_near(&g, overflow ? 12 : 3));
		EXPECT_TRUE(is_near(&adagrad.sum, overflow ? 9 : 9 + 4 * 4));
		EXPECT_TRUE(is_near(&w, overflow ? 2 : 2 - 0.3 / 2 * 4 / (5 + 1)));
	}
	vaccel_builder_destroy(b);
}

TEST(the_scale_grows_after_a_streak_and_shrinks_after_an_overflow)
{
	const double overflows[] = { 0, 1, 0, 0, 0 }, scales[] = { 8, 4, 4, 12, 12 };
	struct vaccel_tensor scale = vector(1, 8), streak = vector(1, 0);
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	for (size_t i = 0; i < ARRAY_SIZE(scales); i++) {
		struct vaccel_tensor overflow = real(overflows[i]);

		OK(vaccel_build_loss_scale_update(b, &scale, &streak, &overflow, 3, 0.5, 2));
		EXPECT_TRUE(is_near(&scale, scales[i]));
	}
	vaccel_builder_destroy(b);
}

TEST(a_step_that_is_refused_changes_nothing)
{
	struct vaccel_tensor w = vector(3, 2), g = vector(3, 1), short_one = vector(2, 0);
	struct vaccel_adam adam = second_step();
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	GIVES(-EINVAL, vaccel_build_adam(b, &w, &short_one, &g, &adam));
	ERROR_SAYS("weight's shape");
	b->error = 0;
	adam.beta2_power = short_one;
	GIVES(-EINVAL, vaccel_build_adam(b, &w, NULL, &g, &adam));
	EXPECT_TRUE(is_near(&w, 2) && is_near(&adam.mean, 1) && is_near(&adam.square, 4));
	vaccel_builder_destroy(b);
}

TEST(unscaling_notes_an_overflow_and_never_forgets_it)
{
	const double inputs[] = { 1.5e308, INFINITY, 4 };
	struct vaccel_tensor overflow = vector(1, 0), scale = real(4);
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	for (size_t i = 0; i < ARRAY_SIZE(inputs); i++) {
		struct vaccel_tensor x = vector(3, inputs[i]);

		OK(vaccel_build_unscale(b, &x, &overflow, &x, &scale));
		EXPECT_TRUE(values_of(&x)[2] == inputs[i] / 4);
		EXPECT_TRUE(is_near(&overflow, i > 0));
	}
	vaccel_builder_destroy(b);
}

TEST_HARNESS_MAIN
