// SPDX-License-Identifier: GPL-2.0-only OR MIT
/*
 * CAST, UNARY, BINARY, SELECT and UNARY_GRADIENT. A tile is a stretch of the output, in its
 * memory's order.
 */
#include "../function.h"
#include "../table.h"
#include "../view.h"

/**
 * struct elementwise_plan - how to run one
 * @views: of the operands.
 * @function: what is applied.
 * @elements: of the output.
 * @run: blocks end at multiples of this; 0 if they need not.
 * @per_tile: elements.
 * @operands: how many.
 * @domain: of the arithmetic.
 * @transposed: a cast is done by @matrices, and the views walk from one matrix to the next.
 * @matrices: their shape in the output, the pitches in bytes, and a tile's rows and columns.
 */
struct elementwise_plan {
	struct vdev_view views[4];
	struct vaccel_function function;
	u64 elements;
	u64 run;
	u32 per_tile;
	u8 operands;
	u8 domain;
	bool transposed;
	struct {
		u64 rows, columns;
		s64 y_pitch, x_pitch;
		u32 tile_rows, tile_columns;
	} matrices;
};

VDEV_DECLARE_SLICES(vdev_elementwise_slice);

#ifndef VEC_LANES

static const char *check_unary(const struct vaccel_op *op)
{
	const char *error = vdev_check_unary(&op->function);

	if (!error && !vdev_unary_domain(op->function.fn, vdev_domain(op)))
		error = "a bitwise function takes only integers";
	return error ?: vdev_check_broadcast(op);
}

static const char *check_binary(const struct vaccel_op *op)
{
	const char *error = vdev_check_binary(&op->function);

	if (!error && !vdev_binary_domain(op->function.fn, vdev_domain(op)))
		error = "a bitwise function takes only integers";
	return error ?: vdev_check_broadcast(op);
}

static const char *check_select(const struct vaccel_op *op)
{
	if (vdev_size_of(op->operands[1].type) != 1)
		return "the condition must be boolean, or bytes";
	return vdev_check_broadcast(op);
}

static const char *check_gradient(const struct vaccel_op *op)
{
	struct vaccel_function function = op->function;

	if (function.fn < VACCEL_UNARY_RELU || function.fn > VACCEL_UNARY_TANH)
		return "the function has no gradient here";
	if (function.fn == VACCEL_UNARY_RELU)
		function.alpha = 0;
	return vdev_check_unary(&function) ?: vdev_check_float32(op) ?: vdev_check_broadcast(op);
}

static struct elementwise_plan *plan_walk(struct vdev_work *work, unsigned int operands, u32 domain,
					  u32 cost)
{
	struct elementwise_plan *plan = VDEV_AS(struct elementwise_plan, work->plan);
	const struct vaccel_tensor *y = &work->op.operands[0];
	struct vdev_order order = vdev_order(y->rank, y->dims);

	plan->elements = vdev_order_add(&order, ~0U, y);
	plan->function = work->op.function;
	plan->operands = operands;
	plan->domain = domain;
	plan->transposed = false;
	plan->run = 0;
	for (unsigned int i = 0; i < operands; i++) {
		struct vdev_view *view = &plan->views[i];

		vdev_view_init(view, &work->op, i, &order);
		cost += view->cost;
		if (view->rank > 1 && view->dims[0] >= VDEV_LONG_RUN)
			plan->run = min_t(u64, plan->run ?: U64_MAX, view->dims[0]);
	}
	plan->per_tile = round_up(VDEV_SLICE_COST / cost, 64);
	work->tiles = DIV_ROUND_UP(plan->elements, plan->per_tile);
	return plan;
}

/* If the output is dense and the input is contiguous along another axis, copy by blocks. */
static void plan_transpose(struct vdev_work *work, struct elementwise_plan *plan)
{
	struct vdev_view *y = &plan->views[0], *x = &plan->views[1];
	unsigned int inner = 1;
	struct vdev_view dense = *y;
	s64 stride = y->size;

	if (y->rank != 1 || y->strides[0] != y->size || !x->strides[0] || x->strides[0] == x->size)
		return;
	while (inner < x->rank && x->strides[inner] != x->size)
		inner++;
	if (inner == x->rank || x->dims[0] * x->dims[inner] < 512)
		return;

	plan->transposed = true;
	plan->matrices.columns = x->dims[0];
	plan->matrices.rows = x->dims[inner];
	plan->matrices.x_pitch = x->strides[0];
	plan->matrices.tile_rows = min_t(u64, x->dims[inner], 8192 / min_t(u64, x->dims[0], 64));
	plan->matrices.tile_columns = round_up(8192 / plan->matrices.tile_rows, 16);
	*y = *x;
	y->operand = 0;
	y->type = dense.type;
	y->size = dense.size;
	for (unsigned int axis = 0; axis < x->rank; stride *= x->dims[axis++])
		y->strides[axis] = stride;
	plan->matrices.y_pitch = y->strides[inner];
	x->dims[0] = x->dims[inner] = y->dims[0] = y->dims[inner] = 1;
	work->tiles = plan->elements / (plan->matrices.rows * plan->matrices.columns) *
		      DIV_ROUND_UP(plan->matrices.rows, plan->matrices.tile_rows) *
		      DIV_ROUND_UP(plan->matrices.columns, plan->matrices.tile_columns);
}

static void plan_cast(struct vdev_work *work, unsigned int engines)
{
	u32 type = work->op.operands[0].type;
	bool same = type == work->op.operands[1].type;
	struct elementwise_plan *plan = plan_walk(work, 2, same ? type : vdev_domain(&work->op), 0);

	if (work->tiles && (same || (plan->domain == VACCEL_TYPE_F32 && vdev_is_float(type) &&
				     vdev_is_float(work->op.operands[1].type))))
		plan_transpose(work, plan);
}

static void plan_unary(struct vdev_work *work, unsigned int engines)
{
	u32 fn = work->op.function.fn, domain = vdev_unary_domain(fn, vdev_domain(&work->op));
	struct elementwise_plan *plan = plan_walk(work, 2, domain, vdev_unary_cost(fn, domain));

	if (fn == VACCEL_UNARY_BIT_NOT && work->op.operands[1].type == VACCEL_TYPE_BOOL)
		plan->function.fn = VACCEL_UNARY_NOT;
}

static bool has_only_bytes(const struct vaccel_op *op)
{
	for (unsigned int i = 0; i < op->count; i++)
		if (vdev_has(op, i) && vdev_size_of(op->operands[i].type) != 1)
			return false;
	return true;
}

static void plan_binary(struct vdev_work *work, unsigned int engines)
{
	u32 fn = work->op.function.fn, domain = vdev_binary_domain(fn, vdev_domain(&work->op));

	/* Masks meet in vector code, since float32 holds any byte. */
	if (fn >= VACCEL_BINARY_EQ && fn <= VACCEL_BINARY_XOR && has_only_bytes(&work->op))
		domain = VACCEL_TYPE_F32;
	plan_walk(work, 3, domain, vdev_binary_cost(fn, domain));
}

static void plan_select(struct vdev_work *work, unsigned int engines)
{
	const struct vaccel_tensor *operands = work->op.operands;
	bool same = operands[0].type == operands[2].type && operands[0].type == operands[3].type;

	plan_walk(work, 4, same ? operands[0].type : vdev_domain(&work->op), 4);
}

static void plan_gradient(struct vdev_work *work, unsigned int engines)
{
	plan_walk(work, 3, VACCEL_TYPE_F32,
		  2 * vdev_unary_cost(work->op.function.fn, VACCEL_TYPE_F32));
}

const struct vdev_operation vdev_cast = {
	.name = "cast",
	.roles = { VDEV_WRITE, VDEV_READ },
	.free_shape = true,
	.shape = vdev_shape_broadcast,
	.check = vdev_check_broadcast,
	.plan = plan_cast,
	.slice = VDEV_SLICES(vdev_elementwise_slice),
};

const struct vdev_operation vdev_unary = {
	.name = "unary",
	.roles = { VDEV_WRITE, VDEV_READ },
	.parameters = VDEV_PARAMETERS(function),
	.free_shape = true,
	.shape = vdev_shape_broadcast,
	.check = check_unary,
	.plan = plan_unary,
	.slice = VDEV_SLICES(vdev_elementwise_slice),
};

const struct vdev_operation vdev_binary = {
	.name = "binary",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ },
	.parameters = VDEV_PARAMETERS(function),
	.free_shape = true,
	.shape = vdev_shape_broadcast,
	.check = check_binary,
	.plan = plan_binary,
	.slice = VDEV_SLICES(vdev_elementwise_slice),
};

const struct vdev_operation vdev_select = {
	.name = "select",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ, VDEV_READ },
	.free_shape = true,
	.shape = vdev_shape_broadcast,
	.check = check_select,
	.plan = plan_select,
	.slice = VDEV_SLICES(vdev_elementwise_slice),
};

const struct vdev_operation vdev_unary_gradient = {
	.name = "unary_gradient",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ },
	.parameters = VDEV_PARAMETERS(function),
	.free_shape = true,
	.shape = vdev_shape_broadcast,
	.check = check_gradient,
	.plan = plan_gradient,
	.slice = VDEV_SLICES(vdev_elementwise_slice),
};

#else

#include "../transpose.h"
#include "../vector_gradient.h"

/* As transpose(), between two floating types, by way of float32. */
static void transpose_converting(const struct elementwise_plan *plan, void *to, const void *from,
				 s64 rows, s64 columns, struct vdev_scratch *scratch)
{
	const struct vdev_view *y = &plan->views[0], *x = &plan->views[1];
	s64 y_pitch = plan->matrices.y_pitch, x_pitch = plan->matrices.x_pitch;
	float *widened = vdev_buffer(scratch, 0), *turned = vdev_buffer(scratch, 1);

	if (x->type != VACCEL_TYPE_F32) {
		for (s64 column = 0; column < columns; column++)
			vec_load_row(widened + column * rows, VACCEL_TYPE_F32,
				     from + column * x_pitch, x->type, x->size, rows);
		from = widened;
		x_pitch = rows * sizeof(float);
	}
	if (y->type == VACCEL_TYPE_F32) {
		transpose(y->type, to, y_pitch, from, x_pitch, rows, columns);
		return;
	}
	transpose(VACCEL_TYPE_F32, turned, columns * sizeof(float), from, x_pitch, rows, columns);
	for (s64 row = 0; row < rows; row++)
		vec_store_row(turned + row * columns, VACCEL_TYPE_F32, to + row * y_pitch, y->type,
			      y->size, columns);
}

static void transpose_tile(const struct vdev_work *work, const struct elementwise_plan *plan,
			   u64 tile, struct vdev_scratch *scratch)
{
	const struct vdev_view *y = &plan->views[0], *x = &plan->views[1];
	u64 across = DIV_ROUND_UP(plan->matrices.columns, plan->matrices.tile_columns);
	u64 down = DIV_ROUND_UP(plan->matrices.rows, plan->matrices.tile_rows);
	s64 column = tile % across * plan->matrices.tile_columns;
	s64 row = tile / across % down * plan->matrices.tile_rows;
	s64 rows = min_t(u64, plan->matrices.tile_rows, plan->matrices.rows - row);
	s64 columns = min_t(u64, plan->matrices.tile_columns, plan->matrices.columns - column);
	void *to = vdev_data(work, 0) + vdev_seek(y, tile / across / down).offset;
	void *from = vdev_data(work, 1) + vdev_seek(x, tile / across / down).offset;

	to += row * plan->matrices.y_pitch + column * y->size;
	from += column * plan->matrices.x_pitch + row * x->size;
	if (y->type == x->type)
		transpose(y->type, to, plan->matrices.y_pitch, from, plan->matrices.x_pitch, rows,
			  columns);
	else
		transpose_converting(plan, to, from, rows, columns, scratch);
}

/* Past the vectors, choosing the address needs no branch, which a mask would mispredict. */
static __always_inline void select_as(size_t size, void *y, const void *const *rows, size_t count)
{
	const u8 *condition = rows[1];
	const void *choices[] = { rows[3], rows[2] };
	size_t i = 0;

	if (size == sizeof(u32)) {
		for_each_vector(i, count)
			vec_store(y + i * size, vec_select(vec_load_u8(condition + i) != 0.0f,
							   vec_load(choices[1] + i * size),
							   vec_load(choices[0] + i * size)));
	} else if (size == sizeof(u16)) {
		for_each_vector(i, count) {
			vec_f32 chosen =
				vec_select(vec_load_u8(condition + i) != 0.0f,
					   (vec_f32)vec_load_halves(choices[1] + i * size),
					   (vec_f32)vec_load_halves(choices[0] + i * size));

			vec_store_halves(y + i * size, (vec_u32)chosen);
		}
	}
	for (; i < count; i++)
		__builtin_memmove(y + i * size, choices[condition[i] != 0] + i * size, size);
}

static void select_row(size_t size, void *y, const void *const *rows, size_t count)
{
	if (size == 1)
		select_as(1, y, rows, count);
	else if (size == 2)
		select_as(2, y, rows, count);
	else if (size == 4)
		select_as(4, y, rows, count);
	else
		select_as(8, y, rows, count);
}

/* Networks and their gradients have the powers 1, 2 and 3. Returns false for any other. */
static bool small_power(const struct elementwise_plan *plan, void *y, const void *const *rows,
			size_t count, void *spare)
{
	static const struct vaccel_function multiply = { .fn = VACCEL_BINARY_MUL };
	double exponent;

	if (plan->function.fn != VACCEL_BINARY_POW || !vdev_is_float(plan->domain) ||
	    !vdev_view_constant(&plan->views[2]))
		return false;
	exponent = vdev_get(rows[2], plan->domain, 0);
	if (exponent == 1)
		memmove(y, rows[1], count * vdev_size_of(plan->domain));
	if (exponent != 2 && exponent != 3)
		return exponent == 1;
	vec_binary_row(&multiply, plan->domain, exponent == 2 ? y : spare, rows[1], rows[1], count);
	if (exponent == 3)
		vec_binary_row(&multiply, plan->domain, y, spare, rows[1], count);
	return true;
}

int VEC_NAME(vdev_elementwise_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				     struct vdev_scratch *scratch)
{
	const struct elementwise_plan *plan = VDEV_AS(const struct elementwise_plan, work->plan);
	u64 at = lane->tile * plan->per_tile, end = min(at + plan->per_tile, plan->elements);
	u32 code = work->op.code, domain = plan->domain;
	const void *rows[4] = {};
	size_t count;

	if (plan->transposed) {
		transpose_tile(work, plan, lane->tile, scratch);
		return 0;
	}
	for (; at < end; at += count) {
		size_t block = min_t(u64, end - at, VDEV_BLOCK);
		void *y;

		count = plan->run ? min_t(u64, block, plan->run - at % plan->run) : block;
		y = vec_target(&plan->views[0], vdev_data(work, 0), at, count, domain,
			       vdev_buffer(scratch, 0));
		for (unsigned int i = 1; i < plan->operands; i++) {
			const struct vdev_view *view = &plan->views[i];
			u32 as = code == VACCEL_OP_SELECT && i == 1 ? view->type : domain;

			/* A scalar is spread over its buffer once, for every block. */
			if (code == VACCEL_OP_CAST || !vdev_view_constant(view))
				rows[i] = vec_fetch(
					view, vdev_data(work, i), at, count, as,
					code == VACCEL_OP_CAST ? y : vdev_buffer(scratch, i));
			else if (!rows[i])
				rows[i] = vec_fetch(view, vdev_data(work, i), at, block, as,
						    vdev_buffer(scratch, i));
		}

		if (code == VACCEL_OP_CAST)
			y = (void *)rows[1];
		else if (code == VACCEL_OP_UNARY)
			vec_unary_row(&plan->function, domain, y, rows[1], count);
		else if (code == VACCEL_OP_SELECT)
			select_row(vdev_size_of(domain), y, rows, count);
		else if (code == VACCEL_OP_UNARY_GRADIENT)
			vec_gradient_row(&plan->function, plan->views[2].type, y, rows[1], rows[2],
					 count);
		else if (!small_power(plan, y, rows, count, vdev_buffer(scratch, 3)))
			vec_binary_row(&plan->function, domain, y, rows[1], rows[2], count);
		vec_put(&plan->views[0], vdev_data(work, 0), at, count, domain, y);
	}
	return 0;
}

#endif
