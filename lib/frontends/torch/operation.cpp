// SPDX-License-Identifier: MIT
#include "operation.h"

#include <cmath>
#include <cstring>

#include <ATen/Dispatch.h>
#include <ATen/OpMathType.h>
#include <c10/core/DynamicCast.h>

namespace c10::vaccel {
namespace {

template <typename T> uint64_t bits_of(const Scalar &value)
{
	using Limits = std::numeric_limits<T>;
	const double real = value.toDouble();
	uint64_t bits = 0;
	T converted;

	if constexpr (std::is_same_v<T, bool>) {
		converted = real != 0;
	} else if constexpr (Limits::is_integer) {
		require(value.type() != kUInt64 &&
			(value.isIntegral(true) || std::abs(real) < 0x1p62));
		require(real >= double(Limits::lowest()) && real <= double(Limits::max()));
		converted = T(value.toLong());
	} else {
		require(!std::isfinite(real) || std::abs(real) <= double(Limits::max()));
		converted = T(real);
	}
	std::memcpy(&bits, &converted, sizeof(converted));
	return bits;
}

Scalar value_of(const Tensor &cpu)
{
	if (cpu.is_floating_point())
		return fetch_and_cast<double>(cpu.scalar_type(), cpu.const_data_ptr());
	return fetch_and_cast<int64_t>(cpu.scalar_type(), cpu.const_data_ptr());
}

/* PyTorch's operators do nothing for an empty result, whatever their other arguments. */
int launch_unless_empty(vaccel_builder *, const vaccel_op *op)
{
	return vaccel_tensor_elements(op->operands) ? vaccel_launch(VACCEL_CURRENT, op) : 0;
}

/* Operation::launch(), without the copy of each operand that its list makes. */
template <typename... Operands> void launch_with(Operation &op, const Operands &...operands)
{
	((op.operands[op.count++] = operands.view), ...);
	build(vaccel_build_op, &op);
}

} // namespace

vaccel_type element_type(ScalarType type)
{
	switch (type) {
	case kBool:
		return VACCEL_TYPE_BOOL;
	case kByte:
		return VACCEL_TYPE_U8;
	case kChar:
		return VACCEL_TYPE_I8;
	case kShort:
		return VACCEL_TYPE_I16;
	case kInt:
		return VACCEL_TYPE_I32;
	case kLong:
		return VACCEL_TYPE_I64;
	case kHalf:
		return VACCEL_TYPE_F16;
	case kBFloat16:
		return VACCEL_TYPE_BF16;
	case kFloat:
		return VACCEL_TYPE_F32;
	case kDouble:
		return VACCEL_TYPE_F64;
	default:
		return VACCEL_TYPE_NONE;
	}
}

Operand::Operand(const Tensor &tensor, vaccel_type type)
	: source(MaybeOwned<Tensor>::borrowed(tensor))
{
	const bool present = tensor.defined();
	const IntArrayRef sizes = present ? tensor.sizes() : IntArrayRef();
	const int64_t *const strides = present ? tensor.strides().data() : nullptr;

	require(!present ||
		(type != VACCEL_TYPE_NONE && sizes.size() <= VACCEL_MAX_RANK && !tensor.is_cpu()));
	view.addr = present ? reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) : 0;
	view.type = type;
	view.rank = sizes.size();
	view.flags = 0;
	/* This runs for every operand, and one loop is faster than to clear and then copy. */
	for (size_t axis = 0; axis < VACCEL_MAX_RANK; axis++) {
		view.dims[axis] = axis < sizes.size() ? sizes[axis] : 0;
		view.strides[axis] = axis < sizes.size() ? strides[axis] : 0;
	}
}

/*
 * A directory is compiled as one large unit, in which the compiler stops inlining even PyTorch's
 * accessors. So the few functions that every small operator calls ask for it.
 */
[[gnu::flatten]] Operand::Operand(const Tensor &tensor)
	: Operand(tensor, tensor.defined() ? element_type(tensor.scalar_type()) : VACCEL_TYPE_NONE)
{
}

Operand::Operand(const Tensor &&tensor) : Operand(tensor)
{
	source = MaybeOwned<Tensor>::owned(std::in_place, tensor);
}

Operand::Operand(const Scalar &value, ScalarType type) : view{}
{
	view.type = element_type(type);
	view.flags = VACCEL_TENSOR_IMMEDIATE;
	require(view.type != VACCEL_TYPE_NONE);
	AT_DISPATCH_ALL_TYPES_AND3(kBool, kHalf, kBFloat16, type, "immediate",
				   [&] { view.addr = bits_of<scalar_t>(value); });
}

Operand Operand::bits(const Tensor &tensor)
{
	constexpr vaccel_type by_size[] = { VACCEL_TYPE_U8, VACCEL_TYPE_U16, VACCEL_TYPE_U32,
					    VACCEL_TYPE_U64 };

	require(tensor.itemsize() <= sizeof(uint64_t));
	return { tensor, by_size[std::countr_zero(tensor.itemsize())] };
}

Input::Input(const Tensor &tensor)
{
	if (tensor.is_cpu())
		number_ = value_of(tensor);
	else
		tensor_ = &tensor;
}

Input::Input(const Scalar &number) : number_(number)
{
}

Operand Input::as(ScalarType type) const
{
	if (!tensor_)
		return { number_, type };
	if (tensor_->scalar_type() == type)
		return *tensor_;
	return tensor_->to(type);
}

Operand Input::precisely_as(ScalarType type) const
{
	return as(tensor_ ? type : at::toOpMathType(type));
}

Builder::Builder() : vaccel_builder{ allocate_temporary, launch_unless_empty, 0 }
{
}

int Builder::allocate_temporary(vaccel_builder *builder, vaccel_tensor *tensor, size_t bytes, bool)
{
	auto &self = *static_cast<Builder *>(builder);

	try {
		self.temporaries_.push_back(device_allocator()->allocate(bytes));
	} catch (...) {
		self.failure_ = std::current_exception();
		return -ENOMEM;
	}
	tensor->addr = reinterpret_cast<uintptr_t>(self.temporaries_.back().get());
	return 0;
}

void Builder::finish(int status) const
{
	if (failure_)
		std::rethrow_exception(failure_);
	require(status != -EOPNOTSUPP);
	check(status);
}

Operation::Operation(vaccel_op_code code)
{
	vaccel_op_init(this, code, 0);
}

void Operation::launch(std::initializer_list<Operand> list)
{
	count = 0;
	for (const Operand &operand : list)
		operands[count++] = operand.view;
	build(vaccel_build_op, this);
}

void cast(const Tensor &y, const Operand &x)
{
	Operation(VACCEL_OP_CAST).launch({ y, x });
}

void fill_tensor(const Tensor &y, const Scalar &value)
{
	Tensor distinct = y;

	/* An expanded tensor may be filled, but the device writes no element twice. */
	for (int64_t axis = 0; axis < y.dim(); axis++)
		if (!y.stride(axis) && y.size(axis) > 1)
			distinct = distinct.narrow(axis, 0, 1);
	cast(distinct, { value, y.scalar_type() });
}

[[gnu::flatten]] void unary(const Tensor &y, int function, const Operand &x, double alpha,
			    double beta)
{
	Operation op(VACCEL_OP_UNARY);

	op.function = { uint32_t(function), 0, vaccel_real(alpha), vaccel_real(beta) };
	launch_with(op, Operand(y), x);
}

[[gnu::flatten]] void binary(const Tensor &y, int function, const Operand &a, const Operand &b,
			     double alpha)
{
	Operation op(VACCEL_OP_BINARY);

	op.function = { uint32_t(function), 0, vaccel_real(alpha), 0 };
	launch_with(op, Operand(y), a, b);
}

void select(const Tensor &y, const Operand &condition, const Operand &a, const Operand &b)
{
	Operation(VACCEL_OP_SELECT).launch({ y, condition, a, b });
}

uint32_t window_extent(IntArrayRef list, size_t axis)
{
	require(list.size() == 1 || axis < list.size());

	const int64_t extent = list[list.size() == 1 ? 0 : axis];

	require(extent >= 0 && extent <= INT32_MAX);
	return extent;
}

vaccel_sliding sliding_of(size_t axes, IntArrayRef stride, IntArrayRef padding,
			  IntArrayRef dilation)
{
	vaccel_sliding sliding;
	vaccel_window &window = sliding.window;

	require(axes <= VACCEL_MAX_SPATIAL);
	vaccel_sliding_init(&sliding);
	for (size_t axis = 0; axis < axes; axis++) {
		window.stride[axis] = window_extent(stride, axis);
		window.dilation[axis] = window_extent(dilation, axis);
		window.pad_begin[axis] = window.pad_end[axis] = window_extent(padding, axis);
	}
	return sliding;
}

void gather(const Tensor &y, const Tensor &x, int64_t axis, const Tensor &index, Index kind)
{
	Operation op(VACCEL_OP_GATHER);

	require(x.numel() || !y.numel());
	op.flags = kind == Index::wraps ? 0 : VACCEL_INDEX_F_NO_WRAP;
	op.along.axis = axis;
	op.launch({ y, x, index.expand(y.sizes()) });
}

void scatter(const Tensor &y, const Tensor &x, int64_t axis, const Tensor &index, Index kind,
	     bool add)
{
	Operation op(VACCEL_OP_SCATTER);

	if (!index.numel())
		return;
	require(y.numel());
	op.flags = (kind == Index::wraps ? 0 : VACCEL_INDEX_F_NO_WRAP) |
		   (add ? VACCEL_INDEX_F_COMBINE : 0);
	op.along = { VACCEL_REDUCE_SUM, uint32_t(axis) };
	op.launch({ y, x, index });
}

Tensor iota(int64_t count, int64_t step)
{
	Tensor y = allocate({ count }, kLong);

	Operation(VACCEL_OP_IOTA).launch({ y, { 0, kLong }, { step, kLong } });
	return y;
}

Tensor with_an_axis(const Tensor &tensor)
{
	return tensor.dim() ? tensor : tensor.unsqueeze(0);
}

Tensor widen(const Tensor &tensor)
{
	return tensor.defined() ? tensor.to(at::toOpMathType(tensor.scalar_type())) : tensor;
}

} // namespace c10::vaccel
