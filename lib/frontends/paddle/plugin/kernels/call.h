/* SPDX-License-Identifier: MIT */
/* Paddle's tensors as operands, and the operations that one kernel queues. */
#pragma once

#include <initializer_list>
#include <list>
#include <vector>

#include <paddle/phi/backends/custom/custom_context.h>
#include <paddle/phi/common/int_array.h>
#include <paddle/phi/common/scalar.h>
#include <paddle/phi/core/dense_tensor.h>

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

	/* Over the axes that @y lacks or has as 1: the reverse of broadcasting. */
	View reduce(const View &y, vaccel_reduce_fn fn, const View &x);

private:
	vaccel_stream_t stream_;
};

/* One run of a kernel, on its device's current stream. */
class Call : public Queue {
public:
	explicit Call(const phi::CustomContext &context)
		: Queue(handle(context.stream())), context(context)
	{
	}

	/* Gives memory to a result, whose shape and type Paddle has inferred. */
	View output(Tensor *tensor);

	/* Lasts for the call. Paddle reuses memory in stream order, so that is enough. */
	View temporary(const Shape &shape, DataType type);

	const phi::CustomContext &context;

private:
	std::list<Tensor> temporaries_;
};

} // namespace vaccel_paddle
