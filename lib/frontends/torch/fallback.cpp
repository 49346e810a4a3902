// SPDX-License-Identifier: MIT
/*
 * The CPU fallback. It reads and writes just the elements that the operator would,
 * on the current stream, so the checker sees the operator's own accesses. Its waits
 * are internal: a card would not have made them, so they must hide no race.
 */
#include "fallback.h"

#include <ATen/EmptyTensor.h>

#include "generator.h"
#include "usage.h"

namespace c10::vaccel {
namespace {

/* Whether a card takes this CPU tensor: a single value, the indices of x[...], or lengths. */
bool may_be_on_cpu(const Argument &argument, const IValue &value, const Tensor &tensor)
{
	if (!tensor.dim() && !declared_written(argument))
		return true;
	return (value.isList() && argument.name() == "indices") ||
	       argument.name().ends_with("_lengths");
}

ScalarType widened(ScalarType type)
{
	return type == kHalf || type == kBFloat16 ? kFloat :
	       type == kComplexHalf		  ? kComplexFloat :
						    type;
}

bool is_dtype(const Argument &argument, const IValue &value)
{
	return value.isInt() && argument.name().ends_with("dtype");
}

/* The real 16-bit type of a call's results: that of its dtype argument, or else of a tensor. */
std::optional<ScalarType> narrow_type(const FunctionSchema &schema, ArrayRef<IValue> arguments)
{
	const auto if_narrow = [](ScalarType type) {
		return widened(type) == type ? std::nullopt : std::optional(toRealValueType(type));
	};
	std::optional<ScalarType> found;

	for (size_t i = 0; i < arguments.size(); i++) {
		if (is_dtype(schema.arguments()[i], arguments[i]))
			return if_narrow(arguments[i].toScalarType());
		for_each_tensor(arguments[i], [&](const Tensor &tensor) {
			found = found ? found : if_narrow(tensor.scalar_type());
		});
	}
	return found;
}

/* Nothing tells which types a kernel takes, other than its complaint. */
bool lacks_16_bit_kernel(const std::exception &error)
{
	const std::string_view text = error.what();
	const auto says = [&](const char *phrase) { return text.find(phrase) != text.npos; };

	return (says("Half") || says("BFloat16")) &&
	       (says("not implemented for") || says("doesn't support") || says("Unsupported"));
}

/* The CPU has no kernel under the name by which convolution reaches us. */
OperatorHandle cpu_operator(const OperatorHandle &op)
{
	if (op.operator_name().name != "aten::convolution_overrideable")
		return op;
	return Dispatcher::singleton().findSchemaOrThrow("aten::convolution",
							 op.operator_name().overload_name.c_str());
}

Stack run_now(const OperatorHandle &op, const Stack &arguments)
{
	const auto download = [](const Tensor &mirror, const Tensor &original) {
		const InternalWaits internal(true);

		copy_tensor(mirror, original, false);
	};
	const CpuCall call(op, arguments, download, [](const IValue &generator) {
		return random_state_of(generator)->now()->start_drawing();
	});

	return call.deliver([&](const Tensor &given, const Tensor &cpu) {
		const Tensor target = call.target_for(given, cpu);

		copy_tensor(target, cpu);
		return target;
	});
}

void refuse_key(const OperatorHandle &op, DispatchKeySet keys, Stack *)
{
	refuse_tensors(op.operator_name(), keys.has(DispatchKey::NestedTensor) ? "nested" :
					   keys.has(DispatchKey::Quantized)    ? "quantized" :
										 "sparse");
}

[[maybe_unused]] const bool other_tensors_refused = [] {
	for (const DispatchKey key :
	     { DispatchKey::SparsePrivateUse1, DispatchKey::SparseCsrPrivateUse1,
	       DispatchKey::QuantizedPrivateUse1, DispatchKey::NestedTensorPrivateUse1 })
		(new torch::Library(torch::Library::IMPL, "_", key, __FILE__, __LINE__))
			->fallback(torch::CppFunction::makeFromBoxedFunction<refuse_key>());
	return true;
}();

} // namespace

bool is_generator(const Argument &argument)
{
	const auto *optional = argument.type()->castRaw<OptionalType>();

	return optional && optional->getElementType()->kind() == TypeKind::GeneratorType;
}

Tensor with_view_bits(Tensor tensor, const Tensor &model)
{
	tensor._set_conj(model.is_conj());
	tensor._set_neg(model.is_neg());
	return tensor;
}

void refuse_tensors(const OperatorName &name, const char *kind)
{
	C10_THROW_ERROR(NotImplementedError, str("vaccel does not support ", kind,
						 " tensors, so it cannot run ", name, "."));
}

IValue map_tensors(const IValue &value, const std::function<Tensor(const Tensor &)> &replace)
{
	if (value.isTensor() && value.toTensor().defined())
		return replace(value.toTensor());
	if (!value.isList())
		return value;

	c10::impl::GenericList list = value.toList().copy();

	for (size_t i = 0; i < list.size(); i++)
		list.set(i, map_tensors(list.get(i), replace));
	return list;
}

Device common_device(const FunctionSchema &schema, ArrayRef<IValue> arguments)
{
	std::optional<Device> device;
	const auto agree = [&](size_t index, Device other) {
		TORCH_CHECK(other == device.value_or(other),
			    "Expected all tensors to be on the same device, but found at least two "
			    "devices, ",
			    *device, " and ", other, "! (when checking argument ",
			    schema.arguments()[index].name(), " of ", schema.operator_name(), ")");
		device = other;
	};

	for (size_t i = 0; i < arguments.size(); i++) {
		if (arguments[i].isDevice() && !device)
			return { device_type(), arguments[i].toDevice().index() };
		for_each_tensor(arguments[i], [&](const Tensor &tensor) {
			if (!tensor.is_cpu() ||
			    !may_be_on_cpu(schema.arguments()[i], arguments[i], tensor))
				agree(i, tensor.device());
		});
	}
	TORCH_CHECK(!device || device->type() == device_type(), "The indices of a tensor on ",
		    *device, " must be on that device too");
	return device.value_or(Device(device_type()));
}

std::optional<size_t> argument_returned(const FunctionSchema &schema, size_t index)
{
	const AliasInfo *alias = schema.returns()[index].alias_info();

	for (size_t i = 0; alias && i < schema.arguments().size(); i++)
		if (declared_written(schema.arguments()[i]) &&
		    *schema.arguments()[i].alias_info() == *alias)
			return i;
	return std::nullopt;
}

CpuCall::CpuCall(const OperatorHandle &op, const Stack &arguments, const Fetch &fetch,
		 const Draw &draw)
	: op_(op), arguments_(arguments)
{
	try {
		run(fetch, draw);
	} catch (const std::exception &error) {
		if (!lacks_16_bit_kernel(error))
			throw;
		/* Start afresh, since the kernel may have changed its arguments. */
		widened_ = true;
		pairs_.clear();
		results_.clear();
		run(fetch, draw);
	}
}

void CpuCall::run(const Fetch &fetch, const Draw &draw)
{
	const FunctionSchema &schema = op_.schema();

	for (size_t i = 0; i < arguments_.size(); i++) {
		const IValue &value = arguments_[i];
		const auto mirror = [&](const Tensor &tensor) {
			return mirror_of(tensor, is_read(schema, arguments_, i) ? &fetch : nullptr);
		};

		if (is_generator(schema.arguments()[i]))
			results_.emplace_back(draw(value));
		else if (value.isDevice())
			results_.emplace_back(Device(kCPU));
		else if (widened_ && is_dtype(schema.arguments()[i], value))
			results_.emplace_back(widened(value.toScalarType()));
		else
			results_.push_back(map_tensors(value, mirror));
	}
	cpu_operator(op_).redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &results_);
}

Tensor CpuCall::mirror_of(const Tensor &tensor, const Fetch *fetch)
{
	const ScalarType type = widened_ ? widened(tensor.scalar_type()) : tensor.scalar_type();

	if (tensor.is_cpu())
		return tensor.to(type);

	auto pair = std::ranges::find_if(pairs_, [&](const Pair &known) {
		return known.original.is_same(tensor);
	});

	if (pair == pairs_.end()) {
		const Tensor mirror = at::detail::empty_strided_cpu(tensor.sizes(),
								    dense_strides(tensor), type);

		pair = pairs_.insert(pair, { tensor, with_view_bits(mirror, tensor), false });
	}
	if (fetch && !std::exchange(pair->fetched, true))
		(*fetch)(pair->mirror, tensor);
	return pair->mirror;
}

Stack CpuCall::deliver(const Store &store) const
{
	const FunctionSchema &schema = op_.schema();
	Stack results;

	for (size_t i = 0; i < arguments_.size(); i++)
		if (is_written(schema, arguments_, i))
			for_each_tensor(arguments_[i], [&](const Tensor &tensor) {
				for (const Pair &pair : pairs_)
					if (pair.original.is_same(tensor))
						store(tensor, pair.mirror);
			});
	for (size_t i = 0; i < results_.size(); i++) {
		if (const std::optional<size_t> given = argument_returned(schema, i))
			results.push_back(arguments_[*given]);
		else
			results.push_back(map_tensors(results_[i], [&](const Tensor &result) {
				return store(Tensor(), result);
			}));
	}
	return results;
}

Tensor CpuCall::target_for(const Tensor &given, const Tensor &cpu) const
{
	if (given.defined()) {
		if (given.sizes() != cpu.sizes())
			given.resize_(cpu.sizes()).as_strided_(cpu.sizes(), dense_strides(cpu));
		return given;
	}
	if (cpu.is_quantized() || cpu.is_nested() || cpu.layout() != kStrided)
		refuse_tensors(op_.operator_name(), cpu.is_quantized() ? "quantized" :
						    cpu.is_nested()    ? "nested" :
						    cpu.is_mkldnn()    ? "MKL-DNN" :
									 "sparse");

	const auto narrow = widened_ ? narrow_type(op_.schema(), arguments_) : std::nullopt;
	ScalarType type = cpu.scalar_type();

	if (narrow && type == kFloat)
		type = *narrow;
	else if (narrow == kHalf && type == kComplexFloat)
		type = kComplexHalf;
	return with_view_bits(allocate(cpu.sizes(), type, dense_strides(cpu)), cpu);
}

void run_on_cpu(const OperatorHandle &op, Stack *stack)
{
	const FunctionSchema &schema = op.schema();
	const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
	const VaccelGuard guard(common_device(schema, arguments));
	Usage &usage = Usage::of(schema.operator_name());
	const Running running(usage, arguments);

	TORCH_CHECK_NOT_IMPLEMENTED(
		cpu_operator(op).hasComputedKernelForDispatchKey(DispatchKey::CPU),
		"vaccel cannot run ", usage.name,
		", which has no kernel for vaccel or for the CPU.");
	usage.fall_back();
	if (C10_UNLIKELY(has_marked_outputs))
		check_marked_outputs(schema, arguments);
	for (IValue &result :
	     is_capturing() ? capture_on_cpu(op, arguments) : run_now(op, arguments))
		stack->push_back(std::move(result));
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library)
{
	library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

/* PyTorch makes such a tensor without asking us, and these have kernels that only mislead. */
TORCH_LIBRARY_IMPL(aten, SparseCsrPrivateUse1, library)
{
	for (const char *name :
	     { "ccol_indices", "col_indices", "crow_indices", "row_indices", "values" })
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<refuse_key>());
}

/* This has a generic kernel, which hides the fallback and then fails on our tensors. */
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
	library.impl("mode.values", torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

} // namespace c10::vaccel
