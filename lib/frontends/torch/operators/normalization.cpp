// SPDX-License-Identifier: MIT
/*
 * Layer, RMS, group, batch and weight norm. As on the CPU, 16-bit inputs may have float32
 * parameters.
 */
#include <cfloat>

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

vaccel_norm norm_of(vaccel_norm_kind kind, const Tensor &weight, const Tensor &bias, double epsilon)
{
	return {
		.size = sizeof(vaccel_norm),
		.kind = kind,
		.epsilon = epsilon,
		.scale = view_of(weight),
		.bias = view_of(bias),
	};
}

/* The gradients of @x, and of parameters of @shape and @type. */
void differentiate(Call &call, const vaccel_norm &norm, const Tensor &grad, const Tensor &x,
		   IntArrayRef shape, ScalarType type, std::array<bool, 3> wanted)
{
	const auto parameter = [&](size_t index) {
		return wanted[index] ? call.shape_result(index, shape, type) : Tensor();
	};

	require(grad.sizes() == x.sizes());
	build(vaccel_build_norm_backward, call.result_like(0, x, wanted[0]), parameter(1),
	      parameter(2), grad, x, &norm);
}

/* The first of the last axes of @x, which must have @shape. */
uint32_t first_axis(const Tensor &x, IntArrayRef shape)
{
	const int64_t axis = x.dim() - int64_t(shape.size());

	require(!shape.empty() && axis >= 0 && x.sizes().slice(axis) == shape &&
		multiply_integers(shape));
	return axis;
}

vaccel_tensor statistic(Call &call, size_t index, const Tensor &x, uint32_t axis, ScalarType type)
{
	DimVector sizes(x.sizes());

	std::fill(sizes.begin() + axis, sizes.end(), 1);
	return view_of(call.shape_result(index, sizes, type));
}

void layer_norm(Call &call, const Tensor &x, IntArrayRef shape, const Tensor &weight,
		const Tensor &bias, double epsilon)
{
	const ScalarType type = parameter_type(x, shape, { weight, bias });
	vaccel_norm norm = norm_of(VACCEL_NORM_LAYER, weight, bias, epsilon);

	norm.axis = first_axis(x, shape);
	norm.mean = statistic(call, 1, x, norm.axis, type);
	norm.rstd = statistic(call, 2, x, norm.axis, type);
	build(vaccel_build_norm, call.shape_result(0, x.sizes(), call.type), x, &norm);
}

void layer_norm_backward(Call &call, const Tensor &grad, const Tensor &x, IntArrayRef shape,
			 const Tensor &mean, const Tensor &rstd, const Tensor &weight,
			 const Tensor &bias, std::array<bool, 3> wanted)
{
	vaccel_norm norm = norm_of(VACCEL_NORM_LAYER, weight, {}, 0);

	norm.axis = first_axis(x, shape);
	norm.mean = view_of(mean);
	norm.rstd = view_of(rstd);
	differentiate(call, norm, grad, x, shape, parameter_type(x, shape, { weight, bias }),
		      wanted);
}

void rms_norm(Call &call, const Tensor &x, IntArrayRef shape, const Tensor &weight,
	      std::optional<double> epsilon)
{
	const ScalarType wide = at::toOpMathType(call.type);
	vaccel_norm norm = norm_of(VACCEL_NORM_RMS, weight, {},
				   epsilon.value_or(wide == kDouble ? DBL_EPSILON : FLT_EPSILON));

	parameter_type(x, shape, { weight });
	norm.axis = first_axis(x, shape);
	norm.rstd = statistic(call, 1, x, norm.axis, wide);
	build(vaccel_build_norm, call.shape_result(0, x.sizes(), call.type), x, &norm);
}

/* The CPU has no kernel for this, so it takes every rank, as rows. */
void rms_norm_backward(Call &call, const Tensor &grad, const Tensor &x, IntArrayRef shape,
		       const Tensor &rstd, const Tensor &weight, std::array<bool, 2> wanted)
{
	const VaccelGuard guard(x.device());
	const DimVector rows = { rstd.numel(), multiply_integers(shape) };
	const Tensor scale = weight.defined() ? weight.flatten() : weight, each = rstd.flatten();
	const auto result = [&](size_t index, const Tensor &like, IntArrayRef flat) {
		return wanted[index] && like.defined() ?
			       call.shape_result(index, like.sizes(), like.scalar_type())
				       .view(flat) :
			       Tensor();
	};
	vaccel_norm norm = norm_of(VACCEL_NORM_RMS, scale, {}, 0);

	norm.axis = 1;
	norm.rstd = view_of(each);
	build(vaccel_build_norm_backward, result(0, x, rows), result(1, weight, rows[1]), {},
	      grad.reshape(rows), x.reshape(rows), &norm);
}

vaccel_norm group_norm_of(const Tensor &x, const Tensor &weight, const Tensor &bias, int64_t batch,
			  int64_t channels, int64_t groups, double epsilon)
{
	vaccel_norm norm = norm_of(VACCEL_NORM_GROUP, weight, bias, epsilon);

	require(x.numel() && x.dim() >= 2 && x.size(0) == batch && x.size(1) == channels &&
		groups > 0 && channels % groups == 0);
	norm.groups = window_extent(groups, 0);
	return norm;
}

void group_norm(Call &call, const Tensor &x, const Tensor &weight, const Tensor &bias,
		int64_t batch, int64_t channels, int64_t, int64_t groups, double epsilon)
{
	vaccel_norm norm = group_norm_of(x, weight, bias, batch, channels, groups, epsilon);
	const ScalarType type = parameter_type(x, channels, { weight, bias });

	norm.mean = view_of(call.shape_result(1, { batch, groups }, type));
	norm.rstd = view_of(call.shape_result(2, { batch, groups }, type));
	build(vaccel_build_norm, call.result_like(0, x), x, &norm);
}

void group_norm_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &mean,
			 const Tensor &rstd, const Tensor &weight, int64_t batch, int64_t channels,
			 int64_t, int64_t groups, std::array<bool, 3> wanted)
{
	vaccel_norm norm = group_norm_of(x, weight, {}, batch, channels, groups, 0);

	norm.mean = view_of(mean);
	norm.rstd = view_of(rstd);
	differentiate(call, norm, grad, x, channels, mean.scalar_type(), wanted);
}

vaccel_norm batch_norm_of(const Tensor &x, const Tensor &weight, const Tensor &bias,
			  const Tensor &running_mean, const Tensor &running_var, bool training,
			  double epsilon)
{
	vaccel_norm norm = norm_of(training ? VACCEL_NORM_BATCH : VACCEL_NORM_RUNNING, weight, bias,
				   epsilon);

	require(x.dim() >= 2 && x.numel() && running_mean.defined() == running_var.defined() &&
		(training || running_mean.defined()));
	norm.running_mean = norm.new_mean = view_of(running_mean);
	norm.running_variance = norm.new_variance = view_of(running_var);
	return norm;
}

void batch_norm(Call &call, const Tensor &x, const Tensor &weight, const Tensor &bias,
		const Tensor &running_mean, const Tensor &running_var, bool training,
		double momentum, double epsilon)
{
	vaccel_norm norm = batch_norm_of(x, weight, bias, running_mean, running_var, training,
					 epsilon);
	const ScalarType type = parameter_type(x, x.size(1),
					       { weight, bias, running_mean, running_var });
	const Tensor &mean = call.shape_result(1, training ? x.size(1) : 0, type);
	const Tensor &rstd = call.shape_result(2, training ? x.size(1) : 0, type);

	if (training) {
		norm.momentum = momentum;
		norm.correction = 1;
		norm.mean = view_of(mean);
		norm.rstd = view_of(rstd);
	}
	build(vaccel_build_norm, call.result_like(0, x), x, &norm);
}

void batch_norm_without_statistics(Call &call, const Tensor &x, const Tensor &weight,
				   const Tensor &bias, bool training, double momentum,
				   double epsilon)
{
	batch_norm(call, x, weight, bias, {}, {}, training, momentum, epsilon);
}

void batch_norm_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &weight,
			 const Tensor &running_mean, const Tensor &running_var,
			 const Tensor &saved_mean, const Tensor &saved_rstd, bool training,
			 double epsilon, std::array<bool, 3> wanted)
{
	vaccel_norm norm = batch_norm_of(x, weight, {}, running_mean, running_var, training,
					 epsilon);

	require(!training || saved_rstd.defined());
	norm.mean = view_of(saved_mean);
	norm.rstd = view_of(saved_rstd);
	differentiate(call, norm, grad, x, x.size(1),
		      parameter_type(x, x.size(1), { weight, running_mean, running_var }), wanted);
}

/* The axes of a weight's norms: all but @dim, along which the lengths @g lie. */
uint32_t weight_norm_axes(const Tensor &v, const Tensor &g, int64_t dim)
{
	require(v.dim() && v.numel() && (dim == 0 || dim == v.dim() - 1) &&
		g.numel() == v.size(dim) && g.dtype() == v.dtype());
	return ((1U << v.dim()) - 1) & ~(1U << dim);
}

void weight_norm(Call &call, const Tensor &v, const Tensor &g, int64_t dim)
{
	const uint32_t axes = weight_norm_axes(v, g, dim);

	build(vaccel_build_weight_norm, call.shape_result(0, v.sizes(), call.type),
	      call.shape_result(1, g.sizes(), at::toOpMathType(call.type)), v, g, axes);
}

void weight_norm_backward(Call &call, const Tensor &grad, const Tensor &v, const Tensor &g,
			  const Tensor &norms, int64_t dim)
{
	const uint32_t axes = weight_norm_axes(v, g, dim);

	require(grad.sizes() == v.sizes() && norms.numel() == g.numel());
	build(vaccel_build_weight_norm_backward, call.shape_result(0, v.sizes(), v.scalar_type()),
	      call.shape_result(1, g.sizes(), g.scalar_type()), grad, v, g, norms, axes);
}

const Kernels normalization_kernels = {
	{ "native_layer_norm", FLOATS, nullptr, run<layer_norm> },
	{ "native_layer_norm_backward", FLOATS, nullptr, run<layer_norm_backward> },
	{ "_fused_rms_norm", FLOATS, nullptr, run<rms_norm> },
	{ "_fused_rms_norm_backward", UNCHECKED, nullptr, run<rms_norm_backward> },
	{ "native_group_norm", FLOATS, nullptr, run<group_norm> },
	{ "native_group_norm_backward", FLOATS, nullptr, run<group_norm_backward> },
	{ "native_batch_norm", FLOATS, nullptr, run<batch_norm> },
	{ "_native_batch_norm_legit", FLOATS, nullptr, run<batch_norm> },
	{ "_native_batch_norm_legit.no_stats", FLOATS, nullptr,
	  run<batch_norm_without_statistics> },
	{ "native_batch_norm_backward", FLOATS, nullptr, run<batch_norm_backward> },
	{ "_weight_norm_interface", FLOATS, nullptr, run<weight_norm> },
	{ "_weight_norm_interface_backward", FLOATS, nullptr, run<weight_norm_backward> },
};

} // namespace
} // namespace c10::vaccel
