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

int VEC_NAME(vdev_quantize_slice)(const struct vdev_work *work, struct vdev_lane *lane,
				  struct vdev_scratch *scratch)
{
	const struct quantize_plan *plan = VDEV_AS(const struct quantize_plan, work->plan);
	const struct vaccel_function *activation = &work->op.quantize.activation;
	u64 start = lane->tile * plan->per_tile, end = min(start + plan->per_tile, plan->elements);
	const struct vdev_view *y = &plan->views[QUANTIZE_Y];
	u32 domain = vdev_is_byte(y->type) ? y->type : VACCEL_TYPE_F32;
	float *sum = vdev_buffer(scratch, QUANTIZE_OPERANDS);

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
