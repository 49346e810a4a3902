// SPDX-License-Identifier: MIT
/* Reductions and softmax. */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

/* Each of Paddle's reductions has an answer of its own for an empty tensor. */
void reduce(Call &call, vaccel_reduce_fn fn, const Tensor &x, const Shape &axes, Tensor *out)
{
	require(x.numel());
	call.build(vaccel_build_reduce, call.output(out), x, fn, axes_of(axes, x.dims().size()));
}

template <vaccel_reduce_fn fn>
void reduce_over(Call &call, const Tensor &x, const IntArray &axes, bool, Tensor *out)
{
	reduce(call, fn, x, axes.GetData(), out);
}

template <vaccel_reduce_fn fn>
void reduce_truth(Call &call, const Tensor &x, const Shape &axes, bool, Tensor *out)
{
	reduce(call, fn, x, axes, out);
}

/* Each element is converted to the result's type before it is added. */
void sum(Call &call, const Tensor &x, const IntArray &axes, DataType, bool, Tensor *out)
{
	View terms = x;

	require(x.numel());
	if (x.dtype() != out->dtype())
		terms = call.cast(call.temporary(shape_of(x), out->dtype()), x);
	call.build(vaccel_build_reduce, call.output(out), terms, VACCEL_REDUCE_SUM,
		   axes_of(axes.GetData(), terms.rank));
}

void prod(Call &call, const Tensor &x, const IntArray &axes, bool, bool all, Tensor *out)
{
	reduce(call, VACCEL_REDUCE_PROD, x, all ? Shape() : axes.GetData(), out);
}

void mean_all(Call &call, const Tensor &x, Tensor *out)
{
	reduce(call, VACCEL_REDUCE_MEAN, x, {}, out);
}

template <vaccel_reduce_fn fn>
void arg_extreme(Call &call, const Tensor &x, const Scalar &axis, bool, bool flatten, DataType,
		 Tensor *out)
{
	reduce(call, fn, x, flatten ? Shape() : Shape{ axis.to<int64_t>() }, out);
}

void p_norm(Call &call, const Tensor &x, float order, int axis, float, bool, bool as_vector,
	    Tensor *out)
{
	require(x.numel());
	call.build(vaccel_build_vector_norm, call.output(out), x, order,
		   axes_of(as_vector ? Shape() : Shape{ axis }, x.dims().size()));
}

void squared_l2_norm(Call &call, const Tensor &x, Tensor *out)
{
	reduce(call, VACCEL_REDUCE_SUM_SQUARES, x, {}, out);
}

template <vaccel_reduce_fn fn>
void sum_grad(Call &call, const Tensor &x, const Tensor &dout, const IntArray &axes, bool, bool all,
	      Tensor *dx)
{
	require(x.numel());
	call.build(vaccel_build_reduce_backward, call.output(dx), dout, fn,
		   axes_of(all ? Shape() : axes.GetData(), x.dims().size()));
}

void mean_all_grad(Call &call, const Tensor &x, const Tensor &dout, Tensor *dx)
{
	sum_grad<VACCEL_REDUCE_MEAN>(call, x, dout, {}, false, true, dx);
}

template <uint32_t flags> void softmax(Call &call, const Tensor &x, int axis, Tensor *out)
{
	call.build(vaccel_build_softmax, call.output(out), x, axis_of(axis, x.dims().size()),
		   flags);
}

template <uint32_t flags>
void softmax_grad(Call &call, const Tensor &out, const Tensor &dout, int axis, Tensor *dx)
{
	call.build(vaccel_build_softmax_backward, call.output(dx), dout, out,
		   axis_of(axis, out.dims().size()), flags);
}

} // namespace

void add_reduction_kernels()
{
	KERNEL(sum, all, sum);
	KERNEL(prod, all, prod);
	KERNEL(mean, floats, reduce_over<VACCEL_REDUCE_MEAN>);
	KERNEL(mean_all, floats, mean_all);
	KERNEL(max, all, reduce_over<VACCEL_REDUCE_MAX>);
	KERNEL(min, all, reduce_over<VACCEL_REDUCE_MIN>);
	KERNEL(any, all, reduce_truth<VACCEL_REDUCE_ANY>);
	KERNEL(all, all, reduce_truth<VACCEL_REDUCE_ALL>);
	KERNEL(argmax, all, arg_extreme<VACCEL_REDUCE_ARGMAX>);
	KERNEL(argmin, all, arg_extreme<VACCEL_REDUCE_ARGMIN>);
	KERNEL(p_norm, floats, p_norm);
	KERNEL(squared_l2_norm, floats, squared_l2_norm);
	KERNEL(softmax, floats, softmax<0>);
	KERNEL(log_softmax, floats, softmax<VACCEL_SOFTMAX_F_LOG>);

	KERNEL(sum_grad, floats, sum_grad<VACCEL_REDUCE_SUM>);
	KERNEL(mean_grad, floats, sum_grad<VACCEL_REDUCE_MEAN>);
	KERNEL(mean_all_grad, floats, mean_all_grad);
	KERNEL(softmax_grad, floats, softmax_grad<0>);
	KERNEL(log_softmax_grad, floats, softmax_grad<VACCEL_SOFTMAX_F_LOG>);
}

} // namespace vaccel_paddle
