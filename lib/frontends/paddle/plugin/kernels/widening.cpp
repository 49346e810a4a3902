// SPDX-License-Identifier: MIT
/* Paddle has few CPU kernels for 16-bit floats, so the fallback computes those in float32. */
#include "fallback.h"

namespace vaccel_paddle {
namespace {

bool has_elements(const Tensor &tensor)
{
	return tensor.initialized() && tensor.numel() > 0 &&
	       tensor.offset() + tensor.numel() * phi::SizeOf(tensor.dtype()) <=
		       tensor.Holder()->size();
}

/* The inputs that a caller may leave out, by address. */
std::map<const void *, const Tensor *> optional_inputs(phi::KernelContext &call,
						       const phi::KernelArgsDef &parameters)
{
	std::map<const void *, const Tensor *> inputs;

	for (size_t i = 0; i < parameters.input_defs().size(); i++) {
		std::type_index kind = parameters.input_defs()[i].type_index;
		auto [first, end] = call.InputRangeAt(i);

		if (kind != typeid(OptionalTensor) &&
		    kind != typeid(paddle::optional<std::vector<const Tensor *>>))
			continue;
		for (const Tensor *input : call.InputsBetween<Tensor>(first, end))
			if (input && has_elements(*input))
				inputs[input->data()] = input;
	}
	return inputs;
}

} // namespace

/*
 * The registry has no names for arguments. But every optimizer has the parameters as its first
 * output, and the masters as its last, in the memory of an optional input.
 */
std::vector<MasterWeight> find_master_weights(phi::KernelContext &call,
					      const phi::KernelArgsDef &parameters)
{
	const auto &outputs = parameters.output_defs();
	std::vector<MasterWeight> masters;

	if (outputs.size() < 2)
		return masters;

	auto optional = optional_inputs(call, parameters);
	auto [first, first_end] = call.OutputRangeAt(0);
	auto [last, last_end] = call.OutputRangeAt(outputs.size() - 1);
	bool in_list = outputs.back().type_index == typeid(std::vector<Tensor *>);

	for (; first < first_end && last < last_end; first++, last++) {
		auto *parameter = dynamic_cast<Tensor *>(call.MutableOutputAt(first));
		auto *output = dynamic_cast<Tensor *>(call.MutableOutputAt(last));

		if (!parameter || !has_elements(*parameter) || !is_half(parameter->dtype()) ||
		    !output || !has_elements(*output))
			continue;

		const Tensor *input = optional[output->data()];

		if (input && input->dtype() == DataType::FLOAT32 &&
		    input->numel() == parameter->numel())
			masters.push_back({ parameter, input, last, in_list });
	}
	return masters;
}

/* The result of these depends on the bits of the type, not only on the values. */
bool can_widen(const std::string &name)
{
	return name != "nextafter" && name.rfind("save", 0) && name.rfind("load", 0);
}

void Widening::convert(const Tensor &from, DataType type, Tensor *to) const
{
	using Cast = void (*)(const phi::DeviceContext &, const Tensor &, DataType, Tensor *);
	phi::KernelKey key(phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, from.dtype());
	const phi::Kernel &cast = phi::KernelFactory::Instance().SelectKernel("cast", key);

	to->Resize(from.dims());
	to->set_type(type);
	to->set_layout(from.layout());
	to->set_lod(from.lod());
	cast.GetVariadicKernelFn<Cast>()(cpu_, from, type, to);
}

void Widening::use_master(const Tensor &parameter, const Tensor &master, Tensor *spare)
{
	convert(master, DataType::FLOAT32, spare);
	wide_[{ parameter.data(), parameter.numel() }] = master;
}

void Widening::widen(const std::set<Tensor *> &tensors)
{
	for (Tensor *tensor : tensors) {
		if (!is_half(tensor->dtype()))
			continue;
		narrow_[tensor] = *tensor;
		if (has_elements(*tensor)) {
			Tensor &wide = wide_[{ tensor->data(), tensor->numel() }];

			if (!wide.initialized())
				convert(*tensor, DataType::FLOAT32, &wide);
			set_memory(tensor, wide.Holder());
			tensor->set_offset(wide.offset());
		} else if (tensor->numel()) {
			tensor->clear();
		}
		tensor->set_type(DataType::FLOAT32);
	}
}

void Widening::narrow(const std::set<Tensor *> &outputs)
{
	for (Tensor *output : outputs) {
		auto found = narrow_.find(output);

		if (found == narrow_.end() || output->dtype() != DataType::FLOAT32)
			continue;

		Tensor &result = found->second;

		if (output->has_allocation())
			convert(*output, result.dtype(), &result);
		*output = result;
	}
}

} // namespace vaccel_paddle
