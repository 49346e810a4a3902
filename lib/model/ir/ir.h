/* SPDX-License-Identifier: MIT */
/*
 * A model for one set of input shapes, as the device's operations.
 *
 * A value is a strided view of a buffer, so reshaping, transposing and slicing cost nothing. A step
 * is one operation on values. Every write to a buffer comes before the first read of it.
 *
 * Nothing is computed while steps are added. A buffer that depends on no input is constant, and is
 * evaluated on the host when its elements are wanted: as a shape, or as a weight to upload. That is
 * all there is to constant folding.
 *
 * All memory belongs to the arena, so a failure unwinds nothing: ir_fail() jumps back to ir_try(),
 * and no function here returns an error.
 */
#ifndef VRT_MODEL_IR_H
#define VRT_MODEL_IR_H

#include <setjmp.h>
#include <sys/queue.h>
#include <vaccel/builder.h>

#include "device/base.h"
#include "model/onnx/onnx.h"
#include "runtime/error.h"

#define IR_MAX_STEPS 100000

enum ir_place {
	IR_WORK, /* written by steps */
	IR_STORED, /* a tensor of the model, or one made on the host */
	IR_INPUT,
	IR_OUTPUT,
};

struct ir_writer {
	struct ir_writer *next;
	struct step *step;
};

/**
 * struct buffer - the memory behind values
 * @place: where its elements come from or go.
 * @port: for an input or an output, its index among the inputs and then the outputs.
 * @name: of an input.
 * @size: in bytes.
 * @constant: it depends on no input.
 * @specialized: an input whose elements were read, so the steps are valid only for those.
 * @key: equal for constants that are made in the same way, in any plan of the model.
 * @tensor: where a stored buffer can be read from, if @data is NULL.
 * @data: its elements on the host, if they are there.
 * @writers: the steps that write it, the last first.
 * @readers: operands that read it, as of the last sweep.
 * @visit: the last evaluation that reached it.
 * @uses: how often that evaluation will still use it.
 * @evaluations: how many have computed it.
 * @decided: the host has made these integers or booleans from an input's floating numbers.
 * @decision: a constant with the same elements, for the device to read in their place.
 * @quantized: the integers that these floats were made from, if they were.
 * @joined: the last concatenation whose first part is in this buffer.
 * @on_heap: @data is the evaluator's, and must be freed.
 * @in_cache: its place among the evaluator's results that are not in use.
 * @last: the last step that uses it, when memory is planned.
 * @offset: its place in the work memory.
 */
struct buffer {
	enum ir_place place;
	unsigned int port;
	const char *name;
	size_t size;
	bool constant;
	bool specialized;
	uint64_t key;
	const struct onnx_tensor *tensor;
	const void *data;
	struct ir_writer *writers;
	unsigned int readers;
	unsigned int visit;
	unsigned int uses;
	unsigned int evaluations;
	bool decided;
	struct buffer *decision;
	const struct quantized *quantized;
	const struct concatenation *joined;
	bool on_heap;
	TAILQ_ENTRY(buffer) in_cache;
	const struct step *last;
	size_t offset;
};

/**
 * struct value - a tensor or a sequence of them; never changed once made
 * @ir: its owner.
 * @shape: also by its fields' own names.
 * @type: of its elements.
 * @strides: in elements.
 * @offset: of element 0 in the buffer, in bytes.
 * @buffer: NULL for a sequence, whose length is dims[0].
 * @items: of a sequence; NULL if it is empty.
 */
struct value {
	struct ir *ir;
	union {
		struct shape shape;
		struct {
			unsigned int rank;
			int64_t dims[VACCEL_MAX_RANK];
		};
	};
	enum vaccel_type type;
	int64_t strides[VACCEL_MAX_RANK];
	int64_t offset;
	struct buffer *buffer;
	const struct item_tree *items;
};

/**
 * struct step - one operation
 * @prev: in the order of execution.
 * @next: likewise.
 * @id: rises in the order in which steps were made.
 * @writes: a bit for each operand that is an output.
 * @visit: the last evaluation that reached it.
 * @node: names the node that it came from.
 * @operands: NULL where absent.
 * @op: its code and parameters. ir_describe() fills in the operands.
 */
struct step {
	struct step *prev;
	struct step *next;
	unsigned int id;
	unsigned int writes;
	unsigned int visit;
	const char *node;
	const struct value *operands[VACCEL_MAX_OPERANDS];
	struct vaccel_op op;
};

/**
 * struct ir_builder - where the steps of one operator of <vaccel/builder.h> come from
 * @builder: what the operator is given.
 * @ir: gets the steps.
 * @count: of @buffers.
 * @buffers: those that the operator's tensors are in.
 * @read: a bit for each of them that a step of the operator has read.
 */
struct ir_builder {
	struct vaccel_builder builder;
	struct ir *ir;
	unsigned int count;
	struct buffer *buffers[64];
	uint64_t read;
};

/**
 * struct ir - the steps, and all that they refer to
 * @arena: holds them.
 * @failure: where ir_fail() goes.
 * @first: the first step.
 * @last: the last.
 * @before: new steps go before this one, or at the end.
 * @node: names the node being lowered, for steps and messages.
 * @steps: how many were ever made.
 * @lowered: all nodes have their steps. The few that passes add for each are not limited.
 * @multiplies_integers: the device has QUANTIZE, QMATMUL, QCONV and quantized weights.
 * @evaluator: what evaluations share.
 * @builder: for the operator that is being added.
 */
struct ir {
	struct arena arena;
	jmp_buf failure;
	struct step *first;
	struct step *last;
	struct step *before;
	const char *node;
	unsigned int steps;
	bool lowered;
	bool multiplies_integers;
	struct evaluator *evaluator;
	struct ir_builder builder;
};

struct ints {
	size_t count;
	const int64_t *at;
};

#define for_each_step(step, ir) for (struct step *step = (ir)->first; step; step = step->next)
#define for_each_operand(i, step)                              \
	for (unsigned int i = 0; i < VACCEL_MAX_OPERANDS; i++) \
		if ((step)->operands[i])

/* ir.c: failure, memory, buffers and steps */

/* Call @fn, and return 0 or what it failed with. @ir starts zeroed. */
int ir_try(struct ir *ir, void (*fn)(struct ir *ir, void *data), void *data);
void ir_free(struct ir *ir);
#define ir_fail(ir, err, ...) ir_throw(ir, vrt_fail(err, __VA_ARGS__))
__attribute__((noreturn)) void ir_throw(struct ir *ir, int err);
/* Fail if a call to the runtime did. */
void ir_check(struct ir *ir, int err);
void *ir_alloc(struct ir *ir, size_t count, size_t size);

/* A new row-major buffer; and one whose axes lie in memory as @order says, outermost first. */
const struct value *ir_new(struct ir *ir, enum vaccel_type type, struct shape shape);
const struct value *ir_new_ordered(struct ir *ir, enum vaccel_type type, struct shape shape,
				   const unsigned int *order);
/* With its axes ordered as @like's are, if that has the same rank. */
const struct value *ir_new_like(const struct value *like, enum vaccel_type type,
				struct shape shape);
const struct value *ir_new_channels_last(struct ir *ir, enum vaccel_type type, struct shape shape);

/* Constants. @data must last as long as @ir. */
const struct value *ir_stored(struct ir *ir, const struct onnx_tensor *tensor);
const struct value *ir_literal(struct ir *ir, enum vaccel_type type, struct shape shape,
			       const void *data);
const struct value *ir_scalar(struct ir *ir, struct vaccel_tensor immediate);
const struct value *ir_int(struct ir *ir, int64_t value);
/* A scalar to compute with @partner: float64 if that is, else float32. */
const struct value *ir_real(const struct value *partner, double value);

/* Add a step with op->count @operands. */
void ir_emit(struct ir *ir, const struct vaccel_op *op, const struct value *const *operands);
#define OPERANDS(...) ((const struct value *[VACCEL_MAX_OPERANDS]){ __VA_ARGS__ })
/* A bit for each operand of @op that is an output. */
unsigned int ir_written_operands(const struct vaccel_op *op);
/* The shape that such a step would give its main output. */
struct shape ir_result_shape(struct ir *ir, const struct vaccel_op *op,
			     const struct value *const *operands);
/* Make @step another one with the same outputs, unless the device would refuse that. */
bool ir_rewrite(struct step *step, const struct vaccel_op *op, const struct value *const *operands);
/* With each operand's offset in its buffer for an address. */
const struct vaccel_op *ir_describe(struct step *step);
/* Drop the steps that are constant or lead to no output, and count readers. */
void ir_sweep(struct ir *ir);

/*
 * builder.c: adding an operator of <vaccel/builder.h>. Begin with ir_build(), make the operands,
 * call the operator, and take its results with ir_built(), which fails if the operator did.
 */

struct vaccel_builder *ir_build(struct ir *ir);
/* Absent for NULL. The second is a pointer that lasts to the end of the block. */
struct vaccel_tensor ir_operand(const struct value *x);
#define OPERAND(x) ((const struct vaccel_tensor[]){ ir_operand(x) })
/* A result of the type in which @like's arithmetic is done. */
struct vaccel_tensor ir_pending(const struct value *like);
/* NULL if @y is absent. */
const struct value *ir_built(struct ir *ir, const struct vaccel_tensor *y);

/* view.c: other ways to see a buffer. Only reshaping may have to copy. */

struct vaccel_tensor ir_tensor(const struct value *x);
struct value *ir_view(const struct value *x);
int64_t ir_elements(const struct value *x);
/* Of the dimensions in [@from, @to). */
int64_t ir_span(const struct value *x, unsigned int from, unsigned int to);
bool ir_same_view(const struct value *a, const struct value *b);
/* Axes from the largest stride to the smallest; those of one element keep their place. */
void ir_memory_order(const struct value *x, unsigned int order[VACCEL_MAX_RANK]);
/* Counts from the end if negative, and fails if out of range. */
unsigned int ir_axis(struct ir *ir, int64_t axis, unsigned int rank);
/* The elements of a shape; fails if no tensor can have it. */
int64_t ir_count(struct ir *ir, struct shape shape);
struct shape ir_shape(struct ir *ir, struct ints dims);
struct shape ir_broadcast_shapes(struct ir *ir, struct shape a, struct shape b);
/* Put the dimensions [@from, @to) of @other at the end of @shape. */
void ir_extend(struct ir *ir, struct shape *shape, struct shape other, unsigned int from,
	       unsigned int to);

/* NULL if it would need a copy. */
const struct value *ir_try_reshape(const struct value *x, struct shape shape);
const struct value *ir_reshape(const struct value *x, struct shape shape);
const struct value *ir_flatten(const struct value *x);
const struct value *ir_permute(const struct value *x, const unsigned int *order);
#define ORDER(...) ((const unsigned int[VACCEL_MAX_RANK]){ __VA_ARGS__ })
const struct value *ir_move_axis(const struct value *x, unsigned int from, unsigned int to);
const struct value *ir_swap_last(const struct value *x);
const struct value *ir_broadcast(const struct value *x, struct shape shape);
/* The reverse: axes along which nothing changes get one element. */
const struct value *ir_unbroadcast(const struct value *x);
/* Whether that would leave exactly one element. */
bool ir_repeats_one(const struct value *x);
const struct value *ir_slice(const struct value *x, unsigned int axis, int64_t start, int64_t count,
			     int64_t step);
const struct value *ir_reverse(const struct value *x, unsigned int axis);
const struct value *ir_unsqueeze(const struct value *x, unsigned int axis);
/* Element @index along @axis, without that axis. */
const struct value *ir_pick(const struct value *x, unsigned int axis, int64_t index);
/* A vector, shaped to broadcast along @axis of a tensor of @rank. */
const struct value *ir_along(const struct value *x, unsigned int axis, unsigned int rank);

/* math.c: one step each, into a new buffer that is laid out as the input is */

bool ir_is_float(enum vaccel_type type);
/* Results of 16-bit floating types stay float32 until they are cast or leave the model. */
enum vaccel_type ir_wide(enum vaccel_type type);

void ir_assign(const struct value *y, const struct value *x);
/* @x itself if it has that type. */
const struct value *ir_cast(const struct value *x, enum vaccel_type type);
const struct value *ir_widen(const struct value *x);
/* The same, but constant float16 stays as it is: packed, it is as fast and half the size. */
const struct value *ir_weights(const struct value *x);
const struct value *ir_copy(const struct value *x);
const struct value *ir_function(enum vaccel_unary_fn fn, const struct value *x, double alpha,
				double beta);
const struct value *ir_unary(enum vaccel_unary_fn fn, const struct value *x);
/* The result has the type of @a, or is boolean. */
const struct value *ir_binary(enum vaccel_binary_fn fn, const struct value *a,
			      const struct value *b);
const struct value *ir_select(const struct value *condition, const struct value *a,
			      const struct value *b);
/* 0, 1, 2 and so on, as int64. */
const struct value *ir_iota(struct ir *ir, int64_t count);
/* @axes has a bit for each; they stay, with one element. */
const struct value *ir_reduce(enum vaccel_reduce_fn fn, const struct value *x, unsigned int axes);
#define AXES_FROM(axis, rank) (BIT(rank) - BIT(axis))
const struct value *ir_softmax(const struct value *x, unsigned int axis, unsigned int flags);
/* As VACCEL_OP_GATHER; and with any shape of @index in place of @axis. */
const struct value *ir_gather(const struct value *x, const struct value *index, unsigned int axis);
const struct value *ir_take(const struct value *x, const struct value *index, unsigned int axis);
/* Both have at least two axes. */
const struct value *ir_matmul(const struct value *a, const struct value *b);
const struct value *ir_concat(const struct value *const *parts, size_t count, unsigned int axis);

#define ir_add(a, b) ir_binary(VACCEL_BINARY_ADD, a, b)
#define ir_sub(a, b) ir_binary(VACCEL_BINARY_SUB, a, b)
#define ir_mul(a, b) ir_binary(VACCEL_BINARY_MUL, a, b)
#define ir_div(a, b) ir_binary(VACCEL_BINARY_DIV, a, b)
#define ir_affine(x, scale, shift) ir_function(VACCEL_UNARY_AFFINE, x, scale, shift)
#define ir_clip(x, low, high) ir_function(VACCEL_UNARY_CLIP, x, low, high)

/* quantized.c: 8-bit integers that stand for real numbers */

/**
 * struct quantized - (integers - zero) * scale
 * @integers: int8 or uint8.
 * @scale: a scalar, or a vector along one axis; NULL for 1.
 * @zero: the same, of the integers' type; NULL for 0.
 * @axis: that axis.
 */
struct quantized {
	const struct value *integers;
	const struct value *scale;
	const struct value *zero;
	unsigned int axis;
};

#define IR_NO_AXIS VACCEL_MAX_RANK

bool ir_is_byte(enum vaccel_type type);
bool ir_is_integer_product(const struct vaccel_op *op);
bool ir_is_convolution(const struct vaccel_op *op);
/* Whether the scale and the zero point are one constant each, and which. */
bool ir_constant_quantization(const struct quantized *x, struct vaccel_quantization *result);
/* Note that @real, a new result, is what @x stands for. */
void ir_note_quantized(const struct value *real, const struct quantized *x);
/* Whether @real is a view of such a result, with a scale that varies at most along @axis. */
bool ir_find_quantized(const struct value *real, unsigned int axis, struct quantized *x);
/* As float32, in one step; or NULL if that cannot be. */
const struct value *ir_try_dequantize(const struct quantized *x);
/* round(@x / @scale) + @zero, saturated. Both may be NULL. */
const struct value *ir_quantize(const struct value *x, const struct value *scale,
				const struct value *zero, enum vaccel_type type);
/* A QMATMUL or a QCONV: float32 if the factors have scales, else int32. @bias may be NULL. */
const struct value *ir_integer_product(const struct vaccel_op *op, const struct quantized *a,
				       const struct quantized *b, const struct value *bias);
/* As ir_matmul(). */
const struct value *ir_integer_matmul(const struct quantized *a, const struct quantized *b);

/* evaluate.c: elements on the host. Reading an input specializes the plan on its values. */

void ir_evaluate(struct ir *ir, struct buffer *buffer, void *data);
void ir_evaluator_free(struct ir *ir);
/*
 * The device rounds differently, so it might order or compare the same numbers differently than the
 * host did for the shapes. Have the steps read the host's decisions.
 */
void ir_adopt_decisions(struct ir *ir);
/* Write the elements of @x to @data, as @type and in row-major order. */
void ir_read(const struct value *x, enum vaccel_type type, void *data);
struct ints ir_read_ints(const struct value *x);
const double *ir_read_reals(const struct value *x);
/* Of a tensor with one element. */
int64_t ir_read_int(const struct value *x);
double ir_read_real(const struct value *x);
/* Whether @x is a constant that has one element, or repeats one. */
bool ir_is_scalar(const struct value *x, double *value);

#endif
