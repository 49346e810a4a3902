// SPDX-License-Identifier: MIT
/* Operators that choose elements by their place. */
#include <inttypes.h>

#include "lower.h"

static const struct value *index_input(const struct node *node, size_t at)
{
	const struct value *index = node_input(node, at);

	if (index->type != VACCEL_TYPE_I32 && index->type != VACCEL_TYPE_I64)
		node_invalid(node, "its indices are %s", vaccel_type_name(index->type));
	return index;
}

static void lower_gather(struct node *node)
{
	const struct value *x = node_input(node, 0), *index = index_input(node, 1);
	unsigned int axis = node_axis(node, 0, x->rank);

	if (!index->rank && index->buffer->constant) {
		int64_t at = ir_read_int(index), size = x->dims[axis];

		if (at < -size || at >= size)
			node_invalid(node, "index %" PRId64 " is out of range for axis %u of %s",
				     at, axis, shape_text(x->shape));
		node->out[0] = ir_pick(x, axis, at < 0 ? at + size : at);
	} else {
		node->out[0] = ir_take(x, index, axis);
	}
}

static void lower_gather_elements(struct node *node)
{
	const struct value *x = node_input(node, 0);

	node->out[0] = ir_gather(x, index_input(node, 1), node_axis(node, 0, x->rank));
}

/*
 * In the functions of Qualcomm's domain, a coordinate of INT32_MAX marks padding: a scatter drops
 * that row, and a gather's result there is masked afterwards. Give which rows of *@index are
 * padding, and make those coordinates 0. In any other function, give NULL.
 */
static const struct value *take_padding(const struct node *node, const struct value **index)
{
	const Onnx__FunctionProto *function = node->scope->function;
	const struct value *marks, *rows = NULL;
	unsigned int last;

	if (!function || strcmp(onnx_text(function->domain), "com.qualcomm.cloud") != 0)
		return NULL;
	last = ir_axis(node->ir, -1, (*index)->rank);
	*index = ir_cast(*index, VACCEL_TYPE_I64);
	marks = ir_binary(VACCEL_BINARY_EQ, *index, ir_int(node->ir, INT32_MAX));
	*index = ir_select(marks, ir_int(node->ir, 0), *index);
	for (int64_t i = 0; i < marks->dims[last]; i++)
		rows = rows ? ir_binary(VACCEL_BINARY_OR, rows, ir_pick(marks, last, i)) :
			      ir_pick(marks, last, i);
	return rows;
}

/*
 * Each row of @index names a place along the axes of @x from @first on. Give the row-major number
 * of each place. Looking a coordinate up among those that exist wraps it, or faults.
 */
static const struct value *flat_places(const struct node *node, const struct value *x,
				       const struct value *index, unsigned int first)
{
	const struct value *places = NULL;
	int64_t depth = index->dims[index->rank - 1];

	if (depth < 1 || first + depth > x->rank)
		node_invalid(node, "indices of %s do not fit %s", shape_text(index->shape),
			     shape_text(x->shape));
	if (depth == 1)
		return ir_pick(index, index->rank - 1, 0);
	for (unsigned int i = 0; i < depth; i++) {
		int64_t size = x->dims[first + i];
		const struct value *place = ir_take(ir_iota(node->ir, size),
						    ir_pick(index, index->rank - 1, i), 0);

		places = places ? ir_add(ir_mul(places, ir_int(node->ir, size)), place) : place;
	}
	return places;
}

static void lower_gather_nd(struct node *node)
{
	const struct value *x = node_input(node, 0), *index = index_input(node, 1), *places;
	unsigned int batch = ir_axis(node->ir, node_int(node, "batch_dims", 0), index->rank), end;
	int64_t batches, rows, inner;
	struct shape shape;

	take_padding(node, &index);
	places = flat_places(node, x, index, batch);
	end = batch + index->dims[index->rank - 1];
	shape = places->shape;
	ir_extend(node->ir, &shape, x->shape, end, x->rank);
	batches = ir_span(x, 0, batch);
	rows = ir_span(places, batch, places->rank);
	inner = ir_span(x, end, x->rank);
	x = ir_reshape(x, SHAPE(batches, ir_span(x, batch, end), inner));
	places = ir_reshape(places, SHAPE(batches, rows, 1));
	node->out[0] = ir_reshape(
		ir_gather(x, ir_broadcast(places, SHAPE(batches, rows, inner)), 1), shape);
}

/* A copy of @x with @updates scattered into it, combined as the node says. */
static const struct value *scatter(const struct node *node, const struct value *x,
				   const struct value *updates, const struct value *index,
				   unsigned int axis)
{
	static const enum vaccel_reduce_fn fns[] = { VACCEL_REDUCE_SUM, VACCEL_REDUCE_PROD,
						     VACCEL_REDUCE_MAX, VACCEL_REDUCE_MIN };
	unsigned int how = node_choice(node, "reduction",
				       CHOICES("none", "add", "mul", "max", "min"));
	const struct value *y = ir_new(node->ir, ir_wide(x->type), x->shape);
	struct vaccel_op op;

	ir_assign(y, x);
	vaccel_op_init(&op, VACCEL_OP_SCATTER, 3);
	op.along.axis = axis;
	if (how) {
		op.flags = VACCEL_INDEX_F_COMBINE;
		op.along.fn = fns[how - 1];
	}
	ir_emit(node->ir, &op, OPERANDS(y, updates, index));
	return y;
}

static void lower_scatter_elements(struct node *node)
{
	const struct value *x = node_input(node, 0);

	node->out[0] = scatter(node, x, node_input(node, 2), index_input(node, 1),
			       node_axis(node, 0, x->rank));
}

static void lower_scatter_nd(struct node *node)
{
	const struct value *x = node_input(node, 0), *index = index_input(node, 1), *places, *y;
	unsigned int last = ir_axis(node->ir, -1, index->rank);
	const struct value *padding = take_padding(node, &index);
	struct shape rows;
	int64_t count;

	places = flat_places(node, x, index, 0);
	rows = SHAPE(ir_elements(places), ir_span(x, index->dims[last], x->rank));
	count = ir_span(x, 0, index->dims[last]);
	y = ir_reshape(x, SHAPE(count, rows.dims[1]));
	if (padding && count) {
		/* Padding goes to a spare row, which is then cut off. */
		const struct value *parts[] = { y, ir_slice(y, 0, 0, 1, 1) };

		y = ir_concat(parts, 2, 0);
		places = ir_select(padding, ir_int(node->ir, count), places);
	}
	y = scatter(node, y, ir_reshape(node_input(node, 2), rows),
		    ir_broadcast(ir_along(places, 0, 2), rows), 0);
	node->out[0] = ir_reshape(padding ? ir_slice(y, 0, 0, count, 1) : y, x->shape);
}

static void check_max_unpool(const struct node *node)
{
	if (node->proto->n_input > 2 && *node->proto->input[2])
		node_refuse(node, "an output_shape is not supported");
}

static void lower_max_unpool(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 3, 5), *y;
	struct ints kernel = node_ints(node, "kernel_shape"), strides = node_ints(node, "strides");
	struct ints pads = node_ints(node, "pads");
	struct shape shape = x->shape;
	size_t spatial = x->rank - 2;

	if (kernel.count != spatial || (strides.count && strides.count != spatial) ||
	    (pads.count && pads.count != 2 * spatial))
		node_invalid(node, "its window does not have %zu axes", spatial);
	for (size_t i = 0; i < spatial; i++)
		shape.dims[2 + i] = (uint64_t)(x->dims[2 + i] - 1) *
					    (strides.count ? strides.at[i] : 1) +
				    kernel.at[i] -
				    (pads.count ? (uint64_t)pads.at[i] + pads.at[spatial + i] : 0);
	y = ir_broadcast(ir_cast(ir_int(node->ir, 0), x->type), SHAPE(ir_count(node->ir, shape)));
	y = scatter(node, y, ir_flatten(x), ir_flatten(index_input(node, 1)), 0);
	node->out[0] = ir_reshape(y, shape);
}

static void lower_one_hot(struct node *node)
{
	const struct value *index = ir_cast(node_input(node, 0), VACCEL_TYPE_I64), *places, *hot;
	const struct value *values = ir_reshape(node_input(node, 2), SHAPE(2));
	unsigned int axis = node_axis(node, -1, index->rank + 1);
	int64_t depth = ir_read_int(node_input(node, 1));

	index = ir_unsqueeze(index, axis);
	places = ir_along(ir_iota(node->ir, depth), axis, index->rank);
	hot = ir_binary(VACCEL_BINARY_OR, ir_binary(VACCEL_BINARY_EQ, index, places),
			ir_binary(VACCEL_BINARY_EQ, index,
				  ir_sub(places, ir_int(node->ir, depth))));
	node->out[0] = ir_select(hot, ir_pick(values, 0, 1), ir_pick(values, 0, 0));
}

/* For each element of a matrix like @x, how many diagonals above the main one it lies. */
static const struct value *diagonals(const struct value *x)
{
	return ir_sub(ir_iota(x->ir, x->dims[x->rank - 1]),
		      ir_along(ir_iota(x->ir, x->dims[x->rank - 2]), 0, 2));
}

static void lower_trilu(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 2, VACCEL_MAX_RANK);
	const struct value *zero = ir_int(node->ir, 0), *k = node_optional(node, 1) ?: zero;
	bool upper = node_int(node, "upper", 1);

	node->out[0] = ir_select(ir_binary(upper ? VACCEL_BINARY_GE : VACCEL_BINARY_LE,
					   diagonals(x), ir_reshape(k, SCALAR_SHAPE)),
				 x, ir_cast(zero, x->type));
}

static void lower_eye_like(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 2, 2);

	node->out[0] = ir_cast(ir_binary(VACCEL_BINARY_EQ, diagonals(x),
					 ir_int(node->ir, node_int(node, "k", 0))),
			       node_type(node, "dtype", x->type));
}

static void lower_reverse_sequence(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 2, VACCEL_MAX_RANK), *lengths, *times, *back;
	unsigned int time = ir_axis(node->ir, node_int(node, "time_axis", 0), 2);

	lengths = ir_along(index_input(node, 1), !time, x->rank);
	times = ir_along(ir_iota(node->ir, x->dims[time]), time, x->rank);
	back = ir_sub(ir_sub(lengths, times), ir_int(node->ir, 1));
	times = ir_select(ir_binary(VACCEL_BINARY_LT, times, lengths), back, times);
	node->out[0] = ir_gather(x, ir_broadcast(times, x->shape), time);
}

/* The first @count along @axis in sorted order, and where they were. */
static void sort(const struct value *x, unsigned int axis, int64_t count, bool descending,
		 const struct value **values, const struct value **places)
{
	struct shape shape = x->shape;
	struct vaccel_op op;

	shape.dims[axis] = count;
	*values = ir_new(x->ir, x->type, shape);
	*places = ir_new(x->ir, VACCEL_TYPE_I64, shape);
	vaccel_op_init(&op, VACCEL_OP_SORT, 3);
	op.flags = descending ? VACCEL_SORT_F_DESCENDING : 0;
	op.along.axis = axis;
	ir_emit(x->ir, &op, OPERANDS(*values, x, *places));
}

static void lower_top_k(struct node *node)
{
	const struct value *x = node_input(node, 0), *k = node_optional(node, 1);

	sort(x, node_axis(node, -1, x->rank), k ? ir_read_int(k) : node_int(node, "k", 0),
	     node_int(node, "largest", 1), &node->out[0], &node->out[1]);
}

/* The row-major places of the elements that are not zero. Their number is part of the plan. */
static const struct value *true_places(const struct value *x)
{
	const struct value *truth = ir_flatten(ir_cast(x, VACCEL_TYPE_BOOL)), *values, *places;
	const struct value *count = ir_reduce(VACCEL_REDUCE_SUM, ir_cast(truth, VACCEL_TYPE_I64),
					      1);

	sort(truth, 0, ir_read_int(count), true, &values, &places);
	return places;
}

static void lower_non_zero(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 1, VACCEL_MAX_RANK), *rows[VACCEL_MAX_RANK];
	const struct value *places = true_places(x);

	for (unsigned int i = 0; i < x->rank; i++)
		rows[i] = ir_binary(VACCEL_BINARY_MOD,
				    ir_div(places, ir_int(node->ir, ir_span(x, i + 1, x->rank))),
				    ir_int(node->ir, x->dims[i]));
	node->out[0] = lower_stack(rows, x->rank, 0);
}

static void lower_compress(struct node *node)
{
	const struct value *x = node_input(node, 0);

	if (!node_attribute(node, "axis"))
		x = ir_flatten(x);
	node->out[0] = ir_take(x, true_places(node_input(node, 1)), node_axis(node, 0, x->rank));
}

const struct lowering index_lowerings[] = {
	{ "Compress", lower_compress, 2, "axis" },
	{ "EyeLike", lower_eye_like, 1, "dtype k" },
	{ "Gather", lower_gather, 2, "axis" },
	{ "GatherElements", lower_gather_elements, 2, "axis" },
	{ "GatherND", lower_gather_nd, 2, "batch_dims" },
	{ "MaxUnpool", lower_max_unpool, 3, "kernel_shape pads strides",
	  .check = check_max_unpool },
	{ "NonZero", lower_non_zero, 1, "" },
	{ "OneHot", lower_one_hot, 3, "axis" },
	{ "ReverseSequence", lower_reverse_sequence, 2, "batch_axis time_axis" },
	{ "Scatter", lower_scatter_elements, 3, "axis" },
	{ "ScatterElements", lower_scatter_elements, 3, "axis reduction" },
	{ "ScatterND", lower_scatter_nd, 3, "reduction" },
	{ "TopK", lower_top_k, 2, "axis k largest sorted" },
	{ "Trilu", lower_trilu, 2, "upper" },
	{},
};
