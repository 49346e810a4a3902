// SPDX-License-Identifier: MIT
/* Matrix products. */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

/* A vector is never transposed. */
View matrix(const View &x, bool transposed)
{
	return transposed && x.rank > 1 ? x.transpose(-2, -1) : x;
}

void matmul(Call &call, const Tensor &x, const Tensor &y, bool transpose_x, bool transpose_y,
	    Tensor *out)
{
	require(x.dtype() == y.dtype());
	call.build(vaccel_build_matmul, call.output(out), matrix(x, transpose_x),
		   matrix(y, transpose_y), View(), 1, 0, VACCEL_UNARY_IDENTITY);
}

void bmm(Call &call, const Tensor &x, const Tensor &y, Tensor *out)
{
	matmul(call, x, y, false, false, out);
}

void addmm(Call &call, const Tensor &input, const Tensor &x, const Tensor &y, float beta,
	   float alpha, Tensor *out)
{
	call.build(vaccel_build_matmul, call.output(out), x, y, input, alpha, beta,
		   VACCEL_UNARY_IDENTITY);
}

void matmul_grad(Call &call, const Tensor &x, const Tensor &y, const Tensor &dout, bool transpose_x,
		 bool transpose_y, Tensor *dx, Tensor *dy)
{
	require(x.numel() && y.numel());
	call.build(vaccel_build_matmul_backward, matrix(call.output(dx), transpose_x),
		   matrix(call.output(dy), transpose_y), dout, matrix(x, transpose_x),
		   matrix(y, transpose_y));
}

} // namespace

void add_product_kernels()
{
	KERNEL(matmul, all, matmul);
	KERNEL(bmm, floats, bmm);
	KERNEL(addmm, floats, addmm);
	KERNEL(matmul_grad, floats, matmul_grad);
}

} // namespace vaccel_paddle
