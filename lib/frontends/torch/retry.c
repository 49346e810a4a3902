// SPDX-License-Identifier: MIT
/*
 * vaccelrt.torch._retry, for _first_use.py.
 *
 * A second try for a built-in function or class that fails. A wrapper would not do: PyTorch's
 * modes and compilers know these objects by their identity. So the object stays, and its
 * vectorcall pointer changes. The type says where that is (PEP 590), outside the limited API.
 */
#undef Py_LIMITED_API
#include <Python.h>
#include <stdbool.h>

/* For each callable: the address of its own vectorcall function or 0, and how to recover. */
static PyObject *watched;

static PyObject *call_with_tuple(PyObject *callable, PyObject *const *args, Py_ssize_t count,
				 PyObject *names)
{
	PyObject *positional = PyTuple_New(count), *keywords = names ? PyDict_New() : NULL;
	bool failed = !positional || (names && !keywords);
	PyObject *result = NULL;

	for (Py_ssize_t i = 0; !failed && i < count; i++)
		PyTuple_SET_ITEM(positional, i, Py_NewRef(args[i]));
	for (Py_ssize_t i = 0; !failed && names && i < PyTuple_GET_SIZE(names); i++)
		failed = PyDict_SetItem(keywords, PyTuple_GET_ITEM(names, i), args[count + i]);
	if (!failed)
		result = Py_TYPE(callable)->tp_call(callable, positional, keywords);
	Py_XDECREF(positional);
	Py_XDECREF(keywords);
	return result;
}

/* If this returns false an exception is set: the one that was, or one from @recover. */
static bool recovered(PyObject *recover)
{
	PyObject *type, *error, *traceback, *answer;
	bool again;

	PyErr_Fetch(&type, &error, &traceback);
	PyErr_NormalizeException(&type, &error, &traceback);
	answer = PyObject_CallFunctionObjArgs(recover, error, NULL);
	again = answer == Py_True;
	if (answer && !again) {
		PyErr_Restore(type, error, traceback);
	} else {
		Py_DECREF(type);
		Py_DECREF(error);
		Py_XDECREF(traceback);
	}
	Py_XDECREF(answer);
	return again;
}

static PyObject *call_watched(PyObject *callable, PyObject *const *args, size_t count_and_flag,
			      PyObject *names)
{
	PyObject *entry = PyDict_GetItem(watched, callable);
	vectorcallfunc own = (vectorcallfunc)PyLong_AsVoidPtr(PyTuple_GET_ITEM(entry, 0));
	Py_ssize_t count = PyVectorcall_NARGS(count_and_flag);

	for (bool first = true;; first = false) {
		PyObject *result = own ? own(callable, args, count_and_flag, names) :
					 call_with_tuple(callable, args, count, names);

		if (result || !first || !recovered(PyTuple_GET_ITEM(entry, 1)))
			return result;
	}
}

static PyObject *retry_after(PyObject *Py_UNUSED(module), PyObject *args)
{
	PyObject *recover, *callable, *entry;
	vectorcallfunc *slot;
	PyTypeObject *type;
	int err;

	if (!PyArg_ParseTuple(args, "OO", &recover, &callable))
		return NULL;
	type = Py_TYPE(callable);
	/* A metaclass that calls as type does inherits this only from Python 3.12 on. */
	if (type->tp_call == PyType_Type.tp_call)
		type->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL;
	if (!PyType_HasFeature(type, Py_TPFLAGS_HAVE_VECTORCALL))
		Py_RETURN_NONE;
	slot = (vectorcallfunc *)((char *)callable + type->tp_vectorcall_offset);
	if (*slot == call_watched)
		Py_RETURN_NONE;
	entry = Py_BuildValue("KO", (unsigned long long)(uintptr_t)*slot, recover);
	err = !entry || PyDict_SetItem(watched, callable, entry);
	Py_XDECREF(entry);
	if (err)
		return NULL;
	*slot = call_watched;
	Py_RETURN_NONE;
}

static PyMethodDef functions[] = {
	{ "retry_after", retry_after, METH_VARARGS, NULL },
	{ 0 },
};

static struct PyModuleDef definition = {
	PyModuleDef_HEAD_INIT,
	.m_name = "vaccelrt.torch._retry",
	.m_size = -1,
	.m_methods = functions,
};

PyMODINIT_FUNC PyInit__retry(void);

PyMODINIT_FUNC PyInit__retry(void)
{
	watched = PyDict_New();
	return watched ? PyModule_Create(&definition) : NULL;
}
