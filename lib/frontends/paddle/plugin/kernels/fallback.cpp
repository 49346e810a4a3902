// SPDX-License-Identifier: MIT
/* Runs one call on Paddle's CPU kernel. */
#include "fallback.h"

#include <mutex>
#include <optional>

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

/* These kernels ignore their context's generator, and take the CPU's. */
bool draws_from_cpu_generator(const std::string &name)
{
	return name == "fractional_max_pool2d" || name == "fractional_max_pool3d" ||
	       name == "nce" || name.rfind("uniform_random_batch_size_like", 0) == 0;
}

/* Gives the CPU's generator the state of another for a scope. */
class GeneratorSwap {
public:
	explicit GeneratorSwap(phi::Generator &other) : guard_(lock_), other_(other)
	{
		swap();
	}

	~GeneratorSwap()
	{
		swap();
	}

private:
	void swap()
	{
		std::swap(*phi::DefaultCPUGenerator()->GetCPUEngine(), *other_.GetCPUEngine());
	}

	static inline std::mutex lock_;
	std::lock_guard<std::mutex> guard_;
	phi::Generator &other_;
};

/* Tensors that take the place of outputs, by position, and whose results are dropped. */
using Spares = std::map<int, Tensor>;

/*
 * A KernelContext turns a list of gradients of which none is wanted into an empty list, which the
 * kernel of a recurrent layer reads past. So such a list gets spares, shaped like the list of
 * inputs that is as long.
 */
Spares spares_for_gradients(phi::KernelContext &call, const phi::KernelArgsDef &parameters)
{
	Spares spares;

	for (size_t i = 0; i < parameters.output_defs().size(); i++) {
		auto [first, end] = call.OutputRangeAt(i);

		if (parameters.output_defs()[i].type_index != typeid(std::vector<Tensor *>) ||
		    !call.MutableOutputBetween<Tensor>(first, end).empty())
			continue;
		for (size_t j = 0; j < parameters.input_defs().size(); j++) {
			auto [input, inputs_end] = call.InputRangeAt(j);

			if (parameters.input_defs()[j].type_index !=
				    typeid(std::vector<const Tensor *>) ||
			    inputs_end - input != end - first)
				continue;
			for (int output = first; output < end; output++)
				spares[output].Resize(call.InputAt<Tensor>(input++).dims());
		}
	}
	return spares;
}

/* @call's arguments, with stand-ins for its tensors. */
phi::KernelContext restate(phi::KernelContext &call, const phi::KernelArgsDef &parameters,
			   StandIns &stand_ins, Spares &spares, bool widened)
{
	phi::KernelContext result;

	for (size_t i = 0; i < call.InputsSize(); i++)
		result.EmplaceBackInputWithoutSetRange(stand_ins.of(call.MutableInputAt(i)));
	for (size_t i = 0; i < parameters.input_defs().size(); i++)
		result.AssignInputRange(std::pair(call.InputRangeAt(i)), i);
	for (size_t i = 0; i < call.OutputsSize(); i++)
		result.EmplaceBackOutputWithoutSetRange(
			spares.count(i) ? &spares[i] :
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
	std::vector<MasterWeight> masters;

	if (is_half(type) && wide.IsValid())
		masters = find_master_weights(arguments, wide.args_def());

	bool widened = !exact.IsValid() || !masters.empty();
	const phi::Kernel &kernel = widened ? wide : exact;
	const auto &device = arguments.GetDeviceContext<phi::CustomContext>();
	phi::CPUContext cpu = cpu_context_for(device);
	StandIns stand_ins;
	Spares spares;
	Mirror mirror(device, cpu);
	Widening widening(cpu);
	std::optional<GeneratorSwap> swap;

	if (name.find("_grad") != std::string::npos)
		spares = spares_for_gradients(arguments, kernel.args_def());
	for (const MasterWeight &master : masters)
		if (!master.in_list)
			spares.try_emplace(master.position);

	phi::KernelContext on_host = restate(arguments, kernel.args_def(), stand_ins, spares,
					     widened);

	mirror.to_host(stand_ins.parts(), stand_ins.output_parts());
	for (const MasterWeight &master : masters)
		widening.use_master(*static_cast<Tensor *>(stand_ins.of(master.parameter)),
				    *static_cast<Tensor *>(stand_ins.of(master.input)),
				    &spares[master.position]);
	if (widened)
		widening.widen(stand_ins.parts());
	on_host.SetDeviceContext(&cpu);
	if (draws_from_cpu_generator(name))
		swap.emplace(*device.GetGenerator());
	kernel(&on_host);
	swap.reset();
	widening.narrow(stand_ins.output_parts());
	mirror.to_device(stand_ins.output_parts());
	stand_ins.update_outputs();
}

} // namespace vaccel_paddle
