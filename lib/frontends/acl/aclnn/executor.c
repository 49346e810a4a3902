// SPDX-License-Identifier: MIT
#include "executor.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct executor begin_executor(const char *call, const char *name)
{
	struct executor e = { .name = name };

	acl_call(call);
	if (vaccel_builder_create(0, 0, &e.builder))
		e.status = acl_fail(ACLNN_ERR_INNER, "%s", vaccel_last_error());
	return e;
}

aclnnStatus finish_executor(struct executor *e, uint64_t *workspace_size, aclOpExecutor **result)
{
	const struct vaccel_op *ops;
	struct executor *kept = NULL;
	size_t count;
	int err = e->status ? 0 :
			      vaccel_builder_get_ops(e->builder, &ops, &count, &e->workspace_size);

	if (err)
		e->status = acl_fail(err == -ENOMEM ? ACLNN_ERR_INNER : ACLNN_ERR_PARAM_INVALID,
				     "%s", vaccel_last_error());
	if (!e->status && (!workspace_size || !result))
		e->status = acl_fail(ACLNN_ERR_PARAM_NULLPTR, "workspaceSize or executor is NULL");
	if (!e->status)
		kept = acl_object_new(ACL_KIND_EXECUTOR, sizeof(*kept), result);
	if (!kept) {
		vaccel_builder_destroy(e->builder);
		return e->status ?: ACLNN_ERR_INNER;
	}
	*kept = *e;
	*workspace_size = e->workspace_size;
	return ACLNN_SUCCESS;
}

static aclnnStatus find_executor(const char *call, const aclOpExecutor *name, struct executor **e)
{
	acl_call(call);
	*e = acl_object(ACL_KIND_EXECUTOR, name);
	return *e ? ACLNN_SUCCESS : name ? ACLNN_ERR_PARAM_INVALID : ACLNN_ERR_PARAM_NULLPTR;
}

static void destroy(const aclOpExecutor *name)
{
	struct executor *e = acl_object_take(ACL_KIND_EXECUTOR, name);

	if (e)
		vaccel_builder_destroy(e->builder);
	free(e);
}

static aclnnStatus launch(const struct executor *e, void *workspace, uint64_t size,
			  aclrtStream stream)
{
	vaccel_stream_t handle;
	const char *outer;
	int err;

	if (acl_enter_stream(e->name, stream, &handle))
		return ACLNN_ERR_RUNTIME_ERROR;
	if (e->workspace_size && (!workspace || size < e->workspace_size))
		return acl_fail(workspace ? ACLNN_ERR_PARAM_INVALID : ACLNN_ERR_PARAM_NULLPTR,
				"the workspace must have %zu bytes, and %p has %" PRIu64,
				e->workspace_size, workspace, size);
	outer = vaccel_set_label(e->name);
	err = vaccel_builder_launch(e->builder, handle, &workspace, 1);
	vaccel_set_label(outer);
	if (!err)
		return ACLNN_SUCCESS;
	return acl_fail(err == -EINVAL || err == -EFAULT ? ACLNN_ERR_PARAM_INVALID :
							   ACLNN_ERR_RUNTIME_ERROR,
			"%s", vaccel_last_error());
}

aclnnStatus launch_executor(const char *name, void *workspace, uint64_t size,
			    aclOpExecutor *executor, aclrtStream stream)
{
	struct executor *e;
	aclnnStatus status = find_executor(name, executor, &e);

	if (status)
		return status;
	if (strcmp(e->name, name) != 0)
		return acl_fail(ACLNN_ERR_PARAM_INVALID, "the executor is for %s", e->name);
	status = launch(e, workspace, size, stream);
	if (!e->is_repeatable)
		destroy(executor);
	return status;
}

aclnnStatus aclSetAclOpExecutorRepeatable(aclOpExecutor *executor)
{
	struct executor *e;
	aclnnStatus status = find_executor(__func__, executor, &e);

	if (!status)
		e->is_repeatable = true;
	return status;
}

aclnnStatus aclDestroyAclOpExecutor(aclOpExecutor *executor)
{
	struct executor *e;
	aclnnStatus status = find_executor(__func__, executor, &e);

	if (!status)
		destroy(executor);
	return status;
}

void require_null(struct executor *e, const void *const *pointers, size_t count, const char *roles)
{
	for (size_t i = 0; i < count; i++) {
		int length = (int)strcspn(roles, ",");

		if (pointers[i])
			refuse(e, "vaccel does not offer %.*s", length, roles);
		roles += length + strspn(roles + length, ", ");
	}
}

const void *read_object(struct executor *e, enum acl_kind kind, const void *name, const char *role)
{
	const void *object = acl_object_find(kind, name);

	if (!name)
		refuse_with(e, ACLNN_ERR_PARAM_NULLPTR, "%s is NULL", role);
	else if (!object)
		refuse(e, "%s is not a live %s", role, acl_kind_name(kind));
	return object;
}

struct vaccel_tensor read_tensor(struct executor *e, const aclTensor *name, const char *role)
{
	const struct strided *tensor = read_object(e, ACL_KIND_STRIDED, name, role);

	if (!tensor)
		return (struct vaccel_tensor){ 0 };
	if (!tensor->view.type)
		refuse(e, "%s cannot have data type %d", role, tensor->type);
	if (tensor->is_blocked)
		refuse(e, "%s has format %d; vaccel takes only plain layouts", role,
		       tensor->format);
	/* It could be taken for an offset into the workspace. */
	if (tensor->view.addr >= VACCEL_ARG(0, 0))
		refuse(e, "%s has no valid address", role);
	return tensor->view;
}

struct scalar read_number(struct executor *e, const aclScalar *name, const char *role)
{
	const struct scalar *scalar = read_object(e, ACL_KIND_SCALAR, name, role);

	return scalar ? *scalar : (struct scalar){ 0 };
}

const struct int_array *read_ints(struct executor *e, const aclIntArray *name, const char *role)
{
	static const struct int_array none;

	return read_object(e, ACL_KIND_INT_ARRAY, name, role) ?: &none;
}

const struct tensor_list *read_list(struct executor *e, const aclTensorList *name, const char *role)
{
	static const struct tensor_list none;

	return read_object(e, ACL_KIND_TENSOR_LIST, name, role) ?: &none;
}

struct vaccel_tensor of_type(struct executor *e, struct vaccel_tensor y, aclDataType type)
{
	if (y.type != acl_type_to_vaccel(type))
		refuse(e, "dtype is %d, but the output is %s", type, vaccel_type_name(y.type));
	return y;
}

struct vaccel_tensor beside(struct scalar scalar, struct vaccel_tensor partner)
{
	if (!is_float(scalar.type))
		return vaccel_scalar_int(scalar.type, scalar.whole);
	return vaccel_scalar_real(
		partner.type == VACCEL_TYPE_F64 ? VACCEL_TYPE_F64 : VACCEL_TYPE_F32, scalar.real);
}

unsigned int axis_of(struct executor *e, struct vaccel_tensor x, int64_t dim)
{
	/* As in PyTorch, a scalar has an axis 0. */
	int64_t rank = x.rank ?: 1;

	if (dim >= -rank && dim < rank)
		return dim < 0 ? dim + rank : dim;
	refuse(e, "a tensor of rank %u has no axis %" PRId64, x.rank, dim);
	return 0;
}

struct vaccel_tensor slice(struct executor *e, struct vaccel_tensor x, unsigned int axis,
			   int64_t start, int64_t count)
{
	attempt(e, vaccel_tensor_slice(&x, axis, start, count, 1));
	return x;
}

void require_shape(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor shape)
{
	struct acl_shape has = shape_of(&y), needs = shape_of(&shape);

	if (has.rank != needs.rank || memcmp(has.dims, needs.dims, sizeof(has.dims)) != 0)
		refuse(e, "a tensor has the shape %s, where the others give it %s",
		       acl_shape_text(&has).text, acl_shape_text(&needs).text);
}

void copy(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x)
{
	require_shape(e, y, x);
	emit_cast(e->builder, y, x);
}
