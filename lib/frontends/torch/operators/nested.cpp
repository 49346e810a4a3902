// SPDX-License-Identifier: MIT
/*
 * As much of nested tensors as TransformerEncoder needs. In evaluation it packs the sequences of
 * a padded batch into one, runs its layers on that, and pads the result with zeros. Such a
 * tensor is batch, positions, features: one buffer, with each sequence's shape on the CPU.
 */
#include <ATen/NestedTensorImpl.h>

#include "../fallback.h"
#include "../kernel.h"

namespace c10::vaccel {
namespace {

using at::native::get_nested_tensor_impl;

Tensor nest(const Tensor &buffer, const Tensor &shapes)
{
	return at::detail::make_tensor<at::native::NestedTensorImpl>(buffer.flatten(), shapes);
}

/* With @by_head, @padded is batch, heads, positions, features of one head. */
Tensor from_padded(const Tensor &padded, const Tensor &shapes, bool by_head)
{
	const Tensor batch = by_head ? padded.transpose(1, 2).flatten(2) : padded;
	std::vector<Tensor> sequences;

	if (batch.dim() != 3 || shapes.sizes() != IntArrayRef({ batch.size(0), 2 }))
		refuse_tensors({ "aten::_nested_from_padded", "" }, "nested");

	const auto extents = shapes.accessor<int64_t, 2>();

	for (int64_t i = 0; i < batch.size(0); i++)
		sequences.push_back(
			batch[i].narrow(0, 0, extents[i][0]).narrow(1, 0, extents[i][1]).flatten());
	return nest(at::cat(sequences), shapes);
}

Tensor to_padded(const Tensor &nested, double padding, at::OptionalIntArrayRef sizes)
{
	const auto *impl = get_nested_tensor_impl(nested);
	const Tensor largest = impl->get_nested_sizes().amax(0);
	const std::vector<Tensor> parts = nested.unbind();
	DimVector shape = { int64_t(parts.size()) };

	shape.append(largest.const_data_ptr<int64_t>(),
		     largest.const_data_ptr<int64_t>() + largest.numel());

	const Tensor padded = at::full(sizes ? *sizes : IntArrayRef(shape), padding,
				       impl->get_unsafe_storage_as_tensor().options());

	for (size_t i = 0; i < parts.size(); i++) {
		Tensor place = padded[int64_t(i)];

		for (int64_t axis = 0; axis < parts[i].dim(); axis++)
			place = place.narrow(axis, 0, parts[i].size(axis));
		place.copy_(parts[i]);
	}
	return padded;
}

std::tuple<Tensor, Tensor, Tensor> nested_layer_norm(const Tensor &nested, IntArrayRef shape,
						     const std::optional<Tensor> &weight,
						     const std::optional<Tensor> &bias,
						     double epsilon)
{
	if (!nested.is_nested() || !nested.is_contiguous() || shape.size() != 1)
		refuse_tensors({ "aten::native_layer_norm", "" }, "nested");

	const auto *impl = get_nested_tensor_impl(nested);
	const auto [y, mean, rstd] = at::native_layer_norm(
		impl->get_buffer().view({ -1, nested.size(-1) }), shape, weight, bias, epsilon);

	return { nest(y, impl->get_nested_sizes()), mean, rstd };
}

std::tuple<Tensor, Tensor, Tensor> split_nested_heads(const Tensor &nested, const Tensor &bias,
						      int64_t heads)
{
	return at::_transform_bias_rescale_qkv(nested.to_padded_tensor(0), bias, heads);
}

/* @scores are batch, heads, queries, keys. Beyond the length of a sequence, weights are 0. */
Tensor softmax_of_sequences(const Tensor &scores, const Tensor &nested)
{
	const Tensor lengths = get_nested_tensor_impl(nested)->get_nested_sizes().select(1, 0);
	const Tensor beyond = at::arange(scores.size(3)) >= lengths.view({ -1, 1, 1, 1 });
	const Tensor hidden = beyond.to(scores.device(), kBool, true);

	return scores.masked_fill(hidden, -INFINITY).softmax(3).masked_fill_(hidden.mT(), 0);
}

} // namespace

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library)
{
	library.impl("_nested_from_padded", TORCH_FN(from_padded));
	for (const char *name :
	     { "_nested_tensor_from_mask", "_nested_tensor_from_mask_left_aligned" })
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<
					   borrow_kernel<DispatchKey::CPU>>());
}

TORCH_LIBRARY_IMPL(aten, NestedTensorPrivateUse1, library)
{
	library.impl("to_padded_tensor", TORCH_FN(to_padded));
	library.impl("native_layer_norm", TORCH_FN(nested_layer_norm));
	library.impl("_transform_bias_rescale_qkv", TORCH_FN(split_nested_heads));
	library.impl("_nested_tensor_softmax_with_shape", TORCH_FN(softmax_of_sequences));
	for (const char *name :
	     { "_native_multi_head_attention", "_transformer_encoder_layer_fwd", "_to_copy",
	       "add.Tensor", "add_.Tensor", "clone", "detach", "empty_like", "gelu", "linear",
	       "native_dropout", "relu", "unbind.int", "values" })
		library.impl(name, torch::CppFunction::makeFromBoxedFunction<
					   borrow_kernel<DispatchKey::NestedTensorCPU>>());
}

} // namespace c10::vaccel
