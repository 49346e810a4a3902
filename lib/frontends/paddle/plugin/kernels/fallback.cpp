// SPDX-License-Identifier: MIT
/* Runs one call on Paddle's CPU kernel. */
#include "stand_ins.h"

#include <mutex>
#include <optional>

#include <paddle/common/flags.h>
#include <paddle/phi/backends/context_pool.h>
#include <paddle/phi/core/kernel_registry.h>

COMMON_DECLARE_bool(enable_api_kernel_fallback);

namespace vaccel_paddle {
namespace {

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

} // namespace

void run_on_cpu(const std::string &name, DataType type, phi::KernelContext &arguments)
{
	if (!FLAGS_enable_api_kernel_fallback)
		PADDLE_THROW(common::errors::Unimplemented(
			"vaccel cannot run `%s` on %s with these arguments, and "
			"FLAGS_enable_api_kernel_fallback is false.",
			name, type));

	const auto &device = arguments.GetDeviceContext<phi::CustomContext>();

	if (is_capturing(handle(device.stream()))) {
		const phi::Kernel &exact = cpu_kernel(name, type);

		return capture_host_node(
			name, type, arguments,
			(exact.IsValid() ? exact : cpu_kernel(name, DataType::FLOAT32)).args_def());
	}
	run_on_host(name, type, arguments, true);
}

void run_on_host(const std::string &name, DataType type, phi::KernelContext &arguments,
		 bool uploads)
{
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
	if (uploads)
		mirror.to_device(stand_ins.output_parts());
	stand_ins.update_outputs();
}

} // namespace vaccel_paddle
