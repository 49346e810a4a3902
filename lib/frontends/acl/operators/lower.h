/* SPDX-License-Identifier: MIT */
/*
 * Lowering reads the inputs and attributes of one of Ascend's operators, and calls the builder.
 * The operations are recorded, to be launched or made an operator once all of them have been checked.
 * Their addresses are VACCEL_ARG() offsets into the inputs, the outputs, and then scratch memory.
 */
#ifndef VACCEL_ACL_LOWER_H
#define VACCEL_ACL_LOWER_H

#include "../emit.h"
#include "attributes.h"

#define MAX_OPERANDS 32
#define MAX_ARGS (MAX_OPERANDS + 1)
#define ANY_NUMBER (MAX_OPERANDS - 1)

/* Sets of element types. */
#define TYPE_BIT(type) (1U << (type))
#define BOOLS TYPE_BIT(VACCEL_TYPE_BOOL)
#define INTEGERS (TYPE_BIT(VACCEL_TYPE_F16) - TYPE_BIT(VACCEL_TYPE_U8))
#define FLOATS (TYPE_BIT(VACCEL_TYPE_F64 + 1) - TYPE_BIT(VACCEL_TYPE_F16))
#define NUMBERS (INTEGERS | FLOATS)
#define ANY_TYPE (BOOLS | NUMBERS)

/* Not an error: the operations depend on an input's values, and there are no buffers yet. */
#define NEEDS_VALUES (-1)

struct lowering;

/**
 * struct operator_type - one of Ascend's operators
 * @name: as programs give it.
 * @lower: adds its operations.
 * @least: inputs that it needs.
 * @most: inputs that it takes.
 * @types: what its first input may be.
 * @fn: for @lower: which function, or which variant.
 * @extra_outputs: how many it has beyond one.
 */
struct operator_type {
	const char *name;
	aclError (*lower)(struct lowering *l);
	int least;
	int most;
	unsigned int types;
	unsigned int fn;
	int extra_outputs;
};

/* Each table ends with an empty row. */
extern const struct operator_type elementwise_operators[], product_operators[], window_operators[],
	reducing_operators[], moving_operators[];

/**
 * struct lowering - one use of an operator
 * @type: the operator.
 * @attributes: or NULL.
 * @inputs: how many.
 * @count: inputs and outputs.
 * @tensors: their descriptors.
 * @buffers: their memory, or NULL while there is none.
 * @stream: the work that an input's values must wait for, or 0.
 * @views: the inputs; and the outputs, once they are known. An absent one has no type.
 * @builder: records, with scratch memory as its workspace.
 * @scratch_size: in bytes.
 * @op_count: of @ops.
 * @ops: the result, which is the builder's.
 */
struct lowering {
	const struct operator_type *type;
	const struct attributes *attributes;
	int inputs;
	int count;
	struct acl_tensor *tensors[MAX_OPERANDS];
	const struct acl_buffer *buffers[MAX_OPERANDS];
	vaccel_stream_t stream;
	struct vaccel_tensor views[MAX_OPERANDS];
	struct vaccel_builder *builder;
	size_t scratch_size;
	size_t op_count;
	const struct vaccel_op *ops;
};

const struct operator_type *find_operator(const char *name);

/* Given the members down to @stream, fill in the rest. Release it afterwards, even on failure. */
aclError lower(struct lowering *l);
void release_lowering(struct lowering *l);

/* The rest is for operators. Each failure has a text. */

#define bad_input(...) acl_fail(ACL_ERROR_OP_INPUT_NOT_MATCH, __VA_ARGS__)
#define bad_attribute(...) acl_fail(ACL_ERROR_OP_ATTR_NOT_MATCH, __VA_ARGS__)

/* Translate the result of a call that checks or changes views. */
aclError view_status(int err);

static inline bool has_input(const struct lowering *l, int index)
{
	return index < l->inputs && l->views[index].type;
}

/* The type that output 0's descriptor asks for. */
enum vaccel_type wanted_type(const struct lowering *l);

/* Inputs @first to @last are there, and of one type. */
aclError same_types(const struct lowering *l, int first, int last);

/* An attribute that is not set leaves *@value as it was. */
aclError attribute_int(const struct lowering *l, const char *name, int64_t *value);
aclError attribute_float(const struct lowering *l, const char *name, double *value);
aclError attribute_string(const struct lowering *l, const char *name, const char **value);
aclError attribute_ints(const struct lowering *l, const char *name, struct acl_shape *value);
aclError attribute_required(const struct lowering *l, const char *name);

/* The values of input @index; or if the operator has no such input, of attribute @name. */
aclError parameter_ints(const struct lowering *l, int index, const char *name,
			struct acl_shape *values);

/* Make *@axis count from the start. */
aclError wrap_axis(int64_t *axis, unsigned int rank);

/* Check an output against its descriptor, and give its view. */
aclError set_output(struct lowering *l, int index, enum vaccel_type type,
		    const struct acl_shape *shape, struct vaccel_tensor *view);

/* Output @index, for the builder to shape. @order is as for vaccel_result(), or NULL. */
struct vaccel_tensor pending_output(const struct lowering *l, int index, enum vaccel_type type,
				    const unsigned int *order);

/* After the builder has shaped @y: fail if it did, or else as set_output(). */
aclError built_output(struct lowering *l, int index, const struct vaccel_tensor *y,
		      const unsigned int *order);

/* The same for output 0, in row-major order. */
aclError built_result(struct lowering *l, struct vaccel_tensor y);

/* A product may be wider than its factors. Quantisation offsets are refused. */
enum vaccel_type product_type(const struct lowering *l);
aclError no_offsets(const struct lowering *l);

#endif
