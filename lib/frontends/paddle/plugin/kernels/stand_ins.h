/* SPDX-License-Identifier: MIT */
/* A call's arguments, with copies of its tensors that a CPU kernel may move and change. */
#pragma once

#include <paddle/phi/core/kernel_registry.h>

#include "fallback.h"

namespace vaccel_paddle {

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

inline void share(SelectedRows &to, const SelectedRows &from)
{
	to.set_rows(from.rows());
	to.set_height(from.height());
	*to.mutable_value() = from.value();
}

inline void share(SparseCooTensor &to, const SparseCooTensor &from)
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

/* Tensors that take the place of outputs, by position, and whose results are dropped. */
using Spares = std::map<int, Tensor>;

/* @call's arguments, with stand-ins for its tensors. */
inline phi::KernelContext restate(phi::KernelContext &call, const phi::KernelArgsDef &parameters,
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

} // namespace vaccel_paddle
