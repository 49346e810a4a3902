// SPDX-License-Identifier: MIT
/* Layer, group, instance and batch norm. */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

vaccel_norm norm_of(vaccel_norm_kind kind, const Tensor &x, const View &scale, const View &bias,
		    double epsilon)
{
	vaccel_norm norm = {};

	require(x.numel());
	norm.size = sizeof(norm);
	norm.kind = kind;
	norm.epsilon = epsilon;
	norm.scale = scale;
	norm.bias = bias;
	return norm;
}

/* Layer norm's parameters are vectors, so its tensors are seen as rows of that length. */
View as_rows(const View &view, const Tensor &x, int first_axis)
{
	return view.type ? view.reshape(shape_of(common::flatten_to_2d(x.dims(), first_axis))) :
			   view;
}

void layer_norm(Call &call, const Tensor &x, const OptionalTensor &scale,
		const OptionalTensor &bias, float epsilon, int first_axis, Tensor *out,
		Tensor *mean, Tensor *variance)
{
	vaccel_norm norm = norm_of(VACCEL_NORM_LAYER, x, scale, bias, epsilon);

	norm.axis = 1;
	norm.mean = call.output(mean);
	norm.variance = call.output(variance);
	call.build(vaccel_build_norm, as_rows(call.output(out), x, first_axis),
		   as_rows(x, x, first_axis), &norm);
}

void layer_norm_grad(Call &call, const Tensor &x, const OptionalTensor &scale,
		     const OptionalTensor &, const Tensor &mean, const Tensor &variance,
		     const Tensor &dout, float epsilon, int first_axis, Tensor *dx, Tensor *dscale,
		     Tensor *dbias)
{
	vaccel_norm norm = norm_of(VACCEL_NORM_LAYER, x, scale, {}, epsilon);

	norm.axis = 1;
	norm.mean = View(mean);
	norm.variance = View(variance);
	call.build(vaccel_build_norm_backward, as_rows(call.output(dx), x, first_axis),
		   call.output(dscale), call.output(dbias), as_rows(dout, x, first_axis),
		   as_rows(x, x, first_axis), &norm);
}

void normalize_image(Call &call, vaccel_norm norm, const Tensor &x, const std::string &format,
		     Tensor *out)
{
	call.build(vaccel_build_norm, call.output(out).channels_first(format),
		   View(x).channels_first(format), &norm);
}

void differentiate_image(Call &call, const vaccel_norm &norm, const Tensor &x, const Tensor &dout,
			 const std::string &format, Tensor *dx, Tensor *dscale, Tensor *dbias)
{
	call.build(vaccel_build_norm_backward, call.output(dx).channels_first(format),
		   call.output(dscale), call.output(dbias), View(dout).channels_first(format),
		   View(x).channels_first(format), &norm);
}

void group_norm(Call &call, const Tensor &x, const OptionalTensor &scale,
		const OptionalTensor &bias, double epsilon, int groups, const std::string &format,
		Tensor *out, Tensor *mean, Tensor *variance)
{
	vaccel_norm norm = norm_of(VACCEL_NORM_GROUP, x, scale, bias, epsilon);

	norm.groups = groups;
	norm.mean = call.output(mean);
	norm.variance = call.output(variance);
	normalize_image(call, norm, x, format, out);
}

void group_norm_grad(Call &call, const Tensor &x, const OptionalTensor &scale,
		     const OptionalTensor &, const Tensor &, const Tensor &mean,
		     const Tensor &variance, const Tensor &dout, double epsilon, int groups,
		     const std::string &format, Tensor *dx, Tensor *dscale, Tensor *dbias)
{
	vaccel_norm norm = norm_of(VACCEL_NORM_GROUP, x, scale, {}, epsilon);

	norm.groups = groups;
	norm.mean = View(mean);
	norm.variance = View(variance);
	differentiate_image(call, norm, x, dout, format, dx, dscale, dbias);
}

/* What Paddle calls the saved variance, here and in batch norm, is its inverse square root. */
void instance_norm(Call &call, const Tensor &x, const OptionalTensor &scale,
		   const OptionalTensor &bias, float epsilon, Tensor *out, Tensor *mean,
		   Tensor *rstd)
{
	vaccel_norm norm = norm_of(VACCEL_NORM_GROUP, x, scale, bias, epsilon);

	norm.groups = x.dims()[1];
	norm.mean = call.output(mean);
	norm.rstd = call.output(rstd);
	normalize_image(call, norm, x, "NCHW", out);
}

void instance_norm_grad(Call &call, const Tensor &x, const OptionalTensor &scale,
			const OptionalTensor &, const Tensor &mean, const Tensor &rstd,
			const Tensor &dout, float epsilon, Tensor *dx, Tensor *dscale,
			Tensor *dbias)
{
	vaccel_norm norm = norm_of(VACCEL_NORM_GROUP, x, scale, {}, epsilon);

	norm.groups = x.dims()[1];
	norm.mean = View(mean);
	norm.rstd = View(rstd);
	/* Paddle infers float32 for these even from float64, and lets its kernel correct that. */
	for (Tensor *gradient : { dscale, dbias })
		if (gradient && x.dtype() == DataType::FLOAT64)
			gradient->set_type(x.dtype());
	differentiate_image(call, norm, x, dout, "NCHW", dx, dscale, dbias);
}

void batch_norm(Call &call, const Tensor &x, const Tensor &running_mean,
		const Tensor &running_variance, const OptionalTensor &scale,
		const OptionalTensor &bias, bool is_test, float momentum, float epsilon,
		const std::string &format, bool use_global_stats, bool trainable_statistics,
		Tensor *out, Tensor *new_mean, Tensor *new_variance, Tensor *mean, Tensor *rstd,
		Tensor *reserve_space)
{
	bool running = (is_test && !trainable_statistics) || use_global_stats;
	vaccel_norm norm = norm_of(running ? VACCEL_NORM_RUNNING : VACCEL_NORM_BATCH, x, scale,
				   bias, epsilon);

	require(x.dims().size() >= 2 && x.dims().size() <= 5);
	/* Paddle's momentum is the share of the old statistics. */
	norm.momentum = 1 - static_cast<double>(momentum);
	norm.running_mean = View(running_mean);
	norm.running_variance = View(running_variance);
	norm.new_mean = call.output(new_mean);
	norm.new_variance = call.output(new_variance);
	norm.mean = call.output(mean);
	norm.rstd = call.output(rstd);
	if (reserve_space)
		call.output(&reserve_space->Resize({ 0 }));
	normalize_image(call, norm, x, format, out);
}

void batch_norm_grad(Call &call, const Tensor &x, const OptionalTensor &scale,
		     const OptionalTensor &, const OptionalTensor &running_mean,
		     const OptionalTensor &running_variance, const Tensor &mean, const Tensor &rstd,
		     const OptionalTensor &, const Tensor &dout, float, float epsilon,
		     const std::string &format, bool is_test, bool use_global_stats, bool,
		     Tensor *dx, Tensor *dscale, Tensor *dbias)
{
	bool running = is_test || use_global_stats;
	vaccel_norm norm = norm_of(running ? VACCEL_NORM_RUNNING : VACCEL_NORM_BATCH, x, scale, {},
				   epsilon);

	if (running) {
		norm.running_mean = View(running_mean);
		norm.running_variance = View(running_variance);
	} else {
		norm.mean = View(mean);
		norm.rstd = View(rstd);
	}
	differentiate_image(call, norm, x, dout, format, dx, dscale, dbias);
}

} // namespace

void add_norm_kernels()
{
	KERNEL(layer_norm, floats, layer_norm);
	KERNEL(group_norm, floats, group_norm);
	KERNEL(instance_norm, floats, instance_norm);
	/* Running statistics that are on the CPU must be updated there, and not in a copy. */
	KERNEL(batch_norm, floats, batch_norm, [](phi::KernelArgsDef &parameters) {
		for (size_t i : { 1, 2 })
			parameters.input_defs()[i].backend = phi::Backend::ALL_BACKEND;
	});
	KERNEL(layer_norm_grad, floats, layer_norm_grad);
	KERNEL(group_norm_grad, floats, group_norm_grad);
	KERNEL(instance_norm_grad, floats, instance_norm_grad);
	KERNEL(batch_norm_grad, floats, batch_norm_grad);
}

} // namespace vaccel_paddle
