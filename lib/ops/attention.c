// SPDX-License-Identifier: MIT
/*
 * Scaled dot-product attention. The device's own operation never stores the scores. Dropout and
 * the gradients need the probabilities, so they compute and store them.
 */
#include <math.h>

#include "ops.h"

/**
 * struct call - the operands of one attention
 * @q: the queries.
 * @k: the keys.
 * @v: the values.
 * @mask: or absent.
 * @dropout: or absent.
 * @groups: how many heads the keys have, if heads of queries share them; else 0. Every tensor
 *	then has its heads split in two axes: the group, and the place in it.
 */
struct call {
	struct vaccel_tensor q, k, v, mask, dropout;
	int64_t groups;
};

static struct vaccel_tensor grouped(struct vaccel_builder *b, const struct call *call,
				    struct vaccel_tensor x)
{
	unsigned int heads = x.rank - 3;

	if (!call->groups || x.rank < 3)
		return x;
	return vop_split(b, x, heads, x.dims[heads] == 1 ? 1 : call->groups);
}

static int64_t heads_of(struct vaccel_tensor x)
{
	return x.rank < 3 ? 1 : x.dims[x.rank - 3];
}

static bool start(struct vaccel_builder *b, struct call *call, const struct vaccel_tensor *q,
		  const struct vaccel_tensor *k, const struct vaccel_tensor *v,
		  const struct vaccel_attention *options)
{
	struct vaccel_tensor *all[] = { &call->q, &call->k, &call->v, &call->mask, &call->dropout };

	if (!vop_has_options(b, options))
		return false;
	*call = (struct call){ vop_input(b, q),
			       vop_input(b, k),
			       vop_input(b, v),
			       vop_optional(b, &options->mask),
			       vop_optional(b, &options->dropout),
			       0 };
	if (call->q.rank < 2 || call->k.rank < 2 || call->v.rank < 2)
		vop_fail(b, -EINVAL, "queries, keys and values need at least two axes");
	if (heads_of(call->k) > 1 && heads_of(call->q) > heads_of(call->k))
		call->groups = heads_of(call->k);
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		*all[i] = grouped(b, call, *all[i]);
	return !b->error;
}

/* Queries by keys: true where the key is not after the query. */
static struct vaccel_tensor causal_mask(struct vaccel_builder *b, const struct call *call,
					int64_t offset)
{
	struct vaccel_tensor last = vop_iota(b, call->q.dims[call->q.rank - 2], offset, 1);

	return vop_binary(b, VACCEL_BINARY_LE, vop_iota(b, call->k.dims[call->k.rank - 2], 0, 1),
			  vop_along(b, last, 0, 2));
}

/* @scores with minus infinity wherever @keep is false, even in place of a NaN. */
static struct vaccel_tensor hide(struct vaccel_builder *b, struct vaccel_tensor *scores,
				 struct vaccel_tensor keep)
{
	return vop_select_to(b, scores, keep, *scores, vop_real(*scores, -INFINITY));
}

/* Before dropout. A query that sees no key gets zeros, as from the device's own operation. */
static struct vaccel_tensor probabilities(struct vaccel_builder *b, const struct call *call,
					  const struct vaccel_attention *options)
{
	bool is_boolean = call->mask.type == VACCEL_TYPE_BOOL;
	struct vaccel_tensor scores = vop_matmul(b, call->q, vop_swap_last(b, call->k),
						 is_boolean ? vop_absent : call->mask,
						 options->scale);
	struct vaccel_tensor p = vop_temporary(scores.type), best, is_blind;

	if (is_boolean)
		hide(b, &scores, call->mask);
	if (options->flags & VACCEL_ATTENTION_F_CAUSAL)
		hide(b, &scores, causal_mask(b, call, options->causal_offset));
	if (b->error || vaccel_build_softmax(b, &p, &scores, scores.rank - 1, 0))
		return vop_absent;
	if (!call->mask.type && options->causal_offset >= 0)
		return p;
	best = vop_reduce(b, VACCEL_REDUCE_MAX, scores, BIT(scores.rank - 1));
	is_blind = vop_binary(b, VACCEL_BINARY_EQ, best, vop_real(best, -INFINITY));
	return vop_select_to(b, &p, is_blind, vop_real(p, 0), p);
}

/* The device's causal flag has no offset, so with one the mask does that work too. */
static void fuse(struct vaccel_builder *b, struct vaccel_op *op, const struct call *call,
		 const struct vaccel_attention *options)
{
	struct vaccel_tensor mask = call->mask, seen;

	vaccel_op_init(op, VACCEL_OP_ATTENTION, 5);
	op->flags = options->flags;
	op->attention.scale = vaccel_real(options->scale);
	if (options->flags & VACCEL_ATTENTION_F_CAUSAL && options->causal_offset) {
		op->flags &= ~VACCEL_ATTENTION_F_CAUSAL;
		seen = causal_mask(b, call, options->causal_offset);
		if (!mask.type)
			mask = seen;
		else if (mask.type == VACCEL_TYPE_BOOL)
			mask = vop_binary(b, VACCEL_BINARY_AND, mask, seen);
		else
			mask = vop_select(b, seen, mask, vop_real(mask, -INFINITY));
	}
	op->operands[1] = call->q;
	op->operands[2] = call->k;
	op->operands[3] = call->v;
	op->operands[4] = mask;
}

/*
 * With one query for each head, as when a model generates a token, the heads of a group become the
 * queries of one head. The device then reads the group's keys and values once.
 */
static void merge_group(struct vaccel_builder *b, struct vaccel_op *op, struct vaccel_tensor *y)
{
	struct vaccel_tensor *all[] = { y, &op->operands[1], &op->operands[4] };

	if (b->error || op->flags & VACCEL_ATTENTION_F_CAUSAL || y->dims[y->rank - 2] != 1 ||
	    heads_of(op->operands[3]) != 1)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(all); i++)
		if (all[i]->rank >= 3)
			*all[i] = vop_transpose(b, *all[i], all[i]->rank - 3, all[i]->rank - 2);
}

int vaccel_build_attention(struct vaccel_builder *b, struct vaccel_tensor *y,
			   const struct vaccel_tensor *q, const struct vaccel_tensor *k,
			   const struct vaccel_tensor *v, const struct vaccel_attention *options)
{
	struct vaccel_tensor view, shape, *output = y, p;
	struct vaccel_op op;
	struct call call;

	if (!start(b, &call, q, k, v, options))
		return b->error;
	if (call.groups) {
		shape = *q;
		shape.dims[shape.rank - 1] = v->dims[v->rank - 1];
		view = grouped(b, &call, vop_output(b, y, shape, vop_absent));
		output = &view;
	}
	if (call.dropout.type) {
		p = probabilities(b, &call, options);
		vop_binary_to(b, &p, VACCEL_BINARY_MUL, p, call.dropout);
		return vaccel_build_matmul(b, output, &p, &call.v, NULL, 1, 0,
					   VACCEL_UNARY_IDENTITY);
	}
	fuse(b, &op, &call, options);
	if (call.groups)
		merge_group(b, &op, output);
	vop_emit(b, &op, output);
	return b->error;
}

static struct vaccel_tensor gradient_of(struct vaccel_builder *b, const struct call *call,
					struct vaccel_tensor *dx, const struct vaccel_tensor *x)
{
	return grouped(b, call, vop_output(b, dx, vop_input(b, x), *x));
}

int vaccel_build_attention_backward(struct vaccel_builder *b, struct vaccel_tensor *dq,
				    struct vaccel_tensor *dk, struct vaccel_tensor *dv,
				    struct vaccel_tensor *dmask,
				    const struct vaccel_tensor *gradient,
				    const struct vaccel_tensor *q, const struct vaccel_tensor *k,
				    const struct vaccel_tensor *v,
				    const struct vaccel_attention *options)
{
	struct vaccel_tensor dy, p, dscores, used;
	struct call call;

	if (!start(b, &call, q, k, v, options))
		return b->error;
	dy = grouped(b, &call, vop_input(b, gradient));
	p = probabilities(b, &call, options);
	dscores = vop_matmul(b, dy, vop_swap_last(b, call.v), vop_absent, 1);
	if (call.dropout.type)
		vop_binary_to(b, &dscores, VACCEL_BINARY_MUL, dscores, call.dropout);
	vaccel_build_softmax_backward(b, &dscores, &dscores, &p, p.rank - 1, 0);

	if (vop_has(dq))
		vop_matmul_sum_to(b, gradient_of(b, &call, dq, q), dscores, call.k, options->scale);
	if (vop_has(dk))
		vop_matmul_sum_to(b, gradient_of(b, &call, dk, k), vop_swap_last(b, dscores),
				  call.q, options->scale);
	if (vop_has(dv)) {
		used = call.dropout.type ? vop_mul(b, p, call.dropout) : p;
		vop_matmul_sum_to(b, gradient_of(b, &call, dv, v), vop_swap_last(b, used), dy, 1);
	}
	if (vop_has(dmask))
		vop_sum_to(b, gradient_of(b, &call, dmask, &options->mask), dscores);
	return b->error;
}
