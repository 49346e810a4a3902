// SPDX-License-Identifier: MIT
/* Matrix products and convolution. */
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
	Operation op(VACCEL_OP_MATMUL);

	require(all_of_type(y.scalar_type(), { a, b, bias }));
	require(!bias.defined() || at::is_expandable_to(bias.sizes(), y.sizes()));
	if (alpha.toDouble() == 0) {
		/* Whether a NaN in @a or @b then counts depends on which kernel the CPU picks. */
		require(beta.toDouble() == 0);
		/* With both at 0, a CPU with bfloat16 instructions leaves its result unwritten. */
		multiply(y, a.narrow(-1, 0, 0), b.narrow(-2, 0, 0), {}, 0, 1, activation);
		return;
	}
	op.matmul.activation.fn = activation;
	op.matmul.alpha = vaccel_real(alpha.toDouble());
	op.matmul.beta = vaccel_real(beta.toDouble());
	op.launch({ y, a, b, beta.toDouble() != 0 ? Operand(bias) : Operand() });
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

void addmv(Call &call, const Tensor &bias, const Tensor &matrix, const Tensor &vector,
	   const Scalar &beta, const Scalar &alpha)
{
	multiply(call.result().unsqueeze(0), vector.unsqueeze(0), matrix.t(), bias, beta, alpha);
}

void dot(Call &call, const Tensor &a, const Tensor &b)
{
	require(a.dim() == 1 && a.sizes() == b.sizes());
	multiply(call.shape_result(0, {}, call.type).view({ 1, 1 }), a.unsqueeze(0),
		 b.unsqueeze(1));
}

void convolution(Call &call, const Tensor &x, const Tensor &weight, const Tensor &bias,
		 IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool transposed,
		 IntArrayRef output_padding, int64_t groups)
{
	DimVector sizes = { x.size(0), transposed ? weight.size(1) * groups : weight.size(0) };
	Operation op(VACCEL_OP_CONV);

	require(all_of_type(call.type, { weight, bias }) && stride.size() <= VACCEL_MAX_SPATIAL);
	op.flags = transposed ? VACCEL_CONV_F_TRANSPOSED : 0;
	op.conv.groups = groups;
	op.conv.window = window_of(x.dim() - 2, stride, padding, dilation);
	for (int64_t i = 0; i < x.dim() - 2; i++) {
		const int64_t in = x.size(i + 2);
		const int64_t span = dilation[i] * (weight.size(i + 2) - 1) + 1 - 2 * padding[i];

		if (transposed) {
			require(output_padding[i] < std::max(stride[i], dilation[i]));
			op.conv.output_pad[i] = output_padding[i];
			sizes.push_back((in - 1) * stride[i] + span + output_padding[i]);
		} else {
			sizes.push_back((in - span) / stride[i] + 1);
		}
		require(sizes.back() > 0);
	}

	const MemoryFormat format = x.suggest_memory_format() == MemoryFormat::Contiguous ?
					    weight.suggest_memory_format() :
					    x.suggest_memory_format();

	op.launch({ call.shape_result(0, sizes, {}, x.options().memory_format(format)), x, weight,
		    bias });
}

const Kernels product_kernels = {
	{ "mm", FLOATS, META(mm), run<mm> },
	{ "bmm", FLOATS, META(bmm), run<mm> },
	{ "addmm", FLOATS, META(addmm), run<addmm> },
	{ "baddbmm", FLOATS, META(baddbmm), run<addmm> },
	{ "_addmm_activation", FLOATS, META(_addmm_activation), run<addmm_activation> },
	{ "addmv", FLOATS, META(addmv), run<addmv> },
	{ "dot", FLOATS, nullptr, run<dot> },
	{ "vdot", FLOATS, nullptr, run<dot> },
	{ "convolution_overrideable", FLOATS, nullptr, run<convolution> },
};

} // namespace
} // namespace c10::vaccel
