// SPDX-License-Identifier: MIT
/* GridSample: a picture, read at places that are themselves a tensor. */
#include "lower.h"

enum {
	LINEAR,
	OLD_LINEAR,
	NEAREST,
	CUBIC,
	OLD_CUBIC
};
enum {
	ZEROS,
	BORDER,
	REFLECTION
};

#define MAX_TAPS 4

struct sampler {
	unsigned int mode;
	unsigned int padding;
	bool align_corners;
};

/* Along one axis, the places that each sample is made of, and how much each counts. */
struct taps {
	unsigned int count;
	const struct value *places[MAX_TAPS];
	const struct value *weights[MAX_TAPS];
};

/* Bring places outside the picture back into it, as the padding says. */
static const struct value *bring_in(const struct sampler *sampler, const struct value *at,
				    int64_t size)
{
	double low = sampler->align_corners ? 0 : -0.5, length = size - 1 - 2 * low;

	if (sampler->padding == REFLECTION && length > 0) {
		at = ir_binary(VACCEL_BINARY_MOD, ir_affine(at, 1, -low), ir_real(at, 2 * length));
		at = ir_affine(ir_unary(VACCEL_UNARY_ABS, ir_affine(at, 1, -length)), -1,
			       low + length);
	}
	return ir_clip(at, 0, size - 1);
}

/* Keys's cubic with a = -0.75, for a distance below 1 or, if @far, from 1 to 2. */
static const struct value *cubic(const struct value *distance, bool far)
{
	const struct value *y = far ? ir_affine(distance, -0.75, 3.75) :
				      ir_affine(distance, 1.25, -2.25);

	y = ir_affine(ir_mul(y, distance), 1, far ? -6 : 0);
	return ir_affine(ir_mul(y, distance), 1, far ? 3 : 1);
}

static struct taps find_taps(const struct sampler *sampler, const struct value *at, int64_t size)
{
	struct taps taps = { sampler->mode == NEAREST ? 1 : sampler->mode >= CUBIC ? 4 : 2 };
	const struct value *base;

	at = ir_affine(at, (size - sampler->align_corners) / 2.0, (size - 1) / 2.0);
	if (sampler->padding != ZEROS && taps.count < 4)
		at = bring_in(sampler, at, size);
	base = ir_unary(taps.count == 1 ? VACCEL_UNARY_ROUND : VACCEL_UNARY_FLOOR, at);
	for (unsigned int i = 0; i < taps.count; i++) {
		const struct value *place = ir_affine(base, 1, (int)i - (taps.count == 4));
		const struct value *distance = ir_unary(VACCEL_UNARY_ABS, ir_sub(at, place));
		const struct value *kept = bring_in(sampler, place, size), *weight;

		if (taps.count == 4)
			weight = cubic(distance, i == 0 || i == 3);
		else
			weight = taps.count == 2 ? ir_affine(distance, -1, 1) : ir_real(at, 1);
		if (sampler->padding == ZEROS)
			weight = ir_select(ir_binary(VACCEL_BINARY_EQ, kept, place), weight,
					   ir_real(at, 0));
		taps.places[i] = ir_cast(kept, VACCEL_TYPE_I64);
		taps.weights[i] = weight;
	}
	return taps;
}

static void lower_grid_sample(struct node *node)
{
	const struct sampler sampler = {
		node_choice(node, "mode",
			    CHOICES("linear", "bilinear", "nearest", "cubic", "bicubic")),
		node_choice(node, "padding_mode", CHOICES("zeros", "border", "reflection")),
		node_int(node, "align_corners", 0),
	};
	const struct value *x = node_input(node, 0), *grid = node_input(node, 1), *y = NULL, *flat;
	struct taps rows, columns;
	struct shape shape;

	if (x->rank != 4 || grid->rank != 4 || !ir_is_float(x->type))
		node_refuse(node, "integers, or other than two spatial axes, are not supported");
	shape = SHAPE(x->dims[0], x->dims[1], ir_span(grid, 1, 3));
	flat = ir_reshape(x, SHAPE(x->dims[0], x->dims[1], ir_span(x, 2, 4)));
	grid = ir_reshape(grid, SHAPE(x->dims[0], 1, shape.dims[2], 2));
	columns = find_taps(&sampler, ir_pick(grid, 3, 0), x->dims[3]);
	rows = find_taps(&sampler, ir_pick(grid, 3, 1), x->dims[2]);
	for (unsigned int i = 0; i < rows.count; i++) {
		const struct value *row = ir_mul(rows.places[i], ir_int(node->ir, x->dims[3]));

		for (unsigned int j = 0; j < columns.count; j++) {
			const struct value *places = ir_add(row, columns.places[j]);
			const struct value *term =
				ir_mul(ir_gather(flat, ir_broadcast(places, shape), 2),
				       ir_mul(rows.weights[i], columns.weights[j]));

			y = y ? ir_add(y, term) : term;
		}
	}
	node->out[0] = ir_reshape(y ?: x, SHAPE(x->dims[0], x->dims[1], node->in[1]->dims[1],
						node->in[1]->dims[2]));
}

const struct lowering sample_lowerings[] = {
	{ "GridSample", lower_grid_sample, 2, "align_corners mode padding_mode" },
	{},
};
