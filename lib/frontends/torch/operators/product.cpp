// SPDX-License-Identifier: MIT
/* Matrix products and convolution. */
#include <ATen/native/ConvUtils.h>
#include <ATen/ops/_addmm_activation_meta.h>
#include <ATen/ops/addmm_meta.h>
#include <ATen/ops/addmv_meta.h>
#include <ATen/ops/baddbmm_meta.h>
#include <ATen/ops/bmm_meta.h>
#include <ATen/ops/mm_meta.h>

#include "../kernel.h"

namespace c10::vaccel {
namespace {

/* y = activation(alpha a b + beta bias). With a beta of 0, not even a NaN in @bias counts. */
void multiply(const Tensor &y, const Tensor &a, const Tensor &b, const Tensor &bias = {},
	      const Scalar &beta = 0, const Scalar &alpha = 1,
	      vaccel_unary_fn activation = VACCEL_UNARY_IDENTITY)
{
	require(all_of_type(y.scalar_type(), { a, b, bias }));
	require(!bias.defined() || at::is_expandable_to(bias.sizes(), y.sizes()));
	if (alpha.toDouble() == 0) {
		/* Whether a NaN in @a or @b then counts depends on which kernel the CPU picks. */
		require(beta.toDouble() == 0);
		/* With both at 0, a CPU with bfloat16 instructions leaves its result unwritten. */
		multiply(y, a.narrow(-1, 0, 0), b.narrow(b.dim() > 1 ? -2 : 0, 0, 0), {}, 0, 1,
			 activation);
		return;
	}
	build(vaccel_build_matmul, y, a, b, bias, alpha.toDouble(), beta.toDouble(), activation);
}

void mm(Call &call, const Tensor &a, const Tensor &b)
{
	multiply(call.result(), a, b);
}

void addmm(Call &call, const Tensor &bias, const Tensor &a, const Tensor &b, const Scalar &beta,
	   const Scalar &alpha)
{
	multiply(call.result(), a, b, bias, beta, alpha);
}

void addmm_activation(Call &call, const Tensor &bias, const Tensor &a, const Tensor &b,
		      const Scalar &beta, const Scalar &alpha, bool use_gelu)
{
	multiply(call.result(), a, b, bias, beta, alpha,
		 use_gelu ? VACCEL_UNARY_GELU : VACCEL_UNARY_RELU);
}

void dot(Call &call, const Tensor &a, const Tensor &b)
{
	require(a.dim() == 1 && a.sizes() == b.sizes());
	multiply(call.shape_result(0, {}, call.type), a, b);
}

vaccel_sliding convolution_of(const Tensor &x, IntArrayRef stride, IntArrayRef padding,
			      IntArrayRef dilation, bool transposed, int64_t groups)
{
	vaccel_sliding sliding = sliding_of(x.dim() - 2, stride, padding, dilation);

	sliding.flags = transposed ? VACCEL_CONV_F_TRANSPOSED : 0;
	sliding.groups = window_extent(groups, 0);
	return sliding;
}

void convolution(Call &call, const Tensor &x, const Tensor &weight, const Tensor &bias,
		 IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool transposed,
		 IntArrayRef output_padding, int64_t groups)
{
	const vaccel_sliding sliding = convolution_of(x, stride, padding, dilation, transposed,
						      groups);
	const std::vector<int64_t> sizes =
		transposed ? at::native::conv_input_size(x.sizes(), weight.sizes(), padding,
							 output_padding, stride, dilation, groups) :
			     at::native::conv_output_size(x.sizes(), weight.sizes(), padding,
							  stride, dilation);
	const MemoryFormat format = x.suggest_memory_format() == MemoryFormat::Contiguous ?
					    weight.suggest_memory_format() :
					    x.suggest_memory_format();

	require(all_of_type(call.type, { weight, bias }));
	for (int64_t i = 0; i < x.dim() - 2; i++)
		require(sizes[2 + i] > 0 &&
			(!transposed || output_padding[i] < std::max(stride[i], dilation[i])));
	build(vaccel_build_conv, call.shape_result(0, sizes, {}, x.options().memory_format(format)),
	      x, weight, bias, &sliding);
}

void convolution_backward(Call &call, const Tensor &grad, const Tensor &x, const Tensor &weight,
			  IntArrayRef, IntArrayRef stride, IntArrayRef padding,
			  IntArrayRef dilation, bool transposed, IntArrayRef, int64_t groups,
			  std::array<bool, 3> wanted)
{
	require(all_of_type(call.type, { x, weight }) && x.dim() > 2 && x.dim() == weight.dim() &&
		x.dim() == grad.dim() && x.numel() && weight.numel() && grad.numel());

	const vaccel_sliding sliding = convolution_of(x, stride, padding, dilation, transposed,
						      groups);

	build(vaccel_build_conv_backward, call.result_like(0, x, wanted[0]),
	      call.result_like(1, weight, wanted[1]),
	      wanted[2] ? call.shape_result(2, grad.size(1), call.type) : Tensor(), grad, x, weight,
	      &sliding);
}

const Kernels product_kernels = {
	{ "mm", FLOATS, META(mm), run<mm> },
	{ "bmm", FLOATS, META(bmm), run<mm> },
	{ "addmm", FLOATS, META(addmm), run<addmm> },
	{ "baddbmm", FLOATS, META(baddbmm), run<addmm> },
	{ "_addmm_activation", FLOATS, META(_addmm_activation), run<addmm_activation> },
	{ "addmv", FLOATS, META(addmv), run<addmm> },
	{ "dot", FLOATS, nullptr, run<dot> },
	{ "vdot", FLOATS, nullptr, run<dot> },
	{ "convolution_overrideable", FLOATS, nullptr, run<convolution> },
	{ "convolution_backward", FLOATS, nullptr, run<convolution_backward> },
};

} // namespace
} // namespace c10::vaccel
