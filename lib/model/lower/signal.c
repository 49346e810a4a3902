// SPDX-License-Identifier: MIT
/* Windows, mel filters and Fourier transforms. */
#include <math.h>

#include "lower.h"

enum {
	HANN,
	HAMMING,
	BLACKMAN
};

static const struct value *real_iota(struct ir *ir, int64_t count)
{
	return ir_cast(ir_iota(ir, count), VACCEL_TYPE_F64);
}

static void lower_window(struct node *node)
{
	static const double terms[][3] = {
		[HANN] = { 0.5, 0.5, 0 },
		[HAMMING] = { 25.0 / 46, 21.0 / 46, 0 },
		[BLACKMAN] = { 0.42, 0.5, 0.08 },
	};
	const struct value *at = real_iota(node->ir, ir_read_int(node_input(node, 0))), *first,
			   *second;
	double step = 2 * M_PI / (at->dims[0] - !node_int(node, "periodic", 1));
	const double *term = terms[node->variant];
	double alpha = term[0], beta = term[1];

	if (node->variant == HAMMING && node->opset >= 29) {
		alpha = node_real(node, "alpha", 0.54);
		beta = node_real(node, "beta", 0.46);
	}

	first = ir_unary(VACCEL_UNARY_COS, ir_affine(at, step, 0));
	second = ir_unary(VACCEL_UNARY_COS, ir_affine(at, 2 * step, 0));
	node->out[0] =
		ir_cast(ir_add(ir_affine(first, -beta, alpha), ir_affine(second, term[2], 0)),
			node_type(node, "output_datatype", VACCEL_TYPE_F32));
}

static double mel_of(double hertz)
{
	return 2595 * log10(1 + hertz / 700);
}

/* A triangle for each band, from the centre of the band below it to that of the one above. */
static void lower_mel_weights(struct node *node)
{
	int64_t bands = ir_read_int(node_input(node, 0)), length = ir_read_int(node_input(node, 1));
	double rate = ir_read_real(node_input(node, 2));
	double low = mel_of(ir_read_real(node_input(node, 3)));
	double step = (mel_of(ir_read_real(node_input(node, 4))) - low) / (bands + 2.0);
	const struct shape shape = SHAPE(length / 2 + 1, bands);
	float *weights = ir_alloc(node->ir, ir_count(node->ir, shape), sizeof(*weights));

	for (int64_t band = 0; band < bands; band++) {
		double edges[3];

		for (int i = 0; i < 3; i++)
			edges[i] = floor(700 * (pow(10, (low + (band + i) * step) / 2595) - 1) *
					 (length + 1.0) / rate);
		if (!(edges[0] >= 0 && edges[0] <= edges[2] && edges[2] < shape.dims[0]))
			node_invalid(node, "its bands do not lie within the spectrum");
		for (int64_t bin = edges[0]; bin <= edges[2]; bin++) {
			double edge = edges[bin < edges[1] ? 0 : 2];

			weights[bin * bands + band] = bin == edges[1] ?
							      1 :
							      (bin - edge) / (edges[1] - edge);
		}
	}
	node->out[0] = ir_cast(ir_literal(node->ir, VACCEL_TYPE_F32, shape, weights),
			       node_type(node, "output_datatype", VACCEL_TYPE_F32));
}

static void check_dft(const struct node *node)
{
	if (node_int(node, "onesided", 0) && node_int(node, "inverse", 0))
		node_refuse(node, "a one-sided inverse is not supported");
}

static void lower_dft(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 3, VACCEL_MAX_RANK);
	const struct value *length = node_optional(node, 1), *named = node_optional(node, 2);
	bool one_sided = node_int(node, "onesided", 0), inverse = node_int(node, "inverse", 0);
	unsigned int axis = named ? ir_axis(node->ir, ir_read_int(named), x->rank) :
				    node_axis(node, node->opset < 20 ? 1 : -2, x->rank);

	x = lower_fourier(node, ir_move_axis(x, axis, x->rank - 2),
			  length ? ir_read_int(length) : x->dims[axis], one_sided, inverse);
	node->out[0] = ir_move_axis(x, x->rank - 2, axis);
}

static void lower_stft(struct node *node)
{
	const struct value *x = node_ranked(node, 0, 2, 3), *window = node_optional(node, 2);
	int64_t hop = ir_read_int(node_input(node, 1));
	int64_t length = window ? ir_elements(window) : ir_read_int(node_input(node, 3));
	struct value *frames;

	if (hop < 1 || length < 1 || length > x->dims[1])
		node_invalid(node, "its frames do not fit a signal of %s", shape_text(x->shape));
	frames = ir_view(ir_unsqueeze(x->rank == 2 ? ir_unsqueeze(x, 2) : x, 1));
	frames->dims[1] = (x->dims[1] - length) / hop + 1;
	frames->strides[1] = min(hop, x->dims[1]) * frames->strides[2];
	frames->dims[2] = length;
	ir_count(node->ir, frames->shape);
	x = window ? ir_mul(frames, ir_along(window, 2, 4)) : frames;
	node->out[0] = lower_fourier(node, x, length, node_int(node, "onesided", 1), false);
}

const struct lowering signal_lowerings[] = {
	{ "BlackmanWindow", lower_window, 1, "output_datatype periodic", BLACKMAN },
	{ "DFT", lower_dft, 3, "axis inverse onesided", .check = check_dft },
	{ "HammingWindow", lower_window, 1, "alpha beta output_datatype periodic", HAMMING },
	{ "HannWindow", lower_window, 1, "output_datatype periodic", HANN },
	{ "MelWeightMatrix", lower_mel_weights, 5, "output_datatype" },
	{ "STFT", lower_stft, 4, "onesided" },
	{},
};
