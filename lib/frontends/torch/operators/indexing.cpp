// SPDX-License-Identifier: MIT
/* Reading and writing through integer indices. An index that is a mask goes to the CPU. */
#include <ATen/MemoryOverlap.h>
#include <ATen/TensorUtils.h>
#include <ATen/ops/gather_meta.h>
#include <ATen/ops/index_add_meta.h>
#include <ATen/ops/scatter_add_meta.h>
#include <ATen/ops/scatter_meta.h>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

bool is_index(const Tensor &index)
{
	return index.scalar_type() == kLong || index.scalar_type() == kInt;
}

/* A list of indices, repeated along the other axes of @shape. */
Tensor spread_along(const Tensor &index, int64_t axis, IntArrayRef shape)
{
	DimVector sizes(shape.size(), 1);

	sizes[axis] = index.numel();
	return index.view(sizes).expand(shape);
}

void start_from(const Tensor &y, const Tensor &x)
{
	if (!y.is_same(x))
		copy_tensor(y, x);
}

void index_select(Call &call, const Tensor &input, int64_t dim, const Tensor &index)
{
	require(is_index(index) && index.dim() <= 1 && (input.dim() || index.numel() == 1));

	const int64_t axis = maybe_wrap_dim(dim, input.dim());
	DimVector sizes(input.sizes());

	if (input.dim())
		sizes[axis] = index.numel();
	require(input.numel() || !index.numel());

	const Tensor y = with_an_axis(call.shape_result(0, sizes, call.type));

	at::assert_no_overlap(y, input);
	gather(y, with_an_axis(input), axis, spread_along(index, axis, y.sizes()),
	       Index::from_zero);
}

void index_add(Call &call, const Tensor &x, int64_t dim, const Tensor &index, const Tensor &source,
	       const Scalar &alpha)
{
	const int64_t axis = maybe_wrap_dim(dim, x.dim());
	const Tensor terms =
		with_an_axis(alpha.equal(1) ? source : at::zeros_like(source).add_(source, alpha));

	require(x.numel());
	start_from(call.result(), x);
	scatter(with_an_axis(call.result()), terms, axis, spread_along(index, axis, terms.sizes()),
		Index::from_zero, true);
}

/* How often each of @rows is in @index, as a column; but at least 1, since it is a divisor. */
Tensor frequencies(const Tensor &index, int64_t rows)
{
	const Tensor counts = allocate({ rows, 1 }, kLong), one = allocate({}, kLong);

	fill_tensor(one, 1);
	build(vaccel_build_embedding_backward, counts, one.expand(index.sizes()), index, -1);
	return counts.clamp_min_(1);
}

void embedding_backward(Call &call, const Tensor &grad, const Tensor &index, int64_t rows,
			int64_t padding, bool scale_by_frequency)
{
	require(is_index(index) && rows > 0 && padding < rows);

	const Tensor &table = call.shape_result(0, { rows, grad.size(-1) }, call.type);

	build(vaccel_build_embedding_backward, table, grad, index, padding);
	if (scale_by_frequency)
		binary(table, VACCEL_BINARY_DIV, table, frequencies(index, rows));
}

void gather_elements(Call &call, const Tensor &x, int64_t dim, const Tensor &index)
{
	if (index.numel())
		gather(with_an_axis(call.result()), with_an_axis(x), maybe_wrap_dim(dim, x.dim()),
		       with_an_axis(index), Index::from_zero);
}

void scatter_elements(Call &call, const Tensor &x, int64_t dim, const Tensor &index,
		      const Tensor &source)
{
	require(x.numel() || !index.numel());
	start_from(call.result(), x);
	if (!index.numel())
		return;

	const Tensor places = with_an_axis(index), values = with_an_axis(source);

	scatter(with_an_axis(call.result()), values.as_strided(places.sizes(), values.strides()),
		maybe_wrap_dim(dim, x.dim()), places, Index::from_zero, call.function);
}

void scatter_value(Call &call, const Tensor &x, int64_t dim, const Tensor &index,
		   const Scalar &value)
{
	const Tensor source = allocate({}, call.type);

	fill_tensor(source, value);
	scatter_elements(call, x, dim, index, source.expand(index.sizes()));
}

/* x[..., i, j, ...] as one list of indices along one axis, merged from the indexed ones. */
struct Selection {
	Selection(const Tensor &x, const List<std::optional<Tensor>> &list)
	{
		DimVector indexed, order;

		require(int64_t(list.size()) <= x.dim() && x.numel());
		for (int64_t dim = 0; dim < x.dim(); dim++) {
			const Tensor index = dim < int64_t(list.size()) ?
						     list.get(dim).value_or(Tensor()) :
						     Tensor();

			(index.defined() ? indexed : order).push_back(dim);
			if (index.defined())
				indices.push_back(index);
		}
		require(!indices.empty() && std::ranges::all_of(indices, is_index));

		/* Indexed axes stay where they are if they are adjacent, and else come first. */
		const auto count = int64_t(indexed.size());

		axis = indexed.back() - indexed.front() == count - 1 ? indexed.front() : 0;
		order.insert(order.begin() + axis, indexed.begin(), indexed.end());
		permuted = x.permute(order);
		merged = permuted.flatten(axis, axis + count - 1);
		index = merge(indices, permuted.sizes().slice(axis, count), x.device());

		sizes.assign(merged.sizes().begin(), merged.sizes().end());
		sizes.insert(sizes.erase(sizes.begin() + axis), index.sizes().begin(),
			     index.sizes().end());
		flat_sizes.assign(merged.sizes().begin(), merged.sizes().end());
		flat_sizes[axis] = index.numel();
		index = spread_along(index.reshape(-1), axis, flat_sizes);
	}

	/* Looking each index up in a table of offsets checks it against its own axis. */
	static Tensor merge(std::vector<Tensor> &indices, IntArrayRef extents, Device device)
	{
		DimVector shape;
		Tensor sum;

		for (Tensor &index : indices) {
			require(at::are_expandable(shape, index.sizes()));
			shape = at::infer_size_dimvector(shape, index.sizes());
			index = index.to(device);
		}
		if (indices.size() == 1)
			return indices[0];
		for (size_t i = 0; i < indices.size(); i++) {
			const Tensor offsets = allocate(indices[i].sizes(), kLong);

			gather(offsets.view(-1),
			       iota(extents[i], multiply_integers(extents.slice(i + 1))), 0,
			       indices[i].reshape(-1), Index::wraps);
			sum = sum.defined() ? sum + offsets : offsets;
		}
		return sum;
	}

	/*
	 * A tensor for what is selected. PyTorch lays it out as it would an element-wise result of
	 * the indices and of x, whose indexed axes then have no stride.
	 */
	Tensor allocate_result() const
	{
		const auto is_row_major = [](const Tensor &tensor) {
			return tensor.is_contiguous();
		};

		if (is_row_major(permuted) && std::ranges::all_of(indices, is_row_major))
			return allocate(sizes, permuted.scalar_type());

		const int64_t after = merged.dim() - axis - 1;
		DimVector strides(sizes.size(), 0);
		at::TensorIteratorConfig config;

		std::ranges::copy(permuted.strides().slice(0, axis), strides.begin());
		std::copy(permuted.strides().end() - after, permuted.strides().end(),
			  strides.end() - after);
		config.check_all_same_dtype(false)
			.declare_static_dtype_and_device(permuted.scalar_type(), permuted.device())
			.add_owned_output(Tensor())
			.add_owned_const_input(permuted.as_strided(sizes, strides));
		for (Tensor each : indices) {
			for (int64_t i = 0; i < after; i++)
				each = each.unsqueeze(-1);
			config.add_owned_const_input(each);
		}
		return config.build().output();
	}

	/* On the device, once they are merged. */
	std::vector<Tensor> indices;
	Tensor permuted;
	/* A copy of @permuted, if its indexed axes cannot be viewed as one. */
	Tensor merged;
	Tensor index;
	int64_t axis;
	/* Of what is selected; and the same with the index's axes as one. */
	DimVector sizes;
	DimVector flat_sizes;
};

void index_tensor(Call &call, const Tensor &x, const List<std::optional<Tensor>> &indices)
{
	const Selection selection(x, indices);
	const Tensor y = selection.allocate_result();
	const bool is_direct =
		at::detail::computeStride(y.sizes(), y.strides(), selection.flat_sizes).has_value();
	const Tensor flat = is_direct ? y.view(selection.flat_sizes) :
					allocate(selection.flat_sizes, call.type);

	gather(flat, selection.merged, selection.axis, selection.index, Index::wraps);
	if (!is_direct)
		copy_tensor(y, flat.view(selection.sizes));
	call.set_result(0, y);
}

/* As on a card, the host waits for the count. Cross entropy with weights and smoothing needs it. */
void select_by_mask(Call &call, const Tensor &x, const Tensor &mask)
{
	require(mask.scalar_type() == kBool && x.dim() && x.numel() && mask.sizes() == x.sizes() &&
		!call.result().defined());

	const Tensor chosen = mask.reshape(-1), ranks = chosen.cumsum(0);
	const int64_t count = ranks.select(0, -1).item<int64_t>();
	/* Each element goes to its rank, from 1, and all that are not chosen to place 0. */
	const Tensor packed = allocate({ count + 1 }, call.type);

	scatter(packed, x.reshape(-1), 0, ranks.mul_(chosen), Index::from_zero, false);
	copy_tensor(call.shape_result(0, count, call.type), packed.narrow(0, 1, count));
}

/* x[mask] = one value, which needs no count of the mask's elements. */
bool put_by_mask(const Tensor &x, const List<std::optional<Tensor>> &indices, const Tensor &value)
{
	Tensor mask = indices.size() == 1 ? indices.get(0).value_or(Tensor()) : Tensor();

	if (!mask.defined() || mask.scalar_type() != kBool || mask.is_cpu() || value.dim() ||
	    mask.dim() > x.dim() || mask.sizes() != x.sizes().slice(0, mask.dim()))
		return false;
	while (mask.dim() < x.dim())
		mask = mask.unsqueeze(-1);
	x.masked_fill_(mask, value);
	return true;
}

void index_put(Call &call, const Tensor &x, const List<std::optional<Tensor>> &indices,
	       const Tensor &values, bool accumulate)
{
	require(values.scalar_type() == call.type && !values.is_alias_of(x) &&
		at::has_internal_overlap(x) != at::MemOverlap::Yes);
	if (!accumulate && put_by_mask(x, indices, values))
		return;

	const Selection selection(x, indices);

	require(at::is_expandable_to(values.sizes(), selection.sizes));

	const Tensor source = values.to(x.device());

	scatter(selection.merged, source.expand(selection.sizes).reshape(selection.flat_sizes),
		selection.axis, selection.index, Index::wraps, accumulate);
	if (!selection.merged.is_alias_of(x))
		copy_tensor(selection.permuted, selection.merged.view(selection.permuted.sizes()));
}

const Kernels indexing_kernels = {
	{ "index_select", ALL, nullptr, run<index_select> },
	{ "index_add", NUMBERS, META(index_add), run<index_add> },
	{ "embedding_dense_backward", FLOATS, nullptr, run<embedding_backward> },
	{ "gather", ALL, META(gather), run<gather_elements> },
	{ "scatter.src", ALL, META(scatter_src), run<scatter_elements>, false },
	{ "scatter.value", ALL, META(scatter_value), run<scatter_value>, false },
	{ "scatter_add", NUMBERS, META(scatter_add), run<scatter_elements>, true },
	{ "index.Tensor", ALL, nullptr, run<index_tensor> },
	{ "masked_select", ALL, nullptr, run<select_by_mask> },
	{ "_index_put_impl_", ALL, nullptr, run<index_put> },
};

} // namespace
} // namespace c10::vaccel
