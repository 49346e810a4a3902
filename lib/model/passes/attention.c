// SPDX-License-Identifier: MIT
/* Attention: a product of queries and keys, scaled and masked, a softmax, and a second product. */
#include "passes.h"

#define MAX_MASKS 4
/* Adding a number below this to a score is the same as replacing the score with it. */
#define ABSORBS (-1e30)

enum {
	KEYS = 2,
	VALUES
};

/**
 * struct scores - how the input of a softmax was made
 * @product: of queries and keys.
 * @scale: what that was multiplied by.
 * @count: of masks.
 * @masks: the steps that added one, or selected by one.
 * @sides: which of their operands the scores were.
 */
struct scores {
	const struct step *product;
	double scale;
	unsigned int count;
	const struct step *masks[MAX_MASKS];
	unsigned int sides[MAX_MASKS];
};

static bool is_private(const struct value *x)
{
	return x->buffer->readers == 1;
}

static bool match_scores(const struct value *x, struct scores *scores, unsigned int depth)
{
	const struct step *sum = match_binary(x, VACCEL_BINARY_ADD);
	const struct step *choice = producer(x, VACCEL_OP_SELECT), *step = sum ?: choice;
	unsigned int first = sum ? 1 : 2;

	if (!is_private(x))
		return false;
	for (unsigned int side = first; step && depth < MAX_MASKS && side <= first + 1; side++) {
		double fill;

		if (choice && !(ir_is_scalar(step->operands[5 - side], &fill) && fill <= ABSORBS))
			continue;
		scores->masks[depth] = step;
		scores->sides[depth] = side;
		if (shape_equal(step->operands[side]->shape, x->shape) &&
		    match_scores(step->operands[side], scores, depth + 1))
			return true;
	}
	scores->scale = 1;
	scores->count = depth;
	x = strip_scale(x, &scores->scale);
	scores->product = producer(x, VACCEL_OP_MATMUL);
	return scores->product && is_private(x);
}

static bool is_all_zero(const struct value *x)
{
	double any = 1;

	return ir_is_scalar(ir_reduce(VACCEL_REDUCE_SUM_ABS, x, AXES_FROM(0, x->rank)), &any) &&
	       any == 0;
}

/* All the masks as one that is added, or NULL. The innermost comes first. */
static const struct value *join_masks(const struct scores *scores)
{
	const struct value *mask = NULL;

	for (unsigned int i = scores->count; i--;) {
		const struct value *const *operands = scores->masks[i]->operands;
		unsigned int side = scores->sides[i];

		if (scores->masks[i]->op.code == VACCEL_OP_SELECT) {
			const struct value *kept = mask ?: ir_real(operands[0], 0);

			mask = ir_select(operands[1], side == 2 ? kept : operands[2],
					 side == 3 ? kept : operands[3]);
		} else {
			mask = mask ? ir_add(mask, operands[3 - side]) : operands[3 - side];
		}
	}
	return mask && mask->buffer->constant && is_all_zero(mask) ? NULL : ir_widen(mask);
}

/* PyTorch zeroes the rows that are masked out whole, as the device's attention does. */
static const struct value *strip_nan_guard(const struct value *x)
{
	const struct step *choice = producer(x, VACCEL_OP_SELECT);
	double fill;

	if (choice && ir_is_scalar(choice->operands[2], &fill) && fill == 0 &&
	    match_same(match_unary(choice->operands[1], VACCEL_UNARY_IS_NAN), choice->operands[3]))
		return choice->operands[3]->buffer->readers == 2 ? choice->operands[3] : x;
	return x;
}

/* Float16 models round the probabilities before they use them, which fusing need not copy. */
static const struct value *strip_casts(const struct value *x)
{
	for (unsigned int i = 0; i < MAX_RUN && ir_is_float(x->type); i++) {
		const struct step *cast = producer(x, VACCEL_OP_CAST);

		if (!cast || !shape_equal(x->shape, cast->operands[1]->shape))
			break;
		x = cast->operands[1];
	}
	return x;
}

/* @x, which broadcasts to the heads of @y, with those in groups of @size on two axes. */
static const struct value *grouped(const struct value *x, const struct value *y, int64_t size)
{
	unsigned int heads = y->rank - 3;
	struct shape shape = y->shape, split = {};

	for (unsigned int i = 1; i <= 2; i++)
		shape.dims[y->rank - i] = i <= x->rank ? x->dims[x->rank - i] : 1;
	ir_extend(y->ir, &split, shape, 0, heads);
	ir_extend(y->ir, &split, SHAPE(y->dims[heads] / size, size), 0, 2);
	ir_extend(y->ir, &split, shape, heads + 1, y->rank);
	return ir_reshape(ir_broadcast(x, shape), split);
}

/* What @x is a copy of, or else itself. */
static const struct value *original(const struct value *x)
{
	const struct step *copy = producer(x, VACCEL_OP_CAST);

	return copy && copy->operands[1]->type == x->type ?
		       ir_broadcast(copy->operands[1], x->shape) :
		       x;
}

/*
 * Exporters copy each head of keys and values for every query head of its group. With the groups on
 * an axis of their own, attention reads the originals.
 */
static void share_heads(struct step *step)
{
	const struct value *y = step->operands[0], *operands[VACCEL_MAX_OPERANDS] = {};
	const struct step *copy = writer_of(step->operands[KEYS]);
	int64_t size;

	if (!copy || copy->op.code != VACCEL_OP_CAST || y->rank < 3 || !ir_elements(y) ||
	    copy->operands[0]->rank != y->rank + 1)
		return;
	size = copy->operands[0]->dims[y->rank - 2];
	if (size < 2 || y->dims[y->rank - 3] % size)
		return;
	for_each_operand(i, step) operands[i] = grouped(step->operands[i], y, size);
	operands[KEYS] = original(operands[KEYS]);
	operands[VALUES] = original(operands[VALUES]);
	ir_rewrite(step, &step->op, operands);
}

void fuse_attention(struct step *step)
{
	const struct value *queries, *keys;
	const struct step *softmax;
	struct scores scores;
	struct vaccel_op op;

	if (step->op.code != VACCEL_OP_MATMUL || step->operands[0]->type != VACCEL_TYPE_F32 ||
	    !is_private(step->operands[1]))
		return;
	softmax = producer(strip_nan_guard(strip_casts(step->operands[1])), VACCEL_OP_SOFTMAX);
	if (!softmax || softmax->op.flags ||
	    softmax->op.along.axis != softmax->operands[0]->rank - 1 ||
	    !match_scores(softmax->operands[1], &scores, 0))
		return;
	queries = strip_scale(scores.product->operands[1], &scores.scale);
	keys = ir_swap_last(strip_scale(scores.product->operands[2], &scores.scale));

	vaccel_op_init(&op, VACCEL_OP_ATTENTION, 5);
	op.attention.scale = vaccel_real(scores.scale);
	if (ir_rewrite(step, &op,
		       OPERANDS(step->operands[0], queries, keys, step->operands[2],
				join_masks(&scores))))
		share_heads(step);
}
