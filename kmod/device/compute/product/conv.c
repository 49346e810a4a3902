// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * Convolution's rules and plans.
 *
 * In general it is a product of the input's patches and the weights, whose rows are the output's
 * pixels and whose columns are its channels. No matrix of patches is ever stored: a slice gathers
 * the few that it is about to use.
 */
#include "../table.h"
#include "product.h"

static bool is_transposed(const struct vaccel_op *op)
{
	return op->flags & VACCEL_CONV_F_TRANSPOSED;
}

static const char *output_size(const struct vaccel_op *op, unsigned int axis, s64 *size)
{
	const struct vaccel_window *window = &op->conv.window;
	s64 in = op->operands[VDEV_LEFT].dims[2 + axis];
	s64 kernel = op->operands[VDEV_RIGHT].dims[2 + axis];
	s64 stride = window->stride[axis], dilation = window->dilation[axis];
	s64 pad = (s64)window->pad_begin[axis] + window->pad_end[axis];
	s64 reach, span;

	if (!stride || !dilation)
		return "a stride or a dilation is 0";
	if (!kernel)
		return "the kernel is empty";
	if (check_mul_overflow(kernel - 1, dilation, &reach) || reach > VDEV_MAX_SIZE)
		return "the dilated kernel is too large";
	if (is_transposed(op)) {
		if (check_mul_overflow(in - 1, stride, &span) || span > VDEV_MAX_SIZE)
			return "the output is too large";
		*size = span + reach + 1 + op->conv.output_pad[axis] - pad;
		return *size < 0 ? "the padding is larger than the output" : NULL;
	}
	if (op->conv.output_pad[axis])
		return "only a transposed convolution has output padding";
	if (in + pad <= reach)
		return "the kernel is larger than the padded input";
	*size = (in + pad - reach - 1) / stride + 1;
	return NULL;
}

const char *vdev_conv_shape(const struct vaccel_op *op, struct vdev_shape *shape)
{
	const struct vaccel_tensor *x = &op->operands[VDEV_LEFT], *w = &op->operands[VDEV_RIGHT];
	s64 groups = op->conv.groups;
	const char *fault = NULL;

	if (x->rank < 3 || x->rank > 2 + VACCEL_MAX_SPATIAL)
		return "a convolution has 1 to 3 spatial axes";
	if (w->rank != x->rank)
		return "the weights and the input differ in rank";
	if (!groups || x->dims[1] % groups || w->dims[0] % groups)
		return "the groups do not divide the channels";
	if (x->dims[1] != w->dims[0] && is_transposed(op))
		return "the weights do not have the input's channels";
	if (x->dims[1] / groups != w->dims[1] && !is_transposed(op))
		return "the weights do not have the channels of one group of the input";
	shape->rank = x->rank;
	shape->dims[0] = x->dims[0];
	shape->dims[1] = w->dims[0];
	if (is_transposed(op) && check_mul_overflow(w->dims[1], groups, &shape->dims[1]))
		return "the output is too large";
	for (unsigned int axis = 0; axis < x->rank - 2U && !fault; axis++)
		fault = output_size(op, axis, &shape->dims[2 + axis]);
	return fault;
}

static const char *conv_check(const struct vaccel_op *op)
{
	const struct vaccel_tensor *y = &op->operands[VDEV_Y], *bias = &op->operands[VDEV_BIAS];

	if (vdev_has(op, VDEV_BIAS) && (bias->rank != 1 || bias->dims[0] != y->dims[1]))
		return "the bias must be a vector, with a value for each output channel";
	return vdev_check_product(op, &op->conv.activation);
}

/* Which of @tensor's axes is the spatial @axis of 3 in an image of @rank; negative for none. */
static int spatial_axis(const struct vaccel_tensor *tensor, int rank, int axis)
{
	return axis + rank - 2 < VACCEL_MAX_SPATIAL ? -1 : tensor->rank - VACCEL_MAX_SPATIAL + axis;
}

/* See @weights as a row for each output channel, and fill in their part of @geometry. */
void vdev_view_filter(const struct vaccel_tensor *weights, bool transposed,
		      struct vdev_matrix *filter, struct vdev_geometry *geometry)
{
	filter->type = weights->type;
	filter->row = vdev_step(weights, transposed);
	filter->column = vdev_step(weights, !transposed);
	geometry->taps = 1;
	for (int i = 0; i < VACCEL_MAX_SPATIAL; i++) {
		int axis = spatial_axis(weights, weights->rank, i);

		geometry->axes[i].kernel = axis < 0 ? 1 : weights->dims[axis];
		geometry->axes[i].filter_step = vdev_step(weights, axis);
		geometry->taps *= geometry->axes[i].kernel;
	}
	filter->form = geometry->taps > 1 ? VDEV_FILTER : VDEV_STRIDED;
}

static void view_input(const struct vaccel_op *op, struct vdev_geometry *geometry)
{
	const struct vaccel_tensor *y = &op->operands[VDEV_Y], *x = &op->operands[VDEV_LEFT];
	const struct vaccel_window *window = &op->conv.window;

	geometry->images = x->dims[0];
	geometry->image_step = vdev_step(x, 0);
	geometry->channels = x->dims[1] / op->conv.groups;
	geometry->channel_step = vdev_step(x, 1);
	geometry->transposed = is_transposed(op);
	for (int i = 0; i < VACCEL_MAX_SPATIAL; i++) {
		struct vdev_axis *to = &geometry->axes[i];
		int axis = spatial_axis(x, x->rank, i);

		to->in = axis < 0 ? 1 : x->dims[axis];
		to->out = axis < 0 ? 1 : y->dims[axis];
		to->stride = axis < 0 ? 1 : window->stride[axis - 2];
		to->dilation = axis < 0 ? 1 : window->dilation[axis - 2];
		to->pad = axis < 0 ? 0 : window->pad_begin[axis - 2];
		to->x_step = vdev_step(x, axis);
	}
}

/* See an operand, broadcast to the output's rank, as pixels by the @channels of each group. */
static void view_pixels(const struct vaccel_op *op, unsigned int operand, s64 channels,
			struct vdev_matrix *matrix)
{
	const struct vaccel_tensor *tensor = &op->operands[operand];
	int rank = op->operands[VDEV_Y].rank;

	matrix->type = tensor->type;
	matrix->column = vdev_step(tensor, tensor->rank - rank + 1);
	matrix->row = vdev_step(tensor, spatial_axis(tensor, rank, 2));
	matrix->batch[VDEV_HEIGHT] = vdev_step(tensor, spatial_axis(tensor, rank, 1));
	matrix->batch[VDEV_DEPTH] = vdev_step(tensor, spatial_axis(tensor, rank, 0));
	matrix->batch[VDEV_IMAGE] = vdev_step(tensor, tensor->rank - rank);
	matrix->batch[VDEV_GROUP] = matrix->column * channels;
}

/* Whether each output pixel sees the input pixel in its own place, and no other. */
static bool is_pointwise(const struct vdev_geometry *geometry)
{
	for (int i = 0; i < VACCEL_MAX_SPATIAL; i++) {
		const struct vdev_axis *axis = &geometry->axes[i];

		if (axis->kernel > 1 || axis->stride > 1 || axis->pad || axis->in != axis->out)
			return false;
	}
	return true;
}

/* Fill in the matrices, the batch, the geometry and the totals of the splits. */
void vdev_view_conv(const struct vaccel_op *op, struct vdev_product *product)
{
	const struct vaccel_tensor *weights = &op->operands[VDEV_RIGHT];
	struct vdev_geometry *geometry = &product->geometry;
	struct vdev_matrix *matrices = product->matrices;
	struct vdev_matrix *x = &matrices[VDEV_LEFT], *filter = &matrices[VDEV_RIGHT];
	struct vdev_matrix *bias = &matrices[VDEV_BIAS];
	struct vdev_batch *batch = &product->batch;
	s64 outputs = op->operands[VDEV_Y].dims[1] / op->conv.groups;

	for (unsigned int i = 0; i < VDEV_MATRICES; i++)
		matrices[i].operand = i;
	view_input(op, geometry);
	vdev_view_filter(weights, geometry->transposed, filter, geometry);
	view_pixels(op, VDEV_Y, outputs, &matrices[VDEV_Y]);
	view_pixels(op, VDEV_LEFT, geometry->channels, x);
	view_pixels(op, VDEV_RESIDUAL, outputs, &matrices[VDEV_RESIDUAL]);
	bias->type = op->operands[VDEV_BIAS].type;
	bias->column = vdev_step(&op->operands[VDEV_BIAS], op->operands[VDEV_BIAS].rank - 1);
	bias->batch[VDEV_GROUP] = bias->column * outputs;
	if (weights->flags & VACCEL_TENSOR_PACKED) {
		filter->form = VDEV_PACKED;
		filter->row = 1;
	}
	filter->batch[VDEV_GROUP] = geometry->transposed ? filter->column * geometry->channels :
							   filter->row * outputs;

	product->rows.total = geometry->axes[2].out;
	product->columns.total = outputs;
	product->depth.total = geometry->taps * geometry->channels;
	*batch = (struct vdev_batch){
		.rank = VDEV_CONV_AXES,
		.dims = { geometry->axes[1].out, geometry->axes[0].out, geometry->images,
			  op->conv.groups },
		.count = 1,
	};
	if (!is_pointwise(geometry)) {
		x->form = VDEV_PATCHES;
		x->row = 1;
	}
	for (unsigned int axis = 0; axis < VDEV_CONV_AXES; axis++) {
		if (x->form == VDEV_PATCHES)
			x->batch[axis] = product->rows.total * batch->count;
		batch->count *= batch->dims[axis];
	}
}

/* The step between a filter's taps if they are evenly spaced, or else 0. */
static s64 tap_step(const struct vdev_geometry *geometry)
{
	s64 step = 0, count = 1;

	for (int i = VACCEL_MAX_SPATIAL - 1; i >= 0; i--) {
		const struct vdev_axis *axis = &geometry->axes[i];

		if (count == 1)
			step = axis->filter_step;
		else if (axis->kernel > 1 && axis->filter_step != step * count)
			return 0;
		count *= axis->kernel;
	}
	return step;
}

/* See a filter as a plain matrix if its depth is evenly spaced, by channels or by taps. */
static void flatten_filter(struct vdev_matrix *filter, struct vdev_geometry *geometry, bool planes)
{
	s64 step = tap_step(geometry);

	if (filter->form != VDEV_FILTER || !step)
		return;
	if (geometry->channels == 1 || (planes && filter->column == step * geometry->taps)) {
		filter->form = VDEV_STRIDED;
		filter->column = step;
	} else if (planes) {
		filter->form = VDEV_KERNELS;
		geometry->kernel_step = filter->column;
		filter->column = step;
	} else if (step == filter->column * geometry->channels) {
		filter->form = VDEV_STRIDED;
	}
}

/* Whether the images are channels-last float32. */
static bool has_dense_channels(const struct vdev_product *product)
{
	const struct vdev_matrix *matrices = product->matrices;

	return product->domain == VACCEL_TYPE_F32 && !product->geometry.transposed &&
	       matrices[VDEV_LEFT].type == VACCEL_TYPE_F32 &&
	       matrices[VDEV_LEFT].column == sizeof(float) &&
	       vdev_has_dense_rows(&matrices[VDEV_Y], VACCEL_TYPE_F32, 0) &&
	       (!matrices[VDEV_RESIDUAL].type ||
		vdev_has_dense_rows(&matrices[VDEV_RESIDUAL], VACCEL_TYPE_F32, 0));
}

s64 vdev_winograd_squares(const struct vdev_geometry *geometry)
{
	return geometry->images * DIV_ROUND_UP(geometry->axes[1].out, VDEV_WINOGRAD_SIDE) *
	       DIV_ROUND_UP(geometry->axes[2].out, VDEV_WINOGRAD_SIDE);
}

/*
 * Whether the shapes suit Winograd's method. In floats it rounds a little worse, so it is kept for
 * inference, which packs its weights.
 */
bool vdev_suits_winograd(const struct vaccel_op *op, const struct vdev_product *product)
{
	const struct vdev_geometry *geometry = &product->geometry;

	if (op->operands[VDEV_Y].rank != 4 || op->conv.groups != 1 ||
	    product->matrices[VDEV_RIGHT].form != VDEV_PACKED || !geometry->channels ||
	    geometry->channels % VDEV_PANEL || product->columns.total % VDEV_PANEL)
		return false;
	for (int i = 1; i < VACCEL_MAX_SPATIAL; i++) {
		const struct vdev_axis *axis = &geometry->axes[i];

		if (axis->kernel != 3 || axis->stride != 1 || axis->dilation != 1 || axis->out < 3)
			return false;
	}
	return vdev_winograd_squares(geometry) > 1;
}

static void plan_winograd(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	s64 squares = vdev_winograd_squares(&product->geometry),
	    channels = product->geometry.channels;
	s64 multiply = vdev_multiply_cost(product->domain, work->isa);
	s64 output = 16 * vdev_output_cost(product), column_cost;

	product->method = VDEV_BY_WINOGRAD;
	product->batch.count = 1;
	product->depth = vdev_split(channels, VDEV_PANEL, VDEV_WINOGRAD_DEPTH / multiply);
	product->rows = vdev_split(squares, squares < 4 * VDEV_WINOGRAD_SQUARES ? 1 : VDEV_STRIP,
				   VDEV_WINOGRAD_SQUARES);
	product->columns = vdev_split(product->columns.total, VDEV_PANEL, VDEV_MAX_COLUMNS);
	product->rows_first = squares < engines * 3LL * VDEV_STRIP;
	vdev_share_product(work, min_t(s64, channels, VDEV_BUDGET) * 36, engines);

	/* Transforming the weights costs about as much as multiplying by them for a strip. */
	column_cost = (vdev_largest(&product->rows) + VDEV_STRIP) *
		      (vdev_largest(&product->depth) * 36 * multiply + output);
	product->slice_columns = VDEV_BUDGET / column_cost;
}

/* With channels first, vectors run along the pixels, and the weights are read where they lie. */
static bool suits_planes(const struct vdev_product *product)
{
	const struct vdev_matrix *x = &product->matrices[VDEV_LEFT],
				 *y = &product->matrices[VDEV_Y];
	const struct vdev_matrix *filter = &product->matrices[VDEV_RIGHT];

	return product->domain == VACCEL_TYPE_F32 && vdev_is_float(x->type) &&
	       y->row == vdev_size_of(y->type) && y->column != y->row &&
	       (filter->form == VDEV_STRIDED ||
		(filter->form == VDEV_FILTER && tap_step(&product->geometry)));
}

static bool suits_depthwise(const struct vaccel_op *op, const struct vdev_product *product)
{
	const struct vdev_geometry *geometry = &product->geometry;

	return op->conv.groups > 1 && geometry->channels == 1 && product->columns.total == 1 &&
	       geometry->taps <= VDEV_DEPTHWISE_TAPS && !geometry->transposed &&
	       product->domain == VACCEL_TYPE_F32 && vdev_elements(&op->operands[VDEV_LEFT]) &&
	       !suits_planes(product);
}

static void plan_depthwise(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	s64 channels = work->op.conv.groups, taps = product->geometry.taps;
	s64 pixels = product->batch.count / channels * product->rows.total;
	s64 read = vdev_row_cost(&product->matrices[VDEV_LEFT], product->domain);
	s64 widest = min_t(s64, VDEV_MAX_COLUMNS, VDEV_BUDGET / 4 / VDEV_SCALAR_COST / taps);
	s64 cost = 2 * taps * vdev_multiply_cost(product->domain, work->isa) + 2 * read +
		   vdev_output_cost(product);
	s64 longest = S64_MAX;

	product->method = VDEV_BY_DEPTHWISE;
	product->batch.count = 1;
	product->columns = vdev_split(channels, VDEV_PANEL, widest);
	widest = vdev_largest(&product->columns);
	if (!has_dense_channels(product)) {
		product->sums = VDEV_SUMS_IN_SCRATCH;
		cost += taps * read;
		longest = VDEV_MAX_BLOCK / (taps * widest);
	}
	longest = min(longest, VDEV_BUDGET / ((widest + VDEV_PANEL) * cost));
	product->rows = vdev_split(pixels, 1, longest);
	/* Part the work as the products around it will, so that it stays in each cache. */
	product->rows_first = pixels < channels / 6;
	vdev_share_product(work, cost, engines);
}

static void plan_general(struct vdev_work *work, unsigned int engines)
{
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);
	struct vdev_matrix *x = &product->matrices[VDEV_LEFT];
	struct vdev_matrix *filter = &product->matrices[VDEV_RIGHT];
	bool planes;

	product->rows.total = vdev_merge_rows(product->matrices, &product->batch,
					      product->rows.total);
	planes = suits_planes(product);
	flatten_filter(filter, &product->geometry, planes);
	if (planes) {
		if (x->form == VDEV_PATCHES)
			x->form = VDEV_PLANES;
		vdev_transpose_product(product);
	}
	vdev_plan_product(work, engines);
}

static void conv_plan(struct vdev_work *work, unsigned int engines)
{
	const struct vaccel_op *op = &work->op;
	struct vdev_product *product = VDEV_AS(struct vdev_product, work->plan);

	if (!vdev_elements(&op->operands[VDEV_Y]))
		return;
	*product = (struct vdev_product){
		.activation = op->conv.activation,
		.alpha = VDEV_ONE,
		.beta = VDEV_ONE,
		.domain = vdev_domain(op),
	};
	vdev_view_conv(op, product);
	if (vdev_suits_winograd(op, product) && has_dense_channels(product))
		plan_winograd(work, engines);
	else if (suits_depthwise(op, product))
		plan_depthwise(work, engines);
	else
		plan_general(work, engines);
}

const struct vdev_operation vdev_conv = {
	.name = "conv",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ | VDEV_PACKABLE, VDEV_READ | VDEV_OPTIONAL,
		   VDEV_READ | VDEV_OPTIONAL },
	.flags = VACCEL_CONV_F_TRANSPOSED,
	.parameters = VDEV_PARAMETERS(conv.output_pad),
	.shape = vdev_conv_shape,
	.check = conv_check,
	.packed_size = vdev_packed_size,
	.plan = conv_plan,
	.slice = VDEV_SLICES(vdev_product_slice),
};
