/* SPDX-License-Identifier: MIT */
/* Tensors and scalars as operands of the builder's operators, and of the device's operations. */
#pragma once

#include <exception>
#include <initializer_list>

#include <vaccel/builder.h>

#include "backend.h"

namespace c10::vaccel {

/* Thrown by a kernel before it writes a result, to leave the call to the CPU. */
struct Unsupported {};

inline void require(bool supported)
{
	if (!supported)
		throw Unsupported();
}

/* VACCEL_TYPE_NONE if the device cannot compute with @type as PyTorch does. */
vaccel_type element_type(ScalarType type);

struct Operand {
	/* Absent. */
	Operand() : view{}
	{
	}

	/* Absent if @tensor is undefined. Only a temporary is kept alive. */
	Operand(const Tensor &tensor);
	Operand(const Tensor &&tensor);

	/* An immediate. A value that @type cannot hold is Unsupported. */
	Operand(const Scalar &value, ScalarType type);

	/* The same elements, seen as unsigned integers, so that a copy keeps every bit. */
	static Operand bits(const Tensor &tensor);

	/* For the builder, which changes only the outputs that it must shape. */
	operator vaccel_tensor *() const
	{
		return &view;
	}

	mutable vaccel_tensor view;
	MaybeOwned<Tensor> source;

private:
	Operand(const Tensor &tensor, vaccel_type type);
};

/* For a structure of the builder's. The caller keeps the memory alive. */
inline vaccel_tensor view_of(const Tensor &tensor)
{
	return Operand(tensor).view;
}

/* Queues on the current stream, and takes temporaries from PyTorch's allocator. */
class Builder : public vaccel_builder {
public:
	Builder();

	/* Throw for an operator's error: Unsupported, if the CPU should take the call. */
	void finish(int status) const;

private:
	static int allocate_temporary(vaccel_builder *builder, vaccel_tensor *tensor, size_t bytes,
				      bool is_result);

	SmallVector<DataPtr, 8> temporaries_;
	/* An exception cannot pass through the operator, which is C. */
	std::exception_ptr failure_;
};

template <typename T>
using BuilderArgument =
	std::conditional_t<std::is_convertible_v<T, const vaccel_tensor *>, const Operand &, T>;

/* Queue one of the operators of <vaccel/builder.h>. A Tensor serves for each vaccel_tensor. */
template <typename... Parameters>
void build(int (*function)(vaccel_builder *, Parameters...),
	   BuilderArgument<Parameters>... arguments)
{
	Builder builder;

	builder.finish(function(&builder, arguments...));
}

/* An argument that may be a device tensor, a CPU tensor of one value, or a number. */
class Input {
public:
	Input(const Tensor &tensor);
	Input(const Scalar &number);

	/* Converted to @type. */
	Operand as(ScalarType type) const;

	/* The same, but a number keeps the precision in which @type's arithmetic is done. */
	Operand precisely_as(ScalarType type) const;

private:
	const Tensor *tensor_ = nullptr;
	Scalar number_;
};

/* A description to fill in, and to queue on the current stream. */
struct Operation : vaccel_op {
	explicit Operation(vaccel_op_code code);

	/* The output comes first. It may share memory with the others. */
	void launch(std::initializer_list<Operand> list);
};

/* @y = @x, converted; either may be strided, and @x broadcasts. */
void cast(const Tensor &y, const Operand &x);
void fill_tensor(const Tensor &y, const Scalar &value);

void unary(const Tensor &y, int function, const Operand &x, double alpha = 0, double beta = 0);
void binary(const Tensor &y, int function, const Operand &a, const Operand &b, double alpha = 0);
void select(const Tensor &y, const Operand &condition, const Operand &a, const Operand &b);

/* For @axes spatial axes. A list of one number serves for all of them. */
vaccel_sliding sliding_of(size_t axes, IntArrayRef stride, IntArrayRef padding,
			  IntArrayRef dilation);
uint32_t window_extent(IntArrayRef list, size_t axis);

enum class Index {
	wraps,
	from_zero
};

/* y[i, j] = x[i, index[i, j]] for axis 1. @index is broadcast to @y. */
void gather(const Tensor &y, const Tensor &x, int64_t axis, const Tensor &index, Index kind);

/* y[i, index[i, j]] = x[i, j] for axis 1, or += if @add. @x has the shape of @index. */
void scatter(const Tensor &y, const Tensor &x, int64_t axis, const Tensor &index, Index kind,
	     bool add);

/* 0, @step, 2 * @step and so on, as int64. */
Tensor iota(int64_t count, int64_t step = 1);

/* A tensor of rank 0 as one of rank 1, since PyTorch lets it have an axis 0. */
Tensor with_an_axis(const Tensor &tensor);

/* @tensor in the type in which its arithmetic is done: float32 for the 16-bit floats. */
Tensor widen(const Tensor &tensor);

} // namespace c10::vaccel
