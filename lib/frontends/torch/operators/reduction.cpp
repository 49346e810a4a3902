// SPDX-License-Identifier: MIT
/* Reductions, running reductions and sorting. */
#include <ATen/WrapDimUtilsMulti.h>
#include <ATen/ops/all_meta.h>
#include <ATen/ops/amax_meta.h>
#include <ATen/ops/amin_meta.h>
#include <ATen/ops/aminmax_meta.h>
#include <ATen/ops/any_meta.h>
#include <ATen/ops/argmax_meta.h>
#include <ATen/ops/argmin_meta.h>
#include <ATen/ops/cumprod_meta.h>
#include <ATen/ops/cumsum_meta.h>
#include <ATen/ops/linalg_vector_norm_meta.h>
#include <ATen/ops/max_meta.h>
#include <ATen/ops/mean_meta.h>
#include <ATen/ops/min_meta.h>
#include <ATen/ops/norm_meta.h>
#include <ATen/ops/prod_meta.h>
#include <ATen/ops/sort_meta.h>
#include <ATen/ops/sum_meta.h>
#include <ATen/ops/topk_meta.h>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

/* A bit for each axis that is reduced. An empty list means all. */
uint32_t axes_of(const Tensor &x, IntArrayRef dims)
{
	const uint32_t every = (1U << x.dim()) - 1;

	return dims.empty() ? every : at::dim_list_to_bitset(dims, x.dim()).to_ulong() & every;
}

/* @y may have the reduced axes, or lack them. */
void reduce(const Tensor &y, int function, const Tensor &x, IntArrayRef dims)
{
	build(vaccel_build_reduce, y, x, vaccel_reduce_fn(function), axes_of(x, dims));
}

/* PyTorch converts before it accumulates. The device's own widening is the same, and free. */
Tensor accumulated_as(const Tensor &x, ScalarType type)
{
	const bool widens = x.is_floating_point() == isFloatingType(type) &&
			    promoteTypes(x.scalar_type(), type) == type;

	return widens ? x : x.to(type);
}

void accumulate(Call &call, const Tensor &x, IntArrayRef dims)
{
	const Tensor &y = call.result();

	require(y.scalar_type() != kBool);
	reduce(y, call.function, accumulated_as(x, y.scalar_type()), dims);
}

void product_of_all(Call &call, const Tensor &x, std::optional<ScalarType> type)
{
	call.set_result(0, x.reshape(-1).prod(0, false, type));
}

void reduce_along(Call &call, const Tensor &x, IntArrayRef dims)
{
	reduce(call.result(), call.function, x, dims);
}

void reduce_whole(Call &call, const Tensor &x)
{
	reduce(call.result(), call.function, x, {});
}

/* Unlike the others, any() and all() reduce nothing when given an empty list. */
void truth_along(Call &call, const Tensor &x, IntArrayRef dims)
{
	if (dims.empty() && !call.argument(1).isNone())
		cast(call.result(), x.to(kBool));
	else
		reduce_along(call, x, dims);
}

void extreme_of_all(Call &call, const Tensor &x)
{
	require(x.numel());
	reduce(call.shape_result(0, {}, call.type), call.function, x, {});
}

void extreme_and_place(Call &call, const Tensor &x, IntArrayRef dim)
{
	const bool largest = call.function == VACCEL_REDUCE_MAX;

	reduce(call.result(1), largest ? VACCEL_REDUCE_ARGMAX : VACCEL_REDUCE_ARGMIN, x, dim);
	reduce(call.result(0), call.function, x, dim);
}

void both_extremes(Call &call, const Tensor &x, IntArrayRef dim)
{
	reduce(call.result(0), VACCEL_REDUCE_MIN, x, dim);
	reduce(call.result(1), VACCEL_REDUCE_MAX, x, dim);
}

void vector_norm(Call &call, const Tensor &x, const Scalar &order, IntArrayRef dims)
{
	const double p = order.toDouble();

	require(x.numel() || p == 1 || p == 2);
	build(vaccel_build_vector_norm, call.result(), x.to(call.result().scalar_type()), p,
	      axes_of(x, dims));
}

/* The older name of it, which weight norm uses. */
void norm_along(Call &call, const Tensor &x, const std::optional<Scalar> &order, IntArrayRef dims)
{
	vector_norm(call, x, order.value_or(2), dims);
}

enum {
	SPREAD_ROOT = 1,
	SPREAD_WITH_MEAN = 2
};

void spread(Call &call, const Tensor &x, IntArrayRef dims, const std::optional<Scalar> &correction,
	    bool keepdim)
{
	const uint32_t axes = axes_of(x, dims);
	const double lost = correction.value_or(1).toDouble();
	DimVector sizes;

	for (int64_t axis = 0; axis < x.dim(); axis++)
		if (const bool reduced = axes >> axis & 1; keepdim || !reduced)
			sizes.push_back(reduced ? 1 : x.size(axis));
	/* With no degrees of freedom, the CPU has a warning to give. */
	require(x.numel() && double(x.numel()) > lost * double(multiply_integers(sizes)));
	build(vaccel_build_variance, call.shape_result(0, sizes, call.type),
	      call.function & SPREAD_WITH_MEAN ? call.shape_result(1, sizes, call.type) : Tensor(),
	      x, axes, lost, call.function & SPREAD_ROOT);
}

void equal(Call &call, const Tensor &a, const Tensor &b)
{
	call.value = a.sizes() == b.sizes() && a.eq(b).all().item<bool>();
}

void scan(Call &call, const Tensor &x, int64_t dim)
{
	const Tensor &y = call.result();
	Operation op(VACCEL_OP_SCAN);

	require(y.scalar_type() != kBool);
	op.along = { uint32_t(call.function), uint32_t(maybe_wrap_dim(dim, x.dim())) };
	op.launch({ with_an_axis(y), with_an_axis(accumulated_as(x, y.scalar_type())) });
}

void first_in_order(Call &call, const Tensor &x, int64_t dim, bool descending)
{
	Operation op(VACCEL_OP_SORT);

	op.flags = descending ? VACCEL_SORT_F_DESCENDING : 0;
	op.along.axis = maybe_wrap_dim(dim, x.dim());
	op.launch({ with_an_axis(call.result(0)), with_an_axis(x), with_an_axis(call.result(1)) });
}

void sort(Call &call, const Tensor &x, std::optional<bool>, int64_t dim, bool descending)
{
	first_in_order(call, x, dim, descending);
}

void top(Call &call, const Tensor &x, int64_t, int64_t dim, bool largest)
{
	first_in_order(call, x, dim, largest);
}

const Kernels reduction_kernels = {
	{ "sum.dim_IntList", ALL, META(sum_dim_IntList), run<accumulate>, VACCEL_REDUCE_SUM },
	{ "mean.dim", ALL, META(mean_dim), run<accumulate>, VACCEL_REDUCE_MEAN },
	{ "prod.dim_int", ALL, META(prod_dim_int), run<accumulate>, VACCEL_REDUCE_PROD },
	{ "prod", ALL, nullptr, run<product_of_all> },
	{ "amax", ALL, META(amax), run<reduce_along>, VACCEL_REDUCE_MAX },
	{ "amin", ALL, META(amin), run<reduce_along>, VACCEL_REDUCE_MIN },
	{ "aminmax", ALL, META(aminmax), run<both_extremes> },
	{ "max", ALL, nullptr, run<extreme_of_all>, VACCEL_REDUCE_MAX },
	{ "min", ALL, nullptr, run<extreme_of_all>, VACCEL_REDUCE_MIN },
	{ "max.dim", ALL, META(max_dim), run<extreme_and_place>, VACCEL_REDUCE_MAX },
	{ "min.dim", ALL, META(min_dim), run<extreme_and_place>, VACCEL_REDUCE_MIN },
	{ "argmax", NUMBERS, META(argmax), run<reduce_along>, VACCEL_REDUCE_ARGMAX },
	{ "argmin", NUMBERS, META(argmin), run<reduce_along>, VACCEL_REDUCE_ARGMIN },
	{ "any", ALL, META(any), run<reduce_whole>, VACCEL_REDUCE_ANY },
	{ "any.dim", ALL, META(any_dim), run<reduce_along>, VACCEL_REDUCE_ANY },
	{ "any.dims", ALL, META(any_dims), run<truth_along>, VACCEL_REDUCE_ANY },
	{ "all", ALL, META(all), run<reduce_whole>, VACCEL_REDUCE_ALL },
	{ "all.dim", ALL, META(all_dim), run<reduce_along>, VACCEL_REDUCE_ALL },
	{ "all.dims", ALL, META(all_dims), run<truth_along>, VACCEL_REDUCE_ALL },
	{ "linalg_vector_norm", FLOATS, META(linalg_vector_norm), run<vector_norm> },
	{ "norm.ScalarOpt_dim", FLOATS, META(norm_ScalarOpt_dim), run<norm_along> },
	{ "norm.ScalarOpt_dim_dtype", FLOATS, META(norm_ScalarOpt_dim_dtype), run<norm_along> },
	{ "var.correction", FLOATS, nullptr, run<spread> },
	{ "std.correction", FLOATS, nullptr, run<spread>, SPREAD_ROOT },
	{ "var_mean.correction", FLOATS, nullptr, run<spread>, SPREAD_WITH_MEAN },
	{ "std_mean.correction", FLOATS, nullptr, run<spread>, SPREAD_ROOT | SPREAD_WITH_MEAN },
	{ "equal", ALL, nullptr, run<equal> },
	{ "cumsum", ALL, META(cumsum), run<scan>, VACCEL_REDUCE_SUM },
	{ "cumprod", ALL, META(cumprod), run<scan>, VACCEL_REDUCE_PROD },
	{ "sort.stable", ALL, META(sort_stable), run<sort> },
	{ "topk", NUMBERS, META(topk), run<top> },
};

} // namespace
} // namespace c10::vaccel
