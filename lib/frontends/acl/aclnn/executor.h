/* SPDX-License-Identifier: MIT */
/*
 * aclnn's two-step calls. The first step gives an operator to a recording builder, whose
 * temporaries lie in a workspace. The second gives the workspace its address, and launches the
 * operations.
 *
 * As in the builder, no helper here returns an error. The executor keeps the first, and from then
 * on the helpers emit nothing and return values that mean nothing: ask failed() before you divide
 * by a dimension.
 */
#ifndef VACCEL_ACLNN_EXECUTOR_H
#define VACCEL_ACLNN_EXECUTOR_H

#include "../emit.h"
#include "operands.h"

/**
 * struct executor - an aclOpExecutor
 * @name: of the second step.
 * @builder: has the operations.
 * @workspace_size: that they need.
 * @status: a refusal of the front end's own, which has failed @builder too.
 * @is_repeatable: a launch does not destroy it.
 */
struct executor {
	const char *name;
	struct vaccel_builder *builder;
	size_t workspace_size;
	aclnnStatus status;
	bool is_repeatable;
};

struct executor begin_executor(const char *call, const char *name);
aclnnStatus finish_executor(struct executor *e, uint64_t *workspace_size, aclOpExecutor **result);
aclnnStatus launch_executor(const char *name, void *workspace, uint64_t size,
			    aclOpExecutor *executor, aclrtStream stream);

/* Define both steps. @build is a call that uses the executor e, and the parameters that follow. */
#define OPERATOR(name, build, ...)                                                                \
	aclnnStatus aclnn##name##GetWorkspaceSize(__VA_ARGS__, uint64_t *workspaceSize,           \
						  aclOpExecutor **executor)                       \
	{                                                                                         \
		struct executor begun = begin_executor(__func__, "aclnn" #name), *e = &begun;     \
                                                                                                  \
		if (e->builder)                                                                   \
			build;                                                                    \
		return finish_executor(e, workspaceSize, executor);                               \
	}                                                                                         \
	aclnnStatus aclnn##name(void *workspace, uint64_t workspaceSize, aclOpExecutor *executor, \
				aclrtStream stream)                                               \
	{                                                                                         \
		return launch_executor(__func__, workspace, workspaceSize, executor, stream);     \
	}

static inline bool failed(const struct executor *e)
{
	return e->builder->error;
}

#define refuse_with(e, code, ...) \
	((void)(failed(e) ||      \
		((e)->builder->error = -EINVAL, (e)->status = acl_fail(code, __VA_ARGS__))))
#define refuse(e, ...) refuse_with(e, ACLNN_ERR_PARAM_INVALID, __VA_ARGS__)

/* Make a call that returns an errno, unless the executor has failed. */
#define attempt(e, call) ((e)->builder->error = (e)->builder->error ?: (call))

/* Each of these reads a parameter, and names it if it is NULL or unfit. */

#define TENSOR(parameter) read_tensor(e, parameter, #parameter)
#define OPTIONAL(parameter) ((parameter) ? TENSOR(parameter) : (struct vaccel_tensor){ 0 })
#define SCALAR(parameter) read_number(e, parameter, #parameter)
#define REAL(parameter) SCALAR(parameter).real
#define INTS(parameter) read_ints(e, parameter, #parameter)
#define LIST(parameter) read_list(e, parameter, #parameter)

/* Options that vaccel lacks: an integer, or some pointers that must all be NULL. */
#define ONLY_ZERO(parameter) \
	((parameter) ? refuse(e, "vaccel takes only 0 as " #parameter) : (void)0)
#define NOT_OFFERED(...)                                 \
	require_null(e, (const void *[]){ __VA_ARGS__ }, \
		     ARRAY_SIZE(((const void *[]){ __VA_ARGS__ })), #__VA_ARGS__)

/* It lets a card lower a product's precision, which the device never does. */
#define CUBE_MATH_TYPE __attribute__((unused)) int8_t cubeMathType

void require_null(struct executor *e, const void *const *pointers, size_t count, const char *roles);
/* NULL on failure. */
const void *read_object(struct executor *e, enum acl_kind kind, const void *name, const char *role);
struct vaccel_tensor read_tensor(struct executor *e, const aclTensor *name, const char *role);
struct scalar read_number(struct executor *e, const aclScalar *name, const char *role);
const struct int_array *read_ints(struct executor *e, const aclIntArray *name, const char *role);
const struct tensor_list *read_list(struct executor *e, const aclTensorList *name,
				    const char *role);

/* An output whose type the program has also given as @type. */
struct vaccel_tensor of_type(struct executor *e, struct vaccel_tensor y, aclDataType type);

/* @scalar as an operand that does not widen arithmetic on @partner. */
struct vaccel_tensor beside(struct scalar scalar, struct vaccel_tensor partner);

/* An axis of @x, which may count from the end. */
unsigned int axis_of(struct executor *e, struct vaccel_tensor x, int64_t dim);

struct vaccel_tensor slice(struct executor *e, struct vaccel_tensor x, unsigned int axis,
			   int64_t start, int64_t count);
void require_shape(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor shape);

/* @x must have the shape of @y. */
void copy(struct executor *e, struct vaccel_tensor y, struct vaccel_tensor x);

#endif
