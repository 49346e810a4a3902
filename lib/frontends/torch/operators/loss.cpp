// SPDX-License-Identifier: MIT
/* The losses under cross entropy and mean squared error, with their gradients. */
#include <ATen/core/Reduction.h>
#include <ATen/ops/nll_loss_backward_meta.h>
#include <ATen/ops/nll_loss_forward_meta.h>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

vaccel_loss_reduction reduction_of(int64_t reduction)
{
	require(reduction >= 0 && reduction < at::Reduction::END);
	return reduction == at::Reduction::None ? VACCEL_LOSS_NONE :
	       reduction == at::Reduction::Mean ? VACCEL_LOSS_MEAN :
						  VACCEL_LOSS_SUM;
}

void mse_loss(Call &call, const Tensor &x, const Tensor &target, int64_t reduction)
{
	require(target.is_floating_point() && at::are_expandable(x.sizes(), target.sizes()));

	const DimVector sizes = reduction == at::Reduction::None ?
					at::infer_size_dimvector(x.sizes(), target.sizes()) :
					DimVector();

	build(vaccel_build_mse_loss, call.shape_result(0, sizes, at::result_type(x, target)), x,
	      target, reduction_of(reduction));
}

void mse_loss_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &target,
		       int64_t reduction)
{
	require(x.sizes() == target.sizes() && at::is_expandable_to(grad.sizes(), x.sizes()));
	build(vaccel_build_mse_loss_backward, call.shape_result(0, x.sizes(), x.scalar_type()),
	      grad, x, target, reduction_of(reduction));
}

vaccel_labels labels_of(const Tensor &x, const Tensor &target, const Tensor &weights,
			int64_t reduction, int64_t ignored, const Tensor &total)
{
	require(x.numel() && all_of_type(x.scalar_type(), { weights }) &&
		(!weights.defined() || weights.numel() == x.size(x.dim() > 1)));
	/* A lone sample's loss is a scalar, and has a total weight, even with no reduction. */
	if (x.dim() == 1 && reduction == at::Reduction::None)
		reduction = at::Reduction::Sum;
	return {
		.size = sizeof(vaccel_labels),
		.reduction = reduction_of(reduction),
		.target = view_of(target),
		.weights = view_of(weights),
		.ignored = vaccel_scalar_int(VACCEL_TYPE_I64, ignored),
		.total_weight = view_of(total),
	};
}

void nll_loss(Call &call, const Tensor &x, const Tensor &target, const Tensor &weights,
	      int64_t reduction, int64_t ignored)
{
	vaccel_labels labels = labels_of(x, target, weights, reduction, ignored, call.result(1));

	require(x.dim() > 1 || target.numel() == 1);
	build(vaccel_build_nll_loss, call.result(0), x, &labels);
}

void nll_loss_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &target,
		       const Tensor &weights, int64_t reduction, int64_t ignored,
		       const Tensor &total)
{
	const vaccel_labels labels = labels_of(x, target, weights, reduction, ignored, total);

	require(grad.numel() == (labels.reduction ? 1 : target.numel()));
	build(vaccel_build_nll_loss_backward, call.result(), grad, &labels);
}

/* The loss of images, in which each pixel is a sample, has no meta function. */
void require_images(const Tensor &x, const Tensor &target)
{
	require(x.dim() == 4 && x.numel() && target.scalar_type() == kLong &&
		target.sizes() == x.select(1, 0).sizes());
}

void shape_image_loss(Call &call, const Tensor &x, const Tensor &target, const Tensor &,
		      int64_t reduction)
{
	require_images(x, target);
	call.shape_result(0, reduction == at::Reduction::None ? target.sizes() : IntArrayRef(),
			  call.type);
	call.shape_result(1, {}, call.type);
}

void shape_image_gradient(Call &call, const Tensor &, const Tensor &x, const Tensor &target)
{
	require_images(x, target);
	call.shape_result(0, x.sizes(), x.scalar_type());
}

const Kernels loss_kernels = {
	{ "mse_loss", FLOATS, nullptr, run<mse_loss> },
	{ "mse_loss_backward", FLOATS, nullptr, run<mse_loss_backward> },
	{ "nll_loss_forward", FLOATS, META(nll_loss_forward), run<nll_loss> },
	{ "nll_loss_backward", FLOATS, META(nll_loss_backward), run<nll_loss_backward> },
	{ "nll_loss2d_forward", FLOATS, run<shape_image_loss>, run<nll_loss> },
	{ "nll_loss2d_backward", FLOATS, run<shape_image_gradient>, run<nll_loss_backward> },
};

} // namespace
} // namespace c10::vaccel
