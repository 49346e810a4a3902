// SPDX-License-Identifier: MIT
/* DLPack capsules. Their deleters run on any thread, and at any time. */
#include "native.h"

#include <stdlib.h>
#include <string.h>

#include <dlpack/dlpack.h>
#include <linux/vaccel_ops.h>

/* DLPack 1.0's DLManagedTensorVersioned. NumPy makes a tensor without a version read-only. */
struct versioned_tensor {
	uint32_t major, minor;
	void *manager_ctx;
	void (*deleter)(struct versioned_tensor *self);
	uint64_t flags;
	DLTensor dl_tensor;
};

/* A consumer is given one of the first two members. */
struct export
{
	DLManagedTensor plain;
	struct versioned_tensor versioned;
	PyObject *owner;
	int64_t shape[VACCEL_MAX_RANK], strides[VACCEL_MAX_RANK];
};

static const char plain_name[] = "dltensor", versioned_name[] = "dltensor_versioned";
static const char import_name[] = "vaccelrt.import";

static void export_free(struct export *export)
{
	PyGILState_STATE state;

	if (python_enter(&state)) {
		Py_DECREF(export->owner);
		python_leave(state);
	}
	free(export);
}

static void delete_plain(DLManagedTensor *tensor)
{
	export_free(tensor->manager_ctx);
}

static void delete_versioned(struct versioned_tensor *tensor)
{
	export_free(tensor->manager_ctx);
}

/* A consumer renames the capsule, and from then on it is the one to call the deleter. */
static void drop_unused(PyObject *capsule)
{
	if (PyCapsule_IsValid(capsule, plain_name))
		delete_plain(PyCapsule_GetPointer(capsule, plain_name));
	else if (PyCapsule_IsValid(capsule, versioned_name))
		delete_versioned(PyCapsule_GetPointer(capsule, versioned_name));
}

static PyObject *to_dlpack(PyObject *Py_UNUSED(module), PyObject *args)
{
	DLTensor tensor = { .dtype.lanes = 1 };
	const struct vaccel_tensor *view;
	PyObject *owner, *capsule;
	int device_type, versioned;
	unsigned long long address;
	struct export *export;

	if (!PyArg_ParseTuple(args, "OK(ii)(bb)p", &owner, &address, &device_type,
			      &tensor.device.device_id, &tensor.dtype.code, &tensor.dtype.bits,
			      &versioned))
		return NULL;
	export = calloc(1, sizeof(*export));
	if (!export)
		return PyErr_NoMemory();

	view = (const void *)(uintptr_t)address;
	memcpy(export->shape, view->dims, sizeof(export->shape));
	memcpy(export->strides, view->strides, sizeof(export->strides));
	tensor.data = (void *)(uintptr_t)view->addr;
	tensor.device.device_type = device_type;
	tensor.ndim = view->rank;
	tensor.shape = export->shape;
	tensor.strides = export->strides;
	export->plain = (DLManagedTensor){ tensor, export, delete_plain };
	export->versioned = (struct versioned_tensor){ 1, 0, export, delete_versioned, 0, tensor };
	export->owner = Py_NewRef(owner);

	if (versioned)
		capsule = PyCapsule_New(&export->versioned, versioned_name, drop_unused);
	else
		capsule = PyCapsule_New(&export->plain, plain_name, drop_unused);
	if (!capsule)
		export_free(export);
	return capsule;
}

static void drop_import(PyObject *capsule)
{
	DLManagedTensor *managed = PyCapsule_GetPointer(capsule, import_name);

	if (managed->deleter)
		managed->deleter(managed);
}

static PyObject *tuple_of(const int64_t *values, int count)
{
	PyObject *tuple = PyTuple_New(count);

	for (int i = 0; tuple && i < count; i++) {
		PyObject *item = PyLong_FromLongLong(values[i]);

		if (!item || PyTuple_SetItem(tuple, i, item))
			Py_CLEAR(tuple);
	}
	return tuple;
}

static PyObject *from_dlpack(PyObject *Py_UNUSED(module), PyObject *capsule)
{
	DLManagedTensor *managed = PyCapsule_GetPointer(capsule, plain_name);
	const DLTensor *tensor;
	PyObject *owner;

	if (!managed)
		return NULL;
	owner = PyCapsule_New(managed, import_name, drop_import);
	if (!owner)
		return NULL;
	PyCapsule_SetName(capsule, "used_dltensor");
	tensor = &managed->dl_tensor;
	return Py_BuildValue("NNi(ii)NN", owner,
			     PyLong_FromSize_t((uintptr_t)tensor->data + tensor->byte_offset),
			     tensor->device.device_type, tensor->dtype.code,
			     tensor->dtype.bits * tensor->dtype.lanes,
			     tuple_of(tensor->shape, tensor->ndim),
			     tuple_of(tensor->strides, tensor->strides ? tensor->ndim : 0));
}

static PyMethodDef functions[] = {
	{ "to_dlpack", to_dlpack, METH_VARARGS, NULL },
	{ "from_dlpack", from_dlpack, METH_O, NULL },
	{ 0 },
};

int add_dlpack(PyObject *module)
{
	return PyModule_AddFunctions(module, functions);
}
