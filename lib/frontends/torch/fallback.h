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

bool is_generator(const Argument &argument);

/* @tensor, with the conjugate and negation that are pending on @model. */
Tensor with_view_bits(Tensor tensor, const Tensor &model);

/* One run of an operator on mirrors: CPU stand-ins for its tensors that are not on the CPU. */
class CpuCall {
public:
	/* Give a mirror its contents. It is called only for the tensors that the operator reads. */
	using Fetch = std::function<void(const Tensor &mirror, const Tensor &original)>;
	/* The CPU generator to draw from, for the operator's own generator argument. */
	using Draw = std::function<at::Generator(const IValue &generator)>;
	/* Take an output, and return its place. @given is undefined for a new result. */
	using Store = std::function<Tensor(const Tensor &given, const Tensor &cpu)>;

	/* This runs it. @arguments must outlive the object. */
	CpuCall(const OperatorHandle &op, const Stack &arguments, const Fetch &fetch,
		const Draw &draw);

	/* Store each argument that was written and each new result, and return the results. */
	Stack deliver(const Store &store) const;

	/* The device tensor for an output: @given, resized if need be, or else a new one. */
	Tensor target_for(const Tensor &given, const Tensor &cpu) const;

private:
	struct Pair {
		Tensor original;
		Tensor mirror;
		bool fetched;
	};

	void run(const Fetch &fetch, const Draw &draw);
	Tensor mirror_of(const Tensor &tensor, const Fetch *fetch);

	OperatorHandle op_;
	ArrayRef<IValue> arguments_;
	std::vector<Pair> pairs_;
	Stack results_;
	/* The CPU has no kernel for 16-bit floats, so their mirrors are float32. */
	bool widened_ = false;
};

void run_on_cpu(const OperatorHandle &op, Stack *stack);

/* graph/host_node.cpp: the same while the current stream is capturing. It returns the results. */
Stack capture_on_cpu(const OperatorHandle &op, const Stack &arguments);

/* graph/outputs.cpp: under the checker, look for a graph's result that a replay overwrote. */
inline std::atomic<bool> has_marked_outputs;
void check_marked_outputs(const FunctionSchema &schema, ArrayRef<IValue> arguments);

/* Throw NotImplementedError for the operator @name, which needs "sparse" tensors or the like. */
[[noreturn]] void refuse_tensors(const OperatorName &name, const char *kind);

} // namespace c10::vaccel
