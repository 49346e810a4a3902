// SPDX-License-Identifier: MIT
/* Det, by Gaussian elimination with partial pivoting, unrolled. */
#include "lower.h"

/* @rows names rows of each matrix, as [matrix, row, 1]. */
static const struct value *take_rows(const struct value *x, const struct value *rows)
{
	return ir_gather(x, ir_broadcast(rows, SHAPE(x->dims[0], rows->dims[1], x->dims[2])), 1);
}

static const struct value *first_column(const struct value *x)
{
	return ir_slice(x, 2, 0, 1, 1);
}

static const struct value *other_columns(const struct value *x)
{
	return ir_slice(x, 2, 1, x->dims[2] - 1, 1);
}

/* Take a row and a column off each matrix, and return the factor that its determinant loses. */
static const struct value *eliminate(const struct value **matrices)
{
	const struct value *x = *matrices, *zero = ir_int(x->ir, 0);
	const struct value *best = ir_reduce(VACCEL_REDUCE_ARGMAX,
					     ir_unary(VACCEL_UNARY_ABS, first_column(x)), BIT(1));
	const struct value *top = take_rows(x, best), *pivot = first_column(top), *rows, *ratios;

	/* The first row takes the place of the pivot's. */
	rows = ir_along(ir_add(ir_iota(x->ir, x->dims[1] - 1), ir_int(x->ir, 1)), 1, 3);
	x = take_rows(x, ir_select(ir_binary(VACCEL_BINARY_EQ, rows, best), zero, rows));
	ratios = ir_select(ir_binary(VACCEL_BINARY_NE, pivot, zero), ir_div(first_column(x), pivot),
			   zero);
	*matrices = ir_sub(other_columns(x), ir_mul(ratios, other_columns(top)));
	return ir_select(ir_binary(VACCEL_BINARY_EQ, best, zero), pivot,
			 ir_unary(VACCEL_UNARY_NEG, pivot));
}

static void lower_determinant(struct node *node)
{
	const struct value *x = ir_widen(node_ranked(node, 0, 2, VACCEL_MAX_RANK)), *y;
	struct shape shape = shape_of(x->rank - 2, x->dims);
	int64_t count = ir_span(x, 0, shape.rank), size = x->dims[shape.rank];

	if (x->dims[x->rank - 1] != size)
		node_invalid(node, "%s is not square", shape_text(x->shape));
	x = ir_reshape(x, SHAPE(count, size, size));
	y = ir_broadcast(ir_real(x, 1), SHAPE(count, 1, 1));
	while (x->dims[1])
		y = ir_mul(y, eliminate(&x));
	node->out[0] = ir_reshape(y, shape);
}

const struct lowering determinant_lowerings[] = {
	{ "Det", lower_determinant, 1, "" },
	{},
};
