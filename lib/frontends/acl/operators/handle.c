// SPDX-License-Identifier: MIT
/* Operators that are lowered once, into one of the runtime's. */
#include <stdlib.h>

#include "execute.h"

/**
 * struct handle - an aclopHandle
 * @type: the operator.
 * @inputs: how many.
 * @count: inputs and outputs.
 * @recording: or 0 if the operator needs an input's values, scratch memory or an input from
 *	the host. It is then lowered at each execution, from the two last members.
 * @sizes: the bytes that each buffer must have.
 * @attributes: a copy.
 * @tensors: copies.
 */
struct handle {
	const struct operator_type *type;
	int inputs;
	int count;
	vaccel_operator_t recording;
	size_t sizes[MAX_OPERANDS];
	struct attributes attributes;
	struct acl_tensor tensors[];
};

static aclError record(struct handle *handle, struct lowering *l, vaccel_context_t context)
{
	aclError code = lower(l);

	if (code || l->scratch_size)
		return code == NEEDS_VALUES ? ACL_SUCCESS : code;
	for (int i = 0; i < l->count; i++) {
		if (!uses_argument(l, i))
			continue;
		if (l->tensors[i]->on_host || l->tensors[i]->constant)
			return ACL_SUCCESS;
		handle->sizes[i] = acl_tensor_size(l->tensors[i]);
	}
	return acl_status(vaccel_builder_record(l->builder, context, &handle->recording));
}

static void destroy(struct handle *handle)
{
	if (handle->recording)
		vaccel_operator_destroy(handle->recording);
	attributes_release(&handle->attributes);
	for (int i = 0; i < handle->count; i++)
		acl_tensor_release(&handle->tensors[i]);
	free(handle);
}

static aclError create(const char *call, const struct request *request, aclopHandle **result)
{
	vaccel_context_t context;
	struct handle *handle;
	struct lowering l;
	aclopHandle *name;
	aclError code = acl_enter_context(call, &context) ?: acl_not_null(result);

	if (!code)
		code = resolve_request(&l, request);
	for (int i = 0; !code && i < l.count; i++)
		if (acl_shape_is_dynamic(&l.tensors[i]->shape))
			code = acl_fail(
				ACL_ERROR_OP_UNSUPPORTED_DYNAMIC,
				"a handle cannot have the dynamic shape %s: use aclopExecuteV2",
				acl_shape_text(&l.tensors[i]->shape).text);
	if (code)
		return code;

	handle = acl_object_new(ACL_KIND_OPERATOR,
				sizeof(*handle) + l.count * sizeof(*handle->tensors), &name);
	if (!handle)
		return ACL_ERROR_BAD_ALLOC;
	handle->type = l.type;
	handle->inputs = l.inputs;
	handle->count = l.count;
	code = attributes_copy(&handle->attributes, l.attributes);
	for (int i = 0; !code && i < l.count; i++)
		code = acl_tensor_copy(&handle->tensors[i], l.tensors[i]);
	if (!code) {
		code = record(handle, &l, context);
		release_lowering(&l);
	}
	if (code)
		destroy(acl_object_take(ACL_KIND_OPERATOR, name));
	else
		*result = name;
	return code;
}

aclError aclopCreateHandle(const char *opType, int numInputs,
			   const aclTensorDesc *const inputDesc[], int numOutputs,
			   const aclTensorDesc *const outputDesc[], const aclopAttr *opAttr,
			   aclopHandle **handle)
{
	const struct request request = { opType,     numInputs,	 inputDesc,
					 numOutputs, outputDesc, opAttr };

	return create(__func__, &request, handle);
}

aclError aclopCreateHandleForCast(const aclTensorDesc *srcDesc, const aclTensorDesc *dstDesc,
				  __attribute__((unused)) uint8_t truncate, aclopHandle **handle)
{
	const struct request request = { "Cast", 1, &srcDesc, 1, &dstDesc, NULL };

	return create(__func__, &request, handle);
}

void aclopDestroyHandle(aclopHandle *handle)
{
	struct handle *object;

	acl_call(__func__);
	object = handle ? acl_object_take(ACL_KIND_OPERATOR, handle) : NULL;
	if (object)
		destroy(object);
}

/* Take the addresses of buffers, if each has its size in device memory. */
static inline bool bind(void **arguments, const aclDataBuffer *const *names, const size_t *sizes,
			int count)
{
	for (int i = 0; i < count; i++) {
		const struct acl_buffer *buffer = acl_object(ACL_KIND_BUFFER, names[i]);

		if (!buffer || buffer->device_size < sizes[i])
			return false;
		arguments[i] = buffer->data;
	}
	return true;
}

/* Out of line, so that the usual path does not pay for its stack. */
static __attribute__((noinline)) aclError lower_again(struct handle *handle,
						      const aclDataBuffer *const *inputs,
						      aclDataBuffer *const *outputs,
						      vaccel_stream_t stream)
{
	struct lowering l;

	l.type = handle->type;
	l.attributes = &handle->attributes;
	l.inputs = handle->inputs;
	l.count = handle->count;
	l.stream = stream;
	for (int i = 0; i < l.count; i++) {
		l.tensors[i] = &handle->tensors[i];
		l.buffers[i] = acl_object(ACL_KIND_BUFFER,
					  i < l.inputs ? inputs[i] : outputs[i - l.inputs]);
		if (!l.buffers[i])
			return ACL_ERROR_INVALID_PARAM;
	}
	return queue_operator(&l);
}

aclError aclopExecWithHandle(aclopHandle *handle, int numInputs,
			     const aclDataBuffer *const inputs[], int numOutputs,
			     aclDataBuffer *const outputs[], aclrtStream stream)
{
	void *arguments[MAX_OPERANDS];
	vaccel_stream_t resolved;
	struct handle *object;
	aclError code = acl_enter_stream(__func__, stream, &resolved) ?:
				acl_require(inputs && outputs);

	if (code)
		return code;
	object = acl_object(ACL_KIND_OPERATOR, handle);
	if (!object)
		return ACL_ERROR_INVALID_PARAM;
	if (numInputs != object->inputs)
		return bad_input("the handle has %d inputs, not %d", object->inputs, numInputs);
	if (numOutputs != object->count - object->inputs)
		return acl_fail(ACL_ERROR_OP_OUTPUT_NOT_MATCH, "the handle has %d outputs, not %d",
				object->count - object->inputs, numOutputs);

	/* Lowering finds the optional input that was left out, or says what is wrong. */
	if (!object->recording || !bind(arguments, inputs, object->sizes, numInputs) ||
	    !bind(arguments + numInputs, (const aclDataBuffer *const *)outputs,
		  object->sizes + numInputs, numOutputs))
		return lower_again(object, inputs, outputs, resolved);
	return acl_status(
		vaccel_operator_execute(object->recording, resolved, arguments, object->count));
}
