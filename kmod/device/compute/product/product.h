/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * Matrix products, convolution and attention: what their plans hand to their slices.
 *
 * All three rest on one micro-kernel, which multiplies a strip of a few rows of the left factor,
 * read where they lie, by a panel of the right one. A panel is VDEV_PANEL columns, stored one step
 * of depth after another. Packed weights are nothing but panels, so their layout is the same on
 * every code path and for every shape of the other operands.
 *
 * The .c files here hold the rules and the plans. The slices are in vector/, and are built once
 * for each code path.
 *
 * How the depth is cut and which kernel runs decide the rounding, so neither may depend on the
 * number of engines. How rows and columns are cut changes no bit.
 */
#ifndef VDEV_PRODUCT_H
#define VDEV_PRODUCT_H

#include "../operation.h"

#define VDEV_PANEL 16
#define VDEV_STRIP 6
/* A strip of at most this many rows is bound by memory and by latency, not by its arithmetic. */
#define VDEV_THIN_STRIP 2
#define VDEV_BATCH_RANK (VACCEL_MAX_RANK - 2)

/* Costs here count float32 multiply-adds of the AVX2 path: ten to a unit of VDEV_SLICE_COST. */
#define VDEV_BUDGET (11LL * VDEV_SLICE_COST)
#define VDEV_STREAM_COST 16 /* one float32 from or to main memory */
#define VDEV_SCALAR_COST 80 /* one element that is moved on its own */

/* The largest block of a product that one slice takes on. These size its scratch memory. */
#define VDEV_MAX_DEPTH 4608
#define VDEV_MAX_COLUMNS 2048
#define VDEV_MAX_BLOCK (VDEV_MAX_DEPTH * VDEV_PANEL)
#define VDEV_MAX_STAGED_ROWS (4 * VDEV_STRIP)

#define VDEV_MAX_HEAD_SIZE 4096

#define VDEV_ONE 0x3ff0000000000000ULL /* as a real parameter */

/* The operands of MATMUL and CONV, in order. */
enum {
	VDEV_Y,
	VDEV_LEFT,
	VDEV_RIGHT,
	VDEV_BIAS,
	VDEV_RESIDUAL,
	VDEV_MATRICES
};

/* The further operands of QMATMUL and QCONV. MATMUL has the first too. */
enum {
	VDEV_SCALES = VDEV_MATRICES,
	VDEV_LEFT_ZERO,
	VDEV_RIGHT_ZERO
};

/* Dot products take quantized weights this many at a time, all with one scale. */
#define VDEV_QUANTUM 32

/**
 * enum vdev_form - how the elements of a matrix are found
 * @VDEV_STRIDED: by strides in bytes.
 * @VDEV_FILTER: the same, but the columns are the channels of one tap after another.
 * @VDEV_KERNELS: the same, but the columns are the taps of one channel after another.
 * @VDEV_PACKED: in panels. Strides count rows.
 * @VDEV_PATCHES: each row is what one output pixel sees of an image, tap by tap. Strides count
 *	pixels, which run on through the images and then the groups.
 * @VDEV_PLANES: the same, but channel by channel.
 */
enum vdev_form {
	VDEV_STRIDED,
	VDEV_FILTER,
	VDEV_KERNELS,
	VDEV_PACKED,
	VDEV_PATCHES,
	VDEV_PLANES
};

/*
 * An operand, seen as a batch of matrices; VACCEL_TYPE_NONE if it is absent. Both factors of a
 * product have the depth as their columns. An axis of one element has stride 0.
 */
struct vdev_matrix {
	u8 operand;
	u8 type;
	u8 form;
	s64 batch[VDEV_BATCH_RANK];
	s64 row;
	s64 column;
};

/**
 * struct vdev_quantization - how the weights of a matrix product become floats
 * @scales: with a row for each column of the output, and a column for each group.
 * @group: how many weights along the depth share a scale; 0 if they are not quantized.
 * @int4: a byte holds two of them, and the weights' column stride counts bytes.
 * @rounds: dot products may round the left factor to bytes.
 */
struct vdev_quantization {
	struct vdev_matrix scales;
	s64 group;
	bool int4;
	bool rounds;
};

/* The leading axes that a set of matrices share, innermost first. */
struct vdev_batch {
	unsigned int rank;
	s64 dims[VDEV_BATCH_RANK];
	s64 count;
};

/* @total elements in @parts nearly equal parts, which start at multiples of @unit. */
struct vdev_split {
	s64 total;
	s64 unit;
	s64 parts;
};

/* A half-open range of indices. */
struct vdev_span {
	s64 first;
	s64 count;
};

/* A convolution's batch axes. Its rows run along the last spatial axis. */
enum {
	VDEV_HEIGHT,
	VDEV_DEPTH,
	VDEV_IMAGE,
	VDEV_GROUP,
	VDEV_CONV_AXES
};

/* One spatial axis of a convolution. Steps are in bytes. */
struct vdev_axis {
	s64 in, out, kernel;
	s64 stride, dilation, pad;
	s64 x_step, filter_step;
};

/* A convolution's geometry. Axes that it lacks come first, and have size 1. */
struct vdev_geometry {
	struct vdev_axis axes[VACCEL_MAX_SPATIAL];
	s64 images, image_step;
	s64 channels, channel_step; /* of one group */
	s64 taps;
	s64 kernel_step; /* from channel to channel of VDEV_KERNELS */
	bool transposed;
};

/**
 * enum vdev_method - how a product is computed
 * @VDEV_BY_PANELS: the right factor is copied into panels, unless it is packed.
 * @VDEV_BY_ROWS: for few rows: the micro-kernel reads the right factor where it lies.
 * @VDEV_BY_DOTS: for few rows, with the right factor contiguous in depth: as dot products.
 * @VDEV_BY_WINOGRAD: a 3x3 convolution, in squares of 4x4 outputs.
 * @VDEV_BY_DEPTHWISE: a convolution with one channel in each group, a vector of groups at a time.
 */
enum vdev_method {
	VDEV_BY_PANELS,
	VDEV_BY_ROWS,
	VDEV_BY_DOTS,
	VDEV_BY_WINOGRAD,
	VDEV_BY_DEPTHWISE,
};

/**
 * enum vdev_sums - where a tile keeps its sums from one block of depth to the next
 * @VDEV_SUMS_IN_Y: in the output, which has their type and contiguous rows.
 * @VDEV_SUMS_IN_SCRATCH: nowhere that lasts, as there is only one block.
 * @VDEV_SUMS_IN_LANE: in the lane's state, which makes for very small tiles.
 */
enum vdev_sums {
	VDEV_SUMS_IN_Y,
	VDEV_SUMS_IN_SCRATCH,
	VDEV_SUMS_IN_LANE
};

/**
 * struct vdev_product - the plan of a matrix product or a convolution
 * @matrices: by role. A transposed product has exchanged its factors.
 * @batch: their leading axes.
 * @geometry: of a convolution.
 * @quantization: of a matrix product's right factor.
 * @activation: applied last.
 * @alpha: real; scales the product.
 * @beta: real; scales the bias.
 * @domain: the type of the sums.
 * @method: an &enum vdev_method.
 * @sums: an &enum vdev_sums.
 * @rows_first: consecutive tiles go down the rows rather than along the columns.
 * @vnni: a product of integers may use the instructions of that name.
 * @rows: into tiles.
 * @columns: into tiles.
 * @depth: into blocks, which a tile takes in turn.
 * @slice_rows: how many rows of its tile a slice takes through one block.
 * @slice_columns: the same, for Winograd's method and for integers, which slice the other way.
 */
struct vdev_product {
	struct vdev_matrix matrices[VDEV_MATRICES];
	struct vdev_batch batch;
	struct vdev_geometry geometry;
	struct vdev_quantization quantization;
	struct vaccel_function activation;
	u64 alpha, beta;
	u8 domain;
	u8 method;
	u8 sums;
	bool rows_first;
	bool vnni;
	struct vdev_split rows, columns, depth;
	s64 slice_rows, slice_columns;
};

/* Winograd's F(4x4, 3x3): @rows counts squares of outputs, and @depth channels. */
#define VDEV_WINOGRAD_SIDE 4
#define VDEV_WINOGRAD_SQUARES 30 /* at most, in a tile */
#define VDEV_WINOGRAD_DEPTH 64 /* at most, in a block */

/* Depthwise convolution: @rows counts output pixels, and @columns channels. */
#define VDEV_DEPTHWISE_TAPS 1024

enum {
	VDEV_QUERIES = 1,
	VDEV_KEYS,
	VDEV_VALUES,
	VDEV_MASK
};

/* What one query's softmax has come to, over the keys so far. */
struct vdev_softmax_state {
	double max;
	double sum;
};

/* The plan of attention. A tile is some @queries and @columns of a head, taking @keys in turn. */
struct vdev_attention_plan {
	struct vdev_matrix matrices[VDEV_MATRICES];
	struct vdev_batch batch;
	u8 domain;
	u8 sums;
	bool in_place; /* too few queries to pay for copying the keys and values */
	s64 head_size;
	struct vdev_split queries, columns, keys;
};

/* The plan of packing. A tile is one slice, of some @outputs at some @depth. */
struct vdev_packing {
	struct vdev_matrix weights;
	struct vdev_geometry geometry;
	struct vdev_split outputs, depth;
};

static inline struct vdev_span vdev_part(const struct vdev_split *split, s64 index)
{
	s64 units, least, extra, first;

	if (split->parts == 1)
		return (struct vdev_span){ 0, split->total };
	units = DIV_ROUND_UP(split->total, split->unit);
	least = units / split->parts;
	extra = units % split->parts;
	first = (index * least + min(index, extra)) * split->unit;
	return (struct vdev_span){ first, min((least + (index < extra)) * split->unit,
					      split->total - first) };
}

/* The fewest parts of at most @most elements, or of one @unit if that is more. */
static inline struct vdev_split vdev_split(s64 total, s64 unit, s64 most)
{
	s64 size = max(rounddown(most, unit), unit);

	return (struct vdev_split){ total, unit, total > size ? DIV_ROUND_UP(total, size) : 1 };
}

/* The size of the largest part. */
static inline s64 vdev_largest(const struct vdev_split *split)
{
	return vdev_part(split, 0).count;
}

/* Where one matrix of a batch starts, in the units of its form. */
static inline s64 vdev_origin(const struct vdev_matrix *matrix, const struct vdev_batch *batch,
			      s64 index)
{
	s64 origin = 0;

	for (unsigned int axis = 0; index; axis++) {
		origin += index % batch->dims[axis] * matrix->batch[axis];
		index /= batch->dims[axis];
	}
	return origin;
}

/* matrix.c */
s64 vdev_step(const struct vaccel_tensor *tensor, int axis);
void vdev_view_matrices(const struct vaccel_op *op, struct vdev_matrix *matrices,
			struct vdev_batch *batch);
s64 vdev_merge_rows(struct vdev_matrix *matrices, struct vdev_batch *batch, s64 rows);
const char *vdev_broadcast_batch(const struct vaccel_op *op, unsigned int inputs,
				 struct vdev_shape *shape);
const char *vdev_check_product(const struct vaccel_op *op,
			       const struct vaccel_function *activation);

/* blocking.c */
s64 vdev_multiply_cost(u32 domain, enum vaccel_isa isa);
s64 vdev_read_cost(const struct vdev_matrix *matrix, u32 domain);
s64 vdev_row_cost(const struct vdev_matrix *matrix, u32 domain);
s64 vdev_output_cost(const struct vdev_product *product);
bool vdev_has_dense_rows(const struct vdev_matrix *matrix, u32 type, s64 columns);
void vdev_transpose_product(struct vdev_product *product);
void vdev_share_product(struct vdev_work *work, s64 cost, unsigned int engines);
void vdev_plan_product(struct vdev_work *work, unsigned int engines);

/* matmul.c */
const char *vdev_matmul_shape(const struct vaccel_op *op, struct vdev_shape *shape);
void vdev_view_matmul(const struct vaccel_op *op, struct vdev_product *product);

/* conv.c */
const char *vdev_conv_shape(const struct vaccel_op *op, struct vdev_shape *shape);
s64 vdev_winograd_squares(const struct vdev_geometry *geometry);
bool vdev_suits_winograd(const struct vaccel_op *op, const struct vdev_product *product);
void vdev_view_conv(const struct vaccel_op *op, struct vdev_product *product);
void vdev_view_filter(const struct vaccel_tensor *weights, bool transposed,
		      struct vdev_matrix *filter, struct vdev_geometry *geometry);

/* pack.c */
const char *vdev_check_packed(const struct vaccel_op *op);
const char *vdev_packed_size(const struct vaccel_tensor *tensor, u64 *size);

VDEV_DECLARE_SLICES(vdev_product_slice);
VDEV_DECLARE_SLICES(vdev_attention_slice);
VDEV_DECLARE_SLICES(vdev_pack_slice);

#endif
