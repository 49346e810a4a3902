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
	return view.transpose(1, axis);
}

void cross_entropy(Call &call, const Tensor &logits, const Tensor &label, bool soft_label,
		   bool use_softmax, bool, int ignored, int axis, Tensor *softmax, Tensor *loss)
{
	require(!soft_label && use_softmax && label.dims().size() == logits.dims().size());

	vaccel_labels labels = labels_of(classes_second(label, axis), ignored);

	call.build(vaccel_build_cross_entropy, classes_second(call.output(loss), axis), View(),
		   classes_second(call.output(softmax), axis), classes_second(logits, axis),
		   &labels);
}

void cross_entropy_grad(Call &call, const Tensor &label, const Tensor &softmax, const Tensor &dloss,
			bool soft_label, bool use_softmax, bool, int ignored, int axis,
			Tensor *dlogits)
{
	require(!soft_label && use_softmax && label.dims().size() == softmax.dims().size());

	vaccel_labels labels = labels_of(classes_second(label, axis), ignored);

	call.build(vaccel_build_cross_entropy_backward, classes_second(call.output(dlogits), axis),
		   classes_second(dloss, axis), classes_second(softmax, axis), &labels);
}

} // namespace

void add_loss_kernels()
{
	KERNEL(cross_entropy_with_softmax, floats, cross_entropy);
	KERNEL(cross_entropy_with_softmax_grad, floats, cross_entropy_grad);
}

} // namespace vaccel_paddle
