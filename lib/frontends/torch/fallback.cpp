// SPDX-License-Identifier: MIT
/*
 * The CPU fallback. It reads and writes just the elements that the operator would,
 * on the current stream, so the checker sees the operator's own accesses. Its waits
 * are internal: a card would not have made them, so they must hide no race.
 */
#include "fallback.h"

#include <ATen/EmptyTensor.h>

#include "usage.h"

namespace c10::vaccel {
namespace {

bool is_generator(const Argument &argument)
{
	const auto *optional = argument.type()->castRaw<OptionalType>();

	return optional && optional->getElementType()->kind() == TypeKind::GeneratorType;
}

/* Whether a card takes this CPU tensor: a single value, the indices of x[...], or lengths. */
bool may_be_on_cpu(const Argument &argument, const IValue &value, const Tensor &tensor)
{
	if (!tensor.dim() && !declared_written(argument))
		return true;
	return (value.isList() && argument.name() == "indices") ||
	       argument.name().ends_with("_lengths");
}

Tensor with_view_bits(Tensor tensor, const Tensor &model)
{
	tensor._set_conj(model.is_conj());
	tensor._set_neg(model.is_neg());
	return tensor;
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

/* If the call was widened, @narrow is the type in which it is to give its floats. */
Tensor upload_result(const Tensor &cpu, const OperatorName &name, std::optional<ScalarType> narrow)
{
	if (cpu.is_quantized() || cpu.is_nested() || cpu.layout() != kStrided)
		refuse_tensors(name, cpu.is_quantized() ? "quantized" :
				     cpu.is_nested()	? "nested" :
				     cpu.is_mkldnn()	? "MKL-DNN" :
							  "sparse");

	ScalarType type = cpu.scalar_type();

	if (narrow && type == kFloat)
		type = *narrow;
	else if (narrow == kHalf && type == kComplexFloat)
		type = kComplexHalf;

	Tensor result = with_view_bits(allocate(cpu.sizes(), type, dense_strides(cpu)), cpu);

	copy_tensor(result, cpu);
	return result;
}

Stack arguments_for_cpu(const FunctionSchema &schema, ArrayRef<IValue> arguments, Mirrors &mirrors,
			bool widen)
{
	Stack cpu;

	for (size_t i = 0; i < arguments.size(); i++) {
		const IValue &value = arguments[i];

		if (is_generator(schema.arguments()[i]))
			cpu.emplace_back(cpu_generator_of(value.isNone() ? default_generator(-1) :
									   value.toGenerator()));
		else if (value.isDevice())
			cpu.emplace_back(Device(kCPU));
		else if (widen && is_dtype(schema.arguments()[i], value))
			cpu.emplace_back(widened(value.toScalarType()));
		else
			cpu.push_back(mirrors.to_cpu(value, is_read(schema, arguments, i)));
	}
	return cpu;
}

/* The CPU has no kernel under the name by which convolution reaches us. */
OperatorHandle cpu_operator(const OperatorHandle &op)
{
	if (op.operator_name().name != "aten::convolution_overrideable")
		return op;
	return Dispatcher::singleton().findSchemaOrThrow("aten::convolution",
							 op.operator_name().overload_name.c_str());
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

Tensor Mirrors::to_cpu(const Tensor &tensor, bool read)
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
	if (read && !std::exchange(pair->downloaded, true)) {
		const InternalWaits internal(true);

		copy_tensor(pair->mirror, tensor, false);
	}
	return pair->mirror;
}

IValue Mirrors::to_cpu(const IValue &value, bool read)
{
	return map_tensors(value, [&](const Tensor &tensor) { return to_cpu(tensor, read); });
}

void Mirrors::write_back(const IValue &value) const
{
	for_each_tensor(value, [&](const Tensor &tensor) {
		for (const auto &[original, mirror, downloaded] : pairs_) {
			if (!original.is_same(tensor))
				continue;
			if (tensor.sizes() != mirror.sizes())
				tensor.resize_(mirror.sizes())
					.as_strided_(mirror.sizes(), dense_strides(mirror));
			copy_tensor(tensor, mirror);
		}
	});
}

void run_on_cpu(const OperatorHandle &op, Stack *stack)
{
	const FunctionSchema &schema = op.schema();
	const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
	const VaccelGuard guard(common_device(schema, arguments));
	Usage &usage = Usage::of(schema.operator_name());
	const Running running(usage, arguments);
	const OperatorHandle target = cpu_operator(op);
	std::optional<ScalarType> narrow;
	Mirrors mirrors;

	TORCH_CHECK_NOT_IMPLEMENTED(target.hasComputedKernelForDispatchKey(DispatchKey::CPU),
				    "vaccel cannot run ", usage.name,
				    ", which has no kernel for vaccel or for the CPU.");
	usage.fall_back();

	Stack cpu = arguments_for_cpu(schema, arguments, mirrors, false);

	try {
		target.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &cpu);
	} catch (const std::exception &error) {
		if (!lacks_16_bit_kernel(error))
			throw;
		/* Start afresh, since the kernel may have changed its arguments. */
		narrow = narrow_type(schema, arguments);
		mirrors = Mirrors(true);
		cpu = arguments_for_cpu(schema, arguments, mirrors, true);
		target.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &cpu);
	}
	for (size_t i = 0; i < arguments.size(); i++)
		if (is_written(schema, arguments, i))
			mirrors.write_back(arguments[i]);
	for (size_t i = 0; i < cpu.size(); i++) {
		if (const std::optional<size_t> given = argument_returned(schema, i))
			stack->push_back(arguments[*given]);
		else
			stack->push_back(map_tensors(cpu[i], [&](const Tensor &result) {
				return upload_result(result, schema.operator_name(), narrow);
			}));
	}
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
