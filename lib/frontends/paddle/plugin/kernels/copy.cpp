// SPDX-License-Identifier: MIT
/* Fills, conversions and copies. Views are Paddle's own, and need only the strided copies. */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

void fill_with(Call &call, const Scalar &value, Tensor *out)
{
	call.cast(call.output(out), number(value, out->dtype()));
}

void full(Call &call, const IntArray &shape, const Scalar &value, DataType type, Tensor *out)
{
	out->Resize(common::make_ddim(shape.GetData()));
	out->set_type(type);
	fill_with(call, value, out);
}

/* The CPU's kernel refuses some values, so it gets all that are not plainly in range. */
void full_like(Call &call, const Tensor &x, const Scalar &value, DataType, Tensor *out)
{
	double real = value.to<double>();

	require(is_float(out->dtype()) ? std::abs(real) <= 65504 : real >= 0 && real <= 127);
	out->Resize(x.dims());
	fill_with(call, value, out);
}

void fill(Call &call, const Tensor &, const Scalar &value, Tensor *out)
{
	require(!std::isnan(value.to<double>()));
	fill_with(call, value, out);
}

/* In place, @x is @out, and the result may be of another size. */
void cast(Call &call, const Tensor &x, DataType type, Tensor *out)
{
	Tensor result;

	if (out->IsSharedWith(x) && type == x.dtype())
		return;
	result.Resize(x.dims());
	result.set_type(type);
	result.set_layout(x.layout());
	call.cast(call.output(&result), x);
	out->ShareDataWith(result);
}

/* Elements of any type as unsigned integers, at any rank. These copies have no CPU to go to. */
struct Bits {
	const char *address;
	Shape strides;
};

void copy_bits(Call &call, DataType unit, Shape shape, Bits to, Bits from)
{
	if (shape.size() <= VACCEL_MAX_RANK) {
		View y(to.address, unit, shape), x(from.address, unit, shape);

		std::copy(to.strides.begin(), to.strides.end(), y.strides);
		std::copy(from.strides.begin(), from.strides.end(), x.strides);
		call.cast(y, x);
		return;
	}

	auto shortest = std::min_element(shape.begin(), shape.end()) - shape.begin();
	auto take = [shortest](Shape &list) {
		int64_t value = list[shortest];

		list.erase(list.begin() + shortest);
		return value;
	};
	auto width = static_cast<int64_t>(phi::SizeOf(unit));
	int64_t to_step = take(to.strides) * width, from_step = take(from.strides) * width;

	for (int64_t left = take(shape); left; left--) {
		copy_bits(call, unit, shape, to, from);
		to.address += to_step;
		from.address += from_step;
	}
}

/* Paddle copies a view even before an operator that only overwrites it. */
void copy_elements(Call &call, const Tensor &to, const Tensor &from)
{
	if (!from.numel())
		return;

	Internal internal(true);
	size_t width = phi::SizeOf(from.dtype());
	DataType unit = width == 1 ? DataType::UINT8 :
			width == 2 ? DataType::UINT16 :
			width == 4 ? DataType::UINT32 :
				     DataType::UINT64;
	auto units = static_cast<int64_t>(width / phi::SizeOf(unit));
	auto bits = [units](const Tensor &tensor) {
		Bits bits = { static_cast<const char *>(tensor.data()),
			      shape_of(tensor.strides()) };

		bits.strides.resize(tensor.dims().size());
		for (int64_t &stride : bits.strides)
			stride *= units;
		bits.strides.push_back(1);
		return bits;
	};
	Shape shape = shape_of(from);

	shape.push_back(units);
	copy_bits(call, unit, shape, bits(to), bits(from));
}

void contiguous(Call &call, const Tensor &x, Tensor *out)
{
	const phi::DenseTensorMeta meta(x.dtype(), x.dims(), x.layout());

	out->set_meta(meta);
	call.context.Alloc(out, x.dtype());
	copy_elements(call, *out, x);
}

void strided_copy(Call &call, const Tensor &x, const Shape &shape, const Shape &strides,
		  int64_t offset, Tensor *out)
{
	phi::DenseTensorMeta meta = x.meta();

	PADDLE_ENFORCE_EQ(x.dims(), common::make_ddim(shape),
			  common::errors::InvalidArgument("A strided copy needs equal shapes."));
	meta.strides = common::make_ddim(strides);
	meta.offset = offset;
	out->set_meta(meta);
	copy_elements(call, *out, x);
}

void assign(Call &call, const Tensor &x, Tensor *out)
{
	if (!x.has_allocation())
		return;
	require(x.place() == call.context.GetPlace());
	out->Resize(x.dims());
	call.context.Alloc(out, x.dtype());
	copy_elements(call, *out, x);
}

void transpose(Call &call, const Tensor &x, const std::vector<int> &axes, Tensor *out)
{
	std::vector<unsigned int> order;

	for (int axis : axes)
		order.push_back(axis_of(axis, axes.size()));
	require(!out->IsSharedWith(x));
	call.cast(call.output(out), View(x).permute(order));
}

void expand(Call &call, const Tensor &x, const IntArray &, Tensor *out)
{
	for (int64_t size : shape_of(*out))
		require(size > 0);
	call.cast(call.output(out), x);
}

/* Calls @copy with each of @parts, and the place in @whole where it belongs. */
template <typename Part, typename Copy>
void for_each_part(const View &whole, int64_t axis, const std::vector<Part> &parts, Copy copy)
{
	unsigned int along = axis_of(axis, whole.rank);
	int64_t start = 0;

	for (Part part : parts) {
		require(part && part->dims().size() == whole.rank);

		int64_t count = part->dims()[along];

		copy(part, whole.slice(along, start, count));
		start += count;
	}
}

void concat(Call &call, const std::vector<const Tensor *> &x, const Scalar &axis, Tensor *out)
{
	require(!axis.FromTensor());
	for_each_part(call.output(out), axis.to<int64_t>(), x,
		      [&](const Tensor *part, const View &place) { call.cast(place, *part); });
}

void split_along(Call &call, const Tensor &x, const Scalar &axis, const std::vector<Tensor *> &out)
{
	require(!axis.FromTensor());
	for_each_part(x, axis.to<int64_t>(), out, [&](Tensor *part, const View &place) {
		call.cast(call.output(part), place);
	});
}

void split(Call &call, const Tensor &x, const IntArray &sections, const Scalar &axis,
	   std::vector<Tensor *> out)
{
	require(!sections.FromTensor());
	split_along(call, x, axis, out);
}

void split_with_num(Call &call, const Tensor &x, int, const Scalar &axis, std::vector<Tensor *> out)
{
	split_along(call, x, axis, out);
}

/* Paddle stacks a collective's list of outputs before anything has written them. */
void stack(Call &call, const std::vector<const Tensor *> &x, int axis, Tensor *out)
{
	Internal internal(true);
	View whole = call.output(out);
	unsigned int along = axis_of(axis, whole.rank);

	for (size_t i = 0; i < x.size(); i++) {
		View place = whole.slice(along, i, 1);

		call.cast(place, View(*x[i]).reshape(place.shape()));
	}
}

} // namespace

void add_copy_kernels()
{
	KERNEL(full, all, full);
	KERNEL(full_like, all, full_like);
	KERNEL(fill, all, fill);
	KERNEL(cast, all, cast);
	KERNEL(contiguous, all, contiguous);
	KERNEL(strided_copy, all, strided_copy);
	KERNEL(assign, all, assign);
	KERNEL(transpose, all, transpose);
	KERNEL(expand, all, expand);
	KERNEL(concat, all, concat);
	KERNEL(split, all, split);
	KERNEL(split_with_num, all, split_with_num);
	KERNEL(stack, all, stack);
}

} // namespace vaccel_paddle
