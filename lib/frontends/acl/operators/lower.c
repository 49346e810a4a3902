// SPDX-License-Identifier: MIT
/* What the lowerings of all operators share. */
#include <inttypes.h>
#include <string.h>

#include "lower.h"

const struct operator_type *find_operator(const char *name)
{
	static const struct operator_type *const tables[] = {
		elementwise_operators, product_operators, window_operators,
		reducing_operators,    moving_operators,
	};

	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct operator_type *type = tables[i]; type->name; type++)
			if (type->name[0] == name[0] && !strcmp(type->name, name))
				return type;
	return NULL;
}

aclError view_status(int err)
{
	return err ? bad_input("%s", vaccel_last_error()) : ACL_SUCCESS;
}

static const char *type_name(enum vaccel_type type)
{
	return type ? vaccel_type_name(type) : "absent";
}

static aclError view_of(struct vaccel_tensor *view, int argument, enum vaccel_type type,
			const struct acl_shape *shape)
{
	return view_status(vaccel_tensor_init(view, acl_pointer(VACCEL_ARG(argument, 0)), type,
					      shape->rank, shape->dims));
}

static aclError check_descriptor(const struct acl_tensor *tensor, const char *role, int index)
{
	if (!acl_format_is_plain(tensor->format))
		return acl_fail(ACL_ERROR_FORMAT_NOT_MATCH,
				"%s %d has format %d; vaccel takes only plain layouts", role, index,
				tensor->format);
	if (tensor->type != ACL_DT_UNDEFINED && !acl_type_to_vaccel(tensor->type))
		return acl_fail(ACL_ERROR_UNSUPPORTED_DATA_TYPE, "%s %d has data type %d", role,
				index, tensor->type);
	return ACL_SUCCESS;
}

/* A data buffer of (NULL, 0) leaves out an optional input, whatever its descriptor. */
static bool is_left_out(const struct operator_type *type, int index,
			const struct acl_buffer *buffer)
{
	return buffer && !buffer->data && !buffer->size && index >= type->least &&
	       type->most != ANY_NUMBER;
}

static aclError view_input(struct lowering *l, int index)
{
	const struct acl_tensor *tensor = l->tensors[index];
	aclError code = check_descriptor(tensor, "input", index);

	l->views[index] = (struct vaccel_tensor){ 0 };
	if (code || (!tensor->constant && is_left_out(l->type, index, l->buffers[index])))
		return code;
	if (tensor->type == ACL_DT_UNDEFINED)
		return index < l->type->least ? bad_input("input %d is absent", index) :
						ACL_SUCCESS;
	if (acl_shape_is_dynamic(&tensor->shape))
		return bad_input("input %d needs its real shape, not %s", index,
				 acl_shape_text(&tensor->shape).text);
	if (tensor->constant && tensor->constant_size < acl_tensor_size(tensor))
		return bad_input("input %d needs %zu bytes, but its constant has %zu", index,
				 acl_tensor_size(tensor), tensor->constant_size);
	return view_of(&l->views[index], index, acl_type_to_vaccel(tensor->type), &tensor->shape);
}

static aclError check_counts(const struct lowering *l)
{
	const struct operator_type *type = l->type;

	if (l->inputs < type->least || l->inputs > type->most)
		return bad_input("%s takes from %d to %d inputs, not %d", type->name, type->least,
				 type->most, l->inputs);
	if (l->count - l->inputs != 1 + type->extra_outputs)
		return acl_fail(ACL_ERROR_OP_OUTPUT_NOT_MATCH, "%s has %d outputs, not %d",
				type->name, 1 + type->extra_outputs, l->count - l->inputs);
	return ACL_SUCCESS;
}

aclError lower(struct lowering *l)
{
	aclError code;

	l->builder = NULL;
	code = check_counts(l) ?: acl_status(vaccel_builder_create(0, l->count, &l->builder));
	for (int i = 0; !code && i < l->inputs; i++)
		code = view_input(l, i);
	if (!code && !(l->type->types & TYPE_BIT(l->views[0].type)))
		code = acl_fail(ACL_ERROR_UNSUPPORTED_DATA_TYPE, "%s does not take %s",
				l->type->name, type_name(l->views[0].type));
	code = code ?: l->type->lower(l);
	return code  ?:
		       view_status(vaccel_builder_get_ops(l->builder, &l->ops, &l->op_count,
							  &l->scratch_size));
}

void release_lowering(struct lowering *l)
{
	vaccel_builder_destroy(l->builder);
}

enum vaccel_type wanted_type(const struct lowering *l)
{
	return acl_type_to_vaccel(l->tensors[l->inputs]->type);
}

aclError same_types(const struct lowering *l, int first, int last)
{
	for (int i = first + 1; i <= last; i++)
		if (l->views[i].type != l->views[first].type)
			return bad_input("input %d is %s, but input %d is %s", first,
					 type_name(l->views[first].type), i,
					 type_name(l->views[i].type));
	return ACL_SUCCESS;
}

static aclError read_attribute(const struct lowering *l, const char *name, enum attribute_type type,
			       size_t least, size_t most, const struct attribute **attribute)
{
	static const char *const kinds[] = { "integer", "float", "string" };

	*attribute = attributes_find(l->attributes, name);
	if (!*attribute)
		return ACL_SUCCESS;
	if ((*attribute)->type != type)
		return bad_attribute("attribute %s must be of type %s", name, kinds[type]);
	if ((*attribute)->size < least || (*attribute)->size > most)
		return bad_attribute("attribute %s has the wrong number of values", name);
	return ACL_SUCCESS;
}

aclError attribute_int(const struct lowering *l, const char *name, int64_t *value)
{
	const struct attribute *found;
	aclError code = read_attribute(l, name, ATTRIBUTE_INTS, 8, 8, &found);

	if (!code && found)
		*value = found->values[0];
	return code;
}

aclError attribute_float(const struct lowering *l, const char *name, double *value)
{
	const struct attribute *found;
	aclError code = read_attribute(l, name, ATTRIBUTE_FLOATS, 4, 4, &found);
	float single;

	if (!code && found) {
		memcpy(&single, found->values, sizeof(single));
		*value = single;
	}
	return code;
}

aclError attribute_string(const struct lowering *l, const char *name, const char **value)
{
	const struct attribute *found;
	aclError code = read_attribute(l, name, ATTRIBUTE_STRING, 0, SIZE_MAX, &found);

	if (!code && found)
		*value = (const char *)found->values;
	return code;
}

aclError attribute_ints(const struct lowering *l, const char *name, struct acl_shape *value)
{
	const struct attribute *found;
	aclError code = read_attribute(l, name, ATTRIBUTE_INTS, 0, sizeof(value->dims), &found);

	if (!code && found) {
		value->rank = found->size / sizeof(*found->values);
		memcpy(value->dims, found->values, found->size);
	}
	return code;
}

aclError attribute_required(const struct lowering *l, const char *name)
{
	if (attributes_find(l->attributes, name))
		return ACL_SUCCESS;
	return bad_attribute("%s needs the attribute %s", l->type->name, name);
}

/* Values in device memory may be the result of the stream's earlier work. */
static aclError read_input(const struct lowering *l, int index, void *values, size_t size)
{
	const struct acl_buffer *buffer = l->buffers[index];
	bool outer;
	int err;

	if (l->tensors[index]->constant) {
		memcpy(values, l->tensors[index]->constant, size);
		return ACL_SUCCESS;
	}
	if (!buffer)
		return NEEDS_VALUES;
	if (buffer->size < size || !buffer->data)
		return acl_buffer_check(buffer, size, "input", index);
	outer = vaccel_set_internal_waits(true);
	err = l->stream && buffer->device_size ?
		      vaccel_copy_async(l->stream, values, buffer->data, size) :
		      vaccel_copy(values, buffer->data, size);
	vaccel_set_internal_waits(outer);
	return acl_status(err);
}

aclError parameter_ints(const struct lowering *l, int index, const char *name,
			struct acl_shape *values)
{
	const struct vaccel_tensor *view = &l->views[index];
	int32_t narrow[VACCEL_MAX_RANK] = { 0 };
	aclError code;

	*values = (struct acl_shape){ 0 };
	if (index >= l->type->least)
		return attribute_required(l, name) ?: attribute_ints(l, name, values);
	if ((view->type != VACCEL_TYPE_I32 && view->type != VACCEL_TYPE_I64) ||
	    vaccel_tensor_elements(view) > VACCEL_MAX_RANK)
		return bad_input("input %d, %s, must be at most %d int32 or int64 values", index,
				 name, VACCEL_MAX_RANK);
	values->rank = vaccel_tensor_elements(view);
	if (!values->rank)
		return ACL_SUCCESS;
	if (view->type == VACCEL_TYPE_I64)
		return read_input(l, index, values->dims, values->rank * sizeof(*values->dims));
	code = read_input(l, index, narrow, values->rank * sizeof(*narrow));
	for (unsigned int i = 0; i < values->rank; i++)
		values->dims[i] = narrow[i];
	return code;
}

aclError wrap_axis(int64_t *axis, unsigned int rank)
{
	if (*axis < -(int64_t)rank || *axis >= rank)
		return bad_input("a tensor of rank %u has no axis %" PRId64, rank, *axis);
	if (*axis < 0)
		*axis += rank;
	return ACL_SUCCESS;
}

/* Programs write a scalar as [1], and keep or drop reduced axes freely: 1s do not count. */
static bool fits(const struct acl_shape *wanted, const struct acl_shape *shape)
{
	unsigned int i = 0, j = 0;

	if (acl_shape_is_dynamic(wanted)) {
		for (i = 0; i < wanted->rank && wanted->rank == shape->rank; i++)
			if (wanted->dims[i] >= 0 && wanted->dims[i] != shape->dims[i])
				return false;
		return true;
	}
	for (;; i++, j++) {
		while (i < wanted->rank && wanted->dims[i] == 1)
			i++;
		while (j < shape->rank && shape->dims[j] == 1)
			j++;
		if (i == wanted->rank || j == shape->rank)
			return i == wanted->rank && j == shape->rank;
		if (wanted->dims[i] != shape->dims[j])
			return false;
	}
}

aclError set_output(struct lowering *l, int index, enum vaccel_type type,
		    const struct acl_shape *shape, struct vaccel_tensor *view)
{
	int argument = l->inputs + index;
	const struct acl_tensor *tensor = l->tensors[argument];
	aclError code = check_descriptor(tensor, "output", index);

	if (code)
		return code;
	if (!type || acl_type_to_vaccel(tensor->type) != type || !fits(&tensor->shape, shape))
		return acl_fail(ACL_ERROR_OP_OUTPUT_NOT_MATCH,
				"output %d of %s is %s %s, but its descriptor says %s %s", index,
				l->type->name, type_name(type), acl_shape_text(shape).text,
				type_name(acl_type_to_vaccel(tensor->type)),
				acl_shape_text(&tensor->shape).text);
	code = view_of(&l->views[argument], argument, type, shape);
	*view = l->views[argument];
	return code;
}

struct vaccel_tensor pending_output(const struct lowering *l, int index, enum vaccel_type type,
				    const unsigned int *order)
{
	return vaccel_result(type, VACCEL_ARG(l->inputs + index, 0), order ? 4 : 0, order);
}

aclError built_output(struct lowering *l, int index, const struct vaccel_tensor *y,
		      const unsigned int *order)
{
	struct acl_shape shape = shape_of(y);
	struct vaccel_tensor view;

	for (unsigned int i = 0; order && i < 4; i++)
		shape.dims[i] = y->dims[order[i]];
	return view_status(l->builder->error) ?: set_output(l, index, y->type, &shape, &view);
}

aclError built_result(struct lowering *l, struct vaccel_tensor y)
{
	return built_output(l, 0, &y, NULL);
}
