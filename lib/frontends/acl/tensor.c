// SPDX-License-Identifier: MIT
/* Element types, tensor descriptors and data buffers. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "internal.h"

/* So that no size overflows, whatever the type. */
#define MAX_ELEMENTS (INT64_MAX / 16)

static const enum vaccel_type types[] = {
	[ACL_FLOAT] = VACCEL_TYPE_F32,	[ACL_FLOAT16] = VACCEL_TYPE_F16,
	[ACL_INT8] = VACCEL_TYPE_I8,	[ACL_INT32] = VACCEL_TYPE_I32,
	[ACL_UINT8] = VACCEL_TYPE_U8,	[ACL_INT16] = VACCEL_TYPE_I16,
	[ACL_UINT16] = VACCEL_TYPE_U16, [ACL_UINT32] = VACCEL_TYPE_U32,
	[ACL_INT64] = VACCEL_TYPE_I64,	[ACL_UINT64] = VACCEL_TYPE_U64,
	[ACL_DOUBLE] = VACCEL_TYPE_F64, [ACL_BOOL] = VACCEL_TYPE_BOOL,
	[ACL_BF16] = VACCEL_TYPE_BF16,
};

enum vaccel_type acl_type_to_vaccel(aclDataType type)
{
	return (size_t)type < ARRAY_SIZE(types) ? types[type] : VACCEL_TYPE_NONE;
}

aclDataType acl_type_from_vaccel(enum vaccel_type type)
{
	for (size_t i = 0; type && i < ARRAY_SIZE(types); i++)
		if (types[i] == type)
			return i;
	return ACL_DT_UNDEFINED;
}

bool acl_format_is_plain(aclFormat format)
{
	switch (format) {
	case ACL_FORMAT_UNDEFINED ... ACL_FORMAT_ND:
	case ACL_FORMAT_HWCN:
	case ACL_FORMAT_NDHWC:
	case ACL_FORMAT_NCDHW:
	case ACL_FORMAT_NCL:
		return true;
	default:
		return false;
	}
}

struct acl_shape shape_of(const struct vaccel_tensor *view)
{
	struct acl_shape shape = { .rank = view->rank };

	memcpy(shape.dims, view->dims, view->rank * sizeof(*shape.dims));
	return shape;
}

size_t aclDataTypeSize(aclDataType dataType)
{
	if (dataType == ACL_COMPLEX64 || dataType == ACL_COMPLEX128)
		return dataType == ACL_COMPLEX64 ? 8 : 16;
	return vaccel_type_size(acl_type_to_vaccel(dataType));
}

float aclFloat16ToFloat(aclFloat16 value)
{
	int exponent = value >> 10 & 0x1f, fraction = value & 0x3ff;
	float magnitude;

	if (exponent == 0x1f)
		magnitude = fraction ? NAN : INFINITY;
	else
		magnitude = exponent ? ldexpf(0x400 | fraction, exponent - 25) :
				       ldexpf(fraction, -24);
	return value & 0x8000 ? -magnitude : magnitude;
}

aclFloat16 aclFloatToFloat16(float value)
{
	return vaccel_scalar_real(VACCEL_TYPE_F16, value).addr;
}

static struct acl_buffer *buffer_of(const char *call, const aclDataBuffer *name)
{
	acl_call(call);
	return acl_object(ACL_KIND_BUFFER, name);
}

static void point_buffer(struct acl_buffer *buffer, void *data, size_t size)
{
	*buffer = (struct acl_buffer){ data, size, acl_device_of(data) < 0 ? 0 : size };
}

aclDataBuffer *aclCreateDataBuffer(void *data, size_t size)
{
	struct acl_buffer *buffer;
	aclDataBuffer *name = NULL;

	acl_call(__func__);
	buffer = acl_object_new(ACL_KIND_BUFFER, sizeof(*buffer), &name);
	if (buffer)
		point_buffer(buffer, data, size);
	return name;
}

aclError aclDestroyDataBuffer(const aclDataBuffer *dataBuffer)
{
	struct acl_buffer *buffer;

	acl_call(__func__);
	buffer = acl_object_take(ACL_KIND_BUFFER, dataBuffer);
	if (!buffer)
		return ACL_ERROR_INVALID_PARAM;
	free(buffer);
	return ACL_SUCCESS;
}

aclError aclUpdateDataBuffer(aclDataBuffer *dataBuffer, void *data, size_t size)
{
	struct acl_buffer *buffer = buffer_of(__func__, dataBuffer);

	if (!buffer)
		return ACL_ERROR_INVALID_PARAM;
	point_buffer(buffer, data, size);
	return ACL_SUCCESS;
}

void *aclGetDataBufferAddr(const aclDataBuffer *dataBuffer)
{
	const struct acl_buffer *buffer = buffer_of(__func__, dataBuffer);

	return buffer ? buffer->data : NULL;
}

size_t aclGetDataBufferSizeV2(const aclDataBuffer *dataBuffer)
{
	const struct acl_buffer *buffer = buffer_of(__func__, dataBuffer);

	return buffer ? buffer->size : 0;
}

uint32_t aclGetDataBufferSize(const aclDataBuffer *dataBuffer)
{
	return aclGetDataBufferSizeV2(dataBuffer);
}

aclError acl_buffer_check(const struct acl_buffer *buffer, size_t size, const char *role,
			  size_t index)
{
	if (buffer->size < size)
		return acl_fail(ACL_ERROR_INVALID_PARAM,
				"%s %zu needs %zu bytes, but its buffer has %zu", role, index, size,
				buffer->size);
	if (buffer->device_size < size)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "%s %zu, at %p, is not in device memory",
				role, index, buffer->data);
	return ACL_SUCCESS;
}

struct acl_shape_text acl_shape_text(const struct acl_shape *shape)
{
	struct acl_shape_text result = { "[" };
	size_t length = 1;

	for (unsigned int i = 0; i < shape->rank; i++)
		length += snprintf(result.text + length, sizeof(result.text) - length, "%s%" PRId64,
				   i ? ", " : "", shape->dims[i]);
	result.text[length] = ']';
	return result;
}

bool acl_shape_is_dynamic(const struct acl_shape *shape)
{
	for (unsigned int i = 0; i < shape->rank; i++)
		if (shape->dims[i] < 0)
			return true;
	return false;
}

static size_t element_count(const struct acl_shape *shape)
{
	size_t count = !acl_shape_is_dynamic(shape);

	for (unsigned int i = 0; i < shape->rank; i++)
		count *= shape->dims[i];
	return count;
}

size_t acl_tensor_size(const struct acl_tensor *tensor)
{
	return element_count(&tensor->shape) * aclDataTypeSize(tensor->type);
}

static aclError set_shape(struct acl_shape *shape, int rank, const int64_t *dims)
{
	struct acl_shape checked = { .rank = rank };
	int64_t room = MAX_ELEMENTS;

	if (rank < 0 || rank > VACCEL_MAX_RANK)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "a rank of %d is not from 0 to %d", rank,
				VACCEL_MAX_RANK);
	if (rank && !dims)
		return acl_not_null(dims);
	for (int i = 0; i < rank; i++) {
		if (dims[i] < UNKNOWN_RANK_DIM || dims[i] > room)
			return acl_fail(ACL_ERROR_INVALID_PARAM, "dimension %d cannot be %" PRId64,
					i, dims[i]);
		room /= dims[i] > 0 ? dims[i] : 1;
		checked.dims[i] = dims[i];
	}
	*shape = checked;
	return ACL_SUCCESS;
}

static aclError set_constant(struct acl_tensor *tensor, const void *data, size_t size)
{
	void *copy = malloc(size);

	if (!copy)
		return acl_out_of_memory();
	free(tensor->constant);
	tensor->constant = memcpy(copy, data, size);
	tensor->constant_size = size;
	return ACL_SUCCESS;
}

aclError acl_tensor_copy(struct acl_tensor *copy, const struct acl_tensor *tensor)
{
	*copy = *tensor;
	copy->name = NULL;
	copy->constant = NULL;
	if (!tensor->constant)
		return ACL_SUCCESS;
	return set_constant(copy, tensor->constant, tensor->constant_size);
}

void acl_tensor_release(struct acl_tensor *tensor)
{
	free(tensor->constant);
	free(tensor->name);
}

static struct acl_tensor *tensor_of(const char *call, const aclTensorDesc *name)
{
	acl_call(call);
	return acl_object(ACL_KIND_TENSOR, name);
}

aclTensorDesc *aclCreateTensorDesc(aclDataType dataType, int numDims, const int64_t *dims,
				   aclFormat format)
{
	struct acl_tensor made = { .type = dataType, .format = format }, *tensor;
	aclTensorDesc *name = NULL;

	if (acl_call(__func__) ?: set_shape(&made.shape, numDims, dims))
		return NULL;
	tensor = acl_object_new(ACL_KIND_TENSOR, sizeof(*tensor), &name);
	if (tensor)
		*tensor = made;
	return name;
}

void aclDestroyTensorDesc(const aclTensorDesc *desc)
{
	struct acl_tensor *tensor;

	acl_call(__func__);
	tensor = desc ? acl_object_take(ACL_KIND_TENSOR, desc) : NULL;
	if (tensor)
		acl_tensor_release(tensor);
	free(tensor);
}

aclDataType aclGetTensorDescType(const aclTensorDesc *desc)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);

	return tensor ? tensor->type : ACL_DT_UNDEFINED;
}

aclFormat aclGetTensorDescFormat(const aclTensorDesc *desc)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);

	return tensor ? tensor->format : ACL_FORMAT_UNDEFINED;
}

size_t aclGetTensorDescSize(const aclTensorDesc *desc)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);

	return tensor ? acl_tensor_size(tensor) : 0;
}

size_t aclGetTensorDescElementCount(const aclTensorDesc *desc)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);

	return tensor ? element_count(&tensor->shape) : 0;
}

size_t aclGetTensorDescNumDims(const aclTensorDesc *desc)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);

	if (!tensor)
		return 0;
	return tensor->shape.dims[0] == UNKNOWN_RANK_DIM ? ACL_UNKNOWN_RANK : tensor->shape.rank;
}

static aclError check_axis(const struct acl_tensor *tensor, size_t index)
{
	if (!tensor)
		return ACL_ERROR_INVALID_PARAM;
	if (index >= tensor->shape.rank)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "%s has no dimension %zu",
				acl_shape_text(&tensor->shape).text, index);
	return ACL_SUCCESS;
}

aclError aclGetTensorDescDimV2(const aclTensorDesc *desc, size_t index, int64_t *dimSize)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);
	aclError code = check_axis(tensor, index) ?: acl_not_null(dimSize);

	if (!code)
		*dimSize = tensor->shape.dims[index];
	return code;
}

int64_t aclGetTensorDescDim(const aclTensorDesc *desc, size_t index)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);

	return check_axis(tensor, index) ? -1 : tensor->shape.dims[index];
}

const char *aclGetTensorDescName(aclTensorDesc *desc)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);

	return tensor && tensor->name ? tensor->name : "";
}

void aclSetTensorDescName(aclTensorDesc *desc, const char *name)
{
	struct acl_tensor *tensor = tensor_of(__func__, desc);
	char *copy = tensor && name ? strdup(name) : NULL;

	if (copy) {
		free(tensor->name);
		tensor->name = copy;
	}
}

aclError aclSetTensorFormat(aclTensorDesc *desc, aclFormat format)
{
	struct acl_tensor *tensor = tensor_of(__func__, desc);

	if (!tensor)
		return ACL_ERROR_INVALID_PARAM;
	tensor->format = format;
	return ACL_SUCCESS;
}

aclError aclSetTensorShape(aclTensorDesc *desc, int numDims, const int64_t *dims)
{
	struct acl_tensor *tensor = tensor_of(__func__, desc);

	return tensor ? set_shape(&tensor->shape, numDims, dims) : ACL_ERROR_INVALID_PARAM;
}

aclError aclSetTensorStorageFormat(aclTensorDesc *desc, aclFormat format)
{
	return aclSetTensorFormat(desc, format);
}

aclError aclSetTensorStorageShape(aclTensorDesc *desc, int numDims, const int64_t *dims)
{
	return aclSetTensorShape(desc, numDims, dims);
}

aclError aclSetTensorShapeRange(aclTensorDesc *desc, size_t dimsCount,
				int64_t dimsRange[][ACL_TENSOR_SHAPE_RANGE_NUM])
{
	struct acl_tensor *tensor = tensor_of(__func__, desc);
	aclError code;

	if (!tensor)
		return ACL_ERROR_INVALID_PARAM;
	code = acl_not_null(dimsRange) ?: acl_require(dimsCount == tensor->shape.rank);
	if (code)
		return code;
	memcpy(tensor->ranges, dimsRange, dimsCount * sizeof(*dimsRange));
	tensor->has_ranges = true;
	return ACL_SUCCESS;
}

aclError aclGetTensorDescDimRange(const aclTensorDesc *desc, size_t index, size_t dimRangeNum,
				  int64_t *dimRange)
{
	const struct acl_tensor *tensor = tensor_of(__func__, desc);
	aclError code = check_axis(tensor, index) ?: acl_not_null(dimRange);

	if (!code)
		code = acl_require(dimRangeNum >= ACL_TENSOR_SHAPE_RANGE_NUM);
	for (int i = 0; !code && i < ACL_TENSOR_SHAPE_RANGE_NUM; i++)
		dimRange[i] = tensor->has_ranges ? tensor->ranges[index][i] :
						   tensor->shape.dims[index];
	return code;
}

aclError aclSetTensorConst(aclTensorDesc *desc, void *dataBuffer, size_t length)
{
	struct acl_tensor *tensor = tensor_of(__func__, desc);

	if (!tensor)
		return ACL_ERROR_INVALID_PARAM;
	if (acl_device_of(dataBuffer) >= 0)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "a constant must be in host memory");
	return acl_require(dataBuffer && length) ?: set_constant(tensor, dataBuffer, length);
}

aclError aclSetTensorPlaceMent(aclTensorDesc *desc, aclMemType memType)
{
	struct acl_tensor *tensor = tensor_of(__func__, desc);
	aclError code;

	if (!tensor)
		return ACL_ERROR_INVALID_PARAM;
	code = acl_require(memType <= ACL_MEMTYPE_HOST_COMPILE_INDEPENDENT);
	if (!code)
		tensor->on_host = memType != ACL_MEMTYPE_DEVICE;
	return code;
}
