// SPDX-License-Identifier: MIT
/* Tensors, scalars and lists: what the vendor has in libnnopbase. */
#include <stdlib.h>
#include <string.h>

#include "operands.h"

/* No operator takes a longer list, and no size of one overflows. */
#define MAX_LIST (1U << 20)

/* A matrix in the vendor's FRACTAL_NZ blocks has this many axes of storage. */
#define BLOCKED_RANK 4

static bool is_blocked(aclFormat format, uint64_t storage_rank)
{
	if (format == ACL_FORMAT_FRACTAL_NZ)
		return storage_rank >= BLOCKED_RANK;
	return !acl_format_is_plain(format);
}

static aclError describe(struct vaccel_tensor *view, aclDataType type, const int64_t *dims,
			 uint64_t rank, int64_t offset, void *data)
{
	enum vaccel_type known = acl_type_to_vaccel(type);
	uint64_t skipped = (uint64_t)offset * vaccel_type_size(known);
	aclError code = acl_require(rank <= VACCEL_MAX_RANK) ?: acl_require(dims || !rank);

	if (!code && (offset < 0 || offset > INT64_MAX / 8 || (type == ACL_INT4 && offset % 2)))
		code = acl_fail(ACL_ERROR_INVALID_PARAM,
				"the offset is negative, too large, or inside a byte");
	if (code)
		return code;
	if (type == ACL_INT4)
		skipped = offset / 2;
	code = acl_status(vaccel_tensor_init(view, acl_pointer(acl_handle(data) + skipped),
					     known ?: VACCEL_TYPE_U8, rank, dims));
	view->type = known;
	return code;
}

aclTensor *aclCreateTensor(const int64_t *viewDims, uint64_t viewDimsNum, aclDataType dataType,
			   const int64_t *stride, int64_t offset, aclFormat format,
			   __attribute__((unused)) const int64_t *storageDims,
			   uint64_t storageDimsNum, void *tensorData)
{
	struct strided made = { .type = dataType, .format = format }, *tensor;
	aclTensor *name = NULL;

	acl_call(__func__);
	if (describe(&made.view, dataType, viewDims, viewDimsNum, offset, tensorData))
		return NULL;
	if (stride)
		memcpy(made.view.strides, stride, viewDimsNum * sizeof(*stride));
	made.is_blocked = is_blocked(format, storageDimsNum);
	tensor = acl_object_new(ACL_KIND_STRIDED, sizeof(*tensor), &name);
	if (tensor)
		*tensor = made;
	return name;
}

static struct scalar read_scalar(const void *value, enum vaccel_type type)
{
	unsigned int unused = 64 - 8 * vaccel_type_size(type);
	struct scalar scalar = { .type = type };
	union {
		uint64_t bits;
		double real;
		float single;
	} as = { 0 };

	memcpy(&as, value, vaccel_type_size(type));
	switch (type) {
	case VACCEL_TYPE_F64:
		scalar.real = as.real;
		break;
	case VACCEL_TYPE_BF16:
		as.bits <<= 16;
		__attribute__((fallthrough));
	case VACCEL_TYPE_F32:
		scalar.real = as.single;
		break;
	case VACCEL_TYPE_F16:
		scalar.real = aclFloat16ToFloat(as.bits);
		break;
	case VACCEL_TYPE_I8:
	case VACCEL_TYPE_I16:
	case VACCEL_TYPE_I32:
	case VACCEL_TYPE_I64:
		scalar.whole = (int64_t)(as.bits << unused) >> unused;
		scalar.real = (double)scalar.whole;
		break;
	default:
		scalar.whole = (int64_t)as.bits;
		scalar.real = (double)as.bits;
	}
	return scalar;
}

aclScalar *aclCreateScalar(void *value, aclDataType dataType)
{
	enum vaccel_type type = acl_type_to_vaccel(dataType);
	aclScalar *name = NULL;
	struct scalar *scalar;

	if (acl_call(__func__) ?: acl_not_null(value))
		return NULL;
	if (!type) {
		acl_explain(ACL_ERROR_UNSUPPORTED_DATA_TYPE,
			    "vaccel has no scalars of data type %d", dataType);
		return NULL;
	}
	scalar = acl_object_new(ACL_KIND_SCALAR, sizeof(*scalar), &name);
	if (scalar)
		*scalar = read_scalar(value, type);
	return name;
}

static bool is_list(const char *call, const void *value, uint64_t size)
{
	acl_call(call);
	return !acl_require(value || !size) && !acl_require(size <= MAX_LIST);
}

aclIntArray *aclCreateIntArray(const int64_t *value, uint64_t size)
{
	struct int_array *array = NULL;
	aclIntArray *name = NULL;

	if (is_list(__func__, value, size))
		array = acl_object_new(ACL_KIND_INT_ARRAY, sizeof(*array) + size * sizeof(*value),
				       &name);
	for (; array && array->count < size; array->count++)
		array->values[array->count] = value[array->count];
	return name;
}

aclTensorList *aclCreateTensorList(const aclTensor *const *value, uint64_t size)
{
	struct tensor_list *list = NULL;
	aclTensorList *name = NULL;

	if (is_list(__func__, value, size))
		list = acl_object_new(ACL_KIND_TENSOR_LIST, sizeof(*list) + size * sizeof(void *),
				      &name);
	for (; list && list->count < size; list->count++)
		list->tensors[list->count] = value[list->count];
	return name;
}

static aclnnStatus destroy(const char *call, enum acl_kind kind, const void *name)
{
	void *object;

	acl_call(call);
	if (!name)
		return ACLNN_SUCCESS;
	object = acl_object_take(kind, name);
	if (!object)
		return ACLNN_ERR_PARAM_INVALID;
	if (kind == ACL_KIND_TENSOR_LIST) {
		const struct tensor_list *list = object;

		for (size_t i = 0; i < list->count; i++)
			if (acl_object_find(ACL_KIND_STRIDED, list->tensors[i]))
				free(acl_object_take(ACL_KIND_STRIDED, list->tensors[i]));
	}
	free(object);
	return ACLNN_SUCCESS;
}

aclnnStatus aclDestroyTensor(const aclTensor *tensor)
{
	return destroy(__func__, ACL_KIND_STRIDED, tensor);
}

aclnnStatus aclDestroyScalar(const aclScalar *scalar)
{
	return destroy(__func__, ACL_KIND_SCALAR, scalar);
}

aclnnStatus aclDestroyIntArray(const aclIntArray *array)
{
	return destroy(__func__, ACL_KIND_INT_ARRAY, array);
}

aclnnStatus aclDestroyTensorList(const aclTensorList *array)
{
	return destroy(__func__, ACL_KIND_TENSOR_LIST, array);
}

aclnnStatus aclnnInit(const char *configPath)
{
	acl_call(__func__);
	if (configPath && *configPath && acl_read_configuration(configPath))
		return ACLNN_ERR_PARAM_INVALID;
	return ACLNN_SUCCESS;
}

aclnnStatus aclnnFinalize(void)
{
	return acl_call(__func__);
}
