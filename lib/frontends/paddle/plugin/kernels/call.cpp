// SPDX-License-Identifier: MIT
#include "call.h"

#include <numeric>

namespace vaccel_paddle {

static vaccel_type element_type(DataType type)
{
	switch (type) {
	case DataType::BOOL:
		return VACCEL_TYPE_BOOL;
	case DataType::UINT8:
		return VACCEL_TYPE_U8;
	case DataType::INT8:
		return VACCEL_TYPE_I8;
	case DataType::UINT16:
		return VACCEL_TYPE_U16;
	case DataType::INT16:
		return VACCEL_TYPE_I16;
	case DataType::UINT32:
		return VACCEL_TYPE_U32;
	case DataType::INT32:
		return VACCEL_TYPE_I32;
	case DataType::UINT64:
		return VACCEL_TYPE_U64;
	case DataType::INT64:
		return VACCEL_TYPE_I64;
	case DataType::FLOAT16:
		return VACCEL_TYPE_F16;
	case DataType::BFLOAT16:
		return VACCEL_TYPE_BF16;
	case DataType::FLOAT32:
		return VACCEL_TYPE_F32;
	case DataType::FLOAT64:
		return VACCEL_TYPE_F64;
	default:
		throw Unsupported();
	}
}

bool is_half(DataType type)
{
	return type == DataType::FLOAT16 || type == DataType::BFLOAT16;
}

bool is_float(DataType type)
{
	return is_half(type) || type == DataType::FLOAT32 || type == DataType::FLOAT64;
}

Shape shape_of(const phi::DDim &dims)
{
	require(dims.size() >= 0);
	return Shape(dims.Get(), dims.Get() + dims.size());
}

unsigned int axis_of(int64_t axis, size_t rank)
{
	auto axes = static_cast<int64_t>(rank);

	require(axis >= -axes && axis < axes);
	return axis < 0 ? axis + axes : axis;
}

uint32_t axes_of(const Shape &axes, size_t rank)
{
	uint32_t bits = 0;

	if (axes.empty() || !rank)
		return (1U << rank) - 1;
	for (int64_t axis : axes)
		bits |= 1U << axis_of(axis, rank);
	return bits;
}

View::View(const void *address, DataType type, const Shape &shape)
{
	require(!vaccel_tensor_init(this, address, element_type(type), shape.size(), shape.data()));
}

/* Paddle makes a kernel's tensors contiguous first. An empty one may have no memory. */
View::View(const Tensor &tensor)
	: View(tensor.numel() ? tensor.data() : nullptr, tensor.dtype(), shape_of(tensor))
{
	/* A static program's executor may leave an input on the CPU. */
	require(!tensor.numel() || tensor.place().GetType() != phi::AllocationType::CPU);
}

View::View(const OptionalTensor &tensor) : View(tensor ? View(*tensor) : View())
{
}

Shape View::shape() const
{
	return Shape(dims, dims + rank);
}

View View::reshape(const Shape &shape) const
{
	View view = *this;

	require(!vaccel_tensor_reshape(&view, shape.size(), shape.data()));
	return view;
}

View View::permute(const std::vector<unsigned int> &order) const
{
	View view = *this;

	require(order.size() == rank && !vaccel_tensor_permute(&view, order.data()));
	return view;
}

View View::channels_first(const std::string &format) const
{
	if (rank < 3 || format.empty() || format.back() != 'C')
		return *this;

	std::vector<unsigned int> order(rank);

	std::iota(order.begin(), order.end(), 0);
	std::rotate(order.begin() + 1, order.end() - 1, order.end());
	return permute(order);
}

View View::transpose(int a, int b) const
{
	View view = *this;

	require(!vaccel_tensor_transpose(&view, axis_of(a, rank), axis_of(b, rank)));
	return view;
}

View View::slice(unsigned int axis, int64_t start, int64_t count) const
{
	View view = *this;

	require(!vaccel_tensor_slice(&view, axis, start, count, 1));
	return view;
}

View number(const Scalar &value, DataType type)
{
	if (!is_float(type))
		return vaccel_scalar_int(element_type(type), type == DataType::BOOL ?
								     value.to<bool>() :
								     value.to<int64_t>());
	return vaccel_scalar_real(type == DataType::FLOAT64 ? VACCEL_TYPE_F64 : VACCEL_TYPE_F32,
				  value.to<double>());
}

Operation::Operation(vaccel_op_code code)
{
	vaccel_op_init(this, code, 0);
}

View Call::output(Tensor *tensor)
{
	if (!tensor)
		return {};
	context.Alloc(tensor, tensor->dtype());
	return *tensor;
}

View Call::temporary(const Shape &shape, DataType type)
{
	Tensor &tensor = temporaries_.emplace_back();

	tensor.Resize(common::make_ddim(shape));
	tensor.set_type(type);
	return output(&tensor);
}

int Call::allocate_temporary(vaccel_builder *builder, vaccel_tensor *tensor, size_t bytes, bool)
{
	auto &call = *static_cast<Call *>(builder);

	try {
		tensor->addr =
			call.temporary({ static_cast<int64_t>(bytes) }, DataType::UINT8).addr;
	} catch (...) {
		call.failure_ = std::current_exception();
		return -ENOMEM;
	}
	return 0;
}

int Call::queue(vaccel_builder *builder, const vaccel_op *operation)
{
	return static_cast<Call *>(builder)->submit(*operation);
}

void Call::finish(int status)
{
	if (failure_)
		std::rethrow_exception(failure_);
	require(status != -EOPNOTSUPP && status != -EINVAL);
	check(status);
}

int Queue::submit(const vaccel_op &operation) const
{
	Timed timed(stream_);

	return vaccel_launch(stream_, &operation);
}

View Queue::launch(Operation operation, std::initializer_list<View> operands)
{
	for (const View &operand : operands)
		operation.operands[operation.count++] = operand;

	int status = submit(operation);

	require(status != -EINVAL || !vaccel_op_check(&operation));
	check(status);
	return *operands.begin();
}

View Queue::cast(const View &y, const View &x)
{
	return launch(Operation(VACCEL_OP_CAST), { y, x });
}

View Queue::unary(const View &y, vaccel_unary_fn fn, const View &x, double alpha, double beta)
{
	Operation operation(VACCEL_OP_UNARY);

	operation.function = { fn, 0, vaccel_real(alpha), vaccel_real(beta) };
	return launch(operation, { y, x });
}

View Queue::binary(const View &y, vaccel_binary_fn fn, const View &a, const View &b, double alpha)
{
	Operation operation(VACCEL_OP_BINARY);

	operation.function = { fn, 0, vaccel_real(alpha), 0 };
	return launch(operation, { y, a, b });
}

} // namespace vaccel_paddle
