/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_BUILDER_H
#define VACCEL_BUILDER_H

#include <vaccel/operator.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: The builder
 *
 * Each vaccel_build_*() call turns one operator of a neural network into the device's
 * operations, and gives them to a builder, which queues them, records them, or adds them
 * to a model. Every front end calls these, so an operator is written once.
 *
 * Outputs come first. A tensor that is NULL, or has no type, is absent: an optional input
 * is left out, and an optional output is not computed. An output is either a view of
 * the right shape, or comes from vaccel_result() and is then filled in. Images have
 * the axes N, C and then the spatial ones, in any layout. A set of axes has a bit for each.
 * Intermediate values of 16-bit floats are float32. The gradient of y is called dy.
 *
 * *A builder's errors* are -EINVAL for shapes, types or parameters that do not agree;
 * -EOPNOTSUPP, before any output is written, for a case that the device cannot compute; and
 * those of its own two functions. For a stream, those are the errors of vaccel_malloc_on() and
 * vaccel_launch(). The builder keeps its first error, and does nothing until that is set to 0.
 */

/**
 * struct vaccel_builder - where operations go; embed it to make a builder of your own
 * @allocate: gives @tensor, which has no gaps and takes @bytes, an address. A temporary
 *	must last until its operations have run, and a result belongs to the caller.
 * @emit: takes the next operation.
 * @error: the first failure, or 0.
 */
struct vaccel_builder {
	int (*allocate)(struct vaccel_builder *builder, struct vaccel_tensor *tensor, size_t bytes,
			bool is_result);
	int (*emit)(struct vaccel_builder *builder, const struct vaccel_op *op);
	int error;
};

/**
 * vaccel_builder_create() - make a builder that queues or records
 * @stream: gets each operation at once, and gives the memory, as vaccel_malloc_on() does:
 *	free a result with vaccel_free(). With 0 the builder records instead.
 * @workspace_arg: in a recording, the argument that holds temporaries and results.
 * @builder: out. One thread at a time may use it.
 *
 * Return: 0, -EINVAL if @builder is NULL, or -ENOMEM.
 */
int vaccel_builder_create(vaccel_stream_t stream, unsigned int workspace_arg,
			  struct vaccel_builder **builder);

/**
 * vaccel_builder_record() - make an operator of what a builder has recorded
 * @builder: from vaccel_builder_create() with no stream. Its tensors came from VACCEL_ARG().
 * @context: as for vaccel_operator_create().
 * @handle: out. vaccel_operator_arg_size() says how large a workspace it needs.
 *
 * Return: a builder's errors, -EINVAL if it does not record, or as vaccel_operator_create().
 */
int vaccel_builder_record(struct vaccel_builder *builder, vaccel_context_t context,
			  vaccel_operator_t *handle);

/**
 * vaccel_builder_get_ops() - look at what a builder has recorded
 * @builder: from vaccel_builder_create() with no stream.
 * @ops: out. They last until the builder is next used.
 * @count: out: of @ops.
 * @workspace_size: out: the bytes that its temporaries and results take.
 *
 * Return: a builder's errors, or -EINVAL if it does not record or a pointer is NULL.
 */
int vaccel_builder_get_ops(struct vaccel_builder *builder, const struct vaccel_op **ops,
			   size_t *count, size_t *workspace_size);

/**
 * vaccel_builder_launch() - queue what a builder has recorded, without making an operator
 * @builder: from vaccel_builder_create() with no stream. It keeps the operations.
 * @stream: gets them one by one, up to the first that is refused.
 * @args: what the addresses from VACCEL_ARG() are offsets into. Other addresses are absolute.
 * @count: of @args.
 *
 * Return: a builder's errors, -EINVAL if it does not record, or as vaccel_operator_execute().
 */
int vaccel_builder_launch(struct vaccel_builder *builder, vaccel_stream_t stream, void *const *args,
			  size_t count);

/* Free one from vaccel_builder_create(), and its temporaries. Queued work runs. It cannot fail. */
void vaccel_builder_destroy(struct vaccel_builder *builder);

/**
 * vaccel_result() - an output whose shape the operator works out
 * @type: of its elements.
 * @addr: where it goes, or 0 to have the builder allocate it.
 * @count: of @order; 0 to lay it out as the input is, or row-major if it has an address.
 * @order: its axes from the outermost in memory to the innermost. Those it lacks are skipped.
 *
 * Return: a tensor that serves only as an output of the builder. It cannot fail.
 */
struct vaccel_tensor vaccel_result(enum vaccel_type type, uint64_t addr, unsigned int count,
				   const unsigned int *order);

/*
 * An output for intermediate values of @type, which gets its shape and memory when it is first
 * written. Return: as vaccel_result(). It cannot fail.
 */
struct vaccel_tensor vaccel_temporary(enum vaccel_type type);

/**
 * vaccel_build_op() - one of the device's own operations
 * @builder: the builder.
 * @op: its outputs may come from vaccel_result(), and the first may overlap its inputs.
 *
 * Return: a builder's errors.
 */
int vaccel_build_op(struct vaccel_builder *builder, struct vaccel_op *op);

/* Reductions and indexing */

/* @y may have the reduced @axes, with one element, or lack them. Return: a builder's errors. */
int vaccel_build_reduce(struct vaccel_builder *builder, struct vaccel_tensor *y,
			const struct vaccel_tensor *x, enum vaccel_reduce_fn fn, uint32_t axes);

/* Of a sum or a mean. @dx must have its shape. Return: a builder's errors. */
int vaccel_build_reduce_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
				 const struct vaccel_tensor *dy, enum vaccel_reduce_fn fn,
				 uint32_t axes);

/*
 * The squared deviations over @axes, divided by their number less @correction; or with @root
 * the square root of that. @mean is optional. Return: a builder's errors.
 */
int vaccel_build_variance(struct vaccel_builder *builder, struct vaccel_tensor *y,
			  struct vaccel_tensor *mean, const struct vaccel_tensor *x, uint32_t axes,
			  double correction, bool root);

/* The @p-norm over @axes, for a positive or infinite @p. Return: a builder's errors. */
int vaccel_build_vector_norm(struct vaccel_builder *builder, struct vaccel_tensor *y,
			     const struct vaccel_tensor *x, double p, uint32_t axes);

/*
 * The row of @table for each element of @index, or zeros where that is @padding. A negative
 * @padding names no row. An index out of range fails the stream with ERANGE.
 * Return: a builder's errors.
 */
int vaccel_build_embedding(struct vaccel_builder *builder, struct vaccel_tensor *y,
			   const struct vaccel_tensor *table, const struct vaccel_tensor *index,
			   int64_t padding);

/*
 * Rows of @table are added up from those of @dy that @index names, and then row @padding is
 * zeroed unless that is negative. @table must have its shape. Return: a builder's errors.
 */
int vaccel_build_embedding_backward(struct vaccel_builder *builder, struct vaccel_tensor *table,
				    const struct vaccel_tensor *dy,
				    const struct vaccel_tensor *index, int64_t padding);

/* Rearranging */

/*
 * The slices of @x along @axis that @index names. In @y, the axes of @index take the place of
 * that axis. A negative index counts from the end. Return: a builder's errors.
 */
int vaccel_build_take(struct vaccel_builder *builder, struct vaccel_tensor *y,
		      const struct vaccel_tensor *x, const struct vaccel_tensor *index,
		      unsigned int axis);

/*
 * @x with elements added @before and @after each axis; a negative count removes some. They hold
 * the scalar @value, or with none mirror @x about its edge. Return: a builder's errors.
 */
int vaccel_build_pad(struct vaccel_builder *builder, struct vaccel_tensor *y,
		     const struct vaccel_tensor *x, const int64_t *before, const int64_t *after,
		     const struct vaccel_tensor *value);

/*
 * @y must have its shape. Along each axis, its element i is element i * (size in @x) / (size in
 * @y) of @x, rounded down. Return: a builder's errors.
 */
int vaccel_build_resize_nearest(struct vaccel_builder *builder, struct vaccel_tensor *y,
				const struct vaccel_tensor *x);

/*
 * The matrices of @x, zeroed below @diagonal if @upper and else above it. Diagonal 0 is the main
 * one, and 1 the next above. Return: a builder's errors.
 */
int vaccel_build_triangle(struct vaccel_builder *builder, struct vaccel_tensor *y,
			  const struct vaccel_tensor *x, int64_t diagonal, bool upper);

/* Activations and element-wise gradients */

/* @flags is 0 or VACCEL_SOFTMAX_F_LOG. A scalar has an axis 0. Return: a builder's errors. */
int vaccel_build_softmax(struct vaccel_builder *builder, struct vaccel_tensor *y,
			 const struct vaccel_tensor *x, unsigned int axis, uint32_t flags);

/* From the forward output @y. Return: a builder's errors. */
int vaccel_build_softmax_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
				  const struct vaccel_tensor *dy, const struct vaccel_tensor *y,
				  unsigned int axis, uint32_t flags);

/**
 * vaccel_build_activation_backward() - the gradient of a unary function
 * @builder: the builder.
 * @dx: out.
 * @dy: the gradient of the output.
 * @saved: the forward output for SIGMOID and TANH; the input for RELU, LEAKY_RELU, CLIP, SILU,
 *	GELU and GELU_TANH. No other function is supported.
 * @fn: the function.
 * @alpha: as in the forward pass; for RELU, the threshold.
 * @beta: as in the forward pass.
 *
 * Return: a builder's errors.
 */
int vaccel_build_activation_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
				     const struct vaccel_tensor *dy,
				     const struct vaccel_tensor *saved, enum vaccel_unary_fn fn,
				     double alpha, double beta);

/**
 * enum vaccel_nonlinearity_kind - activations beyond those of vaccel_build_activation_backward()
 * @VACCEL_NONLINEARITY_ELU: beta x, or below 0, beta alpha (exp(gamma x) - 1). Also SELU and CELU.
 * @VACCEL_NONLINEARITY_SOFTPLUS: log(1 + exp(alpha x)) / alpha, or x where alpha x is above beta.
 * @VACCEL_NONLINEARITY_MISH: x tanh(log(1 + exp(x))).
 * @VACCEL_NONLINEARITY_LOG_SIGMOID: -log(1 + exp(-x)).
 * @VACCEL_NONLINEARITY_HARD_SIGMOID: x / 6 + 1 / 2, clipped to [0, 1].
 * @VACCEL_NONLINEARITY_HARD_SWISH: x times that.
 * @VACCEL_NONLINEARITY_HARD_SHRINK: x, or 0 from -alpha to alpha.
 * @VACCEL_NONLINEARITY_SOFT_SHRINK: x, moved towards 0 by at most alpha.
 * @VACCEL_NONLINEARITY_LOGIT: log(x / (1 - x)). Unless alpha is negative, x is first clipped to
 *	[alpha, 1 - alpha].
 */
enum vaccel_nonlinearity_kind {
	VACCEL_NONLINEARITY_ELU,
	VACCEL_NONLINEARITY_SOFTPLUS,
	VACCEL_NONLINEARITY_MISH,
	VACCEL_NONLINEARITY_LOG_SIGMOID,
	VACCEL_NONLINEARITY_HARD_SIGMOID,
	VACCEL_NONLINEARITY_HARD_SWISH,
	VACCEL_NONLINEARITY_HARD_SHRINK,
	VACCEL_NONLINEARITY_SOFT_SHRINK,
	VACCEL_NONLINEARITY_LOGIT,
};

/* For the gradient of an ELU with positive parameters: what was saved is the output. */
#define VACCEL_NONLINEARITY_F_FROM_OUTPUT (1U << 0)

/**
 * struct vaccel_nonlinearity - an activation and its parameters
 * @size: of this structure.
 * @kind: an &enum vaccel_nonlinearity_kind, which says what the parameters mean.
 * @alpha: the first parameter.
 * @beta: the second.
 * @gamma: the third.
 * @flags: 0 or VACCEL_NONLINEARITY_F_FROM_OUTPUT.
 */
struct vaccel_nonlinearity {
	uint32_t size;
	uint32_t kind;
	double alpha;
	double beta;
	double gamma;
	uint32_t flags;
};

/* @y may be @x. Return: a builder's errors. */
int vaccel_build_nonlinearity(struct vaccel_builder *builder, struct vaccel_tensor *y,
			      const struct vaccel_tensor *x,
			      const struct vaccel_nonlinearity *nonlinearity);

/* @saved is the forward input, unless a flag says otherwise. Return: a builder's errors. */
int vaccel_build_nonlinearity_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
				       const struct vaccel_tensor *dy,
				       const struct vaccel_tensor *saved,
				       const struct vaccel_nonlinearity *nonlinearity);

/*
 * Of VACCEL_BINARY_PRELU. @dslope must have its shape, and is summed over the axes that it lacks
 * or has as 1. Return: a builder's errors.
 */
int vaccel_build_prelu_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
				struct vaccel_tensor *dslope, const struct vaccel_tensor *dy,
				const struct vaccel_tensor *x, const struct vaccel_tensor *slope);

/*
 * The gated linear unit: the first half of @x along @axis, times the sigmoid of the second.
 * Return: a builder's errors.
 */
int vaccel_build_glu(struct vaccel_builder *builder, struct vaccel_tensor *y,
		     const struct vaccel_tensor *x, unsigned int axis);

/* Return: a builder's errors. */
int vaccel_build_glu_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
			      const struct vaccel_tensor *dy, const struct vaccel_tensor *x,
			      unsigned int axis);

/*
 * Of ADD, SUB, MUL or DIV, of which the last two need @a and @b. Each gradient is optional, must
 * have its shape, and is summed over the axes that were broadcast. @da may be @dy itself.
 * Return: a builder's errors.
 */
int vaccel_build_binary_backward(struct vaccel_builder *builder, struct vaccel_tensor *da,
				 struct vaccel_tensor *db, const struct vaccel_tensor *dy,
				 const struct vaccel_tensor *a, const struct vaccel_tensor *b,
				 enum vaccel_binary_fn fn);

/* Products */

/*
 * @y = activation(@alpha @a @b + @beta @bias). As in NumPy, a vector is a row on the left and
 * a column on the right, and @y lacks that axis. Return: a builder's errors.
 */
int vaccel_build_matmul(struct vaccel_builder *builder, struct vaccel_tensor *y,
			const struct vaccel_tensor *a, const struct vaccel_tensor *b,
			const struct vaccel_tensor *bias, double alpha, double beta,
			enum vaccel_unary_fn activation);

/* Of @a @b. Each gradient is optional. Return: a builder's errors. */
int vaccel_build_matmul_backward(struct vaccel_builder *builder, struct vaccel_tensor *da,
				 struct vaccel_tensor *db, const struct vaccel_tensor *dy,
				 const struct vaccel_tensor *a, const struct vaccel_tensor *b);

/*
 * Solve @a @x = @b, reading only the @upper or lower triangle of @a, and with @unit taking its
 * diagonal as ones. Each row of @a costs two operations. Return: a builder's errors.
 */
int vaccel_build_triangular_solve(struct vaccel_builder *builder, struct vaccel_tensor *x,
				  const struct vaccel_tensor *a, const struct vaccel_tensor *b,
				  bool upper, bool unit);

/*
 * Rotary position embedding: @y = @x @cos + r @sin, where r has (-q, p) for each pair (p, q) along
 * the last axis of @x. Pairs are neighbours if @interleaved, and else half that axis apart.
 * @y may be @x. Return: a builder's errors.
 */
int vaccel_build_rotary(struct vaccel_builder *builder, struct vaccel_tensor *y,
			const struct vaccel_tensor *x, const struct vaccel_tensor *cos,
			const struct vaccel_tensor *sin, bool interleaved);

/**
 * struct vaccel_attention - how queries attend to keys
 * @size: of this structure.
 * @flags: 0 or VACCEL_ATTENTION_F_CAUSAL.
 * @scale: of the scores.
 * @causal_offset: if it is causal, query i sees keys 0 to i + @causal_offset.
 * @mask: optional. It is added to the scores, or if it is boolean, keeps what is true.
 * @dropout: optional. The probabilities are multiplied by it.
 */
struct vaccel_attention {
	uint32_t size;
	uint32_t flags;
	double scale;
	int64_t causal_offset;
	struct vaccel_tensor mask;
	struct vaccel_tensor dropout;
};

/*
 * The last axes are heads, positions and features. Keys and values may have fewer heads than
 * the queries, which then share them in groups. Return: a builder's errors.
 */
int vaccel_build_attention(struct vaccel_builder *builder, struct vaccel_tensor *y,
			   const struct vaccel_tensor *q, const struct vaccel_tensor *k,
			   const struct vaccel_tensor *v, const struct vaccel_attention *attention);

/* Each gradient is optional. The probabilities are computed again. Return: a builder's errors. */
int vaccel_build_attention_backward(struct vaccel_builder *builder, struct vaccel_tensor *dq,
				    struct vaccel_tensor *dk, struct vaccel_tensor *dv,
				    struct vaccel_tensor *dmask, const struct vaccel_tensor *dy,
				    const struct vaccel_tensor *q, const struct vaccel_tensor *k,
				    const struct vaccel_tensor *v,
				    const struct vaccel_attention *attention);

/* Recurrent layers */

enum vaccel_recurrent_kind {
	VACCEL_RECURRENT_LSTM, /* its gates are input, forget, candidate and output */
	VACCEL_RECURRENT_GRU, /* reset, update and candidate; reset applies after the product */
};

/* The steps are taken from the last to the first. */
#define VACCEL_RECURRENT_F_REVERSE (1U << 0)

/**
 * struct vaccel_recurrent - one direction of one recurrent layer
 * @size: of this structure.
 * @kind: an &enum vaccel_recurrent_kind.
 * @flags: 0 or VACCEL_RECURRENT_F_REVERSE.
 * @hidden: the state before the first step: batch by units.
 * @cell: likewise, for an LSTM only.
 * @input_weights: a row for each unit of one gate after another, and a column for each feature.
 * @hidden_weights: the same rows, and a column for each unit.
 * @input_bias: optional: an element for each of those rows.
 * @hidden_bias: likewise.
 */
struct vaccel_recurrent {
	uint32_t size;
	uint32_t kind;
	uint32_t flags;
	struct vaccel_tensor hidden;
	struct vaccel_tensor cell;
	struct vaccel_tensor input_weights;
	struct vaccel_tensor hidden_weights;
	struct vaccel_tensor input_bias;
	struct vaccel_tensor hidden_bias;
};

/* Return: how many elements @layer saves for its gradient over @x, or a builder's errors. */
int64_t vaccel_recurrent_saved_size(const struct vaccel_tensor *x,
				    const struct vaccel_recurrent *layer);

/**
 * vaccel_build_recurrent() - all the steps of a recurrent layer
 * @builder: the builder.
 * @y: out: the hidden state after each step: steps by batch by units.
 * @hidden: optional output: that after the step that is taken last.
 * @cell: optional output: the same of an LSTM's cell.
 * @saved: optional output, for the gradient: a vector with no gaps, of float64 if @x is and else
 *	of float32. vaccel_recurrent_saved_size() gives its length.
 * @x: steps by batch by features. An empty axis is not supported.
 * @layer: the weights and the first state.
 *
 * Return: a builder's errors.
 */
int vaccel_build_recurrent(struct vaccel_builder *builder, struct vaccel_tensor *y,
			   struct vaccel_tensor *hidden, struct vaccel_tensor *cell,
			   struct vaccel_tensor *saved, const struct vaccel_tensor *x,
			   const struct vaccel_recurrent *layer);

/*
 * @dx is an optional output, and so is each tensor of @dlayer, for the gradient of that of @layer.
 * Any of @dy, @dhidden and @dcell may be absent, for zeros. Return: a builder's errors.
 */
int vaccel_build_recurrent_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
				    struct vaccel_recurrent *dlayer, const struct vaccel_tensor *dy,
				    const struct vaccel_tensor *dhidden,
				    const struct vaccel_tensor *dcell,
				    const struct vaccel_tensor *saved,
				    const struct vaccel_tensor *x,
				    const struct vaccel_recurrent *layer);

/* Convolution and pooling */

/**
 * struct vaccel_sliding - a window that slides over an image
 * @size: of this structure.
 * @flags: VACCEL_CONV_F_* or VACCEL_POOL_F_* bits.
 * @window: its strides, dilations and padding.
 * @kernel: for pooling, its size.
 * @groups: of a convolution.
 * @output_pad: of a transposed convolution. An output that has its shape decides this itself.
 */
struct vaccel_sliding {
	uint32_t size;
	uint32_t flags;
	struct vaccel_window window;
	uint32_t kernel[VACCEL_MAX_SPATIAL];
	uint32_t groups;
	uint32_t output_pad[VACCEL_MAX_SPATIAL];
};

/* Set the size, and make strides, dilations, kernel and groups 1, the rest 0. It cannot fail. */
void vaccel_sliding_init(struct vaccel_sliding *sliding);

/**
 * vaccel_sliding_pad_same() - pad so that an axis has ceil(size / stride) outputs
 * @sliding: has its strides and dilations.
 * @axis: among the spatial ones.
 * @size: of the input along it.
 * @kernel: the same of the window.
 * @odd_first: an odd element of padding goes before the input, and not after it.
 *
 * Return: 0, or -EINVAL for no such axis, a stride of 0, or padding that does not fit 31 bits.
 */
int vaccel_sliding_pad_same(struct vaccel_sliding *sliding, unsigned int axis, int64_t size,
			    int64_t kernel, bool odd_first);

/* As VACCEL_OP_CONV. Return: a builder's errors. */
int vaccel_build_conv(struct vaccel_builder *builder, struct vaccel_tensor *y,
		      const struct vaccel_tensor *x, const struct vaccel_tensor *weights,
		      const struct vaccel_tensor *bias, const struct vaccel_sliding *sliding);

/*
 * Each gradient is optional. Of @x only the shape counts without @dweights, and of @weights
 * without @dx. Return: a builder's errors.
 */
int vaccel_build_conv_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
			       struct vaccel_tensor *dweights, struct vaccel_tensor *dbias,
			       const struct vaccel_tensor *dy, const struct vaccel_tensor *x,
			       const struct vaccel_tensor *weights,
			       const struct vaccel_sliding *sliding);

/*
 * As VACCEL_OP_POOL, but a window that slides with no dilation also has a SUM. With no @sliding it
 * is adaptive, and @y must have its shape: of m windows over n elements, window i reaches from
 * floor(i n / m) up to ceil((i + 1) n / m). Return: a builder's errors.
 */
int vaccel_build_pool(struct vaccel_builder *builder, struct vaccel_tensor *y,
		      struct vaccel_tensor *indices, const struct vaccel_tensor *x,
		      enum vaccel_reduce_fn fn, const struct vaccel_sliding *sliding);

/*
 * A maximum needs its @indices, or else the values of @x; otherwise only the shape of @x counts.
 * With no @sliding it is adaptive. Return: a builder's errors.
 */
int vaccel_build_pool_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
			       const struct vaccel_tensor *dy, const struct vaccel_tensor *x,
			       const struct vaccel_tensor *indices, enum vaccel_reduce_fn fn,
			       const struct vaccel_sliding *sliding);

/*
 * The windows over @x, also called im2col. @y has the axes N, then C by the kernel's elements, and
 * then the windows. Padding is zero. Return: a builder's errors.
 */
int vaccel_build_unfold(struct vaccel_builder *builder, struct vaccel_tensor *y,
			const struct vaccel_tensor *x, const struct vaccel_sliding *sliding);

/* The @p-norm of each window. Return: a builder's errors. */
int vaccel_build_lp_pool(struct vaccel_builder *builder, struct vaccel_tensor *y,
			 const struct vaccel_tensor *x, double p,
			 const struct vaccel_sliding *sliding);

/* Normalisation */

enum vaccel_norm_kind {
	VACCEL_NORM_LAYER, /* over the axes from one on */
	VACCEL_NORM_RMS, /* the same, without subtracting the mean */
	VACCEL_NORM_GROUP, /* over each sample's groups of channels */
	VACCEL_NORM_BATCH, /* over all axes but the channels */
	VACCEL_NORM_RUNNING, /* by the running statistics of each channel */
};

/**
 * struct vaccel_norm - y = (x - mean) * rstd * scale + bias, with rstd = (variance + epsilon)^-0.5
 * @size: of this structure.
 * @kind: an &enum vaccel_norm_kind.
 * @axis: for LAYER and RMS, the first that is normalised.
 * @groups: for GROUP. With one for each channel it is instance norm.
 * @epsilon: see above.
 * @momentum: for BATCH, the share of this batch in the new running statistics.
 * @correction: for BATCH; with 1 the new running variance takes the unbiased estimate.
 * @scale: optional. For LAYER and RMS it broadcasts to x. Otherwise it has an element for
 *	each channel, or for each group.
 * @bias: likewise.
 * @mean: an optional output of the forward pass, and an input of the backward one, of any
 *	shape with an element for each statistic.
 * @rstd: likewise.
 * @variance: likewise. The backward pass needs this or @rstd.
 * @running_mean: an input, for RUNNING, and for BATCH with @new_mean.
 * @running_variance: likewise.
 * @new_mean: an optional output of BATCH. It may be @running_mean itself.
 * @new_variance: likewise.
 */
struct vaccel_norm {
	uint32_t size;
	uint32_t kind;
	uint32_t axis;
	uint32_t groups;
	double epsilon;
	double momentum;
	double correction;
	struct vaccel_tensor scale;
	struct vaccel_tensor bias;
	struct vaccel_tensor mean;
	struct vaccel_tensor rstd;
	struct vaccel_tensor variance;
	struct vaccel_tensor running_mean;
	struct vaccel_tensor running_variance;
	struct vaccel_tensor new_mean;
	struct vaccel_tensor new_variance;
};

/* Return: a builder's errors. */
int vaccel_build_norm(struct vaccel_builder *builder, struct vaccel_tensor *y,
		      const struct vaccel_tensor *x, struct vaccel_norm *norm);

/* Each gradient is optional; the last two must have their shapes. Return: a builder's errors. */
int vaccel_build_norm_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
			       struct vaccel_tensor *dscale, struct vaccel_tensor *dbias,
			       const struct vaccel_tensor *dy, const struct vaccel_tensor *x,
			       const struct vaccel_norm *norm);

/* (@x - mean) / (standard deviation + @epsilon), over @axes. Return: a builder's errors. */
int vaccel_build_standardize(struct vaccel_builder *builder, struct vaccel_tensor *y,
			     const struct vaccel_tensor *x, uint32_t axes, double epsilon);

/* @x divided by its @p-norm over @axes, or 0 where that is 0. Return: a builder's errors. */
int vaccel_build_lp_normalize(struct vaccel_builder *builder, struct vaccel_tensor *y,
			      const struct vaccel_tensor *x, double p, uint32_t axes);

/*
 * Weight normalisation: @y = @v @g / @norms, where the output @norms has the 2-norms of @v over
 * @axes, and @g has an element for each. Return: a builder's errors.
 */
int vaccel_build_weight_norm(struct vaccel_builder *builder, struct vaccel_tensor *y,
			     struct vaccel_tensor *norms, const struct vaccel_tensor *v,
			     const struct vaccel_tensor *g, uint32_t axes);

/* From the forward output @norms. Return: a builder's errors. */
int vaccel_build_weight_norm_backward(struct vaccel_builder *builder, struct vaccel_tensor *dv,
				      struct vaccel_tensor *dg, const struct vaccel_tensor *dy,
				      const struct vaccel_tensor *v, const struct vaccel_tensor *g,
				      const struct vaccel_tensor *norms, uint32_t axes);

/*
 * Local response normalisation: @x / (@bias + @alpha m)^@beta, where m is the mean square over
 * @size neighbouring channels. Return: a builder's errors.
 */
int vaccel_build_lrn(struct vaccel_builder *builder, struct vaccel_tensor *y,
		     const struct vaccel_tensor *x, uint32_t size, double alpha, double beta,
		     double bias);

/* Losses */

enum vaccel_loss_reduction {
	VACCEL_LOSS_NONE,
	VACCEL_LOSS_MEAN,
	VACCEL_LOSS_SUM,
};

/* The squared error. Return: a builder's errors. */
int vaccel_build_mse_loss(struct vaccel_builder *builder, struct vaccel_tensor *loss,
			  const struct vaccel_tensor *x, const struct vaccel_tensor *target,
			  enum vaccel_loss_reduction reduction);

/* Return: a builder's errors. */
int vaccel_build_mse_loss_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
				   const struct vaccel_tensor *dloss, const struct vaccel_tensor *x,
				   const struct vaccel_tensor *target,
				   enum vaccel_loss_reduction reduction);

/**
 * struct vaccel_labels - the right answers of a classifier, whose classes are on axis 1
 * @size: of this structure.
 * @reduction: an &enum vaccel_loss_reduction. A mean divides by the total weight.
 * @target: each sample's class: the input's shape without that axis, or with 1 for it. A class
 *	out of range fails the stream with ERANGE. An input of rank 1 is one sample.
 * @weights: optional, for each class.
 * @ignored: optional, a scalar: samples of this class count for nothing.
 * @total_weight: an optional output of the forward pass, 0 with no reduction. The backward pass
 *	of a mean needs it.
 */
struct vaccel_labels {
	uint32_t size;
	uint32_t reduction;
	struct vaccel_tensor target;
	struct vaccel_tensor weights;
	struct vaccel_tensor ignored;
	struct vaccel_tensor total_weight;
};

/* The negative log likelihood, from log probabilities. Return: a builder's errors. */
int vaccel_build_nll_loss(struct vaccel_builder *builder, struct vaccel_tensor *loss,
			  const struct vaccel_tensor *logs, struct vaccel_labels *labels);

/* @dlogs must have its shape. Return: a builder's errors. */
int vaccel_build_nll_loss_backward(struct vaccel_builder *builder, struct vaccel_tensor *dlogs,
				   const struct vaccel_tensor *dloss,
				   const struct vaccel_labels *labels);

/* The same from logits. @logs and @probabilities are optional. Return: a builder's errors. */
int vaccel_build_cross_entropy(struct vaccel_builder *builder, struct vaccel_tensor *loss,
			       struct vaccel_tensor *logs, struct vaccel_tensor *probabilities,
			       const struct vaccel_tensor *x, struct vaccel_labels *labels);

/* @dx may be @probabilities itself. Return: a builder's errors. */
int vaccel_build_cross_entropy_backward(struct vaccel_builder *builder, struct vaccel_tensor *dx,
					const struct vaccel_tensor *dloss,
					const struct vaccel_tensor *probabilities,
					const struct vaccel_labels *labels);

/*
 * The same where @target has the shape of @x, and gives each class a share. A sample's shares add
 * up to 1. @loss has an element for each sample. Return: a builder's errors.
 */
int vaccel_build_soft_cross_entropy(struct vaccel_builder *builder, struct vaccel_tensor *loss,
				    struct vaccel_tensor *probabilities,
				    const struct vaccel_tensor *x,
				    const struct vaccel_tensor *target);

/* @dx may be @probabilities itself. Return: a builder's errors. */
int vaccel_build_soft_cross_entropy_backward(struct vaccel_builder *builder,
					     struct vaccel_tensor *dx,
					     const struct vaccel_tensor *dloss,
					     const struct vaccel_tensor *probabilities,
					     const struct vaccel_tensor *target);

/**
 * DOC: Optimizers
 *
 * A step updates a weight and its state in place. The gradient and the state have the weight's
 * shape, and any floating type. A step that gives -EINVAL has changed nothing.
 *
 * For mixed precision, the weight is the float32 master, and the optional output @rounded gets its
 * new value in 16 bits. What changes from step to step is a tensor of one element, so that a
 * recorded step can follow it; a scalar serves too.
 */

/**
 * struct vaccel_loss_scaling - for a step on the gradient of a scaled loss; each part is optional
 * @scale: one element, by which the gradient is divided before anything else.
 * @overflow: one element. If it is not 0 when the step runs, the step changes nothing.
 * @unscaled: an output, for the divided gradient; or after an overflow, the gradient as it is.
 *	It may be the gradient itself.
 */
struct vaccel_loss_scaling {
	struct vaccel_tensor scale;
	struct vaccel_tensor overflow;
	struct vaccel_tensor unscaled;
};

/* The weight moves along the gradient plus @momentum times the new velocity. */
#define VACCEL_SGD_F_NESTEROV (1U << 0)
/* The velocity is not read. It starts as the gradient, or after an overflow as 0. */
#define VACCEL_SGD_F_FIRST (1U << 1)

/**
 * struct vaccel_sgd - stochastic gradient descent, with or without momentum
 * @size: of this structure.
 * @flags: VACCEL_SGD_F_* bits.
 * @gradient_scale: multiplies the gradient first.
 * @decay: this times the weight is then added to it.
 * @momentum: the share of the old velocity in the new one.
 * @rate: the learning rate.
 * @velocity: optional state.
 * @dampening: the share of the gradient that does not go into the velocity.
 * @scaling: of the loss.
 */
struct vaccel_sgd {
	uint32_t size;
	uint32_t flags;
	double gradient_scale;
	double decay;
	double momentum;
	struct vaccel_tensor rate;
	struct vaccel_tensor velocity;
	double dampening;
	struct vaccel_loss_scaling scaling;
};

/* Return: a builder's errors. */
int vaccel_build_sgd(struct vaccel_builder *builder, struct vaccel_tensor *weight,
		     struct vaccel_tensor *rounded, const struct vaccel_tensor *gradient,
		     const struct vaccel_sgd *sgd);

/* The step takes the negative of the gradient, and so climbs. */
#define VACCEL_ADAM_F_MAXIMIZE (1U << 0)

/**
 * struct vaccel_adam - Adam, AdamW and AMSGrad
 * @size: of this structure.
 * @flags: 0 or VACCEL_ADAM_F_MAXIMIZE.
 * @beta1: the share of the old @mean in the new one.
 * @beta2: the same for @square.
 * @epsilon: is added to the root of @square, once that is corrected for its bias.
 * @decay: as in AdamW, the weight first loses this share of itself, times the learning rate.
 * @rate_scale: multiplies @rate.
 * @rate: the learning rate.
 * @beta1_power: @beta1 to the power of this step's number, from 1. The caller advances it.
 * @beta2_power: likewise.
 * @mean: state: the moving average of the gradient.
 * @square: and that of its square.
 * @max_square: optional state, for AMSGrad: the largest @square so far, which then serves for it.
 * @number: optional: this step's, from 1, in a floating type. It replaces the two powers.
 * @gradient_decay: this times the weight is added to the gradient, as an L2 penalty would add it.
 * @scaling: of the loss.
 */
struct vaccel_adam {
	uint32_t size;
	uint32_t flags;
	double beta1;
	double beta2;
	double epsilon;
	double decay;
	double rate_scale;
	struct vaccel_tensor rate;
	struct vaccel_tensor beta1_power;
	struct vaccel_tensor beta2_power;
	struct vaccel_tensor mean;
	struct vaccel_tensor square;
	struct vaccel_tensor max_square;
	struct vaccel_tensor number;
	double gradient_decay;
	struct vaccel_loss_scaling scaling;
};

/* Return: a builder's errors. */
int vaccel_build_adam(struct vaccel_builder *builder, struct vaccel_tensor *weight,
		      struct vaccel_tensor *rounded, const struct vaccel_tensor *gradient,
		      const struct vaccel_adam *adam);

/**
 * struct vaccel_adagrad - Adagrad
 * @size: of this structure.
 * @gradient_scale: multiplies the gradient first.
 * @decay: this times the weight is then added to it.
 * @epsilon: is added to the root of @sum.
 * @rate_decay: the learning rate is @rate / (1 + (@number - 1) @rate_decay).
 * @rate: see above.
 * @number: this step's, from 1, in a floating type. The caller advances it.
 * @sum: state: of the squares of the gradients so far.
 * @scaling: of the loss.
 */
struct vaccel_adagrad {
	uint32_t size;
	double gradient_scale;
	double decay;
	double epsilon;
	double rate_decay;
	struct vaccel_tensor rate;
	struct vaccel_tensor number;
	struct vaccel_tensor sum;
	struct vaccel_loss_scaling scaling;
};

/* Return: a builder's errors. */
int vaccel_build_adagrad(struct vaccel_builder *builder, struct vaccel_tensor *weight,
			 struct vaccel_tensor *rounded, const struct vaccel_tensor *gradient,
			 const struct vaccel_adagrad *adagrad);

/*
 * Undo the scaling of a loss: @y = @x / @scale. The one element of @overflow becomes true if @x has
 * an infinity or a NaN, and otherwise keeps its value. Return: a builder's errors.
 */
int vaccel_build_unscale(struct vaccel_builder *builder, struct vaccel_tensor *y,
			 struct vaccel_tensor *overflow, const struct vaccel_tensor *x,
			 const struct vaccel_tensor *scale);

/**
 * vaccel_build_loss_scale_update() - adapt the scale of a loss, after a step
 * @builder: the builder.
 * @scale: one element, updated in place.
 * @streak: likewise: the steps since the scale was last due to change.
 * @overflow: one element: whether this step had one.
 * @growth: multiplies the scale after @interval steps without, unless that makes it infinite.
 * @backoff: multiplies it after an overflow.
 * @interval: see above.
 *
 * Return: a builder's errors.
 */
int vaccel_build_loss_scale_update(struct vaccel_builder *builder, struct vaccel_tensor *scale,
				   struct vaccel_tensor *streak,
				   const struct vaccel_tensor *overflow, double growth,
				   double backoff, int64_t interval);

VACCEL_END_DECLS

#endif
