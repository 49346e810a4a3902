// SPDX-License-Identifier: MIT
/*
 * An element-wise step that is the only reader of a result can often be left to the step that makes
 * the result: a copy to any step, a bias, a residual, a scale or an activation to a product or a
 * convolution, and a scale or a bias to a normalisation. A product of integers also takes on the
 * conversion of its sums to floats, and their quantisation.
 */
#include "passes.h"

/* Fewer would leave much of a depthwise convolution's vectors empty. */
#define MIN_CHANNELS 16

enum {
	OUTPUT,
	INPUT,
	WEIGHTS,
	BIAS,
	RESIDUAL,
	SCALES
};
enum {
	QUANTIZE_SCALE = 3,
	QUANTIZE_ZERO
};
enum {
	NORM_SCALE = 2,
	NORM_BIAS,
	NORM_MEAN,
	NORM_RSTD
};

/* A copy of the earlier step, while it is changed to do the work of both. */
struct fusion {
	struct vaccel_op op;
	const struct value *operands[VACCEL_MAX_OPERANDS];
};

/*
 * @seen is all of @made, perhaps reshaped and transposed. Give @value, which goes with @seen element
 * by element, the shape of @made; or return NULL if no view can do that.
 */
static const struct value *align(const struct value *value, const struct value *seen,
				 const struct value *made)
{
	unsigned int seen_order[VACCEL_MAX_RANK], made_order[VACCEL_MAX_RANK];
	unsigned int back[VACCEL_MAX_RANK];

	ir_memory_order(seen, seen_order);
	ir_memory_order(made, made_order);
	for (unsigned int i = 0; i < VACCEL_MAX_RANK; i++)
		back[made_order[i]] = i;
	value = ir_permute(ir_broadcast(value, seen->shape), seen_order);
	value = ir_try_reshape(value, ir_permute(made, made_order)->shape);
	return value ? ir_permute(value, back) : NULL;
}

/* Whether elements that are neighbours in @made are in @value too: if not, a copy is faster. */
static bool keeps_rows(const struct value *value, const struct value *made)
{
	for (unsigned int i = 0; i < made->rank; i++)
		if (made->dims[i] > 1 && made->strides[i] == 1 && value->strides[i] != 1)
			return false;
	return true;
}

static struct vaccel_function *activation_of(struct fusion *fusion)
{
	if (fusion->op.code == VACCEL_OP_MATMUL)
		return &fusion->op.matmul.activation;
	if (fusion->op.code == VACCEL_OP_QMATMUL)
		return &fusion->op.qmatmul.activation;
	return ir_is_convolution(&fusion->op) ? &fusion->op.conv.activation : NULL;
}

/* @value as a vector of one element or one for each output channel; NULL if it varies otherwise. */
static const struct value *by_channel(const struct fusion *fusion, const struct value *value)
{
	unsigned int axis = ir_is_convolution(&fusion->op) ? 1 : value->rank - 1;
	const struct value *distinct = ir_unbroadcast(value);

	return ir_elements(distinct) == distinct->dims[axis] ? ir_flatten(distinct) : NULL;
}

/* The same of a constant, with an element for each channel. */
static const struct value *per_channel(const struct fusion *fusion, const struct value *value)
{
	unsigned int axis = ir_is_convolution(&fusion->op) ? 1 : value->rank - 1;
	const struct value *vector = value->buffer->constant ? by_channel(fusion, value) : NULL;

	return vector ? ir_copy(ir_broadcast(vector, SHAPE(value->dims[axis]))) : NULL;
}

static bool absorb_sum(struct fusion *fusion, const struct value *other)
{
	const struct value *vector = per_channel(fusion, other), *bias = fusion->operands[BIAS];

	if (vector && (!bias || (bias->buffer->constant && bias->type == vector->type)))
		fusion->operands[BIAS] = bias ? ir_add(bias, vector) : vector;
	else if (!fusion->operands[RESIDUAL] && keeps_rows(other, fusion->operands[OUTPUT]))
		fusion->operands[RESIDUAL] = other;
	else
		return false;
	return true;
}

static bool absorb_scale(struct fusion *fusion, const struct value *other)
{
	const struct value *vector = per_channel(fusion, other), *bias = fusion->operands[BIAS];
	const struct value *weights = fusion->operands[WEIGHTS];
	bool product = fusion->op.code == VACCEL_OP_MATMUL;
	double scale;

	if (!vector || fusion->operands[RESIDUAL] || fusion->operands[SCALES] || fusion->op.flags)
		return false;
	if (product && ir_is_scalar(other, &scale))
		fusion->op.matmul.alpha = vaccel_real(real_of(fusion->op.matmul.alpha) * scale);
	else if (weights->buffer->constant)
		fusion->operands[WEIGHTS] =
			ir_mul(weights, product ? vector : ir_along(vector, 0, weights->rank));
	else
		return false;
	fusion->operands[BIAS] = bias ? ir_mul(bias, vector) : NULL;
	return true;
}

/* The scales of a product of integers need not be constant. */
static bool absorb_integer_scale(struct fusion *fusion, const struct value *other)
{
	const struct value *vector = by_channel(fusion, other), *bias = fusion->operands[BIAS];
	const struct value *scales = fusion->operands[SCALES];

	if (!vector || fusion->operands[RESIDUAL])
		return false;
	fusion->operands[SCALES] = scales ? ir_mul(scales, vector) : vector;
	if (bias && ir_is_float(bias->type))
		fusion->operands[BIAS] = ir_mul(bias, vector);
	return true;
}

static bool absorb_quantization(struct fusion *fusion, const struct step *step)
{
	struct quantized y = { .scale = step->operands[QUANTIZE_SCALE],
			       .zero = step->operands[QUANTIZE_ZERO] };

	return ir_is_integer_product(&fusion->op) && ir_is_byte(step->operands[OUTPUT]->type) &&
	       step->operands[INPUT]->type == VACCEL_TYPE_F32 &&
	       ir_constant_quantization(&y, fusion->op.code == VACCEL_OP_QCONV ?
						    &fusion->op.conv.output :
						    &fusion->op.qmatmul.output);
}

static bool absorb_into_norm(struct fusion *fusion, unsigned int place, const struct value *other)
{
	if (!other->buffer->constant || fusion->operands[place] || fusion->operands[NORM_BIAS])
		return false;
	fusion->operands[place] = ir_unbroadcast(other);
	return true;
}

static bool absorb(struct fusion *fusion, const struct step *step, const struct value *other)
{
	bool sum = is_function(step, VACCEL_OP_BINARY, VACCEL_BINARY_ADD);
	struct vaccel_function *activation = activation_of(fusion);
	bool integers = ir_is_integer_product(&fusion->op);

	if (step->op.code == VACCEL_OP_CAST)
		return true;
	if (step->op.code == VACCEL_OP_QUANTIZE)
		return absorb_quantization(fusion, step);
	fusion->op.count = VACCEL_MAX_OPERANDS;
	/* The device refuses any addend to a sum of int32 but a bias of that type. */
	if (integers && sum && fusion->operands[OUTPUT]->type == VACCEL_TYPE_I32)
		return absorb_sum(fusion, other);
	if (fusion->operands[OUTPUT]->type != VACCEL_TYPE_F32)
		return false;
	if (fusion->op.code == VACCEL_OP_NORM)
		return other && absorb_into_norm(fusion, sum ? NORM_BIAS : NORM_SCALE, other);
	if (!activation || activation->fn != VACCEL_UNARY_IDENTITY)
		return false;
	if (sum)
		return absorb_sum(fusion, other);
	if (other)
		return integers ? absorb_integer_scale(fusion, other) : absorb_scale(fusion, other);
	*activation = step->op.function;
	return true;
}

static bool has_one_output(const struct step *step)
{
	for_each_operand(i, step) if (i && step->writes & BIT(i)) return false;
	return true;
}

/* Whether @writer can give what it does, @seen, in the type of @step's output. */
static bool suits_type(const struct step *step, const struct step *writer, const struct value *seen)
{
	enum vaccel_type type = step->operands[OUTPUT]->type;

	if (step->op.code == VACCEL_OP_QUANTIZE || type == seen->type)
		return true;
	return step->op.code == VACCEL_OP_CAST && ir_is_integer_product(&writer->op) &&
	       seen->type == VACCEL_TYPE_I32 && type == VACCEL_TYPE_F32;
}

static bool fuse_into_writer(struct step *step, const struct value *seen, const struct value *other)
{
	const struct step *writer = writer_of(seen);
	const struct value *made, *y = step->operands[OUTPUT];
	struct fusion fusion;

	if (!writer || seen->buffer->readers != 1 || !has_one_output(writer) ||
	    !suits_type(step, writer, seen) || !shape_equal(y->shape, seen->shape))
		return false;
	made = writer->operands[OUTPUT];
	if (ir_elements(seen) != ir_elements(made) || !match_same(align(seen, seen, made), made))
		return false;
	y = align(y, seen, made);
	if (!y || (writer->op.code != VACCEL_OP_CAST && !keeps_rows(y, made)))
		return false;
	if (other) {
		other = align(other, seen, made);
		if (!other)
			return false;
	}
	fusion.op = writer->op;
	memcpy(fusion.operands, writer->operands, sizeof(fusion.operands));
	fusion.operands[OUTPUT] = y;
	if (!absorb(&fusion, step, ir_widen(other)) ||
	    !ir_rewrite(step, &fusion.op, fusion.operands))
		return false;
	step->node = writer->node;
	return true;
}

/*
 * A scale and a shift for each channel of a channels-last image are a depthwise convolution with one
 * tap, which then takes on the activation too. That is a batch norm that follows no convolution.
 */
static void fuse_channel_scale(struct step *step, const struct value *scaled,
			       const struct value *shift)
{
	const struct step *product = match_binary(scaled, VACCEL_BINARY_MUL);
	const struct value *y = step->operands[OUTPUT], *x, *scale, *bias;
	struct vaccel_sliding sliding;
	struct fusion fusion;

	if (!product || scaled->buffer->readers != 1 || y->rank < 3 ||
	    y->rank > 2 + VACCEL_MAX_SPATIAL || y->dims[1] < MIN_CHANNELS || y->strides[1] != 1)
		return;
	x = product->operands[1];
	if (x->type != VACCEL_TYPE_F32 || y->type != x->type || scaled->type != x->type ||
	    !shape_equal(x->shape, y->shape) || !keeps_rows(x, y))
		return;
	vaccel_sliding_init(&sliding);
	vaccel_op_init(&fusion.op, VACCEL_OP_CONV, BIAS + 1);
	fusion.op.conv.window = sliding.window;
	fusion.op.conv.groups = y->dims[1];
	scale = per_channel(&fusion, ir_broadcast(ir_widen(product->operands[2]), y->shape));
	bias = per_channel(&fusion, ir_broadcast(ir_widen(shift), y->shape));
	if (scale && bias)
		ir_rewrite(step, &fusion.op, OPERANDS(y, x, ir_along(scale, 0, y->rank), bias));
}

void fuse_epilogue(struct step *step)
{
	const struct value *a = step->operands[1], *b = step->operands[2];

	if (step->op.code == VACCEL_OP_CAST || step->op.code == VACCEL_OP_UNARY ||
	    step->op.code == VACCEL_OP_QUANTIZE) {
		fuse_into_writer(step, a, NULL);
	} else if (is_function(step, VACCEL_OP_BINARY, VACCEL_BINARY_ADD) ||
		   is_function(step, VACCEL_OP_BINARY, VACCEL_BINARY_MUL)) {
		if (!fuse_into_writer(step, a, b) && !fuse_into_writer(step, b, a) &&
		    step->op.function.fn == VACCEL_BINARY_ADD)
			fuse_channel_scale(step, a, b);
	}
}
