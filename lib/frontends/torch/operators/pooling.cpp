// SPDX-License-Identifier: MIT
/* Pooling. The batch axis is optional in PyTorch. */
#include <ATen/native/Pool.h>
#include <ATen/ops/adaptive_max_pool2d_backward_meta.h>
#include <ATen/ops/adaptive_max_pool2d_meta.h>
#include <ATen/ops/adaptive_max_pool3d_backward_meta.h>
#include <ATen/ops/adaptive_max_pool3d_meta.h>
#include <ATen/ops/avg_pool2d_backward_meta.h>
#include <ATen/ops/avg_pool2d_meta.h>
#include <ATen/ops/avg_pool3d_backward_meta.h>
#include <ATen/ops/avg_pool3d_meta.h>
#include <ATen/ops/max_pool2d_with_indices_backward_meta.h>
#include <ATen/ops/max_pool2d_with_indices_meta.h>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

/* The kernel's function is the number of spatial axes. */
Operand batched(const Call &call, const Tensor &tensor)
{
	return tensor.dim() == call.function + 1 ? tensor.unsqueeze(0) : Tensor(tensor);
}

vaccel_sliding pool_of(const Call &call, IntArrayRef kernel, IntArrayRef stride,
		       IntArrayRef padding, IntArrayRef dilation, bool ceil_mode)
{
	vaccel_sliding sliding = sliding_of(call.function, stride.empty() ? kernel : stride,
					    padding, dilation);

	for (int axis = 0; axis < call.function; axis++)
		sliding.kernel[axis] = window_extent(kernel, axis);
	sliding.flags = ceil_mode ? VACCEL_POOL_F_CEIL : 0;
	return sliding;
}

void max_pool(Call &call, const Tensor &x, IntArrayRef kernel, IntArrayRef stride,
	      IntArrayRef padding, IntArrayRef dilation, bool ceil_mode)
{
	const vaccel_sliding sliding = pool_of(call, kernel, stride, padding, dilation, ceil_mode);

	build(vaccel_build_pool, batched(call, call.result(0)), batched(call, call.result(1)),
	      batched(call, x), VACCEL_REDUCE_MAX, &sliding);
}

/* max_pool3d has no meta function. */
void max_pool3d(Call &call, const Tensor &x, IntArrayRef kernel, IntArrayRef stride,
		IntArrayRef padding, IntArrayRef dilation, bool ceil_mode)
{
	const IntArrayRef steps = stride.empty() ? kernel : stride;
	DimVector sizes(x.sizes());

	require((x.dim() == 4 || x.dim() == 5) && x.numel());
	for (IntArrayRef list : { kernel, steps, padding, dilation })
		require(list.size() == 1 || list.size() == 3);
	for (size_t axis = 0; axis < 3; axis++) {
		const int64_t k = window_extent(kernel, axis), s = window_extent(steps, axis);
		const int64_t p = window_extent(padding, axis), d = window_extent(dilation, axis);
		int64_t &size = sizes[x.dim() - 3 + axis];

		require(k && s && d && p <= k / 2);
		size = at::native::pooling_output_shape(size, k, p, s, d, ceil_mode);
		require(size > 0);
	}

	const MemoryFormat format = x.dim() == 5 ? x.suggest_memory_format() :
						   MemoryFormat::Contiguous;

	call.shape_result(0, sizes, {}, x.options().memory_format(format));
	call.shape_result(1, sizes, {}, x.options().dtype(kLong).memory_format(format));
	max_pool(call, x, kernel, stride, padding, dilation, ceil_mode);
}

/* The shape rule of the gradients that have no meta function. */
void shape_like_image(Call &call, const Tensor &grad, const Tensor &x)
{
	const int64_t first = x.dim() - call.function;

	require((first == 1 || first == 2) && x.numel() && grad.dim() == x.dim() &&
		grad.sizes().slice(0, first) == x.sizes().slice(0, first) &&
		grad.dtype() == x.dtype());
	call.result_like(0, x);
}

void max_pool_backward(Call &call, const Tensor &grad, const Tensor &x, IntArrayRef, IntArrayRef,
		       IntArrayRef, IntArrayRef, bool, const Tensor &indices)
{
	require(grad.sizes() == indices.sizes());
	build(vaccel_build_pool_backward, batched(call, call.result()), batched(call, grad),
	      batched(call, x), batched(call, indices), VACCEL_REDUCE_MAX, nullptr);
}

vaccel_sliding average_of(const Call &call, IntArrayRef kernel, IntArrayRef stride,
			  IntArrayRef padding, bool ceil_mode, bool count_pad)
{
	vaccel_sliding sliding = pool_of(call, kernel, stride, padding, 1, ceil_mode);

	sliding.flags |= count_pad ? VACCEL_POOL_F_COUNT_PAD : 0;
	return sliding;
}

/* With a @divisor, it is each window's sum divided by that. */
void average_pool(Call &call, const Tensor &x, IntArrayRef kernel, IntArrayRef stride,
		  IntArrayRef padding, bool ceil_mode, bool count_pad,
		  std::optional<int64_t> divisor)
{
	const vaccel_sliding sliding = average_of(call, kernel, stride, padding, ceil_mode,
						  count_pad);
	const Tensor &y = call.result();
	const Tensor pooled = divisor ? allocate(y.sizes(), at::toOpMathType(call.type)) : y;

	build(vaccel_build_pool, batched(call, pooled), {}, batched(call, x),
	      divisor ? VACCEL_REDUCE_SUM : VACCEL_REDUCE_MEAN, &sliding);
	if (divisor)
		binary(y, VACCEL_BINARY_DIV, pooled, { *divisor, kLong });
}

void average_pool_backward(Call &call, const Tensor &grad, const Tensor &x, IntArrayRef kernel,
			   IntArrayRef stride, IntArrayRef padding, bool ceil_mode, bool count_pad,
			   std::optional<int64_t> divisor)
{
	const vaccel_sliding sliding = average_of(call, kernel, stride, padding, ceil_mode,
						  count_pad);

	build(vaccel_build_pool_backward, batched(call, call.result()),
	      batched(call, divisor ? widen(grad) / *divisor : grad), batched(call, x), {},
	      divisor ? VACCEL_REDUCE_SUM : VACCEL_REDUCE_MEAN, &sliding);
}

void adaptive_average_pool(Call &call, const Tensor &x, IntArrayRef output_size)
{
	const int64_t axes = call.function, first = x.dim() - axes;
	DimVector sizes(x.sizes());

	require((first == 1 || first == 2) && int64_t(output_size.size()) == axes && x.numel() &&
		std::ranges::min(output_size) > 0);
	std::ranges::copy(output_size, sizes.begin() + first);

	const MemoryFormat format = axes == 2 ? x.suggest_memory_format() :
						MemoryFormat::Contiguous;
	const Tensor &y = call.shape_result(0, sizes, {}, x.options().memory_format(format));

	build(vaccel_build_pool, batched(call, y), {}, batched(call, x), VACCEL_REDUCE_MEAN,
	      nullptr);
}

void adaptive_max_pool(Call &call, const Tensor &x)
{
	build(vaccel_build_pool, batched(call, call.result(0)), batched(call, call.result(1)),
	      batched(call, x), VACCEL_REDUCE_MAX, nullptr);
}

void adaptive_max_pool_backward(Call &call, const Tensor &grad, const Tensor &x,
				const Tensor &indices)
{
	max_pool_backward(call, grad, x, {}, {}, {}, {}, false, indices);
}

void adaptive_average_pool_backward(Call &call, const Tensor &grad, const Tensor &x)
{
	build(vaccel_build_pool_backward, batched(call, call.result()), batched(call, grad),
	      batched(call, x), {}, VACCEL_REDUCE_MEAN, nullptr);
}

const Kernels pooling_kernels = {
	{ "max_pool2d_with_indices", NUMBERS, META(max_pool2d_with_indices), run<max_pool>, 2 },
	{ "max_pool3d_with_indices", FLOATS, nullptr, run<max_pool3d>, 3 },
	{ "avg_pool2d", FLOATS, META(avg_pool2d), run<average_pool>, 2 },
	{ "avg_pool3d", FLOATS, META(avg_pool3d), run<average_pool>, 3 },
	{ "_adaptive_avg_pool2d", FLOATS, nullptr, run<adaptive_average_pool>, 2 },
	{ "_adaptive_avg_pool3d", FLOATS, nullptr, run<adaptive_average_pool>, 3 },
	{ "adaptive_max_pool2d", FLOATS, META(adaptive_max_pool2d), run<adaptive_max_pool>, 2 },
	{ "adaptive_max_pool3d", FLOATS, META(adaptive_max_pool3d), run<adaptive_max_pool>, 3 },

	{ "max_pool2d_with_indices_backward", FLOATS, META(max_pool2d_with_indices_backward),
	  run<max_pool_backward>, 2 },
	{ "max_pool3d_with_indices_backward", FLOATS, run<shape_like_image>, run<max_pool_backward>,
	  3 },
	{ "avg_pool2d_backward", FLOATS, META(avg_pool2d_backward), run<average_pool_backward>, 2 },
	{ "avg_pool3d_backward", FLOATS, META(avg_pool3d_backward), run<average_pool_backward>, 3 },
	{ "_adaptive_avg_pool2d_backward", FLOATS, run<shape_like_image>,
	  run<adaptive_average_pool_backward>, 2 },
	{ "_adaptive_avg_pool3d_backward", FLOATS, run<shape_like_image>,
	  run<adaptive_average_pool_backward>, 3 },
	{ "adaptive_max_pool2d_backward", FLOATS, META(adaptive_max_pool2d_backward),
	  run<adaptive_max_pool_backward>, 2 },
	{ "adaptive_max_pool3d_backward", FLOATS, META(adaptive_max_pool3d_backward),
	  run<adaptive_max_pool_backward>, 3 },
};

} // namespace
} // namespace c10::vaccel
