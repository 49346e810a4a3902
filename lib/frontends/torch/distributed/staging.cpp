// SPDX-License-Identifier: MIT
#include "staging.h"

#include "../operation.h"

namespace c10::vaccel::distributed {
namespace {

/* A type that the library does not know can still be moved, as bytes. */
Span span_of(const Tensor &tensor)
{
	const unsigned int type = collective_type(tensor.scalar_type());

	if (type == VACCEL_TYPE_NONE)
		return { tensor.data_ptr(), tensor.nbytes(), VACCEL_TYPE_U8 };
	return { tensor.data_ptr(), size_t(tensor.numel()) * (tensor.is_complex() ? 2 : 1), type };
}

} // namespace

unsigned int collective_type(ScalarType type)
{
	if (type == kFloat8_e4m3fn)
		return VACCEL_COMM_TYPE_F8_E4M3;
	if (type == kFloat8_e5m2)
		return VACCEL_COMM_TYPE_F8_E5M2;
	return element_type(toRealValueType(type));
}

/* The read is internal, since what is only moved may be padding that was never written. */
void move_elements(const Tensor &to, const Tensor &from)
{
	const InternalWaits internal(true);

	if (to.is_contiguous())
		to.view(from.sizes()).copy_(from);
	else
		to.copy_(from.reshape(to.sizes()));
}

void check_parts(const Tensor &tensor, int64_t parts, const Tensor &like)
{
	TORCH_CHECK_TYPE(tensor.dtype() == like.dtype(),
			 "The tensors of a collective must have the same type, but got ",
			 tensor.scalar_type(), " and ", like.scalar_type());
	TORCH_CHECK_VALUE(tensor.numel() == parts * like.numel(), "The collective needs ", parts,
			  " x ", like.numel(), " elements in a tensor that has ", tensor.numel());
}

bool are_even(const Tensors &parts, const Tensor &own, int rank)
{
	check_parts(parts[rank], 1, own);
	for (const Tensor &part : parts)
		TORCH_CHECK_TYPE(part.dtype() == own.dtype(),
				 "The tensors of a collective must have the same type");
	return std::ranges::all_of(parts,
				   [&](const Tensor &part) { return part.numel() == own.numel(); });
}

void check_wholes(const Tensors &wholes, int ranks, const Tensors &parts)
{
	TORCH_CHECK_VALUE(wholes.size() == parts.size(),
			  "The collective needs as many outputs as inputs");
	for (size_t i = 0; i < wholes.size(); i++)
		check_parts(wholes[i], ranks, parts[i]);
}

Tensor Staging::temporary(int64_t rows, const Tensor &like)
{
	return temporaries_.emplace_back(
		at::empty({ rows, like.numel() }, like.options().device(device_)));
}

Span Staging::stage(const Tensor &tensor, bool is_read, bool is_written)
{
	if (tensor.device() == device_ && tensor.is_contiguous())
		return span_of(tensor);

	const Tensor copy = temporary(1, tensor);

	if (is_read)
		move_elements(copy, tensor);
	if (is_written)
		afterwards([=] { move_elements(tensor, copy); });
	return span_of(copy);
}

Span Staging::read(const Tensor &tensor)
{
	return stage(tensor, true, false);
}

Span Staging::write(const Tensor &tensor)
{
	return stage(tensor, false, true);
}

Span Staging::update(const Tensor &tensor)
{
	return stage(tensor, true, true);
}

Span Staging::read_joined(const Tensors &parts)
{
	const Tensor joined = temporary(std::ssize(parts), parts[0]);

	for (int64_t i = 0; i < std::ssize(parts); i++)
		move_elements(joined[i], parts[i]);
	return span_of(joined);
}

Span Staging::write_joined(const Tensors &parts)
{
	const Tensor joined = temporary(std::ssize(parts), parts[0]);

	afterwards([=] {
		for (int64_t i = 0; i < std::ssize(parts); i++)
			move_elements(parts[i], joined[i]);
	});
	return span_of(joined);
}

void Staging::finish() const
{
	for (const std::function<void()> &step : steps_)
		step();
}

} // namespace c10::vaccel::distributed
