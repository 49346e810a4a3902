// SPDX-License-Identifier: MIT
/*
 * The random operators that need no value from the device, and so wait for none of its work.
 *
 * The host draws, so that a seed gives the CPU's numbers (see sequence.cpp). It draws into pinned
 * memory and queues the upload, and any arithmetic on the numbers is the device's. In a capture the
 * draw becomes a host node, so that each replay draws afresh.
 */
#include <ATen/EmptyTensor.h>

#include "bernoulli.h"
#include "fallback.h"
#include "generator.h"
#include "kernel.h"
#include "plain_call.h"
#include "usage.h"

namespace c10::vaccel {
namespace {

/* A CPU tensor to draw into, with the elements of @model in the same order, and no gaps. */
Tensor draw_buffer(const Tensor &model, ScalarType type)
{
	/* Freed pinned memory stays cached. The runtime stages more than this without keeping it. */
	constexpr size_t kMostPinned = 32 << 20;
	const DimVector strides = dense_strides(model);

	try {
		if (model.numel() * elementSize(type) <= kMostPinned)
			return at::detail::empty_strided_generic(model.sizes(), strides,
								 pinned_allocator(),
								 DispatchKeySet(DispatchKey::CPU),
								 type);
	} catch (const OutOfMemoryError &) {
		/* Ordinary memory will do. */
	}
	return at::detail::empty_strided_cpu(model.sizes(), strides, type);
}

/* Upload a draw_buffer() of @y's, converting it on the device. */
void upload_draws(const Tensor &y, const Tensor &drawn)
{
	if (y.dtype() == drawn.dtype() && y.is_non_overlapping_and_dense())
		return copy_tensor(y, drawn);

	const Tensor uploaded = allocate(drawn.sizes(), drawn.scalar_type(), drawn.strides());

	copy_tensor(uploaded, drawn);
	copy_tensor(y, uploaded);
}

at::Generator cpu_generator_for(const IValue &generator)
{
	return random_state_of(generator)->now()->start_drawing();
}

/* Each of these fills @y, which is one of @arguments, outside a capture. */
using FillRandomly = void (*)(const OperatorHandle &op, const Tensor &y, const Stack &arguments);

void fill_by_cpu_kernel(const OperatorHandle &op, const Tensor &y, const Stack &arguments)
{
	const Tensor drawn = draw_buffer(y, y.scalar_type());
	Stack on_cpu;

	for (size_t i = 0; i < arguments.size(); i++)
		if (is_generator(op.schema().arguments()[i]))
			on_cpu.emplace_back(cpu_generator_for(arguments[i]));
		else
			on_cpu.push_back(arguments[i].isTensor() ? drawn : arguments[i]);
	op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &on_cpu);
	upload_draws(y, drawn);
}

void fill_permutation(const OperatorHandle &op, const Tensor &y, const Stack &arguments)
{
	const int64_t count = arguments[0].toInt();

	TORCH_CHECK(count >= 0, "n must be non-negative, got ", count);
	fill_by_cpu_kernel(op, y.resize_({ count }), arguments);
}

/* The draws do not depend on the type of @y, so a byte for each is uploaded. */
void fill_bernoulli(const OperatorHandle &op, const Tensor &y, const Stack &arguments)
{
	if (!element_type(y.scalar_type()))
		return fill_by_cpu_kernel(op, y, arguments);

	const Tensor mask = draw_buffer(y, kBool);

	draw_bernoulli(mask, arguments[1].toDouble(), cpu_generator_for(arguments[2]));
	upload_draws(y, mask);
}

/* As a card's assertion would, a bad probability fails the stream when its turn comes. */
void check_probabilities(const Tensor &p)
{
	const Tensor valid = p.ge(0).logical_and_(p.le(1)).all();
	/* It is pinned, and the copy keeps it from reuse until the callback has run too. */
	const Tensor seen = at::detail::empty_generic({}, pinned_allocator(),
						      DispatchKeySet(DispatchKey::CPU), kBool, {});
	const auto fail_unless = [](void *is_valid, int status) {
		if (!status && !*static_cast<const bool *>(is_valid))
			vaccel_callback_fail("bernoulli needs probabilities from 0 to 1");
	};

	copy_tensor(seen, valid);
	check(vaccel_stream_add_callback(getCurrentVaccelStream(), fail_unless,
					 seen.mutable_data_ptr(), 0));
}

/* The CPU compares each probability with a uniform draw: in float64 if it is one, else float32. */
void fill_bernoulli_each(const OperatorHandle &, const Tensor &y, const Stack &arguments)
{
	const Tensor &p = arguments[1].toTensor();

	require(computable(y) && y.numel() && computable(p) && p.is_floating_point() &&
		!p.is_cpu() && at::is_expandable_to(p.sizes(), y.sizes()));

	const Tensor drawn = draw_buffer(y, at::toOpMathType(p.scalar_type()));
	const Tensor uniform = allocate(drawn.sizes(), drawn.scalar_type(), drawn.strides());

	copy_tensor(uniform, drawn.uniform_(0, 1, cpu_generator_for(arguments[2])));
	check_probabilities(p);
	copy_tensor(y, uniform.lt(p));
}

/* The kernel of an operator that fills one of its arguments, and returns it. */
template <FillRandomly fill> void random_fill(const OperatorHandle &op, Stack *stack)
{
	const FunctionSchema &schema = op.schema();
	const size_t count = schema.arguments().size();
	const Stack arguments = torch::jit::last(*stack, count).vec();
	const Tensor &y = arguments[argument_returned(schema, 0).value()].toTensor();
	const VaccelGuard guard(common_device(schema, arguments));
	Usage &usage = Usage::of(schema.operator_name());
	const Running running(usage, arguments);

	if (C10_UNLIKELY(has_marked_outputs))
		check_marked_outputs(schema, arguments);
	try {
		if (is_capturing())
			capture_on_cpu(op, arguments);
		else
			fill(op, y, arguments);
	} catch (const Unsupported &) {
		return run_on_cpu(op, stack);
	}
	if (running.outermost())
		usage.on_device.fetch_add(1, std::memory_order_relaxed);
	torch::jit::drop(*stack, count);
	stack->emplace_back(y);
}

/* @x * @mask * @scale. As on the CPU, a dropped infinity or NaN gives NaN. */
Tensor masked_and_scaled(const Tensor &x, const Tensor &mask, double scale)
{
	if (!computable(x) || !x.is_floating_point() || mask.scalar_type() != kBool ||
	    mask.sizes() != x.sizes() || mask.device() != x.device())
		return x * mask * scale;

	/* The device converts the mask as it reads it, where x * mask would first make a copy. */
	const VaccelGuard guard(x.device());
	Tensor y = allocate(x.sizes(), x.scalar_type(), dense_strides(x));

	binary(y, VACCEL_BINARY_MUL, x, mask);
	binary(y, VACCEL_BINARY_MUL, y, { scale, at::toOpMathType(y.scalar_type()) });
	return y;
}

/* This declines nothing, since the CPU's kernel would draw from the CPU's own generator. */
void drop_out(Call &call, const Tensor &x, double p, std::optional<bool> is_training)
{
	/* PyTorch gives an empty mask the type of the input. */
	const Tensor mask = at::empty_like(x, x.numel() ? kBool : x.scalar_type());

	if (x.numel() && is_training.value_or(true)) {
		TORCH_CHECK(!isIntegralType(x.scalar_type(), true),
			    "result type Float can't be cast to the desired output type ",
			    x.scalar_type());
		mask.bernoulli_(1 - p);
		call.set_result(0, masked_and_scaled(x, mask, p == 1 ? 0 : 1 / (1 - p)));
	} else {
		mask.fill_(true);
		call.set_result(0, x.clone());
	}
	call.set_result(1, mask);
}

void drop_out_gradient(Call &call, const Tensor &gradient, const Tensor &mask, double scale)
{
	call.set_result(0, masked_and_scaled(gradient, mask, scale));
}

void bernoulli_into(Call &call, const Tensor &p, std::optional<at::Generator> generator)
{
	call.result().resize_(p.sizes()).bernoulli_(p, std::move(generator));
}

const Kernels random_kernels = {
	{ "bernoulli.out", ALL, nullptr, run<bernoulli_into> },
	{ "native_dropout", UNCHECKED, nullptr, run<drop_out> },
	{ "native_dropout_backward", UNCHECKED, nullptr, run<drop_out_gradient> },
};

template <FillRandomly fill> void register_fill(torch::Library &library, const char *name)
{
	library.impl(name, torch::CppFunction::makeFromBoxedFunction<random_fill<fill>>());
}

} // namespace

/* PyTorch makes rand(), randn(), randint(), their _like forms and feature dropout of these. */
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
	for (const char *name : { "cauchy_", "exponential_", "geometric_", "log_normal_", "normal_",
				  "random_", "random_.from", "random_.to", "uniform_" })
		register_fill<fill_by_cpu_kernel>(library, name);
	register_fill<fill_permutation>(library, "randperm.generator_out");
	register_fill<fill_bernoulli>(library, "bernoulli_.float");
	register_fill<fill_bernoulli_each>(library, "bernoulli_.Tensor");
}

} // namespace c10::vaccel
