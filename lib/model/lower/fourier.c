// SPDX-License-Identifier: MIT
/*
 * The discrete Fourier transform, from products and element-wise steps. A short one is a product
 * with a table of its basis. A longer one is split by a factor of its length (Cooley and Tukey), or
 * if it has no small factor, becomes a convolution of a length that has (Bluestein).
 *
 * A signal here is [batch, parts, length]: the real part, and the imaginary one unless it is zero.
 * A sign is that of the exponent: -1 forward, and 1 for the inverse.
 */
#include <inttypes.h>
#include <math.h>

#include "lower.h"

/* The square of a position must fit 64 bits. */
#define MAX_LENGTH (1LL << 31)
/* Up to this length, one product is about as fast as the steps of a split, and its table is small. */
#define MAX_DIRECT 512
/* A transform that is split at all is split into transforms of up to this length. */
#define MAX_RADIX 64

struct phasors {
	const struct value *cosine;
	const struct value *sine;
};

/* exp(@sign * 2 pi i * @a * @b / @period), for whole @a and @b, in the type of @like. */
static struct phasors phasors(const struct value *a, const struct value *b, int64_t period,
			      int sign, const struct value *like)
{
	const struct value *turn = ir_binary(VACCEL_BINARY_MOD, ir_mul(a, b),
					     ir_int(a->ir, period));
	const struct value *angle = ir_affine(ir_cast(turn, VACCEL_TYPE_F64),
					      sign * 2 * M_PI / period, 0);

	return (struct phasors){ ir_cast(ir_unary(VACCEL_UNARY_COS, angle), like->type),
				 ir_cast(ir_unary(VACCEL_UNARY_SIN, angle), like->type) };
}

/* The powers of a root of unity, as [@rows, @columns]: the exponent is row times column. */
static struct phasors roots(int64_t rows, int64_t columns, int64_t period, int sign,
			    const struct value *like)
{
	return phasors(ir_along(ir_iota(like->ir, rows), 0, 2), ir_iota(like->ir, columns), period,
		       sign, like);
}

static const struct value *negative(const struct value *x)
{
	return ir_unary(VACCEL_UNARY_NEG, x);
}

/* The real matrix that multiplies by @w, as [parts of @x, rows, parts of the result, columns]. */
static const struct value *basis(struct phasors w, const struct value *x)
{
	const struct value *parts[] = { lower_stack(OPERANDS(w.cosine, w.sine), 2, 1),
					lower_stack(OPERANDS(negative(w.sine), w.cosine), 2, 1) };

	return lower_stack(parts, x->dims[1], 0);
}

/* Multiply @x, which is [..., parts, length], by @w, which is [..., length]. */
static const struct value *rotate(const struct value *x, struct phasors w)
{
	unsigned int axis = w.cosine->rank - 1;
	const struct value *table = lower_stack(OPERANDS(negative(w.sine), w.sine, w.cosine), 3,
						axis);

	if (x->dims[x->rank - 2] == 1)
		return ir_mul(x, ir_slice(table, axis, 2, 2, -1));
	return ir_add(ir_mul(x, ir_slice(table, axis, 2, 1, 1)),
		      ir_mul(ir_reverse(x, x->rank - 2), ir_slice(table, axis, 0, 2, 1)));
}

static const struct value *zeros(const struct value *like, int64_t length)
{
	return ir_broadcast(ir_real(like, 0), SHAPE(like->dims[0], like->dims[1], length));
}

static const struct value *pad(const struct value *x, int64_t length)
{
	return ir_concat(OPERANDS(x, zeros(x, length - x->dims[2])), 2, 2);
}

/* The first @bins of the transform of @x, which zeros would fill up to @length. */
static const struct value *direct(const struct value *x, int64_t length, int64_t bins, int sign)
{
	int64_t batch = x->dims[0], inputs = x->dims[1] * x->dims[2];
	const struct value *table = basis(roots(x->dims[2], bins, length, sign, x), x);

	x = ir_matmul(ir_reshape(x, SHAPE(batch, inputs)),
		      ir_reshape(table, SHAPE(inputs, 2 * bins)));
	return ir_reshape(x, SHAPE(batch, 2, bins));
}

static const struct value *fft(const struct value *x, int sign);

/* See @x as @radix rows: transform the columns, rotate, transform the rows, and transpose. */
static const struct value *cooley_tukey(const struct value *x, int64_t radix, int sign)
{
	int64_t batch = x->dims[0], inputs = x->dims[1] * radix, length = x->dims[2];
	const struct value *table = basis(roots(radix, radix, radix, sign, x), x);
	int64_t rest = length / radix;

	table = ir_reshape(ir_permute(table, ORDER(3, 2, 0, 1)), SHAPE(2 * radix, inputs));
	x = ir_matmul(table, ir_reshape(x, SHAPE(batch, inputs, rest)));
	x = rotate(ir_reshape(x, SHAPE(batch, radix, 2, rest)),
		   roots(radix, rest, length, sign, x));
	x = fft(ir_reshape(x, SHAPE(batch * radix, 2, rest)), sign);
	x = ir_permute(ir_reshape(x, SHAPE(batch, radix, 2, rest)), ORDER(0, 2, 3, 1));
	return ir_reshape(x, SHAPE(batch, 2, length));
}

/* jk = (j^2 + k^2 - (k - j)^2) / 2, so the transform is a convolution with a chirp, between two. */
static const struct value *bluestein(const struct value *x, int sign)
{
	int64_t length = x->dims[2], padded = MAX_RADIX;
	const struct value *at = ir_iota(x->ir, length), *filter;
	struct phasors chirp = phasors(at, at, 2 * length, sign, x);

	while (padded < 2 * length - 1)
		padded *= 2;
	filter = ir_unsqueeze(lower_stack(OPERANDS(chirp.cosine, negative(chirp.sine)), 2, 0), 0);
	filter = ir_concat(OPERANDS(filter, zeros(filter, padded - (2 * length - 1)),
				    ir_slice(filter, 2, length - 1, length - 1, -1)),
			   3, 2);
	filter = ir_pick(ir_affine(fft(filter, -1), 1.0 / padded, 0), 0, 0);

	x = fft(pad(rotate(x, chirp), padded), -1);
	x = fft(rotate(x, (struct phasors){ ir_pick(filter, 0, 0), ir_pick(filter, 0, 1) }), 1);
	return rotate(ir_slice(x, 2, 0, length, 1), chirp);
}

static const struct value *fft(const struct value *x, int sign)
{
	int64_t length = x->dims[2], radix = MAX_RADIX;

	while (length % radix || radix * radix > length)
		radix--;
	if (length > MAX_RADIX && radix > 1)
		return cooley_tukey(x, radix, sign);
	return length > MAX_DIRECT ? bluestein(x, sign) : direct(x, length, length, sign);
}

const struct value *lower_fourier(const struct node *node, const struct value *x, int64_t length,
				  bool one_sided, bool inverse)
{
	unsigned int axis = x->rank - 2;
	int64_t samples = min(x->dims[axis], length), parts = x->dims[axis + 1];
	int64_t bins = one_sided ? length / 2 + 1 : length;
	int sign = inverse ? 1 : -1;
	struct shape shape = x->shape;

	if (length < 1 || length > MAX_LENGTH)
		node_refuse(node, "a length of %" PRId64 " is not supported; the limit is %lld",
			    length, MAX_LENGTH);
	if (parts != 1 && parts != 2)
		node_invalid(node, "the signal is %s, but its last dimension must be 1 or 2",
			     shape_text(x->shape));
	x = ir_swap_last(ir_widen(ir_slice(x, axis, 0, samples, 1)));
	x = ir_reshape(x, SHAPE(ir_span(x, 0, axis), parts, samples));
	if (length <= MAX_DIRECT)
		x = direct(x, length, bins, sign);
	else
		x = ir_slice(fft(pad(x, length), sign), 2, 0, bins, 1);
	shape.dims[axis] = 2;
	shape.dims[axis + 1] = bins;
	return ir_swap_last(ir_reshape(inverse ? ir_div(x, ir_real(x, length)) : x, shape));
}
