// SPDX-License-Identifier: MIT
/*
 * Optimizers, and the unscaling of gradients. A kernel for a list of weights reads the arguments
 * of all before it queues a step, since a call that goes to the CPU must have changed nothing.
 */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

using Tensors = std::vector<const Tensor *>;
using OptionalTensors = paddle::optional<Tensors>;
using Outputs = std::vector<Tensor *>;

bool is_on_host(const Tensor &tensor)
{
	return tensor.place().GetType() != phi::AllocationType::CUSTOM;
}

View flat(Call &call, const Tensor &tensor, int64_t count)
{
	require(tensor.has_allocation() && tensor.place() == call.context.GetPlace() &&
		is_float(tensor.dtype()) && tensor.numel() == count);
	return View(tensor).reshape({ count });
}

/* A learning rate or the like, which Paddle may keep on the host. */
View one_value(Call &call, const Tensor &tensor)
{
	if (!is_on_host(tensor))
		return flat(call, tensor, 1);
	require(tensor.numel() == 1);
	if (tensor.dtype() == DataType::FLOAT64)
		return number(*tensor.data<double>(), DataType::FLOAT64);
	require(tensor.dtype() == DataType::FLOAT32);
	return number(*tensor.data<float>(), DataType::FLOAT32);
}

/* Gives @out the shape and type of @in, and memory on the device, unless it has all that. */
View output_like(Call &call, const Tensor &in, Tensor *out)
{
	out->Resize(in.dims());
	out->set_type(in.dtype());
	return call.output(out).reshape({ out->numel() });
}

/* The builder updates in place, so an output that is not its input starts as a copy of it. */
View updated(Call &call, const Tensor *in, Tensor *out, int64_t count)
{
	require(in && out);

	View old = flat(call, *in, count), result = output_like(call, *in, out);

	return result.addr == old.addr ? result : call.cast(result, old);
}

template <typename List> typename List::value_type item(const List &list, size_t i)
{
	return i < list.size() ? list[i] : typename List::value_type();
}

const Tensor *item(const OptionalTensors &list, size_t i)
{
	return list ? item(*list, i) : nullptr;
}

/* A list of one serves for all the weights. */
const Tensor &shared_item(const Tensors &list, size_t i)
{
	const Tensor *tensor = item(list, list.size() == 1 ? 0 : i);

	require(tensor);
	return *tensor;
}

/* With a master, the step updates that, and Paddle's parameter gets it rounded. */
struct Weight {
	Weight(Call &call, const Tensor *parameter, const Tensor *grad, const Tensor *master,
	       Tensor *parameter_out, Tensor *master_out)
	{
		require(parameter && grad);
		count = parameter->numel();
		gradient = flat(call, *grad, count);
		value = updated(call, parameter, parameter_out, count);
		if (master)
			rounded = std::exchange(value, updated(call, master, master_out, count));
	}

	int64_t count;
	View gradient, value, rounded;
};

vaccel_sgd sgd_of(Call &call, const Tensor &rate)
{
	vaccel_sgd sgd = {};

	sgd.size = sizeof(sgd);
	sgd.gradient_scale = 1;
	sgd.rate = one_value(call, rate);
	return sgd;
}

void sgd(Call &call, const Tensor &parameter, const Tensor &rate, const Tensor &grad,
	 const OptionalTensor &master, bool multi_precision, Tensor *parameter_out,
	 Tensor *master_out)
{
	Weight weight(call, &parameter, &grad, multi_precision ? master.get_ptr() : nullptr,
		      parameter_out, master_out);
	vaccel_sgd step = sgd_of(call, rate);

	call.build(vaccel_build_sgd, weight.value, weight.rounded, weight.gradient, &step);
}

void merged_momentum(Call &call, const Tensors &parameters, const Tensors &grads,
		     const Tensors &velocities, const Tensors &rates,
		     const OptionalTensors &masters, float mu, bool nesterov,
		     const std::vector<std::string> &regularizers, const std::vector<float> &decays,
		     bool multi_precision, float rescale, Outputs parameters_out,
		     Outputs velocities_out, Outputs masters_out)
{
	std::vector<std::pair<Weight, vaccel_sgd>> steps;

	for (size_t i = 0; i < parameters.size(); i++) {
		Weight weight(call, parameters[i], item(grads, i),
			      multi_precision ? item(masters, i) : nullptr, item(parameters_out, i),
			      item(masters_out, i));
		vaccel_sgd step = sgd_of(call, shared_item(rates, i));

		step.flags = nesterov ? VACCEL_SGD_F_NESTEROV : 0;
		step.gradient_scale = rescale;
		step.decay = item(regularizers, i) == "l2_decay" ? item(decays, i) : 0;
		step.momentum = mu;
		step.velocity = updated(call, item(velocities, i), item(velocities_out, i),
					weight.count);
		steps.emplace_back(weight, step);
	}
	for (auto &[weight, step] : steps)
		call.build(vaccel_build_sgd, weight.value, weight.rounded, weight.gradient, &step);
}

void momentum(Call &call, const Tensor &parameter, const Tensor &grad, const Tensor &velocity,
	      const Tensor &rate, const OptionalTensor &master, float mu, bool nesterov,
	      const std::string &regularizer, float decay, bool multi_precision, float rescale,
	      Tensor *parameter_out, Tensor *velocity_out, Tensor *master_out)
{
	merged_momentum(call, { &parameter }, { &grad }, { &velocity }, { &rate },
			Tensors{ master.get_ptr() }, mu, nesterov, { regularizer }, { decay },
			multi_precision, rescale, { parameter_out }, { velocity_out },
			{ master_out });
}

/* One of Adam's powers of beta. It starts on the host, and its first step moves it to the device. */
struct Power {
	Power(Call &call, const Tensor *in, Tensor *out) : in(in), out(out)
	{
		require(in);
		/* Each replay would start from this value again. */
		if (is_on_host(*in))
			check(vaccel_capture_forbid(
				handle(call.context.stream()),
				"Adam's first step, with its state on the host,"));
		value = one_value(call, *in);
	}

	void multiply(Call &call, double factor) const
	{
		if (out)
			call.unary(output_like(call, *in, out), VACCEL_UNARY_AFFINE, value, factor);
	}

	const Tensor *in;
	Tensor *out;
	View value;
};

struct AdamStep {
	/* In the precision of Paddle's kernel, so that each beta agrees with its power. */
	void set_constants(const Scalar &beta1, const Scalar &beta2, const Scalar &epsilon)
	{
		auto real = [this](const Scalar &value) -> double {
			return weight.value.type == VACCEL_TYPE_F64 ? value.to<double>() :
								      value.to<float>();
		};

		adam.size = sizeof(adam);
		adam.beta1 = real(beta1);
		adam.beta2 = real(beta2);
		adam.epsilon = real(epsilon);
		adam.rate_scale = 1;
		adam.beta1_power = power1.value;
		adam.beta2_power = power2.value;
	}

	void queue(Call &call, bool skip) const
	{
		if (!skip)
			call.build(vaccel_build_adam, weight.value, weight.rounded, weight.gradient,
				   &adam);
		power1.multiply(call, skip ? 1 : adam.beta1);
		power2.multiply(call, skip ? 1 : adam.beta2);
	}

	Weight weight;
	Power power1, power2;
	vaccel_adam adam = {};
};

void merged_adam(Call &call, const Tensors &parameters, const Tensors &grads, const Tensors &rates,
		 const Tensors &means, const Tensors &squares, const OptionalTensors &max_squares,
		 const Tensors &powers1, const Tensors &powers2, const OptionalTensors &masters,
		 const Scalar &beta1, const Scalar &beta2, const Scalar &epsilon,
		 bool multi_precision, bool global_powers, bool amsgrad, Outputs parameters_out,
		 Outputs means_out, Outputs squares_out, Outputs max_squares_out,
		 Outputs powers1_out, Outputs powers2_out, Outputs masters_out)
{
	std::vector<AdamStep> steps;

	for (size_t i = 0; i < parameters.size(); i++) {
		AdamStep &step = steps.emplace_back(AdamStep{
			{ call, parameters[i], item(grads, i),
			  multi_precision ? item(masters, i) : nullptr, item(parameters_out, i),
			  item(masters_out, i) },
			{ call, item(powers1, i), global_powers ? nullptr : item(powers1_out, i) },
			{ call, item(powers2, i),
			  global_powers ? nullptr : item(powers2_out, i) } });
		int64_t count = step.weight.count;

		step.set_constants(beta1, beta2, epsilon);
		step.adam.rate = one_value(call, shared_item(rates, i));
		step.adam.mean = updated(call, item(means, i), item(means_out, i), count);
		step.adam.square = updated(call, item(squares, i), item(squares_out, i), count);
		if (amsgrad)
			step.adam.max_square = updated(call, item(max_squares, i),
						       item(max_squares_out, i), count);
	}
	for (const AdamStep &step : steps)
		step.queue(call, false);
}

/* As on a card, the host waits for the flag with which mixed precision skips a step. */
bool is_set(Call &call, const OptionalTensor &flag)
{
	bool value;

	if (!flag)
		return false;
	require(flag->numel() == 1 && flag->dtype() == DataType::BOOL);
	if (is_on_host(*flag))
		return *flag->data<bool>();

	Internal internal(true);

	check(vaccel_copy_async(handle(call.context.stream()), &value, flag->data(), 1));
	return value;
}

void adamw(Call &call, const Tensor &parameter, const Tensor &grad, const Tensor &rate,
	   const Tensor &mean, const Tensor &square, const OptionalTensor &max_square,
	   const Tensor &power1, const Tensor &power2, const OptionalTensor &master,
	   const OptionalTensor &skip, const Scalar &beta1, const Scalar &beta2,
	   const Scalar &epsilon, float rate_scale, float decay, bool with_decay, bool, int64_t,
	   bool multi_precision, bool global_powers, bool amsgrad, Tensor *parameter_out,
	   Tensor *mean_out, Tensor *square_out, Tensor *max_square_out, Tensor *power1_out,
	   Tensor *power2_out, Tensor *master_out)
{
	AdamStep step{ { call, &parameter, &grad, multi_precision ? master.get_ptr() : nullptr,
			 parameter_out, master_out },
		       { call, &power1, global_powers ? nullptr : power1_out },
		       { call, &power2, global_powers ? nullptr : power2_out } };
	int64_t count = step.weight.count;

	step.set_constants(beta1, beta2, epsilon);
	step.adam.rate_scale = rate_scale;
	step.adam.decay = with_decay ? decay : 0;
	step.adam.rate = one_value(call, rate);
	step.adam.mean = updated(call, &mean, mean_out, count);
	step.adam.square = updated(call, &square, square_out, count);
	if (amsgrad)
		step.adam.max_square = updated(call, max_square.get_ptr(), max_square_out, count);
	step.queue(call, is_set(call, skip));
}

void adam(Call &call, const Tensor &parameter, const Tensor &grad, const Tensor &rate,
	  const Tensor &mean, const Tensor &square, const OptionalTensor &max_square,
	  const Tensor &power1, const Tensor &power2, const OptionalTensor &master,
	  const OptionalTensor &skip, const Scalar &beta1, const Scalar &beta2,
	  const Scalar &epsilon, bool, int64_t, bool multi_precision, bool global_powers,
	  bool amsgrad, Tensor *parameter_out, Tensor *mean_out, Tensor *square_out,
	  Tensor *max_square_out, Tensor *power1_out, Tensor *power2_out, Tensor *master_out)
{
	adamw(call, parameter, grad, rate, mean, square, max_square, power1, power2, master, skip,
	      beta1, beta2, epsilon, 1, 0, false, false, 0, multi_precision, global_powers, amsgrad,
	      parameter_out, mean_out, square_out, max_square_out, power1_out, power2_out,
	      master_out);
}

void unscale(Call &call, const Tensors &grads, const Tensor &scale, Outputs outs, Tensor *overflow)
{
	View divisor = one_value(call, scale);
	std::vector<View> inputs;

	for (size_t i = 0; i < grads.size(); i++) {
		require(grads[i] && item(outs, i));
		inputs.push_back(flat(call, *grads[i], grads[i]->numel()));
	}
	overflow->set_type(DataType::BOOL);

	View flag = call.cast(call.output(overflow), number(false, DataType::BOOL));

	for (size_t i = 0; i < grads.size(); i++)
		call.build(vaccel_build_unscale, output_like(call, *grads[i], outs[i]), flag,
			   inputs[i], divisor);
}

/* An update of Paddle's copy of an input would be lost, and a rate in 16 bits would be rounded. */
void take_inputs_as_they_are(phi::KernelArgsDef &parameters)
{
	for (phi::TensorArgDef &input : parameters.input_defs()) {
		input.backend = phi::Backend::ALL_BACKEND;
		if (is_half(input.dtype))
			input.dtype = DataType::FLOAT32;
	}
}

} // namespace

void add_optimizer_kernels()
{
	KERNEL(sgd, floats, sgd, take_inputs_as_they_are);
	KERNEL(momentum, floats, momentum, take_inputs_as_they_are);
	KERNEL(merged_momentum, floats, merged_momentum, take_inputs_as_they_are);
	KERNEL(adam, floats, adam, take_inputs_as_they_are);
	KERNEL(adamw, floats, adamw, take_inputs_as_they_are);
	KERNEL(merged_adam, floats, merged_adam, take_inputs_as_they_are);
	KERNEL(check_finite_and_unscale, floats, unscale, take_inputs_as_they_are);
}

} // namespace vaccel_paddle
