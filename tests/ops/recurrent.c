// SPDX-License-Identifier: MIT
/* The builder's recurrent layers, against their formulas and against differences. */
#include <math.h>
#include <vaccel/builder.h>

#include "runtime/support.h"

#define STEPS 3

static double *values_of(const struct vaccel_tensor *tensor)
{
	OK(vaccel_stream_synchronize(VACCEL_CURRENT, VACCEL_FOREVER));
	return (double *)(uintptr_t)tensor->addr;
}

static struct vaccel_tensor filled(unsigned int rank, const int64_t *dims)
{
	static unsigned int drawn;
	struct vaccel_tensor x;
	double *values;

	OK(vaccel_tensor_init(&x, NULL, VACCEL_TYPE_F64, rank, dims));
	OK(vaccel_malloc(VACCEL_CURRENT, vaccel_tensor_elements(&x) * sizeof(*values),
			 VACCEL_MEMORY_HOST, (void **)&values));
	for (int64_t i = 0; i < vaccel_tensor_elements(&x); i++)
		values[i] = sin(++drawn);
	x.addr = (uintptr_t)values;
	return x;
}

#define FILLED(...) \
	filled(sizeof((int64_t[]){ __VA_ARGS__ }) / sizeof(int64_t), (int64_t[]){ __VA_ARGS__ })

/* One unit, one feature and one sample. It has a hidden bias and no input bias. */
static struct vaccel_recurrent small_layer(uint32_t kind, uint32_t flags)
{
	int64_t gates = kind == VACCEL_RECURRENT_LSTM ? 4 : 3;

	return (struct vaccel_recurrent){
		.size = sizeof(struct vaccel_recurrent),
		.kind = kind,
		.flags = flags,
		.hidden = FILLED(1, 1),
		.cell = kind == VACCEL_RECURRENT_LSTM ? FILLED(1, 1) : (struct vaccel_tensor){},
		.input_weights = FILLED(gates, 1),
		.hidden_weights = FILLED(gates, 1),
		.hidden_bias = FILLED(gates),
	};
}

static double sigmoid(double x)
{
	return 1 / (1 + exp(-x));
}

/* The last hidden state of a small layer. */
static double by_formula(const struct vaccel_recurrent *layer, const double *x)
{
	const double *w = values_of(&layer->input_weights), *u = values_of(&layer->hidden_weights);
	double h = *values_of(&layer->hidden), c = layer->cell.type ? *values_of(&layer->cell) : 0;

	for (int turn = 0; turn < STEPS; turn++) {
		double input = x[layer->flags ? STEPS - 1 - turn : turn], own[4] = {}, sum[4] = {};

		for (int gate = 0; gate < layer->hidden_bias.dims[0]; gate++) {
			own[gate] = u[gate] * h + values_of(&layer->hidden_bias)[gate];
			sum[gate] = w[gate] * input + own[gate];
		}
		if (layer->kind == VACCEL_RECURRENT_LSTM) {
			c = sigmoid(sum[1]) * c + sigmoid(sum[0]) * tanh(sum[2]);
			h = sigmoid(sum[3]) * tanh(c);
		} else {
			h = sigmoid(sum[1]) * h +
			    sigmoid(-sum[1]) * tanh(w[2] * input + sigmoid(sum[0]) * own[2]);
		}
	}
	return h;
}

/* Whether @gradient is that of by_formula() by @of, which is @x or part of @layer. */
static bool is_gradient(const struct vaccel_tensor *gradient, const struct vaccel_tensor *of,
			const struct vaccel_recurrent *layer, const struct vaccel_tensor *x)
{
	for (int64_t i = 0; of->type && i < vaccel_tensor_elements(of); i++) {
		double base = by_formula(layer, values_of(x)), rise;

		values_of(of)[i] += 1e-7;
		rise = by_formula(layer, values_of(x)) - base;
		values_of(of)[i] -= 1e-7;
		if (!(fabs(values_of(gradient)[i] - rise / 1e-7) < 1e-6))
			return false;
	}
	return true;
}

TEST(layers_follow_their_formulas_in_both_directions)
{
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	for (uint32_t i = 0; i < 4; i++) {
		struct vaccel_recurrent layer = small_layer(i / 2, i % 2),
					d = small_layer(i / 2, 0);
		struct vaccel_tensor x = FILLED(STEPS, 1, 1), y = FILLED(STEPS, 1, 1);
		struct vaccel_tensor dx = FILLED(STEPS, 1, 1), last = FILLED(1, 1);
		struct vaccel_tensor saved = FILLED(vaccel_recurrent_saved_size(&x, &layer));

		OK(vaccel_build_recurrent(b, &y, &last, NULL, &saved, &x, &layer));
		EXPECT_TRUE(fabs(*values_of(&last) - by_formula(&layer, values_of(&x))) < 1e-12);
		EXPECT_TRUE(values_of(&y)[layer.flags ? 0 : STEPS - 1] == *values_of(&last));

		*values_of(&last) = 1;
		OK(vaccel_build_recurrent_backward(b, &dx, &d, NULL, &last, NULL, &saved, &x,
						   &layer));
		EXPECT_TRUE(is_gradient(&dx, &x, &layer, &x));
		EXPECT_TRUE(is_gradient(&d.hidden, &layer.hidden, &layer, &x));
		EXPECT_TRUE(is_gradient(&d.cell, &layer.cell, &layer, &x));
		EXPECT_TRUE(is_gradient(&d.input_weights, &layer.input_weights, &layer, &x));
		EXPECT_TRUE(is_gradient(&d.hidden_weights, &layer.hidden_weights, &layer, &x));
		EXPECT_TRUE(is_gradient(&d.hidden_bias, &layer.hidden_bias, &layer, &x));
	}
	vaccel_builder_destroy(b);
}

TEST(tensors_that_do_not_agree_are_refused)
{
	struct vaccel_recurrent layer = small_layer(VACCEL_RECURRENT_LSTM, 0);
	struct vaccel_tensor x = FILLED(STEPS, 1, 1), wide = FILLED(STEPS, 1, 2), saved = FILLED(5);
	struct vaccel_tensor y = FILLED(STEPS, 1, 1);
	struct vaccel_builder *b;

	OK(vaccel_builder_create(VACCEL_CURRENT, 0, &b));
	EXPECT_EQ(-EINVAL, vaccel_build_recurrent(b, &y, NULL, NULL, &saved, &x, &layer));
	vaccel_builder_destroy(b);
	EXPECT_EQ(-EINVAL, vaccel_recurrent_saved_size(&wide, &layer));
	EXPECT_EQ(-EINVAL, vaccel_recurrent_saved_size(&x, NULL));
	wide.dims[0] = 0;
	wide.dims[2] = 1;
	EXPECT_EQ(-EOPNOTSUPP, vaccel_recurrent_saved_size(&wide, &layer));
	layer.kind = VACCEL_RECURRENT_GRU;
	EXPECT_EQ(-EINVAL, vaccel_recurrent_saved_size(&x, &layer));
}

TEST_HARNESS_MAIN
