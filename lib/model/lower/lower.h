/* SPDX-License-Identifier: MIT */
/*
 * From ONNX's nodes to steps. Shapes are known here, so a node is simply run: its lowering takes
 * values and gives values, a branch is taken, and a loop is unrolled.
 */
#ifndef VRT_MODEL_LOWER_H
#define VRT_MODEL_LOWER_H

#include "model/ir/ir.h"

/* The newest version of ONNX's operators that the lowerings were written for. */
#define LOWER_NEWEST_OPSET 29
#define ANY UINT16_MAX
/* Outside ONNX's own domain, an operator's name in the table begins with that of its domain. */
#define MICROSOFT "com.microsoft."
#define TRAINING "ai.onnx.preview.training."

/**
 * struct lowerer - what the nodes of a model share
 * @ir: gets the steps.
 * @onnx: the model.
 * @opset: the version of its operators.
 * @nodes: lowered so far.
 * @weights: for each graph that has been lowered, the &struct names of its initializers.
 * @round: how many times a set has had the model's random numbers drawn before.
 * @twisters: the generator of each node that has drawn some.
 */
struct lowerer {
	struct ir *ir;
	struct onnx *onnx;
	int64_t opset;
	unsigned int nodes;
	struct names weights;
	unsigned int round;
	struct names twisters;
};

/**
 * struct scope - the names in a graph or a function
 * @lowerer: the model's.
 * @outer: the graph around this one, whose names it sees.
 * @call: the node that called the function that this is in.
 * @function: that function.
 * @depth: of nesting.
 * @values: by interned name.
 * @weights: of a graph, its initializers, which @values hide.
 */
struct scope {
	struct lowerer *lowerer;
	const struct scope *outer;
	const struct node *call;
	const Onnx__FunctionProto *function;
	unsigned int depth;
	struct names values;
	const struct names *weights;
};

/**
 * struct node - a node being lowered
 * @ir: gets the steps.
 * @proto: its message.
 * @scope: where it is.
 * @opset: the version of its operator.
 * @name: from its row of the table.
 * @variant: likewise.
 * @inputs: how many.
 * @in: NULL where one is left blank.
 * @outputs: how many.
 * @out: for the lowering to set. There is always room for 8.
 */
struct node {
	struct ir *ir;
	const Onnx__NodeProto *proto;
	const struct scope *scope;
	int64_t opset;
	const char *name;
	int variant;
	size_t inputs;
	const struct value **in;
	size_t outputs;
	const struct value **out;
};

/**
 * struct lowering - one operator
 * @name: ONNX's.
 * @lower: sets the node's outputs.
 * @inputs: the most that it takes.
 * @attributes: all that it knows, with spaces between. A node with any other is refused.
 * @variant: tells apart the operators that share @lower.
 * @check: if set, refuses the forms that @lower lacks. It may not look at values, since it also
 *	runs at load, where a node has none.
 */
struct lowering {
	const char *name;
	void (*lower)(struct node *node);
	unsigned int inputs;
	const char *attributes;
	int variant;
	void (*check)(const struct node *node);
};

/* The table, with a part for each family. Each ends with an empty row. */
extern const struct lowering activation_lowerings[], attention_lowerings[], control_lowerings[],
	count_lowerings[], determinant_lowerings[], elementwise_lowerings[], fused_lowerings[],
	index_lowerings[], loss_lowerings[], nbits_lowerings[], normalize_lowerings[],
	optimizer_lowerings[], pad_lowerings[], product_lowerings[], qlinear_lowerings[],
	quantize_lowerings[], random_lowerings[], recurrent_lowerings[], reduce_lowerings[],
	region_lowerings[], resize_lowerings[], sample_lowerings[], sequence_lowerings[],
	shape_lowerings[], signal_lowerings[], suppression_lowerings[], transformer_lowerings[],
	window_lowerings[];

/* table.c */

#define LOWERING_FAMILIES 28
extern const struct lowering *const lowering_families[LOWERING_FAMILIES];

const struct lowering *lowering_find(const Onnx__NodeProto *proto);
/* 0, or -EOPNOTSUPP if it is plain without shapes that the node cannot be lowered. */
int lowering_check(const struct onnx *onnx, int64_t opset, const Onnx__NodeProto *proto);
/* The outputs of ONNX's operator @name, with the node's attributes but other inputs. */
const struct value **lower_as(const struct node *node, const char *name, size_t count,
			      const struct value *const *inputs);
/* Such as: node "/fc/Gemm" (Gemm). NULL with no memory. */
const char *node_label(struct arena *arena, const Onnx__NodeProto *proto);

/* graph.c */

void scope_bind(struct scope *scope, const char *name, const struct value *value);
/* As names_put(), with the IR's memory. It throws if there is none. */
void lower_remember(struct ir *ir, struct names *names, const void *key, const void *item);
/* Lower a graph whose inputs are bound, and return its outputs. */
const struct value **lower_graph(struct scope *scope, const Onnx__GraphProto *graph);
const struct value **lower_subgraph(const struct node *node, const Onnx__GraphProto *graph,
				    const struct value *const *inputs, size_t count);

/* node.c: inputs and attributes. What is missing, or of the wrong kind, fails. */

#define node_invalid(node, ...) ir_fail((node)->ir, -EINVAL, __VA_ARGS__)
#define node_refuse(node, ...) ir_fail((node)->ir, -EOPNOTSUPP, __VA_ARGS__)

/* A tensor or a sequence; a tensor; one that may be NULL; and one with a number of axes. */
const struct value *node_any(const struct node *node, size_t index);
const struct value *node_input(const struct node *node, size_t index);
const struct value *node_optional(const struct node *node, size_t index);
const struct value *node_ranked(const struct node *node, size_t index, unsigned int least,
				unsigned int most);
bool node_wants(const struct node *node, size_t output);

/* NULL if the node has no such attribute. */
const Onnx__AttributeProto *node_attribute(const struct node *node, const char *name);
int64_t node_int(const struct node *node, const char *name, int64_t otherwise);
double node_real(const struct node *node, const char *name, double otherwise);
const char *node_text(const struct node *node, const char *name, const char *otherwise);
const char *node_bytes_text(const struct node *node, ProtobufCBinaryData bytes);
/* The place of a text attribute among @choices, which end with NULL. The first is the default. */
unsigned int node_choice(const struct node *node, const char *name, const char *const *choices);
#define CHOICES(...) ((const char *const[]){ __VA_ARGS__, NULL })
enum vaccel_type node_type(const struct node *node, const char *name, enum vaccel_type otherwise);
const Onnx__GraphProto *node_graph(const struct node *node, const char *name);
const struct value *node_tensor(const struct node *node, const Onnx__TensorProto *proto);
/* The attribute "axis". */
unsigned int node_axis(const struct node *node, int64_t otherwise, unsigned int rank);
/* A list, whose at is NULL if it is missing. */
struct ints node_ints(const struct node *node, const char *name);
/* One that older opsets have as an attribute, and newer ones as an input. */
struct ints node_ints_or_input(const struct node *node, const char *name, size_t index);
/* A bit for each of @axes, none of which may come twice. */
unsigned int node_axis_mask(const struct node *node, struct ints axes, unsigned int rank);

/* What one family lends to others */

#define WINDOW_ATTRIBUTES "auto_pad dilations kernel_shape pads strides "

/* As the Conv and MatMul operators do, on other inputs than the node's. */
const struct value *lower_convolution(const struct node *node, const struct value *x,
				      const struct value *weights, const struct value *bias);
const struct value *lower_matrix_product(const struct value *a, const struct value *b);
/* @x times @scale, or @x itself for 1. */
const struct value *lower_scaled(const struct value *x, double scale);
/* The same of integers, with the result of ir_integer_product(). */
const struct value *lower_integer_convolution(const struct node *node, struct quantized x,
					      struct quantized weights, const struct value *bias);
const struct value *lower_integer_product(struct quantized a, struct quantized b);
/* quantize.c: whether both factors were dequantised from integers that are better multiplied. */
bool lower_finds_integers(const struct value *x, const struct value *weights, unsigned int axis,
			  struct quantized factors[2]);
/* fourier.c: @x is [..., samples, 1 or 2], and the result [..., bins, 2]. Missing samples are 0. */
const struct value *lower_fourier(const struct node *node, const struct value *x, int64_t length,
				  bool one_sided, bool inverse);
/* Parts of @x along @axis, with the given lengths. */
void lower_split_parts(const struct value *x, unsigned int axis, struct ints lengths,
		       const struct value **parts);
/* Join tensors along a new axis. */
const struct value *lower_stack(const struct value *const *parts, size_t count, int64_t axis);

/* transformer.c: between [batch, length, heads * size] and [batch, heads, length, size]. */
const struct value *lower_split_heads(const struct value *x, int64_t heads);
const struct value *lower_join_heads(const struct value *x);
/* @parts are the queries, the keys and the values, as heads. @mask may be NULL. */
const struct value *lower_attend(const struct value *const *parts, const struct value *mask,
				 struct vaccel_attention attention);
/* A rotary embedding of heads, by tables of [batch, 1, length, pairs]. */
const struct value *lower_rotate(const struct value *x, const struct value *cosine,
				 const struct value *sine, bool interleaved);

/**
 * struct activation - a function that a model names
 * @name: ONNX's.
 * @parameters: how many of @alpha and @beta a model may give.
 * @alpha: at first, its default.
 * @beta: likewise.
 * @fn: the device's function.
 * @composite: takes the place of @fn where the device has none.
 */
struct activation {
	const char *name;
	unsigned int parameters;
	double alpha;
	double beta;
	enum vaccel_unary_fn fn;
	const struct value *(*composite)(const struct activation *how, const struct value *x);
};

/* activation.c */
struct activation activation_find(const struct node *node, const char *name);
const struct value *activation_apply(const struct activation *activation, const struct value *x);
/* x * sigmoid(alpha * x) */
const struct value *activation_swish(const struct value *x, double alpha);

#endif
