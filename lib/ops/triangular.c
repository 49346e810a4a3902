// SPDX-License-Identifier: MIT
/* Triangular matrices. */
#include "ops.h"

int vaccel_build_triangle(struct vaccel_builder *b, struct vaccel_tensor *y,
			  const struct vaccel_tensor *input, int64_t diagonal, bool upper)
{
	struct vaccel_tensor x = vop_input(b, input), edge, columns;
	int64_t rows, width;

	if (x.rank < 2)
		return vop_fail(b, -EINVAL, "a tensor of rank %u holds no matrices", x.rank);
	rows = x.dims[x.rank - 2];
	width = x.dims[x.rank - 1];
	edge = vop_along(b, vop_iota(b, rows, clamp_t(int64_t, diagonal, -rows, width), 1), 0, 2);
	columns = vop_iota(b, width, 0, 1);
	vop_select_to(b, y,
		      vop_binary(b, upper ? VACCEL_BINARY_GE : VACCEL_BINARY_LE, columns, edge), x,
		      vaccel_scalar_int(x.type, 0));
	return b->error;
}

static struct vaccel_tensor rows_of(struct vaccel_builder *b, struct vaccel_tensor x, int64_t first,
				    int64_t count)
{
	return vop_slice(b, x, x.rank - 2, first, count, 1);
}

/* By substitution: each row of the solution follows from those that are known. */
int vaccel_build_triangular_solve(struct vaccel_builder *b, struct vaccel_tensor *solution,
				  const struct vaccel_tensor *matrix,
				  const struct vaccel_tensor *right, bool upper, bool unit)
{
	struct vaccel_tensor a = vop_input(b, matrix), given = vop_input(b, right), shape = {};
	struct vaccel_tensor x = vop_temporary(vop_real(a, 0).type), rest = x;
	unsigned int rank = 0;
	struct vaccel_op op;
	int64_t size;

	vaccel_op_init(&op, VACCEL_OP_MATMUL, 3);
	op.operands[1] = a;
	op.operands[2] = given;
	vop_try(b, vaccel_op_shape(&op, &rank, (int64_t *)shape.dims));
	shape.rank = rank;
	if (b->error)
		return b->error;
	size = a.dims[a.rank - 1];
	if (size != a.dims[a.rank - 2])
		return vop_fail(b, -EINVAL, "a triangular matrix must be square");
	vop_output(b, &x, shape, vop_absent);
	given = vop_broadcast(b, given, shape);
	for (int64_t known = 0; known < size && !b->error; known++) {
		int64_t i = upper ? size - 1 - known : known, first = upper ? i + 1 : 0;
		struct vaccel_tensor row = rows_of(b, a, i, 1), target = rows_of(b, given, i, 1);
		struct vaccel_tensor factors = vop_slice(b, row, a.rank - 1, first, known, 1);
		struct vaccel_tensor solved = rows_of(b, x, first, known),
				     next = rows_of(b, x, i, 1);

		vaccel_build_matmul(b, &rest, &factors, &solved, &target, -1, 1,
				    VACCEL_UNARY_IDENTITY);
		vop_binary_to(b, &next, VACCEL_BINARY_DIV, rest,
			      unit ? vop_real(a, 1) : vop_slice(b, row, a.rank - 1, i, 1, 1));
	}
	vop_cast_to(b, solution, x);
	return b->error;
}
