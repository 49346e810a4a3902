// SPDX-License-Identifier: MIT
/* Both ends of the buffer protocol, which Python 3.11 keeps from Python code. */
#include "native.h"

static PyObject *span(PyObject *Py_UNUSED(module), PyObject *object)
{
	PyObject *result;
	Py_buffer view;

	if (PyObject_GetBuffer(object, &view, PyBUF_SIMPLE))
		return NULL;
	result = Py_BuildValue("Kn", (unsigned long long)(uintptr_t)view.buf, view.len);
	PyBuffer_Release(&view);
	return result;
}

static int exporter_get_buffer(PyObject *self, Py_buffer *view, int flags)
{
	PyObject *memory = PyObject_CallMethod(self, "_memory", NULL);
	int err = memory ? PyObject_GetBuffer(memory, view, flags) : -1;

	Py_XDECREF(memory);
	return err;
}

static PyType_Slot exporter_slots[] = {
	{ Py_bf_getbuffer, exporter_get_buffer },
	{ 0 },
};

static PyType_Spec exporter_spec = {
	.name = "vaccelrt._native.Exporter",
	.flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
	.slots = exporter_slots,
};

static PyMethodDef functions[] = {
	{ "span", span, METH_O, NULL },
	{ 0 },
};

int add_buffers(PyObject *module)
{
	PyObject *exporter = PyType_FromSpec(&exporter_spec);
	int err = PyModule_AddObjectRef(module, "Exporter", exporter);

	Py_XDECREF(exporter);
	return err || PyModule_AddFunctions(module, functions);
}
