// SPDX-License-Identifier: MIT
/* The losses under cross entropy and mean squared error, with their gradients. */
#include <ATen/core/Reduction.h>
#include <ATen/ops/nll_loss_backward_meta.h>
#include <ATen/ops/nll_loss_forward_meta.h>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

void mse_loss(Call &call, const Tensor &x, const Tensor &target, int64_t reduction)
{
	require(target.is_floating_point());

	const Tensor loss = (x - target).square_();

	call.set_result(0, reduction == at::Reduction::None ? loss :
			   reduction == at::Reduction::Mean ? loss.mean() :
							      loss.sum());
}

void mse_loss_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &target,
		       int64_t reduction)
{
	require(x.sizes() == target.sizes() && at::is_expandable_to(grad.sizes(), x.sizes()));

	const double scale = reduction == at::Reduction::Mean ? 2 / double(x.numel()) : 2;

	binary(call.shape_result(0, x.sizes(), x.scalar_type()), VACCEL_BINARY_MUL,
	       (widen(x) - target).mul_(scale), grad);
}

/* A column with a row for each sample. An ignored sample has class 0 and weight 0. */
struct Samples {
	Samples(const Tensor &x, const Tensor &target, const Tensor &class_weights, int64_t ignored)
	{
		require(x.numel() && all_of_type(x.scalar_type(), { class_weights }));
		classes = target.to(kLong).reshape({ -1, 1 });
		skipped = classes == ignored;
		classes = classes.masked_fill(skipped, 0);
		weights = allocate(classes.sizes(), at::toOpMathType(x.scalar_type()));
		if (class_weights.defined())
			gather(weights, widen(class_weights).reshape({ 1, -1 }), 1, classes,
			       Index::from_zero);
		else
			fill_tensor(weights, 1);
		weights.masked_fill_(skipped, 0);
	}

	Tensor classes;
	Tensor skipped;
	Tensor weights;
};

Tensor as_rows(const Tensor &x)
{
	return x.dim() == 1 ? x.unsqueeze(0) : x;
}

void nll_loss(Call &call, const Tensor &x, const Tensor &target, const Tensor &class_weights,
	      int64_t reduction, int64_t ignored)
{
	const Samples samples(x, target, class_weights, ignored);
	const Tensor picked = allocate(samples.classes.sizes(), call.type);

	gather(picked, as_rows(x), 1, samples.classes, Index::from_zero);

	const Tensor losses = (picked * samples.weights).neg_().masked_fill_(samples.skipped, 0);

	if (reduction == at::Reduction::None && x.dim() == 2) {
		cast(call.result(0), losses.squeeze(1));
		return fill_tensor(call.result(1), 0);
	}

	const Tensor total = samples.weights.sum();

	cast(call.result(0),
	     reduction == at::Reduction::Mean ? losses.sum() / total : losses.sum());
	cast(call.result(1), total);
}

void nll_loss_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &target,
		       const Tensor &class_weights, int64_t reduction, int64_t ignored,
		       const Tensor &total)
{
	const Samples samples(x, target, class_weights, ignored);
	const Tensor slopes = samples.weights.mul_(grad.reshape({ -1, 1 })).neg_();

	if (reduction == at::Reduction::Mean)
		slopes.div_(total);
	fill_tensor(call.result(), 0);
	scatter(as_rows(call.result()), slopes.masked_fill_(samples.skipped, 0).to(x.scalar_type()),
		1, samples.classes, Index::from_zero, false);
}

/* The loss of images takes each pixel as a sample. */
void require_images(const Tensor &x, const Tensor &target)
{
	require(x.dim() == 4 && x.numel() && target.scalar_type() == kLong &&
		target.sizes() == x.select(1, 0).sizes());
}

void nll_loss2d(Call &call, const Tensor &x, const Tensor &target, const Tensor &class_weights,
		int64_t reduction, int64_t ignored)
{
	require_images(x, target);

	const auto [loss, total] = at::nll_loss_forward(
		x.movedim(1, 3).flatten(0, 2), target.flatten(), class_weights, reduction, ignored);

	call.set_result(0, reduction == at::Reduction::None ? loss.view(target.sizes()) : loss);
	call.set_result(1, total);
}

void nll_loss2d_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &target,
			 const Tensor &class_weights, int64_t reduction, int64_t ignored,
			 const Tensor &total)
{
	require_images(x, target);

	const Tensor shape_only = allocate({}, call.type).expand({ target.numel(), x.size(1) });
	const Tensor rows = at::nll_loss_backward(grad.flatten(), shape_only, target.flatten(),
						  class_weights, reduction, ignored, total);

	cast(call.shape_result(0, x.sizes(), call.type),
	     rows.unflatten(0, target.sizes()).movedim(3, 1));
}

const Kernels loss_kernels = {
	{ "mse_loss", FLOATS, nullptr, run<mse_loss> },
	{ "mse_loss_backward", FLOATS, nullptr, run<mse_loss_backward> },
	{ "nll_loss_forward", FLOATS, META(nll_loss_forward), run<nll_loss> },
	{ "nll_loss_backward", FLOATS, META(nll_loss_backward), run<nll_loss_backward> },
	{ "nll_loss2d_forward", FLOATS, nullptr, run<nll_loss2d> },
	{ "nll_loss2d_backward", FLOATS, nullptr, run<nll_loss2d_backward> },
};

} // namespace
} // namespace c10::vaccel
