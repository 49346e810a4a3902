/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_TENSOR_H
#define VACCEL_TENSOR_H

#include <linux/vaccel_ops.h>
#include <vaccel/base.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Describing operations
 *
 * These calls fill the structures of <linux/vaccel_ops.h>. They need no device.
 */

/* Return: the size of one element, 0 for no type; a name such as "float32". They cannot fail. */
size_t vaccel_type_size(enum vaccel_type type);
const char *vaccel_type_name(enum vaccel_type type);

/* Return: the bits of @value, for a parameter that is called real. It cannot fail. */
uint64_t vaccel_real(double value);

/*
 * Describe a row-major tensor at @addr.
 * Return: 0, or -EINVAL for a bad type or rank, a negative dimension or too many elements.
 */
int vaccel_tensor_init(struct vaccel_tensor *tensor, const void *addr, enum vaccel_type type,
		       unsigned int rank, const int64_t *dims);

/*
 * A scalar input of @type, rounded to it, that lives in the description itself.
 * Return: the description. They cannot fail: a bad type is refused with the operation.
 */
struct vaccel_tensor vaccel_scalar_real(enum vaccel_type type, double value);
struct vaccel_tensor vaccel_scalar_int(enum vaccel_type type, int64_t value);

/* Return: the product of the dimensions. It cannot fail. */
int64_t vaccel_tensor_elements(const struct vaccel_tensor *tensor);

/*
 * Change a view in place.
 * Return: 0, -EINVAL for packed weights or for axes, a shape or a range that do not fit the tensor,
 * or -EXDEV for a reshape that would need a copy.
 */
int vaccel_tensor_permute(struct vaccel_tensor *tensor, const unsigned int *order);
int vaccel_tensor_transpose(struct vaccel_tensor *tensor, unsigned int a, unsigned int b);
int vaccel_tensor_broadcast(struct vaccel_tensor *tensor, unsigned int rank, const int64_t *dims);
int vaccel_tensor_reshape(struct vaccel_tensor *tensor, unsigned int rank, const int64_t *dims);
int vaccel_tensor_slice(struct vaccel_tensor *tensor, unsigned int axis, int64_t start,
			int64_t count, int64_t step);

/**
 * vaccel_op_init() - start a description
 * @op: the description.
 * @code: the operation.
 * @count: how many operands it will have. They start absent.
 *
 * Strides, dilations, groups and the scales of products start at 1, the rest at 0.
 */
void vaccel_op_init(struct vaccel_op *op, enum vaccel_op_code code, unsigned int count);

/**
 * vaccel_op_shape() - the shape that the inputs and parameters give the main output
 * @op: the description; its outputs are ignored.
 * @rank: out.
 * @dims: out.
 *
 * Return: 0, or -EINVAL if the inputs do not agree.
 */
int vaccel_op_shape(const struct vaccel_op *op, unsigned int *rank, int64_t dims[VACCEL_MAX_RANK]);

/* Return: 0 if the device would take @op, addresses aside; else -EINVAL. */
int vaccel_op_check(const struct vaccel_op *op);

VACCEL_END_DECLS

#endif
