// SPDX-License-Identifier: MIT
/*
 * The fused optimizers, and GradScaler's two operators. None reads a value on the host: a step
 * that must be skipped is skipped by the device. Each checks all its lists before the first write.
 */
#include "../kernel.h"

namespace c10::vaccel {
namespace {

using Tensors = std::vector<Tensor>;

/* The CPU's kernels would read past the end of a list or a tensor, so these errors are ours. */
void check_like_weights(const Tensors &weights, const Tensors &list, const char *name)
{
	TORCH_CHECK(list.size() == weights.size(), "A fused optimizer needs ", name,
		    " for each of its ", weights.size(), " parameters, but got ", list.size());
	for (size_t i = 0; i < list.size(); i++) {
		TORCH_CHECK(list[i].sizes() == weights[i].sizes(), "A fused optimizer needs ", name,
			    " of shape ", weights[i].sizes(), ", but got ", list[i].sizes());
		require(weights[i].is_floating_point() && list[i].is_floating_point());
	}
}

void require_one_float(const Tensor &tensor)
{
	require(!tensor.defined() || (tensor.numel() == 1 && tensor.is_floating_point()));
}

/* A number, or a tensor of one on either side. It is optional. */
vaccel_tensor scalar_of(const IValue &value, ScalarType weight_type)
{
	if (value.isTensor() && !(value.toTensor().defined() && value.toTensor().is_cpu()))
		return view_of(value.toTensor());
	if (value.isNone())
		return {};
	return Unbox<Input>::from(value).precisely_as(weight_type).view;
}

/* What the optimizers share. The last two arguments of each are grad_scale and found_inf. */
class Step {
public:
	Step(const Call &call, const Tensors &weights, const Tensors &grads, size_t rate_index)
		: grads_(grads), rate_(call.argument(rate_index)),
		  scale_(call.argument(call.inputs() - 2)),
		  overflow_(call.argument(call.inputs() - 1))
	{
		check_like_weights(weights, grads, "a gradient");
		for (const IValue *value : { &rate_, &scale_, &overflow_ })
			if (value->isTensor())
				require_one_float(value->toTensor());
	}

	void check_numbers(const Tensors &numbers) const
	{
		TORCH_CHECK(numbers.size() == grads_.size(),
			    "A fused optimizer needs a step count for each of its ", grads_.size(),
			    " parameters, but got ", numbers.size());
		std::ranges::for_each(numbers, require_one_float);
	}

	vaccel_tensor rate(const Tensor &weight) const
	{
		return scalar_of(rate_, weight.scalar_type());
	}

	/* As on CUDA, gradient @index is left unscaled. */
	vaccel_loss_scaling scaling(size_t index) const
	{
		const vaccel_tensor scale = scalar_of(scale_, kFloat);

		return { scale, scalar_of(overflow_, kFloat),
			 scale.type ? view_of(grads_[index]) : vaccel_tensor() };
	}

private:
	const Tensors &grads_;
	const IValue &rate_, &scale_, &overflow_;
};

/* The kernel's function says whether the decay is decoupled from the gradient, as in AdamW. */
void adam(Call &call, const Tensors &weights, const Tensors &grads, const Tensors &means,
	  const Tensors &squares, const Tensors &max_squares, const Tensors &numbers, const Input &,
	  double beta1, double beta2, double decay, double epsilon, bool amsgrad, bool maximize)
{
	const Step step(call, weights, grads, 6);

	step.check_numbers(numbers);
	check_like_weights(weights, means, "an exp_avg");
	check_like_weights(weights, squares, "an exp_avg_sq");
	if (amsgrad)
		check_like_weights(weights, max_squares, "a max_exp_avg_sq");
	for (size_t i = 0; i < weights.size(); i++) {
		const vaccel_adam options = {
			.size = sizeof(vaccel_adam),
			.flags = maximize ? VACCEL_ADAM_F_MAXIMIZE : 0,
			.beta1 = beta1,
			.beta2 = beta2,
			.epsilon = epsilon,
			.decay = call.function ? decay : 0,
			.rate_scale = 1,
			.rate = step.rate(weights[i]),
			.mean = view_of(means[i]),
			.square = view_of(squares[i]),
			.max_square = amsgrad ? view_of(max_squares[i]) : vaccel_tensor(),
			.number = scalar_of(numbers[i], kDouble),
			.gradient_decay = call.function ? 0 : decay,
			.scaling = step.scaling(i),
		};

		build(vaccel_build_adam, weights[i], {}, grads[i], &options);
	}
}

void sgd(Call &call, const Tensors &weights, const Tensors &grads, const Tensors &velocities,
	 double decay, double momentum, const Input &, double dampening, bool nesterov,
	 bool maximize, bool is_first)
{
	const Step step(call, weights, grads, 5);

	if (momentum != 0)
		check_like_weights(weights, velocities, "a momentum buffer");
	for (size_t i = 0; i < weights.size(); i++) {
		const vaccel_sgd options = {
			.size = sizeof(vaccel_sgd),
			.flags = (nesterov ? VACCEL_SGD_F_NESTEROV : 0) |
				 (is_first ? VACCEL_SGD_F_FIRST : 0),
			.gradient_scale = maximize ? -1.0 : 1.0,
			.decay = decay,
			.momentum = momentum,
			.rate = step.rate(weights[i]),
			.velocity = momentum != 0 ? view_of(velocities[i]) : vaccel_tensor(),
			.dampening = dampening,
			.scaling = step.scaling(i),
		};

		build(vaccel_build_sgd, weights[i], {}, grads[i], &options);
	}
}

void adagrad(Call &call, const Tensors &weights, const Tensors &grads, const Tensors &sums,
	     const Tensors &numbers, const Input &, double rate_decay, double decay, double epsilon,
	     bool maximize)
{
	const Step step(call, weights, grads, 4);

	step.check_numbers(numbers);
	check_like_weights(weights, sums, "a sum");
	for (size_t i = 0; i < weights.size(); i++) {
		const vaccel_adagrad options = {
			.size = sizeof(vaccel_adagrad),
			.gradient_scale = maximize ? -1.0 : 1.0,
			.decay = decay,
			.epsilon = epsilon,
			.rate_decay = rate_decay,
			.rate = step.rate(weights[i]),
			.number = scalar_of(numbers[i], kDouble),
			.sum = view_of(sums[i]),
			.scaling = step.scaling(i),
		};

		build(vaccel_build_adagrad, weights[i], {}, grads[i], &options);
	}
}

void require_one(ScalarType type, const Tensor &tensor)
{
	require(tensor.numel() == 1 && tensor.scalar_type() == type && !tensor.is_cpu());
}

void unscale(Call &, const Tensors &grads, const Tensor &overflow, const Tensor &inverse_scale)
{
	require_one(kFloat, overflow);
	require_one(kFloat, inverse_scale);
	require(std::ranges::all_of(grads, &Tensor::is_floating_point));

	const Tensor scale = inverse_scale.reciprocal();

	for (const Tensor &grad : grads)
		build(vaccel_build_unscale, grad, overflow, grad, scale);
}

void update_scale(Call &, const Tensor &scale, const Tensor &streak, const Tensor &overflow,
		  double growth, double backoff, int64_t interval)
{
	require_one(kFloat, scale);
	require_one(kInt, streak);
	require_one(kFloat, overflow);
	build(vaccel_build_loss_scale_update, scale, streak, overflow, growth, backoff, interval);
}

const Kernels optimizer_kernels = {
	{ "_fused_adam_", FLOATS, nullptr, run<adam>, false },
	{ "_fused_adam_.tensor_lr", FLOATS, nullptr, run<adam>, false },
	{ "_fused_adamw_", FLOATS, nullptr, run<adam>, true },
	{ "_fused_adamw_.tensor_lr", FLOATS, nullptr, run<adam>, true },
	{ "_fused_sgd_", FLOATS, nullptr, run<sgd> },
	{ "_fused_sgd_.tensor_lr", FLOATS, nullptr, run<sgd> },
	{ "_fused_adagrad_", FLOATS, nullptr, run<adagrad> },
	{ "_fused_adagrad_.tensor_lr", FLOATS, nullptr, run<adagrad> },
	{ "_amp_foreach_non_finite_check_and_unscale_", FLOATS, nullptr, run<unscale> },
	{ "_amp_update_scale_", FLOATS, nullptr, run<update_scale> },
};

} // namespace
} // namespace c10::vaccel
