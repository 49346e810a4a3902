// SPDX-License-Identifier: MIT
#include "ir.h"
#include "ops/ops.h"

bool ir_is_float(enum vaccel_type type)
{
	return type >= VACCEL_TYPE_F16;
}

enum vaccel_type ir_wide(enum vaccel_type type)
{
	return vop_wide(type);
}

void ir_assign(const struct value *y, const struct value *x)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_CAST, 2);
	ir_emit(y->ir, &op, OPERANDS(y, x));
}

const struct value *ir_cast(const struct value *x, enum vaccel_type type)
{
	const struct value *distinct, *y;

	if (x->type == type)
		return x;
	distinct = ir_unbroadcast(x);
	y = ir_new_like(distinct, type, distinct->shape);
	ir_assign(y, distinct);
	return ir_broadcast(y, x->shape);
}

const struct value *ir_widen(const struct value *x)
{
	return x ? ir_cast(x, ir_wide(x->type)) : NULL;
}

/* If @x is a view of float16 that was only cast to float32: the same view of the float16. */
static const struct value *before_widening(const struct value *x)
{
	const struct ir_writer *writer = x->buffer->writers;
	struct value *narrow;

	if (!writer || writer->next || writer->step->op.code != VACCEL_OP_CAST ||
	    x->type != VACCEL_TYPE_F32 || writer->step->operands[1]->type != VACCEL_TYPE_F16)
		return x;
	narrow = ir_view(writer->step->operands[1]);
	narrow->buffer = x->buffer;
	if (!ir_same_view(narrow, writer->step->operands[0]))
		return x;
	*narrow = *x;
	narrow->type = VACCEL_TYPE_F16;
	narrow->offset /= 2;
	narrow->buffer = writer->step->operands[1]->buffer;
	return narrow;
}

const struct value *ir_weights(const struct value *x)
{
	if (!x->buffer->constant)
		return ir_widen(x);
	x = before_widening(x);
	return x->type == VACCEL_TYPE_F16 ? x : ir_widen(x);
}

const struct value *ir_copy(const struct value *x)
{
	const struct value *y = ir_new(x->ir, x->type, x->shape);

	ir_assign(y, x);
	return y;
}

/*
 * The result is laid out as the largest input is. What every input repeats is computed once, and
 * repeated again by a view.
 */
static const struct value *elementwise(const struct vaccel_op *op, enum vaccel_type type,
				       const struct value **operands)
{
	const struct value *largest = NULL;
	struct shape full = {}, distinct = {};
	struct ir *ir = operands[1]->ir;

	for (unsigned int i = 1; operands[i]; i++) {
		full = ir_broadcast_shapes(ir, full, operands[i]->shape);
		operands[i] = ir_unbroadcast(operands[i]);
		distinct = ir_broadcast_shapes(ir, distinct, operands[i]->shape);
		if (!largest || ir_elements(operands[i]) > ir_elements(largest))
			largest = operands[i];
	}
	operands[0] = ir_new_like(largest ?: operands[1], type, distinct);
	ir_emit(ir, op, operands);
	return shape_equal(full, distinct) ? operands[0] : ir_broadcast(operands[0], full);
}

const struct value *ir_function(enum vaccel_unary_fn fn, const struct value *x, double alpha,
				double beta)
{
	bool test = fn == VACCEL_UNARY_IS_NAN || fn == VACCEL_UNARY_IS_INF;
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_UNARY, 2);
	op.function = (struct vaccel_function){ fn, 0, vaccel_real(alpha), vaccel_real(beta) };
	return elementwise(&op, test ? VACCEL_TYPE_BOOL : ir_wide(x->type), OPERANDS(NULL, x));
}

const struct value *ir_unary(enum vaccel_unary_fn fn, const struct value *x)
{
	return ir_function(fn, x, 0, 0);
}

const struct value *ir_binary(enum vaccel_binary_fn fn, const struct value *a,
			      const struct value *b)
{
	bool test = fn >= VACCEL_BINARY_EQ && fn <= VACCEL_BINARY_XOR;
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_BINARY, 3);
	op.function.fn = fn;
	return elementwise(&op, test ? VACCEL_TYPE_BOOL : ir_wide(a->type), OPERANDS(NULL, a, b));
}

const struct value *ir_select(const struct value *condition, const struct value *a,
			      const struct value *b)
{
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_SELECT, 4);
	return elementwise(&op, ir_wide(a->type), OPERANDS(NULL, condition, a, b));
}

const struct value *ir_iota(struct ir *ir, int64_t count)
{
	const struct value *y = ir_new(ir, VACCEL_TYPE_I64, SHAPE(count));
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_IOTA, 3);
	ir_emit(ir, &op, OPERANDS(y, ir_int(ir, 0), ir_int(ir, 1)));
	return y;
}

const struct value *ir_reduce(enum vaccel_reduce_fn fn, const struct value *x, unsigned int axes)
{
	bool place = fn == VACCEL_REDUCE_ARGMAX || fn == VACCEL_REDUCE_ARGMIN;
	const struct value *y;
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_REDUCE, 2);
	op.reduce.fn = fn;
	op.reduce.axes = axes;
	y = ir_new_like(x, place ? VACCEL_TYPE_I64 : ir_wide(x->type),
			ir_result_shape(x->ir, &op, OPERANDS(NULL, x)));
	ir_emit(x->ir, &op, OPERANDS(y, x));
	return y;
}

const struct value *ir_softmax(const struct value *x, unsigned int axis, unsigned int flags)
{
	struct vaccel_builder *b = ir_build(x->ir);
	struct vaccel_tensor y = ir_pending(x);

	vaccel_build_softmax(b, &y, OPERAND(x), axis, flags);
	return ir_built(x->ir, &y);
}

const struct value *ir_gather(const struct value *x, const struct value *index, unsigned int axis)
{
	const struct value *y = x->buffer->constant ? ir_new(x->ir, x->type, index->shape) :
						      ir_new_like(x, x->type, index->shape);
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_GATHER, 3);
	op.along.axis = axis;
	ir_emit(x->ir, &op, OPERANDS(y, x, index));
	return y;
}

const struct value *ir_take(const struct value *x, const struct value *index, unsigned int axis)
{
	struct shape flat = x->shape, shape = {};

	ir_extend(x->ir, &shape, x->shape, 0, axis);
	ir_extend(x->ir, &shape, index->shape, 0, index->rank);
	ir_extend(x->ir, &shape, x->shape, axis + 1, x->rank);
	flat.dims[axis] = ir_elements(index);
	index = ir_broadcast(ir_along(index, axis, x->rank), flat);
	return ir_reshape(ir_gather(x, index, axis), shape);
}

const struct value *ir_matmul(const struct value *a, const struct value *b)
{
	struct shape shape = a->shape;
	const struct value *rows, *y;
	struct vaccel_op op;

	if (a->rank < 2 || b->rank < 2 || a->dims[a->rank - 1] != b->dims[b->rank - 2])
		ir_fail(a->ir, -EINVAL, "cannot multiply matrices %s and %s", shape_text(a->shape),
			shape_text(b->shape));
	a = ir_widen(a);
	b = ir_weights(b);

	/* A batch that shares its weights is one tall matrix. */
	if (a->rank > 2 && b->rank == 2) {
		rows = ir_reshape(a, SHAPE(ir_span(a, 0, a->rank - 1), b->dims[0]));
		shape.dims[shape.rank - 1] = b->dims[1];
		return ir_reshape(ir_matmul(rows, b), shape);
	}
	vaccel_op_init(&op, VACCEL_OP_MATMUL, 3);
	y = ir_new(a->ir, a->type, ir_result_shape(a->ir, &op, OPERANDS(NULL, a, b)));
	ir_emit(a->ir, &op, OPERANDS(y, a, b));
	return y;
}

struct concatenation {
	const struct value *result;
	unsigned int axis;
	size_t count;
	const struct value *parts[];
};

/* Whether @parts begin with all those of @earlier, as they do in each layer of a DenseNet. */
static bool extends(const struct concatenation *earlier, const struct value *const *parts,
		    size_t count, unsigned int axis)
{
	if (!earlier || earlier->axis != axis || earlier->count > count)
		return false;
	for (size_t i = 0; i < earlier->count; i++)
		if (!ir_same_view(earlier->parts[i], parts[i]) ||
		    earlier->parts[i]->type != parts[i]->type)
			return false;
	return true;
}

/* Fill @y with @parts. Those that are joined already take one copy, of longer runs. */
static void join(const struct value *y, const struct value *const *parts, size_t count,
		 unsigned int axis)
{
	const struct concatenation *earlier = parts[0]->buffer->joined;
	struct concatenation *joined = ir_alloc(y->ir, 1, sizeof(*joined) + count * sizeof(*parts));
	int64_t at = 0;
	size_t i = 0;

	if (extends(earlier, parts, count, axis)) {
		i = earlier->count;
		at = earlier->result->dims[axis];
		ir_assign(ir_slice(y, axis, 0, at, 1), earlier->result);
	}
	for (; i < count; at += parts[i++]->dims[axis])
		ir_assign(ir_slice(y, axis, at, parts[i]->dims[axis], 1), parts[i]);
	*joined = (struct concatenation){ y, axis, count };
	memcpy(joined->parts, parts, count * sizeof(*parts));
	parts[0]->buffer->joined = joined;
}

const struct value *ir_concat(const struct value *const *parts, size_t count, unsigned int axis)
{
	const struct value *largest = parts[0], *y;
	enum vaccel_type type = parts[0]->type;
	struct shape shape = parts[0]->shape;
	int64_t at = 0;

	for (size_t i = 0; i < count; i++) {
		shape.dims[axis] = parts[i]->dims[axis];
		if (!shape_equal(shape, parts[i]->shape))
			ir_fail(parts[0]->ir, -EINVAL, "cannot join %s and %s along axis %u",
				shape_text(parts[0]->shape), shape_text(parts[i]->shape), axis);
		if (ir_elements(parts[i]) > ir_elements(largest))
			largest = parts[i];
		if (parts[i]->type != type)
			type = ir_wide(type);
		at = min_t(int64_t, at + parts[i]->dims[axis], SHAPE_MAX_ELEMENTS + 1);
	}
	shape.dims[axis] = at;
	if (at == largest->dims[axis])
		return largest;
	y = ir_new_like(largest, type, shape);
	join(y, parts, count, axis);
	return y;
}
