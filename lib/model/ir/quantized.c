// SPDX-License-Identifier: MIT
/*
 * Steps on 8-bit integers. A dequantised buffer remembers its integers, so that the lowering of a
 * product can read those instead. With no reader left, the dequantising step is then dropped.
 */
#include "ir.h"

bool ir_is_byte(enum vaccel_type type)
{
	return type == VACCEL_TYPE_U8 || type == VACCEL_TYPE_I8;
}

bool ir_is_integer_product(const struct vaccel_op *op)
{
	return op->code == VACCEL_OP_QMATMUL || op->code == VACCEL_OP_QCONV;
}

bool ir_is_convolution(const struct vaccel_op *op)
{
	return op->code == VACCEL_OP_CONV || op->code == VACCEL_OP_QCONV;
}

bool ir_constant_quantization(const struct quantized *x, struct vaccel_quantization *result)
{
	double scale = 1, zero = 0;

	if ((x->scale && !ir_is_scalar(x->scale, &scale)) ||
	    (x->zero && !ir_is_scalar(x->zero, &zero)) ||
	    !(zero >= INT8_MIN && zero <= UINT8_MAX) || zero != (int)zero)
		return false;
	*result = (struct vaccel_quantization){ .scale = vaccel_real(scale), .zero = (int)zero };
	return true;
}

static bool has_same_strides(const struct value *a, const struct value *b)
{
	for (unsigned int i = 0; i < a->rank; i++)
		if (a->dims[i] > 1 && a->strides[i] != b->strides[i])
			return false;
	return true;
}

/* The integers are laid out as the floats are, so any view of the one is a view of the other. */
void ir_note_quantized(const struct value *real, const struct quantized *x)
{
	struct quantized *note = ir_alloc(real->ir, 1, sizeof(*note));

	if (!ir_elements(real) || real->buffer->size != ir_elements(real) * sizeof(float))
		return;
	*note = *x;
	if (!has_same_strides(real, x->integers)) {
		note->integers = ir_new_like(real, x->integers->type, real->shape);
		ir_assign(note->integers, x->integers);
	}
	real->buffer->quantized = note;
}

/* Whether @axis of @view, and no other of its axes, runs along the axis of @whole's scales. */
static bool follows_scales(const struct value *view, unsigned int axis,
			   const struct quantized *whole)
{
	int64_t stride = whole->integers->strides[whole->axis];
	int64_t count = whole->integers->dims[whole->axis], inner = 0;

	if (axis >= view->rank || view->offset || view->dims[axis] != count ||
	    view->strides[axis] != stride)
		return false;
	for (unsigned int i = 0; i < view->rank; i++) {
		if (i == axis || view->dims[i] == 1)
			continue;
		if (view->strides[i] < 0)
			return false;
		if (view->strides[i] % (stride * count))
			inner += view->strides[i] * (view->dims[i] - 1);
	}
	return inner < stride;
}

bool ir_find_quantized(const struct value *real, unsigned int axis, struct quantized *x)
{
	const struct quantized *whole = real->buffer->quantized;
	struct value *view;

	if (!whole || real->type != VACCEL_TYPE_F32 || !ir_elements(real))
		return false;
	if ((whole->scale->rank || (whole->zero && whole->zero->rank)) &&
	    !follows_scales(real, axis, whole))
		return false;
	view = ir_view(real);
	view->type = whole->integers->type;
	view->buffer = whole->integers->buffer;
	view->offset = whole->integers->offset + real->offset / (int64_t)sizeof(float);
	*x = (struct quantized){ view, whole->scale, whole->zero, axis };
	return true;
}

const struct value *ir_try_dequantize(const struct quantized *x)
{
	const struct value *y;
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_QUANTIZE, 2);
	if (x->integers->buffer->constant || !ir_constant_quantization(x, op.quantize.terms))
		return NULL;
	y = ir_new_like(x->integers, VACCEL_TYPE_F32, x->integers->shape);
	ir_emit(y->ir, &op, OPERANDS(y, x->integers));
	return y;
}

const struct value *ir_quantize(const struct value *x, const struct value *scale,
				const struct value *zero, enum vaccel_type type)
{
	struct shape shape = x->shape;
	const struct value *y;
	struct vaccel_op op;

	if (!x->ir->multiplies_integers || ir_is_float(type)) {
		x = ir_cast(x, VACCEL_TYPE_F32);
		x = ir_unary(VACCEL_UNARY_ROUND, scale ? ir_div(x, scale) : x);
		/* A cast to an integer saturates. */
		return ir_cast(zero ? ir_add(x, zero) : x, type);
	}
	if (scale)
		shape = ir_broadcast_shapes(x->ir, shape, scale->shape);
	y = ir_new_like(x, type, shape);
	vaccel_op_init(&op, VACCEL_OP_QUANTIZE, 5);
	ir_emit(x->ir, &op, OPERANDS(y, x, NULL, scale, zero));
	return y;
}

/* NULL for zero points that are all 0, which saves the device from summing the rows. */
static const struct value *unless_zero(const struct value *zero)
{
	struct ints values;

	if (!zero || !zero->buffer->constant)
		return zero;
	values = ir_read_ints(ir_flatten(zero));
	for (size_t i = 0; i < values.count; i++)
		if (values.at[i])
			return zero;
	return NULL;
}

const struct value *ir_integer_product(const struct vaccel_op *op, const struct quantized *a,
				       const struct quantized *b, const struct value *bias)
{
	const struct value *scales = a->scale ? ir_mul(ir_widen(a->scale), b->scale) : NULL;
	const struct value **operands = OPERANDS(NULL, a->integers, b->integers, bias, NULL, scales,
						 a->zero, unless_zero(b->zero));
	enum vaccel_type type = scales ? VACCEL_TYPE_F32 : VACCEL_TYPE_I32;
	struct ir *ir = a->integers->ir;
	struct shape shape = ir_result_shape(ir, op, operands);

	operands[0] = ir_is_convolution(op) ? ir_new_channels_last(ir, type, shape) :
					      ir_new(ir, type, shape);
	ir_emit(ir, op, operands);
	return operands[0];
}

const struct value *ir_integer_matmul(const struct quantized *a, const struct quantized *b)
{
	const struct value *left = a->integers, *right = b->integers;
	struct shape shape = left->shape;
	struct quantized rows = *a;
	struct vaccel_op op;

	vaccel_op_init(&op, VACCEL_OP_QMATMUL, VACCEL_MAX_OPERANDS);
	if (left->rank <= 2 || right->rank != 2)
		return ir_integer_product(&op, a, b, NULL);

	/* A batch that shares its weights is one tall matrix. */
	rows.integers = ir_reshape(left, SHAPE(ir_span(left, 0, left->rank - 1),
					       left->dims[left->rank - 1]));
	shape.dims[shape.rank - 1] = right->dims[1];
	return ir_reshape(ir_integer_product(&op, &rows, b, NULL), shape);
}
