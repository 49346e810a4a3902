// SPDX-License-Identifier: MIT
/* Reductions, embeddings, and the gradients that are sums. */
#include <math.h>

#include "ops.h"

int vaccel_build_reduce(struct vaccel_builder *b, struct vaccel_tensor *y,
			const struct vaccel_tensor *x, enum vaccel_reduce_fn fn, uint32_t axes)
{
	vop_reduce_to(b, y, fn, vop_input(b, x), axes);
	return b->error;
}

int vaccel_build_reduce_backward(struct vaccel_builder *b, struct vaccel_tensor *dx,
				 const struct vaccel_tensor *dy, enum vaccel_reduce_fn fn,
				 uint32_t axes)
{
	struct vaccel_tensor x = vop_input(b, dx);
	struct vaccel_tensor each = vop_reshape(b, vop_input(b, dy), vop_reduced(x, axes));

	if (fn == VACCEL_REDUCE_SUM)
		vop_cast_to(b, dx, each);
	else if (fn == VACCEL_REDUCE_MEAN)
		vop_binary_to(b, dx, VACCEL_BINARY_DIV, each, vop_real(x, vop_count(x, axes)));
	else
		vop_fail(b, -EOPNOTSUPP, "only a sum and a mean have a gradient here");
	return b->error;
}

struct vaccel_tensor vop_squared_deviations(struct vaccel_builder *b, struct vaccel_tensor x,
					    struct vaccel_tensor mean, uint32_t axes,
					    enum vaccel_type type)
{
	struct vaccel_tensor sum = vop_temporary(type);

	return vop_reduce_to(b, &sum, VACCEL_REDUCE_SUM_SQUARES, vop_sub(b, x, mean), axes);
}

int vaccel_build_variance(struct vaccel_builder *b, struct vaccel_tensor *y,
			  struct vaccel_tensor *mean, const struct vaccel_tensor *input,
			  uint32_t axes, double correction, bool root)
{
	struct vaccel_tensor x = vop_input(b, input), shape = vop_reduced(x, axes);
	/* Squares need twice the range of their roots. */
	enum vaccel_type type = x.type == VACCEL_TYPE_F16 ? VACCEL_TYPE_F32 : VACCEL_TYPE_F64;
	struct vaccel_tensor center = vop_temporary(type), spread, view;

	vop_reduce_to(b, &center, VACCEL_REDUCE_MEAN, x, axes);
	spread = vop_squared_deviations(b, x, center, axes, type);
	view = vop_output_view(b, y, shape, x);
	vop_binary_to(b, root ? &spread : &view, VACCEL_BINARY_DIV, spread,
		      vop_real(spread, fmax(vop_count(x, axes) - correction, 0)));
	if (root)
		vop_unary_to(b, &view, VACCEL_UNARY_SQRT, spread, 0, 0);
	if (vop_has(mean)) {
		view = vop_output_view(b, mean, shape, x);
		vop_cast_to(b, &view, center);
	}
	return b->error;
}

int vaccel_build_vector_norm(struct vaccel_builder *b, struct vaccel_tensor *y,
			     const struct vaccel_tensor *input, double p, uint32_t axes)
{
	struct vaccel_tensor x = vop_input(b, input);
	struct vaccel_tensor norm = vop_output_view(b, y, vop_reduced(x, axes), x), terms;

	if (p == 1) {
		vop_reduce_to(b, &norm, VACCEL_REDUCE_SUM_ABS, x, axes);
	} else if (p == 2) {
		vop_unary_to(b, &norm, VACCEL_UNARY_SQRT,
			     vop_reduce(b, VACCEL_REDUCE_SUM_SQUARES, x, axes), 0, 0);
	} else if (isinf(p)) {
		vop_reduce_to(b, &norm, p > 0 ? VACCEL_REDUCE_MAX : VACCEL_REDUCE_MIN,
			      vop_unary(b, VACCEL_UNARY_ABS, x), axes);
	} else if (p > 0) {
		terms = vop_unary(b, VACCEL_UNARY_ABS, x);
		vop_binary_to(b, &terms, VACCEL_BINARY_POW, terms, vop_real(x, p));
		vop_binary_to(b, &norm, VACCEL_BINARY_POW,
			      vop_reduce(b, VACCEL_REDUCE_SUM, terms, axes), vop_real(x, 1 / p));
	} else {
		vop_fail(b, -EOPNOTSUPP, "a norm of order %g is not supported", p);
	}
	return b->error;
}

int vaccel_build_embedding(struct vaccel_builder *b, struct vaccel_tensor *y,
			   const struct vaccel_tensor *table, const struct vaccel_tensor *index,
			   int64_t padding)
{
	struct vaccel_tensor x = vop_input(b, table), rows = vop_input(b, index), shape = rows, out;
	struct vaccel_op op;

	if (x.rank != 2 || padding >= x.dims[0])
		vop_fail(b, -EINVAL, "the table must be a matrix that has the row of padding");
	if (rows.rank == VACCEL_MAX_RANK)
		vop_fail(b, -EOPNOTSUPP, "the index needs a rank below %d", VACCEL_MAX_RANK);
	if (b->error)
		return b->error;
	shape.dims[shape.rank++] = x.dims[1];
	rows = vop_reshape(b, rows, VOP_SHAPE(vaccel_tensor_elements(&rows), 1));
	out = vop_view(b, vop_output(b, y, shape, vop_absent), VOP_SHAPE(rows.dims[0], x.dims[1]));
	vaccel_op_init(&op, VACCEL_OP_GATHER, 3);
	op.flags = VACCEL_INDEX_F_NO_WRAP;
	op.operands[1] = x;
	op.operands[2] = vop_broadcast(b, rows, out);
	vop_emit(b, &op, &out);
	if (padding >= 0)
		vop_select_to(b, &out,
			      vop_binary(b, VACCEL_BINARY_EQ, rows,
					 vaccel_scalar_int(VACCEL_TYPE_I64, padding)),
			      vaccel_scalar_int(out.type, 0), out);
	return b->error;
}

int vaccel_build_embedding_backward(struct vaccel_builder *b, struct vaccel_tensor *table,
				    const struct vaccel_tensor *dy,
				    const struct vaccel_tensor *index, int64_t padding)
{
	struct vaccel_tensor sums = vop_input(b, table), rows = vop_input(b, index);
	int64_t count = vaccel_tensor_elements(&rows);

	if (sums.rank != 2 || padding >= sums.dims[0])
		vop_fail(b, -EINVAL, "the table must be a matrix that has the row of padding");
	vop_scatter_to(b, sums, vop_reshape(b, vop_input(b, dy), VOP_SHAPE(count, sums.dims[1])),
		       vop_reshape(b, rows, VOP_SHAPE(count, 1)), 0);
	if (padding >= 0) {
		vop_try(b, vaccel_tensor_slice(&sums, 0, padding, 1, 1));
		vop_cast_to(b, &sums, vaccel_scalar_int(sums.type, 0));
	}
	return b->error;
}
