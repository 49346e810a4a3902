// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* The rules and plans of QMATMUL and QCONV. */
#include <vdev_host/cpu.h>

#include "../function.h"
#include "../table.h"
#include "integer.h"

/* Integers multiply faster than floats, and estimates for them err on the slow side. */
#define BUDGET (VDEV_BUDGET * 3 / 2)

/* What a row, and each run of bytes in it, costs however short it is. */
#define ROW_COST 600
#define RUN_COST 300

/* A depthwise tile stages its weights anew, so it had better have many pixels than many channels. */
#define DEPTHWISE_COLUMNS 256

static const char *check_vector(const struct vaccel_op *op, unsigned int operand, s64 outputs)
{
	const struct vaccel_tensor *vector = &op->operands[operand];

	if (!vdev_has(op, operand) || !vector->rank ||
	    (vector->rank == 1 && (vector->dims[0] == 1 || vector->dims[0] == outputs)))
		return NULL;
	return "a bias, scales or zero points must be one number, or a vector with one for each output";
}

static u32 type_of(const struct vaccel_op *op, unsigned int operand)
{
	return vdev_has(op, operand) ? op->operands[operand].type : VACCEL_TYPE_NONE;
}

static const char *check_factor(const struct vaccel_op *op, unsigned int factor, unsigned int zero)
{
	if (!vdev_is_byte(type_of(op, factor)))
		return "the factors must be int8 or uint8";
	if (vdev_has(op, zero) && type_of(op, zero) != type_of(op, factor))
		return "a zero point must have its factor's type";
	return NULL;
}

static const char *check_epilogue(const struct vaccel_op *op)
{
	const struct vaccel_quantization *output = vdev_output_quantization(op);
	u32 y = type_of(op, VDEV_Y), bias = type_of(op, VDEV_BIAS);
	s32 lowest = y == VACCEL_TYPE_I8 ? -128 : 0;

	if (bias && bias != VACCEL_TYPE_I32 && !vdev_is_float(bias))
		return "the bias must be int32 or floating-point";
	if (output->pad || (!vdev_is_byte(y) && (output->scale || output->zero)))
		return "only an output of 8 bits has a scale and a zero point";
	if (y == VACCEL_TYPE_I32)
		return vdev_is_float(bias) || vdev_has(op, VDEV_SCALES) ||
				       vdev_has(op, VDEV_RESIDUAL) || op->function.fn ?
			       "an output of int32 is the sum itself, with only a bias of int32" :
			       NULL;
	if (!vdev_is_byte(y) && !vdev_is_float(y))
		return "the output must be int8, uint8, int32 or floating-point";
	/* Within these bounds, the scale and its inverse are normal numbers in float32. */
	if (vdev_is_byte(y) &&
	    (output->scale >> 52 < 1023 - 126 || output->scale >> 52 > 1023 + 125))
		return "the output's scale must be positive, and within the range of float32";
	if (output->zero < lowest || output->zero > lowest + 255)
		return "the output's zero point is outside its type";
	if (!vdev_unary_domain(op->function.fn, VACCEL_TYPE_F32))
		return "the activation is not defined for the operands' type";
	return NULL;
}

static const char *check_integer(const struct vaccel_op *op)
{
	const struct vaccel_tensor *y = &op->operands[VDEV_Y];
	s64 outputs = y->dims[op->code == VACCEL_OP_QCONV ? 1 : y->rank - 1];
	const char *fault = vdev_check_unary(&op->function);

	if (vdev_has(op, VDEV_LEFT_ZERO) && vdev_elements(&op->operands[VDEV_LEFT_ZERO]) != 1)
		return "the left factor has one zero point";
	if (vdev_has(op, VDEV_RESIDUAL) && !vdev_broadcasts_to(&op->operands[VDEV_RESIDUAL], y))
		return "the residual does not broadcast to the output";
	fault = fault ?: check_factor(op, VDEV_LEFT, VDEV_LEFT_ZERO);
	fault = fault ?: check_factor(op, VDEV_RIGHT, VDEV_RIGHT_ZERO);
	fault = fault ?: check_vector(op, VDEV_BIAS, outputs);
	fault = fault ?: check_vector(op, VDEV_SCALES, outputs);
	fault = fault ?: check_vector(op, VDEV_RIGHT_ZERO, outputs);
	fault = fault ?: check_epilogue(op);
	return fault ?: vdev_check_packed(op);
}

/* What one element of the output costs besides its sum. */
static s64 output_cost(const struct vdev_product *product)
{
	const struct vdev_matrix *y = &product->matrices[VDEV_Y];

	return 10LL * vdev_unary_cost(product->activation.fn, VACCEL_TYPE_F32) +
	       vdev_row_cost(y, vdev_is_float(y->type) ? VACCEL_TYPE_F32 : y->type) +
	       vdev_row_cost(&product->matrices[VDEV_RESIDUAL], VACCEL_TYPE_F32);
}

/* What it costs to stage one element of the left factor. */
static s64 left_cost(const struct vdev_product *product)
{
	const struct vdev_geometry *geometry = &product->geometry;
	const struct vdev_matrix *left = &product->matrices[VDEV_LEFT];
	s64 cost = left->column == 1 || !left->column ? 2 : 2 * VDEV_SCALAR_COST;
	s64 run = geometry->channels;

	if (left->form != VDEV_PATCHES || !run)
		return cost;
	if (vdev_taps_adjoin(geometry))
		run *= geometry->axes[2].kernel;
	return cost + RUN_COST / run;
}

static void plan_panels(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	s64 right = product->matrices[VDEV_RIGHT].form == VDEV_PACKED ? 5 : VDEV_SCALAR_COST;
	/* Of one element of the left factor by one panel. */
	s64 multiply = VDEV_PANEL / 2 * vdev_multiply_cost(VACCEL_TYPE_F32, work->isa);
	s64 left = left_cost(product), output = output_cost(product);
	s64 depth = BUDGET / (VDEV_STRIP * (multiply + left) + VDEV_PANEL * right);
	s64 rows = VDEV_STRIP, columns = VDEV_PANEL, panel_cost;

	product->depth = vdev_split(product->depth.total, VDEV_QUAD,
				    min_t(s64, depth, VDEV_INTEGER_DEPTH));
	depth = max_t(s64, vdev_largest(&product->depth), 1);
	/* With several blocks of depth, the sums wait in the lane, which holds few. */
	if (product->depth.parts == 1) {
		rows = BUDGET / (depth * (multiply + left) + VDEV_PANEL * output + ROW_COST);
		rows = min_t(s64, min(rows, VDEV_INTEGER_LEFT / depth), VDEV_INTEGER_ROWS);
		columns = 16 * VDEV_INTEGER_COLUMNS;
	}
	product->rows = vdev_split(product->rows.total, VDEV_STRIP, rows);
	product->columns = vdev_split(product->columns.total, VDEV_PANEL, columns);
	/* Engines that part the columns each stage all the rows, and the other way round. */
	product->rows_first = product->rows.total < product->columns.total;
	vdev_share_product(work, depth / 2 + output + depth * right / product->rows.total, engines);

	rows = vdev_largest(&product->rows);
	panel_cost = rows * (depth * multiply + VDEV_PANEL * output) + VDEV_PANEL * depth * right;
	columns = min(BUDGET / panel_cost * VDEV_PANEL, VDEV_INTEGER_SUMS / rows);
	product->slice_columns = min_t(s64, columns, VDEV_INTEGER_COLUMNS);
}

static bool start_plan(struct vdev_work *work, struct vdev_product *product)
{
	*product = (struct vdev_product){
		.activation = work->op.function,
		.vnni = vdev_host_has_vnni(work->isa),
	};
	return vdev_elements(&work->op.operands[VDEV_Y]);
}

static void qmatmul_plan(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);

	if (!start_plan(work, product))
		return;
	vdev_view_matmul(&work->op, product);
	product->rows.total = vdev_merge_rows(product->matrices, &product->batch,
					      product->rows.total);
	plan_panels(work, engines);
}

static bool suits_depthwise(const struct vaccel_op *op, const struct vdev_product *product)
{
	const struct vdev_geometry *geometry = &product->geometry;

	return op->conv.groups > 1 && geometry->channels == 1 && product->columns.total == 1 &&
	       geometry->taps <= VDEV_INTEGER_TAPS && geometry->channel_step == 1 &&
	       product->matrices[VDEV_LEFT].form == VDEV_PATCHES;
}

/* The groups become the columns. A tile is one slice. */
static void plan_depthwise(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	s64 taps = product->geometry.taps, groups = work->op.conv.groups, width;
	s64 cost = 2 * taps * vdev_multiply_cost(VACCEL_TYPE_F32, work->isa) + output_cost(product);

	product->method = VDEV_BY_DEPTHWISE;
	product->batch.count /= groups;
	product->batch.dims[VDEV_GROUP] = 1;
	product->columns = vdev_split(groups, VDEV_PANEL,
				      min_t(s64, DEPTHWISE_COLUMNS, VDEV_INTEGER_SUMS / taps));
	width = round_up(vdev_largest(&product->columns), VDEV_PANEL);
	product->rows = vdev_split(product->rows.total, 1,
				   BUDGET / (width * cost + taps * RUN_COST));
	vdev_share_product(work, cost, engines);
}

/* VNNI multiplies bytes twice as fast as the 16 bits that Winograd's method needs. */
static bool suits_winograd(const struct vaccel_op *op, const struct vdev_product *product)
{
	return !product->vnni && vdev_suits_winograd(op, product) && product->batch.count == 1 &&
	       product->geometry.channel_step == 1 &&
	       product->geometry.channels <= VDEV_INTEGER_WINOGRAD_CHANNELS;
}

/* The rows become squares of outputs, and the depth channels. */
static void plan_winograd(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	s64 channels = product->geometry.channels,
	    squares = vdev_winograd_squares(&product->geometry);
	s64 multiply = vdev_multiply_cost(VACCEL_TYPE_F32, work->isa);
	/* Of one square by one column. A block's sums must stay below 2^25. */
	s64 cost = 36 * channels * multiply / 2 + 16 * output_cost(product);
	s64 block = BIT(25) / (9 * 255 * (vdev_has_right_zero(&work->op) ? 255 : 128));
	s64 most = min(BUDGET / (VDEV_PANEL * cost), VDEV_INTEGER_LEFT / (36 * channels));

	product->method = VDEV_BY_WINOGRAD;
	product->depth = vdev_split(channels, VDEV_PANEL,
				    min_t(s64, block, VDEV_INTEGER_WINOGRAD_DEPTH));
	product->rows = vdev_split(squares, most < VDEV_STRIP ? 1 : VDEV_STRIP,
				   min_t(s64, most, VDEV_INTEGER_SQUARES));
	product->columns = vdev_split(product->columns.total, VDEV_PANEL,
				      16 * VDEV_INTEGER_COLUMNS);
	product->rows_first = squares < engines * 3LL * VDEV_STRIP;
	vdev_share_product(work, cost, engines);

	/* Transforming the weights costs about as much as multiplying by them for three squares. */
	squares = vdev_largest(&product->rows);
	product->slice_columns = min(BUDGET / ((squares + 3) * cost),
				     VDEV_INTEGER_SUMS / (16 * squares));
}

static void qconv_plan(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);

	if (!start_plan(work, product))
		return;
	vdev_view_conv(&work->op, product);
	/* Groups stay apart even if they share their weights, since their scales may differ. */
	product->batch.rank = VDEV_GROUP;
	product->rows.total = vdev_merge_rows(product->matrices, &product->batch,
					      product->rows.total);
	product->batch.rank = VDEV_CONV_AXES;
	if (suits_depthwise(&work->op, product))
		plan_depthwise(work, engines);
	else if (suits_winograd(&work->op, product))
		plan_winograd(work, engines);
	else
		plan_panels(work, engines);
}

#define OPTIONAL (VDEV_READ | VDEV_OPTIONAL)
#define ROLES                                                                                   \
	{                                                                                       \
		VDEV_WRITE, VDEV_READ, VDEV_READ | VDEV_PACKABLE, OPTIONAL, OPTIONAL, OPTIONAL, \
			OPTIONAL, OPTIONAL                                                      \
	}

const struct vdev_operation vdev_qmatmul = {
	.name = "qmatmul",
	.roles = ROLES,
	.parameters = VDEV_PARAMETERS(qmatmul),
	.shape = vdev_matmul_shape,
	.check = check_integer,
	.packed_size = vdev_packed_size,
	.plan = qmatmul_plan,
	.slice = VDEV_SLICES(vdev_integer_slice),
};

const struct vdev_operation vdev_qconv = {
	.name = "qconv",
	.roles = ROLES,
	.parameters = VDEV_PARAMETERS(conv),
	.shape = vdev_conv_shape,
	.check = check_integer,
	.packed_size = vdev_packed_size,
	.plan = qconv_plan,
	.slice = VDEV_SLICES(vdev_integer_slice),
};
