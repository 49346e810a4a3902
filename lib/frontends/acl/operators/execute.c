// SPDX-License-Identifier: MIT
/* Operators that are lowered at each call. */
#include "execute.h"

#define ARGUMENT_OF(address) ((int)((address) / VACCEL_ARG(0, 0)) - 1)

/* ACL's second generation of calls drops the inner const. */
#define CONST_LIST(type, list) ((const type *const *)(list))

static aclError resolve_tensors(struct acl_tensor **tensors, const aclTensorDesc *const *names,
				int count)
{
	if (count && !names)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "a list of descriptors is NULL");
	for (int i = 0; i < count; i++) {
		tensors[i] = acl_object(ACL_KIND_TENSOR, names[i]);
		if (!tensors[i])
			return ACL_ERROR_INVALID_PARAM;
	}
	return ACL_SUCCESS;
}

static aclError resolve_buffers(const struct acl_buffer **buffers,
				const aclDataBuffer *const *names, int count)
{
	if (count && !names)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "a list of data buffers is NULL");
	for (int i = 0; i < count; i++) {
		buffers[i] = acl_object(ACL_KIND_BUFFER, names[i]);
		if (!buffers[i])
			return ACL_ERROR_INVALID_PARAM;
	}
	return ACL_SUCCESS;
}

aclError resolve_request(struct lowering *l, const struct request *request)
{
	if (!request->type)
		return acl_fail(ACL_ERROR_INVALID_PARAM, "opType is NULL");
	l->type = find_operator(request->type);
	if (!l->type)
		return acl_fail(ACL_ERROR_OP_NOT_FOUND, "vaccel has no operator %s", request->type);
	if (request->inputs < 0 || request->outputs < 0 ||
	    request->inputs > MAX_OPERANDS - request->outputs)
		return acl_fail(ACL_ERROR_INVALID_PARAM,
				"%d inputs and %d outputs are not from 0 to %d in all",
				request->inputs, request->outputs, MAX_OPERANDS);
	l->inputs = request->inputs;
	l->count = request->inputs + request->outputs;
	l->stream = 0;
	for (int i = 0; i < l->count; i++)
		l->buffers[i] = NULL;
	l->attributes = request->attributes ? acl_object(ACL_KIND_ATTRIBUTES, request->attributes) :
					      NULL;
	if (request->attributes && !l->attributes)
		return ACL_ERROR_INVALID_PARAM;
	return resolve_tensors(l->tensors, request->input_descs, l->inputs) ?:
		       resolve_tensors(l->tensors + l->inputs, request->output_descs,
				       request->outputs);
}

static bool is_in_memory(const struct vaccel_tensor *operand)
{
	return operand->type && !(operand->flags & VACCEL_TENSOR_IMMEDIATE) &&
	       vaccel_tensor_elements(operand);
}

bool uses_argument(const struct lowering *l, int index)
{
	for (const struct vaccel_op *op = l->ops; op < l->ops + l->op_count; op++)
		for (int i = 0; i < op->count; i++)
			if (ARGUMENT_OF(op->operands[i].addr) == index &&
			    is_in_memory(&op->operands[i]))
				return true;
	return false;
}

/* An input on the host is copied to *@temporary. */
static aclError bind_argument(const struct lowering *l, int index, void **address, void **temporary)
{
	const struct vaccel_tensor *view = &l->views[index];
	size_t size = vaccel_tensor_elements(view) * vaccel_type_size(view->type);
	const struct acl_tensor *tensor = l->tensors[index];
	const struct acl_buffer *buffer = l->buffers[index];
	const void *source = tensor->constant;
	int err;

	*address = buffer->data;
	if (index >= l->inputs)
		return acl_buffer_check(buffer, size, "output", index - l->inputs);
	if (!source && tensor->on_host && buffer->size >= size)
		source = buffer->data;
	if (!source)
		return acl_buffer_check(buffer, size, "input", index);
	err = vaccel_malloc_on(l->stream, size, 0, temporary) ?:
		      vaccel_copy_async(l->stream, *temporary, source, size);
	*address = *temporary;
	return acl_status(err);
}

aclError queue_operator(struct lowering *l)
{
	void *arguments[MAX_ARGS], *temporaries[MAX_ARGS] = { NULL };
	const char *outer = vaccel_set_label(l->type->name);
	aclError code = lower(l);

	for (int i = 0; !code && i < l->count; i++)
		if (uses_argument(l, i))
			code = bind_argument(l, i, &arguments[i], &temporaries[i]);
	if (!code && l->scratch_size)
		code = acl_status(
			vaccel_malloc_on(l->stream, l->scratch_size, 0, &temporaries[l->count]));
	arguments[l->count] = temporaries[l->count];
	if (!code)
		code = acl_status(
			vaccel_builder_launch(l->builder, l->stream, arguments, l->count + 1));
	release_lowering(l);
	for (int i = 0; i <= l->count; i++)
		if (temporaries[i])
			vaccel_free(temporaries[i]);
	vaccel_set_label(outer);
	return code;
}

static void publish_shapes(const struct lowering *l)
{
	for (int i = l->inputs; i < l->count; i++)
		if (acl_shape_is_dynamic(&l->tensors[i]->shape))
			l->tensors[i]->shape = shape_of(&l->views[i]);
}

static aclError execute(const char *call, const struct request *request,
			const aclDataBuffer *const *inputs, aclDataBuffer *const *outputs,
			aclrtStream stream, bool publish)
{
	vaccel_stream_t handle;
	struct lowering l;
	aclError code = acl_enter_stream(call, stream, &handle) ?: resolve_request(&l, request);

	if (!code)
		code = resolve_buffers(l.buffers, inputs, l.inputs) ?:
			       resolve_buffers(l.buffers + l.inputs,
					       CONST_LIST(aclDataBuffer, outputs),
					       request->outputs);
	if (code)
		return code;
	l.stream = handle;
	code = queue_operator(&l);
	if (!code && publish)
		publish_shapes(&l);
	return code;
}

/* The calls below name their parameters alike. */
#define REQUEST(attr)                                                                      \
	(&(const struct request){ opType, numInputs, CONST_LIST(aclTensorDesc, inputDesc), \
				  numOutputs, CONST_LIST(aclTensorDesc, outputDesc), attr })

aclError aclopExecute(const char *opType, int numInputs, const aclTensorDesc *const inputDesc[],
		      const aclDataBuffer *const inputs[], int numOutputs,
		      const aclTensorDesc *const outputDesc[], aclDataBuffer *const outputs[],
		      const aclopAttr *attr, aclrtStream stream)
{
	return execute(__func__, REQUEST(attr), inputs, outputs, stream, false);
}

aclError aclopExecuteV2(const char *opType, int numInputs, aclTensorDesc *inputDesc[],
			aclDataBuffer *inputs[], int numOutputs, aclTensorDesc *outputDesc[],
			aclDataBuffer *outputs[], aclopAttr *attr, aclrtStream stream)
{
	return execute(__func__, REQUEST(attr), CONST_LIST(aclDataBuffer, inputs), outputs, stream,
		       true);
}

static aclError check_compiler(const char *call, aclopEngineType engine, aclopCompileType flag,
			       const char *path)
{
	acl_call(call);
	if (flag != ACL_COMPILE_SYS)
		return acl_fail(ACL_ERROR_API_NOT_SUPPORT,
				"vaccel cannot compile the operator at %s", path ?: "(null)");
	return acl_require(engine <= ACL_ENGINE_VECTOR);
}

aclError aclopCompileAndExecute(const char *opType, int numInputs,
				const aclTensorDesc *const inputDesc[],
				const aclDataBuffer *const inputs[], int numOutputs,
				const aclTensorDesc *const outputDesc[],
				aclDataBuffer *const outputs[], const aclopAttr *attr,
				aclopEngineType engineType, aclopCompileType compileFlag,
				const char *opPath, aclrtStream stream)
{
	return check_compiler(__func__, engineType, compileFlag, opPath) ?:
		       execute(__func__, REQUEST(attr), inputs, outputs, stream, false);
}

aclError aclopCompileAndExecuteV2(const char *opType, int numInputs, aclTensorDesc *inputDesc[],
				  aclDataBuffer *inputs[], int numOutputs,
				  aclTensorDesc *outputDesc[], aclDataBuffer *outputs[],
				  aclopAttr *attr, aclopEngineType engineType,
				  aclopCompileType compileFlag, const char *opPath,
				  aclrtStream stream)
{
	return check_compiler(__func__, engineType, compileFlag, opPath) ?:
		       execute(__func__, REQUEST(attr), CONST_LIST(aclDataBuffer, inputs), outputs,
			       stream, true);
}

aclError aclopCompile(const char *opType, int numInputs, const aclTensorDesc *const inputDesc[],
		      int numOutputs, const aclTensorDesc *const outputDesc[],
		      const aclopAttr *attr, aclopEngineType engineType,
		      aclopCompileType compileFlag, const char *opPath)
{
	struct lowering l;
	aclError code = check_compiler(__func__, engineType, compileFlag, opPath);

	if (!code)
		code = acl_enter(__func__) ?: resolve_request(&l, REQUEST(attr));
	if (code)
		return code;
	for (int i = 0; i < l.inputs; i++)
		if (acl_shape_is_dynamic(&l.tensors[i]->shape))
			return ACL_SUCCESS;
	code = lower(&l);
	release_lowering(&l);
	return code == NEEDS_VALUES ? ACL_SUCCESS : code;
}

/* Whatever shapes the outputs' descriptors have are replaced. */
aclError aclopInferShape(const char *opType, int numInputs, aclTensorDesc *inputDesc[],
			 aclDataBuffer *inputs[], int numOutputs, aclTensorDesc *outputDesc[],
			 aclopAttr *attr)
{
	struct acl_tensor *outputs[MAX_OPERANDS], open[MAX_OPERANDS];
	struct lowering l;
	aclError code = acl_enter(__func__) ?: resolve_request(&l, REQUEST(attr));

	if (!code)
		code = resolve_buffers(l.buffers, CONST_LIST(aclDataBuffer, inputs), l.inputs);
	if (code)
		return code;
	for (int i = 0; i < numOutputs; i++) {
		outputs[i] = l.tensors[l.inputs + i];
		open[i] = *outputs[i];
		open[i].shape = (struct acl_shape){ 1, { UNKNOWN_RANK_DIM } };
		l.tensors[l.inputs + i] = &open[i];
	}
	code = lower(&l);
	release_lowering(&l);
	for (int i = 0; !code && i < numOutputs; i++)
		outputs[i]->shape = shape_of(&l.views[l.inputs + i]);
	return code;
}

aclError aclopCast(const aclTensorDesc *srcDesc, const aclDataBuffer *srcBuffer,
		   const aclTensorDesc *dstDesc, aclDataBuffer *dstBuffer,
		   __attribute__((unused)) uint8_t truncate, aclrtStream stream)
{
	const struct request request = { "Cast", 1, &srcDesc, 1, &dstDesc, NULL };

	return execute(__func__, &request, &srcBuffer, &dstBuffer, stream, false);
}

aclError aclopSetModelDir(const char *modelDir)
{
	return acl_call(__func__) ?: acl_not_null(modelDir);
}

aclError aclopLoad(const void *model, size_t modelSize)
{
	return acl_call(__func__) ?: acl_require(model && modelSize);
}

aclError aclSetCompileopt(aclCompileOpt opt, const char *value)
{
	return acl_call(__func__) ?: acl_require(opt <= ACL_OP_DETERMINISTIC && value);
}

aclError aclopSetCompileFlag(aclOpCompileFlag flag)
{
	return acl_call(__func__) ?: acl_require(flag <= ACL_OP_COMPILE_FUZZ);
}
