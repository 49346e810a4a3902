/* SPDX-License-Identifier: MIT */
/* What stands behind aclnn's opaque operands. */
#ifndef VACCEL_ACLNN_OPERANDS_H
#define VACCEL_ACLNN_OPERANDS_H

#include "../internal.h"

/**
 * struct strided - an aclTensor
 * @view: has no type if the device lacks @type. For ACL_INT4, its strides count half bytes.
 * @type: as the program gave it.
 * @format: likewise.
 * @is_blocked: the program has laid it out in blocks, which vaccel cannot read.
 */
struct strided {
	struct vaccel_tensor view;
	aclDataType type;
	aclFormat format;
	bool is_blocked;
};

/* An aclScalar. Only an integer one has a @whole. */
struct scalar {
	enum vaccel_type type;
	double real;
	int64_t whole;
};

struct int_array {
	size_t count;
	int64_t values[];
};

struct tensor_list {
	size_t count;
	const aclTensor *tensors[];
};

static inline bool is_float(enum vaccel_type type)
{
	return type >= VACCEL_TYPE_F16;
}

#endif
