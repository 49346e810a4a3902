/* SPDX-License-Identifier: MIT */
#ifndef VACCEL_OPERATOR_H
#define VACCEL_OPERATOR_H

#include <vaccel/tensor.h>

VACCEL_BEGIN_DECLS

/**
 * DOC: Operators
 *
 * vaccel_launch() checks and queues one operation, for shapes that change. An
 * operator is a list of operations that is checked and recorded once; executing
 * it queues one command, and allocates nothing. Descriptions and argument arrays
 * are copied, and need not outlive the call.
 */

/*
 * Return: 0, -EBADF, -EINVAL for a bad description or an operand on another device, -EFAULT for an
 * operand that leaves its memory or a read-only output, or a submission's errors.
 */
int vaccel_launch(vaccel_stream_t stream, const struct vaccel_op *op);

typedef VACCEL_HANDLE vaccel_operator_t;

/* In an operator, every address is an offset into one of up to 1024 arguments. */
#define VACCEL_ARG(index, offset) ((((uint64_t)(index) + 1) << 48) + (uint64_t)(offset))

/**
 * vaccel_operator_create() - check and record operations with static shapes
 * @context: holds the recording. Any stream may execute it.
 * @ops: run in this order. Their addresses come from VACCEL_ARG().
 * @count: how many.
 * @handle: out.
 *
 * Return: 0, -EBADF, -ENOSPC for too many operations, or -EINVAL with a text that names the
 * operation at fault.
 */
int vaccel_operator_create(vaccel_context_t context, const struct vaccel_op *ops, size_t count,
			   vaccel_operator_t *handle);

/* Queued executions still run. Return: 0 or -EBADF. */
int vaccel_operator_destroy(vaccel_operator_t handle);

/*
 * An argument that no operation uses is ignored, and may be NULL.
 * Return: as vaccel_launch(), or -EINVAL if an argument that is used is missing or NULL.
 */
int vaccel_operator_execute(vaccel_operator_t handle, vaccel_stream_t stream, void *const *args,
			    size_t count);

/* How many bytes the operations reach in an argument; 0 if it is unused. Return: 0 or -EBADF. */
int vaccel_operator_arg_size(vaccel_operator_t handle, size_t index, size_t *size);

/**
 * vaccel_pack_layout() - ask how a device would pack an operation's weights
 * @device: the device.
 * @op: a matrix product or convolution, with plain weights as operand 2.
 * @packed: out: all but the address of the output of VACCEL_OP_PACK, which then
 *	serves as operand 2. It stays valid when only the other operands' shapes change.
 * @size: out: the bytes that it needs, at an address aligned to 64.
 *
 * Return: 0, -ENODEV, -EINVAL for a bad @op, or -EOPNOTSUPP if these weights are best left plain.
 */
int vaccel_pack_layout(int device, const struct vaccel_op *op, struct vaccel_tensor *packed,
		       size_t *size);

VACCEL_END_DECLS

#endif
