/* SPDX-License-Identifier: MIT */
/*
 * How an ATen operator is put on the device.
 *
 * A kernel is written once, for the functional form, and also serves the in-place
 * and out= forms: it asks its Call for the result. PyTorch's own meta function,
 * where there is one, first checks the arguments and shapes the results. A kernel
 * takes only the calls that it can do exactly, and the rest go to the CPU. That
 * includes most bad arguments, so that the error is PyTorch's own.
 *
 * Kernels are boxed. That costs a few per cent of a call, hands a declined call to
 * the fallback as it came, and compiles many times faster than typed registration.
 */
#pragma once

#include <ATen/ExpandUtils.h>
#include <ATen/Functions.h>
#include <ATen/OpMathType.h>
#include <ATen/TensorIterator.h>
#include <ATen/TensorOperators.h>

#include "operation.h"

namespace c10::vaccel {

class Call;

/* The types that a kernel takes: the promoted one if element-wise, else the first tensor's. */
enum Types {
	FLOATS,
	NUMBERS, /* all but bool */
	ALL,
	UNCHECKED, /* whatever the tensors' types, ranks and devices */
};

struct Kernel {
	/* The functional overload, or the only one, without "aten::". */
	const char *name;
	Types types;
	/* meta<...>, one of the element-wise rules below, or nullptr if @run shapes its results. */
	void (*shape)(Call &);
	void (*run)(Call &);
	/* For a kernel that serves several operators: one of the device's functions. */
	int function = 0;
};

/* Defining one of these registers its kernels. */
struct Kernels {
	Kernels(std::initializer_list<Kernel> kernels);
};

class Call {
public:
	const IValue &argument(size_t index) const
	{
		return arguments_[index];
	}

	/* How many arguments there are, out= aside. */
	size_t inputs() const
	{
		return inputs_;
	}

	/* Undefined until it is shaped, unless the caller gave it. */
	Tensor &result(size_t index = 0)
	{
		return results_[index];
	}

	/* Allocate a result; or check the caller's, and resize it if it is an out= argument. */
	Tensor &shape_result(size_t index, IntArrayRef sizes, ScalarType type,
			     IntArrayRef strides = {});
	Tensor &shape_result(size_t index, IntArrayRef sizes, IntArrayRef strides,
			     TensorOptions options);

	/* For a gradient: a result with the shape and layout of @x, or undefined if not @wanted. */
	Tensor result_like(size_t index, const Tensor &x, bool wanted = true);

	/* Return a new tensor, or copy it to the caller's. */
	void set_result(size_t index, const Tensor &value);

	/* What an operator returns that is no tensor. */
	IValue value;
	ScalarType type = ScalarType::Undefined;
	int function = 0;

private:
	friend class DeviceKernel;

	const IValue *arguments_ = nullptr;
	size_t inputs_ = 0;
	std::array<Tensor, 3> results_;
	bool in_place_ = false;
};

/* Shape rules for element-wise operators that have no meta function. */
void promote_arguments(Call &call);
void compare_arguments(Call &call);

/* An argument as a function of type T takes it. A missing Tensor is undefined. */
template <typename T> struct Unbox {
	static T from(const IValue &value)
	{
		return value.to<T>();
	}
};

template <> struct Unbox<Tensor> {
	static const Tensor &from(const IValue &value);
};

template <> struct Unbox<Input> {
	static Input from(const IValue &value);
};

template <> struct Unbox<std::optional<Input>> {
	static std::optional<Input> from(const IValue &value);
};

/* One integer is a list of one, and None an empty list. */
template <> struct Unbox<IntArrayRef> {
	static DimVector from(const IValue &value);
};

template <> struct Unbox<at::OptionalIntArrayRef> {
	static at::OptionalArray<int64_t> from(const IValue &value);
};

template <> struct Unbox<at::OptionalTensorRef> {
	static at::OptionalTensorRef from(const IValue &value);
};

template <> struct Unbox<at::OptionalScalarRef> {
	std::optional<Scalar> held;

	static Unbox from(const IValue &value);
	operator at::OptionalScalarRef() const;
};

template <> struct Unbox<at::ITensorListRef> {
	static std::vector<Tensor> from(const IValue &value);
};

template <typename... Parameters, size_t... Index>
void call_unboxed(void (*function)(Call &, Parameters...), Call &call,
		  std::index_sequence<Index...>)
{
	function(call, Unbox<std::decay_t<Parameters>>::from(call.argument(Index))...);
}

template <typename... Parameters>
void call_unboxed(void (*function)(Call &, Parameters...), Call &call)
{
	call_unboxed(function, call, std::index_sequence_for<Parameters...>());
}

/* run<f> calls f(call, arguments...). It may leave out the last arguments. */
template <auto function> void run(Call &call)
{
	call_unboxed(function, call);
}

/* Lets a meta function of PyTorch's shape the results of a Call. */
template <typename Meta> struct Shaper final : Meta {
	static constexpr bool element_wise = std::is_base_of_v<at::TensorIteratorBase, Meta>;

	explicit Shaper(Call &call) : call(call)
	{
	}

	const Tensor &maybe_get_output(int64_t index) override
	{
		return call.result(index);
	}

	void set_output_raw_strided(int64_t index, IntArrayRef sizes, IntArrayRef strides,
				    TensorOptions options) override
	{
		call.shape_result(index, sizes, strides, options);
		if constexpr (element_wise)
			Meta::set_output_raw_strided(index, sizes, strides, options);
	}

	void set_output_strided(int64_t index, IntArrayRef sizes, IntArrayRef strides,
				TensorOptions options) override
	{
		set_output_raw_strided(index, sizes, strides, options);
	}

	template <typename Result, typename... Parameters, size_t... Index>
	void shape(Result (Meta::*)(Parameters...), std::index_sequence<Index...>)
	{
		this->meta(Unbox<std::decay_t<Parameters>>::from(call.argument(Index))...);
		if constexpr (element_wise)
			call.type = this->maybe_common_dtype().value_or(call.type);
	}

	template <typename Result, typename... Parameters>
	void shape(Result (Meta::*function)(Parameters...))
	{
		shape(function, std::index_sequence_for<Parameters...>());
	}

	Call &call;
};

template <typename Meta> void meta(Call &call)
{
	Shaper<Meta>(call).shape(&Meta::meta);
}

#define META(name) meta<at::meta::structured_##name>

/* A boxed kernel that gives our tensors to @key's kernel, which must only call other operators. */
template <DispatchKey key> void borrow_kernel(const OperatorHandle &op, Stack *stack)
{
	op.redispatchBoxed(DispatchKeySet(key), stack);
}

/* Whether the defined ones among @tensors all have the type @type. */
bool all_of_type(ScalarType type, std::initializer_list<Tensor> tensors);

} // namespace c10::vaccel
