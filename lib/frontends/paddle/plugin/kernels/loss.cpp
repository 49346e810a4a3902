// SPDX-License-Identifier: MIT
/* The losses of classifiers. */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

vaccel_labels labels_of(const View &target, int64_t ignored)
{
	vaccel_labels labels = {};

	require(vaccel_tensor_elements(&target));
	labels.size = sizeof(labels);
	labels.reduction = VACCEL_LOSS_NONE;
	labels.target = target;
	labels.ignored = vaccel_scalar_int(VACCEL_TYPE_I64, ignored);
	return labels;
}

/* The builder has the classes on axis 1. Labels and losses have that axis too, with one element. */
View classes_second(const View &view, int axis)
{
	return view.rank > 1 ? view.transpose(1, axis) : view;
}

void cross_entropy(Call &call, const Tensor &logits, const Tensor &label, bool soft_label,
		   bool use_softmax, bool, int ignored, int axis, Tensor *softmax, Tensor *loss)
{
	require(use_softmax && logits.numel() && label.dims().size() == logits.dims().size());
	if (soft_label)
		return call.build(vaccel_build_soft_cross_entropy,
				  classes_second(call.output(loss), axis),
				  classes_second(call.output(softmax), axis),
				  classes_second(logits, axis), classes_second(label, axis));

	vaccel_labels labels = labels_of(classes_second(label, axis), ignored);

	call.build(vaccel_build_cross_entropy, classes_second(call.output(loss), axis), View(),
		   classes_second(call.output(softmax), axis), classes_second(logits, axis),
		   &labels);
}

void cross_entropy_grad(Call &call, const Tensor &label, const Tensor &softmax, const Tensor &dloss,
			bool soft_label, bool use_softmax, bool, int ignored, int axis,
			Tensor *dlogits)
{
	require(use_softmax && softmax.numel() && label.dims().size() == softmax.dims().size());
	if (soft_label)
		return call.build(vaccel_build_soft_cross_entropy_backward,
				  classes_second(call.output(dlogits), axis),
				  classes_second(dloss, axis), classes_second(softmax, axis),
				  classes_second(label, axis));

	vaccel_labels labels = labels_of(classes_second(label, axis), ignored);

	call.build(vaccel_build_cross_entropy_backward, classes_second(call.output(dlogits), axis),
		   classes_second(dloss, axis), classes_second(softmax, axis), &labels);
}

void label_smooth(Call &call, const Tensor &label, const OptionalTensor &prior, float epsilon,
		  Tensor *out)
{
	require(!prior && label.dims().size() && label.numel());
	call.unary(call.output(out), VACCEL_UNARY_AFFINE, label, 1 - epsilon,
		   epsilon / static_cast<float>(shape_of(label).back()));
}

vaccel_labels weighted_labels(const Tensor &label, const OptionalTensor &weight, int64_t ignored,
			      const std::string &reduction)
{
	vaccel_labels labels = labels_of(label, ignored);

	labels.weights = View(weight);
	if (reduction != "none")
		labels.reduction = reduction == "mean" ? VACCEL_LOSS_MEAN : VACCEL_LOSS_SUM;
	return labels;
}

void nll_loss(Call &call, const Tensor &x, const Tensor &label, const OptionalTensor &weight,
	      int64_t ignored, const std::string &reduction, Tensor *out, Tensor *total_weight)
{
	vaccel_labels labels = weighted_labels(label, weight, ignored, reduction);

	labels.total_weight = call.output(total_weight);
	call.build(vaccel_build_nll_loss, call.output(out), x, &labels);
	/* Of no samples, Paddle's mean is 0 and not NaN. */
	if (labels.reduction == VACCEL_LOSS_MEAN)
		call.launch(Operation(VACCEL_OP_SELECT),
			    { *out,
			      call.cast(call.temporary({}, DataType::BOOL),
					View(*total_weight).reshape({})),
			      *out, number(0, x.dtype()) });
}

void nll_loss_grad(Call &call, const Tensor &, const Tensor &label, const OptionalTensor &weight,
		   const Tensor &total_weight, const Tensor &dout, int64_t ignored,
		   const std::string &reduction, Tensor *dx)
{
	vaccel_labels labels = weighted_labels(label, weight, ignored, reduction);

	labels.total_weight = View(total_weight);
	call.build(vaccel_build_nll_loss_backward, call.output(dx), dout, &labels);
}

} // namespace

void add_loss_kernels()
{
	KERNEL(label_smooth, floats, label_smooth);
	KERNEL(nll_loss, floats, nll_loss);
	KERNEL(nll_loss_grad, floats, nll_loss_grad);
	KERNEL(cross_entropy_with_softmax, floats, cross_entropy);
	KERNEL(cross_entropy_with_softmax_grad, floats, cross_entropy_grad);
}

} // namespace vaccel_paddle
