/* SPDX-License-Identifier: MIT */
/* Running an operator on CPU copies of its tensors. */
#pragma once

#include <vector>

#include "backend.h"

namespace c10::vaccel {

/* Visit the defined tensors in an argument, through lists of any depth. */
template <typename Visit> void for_each_tensor(const IValue &value, const Visit &visit)
{
	if (value.isTensor() && value.toTensor().defined())
		visit(value.toTensor());
	else if (value.isList())
		for (const IValue &item : value.toListRef())
			for_each_tensor(item, visit);
}

/* @value with each of those tensors replaced. */
IValue map_tensors(const IValue &value, const std::function<Tensor(const Tensor &)> &replace);

/* The device of a call. As on a card, it is an error to mix devices. */
Device common_device(const FunctionSchema &schema, ArrayRef<IValue> arguments);

/* The argument that is returned as result @index, if any is. */
std::optional<size_t> argument_returned(const FunctionSchema &schema, size_t index);

/* access.cpp: whether a call changes argument @index, and whether it uses the values there. */
bool is_written(const FunctionSchema &schema, ArrayRef<IValue> arguments, size_t index);
bool is_read(const FunctionSchema &schema, ArrayRef<IValue> arguments, size_t index);

inline bool declared_written(const Argument &argument)
{
	return argument.alias_info() && argument.alias_info()->isWrite();
}

/* CPU stand-ins for the device tensors of one call. */
class Mirrors {
public:
	/* With @widened, those of 16-bit floats are float32. */
	explicit Mirrors(bool widened = false) : widened_(widened)
	{
	}

	/* @value with stand-ins, which hold the tensors' contents only if @read. */
	IValue to_cpu(const IValue &value, bool read);

	/* Copy the stand-ins of the tensors in @value back to them, on the current stream. */
	void write_back(const IValue &value) const;

private:
	struct Pair {
		Tensor original;
		Tensor mirror;
		bool downloaded;
	};

	Tensor to_cpu(const Tensor &tensor, bool read);

	std::vector<Pair> pairs_;
	bool widened_;
};

void run_on_cpu(const OperatorHandle &op, Stack *stack);

/* Throw NotImplementedError for the operator @name, which needs "sparse" tensors or the like. */
[[noreturn]] void refuse_tensors(const OperatorName &name, const char *kind);

} // namespace c10::vaccel
