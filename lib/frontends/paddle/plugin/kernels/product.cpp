// SPDX-License-Identifier: MIT
/* Matrix products. */
#include "kernel.h"

namespace vaccel_paddle {
namespace {

/* A vector is a row on the left and a column on the right, and is never transposed. */
View left_matrix(const View &x, bool transposed)
{
	if (x.rank == 1)
		return x.reshape({ 1, x.dims[0] });
	return transposed ? x.transpose(-2, -1) : x;
}

View right_matrix(const View &y, bool transposed)
{
	if (y.rank == 1)
		return y.reshape({ y.dims[0], 1 });
	return transposed ? y.transpose(-2, -1) : y;
}

Shape product_shape(const View &a, const View &b)
{
	Operation operation(VACCEL_OP_MATMUL);
	Shape shape(VACCEL_MAX_RANK);
	unsigned int rank;

	operation.count = 3;
	operation.operands[1] = a;
	operation.operands[2] = b;
	require(!vaccel_op_shape(&operation, &rank, shape.data()));
	shape.resize(rank);
	return shape;
}

View multiply(Call &call, const View &y, const View &a, const View &b)
{
	return call.launch(Operation(VACCEL_OP_MATMUL), { y, a, b });
}

void matmul(Call &call, const Tensor &x, const Tensor &y, bool transpose_x, bool transpose_y,
	    Tensor *out)
{
	View a = left_matrix(x, transpose_x), b = right_matrix(y, transpose_y);

	require(x.dtype() == y.dtype());
	multiply(call, call.output(out).reshape(product_shape(a, b)), a, b);
}

void bmm(Call &call, const Tensor &x, const Tensor &y, Tensor *out)
{
	matmul(call, x, y, false, false, out);
}

void addmm(Call &call, const Tensor &input, const Tensor &x, const Tensor &y, float beta,
	   float alpha, Tensor *out)
{
	Operation operation(VACCEL_OP_MATMUL);

	require(!out->IsSharedWith(input));
	operation.matmul.alpha = vaccel_real(alpha);
	operation.matmul.beta = vaccel_real(beta);
	call.launch(operation, { call.output(out), x, y, beta ? View(input) : View() });
}

/* @y = @a @b, summed over the batches to which @y's tensor was broadcast. */
void multiply_and_sum(Call &call, const View &y, const View &a, const View &b, DataType type)
{
	Shape shape = product_shape(a, b);

	if (shape == y.shape())
		multiply(call, y, a, b);
	else
		call.reduce(y, VACCEL_REDUCE_SUM,
			    multiply(call, call.temporary(shape, type), a, b));
}

void matmul_grad(Call &call, const Tensor &x, const Tensor &y, const Tensor &dout, bool transpose_x,
		 bool transpose_y, Tensor *dx, Tensor *dy)
{
	View a = left_matrix(x, transpose_x), b = right_matrix(y, transpose_y);
	View gradient = View(dout).reshape(product_shape(a, b));

	require(x.numel() && y.numel());
	if (dx)
		multiply_and_sum(call, left_matrix(call.output(dx), transpose_x), gradient,
				 b.transpose(-2, -1), x.dtype());
	/* A linear layer's batches are more rows, which saves a product for each. */
	if (b.rank == 2 && !transpose_x) {
		int64_t rows = x.numel() / b.dims[0];

		a = a.reshape({ rows, b.dims[0] });
		gradient = gradient.reshape({ rows, b.dims[1] });
	}
	if (dy)
		multiply_and_sum(call, right_matrix(call.output(dy), transpose_y),
				 a.transpose(-2, -1), gradient, y.dtype());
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
