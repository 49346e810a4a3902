// SPDX-License-Identifier: MIT
/* Layer, RMS, group and batch norm, which differ in the axes of their statistics. */
#include "ops.h"

/* For normalize_planes(): the fewest elements of one plane, and of the batch. */
#define MIN_PLANE 8
#define PLANES_FROM 4096

/**
 * struct layout - how a norm sees its tensors
 * @norm: the caller's options.
 * @x: the input. For group norm its channels are two axes: the group, and the place in it.
 * @axes: those of @x that a statistic is taken over.
 * @statistic: the shape of one.
 */
struct layout {
	const struct vaccel_norm *norm;
	struct vaccel_tensor x;
	uint32_t axes;
	struct vaccel_tensor statistic;
};

static bool is_by_channel(const struct vaccel_norm *norm)
{
	return norm->kind == VACCEL_NORM_BATCH || norm->kind == VACCEL_NORM_RUNNING;
}

/* Instance norm, with one channel in each group, needs no further axis. */
static bool splits_channels(const struct vaccel_norm *norm, struct vaccel_tensor x)
{
	return norm->kind == VACCEL_NORM_GROUP && (x.rank < 3 || x.dims[1] != norm->groups);
}

/* A tensor of the input's shape, seen as the input is. */
static struct vaccel_tensor like_x(struct vaccel_builder *b, const struct vaccel_norm *norm,
				   struct vaccel_tensor x)
{
	return splits_channels(norm, x) ? vop_split(b, x, 1, norm->groups) : x;
}

static bool start(struct vaccel_builder *b, struct layout *layout, const struct vaccel_tensor *x,
		  const struct vaccel_norm *norm)
{
	unsigned int rank, first;

	if (!vop_has_options(b, norm))
		return false;
	layout->norm = norm;
	layout->x = like_x(b, norm, vop_input(b, x));
	rank = layout->x.rank;
	first = is_by_channel(norm) ? 0 : norm->kind == VACCEL_NORM_GROUP ? 2 : norm->axis;
	if (norm->kind > VACCEL_NORM_RUNNING)
		vop_fail(b, -EINVAL, "%u is not a kind of norm", norm->kind);
	if (first >= rank)
		vop_fail(b, -EINVAL, "a tensor of rank %u has no axis %u", rank, first);
	if (b->error)
		return false;
	layout->axes = VOP_AXES_FROM(first, rank) & ~(is_by_channel(norm) ? BIT(1) : 0);
	layout->statistic = vop_reduced(layout->x, layout->axes);
	return true;
}

/* A scale, a bias, a running statistic or a gradient of one, so that it broadcasts to the input. */
static struct vaccel_tensor parameter(struct vaccel_builder *b, const struct layout *layout,
				      const struct vaccel_tensor *tensor)
{
	int64_t count, groups = layout->norm->groups;
	struct vaccel_tensor p, shape;

	if (!vop_has(tensor) || layout->norm->kind <= VACCEL_NORM_RMS)
		return vop_optional(b, tensor);
	p = vop_input(b, tensor);
	count = vaccel_tensor_elements(&p);
	shape = vop_reduced(layout->x, UINT32_MAX);
	if (layout->norm->kind != VACCEL_NORM_GROUP)
		return vop_along(b, p, shape.rank > 1, shape.rank);
	shape.dims[1] = groups;
	shape.dims[2] = groups ? count / groups : 1;
	/* Without an axis for the place in a group, axis 2 is spatial. */
	if (shape.dims[2] != 1 && shape.dims[2] != layout->x.dims[2])
		vop_fail(b, -EINVAL, "a parameter needs an element for each channel or group");
	return vop_reshape(b, p, shape);
}

/* A view of a statistic that the caller wants, or absent. */
static struct vaccel_tensor wanted(struct vaccel_builder *b, const struct layout *layout,
				   struct vaccel_tensor *statistic)
{
	return statistic->type ? vop_output_view(b, statistic, layout->statistic, vop_absent) :
				 vop_absent;
}

static void save(struct vaccel_builder *b, const struct layout *layout,
		 struct vaccel_tensor *statistic, struct vaccel_tensor value)
{
	struct vaccel_tensor view = wanted(b, layout, statistic);

	if (view.type)
		vop_cast_to(b, &view, value);
}

/* From the deviations themselves: undoing rstd would lose a variance below epsilon. */
static struct vaccel_tensor variance_of(struct vaccel_builder *b, const struct layout *layout,
					struct vaccel_tensor mean, enum vaccel_type type)
{
	struct vaccel_tensor sum = vop_squared_deviations(b, layout->x, mean, layout->axes, type);

	return vop_binary_to(b, &sum, VACCEL_BINARY_DIV, sum,
			     vop_real(sum, vop_count(layout->x, layout->axes)));
}

static struct vaccel_tensor rstd_of(struct vaccel_builder *b, const struct layout *layout,
				    struct vaccel_tensor variance)
{
	struct vaccel_tensor rstd = vop_temporary(vop_real(layout->x, 0).type);

	return vop_unary_to(b, &rstd, VACCEL_UNARY_RSQRT,
			    vop_affine(b, variance, 1, layout->norm->epsilon), 0, 0);
}

/* The device normalises over trailing axes in one operation. @mean and @rstd may be absent. */
static void describe(struct vaccel_builder *b, struct vaccel_op *op, const struct layout *layout,
		     struct vaccel_tensor mean, struct vaccel_tensor rstd)
{
	const struct vaccel_norm *norm = layout->norm;

	vaccel_op_init(op, VACCEL_OP_NORM, 6);
	op->flags = norm->kind == VACCEL_NORM_RMS ? VACCEL_NORM_F_RMS : 0;
	op->norm.axis = __ffs(layout->axes);
	op->norm.epsilon = vaccel_real(norm->epsilon);
	op->operands[1] = layout->x;
	op->operands[2] = parameter(b, layout, &norm->scale);
	op->operands[3] = parameter(b, layout, &norm->bias);
	op->operands[4] = mean;
	op->operands[5] = rstd;
}

static void normalize_samples(struct vaccel_builder *b, const struct layout *layout,
			      struct vaccel_tensor y, struct vaccel_norm *norm)
{
	struct vaccel_tensor mean = vop_real(layout->x, 0);
	struct vaccel_op op;

	if (norm->variance.type) {
		if (norm->kind != VACCEL_NORM_RMS)
			mean = vop_reduce(b, VACCEL_REDUCE_MEAN, layout->x, layout->axes);
		save(b, layout, &norm->variance, variance_of(b, layout, mean, mean.type));
	}
	mean = wanted(b, layout, &norm->mean);
	describe(b, &op, layout, mean, wanted(b, layout, &norm->rstd));
	vop_emit(b, &op, &y);
}

static void update_running(struct vaccel_builder *b, const struct layout *layout,
			   struct vaccel_tensor *updated, const struct vaccel_tensor *running,
			   struct vaccel_tensor value, double factor)
{
	double momentum = layout->norm->momentum;
	struct vaccel_tensor old, view;

	if (!updated->type)
		return;
	old = vop_input(b, running);
	view = vop_view(b, vop_output(b, updated, old, vop_absent), layout->statistic);
	vop_add_scaled_to(b, &view, vop_affine(b, parameter(b, layout, &old), 1 - momentum, 0),
			  value, momentum * factor);
}

static void update_both(struct vaccel_builder *b, const struct layout *layout,
			struct vaccel_norm *norm, struct vaccel_tensor mean,
			struct vaccel_tensor variance)
{
	double count = vop_count(layout->x, layout->axes);

	update_running(b, layout, &norm->new_mean, &norm->running_mean, mean, 1);
	update_running(b, layout, &norm->new_variance, &norm->running_variance, variance,
		       count / (count - norm->correction));
}

/* A large batch of float32 or less, whose planes are contiguous. */
static bool suits_planes(const struct layout *layout)
{
	const struct vaccel_tensor *x = &layout->x;

	return layout->norm->kind == VACCEL_NORM_BATCH && vop_wide(x->type) == VACCEL_TYPE_F32 &&
	       x->rank > 2 && x->dims[1] > 1 && x->strides[1] >= MIN_PLANE &&
	       x->strides[x->rank - 1] == 1 && vaccel_tensor_elements(x) >= PLANES_FROM;
}

static void put_channels_outermost(struct vaccel_builder *b, struct vaccel_op *op)
{
	op->norm.axis = 1;
	for (unsigned int i = 0; i < op->count; i++)
		if (op->operands[i].type)
			op->operands[i] = vop_transpose(b, op->operands[i], 0, 1);
}

/*
 * With the channels outermost, batch norm is the device's own operation. The running variance comes
 * of undoing rstd, which is as good as exact beside the epsilon that is added wherever it is used.
 */
static void normalize_planes(struct vaccel_builder *b, const struct layout *layout,
			     struct vaccel_tensor y, struct vaccel_norm *norm)
{
	struct vaccel_tensor mean = vop_temporary(VACCEL_TYPE_F32), rstd = mean;
	struct vaccel_tensor variance = vop_temporary(VACCEL_TYPE_F64);
	struct vaccel_op op;

	vop_output(b, &mean, layout->statistic, vop_absent);
	vop_output(b, &rstd, layout->statistic, vop_absent);
	describe(b, &op, layout, mean, rstd);
	op.operands[0] = y;
	put_channels_outermost(b, &op);
	vaccel_build_op(b, &op);
	save(b, layout, &norm->mean, mean);
	save(b, layout, &norm->rstd, rstd);
	vop_binary_to(b, &variance, VACCEL_BINARY_MUL, rstd, rstd);
	vop_unary_to(b, &variance, VACCEL_UNARY_RECIPROCAL, variance, 0, 0);
	vop_unary_to(b, &variance, VACCEL_UNARY_AFFINE, variance, 1, -norm->epsilon);
	update_both(b, layout, norm, mean, vop_unary(b, VACCEL_UNARY_RELU, variance));
}

/* One product and one sum, which a model's optimizer can fold into the convolution before them. */
static void normalize_channels(struct vaccel_builder *b, const struct layout *layout,
			       struct vaccel_tensor y, struct vaccel_norm *norm)
{
	struct vaccel_tensor mean, variance, rstd, scale, shift, scaled;

	if (norm->kind == VACCEL_NORM_RUNNING) {
		mean = parameter(b, layout, &norm->running_mean);
		variance = parameter(b, layout, &norm->running_variance);
	} else {
		mean = vop_reduce(b, VACCEL_REDUCE_MEAN, layout->x, layout->axes);
		/* The square of any float32 fits float64. */
		variance = variance_of(b, layout, mean, VACCEL_TYPE_F64);
	}
	rstd = rstd_of(b, layout, variance);
	scale = norm->scale.type ? vop_mul(b, rstd, parameter(b, layout, &norm->scale)) : rstd;
	shift = vop_sub(b, norm->bias.type ? parameter(b, layout, &norm->bias) : vop_real(mean, 0),
			vop_mul(b, mean, scale));
	scaled = y.type == scale.type ? y : vop_temporary(scale.type);
	vop_binary_to(b, &scaled, VACCEL_BINARY_MUL, layout->x, scale);
	vop_binary_to(b, &y, VACCEL_BINARY_ADD, scaled, shift);
	save(b, layout, &norm->mean, mean);
	save(b, layout, &norm->rstd, rstd);
	save(b, layout, &norm->variance, variance);
	if (norm->kind == VACCEL_NORM_BATCH)
		update_both(b, layout, norm, mean, variance);
}

int vaccel_build_norm(struct vaccel_builder *b, struct vaccel_tensor *y,
		      const struct vaccel_tensor *x, struct vaccel_norm *norm)
{
	struct layout layout;

	if (!start(b, &layout, x, norm))
		return b->error;
	if (suits_planes(&layout) && !norm->variance.type)
		normalize_planes(b, &layout, vop_output(b, y, *x, *x), norm);
	else if (is_by_channel(norm))
		normalize_channels(b, &layout, vop_output(b, y, *x, *x), norm);
	else
		normalize_samples(b, &layout, like_x(b, norm, vop_output(b, y, *x, vop_absent)),
				  norm);
	return b->error;
}

/* A statistic of the forward pass, so that it broadcasts to the input. */
static struct vaccel_tensor saved(struct vaccel_builder *b, const struct layout *layout,
				  const struct vaccel_tensor *statistic)
{
	return vop_reshape(b, vop_input(b, statistic), layout->statistic);
}

/**
 * struct backward - what all the ways to a norm's gradients start from
 * @dy: the gradient of the output.
 * @mean: of the forward pass; absent for RMS norm.
 * @rstd: of the forward pass.
 * @scale: may be absent.
 * @dx: the gradients that are wanted, as views that broadcast to the input; else absent.
 * @dscale: the same.
 * @dbias: the same.
 *
 * The statistics depend on x too. With n = (x - mean) rstd, and g the gradient of n,
 * dx = (g - mean(g) - n mean(g n)) rstd.
 */
struct backward {
	struct vaccel_tensor dy, mean, rstd, scale;
	struct vaccel_tensor dx, dscale, dbias;
};

/* Give the device's own operation the gradients that it can take, which then are not wanted. */
static void differentiate_lines(struct vaccel_builder *b, const struct layout *layout,
				struct backward *call)
{
	bool by_channel = is_by_channel(layout->norm);
	struct vaccel_op op = {
		.code = VACCEL_OP_NORM_GRADIENT,
		.count = by_channel ? 8 : 6,
		.norm.axis = __ffs(layout->axes),
		.operands = { call->dx, call->dy, layout->x, call->scale, call->mean, call->rstd,
			      call->dscale, call->dbias },
	};

	if (b->error || !call->dx.type || (by_channel && !suits_planes(layout)))
		return;
	if (by_channel)
		put_channels_outermost(b, &op);
	if (!vop_device_takes(&op))
		return;
	vaccel_build_op(b, &op);
	call->dx = vop_absent;
	if (by_channel)
		call->dscale = call->dbias = vop_absent;
}

static void differentiate_samples(struct vaccel_builder *b, const struct layout *layout,
				  struct backward *call)
{
	struct vaccel_tensor g = call->dy, n, product;

	if (call->dbias.type)
		vop_sum_to(b, call->dbias, g);
	if (!call->dx.type && !call->dscale.type)
		return;
	if (call->mean.type) {
		n = vop_sub(b, layout->x, call->mean);
		vop_binary_to(b, &n, VACCEL_BINARY_MUL, n, call->rstd);
	} else {
		n = vop_mul(b, layout->x, call->rstd);
	}
	product = call->dx.type ? vop_mul(b, g, n) : vop_binary_to(b, &n, VACCEL_BINARY_MUL, n, g);
	if (call->dscale.type)
		vop_sum_to(b, call->dscale, product);
	if (!call->dx.type)
		return;
	if (call->scale.type) {
		g = vop_mul(b, g, call->scale);
		vop_binary_to(b, &product, VACCEL_BINARY_MUL, product, call->scale);
	}
	vop_binary_to(b, &n, VACCEL_BINARY_MUL, n,
		      vop_reduce(b, VACCEL_REDUCE_MEAN, product, layout->axes));
	if (call->mean.type)
		vop_binary_to(b, &n, VACCEL_BINARY_ADD, n,
			      vop_reduce(b, VACCEL_REDUCE_MEAN, g, layout->axes));
	vop_binary_to(b, &n, VACCEL_BINARY_SUB, g, n);
	vop_binary_to(b, &call->dx, VACCEL_BINARY_MUL, n, call->rstd);
}

/* All else is constant in a channel, so two sums over the batch serve every gradient. */
static void differentiate_channels(struct vaccel_builder *b, const struct layout *layout,
				   struct backward *call)
{
	struct vaccel_tensor t = vop_sub(b, layout->x, call->mean), factor = call->rstd;
	struct vaccel_tensor sum, weighted;
	double share = 1.0 / vop_count(layout->x, layout->axes);

	sum = vop_reduce(b, VACCEL_REDUCE_SUM, call->dy, layout->axes);
	weighted = vop_reduce(b, VACCEL_REDUCE_SUM, vop_mul(b, call->dy, t), layout->axes);
	weighted = vop_mul(b, weighted, call->rstd);
	if (call->dscale.type)
		vop_sum_to(b, call->dscale, weighted);
	if (call->dbias.type)
		vop_sum_to(b, call->dbias, sum);
	if (!call->dx.type)
		return;
	if (layout->norm->kind == VACCEL_NORM_RUNNING) {
		t = call->dy;
	} else {
		vop_binary_to(b, &t, VACCEL_BINARY_MUL, t,
			      vop_mul(b, vop_affine(b, weighted, share, 0), call->rstd));
		vop_binary_to(b, &t, VACCEL_BINARY_ADD, t, vop_affine(b, sum, share, 0));
		vop_binary_to(b, &t, VACCEL_BINARY_SUB, call->dy, t);
	}
	if (call->scale.type)
		factor = vop_mul(b, factor, call->scale);
	vop_binary_to(b, &call->dx, VACCEL_BINARY_MUL, t, factor);
}

int vaccel_build_norm_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
			       struct vaccel_tensor *dscale, struct vaccel_tensor *dbias,
			       const struct vaccel_tensor *gradient, const struct vaccel_tensor *x,
			       const struct vaccel_norm *norm)
{
	struct backward call;
	struct layout layout;
	bool is_running;

	if (!start(b, &layout, x, norm))
		return b->error;
	if (!vop_same_shape(vop_input(b, gradient), *x))
		return vop_fail(b, -EINVAL, "the gradient and the input differ in shape");
	is_running = norm->kind == VACCEL_NORM_RUNNING;
	call = (struct backward){
		.dy = like_x(b, norm, *gradient),
		.scale = parameter(b, &layout, &norm->scale),
		.dx = vop_has(dx) ? like_x(b, norm, vop_output(b, dx, *x, *x)) : vop_absent,
		.dscale = parameter(b, &layout, dscale),
		.dbias = parameter(b, &layout, dbias),
	};
	if (is_running || !norm->rstd.type)
		call.rstd = rstd_of(b, &layout,
				    saved(b, &layout,
					  is_running ? &norm->running_variance : &norm->variance));
	else
		call.rstd = saved(b, &layout, &norm->rstd);
	if (norm->kind != VACCEL_NORM_RMS)
		call.mean = saved(b, &layout, is_running ? &norm->running_mean : &norm->mean);
	/* Whatever is computed after dx needs the inputs as they were. */
	if (call.dx.addr != call.dy.addr && call.dx.addr != layout.x.addr)
		differentiate_lines(b, &layout, &call);
	if (!call.dx.type && !call.dscale.type && !call.dbias.type)
		return b->error;
	if (is_by_channel(norm))
		differentiate_channels(b, &layout, &call);
	else
		differentiate_samples(b, &layout, &call);
	return b->error;
}
