// SPDX-License-Identifier: MIT
/* Paddle has few CPU kernels for 16-bit floats, so the fallback computes those in float32. */
#include <paddle/phi/core/kernel_factory.h>

#include "fallback.h"

namespace vaccel_paddle {
namespace {

bool has_elements(const Tensor &tensor)
{
	return tensor.initialized() && tensor.numel() > 0 &&
	       tensor.numel() * phi::SizeOf(tensor.dtype()) <= tensor.memory_size();
}

} // namespace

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

void Widening::use_master(const Tensor &parameter, const Tensor &master)
{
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
