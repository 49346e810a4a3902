// SPDX-License-Identifier: GPL-2.0-only OR MIT
/* QUANTIZE. A tile is a stretch of the output, in its memory's order. */
#include "../function.h"
#include "../table.h"
#include "../view.h"

enum {
	QUANTIZE_Y,
	QUANTIZE_A,
	QUANTIZE_B,
	QUANTIZE_SCALE,
	QUANTIZE_ZERO,
	QUANTIZE_OPERANDS
};

struct quantize_plan {
	struct vdev_view views[QUANTIZE_OPERANDS];
	u64 elements;
	u32 per_tile;
	bool direct; /* see is_direct() */
};

VDEV_DECLARE_SLICES(vdev_quantize_slice);

#ifndef VEC_LANES

static const char *check_quantize(const struct vaccel_op *op)
{
	const struct vaccel_quantization *terms = op->quantize.terms;
	const char *error = vdev_check_unary(&op->quantize.activation);

	if (error)
		return error;
	if (!vdev_unary_domain(op->quantize.activation.fn, VACCEL_TYPE_F32))
		return "a bitwise function takes only integers";
	if (terms[0].pad || terms[1].pad ||
	    (!vdev_has(op, QUANTIZE_B) && (terms[1].scale || terms[1].zero)))
		return "a parameter that the operation does not use is not zero";
	if (vdev_has(op, QUANTIZE_ZERO) && vdev_is_float(op->operands[QUANTIZE_Y].type))
		return "only an output of integers has a zero point";
	return vdev_check_broadcast(op);
}

static bool is_dense(const struct vdev_view *view, u32 type)
{
	return view->type == type && view->rank == 1 && view->strides[0] == view->size;
}

/*
 * Whether the output can be made in one pass, with no buffers. That is so for what quantized networks
 * do between their products: dense floats, or a sum of dense bytes, become bytes by one scale.
 */
static bool is_direct(const struct vaccel_op *op, const struct vdev_view *views)
{
	u32 type = views[QUANTIZE_Y].type, fn = op->quantize.activation.fn;

	if (!vdev_is_byte(type) || !is_dense(&views[QUANTIZE_Y], type) ||
	    (fn != VACCEL_UNARY_IDENTITY && fn != VACCEL_UNARY_RELU))
		return false;
	if (!vdev_has(op, QUANTIZE_SCALE) || !vdev_view_constant(&views[QUANTIZE_SCALE]))
		return false;
	if (vdev_has(op, QUANTIZE_ZERO) &&
	    (views[QUANTIZE_ZERO].type != type || !vdev_view_constant(&views[QUANTIZE_ZERO])))
		return false;
	if (!vdev_has(op, QUANTIZE_B))
		return is_dense(&views[QUANTIZE_A], VACCEL_TYPE_F32);
	return is_dense(&views[QUANTIZE_A], type) && is_dense(&views[QUANTIZE_B], type);
}

static void plan_quantize(struct vdev_work *work, unsigned int engines)
{
	struct quantize_plan *plan = VDEV_AS(struct quantize_plan, work->plan);
	const struct vaccel_tensor *y = &work->op.operands[QUANTIZE_Y];
	struct vdev_order order = vdev_order(y->rank, y->dims);
	u32 cost = vdev_unary_cost(work->op.quantize.activation.fn, VACCEL_TYPE_F32);

	plan->elements = vdev_order_add(&order, ~0U, y);
	for (unsigned int i = 0; i < QUANTIZE_OPERANDS; i++) {
		if (!vdev_has(&work->op, i))
			continue;
		vdev_view_init(&plan->views[i], &work->op, i, &order);
		if (!vdev_view_constant(&plan->views[i]))
			cost += plan->views[i].cost;
	}
	plan->direct = is_direct(&work->op, plan->views);
	plan->per_tile = round_up(VDEV_SLICE_COST / cost, 64);
	work->tiles = DIV_ROUND_UP(plan->elements, plan->per_tile);
}

const struct vdev_operation vdev_quantize = {
	.name = "quantize",
	.roles = { VDEV_WRITE, VDEV_READ, VDEV_READ | VDEV_OPTIONAL, VDEV_READ | VDEV_OPTIONAL,
		   VDEV_READ | VDEV_OPTIONAL },
	.parameters = VDEV_PARAMETERS(quantize),
	.free_shape = true,
	.shape = vdev_shape_broadcast,
	.check = check_quantize,
	.plan = plan_quantize,
	.slice = VDEV_SLICES(vdev_quantize_slice),
};

#else

/*
 * A block of an operand as floats, in its buffer, where whole vectors can be read. A constant stays
 * there from the @first block on.
 */
static float *quantize_row(const struct vdev_work *work, struct vdev_scratch *scratch,
			   unsigned int operand, u64 at, size_t count, bool first)
{
	const struct quantize_plan *plan = VDEV_AS(const struct quantize_plan, work->plan);
	const struct vdev_view *view = &plan->views[operand];
	float *row = vdev_buffer(scratch, operand);

	if (!vdev_has(&work->op, operand))
		return NULL;
	if (!first && vdev_view_constant(view))
		return row;
	if (count % VEC_LANES == 0)
		return (float *)vec_fetch(view, vdev_data(work, operand), at, count,
					  VACCEL_TYPE_F32, row);
	vec_stage(view, vdev_data(work, operand), at, count, VACCEL_TYPE_F32, row);
	return row;
}

/* The sum of what @a and @b stand for: in @sum, unless it is just @a. */
static const float *add_terms(float *sum, const float *a, const float *b,
			      const struct vaccel_quantization *terms, size_t count)
{
	float a_scale = (float)vdev_real(terms[0].scale), a_zero = (float)terms[0].zero;
	float b_scale = (float)vdev_real(terms[1].scale), b_zero = (float)terms[1].zero;

	if (!b && a_scale == 1 && !terms[0].zero)
		return a;
	for (size_t i = 0; i < count; i += VEC_LANES) {
		vec_f32 value = (vec_load(a + i) - a_zero) * a_scale;

		if (b)
			value += (vec_load(b + i) - b_zero) * b_scale;
		vec_store(sum + i, value);
	}
	return sum;
}

/* Into @row, as floats or as the @bytes of a @type of 8 bits. */
static __always_inline void scale_row(void *row, bool bytes, u32 type, const float *x,
				      const float *scale, const float *zero, size_t count)
{
	float low = vec_lowest_byte(type);

	for (size_t i = 0; i < count; i += VEC_LANES) {
		vec_f32 value = vec_load(x + i);

		if (scale)
			value /= vec_load(scale + i);
		/* The shorter rounding errs only in what is far outside the range of a byte. */
		if (bytes)
			value = value + VEC_ROUNDER - VEC_ROUNDER;
		else if (!vdev_is_float(type))
			value = vec_round(value);
		if (zero)
			value += vec_load(zero + i);
		if (bytes)
			vec_store_bytes(row + i, vec_truncate_to_byte(value, low));
		else
			vec_store((float *)row + i, value);
	}
}

#define DIRECT_VECTORS 4
#define DIRECT_STEP (DIRECT_VECTORS * VEC_LANES)

/* The operands of an operation that is_direct(). Each term stands for (x - zeros[i]) * scales[i]. */
struct direct {
	u8 *y;
	const void *terms[2];
	float scales[2], zeros[2];
	float scale, zero;
	bool rectifies;
};

static __always_inline vec_f32 direct_term(const struct direct *direct, const int term, u64 at,
					   const u32 type)
{
	const void *from = direct->terms[term];
	vec_f32 x;

	if (type == VACCEL_TYPE_F32)
		x = vec_load((const float *)from + at);
	else
		x = type == VACCEL_TYPE_I8 ? vec_load_i8(from + at) : vec_load_u8(from + at);
	return (x - direct->zeros[term]) * direct->scales[term];
}

/* Make bytes of @type from the @sum of two terms of that type, or else from one of floats. */
static __always_inline void direct_steps(const struct direct direct, u64 at, u64 end,
					 const u32 type, const bool sum)
{
	const vec_f32 low = vec_splat((float)vec_lowest_byte(type) - direct.zero);
	const vec_f32 least = vec_splat(direct.rectifies ? 0 : -VEC_INFINITY);

	for (; at < end; at += DIRECT_STEP) {
		vec_f32 values[DIRECT_VECTORS];

		for_unrolled(v, DIRECT_VECTORS) {
			u64 i = at + v * VEC_LANES;
			vec_f32 x = direct_term(&direct, 0, i, sum ? type : VACCEL_TYPE_F32);

			if (sum)
				x += direct_term(&direct, 1, i, type);
			x = vec_max(least, x) / direct.scale;
			/* NaN becomes the byte 0. For uint8 that is the lowest, as it would be anyway. */
			if (type == VACCEL_TYPE_I8)
				x = vec_select(vec_is_nan(x), vec_splat(-direct.zero), x);
			values[v] = x;
		}
		vec_store_quantized(direct.y + at, values, DIRECT_VECTORS, low, low + 255,
				    (s32)direct.zero);
	}
}

/* Make as many whole steps as there are from @at to @end, and return where they stop. */
static noinline u64 quantize_directly(const struct vdev_work *work, struct vdev_scratch *scratch,
				      u64 at, u64 end)
{
	const struct vaccel_op *op = &work->op;
	const float *zero = quantize_row(work, scratch, QUANTIZE_ZERO, at, 1, true);
	const bool sign = op->operands[QUANTIZE_Y].type == VACCEL_TYPE_I8;
	const bool sum = vdev_has(op, QUANTIZE_B);
	struct direct direct = {
		.y = vdev_data(work, QUANTIZE_Y),
		.scale = *quantize_row(work, scratch, QUANTIZE_SCALE, at, 1, true),
		.zero = zero ? *zero : 0,
		.rectifies = op->quantize.activation.fn == VACCEL_UNARY_RELU,
	};

	for (int i = 0; i < 1 + sum; i++) {
		direct.terms[i] = vdev_data(work, QUANTIZE_A + i);
		direct.scales[i] = (float)vdev_real(op->quantize.terms[i].scale);
		direct.zeros[i] = (float)op->quantize.terms[i].zero;
	}
	end -= (end - at) % DIRECT_STEP;
	if (sum && sign)
		direct_steps(direct, at, end, VACCEL_TYPE_I8, true);
	else if (sum)
		direct_steps(direct, at, end, VACCEL_TYPE_U8, true);
	else if (sign)
		direct_steps(direct, at, end, VACCEL_TYPE_I8, false);
	else
		direct_steps(direct, at, end, VACCEL_TYPE_U8, false);
	return end;
}

int VEC_NAME(vdev_quantize_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				  struct vdev_scratch *scratch)
{
	const struct quantize_plan *plan = VDEV_AS(const struct quantize_plan, work->plan);
	const struct vaccel_function *activation = &work->op.quantize.activation;
	u64 start = lane->tile * plan->per_tile, end = min(start + plan->per_tile, plan->elements);
	const struct vdev_view *y = &plan->views[QUANTIZE_Y];
	u32 domain = vdev_is_byte(y->type) ? y->type : VACCEL_TYPE_F32;
	float *sum = vdev_buffer(scratch, QUANTIZE_OPERANDS);

	if (plan->direct)
		start = quantize_directly(work, scratch, start, end);
	for (u64 at = start; at < end; at += VDEV_BLOCK) {
		size_t count = min_t(u64, end - at, VDEV_BLOCK);
		const float *rows[QUANTIZE_OPERANDS], *x, *scale, *zero;
		void *row = vdev_buffer(scratch, QUANTIZE_Y);

		for (unsigned int i = QUANTIZE_A; i < QUANTIZE_OPERANDS; i++)
			rows[i] = quantize_row(work, scratch, i, at, count, at == start);
		x = add_terms(sum, rows[QUANTIZE_A], rows[QUANTIZE_B], work->op.quantize.terms,
			      count);
		if (activation->fn != VACCEL_UNARY_IDENTITY) {
			vec_unary_row(activation, VACCEL_TYPE_F32, sum, x, count);
			x = sum;
		}
		if (count % VEC_LANES == 0)
			row = vec_target(y, vdev_data(work, QUANTIZE_Y), at, count, domain, row);
		scale = rows[QUANTIZE_SCALE];
		zero = rows[QUANTIZE_ZERO];
		/* The usual case gets a loop of its own, with no tests in it. */
		if (vdev_is_byte(y->type) && scale && zero)
			scale_row(row, true, y->type, x, scale, zero, count);
		else
			scale_row(row, vdev_is_byte(y->type), y->type, x, scale, zero, count);
		vec_put(y, vdev_data(work, QUANTIZE_Y), at, count, domain, row);
	}
	return 0;
}

#endif
