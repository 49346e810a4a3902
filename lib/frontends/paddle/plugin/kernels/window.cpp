// SPDX-License-Identifier: MIT
/* Convolution and pooling. */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

using Ints = std::vector<int>;
using Text = std::string;

Shape widen(const Ints &list)
{
	return Shape(list.begin(), list.end());
}

Shape spatial(const View &image)
{
	require(image.rank > 2 && image.rank <= 2 + VACCEL_MAX_SPATIAL);
	return Shape(image.dims + 2, image.dims + image.rank);
}

uint32_t extent(int64_t value)
{
	require(value >= 0 && value <= INT32_MAX);
	return value;
}

/* @paddings has one number for each axis, or two. "SAME" also does away with dilation. */
vaccel_sliding sliding_of(const Shape &size, const Shape &kernel, const Shape &strides,
			  const Shape &paddings, const Text &algorithm, const Shape &dilations)
{
	size_t axes = size.size(), sides = paddings.size() / axes;
	vaccel_sliding sliding;
	vaccel_window &window = sliding.window;

	require(kernel.size() == axes && strides.size() == axes && dilations.size() == axes);
	require(paddings.size() == axes || paddings.size() == 2 * axes);
	vaccel_sliding_init(&sliding);
	for (size_t i = 0; i < axes; i++) {
		sliding.kernel[i] = extent(kernel[i]);
		window.stride[i] = extent(strides[i]);
		window.dilation[i] = algorithm == "SAME" ? 1 : extent(dilations[i]);
		if (algorithm == "SAME") {
			require(!vaccel_sliding_pad_same(&sliding, i, size[i], kernel[i], false));
		} else if (algorithm != "VALID") {
			window.pad_begin[i] = extent(paddings[i * sides]);
			window.pad_end[i] = extent(paddings[i * sides + sides - 1]);
		}
	}
	return sliding;
}

/* One call of a convolution, or of its gradient. */
struct Convolution {
	Convolution(const Tensor &input, const Tensor &filter, const Ints &strides,
		    const Ints &paddings, const Text &algorithm, const Ints &dilations, int groups,
		    const Text &format, uint32_t flags = 0)
		: x(View(input).channels_first(format)), weights(filter), format(format),
		  sliding(sliding_of(spatial(x), spatial(weights), widen(strides), widen(paddings),
				     algorithm, widen(dilations)))
	{
		require(input.numel() && filter.numel());
		sliding.groups = extent(groups);
		sliding.flags = flags;
	}

	void forward(Call &call, Tensor *out) const
	{
		call.build(vaccel_build_conv, call.output(out).channels_first(format), x, weights,
			   View(), &sliding);
	}

	void backward(Call &call, const Tensor &dout, Tensor *dinput, Tensor *dfilter) const
	{
		call.build(vaccel_build_conv_backward, call.output(dinput).channels_first(format),
			   call.output(dfilter), View(), View(dout).channels_first(format), x,
			   weights, &sliding);
	}

	View x, weights;
	Text format;
	vaccel_sliding sliding;
};

void conv2d(Call &call, const Tensor &input, const Tensor &filter, const Ints &strides,
	    const Ints &paddings, const Text &algorithm, const Ints &dilations, int groups,
	    const Text &format, Tensor *out)
{
	Convolution(input, filter, strides, paddings, algorithm, dilations, groups, format)
		.forward(call, out);
}

/* The other convolutions take the groups before the dilations. */
void conv(Call &call, const Tensor &input, const Tensor &filter, const Ints &strides,
	  const Ints &paddings, const Text &algorithm, int groups, const Ints &dilations,
	  const Text &format, Tensor *out)
{
	conv2d(call, input, filter, strides, paddings, algorithm, dilations, groups, format, out);
}

/* The size of the output, which Paddle has inferred, decides its padding. */
template <typename Size>
void conv_transpose(Call &call, const Tensor &input, const Tensor &filter, const Ints &strides,
		    const Ints &paddings, const Ints &, const Size &, const Text &algorithm,
		    int groups, const Ints &dilations, const Text &format, Tensor *out)
{
	Convolution(input, filter, strides, paddings, algorithm, dilations, groups, format,
		    VACCEL_CONV_F_TRANSPOSED)
		.forward(call, out);
}

template <typename Size>
void conv_transpose_grad(Call &call, const Tensor &input, const Tensor &filter, const Tensor &dout,
			 const Ints &strides, const Ints &paddings, const Ints &, const Size &,
			 const Text &algorithm, int groups, const Ints &dilations,
			 const Text &format, Tensor *dinput, Tensor *dfilter)
{
	Convolution(input, filter, strides, paddings, algorithm, dilations, groups, format,
		    VACCEL_CONV_F_TRANSPOSED)
		.backward(call, dout, dinput, dfilter);
}

void conv2d_grad(Call &call, const Tensor &input, const Tensor &filter, const Tensor &dout,
		 const Ints &strides, const Ints &paddings, const Text &algorithm,
		 const Ints &dilations, int groups, const Text &format, Tensor *dinput,
		 Tensor *dfilter)
{
	Convolution(input, filter, strides, paddings, algorithm, dilations, groups, format)
		.backward(call, dout, dinput, dfilter);
}

void conv_grad(Call &call, const Tensor &input, const Tensor &filter, const Tensor &dout,
	       const Ints &strides, const Ints &paddings, const Text &algorithm, int groups,
	       const Ints &dilations, const Text &format, Tensor *dinput, Tensor *dfilter)
{
	conv2d_grad(call, input, filter, dout, strides, paddings, algorithm, dilations, groups,
		    format, dinput, dfilter);
}

vaccel_reduce_fn pool_function(const Text &type)
{
	require(type == "max" || type == "avg");
	return type == "max" ? VACCEL_REDUCE_MAX : VACCEL_REDUCE_MEAN;
}

vaccel_sliding pool_of(const View &x, const Shape &kernel, const Shape &strides,
		       const Shape &paddings, bool ceil_mode, bool counts_padding,
		       const Text &algorithm)
{
	Shape size = spatial(x);
	vaccel_sliding sliding = sliding_of(size, kernel, strides, paddings, algorithm,
					    Shape(size.size(), 1));
	const vaccel_window &window = sliding.window;

	for (size_t i = 0; i < size.size(); i++) {
		require(window.pad_begin[i] < kernel[i] && window.pad_end[i] < kernel[i]);
		/* Paddle counts the padding at the end as if it were that at the beginning. */
		require(!counts_padding || window.pad_begin[i] == window.pad_end[i]);
	}
	sliding.flags = (ceil_mode ? VACCEL_POOL_F_CEIL : 0) |
			(counts_padding ? VACCEL_POOL_F_COUNT_PAD : 0);
	return sliding;
}

void pool(Call &call, const Tensor &input, const Shape &kernel, const Shape &strides,
	  const Shape &paddings, bool ceil_mode, bool exclusive, const Text &format,
	  const Text &type, bool global, bool adaptive, const Text &algorithm, Tensor *out)
{
	View x = View(input).channels_first(format);
	vaccel_sliding sliding;

	require(input.numel() && out->numel());
	if (!global && !adaptive)
		sliding = pool_of(x, kernel, strides, paddings, ceil_mode,
				  type == "avg" && !exclusive, algorithm);
	call.build(vaccel_build_pool, call.output(out).channels_first(format), View(), x,
		   pool_function(type), global || adaptive ? nullptr : &sliding);
}

void pool_grad(Call &call, const Tensor &input, const Tensor &, const Tensor &dout,
	       const Shape &kernel, const Shape &strides, const Shape &paddings, bool ceil_mode,
	       bool exclusive, const Text &format, const Text &type, bool global, bool adaptive,
	       const Text &algorithm, Tensor *dinput)
{
	View x = View(input).channels_first(format);
	vaccel_sliding sliding;

	require(input.numel() && dout.numel());
	if (!global && !adaptive)
		sliding = pool_of(x, kernel, strides, paddings, ceil_mode,
				  type == "avg" && !exclusive, algorithm);
	call.build(vaccel_build_pool_backward, call.output(dinput).channels_first(format),
		   View(dout).channels_first(format), x, View(), pool_function(type),
		   global || adaptive ? nullptr : &sliding);
}

void pool2d_grad(Call &call, const Tensor &x, const Tensor &out, const Tensor &dout,
		 const IntArray &kernel, const Shape &strides, const Shape &paddings,
		 bool ceil_mode, bool exclusive, const Text &format, const Text &type, bool global,
		 bool adaptive, const Text &algorithm, Tensor *dx)
{
	pool_grad(call, x, out, dout, kernel.GetData(), strides, paddings, ceil_mode, exclusive,
		  format, type, global, adaptive, algorithm, dx);
}

void pool2d(Call &call, const Tensor &x, const IntArray &kernel, const Shape &strides,
	    const Shape &paddings, bool ceil_mode, bool exclusive, const Text &format,
	    const Text &type, bool global, bool adaptive, const Text &algorithm, Tensor *out)
{
	pool(call, x, kernel.GetData(), strides, paddings, ceil_mode, exclusive, format, type,
	     global, adaptive, algorithm, out);
}

void max_pool_with_index(Call &call, const Tensor &x, const Ints &kernel, const Ints &strides,
			 const Ints &paddings, bool global, bool adaptive, bool ceil_mode,
			 Tensor *out, Tensor *mask)
{
	vaccel_sliding sliding;

	require(x.numel() && out->numel());
	if (!global && !adaptive)
		sliding = pool_of(x, widen(kernel), widen(strides), widen(paddings), ceil_mode,
				  false, "EXPLICIT");
	call.build(vaccel_build_pool, call.output(out), call.output(mask), x, VACCEL_REDUCE_MAX,
		   global || adaptive ? nullptr : &sliding);
}

void max_pool_with_index_grad(Call &call, const Tensor &x, const Tensor &mask, const Tensor &dout,
			      const Ints &, const Ints &, const Ints &, bool, bool, bool,
			      Tensor *dx)
{
	require(x.numel() && dout.numel());
	call.build(vaccel_build_pool_backward, call.output(dx), dout, x, mask, VACCEL_REDUCE_MAX,
		   nullptr);
}

} // namespace

void add_window_kernels()
{
	KERNEL(conv2d, floats, conv2d);
	KERNEL(conv3d, floats, conv);
	KERNEL(depthwise_conv2d, floats, conv);
	KERNEL(conv2d_transpose, floats, conv_transpose<IntArray>);
	KERNEL(depthwise_conv2d_transpose, floats, conv_transpose<IntArray>);
	KERNEL(conv3d_transpose, floats, conv_transpose<Ints>);
	KERNEL(max_pool2d_with_index, floats, max_pool_with_index);
	KERNEL(max_pool3d_with_index, floats, max_pool_with_index);
	KERNEL(pool2d, floats, pool2d);
	KERNEL(pool3d, floats, pool);

	KERNEL(conv2d_grad, floats, conv2d_grad);
	KERNEL(conv3d_grad, floats, conv_grad);
	KERNEL(depthwise_conv2d_grad, floats, conv_grad);
	KERNEL(conv2d_transpose_grad, floats, conv_transpose_grad<IntArray>);
	KERNEL(depthwise_conv2d_transpose_grad, floats, conv_transpose_grad<IntArray>);
	KERNEL(conv3d_transpose_grad, floats, conv_transpose_grad<Ints>);
	KERNEL(max_pool2d_with_index_grad, floats, max_pool_with_index_grad);
	KERNEL(max_pool3d_with_index_grad, floats, max_pool_with_index_grad);
	KERNEL(pool2d_grad, floats, pool2d_grad);
	KERNEL(pool3d_grad, floats, pool_grad);
}

} // namespace vaccel_paddle
