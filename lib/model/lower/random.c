// SPDX-License-Identifier: MIT
/*
 * Random operators. Their numbers are drawn on the host and are constants of the plan, so a shape
 * may depend on them. The generator is that of ONNX's reference, NumPy's RandomState: the Mersenne
 * Twister, with 53-bit fractions and the polar method.
 */
#include <math.h>
#include <sys/random.h>

#include "lower.h"

#define WORDS 624
#define MIDDLE 397

enum {
	UNIFORM,
	NORMAL
};

struct twister {
	uint32_t words[WORDS];
	unsigned int next;
	bool has_spare;
	double spare;
};

static uint32_t next_word(struct twister *twister)
{
	unsigned int at = twister->next;
	uint32_t *words = twister->words, y;

	twister->next = (at + 1) % WORDS;
	y = (words[at] & 0x80000000) | (words[twister->next] & 0x7fffffff);
	y = words[at] = words[(at + MIDDLE) % WORDS] ^ y >> 1 ^ (y & 1) * 0x9908b0df;
	y ^= y >> 11;
	y ^= y << 7 & 0x9d2c5680;
	y ^= y << 15 & 0xefc60000;
	return y ^ y >> 18;
}

static double next_uniform(struct twister *twister)
{
	uint64_t high = next_word(twister) >> 5;

	return (high << 26 | next_word(twister) >> 6) * 0x1p-53;
}

static double next_normal(struct twister *twister)
{
	double x, y, square, factor;

	twister->has_spare = !twister->has_spare;
	if (!twister->has_spare)
		return twister->spare;
	do {
		x = 2 * next_uniform(twister) - 1;
		y = 2 * next_uniform(twister) - 1;
		square = x * x + y * y;
	} while (square >= 1 || square == 0);
	factor = sqrt(-2 * log(square) / square);
	twister->spare = factor * x;
	return factor * y;
}

/* Dropout's seed is an integer, and the others' a float. Each round of a set starts elsewhere. */
static uint32_t seed_of(const struct node *node)
{
	const Onnx__AttributeProto *given = node_attribute(node, "seed");
	uint32_t seed;

	if (given) {
		seed = given->has_f ? (int64_t)fmax(fmin(given->f, 0x1p62), -0x1p62) : given->i;
		return seed + node->scope->lowerer->round * 0x9e3779b9;
	}
	if (getentropy(&seed, sizeof(seed)))
		ir_fail(node->ir, -errno, "the kernel gives no random seed");
	return seed;
}

/* A node in a loop or a function goes on with its generator each time that it is reached. */
static struct twister *twister_of(const struct node *node)
{
	struct names *twisters = &node->scope->lowerer->twisters;
	struct twister *twister = (struct twister *)names_get(twisters, node->proto);

	if (twister)
		return twister;
	twister = ir_alloc(node->ir, 1, sizeof(*twister));
	twister->words[0] = seed_of(node);
	for (uint32_t i = 1, *at = twister->words; i < WORDS; i++)
		at[i] = 1812433253 * (at[i - 1] ^ at[i - 1] >> 30) + i;
	lower_remember(node->ir, twisters, node->proto, twister);
	return twister;
}

/* As float64. */
static const struct value *draw(const struct node *node, int kind, struct shape shape)
{
	int64_t count = ir_count(node->ir, shape);
	double *numbers = ir_alloc(node->ir, count, sizeof(*numbers));
	struct twister *twister = twister_of(node);

	for (int64_t i = 0; i < count; i++)
		numbers[i] = kind == NORMAL ? next_normal(twister) : next_uniform(twister);
	return ir_literal(node->ir, VACCEL_TYPE_F64, shape, numbers);
}

static void lower_random(struct node *node)
{
	const struct value *like = node_optional(node, 0), *y;
	double low = node_real(node, "low", 0);

	y = draw(node, node->variant,
		 like ? like->shape : ir_shape(node->ir, node_ints(node, "shape")));
	if (node->variant == NORMAL)
		y = ir_affine(y, node_real(node, "scale", 1), node_real(node, "mean", 0));
	else
		y = ir_affine(y, node_real(node, "high", 1) - low, low);
	node->out[0] = ir_cast(y, node_type(node, "dtype", like ? like->type : VACCEL_TYPE_F32));
}

static void lower_bernoulli(struct node *node)
{
	const struct value *chance = node_input(node, 0);

	node->out[0] =
		ir_cast(ir_binary(VACCEL_BINARY_LT, draw(node, UNIFORM, chance->shape), chance),
			node_type(node, "dtype", chance->type));
}

/* The class of a sample is the number of running sums of the probabilities that it has passed. */
static void lower_multinomial(struct node *node)
{
	const struct value *chances = ir_softmax(node_ranked(node, 0, 2, 2), 1, 0), *sums, *samples;

	sums = lower_as(node, "CumSum", 2, OPERANDS(chances, ir_int(node->ir, 1)))[0];
	samples = draw(node, UNIFORM, SHAPE(sums->dims[0], node_int(node, "sample_size", 1), 1));
	/* Rounding may leave the last sum short of 1. */
	samples = ir_mul(samples, ir_along(ir_pick(sums, 1, sums->dims[1] - 1), 0, 3));
	samples = ir_cast(ir_binary(VACCEL_BINARY_GE, samples, ir_unsqueeze(sums, 1)),
			  node_type(node, "dtype", VACCEL_TYPE_I32));
	node->out[0] = ir_pick(ir_reduce(VACCEL_REDUCE_SUM, samples, BIT(2)), 2, 0);
}

static void lower_dropout(struct node *node)
{
	const struct value *x = node_input(node, 0), *given = node_optional(node, 1);
	const struct value *training = node_optional(node, 2), *kept;
	double ratio = 0;

	if (training && ir_read_int(training))
		ratio = given ? ir_read_real(given) : 0.5;
	if (!(ratio >= 0 && ratio < 1))
		node_invalid(node, "a ratio of %g is out of range", ratio);
	if (ratio == 0) {
		kept = ir_broadcast(ir_cast(ir_int(node->ir, 1), VACCEL_TYPE_BOOL), x->shape);
	} else {
		kept = draw(node, UNIFORM, x->shape);
		kept = ir_binary(VACCEL_BINARY_GE, kept, ir_real(kept, ratio));
		x = ir_select(kept, ir_affine(x, 1 / (1 - ratio), 0), ir_real(x, 0));
	}
	node->out[0] = x;
	node->out[1] = kept;
}

const struct lowering random_lowerings[] = {
	{ "Bernoulli", lower_bernoulli, 1, "dtype seed" },
	{ "Dropout", lower_dropout, 3, "ratio seed is_test" },
	{ "Multinomial", lower_multinomial, 1, "dtype sample_size seed" },
	{ "RandomNormal", lower_random, 0, "dtype mean scale seed shape", NORMAL },
	{ "RandomNormalLike", lower_random, 1, "dtype mean scale seed", NORMAL },
	{ "RandomUniform", lower_random, 0, "dtype high low seed shape", UNIFORM },
	{ "RandomUniformLike", lower_random, 1, "dtype high low seed", UNIFORM },
	{},
};
