// SPDX-License-Identifier: MIT
#include "kernel.h"

#include <unordered_map>

#include <ATen/MemoryOverlap.h>
#include <ATen/native/Resize.h>

#include "fallback.h"
#include "plain_call.h"
#include "usage.h"

namespace c10::vaccel {
namespace {

bool among(Types types, ScalarType type)
{
	return types == FLOATS ? isFloatingType(type) : types != NUMBERS || type != kBool;
}

std::vector<Argument> inputs_of(const FunctionSchema &schema)
{
	std::vector<Argument> inputs = schema.arguments();

	std::erase_if(inputs, [](const Argument &argument) { return argument.is_out(); });
	return inputs;
}

/* The operator called @name, with its in-place and out= forms. */
std::vector<OperatorHandle> forms_of(const char *name)
{
	static const auto overloads = [] {
		std::unordered_map<std::string, std::vector<OperatorName>> all;

		for (const OperatorName &overload : Dispatcher::singleton().getAllOpNames())
			all[overload.name].push_back(overload);
		return all;
	}();
	const std::string full = std::string("aten::") + name;
	const size_t dot = std::min(full.find('.'), full.size());
	const std::string base = full.substr(0, dot);
	const OperatorHandle first = Dispatcher::singleton().findSchemaOrThrow(
		base.c_str(), full.c_str() + std::min(dot + 1, full.size()));
	const std::vector<Argument> inputs = inputs_of(first.schema());
	const auto alike = [](const Argument &a, const Argument &b) {
		return a.name() == b.name() && *a.type() == *b.type();
	};
	std::vector<OperatorHandle> forms = { first };

	for (const std::string &spelling : { base, base + "_" }) {
		if (!overloads.contains(spelling))
			continue;
		for (const OperatorName &overload : overloads.at(spelling)) {
			const auto form = Dispatcher::singleton().findSchema(overload);

			/* A kernel of ours would hide a decomposition from autograd. */
			if (form && form != first && form->schema().is_mutable() &&
			    form->hasComputedKernelForDispatchKey(DispatchKey::CPU) &&
			    !form->hasKernelForDispatchKey(
				    DispatchKey::CompositeImplicitAutograd) &&
			    std::ranges::equal(inputs, inputs_of(form->schema()), alike))
				forms.push_back(*form);
		}
	}
	return forms;
}

void shape_element_wise(Call &call, at::TensorIteratorConfig &config)
{
	for (size_t i = 0; i < call.inputs(); i++)
		if (call.argument(i).isTensor())
			config.add_const_input(call.argument(i).toTensor());

	at::TensorIterator iterator =
		config.allow_cpu_scalars(true).promote_inputs_to_common_dtype(true).build();

	call.type = iterator.common_dtype();
	call.result() = iterator.output();
}

} // namespace

class DeviceKernel final : public OperatorKernel {
public:
	DeviceKernel(const Kernel &kernel, const FunctionSchema &schema, bool is_element_wise)
		: kernel_(kernel), usage_(Usage::of(schema.operator_name())),
		  arguments_(schema.arguments().size()), inputs_(inputs_of(schema).size())
	{
		for (size_t i = 0; i < schema.returns().size(); i++)
			given_.push_back(argument_returned(schema, i));
		/* An out= argument may have to be resized, which is for the shape rule to do. */
		has_plain_calls_ = is_element_wise && kernel.shape && kernel.types != UNCHECKED &&
				   given_.size() == 1 && inputs_ == arguments_;
	}

	void operator()(const OperatorHandle &op, DispatchKeySet, Stack *stack)
	{
		const Running running(usage_, torch::jit::last(*stack, arguments_));
		Call call;

		if (C10_UNLIKELY(has_marked_outputs))
			check_marked_outputs(op.schema(), torch::jit::last(*stack, arguments_));
		try {
			execute(op, *stack, call);
		} catch (const Unsupported &) {
			call = Call();
			return run_on_cpu(op, stack);
		}
		if (running.outermost())
			usage_.on_device.fetch_add(1, std::memory_order_relaxed);
		torch::jit::drop(*stack, arguments_);
		if (!call.value.isNone())
			return stack->push_back(std::move(call.value));
		for (size_t i = 0; i < given_.size(); i++)
			stack->emplace_back(std::move(call.results_[i]));
	}

private:
	void execute(const OperatorHandle &op, const Stack &stack, Call &call)
	{
		const ArrayRef<IValue> arguments = torch::jit::last(stack, arguments_);
		OptionalVaccelGuard guard;

		call.arguments_ = arguments.data();
		call.inputs_ = inputs_;
		call.function = kernel_.function;
		call.in_place_ = inputs_ == arguments_;
		for (size_t i = 0; i < given_.size(); i++)
			if (given_[i])
				call.results_[i] = arguments[*given_[i]].toTensor();
		if (!has_plain_calls_) {
			check_and_shape(op, arguments, call, guard);
		} else if (const PlainCall plain(arguments, call.result());
			   !plain.recall(answers_, call)) {
			check_and_shape(op, arguments, call, guard);
			plain.remember(answers_, call);
		}
		kernel_.run(call);
	}

	/* This also makes the call's device current, through @guard. */
	void check_and_shape(const OperatorHandle &op, ArrayRef<IValue> arguments, Call &call,
			     OptionalVaccelGuard &guard) const
	{
		if (kernel_.types != UNCHECKED) {
			const Device device = common_device(op.schema(), arguments);

			if (device.index() != current_device())
				guard.set_device(device);
			call.type = check_types(arguments);
		}
		if (kernel_.shape)
			kernel_.shape(call);
		require(among(kernel_.types, call.type));
	}

	/* Return the first tensor's type. */
	static ScalarType check_types(ArrayRef<IValue> arguments)
	{
		ScalarType first = ScalarType::Undefined;

		for (const IValue &argument : arguments) {
			require(!argument.isComplexDouble());
			for_each_tensor(argument, [&](const Tensor &tensor) {
				require(computable(tensor));
				if (first == ScalarType::Undefined)
					first = tensor.scalar_type();
			});
		}
		return first;
	}

	const Kernel kernel_;
	Usage &usage_;
	const size_t arguments_;
	const size_t inputs_;
	/* For each result, the argument in which the caller gives it. */
	std::vector<std::optional<size_t>> given_;
	bool has_plain_calls_;
	PlainCall::Answers answers_{};
};

Kernels::Kernels(std::initializer_list<Kernel> kernels)
{
	static auto *const library = new torch::Library(
		torch::Library::IMPL, "aten", DispatchKey::PrivateUse1, __FILE__, __LINE__);

	for (const Kernel &kernel : kernels) {
		const std::vector<OperatorHandle> forms = forms_of(kernel.name);
		const bool is_element_wise = forms[0].hasTag(at::Tag::pointwise);

		for (const OperatorHandle &form : forms)
			library->impl(toString(form.operator_name()).c_str(),
				      torch::CppFunction::makeFromBoxedFunctor(
					      std::make_unique<DeviceKernel>(kernel, form.schema(),
									     is_element_wise)));
	}
}

Tensor &Call::shape_result(size_t index, IntArrayRef sizes, ScalarType type, IntArrayRef strides)
{
	Tensor &result = results_[index];

	if (!result.defined())
		return result = allocate(sizes, type, strides);
	require(result.scalar_type() == type);
	if (in_place_)
		require(result.sizes() == sizes);
	else if (at::native::resize_output(result, sizes) && !strides.empty())
		result.as_strided_(sizes, strides);
	at::assert_no_internal_overlap(result);
	return result;
}

Tensor &Call::shape_result(size_t index, IntArrayRef sizes, IntArrayRef strides,
			   TensorOptions options)
{
	const ScalarType type = typeMetaToScalarType(options.dtype());
	const std::optional<MemoryFormat> format = options.memory_format_opt();

	require(element_type(type) != VACCEL_TYPE_NONE);
	if (strides.empty() && format == MemoryFormat::ChannelsLast)
		return shape_result(index, sizes, type, get_channels_last_strides_2d(sizes));
	if (strides.empty() && format == MemoryFormat::ChannelsLast3d)
		return shape_result(index, sizes, type, get_channels_last_strides_3d(sizes));
	return shape_result(index, sizes, type, strides);
}

Tensor Call::result_like(size_t index, const Tensor &x, bool wanted)
{
	if (!wanted)
		return {};
	return shape_result(index, x.sizes(), {},
			    x.options().memory_format(x.suggest_memory_format()));
}

void Call::set_result(size_t index, const Tensor &value)
{
	if (results_[index].defined())
		copy_tensor(shape_result(index, value.sizes(), value.scalar_type()), value);
	else
		results_[index] = value;
}

void promote_arguments(Call &call)
{
	at::TensorIteratorConfig config;

	config.add_output(call.result());
	config.cast_common_dtype_to_outputs(true).enforce_safe_casting_to_output(true);
	shape_element_wise(call, config);
}

void compare_arguments(Call &call)
{
	at::TensorIteratorConfig config;

	config.add_output(call.result());
	if (!call.result().defined())
		config.check_all_same_dtype(false).declare_static_dtype(kBool);
	shape_element_wise(call, config);
}

bool all_of_type(ScalarType type, std::initializer_list<Tensor> tensors)
{
	return std::ranges::all_of(tensors, [&](const Tensor &tensor) {
		return !tensor.defined() || tensor.scalar_type() == type;
	});
}

const Tensor &Unbox<Tensor>::from(const IValue &value)
{
	static const Tensor missing;

	return value.isNone() ? missing : value.toTensor();
}

Input Unbox<Input>::from(const IValue &value)
{
	return value.isTensor() ? Input(value.toTensor()) : Input(value.toScalar());
}

std::optional<Input> Unbox<std::optional<Input>>::from(const IValue &value)
{
	if (value.isNone() || (value.isTensor() && !value.toTensor().defined()))
		return std::nullopt;
	return Unbox<Input>::from(value);
}

DimVector Unbox<IntArrayRef>::from(const IValue &value)
{
	if (value.isInt())
		return { value.toInt() };
	return value.isNone() ? DimVector() : value.toDimVector();
}

at::OptionalArray<int64_t> Unbox<at::OptionalIntArrayRef>::from(const IValue &value)
{
	return value.to<at::OptionalArray<int64_t>>();
}

at::OptionalTensorRef Unbox<at::OptionalTensorRef>::from(const IValue &value)
{
	const Tensor &tensor = Unbox<Tensor>::from(value);

	return tensor.defined() ? at::OptionalTensorRef(tensor) : at::OptionalTensorRef();
}

Unbox<at::OptionalScalarRef> Unbox<at::OptionalScalarRef>::from(const IValue &value)
{
	return { value.toOptional<Scalar>() };
}

Unbox<at::OptionalScalarRef>::operator at::OptionalScalarRef() const
{
	return held ? at::OptionalScalarRef(&*held) : at::OptionalScalarRef();
}

std::vector<Tensor> Unbox<at::ITensorListRef>::from(const IValue &value)
{
	return value.toTensorVector();
}

} // namespace c10::vaccel
