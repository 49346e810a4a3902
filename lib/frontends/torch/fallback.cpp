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

bool one_of(std::string_view name, std::initializer_list<std::string_view> names)
{
	return std::ranges::find(names, name) != names.end();
}

bool declared_written(const Argument &argument)
{
	return argument.alias_info() && argument.alias_info()->isWrite();
}

/* The schemas of batch norm do not admit that training changes the statistics. */
bool is_written(const FunctionSchema &schema, ArrayRef<IValue> arguments, size_t index)
{
	const Argument &argument = schema.arguments()[index];

	if (declared_written(argument))
		return true;
	if (!one_of(argument.name(), { "running_mean", "running_var" }))
		return false;
	if (const std::optional<int> training = schema.argumentIndexWithName("training"))
		return arguments[*training].toBool();
	return schema.name() == "aten::batch_norm_update_stats";
}

bool is_read(const FunctionSchema &schema, size_t index)
{
	if (schema.arguments()[index].is_out())
		return false;
	return index ||
	       !one_of(schema.name(),
		       { "aten::bernoulli_", "aten::cauchy_", "aten::exponential_", "aten::fill_",
			 "aten::geometric_", "aten::log_normal_", "aten::normal_", "aten::random_",
			 "aten::uniform_", "aten::zero_" });
}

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

Tensor upload_result(const Tensor &cpu, const Usage &usage)
{
	TORCH_CHECK_NOT_IMPLEMENTED(
		cpu.layout() == kStrided && !cpu.is_quantized() && !cpu.is_nested(), usage.name,
		": vaccel has no sparse, quantized or nested tensors");

	Tensor result = with_view_bits(allocate(cpu.sizes(), cpu.scalar_type(), dense_strides(cpu)),
				       cpu);

	copy_tensor(result, cpu);
	return result;
}

IValue argument_for_cpu(const FunctionSchema &schema, size_t index, const IValue &value,
			Mirrors &mirrors)
{
	if (is_generator(schema.arguments()[index]))
		return cpu_generator_of(value.isNone() ? default_generator(-1) :
							 value.toGenerator());
	if (value.isDevice())
		return Device(kCPU);
	return mirrors.to_cpu(value, is_read(schema, index));
}

/* The CPU has no kernel under the name by which convolution reaches us. */
OperatorHandle cpu_operator(const OperatorHandle &op)
{
	if (op.operator_name().name != "aten::convolution_overrideable")
		return op;
	return Dispatcher::singleton().findSchemaOrThrow("aten::convolution",
							 op.operator_name().overload_name.c_str());
}

} // namespace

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

const Tensor *Mirrors::find(const Tensor &tensor) const
{
	for (const auto &[original, mirror] : pairs_)
		if (original.is_same(tensor))
			return &mirror;
	return nullptr;
}

Tensor Mirrors::to_cpu(const Tensor &tensor, bool read)
{
	if (tensor.is_cpu())
		return tensor;
	if (const Tensor *known = find(tensor))
		return *known;

	const InternalWaits internal(true);
	Tensor mirror = with_view_bits(at::detail::empty_strided_cpu(tensor.sizes(),
								     dense_strides(tensor),
								     tensor.scalar_type()),
				       tensor);

	if (read)
		copy_tensor(mirror, tensor, false);
	pairs_.emplace_back(tensor, mirror);
	return mirror;
}

IValue Mirrors::to_cpu(const IValue &value, bool read)
{
	return map_tensors(value, [&](const Tensor &tensor) { return to_cpu(tensor, read); });
}

void Mirrors::write_back(const IValue &value) const
{
	for_each_tensor(value, [&](const Tensor &tensor) {
		const Tensor *mirror = find(tensor);

		if (!mirror)
			return;
		if (tensor.sizes() != mirror->sizes())
			tensor.resize_(mirror->sizes())
				.as_strided_(mirror->sizes(), dense_strides(*mirror));
		copy_tensor(tensor, *mirror);
	});
}

void run_on_cpu(const OperatorHandle &op, Stack *stack)
{
	const FunctionSchema &schema = op.schema();
	const Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
	const VaccelGuard guard(common_device(schema, arguments));
	Usage &usage = Usage::of(schema.operator_name());
	const Running running(usage);
	Mirrors mirrors;
	Stack cpu;

	usage.fall_back();
	for (size_t i = 0; i < arguments.size(); i++)
		cpu.push_back(argument_for_cpu(schema, i, arguments[i], mirrors));
	cpu_operator(op).redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &cpu);
	for (size_t i = 0; i < arguments.size(); i++)
		if (is_written(schema, arguments, i))
			mirrors.write_back(arguments[i]);
	for (size_t i = 0; i < cpu.size(); i++) {
		if (const std::optional<size_t> given = argument_returned(schema, i))
			stack->push_back(arguments[*given]);
		else
			stack->push_back(map_tensors(cpu[i], [&](const Tensor &result) {
				return upload_result(result, usage);
			}));
	}
}

TORCH_LIBRARY_IMPL(_, PrivateUse1, library)
{
	library.fallback(torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

/* These have a generic kernel, which hides the fallback and then fails on our tensors. */
TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
	for (const char *name : { "convolution_backward", "mode.values" })
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<run_on_cpu>());
}

} // namespace c10::vaccel
