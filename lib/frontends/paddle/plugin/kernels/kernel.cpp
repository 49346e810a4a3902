// SPDX-License-Identifier: MIT
/* Registers the kernels, and chooses between the device and the CPU for each call. */
#include "kernel.h"

#include <map>

#include "fallback.h"

namespace vaccel_paddle {
namespace {

struct DeviceKernel {
	Types types;
	phi::KernelFn function;
	Adjustment adjust;
};

/* By name. Never destroyed, because Paddle's threads may run kernels while the process exits. */
auto &device_kernels = *new std::map<std::string, DeviceKernel>;

phi::Backend our_backend()
{
	static const phi::Backend backend = paddle::experimental::StringToBackend(device_type);

	return backend;
}

/* One operator, for one element type. */
struct Dispatcher {
	std::string name;
	std::string label;
	DataType type;
	const DeviceKernel *device;

	void run(phi::KernelContext *arguments) const
	{
		Label scope(label.c_str());
		Interruptible interruptible;

		try {
			if (device && (device->types == Types::all || is_float(type)))
				return device->function(arguments);
		} catch (const Unsupported &) {
		}
		run_on_cpu(name, type, *arguments);
	}
};

/* @model is the CPU's kernel for @model_type, which says what the arguments are. */
void register_kernel(const std::string &name, DataType type, const phi::Kernel &model,
		     DataType model_type)
{
	const phi::Backend backend = our_backend();
	auto found = device_kernels.find(name);
	const DeviceKernel *device = found == device_kernels.end() ? nullptr : &found->second;
	auto *dispatcher = new Dispatcher{ name, "paddle::" + name, type, device };
	auto run = [dispatcher](phi::KernelContext *arguments) { dispatcher->run(arguments); };
	void *entry = eager_entry(model.args_def(), run);

	if (!entry) {
		delete dispatcher;
		return;
	}

	phi::Kernel kernel(run, entry);
	phi::KernelArgsDef &parameters = *kernel.mutable_args_def() = model.args_def();
	auto adopt = [&](phi::TensorArgDef &tensor) {
		if (tensor.backend == phi::Backend::CPU)
			tensor.backend = backend;
		if (tensor.dtype == model_type)
			tensor.dtype = type;
	};

	/* The fallback takes inputs where they are: an update of Paddle's copy would be lost. */
	for (phi::TensorArgDef &input : parameters.input_defs())
		if (device)
			adopt(input);
		else
			input.backend = phi::Backend::ALL_BACKEND;
	for (phi::TensorArgDef &output : parameters.output_defs())
		adopt(output);
	if (device && device->adjust)
		device->adjust(parameters);
	phi::CustomKernelMap::Instance().RegisterCustomKernel(
		name, { backend, phi::DataLayout::ALL_LAYOUT, type }, kernel);
}

/* Paddle has kernels that serve every plug-in, for operators that only move or view memory. */
bool serves_plugins(const phi::KernelKeyMap &kernels)
{
	return std::any_of(kernels.begin(), kernels.end(), [](const auto &kernel) {
		return kernel.first.backend() == phi::Backend::CUSTOM &&
		       kernel.first.layout() == phi::DataLayout::ALL_LAYOUT;
	});
}

void register_operator(const std::string &name, const phi::KernelKeyMap &kernels)
{
	for (const auto &[key, kernel] : kernels) {
		if (key.backend() != phi::Backend::CPU ||
		    key.layout() != phi::DataLayout::ALL_LAYOUT ||
		    kernel.GetKernelRegisteredType() != phi::KernelRegisteredType::FUNCTION)
			continue;
		register_kernel(name, key.dtype(), kernel, key.dtype());
		if (key.dtype() != DataType::FLOAT32 || !can_widen(name))
			continue;
		for (DataType half : { DataType::FLOAT16, DataType::BFLOAT16 })
			if (!kernels.count({ key.backend(), key.layout(), half }))
				register_kernel(name, half, kernel, key.dtype());
	}
}

} // namespace

void define_device_kernel(const char *name, Types types, phi::KernelFn function, Adjustment adjust)
{
	device_kernels[name] = { types, std::move(function), adjust };
}

void register_device_only(const char *name, phi::KernelArgsParseFn parse, Adjustment adjust,
			  const phi::KernelFn &function)
{
	auto run = [label = std::string("paddle::") + name,
		    function](phi::KernelContext *arguments) {
		Label scope(label.c_str());
		Interruptible interruptible;

		try {
			function(arguments);
		} catch (const Unsupported &) {
			PADDLE_THROW(common::errors::InvalidArgument(
				"vaccel cannot run %s with these shapes and arguments.", label));
		}
	};

	for (DataType type :
	     { DataType::FLOAT16, DataType::BFLOAT16, DataType::FLOAT32, DataType::FLOAT64 }) {
		phi::KernelKey key(our_backend(), phi::DataLayout::ALL_LAYOUT, type);
		phi::KernelArgsDef parameters;

		parse(key, &parameters);
		adjust(parameters);

		phi::Kernel kernel(run, eager_entry(parameters, run));

		*kernel.mutable_args_def() = parameters;
		phi::CustomKernelMap::Instance().RegisterCustomKernel(name, key, kernel);
	}
}

void add_kernels()
{
	add_copy_kernels();
	add_elementwise_kernels();
	add_reduction_kernels();
	add_product_kernels();
	add_window_kernels();
	add_norm_kernels();
	add_loss_kernels();
	add_lookup_kernels();
	add_attention_kernels();
	add_optimizer_kernels();
	order_executor_uploads();

	for (const auto &[name, kernels] : phi::KernelFactory::Instance().kernels())
		if (device_kernels.count(name) || !serves_plugins(kernels))
			register_operator(name, kernels);
}

} // namespace vaccel_paddle
