// SPDX-License-Identifier: MIT
/* Runs one call on Paddle's CPU kernel. */
#include "fallback.h"

#include <paddle/common/flags.h>
#include <paddle/phi/backends/context_pool.h>
#include <paddle/phi/core/kernel_registry.h>

COMMON_DECLARE_bool(enable_api_kernel_fallback);

namespace vaccel_paddle {
namespace {

using phi::SelectedRows;
using phi::SparseCooTensor;
using phi::SparseCsrTensor;
using phi::TensorArray;
using phi::TensorBase;

/* Calls @function with the tensor as its own class. */
template <typename Function> void with_class(TensorBase *tensor, Function function)
{
	if (auto *dense = dynamic_cast<Tensor *>(tensor))
		function(*dense);
	else if (auto *rows = dynamic_cast<SelectedRows *>(tensor))
		function(*rows);
	else if (auto *coo = dynamic_cast<SparseCooTensor *>(tensor))
		function(*coo);
	else if (auto *csr = dynamic_cast<SparseCsrTensor *>(tensor))
		function(*csr);
	else
		function(dynamic_cast<TensorArray &>(*tensor));
}

/* Afterwards the two share their memory, but a change to one's shape or parts is its own. */
template <typename Kind> void share(Kind &to, const Kind &from)
{
	to = from;
}

void share(SelectedRows &to, const SelectedRows &from)
{
	to.set_rows(from.rows());
	to.set_height(from.height());
	*to.mutable_value() = from.value();
}

void share(SparseCooTensor &to, const SparseCooTensor &from)
{
	to = from;
	to.SetIndicesDict(from.GetIndicesDict());
}

/* The dense tensors of which a tensor is made. */
struct Parts : std::set<Tensor *> {
	void add(Tensor &tensor)
	{
		insert(&tensor);
	}

	void add(SelectedRows &tensor)
	{
		insert(tensor.mutable_value());
	}

	void add(SparseCooTensor &tensor)
	{
		insert({ tensor.mutable_indices(), tensor.mutable_values() });
	}

	void add(SparseCsrTensor &tensor)
	{
		insert({ tensor.mutable_crows(), tensor.mutable_cols(), tensor.mutable_values() });
	}

	void add(TensorArray &array)
	{
		for (Tensor &tensor : array)
			insert(&tensor);
	}
};

/* The CPU kernel works on stand-ins for the call's tensors, which other threads may be reading. */
class StandIns {
public:
	/* An output that is also an input has one stand-in for both. */
	TensorBase *of(const TensorBase *original)
	{
		if (!original)
			return nullptr;

		std::unique_ptr<TensorBase> &stand_in = all_[original];

		if (!stand_in)
			with_class(const_cast<TensorBase *>(original), [&](auto &tensor) {
				auto copy = std::make_unique<std::decay_t<decltype(tensor)>>();

				share(*copy, tensor);
				stand_in = std::move(copy);
			});
		return stand_in.get();
	}

	TensorBase *of_output(TensorBase *original)
	{
		if (original)
			outputs_.insert(original);
		return of(original);
	}

	Parts parts() const
	{
		Parts parts;

		for (const auto &[original, stand_in] : all_)
			with_class(stand_in.get(), [&](auto &tensor) { parts.add(tensor); });
		return parts;
	}

	Parts output_parts()
	{
		Parts parts;

		for (TensorBase *output : outputs_)
			with_class(of(output), [&](auto &tensor) { parts.add(tensor); });
		return parts;
	}

	void update_outputs()
	{
		for (TensorBase *output : outputs_)
			with_class(output, [&](auto &tensor) {
				share(tensor, static_cast<decltype(tensor)>(*of(output)));
			});
	}

private:
	std::map<const TensorBase *, std::unique_ptr<TensorBase>> all_;
	std::set<TensorBase *> outputs_;
};

const phi::Kernel &cpu_kernel(const std::string &name, DataType type)
{
	phi::KernelKey key(phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, type);

	return phi::KernelFactory::Instance().SelectKernel(name, key);
}

/* The CPU's allocators, with the device's random generator. */
phi::CPUContext cpu_context_for(const phi::CustomContext &device)
{
	const phi::DeviceContext &usual = *phi::DeviceContextPool::Instance().Get(phi::CPUPlace());
	phi::CPUContext cpu{ phi::CPUPlace() };

	cpu.SetAllocator(&usual.GetAllocator());
	cpu.SetHostAllocator(&usual.GetAllocator());
	cpu.SetZeroAllocator(&usual.GetZeroAllocator());
	cpu.SetHostZeroAllocator(&usual.GetZeroAllocator());
	cpu.SetGenerator(device.GetGenerator());
	cpu.SetHostGenerator(device.GetGenerator());
	return cpu;
}

/* The memory of the inputs that a caller may leave out. */
std::set<Memory> optional_inputs(phi::KernelContext &call, const phi::KernelArgsDef &parameters)
{
	std::set<Memory> memory;

	for (size_t i = 0; i < parameters.input_defs().size(); i++) {
		std::type_index kind = parameters.input_defs()[i].type_index;
		auto [first, last] = call.InputRangeAt(i);

		if (kind == typeid(OptionalTensor) ||
		    kind == typeid(paddle::optional<std::vector<const Tensor *>>))
			for (const Tensor *input : call.InputsBetween<Tensor>(first, last))
				if (input && input->initialized())
					memory.insert(input->Holder());
	}
	return memory;
}

/*
 * The pairs of a 16-bit parameter and its float32 master weight, which Paddle's CPU kernels ignore.
 * The registry has no argument names, but every optimizer has the parameters as its first output,
 * and the masters as its last, in the memory of an optional input.
 */
std::map<Tensor *, Tensor *> master_weights(phi::KernelContext &call,
					    const phi::KernelArgsDef &parameters)
{
	size_t outputs = parameters.output_defs().size();
	std::map<Tensor *, Tensor *> pairs;

	if (outputs < 2)
		return pairs;

	const std::set<Memory> optional = optional_inputs(call, parameters);
	auto [first, first_end] = call.OutputRangeAt(0);
	auto [last, last_end] = call.OutputRangeAt(outputs - 1);

	for (; first < first_end && last < last_end; first++, last++) {
		auto *weight = dynamic_cast<Tensor *>(call.MutableOutputAt(first));
		auto *master = dynamic_cast<Tensor *>(call.MutableOutputAt(last));

		if (weight && master && weight->initialized() && is_half(weight->dtype()) &&
		    master->dtype() == DataType::FLOAT32 && optional.count(master->Holder()) &&
		    master->numel() == weight->numel())
			pairs[weight] = master;
	}
	return pairs;
}

/* @call's arguments, with stand-ins for its tensors. */
phi::KernelContext restate(phi::KernelContext &call, const phi::KernelArgsDef &parameters,
			   StandIns &stand_ins, bool widened)
{
	phi::KernelContext result;

	for (size_t i = 0; i < call.InputsSize(); i++)
		result.EmplaceBackInputWithoutSetRange(stand_ins.of(call.MutableInputAt(i)));
	for (size_t i = 0; i < parameters.input_defs().size(); i++)
		result.AssignInputRange(std::pair(call.InputRangeAt(i)), i);
	for (size_t i = 0; i < call.OutputsSize(); i++)
		result.EmplaceBackOutputWithoutSetRange(
			stand_ins.of_output(call.MutableOutputAt(i)));
	for (size_t i = 0; i < parameters.output_defs().size(); i++)
		result.AssignOutputRange(std::pair(call.OutputRangeAt(i)), i);
	for (size_t i = 0; i < call.AttrsSize(); i++) {
		const phi::Attribute &attribute = call.AttrAt(i);
		const DataType *type = paddle::get_if<DataType>(&attribute);

		result.EmplaceBackAttr(widened && type && is_half(*type) ? DataType::FLOAT32 :
									   attribute);
	}
	return result;
}

} // namespace

void run_on_cpu(const std::string &name, DataType type, phi::KernelContext &arguments)
{
	if (!FLAGS_enable_api_kernel_fallback)
		PADDLE_THROW(common::errors::Unimplemented(
			"vaccel cannot run `%s` on %s with these arguments, and "
			"FLAGS_enable_api_kernel_fallback is false.",
			name, type));

	const phi::Kernel &exact = cpu_kernel(name, type);
	const phi::Kernel &wide = cpu_kernel(name, DataType::FLOAT32);
	std::map<Tensor *, Tensor *> masters;

	if (is_half(type) && wide.IsValid())
		masters = master_weights(arguments, wide.args_def());

	bool widened = !exact.IsValid() || !masters.empty();
	const phi::Kernel &kernel = widened ? wide : exact;
	const auto &device = arguments.GetDeviceContext<phi::CustomContext>();
	phi::CPUContext cpu = cpu_context_for(device);
	StandIns stand_ins;
	phi::KernelContext on_host = restate(arguments, kernel.args_def(), stand_ins, widened);
	Mirror mirror(device, cpu);
	Widening widening(cpu);

	mirror.to_host(stand_ins.parts(), stand_ins.output_parts());
	for (auto [weight, master] : masters)
		widening.use_master(*static_cast<Tensor *>(stand_ins.of(weight)),
				    *static_cast<Tensor *>(stand_ins.of(master)));
	if (widened)
		widening.widen(stand_ins.parts());
	on_host.SetDeviceContext(&cpu);
	kernel(&on_host);
	widening.narrow(stand_ins.output_parts());
	mirror.to_device(stand_ins.output_parts());
	stand_ins.update_outputs();
}

} // namespace vaccel_paddle
