/* SPDX-License-Identifier: MIT */
/* Paddle's tensors as operands, and the builder through which one kernel queues its work. */
#pragma once

#include <exception>
#include <initializer_list>
#include <list>
#include <vector>

#include <paddle/phi/backends/custom/custom_context.h>
#include <paddle/phi/common/int_array.h>
#include <paddle/phi/common/scalar.h>
#include <paddle/phi/core/dense_tensor.h>
#include <vaccel/builder.h>
#include <vaccel/graph.h>

#include "../plugin.h"

namespace vaccel_paddle {

using phi::DataType;
using phi::IntArray;
using phi::Scalar;
using Tensor = phi::DenseTensor;
using OptionalTensor = paddle::optional<Tensor>;
using Shape = std::vector<int64_t>;

/*
 * Thrown before a result is written, to leave the call to Paddle's CPU kernel. That serves for bad
 * arguments too, which then get Paddle's own message.
 */
struct Unsupported {};

inline void require(bool supported)
{
	if (!supported)
		throw Unsupported();
}

bool is_half(DataType type);
bool is_float(DataType type);
Shape shape_of(const phi::DDim &dims);
inline Shape shape_of(const Tensor &tensor)
{
	return shape_of(tensor.dims());
}

/* @axis counted from the front. */
unsigned int axis_of(int64_t axis, size_t rank);

/* A bit for each of @axes. None means all. */
uint32_t axes_of(const Shape &axes, size_t rank);

struct View : vaccel_tensor {
	/* Absent. */
	View() : vaccel_tensor{}
	{
	}

	View(const vaccel_tensor &view) : vaccel_tensor(view)
	{
	}

	View(const Tensor &tensor);
	View(const OptionalTensor &tensor);
	View(const void *address, DataType type, const Shape &shape);

	Shape shape() const;
	View reshape(const Shape &shape) const;
	View permute(const std::vector<unsigned int> &order) const;
	/* With the last axis second, if Paddle's name for the layout has the channels last. */
	View channels_first(const std::string &format) const;
	View transpose(int a, int b) const;
	View slice(unsigned int axis, int64_t start, int64_t count) const;
};

/* An immediate, in the precision in which @type's arithmetic is done. */
View number(const Scalar &value, DataType type);

struct Operation : vaccel_op {
	explicit Operation(vaccel_op_code code);
};

/* Each operation takes its output first, and returns it. */
class Queue {
public:
	explicit Queue(vaccel_stream_t stream) : stream_(stream)
	{
	}

	View launch(Operation operation, std::initializer_list<View> operands);
	View cast(const View &y, const View &x);
	View unary(const View &y, vaccel_unary_fn fn, const View &x, double alpha = 0,
		   double beta = 0);
	View binary(const View &y, vaccel_binary_fn fn, const View &a, const View &b,
		    double alpha = 0);

protected:
	int submit(const vaccel_op &operation) const;

private:
	vaccel_stream_t stream_;
};

/* A View or a Tensor where the builder takes a pointer to one. */
struct Operand {
	template <typename Source> Operand(const Source &source) : view(source)
	{
	}

	operator vaccel_tensor *() const
	{
		return &view;
	}

	mutable View view;
};

template <typename T>
using BuilderArgument =
	std::conditional_t<std::is_convertible_v<T, const vaccel_tensor *>, const Operand &, T>;

/* One run of a kernel, on its device's current stream. */
class Call : public Queue, private vaccel_builder {
public:
	explicit Call(const phi::CustomContext &context)
		: Queue(handle(context.stream())), vaccel_builder{ allocate_temporary, queue, 0 },
		  context(context)
	{
	}

	/* Gives memory to a result, whose shape and type Paddle has inferred. NULL is absent. */
	View output(Tensor *tensor);

	/* Queue one of the operators of <vaccel/builder.h>. */
	template <typename... Parameters>
	void build(int (*function)(vaccel_builder *, Parameters...),
		   BuilderArgument<Parameters>... arguments)
	{
		finish(function(this, arguments...));
	}

	/* Lasts for the call. Paddle reuses memory in stream order, so that is enough. */
	View temporary(const Shape &shape, DataType type);

	const phi::CustomContext &context;

private:
	static int allocate_temporary(vaccel_builder *builder, vaccel_tensor *tensor, size_t bytes,
				      bool is_result);
	static int queue(vaccel_builder *builder, const vaccel_op *operation);
	void finish(int status);

	std::list<Tensor> temporaries_;
	/* An exception cannot pass through an operator, which is C. */
	std::exception_ptr failure_;
};

} // namespace vaccel_paddle
