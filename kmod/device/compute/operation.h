/* SPDX-License-Identifier: GPL-2.0-only OR MIT */
/*
 * What an operation supplies to the table, and the help that its rules get.
 *
 * Rules (shape, check and plan) run anywhere, so they use no floating point and are built
 * without vector flags. Only files named for a code path, such as *_avx2.c, get those.
 */
#ifndef VDEV_OPERATION_H
#define VDEV_OPERATION_H

#include "compute.h"

#define VDEV_ISA_COUNT (VACCEL_ISA_NEON + 1)
#define VDEV_TYPE_COUNT (VACCEL_TYPE_F64 + 1)

/* Bounds a checked tensor's extent in bytes, and the product of its nonzero dimensions. */
#define VDEV_MAX_SIZE (1LL << 60)

/* An operand's role is VDEV_READ, VDEV_WRITE or both, and any of these. */
#define VDEV_OPTIONAL (1U << 2)
#define VDEV_PACKABLE (1U << 3)

/* For vdev_operation.parameters: the operation's parameters end with @member. */
#define VDEV_PARAMETERS(member) \
	(offsetofend(struct vaccel_op, member) - offsetof(struct vaccel_op, words))

/* A work's plan or a lane's state, as the structure that the operation keeps there. */
#define VDEV_AS(type, words)                                \
	({                                                  \
		BUILD_BUG_ON(sizeof(type) > sizeof(words)); \
		(type *)(words);                            \
	})

/*
 * Plans estimate costs, in quarters of a nanosecond on a current core with the data out of
 * cache, and give a slice this much.
 */
#define VDEV_SLICE_COST 160000U

struct vdev_shape {
	unsigned int rank;
	s64 dims[VACCEL_MAX_RANK];
};

typedef int vdev_slice_t(const struct vdev_work *work, struct vdev_lane *lane,
			 struct vdev_scratch *scratch);

/**
 * struct vdev_operation - a row of the table
 * @name: in lower case.
 * @roles: of each operand; 0 past the last.
 * @flags: the bits of op->flags that it knows.
 * @parameters: how many bytes of op->words it uses.
 * @free_shape: the caller may choose an output shape other than @shape's, and @check judges it.
 * @shape: the main output's shape. The inputs are sound and the required ones present; the
 *	parameters are unchecked, and the outputs may hold anything.
 * @check: whatever else must hold. Every operand is sound, and unless @free_shape is set,
 *	@shape has agreed with the main output.
 * @packed_size: with VDEV_PACKABLE: check the strides of a packed operand whose type and shape
 *	are sound, and give its size in bytes.
 * @plan: as vdev_op_plan().
 * @slice: as vdev_op_slice(), for each code path.
 *
 * The rules return NULL, or a constant string that says what is wrong. They must not look at
 * operands from op->count on: ask vdev_has() about the optional ones.
 */
struct vdev_operation {
	const char *name;
	u8 roles[VACCEL_MAX_OPERANDS];
	u32 flags;
	u32 parameters;
	bool free_shape;
	const char *(*shape)(const struct vaccel_op *op, struct vdev_shape *shape);
	const char *(*check)(const struct vaccel_op *op);
	const char *(*packed_size)(const struct vaccel_tensor *tensor, u64 *size);
	void (*plan)(struct vdev_work *work, unsigned int engines);
	vdev_slice_t *slice[VDEV_ISA_COUNT];
};

/* A function that is defined as VEC_NAME(name) exists once for each code path. */
#define VDEV_DECLARE_SLICES(name) \
	vdev_slice_t name##_portable, name##_avx2, name##_avx512, name##_neon
#ifdef __x86_64__
#define VDEV_SLICES(name)                                   \
	{                                                   \
		name##_portable, name##_avx2, name##_avx512 \
	}
#else
#define VDEV_SLICES(name)                                        \
	{                                                        \
		name##_portable, [VACCEL_ISA_NEON] = name##_neon \
	}
#endif

/* The row of an operation, or NULL. */
const struct vdev_operation *vdev_operation(u32 code);

static inline bool vdev_has(const struct vaccel_op *op, unsigned int operand)
{
	return operand < op->count && op->operands[operand].type != VACCEL_TYPE_NONE;
}

/* Where a slice finds an operand's element 0, be it immediate or not. */
static inline void *vdev_data(const struct vdev_work *work, unsigned int operand)
{
	const struct vaccel_tensor *tensor = &work->op.operands[operand];

	if (tensor->flags & VACCEL_TENSOR_IMMEDIATE)
		return (void *)&tensor->addr;
	return work->data[operand];
}

static inline s64 vdev_elements(const struct vaccel_tensor *tensor)
{
	s64 count = 1;

	for (unsigned int axis = 0; axis < tensor->rank; axis++)
		count *= tensor->dims[axis];
	return count;
}

/* The size of an element of a type that has been checked. */
static inline unsigned int vdev_size_of(u32 type)
{
	static const u8 sizes[] = {
		[VACCEL_TYPE_BOOL] = 1, [VACCEL_TYPE_U8] = 1,	[VACCEL_TYPE_I8] = 1,
		[VACCEL_TYPE_U16] = 2,	[VACCEL_TYPE_I16] = 2,	[VACCEL_TYPE_U32] = 4,
		[VACCEL_TYPE_I32] = 4,	[VACCEL_TYPE_U64] = 8,	[VACCEL_TYPE_I64] = 8,
		[VACCEL_TYPE_F16] = 2,	[VACCEL_TYPE_BF16] = 2, [VACCEL_TYPE_F32] = 4,
		[VACCEL_TYPE_F64] = 8,
	};

	return sizes[type];
}

static inline bool vdev_is_float(u32 type)
{
	return type >= VACCEL_TYPE_F16;
}

static inline bool vdev_is_signed(u32 type)
{
	return type == VACCEL_TYPE_I8 || type == VACCEL_TYPE_I16 || type == VACCEL_TYPE_I32 ||
	       type == VACCEL_TYPE_I64;
}

static inline bool vdev_is_byte(u32 type)
{
	return type == VACCEL_TYPE_U8 || type == VACCEL_TYPE_I8;
}

/* The type in which the operands' arithmetic is done: F64, F32, U64 or I64. */
u32 vdev_domain(const struct vaccel_op *op);

/* The same, for an output of type @to that is computed from one input of type @from. */
u32 vdev_domain_between(u32 to, u32 from);

void vdev_shape_of(const struct vaccel_tensor *tensor, struct vdev_shape *shape);
bool vdev_has_shape(const struct vaccel_tensor *tensor, const struct vdev_shape *shape);

/* Widen @shape as NumPy would to take in @rank @dims. False if they disagree. */
bool vdev_broadcast(struct vdev_shape *shape, unsigned int rank, const s64 *dims);
bool vdev_broadcasts_to(const struct vaccel_tensor *tensor, const struct vaccel_tensor *to);

/* A shape rule: that of operand 1. */
const char *vdev_shape_as_input(const struct vaccel_op *op, struct vdev_shape *shape);

/* And that of operand 0, where the inputs do not decide it. */
const char *vdev_shape_as_output(const struct vaccel_op *op, struct vdev_shape *shape);

/* A shape rule: that to which all the inputs broadcast. And the check of an output against it. */
const char *vdev_shape_broadcast(const struct vaccel_op *op, struct vdev_shape *shape);
const char *vdev_check_broadcast(const struct vaccel_op *op);

/* Check that an output of integers can hold every index below @count. */
const char *vdev_check_indices(const struct vaccel_tensor *tensor, s64 count);

/* For an operation that is only done in float32: check that its operands are narrow floats. */
const char *vdev_check_float32(const struct vaccel_op *op);

/* Check a unary function and its parameters, as for a fused activation. */
const char *vdev_check_unary(const struct vaccel_function *function);

#endif
