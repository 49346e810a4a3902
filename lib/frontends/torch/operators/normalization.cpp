// SPDX-License-Identifier: MIT
/* Layer, group and batch norm. As on the CPU, 16-bit inputs may have float32 parameters. */
#include <numeric>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

/* The type that the parameters share, which the saved statistics take too. */
ScalarType parameter_type(const Tensor &x, IntArrayRef shape, std::initializer_list<Tensor> list)
{
	const auto *first = std::ranges::find_if(list, &Tensor::defined);
	const ScalarType type = first == list.end() ? x.scalar_type() : first->scalar_type();

	require(type == x.scalar_type() || type == at::toOpMathType(x.scalar_type()));
	require(all_of_type(type, list));
	for (const Tensor &parameter : list)
		require(!parameter.defined() || parameter.sizes() == shape);
	return type;
}

DimVector axes_between(int64_t first, int64_t end)
{
	DimVector axes(end - first);

	std::iota(axes.begin(), axes.end(), first);
	return axes;
}

/* An empty list of axes would sum them all. */
Tensor sum_over(const Tensor &x, IntArrayRef axes)
{
	return axes.empty() ? x.clone() : x.sum(axes);
}

Tensor viewed(const Tensor &tensor, IntArrayRef sizes)
{
	return tensor.defined() ? tensor.view(sizes) : tensor;
}

void normalize(const Tensor &y, const Tensor &x, int64_t axis, double epsilon, const Tensor &weight,
	       const Tensor &bias, const Tensor &mean, const Tensor &rstd)
{
	Operation op(VACCEL_OP_NORM);

	op.norm.epsilon = vaccel_real(epsilon);
	op.norm.axis = axis;
	op.launch({ y, x, weight, bias, mean, rstd });
}

/* The gradient of x, from that of (x - mean) * rstd when both are taken over @axes. */
Tensor through_statistics(const Tensor &grad, const Tensor &normalized, const Tensor &rstd,
			  IntArrayRef axes)
{
	return (grad - grad.mean(axes, true))
		.addcmul_(normalized, (grad * normalized).mean(axes, true), -1)
		.mul_(rstd);
}

void layer_norm(Call &call, const Tensor &x, IntArrayRef shape, const Tensor &weight,
		const Tensor &bias, double epsilon)
{
	const int64_t axis = x.dim() - int64_t(shape.size());
	const ScalarType type = parameter_type(x, shape, { weight, bias });
	DimVector reduced(x.sizes());

	require(!shape.empty() && axis >= 0 && x.sizes().slice(axis) == shape &&
		multiply_integers(shape));
	std::fill(reduced.begin() + axis, reduced.end(), 1);
	normalize(call.shape_result(0, x.sizes(), call.type), x, axis, epsilon, weight, bias,
		  call.shape_result(1, reduced, type), call.shape_result(2, reduced, type));
}

void layer_norm_backward(Call &call, const Tensor &grad_output, const Tensor &x, IntArrayRef shape,
			 const Tensor &mean, const Tensor &rstd, const Tensor &weight,
			 const Tensor &bias, std::array<bool, 3> wanted)
{
	require(x.numel());

	const int64_t axis = x.dim() - int64_t(shape.size());
	const ScalarType type = parameter_type(x, shape, { weight, bias });
	const Tensor grad = widen(grad_output);
	const Tensor normalized = (widen(x) - mean).mul_(rstd);

	if (wanted[0])
		call.set_result(0, through_statistics(weight.defined() ? grad * weight : grad,
						      normalized, rstd, axes_between(axis, x.dim()))
					   .to(x.scalar_type()));
	if (wanted[1])
		call.set_result(1, sum_over(grad * normalized, axes_between(0, axis)).to(type));
	if (wanted[2])
		call.set_result(2, sum_over(grad, axes_between(0, axis)).to(type));
}

void group_norm(Call &call, const Tensor &x, const Tensor &weight, const Tensor &bias,
		int64_t batch, int64_t channels, int64_t area, int64_t groups, double epsilon)
{
	require(x.numel() && x.numel() == batch * channels * area && groups > 0 &&
		channels % groups == 0);

	const ScalarType type = parameter_type(x, channels, { weight, bias });
	const DimVector grouped = { batch, groups, channels / groups, area };
	const DimVector each = { groups, channels / groups, 1 }, reduced = { batch, groups, 1, 1 };
	const Tensor &y = call.shape_result(0, x.sizes(), {},
					    x.options().memory_format(x.suggest_memory_format()));

	normalize(y.view(grouped), x.reshape(grouped), 2, epsilon, viewed(weight, each),
		  viewed(bias, each), call.shape_result(1, { batch, groups }, type).view(reduced),
		  call.shape_result(2, { batch, groups }, type).view(reduced));
}

/* How batch norm sees a tensor: channels on axis 1, and statistics over the others. */
struct Channels {
	explicit Channels(const Tensor &x) : others(axes_between(0, x.dim())), shape(x.dim(), 1)
	{
		require(x.dim() >= 2 && x.numel());
		others.erase(others.begin() + 1);
		shape[1] = x.size(1);
	}

	Tensor along(const Tensor &vector) const
	{
		return vector.view(shape);
	}

	DimVector others;
	DimVector shape;
};

/* For each channel, in float64, which the square of any float32 fits. */
Tensor mean_square(const Tensor &x, const Channels &channels)
{
	const Tensor sums = allocate({ x.size(1) }, kDouble);
	Operation op(VACCEL_OP_REDUCE);

	op.reduce.fn = VACCEL_REDUCE_SUM_SQUARES;
	for (const int64_t axis : channels.others)
		op.reduce.axes |= 1U << axis;
	op.launch({ channels.along(sums), x });
	return sums.div_(x.numel() / x.size(1));
}

void update_running(const Tensor &running, const Tensor &value, double momentum, double scale = 1)
{
	if (running.defined())
		binary(running, VACCEL_BINARY_ADD_SCALED, widen(running) * (1 - momentum), value,
		       momentum * scale);
}

void batch_norm(Call &call, const Tensor &x, const Tensor &weight, const Tensor &bias,
		const Tensor &running_mean, const Tensor &running_var, bool training,
		double momentum, double epsilon)
{
	const Channels channels(x);
	const ScalarType type = parameter_type(x, x.size(1),
					       { weight, bias, running_mean, running_var });
	const int64_t count = x.numel() / x.size(1);
	const Tensor &y = call.shape_result(0, x.sizes(), {},
					    x.options().memory_format(x.suggest_memory_format()));
	Tensor mean = widen(running_mean), variance = widen(running_var);

	require(mean.defined() == variance.defined() && (training || mean.defined()));
	if (training) {
		mean = widen(x).mean(channels.others);
		variance = mean_square(widen(x) - channels.along(mean), channels);
	}

	const Tensor rstd = (variance + epsilon).rsqrt_().to(mean.scalar_type());
	const Tensor scale = weight.defined() ? rstd * weight : rstd;
	const Tensor shift = bias.defined() ? at::addcmul(widen(bias), mean, scale, -1) :
					      (mean * scale).neg_();
	const Tensor scaled = y.dtype() == scale.dtype() ? y : at::empty_like(y, scale.dtype());

	call.set_result(1, training ? mean.to(type) : allocate({ 0 }, type));
	call.set_result(2, training ? rstd.to(type) : allocate({ 0 }, type));
	binary(scaled, VACCEL_BINARY_MUL, x, channels.along(scale));
	binary(y, VACCEL_BINARY_ADD, scaled, channels.along(shift));
	if (training) {
		update_running(running_mean, mean, momentum);
		update_running(running_var, variance, momentum, double(count) / double(count - 1));
	}
}

void batch_norm_without_statistics(Call &call, const Tensor &x, const Tensor &weight,
				   const Tensor &bias, bool training, double momentum,
				   double epsilon)
{
	batch_norm(call, x, weight, bias, {}, {}, training, momentum, epsilon);
}

void batch_norm_backward(Call &call, const Tensor &grad_output, const Tensor &x,
			 const Tensor &weight, const Tensor &running_mean,
			 const Tensor &running_var, const Tensor &saved_mean,
			 const Tensor &saved_rstd, bool training, double epsilon,
			 std::array<bool, 3> wanted)
{
	const Channels channels(x);
	const ScalarType type = parameter_type(x, x.size(1), { weight, running_mean, running_var });

	require((training ? saved_rstd : running_var).defined());

	const Tensor grad = widen(grad_output);
	const Tensor rstd = training ? widen(saved_rstd) : (widen(running_var) + epsilon).rsqrt_();
	const Tensor scale = channels.along(weight.defined() ? rstd * weight : rstd);
	const Tensor normalized = (widen(x) - channels.along(training ? saved_mean : running_mean))
					  .mul_(channels.along(rstd));

	if (wanted[0])
		call.set_result(0, (training ? through_statistics(grad, normalized, scale,
								  channels.others) :
					       grad * scale)
					   .to(x.scalar_type()));
	if (wanted[1])
		call.set_result(1, (grad * normalized).sum(channels.others).to(type));
	if (wanted[2])
		call.set_result(2, grad.sum(channels.others).to(type));
}

const Kernels normalization_kernels = {
	{ "native_layer_norm", FLOATS, nullptr, run<layer_norm> },
	{ "native_layer_norm_backward", FLOATS, nullptr, run<layer_norm_backward> },
	{ "native_group_norm", FLOATS, nullptr, run<group_norm> },
	{ "native_batch_norm", FLOATS, nullptr, run<batch_norm> },
	{ "_native_batch_norm_legit", FLOATS, nullptr, run<batch_norm> },
	{ "_native_batch_norm_legit.no_stats", FLOATS, nullptr,
	  run<batch_norm_without_statistics> },
	{ "native_batch_norm_backward", FLOATS, nullptr, run<batch_norm_backward> },
};

} // namespace
} // namespace c10::vaccel
